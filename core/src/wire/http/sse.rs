//! Writes server-sent events.

use crate::util::prelude::*;
use crate::wire::lines::push_on_one_line;

pub(crate) const COMMENT: &[u8] = b": keep-alive\n\n";

/// Ends a listening stream at a restart. The official clients cannot be made to forget an event id,
/// and give up after two tries. So this replaces theirs by one that names no stream, and has them
/// wait for the next process.
pub(crate) const RESTART: &[u8] = b"id: restart\nretry: 5000\ndata: \n\n";
pub(crate) const RESTART_ID: &[u8] = b"restart";

pub(crate) const EVENT_END: &[u8] = b"\n\n";

pub(crate) fn push_event(out: &mut Vec<u8>, id: Option<EventId>, message: &[u8]) {
    out.reserve(message.len() + 72);
    push_event_start(out, id);
    push_on_one_line(out, message);
    out.extend_from_slice(EVENT_END);
}

/// All of an event that comes before its message.
pub(crate) fn push_event_start(out: &mut Vec<u8>, id: Option<EventId>) {
    out.extend_from_slice(b"event: message\n");
    if let Some(id) = id {
        id.push_field(out);
    }
    out.extend_from_slice(b"data: ");
}

/// An event with an id and no data, which tells a client how and when to come back.
pub(crate) fn push_priming(out: &mut Vec<u8>, id: EventId, retry_ms: u128) {
    id.push_field(out);
    out.extend_from_slice(b"retry: ");
    out.extend_from_slice(itoa::Buffer::new().format(retry_ms).as_bytes());
    out.extend_from_slice(b"\ndata: \n\n");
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
