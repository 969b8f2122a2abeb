//! A call to the merged mount that is for one server. It goes there, with that server's own names.

use super::find::{self, Found, Reference};
use super::gather::{doubt_outage, need_greeting};
use super::{Parts, Served, Turn};
use crate::endpoint::Call;
use crate::gateway::listing::Catalog;
use crate::gateway::servers::Server;
use crate::gateway::tags;
use crate::mcp::{Method, Topic};
use crate::wire::{Field, Json, Message, Object, RpcError, RpcResult, json};

pub(super) fn serve(parts: &mut Parts, turn: &mut Turn, call: &Call) -> Served {
    let found = match call.kind() {
        Method::CallTool => by_name(parts, turn, call, Catalog::TOOLS),
        Method::GetPrompt => by_name(parts, turn, call, Catalog::PROMPTS),
        Method::Complete => by_reference(parts, turn, call),
        _ => by_uri_or_task(parts, turn, call),
    };
    match found {
        Ok((server, Ok(message))) => pass(parts, turn, call, server, message),
        Ok((_, Err(error))) => Served::Refused(error),
        Err(served) => served,
    }
}

/// A call's server, and the message as that is to get it. Else what becomes of the call.
type Routed<'a> = Result<(&'a Server, RpcResult<Message>), Served>;

fn by_name<'a>(
    parts: &mut Parts<'a>,
    turn: &mut Turn,
    call: &Call,
    catalog: Catalog,
) -> Routed<'a> {
    let name = call.message().string(Field::Name).ok_or_else(|| lacks("name"))?;
    let (server, own) = find::named(parts, turn, catalog, &name)?;
    let (sent, params) = (call.message(), call.params().unwrap_or(Json::empty()));
    if server.access(&turn.rule).hides_tools {
        find::check_only_one(&params, "name")?;
    }
    let rename = |message: &Message| message.with(Field::Name, &json::quote(&own));
    let message = match tags::remove_from_all(&params, &server.tag) {
        Some(params) => sent.with_params(params).and_then(|untagged| rename(&untagged)),
        None => rename(sent),
    };
    Ok((server, message))
}

fn by_reference<'a>(parts: &mut Parts<'a>, turn: &mut Turn, call: &Call) -> Routed<'a> {
    let params = call.params().unwrap_or(Json::empty());
    let (kind, key, (server, own)) = match Reference::read(&params)? {
        Reference::Prompt(name) => {
            ("ref/prompt", "name", find::named(parts, turn, Catalog::PROMPTS, &name)?)
        }
        Reference::Resource(uri) => ("ref/resource", "uri", find::resource(parts, turn, &uri)?),
    };
    let reference = Object::new().text("type", kind).text(key, &own).finish();
    let params = params.set("ref", Some(reference));
    Ok((server, call.message().with_params(params)))
}

/// Only one tag comes off: a gateway behind this one may have put another there.
fn by_uri_or_task<'a>(parts: &mut Parts<'a>, turn: &mut Turn, call: &Call) -> Routed<'a> {
    let (message, kind) = (call.message(), call.kind());
    if kind.is_about_a_task() || (call.method() == "tasks/result" && !call.is_stateless()) {
        if call.is_stateless() {
            call.require_tasks().map_err(Served::Refused)?;
        }
        let id = message.string(Field::TaskId).ok_or_else(|| lacks("taskId"))?;
        let missing = || Served::Refused(RpcError::invalid_params("Task not found"));
        let (server, own) = find::tagged(parts, turn, &id).ok_or_else(missing)?;
        return Ok((server, message.with(Field::TaskId, &json::quote(&own))));
    }
    let (server, own) = match (kind, message.string(Field::Uri)) {
        // An extension's method can be routed only by a tag.
        (Method::Other, uri) => uri
            .and_then(|uri| find::tagged(parts, turn, &uri))
            .filter(|(server, _)| server.access(&turn.rule).allows_unknown(call.method()))
            .ok_or_else(|| Served::Refused(RpcError::method_not_found(call.method())))?,
        (_, None) => return Err(lacks("uri")),
        (Method::Unsubscribe, Some(uri)) => find_subscription(parts, turn, call, &uri)?,
        (_, Some(uri)) => find::resource(parts, turn, &uri)?,
    };
    Ok((server, message.with(Field::Uri, &json::quote(&own))))
}

