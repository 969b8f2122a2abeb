//! What an app keeps between steps: calls that are answered later, timers, and sessions' state.

use alloc::collections::VecDeque;
use core::any::Any;
use core::time::Duration;

use super::caller::CallSignals;
use super::catalog::Catalog;
use super::jobs::{Jobs, Owner};
use super::mailbox::{Mailbox, Notice};
use super::tool::StartTask;
use super::{Context, Scope};
use crate::endpoint::{Call, CallId, Endpoint, Gone, SendError, SessionId};
use crate::util::{Arc, Map, Schedule, Set, Time, prelude::*};

pub(super) type Continuation<S> = Box<dyn FnOnce(&mut Context<'_, S>)>;
pub(super) type Callback<S> = Box<dyn FnOnce(&mut Scope<'_, S>)>;

/// A deadline, and a serial number that keeps equal ones in order.
pub(super) type TimerKey = (Time, u64);

pub(super) enum Timer<S> {
    Call(CallId, Continuation<S>),
    App(Callback<S>),
}

/// A call that has work beyond its handler's return, or whose end a hook waits for.
pub(super) struct Pending<S> {
    pub(super) call: Call,
    pub(super) signals: Arc<CallSignals>,
    /// Notices from off the loop that wait for room in the stream.
    pub(super) backlog: VecDeque<Notice>,
    pub(super) on_writable: Vec<Continuation<S>>,
    pub(super) on_cancel: Vec<Callback<S>>,
    pub(super) timers: Vec<TimerKey>,
    pub(super) job: Option<u64>,
}

pub(super) struct Runtime<S> {
    pub(super) catalog: Catalog<S>,
    pub(super) pending: Map<CallId, Pending<S>>,
    pub(super) timers: Schedule<u64, Timer<S>>,
    timers_set: u64,
    pub(super) session_states: Map<SessionId, Vec<Box<dyn Any>>>,
    /// Closed sessions whose clean-up has not finished.
    pub(super) sessions_in_cleanup: Set<SessionId>,
    /// Sessions that were refused because of those. No hook hears of them, or they would add more.
    pub(super) refused_sessions: Set<SessionId>,
    /// How many requests the authenticator has yet to decide on, whether or not they still wait.
    pub(super) applicants: usize,
    pub(super) jobs: Jobs,
    pub(super) mailbox: Arc<Mailbox>,
}

impl<S: 'static> Runtime<S> {
    pub(super) fn new() -> Self {
        Self {
            catalog: Catalog::new(),
            pending: Map::default(),
            timers: Schedule::default(),
            timers_set: 0,
            session_states: Map::default(),
            sessions_in_cleanup: Set::default(),
            refused_sessions: Set::default(),
            applicants: 0,
            jobs: Jobs::new(),
            mailbox: Arc::default(),
        }
    }

    pub(super) fn pending_entry(&mut self, endpoint: &Endpoint, call: &Call) -> &mut Pending<S> {
        self.pending.get_or_insert_with(call.id(), || Pending {
            call: call.clone(),
            signals: Arc::new(CallSignals::new(endpoint.config().limits.stream_bytes / 16)),
            backlog: VecDeque::new(),
            on_writable: Vec::new(),
            on_cancel: Vec::new(),
            timers: Vec::new(),
            job: None,
        })
    }

    pub(super) fn set_timer(&mut self, now: Time, delay: Duration, timer: Timer<S>) -> TimerKey {
        self.timers_set += 1;
        // Never due at once: a timer that sets itself again would keep the loop from its sockets.
        let deadline = now + delay.max(Duration::from_micros(1));
        self.timers.insert(deadline, self.timers_set, timer);
        (deadline, self.timers_set)
    }

    /// Drops what waits on a call that is ending. Returns the notices that it had yet to send.
    pub(super) fn end_call(&mut self, call: CallId) -> VecDeque<Notice> {
        let Some(pending) = self.pending.remove(&call) else { return VecDeque::new() };
        pending.signals.end();
        for &(deadline, serial) in &pending.timers {
            self.timers.remove(deadline, serial);
        }
        if let Some(ticket) = pending.job {
            self.jobs.cancel(Owner::of(&pending.call), ticket);
        }
        pending.backlog
    }

    /// Sends as much of a call's backlog as its stream will take. True if that is all of it.
    pub(super) fn flush(&mut self, endpoint: &mut Endpoint, call: CallId) -> bool {
        let Some(pending) = self.pending.get_mut(&call) else { return true };
        while let Some(notice @ Notice { method, params }) = pending.backlog.front() {
            if endpoint.notify(call, method, params.as_ref()) == Err(SendError::Full) {
                return false;
            }
            pending.signals.delivered(notice);
            pending.backlog.pop_front();
        }
        true
    }

    /// Makes a call a task. That ends its stream, so what it had yet to send goes first.
    pub(super) fn start_task(
        &mut self,
        endpoint: &mut Endpoint,
        call: CallId,
        start: StartTask,
    ) -> Result<(), Gone> {
        if let Some(pending) = self.pending.get_mut(&call) {
            while let Some(notice) = pending.backlog.pop_front() {
                endpoint.notify_regardless(call.into(), &notice.method, notice.params.as_ref());
                pending.signals.delivered(&notice);
            }
        }
        start(endpoint, call)
    }

    /// Keeps the hooks from hearing of the session that `initialize` would have opened.
    pub(super) fn refuse_session(&mut self, initialize: &Call) {
        if let Some(session) = initialize.session() {
            self.refused_sessions.insert(session);
        }
    }

    pub(super) fn session_state<T: Default + 'static>(&mut self, id: SessionId) -> Option<&mut T> {
        let states = self.session_states.get_or_insert_with(id, Vec::new);
        if !states.iter().any(|state| state.is::<T>()) {
            states.push(Box::new(T::default()));
        }
        states.iter_mut().find_map(|state| state.downcast_mut())
    }
}
