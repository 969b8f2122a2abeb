//! JSON kept as text, so that numbers of any size and unknown fields pass untouched.

mod edit;
mod escape;
mod form;
mod large;
mod outline;
mod pieces;
mod raw;
pub(crate) mod respell;
mod scan;
#[cfg(all(test, feature = "bridge"))]
mod tests;

use core::fmt;

use bytes::Bytes;
use bytestring::ByteString;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

pub(crate) use self::escape::{push_string, quote};
use self::form::Form;
pub(super) use self::large::Each;
use self::large::Large;
pub(super) use self::outline::Outline;
pub(super) use self::pieces::Pieces;
pub(crate) use self::raw::{
    each_element, elements, member, members, present_member, string, string_member,
};
pub(super) use self::scan::{Scanner, Token};
use crate::util::prelude::*;

/// From this size on, a value is neither copied nor read again.
pub(super) const LARGE: usize = 16 * 1024;
/// Firmware has no such values, and links nothing for them.
pub(crate) const HAS_LARGE: bool = cfg!(any(feature = "std", feature = "bridge"));

pub(crate) fn is_large(bytes: usize) -> bool {
    HAS_LARGE && bytes >= LARGE
}

/// One valid JSON value, held as its text. Cloning copies no bytes.
///
/// Make one with [`Json::new`], with [`str::parse`] or from a `serde_json::Value`.
#[derive(Clone)]
pub struct Json(Form);

impl Json {
    /// The empty object, `{}`.
    pub const fn empty() -> Self {
        Self::from_static("{}")
    }

    /// Serializes `value`.
    pub fn new<T: Serialize + ?Sized>(value: &T) -> Result<Self, serde_json::Error> {
        serde_json::to_string(value).map(Self::trusted)
    }

    /// The text, exactly as it arrived.
    pub fn as_str(&self) -> &str {
        self.text()
    }

