//! Timers of one fixed length.
//!
//! When every timer in a queue runs equally long, the one set last fires last. So the queue is a
//! linked list in which setting, clearing and firing each take constant time.

use core::any::type_name;
use core::marker::PhantomData;
use core::time::Duration;

use super::{Key, Table, Time};
use crate::util::prelude::*;

/// How many timers of one kind fire in one call, and how many entries one call of a longer walk
/// deals with. The rest stays due, so the host serves its clients in between.
pub(crate) const SLICE: usize = 128;

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
struct Node {
    previous: u32,
    next: u32,
    deadline: Time,
}

const UNSET: Node = Node { previous: NONE, next: NONE, deadline: Time::NEVER };

/// At most one timer for each slot of one table. Clear a slot's timer before freeing the slot.
#[derive(Debug)]
pub(crate) struct TimerQueue<T, Id = Key<T>> {
    length: Duration,
    nodes: Vec<Node>,
    first: u32,
    last: u32,
    table: PhantomData<fn() -> Table<T, Id>>,
}

impl<T, Id: Copy + From<Key<T>> + Into<Key<T>>> TimerQueue<T, Id> {
    pub(crate) fn new(length: Duration) -> Self {
        Self { length, nodes: Vec::new(), first: NONE, last: NONE, table: PhantomData }
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.nodes.get(self.first as usize).map(|node| node.deadline)
    }

    pub(crate) fn is_set(&self, id: Id) -> bool {
        self.is_linked(id.into().index())
    }

    /// Starts the timer, or starts it over.
    pub(crate) fn set(&mut self, id: Id, now: Time) {
        self.clear(id);
        let (index, deadline) = (id.into().index(), now + self.length);
        if deadline == Time::NEVER {
            return;
        }
        if self.nodes.len() <= index as usize {
            self.nodes.resize(index as usize + 1, UNSET);
        }
        self.nodes[index as usize] = Node { previous: self.last, next: NONE, deadline };
        match self.nodes.get_mut(self.last as usize) {
            Some(last) => last.next = index,
            None => self.first = index,
        }
        self.last = index;
    }

    #[inline]
    pub(crate) fn clear(&mut self, id: Id) {
        if self.is_linked(id.into().index()) {
            self.unlink(id.into().index());
        }
    }

    /// Takes the oldest timer, if it is due.
    pub(crate) fn pop_due(&mut self, now: Time, table: &Table<T, Id>) -> Option<Id> {
        while self.next_deadline()? <= now {
            let index = self.first;
            self.unlink(index);
            if let Some(key) = expected!(table.key_at(index)) {
                return Some(key);
            }
        }
        None
    }

    /// Panics unless each timer is in the list, and on an entry of `table` for which it `may_run`.
    pub(crate) fn check_invariants(&self, table: &Table<T, Id>, may_run: impl Fn(&T) -> bool) {
        let (mut index, mut previous, mut listed) = (self.first, NONE, 0);
        while let Some(node) = self.nodes.get(index as usize) {
            let entry = table.key_at(index).and_then(|key| table.get(key));
            assert!(entry.is_some_and(&may_run), "a stray timer on a {}", type_name::<T>());
            assert_eq!(node.previous, previous, "the links of a timer");
            (index, previous, listed) = (node.next, index, listed + 1);
        }
        let set = self.nodes.iter().filter(|node| node.deadline != Time::NEVER).count();
        assert_eq!((self.last, set), (previous, listed), "the last timer, and how many are set");
    }

    fn is_linked(&self, index: u32) -> bool {
        self.nodes.get(index as usize).is_some_and(|node| node.deadline != Time::NEVER)
    }

    fn unlink(&mut self, index: u32) {
        let Node { previous, next, .. } =
            core::mem::replace(&mut self.nodes[index as usize], UNSET);
        match self.nodes.get_mut(previous as usize) {
            Some(node) => node.next = next,
            None => self.first = next,
        }
        match self.nodes.get_mut(next as usize) {
            Some(node) => node.previous = previous,
            None => self.last = previous,
        }
    }
}

/// The earliest of some deadlines. Every turn of a host's loop asks several times.
#[inline]
pub(crate) fn earliest(deadlines: impl IntoIterator<Item = Option<Time>>) -> Option<Time> {
    let mut first = Time::NEVER;
    for deadline in deadlines {
        first = first.min(deadline.unwrap_or(Time::NEVER));
    }
    (first != Time::NEVER).then_some(first)
}

#[cfg(any(feature = "app", feature = "bridge"))]
/// The wait after some failures in a row: 100 ms, doubling up to `longest`.
pub(crate) fn backoff(failures: u32, longest: Duration) -> Duration {
    Duration::from_millis(50 << failures.min(16)).min(longest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timers_fire_in_the_order_of_their_last_setting() {
        let mut table = Table::<_>::default();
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

    #[test]
    #[should_panic(expected = "a stray timer")]
    fn a_timer_that_outlives_its_entry_is_found() {
        let (mut table, mut timers) = (Table::<_>::default(), TimerQueue::new(Duration::ZERO));
        let key = table.insert(());
        timers.set(key, Time::ZERO);
        table.remove(key);
        timers.check_invariants(&table, |()| true);
    }
}
