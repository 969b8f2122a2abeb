//! Unguessable ids, derived from the host's seed.

use alloc::string::String;
use core::fmt;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::config::NodeId;

/// HMAC-SHA-256 under one key. Its `Debug` shows nothing.
#[derive(Clone)]
pub(super) struct Signer(Hmac<Sha256>);

impl Signer {
    pub(super) fn new(key: &[u8]) -> Self {
        Self(Hmac::new_from_slice(key).expect("HMAC takes a key of any length"))
    }

    /// Each part is hashed with its length, so no two lists of parts run together.
    pub(super) fn sign(&self, parts: &[&[u8]]) -> [u8; 32] {
        let mut mac = self.0.clone();
        for part in parts {
            mac.update(&(part.len() as u64).to_le_bytes());
            mac.update(part);
        }
        mac.finalize().into_bytes().into()
    }
}

impl fmt::Debug for Signer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Signer")
    }
}

#[derive(Debug)]
pub(super) struct Secrets {
    pub(super) seed: Signer,
    issued: u64,
}

impl Secrets {
    pub(super) fn new(seed: [u8; 32]) -> Self {
        Self { seed: Signer::new(&seed), issued: 0 }
    }

    pub(super) fn issue(&mut self) -> Secret {
        self.issued += 1;
        let hash = self.seed.sign(&[b"id", &self.issued.to_le_bytes()]);
        let word =
            |at: usize| u32::from_le_bytes([hash[at], hash[at + 1], hash[at + 2], hash[at + 3]]);
        Secret([0, 4, 8, 12, 16].map(word))
    }
}

/// The id of a session or a task: a label of 32 bits, which logs may show, and 128 secret bits.
///
/// Its text also carries the table slot, so a look-up needs no map: the slot is read, and the
/// secret in it is compared.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Secret([u32; 5]);

impl Secret {
    const DIGITS: usize = 48;

    pub(super) fn matches(&self, other: &Self) -> bool {
        let difference = self.0.iter().zip(other.0).fold(0, |bits, (a, b)| bits | (a ^ b));
        difference.ct_eq(&0).into()
    }

    /// The first eight digits of the id.
    pub(super) fn label(&self) -> String {
        let mut label = String::with_capacity(8);
        push_hex(&mut label, self.0[0]);
        label
    }

    pub(super) fn to_text(self, node: Option<&NodeId>, slot: u32) -> String {
        let mut text = node_prefix(node);
        text.reserve(Self::DIGITS);
        self.0.into_iter().chain([slot ^ self.0[0]]).for_each(|word| push_hex(&mut text, word));
        text
    }

    pub(super) fn parse(text: &[u8], node: Option<&NodeId>) -> Option<(Self, u32)> {
        let digits = match node {
            Some(node) => text.strip_prefix(node.as_str().as_bytes())?.strip_prefix(b".")?,
            None => text,
        };
        let digits: &[u8; Self::DIGITS] = digits.try_into().ok()?;
        let mut words = [0; Self::DIGITS / 8];
        for (word, &digits) in words.iter_mut().zip(digits.as_chunks().0) {
            *word = from_hex(digits)?;
        }
        let [secret @ .., slot] = words;
        Some((Self(secret), slot ^ secret[0]))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.label())
    }
}

/// `name.`, by which a proxy routes to this replica.
pub(super) fn node_prefix(node: Option<&NodeId>) -> String {
    node.map(|node| [node.as_str(), "."].concat()).unwrap_or_default()
}

fn push_hex(text: &mut String, word: u32) {
    text.push_str(str::from_utf8(&to_hex(word)).unwrap_or_default());
}

// Each request has 48 digits to read. These two work on eight at once, in the bytes of a `u64`.

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;

#[inline]
fn to_hex(word: u32) -> [u8; 8] {
    let halves = u64::from(word >> 16) << 32 | u64::from(word & 0xffff);
    let bytes = (halves << 8 | halves) & 0x00ff_00ff_00ff_00ff;
    let values = (bytes << 4 | bytes) & (15 * EACH_BYTE);
    let is_letter = (values + 6 * EACH_BYTE) >> 4 & EACH_BYTE;
    (values + u64::from(b'0') * EACH_BYTE + u64::from(b'a' - b'0' - 10) * is_letter).to_be_bytes()
}

/// Takes only what `to_hex` writes.
fn from_hex(digits: [u8; 8]) -> Option<u32> {
    let text = u64::from_be_bytes(digits);
    let values = (text & (15 * EACH_BYTE)) + 9 * (text >> 6 & EACH_BYTE);
    let bytes = (values >> 4 | values) & 0x00ff_00ff_00ff_00ff;
    let halves = (bytes >> 8 | bytes) & 0x0000_ffff_0000_ffff;
    let word = (halves >> 16 | halves) as u32;
    (to_hex(word) == digits).then_some(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lowercase_hex_is_read_in_every_place() {
        for (place, byte) in (0..8).flat_map(|place| (0..=255).map(move |byte| (place, byte))) {
            let mut digits = *b"09af1b8e";
            digits[place] = byte;
            let expected = matches!(byte, b'0'..=b'9' | b'a'..=b'f')
                .then(|| u32::from_str_radix(str::from_utf8(&digits).unwrap(), 16).unwrap());
            assert_eq!(from_hex(digits), expected, "{digits:?}");
        }
    }
}
