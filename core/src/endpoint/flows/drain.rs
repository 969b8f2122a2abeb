//! A graceful stop.

use crate::endpoint::{CloseReason, Endpoint};
use crate::util::{Time, prelude::*};
use crate::wire::{RpcError, RpcResult};

#[derive(Debug, Default)]
pub(in crate::endpoint) struct Drain {
    state: State,
    awaited_retries: usize,
    /// The saved sessions, until the host takes them.
    pub(super) saved: Option<Vec<u8>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Serving,
    /// Calls may finish until then.
    Until(Time),
    /// Every call has ended, and every session has been told to close. Output may be
    /// written until then.
    Over(Time),
}

impl Drain {
    pub(in crate::endpoint) fn next_deadline(&self) -> Option<Time> {
        if let State::Until(deadline) = self.state { Some(deadline) } else { None }
    }

    pub(in crate::endpoint) fn check_serving(&self) -> RpcResult {
        match self.state {
            State::Serving => Ok(()),
            _ => Err(RpcError::refuse(503, "draining", "The server is shutting down")),
        }
    }

    /// Whether a stop is waiting for a retry.
    pub(in crate::endpoint) fn awaits_retry(&self) -> bool {
        matches!(self.state, State::Until(_)) && self.awaited_retries > 0
    }
}

impl Endpoint {
    /// Begins to stop. New calls and `/healthz` get 503, and listening streams end cleanly.
    /// Running calls have [`Limits::drain_timeout`](crate::Limits) to finish, and their clients
    /// can still answer questions and resume. Then every session is closed, or
    /// [saved](Self::save_sessions_at_stop).
    pub fn shut_down(&mut self) {
        if self.drain.state != State::Serving {
            return;
        }
        self.drain.state = State::Until(self.now + self.config.limits.drain_timeout);
        for call in self.calls.keys() {
            self.end_listen(call);
        }
        for session in self.sessions.keys() {
            // Its client has no other replica to go to, so it listens here to the last.
            if self.is_about_to_save(session) {
                continue;
            }
            for listener in self.streams.listeners(session, &self.sessions) {
                self.finish_stream(listener);
            }
        }
        self.continue_drain();
    }

    /// Stops without waiting: running calls fail, and every session is closed.
    pub fn shut_down_now(&mut self) {
        self.shut_down();
        self.drain.state = match self.drain.state {
            State::Over(_) => State::Over(Time::ZERO),
            _ => State::Until(Time::ZERO),
        };
        self.continue_drain();
    }

    /// Whether a stop has begun.
    pub fn is_draining(&self) -> bool {
        self.drain.state != State::Serving
    }

    /// Whether a stop is complete, and the application has taken its last event. The host may
    /// still have output to flush.
    pub fn is_drained(&self) -> bool {
        self.is_drain_over() && self.calls.is_empty() && self.events.is_empty()
    }

    /// Whether a stop has ended every call. Unlike `is_drained`, no later event undoes this.
    pub(crate) fn is_drain_over(&self) -> bool {
        matches!(self.drain.state, State::Over(_))
    }

    /// Whether a stop has had all the time that it is allowed.
    pub(crate) fn is_drain_overdue(&self) -> bool {
        matches!(self.drain.state, State::Until(deadline) | State::Over(deadline) if deadline <= self.now)
    }

    /// Whether a stop has nothing more to wait for.
    pub(in crate::endpoint) fn is_drain_due(&self) -> bool {
        let is_idle = self.calls.client_count() == 0 && self.drain.awaited_retries == 0;
        self.drain
            .next_deadline()
            .is_some_and(|deadline| is_idle || deadline <= self.timers_due_by())
    }

    /// Says how many calls the application keeps running while their stateless clients fetch
    /// answers. No other replica can finish those, so a stop waits for their retries.
    #[cfg(feature = "bridge")]
    pub(crate) fn set_awaited_retries(&mut self, count: usize) {
        self.drain.awaited_retries = count;
    }

    pub(in crate::endpoint) fn continue_drain(&mut self) {
        let State::Until(deadline) = self.drain.state else { return };
        if !self.is_drain_due() {
            return;
        }
        self.drain.state = State::Over(deadline);
        if let Some(flows) = self.linked.save {
            (flows.save)(self);
        }
        for session in self.sessions.keys() {
            self.begin_close(session, CloseReason::Shutdown);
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
