//! `mcploop demo` as a process, seen from outside.

mod audit;
mod command_line;
mod logging;
mod loopback;
#[cfg(unix)]
mod reloading;
#[cfg(target_os = "linux")]
mod resources;
mod restart;
mod signals;
#[cfg(feature = "tls")]
mod tls;
mod tools;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod wall_clock;

use std::process::Command;

use mcploop_tests::process::ServerProcess;
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

fn demo(flags: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcploop"));
    command.args(["demo", "--port", "0"]).args(flags).env_remove("MCPLOOP_TOKEN");
    command
}

fn start(flags: &[&str]) -> ServerProcess {
    ServerProcess::start(&mut demo(flags))
}

fn hello() -> Request {
    Request::stateless(rpc::call(1, "echo", json!({"text": "hello"})))
}

/// One sample of `/metrics`, or zero if it has none yet.
fn metric(server: &ServerProcess, name: &str) -> u64 {
    let page = server.exchange(&Request::new("GET", "/metrics"));
    let prefix = format!("mcploop_{name} ");
    page.text()
        .lines()
        .find_map(|line| line.strip_prefix(&prefix))
        .map_or(0, |n| n.parse().unwrap())
}
