//! Subscriptions, wherever the bridge keeps them for a child: in a common pool, and for a session
//! of a stateless child.
//!
//! Each child of a pool is subscribed to all that the pool's clients watch: a handshake-era child
//! with one `resources/subscribe` for each URI, and a stateless one with a single listen, which is
//! replaced when the set changes. A client is answered once its child has confirmed.

use alloc::collections::{BTreeSet, VecDeque};
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use super::alarms::Alarm;
use super::child::{Pending, Phase};
use super::jobs::Stage;
use super::{Bridge, translate};
use crate::endpoint::{Call, CallId, Endpoint, SessionId, Target};
use crate::mcp::{Method, Topic};
use crate::table::Key;
use crate::wire::json::{self, Json, Object};
use crate::wire::rpc::{Field, Message, RpcError, meta_key};

const LISTS: [Topic; 3] = [Topic::Tools, Topic::Prompts, Topic::Resources];
const RELISTEN_DELAY: Duration = Duration::from_secs(1);
/// How many levels above an updated resource are searched for subscribers.
const MOST_ANCESTORS: usize = 32;

/// A child's side of its pool's subscriptions.
#[derive(Debug, Default)]
pub(super) struct Upstream {
    /// Requests to subscribe or listen that it has yet to confirm.
    unconfirmed: BTreeSet<u64>,
    /// Clients that wait for it to confirm every request up to some id.
    waiting: VecDeque<(u64, CallId)>,
    /// The listen whose notices count. Its successor takes over when that is acknowledged.
    listen: Option<u64>,
    /// What it acknowledged of that listen.
    agreed: BTreeSet<Topic>,
}

impl Upstream {
    pub(super) fn waiting_calls(&self) -> impl Iterator<Item = CallId> {
        self.waiting.iter().map(|&(_, call)| call)
    }
}

pub(super) fn is_change_notice(method: &str) -> bool {
    let named = [Topic::Resource(String::new()), Topic::Task(String::new())];
    LISTS.iter().chain(&named).any(|topic| topic.method() == method)
}

/// Who watches what, if `call` is a session's `resources/subscribe` or its inverse.
pub(super) fn session_subscription(call: &Call) -> Option<(Target, Topic)> {
    Some((call.session()?.into(), Topic::Resource(call.name()?.into_owned())))
}

impl Bridge {
    /// Serves `subscriptions/listen`, `resources/subscribe` or `resources/unsubscribe`.
    pub(super) fn subscribe(&mut self, endpoint: &mut Endpoint, call: &Call, pool: Key, key: Key) {
        let id = call.id();
        let offers =
            |topic: &Topic| self.greeting(pool).is_some_and(|it| translate::offers(it, topic));
        let wanted = match (call.kind(), session_subscription(call)) {
            (Method::Listen, _) => (endpoint.requested_topics(call))
                .map(|topics| (id.into(), topics.into_iter().filter(offers).collect())),
            _ if call.name().is_none() => {
                Err(RpcError::invalid_params("params.uri is not a string"))
            }
            _ if !offers(&Topic::Resource(String::new())) => {
                Err(RpcError::method_not_found(call.method()))
            }
            (Method::Subscribe, Some((session, topic))) => Ok((session, Vec::from([topic]))),
            // Without a session there is no stream to be told on, and nothing to undo.
            (_, subscription) => {
                if let Some((session, topic)) = subscription {
                    self.unwatch(endpoint, pool, session, [topic]);
                }
                return self.answer(endpoint, id, Ok(Json::empty()));
            }
        };
        match wanted {
            Ok((watcher, topics)) => self.watch(endpoint, pool, watcher, topics),
            Err(error) => return self.answer(endpoint, id, Err(error)),
        }
        let (Some(job), Some(child)) = (self.jobs.get_mut(&id), self.children.get_mut(key)) else {
            return;
        };
        job.stage = Stage::Confirming(key);
        child.upstream.waiting.push_back((child.last_id, id));
        self.alarms.set(Alarm::Waiting(id), endpoint.now(), self.config.queue_timeout);
        self.confirm_due(endpoint, key);
    }

    /// A session hears of every list, as it would from a child of its own.
    pub(super) fn watch_lists(&mut self, endpoint: &mut Endpoint, pool: Key, session: SessionId) {
        self.watch(endpoint, pool, session.into(), LISTS.into());
    }

    pub(super) fn unwatch_all(&mut self, endpoint: &mut Endpoint, pool: Key, watcher: Target) {
        let topics = self.pools.get(pool).map(|pool| pool.watchers.topics_of(watcher).cloned());
        self.unwatch(endpoint, pool, watcher, topics.into_iter().flatten().collect::<Vec<_>>());
    }

    /// A client has cancelled a subscription that was not confirmed yet.
    pub(super) fn abandon_subscription(
        &mut self,
        endpoint: &mut Endpoint,
        call: &Call,
        pool: Key,
        key: Key,
    ) {
        if let Some(child) = self.children.get_mut(key) {
            child.upstream.waiting.retain(|&(_, other)| other != call.id());
        }
        match session_subscription(call) {
            Some((session, topic)) => self.unwatch(endpoint, pool, session, [topic]),
            None => self.unwatch_all(endpoint, pool, call.id().into()),
        }
    }

