//! Admission: from a body or a line to a call, a notification or an answer.
//!
//! The transports differ only in how they find the [`Source`]. From [`Endpoint::accept`] on there
//! is one path.

use alloc::boxed::Box;
use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;

use bytes::Bytes;

use super::Endpoint;
use super::call::Tally;
use super::config::Sessions;
use super::event::{Event, ExchangeId, Notification, Received, SessionId};
use super::exchange::Incoming;
use super::gate::{Route, named_session, session_header};
use super::session::Transport;
use super::stream::Reply;
use crate::mcp::{Level, Method, Peer, Principal, Version, stateless};
use crate::table::Key;
use crate::wire::http::media::Accept;
use crate::wire::http::{Header, RequestHead};
use crate::wire::json::{self, Json};
use crate::wire::rpc::{Field, Kind, Malformed, Message, Payload, RpcError, frame};

/// Where a message came from.
#[derive(Debug)]
pub(super) struct Source {
    /// The session, or the channel that may come to hold one.
    pub(super) owner: Option<Key>,
    pub(super) head: Option<Arc<RequestHead>>,
    pub(super) principal: Principal,
    pub(super) mount: u32,
}

impl Endpoint {
    pub(super) fn admit_post(&mut self, exchange: Key, incoming: Incoming, body: Bytes) {
        let Incoming { head, route, mount, .. } = incoming;
        let payload = match self.check_body_size(body.len() as u64) {
            Ok(()) => self.parse(body),
            Err(error) => Err(Malformed { id: None, error }),
        };
        let payload = match payload {
            Ok(payload) => payload,
            Err(Malformed { id, error }) => return self.refuse(exchange, raw_id(&id), &error),
        };
        let routed = match route {
            Route::Messages => self.route_to_channel(exchange, &head, mount, &payload),
            _ => self.route_post(exchange, &head, mount, &payload),
        };
        let routed = routed.and_then(|(owner, stream)| {
            self.check_batch(&payload, owner, Some(&head))?;
            Ok((owner, stream))
        });
        let (owner, destination) = match (routed, &payload) {
            (Ok(routed), _) => routed,
            (Err(error), Payload::Single(message)) => {
                return self.refuse(exchange, raw_id(&message.request_id()), &error);
            }
            (Err(error), Payload::Batch(_)) => return self.refuse(exchange, "null", &error),
        };
        let source =
            Source { owner, head: Some(head), principal: self.principal_of(exchange), mount };
        if matches!(destination, Destination::Channel(_)) {
            self.answer_empty(exchange, 202);
        }
        self.accept_payload(payload, &source, destination);
    }

    /// Takes one line of a stdio-style connection.
    pub(crate) fn receive_line(&mut self, exchange: ExchangeId, line: Bytes) {
        let Some((session, stream)) = self.channel_of(exchange) else { return };
        let payload = self.parse(line).and_then(|payload| {
            match self.check_batch(&payload, Some(session), None) {
                Ok(()) => Ok(payload),
                Err(error) => Err(Malformed { id: None, error }),
            }
        });
        match payload {
            Ok(payload) => {
                let source = Source { owner: Some(session), head: None, principal: None, mount: 0 };
                self.accept_payload(payload, &source, Destination::Channel(stream));
            }
            Err(Malformed { id, error }) => self.reject(stream, raw_id(&id), &error),
        }
        self.shed();
    }

    /// Fails whoever waits on a line that was too long to keep.
    pub(crate) fn skip_line(&mut self, exchange: ExchangeId, id: Option<Json>, has_method: bool) {
        let Some((session, stream)) = self.channel_of(exchange) else { return };
        let error = RpcError::past_size(413, "line_bytes", self.config.limits.line_bytes);
        match id {
            Some(id) if !has_method => self.accept_answer(session, id.as_str(), Err(error)),
            id => self.reject(stream, raw_id(&id), &error),
        }
    }

    fn parse(&self, bytes: Bytes) -> Result<Payload, Malformed> {
        Payload::parse(bytes, self.config.limits.json_depth, self.config.limits.batch_messages())
    }

