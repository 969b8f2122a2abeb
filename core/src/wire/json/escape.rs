//! Writes text as a JSON string.
//!
//! Without std, serde_json can only do that into a buffer of its own, a byte at a time. For a
//! tool that returns a file, that would be a third of the whole call.

use wide::u8x16;

use super::HAS_LARGE;
use crate::util::prelude::*;

const BLOCK: usize = 16;

/// Appends `text` as a JSON string, spelled as serde_json would.
pub(crate) fn push_string(out: &mut String, text: &str) {
    out.push('"');
    push_escaped(out, text);
    out.push('"');
}

/// The same, without the quotes.
#[inline]
pub(super) fn push_escaped(out: &mut String, mut text: &str) {
    loop {
        let (plain, rest) = text.split_at(plain_end(text.as_bytes(), 0));
        out.push_str(plain);
        let Some(byte) = rest.bytes().next() else { break };
        push_escape(out, byte);
        text = &rest[1..];
    }
}

/// `text` as a JSON string.
pub(crate) fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    push_string(&mut quoted, text);
    quoted
}

/// The place of the first byte from `at` on that needs an escape, or else the end.
#[inline(always)]
pub(super) fn plain_end(text: &[u8], mut at: usize) -> usize {
    // A microcontroller has no vector instructions.
    if HAS_LARGE && let Some(last) = text.last_chunk() {
        while let Some(block) = text.get(at..at + BLOCK).and_then(<[u8]>::as_array) {
            match escapes_in(block) {
                0 => at += BLOCK,
                found => return at + found.trailing_zeros() as usize,
            }
        }
        let rest = text.len() - at;
        return at + (escapes_in(last) >> (BLOCK - rest) | 1 << rest).trailing_zeros() as usize;
    }
    at + text[at..].iter().take_while(|byte| !matches!(byte, ..0x20 | b'"' | b'\\')).count()
}

/// A bit for each byte that needs an escape, with the first byte's lowest.
#[inline(always)]
fn escapes_in(block: &[u8; BLOCK]) -> u32 {
    let bytes = u8x16::from_array(*block);
    let is = |byte| bytes.simd_eq(u8x16::splat(byte));
    let is_control = bytes.min(u8x16::splat(0x1f)).simd_eq(bytes);
    (is_control | is(b'"') | is(b'\\')).to_bitmask()
}

fn push_escape(out: &mut String, byte: u8) {
    out.push('\\');
    let last = match byte {
        b'"' | b'\\' => byte,
        b'\n' => b'n',
        b'\r' => b'r',
        b'\t' => b't',
        0x08 => b'b',
        0x0c => b'f',
        _ => {
            out.push_str(if byte < 0x10 { "u000" } else { "u001" });
            b"0123456789abcdef"[usize::from(byte & 15)]
        }
    };
    out.push(char::from(last));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pair_of_characters_in_every_place_is_written_as_serde_json_would() {
        let neighbours = ['\0', ' ', '!', '"', '#', '\\', ']', '\u{7f}', '\u{a2}', '\u{2028}'];
        for (at, character) in (0..=17).flat_map(|at| ('\0'..'\u{100}').map(move |c| (at, c))) {
            for pair in neighbours.into_iter().flat_map(|n| [[character, n], [n, character]]) {
                let mut text = " ".repeat(17);
                text.insert_str(at, &String::from_iter(pair));
                assert_eq!(quote(&text), serde_json::to_string(&text).unwrap());
            }
        }
    }

    #[test]
    fn an_escape_is_found_anywhere_in_a_long_text() {
        for (at, byte) in (0..5 * BLOCK).flat_map(|at| [0, 0x1f, b'"', b'\\'].map(|it| (at, it))) {
            let mut text = [0xa2; 5 * BLOCK];
            text[at] = byte;
            assert_eq!((plain_end(&text, 0), plain_end(&text[..at], 0)), (at, at));
            assert_eq!((plain_end(&text, at), plain_end(&text, at + 1)), (at, text.len()));
        }
    }
}
