//! `TestClient`: whom it calls as, and handlers that answer from outside its virtual clock.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use mcploop_mio::{App, Handler, NoArguments, Reply, Tool};
use serde_json::json;

use crate::support::*;

fn answered_by(send: impl Fn(Reply<&'static str>) + 'static) -> App {
    let handler = Handler::deferred(move |_, NoArguments, reply| send(reply));
    App::new("outside", "1").with_tool(Tool::new("wait", ""), handler)
}

#[test]
fn it_can_change_its_principal_and_sends_its_headers() {
    for version in ERAS {
        let app = App::<()>::new("who", "1").tool("who", "", |cx, NoArguments| {
            Ok(format!("{:?} {:?}", cx.peer().principal(), cx.header("x-tenant")))
        });
        let mut client = client(app, version).header("X-Tenant", "7");
        assert_eq!(text(client.call_tool("who", json!({}))), r#"None Some("7")"#);
        for name in ["ann", "bob"] {
            client = client.principal(name);
            assert_eq!(
                text(client.call_tool("who", json!({}))),
                format!(r#"Some("{name}") Some("7")"#)
            );
        }
    }
}

#[test]
fn with_a_sleep_it_waits_for_another_thread() {
    for version in ERAS {
        let app = answered_by(|reply| {
            thread::spawn(|| {
                thread::sleep(Duration::from_millis(30));
                reply.send(Ok("late"));
            });
        });
        let mut client = client(app, version).sleeping_with(thread::sleep);
        assert_eq!(text(client.call_tool("wait", json!({}))), "late");
    }
}

#[test]
fn with_a_sleep_its_clock_moves_by_what_was_slept() {
    let (slept, (keep, _kept)) = (Rc::new(Cell::new(Duration::ZERO)), mpsc::channel());
    let total = slept.clone();
    let mut client = client(answered_by(move |reply| keep.send(reply).unwrap()), ERAS[0])
        .sleeping_with(move |pause| total.set(total.get() + pause))
        .timeout(Duration::from_millis(250));
    assert_eq!(rpc_error(client.call_tool("wait", json!({}))).0, -32001);
    assert_eq!(slept.get(), Duration::from_millis(250));
}

#[tokio::test(start_paused = true)]
async fn it_awaits_a_task_that_awaits_a_timer() {
    for version in ERAS {
        let app = answered_by(|reply| {
            tokio::spawn(async {
                tokio::time::sleep(Duration::from_secs(2)).await;
                reply.send(Ok("late"));
            });
        });
        let mut client = client(app, version);
        assert_eq!(
            text(client.call_tool_async("wait", json!({}), tokio::time::sleep).await),
            "late"
        );

        let mut client = client.timeout(Duration::from_millis(1900));
        let too_late = client.call_tool_async("wait", json!({}), tokio::time::sleep).await;
        assert_eq!(rpc_error(too_late).0, -32001);
    }
}

#[test]
#[should_panic = "If another thread or an async task answers it, use `TestClient::sleeping_with`"]
fn without_a_sleep_it_names_the_remedy() {
    let (keep, _kept) = mpsc::channel();
    let app = answered_by(move |reply| keep.send(reply).unwrap());
    let _ = client(app, ERAS[0]).call_tool("wait", json!({}));
}
