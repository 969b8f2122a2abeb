//! Finds where the values lie in a text that serde_json has already found to be valid.
//!
//! `RawValue` can say that too, but it checks each value twice more, and again at each level
//! that is entered. Text that is not JSON yields nonsense here, but no panic and no endless walk.

#[derive(Debug)]
pub(in crate::wire) struct Walk<'a> {
    text: &'a str,
    rest: &'a [u8],
    depth: usize,
    deepest: usize,
}

impl<'a> Walk<'a> {
    pub(in crate::wire) fn new(text: &'a str) -> Self {
        Self { text, rest: text.as_bytes(), depth: 0, deepest: 0 }
    }

    /// The most brackets that have been open at once.
    pub(in crate::wire) fn deepest(&self) -> usize {
        self.deepest
    }

    /// Steps into the next value, if it begins with `bracket`.
    pub(in crate::wire) fn enter(&mut self, bracket: u8) -> bool {
        let Some(inside) = skip_separators(self.rest).strip_prefix(&[bracket]) else {
            return false;
        };
        self.rest = inside;
        self.open();
        true
    }

    /// The next value, which in an object is a key and then its value. At the end of an array or
    /// object it steps out of that, and returns `None`.
    pub(in crate::wire) fn next(&mut self) -> Option<&'a str> {
        let start = skip_separators(self.rest);
        self.rest = match start.split_first()? {
            (b'"', inside) => skip_string(inside),
            (b'{' | b'[', inside) => self.skip_nested(inside),
            (b'}' | b']', after) => {
                (self.rest, self.depth) = (after, self.depth.saturating_sub(1));
                return None;
            }
            (_, rest) => skip_scalar(rest),
        };
        self.text_from(start)
    }

    /// The text from where the next value begins to where `visit` leaves off.
    pub(in crate::wire) fn extent(&mut self, visit: impl FnOnce(&mut Self)) -> Option<&'a str> {
        let start = skip_separators(self.rest);
        visit(self);
        self.text_from(start)
    }

    #[inline]
    fn text_from(&self, start: &[u8]) -> Option<&'a str> {
        self.text.get(self.text.len() - start.len()..self.text.len() - self.rest.len())
    }

    fn open(&mut self) {
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
    }

    fn skip_nested(&mut self, mut rest: &'a [u8]) -> &'a [u8] {
        let outside = self.depth;
        self.open();
        while self.depth > outside
            && let [byte, after @ ..] = rest
        {
            rest = after;
            match byte {
                b'"' => rest = skip_string(rest),
                b'{' | b'[' => self.open(),
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
        }
        rest
    }
}

#[inline]
fn skip_separators(mut rest: &[u8]) -> &[u8] {
    while let [b',' | b':' | ..=b' ', after @ ..] = rest {
        rest = after;
    }
    rest
}

fn skip_scalar(mut rest: &[u8]) -> &[u8] {
    while let [b'0'..=b'9' | b'a'..=b'z' | b'E' | b'.' | b'+' | b'-', after @ ..] = rest {
        rest = after;
    }
    rest
}

/// From after a string's opening quote to after its closing one.
#[inline]
fn skip_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr(b'"', rest) {
        let backslashes = rest[..at].iter().rev().take_while(|&&byte| byte == b'\\').count();
        rest = &rest[at + 1..];
        // After an odd number of them, a quote is part of the string.
        if backslashes % 2 == 0 {
            return rest;
        }
    }
    &[]
}

#[cfg(test)]
mod tests {
    use core::iter::from_fn;

    use serde_json::value::RawValue;

    use super::*;
    use crate::util::prelude::*;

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
                let text: alloc::string::String =
                    ["["].into_iter().chain((0..length).map(piece)).chain(["]"]).collect();
                let mut walk = Walk::new(&text);
                assert!(walk.enter(b'['));
                let found: Vec<_> = from_fn(|| walk.next()).collect();
                if let Ok(expected) = serde_json::from_str::<Vec<&RawValue>>(&text) {
                    assert!(expected.iter().map(|raw| raw.get()).eq(found), "{text}");
                    valid += 1;
                }
            }
        }
        assert!(valid > 100, "{valid}");
    }

    #[test]
    fn brackets_in_strings_are_not_depth() {
        for (text, depth) in [(r#"[["[[[\"[[[\\",[]]]"#, 3), (r#"[["[[[\"[[[\\",[[]]]]"#, 4)] {
            let mut walk = Walk::new(text);
            assert_eq!((walk.next(), walk.deepest()), (Some(text), depth));
        }
    }
}
