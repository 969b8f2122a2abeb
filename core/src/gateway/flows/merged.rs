//! A call to the merged mount: the gateway answers it, or finds the one server that it is for.

use super::find::{self, Found, Reference};
use super::gather::need_greeting;
use super::{Parts, Served, Turn, listen, lists, subscriptions};
use crate::endpoint::{Call, Endpoint, Reach};
use crate::gateway::listing::Catalog;
use crate::gateway::servers::Server;
use crate::gateway::{greeting, tags};
use crate::mcp::{Method, Topic, stateless};
use crate::util::prelude::*;
use crate::wire::{Field, Json, Message, Object, RpcError, RpcResult, json};

/// No limit refuses a client whose capabilities and `clientInfo` are this short.
const COMMON_PEER_BYTES: usize = 4096;

pub(super) fn serve(parts: &mut Parts, turn: &mut Turn, call: &Call) -> Served {
    if let Err(error) = check_room_for_peer(parts, call) {
        return Served::Refused(error);
    }
    match call.kind() {
        Method::Initialize | Method::Discover => greet(parts, turn, call),
        Method::Listen => listen::serve(parts, turn, call),
        Method::SetLevel => {
            for key in parts.state.views.servers_of(turn.view) {
                subscriptions::pass_log_level(parts, turn, key);
            }
            Served::Answered(Json::empty())
        }
        kind => match Catalog::asked_by(kind, call.method()) {
            Some(Catalog::Tasks) if call.session().is_none() => not_found(call),
            Some(catalog) => lists::serve(parts, turn, call, catalog),
            None => route(parts, turn, call).unwrap_or_else(|served| served),
        },
    }
}

/// Each server gets a copy of what a client says of itself.
fn check_room_for_peer(parts: &Parts, call: &Call) -> RpcResult {
    let (length, limit) = (call.peer().len(), parts.endpoint.config().limits.session_bytes);
    if length > COMMON_PEER_BYTES && length.saturating_mul(parts.servers.iter().len()) > limit / 4 {
        return Err(RpcError::past_size(413, "session_bytes", limit));
    }
    Ok(())
}

fn greet(parts: &mut Parts, turn: &mut Turn, call: &Call) -> Served {
    let needs_session = |server: &Server| {
        server.access(turn.rule).reach != Reach::Nothing
            && parts.endpoint.keeps_sessions(server.mount)
    };
    // A client of both eras then sends `initialize`.
    if call.kind() == Method::Discover && parts.servers.iter().any(needs_session) {
        return Served::Refused(Endpoint::sessions_only());
    }
    let servers = parts.visible(turn);
    for server in &servers {
        need_greeting(parts, turn, server);
    }
    if !turn.awaited.is_empty() {
        return Served::Later;
    }
    let mut greetings = Vec::new();
    for server in servers {
        let Some(slot) = parts.state.views.slot_mut(turn.view, server.mount) else { continue };
        let Some(said) = slot.greeting.clone() else { continue };
        if slot.session.is_some() {
            slot.greeting = Some(greeting::brief(&said));
        }
        greetings.push((&*server.entry.name, said));
    }
    let result = greeting::merge(call.peer().version(), &greetings);
    Served::Answered(if call.is_stateless() {
        stateless::complete_result(call.kind(), result)
    } else {
        result
    })
}

