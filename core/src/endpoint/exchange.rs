//! One HTTP request and its response: the host's side of the endpoint.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use bytes::Bytes;

use super::event::{ExchangeId, Gone};
use super::gate::Route;
use super::{Endpoint, Holder};
use crate::mcp::Principal;
use crate::table::Key;
use crate::util::Time;
use crate::wire::http::{Content, Headers, RequestHead, ResponseHead};
use crate::wire::rpc::{RpcError, frame};

pub(super) const SESSION_HEADER: &str = "Mcp-Session-Id";

/// The next thing to do for an exchange.
///
/// A response is `Whole`, or `Start`, any number of `Chunk`s and `End`. The exchange is over
/// after `Whole`, `End` or `Abort`.
#[derive(Clone, Debug)]
pub enum Part {
    /// The head is accepted. Read the body and pass it to [`Endpoint::receive_body`]. Stop once it
    /// is longer than [`Limits::body_bytes`](crate::Limits) and pass that much, which gets 413.
    /// A refusal of the head comes in place of this, so it costs no buffer.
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

#[derive(Debug, Default)]
pub(super) struct Exchange {
    /// The request, until it is admitted.
    pub(super) incoming: Option<Incoming>,
    pub(super) principal: Principal,
    /// Headers for the response, whatever it turns out to be.
    pub(super) headers: Headers,
    /// A part that goes before anything from the stream.
    pub(super) next: Option<Part>,
    /// Bytes that belong to this response and not to its stream: priming, or a comment.
    pub(super) aside: Vec<u8>,
    pub(super) stream: Option<Key>,
    pub(super) has_started: bool,
    /// This response has said where and when to resume.
    pub(super) is_primed: bool,
    /// End the response once the stream is flushed, though the stream goes on.
    pub(super) is_released: bool,
    /// The connection, when a `Server` is the host.
    pub(super) connection: Option<Key>,
    is_ready: bool,
}

#[derive(Debug)]
pub(super) struct Incoming {
    pub(super) head: Arc<RequestHead>,
    pub(super) route: Route,
    pub(super) mount: u32,
    pub(super) awaits_verdict: bool,
    /// A body that came before the verdict.
    pub(super) body: Option<Bytes>,
    pub(super) charged: usize,
}

impl Endpoint {
    /// Begins an exchange with a request's head.
    pub fn open(&mut self, now: Time, head: RequestHead) -> ExchangeId {
        self.open_on(now, head, None)
    }

    /// Supplies the whole body. A host that has it already need not wait for [`Part::WantBody`].
    /// It is ignored if the exchange wants none.
    pub fn receive_body(&mut self, now: Time, exchange: ExchangeId, body: Bytes) {
        self.advance(now);
        let key = exchange.0;
        let Some(exchange) = self.exchanges.get_mut(key) else { return };
        if let Some(incoming) =
            exchange.incoming.as_mut().filter(|incoming| incoming.awaits_verdict)
        {
            let size = incoming.head.len() + body.len();
            self.ledger.charge(Holder::Exchange(key), &mut incoming.charged, size);
            incoming.body = Some(body);
        } else if let Some(incoming) = self.take_incoming(key) {
            self.admit_post(key, incoming, body);
        }
        self.shed();
    }

    /// The client went away before the response ended. This cancels a stateless call, detaches a
    /// session's stream, and closes an HTTP+SSE session.
    pub fn disconnect(&mut self, now: Time, exchange: ExchangeId) {
        self.advance(now);
        self.remove_exchange(exchange.0);
    }

    /// An exchange that may have a new part. It is named again only after something changes, so
    /// a host that stops short of `None` from [`poll_part`](Self::poll_part) comes back by itself.
    pub fn poll_ready(&mut self) -> Option<ExchangeId> {
        while let Some(key) = self.ready.pop_front() {
            if let Some(exchange) = self.exchanges.get_mut(key) {
                exchange.is_ready = false;
                return Some(ExchangeId(key));
            }
        }
        None
    }

    /// The next part of an exchange. Take one only when there is room to write it: what is left
    /// here counts against the stream's budget, and that is the backpressure.
    pub fn poll_part(&mut self, exchange: ExchangeId) -> Result<Option<Part>, Gone> {
        let key = exchange.0;
        let exchange = self.exchanges.get_mut(key).ok_or(Gone)?;
        let part = match (exchange.next.take(), exchange.stream) {
            (Some(part), _) => Some(part),
            (None, Some(stream)) if exchange.has_started => self.pull(key, stream),
            (None, _) => None,
        };
        if matches!(part, Some(Part::Whole(..) | Part::End(_) | Part::Abort)) {
            self.remove_exchange(key);
        }
        Ok(part)
    }

    pub(crate) fn open_on(
        &mut self,
        now: Time,
        head: RequestHead,
        connection: Option<Key>,
    ) -> ExchangeId {
        self.advance(now);
        let key = self.exchanges.insert(Exchange { connection, ..Exchange::default() });
        if let Err(error) = self.inspect(key, head) {
            self.refuse(key, "null", &error);
        }
        self.shed();
        ExchangeId(key)
    }

