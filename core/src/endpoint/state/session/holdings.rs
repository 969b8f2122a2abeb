//! What a session holds, and the limits on that.
//!
//! The tables of calls, streams and requests report here as they change. A stream can outlive its
//! session, so what it reports may find none.

use alloc::string::String;
use alloc::vec::Vec;

use super::{Session, SessionTable};
use crate::endpoint::state::{Audit, Holder, Ledger, StreamKey, Subscribers};
use crate::endpoint::{CallId, RequestId, SessionId};
use crate::mcp::Topic;
use crate::util::{Time, expected};
use crate::wire::rpc::RpcError;

#[derive(Debug, Default)]
pub(super) struct Holdings {
    /// The head of a list that runs through the calls, so that it needs no allocation.
    newest_call: Option<CallId>,
    calls: u32,
    subscriptions: u32,
    /// Streams that can be resumed or listened on, oldest first.
    streams: Vec<StreamKey>,
    /// Requests that the client has yet to answer.
    requests: Vec<RequestId>,
    requests_sent: u32,
    /// The bytes of its calls and streams.
    buffered: usize,
}

impl Session {
    pub(crate) fn newest_call(&self) -> Option<CallId> {
        self.holdings.newest_call
    }

    pub(crate) fn call_count(&self) -> usize {
        self.holdings.calls as usize
    }

    pub(crate) fn streams(&self) -> &[StreamKey] {
        &self.holdings.streams
    }

    pub(crate) fn requests(&self) -> &[RequestId] {
        &self.holdings.requests
    }

    /// Returns the bytes of its subscriptions.
    pub(super) fn check_holdings(
        &self,
        id: SessionId,
        subscribers: &Subscribers,
        audit: &Audit,
    ) -> usize {
        let buffered = audit.buffered.get(&Some(id)).copied().unwrap_or(0);
        assert_eq!(self.holdings.buffered, buffered, "the buffered bytes of {id:?}");
        let count = if self.is_closing() { 0 } else { self.holdings.subscriptions as usize };
        assert_eq!(count, subscribers.topics_of(id.into()).count(), "the subscriptions of {id:?}");
        subscribers.topics_of(id.into()).map(Subscribers::cost_of).sum()
    }
}

