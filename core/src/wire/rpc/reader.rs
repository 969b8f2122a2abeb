//! A body, a line or an event's data, from its first byte to its messages.

use core::mem;

use bytes::Bytes;
use bytestring::ByteString;

use super::batch::{BatchReader, Element};
use super::error::RpcError;
use super::message::{Malformed, Message, check_depth, not_an_object};
use super::survey::{BYTE_ORDER_MARK, LONG_TOKEN, Sender, Survey};
use crate::util::prelude::*;
use crate::wire::RpcResult;
use crate::wire::json::{HAS_LARGE, Json, is_large};
use crate::wire::text::{self, Text};

/// How many messages of a batch are read before the limit on them is known.
const BATCHED_AHEAD: usize = 1024;

/// What has been found out about a large text so far.
#[derive(Debug, Default)]
struct Progress {
    survey: Survey,
    batch: Option<Box<BatchReader>>,
}

/// Gathers a text. A large one is read as it arrives, so that no turn has to read all of it.
#[derive(Default)]
pub(crate) struct PayloadReader {
    text: Text,
    progress: Option<Box<Progress>>,
}

brief_debug!(PayloadReader, len());

impl PayloadReader {
    pub(crate) fn len(&self) -> usize {
        self.text.len()
    }

    pub(crate) fn capacity(&self) -> usize {
        let batch = self.progress.as_ref().and_then(|progress| progress.batch.as_deref());
        self.text.capacity() + if HAS_LARGE { batch.map_or(0, BatchReader::capacity) } else { 0 }
    }

    /// Memory follows the bytes received, and no more than `most_to_follow` is kept ready.
    pub(crate) fn push(&mut self, piece: &[u8], most_to_follow: usize) {
        self.text.push(piece, most_to_follow);
        if !is_large(self.text.len()) {
            return;
        }
        let text = self.text.as_bytes();
        let Progress { survey, batch } = &mut **self.progress.get_or_insert_default();
        survey.read(text);
        if let Some(start) = survey.array_start(text) {
            batch.get_or_insert_with(|| BatchReader::starting_at(start)).read(text, BATCHED_AHEAD);
        }
    }

    pub(crate) fn finish(self) -> Gathered {
        Gathered { text: self.text.finish(), progress: self.progress }
    }

    /// Keeps no more of the text than it takes to say whose it is.
    pub(crate) fn give_up(self) -> Discarder {
        let survey = Box::new(self.progress.unwrap_or_default().survey);
        let mut discarder =
            Discarder { survey, rest: self.text.into_bytes(), sender: Sender::default() };
        discarder.push(&[]);
        discarder
    }
}

/// A whole text, which may be anything.
#[derive(Debug)]
pub(crate) struct Gathered {
    /// `Err` if it is not UTF-8.
    text: Result<ByteString, Bytes>,
    progress: Option<Box<Progress>>,
}

impl From<Bytes> for Gathered {
    fn from(bytes: Bytes) -> Self {
        Self { text: text::check(bytes), progress: None }
    }
}

#[derive(Debug)]
pub(crate) enum Payload {
    Single(Message),
    Batch(Vec<Element>),
}

impl Gathered {
    pub(crate) fn bytes(&self) -> &Bytes {
        match &self.text {
            Ok(text) => text.as_bytes(),
            Err(bytes) => bytes,
        }
    }

    /// Whose it is, if it is large, has `jsonrpc`, and has nothing beside its one pair of brackets.
    /// That holds whatever is wrong within them.
    #[cfg(feature = "bridge")]
    pub(crate) fn known_sender(&self) -> Option<Sender> {
        let (survey, text) = (&self.progress.as_ref()?.survey, self.bytes());
        let place = survey.whole.range()?;
        survey.spans[super::Field::JsonRpc as usize].range()?;
        (place.start == 0 && text[place.end..].trim_ascii().is_empty()).then(|| survey.sender(text))
    }

    pub(crate) fn parse(
        self,
        most_depth: usize,
        most_batched: usize,
    ) -> Result<Payload, Malformed> {
        let is_batch = match &self.progress {
            Some(progress) => progress.batch.is_some(),
            None => {
                let text = self.bytes().strip_prefix(BYTE_ORDER_MARK).unwrap_or(self.bytes());
                text.trim_ascii_start().starts_with(b"[")
            }
        };
        if !is_batch {
            return self.parse_message(most_depth).map(Payload::Single);
        }
        let (text, mut batch) = self.check_batch(most_depth).map_err(anonymous)?;
        batch.finish(text.as_bytes(), most_batched).map(Payload::Batch).map_err(anonymous)
    }

    // Inlined, its survey would be on the stack twice in a batch, which firmware has no room for.
    #[inline(never)]
    pub(super) fn parse_message(self, most_depth: usize) -> Result<Message, Malformed> {
        let (mut begun, mut fresh) = (self.progress, Progress::default());
        let survey = &mut begun.as_deref_mut().unwrap_or(&mut fresh).survey;
        let text = read_to_end(self.text, survey).map_err(anonymous)?;
        let depth = check_depth(survey.scanner.deepest(), most_depth);
        let whole = whole_value(text, survey);
        if !whole.is_object() {
            return Err(not_an_object());
        }
        Message::surveyed(whole, survey, depth)
    }

    fn check_batch(self, most_depth: usize) -> RpcResult<(ByteString, Box<BatchReader>)> {
        let Progress { survey, batch } = &mut *self.progress.unwrap_or_default();
        let text = read_to_end(self.text, survey)?;
        check_depth(survey.scanner.deepest(), most_depth)?;
        let start = survey.array_start(text.as_bytes()).unwrap_or_default();
        Ok((text, batch.take().unwrap_or_else(|| BatchReader::starting_at(start))))
    }
}

