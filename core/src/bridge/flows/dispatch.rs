//! A call that has found its upstream. It is sent there, unless the bridge must answer it itself.

use super::{Parts, UpstreamId, greeting_for, stateful, subscriptions};
use crate::bridge::Share;
use crate::bridge::pools::{Need, PoolId, Sharing};
use crate::bridge::relay::Asker;
use crate::bridge::stdio::child_of;
use crate::endpoint::Call;
use crate::mcp::{Abilities, Level, Method, Topic, greeting};
use crate::wire::{Field, Json, RpcError};

pub(super) fn dispatch(parts: &mut Parts, call: &Call, need: Need, id: UpstreamId) {
    let Some(pool) = expected!(parts.pools.touch(id, parts.endpoint.now())) else { return };
    let (is_shared, is_backed_up) = (parts.pools.owner_of(id).is_none(), is_backed_up(parts, id));
    let is_for_everyone = is_shared && parts.is_for_everyone(call);
    let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return };
    if is_for_everyone {
        upstream.attribution.make_public();
    }
    if !is_shared && makes_task_with_progress(call) {
        upstream.attribution.note_task();
    }
    if is_backed_up {
        return parts.answer(call.id(), Err(RpcError::overloaded("session_bytes")));
    }
    if upstream.lacks_level {
        tell_log_level(parts, pool, id);
        return dispatch(parts, call, need, id);
    }
    let (is_stateless, is_public) =
        (upstream.session.is_stateless(), upstream.attribution.is_public());
    let has_tasks = is_stateless && call.is_stateless() && !is_public;
    // Only a session's own handshake-era upstream keeps that session's state for it. For any other,
    // the bridge serves what its era lacks, and what would change it for other clients too.
    if is_stateless || is_shared {
        match call.kind() {
            Method::Initialize | Method::Discover => {
                if !answer_from_greeting(parts, call, pool) {
                    parts.answer(call.id(), Err(RpcError::internal("The server was replaced")));
                }
                return;
            }
            Method::SetLevel => return parts.answer(call.id(), Ok(Json::empty())),
            Method::Listen | Method::Subscribe | Method::Unsubscribe => {
                return subscriptions::serve_call(parts, call, pool, id);
            }
            _ if !call.method().starts_with("tasks/") => {}
            _ if !has_tasks => {
                return parts.answer(call.id(), Err(RpcError::method_not_found(call.method())));
            }
            _ if !parts.relay.task_ids(parts.endpoint, call).admits(call) => {
                return parts.answer(call.id(), Err(RpcError::invalid_params("Task not found")));
            }
            _ => {}
        }
    }
    let audience = match (is_public, is_shared) {
        (true, _) => Share::Everyone,
        (false, true) => Share::Principal,
        (false, false) => Share::Session,
    };
    let request = parts.relay.send(parts.endpoint, call, (id, &mut upstream.session), audience);
    if need == Need::Alone {
        upstream.attribution.lease(request);
    }
    upstream.may_hold_state |= call.kind().may_need_input();
    if is_shared && !is_stateless {
        stateful::warn_if_spread(parts, id);
    }
    parts.start_timing(id, call);
    parts.flush(id);
}

/// Tells an upstream how much the clients of its pool want it to log.
pub(super) fn tell_log_level(parts: &mut Parts, pool: PoolId, id: UpstreamId) {
    let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return };
    upstream.lacks_level = false;
    let Some(pool) = expected!(parts.pools.get(pool)) else { return };
    let Sharing { server, abilities, .. } = *pool.sharing();
    let level = match pool.owner() {
        Some(owner) => parts.endpoint.chosen_log_level(owner.session),
        // Each call has a level of its own, which the endpoint applies.
        None if abilities != Abilities::NONE || !parts.servers.settings(server).is_shared() => {
            Some(Level::Debug)
        }
        None => None,
    };
    if let Some(level) = level
        && !upstream.session.is_stateless()
    {
        upstream.level_request = Some(upstream.session.next_id());
        parts.send(id, |session| session.set_log_level(level));
    }
}

/// Whether an upstream has so much input left to read that it is given no more.
pub(super) fn is_backed_up(parts: &Parts, id: UpstreamId) -> bool {
    let unread = parts.processes.unread_bytes(child_of(id)) + parts.remotes.unsent_bytes(id);
    unread >= parts.limits.unread_input_bytes()
}

/// Answers `initialize` or `server/discover` with what the server said to the bridge.
pub(super) fn answer_from_greeting(parts: &mut Parts, call: &Call, pool: PoolId) -> bool {
    if !matches!(call.kind(), Method::Initialize | Method::Discover) {
        return false;
    }
    let Some(said) = greeting_for(parts.servers, parts.pools, pool) else { return false };
    answer_with_greeting(parts, call, pool, &said.clone());
    true
}

pub(super) fn answer_with_greeting(parts: &mut Parts, call: &Call, pool: PoolId, said: &Json) {
    let result = match call.kind() {
        Method::Discover if parts.is_for_everyone(call) => {
            greeting::to_discover_result(&greeting::hide_tasks(said))
        }
        Method::Discover => greeting::to_discover_result(said),
        _ => greeting::to_initialize_result(said, call.peer().version()),
    };
    if let Some(session) = call.session().filter(|&it| parts.endpoint.peer(it).is_some()) {
        parts.pools.add_session(pool, session);
        // A session hears of every list, as it would from an upstream of its own.
        subscriptions::watch(parts, pool, session.into(), Topic::LISTS.into());
    }
    parts.answer(call.id(), Ok(result));
}

/// Frees an upstream that a call had alone.
pub(super) fn end_lease(parts: &mut Parts, id: UpstreamId) {
    if let Some(request) = parts.upstreams.get(id).and_then(|it| it.attribution.leased_to()) {
        end_questions(parts, (id, request));
    }
}

/// Refuses what an upstream still asks for a call that is over. True if that has ended a lease.
pub(super) fn end_questions(parts: &mut Parts, (id, request): Asker) -> bool {
    let unanswered = parts.deferred.remove((id, request));
    let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return false };
    let was_leased = upstream.attribution.leased_to() == Some(request);
    if was_leased {
        upstream.attribution.end_lease();
    }
    for question in unanswered {
        let error = RpcError::internal("The call ended before the client answered");
        upstream.session.reply(question.as_str(), Err(error));
    }
    parts.flush(id);
    was_leased
}

fn makes_task_with_progress(call: &Call) -> bool {
    let message = call.message();
    message.has(Field::ProgressToken) && message.has(Field::Task)
}
