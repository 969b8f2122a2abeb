//! A child's stdout, from bytes to messages. Whatever else it prints is skipped.

use alloc::borrow::Cow;
use alloc::collections::{BTreeSet, VecDeque};

use bytes::Bytes;

use crate::util::prelude::*;
use crate::wire::{Json, Line, LineReader, Message, Payload};

#[derive(Debug, Default)]
pub(crate) struct Reader {
    lines: LineReader,
    /// Messages that wait for a slow client. While there are any, the child is paused.
    stalled: VecDeque<Message>,
    /// What was read behind `stalled`.
    backlog: Vec<u8>,
    /// The ids of responses that were seen only behind other text.
    garbled: BTreeSet<u64>,
    has_ended: bool,
}

impl Reader {
    /// Consumes `bytes` up to the next thing worth reporting. While stalled, it keeps them all.
    pub(crate) fn next_line(&mut self, bytes: &mut &[u8], most_bytes: usize) -> Option<Line> {
        if self.is_stalled() {
            self.backlog.extend_from_slice(core::mem::take(bytes));
        }
        self.lines.next(bytes, most_bytes)
    }

    pub(crate) fn is_stalled(&self) -> bool {
        !self.stalled.is_empty()
    }

    /// Keeps a message, and all that follows it, until [`Self::take_stalled`].
    pub(crate) fn stall(&mut self, message: Message) {
        self.stalled.push_back(message);
    }

    /// The messages that were kept, and the bytes behind them.
    pub(crate) fn take_stalled(&mut self) -> (VecDeque<Message>, Vec<u8>) {
        (core::mem::take(&mut self.stalled), core::mem::take(&mut self.backlog))
    }

    /// The child will write no more, so there is no point in making it wait for a client.
    pub(crate) fn end(&mut self) {
        self.has_ended = true;
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Notes a response behind other text. `false` if no request waits for it.
    pub(crate) fn note_garbled(&mut self, id: u64, is_awaited: impl Fn(u64) -> bool) -> bool {
        self.garbled.insert(id);
        self.garbled.retain(|&id| is_awaited(id));
        self.garbled.contains(&id)
    }

    pub(crate) fn take_garbled(&mut self) -> BTreeSet<u64> {
        core::mem::take(&mut self.garbled)
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        let stalled: usize = self.stalled.iter().map(Message::len).sum();
        self.lines.buffered() + stalled + self.backlog.len()
    }
}

/// A line that is not JSON-RPC. It is never answered, but a client must not wait for a response
/// that came out broken.
#[derive(Debug)]
pub(crate) struct Junk {
    pub(crate) why: Cow<'static, str>,
    pub(crate) response: Option<BrokenResponse>,
}

/// The id of what was meant as a response.
#[derive(Debug)]
pub(crate) enum BrokenResponse {
    Unreadable(Json),
    /// It is either a debug print, which the real response follows, or the real one after a print
    /// that lacked its newline. Only waiting tells them apart.
    BehindText(Json),
}

pub(crate) fn parse(line: &Bytes, most_depth: usize, most_batched: usize) -> Result<Payload, Junk> {
    // Plain text may come by the megabyte, and describing a parse error takes long.
    let Some(start) = memchr::memchr(b'{', line) else {
        return Err(Junk { why: "It is not JSON-RPC".into(), response: None });
    };
    Payload::parse(line.clone(), most_depth, most_batched).map_err(|malformed| Junk {
        why: malformed.error.message().into(),
        response: find_response(line, start),
    })
}

fn find_response(line: &[u8], start: usize) -> Option<BrokenResponse> {
    memchr::memmem::find(line, b"\"jsonrpc\"")?;
    let (before, mut object) = line.split_at(start);
    // A reader that may keep nothing skims the envelope, as it does for an overlong line.
    let mut skimmer = LineReader::default();
    while skimmer.next(&mut object, 0).is_some() {}
    let Line::Skipped { id: Some(id), has_method: false } = skimmer.finish()? else { return None };
    if before.trim_ascii().is_empty() {
        Some(BrokenResponse::Unreadable(id))
    } else {
        Some(BrokenResponse::BehindText(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn response_in(line: &'static str) -> Option<BrokenResponse> {
        parse(&Bytes::from(line), 16, 4).unwrap_err().response
    }

    #[test]
    fn a_broken_response_still_names_its_request() {
        let cut = response_in(r#"{"jsonrpc":"2.0","id":7,"result":{"a":}}"#);
        assert!(matches!(cut, Some(BrokenResponse::Unreadable(id)) if id.as_str() == "7"));
        let printed = response_in(r#"sending {"jsonrpc":"2.0","id":8,"result":{}}"#);
        assert!(matches!(printed, Some(BrokenResponse::BehindText(id)) if id.as_str() == "8"));
        assert!(response_in(r#"got {"jsonrpc":"2.0","id":9,"method":"ping"}"#).is_none());
        assert!(response_in(r#"{"id":9,"level":"info"}"#).is_none());
        assert!(response_in("Listening on stdio").is_none());
    }

    #[test]
    fn nothing_overtakes_a_stalled_message() {
        let text = r#"{"jsonrpc":"2.0","method":"a"}"#;
        let mut reader = Reader::default();
        reader.stall(Message::parse(Json::from_static(text)).unwrap());
        assert!(reader.next_line(&mut &b"next\n"[..], 100).is_none());
        assert_eq!(reader.buffered_bytes(), text.len() + 5);
        let (messages, backlog) = reader.take_stalled();
        assert_eq!((messages[0].method(), &backlog[..]), ("a", &b"next\n"[..]));
        assert_eq!((reader.is_stalled(), reader.buffered_bytes()), (false, 0));
    }
}
