//! JSON kept as text, so that numbers of any size and unknown fields pass untouched.

use alloc::borrow::Cow;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

use bytes::Bytes;
use bytestring::ByteString;
use serde::de::{Deserializer as _, MapAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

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
        for_each_raw_member(self.as_str(), &mut |key, value| {
            let name = string(key);
            if !edits.iter().any(|(edited, _)| name.as_deref() == Some(edited)) {
                object.quoted_key(key).push_str(value);
            }
        });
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
        serde_json::from_str::<&RawValue>(text).map(|raw| Self::trusted(raw.get()))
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
        alloc::boxed::Box::<RawValue>::deserialize(reader).map(|raw| Self::trusted(raw.get()))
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

    /// Adds a member whose value is already JSON.
    pub(crate) fn raw(&mut self, key: &str, value: &str) -> &mut Self {
        self.key(key).push_str(value);
        self
    }

    pub(crate) fn text(&mut self, key: &str, value: &str) -> &mut Self {
        push_string(self.key(key), value);
        self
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

    fn quoted_key(&mut self, key: &str) -> &mut String {
        self.separate();
        self.0.extend([key, ":"]);
        &mut self.0
    }

    fn separate(&mut self) {
        if self.0.len() > 1 {
            self.0.push(',');
        }
    }
}

/// Appends `text` as a JSON string.
pub(crate) fn push_string(out: &mut String, text: &str) {
    // A fold has no early exit, so it is vectorized. Most text then needs one copy and no more.
    let is_plain = |block: &[u8]| {
        !block.iter().fold(false, |found, &b| found | (b < 0x20) | (b == b'"') | (b == b'\\'))
    };
    if text.as_bytes().chunks(4096).all(is_plain) {
        out.push('"');
        out.push_str(text);
        out.push('"');
    } else {
        out.push_str(&serde_json::to_string(text).unwrap_or_default());
    }
}

/// `text` as a JSON string.
pub(crate) fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    push_string(&mut quoted, text);
    quoted
}

/// A JSON array of values that are already JSON.
pub(crate) fn array<T: AsRef<str>>(values: impl IntoIterator<Item = T>) -> String {
    let mut text = String::from("[");
    for value in values {
        if text.len() > 1 {
            text.push(',');
        }
        text.push_str(value.as_ref());
    }
    text.push(']');
    text
}

/// The content of the valid JSON value `raw`, if it is a string.
pub(crate) fn string(raw: &str) -> Option<Cow<'_, str>> {
    let inner = raw.strip_prefix('"')?.strip_suffix('"')?;
    if inner.as_bytes().contains(&b'\\') {
        serde_json::from_str(raw).ok().map(Cow::Owned)
    } else {
        Some(Cow::Borrowed(inner))
    }
}

/// Whether two raw ids or tokens are the same, however their strings are escaped.
pub(crate) fn same_id(a: &str, b: &str) -> bool {
    a == b || string(a).is_some_and(|a| Some(a) == string(b))
}

/// The raw value of the last member named `key`.
pub(crate) fn member<'a>(object: &'a str, key: &str) -> Option<&'a str> {
    let mut found = None;
    for_each_member(object, |name, value| {
        if name == key {
            found = Some(value);
        }
    });
    found
}

/// Visits each member of `object` with its name and raw value. Other values have no members.
pub(crate) fn for_each_member<'a>(object: &'a str, mut visit: impl FnMut(&str, &'a str)) {
    for_each_raw_member(object, &mut |key, value| {
        if let Some(name) = string(key) {
            visit(&name, value);
        }
    });
}

fn for_each_raw_member<'a>(object: &'a str, visit: &mut dyn FnMut(&'a str, &'a str)) {
    struct Members<'v, 'a>(&'v mut dyn FnMut(&'a str, &'a str));

    impl<'a> Visitor<'a> for Members<'_, 'a> {
        type Value = ();

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
            while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                (self.0)(key.get(), value.get());
            }
            Ok(())
        }
    }

    if object.starts_with('{') {
        // The text is valid JSON and an object, so this cannot fail.
        let _ = serde_json::Deserializer::from_str(object).deserialize_map(Members(visit));
    }
}

/// The raw elements of `text`. `None` if it is no array, or has more than `most` elements.
pub(crate) fn elements(text: &str, most: usize) -> Option<Vec<&str>> {
    struct Elements(usize);

    impl<'a> Visitor<'a> for Elements {
        type Value = Vec<&'a str>;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("an array")
        }

        fn visit_seq<A: serde::de::SeqAccess<'a>>(
            self,
            mut seq: A,
        ) -> Result<Self::Value, A::Error> {
            let mut elements = Vec::new();
            while let Some(element) = seq.next_element::<&RawValue>()? {
                if elements.len() == self.0 {
                    return Err(serde::de::Error::custom("too many elements"));
                }
                elements.push(element.get());
            }
            Ok(elements)
        }
    }

    serde_json::Deserializer::from_str(text).deserialize_seq(Elements(most)).ok()
}

/// Whether valid JSON nests deeper than `limit`. Raw values skip serde_json's own check.
pub(crate) fn is_deeper_than(text: &[u8], limit: usize) -> bool {
    if text.len() / 2 <= limit || memchr::memchr2_iter(b'{', b'[', text).nth(limit).is_none() {
        return false;
    }
    let (mut depth, mut at) = (0usize, 0);
    while let Some(&byte) = text.get(at) {
        at += 1;
        match byte {
            b'{' | b'[' if depth == limit => return true,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b'"' => {
                while let Some(found) =
                    text.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest))
                {
                    at += found + 1;
                    if text[at - 1] == b'"' {
                        break;
                    }
                    at += 1;
                }
            }
            _ => {}
        }
    }
    false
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
    fn brackets_in_strings_are_not_depth() {
        assert!(!is_deeper_than(br#"[["[[[\"[[[\\",[]]]"#, 3));
        assert!(is_deeper_than(br#"[["[[[\"[[[\\",[[]]]]"#, 3));
    }
}
