//! The service on a thread of its own, behind real HTTP servers.

use std::io::Write;
use std::net::SocketAddr;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use mcploop_tests::client::{Client, PATIENCE};
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use mcploop_tokio::{Config, Handler, Json, McpService, NoArguments, Reply, SendError, Tool};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::support::{app, stateless};

const BODY_BYTES: usize = 1000;
/// Twice what a stream holds.
const FLOOD: u32 = 64;

/// Its tool `hold` hands its calls to the test.
struct Fixture {
    runtime: Runtime,
    mcp: McpService,
    address: SocketAddr,
    calls: Receiver<Reply<String>>,
}

fn numbered(number: u32) -> Json {
    json!({"number": number, "padding": "x".repeat(32 * 1024)}).into()
}

impl Fixture {
    fn new() -> (Self, TcpListener) {
        let (held, calls) = mpsc::channel();
        let build = move || {
            let hold = Handler::deferred(move |_, NoArguments, reply| held.send(reply).unwrap());
            let flood = Handler::blocking(|caller, NoArguments| {
                // Made first, so that they are sent faster than the loop takes them.
                let all: Vec<_> = (0..FLOOD).map(numbered).collect();
                let send = |params| caller.notify("notifications/test", Some(params));
                // A thread of the handler's own is on no runtime.
                let send_all = || all.iter().try_for_each(send);
                std::thread::scope(|threads| threads.spawn(send_all).join().unwrap())?;
                Ok("done")
            });
            app().with_tool(Tool::new("hold", ""), hold).with_tool(Tool::new("flood", ""), flood)
        };
        let mut config = Config::default();
        config.limits.body_bytes = BODY_BYTES;
        let runtime = Runtime::new().unwrap();
        let mcp = runtime.block_on(McpService::spawn(config, build)).unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        (Self { runtime, mcp, address: listener.local_addr().unwrap(), calls }, listener)
    }

    fn in_axum() -> Self {
        let (fixture, listener) = Self::new();
        let router = Router::new().nest_service("/mcp", fixture.mcp.clone());
        fixture.runtime.spawn(axum::serve(listener, router).into_future());
        fixture
    }

    fn completes(&self, limit: Duration, future: impl Future) -> bool {
        self.runtime.block_on(async { timeout(limit, future).await.is_ok() })
    }
}

#[test]
fn plain_hyper_serves_it_at_the_usual_paths() {
    let (fixture, listener) = Fixture::new();
    let service = TowerToHyperService::new(fixture.mcp.clone());
    fixture.runtime.spawn(async move {
        let socket = TokioIo::new(listener.accept().await.unwrap().0);
        http1::Builder::new().serve_connection(socket, service).await
    });
    let mut client = Client::connect(fixture.address);
    for request in [stateless("hello"), stateless("hello").chunked(7)] {
        assert_eq!(rpc::text_of(&client.exchange(&request).reply()), "hello");
    }
    client.send(&Request::sse());
    assert!(client.event().data.unwrap().starts_with("messages?sessionId="));
}

#[test]
fn a_socket_that_is_not_read_stops_its_tool_and_no_other_and_loses_nothing() {
    let fixture = Fixture::in_axum();
    let mut stalled = Client::start(fixture.address, &stateless("hold"));
    let reply = fixture.calls.recv_timeout(PATIENCE).unwrap();
    let mut sent = 0;
    while fixture.completes(Duration::from_millis(500), reply.writable()) {
        reply.notify("notifications/test", Some(&numbered(sent))).unwrap();
        sent += 1;
        assert!(sent < 2048, "64 MiB were taken for a client that reads nothing");
    }

    let other = Client::connect(fixture.address).exchange(&stateless("hello"));
    assert_eq!(rpc::text_of(&other.reply()), "hello");
    for number in 0..sent {
        assert_eq!(stalled.message()["params"]["number"], number);
    }
    assert!(fixture.completes(PATIENCE, reply.writable()));
    reply.send(Ok("done".into()));
    assert_eq!(rpc::text_of(&stalled.response().reply()), "done");
}

#[test]
fn a_blocking_handler_waits_for_its_reader() {
    let fixture = Fixture::in_axum();
    let mut client = Client::start(fixture.address, &stateless("flood"));
    for number in 0..FLOOD {
        assert_eq!(client.message()["params"]["number"], number);
    }
    assert_eq!(rpc::text_of(&client.response().reply()), "done");
}

#[test]
fn a_closed_socket_cancels_a_stateless_call_before_or_after_its_head() {
    let fixture = Fixture::in_axum();
    for has_started in [false, true] {
        let mut client = Client::start(fixture.address, &stateless("hold"));
        let reply = fixture.calls.recv_timeout(PATIENCE).unwrap();
        if has_started {
            reply.notify("notifications/test", None).unwrap();
            assert!(client.head().is_sse());
        }
        drop(client);
        assert!(fixture.completes(PATIENCE, reply.cancelled()));
        assert_eq!(reply.notify("notifications/test", None), Err(SendError::Gone));
    }
}

#[test]
fn a_long_body_is_refused_before_it_has_ended_and_without_100_continue() {
    let fixture = Fixture::in_axum();
    let request = Request::post(" ".repeat(BODY_BYTES + 1));
    let chunked = request.clone().chunked(100).to_bytes();
    let expecting = request.clone().header("Expect", "100-continue").head();
    for start in [&request.head(), &expecting, chunked.strip_suffix(b"0\r\n\r\n").unwrap()] {
        let mut client = Client::connect(fixture.address);
        client.socket().write_all(start).unwrap();
        let response = client.response();
        assert!(response.status == 413 && response.text().contains("body_bytes"), "{response:?}");
    }
}
