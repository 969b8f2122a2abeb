//! What a response with a status of 300 or more means for its request.

use core::time::Duration;

use bytes::Bytes;

use super::transfers::{Purpose, Stage, TransferId};
use super::{Failure, HttpLink, LinkEvent, LinkIo, RemoteTransport};
use crate::util::Time;
use crate::wire::{Field, Gathered, Kind, Payload, RpcError, json};

/// Long, since servers lock out an account that keeps failing.
const DENIED_STREAM_PAUSE: Duration = Duration::from_secs(120);

/// How servers say that they do not know a session, and a tool's own error hardly would.
const UNKNOWN_SESSION_PHRASES: [&str; 6] = [
    "session id",
    "session-id",
    "session not found",
    "invalid session",
    "unknown session",
    "server not initialized",
];

impl HttpLink {
    pub(super) fn take_refusal(&mut self, now: Time, id: TransferId, status: u16, body: &Bytes) {
        let Some(transfer) = expected!(self.transfers.get(id)) else { return };
        let (error, named) = error_in(body, self.settings.json_depth).unzip();
        let names_request = named.flatten().is_some_and(|it| Some(it) == transfer.request);
        let failure = Failure::of_status(status, error, names_request);
        let (purpose, has_streamed) = (transfer.purpose, transfer.has_streamed);
        let had_session = transfer.epoch != self.session.epoch || self.session.is_named();
        let is_unknown = had_session && denies_session(status, &failure, body);
        let has_left_era = self.session.version.is_some() && demands_stateless(status, &failure);
        let is_lost = purpose != Purpose::Opening && (is_unknown || has_left_era);
        let lacks_header = status == 400 && failure.code() == Some(RpcError::HEADER_MISMATCH);
        match purpose {
            Purpose::Stream if !self.is_sse() => {
                // Until a stream has opened, the same status may mean that there is none. If the
                // first try could end a session, so could that of each new one.
                let is_sure =
                    has_streamed || (transfer.vain_rounds > 0 && names_unknown_session(body));
                self.take_stream_refusal(now, id, status, is_lost && is_sure, failure)
            }
            Purpose::Opening
                if self.transport == RemoteTransport::Auto
                    && !has_streamed
                    && may_be_sse(status, &failure) =>
            {
                (self.transport, self.first_failure) = (RemoteTransport::Sse, Some(failure));
                self.transfers.update(id, |it| it.stage = Stage::Queued);
            }
            _ if is_lost => self.take_unknown_session(now, id, failure),
            // It was a GET that was refused, and the call may have run.
            _ if has_streamed && may_stream_later(status, &failure) => {
                self.take_cut(now, id, Some(failure))
            }
            _ if has_streamed => {
                self.fail(now, id, Failure::cut("its stream was cut, and cannot be resumed"));
            }
            _ if transfer.listing.is_some() => self.take_listing(id, None),
            _ if lacks_header && self.may_mend(transfer) => self.begin_listing(id),
            _ => self.fail(now, id, failure),
        }
    }

    fn take_stream_refusal(
        &mut self,
        now: Time,
        id: TransferId,
        status: u16,
        is_lost: bool,
        failure: Failure,
    ) {
        let Some(stream) = expected!(self.transfers.get(id)) else { return };
        let (has_streamed, was_resumed) = (stream.has_streamed, stream.events.last_id().is_some());
        match status {
            _ if may_stream_later(status, &failure) => self.take_cut(now, id, Some(failure)),
            401 => self.put_off_denied_stream(now, id, failure),
            // It offers no stream. The proper word is 405, but a web framework says 404, and an API
            // gateway 403.
            _ if !has_streamed && !is_lost => drop(self.remove(now, id, LinkIo::Abort)),
            // A 400 may be about the event's id instead.
            _ if is_lost && (status == 404 || !was_resumed) => {
                self.remove(now, id, LinkIo::Abort);
                self.lose_session(now);
            }
            403 => self.put_off_denied_stream(now, id, failure),
            _ if was_resumed => self.start_stream_over(now, id),
            500.. => self.take_cut(now, id, Some(failure)),
            _ => self.fail(now, id, failure),
        }
    }

    /// It is tried again once a call has been let in, and seldom if none is made.
    pub(super) fn put_off_denied_stream(&mut self, now: Time, id: TransferId, failure: Failure) {
        self.rest(now, id, true);
        self.transfers.set_deadline(id, Some(now + DENIED_STREAM_PAUSE));
        self.transfers.update(id, |it| it.attempts.forget_denials());
        self.gaps.is_open |= self.transfers.get(id).is_some_and(|it| it.events.last_id().is_none());
        self.emit(LinkEvent::Failed(None, failure));
    }
}

/// The JSON-RPC error in the body of a refusal, and the request that it names.
fn error_in(body: &Bytes, most_depth: usize) -> Option<(RpcError, Option<u64>)> {
    let Ok(Payload::Single(message)) = Gathered::from(body.clone()).parse(most_depth, 0) else {
        return None;
    };
    let is_error = message.kind() == Kind::Response && message.has(Field::Error);
    Some((message.outcome().err().filter(|_| is_error)?, json::own_id(message.id())))
}

/// Whether a refusal says that the session is unknown. The status for that is 404, but servers that
/// follow the TypeScript SDK's examples answer 400. An error that names the request may be a tool's,
/// which must not run again, so it has to be plain.
fn denies_session(status: u16, failure: &Failure, body: &[u8]) -> bool {
    let text = body.to_ascii_lowercase();
    let says = |phrase: &str| memchr::memmem::find(&text, phrase.as_bytes()).is_some();
    let is_general = matches!(failure.code(), Some(-32001..=-32000 | RpcError::INVALID_REQUEST));
    match (status, failure.names_request) {
        (404, false) => true,
        (404, true) => is_general,
        (400, false) => says("session") || says("not initialized"),
        (400, true) => is_general && names_unknown_session(body),
        _ => false,
    }
}

fn names_unknown_session(body: &[u8]) -> bool {
    let text = body.to_ascii_lowercase();
    UNKNOWN_SESSION_PHRASES.iter().any(|it| memchr::memmem::find(&text, it.as_bytes()).is_some())
}

/// Whether a GET is worth another try. With 409, the server has yet to notice that the last is gone.
fn may_stream_later(status: u16, failure: &Failure) -> bool {
    failure.may_pass() || status == 409
}

/// Whether the refusal of `initialize` may be that of a server that takes no POST at its URL.
fn may_be_sse(status: u16, failure: &Failure) -> bool {
    matches!(status, 400 | 404 | 405)
        && !failure.names_request
        && !demands_stateless(status, failure)
}

/// Whether a refusal is one with which 2026-07-28 turns away the older era.
fn demands_stateless(status: u16, failure: &Failure) -> bool {
    let code = failure.code();
    status == 400 && matches!(code, Some(RpcError::UNSUPPORTED_VERSION | RpcError::HEADER_MISMATCH))
}
