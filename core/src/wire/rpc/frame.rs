//! Writes JSON-RPC messages. A large value is not copied into its message.

use super::error::RpcError;
use crate::util::prelude::*;
use crate::wire::json::{self, Json, Object, push_string};

pub(crate) fn request(id: &str, method: &str, params: Option<&Json>) -> Json {
    method_message(Some(id), method, params)
}

pub(crate) fn notification(method: &str, params: Option<&Json>) -> Json {
    method_message(None, method, params)
}

/// Tells a peer to drop a request of ours.
pub(crate) fn cancellation(id: u64) -> Json {
    notification("notifications/cancelled", Some(&Object::new().integer("requestId", id).finish()))
}

fn method_message(id: Option<&str>, method: &str, params: Option<&Json>) -> Json {
    if let Some(params) = params.filter(|params| params.is_large()) {
        return method_message(id, method, None).set("params", Some(params.clone()));
    }
    let size =
        29 + id.map_or(0, |it| 6 + it.len()) + method.len() + params.map_or(0, |it| 10 + it.len());
    // An exact fit, which `Bytes` takes over without a second allocation.
    let mut text = String::with_capacity(size);
    text.push_str(r#"{"jsonrpc":"2.0""#);
    if let Some(id) = id {
        text.push_str(r#","id":"#);
        text.push_str(id);
    }
    text.push_str(r#","method":"#);
    push_string(&mut text, method);
    if let Some(params) = params {
        text.push_str(r#","params":"#);
        text.push_str(params.as_str());
    }
    text.push('}');
    Json::trusted(text)
}

pub(crate) fn result(id: &str, result: &Json) -> Json {
    response(id, "result", result)
}

pub(crate) fn error(id: &str, error: &RpcError) -> Json {
    response(id, "error", error.as_json())
}

fn response(id: &str, key: &str, value: &Json) -> Json {
    const START: &str = r#"{"jsonrpc":"2.0","id":"#;
    if value.is_large() {
        return Json::trusted([START, id, "}"].concat()).set(key, Some(value.clone()));
    }
    let mut text = String::with_capacity(START.len() + id.len() + key.len() + value.len() + 5);
    text.push_str(START);
    text.push_str(id);
    text.push_str(",\"");
    text.push_str(key);
    text.push_str("\":");
    text.push_str(value.as_str());
    text.push('}');
    Json::trusted(text)
}

/// The reply to a batch. `room` is no less than its size, so that it is not moved as it grows.
pub(crate) fn batch(messages: impl Iterator<Item = Json>, room: usize) -> Json {
    if json::is_large(room) {
        return Json::large_array(messages.collect());
    }
    let mut text = String::with_capacity(room);
    text.push('[');
    for message in messages {
        json::push_element(&mut text, message.as_str());
    }
    Json::trusted(text + "]")
}
