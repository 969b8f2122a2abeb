//! An upstream that may have hung: a call was cancelled, so it is pinged.
//!
//! A server that does one thing at a time is just as silent while it works. So it has hung only if
//! nobody wants any more what it was sent before the ping.

use core::time::Duration;

use super::supervise::fail_upstream;
use super::{Parts, UpstreamId};
use crate::bridge::silence::Suspicion;
use crate::bridge::upstreams::{PATIENCE, UpstreamAlarm};
use crate::endpoint::limit_table::Amount;
use crate::mcp::Level;

/// A call that an upstream was working on has been cancelled.
pub(super) fn suspect(parts: &mut Parts, id: UpstreamId) {
    let Some(upstream) = parts.upstreams.get_mut(id) else { return };
    if let Some(suspicion) = &mut upstream.suspicion {
        suspicion.needs_another_ping = true;
        return review(parts, id);
    }
    let (limit, now) = (parts.servers.settings(upstream.server).hang_timeout, parts.endpoint.now());
    let is_ending = parts.pools.owner_of(id).is_some_and(|it| parts.endpoint.peer(it).is_none());
    if limit == Duration::MAX || upstream.is_reported_hung || is_ending {
        return;
    }
    let ignores_pings = upstream.session.has_ignored_ping();
    upstream.session.ping(now);
    upstream.suspicion = Some(Suspicion {
        silent_since: upstream.stopwatch.read(now),
        // `server/discover` is a request that it has answered before.
        has_second_chance: upstream.session.is_stateless(),
        needs_another_ping: false,
    });
    parts.flush(id);
    if ignores_pings {
        // Any later, and it might be stuck behind a long call.
        return take_alarm(parts, id);
    }
    parts.upstreams.set_alarm_in(id, UpstreamAlarm::Ping, now, PATIENCE.min(limit / 2));
}

/// An upstream that was pinged has said something.
pub(super) fn note_message(parts: &mut Parts, id: UpstreamId) {
    let Some(upstream) = parts.upstreams.get_mut(id) else { return };
    let Some(suspicion) = &mut upstream.suspicion else { return };
    if upstream.session.has_open_ping() {
        suspicion.silent_since = upstream.stopwatch.read(parts.endpoint.now());
        return;
    }
    let needs_another_ping = suspicion.needs_another_ping;
    upstream.suspicion = None;
    parts.upstreams.clear_alarm(id, UpstreamAlarm::Ping);
    if needs_another_ping {
        suspect(parts, id);
    }
}

/// A ping has been open for a while, or is not likely to be answered.
pub(super) fn take_alarm(parts: &mut Parts, id: UpstreamId) {
    let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return };
    let Some(suspicion) = expected!(upstream.suspicion.as_mut()) else { return };
    // Some servers ignore what they do not know, `ping` included.
    if !core::mem::replace(&mut suspicion.has_second_chance, true) {
        let list = parts.servers.profile(upstream.server).a_list_method();
        upstream.session.ask_in_passing(list, None, parts.endpoint.now());
        parts.flush(id);
    }
    review(parts, id);
}

fn review(parts: &mut Parts, id: UpstreamId) {
    let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return };
    // Otherwise its first alarm is still to come.
    let Some(suspicion) = upstream.suspicion.as_ref().filter(|it| it.has_second_chance) else {
        return;
    };
    let (limit, now) = (parts.servers.settings(upstream.server).hang_timeout, parts.endpoint.now());
    // A busy one is also reviewed at each cancellation, and an answer starts its time over.
    let wait = (upstream.stopwatch.time_left(suspicion.silent_since, limit, now))
        .or_else(|| upstream.session.has_call_before_ping().then(|| limit.max(PATIENCE)));
    if let Some(wait) = wait {
        return parts.upstreams.set_alarm_in(id, UpstreamAlarm::Ping, now, wait);
    }
    let server = upstream.server;
    (upstream.suspicion, upstream.is_reported_hung) = (None, true);
    parts.upstreams.clear_alarm(id, UpstreamAlarm::Ping);
    let limit = Amount::Time(limit);
    let cause = format!("hung: it ignored a ping for {limit} (`hangTimeout`, --hang-timeout)");
    if parts.pools.owner_of(id).is_some() {
        parts.endpoint.server_report(server.mount()).last_error = Some(cause.clone());
        let action = "it is kept, since it holds its session's state. It ends with that session";
        let fields = [("cause", &*cause), ("action", action)];
        return parts.log(id, (Level::Warning, "child hung", &fields));
    }
    parts.log(id, (Level::Warning, "child hung", &[("cause", &cause), ("action", "replaced")]));
    fail_upstream(parts, id, &cause);
}
