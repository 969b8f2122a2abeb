//! Starting a bridge, calling it, and looking at its processes.

#[cfg(unix)]
use std::fs;
use std::process::Command;

use mcploop_tests::fake_child::Era;
use mcploop_tests::process::{ServerProcess, eventually};
#[cfg(windows)]
use mcploop_tests::process::{children_of, exists as is_running};
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::child;

pub const MCPLOOP: &str = env!("CARGO_BIN_EXE_mcploop");

pub fn bridge_command(era: Era, flags: &[&str]) -> Command {
    let mut command = Command::new(MCPLOOP);
    command.args(["serve", "--port", "0"]).args(flags).arg("--").args(child::command_line());
    command.env(child::ERA, format!("{era:?}")).env_remove("MCPLOOP_TOKEN");
    command
}

/// A bridge whose probe has come and gone.
pub fn bridge(era: Era, flags: &[&str]) -> ServerProcess {
    let server = ServerProcess::start(&mut bridge_command(era, flags));
    server.wait_for_log("server is ready");
    wait_for_no_children(&server);
    server
}

pub fn session(server: &ServerProcess) -> String {
    server.connect().initialize(rpc::V2025_11)
}

pub fn call(server: &ServerProcess, session: &str, tool: &str) -> Value {
    server.exchange(&Request::post(rpc::call(1, tool, json!({}))).session(session)).reply()
}

/// Calls a tool that answers with a process id.
pub fn pid_from(server: &ServerProcess, session: &str, tool: &str) -> u32 {
    rpc::text_of(&call(server, session, tool)).parse().unwrap()
}

/// A process's state, parent and group. `None` once it is reaped.
#[cfg(unix)]
pub fn stat(pid: u32) -> Option<(char, u32, u32)> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = text.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

/// An orphan's zombie counts as ended, since a container may have no init to reap it.
#[cfg(unix)]
fn is_running(pid: u32) -> bool {
    stat(pid).is_some_and(|(state, ..)| state != 'Z')
}

/// Zombies count as children here.
#[cfg(unix)]
fn children_of(parent: u32) -> Vec<u32> {
    let entries = fs::read_dir("/proc").unwrap();
    let pids = entries.flat_map(|it| it.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| stat(pid).is_some_and(|(_, its, _)| its == parent)).collect()
}

pub fn wait_for_end(pid: u32) {
    eventually("a process to end", || (!is_running(pid)).then_some(()));
}

pub fn wait_for_no_children(server: &ServerProcess) {
    eventually("every child to be reaped", || children_of(server.id()).is_empty().then_some(()));
}

/// This system's shell, with that one of the scripts.
pub fn shell<'a>(on_unix: &'a str, on_windows: &'a str) -> [&'a str; 3] {
    if cfg!(windows) { ["cmd", "/c", on_windows] } else { ["sh", "-c", on_unix] }
}

#[cfg(unix)]
pub fn descriptors(server: &ServerProcess) -> usize {
    fs::read_dir(format!("/proc/{}/fd", server.id())).unwrap().count()
}
