//! A child's stdout, from bytes to messages. Whatever else it prints is skipped.

use alloc::borrow::Cow;
use alloc::collections::VecDeque;

use bytes::Bytes;
use serde::de::IgnoredAny;

use crate::endpoint::Patience;
use crate::util::{Set, Time, prelude::*};
use crate::wire::{
    Gathered, Json, Kind, Line, LineReader, Message, Payload, PayloadReader, Sender,
};

/// How many requests and notifications a probe keeps for its heir.
const MOST_EARLY: usize = 256;

/// A response that shares its line with other text, or its id if it is broken as well.
pub(crate) type Garbled = Result<Box<Message>, Json>;

/// A message, and the request in whose response it came, if its link says.
pub(crate) type Sourced = (Message, Option<u64>);

#[derive(Debug, Default)]
pub(crate) struct Reader {
    lines: LineReader,
    /// Messages that wait for a slow client. While there are any, the child is paused.
    stalled: VecDeque<Sourced>,
    /// What was read behind `stalled`.
    backlog: Vec<u8>,
    /// Responses that were seen only beside other text, oldest first, each with its id.
    garbled: VecDeque<(Time, u64, Garbled)>,
    garbled_ids: Set<u64>,
    /// What a probe's server has said to a client that has yet to inherit it.
    early: Vec<Message>,
    /// The size of `garbled` and `early`.
    kept_bytes: usize,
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

    /// Whether a message from this source has to wait behind another. On stdio all have the same.
    pub(crate) fn is_stalled_in(&self, source: Option<u64>) -> bool {
        self.stalled.iter().rev().any(|(_, other)| *other == source)
    }

    /// The server no longer waits for answers to the requests that are kept.
    pub(crate) fn drop_stalled_requests(&mut self) {
        self.stalled.retain(|(message, _)| message.kind() != Kind::Request);
    }

    /// Keeps a message, and all that follows it from its source, until [`Self::take_stalled`].
    pub(crate) fn stall(&mut self, message: Sourced) {
        self.stalled.push_back(message);
    }

    /// The messages that were kept, and the bytes behind them.
    pub(crate) fn take_stalled(&mut self) -> (VecDeque<Sourced>, Vec<u8>) {
        (core::mem::take(&mut self.stalled), core::mem::take(&mut self.backlog))
    }

    /// The child will write no more, so there is no point in making it wait for a client.
    pub(crate) fn end(&mut self) {
        self.has_ended = true;
    }

    /// A child is paused only for the session whose own it is.
    pub(crate) fn patience(&self, is_private: bool) -> Patience {
        match (self.has_ended, is_private) {
            (true, _) => Patience::HasEnded,
            (false, true) => Patience::Waits,
            (false, false) => Patience::CannotWait,
        }
    }

    /// Keeps the first such response to a request. `true` if it is the only one that is kept.
    pub(crate) fn note_garbled(&mut self, id: u64, response: Garbled, now: Time) -> bool {
        let is_first = self.garbled.is_empty();
        if self.garbled_ids.insert(id) {
            self.kept_bytes += response.as_deref().map_or(0, Message::len);
            self.garbled.push_back((now, id, response));
        }
        is_first
    }

    /// When the response that [`Self::pop_garbled`] returns next was seen.
    pub(crate) fn oldest_garbled(&self) -> Option<Time> {
        self.garbled.front().map(|&(seen, ..)| seen)
    }

    pub(crate) fn pop_garbled(&mut self) -> Option<(u64, Garbled)> {
        let (_, id, response) = self.garbled.pop_front()?;
        self.garbled_ids.remove(&id);
        self.kept_bytes -= response.as_deref().map_or(0, Message::len);
        Some((id, response))
    }

    /// Keeps a message until [`Self::take_early`]. `false` if there are too many, which leaves
    /// room for the response that they lead up to.
    pub(crate) fn keep_early(&mut self, message: &Message) -> bool {
        let has_room =
            self.early.len() < MOST_EARLY + usize::from(message.kind() == Kind::Response);
        if has_room {
            self.kept_bytes += message.len();
            self.early.push(message.clone());
        }
        has_room
    }

    pub(crate) fn take_early(&mut self) -> Vec<Message> {
        self.kept_bytes -= self.early.iter().map(Message::len).sum::<usize>();
        core::mem::take(&mut self.early)
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        let stalled: usize = self.stalled.iter().map(|(message, _)| message.len()).sum();
        self.lines.buffered() + stalled + self.backlog.len() + self.kept_bytes
    }
}

/// A line that is not JSON-RPC. It is never answered, but a client must not wait for a response
/// that came out broken.
#[derive(Debug)]
pub(crate) struct Junk {
    pub(crate) line: Bytes,
    pub(crate) why: Cow<'static, str>,
    pub(crate) response: Option<BrokenResponse>,
}

