//! The streams that a session keeps, to be listened on or resumed, and their replay logs.

use super::{Role, State, Stream, StreamKey, StreamTable};
use crate::endpoint::state::{Env, Session, SessionTable};
use crate::endpoint::{ExchangeId, SessionId};
use crate::mcp::Version;
use crate::util::{Time, earliest, prelude::*};
use crate::wire::{EventId, HAS_LARGE};

/// One of the streams that a session keeps.
type Listed<'a> = (StreamKey, &'a Stream);

impl Stream {
    /// Whether its call was cancelled, and all else has been sent.
    pub(crate) fn ended_in_silence(&self) -> bool {
        self.was_cancelled && self.unsent_bytes() == 0
    }

    /// Whether it was sent to its end, and has no reader.
    pub(super) fn is_spent(&self) -> bool {
        self.state == State::Finished && self.exchange.is_none() && self.unsent_bytes() == 0
    }

    /// Whether its client is away, and can come back for it.
    #[cfg(feature = "bridge")]
    pub(crate) fn awaits_resume(&self) -> bool {
        self.is_resumable && self.exchange.is_none()
    }

    /// Only 2025-11-25 clients take an event with no data, and `initialize` has no version yet.
    fn may_be_primed(&self) -> bool {
        self.name != 0 && !self.opens_session
    }
}

impl StreamTable {
    pub(crate) fn next_deadline(&self) -> Option<Time> {
        earliest([
            self.resume_timers.next_deadline(),
            self.orphan_timers.next_deadline(),
            if HAS_LARGE { self.delivered.next_deadline(&self.limits) } else { None },
        ])
    }

    /// The stream that has waited longest for a client to come back, if its time is up.
    pub(crate) fn pop_due(&mut self, now: Time) -> Option<StreamKey> {
        let due = self.resume_timers.pop_due(now, &self.table);
        due.or_else(|| self.orphan_timers.pop_due(now, &self.table))
    }

    /// When a session was last used, if it has no call and no open stream now.
    pub(crate) fn idle_since(&self, id: SessionId, sessions: &SessionTable) -> Option<Time> {
        let since = sessions.get(id)?.unused_since()?;
        self.listed(id, sessions).all(|(_, stream)| stream.exchange.is_none()).then_some(since)
    }

    /// The stream for messages that belong to no call: the newest that is open, or else the
    /// newest that may be resumed.
    pub(crate) fn listener(&self, id: SessionId, sessions: &SessionTable) -> Option<StreamKey> {
        self.listed(id, sessions)
            .filter(|(_, stream)| stream.role != Role::Reply && stream.is_live())
            .max_by_key(|(_, stream)| stream.exchange.is_some())
            .map(|(key, _)| key)
    }

    /// A listener that holds messages for a GET that has not come yet.
    pub(crate) fn unclaimed(&self, id: SessionId, sessions: &SessionTable) -> Option<StreamKey> {
        let (key, _) = self.listed(id, sessions).find(|(_, stream)| {
            stream.role == Role::Listener && stream.exchange.is_none() && !stream.is_resumable
        })?;
        Some(key)
    }

    pub(crate) fn listeners(&self, id: SessionId, sessions: &SessionTable) -> Vec<StreamKey> {
        let listed = self.listed(id, sessions);
        listed.filter(|(_, stream)| stream.role == Role::Listener).map(|(key, _)| key).collect()
    }

    /// The oldest stream that has said all it had to say, and by preference has no reader.
    pub(crate) fn oldest_spent(&self, id: SessionId, sessions: &SessionTable) -> Option<StreamKey> {
        let (key, _) = self.spent(id, sessions).min_by_key(|(_, it)| it.exchange.is_some())?;
        Some(key)
    }

    /// The stream to drop, if a session keeps too many.
    pub(crate) fn surplus(&self, id: SessionId, sessions: &SessionTable) -> Option<StreamKey> {
        let kept = sessions.get(id)?.holdings.streams.len();
        let most_spent = self.limits.streams_per_session;
        if kept > most_spent && self.spent(id, sessions).count() > most_spent {
            return self.oldest_spent(id, sessions);
        }
        if kept <= most_spent.saturating_add(self.limits.uncollected_streams()) {
            return None;
        }
        let (uncollected, _) = (self.listed(id, sessions))
            .find(|(_, stream)| stream.state == State::Finished && stream.exchange.is_none())?;
        Some(uncollected)
    }

    /// A listener with no GET yet.
    pub(crate) fn open_listener(&mut self, session: SessionId, env: &mut Env) -> StreamKey {
        let key = self.table.insert(Stream::new(Role::Listener, Some(session)));
        self.resume_timers.set(key, env.now);
        self.keep(key, env);
        env.sessions.start_listening(session);
        key
    }

