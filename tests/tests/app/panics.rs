//! What a handler's panic does to standard error.

use std::process::Command;

use mcploop_tests::process::ServerProcess;
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

fn server() -> ServerProcess {
    let mut command = Command::new(env!("CARGO_BIN_EXE_app_server"));
    ServerProcess::start_with_stderr_unread(command.arg("http").env_remove("RUST_BACKTRACE"))
}

fn assert_fails(server: &ServerProcess, tool: &str, text: &str) {
    let call = Request::stateless(rpc::call(1, tool, json!({"text": text})));
    assert_eq!(server.exchange(&call).reply()["error"]["message"], "The handler panicked");
}

#[test]
fn a_panic_is_one_line_of_the_log_whatever_it_quotes() {
    let mut server = server();
    server.read_stderr();
    for tool in ["panic", "panic_later"] {
        assert_fails(&server, tool, &format!("{tool}\n\u{1b}[2J"));
        let line = server.wait_for_log(&format!(r#"error panic cause="{tool}\n\u001b[2J" at="#));
        assert!(line.contains("app_server.rs:"), "{line}");
    }
    assert!(!server.log().contains('\u{1b}'));
}

#[test]
fn panics_do_not_wait_for_a_full_pipe() {
    let server = server();
    for tool in ["panic", "panic_later"].repeat(20) {
        assert_fails(&server, tool, &"x".repeat(32 * 1024));
    }
}
