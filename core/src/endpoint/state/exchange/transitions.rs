//! Every change of an exchange's state, from the wait for its request to the end of its response.

use core::mem;

use bytes::Bytes;

use super::{Drawn, ExchangeTable, Incoming, Part, Polling, State, Streaming, Timer};
use crate::endpoint::ExchangeId;
use crate::endpoint::state::{Ledger, StreamKey};
use crate::util::{Time, prelude::*};
use crate::wire::{BodyType, EventId, Gathered, Json, ResponseHead, Slices, sse};

impl ExchangeTable {
    pub(crate) fn await_verdict(&mut self, request: Incoming, now: Time, ledger: &mut Ledger) {
        self.set_timer(request.exchange, Timer::Verdict, now);
        self.enter(request.exchange, State::AwaitsVerdict(request), ledger);
    }

    /// The request, if it waits for a verdict.
    pub(crate) fn end_verdict(&mut self, id: ExchangeId, ledger: &mut Ledger) -> Option<Incoming> {
        if self.get(id)?.awaits_verdict()
            && let State::AwaitsVerdict(request) = self.enter(id, State::Deciding, ledger)?
        {
            self.clear_timers(id);
            return Some(request);
        }
        None
    }

    pub(crate) fn await_body(&mut self, request: Incoming, ledger: &mut Ledger) {
        self.wake(request.exchange);
        self.enter(request.exchange, State::AwaitsBody(request, false), ledger);
    }

    /// Notes what the host holds of a body. `id` may be stale, or past waiting for one.
    pub(crate) fn charge_body(&mut self, id: ExchangeId, bytes: usize, ledger: &mut Ledger) {
        if let Some(exchange) = self.table.get_mut(id)
            && let State::AwaitsVerdict(request) | State::AwaitsBody(request, _) =
                &mut exchange.state
        {
            request.host_bytes = bytes;
            exchange.recharge(id, ledger);
        }
    }

    /// The request, if it waited only for this body. One that waits for a verdict keeps the body.
    pub(crate) fn receive_body(
        &mut self,
        id: ExchangeId,
        body: Gathered,
        ledger: &mut Ledger,
    ) -> Option<(Incoming, Gathered)> {
        let exchange = self.table.get_mut(id)?;
        let mut complete = None;
        match mem::replace(&mut exchange.state, State::Deciding) {
            State::AwaitsBody(request, _) => complete = Some((request, body)),
            State::AwaitsVerdict(request) => {
                let early_body = Some(body.bytes().clone());
                exchange.state = State::AwaitsVerdict(Incoming { early_body, ..request })
            }
            unchanged => exchange.state = unchanged,
        }
        exchange.recharge(id, ledger);
        complete
    }

    /// Sends a whole response. The exchange must not be waiting for its request.
    pub(crate) fn respond(&mut self, id: ExchangeId, status: u16, content: BodyType, body: Bytes) {
        let Some(head) = self.head(id, status, content) else { return };
        self.end_with(id, Part::Whole(head, body).into());
    }

    /// The same with a message, which may be large.
    pub(crate) fn respond_json(&mut self, id: ExchangeId, status: u16, message: Json) {
        if !message.is_large() {
            return self.respond(id, status, BodyType::Json, message.into_bytes());
        }
        let Some(head) = self.head(id, status, BodyType::Json) else { return };
        let (part, large) = (Part::Whole(head, Bytes::new()), Some(Slices::of_json(message)));
        self.end_with(id, Drawn { part, large });
    }

    fn head(&mut self, id: ExchangeId, status: u16, content: BodyType) -> Option<ResponseHead> {
        let mut headers = mem::take(&mut expected!(self.table.get_mut(id))?.headers);
        if status == 429 || status == 503 {
            headers.push(("Retry-After", "1".into()));
        }
        Some(ResponseHead::new(status, content, headers))
    }

    pub(crate) fn respond_empty(&mut self, id: ExchangeId, status: u16) {
        self.respond(id, status, BodyType::Nothing, Bytes::new());
    }

