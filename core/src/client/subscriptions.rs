//! What a client has asked its server to report, and who waits for the server to confirm that.
//!
//! A handshake-era server gets one `resources/subscribe` for each URI. A stateless one gets a
//! single listen, which is replaced when the set of topics changes.

use alloc::collections::{BTreeSet, VecDeque};
use alloc::vec::Vec;

use super::requests::{Awaited, Requests, stateless_params};
use crate::mcp::{TASKS_EXTENSION, Topic};
use crate::wire::json::{self, Object};
use crate::wire::rpc::{Field, Message, meta_key};

#[derive(Debug)]
pub(super) struct Subscriptions<T> {
    /// Requests to subscribe or listen that the server has yet to confirm.
    unconfirmed: BTreeSet<u64>,
    /// Callers that wait for it to confirm every request up to some id.
    waiters: VecDeque<(u64, T)>,
    /// The listen whose notices count. Its successor takes over when that is acknowledged.
    listen: Option<u64>,
    /// What the server acknowledged of that listen.
    acknowledged: BTreeSet<Topic>,
}

impl<T: Copy + PartialEq> Subscriptions<T> {
    pub(super) fn new() -> Self {
        let (unconfirmed, waiters, acknowledged) = Default::default();
        Self { unconfirmed, waiters, listen: None, acknowledged }
    }

    pub(super) fn subscribe(&mut self, requests: &mut Requests<T>, uri: &str, most: usize) {
        let params = Object::new().text("uri", uri).finish();
        let awaited = Awaited::Subscribe(uri.into());
        let id = requests.send("resources/subscribe", Some(&params), Some(awaited));
        self.add_unconfirmed(requests, id, most);
    }

    pub(super) fn listen(&mut self, requests: &mut Requests<T>, topics: Vec<&Topic>, most: usize) {
        if topics.is_empty() {
            return self.cancel_listens_before(requests, u64::MAX);
        }
        let mut capabilities = Object::new();
        if topics.iter().any(|topic| matches!(topic, Topic::Task(_))) {
            let extensions = Object::new().raw(TASKS_EXTENSION, "{}").finish();
            capabilities.raw("extensions", extensions.as_str());
        }
        let params = stateless_params(capabilities.finish().as_str())
            .with(&[("notifications", Some(Topic::filter(topics).as_str()))]);
        let id = requests.send("subscriptions/listen", Some(&params), Some(Awaited::Listen));
        self.add_unconfirmed(requests, id, most);
    }

    /// Takes the acknowledgement of a listen. `false` if none was waited for.
    pub(super) fn acknowledge(&mut self, requests: &mut Requests<T>, message: &Message) -> bool {
        let Some(id) = subscription_id(message) else { return false };
        if !self.unconfirmed.remove(&id) {
            return false;
        }
        self.cancel_listens_before(requests, id);
        self.listen = Some(id);
        self.acknowledged =
            Topic::in_filter(message.json(Field::Params), usize::MAX).unwrap_or_default();
        true
    }

    /// Notes the response to a subscription or a listen. `true` if it ends the current listen.
    pub(super) fn note_answered(&mut self, id: u64) -> bool {
        self.unconfirmed.remove(&id);
        self.listen.take_if(|listen| *listen == id).is_some()
    }

    pub(super) fn is_acknowledged(&self, topic: &Topic) -> bool {
        self.acknowledged.contains(topic)
    }

    /// Whether a notice came on a listen other than the current one, which reports it too.
    pub(super) fn is_stale(&self, notice: &Message) -> bool {
        subscription_id(notice).is_some_and(|id| Some(id) != self.listen)
    }

    pub(super) fn add_waiter(&mut self, last_id: u64, call: T) {
        self.waiters.push_back((last_id, call));
    }

    pub(super) fn remove_waiter(&mut self, call: T) {
        self.waiters.retain(|&(_, other)| other != call);
    }

    pub(super) fn waiters(&self) -> impl Iterator<Item = T> {
        self.waiters.iter().map(|&(_, call)| call)
    }

    pub(super) fn pop_confirmed(&mut self) -> Option<T> {
        let &(last_id, call) = self.waiters.front()?;
        if self.unconfirmed.first().is_some_and(|&oldest| oldest <= last_id) {
            return None;
        }
        self.waiters.pop_front();
        Some(call)
    }

    fn add_unconfirmed(&mut self, requests: &mut Requests<T>, id: u64, most: usize) {
        self.unconfirmed.insert(id);
        // A server that never confirms must not make the table grow.
        if self.unconfirmed.len() > most
            && let Some(oldest) = self.unconfirmed.pop_first()
        {
            requests.take(oldest);
        }
    }

    fn cancel_listens_before(&mut self, requests: &mut Requests<T>, id: u64) {
        let newer = self.unconfirmed.split_off(&id);
        let older = core::mem::replace(&mut self.unconfirmed, newer);
        for id in self.listen.take().into_iter().chain(older) {
            requests.cancel(id);
        }
    }
}

pub(super) fn unsubscribe<T: Copy>(requests: &mut Requests<T>, uri: &str) {
    requests.send("resources/unsubscribe", Some(&Object::new().text("uri", uri).finish()), None);
}

fn subscription_id(message: &Message) -> Option<u64> {
    json::own_id(json::member(message.present(Field::Meta)?, meta_key::SUBSCRIPTION)?)
}
