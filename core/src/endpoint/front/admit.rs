//! The last stage: from a body or a line to a call, a notification or an answer.
//!
//! The transports differ only in how they find the [`Provenance`]. From `admit_payload` on there
//! is one path.

use core::time::Duration;

use super::body;
use super::era::{self, Era};
use crate::endpoint::event::Received;
use crate::endpoint::flows::Reply;
use crate::endpoint::ops::{Ending, Subject};
use crate::endpoint::state::{Destination, Incoming, Route, Session, StreamKey, Transport, lend};
use crate::endpoint::{Endpoint, Event, Gone, Notification, SessionId, Sessions};
use crate::mcp::{Level, Method, Peer, Principal, Version, stateless};
use crate::util::{Arc, prelude::*};
use crate::wire::{
    Accept, Element, Field, Gathered, Header, Json, Kind, Malformed, Message, Payload, RequestHead,
    RpcError, RpcResult, json,
};

/// Where a message came from, and where its replies go.
#[derive(Debug)]
pub(super) struct Provenance {
    /// The session, or the channel that may come to hold one.
    pub(super) owner: Option<SessionId>,
    pub(super) head: Option<Arc<RequestHead>>,
    pub(super) principal: Principal,
    pub(super) mount: u32,
    pub(super) era: Era,
    pub(super) replies: Destination,
}

/// A request's peer, its session, and the log level of one that has none.
type Identity = (Arc<Peer>, Option<SessionId>, Option<Level>);

impl Endpoint {
    pub(super) fn admit_post(&mut self, request: Incoming, body: Gathered) {
        let exchange = request.exchange;
        let payload = match body::parse(body, &self.config.limits) {
            Ok(payload) => payload,
            Err(Malformed { id, error }) => return self.refuse(exchange, raw_id(&id), &error),
        };
        match self.locate_post(request, &payload) {
            Ok(from) => {
                if matches!(from.replies, Destination::Channel(_)) {
                    self.exchanges.respond_empty(exchange, 202);
                }
                self.admit_payload(payload, &from);
            }
            Err(error) => {
                if let Some(audit) = self.linked.audit {
                    (audit.note_refused)(self, &self.subject_of(Some(exchange)), &payload);
                }
                let id = single(&payload).and_then(Message::request_id);
                self.refuse(exchange, raw_id(&id), &error);
            }
        }
    }

    /// Finds the session that a POST belongs to, and where its replies go.
    fn locate_post(&mut self, request: Incoming, payload: &Payload) -> RpcResult<Provenance> {
        let Incoming { exchange, head, route, mount, .. } = request;
        let principal = self.exchanges.principal(exchange);
        let now = self.now;
        let message = single(payload);
        let (era, owner, replies) = if route == Route::Messages {
            let id = era::session_parameter(&head)?;
            let session = self.sessions.find(id, Transport::Sse, &principal, mount, now)?;
            let era = era::decide(message, Some(&head), Transport::Sse, true)?;
            (era, Some(session), Destination::Channel(self.sse_stream(session, payload)?))
        } else {
            let accept = Accept::parse(head.all(Header::Accept));
            if !accept.json && !accept.events {
                let message = "Accept must allow application/json or text/event-stream";
                return Err(RpcError::refuse(406, "media_type", message));
            }
            let has_session = era::named_session(&head).is_some();
            let era = era::decide(message, Some(&head), Transport::Streamable, has_session)?;
            let mut session = None;
            if era == Era::Handshake {
                if !has_session {
                    self.check_mounted(mount)?;
                }
                let sessions = self.mounts.sessions(&self.config, mount);
                era::check_version_header(message, &head, sessions, &self.sessions)?;
                let opens_one = !has_session && message.is_some_and(era::is_initialize);
                if !opens_one && sessions != Sessions::Never {
                    let (id, transport) = (era::session_header(&head)?, Transport::Streamable);
                    session = Some(self.sessions.find(id, transport, &principal, mount, now)?);
                }
            }
            (era, session, Destination::Post(exchange, accept))
        };
        if let Some(session) = owner {
            self.note_grant(session, &head);
        }
        let from = Provenance { owner, head: Some(head), principal, mount, era, replies };
        self.check_batch(payload, &from)?;
        Ok(from)
    }

    /// The stream of an HTTP+SSE session, if it has room for what `payload` will add.
    fn sse_stream(&self, session: SessionId, payload: &Payload) -> RpcResult<StreamKey> {
        // A cancellation or an answer adds nothing, and may be what frees the session.
        let adds_nothing = single(payload).is_some_and(is_one_way);
        if let Some(key) = self.streams.listener(session, &self.sessions)
            && let Some(stream) = self.streams.get(key)
            && (adds_nothing || stream.unsent_bytes() <= self.config.limits.sse_backlog_bytes())
        {
            return Ok(key);
        }
        // Even an error would add to a stream that is not being read, so the POST is refused.
        Err(RpcError::past_limit(429, "stream_bytes"))
    }

