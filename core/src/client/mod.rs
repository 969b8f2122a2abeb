//! One MCP client session with one server, in either era.
//!
//! It owns the handshake, the ids, the requests in flight and the subscriptions. Its owner passes
//! in each message of the server, is told what that means, and sends what
//! [`ClientSession::poll_message`] returns. It does not know how messages travel, or who asks.

mod probe;
mod requests;
mod subscriptions;
#[cfg(test)]
mod tests;

use alloc::string::String;
use alloc::vec::Vec;

use bytes::Bytes;

use self::probe::Finding;
pub(crate) use self::probe::{Era, ProbeStep};
use self::requests::{Awaited, Requests};
use self::subscriptions::Subscriptions;
use crate::mcp::{Abilities, PROGRESS_METHOD, Topic, translate};
use crate::wire::json::{self, Json};
use crate::wire::rpc::{Field, Kind, Message, RpcError, excerpt, frame};

pub(crate) const INITIALIZED_METHOD: &str = "notifications/initialized";

/// `T` is the owner's name for a call.
#[derive(Debug)]
pub(crate) struct ClientSession<T> {
    readiness: Readiness,
    dialect: Dialect,
    requests: Requests<T>,
    subscriptions: Subscriptions<T>,
    /// The id of the last request for a receipt.
    receipt: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Readiness {
    /// It only finds out the server's era, and will never serve a call.
    Probing(ProbeStep),
    /// The server has yet to accept its first request.
    Starting,
    Ready,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Dialect {
    Handshake { has_said_initialized: bool },
    Stateless,
}

/// What a message of the server means to the session's owner.
#[derive(Debug)]
pub(crate) enum Received<T> {
    /// A request, which the owner must [`reply`](ClientSession::reply) to.
    Request,
    /// A notification, with its parameters made fit to be passed on.
    Notification(Option<Json>),
    Event(ClientEvent<T>),
}

/// Something that has become of the session's own requests, or of the server's.
#[derive(Debug)]
pub(crate) enum ClientEvent<T> {
    /// A call has ended.
    Answer(T, Result<Json, RpcError>),
    /// A call has ended while it was suspended.
    Unclaimed(Result<Json, RpcError>),
    /// The server has accepted the session's own first request, and so it is ready.
    Greeting(Json),
    /// The probe has found the era, and perhaps heard a greeting.
    Probed(Era, Option<Json>),
    /// The server cannot be used. The text completes "The server ...".
    Failure(String),
    /// The server has read every cancellation that was sent before the last request for a receipt.
    Receipt,
    /// A subscription is confirmed, so [`ClientSession::pop_confirmed`] may have more.
    Subscribed,
    SubscriptionRefused(Topic, RpcError),
    ListenEnded {
        should_listen_again: bool,
    },
    /// The server has cancelled its request with this id.
    RequestCancelled(Json),
}

impl<T: Copy + PartialEq> ClientSession<T> {
    /// A session whose first request is a greeting, or a caller's own `initialize`.
    pub(crate) fn new() -> Self {
        Self {
            readiness: Readiness::Starting,
            dialect: Dialect::Handshake { has_said_initialized: false },
            requests: Requests::new(),
            subscriptions: Subscriptions::new(),
            receipt: 0,
        }
    }

    pub(crate) fn readiness(&self) -> Readiness {
        self.readiness
    }

    pub(crate) fn is_stateless(&self) -> bool {
        self.dialect == Dialect::Stateless
    }

    pub(crate) fn has_unsent(&self) -> bool {
        self.requests.has_unsent()
    }

    /// The next message to send to the server.
    pub(crate) fn poll_message(&mut self) -> Option<Bytes> {
        self.requests.poll_message()
    }

    // Starting.

    /// Makes this session a probe, or takes its probing one step on.
    pub(crate) fn probe(&mut self, step: ProbeStep) {
        self.readiness = Readiness::Probing(step);
        match step {
            ProbeStep::Discover => self.requests.discover(Awaited::Discover),
            _ => self.requests.initialize(Abilities::NONE),
        };
    }

    /// Sends `initialize` on behalf of clients with these abilities.
    pub(crate) fn greet_with_handshake(&mut self, abilities: Abilities) {
        self.requests.initialize(abilities);
    }

    /// Speaks 2026-07-28 from now on.
    pub(crate) fn greet_as_stateless(&mut self) {
        self.dialect = Dialect::Stateless;
        self.requests.discover(Awaited::Discover);
    }

    /// Sends `notifications/initialized`, unless it was sent or the era has none.
    pub(crate) fn finish_handshake(&mut self) {
        if self.dialect == (Dialect::Handshake { has_said_initialized: false }) {
            self.dialect = Dialect::Handshake { has_said_initialized: true };
            self.requests.queue(frame::notification(INITIALIZED_METHOD, None));
        }
    }

    pub(crate) fn ask_for_all_logs(&mut self) {
        let params = Json::from_static(r#"{"level":"debug"}"#);
        self.requests.send("logging/setLevel", Some(&params), None);
    }

    // Calls.

    /// The id that the next request will have.
    pub(crate) fn next_id(&self) -> u64 {
        self.requests.last_id() + 1
    }

    /// Sends a call, and returns its id.
    pub(crate) fn call(&mut self, call: T, method: &str, params: Option<&Json>) -> u64 {
        // A call may overtake its own client's `notifications/initialized`.
        if self.readiness == Readiness::Ready {
            self.finish_handshake();
        }
        self.requests.send(method, params, Some(Awaited::Call(call)))
    }

    /// The calls in flight, oldest first.
    pub(crate) fn calls(&self) -> impl DoubleEndedIterator<Item = T> {
        self.requests.calls()
    }

    pub(crate) fn call_count(&self) -> usize {
        self.requests.call_count()
    }

    pub(crate) fn call_with_id(&self, id: u64) -> Option<T> {
        match self.requests.get(id) {
            Some(&Awaited::Call(call)) => Some(call),
            _ => None,
        }
    }

    /// Whether a response with this id would be of use.
    pub(crate) fn awaits(&self, id: u64) -> bool {
        self.requests.get(id).is_some()
    }

    /// Keeps a call running with nobody waiting for it. The server is not told.
    pub(crate) fn suspend(&mut self, id: u64) {
        self.requests.set(id, Awaited::Suspended);
    }

    /// Gives a suspended call a new caller.
    pub(crate) fn take_over(&mut self, id: u64, call: T) {
        self.requests.set(id, Awaited::Call(call));
    }

    /// Stops waiting for the caller's own `initialize`, which cannot be cancelled, and returns
    /// that caller.
    pub(crate) fn forget_initialize(&mut self) -> Option<T> {
        let id = self.requests.oldest_id()?;
        if self.readiness != Readiness::Starting {
            return None;
        }
        let call = self.call_with_id(id)?;
        self.requests.take(id);
        Some(call)
    }

    pub(crate) fn cancel(&mut self, id: u64) {
        self.requests.cancel(id);
    }

    /// A stateless server falls silent about a call once it has read the cancellation, and a busy
    /// one may take any time to. The answer to a request that follows shows that it has.
    pub(crate) fn ask_for_receipt(&mut self) {
        self.requests.take(self.receipt);
        self.receipt = self.requests.discover(Awaited::Receipt);
    }

    /// Sends a whole notification.
    pub(crate) fn notify(&mut self, message: Bytes) {
        self.requests.queue(message);
    }

    /// Answers a request of the server. `id` is raw JSON.
    pub(crate) fn reply(&mut self, id: &str, answer: Result<Json, RpcError>) {
        self.requests.queue(match answer {
            Ok(result) => frame::result(id, result.as_str()),
            Err(error) => frame::error(id, &error),
        });
    }

    // Subscriptions.

    /// For a handshake-era server. No more than `most_unconfirmed` are waited for.
    pub(crate) fn subscribe(&mut self, uri: &str, most_unconfirmed: usize) {
        self.subscriptions.subscribe(&mut self.requests, uri, most_unconfirmed);
    }

    pub(crate) fn unsubscribe(&mut self, uri: &str) {
        subscriptions::unsubscribe(&mut self.requests, uri);
    }

    /// For a stateless server: replaces the listen with one for just these topics.
    pub(crate) fn listen(&mut self, topics: Vec<&Topic>, most_unconfirmed: usize) {
        self.subscriptions.listen(&mut self.requests, topics, most_unconfirmed);
    }

    /// Whether the server will report changes of a topic that it was asked for.
    pub(crate) fn has_agreed_to(&self, topic: &Topic) -> bool {
        !self.is_stateless() || self.subscriptions.is_acknowledged(topic)
    }

    /// Has `call` wait until the server has confirmed every subscription so far.
    pub(crate) fn await_confirmation(&mut self, call: T) {
        self.subscriptions.add_waiter(self.requests.last_id(), call);
    }

    pub(crate) fn stop_awaiting_confirmation(&mut self, call: T) {
        self.subscriptions.remove_waiter(call);
    }

    pub(crate) fn awaiting_confirmation(&self) -> impl Iterator<Item = T> {
        self.subscriptions.waiters()
    }

    pub(crate) fn pop_confirmed(&mut self) -> Option<T> {
        self.subscriptions.pop_confirmed()
    }

    // What the server sends.

    /// `None` if the owner has nothing to do, but to send what is queued. A message that was a
    /// `Request` or a `Notification` changes nothing here, and so may be passed in again.
    pub(crate) fn receive(&mut self, message: &Message) -> Option<Received<T>> {
        match message.kind() {
            Kind::Response => {
                self.receive_response(message.id(), message.outcome()).map(Received::Event)
            }
            Kind::Request if message.method() == "ping" => {
                self.reply(message.id(), Ok(Json::empty()));
                None
            }
            Kind::Request => Some(Received::Request),
            Kind::Notification => self.receive_notification(message),
        }
    }

    pub(crate) fn receive_response(
        &mut self,
        raw_id: &str,
        answer: Result<Json, RpcError>,
    ) -> Option<ClientEvent<T>> {
        if let Readiness::Probing(step) = self.readiness {
            return self.receive_probe_response(step, raw_id, answer);
        }
        let id = json::own_id(raw_id)?;
        let awaited = self.requests.take(id)?;
        if answer.is_ok() {
            self.readiness = Readiness::Ready;
        }
        Some(match (awaited, answer) {
            (Awaited::Call(call), answer) => ClientEvent::Answer(call, answer),
            (Awaited::Suspended, answer) => ClientEvent::Unclaimed(answer),
            (Awaited::Discover | Awaited::Initialize, Ok(greeting)) => {
                self.finish_handshake();
                ClientEvent::Greeting(greeting)
            }
            (Awaited::Discover | Awaited::Initialize, Err(error)) => {
                ClientEvent::Failure(["refused to start: ", excerpt(&error.message())].concat())
            }
            (Awaited::Subscribe(uri), answer) => {
                self.subscriptions.note_answered(id);
                match answer {
                    Ok(_) => ClientEvent::Subscribed,
                    Err(error) => ClientEvent::SubscriptionRefused(Topic::Resource(uri), error),
                }
            }
            (Awaited::Listen, answer) => self.end_listen(id, answer.is_ok()),
            (Awaited::Receipt, _) => ClientEvent::Receipt,
        })
    }

    fn receive_probe_response(
        &mut self,
        step: ProbeStep,
        raw_id: &str,
        answer: Result<Json, RpcError>,
    ) -> Option<ClientEvent<T>> {
        // A server that cannot parse the probe may not have found its id.
        let id = if raw_id == "null" { self.requests.oldest_id() } else { json::own_id(raw_id) };
        let finding = match self.requests.take(id?)? {
            Awaited::Discover => step.judge_discover(answer),
            _ => step.judge_initialize(answer),
        };
        match finding {
            Finding::Speaks(era, greeting) => Some(ClientEvent::Probed(era, greeting)),
            Finding::Unusable(cause) => Some(ClientEvent::Failure(cause.into())),
            Finding::TryDiscover => {
                self.requests.discover(Awaited::Discover);
                None
            }
            Finding::Nothing => None,
        }
    }

    fn receive_notification(&mut self, message: &Message) -> Option<Received<T>> {
        let params = message.json(Field::Params);
        match message.method() {
            "notifications/cancelled" => {
                let raw_id = params?.get("requestId")?;
                if let Some(id) = json::own_id(raw_id.as_str())
                    && matches!(self.requests.get(id), Some(Awaited::Listen))
                {
                    self.requests.take(id);
                    return Some(Received::Event(self.end_listen(id, true)));
                }
                Some(Received::Event(ClientEvent::RequestCancelled(raw_id)))
            }
            "notifications/subscriptions/acknowledged" => {
                let is_new = self.is_stateless()
                    && self.subscriptions.acknowledge(&mut self.requests, message);
                is_new.then_some(Received::Event(ClientEvent::Subscribed))
            }
            method if !self.is_stateless() || method == PROGRESS_METHOD => {
                Some(Received::Notification(params))
            }
            method if Topic::is_change_notice(method) && self.subscriptions.is_stale(message) => {
                None
            }
            _ => Some(Received::Notification(params.map(translate::without_subscription_id))),
        }
    }

    /// A listen that the server refused is not sent again.
    fn end_listen(&mut self, id: u64, is_clean: bool) -> ClientEvent<T> {
        let was_current = self.subscriptions.note_answered(id);
        ClientEvent::ListenEnded { should_listen_again: was_current || is_clean }
    }

    pub(crate) fn check_invariants(&self) {
        assert_eq!(self.call_count(), self.calls().count(), "a client session's count of calls");
    }
}
