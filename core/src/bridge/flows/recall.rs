//! Answers for a client that has no child, and the scouts that are sent to learn them.

use super::clients::{is_remembered, kind_of};
use super::dispatch::{answer_from_greeting, answer_with_greeting};
use super::era::probe_if_put_off;
use super::schedule::serve_pool;
use super::{Parts, ServerId, answer, greeting_for, subscriptions};
use crate::bridge::memory::ClientKind;
use crate::bridge::pools::{Pool, PoolId, Role};
use crate::client::{Era, Readiness};
use crate::endpoint::Call;
use crate::mcp::{List, Method, greeting};
use crate::wire::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Recalled {
    Answered,
    /// A scout will say, or the probe before it.
    Later,
    NeedsChild,
}

/// Answers a call whose pool is at rest, if that takes no child.
pub(super) fn serve(parts: &mut Parts, call: &Call, id: PoolId, era: Era) -> Recalled {
    let kind = if parts.may_outlive_child(call) { kind_of(parts, call, era) } else { None };
    let Some(pool) = expected!(parts.pools.get_mut(id)) else { return Recalled::NeedsChild };
    if kind.is_some() {
        pool.told.kind = kind.clone();
    }
    let is_common = pool.is_common();
    let is_open = call.session().is_none_or(|it| parts.endpoint.is_session_open(it));
    let is_answered = match call.kind() {
        // The endpoint keeps both, and the next child is told.
        Method::SetLevel if is_open => {
            parts.answer(call.id(), Ok(Json::empty()));
            true
        }
        Method::Unsubscribe if is_open => subscriptions::unsubscribe_at_rest(parts, call, id),
        Method::Listen if greeting_for(parts.servers, parts.pools, id).is_some() => {
            subscriptions::listen_at_rest(parts, call, id)
        }
        _ if is_common && answer_from_greeting(parts, call, id) => true,
        _ => match kind {
            Some(kind) if is_remembered(parts, call) => return recall(parts, call, id, &kind),
            _ => false,
        },
    };
    if is_answered { Recalled::Answered } else { Recalled::NeedsChild }
}

/// The scout that a call in its server's queue waits for.
pub(super) fn scout_for(parts: &Parts, call: &Call) -> Option<PoolId> {
    let server = ServerId::of_mount(call.mount());
    let kind = kind_of(parts, call, parts.servers.era(server)?)?;
    parts.servers.memory(server).get(&kind)?.scout().filter(|&it| is_at_work(parts, it))
}

fn recall(parts: &mut Parts, call: &Call, id: PoolId, kind: &ClientKind) -> Recalled {
    let (server, list) = (ServerId::of_mount(call.mount()), List::of(call.kind()));
    let is_common = parts.pools.get(id).is_some_and(Pool::is_common);
    let pools = &*parts.pools;
    let is_scouting = |pool| pools.get(pool).is_some_and(|it| matches!(it.role(), Role::Scout));
    let Some(said) = parts.servers.memory_mut(server).touch(kind, &is_scouting) else {
        return Recalled::NeedsChild;
    };
    said.is_for_pools |= is_common;
    let (is_blank, scout) = (said.is_blank(), said.scout());
    let recalled = match (list, said.greeting.clone()) {
        (Some(list), _) if let Some(kept) = said.kept_list(list).cloned() => {
            match parts.pools.get_mut(id) {
                Some(pool) if is_common => pool.told.add(list, kept.digest),
                Some(pool) => pool.told.set(list, kept.digest),
                None => {}
            }
            answer::pass_remembered(parts, call, kept, kind.is_stateless());
            Recalled::Answered
        }
        (None, Some(said)) if call.kind() == Method::Initialize && !is_common => {
            if kind.is_stateless() {
                answer_with_greeting(parts, call, id, &said);
            } else {
                let result = greeting::with_handshake_version(said, call.peer().version());
                parts.answer(call.id(), Ok(result));
            }
            Recalled::Answered
        }
        _ if is_blank || scout.is_some_and(|it| will_say(parts, it, list)) => Recalled::Later,
        _ => {
            if let Some(said) = parts.servers.memory_mut(server).get_mut(kind) {
                said.note_gap();
            }
            Recalled::NeedsChild
        }
    };
    send_scout_if_due(parts, server, kind);
    recalled
}

/// Has a scout learn what a server says to a kind of client, unless that is known well enough.
pub(super) fn send_scout_if_due(parts: &mut Parts, server: ServerId, kind: &ClientKind) {
    let now = parts.endpoint.wall_time();
    let Some(said) = parts.servers.memory(server).get(kind) else { return };
    if !said.needs_scout(now) || said.scout().is_some_and(|it| is_at_work(parts, it)) {
        return;
    }
    let scout = parts.pools.open_scout(server);
    if let Some(said) = parts.servers.memory_mut(server).get_mut(kind) {
        said.send_scout(scout, now);
    }
    probe_if_put_off(parts, server);
    serve_pool(parts, scout);
}

fn is_at_work(parts: &Parts, scout: PoolId) -> bool {
    parts.pools.get(scout).is_some_and(|pool| matches!(pool.role(), Role::Scout))
}

/// Whether a scout has yet to get its greeting, or `list`.
fn will_say(parts: &Parts, scout: PoolId, list: Option<List>) -> bool {
    let member = parts.pools.get(scout).and_then(|pool| pool.members().first());
    let session = member.and_then(|&id| parts.upstreams.get(id)).map(|it| &it.session);
    is_at_work(parts, scout)
        && session.is_none_or(|session| {
            session.readiness() != Readiness::Ready || session.fetching().any(|it| Some(it) == list)
        })
}
