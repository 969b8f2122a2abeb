//! What follows when an upstream becomes ready or fails.

use super::era::{probe_last_hope, start_probe};
use super::route::place_queued;
use super::schedule::{enqueue, serve_pool, stop_if_idle};
use super::stop::{refuse_queued, stop_upstream, stop_upstream_because};
use super::{
    Parts, ServerId, UpstreamId, greet, scouts, spares, stateful, subscriptions, unavailable,
};
use crate::bridge::memory::Told;
use crate::bridge::pools::{Pool, PoolId, Role};
use crate::bridge::stdio::child_of;
use crate::bridge::upstreams::Upstream;
use crate::client::{ProbeStep, Readiness};
use crate::endpoint::{CloseReason, Subject};
use crate::mcp::Level;
use crate::util::prelude::*;
use crate::wire::{Json, RpcError, excerpt};

/// Has an upstream that is not ready yet speak 2026-07-28.
pub(super) fn turn_stateless(parts: &mut Parts, id: UpstreamId) {
    let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return };
    match upstream.session.turn_stateless() {
        Some(greeting) => take_greeting(parts, id, &greeting),
        None => parts.flush(id),
    }
}

/// An upstream has answered the bridge's own first request.
pub(super) fn take_greeting(parts: &mut Parts, id: UpstreamId, said: &Json) {
    let Some(upstream) = expected!(parts.upstreams.get(id)) else { return };
    let (server, is_stateless) = (upstream.server, upstream.session.is_stateless());
    let Some(pool_id) = expected!(parts.pools.of_member(id)) else { return };
    let Some(pool) = expected!(parts.pools.get(pool_id)) else { return };
    let (role, abilities) = (pool.role(), pool.sharing().abilities);
    note_working(parts, server);
    if !is_stateless {
        parts.servers.note_handshake(server);
    }
    match role {
        Role::Scout | Role::Spare => return scouts::take_greeting(parts, id, said),
        // It has been told who its client is, so what it says is for that one alone.
        Role::Private(_) if !is_stateless => parts.servers.note_lists(server, said),
        _ => parts.servers.keep_greeting(server, abilities, said),
    }
    greet::catch_up(parts, pool_id, id, said);
    serve_pool(parts, pool_id);
    // Its clients need no longer wait for a scout, which may be slow or have no place.
    place_queued(parts, server);
}

/// An upstream has refused the bridge's own first request. That is a failure, unless another way to
/// ask is left.
pub(super) fn take_refusal(parts: &mut Parts, id: UpstreamId, error: &RpcError) {
    let Some(Upstream { server, session, .. }) = expected!(parts.upstreams.get(id)) else { return };
    let (server, may_be_spoilt) = (*server, session.may_be_spoilt());
    let Some(pool) = expected!(parts.pools.of_member(id)) else { return };
    let is_scout = parts.pools.get(pool).is_some_and(|pool| !pool.serves_clients());
    // The probe may be the cause: some servers keep to the era of their first message.
    let is_final = !may_be_spoilt || error.code() == RpcError::METHOD_NOT_FOUND;
    if is_final && !session.is_stateless() && parts.servers.may_lack_handshake(server) {
        if !is_scout {
            return turn_stateless(parts, id);
        }
        if rules_out_handshake(error) {
            // Those who wait are now of another kind, and their scout can be this same child.
            parts.servers.note_no_handshake(server);
            spares::keep(parts, id, parts.idle_limit(server));
            return place_queued(parts, server);
        }
        scouts::note_refusal(parts, server, pool);
        return scouts::end(parts, server, pool);
    }
    if may_be_spoilt {
        stop_upstream(parts, id);
        return try_again(parts, server, pool);
    }
    if is_scout {
        scouts::note_refusal(parts, server, pool);
    }
    fail_upstream(parts, id, &cause_of(error));
}

pub(super) fn cause_of(refusal: &RpcError) -> String {
    ["refused to start: ", excerpt(&refusal.message())].concat()
}

/// Any other refusal of `initialize` might be about one client's parameters.
pub(super) fn rules_out_handshake(error: &RpcError) -> bool {
    matches!(error.code(), RpcError::METHOD_NOT_FOUND | RpcError::UNSUPPORTED_VERSION)
}

/// An upstream has answered its own session's `initialize`.
pub(super) fn put_in_service(parts: &mut Parts, id: UpstreamId) {
    let Some(server) = expected!(parts.upstreams.get(id)).map(|it| it.server) else { return };
    let Some(pool) = expected!(parts.pools.of_member(id)) else { return };
    note_working(parts, server);
    greet::enter_service(parts, pool, id);
    serve_pool(parts, pool);
}

