//! What HTTP adds to the flows that lines have too. See [`Linked`](super::Linked).

use crate::endpoint::state::{Exchange, StreamKey, Timer, Transport, lend};
use crate::endpoint::{Call, CloseReason, Endpoint, ExchangeId, Gone, Queued, SessionId, Verdict};
#[cfg(feature = "app")]
use crate::mcp::mirror::Mirror;
use crate::mcp::stateless::{self, Described};
use crate::mcp::{Method, Peer, Principal};
use crate::util::{Arc, SLICE, Time};
#[cfg(feature = "app")]
use crate::wire::Json;
use crate::wire::{Message, RequestHead, RpcError, RpcResult};

#[derive(Debug)]
pub(in crate::endpoint) struct HttpFlows {
    pub(in crate::endpoint) describe_peer:
        fn(&Message, Method, &RequestHead, Principal) -> RpcResult<Described>,
    pub(in crate::endpoint) open_session:
        fn(&mut Endpoint, u32, StreamKey, Arc<Peer>) -> RpcResult<SessionId>,
    pub(in crate::endpoint) expire_responses: fn(&mut Endpoint, Time),
    pub(in crate::endpoint) expire_sessions: fn(&mut Endpoint, Time),
    pub(in crate::endpoint) shed_unread: fn(&mut Endpoint) -> bool,
    pub(in crate::endpoint) shed_a_copy: fn(&mut Endpoint) -> bool,
    pub(in crate::endpoint) take_verdict:
        fn(&mut Endpoint, ExchangeId, Verdict) -> Result<(), Gone>,
    #[cfg(feature = "app")]
    check_mirror: fn(&Mirror, &RequestHead, &Json) -> RpcResult,
    pub(super) queue_close: fn(&mut Endpoint, SessionId, CloseReason),
    pub(super) resume_close: fn(&mut Endpoint) -> Option<usize>,
    pub(super) go_live: fn(&mut Endpoint, StreamKey),
    pub(super) keep_stream: fn(&mut Endpoint, StreamKey) -> bool,
    pub(super) open_listener: fn(&mut Endpoint, SessionId) -> StreamKey,
    pub(super) challenge_for_scope: fn(&mut Endpoint, &Call, StreamKey, &RpcError),
}

impl HttpFlows {
    pub(in crate::endpoint) const ALL: &Self = &Self {
        describe_peer: stateless::describe_http_peer,
        open_session: Endpoint::open_streamable_session,
        expire_responses: Endpoint::expire_responses,
        expire_sessions: Endpoint::expire_sessions,
        shed_unread: Endpoint::shed_unread_stream,
        shed_a_copy: Endpoint::shed_replay_copy,
        take_verdict: Endpoint::take_verdict,
        #[cfg(feature = "app")]
        check_mirror: Mirror::check,
        queue_close: Endpoint::queue_close,
        resume_close: Endpoint::resume_close,
        go_live: Endpoint::start_events,
        keep_stream: Endpoint::keep_stream,
        open_listener: Endpoint::open_listener,
        challenge_for_scope: Endpoint::challenge_for_scope,
    };
}

impl Endpoint {
    /// Checks that a call's `Mcp-Param-*` headers say what its arguments say.
    #[cfg(feature = "app")]
    pub(crate) fn check_mirrors(
        &self,
        call: &Call,
        mirrors: &[Mirror],
        arguments: &Json,
    ) -> RpcResult {
        if let (Some(head), Some(http)) = (call.mirroring_head(), self.linked.http) {
            let sent = self.arguments_as_sent(call);
            for mirror in mirrors {
                (http.check_mirror)(mirror, head, sent.as_ref().unwrap_or(arguments))?;
            }
        }
        Ok(())
    }

    /// Makes the session of an `initialize` that was posted to `/mcp`, and replies on `stream`.
    fn open_streamable_session(
        &mut self,
        mount: u32,
        stream: StreamKey,
        peer: Arc<Peer>,
    ) -> RpcResult<SessionId> {
        let issue = &mut || self.secrets.issue();
        let id = self.sessions.insert(Transport::Streamable, mount, peer, self.now, issue)?;
        self.sessions.watch_idle(id, self.now);
        if let Some(exchange) = expected!(self.streams.adopt(stream, id)) {
            self.exchanges.give_session_id(exchange, self.sessions.secret_text(id));
        }
        Ok(id)
    }

    /// For a session that has begun to close. Behind many events, an idle one is put off.
    fn queue_close(&mut self, id: SessionId, reason: CloseReason) {
        if self.events.len() >= SLICE && self.sessions.put_off_close(id, reason) {
            self.ask_for_slice();
        } else {
            self.retire(id, reason);
        }
    }

    /// Goes on with a close that was put off, and says how much of a slice that takes.
    fn resume_close(&mut self) -> Option<usize> {
        let (id, reason) = self.sessions.pop_put_off()?;
        self.retire(id, reason);
        Some(self.sessions.weight(id))
    }

    fn retire(&mut self, id: SessionId, reason: CloseReason) {
        self.sessions.retire_id(id, self.now);
        self.events.push(Queued::Close(id, reason));
    }

    /// Keeps a stream that has no reader, if one could come back or its calls may run on.
    fn keep_stream(&mut self, stream: StreamKey) -> bool {
        self.streams.await_resume(stream, lend!(self)) || self.streams.orphan(stream, lend!(self))
    }

    fn expire_responses(&mut self, due: Time) {
        for timer in Timer::ALL {
            for _ in 0..SLICE {
                let Some(exchange) = self.exchanges.pop_due(timer, due) else { break };
                self.handle_exchange_timer(exchange, timer);
            }
        }
        for _ in 0..SLICE {
            let Some(exchange) = self.exchanges.pop_expired(self.wall_time()) else { break };
            self.end_for_expiry(exchange);
        }
        for _ in 0..SLICE {
            let stream = self.streams.pop_due(due).or_else(|| self.streams.pop_delivered(due));
            let Some(stream) = stream else { break };
            self.drop_stream(stream);
        }
    }

    /// A session whose turn has not come is open like any other, and a request keeps it so.
    fn expire_sessions(&mut self, due: Time) {
        self.sessions.expire_tombstones(due);
        let mut work = 0;
        while work < SLICE
            && let Some(session) = self.sessions.pop_idle_check(due)
        {
            work += self.sessions.weight(session);
            let idle_since = self.streams.idle_since(session, &self.sessions);
            if self.sessions.check_idle(session, idle_since, due) {
                self.begin_close(session, CloseReason::Expired);
            }
        }
    }

    fn handle_exchange_timer(&mut self, exchange: ExchangeId, timer: Timer) {
        let now = self.now;
        match (timer, expected!(self.exchanges.get(exchange)).and_then(Exchange::stream)) {
            (Timer::Verdict, _) => {
                expected!(self.authenticate(exchange, Verdict::Unavailable).ok());
            }
            (Timer::Hold, Some(stream)) => self.go_live(stream),
            (Timer::KeepAlive, Some(stream)) => {
                self.go_live(stream);
                self.exchanges.send_comment(exchange, now);
                self.streams.trim(stream, lend!(self));
            }
            (Timer::Poll, Some(stream)) => self.streams.release(stream, lend!(self)),
            (_, None) => debug_assert!(false, "{timer:?} ran on an exchange with no stream"),
        }
    }
}
