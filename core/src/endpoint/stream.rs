//! A stream's life: held back, live, finished and dropped.
//!
//! A POST's stream starts *held*, with no response head sent. If the result comes first it goes
//! out as plain JSON, and the stream was never more than a table entry. If a notification or a
//! timer comes first, the stream goes *live* as server-sent events.

use alloc::boxed::Box;
use alloc::vec::Vec;

use bytes::Bytes;

use super::event::{CloseReason, Event, Target};
use super::exchange::{Part, SESSION_HEADER};
use super::outbox::Outbox;
use super::session::Transport;
use super::{Endpoint, Holder};
use crate::table::Key;
use crate::wire::http::Content;
use crate::wire::http::media::Accept;
use crate::wire::http::sse::{self, EventId};
use crate::wire::lines::push_line;
use crate::wire::rpc::{RpcError, frame};

/// What a live stream costs before it holds any message.
const OVERHEAD: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// The response to a POST.
    Reply,
    /// A session's GET.
    Listener,
    /// The one stream of HTTP+SSE or stdio.
    Channel(Transport),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Held,
    Live,
    /// Nothing more will be added.
    Finished,
}

#[derive(Debug)]
pub(super) struct Stream {
    pub(super) role: Role,
    pub(super) state: State,
    accept: Accept,
    /// This is the reply to the `initialize` that opened its session.
    opens_session: bool,
    /// A client has been given an event id, so it can come back.
    pub(super) is_resumable: bool,
    /// It ended with no response, because its call was cancelled.
    pub(super) was_cancelled: bool,
    pub(super) session: Option<Key>,
    pub(super) exchange: Option<Key>,
    /// The first half of its event ids. Zero for a stream whose events have none.
    pub(super) name: u64,
    call: Option<Key>,
    batch: Option<Box<Batch>>,
    pub(super) outbox: Outbox,
    /// Who was told `Full`.
    pub(super) waiting: Vec<Target>,
    /// Bytes of change notices that were queued although the stream was full.
    pub(super) overdraft: usize,
    charged: usize,
}

#[derive(Debug)]
struct Batch {
    replies_owed: usize,
    calls: Vec<Key>,
    /// Over stdio and HTTP+SSE, the stream that takes the joined replies.
    channel: Option<Key>,
}

/// A response, and the HTTP status that it has if it is sent alone.
#[derive(Debug)]
pub(super) struct Reply {
    pub(super) message: Bytes,
    pub(super) status: u16,
}

impl Stream {
    pub(super) fn new(role: Role, session: Option<Key>) -> Self {
        Self {
            role,
            state: if role == Role::Reply { State::Held } else { State::Live },
            accept: Accept::BOTH,
            opens_session: false,
            is_resumable: false,
            was_cancelled: false,
            session,
            exchange: None,
            name: 0,
            call: None,
            batch: None,
            outbox: Outbox::default(),
            waiting: Vec::new(),
            overdraft: 0,
            charged: 0,
        }
    }

    pub(super) fn is_session_reply(&self) -> bool {
        self.role == Role::Reply && self.session.is_some()
    }

    /// Only 2025-11-25 clients take an event with no data, and `initialize` has no version yet.
    pub(super) fn may_be_primed(&self) -> bool {
        self.name != 0 && !self.opens_session
    }
}

impl Endpoint {
    /// A held stream for a POST. `batch` is the number of replies that a batch is owed.
    pub(super) fn open_reply_stream(
        &mut self,
        exchange: Key,
        accept: Accept,
        session: Option<Key>,
        batch: Option<usize>,
    ) -> Key {
        let batch = batch
            .map(|replies_owed| Box::new(Batch { replies_owed, calls: Vec::new(), channel: None }));
        let key =
            self.streams.insert(Stream { accept, batch, ..Stream::new(Role::Reply, session) });
        self.attach(key, exchange);
        key
    }

    pub(super) fn open_batch_on_channel(
        &mut self,
        channel: Key,
        session: Option<Key>,
        replies_owed: usize,
    ) -> Key {
        let batch =
            Some(Box::new(Batch { replies_owed, calls: Vec::new(), channel: Some(channel) }));
        self.streams.insert(Stream { batch, ..Stream::new(Role::Reply, session) })
    }

