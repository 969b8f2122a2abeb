//! What a long list of short elements costs the bridge, where it has to be read or translated.
//!
//! It is a program of its own because it counts what is allocated.

#![allow(dead_code, reason = "the bridge's tests use the rest of their helpers")]

#[path = "bridge/caller.rs"]
mod caller;
#[path = "bridge/crossing.rs"]
mod crossing;
#[path = "bridge/rig.rs"]
mod rig;
#[path = "bridge/tally.rs"]
mod tally;

use mcploop_tests::fake_child::Era;
use mcploop_tests::request::Request;
use mcploop_tests::rpc::{self, V2024_11, V2025_06, V2026_07};
use serde_json::{Value, json};

use crate::caller::{askable, retry};
use crate::crossing::{
    answer, call, client, input_required, last_read, scripted, scripted_with, start_child_of,
};
use crate::rig::Rig;
use crate::tally::tally;

const LIST_BYTES: usize = 200_000;
/// The rig's own copies count, and a text that grows by doubling exists twice as it moves.
const MOST_COPIES: usize = 12;

/// The most that `code` holds at once, in multiples of the list.
fn copies(code: impl FnOnce()) -> usize {
    tally(code).peak.unsigned_abs() / LIST_BYTES
}

fn list_of(element: Value) -> Value {
    vec![element.clone(); LIST_BYTES / (element.to_string().len() + 1)].into()
}

/// What it costs to pass a 2026 child's result to a session.
fn cost_of(version: &str, request: Value, result: Value) -> usize {
    let mut rig = scripted(Era::Stateless);
    let ticket = client(&mut rig, version, askable()).send(&mut rig, request);
    let line = rpc::result(last_read(&rig)["id"].take(), result).to_string();
    rig.stall(ticket.0, true);
    let cost = copies(|| rig.say(rig.newest(), line));
    rig.stall(ticket.0, false);
    assert!(!ticket.messages(&rig).is_empty());
    cost
}

#[test]
fn a_sampling_message_is_split_in_a_few_times_its_size() {
    // The last becomes three times as long, with a role for each block.
    for (block, growth) in [(json!(1), 1), (json!({}), 1), (json!({"type": ""}), 3)] {
        let messages = json!([{"role": "assistant", "content": list_of(block.clone())}]);
        let result = input_required("sampling/createMessage", json!({"messages": messages}));
        let cost = cost_of(V2025_06, call(), result);
        assert!(cost <= MOST_COPIES * growth, "{block}: {cost}");
    }
}

#[test]
fn a_list_in_a_result_or_a_form_is_read_in_a_few_times_its_size() {
    let (list, tools) = (list_of(json!(1)), rpc::request(1, "tools/list", json!({})));
    let field = json!({"type": "array", "items": {"enum": list}});
    let form = json!({"requestedSchema": {"properties": {"a": field}}});
    let mirroring = json!({"name": "t", "inputSchema": {"allOf": list, "title": "x-mcp-header"}});
    let costs = [
        (call(), json!({"content": list, "structuredContent": [1]})),
        (call(), input_required("elicitation/create", form)),
        (tools.clone(), json!({"tools": list})),
        (tools, json!({"tools": [mirroring]})),
    ]
    .map(|(request, result)| cost_of(V2024_11, request, result));
    assert!(costs.iter().all(|&cost| cost <= MOST_COPIES), "{costs:?}");
}

#[test]
fn a_sampled_message_is_joined_in_a_few_times_its_size() {
    let mut rig = scripted(Era::Handshake);
    let caller = client(&mut rig, V2026_07, askable());
    let ticket = start_child_of(&mut rig, V2025_06, &caller, call());
    rig.say(1, rpc::request("q", "sampling/createMessage", json!({})));
    let sampled = json!({"role": "assistant", "model": "m", "content": list_of(json!(1))});
    let request: Request = caller.request(retry(call(), &ticket.last(&rig), sampled));
    rig.processes[1].is_deaf = true;
    let cost = copies(|| _ = rig.send(&request));
    assert!(cost <= MOST_COPIES, "{cost}");
}

#[test]
fn a_long_name_is_not_copied_for_each_property_below_it() {
    for leaf in [json!({}), json!({"type": "string"})] {
        let mut properties = json!({});
        for number in 0..1000 {
            properties[number.to_string()] = leaf.clone();
            if leaf != json!({}) {
                properties[number.to_string()]["x-mcp-header"] = number.to_string().into();
            }
        }
        let outer = json!({"n".repeat(LIST_BYTES): {"properties": properties}});
        let schema = json!({"properties": outer, "title": "x-mcp-header"});
        let result = json!({"tools": [{"name": "t", "inputSchema": schema}]});
        let mut rig = scripted(Era::Stateless);
        let request = rpc::request(1, "tools/list", json!({}));
        client(&mut rig, V2026_07, json!({})).send(&mut rig, request);
        let allocated = tally(|| answer(&mut rig, result)).total / LIST_BYTES;
        assert!(allocated < 100, "{leaf}: {allocated}");
    }
}

#[test]
fn the_id_of_a_child_s_open_request_counts_against_the_budget() {
    let mut rig = scripted_with(Era::Handshake, |_| {});
    client(&mut rig, V2025_06, askable()).send(&mut rig, call());
    let buffered = |rig: &Rig| rig.server.endpoint().usage().buffered_bytes;
    let before = buffered(&rig);
    rig.say(1, rpc::request("i".repeat(LIST_BYTES), "sampling/createMessage", json!({})));
    assert!(buffered(&rig) >= before + LIST_BYTES, "{}", buffered(&rig));
}