/// An upstream has been starting, listing or idle for long enough.
pub(super) fn end_timer(parts: &mut Parts, id: UpstreamId) {
    let Some(upstream) = expected!(parts.upstreams.get(id)) else { return };
    let (server, is_ready) = (upstream.server, upstream.session.is_ready());
    let role = parts.pools.pool_of(id).map(Pool::role);
    match (parts.pools.of_member(id).zip(role), is_ready) {
        (Some((pool, Role::Spare)), _) | (Some((pool, Role::Scout)), true) => {
            scouts::end(parts, server, pool)
        }
        (_, true) => stop_if_idle(parts, id),
        (_, false) => {
            let cause = "did not answer within the limit `start_timeout`";
            fail_upstream(parts, id, &parts.endpoint.explain_limit("start_timeout", cause));
        }
    }
}

/// Stops an upstream that has failed, and sees to those who needed it. `cause` completes
/// "The server ...".
pub(crate) fn fail_upstream(parts: &mut Parts, id: UpstreamId, cause: &str) {
    // One that waits for its client has started well enough, and the rest of its output is lost.
    let may_retry = parts.upstreams.get(id).is_some_and(|it| !it.reader.is_stalled());
    let has_run = parts.processes.is_running(child_of(id)) || parts.remotes.contains(id);
    give_up_on(parts, id, cause, has_run, may_retry);
}

/// The same, for a remote server that would take no other first request any better.
pub(super) fn fail_without_retry(parts: &mut Parts, id: UpstreamId, cause: &str) {
    give_up_on(parts, id, cause, false, false);
}

/// The budget has chosen an upstream, which says nothing of how its server wants to be started.
pub(super) fn shed_upstream(parts: &mut Parts, id: UpstreamId) {
    let cause = "was stopped at the limit `total_bytes`";
    let has_run = parts.processes.is_running(child_of(id)) || parts.remotes.contains(id);
    give_up_on(parts, id, &parts.endpoint.explain_limit("total_bytes", cause), has_run, false);
}

fn give_up_on(parts: &mut Parts, id: UpstreamId, cause: &str, has_run: bool, may_retry: bool) {
    let Some(upstream) = parts.upstreams.get(id) else { return };
    let (server, readiness, child) = (upstream.server, upstream.session.readiness(), child_of(id));
    let (pool, is_remote) = (parts.pools.of_member(id), upstream.attribution.is_remote());
    parts.accounts.note_fault(parts.endpoint, id, cause);
    parts.processes.discard_input(child);
    // A child that has run is logged at its exit.
    if (is_remote || !has_run) && pool.is_some() {
        let title = if is_remote { "remote session failed" } else { "child not started" };
        parts.log(id, (Level::Warning, title, &[("cause", cause)]));
    }
    let is_retried = may_retry && has_run && pool.is_some() && prepare_retry(parts, id);
    if !has_run {
        refuse_initialize(parts, id, cause);
    }
    stateful::warn_of_replacement(parts, id, cause);
    stop_upstream_because(parts, id, cause);
    let Some(pool) = pool else {
        // A process that never ran would fail in the same way with another first request.
        let has_another_try = has_run && readiness != Readiness::Probing(ProbeStep::Initialize);
        return fail_probe(parts, server, has_another_try, cause);
    };
    if is_retried {
        return try_again(parts, server, pool);
    }
    let start_failure = (readiness != Readiness::Ready).then_some(cause);
    if start_failure.is_some() {
        parts.servers.probe_soon(server, parts.endpoint.now());
    }
    if let Some(state) = parts.pools.get_mut(pool).filter(|it| it.serves_clients()) {
        if is_remote && start_failure.is_none() {
            state.told = Told::unknown();
        }
        return recover_pool(parts, pool, start_failure);
    }
    if let Some(cause) = start_failure {
        scouts::fail_waiting(parts, server, pool, cause);
    }
    scouts::end(parts, server, pool);
}

/// Has a pool replace an upstream that never got ready. Those who wait for a scout send another.
fn try_again(parts: &mut Parts, server: ServerId, id: PoolId) {
    let Some(pool) = expected!(parts.pools.get_mut(id)) else { return };
    if !pool.serves_clients() {
        return scouts::end(parts, server, id);
    }
    pool.set_resting(false);
    serve_pool(parts, id);
}

