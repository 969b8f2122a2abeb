//! The pool that a client belongs in.

use super::clients::has_short_extras;
use super::schedule::serve_pool;
use super::{Parts, ServerId, era, subscriptions};
use crate::bridge::Share;
use crate::bridge::memory::Told;
use crate::bridge::pools::{Need, Owner, PoolId, Sharing};
use crate::bridge::stdio::needs_lease;
use crate::client::Era;
use crate::endpoint::{Call, SessionId};
use crate::mcp::{Abilities, Method, Peer};
use crate::wire::Json;

/// The pool of a call's session. A shared session has none until its `initialize` is answered.
pub(super) fn of_session(parts: &mut Parts, call: &Call) -> Option<PoolId> {
    let (session, server) = (call.session()?, ServerId::of_mount(call.mount()));
    if let Some(pool) = parts.pools.of_session(session) {
        return Some(pool);
    }
    let has_own_child = call.kind() == Method::Initialize
        && !parts.servers.settings(server).is_shared()
        && !parts.servers.is_removed(server)
        && parts.endpoint.peer(session).is_some();
    if !has_own_child {
        return None;
    }
    let sharing = sharing(parts, server, call.peer(), Abilities::NONE);
    let id = parts.pools.open_private(sharing, Owner { session, initialize: Some(call.id()) });
    let extra = parts.relay.initialize_params(call)?.with(&[
        ("protocolVersion", None),
        ("capabilities", None),
        ("clientInfo", None),
    ]);
    if extra != Json::empty() && has_short_extras(call) {
        parts.pools.get_mut(id)?.extra_params = Some(extra);
    }
    Some(id)
}

/// Gives a pool to a session that is open already: it was restored, or its server was restarted.
pub(crate) fn adopt(parts: &mut Parts, session: SessionId) -> Option<PoolId> {
    let server = ServerId::of_mount(parts.endpoint.mount_of(session)?);
    if !parts.endpoint.is_session_open(session)
        || parts.pools.of_session(session).is_some()
        || parts.servers.is_removed(server)
    {
        return None;
    }
    let sharing = sharing(parts, server, parts.endpoint.peer(session)?, Abilities::NONE);
    let id = if parts.servers.settings(server).is_shared() {
        let id = parts.pools.find_or_open_common(sharing, true);
        parts.pools.add_session(id, session);
        subscriptions::watch_as_before(parts, id, session);
        id
    } else {
        parts.pools.open_private(sharing, Owner { session, initialize: None })
    };
    parts.pools.get_mut(id)?.told = Told::unknown();
    wake_for_subscriber(parts, session);
    Some(id)
}

/// An upstream of `old` has granted a change to a session's subscriptions. If a reload has moved the
/// session meanwhile, its new pool has yet to hear of that.
pub(super) fn carry_over(parts: &mut Parts, call: &Call, old: PoolId) {
    let Some(session) = call.session() else { return };
    // If the server has been removed since, the session's new pool has closed before the old.
    let is_new_home = |&pool: &PoolId| pool != old && parts.pools.get(pool).is_some();
    if let Some(pool) = parts.pools.of_session(session).filter(is_new_home) {
        subscriptions::follow(parts, pool, call);
        wake_for_subscriber(parts, session);
    }
}

/// Only a child can tell of a change, so a session that waits to hear of one needs a child.
pub(super) fn wake_for_subscriber(parts: &mut Parts, session: SessionId) {
    if parts.is_subscriber_connected(session)
        && let Some(pool) = parts.pools.of_session(session)
    {
        wake(parts, pool);
    }
}

/// Has a pool that rests start an upstream, although no call waits for one.
pub(super) fn wake(parts: &mut Parts, id: PoolId) {
    let Some(pool) = parts.pools.get_mut(id).filter(|pool| pool.is_resting()) else { return };
    pool.set_resting(false);
    let server = pool.sharing().server;
    era::probe_if_put_off(parts, server);
    serve_pool(parts, id);
}

/// A handshake-era upstream learns its client's abilities once, so only stateless clients that
/// agree on them share one.
pub(super) fn choose_common_pool(parts: &mut Parts, call: &Call, era: Era) -> (PoolId, Need) {
    let (mut abilities, mut need) = (Abilities::NONE, Need::Share);
    if era == Era::Handshake && call.is_stateless() {
        abilities = parts.pooled_abilities(call);
        // Shared sessions live in this pool, and must not be pushed to a second upstream.
        let wants_logs = !parts.settings_for(call).is_shared()
            && matches!(parts.endpoint.client_log_level(call.id().into()), Ok(Some(_)));
        let names_calls = parts.servers.names_calls(ServerId::of_mount(call.mount()));
        if !names_calls && needs_lease(call.kind(), abilities, wants_logs) {
            need = Need::Alone;
        }
    }
    let sharing = sharing(parts, ServerId::of_mount(call.mount()), call.peer(), abilities);
    let rests = parts.is_on_demand(call);
    (parts.pools.find_or_open_common(sharing, rests), need)
}

fn sharing(parts: &Parts, server: ServerId, client: &Peer, abilities: Abilities) -> Sharing {
    let is_for_everyone = parts.servers.settings(server).share == Share::Everyone;
    let principal = if is_for_everyone { None } else { client.principal.clone() };
    Sharing { server, principal, abilities }
}
