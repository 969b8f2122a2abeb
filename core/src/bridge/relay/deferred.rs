//! The requests of a handshake-era upstream to a stateless client.
//!
//! Such a client cannot be sent a request. So its call ends with `input_required`, and is *parked*:
//! the upstream sees nothing of that, and waits for the answers that the call's retry brings. So is
//! the call of a session that shares a remote server, which the endpoint asks and then retries.

use core::time::Duration;

use super::{Delivery, Undelivered};
use crate::bridge::ids::UpstreamId;
use crate::endpoint::{Call, CallId, Questions, SMALLEST_RANKED};
use crate::mcp::translate::stateless_question;
use crate::mcp::{ELICIT_METHOD, Peer, ROOTS_METHOD, SAMPLE_METHOD};
use crate::util::{Map, Schedule, Time, prelude::*};
use crate::wire::{Field, Json, Message, Object, RpcResult, json};

/// The member of a ticket that names its upstream. It travels in `requestState`.
const UPSTREAM_KEY: &str = "child";

/// A call, by its upstream and the id that it has there through all of its rounds.
pub(crate) type Asker = (UpstreamId, u64);

#[derive(Debug)]
pub(crate) struct DeferredQuestions {
    by_call: Map<Asker, Asked>,
    /// Of all calls of each upstream that has any.
    totals: Map<UpstreamId, Totals>,
    /// Set for just those that are parked.
    retries: Schedule<Asker>,
    /// Those that are parked while the endpoint asks a session.
    by_caller: Map<CallId, Asker>,
    parked_count: usize,
    most_questions: usize,
    /// For each upstream. The endpoint does not count them, and each may hold a connection.
    most_parked: usize,
    retry_timeout: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Totals {
    bytes: usize,
    parked: usize,
}

/// What an upstream has asked during one call.
#[derive(Debug, Default)]
struct Asked {
    open: Vec<Question>,
    /// Names each question and round, so that no retry counts twice.
    serial: u64,
    /// While it is parked, the memo that the retry must bring, and by when.
    ticket: Option<(Json, Time)>,
    /// The call that goes on meanwhile, if its client has a session. It can be cancelled.
    caller: Option<CallId>,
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

/// What a retry means for the call that was parked.
#[derive(Debug)]
pub(crate) enum Retry {
    /// The upstream has finished the call already.
    Late(RpcResult<Json>),
    /// The answers, each with the id of the upstream's request.
    Answers(Vec<(Json, Json)>),
}

impl Asked {
    fn len(&self) -> usize {
        let mut bytes = match &self.outcome {
            Some(Ok(result)) => result.len(),
            Some(Err(error)) => error.as_json().len(),
            None => 0,
        };
        for question in &self.open {
            bytes += question.id.len() + question.params.as_ref().map_or(0, Json::len);
        }
        // Its client may never return, so the budget must be able to choose it.
        if self.ticket.is_some() { bytes.max(SMALLEST_RANKED) } else { bytes }
    }
}

impl DeferredQuestions {
    pub(crate) fn new(most_questions: usize, most_parked: usize, retry_timeout: Duration) -> Self {
        let (by_call, totals, retries, by_caller) = Default::default();
        Self {
            by_call,
            totals,
            retries,
            by_caller,
            parked_count: 0,
            most_questions,
            most_parked,
            retry_timeout,
        }
    }

    pub(crate) fn parked_count(&self) -> usize {
        self.parked_count
    }

    /// Whether any call of an upstream has been asked something, and has yet to be answered.
    pub(crate) fn has_any(&self, upstream: UpstreamId) -> bool {
        self.askers(upstream).next().is_some()
    }

    pub(crate) fn is_parked(&self, asker: Asker) -> bool {
        self.by_call.get(&asker).is_some_and(|asked| asked.ticket.is_some())
    }

    /// Whether the upstream has finished a parked call without the answers.
    pub(crate) fn has_outcome(&self, asker: Asker) -> bool {
        self.by_call.get(&asker).is_some_and(|asked| asked.outcome.is_some())
    }

    pub(crate) fn has_open_questions(&self, asker: Asker) -> bool {
        self.by_call.get(&asker).is_some_and(|asked| !asked.open.is_empty())
    }

