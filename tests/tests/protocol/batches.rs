//! JSON-RPC batches, which only 2025-03-26 has.

use crate::rig::*;

#[test]
fn a_batch_is_refused_in_every_other_version() {
    let mut rig = Rig::new();
    for version in [V2024_11, V2025_06, V2025_11] {
        let request = rig.session(version).post(json!([echo(1, "a")]));
        assert_error(&rig.ask(&request.header("MCP-Protocol-Version", V2025_03)), 400, -32600);
    }
    let stateless = Request::stateless(echo(1, "a"));
    let batch = json!([rpc::stateless(echo(1, "a"))]);
    assert_error(&rig.ask(&stateless.body(batch.to_string())), 400, -32600);
    assert!(rig.calls().iter().all(|call| call.method() == "initialize"));
}

#[test]
fn each_request_of_a_batch_gets_its_reply_and_a_bad_one_spoils_no_other() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_03);
    let nested = rpc::initialize(V2025_03, json!({}));
    let batch = json!([echo(1, "a"), rpc::initialized(), 5, nested, rpc::ping(2)]);
    let response = rig.ask(&session.post(batch));
    assert!(response.json().is_array());
    let mut replies: Vec<_> =
        response.messages().iter().map(|r| format!("{} {}", r["id"], r["error"]["code"])).collect();
    replies.sort();
    assert_eq!(replies, ["0 -32600", "1 null", "2 null", "null -32600"]);
}

#[test]
fn a_batch_without_requests_gets_202_and_an_empty_one_400() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_03);
    let quiet = json!([rpc::initialized(), rpc::result(1, json!({}))]);
    assert_eq!(rig.ask(&session.post(quiet)).status, 202);
    assert_error(&rig.ask(&session.post("[]")), 400, -32600);
}

#[test]
fn a_slow_batch_streams_its_replies_and_ends_with_the_last() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_03);
    let (post, first) = rig.hold(&session.post(json!([slow(1), echo(2, "quick"), slow(3)])));
    rig.wait(millis(250));
    assert_eq!(said(rig.drain(post)), ["quick"]);
    rig.ask(&session.post(rpc::cancel(3)));
    rig.finish(first, "slow");
    assert_eq!(said(rig.take(post).messages()), ["slow"]);
}

#[test]
fn a_batch_on_stdio_is_answered_with_one_array() {
    let mut rig = Rig::new();
    let stdio = rig.connect_stdio();
    rig.send_line(stdio, rpc::initialize(V2025_03, json!({})));
    rig.drain(stdio);
    rig.send_line(stdio, json!([echo(1, "quick"), slow(2)]));
    let call = rig.last_call().id();
    rig.note(call, "meanwhile");
    assert_eq!(said(rig.drain(stdio)), ["meanwhile"]);
    rig.finish(call, "slow");
    assert_eq!(said(rig.drain(stdio)[0].as_array().unwrap().clone()), ["quick", "slow"]);
}
