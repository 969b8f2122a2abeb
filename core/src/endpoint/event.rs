//! What the endpoint tells the application, and what the application says back.

use alloc::borrow::Cow;
use alloc::collections::VecDeque;
use core::any::Any;

use super::front::Credential;
use super::questions::{Questions, Round};
use super::state::{CallEntry, Exchange, SentRequest, Session};
#[cfg(feature = "bridge")]
use crate::mcp::Topic;
use crate::mcp::{Level, Method, Peer};
use crate::util::{Arc, Attachments, Map, handle, prelude::*};
use crate::wire::{Field, Json, Message, RequestHead, RpcError, RpcResult};

handle! {
    /// One HTTP request and its response.
    ExchangeId(Exchange)
}
handle! {
    /// One request of a client, from its arrival to its answer.
    CallId(CallEntry)
}
handle! {
    /// A session. This is not the secret id that the client holds.
    SessionId(Session)
}
handle! {
    /// One request that the server sent to a client.
    RequestId(SentRequest)
}

/// Something that the application should know or do.
///
/// A session's events come in order: `SessionOpened` first, and `SessionClosed` once and last.
/// A call ends once: by an accepted [`Outcome::Done`] or [`Outcome::Failed`], or else by
/// `Cancelled`.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event {
    /// A client sent `initialize`, which follows as a call. Or else the session is
    /// [restored](crate::Endpoint::is_restored), and open already.
    SessionOpened(SessionId),
    /// A request to answer, now or later. It comes again, with the same id, once a session client
    /// has answered its [`Questions`].
    Call(Call),
    /// A notification from a client. The endpoint itself acts on `notifications/cancelled`.
    Notification(Notification),
    /// The outcome of [`Endpoint::request`](crate::Endpoint::request).
    Answer(RequestId, Result<Json, RpcError>),
    /// The call has ended without a result or error from the application. Stop working on it.
    /// This also follows the `input_required` of a stateless client, whose retry is a new call.
    Cancelled(CallId),
    /// A target that said [`SendError::Full`] has room again.
    Writable(Target),
    /// The session is gone, and its calls were cancelled. Only a pending `initialize` outlives it.
    SessionClosed(SessionId, CloseReason),
    /// A request waits for [`Endpoint::authenticate`](crate::Endpoint::authenticate).
    Authenticate(Credential),
    /// It is for a gateway, and arises only where there is one.
    #[cfg(feature = "bridge")]
    #[doc(hidden)]
    Inner(ForGateway),
}

/// What only a gateway can read.
#[cfg(feature = "bridge")]
#[derive(Debug)]
pub struct ForGateway(pub(crate) Box<Inner>);

#[cfg(feature = "bridge")]
#[derive(Debug)]
pub(crate) enum Inner {
    /// An inner call has ended: with no outcome, if it was cancelled.
    Ended(CallId, Option<RpcResult<Json>>),
    /// An inner `subscriptions/listen` was accepted for these topics.
    Listening(CallId, Vec<Topic>),
    /// The server of this mount has come up.
    Ready(usize),
    /// A session's client now has another grant than this one, or than none.
    Regranted(SessionId, Option<super::Grant>),
}

/// Events in order, and between them the work that must wait for its turn.
#[derive(Debug, Default)]
pub(crate) struct EventQueue {
    queued: VecDeque<Queued>,
    /// Why calls failed whose `Cancelled` is queued. Kept until the queue has run empty.
    failures: Map<CallId, RpcError>,
}

#[derive(Debug)]
pub(super) enum Queued {
    Event(Event),
    /// A call whose questions are answered. It may have ended by the time that this is reached.
    Again(CallId),
    /// The place in the order of events at which a session ends.
    Close(SessionId, CloseReason),
}

impl EventQueue {
    pub(super) fn is_empty(&self) -> bool {
        self.queued.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.queued.len()
    }

    pub(super) fn emit(&mut self, event: Event) {
        self.push(Queued::Event(event));
    }

