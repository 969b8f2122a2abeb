//! A server whose lists depend on its release, its client and what it has done.

use mcploop_tests::request::Request;
use mcploop_tests::rpc::{self, META_CAPABILITIES};
use serde_json::{Value, json};

use crate::caller::{Caller, Ticket, wait_for};
use crate::rig::{Process, Rig};

/// The first message with this method that a process has read.
pub fn first_read(process: &Process, method: &str) -> Option<Value> {
    let mut all = process.lines.iter().map(|line| serde_json::from_str::<Value>(line).unwrap());
    all.find(|message| message["method"] == method)
}

/// A habit. Its tools are `v1` for release 1, `ask` for a client that can be asked, `old` for one of
/// 2025-03-26, and the text of each call of `grow`. It lists two on a page.
pub fn catalog(process: &mut Process, message: &Value) -> Option<Vec<String>> {
    let params = &message["params"];
    let result = match message["method"].as_str()? {
        "tools/list" => page(&tools_of(process, params), params["cursor"].as_str()),
        "resources/list" => json!({"resources": [{"name": "r", "uri": "r"}]}),
        "resources/templates/list" => json!({"resourceTemplates": []}),
        "tools/call" if params["name"] == "grow" => json!({"content": []}),
        _ => return None,
    };
    // It checks that the message fits its era.
    process.fake.handle(message);
    Some(vec![rpc::result(message["id"].clone(), result).to_string()])
}

fn tools_of(process: &Process, params: &Value) -> Vec<String> {
    let opening = first_read(process, "initialize").unwrap_or_default();
    let capabilities =
        params["_meta"].get(META_CAPABILITIES).unwrap_or(&opening["params"]["capabilities"]);
    let mut tools = vec!["echo".into(), "whoami".into(), format!("v{}", process.release)];
    tools.extend(capabilities.get("elicitation").map(|_| "ask".into()));
    tools.extend((opening["params"]["protocolVersion"] == rpc::V2025_03).then(|| "old".into()));
    for line in process.lines.iter().filter(|line| line.contains(r#""grow""#)) {
        let call: Value = serde_json::from_str(line).unwrap();
        tools.push(call["params"]["arguments"]["text"].as_str().unwrap().into());
    }
    tools
}

fn page(tools: &[String], cursor: Option<&str>) -> Value {
    let start = cursor.map_or(0, |cursor| cursor.parse().unwrap());
    let described = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    let mut page =
        json!({"tools": tools.iter().skip(start).take(2).map(described).collect::<Value>()});
    if start + 2 < tools.len() {
        page["nextCursor"] = (start + 2).to_string().into();
    }
    page
}

/// The names on all pages, without the two that every release has.
#[track_caller]
pub fn tools(rig: &mut Rig, caller: &Caller) -> Vec<String> {
    let (mut names, mut params) = (Vec::new(), json!({}));
    while names.len() < 100 {
        let reply = caller.ask(rig, rpc::request(90, "tools/list", params));
        let page = reply["result"]["tools"].as_array().unwrap_or_else(|| panic!("{reply}"));
        names.extend(page.iter().map(|tool| tool["name"].as_str().unwrap().to_owned()));
        let Some(cursor) = reply["result"].get("nextCursor") else { break };
        params = json!({"cursor": cursor});
    }
    assert_eq!(names[..2], ["echo", "whoami"]);
    names.split_off(2)
}

/// Opens a session with an `initialize` of the test's own, and returns the result too.
#[track_caller]
pub fn open(rig: &mut Rig, user: &'static str, initialize: Value) -> (Caller, Value) {
    let ticket = Ticket::of(rig.send(&Request::post(initialize).bearer(user)));
    wait_for(rig, ticket);
    let caller = Caller::of_session(user, &rig.finished(ticket.0));
    caller.send(rig, rpc::initialized());
    (caller, ticket.last(rig)["result"].take())
}