fn route(parts: &mut Parts, turn: &mut Turn, call: &Call) -> Result<Served, Served> {
    let (message, kind) = (call.message(), call.kind());
    let params = message.present(Field::Params).unwrap_or_default();
    if kind == Method::Complete {
        let (server, reference) = match Reference::read(params)? {
            Reference::Prompt(name) => {
                reference("ref/prompt", "name", find::named(parts, turn, Catalog::PROMPTS, &name))?
            }
            Reference::Resource(uri) => {
                reference("ref/resource", "uri", find::resource(parts, turn, &uri))?
            }
        };
        let params =
            call.params().unwrap_or(Json::empty()).with(&[("ref", Some(reference.as_str()))]);
        return pass(parts, turn, call, server, message.with(Field::Params, params.as_str()));
    }
    let field = match kind.subject() {
        Some(field) => field,
        None if call.method() == "tasks/result" => Field::TaskId,
        // An extension's method can be routed only by a URI.
        None if message.string(Field::Uri).is_some_and(|it| tags::split(&it).is_some()) => {
            Field::Uri
        }
        None => return Err(not_found(call)),
    };
    let text = message.string(field).ok_or_else(|| lacks(field))?;
    let (server, own) = match (kind, field) {
        (Method::CallTool, _) => find::named(parts, turn, Catalog::TOOLS, &text)?,
        (Method::GetPrompt, _) => find::named(parts, turn, Catalog::PROMPTS, &text)?,
        (_, Field::TaskId) => find::tagged(parts, turn, &text, false)
            .ok_or_else(|| Served::Refused(RpcError::invalid_params("Task not found")))?,
        (Method::Other, _) => find::tagged(parts, turn, &text, true)
            .filter(|(server, _)| server.access(turn.rule).allows_unknown(call.method()))
            .ok_or_else(|| not_found(call))?,
        (Method::Unsubscribe, _) => find_subscription(parts, turn, call, &text)?,
        _ => find::resource(parts, turn, &text)?,
    };
    if field == Field::Name && server.access(turn.rule).hides_tools {
        find::check_only_one(params, "name")?;
    }
    let mut message = message.with(field, &json::quote(&own));
    // That would take a second tag off a URI, which a gateway behind this one has put there.
    if field == Field::Name
        && let Ok(named) = &message
        && let Some(params) =
            tags::remove_from_all(named.present(Field::Params).unwrap_or_default(), &server.tag)
    {
        message = named.with(Field::Params, &params);
    }
    pass(parts, turn, call, server, message)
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

fn reference<'a>(kind: &str, key: &str, found: Found<'a>) -> Result<(&'a Server, Json), Served> {
    let (server, own) = found?;
    Ok((server, Object::new().text("type", kind).text(key, &own).finish()))
}

/// Hands a call to a server, as `message`.
fn pass(
    parts: &mut Parts,
    turn: &mut Turn,
    call: &Call,
    server: &Server,
    message: RpcResult<Message>,
) -> Result<Served, Served> {
    let is_ready = need_greeting(parts, turn, server);
    let serial = parts.state.next_serial();
    if let Some(slot) = parts.state.views.slot_mut(turn.view, server.mount) {
        // A client makes these by itself, and shows their errors to nobody.
        let is_unseen =
            matches!(call.kind(), Method::Complete | Method::Subscribe | Method::Unsubscribe);
        if !is_unseen && core::mem::take(&mut slot.has_lost_state) {
            return Err(Served::Refused(RpcError::internal(&format!(
                "The server {} has ended, and what it kept for this session is gone. \
                 This call was not sent. The next one starts it anew",
                json::quote(&server.entry.name)
            ))));
        }
        if is_ready {
            slot.last_call = serial;
            slot.has_state |= parts.endpoint.keeps_sessions(slot.mount);
        }
    }
    match parts.address(turn.view, server.mount) {
        Some(to) if is_ready => {
            let routed = parts.endpoint.route_call(call, to, message.map_err(Served::Refused)?);
            Ok(routed.map_or(Served::Kept, Served::Passed))
        }
        _ if turn.insist() => Err(Served::Later),
        _ => {
            let ended = || RpcError::internal("The server has ended this session at once");
            Err(Served::Refused(find::failure_of(parts, turn, server, None).unwrap_or_else(ended)))
        }
    }
}

fn not_found(call: &Call) -> Served {
    Served::Refused(RpcError::method_not_found(call.method()))
}

fn lacks(field: Field) -> Served {
    let key = match field {
        Field::Name => "name",
        Field::Uri => "uri",
        _ => "taskId",
    };
    Served::Refused(RpcError::invalid_params(&format!("params.{key} is not a string")))
}
