//! A graceful stop.

use crate::rig::*;

#[test]
fn an_idle_server_stops_at_once() {
    let mut rig = Rig::new();
    rig.session(V2025_11);
    let (stream, _) = rig.sse_session(V2024_11, json!({}));
    rig.connect();
    rig.connect_stdio();
    rig.app(Endpoint::shut_down);
    assert_eq!(rig.closes(), [CloseReason::Shutdown; 2]);
    assert!(rig.seen(stream).complete && rig.server.is_finished());
}

#[test]
fn listeners_end_cleanly_new_work_is_refused_and_running_calls_finish() {
    let mut rig = Rig::new();
    let session = rig.session_with(V2025_11, json!({"roots": {}}));
    let get = rig.start(&Request::listen(&session.id));
    let listening = rig.start(&Request::stateless(listen("s", json!({}))));
    let (post, call) = rig.hold(&session.post(slow(1)));
    rig.app(Endpoint::shut_down);

    assert!(rig.seen(get).complete);
    let farewell =
        json!({"resultType": "complete", "_meta": {"io.modelcontextprotocol/subscriptionId": "s"}});
    assert_eq!(rig.take(listening).reply(), rpc::result("s", farewell));
    let calls = [initialize(V2025_11), session.post(echo(2, "")), Request::stateless(echo(2, ""))];
    for request in calls.into_iter().chain([Request::sse(), Request::listen(&session.id)]) {
        let response = rig.ask(&request);
        assert_eq!((response.status, response.header("connection")), (503, Some("close")));
    }

    let questions = Questions::new().ask("roots", "roots/list", None);
    rig.app(|endpoint| endpoint.respond(call, Outcome::NeedsInput(questions))).unwrap();
    let id = rig.drain(post)[0]["id"].clone();
    rig.wait(seconds(9));
    assert_eq!(rig.ask(&session.post(rpc::result(id, json!({"roots": []})))).status, 202);
    assert_eq!(rig.closes(), []);
    rig.finish(call, "in time");
    assert_eq!(said(rig.take(post).messages()), ["in time"]);
    assert_eq!(rig.closes(), [CloseReason::Shutdown]);
    assert!(rig.server.is_finished());
}

#[test]
fn calls_that_outlast_the_drain_fail_with_an_error() {
    for is_forced in [false, true] {
        let mut rig = Rig::new();
        let session = rig.session(V2025_11);
        rig.holds_initialize = true;
        let requests = [session.post(slow(1)), Request::stateless(slow(1)), initialize(V2025_11)];
        let held = requests.map(|request| rig.hold(&request));
        rig.app(Endpoint::shut_down);
        if is_forced {
            rig.app(Endpoint::shut_down_now)
        } else {
            rig.wait(seconds(10))
        }
        for (post, call) in held {
            let response = rig.take(post);
            assert_ne!(response.status, 503, "a call that has begun must not invite a retry");
            assert!(message_of(&response.reply()).contains("shutting down"));
            assert!(rig.cancelled().contains(&call));
        }
        assert_eq!(rig.closes(), [CloseReason::Shutdown; 2]);
        assert!(rig.server.is_finished());
    }
}

#[test]
fn a_slow_reader_has_the_rest_of_the_drain_for_its_result_and_no_longer() {
    let mut rig = Rig::new();
    let held = [(); 2].map(|()| rig.hold(&Request::stateless(slow(1))));
    let uploading = rig.start(&Request::stateless(slow(1)).raw_body(""));
    rig.app(Endpoint::shut_down);
    for (post, call) in held {
        rig.stop_reading(post);
        rig.finish(call, "result");
    }
    rig.wait(seconds(9));
    assert!(rig.is_closed(uploading));
    rig.read_again(held[0].0);
    assert_eq!(text_of(&rig.take(held[0].0).reply()), "result");
    assert!(!rig.server.is_finished());
    rig.wait(seconds(1));
    assert!(rig.server.is_finished());
}

#[test]
fn a_forced_stop_does_not_wait_for_a_slow_reader() {
    let mut rig = Rig::new();
    let connection = rig.connect();
    rig.stop_reading(connection);
    rig.send(connection, &Request::stateless(echo(1, "unread")));
    rig.app(Endpoint::shut_down);
    rig.wait(seconds(1));
    rig.app(Endpoint::shut_down_now);
    rig.wait(millis(500));
    assert!(rig.server.is_finished());
}
