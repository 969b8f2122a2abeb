//! A slab whose keys carry a generation, so that a stale key never reaches a slot's next owner,
//! and a type, so that one table's key cannot index another.

use core::fmt;
use core::marker::PhantomData;
use core::num::NonZeroU32;

use slab::Slab;

use crate::util::prelude::*;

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

/// The kinds of [`handle`].
#[allow(clippy::enum_variant_names, reason = "each is the name of its type")]
pub(crate) enum HandleKind {
    #[cfg(feature = "bridge")]
    ChildId = 0,
    ConnectionId = 1,
    ExchangeId,
    SessionId,
    CallId,
    RequestId,
    #[cfg(feature = "bridge")]
    SocketId,
}

impl HandleKind {
    /// The top bits of a key's index that a handle's number has flipped. Another kind flips them
    /// back wrongly, which leaves an index that no table has the memory to reach.
    pub(crate) const fn mask(self) -> u64 {
        (self as u64) << 29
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
                self.0.to_bits() ^ $crate::util::HandleKind::$name.mask()
            }

            /// The inverse of [`Self::to_bits`]. `None` for a number that is no handle. The number
            /// of another kind of handle gives a stale one.
            pub fn from_bits(bits: u64) -> Option<Self> {
                let bits = bits ^ $crate::util::HandleKind::$name.mask();
                $crate::util::Key::from_bits(bits).map(Self)
            }
        }

        impl From<$crate::util::Key<$entry>> for $name {
            fn from(key: $crate::util::Key<$entry>) -> Self {
                Self(key)
            }
        }

        impl From<$name> for $crate::util::Key<$entry> {
            fn from(handle: $name) -> Self {
                handle.0
            }
        }
    };
}
pub(crate) use handle;

/// Lets anyone read the `table` of a part. Only the part's own methods can change it.
macro_rules! lend_for_reading {
    ($part:ty => $table:ty) => {
        impl core::ops::Deref for $part {
            type Target = $table;

            fn deref(&self) -> &$table {
                &self.table
            }
        }
    };
}
pub(crate) use lend_for_reading;

/// `Id` is what its entries are called by: their key, or a [`handle`] around that.
#[derive(Debug)]
pub(crate) struct Table<T, Id = Key<T>> {
    slots: Slab<(NonZeroU32, T)>,
    next_generation: NonZeroU32,
    id: PhantomData<Id>,
}

impl<T, Id> Default for Table<T, Id> {
    fn default() -> Self {
        Self { slots: Slab::new(), next_generation: NonZeroU32::MIN, id: PhantomData }
    }
}

impl<T, Id: Copy + From<Key<T>> + Into<Key<T>>> Table<T, Id> {
    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// The key that the next `insert` will return.
    pub(crate) fn next_key(&self) -> Id {
        Key::new(self.slots.vacant_key(), self.next_generation).into()
    }

    pub(crate) fn insert(&mut self, value: T) -> Id {
        let generation = self.new_generation();
        Key::new(self.slots.insert((generation, value)), generation).into()
    }

    /// Puts values in the slots that they name, which must be free. It allocates up to the highest.
    pub(crate) fn fill(&mut self, values: &mut dyn Iterator<Item = (u32, T)>) {
        let generation = self.new_generation();
        let added = values.map(|(index, value)| (index as usize, (generation, value)));
        self.slots = core::mem::take(&mut self.slots).into_iter().chain(added).collect();
    }

    fn new_generation(&mut self) -> NonZeroU32 {
        let generation = self.next_generation;
        self.next_generation = generation.checked_add(1).unwrap_or(NonZeroU32::MIN);
        generation
    }

    pub(crate) fn contains(&self, id: Id) -> bool {
        self.get(id).is_some()
    }

    pub(crate) fn get(&self, id: Id) -> Option<&T> {
        let key = id.into().0;
        let (generation, value) = self.slots.get(key.index as usize)?;
        (*generation == key.generation).then_some(value)
    }

    pub(crate) fn get_mut(&mut self, id: Id) -> Option<&mut T> {
        let key = id.into().0;
        let (generation, value) = self.slots.get_mut(key.index as usize)?;
        (*generation == key.generation).then_some(value)
    }

    pub(crate) fn remove(&mut self, id: Id) -> Option<T> {
        self.contains(id).then(|| self.slots.remove(id.into().index() as usize).1)
    }

    /// Gives back the slots above the last entry, if most slots of a large table are free. It may
    /// walk the table, so it is for a rare moment.
    pub(crate) fn shrink(&mut self) {
        if self.slots.capacity() > 1024.max(4 * self.len()) {
            self.slots.shrink_to_fit();
        }
    }

    /// The key of whatever occupies a slot now.
    pub(crate) fn key_at(&self, index: u32) -> Option<Id> {
        Some(Key::new(index as usize, self.slots.get(index as usize)?.0).into())
    }

    /// The first entry from `slot` on, which then moves past it. It is for a walk that can pause.
    pub(crate) fn next_from(&self, slot: &mut u32) -> Option<Id> {
        while (*slot as usize) < self.slots.capacity() {
            *slot += 1;
            if let Some(id) = self.key_at(*slot - 1) {
                return Some(id);
            }
        }
        None
    }

    /// Walks the whole table: for an operator's action, never for a client's input or a tick.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Id, &T)> {
        self.slots.iter().map(|(at, (generation, value))| (Key::new(at, *generation).into(), value))
    }

    /// A snapshot of the keys, for a walk that changes the table.
    pub(crate) fn keys(&self) -> Vec<Id> {
        self.iter().map(|(id, _)| id).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stale_key_misses_the_next_owner_of_its_slot() {
        let mut table = Table::<_>::default();
        let stale = table.insert("old");
        table.remove(stale);
        let fresh = table.insert("new");
        assert_eq!(stale.index(), fresh.index());
        assert_eq!((table.get(stale), table.get(fresh)), (None, Some(&"new")));
        assert_eq!(table.remove(stale), None);
        assert_eq!(Key::from_bits(fresh.to_bits()), Some(fresh));
    }
}
