//! The streams that a session keeps, to be listened on or resumed, and their replay logs.

use alloc::vec::Vec;

use super::{Role, State, Stream, StreamKey, StreamTable};
use crate::endpoint::state::{ExchangeTable, Ledger, Session, SessionTable};
use crate::endpoint::{EventQueue, ExchangeId, SessionId};
use crate::mcp::Version;
use crate::util::{Time, expected};
use crate::wire::http::sse::EventId;

impl Stream {
    /// Whether its call was cancelled, and all else has been sent.
    pub(crate) fn ended_in_silence(&self) -> bool {
        self.was_cancelled && self.unsent_bytes() == 0
    }

    /// Only 2025-11-25 clients take an event with no data, and `initialize` has no version yet.
    fn may_be_primed(&self) -> bool {
        self.name != 0 && !self.opens_session
    }
}

impl StreamTable {
    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.resume_timers.next_deadline()
    }

    /// The stream that has waited longest for a client to come back, if its time is up.
    pub(crate) fn pop_due(&mut self, now: Time) -> Option<StreamKey> {
        self.resume_timers.pop_due(now, &self.table)
    }

    /// When a session was last used, if it has no call and no open stream now.
    pub(crate) fn idle_since(&self, session: SessionId, sessions: &SessionTable) -> Option<Time> {
        let since = sessions.get(session)?.unused_since()?;
        self.listed(session, sessions).all(|(_, stream)| stream.exchange.is_none()).then_some(since)
    }

    /// The stream for messages that belong to no call: the newest that is open, or else the
    /// newest that may be resumed.
    pub(crate) fn listener(
        &self,
        session: SessionId,
        sessions: &SessionTable,
    ) -> Option<StreamKey> {
        self.listed(session, sessions)
            .filter(|(_, stream)| stream.role != Role::Reply && stream.is_live())
            .max_by_key(|(_, stream)| stream.exchange.is_some())
            .map(|(key, _)| key)
    }

    /// A listener that holds messages for a GET that has not come yet.
    pub(crate) fn unclaimed_listener(
        &self,
        session: SessionId,
        sessions: &SessionTable,
    ) -> Option<StreamKey> {
        let (key, _) = self.listed(session, sessions).find(|(_, stream)| {
            stream.role == Role::Listener && stream.exchange.is_none() && !stream.is_resumable
        })?;
        Some(key)
    }

    pub(crate) fn listeners(&self, session: SessionId, sessions: &SessionTable) -> Vec<StreamKey> {
        let listed = self.listed(session, sessions);
        listed.filter(|(_, stream)| stream.role == Role::Listener).map(|(key, _)| key).collect()
    }

    /// The oldest stream that has said all it had to say, and by preference has no reader.
    pub(crate) fn oldest_spent(
        &self,
        session: SessionId,
        sessions: &SessionTable,
    ) -> Option<StreamKey> {
        let (key, _) = self.spent(session, sessions).min_by_key(|(_, it)| it.exchange.is_some())?;
        Some(key)
    }

    /// The stream to drop, if a session keeps too many.
    pub(crate) fn surplus(&self, session: SessionId, sessions: &SessionTable) -> Option<StreamKey> {
        let (kept, most_spent) =
            (sessions.get(session)?.streams().len(), self.limits.streams_per_session);
        if kept > most_spent && self.spent(session, sessions).count() > most_spent {
            return self.oldest_spent(session, sessions);
        }
        if kept <= most_spent.saturating_add(self.limits.uncollected_streams()) {
            return None;
        }
        let (uncollected, _) = (self.listed(session, sessions))
            .find(|(_, stream)| stream.state == State::Finished && stream.exchange.is_none())?;
        Some(uncollected)
    }

    /// A listener with no GET yet.
    pub(crate) fn open_listener(
        &mut self,
        session: SessionId,
        now: Time,
        sessions: &mut SessionTable,
        ledger: &mut Ledger,
    ) -> StreamKey {
        let key = self.table.insert(Stream::new(Role::Listener, Some(session)));
        self.resume_timers.set(key, now);
        self.keep(key, sessions, ledger);
        sessions.start_listening(session);
        key
    }

    /// Gives a stream event ids and a place in its session, unless that is gone.
    pub(crate) fn keep(
        &mut self,
        key: StreamKey,
        sessions: &mut SessionTable,
        ledger: &mut Ledger,
    ) {
        let Some(stream) = expected!(self.table.get_mut(key)) else { return };
        if stream.session.is_some_and(|session| sessions.add_stream(session, key)) {
            self.last_name += 1;
            stream.name = self.last_name;
            stream.recharge(key, sessions, ledger);
        }
    }

    /// Finds the stream that `event` is from, and rewinds it to there. `None` if that is unknown,
    /// or would leave a gap.
    pub(crate) fn seek(
        &mut self,
        session: SessionId,
        event: EventId,
        sessions: &SessionTable,
    ) -> Option<StreamKey> {
        let (key, _) = (self.listed(session, sessions))
            .find(|(_, stream)| stream.is_resumable && stream.name == event.stream)?;
        self.table.get_mut(key)?.outbox.seek(event.position).then_some(key)
    }

    /// Makes a stream that is being resumed its session's newest.
    pub(crate) fn renew(&self, key: StreamKey, session: SessionId, sessions: &mut SessionTable) {
        sessions.remove_stream(session, key);
        sessions.add_stream(session, key);
    }

    /// Sends a stream on a GET from now on, and ends the response that it had.
    pub(crate) fn attach(
        &mut self,
        key: StreamKey,
        exchange: ExchangeId,
        now: Time,
        exchanges: &mut ExchangeTable,
        sessions: &SessionTable,
        events: &mut EventQueue,
    ) {
        let Some(stream) = expected!(self.table.get_mut(key)) else { return };
        if let Some(old) = stream.exchange.replace(exchange) {
            exchanges.supersede(old);
        }
        self.resume_timers.clear(key);
        self.reroute_senders(key, sessions, events);
        exchanges.hold(exchange, key);
        exchanges.start_events(exchange, now, Vec::new());
    }

    /// The stream's exchange has ended, cleanly or not.
    pub(crate) fn detach(
        &mut self,
        key: StreamKey,
        now: Time,
        sessions: &mut SessionTable,
        events: &mut EventQueue,
    ) {
        let Some(stream) = expected!(self.table.get_mut(key)) else { return };
        stream.exchange = None;
        if let Some(session) = stream.session {
            sessions.touch(session, now);
        }
        self.reroute_senders(key, sessions, events);
    }

    /// Starts the wait for a client to come back to a stream. False if none could.
    pub(crate) fn await_resume(
        &mut self,
        key: StreamKey,
        now: Time,
        sessions: &SessionTable,
    ) -> bool {
        let can_resume = self.get(key).is_some_and(|stream| {
            stream.is_resumable && stream.session.is_some_and(|id| sessions.get(id).is_some())
        });
        if can_resume {
            self.resume_timers.set(key, now);
        }
        can_resume
    }

    /// Sends the empty event that lets a client resume a stream on which nothing was said yet.
    pub(crate) fn prime(
        &mut self,
        key: StreamKey,
        now: Time,
        exchanges: &mut ExchangeTable,
        sessions: &SessionTable,
    ) {
        let Some(stream) = expected!(self.table.get_mut(key)) else { return };
        if let Some(session) = stream.session.and_then(|session| sessions.get(session))
            && session.peer.version == Version::V2025_11_25
            && stream.may_be_primed()
            && let Some(exchange) = expected!(stream.exchange)
        {
            stream.is_resumable = true;
            let event = EventId { stream: stream.name, position: stream.outbox.cursor() };
            exchanges.prime(exchange, event, self.retry, now);
        }
    }

    /// Ends a stream's response once it is flushed, if its client can come back for the rest.
    pub(crate) fn release(
        &mut self,
        key: StreamKey,
        now: Time,
        exchanges: &mut ExchangeTable,
        sessions: &SessionTable,
    ) {
        let Some(stream) = expected!(self.get(key)) else { return };
        if let Some(exchange) = stream.exchange
            && stream.may_be_primed()
        {
            // A client that saw no id on this connection would not resume from the next.
            let is_unprimed = exchanges.release(exchange);
            if is_unprimed {
                self.prime(key, now, exchanges, sessions);
            }
        }
    }

    /// Holds the replay log to its bounds in bytes and age.
    pub(crate) fn trim(
        &mut self,
        key: StreamKey,
        now: Time,
        sessions: &mut SessionTable,
        ledger: &mut Ledger,
    ) {
        let Some(stream) = expected!(self.table.get_mut(key)) else { return };
        if stream.name == 0 {
            stream.outbox.forget_sent();
        } else {
            let age = (Time::ZERO + self.limits.replay_age).as_micros();
            let cutoff = Time::from_micros(now.as_micros().saturating_sub(age));
            stream.outbox.trim(self.limits.replay_bytes(), cutoff);
        }
        stream.recharge(key, sessions, ledger);
    }

    /// Empties the replay log. False if it was empty.
    pub(crate) fn forget_sent(
        &mut self,
        key: StreamKey,
        sessions: &mut SessionTable,
        ledger: &mut Ledger,
    ) -> bool {
        let Some(stream) = expected!(self.table.get_mut(key)) else { return false };
        let has_log = stream.outbox.bytes() > stream.unsent_bytes();
        if has_log {
            stream.outbox.forget_sent();
            stream.recharge(key, sessions, ledger);
        }
        has_log
    }

    /// A GET that comes or goes may change which stream takes its session's messages. Whoever
    /// waits for room in one of the others would then wait in vain, so all are woken.
    fn reroute_senders(
        &mut self,
        key: StreamKey,
        sessions: &SessionTable,
        events: &mut EventQueue,
    ) {
        let Some(&Stream { role: Role::Listener, session: Some(session), .. }) = self.get(key)
        else {
            return;
        };
        for listener in self.listeners(session, sessions) {
            if let Some(stream) = expected!(self.table.get_mut(listener)) {
                stream.wake_senders(events);
            }
        }
    }

    /// Replies that were sent in full, and listeners that a newer one has replaced.
    fn spent(
        &self,
        session: SessionId,
        sessions: &SessionTable,
    ) -> impl Iterator<Item = (StreamKey, &Stream)> {
        let newest = self.listed(session, sessions).rfind(|(_, it)| it.role == Role::Listener);
        let newest = newest.map(|(key, _)| key);
        self.listed(session, sessions).filter(move |&(key, stream)| match stream.role {
            Role::Reply => {
                stream.state == State::Finished
                    && stream.exchange.is_none()
                    && stream.unsent_bytes() == 0
            }
            Role::Listener => Some(key) != newest,
            Role::Channel(_) => false,
        })
    }

    fn listed(
        &self,
        session: SessionId,
        sessions: &SessionTable,
    ) -> impl DoubleEndedIterator<Item = (StreamKey, &Stream)> {
        let keys = sessions.get(session).map_or(&[][..], Session::streams);
        keys.iter().filter_map(|&key| Some((key, expected!(self.get(key))?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::endpoint::state::Part;
    use crate::endpoint::state::fixture::{Tables, at};

    #[test]
    fn a_resume_gets_the_exact_suffix_and_only_in_its_own_session() {
        let mut tables = Tables::new(|_| {});
        let (session, other) = (tables.open_session(), tables.open_session());
        let Tables { streams, exchanges, sessions, ledger, events, .. } = &mut tables;
        let key = streams.open_listener(session, at(0), sessions, ledger);
        let first = exchanges.open(None, Vec::new());
        streams.attach(key, first, at(0), exchanges, sessions, events);
        for message in ["a", "b"] {
            streams.push(key, message.into(), at(0), exchanges, sessions, ledger);
        }
        streams.pull(key, at(0), exchanges, sessions, ledger, events).unwrap();
        assert_eq!(streams.idle_since(session, sessions), None);

        assert_eq!(exchanges.remove(first, ledger), Some(key));
        streams.detach(key, at(1), sessions, events);
        assert!(streams.await_resume(key, at(1), sessions));
        assert_eq!(streams.next_deadline(), Some(at(301)));
        assert_eq!(streams.idle_since(session, sessions), Some(at(1)));

        let mut seek = |id, position| streams.seek(id, EventId { stream: 1, position }, sessions);
        assert_eq!([seek(other, 1), seek(session, 3), seek(session, 1)], [None, None, Some(key)]);
        streams.attach(key, exchanges.open(None, Vec::new()), at(2), exchanges, sessions, events);
        let part = streams.pull(key, at(2), exchanges, sessions, ledger, events);
        assert!(
            matches!(part, Some(Part::Chunk(text)) if text == "event: message\nid: 1-2\ndata: b\n\n")
        );
        assert_eq!(streams.next_deadline(), None);
        tables.check();
    }

    #[test]
    fn the_oldest_replaced_listener_is_the_one_too_many() {
        let mut tables = Tables::new(|limits| limits.streams_per_session = 1);
        let session = tables.open_session();
        let Tables { streams, sessions, ledger, .. } = &mut tables;
        let [oldest, _] = [(); 2].map(|()| streams.open_listener(session, at(0), sessions, ledger));
        assert_eq!(streams.surplus(session, sessions), None);
        let newest = streams.open_listener(session, at(0), sessions, ledger);
        assert_eq!(streams.surplus(session, sessions), Some(oldest));
        assert_eq!(streams.listener(session, sessions), Some(newest));
        tables.check();
    }
}
