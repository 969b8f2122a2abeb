//! Responses that are slow, cut, resumed or wrong.

use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::rig::Rig;
use crate::server::{Kind, Received};

fn log(data: impl Into<Value>) -> Value {
    rpc::notification("notifications/message", json!({"level": "error", "data": data.into()}))
}

/// A call in a session, whose stream has begun with `start`.
fn streaming(rig: &mut Rig, start: &str) -> (usize, Received) {
    let session = rig.open();
    rig.remote.held = vec!["GET"];
    let (client, call) = (rig.call(&session, "slow"), rig.last("tools/call"));
    rig.serve(|remote| {
        remote.stream(&call);
        remote.write(&call, start);
    });
    (client, call)
}

#[test]
fn a_cut_stream_is_resumed_after_as_long_as_the_server_has_asked_for() {
    let mut rig = Rig::new(Kind::Sessions);
    let (client, call) = streaming(&mut rig, "id: a\nretry: 700\ndata:\n\nid: b\ndata: {\"half");
    rig.serve(|remote| remote.cut(&call));
    rig.advance(5000);
    let resumed = rig.last("GET");
    assert_eq!((resumed.ms, resumed.header("Last-Event-ID")), (700, Some("a")));
    rig.serve(|remote| {
        remote.stream(&resumed);
        remote.say(&resumed, &call.text_result("whole"));
    });
    assert_eq!((&*rig.text(client), rig.all("tools/call").len()), ("whole", 1));
}

#[test]
fn a_call_that_cannot_be_resumed_fails_and_is_not_repeated() {
    for (start, refusal) in
        [(": no id\n\n", None), ("id: a\ndata:\n\n", Some(400)), ("id: a\ndata:\n\n", Some(404))]
    {
        let mut rig = Rig::new(Kind::Sessions);
        let (client, call) = streaming(&mut rig, start);
        rig.serve(|remote| remote.cut(&call));
        rig.advance(100);
        if let Some(status) = refusal {
            let resumed = rig.last("GET");
            rig.serve(|remote| remote.refuse(&resumed, status, ""));
        }
        assert!(rig.error(client).ends_with("The request may have run"), "{}", rig.error(client));
        rig.advance(60_000);
        assert_eq!(rig.all("tools/call").len(), 1);
    }
}

#[test]
fn a_call_outlasts_a_short_outage_but_not_a_long_one() {
    for (down_ms, is_resumed) in [(2000, true), (10_000, false)] {
        let mut rig = Rig::new(Kind::Sessions);
        let (client, call) = streaming(&mut rig, "id: a\ndata:\n\n");
        rig.remote.is_down = true;
        rig.advance(5000);
        rig.serve(|remote| remote.cut(&call));
        rig.advance(down_ms);
        rig.remote.is_down = false;
        rig.advance(2000);
        assert_eq!(rig.last("GET").header("Last-Event-ID").is_some(), is_resumed);
        assert_eq!(rig.is_finished(client), !is_resumed);
    }
}

#[test]
fn a_server_that_asks_for_no_pause_is_not_hammered() {
    let mut rig = Rig::new(Kind::Sessions);
    let (_, mut stream) = streaming(&mut rig, "id: a\nretry: 0\ndata:\n\n");
    while rig.now.as_micros() < 20_000_000 {
        rig.serve(|remote| remote.write(&stream, ""));
        let seen = rig.all("GET").len();
        while rig.all("GET").len() == seen {
            rig.advance(100);
        }
        stream = rig.last("GET");
        rig.serve(|remote| remote.stream(&stream));
    }
    assert!(rig.all("GET").len() <= 20, "{} in 20 s", rig.all("GET").len());
}

#[test]
fn neither_a_quiet_stream_nor_a_slow_head_has_a_timeout() {
    let mut rig = Rig::new(Kind::Sessions);
    let (first, streamed) = streaming(&mut rig, ": hello\n\n");
    let second = rig.call_stateless("slow");
    rig.advance(24 * 3_600_000);
    rig.answer("late");
    rig.serve(|remote| remote.say(&streamed, &streamed.text_result("quiet")));
    assert_eq!([rig.text(first), rig.text(second)], ["quiet", "late"]);
}

