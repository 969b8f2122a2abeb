//! The request-level layer: admission, sessions, streams and calls.
//!
//! Four lifetimes are kept apart. An *exchange* is one HTTP request with its response. A *stream*
//! is an ordered outbox, attached to at most one exchange. A *call* writes to a stream. A
//! *session* owns calls and streams.
//!
//! Each has a table in `state`. A request comes in through `front`. What spans several tables is in
//! `flows`, and what an operator sees and bounds is in `ops`.
//!
//! A *response* is HTTP's. A *reply* is the JSON-RPC message that ends a call, and an *answer* is
//! what a client says to a request of the server's.

mod clock;
mod config;
mod event;
#[cfg_attr(not(feature = "bridge"), allow(dead_code, unreachable_pub))]
mod exposure;
mod flows;
mod front;
pub(crate) mod limit_table;
mod limits;
mod mounts;
mod ops;
mod public_url;
mod questions;
mod secrets;
mod snapshot;
mod state;

use core::time::Duration;

use self::clock::Clock;
pub use self::config::{Config, InvalidNodeId, NodeId, ProtectedResource, Sessions};
#[cfg(feature = "bridge")]
pub(crate) use self::event::Inner;
pub use self::event::{
    Call, CallId, CloseReason, Event, ExchangeId, Gone, Notification, Outcome, RequestId,
    SendError, SessionId, Target,
};
use self::event::{EventQueue, Queued};
pub(crate) use self::exposure::Bearer;
#[cfg(feature = "bridge")]
pub use self::exposure::Reach;
#[cfg(not(feature = "bridge"))]
use self::exposure::Reach;
#[cfg(feature = "bridge")]
pub(crate) use self::exposure::{Exposure, Role, Standing};
pub use self::flows::Restored;
#[cfg(feature = "bridge")]
pub(crate) use self::flows::{Address, Origin, Patience, Unsent};
use self::flows::{Drain, Linked};
use self::front::Auth;
#[cfg(feature = "bridge")]
pub(crate) use self::front::sessions_only;
pub use self::front::{Authentication, Credential, Grant, Token, Verdict};
pub use self::limits::Limits;
use self::mounts::Mounts;
#[cfg(feature = "bridge")]
pub(crate) use self::mounts::ServerState;
pub(crate) use self::ops::Subject;
use self::ops::{AuditQueue, FlagOfLimit, Log, Metrics};
pub use self::ops::{LogRecord, Usage};
pub use self::public_url::{InvalidPublicUrl, PublicUrl};
pub use self::questions::Questions;
use self::secrets::Secrets;
pub use self::snapshot::RestoreError;
pub use self::state::Part;
#[cfg(feature = "bridge")]
pub(crate) use self::state::SMALLEST_RANKED;
use self::state::{
    Audit, CallTable, ExchangeTable, Ledger, RequestTable, SessionTable, StateKeys, StreamTable,
    TaskTable,
};
pub(crate) use self::state::{Drawn, Subscribers, Tenant};
use crate::mcp::Peer;
use crate::util::{SLICE, Time, earliest, prelude::*};
use crate::wire::Json;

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
    clock: Clock,
    exchanges: ExchangeTable,
    streams: StreamTable,
    calls: CallTable,
    sessions: SessionTable,
    requests: RequestTable,
    tasks: TaskTable,
    subscribers: Subscribers,
    mounts: Mounts,
    /// For each mount, the `_meta` of the results that the endpoint writes: a task's, and a listen's.
    server_metas: Vec<Json>,
    events: EventQueue,
    ledger: Ledger,
    is_shedding: bool,
    secrets: Secrets,
    state_keys: StateKeys,
    auth: Auth,
    drain: Drain,
    /// When work goes on that one slice has not finished.
    next_slice: Option<Time>,
    linked: Linked,
    metrics: Metrics,
    log: Log,
    audit_queue: Option<Box<AuditQueue>>,
    flag_of_limit: Option<FlagOfLimit>,
}