    /// Sends an error, and lets go of the request if it is still kept. `id` may be stale.
    pub(crate) fn refuse(&mut self, id: ExchangeId, status: u16, body: Json, ledger: &mut Ledger) {
        if self.table.contains(id) {
            self.enter(id, State::Deciding, ledger);
            self.respond_json(id, status, body);
        }
    }

    /// Breaks off a response that has begun.
    pub(crate) fn abort(&mut self, id: ExchangeId) {
        self.end_with(id, Part::Abort.into());
    }

    pub(in crate::endpoint::state) fn hold(&mut self, id: ExchangeId, stream: StreamKey) {
        let Some(exchange) = expected!(self.table.get_mut(id)) else { return };
        debug_assert!(matches!(exchange.state, State::Deciding));
        exchange.state = State::Held(stream);
    }

    /// Begins the response as an event stream.
    pub(crate) fn start_events(&mut self, id: ExchangeId, now: Time, preamble: Vec<u8>) {
        let Some(exchange) = expected!(self.table.get_mut(id)) else { return };
        let head = ResponseHead::new(200, BodyType::Events, mem::take(&mut exchange.headers));
        self.start(id, Some(head), preamble);
        self.timers[Timer::Hold as usize].clear(id);
        self.set_timer(id, Timer::KeepAlive, now);
        self.watch_expiry(id);
        self.wake(id);
    }

    /// Begins a response of lines, which has no head and no comments.
    pub(crate) fn start_lines(&mut self, id: ExchangeId) {
        self.start(id, None, Vec::new());
    }

    /// Gives a quiet event stream something to send.
    pub(crate) fn send_comment(&mut self, id: ExchangeId, now: Time) {
        let Some(Streaming { preamble, .. }) = expected!(self.streaming(id)) else { return };
        if preamble.is_empty() {
            preamble.extend_from_slice(sse::COMMENT);
        }
        self.set_timer(id, Timer::KeepAlive, now);
        self.wake(id);
    }

    /// Tells the client where and when to resume, and starts the wait for the next poll.
    pub(in crate::endpoint::state) fn prime(&mut self, id: ExchangeId, at: EventId, now: Time) {
        let retry = self.retry;
        let Some(streaming) = expected!(self.streaming(id)) else { return };
        sse::push_priming(&mut streaming.preamble, at, retry.as_millis());
        streaming.polling = streaming.polling.max(Polling::Primed);
        self.set_timer(id, Timer::Poll, now);
    }

    /// Lets the response end once its stream is flushed. True if it has yet to be primed.
    pub(in crate::endpoint::state) fn release(&mut self, id: ExchangeId) -> bool {
        self.wake(id);
        let Some(streaming) = expected!(self.streaming(id)) else { return false };
        mem::replace(&mut streaming.polling, Polling::Released) == Polling::Unprimed
    }

    /// What goes before the stream's next messages, and whether the response was released.
    pub(in crate::endpoint::state) fn take_preamble(
        &mut self,
        id: ExchangeId,
    ) -> Option<(Vec<u8>, bool)> {
        let streaming = expected!(self.streaming(id))?;
        Some((mem::take(&mut streaming.preamble), streaming.polling == Polling::Released))
    }

    /// Ends a response at once, though its stream goes on, or may on another.
    pub(crate) fn supersede(&mut self, id: ExchangeId) {
        let Some(streaming) = expected!(self.streaming(id)) else { return };
        // A response cannot end cleanly before its head.
        let part = if streaming.head.is_some() { Part::Abort } else { Part::End(Bytes::new()) };
        self.end_with(id, part.into());
    }

    /// Changes to or from a state that holds bytes, and returns the state before.
    fn enter(&mut self, id: ExchangeId, state: State, ledger: &mut Ledger) -> Option<State> {
        let exchange = expected!(self.table.get_mut(id))?;
        let before = mem::replace(&mut exchange.state, state);
        exchange.recharge(id, ledger);
        Some(before)
    }

    fn start(&mut self, id: ExchangeId, head: Option<ResponseHead>, preamble: Vec<u8>) {
        let Some(exchange) = expected!(self.table.get_mut(id)) else { return };
        let Some(stream) = expected!(exchange.stream()) else { return };
        exchange.state =
            State::Streaming(Streaming { stream, head, preamble, polling: Polling::Unprimed });
    }

