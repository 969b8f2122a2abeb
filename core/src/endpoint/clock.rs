//! What the host has said of the time.

use super::Endpoint;
use crate::util::Time;

#[derive(Debug)]
pub(super) struct Clock {
    /// A moment by the host's monotonic clock, and the same moment by its wall clock.
    anchor: (Time, Time),
    /// No timer that is due later may fire.
    timers_held_at: Time,
    is_virtual: bool,
}

impl Default for Clock {
    fn default() -> Self {
        Self { anchor: (Time::ZERO, Time::ZERO), timers_held_at: Time::NEVER, is_virtual: false }
    }
}

impl Endpoint {
    /// Advances the clock to `now`, and says that the system's wall clock then read `wall`, counted
    /// from the Unix epoch. No timer fires. Call it each time the host wakes, since a wall clock
    /// can step either way, and goes on while the machine sleeps.
    pub fn set_clocks(&mut self, now: Time, wall: Time) {
        self.advance(now);
        self.clock.anchor = (now, wall);
    }

    /// The time by which `Date`, a task's timestamps and the expiry of a `requestState` go.
    /// Without [`set_clocks`](Self::set_clocks) it is [`now`](Self::now).
    pub fn wall_time(&self) -> Time {
        let (then, wall) = self.clock.anchor;
        wall + self.now.since(then)
    }

    /// Keeps every timer that is due after `until` from firing, an app's or a bridge's too, until
    /// this is called with a later time. They still count for `next_deadline`.
    ///
    /// A host that was paused or busy has input waiting that came in time. So it holds the timers
    /// at a moment up to which it has read everything.
    ///
    /// It also keeps a stop, or a revocation, from holding up the host. Those close many sessions
    /// in slices, and each slice then waits like a timer that is due at once. Otherwise
    /// [`poll_event`](Self::poll_event) goes straight on to the next.
    pub fn hold_timers(&mut self, until: Time) {
        self.clock.timers_held_at = until;
    }

    /// False if `moment` is plainly a date, and the wall time is plainly the host's uptime.
    pub(super) fn can_compare(&self, moment: Time) -> bool {
        let is_date = |time: Time| time.seconds() >= 1_000_000_000;
        self.clock.is_virtual || is_date(self.wall_time()) || !is_date(moment)
    }

    /// Says that it really is 1970, as it is in a test.
    #[cfg(feature = "app")]
    pub(crate) fn on_virtual_clock(mut self) -> Self {
        self.clock.is_virtual = true;
        self
    }

    /// When the wall clock will read `date`. One that has passed is due even if timers are held.
    /// `now` would not do for that, since it is always ahead of the hold.
    pub(super) fn deadline_at(&self, date: Time) -> Time {
        let wall = self.wall_time();
        if date <= wall { self.timers_due_by() } else { self.now + date.since(wall) }
    }

    pub(super) fn is_timer_held(&self, deadline: Time) -> bool {
        deadline > self.clock.timers_held_at
    }

    /// The latest deadline that may fire.
    pub(crate) fn timers_due_by(&self) -> Time {
        self.now.min(self.clock.timers_held_at)
    }
}
