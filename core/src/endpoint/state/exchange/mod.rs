//! Exchanges: each is one HTTP request and its response.
//!
//! ```text
//! Deciding <--> AwaitsVerdict, AwaitsBody
//!    +--> Held --> Streaming --> gone
//!    +------+----------+--> Ending --> gone
//! ```

mod transitions;

use alloc::collections::VecDeque;
use core::mem;
use core::time::Duration;

use bytes::Bytes;

use super::{Audit, Holder, Ledger, StreamKey};
use crate::endpoint::{Config, ExchangeId, Gone};
use crate::mcp::Principal;
use crate::util::{
    Arc, ForeignKey, Schedule, Table, Time, TimerQueue, earliest, lend_for_reading, prelude::*,
};
use crate::wire::{Headers, RequestHead, ResponseHead, Slices};

const SESSION_HEADER: &str = "Mcp-Session-Id";

/// How long a session's POST waits for a result before it becomes a stream that can be resumed.
const HOLD: Duration = Duration::from_millis(200);

/// The next thing to do for an exchange.
///
/// A response is `Whole`, or `Start`, any number of `Chunk`s and `End`. The exchange is over
/// after `Whole`, `End` or `Abort`.
#[derive(Clone, Debug)]
pub enum Part {
    /// The head is accepted. Read the body and pass it to
    /// [`Endpoint::receive_body`](crate::Endpoint::receive_body). Stop once it is longer than
    /// [`Limits::body_bytes`](crate::Limits) and pass that much, which gets 413. A refusal of the
    /// head comes in place of this, so it costs no buffer.
    WantBody,
    /// A complete response.
    Whole(ResponseHead, Bytes),
    /// The head of a streamed response. Flush it at once.
    Start(ResponseHead),
    /// More of the body.
    Chunk(Bytes),
    /// The last of the body, which may be empty.
    End(Bytes),
    /// Break the response off, so that the client sees that it is incomplete.
    Abort,
}

/// A part, whose bytes may go on with a large message.
#[derive(Debug)]
pub(crate) struct Drawn {
    pub(crate) part: Part,
    pub(crate) large: Option<Box<Slices>>,
}

impl From<Part> for Drawn {
    fn from(part: Part) -> Self {
        Self { part, large: None }
    }
}

impl Drawn {
    /// For a host that takes each part in one buffer.
    pub(crate) fn joined(self) -> Part {
        match (self.part, self.large) {
            (Part::Whole(head, start), Some(large)) => Part::Whole(head, large.join(&start)),
            (Part::Chunk(start), Some(large)) => Part::Chunk(large.join(&start)),
            (Part::End(start), Some(large)) => Part::End(large.join(&start)),
            (part, _) => part,
        }
    }
}

/// Where an exchange's next part comes from.
#[derive(Debug)]
pub(crate) enum Next {
    Nothing,
    Part(Drawn),
    Stream(StreamKey),
}

/// A path that needs a credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Mcp,
    Sse,
    Messages,
    Metrics,
    Status,
    /// It gets 404 in any case. The credential decides whether that lists the paths.
    Unknown,
}

/// A request that is routed, and not yet admitted.
#[derive(Debug)]
pub(crate) struct Incoming {
    pub(crate) exchange: ExchangeId,
    pub(crate) head: Arc<RequestHead>,
    pub(crate) route: Route,
    pub(crate) mount: u32,
    /// Only if it came before the verdict.
    pub(crate) early_body: Option<Bytes>,
    /// The bytes in which the host is gathering the body.
    pub(crate) host_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timer {
    /// Ends the wait of a session's POST for a quick result.
    Hold,
    /// Sends a comment on a quiet stream.
    KeepAlive,
    /// Ends a response, so that its client resumes the stream on another.
    Poll,
    /// Ends the wait for the host's verdict.
    Verdict,
}

impl Timer {
    pub(crate) const ALL: [Self; 4] = [Self::Hold, Self::KeepAlive, Self::Poll, Self::Verdict];
}

#[derive(Debug)]
enum State {
    /// The endpoint is at work on the request. No exchange is left in this state.
    Deciding,
    AwaitsVerdict(Incoming),
    /// With whether the host has been asked for it.
    AwaitsBody(Incoming, bool),
    /// It has a stream, and its response has not begun.
    Held(StreamKey),
    Streaming(Streaming),
    /// Only this part is left. It has no stream, timer or charge.
    Ending(Drawn),
}

#[derive(Debug)]
struct Streaming {
    stream: StreamKey,
    /// The head, until the host takes it.
    head: Option<ResponseHead>,
    /// Goes before the stream's next messages, and is never replayed: priming, or a comment.
    preamble: Vec<u8>,
    polling: Polling,
}

/// How far a response is on the way to being continued on another connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Polling {
    Unprimed,
    /// It has said where and when to resume.
    Primed,
    /// It ends once its stream is flushed, though the stream goes on.
    Released,
}

