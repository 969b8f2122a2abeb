//! Unguessable ids, derived from the host's seed.

use core::fmt;

use faster_hex::{CheckCase, hex_decode_array_with_case, hex_encode};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::config::NodeId;
use crate::util::prelude::*;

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

brief_debug!(Signer);

/// It hashes nothing until it is asked to, so a program that needs no secret links no SHA-256.
pub(super) struct Secrets {
    seed: [u8; 32],
    /// Made for the first id, and kept, since making it costs as much as an id.
    id_signer: Option<Box<Signer>>,
    issued: u64,
}

impl Secrets {
    pub(super) fn new(seed: [u8; 32]) -> Self {
        Self { seed, id_signer: None, issued: 0 }
    }

    /// Signs with the seed.
    pub(super) fn signer(&self) -> Signer {
        Signer::new(&self.seed)
    }

    pub(super) fn issued(&self) -> u64 {
        self.issued
    }

    /// Goes on from where another process left off, which may have had the same seed.
    pub(super) fn skip_to(&mut self, issued: u64) {
        self.issued = self.issued.max(issued);
    }

    /// For a session that has no id on the wire: only a label, which is a serial number.
    pub(super) fn issue_label(&mut self) -> Secret {
        self.issued += 1;
        Secret([self.issued as u32, 0, 0, 0, 0])
    }

    pub(super) fn issue(&mut self) -> Secret {
        self.issued += 1;
        let signer = self.id_signer.get_or_insert_with(|| Box::new(Signer::new(&self.seed)));
        let hash = signer.sign(&[b"id", &self.issued.to_le_bytes()]);
        let word =
            |at: usize| u32::from_le_bytes([hash[at], hash[at + 1], hash[at + 2], hash[at + 3]]);
        Secret([0, 4, 8, 12, 16].map(word))
    }
}

brief_debug!(Secrets, issued);

/// The id of a session or a task: a label of 32 bits, which logs may show, and 128 secret bits.
///
/// Its text also carries the table slot, so a look-up needs no map: the slot is read, and the
/// secret in it is compared.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Secret([u32; 5]);

impl Secret {
    pub(super) fn matches(&self, other: &Self) -> bool {
        let difference = self.0.iter().zip(other.0).fold(0, |bits, (a, b)| bits | (a ^ b));
        difference.ct_eq(&0).into()
    }

    /// The first eight digits of the id.
    pub(super) fn label(&self) -> String {
        format!("{:08x}", self.0[0])
    }

    pub(super) fn to_text(self, node: Option<&NodeId>, slot: u32) -> String {
        let [label, a, b, c, d] = self.0;
        let bytes = [label, a, b, c, d, slot ^ label].map(u32::to_be_bytes);
        node_prefix(node)
            + hex_encode(bytes.as_flattened(), &mut [0; 48]).expect("two digits a byte")
    }

    pub(super) fn parse(text: &[u8], node: Option<&NodeId>) -> Option<(Self, u32)> {
        let digits = match node {
            Some(node) => text.strip_prefix(node.as_str().as_bytes())?.strip_prefix(b".")?,
            None => text,
        };
        let bytes: [u8; 24] = hex_decode_array_with_case(digits, CheckCase::Lower).ok()?;
        let words: [[u8; 4]; 6] = bytes.as_chunks().0.try_into().ok()?;
        let [secret @ .., slot] = words.map(u32::from_be_bytes);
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

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "09af1b8e00000001000000a0ffffffff1234567809af1b89";

    #[test]
    fn an_id_is_its_words_and_then_its_masked_slot() {
        let secret = Secret([0x09af_1b8e, 1, 0xa0, u32::MAX, 0x1234_5678]);
        assert_eq!((secret.to_text(None, 7), secret.label()), (ID.into(), "09af1b8e".into()));
        assert_eq!(Secret::parse(ID.as_bytes(), None), Some((secret, 7)));
    }

    #[test]
    fn only_48_lowercase_digits_are_read() {
        for (place, byte) in (0..48).flat_map(|place| (0..=255).map(move |byte| (place, byte))) {
            let mut digits = ID.as_bytes().to_vec();
            digits[place] = byte;
            let is_digit = matches!(byte, b'0'..=b'9' | b'a'..=b'f');
            assert_eq!(Secret::parse(&digits, None).is_some(), is_digit, "{digits:?}");
        }
        for length in [0, 46, 47, 49, 50] {
            assert_eq!(Secret::parse(&b"0".repeat(length), None), None, "{length}");
        }
    }
}
