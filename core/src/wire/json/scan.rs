//! Checks JSON, and finds its tokens, as the bytes arrive.
//!
//! It takes what serde_json takes when that skips a value: numbers of any size, any depth and lone
//! surrogates. After a fault it reads on as well as it can, since a broken response may still say
//! whose it is. Whether the text is UTF-8 is not its concern.
//!
//! serde_json, jiter and struson cannot stop in mid-value. actson and json-event-parser need `std`,
//! bufjson refuses lone surrogates, and none reads on after a fault.

use core::ops::Range;

use super::escape::plain_end;
use crate::util::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::wire) enum Token {
    /// `{` or `[`.
    Open,
    Close,
    Key,
    /// A string, a number, `true`, `false` or `null`.
    Scalar,
}

/// The first thing that is wrong with a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{what} at byte {}", at + 1)]
pub(in crate::wire) struct Fault {
    what: &'static str,
    at: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Expected {
    #[default]
    Value,
    ValueOrClose,
    Key,
    KeyOrClose,
    Colon,
    /// Outside all brackets, this is the end.
    CommaOrClose,
}

/// The token in which the text has run out. A cut word or escape is short, and is read again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Unfinished {
    #[default]
    Nothing,
    String,
    Number(Digits),
}

/// What a number has had last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Digits {
    Minus,
    Zero,
    Whole,
    Point,
    Fraction,
    E,
    ExponentSign,
    Exponent,
}

impl Digits {
    fn may_end(self) -> bool {
        matches!(self, Self::Zero | Self::Whole | Self::Fraction | Self::Exponent)
    }
}

/// Each call is given the same text, which may have grown.
#[derive(Debug, Default)]
pub(in crate::wire) struct Scanner {
    token_start: usize,
    at: usize,
    expected: Expected,
    unfinished: Unfinished,
    has_escape: bool,
    depth: usize,
    deepest: usize,
    /// A bit for each open bracket, set for `{`. The innermost is the lowest.
    objects: u64,
    /// Those bits for each 64 brackets further out.
    outer_objects: Vec<u64>,
    fault: Option<Fault>,
}

impl Scanner {
    pub(in crate::wire) fn starting_at(at: usize) -> Self {
        Self { at, ..Self::default() }
    }

    /// Where the last token lies, or as much of one as has come.
    pub(in crate::wire) fn token(&self) -> Range<usize> {
        self.token_start..self.at
    }

    /// Whether the last string has an escape.
    pub(in crate::wire) fn has_escape(&self) -> bool {
        self.has_escape
    }

    /// How many brackets are open after the last token.
    pub(in crate::wire) fn depth(&self) -> usize {
        self.depth
    }

    pub(in crate::wire) fn deepest(&self) -> usize {
        self.deepest
    }

    /// Goes on in a text from which bytes were removed. What it has of its token now ends at `at`.
    pub(in crate::wire) fn move_to_front(&mut self, at: usize) {
        (self.token_start, self.at) = (0, at);
        // There is no end to what is removed, and only the outermost brackets matter in such a text.
        self.outer_objects.truncate(1);
    }

    /// Whether `text`, all of which has been read, is one whole value.
    pub(in crate::wire) fn verdict(&self, text: &[u8]) -> Result<(), Fault> {
        let is_whole = match self.unfinished {
            Unfinished::Nothing => self.expected == Expected::CommaOrClose && self.at == text.len(),
            Unfinished::String => false,
            Unfinished::Number(last) => last.may_end() && self.expected == Expected::Value,
        };
        match self.fault {
            Some(fault) => Err(fault),
            None if is_whole && self.depth == 0 => Ok(()),
            None => Err(Fault { what: "unexpected end", at: text.len() }),
        }
    }

    /// The next whole token. `None` once the text has run out.
    pub(in crate::wire) fn next(&mut self, text: &[u8]) -> Option<Token> {
        self.next_inline(text)
    }

    /// The same, for the one loop that every message goes through. Firmware keeps one copy.
    #[cfg_attr(any(feature = "std", feature = "bridge"), inline(always))]
    pub(in crate::wire) fn next_inline(&mut self, text: &[u8]) -> Option<Token> {
        if !matches!(self.unfinished, Unfinished::Nothing) {
            return self.resume(text);
        }
        loop {
            let byte = *text.get(self.at)?;
            self.token_start = self.at;
            self.at += 1;
            if byte == b'"' {
                self.has_escape = false;
                return self.read_string(text);
            }
            match byte {
                b':' => self.step(self.expected == Expected::Colon, Expected::Value),
                b',' => {
                    let next = if self.is_in_object() { Expected::Key } else { Expected::Value };
                    self.step(self.expected == Expected::CommaOrClose && self.depth > 0, next);
                }
                b'{' | b'[' => return Some(self.open(byte == b'{')),
                b'}' | b']' if self.depth > 0 => return Some(self.close(byte == b'}')),
                b'-' => return self.read_number(text, Digits::Minus),
                b'0' => return self.read_number(text, Digits::Zero),
                b'1'..=b'9' => return self.read_number(text, Digits::Whole),
                b' ' | b'\t' | b'\r' | b'\n' => {}
                _ if self.read_word(text)? => return Some(self.end_scalar()),
                _ => self.note_unexpected(),
            }
        }
    }

