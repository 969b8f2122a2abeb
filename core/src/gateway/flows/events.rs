//! Whose each event is: the gateway's, the bridge's or the host's.

use super::gather::{abandon, lose_branch};
use super::{Parts, Served, answers, listen, lists, merged, reload, single};
use crate::bridge::Bridge;
use crate::endpoint::{
    Bearer, Call, CloseReason, Endpoint, Event, Inner, Notification, Reach, SessionId, Target,
};
use crate::gateway::asks::Arrival;
use crate::gateway::servers::Access;
use crate::gateway::{Gateway, State, tags};
use crate::mcp::translate::TASK_STATUS_METHOD;
use crate::mcp::{INITIALIZED_METHOD, Method, PROGRESS_METHOD, ROOTS_CHANGED_METHOD, Topic};
use crate::wire::RpcError;

impl Gateway {
    /// Takes each of the endpoint's events, in place of [`Bridge::handle_event`], and gives the
    /// bridge those that are for it.
    ///
    /// Returns what is left for the host: [`Event::Authenticate`], and what is or may be for its
    /// [local](crate::GatewayServer::is_local) server.
    pub fn handle_event(
        &mut self,
        endpoint: &mut Endpoint,
        bridge: &mut Bridge,
        event: Event,
    ) -> Option<Event> {
        let parts = &mut self.parts(endpoint);
        let event = take(parts, event)?;
        let State { local, local_sessions, .. } = &mut *parts.state;
        let is_local = match &event {
            Event::Authenticate(_) => return Some(event),
            _ if local.is_none() => false,
            Event::Call(call) => Some(call.mount()) == *local,
            Event::SessionOpened(id) => {
                parts.endpoint.mount_of(*id) == *local && local_sessions.insert(*id)
            }
            Event::SessionClosed(id, _) => local_sessions.remove(id),
            Event::Writable(Target::Session(id)) => local_sessions.contains(id),
            Event::Notification(notice) => {
                notice.session().is_some_and(|id| local_sessions.contains(&id))
            }
            event => !bridge.awaits(event),
        };
        if is_local {
            return Some(event);
        }
        bridge.handle_event(endpoint, event);
        None
    }
}

/// Returns what is for a server.
fn take(parts: &mut Parts, event: Event) -> Option<Event> {
    match event {
        Event::Call(call) if parts.endpoint.is_inner(call.id()) => return Some(Event::Call(call)),
        Event::Call(call) => return take_call(parts, call).map(Event::Call),
        Event::Inner(news) => {
            match *news.0 {
                Inner::Ended(call, outcome) => answers::take(parts, call, outcome),
                Inner::Listening(call, topics) => {
                    listen::take_acceptance(parts, parts.state.asks.of_call(call)?, topics)
                }
                Inner::Ready(mount) => reload::take_ready(parts, mount),
                Inner::Regranted(id, before) => reload::take_regranted(parts, id, before.as_ref()),
            }
            return None;
        }
        Event::Cancelled(call) => {
            parts.state.asks.end_wait(call);
            listen::end(parts, call);
        }
        Event::Notification(ref notice) if !take_notification(parts, notice) => return None,
        Event::Answer(request, Ok(answer)) => {
            return Some(Event::Answer(
                request,
                Ok(tags::remove_from_answer(&answer).unwrap_or(answer)),
            ));
        }
        Event::SessionOpened(id) if is_merged(parts, id) => {
            let (mount, peer) = (parts.state.merged?, parts.endpoint.peer(id)?);
            let view = parts.state.views.find_or_open(mount, id, peer);
            if parts.endpoint.is_restored(id) {
                reload::take_restored(parts, view);
            }
            return None;
        }
        Event::SessionOpened(id) if parts.endpoint.is_inner(id) => note_branch(parts, id),
        Event::SessionClosed(id, reason) if end_session(parts, id, reason) => return None,
        Event::Writable(Target::Session(id)) if is_merged(parts, id) => return None,
        _ => {}
    }
    Some(event)
}

