//! The request-level layer: admission, sessions, streams and calls.
//!
//! Four lifetimes are kept apart. An *exchange* is one HTTP request with its response. A *stream*
//! is an ordered outbox, attached to at most one exchange. A *call* writes to a stream. A
//! *session* owns calls and streams. Each has a file, and a table in [`Endpoint`].

mod admit;
mod auth;
mod budget;
mod call;
mod config;
mod drain;
mod event;
mod exchange;
mod gate;
mod input;
mod limit_names;
mod limits;
mod log;
mod metrics;
mod origin;
mod outbox;
mod replay;
mod request_state;
mod requests;
mod secrets;
mod send;
mod session;
mod stream;
mod subscriptions;
mod tasks;

use alloc::collections::VecDeque;
use core::time::Duration;

pub use self::auth::{Authentication, Credential, Token, Verdict};
pub(crate) use self::budget::Holder;
pub use self::config::{Config, InvalidNodeId, NodeId, ProtectedResource, Sessions};
pub use self::event::{
    Call, CallId, CloseReason, Event, ExchangeId, Gone, Notification, Outcome, RequestId,
    SendError, SessionId, Target,
};
pub use self::exchange::Part;
pub use self::input::Questions;
pub use self::limits::Limits;
pub use self::log::LogRecord;
pub use self::metrics::Usage;
#[cfg(feature = "bridge")]
pub(crate) use self::subscriptions::Index as Subscribers;
use crate::table::{Key, Table};
use crate::util::{Time, TimerQueue, earliest};

/// How long a session's POST waits for a result before it becomes a stream that can be resumed.
const HOLD: Duration = Duration::from_millis(200);

/// An MCP server without HTTP parsing, for a host that has an HTTP stack of its own.
///
/// It has two sides. The host feeds it requests with [`open`](Self::open) and
/// [`receive_body`](Self::receive_body), and draws responses with [`poll_ready`](Self::poll_ready)
/// and [`poll_part`](Self::poll_part). The application takes [`poll_event`](Self::poll_event),
/// and answers with [`respond`](Self::respond) and [`notify`](Self::notify).
///
/// Methods are legal in any order, and none calls back. Those that take no time use the latest
/// one given.
#[derive(Debug)]
pub struct Endpoint {
    config: Config,
    now: Time,
    exchanges: Table<exchange::Exchange>,
    streams: Table<stream::Stream>,
    calls: Table<call::CallState>,
    sessions: session::SessionTable,
    requests: Table<requests::Pending>,
    tasks: Table<tasks::Task>,
    subscriptions: subscriptions::Index,
    events: VecDeque<Queued>,
    /// Exchanges that have a part for the host.
    ready: VecDeque<Key>,
    timers: Timers,
    ledger: budget::Ledger,
    secrets: secrets::Secrets,
    state_keys: request_state::StateKeys,
    auth: auth::Auth,
    drain: drain::Drain,
    awaited_retries: usize,
    streams_named: u64,
    metrics: metrics::Metrics,
    log: log::Log,
}

#[derive(Debug)]
enum Queued {
    Event(Event),
    /// A call whose questions are answered. It may have ended by the time that this is reached.
    Again(Key),
    /// The place in the order of events at which a session ends.
    Close(Key, CloseReason),
}

#[derive(Debug)]
struct Timers {
    // By exchange.
    hold: TimerQueue,
    keep_alive: TimerQueue,
    poll: TimerQueue,
    verdict: TimerQueue,
    // By stream, session, request and task.
    replay: TimerQueue,
    input_ended: TimerQueue,
    answer: TimerQueue,
    task: TimerQueue,
}

