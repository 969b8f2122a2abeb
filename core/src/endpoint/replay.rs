//! The streams that a session keeps: its GETs, resuming, and server-side polling.

use super::Endpoint;
use super::call::Sink;
use super::event::{CallId, Gone};
use super::exchange::Part;
use super::stream::{Role, State, Stream};
use crate::mcp::Version;
use crate::table::Key;
use crate::util::Time;
use crate::wire::http::sse::{self, EventId};
use crate::wire::rpc::RpcError;

impl Endpoint {
    /// Ends the HTTP response of a call that goes on, and tells the client to come back for the
    /// rest. Only a 2025-11-25 session can; for any other client this does nothing.
    pub fn release_connection(&mut self, call: CallId) -> Result<(), Gone> {
        let state = self.calls.get(call.0).ok_or(Gone)?;
        if let (Sink::Stream(stream), Version::V2025_11_25) =
            (state.sink, state.call.peer().version)
            && self.streams.get(stream).is_some_and(Stream::is_session_reply)
            && let Some(exchange) =
                self.outlet(stream).and_then(|stream| self.streams.get(stream)?.exchange)
        {
            self.release_exchange(exchange);
        }
        Ok(())
    }

    pub(super) fn release_exchange(&mut self, key: Key) {
        let Some(exchange) = self.exchanges.get_mut(key) else { return };
        let is_primable =
            |&stream: &Key| self.streams.get(stream).is_some_and(Stream::may_be_primed);
        if let Some(stream) = exchange.stream.filter(is_primable) {
            exchange.is_released = true;
            // A client that saw no id on this connection would not resume from the next.
            if !exchange.is_primed {
                self.prime(stream, key);
            }
            self.wake(key);
        }
    }

    /// Serves a GET that resumes nothing.
    pub(super) fn listen_on_get(&mut self, exchange: Key, session: Key) -> Result<(), RpcError> {
        self.check_serving()?;
        // Messages may have been queued for a GET that had not come yet.
        let unclaimed = self.streams_of(session).find(|(_, stream)| {
            stream.role == Role::Listener && stream.exchange.is_none() && !stream.is_resumable
        });
        let stream = match unclaimed {
            Some((stream, _)) => stream,
            None => self.open_listener(session),
        };
        self.attach(stream, exchange);
        self.start_events(exchange);
        self.prime(stream, exchange);
        Ok(())
    }

    pub(super) fn resume(
        &mut self,
        exchange: Key,
        session: Key,
        last_event: &[u8],
    ) -> Result<(), RpcError> {
        let refusal = || {
            RpcError::refuse(400, "resume", "Last-Event-ID is unknown, or too old to resume from")
        };
        let id = str::from_utf8(last_event).ok().and_then(EventId::parse).ok_or_else(refusal)?;
        let (key, _) = (self.streams_of(session))
            .find(|(_, stream)| stream.is_resumable && stream.name == id.stream)
            .ok_or_else(refusal)?;
        let stream = self.streams.get_mut(key).ok_or_else(refusal)?;
        if !stream.outbox.seek(id.position) {
            return Err(refusal());
        }
        if stream.was_cancelled && stream.outbox.unsent_bytes() == 0 {
            // The client waits for a response that will not come. 204 tells it to stop trying.
            self.answer_empty(exchange, 204);
            return Ok(());
        }
        if let Some(old_key) = stream.exchange
            && let Some(old) = self.exchanges.get_mut(old_key)
        {
            let has_head = !matches!(old.next, Some(Part::Start(_)));
            (old.stream, old.next) =
                (None, Some(if has_head { Part::End(Default::default()) } else { Part::Abort }));
            self.clear_exchange_timers(old_key);
            self.wake(old_key);
        }
        if let Some(session) = self.sessions.table.get_mut(session) {
            session.streams.retain(|&other| other != key);
            session.streams.push(key);
        }
        self.attach(key, exchange);
        self.start_events(exchange);
        if self.config.poll_after.is_some() {
            // Priming starts the wait for the next poll.
            self.prime(key, exchange);
        }
        Ok(())
    }

    /// The stream for messages that belong to no call: the newest that is open, or else the
    /// newest that may be resumed.
    pub(super) fn listener(&self, session: Key) -> Option<Key> {
        self.streams_of(session)
            .filter(|(_, stream)| stream.role != Role::Reply && stream.state == State::Live)
            .max_by_key(|(_, stream)| stream.exchange.is_some())
            .map(|(key, _)| key)
    }

