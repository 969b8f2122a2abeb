//! Calls in flight, and each session's list of them.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem;

use super::{
    Audit, Holder, Ledger, Session, SessionTable, StreamKey, StreamTable, Subscribers, TaskKey,
};
use crate::endpoint::questions::Asking;
use crate::endpoint::{Call, CallId, Gone, RequestId, SessionId, Target};
use crate::mcp::Topic;
use crate::util::{Table, Time, expected};
use crate::wire::json::Json;

/// Where a call's outcome goes. Either may be gone before the call is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sink {
    Stream(StreamKey),
    Task(TaskKey),
}

#[derive(Debug)]
pub(crate) enum Activity {
    /// The application owes an outcome.
    Running,
    /// The client owes answers.
    Asking(Box<Asking>),
    /// An accepted `subscriptions/listen`, with the bytes that its subscriptions hold.
    Listening(usize),
}

#[derive(Debug)]
pub(crate) struct CallEntry {
    pub(crate) call: Call,
    /// The session or channel in whose list this call is.
    pub(crate) owner: Option<SessionId>,
    pub(crate) sink: Sink,
    pub(crate) activity: Activity,
    pub(crate) started: Time,
    /// Its neighbours in the owner's list.
    newer: Option<CallId>,
    older: Option<CallId>,
    rounds: u8,
    charged: usize,
}

impl CallEntry {
    pub(crate) fn is_listening(&self) -> bool {
        matches!(self.activity, Activity::Listening(_))
    }

    pub(crate) fn stream(&self) -> Option<StreamKey> {
        if let Sink::Stream(stream) = self.sink { Some(stream) } else { None }
    }

    fn bytes(&self) -> usize {
        self.call.bytes()
            + match &self.activity {
                Activity::Running => 0,
                Activity::Asking(asking) => asking.bytes(),
                Activity::Listening(bytes) => *bytes,
            }
    }

    fn recharge(&mut self, sessions: &mut SessionTable, ledger: &mut Ledger) {
        let bytes = self.bytes();
        if let Some(owner) = self.owner {
            sessions.recount(owner, self.charged, bytes);
        }
        ledger.charge(Holder::Call(self.call.id), &mut self.charged, bytes);
    }
}

