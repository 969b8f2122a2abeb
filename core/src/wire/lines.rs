//! Newline-delimited messages: reading them from a byte stream, and writing them.

use bytes::Bytes;

use super::json::Json;
use crate::util::prelude::*;

#[derive(Debug)]
pub(crate) enum Line {
    /// Never blank. It may end in CR.
    Complete(Bytes),
    /// The line has just passed the limit. Its bytes are dropped from here on.
    Overflow,
    /// An overlong line has ended. Its envelope was skimmed, so that nobody is left waiting.
    Skipped { id: Option<Json>, has_method: bool },
}

#[derive(Debug, Default)]
pub(crate) struct LineReader {
    partial: Vec<u8>,
    skimmer: Option<Box<Skimmer>>,
}

impl LineReader {
    pub(crate) fn buffered(&self) -> usize {
        self.partial.len()
    }

    /// Consumes `input` up to the next thing worth reporting. `None` once it is used up.
    pub(crate) fn next(&mut self, input: &mut &[u8], limit: usize) -> Option<Line> {
        while !input.is_empty() {
            let newline = memchr::memchr(b'\n', input);
            let piece = &input[..newline.unwrap_or(input.len())];
            if self.skimmer.is_none() && self.partial.len() + piece.len() > limit {
                self.skimmer.insert(Default::default()).skim(&core::mem::take(&mut self.partial));
                return Some(Line::Overflow);
            }
            *input = &input[newline.map_or(input.len(), |at| at + 1)..];
            match &mut self.skimmer {
                Some(skimmer) => skimmer.skim(piece),
                None => self.keep(piece, limit),
            }
            if newline.is_some()
                && let Some(line) = self.finish()
            {
                return Some(line);
            }
        }
        None
    }

    /// The buffer doubles, but not past the limit. A call keeps all of it for as long as it runs.
    fn keep(&mut self, piece: &[u8], limit: usize) {
        let length = self.partial.len();
        if self.partial.capacity() - length < piece.len() {
            self.partial.reserve_exact(length.min(limit - length).max(piece.len()));
        }
        self.partial.extend_from_slice(piece);
    }

    /// Ends the current line. Call it at the end of the stream, which may lack a last newline.
    pub(crate) fn finish(&mut self) -> Option<Line> {
        if let Some(skimmer) = self.skimmer.take() {
            return Some(Line::Skipped { id: skimmer.id, has_method: skimmer.has_method });
        }
        let line = core::mem::take(&mut self.partial);
        (!line.trim_ascii().is_empty()).then(|| Line::Complete(line.into()))
    }
}

/// Looks for the top-level `id` and `method` of an object that is too large to keep.
#[derive(Debug, Default)]
struct Skimmer {
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The start of the current top-level member, without white space.
    member: Vec<u8>,
    id: Option<Json>,
    has_method: bool,
}

impl Skimmer {
    const LONGEST_MEMBER: usize = 256;

    fn skim(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.in_string {
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
            } else {
                match byte {
                    b'"' => self.in_string = true,
                    b'{' | b'[' => self.depth += 1,
                    b',' | b'}' if self.depth == 1 => self.end_member(),
                    b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                    _ => {}
                }
                if matches!(byte, b'{' | b'}' | b',') || byte.is_ascii_whitespace() {
                    continue;
                }
            }
            if self.member.len() < Self::LONGEST_MEMBER {
                self.member.push(byte);
            }
        }
    }

    fn end_member(&mut self) {
        self.has_method |= self.member.starts_with(b"\"method\":");
        if let Some(id @ [b'"' | b'-' | b'0'..=b'9', ..]) = self.member.strip_prefix(b"\"id\":")
            && self.member.len() < Self::LONGEST_MEMBER
        {
            self.id = str::from_utf8(id).ok().and_then(|id| id.parse().ok());
        }
        self.member.clear();
    }
}

pub(crate) fn push_line(out: &mut Vec<u8>, message: &[u8]) {
    push_on_one_line(out, message);
    out.push(b'\n');
}

/// Copies valid JSON so that no client can find a line break in it. CR and LF can only be white
/// space between tokens. U+0085, U+2028 and U+2029 can only be inside strings, where an escape
/// means the same.
pub(super) fn push_on_one_line(out: &mut Vec<u8>, json: &[u8]) {
    let mut copied = 0;
    let mut breaks = memchr::memchr2_iter(b'\n', b'\r', json).peekable();
    let mut unicode = memchr::memchr3_iter(0x85, 0xa8, 0xa9, json).peekable();
    // Many letters end in one of those bytes too, such as `é`.
    let is_break = |&at: &usize| line_break_at_end(&json[..=at]).is_some();
    let escapes =
        if unicode.peek().is_some() { unicode.clone().filter(is_break).count() } else { 0 };
    // For all the escapes and a line's end at once. A small heap cannot spare a second copy.
    out.reserve(json.len() + 4 * escapes + 1);
    while let Some(at) = match breaks.peek() {
        Some(&at) => unicode.next_if(|&other| other < at).or_else(|| breaks.next()),
        None => unicode.next(),
    } {
        let Some((length, replacement)) = line_break_at_end(&json[..=at]) else { continue };
        out.extend_from_slice(&json[copied..at + 1 - length]);
        out.extend_from_slice(replacement);
        copied = at + 1;
    }
    out.extend_from_slice(&json[copied..]);
}

/// The length of the line break that `text` ends in, and what to write in its place.
fn line_break_at_end(text: &[u8]) -> Option<(usize, &'static [u8])> {
    Some(match text {
        [.., b'\n' | b'\r'] => (1, b" "),
        [.., 0xc2, 0x85] => (2, b"\\u0085"),
        [.., 0xe2, 0x80, 0xa8] => (3, b"\\u2028"),
        [.., 0xe2, 0x80, 0xa9] => (3, b"\\u2029"),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overlong_line_gives_up_its_id_and_spares_the_next() {
        let mut input: &[u8] =
            b"{\"params\":{\"id\":1,\"x\":\"\\\"},\"}, \"id\": \"a,b\",\"method\":\"m\"}\n\r\n{}\n";
        let mut reader = LineReader::default();
        assert!(matches!(reader.next(&mut input, 8), Some(Line::Overflow)));
        let Some(Line::Skipped { id, has_method }) = reader.next(&mut input, 8) else { panic!() };
        assert_eq!((id.unwrap().as_str(), has_method), ("\"a,b\"", true));
        assert!(matches!(reader.next(&mut input, 8), Some(Line::Complete(line)) if line == "{}"));
        assert!(reader.next(&mut input, 8).is_none());
    }

    #[test]
    fn a_line_that_comes_in_pieces_takes_no_more_than_the_limit() {
        let mut reader = LineReader::default();
        for _ in 0..33 {
            assert!(reader.next(&mut &[b'x'; 31][..], 1024).is_none());
        }
        assert_eq!((reader.buffered(), reader.partial.capacity()), (1023, 1024));
    }

    #[test]
    fn no_kind_of_line_break_survives_framing() {
        let mut out = Vec::new();
        push_line(&mut out, "{\r\n\"é…\u{2028}\u{2029}\u{85}¨\":\n1}".as_bytes());
        assert_eq!(str::from_utf8(&out).unwrap(), "{  \"é…\\u2028\\u2029\\u0085¨\": 1}\n");
    }

    #[test]
    fn accented_text_reserves_no_room_for_escapes() {
        let (mut out, text) = (Vec::new(), format!("\"{}\u{2028}\"", "é".repeat(1000)));
        push_on_one_line(&mut out, text.as_bytes());
        assert_eq!((out.len(), out.capacity()), (2008, 2010));
    }
}
