//! What an operator sees of real children.

use std::process::Command;

use mcploop_tests::fake_child::Era;
use mcploop_tests::process::{ServerProcess, eventually};
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::support::{MCPLOOP, bridge, call, session, shell, wait_for_no_children};

fn status(server: &ServerProcess) -> Value {
    server.exchange(&Request::new("GET", "/status")).json()["servers"][0].take()
}

fn initialize() -> Request {
    Request::post(rpc::initialize(rpc::V2025_11, json!({})))
}

#[test]
fn status_gives_the_exit_of_a_child_that_crashed() {
    let server = bridge(Era::Handshake, &[]);
    call(&server, &session(&server), "crash");
    wait_for_no_children(&server);
    let status = status(&server);
    assert_eq!(
        ["state", "children", "sessions", "restarts", "lastError"].map(|key| status[key].clone()),
        [json!("ready"), json!(0), json!(0), json!(1), json!("ended with exit code 3")]
    );
}

#[test]
fn a_refusal_names_the_flag_that_raises_its_limit() {
    for (flags, ending) in [
        (&["--max-sessions", "1"][..], "`sessions` (1) was reached. Raise it with --max-sessions"),
        (
            &["--max-children", "1", "--queue-timeout", "100ms"],
            "`max_children` (1) was reached. Raise it with --max-children",
        ),
    ] {
        let server = bridge(Era::Handshake, flags);
        let hang = Request::post(rpc::call(1, "hang", json!({}))).session(&session(&server));
        let mut busy = mcploop_tests::client::Client::start(server.address(), &hang);
        busy.head();
        let reply = server.exchange(&initialize()).reply();
        assert_eq!(reply["error"]["message"], format!("The limit {ending}"));
        server.wait_for_log(ending);
    }
}

#[test]
fn a_command_that_keeps_failing_fills_neither_the_log_nor_status_with_what_it_prints() {
    let mut command = Command::new(MCPLOOP);
    command.args(["serve", "--port", "0", "--env", "KEY=sk-secret", "--"]);
    command
        .args(shell("echo \"bad key $KEY\" >&2; exit 7", "echo bad key %KEY% >&2& exit 7"))
        .env_remove("MCPLOOP_TOKEN");
    let mut server = ServerProcess::start(&mut command);
    eventually("the failure", || (status(&server)["state"] == "failed").then_some(()));
    for _ in 0..200 {
        let refusal = server.exchange(&initialize());
        // A head is held back for 200 ms. Wine can take longer to start a child and have it fail.
        let is_late = cfg!(windows) && refusal.status == 200;
        assert!(refusal.reply()["error"].is_object() && (refusal.status == 503 || is_late));
    }
    let error = || status(&server)["lastError"].take();
    eventually("the exit", || (error() == "ended with exit code 7").then_some(()));
    server.signal("TERM");
    server.wait();
    let log = server.log();
    assert!(log.contains("bad key") && log.contains("server keeps failing"), "{log}");
    assert!(log.lines().count() < 25, "{log}");
}
