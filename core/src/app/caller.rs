//! A call's client, as seen from off the loop.

use core::future::poll_fn;
use core::ops::Deref;
use core::sync::atomic::Ordering::SeqCst;
use core::task::Poll;

use atomic_waker::AtomicWaker;
use serde::Serialize;

use super::handler::Encoder;
use super::mailbox::{Letter, Mailbox, Notice};
use super::{Result, uri};
use crate::endpoint::{Call, Endpoint, SendError};
use crate::mcp::{LOG_METHOD, Level, PROGRESS_METHOD, Topic};
use crate::util::{Arc, AtomicBool, AtomicUsize};
use crate::wire::{Json, Object, RpcError, json};

/// What the loop and the handles of one call share.
#[derive(Debug, Default)]
pub(super) struct CallSignals {
    has_ended: AtomicBool,
    /// Bytes of notices that were posted, and that the stream has not taken yet.
    in_transit: AtomicUsize,
    most_in_transit: usize,
    on_end: AtomicWaker,
    on_room: AtomicWaker,
}

impl CallSignals {
    pub(super) fn new(most_in_transit: usize) -> Self {
        Self { most_in_transit: most_in_transit.max(1), ..Self::default() }
    }

    pub(super) fn end(&self) {
        self.has_ended.store(true, SeqCst);
        self.on_end.wake();
        self.on_room.wake();
    }

    pub(super) fn delivered(&self, notice: &Notice) {
        let subtract = |bytes: usize| Some(bytes.saturating_sub(notice.size()));
        let _ = self.in_transit.fetch_update(SeqCst, SeqCst, subtract);
        // Waking at half keeps a fast sender from being woken for each notice.
        if self.in_transit.load(SeqCst) <= self.most_in_transit / 2 {
            self.on_room.wake();
        }
    }

    pub(super) fn has_notices_in_transit(&self) -> bool {
        self.in_transit.load(SeqCst) > 0
    }

    fn is_full(&self) -> bool {
        self.in_transit.load(SeqCst) >= self.most_in_transit
    }
}

/// The client of a deferred or blocking call. It works from any thread, and derefs to the [`Call`].
///
/// When the client reads too slowly, a blocking handler's notifications wait for it. Elsewhere they
/// return [`SendError::Full`], and [`writable`](Self::writable) says when to go on.
/// [`without_waiting`](Self::without_waiting) does neither.
#[derive(Clone, Debug)]
pub struct Caller {
    pub(super) call: Call,
    pub(super) signals: Arc<CallSignals>,
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) when_full: WhenFull,
}

/// What becomes of a notification that its client has no room for.
#[derive(Clone, Copy, Debug)]
pub(super) enum WhenFull {
    Refuse,
    Skip,
    /// This blocks until `writable`. Only a worker thread has one.
    Wait(fn(&Caller)),
}

impl Caller {
    /// The same client, for code that must not wait for it, such as a handler that holds a lock.
    /// Progress, logs and notifications that the client has no room for are skipped, with no error.
    #[must_use]
    pub fn without_waiting(&self) -> Self {
        Self { when_full: WhenFull::Skip, ..self.clone() }
    }

    /// Whether the call has ended, so that work on it is wasted.
    pub fn is_cancelled(&self) -> bool {
        self.signals.has_ended.load(SeqCst)
    }

    /// Completes when the call has ended. One task at a time can wait on it.
    pub async fn cancelled(&self) {
        poll_fn(|task| {
            self.signals.on_end.register(task.waker());
            if self.is_cancelled() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// Completes when a notification would not be refused as `Full`. One task at a time can wait.
    pub async fn writable(&self) {
        poll_fn(|task| {
            self.signals.on_room.register(task.waker());
            let must_wait = !self.is_cancelled() && self.signals.is_full();
            if must_wait { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }

    /// Reports progress, if the client asked for it. It fails once the call is cancelled, so `?`
    /// is a way to stop.
    pub fn progress(
        &self,
        progress: f64,
        total: Option<f64>,
        message: Option<&str>,
    ) -> Result<(), SendError> {
        match self.call.progress_params(progress, total, message) {
            Some(params) => self.notify(PROGRESS_METHOD, Some(&params)),
            None if self.is_cancelled() => Err(SendError::Gone),
            None => Ok(()),
        }
    }

    /// Sends a log message to this client alone, if it wants that level.
    pub fn log(&self, level: Level, data: impl Serialize) -> Result<(), SendError> {
        self.notify(LOG_METHOD, Some(&log_params(level, Json::new(&data))))
    }

    /// Sends any notification to this client alone.
    pub fn notify(&self, method: &str, params: Option<&Json>) -> Result<(), SendError> {
        if !self.is_cancelled() && self.signals.is_full() {
            match self.when_full {
                WhenFull::Refuse => return Err(SendError::Full),
                WhenFull::Skip => return Ok(()),
                WhenFull::Wait(wait) => wait(self),
            }
        }
        if self.is_cancelled() {
            return Err(SendError::Gone);
        }
        let notice = Notice { method: method.into(), params: params.cloned() };
        self.signals.in_transit.fetch_add(notice.size(), SeqCst);
        self.mailbox.post(Letter::Notice(self.call.id(), notice));
        Ok(())
    }

    /// Tells every client that cares that `topic` has changed.
    pub fn publish(&self, topic: &Topic) {
        self.mailbox.post(Letter::Publish(topic.clone(), uri::publish));
    }

    /// Goes on as a task: see [`TaskMode::Manual`](crate::TaskMode::Manual). Fails if the client
    /// lacks the extension.
    pub fn start_task(&self) -> Result<()> {
        self.call.require_tasks()?;
        self.mailbox.post(Letter::StartTask(self.call.id(), Endpoint::start_task));
        Ok(())
    }
}

impl Deref for Caller {
    type Target = Call;

    fn deref(&self) -> &Call {
        &self.call
    }
}

pub(super) fn log_params(level: Level, data: Result<Json, serde_json::Error>) -> Json {
    let explain = |error| json::quote(&format!("This message could not be serialized: {error}"));
    let data = data.unwrap_or_else(|error| Json::trusted(explain(error)));
    let mut params = Object::with_capacity(data.len() + 32);
    params.text("level", level.as_str()).raw("data", data.as_str()).finish()
}

/// The duty to answer a deferred call, from any thread. It derefs to the [`Caller`].
///
/// Dropping it fails the call, so no client is left waiting.
#[must_use = "dropping a Reply fails its call"]
pub struct Reply<R> {
    pub(super) caller: Caller,
    /// Taken by `send`.
    pub(super) encode: Option<Encoder<R>>,
}

impl<R> Reply<R> {
    /// Answers the call. After a cancellation this does nothing.
    pub fn send(mut self, result: Result<R>) {
        let Some(encode) = expected!(&self.encode) else { return };
        let body = result.and_then(|value| encode(value, &self.caller.call));
        self.encode = None;
        self.caller.mailbox.post(Letter::Finish(self.caller.call.clone(), body));
    }
}

impl<R> Drop for Reply<R> {
    fn drop(&mut self) {
        if self.encode.is_some() && !self.caller.is_cancelled() {
            let error = RpcError::internal("The handler ended without an answer");
            self.caller.mailbox.post(Letter::Finish(self.caller.call.clone(), Err(error.into())));
        }
    }
}

impl<R> Deref for Reply<R> {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.caller
    }
}

brief_debug!(Reply<R>, caller.call.id());
