//! What follows from a [`Grant`] after its request: a session keeps the latest, and a stream ends
//! when its own expires.

use crate::endpoint::state::{StreamKey, Transport, lend};
use crate::endpoint::{Bearer, CloseReason, Endpoint, ExchangeId, Grant, SessionId, Target};
use crate::mcp::Version;
use crate::util::Time;
use crate::wire::RequestHead;

impl Endpoint {
    /// Takes a request that has named a session of its principal.
    pub(in crate::endpoint) fn note_grant(&mut self, session: SessionId, head: &RequestHead) {
        if let Some(grant) = Grant::of(head) {
            self.prolong_channel(session, grant);
        }
        #[cfg(feature = "bridge")]
        if let Some(before) = self.keep_grant(session, head) {
            self.report_inner(crate::endpoint::Inner::Regranted(session, before));
        }
    }

    /// An HTTP+SSE session is its stream, which its client cannot open again with a new token.
    fn prolong_channel(&mut self, id: SessionId, grant: &Grant) {
        if self.sessions.get(id).is_some_and(|session| session.transport == Transport::Sse)
            && let Some(channel) = self.streams.listener(id, &self.sessions)
            && let Some(exchange) = self.streams.get(channel).and_then(|it| it.exchange)
            && let Some(until) = self.exchanges.get(exchange).map(|it| it.expiry())
            && until < grant.expiry().unwrap_or(Time::NEVER)
        {
            self.exchanges.set_expiry(exchange, grant.expiry());
        }
    }

    /// Whom a session or a call is for. A session goes by its latest request.
    pub(crate) fn bearer(&self, target: Target) -> Option<Bearer<'_>> {
        Some(match target {
            Target::Session(id) => Bearer {
                name: self.sessions.get(id)?.peer.principal(),
                grant: self.mounts.grant(self.sessions.trunk_of(id)),
            },
            Target::Call(id) => Bearer::of_call(&self.calls.get(id)?.call),
        })
    }

    /// Ends a streaming response whose token has expired.
    pub(super) fn end_for_expiry(&mut self, id: ExchangeId) {
        let Some(key) = expected!(self.exchanges.get(id).and_then(|it| it.stream())) else {
            return;
        };
        let Some(stream) = expected!(self.streams.get(key)) else { return };
        let session = stream.session.and_then(|id| Some((id, self.sessions.get(id)?)));
        match session {
            Some((id, session)) if session.transport == Transport::Sse => {
                self.begin_close(id, CloseReason::Revoked);
            }
            Some(_) if !stream.is_session_reply() => self.turn_away(id, key),
            // Its client comes back for the rest, with its next token.
            Some((_, session)) if session.peer.version == Version::V2025_11_25 => {
                self.streams.release(key, lend!(self));
            }
            // Any other call would lose its result, which it was let in for.
            _ => {
                let call = stream.calls().next();
                if let Some(call) = call {
                    self.end_listen(call);
                }
            }
        }
    }

    /// Ends a GET at once. What it has not sent waits for a resume.
    fn turn_away(&mut self, exchange: ExchangeId, stream: StreamKey) {
        self.exchanges.supersede(exchange);
        self.streams.detach(stream, lend!(self));
        self.keep_or_drop(stream);
    }
}

/// Only a gateway's rights need a session's grant.
#[cfg(feature = "bridge")]
impl Endpoint {
    /// If the session had another grant, or none, it returns that.
    pub(in crate::endpoint) fn keep_grant(
        &mut self,
        session: SessionId,
        head: &RequestHead,
    ) -> Option<Option<Grant>> {
        let (grants, grant) = (&mut self.mounts.gatehouse.as_mut()?.grants, Grant::of(head));
        match grant {
            _ if grants.get(&session) == grant => None,
            Some(grant) => Some(grants.insert(session, grant.clone())),
            None => Some(grants.remove(&session)),
        }
    }

    pub(super) fn forget_grant(&mut self, session: SessionId) {
        if let Some(gatehouse) = &mut self.mounts.gatehouse {
            gatehouse.grants.remove(&session);
        }
    }

    pub(in crate::endpoint) fn check_grants(&self) {
        for &session in self.mounts.gatehouse.iter().flat_map(|it| it.grants.keys()) {
            assert!(self.sessions.contains(session), "a grant outlives {session:?}");
        }
    }
}
