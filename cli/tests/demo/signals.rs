//! SIGHUP, SIGTERM and SIGINT.

use std::fs;
use std::process::Command;

use mcploop_tests::client::Client;
use mcploop_tests::process::ServerProcess;
use mcploop_tests::request::Request;
use mcploop_tests::rpc::{self, V2025_11, text_of};
use serde_json::json;

use crate::{hello, start};

/// A session's call of `ask`, which stays open until the client answers. Returns that answer.
fn open_call(server: &ServerProcess) -> (Client, Request) {
    let opened =
        server.exchange(&Request::post(rpc::initialize(V2025_11, json!({"elicitation": {}}))));
    let session = opened.header("mcp-session-id").unwrap();
    let mut client = server.connect();
    client.send(&Request::post(rpc::call(1, "ask", json!({}))).session(session));
    let answer = json!({"action": "accept", "content": {"answer": "in time"}});
    let answer =
        Request::post(rpc::result(client.message()["id"].clone(), answer)).session(session);
    (client, answer)
}

#[test]
fn sighup_rereads_the_token_file_and_keeps_the_old_tokens_if_it_is_broken() {
    let path = format!("{}/tokens-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    fs::write(&path, "# staff\r\n\r\nann ann-old\r\nbob bob-only\r\n").unwrap();
    let server = start(&["--token-file", &path]);
    let statuses = || {
        ["ann-old", "ann-new", "bob-only"]
            .map(|token| server.exchange(&hello().bearer(token)).status)
    };
    assert_eq!(statuses(), [200, 401, 200]);
    let mut stream = Client::start(server.address(), &Request::sse().bearer("bob-only"));
    stream.event();

    fs::write(&path, "ann-new\n").unwrap();
    server.signal("HUP");
    assert!(server.wait_for_log("reload failed").contains("line 1"));
    assert_eq!(statuses(), [200, 401, 200]);

    fs::write(&path, "ann ann-new\n").unwrap();
    server.signal("HUP");
    stream.response();
    assert_eq!(statuses(), [401, 200, 401]);
    assert!(!server.log().contains("ann-"));
    fs::remove_file(path).unwrap();
}

#[test]
fn a_stop_signal_ends_listeners_lets_calls_finish_and_exits_with_0() {
    for signal in ["TERM", "INT"] {
        let mut server = start(&["--drain-timeout", "never"]);
        let (mut call, answer) = open_call(&server);
        let idle = server.connect().initialize(V2025_11);
        let mut get = Client::start(server.address(), &Request::listen(&idle));
        get.head();

        server.signal(signal);
        get.response();
        for request in [Request::new("GET", "/healthz"), hello()] {
            assert_eq!(server.exchange(&request).status, 503);
        }
        assert_eq!(server.exchange(&answer).status, 202);
        assert_eq!(text_of(&call.response().reply()), "in time");
        assert_eq!(server.wait().code(), Some(0));
        assert_eq!(server.log().matches("reason=shutdown").count(), 2);
    }
}

#[test]
fn the_drain_timeout_or_a_second_signal_fails_the_calls_that_are_left() {
    for timeout in ["100ms", "never"] {
        let mut server = start(&["--drain-timeout", timeout]);
        let (mut call, _) = open_call(&server);
        server.signal("TERM");
        server.wait_for_log("stopping");
        if timeout == "never" {
            server.signal("INT");
        }
        assert_eq!(call.response().reply()["error"]["code"], -32603);
        assert_eq!(server.wait().code(), Some(0));
    }
}

#[test]
fn the_reload_command_reaches_a_running_server_and_names_what_is_wrong() {
    let reload = |words: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mcploop"));
        let output = command.arg("reload").args(words).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
    };
    let server = start(&[]);
    let pid = server.id().to_string();
    assert_eq!(reload(&[&pid]), (0, String::new()));
    server.wait_for_log("reloaded");
    // No process has either number. To `kill`, they would mean whole groups.
    for pid in ["0", "4294967295"] {
        let expected =
            format!("mcploop: cannot reload {pid}: no server with that process id is running\n");
        assert_eq!(reload(&[pid]), (1, expected));
    }
    for words in [&[][..], &["mcploop"], &[&pid, &pid]] {
        let (code, said) = reload(words);
        assert!(code == 2 && said.contains("needs the process id"), "{said}");
    }
}
