//! Reads a text file as editors and shells save it.

use std::io::Read;
use std::path::Path;

/// No settings file is this large, but `/dev/zero` is.
const LARGEST: u64 = 64 << 20;

/// UTF-8 or UTF-16, with or without a byte-order mark. Every line ending becomes `\n`. An error
/// names the file.
pub fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let text = if bytes.len() as u64 > LARGEST {
        Err("is larger than 64 MiB".into())
    } else {
        decode(&bytes)
    };
    text.map_err(|why| format!("{} {why}", path.display()))
}

fn decode(bytes: &[u8]) -> Result<String, String> {
    let text = match bytes {
        // Without a mark, a zero among the first two bytes gives UTF-16 away.
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let valid = &bytes[..error.utf8_error().valid_up_to()];
            let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
            format!("is not UTF-8 or UTF-16 at line {line}; save it as UTF-8")
        })?,
    };
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, odd) = bytes.as_chunks();
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
    let text = text.ok().filter(|text| odd.is_empty() && !text.contains('\0'));
    text.ok_or_else(|| "is not valid UTF-16; save it as UTF-8".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        for text in ["a é\r\nb\r", "\u{feff}a é\nb\n"] {
            let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for bytes in [text.as_bytes(), &little, &big] {
                assert_eq!(decode(bytes).unwrap(), "a é\nb\n");
            }
        }
        assert!(decode(b"ok\ncaf\xe9").unwrap_err().contains("line 2"));
    }
}
