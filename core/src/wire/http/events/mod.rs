//! Reads server-sent events, by the rules of the WHATWG's HTML standard (9.2.6).
//!
//! `sse-core` needs `alloc`'s `Arc`, which a target without compare-and-swap does not have.

#[cfg(test)]
mod tests;

use core::mem;
use core::time::Duration;

use super::field;
use crate::util::prelude::*;
use crate::wire::{Gathered, PayloadReader};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
/// A longer id is not sent back. No more is kept of any name, or of any value but data.
const LONGEST_ID: usize = 4096;

#[derive(Debug)]
pub(crate) struct ServerEvent {
    pub(crate) kind: EventKind,
    /// It may be empty.
    pub(crate) data: Gathered,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum EventKind {
    #[default]
    Message,
    Endpoint,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TooLong;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Field {
    Data,
    Event,
    Id,
    Retry,
    Ignored,
}

/// Where in its line the reader is.
#[derive(Clone, Copy, Debug, Default)]
enum Place {
    #[default]
    Name,
    AfterColon(Field),
    Value(Field),
}

/// What has come of the next event.
#[derive(Debug, Default)]
struct Draft {
    kind: EventKind,
    data: PayloadReader,
    has_data: bool,
    has_id: bool,
    is_too_long: bool,
}

/// Reads one stream, over any number of connections.
#[derive(Debug, Default)]
pub(crate) struct EventReader {
    place: Place,
    /// The start of the name or value that is being read, unless that is data.
    text: Vec<u8>,
    /// The whole length of that name or value.
    length: usize,
    is_after_cr: bool,
    is_past_first_name: bool,
    draft: Draft,
    draft_id: String,
    /// Empty if there is none.
    last_id: String,
    retry: Option<Duration>,
}

impl EventReader {
    /// Consumes `bytes` up to the end of an event. `Err` once its data or one of its lines is past
    /// `most_bytes`, and then the rest of that event is skipped.
    pub(crate) fn next(
        &mut self,
        bytes: &mut &[u8],
        most_bytes: usize,
    ) -> Option<Result<ServerEvent, TooLong>> {
        while let Some((&first, after_first)) = bytes.split_first() {
            if mem::take(&mut self.is_after_cr) && first == b'\n' {
                *bytes = after_first;
                continue;
            }
            let end = match self.place {
                Place::Name => memchr::memchr3(b':', b'\r', b'\n', bytes),
                Place::Value(_) => memchr::memchr2(b'\r', b'\n', bytes),
                Place::AfterColon(field) => {
                    self.place = Place::Value(field);
                    *bytes = bytes.strip_prefix(b" ").unwrap_or(bytes);
                    continue;
                }
            };
            let (part, rest) = bytes.split_at(end.unwrap_or(bytes.len()));
            *bytes = rest;
            if let Err(error) = self.take_part(part, most_bytes) {
                return Some(Err(error));
            }
            let (&separator, rest) = rest.split_first()?;
            *bytes = rest;
            self.is_after_cr = separator == b'\r';
            if let Some(outcome) = self.end_part(separator, most_bytes).transpose() {
                return Some(outcome);
            }
        }
        None
    }

    /// The id as of the last whole event, even one with no data. `None` if that id is not fit for
    /// a header, since an older one would have the server repeat itself.
    pub(crate) fn last_id(&self) -> Option<&str> {
        (!self.last_id.is_empty()).then_some(&self.last_id)
    }

    pub(crate) fn retry(&self) -> Option<Duration> {
        self.retry
    }

    /// For a new connection: drops a partial event, and keeps the id and the retry time.
    pub(crate) fn restart(&mut self) {
        let last_id = mem::take(&mut self.last_id);
        *self = Self { last_id, retry: self.retry, ..Self::default() };
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        self.draft.data.len() + self.text.len()
    }

    fn take_part(&mut self, part: &[u8], most_bytes: usize) -> Result<(), TooLong> {
        if let Place::Value(Field::Data) = self.place {
            return self.draft.push_data(part, most_bytes);
        }
        let room = LONGEST_ID - self.text.len();
        self.text.extend_from_slice(&part[..part.len().min(room)]);
        self.length = self.length.saturating_add(part.len());
        // However small the bound on messages is, it is none on their ids.
        if self.length > most_bytes.max(LONGEST_ID) { self.draft.give_up() } else { Ok(()) }
    }

    /// A name has ended at a colon, or a line has ended.
    fn end_part(
        &mut self,
        separator: u8,
        most_bytes: usize,
    ) -> Result<Option<ServerEvent>, TooLong> {
        let place = mem::take(&mut self.place);
        let field = match place {
            Place::AfterColon(field) | Place::Value(field) => field,
            Place::Name => match self.take_name() {
                None if separator != b':' => return Ok(self.end_event()),
                field => field.unwrap_or(Field::Ignored),
            },
        };
        if separator == b':' {
            self.place = Place::AfterColon(field);
        } else {
            self.take_value(field);
        }
        if let (Place::Name, Field::Data) = (place, field)
            && mem::replace(&mut self.draft.has_data, true)
        {
            self.draft.push_data(b"\n", most_bytes)?;
        }
        Ok(None)
    }

    /// `None` if the name is empty.
    fn take_name(&mut self) -> Option<Field> {
        let mut name = self.text.as_slice();
        if !mem::replace(&mut self.is_past_first_name, true) {
            name = name.strip_prefix(BYTE_ORDER_MARK).unwrap_or(name);
        }
        let field = match name {
            b"" => None,
            b"data" => Some(Field::Data),
            b"event" => Some(Field::Event),
            b"id" => Some(Field::Id),
            b"retry" => Some(Field::Retry),
            _ => Some(Field::Ignored),
        };
        self.clear_text();
        field
    }

    fn take_value(&mut self, field: Field) {
        let (value, is_whole) = (self.text.as_slice(), self.text.len() == self.length);
        match field {
            Field::Event => {
                self.draft.kind = match value {
                    b"" | b"message" => EventKind::Message,
                    b"endpoint" => EventKind::Endpoint,
                    _ => EventKind::Other,
                }
            }
            Field::Id if !value.contains(&0) => {
                self.draft.has_id = true;
                self.draft_id.clear();
                if is_whole && let Some(id) = field::as_text(value) {
                    self.draft_id.push_str(id);
                }
            }
            Field::Retry if is_whole && let Some(millis) = field::number(value) => {
                self.retry = Some(Duration::from_millis(millis));
            }
            _ => {}
        }
        self.clear_text();
    }

    fn clear_text(&mut self) {
        self.text.clear();
        self.length = 0;
    }

    fn end_event(&mut self) -> Option<ServerEvent> {
        let Draft { kind, data, has_data, has_id, is_too_long } = mem::take(&mut self.draft);
        if has_id {
            mem::swap(&mut self.last_id, &mut self.draft_id);
        }
        (has_data && !is_too_long).then(|| ServerEvent { kind, data: data.finish() })
    }
}

impl Draft {
    fn push_data(&mut self, part: &[u8], most_bytes: usize) -> Result<(), TooLong> {
        if self.is_too_long || self.data.len() + part.len() > most_bytes {
            return self.give_up();
        }
        self.data.push(part, most_bytes - self.data.len() - part.len());
        Ok(())
    }

    /// `Err` only the first time.
    fn give_up(&mut self) -> Result<(), TooLong> {
        self.data = PayloadReader::default();
        if mem::replace(&mut self.is_too_long, true) { Ok(()) } else { Err(TooLong) }
    }
}
