//! How far the timers may run. A timeout must not judge a peer whose bytes came in time and are
//! only waiting for the loop, as they are after a pause or a long turn.

use std::time::Duration;

use mcploop_core::Time;

/// The longest that one backlog is waited for.
const MOST_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct Horizon {
    /// What had arrived by this moment has been read, or has had its chance.
    reached: Time,
    catching_up: Option<CatchUp>,
    last_poll: Time,
}

#[derive(Clone, Copy, Debug)]
struct CatchUp {
    to: Time,
    give_up_at: Time,
}

impl Horizon {
    /// Up to when the poll that began at `polled_at` has reported all that came. On Windows a poll
    /// may only collect the old question about a socket, and the next one asks anew.
    pub(crate) fn covered_by(&mut self, polled_at: Time) -> Time {
        if cfg!(windows) { std::mem::replace(&mut self.last_poll, polled_at) } else { polled_at }
    }

    /// Takes note of a turn whose poll covers the time up to `polled_at`, and returns the horizon.
    ///
    /// A flood never runs dry. So a backlog gets at least one more turn, and at most half the time
    /// in which it piled up: long after a pause, and a few turns under steady load.
    pub(crate) fn advance(&mut self, polled_at: Time, has_backlog: bool) -> Time {
        match self.catching_up {
            _ if !has_backlog => (self.reached, self.catching_up) = (polled_at, None),
            None => {
                let patience = MOST_PATIENCE.min(polled_at.since(self.reached) / 2);
                self.catching_up =
                    Some(CatchUp { to: polled_at, give_up_at: polled_at + patience });
            }
            Some(CatchUp { to, give_up_at }) if give_up_at <= polled_at => {
                (self.reached, self.catching_up) = (to, None);
            }
            Some(_) => {}
        }
        self.reached
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: u64) -> Time {
        Time::from_micros(millis * 1000)
    }

    #[test]
    fn a_flood_keeps_timers_a_few_turns_behind_and_a_pause_within_it_is_waited_out() {
        let mut horizon = Horizon::default();
        for now in 0..1000 {
            assert!(at(now).since(horizon.advance(at(now), true)) < Duration::from_millis(5));
        }
        for now in 60_000..61_000 {
            assert!(horizon.advance(at(now), true) < at(1000), "at {now}");
        }
        for now in 61_000..65_000 {
            horizon.advance(at(now), true);
        }
        assert!(horizon.advance(at(65_000), true) > at(64_990));
    }

    #[test]
    fn the_timers_catch_up_as_soon_as_the_input_runs_dry() {
        let mut horizon = Horizon::default();
        assert_eq!(horizon.advance(at(60_000), true), Time::ZERO);
        assert_eq!(horizon.advance(at(60_001), false), at(60_001));
    }
}
