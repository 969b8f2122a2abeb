//! A call, from admission to its one ending.

use super::Reply;
#[cfg(feature = "bridge")]
use crate::endpoint::Inner;
use crate::endpoint::event::Received;
use crate::endpoint::ops::{Ending, Subject};
use crate::endpoint::state::{Conclusion, Sink, StreamKey, lend};
use crate::endpoint::{Call, CallId, CloseReason, Endpoint, Event, Gone, Outcome, SessionId};
use crate::mcp::{Level, Method, Topic, stateless};
use crate::wire::{Json, RpcError, RpcResult, frame, json};

impl Endpoint {
    /// `owner` is the session or channel that the request came in, and `stream` takes its reply.
    pub(in crate::endpoint) fn begin_call(
        &mut self,
        received: Received,
        owner: Option<SessionId>,
        stream: StreamKey,
    ) {
        let id = self.calls.next_key();
        self.tally(Some(received.mount)).calls_in_flight += 1;
        let mut call = Call::new(id, received);
        let checked = self.check_call(&mut call);
        self.calls.insert(call.clone(), owner, Sink::Stream(stream), lend!(self));
        if let Err(error) = checked {
            return self.end_call(id, Some(Err(error)), Ending::Error);
        }
        self.streams.bind_call(stream, id, lend!(self));
        self.events.emit(Event::Call(call));
    }

