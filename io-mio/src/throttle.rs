//! Keeps the log short about failures that anyone can cause.

use std::time::Duration;

use mcploop_core::Time;

const LINES_PER_PERIOD: u32 = 5;
const PERIOD: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub(crate) struct Throttle {
    period_ends_at: Time,
    lines: u32,
    /// Since the last line.
    hidden: u64,
}

impl Throttle {
    /// Logs at `level` a few times a minute, and else for debugging.
    pub(crate) fn log(&mut self, now: Time, level: log::Level, message: &str, cause: &str) {
        match self.admit(now) {
            Some(0) => log::log!(level, cause; "{message}"),
            Some(hidden_lines) => log::log!(level, cause, hidden_lines; "{message}"),
            None => log::debug!(cause; "{message}"),
        }
    }

    /// If this failure gets a line, how many before it got none.
    fn admit(&mut self, now: Time) -> Option<u64> {
        if now >= self.period_ends_at {
            (self.period_ends_at, self.lines) = (now + PERIOD, 0);
        }
        if self.lines == LINES_PER_PERIOD {
            self.hidden += 1;
            return None;
        }
        self.lines += 1;
        Some(std::mem::take(&mut self.hidden))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_gets_a_few_lines_a_minute_and_the_next_counts_the_rest() {
        let mut throttle = Throttle::default();
        let each_millisecond = (0..61_000).map(|millis| Time::from_micros(millis * 1000));
        let lines: Vec<_> = each_millisecond.filter_map(|now| throttle.admit(now)).collect();
        assert_eq!(lines, [0, 0, 0, 0, 0, 59_995, 0, 0, 0, 0]);
    }
}
