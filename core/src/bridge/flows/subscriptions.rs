//! Subscriptions, wherever the bridge keeps them for an upstream: in a common pool, and for a
//! session of a stateless upstream.
//!
//! Each upstream of a pool is subscribed to all that the pool's clients watch. A client is answered
//! once its upstream has confirmed.

use super::{Parts, ServerId, UpstreamId, UpstreamSession, greeting_for};
use crate::bridge::pools::PoolId;
use crate::bridge::relay::Stage;
use crate::client::Readiness;
use crate::endpoint::{Call, CallId, SessionId, Subscribers, Target};
use crate::mcp::{Method, Topic, greeting};
use crate::util::prelude::*;
use crate::wire::{Json, Object, RpcError, RpcResult};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Change {
    Added,
    Removed,
}

/// Serves `subscriptions/listen`, `resources/subscribe` or `resources/unsubscribe`.
pub(super) fn serve_call(parts: &mut Parts, call: &Call, pool: PoolId, upstream: UpstreamId) {
    let id = call.id();
    let wanted = match (call.kind(), session_subscription(call)) {
        (Method::Listen, _) => listen_topics(parts, call, pool).map(|topics| (id.into(), topics)),
        _ if call.name().is_none() => Err(RpcError::invalid_params("params.uri is not a string")),
        _ if !offers(parts, pool, &Topic::Resource(String::new())) => {
            Err(RpcError::method_not_found(call.method()))
        }
        // If the repeat failed in an outage, it would take the first with it.
        (Method::Subscribe, Some((session, topic)))
            if parts.remotes.contains(upstream) && is_subscribed(parts, pool, session, &topic) =>
        {
            return parts.answer(id, Ok(Json::empty()));
        }
        (Method::Subscribe, Some((session, topic))) => Ok((session, Vec::from([topic]))),
        (_, Some((session, topic))) => {
            unwatch(parts, pool, session, [topic].into());
            return parts.answer(id, Ok(Json::empty()));
        }
        // Without a session there is no stream to be told on, and nothing to undo.
        (_, None) => return parts.answer(id, Ok(Json::empty())),
    };
    match wanted {
        Ok((watcher, topics)) => {
            // A listen that an outage has ended says nothing of what the server would agree to.
            if parts.remotes.contains(upstream) {
                parts.send(upstream, |session| session.listen_again_to(&topics));
            }
            watch(parts, pool, watcher, topics)
        }
        Err(error) => return parts.answer(id, Err(error)),
    }
    let Some(serving) = expected!(parts.upstreams.get_mut(upstream)) else { return };
    serving.session.await_confirmation(id);
    let (now, timeout) = (parts.endpoint.now(), parts.config.confirmation_timeout());
    parts.relay.wait(id, Stage::Confirming(upstream), now, timeout);
    confirm_due(parts, upstream);
}

/// Whether a session watches a topic, and has been told so.
fn is_subscribed(parts: &Parts, pool: PoolId, session: Target, topic: &Topic) -> bool {
    let is_confirming = |&call: &CallId| {
        parts.relay.job(call).is_some_and(|job| matches!(job.stage, Stage::Confirming(_)))
    };
    parts.pools.get(pool).is_some_and(|it| it.watchers().topics_of(session).any(|it| it == topic))
        && !parts.endpoint.calls_of(session).iter().any(is_confirming)
}

/// Accepts a listen with no upstream, if it is only for lists: none changes until one starts.
pub(super) fn listen_at_rest(parts: &mut Parts, call: &Call, pool: PoolId) -> bool {
    match listen_topics(parts, call, pool) {
        Ok(topics) if !topics.iter().all(Topic::is_list) => return false,
        Ok(topics) => {
            watch(parts, pool, call.id().into(), topics.clone());
            parts.relay.open_listen(parts.endpoint, call.id(), topics);
        }
        Err(error) => parts.answer(call.id(), Err(error)),
    }
    true
}

/// `false` if the call is not one that a session could have sent.
pub(super) fn unsubscribe_at_rest(parts: &mut Parts, call: &Call, pool: PoolId) -> bool {
    let Some((session, topic)) = session_subscription(call) else { return false };
    unwatch(parts, pool, session, [topic].into());
    parts.answer(call.id(), Ok(Json::empty()));
    true
}

