//! The core's two clocks. Timers go by tokio's, so that a test can pause it.

use std::time::SystemTime;

use mcploop_core::Time;
use tokio::time::Instant;

#[derive(Debug)]
pub(crate) struct Clock {
    started: Instant,
}

impl Clock {
    pub(crate) fn new() -> Self {
        Self { started: Instant::now() }
    }

    pub(crate) fn now(&self) -> Time {
        Time::ZERO + self.started.elapsed()
    }

    /// `None` if it is too far off for the system to name.
    pub(crate) fn instant_of(&self, time: Time) -> Option<Instant> {
        self.started.checked_add(time.since(Time::ZERO))
    }
}

pub(crate) fn wall_time() -> Time {
    Time::ZERO + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
