//! A value that is too large to be read or copied in one turn.
//!
//! One that has arrived knows its [`Outline`], so a look-up steps over its large parts. A change to
//! one is only noted, and is made as the value is written, a piece at a time. Either can still be had
//! as one `&str`, so code that knows none of this is right, and only slow.

use core::iter::from_fn;
use core::panic::{RefUnwindSafe, UnwindSafe};

use bytestring::ByteString;
use once_cell::race::OnceBox;

use super::form::Form;
use super::outline::{Outline, Whereabouts};
use super::pieces::Pieces;
use super::{Json, LARGE, raw};
use crate::util::{Arc, prelude::*};

/// An iterator that can be kept in a `Server`, without changing what threads may do with that. As a
/// `dyn Iterator`, each kind would link `nth` and its like too.
pub(crate) struct Each<T>(Box<dyn FnMut() -> Option<T> + Send + Sync + UnwindSafe + RefUnwindSafe>);

impl<T> Each<T> {
    pub(crate) fn of(
        mut items: impl Iterator<Item = T> + Send + Sync + UnwindSafe + RefUnwindSafe + 'static,
    ) -> Self {
        Self(Box::new(move || items.next()))
    }
}

impl<T> Iterator for Each<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        (self.0)()
    }
}

/// Makes another value of one. `None` keeps it.
pub(super) type ValueEdit = dyn Fn(&Json) -> Option<Json> + Send + Sync + RefUnwindSafe;

/// A member with its raw key, or an element with none.
pub(super) type Entry = (Option<Json>, Json);

pub(super) enum Large {
    Read(Read),
    Edited(Edited),
}

pub(super) struct Read {
    text: ByteString,
    source: Arc<Source>,
}

/// The text that a value is a part of.
struct Source {
    text: ByteString,
    outline: Outline,
}

pub(super) struct Edited {
    pub(super) before: Json,
    pub(super) edit: Edit,
    held: Held,
    /// Its text, once someone has needed that in one piece.
    joined: OnceBox<ByteString>,
}

/// What a value keeps alive.
#[derive(Clone, Copy)]
struct Held {
    /// The message that its large parts lie in. It counts once, however many they are.
    source: usize,
    /// Texts of its own.
    own: usize,
}

pub(super) enum Edit {
    /// Sets a member, or removes it.
    Member(Box<str>, Option<Json>),
    /// Changes each element, or the value of each member.
    #[cfg_attr(not(feature = "bridge"), allow(dead_code))]
    Values(Arc<ValueEdit>),
    #[cfg_attr(not(feature = "bridge"), allow(dead_code))]
    Append(Json),
    /// Fills an empty array.
    Elements(Vec<Json>),
    /// Makes a string of the value's text.
    #[cfg_attr(not(any(feature = "app", feature = "bridge")), allow(dead_code))]
    Quote,
}

impl Json {
    /// `value`, which is a large part of `text`.
    pub(in crate::wire) fn outlined(text: &ByteString, outline: Outline, value: &str) -> Self {
        let source = Arc::new(Source { text: text.clone(), outline });
        Self::large(Large::Read(Read { text: text.slice_ref(value), source }))
    }

    /// An array of values that come from different messages, none of which is copied.
    pub(in crate::wire) fn large_array(elements: Vec<Self>) -> Self {
        let held = Held { source: 0, own: elements.iter().map(Self::held_bytes).sum() };
        let (before, edit) = (Self::from_static("[]"), Edit::Elements(elements));
        Self::large(Large::Edited(Edited { before, edit, held, joined: OnceBox::new() }))
    }

    pub(super) fn edited(&self, edit: Edit) -> Self {
        let mut held = self.held();
        if let Edit::Member(_, Some(added)) | Edit::Append(added) = &edit {
            let more = added.held();
            held = Held { source: held.source.max(more.source), own: held.own + more.own };
        }
        let (before, joined) = (self.clone(), OnceBox::new());
        Self::large(Large::Edited(Edited { before, edit, held, joined }))
    }

    fn held(&self) -> Held {
        self.as_large().map_or_else(|| Held { source: 0, own: self.len() }, Large::held)
    }

    /// The members of an object, or the elements of an array.
    pub(super) fn entries(&self) -> Each<Entry> {
        let Some(Large::Edited(Edited { before, edit, .. })) = self.as_large() else {
            return self.entries_in_text();
        };
        match edit {
            Edit::Member(key, value) => {
                let added = value.clone().map(|it| (Some(Self::trusted(super::quote(key))), it));
                let key = key.clone();
                let is_other = move |(other, _): &Entry| {
                    other.as_ref().is_some_and(|other| !other.is_string(&key))
                };
                Each::of(before.entries().filter(is_other).chain(added))
            }
            Edit::Values(edit) => {
                let edit = edit.clone();
                Each::of(before.entries().map(move |(key, it)| (key, edit(&it).unwrap_or(it))))
            }
            Edit::Append(last) => Each::of(before.entries().chain([(None, last.clone())])),
            Edit::Elements(all) => Each::of(all.clone().into_iter().map(|it| (None, it))),
            Edit::Quote => Each::of(core::iter::empty()),
        }
    }

