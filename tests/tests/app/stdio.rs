//! An app as a child process, on its standard streams.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use mcploop_tests::process::{self, eventually};
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::lines::Lines;
use crate::support::accept;

struct Server(Child);

impl Server {
    fn with_streams(stdin: impl Into<Stdio>, stdout: impl Into<Stdio>) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_app_server"));
        Self(process::spawn(
            command.arg("stdio").stdin(stdin).stdout(stdout).stderr(Stdio::piped()),
        ))
    }

    fn piped() -> (Self, Lines) {
        let mut server = Self::with_streams(Stdio::piped(), Stdio::piped());
        let lines = Lines::new(server.0.stdout.take().unwrap(), server.0.stdin.take().unwrap());
        (server, lines)
    }

    fn signal(&self, name: &str) {
        process::signal(self.0.id(), name);
    }

    /// Waits for a clean exit, and returns the reasons that `on_close` was given.
    #[track_caller]
    fn finish(mut self) -> Vec<String> {
        let status = eventually("the exit", || self.0.try_wait().unwrap());
        let mut log = String::new();
        self.0.stderr.take().unwrap().read_to_string(&mut log).unwrap();
        assert!(status.success(), "{status}: {log}");
        log.lines().filter_map(|line| line.strip_prefix("on_close: ")).map(String::from).collect()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Both fail only if the process is gone already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn start_work(lines: &mut Lines, ms: u64) {
    assert_eq!(
        lines.exchange(&rpc::call(1, "work", json!({"ms": ms})))["params"]["data"],
        "started"
    );
}

#[test]
fn a_session_calls_is_asked_and_hears_of_changes() {
    let (server, mut lines) = Server::piped();
    lines.initialize();
    let big = "é\n".repeat(200_000);
    assert_eq!(rpc::text_of(&lines.exchange(&rpc::call(1, "echo", json!({"text": big})))), big);
    let panic = rpc::call(2, "panic", json!({"text": "on purpose"}));
    assert_eq!(lines.exchange(&panic)["error"]["code"], -32603);

    let question = lines.exchange(&rpc::call(3, "ask", json!({})));
    assert_eq!(question["method"], "elicitation/create");
    let reply =
        lines.exchange(&rpc::result(question["id"].clone(), accept(json!({"text": "typed"}))));
    assert_eq!((&reply["id"], rpc::text_of(&reply)), (&json!(3), "typed"));

    assert_eq!(
        lines.exchange(&rpc::call(4, "change", json!({})))["method"],
        "notifications/tools/list_changed"
    );
    assert_eq!(rpc::text_of(&lines.next()), "changed");
    lines.close_input();
    lines.expect_end();
    assert_eq!(server.finish(), ["disconnected"]);
}

#[test]
fn a_stateless_client_calls_is_asked_and_hears_of_changes() {
    let (server, mut lines) = Server::piped();
    let found = lines.exchange(&rpc::stateless(rpc::request(1, "server/discover", json!({}))));
    assert_eq!(found["result"]["supportedVersions"][0], rpc::V2026_07);

    let ask = rpc::with_meta(
        rpc::call(2, "ask", json!({})),
        rpc::META_CAPABILITIES,
        json!({"elicitation": {}}),
    );
    let mut ask = rpc::stateless(ask);
    ask["params"]["requestState"] = lines.exchange(&ask)["result"]["requestState"].take();
    ask["params"]["inputResponses"] = json!({"text": accept(json!({"text": "typed"}))});
    assert_eq!(rpc::text_of(&lines.exchange(&ask)), "typed");

    let listen = rpc::request(
        "l",
        "subscriptions/listen",
        json!({"notifications": {"toolsListChanged": true}}),
    );
    assert_eq!(
        lines.exchange(&rpc::stateless(listen))["method"],
        "notifications/subscriptions/acknowledged"
    );
    let notice = lines.exchange(&rpc::stateless(rpc::call(3, "change", json!({}))));
    assert_eq!(notice["method"], "notifications/tools/list_changed");
    assert_eq!(notice["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], "l");
    assert_eq!(rpc::text_of(&lines.next()), "changed");

    lines.close_input();
    assert_eq!(lines.next()["id"], "l");
    lines.expect_end();
    assert_eq!(server.finish(), [] as [&str; 0]);
}

#[test]
fn files_serve_as_stdin_and_stdout() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let [input, output] =
        ["in", "out"].map(|name| folder.join(format!("stdio-{}.{name}", std::process::id())));
    let text = "x".repeat(1000);
    let mut messages = vec![rpc::initialize(rpc::V2025_11, json!({})), rpc::initialized()];
    messages.extend((1..=1000).map(|id| rpc::call(id, "echo", json!({"text": text}))));
    messages.push(rpc::call(1001, "work", json!({"ms": 50})));
    // The last line has no newline.
    fs::write(&input, messages.iter().map(Value::to_string).collect::<Vec<_>>().join("\n"))
        .unwrap();

    let server = Server::with_streams(File::open(&input).unwrap(), File::create(&output).unwrap());
    assert_eq!(server.finish(), ["disconnected"]);
    let written = fs::read_to_string(&output).unwrap();
    let messages = written.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let replies: Vec<_> = messages.filter(|message| message["method"].is_null()).collect();
    assert_eq!(replies.len(), 1002);
    for (id, reply) in replies.iter().enumerate().skip(1) {
        assert_eq!(
            (&reply["id"], rpc::text_of(reply)),
            (&json!(id), if id <= 1000 { &text } else { "worked" })
        );
    }
    [input, output].iter().for_each(|file| fs::remove_file(file).unwrap());
}

#[test]
fn an_empty_stdin_is_a_clean_exit() {
    assert_eq!(Server::with_streams(Stdio::null(), Stdio::null()).finish(), [] as [&str; 0]);
}

#[test]
fn a_running_call_is_answered_after_the_end_of_stdin() {
    let (server, mut lines) = Server::piped();
    lines.initialize();
    start_work(&mut lines, 300);
    lines.close_input();
    assert_eq!(rpc::text_of(&lines.next()), "worked");
    lines.expect_end();
    assert_eq!(server.finish(), ["disconnected"]);
}

#[test]
fn a_question_that_can_get_no_answer_fails_at_the_end_of_stdin() {
    let (server, mut lines) = Server::piped();
    lines.initialize();
    assert_eq!(lines.exchange(&rpc::call(1, "ask", json!({})))["method"], "elicitation/create");
    lines.close_input();
    let reply = std::iter::repeat_with(|| lines.next())
        .find(|message| message["method"].is_null())
        .unwrap();
    assert_eq!(json!([reply["id"], reply["error"]["code"]]), json!([1, -32603]));
    assert_eq!(server.finish(), ["disconnected"]);
}

#[test]
fn sigterm_lets_a_running_call_finish() {
    let (server, mut lines) = Server::piped();
    lines.initialize();
    start_work(&mut lines, 300);
    server.signal("TERM");
    assert_eq!(rpc::text_of(&lines.next()), "worked");
    lines.expect_end();
    assert_eq!(server.finish(), ["shutdown"]);
}

#[test]
fn a_second_signal_does_not_wait_for_a_worker() {
    let (server, mut lines) = Server::piped();
    lines.initialize();
    start_work(&mut lines, 3_600_000);
    server.signal("TERM");
    server.signal("INT");
    assert_eq!(lines.next()["error"]["code"], -32603);
    assert_eq!(server.finish(), ["shutdown"]);
}

#[test]
fn a_closed_stdout_ends_the_server() {
    let (reader, writer) = std::io::pipe().unwrap();
    let mut server = Server::with_streams(Stdio::piped(), writer);
    let mut stdin = server.0.stdin.take().unwrap();
    writeln!(stdin, "{}", rpc::initialize(rpc::V2025_11, json!({}))).unwrap();
    { reader }.read_exact(&mut [0]).unwrap();
    // The server finds out when it next writes.
    eventually("a broken pipe", || writeln!(stdin, "{}", rpc::ping(1)).err());
    assert_eq!(server.finish(), ["disconnected"]);
}
