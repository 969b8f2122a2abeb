//! Every transition of a session.
//!
//! ```text
//! Unannounced --initialize--> Initializing --result--> Open
//!      |                           |                    |
//!      +------------ unlink_session (any cause) --------+
//!                                  v
//!                               Closing --finish_close--> gone
//! ```
//!
//! Closing has two steps. `unlink_session` makes the id unusable at once, and queues a marker
//! behind the events that were accepted before it. When the application has taken those,
//! `finish_close` cancels what is left and emits the one `SessionClosed`. A second cause finds
//! the session in `Closing`, or gone, and does nothing.
//!
//! An HTTP+SSE or stdio channel has a record from the start, to hold its stream and calls. It is
//! `Unannounced` until `initialize`, which over stdio may never come.

use alloc::collections::{BTreeMap, BTreeSet, VecDeque};
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;

use super::admit::Source;
use super::call::{CallState, Sink};
use super::event::{CloseReason, Event, ExchangeId, Gone, SessionId};
use super::exchange::{Exchange, Incoming, SESSION_HEADER};
use super::gate::Route;
use super::secrets::Secret;
use super::{Endpoint, Holder, Queued};
use crate::mcp::{Level, Method, Peer, Principal, Version};
use crate::table::{Key, Table};
use crate::util::{Time, earliest};
use crate::wire::json::{self, Json};
use crate::wire::rpc::{RpcError, excerpt};

const TOMBSTONE_AGE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Transport {
    Streamable,
    Sse,
    Lines,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Unannounced,
    Initializing,
    Open,
    Closing { was_announced: bool },
}

#[derive(Debug)]
pub(super) struct Session {
    secret: Secret,
    mount: u32,
    phase: Phase,
    pub(super) transport: Transport,
    /// Stdin has ended, so the channel closes with its last call.
    input_ended: bool,
    pub(super) log_level: Level,
    pub(super) peer: Arc<Peer>,
    pub(super) last_active: Time,
    /// This session's entry in `SessionTable::idle_checks`.
    idle_check: Time,
    pub(super) newest_call: Option<Key>,
    pub(super) calls: u32,
    pub(super) subscriptions: u32,
    /// Streams that can be resumed or listened on, oldest first.
    pub(super) streams: Vec<Key>,
    /// Requests that the client has yet to answer.
    pub(super) requests: Vec<Key>,
    pub(super) requests_sent: u32,
    /// The bytes of its calls and streams.
    pub(super) buffered: usize,
    /// The bytes of its peer and subscriptions.
    pub(super) charged: usize,
}

impl Session {
    pub(super) fn is_announced(&self) -> bool {
        !matches!(self.phase, Phase::Unannounced | Phase::Closing { was_announced: false })
    }

    fn is_closing(&self) -> bool {
        matches!(self.phase, Phase::Closing { .. })
    }
}

#[derive(Debug, Default)]
pub(super) struct SessionTable {
    pub(super) table: Table<Session>,
    /// When to look at each session next. A request only stamps `last_active`, so it touches no
    /// memory but its own session's, however many there are.
    idle_checks: BTreeSet<(Time, Key)>,
    /// Closed sessions, which still answer a repeated DELETE from their own principal and mount.
    tombstones: BTreeMap<Secret, (Principal, u32)>,
    tombstone_order: VecDeque<(Time, Secret)>,
}

impl SessionTable {
    pub(super) fn next_deadline(&self) -> Option<Time> {
        let tombstone = self.tombstone_order.front().map(|&(deadline, _)| deadline);
        earliest([self.idle_checks.first().map(|&(deadline, _)| deadline), tombstone])
    }

    pub(super) fn tombstones(&self) -> usize {
        self.tombstones.len()
    }

    fn forget_oldest_tombstone(&mut self) {
        if let Some((_, secret)) = self.tombstone_order.pop_front() {
            self.tombstones.remove(&secret);
        }
    }
}

impl Endpoint {
    /// Closes a session. It returns at once, and [`Event::SessionClosed`] follows the events that
    /// were accepted before. A session that is closed already is `Gone`, and nothing happens twice.
    pub fn close_session(&mut self, session: SessionId, reason: CloseReason) -> Result<(), Gone> {
        self.sessions.table.get(session.0).filter(|session| !session.is_closing()).ok_or(Gone)?;
        self.unlink_session(session.0, reason);
        Ok(())
    }

    /// A session's client, until its `SessionClosed`.
    pub fn peer(&self, session: SessionId) -> Option<&Peer> {
        Some(&self.sessions.table.get(session.0)?.peer)
    }

