//! A session's own state, and the hooks at its start and end.

use std::sync::mpsc;
use std::time::Duration;

use mcploop_mio::{App, ClosedSession, Config, Handler, NoArguments, RpcError};
use mcploop_tests::process::eventually;
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use crate::support::{ERAS, Served, client, receive, rpc_error, text};

fn counting<S: 'static>() -> App<S> {
    App::new("a", "1").tool("next", "", |cx, NoArguments| {
        let count = cx.session_state::<u32>().map(|count| {
            *count += 1;
            *count
        });
        Ok(format!("{count:?}"))
    })
}

#[test]
fn each_session_has_its_own_state_and_a_stateless_client_has_none() {
    let served = Served::start(counting);
    let (a, b, call) =
        (served.open_session(), served.open_session(), rpc::call(1, "next", json!({})));
    for (session, count) in [(&a, "Some(1)"), (&a, "Some(2)"), (&b, "Some(1)"), (&a, "Some(3)")] {
        let response = served.connect().exchange(&Request::post(&call).session(session));
        assert_eq!(rpc::text_of(&response.reply()), count);
    }
    assert_eq!(text(client(counting::<()>(), ERAS[1]).call_tool("next", json!({}))), "None");
}

#[test]
fn the_hooks_see_the_sessions_state_and_may_finish_later() {
    let app = counting::<Vec<String>>()
        .on_open(Handler::deferred(|cx, NoArguments, reply| {
            cx.after(Duration::from_secs(3), |cx| {
                *cx.session_state::<u32>().unwrap() = 10;
                reply.send(Ok(()));
            });
        }))
        .on_close(|scope, closed| {
            scope.after(Duration::from_secs(3), move |scope| {
                let (id, count) = (closed.id(), scope.session_state::<u32>(closed.id()).copied());
                scope.state.push(format!("{} at {count:?}", closed.reason().as_str()));
                scope.after(Duration::from_secs(1), move |scope| {
                    let count = scope.session_state::<u32>(id).copied();
                    scope.state.push(format!("then {count:?}"));
                });
            });
        });
    let mut client = client(app, ERAS[0]);
    assert_eq!(text(client.call_tool("next", json!({}))), "Some(11)");
    client.close();
    assert_eq!(client.state, [] as [&str; 0]);
    client.advance(Duration::from_secs(60));
    assert_eq!(client.state, ["deleted at Some(11)", "then None"]);
}

#[test]
fn an_error_from_on_open_refuses_the_session_which_still_closes_once() {
    let app = App::<Vec<&str>>::new("a", "1")
        .on_open(Handler::inline(|_, NoArguments| Err(RpcError::new(-1, "Closed today").into())))
        .on_close(|scope, closed| scope.state.push(closed.reason().as_str()));
    let mut client = client(app, ERAS[0]);
    assert_eq!(rpc_error(client.introduction()), (-1, "Closed today".into()));
    client.advance(Duration::from_secs(24 * 60 * 60));
    assert_eq!(client.state, ["failed"]);
}

#[test]
fn a_pending_on_open_delays_no_other_client_and_no_close() {
    let ((hand_over, replies), (closed, closes)) = (mpsc::channel(), mpsc::channel());
    let served = Served::start(move || {
        App::new("a", "1")
            .on_open(Handler::deferred(move |cx, NoArguments, reply| match cx.header("x-slow") {
                Some(_) => hand_over.send(reply).unwrap(),
                None => reply.send(Ok(())),
            }))
            .on_close(move |_, session| closed.send(session.reason().as_str()).unwrap_or_default())
    });
    let initialize = Request::post(rpc::initialize(rpc::V2025_11, json!({})));
    let mut slow = served.begin(&initialize.header("X-Slow", "1"));
    let reply = receive(&replies);
    served.ping(&served.open_session());

    let session = slow.head().header("mcp-session-id").unwrap().to_owned();
    assert_eq!(served.connect().exchange(&Request::delete(&session)).status, 200);
    assert_eq!(receive(&closes), "deleted");
    reply.send(Ok(()));
    assert_eq!(slow.response().reply()["result"]["serverInfo"]["name"], "a");
}

#[test]
fn an_unfinished_clean_up_counts_against_the_limit_on_sessions() {
    let mut config = Config::default();
    config.limits.sessions = 1;
    let app = counting::<Vec<ClosedSession>>().on_close(|scope, closed| scope.state.push(closed));
    let mut client = client(app, ERAS[0]).config(config);
    client.introduction().unwrap();
    client.close();
    assert_eq!(
        rpc_error(client.introduction()),
        (-32603, "The limit `sessions` (1) was reached".into())
    );
    // A session that is refused for lack of room must not add to the clean-ups.
    assert_eq!(client.state.len(), 1);
    client.state.clear();
    assert_eq!(text(client.call_tool("next", json!({}))), "Some(1)");
}

#[test]
fn a_graceful_stop_waits_for_the_clean_up_and_no_client_does() {
    let (hand_over, clean_ups) = mpsc::channel();
    let served = Served::start_with(move || {
        let mut config = Config::default();
        config.limits.drain_timeout = Duration::from_secs(600);
        let app = App::new("a", "1").on_close(move |_, closed| hand_over.send(closed).unwrap());
        mcploop_mio::Runner::new(app, config).unwrap()
    });
    let (deleted, _open) = (served.open_session(), served.open_session());
    for _ in 0..2 {
        assert_eq!(served.connect().exchange(&Request::delete(&deleted)).status, 200);
    }
    served.handle.shut_down();
    let pending = [receive(&clean_ups), receive(&clean_ups)];
    assert_eq!(pending.each_ref().map(|closed| closed.reason().as_str()), ["deleted", "shutdown"]);
    std::thread::sleep(Duration::from_millis(100));
    assert!(!served.has_stopped());
    drop(pending);
    eventually("the stop", || served.has_stopped().then_some(()));
    assert!(clean_ups.try_recv().is_err());
}

#[test]
fn notifications_reach_their_hook_and_a_panic_there_harms_nothing() {
    let app = counting::<Vec<String>>().on_notification(|scope, notification| {
        assert_ne!(notification.method(), "acme/panic");
        scope.state.push(notification.method().into());
    });
    let mut client = client(app, ERAS[0]);
    client.notify("acme/panic", json!({})).unwrap();
    client.notify("notifications/roots/list_changed", json!({})).unwrap();
    assert_eq!(client.state, ["notifications/initialized", "notifications/roots/list_changed"]);
}
