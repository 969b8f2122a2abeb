//! Streams that can be resumed: going live, a session's GETs, and server-side polling.

use crate::endpoint::state::{Incoming, Session, Stream, StreamKey, lend};
use crate::endpoint::{CallId, Endpoint, Event, ExchangeId, Gone, SessionId};
use crate::mcp::Version;
use crate::util::ForeignKey;
use crate::wire::{EventId, Header, RpcError, RpcResult, sse};

impl Endpoint {
    /// Ends the HTTP response of a call that goes on, and tells the client to come back for the
    /// rest. Only a 2025-11-25 session can; for any other client this does nothing.
    pub fn release_connection(&mut self, call: CallId) -> Result<(), Gone> {
        let entry = self.calls.get(call).ok_or(Gone)?;
        if entry.call.peer().version == Version::V2025_11_25
            && let Some(stream) = entry.stream()
            && self.streams.get(stream).is_some_and(Stream::is_session_reply)
            && let Some(outlet) = self.outlet(stream)
        {
            self.streams.release(outlet, lend!(self));
        }
        Ok(())
    }

    /// Takes the [receipt](crate::wire::Slices::receipt) of a large message that has been written.
    pub(crate) fn note_written(&mut self, receipt: ForeignKey) {
        self.streams.note_written(StreamKey::from_foreign(receipt), self.now);
    }

    /// Turns a held stream into events, if its client takes them. A session's can be resumed.
    pub(in crate::endpoint) fn go_live(&mut self, stream: StreamKey) {
        if let Some(http) = self.linked.http {
            (http.go_live)(self, stream);
        }
    }

    pub(super) fn start_events(&mut self, stream: StreamKey) {
        if let Some(session) = self.streams.go_live(stream, lend!(self)) {
            self.streams.keep(stream, lend!(self));
            self.drop_surplus_stream(session);
            self.streams.prime(stream, lend!(self));
        }
    }

    /// Serves a session's GET.
    pub(in crate::endpoint) fn serve_get(&mut self, get: &Incoming, id: SessionId) -> RpcResult {
        let last_event = get.head.get(Header::LastEventId).unwrap_or_default();
        let is_back = last_event == sse::RESTART_ID && self.is_restored(id);
        if !last_event.is_empty() && !is_back {
            return self.resume(get.exchange, id, last_event);
        }
        self.drain.check_serving()?;
        let unclaimed = self.streams.unclaimed(id, &self.sessions);
        let stream = unclaimed.unwrap_or_else(|| self.open_listener(id));
        self.streams.attach(stream, get.exchange, lend!(self));
        self.streams.prime(stream, lend!(self));
        if is_back && let Some(report_gap) = self.linked.report_gap {
            report_gap(self, id);
        }
        self.announce_subscriber(id);
        Ok(())
    }

    /// Serves a GET with `Last-Event-ID`.
    fn resume(&mut self, exchange: ExchangeId, session: SessionId, last_event: &[u8]) -> RpcResult {
        let event = str::from_utf8(last_event).ok().and_then(EventId::parse);
        let found = event.and_then(|event| self.streams.seek(self.sessions.get(session)?, event));
        let message = "Last-Event-ID is unknown, or too old to resume from";
        let stream = found.ok_or_else(|| RpcError::refuse(400, "resume", message))?;
        if self.streams.get(stream).is_some_and(Stream::ended_in_silence) {
            // The client waits for a reply that will not come. 204 tells it to stop trying.
            self.exchanges.respond_empty(exchange, 204);
            return Ok(());
        }
        self.streams.renew(stream, session, lend!(self));
        self.streams.attach(stream, exchange, lend!(self));
        if self.config.poll_after.is_some() {
            // Priming starts the wait for the next poll.
            self.streams.prime(stream, lend!(self));
        }
        self.announce_subscriber(session);
        Ok(())
    }

    /// A bridge lets a subscriber's child stop while nobody listens, and has to know when that ends.
    fn announce_subscriber(&mut self, session: SessionId) {
        let is_bridged = |it: &Session| self.mounts.get(it.mount()).is_some();
        if cfg!(feature = "bridge")
            && self.sessions.get(session).is_some_and(is_bridged)
            && self.subscribers.topics_of(session.into()).next().is_some()
        {
            self.events.emit(Event::Writable(session.into()));
            #[cfg(feature = "bridge")]
            self.wake_branches(session);
        }
    }

    /// A listener with no GET yet.
    pub(super) fn open_listener(&mut self, session: SessionId) -> StreamKey {
        let stream = self.streams.open_listener(session, lend!(self));
        self.drop_surplus_stream(session);
        stream
    }

    fn drop_surplus_stream(&mut self, session: SessionId) {
        if let Some(stream) = self.streams.surplus(session, &self.sessions) {
            self.drop_stream(stream);
        }
    }
}