impl SessionTable {
    pub(crate) fn check_call_room(&self, id: SessionId) -> Result<(), RpcError> {
        match expected!(self.get(id)) {
            Some(session) if session.call_count() >= self.limits.calls_per_session => {
                Err(RpcError::past_limit(429, "calls_per_session"))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn is_over_budget(&self, id: SessionId) -> bool {
        self.get(id).is_some_and(|session| session.holdings.buffered >= self.limits.session_bytes)
    }

    pub(crate) fn check_subscription_room(
        &self,
        id: SessionId,
        topic: &Topic,
        subscribers: &Subscribers,
    ) -> Result<(), RpcError> {
        let Some(session) = expected!(self.get(id)) else { return Ok(()) };
        if subscribers.contains(id.into(), topic) {
            Ok(())
        } else if session.holdings.subscriptions as usize >= self.limits.subscriptions {
            Err(RpcError::past_limit(429, "subscriptions"))
        } else if session.charged >= self.limits.subscription_bytes() {
            Err(RpcError::past_limit(429, "session_bytes"))
        } else {
            Ok(())
        }
    }

    pub(crate) fn subscribe(
        &mut self,
        id: SessionId,
        uri: String,
        subscribers: &mut Subscribers,
        ledger: &mut Ledger,
    ) -> Result<(), RpcError> {
        let topic = Topic::Resource(uri);
        self.check_subscription_room(id, &topic, subscribers)?;
        let Some(session) = expected!(self.table.get_mut(id.0)) else { return Ok(()) };
        let bytes = session.charged + Subscribers::cost_of(&topic);
        if !session.is_closing() && subscribers.insert(id.into(), topic) {
            session.holdings.subscriptions += 1;
            ledger.charge(Holder::Session(id), &mut session.charged, bytes);
        }
        Ok(())
    }

    pub(crate) fn unsubscribe(
        &mut self,
        id: SessionId,
        uri: String,
        subscribers: &mut Subscribers,
        ledger: &mut Ledger,
    ) {
        let topic = Topic::Resource(uri);
        let Some(session) = expected!(self.table.get_mut(id.0)) else { return };
        if subscribers.remove(id.into(), &topic) {
            session.holdings.subscriptions -= 1;
            let bytes = session.charged - Subscribers::cost_of(&topic);
            ledger.charge(Holder::Session(id), &mut session.charged, bytes);
        }
    }

    /// Returns the call that was the newest before this one.
    pub(in crate::endpoint::state) fn add_call(
        &mut self,
        id: SessionId,
        call: CallId,
    ) -> Option<CallId> {
        let holdings = expected!(self.holdings(id))?;
        holdings.calls += 1;
        holdings.newest_call.replace(call)
    }

    /// `older` is the next call in the list, and `bytes` is what this one was charged.
    pub(in crate::endpoint::state) fn remove_call(
        &mut self,
        id: SessionId,
        call: CallId,
        older: Option<CallId>,
        bytes: usize,
        now: Time,
    ) {
        let Some(Session { holdings, last_active, .. }) = expected!(self.table.get_mut(id.0))
        else {
            return;
        };
        if holdings.newest_call == Some(call) {
            holdings.newest_call = older;
        }
        holdings.calls -= 1;
        holdings.buffered -= bytes;
        *last_active = now;
    }

    /// Puts a stream last in the list. False if the session is gone.
    pub(in crate::endpoint::state) fn add_stream(
        &mut self,
        id: SessionId,
        stream: StreamKey,
    ) -> bool {
        let Some(holdings) = self.holdings(id) else { return false };
        holdings.streams.push(stream);
        true
    }

    pub(in crate::endpoint::state) fn remove_stream(&mut self, id: SessionId, stream: StreamKey) {
        if let Some(holdings) = self.holdings(id) {
            holdings.streams.retain(|&other| other != stream);
        }
    }

    pub(in crate::endpoint::state) fn start_listening(&mut self, id: SessionId) {
        self.listening.insert(id);
    }

    /// Returns the request's id on the wire.
    pub(in crate::endpoint::state) fn add_request(
        &mut self,
        id: SessionId,
        request: RequestId,
    ) -> u32 {
        let Some(holdings) = expected!(self.holdings(id)) else { return 0 };
        holdings.requests.push(request);
        holdings.requests_sent = holdings.requests_sent.wrapping_add(1);
        holdings.requests_sent
    }

    pub(in crate::endpoint::state) fn remove_request(&mut self, id: SessionId, request: RequestId) {
        let Some(holdings) = expected!(self.holdings(id)) else { return };
        holdings.requests.retain(|&other| other != request);
    }

    /// One of the session's calls or streams had `before` bytes, and has `bytes` now.
    pub(in crate::endpoint::state) fn recount(
        &mut self,
        id: SessionId,
        before: usize,
        bytes: usize,
    ) {
        if let Some(holdings) = self.holdings(id) {
            holdings.buffered = holdings.buffered - before + bytes;
        }
    }

    /// Notes that the session was in use until now.
    pub(in crate::endpoint::state) fn touch(&mut self, id: SessionId, now: Time) {
        if let Some(session) = self.table.get_mut(id.0) {
            session.last_active = now;
        }
    }

    fn holdings(&mut self, id: SessionId) -> Option<&mut Holdings> {
        Some(&mut self.table.get_mut(id.0)?.holdings)
    }
}

#[cfg(test)]
mod tests {
    use crate::endpoint::state::fixture::Tables;

    #[test]
    fn a_subscription_is_counted_and_charged_once() {
        let mut tables = Tables::new(|limits| limits.subscriptions = 1);
        let id = tables.open_session();
        let Tables { sessions, subscribers, ledger, .. } = &mut tables;
        let before = ledger.total();
        for _ in 0..2 {
            sessions.subscribe(id, "a:1".into(), subscribers, ledger).unwrap();
            assert_eq!(ledger.total(), before + 646);
        }
        let error = sessions.subscribe(id, "a:2".into(), subscribers, ledger).unwrap_err();
        assert_eq!(error.refusal().unwrap().reason, "subscriptions");
        for _ in 0..2 {
            sessions.unsubscribe(id, "a:1".into(), subscribers, ledger);
            assert_eq!(ledger.total(), before);
        }
        sessions.subscribe(id, "a:2".into(), subscribers, ledger).unwrap();
        tables.check();
    }

    #[test]
    #[should_panic(expected = "the buffered bytes")]
    fn bytes_that_no_call_or_stream_holds_are_found() {
        let mut tables = Tables::new(|_| {});
        let id = tables.open_session();
        tables.sessions.recount(id, 0, 1);
        tables.check();
    }
}
