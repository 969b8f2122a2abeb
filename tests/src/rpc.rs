//! Builders of the JSON-RPC messages that a client sends.

use serde_json::{Value, json};

/// The revision of the HTTP+SSE transport.
pub const V2024_11: &str = "2024-11-05";
/// The first revision of Streamable HTTP, and the only one with batches.
pub const V2025_03: &str = "2025-03-26";
/// The revision that added elicitation.
pub const V2025_06: &str = "2025-06-18";
/// The last revision with sessions.
pub const V2025_11: &str = "2025-11-25";
/// The stateless revision.
pub const V2026_07: &str = "2026-07-28";

/// The `_meta` key of a stateless request's revision.
pub const META_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
/// The `_meta` key of a stateless request's capabilities.
pub const META_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";

/// A request.
pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

/// A notification.
pub fn notification(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

/// A successful response to a request of the server's.
pub fn result(id: impl Into<Value>, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "result": result})
}

/// `initialize`, with id 0.
pub fn initialize(version: &str, capabilities: Value) -> Value {
    let client = json!({"name": "test", "version": "1"});
    let params =
        json!({"protocolVersion": version, "capabilities": capabilities, "clientInfo": client});
    request(0, "initialize", params)
}

/// `notifications/initialized`.
pub fn initialized() -> Value {
    notification("notifications/initialized", json!({}))
}

/// `ping`.
pub fn ping(id: impl Into<Value>) -> Value {
    request(id, "ping", json!({}))
}

/// `tools/call`.
pub fn call(id: impl Into<Value>, tool: &str, arguments: Value) -> Value {
    request(id, "tools/call", json!({"name": tool, "arguments": arguments}))
}

/// `notifications/cancelled`.
pub fn cancel(id: impl Into<Value>) -> Value {
    notification("notifications/cancelled", json!({"requestId": id.into()}))
}

/// The message with one more entry in its `_meta`.
pub fn with_meta(mut message: Value, key: &str, value: impl Into<Value>) -> Value {
    message["params"]["_meta"][key] = value.into();
    message
}

/// The message with the `_meta` that 2026-07-28 requires. Capabilities already there are kept.
pub fn stateless(message: Value) -> Value {
    let mut message = with_meta(message, META_VERSION, V2026_07);
    let capabilities = &mut message["params"]["_meta"][META_CAPABILITIES];
    if capabilities.is_null() {
        *capabilities = json!({});
    }
    message
}

/// The text of the first content block in the response to a tool call.
#[track_caller]
pub fn text_of(response: &Value) -> &str {
    let Some(text) = response["result"]["content"][0]["text"].as_str() else {
        panic!("no text in {response}")
    };
    text
}
