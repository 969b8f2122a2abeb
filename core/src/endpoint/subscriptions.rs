//! Who hears of which change: sessions on their listening stream, and `subscriptions/listen`.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::vec::Vec;

use super::Endpoint;
use super::call::{Phase, Tally};
use super::event::{Call, CallId, Event, Gone, SessionId, Target};
use crate::mcp::{Method, Topic};
use crate::table::Key;
use crate::wire::json::{Json, Object};
use crate::wire::rpc::RpcError;

/// What one subscription costs in the index, beyond two copies of its URI.
const OVERHEAD: usize = 640;

fn cost_of(topic: &Topic) -> usize {
    match topic {
        Topic::Resource(name) | Topic::Task(name) => OVERHEAD + 2 * name.len(),
        _ => 0,
    }
}

#[derive(Debug, Default)]
pub(crate) struct Index {
    /// Sessions that have had a listening stream. They hear of every list.
    pub(super) listening: BTreeSet<Key>,
    by_topic: BTreeMap<Topic, BTreeSet<Target>>,
    by_subscriber: BTreeMap<Target, BTreeSet<Topic>>,
}

impl Index {
    pub(crate) fn len(&self) -> usize {
        self.by_topic.len()
    }

    pub(crate) fn is_watched(&self, topic: &Topic) -> bool {
        self.by_topic.contains_key(topic)
    }

    pub(crate) fn subscribers(&self, topic: &Topic) -> impl Iterator<Item = Target> + use<'_> {
        self.by_topic.get(topic).into_iter().flatten().copied()
    }

    #[cfg(feature = "bridge")]
    pub(crate) fn topics(&self) -> impl Iterator<Item = &Topic> {
        self.by_topic.keys()
    }

    #[cfg(feature = "bridge")]
    pub(crate) fn topics_of(&self, subscriber: Target) -> impl Iterator<Item = &Topic> {
        self.by_subscriber.get(&subscriber).into_iter().flatten()
    }

    pub(crate) fn remove_all(&mut self, subscriber: Target) {
        for topic in self.by_subscriber.remove(&subscriber).into_iter().flatten() {
            remove_pair(&mut self.by_topic, &topic, &subscriber);
        }
    }

    fn contains(&self, subscriber: Target, topic: &Topic) -> bool {
        self.by_topic.get(topic).is_some_and(|subscribers| subscribers.contains(&subscriber))
    }

    pub(crate) fn insert(&mut self, subscriber: Target, topic: Topic) -> bool {
        self.by_topic.entry(topic.clone()).or_default().insert(subscriber);
        self.by_subscriber.entry(subscriber).or_default().insert(topic)
    }

    pub(crate) fn remove(&mut self, subscriber: Target, topic: &Topic) -> bool {
        remove_pair(&mut self.by_topic, topic, &subscriber);
        remove_pair(&mut self.by_subscriber, &subscriber, topic)
    }
}

fn remove_pair<K: Ord, V: Ord>(map: &mut BTreeMap<K, BTreeSet<V>>, key: &K, value: &V) -> bool {
    let Some(values) = map.get_mut(key) else { return false };
    let was_there = values.remove(value);
    if values.is_empty() {
        map.remove(key);
    }
    was_there
}

impl Endpoint {
    /// Tells every client that cares, in any era and on any mount, that `topic` has changed.
    ///
    /// This cannot wait for one slow reader. A client that falls a whole budget behind a stream
    /// that is already full is disconnected, so it knows that it missed something.
    pub fn publish(&mut self, topic: &Topic) {
        let params = match topic {
            Topic::Resource(uri) => Some(Object::new().text("uri", uri).finish()),
            Topic::Task(id) => self.describe_task_named(id),
            _ => None,
        };
        let subscribers = self.subscriptions.subscribers(topic);
        let is_list = cost_of(topic) == 0;
        let sessions = self
            .subscriptions
            .listening
            .iter()
            .take_while(|_| is_list)
            .map(|&key| SessionId(key).into());
        for target in subscribers.chain(sessions).collect::<Vec<_>>() {
            self.deliver(target, topic.method(), params.as_ref());
        }
    }

    /// Accepts a `subscriptions/listen`, for those of its topics that `offers` says yes to, and
    /// returns them. The call then stays open, and ends with [`Event::Cancelled`].
    ///
    /// If the request is invalid, it is refused here, and that event follows at once.
    pub fn accept_listen(
        &mut self,
        call: CallId,
        mut offers: impl FnMut(&Topic) -> bool,
    ) -> Result<Vec<Topic>, Gone> {
        let listen = &self.calls.get(call.0).ok_or(Gone)?.call;
        let requested = self.requested_topics(listen).map(|topics| {
            let is_known = |topic: &Topic| match topic {
                Topic::Task(id) => self.find_task(listen, id).is_some(),
                _ => true,
            };
            topics.into_iter().filter(|topic| is_known(topic) && offers(topic)).collect()
        });
        self.open_listen(call, requested)
    }