    pub(super) fn push(&mut self, queued: Queued) {
        self.queued.push_back(queued);
    }

    pub(super) fn pop(&mut self) -> Option<Queued> {
        let next = self.queued.pop_front();
        if next.is_none() && !self.failures.is_empty() {
            self.failures = Map::default();
        }
        next
    }

    pub(super) fn note_failure(&mut self, call: CallId, error: RpcError) {
        self.failures.insert(call, error);
    }

    #[cfg(feature = "app")]
    pub(super) fn failure(&self, call: CallId) -> Option<&RpcError> {
        self.failures.get(&call)
    }
}

named_enum! {
    /// Why a session ended.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    #[non_exhaustive]
    pub enum CloseReason {
        /// The client sent DELETE.
        Deleted = "deleted",
        /// It was idle for too long.
        Expired = "expired",
        /// The connection that it lived on ended.
        Disconnected = "disconnected",
        /// Its `initialize` failed, or the server behind it did.
        Failed = "failed",
        /// Its room was needed.
        Evicted = "evicted",
        /// Its principal's token was withdrawn, or the token of its HTTP+SSE stream has expired.
        Revoked = "revoked",
        /// The server is stopping.
        Shutdown = "shutdown",
        /// The application chose to.
        Application = "application",
        /// The server is stopping, and has [saved](crate::Endpoint::save_sessions_at_stop) it. It
        /// has ended in this process, but not for its client: the next process may open it again.
        Saved = "saved",
    }
}

/// Where a notification or a request goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Target {
    /// The stream on which this call will be answered.
    Call(CallId),
    /// The session's listening stream.
    Session(SessionId),
}

impl From<CallId> for Target {
    fn from(call: CallId) -> Self {
        Self::Call(call)
    }
}

impl From<SessionId> for Target {
    fn from(session: SessionId) -> Self {
        Self::Session(session)
    }
}

/// The application's answer to a call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// The result. For a stateless client, `resultType` and cache hints are added where missing.
    Done(Json),
    /// An error.
    Failed(RpcError),
    /// The client must answer first. The call then arrives again, with the answers.
    NeedsInput(Questions),
}

impl From<Result<Json, RpcError>> for Outcome {
    fn from(result: RpcResult<Json>) -> Self {
        result.map_or_else(Self::Failed, Self::Done)
    }
}

/// What the handle named has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the call, session or connection has ended")]
pub struct Gone;

/// Why a message was not sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SendError {
    /// The call or session has ended.
    #[error("{}", Gone)]
    Gone,
    /// The client is not reading fast enough. [`Event::Writable`] says when to try again.
    #[error("the client is not reading fast enough")]
    Full,
    /// This client cannot be sent this request: it lacks the capability, a session or a stream,
    /// or it has too many unanswered.
    #[error("the client cannot take this request")]
    Unreachable,
}

impl From<Gone> for SendError {
    fn from(Gone: Gone) -> Self {
        Self::Gone
    }
}

/// A client's request. It is cheap to clone, and can be sent to another thread.
#[derive(Clone, Debug)]
pub struct Call {
    pub(super) id: CallId,
    pub(super) received: Arc<Received>,
    pub(super) round: Option<Arc<Round>>,
    pub(super) attachments: Attachments,
}

/// What is known of a request once it is admitted.
#[derive(Debug)]
pub(super) struct Received {
    pub(super) message: Message,
    pub(super) method: Method,
    pub(super) peer: Arc<Peer>,
    pub(super) head: Option<Arc<RequestHead>>,
    pub(super) session: Option<SessionId>,
    pub(super) mount: u32,
    /// The level that a stateless request asked for.
    pub(super) log_level: Option<Level>,
    /// A gateway has made or routed it, for a client of the merged mount.
    pub(super) is_merged: bool,
}

impl Call {
    pub(super) fn new(id: CallId, received: Received) -> Self {
        Self { id, received: Arc::new(received), round: None, attachments: Attachments::default() }
    }