    #[cold]
    fn resume(&mut self, text: &[u8]) -> Option<Token> {
        match core::mem::take(&mut self.unfinished) {
            Unfinished::Number(last) => self.read_number(text, last),
            _ => self.read_string(text),
        }
    }

    fn is_in_object(&self) -> bool {
        self.objects & 1 == 1
    }

    fn expects_value(&self) -> bool {
        matches!(self.expected, Expected::Value | Expected::ValueOrClose)
    }

    #[inline(always)]
    fn step(&mut self, is_allowed: bool, next: Expected) {
        if !is_allowed {
            self.note_unexpected();
        }
        self.expected = next;
    }

    #[inline(always)]
    fn open(&mut self, is_object: bool) -> Token {
        let next = if is_object { Expected::KeyOrClose } else { Expected::ValueOrClose };
        self.step(self.expects_value(), next);
        if self.depth % 64 == 63 && self.outer_objects.len() == self.depth / 64 {
            self.outer_objects.push(self.objects);
        }
        self.objects = self.objects << 1 | u64::from(is_object);
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
        Token::Open
    }

    #[inline(always)]
    fn close(&mut self, is_object: bool) -> Token {
        use Expected::*;
        let may_close = matches!(self.expected, CommaOrClose | KeyOrClose | ValueOrClose);
        self.step(may_close && is_object == self.is_in_object(), CommaOrClose);
        self.depth -= 1;
        self.objects >>= 1;
        if self.depth % 64 == 63 && self.outer_objects.len() > self.depth / 64 {
            self.objects = self.outer_objects.pop().unwrap_or_default();
        }
        Token::Close
    }

    #[inline(always)]
    fn end_scalar(&mut self) -> Token {
        self.step(self.expects_value(), Expected::CommaOrClose);
        Token::Scalar
    }

    #[inline(always)]
    fn read_string(&mut self, text: &[u8]) -> Option<Token> {
        self.at = plain_end(text, self.at);
        if text.get(self.at) != Some(&b'"') && self.read_escapes(text).is_none() {
            self.unfinished = Unfinished::String;
            return None;
        }
        self.at += 1;
        if matches!(self.expected, Expected::Key | Expected::KeyOrClose) {
            self.expected = Expected::Colon;
            return Some(Token::Key);
        }
        Some(self.end_scalar())
    }

    /// Reads on to the closing quote. `None` if the text runs out first.
    #[inline(never)]
    fn read_escapes(&mut self, text: &[u8]) -> Option<()> {
        while *text.get(self.at)? != b'"' {
            self.read_escape(text)?;
            self.at = plain_end(text, self.at);
        }
        Some(())
    }

    /// Steps over an escape, or a character that should have been one. `None` if it is cut.
    fn read_escape(&mut self, text: &[u8]) -> Option<()> {
        self.has_escape = true;
        self.at += match &text[self.at..] {
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 6,
            [b'\\'] => return None,
            [b'\\', ..] => {
                self.note_fault("invalid escape", self.at);
                2
            }
            _ => {
                self.note_fault("control character in a string", self.at);
                1
            }
        };
        Some(())
    }

    fn read_number(&mut self, text: &[u8], mut last: Digits) -> Option<Token> {
        use Digits::*;
        loop {
            if matches!(last, Whole | Fraction | Exponent) {
                self.at += text[self.at..].iter().take_while(|it| it.is_ascii_digit()).count();
            }
            let Some(&byte) = text.get(self.at) else {
                self.unfinished = Unfinished::Number(last);
                return None;
            };
            last = match (byte, last) {
                (b'0', Minus) => Zero,
                (b'1'..=b'9', Minus) => Whole,
                (b'0'..=b'9', Point) => Fraction,
                (b'0'..=b'9', E | ExponentSign) => Exponent,
                (b'.', Zero | Whole) => Point,
                (b'e' | b'E', Zero | Whole | Fraction) => E,
                (b'+' | b'-', E) => ExponentSign,
                _ => break,
            };
            self.at += 1;
        }
        if !last.may_end() {
            self.note_fault("invalid number", self.at);
        }
        Some(self.end_scalar())
    }