/// Those that a listen asks for and its server offers.
fn listen_topics(parts: &mut Parts, call: &Call, pool: PoolId) -> RpcResult<Vec<Topic>> {
    let meta = &parts.servers.profile(ServerId::of_mount(call.mount())).meta;
    parts.endpoint.set_server_meta(call.mount(), meta);
    let has_tasks = !parts.is_for_everyone(call);
    let is_offered = |topic: &&Topic| {
        (has_tasks || !matches!(topic, Topic::Task(_))) && offers(parts, pool, topic)
    };
    let topics = parts.endpoint.requested_topics(call)?;
    let ids = parts.relay.task_ids(parts.endpoint, call);
    Ok(topics.iter().filter(is_offered).filter_map(|it| ids.own_topic(it)).collect())
}

fn offers(parts: &Parts, pool: PoolId, topic: &Topic) -> bool {
    greeting_for(parts.servers, parts.pools, pool).is_some_and(|said| greeting::offers(said, topic))
}

/// Has a session that is new to a pool watch what it did before.
pub(super) fn watch_as_before(parts: &mut Parts, id: PoolId, session: SessionId) {
    let topics = all_topics_of(parts, session);
    watch(parts, id, session.into(), topics);
}

/// Has a pool do as a `resources/subscribe` or `resources/unsubscribe` that another has served.
pub(super) fn follow(parts: &mut Parts, id: PoolId, call: &Call) {
    let Some((session, topic)) = session_subscription(call) else { return };
    match call.kind() {
        Method::Subscribe => watch(parts, id, session, [topic].into()),
        _ => unwatch(parts, id, session, [topic].into()),
    }
}

/// Sets what a private pool watches, for [`restore`]. Its last upstream may have kept that itself.
pub(super) fn replace_with_own(parts: &mut Parts, id: PoolId, session: SessionId) {
    let topics = all_topics_of(parts, session);
    if let Some(pool) = expected!(parts.pools.get_mut(id)) {
        pool.take_watchers();
        pool.watch(session.into(), topics);
    }
}

fn all_topics_of(parts: &Parts, session: SessionId) -> Vec<Topic> {
    Topic::LISTS.iter().chain(parts.endpoint.subscriptions_of(session)).cloned().collect()
}

pub(super) fn watch(parts: &mut Parts, id: PoolId, watcher: Target, topics: Vec<Topic>) {
    let Some(pool) = expected!(parts.pools.get_mut(id)) else { return };
    let added = pool.watch(watcher, topics);
    for upstream in pool.members().to_vec() {
        tell_upstream(parts, upstream, &added, Change::Added);
    }
}

pub(super) fn unwatch_all(parts: &mut Parts, id: PoolId, watcher: Target) {
    if let Some(pool) = parts.pools.get(id) {
        let topics = pool.watchers().topics_of(watcher).cloned().collect();
        unwatch(parts, id, watcher, topics);
    }
}

fn unwatch(parts: &mut Parts, id: PoolId, watcher: Target, topics: Vec<Topic>) {
    let Some(pool) = expected!(parts.pools.get_mut(id)) else { return };
    let removed = pool.unwatch(watcher, topics);
    for upstream in pool.members().to_vec() {
        tell_upstream(parts, upstream, &removed, Change::Removed);
    }
}

/// Undoes a subscription that was not confirmed yet.
pub(super) fn abandon(parts: &mut Parts, call: &Call, id: PoolId, upstream: UpstreamId) {
    let Some(pool) = expected!(parts.pools.get(id)) else { return };
    let Some(serving) = expected!(parts.upstreams.get_mut(upstream)) else { return };
    serving.session.stop_awaiting_confirmation(call.id());
    let (watcher, topics) = subscriptions_of(call, pool.watchers());
    unwatch(parts, id, watcher, topics);
}

/// Like [`abandon`], but the upstream is not told, and so confirms no other call meanwhile.
pub(super) fn withdraw(parts: &mut Parts, call: &Call, id: PoolId, upstream: UpstreamId) {
    let Some(pool) = expected!(parts.pools.get_mut(id)) else { return };
    let Some(serving) = expected!(parts.upstreams.get_mut(upstream)) else { return };
    serving.session.stop_awaiting_confirmation(call.id());
    let (watcher, topics) = subscriptions_of(call, pool.watchers());
    pool.unwatch(watcher, topics);
}