    /// Acknowledges a `subscriptions/listen` for exactly these topics, or refuses it.
    pub(crate) fn open_listen(
        &mut self,
        call: CallId,
        requested: Result<Vec<Topic>, RpcError>,
    ) -> Result<Vec<Topic>, Gone> {
        let key = call.0;
        let state =
            self.calls.get(key).filter(|state| state.call.kind() == Method::Listen).ok_or(Gone)?;
        if !matches!(state.phase, Phase::Running) {
            return Err(Gone);
        }
        let requested = requested.and_then(|topics| match self.stream_for(call.into()) {
            Ok(Some(_)) => Ok(topics),
            _ => Err(RpcError::refuse(406, "media_type", "Accept must allow text/event-stream")),
        });
        let topics: Vec<_> = match requested {
            Ok(topics) => topics,
            Err(error) => {
                self.abandon_call(key, Some(error));
                return Ok(Vec::new());
            }
        };
        let state = self.calls.get_mut(key).ok_or(Gone)?;
        state.phase = Phase::Listening(topics.iter().map(cost_of).sum());
        let is_ending =
            state.owner.is_some_and(|owner| !self.can_answer(owner)) || self.is_draining();
        for topic in &topics {
            self.subscriptions.insert(call.into(), topic.clone());
        }
        self.recharge_call(key);
        let params = Object::new().raw("notifications", Topic::filter(&topics).as_str()).finish();
        self.deliver(call.into(), "notifications/subscriptions/acknowledged", Some(&params));
        if is_ending {
            self.end_listen(key);
        }
        Ok(topics)
    }

    /// Sends a change notice, which may be neither delayed nor lost in silence.
    pub(crate) fn deliver(&mut self, target: Target, method: &str, params: Option<&Json>) {
        let Ok(Some(key)) = self.stream_for(target) else { return };
        let message = self.frame_notification(target, method, params);
        if self.is_backed_up(key)
            && let Some(stream) = self.streams.get_mut(key)
        {
            stream.overdraft += message.len();
            if stream.overdraft > self.config.limits.overdraft_bytes() {
                return self.abort_stream(key, || RpcError::past_limit(503, "stream_bytes"));
            }
        }
        self.push(key, message);
        self.shed();
    }

    /// Ends a `subscriptions/listen` cleanly. Any other call is left alone.
    pub(super) fn end_listen(&mut self, key: Key) {
        if let Some(state) =
            self.calls.get(key).filter(|state| matches!(state.phase, Phase::Listening(_)))
        {
            let result = state.call.tag(&Json::from_static(r#"{"resultType":"complete"}"#));
            self.emit(Event::Cancelled(CallId(key)));
            self.end_call(key, Some(Ok(&result)), Tally::Ok);
        }
    }

    pub(super) fn check_subscription_room(&self, key: Key, uri: &str) -> Result<(), RpcError> {
        let limits = &self.config.limits;
        match self.sessions.table.get(key) {
            _ if self
                .subscriptions
                .contains(SessionId(key).into(), &Topic::Resource(uri.into())) =>
            {
                Ok(())
            }
            Some(session) if session.subscriptions as usize >= limits.subscriptions => {
                Err(RpcError::past_limit(429, "subscriptions"))
            }
            Some(session) if session.charged >= limits.subscription_bytes() => {
                Err(RpcError::past_limit(429, "session_bytes"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn set_subscription(
        &mut self,
        key: Key,
        uri: String,
        is_on: bool,
    ) -> Result<(), RpcError> {
        if is_on {
            self.check_subscription_room(key, &uri)?;
        }
        let (subscriber, topic) = (SessionId(key).into(), Topic::Resource(uri));
        let size = cost_of(&topic) as isize;
        let change = match is_on {
            true if self.is_session_open(key)
                && self.subscriptions.insert(subscriber, topic.clone()) =>
            {
                1
            }
            false if self.subscriptions.remove(subscriber, &topic) => -1,
            _ => return Ok(()),
        };
        if let Some(session) = self.sessions.table.get_mut(key) {
            session.subscriptions = session.subscriptions.saturating_add_signed(change);
        }
        self.charge_session(key, size * change as isize);
        Ok(())
    }

    pub(crate) fn requested_topics(&self, call: &Call) -> Result<BTreeSet<Topic>, RpcError> {
        let topics = Topic::in_filter(call.params(), self.config.limits.subscriptions)?;
        if topics.iter().any(|topic| matches!(topic, Topic::Task(_))) {
            call.require_tasks()?;
        }
        Ok(topics)
    }
}