    /// Deserializes the value.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T, serde_json::Error> {
        serde_json::from_str(self.as_str())
    }

    /// A member of this object. Of duplicates the last one counts, as in most parsers.
    pub fn get(&self, key: &str) -> Option<Self> {
        match self.as_large() {
            Some(large) => large.get(self, key),
            None => member(self.as_str(), key).map(|raw| self.slice(raw)),
        }
    }

    /// Like [`Self::get`] for each key, in one pass.
    pub(crate) fn pick<const N: usize>(&self, keys: [&str; N]) -> [Option<Self>; N] {
        let mut found = [const { None }; N];
        self.pick_into(&keys, &mut found);
        found
    }

    fn pick_into(&self, keys: &[&str], found: &mut [Option<Self>]) {
        if self.is_outlined() {
            for (key, found) in keys.iter().zip(found) {
                *found = self.get(key);
            }
            return;
        }
        for (name, raw) in members(self.as_str()) {
            if let Some(at) = keys.iter().position(|&key| key == name) {
                found[at] = Some(self.slice(raw));
            }
        }
    }

    /// Whether the member `key` is the string `text`, which needs no escapes.
    #[cfg(feature = "bridge")]
    pub(crate) fn has_string(&self, key: &str, text: &str) -> bool {
        // The search is many times quicker than the scan that it spares most values.
        (self.is_outlined() || self.as_str().contains(text))
            && self.get(key).is_some_and(|value| value.is_string(text))
    }

    /// The raw keys of this object.
    #[cfg(feature = "bridge")]
    pub(crate) fn keys(&self) -> impl Iterator<Item = Self> {
        self.entries().filter_map(|(key, _)| key)
    }

    pub(crate) const fn from_static(text: &'static str) -> Self {
        Self(Form::Text(ByteString::from_static(text)))
    }

    /// For text that is valid by construction.
    pub(crate) fn trusted(text: impl Into<ByteString>) -> Self {
        Self(Form::Text(text.into()))
    }

    fn large(large: Large) -> Self {
        Self(Form::of_large(large))
    }

    /// `part` must be a value within this text. It keeps the whole buffer alive.
    pub(crate) fn slice(&self, part: &str) -> Self {
        let large = self.as_large().and_then(|large| large.large_part(part));
        large.unwrap_or_else(|| Self::trusted(self.text().slice_ref(part)))
    }

    /// A copy that pins no larger buffer, for a value that is kept for long.
    pub(crate) fn detached(&self) -> Self {
        Self::trusted(self.as_str())
    }

    /// The length of the text. For a large value that was edited it is [`Self::held_bytes`].
    pub(crate) fn len(&self) -> usize {
        match self.as_large() {
            Some(large @ Large::Edited(_)) => large.held_bytes(),
            _ => self.text().len(),
        }
    }

    /// What it keeps alive: for a large part of a message, that message.
    pub(crate) fn held_bytes(&self) -> usize {
        self.as_large().map_or_else(|| self.text().len(), Large::held_bytes)
    }

    pub(crate) fn is_large(&self) -> bool {
        is_large(self.len())
    }

    /// Whether it is large, and a look-up in it steps over what is large.
    pub(crate) fn is_outlined(&self) -> bool {
        self.as_large().is_some()
    }

    /// Whether its text has yet to be written, so that [`Self::as_str`] would copy all of it.
    pub(crate) fn is_edited(&self) -> bool {
        matches!(self.as_large(), Some(Large::Edited(_)))
    }

    pub(crate) fn is_object(&self) -> bool {
        self.first_byte() == Some(b'{')
    }

    pub(crate) fn is_array(&self) -> bool {
        self.first_byte() == Some(b'[')
    }

    #[cfg(any(feature = "app", feature = "bridge"))]
    pub(crate) fn is_any_string(&self) -> bool {
        self.first_byte() == Some(b'"')
    }

    /// Whether this is the string `text`, however it is spelled.
    pub(crate) fn is_string(&self, text: &str) -> bool {
        !self.is_large() && string(self.as_str()).is_some_and(|own| own == text)
    }

    pub(crate) fn is_null(&self) -> bool {
        self.first_byte() == Some(b'n')
    }

    pub(crate) fn into_bytes(self) -> Bytes {
        self.0.into_text().into_bytes()
    }

    /// The text in parts, of which the large ones are not copied.
    #[cfg(any(feature = "app", feature = "bridge"))]
    pub(crate) fn into_parts(self) -> Vec<Bytes> {
        if self.is_edited() {
            return Pieces::of(self).map(ByteString::into_bytes).collect();
        }
        vec![self.into_bytes()]
    }

    pub(super) fn first_byte(&self) -> Option<u8> {
        self.as_large().map_or_else(|| self.text().bytes().next(), Large::first_byte)
    }

    #[inline]
    fn text(&self) -> &ByteString {
        self.0.text()
    }

    #[inline]
    fn as_large(&self) -> Option<&Large> {
        self.0.as_large()
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Json {}

impl core::str::FromStr for Json {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        serde_json::from_str(text).map(|IgnoredAny| Self::trusted(text.trim_ascii()))
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        Self::trusted(value.to_string())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.decode::<&RawValue>().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'a> Deserialize<'a> for Json {
    fn deserialize<D: serde::Deserializer<'a>>(reader: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(reader).map(|raw| Self::trusted(raw.get()))
    }
}

impl AsRef<str> for Json {
    fn as_ref(&self) -> &str {
        self.as_str()
    }
}

impl fmt::Display for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// Writes a JSON object member by member.
#[derive(Debug)]
pub(crate) struct Object(String);

impl Object {
    pub(crate) fn new() -> Self {
        Self::with_capacity(128)
    }

    pub(crate) fn with_capacity(bytes: usize) -> Self {
        let mut text = String::with_capacity(bytes);
        text.push('{');
        Self(text)
    }

    /// Goes on after the last member of `object`. `None` if it is no object.
    pub(crate) fn reopen(object: &Json) -> Option<Self> {
        let members = object.as_str().strip_suffix('}')?.trim_ascii_end();
        // With room for all that a stateless result gains, so that a large one is not moved again.
        let mut text = String::with_capacity(object.len() + 256);
        text.push_str(members);
        Some(Self(text))
    }

    /// Adds a member whose value is already JSON.
    pub(crate) fn raw(&mut self, key: &str, value: &str) -> &mut Self {
        self.key(key).push_str(value);
        self
    }

    pub(crate) fn text(&mut self, key: &str, value: &str) -> &mut Self {
        push_string(self.key(key), value);
        self
    }

    pub(crate) fn text_or_null(&mut self, key: &str, value: Option<&str>) -> &mut Self {
        match value {
            Some(text) => self.text(key, text),
            None => self.raw(key, "null"),
        }
    }

    pub(crate) fn integer(&mut self, key: &str, value: impl itoa::Integer) -> &mut Self {
        self.raw(key, itoa::Buffer::new().format(value))
    }

    /// Starts a member. The caller appends its value.
    pub(crate) fn key(&mut self, key: &str) -> &mut String {
        self.separate();
        push_string(&mut self.0, key);
        self.0.push(':');
        &mut self.0
    }

    pub(crate) fn finish(&mut self) -> Json {
        self.0.push('}');
        Json::trusted(core::mem::take(&mut self.0))
    }

    fn separate(&mut self) {
        if self.0.len() > 1 {
            self.0.push(',');
        }
    }
}

pub(crate) fn object(members: &[(String, Json)]) -> Json {
    let mut object = Object::new();
    for (key, value) in members {
        object.raw(key, value.as_str());
    }
    object.finish()
}

/// A JSON array of values that are already JSON.
pub(crate) fn array<T: AsRef<str>>(values: impl IntoIterator<Item = T>) -> String {
    let mut text = String::from("[");
    for value in values {
        push_element(&mut text, value.as_ref());
    }
    text.push(']');
    text
}

/// Adds a value to an array that has its `[`, and not yet its `]`.
pub(crate) fn push_element(array: &mut String, value: &str) {
    if array.len() > 1 {
        array.push(',');
    }
    array.push_str(value);
}

/// Whether two raw ids or tokens are the same, however they are spelled.
pub(crate) fn same_id(a: &str, b: &str) -> bool {
    a == b
        || string(a).is_some_and(|a| Some(a) == string(b))
        || integer(a).is_some_and(|a| Some(a) == integer(b))
}

/// The number in an id or token that was made here. Some peers return it as a string.
pub(crate) fn own_id(raw: &str) -> Option<u64> {
    integer(raw.trim_matches('"'))?.try_into().ok()
}

/// The value of `raw`, if that is a whole number. A peer that keeps every number as a double
/// writes 3 as `3.0` or `3e0`.
pub(crate) fn integer(raw: &str) -> Option<i64> {
    raw.parse().ok().or_else(|| exact_integer(serde_json::from_str(raw).ok()?))
}

/// The one integer that `double` stands for. Beyond 2^53 it could stand for several.
fn exact_integer(double: f64) -> Option<i64> {
    let whole = double as i64;
    (double.abs() < 9e15 && whole as f64 == double).then_some(whole)
}
