//! Timers of one fixed length.
//!
//! When every timer in a queue runs equally long, the one set last fires last. So the queue is a
//! linked list in which setting, clearing and firing each take constant time.

use alloc::vec::Vec;
use core::time::Duration;

use crate::table::{Key, Table};
use crate::util::Time;

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
struct Link {
    previous: u32,
    next: u32,
    deadline: Time,
}

const UNSET: Link = Link { previous: NONE, next: NONE, deadline: Time::NEVER };

/// At most one timer for each slot of one table. Clear a slot's timer before freeing the slot.
#[derive(Debug)]
pub(crate) struct TimerQueue {
    length: Duration,
    links: Vec<Link>,
    first: u32,
    last: u32,
}

impl TimerQueue {
    pub(crate) fn new(length: Duration) -> Self {
        Self { length, links: Vec::new(), first: NONE, last: NONE }
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.links.get(self.first as usize).map(|link| link.deadline)
    }

    pub(crate) fn is_set(&self, key: Key) -> bool {
        self.is_linked(key.index())
    }

    /// Starts the timer, or starts it over.
    pub(crate) fn set(&mut self, key: Key, now: Time) {
        self.clear(key);
        let (index, deadline) = (key.index(), now + self.length);
        if deadline == Time::NEVER {
            return;
        }
        if self.links.len() <= index as usize {
            self.links.resize(index as usize + 1, UNSET);
        }
        self.links[index as usize] = Link { previous: self.last, next: NONE, deadline };
        match self.links.get_mut(self.last as usize) {
            Some(last) => last.next = index,
            None => self.first = index,
        }
        self.last = index;
    }

    #[inline]
    pub(crate) fn clear(&mut self, key: Key) {
        if self.is_linked(key.index()) {
            self.unlink(key.index());
        }
    }

    /// Takes the oldest timer, if it is due.
    pub(crate) fn pop_due<T>(&mut self, now: Time, table: &Table<T>) -> Option<Key> {
        while self.next_deadline()? <= now {
            let index = self.first;
            self.unlink(index);
            if let Some(key) = table.key_at(index) {
                return Some(key);
            }
        }
        None
    }

    fn is_linked(&self, index: u32) -> bool {
        self.links.get(index as usize).is_some_and(|link| link.deadline != Time::NEVER)
    }

    fn unlink(&mut self, index: u32) {
        let Link { previous, next, .. } =
            core::mem::replace(&mut self.links[index as usize], UNSET);
        match self.links.get_mut(previous as usize) {
            Some(link) => link.next = next,
            None => self.first = next,
        }
        match self.links.get_mut(next as usize) {
            Some(link) => link.previous = previous,
            None => self.last = previous,
        }
    }
}

/// The earliest of some deadlines.
pub(crate) fn earliest(deadlines: impl IntoIterator<Item = Option<Time>>) -> Option<Time> {
    deadlines.into_iter().flatten().min().filter(|&deadline| deadline != Time::NEVER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timers_fire_in_the_order_of_their_last_setting() {
        let mut table = Table::default();
        let [a, b, c] = [(); 3].map(|()| table.insert(()));
        let mut timers = TimerQueue::new(Duration::from_micros(10));
        for (micros, key) in [(0, a), (1, b), (2, c), (3, a)] {
            timers.set(key, Time::from_micros(micros));
        }
        timers.clear(c);
        assert_eq!(timers.pop_due(Time::from_micros(10), &table), None);
        assert_eq!(timers.pop_due(Time::from_micros(13), &table), Some(b));
        assert_eq!(timers.pop_due(Time::from_micros(13), &table), Some(a));
        assert_eq!(timers.next_deadline(), None);
    }
}
