//! A call, as a handler on the loop sees it.

use core::ops::Deref;
use core::time::Duration;

use serde::Serialize;

use super::caller::{Caller, Reply, WhenFull, log_params};
use super::jobs::Owner;
use super::route::panicked;
use super::runtime::{Runtime, Timer};
use super::{Result, Scope, catch_panic};
use crate::endpoint::{Call, Endpoint, SendError};
use crate::mcp::{LOG_METHOD, Level, Topic};
use crate::util::prelude::*;
use crate::wire::Json;

/// What an inline or deferred handler works with. It derefs to the [`Call`], which has the peer,
/// the HTTP headers and the ways to [ask the client](Call#asking-the-client).
pub struct Context<'a, S = ()> {
    /// The host's state. It is borrowed for this step, so it needs neither `Send` nor a lock.
    pub state: &'a mut S,
    pub(super) call: &'a Call,
    pub(super) endpoint: &'a mut Endpoint,
    pub(super) runtime: &'a mut Runtime<S>,
}

impl<S: 'static> Context<'_, S> {
    /// The rest of the app: to change its lists, or set a timer of its own.
    pub fn scope(&mut self) -> Scope<'_, S> {
        Scope { state: self.state, endpoint: self.endpoint, runtime: self.runtime }
    }

    /// The session's own `T`, made at first use. `None` for a client without a session.
    pub fn session_state<T: Default + 'static>(&mut self) -> Option<&mut T> {
        let session =
            self.call.session().filter(|&session| self.endpoint.peer(session).is_some())?;
        self.runtime.session_state(session)
    }

    /// Whether the call has ended, so that work on it is wasted.
    pub fn is_cancelled(&self) -> bool {
        !self.endpoint.is_live(self.call.id().into())
    }

    /// Reports progress, if the client asked for it.
    pub fn progress(
        &mut self,
        progress: f64,
        total: Option<f64>,
        message: Option<&str>,
    ) -> Result<(), SendError> {
        if self.could_overtake() {
            return self.caller().progress(progress, total, message);
        }
        self.endpoint.progress(self.call.id(), progress, total, message)
    }

    /// Sends a log message to this client alone, if it wants that level.
    pub fn log(&mut self, level: Level, data: impl Serialize) -> Result<(), SendError> {
        self.notify(LOG_METHOD, Some(&log_params(level, Json::new(&data))))
    }

    /// Sends any notification to this client alone.
    pub fn notify(&mut self, method: &str, params: Option<&Json>) -> Result<(), SendError> {
        if self.could_overtake() {
            return self.caller().notify(method, params);
        }
        self.endpoint.notify(self.call.id(), method, params)
    }

    /// Whether what was sent through the call's [`Reply`] is still on its way to the stream.
    fn could_overtake(&self) -> bool {
        let pending = self.runtime.pending.get(&self.call.id());
        pending.is_some_and(|pending| pending.signals.has_notices_in_transit())
    }

    /// Tells every client that cares that `topic` has changed.
    pub fn publish(&mut self, topic: &Topic) {
        self.scope().publish(topic);
    }

    /// Goes on as a task: see [`TaskMode::Manual`](crate::TaskMode::Manual). Fails if the client
    /// lacks the extension.
    pub fn start_task(&mut self) -> Result<()> {
        self.call.require_tasks()?;
        Ok(self.runtime.start_task(self.endpoint, self.call.id(), Endpoint::start_task)?)
    }

    /// Runs `next` after `delay`. If the call ends first, `next` is dropped unrun.
    pub fn after(&mut self, delay: Duration, next: impl FnOnce(&mut Context<'_, S>) + 'static) {
        let timer = Timer::Call(self.call.id(), Box::new(next));
        let key = self.runtime.set_timer(self.endpoint.now(), delay, timer);
        self.runtime.pending_entry(self.endpoint, self.call).timers.push(key);
    }

    /// Runs `next` when there is room again, after a notification was refused as
    /// [`SendError::Full`]. If the call ends first, `next` is dropped unrun.
    pub fn when_writable(&mut self, next: impl FnOnce(&mut Context<'_, S>) + 'static) {
        if self.endpoint.await_room(self.call.id().into()) {
            self.runtime.pending_entry(self.endpoint, self.call).on_writable.push(Box::new(next));
        } else {
            self.after(Duration::ZERO, next);
        }
    }

    /// Runs `undo` if the call ends without an answer: for a deferred handler that left its
    /// [`Reply`], or anything else of the call's, in the state. An answer drops `undo` unrun.
    pub fn when_cancelled(&mut self, undo: impl FnOnce(&mut Scope<'_, S>) + 'static) {
        self.runtime.pending_entry(self.endpoint, self.call).on_cancel.push(Box::new(undo));
    }

    /// Runs `work` on the pool of blocking handlers, and answers with what it returns. If the call
    /// is cancelled while it waits for a thread, it never runs.
    pub fn run_blocking<R: 'static>(
        &mut self,
        mut reply: Reply<R>,
        work: impl FnOnce(&Caller) -> Result<R> + Send + 'static,
    ) {
        let (call, owner) = (reply.id(), Owner::of(&reply));
        let work = Box::new(move |when_full| {
            if reply.is_cancelled() {
                return;
            }
            reply.caller.when_full = when_full;
            let result = catch_panic(|| work(&reply)).unwrap_or_else(panicked);
            reply.send(result);
        });
        if let Some(pending) = self.runtime.pending.get_mut(&call) {
            pending.job = Some(self.runtime.jobs.add(owner, work));
        }
    }

    pub(super) fn caller(&mut self) -> Caller {
        let signals = self.runtime.pending_entry(self.endpoint, self.call).signals.clone();
        let mailbox = self.runtime.mailbox.clone();
        Caller { call: self.call.clone(), signals, mailbox, when_full: WhenFull::Refuse }
    }
}

impl<S> Deref for Context<'_, S> {
    type Target = Call;

    fn deref(&self) -> &Call {
        self.call
    }
}

brief_debug!(Context<'a, S>, call.id());