    /// Gives a stream event ids and a place in its session, unless that is gone.
    pub(crate) fn keep(&mut self, key: StreamKey, env: &mut Env) {
        let Some(stream) = expected!(self.table.get_mut(key)) else { return };
        if let Some(holdings) = stream.holdings(env) {
            // Most sessions keep only their GET.
            if holdings.streams.is_empty() {
                holdings.streams.reserve_exact(1);
            }
            holdings.streams.push(key);
            self.last_name += 1;
            stream.name = self.last_name;
            self.recharge(key, env);
            self.forget_broadcasts();
        }
    }

    /// No stream that exists now has a later name, or can get one.
    pub(crate) fn last_possible_name(&self) -> u64 {
        self.last_name + self.len() as u64
    }

    /// Gives no stream a name up to `last`, so that no event id of another process finds one.
    pub(crate) fn skip_names_to(&mut self, last: u64) {
        self.last_name = self.last_name.max(last);
    }

    /// Has the listeners of a saved session end with [`sse::RESTART`](crate::wire::sse::RESTART),
    /// if its client takes an event with no data.
    pub(crate) fn invite_back(&mut self, id: SessionId, sessions: &SessionTable) {
        if sessions.get(id).is_some_and(|it| it.peer.version == Version::V2025_11_25) {
            for key in self.listeners(id, sessions) {
                if let Some(stream) = expected!(self.table.get_mut(key)) {
                    stream.invites_back = true;
                }
            }
        }
    }

    /// Finds the stream that `event` is from, and rewinds it to there. `None` if that is unknown,
    /// or would leave a gap.
    pub(crate) fn seek(&mut self, session: &Session, event: EventId) -> Option<StreamKey> {
        let is_named = |stream: &Stream| stream.is_resumable && stream.name == event.stream;
        let key =
            *session.holdings.streams.iter().find(|&&key| self.get(key).is_some_and(is_named))?;
        let is_exact = self.table.get_mut(key)?.outbox.seek(event.position);
        self.requeue(key);
        is_exact.then_some(key)
    }

    /// Makes a stream that is being resumed its session's newest.
    pub(crate) fn renew(&self, key: StreamKey, session: SessionId, env: &mut Env) {
        let Some(holdings) = expected!(env.sessions.holdings(session)) else { return };
        holdings.streams.retain(|&other| other != key);
        holdings.streams.push(key);
    }

    /// Sends a stream on a GET from now on, and ends the response that it had.
    pub(crate) fn attach(&mut self, key: StreamKey, exchange: ExchangeId, env: &mut Env) {
        let Some(stream) = expected!(self.table.get_mut(key)) else { return };
        if let Some(old) = stream.exchange.replace(exchange) {
            env.exchanges.supersede(old);
        }
        if HAS_LARGE && stream.state == State::Finished {
            // It had not arrived after all.
            self.delivered.remove(key);
        }
        self.resume_timers.clear(key);
        self.requeue(key);
        self.reroute_senders(key, env);
        env.exchanges.hold(exchange, key);
        env.exchanges.start_events(exchange, env.now, Vec::new());
    }

    /// The stream's exchange has ended, cleanly or not.
    pub(crate) fn detach(&mut self, key: StreamKey, env: &mut Env) {
        let Some(stream) = expected!(self.table.get_mut(key)) else { return };
        stream.exchange = None;
        if let Some(session) = stream.session {
            env.sessions.touch(session, env.now);
        }
        self.requeue(key);
        self.reroute_senders(key, env);
    }

    /// Starts the wait for a client to come back to a stream. False if none could.
    pub(crate) fn await_resume(&mut self, key: StreamKey, env: &mut Env) -> bool {
        let can_resume = self.get(key).is_some_and(|stream| {
            stream.is_resumable && stream.session.is_some_and(|id| env.sessions.contains(id))
        });
        if can_resume {
            self.resume_timers.set(key, env.now);
        }
        can_resume
    }

    /// Sends the empty event that lets a client resume a stream on which nothing was said yet.
    pub(crate) fn prime(&mut self, key: StreamKey, env: &mut Env) {
        let Some(stream) = expected!(self.table.get_mut(key)) else { return };
        if let Some(session) = stream.session.and_then(|session| env.sessions.get(session))
            && session.peer.version == Version::V2025_11_25
            && stream.may_be_primed()
            && let Some(exchange) = expected!(stream.exchange)
        {
            stream.is_resumable = true;
            let event = EventId { stream: stream.name, position: stream.outbox.cursor() };
            env.exchanges.prime(exchange, event, env.now);
        }
    }

