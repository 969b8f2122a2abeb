//! A child's requests for input, between eras.
//!
//! | Child | Client | How |
//! |---|---|---|
//! | handshake | its own session | the request is relayed |
//! | handshake | stateless | the call holds the child, which is *parked* until the retry comes |
//! | stateless | any | `input_required` becomes [`Questions`], with the child's state in the memo |

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use super::Bridge;
use super::alarms::Alarm;
use super::child::{Child, Pending};
use super::jobs::Stage;
use super::output::{Stall, target_in_session};
use crate::endpoint::{Call, Endpoint, Outcome, Questions, RequestId, SendError};
use crate::mcp::Level;
use crate::table::Key;
use crate::util::Time;
use crate::wire::json::{self, Json, Object};
use crate::wire::rpc::{Field, Message, RpcError, excerpt};

const ELICIT: &str = "elicitation/create";
const LIST_ROOTS: &str = "roots/list";
const SAMPLE: &str = "sampling/createMessage";
const MOST_QUESTIONS: usize = 256;

/// A stateless call that has a handshake-era child to itself.
#[derive(Debug)]
pub(super) struct Hold {
    /// The id under which the child knows the call, through all of its rounds.
    id: u64,
    questions: Vec<Question>,
    /// Names each question and round, so that no retry counts twice.
    serial: u64,
    parked: Option<Parked>,
}

#[derive(Debug)]
struct Question {
    name: String,
    id: Json,
    method: &'static str,
    params: Option<Json>,
}

#[derive(Debug)]
struct Parked {
    /// The memo that the retry must bring.
    ticket: Json,
    /// What the child answered when it tired of waiting.
    outcome: Option<Result<Json, RpcError>>,
}

impl Hold {
    pub(super) fn new(id: u64) -> Self {
        Self { id, questions: Vec::new(), serial: 0, parked: None }
    }

    pub(super) fn size(&self) -> usize {
        let outcome = self.parked.as_ref().and_then(|parked| parked.outcome.as_ref());
        let params = self.questions.iter().filter_map(|question| question.params.as_ref());
        let outcome = outcome.map(|it| it.as_ref().unwrap_or_else(|error| error.as_json()));
        params.chain(outcome).chain(self.questions.iter().map(|q| &q.id)).map(Json::len).sum()
    }

    fn is_finished(&self) -> bool {
        self.parked.as_ref().is_some_and(|parked| parked.outcome.is_some())
    }
}

impl Child {
    pub(super) fn is_parked(&self) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.parked.is_some())
    }
}

impl Bridge {
    pub(super) fn take_request(
        &mut self,
        endpoint: &mut Endpoint,
        key: Key,
        message: &Message,
    ) -> Result<(), Stall> {
        let Some(child) = self.children.get(key) else { return Ok(()) };
        let (method, params) = (message.method(), message.json(Field::Params));
        let id = Json::trusted(message.id());
        let refusal = match self.owner_of(child) {
            _ if method == "ping" => {
                self.reply(endpoint, key, id.as_str(), Ok(Json::empty()));
                return Ok(());
            }
            _ if method == LIST_ROOTS && !self.config.forward_roots => "roots are not forwarded",
            Some(owner) => {
                let target = target_in_session(endpoint, child, owner);
                match endpoint.request(target, method, params.as_ref()) {
                    Ok(request) => {
                        self.relayed.insert(request, key);
                        self.children.get_mut(key).into_iter().for_each(|child| {
                            child.relayed.push((request, id.clone()));
                        });
                        return Ok(());
                    }
                    Err(SendError::Full) if self.may_stall(endpoint, key, target) => {
                        return Err(Stall);
                    }
                    Err(_) => "the client cannot take this request",
                }
            }
            None => match self.hold_question(endpoint, key, &id, method, params) {
                Ok(()) => return Ok(()),
                Err(refusal) => refusal,
            },
        };
        self.log_output(endpoint, key, Level::Info, "child request refused", |record| {
            record.add("method", excerpt(method));
            record.add("cause", refusal);
        });
        let text = format!("{} is not available: {refusal}", excerpt(method));
        self.reply(
            endpoint,
            key,
            id.as_str(),
            Err(RpcError::new(RpcError::METHOD_NOT_FOUND, &text)),
        );
        Ok(())
    }

    /// Gives a child the answer of its session's client.
    pub(super) fn pass_answer(
        &mut self,
        endpoint: &mut Endpoint,
        request: RequestId,
        answer: Result<Json, RpcError>,
    ) {
        if let Some(key) = self.relayed.remove(&request)
            && let Some(relayed) = self.children.get_mut(key).map(|child| &mut child.relayed)
            && let Some(at) = relayed.iter().position(|&(other, _)| other == request)
        {
            let (_, id) = relayed.remove(at);
            self.reply(endpoint, key, id.as_str(), answer);
        }
    }

