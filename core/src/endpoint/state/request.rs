//! Requests that the server has sent to a session's client, until they are answered.

use super::{Env, Session, SessionTable, StreamKey};
use crate::endpoint::{CallId, Limits, RequestId, SessionId};
use crate::util::{Table, Time, TimerQueue, lend_for_reading, prelude::*};

#[derive(Debug)]
pub(crate) struct SentRequest {
    pub(crate) session: SessionId,
    /// The id on the wire. Each direction counts for itself, so it cannot clash with a client's.
    pub(crate) number: u32,
    pub(crate) stream: StreamKey,
    /// The call and key, if this is one of a call's [`Questions`](crate::Questions).
    pub(crate) question: Option<(CallId, String)>,
}

#[derive(Debug)]
pub(crate) struct RequestTable {
    table: Table<SentRequest, RequestId>,
    timers: TimerQueue<SentRequest, RequestId>,
}
lend_for_reading!(RequestTable => Table<SentRequest, RequestId>);

impl RequestTable {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self { table: Table::default(), timers: TimerQueue::new(limits.input_timeout) }
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.timers.next_deadline()
    }

    pub(crate) fn pop_due(&mut self, now: Time) -> Option<RequestId> {
        self.timers.pop_due(now, &self.table)
    }

    /// Returns the request, and its id on the wire.
    pub(crate) fn insert(
        &mut self,
        session: SessionId,
        stream: StreamKey,
        question: Option<(CallId, String)>,
        env: &mut Env,
    ) -> Option<(RequestId, u32)> {
        let holdings = expected!(env.sessions.holdings(session))?;
        let number = holdings.requests_sent.wrapping_add(1);
        let id = self.table.insert(SentRequest { session, number, stream, question });
        holdings.requests.push(id);
        holdings.requests_sent = number;
        self.timers.set(id, env.now);
        Some((id, number))
    }

    pub(crate) fn find(&self, session: &Session, number: u32) -> Option<RequestId> {
        let has_number = |&id: &_| expected!(self.get(id)).is_some_and(|it| it.number == number);
        session.holdings.requests.iter().copied().find(has_number)
    }

    pub(crate) fn remove(&mut self, id: RequestId, env: &mut Env) -> Option<SentRequest> {
        let request = self.table.remove(id)?;
        self.timers.clear(id);
        expected!(env.sessions.holdings(request.session))?.requests.retain(|&other| other != id);
        Some(request)
    }

    pub(crate) fn check_invariants(&self, sessions: &SessionTable) {
        for (id, request) in self.iter() {
            let found = sessions.get(request.session).and_then(|it| self.find(it, request.number));
            assert_eq!(found, Some(id), "a request, as its session finds it");
        }
        let listed = sessions.iter().map(|(_, session)| session.holdings.requests.len());
        assert_eq!(listed.sum::<usize>(), self.len(), "the requests that sessions list");
        self.timers.check_invariants(&self.table, |_| true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::endpoint::state::fixture::{Tables, at};
    use crate::endpoint::state::lend;

    #[test]
    fn each_session_numbers_its_own_requests() {
        let mut tables = Tables::new(|_| {});
        let (a, b) = (tables.open_session(), tables.open_session());
        let stream = tables.open_reply(a).0;
        let (mut requests, env) = (RequestTable::new(&Limits::default()), lend!(tables));
        let sent = [(a, 0), (b, 1), (a, 2)].map(|(to, now)| {
            env.now = at(now);
            requests.insert(to, stream, None, env).unwrap()
        });
        assert_eq!(sent.map(|(_, number)| number), [1, 1, 2]);
        assert_eq!(
            [1, 2].map(|number| requests.find(env.sessions.get(b).unwrap(), number)),
            [Some(sent[1].0), None]
        );

        requests.remove(sent[0].0, env).unwrap();
        assert_eq!(requests.find(env.sessions.get(a).unwrap(), 1), None);
        assert_eq!((requests.pop_due(at(600)), requests.pop_due(at(601))), (None, Some(sent[1].0)));
        requests.check_invariants(env.sessions);
    }
}
