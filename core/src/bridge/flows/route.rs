//! From a client to an upstream, or to a queue: calls, notifications and the end of a session.

use super::dispatch::{answer_from_greeting, dispatch, is_backed_up};
use super::era::{make_room_for_probe, probe_if_put_off};
use super::recall::{self, Recalled};
use super::schedule::{enqueue, grow_as_last_resort, serve_pool};
use super::{Parts, ServerId, answer, era, homes, questions, subscriptions, tokens, unavailable};
use crate::bridge::pools::{Eviction, Need, PoolId, Waiter};
use crate::bridge::relay::{DeferredQuestions, Stage};
use crate::bridge::upstreams::PATIENCE;
use crate::endpoint::{Call, CallId, Endpoint, Notification, SessionId};
use crate::mcp::translate::TASK_STATUS_METHOD;
use crate::mcp::{INITIALIZED_METHOD, Method, PROGRESS_METHOD, ROOTS_CHANGED_METHOD};
use crate::wire::{RpcError, frame};

pub(crate) fn take_call(parts: &mut Parts, call: Call) {
    let id = call.id();
    if !parts.endpoint.is_live(id.into()) {
        return;
    }
    if call.kind() == Method::CallTool
        && let Err(error) =
            parts.servers.mirrors(ServerId::of_mount(call.mount())).check(parts.endpoint, &call)
    {
        return parts.answer(id, Err(error));
    }
    parts.tokens.allow_asks(ServerId::of_mount(call.mount()));
    let home = homes::of_session(parts, &call);
    parts.relay.admit(call, home);
    place(parts, id);
}

/// Places a job whose pool may have retired.
pub(super) fn place_anew(parts: &mut Parts, id: CallId) {
    let Some(job) = expected!(parts.relay.job(id)) else { return };
    if job.pool.and_then(|pool| parts.pools.get(pool)).is_none_or(|pool| pool.is_retiring()) {
        let home = homes::of_session(parts, &job.call.clone());
        parts.relay.send_home(id, home);
    }
    place(parts, id);
}

/// Places the jobs that have waited for a probe or a scout, which has just said more or ended.
pub(super) fn place_queued(parts: &mut Parts, server: ServerId) {
    for call in parts.servers.take_queue(server) {
        parts.endpoint.hold_head(call, false);
        place(parts, call);
    }
}

/// Answers a job, or sends it to an upstream, or queues it, or refuses it.
fn place(parts: &mut Parts, id: CallId) {
    let Some(job) = expected!(parts.relay.job(id)) else { return };
    let (call, home, server) = (job.call.clone(), job.pool, job.server());
    if DeferredQuestions::is_retry(&call) {
        return questions::take_retry(parts, &call);
    }
    if answer::take_url_retry(parts, &call) {
        return;
    }
    if parts.servers.is_removed(server) {
        return parts.answer(id, Err(Endpoint::server_removed()));
    }
    if home.and_then(|pool| parts.pools.get(pool)).is_some_and(|pool| pool.is_retiring()) {
        let message = "The server is restarting, and this session ends with it. Send initialize";
        return parts.answer(id, Err(RpcError::refuse(404, "unknown_session", message)));
    }
    let Some(era) = parts.servers.likely_era(server) else { return wait_for_server(parts, id) };
    let (pool_id, need) = match home {
        Some(pool) => (pool, Need::Share),
        None if parts.has_own_child(&call) => {
            return parts.answer(id, Err(RpcError::internal("The session has failed")));
        }
        None => {
            let (pool, need) = homes::choose_common_pool(parts, &call, era);
            parts.relay.assign(id, pool, need);
            (pool, need)
        }
    };
    let recalled = match parts.pools.get(pool_id) {
        None => return parts.answer(id, Err(RpcError::internal("The server was stopped"))),
        Some(pool) if pool.is_resting() => match recall::serve(parts, &call, pool_id, era) {
            Recalled::NeedsChild if would_run_twice(parts, &call) => Recalled::Later,
            recalled => recalled,
        },
        Some(_) => Recalled::NeedsChild,
    };
    if recalled == Recalled::NeedsChild && parts.servers.era(server).is_some() {
        return place_in(parts, &call, pool_id, need);
    }
    if recalled != Recalled::Answered {
        parts.relay.send_home(id, home);
        wait_for_server(parts, id);
    }
    serve_pool(parts, pool_id);
}

/// A server that is shared may allow only one copy of itself, and its scout will soon be free.
fn would_run_twice(parts: &Parts, call: &Call) -> bool {
    parts.settings_for(call).is_shared() && recall::scout_for(parts, call).is_some()
}

fn place_in(parts: &mut Parts, call: &Call, pool_id: PoolId, need: Need) {
    let Some(pool) = expected!(parts.pools.get(pool_id)) else { return };
    let id = call.id();
    let is_first = !pool.has_queued(need);
    if pool.owner().is_none() && answer_from_greeting(parts, call, pool_id) {
        return serve_pool(parts, pool_id);
    }
    if is_first && let Some(upstream) = parts.pools.pick(pool_id, need, parts) {
        return dispatch(parts, call, need, upstream);
    }
    enqueue(parts, id);
    serve_pool(parts, pool_id);
    let is_waiting = parts.relay.job(id).is_some_and(|job| job.stage == Stage::Waiting);
    if is_waiting && !parts.pools.is_starting_enough(pool_id, parts) {
        // It may end in a 503.
        parts.endpoint.hold_head(id, true);
    }
}