    /// A child has cancelled a request of its own.
    pub(super) fn drop_question(&mut self, endpoint: &mut Endpoint, key: Key, id: &str) {
        let Some(child) = self.children.get_mut(key) else { return };
        if let Some(hold) = &mut child.hold {
            hold.questions.retain(|question| !json::same_id(question.id.as_str(), id));
        }
        for (request, _) in child.relayed.extract_if(.., |(_, it)| json::same_id(it.as_str(), id)) {
            self.relayed.remove(&request);
            let _ = endpoint.cancel_request(request);
        }
    }

    fn hold_question(
        &mut self,
        endpoint: &mut Endpoint,
        key: Key,
        id: &Json,
        method: &str,
        params: Option<Json>,
    ) -> Result<(), &'static str> {
        let unowned = "this server is shared, so nobody can tell which client is meant";
        let child = self.children.get_mut(key).ok_or(unowned)?;
        let holder = child.running().next().and_then(|call| self.jobs.get(&call));
        let hold = child.hold.as_mut().filter(|hold| !hold.is_finished()).ok_or(unowned)?;
        let method = [ELICIT, SAMPLE, LIST_ROOTS].into_iter().find(|&known| known == method);
        let method = (method
            .filter(|_| hold.questions.len() < endpoint.config().limits.calls_per_session))
        .filter(|it| holder.is_none_or(|job| job.call.peer().lacks(it, params.as_ref()).is_none()))
        .ok_or("the client cannot take this request")?;
        hold.serial += 1;
        hold.questions.push(Question {
            name: hold.serial.to_string(),
            id: id.clone(),
            method,
            params,
        });
        self.park(endpoint, key);
        Ok(())
    }

    /// Ends the holder's round with the child's open questions. The child sees nothing of it.
    fn park(&mut self, endpoint: &mut Endpoint, key: Key) {
        let Some(child) = self.children.get_mut(key) else { return };
        // If the holder has just left, its `Cancelled` must still find the job.
        let holder = child.running().next().filter(|&call| endpoint.is_live(call.into()));
        let (Some(call), Some(hold)) = (holder, &mut child.hold) else { return };
        hold.serial += 1;
        // The time tells this round from one of another replica, or of an earlier run.
        let ticket = (Object::new().integer("child", key.to_bits()))
            .text("round", &format!("{}.{}.{}", endpoint.now().as_micros(), hold.id, hold.serial))
            .finish();
        let questions = hold.questions.iter().fold(Questions::new(), |all, question| {
            all.ask(&question.name, question.method, question.params.clone())
        });
        hold.parked = Some(Parked { ticket: ticket.clone(), outcome: None });
        child.pending.insert(hold.id, Pending::Parked);
        child.calls -= 1;
        self.alarms.set(Alarm::Parked(key), endpoint.now(), endpoint.config().limits.input_timeout);
        self.settle(endpoint, key);
        self.answer(endpoint, call, Outcome::NeedsInput(questions.memo(ticket)));
    }

    /// Takes the retry of a call that holds a child.
    pub(super) fn take_retry(&mut self, endpoint: &mut Endpoint, call: &Call) {
        let named = call.memo().and_then(|memo| memo.get("child")?.as_str().parse().ok());
        let found = named.and_then(Key::from_bits).and_then(|key| {
            let child = self.children.get_mut(key)?;
            let parked =
                child.hold.as_mut()?.parked.take_if(|it| Some(&it.ticket) == call.memo())?;
            Some((key, child, parked))
        });
        let Some((key, child, parked)) = found else {
            let message = "The server no longer waits for this answer. Send the request again without requestState";
            return self.answer(endpoint, call.id(), Err(RpcError::invalid_params(message)));
        };
        let (Some(pool), Some(hold), Some(job)) =
            (child.pool, &mut child.hold, self.jobs.get_mut(&call.id()))
        else {
            return;
        };
        self.alarms.clear(Alarm::Parked(key));
        if let Some(outcome) = parked.outcome {
            self.answer(endpoint, call.id(), outcome);
            self.release_hold(endpoint, key);
            return self.pump(endpoint, pool);
        }
        (job.pool, job.stage) = (Some(pool), Stage::Sent { child: key, id: hold.id });
        child.pending.insert(hold.id, Pending::Call(call.id()));
        child.calls += 1;
        let answered: Vec<_> = hold
            .questions
            .extract_if(.., |question| call.answer(&question.name).is_some())
            .collect();
        let has_more = !hold.questions.is_empty();
        for question in answered {
            let answer = call.answer(&question.name).cloned().unwrap_or(Json::empty());
            self.reply(endpoint, key, question.id.as_str(), Ok(answer));
        }
        if has_more {
            self.park(endpoint, key);
        }
        self.settle(endpoint, key);
    }

    /// A parked child has finished its call without the answers.
    pub(super) fn keep_for_retry(
        &mut self,
        endpoint: &mut Endpoint,
        key: Key,
        outcome: Result<Json, RpcError>,
    ) {
        let Some(child) = self.children.get_mut(key) else { return };
        if let Some(parked) = child.hold.as_mut().and_then(|hold| hold.parked.as_mut()) {
            parked.outcome = Some(outcome);
        }
        child.pool.into_iter().for_each(|pool| self.pump(endpoint, pool));
    }

    /// Frees a child whose call is over.
    pub(super) fn release_hold(&mut self, endpoint: &mut Endpoint, key: Key) {
        let hold = self.children.get_mut(key).and_then(|child| child.hold.take());
        self.alarms.clear(Alarm::Parked(key));
        for question in hold.into_iter().flat_map(|hold| hold.questions) {
            let error = RpcError::internal("The call ended before the client answered");
            self.reply(endpoint, key, question.id.as_str(), Err(error));
        }
        self.settle(endpoint, key);
    }

    /// In a full pool, a call that waits now counts for more than a retry that is overdue.
    pub(super) fn reclaim_abandoned(&mut self, endpoint: &mut Endpoint, pool: Key) {
        let full = self.pools.get(pool).filter(|pool| self.held_in(pool) >= self.config.pool_size);
        let finished = full.and_then(|pool| {
            self.children_of(pool)
                .find(|(_, child)| child.hold.as_ref().is_some_and(Hold::is_finished))
        });
        if let Some((key, _)) = finished {
            self.release_hold(endpoint, key);
        }
    }

    pub(super) fn give_up_on_retry(&mut self, endpoint: &mut Endpoint, key: Key) {
        let Some(Child { pool: Some(pool), hold: Some(hold), .. }) = self.children.get(key) else {
            return;
        };
        let (pool, id, is_finished) = (*pool, hold.id, hold.is_finished());
        self.release_hold(endpoint, key);
        if !is_finished {
            self.send_cancellation(endpoint, key, id);
            self.stop(endpoint, key);
        }
        self.pump(endpoint, pool);
    }

    /// What a stateless child's result means. Its state is wrapped, which binds it to the principal.
    pub(super) fn outcome_of(&self, call: &Call, result: Json, now: Time) -> Outcome {
        // The search is many times quicker than the parse that it spares most results.
        let needs_input = memchr::memmem::find(result.as_str().as_bytes(), b"input_required")
            .is_some()
            && result
                .get("resultType")
                .is_some_and(|it| json::same_id(it.as_str(), "\"input_required\""));
        if !needs_input {
            return Outcome::Done(result);
        }
        let state = json::member(result.as_str(), "requestState");
        let mut questions = Questions::new().memo(Json::empty().with(&[("state", state)]));
        let (mut asks_for_roots, mut count) = (false, 0);
        let requests = json::member(result.as_str(), "inputRequests").unwrap_or_default();
        json::for_each_member(requests, |name, request| {
            count += 1;
            if count > MOST_QUESTIONS {
                return;
            }
            let method = json::member(request, "method").and_then(json::string).unwrap_or_default();
            let mut params = json::member(request, "params").map(|params| result.slice(params));
            if !call.is_stateless() && method == ELICIT {
                let id = format!("\"{}-{}-{count}\"", now.as_micros(), call.id().to_bits());
                params = params.map(|params| with_elicitation_id(params, &id));
            }
            asks_for_roots |= method == LIST_ROOTS;
            questions = core::mem::take(&mut questions).ask(name, &method, params);
        });
        let refuse = |message| Outcome::Failed(RpcError::internal(message));
        match () {
            () if count > MOST_QUESTIONS => {
                refuse("The server asked more than 256 questions at once")
            }
            () if asks_for_roots && !self.config.forward_roots => {
                refuse("The server asked for roots, which are not forwarded")
            }
            () => Outcome::NeedsInput(questions),
        }
    }
}

/// 2025-11-25 requires an id in URL mode, which 2026-07-28 dropped.
fn with_elicitation_id(params: Json, id: &str) -> Json {
    let is_url = json::member(params.as_str(), "mode") == Some("\"url\"");
    match is_url && params.get("elicitationId").is_none() {
        true => params.with(&[("elicitationId", Some(id))]),
        false => params,
    }
}
