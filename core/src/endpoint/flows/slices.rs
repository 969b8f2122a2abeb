//! Work on all sessions at once, done a slice at a time: a stop, and closes that were put off.
//!
//! The next slice follows once the last one's events are taken. So a host that drains the events
//! sees the work through. For one that holds the timers, it also waits like a timer that is due at
//! once, which lets in whatever has arrived meanwhile.

use core::time::Duration;

use crate::endpoint::Endpoint;
use crate::util::SLICE;

impl Endpoint {
    pub(in crate::endpoint) fn is_slice_due(&self) -> bool {
        match self.next_slice {
            Some(at) => !self.is_timer_held(at),
            None => self.is_drain_due(),
        }
    }

    pub(in crate::endpoint) fn continue_work(&mut self) {
        if self.is_slice_due() {
            self.work_slice();
        }
    }

    pub(in crate::endpoint) fn work_slice(&mut self) {
        self.next_slice = None;
        let mut work = 0;
        while work < SLICE {
            let Some(weight) = self.step_work() else { return };
            work += weight;
        }
        self.ask_for_slice();
    }

    /// Says how much of a slice the step was. `None` if there was none to take.
    pub(super) fn step_work(&mut self) -> Option<usize> {
        let resumed = self.linked.http.and_then(|http| (http.resume_close)(self));
        resumed.or_else(|| self.step_drain())
    }

    pub(super) fn ask_for_slice(&mut self) {
        // Later than now, since timers may be held at this very moment.
        self.next_slice.get_or_insert(self.now + Duration::from_micros(1));
    }
}
