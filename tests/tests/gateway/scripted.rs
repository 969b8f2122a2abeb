//! A server that offers what its script says, and names itself in every answer.

use mcploop_tests::fake_child::text;
use mcploop_tests::rpc::{self, META_CAPABILITIES, META_VERSION};
use serde_json::{Value, json};

use crate::rig::Process;

pub const TASKS: &str = "io.modelcontextprotocol/tasks";
pub const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
/// `give` answers with its argument `result`. The others are the fake child's.
pub const LIVELY: [&str; 7] = ["whoami", "report", "touch", "ask", "sample", "hang", "give"];

/// Each list's method, and its member in a result and in a script.
pub const LISTS: [(&str, &str); 4] = [
    ("tools/list", "tools"),
    ("prompts/list", "prompts"),
    ("resources/list", "resources"),
    ("resources/templates/list", "resourceTemplates"),
];

pub fn script(name: &str) -> Value {
    json!({
        "name": name,
        "instructions": format!("Use {} well.", name.to_uppercase()),
        "capabilities": {
            "tools": {"listChanged": true}, "prompts": {"listChanged": true},
            "resources": {"subscribe": true, "listChanged": true}, "logging": {}, "completions": {},
        },
        "tools": tools(["read", "write"]),
        "prompts": [{"name": "plan"}],
        "resources": [{"name": "both", "uri": "file:///both"}, {"name": "own", "uri": format!("{name}://own")}],
        "resourceTemplates": [{"name": "item", "uriTemplate": format!("{name}://items/{{id}}")}],
    })
}

/// One whose name begins with `read` says that it only reads.
pub fn tools(names: impl IntoIterator<Item = impl AsRef<str>>) -> Value {
    let described = |name: &str| {
        let mut tool = json!({"name": name, "inputSchema": {"type": "object"}});
        if name.starts_with("read") {
            tool["annotations"] = json!({"readOnlyHint": true});
        }
        tool
    };
    names.into_iter().map(|name| described(name.as_ref())).collect()
}

/// A habit. A script's member that is named after a method is the whole response to that method.
pub fn scripted(process: &mut Process, message: &Value) -> Option<Vec<String>> {
    let (method, params) = (message["method"].as_str()?, &message["params"]);
    let (id, script) = (message.get("id")?, process.script.clone());
    // It checks that the message fits its era.
    let mut replies = process.fake.handle(message);
    if let Some(fixed) = script.get(method) {
        replies = vec![fixed.clone()];
        (replies[0]["jsonrpc"], replies[0]["id"]) = ("2.0".into(), id.clone());
    } else if matches!(method, "initialize" | "server/discover") {
        if let Some(greeting) = replies[0].get_mut("result") {
            for key in ["capabilities", "instructions"] {
                script.get(key).inspect(|&value| greeting[key] = value.clone());
            }
        }
    } else if let Some(mut result) = result_of(&script, method, params) {
        if script["signsResults"] == true {
            result["_meta"] = json!({"process": process.number});
        }
        if !params["_meta"][META_VERSION].is_null() && result["resultType"].is_null() {
            result["resultType"] = "complete".into();
        }
        replies = vec![rpc::result(id.clone(), result)];
    }
    Some(replies.iter().map(Value::to_string).collect())
}

fn result_of(script: &Value, method: &str, params: &Value) -> Option<Value> {
    if let Some((_, member)) = LISTS.iter().find(|list| list.0 == method) {
        return Some(page(script, member, params["cursor"].as_str()));
    }
    let said = |what: &Value| {
        json!(format!("{} {}", script["name"].as_str().unwrap(), what.as_str().unwrap()))
    };
    let (name, uri, reference) = (&params["name"], &params["uri"], &params["ref"]);
    let task = json!({"taskId": "t1", "status": "working", "statusMessage": script["name"]});
    Some(match method {
        "tools/call" if name == "give" => params["arguments"]["result"].clone(),
        "tools/call" if LIVELY.contains(&name.as_str()?) => return None,
        "tools/call" if params["task"].is_object() => json!({"task": task}),
        "tools/call" if params["_meta"][META_CAPABILITIES]["extensions"][TASKS].is_object() => {
            json!({"resultType": "task", "taskId": "t1", "status": "working"})
        }
        "tools/call" => text(&said(name)),
        "prompts/get" if name == "give" => params["arguments"]["result"].as_str()?.parse().ok()?,
        "prompts/get" => json!({"description": said(name), "messages": []}),
        "resources/read" => json!({"contents": [{"uri": uri, "text": said(uri)}]}),
        "completion/complete" => {
            json!({"completion": {"values": [said(reference.get("uri").unwrap_or(&reference["name"]))]}})
        }
        "tasks/list" => json!({"tasks": [task]}),
        "tasks/get" | "tasks/cancel" | "tasks/update" | "tasks/result" => {
            let id = &params["taskId"];
            let related = json!({RELATED_TASK: {"taskId": id}});
            match method {
                "tasks/result" => json!({"content": text(&said(id))["content"], "_meta": related}),
                _ => json!({"taskId": id, "status": "working", "statusMessage": said(id)}),
            }
        }
        "vendor/odd" => text(&said(&method.into())),
        _ => return None,
    })
}

/// A page has `pageSize` entries. With `isEndless`, empty pages follow the last for ever.
fn page(script: &Value, member: &str, cursor: Option<&str>) -> Value {
    let all = script[member].as_array().unwrap();
    let start = cursor.map_or(0, |cursor| cursor.parse().unwrap());
    let size = script["pageSize"].as_u64().unwrap_or(1_000_000) as usize;
    let mut page = json!({member: all.iter().skip(start).take(size).collect::<Vec<_>>()});
    if start + size < all.len() || script["isEndless"] == true {
        page["nextCursor"] = (start + size).to_string().into();
    }
    page
}
