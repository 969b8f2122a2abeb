//! Lists that clients hold, and that may not be those of the child that will serve them.

use super::{Parts, ServerId, UpstreamId};
use crate::bridge::memory::{ClientKind, Digest};
use crate::bridge::pools::{Pool, PoolId};
use crate::endpoint::Call;
use crate::mcp::{List, Topic, greeting};
use crate::wire::{Field, Json, RpcResult, json};

pub(super) fn fetch(parts: &mut Parts, id: UpstreamId, list: List, kind: Option<&ClientKind>) {
    let capabilities = kind.map_or("{}", ClientKind::capabilities);
    let most_bytes = parts.limits.remembered_list_bytes();
    parts.send(id, |session| session.fetch_list(list, capabilities, most_bytes));
}

/// Notes the list that a child has given to a client which may outlive it.
pub(super) fn note_answer(parts: &mut Parts, id: PoolId, call: &Call, answer: &RpcResult<Json>) {
    let Some(list) = List::of(call.kind()) else { return };
    if !parts.may_outlive_child(call) {
        return;
    }
    let params = call.message().present(Field::Params).unwrap_or_default();
    let is_paged = json::present_member(params, "cursor").is_some()
        || answer
            .as_ref()
            .is_ok_and(|it| json::present_member(it.as_str(), "nextCursor").is_some());
    if let Some(pool) = expected!(parts.pools.get_mut(id)) {
        pool.told.set(list, if is_paged { Digest::UNKNOWN } else { Digest::of(list, answer) });
    }
}

/// Asks a pool's new upstream for the lists that its clients may hold. If what they hold is not
/// known, they are told to ask for themselves.
pub(super) fn check(parts: &mut Parts, pool: PoolId, id: UpstreamId, greeting: &Json) {
    for list in List::ALL {
        let Some(state) = parts.pools.get(pool).filter(|it| it.members().len() == 1) else {
            return;
        };
        let has_list = greeting::declares(greeting, &[list.capability()])
            || remembered(parts, state, list).is_some_and(Result::is_ok);
        match held(parts, state, list).filter(|_| has_list) {
            Some(Digest::UNKNOWN) => {
                announce(parts, pool, &list.topic());
                if let Some(state) = parts.pools.get_mut(pool) {
                    state.told.forget(&list.topic());
                }
            }
            Some(_) => fetch(parts, id, list, state.told.kind.clone().as_ref()),
            None => {}
        }
    }
}

/// Takes the answer to [`check`]. Returns the kind whose memory it puts in doubt.
pub(super) fn compare(
    parts: &mut Parts,
    id: PoolId,
    list: List,
    answer: Option<RpcResult<Json>>,
) -> Option<ClientKind> {
    let digest = answer.map_or(Digest::UNKNOWN, |answer| Digest::of(list, &answer));
    let pool = parts.pools.get(id)?;
    let is_in_doubt =
        remembered(parts, pool, list).is_some_and(|it| Digest::of(list, it) != digest);
    let (server, kind) = (pool.sharing().server, pool.told.kind.clone());
    if held(parts, pool, list).is_some_and(|held| held != digest) {
        announce(parts, id, &list.topic());
    }
    parts.pools.get_mut(id)?.told.set(list, digest);
    let kind = kind.filter(|_| is_in_doubt)?;
    parts.servers.memory_mut(server).get_mut(&kind)?.doubt();
    Some(kind)
}

/// A scout has found that a list is no longer what clients with no child were told.
pub(super) fn announce_to_resting(
    parts: &mut Parts,
    server: ServerId,
    scout: PoolId,
    list: List,
    digest: Digest,
) {
    parts.endpoint.note_list_change(server.mount());
    for id in parts.pools.of_server(server) {
        let Some(said) = parts.servers.memory_mut(server).scouted_by(scout) else { return };
        let Some(pool) = parts.pools.get_mut(id).filter(|pool| pool.is_resting()) else { continue };
        if pool.told.kind.as_ref().is_some_and(|kind| said.is_for(kind))
            && pool.told.get(list) != Some(digest)
        {
            pool.told.set(list, digest);
            announce(parts, id, &list.topic());
        }
    }
}

/// Tells the clients of a pool that any list may have changed.
pub(super) fn announce_all(parts: &mut Parts, id: PoolId) {
    let Some(pool) = parts.pools.get(id).filter(|pool| pool.serves_clients()) else { return };
    for topic in parts.servers.list_topics(pool.sharing().server) {
        announce(parts, id, &topic);
    }
}

/// Says `list_changed` to the clients of a pool.
pub(super) fn announce(parts: &mut Parts, id: PoolId, topic: &Topic) {
    let Some(pool) = parts.pools.get(id) else { return };
    parts.endpoint.note_list_change(pool.sharing().server.mount());
    super::subscriptions::broadcast(parts, id, topic, None);
}

/// What a pool's clients hold. One that was seen to get no list may have got it from memory before
/// it had a pool.
fn held(parts: &Parts, pool: &Pool, list: List) -> Option<Digest> {
    pool.told.get(list).or_else(|| Some(Digest::of(list, remembered(parts, pool, list)?)))
}

fn remembered<'a>(parts: &'a Parts, pool: &Pool, list: List) -> Option<&'a RpcResult<Json>> {
    parts.servers.memory(pool.sharing().server).get(pool.told.kind.as_ref()?)?.list(list)
}
