//! Starting a bridge, calling it, and looking at its processes.

use std::fs;
use std::process::Command;

use mcploop_tests::fake_child::Era;
use mcploop_tests::process::{ServerProcess, eventually};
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
pub fn stat(pid: u32) -> Option<(char, u32, u32)> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = text.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

/// An orphan's zombie counts as ended, since a container may have no init to reap it.
pub fn wait_for_end(pid: u32) {
    eventually("a process to end", || {
        stat(pid).is_none_or(|(state, ..)| state == 'Z').then_some(())
    });
}

/// Zombies count as children here.
pub fn wait_for_no_children(server: &ServerProcess) {
    eventually("every child to be reaped", || {
        let mut pids = fs::read_dir("/proc")
            .unwrap()
            .flat_map(|it| it.ok()?.file_name().to_str()?.parse().ok());
        pids.all(|pid| stat(pid).is_none_or(|(_, parent, _)| parent != server.id())).then_some(())
    });
}

pub fn descriptors(server: &ServerProcess) -> usize {
    fs::read_dir(format!("/proc/{}/fd", server.id())).unwrap().count()
}
