//! What reaches standard error, and what happens when nobody reads it.

use mcploop_tests::process::ServerProcess;
use mcploop_tests::request::Request;
use mcploop_tests::rpc::{self, V2025_11};
use serde_json::{Value, json};

use crate::demo;

const HOSTILE: &str = "x\"\n2026-01-01T00:00:00.000Z error forged\r\u{1b}[2J\u{9b}\u{2028}\u{202e}";

/// The log of a session whose client puts hostile text wherever it can.
fn hostile_log(flags: &[&str]) -> String {
    let server = ServerProcess::start(demo(flags).env("MCPLOOP_TOKEN", "good-secret"));
    let ask = |request: Request| server.exchange(&request.bearer("good-secret"));
    let mut initialize = rpc::initialize(V2025_11, json!({}));
    initialize["params"]["clientInfo"]["name"] = json!(HOSTILE);
    let session = ask(Request::post(initialize)).header("mcp-session-id").unwrap().to_owned();
    for message in [rpc::call(1, HOSTILE, json!({})), rpc::request(1, HOSTILE, json!({}))] {
        ask(Request::post(message).session(&session));
    }
    ask(Request::sse().header("Origin", "\u{9b}2J\u{2028}"));
    server.exchange(&Request::delete(&session).bearer("bad-secret"));
    ask(Request::delete(&session));
    server.wait_for_log("session closed");

    let log = server.log();
    assert!(!log.contains("-secret") && !log.contains(&session), "{log}");
    assert!(log.chars().all(|character| matches!(character, ' '..='~' | '\n')), "{log}");
    log
}

#[test]
fn a_client_cannot_forge_a_line_and_only_verbose_logs_calls() {
    for (flags, calls) in [(&[][..], 0), (&["-v"], 3)] {
        let log = hostile_log(flags);
        assert!(
            log.lines().all(|line| !line.starts_with("2026-01-01T00:00:00.000Z error")),
            "{log}"
        );
        let count = |message| log.lines().filter(|line| line.contains(message)).count();
        let counts =
            ["session opened", "request refused", "call ended", "reason=deleted"].map(count);
        assert_eq!(counts, [1, 2, calls, 1], "{log}");
    }
}

#[test]
fn in_json_each_line_is_an_object_that_keeps_the_text() {
    let log = hostile_log(&["-v", "--log-format", "json"]);
    let records: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(records.iter().all(|record| record["time"].is_string() && record["level"].is_string()));
    assert!(records.iter().any(|it| it["message"] == "call ended" && it["ms"].is_u64()), "{log}");
    for field in ["client", "name", "method"] {
        assert!(records.iter().any(|record| record[field] == HOSTILE), "{field} in {log}");
    }
}

#[test]
fn a_full_pipe_stalls_nothing_and_the_lost_lines_are_counted() {
    let mut server = ServerProcess::start_with_stderr_unread(&mut demo(&[]));
    let (mut client, mut sent) = (server.connect(), 0);
    let refused = Request::sse().header("Origin", &"x".repeat(200));
    while crate::metric(&server, "log_lines_dropped_total") == 0 {
        assert!(sent < 20_000, "no line was dropped");
        assert!((0..250).all(|_| client.exchange(&refused).status == 403));
        sent += 250;
    }
    assert_eq!(client.exchange(&crate::hello()).status, 200);
    let dropped = crate::metric(&server, "log_lines_dropped_total");

    server.read_stderr();
    assert!(server.wait_for_log("dropped").ends_with(&format!("lines={dropped}")));
    let kept =
        server.log().lines().filter(|line| line.ends_with("allowed_origins\"")).count() as u64;
    // A warning about a slow turn may be among the dropped.
    assert!(kept < sent && kept + dropped >= sent, "{kept} + {dropped} of {sent}");
}