    fn entries_in_text(&self) -> Each<Entry> {
        let (whole, is_object) = (self.clone(), self.is_object());
        let mut at = if is_object || self.is_array() { 1 } else { self.len() };
        let mut next = move || {
            let part = whole.part_from(at)?;
            at = whole.offset_of(part) + part.len();
            Some(whole.slice(part))
        };
        Each::of(from_fn(move || {
            let key = if is_object { Some(next()?) } else { None };
            Some((key, next()?))
        }))
    }

    /// The next key or value in this one's text.
    fn part_from(&self, at: usize) -> Option<&str> {
        let text = self.as_str();
        let large_end = |start: usize| match self.as_large() {
            Some(Large::Read(read)) => Some(start + read.length_of(text.get(start..)?)?),
            _ => None,
        };
        let is_in_gap = text.as_bytes().get(at).is_some_and(raw::is_separator);
        let from = if is_in_gap { large_end(at).unwrap_or(at) } else { at };
        let start = raw::value_start(text.as_bytes(), from)?;
        let end = large_end(start).unwrap_or_else(|| raw::value_end(text.as_bytes(), start));
        text.get(start..end)
    }

    fn offset_of(&self, part: &str) -> usize {
        part.as_ptr().addr() - self.as_str().as_ptr().addr()
    }

    /// The last member named `key`, among those whose key starts within `keys`.
    fn last_member(&self, key: &str, keys: core::ops::Range<usize>) -> Option<Self> {
        let (mut at, mut found) = (keys.start, None);
        while let Some(name) = self.part_from(at).filter(|it| self.offset_of(it) < keys.end) {
            let value = self.part_from(self.offset_of(name) + name.len())?;
            // No escape is longer than six bytes.
            if name.len() <= 6 * key.len() + 2 && raw::string(name).is_some_and(|name| name == key)
            {
                found = Some(value);
            }
            at = self.offset_of(value) + value.len();
        }
        found.map(|value| self.slice(value))
    }
}

impl Read {
    fn place_of(&self, part: &str) -> usize {
        part.as_ptr().addr() - self.source.text.as_ptr().addr()
    }

    /// The length of that with which `rest` begins, if that is large.
    fn length_of(&self, rest: &str) -> Option<usize> {
        let start = self.place_of(rest);
        Some(self.source.outline.end_of(start)? - start)
    }
}

impl Large {
    /// `whole` is the value that this is.
    #[cfg_attr(not(any(feature = "std", feature = "bridge")), allow(dead_code))]
    #[inline(never)]
    pub(super) fn text<'a>(&'a self, whole: &Form) -> &'a ByteString {
        match self {
            Self::Read(read) => &read.text,
            Self::Edited(edited) => edited.joined.get_or_init(|| {
                let mut text = String::with_capacity(self.held_bytes() + 64);
                for piece in Pieces::of(Json(whole.clone())) {
                    text.push_str(&piece);
                }
                text.shrink_to_fit();
                Box::new(text.into())
            }),
        }
    }

    pub(super) fn first_byte(&self) -> Option<u8> {
        match self {
            Self::Read(read) => read.text.bytes().next(),
            Self::Edited(Edited { edit: Edit::Member(..), .. }) => Some(b'{'),
            Self::Edited(Edited { edit: Edit::Quote, .. }) => Some(b'"'),
            Self::Edited(edited) => edited.before.first_byte(),
        }
    }

    pub(super) fn held_bytes(&self) -> usize {
        let Held { source, own } = self.held();
        source + own
    }

    fn held(&self) -> Held {
        match self {
            Self::Read(read) => Held { source: read.source.text.len(), own: 0 },
            Self::Edited(edited) => edited.held,
        }
    }

    pub(super) fn get(&self, whole: &Json, key: &str) -> Option<Json> {
        match self {
            Self::Read(_) if !whole.is_object() => None,
            Self::Read(read) => {
                let start = read.place_of(&read.text);
                let keys = match read.source.outline.find(start, key) {
                    Whereabouts::At(at) => at - start..at - start + 1,
                    Whereabouts::Near => 1..LARGE,
                    Whereabouts::Anywhere => 1..usize::MAX,
                };
                whole.last_member(key, keys)
            }
            Self::Edited(Edited { before, edit: Edit::Member(edited, value), .. }) => {
                if **edited == *key { value.clone() } else { before.get(key) }
            }
            Self::Edited(Edited { before, edit: Edit::Values(edit), .. }) => {
                before.get(key).map(|value| edit(&value).unwrap_or(value))
            }
            Self::Edited(_) => None,
        }
    }

    /// `part` as a value with an outline, if it has one.
    pub(super) fn large_part(&self, part: &str) -> Option<Json> {
        let Self::Read(read) = self else { return None };
        if part.len() < LARGE || read.length_of(part) != Some(part.len()) {
            return None;
        }
        let (text, source) = (read.text.slice_ref(part), read.source.clone());
        Some(Json::large(Self::Read(Read { text, source })))
    }
}
