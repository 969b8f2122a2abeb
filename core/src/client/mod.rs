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

pub(crate) use self::probe::{Era, ProbeStep};
pub(crate) use self::requests::Awaited;
use self::requests::{Requests, stateless_params};
use self::subscriptions::Subscriptions;
use crate::mcp::translate::{OWN_INFO, without_subscription_id};
use crate::mcp::{Abilities, PROGRESS_METHOD, Topic, Version};
use crate::util::prelude::*;
use crate::wire::{Field, Json, Kind, Message, Object, RpcError, RpcResult, excerpt, frame, json};

pub(crate) const INITIALIZED_METHOD: &str = "notifications/initialized";

/// What a response says.
pub(crate) type Answer = RpcResult<Json>;

/// `T` is the owner's name for a call.
#[derive(Debug)]
pub(crate) struct ClientSession<T> {
    readiness: Readiness,
    is_stateless: bool,
    has_said_initialized: bool,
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
    Answer(T, Answer),
    /// A call has ended while it was suspended.
    Unclaimed(Answer),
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
            is_stateless: false,
            has_said_initialized: false,
            requests: Requests::new(),
            subscriptions: Subscriptions::new(),
            receipt: 0,
        }
    }

    pub(crate) fn readiness(&self) -> Readiness {
        self.readiness
    }

    pub(crate) fn is_stateless(&self) -> bool {
        self.is_stateless
    }

    /// Sends `initialize` on behalf of clients with these abilities.
    pub(crate) fn greet_with_handshake(&mut self, abilities: Abilities) {
        let params = Object::new()
            .text("protocolVersion", Version::V2025_11_25.as_str())
            .raw("capabilities", abilities.to_capabilities().as_str())
            .raw("clientInfo", OWN_INFO)
            .finish();
        let id = self.request("initialize", Some(&params));
        self.set_awaited(id, Awaited::Initialize);
    }

    /// Speaks 2026-07-28 from now on.
    pub(crate) fn greet_as_stateless(&mut self) {
        self.is_stateless = true;
        self.discover(Awaited::Discover);
    }

    fn discover(&mut self, awaited: Awaited<T>) -> u64 {
        let id = self.request("server/discover", Some(&stateless_params("{}")));
        self.set_awaited(id, awaited);
        id
    }

    /// Sends `notifications/initialized`, unless it was sent or the era has none.
    pub(crate) fn finish_handshake(&mut self) {
        if !self.is_stateless && !self.has_said_initialized {
            self.has_said_initialized = true;
            self.send(frame::notification(INITIALIZED_METHOD, None));
        }
    }

    pub(crate) fn ask_for_all_logs(&mut self) {
        self.request("logging/setLevel", Some(&Json::from_static(r#"{"level":"debug"}"#)));
    }

    /// Sends a call, and returns its id.
    pub(crate) fn call(&mut self, call: T, method: &str, params: Option<&Json>) -> u64 {
        // A call may overtake its own client's `notifications/initialized`.
        if self.readiness == Readiness::Ready {
            self.finish_handshake();
        }
        let id = self.request(method, params);
        self.set_awaited(id, Awaited::Call(call));
        id
    }

    /// Stops waiting for a caller's own `initialize`, which cannot be cancelled, and returns it.
    pub(crate) fn forget_initialize(&mut self) -> Option<T> {
        let initialize = self.calls().next()?;
        if self.readiness != Readiness::Starting {
            return None;
        }
        self.take_awaited(self.oldest_id()?);
        Some(initialize)
    }

    /// A stateless server falls silent about a call once it has read the cancellation, and a busy
    /// one may take any time to. The answer to a request that follows shows that it has.
    pub(crate) fn ask_for_receipt(&mut self) {
        self.take_awaited(self.receipt);
        self.receipt = self.discover(Awaited::Receipt);
    }

    /// `None` if the owner has nothing to do, but to send what is queued. A message that was a
    /// `Request` or a `Notification` changes nothing here, and so may be passed in again.
    pub(crate) fn receive(&mut self, message: &Message) -> Option<Received<T>> {
        let params = || message.json(Field::Params);
        let event = match (message.kind(), message.method()) {
            (Kind::Response, _) => self.receive_response(message.id(), message.outcome())?,
            (Kind::Request, "ping") => {
                self.reply(message.id(), Ok(Json::empty()));
                return None;
            }
            (Kind::Request, _) => return Some(Received::Request),
            (_, "notifications/cancelled") => self.take_cancellation(params()?.get("requestId")?),
            (_, "notifications/subscriptions/acknowledged") if !self.is_stateless => return None,
            (_, "notifications/subscriptions/acknowledged") => self.acknowledge(message)?,
            (_, method) if !self.is_stateless || method == PROGRESS_METHOD => {
                return Some(Received::Notification(params()));
            }
            _ if self.is_repeat(message) => return None,
            _ => return Some(Received::Notification(params().map(without_subscription_id))),
        };
        Some(Received::Event(event))
    }

    /// It names one of the server's own requests, or a listen that the server has ended.
    fn take_cancellation(&mut self, raw_id: Json) -> ClientEvent<T> {
        match json::own_id(raw_id.as_str()) {
            Some(id) if matches!(self.awaited(id), Some(Awaited::Listen)) => {
                self.take_awaited(id);
                self.end_listen(id, true)
            }
            _ => ClientEvent::RequestCancelled(raw_id),
        }
    }

    /// `id` is raw JSON.
    pub(crate) fn receive_response(&mut self, id: &str, answer: Answer) -> Option<ClientEvent<T>> {
        if self.is_probe() {
            return self.judge_probe(id, answer);
        }
        let id = json::own_id(id)?;
        let awaited = self.take_awaited(id)?;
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
                self.confirm(id);
                match answer {
                    Ok(_) => ClientEvent::Subscribed,
                    Err(error) => ClientEvent::SubscriptionRefused(Topic::Resource(uri), error),
                }
            }
            (Awaited::Listen, answer) => self.end_listen(id, answer.is_ok()),
            (Awaited::Receipt, _) => ClientEvent::Receipt,
        })
    }
}