    pub(super) fn open_channel_stream(
        &mut self,
        exchange: Key,
        session: Key,
        transport: Transport,
    ) {
        let key = self.streams.insert(Stream::new(Role::Channel(transport), Some(session)));
        self.attach(key, exchange);
        if let Some(session) = self.sessions.table.get_mut(session) {
            session.streams.push(key);
        }
    }

    /// Gives the stream of an `initialize` its new session, and returns its exchange.
    pub(super) fn adopt_stream(&mut self, key: Key, session: Key) -> Option<Key> {
        let stream = self.streams.get_mut(key)?;
        (stream.session, stream.opens_session) = (Some(session), true);
        stream.exchange
    }

    pub(super) fn withhold_session_id(&mut self, key: Key) {
        if let Some(exchange) =
            self.streams.get(key).and_then(|stream| self.exchanges.get_mut(stream.exchange?))
        {
            exchange.headers.retain(|(name, _)| *name != SESSION_HEADER);
        }
    }

    /// Notes the call that a POST waits for, and starts the wait.
    pub(super) fn bind_call(&mut self, key: Key, call: Key) {
        let Some(stream) = self.streams.get_mut(key).filter(|stream| stream.role == Role::Reply)
        else {
            return;
        };
        match &mut stream.batch {
            Some(batch) => batch.calls.push(call),
            None => stream.call = Some(call),
        }
        // Without a session there is nothing to resume, and a late error still needs its status.
        let timer = if stream.session.is_some() {
            &mut self.timers.hold
        } else {
            &mut self.timers.keep_alive
        };
        if let Some(exchange) = stream.exchange.filter(|_| stream.accept.events) {
            timer.set(exchange, self.now);
        }
    }

    /// The call goes on without this stream, so a disconnect no longer cancels it.
    pub(super) fn unbind_call(&mut self, key: Key) {
        if let Some(stream) = self.streams.get_mut(key) {
            stream.call = None;
        }
    }

    pub(super) fn attach(&mut self, key: Key, exchange: Key) {
        if let (Some(stream), Some(attached)) =
            (self.streams.get_mut(key), self.exchanges.get_mut(exchange))
        {
            (stream.exchange, attached.stream) = (Some(exchange), Some(key));
            self.timers.replay.clear(key);
            self.reroute_senders(key);
        }
    }

    /// The live stream that takes a notification or request for the calls of stream `key`. `None`
    /// if the client is gone for good, or takes no events.
    pub(super) fn outlet(&mut self, key: Key) -> Option<Key> {
        let key = self.carrier_of(key)?;
        self.go_live(key);
        (self.streams.get(key)?.state == State::Live).then_some(key)
    }

    /// The stream that the client reads: `key` itself, or the channel on which its batch came.
    pub(super) fn carrier_of(&self, key: Key) -> Option<Key> {
        Some(self.streams.get(key)?.batch.as_ref().and_then(|batch| batch.channel).unwrap_or(key))
    }

    pub(super) fn stop_holding(&mut self, exchange: Key) {
        if let Some(stream) = self.exchanges.get(exchange).and_then(|exchange| exchange.stream) {
            self.go_live(stream);
        }
    }

    pub(super) fn keep_alive(&mut self, key: Key) {
        self.stop_holding(key);
        let Some(exchange) = self.exchanges.get_mut(key) else { return };
        let Some(stream) = exchange.stream else { return };
        if exchange.aside.is_empty() {
            exchange.aside.extend_from_slice(sse::COMMENT);
        }
        self.timers.keep_alive.set(key, self.now);
        self.trim_stream(stream);
        self.wake(key);
    }

    /// Queues a message, whatever the budget.
    pub(super) fn push(&mut self, key: Key, message: Bytes) {
        let Some(stream) =
            self.streams.get_mut(key).filter(|stream| stream.state != State::Finished)
        else {
            return;
        };
        stream.outbox.push(self.now, message);
        if let Some(exchange) = stream.exchange.filter(|_| stream.state == State::Live) {
            self.wake(exchange);
        }
        self.recharge_stream(key);
    }