    /// Ends a stream's response once it is flushed, if its client can come back for the rest.
    pub(crate) fn release(&mut self, key: StreamKey, env: &mut Env) {
        let Some(stream) = expected!(self.get(key)) else { return };
        if let Some(exchange) = stream.exchange
            && stream.may_be_primed()
        {
            // A client that saw no id on this connection would not resume from the next.
            let is_unprimed = env.exchanges.release(exchange);
            if is_unprimed {
                self.prime(key, env);
            }
        }
    }

    /// Holds the replay log to its bounds in bytes and age.
    pub(crate) fn trim(&mut self, key: StreamKey, env: &mut Env) {
        let Some(stream) = expected!(self.table.get_mut(key)) else { return };
        if stream.name == 0 {
            stream.outbox.forget_sent();
        } else {
            let age = (Time::ZERO + self.limits.replay_age).as_micros();
            let cutoff = Time::from_micros(env.now.as_micros().saturating_sub(age));
            stream.outbox.trim(self.limits.replay_bytes(), cutoff);
        }
        self.recharge(key, env);
    }

    /// A GET that comes or goes may change which stream takes its session's messages. Whoever
    /// waits for room in one of the others would then wait in vain, so all are woken.
    fn reroute_senders(&mut self, key: StreamKey, env: &mut Env) {
        let listener = self.get(key).filter(|stream| stream.role == Role::Listener);
        let Some(session) = listener.and_then(|stream| stream.session) else { return };
        self.forget_broadcasts();
        for listener in self.listeners(session, env.sessions) {
            if let Some(stream) = expected!(self.table.get_mut(listener)) {
                stream.wake_senders(env.events);
            }
        }
    }

    /// Replies that were sent in full, and listeners that a newer one has replaced.
    fn spent(&self, id: SessionId, sessions: &SessionTable) -> impl Iterator<Item = Listed<'_>> {
        let listeners = self.listed(id, sessions).filter(|(_, it)| it.role == Role::Listener);
        let newest = listeners.last().map(|(key, _)| key);
        self.listed(id, sessions).filter(move |&(key, stream)| match stream.role {
            Role::Reply => stream.is_spent(),
            Role::Listener => Some(key) != newest,
            Role::Channel(_) => false,
        })
    }

    fn listed(&self, id: SessionId, sessions: &SessionTable) -> impl Iterator<Item = Listed<'_>> {
        let keys = sessions.get(id).map_or(&[][..], |it| &it.holdings.streams);
        keys.iter().filter_map(|&key| Some((key, expected!(self.get(key))?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::endpoint::state::fixture::{Tables, at};
    use crate::endpoint::state::{Drawn, Part, lend};
    use crate::wire::Json;

    #[test]
    fn a_resume_gets_the_exact_suffix_and_only_in_its_own_session() {
        let mut tables = Tables::new(|_| {});
        let (session, other) = (tables.open_session(), tables.open_session());
        let (streams, env) = (&mut tables.streams, lend!(tables));
        let key = streams.open_listener(session, env);
        let first = env.exchanges.open(None, Vec::new());
        streams.attach(key, first, env);
        for message in ["a", "b"] {
            streams.push(key, Json::trusted(message), env);
        }
        streams.pull(key, env).unwrap();
        assert_eq!(streams.idle_since(session, env.sessions), None);

        assert_eq!(env.exchanges.remove(first, env.ledger), Some(key));
        env.now = at(1);
        streams.detach(key, env);
        assert!(streams.await_resume(key, env));
        assert_eq!(streams.next_deadline(), Some(at(301)));
        assert_eq!(streams.idle_since(session, env.sessions), Some(at(1)));

        let mut seek =
            |id, position| streams.seek(env.sessions.get(id)?, EventId { stream: 1, position });
        assert_eq!([seek(other, 1), seek(session, 3), seek(session, 1)], [None, None, Some(key)]);
        streams.attach(key, env.exchanges.open(None, Vec::new()), env);
        let part = streams.pull(key, env).map(Drawn::joined);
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
        let (streams, env) = (&mut tables.streams, lend!(tables));
        let [oldest, _] = [(); 2].map(|()| streams.open_listener(session, env));
        assert_eq!(streams.surplus(session, env.sessions), None);
        let newest = streams.open_listener(session, env);
        assert_eq!(streams.surplus(session, env.sessions), Some(oldest));
        assert_eq!(streams.listener(session, env.sessions), Some(newest));
        tables.check();
    }
}
