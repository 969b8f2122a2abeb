//! Unguessable ids, derived from the host's seed.

use alloc::string::String;
use core::array::from_fn;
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
        if !digits.iter().fold(true, |all, digit| all & matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
        {
            return None;
        }
        let values = digits.map(|digit| (digit & 15) + 9 * (digit >> 6));
        let bytes: [u8; Self::DIGITS / 2] = from_fn(|at| values[2 * at] << 4 | values[2 * at + 1]);
        let word = |at: usize| u32::from_be_bytes(from_fn(|place| bytes[at + place]));
        Some((Self([0, 4, 8, 12, 16].map(word)), word(20) ^ word(0)))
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
    text.extend(
        (0..8)
            .rev()
            .map(|place| char::from(b"0123456789abcdef"[(word >> (place * 4)) as usize & 15])),
    );
}