#[derive(Debug)]
pub(crate) struct Exchange {
    pub(crate) principal: Principal,
    /// The mount that its path names, if any.
    pub(crate) mount: Option<u32>,
    /// The connection, when a `Server` is the host.
    pub(crate) connection: Option<ForeignKey>,
    /// When its token expires, by the wall clock.
    expiry: Time,
    state: State,
    /// Headers for the response, whatever it turns out to be.
    headers: Headers,
    /// It is in `ExchangeTable::ready`.
    is_ready: bool,
    charged: usize,
}

impl Exchange {
    pub(crate) fn stream(&self) -> Option<StreamKey> {
        match self.state {
            State::Held(stream) | State::Streaming(Streaming { stream, .. }) => Some(stream),
            _ => None,
        }
    }

    pub(crate) fn expiry(&self) -> Time {
        self.expiry
    }

    pub(crate) fn awaits_verdict(&self) -> bool {
        matches!(self.state, State::AwaitsVerdict(..))
    }

    pub(crate) fn awaits_body(&self) -> bool {
        matches!(self.state, State::AwaitsBody(..))
    }

    pub(crate) fn is_streaming(&self) -> bool {
        matches!(self.state, State::Streaming(_))
    }

    fn recharge(&mut self, id: ExchangeId, ledger: &mut Ledger) {
        let bytes = self.bytes();
        ledger.charge(Holder::Exchange(id), &mut self.charged, bytes);
    }

    fn bytes(&self) -> usize {
        let (State::AwaitsVerdict(request) | State::AwaitsBody(request, _)) = &self.state else {
            return 0;
        };
        request.head.len() + request.early_body.as_ref().map_or(request.host_bytes, Bytes::len)
    }
}

#[derive(Debug)]
pub(crate) struct ExchangeTable {
    table: Table<Exchange, ExchangeId>,
    /// Exchanges that may have a part for the host.
    ready: VecDeque<ExchangeId>,
    timers: [TimerQueue<Exchange, ExchangeId>; Timer::ALL.len()],
    /// The responses that are streaming, and whose token expires. It goes by the wall clock.
    expiries: Schedule<ExchangeId>,
    retry: Duration,
}
lend_for_reading!(ExchangeTable => Table<Exchange, ExchangeId>);

impl ExchangeTable {
    pub(crate) fn new(config: &Config) -> Self {
        let poll_after = config.poll_after.unwrap_or(Duration::MAX);
        let lengths = [HOLD, config.keep_alive, poll_after, config.limits.verdict_timeout()];
        let (table, ready, expiries) = Default::default();
        Self { table, ready, timers: lengths.map(TimerQueue::new), expiries, retry: config.retry }
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        earliest(self.timers.iter().map(TimerQueue::next_deadline))
    }

    pub(crate) fn pop_due(&mut self, timer: Timer, now: Time) -> Option<ExchangeId> {
        self.timers[timer as usize].pop_due(now, &self.table)
    }

    pub(crate) fn next_expiry(&self) -> Option<Time> {
        self.expiries.next_deadline()
    }

    /// Takes a streaming response whose token has expired.
    pub(crate) fn pop_expired(&mut self, wall_time: Time) -> Option<ExchangeId> {
        Some(self.expiries.pop_due(wall_time)?.0)
    }

    pub(crate) fn set_expiry(&mut self, id: ExchangeId, expiry: Option<Time>) {
        let Some(exchange) = expected!(self.table.get_mut(id)) else { return };
        self.expiries.remove(exchange.expiry, id);
        exchange.expiry = expiry.unwrap_or(Time::NEVER);
        self.watch_expiry(id);
    }

    fn watch_expiry(&mut self, id: ExchangeId) {
        let Some(exchange) = expected!(self.table.get(id)) else { return };
        if exchange.is_streaming() && exchange.expiry != Time::NEVER {
            self.expiries.insert(exchange.expiry, id, ());
        }
    }

    pub(crate) fn open(&mut self, connection: Option<ForeignKey>, headers: Headers) -> ExchangeId {
        let (principal, state) = (None, State::Deciding);
        let (is_ready, charged) = (false, 0);
        self.table.insert(Exchange {
            principal,
            mount: None,
            expiry: Time::NEVER,
            connection,
            state,
            headers,
            is_ready,
            charged,
        })
    }

