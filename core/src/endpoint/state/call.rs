//! Calls in flight, and each session's list of them.

use core::mem;

use super::rounds::{PAUSE, Rounds};
use super::{Audit, Env, Holder, SessionTable, StreamKey, StreamTable, Subscribers, TaskKey};
use crate::endpoint::questions::Asking;
use crate::endpoint::{Call, CallId, Gone, RequestId, SessionId, Target};
use crate::mcp::Topic;
use crate::util::{Arc, Table, Time, TimerQueue, lend_for_reading, prelude::*};
use crate::wire::{Json, RpcResult};

/// How a call has ended. `None` if it was cancelled.
pub(crate) type Conclusion<'a> = Option<RpcResult<&'a Json>>;

/// Where a call's outcome goes. Either may be gone before the call is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sink {
    Stream(StreamKey),
    Task(TaskKey),
    /// To the gateway that made the call. Its notifications go to this listen of a client's.
    #[cfg(feature = "bridge")]
    Inner(Option<CallId>),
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
    /// What a gateway has given to an application in its place.
    #[cfg(feature = "bridge")]
    routed: Option<Call>,
    /// The session or channel in whose list this call is.
    pub(crate) owner: Option<SessionId>,
    pub(crate) sink: Sink,
    pub(crate) activity: Activity,
    pub(crate) started: Time,
    /// Its neighbours in the owner's list.
    newer: Option<CallId>,
    older: Option<CallId>,
    pub(crate) rounds: Rounds,
    charged: usize,
}

impl CallEntry {
    /// The call as the application that serves it knows it.
    pub(crate) fn served(&self) -> &Call {
        #[cfg(feature = "bridge")]
        if let Some(routed) = &self.routed {
            return routed;
        }
        &self.call
    }

    pub(crate) fn is_inner(&self) -> bool {
        !matches!(self.sink, Sink::Stream(_) | Sink::Task(_))
    }

    /// The client's listen that an inner one is for.
    pub(crate) fn listener(&self) -> Option<CallId> {
        match self.sink {
            #[cfg(feature = "bridge")]
            Sink::Inner(listener) => listener,
            _ => None,
        }
    }

    pub(crate) fn is_listening(&self) -> bool {
        matches!(self.activity, Activity::Listening(_))
    }

    pub(crate) fn stream(&self) -> Option<StreamKey> {
        if let Sink::Stream(stream) = self.sink { Some(stream) } else { None }
    }

    fn bytes(&self) -> usize {
        let own = match &self.activity {
            Activity::Running => 0,
            Activity::Asking(asking) => asking.bytes(),
            Activity::Listening(bytes) => *bytes,
        };
        #[cfg(feature = "bridge")]
        let own = own + self.routed.as_ref().map_or(0, |routed| routed.message().len());
        own + self.call.bytes()
    }

    fn recharge(&mut self, env: &mut Env) {
        let bytes = self.bytes();
        if let Some(holdings) = self.owner.and_then(|id| expected!(env.sessions.holdings(id))) {
            holdings.recount(self.charged, bytes);
        }
        env.ledger.charge(Holder::Call(self.call.id), &mut self.charged, bytes);
    }
}

impl Target {
    pub(in crate::endpoint) fn is_live(self, calls: &CallTable, sessions: &SessionTable) -> bool {
        match self {
            Self::Call(call) => calls.contains(call),
            Self::Session(session) => sessions.contains(session),
        }
    }
}

#[derive(Debug)]
pub(crate) struct CallTable {
    table: Table<CallEntry, CallId>,
    /// Set for a call that waits for its next round.
    pauses: TimerQueue<CallEntry, CallId>,
    #[cfg(feature = "bridge")]
    inner_count: usize,
}
lend_for_reading!(CallTable => Table<CallEntry, CallId>);

impl Default for CallTable {
    fn default() -> Self {
        Self {
            table: Table::default(),
            pauses: TimerQueue::new(PAUSE),
            #[cfg(feature = "bridge")]
            inner_count: 0,
        }
    }
}

impl CallTable {
    /// The calls of a session or channel, oldest first.
    pub(crate) fn owned_by(&self, owner: SessionId, sessions: &SessionTable) -> Vec<CallId> {
        let newest = expected!(sessions.get(owner)).and_then(|it| it.holdings.newest_call);
        let mut calls: Vec<_> =
            core::iter::successors(newest, |&id| expected!(self.get(id))?.older).collect();
        calls.reverse();
        calls
    }

