//! For how long an upstream has said nothing, and whether that is its own doing.

use core::time::Duration;

use crate::util::Time;

/// An upstream's own time. It stands still while the upstream waits for its client, or for a token.
#[derive(Debug, Default)]
pub(super) struct Stopwatch {
    stopped_at: Option<Time>,
    stopped_for: Duration,
}

impl Stopwatch {
    pub(super) fn set_stopped(&mut self, is_stopped: bool, now: Time) {
        if is_stopped {
            self.stopped_at.get_or_insert(now);
        } else if let Some(since) = self.stopped_at.take() {
            self.stopped_for += now.since(since);
        }
    }

    pub(super) fn read(&self, now: Time) -> Duration {
        self.stopped_at.unwrap_or(now).since(Time::ZERO).saturating_sub(self.stopped_for)
    }

    /// How long to wait before asking again whether it has run for `limit` since it read `start`.
    /// `None` if it has.
    pub(super) fn time_left(
        &self,
        start: Duration,
        limit: Duration,
        now: Time,
    ) -> Option<Duration> {
        let left = limit.saturating_sub(self.read(now).saturating_sub(start));
        match self.stopped_at {
            Some(_) => Some(left.max(super::upstreams::PATIENCE)),
            None => (!left.is_zero()).then_some(left),
        }
    }
}

/// Whether a remote upstream waits for a bearer token.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum TokenWait {
    #[default]
    Never,
    /// With what is left of its timer, which is not set meanwhile.
    Waiting(Option<Duration>),
    Ended(Time),
}

impl TokenWait {
    pub(super) fn is_waiting(self) -> bool {
        matches!(self, Self::Waiting(_))
    }

    /// How long ago it last waited, if ever.
    pub(super) fn ago(self, now: Time) -> Option<Duration> {
        match self {
            Self::Never => None,
            Self::Waiting(_) => Some(Duration::ZERO),
            Self::Ended(then) => Some(now.since(then)),
        }
    }
}

/// The wait for the answer to a ping.
#[derive(Debug)]
pub(super) struct Suspicion {
    /// The stopwatch at the ping, or at the last message since.
    pub(super) silent_since: Duration,
    /// It has been sent another request, in case it ignores pings.
    pub(super) has_second_chance: bool,
    /// A call was cancelled behind the ping, so the answer will say nothing of that one.
    pub(super) needs_another_ping: bool,
}
