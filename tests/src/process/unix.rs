//! Signals, and the table of processes.

use std::process::{Child, Command, Stdio};

/// Starts a process that [`signal`] can reach.
pub fn spawn(command: &mut Command) -> Child {
    command.spawn().expect("start the process")
}

/// Sends a signal, named as `kill` names it: `TERM`, `HUP`.
pub fn signal(pid: u32, name: &str) {
    assert!(kill(pid, name));
}

/// Whether it has yet to be reaped.
pub fn exists(pid: u32) -> bool {
    kill(pid, "0")
}

fn kill(pid: u32, signal: &str) -> bool {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("kill -s {signal} {pid}")]).stderr(Stdio::null());
    shell.status().expect("run sh").success()
}
