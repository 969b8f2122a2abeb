//! An ordered map and set, in little code.
//!
//! Each pair of types that `BTreeMap` is used with adds about 4 kB to a microcontroller's flash, and
//! a server has a dozen. Here only the search is generic, and the balancing is [`Tree`]'s. The
//! costs are the same, logarithmic at worst, whatever keys a peer picks.

use core::borrow::Borrow;
use core::cmp::Ordering;
use core::{fmt, iter, mem};

use super::tree::{NONE, Side, Tree};
use crate::util::prelude::*;

/// Room for this many entries is kept until [`Map::clear`]. Beyond that, memory follows the length.
const KEPT_CAPACITY: usize = 4;

pub(crate) struct Map<K, V> {
    /// By the number of their node in `tree`.
    entries: Vec<(K, V)>,
    tree: Tree,
}

/// Where a key would go: on this side of this node.
type Gap = (usize, Side);

impl<K, V> Default for Map<K, V> {
    fn default() -> Self {
        Self { entries: Vec::new(), tree: Tree::new() }
    }
}

impl<K, V> Map<K, V> {
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Empties it, and frees its memory.
    pub(crate) fn clear(&mut self) {
        *self = Self::default();
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.iter_at(self.end(Side::Left))
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &K> {
        self.iter().map(|(key, _)| key)
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }

    pub(crate) fn first_key(&self) -> Option<&K> {
        Some(&self.entries.get(self.end(Side::Left))?.0)
    }

    pub(crate) fn pop_first(&mut self) -> Option<(K, V)> {
        self.take(self.end(Side::Left))
    }

    fn end(&self, side: Side) -> usize {
        self.tree.outermost(self.tree.root(), side)
    }

    fn iter_at(&self, mut node: usize) -> impl Iterator<Item = (&K, &V)> {
        iter::from_fn(move || {
            let (key, value) = self.entries.get(node)?;
            node = self.tree.next(node);
            Some((key, value))
        })
    }

    fn fill(&mut self, (parent, side): Gap, key: K, value: V) -> usize {
        self.tree.push(parent, side);
        self.entries.push((key, value));
        self.len() - 1
    }

    fn take(&mut self, node: usize) -> Option<(K, V)> {
        self.entries.get(node)?;
        self.tree.swap_remove(node);
        let entry = self.entries.swap_remove(node);
        let enough = KEPT_CAPACITY.max(2 * self.len());
        if self.entries.capacity() >= 2 * enough {
            self.entries.shrink_to(enough);
            self.tree.shrink_to(enough);
        }
        Some(entry)
    }
}

impl<K: Ord, V> Map<K, V> {
    pub(crate) fn contains_key<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.find(key).is_some()
    }

    pub(crate) fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        Some(&self.entries.get(self.find(key)?)?.1)
    }

    /// Most maps on the way of a call are empty.
    #[inline]
    fn find<Q: Ord + ?Sized>(&self, key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        if self.is_empty() { None } else { self.search(key).ok() }
    }

    pub(crate) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let node = self.search(key).ok()?;
        Some(&mut self.entries.get_mut(node)?.1)
    }

    pub(crate) fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let node = self.search(&key).unwrap_or_else(|gap| self.fill(gap, key, make()));
        &mut self.entries[node].1
    }

    /// The entries from `key` on, whether or not that has one.
    #[cfg(any(feature = "app", feature = "bridge", test))]
    pub(crate) fn iter_from(&self, key: &K) -> impl Iterator<Item = (&K, &V)> + use<'_, K, V> {
        self.iter_at(match self.search(key) {
            Ok(node) | Err((node, Side::Left)) => node,
            Err((node, Side::Right)) => self.tree.next(node),
        })
    }

    /// Returns the value that the key had.
    pub(crate) fn insert(&mut self, key: K, value: V) -> Option<V> {
        match self.search(&key) {
            Ok(node) => Some(mem::replace(&mut self.entries[node].1, value)),
            Err(gap) => {
                self.fill(gap, key, value);
                None
            }
        }
    }

    pub(crate) fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        Some(self.take(self.find(key)?)?.1)
    }

    fn search<Q: Ord + ?Sized>(&self, key: &Q) -> Result<usize, Gap>
    where
        K: Borrow<Q>,
    {
        let (mut node, mut gap) = (self.tree.root(), (NONE, Side::Left));
        while let Some((other, _)) = self.entries.get(node) {
            let side = match key.cmp(other.borrow()) {
                Ordering::Less => Side::Left,
                Ordering::Equal => return Ok(node),
                Ordering::Greater => Side::Right,
            };
            (node, gap) = (self.tree.child(node, side), (node, side));
        }
        Err(gap)
    }
}

