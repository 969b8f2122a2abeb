//! A slab whose keys carry a generation, so that a stale key never reaches a slot's next owner,
//! and a type, so that one table's key cannot index another.

use alloc::vec::Vec;
use core::fmt;
use core::marker::PhantomData;
use core::num::NonZeroU32;

use slab::Slab;

/// The key of a table that belongs to a higher layer. It can be kept and handed back, and indexes
/// nothing until its owner has restored its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ForeignKey {
    index: u32,
    generation: NonZeroU32,
}

/// Names an entry of a `Table<T>`.
pub(crate) type Key<T> = TaggedKey<fn() -> T>;

/// A derive demands its trait of `Tag` too. A function pointer has them all, whatever it returns.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TaggedKey<Tag>(ForeignKey, PhantomData<Tag>);

impl<T> Key<T> {
    fn new(index: usize, generation: NonZeroU32) -> Self {
        Self::from_foreign(ForeignKey { index: index as u32, generation })
    }

    pub(crate) fn index(self) -> u32 {
        self.0.index
    }

    pub(crate) fn to_foreign(self) -> ForeignKey {
        self.0
    }

    pub(crate) fn from_foreign(key: ForeignKey) -> Self {
        Self(key, PhantomData)
    }

    pub(crate) fn to_bits(self) -> u64 {
        u64::from(self.0.generation.get()) << 32 | u64::from(self.0.index)
    }

    pub(crate) fn from_bits(bits: u64) -> Option<Self> {
        Some(Self::new(bits as u32 as usize, NonZeroU32::new((bits >> 32) as u32)?))
    }
}

impl<T> fmt::Debug for Key<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ForeignKey { index, generation } = &self.0;
        formatter.debug_struct("Key").field("index", index).field("generation", generation).finish()
    }
}

/// Declares a public handle around a [`Key`].
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident($entry:ty)) => {
        $(#[$doc])*
        ///
        /// A stale handle is harmless: it never refers to anything newer.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) $crate::util::Key<$entry>);

        impl $name {
            /// The handle as a number, for foreign code. It is never zero.
            pub fn to_bits(self) -> u64 {
                self.0.to_bits()
            }

            /// The inverse of [`Self::to_bits`]. `None` for a number that is no handle.
            pub fn from_bits(bits: u64) -> Option<Self> {
                $crate::util::Key::from_bits(bits).map(Self)
            }
        }
    };
}
pub(crate) use handle;

#[derive(Debug)]
pub(crate) struct Table<T> {
    slots: Slab<(NonZeroU32, T)>,
    next_generation: NonZeroU32,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { slots: Slab::new(), next_generation: NonZeroU32::MIN }
    }
}

impl<T> Table<T> {
    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The key that the next `insert` will return.
    pub(crate) fn next_key(&self) -> Key<T> {
        Key::new(self.slots.vacant_key(), self.next_generation)
    }

    pub(crate) fn insert(&mut self, value: T) -> Key<T> {
        let generation = self.next_generation;
        self.next_generation = generation.checked_add(1).unwrap_or(NonZeroU32::MIN);
        Key::new(self.slots.insert((generation, value)), generation)
    }

    pub(crate) fn contains(&self, key: Key<T>) -> bool {
        self.get(key).is_some()
    }

    pub(crate) fn get(&self, key: Key<T>) -> Option<&T> {
        let (generation, value) = self.slots.get(key.0.index as usize)?;
        (*generation == key.0.generation).then_some(value)
    }

    pub(crate) fn get_mut(&mut self, key: Key<T>) -> Option<&mut T> {
        let (generation, value) = self.slots.get_mut(key.0.index as usize)?;
        (*generation == key.0.generation).then_some(value)
    }

    pub(crate) fn remove(&mut self, key: Key<T>) -> Option<T> {
        self.contains(key).then(|| self.slots.remove(key.0.index as usize).1)
    }

    /// The key of whatever occupies a slot now.
    pub(crate) fn key_at(&self, index: u32) -> Option<Key<T>> {
        self.slots.get(index as usize).map(|&(generation, _)| Key::new(index as usize, generation))
    }

    /// Walks the whole table: for an operator's action, never for a client's input or a tick.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Key<T>, &T)> {
        self.slots.iter().map(|(index, (generation, value))| (Key::new(index, *generation), value))
    }

    /// A snapshot of the keys, for a walk that changes the table.
    pub(crate) fn keys(&self) -> Vec<Key<T>> {
        self.iter().map(|(key, _)| key).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stale_key_misses_the_next_owner_of_its_slot() {
        let mut table = Table::default();
        let stale = table.insert("old");
        table.remove(stale);
        let fresh = table.insert("new");
        assert_eq!(stale.index(), fresh.index());
        assert_eq!((table.get(stale), table.get(fresh)), (None, Some(&"new")));
        assert_eq!(table.remove(stale), None);
        assert_eq!(Key::from_bits(fresh.to_bits()), Some(fresh));
    }
}
