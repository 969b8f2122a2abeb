//! A client's ids, the requests that wait for a response, and the messages that wait to be sent.

use alloc::collections::{BTreeMap, VecDeque};

use super::lists::Fetch;
use super::{Answer, ClientSession, Readiness};
use crate::mcp::translate::{OWN_INFO, STATELESS_VERSION};
use crate::util::prelude::*;
use crate::wire::{Json, Object, frame, json, meta_key};

/// What the response to a request is needed for.
#[derive(Debug)]
pub(crate) enum Awaited<T> {
    Call(T),
    /// A call that runs on while nobody waits for it.
    Suspended,
    Discover,
    Initialize,
    Subscribe(String),
    Listen,
    List(Box<Fetch>),
    Receipt,
}

impl<T: Copy> Awaited<T> {
    fn call(&self) -> Option<T> {
        if let Self::Call(call) = self { Some(*call) } else { None }
    }
}

#[derive(Debug)]
pub(super) struct Requests<T> {
    /// The server's own requests count for themselves.
    last_id: u64,
    awaited: BTreeMap<u64, Awaited<T>>,
    call_count: usize,
    unsent: VecDeque<Json>,
    /// The id of the last reply to the server, if it could be one of the session's own.
    last_reply: Option<u64>,
}

impl<T> Requests<T> {
    pub(super) fn new() -> Self {
        let (awaited, unsent) = Default::default();
        Self { last_id: 0, awaited, call_count: 0, unsent, last_reply: None }
    }
}

impl<T: Copy + PartialEq> ClientSession<T> {
    pub(crate) fn has_unsent(&self) -> bool {
        !self.requests.unsent.is_empty()
    }

    /// The next message to send to the server.
    pub(crate) fn poll_message(&mut self) -> Option<Json> {
        self.requests.unsent.pop_front()
    }

    /// Sends a whole message that expects no response.
    pub(crate) fn send(&mut self, message: Json) {
        self.strays.add_excuse(self.next_id());
        self.requests.unsent.push_back(message);
    }

    /// Answers a request of the server. `id` is raw JSON.
    pub(crate) fn reply(&mut self, id: &str, answer: Answer) {
        self.requests.last_reply = json::own_id(id);
        self.send(match answer {
            Ok(result) => frame::result(id, &result),
            Err(error) => frame::error(id, &error),
        });
    }

    /// Whether a response with this id may be the server's copy of the last reply to it. True once.
    pub(crate) fn take_echo(&mut self, id: u64) -> bool {
        self.requests.last_reply.take_if(|reply| *reply == id).is_some()
    }

    /// The request that a response with this raw id is for, if one ever had that id. Until a
    /// session is ready it sends only requests, so an error that names none is for the oldest.
    pub(crate) fn id_meant_by(&self, raw_id: &str, is_error: bool) -> Option<u64> {
        let named = json::own_id(raw_id).filter(|id| (1..self.next_id()).contains(id));
        if named.is_none() && is_error && self.readiness != Readiness::Ready {
            return self.oldest_id();
        }
        named
    }

    /// The id that the next request will have.
    pub(crate) fn next_id(&self) -> u64 {
        self.requests.last_id + 1
    }

    /// Sends a request, and returns the id that is then to be awaited.
    pub(super) fn request(&mut self, method: &str, params: Option<&Json>) -> u64 {
        let id = self.next_id();
        self.requests.last_id = id;
        let request = frame::request(itoa::Buffer::new().format(id), method, params);
        self.requests.unsent.push_back(request);
        id
    }

    /// Sends a request whose response is of no interest.
    pub(super) fn tell(&mut self, method: &str, params: &Json) {
        self.strays.add_excuse(self.next_id());
        let id = self.request(method, Some(params));
        self.dismiss(id);
    }

    pub(crate) fn cancel(&mut self, id: u64) {
        self.dismiss(id);
        self.send(frame::cancellation(id));
    }

    /// The calls in flight, oldest first.
    pub(crate) fn calls(&self) -> impl DoubleEndedIterator<Item = T> {
        self.requests.awaited.values().filter_map(Awaited::call)
    }

    /// The id of the one call that the server is working on, suspended or not.
    pub(crate) fn only_call(&self) -> Option<u64> {
        let is_call =
            |awaited: &Awaited<T>| matches!(awaited, Awaited::Call(_) | Awaited::Suspended);
        let mut calls = self.requests.awaited.iter().filter(|(_, awaited)| is_call(awaited));
        let (&id, _) = calls.next()?;
        calls.next().is_none().then_some(id)
    }

    pub(crate) fn call_count(&self) -> usize {
        self.requests.call_count
    }

    pub(crate) fn awaited(&self, id: u64) -> Option<&Awaited<T>> {
        self.requests.awaited.get(&id)
    }

    pub(super) fn all_awaited(&self) -> impl Iterator<Item = &Awaited<T>> {
        self.requests.awaited.values()
    }

    pub(crate) fn call_with_id(&self, id: u64) -> Option<T> {
        self.awaited(id)?.call()
    }

    pub(super) fn oldest_id(&self) -> Option<u64> {
        self.requests.awaited.keys().next().copied()
    }

    /// The requests up to `newest_id` that are owed a response. A listen may never get one.
    pub(super) fn suspects(&self, newest_id: u64) -> impl Iterator<Item = u64> {
        let awaited = self.requests.awaited.range(..=newest_id);
        awaited.filter(|(_, awaited)| !matches!(awaited, Awaited::Listen)).map(|(&id, _)| id)
    }

    /// Changes who waits for a response. The server is not told.
    pub(crate) fn set_awaited(&mut self, id: u64, awaited: Awaited<T>) {
        self.requests.call_count += usize::from(awaited.call().is_some());
        if let Some(Awaited::Call(_)) = self.requests.awaited.insert(id, awaited) {
            self.requests.call_count -= 1;
        }
    }

    pub(super) fn take_awaited(&mut self, id: u64) -> Option<Awaited<T>> {
        let awaited = self.requests.awaited.remove(&id)?;
        self.requests.call_count -= usize::from(awaited.call().is_some());
        Some(awaited)
    }
}

/// The parameters of a stateless request that is the session's own, and no caller's.
pub(super) fn stateless_params(capabilities: &str) -> Json {
    let meta = Object::new()
        .raw(meta_key::VERSION, STATELESS_VERSION)
        .raw(meta_key::CAPABILITIES, capabilities)
        .raw(meta_key::CLIENT_INFO, OWN_INFO)
        .finish();
    Object::new().raw("_meta", meta.as_str()).finish()
}
