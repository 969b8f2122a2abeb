//! The questions that a call puts to its client, and the answers that it has so far.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::secrets::Signer;
use super::{Call, CallId, Endpoint, Gone, RequestId};
use crate::util::prelude::*;
use crate::wire::json::respell::canonical;
use crate::wire::{Json, Object};

/// What a call needs from its client before it can go on.
#[derive(Clone, Debug)]
pub struct Questions {
    pub(super) list: Vec<Question>,
    pub(super) memo: Option<Json>,
    pub(super) beside: Option<Json>,
    /// Puts them to the client. A program that makes no questions does not link it.
    pub(super) put: fn(&mut Endpoint, CallId, Self) -> Result<(), Gone>,
}

impl Default for Questions {
    fn default() -> Self {
        Self { list: Vec::new(), memo: None, beside: None, put: Endpoint::ask }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Question {
    pub(super) key: String,
    /// What the client calls it. That is the key, unless a task has used the key before.
    label: String,
    pub(super) method: String,
    pub(super) params: Option<Json>,
    digest: String,
}

impl Questions {
    /// No questions yet. Left so, they put the call off: it arrives again, at once the first time
    /// and then every 250 ms, or when a stateless client retries.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a question: `elicitation/create`, `sampling/createMessage` or `roots/list`. Its answer
    /// will be at [`Call::answer`] under `key`, in this round and every later one. If the
    /// question could differ by then, read the answer with [`Call::answer_to`].
    #[must_use]
    pub fn ask(self, key: &str, method: &str, params: Option<Json>) -> Self {
        self.ask_about(key, method, params, None)
    }

    /// With a `subject`, that identifies the question in place of its parameters.
    pub(crate) fn ask_about(
        self,
        key: &str,
        method: &str,
        params: Option<Json>,
        subject: Option<&str>,
    ) -> Self {
        let digest = digest(method, params.as_ref(), subject);
        self.add(Question {
            key: key.into(),
            label: key.into(),
            method: method.into(),
            params,
            digest,
        })
    }

    fn add(mut self, question: Question) -> Self {
        self.list.retain(|other| other.key != question.key);
        self.list.push(question);
        self
    }

    /// Carries state of the application's own to [`Call::memo`], in place of the answers of
    /// earlier rounds. A stateless client can read it, but not change it. Its `requestState` gets
    /// the node id as a prefix, since a memo may name something that only this replica has.
    #[must_use]
    pub fn memo(self, memo: Json) -> Self {
        Self { memo: Some(memo), ..self }
    }

    /// Sets the other members of an `input_required` result, such as `_meta`.
    #[cfg(any(feature = "app", feature = "bridge"))]
    pub(crate) fn beside(self, members: Json) -> Self {
        Self { beside: Some(members), ..self }
    }

    /// Both sets, to be asked in one round.
    #[cfg(feature = "app")]
    pub(crate) fn and(self, other: Self) -> Self {
        other.list.into_iter().fold(self, Self::add)
    }
}

/// Tells a question from every other, in few enough bytes to travel in `requestState`.
fn digest(method: &str, params: Option<&Json>, subject: Option<&str>) -> String {
    // The id names one showing of a question, and no user sees it.
    let params = canonical(&params.unwrap_or(&Json::empty()).with(&[("elicitationId", None)]));
    let (kind, text) = subject.map_or(("params", params.as_str()), |subject| ("subject", subject));
    URL_SAFE_NO_PAD.encode(Signer::new(kind.as_bytes()).sign(&[method.as_bytes(), text.as_bytes()]))
}

impl Call {
    /// The client's answer under `key`, if it was given to just this question. `None` if what it
    /// was shown had another method or other parameters: then ask again.
    pub fn answer_to(&self, key: &str, method: &str, params: Option<&Json>) -> Option<&Json> {
        let (answer, shown) = (self.answer(key)?, self.round.as_ref()?.shown(key)?);
        (shown.digest == digest(method, params, self.subject())).then_some(answer)
    }

    pub(crate) fn subject(&self) -> Option<&str> {
        self.round.as_ref()?.subject.as_deref()
    }

    #[cfg(feature = "app")]
    pub(crate) fn with_subject(&self, subject: &str) -> Self {
        let round = self.round.as_deref().cloned().unwrap_or_default();
        Self {
            round: Some(Round { subject: Some(subject.into()), ..round }.into()),
            ..self.clone()
        }
    }

    /// How many different questions have been asked under `key`, one after the other.
    #[cfg(feature = "app")]
    pub(crate) fn wordings(&self, key: &str) -> u32 {
        self.round.as_ref().and_then(|round| round.shown(key)).map_or(0, |shown| shown.wordings)
    }
}

/// The latest question under one key.
#[derive(Clone, Debug)]
pub(super) struct Shown {
    pub(super) key: String,
    pub(super) digest: String,
    pub(super) wordings: u32,
}

/// What a call has learned from its client so far.
#[derive(Clone, Debug, Default)]
pub(crate) struct Round {
    pub(super) answers: Vec<(String, Json)>,
    pub(super) memo: Option<Json>,
    /// What each answer, given or awaited, is an answer to.
    pub(super) shown: Vec<Shown>,
    /// Every label that the call has used as a task.
    labels: Vec<String>,
    /// Set only in a handler's own copy: what its next question is about.
    subject: Option<String>,
}

impl Round {
    pub(super) fn bytes(&self) -> usize {
        let answers: usize =
            self.answers.iter().map(|(key, answer)| key.len() + answer.len()).sum();
        let shown: usize = self.shown.iter().map(|it| it.key.len() + it.digest.len()).sum();
        let labels: usize = self.labels.iter().map(String::len).sum();
        answers + shown + labels + self.memo.as_ref().map_or(0, Json::len)
    }

    /// What to carry into the round in which `questions` are answered.
    pub(super) fn after(call: &Call, questions: &Questions) -> Self {
        let mut round = call.round.as_deref().cloned().unwrap_or_default();
        round.memo.clone_from(&questions.memo);
        if round.memo.is_some() {
            round.answers.clear();
            round.shown.clear();
        }
        for Question { key, digest, .. } in &questions.list {
            round.answers.retain(|(other, _)| other != key);
            match round.shown.iter_mut().find(|shown| shown.key == *key) {
                Some(shown) if shown.digest == *digest => {}
                Some(shown) => {
                    shown.digest.clone_from(digest);
                    shown.wordings = shown.wordings.saturating_add(1);
                }
                None => round.shown.push(Shown {
                    key: key.clone(),
                    digest: digest.clone(),
                    wordings: 1,
                }),
            }
        }
        round
    }

    fn shown(&self, key: &str) -> Option<&Shown> {
        self.shown.iter().find(|shown| shown.key == key)
    }
}

/// A call that waits for its client.
#[derive(Debug)]
pub(crate) struct Asking {
    pub(super) unanswered: Vec<Question>,
    /// The requests that carry the questions to a session's client.
    pub(super) requests: Vec<RequestId>,
    pub(super) round: Round,
    /// A task's questions are hidden until its client has been sent them.
    pub(super) is_hidden: bool,
}

impl Asking {
    pub(super) fn new(unanswered: Vec<Question>, round: Round) -> Self {
        Self { unanswered, requests: Vec::new(), round, is_hidden: false }
    }

    /// A task must not use a label twice: its client would take the new question for the old one,
    /// and a repeat of the old answer would count for the new question.
    pub(super) fn leave_for_polling(&mut self) {
        self.is_hidden = true;
        for question in &mut self.unanswered {
            let mut uses = 1_u32;
            while self.round.labels.contains(&question.label) {
                uses += 1;
                question.label = format!("{}#{uses}", question.key);
            }
            self.round.labels.push(question.label.clone());
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.round.bytes()
            + self.unanswered.iter().filter_map(|q| q.params.as_ref()).map(Json::len).sum::<usize>()
    }

    /// False unless the client is being asked a question with this label.
    pub(super) fn record(&mut self, label: &str, answer: &Json) -> bool {
        if self.is_hidden {
            return false;
        }
        let Some(at) = self.unanswered.iter().position(|question| question.label == label) else {
            return false;
        };
        self.round.answers.push((self.unanswered.remove(at).key, answer.detached()));
        true
    }
}

/// The `inputRequests` object.
pub(super) fn input_requests(questions: &[Question]) -> Json {
    let mut requests = Object::new();
    for Question { label, method, params, .. } in questions {
        let params = params.as_ref().map_or("{}", Json::as_str);
        requests.raw(
            label,
            Object::new().text("method", method).raw("params", params).finish().as_str(),
        );
    }
    requests.finish()
}
