//! Finds where the values lie in a text that serde_json has already found to be valid.
//!
//! `RawValue` can say that too, but it checks each value twice more, and again at each level
//! that is entered. Text that is not JSON yields nonsense here, but no panic and no endless walk.

#[derive(Debug)]
pub(super) struct Walk<'a> {
    text: &'a str,
    at: usize,
    depth: usize,
    deepest: usize,
}

impl<'a> Walk<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0, deepest: 0 }
    }

    /// The most brackets that have been open at once.
    pub(super) fn deepest(&self) -> usize {
        self.deepest
    }

    /// Steps into the next value, if it begins with `bracket`.
    pub(super) fn enter(&mut self, bracket: u8) -> bool {
        let is_there = self.peek() == Some(bracket);
        if is_there {
            self.open();
        }
        is_there
    }

    /// The next value, which in an object is a key and then its value. At the end of an array or
    /// object it steps out of that, and returns `None`.
    pub(super) fn next(&mut self) -> Option<&'a str> {
        let first = self.peek()?;
        let (start, depth) = (self.at, self.depth);
        match first {
            b'"' => self.skip_string(),
            b'}' | b']' => {
                self.close();
                return None;
            }
            b'{' | b'[' => {
                self.open();
                while self.depth > depth {
                    match self.rest().first()? {
                        b'"' => self.skip_string(),
                        b'{' | b'[' => self.open(),
                        b'}' | b']' => self.close(),
                        _ => self.at += 1,
                    }
                }
            }
            _ => self.skip_while(|byte| byte > b' ' && !matches!(byte, b',' | b'}' | b']')),
        }
        self.text.get(start..self.at)
    }

    /// The text from where the next value begins to where `visit` leaves off.
    pub(super) fn extent(&mut self, visit: impl FnOnce(&mut Self)) -> Option<&'a str> {
        self.peek();
        let start = self.at;
        visit(self);
        self.text.get(start..self.at)
    }

    fn rest(&self) -> &'a [u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    /// The first byte of the next value or closing bracket.
    fn peek(&mut self) -> Option<u8> {
        self.skip_while(|byte| byte <= b' ' || matches!(byte, b',' | b':'));
        self.rest().first().copied()
    }

    fn skip_while(&mut self, is_skipped: impl Fn(u8) -> bool) {
        self.at += self.rest().iter().take_while(|&&byte| is_skipped(byte)).count();
    }

    fn open(&mut self) {
        (self.at, self.depth) = (self.at + 1, self.depth + 1);
        self.deepest = self.deepest.max(self.depth);
    }

    fn close(&mut self) {
        (self.at, self.depth) = (self.at + 1, self.depth.saturating_sub(1));
    }

    fn skip_string(&mut self) {
        self.at += 1;
        loop {
            let rest = self.rest();
            let length = memchr::memchr(b'"', rest).unwrap_or(rest.len());
            self.at += length + 1;
            // After an odd number of backslashes, a quote is part of the string.
            if rest[..length].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0 {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;
    use core::iter::from_fn;

    use serde_json::value::RawValue;

    use super::*;

    /// Every text of up to four pieces. Most are not JSON, and those only have to end.
    #[test]
    fn elements_lie_where_serde_json_finds_them() {
        let pieces =
            ["\"", "\\", "\\\"", "\"]\"", "[", "]", "{\"}\" :", "}", ",", "-1e2", "\n", "é"];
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
