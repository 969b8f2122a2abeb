//! A call, from admission to its one ending.

use alloc::boxed::Box;
use alloc::string::ToString;
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::event::{Call, CallId, Event, Gone, Outcome, Received};
use super::input::Asking;
use super::stream::Reply;
use super::{Endpoint, Holder};
use crate::mcp::{Level, Method, stateless};
use crate::table::Key;
use crate::util::Time;
use crate::wire::json::{self, Json};
use crate::wire::rpc::{Field, RpcError, excerpt, frame};

#[derive(Debug)]
pub(super) struct CallState {
    pub(super) call: Call,
    /// The session or channel in whose list this call is.
    pub(super) owner: Option<Key>,
    /// Neighbours in that list. It runs through the calls, so a session needs no allocation for it.
    previous: Option<Key>,
    next: Option<Key>,
    pub(super) sink: Sink,
    pub(super) phase: Phase,
    pub(super) rounds: u8,
    started: Time,
    charged: usize,
}

/// Where a call's outcome goes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Sink {
    Stream(Key),
    Task(Key),
}

#[derive(Debug)]
pub(super) enum Phase {
    /// The application owes an answer.
    Running,
    /// The client owes answers.
    Asking(Box<Asking>),
    /// An accepted `subscriptions/listen`, with the bytes that its subscriptions hold.
    Listening(usize),
}

/// How a call ended, for the metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tally {
    Ok,
    Error,
    Cancelled,
    InputRequired,
}

impl Tally {
    pub(super) const NAMES: [&str; 4] = ["ok", "error", "cancelled", "input_required"];
}

impl Endpoint {
    /// Answers a call. This never fails for lack of room: a response is always accepted.
    ///
    /// `initialize` takes its version from the result's `protocolVersion`, and an error closes
    /// the session. `resources/subscribe` and its inverse take effect on success.
    pub fn respond(&mut self, call: CallId, outcome: impl Into<Outcome>) -> Result<(), Gone> {
        let state = self.calls.get(call.0).ok_or(Gone)?;
        match outcome.into() {
            Outcome::Done(result) if state.call.is_stateless() => {
                let result = stateless::complete_result(state.call.kind(), result);
                self.succeed(call, &result)
            }
            Outcome::Done(result) => self.succeed(call, &result),
            Outcome::Failed(error) => {
                self.end_call(call.0, Some(Err(error)), Tally::Error);
                Ok(())
            }
            Outcome::NeedsInput(questions) => self.ask(call.0, questions),
        }?;
        self.shed();
        Ok(())
    }

    /// Answers with a result that is complete for its client's era, and so needs no scan.
    pub(crate) fn succeed(&mut self, call: CallId, result: &Json) -> Result<(), Gone> {
        let state = self.calls.get(call.0).ok_or(Gone)?;
        let mut outcome = Ok(result);
        if let Some(session) = state.call.session() {
            match (state.call.kind(), state.call.name()) {
                (Method::Initialize, _) => self.finish_initialize(session.0, result),
                (kind @ (Method::Subscribe | Method::Unsubscribe), Some(uri)) => {
                    let uri = uri.into_owned();
                    outcome = self
                        .set_subscription(session.0, uri, kind == Method::Subscribe)
                        .map(|()| result);
                }
                _ => {}
            }
        }
        let tally = if outcome.is_ok() { Tally::Ok } else { Tally::Error };
        self.end_call(call.0, Some(outcome), tally);
        self.shed();
        Ok(())
    }

    pub(super) fn begin_call(&mut self, received: Received, owner: Option<Key>, stream: Key) {
        let key = self.calls.next_key();
        let mut call = Call { id: CallId(key), received: Arc::new(received), round: None };
        let checked = self.check_call(&mut call);
        let next = owner.and_then(|owner| self.sessions.table.get_mut(owner)).and_then(|session| {
            session.calls += 1;
            session.newest_call.replace(key)
        });
        if let Some(neighbour) = next.and_then(|next| self.calls.get_mut(next)) {
            neighbour.previous = Some(key);
        }
        self.calls.insert(CallState {
            call: call.clone(),
            owner,
            previous: None,
            next,
            sink: Sink::Stream(stream),
            phase: Phase::Running,
            rounds: 0,
            started: self.now,
            charged: 0,
        });
        if let Err(error) = checked {
            return self.end_call(key, Some(Err(error)), Tally::Error);
        }
        self.bind_call(stream, key);
        self.recharge_call(key);
        self.emit(Event::Call(call));
    }

    /// Ends a call for the application, which is told. The client gets `error`, or no response.
    pub(super) fn abandon_call(&mut self, key: Key, error: Option<RpcError>) {
        if self.calls.contains(key) {
            self.emit(Event::Cancelled(CallId(key)));
            let tally = if error.is_some() { Tally::Error } else { Tally::Cancelled };
            self.end_call(key, error.map(Err), tally);
        }
    }

    pub(super) fn cancel_by_request_id(&mut self, owner: Key, id: &str) {
        for key in self.calls_of(owner) {
            let is_named = |state: &CallState| {
                state.call.kind() != Method::Initialize
                    && json::same_id(state.call.message().id(), id)
            };
            if self.calls.get(key).is_some_and(is_named) {
                self.abandon_call(key, None);
            }
        }
    }

