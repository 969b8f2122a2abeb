//! Writes JSON-RPC messages.

use bytes::Bytes;

use super::error::RpcError;
use crate::util::prelude::*;
use crate::wire::json::{Json, Object, push_string};

pub(crate) fn request(id: &str, method: &str, params: Option<&Json>) -> Bytes {
    method_message(Some(id), method, params)
}

pub(crate) fn notification(method: &str, params: Option<&Json>) -> Bytes {
    method_message(None, method, params)
}

/// Tells a peer to drop a request of ours.
pub(crate) fn cancellation(id: u64) -> Bytes {
    notification("notifications/cancelled", Some(&Object::new().integer("requestId", id).finish()))
}

fn method_message(id: Option<&str>, method: &str, params: Option<&Json>) -> Bytes {
    let size = 48 + id.map_or(0, str::len) + method.len() + params.map_or(0, Json::len);
    let mut text = String::with_capacity(size);
    text.push_str(r#"{"jsonrpc":"2.0""#);
    if let Some(id) = id {
        text.extend([r#","id":"#, id]);
    }
    text.push_str(r#","method":"#);
    push_string(&mut text, method);
    if let Some(params) = params {
        text.extend([r#","params":"#, params.as_str()]);
    }
    text.push('}');
    text.into()
}

pub(crate) fn result(id: &str, result: &str) -> Bytes {
    response(id, r#","result":"#, result)
}

pub(crate) fn error(id: &str, error: &RpcError) -> Bytes {
    response(id, r#","error":"#, error.as_json().as_str())
}

/// `concat` makes an exact fit, which `Bytes` takes over without a second allocation.
fn response(id: &str, key: &str, value: &str) -> Bytes {
    [r#"{"jsonrpc":"2.0","id":"#, id, key, value, "}"].concat().into()
}

/// The reply to a batch. `room` is no less than its size, so that it is not moved as it grows.
pub(crate) fn batch(messages: impl Iterator<Item = Bytes>, room: usize) -> Bytes {
    let mut text = Vec::with_capacity(room);
    for message in messages {
        text.push(if text.is_empty() { b'[' } else { b',' });
        text.extend_from_slice(&message);
    }
    text.push(b']');
    text.into()
}