    fn end_with(&mut self, id: ExchangeId, last: Drawn) {
        let Some(exchange) = expected!(self.table.get_mut(id)) else { return };
        debug_assert_eq!(exchange.charged, 0);
        exchange.state = State::Ending(last);
        self.expiries.remove(exchange.expiry, id);
        self.clear_timers(id);
        self.wake(id);
    }

    fn streaming(&mut self, id: ExchangeId) -> Option<&mut Streaming> {
        match &mut self.table.get_mut(id)?.state {
            State::Streaming(streaming) => Some(streaming),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use alloc::sync::Arc;
    use core::time::Duration;

    use super::*;
    use crate::endpoint::Config;
    use crate::endpoint::state::{Next, Route};
    use crate::wire::RequestHead;

    fn open() -> (ExchangeTable, ExchangeId, Incoming, Ledger) {
        let mut exchanges = ExchangeTable::new(&Config::default());
        let id = exchanges.open(None, Vec::new());
        let head = Arc::new(RequestHead::new("POST", "/mcp"));
        (
            exchanges,
            id,
            Incoming {
                exchange: id,
                head,
                route: Route::Mcp,
                mount: 0,
                early_body: None,
                host_bytes: 0,
            },
            Ledger::default(),
        )
    }

    #[test]
    fn a_body_that_comes_before_the_verdict_is_kept_and_charged() {
        let (mut exchanges, id, request, mut ledger) = open();
        let head_bytes = request.head.len();
        exchanges.await_verdict(request, Time::ZERO, &mut ledger);
        assert!(exchanges.receive_body(id, Bytes::from("12345").into(), &mut ledger).is_none());
        assert_eq!(ledger.total(), head_bytes + 5);
        assert_eq!(exchanges.next_deadline(), Some(Time::ZERO + Duration::from_secs(30)));

        let body = exchanges.end_verdict(id, &mut ledger).unwrap().early_body;
        assert_eq!(
            (body, ledger.total(), exchanges.next_deadline()),
            (Some("12345".into()), 0, None)
        );
        assert!(exchanges.end_verdict(id, &mut ledger).is_none());
    }

    #[test]
    fn a_body_is_asked_for_once_and_ignored_after_a_refusal() {
        let (mut exchanges, id, request, mut ledger) = open();
        exchanges.await_body(request, &mut ledger);
        assert!(matches!(exchanges.next(id), Ok(Next::Part(Drawn { part: Part::WantBody, .. }))));
        assert!(matches!(exchanges.next(id), Ok(Next::Nothing)));

        exchanges.refuse(id, 503, Json::empty(), &mut ledger);
        assert!(exchanges.receive_body(id, Bytes::from("{}").into(), &mut ledger).is_none());
        assert_eq!(
            (ledger.total(), exchanges.pop_ready(), exchanges.pop_ready()),
            (0, Some(id), None)
        );
        let Ok(Next::Part(Drawn { part: Part::Whole(head, _), .. })) = exchanges.next(id) else {
            panic!()
        };
        assert_eq!((head.status(), head.headers().last()), (503, Some(("Retry-After", "1"))));
    }

    #[test]
    fn a_superseded_response_ends_cleanly_only_if_its_head_went_out() {
        for is_head_out in [false, true] {
            let (mut exchanges, id, ..) = open();
            exchanges.hold(id, StreamKey::from_bits(1 << 32).unwrap());
            exchanges.start_events(id, Time::ZERO, Vec::new());
            if is_head_out {
                assert!(matches!(
                    exchanges.next(id),
                    Ok(Next::Part(Drawn { part: Part::Start(_), .. }))
                ));
            }
            exchanges.supersede(id);
            let Ok(Next::Part(last)) = exchanges.next(id) else { panic!() };
            assert!(matches!(
                (last.part, is_head_out),
                (Part::Abort, false) | (Part::End(_), true)
            ));
            assert_eq!((exchanges.len(), exchanges.next_deadline()), (0, None));
        }
    }
}
