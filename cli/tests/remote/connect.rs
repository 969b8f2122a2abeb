//! `mcploop connect`, as its client sees it.

use mcploop_tests::process::eventually;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::mock::Mock;
use crate::pipe::Pipe;
use crate::support::{assert_refused, demo, mcploop, outcome, url_of};

#[track_caller]
fn assert_unreachable(answer: &Value) {
    let message = answer["error"]["message"].as_str().unwrap_or_else(|| panic!("{answer}"));
    assert_eq!(message, "The server cannot be reached: connection refused");
}

#[test]
fn a_client_of_either_era_reaches_a_server_of_any_and_stderr_stays_empty() {
    let (modern, old) = (demo(&[]), demo(&["--sessions-only"]));
    for url in [url_of(&modern, "/mcp"), url_of(&old, "/mcp"), url_of(&old, "/sse")] {
        let mut pipe = Pipe::to(&url, &[]);
        pipe.initialize(json!({}));
        assert_eq!(rpc::text_of(&pipe.call("echo")), "hi", "{url}");
        assert_eq!(pipe.finish(), "", "{url}");

        let mut pipe = Pipe::to(&url, &[]);
        let answer = pipe.ask(rpc::stateless(rpc::call(1, "echo", json!({"text": "hi"}))));
        assert_eq!(rpc::text_of(&answer), "hi", "{url}");
        assert_eq!(pipe.finish(), "", "{url}");
    }
}

#[test]
fn progress_and_questions_reach_the_client() {
    let server = demo(&[]);
    let mut pipe = Pipe::to(&url_of(&server, "/mcp"), &["-v"]);
    pipe.initialize(json!({"elicitation": {}}));
    pipe.send(rpc::with_meta(rpc::call(1, "count", json!({"n": 1})), "progressToken", "t"));
    assert_eq!(pipe.next()["params"]["progressToken"], "t");
    assert_eq!(rpc::text_of(&pipe.next()), "counted to 1");
    let question = pipe.call("ask");
    assert_eq!(question["method"], "elicitation/create");
    let answer = json!({"action": "accept", "content": {"answer": "Ann"}});
    assert_eq!(rpc::text_of(&pipe.ask(rpc::result(question["id"].clone(), answer))), "Ann");
    assert!(pipe.finish().contains("tools/call"));
}

#[test]
fn the_server_is_told_of_the_clients_roots() {
    let mock = Mock::start();
    Pipe::to(&mock.url(), &[]).initialize(json!({"roots": {"listChanged": true}}));
    let mut greetings = mock.seen().into_iter().filter(|it| it.body["method"] == "initialize");
    let last = greetings.next_back().unwrap();
    assert_eq!(last.body["params"]["capabilities"], json!({"roots": {"listChanged": true}}));
}

#[test]
fn what_is_piped_in_is_answered_even_past_a_shared_servers_limit() {
    let server = demo(&["--max-calls-per-session", "1000"]);
    let mut pipe = Pipe::to(&url_of(&server, "/mcp"), &["--drain-timeout", "never"]);
    pipe.send(rpc::initialize(rpc::V2025_11, json!({})));
    pipe.send(rpc::initialized());
    for id in 1..=300 {
        pipe.send(rpc::call(id, "sleep", json!({"ms": 200})));
    }
    pipe.end_input();
    assert_eq!(pipe.next_with_id()["id"], 0);
    for _ in 0..300 {
        assert_eq!(rpc::text_of(&pipe.next_with_id()), "slept 200 ms");
    }
    assert_eq!(pipe.wait(), "");
}

#[test]
fn a_forced_transport_is_the_only_one_tried() {
    let mock = Mock::start();
    for (transport, method) in [("sse", "GET "), ("http", "POST ")] {
        let (before, url) = (mock.seen().len(), mock.url());
        mock.set_page(404, "");
        let mut pipe = Pipe::to(&url, &["--transport", transport]);
        let answer = pipe.ask(rpc::initialize(rpc::V2025_11, json!({})));
        assert_eq!(answer["result"].is_object(), transport == "http", "{answer}");
        pipe.finish();
        assert!(mock.seen()[before..].iter().any(|it| it.line.starts_with(method)));
        assert_eq!(mock.seen().iter().any(|it| it.line.starts_with("POST")), transport == "http");
    }
}