    pub(crate) fn insert(&mut self, call: Call, owner: Option<SessionId>, to: Sink, env: &mut Env) {
        debug_assert_eq!(call.id, self.next_key());
        let mut older = None;
        if let Some(holdings) = owner.and_then(|owner| expected!(env.sessions.holdings(owner))) {
            holdings.calls += 1;
            older = holdings.newest_call.replace(call.id);
        }
        if let Some(neighbour) = self.neighbour(older) {
            neighbour.newer = Some(call.id);
        }
        let mut entry = CallEntry {
            call,
            #[cfg(feature = "bridge")]
            routed: None,
            owner,
            sink: to,
            activity: Activity::Running,
            started: env.now,
            newer: None,
            older,
            rounds: Rounds::NONE,
            charged: 0,
        };
        entry.recharge(env);
        #[cfg(feature = "bridge")]
        if entry.is_inner() {
            self.inner_count += 1;
        }
        self.table.insert(entry);
    }

    /// The calls that a gateway has made itself.
    #[cfg(feature = "bridge")]
    pub(crate) fn inner_count(&self) -> usize {
        self.inner_count
    }

    /// The calls that clients have sent.
    pub(crate) fn client_count(&self) -> usize {
        #[cfg(feature = "bridge")]
        return self.len() - self.inner_count;
        #[cfg(not(feature = "bridge"))]
        self.len()
    }

    #[cfg(feature = "bridge")]
    pub(crate) fn route(&mut self, routed: Call, env: &mut Env) {
        let Some(entry) = expected!(self.table.get_mut(routed.id)) else { return };
        entry.routed = Some(routed);
        entry.recharge(env);
    }

    /// The one place where a call leaves the table. The entry still names its owner.
    pub(crate) fn remove(&mut self, id: CallId, env: &mut Env) -> Option<CallEntry> {
        let owner = self.disown(id, env);
        let mut entry = expected!(self.table.remove(id))?;
        entry.owner = owner;
        #[cfg(feature = "bridge")]
        if entry.is_inner() {
            self.inner_count -= 1;
        }
        self.pauses.clear(id);
        env.ledger.charge(Holder::Call(id), &mut entry.charged, 0);
        if entry.is_listening() {
            env.subscribers.remove_all(id.into());
        }
        Some(entry)
    }

    /// Takes a call out of its owner's list, and returns that owner.
    pub(crate) fn disown(&mut self, id: CallId, env: &mut Env) -> Option<SessionId> {
        let entry = expected!(self.table.get_mut(id))?;
        let (owner, newer, older) = (entry.owner.take()?, entry.newer, entry.older);
        let holdings = expected!(env.sessions.touch(owner, env.now))?;
        holdings.calls -= 1;
        holdings.recount(entry.charged, 0);
        match self.neighbour(newer) {
            Some(neighbour) => neighbour.older = older,
            None => holdings.newest_call = older,
        }
        if let Some(neighbour) = self.neighbour(older) {
            neighbour.newer = newer;
        }
        Some(owner)
    }

    pub(crate) fn redirect_to_task(&mut self, id: CallId, task: TaskKey) {
        let Some(entry) = expected!(self.table.get_mut(id)) else { return };
        entry.sink = Sink::Task(task);
    }

    /// Counts a round, and returns its call. Only a running call can ask.
    pub(crate) fn count_round(
        &mut self,
        id: CallId,
        has_questions: bool,
    ) -> Result<&CallEntry, Gone> {
        let entry = self.table.get_mut(id).ok_or(Gone)?;
        let Activity::Running = entry.activity else { return Err(Gone) };
        entry.rounds.count(has_questions);
        self.pauses.clear(id);
        Ok(entry)
    }

    pub(crate) fn pause(&mut self, id: CallId, now: Time) {
        self.pauses.set(id, now);
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.pauses.next_deadline()
    }

    /// A call whose pause is over.
    pub(crate) fn pop_due(&mut self, now: Time) -> Option<CallId> {
        self.pauses.pop_due(now, &self.table)
    }

    /// Notes a call's progress, and returns what to add to it. `None` if it is not to be sent.
    pub(crate) fn note_progress(&mut self, id: CallId, progress: f64) -> Option<f64> {
        expected!(self.table.get_mut(id))?.rounds.offset_for(progress)
    }

    pub(crate) fn await_answers(&mut self, id: CallId, asking: Asking, env: &mut Env) {
        let Some(entry) = expected!(self.table.get_mut(id)) else { return };
        entry.activity = Activity::Asking(Box::new(asking));
        entry.recharge(env);
    }

    /// Notes that a task's client has been sent the questions of its call, if that has any.
    pub(crate) fn reveal_questions(&mut self, id: CallId) {
        if let Some(Activity::Asking(asking)) = self.table.get_mut(id).map(|it| &mut it.activity) {
            asking.is_hidden = false;
        }
    }

    /// False if the call has ended, or is not asking this.
    pub(crate) fn record(&mut self, id: CallId, key: &str, answer: &Json, env: &mut Env) -> bool {
        let Some(entry) = self.table.get_mut(id) else { return false };
        let Activity::Asking(asking) = &mut entry.activity else { return false };
        let was_asked = asking.record(key, answer);
        entry.recharge(env);
        was_asked
    }

