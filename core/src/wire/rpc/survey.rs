//! The one pass over a message. It checks the text, and notes where each routed member lies.
//!
//! A derived struct would read `"id":null` as absent, accept an array and fail on escaped keys. It
//! could not be read in pieces either.

use core::ops::Range;

use super::field::{FIELD_COUNT, Field};
use super::message::is_id;
use crate::wire::Span;
use crate::wire::json::{self, HAS_LARGE, Json, Outline, Scanner, Token, is_large};

/// The protocol names no member that lies deeper. Where nothing is large, only routed ones count.
const DEEPEST_NOTED: usize = if HAS_LARGE { 16 } else { 5 };
/// No key that is known is this long, even if it is all escapes. Nor is the id of a [`Sender`].
pub(super) const LONG_TOKEN: usize = 256;
pub(super) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What can be told of a message that is broken or too long, so that nobody is left waiting.
#[derive(Debug, Default)]
pub(crate) struct Sender {
    pub(crate) id: Option<Json>,
    pub(crate) has_method: bool,
}

#[derive(Debug, Default)]
pub(super) struct Survey {
    pub(super) scanner: Scanner,
    /// Where each open bracket is, outermost first.
    brackets: [u32; DEEPEST_NOTED],
    /// The field whose value is being read: in the envelope, in `params` and in its `_meta`.
    path: [Option<Field>; 3],
    /// Where the last token ended.
    last_end: u32,
    /// The outermost value, without the white space around it.
    pub(super) whole: Span,
    pub(super) spans: [Span; FIELD_COUNT],
    /// A routed member that is there twice. Another parser might pick the other.
    pub(super) repeated: Option<Field>,
    pub(super) outline: Outline,
}

impl Survey {
    /// Reads what `text` has gained since the last call.
    pub(super) fn read(&mut self, text: &[u8]) {
        if self.scanner.token().end == 0 && text.starts_with(BYTE_ORDER_MARK) {
            self.scanner = Scanner::starting_at(BYTE_ORDER_MARK.len());
        }
        while let Some(token) = self.scanner.next_inline(text) {
            let (place, depth) = (self.scanner.token(), self.scanner.depth());
            let gap =
                core::mem::replace(&mut self.last_end, place.end as u32) as usize..place.start;
            if is_large(gap.len()) {
                self.outline.note_large(gap);
            }
            match token {
                _ if depth >= DEEPEST_NOTED => {}
                Token::Key if is_large(place.len()) => self.outline.note_large(place),
                Token::Open => self.brackets[depth - 1] = place.start as u32,
                Token::Key => self.take_key(text, place, depth),
                Token::Scalar => self.take_value(place, depth),
                // Its members were too deep to be noted.
                Token::Close if depth + 1 == DEEPEST_NOTED => {}
                Token::Close => self.take_value(self.brackets[depth] as usize..place.end, depth),
            }
        }
    }

    /// Where the outermost value begins, if it is an array. `text` is what was read last.
    pub(super) fn array_start(&self, text: &[u8]) -> Option<usize> {
        let start = self.brackets[0] as usize;
        (text.get(start) == Some(&b'[')).then_some(start)
    }

    /// `text` is what was read last.
    pub(super) fn sender(&self, text: &[u8]) -> Sender {
        let place = self.spans[Field::Id as usize].range().filter(|it| it.len() < LONG_TOKEN);
        let id = place.and_then(|place| str::from_utf8(text.get(place)?).ok());
        Sender {
            id: id.filter(|id| is_id(id)).and_then(|id| id.parse().ok()),
            has_method: self.spans[Field::Method as usize].range().is_some(),
        }
    }

    #[inline(always)]
    fn take_key(&mut self, text: &[u8], place: Range<usize>, depth: usize) {
        // Only a broken text has a key outside all brackets.
        let Some(level) = depth.checked_sub(1) else { return };
        let (parent, is_routed) = match (level, self.path) {
            (0, _) => (None, true),
            (1, [parent, ..]) => (parent, parent == Some(Field::Params)),
            (2, [_, parent, _]) => (parent, parent == Some(Field::Meta)),
            _ => (None, false),
        };
        let object = self.brackets[level] as usize;
        let is_far = is_large(place.start.saturating_sub(object));
        if !is_routed && !is_far {
            return;
        }
        let raw = &text[place.clone()];
        if self.scanner.has_escape() || is_far {
            return self.take_rare_key(
                raw,
                is_routed.then_some((level, parent)),
                is_far.then_some(object),
            );
        }
        self.path[level] = Field::named(parent, &raw[1..raw.len() - 1]);
    }

    /// A key with an escape, or one that is far into the `object` that starts there.
    #[cold]
    fn take_rare_key(
        &mut self,
        raw: &[u8],
        routed: Option<(usize, Option<Field>)>,
        object: Option<usize>,
    ) {
        let text = if raw.len() >= LONG_TOKEN { None } else { str::from_utf8(raw).ok() };
        let key = text.and_then(json::string).unwrap_or_default();
        if let Some((level, parent)) = routed {
            self.path[level] = Field::named(parent, key.as_bytes());
        }
        if let Some(object) = object {
            self.outline.note_far_key(object, key.as_bytes(), self.scanner.token().start);
        }
    }

    #[inline(always)]
    fn take_value(&mut self, place: Range<usize>, depth: usize) {
        if is_large(place.len()) {
            self.outline.note_large(place.clone());
        }
        let Some(level) = depth.checked_sub(1) else { return self.whole = Span::new(place) };
        let Some(field) = self.path.get_mut(level).and_then(Option::take) else { return };
        let earlier = core::mem::replace(&mut self.spans[field as usize], Span::new(place));
        if earlier != Span::default() && self.repeated != Some(Field::Id) {
            self.repeated = Some(field);
        }
    }
}
