//! A graceful stop.

use crate::endpoint::state::Transport;
use crate::endpoint::{CloseReason, Endpoint, SessionId};
use crate::util::{Time, prelude::*};
use crate::wire::{RpcError, RpcResult};

/// Not a refusal: a 503 would invite a proxy to repeat a call that has already begun.
pub(super) const CUT_SHORT: &str = "The server is shutting down, and cut this call short";

#[derive(Debug, Default)]
pub(in crate::endpoint) struct Drain {
    stage: Stage,
    /// Where the stage's walk over its table goes on.
    slot: u32,
    /// Calls may finish until then, and after them output may be written.
    deadline: Time,
    awaited_retries: usize,
    /// The sessions that are saved so far, as an open JSON array, until the host takes them.
    pub(super) saved: Option<String>,
}

/// In order. Those that end something walk its table, in [slices](super::slices).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    #[default]
    Serving,
    EndListens,
    EndListeners,
    AwaitCalls,
    EndSessions,
    SaveSessions,
    EndCalls,
    EndTasks,
    /// Every call has ended, and every session has been told to close.
    Over,
}

impl Drain {
    pub(in crate::endpoint) fn next_deadline(&self) -> Option<Time> {
        (self.stage == Stage::AwaitCalls).then_some(self.deadline)
    }

    pub(in crate::endpoint) fn check_serving(&self) -> RpcResult {
        match self.stage {
            Stage::Serving => Ok(()),
            _ => Err(RpcError::refuse(503, "draining", "The server is shutting down")),
        }
    }

    /// Whether a stop is waiting for a retry.
    pub(in crate::endpoint) fn awaits_retry(&self) -> bool {
        (Stage::EndListens..=Stage::AwaitCalls).contains(&self.stage) && self.awaited_retries > 0
    }

    fn enter(&mut self, stage: Stage) {
        (self.stage, self.slot) = (stage, 0);
    }
}

impl Endpoint {
    /// Begins to stop. New calls and `/healthz` get 503, and listening streams end cleanly.
    /// Running calls have [`Limits::drain_timeout`](crate::Limits) to finish, and their clients
    /// can still answer questions and resume. Then every session is closed, or
    /// [saved](Self::save_sessions_at_stop).
    ///
    /// With many sessions, that goes on as the events are taken. See [`Self::hold_timers`].
    pub fn shut_down(&mut self) {
        if !self.is_draining() {
            self.drain.deadline = self.now + self.config.limits.drain_timeout;
            self.drain.enter(Stage::EndListens);
            self.work_slice();
        }
    }

    /// Stops without waiting: running calls fail, and every session is closed.
    pub fn shut_down_now(&mut self) {
        self.shut_down();
        self.drain.deadline = Time::ZERO;
        self.continue_work();
    }

    /// Whether a stop has begun.
    pub fn is_draining(&self) -> bool {
        self.drain.stage != Stage::Serving
    }

    /// Whether a stop is complete, and the application has taken its last event. The host may
    /// still have output to flush.
    pub fn is_drained(&self) -> bool {
        self.drain.stage == Stage::Over
            && self.sessions.is_empty()
            && self.calls.is_empty()
            && self.events.is_empty()
    }

    /// Whether a stop has ceased to wait for calls. Unlike `is_drained`, no later event undoes this.
    pub(crate) fn is_drain_over(&self) -> bool {
        self.drain.stage > Stage::AwaitCalls
    }

    /// Whether a stop has had all the time that it is allowed.
    pub(crate) fn is_drain_overdue(&self) -> bool {
        self.is_draining() && self.drain.deadline <= self.now
    }

    /// Whether a stop has nothing more to wait for.
    pub(super) fn is_drain_due(&self) -> bool {
        self.drain.next_deadline().is_some_and(|deadline| {
            let is_idle = self.calls.client_count() == 0 && self.drain.awaited_retries == 0;
            is_idle || deadline <= self.timers_due_by()
        })
    }

    /// Says how many calls the application keeps running while their stateless clients fetch
    /// answers. No other replica can finish those, so a stop waits for their retries.
    #[cfg(feature = "bridge")]
    pub(crate) fn set_awaited_retries(&mut self, count: usize) {
        self.drain.awaited_retries = count;
    }

    /// Takes a stop one step further, and says how much of a slice that was. `None` if it cannot.
    pub(super) fn step_drain(&mut self) -> Option<usize> {
        if self.drain.stage == Stage::AwaitCalls && !self.is_drain_due() {
            return None;
        }
        let slot = &mut self.drain.slot;
        match self.drain.stage {
            Stage::Serving | Stage::Over => return None,
            Stage::EndListens => match self.calls.next_from(slot) {
                Some(call) => self.end_listen(call),
                None => self.drain.enter(Stage::EndListeners),
            },
            Stage::EndListeners => match self.sessions.next_from(slot) {
                Some(session) => return Some(self.end_listeners(session)),
                None => self.drain.enter(Stage::AwaitCalls),
            },
            Stage::AwaitCalls => {
                self.drain.saved = self.linked.save.map(|_| "[".into());
                self.drain.enter(Stage::EndSessions);
            }
            Stage::EndSessions => match self.sessions.next_from(slot) {
                Some(session) if self.is_about_to_save(session) => {}
                Some(session) => return Some(self.end_session(session)),
                None if self.linked.save.is_some() => self.drain.enter(Stage::SaveSessions),
                None => self.drain.enter(Stage::EndCalls),
            },
            Stage::SaveSessions => match self.sessions.next_from(slot) {
                Some(session) => return Some(self.end_session(session)),
                None => self.drain.enter(Stage::EndCalls),
            },
            Stage::EndCalls => match self.calls.next_from(slot) {
                Some(call) => self.abandon_call(call, Some(RpcError::internal(CUT_SHORT))),
                None => self.drain.enter(Stage::EndTasks),
            },
            Stage::EndTasks => match self.tasks.next_from(slot) {
                Some(task) => self.drop_task(task),
                None => self.drain.enter(Stage::Over),
            },
        }
        Some(1)
    }

    fn end_listeners(&mut self, session: SessionId) -> usize {
        // Its client has no other replica to go to, so it listens here to the last.
        if self.is_about_to_save(session) {
            return 1;
        }
        let listeners = self.streams.listeners(session, &self.sessions);
        for &listener in &listeners {
            self.finish_stream(listener);
        }
        1 + listeners.len()
    }

    /// Saves it if it can be saved, and else closes it.
    fn end_session(&mut self, id: SessionId) -> usize {
        // A branch ends with its trunk, whose client would else be told that its lists have changed.
        if self.sessions.get(id).is_some_and(|it| it.transport == Transport::Branch) {
            return 1;
        }
        if !self.linked.save.is_some_and(|flows| (flows.save)(self, id)) {
            self.begin_close(id, CloseReason::Shutdown);
        }
        #[cfg(feature = "bridge")]
        for branch in self.sessions.branches_of(id) {
            self.begin_close(branch, CloseReason::Shutdown);
        }
        self.sessions.weight(id)
    }
}