    fn route_to_channel(
        &mut self,
        exchange: Key,
        head: &RequestHead,
        mount: u32,
        payload: &Payload,
    ) -> Result<(Option<Key>, Destination), RpcError> {
        let (_, query) = head.path_and_query();
        let id =
            (query.split(|&byte| byte == b'&').find_map(|pair| pair.strip_prefix(b"sessionId=")))
                .ok_or_else(|| {
                RpcError::refuse(
                    400,
                    "no_session",
                    "The sessionId parameter is missing. GET /sse first",
                )
            })?;
        let session = self.find_session(exchange, id, Route::Messages, mount)?;
        // Even an error would add to a stream that is not being read, so the POST takes the refusal.
        // A cancellation or an answer adds nothing, and may be what frees the session.
        let is_one_way =
            matches!(payload, Payload::Single(message) if message.kind() != Kind::Request);
        let most_unsent = self.config.limits.sse_backlog_bytes();
        let has_room = |&stream: &Key| {
            self.streams.get(stream).is_some_and(|s| s.outbox.unsent_bytes() <= most_unsent)
        };
        let stream = (self.listener(session))
            .filter(|stream| is_one_way || has_room(stream))
            .ok_or_else(|| RpcError::past_limit(429, "stream_bytes"))?;
        Ok((Some(session), Destination::Channel(stream)))
    }

    fn route_post(
        &mut self,
        exchange: Key,
        head: &RequestHead,
        mount: u32,
        payload: &Payload,
    ) -> Result<(Option<Key>, Destination), RpcError> {
        let accept = Accept::parse(head.all(Header::Accept));
        if !accept.json && !accept.events {
            let message = "Accept must allow application/json or text/event-stream";
            return Err(RpcError::refuse(406, "media_type", message));
        }
        let destination = Destination::Post(exchange, accept);
        let single = match payload {
            Payload::Single(message) => Some(message),
            Payload::Batch(_) => None,
        };
        if single.is_some_and(|message| is_stateless(message, Some(head))) {
            return Ok((None, destination));
        }
        let is_initialize =
            single.is_some_and(|m| m.kind() == Kind::Request && m.method() == "initialize");
        if let Err(error) = stateless::check_version_header(head) {
            // A client may repeat its offer in the header. That is for negotiation to settle.
            let offer = single.filter(|_| is_initialize).and_then(offered_version);
            if offer.as_deref().map(str::as_bytes) != head.get(Header::Version) {
                return Err(error);
            }
        }
        let is_opening = is_initialize && named_session(head).is_none();
        if is_opening || self.config.sessions == Sessions::Never {
            return Ok((None, destination));
        }
        let session = self.find_session(exchange, session_header(head)?, Route::Mcp, mount)?;
        Ok((Some(session), destination))
    }

    fn check_batch(
        &self,
        payload: &Payload,
        owner: Option<Key>,
        head: Option<&RequestHead>,
    ) -> Result<(), RpcError> {
        if matches!(payload, Payload::Single(_)) {
            return Ok(());
        }
        let version = match owner.and_then(|owner| self.sessions.table.get(owner)) {
            Some(session) => session.peer.version,
            None => sessionless_version(head),
        };
        match version {
            Version::V2025_03_26 => Ok(()),
            _ => Err(RpcError::bad_request("Only protocol version 2025-03-26 has batches")),
        }
    }

    fn accept_payload(&mut self, payload: Payload, source: &Source, destination: Destination) {
        match (payload, destination) {
            (Payload::Batch(elements), _) => self.accept_batch(elements, source, destination),
            (Payload::Single(message), Destination::Channel(stream)) => {
                self.accept(message, source, stream, false)
            }
            (Payload::Single(message), Destination::Post(exchange, accept))
                if message.kind() == Kind::Request =>
            {
                let stream = self.open_reply_stream(exchange, accept, source.owner, None);
                self.accept(message, source, stream, false);
            }
            (Payload::Single(message), Destination::Post(exchange, _)) => {
                self.answer_empty(exchange, 202);
                self.accept_one_way(message, source);
            }
        }
    }

