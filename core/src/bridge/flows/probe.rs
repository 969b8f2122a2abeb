//! A running probe: the era that it finds, and the client that inherits its child.
//!
//! Clients wait for the probe, since two first starts would install one package at once. A probe
//! that is answered at once is thrown away, so that a server that takes it badly harms no caller.
//! After a slow start, that would make a client sit through another. That of an `on_demand` server
//! is kept in any case, as a scout or as a spare.

use super::clients::is_remembered;
use super::dispatch::dispatch;
use super::era::{first_opening, opening_of};
use super::homes::choose_common_pool;
use super::route::place_queued;
use super::schedule::{enqueue, serve_all_pools};
use super::stop::{close_pool, make_room, stop_upstream};
use super::supervise;
use super::{Parts, ServerId, UpstreamId, greet, retire, spares};
use crate::bridge::memory::ClientKind;
use crate::bridge::pools::{Eviction, Need, Pool, PoolId};
use crate::bridge::relay::Stage;
use crate::bridge::stdio::{child_of, upstream_of};
use crate::bridge::upstreams::{PATIENCE, UpstreamAlarm};
use crate::client::{Awaited, Era, ProbeStep, Readiness, handshake_params};
use crate::endpoint::CallId;
use crate::mcp::{Abilities, Level, Method};
use crate::util::prelude::*;
use crate::wire::Json;

/// A probe has gone unanswered for another second.
pub(super) fn tick(parts: &mut Parts, id: UpstreamId) {
    let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return };
    let (server, now) = (upstream.server, parts.endpoint.now());
    if !parts.processes.is_running(child_of(id)) {
        // What was busy when its clients came may be idle now.
        if parts.servers.queued(server).next().is_some() {
            make_room(parts, Eviction::Idle);
            parts.upstreams.set_alarm(id, UpstreamAlarm::Probe, now);
        }
        return;
    }
    upstream.session.age_probe(PATIENCE);
    if upstream.session.has_passed_over_probe() {
        return finish(parts, id, Era::Handshake, None);
    }
    if upstream.session.pending_handshake().is_none() {
        // The one `initialize` is saved for a client, unless none will come or the place is needed.
        let may_wait =
            parts.servers.likely_era(server).is_none() && !parts.processes.is_place_wanted();
        let own = || (!may_wait).then(|| handshake_params(Abilities::NONE, true));
        if let Some(params) = first_opening(parts, server, ProbeStep::Discover).or_else(own) {
            parts.send(id, |session| session.begin_handshake(params));
        }
    }
    parts.upstreams.set_alarm(id, UpstreamAlarm::Probe, now);
}

pub(super) fn finish(parts: &mut Parts, id: UpstreamId, era: Era, greeting: Option<Json>) {
    let Some(upstream) = expected!(parts.upstreams.get(id)) else { return };
    let (server, is_late) = (upstream.server, !upstream.session.is_probe());
    let has_shared_child = parts.upstreams.iter().any(|(other, it)| {
        it.server == server && parts.pools.pool_of(other).is_some_and(Pool::is_common)
    });
    // A server that has been given a handshake speaks both eras, and need not be replaced.
    if is_late && (has_shared_child || parts.pools.pool_of(id).is_some_and(Pool::is_retiring)) {
        return;
    }
    parts.log(id, (Level::Info, "server is ready", &[("era", era.label())]));
    let was_unknown = parts.servers.era(server).is_none();
    let has_changed_era = parts.servers.finish_probe(server, era, greeting.as_ref());
    parts.report(server);
    if has_changed_era {
        // They went with the memory, and no call waits for them.
        for pool in parts.pools.of_server(server) {
            if parts.pools.get(pool).is_some_and(|it| !it.serves_clients()) {
                close_pool(parts, pool);
            }
        }
        end_outdated_sessions(parts, server, era);
    }
    if is_late {
        return place_queued(parts, server);
    }
    parts.upstreams.clear_alarm(id, UpstreamAlarm::Probe);
    if has_changed_era && has_shared_child {
        // The command was upgraded or downgraded, and what still runs speaks the other era.
        stop_upstream(parts, id);
        supervise::note_working(parts, server);
        let retired = retire::begin(parts, server, Pool::is_common);
        retire::move_clients(parts, &retired, era, false);
        return retire::finish(parts, retired);
    }
    match find_heir(parts, id, server) {
        Some(heir)
            if parts.remotes.contains(id)
                || make_room(parts, Eviction::Idle)
                || take_back_place(parts) =>
        {
            hand_over(parts, id, heir, era)
        }
        None if parts.is_wanted_on_demand(server) && keep(parts, id, server, era) => {}
        _ => stop_upstream(parts, id),
    }
    supervise::note_working(parts, server);
    place_queued(parts, server);
    if was_unknown {
        serve_all_pools(parts, server);
    }
}

