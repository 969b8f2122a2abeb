//! The requests of a handshake-era upstream to a stateless client, whose call has it alone.
//!
//! Such a client cannot be sent a request. So its call ends with `input_required`, and the upstream
//! is *parked*: it sees nothing of that, and waits for the answers that the call's retry brings.

use core::time::Duration;

use super::{Delivery, Undelivered};
use crate::bridge::alarms::Alarms;
use crate::bridge::ids::UpstreamId;
use crate::endpoint::{Call, Questions, SMALLEST_RANKED};
use crate::mcp::translate::stateless_question;
use crate::mcp::{ELICIT_METHOD, Peer, ROOTS_METHOD, SAMPLE_METHOD};
use crate::util::{Map, Time, prelude::*};
use crate::wire::{Field, Json, Message, Object, RpcResult, json};

/// The member of a ticket that names its upstream. It travels in `requestState`.
const UPSTREAM_KEY: &str = "child";

#[derive(Debug)]
pub(crate) struct DeferredQuestions {
    by_upstream: Map<UpstreamId, Asked>,
    /// Set for just those that are parked.
    retries: Alarms<UpstreamId>,
    most_questions: usize,
    retry_timeout: Duration,
}

/// What an upstream has asked during one call.
#[derive(Debug, Default)]
struct Asked {
    open: Vec<Question>,
    /// Names each question and round, so that no retry counts twice.
    serial: u64,
    /// While it is parked, the memo that the retry must bring.
    ticket: Option<Json>,
    /// What it answered when it tired of waiting.
    outcome: Option<RpcResult<Json>>,
}

#[derive(Debug)]
struct Question {
    /// What the client calls it.
    key: String,
    /// What the upstream calls it.
    id: Json,
    method: &'static str,
    params: Option<Json>,
}

/// What a retry means for the upstream that was parked.
#[derive(Debug)]
pub(crate) enum Retry {
    /// The upstream has finished the call already.
    Late(RpcResult<Json>),
    /// The answers, each with the id of the upstream's request.
    Answers(Vec<(Json, Json)>),
}

impl DeferredQuestions {
    pub(crate) fn new(most_questions: usize, retry_timeout: Duration) -> Self {
        let (by_upstream, retries) = Default::default();
        Self { by_upstream, retries, most_questions, retry_timeout }
    }

    pub(crate) fn parked_count(&self) -> usize {
        self.retries.len()
    }

    pub(crate) fn is_parked(&self, upstream: UpstreamId) -> bool {
        self.by_upstream.get(&upstream).is_some_and(|asked| asked.ticket.is_some())
    }

    /// Whether a parked upstream has finished its call without the answers.
    pub(crate) fn has_outcome(&self, upstream: UpstreamId) -> bool {
        self.by_upstream.get(&upstream).is_some_and(|asked| asked.outcome.is_some())
    }

    pub(crate) fn has_open_questions(&self, upstream: UpstreamId) -> bool {
        self.by_upstream.get(&upstream).is_some_and(|asked| !asked.open.is_empty())
    }

    pub(crate) fn buffered_bytes(&self, upstream: UpstreamId) -> usize {
        let Some(asked) = self.by_upstream.get(&upstream) else { return 0 };
        let mut bytes = match &asked.outcome {
            Some(Ok(result)) => result.len(),
            Some(Err(error)) => error.as_json().len(),
            None => 0,
        };
        for question in &asked.open {
            bytes += question.id.len() + question.params.as_ref().map_or(0, Json::len);
        }
        // Its client may never return, so the budget must be able to choose it.
        if asked.ticket.is_some() { bytes.max(SMALLEST_RANKED) } else { bytes }
    }

    /// Keeps an upstream's request for the next round. `client` is not known while it is parked.
    pub(crate) fn add(
        &mut self,
        upstream: UpstreamId,
        request: &Message,
        client: Option<&Peer>,
    ) -> Delivery {
        let refusal = Undelivered::Refused("the client cannot take this request");
        let known = [ELICIT_METHOD, SAMPLE_METHOD, ROOTS_METHOD];
        let method = known.into_iter().find(|&it| it == request.method()).ok_or(refusal)?;
        let params = request.json(Field::Params).map(stateless_question);
        let asked = self.by_upstream.get_or_insert_with(upstream, Asked::default);
        if asked.open.len() >= self.most_questions
            || client.is_some_and(|client| client.lacks(method, params.as_ref()).is_some())
        {
            return Err(refusal);
        }
        asked.serial += 1;
        let (key, id) = (asked.serial.to_string(), Json::trusted(request.id()));
        asked.open.push(Question { key, id, method, params });
        Ok(())
    }

