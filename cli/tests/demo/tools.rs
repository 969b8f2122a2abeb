//! The demo's tools.

use std::time::{Duration, Instant};

use mcploop_tests::process::eventually;
use mcploop_tests::request::Request;
use mcploop_tests::rpc::{self, V2025_11, text_of};
use serde_json::json;

use crate::{metric, start};

#[test]
fn each_tool_returns_one_text_block_and_ignores_extra_arguments() {
    let server = start(&[]);
    let mut client = server.connect();
    let session = client.initialize(V2025_11);
    let mut call = |tool| {
        let call = rpc::call(1, tool, json!({"text": "hi", "n": 3, "ms": 40, "extra": []}));
        let request = Request::post(rpc::with_meta(call, "progressToken", "p")).session(&session);
        let started = Instant::now();
        let mut messages = client.exchange(&request).messages();
        let reply = messages.pop().unwrap();
        assert_eq!(reply["result"]["content"].as_array().unwrap().len(), 1);
        let notes: Vec<_> = messages.iter().map(|message| message["params"].clone()).collect();
        (text_of(&reply).to_owned(), notes, started.elapsed())
    };
    let (text, notes, _) = call("echo");
    assert_eq!((text.as_str(), notes), ("hi", vec![]));
    let (text, notes, _) = call("announce");
    assert_eq!((text.as_str(), notes), ("hi", vec![json!({"level": "info", "data": "hi"})]));
    let (_, notes, took) = call("count");
    assert_eq!(notes, [1, 2, 3].map(|n| json!({"progressToken": "p", "progress": n, "total": 3})));
    assert!(took >= Duration::from_millis(80));
    assert!(call("sleep").2 >= Duration::from_millis(40));
}

#[test]
fn sleep_can_be_cancelled_in_both_eras() {
    let server = start(&[]);
    let session = server.connect().initialize(V2025_11);
    let sleep = rpc::call(1, "sleep", json!({"ms": u64::MAX}));
    let (mut in_session, mut alone) = (server.connect(), server.connect());
    in_session.send(&Request::post(&sleep).session(&session));
    alone.send(&Request::stateless(sleep));
    eventually("both calls", || (metric(&server, "calls_in_flight") == 2).then_some(()));

    server.exchange(&Request::post(rpc::cancel(1)).session(&session));
    assert!(in_session.response().messages().is_empty());
    drop(alone);
    eventually("the cancellation", || (metric(&server, "calls_in_flight") == 0).then_some(()));
}

#[test]
fn an_endless_count_holds_up_nobody() {
    let server = start(&[]);
    let mut counting = server.connect();
    counting.send(&Request::stateless(rpc::call(1, "count", json!({"n": u32::MAX, "ms": 0}))));
    eventually("the call", || (metric(&server, "calls_in_flight") == 1).then_some(()));
    server.connect().initialize(V2025_11);
}