impl<K: fmt::Debug, V: fmt::Debug> fmt::Debug for Map<K, V> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_map().entries(self.iter()).finish()
    }
}

pub(crate) struct Set<K>(Map<K, ()>);

impl<K> Default for Set<K> {
    fn default() -> Self {
        Self(Map::default())
    }
}

impl<K: Ord> Set<K> {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Empties it, and frees its memory.
    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }

    pub(crate) fn contains<Q: Ord + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.0.contains_key(key)
    }

    #[cfg(feature = "bridge")]
    pub(crate) fn first(&self) -> Option<&K> {
        self.0.first_key()
    }

    #[cfg(feature = "bridge")]
    pub(crate) fn pop_first(&mut self) -> Option<K> {
        Some(self.0.pop_first()?.0)
    }

    pub(crate) fn last(&self) -> Option<&K> {
        Some(&self.0.entries.get(self.0.end(Side::Right))?.0)
    }

    pub(crate) fn pop_last(&mut self) -> Option<K> {
        Some(self.0.take(self.0.end(Side::Right))?.0)
    }

    /// False if it was there already.
    pub(crate) fn insert(&mut self, key: K) -> bool {
        self.0.insert(key, ()).is_none()
    }

    /// False if it was not there.
    pub(crate) fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.0.remove(key).is_some()
    }
}

impl<K: Ord> Extend<K> for Set<K> {
    fn extend<I: IntoIterator<Item = K>>(&mut self, keys: I) {
        for key in keys {
            self.insert(key);
        }
    }
}

impl<K: fmt::Debug> fmt::Debug for Set<K> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use alloc::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_does_what_a_b_tree_does_and_stays_balanced() {
        let mut state = 1_u32;
        let mut random = |below: u32| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (state >> 8) % below
        };
        let (mut map, mut model) = (Map::default(), BTreeMap::new());
        for step in 0..20_000 {
            // It grows and empties by turns.
            let (key, is_growing) = (random(300), step / 1000 % 2 == 0);
            match random(10) {
                0..7 if is_growing => assert_eq!(map.insert(key, step), model.insert(key, step)),
                0..3 => assert_eq!(map.pop_first(), model.pop_first()),
                7 => {
                    assert_eq!(map.get_or_insert_with(key, || 0), model.entry(key).or_insert(0));
                }
                _ => assert_eq!(map.remove(&key), model.remove(&key)),
            }
            map.tree.check_invariants();
            let other = random(301);
            assert_eq!((map.len(), map.get(&other)), (model.len(), model.get(&other)));
            assert!(map.iter().eq(&model) && map.iter_from(&other).eq(model.range(other..)));
        }
    }

    #[test]
    fn keys_that_come_in_order_leave_it_balanced_and_its_memory_is_given_back() {
        let mut set = Set::default();
        for key in 0..10_000 {
            assert!(set.insert(key) && !set.insert(key));
        }
        set.0.tree.check_invariants();
        for key in (1..10_000).rev() {
            assert_eq!((set.last().copied(), set.pop_last()), (Some(key), Some(key)));
        }
        assert!(set.0.entries.capacity() < 2 * KEPT_CAPACITY);
    }
}
