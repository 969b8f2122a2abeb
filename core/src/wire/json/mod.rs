//! JSON kept as text, so that numbers of any size and unknown fields pass untouched.

mod escape;
pub(crate) mod respell;
mod walk;

use alloc::borrow::Cow;
use core::fmt;
use core::iter::from_fn;

use bytes::Bytes;
use bytestring::ByteString;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

pub(crate) use self::escape::{push_string, quote};
pub(super) use self::walk::Walk;
use crate::util::prelude::*;

/// One valid JSON value, held as its text. Cloning copies no bytes.
///
/// Make one with [`Json::new`], with [`str::parse`] or from a `serde_json::Value`.
#[derive(Clone, PartialEq, Eq)]
pub struct Json(ByteString);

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
        &self.0
    }

    /// Deserializes the value.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> Result<T, serde_json::Error> {
        serde_json::from_str(self.as_str())
    }

    /// A member of this object. Of duplicates the last one counts, as in most parsers.
    pub fn get(&self, key: &str) -> Option<Self> {
        member(self.as_str(), key).map(|raw| self.slice(raw))
    }

    pub(crate) const fn from_static(text: &'static str) -> Self {
        Self(ByteString::from_static(text))
    }

    /// For text that is valid by construction.
    pub(crate) fn trusted(text: impl Into<ByteString>) -> Self {
        Self(text.into())
    }

    /// `part` must be a value within this text. It keeps the whole buffer alive.
    pub(crate) fn slice(&self, part: &str) -> Self {
        Self(self.0.slice_ref(part))
    }

    /// A copy that pins no larger buffer, for a value that is kept for long.
    pub(crate) fn detached(&self) -> Self {
        Self::trusted(self.as_str())
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    pub(crate) fn into_bytes(self) -> Bytes {
        self.0.into_bytes()
    }

    /// This object with members set (`Some` of raw JSON) or removed (`None`). The others keep
    /// their bytes and order. Anything but an object counts as an empty one.
    pub(crate) fn with(&self, edits: &[(&str, Option<&str>)]) -> Self {
        let mut object = Object::with_capacity(self.len() + 64);
        for (key, value) in raw_members(self.as_str()) {
            let name = string(key);
            if !edits.iter().any(|(edited, _)| name.as_deref() == Some(edited)) {
                object.separate();
                object.0.extend([key, ":", value]);
            }
        }
        for (key, value) in edits {
            if let Some(value) = value {
                object.raw(key, value);
            }
        }
        object.finish()
    }
}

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

/// The content of the valid JSON value `raw`, if it is a string.
pub(crate) fn string(raw: &str) -> Option<Cow<'_, str>> {
    let inner = raw.strip_prefix('"')?.strip_suffix('"')?;
    if memchr::memchr(b'\\', inner.as_bytes()).is_some() {
        serde_json::from_str(raw).ok().map(Cow::Owned)
    } else {
        Some(Cow::Borrowed(inner))
    }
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

/// The raw value of the last member named `key`.
pub(crate) fn member<'a>(object: &'a str, key: &str) -> Option<&'a str> {
    members(object).filter(|(name, _)| name == key).last().map(|(_, value)| value)
}

/// Like [`member`], for a peer that may spell out an unused member as null.
pub(crate) fn present_member<'a>(object: &'a str, key: &str) -> Option<&'a str> {
    member(object, key).filter(|&raw| raw != "null")
}

/// The content of the last member named `key`, if that is a string.
pub(crate) fn string_member<'a>(object: &'a str, key: &str) -> Option<Cow<'a, str>> {
    string(member(object, key)?)
}

/// Each member of `object`, with its name and raw value. Other values have no members.
pub(crate) fn members(object: &str) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    raw_members(object).filter_map(|(key, value)| Some((string(key)?, value)))
}

fn raw_members(object: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut walk = Walk::new(if object.starts_with('{') { object } else { "" });
    walk.enter(b'{');
    from_fn(move || Some((walk.next()?, walk.next()?)))
}

/// The raw elements of `text`. `None` if it is no array, or has more than `most` elements.
pub(crate) fn elements(text: &str, most: usize) -> Option<Vec<&str>> {
    if !text.trim_ascii_start().starts_with('[') {
        return None;
    }
    let elements: Vec<_> = each_element(text).take(most.saturating_add(1)).collect();
    (elements.len() <= most).then_some(elements)
}

/// Each raw element of `array`. Other values have none. For a list that a peer can make as long as
/// it likes, where a `Vec` of them could be eight times the text.
pub(crate) fn each_element(array: &str) -> impl Iterator<Item = &str> {
    let mut walk = Walk::new(array);
    let is_array = walk.enter(b'[');
    from_fn(move || if is_array { walk.next() } else { None }).fuse()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_every_other_byte() {
        let json: Json = r#"{"a":1e400, "\u0062":2,"c":[ 18446744073709551617 ]}"#.parse().unwrap();
        let edited = json.with(&[("b", None), ("d", Some("true"))]);
        assert_eq!(edited.as_str(), r#"{"a":1e400,"c":[ 18446744073709551617 ],"d":true}"#);
    }

    #[test]
    fn ids_are_the_same_only_if_their_values_are() {
        for (a, b) in
            [("3", "3.0"), ("1000000", "1e+06"), ("-2", "-2.00"), (r#""a""#, r#""\u0061""#)]
        {
            assert!(same_id(a, b), "{a} {b}");
        }
        for (a, b) in [("3", "3.5"), ("3", r#""3""#), ("9007199254740993", "9007199254740992.0")] {
            assert!(!same_id(a, b), "{a} {b}");
        }
    }
}