    /// When a session was last used, if it has no call and no open stream now.
    pub(crate) fn idle_since(&self, session: SessionId) -> Option<Time> {
        let session = self.sessions.table.get(session.0).filter(|session| !session.is_closing())?;
        let is_attached =
            |&stream: &Key| self.streams.get(stream).is_some_and(|s| s.exchange.is_some());
        (session.calls == 0 && !session.streams.iter().any(is_attached))
            .then_some(session.last_active)
    }

    /// The first digits of a session's id: enough for a log, and useless to a thief.
    pub(crate) fn session_label(&self, session: SessionId) -> Option<String> {
        Some(self.sessions.table.get(session.0)?.secret.label())
    }

    /// Starts a stdio-style channel. Its exchange yields lines, with no head before them.
    pub(crate) fn open_line_channel(&mut self, connection: Key) -> Result<ExchangeId, RpcError> {
        self.check_serving()?;
        let session = self.insert_session(
            Transport::Lines,
            0,
            Arc::new(Peer::unknown(Version::V2025_11_25, None)),
        )?;
        let mut exchange = Exchange::default();
        (exchange.connection, exchange.has_started) = (Some(connection), true);
        let exchange = self.exchanges.insert(exchange);
        self.open_channel_stream(exchange, session, Transport::Lines);
        Ok(ExchangeId(exchange))
    }

    pub(super) fn open_sse_session(
        &mut self,
        exchange: Key,
        incoming: &Incoming,
    ) -> Result<(), RpcError> {
        self.check_serving()?;
        let peer = Arc::new(Peer::unknown(Version::V2024_11_05, self.principal_of(exchange)));
        let session = self.insert_session(Transport::Sse, incoming.mount, peer)?;
        self.open_channel_stream(exchange, session, Transport::Sse);
        self.start_events(exchange);
        // Relative, so that it resolves behind whatever path prefix a proxy adds.
        let parent = if incoming.head.path().ends_with('/') { "../" } else { "" };
        let event = format!(
            "event: endpoint\ndata: {parent}messages?sessionId={}\n\n",
            self.session_text(session)
        );
        if let Some(exchange) = self.exchanges.get_mut(exchange) {
            exchange.aside = event.into_bytes();
        }
        Ok(())
    }

    /// Takes an `initialize`, whose reply goes to `stream`.
    pub(super) fn open_session(
        &mut self,
        source: &Source,
        stream: Key,
        peer: Arc<Peer>,
    ) -> Result<Key, RpcError> {
        let key = match source.owner {
            Some(channel) => channel,
            None => {
                let key = self.insert_session(Transport::Streamable, source.mount, peer.clone())?;
                if let Some(exchange) = self.adopt_stream(stream, key) {
                    self.add_header(exchange, SESSION_HEADER, self.session_text(key));
                }
                key
            }
        };
        let session = self.sessions.table.get_mut(key).filter(|session| !session.is_closing());
        let session = session.ok_or_else(|| RpcError::internal("The connection is closing"))?;
        self.ledger.charge(Holder::Session(key), &mut session.charged, peer.len());
        (session.phase, session.peer) = (Phase::Initializing, peer);
        self.metrics.sessions_opened += 1;
        self.log(Level::Info, "session opened", |endpoint, record| {
            let Some(session) = endpoint.sessions.table.get(key) else { return };
            record.add("session", session.secret.label());
            record.add(
                "transport",
                ["streamable-http", "http+sse", "stdio"][session.transport as usize],
            );
            record.add("version", session.peer.version.as_str());
            if let Some(name) = session.peer.info().and_then(|info| info.get("name")) {
                record.add("client", excerpt(&json::string(name.as_str()).unwrap_or_default()));
            }
            if let Some(principal) = session.peer.principal() {
                record.add("principal", principal);
            }
        });
        self.emit(Event::SessionOpened(SessionId(key)));
        Ok(key)
    }

    pub(super) fn finish_initialize(&mut self, key: Key, result: &Json) {
        let Some(session) =
            self.sessions.table.get_mut(key).filter(|s| s.phase == Phase::Initializing)
        else {
            return;
        };
        session.phase = Phase::Open;
        let answered = json::member(result.as_str(), "protocolVersion").and_then(json::string);
        if let Some(version) =
            answered.map(|name| Version::negotiate(&name)).filter(|&v| v != session.peer.version)
        {
            Arc::make_mut(&mut session.peer).version = version;
        }
        if session.transport != Transport::Streamable {
            self.subscriptions.listening.insert(key);
        }
    }

