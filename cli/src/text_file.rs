//! Reads a text file as editors and shells save it.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

/// No settings file is this large, but `/dev/zero` is.
const LARGEST: u64 = 64 << 20;

const NOT_TEXT: &str = "is neither UTF-8 nor UTF-16 with a byte-order mark; save it as UTF-8";

thread_local! {
    static PIPE_TIMEOUT: Cell<Option<Duration>> = const { Cell::new(None) };
}

/// From now on, on this thread, a pipe or terminal that takes longer cannot be read.
pub fn give_up_on_pipes_after(timeout: Duration) {
    PIPE_TIMEOUT.set(Some(timeout));
}

/// Gives `parse` a file's text: UTF-8, unless a byte-order mark says UTF-16. Every line ending
/// becomes `\n`. An error names the file.
pub fn parse<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T, String>) -> Result<T, String> {
    let mut bytes = Vec::new();
    read(path, &mut bytes).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    if bytes.len() as u64 > LARGEST {
        return Err(format!("{} is larger than 64 MiB", path.display()));
    }
    let text = decode(&bytes).map_err(|why| format!("{} {why}", path.display()))?;
    parse(&text).map_err(|why| format!("{}: {why}", path.display()))
}

fn read(path: &Path, bytes: &mut Vec<u8>) -> io::Result<()> {
    #[cfg(unix)]
    if let Some(timeout) = PIPE_TIMEOUT.get() {
        return read_within(timeout, path, bytes);
    }
    File::open(path)?.take(LARGEST + 1).read_to_end(bytes).map(drop)
}

#[cfg(unix)]
fn read_within(timeout: Duration, path: &Path, bytes: &mut Vec<u8>) -> io::Result<()> {
    use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};

    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let (is_pipe, start) = (file.metadata()?.file_type().is_fifo(), std::time::Instant::now());
    let mut file = file.take(LARGEST + 1);
    loop {
        match file.read_to_end(bytes) {
            // A pipe whose writer has yet to come reads as if it had ended.
            Ok(_) if is_pipe && bytes.is_empty() => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            outcome => return outcome.map(drop),
        }
        if start.elapsed() >= timeout {
            break;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    let time = crate::units::show_duration(timeout);
    Err(io::Error::other(format!(
        "it is not a regular file, and no writer finished it in {time} (--reload-timeout)"
    )))
}

/// `encoding_rs` does this in one call, but links 150 KiB for encodings that no mark selects.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let text = match bytes {
        [0xff, 0xfe, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => utf8(bytes)?,
    };
    // UTF-16 without its mark can be valid UTF-8, with a NUL beside each letter.
    if text.contains('\0') {
        return Err(NOT_TEXT.into());
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf8(bytes: &[u8]) -> Result<String, String> {
    String::from_utf8(bytes.to_vec()).map_err(|error| {
        let valid = &bytes[..error.utf8_error().valid_up_to()];
        let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
        format!("{NOT_TEXT} (see line {line})")
    })
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, &'static str> {
    let (pairs, []) = bytes.as_chunks() else { return Err(NOT_TEXT) };
    String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>()).map_err(|_| NOT_TEXT)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_utf16(text: &str) -> [Vec<u8>; 2] {
        [u16::to_le_bytes, u16::to_be_bytes]
            .map(|bytes| text.encode_utf16().flat_map(bytes).collect())
    }

    #[test]
    fn every_encoding_gives_the_same_text() {
        let (plain, marked) = ("a é\r\nb\r", "\u{feff}a é\nb\n");
        let [little, big] = in_utf16(marked);
        for bytes in [plain.as_bytes(), marked.as_bytes(), &little, &big] {
            assert_eq!(decode(bytes).unwrap(), "a é\nb\n");
        }
        assert!(decode(b"ok\ncaf\xe9").unwrap_err().contains("line 2"));
    }

    #[test]
    fn what_cannot_be_read_is_told_how_to_be_saved() {
        let mut files = [in_utf16("ci token\r\n"), in_utf16("a é\r\nb\r")].concat();
        // UTF-16 appended to UTF-8, as by PowerShell's `>>`.
        files.push(b"ci token\nb\0 \0c\0".into());
        // UTF-32, UTF-16 that is cut short, and half a surrogate pair.
        files.push(b"\xff\xfe\0\0a\0\0\0".into());
        files.push(b"\xff\xfea\0b".into());
        files.push(b"\xff\xfe\x3d\xd8".into());
        for bytes in files {
            let error = decode(&bytes).unwrap_err();
            assert!(error.contains("byte-order mark; save it as UTF-8"), "{bytes:?}: {error}");
        }
    }
}
