//! Newline-delimited messages: reading them from a byte stream, and writing them.

use super::rpc::{Discarder, Gathered, PayloadReader, Sender};
use crate::util::prelude::*;

#[derive(Debug)]
pub(crate) enum Line {
    /// Never blank. It may end in CR.
    Complete(Gathered),
    /// The line has just passed the limit. Its bytes are dropped from here on.
    Overflow,
    /// An overlong line has ended.
    Skipped(Sender),
}

#[derive(Debug, Default)]
pub(crate) struct LineReader {
    partial: PayloadReader,
    overlong: Option<Box<Discarder>>,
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
            match (&mut self.overlong, limit.checked_sub(self.partial.len() + piece.len())) {
                (Some(discarder), _) => discarder.push(piece),
                (None, Some(_)) if newline.is_some() => self.partial.push(piece, 0),
                (None, Some(room)) => self.partial.push(piece, room),
                (None, None) => {
                    self.overlong = Some(Box::new(core::mem::take(&mut self.partial).give_up()));
                    return Some(Line::Overflow);
                }
            }
            *input = &input[newline.map_or(input.len(), |at| at + 1)..];
            if newline.is_some()
                && let Some(line) = self.finish()
            {
                return Some(line);
            }
        }
        None
    }

    /// Ends the current line. Call it at the end of the stream, which may lack a last newline.
    pub(crate) fn finish(&mut self) -> Option<Line> {
        if let Some(discarder) = self.overlong.take() {
            return Some(Line::Skipped(discarder.finish()));
        }
        let line = core::mem::take(&mut self.partial).finish();
        (!line.bytes().trim_ascii_start().is_empty()).then_some(Line::Complete(line))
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
    if json.is_ascii() && memchr::memchr2(b'\n', b'\r', json).is_none() {
        out.reserve(json.len() + 1);
        return out.extend_from_slice(json);
    }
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

/// Whether [`push_on_one_line`] would change anything.
pub(super) fn has_line_break(json: &[u8]) -> bool {
    memchr::memchr2(b'\n', b'\r', json).is_some()
        || memchr::memchr3_iter(0x85, 0xa8, 0xa9, json)
            .any(|at| line_break_at_end(&json[..=at]).is_some())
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
        let Some(Line::Skipped(Sender { id, has_method })) = reader.next(&mut input, 8) else {
            panic!()
        };
        assert_eq!((id.unwrap().as_str(), has_method), ("\"a,b\"", true));
        assert!(
            matches!(reader.next(&mut input, 8), Some(Line::Complete(line)) if line.bytes() == "{}")
        );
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