fn take_call(parts: &mut Parts, call: Call) -> Option<Call> {
    let (id, is_merged) = (call.id(), Some(call.mount()) == parts.state.merged);
    let arrival = parts.state.asks.end_wait(id);
    let access =
        if is_merged { None } else { limited_access(parts, call.mount(), Bearer::of_call(&call)) };
    if !is_merged && access.is_none() {
        return Some(call);
    }
    if !parts.endpoint.is_live(id.into()) {
        // An app is told of each `initialize`, since it will be told of the close.
        return (!is_merged && call.kind() == Method::Initialize).then_some(call);
    }
    let view = match call.session().filter(|&session| parts.endpoint.peer(session).is_some()) {
        Some(session) => Some(parts.state.views.find_or_open(call.mount(), session, call.peer())),
        None => {
            // Only the host's own application can read a grant.
            let grant = parts.state.local.and_then(|_| call.grant());
            parts.state.views.find_or_share(call.mount(), call.peer(), grant, parts.state.serial)
        }
    };
    let Some(view) = view else {
        let _ = parts.endpoint.respond(id, Err(RpcError::overloaded("calls")));
        return None;
    };
    if call.session().is_none() {
        parts.state.views.get_mut(view)?.grant = call.grant().cloned();
    }
    let turn = &mut parts.turn(view, call.origin());
    let (now, timeout) = (parts.endpoint.now(), parts.state.list_timeout);
    let limit = now + timeout.saturating_mul(3);
    let arrival = arrival.unwrap_or(Arrival { serial: turn.since, time: now, limit });
    turn.since = arrival.serial;
    // Clients give a connection less time than a list: the Inspector 15 s.
    let is_greeting = is_merged && matches!(call.kind(), Method::Initialize | Method::Discover);
    let deadline = is_greeting.then(|| arrival.time + timeout + timeout / 4);
    turn.is_out_of_time = deadline.is_some_and(|deadline| deadline <= now);
    let served = match access {
        Some(access) => single::serve(parts, turn, &call, access),
        None => merged::serve(parts, turn, &call),
    };
    // If the call has just ended, nobody is left to tell.
    match served {
        Served::Passed(call) => return Some(call),
        Served::Answered(result) => drop(parts.endpoint.succeed_as_is(id, &result)),
        Served::Refused(error) => drop(parts.endpoint.respond(id, Err(error))),
        Served::Later => {
            parts.state.asks.hold(id, view, arrival, &turn.awaited);
            if let Some(deadline) = deadline {
                parts.state.asks.set_deadline(id, deadline);
            }
        }
        Served::Kept => {}
    }
    None
}

/// What a principal may use at a server's own route. `None` if that is all of it.
fn limited_access(parts: &Parts, mount: usize, who: Bearer) -> Option<Access> {
    let Some(server) = parts.servers.at_mount(mount) else {
        return (!parts.state.is_open).then_some(Access::NONE);
    };
    if server.mount_for(who.name) != mount {
        return Some(Access::NONE);
    }
    Some(server.access(&parts.servers.rule_of(who))).filter(|access| access.hides_tools)
}

/// Returns whether it goes to the server of its session's mount.
fn take_notification(parts: &mut Parts, notice: &Notification) -> bool {
    let Some(session) = notice.session() else { return true };
    let (Some(mount), Some(who)) =
        (parts.endpoint.mount_of(session), parts.endpoint.bearer(session.into()))
    else {
        return false;
    };
    let method = notice.method();
    if Some(mount) != parts.state.merged {
        let is_known = matches!(
            method,
            INITIALIZED_METHOD | ROOTS_CHANGED_METHOD | PROGRESS_METHOD | TASK_STATUS_METHOD
        );
        // A server may run a `tools/call` that has no id.
        return limited_access(parts, mount, who).is_none_or(|access| {
            (is_known && access.reach != Reach::Nothing) || access.allows_unknown(method)
        });
    }
    // Each branch has an `initialized` of its own.
    let view = parts.state.views.of_session(session).and_then(|id| parts.state.views.get(id));
    for slot in view.into_iter().flat_map(|view| view.slots.values()) {
        let is_for_it =
            method == ROOTS_CHANGED_METHOD || (slot.last_call > 0 && method != INITIALIZED_METHOD);
        if let Some(branch) = slot.session
            && is_for_it
            && method.starts_with("notifications/")
            && parts.endpoint.is_session_open(branch)
        {
            parts.endpoint.notify_from(branch, method, notice.params().as_ref());
        }
    }
    false
}

fn is_merged(parts: &Parts, session: SessionId) -> bool {
    parts.endpoint.mount_of(session).is_some_and(|mount| Some(mount) == parts.state.merged)
}

/// Keeps whose a branch is, since the endpoint no longer knows that at its `SessionClosed`.
fn note_branch(parts: &mut Parts, branch: SessionId) {
    let view = parts.state.views.of_session(parts.endpoint.trunk_of(branch));
    let server = parts.endpoint.mount_of(branch).and_then(|mount| parts.servers.at_mount(mount));
    if let (Some(view), Some(server)) = (view, server) {
        parts.state.branches.insert(branch, (view, server.mount));
    }
}

/// Returns whether the session was a merged one, which no server knows.
fn end_session(parts: &mut Parts, session: SessionId, reason: CloseReason) -> bool {
    if let Some((view, key)) = parts.state.branches.remove(&session)
        && let Some(slot) = parts.state.views.slot(view, key)
    {
        if slot.session == Some(session) {
            lose_branch(parts, view, key);
        }
        // A reload ends the sessions of a `stateful` server, where it would tell another's.
        if reason == CloseReason::Shutdown {
            for topic in &Topic::LISTS {
                lists::announce(parts, view, topic);
            }
        }
    }
    let view = parts.state.views.of_session(session).and_then(|id| parts.state.views.remove(id));
    let Some(view) = view else { return false };
    for ask in view.slots.values().flat_map(|slot| slot.asks()) {
        abandon(parts, ask);
    }
    Some(view.mount) == parts.state.merged
}
