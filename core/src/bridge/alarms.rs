//! Timers that are set and cleared by name. Each part of the bridge keeps its own.

use alloc::collections::BTreeMap;
use core::time::Duration;

use crate::util::{Schedule, Time};

#[derive(Debug)]
pub(super) struct Alarms<K> {
    schedule: Schedule<K>,
    deadlines: BTreeMap<K, Time>,
}

impl<K> Default for Alarms<K> {
    fn default() -> Self {
        Self { schedule: Schedule::default(), deadlines: BTreeMap::new() }
    }
}

impl<K: Copy + Ord> Alarms<K> {
    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.schedule.next_deadline()
    }

    pub(super) fn len(&self) -> usize {
        self.deadlines.len()
    }

    pub(super) fn is_set(&self, key: K) -> bool {
        self.deadlines.contains_key(&key)
    }

    /// Starts the timer, or starts it over. It is never due at once, so no loop can spin on it.
    pub(super) fn set(&mut self, key: K, now: Time, length: Duration) {
        self.clear(key);
        let deadline = now + length.max(Duration::from_millis(1));
        self.deadlines.insert(key, deadline);
        self.schedule.insert(deadline, key, ());
    }

    pub(super) fn clear(&mut self, key: K) {
        if let Some(deadline) = self.deadlines.remove(&key) {
            self.schedule.remove(deadline, key);
        }
    }

    pub(super) fn pop_due(&mut self, now: Time) -> Option<K> {
        let (key, ()) = self.schedule.pop_due(now)?;
        self.deadlines.remove(&key);
        Some(key)
    }
}

/// The wait after some failures in a row: 100 ms, doubling up to `longest`.
pub(super) fn backoff(failures: u32, longest: Duration) -> Duration {
    Duration::from_millis(50 << failures.min(16)).min(longest)
}