/// The text, if it is one JSON value.
#[inline]
fn read_to_end(text: Result<ByteString, Bytes>, survey: &mut Survey) -> RpcResult<ByteString> {
    let text = text.map_err(|_| not_json(&"it is not UTF-8"))?;
    if u32::try_from(text.len()).is_err() {
        return Err(RpcError::bad_request("A message cannot exceed 4 GiB"));
    }
    survey.read(text.as_bytes());
    survey.scanner.verdict(text.as_bytes()).map_err(|fault| not_json(&fault))?;
    Ok(text)
}

fn anonymous(error: RpcError) -> Malformed {
    Malformed { id: None, error }
}

/// The value in `text`, to which the survey's spans then refer.
fn whole_value(text: ByteString, survey: &mut Survey) -> Json {
    let place = survey.whole.range().unwrap_or_default();
    if place.start > 0 {
        survey.spans = survey.spans.map(|span| span.moved_back(place.start));
    }
    match &text[place] {
        value if is_large(value.len()) => {
            Json::outlined(&text, mem::take(&mut survey.outline), value)
        }
        value if value.len() == text.len() => Json::trusted(text),
        // A copy, since nothing would count the white space that a slice pins.
        value => Json::trusted(value),
    }
}

fn not_json(cause: &dyn core::fmt::Display) -> RpcError {
    RpcError::new(RpcError::PARSE, &format!("Parse error: {cause}")).refusing(400, "bad_request")
}

/// Reads a text without keeping it.
pub(crate) struct Discarder {
    survey: Box<Survey>,
    /// The start of the token in which the last piece ended, and what has yet to be read.
    rest: Vec<u8>,
    sender: Sender,
}

brief_debug!(Discarder);

impl Discarder {
    pub(crate) fn push(&mut self, piece: &[u8]) {
        self.rest.extend_from_slice(piece);
        self.survey.read(&self.rest);
        let Sender { id, has_method } = self.survey.sender(&self.rest);
        self.sender.id = id.or(self.sender.id.take());
        self.sender.has_method |= has_method;
        (self.survey.spans, self.survey.outline) = Default::default();
        let token = self.survey.scanner.token();
        let kept = token.len().min(LONG_TOKEN);
        self.rest = [&self.rest[token.start..][..kept], &self.rest[token.end..]].concat();
        self.survey.scanner.move_to_front(kept);
    }

    pub(crate) fn finish(self) -> Sender {
        self.sender
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sender_of(text: &str, size: usize) -> (Option<String>, bool) {
        let mut discarder = PayloadReader::default().give_up();
        for piece in text.as_bytes().chunks(size) {
            discarder.push(piece);
            assert!(discarder.rest.len() <= LONG_TOKEN + 6);
        }
        let Sender { id, has_method } = discarder.finish();
        (id.map(|id| id.to_string()), has_method)
    }

    #[test]
    fn a_text_that_is_not_kept_names_its_sender_however_it_is_cut() {
        let (long, digits) = ("x".repeat(600), "1".repeat(600));
        for (text, id, has_method) in [
            (r#"{"result":{"id":1,"a":NaN},"\u0069d":"\u0061"}"#, Some(r#""\u0061""#), false),
            (r#"{"id":-12.5,"params":[true,"\"}"],"method":"m"}"#, Some("-12.5"), true),
            (r#"[INFO] {"id":7,"result":{"method":"#, Some("7"), false),
            (r#"[{"id":7,"method":"m"}]"#, None, false),
            (r#"{"id":{"a":7},"x":null}"#, None, false),
            (&format!(r#"{{"{long}id":7}}"#), None, false),
            (&format!(r#"{{"id":{digits},"method":"{long}"}}"#), None, true),
            (
                &format!(r#"{{"a":{}{},"id":7}}"#, "[".repeat(300), "]".repeat(300)),
                Some("7"),
                false,
            ),
        ] {
            for size in (1..20).chain([255, 256, 257, 1000]) {
                assert_eq!(
                    sender_of(text, size),
                    (id.map(Into::into), has_method),
                    "{text} {size}"
                );
            }
        }
    }

    #[test]
    #[cfg(feature = "bridge")]
    fn a_large_text_is_checked_across_its_pieces() {
        use crate::wire::json::LARGE;
        let parse = |value: &[u8], size| {
            let padding = " ".repeat(LARGE);
            let start = format!("\u{feff}{{\"jsonrpc\":\"2.0\",{padding}\"id\":1,\"result\":");
            let mut reader = PayloadReader::default();
            for piece in [start.as_bytes(), value, b"}\r"].concat().chunks(size) {
                reader.push(piece, usize::MAX);
            }
            match reader.finish().parse(2, 0) {
                Ok(Payload::Single(it)) => Ok(it.outcome().unwrap().to_string()),
                other => Err(other.unwrap_err().error.message()),
            }
        };
        for size in [1, 2, 3, LARGE - 1, 2 * LARGE] {
            assert_eq!(parse("[\"é😀\"]".as_bytes(), size).unwrap(), "[\"é😀\"]");
            assert_eq!(parse(b"\"\xf0\x9f\"", size).unwrap_err(), "Parse error: it is not UTF-8");
            assert!(parse(b"[[]]", size).unwrap_err().contains("json_depth"));
            assert!(parse(b"1,\"id\":2", size).unwrap_err().contains("twice"));
        }
    }
}
