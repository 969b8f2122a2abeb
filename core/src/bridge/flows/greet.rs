//! What a pool's new upstream is told before any call: who its client is, and what that has set up.

use super::dispatch::{dispatch, tell_log_level};
use super::{Parts, UpstreamId, lists, subscriptions};
use crate::bridge::pools::{PoolId, Role, Sharing};
use crate::client::Era;
use crate::mcp::greeting;
use crate::wire::Json;

/// Sends an upstream its first request.
pub(super) fn begin(parts: &mut Parts, id: PoolId, upstream: UpstreamId) {
    let Some(pool) = expected!(parts.pools.get(id)) else { return };
    let (&Sharing { server, abilities, .. }, role) = (pool.sharing(), pool.role());
    let opening = match (role, parts.servers.era(server)) {
        (Role::Common, Some(Era::Handshake)) => {
            return parts.send(upstream, |it| it.greet_with_handshake(abilities));
        }
        (Role::Common, _) | (Role::Private(_), Some(Era::Stateless)) => None,
        (Role::Private(owner), _) => match owner.initialize.and_then(|it| parts.relay.job(it)) {
            Some(job) => {
                let (call, need, arrival) = (job.call.clone(), job.need, job.arrival);
                let Some(pool) = expected!(parts.pools.get_mut(id)) else { return };
                pool.dequeue(need, arrival);
                parts.endpoint.hold_head(call.id(), false);
                return dispatch(parts, &call, need, upstream);
            }
            None => expected!(parts.opening_again(id)),
        },
        (Role::Scout | Role::Spare, _) => {
            let said = expected!(parts.servers.memory_mut(server).scouted_by(id));
            said.filter(|said| !said.kind.is_stateless()).map(|said| said.kind.opening())
        }
    };
    parts.send(upstream, |session| match opening {
        Some(params) => session.begin_handshake(params),
        None => session.greet_as_stateless(),
    });
}

/// An upstream has said `greeting` to the bridge, and is about to serve the clients of a pool.
pub(super) fn catch_up(parts: &mut Parts, id: PoolId, upstream: UpstreamId, greeting: &Json) {
    let Some(pool) = expected!(parts.pools.get(id)) else { return };
    let owner = pool.owner();
    if greeting::declares(greeting, &["logging"]) {
        tell_log_level(parts, id, upstream);
    }
    if let Some(owner) = owner.filter(|it| parts.endpoint.is_session_open(it.session)) {
        subscriptions::replace_with_own(parts, id, owner.session);
    }
    enter_service(parts, id, upstream);
    lists::check(parts, id, upstream, greeting);
}

pub(super) fn enter_service(parts: &mut Parts, id: PoolId, upstream: UpstreamId) {
    let Some(server) = expected!(parts.pools.get(id)).map(|it| it.sharing().server) else { return };
    parts.endpoint.note_list_change(server.mount());
    parts.accounts.note_ready(parts.endpoint, upstream);
    parts.set_timer(upstream, parts.idle_limit(server));
    subscriptions::restore(parts, id, upstream);
}
