//! Writes JSON-RPC messages, and frames them as events or lines.

use alloc::string::String;
use alloc::vec::Vec;

use bytes::Bytes;

use super::error::RpcError;
use super::json::{Json, Object};

pub(crate) const SSE_COMMENT: &[u8] = b": keep-alive\n\n";

pub(crate) fn request(id: &str, method: &str, params: Option<&Json>) -> Bytes {
    method_message(Some(id), method, params)
}

pub(crate) fn notification(method: &str, params: Option<&Json>) -> Bytes {
    method_message(None, method, params)
}

fn method_message(id: Option<&str>, method: &str, params: Option<&Json>) -> Bytes {
    let size = 48 + id.map_or(0, str::len) + method.len() + params.map_or(0, Json::len);
    let mut message = Object::with_capacity(size);
    message.raw("jsonrpc", "\"2.0\"");
    if let Some(id) = id {
        message.raw("id", id);
    }
    message.text("method", method);
    if let Some(params) = params {
        message.raw("params", params.as_str());
    }
    message.finish().into_bytes()
}

pub(crate) fn result(id: &str, result: &str) -> Bytes {
    join(&[r#"{"jsonrpc":"2.0","id":"#, id, r#","result":"#, result, "}"])
}

pub(crate) fn error(id: &str, error: &RpcError) -> Bytes {
    join(&[r#"{"jsonrpc":"2.0","id":"#, id, r#","error":"#, error.as_json().as_str(), "}"])
}

/// An exact fit, which `Bytes` takes over without a second allocation.
fn join(parts: &[&str]) -> Bytes {
    let mut text = String::with_capacity(parts.iter().map(|part| part.len()).sum());
    parts.iter().for_each(|part| text.push_str(part));
    text.into()
}

/// The reply to a batch.
pub(crate) fn batch(messages: impl Iterator<Item = Bytes>) -> Bytes {
    let mut text = Vec::new();
    for message in messages {
        text.push(if text.is_empty() { b'[' } else { b',' });
        text.extend_from_slice(&message);
    }
    text.push(b']');
    text.into()
}

pub(crate) fn push_line(out: &mut Vec<u8>, message: &[u8]) {
    out.reserve(message.len() + 1);
    push_on_one_line(out, message);
    out.push(b'\n');
}

pub(crate) fn push_event(out: &mut Vec<u8>, id: Option<EventId>, message: &[u8]) {
    out.reserve(message.len() + 72);
    out.extend_from_slice(b"event: message\n");
    if let Some(id) = id {
        id.push_field(out);
    }
    out.extend_from_slice(b"data: ");
    push_on_one_line(out, message);
    out.extend_from_slice(b"\n\n");
}

/// An event with an id and no data, which tells a client how and when to come back.
pub(crate) fn push_priming(out: &mut Vec<u8>, id: EventId, retry_ms: u128) {
    id.push_field(out);
    out.extend_from_slice(b"retry: ");
    out.extend_from_slice(itoa::Buffer::new().format(retry_ms).as_bytes());
    out.extend_from_slice(b"\ndata: \n\n");
}

/// Copies valid JSON so that no client can find a line break in it. CR and LF can only be white
/// space between tokens. U+0085, U+2028 and U+2029 can only be inside strings, where an escape
/// means the same.
fn push_on_one_line(out: &mut Vec<u8>, json: &[u8]) {
    let mut copied = 0;
    let mut breaks = memchr::memchr2_iter(b'\n', b'\r', json).peekable();
    let mut unicode = memchr::memchr3_iter(0x85, 0xa8, 0xa9, json).peekable();
    while let Some(at) = match breaks.peek() {
        Some(&at) => unicode.next_if(|&other| other < at).or_else(|| breaks.next()),
        None => unicode.next(),
    } {
        let (length, replacement): (usize, &[u8]) = match json[..=at] {
            [.., b'\n' | b'\r'] => (1, b" "),
            [.., 0xc2, 0x85] => (2, b"\\u0085"),
            [.., 0xe2, 0x80, 0xa8] => (3, b"\\u2028"),
            [.., 0xe2, 0x80, 0xa9] => (3, b"\\u2029"),
            _ => continue,
        };
        out.extend_from_slice(&json[copied..at + 1 - length]);
        out.extend_from_slice(replacement);
        copied = at + 1;
    }
    out.extend_from_slice(&json[copied..]);
}

/// Names a stream, and how many of its messages precede this point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EventId {
    pub(crate) stream: u64,
    pub(crate) position: u64,
}

impl EventId {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (stream, position) = text.split_once('-')?;
        Some(Self { stream: stream.parse().ok()?, position: position.parse().ok()? })
    }

    fn push_field(self, out: &mut Vec<u8>) {
        let mut digits = itoa::Buffer::new();
        out.extend_from_slice(b"id: ");
        out.extend_from_slice(digits.format(self.stream).as_bytes());
        out.push(b'-');
        out.extend_from_slice(digits.format(self.position).as_bytes());
        out.push(b'\n');
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_kind_of_line_break_survives_framing() {
        let mut out = Vec::new();
        push_line(&mut out, "{\r\n\"é…\u{2028}\u{2029}\u{85}¨\":\n1}".as_bytes());
        assert_eq!(str::from_utf8(&out).unwrap(), "{  \"é…\\u2028\\u2029\\u0085¨\": 1}\n");
    }
}
