//! More about the entries of a [`Table`](super::Table), kept by another owner.

use super::Key;
use crate::util::prelude::*;

/// A map from `Key<K>`, as quick as the table itself. Remove an entry before its slot is reused.
#[derive(Debug)]
pub(crate) struct SideTable<K, V>(Vec<Option<(Key<K>, V)>>);

impl<K, V> Default for SideTable<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K, V> SideTable<K, V> {
    pub(crate) fn insert(&mut self, key: Key<K>, value: V) {
        let index = key.index() as usize;
        if self.0.len() <= index {
            self.0.resize_with(index + 1, || None);
        }
        let old = self.0[index].replace((key, value));
        debug_assert!(old.is_none(), "a slot was reused before its entry was removed");
    }

    pub(crate) fn get(&self, key: Key<K>) -> Option<&V> {
        let (owner, value) = self.0.get(key.index() as usize)?.as_ref()?;
        (*owner == key).then_some(value)
    }

    pub(crate) fn get_mut(&mut self, key: Key<K>) -> Option<&mut V> {
        let (owner, value) = self.0.get_mut(key.index() as usize)?.as_mut()?;
        (*owner == key).then_some(value)
    }

    pub(crate) fn remove(&mut self, key: Key<K>) -> Option<V> {
        let slot = self.0.get_mut(key.index() as usize)?;
        slot.take_if(|(owner, _)| *owner == key).map(|(_, value)| value)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Key<K>, &V)> {
        self.0.iter().flatten().map(|(key, value)| (*key, value))
    }
}
