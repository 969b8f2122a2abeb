//! Bytes that should be UTF-8, checked as they arrive. Checking them at their end would take a turn
//! as long as they are.

use core::mem;

use bytes::Bytes;
use bytestring::ByteString;

use super::json::is_large;
use crate::util::prelude::*;

#[derive(Debug)]
pub(super) enum Text {
    /// It is short, and is checked at its end.
    Unchecked(Vec<u8>),
    /// With the start of a character that the last piece has cut.
    Valid(String, Vec<u8>),
    Invalid(Vec<u8>),
}

impl Default for Text {
    fn default() -> Self {
        Self::Unchecked(Vec::new())
    }
}

impl Text {
    /// All but a cut character.
    pub(super) fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Valid(text, _) => text.as_bytes(),
            Self::Unchecked(bytes) | Self::Invalid(bytes) => bytes,
        }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Valid(text, cut) => text.len() + cut.len(),
            Self::Unchecked(bytes) | Self::Invalid(bytes) => bytes.len(),
        }
    }

    pub(super) fn capacity(&self) -> usize {
        match self {
            Self::Valid(text, _) => text.capacity(),
            Self::Unchecked(bytes) | Self::Invalid(bytes) => bytes.capacity(),
        }
    }

    /// The buffer doubles, but keeps no more than `most_to_follow` ready.
    pub(super) fn push(&mut self, mut piece: &[u8], most_to_follow: usize) {
        let length = self.len();
        if is_large(length + piece.len())
            && let Self::Unchecked(start) = self
        {
            let start = mem::take(start);
            *self = Self::Valid(String::new(), Vec::new());
            self.append(&start);
        }
        if self.capacity() < length + piece.len() {
            let more = piece.len() + length.min(most_to_follow);
            match self {
                Self::Unchecked(bytes) if length == 0 => return *bytes = piece.into(),
                Self::Valid(text, cut) => text.reserve_exact(cut.len() + more),
                Self::Unchecked(bytes) | Self::Invalid(bytes) => bytes.reserve_exact(more),
            }
        }
        if let Self::Unchecked(bytes) = self {
            return bytes.extend_from_slice(piece);
        }
        while let (Self::Valid(_, cut), [byte, rest @ ..]) = (&mut *self, piece)
            && !cut.is_empty()
        {
            let mut character = mem::take(cut);
            character.push(*byte);
            self.append(&character);
            piece = rest;
        }
        self.append(piece);
    }

    fn append(&mut self, piece: &[u8]) {
        if let Self::Valid(text, cut) = self {
            match str::from_utf8(piece) {
                Ok(piece) => return text.push_str(piece),
                Err(error) if error.error_len().is_none() => {
                    let (whole, rest) = piece.split_at(error.valid_up_to());
                    cut.extend_from_slice(rest);
                    return text.push_str(str::from_utf8(whole).unwrap_or_default());
                }
                Err(_) => {}
            }
        }
        let mut bytes = mem::take(self).into_bytes();
        bytes.extend_from_slice(piece);
        *self = Self::Invalid(bytes);
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        match self {
            Self::Valid(text, cut) => {
                let mut bytes = text.into_bytes();
                bytes.extend_from_slice(&cut);
                bytes
            }
            Self::Unchecked(bytes) | Self::Invalid(bytes) => bytes,
        }
    }

    /// A call keeps all of the buffer for as long as it runs, so that is made to fit.
    pub(super) fn finish(self) -> Result<ByteString, Bytes> {
        match self {
            Self::Unchecked(bytes) => check(bytes.into_boxed_slice().into()),
            Self::Valid(text, cut) if cut.is_empty() => Ok(text.into_boxed_str().into()),
            invalid => Err(invalid.into_bytes().into()),
        }
    }
}

/// `Err` gives back what is not UTF-8.
pub(super) fn check(bytes: Bytes) -> Result<ByteString, Bytes> {
    ByteString::from_utf8(bytes).map_err(|error| error.into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_is_the_same_however_it_is_cut() {
        let pieces: [&[u8]; 6] =
            [b"a", "é".as_bytes(), "😀".as_bytes(), b"\xe2\x80", b"\xa8", b"\xed\xa0\x80"];
        for number in 0..pieces.len().pow(3) {
            let bytes = [1, 6, 36].map(|place| pieces[number / place % 6]).concat();
            for size in 1..=bytes.len() {
                let mut text = Text::Valid(String::new(), Vec::new());
                for piece in bytes.chunks(size) {
                    text.push(piece, usize::MAX);
                }
                assert_eq!(text.len(), bytes.len());
                match (text.finish(), str::from_utf8(&bytes)) {
                    (Ok(text), Ok(expected)) => assert_eq!(text, expected),
                    (Err(kept), Err(_)) => assert_eq!(kept, bytes),
                    other => panic!("{other:?}"),
                }
            }
        }
    }
}
