//! The bridge's timers. They differ in length, and a call that finds its child ready sets none.

use alloc::collections::{BTreeMap, BTreeSet};
use core::time::Duration;

use crate::endpoint::CallId;
use crate::table::Key;
use crate::util::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Alarm {
    /// The backend of this mount may be tried again.
    Probe(usize),
    /// A pool's backoff is over.
    Restart(Key),
    /// A child has been probed, starting, idle or stopping for long enough.
    Phase(Key),
    /// A paused child's reader may have left, which raises no event.
    Paused(Key),
    /// A child's overlong line has not ended.
    LongLine(Key),
    /// What looked like a response behind other text was not followed by a real one.
    Garbled(Key),
    /// The retry for which a child is held has not come.
    Parked(Key),
    /// A child ended the `subscriptions/listen` that it was sent.
    Relisten(Key),
    /// A call has no child yet, or its subscription is not confirmed.
    Waiting(CallId),
}

#[derive(Debug, Default)]
pub(super) struct Alarms {
    by_time: BTreeSet<(Time, Alarm)>,
    deadlines: BTreeMap<Alarm, Time>,
}

impl Alarms {
    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.by_time.first().map(|&(deadline, _)| deadline).filter(|&at| at != Time::NEVER)
    }

    pub(super) fn is_set(&self, alarm: Alarm) -> bool {
        self.deadlines.contains_key(&alarm)
    }

    /// Starts the timer, or starts it over. It is never due at once, so no loop can spin on it.
    pub(super) fn set(&mut self, alarm: Alarm, now: Time, length: Duration) {
        self.clear(alarm);
        let deadline = now + length.max(Duration::from_millis(1));
        self.deadlines.insert(alarm, deadline);
        self.by_time.insert((deadline, alarm));
    }

    pub(super) fn clear(&mut self, alarm: Alarm) {
        if let Some(deadline) = self.deadlines.remove(&alarm) {
            self.by_time.remove(&(deadline, alarm));
        }
    }

    pub(super) fn pop_due(&mut self, now: Time) -> Option<Alarm> {
        self.next_deadline().filter(|&deadline| deadline <= now)?;
        let (_, alarm) = self.by_time.pop_first()?;
        self.deadlines.remove(&alarm);
        Some(alarm)
    }
}

/// The wait after some failures in a row: 100 ms, doubling up to `longest`.
pub(super) fn backoff(failures: u32, longest: Duration) -> Duration {
    Duration::from_millis(50 << failures.min(16)).min(longest)
}