    /// Returns the stream that has lost its reader, if there is one.
    pub(crate) fn remove(&mut self, id: ExchangeId, ledger: &mut Ledger) -> Option<StreamKey> {
        let mut exchange = self.table.remove(id)?;
        ledger.charge(Holder::Exchange(id), &mut exchange.charged, 0);
        self.clear_timers(id);
        self.expiries.remove(exchange.expiry, id);
        exchange.stream()
    }

    pub(crate) fn principal(&self, id: ExchangeId) -> Principal {
        expected!(self.get(id))?.principal.clone()
    }

    pub(crate) fn set_principal(&mut self, id: ExchangeId, principal: Principal) {
        let Some(exchange) = expected!(self.table.get_mut(id)) else { return };
        exchange.principal = principal;
    }

    pub(crate) fn set_mount(&mut self, id: ExchangeId, mount: Option<u32>) {
        let Some(exchange) = expected!(self.table.get_mut(id)) else { return };
        exchange.mount = mount;
    }

    pub(crate) fn add_header(&mut self, id: ExchangeId, name: &'static str, value: String) {
        let Some(exchange) = expected!(self.table.get_mut(id)) else { return };
        exchange.headers.push((name, value));
    }

    pub(crate) fn give_session_id(&mut self, id: ExchangeId, text: String) {
        self.add_header(id, SESSION_HEADER, text);
    }

    pub(crate) fn withhold_session_id(&mut self, id: ExchangeId) {
        let Some(exchange) = expected!(self.table.get_mut(id)) else { return };
        exchange.headers.retain(|(name, _)| *name != SESSION_HEADER);
    }

    /// Notes that an exchange may have a new part.
    pub(super) fn wake(&mut self, id: ExchangeId) {
        let Some(exchange) = expected!(self.table.get_mut(id)) else { return };
        if !mem::replace(&mut exchange.is_ready, true) {
            self.ready.push_back(id);
        }
    }

    pub(crate) fn pop_ready(&mut self) -> Option<ExchangeId> {
        while let Some(id) = self.ready.pop_front() {
            if let Some(exchange) = self.table.get_mut(id) {
                exchange.is_ready = false;
                return Some(id);
            }
        }
        None
    }

    /// An exchange that has no stream leaves the table with its last part.
    #[inline]
    pub(crate) fn next(&mut self, id: ExchangeId) -> Result<Next, Gone> {
        Ok(match &mut self.table.get_mut(id).ok_or(Gone)?.state {
            State::AwaitsBody(_, was_asked_for @ false) => {
                *was_asked_for = true;
                Next::Part(Part::WantBody.into())
            }
            State::Streaming(Streaming { head, stream, .. }) => match head.take() {
                Some(head) => Next::Part(Part::Start(head).into()),
                None => Next::Stream(*stream),
            },
            State::Ending(_) => match self.table.remove(id).map(|exchange| exchange.state) {
                Some(State::Ending(last)) => Next::Part(last),
                _ => Next::Nothing,
            },
            _ => Next::Nothing,
        })
    }

    pub(super) fn set_timer(&mut self, id: ExchangeId, timer: Timer, now: Time) {
        self.timers[timer as usize].set(id, now);
    }

    pub(super) fn clear_timers(&mut self, id: ExchangeId) {
        for queue in &mut self.timers {
            queue.clear(id);
        }
    }

    pub(crate) fn check_invariants(&self, audit: &mut Audit) {
        for (id, exchange) in self.iter() {
            assert!(!matches!(exchange.state, State::Deciding), "{id:?} was left undecided");
            assert_eq!(exchange.is_ready, self.ready.contains(&id), "whether {id:?} is ready");
            audit.count(Holder::Exchange(id), exchange.charged, exchange.bytes());
        }
        for (expiry, &id, ()) in self.expiries.iter() {
            let is_watched = |it: &Exchange| it.is_streaming() && it.expiry == expiry;
            assert!(self.get(id).is_some_and(is_watched), "a stray expiry of {id:?}");
        }
        let [hold, keep_alive, poll, verdict] = &self.timers;
        hold.check_invariants(&self.table, |exchange| matches!(exchange.state, State::Held(_)));
        keep_alive.check_invariants(&self.table, |exchange| exchange.stream().is_some());
        poll.check_invariants(&self.table, Exchange::is_streaming);
        verdict.check_invariants(&self.table, Exchange::awaits_verdict);
    }
}
