//! Carries out the pools' decisions: gives queued calls to free upstreams, and starts more.

use super::dispatch::{dispatch, end_lease};
use super::stop::{close_pool_if_over, make_room, refuse_queued, stop_upstream};
use super::{Parts, UpstreamId, UpstreamSession};
use crate::bridge::pools::{Need, PoolId, Sharing, Waiter};
use crate::bridge::relay::Stage;
use crate::bridge::stdio::child_of;
use crate::client::Era;
use crate::endpoint::CallId;
use crate::wire::RpcError;

/// Has a job wait in its pool.
pub(super) fn enqueue(parts: &mut Parts, id: CallId) {
    let Some(job) = expected!(parts.relay.job(id)) else { return };
    let Some(pool) = expected!(job.pool.and_then(|pool| parts.pools.get_mut(pool))) else { return };
    pool.enqueue(job.need, job.arrival, Waiter::Call(id));
    parts.relay.wait(id, Stage::Waiting, parts.endpoint.now(), parts.config.queue_timeout);
}

/// Moves a pool on as far as it can go now. It follows every change to a pool or its upstreams.
pub(crate) fn serve_pool(parts: &mut Parts, pool: PoolId) {
    if let Some(upstream) = parts.pools.lease_to_end(pool, parts) {
        end_lease(parts, upstream);
    }
    // Those that need an upstream alone go first, or a stream of others could starve them.
    for need in [Need::Alone, Need::Share] {
        while parts.pools.get(pool).is_some_and(|pool| pool.has_queued(need))
            && let Some(upstream) = parts.pools.pick(pool, need, parts)
            && let Some(queued) = parts.pools.get_mut(pool).and_then(|pool| pool.pop_queued(need))
        {
            match queued {
                Waiter::Call(call) => dispatch_job(parts, call, upstream),
                Waiter::Notification(message) => parts.send(upstream, |it| it.send(message)),
                Waiter::Initialized => parts.send(upstream, UpstreamSession::finish_handshake),
            }
        }
    }
    close_pool_if_over(parts, pool);
    grow(parts, pool);
}

fn dispatch_job(parts: &mut Parts, id: CallId, upstream: UpstreamId) {
    if let Some(job) = expected!(parts.relay.job(id)) {
        dispatch(parts, &job.call.clone(), job.need, upstream);
    }
}

fn grow(parts: &mut Parts, id: PoolId) {
    while let Some(pool) = parts.pools.get(id)
        && let Some(era) = parts.servers.era(pool.sharing().server)
        && parts.pools.should_grow(id, parts)
    {
        let is_empty = pool.members().is_empty();
        // A session is not evicted only to save a call a short wait.
        let may_evict = parts.pools.is_stuck(id, parts);
        if make_room(parts, may_evict) {
            add_member(parts, id, era);
            continue;
        }
        if is_empty {
            refuse_queued(parts, id, &RpcError::overloaded("max_children"));
            close_pool_if_over(parts, id);
            // What is left has watchers, who have no next call to try again with.
            parts.pools.back_off(id, parts.endpoint.now());
        }
        return;
    }
}

/// Starts an upstream for a pool, and sends it its first request.
fn add_member(parts: &mut Parts, id: PoolId, era: Era) {
    let Some(pool) = expected!(parts.pools.get(id)) else { return };
    let (&Sharing { server, abilities, .. }, owner) = (pool.sharing(), pool.owner());
    let upstream = parts.start_upstream(server, UpstreamSession::new());
    parts.pools.add_member(id, upstream, parts.endpoint.now());
    match (era, owner) {
        (Era::Handshake, None) => parts.send(upstream, |it| it.greet_with_handshake(abilities)),
        (Era::Stateless, _) | (_, None) => parts.send(upstream, |it| it.greet_as_stateless()),
        (_, Some(owner)) => {
            let Some(job) = expected!(parts.relay.job(owner.initialize)) else { return };
            let Some(pool) = expected!(parts.pools.get_mut(id)) else { return };
            pool.dequeue(job.need, job.arrival);
            dispatch_job(parts, owner.initialize, upstream);
        }
    }
}

pub(super) fn stop_if_idle(parts: &mut Parts, id: UpstreamId) {
    let Some(pool) = expected!(parts.pools.of_member(id)) else { return };
    let now = parts.endpoint.now();
    if let Some(wait) = parts.pools.next_idle_check(id, now, parts.limits.child_idle(), parts) {
        return parts.processes.set_timer(child_of(id), now, wait);
    }
    stop_upstream(parts, id);
    serve_pool(parts, pool);
}
