//! Answers a list, from every server that a client may see.

use super::gather::{Age, need_list};
use super::{Parts, Served, Turn};
use crate::endpoint::{Call, Target};
use crate::gateway::listing::Catalog;
use crate::gateway::pages::{self, Audience, Collision};
use crate::gateway::views::ViewId;
use crate::mcp::{Level, Topic};
use crate::util::prelude::*;
use crate::wire::{Field, RpcError, excerpt, json};

pub(super) fn serve(parts: &mut Parts, turn: &mut Turn, call: &Call, catalog: Catalog) -> Served {
    let params = call.message().present(Field::Params).unwrap_or_default();
    if json::present_member(params, "cursor").is_some_and(|cursor| cursor != "\"\"") {
        return Served::Refused(RpcError::invalid_params("Invalid cursor: this list has one page"));
    }
    let mut servers = parts.visible(turn);
    servers.retain(|server| catalog.has_names() || !server.access(&turn.rule).hides(catalog));
    for server in &servers {
        need_list(parts, turn, server, catalog, Age::Fresh);
    }
    if !turn.awaited.is_empty() {
        return Served::Later;
    }
    let mut sources = Vec::new();
    for server in servers {
        let Some(slot) = parts.state.views.slot(turn.view, server.mount) else { continue };
        let shelf = &slot.shelves[catalog.index()];
        if !turn.is_merged
            && let Some(error) = &shelf.inquiry.error
        {
            return Served::Refused((**error).clone());
        }
        sources.extend(shelf.listing.clone().map(|listing| (server, listing)));
    }
    let (rule, is_merged) = (turn.rule.clone(), turn.is_merged);
    let audience = Audience {
        catalog,
        rule,
        mount: call.mount(),
        is_merged,
        is_stateless: call.is_stateless(),
    };
    if let Some(result) = parts.state.pages.get(&audience, &sources) {
        return Served::Answered(result);
    }
    let (result, collisions) = pages::build(parts.servers, &audience, &sources);
    for collision in collisions {
        report(parts, collision);
    }
    let most_bytes = parts.endpoint.config().limits.merged_list_bytes();
    parts.state.pages.keep(audience, &sources, result.clone(), most_bytes);
    Served::Answered(result)
}

fn report(parts: &mut Parts, Collision { server, item, listed_as }: Collision) {
    if !parts.state.is_news(server.namer.hashed(&item.own)) {
        return;
    }
    parts.endpoint.log(Level::Warning, "name collision", |_, record| {
        record.add("name", &*item.shown);
        record.add("server", &*server.entry.name);
        record.add("own_name", excerpt(&item.own));
        record.add("listed_as", listed_as.unwrap_or_else(|| "nothing".into()));
        record.add("advice", "give each server a prefix of its own, or exclude one of the tools");
    });
}

/// Says `list_changed` to the clients of a view.
pub(super) fn announce(parts: &mut Parts, view: ViewId, topic: &Topic) {
    let Some(view) = parts.state.views.get(view) else { return };
    let session = view.session.filter(|&it| parts.endpoint.is_session_open(it));
    let listens = view.listens.iter().map(|&listen| Target::Call(listen));
    let listens = listens.filter(|&listen| parts.endpoint.is_subscribed(listen, topic));
    for target in listens.chain(session.map(Target::Session)).collect::<Vec<_>>() {
        parts.endpoint.announce_list_change(target, topic);
    }
}