/// Where a session's subscription is to be ended. If nowhere, the session just forgets it.
fn find_subscription<'a>(
    parts: &mut Parts<'a>,
    turn: &mut Turn,
    call: &Call,
    uri: &str,
) -> Found<'a> {
    let forgotten = || Served::Answered(Json::empty());
    let (server, own) = match find::resource(parts, turn, uri) {
        // Its server may no longer list it.
        Err(Served::Refused(_)) => {
            let topic = Topic::Resource(uri.into());
            let is_watching = |server: &Server| {
                let branch = parts.address(turn.view, server.mount).and_then(|to| to.session);
                branch.is_some_and(|it| parts.endpoint.is_subscribed(it.into(), &topic))
            };
            let server = parts.visible_where(turn, is_watching).pop().ok_or_else(forgotten)?;
            (server, uri.into())
        }
        found => found?,
    };
    if is_watched_twice(parts, turn, call, server, &own, uri)? {
        return Err(forgotten());
    }
    Ok((server, own))
}

/// Whether a session that gives up `uri` still watches that resource, with or without its tag.
fn is_watched_twice(
    parts: &mut Parts,
    turn: &mut Turn,
    call: &Call,
    server: &Server,
    own: &str,
    uri: &str,
) -> Result<bool, Served> {
    let other = if uri == own { tags::add(own, &server.tag) } else { own.into() };
    let topic = Topic::Resource(other.clone());
    if !call.session().is_some_and(|it| parts.endpoint.is_subscribed(it.into(), &topic)) {
        return Ok(false);
    }
    match find::resource(parts, turn, &other) {
        Err(Served::Later) => Err(Served::Later),
        found => Ok(found.is_ok_and(|(owner, _)| owner.mount == server.mount)),
    }
}

/// Hands a call to a server, as `message`.
fn pass(
    parts: &mut Parts,
    turn: &mut Turn,
    call: &Call,
    server: &Server,
    message: Message,
) -> Served {
    let is_ready = need_greeting(parts, turn, server) || {
        doubt_outage(parts, turn, server);
        turn.awaited.is_empty() && need_greeting(parts, turn, server)
    };
    let serial = parts.state.next_serial();
    if let Some(slot) = parts.state.views.slot_mut(turn.view, server.mount) {
        // A client makes these by itself, and shows their errors to nobody.
        let is_unseen =
            matches!(call.kind(), Method::Complete | Method::Subscribe | Method::Unsubscribe);
        if !is_unseen && core::mem::take(&mut slot.has_lost_state) {
            return Served::Refused(RpcError::internal(&format!(
                "The server {} has ended, and what it kept for this session is gone. \
                 This call was not sent. The next one starts it anew",
                json::quote(&server.entry.name)
            )));
        }
        if is_ready {
            slot.last_call = serial;
            slot.has_state |= parts.endpoint.keeps_sessions(slot.mount);
        }
    }
    if is_ready && let Some(to) = parts.address(turn.view, server.mount) {
        return parts.endpoint.route_call(call, to, message).map_or(Served::Kept, Served::Passed);
    }
    if turn.insist() {
        return Served::Later;
    }
    let ended = || RpcError::internal("The server has ended this session at once");
    Served::Refused(find::failure_of(parts, turn, server, None).unwrap_or_else(ended))
}

fn lacks(key: &str) -> Served {
    Served::Refused(RpcError::invalid_params(&format!("params.{key} is not a string")))
}