    fn accept_batch(&mut self, elements: Vec<Json>, source: &Source, destination: Destination) {
        let messages: Vec<_> = elements.into_iter().map(Message::parse).collect();
        let replies =
            messages.iter().filter(|m| !matches!(m, Ok(m) if m.kind() != Kind::Request)).count();
        let stream = match destination {
            Destination::Post(exchange, _) if replies == 0 => {
                self.answer_empty(exchange, 202);
                None
            }
            Destination::Channel(_) if replies == 0 => None,
            Destination::Post(exchange, accept) => {
                Some(self.open_reply_stream(exchange, accept, source.owner, Some(replies)))
            }
            Destination::Channel(channel) => {
                Some(self.open_batch_on_channel(channel, source.owner, replies))
            }
        };
        for message in messages {
            match (message, stream) {
                (Ok(message), Some(stream)) => self.accept(message, source, stream, true),
                (Ok(message), None) => self.accept_one_way(message, source),
                (Err(Malformed { id, error }), Some(stream)) => {
                    self.reject(stream, raw_id(&id), &error)
                }
                (Err(_), None) => {}
            }
        }
    }

    /// Takes any message. If it is a request, its reply goes to `stream`.
    fn accept(&mut self, message: Message, source: &Source, stream: Key, is_batched: bool) {
        if message.kind() != Kind::Request {
            return self.accept_one_way(message, source);
        }
        let method = Method::named(message.method());
        if is_batched && (method == Method::Initialize || message.present(Field::Version).is_some())
        {
            return self.reject(
                stream,
                message.id(),
                &RpcError::bad_request("This request cannot be in a batch"),
            );
        }
        let (peer, session, log_level) = match self.identify(&message, method, source, stream) {
            Ok(identity) => identity,
            Err(error) => return self.reject(stream, message.id(), &error),
        };
        if method == Method::Ping && !peer.version.is_stateless() {
            self.metrics.count_call(method, Tally::Ok, core::time::Duration::ZERO);
            return self.reply(
                stream,
                Some(Reply { message: frame::result(message.id(), "{}"), status: 200 }),
            );
        }
        let (head, mount) = (source.head.clone(), source.mount);
        let received = Received {
            message,
            method,
            peer,
            head,
            session: session.map(SessionId),
            mount,
            log_level,
        };
        self.begin_call(received, source.owner.or(session), stream);
    }

    /// Finds a request's peer and session, and whether there is room for it.
    fn identify(
        &mut self,
        message: &Message,
        method: Method,
        source: &Source,
        stream: Key,
    ) -> Result<Identity, RpcError> {
        let head = source.head.as_deref();
        let owner = source.owner.and_then(|owner| self.sessions.table.get(owner));
        let transport = owner.map(|session| session.transport);
        let session =
            owner.filter(|session| session.is_announced()).map(|session| session.peer.clone());
        let is_stateless = match transport {
            None => is_stateless(message, head),
            Some(Transport::Lines) => declares_version(message, session.is_some()),
            Some(Transport::Streamable | Transport::Sse) => false,
        };
        let is_retry = is_stateless
            && method.may_need_input()
            && message.present(Field::RequestState).is_some();
        // A task that runs on through the drain can still be polled, and a question answered.
        if !(method.is_about_a_task() || (is_retry && self.awaits_retry())) {
            self.check_serving()?;
        }
        self.check_room(method, source.owner)?;
        if is_stateless {
            if self.config.sessions == Sessions::Always {
                // Not -32022: a client would take that for a server of the stateless era.
                let message =
                    "Unsupported protocol version: this server keeps sessions. Send initialize";
                return Err(RpcError::refuse(400, "version", message));
            }
            let (peer, log_level) =
                stateless::describe_peer(message, method, head, source.principal.clone())?;
            return Ok((Arc::new(peer), None, log_level));
        }
        match (session, method) {
            (Some(_), Method::Initialize) => {
                Err(RpcError::bad_request("This session is initialized already"))
            }
            (Some(peer), _) => Ok((peer, source.owner, None)),
            (None, Method::Initialize) => {
                let peer = Arc::new(introduce(message, source.principal.clone())?);
                let keeps_sessions =
                    source.owner.is_some() || self.config.sessions != Sessions::Never;
                let session = keeps_sessions
                    .then(|| self.open_session(source, stream, peer.clone()))
                    .transpose()?;
                Ok((peer, session, None))
            }
            (None, _) => {
                let peer = Peer::unknown(sessionless_version(head), source.principal.clone());
                Ok((Arc::new(peer), None, Some(Level::Info)))
            }
        }
    }