#[test]
fn a_body_that_stops_halfway_has_one() {
    let mut rig = Rig::new(Kind::Stateless);
    let (client, call) = (rig.call_stateless("echo"), rig.last("tools/call"));
    let head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 99\r\n\r\n";
    rig.serve(|remote| remote.raw(&call, &format!("{head}  ")));
    rig.advance(600_000);
    rig.serve(|remote| remote.raw(&call, "{\"jsonrpc\":"));
    rig.advance(29_999);
    assert!(!rig.is_finished(client));
    rig.advance(1);
    assert!(rig.error(client).contains("body_timeout"), "{}", rig.error(client));
}

#[test]
fn the_sessions_own_stream_goes_on_where_it_was_cut() {
    let mut rig = Rig::new(Kind::Sessions);
    let session = rig.open();
    let (listener, stream) = (rig.send(&Request::listen(&session)), rig.last("GET"));
    rig.serve(|remote| {
        remote.write(&stream, &format!("id: 7\ndata: {}\n\n", log("before")));
        remote.cut(&stream);
    });
    rig.advance(100);
    let stream = rig.last("GET");
    assert_eq!(stream.header("Last-Event-ID"), Some("7"));
    rig.serve(|remote| remote.say(&stream, &log("after")));
    assert_eq!(rig.messages(listener), [log("before"), log("after")]);
}

#[test]
fn clients_are_told_to_list_again_after_a_gap_in_that_stream() {
    let mut rig = Rig::new(Kind::Sessions);
    let session = rig.open();
    let (listener, stream) = (rig.send(&Request::listen(&session)), rig.last("GET"));
    rig.serve(|remote| remote.cut(&stream));
    rig.advance(100);
    assert!(rig.methods(listener).contains(&"notifications/tools/list_changed".into()));
}

#[test]
fn a_wrong_answer_fails_its_own_call_alone() {
    let mut rig = Rig::with(Kind::Stateless, |setup| setup.config.limits.line_bytes = 1000);
    let (bystander, other) = (rig.call_stateless("echo"), rig.last("tools/call"));
    let long = "x".repeat(1000);
    let cases = [
        (200, other.text_result("stolen").to_string(), "with no response"),
        (202, String::new(), "HTTP 202 with no response"),
        (200, "<h1>Welcome</h1>".into(), "other than JSON-RPC"),
        (200, json!({"pad": long}).to_string(), "line_bytes"),
        (500, long.repeat(2), "HTTP 500"),
        (429, String::new(), "HTTP 429"),
        (
            200,
            json!({"jsonrpc": "2.0", "id": null, "error": {"code": 1, "message": "mine"}})
                .to_string(),
            "mine",
        ),
    ];
    for (status, body, expected) in cases {
        let (client, call) = (rig.call_stateless("echo"), rig.last("tools/call"));
        rig.serve(|remote| remote.refuse(&call, status, &body));
        assert!(rig.error(client).contains(expected), "{}", rig.error(client));
    }
    rig.serve(|remote| remote.respond(&other, &other.text_result("own")));
    assert_eq!(rig.text(bystander), "own");
}

#[test]
fn an_event_that_is_not_json_rpc_is_skipped_and_an_endless_one_ends_its_call() {
    let mut rig = Rig::with(Kind::Sessions, |setup| setup.config.limits.line_bytes = 1000);
    let (client, call) = streaming(&mut rig, &format!("data: junk\n\ndata: {}\n\n", log("fine")));
    rig.serve(|remote| remote.write(&call, &format!("data: {}", "x".repeat(2000))));
    assert_eq!((rig.messages(client)[0].clone(), rig.logged("event skipped")), (log("fine"), 1));
    assert!(rig.error(client).contains("line_bytes"));
    assert!(!rig.remote.open.contains(&call.socket));
}

