//! A client that speaks lines of JSON, over pipes or a Unix socket.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};

use mcploop_tests::client::PATIENCE;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::support::receive;

pub struct Lines {
    writer: Option<Box<dyn Write>>,
    lines: Receiver<String>,
}

impl Lines {
    pub fn new(reader: impl Read + Send + 'static, writer: impl Write + 'static) -> Self {
        // The channel has no room, so a test that stops reading stops the reader too.
        let (sender, lines) = mpsc::sync_channel(0);
        std::thread::spawn(move || {
            BufReader::new(reader)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self { writer: Some(Box::new(writer)), lines }
    }

    pub fn send(&mut self, message: &Value) {
        self.writer.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn next(&mut self) -> Value {
        serde_json::from_str(&receive(&self.lines)).unwrap()
    }

    #[track_caller]
    pub fn exchange(&mut self, message: &Value) -> Value {
        self.send(message);
        self.next()
    }

    pub fn initialize(&mut self) {
        let reply = self.exchange(&rpc::initialize(rpc::V2025_11, json!({"elicitation": {}})));
        assert_eq!(reply["result"]["protocolVersion"], rpc::V2025_11);
        self.send(&rpc::initialized());
    }

    pub fn close_input(&mut self) {
        self.writer = None;
    }

    #[track_caller]
    pub fn expect_end(&mut self) {
        assert_eq!(self.lines.recv_timeout(PATIENCE), Err(RecvTimeoutError::Disconnected));
    }
}