    pub(crate) fn buffered_bytes(&self, upstream: UpstreamId) -> usize {
        self.totals.get(&upstream).map_or(0, |totals| totals.bytes)
    }

    /// Keeps an upstream's request for the next round. `client` is not known while it is parked.
    pub(crate) fn add(
        &mut self,
        asker: Asker,
        request: &Message,
        client: Option<&Peer>,
    ) -> Delivery {
        let refusal = Undelivered::Refused("the client cannot take this request");
        let known = [ELICIT_METHOD, SAMPLE_METHOD, ROOTS_METHOD];
        let method = known.into_iter().find(|&it| it == request.method()).ok_or(refusal)?;
        let params = request.json(Field::Params).map(stateless_question);
        if self.by_call.get(&asker).map_or(0, |asked| asked.open.len()) >= self.most_questions
            || client.is_some_and(|client| client.lacks(method, params.as_ref()).is_some())
        {
            return Err(refusal);
        }
        let parked = self.totals.get(&asker.0).map_or(0, |totals| totals.parked);
        if parked >= self.most_parked && !self.is_parked(asker) {
            return Err(Undelivered::Refused("too many calls wait for their clients' answers"));
        }
        let mut asked = self.take(asker).unwrap_or_default();
        asked.serial += 1;
        let (key, id) = (asked.serial.to_string(), Json::trusted(request.id()));
        asked.open.push(Question { key, id, method, params });
        self.put(asker, asked);
        Ok(())
    }

    /// Drops the question to which an upstream gave this id. With none, it drops them all.
    pub(crate) fn withdraw(&mut self, upstream: UpstreamId, id: Option<&Json>) {
        let is_meant =
            |it: &Question| id.is_none_or(|id| json::same_id(it.id.as_str(), id.as_str()));
        let askers = self.askers(upstream).filter(|(_, asked)| asked.open.iter().any(is_meant));
        for asker in askers.map(|(&asker, _)| asker).collect::<Vec<_>>() {
            let mut asked = self.take(asker).unwrap_or_default();
            asked.open.retain(|question| !is_meant(question));
            self.put(asker, asked);
        }
    }

    /// Parks a call, and returns the questions with which this round ends.
    pub(crate) fn park(&mut self, asker: Asker, now: Time) -> Questions {
        let mut questions = Questions::new().memo(self.issue_ticket(asker, now));
        for question in self.by_call.get(&asker).map_or(&[][..], |asked| &asked.open) {
            questions = questions.ask(&question.key, question.method, question.params.clone());
        }
        questions
    }

    /// Parks a call, and returns what the retry must bring.
    pub(crate) fn issue_ticket(&mut self, asker: Asker, now: Time) -> Json {
        let mut asked = self.take(asker).unwrap_or_default();
        asked.serial += 1;
        // The time tells this round from one of another replica, or of an earlier run.
        let round = format!("{}.{}.{}", now.as_micros(), asker.1, asked.serial);
        let ticket =
            Object::new().integer(UPSTREAM_KEY, asker.0.to_bits()).text("round", &round).finish();
        let deadline = now + self.retry_timeout.max(Duration::from_millis(1));
        asked.ticket = Some((ticket.clone(), deadline));
        self.put(asker, asked);
        ticket
    }

    /// Says whose call has just been parked.
    pub(crate) fn note_caller(&mut self, asker: Asker, caller: CallId) {
        if let Some(asked) = expected!(self.take(asker)) {
            self.put(asker, Asked { caller: Some(caller), ..asked });
        }
    }

    pub(crate) fn parked_for(&self, caller: CallId) -> Option<Asker> {
        self.by_caller.get(&caller).copied()
    }

    pub(crate) fn keep_outcome(&mut self, asker: Asker, outcome: RpcResult<Json>) {
        if let Some(asked) = expected!(self.take(asker)) {
            self.put(asker, Asked { outcome: Some(outcome), ..asked });
        }
    }

    /// Whether a call is the retry of one that was parked.
    pub(crate) fn is_retry(call: &Call) -> bool {
        call.memo().is_some_and(|memo| memo.get(UPSTREAM_KEY).is_some())
    }

