//! Requests from the server to a session's client, and their answers.

use alloc::format;
use alloc::string::{String, ToString};

use super::Endpoint;
use super::event::{Event, Gone, RequestId, SendError, Target};
use crate::table::Key;
use crate::wire::json::{self, Json, Object};
use crate::wire::rpc::{RpcError, frame};

#[derive(Debug)]
pub(super) struct Pending {
    session: Key,
    /// The id on the wire. Each direction counts for itself, so it cannot clash with a client's.
    number: u32,
    stream: Key,
    /// The call and key, if this is one of a call's [`Questions`](super::Questions).
    question: Option<(Key, String)>,
}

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
        Ok(RequestId(request))
    }

    /// Withdraws a request, and tells the client.
    pub fn cancel_request(&mut self, request: RequestId) -> Result<(), Gone> {
        self.withdraw_request(request.0).map(drop).ok_or(Gone)
    }

    pub(super) fn send_request(
        &mut self,
        target: Target,
        method: &str,
        params: Option<&Json>,
        question: Option<(Key, String)>,
    ) -> Result<Key, SendError> {
        let key = match target {
            Target::Session(session) => session.0,
            Target::Call(call) => {
                self.calls.get(call.0).ok_or(Gone)?.call.session().ok_or(SendError::Unreachable)?.0
            }
        };
        let session = self.sessions.table.get(key).ok_or(Gone)?;
        if session.peer.lacks(method, params).is_some()
            || session.requests.len() >= self.config.limits.unanswered_requests()
            || !self.can_answer(key)
        {
            return Err(SendError::Unreachable);
        }
        // A client that takes only JSON on its POSTs can still be asked on its GET.
        let open_listener = self
            .listener(key)
            .filter(|&s| self.streams.get(s).is_some_and(|s| s.exchange.is_some()));
        let stream = self.stream_for(target)?.or(open_listener).ok_or(SendError::Unreachable)?;
        if question.is_none() {
            self.check_stream_room(stream, target)?;
        }
        let session = self.sessions.table.get_mut(key).ok_or(Gone)?;
        session.requests_sent = session.requests_sent.wrapping_add(1);
        let number = session.requests_sent;
        let request = self.requests.insert(Pending { session: key, number, stream, question });
        session.requests.push(request);
        self.timers.answer.set(request, self.now);
        self.push(stream, frame::request(&number.to_string(), method, params));
        Ok(request)
    }

    /// Takes a client's response. One that answers nothing is dropped.
    pub(super) fn accept_answer(&mut self, session: Key, id: &str, answer: Result<Json, RpcError>) {
        let number = json::own_id(id).and_then(|id| u32::try_from(id).ok());
        let requests =
            self.sessions.table.get(session).map_or(&[][..], |session| &session.requests);
        let found = requests
            .iter()
            .find(|&&key| self.requests.get(key).map(|pending| pending.number) == number);
        if let Some(&key) = found
            && let Some(pending) = self.take_request(key)
        {
            self.settle(key, pending, answer);
        }
    }

    pub(super) fn expire_request(&mut self, key: Key) {
        if let Some(pending) = self.withdraw_request(key) {
            let seconds = self.config.limits.input_timeout.as_secs();
            let message =
                format!("The client did not answer within the limit `input_timeout` ({seconds} s)");
            self.settle(key, pending, Err(RpcError::internal(&message)));
        }
    }

    /// Fails every request of a session that can no longer answer.
    pub(super) fn fail_requests(&mut self, session: Key) {
        while let Some(&key) =
            self.sessions.table.get(session).and_then(|session| session.requests.first())
            && let Some(pending) = self.take_request(key)
        {
            self.settle(
                key,
                pending,
                Err(RpcError::internal("The client went away before it answered")),
            );
        }
    }

    pub(super) fn withdraw_request(&mut self, key: Key) -> Option<Pending> {
        let pending = self.take_request(key)?;
        let params = Object::new().integer("requestId", pending.number).finish();
        if let Some(stream) = self.outlet(pending.stream).or_else(|| self.listener(pending.session))
        {
            self.push(stream, frame::notification("notifications/cancelled", Some(&params)));
        }
        Some(pending)
    }

    fn take_request(&mut self, key: Key) -> Option<Pending> {
        let pending = self.requests.remove(key)?;
        self.timers.answer.clear(key);
        if let Some(session) = self.sessions.table.get_mut(pending.session) {
            session.requests.retain(|&other| other != key);
        }
        Some(pending)
    }

    fn settle(&mut self, key: Key, pending: Pending, answer: Result<Json, RpcError>) {
        match (pending.question, answer) {
            (None, answer) => self.emit(Event::Answer(RequestId(key), answer)),
            (Some((call, name)), Ok(answer)) => self.record_answer(call, &name, &answer),
            (Some((call, name)), Err(error)) => {
                let message = format!("The request for input '{name}' failed: {}", error.message());
                self.abandon_call(
                    call,
                    Some(RpcError::internal(&message).with_data(error.as_json())),
                );
            }
        }
    }
}