    /// What the endpoint itself checks and records before the application sees a call.
    fn check_call(&mut self, call: &mut Call) -> RpcResult {
        if !call.kind().exists(call.is_stateless()) {
            return Err(RpcError::method_not_found(call.method()));
        }
        match (call.kind(), call.session()) {
            (Method::SetLevel, session) => {
                let level = (call.params().as_ref().and_then(Level::in_params))
                    .ok_or_else(|| RpcError::invalid_params("params.level is not a log level"))?;
                if let Some(session) = session {
                    self.sessions.set_log_level(session, level);
                }
            }
            (Method::Subscribe, Some(session)) => {
                let topic = Topic::Resource(call.name().unwrap_or_default().into_owned());
                self.sessions.check_subscription_room(session, &topic, &self.subscribers)?;
            }
            (kind, _) if kind.may_need_input() && call.is_stateless() => {
                call.round = self.state_keys.open_round(call, self.wall_time(), &self.config)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Answers a call. This never fails for lack of room: a response is always accepted.
    ///
    /// `initialize` takes its version from the result's `protocolVersion`, and an error closes
    /// the session. `resources/subscribe` and its inverse take effect on success.
    pub fn respond(&mut self, call: CallId, outcome: impl Into<Outcome>) -> Result<(), Gone> {
        let entry = self.calls.get(call).ok_or(Gone)?;
        match outcome.into() {
            Outcome::Done(result) if entry.call.is_stateless() => {
                let result = stateless::complete_result(entry.call.kind(), result);
                self.succeed(call, &result)
            }
            Outcome::Done(result) => self.succeed(call, &result),
            Outcome::Failed(error) => {
                self.end_call(call, Some(Err(error)), Ending::Error);
                Ok(())
            }
            Outcome::NeedsInput(questions) => (questions.put)(self, call, questions),
        }?;
        self.shed();
        Ok(())
    }

    /// Answers with a result that is complete for its client's era, and so needs no scan.
    pub(crate) fn succeed(&mut self, call: CallId, result: &Json) -> Result<(), Gone> {
        let tagged = self.outer_result(call, result);
        self.succeed_as_is(call, tagged.as_ref().unwrap_or(result))
    }

    /// The same, for a result that has been through [`outer_result`](Self::outer_result).
    pub(crate) fn succeed_as_is(&mut self, call: CallId, result: &Json) -> Result<(), Gone> {
        let entry = self.calls.get(call).ok_or(Gone)?;
        let mut outcome = Ok(result);
        if let Some(session) = entry.call.session() {
            let Self { sessions, subscribers, ledger, .. } = self;
            match (entry.call.kind(), entry.call.name()) {
                (Method::Initialize, _) => {
                    let named = json::string_member(result.as_str(), "protocolVersion");
                    sessions.finish_initialize(session, named.as_deref());
                }
                (kind @ (Method::Subscribe | Method::Unsubscribe), Some(uri)) => {
                    let (topic, is_on) = (Topic::Resource(uri.into()), kind == Method::Subscribe);
                    let set = sessions.set_subscription(session, topic, is_on, subscribers, ledger);
                    outcome = set.and(outcome);
                    // A branch knows the resource by its server's own URI.
                    let routed = entry.served();
                    if let (Some(branch), Some(uri), Ok(_)) =
                        (routed.session().filter(|&it| it != session), routed.name(), &outcome)
                    {
                        let topic = Topic::Resource(uri.into());
                        let _ =
                            sessions.set_subscription(branch, topic, is_on, subscribers, ledger);
                    }
                }
                _ => {}
            }
        }
        let ending = if outcome.is_ok() { Ending::Ok } else { Ending::Error };
        self.end_call(call, Some(outcome), ending);
        self.shed();
        Ok(())
    }

    /// Ends a call for the application, which is told. The client gets `error`, or no reply.
    pub(in crate::endpoint) fn abandon_call(&mut self, call: CallId, error: Option<RpcError>) {
        if self.calls.contains(call) {
            self.events.emit(Event::Cancelled(call));
            let ending = if error.is_some() { Ending::Error } else { Ending::Cancelled };
            self.end_call(call, error.map(Err), ending);
        }
    }

    /// Abandons a call that cannot go on in the way that the application has asked for.
    pub(super) fn fail_call(&mut self, call: CallId, error: RpcError) {
        self.events.note_failure(call, error.clone());
        self.abandon_call(call, Some(error));
    }

    /// The error of such a call, until the application has taken its `Cancelled`.
    #[cfg(feature = "app")]
    pub(crate) fn failure_of(&self, call: CallId) -> Option<RpcError> {
        self.events.failure(call).cloned()
    }

    /// Every call ends here. It must be live.
    pub(super) fn end_call(&mut self, id: CallId, mut outcome: Conclusion, ending: Ending) {
        if let Some(requests) = self.linked.requests {
            (requests.withdraw_questions)(self, id);
        }
        let Some(entry) = self.calls.remove(id, lend!(self)) else { return };
        let call = &entry.call;
        if !entry.is_inner() {
            self.note_call_ended(&entry, &outcome, ending);
            if let Some(Err(error)) = &mut outcome {
                *error = self.note_refusal(&Subject::of_call(entry.served()), error);
            }
        }
        // Clients give up on a URL that says 404 or 503, and the merged one has other servers.
        if let Some(Err(error)) = &mut outcome
            && entry.served().received.is_merged
            && let Some(refusal) = error.refusal().filter(|it| matches!(it.status, 404 | 502 | 503))
        {
            *error = error.clone().refusing(200, refusal.reason);
        }
        if let Some(Err(error)) = &mut outcome
            && call.is_stateless()
            && error.code() == RpcError::RESOURCE_NOT_FOUND
        {
            *error = error.clone().with_code(RpcError::INVALID_PARAMS);
        }
        let has_failed_to_open = call.kind() == Method::Initialize && ending != Ending::Ok;
        let failed_session = if has_failed_to_open { call.session() } else { None };
        match entry.sink {
            #[cfg(feature = "bridge")]
            Sink::Inner(_) => {
                let outcome = outcome.map(Result::<&Json, _>::cloned);
                self.report_inner(Inner::Ended(id, outcome));
            }
            Sink::Task(task) => {
                if let Some(tasks) = expected!(self.linked.tasks) {
                    (tasks.finish)(self, task, outcome);
                }
            }
            Sink::Stream(stream) => {
                if failed_session.is_some()
                    && let Some(exchange) = self.streams.get(stream).and_then(|it| it.exchange)
                {
                    self.exchanges.withhold_session_id(exchange);
                }
                if let (Some(Err(error)), Some(http)) = (&outcome, self.linked.http) {
                    (http.challenge_for_scope)(self, call, stream, error);
                }
                self.reply(stream, outcome.map(|outcome| frame_reply(call, outcome)));
            }
        }
        if let Some(session) = failed_session {
            self.begin_close(session, CloseReason::Failed);
        }
        if let Some(owner) = entry.owner {
            self.close_if_run_dry(owner);
        }
    }

    /// Sets the `_meta` that names a mount's server, for the results that the endpoint writes itself.
    #[cfg(any(feature = "app", feature = "bridge"))]
    pub(crate) fn set_server_meta(&mut self, mount: usize, meta: &Json) {
        while self.server_metas.len() <= mount {
            self.server_metas.push(Json::empty());
        }
        self.server_metas[mount] = meta.clone();
    }

    pub(super) fn with_server_meta(&self, call: &Call, result: Json) -> Json {
        match self.server_metas.get(call.mount()) {
            Some(meta) => result.with(&[("_meta", Some(meta.as_str()))]),
            None => result,
        }
    }
}

fn frame_reply(call: &Call, outcome: RpcResult<&Json>) -> Reply {
    let id = call.message().id();
    match outcome {
        Ok(result) => Reply::result(id, result),
        Err(error) => {
            let status = match error.refusal() {
                Some(refusal) => refusal.status,
                None if call.is_stateless() => stateless::status_of(&error),
                None => 200,
            };
            Reply { message: frame::error(id, &error), status }
        }
    }
}