impl Endpoint {
    /// Makes an endpoint. `seed` must be unpredictable and new at each start: session ids and the
    /// default key for `requestState` are derived from it.
    pub fn new(mut config: Config, seed: [u8; 32]) -> Self {
        config.keep_alive = config.keep_alive.max(Duration::from_millis(1));
        let limits = &config.limits;
        let secrets = secrets::Secrets::new(seed);
        Self {
            now: Time::ZERO,
            exchanges: Table::default(),
            streams: Table::default(),
            calls: Table::default(),
            sessions: Default::default(),
            requests: Table::default(),
            tasks: Table::default(),
            subscriptions: Default::default(),
            events: VecDeque::new(),
            ready: VecDeque::new(),
            timers: Timers {
                hold: TimerQueue::new(HOLD),
                keep_alive: TimerQueue::new(config.keep_alive),
                poll: TimerQueue::new(config.poll_after.unwrap_or(Duration::MAX)),
                verdict: TimerQueue::new(limits.verdict_timeout()),
                replay: TimerQueue::new(limits.resume_timeout()),
                input_ended: TimerQueue::new(limits.eof_timeout()),
                answer: TimerQueue::new(limits.input_timeout),
                task: TimerQueue::new(limits.task_ttl),
            },
            ledger: Default::default(),
            state_keys: request_state::StateKeys::derived(&secrets),
            secrets,
            auth: auth::Auth::Open,
            drain: drain::Drain::Serving,
            awaited_retries: 0,
            streams_named: 0,
            metrics: Default::default(),
            log: Default::default(),
            config,
        }
    }

    /// The settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The latest time that the host gave.
    pub fn now(&self) -> Time {
        self.now
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due. `None` if nothing waits.
    pub fn next_deadline(&self) -> Option<Time> {
        let Timers { hold, keep_alive, poll, verdict, replay, input_ended, answer, task } =
            &self.timers;
        let queues = [hold, keep_alive, poll, verdict, replay, input_ended, answer, task];
        let others = [self.sessions.next_deadline(), self.drain.deadline()];
        earliest(queues.map(TimerQueue::next_deadline).into_iter().chain(others))
    }

    /// Advances the clock, and acts on every timer that is due. It is safe to call early.
    pub fn handle_timeout(&mut self, now: Time) {
        self.advance(now);
        let now = self.now;
        while let Some(exchange) = self.timers.hold.pop_due(now, &self.exchanges) {
            self.stop_holding(exchange);
        }
        while let Some(exchange) = self.timers.keep_alive.pop_due(now, &self.exchanges) {
            self.keep_alive(exchange);
        }
        while let Some(exchange) = self.timers.poll.pop_due(now, &self.exchanges) {
            self.release_exchange(exchange);
        }
        while let Some(exchange) = self.timers.verdict.pop_due(now, &self.exchanges) {
            self.give_up_on_verdict(exchange);
        }
        while let Some(stream) = self.timers.replay.pop_due(now, &self.streams) {
            self.drop_stream(stream);
        }
        while let Some(session) = self.timers.input_ended.pop_due(now, &self.sessions.table) {
            self.unlink_session(session, CloseReason::Disconnected);
        }
        while let Some(request) = self.timers.answer.pop_due(now, &self.requests) {
            self.expire_request(request);
        }
        while let Some(task) = self.timers.task.pop_due(now, &self.tasks) {
            self.drop_task(task);
        }
        self.expire_sessions();
        self.continue_drain();
    }

    /// The next event for the application. Drain these after every input and timeout.
    pub fn poll_event(&mut self) -> Option<Event> {
        loop {
            match self.events.pop_front() {
                Some(Queued::Event(Event::Writable(target))) if !self.is_live(target) => {}
                Some(Queued::Event(event)) => return Some(event),
                Some(Queued::Again(call)) => {
                    if let Some(state) = self.calls.get(call) {
                        return Some(Event::Call(state.call.clone()));
                    }
                }
                Some(Queued::Close(session, reason)) => self.finish_close(session, reason),
                None => {
                    self.continue_drain();
                    if self.events.is_empty() {
                        return None;
                    }
                }
            }
        }
    }

    /// Whether [`poll_event`](Self::poll_event) has work. Drawing output can raise events too.
    pub fn has_events(&self) -> bool {
        !self.events.is_empty() || self.is_drain_due()
    }

    pub(crate) fn advance(&mut self, now: Time) {
        self.now = self.now.max(now);
    }

    fn emit(&mut self, event: Event) {
        self.events.push_back(Queued::Event(event));
    }

    pub(crate) fn is_live(&self, target: Target) -> bool {
        match target {
            Target::Call(call) => self.calls.contains(call.0),
            Target::Session(session) => self.sessions.table.contains(session.0),
        }
    }
}
