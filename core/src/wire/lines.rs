//! Splits a byte stream into newline-delimited messages.

use alloc::vec::Vec;

use bytes::Bytes;

use super::json::Json;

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
    skimmer: Option<alloc::boxed::Box<Skimmer>>,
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
                None => self.partial.extend_from_slice(piece),
            }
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
}