    /// Subscribes a child that has just become ready.
    pub(super) fn restore_subscriptions(&mut self, endpoint: &mut Endpoint, key: Key) {
        let pool = self.children.get(key).and_then(|child| self.pools.get(child.pool?));
        let topics: Vec<_> =
            pool.into_iter().flat_map(|pool| pool.watchers.topics()).cloned().collect();
        self.tell_child(endpoint, key, &topics, true);
    }

    fn watch(
        &mut self,
        endpoint: &mut Endpoint,
        key: Key,
        watcher: Target,
        mut topics: Vec<Topic>,
    ) {
        let Some(pool) = self.pools.get_mut(key) else { return };
        topics.retain(|topic| {
            let is_new = !pool.watchers.is_watched(topic);
            pool.watchers.insert(watcher, topic.clone());
            is_new
        });
        for child in pool.children.clone() {
            self.tell_child(endpoint, child, &topics, true);
        }
    }

    fn unwatch(
        &mut self,
        endpoint: &mut Endpoint,
        key: Key,
        watcher: Target,
        topics: impl IntoIterator<Item = Topic>,
    ) {
        let Some(pool) = self.pools.get_mut(key) else { return };
        let unwatched: Vec<_> = (topics.into_iter())
            .filter(|topic| {
                pool.watchers.remove(watcher, topic) && !pool.watchers.is_watched(topic)
            })
            .collect();
        for child in pool.children.clone() {
            self.tell_child(endpoint, child, &unwatched, false);
        }
    }

    /// Tells a child that `topics` have gained their first watcher, or lost their last.
    fn tell_child(&mut self, endpoint: &mut Endpoint, key: Key, topics: &[Topic], is_on: bool) {
        let Some(child) = self.children.get(key).filter(|child| child.phase == Phase::Ready) else {
            return;
        };
        if child.is_stateless && !topics.is_empty() {
            return self.listen_upstream(endpoint, key);
        }
        for topic in topics {
            let Topic::Resource(uri) = topic else { continue };
            let params = Object::new().text("uri", uri).finish();
            if is_on {
                let pending = Pending::Subscribe(uri.clone());
                self.request_confirmation(endpoint, key, "resources/subscribe", &params, pending);
            } else {
                self.request(endpoint, key, "resources/unsubscribe", Some(&params), None);
            }
        }
    }

    /// Replaces a stateless child's listen with one for all that its pool watches now.
    pub(super) fn listen_upstream(&mut self, endpoint: &mut Endpoint, key: Key) {
        let Some(pool) = self.children.get(key).and_then(|child| child.pool) else { return };
        let (Some(greeting), Some(pool)) = (self.greeting(pool), self.pools.get(pool)) else {
            return;
        };
        let is_offered =
            |topic: &&Topic| !LISTS.contains(topic) || translate::offers(greeting, topic);
        let filter = Topic::filter(pool.watchers.topics().filter(is_offered));
        if filter.as_str() == "{}" {
            self.end_listens_before(endpoint, key, u64::MAX);
            return self.confirm_due(endpoint, key);
        }
        let params = translate::own_params(Some(&filter));
        self.request_confirmation(endpoint, key, "subscriptions/listen", &params, Pending::Listen);
    }

    fn request_confirmation(
        &mut self,
        endpoint: &mut Endpoint,
        key: Key,
        method: &str,
        params: &Json,
        pending: Pending,
    ) {
        let id = self.request(endpoint, key, method, Some(params), Some(pending));
        let most = endpoint.config().limits.calls.max(endpoint.config().limits.subscriptions);
        let Some(child) = self.children.get_mut(key) else { return };
        child.upstream.unconfirmed.insert(id);
        // A child that never confirms must not make the table grow.
        if child.upstream.unconfirmed.len() > most
            && let Some(oldest) = child.upstream.unconfirmed.pop_first()
        {
            child.pending.remove(&oldest);
        }
    }

    fn end_listens_before(&mut self, endpoint: &mut Endpoint, key: Key, id: u64) {
        let Some(child) = self.children.get_mut(key) else { return };
        let upstream = &mut child.upstream;
        let newer = upstream.unconfirmed.split_off(&id);
        let older = core::mem::replace(&mut upstream.unconfirmed, newer);
        let ended: Vec<_> = upstream.listen.take().into_iter().chain(older).collect();
        child.pending.retain(|id, _| !ended.contains(id));
        for id in ended {
            self.send_cancellation(endpoint, key, id);
        }
    }

    pub(super) fn take_acknowledgement(
        &mut self,
        endpoint: &mut Endpoint,
        key: Key,
        message: &Message,
    ) {
        if let Some(id) = subscription_id(message)
            && self
                .children
                .get_mut(key)
                .is_some_and(|it| it.is_stateless && it.upstream.unconfirmed.remove(&id))
        {
            self.end_listens_before(endpoint, key, id);
            let agreed =
                Topic::in_filter(message.json(Field::Params), usize::MAX).unwrap_or_default();
            if let Some(child) = self.children.get_mut(key) {
                (child.upstream.listen, child.upstream.agreed) = (Some(id), agreed);
            }
            self.confirm_due(endpoint, key);
        }
    }

