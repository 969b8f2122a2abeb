//! The questions that a call puts to its client, and the answers that it has so far.

use super::{Call, RequestId};
use crate::util::prelude::*;
use crate::wire::{Json, Object};

/// What a call needs from its client before it can go on.
#[derive(Clone, Debug, Default)]
pub struct Questions {
    pub(super) list: Vec<Question>,
    pub(super) memo: Option<Json>,
}

#[derive(Clone, Debug)]
pub(super) struct Question {
    pub(super) key: String,
    pub(super) method: String,
    pub(super) params: Option<Json>,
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
pub(crate) struct Round {
    pub(super) answers: Vec<(String, Json)>,
    pub(super) memo: Option<Json>,
}

impl Round {
    pub(super) fn bytes(&self) -> usize {
        let answers: usize =
            self.answers.iter().map(|(key, answer)| key.len() + answer.len()).sum();
        answers + self.memo.as_ref().map_or(0, Json::len)
    }

    /// What to carry into the round in which `questions` are answered.
    pub(super) fn after(call: &Call, questions: &Questions) -> Self {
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
pub(crate) struct Asking {
    pub(super) unanswered: Vec<Question>,
    /// The requests that carry the questions to a session's client.
    pub(super) requests: Vec<RequestId>,
    pub(super) round: Round,
}

impl Asking {
    pub(super) fn bytes(&self) -> usize {
        self.round.bytes()
            + self.unanswered.iter().filter_map(|q| q.params.as_ref()).map(Json::len).sum::<usize>()
    }

    /// False if `key` is not being asked.
    pub(super) fn record(&mut self, key: &str, answer: &Json) -> bool {
        let Some(at) = self.unanswered.iter().position(|question| question.key == key) else {
            return false;
        };
        self.round.answers.push((self.unanswered.remove(at).key, answer.detached()));
        true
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