    /// Drops the question to which an upstream gave this id.
    pub(crate) fn withdraw(&mut self, upstream: UpstreamId, id: &Json) {
        if let Some(asked) = self.by_upstream.get_mut(&upstream) {
            asked.open.retain(|question| !json::same_id(question.id.as_str(), id.as_str()));
        }
    }

    /// Parks an upstream, and returns the questions with which this round of `request` ends.
    pub(crate) fn park(&mut self, upstream: UpstreamId, request: u64, now: Time) -> Questions {
        let mut questions = Questions::new().memo(self.issue_ticket(upstream, request, now));
        for question in self.by_upstream.get(&upstream).map_or(&[][..], |asked| &asked.open) {
            questions = questions.ask(&question.key, question.method, question.params.clone());
        }
        questions
    }

    /// Parks an upstream, and returns what the retry must bring.
    pub(crate) fn issue_ticket(&mut self, upstream: UpstreamId, request: u64, now: Time) -> Json {
        let asked = self.by_upstream.get_or_insert_with(upstream, Asked::default);
        asked.serial += 1;
        // The time tells this round from one of another replica, or of an earlier run.
        let round = format!("{}.{request}.{}", now.as_micros(), asked.serial);
        let ticket =
            Object::new().integer(UPSTREAM_KEY, upstream.to_bits()).text("round", &round).finish();
        asked.ticket = Some(ticket.clone());
        self.retries.set(upstream, now, self.retry_timeout);
        ticket
    }

    pub(crate) fn keep_outcome(&mut self, upstream: UpstreamId, outcome: RpcResult<Json>) {
        if let Some(asked) = expected!(self.by_upstream.get_mut(&upstream)) {
            asked.outcome = Some(outcome);
        }
    }

    /// Whether a call is the retry of one that parked an upstream.
    pub(crate) fn is_retry(call: &Call) -> bool {
        call.memo().is_some_and(|memo| memo.get(UPSTREAM_KEY).is_some())
    }

    /// Ends the parking that `ticket` names. `None` if no upstream waits for it any more.
    /// `answer_to` takes a question's key and method.
    pub(crate) fn redeem(
        &mut self,
        ticket: &Json,
        answer_to: impl Fn(&str, &str) -> Option<Json>,
    ) -> Option<(UpstreamId, Retry)> {
        let upstream = UpstreamId::from_bits(ticket.get(UPSTREAM_KEY)?.as_str().parse().ok()?)?;
        let asked = self.by_upstream.get_mut(&upstream)?;
        asked.ticket.take_if(|expected| expected == ticket)?;
        self.retries.clear(upstream);
        if let Some(outcome) = asked.outcome.take() {
            return Some((upstream, Retry::Late(outcome)));
        }
        let mut answers = Vec::new();
        asked.open.retain(|question| {
            let Some(answer) = answer_to(&question.key, question.method) else { return true };
            answers.push((question.id.clone(), answer));
            false
        });
        Some((upstream, Retry::Answers(answers)))
    }

    /// Forgets an upstream's call, and returns the ids of the requests that have no answer.
    pub(crate) fn remove(&mut self, upstream: UpstreamId) -> Vec<Json> {
        self.retries.clear(upstream);
        let asked = self.by_upstream.remove(&upstream).unwrap_or_default();
        asked.open.into_iter().map(|question| question.id).collect()
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.retries.next_deadline()
    }

    /// An upstream whose retry has not come. It is to be [`remove`](Self::remove)d.
    pub(crate) fn pop_due(&mut self, now: Time) -> Option<UpstreamId> {
        self.retries.pop_due(now)
    }

    pub(crate) fn check_invariants(&self) {
        let parked = self.by_upstream.keys().filter(|&&upstream| self.is_parked(upstream));
        assert_eq!(parked.count(), self.parked_count(), "the count of parked upstreams");
    }
}
