//! What is known of recent tokens, within a number of bytes. The oldest go first.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

/// A token is found by its end, which is a signature or random. So a long one costs little more
/// than a short one, and only whoever has that end can time the comparison of the rest.
const HASHED_BYTES: usize = 32;
/// For the tables' own share of an entry.
const ENTRY_BYTES: usize = 256;

pub(super) struct Cache<T> {
    entries: HashMap<u64, Entry<T>>,
    /// Oldest first.
    order: VecDeque<u64>,
    hasher: RandomState,
    bytes: usize,
    most_bytes: usize,
}

struct Entry<T> {
    token: Box<str>,
    value: T,
    bytes: usize,
}

impl<T> Cache<T> {
    pub(super) fn new(most_bytes: usize) -> Self {
        let (entries, order, hasher) = Default::default();
        Self { entries, order, hasher, bytes: 0, most_bytes }
    }

    pub(super) fn get(&self, token: &str) -> Option<&T> {
        let entry = self.entries.get(&self.key(token))?;
        (*entry.token == *token).then_some(&entry.value)
    }

    /// `value` holds about `bytes`. First the oldest entries go, as far as `is_spent` says so.
    pub(super) fn insert(
        &mut self,
        token: &str,
        value: T,
        bytes: usize,
        is_spent: impl Fn(&T) -> bool,
    ) {
        let (key, bytes) = (self.key(token), bytes + token.len() + ENTRY_BYTES);
        self.bytes += bytes;
        match self.entries.insert(key, Entry { token: token.into(), value, bytes }) {
            Some(replaced) => self.bytes -= replaced.bytes,
            None => self.order.push_back(key),
        }
        while let Some(oldest) = self.order.front().and_then(|key| self.entries.get(key))
            && (self.bytes > self.most_bytes || is_spent(&oldest.value))
        {
            self.bytes -= oldest.bytes;
            if let Some(key) = self.order.pop_front() {
                self.entries.remove(&key);
            }
        }
    }

    fn key(&self, token: &str) -> u64 {
        self.hasher.hash_one(&token.as_bytes()[token.len().saturating_sub(HASHED_BYTES)..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_go_when_it_is_full_or_they_are_spent() {
        let mut cache = Cache::new(3 * (ENTRY_BYTES + 1));
        for (value, token) in ["a", "b", "b", "c", "d"].into_iter().enumerate() {
            cache.insert(token, value, 0, |_| false);
        }
        assert_eq!(
            ["a", "b", "c", "d"].map(|it| cache.get(it)),
            [None, Some(&2), Some(&3), Some(&4)]
        );
        cache.insert("e", 5, 0, |&value| value < 5);
        assert_eq!((cache.entries.len(), cache.order.len(), cache.bytes), (1, 1, ENTRY_BYTES + 1));
    }

    #[test]
    fn a_token_with_the_end_of_a_known_one_is_not_known() {
        let (mut cache, end) = (Cache::new(1 << 20), "s".repeat(HASHED_BYTES));
        cache.insert(&format!("ann.{end}"), (), 0, |()| false);
        assert_eq!(cache.get(&format!("ann.{end}")), Some(&()));
        assert_eq!(cache.get(&format!("bob.{end}")), None);
    }
}