/// A child goes on in its era, but a remote server that has changed does so for every client.
fn end_outdated_sessions(parts: &mut Parts, server: ServerId, era: Era) {
    let outdated = parts.upstreams.iter().filter(|&(id, it)| {
        it.server == server
            && it.attribution.is_remote()
            && it.session.is_stateless()
            && era == Era::Handshake
            && parts.pools.pool_of(id).is_some_and(|it| it.owner().is_some() && !it.is_retiring())
    });
    for id in outdated.map(|(id, _)| id).collect::<Vec<_>>() {
        supervise::fail_without_retry(parts, id, "no longer speaks 2026-07-28");
    }
}

/// Keeps a probe as a scout if it was greeted like one, or as a spare if it was not greeted yet.
fn keep(parts: &mut Parts, id: UpstreamId, server: ServerId, era: Era) -> bool {
    let is_awaited = parts.servers.queued(server).next().is_some();
    let eviction = if is_awaited { Eviction::Idle } else { Eviction::Nothing };
    if !parts.remotes.contains(id) && !make_room(parts, eviction) {
        return false;
    }
    let Some(upstream) = expected!(parts.upstreams.get(id)) else { return false };
    let Some((_, sent)) = upstream.session.pending_handshake() else {
        let pool = parts.pools.open_scout(server);
        join(parts, pool, id);
        spares::keep(parts, id, parts.idle_limit(server));
        return true;
    };
    let Some(kind) = ClientKind::greeted_with(sent, era) else { return false };
    let now = parts.endpoint.wall_time();
    let Some(said) = parts.servers.memory_mut(server).touch(&kind, &|_| true) else { return false };
    let waiting = said.scout().filter(|&it| parts.pools.get(it).is_some());
    // That is a scout that has waited for the probe, or one that is at work or done already.
    if waiting.and_then(|it| parts.pools.get(it)).is_some_and(|it| !it.members().is_empty()) {
        return false;
    }
    let pool = waiting.unwrap_or_else(|| parts.pools.open_scout(server));
    said.send_scout(pool, now);
    join(parts, pool, id);
    if kind.is_stateless() {
        supervise::turn_stateless(parts, id);
    }
    true
}

fn join(parts: &mut Parts, pool: PoolId, id: UpstreamId) {
    parts.join_pool(pool, id);
    parts.accounts.end_probe(id);
    parts.set_timer(id, parts.config.start_timeout);
    if let Some(upstream) = expected!(parts.upstreams.get_mut(id)) {
        upstream.session.hand_over();
    }
}

/// The first waiting call that would have sent the child just what it has been sent.
fn find_heir(parts: &Parts, id: UpstreamId, server: ServerId) -> Option<CallId> {
    let session = &parts.upstreams.get(id)?.session;
    let Readiness::Probing(step) = session.readiness() else { return None };
    let sent = session.pending_handshake().map(|(_, params)| params);
    if sent.is_none() && (session.probe_age().is_zero() || parts.servers.settings(server).on_demand)
    {
        return None;
    }
    let needs_child =
        |&id: &CallId| parts.relay.job(id).is_some_and(|job| !is_remembered(parts, &job.call));
    parts.servers.queued(server).filter(needs_child).find(|&call| {
        opening_of(parts, call, step).is_some_and(|it| sent.is_none_or(|sent| *sent == it))
    })
}

/// Sends back to the line a pool that was given the probe's place, and has no process yet.
fn take_back_place(parts: &mut Parts) -> bool {
    let unspawned = parts.processes.queued().map(upstream_of);
    let members = unspawned.filter_map(|id| Some((id, parts.pools.of_member(id)?)));
    let Some((id, pool)) = members.last() else { return false };
    if let Some(call) = parts.upstreams.get_mut(id).and_then(|it| it.session.forget_initialize()) {
        enqueue(parts, call);
    }
    stop_upstream(parts, id);
    if let Some(pool) = expected!(parts.pools.get_mut(pool)) {
        pool.set_resting(false);
    }
    parts.pools.join_line(pool);
    parts.pools.look_again(parts.endpoint.now());
    true
}

/// Makes a probe the first upstream of its heir's pool.
fn hand_over(parts: &mut Parts, id: UpstreamId, heir: CallId, era: Era) {
    let Some(job) = expected!(parts.relay.job(heir)) else { return };
    let (call, home, server, arrival) = (job.call.clone(), job.pool, job.server(), job.arrival);
    let pool = home.unwrap_or_else(|| choose_common_pool(parts, &call, era).0);
    let has_own_child = parts.has_own_child(&call);
    let is_own_initialize = has_own_child && call.kind() == Method::Initialize;
    parts.endpoint.hold_head(heir, false);
    join(parts, pool, id);
    if is_own_initialize {
        parts.servers.dequeue(server, arrival);
    }
    let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return };
    let session = &mut upstream.session;
    match session.pending_handshake() {
        Some((request, _)) if is_own_initialize => {
            session.set_awaited(request, Awaited::Call(heir));
            parts.relay.set_stage(heir, Stage::Sent(id, request));
        }
        None if is_own_initialize => dispatch(parts, &call, Need::Share, id),
        _ if !has_own_child && era != Era::Handshake => supervise::turn_stateless(parts, id),
        Some(_) => {}
        None => greet::begin(parts, pool, id),
    }
}