    /// The calls of a session or channel, oldest first.
    pub(super) fn calls_of(&self, owner: Key) -> Vec<Key> {
        let newest = self.sessions.table.get(owner).and_then(|session| session.newest_call);
        let mut calls: Vec<_> =
            core::iter::successors(newest, |&key| self.calls.get(key)?.next).collect();
        calls.reverse();
        calls
    }

    /// The one place where a call leaves the table.
    pub(super) fn end_call(
        &mut self,
        key: Key,
        outcome: Option<Result<&Json, RpcError>>,
        tally: Tally,
    ) {
        self.withdraw_questions(key);
        let owner = self.disown_call(key);
        let Some(mut state) = self.calls.remove(key) else { return };
        self.ledger.charge(Holder::Call(key), &mut state.charged, 0);
        if matches!(state.phase, Phase::Listening(_)) {
            self.subscriptions.remove_all(state.call.id.into());
        }
        self.note_call(&state, tally);
        let call = &state.call;
        let outcome = outcome.map(|outcome| {
            outcome.map_err(|error| match error.code() {
                RpcError::RESOURCE_NOT_FOUND if call.is_stateless() => {
                    error.with_code(RpcError::INVALID_PARAMS)
                }
                _ => error,
            })
        });
        let failed_session =
            call.session().filter(|_| call.kind() == Method::Initialize && tally != Tally::Ok);
        match state.sink {
            Sink::Task(task) => self.finish_task(task, outcome),
            Sink::Stream(stream) => {
                if failed_session.is_some() {
                    self.withhold_session_id(stream);
                }
                let reply = outcome.map(|outcome| self.frame_reply(call, outcome));
                self.reply(stream, reply);
            }
        }
        if let Some(session) = failed_session {
            self.unlink_session(session.0, super::CloseReason::Failed);
        }
        if let Some(owner) = owner {
            self.close_if_input_ended(owner);
        }
    }

    /// Takes a call out of its owner's list, and returns that owner.
    pub(super) fn disown_call(&mut self, key: Key) -> Option<Key> {
        let state = self.calls.get_mut(key)?;
        let (owner, previous, next, charged) =
            (state.owner.take()?, state.previous, state.next, state.charged);
        if let Some(neighbour) = previous.and_then(|previous| self.calls.get_mut(previous)) {
            neighbour.next = next;
        }
        if let Some(neighbour) = next.and_then(|next| self.calls.get_mut(next)) {
            neighbour.previous = previous;
        }
        let session = self.sessions.table.get_mut(owner)?;
        if previous.is_none() {
            session.newest_call = next;
        }
        session.calls -= 1;
        session.buffered -= charged;
        session.last_active = self.now;
        Some(owner)
    }

    pub(super) fn recharge_call(&mut self, key: Key) {
        let Some(state) = self.calls.get_mut(key) else { return };
        let size = state.call.size()
            + match &state.phase {
                Phase::Running => 0,
                Phase::Asking(asking) => asking.size(),
                Phase::Listening(bytes) => *bytes,
            };
        if let Some(session) = state.owner.and_then(|owner| self.sessions.table.get_mut(owner)) {
            session.buffered = session.buffered - state.charged + size;
        }
        self.ledger.charge(Holder::Call(key), &mut state.charged, size);
    }

    /// What the endpoint itself checks and records before the application sees a call.
    fn check_call(&mut self, call: &mut Call) -> Result<(), RpcError> {
        if !call.kind().exists(call.is_stateless()) {
            return Err(RpcError::method_not_found(call.method()));
        }
        match (call.kind(), call.session()) {
            (Method::SetLevel, session) => {
                let level = (call.message().present(Field::Params))
                    .and_then(|params| Level::from_json(json::member(params, "level")?))
                    .ok_or_else(|| RpcError::invalid_params("params.level is not a log level"))?;
                if let Some(session) =
                    session.and_then(|session| self.sessions.table.get_mut(session.0))
                {
                    session.log_level = level;
                }
            }
            (Method::Subscribe, Some(session)) => {
                self.check_subscription_room(session.0, &call.name().unwrap_or_default())?;
            }
            (kind, _) if kind.may_need_input() && call.is_stateless() => {
                call.round = self.open_round(call)?
            }
            _ => {}
        }
        Ok(())
    }

    fn frame_reply(&mut self, call: &Call, outcome: Result<&Json, RpcError>) -> Reply {
        let id = call.message().id();
        match outcome {
            Ok(result) => Reply { message: frame::result(id, result.as_str()), status: 200 },
            Err(error) => {
                self.note_refusal(&error);
                let status = match error.refusal() {
                    Some(refusal) => refusal.status,
                    None if call.is_stateless() => stateless::status_of(&error),
                    None => 200,
                };
                Reply { message: frame::error(id, &error), status }
            }
        }
    }

    fn note_call(&mut self, state: &CallState, tally: Tally) {
        let (call, duration) = (&state.call, self.now.since(state.started));
        self.metrics.count_call(call.kind(), tally, duration);
        self.log(Level::Debug, "call ended", |endpoint, record| {
            record.add("method", excerpt(call.method()));
            // A task's id is a secret, and a URI may hold one.
            if let Some(name) = call.name().filter(|_| call.kind().subject() == Some(Field::Name)) {
                record.add("name", excerpt(&name));
            }
            record.add("outcome", Tally::NAMES[tally as usize]);
            record.add("ms", duration.as_millis().to_string());
            if let Some(label) = call.session().and_then(|session| endpoint.session_label(session))
            {
                record.add("session", label);
            }
        });
    }
}
