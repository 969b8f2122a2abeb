//! New settings, a new grant, a restored session and a server that has come up: each changes what
//! clients should have.

use super::gather::{abandon, close_branch};
use super::{Parts, listen, lists, subscriptions};
use crate::endpoint::{Bearer, CloseReason, Endpoint, Grant, Reach, SessionId, Target};
use crate::gateway::pages::{Pages, own_meta};
use crate::gateway::servers::{Rule, Server, Servers};
use crate::gateway::views::{Slot, ViewId};
use crate::gateway::{Gateway, GatewayConfig, tags};
use crate::mcp::{Principal, Topic};
use crate::util::{Map, prelude::*};

impl Gateway {
    /// Changes the servers and the rights. They hold from the next request on, in open sessions
    /// too, and clients whose lists may differ are told. Change the bridge's servers first.
    pub fn set_config(&mut self, endpoint: &mut Endpoint, config: GatewayConfig) {
        let state = &mut self.state;
        (state.is_open, state.list_timeout) = (config.principals.is_none(), config.list_timeout);
        state.merged = endpoint.begin_exposing(tags::add_to_all, state.is_open);
        if let Some(local) = config.servers.iter().find(|server| server.is_local) {
            state.local = Some(endpoint.add_local_mount(&local.name, &local.path));
        }
        let mut mounts = Map::default();
        for (mount, path) in endpoint.config().mounts.iter().enumerate() {
            if !endpoint.is_mount_retired(mount) && Some(mount) != state.merged {
                mounts.insert(path.clone(), mount);
            }
        }
        let servers = Servers::new(&config, &|path| mounts.get(path).copied());
        for (mount, exposure) in servers.iter().flat_map(|server| servers.exposures(server)) {
            endpoint.expose(mount, exposure);
        }
        if let Some(merged) = state.merged {
            let is_stateful = |server: &Server| endpoint.keeps_sessions(server.mount);
            endpoint.set_keeps_sessions(merged, servers.iter().any(is_stateful));
            endpoint.set_server_meta(merged, &own_meta());
        }
        state.pages = Pages::default();
        state.reported.clear();
        let old = core::mem::replace(&mut self.servers, servers);
        let parts = &mut self.parts(endpoint);
        for view in parts.state.views.keys() {
            revise(parts, view, &old);
            reconnect(parts, view);
        }
        // Only a server's next listing displaces its last, and one that is gone gives none.
        for mount in parts.state.listings.mounts().collect::<Vec<_>>() {
            if parts.servers.at_mount(mount).is_none() {
                parts.state.listings.forget(mount);
            }
        }
        dismiss_moved(parts);
        announce_changes(parts, &old);
    }
}

/// Takes from a view the servers that its client may no longer use, and names that are out of date.
fn revise(parts: &mut Parts, id: ViewId, old: &Servers) {
    let Some(view) = parts.state.views.get(id) else { return };
    let shared = Bearer { name: view.principal.as_deref(), grant: view.grant.as_ref() };
    let who = view.session.and_then(|id| parts.endpoint.bearer(id.into())).unwrap_or(shared);
    let rule = &parts.servers.rule_of(who);
    let listens: Vec<_> = view.listens.iter().copied().collect();
    for key in parts.state.views.servers_of(id) {
        let server = parts.servers.at_mount(key).filter(|server| server.mount == key);
        let mount = server.and_then(|server| parts.mount_for(id, rule, server));
        let Some(slot) = parts.state.views.slot_mut(id, key) else { continue };
        if mount == Some(slot.mount) {
            if old.at_mount(key).map(|it| &it.namer) != server.map(|it| &it.namer) {
                slot.clear_shelves();
            }
            continue;
        }
        let is_retired = parts.endpoint.is_mount_retired(slot.mount);
        let has_lost_state = slot.has_lost_state || slot.has_state;
        for ask in slot.asks().collect::<Vec<_>>() {
            abandon(parts, ask);
        }
        for &listen in &listens {
            listen::cut_feeds(parts, listen, &|server| server == key);
        }
        // The bridge lets the calls of a server that was removed finish first.
        if !is_retired {
            close_branch(parts, id, key);
        }
        let Some(view) = parts.state.views.get_mut(id) else { return };
        view.slots.remove(&key);
        // The server may come back, and its client is then still to be told.
        if has_lost_state && Some(view.mount) == parts.state.merged {
            let mount = mount.unwrap_or(key);
            view.slots.insert(key, Box::new(Slot { mount, has_lost_state, ..Slot::default() }));
        }
    }
}

/// Has a view's subscriptions and listens reach the servers that they do not yet.
fn reconnect(parts: &mut Parts, id: ViewId) {
    subscriptions::resume(parts, id);
    let listens = parts.state.views.get(id).into_iter().flat_map(|view| view.listens.iter());
    for listen in listens.copied().collect::<Vec<_>>() {
        listen::cut_feeds(parts, listen, &|_| false);
        let Some(origin) = parts.state.listens.get(&listen).map(|it| it.call.origin()) else {
            continue;
        };
        let turn = &mut parts.turn(id, origin);
        listen::feed(parts, turn, listen);
    }
}