    /// Takes the reply to one request. `None` if it was cancelled.
    pub(super) fn reply(&mut self, key: Key, reply: Option<Reply>) {
        let Some(stream) = self.streams.get_mut(key) else { return };
        let is_last = match &mut stream.batch {
            Some(batch) => {
                batch.replies_owed -= 1;
                batch.replies_owed == 0
            }
            None => stream.role == Role::Reply,
        };
        let is_alone = stream.state == State::Held && stream.batch.is_none();
        stream.was_cancelled = reply.is_none() && stream.batch.is_none();
        match reply {
            Some(reply) if is_alone && (stream.accept.json || reply.status != 200) => {
                return self.answer_whole(key, reply.status, Some(reply.message));
            }
            Some(reply) => self.push(key, reply.message),
            None => {}
        }
        if is_last {
            self.end_reply_stream(key);
        }
    }

    /// Adds nothing more. What is queued still goes out, and in a session can still be resumed.
    pub(super) fn finish_stream(&mut self, key: Key) {
        let Some(stream) = self.streams.get_mut(key) else { return };
        stream.state = State::Finished;
        match stream.exchange {
            Some(exchange) => self.wake(exchange),
            None => self.keep_or_drop(key),
        }
    }

    /// The next piece of a response that has begun.
    pub(super) fn pull(&mut self, exchange_key: Key, key: Key) -> Option<Part> {
        let (exchange, stream) =
            (self.exchanges.get_mut(exchange_key)?, self.streams.get_mut(key)?);
        let is_lines = stream.role == Role::Channel(Transport::Lines);
        let mut out = core::mem::take(&mut exchange.aside);
        while out.len() < self.config.limits.chunk_bytes()
            && let Some(message) = stream.outbox.send()
        {
            if is_lines {
                push_line(&mut out, &message);
            } else {
                let id = (stream.name != 0)
                    .then(|| EventId { stream: stream.name, position: stream.outbox.cursor() });
                stream.is_resumable |= id.is_some();
                sse::push_event(&mut out, id, &message);
            }
        }
        let is_over = stream.outbox.unsent_bytes() == 0
            && (stream.state == State::Finished || exchange.is_released);
        if out.is_empty() && !is_over {
            return None;
        }
        if stream.outbox.unsent_bytes() <= self.config.limits.stream_bytes / 2 {
            stream.overdraft = 0;
            self.wake_senders(key);
        }
        if !is_lines {
            self.timers.keep_alive.set(exchange_key, self.now);
        }
        self.trim_stream(key);
        Some(if is_over { Part::End(out.into()) } else { Part::Chunk(out.into()) })
    }

    /// The stream's exchange has ended, cleanly or not.
    pub(super) fn detach(&mut self, key: Key) {
        let Some(stream) = self.streams.get_mut(key) else { return };
        stream.exchange = None;
        if let Some(session) =
            stream.session.and_then(|session| self.sessions.table.get_mut(session))
        {
            session.last_active = self.now;
        }
        self.reroute_senders(key);
        self.keep_or_drop(key);
    }

    pub(super) fn drop_stream(&mut self, key: Key) {
        self.abort_stream(key, || RpcError::past_limit(503, "streams_per_session"));
    }

    /// The one place where a stream leaves the table. `cause` is for a client that is attached.
    pub(super) fn abort_stream(&mut self, key: Key, cause: impl FnOnce() -> RpcError) {
        self.wake_senders(key);
        let Some(stream) = self.take_stream(key) else { return };
        if let Some(exchange) = stream.exchange {
            self.cut_off(exchange, &cause());
        }
        // A channel has no way to refuse a batch whose replies are lost, except by ending.
        let holds_session = matches!(stream.role, Role::Channel(_))
            || stream.batch.as_ref().is_some_and(|batch| batch.channel.is_some())
            || (stream.opens_session && stream.state != State::Finished);
        // An `initialize` that outlived its session is kept for its POST alone.
        match stream.session.filter(|&session| self.sessions.table.contains(session)) {
            Some(session) if holds_session => {
                self.unlink_session(session, CloseReason::Disconnected)
            }
            // In a session the call goes on without its client.
            Some(_) => {}
            None => {
                for call in stream
                    .call
                    .into_iter()
                    .chain(stream.batch.into_iter().flat_map(|batch| batch.calls))
                {
                    self.abandon_call(call, None);
                }
            }
        }
    }

