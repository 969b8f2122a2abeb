//! What the conformance suite does not ask of the hyper host: backpressure, disconnects and limits.

#[path = "../../core/examples/hyper/mount.rs"]
mod mount;

use std::io::Write;
use std::net::SocketAddr;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use mcploop_core::{App, Config, Handler, Json, NoArguments, Reply, SendError, Tool};
use mcploop_tests::client::{Client, PATIENCE};
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

const BODY_BYTES: usize = 1000;

/// A host whose tool `hold` hands its calls to the test.
fn start() -> (SocketAddr, Receiver<Reply<String>>) {
    let (held, calls) = mpsc::channel();
    let (bound, address) = mpsc::channel();
    let serve = async move || {
        let hold = Handler::deferred(move |_, NoArguments, reply| held.send(reply).unwrap());
        let block = Handler::blocking(|_, NoArguments| Ok("unblocked"));
        let app = App::new("test", "1")
            .with_tool(Tool::new("hold", ""), hold)
            .with_tool(Tool::new("block", ""), block);
        let mut config = Config::default();
        config.limits.body_bytes = BODY_BYTES;
        let (mcp, driver) = mount::mount(app, (), config).unwrap();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        bound.send(listener.local_addr().unwrap()).unwrap();
        tokio::spawn(mount::serve(listener, move |request| {
            let mcp = mcp.clone();
            async move { mcp.handle(request).await }
        }));
        driver.await;
    };
    thread::spawn(|| tokio::runtime::Runtime::new().unwrap().block_on(serve()));
    (address.recv_timeout(PATIENCE).unwrap(), calls)
}

fn stateless(tool: &str) -> Request {
    Request::stateless(rpc::call(1, tool, json!({})))
}

/// Whether `future` completes within `millis`.
fn completes(millis: u64, future: impl Future) -> bool {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let limit = std::time::Duration::from_millis(millis);
    runtime.block_on(async { tokio::time::timeout(limit, future).await.is_ok() })
}

#[test]
fn a_stalled_reader_stops_its_tool_and_no_other_and_loses_nothing() {
    let (address, calls) = start();
    let mut stalled = Client::start(address, &stateless("hold"));
    let reply = calls.recv_timeout(PATIENCE).unwrap();
    let mut sent = 0;
    while completes(500, reply.writable()) {
        let params = Json::from(json!({"number": sent, "padding": "x".repeat(32 * 1024)}));
        reply.notify("notifications/test", Some(&params)).unwrap();
        sent += 1;
        assert!(sent < 2048, "64 MiB were taken for a client that reads nothing");
    }

    let other = Client::connect(address).exchange(&stateless("block"));
    assert_eq!(rpc::text_of(&other.reply()), "unblocked");
    for number in 0..sent {
        assert_eq!(stalled.message()["params"]["number"], number);
    }
    assert!(completes(60_000, reply.writable()));
    reply.send(Ok("done".into()));
    assert_eq!(rpc::text_of(&stalled.response().reply()), "done");
}

#[test]
fn a_disconnect_cancels_a_stateless_call_before_or_after_its_head() {
    let (address, calls) = start();
    for has_started in [false, true] {
        let mut client = Client::start(address, &stateless("hold"));
        let reply = calls.recv_timeout(PATIENCE).unwrap();
        if has_started {
            reply.notify("notifications/test", None).unwrap();
            assert!(client.head().is_sse());
        }
        drop(client);
        assert!(completes(60_000, reply.cancelled()));
        assert_eq!(reply.notify("notifications/test", None), Err(SendError::Gone));
    }
}

#[test]
fn a_sessions_call_outlives_its_connection_and_is_resumed() {
    let (address, calls) = start();
    let mut client = Client::connect(address);
    let session = client.initialize(rpc::V2025_11);
    client.send(&Request::post(rpc::call(1, "hold", json!({}))).session(&session));
    // The head waits for a timer, so this also shows that the driver keeps time.
    let primer = client.event().id.unwrap();
    drop(client);
    calls.recv_timeout(PATIENCE).unwrap().send(Ok("kept".into()));
    let mut client = Client::start(address, &Request::resume(&session, &primer));
    assert_eq!(rpc::text_of(&client.message()), "kept");
}

#[test]
fn a_long_body_is_refused_before_it_has_ended() {
    let (address, _calls) = start();
    let request = Request::post(" ".repeat(BODY_BYTES + 1));
    let chunked = request.clone().chunked(100).to_bytes();
    for start in [&request.head(), chunked.strip_suffix(b"0\r\n\r\n").unwrap()] {
        let mut client = Client::connect(address);
        client.socket().write_all(start).unwrap();
        let response = client.response();
        assert!(response.status == 413 && response.text().contains("body_bytes"), "{response:?}");
    }
}