/// Whether an upstream that has failed to start gives reason to start another in a different way.
/// If so, a session's `initialize` that it was sent waits again.
fn prepare_retry(parts: &mut Parts, id: UpstreamId) -> bool {
    let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return false };
    let (server, session) = (upstream.server, &mut upstream.session);
    if parts.endpoint.is_draining() || session.readiness() != Readiness::Starting {
        return false;
    }
    if let Some(offer) = session.fallback_offer() {
        parts.servers.limit_offer(server, offer);
    } else if !session.may_be_spoilt() {
        // A server that dies of a session's `initialize` may simply have none.
        if !parts.servers.may_lack_handshake(server) || session.is_stateless() {
            return false;
        }
        parts.servers.guess_no_handshake(server);
    }
    if let Some(initialize) = session.forget_initialize() {
        enqueue(parts, initialize);
    }
    true
}

/// No process has read a session's `initialize`, so its client may safely try again.
fn refuse_initialize(parts: &mut Parts, id: UpstreamId, cause: &str) {
    if let Some(call) = parts.upstreams.get_mut(id).and_then(|it| it.session.forget_initialize()) {
        parts.answer(call, Err(unavailable(cause)));
    }
}

/// A pool has lost an upstream. `start_failure` is the cause, if that one never answered.
fn recover_pool(parts: &mut Parts, id: PoolId, start_failure: Option<&str>) {
    let Some(pool) = expected!(parts.pools.get(id)) else { return };
    let owner = pool.owner();
    // A session that never had this upstream has lost nothing, and a merged one has other servers.
    // A remote server comes and goes, and its clients stay.
    let server = pool.sharing().server;
    let is_replaceable =
        parts.servers.is_remote(server) && !parts.servers.settings(server).stateful;
    let goes_on = start_failure.is_some()
        || (is_replaceable && !pool.is_retiring())
        || (owner.is_some_and(|it| parts.endpoint.is_inner(it.session))
            && !pool.is_retiring()
            && parts.can_do_without_child(pool));
    if pool.members().is_empty() && (owner.is_some() || start_failure.is_some()) {
        refuse_queued(parts, id, &unavailable(start_failure.unwrap_or("has ended")));
    }
    match owner.map(|owner| owner.session) {
        // A subscriber may make no call that would start another.
        Some(session) if goes_on && parts.endpoint.is_session_open(session) => {
            if parts.is_subscriber_connected(session) {
                parts.pools.back_off(id, parts.endpoint.now());
            }
        }
        // One that has moved on needs no other.
        Some(session) if parts.pools.of_session(session) != Some(id) => {}
        // It is about to lose its upstream anyway, and to get another in the next process.
        Some(session) if parts.endpoint.is_about_to_save(session) => {}
        // Its state went with its upstream, so the client has to know, and start again.
        Some(session) => drop(parts.endpoint.close_session(session, CloseReason::Failed)),
        None => parts.pools.back_off(id, parts.endpoint.now()),
    }
    serve_pool(parts, id);
}

fn fail_probe(parts: &mut Parts, server: ServerId, has_another_try: bool, cause: &str) {
    let is_serving = !parts.endpoint.is_draining();
    if has_another_try && is_serving {
        return start_probe(parts, server, ProbeStep::Initialize);
    }
    let has_old_child = |id| parts.pools.get(id).is_some_and(|pool| pool.is_retiring());
    if is_serving
        && !parts.servers.is_remote(server)
        && parts.pools.of_server(server).into_iter().any(has_old_child)
    {
        // That may hold a port or a lock until its calls have ended. So this is no outage yet.
        return parts.servers.probe_again(server, parts.endpoint.now());
    }
    let is_news = parts.servers.fail_probe(server, cause, parts.relay.next_arrival());
    parts.endpoint.server_report(server.mount()).last_error = Some(cause.into());
    if is_serving {
        parts.servers.probe_after_backoff(server, parts.endpoint.now());
        let level = if is_news { Level::Error } else { Level::Debug };
        // A remote one may well be up, and refuse our credentials or have a bad certificate.
        let is_remote = parts.servers.is_remote(server);
        let title = if is_remote { "server cannot be used" } else { "server cannot start" };
        parts.endpoint.log(level, title, |endpoint, record| {
            endpoint.name_subject(&Subject::of_mount(server.mount()), record);
            record.add("cause", cause);
        });
    }
    parts.report(server);
    place_queued(parts, server);
    probe_last_hope(parts);
}

pub(super) fn note_working(parts: &mut Parts, server: ServerId) {
    if !parts.servers.note_working(server) {
        return;
    }
    parts.report(server);
    // Remote sessions have outlasted the outage, and may be waiting out a back-off.
    let own =
        parts.upstreams.iter().filter(|(_, it)| it.server == server && it.attribution.is_remote());
    for id in own.map(|(id, _)| id).collect::<Vec<_>>() {
        parts.remotes.retry(id, parts.endpoint.now());
        subscriptions::listen(parts, id);
    }
}