    pub(super) fn recharge_stream(&mut self, key: Key) {
        let Some(stream) = self.streams.get_mut(key) else { return };
        let size = OVERHEAD + stream.outbox.bytes();
        if let Some(session) =
            stream.session.and_then(|session| self.sessions.table.get_mut(session))
        {
            session.buffered = session.buffered - stream.charged + size;
        }
        self.ledger.charge(Holder::Stream(key), &mut stream.charged, size);
    }

    fn go_live(&mut self, key: Key) {
        let Some(stream) = self.streams.get_mut(key) else { return };
        let Some(exchange) =
            stream.exchange.filter(|_| stream.state == State::Held && stream.accept.events)
        else {
            return;
        };
        stream.state = State::Live;
        let (session, was_cancelled) = (stream.session, stream.was_cancelled);
        self.start_events(exchange);
        if let Some(session) = session.filter(|_| !was_cancelled) {
            self.keep_for_replay(key, session);
            self.prime(key, exchange);
        }
    }

    fn end_reply_stream(&mut self, key: Key) {
        let Some(stream) = self.streams.get_mut(key) else { return };
        let channel = stream.batch.as_ref().and_then(|batch| batch.channel);
        let is_empty = stream.outbox.unsent_bytes() == 0;
        // A client that sent a request expects a body, so silence is an empty event stream.
        let wants_events = stream.accept.events && (is_empty || !stream.accept.json);
        if stream.state != State::Held || (channel.is_none() && wants_events) {
            self.go_live(key);
            return self.finish_stream(key);
        }
        let joined =
            (!is_empty).then(|| frame::batch(core::iter::from_fn(|| stream.outbox.send())));
        match (channel, joined) {
            (None, joined) => self.answer_whole(key, 200, joined),
            (Some(channel), joined) => {
                self.take_stream(key);
                joined.into_iter().for_each(|joined| self.push(channel, joined));
            }
        }
    }

    fn answer_whole(&mut self, key: Key, status: u16, body: Option<Bytes>) {
        let Some(exchange) = self.take_stream(key).and_then(|stream| stream.exchange) else {
            return;
        };
        match body {
            Some(body) => self.answer(exchange, status, Content::Json, body),
            None => self.answer_empty(exchange, 202),
        }
    }

    fn take_stream(&mut self, key: Key) -> Option<Stream> {
        let mut stream = self.streams.remove(key)?;
        self.timers.replay.clear(key);
        if let Some(exchange) =
            stream.exchange.and_then(|exchange| self.exchanges.get_mut(exchange))
        {
            exchange.stream = None;
        }
        if let Some(session) =
            stream.session.and_then(|session| self.sessions.table.get_mut(session))
        {
            session.buffered -= stream.charged;
            if stream.state != State::Held {
                session.streams.retain(|&other| other != key);
            }
        }
        self.ledger.charge(Holder::Stream(key), &mut stream.charged, 0);
        Some(stream)
    }

    fn keep_or_drop(&mut self, key: Key) {
        let Some(stream) = self.streams.get(key) else { return };
        if stream.is_resumable
            && stream.session.is_some_and(|session| self.sessions.table.contains(session))
        {
            self.timers.replay.set(key, self.now);
        } else {
            self.drop_stream(key);
        }
    }

    /// A GET that comes or goes may change which stream takes its session's messages. Whoever
    /// waits for room in one of the others would then wait in vain.
    fn reroute_senders(&mut self, key: Key) {
        let listener = self.streams.get(key).filter(|stream| stream.role == Role::Listener);
        let session = listener.and_then(|stream| self.sessions.table.get(stream.session?));
        for other in session.map(|session| session.streams.clone()).unwrap_or_default() {
            if self.streams.get(other).is_some_and(|stream| stream.role == Role::Listener) {
                self.wake_senders(other);
            }
        }
    }

    fn wake_senders(&mut self, key: Key) {
        let waiting = self.streams.get_mut(key).map(|stream| core::mem::take(&mut stream.waiting));
        for target in waiting.into_iter().flatten() {
            self.emit(Event::Writable(target));
        }
    }
}
