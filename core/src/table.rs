//! A slab whose keys carry a generation, so that a stale key never reaches a slot's next owner.

use core::num::NonZeroU32;

use slab::Slab;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    index: u32,
    generation: NonZeroU32,
}

impl Key {
    pub(crate) fn index(self) -> u32 {
        self.index
    }

    pub(crate) fn to_bits(self) -> u64 {
        u64::from(self.generation.get()) << 32 | u64::from(self.index)
    }

    pub(crate) fn from_bits(bits: u64) -> Option<Self> {
        Some(Self { index: bits as u32, generation: NonZeroU32::new((bits >> 32) as u32)? })
    }
}

/// Declares a public handle around a [`Key`].
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// A stale handle is harmless: it never refers to anything newer.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) $crate::table::Key);

        impl $name {
            /// The handle as a number, for foreign code. It is never zero.
            pub fn to_bits(self) -> u64 {
                self.0.to_bits()
            }

            /// The inverse of [`Self::to_bits`]. `None` for a number that is no handle.
            pub fn from_bits(bits: u64) -> Option<Self> {
                $crate::table::Key::from_bits(bits).map(Self)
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
    pub(crate) fn next_key(&self) -> Key {
        Key { index: self.slots.vacant_key() as u32, generation: self.next_generation }
    }

    pub(crate) fn insert(&mut self, value: T) -> Key {
        let generation = self.next_generation;
        self.next_generation = generation.checked_add(1).unwrap_or(NonZeroU32::MIN);
        Key { index: self.slots.insert((generation, value)) as u32, generation }
    }

    pub(crate) fn contains(&self, key: Key) -> bool {
        self.get(key).is_some()
    }

    pub(crate) fn get(&self, key: Key) -> Option<&T> {
        let (generation, value) = self.slots.get(key.index as usize)?;
        (*generation == key.generation).then_some(value)
    }

    pub(crate) fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        let (generation, value) = self.slots.get_mut(key.index as usize)?;
        (*generation == key.generation).then_some(value)
    }

    pub(crate) fn remove(&mut self, key: Key) -> Option<T> {
        self.contains(key).then(|| self.slots.remove(key.index as usize).1)
    }

    /// The key of whatever occupies a slot now.
    pub(crate) fn key_at(&self, index: u32) -> Option<Key> {
        self.slots.get(index as usize).map(|&(generation, _)| Key { index, generation })
    }

    /// Walks the whole table: for an operator's action, never for a client's input or a tick.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Key, &T)> {
        self.slots.iter().map(|(index, (generation, value))| {
            (Key { index: index as u32, generation: *generation }, value)
        })
    }

    /// A snapshot of the keys, for a walk that changes the table.
    pub(crate) fn keys(&self) -> alloc::vec::Vec<Key> {
        self.iter().map(|(key, _)| key).collect()
    }
}

#[cfg(feature = "bridge")]
impl Key {
    pub(crate) fn to_foreign(self) -> crate::util::ForeignKey {
        crate::util::Key::<()>::from_bits(self.to_bits()).expect("not zero").to_foreign()
    }

    pub(crate) fn from_foreign(key: crate::util::ForeignKey) -> Self {
        Self::from_bits(crate::util::Key::<()>::from_foreign(key).to_bits()).expect("not zero")
    }
}
