//! What a merged session has set up, told to each branch that is opened after it.

use super::gather::{Age, need_greeting, need_list};
use super::{Parts, Turn};
use crate::endpoint::Reach;
use crate::gateway::listing::Catalog;
use crate::gateway::servers::Server;
use crate::gateway::tags;
use crate::gateway::views::ViewId;
use crate::mcp::{INITIALIZED_METHOD, Method, Topic, greeting};
use crate::util::prelude::*;
use crate::wire::{Json, Object};

/// Opens the branches that a session's subscriptions need, since it may make no call that would.
pub(super) fn resume(parts: &mut Parts, view: ViewId) {
    let uris = subscribed(parts, view);
    let trunk = parts.state.views.get(view).and_then(|view| view.session);
    let Some(origin) = trunk.and_then(|it| parts.endpoint.origin_of(it)) else { return };
    let turn = &mut parts.turn(view, origin);
    if uris.is_empty() || !turn.is_merged {
        return;
    }
    for server in parts.visible(turn) {
        if uris.iter().any(|uri| tags::split(uri).is_none_or(|(_, tag)| tag == server.tag)) {
            need_greeting(parts, turn, server);
        }
    }
}

/// A branch's `initialize` has been answered.
pub(super) fn catch_up(parts: &mut Parts, turn: &mut Turn, server: &Server) {
    let Some(branch) = parts.address(turn.view, server.mount).and_then(|to| to.session) else {
        return;
    };
    parts.endpoint.notify_from(branch, INITIALIZED_METHOD, None);
    pass_log_level(parts, turn, server.mount);
    if server.access(&turn.rule).reach != Reach::All {
        return;
    }
    let mut has_untagged = false;
    for uri in subscribed(parts, turn.view) {
        match tags::split(&uri) {
            Some((own, tag)) if tag == server.tag => subscribe(parts, turn, server.mount, own),
            Some(_) => {}
            None => has_untagged = true,
        }
    }
    if has_untagged && let Some(slot) = parts.state.views.slot_mut(turn.view, server.mount) {
        slot.owes_subscriptions = true;
        for catalog in [Catalog::RESOURCES, Catalog::TEMPLATES] {
            need_list(parts, turn, server, catalog, Age::Fresh);
        }
    }
}

/// Makes the subscriptions with no tag that a branch's lists, which have just come, show to be its own.
pub(super) fn pay_untagged(parts: &mut Parts, turn: &Turn, key: usize) {
    let Some(slot) = parts.state.views.slot_mut(turn.view, key) else { return };
    let shelves = [Catalog::RESOURCES, Catalog::TEMPLATES].map(|it| &slot.shelves[it.index()]);
    if !slot.owes_subscriptions || shelves.iter().any(|shelf| shelf.inquiry.ask.is_some()) {
        return;
    }
    let [resources, templates] = shelves.map(|shelf| shelf.listing.clone());
    slot.owes_subscriptions = false;
    for uri in subscribed(parts, turn.view) {
        let is_own = resources.as_ref().is_some_and(|it| it.has(&uri))
            || templates.as_ref().is_some_and(|it| it.has_template_for(&uri));
        if is_own && tags::split(&uri).is_none() {
            subscribe(parts, turn, key, &uri);
        }
    }
}

/// Tells a branch of its trunk's log level, if that has one and the server has logs.
pub(super) fn pass_log_level(parts: &mut Parts, turn: &Turn, key: usize) {
    let Some(slot) = parts.state.views.slot(turn.view, key) else { return };
    let has_logs = slot.greeting.as_ref().is_some_and(|it| greeting::declares(it, &["logging"]));
    if has_logs && let Some(level) = slot.session.and_then(|it| parts.endpoint.chosen_log_level(it))
    {
        let params = Object::new().text("level", level.as_str()).finish();
        tell(parts, turn, key, Method::SetLevel, &params);
    }
}

fn subscribe(parts: &mut Parts, turn: &Turn, key: usize, uri: &str) {
    let params = Object::new().text("uri", uri).finish();
    tell(parts, turn, key, Method::Subscribe, &params);
}

/// Makes a call that no client waits for.
fn tell(parts: &mut Parts, turn: &Turn, key: usize, method: Method, params: &Json) {
    if let Some(to) = parts.address(turn.view, key) {
        let _ = parts.endpoint.begin_inner((&turn.origin, to), method.as_str(), params, None);
    }
}

fn subscribed(parts: &Parts, view: ViewId) -> Vec<String> {
    let trunk = parts.state.views.get(view).and_then(|view| view.session);
    let topics = trunk.into_iter().flat_map(|trunk| parts.endpoint.subscriptions_of(trunk));
    topics
        .filter_map(|it| if let Topic::Resource(uri) = it { Some(uri.clone()) } else { None })
        .collect()
}
