//! How exchanges, streams and sessions end, and what ends with them.
//!
//! Closing a session has two steps. `begin_close` makes the id unusable at once, and queues a
//! marker behind the events that were accepted before it. When the application has taken those,
//! `finish_close` cancels what is left and emits the one `SessionClosed`. A second cause finds
//! the session closing or gone, and does nothing.
//!
//! When thousands close at once, the markers of the idle ones are put off to later
//! [slices](super::slices). Otherwise every other client's events would wait behind them.

use super::drain::CUT_SHORT;
use crate::endpoint::state::{Session, Stream, StreamKey, Transport, lend};
use crate::endpoint::{CallId, CloseReason, Endpoint, Event, ExchangeId, Gone, Queued, SessionId};
use crate::mcp::{Method, Principal};
use crate::util::{Time, prelude::*};
use crate::wire::RpcError;

const PAST_DRAIN: &str =
    "Stdin has ended, and the call did not finish within the limit `drain_timeout`";

impl Endpoint {
    /// The client went away before the response ended. This cancels a stateless call, detaches a
    /// session's stream, and closes an HTTP+SSE session.
    pub fn disconnect(&mut self, now: Time, exchange: ExchangeId) {
        self.advance(now);
        self.remove_exchange(exchange);
    }

    /// Whether this is a POST whose call would go on without its client.
    pub(crate) fn survives_disconnect(&self, exchange: ExchangeId) -> bool {
        let stream = self.exchanges.get(exchange).and_then(|it| self.streams.get(it.stream()?));
        stream.is_some_and(Stream::is_session_reply)
    }

    pub(super) fn remove_exchange(&mut self, exchange: ExchangeId) {
        if let Some(stream) = self.exchanges.remove(exchange, &mut self.ledger) {
            self.streams.detach(stream, lend!(self));
            self.keep_or_drop(stream);
        }
    }

    /// Ends an exchange with `error` if its response has not begun, and else breaks that off.
    pub(in crate::endpoint) fn cut_off(&mut self, exchange: ExchangeId, error: &RpcError) {
        if expected!(self.exchanges.get(exchange)).is_some_and(|it| it.is_streaming()) {
            self.note_refusal(&self.subject_of(Some(exchange)), error);
            self.exchanges.abort(exchange);
        } else {
            self.exchanges.withhold_session_id(exchange);
            self.refuse(exchange, "null", error);
        }
    }

    /// Adds nothing more. What is queued still goes out, and in a session can still be resumed.
    pub(super) fn finish_stream(&mut self, stream: StreamKey) {
        let has_reader = self.streams.finish(stream, &mut self.exchanges);
        if !has_reader {
            self.keep_or_drop(stream);
        }
    }

    /// For a stream that has no reader. Only over HTTP can one come back.
    pub(super) fn keep_or_drop(&mut self, stream: StreamKey) {
        if !self.linked.http.is_some_and(|http| (http.keep_stream)(self, stream)) {
            self.drop_stream(stream);
        }
    }

    /// Drops a stream that nobody needs. Only a listener that a newer one has replaced can still
    /// have a reader, and that is dropped when its session has too many.
    pub(in crate::endpoint) fn drop_stream(&mut self, stream: StreamKey) {
        self.abort_stream(stream, || RpcError::past_limit(503, "streams_per_session"));
    }

    /// Drops a stream, and what cannot go on without it. `cause` is for its reader, if it has one.
    pub(in crate::endpoint) fn abort_stream(&mut self, key: StreamKey, cause: fn() -> RpcError) {
        let Some(stream) = self.streams.remove(key, lend!(self)) else { return };
        if let Some(exchange) = stream.exchange {
            self.cut_off(exchange, &cause());
        }
        match stream.session.filter(|&session| self.sessions.contains(session)) {
            Some(id) if stream.is_vital() => self.begin_close(id, CloseReason::Disconnected),
            // Nobody can collect the replies any more.
            _ => {
                for call in stream.calls() {
                    self.abandon_call(call, None);
                }
            }
        }
    }

    /// Closes a session. It returns at once, and [`Event::SessionClosed`] follows the events that
    /// were accepted before. A session that is closed already is `Gone`, and nothing happens twice.
    pub fn close_session(&mut self, session: SessionId, reason: CloseReason) -> Result<(), Gone> {
        if self.sessions.get(session).is_none_or(Session::is_closing) {
            return Err(Gone);
        }
        // Only a stop saves.
        let reason = if reason == CloseReason::Saved { CloseReason::Application } else { reason };
        self.begin_close(session, reason);
        Ok(())
    }

    /// A channel whose input has ended closes with its last call.
    pub(in crate::endpoint) fn close_if_run_dry(&mut self, channel: SessionId) {
        if expected!(self.sessions.get(channel)).is_some_and(Session::has_run_dry) {
            self.begin_close(channel, CloseReason::Disconnected);
        }
    }