/// Tells the clients of a pool that any resource which they watch may have changed.
pub(super) fn announce_resources(parts: &mut Parts, id: PoolId) {
    let Some(pool) = parts.pools.get(id).filter(|pool| pool.serves_clients()) else { return };
    let topics = match pool.owner() {
        Some(owner) => all_topics_of(parts, owner.session),
        None => pool.watchers().topics().cloned().collect(),
    };
    for topic in &topics {
        if let Topic::Resource(uri) = topic {
            broadcast(parts, id, topic, Some(&Object::new().text("uri", uri).finish()));
        }
    }
}

/// Sends a change notice of the bridge's own to those of a pool's clients who watch its topic.
pub(super) fn broadcast(parts: &mut Parts, id: PoolId, topic: &Topic, params: Option<&Json>) {
    let Some(pool) = parts.pools.get(id) else { return };
    let audience: Vec<Target> = match pool.owner() {
        Some(owner) => [owner.session.into()].into(),
        None => pool.watchers().subscribers(topic).filter(|&it| parts.relay.can_hear(it)).collect(),
    };
    let source = format!("pool {}", id.to_bits());
    parts.endpoint.broadcast(&source, topic.method(), params, &|_| audience.clone());
}

/// Subscribes an upstream that has just become ready.
pub(super) fn restore(parts: &mut Parts, pool: PoolId, upstream: UpstreamId) {
    let Some(pool) = expected!(parts.pools.get(pool)) else { return };
    let topics: Vec<_> = pool.watchers().topics().cloned().collect();
    tell_upstream(parts, upstream, &topics, Change::Added);
}

/// Tells an upstream that `topics` have gained their first watcher, or lost their last.
fn tell_upstream(parts: &mut Parts, id: UpstreamId, topics: &[Topic], change: Change) {
    let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return };
    let session = &mut upstream.session;
    if topics.is_empty() || session.readiness() != Readiness::Ready {
        return;
    }
    if session.is_stateless() {
        return tell_stateless_upstream(parts, id, topics, change);
    }
    for topic in topics {
        match (topic, change) {
            (Topic::Resource(uri), Change::Added) => {
                session.subscribe(uri, parts.limits.unconfirmed_subscriptions())
            }
            (Topic::Resource(uri), Change::Removed) => session.unsubscribe(uri),
            _ => {}
        }
    }
    parts.flush_if_unsent(id);
}

fn tell_stateless_upstream(parts: &mut Parts, id: UpstreamId, topics: &[Topic], change: Change) {
    let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return };
    let Some(pool) = expected!(parts.pools.of_member(id)) else { return };
    // A private pool can outlive the greeting, if the server was replaced by one of the other era.
    let said = greeting_for(parts.servers, parts.pools, pool);
    let is_offered = |topic: &&Topic| {
        said.is_some_and(|said| !Topic::LISTS.contains(topic) || greeting::offers(said, topic))
    };
    match change {
        Change::Added => upstream.session.listen(topics.iter().filter(is_offered)),
        Change::Removed => upstream.session.stop_listening(topics),
    }
    parts.flush_if_unsent(id);
    confirm_due(parts, id);
}

/// Asks again for what an upstream has stopped reporting, or could not be asked for.
pub(super) fn listen(parts: &mut Parts, id: UpstreamId) {
    restore_if_lacking(parts, id);
    parts.send(id, UpstreamSession::listen_again);
}

pub(super) fn restore_if_lacking(parts: &mut Parts, id: UpstreamId) {
    if parts.upstreams.get_mut(id).is_some_and(|it| core::mem::take(&mut it.lacks_subscriptions))
        && let Some(pool) = parts.pools.of_member(id)
    {
        if let Some(owner) = parts.pools.owner_of(id) {
            replace_with_own(parts, pool, owner);
        }
        restore(parts, pool, id);
    }
}

