//! A client's ids, the requests that wait for a response, and the messages that wait to be sent.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::string::String;

use bytes::Bytes;

use crate::mcp::translate::{OWN_INFO, STATELESS_VERSION};
use crate::mcp::{Abilities, Version};
use crate::wire::json::{Json, Object};
use crate::wire::rpc::{frame, meta_key};

/// What the response to a request is needed for.
#[derive(Debug)]
pub(super) enum Awaited<T> {
    Call(T),
    /// A call that runs on while nobody waits for it.
    Suspended,
    Discover,
    Initialize,
    Subscribe(String),
    Listen,
    Receipt,
}

#[derive(Debug)]
pub(super) struct Requests<T> {
    /// The server's own requests count for themselves.
    last_id: u64,
    awaited: BTreeMap<u64, Awaited<T>>,
    call_count: usize,
    unsent: VecDeque<Bytes>,
}

impl<T: Copy> Requests<T> {
    pub(super) fn new() -> Self {
        Self { last_id: 0, awaited: BTreeMap::new(), call_count: 0, unsent: VecDeque::new() }
    }

    pub(super) fn last_id(&self) -> u64 {
        self.last_id
    }

    pub(super) fn oldest_id(&self) -> Option<u64> {
        self.awaited.keys().next().copied()
    }

    pub(super) fn call_count(&self) -> usize {
        self.call_count
    }

    pub(super) fn calls(&self) -> impl DoubleEndedIterator<Item = T> {
        self.awaited.values().filter_map(|awaited| match awaited {
            Awaited::Call(call) => Some(*call),
            _ => None,
        })
    }

    pub(super) fn get(&self, id: u64) -> Option<&Awaited<T>> {
        self.awaited.get(&id)
    }

    pub(super) fn set(&mut self, id: u64, awaited: Awaited<T>) {
        if let Awaited::Call(_) = awaited {
            self.call_count += 1;
        }
        if let Some(Awaited::Call(_)) = self.awaited.insert(id, awaited) {
            self.call_count -= 1;
        }
    }

    pub(super) fn take(&mut self, id: u64) -> Option<Awaited<T>> {
        let awaited = self.awaited.remove(&id)?;
        if let Awaited::Call(_) = awaited {
            self.call_count -= 1;
        }
        Some(awaited)
    }

    pub(super) fn queue(&mut self, message: Bytes) {
        self.unsent.push_back(message);
    }

    pub(super) fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub(super) fn poll_message(&mut self) -> Option<Bytes> {
        self.unsent.pop_front()
    }

    /// Queues a request, and returns its id. If nothing awaits its response, that is dropped.
    pub(super) fn send(
        &mut self,
        method: &str,
        params: Option<&Json>,
        awaited: Option<Awaited<T>>,
    ) -> u64 {
        self.last_id += 1;
        if let Some(awaited) = awaited {
            self.set(self.last_id, awaited);
        }
        self.queue(frame::request(itoa::Buffer::new().format(self.last_id), method, params));
        self.last_id
    }

    pub(super) fn cancel(&mut self, id: u64) {
        self.take(id);
        let params = Object::new().integer("requestId", id).finish();
        self.queue(frame::notification("notifications/cancelled", Some(&params)));
    }

    pub(super) fn initialize(&mut self, abilities: Abilities) -> u64 {
        let params = Object::new()
            .text("protocolVersion", Version::V2025_11_25.as_str())
            .raw("capabilities", abilities.to_capabilities().as_str())
            .raw("clientInfo", OWN_INFO)
            .finish();
        self.send("initialize", Some(&params), Some(Awaited::Initialize))
    }

    pub(super) fn discover(&mut self, awaited: Awaited<T>) -> u64 {
        self.send("server/discover", Some(&stateless_params("{}")), Some(awaited))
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