impl Endpoint {
    /// Makes an endpoint. `seed` must be unpredictable and new at each start: session ids and the
    /// default key for `requestState` are derived from it.
    pub fn new(mut config: Config, seed: [u8; 32]) -> Self {
        config.keep_alive = config.keep_alive.max(Duration::from_millis(1));
        Self {
            now: Time::ZERO,
            clock: Clock::default(),
            exchanges: ExchangeTable::new(&config),
            streams: StreamTable::new(&config),
            calls: CallTable::default(),
            sessions: SessionTable::new(&config),
            requests: RequestTable::new(&config.limits),
            tasks: TaskTable::new(&config),
            subscribers: Subscribers::default(),
            mounts: Mounts::default(),
            server_metas: Vec::new(),
            events: EventQueue::default(),
            ledger: Ledger::default(),
            is_shedding: false,
            state_keys: StateKeys::default(),
            secrets: Secrets::new(seed),
            auth: Auth::Open,
            drain: Drain::default(),
            next_slice: None,
            linked: Linked::default(),
            metrics: Metrics::default(),
            log: Log::default(),
            audit_queue: None,
            flag_of_limit: None,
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
        earliest([
            self.exchanges.next_deadline(),
            self.exchanges.next_expiry().map(|expiry| self.deadline_at(expiry)),
            self.streams.next_deadline(),
            self.calls.next_deadline(),
            self.sessions.next_deadline(),
            self.requests.next_deadline(),
            self.tasks.next_deadline(),
            self.next_slice.or(self.drain.next_deadline()),
        ])
    }

    /// Advances the clock, and acts on the timers that are due. It is safe to call early. Pass in
    /// what has arrived first, or a timeout may hit a client that was in time.
    ///
    /// Of very many it takes only a slice, and [`next_deadline`](Self::next_deadline) stays due.
    pub fn handle_timeout(&mut self, now: Time) {
        self.advance(now);
        let due = self.timers_due_by();
        if let Some(http) = self.linked.http {
            (http.expire_responses)(self, due);
        }
        for _ in 0..SLICE {
            let Some(channel) = self.sessions.pop_eof_due(due) else { break };
            self.begin_close(channel, CloseReason::Disconnected);
        }
        if let Some(requests) = self.linked.requests {
            (requests.expire)(self, due);
        }
        for _ in 0..SLICE {
            let Some(call) = self.calls.pop_due(due) else { break };
            self.events.push(Queued::Again(call));
        }
        if let Some(tasks) = self.linked.tasks {
            (tasks.expire)(self, due);
        }
        if let Some(http) = self.linked.http {
            (http.expire_sessions)(self, due);
        }
        self.continue_work();
    }

    /// The next event for the application. Drain these after every input and timeout.
    pub fn poll_event(&mut self) -> Option<Event> {
        loop {
            match self.events.pop() {
                Some(Queued::Event(Event::Writable(target))) if !self.is_live(target) => {}
                Some(Queued::Event(event)) => return Some(event),
                Some(Queued::Again(call)) => {
                    if let Some(entry) = self.calls.get(call) {
                        return Some(Event::Call(entry.call.clone()));
                    }
                }
                Some(Queued::Close(session, reason)) => self.finish_close(session, reason),
                None if self.is_slice_due() => self.work_slice(),
                None => return None,
            }
        }
    }

    /// Whether [`poll_event`](Self::poll_event) has work. Drawing output can raise events too.
    pub fn has_events(&self) -> bool {
        !self.events.is_empty() || self.is_slice_due()
    }

    /// A session's client, until its `SessionClosed`.
    pub fn peer(&self, session: SessionId) -> Option<&Peer> {
        Some(&self.sessions.get(session)?.peer)
    }

    /// Recomputes every counter, byte charge and link from the tables, and panics if one is wrong.
    /// It is for tests, and does nothing without debug assertions.
    #[doc(hidden)]
    pub fn check_invariants(&self) {
        if !cfg!(debug_assertions) {
            return;
        }
        let audit = &mut Audit::default();
        self.exchanges.check_invariants(audit);
        self.streams.check_invariants(&self.exchanges, &self.sessions, audit);
        self.calls.check_invariants(&self.sessions, &self.streams, &self.subscribers, audit);
        self.sessions.check_invariants(&self.subscribers, audit);
        self.requests.check_invariants(&self.sessions);
        self.tasks.check_invariants(&self.calls, audit);
        self.subscribers.check_invariants(|target| self.is_live(target));
        self.ledger.check_invariants(audit);
        self.check_tallies();
        #[cfg(feature = "bridge")]
        self.check_grants();
    }

    pub(crate) fn advance(&mut self, now: Time) {
        self.now = self.now.max(now);
    }

    pub(crate) fn is_live(&self, target: Target) -> bool {
        target.is_live(&self.calls, &self.sessions)
    }

    /// When a session was last used, if it has no call and no open stream now.
    #[cfg(feature = "bridge")]
    pub(crate) fn idle_since(&self, session: SessionId) -> Option<Time> {
        // A branch is in use while it has a call of the gateway's, or its trunk is.
        self.sessions.get(session)?.unused_since()?;
        self.streams.idle_since(self.sessions.trunk_of(session), &self.sessions)
    }
}