#[test]
fn a_client_that_does_not_read_holds_back_its_own_server_and_loses_nothing() {
    let mut rig = Rig::with(Kind::Sessions, |setup| setup.config.limits.stream_bytes = 4096);
    let (client, call) = streaming(&mut rig, &format!("data: {}\n\n", log(0)));
    rig.stall(client, true);
    let pad = "x".repeat(1000);
    rig.serve(|remote| {
        for count in 1..500 {
            remote.say(&call, &log(format!("{count} {pad}")));
        }
        remote.say(&call, &call.text_result("done"));
    });
    assert_eq!(rig.paused, [call.socket]);
    assert!(rig.buffered_bytes() < 50_000, "{}", rig.buffered_bytes());
    rig.stall(client, false);
    assert_eq!((rig.messages(client).len(), &*rig.text(client)), (501, "done"));
}

#[test]
fn a_cancellation_is_posted_in_a_session_and_frees_the_calls_connection() {
    let mut rig = Rig::new(Kind::Sessions);
    let session = rig.open();
    rig.send(&Request::post(rpc::call("mine", "slow", json!({}))).session(&session));
    rig.exchange(&Request::post(rpc::cancel("mine")).session(&session));
    let (call, cancellation) = (rig.last("tools/call"), rig.last("notifications/cancelled"));
    assert_eq!(cancellation.message["params"]["requestId"], call.message["id"]);
    assert!(!rig.remote.open.contains(&call.socket));
}

#[test]
fn a_server_that_floods_us_with_requests_loses_its_session() {
    let mut rig = Rig::with(Kind::Sessions, |setup| setup.config.limits.session_bytes = 100_000);
    let (client, call) = streaming(&mut rig, ": hello\n\n");
    rig.remote.held.push("response");
    for id in 0..1000 {
        rig.serve(|remote| remote.say(&call, &rpc::ping(id)));
        assert!(rig.buffered_bytes() < 120_000, "{}", rig.buffered_bytes());
    }
    assert!(rig.error(client).contains("session_bytes"), "{}", rig.error(client));
    assert_eq!(rig.all("response").len(), 8);
}

#[test]
fn the_stream_of_sse_is_opened_again_no_sooner_than_its_server_has_asked() {
    let mut rig = Rig::new(Kind::Sse);
    rig.open();
    let stream = rig.last("GET");
    rig.serve(|remote| {
        remote.write(&stream, "retry: 5000\n\n");
        remote.cut(&stream);
    });
    rig.advance(10_000);
    assert_eq!(rig.last("GET").ms, 5000);
}

#[test]
fn a_call_is_resumed_once_the_server_has_noticed_that_its_stream_is_gone() {
    let mut rig = Rig::new(Kind::Sessions);
    let (client, call) = streaming(&mut rig, "id: a\ndata:\n\n");
    rig.serve(|remote| remote.cut(&call));
    rig.advance(100);
    let early = rig.last("GET");
    rig.serve(|remote| remote.refuse(&early, 409, ""));
    rig.advance(1000);
    let resumed = rig.last("GET");
    rig.serve(|remote| {
        remote.stream(&resumed);
        remote.say(&resumed, &call.text_result("whole"));
    });
    assert_eq!(rig.text(client), "whole");
}

#[test]
fn a_session_keeps_its_id_if_the_answer_to_initialize_is_resumed() {
    let mut rig = Rig::new(Kind::Sessions);
    rig.remote.held = vec!["initialize", "GET", "notifications/initialized"];
    rig.call_stateless("echo");
    let hello = rig.last("initialize");
    let head = "HTTP/1.1 200 OK\r\nMcp-Session-Id: kept\r\nContent-Type: text/event-stream\r\n\r\n";
    rig.serve(|remote| {
        remote.raw(&hello, &format!("{head}id: a\ndata:\n\n"));
        remote.cut(&hello);
    });
    rig.advance(100);
    let resumed = rig.last("GET");
    let info = json!({"name": "remote", "version": "1"});
    let greeting =
        json!({"protocolVersion": rpc::V2025_11, "capabilities": {}, "serverInfo": info});
    rig.serve(|remote| {
        remote.stream(&resumed);
        remote.say(&resumed, &hello.result(greeting));
    });
    assert_eq!(rig.last("notifications/initialized").session(), Some("kept"));
}
