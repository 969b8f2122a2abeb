//! Which server a name or a URI belongs to. What a client may not use is not found.

use super::gather::{Age, doubt_outage, has_catalog, need_list};
use super::{Parts, Served, Turn};
use crate::endpoint::Reach;
use crate::gateway::listing::{Catalog, Listing};
use crate::gateway::servers::Server;
use crate::gateway::views::Slot;
use crate::gateway::{names, tags};
use crate::util::{Arc, prelude::*};
use crate::wire::{Json, RpcError, excerpt, json};

/// A server, and what that calls the thing. Else what becomes of the call.
pub(super) type Found<'a> = Result<(&'a Server, String), Served>;

/// Finds a tool or a prompt.
pub(super) fn named<'a>(
    parts: &mut Parts<'a>,
    turn: &mut Turn,
    catalog: Catalog,
    name: &str,
) -> Found<'a> {
    let hash = if turn.is_merged { names::hash_in(name) } else { None };
    let may_have_it =
        |server: &Server| !turn.is_merged || server.namer.may_have_made(name, hash.is_some());
    let mut servers = parts.visible_where(turn, may_have_it);
    // A tool may stop being read-only, so that is never taken from an old list.
    let is_strict =
        catalog == Catalog::TOOLS && parts.servers.rights(&turn.rule).any(|it| it.read_only);
    let has_prefix = |server: &&Server| server.entry.prefix.as_deref() != Some("");
    let is_claimed = servers.iter().any(has_prefix);
    // A name that is not found may be new.
    for age in [if is_strict { Age::Recent } else { Age::Known }, Age::Fresh] {
        let mut found = Vec::new();
        for &server in &servers {
            // Other servers' calls do not pay for one with no prefix that is down.
            if age == Age::Fresh && has_prefix(&server) == is_claimed {
                doubt_outage(parts, turn, server);
            }
            let overdue = turn.overdue;
            let is_good = need_list(parts, turn, server, catalog, age);
            // A name with another server's prefix is not worth a long wait for this one.
            if is_claimed && !has_prefix(&server) {
                turn.overdue = overdue;
            }
            let Some(slot) = parts.state.views.slot(turn.view, server.mount) else { continue };
            let shelf = &slot.shelves[catalog.index()];
            if !is_strict || (is_good && shelf.inquiry.error.is_none()) {
                found.extend(shelf.listing.clone().map(|listing| (server, listing)));
            }
        }
        if !turn.awaited.is_empty() {
            return Err(Served::Later);
        }
        if let Some(found) = look_up(parts, turn, catalog, &found, name, hash) {
            return found;
        }
    }
    if turn.insist() {
        return Err(Served::Later);
    }
    // A server with no prefix is no more likely to have it than not.
    servers.retain(|server| !turn.is_merged || has_prefix(server));
    let failure = servers.iter().find_map(|server| failure_of(parts, turn, server, Some(catalog)));
    Err(Served::Refused(failure.unwrap_or_else(|| unknown(catalog, name))))
}

fn look_up<'a>(
    parts: &Parts,
    turn: &Turn,
    catalog: Catalog,
    listings: &[(&'a Server, Arc<Listing>)],
    name: &str,
    hash: Option<u32>,
) -> Option<Found<'a>> {
    let mut found = Vec::new();
    for &(server, ref listing) in listings {
        let items = listing.shown_as(name);
        found.extend(
            items
                .filter(|it| parts.servers.shows(server, &turn.rule, catalog, it))
                .map(|it| (server, it)),
        );
    }
    // A name that is a tool's hash stays that tool's, though another server has copied it.
    if found.len() > 1
        && let Some(&owner) = found.iter().find(|(server, it)| server.namer.hashed(&it.own) == name)
    {
        found = [owner].into();
    }
    match found[..] {
        [] => {}
        [(server, item)] => return Some(Ok((server, item.own.clone()))),
        _ => {
            let choices = found.iter().map(|(server, item)| server.namer.hashed(&item.own));
            return Some(Err(ambiguous(name, choices.collect())));
        }
    }
    // The name that it has in a collision is good at any time.
    let hash = hash?;
    for &(server, ref listing) in listings {
        for item in listing.items() {
            if server.namer.hash(&item.own) == hash
                && server.namer.hashed(&item.own) == name
                && parts.servers.shows(server, &turn.rule, catalog, item)
            {
                return Some(Ok((server, item.own.clone())));
            }
        }
    }
    None
}

pub(super) fn unknown(catalog: Catalog, name: &str) -> RpcError {
    let kind = if catalog == Catalog::TOOLS { "tool" } else { "prompt" };
    RpcError::invalid_params(&format!("Unknown {kind}: {}", excerpt(name)))
}

fn ambiguous(name: &str, choices: Vec<String>) -> Served {
    let message =
        format!("{} is ambiguous. Use one of {}", excerpt(name), excerpt(&choices.join(", ")));
    Served::Refused(RpcError::invalid_params(&message))
}

