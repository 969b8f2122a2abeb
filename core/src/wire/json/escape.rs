//! Writes text as a JSON string.
//!
//! Without std, serde_json can only do that into a buffer of its own, a byte at a time. For a
//! tool that returns a file, that would be a third of the whole call.

use crate::util::prelude::*;

/// Appends `text` as a JSON string, spelled as serde_json would.
pub(crate) fn push_string(out: &mut String, mut text: &str) {
    out.push('"');
    loop {
        let (plain, rest) = text.split_at(plain_length(text.as_bytes()));
        out.push_str(plain);
        let Some(byte) = rest.bytes().next() else { break };
        push_escape(out, byte);
        text = &rest[1..];
    }
    out.push('"');
}

/// `text` as a JSON string.
pub(crate) fn quote(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    push_string(&mut quoted, text);
    quoted
}

/// How many bytes come before the first that needs an escape.
fn plain_length(text: &[u8]) -> usize {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    let (words, rest) = text.as_chunks();
    for (at, &word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(word);
        // With bit 1 flipped, the controls and `"` are just the bytes below 0x21. Subtracting from
        // a smaller byte sets its top bit. The borrow can mislead only about the bytes after it.
        let control_or_quote = (word ^ (2 * EACH_BYTE)).wrapping_sub(0x21 * EACH_BYTE);
        let backslash = (word ^ (u64::from(b'\\') * EACH_BYTE)).wrapping_sub(EACH_BYTE);
        let found = (control_or_quote | backslash) & !word & (0x80 * EACH_BYTE);
        if found != 0 {
            return at * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + rest.iter().take_while(|byte| !matches!(byte, ..0x20 | b'"' | b'\\')).count()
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
}