    /// Ends the parking that `ticket` names. `None` if no upstream waits for it any more.
    /// `answer_to` takes a question's key and method.
    pub(crate) fn redeem(
        &mut self,
        ticket: &Json,
        answer_to: impl Fn(&str, &str) -> Option<Json>,
    ) -> Option<(Asker, Retry)> {
        let upstream = UpstreamId::from_bits(ticket.get(UPSTREAM_KEY)?.as_str().parse().ok()?)?;
        let asker = (upstream, ticket.get("round")?.as_str().split('.').nth(1)?.parse().ok()?);
        self.by_call.get(&asker)?.ticket.as_ref().filter(|(expected, _)| expected == ticket)?;
        let mut asked = Asked { ticket: None, caller: None, ..self.take(asker)? };
        let retry = asked.outcome.take().map(Retry::Late).unwrap_or_else(|| {
            let mut answers = Vec::new();
            asked.open.retain(|question| {
                let Some(answer) = answer_to(&question.key, question.method) else { return true };
                answers.push((question.id.clone(), answer));
                false
            });
            Retry::Answers(answers)
        });
        self.put(asker, asked);
        Some((asker, retry))
    }

    /// Forgets a call, and returns the ids of the requests that have no answer.
    pub(crate) fn remove(&mut self, asker: Asker) -> Vec<Json> {
        let asked = self.take(asker).unwrap_or_default();
        asked.open.into_iter().map(|question| question.id).collect()
    }

    /// Forgets an upstream's calls, and returns those that go on while their sessions are asked.
    pub(crate) fn remove_all(&mut self, upstream: UpstreamId) -> Vec<CallId> {
        let askers: Vec<_> = self.askers(upstream).map(|(&asker, _)| asker).collect();
        askers.into_iter().filter_map(|asker| self.take(asker)?.caller).collect()
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.retries.next_deadline()
    }

    /// A call whose retry has not come. It is to be [`remove`](Self::remove)d.
    pub(crate) fn pop_due(&mut self, now: Time) -> Option<Asker> {
        self.retries.pop_due(now).map(|(asker, ())| asker)
    }

    fn askers(&self, upstream: UpstreamId) -> impl Iterator<Item = (&Asker, &Asked)> {
        self.by_call.iter_from(&(upstream, 0)).take_while(move |(asker, _)| asker.0 == upstream)
    }

    /// Every change takes a call out and puts it back, which keeps the sums and the timers right.
    fn take(&mut self, asker: Asker) -> Option<Asked> {
        let asked = self.by_call.remove(&asker)?;
        let mut totals = self.totals.remove(&asker.0).unwrap_or_default();
        if let Some((_, deadline)) = asked.ticket {
            self.retries.remove(deadline, asker);
            self.parked_count -= 1;
            totals.parked -= 1;
        }
        if let Some(caller) = &asked.caller {
            self.by_caller.remove(caller);
        }
        totals.bytes -= asked.len();
        if totals != Totals::default() {
            self.totals.insert(asker.0, totals);
        }
        Some(asked)
    }

    fn put(&mut self, asker: Asker, asked: Asked) {
        let totals = self.totals.get_or_insert_with(asker.0, Totals::default);
        if let Some((_, deadline)) = asked.ticket {
            self.retries.insert(deadline, asker, ());
            self.parked_count += 1;
            totals.parked += 1;
        }
        if let Some(caller) = asked.caller {
            self.by_caller.insert(caller, asker);
        }
        totals.bytes += asked.len();
        self.by_call.insert(asker, asked);
    }

    pub(crate) fn check_invariants(&self) {
        let parked = self.by_call.values().filter(|asked| asked.ticket.is_some()).count();
        assert_eq!([parked; 2], [self.parked_count, self.retries.iter().count()], "parked calls");
        assert!(self.by_caller.values().all(|&asker| self.is_parked(asker)), "their callers");
        let bytes: usize = self.by_call.values().map(Asked::len).sum();
        let sum = |part: fn(&Totals) -> usize| self.totals.values().map(part).sum::<usize>();
        assert_eq!((bytes, parked), (sum(|it| it.bytes), sum(|it| it.parked)), "the totals");
    }
}
