//! Pools whose children are out of date. Their calls finish where they are, and their clients move
//! to new pools.

use super::dispatch::end_questions;
use super::route::place_anew;
use super::schedule::{serve_all_pools, serve_pool};
use super::stop::stop_upstream;
use super::{Parts, ServerId, UpstreamId, homes, subscriptions};
use crate::bridge::pools::{Pool, PoolId};
use crate::client::Era;
use crate::endpoint::{CallId, Target};
use crate::mcp::Topic;
use crate::util::prelude::*;

pub(super) struct Retired {
    server: ServerId,
    /// Those that were not retiring before.
    pub(super) pools: Vec<PoolId>,
    /// The calls that now have nowhere to wait.
    pub(super) waiting: Vec<CallId>,
}

pub(super) fn begin(
    parts: &mut Parts,
    server: ServerId,
    is_outdated: fn(&Pool) -> bool,
) -> Retired {
    let (now, timeout) = (parts.endpoint.now(), parts.limits.drain_timeout);
    let mut pools = parts.pools.of_server(server);
    pools.retain(|&id| {
        parts.pools.get(id).is_some_and(is_outdated) && parts.pools.retire(id, now, timeout)
    });
    let mut waiting = parts.servers.take_queue(server).collect();
    for &pool in &pools {
        take_back_calls(parts, pool, &mut waiting);
    }
    Retired { server, pools, waiting }
}

/// Moves listens, which go by `era`, and the sessions that need not end with their children.
pub(super) fn move_clients(parts: &mut Parts, retired: &Retired, era: Era, was_stateful: bool) {
    for &pool in &retired.pools {
        move_listens(parts, pool, era);
        for &member in parts.pools.get(pool).map(Pool::members).unwrap_or_default() {
            parts.remotes.ask_for_unsent_calls(member, parts.endpoint.now());
        }
    }
    let mut ending = Vec::new();
    for session in parts.endpoint.sessions_of_mount(retired.server.mount()) {
        match parts.pools.of_session(session) {
            Some(pool) if parts.pools.get(pool).is_some_and(|it| !it.is_retiring()) => {}
            Some(pool) if holds_state(parts, pool, was_stateful, &retired.pools) => {
                ending.push(session)
            }
            _ => {
                parts.pools.release_session(session);
                homes::adopt(parts, session);
            }
        }
    }
    parts.endpoint.set_ending_sessions(retired.server.mount(), ending);
}

pub(super) fn finish(parts: &mut Parts, retired: Retired) {
    for call in retired.waiting {
        place_anew(parts, call);
    }
    for pool in retired.pools {
        serve_pool(parts, pool);
    }
    // The pools to which listens have moved come last, when the old ones have freed their places.
    serve_all_pools(parts, retired.server);
}

/// Calls wait in a link while its session is set up or renewed, and would spend their time to finish
/// on that. They follow their clients, as those do that wait in a pool.
pub(super) fn move_unsent_calls(parts: &mut Parts, id: UpstreamId, requests: Vec<u64>) {
    let Some(pool) = parts.pools.of_member(id) else { return };
    for request in requests {
        let call = parts.upstreams.get(id).and_then(|it| it.session.call_with_id(request));
        let Some(job) = call.and_then(|call| parts.relay.job(call)) else { continue };
        // A task is known only where it was made.
        let must_stay = job.call.method().starts_with("tasks/")
            || parts.servers.is_removed(job.server())
            || job.call.session().is_some_and(|it| parts.pools.of_session(it) == Some(pool));
        if !must_stay {
            let (call, now) = (job.call.id(), parts.endpoint.now());
            // The link drops it, and the server hears of neither.
            parts.send(id, |session| session.cancel_call(request, now));
            end_questions(parts, (id, request));
            place_anew(parts, call);
        }
    }
    serve_pool(parts, pool);
}

/// Whether a pool has a `stateful` child, which its session must end with. One that was not among
/// the `retired` was left so by an earlier restart, whatever the settings have said since.
fn holds_state(parts: &Parts, id: PoolId, was_stateful: bool, retired: &[PoolId]) -> bool {
    let is_ready = |&child: &_| parts.upstreams.get(child).is_some_and(|it| it.session.is_ready());
    parts.pools.get(id).is_some_and(|pool| pool.members().iter().any(is_ready))
        && (was_stateful || !retired.contains(&id))
}

/// Takes from a pool the calls that may be sent elsewhere, since none of them has had any effect.
fn take_back_calls(parts: &mut Parts, id: PoolId, calls: &mut Vec<CallId>) {
    let Some(pool) = expected!(parts.pools.get_mut(id)) else { return };
    let (queued, members) = (pool.take_queued_calls(), pool.members().to_vec());
    for member in members {
        let Some(upstream) = expected!(parts.upstreams.get_mut(member)) else { continue };
        calls.extend(upstream.session.forget_initialize());
        if !upstream.session.is_ready() {
            // Its greeting or its failure would be taken for that of the server's next command.
            stop_upstream(parts, member);
            continue;
        }
        for call in upstream.session.awaiting_confirmation().collect::<Vec<_>>() {
            if let Some(job) = expected!(parts.relay.job(call)) {
                subscriptions::withdraw(parts, &job.call.clone(), id, member);
                calls.push(call);
            }
        }
    }
    calls.extend(queued);
}

/// An open listen keeps the topics that it was promised.
fn move_listens(parts: &mut Parts, old: PoolId, era: Era) {
    let Some(watchers) = parts.pools.get_mut(old).map(|pool| pool.take_watchers()) else { return };
    for watcher in watchers.all() {
        let Target::Call(id) = watcher else { continue };
        let Some(call) = expected!(parts.relay.job(id)).map(|job| job.call.clone()) else {
            continue;
        };
        if parts.settings_for(&call).stateful {
            parts.endpoint.end_listen(id);
            continue;
        }
        let (pool, need) = homes::choose_common_pool(parts, &call, era);
        parts.relay.assign(id, pool, need);
        let topics: Vec<_> = watchers.topics_of(watcher).cloned().collect();
        let needs_child = !topics.iter().all(Topic::is_list);
        subscriptions::watch(parts, pool, watcher, topics);
        if needs_child {
            homes::wake(parts, pool);
        }
    }
}