    pub(super) fn check_batch(&self, payload: &Payload, from: &Provenance) -> RpcResult {
        let version = || match self.owner_of(from) {
            Some(session) => session.peer.version,
            None => era::sessionless_version(from.head.as_deref()),
        };
        if matches!(payload, Payload::Batch(_)) && version() != Version::V2025_03_26 {
            return Err(RpcError::bad_request("Only protocol version 2025-03-26 has batches"));
        }
        Ok(())
    }

    pub(super) fn admit_payload(&mut self, payload: Payload, from: &Provenance) {
        let message = match payload {
            Payload::Single(message) => message,
            Payload::Batch(elements) => return self.admit_batch(elements, from),
        };
        if is_one_way(&message) {
            self.accept_post(from);
            return self.admit_one_way(message, from);
        }
        let stream = self.streams.open_reply(from.replies, from.owner, None, &mut self.exchanges);
        self.admit_request(message, from, stream);
    }

    fn admit_batch(&mut self, elements: Vec<Element>, from: &Provenance) {
        let owed = elements.iter().filter(|it| !it.message.as_ref().is_ok_and(is_one_way)).count();
        let messages = elements.into_iter().map(|element| element.message);
        if owed == 0 {
            self.accept_post(from);
            for message in messages.flatten() {
                self.admit_one_way(message, from);
            }
            return;
        }
        let Self { streams, exchanges, .. } = self;
        let stream = streams.open_reply(from.replies, from.owner, Some(owed), exchanges);
        for message in messages {
            match message {
                Ok(message) if is_one_way(&message) => self.admit_one_way(message, from),
                Ok(request) if must_come_alone(&request) => {
                    let error = RpcError::bad_request("This request cannot be in a batch");
                    self.refuse_request(&request, from, stream, &error);
                }
                Ok(request) => self.admit_request(request, from, stream),
                Err(Malformed { id, error }) => self.refuse_on(stream, raw_id(&id), &error),
            }
        }
    }

    /// Ends a POST that is owed no reply.
    fn accept_post(&mut self, from: &Provenance) {
        if let Destination::Post(exchange, _) = from.replies {
            self.exchanges.respond_empty(exchange, 202);
        }
    }

    /// Takes a request, whose reply goes to `stream`.
    fn admit_request(&mut self, message: Message, from: &Provenance, stream: StreamKey) {
        let method = Method::named(message.method()).unwrap_or(Method::Other);
        let (peer, session, log_level) = match self.identify(&message, method, from, stream) {
            Ok(identity) => identity,
            Err(error) => return self.refuse_request(&message, from, stream, &error),
        };
        if method == Method::Ping && !peer.version.is_stateless() {
            self.tally(Some(from.mount)).count_call(method, Ending::Ok, Duration::ZERO);
            self.audit_request(&message, from, "ok");
            return self.reply(stream, Some(Reply::result(message.id(), &Json::empty())));
        }
        let (head, mount) = (from.head.clone(), from.mount);
        let received =
            Received { message, method, peer, head, session, mount, log_level, is_merged: false };
        self.begin_call(received, from.owner.or(session), stream);
    }

    fn refuse_request(
        &mut self,
        request: &Message,
        from: &Provenance,
        stream: StreamKey,
        error: &RpcError,
    ) {
        self.audit_request(request, from, "refused");
        self.refuse_on(stream, request.id(), error);
    }

    /// For a request that does not become a call.
    fn audit_request(&mut self, request: &Message, from: &Provenance, outcome: &'static str) {
        let Some(audit) = self.linked.audit else { return };
        let subject = Subject { mount: Some(from.mount), principal: from.principal.clone() };
        let peer = self.owner_of(from).map(|session| session.peer.clone());
        (audit.note_request)(self, &subject, peer.as_deref(), request, outcome);
    }