    /// The handle with which to answer.
    pub fn id(&self) -> CallId {
        self.id
    }

    /// The session. `None` for a stateless request.
    pub fn session(&self) -> Option<SessionId> {
        self.received.session
    }

    /// The client.
    pub fn peer(&self) -> &Peer {
        &self.received.peer
    }

    /// Which of [`Config::mounts`](crate::Config::mounts) was called, as an index.
    pub fn mount(&self) -> usize {
        self.received.mount as usize
    }

    /// The JSON-RPC method.
    pub fn method(&self) -> &str {
        self.message().method()
    }

    /// The parameters, as they were sent.
    pub fn params(&self) -> Option<Json> {
        self.message().json(Field::Params)
    }

    /// What the call is about: a tool's or prompt's name, a resource's URI, or a task's id.
    pub fn name(&self) -> Option<Cow<'_, str>> {
        self.message().string(self.kind().subject()?)
    }

    /// The arguments of a tool or prompt.
    pub fn arguments(&self) -> Option<Json> {
        self.message().json(Field::Arguments)
    }

    /// The request's `_meta`.
    pub fn meta(&self) -> Option<Json> {
        self.message().json(Field::Meta)
    }

    /// An HTTP header of the request. Always `None` over stdio.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.received.head.as_ref()?.header(name)
    }

    /// Lets a value of the author's own travel with this call and its later clones: a user's
    /// record, say, or a tracing span.
    pub fn attach<T: Any + Send + Sync>(&mut self, value: T) {
        self.attachments.add(Box::new(value));
    }

    /// The `T` that was attached last: to [this call](Self::attach), or else to
    /// [its request](RequestHead::attach).
    pub fn attached<T: Any>(&self) -> Option<&T> {
        self.attachments.get().or_else(|| self.received.head.as_ref()?.attached())
    }

    /// The client's answer to the question that was asked under `key`.
    pub fn answer(&self, key: &str) -> Option<&Json> {
        self.answers().iter().find(|(name, _)| name == key).map(|(_, answer)| answer)
    }

    /// What [`Questions::memo`] was given in the round before. The client cannot have changed it.
    pub fn memo(&self) -> Option<&Json> {
        self.round.as_ref()?.memo.as_ref()
    }

    pub(crate) fn answers(&self) -> &[(String, Json)] {
        self.round.as_ref().map_or(&[], |round| Vec::as_slice(&round.answers))
    }

    pub(crate) fn kind(&self) -> Method {
        self.received.method
    }

    pub(crate) fn message(&self) -> &Message {
        &self.received.message
    }

    pub(crate) fn is_over_http(&self) -> bool {
        self.received.head.is_some()
    }

    /// The HTTP head, if this client's era repeats arguments in headers.
    #[cfg(any(feature = "app", feature = "bridge"))]
    pub(crate) fn mirroring_head(&self) -> Option<&RequestHead> {
        if self.is_stateless() { self.received.head.as_deref() } else { None }
    }

    pub(crate) fn is_stateless(&self) -> bool {
        self.peer().version.is_stateless()
    }

    /// The bytes that this call keeps alive.
    pub(super) fn bytes(&self) -> usize {
        let Received { message, head, session, peer, .. } = &*self.received;
        message.len()
            + head.as_ref().map_or(0, |head| head.len())
            + if session.is_none() { peer.len() } else { 0 }
            + self.round.as_ref().map_or(0, |round| round.bytes())
    }
}

/// A client's notification.
#[derive(Clone, Debug)]
pub struct Notification {
    pub(super) message: Box<Message>,
    pub(super) session: Option<SessionId>,
}

impl Notification {
    /// The session. `None` from a stateless client.
    pub fn session(&self) -> Option<SessionId> {
        self.session
    }

    /// The JSON-RPC method.
    pub fn method(&self) -> &str {
        self.message.method()
    }

    /// The parameters, as they were sent.
    pub fn params(&self) -> Option<Json> {
        self.message.json(Field::Params)
    }
}