    /// An exchange that is refused before it has a head.
    pub(crate) fn open_refused(&mut self, connection: Key, error: &RpcError) -> ExchangeId {
        let key =
            self.exchanges.insert(Exchange { connection: Some(connection), ..Exchange::default() });
        self.refuse(key, "null", error);
        ExchangeId(key)
    }

    pub(crate) fn connection_of(&self, exchange: ExchangeId) -> Option<Key> {
        self.exchanges.get(exchange.0)?.connection
    }

    /// Whether this is a POST whose call would go on without its client.
    pub(crate) fn survives_disconnect(&self, exchange: ExchangeId) -> bool {
        let stream =
            self.exchanges.get(exchange.0).and_then(|exchange| self.streams.get(exchange.stream?));
        stream.is_some_and(|stream| stream.is_session_reply())
    }

    /// Answers with an error in place of a result. `id` is raw JSON.
    pub(crate) fn refuse(&mut self, key: Key, id: &str, error: &RpcError) {
        self.note_refusal(error);
        let status = error.refusal().map_or(400, |refusal| refusal.status);
        self.answer(key, status, Content::Json, frame::error(id, error));
    }

    pub(super) fn answer(&mut self, key: Key, status: u16, content: Content, body: Bytes) {
        self.take_incoming(key);
        let Some(exchange) = self.exchanges.get_mut(key) else { return };
        let mut headers = core::mem::take(&mut exchange.headers);
        if status == 429 || status == 503 {
            headers.push(("Retry-After", "1".into()));
        }
        exchange.next = Some(Part::Whole(ResponseHead::new(status, content, headers), body));
        self.clear_exchange_timers(key);
        self.wake(key);
    }

    pub(super) fn answer_empty(&mut self, key: Key, status: u16) {
        self.answer(key, status, Content::Nothing, Bytes::new());
    }

    pub(super) fn add_header(&mut self, key: Key, name: &'static str, value: impl Into<String>) {
        if let Some(exchange) = self.exchanges.get_mut(key) {
            exchange.headers.push((name, value.into()));
        }
    }

    /// Begins an event stream.
    pub(super) fn start_events(&mut self, key: Key) {
        let Some(exchange) = self.exchanges.get_mut(key) else { return };
        self.timers.hold.clear(key);
        let head = ResponseHead::new(200, Content::Events, core::mem::take(&mut exchange.headers));
        (exchange.next, exchange.has_started) = (Some(Part::Start(head)), true);
        self.timers.keep_alive.set(key, self.now);
        self.wake(key);
    }

    /// Takes an exchange off its stream: with `error` if its response has not begun, and
    /// otherwise by breaking that off.
    pub(super) fn cut_off(&mut self, key: Key, error: &RpcError) {
        let Some(exchange) = self.exchanges.get_mut(key) else { return };
        exchange.stream = None;
        if exchange.has_started {
            exchange.next = Some(Part::Abort);
            self.clear_exchange_timers(key);
            self.note_refusal(error);
            self.wake(key);
        } else {
            exchange.headers.retain(|(name, _)| *name != SESSION_HEADER);
            self.refuse(key, "null", error);
        }
    }

    pub(super) fn wake(&mut self, key: Key) {
        if let Some(exchange) = self.exchanges.get_mut(key)
            && !core::mem::replace(&mut exchange.is_ready, true)
        {
            self.ready.push_back(key);
        }
    }

    /// Keeps a request that waits for its body or its verdict.
    pub(super) fn park(&mut self, key: Key, mut incoming: Incoming, next: Option<Part>) {
        if let Some(exchange) = self.exchanges.get_mut(key) {
            self.ledger.charge(Holder::Exchange(key), &mut incoming.charged, incoming.head.len());
            (exchange.incoming, exchange.next) = (Some(incoming), next);
        }
    }

    pub(super) fn take_incoming(&mut self, key: Key) -> Option<Incoming> {
        let exchange = self.exchanges.get_mut(key)?;
        let mut incoming = exchange.incoming.take()?;
        exchange.next = None;
        self.ledger.charge(Holder::Exchange(key), &mut incoming.charged, 0);
        Some(incoming)
    }

    pub(super) fn clear_exchange_timers(&mut self, key: Key) {
        let timers = &mut self.timers;
        for queue in
            [&mut timers.hold, &mut timers.keep_alive, &mut timers.poll, &mut timers.verdict]
        {
            queue.clear(key);
        }
    }

    fn remove_exchange(&mut self, key: Key) {
        self.take_incoming(key);
        let Some(exchange) = self.exchanges.remove(key) else { return };
        self.clear_exchange_timers(key);
        if let Some(stream) = exchange.stream {
            self.detach(stream);
        }
    }
}