    /// The session that a request names. One of another principal or mount is as good as unknown.
    pub(super) fn find_session(
        &mut self,
        exchange: Key,
        id: &[u8],
        route: Route,
        mount: u32,
    ) -> Result<Key, RpcError> {
        let transport = if route == Route::Mcp { Transport::Streamable } else { Transport::Sse };
        let principal =
            self.exchanges.get(exchange).and_then(|exchange| exchange.principal.as_ref());
        let found = Secret::parse(id, self.config.node_id.as_ref()).and_then(|(secret, slot)| {
            let key = self.sessions.table.key_at(slot)?;
            let session = self.sessions.table.get_mut(key)?;
            let is_theirs = session.secret.matches(&secret)
                && (session.transport, session.mount, session.peer.principal.as_ref())
                    == (transport, mount, principal);
            (is_theirs && !session.is_closing()).then(|| {
                session.last_active = self.now;
                key
            })
        });
        found.ok_or_else(|| {
            RpcError::refuse(
                404,
                "unknown_session",
                "Session not found. Send initialize for a new one",
            )
        })
    }

    pub(super) fn delete_session(
        &mut self,
        exchange: Key,
        id: &[u8],
        mount: u32,
    ) -> Result<(), RpcError> {
        match self.find_session(exchange, id, Route::Mcp, mount) {
            Ok(session) => self.unlink_session(session, CloseReason::Deleted),
            Err(unknown) => {
                let tombstone = Secret::parse(id, self.config.node_id.as_ref())
                    .and_then(|(secret, _)| self.sessions.tombstones.get(&secret));
                if tombstone != Some(&(self.principal_of(exchange), mount)) {
                    return Err(unknown);
                }
            }
        }
        self.answer_empty(exchange, 200);
        Ok(())
    }

    pub(super) fn check_session_room(&mut self, key: Key) -> Result<(), RpcError> {
        let Some(session) = self.sessions.table.get(key) else { return Ok(()) };
        if session.calls as usize >= self.config.limits.calls_per_session {
            return Err(RpcError::past_limit(429, "calls_per_session"));
        }
        while self.is_session_over_budget(key) {
            if !self.drop_spent_stream(key) {
                return Err(RpcError::past_limit(429, "session_bytes"));
            }
        }
        Ok(())
    }

    pub(super) fn is_session_over_budget(&self, key: Key) -> bool {
        self.sessions
            .table
            .get(key)
            .is_some_and(|session| session.buffered >= self.config.limits.session_bytes)
    }

    /// The session and stream of a line channel that still takes input.
    pub(super) fn channel_of(&self, exchange: ExchangeId) -> Option<(Key, Key)> {
        let stream = self.exchanges.get(exchange.0)?.stream?;
        let session = self.streams.get(stream)?.session?;
        (!self.sessions.table.get(session)?.is_closing()).then_some((session, stream))
    }

    /// Stdin has ended. Calls that are running may finish, since `echo ... | server` expects that.
    pub(crate) fn end_line_input(&mut self, exchange: ExchangeId) {
        let Some((key, _)) = self.channel_of(exchange) else { return };
        let Some(session) = self.sessions.table.get_mut(key).filter(|session| !session.input_ended)
        else {
            return;
        };
        session.input_ended = true;
        self.timers.input_ended.set(key, self.now);
        self.fail_requests(key);
        for call in self.calls_of(key) {
            self.end_listen(call);
        }
        self.close_if_input_ended(key);
    }

    pub(super) fn can_answer(&self, key: Key) -> bool {
        self.sessions
            .table
            .get(key)
            .is_some_and(|session| !session.input_ended && !session.is_closing())
    }

    pub(super) fn close_if_input_ended(&mut self, key: Key) {
        if self
            .sessions
            .table
            .get(key)
            .is_some_and(|session| session.input_ended && session.calls == 0)
        {
            self.unlink_session(key, CloseReason::Disconnected);
        }
    }

    pub(super) fn expire_sessions(&mut self) {
        while self
            .sessions
            .tombstone_order
            .front()
            .is_some_and(|&(deadline, _)| deadline <= self.now)
        {
            self.sessions.forget_oldest_tombstone();
        }
        while let Some(&(_, key)) =
            self.sessions.idle_checks.first().filter(|&&(at, _)| at <= self.now)
        {
            self.sessions.idle_checks.pop_first();
            let idle_limit = self.config.limits.session_idle;
            match self.idle_since(SessionId(key)).map(|since| since + idle_limit) {
                Some(deadline) if deadline <= self.now => {
                    self.unlink_session(key, CloseReason::Expired)
                }
                Some(deadline) => self.check_idle_at(key, deadline),
                None => {
                    self.check_idle_at(key, self.now + idle_limit.max(Duration::from_millis(1)))
                }
            }
        }
    }