    /// Whether the token is `true`, `false` or `null`. `None` if it is cut, and may yet be.
    fn read_word(&mut self, text: &[u8]) -> Option<bool> {
        let rest = &text[self.token_start..];
        let word: &[u8] = match rest[0] {
            b't' => b"true",
            b'f' => b"false",
            _ => b"null",
        };
        if rest.starts_with(word) {
            self.at = self.token_start + word.len();
            return Some(true);
        }
        if word.starts_with(rest) {
            self.at = self.token_start;
            return None;
        }
        Some(false)
    }

    #[cold]
    fn note_unexpected(&mut self) {
        let what = match self.expected {
            Expected::Value | Expected::ValueOrClose => "expected a value",
            Expected::Key | Expected::KeyOrClose => "expected a key in quotes",
            Expected::Colon => "expected `:`",
            Expected::CommaOrClose if self.depth == 0 => "trailing characters",
            Expected::CommaOrClose if self.is_in_object() => "expected `,` or `}`",
            Expected::CommaOrClose => "expected `,` or `]`",
        };
        self.note_fault(what, self.token_start);
    }

    #[cold]
    fn note_fault(&mut self, what: &'static str, at: usize) {
        self.fault.get_or_insert(Fault { what, at });
    }
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    use super::*;

    type Scanned = (Vec<(Token, Range<usize>)>, Result<(), Fault>);

    /// Reads `text` as it grows to each of these lengths.
    fn scan(text: &[u8], lengths: impl Iterator<Item = usize>) -> Scanned {
        let (mut scanner, mut tokens) = (Scanner::default(), Vec::new());
        for length in lengths {
            while let Some(token) = scanner.next(&text[..length]) {
                tokens.push((token, scanner.token()));
            }
        }
        (tokens, scanner.verdict(text))
    }

    /// Returns whether `text` is valid.
    fn compare(text: &str) -> bool {
        let whole = scan(text.as_bytes(), [text.len()].into_iter());
        assert_eq!(whole.1.is_ok(), serde_json::from_str::<IgnoredAny>(text).is_ok(), "{text}");
        assert_eq!(whole, scan(text.as_bytes(), 0..=text.len()), "{text}");
        whole.1.is_ok()
    }

    /// Compares every text of up to `most` pieces, and counts the valid ones.
    fn compare_all(pieces: &[&str], most: u32) -> usize {
        let texts = (0..=most).flat_map(|length| {
            (0..pieces.len().pow(length)).map(move |number| {
                let piece = |place| pieces[number / pieces.len().pow(place) % pieces.len()];
                (0..length).map(piece).collect::<String>()
            })
        });
        texts.filter(|text| compare(text)).count()
    }

    #[test]
    fn it_agrees_with_serde_json_however_the_text_arrives() {
        assert!(compare_all(&["[", "]", "{", "}", ",", ":", "\"a\"", "1", " "], 5) > 100);
        assert!(compare_all(&["{\"a\":", "[", "]", "}", ",", "\"b\":", "true"], 6) > 10);
        assert!(compare_all(&["-", "+", "0", "12", ".", "e", "E", " "], 5) > 100);
        assert!(compare_all(&["\"", "\\", "u", "d8", "0g", "n", "\n", "é"], 5) > 50);
        assert!(compare_all(&["\"\\u", "d8", "0A", "g", "\""], 5) > 4);
        assert!(compare_all(&["tr", "ue", "f", "alse", "nul", "l", "N", "\u{c}"], 4) > 2);
    }

    #[test]
    fn brackets_are_matched_at_any_depth() {
        for depth in [63, 64, 65, 127, 128, 129, 300] {
            let is_object = |level: usize| level.is_multiple_of(3);
            for wrong in (0..depth).map(Some).chain([None]) {
                let open = (0..depth).map(|level| if is_object(level) { "{\"\":" } else { "[" });
                let is_brace = |level| is_object(level) != (wrong == Some(level));
                let close = (0..depth).rev().map(|level| if is_brace(level) { "}" } else { "]" });
                let text: String = open.chain(["0"]).chain(close).collect();
                assert_eq!(compare(&text), wrong.is_none());
            }
        }
    }

    #[test]
    fn a_fault_says_what_and_where() {
        for (text, fault) in [
            ("{\"a\":NaN}", "expected a value at byte 6"),
            ("{'a':1}", "expected a key in quotes at byte 2"),
            ("[1 2]", "expected `,` or `]` at byte 4"),
            ("{}}", "trailing characters at byte 3"),
            ("\"a\tb\"", "control character in a string at byte 3"),
            ("\"C:\\Users\"", "invalid escape at byte 4"),
            ("[1.]", "invalid number at byte 4"),
            ("{\"a\":", "unexpected end at byte 6"),
        ] {
            let verdict = scan(text.as_bytes(), [text.len()].into_iter()).1;
            assert_eq!(verdict.unwrap_err().to_string(), fault);
        }
    }
}
