//! How long one socket or pipe may go on in a turn.
//!
//! A count of bytes would not do: a megabyte of one string is read in a twentieth of the time that a
//! megabyte of tiny items takes.

use std::time::{Duration, Instant};

const LENGTH: Duration = Duration::from_micros(500);

/// It starts when it is first asked, so what takes one step never reads the clock.
#[derive(Debug, Default)]
pub(crate) struct Share(Option<Instant>);

impl Share {
    pub(crate) fn is_spent(&mut self) -> bool {
        self.0.get_or_insert_with(Instant::now).elapsed() >= LENGTH
    }
}