/// Ends the sessions and listens at a server's own route whose principal now has a personal server.
fn dismiss_moved(parts: &mut Parts) {
    for topic in Topic::LISTS {
        for (target, mount, principal) in parts.endpoint.list_watchers(&topic) {
            let server = parts.servers.at_mount(mount);
            if server.is_none_or(|server| server.mount_for(principal.as_deref()) == mount) {
                continue;
            }
            match target {
                Target::Session(id) => {
                    let _ = parts.endpoint.close_session(id, CloseReason::Shutdown);
                }
                Target::Call(id) => parts.endpoint.end_listen(id),
            }
        }
    }
}

fn announce_changes(parts: &mut Parts, old: &Servers) {
    let mut known = Map::<(usize, Principal, Rule, Rule), bool>::default();
    for topic in Topic::LISTS {
        for (target, mount, principal) in parts.endpoint.list_watchers(&topic) {
            let Some(who) = parts.endpoint.bearer(target) else { continue };
            let (before, after) = (old.rule_of(who), parts.servers.rule_of(who));
            let key = (mount, principal, before.clone(), after.clone());
            let has_changed = *known.get_or_insert_with(key, || {
                differs(parts, (old, &before), &after, mount, who.name)
            });
            if has_changed {
                parts.endpoint.announce_list_change(target, &topic);
            }
        }
    }
}

/// A session's client has a new token, whose scopes or groups may give it other rights.
pub(super) fn take_regranted(parts: &mut Parts, session: SessionId, before: Option<&Grant>) {
    let (servers, target) = (parts.servers, Target::Session(session));
    let Some((who, mount)) = parts.endpoint.bearer(target).zip(parts.endpoint.mount_of(session))
    else {
        return;
    };
    let (before, after) = (servers.rule_of(Bearer { grant: before, ..who }), servers.rule_of(who));
    if before == after || !differs(parts, (servers, &before), &after, mount, who.name) {
        return;
    }
    if let Some(view) = parts.state.views.of_session(session) {
        // No branch is closed, since a request with the last token may only have been overtaken.
        reconnect(parts, view);
    }
    for topic in &Topic::LISTS {
        parts.endpoint.announce_list_change(target, topic);
    }
}

/// Whether a principal may get other lists at `mount` than under the `old` settings and rule.
fn differs(
    parts: &Parts,
    old: (&Servers, &Rule),
    rule: &Rule,
    mount: usize,
    principal: Option<&str>,
) -> bool {
    let (new, mount) = (parts.servers, Some(mount).filter(|&it| Some(it) != parts.state.merged));
    let [before, after] = [old, (new, rule)].map(|(servers, rule)| {
        let shown = servers.iter().filter(|server| {
            server.access(rule).reach != Reach::Nothing
                && mount.is_none_or(|mount| mount == server.mount_for(principal))
        });
        let describe = |server: &'_ Server| {
            let limits = (
                servers.rights(rule).cloned().collect::<Vec<_>>(),
                server.entry.include_tools.clone(),
                server.entry.exclude_tools.clone(),
            );
            let names = mount.is_none().then(|| server.namer.clone());
            (server.mount_for(principal), names, server.access(rule).hides_tools.then_some(limits))
        };
        shown.map(describe).collect::<Vec<_>>()
    });
    before != after && mount.is_none_or(|mount| new.at_mount(mount).is_some())
}

/// A merged session has come from another process. Nothing says which servers it had called there,
/// so each `stateful` one may have lost something.
pub(super) fn take_restored(parts: &mut Parts, id: ViewId) {
    let Some(view) = parts.state.views.get_mut(id) else { return };
    for server in parts.servers.iter().filter(|it| parts.endpoint.keeps_sessions(it.mount)) {
        let mount = server.mount_for(view.principal.as_deref());
        let slot = Slot { mount, has_lost_state: true, ..Slot::default() };
        view.slots.insert(server.mount, Box::new(slot));
    }
    subscriptions::resume(parts, id);
}

/// A server has come up, or come back.
pub(super) fn take_ready(parts: &mut Parts, mount: usize) {
    let Some(key) = parts.servers.at_mount(mount).map(|server| server.mount) else { return };
    parts.state.lateness.forget(mount);
    for id in parts.state.views.keys() {
        let Some(slot) = parts.state.views.slot_mut(id, key).filter(|it| it.mount == mount) else {
            continue;
        };
        // It may have another command now.
        slot.is_greeting_old = slot.greeting.is_some();
        slot.doubt();
        // A client whose branch has ended still has the old lists, and nobody else to tell it.
        let has_lists = slot.shelves.iter().any(|shelf| shelf.listing.is_some());
        if slot.has_failed() || (slot.has_lost_state && has_lists) {
            for topic in &Topic::LISTS {
                lists::announce(parts, id, topic);
            }
        }
        reconnect(parts, id);
    }
}
