//! The parts of a valid JSON text, as slices of it. Text that is not JSON yields nonsense here, but
//! no panic and no endless loop.

use alloc::borrow::Cow;
use core::iter::from_fn;
use core::ops::Range;

use super::scan::Scanner;
use crate::util::{has_byte, prelude::*};

/// The raw value of the last member named `key`.
pub(crate) fn member<'a>(object: &'a str, key: &str) -> Option<&'a str> {
    if !may_have_key(object, key) {
        return None;
    }
    members(object).filter(|(name, _)| name == key).last().map(|(_, value)| value)
}

/// Most look-ups are for a member that is not there, and a search is many times quicker than a scan.
fn may_have_key(object: &str, key: &str) -> bool {
    !super::HAS_LARGE
        || (object.len() > key.len()
            && (has_byte(object.as_bytes(), b'\\') || object.contains(key)))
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

pub(super) fn raw_members(object: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut inside = values(object.strip_prefix('{').unwrap_or_default());
    from_fn(move || Some((inside.next()?, inside.next()?)))
}

/// Each raw element of `array`. Other values have none. For a list that a peer can make as long as
/// it likes, where a `Vec` of them could be eight times the text.
pub(crate) fn each_element(array: &str) -> impl Iterator<Item = &str> {
    values(array.trim_ascii_start().strip_prefix('[').unwrap_or_default())
}

/// The raw elements of `text`. `None` if it is no array, or has more than `most` elements.
pub(crate) fn elements(text: &str, most: usize) -> Option<Vec<&str>> {
    if !text.trim_ascii_start().starts_with('[') {
        return None;
    }
    let elements: Vec<_> = each_element(text).take(most.saturating_add(1)).collect();
    (elements.len() <= most).then_some(elements)
}

/// The content of the valid JSON value `raw`, if it is a string.
pub(crate) fn string(raw: &str) -> Option<Cow<'_, str>> {
    let inner = raw.strip_prefix('"')?.strip_suffix('"')?;
    if has_byte(inner.as_bytes(), b'\\') {
        serde_json::from_str(raw).ok().map(Cow::Owned)
    } else {
        Some(Cow::Borrowed(inner))
    }
}

/// The values up to the next closing bracket. In an object, keys and values take turns.
fn values(mut inside: &str) -> impl Iterator<Item = &str> {
    from_fn(move || {
        let place = next_value(inside.as_bytes(), 0)?;
        let value = inside.get(place.clone())?;
        inside = &inside[place.end..];
        Some(value)
    })
}

fn next_value(text: &[u8], from: usize) -> Option<Range<usize>> {
    let start = value_start(text, from)?;
    Some(start..value_end(text, start))
}

pub(super) fn is_separator(byte: &u8) -> bool {
    matches!(byte, b',' | b':' | ..=b' ')
}

/// Where the next key or value starts. `None` if a closing bracket comes first.
pub(super) fn value_start(text: &[u8], from: usize) -> Option<usize> {
    let start = from + text.get(from..)?.iter().position(|byte| !is_separator(byte))?;
    (!matches!(text[start], b'}' | b']')).then_some(start)
}

pub(super) fn value_end(text: &[u8], start: usize) -> usize {
    let mut scanner = Scanner::starting_at(start);
    while scanner.next(text).is_some() {
        if scanner.depth() == 0 {
            return scanner.token().end;
        }
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;

    use super::*;

    /// Every text of up to four pieces. Most are not JSON, and those only have to end.
    #[test]
    fn elements_lie_where_serde_json_finds_them() {
        let pieces = [
            "\"", "\\", "\\\"", "\"]\"", "[", "]", "{\"}\" :", "}", ",", "-1.5E+2", "null", "\n",
            "é",
        ];
        let mut valid = 0;
        for length in 0..=4 {
            for number in 0..pieces.len().pow(length) {
                let piece = |place| pieces[number / pieces.len().pow(place) % pieces.len()];
                let text: String =
                    ["["].into_iter().chain((0..length).map(piece)).chain(["]"]).collect();
                let found: Vec<_> = each_element(&text).collect();
                if let Ok(expected) = serde_json::from_str::<Vec<&RawValue>>(&text) {
                    assert!(expected.iter().map(|raw| raw.get()).eq(found), "{text}");
                    valid += 1;
                }
            }
        }
        assert!(valid > 100, "{valid}");
    }
}
