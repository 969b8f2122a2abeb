//! Streams: held back, live, finished and dropped.
//!
//! A POST's stream starts *held*, with no response head sent. If the result comes first it goes
//! out as plain JSON, and the stream was never more than a table entry. If a notification or a
//! timer comes first, the stream goes *live* as server-sent events.

mod delivered;
mod expendable;
mod outbox;
mod queue;
mod resume;

use bytes::Bytes;

use self::delivered::Delivered;
pub(crate) use self::expendable::Expendable;
use self::outbox::Outbox;
use super::{Audit, Env, ExchangeTable, Holder, Holdings, SessionTable, Timer, Transport};
use crate::endpoint::{CallId, Config, ExchangeId, Limits, SessionId, Target};
use crate::util::{Key, Set, Table, TimerQueue, lend_for_reading, prelude::*};
use crate::wire::{Accept, Json, frame};

/// What a stream costs, beyond its messages, once it has had one or is kept for a resume.
const OVERHEAD: usize = 256;

pub(crate) type StreamKey = Key<Stream>;

/// Where the replies to a client's message go.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Destination {
    Post(ExchangeId, Accept),
    /// The one stream of HTTP+SSE or stdio.
    Channel(StreamKey),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Role {
    /// The response to a POST, or the replies to a batch on a channel.
    #[default]
    Reply,
    /// A session's GET.
    Listener,
    /// The one stream of HTTP+SSE or stdio.
    Channel(Transport),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum State {
    #[default]
    Held,
    Live,
    /// Its client left with no event id to come back with. It takes nothing, and only times its calls.
    Orphaned,
    /// Nothing more will be added.
    Finished,
}

#[derive(Debug, Default)]
pub(crate) struct Stream {
    /// It may be gone: a stream is still sent to its end after its session has closed.
    pub(crate) session: Option<SessionId>,
    pub(crate) exchange: Option<ExchangeId>,
    role: Role,
    state: State,
    accept: Accept,
    /// This is the reply to the `initialize` that opened its session.
    opens_session: bool,
    /// A client has been given an event id, so it can come back.
    is_resumable: bool,
    /// It ended with no response, because its call was cancelled.
    was_cancelled: bool,
    /// Its session was saved, so it ends by telling its client to listen to the next process.
    invites_back: bool,
    /// The first half of its event ids. Zero for a stream whose events have none.
    name: u64,
    call: Option<CallId>,
    batch: Option<Box<Batch>>,
    outbox: Outbox,
    /// Who was told `Full`.
    senders: Vec<Target>,
    /// Bytes that were queued although the stream was full, less those that it has sent since.
    overdraft: usize,
    queued_as: Option<Expendable>,
    charged: usize,
}

#[derive(Debug)]
struct Batch {
    replies_owed: usize,
    calls: Vec<CallId>,
    /// Over stdio and HTTP+SSE, the stream that takes the joined replies.
    channel: Option<StreamKey>,
}

impl Stream {
    fn new(role: Role, session: Option<SessionId>) -> Self {
        let state = if role == Role::Reply { State::Held } else { State::Live };
        Self { session, role, state, accept: Accept::BOTH, ..Self::default() }
    }

    pub(crate) fn is_live(&self) -> bool {
        self.state == State::Live
    }

    /// Whether it is live, or would go live for a notification.
    #[cfg(feature = "bridge")]
    pub(crate) fn takes_events(&self) -> bool {
        self.is_live() || (self.state == State::Held && self.accept.events)
    }

    pub(crate) fn is_session_reply(&self) -> bool {
        self.role == Role::Reply && self.session.is_some()
    }

    /// The channel on which this batch came.
    pub(crate) fn channel(&self) -> Option<StreamKey> {
        self.batch.as_ref()?.channel
    }

    /// The calls that it was opened for. Some may have ended.
    pub(crate) fn calls(&self) -> impl Iterator<Item = CallId> {
        let batched = self.batch.as_ref().map_or(&[][..], |batch| &batch.calls);
        self.call.iter().chain(batched).copied()
    }

    /// Whether it is ready to take the reply to `call`.
    pub(super) fn awaits(&self, call: CallId) -> bool {
        self.role != Role::Reply || self.calls().any(|bound| bound == call)
    }

    /// Whether its session cannot go on without it. A channel has no way to refuse a batch whose
    /// replies are lost, except by ending.
    pub(crate) fn is_vital(&self) -> bool {
        matches!(self.role, Role::Channel(_))
            || self.channel().is_some()
            || (self.opens_session && self.state != State::Finished)
    }

    /// Whether a reply with this status goes out as a plain JSON response.
    pub(crate) fn sends_plain(&self, status: u16) -> bool {
        self.state == State::Held && self.batch.is_none() && (self.accept.json || status != 200)
    }

    /// Whether the reply that was counted last completes it.
    pub(crate) fn has_all_replies(&self) -> bool {
        self.role == Role::Reply && self.batch.as_ref().is_none_or(|batch| batch.replies_owed == 0)
    }

    /// Whether it ends as an event stream, once it has all its replies.
    pub(crate) fn ends_as_events(&self) -> bool {
        // A client that sent a request expects a body, so silence is an empty event stream.
        let wants_events = self.accept.events && (self.unsent_bytes() == 0 || !self.accept.json);
        self.state != State::Held || (self.channel().is_none() && wants_events)
    }

    /// A batch's replies as one array. `None` if it has none.
    pub(crate) fn into_joined_replies(mut self) -> Option<Json> {
        let bytes = self.unsent_bytes();
        (bytes > 0).then(|| frame::batch(core::iter::from_fn(|| self.outbox.send()), bytes))
    }

    pub(crate) fn unsent_bytes(&self) -> usize {
        self.outbox.unsent_bytes()
    }

    /// Starts the wait after which a held stream goes live.
    fn time_head(&self, env: &mut Env) {
        if let Some(exchange) = self.exchange
            && self.accept.events
        {
            // Without a session nothing can be resumed, and a late error still needs its status.
            let timer = if self.session.is_some() { Timer::Hold } else { Timer::KeepAlive };
            env.exchanges.set_timer(exchange, timer, env.now);
        }
    }

    /// Whether it is in its session's list.
    fn is_listed(&self) -> bool {
        self.name != 0 || matches!(self.role, Role::Channel(_))
    }

    /// Those of its session, unless that is gone.
    fn holdings<'a>(&self, env: &'a mut Env) -> Option<&'a mut Holdings> {
        env.sessions.holdings(self.session?)
    }

    fn charge(&mut self, key: StreamKey, bytes: usize, env: &mut Env) {
        if bytes == self.charged {
            return;
        }
        if let Some(holdings) = self.holdings(env) {
            holdings.recount(self.charged, bytes);
        }
        env.ledger.charge(Holder::Stream(key), &mut self.charged, bytes);
    }
}

