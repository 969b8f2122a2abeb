//! Requests that the server has sent to a session's client, until they are answered.

use alloc::string::String;

use super::{Env, SessionTable, StreamKey};
use crate::endpoint::{CallId, Limits, RequestId, SessionId};
use crate::util::{Table, Time, TimerQueue, expected};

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
    table: Table<SentRequest>,
    timers: TimerQueue<SentRequest>,
}

impl RequestTable {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self { table: Table::default(), timers: TimerQueue::new(limits.input_timeout) }
    }

    pub(crate) fn len(&self) -> usize {
        self.table.len()
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.timers.next_deadline()
    }

    pub(crate) fn pop_due(&mut self, now: Time) -> Option<RequestId> {
        self.timers.pop_due(now, &self.table).map(RequestId)
    }

    /// Returns the request, and its id on the wire.
    pub(crate) fn insert(
        &mut self,
        session: SessionId,
        stream: StreamKey,
        question: Option<(CallId, String)>,
        env: &mut Env,
    ) -> (RequestId, u32) {
        let id = RequestId(self.table.next_key());
        let number = expected!(env.sessions.holdings(session)).map_or(0, |it| it.add_request(id));
        let key = self.table.insert(SentRequest { session, number, stream, question });
        self.timers.set(key, env.now);
        (id, number)
    }

    pub(crate) fn find(
        &self,
        session: SessionId,
        number: u32,
        sessions: &SessionTable,
    ) -> Option<RequestId> {
        let has_number = |id: &RequestId| {
            expected!(self.table.get(id.0)).is_some_and(|request| request.number == number)
        };
        expected!(sessions.get(session))?.holdings.requests().iter().copied().find(has_number)
    }

    pub(crate) fn remove(&mut self, id: RequestId, env: &mut Env) -> Option<SentRequest> {
        let request = self.table.remove(id.0)?;
        self.timers.clear(id.0);
        expected!(env.sessions.holdings(request.session))?.remove_request(id);
        Some(request)
    }

    pub(crate) fn check_invariants(&self, sessions: &SessionTable) {
        for (key, request) in self.table.iter() {
            let found = self.find(request.session, request.number, sessions);
            assert_eq!(found, Some(RequestId(key)), "a request, as its session finds it");
        }
        let listed = sessions.all_holdings().map(|(_, holdings)| holdings.requests().len());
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
            requests.insert(to, stream, None, env)
        });
        assert_eq!(sent.map(|(_, number)| number), [1, 1, 2]);
        assert_eq!(
            [1, 2].map(|number| requests.find(b, number, env.sessions)),
            [Some(sent[1].0), None]
        );

        requests.remove(sent[0].0, env).unwrap();
        assert_eq!(requests.find(a, 1, env.sessions), None);
        assert_eq!((requests.pop_due(at(600)), requests.pop_due(at(601))), (None, Some(sent[1].0)));
        requests.check_invariants(env.sessions);
    }
}