    /// A stateless child has ended a listen. One that it refused is not sent again.
    pub(super) fn take_listen_end(
        &mut self,
        endpoint: &mut Endpoint,
        key: Key,
        id: u64,
        is_clean: bool,
    ) {
        let Some(child) = self.children.get_mut(key) else { return };
        child.upstream.unconfirmed.remove(&id);
        if child.upstream.listen.take_if(|listen| *listen == id).is_some() || is_clean {
            self.alarms.set(Alarm::Relisten(key), endpoint.now(), RELISTEN_DELAY);
        }
        self.confirm_due(endpoint, key);
    }

    /// A handshake-era child has answered `resources/subscribe`.
    pub(super) fn take_subscribed(
        &mut self,
        endpoint: &mut Endpoint,
        key: Key,
        id: u64,
        uri: String,
        answer: Result<Json, RpcError>,
    ) {
        let Some(child) = self.children.get_mut(key) else { return };
        child.upstream.unconfirmed.remove(&id);
        if let (Err(error), Some(pool)) = (answer, child.pool) {
            let refused = Topic::Resource(uri);
            for id in child.upstream.waiting_calls().collect::<Vec<_>>() {
                let Some(call) = self.jobs.get(&id).map(|job| job.call.clone()) else { continue };
                match session_subscription(&call) {
                    Some((_, topic)) if topic == refused => {
                        self.abandon_subscription(endpoint, &call, pool, key);
                        self.answer(endpoint, id, Err(error.clone()));
                    }
                    Some(_) => {}
                    None => self.unwatch(endpoint, pool, id.into(), [refused.clone()]),
                }
            }
        }
        self.confirm_due(endpoint, key);
    }

    fn confirm_due(&mut self, endpoint: &mut Endpoint, key: Key) {
        while let Some(upstream) = self.children.get_mut(key).map(|child| &mut child.upstream)
            && let Some(&(needed, call)) = upstream.waiting.front()
            && upstream.unconfirmed.first().is_none_or(|&oldest| oldest > needed)
        {
            upstream.waiting.pop_front();
            self.confirm(endpoint, call);
        }
    }

    /// Tells a client that it is subscribed: once its child says so, or is too slow to.
    pub(super) fn confirm(&mut self, endpoint: &mut Endpoint, id: CallId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        let Stage::Confirming(key) = job.stage else { return };
        self.alarms.clear(Alarm::Waiting(id));
        if let Some(child) = self.children.get_mut(key) {
            child.upstream.waiting.retain(|&(_, other)| other != id);
        }
        if job.call.kind() != Method::Listen {
            return self.answer(endpoint, id, Ok(Json::empty()));
        }
        job.stage = Stage::Listening;
        let pool = job.pool.and_then(|pool| self.pools.get(pool));
        let topics = pool.into_iter().flat_map(|pool| pool.watchers.topics_of(id.into()));
        let child = self.children.get(key).filter(|child| child.is_stateless);
        let agreed =
            topics.filter(|topic| child.is_none_or(|it| it.upstream.agreed.contains(topic)));
        // If this fails, `Cancelled` follows.
        let _ = endpoint.open_listen(id, Ok(agreed.cloned().collect()));
    }

    /// Gives a change notice to those of a child's pool who watch for it.
    pub(super) fn spread(&mut self, endpoint: &mut Endpoint, key: Key, message: &Message) {
        let Some(child) = self.children.get(key) else { return };
        let Some(pool) = child.pool.and_then(|pool| self.pools.get(pool)) else { return };
        if child.is_stateless
            && subscription_id(message).is_some_and(|id| Some(id) != child.upstream.listen)
        {
            return;
        }
        let (method, mut params) = (message.method(), message.json(Field::Params));
        if child.is_stateless {
            params = translate::untagged(params);
        }
        let (uri, task) = (message.string(Field::Uri), message.string(Field::TaskId));
        // An update may be about a part of the resource that was subscribed to.
        let uris = uri.iter().flat_map(|uri| {
            let ends =
                uri.rmatch_indices('/').take(MOST_ANCESTORS).flat_map(|(at, _)| [at + 1, at]);
            [uri.len()].into_iter().chain(ends).map(|end| Topic::Resource(uri[..end].into()))
        });
        let topics = LISTS.into_iter().chain(uris).chain(task.map(|id| Topic::Task(id.into())));
        let mut watchers = BTreeSet::new();
        for topic in topics.filter(|topic| topic.method() == method) {
            watchers.extend(pool.watchers.subscribers(&topic));
        }
        for watcher in watchers {
            // Nothing may come before a listen's acknowledgement.
            if !matches!(watcher, Target::Call(id) if self.jobs.get(&id).is_none_or(|job| job.stage != Stage::Listening))
            {
                endpoint.deliver(watcher, method, params.as_ref());
            }
        }
    }
}

fn subscription_id(message: &Message) -> Option<u64> {
    json::own_id(json::member(message.present(Field::Meta)?, meta_key::SUBSCRIPTION)?)
}