#[derive(Debug)]
pub(crate) struct StreamTable {
    table: Table<Stream>,
    /// Streams that have no exchange, and wait for a client to come back.
    resume_timers: TimerQueue<Stream>,
    orphan_timers: TimerQueue<Stream>,
    expendable: [TimerQueue<Stream>; 4],
    delivered: Delivered,
    /// Change notices that all their subscribers still have unsent. Whatever could make that untrue
    /// empties it: a stream that sends, comes or goes, and the reply to a new subscriber.
    broadcasts: Set<Bytes>,
    last_name: u64,
    limits: Limits,
}
lend_for_reading!(StreamTable => Table<Stream>);

impl StreamTable {
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            table: Table::default(),
            resume_timers: TimerQueue::new(config.limits.resume_timeout()),
            orphan_timers: TimerQueue::new(config.limits.orphan_timeout()),
            expendable: expendable::queues(),
            delivered: Delivered::default(),
            broadcasts: Set::default(),
            last_name: 0,
            limits: config.limits.clone(),
        }
    }

    /// The stream that the client reads: `key` itself, or the channel on which its batch came.
    pub(crate) fn carrier(&self, key: StreamKey) -> Option<StreamKey> {
        Some(self.get(key)?.channel().unwrap_or(key))
    }

    /// The stream for the reply to a request, or for the number of replies that a `batch` is owed.
    pub(crate) fn open_reply(
        &mut self,
        to: Destination,
        session: Option<SessionId>,
        batch: Option<usize>,
        exchanges: &mut ExchangeTable,
    ) -> StreamKey {
        let (exchange, accept, channel) = match to {
            Destination::Channel(channel) if batch.is_none() => return channel,
            Destination::Channel(channel) => (None, Accept::BOTH, Some(channel)),
            Destination::Post(exchange, accept) => (Some(exchange), accept, None),
        };
        let batch =
            batch.map(|replies_owed| Box::new(Batch { replies_owed, calls: Vec::new(), channel }));
        let stream = Stream { exchange, accept, batch, ..Stream::new(Role::Reply, session) };
        let key = self.table.insert(stream);
        if let Some(exchange) = exchange {
            exchanges.hold(exchange, key);
        }
        key
    }

    pub(crate) fn open_channel(
        &mut self,
        exchange: ExchangeId,
        session: SessionId,
        transport: Transport,
        env: &mut Env,
    ) {
        let stream = Stream::new(Role::Channel(transport), Some(session));
        let key = self.table.insert(Stream { exchange: Some(exchange), ..stream });
        env.exchanges.hold(exchange, key);
        if let Some(holdings) = expected!(env.sessions.holdings(session)) {
            holdings.streams.push(key);
        }
    }

    /// Gives a channel whose session is gone to another, with all that it has yet to send.
    #[cfg(feature = "bridge")]
    pub(crate) fn pass_channel(&mut self, key: StreamKey, session: SessionId, env: &mut Env) {
        let Some(stream) = expected!(self.table.get_mut(key)) else { return };
        stream.session = Some(session);
        if let Some(holdings) = expected!(env.sessions.holdings(session)) {
            holdings.streams.push(key);
            holdings.recount(0, stream.charged);
        }
        if let Some(exchange) = stream.exchange {
            env.exchanges.wake(exchange);
        }
    }

    /// Gives the stream of an `initialize` its new session, and returns its exchange.
    pub(crate) fn adopt(&mut self, key: StreamKey, session: SessionId) -> Option<ExchangeId> {
        let stream = expected!(self.table.get_mut(key))?;
        debug_assert_eq!((stream.session, stream.charged), (None, 0));
        (stream.session, stream.opens_session) = (Some(session), true);
        stream.exchange
    }

    /// Notes the call that a POST waits for, and starts the wait.
    pub(crate) fn bind_call(&mut self, key: StreamKey, call: CallId, env: &mut Env) {
        let reply = self.table.get_mut(key).filter(|stream| stream.role == Role::Reply);
        let Some(stream) = reply else { return };
        match &mut stream.batch {
            Some(batch) => batch.calls.push(call),
            None => stream.call = Some(call),
        }
        stream.time_head(env);
    }

    /// The call goes on without this stream, so a disconnect no longer cancels it.
    pub(crate) fn unbind_call(&mut self, key: StreamKey) {
        if let Some(stream) = self.table.get_mut(key) {
            stream.call = None;
        }
    }

    /// Keeps a POST's response from beginning by a timer, or lets it again.
    #[cfg(feature = "bridge")]
    pub(crate) fn hold_head(&self, key: StreamKey, is_held: bool, env: &mut Env) {
        let Some(stream) = self.get(key).filter(|it| it.state == State::Held) else { return };
        match stream.exchange {
            Some(exchange) if is_held => env.exchanges.clear_timers(exchange),
            _ => stream.time_head(env),
        }
    }

    /// Notes that one of its requests has ended.
    pub(crate) fn count_reply(&mut self, key: StreamKey, was_cancelled: bool) -> Option<&Stream> {
        let stream = self.table.get_mut(key)?;
        match &mut stream.batch {
            Some(batch) => batch.replies_owed -= 1,
            None => stream.was_cancelled = was_cancelled,
        }
        Some(stream)
    }

    /// Turns a held stream into events, if its client takes them. Returns its session, if it is
    /// now to be kept for a resume.
    pub(crate) fn go_live(&mut self, key: StreamKey, env: &mut Env) -> Option<SessionId> {
        let stream = self.table.get_mut(key)?;
        if stream.state != State::Held || !stream.accept.events {
            return None;
        }
        env.exchanges.start_events(stream.exchange?, env.now, Vec::new());
        stream.state = State::Live;
        if stream.was_cancelled { None } else { stream.session }
    }

    /// Adds nothing more. What is queued still goes out. False if it has no reader for that.
    pub(crate) fn finish(&mut self, key: StreamKey, exchanges: &mut ExchangeTable) -> bool {
        let Some(stream) = self.table.get_mut(key) else { return false };
        stream.state = State::Finished;
        let Some(exchange) = stream.exchange else {
            self.requeue(key);
            return false;
        };
        exchanges.wake(exchange);
        true
    }

    /// Lets the calls of a reply that cannot be resumed run on for a while, since in a session a
    /// disconnect is no cancellation. False if it is not such a stream.
    pub(crate) fn orphan(&mut self, key: StreamKey, env: &mut Env) -> bool {
        let Some(stream) = self.table.get_mut(key) else { return false };
        if stream.role != Role::Reply || stream.state == State::Finished || stream.is_vital() {
            return false;
        }
        let Some(holdings) = stream.holdings(env) else { return false };
        holdings.streams.retain(|&other| other != key);
        (stream.state, stream.name, stream.outbox) = (State::Orphaned, 0, Outbox::default());
        stream.wake_senders(env.events);
        stream.charge(key, 0, env);
        self.requeue(key);
        self.orphan_timers.set(key, env.now);
        true
    }

    /// It follows every change to a stream's messages.
    fn recharge(&mut self, key: StreamKey, env: &mut Env) {
        let Some(stream) = expected!(self.table.get_mut(key)) else { return };
        stream.charge(key, OVERHEAD + stream.outbox.bytes(), env);
        self.requeue(key);
    }

    /// The one place where a stream leaves the table. The caller must end its exchange.
    pub(crate) fn remove(&mut self, key: StreamKey, env: &mut Env) -> Option<Stream> {
        let mut stream = self.table.remove(key)?;
        stream.wake_senders(env.events);
        self.resume_timers.clear(key);
        self.orphan_timers.clear(key);
        if let Some(kind) = stream.queued_as {
            self.expendable[kind as usize].clear(key);
        }
        self.forget_broadcasts();
        stream.charge(key, 0, env);
        if stream.is_listed()
            && let Some(holdings) = stream.holdings(env)
        {
            holdings.streams.retain(|&other| other != key);
        }
        Some(stream)
    }

    pub(crate) fn check_invariants(
        &self,
        exchanges: &ExchangeTable,
        sessions: &SessionTable,
        audit: &mut Audit,
    ) {
        let (mut attached, mut listed) = (0, 0);
        for (key, stream) in self.table.iter() {
            stream.outbox.check_invariants();
            let is_unused = stream.charged == 0 && stream.outbox.bytes() == 0 && stream.name == 0;
            let bytes = if is_unused { 0 } else { OVERHEAD + stream.outbox.bytes() };
            audit.count(Holder::Stream(key), stream.charged, bytes);
            *audit.buffered.entry(stream.session).or_default() += bytes;
            if let Some(id) = stream.exchange {
                let seen = exchanges.get(id).map(|it| (it.stream(), it.is_streaming()));
                assert_eq!(seen, Some((Some(key), stream.state != State::Held)), "{id:?}'s stream");
                attached += 1;
            }
            if let Some(session) = stream.session.and_then(|id| sessions.get(id)) {
                let is_listed = session.holdings.streams.contains(&key);
                assert_eq!(is_listed, stream.is_listed(), "whether {key:?} is listed");
                listed += usize::from(is_listed);
            }
        }
        let readers = exchanges.iter().filter_map(|(_, exchange)| exchange.stream());
        assert_eq!(readers.count(), attached, "the exchanges that have a stream");
        let lists = sessions.iter().map(|(_, session)| session.holdings.streams.len());
        assert_eq!(lists.sum::<usize>(), listed, "the streams that sessions list");
        self.resume_timers.check_invariants(&self.table, |stream| stream.exchange.is_none());
        self.orphan_timers.check_invariants(&self.table, |stream| stream.state == State::Orphaned);
        self.check_expendable();
    }
}

