//! Requests from the server to a session's client, and their answers.

use crate::endpoint::state::{SentRequest, StreamKey, lend};
use crate::endpoint::{CallId, Endpoint, Event, Gone, RequestId, SendError, SessionId, Target};
use crate::util::{SLICE, Time, prelude::*};
use crate::wire::{Json, Message, RpcError, RpcResult, frame, json};

/// What a request to a client adds to the other flows. See [`Linked`](super::Linked).
#[derive(Debug)]
pub(in crate::endpoint) struct RequestFlows {
    pub(in crate::endpoint) accept_response: fn(&mut Endpoint, SessionId, &Message),
    pub(in crate::endpoint) accept_answer: fn(&mut Endpoint, SessionId, &str, RpcResult<Json>),
    pub(in crate::endpoint) expire: fn(&mut Endpoint, Time),
    pub(super) withdraw_questions: fn(&mut Endpoint, CallId),
    fail_all: fn(&mut Endpoint, SessionId),
}

const FLOWS: RequestFlows = RequestFlows {
    accept_response: |endpoint, session, it| endpoint.accept_answer(session, it.id(), it.outcome()),
    accept_answer: Endpoint::accept_answer,
    expire: Endpoint::expire_requests,
    withdraw_questions: Endpoint::withdraw_questions,
    fail_all: Endpoint::fail_each_request,
};

impl Endpoint {
    /// Sends a request to a session's client. Exactly one [`Event::Answer`] follows, unless it is
    /// cancelled: an error, if the client takes too long or the session closes.
    ///
    /// To ask in a way that works in every era, answer the call with
    /// [`Outcome::NeedsInput`](crate::Outcome::NeedsInput).
    pub fn request(
        &mut self,
        target: impl Into<Target>,
        method: &str,
        params: Option<&Json>,
    ) -> Result<RequestId, SendError> {
        let request = self.send_request(target.into(), method, params, None)?;
        self.shed();
        Ok(request)
    }

    /// Withdraws a request, and tells the client.
    pub fn cancel_request(&mut self, request: RequestId) -> Result<(), Gone> {
        self.withdraw_request(request).map(drop).ok_or(Gone)
    }

    /// `question` is the call and key, if this asks for a call's input. That is never `Full`.
    pub(super) fn send_request(
        &mut self,
        target: Target,
        method: &str,
        params: Option<&Json>,
        question: Option<(CallId, String)>,
    ) -> Result<RequestId, SendError> {
        let (session, stream) = self.stream_to_ask_on(target, method, params)?;
        if question.is_none() {
            self.check_room(stream, target)?;
        }
        let tagged = self.tagged_params(target, method, params);
        self.push_request((session, stream), method, tagged.as_ref().or(params), question)
    }

    pub(super) fn stream_to_ask_on(
        &mut self,
        target: Target,
        method: &str,
        params: Option<&Json>,
    ) -> Result<(SessionId, StreamKey), SendError> {
        let id = match target {
            Target::Session(session) => session,
            Target::Call(call) => {
                self.calls.get(call).ok_or(Gone)?.call.session().ok_or(SendError::Unreachable)?
            }
        };
        let id = self.sessions.trunk_of(id);
        let session = self.sessions.get(id).ok_or(Gone)?;
        if session.peer.lacks(method, params).is_some()
            || session.holdings.requests.len() >= self.config.limits.unanswered_requests()
            || !session.takes_input()
            || !self.may_hear(target, method)
        {
            return Err(SendError::Unreachable);
        }
        // A client that takes only JSON on its POSTs can still be asked on its GET.
        let open_listener = (self.streams.listener(id, &self.sessions))
            .filter(|&key| self.streams.get(key).is_some_and(|stream| stream.exchange.is_some()));
        let stream = self.stream_for(target)?.or(open_listener).ok_or(SendError::Unreachable)?;
        Ok((id, stream))
    }

    pub(super) fn push_request(
        &mut self,
        (id, stream): (SessionId, StreamKey),
        method: &str,
        params: Option<&Json>,
        question: Option<(CallId, String)>,
    ) -> Result<RequestId, SendError> {
        self.linked.requests = Some(&FLOWS);
        let (request, number) =
            self.requests.insert(id, stream, question, lend!(self)).ok_or(Gone)?;
        self.streams.push(stream, frame::request(&number.to_string(), method, params), lend!(self));
        Ok(request)
    }

    /// Takes a client's answer. `id` is raw JSON. One that answers nothing is dropped.
    fn accept_answer(&mut self, session: SessionId, id: &str, answer: RpcResult<Json>) {
        if let Some(number) = json::own_id(id).and_then(|id| u32::try_from(id).ok())
            && let Some(session) = expected!(self.sessions.get(session))
            && let Some(id) = self.requests.find(session, number)
            && let Some(request) = expected!(self.requests.remove(id, lend!(self)))
        {
            self.report_answer(id, request, answer);
        }
    }

    fn expire_requests(&mut self, due: Time) {
        for _ in 0..SLICE {
            let Some(request) = self.requests.pop_due(due) else { break };
            self.expire_request(request);
        }
    }

    fn expire_request(&mut self, id: RequestId) {
        let Some(request) = expected!(self.withdraw_request(id)) else { return };
        let message = "The client did not answer within the limit `input_timeout`";
        let message = self.explain_limit("input_timeout", message);
        self.report_answer(id, request, Err(RpcError::internal(&message)));
    }

    /// Fails every request of a session that can no longer answer.
    pub(in crate::endpoint) fn fail_requests(&mut self, session: SessionId) {
        if let Some(requests) = self.linked.requests {
            (requests.fail_all)(self, session);
        }
    }

    fn fail_each_request(&mut self, session: SessionId) {
        while let Some(&id) =
            expected!(self.sessions.get(session)).and_then(|it| it.holdings.requests.first())
            && let Some(request) = expected!(self.requests.remove(id, lend!(self)))
        {
            let error = RpcError::internal("The client went away before it answered");
            self.report_answer(id, request, Err(error));
        }
    }

    /// Withdraws the requests that carry a call's questions.
    fn withdraw_questions(&mut self, call: CallId) {
        for request in self.calls.take_requests(call) {
            self.withdraw_request(request);
        }
    }

    /// Tells the client to drop a request. `None` if it has ended already.
    pub(super) fn withdraw_request(&mut self, id: RequestId) -> Option<SentRequest> {
        let request = self.requests.remove(id, lend!(self))?;
        let outlet = self.outlet(request.stream);
        let stream = outlet.or_else(|| self.streams.listener(request.session, &self.sessions));
        if let Some(stream) = stream {
            self.streams.push(stream, frame::cancellation(request.number.into()), lend!(self));
        }
        Some(request)
    }

    /// Hands the outcome of a request to whoever sent it: the application, or a call that asked.
    fn report_answer(&mut self, id: RequestId, request: SentRequest, answer: RpcResult<Json>) {
        match (request.question, answer) {
            (None, answer) => self.events.emit(Event::Answer(id, answer)),
            (Some((call, key)), Ok(answer)) => self.record_answer(call, &key, &answer),
            (Some((call, key)), Err(error)) => {
                let message = format!("The request for input '{key}' failed: {}", error.message());
                let error = RpcError::internal(&message).with_data(error.as_json());
                self.abandon_call(call, Some(error));
            }
        }
    }
}
