//! Asking the client, once for all eras.
//!
//! The application answers a call with [`Questions`]. A stateless client gets `input_required`
//! and retries; a session's client gets real requests; a task shows them when it is polled.
//! Either way the application sees the call again, with the answers.

use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::call::{Phase, Sink, Tally};
use super::event::{Call, CallId, Event, Gone};
use super::{Endpoint, Queued};
use crate::table::Key;
use crate::wire::json::{Json, Object};
use crate::wire::rpc::RpcError;

/// Stops an application that asks a session without end.
const MOST_ROUNDS: u8 = 100;

/// What a call needs from its client before it can go on.
#[derive(Clone, Debug, Default)]
pub struct Questions {
    pub(super) list: Vec<Question>,
    pub(super) memo: Option<Json>,
}

#[derive(Clone, Debug)]
pub(super) struct Question {
    pub(super) key: String,
    method: String,
    params: Option<Json>,
}

impl Questions {
    /// No questions yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a question: `elicitation/create`, `sampling/createMessage` or `roots/list`. Its answer
    /// will be at [`Call::answer`] under `key`, in this round and every later one.
    #[must_use]
    pub fn ask(mut self, key: &str, method: &str, params: Option<Json>) -> Self {
        self.list.retain(|question| question.key != key);
        self.list.push(Question { key: key.into(), method: method.into(), params });
        self
    }

    /// Carries state of the application's own to [`Call::memo`], in place of the answers of
    /// earlier rounds. A stateless client can read it, but not change it. Its `requestState` gets
    /// the node id as a prefix, since a memo may name something that only this replica has.
    #[must_use]
    pub fn memo(self, memo: Json) -> Self {
        Self { memo: Some(memo), ..self }
    }

    /// Both sets, to be asked in one round.
    #[cfg(feature = "app")]
    pub(crate) fn and(self, other: Self) -> Self {
        other.list.into_iter().fold(self, |all, one| all.ask(&one.key, &one.method, one.params))
    }
}

/// What a call has learned from its client so far.
#[derive(Clone, Debug, Default)]
pub(super) struct Round {
    pub(super) answers: Vec<(String, Json)>,
    pub(super) memo: Option<Json>,
}

impl Round {
    pub(super) fn size(&self) -> usize {
        let answers: usize =
            self.answers.iter().map(|(key, answer)| key.len() + answer.len()).sum();
        answers + self.memo.as_ref().map_or(0, Json::len)
    }

    /// What to carry into the round in which `questions` are answered.
    fn after(call: &Call, questions: &Questions) -> Self {
        let is_kept = |(key, _): &&(String, Json)| {
            questions.memo.is_none() && questions.list.iter().all(|question| question.key != *key)
        };
        Self {
            answers: call.answers().iter().filter(is_kept).cloned().collect(),
            memo: questions.memo.clone(),
        }
    }
}

/// A call that waits for its client.
#[derive(Debug)]
pub(super) struct Asking {
    pub(super) unanswered: Vec<Question>,
    requests: Vec<Key>,
    round: Round,
}

impl Asking {
    pub(super) fn size(&self) -> usize {
        self.round.size()
            + self.unanswered.iter().filter_map(|q| q.params.as_ref()).map(Json::len).sum::<usize>()
    }
}

/// The `inputRequests` object.
pub(super) fn input_requests(questions: &[Question]) -> Json {
    let mut requests = Object::new();
    for Question { key, method, params } in questions {
        let params = params.as_ref().map_or("{}", Json::as_str);
        requests
            .raw(key, Object::new().text("method", method).raw("params", params).finish().as_str());
    }
    requests.finish()
}

impl Endpoint {
    pub(super) fn ask(&mut self, key: Key, questions: Questions) -> Result<(), Gone> {
        let state = self
            .calls
            .get_mut(key)
            .filter(|state| matches!(state.phase, Phase::Running))
            .ok_or(Gone)?;
        state.rounds += 1;
        let (call, sink) = (state.call.clone(), state.sink);
        if let Err(error) = check_askable(&call, &questions, state.rounds) {
            self.abandon_call(key, Some(error));
            return Ok(());
        }
        let round = Round::after(&call, &questions);
        if call.is_stateless() && matches!(sink, Sink::Stream(_)) {
            let mut result = Object::new();
            result.raw("resultType", "\"input_required\"");
            if !questions.list.is_empty() {
                result.raw("inputRequests", input_requests(&questions.list).as_str());
            }
            result.text("requestState", &self.seal(&call, &round, &questions.list));
            // The retry will be another call.
            self.emit(Event::Cancelled(CallId(key)));
            self.end_call(key, Some(Ok(&result.finish())), Tally::InputRequired);
            return Ok(());
        }
        let mut asking = Asking { unanswered: questions.list, requests: Vec::new(), round };
        let mut is_reachable = true;
        for Question { key: name, method, params } in
            asking.unanswered.iter().filter(|_| !call.is_stateless())
        {
            match self.send_request(
                call.id.into(),
                method,
                params.as_ref(),
                Some((key, name.clone())),
            ) {
                Ok(request) => asking.requests.push(request),
                Err(_) => is_reachable = false,
            }
        }
        self.calls.get_mut(key).ok_or(Gone)?.phase = Phase::Asking(Box::new(asking));
        if is_reachable {
            self.continue_round(key);
        } else {
            let message = "This call needs input, but the client has no session or open stream to be asked on";
            self.abandon_call(key, Some(RpcError::internal(message)));
        }
        Ok(())
    }

    /// Ignores an answer to something that is not being asked.
    pub(super) fn record_answer(&mut self, key: Key, name: &str, answer: &Json) {
        if let Some(Phase::Asking(asking)) = self.calls.get_mut(key).map(|state| &mut state.phase)
            && let Some(at) = asking.unanswered.iter().position(|question| question.key == name)
        {
            asking.round.answers.push((asking.unanswered.remove(at).key, answer.detached()));
            self.continue_round(key);
        }
    }

    /// Tells the client to drop the questions of a call that is ending.
    pub(super) fn withdraw_questions(&mut self, key: Key) {
        if let Some(Phase::Asking(asking)) = self.calls.get_mut(key).map(|state| &mut state.phase) {
            for request in core::mem::take(&mut asking.requests) {
                self.withdraw_request(request);
            }
        }
    }

    /// Dispatches the call again, if every question has its answer.
    fn continue_round(&mut self, key: Key) {
        let Some(state) = self.calls.get_mut(key) else { return };
        let sink = state.sink;
        if let Phase::Asking(asking) = &mut state.phase
            && asking.unanswered.is_empty()
        {
            state.call.round = Some(Arc::new(core::mem::take(&mut asking.round)));
            state.phase = Phase::Running;
            self.events.push_back(Queued::Again(key));
        }
        self.recharge_call(key);
        if let Sink::Task(task) = sink {
            self.touch_task(task);
        }
    }
}

fn check_askable(call: &Call, questions: &Questions, rounds: u8) -> Result<(), RpcError> {
    if rounds > MOST_ROUNDS {
        return Err(RpcError::internal(&format!(
            "The call asked for input more than {MOST_ROUNDS} times"
        )));
    }
    if call.is_stateless() && !call.kind().may_need_input() {
        return Err(RpcError::internal(
            "Only tools/call, prompts/get and resources/read can ask for input",
        ));
    }
    let lacking =
        questions.list.iter().find_map(|q| call.peer().lacks(&q.method, q.params.as_ref()));
    lacking.map_or(Ok(()), |required| Err(RpcError::missing_capability(&required)))
}
