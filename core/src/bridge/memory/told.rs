//! Which lists the clients of a pool hold, so that they can be told when a new child's differ.

use super::ClientKind;
use crate::mcp::{List, Topic};
use crate::wire::{Json, RpcResult, json};

/// Of a list's items. Only the server chooses them, so a weak hash will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Digest(u32);

impl Digest {
    /// Of a list that the bridge has not seen whole. It is unlike any other.
    pub(crate) const UNKNOWN: Self = Self(0);

    /// A list that fails is as good as an empty one.
    pub(crate) fn of(list: List, answer: &RpcResult<Json>) -> Self {
        let items = answer.as_ref().ok().and_then(|it| json::member(it.as_str(), list.member()));
        let mix = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        Self(items.unwrap_or("[]").bytes().fold(0x811c_9dc5, mix).max(1))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Told {
    /// That of the last client that found the pool with no child.
    pub(crate) kind: Option<ClientKind>,
    digests: [Option<Digest>; List::ALL.len()],
}

impl Told {
    /// For clients that have got their lists from another process.
    pub(crate) fn unknown() -> Self {
        Self { kind: None, digests: [Some(Digest::UNKNOWN); List::ALL.len()] }
    }

    pub(crate) fn get(&self, list: List) -> Option<Digest> {
        self.digests[list as usize]
    }

    pub(crate) fn set(&mut self, list: List, digest: Digest) {
        self.digests[list as usize] = Some(digest);
    }

    /// One of several clients has got a list. The others keep the ones that they have.
    pub(crate) fn add(&mut self, list: List, digest: Digest) {
        let is_same = self.get(list).is_none_or(|held| held == digest);
        self.set(list, if is_same { digest } else { Digest::UNKNOWN });
    }

    /// They have been told to ask again.
    pub(crate) fn forget(&mut self, topic: &Topic) {
        for list in List::ALL.into_iter().filter(|list| list.topic() == *topic) {
            self.digests[list as usize] = None;
        }
    }
}
