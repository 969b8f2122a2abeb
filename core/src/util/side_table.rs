//! More about the entries of a [`Table`](super::Table), kept by another owner.

use super::Key;
use crate::util::prelude::*;

/// A map from `Key<K>`, as quick as the table itself. Remove an entry before its slot is reused.
#[derive(Debug)]
pub(crate) struct SideTable<K, V> {
    slots: Vec<Option<(Key<K>, V)>>,
    len: usize,
}

impl<K, V> Default for SideTable<K, V> {
    fn default() -> Self {
        Self { slots: Vec::new(), len: 0 }
    }
}

impl<K, V> SideTable<K, V> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn insert(&mut self, key: Key<K>, value: V) {
        let index = key.index() as usize;
        if self.slots.len() <= index {
            self.slots.resize_with(index + 1, || None);
        }
        let old = self.slots[index].replace((key, value));
        debug_assert!(old.is_none(), "a slot was reused before its entry was removed");
        self.len += 1;
    }

    #[inline]
    pub(crate) fn get(&self, key: impl Into<Key<K>>) -> Option<&V> {
        let key = key.into();
        let (owner, value) = self.slots.get(key.index() as usize)?.as_ref()?;
        (*owner == key).then_some(value)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, key: impl Into<Key<K>>) -> Option<&mut V> {
        let key = key.into();
        let (owner, value) = self.slots.get_mut(key.index() as usize)?.as_mut()?;
        (*owner == key).then_some(value)
    }

    pub(crate) fn remove(&mut self, key: impl Into<Key<K>>) -> Option<V> {
        let key = key.into();
        let slot = self.slots.get_mut(key.index() as usize)?;
        let (_, value) = slot.take_if(|(owner, _)| *owner == key)?;
        self.len -= 1;
        Some(value)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Key<K>, &V)> {
        self.slots.iter().flatten().map(|(key, value)| (*key, value))
    }
}