#[cfg(test)]
mod tests {
    use core::time::Duration;

    use super::*;
    use crate::endpoint::state::fixture::{Tables, at};
    use crate::endpoint::state::lend;

    #[test]
    fn a_reply_is_plain_until_its_stream_goes_live() {
        let mut tables = Tables::new(|_| {});
        let session = tables.open_session();
        let (key, exchange) = tables.open_reply(session);
        let (streams, env) = (&mut tables.streams, lend!(tables));
        streams.bind_call(key, tables.calls.next_key(), env);
        assert_eq!(env.exchanges.next_deadline(), Some(at(0) + Duration::from_millis(200)));
        assert!(streams.get(key).unwrap().sends_plain(200));

        assert_eq!([(); 2].map(|()| streams.go_live(key, env)), [Some(session), None]);
        assert!(!streams.get(key).unwrap().sends_plain(200));
        assert!(env.exchanges.get(exchange).unwrap().is_streaming());
        assert_eq!(env.exchanges.next_deadline(), Some(at(15)));
        tables.check();
    }

    #[test]
    fn a_batch_is_joined_once_each_request_has_ended() {
        let mut tables = Tables::new(|_| {});
        let (streams, env) = (&mut tables.streams, lend!(tables));
        let exchange = env.exchanges.open(None, Vec::new());
        let key = streams.open_reply(
            Destination::Post(exchange, Accept::BOTH),
            None,
            Some(3),
            env.exchanges,
        );
        for (reply, is_last) in [(Some("1"), false), (None, false), (Some("3"), true)] {
            assert_eq!(
                streams.count_reply(key, reply.is_none()).unwrap().has_all_replies(),
                is_last
            );
            if let Some(reply) = reply {
                streams.push(key, Json::trusted(reply), env);
            }
        }
        let stream = streams.remove(key, env).unwrap();
        assert!(!stream.ends_as_events());
        assert_eq!(
            (stream.into_joined_replies(), env.ledger.total()),
            (Some(Json::trusted("[1,3]")), 0)
        );
    }
}