    /// Lets a call run again with its answers. False if it still lacks one.
    pub(crate) fn end_round(&mut self, id: CallId, env: &mut Env) -> bool {
        let Some(entry) = expected!(self.table.get_mut(id)) else { return false };
        match &mut entry.activity {
            Activity::Asking(asking) if asking.unanswered.is_empty() => {
                entry.call.round = Some(Arc::new(mem::take(&mut asking.round)));
                entry.activity = Activity::Running;
                entry.recharge(env);
                true
            }
            _ => false,
        }
    }

    /// The requests that carried a call's current questions, answered or not.
    pub(crate) fn take_requests(&mut self, id: CallId) -> Vec<RequestId> {
        match expected!(self.table.get_mut(id)).map(|entry| &mut entry.activity) {
            Some(Activity::Asking(asking)) => mem::take(&mut asking.requests),
            _ => Vec::new(),
        }
    }

    pub(crate) fn listen(&mut self, id: CallId, topics: &[Topic], env: &mut Env) {
        let Some(entry) = expected!(self.table.get_mut(id)) else { return };
        entry.activity = Activity::Listening(topics.iter().map(Subscribers::cost_of).sum());
        entry.recharge(env);
        for topic in topics {
            env.subscribers.insert(id.into(), topic.clone());
        }
    }

    fn neighbour(&mut self, id: Option<CallId>) -> Option<&mut CallEntry> {
        expected!(self.table.get_mut(id?))
    }

    pub(crate) fn check_invariants(
        &self,
        sessions: &SessionTable,
        streams: &StreamTable,
        subscribers: &Subscribers,
        audit: &mut Audit,
    ) {
        self.pauses.check_invariants(&self.table, |it| matches!(it.activity, Activity::Running));
        let from_clients = self.iter().filter(|(_, entry)| !entry.is_inner());
        assert_eq!(from_clients.count(), self.client_count(), "the count of inner calls");
        let mut owned = 0;
        for (id, entry) in self.iter() {
            audit.count(Holder::Call(id), entry.charged, entry.bytes());
            *audit.buffered.entry(entry.owner).or_default() += entry.charged;
            owned += usize::from(entry.owner.is_some());
            if let Some(stream) = entry.stream().and_then(|stream| streams.get(stream)) {
                assert!(stream.awaits(id), "{id:?} is unknown to its stream");
                assert!(entry.owner.is_none() || entry.owner == stream.session, "{id:?}'s owner");
            }
            let bytes = if let Activity::Listening(bytes) = entry.activity { bytes } else { 0 };
            let cost: usize = subscribers.topics_of(id.into()).map(Subscribers::cost_of).sum();
            assert_eq!(bytes, cost, "the bytes of the topics of {id:?}");
        }
        for (owner, session) in sessions.iter() {
            let (calls, mut newer) = (self.owned_by(owner, sessions), None);
            assert_eq!(
                session.holdings.calls as usize,
                calls.len(),
                "the number of calls of {owner:?}"
            );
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
    use crate::endpoint::state::lend;

    #[test]
    fn a_call_can_leave_its_session_from_any_place_in_the_list() {
        for leaver in 0..3 {
            let mut tables = Tables::new(|limits| limits.calls_per_session = 3);
            let session = tables.open_session();
            let mut ids = [(); 3].map(|()| tables.begin_call(session)).to_vec();
            let (calls, env) = (&mut tables.calls, lend!(tables));
            assert!(env.sessions.check_call_room(session).is_err());
            let entry = calls.remove(ids.remove(leaver), env);
            assert_eq!(entry.unwrap().owner, Some(session));
            assert_eq!(calls.owned_by(session, env.sessions), ids);
            assert!(env.sessions.check_call_room(session).is_ok());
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
        tables.now = at(7);
        assert_eq!(tables.calls.disown(id, lend!(tables)), Some(session));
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
        let (calls, env) = (&mut tables.calls, lend!(tables));
        let before = env.ledger.total();
        let unanswered =
            Questions::new().ask("a", "roots/list", None).ask("b", "roots/list", None).list;
        let asking = Asking::new(unanswered, Round::default());
        calls.await_answers(id, asking, env);
        assert!(calls.count_round(id, true).is_err());
        for (key, is_asked, is_last) in [("a", true, false), ("a", false, false), ("b", true, true)]
        {
            assert_eq!(calls.record(id, key, &Json::empty(), env), is_asked);
            assert_eq!(calls.end_round(id, env), is_last);
        }
        assert_eq!(env.ledger.total(), before + "a{}b{}".len());
        tables.check();
    }
}
