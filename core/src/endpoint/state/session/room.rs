//! The limits on what a session holds, and its subscriptions, which count against them.

use super::SessionTable;
use crate::endpoint::SessionId;
use crate::endpoint::state::{Holder, Ledger, Subscribers};
use crate::mcp::Topic;
use crate::wire::{RpcError, RpcResult};

impl SessionTable {
    pub(crate) fn check_call_room(&self, id: SessionId) -> RpcResult {
        let calls = expected!(self.get(id)).map_or(0, |session| session.holdings.calls);
        if calls as usize >= self.limits.calls_per_session {
            return Err(RpcError::past_limit(429, "calls_per_session"));
        }
        Ok(())
    }

    pub(crate) fn is_over_budget(&self, id: SessionId) -> bool {
        self.get(id).is_some_and(|session| session.holdings.bytes >= self.limits.session_bytes)
    }

    pub(crate) fn check_subscription_room(
        &self,
        id: SessionId,
        topic: &Topic,
        subscribers: &Subscribers,
    ) -> RpcResult {
        let Some(session) = expected!(self.get(id)) else { return Ok(()) };
        if subscribers.contains(id.into(), topic) {
            Ok(())
        } else if session.subscriptions as usize >= self.limits.subscriptions {
            Err(RpcError::past_limit(429, "subscriptions"))
        } else if session.charged >= self.limits.subscription_bytes() {
            Err(RpcError::past_limit(429, "session_bytes"))
        } else {
            Ok(())
        }
    }

    /// Subscribes or unsubscribes. A session that is closing has no subscriptions, and gets none.
    pub(crate) fn set_subscription(
        &mut self,
        id: SessionId,
        topic: Topic,
        is_on: bool,
        subscribers: &mut Subscribers,
        ledger: &mut Ledger,
    ) -> RpcResult {
        if is_on {
            self.check_subscription_room(id, &topic, subscribers)?;
        }
        let Some(session) = expected!(self.table.get_mut(id)) else { return Ok(()) };
        let (mut bytes, cost) = (session.charged, Subscribers::cost_of(&topic));
        if !is_on && subscribers.remove(id.into(), &topic) {
            (session.subscriptions, bytes) = (session.subscriptions - 1, bytes - cost);
        } else if is_on && !session.is_closing() && subscribers.insert(id.into(), topic) {
            (session.subscriptions, bytes) = (session.subscriptions + 1, bytes + cost);
        }
        ledger.charge(Holder::Session(id), &mut session.charged, bytes);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::endpoint::state::fixture::Tables;

    #[test]
    fn a_subscription_is_counted_and_charged_once() {
        let mut tables = Tables::new(|limits| limits.subscriptions = 1);
        let id = tables.open_session();
        let Tables { sessions, subscribers, ledger, .. } = &mut tables;
        let before = ledger.total();
        for _ in 0..2 {
            sessions
                .set_subscription(id, Topic::Resource("a:1".into()), true, subscribers, ledger)
                .unwrap();
            assert_eq!(ledger.total(), before + 646);
        }
        let error = sessions
            .set_subscription(id, Topic::Resource("a:2".into()), true, subscribers, ledger)
            .unwrap_err();
        assert_eq!(error.refusal().unwrap().reason, "subscriptions");
        for _ in 0..2 {
            sessions
                .set_subscription(id, Topic::Resource("a:1".into()), false, subscribers, ledger)
                .unwrap();
            assert_eq!(ledger.total(), before);
        }
        sessions
            .set_subscription(id, Topic::Resource("a:2".into()), true, subscribers, ledger)
            .unwrap();
        tables.check();
    }

    #[test]
    #[should_panic(expected = "the buffered bytes")]
    fn bytes_that_no_call_or_stream_holds_are_found() {
        let mut tables = Tables::new(|_| {});
        let id = tables.open_session();
        tables.sessions.holdings(id).unwrap().recount(0, 1);
        tables.check();
    }
}
