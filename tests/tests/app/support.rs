//! What the tests of the app layer share.

use std::net::SocketAddr;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use mcploop_mio::{App, Config, Handle, RpcError, Runner, TestClient, Version};
use mcploop_tests::client::{Client, PATIENCE};
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::{Value, json};

/// The last revision with sessions, and the stateless one.
pub const ERAS: [Version; 2] = [Version::V2025_11_25, Version::V2026_07_28];

pub fn client<S: Default + 'static>(app: App<S>, version: Version) -> TestClient<S> {
    TestClient::new(app, S::default()).version(version)
}

/// The text of a tool's result, which must be no error.
#[track_caller]
pub fn text(result: Result<Value, RpcError>) -> String {
    let result = result.unwrap();
    assert_eq!(result["isError"], Value::Null, "{result}");
    result["content"][0]["text"].as_str().unwrap().into()
}

/// The text of a tool's result, which must be an error.
#[track_caller]
pub fn tool_error(result: Result<Value, RpcError>) -> String {
    let result = result.unwrap();
    assert_eq!(result["isError"], true, "{result}");
    result["content"][0]["text"].as_str().unwrap().into()
}

/// The code and message of a JSON-RPC error.
#[track_caller]
pub fn rpc_error(result: Result<Value, RpcError>) -> (i64, String) {
    let error = result.unwrap_err();
    (error.code(), error.message())
}

/// One member of each object in an array.
#[track_caller]
pub fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

/// The methods of the notifications that have arrived.
pub fn heard<S: 'static>(client: &mut TestClient<S>) -> Value {
    column(&client.notifications().into(), "method")
}

pub fn accept(content: Value) -> Value {
    json!({"action": "accept", "content": content})
}

#[track_caller]
pub fn receive<T>(channel: &mpsc::Receiver<T>) -> T {
    channel.recv_timeout(PATIENCE).expect("a message from a handler")
}

/// An app that a [`Runner`] serves on a thread of its own, until this is dropped.
pub struct Served {
    pub address: SocketAddr,
    pub handle: Handle,
    thread: Option<JoinHandle<()>>,
}

impl Served {
    pub fn start(app: impl FnOnce() -> App + Send + 'static) -> Self {
        Self::start_with(|| Runner::new(app(), Config::default()).unwrap())
    }

    pub fn start_with(runner: impl FnOnce() -> Runner<App> + Send + 'static) -> Self {
        let (started, starts) = mpsc::channel();
        let thread = thread::spawn(move || {
            let mut runner = runner();
            started.send((runner.listen("127.0.0.1:0").unwrap(), runner.handle())).unwrap();
            runner.run(&mut ()).unwrap();
        });
        let (address, handle) = receive(&starts);
        Self { address, handle, thread: Some(thread) }
    }

    pub fn connect(&self) -> Client {
        Client::connect(self.address)
    }

    pub fn open_session(&self) -> String {
        self.connect().initialize(rpc::V2025_11)
    }

    /// Sends a request, and leaves the response to be read.
    pub fn begin(&self, request: &Request) -> Client {
        Client::start(self.address, request)
    }

    /// Once this returns, the loop has dealt with whatever reached it before.
    pub fn ping(&self, session: &str) {
        let response = self.connect().exchange(&Request::post(rpc::ping(99)).session(session));
        assert_eq!(response.reply()["result"], json!({}));
    }

    pub fn has_stopped(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.handle.shut_down_now();
        if let Some(thread) = self.thread.take().filter(|_| !thread::panicking()) {
            thread.join().unwrap();
        }
    }
}
