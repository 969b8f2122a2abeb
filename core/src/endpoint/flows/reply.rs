//! From a call's reply to the parts of a response, which the host draws.

use crate::endpoint::state::{Drawn, Next, StreamKey, lend};
use crate::endpoint::{Endpoint, ExchangeId, Gone, Part};
use crate::util::ForeignKey;
use crate::wire::{Json, RpcError, frame};

/// The message that ends a request, and the HTTP status that it has if it is sent alone.
#[derive(Debug)]
pub(in crate::endpoint) struct Reply {
    pub(super) message: Json,
    pub(super) status: u16,
}

impl Reply {
    pub(in crate::endpoint) fn result(id: &str, result: &Json) -> Self {
        Self { message: frame::result(id, result), status: 200 }
    }

    /// For a request that never became a call.
    fn refusal(id: &str, error: &RpcError) -> Self {
        let status = error.refusal().map_or(400, |refusal| refusal.status);
        Self { message: frame::error(id, error), status }
    }
}

impl Endpoint {
    /// Takes the reply to one request. `None` if it was cancelled. The stream may be gone.
    pub(in crate::endpoint) fn reply(&mut self, key: StreamKey, reply: Option<Reply>) {
        let Some(stream) = self.streams.count_reply(key, reply.is_none()) else { return };
        let is_last = stream.has_all_replies();
        match reply {
            Some(Reply { message, status }) if stream.sends_plain(status) => {
                let exchange = self.streams.remove(key, lend!(self)).and_then(|it| it.exchange);
                let Some(exchange) = expected!(exchange) else { return };
                return self.exchanges.respond_json(exchange, status, message);
            }
            Some(reply) => self.streams.push(key, reply.message, lend!(self)),
            None => {}
        }
        if is_last {
            self.end_replies(key);
        }
    }

    /// Ends a stream that has all its replies: as events, or as a batch's one array.
    fn end_replies(&mut self, key: StreamKey) {
        if expected!(self.streams.get(key)).is_some_and(|stream| stream.ends_as_events()) {
            self.go_live(key);
            return self.finish_stream(key);
        }
        let Some(stream) = self.streams.remove(key, lend!(self)) else { return };
        match (stream.exchange, stream.channel(), stream.into_joined_replies()) {
            (Some(exchange), _, Some(joined)) => self.exchanges.respond_json(exchange, 200, joined),
            (Some(exchange), _, None) => self.exchanges.respond_empty(exchange, 202),
            (None, Some(channel), Some(joined)) => self.streams.push(channel, joined, lend!(self)),
            (None, channel, _) => debug_assert!(channel.is_some(), "a held stream has a reader"),
        }
    }

    /// Turns away a message that has a stream for its reply. `id` is raw JSON.
    pub(in crate::endpoint) fn refuse_on(&mut self, stream: StreamKey, id: &str, error: &RpcError) {
        let error = &self.note_refusal(&self.reader_of(stream), error);
        self.reply(stream, Some(Reply::refusal(id, error)));
    }

    /// Turns away an HTTP request that has no stream. `id` is raw JSON.
    pub(crate) fn refuse(&mut self, exchange: ExchangeId, id: &str, error: &RpcError) {
        let error = &self.note_refusal(&self.subject_of(Some(exchange)), error);
        let Reply { message, status } = Reply::refusal(id, error);
        self.exchanges.refuse(exchange, status, message, &mut self.ledger);
    }

    /// An exchange that may have a new part. It is named again only after something changes, so
    /// a host that stops short of `None` from [`poll_part`](Self::poll_part) comes back by itself.
    pub fn poll_ready(&mut self) -> Option<ExchangeId> {
        self.exchanges.pop_ready()
    }

    /// The next part of an exchange. Take one only when there is room to write it: what is left
    /// here counts against the stream's budget, and that is the backpressure.
    pub fn poll_part(&mut self, exchange: ExchangeId) -> Result<Option<Part>, Gone> {
        Ok(self.draw(exchange)?.map(Drawn::joined))
    }

    /// The same, with a large message left in its buffer.
    pub(crate) fn draw(&mut self, exchange: ExchangeId) -> Result<Option<Drawn>, Gone> {
        let part = match self.exchanges.next(exchange)? {
            Next::Nothing => return Ok(None),
            Next::Part(part) => return Ok(Some(part)),
            Next::Stream(stream) => self.streams.pull(stream, lend!(self)),
        };
        if matches!(part, Some(Drawn { part: Part::End(_), .. })) {
            self.remove_exchange(exchange);
        }
        Ok(part)
    }

    pub(crate) fn connection_of(&self, exchange: ExchangeId) -> Option<ForeignKey> {
        self.exchanges.get(exchange)?.connection
    }
}