    /// The first step of every close.
    pub(super) fn unlink_session(&mut self, key: Key, reason: CloseReason) {
        let sessions = &mut self.sessions;
        let Some(session) = sessions.table.get_mut(key).filter(|session| !session.is_closing())
        else {
            return;
        };
        session.phase = Phase::Closing { was_announced: session.is_announced() };
        self.ledger.charge(Holder::Session(key), &mut session.charged, 0);
        self.timers.input_ended.clear(key);
        self.events.push_back(Queued::Close(key, reason));
        if session.transport == Transport::Streamable {
            sessions.idle_checks.remove(&(session.idle_check, key));
            sessions
                .tombstones
                .insert(session.secret, (session.peer.principal.clone(), session.mount));
            sessions.tombstone_order.push_back((self.now + TOMBSTONE_AGE, session.secret));
            if sessions.tombstones.len() > self.config.limits.tombstones() {
                sessions.forget_oldest_tombstone();
            }
        }
        self.subscriptions.listening.remove(&key);
        self.subscriptions.remove_all(SessionId(key).into());
    }

    /// The second step, once the application has seen everything that came before the first.
    pub(super) fn finish_close(&mut self, key: Key, reason: CloseReason) {
        let Some(transport) = self.sessions.table.get(key).map(|session| session.transport) else {
            return;
        };
        // An `initialize` on a POST of its own still gets the application's answer.
        let may_outlive = transport == Transport::Streamable
            && !matches!(reason, CloseReason::Shutdown | CloseReason::Disconnected);
        let is_spared = |state: &&CallState| may_outlive && state.call.kind() == Method::Initialize;
        let mut spared = None;
        for call in self.calls_of(key) {
            match self.calls.get(call).filter(is_spared).map(|state| state.sink) {
                Some(Sink::Stream(stream)) if self.streams.contains(stream) => {
                    spared = Some((call, stream));
                    self.disown_call(call);
                }
                _ => {
                    let message = format!("The session was closed ({})", reason.as_str());
                    self.abandon_call(call, Some(RpcError::internal(&message)));
                }
            }
        }
        self.fail_requests(key);
        // An `initialize` that was waiting for an answer has just ended with its question.
        let spared_stream = spared.filter(|&(call, _)| self.calls.contains(call)).map(|it| it.1);

        let Some(mut session) = self.sessions.table.remove(key) else { return };
        self.ledger.charge(Holder::Session(key), &mut session.charged, 0);
        self.subscriptions.listening.remove(&key);
        for &stream in session.streams.iter().filter(|&&stream| Some(stream) != spared_stream) {
            self.finish_stream(stream);
        }
        if session.is_announced() {
            self.metrics.sessions_closed[reason as usize] += 1;
            self.log(Level::Info, "session closed", |_, record| {
                record.add("session", session.secret.label());
                record.add("reason", reason.as_str());
            });
            self.emit(Event::SessionClosed(SessionId(key), reason));
        }
    }

    /// Adds `bytes`, which may be negative, to what a session holds for its whole life.
    pub(super) fn charge_session(&mut self, key: Key, bytes: isize) {
        if let Some(session) =
            self.sessions.table.get_mut(key).filter(|session| !session.is_closing())
        {
            let size = session.charged.saturating_add_signed(bytes);
            self.ledger.charge(Holder::Session(key), &mut session.charged, size);
        }
    }

    pub(super) fn is_session_open(&self, key: Key) -> bool {
        self.sessions.table.get(key).is_some_and(|session| !session.is_closing())
    }

    fn insert_session(
        &mut self,
        transport: Transport,
        mount: u32,
        peer: Arc<Peer>,
    ) -> Result<Key, RpcError> {
        if self.sessions.table.len() >= self.config.limits.sessions {
            return Err(RpcError::overloaded("sessions"));
        }
        let key = self.sessions.table.insert(Session {
            secret: self.secrets.issue(),
            mount,
            phase: Phase::Unannounced,
            transport,
            input_ended: false,
            log_level: Level::Info,
            peer,
            last_active: self.now,
            idle_check: Time::NEVER,
            newest_call: None,
            calls: 0,
            subscriptions: 0,
            streams: Vec::new(),
            requests: Vec::new(),
            requests_sent: 0,
            buffered: 0,
            charged: 0,
        });
        if transport == Transport::Streamable {
            self.check_idle_at(key, self.now + self.config.limits.session_idle);
        }
        Ok(key)
    }

    fn check_idle_at(&mut self, key: Key, deadline: Time) {
        if let Some(session) = self.sessions.table.get_mut(key).filter(|_| deadline != Time::NEVER)
        {
            session.idle_check = deadline;
            self.sessions.idle_checks.insert((deadline, key));
        }
    }

    fn session_text(&self, key: Key) -> String {
        let secret = self.sessions.table.get(key).map(|session| session.secret);
        secret
            .map(|secret| secret.to_text(self.config.node_id.as_ref(), key.index()))
            .unwrap_or_default()
    }
}
