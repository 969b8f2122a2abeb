//! Timers that differ in length, in the order in which they are due.

use super::{Map, Time};

/// Timers that are due together fire in the order of their keys. The owner of a timer remembers
/// its deadline, and names that to clear it.
#[derive(Debug)]
pub(crate) struct Schedule<K, V = ()>(Map<(Time, K), V>);

impl<K, V> Default for Schedule<K, V> {
    fn default() -> Self {
        Self(Map::default())
    }
}

impl<K: Ord, V> Schedule<K, V> {
    /// `None` if no timer will ever fire.
    pub(crate) fn next_deadline(&self) -> Option<Time> {
        let &(deadline, _) = self.0.first_key()?;
        (deadline != Time::NEVER).then_some(deadline)
    }

    /// Every timer, in the order in which they are due.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Time, &K, &V)> {
        self.0.iter().map(|((deadline, key), value)| (*deadline, key, value))
    }

    pub(crate) fn insert(&mut self, deadline: Time, key: K, value: V) {
        self.0.insert((deadline, key), value);
    }

    pub(crate) fn remove(&mut self, deadline: Time, key: K) -> Option<V> {
        self.0.remove(&(deadline, key))
    }

    /// Takes the earliest timer, if it is due.
    pub(crate) fn pop_due(&mut self, now: Time) -> Option<(K, V)> {
        if self.next_deadline()? > now {
            return None;
        }
        self.0.pop_first().map(|((_, key), value)| (key, value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timers_fire_by_deadline_and_then_by_key() {
        let at = Time::from_micros;
        let mut schedule = Schedule::default();
        for (deadline, key) in [(at(2), 'b'), (at(2), 'a'), (at(1), 'z'), (at(1), 'y')] {
            schedule.insert(deadline, key, ());
        }
        schedule.insert(Time::NEVER, 'n', ());
        assert_eq!(schedule.remove(at(1), 'y'), Some(()));
        assert_eq!(schedule.pop_due(at(0)), None);
        for key in ['z', 'a', 'b'] {
            assert_eq!(schedule.pop_due(at(2)), Some((key, ())));
        }
        assert_eq!((schedule.next_deadline(), schedule.pop_due(Time::NEVER)), (None, None));
    }
}