/// Why a server has given no greeting, or no list.
pub(super) fn failure_of(
    parts: &Parts,
    turn: &Turn,
    server: &Server,
    catalog: Option<Catalog>,
) -> Option<RpcError> {
    let slot = parts.state.views.slot(turn.view, server.mount)?;
    let of_list = || slot.shelves[catalog?.index()].inquiry.error.as_ref();
    let error = slot.hello.error.as_ref().or_else(of_list)?;
    if !turn.is_merged {
        return Some((**error).clone());
    }
    let (name, cause) = (json::quote(&server.entry.name), error.message());
    Some(RpcError::internal(&format!("The server {name} is not available. {cause}")))
}

/// Finds the server whose tag a URI or a task id has, if the client may use any of it.
pub(super) fn tagged<'a>(
    parts: &Parts<'a>,
    turn: &Turn,
    text: &str,
) -> Option<(&'a Server, String)> {
    let (own, tag) = tags::split(text)?;
    let server = parts.servers.with_tag(tag)?;
    parts.mount_for(turn.view, &turn.rule, server)?;
    Some((server, own.into()))
}

/// Finds a resource or a template. One with no tag may come from a tool's text, or from a person.
pub(super) fn resource<'a>(parts: &mut Parts<'a>, turn: &mut Turn, uri: &str) -> Found<'a> {
    let missing = || Served::Refused(RpcError::resource_not_found(uri));
    let rule = &turn.rule.clone();
    let has_all = |server: &Server| server.access(rule).reach == Reach::All;
    if tags::split(uri).is_some() {
        return tagged(parts, turn, uri).filter(|(server, _)| has_all(server)).ok_or_else(missing);
    }
    let servers = parts.visible_where(turn, has_all);
    // A URI that is not found may be new.
    for age in [Age::Recent, Age::Fresh] {
        for server in &servers {
            for catalog in [Catalog::RESOURCES, Catalog::TEMPLATES] {
                need_list(parts, turn, server, catalog, age);
            }
        }
        if !turn.awaited.is_empty() {
            return Err(Served::Later);
        }
        match &owners_of(parts, turn, &servers, uri)[..] {
            [] => {}
            [server] => return Ok((server, uri.into())),
            owners => {
                let choices = owners.iter().map(|server| tags::add(uri, &server.tag));
                return Err(ambiguous(uri, choices.collect()));
            }
        }
    }
    Err(missing())
}

/// The servers that list a URI, or else have a template for it, or else the only one with resources.
fn owners_of<'a>(parts: &Parts, turn: &Turn, servers: &[&'a Server], uri: &str) -> Vec<&'a Server> {
    let those_with = |test: &dyn Fn(&Slot) -> bool| -> Vec<_> {
        let slot = |server: &Server| parts.state.views.slot(turn.view, server.mount);
        servers.iter().copied().filter(|server| slot(server).is_some_and(test)).collect()
    };
    let mut owners =
        those_with(&|slot| slot.listing(Catalog::RESOURCES).is_some_and(|it| it.has(uri)));
    if owners.is_empty() {
        owners = those_with(&|slot| {
            slot.listing(Catalog::TEMPLATES).is_some_and(|it| it.has_template_for(uri))
        });
    }
    // A server need not list all that it can read.
    if owners.is_empty()
        && let [only] = those_with(&|slot| has_catalog(slot, Catalog::RESOURCES))[..]
    {
        owners.push(only);
    }
    owners
}

/// Refuses an object that has `key` twice, in any case. Some servers' parsers would read the other.
pub(super) fn check_only_one(object: &Json, key: &str) -> Result<(), Served> {
    let is_it =
        |raw: &Json| json::string(raw.as_str()).is_some_and(|it| it.eq_ignore_ascii_case(key));
    if object.keys().filter(|raw| !raw.is_large() && is_it(raw)).count() > 1 {
        let message = format!("The member `{key}` is given twice");
        return Err(Served::Refused(RpcError::invalid_params(&message)));
    }
    Ok(())
}

/// What a `completion/complete` is about.
pub(super) enum Reference {
    Prompt(String),
    Resource(String),
}

impl Reference {
    pub(super) fn read(params: &Json) -> Result<Self, Served> {
        check_only_one(params, "ref")?;
        let reference = &params.get("ref").unwrap_or(Json::empty());
        for key in ["type", "name", "uri"] {
            check_only_one(reference, key)?;
        }
        let text = |key| json::string_member(reference.as_str(), key).map(|it| it.into_owned());
        match (text("type").as_deref(), text("name"), text("uri")) {
            (Some("ref/prompt"), Some(name), _) => Ok(Self::Prompt(name)),
            (Some("ref/resource"), _, Some(uri)) => Ok(Self::Resource(uri)),
            _ => Err(Served::Refused(RpcError::invalid_params(
                "params.ref names no prompt or resource",
            ))),
        }
    }
}
