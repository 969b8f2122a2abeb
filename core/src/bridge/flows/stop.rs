//! Ending an upstream or a pool, by plan or to make room.

use super::subscriptions::subscriptions_of;
use super::{Parts, ServerId, UpstreamId, stateful, unavailable};
use crate::bridge::pools::{Eviction, PoolId, Room};
use crate::bridge::stdio::child_of;
use crate::endpoint::{CallId, CloseReason, SessionId};
use crate::util::prelude::*;
use crate::wire::{Kind, RpcError};

/// Stops an upstream that is of no more use. What was queued for it is still sent.
pub(super) fn stop_upstream(parts: &mut Parts, id: UpstreamId) {
    stop_upstream_because(parts, id, "was stopped");
}

/// The one place where an upstream leaves service. Its calls fail at once, and are never replayed.
/// `cause` completes "The server ...".
pub(super) fn stop_upstream_because(parts: &mut Parts, id: UpstreamId, cause: &str) {
    let Some(mut upstream) = parts.upstreams.remove(id) else { return };
    // What it said before any client had it may be the only word of why it never started.
    for message in upstream.reader.take_early() {
        if message.kind() == Kind::Notification {
            parts.log_undelivered(id, &message, "no client ever had the child");
        }
    }
    let session = upstream.session;
    if let Some(pool) = parts.pools.remove_member(id) {
        for job in session.awaiting_confirmation().filter_map(|call| parts.relay.job(call)) {
            let (watcher, topics) = subscriptions_of(&job.call, pool.watchers());
            pool.unwatch(watcher, topics);
        }
    }
    parts.forwarded.withdraw_all(parts.endpoint, id);
    let parked = parts.deferred.remove_all(id);
    for call in session.calls().chain(session.awaiting_confirmation()).chain(parked) {
        parts.answer(call, Err(RpcError::internal(&format!("The server {cause}"))));
    }
    if upstream.attribution.is_remote() {
        parts.remotes.stop(id, parts.endpoint.now(), parts.config.stop_grace);
    } else {
        parts.processes.stop(child_of(id), parts.endpoint.now());
    }
    parts.flush(id);
}

/// Whether another upstream may start, if need be in place of one that is idle.
pub(super) fn make_room(parts: &mut Parts, eviction: Eviction) -> bool {
    let idlest = match parts.pools.find_room(eviction, parts.endpoint.now(), parts) {
        Room::Free => return true,
        Room::Full => return false,
        Room::InPlaceOf(upstream) => upstream,
    };
    let Some(pool) = expected!(parts.pools.of_member(idlest)) else { return false };
    let rests = parts.pools.can_rest(idlest, parts.endpoint.now(), parts);
    let ended_session = parts.pools.owner_of(idlest).filter(|&it| !outlasts(parts, it, idlest));
    if ended_session.is_none() {
        stateful::warn_of_lost_state(parts, idlest, "gave way at the limit `max_children`");
    }
    stop_upstream(parts, idlest);
    if let Some(session) = ended_session {
        let _ = parts.endpoint.close_session(session, CloseReason::Evicted);
        return true;
    }
    if let (true, Some(pool)) = (rests, parts.pools.get_mut(pool)) {
        pool.set_resting(true);
    }
    close_pool_if_over(parts, pool);
    // If it has watchers and does not rest, they get another upstream once there is a place.
    parts.pools.join_line(pool);
    true
}

/// Whether a session can go on without its own upstream. It has nothing in one that is not up yet.
fn outlasts(parts: &Parts, session: SessionId, id: UpstreamId) -> bool {
    let Some(upstream) = expected!(parts.upstreams.get(id)) else { return false };
    let goes_on = parts.pools.pool_of(id).is_some_and(|pool| parts.can_do_without_child(pool));
    parts.endpoint.is_session_open(session) && (!upstream.session.is_ready() || goes_on)
}

pub(super) fn refuse_queued(parts: &mut Parts, pool: PoolId, error: &RpcError) {
    let Some(pool) = parts.pools.get_mut(pool) else { return };
    for call in pool.take_queued_calls() {
        parts.answer(call, Err(error.clone()));
    }
}

pub(super) fn close_pool_if_over(parts: &mut Parts, pool: PoolId) {
    if parts.pools.is_over(pool, parts) {
        close_pool(parts, pool);
    }
}

pub(super) fn close_pool(parts: &mut Parts, id: PoolId) {
    let Some(pool) = parts.pools.get(id) else { return };
    let (server, owner, is_retiring) = (pool.sharing().server, pool.owner(), pool.is_retiring());
    refuse_queued(parts, id, &unavailable("was stopped"));
    let cause = if is_retiring { "was stopped by a reload" } else { "was stopped" };
    for upstream in parts.pools.remove(id) {
        stop_upstream_because(parts, upstream, cause);
    }
    if !is_retiring {
        return;
    }
    // One that has not moved to a new pool had its state in that upstream.
    if let Some(owner) = owner.filter(|it| parts.pools.of_session(it.session) == Some(id))
        && !drains_elsewhere(parts, server, owner.session)
    {
        let _ = parts.endpoint.close_session(owner.session, CloseReason::Shutdown);
    }
    close_sessions_if_removed(parts, server);
}

/// Whether a removed server's session still has a call on a child from before a restart.
fn drains_elsewhere(parts: &Parts, server: ServerId, session: SessionId) -> bool {
    let is_running = |&call: &CallId| parts.relay.job(call).is_some();
    parts.endpoint.is_mount_retired(server.mount())
        && !parts.servers.settings(server).stateful
        && parts.endpoint.calls_of(session.into()).iter().any(is_running)
}

/// The sessions of a server that was removed end with its last pool.
pub(super) fn close_sessions_if_removed(parts: &mut Parts, server: ServerId) {
    if parts.servers.is_removed(server) && parts.pools.of_server(server).is_empty() {
        for session in parts.endpoint.sessions_of_mount(server.mount()) {
            let _ = parts.endpoint.close_session(session, CloseReason::Shutdown);
        }
    }
}

pub(super) fn stop_probes(parts: &mut Parts, server: ServerId) {
    let own = parts.upstreams.iter().filter(|(_, it)| it.server == server && it.session.is_probe());
    for probe in own.map(|(id, _)| id).collect::<Vec<_>>() {
        stop_upstream(parts, probe);
    }
}

pub(crate) fn stop_everything(parts: &mut Parts) {
    for pool in parts.pools.keys() {
        close_pool(parts, pool);
    }
    let probes: Vec<_> = parts.upstreams.iter().map(|(id, _)| id).collect();
    for probe in probes {
        stop_upstream(parts, probe);
    }
    parts.servers.cancel_probes();
    for child in parts.processes.keys() {
        parts.processes.end_start(child, parts.endpoint.now());
    }
}
