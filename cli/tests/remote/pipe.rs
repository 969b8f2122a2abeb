//! The client's end of `mcploop connect`.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};

use mcploop_tests::client::PATIENCE;
use mcploop_tests::process::{self, eventually};
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::support::mcploop;

pub struct Pipe {
    child: Child,
    lines: Receiver<String>,
    stderr: Option<JoinHandle<String>>,
}

impl Pipe {
    pub fn to(url: &str, flags: &[&str]) -> Self {
        Self::start(mcploop(&["connect", url]).args(flags), usize::MAX)
    }

    /// Its stdout is closed after `most_lines`.
    pub fn start(command: &mut Command, most_lines: usize) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = process::spawn(command);
        let (stdout, mut stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || {
            let mut lines = BufReader::new(stdout).lines().take(most_lines);
            lines.try_for_each(|line| sender.send(line.unwrap()))
        });
        let stderr = thread::spawn(move || {
            let mut text = String::new();
            stderr.read_to_string(&mut text).unwrap();
            text
        });
        Self { child, lines, stderr: Some(stderr) }
    }

    pub fn send(&mut self, message: Value) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    /// The next line, which must be JSON-RPC.
    #[track_caller]
    pub fn next(&self) -> Value {
        let message: Value = self.lines.recv_timeout(PATIENCE).expect("a line").parse().unwrap();
        assert_eq!(message["jsonrpc"], "2.0");
        message
    }

    /// The next request or response.
    #[track_caller]
    pub fn next_with_id(&self) -> Value {
        std::iter::repeat_with(|| self.next()).find(|it| it.get("id").is_some()).unwrap()
    }

    #[track_caller]
    pub fn ask(&mut self, request: Value) -> Value {
        self.send(request);
        self.next_with_id()
    }

    #[track_caller]
    pub fn initialize(&mut self, capabilities: Value) {
        let answer = self.ask(rpc::initialize(rpc::V2025_11, capabilities));
        assert_eq!(answer["result"]["protocolVersion"], rpc::V2025_11, "{answer}");
        self.send(rpc::initialized());
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str) -> Value {
        self.ask(rpc::call(1, tool, json!({"text": "hi"})))
    }

    pub fn wait_for_closed_output(&self) {
        assert_eq!(self.lines.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected));
    }

    pub fn end_input(&mut self) {
        self.child.stdin = None;
    }

    pub fn signal(&self, name: &str) {
        process::signal(self.child.id(), name);
    }

    /// Waits for it to exit with 0, and gives its stderr.
    #[track_caller]
    pub fn wait(&mut self) -> String {
        let status = eventually("connect to exit", || self.child.try_wait().unwrap());
        let stderr = self.stderr.take().unwrap().join().unwrap();
        assert_eq!(status.code(), Some(0), "{stderr}");
        stderr
    }

    #[track_caller]
    pub fn finish(&mut self) -> String {
        self.end_input();
        self.wait()
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if let (true, Some(Ok(log))) = (thread::panicking(), self.stderr.take().map(|it| it.join()))
        {
            eprintln!("connect's standard error:\n{log}");
        }
    }
}