    /// The first step of every close.
    pub(in crate::endpoint) fn begin_close(&mut self, session: SessionId, reason: CloseReason) {
        if self.sessions.begin_close(session, &mut self.subscribers, &mut self.ledger) {
            match self.linked.http {
                Some(http) => (http.queue_close)(self, session, reason),
                None => self.events.push(Queued::Close(session, reason)),
            }
        }
    }

    /// The second step, once the application has seen everything that came before the first.
    pub(in crate::endpoint) fn finish_close(&mut self, id: SessionId, reason: CloseReason) {
        let Some(session) = expected!(self.sessions.get(id)) else { return };
        // An `initialize` on a POST of its own still gets the application's answer.
        let spares_initialize = session.transport == Transport::Streamable
            && !matches!(reason, CloseReason::Shutdown | CloseReason::Disconnected);
        let is_past_drain = session.saw_eof() && reason == CloseReason::Disconnected;
        let mut spared = None;
        for call in self.calls_in(id) {
            if spares_initialize
                && let Some(entry) = self.calls.get(call)
                && entry.call.kind() == Method::Initialize
                && entry.stream().is_some_and(|stream| self.streams.contains(stream))
            {
                spared = Some(call);
                self.calls.disown(call, lend!(self));
            } else {
                let message = if self.is_drain_over() {
                    CUT_SHORT.into()
                } else if is_past_drain {
                    self.explain_limit("drain_timeout", PAST_DRAIN)
                } else {
                    format!("The session was closed ({})", reason.as_str())
                };
                self.abandon_call(call, Some(RpcError::internal(&message)));
            }
        }
        self.fail_requests(id);
        // A failed question ends the call that asked it, so the spared call may be gone by now.
        let spared_stream = spared.and_then(|call| self.calls.get(call)?.stream());

        let Some(session) = self.sessions.remove(id) else { return };
        #[cfg(feature = "bridge")]
        self.forget_grant(id);
        #[cfg(feature = "bridge")]
        for branch in self.sessions.branches_of(id) {
            // Nothing is saved of a branch.
            let reason = if reason == CloseReason::Saved { CloseReason::Shutdown } else { reason };
            self.begin_close(branch, reason);
        }
        for &stream in &session.holdings.streams {
            #[cfg(feature = "bridge")]
            if reason == CloseReason::Failed && self.renew_channel(&session, stream) {
                continue;
            }
            if Some(stream) != spared_stream {
                self.finish_stream(stream);
            }
        }
        if session.is_announced() {
            self.note_session_closed(&session, reason);
            self.events.emit(Event::SessionClosed(id, reason));
        }
    }

    /// The calls that end with a session.
    pub(super) fn calls_in(&self, session: SessionId) -> Vec<CallId> {
        let own = self.calls.owned_by(session, &self.sessions);
        #[cfg(feature = "bridge")]
        let own = [own, self.calls_routed_to(session)].concat();
        own
    }

    /// Ends all that some principals have over HTTP. `challenge` is for `WWW-Authenticate`.
    pub(in crate::endpoint) fn revoke(
        &mut self,
        is_revoked: &dyn Fn(&Principal) -> bool,
        challenge: &str,
    ) {
        let error = RpcError::refuse(401, "unauthorized", "The bearer token was withdrawn");
        let mut slot = 0;
        while let Some(id) = self.sessions.next_from(&mut slot) {
            let Some(session) = self.sessions.get(id) else { continue };
            let is_over_http = matches!(session.transport, Transport::Streamable | Transport::Sse);
            if is_over_http && is_revoked(&session.peer.principal) {
                self.begin_close(id, CloseReason::Revoked);
            }
        }
        for id in self.exchanges.keys() {
            let Some(exchange) = self.exchanges.get(id) else { continue };
            // One that waits for a verdict has no principal yet.
            if exchange.awaits_verdict() || !is_revoked(&exchange.principal) {
                continue;
            }
            let awaits_body = exchange.awaits_body();
            // One that waits for its call gets its 401 when that is abandoned, below.
            self.exchanges.add_header(id, "WWW-Authenticate", challenge.into());
            if awaits_body {
                self.refuse(id, "null", &error);
            }
        }
        for id in self.calls.keys() {
            let Some(entry) = self.calls.get(id) else { continue };
            if entry.call.is_over_http() && is_revoked(&entry.call.peer().principal) {
                self.abandon_call(id, Some(error.clone()));
            }
        }
        for key in self.tasks.keys() {
            let Some(task) = self.tasks.get(key) else { continue };
            // An anonymous task may be stdio's, and no token can reach it.
            if task.principal.is_some() && is_revoked(&task.principal) {
                self.drop_task(key);
            }
        }
    }
}
