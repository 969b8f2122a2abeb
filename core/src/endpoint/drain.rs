//! A graceful stop.

use super::Endpoint;
use super::event::CloseReason;
use crate::util::Time;
use crate::wire::rpc::RpcError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Drain {
    Serving,
    /// Calls may finish until then.
    Until(Time),
    /// Every call has ended, and every session has been told to close. Output may be
    /// written until then.
    Over(Time),
}

impl Drain {
    pub(super) fn deadline(self) -> Option<Time> {
        match self {
            Self::Until(deadline) => Some(deadline),
            Self::Serving | Self::Over(_) => None,
        }
    }
}

impl Endpoint {
    /// Begins to stop. New calls and `/healthz` get 503, and listening streams end cleanly.
    /// Running calls have [`Limits::drain_timeout`](crate::Limits) to finish, and their clients
    /// can still answer questions and resume. Then every session is closed.
    pub fn shut_down(&mut self) {
        if self.drain != Drain::Serving {
            return;
        }
        self.drain = Drain::Until(self.now + self.config.limits.drain_timeout);
        for call in self.calls.keys() {
            self.end_listen(call);
        }
        for session in self.sessions.table.keys() {
            self.end_listeners(session);
        }
        self.continue_drain();
    }

    /// Stops without waiting: running calls fail, and every session is closed.
    pub fn shut_down_now(&mut self) {
        self.shut_down();
        self.drain = match self.drain {
            Drain::Over(_) => Drain::Over(self.now),
            _ => Drain::Until(self.now),
        };
        self.continue_drain();
    }

    /// Whether a stop has begun.
    pub fn is_draining(&self) -> bool {
        self.drain != Drain::Serving
    }

    /// Whether a stop is complete, and the application has taken its last event. The host may
    /// still have output to flush.
    pub fn is_drained(&self) -> bool {
        self.is_drain_over() && self.calls.is_empty() && self.events.is_empty()
    }

    /// Whether a stop has ended every call. Unlike `is_drained`, no later event undoes this.
    pub(crate) fn is_drain_over(&self) -> bool {
        matches!(self.drain, Drain::Over(_))
    }

    /// Whether a stop has had all the time that it is allowed.
    pub(crate) fn is_drain_overdue(&self) -> bool {
        matches!(self.drain, Drain::Until(deadline) | Drain::Over(deadline) if deadline <= self.now)
    }

    pub(super) fn check_serving(&self) -> Result<(), RpcError> {
        match self.drain {
            Drain::Serving => Ok(()),
            _ => Err(RpcError::refuse(503, "draining", "The server is shutting down")),
        }
    }

    /// Whether a stop has nothing more to wait for.
    pub(super) fn is_drain_due(&self) -> bool {
        let is_idle = self.calls.is_empty() && self.awaited_retries == 0;
        self.drain.deadline().is_some_and(|deadline| is_idle || deadline <= self.now)
    }

    /// Says how many calls the application keeps running while their stateless clients fetch
    /// answers. No other replica can finish those, so a stop waits for their retries.
    #[cfg(feature = "bridge")]
    pub(crate) fn set_awaited_retries(&mut self, count: usize) {
        self.awaited_retries = count;
    }

    /// Whether a stop is waiting for a retry.
    pub(super) fn awaits_retry(&self) -> bool {
        self.drain.deadline().is_some() && self.awaited_retries > 0
    }

    pub(super) fn continue_drain(&mut self) {
        let Drain::Until(deadline) = self.drain else { return };
        if !self.is_drain_due() {
            return;
        }
        self.drain = Drain::Over(deadline);
        for session in self.sessions.table.keys() {
            self.unlink_session(session, CloseReason::Shutdown);
        }
        // Not a refusal: a 503 would invite a proxy to repeat a call that has already begun.
        let error = RpcError::internal("The server is shutting down, and cut this call short");
        for call in self.calls.keys() {
            self.abandon_call(call, Some(error.clone()));
        }
        for task in self.tasks.keys() {
            self.drop_task(task);
        }
    }
}
