//! Carries out the pools' decisions: gives queued calls to free upstreams, and starts more.

use super::dispatch::{dispatch, end_lease};
use super::stop::{close_pool_if_over, make_room, stop_upstream};
use super::{Parts, ServerId, UpstreamId, UpstreamSession, greet, greeting_for, spares, stateful};
use crate::bridge::pools::{Eviction, Need, Pool, PoolId, Waiter};
use crate::bridge::relay::Stage;
use crate::endpoint::CallId;

/// Has a job wait in its pool.
pub(super) fn enqueue(parts: &mut Parts, id: CallId) {
    let Some(job) = expected!(parts.relay.job(id)) else { return };
    let Some(pool) = expected!(job.pool.and_then(|pool| parts.pools.get_mut(pool))) else { return };
    pool.enqueue(job.need, job.arrival, Waiter::Call(id));
    parts.relay.wait(id, Stage::Waiting, parts.endpoint.now(), parts.config.queue_timeout);
}

/// Moves a pool on as far as it can go now. It follows every change to a pool or its upstreams.
pub(crate) fn serve_pool(parts: &mut Parts, pool: PoolId) {
    serve_queues(parts, pool);
    if let Some(spare) = spares::hand_to(parts, pool) {
        let is_greeted = parts.upstreams.get(spare).is_some_and(|it| it.session.is_ready());
        match greeting_for(parts.servers, parts.pools, pool).filter(|_| is_greeted).cloned() {
            Some(greeting) => greet::catch_up(parts, pool, spare, &greeting),
            None => greet::begin(parts, pool, spare),
        }
        serve_queues(parts, pool);
    }
    close_pool_if_over(parts, pool);
    grow(parts, pool);
    if let Some(upstream) = parts.pools.tainted_to_replace(pool, parts) {
        stateful::warn_of_replacement(parts, upstream, "may still work on a cancelled call");
        stop_upstream(parts, upstream);
        // The place stays its own, whoever else waits.
        add_member(parts, pool);
    }
}

/// Some of a server's pools may want an upstream that no call waits for.
pub(super) fn serve_all_pools(parts: &mut Parts, server: ServerId) {
    for pool in parts.pools.of_server(server) {
        serve_pool(parts, pool);
    }
}

/// Gives what waits in a pool to those of its upstreams that are free.
fn serve_queues(parts: &mut Parts, pool: PoolId) {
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
}

fn dispatch_job(parts: &mut Parts, id: CallId, upstream: UpstreamId) {
    parts.endpoint.hold_head(id, false);
    if let Some(job) = expected!(parts.relay.job(id)) {
        dispatch(parts, &job.call.clone(), job.need, upstream);
    }
}

fn wants_place(parts: &Parts, id: PoolId) -> bool {
    let has_era = |pool: &Pool| parts.servers.era(pool.sharing().server).is_some();
    parts.pools.get(id).is_some_and(has_era) && parts.pools.should_grow(id, parts)
}

/// A remote session takes no place. A try costs little, so a call need not wait out a back-off.
fn grow_remote(parts: &mut Parts, id: PoolId) {
    if parts.pools.get(id).is_some_and(|it| it.members().is_empty() && it.has_any_queued()) {
        parts.pools.end_backoff(id);
    }
    while wants_place(parts, id) {
        add_member(parts, id);
    }
}

fn grow(parts: &mut Parts, id: PoolId) {
    if parts.pools.get(id).is_some_and(|pool| parts.servers.is_remote(pool.sharing().server)) {
        return grow_remote(parts, id);
    }
    if !wants_place(parts, id) {
        return parts.pools.leave_line(id);
    }
    parts.pools.join_line(id);
    // Otherwise those ahead of it have just looked in vain.
    if parts.pools.has_free_place() || !parts.pools.is_look_pending() {
        share_out_places(parts);
    }
}

/// Starts upstreams for the pools in line. Those that are stuck go first, and only they may evict.
pub(crate) fn share_out_places(parts: &mut Parts) {
    for eviction in [Eviction::Idle, Eviction::Nothing] {
        let mut passed = 0;
        while let Some((ticket, id)) = parts.pools.next_in_line(passed) {
            if !wants_place(parts, id) {
                parts.pools.leave_line(id);
                continue;
            }
            let is_stuck = eviction == Eviction::Idle && parts.pools.is_stuck(id, parts);
            let is_its_turn = eviction == Eviction::Nothing || is_stuck;
            if is_its_turn && make_room(parts, eviction) {
                add_member(parts, id);
                continue;
            }
            // A pool that has only idle watchers takes a place when one comes free.
            if is_stuck || parts.pools.get(id).is_some_and(Pool::has_any_queued) {
                parts.pools.look_again(parts.endpoint.now());
            }
            if is_its_turn {
                return;
            }
            passed = ticket;
        }
    }
}

/// Finds a place for a pool whose call has no time left. False if there is none.
pub(super) fn grow_as_last_resort(parts: &mut Parts, id: PoolId) -> bool {
    let has_room = wants_place(parts, id) && make_room(parts, Eviction::LastResort);
    if has_room {
        add_member(parts, id);
    }
    has_room
}

/// Starts an upstream for a pool, and sends it its first request.
fn add_member(parts: &mut Parts, id: PoolId) {
    let Some(pool) = expected!(parts.pools.get(id)) else { return };
    let upstream = parts.start_upstream(pool.sharing().server, UpstreamSession::new());
    parts.join_pool(id, upstream);
    greet::begin(parts, id, upstream);
}

pub(super) fn stop_if_idle(parts: &mut Parts, id: UpstreamId) {
    let Some(pool) = expected!(parts.pools.of_member(id)) else { return };
    let Some(server) = expected!(parts.upstreams.get(id)).map(|it| it.server) else { return };
    let limits = (parts.limits.child_idle(), parts.servers.settings(server).idle_stop);
    let now = parts.endpoint.now();
    if let Some(wait) = parts.pools.next_idle_check(id, now, limits, parts) {
        return parts.set_timer(id, wait);
    }
    stop_upstream(parts, id);
    if let Some(pool) = parts.pools.get_mut(pool) {
        pool.set_resting(true);
    }
    serve_pool(parts, pool);
}
