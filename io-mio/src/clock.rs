//! The core's time: the wall time at start, advanced by the monotonic clock.

use std::time::{Instant, SystemTime};

use mcploop_core::Time;

#[derive(Debug)]
pub(crate) struct Clock {
    started: Instant,
    at_start: Time,
}

impl Clock {
    pub(crate) fn new() -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { started: Instant::now(), at_start: Time::ZERO + since_epoch }
    }

    pub(crate) fn now(&self) -> Time {
        self.at_start + self.started.elapsed()
    }
}
