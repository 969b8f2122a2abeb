//! How work that happens off the loop reaches it. The queue is lock-free, and the host lends a waker.

use atomic_waker::AtomicWaker;

use super::jobs::Owner;
use super::tool::StartTask;
use super::{Body, Result, Scope};
use crate::endpoint::{
    Call, CallId, CloseReason, Credential, Endpoint, ExchangeId, SessionId, Verdict,
};
use crate::mcp::Topic;
use crate::util::{Arc, Queue, prelude::*};
use crate::wire::Json;

/// One that has a function brings the code for its work, which a program that never posts it then
/// does not link.
#[derive(Debug)]
pub(super) enum Letter {
    Notice(CallId, Notice),
    Finish(Call, Result<Body>),
    StartTask(CallId, StartTask),
    Publish(Topic, fn(&mut Endpoint, &Topic)),
    Verdict(ExchangeId, Verdict),
    CleanedUp(SessionId),
    JobDone(Owner),
    RunRemoteCallback,
}

#[derive(Debug)]
pub(super) struct Notice {
    pub(super) method: String,
    pub(super) params: Option<Json>,
}

impl Notice {
    pub(super) fn size(&self) -> usize {
        160 + self.method.len() + self.params.as_ref().map_or(0, Json::len)
    }
}

#[derive(Debug, Default)]
pub(super) struct Mailbox {
    pub(super) letters: Queue<Box<Letter>>,
    pub(super) waker: AtomicWaker,
}

impl Mailbox {
    pub(super) fn post(&self, letter: Letter) {
        self.letters.push(Box::new(letter));
        self.waker.wake();
    }
}

pub(super) type RemoteCallbacks<S> = Queue<Box<dyn FnOnce(&mut Scope<'_, S>) + Send>>;

/// Reaches an app from any thread.
pub struct Remote<S> {
    pub(super) mailbox: Arc<Mailbox>,
    pub(super) callbacks: Arc<RemoteCallbacks<S>>,
}

impl<S> Remote<S> {
    /// Runs `callback` on the loop, soon: to change the state or the lists, or to publish a change.
    pub fn run(&self, callback: impl FnOnce(&mut Scope<'_, S>) + Send + 'static) {
        self.callbacks.push(Box::new(callback));
        self.mailbox.post(Letter::RunRemoteCallback);
    }
}

impl<S> Clone for Remote<S> {
    fn clone(&self) -> Self {
        Self { mailbox: self.mailbox.clone(), callbacks: self.callbacks.clone() }
    }
}

brief_debug!(Remote<S>);

/// A session that has closed. Its clean-up lasts until this is dropped, on any thread: until then
/// its state is kept, it counts against the limit on sessions, and a graceful stop waits for it.
#[derive(Debug)]
pub struct ClosedSession {
    pub(super) id: SessionId,
    pub(super) reason: CloseReason,
    pub(super) mailbox: Arc<Mailbox>,
}

impl ClosedSession {
    /// The session.
    pub fn id(&self) -> SessionId {
        self.id
    }

    /// Why it closed.
    pub fn reason(&self) -> CloseReason {
        self.reason
    }
}

impl Drop for ClosedSession {
    fn drop(&mut self) {
        self.mailbox.post(Letter::CleanedUp(self.id));
    }
}

/// A request that waits for a verdict on its credential, from any thread. Dropping it gives 503.
pub struct Applicant {
    credential: Credential,
    verdict: Verdict,
    deliver: Option<Box<dyn FnOnce(ExchangeId, Verdict) + Send + Sync>>,
}

brief_debug!(Applicant, credential);

impl Applicant {
    /// For a host whose application is not an [`App`](super::App). `deliver` is called exactly
    /// once, on the thread that decides, with what to pass to
    /// [`Endpoint::authenticate`](crate::Endpoint::authenticate).
    pub fn new(
        credential: Credential,
        deliver: impl FnOnce(ExchangeId, Verdict) + Send + Sync + 'static,
    ) -> Self {
        Self { credential, verdict: Verdict::Unavailable, deliver: Some(Box::new(deliver)) }
    }

    /// The token and the request.
    pub fn credential(&self) -> &Credential {
        &self.credential
    }

    /// Gives the verdict.
    pub fn decide(mut self, verdict: Verdict) {
        self.verdict = verdict;
    }
}

impl Drop for Applicant {
    fn drop(&mut self) {
        let verdict = core::mem::replace(&mut self.verdict, Verdict::Unavailable);
        if let Some(deliver) = self.deliver.take() {
            deliver(self.credential.exchange(), verdict);
        }
    }
}