/// What was meant as a response.
#[derive(Debug)]
pub(crate) enum BrokenResponse {
    /// This is its id.
    Unreadable(Json),
    /// It is either a debug print, which the real response follows, or the real one after a print
    /// that lacked its newline. Only waiting tells them apart.
    BesideText(Garbled),
}

pub(crate) fn parse(
    text: Gathered,
    most_depth: usize,
    most_batched: usize,
) -> Result<Payload, Junk> {
    let line = text.bytes().clone();
    // Plain text may come by the megabyte, and describing a parse error takes long.
    let start = if line.starts_with(b"{") { Some(0) } else { memchr::memchr(b'{', &line) };
    let Some(start) = start else {
        return Err(Junk { line, why: "It is not JSON-RPC".into(), response: None });
    };
    // A large line would take too long to search.
    let known = text.known_sender();
    text.parse(most_depth, most_batched).map_err(|malformed| Junk {
        why: malformed.error.message().into(),
        response: match known {
            Some(Sender { id, has_method: false }) => id.map(BrokenResponse::Unreadable),
            Some(_) => None,
            None => find_response(&line, start, most_depth),
        },
        line,
    })
}

fn find_response(line: &[u8], start: usize, most_depth: usize) -> Option<BrokenResponse> {
    memchr::memmem::find(line, b"\"jsonrpc\"")?;
    // What lies in the middle of a line may be a user's text, in a print of a call's arguments.
    let read = |text: &[u8]| match Gathered::from(Bytes::copy_from_slice(text)).parse(most_depth, 0)
    {
        Ok(Payload::Single(message)) if message.kind() == Kind::Response => Some(message),
        _ => None,
    };
    let trimmed = line.trim_ascii();
    let whole = last_object(trimmed).and_then(read).or_else(|| read(first_value(trimmed)?));
    if let Some(response) = whole {
        return Some(BrokenResponse::BesideText(Ok(response.into())));
    }
    let (before, object) = line.split_at(start);
    // The envelope may still be readable, as that of an overlong line is.
    let mut discarder = PayloadReader::default().give_up();
    discarder.push(object);
    let Sender { id: Some(id), has_method: false } = discarder.finish() else { return None };
    if before.trim_ascii().is_empty() {
        Some(BrokenResponse::Unreadable(id))
    } else {
        Some(BrokenResponse::BesideText(Err(id)))
    }
}

fn first_value(line: &[u8]) -> Option<&[u8]> {
    let mut values = serde_json::Deserializer::from_slice(line).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    line.get(..values.byte_offset())
}

/// What would be the JSON object at the end of a line. It is found from behind, since the text
/// before it may have any braces and quotes.
fn last_object(line: &[u8]) -> Option<&[u8]> {
    let (mut depth, mut is_in_string) = (0_usize, false);
    for (at, &byte) in line.strip_suffix(b"}")?.iter().enumerate().rev() {
        match byte {
            b'"' => {
                let backslashes = line[..at].iter().rev().take_while(|&&it| it == b'\\').count();
                is_in_string ^= backslashes % 2 == 0;
            }
            _ if is_in_string => {}
            b'}' => depth += 1,
            b'{' if depth == 0 => return Some(&line[at..]),
            b'{' => depth -= 1,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn response_in(line: &'static str) -> Option<BrokenResponse> {
        parse(Bytes::from(line).into(), 16, 4).unwrap_err().response
    }

    #[test]
    fn a_broken_response_still_names_its_request() {
        let cut = response_in(r#"{"jsonrpc":"2.0","id":7,"result":{"a":}}"#);
        assert!(matches!(cut, Some(BrokenResponse::Unreadable(id)) if id.as_str() == "7"));
        let printed = response_in(r#"sending {"jsonrpc":"2.0","id":8,"result":{}}"#);
        assert!(matches!(printed, Some(BrokenResponse::BesideText(Ok(it))) if it.id() == "8"));
        let both = response_in(r#"sending {"jsonrpc":"2.0","id":8,"result":NaN}"#);
        assert!(matches!(both, Some(BrokenResponse::BesideText(Err(id))) if id.as_str() == "8"));
        assert!(response_in(r#"got {"jsonrpc":"2.0","id":9,"method":"ping"}"#).is_none());
        assert!(response_in(r#"{"id":9,"level":"info"}"#).is_none());
        assert!(response_in("Listening on stdio").is_none());
    }

    #[test]
    fn nothing_overtakes_a_stalled_message() {
        let text = r#"{"jsonrpc":"2.0","method":"a"}"#;
        let mut reader = Reader::default();
        reader.stall((Message::parse(Json::from_static(text)).unwrap(), None));
        assert!(reader.next_line(&mut &b"next\n"[..], 100).is_none());
        assert_eq!(reader.buffered_bytes(), text.len() + 5);
        let (messages, backlog) = reader.take_stalled();
        assert_eq!((messages[0].0.method(), &backlog[..]), ("a", &b"next\n"[..]));
        assert_eq!((reader.is_stalled(), reader.buffered_bytes()), (false, 0));
    }
}
