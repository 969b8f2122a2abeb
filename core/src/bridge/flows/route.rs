//! From a client to its pool: calls, notifications and the end of a session.

use super::dispatch::{answer_from_greeting, dispatch, is_backed_up};
use super::schedule::{enqueue, grow_as_last_resort, serve_pool};
use super::stop::make_room;
use super::{Parts, ServerId, answer, questions, subscriptions, unavailable};
use crate::bridge::pools::{Eviction, Need, Owner, PoolId, Sharing, Waiter};
use crate::bridge::relay::{DeferredQuestions, Stage};
use crate::bridge::stdio::{needs_lease, upstream_of};
use crate::bridge::upstreams::{PATIENCE, UpstreamAlarm};
use crate::client::{Era, INITIALIZED_METHOD, ProbeStep, handshake_params};
use crate::endpoint::{Call, CallId, Notification, SessionId};
use crate::mcp::translate::TASK_STATUS_METHOD;
use crate::mcp::{Abilities, Method, PROGRESS_METHOD};
use crate::wire::{Json, RpcError, frame};

const ROOTS_CHANGED_METHOD: &str = "notifications/roots/list_changed";

pub(crate) fn take_call(parts: &mut Parts, call: Call) {
    let id = call.id();
    if !parts.endpoint.is_live(id.into()) {
        return;
    }
    if call.kind() == Method::CallTool
        && let Err(error) = parts.servers.mirrors(ServerId::of_mount(call.mount())).check(&call)
    {
        return parts.answer(id, Err(error));
    }
    let is_shared = parts.settings_for(&call).is_shared();
    let pool = match call.session() {
        Some(session) if call.kind() == Method::Initialize && !is_shared => {
            let owner = Owner { session, initialize: id };
            let sharing = sharing(parts, &call, Abilities::NONE);
            Some(parts.pools.open_private(sharing, owner))
        }
        Some(session) => parts.pools.of_session(session),
        None => None,
    };
    parts.relay.admit(call, pool);
    place(parts, id);
}

/// Sends a job to an upstream, or queues it, or refuses it.
pub(super) fn place(parts: &mut Parts, id: CallId) {
    let Some(job) = expected!(parts.relay.job(id)) else { return };
    let (call, pool) = (job.call.clone(), job.pool);
    let Some(era) = parts.servers.era(job.server()) else { return wait_for_probe(parts, id) };
    if DeferredQuestions::is_retry(&call) {
        return questions::take_retry(parts, &call);
    }
    if answer::take_url_retry(parts, &call) {
        return;
    }
    let (pool_id, need) = match pool {
        Some(pool) => (pool, Need::Share),
        None if call.session().is_some() && !parts.settings_for(&call).is_shared() => {
            return parts.answer(id, Err(RpcError::internal("The session has failed")));
        }
        None => {
            let (pool, need) = choose_common_pool(parts, &call, era);
            parts.relay.assign(id, pool, need);
            (pool, need)
        }
    };
    let Some(pool) = parts.pools.get(pool_id) else {
        return parts.answer(id, Err(RpcError::internal("The server was stopped")));
    };
    let is_first = !pool.has_queued(need);
    if pool.owner().is_none() && answer_from_greeting(parts, &call, pool_id) {
        return serve_pool(parts, pool_id);
    }
    if is_first && let Some(upstream) = parts.pools.pick(pool_id, need, parts) {
        return dispatch(parts, &call, need, upstream);
    }
    enqueue(parts, id);
    serve_pool(parts, pool_id);
    let is_waiting = parts.relay.job(id).is_some_and(|job| job.stage == Stage::Waiting);
    if is_waiting && !parts.pools.is_starting_enough(pool_id, parts) {
        // It may end in a 503.
        parts.endpoint.hold_head(id, true);
    }
}

/// A handshake-era upstream learns its client's abilities once, so only stateless clients that
/// agree on them share one.
pub(super) fn choose_common_pool(parts: &mut Parts, call: &Call, era: Era) -> (PoolId, Need) {
    let (mut abilities, mut need) = (Abilities::NONE, Need::Share);
    if era == Era::Handshake && call.is_stateless() {
        abilities = pooled_abilities(parts, call);
        // Shared sessions live in this pool, and must not be pushed to a second upstream.
        let wants_logs = !parts.settings_for(call).is_shared()
            && matches!(parts.endpoint.client_log_level(call.id().into()), Ok(Some(_)));
        if needs_lease(call.kind(), abilities, wants_logs) {
            need = Need::Alone;
        }
    }
    let sharing = sharing(parts, call, abilities);
    (parts.pools.find_or_open_common(sharing), need)
}

/// What a handshake-era upstream that this call shares is told of its clients.
pub(super) fn pooled_abilities(parts: &Parts, call: &Call) -> Abilities {
    // A question could not be put to its own client, short of a child for each.
    let is_askable = call.is_stateless() && !parts.is_for_everyone(call);
    let abilities = if is_askable { call.peer().abilities() } else { Abilities::NONE };
    if parts.config.forward_roots { abilities } else { abilities.without_roots() }
}

/// The `initialize` that a probe is sent for a waiting job. `None` if the job starts no upstream.
pub(super) fn opening_of(parts: &Parts, id: CallId, step: ProbeStep) -> Option<Json> {
    let call = &expected!(parts.relay.job(id))?.call;
    if call.session().is_none() || parts.settings_for(call).is_shared() {
        return Some(handshake_params(pooled_abilities(parts, call), step == ProbeStep::Discover));
    }
    if call.kind() == Method::Initialize { parts.relay.initialize_params(call) } else { None }
}

fn sharing(parts: &Parts, call: &Call, abilities: Abilities) -> Sharing {
    let principal = if parts.is_for_everyone(call) { None } else { call.peer().principal.clone() };
    Sharing { server: ServerId::of_mount(call.mount()), principal, abilities }
}

fn wait_for_probe(parts: &mut Parts, id: CallId) {
    let Some(job) = expected!(parts.relay.job(id)) else { return };
    let (server, pool) = (job.server(), job.pool);
    if let Some(cause) = parts.servers.outage(server) {
        return fail_waiting(parts, id, unavailable(cause));
    }
    parts.servers.enqueue(server, job.arrival, id);
    parts.relay.wait(id, Stage::Waiting, parts.endpoint.now(), parts.config.queue_timeout);
    if !make_room_for_probe(parts, server, Eviction::Idle) {
        parts.endpoint.hold_head(id, true);
    }
    if let Some(pool) = pool {
        serve_pool(parts, pool);
    }
}

/// At `max_children` a probe waits for a free place, unless calls wait for it. `false` if it
/// cannot have one yet.
pub(super) fn make_room_for_probe(parts: &mut Parts, server: ServerId, eviction: Eviction) -> bool {
    let is_its_probe = |&child: &_| {
        let upstream = parts.upstreams.get(upstream_of(child));
        upstream.is_some_and(|upstream| upstream.server == server && upstream.session.is_probe())
    };
    let Some(child) = parts.processes.queued().find(is_its_probe) else { return true };
    let is_wanted = parts.servers.queued(server).next().is_some();
    parts.processes.set_wanted(child, is_wanted);
    if is_wanted {
        parts.upstreams.set_alarm(upstream_of(child), UpstreamAlarm::Probe, parts.endpoint.now());
    }
    is_wanted && make_room(parts, eviction)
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
    if let Stage::Confirming(upstream) = job.stage {
        return subscriptions::confirm_anyway(parts, id, upstream);
    }
    let server = job.server();
    if parts.servers.era(server).is_none() {
        if !make_room_for_probe(parts, server, Eviction::LastResort) {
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