    /// Finds a request's peer and session, and whether there is room for it.
    fn identify(
        &mut self,
        message: &Message,
        method: Method,
        from: &Provenance,
        stream: StreamKey,
    ) -> RpcResult<Identity> {
        let (head, owner) = (from.head.as_deref(), self.owner_of(from));
        let known_peer = owner.filter(|it| it.is_announced()).map(|session| session.peer.clone());
        let is_stateless = from.era == Era::Stateless;
        let is_retry = is_stateless && method.may_need_input() && message.has(Field::RequestState);
        // A task that runs on through the drain can still be polled, and a question answered.
        if !(method.is_about_a_task() || (is_retry && self.drain.awaits_retry())) {
            self.drain.check_serving()?;
        }
        // A client whose ping gets 404 gives up its session, and the calls that still run in it.
        if !(method.is_about_a_task() || is_retry || (method == Method::Ping && owner.is_some())) {
            self.check_mounted(from.mount)?;
        }
        if method != Method::Ping {
            self.make_room(from.owner)?;
        }
        let sessions = self.mounts.sessions(&self.config, from.mount);
        if is_stateless {
            if sessions == Sessions::Always {
                return Err(era::sessions_only());
            }
            let principal = from.principal.clone();
            let (peer, log_level) = match head.zip(self.linked.http) {
                Some((head, http)) => (http.describe_peer)(message, method, head, principal),
                None => stateless::describe_peer(message, principal),
            }?;
            return Ok((Arc::new(peer), None, log_level));
        }
        match (known_peer, method) {
            (Some(_), Method::Initialize) => {
                Err(RpcError::bad_request("This session is initialized already"))
            }
            (Some(peer), _) => Ok((peer, from.owner, None)),
            (None, Method::Initialize) => {
                let peer = Arc::new(era::introduce(message, from.principal.clone())?);
                if from.owner.is_none() && sessions == Sessions::Never {
                    return Ok((peer, None, None));
                }
                let session = self.open_session(from, stream, &peer)?;
                Ok((peer, Some(session), None))
            }
            (None, _) => {
                let peer = Peer::unknown(era::sessionless_version(head), from.principal.clone());
                Ok((Arc::new(peer), None, Some(Level::Info)))
            }
        }
    }

    /// Checks every limit on one more call, and drops what it may to meet those in bytes.
    fn make_room(&mut self, owner: Option<SessionId>) -> RpcResult {
        if self.calls.client_count() >= self.config.limits.calls {
            return Err(RpcError::overloaded("calls"));
        }
        self.shed();
        if self.ledger.exceeds(self.config.limits.total_bytes) {
            return Err(RpcError::overloaded("total_bytes"));
        }
        let Some(session) = owner else { return Ok(()) };
        self.sessions.check_call_room(session)?;
        self.streams.forget_sent_in(session, lend!(self));
        while self.sessions.is_over_budget(session) {
            let spent = self.streams.oldest_spent(session, &self.sessions);
            self.drop_stream(spent.ok_or_else(|| RpcError::past_limit(429, "session_bytes"))?);
        }
        Ok(())
    }

    /// Takes an `initialize`, whose reply goes to `stream`.
    fn open_session(
        &mut self,
        from: &Provenance,
        stream: StreamKey,
        peer: &Arc<Peer>,
    ) -> RpcResult<SessionId> {
        let id = match (from.owner, self.linked.http) {
            (Some(channel), _) => channel,
            (None, Some(http)) => (http.open_session)(self, from.mount, stream, peer.clone())?,
            (None, None) => return Err(RpcError::internal("A line came on no channel")),
        };
        (self.sessions.begin_initialize(id, peer.clone(), &mut self.ledger))
            .map_err(|Gone| RpcError::internal("The connection is closing"))?;
        #[cfg(feature = "bridge")]
        if let Some(head) = &from.head {
            self.keep_grant(id, head);
        }
        self.note_session_opened(id, Level::Info, "session opened");
        self.events.emit(Event::SessionOpened(id));
        Ok(id)
    }

    /// Takes a notification or an answer.
    fn admit_one_way(&mut self, message: Message, from: &Provenance) {
        if message.kind() == Kind::Response {
            if let (Some(session), Some(requests)) = (from.owner, self.linked.requests) {
                (requests.accept_response)(self, session, &message);
            }
        } else if message.method() == "notifications/cancelled" {
            // Without a session an id could be anyone's, so only a disconnect cancels.
            let params = message.present(Field::Params);
            let id = params.and_then(|params| json::member(params, "requestId"));
            let (Some(owner), Some(id)) = (from.owner, id) else { return };
            for call in self.calls.owned_by(owner, &self.sessions) {
                if let Some(entry) = self.calls.get(call)
                    && entry.call.kind() != Method::Initialize
                    && !entry.is_inner()
                    && json::same_id(entry.call.message().id(), id)
                {
                    self.abandon_call(call, None);
                }
            }
        } else {
            let is_announced = self.owner_of(from).is_some_and(Session::is_announced);
            let session = if is_announced { from.owner } else { None };
            let message = Box::new(message);
            self.events.emit(Event::Notification(Notification { message, session }));
        }
    }

    /// A session leaves the table only in `poll_event`, so it is there throughout an admission.
    fn owner_of(&self, from: &Provenance) -> Option<&Session> {
        expected!(self.sessions.get(from.owner?))
    }
}

pub(super) fn raw_id(id: &Option<Json>) -> &str {
    id.as_ref().map_or("null", Json::as_str)
}

fn is_one_way(message: &Message) -> bool {
    message.kind() != Kind::Request
}

fn must_come_alone(request: &Message) -> bool {
    request.method() == "initialize" || request.has(Field::Version)
}

pub(super) fn single(payload: &Payload) -> Option<&Message> {
    if let Payload::Single(message) = payload { Some(message) } else { None }
}