/// A handshake-era upstream has refused `resources/subscribe`.
pub(super) fn take_refusal(parts: &mut Parts, id: UpstreamId, refused: &Topic, error: &RpcError) {
    let Some(pool) = expected!(parts.pools.of_member(id)) else { return };
    let watchers =
        parts.pools.get(pool).into_iter().flat_map(|it| it.watchers().subscribers(refused));
    let jobs =
        watchers.flat_map(|it| parts.endpoint.calls_of(it)).filter_map(|it| parts.relay.job(it));
    let waiting = jobs.filter(|job| job.stage == Stage::Confirming(id));
    for call in waiting.map(|job| job.call.clone()).collect::<Vec<_>>() {
        match session_subscription(&call) {
            Some((_, topic)) if topic == *refused => {
                abandon(parts, &call, pool, id);
                parts.answer(call.id(), Err(error.clone()));
            }
            Some(_) => {}
            None => unwatch(parts, pool, call.id().into(), [refused.clone()].into()),
        }
    }
    confirm_due(parts, id);
}

/// Fails those who wait for a confirmation, since the upstream could not be asked.
pub(super) fn fail_unconfirmed(parts: &mut Parts, id: UpstreamId, error: &RpcError) {
    let Some(pool) = parts.pools.of_member(id) else { return };
    let waiting = |parts: &Parts| parts.upstreams.get(id)?.session.awaiting_confirmation().next();
    while let Some(job) = waiting(parts).and_then(|call| expected!(parts.relay.job(call))) {
        let call = job.call.clone();
        abandon(parts, &call, pool, id);
        parts.answer(call.id(), Err(error.clone()));
    }
}

pub(super) fn confirm_due(parts: &mut Parts, id: UpstreamId) {
    let Some(upstream) = parts.upstreams.get_mut(id) else { return };
    let due = core::iter::from_fn(|| upstream.session.pop_confirmed()).collect();
    confirm_all(parts, due, id);
}

/// The upstream is too slow to confirm a subscription.
pub(super) fn confirm_anyway(parts: &mut Parts, id: CallId, upstream: UpstreamId) {
    parts.send(upstream, |session| session.give_up_on_confirmation(id));
    confirm_all(parts, [id].into(), upstream);
    confirm_due(parts, upstream);
}

fn confirm_all(parts: &mut Parts, calls: Vec<CallId>, upstream: UpstreamId) {
    let Some(pool) = parts.pools.of_member(upstream) else { return };
    let refusals: Vec<_> =
        calls.into_iter().filter_map(|id| confirm(parts, id, upstream)).collect();
    // Whoever wants a refused topic next is then its first watcher, and the upstream is asked anew.
    for (watcher, topics) in refusals {
        unwatch(parts, pool, watcher, topics);
    }
}

/// Tells a client how far it is subscribed. Returns what it was refused, if anything.
fn confirm(parts: &mut Parts, id: CallId, upstream: UpstreamId) -> Option<(Target, Vec<Topic>)> {
    let job = expected!(parts.relay.job(id))?;
    let session = &expected!(parts.upstreams.get(upstream))?.session;
    let pool = expected!(job.pool.and_then(|pool| parts.pools.get(pool)))?;
    let (watcher, topics) = subscriptions_of(&job.call, pool.watchers());
    let (agreed, refused): (Vec<_>, Vec<_>) =
        topics.into_iter().partition(|topic| session.has_agreed_to(topic));
    if job.call.kind() == Method::Listen {
        parts.relay.open_listen(parts.endpoint, id, agreed);
    } else if refused.is_empty() {
        parts.answer(id, Ok(Json::empty()));
    } else {
        parts.answer(id, Err(RpcError::internal("The server has refused the subscription")));
    }
    (!refused.is_empty()).then_some((watcher, refused))
}

/// Who watches what because of a call.
pub(super) fn subscriptions_of(call: &Call, watchers: &Subscribers) -> (Target, Vec<Topic>) {
    match session_subscription(call) {
        Some((session, topic)) => (session, [topic].into()),
        None => (call.id().into(), watchers.topics_of(call.id().into()).cloned().collect()),
    }
}

/// Who watches what, if `call` is a session's `resources/subscribe` or its inverse.
fn session_subscription(call: &Call) -> Option<(Target, Topic)> {
    Some((call.session()?.into(), Topic::Resource(call.name()?.into_owned())))
}
