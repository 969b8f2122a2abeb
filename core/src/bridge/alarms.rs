//! Timers that are set and cleared by name. Each part of the bridge keeps its own.

use core::marker::PhantomData;
use core::time::Duration;

use super::ChildId;
use super::ids::ServerId;
use crate::endpoint::CallId;
use crate::util::{ForeignKey, Key, Map, Schedule, Time};

/// What every name is kept as. Trees of each name's own type would link 12 KB of code apiece.
pub(super) type Untyped = (usize, Option<ForeignKey>);

pub(super) trait AlarmName: Sized {
    fn untyped(self) -> Untyped;
    fn typed(name: Untyped) -> Option<Self>;
}

#[derive(Debug)]
pub(super) struct Alarms<K> {
    schedule: Schedule<Untyped>,
    deadlines: Map<Untyped, Time>,
    names: PhantomData<K>,
}

impl<K> Default for Alarms<K> {
    fn default() -> Self {
        Self { schedule: Schedule::default(), deadlines: Map::default(), names: PhantomData }
    }
}

impl<K: AlarmName + Copy> Alarms<K> {
    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.schedule.next_deadline()
    }

    pub(super) fn is_set(&self, key: K) -> bool {
        self.deadlines.contains_key(&key.untyped())
    }

    pub(super) fn deadline(&self, key: K) -> Option<Time> {
        self.deadlines.get(&key.untyped()).copied()
    }

    /// Starts the timer, or starts it over. It is never due at once, so no loop can spin on it.
    pub(super) fn set(&mut self, key: K, now: Time, length: Duration) {
        self.clear(key);
        let deadline = now + length.max(Duration::from_millis(1));
        self.deadlines.insert(key.untyped(), deadline);
        self.schedule.insert(deadline, key.untyped(), ());
    }

    pub(super) fn clear(&mut self, key: K) {
        if let Some(deadline) = self.deadlines.remove(&key.untyped()) {
            self.schedule.remove(deadline, key.untyped());
        }
    }

    pub(super) fn pop_due(&mut self, now: Time) -> Option<K> {
        let (name, ()) = self.schedule.pop_due(now)?;
        self.deadlines.remove(&name);
        expected!(K::typed(name))
    }
}

impl<T> AlarmName for Key<T> {
    fn untyped(self) -> Untyped {
        (0, Some(self.to_foreign()))
    }

    fn typed((_, key): Untyped) -> Option<Self> {
        key.map(Self::from_foreign)
    }
}

impl AlarmName for CallId {
    fn untyped(self) -> Untyped {
        self.0.untyped()
    }

    fn typed(name: Untyped) -> Option<Self> {
        Key::typed(name).map(Self)
    }
}

impl AlarmName for ChildId {
    fn untyped(self) -> Untyped {
        self.0.untyped()
    }

    fn typed(name: Untyped) -> Option<Self> {
        Key::typed(name).map(Self)
    }
}

impl AlarmName for ServerId {
    fn untyped(self) -> Untyped {
        (self.mount(), None)
    }

    fn typed((mount, _): Untyped) -> Option<Self> {
        Some(Self::of_mount(mount))
    }
}