impl Target {
    pub(in crate::endpoint) fn is_live(self, calls: &CallTable, sessions: &SessionTable) -> bool {
        match self {
            Self::Call(call) => calls.get(call).is_some(),
            Self::Session(session) => sessions.get(session).is_some(),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct CallTable(Table<CallEntry>);

impl CallTable {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn get(&self, id: CallId) -> Option<&CallEntry> {
        self.0.get(id.0)
    }

    pub(crate) fn ids(&self) -> Vec<CallId> {
        self.0.iter().map(|(key, _)| CallId(key)).collect()
    }

    /// The calls of a session or channel, oldest first.
    pub(crate) fn owned_by(&self, owner: SessionId, sessions: &SessionTable) -> Vec<CallId> {
        let newest = expected!(sessions.get(owner)).and_then(Session::newest_call);
        let mut calls: Vec<_> =
            core::iter::successors(newest, |&id| expected!(self.get(id))?.older).collect();
        calls.reverse();
        calls
    }

    /// The id that the next call to be inserted must have.
    pub(crate) fn next_id(&self) -> CallId {
        CallId(self.0.next_key())
    }

    pub(crate) fn insert(
        &mut self,
        call: Call,
        owner: Option<SessionId>,
        stream: StreamKey,
        now: Time,
        sessions: &mut SessionTable,
        ledger: &mut Ledger,
    ) {
        debug_assert_eq!(call.id, self.next_id());
        let older = owner.and_then(|owner| sessions.add_call(owner, call.id));
        if let Some(neighbour) = self.neighbour(older) {
            neighbour.newer = Some(call.id);
        }
        let mut entry = CallEntry {
            call,
            owner,
            sink: Sink::Stream(stream),
            activity: Activity::Running,
            started: now,
            newer: None,
            older,
            rounds: 0,
            charged: 0,
        };
        entry.recharge(sessions, ledger);
        self.0.insert(entry);
    }

    /// The one place where a call leaves the table. The entry still names its owner.
    pub(crate) fn remove(
        &mut self,
        id: CallId,
        now: Time,
        sessions: &mut SessionTable,
        subscribers: &mut Subscribers,
        ledger: &mut Ledger,
    ) -> Option<CallEntry> {
        let owner = self.disown(id, now, sessions);
        let mut entry = expected!(self.0.remove(id.0))?;
        entry.owner = owner;
        ledger.charge(Holder::Call(id), &mut entry.charged, 0);
        if entry.is_listening() {
            subscribers.remove_all(id.into());
        }
        Some(entry)
    }

    /// Takes a call out of its owner's list, and returns that owner.
    pub(crate) fn disown(
        &mut self,
        id: CallId,
        now: Time,
        sessions: &mut SessionTable,
    ) -> Option<SessionId> {
        let entry = expected!(self.0.get_mut(id.0))?;
        let (owner, newer, older) = (entry.owner.take()?, entry.newer, entry.older);
        sessions.remove_call(owner, id, older, entry.charged, now);
        if let Some(neighbour) = self.neighbour(newer) {
            neighbour.older = older;
        }
        if let Some(neighbour) = self.neighbour(older) {
            neighbour.newer = newer;
        }
        Some(owner)
    }

    pub(crate) fn redirect_to_task(&mut self, id: CallId, task: TaskKey) {
        let Some(entry) = expected!(self.0.get_mut(id.0)) else { return };
        entry.sink = Sink::Task(task);
    }

    /// Counts a round of questions, and returns the call and the number of that round. Only a
    /// running call can ask.
    pub(crate) fn count_round(&mut self, id: CallId) -> Result<(&CallEntry, u8), Gone> {
        let entry = self.0.get_mut(id.0).ok_or(Gone)?;
        let Activity::Running = entry.activity else { return Err(Gone) };
        entry.rounds += 1;
        Ok((entry, entry.rounds))
    }

    pub(crate) fn await_answers(
        &mut self,
        id: CallId,
        asking: Asking,
        sessions: &mut SessionTable,
        ledger: &mut Ledger,
    ) {
        let Some(entry) = expected!(self.0.get_mut(id.0)) else { return };
        entry.activity = Activity::Asking(Box::new(asking));
        entry.recharge(sessions, ledger);
    }

    /// False if the call has ended, or is not asking this.
    pub(crate) fn record_answer(
        &mut self,
        id: CallId,
        key: &str,
        answer: &Json,
        sessions: &mut SessionTable,
        ledger: &mut Ledger,
    ) -> bool {
        let Some(entry) = self.0.get_mut(id.0) else { return false };
        let Activity::Asking(asking) = &mut entry.activity else { return false };
        let was_asked = asking.record(key, answer);
        entry.recharge(sessions, ledger);
        was_asked
    }

    /// Lets a call run again with its answers. False if it still lacks one.
    pub(crate) fn end_round(
        &mut self,
        id: CallId,
        sessions: &mut SessionTable,
        ledger: &mut Ledger,
    ) -> bool {
        let Some(entry) = expected!(self.0.get_mut(id.0)) else { return false };
        match &mut entry.activity {
            Activity::Asking(asking) if asking.unanswered.is_empty() => {
                entry.call.round = Some(Arc::new(mem::take(&mut asking.round)));
                entry.activity = Activity::Running;
                entry.recharge(sessions, ledger);
                true
            }
            _ => false,
        }
    }

    /// The requests that carried a call's current questions, answered or not.
    pub(crate) fn take_requests(&mut self, id: CallId) -> Vec<RequestId> {
        match expected!(self.0.get_mut(id.0)).map(|entry| &mut entry.activity) {
            Some(Activity::Asking(asking)) => mem::take(&mut asking.requests),
            _ => Vec::new(),
        }
    }

    pub(crate) fn listen(
        &mut self,
        id: CallId,
        topics: &[Topic],
        sessions: &mut SessionTable,
        subscribers: &mut Subscribers,
        ledger: &mut Ledger,
    ) {
        let Some(entry) = expected!(self.0.get_mut(id.0)) else { return };
        entry.activity = Activity::Listening(topics.iter().map(Subscribers::cost_of).sum());
        entry.recharge(sessions, ledger);
        for topic in topics {
            subscribers.insert(id.into(), topic.clone());
        }
    }

    fn neighbour(&mut self, id: Option<CallId>) -> Option<&mut CallEntry> {
        let id = id?;
        expected!(self.0.get_mut(id.0))
    }

    pub(crate) fn check_invariants(
        &self,
        sessions: &SessionTable,
        streams: &StreamTable,
        subscribers: &Subscribers,
        audit: &mut Audit,
    ) {
        let mut owned = 0;
        for (key, entry) in self.0.iter() {
            let id = CallId(key);
            audit.count(Holder::Call(id), entry.charged, entry.bytes());
            *audit.buffered.entry(entry.owner).or_default() += entry.charged;
            owned += usize::from(entry.owner.is_some());
            if let Some(stream) = entry.stream().and_then(|stream| streams.get(stream)) {
                assert!(stream.awaits(id), "{id:?} is unknown to its stream");
                assert!(
                    entry.owner.is_none_or(|owner| stream.session == Some(owner)),
                    "{id:?}'s owner"
                );
            }
            let bytes = if let Activity::Listening(bytes) = entry.activity { bytes } else { 0 };
            let topics = subscribers.topics_of(id.into());
            assert_eq!(
                bytes,
                topics.map(Subscribers::cost_of).sum::<usize>(),
                "the topics of {id:?}"
            );
        }
        for owner in sessions.ids() {
            let (calls, mut newer) = (self.owned_by(owner, sessions), None);
            let counted = sessions.get(owner).map(Session::call_count);
            assert_eq!(counted, Some(calls.len()), "the number of calls of {owner:?}");
            for &id in calls.iter().rev() {
                let links = self.get(id).map(|entry| (entry.owner, entry.newer));
                assert_eq!(links, Some((Some(owner), newer.replace(id))), "the links of {id:?}");
            }
            owned -= calls.len();
        }
        assert_eq!(owned, 0, "calls that are missing from their owner's list");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::endpoint::Questions;
    use crate::endpoint::questions::Round;
    use crate::endpoint::state::fixture::{Tables, at};

    #[test]
    fn a_call_can_leave_its_session_from_any_place_in_the_list() {
        for leaver in 0..3 {
            let mut tables = Tables::new(|limits| limits.calls_per_session = 3);
            let session = tables.open_session();
            let mut ids = [(); 3].map(|()| tables.begin_call(session)).to_vec();
            let Tables { calls, sessions, subscribers, ledger, .. } = &mut tables;
            assert!(sessions.check_call_room(session).is_err());
            let entry = calls.remove(ids.remove(leaver), at(1), sessions, subscribers, ledger);
            assert_eq!(entry.unwrap().owner, Some(session));
            assert_eq!(calls.owned_by(session, sessions), ids);
            assert!(sessions.check_call_room(session).is_ok());
            tables.check();
        }
    }

    #[test]
    fn a_disowned_call_counts_against_the_total_but_not_its_session() {
        let mut tables = Tables::new(|limits| limits.session_bytes = 1);
        let session = tables.open_session();
        let id = tables.begin_call(session);
        let total = tables.ledger.total();
        assert!(tables.sessions.is_over_budget(session));
        assert_eq!(tables.calls.disown(id, at(7), &mut tables.sessions), Some(session));
        assert!(!tables.sessions.is_over_budget(session));
        assert_eq!(tables.ledger.total(), total);
        assert_eq!(tables.sessions.get(session).unwrap().unused_since(), Some(at(7)));
        tables.check();
    }

    #[test]
    fn a_round_ends_with_its_last_answer_and_is_charged_for_them() {
        let mut tables = Tables::new(|_| {});
        let session = tables.open_session();
        let id = tables.begin_call(session);
        let Tables { calls, sessions, ledger, .. } = &mut tables;
        let before = ledger.total();
        let unanswered =
            Questions::new().ask("a", "roots/list", None).ask("b", "roots/list", None).list;
        let asking = Asking { unanswered, requests: Vec::new(), round: Round::default() };
        calls.await_answers(id, asking, sessions, ledger);
        assert!(calls.count_round(id).is_err());
        for (key, is_asked, is_last) in [("a", true, false), ("a", false, false), ("b", true, true)]
        {
            assert_eq!(calls.record_answer(id, key, &Json::empty(), sessions, ledger), is_asked);
            assert_eq!(calls.end_round(id, sessions, ledger), is_last);
        }
        assert_eq!(ledger.total(), before + "a{}b{}".len());
        tables.check();
    }
}
