//! Calls through real pipes.

use mcploop_tests::client::Client;
use mcploop_tests::fake_child::Era;
use mcploop_tests::request::Request;
use mcploop_tests::rpc::{self, text_of};
use serde_json::json;

use crate::child;
use crate::support::*;

#[test]
fn every_client_era_sends_more_than_a_pipe_holds_to_every_child_era() {
    let large = "é".repeat(500_000);
    let echo = rpc::call(1, "echo", json!({"text": large}));
    for era in [Era::Handshake, Era::Stateless, Era::Dual] {
        let server = bridge(era, &[]);
        for request in
            [Request::stateless(echo.clone()), Request::post(&echo).session(&session(&server))]
        {
            assert!(text_of(&server.exchange(&request).reply()) == large);
        }
        let mut stream = Client::start(server.address(), &Request::sse());
        let endpoint = stream.event().data.unwrap();
        for message in [rpc::initialize(rpc::V2024_11, json!({})), rpc::initialized(), echo.clone()]
        {
            assert_eq!(server.exchange(&Request::sse_post(&endpoint, message)).status, 202);
        }
        assert_eq!(stream.message()["result"]["protocolVersion"], rpc::V2024_11);
        assert!(text_of(&stream.message()) == large);
        server.wait_for_log("line=\"fake child is up\"");
        server.wait_for_log("line=\"running 1 test\"");
    }
}

#[test]
fn a_slow_initialize_holds_up_neither_others_nor_its_own_close() {
    let server = bridge(Era::Handshake, &["--env", &format!("{}=3000", child::DELAY)]);
    let old = session(&server);
    let mut pending =
        Client::start(server.address(), &Request::post(rpc::initialize(rpc::V2025_11, json!({}))));
    let id = pending.head().header("mcp-session-id").unwrap().to_owned();
    pid_from(&server, &old, "whoami");
    for _ in 0..2 {
        assert_eq!(server.exchange(&Request::delete(&id)).status, 200);
    }
    assert_eq!(pending.response().reply()["result"]["serverInfo"]["name"], "fake");
    server.wait_for_log("child exited");
    assert_eq!(server.log().matches("session closed").count(), 1);
}

#[test]
fn a_child_that_floods_or_stops_reading_stalls_nobody_and_loses_nothing() {
    const LINES: usize = 10_000;
    let server = bridge(Era::Handshake, &[]);
    let [flooding, deaf, other] = [0; 3].map(|_| session(&server));
    #[cfg(unix)]
    let before = server.status("VmHWM");
    let flood =
        rpc::with_meta(rpc::call(1, "flood", json!({"lines": LINES})), "progressToken", "t");
    let mut unread = Client::start(server.address(), &Request::post(flood).session(&flooding));
    call(&server, &deaf, "deafen");
    let large = Request::post(rpc::call(2, "echo", json!({"text": "x".repeat(500_000)})));
    let _stuck = Client::start(server.address(), &large.session(&deaf));
    for _ in 0..200 {
        pid_from(&server, &other, "whoami");
    }
    for _ in 0..LINES {
        assert_eq!(unread.message()["method"], "notifications/progress");
    }
    assert_eq!(text_of(&unread.message()), "flooded");
    #[cfg(unix)]
    assert!(server.status("VmHWM") - before < 16 * 1024, "40 MB went through");
}

#[test]
fn what_a_child_writes_just_before_it_exits_arrives() {
    for era in [Era::Handshake, Era::Stateless, Era::Dual] {
        let server = bridge(era, &[]);
        assert_eq!(text_of(&call(&server, &session(&server), "leave")).len(), 300_000);
        server.wait_for_log("last words");
    }
}

#[test]
fn lines_may_end_in_crlf() {
    let server = bridge(Era::Handshake, &["--env", &format!("{}=1", child::AS_ON_WINDOWS)]);
    let id = session(&server);
    assert_eq!(pid_from(&server, &id, "whoami"), pid_from(&server, &id, "whoami"));
    assert!(server.wait_for_log("of its log").ends_with(r#"line="a line of its log""#));
    server.wait_for_log(r#"line="a stray line" "#);
    assert!(!server.log().contains(r"\u000d"), "{}", server.log());
}