    fn check_room(&mut self, method: Method, owner: Option<Key>) -> Result<(), RpcError> {
        if method == Method::Ping {
            return Ok(());
        }
        if self.calls.len() >= self.config.limits.calls {
            return Err(RpcError::overloaded("calls"));
        }
        self.check_total_bytes()?;
        owner.map_or(Ok(()), |session| self.check_session_room(session))
    }

    fn accept_one_way(&mut self, message: Message, source: &Source) {
        match (message.kind(), source.owner) {
            (Kind::Response, Some(session)) => {
                self.accept_answer(session, message.id(), message.outcome())
            }
            (Kind::Response, None) => {}
            // Without a session an id could be anyone's, so only a disconnect cancels.
            (_, owner) if message.method() == "notifications/cancelled" => {
                let id = message
                    .present(Field::Params)
                    .and_then(|params| json::member(params, "requestId"));
                if let (Some(owner), Some(id)) = (owner, id) {
                    self.cancel_by_request_id(owner, id);
                }
            }
            (_, owner) => {
                let session = owner
                    .filter(|&key| self.sessions.table.get(key).is_some_and(|s| s.is_announced()));
                let notification =
                    Notification { message: Box::new(message), session: session.map(SessionId) };
                self.emit(Event::Notification(notification));
            }
        }
    }

    /// Answers a request that never became a call.
    fn reject(&mut self, stream: Key, id: &str, error: &RpcError) {
        self.note_refusal(error);
        let status = error.refusal().map_or(400, |refusal| refusal.status);
        self.reply(stream, Some(Reply { message: frame::error(id, error), status }));
    }
}

/// A request's peer, its session, and the log level of one that has none.
type Identity = (Arc<Peer>, Option<Key>, Option<Level>);

/// Where replies go.
#[derive(Clone, Copy, Debug)]
enum Destination {
    Post(Key, Accept),
    /// The one stream of HTTP+SSE or stdio.
    Channel(Key),
}

fn raw_id(id: &Option<Json>) -> &str {
    id.as_ref().map_or("null", Json::as_str)
}

/// Whether a POST belongs to the stateless era, well formed or not.
fn is_stateless(message: &Message, head: Option<&RequestHead>) -> bool {
    let get = |header| head.and_then(|head| head.get(header));
    let has_session = get(Header::SessionId).is_some();
    declares_version(message, has_session)
        || (!has_session
            && message.method() != "initialize"
            && get(Header::Version).and_then(Version::parse).is_some_and(Version::is_stateless))
}

/// Whether a message names its own version, as only the stateless era does. A session may repeat
/// a handshake version there without leaving its era.
fn declares_version(message: &Message, has_session: bool) -> bool {
    if message.present(Field::Version).is_none() {
        return !has_session && message.method() == "server/discover";
    }
    let version = || Version::parse(message.string(Field::Version)?.as_bytes());
    (!has_session && message.method() != "initialize")
        || version().is_none_or(Version::is_stateless)
}

/// The version of a handshake-era request that has no session to tell it.
fn sessionless_version(head: Option<&RequestHead>) -> Version {
    let named = head.and_then(|head| Version::parse(head.get(Header::Version)?));
    named.map_or(Version::V2025_03_26, |version| version.min(Version::V2025_11_25))
}

fn offered_version(initialize: &Message) -> Option<alloc::borrow::Cow<'_, str>> {
    json::string(json::member(initialize.present(Field::Params)?, "protocolVersion")?)
}

/// The peer that an `initialize` describes.
fn introduce(initialize: &Message, principal: Principal) -> Result<Peer, RpcError> {
    let (mut version, mut capabilities, mut info) = (None, "{}", "");
    json::for_each_member(initialize.present(Field::Params).unwrap_or_default(), |name, value| {
        match name {
            "protocolVersion" => version = json::string(value),
            "capabilities" if value != "null" => capabilities = value,
            "clientInfo" if value != "null" => info = value,
            _ => {}
        }
    });
    let invalid = |what| {
        RpcError::invalid_params(&format!("initialize needs {what}")).refusing(400, "bad_request")
    };
    let version = version.ok_or_else(|| invalid("a string in params.protocolVersion"))?;
    if !capabilities.starts_with('{') {
        return Err(invalid("an object in params.capabilities"));
    }
    Ok(Peer::new(Version::negotiate(&version), principal, capabilities, info))
}