/// Has a job wait for its server's probe, or for a scout.
fn wait_for_server(parts: &mut Parts, id: CallId) {
    let Some(job) = expected!(parts.relay.job(id)) else { return };
    let (server, arrival, scout) = (job.server(), job.arrival, recall::scout_for(parts, &job.call));
    if parts.servers.is_worth_a_try(server, arrival, parts.endpoint.now()) {
        era::probe(parts, server);
    }
    if let (None, Some(cause)) = (scout, parts.servers.outage(server)) {
        return fail_waiting(parts, id, unavailable(cause));
    }
    parts.servers.enqueue(server, arrival, id);
    parts.relay.wait(id, Stage::Waiting, parts.endpoint.now(), parts.config.queue_timeout);
    let has_place = match scout {
        Some(scout) => {
            serve_pool(parts, scout);
            !parts.pools.is_in_line(scout)
        }
        None => {
            probe_if_put_off(parts, server);
            make_room_for_probe(parts, server, Eviction::Idle)
        }
    };
    if !has_place {
        // It may end in a 503.
        parts.endpoint.hold_head(id, true);
    }
}

/// Fails a job that was waiting, which may leave its pool with nothing to do.
fn fail_waiting(parts: &mut Parts, id: CallId, error: RpcError) {
    let pool = parts.relay.job(id).and_then(|job| job.pool);
    parts.answer(id, Err(error));
    if let Some(pool) = pool {
        serve_pool(parts, pool);
    }
}

/// A job has waited for as long as it may.
pub(crate) fn end_wait(parts: &mut Parts, id: CallId) {
    let Some(job) = expected!(parts.relay.job(id)) else { return };
    if let Some(left) = tokens::time_left(parts, id) {
        return parts.relay.wait(id, job.stage, parts.endpoint.now(), left);
    }
    if let Stage::Confirming(upstream) = job.stage {
        return subscriptions::confirm_anyway(parts, id, upstream);
    }
    let server = job.server();
    if parts.servers.is_queued(server, job.arrival) {
        let has_place = match recall::scout_for(parts, &job.call) {
            Some(scout) => !parts.pools.is_in_line(scout) || grow_as_last_resort(parts, scout),
            None => make_room_for_probe(parts, server, Eviction::LastResort),
        };
        if !has_place {
            return fail_waiting(parts, id, RpcError::overloaded("max_children"));
        }
        // A start has a time limit of its own.
        let (now, timeout) = (parts.endpoint.now(), parts.config.queue_timeout);
        return parts.relay.wait(id, Stage::Waiting, now, timeout.max(PATIENCE));
    }
    let (Some(pool), need) = (expected!(job.pool), job.need) else { return };
    if parts.pools.is_starting(pool, parts) {
        return enqueue(parts, id);
    }
    if !grow_as_last_resort(parts, pool) {
        return fail_waiting(parts, id, parts.pools.refusal(pool, need, parts));
    }
    // A session's `initialize` has gone to the new upstream. Any other call waits for its start.
    if parts.relay.job(id).is_some_and(|job| job.stage == Stage::Waiting) {
        enqueue(parts, id);
    }
}

/// Passes on a session's notification. One without a session names no mount or principal.
pub(crate) fn take_notification(parts: &mut Parts, notice: &Notification) {
    let Some(id) = notice.session().and_then(|it| parts.pools.of_session(it)) else { return };
    let free = parts.pools.pick(id, Need::Share, parts);
    if free.is_some_and(|upstream| is_backed_up(parts, upstream)) {
        return;
    }
    let Some(pool) = parts.pools.get_mut(id) else { return };
    // A child that starts later is sent the one, and asks for what the other is about.
    let is_for_no_child = pool.is_resting() && !pool.has_any_queued();
    if is_for_no_child && matches!(notice.method(), INITIALIZED_METHOD | ROOTS_CHANGED_METHOD) {
        return;
    }
    let message = frame::notification(notice.method(), notice.params().as_ref());
    if free.is_none() && !pool.admit_early(message.len(), parts.limits.early_notification_bytes()) {
        return;
    }
    let upstream = free.and_then(|upstream| parts.upstreams.get(upstream));
    let is_stateless = upstream.is_some_and(|upstream| upstream.session.is_stateless());
    let keeps_state = pool.owner().is_some() && !is_stateless;
    let queued = match notice.method() {
        INITIALIZED_METHOD => Waiter::Initialized,
        ROOTS_CHANGED_METHOD if !parts.config.forward_roots => return,
        ROOTS_CHANGED_METHOD | PROGRESS_METHOD | TASK_STATUS_METHOD if !keeps_state => return,
        _ => Waiter::Notification(message),
    };
    pool.enqueue(Need::Share, parts.relay.next_arrival(), queued);
    let server = pool.sharing().server;
    parts.tokens.allow_asks(server);
    probe_if_put_off(parts, server);
    serve_pool(parts, id);
}

pub(crate) fn end_session(parts: &mut Parts, session: SessionId) {
    let Some(id) = parts.pools.remove_session(session) else { return };
    // A private upstream is about to stop, so it need not be told.
    if parts.pools.get(id).is_some_and(|pool| pool.owner().is_none()) {
        subscriptions::unwatch_all(parts, id, session.into());
    }
    serve_pool(parts, id);
}