    /// A listener with no GET yet.
    pub(super) fn open_listener(&mut self, session: Key) -> Key {
        let key = self.streams.insert(Stream::new(Role::Listener, Some(session)));
        self.timers.replay.set(key, self.now);
        self.keep_for_replay(key, session);
        self.subscriptions.listening.insert(session);
        key
    }

    /// Gives a stream event ids, and a place in its session.
    pub(super) fn keep_for_replay(&mut self, key: Key, session_key: Key) {
        let limits = &self.config.limits;
        let (most_spent, most) = (limits.streams_per_session, limits.uncollected_streams());
        let (Some(session), Some(stream)) =
            (self.sessions.table.get_mut(session_key), self.streams.get_mut(key))
        else {
            return;
        };
        self.streams_named += 1;
        stream.name = self.streams_named;
        session.streams.push(key);
        let kept = session.streams.len();
        self.recharge_stream(key);
        if kept <= most_spent {
            return;
        }
        let is_crowded = self.spent_streams(session_key).count() > most_spent;
        if !(is_crowded && self.drop_spent_stream(session_key))
            && kept > most_spent.saturating_add(most)
        {
            // Results that no client came back for.
            let abandoned = self
                .streams_of(session_key)
                .find(|(_, s)| s.state == State::Finished && s.exchange.is_none());
            abandoned.map(|(key, _)| key).into_iter().for_each(|key| self.drop_stream(key));
        }
    }

    /// Drops the oldest stream that has said all it had to say. False if there is none.
    pub(super) fn drop_spent_stream(&mut self, session: Key) -> bool {
        let oldest =
            self.spent_streams(session).min_by_key(|(_, stream)| stream.exchange.is_some());
        oldest.map(|(key, _)| key).map(|key| self.drop_stream(key)).is_some()
    }

    /// Sends the empty event that lets a client resume a stream on which nothing was said yet.
    pub(super) fn prime(&mut self, key: Key, exchange_key: Key) {
        let (Some(stream), Some(exchange)) =
            (self.streams.get_mut(key), self.exchanges.get_mut(exchange_key))
        else {
            return;
        };
        let version = stream
            .session
            .and_then(|session| self.sessions.table.get(session))
            .map(|s| s.peer.version);
        if version == Some(Version::V2025_11_25) && stream.may_be_primed() {
            let id = EventId { stream: stream.name, position: stream.outbox.cursor() };
            sse::push_priming(&mut exchange.aside, id, self.config.retry.as_millis());
            (stream.is_resumable, exchange.is_primed) = (true, true);
            self.timers.poll.set(exchange_key, self.now);
        }
    }

    /// Holds the replay log to its bounds in bytes and age.
    pub(super) fn trim_stream(&mut self, key: Key) {
        let Some(stream) = self.streams.get_mut(key) else { return };
        let limits = &self.config.limits;
        if stream.name == 0 {
            stream.outbox.forget_sent();
        } else {
            let age = (Time::ZERO + limits.replay_age).as_micros();
            stream.outbox.trim(
                limits.replay_bytes(),
                Time::from_micros(self.now.as_micros().saturating_sub(age)),
            );
        }
        self.recharge_stream(key);
    }

    pub(super) fn end_listeners(&mut self, session: Key) {
        let listeners =
            self.streams_of(session).filter(|(_, stream)| stream.role == Role::Listener);
        for key in listeners.map(|(key, _)| key).collect::<alloc::vec::Vec<_>>() {
            self.finish_stream(key);
        }
    }

    /// Replies that were sent in full, and listeners that a newer one has replaced.
    fn spent_streams(&self, session: Key) -> impl Iterator<Item = (Key, &Stream)> {
        let newest = self
            .streams_of(session)
            .rfind(|(_, stream)| stream.role == Role::Listener)
            .map(|(key, _)| key);
        self.streams_of(session).filter(move |&(key, stream)| match stream.role {
            Role::Reply => {
                stream.state == State::Finished
                    && stream.exchange.is_none()
                    && stream.outbox.unsent_bytes() == 0
            }
            Role::Listener => Some(key) != newest,
            Role::Channel(_) => false,
        })
    }

    fn streams_of(&self, session: Key) -> impl DoubleEndedIterator<Item = (Key, &Stream)> {
        let keys = self.sessions.table.get(session).map_or(&[][..], |session| &session.streams);
        keys.iter().filter_map(|&key| Some((key, self.streams.get(key)?)))
    }
}
