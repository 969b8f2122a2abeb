//! Sending for an application that only passes on what another server says.
//!
//! It cannot hand `Full` to whoever wrote the message, so it has to stop reading, or have the
//! message queued all the same, or lose it. A loss never passes for an exact resume.

use crate::endpoint::state::{Stream, StreamKey, lend};
use crate::endpoint::{Call, CallId, Endpoint, RequestId, SendError, Target};
use crate::mcp::Topic;
use crate::util::prelude::*;
use crate::wire::Json;

/// What the source of a message can do about a full stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Patience {
    /// It waits for a client that is connected. One that is away may never come back.
    Waits,
    /// Others depend on it too.
    CannotWait,
    /// It has ended, so what it has left to say is bounded.
    HasEnded,
}

/// Why a message is not on its way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unsent {
    /// `Writable` will follow.
    Full,
    Dropped,
}

impl Endpoint {
    pub(crate) fn relay_notification(
        &mut self,
        target: Target,
        method: &str,
        params: Option<&Json>,
        patience: Patience,
    ) -> Result<(), Unsent> {
        let Ok(Some(stream)) = self.stream_wanting(target, method, params) else { return Ok(()) };
        if Topic::is_change_notice(method) {
            let message = self.frame_notification(target, method, params);
            if !self.streams.has_unsent_notice(stream, &message) {
                self.wait_if_possible(stream, target, patience)?;
            }
            self.deliver(stream, method, message);
            return Ok(());
        }
        self.wait_if_possible(stream, target, patience)?;
        let Some(message) = self.frame_in_order(target, method, params) else { return Ok(()) };
        let is_full = self.is_full(stream);
        let is_away = self.streams.get(stream).is_some_and(Stream::awaits_resume);
        // The other half is kept for change notices.
        let most_bytes = self.config.limits.overdraft_bytes() / 2;
        if is_full
            && !is_away
            && patience != Patience::HasEnded
            && !self.streams.overdraw(stream, message.len(), most_bytes)
        {
            self.streams.note_gap(stream);
            return Err(Unsent::Dropped);
        }
        self.streams.push(stream, message, lend!(self));
        if is_full && is_away && self.is_session_over_budget(stream) {
            self.drop_stream(stream);
            return Err(Unsent::Dropped);
        }
        self.shed();
        Ok(())
    }

    /// A client has only so many requests open, so none is refused for `stream_bytes`.
    pub(crate) fn relay_request(
        &mut self,
        target: Target,
        method: &str,
        params: Option<&Json>,
        patience: Patience,
    ) -> Result<RequestId, Unsent> {
        let dropped = |_: SendError| Unsent::Dropped;
        let (session, stream) = self.stream_to_ask_on(target, method, params).map_err(dropped)?;
        self.wait_if_possible(stream, target, patience)?;
        if self.is_full(stream) && self.sessions.is_over_budget(session) {
            return Err(Unsent::Dropped);
        }
        let tagged = self.tagged_params(target, method, params);
        let params = tagged.as_ref().or(params);
        let request = self.push_request((session, stream), method, params, None).map_err(dropped);
        self.shed();
        request
    }

    /// Whether a client is connected to the stream on which `target` is reached.
    pub(crate) fn has_reader(&self, target: Target) -> bool {
        self.carrier_of(target).is_some_and(|stream| stream.exchange.is_some())
    }

    /// A session's calls, or the one call that `target` is.
    pub(crate) fn calls_of(&self, target: Target) -> Vec<CallId> {
        match target {
            Target::Call(call) => [call].into(),
            Target::Session(id) if self.sessions.contains(id) => self.calls_in(id),
            Target::Session(_) => Vec::new(),
        }
    }

    /// Whether what is sent about a call can reach its client, now or at a resume.
    pub(crate) fn takes_events(&self, call: CallId) -> bool {
        self.carrier_of(call.into()).is_some_and(Stream::takes_events)
    }

    /// Keeps a call's response from beginning while it may yet have to be a refusal, or lets it again.
    pub(crate) fn hold_head(&mut self, call: CallId, is_held: bool) {
        if let Some(stream) = self.calls.get(call).and_then(|entry| entry.stream()) {
            self.streams.hold_head(stream, is_held, lend!(self));
        }
    }

    fn wait_if_possible(
        &mut self,
        stream: StreamKey,
        sender: Target,
        patience: Patience,
    ) -> Result<(), Unsent> {
        let has_reader = self.streams.get(stream).is_some_and(|it| it.exchange.is_some());
        if patience == Patience::Waits && has_reader {
            self.check_room(stream, sender).map_err(|_| Unsent::Full)?;
        }
        Ok(())
    }

    fn is_session_over_budget(&mut self, stream: StreamKey) -> bool {
        let Some(session) = self.streams.get(stream).and_then(|it| it.session) else {
            return false;
        };
        self.streams.forget_sent_in(session, lend!(self));
        self.sessions.is_over_budget(session)
    }

    fn carrier_of(&self, target: Target) -> Option<&Stream> {
        let stream = match self.outer_target(target) {
            Target::Session(session) => self.streams.listener(session, &self.sessions),
            Target::Call(call) => self.calls.get(call)?.stream(),
        };
        self.streams.get(self.streams.carrier(stream?)?)
    }
}

impl Call {
    /// Unlike [`Endpoint::client_log_level`], this can be asked after the call has ended.
    pub(crate) fn may_want_logs(&self) -> bool {
        self.session().is_some() || self.received.log_level.is_some()
    }
}
