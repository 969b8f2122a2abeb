//! The founding promises, P1 to P7, as they hold through the service.

use std::cell::RefCell;
use std::rc::Rc;

use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use mcploop_tokio::{Level, NoArguments, Tool, handler};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::{Host, app, call, initialize, nap_for, seconds, settle};

/// An `initialize` with this header takes 3 s.
const SLOW: &str = "x-slow";

fn slow_to_open() -> Host {
    Host::new(app().on_open(handler(|caller, NoArguments| async move {
        if caller.header(SLOW).is_some() {
            sleep(seconds(3)).await;
        }
        Ok(())
    })))
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn p1_a_session_that_waits_delays_no_other() {
    let host = slow_to_open();
    let (old, busy) = (host.session().await, host.session().await);
    let _listener = host.start(&Request::listen(&busy)).await;
    let _call = host.start(&Request::post(nap_for(60)).session(&busy)).await;
    let opening = host.in_background(initialize().header(SLOW, "yes")).await;

    let began = Instant::now();
    host.session().await;
    assert_eq!(host.exchange(&Request::post(rpc::ping(1)).session(&old)).await.status, 200);
    assert!(began.elapsed().is_zero() && !opening.is_finished());
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn p2_closing_does_not_wait_for_a_pending_initialize() {
    let host = slow_to_open();
    let opening = host.start(&initialize().header(SLOW, "yes")).await;
    let (session, began) = (opening.head.header("mcp-session-id").unwrap(), Instant::now());
    assert_eq!(host.exchange(&Request::delete(session)).await.status, 200);
    assert_eq!(host.exchange(&Request::post(rpc::ping(1)).session(session)).await.status, 404);
    assert!(began.elapsed().is_zero());
    assert_eq!(opening.whole().await.reply()["result"]["protocolVersion"], rpc::V2025_11);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn p3_p4_p6_events_come_in_order_the_close_once_and_a_new_session_works() {
    let seen = Rc::new(RefCell::new(Vec::new()));
    let (notices, closes) = (seen.clone(), seen.clone());
    let host = Host::new(
        app()
            .on_notification(move |_, notice| notices.borrow_mut().push(notice.method().to_owned()))
            .on_close(move |_, closed| {
                closes.borrow_mut().push("closed".into());
                tokio::spawn(async move {
                    sleep(seconds(5)).await;
                    drop(closed);
                });
            }),
    );
    let session = host.session().await;
    let notice = |method| Request::post(rpc::notification(method, json!({}))).session(&session);
    let (first, second, delete) = (notice("first"), notice("second"), Request::delete(&session));
    host.exchange(&first).await;
    host.exchange(&second).await;
    let (one, other) = tokio::join!(host.exchange(&delete), host.exchange(&delete));
    assert_eq!([one.status, other.status, host.exchange(&delete).await.status], [200; 3]);

    assert_eq!(*seen.borrow(), ["first", "second", "closed"]);
    let fresh = host.session().await;
    assert_ne!(fresh, session);
    assert_eq!(host.text(&Request::post(call("hello")).session(&fresh)).await, "hello");
    host.mcp.shut_down();
    host.mcp.stopped().await;
    assert_eq!(*seen.borrow(), ["first", "second", "closed", "closed"]);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn p5_p7_clients_of_both_transports_hear_only_their_own_notifications() {
    let name = handler(|caller, NoArguments| async move {
        settle().await;
        Ok(caller.log(Level::Error, caller.header("x-name"))?)
    });
    let host = Host::new(app().with_tool(Tool::new("name", ""), name));
    let session = host.session().await;
    let mut old = host.start(&Request::sse().target("/mcp/sse")).await;
    let messages = format!("/mcp/{}", old.event().await.data.unwrap());
    let opening = Request::post(rpc::initialize(rpc::V2024_11, json!({}))).target(&messages);
    host.exchange(&opening).await;
    old.message().await;

    let as_old = Request::post(call("name")).target(&messages).header("x-name", "old");
    let as_new = Request::post(call("name")).session(&session).header("x-name", "new");
    let (_, new) = tokio::join!(host.exchange(&as_old), host.exchange(&as_new));
    for (heard, name) in
        [(new.messages(), "new"), (vec![old.message().await, old.message().await], "old")]
    {
        assert_eq!((heard.len(), &heard[0]["params"]["data"]), (2, &json!(name)));
        assert_eq!(heard[1]["id"], 1);
    }
}
