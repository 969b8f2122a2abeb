//! An incremental reader of server-sent events.

use std::collections::VecDeque;

use serde_json::Value;

/// One block of an event stream, up to its blank line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SseEvent {
    /// The `event` field.
    pub name: Option<String>,
    /// The `id` field.
    pub id: Option<String>,
    /// The `retry` field, in milliseconds.
    pub retry: Option<u64>,
    /// The `data` fields, joined by line feeds.
    pub data: Option<String>,
    /// Whether the block held a comment.
    pub comment: bool,
}

impl SseEvent {
    /// The JSON-RPC message that the event carries. Comments, priming events and the `endpoint`
    /// event carry none.
    pub fn message(&self) -> Option<Value> {
        let data = self.data.as_deref().filter(|data| !data.is_empty())?;
        let parse =
            || serde_json::from_str(data).unwrap_or_else(|error| panic!("{error} in {data:?}"));
        matches!(self.name.as_deref(), None | Some("message")).then(parse)
    }
}

/// Turns the bytes of a response body, split anywhere, into events.
#[derive(Debug, Default)]
pub struct SseReader {
    line: Vec<u8>,
    partial: SseEvent,
    complete: VecDeque<SseEvent>,
}

impl SseReader {
    /// Reads more of the body.
    pub fn feed(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(piece);
            if self.line.pop_if(|byte| *byte == b'\n').is_some() {
                let line = String::from_utf8(std::mem::take(&mut self.line));
                self.read_line(&line.expect("an event stream is UTF-8"));
            }
        }
    }

    /// The oldest complete event that was not yet taken.
    pub fn next_event(&mut self) -> Option<SseEvent> {
        self.complete.pop_front()
    }

    /// Whether the bytes so far end between two events.
    pub fn is_between_events(&self) -> bool {
        self.line.is_empty() && self.partial == SseEvent::default()
    }

    fn read_line(&mut self, line: &str) {
        // Some clients split lines the Unicode way, so none of these may appear unescaped.
        let breaks =
            ['\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];
        assert!(!line.contains(breaks), "a line break inside {line:?}");
        if line.is_empty() {
            return self.complete.push_back(std::mem::take(&mut self.partial));
        }
        let (field, value) = line.split_once(':').unwrap_or((line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        let event = &mut self.partial;
        match (field, &mut event.data) {
            ("", _) => event.comment = true,
            ("event", _) => event.name = Some(value.into()),
            ("id", _) => event.id = Some(value.into()),
            ("retry", _) => event.retry = Some(value.parse().expect("`retry` is a number")),
            ("data", Some(data)) => data.extend(["\n", value]),
            ("data", data) => *data = Some(value.into()),
            _ => panic!("an unknown field in {line:?}"),
        }
    }
}