#[test]
fn while_the_server_is_down_calls_fail_and_afterwards_they_work() {
    let mock = Mock::start();
    mock.go_down();
    let mut pipe = Pipe::to(&mock.url(), &[]);
    let initialize = rpc::initialize(rpc::V2025_11, json!({}));
    assert_unreachable(&pipe.ask(initialize.clone()));
    assert_unreachable(&pipe.ask(initialize.clone()));
    assert_unreachable(&pipe.ask(rpc::stateless(rpc::call(1, "whoami", json!({})))));
    mock.come_back();
    eventually("a greeting", || pipe.ask(initialize.clone()).get("result").map(drop));
    pipe.send(rpc::initialized());
    assert!(pipe.call("whoami")["result"].is_object());

    mock.go_down();
    // The first may have been sent on a connection that was open.
    assert!(pipe.call("whoami")["error"].is_object());
    assert_unreachable(&pipe.call("whoami"));
    mock.come_back();
    eventually("a result", || pipe.call("whoami").get("result").map(drop));
    assert!(pipe.finish().contains("127.0.0.1"));
}

/// With a call that never ends, and no limit on the drain, so that waiting for it would fail.
#[test]
fn it_goes_with_its_client_and_ends_its_session_first() {
    for ending in ["stdin", "TERM", "INT", "HUP", "stdout"] {
        if cfg!(windows) && ending == "HUP" {
            continue;
        }
        let mock = Mock::start();
        let drain = if ending == "stdin" { "50ms" } else { "never" };
        let command = &mut mcploop(&["connect", &mock.url(), "--drain-timeout", drain]);
        let mut pipe = Pipe::start(command, if ending == "stdout" { 2 } else { usize::MAX });
        pipe.initialize(json!({}));
        pipe.send(rpc::call(7, "hang", json!({})));
        let session = mock.wait_for("hang").header("mcp-session-id").unwrap().to_owned();
        match ending {
            "stdin" => pipe.end_input(),
            "stdout" => {
                pipe.ask(rpc::ping(2));
                // There, only a write finds it out.
                if cfg!(windows) {
                    pipe.wait_for_closed_output();
                    pipe.send(rpc::ping(3));
                }
            }
            signal => pipe.signal(signal),
        }
        pipe.wait();
        let mut deletes = mock.seen().into_iter().filter(|it| it.line == "DELETE /mcp");
        assert!(deletes.any(|it| it.header("mcp-session-id") == Some(&session)), "{ending}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_stdout_that_takes_nothing_is_named_as_the_cause() {
    use std::fs::File;

    let (mock, folder) = (Mock::start(), crate::support::Folder::new());
    let input = folder.write("input", format!("{}\n", rpc::initialize(rpc::V2025_11, json!({}))));
    let full = File::options().write(true).open("/dev/full").unwrap();
    let mut command = mcploop(&["connect", &mock.url()]);
    let output = command.stdin(File::open(input).unwrap()).stdout(full).output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    let line = stderr.lines().find(|line| line.contains("cannot write to stdout"));
    assert!(line.is_some_and(|line| line.contains("No space left on device")), "{stderr}");
}

#[test]
fn a_call_that_outlasts_the_drain_is_told_which_flag_to_raise() {
    let mock = Mock::start();
    let mut pipe = Pipe::to(&mock.url(), &["--drain-timeout", "50ms"]);
    pipe.initialize(json!({}));
    pipe.send(rpc::call(7, "hang", json!({})));
    pipe.end_input();
    let expected = "Stdin has ended, and the call did not finish within the limit `drain_timeout` \
                    (50ms). Raise it with --drain-timeout";
    assert_eq!(pipe.next_with_id()["error"]["message"], expected);
    pipe.wait();
}

#[test]
fn a_mistake_is_one_clear_line() {
    let mock = Mock::start();
    let url = &mock.url();
    for (args, code, words) in [
        (&[][..], 2, "connect needs the server's URL"),
        (&["localhost/mcp?key=s3cret"], 2, "must begin with https:// or http://"),
        (&[url, "--transport", "ws"], 2, "expected auto, http or sse"),
        (&[url, "--port", "1"], 2, "unknown option '--port'"),
        (&[url, "--session-idle", "1m"], 2, "unknown option '--session-idle'"),
        (&[url, "--ca-file", "/no-such-file"], 1, "/no-such-file"),
    ] {
        assert_refused(mcploop(&["connect"]).args(args), code, words);
    }
    assert!(mock.seen().is_empty());
    let (code, help, _) = outcome(&mut mcploop(&["connect", "--help"]));
    assert!(code == 0 && help.contains("--header-file") && !help.contains("--port"), "{help}");
}

#[cfg(not(feature = "oauth"))]
#[test]
fn a_build_without_oauth_says_so() {
    let url = "http://127.0.0.1:1/mcp";
    for args in [&["login", url][..], &["logout", url], &["connect", url, "--client-id", "a"]] {
        assert_refused(&mut mcploop(args), 1, "was built without it");
    }
}
