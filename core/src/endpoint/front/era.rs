//! Which era a request belongs to, and which session it names.

use alloc::borrow::Cow;

use crate::endpoint::Sessions;
use crate::endpoint::state::{SessionTable, Transport};
use crate::mcp::{Peer, Principal, Version, stateless};
use crate::util::prelude::*;
use crate::wire::{Field, Header, Kind, Message, Object, RequestHead, RpcError, RpcResult, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Era {
    Handshake,
    /// Well formed or not.
    Stateless,
}

/// Decides a request's era, which nothing else does. `message` is `None` for a batch, a GET or a
/// DELETE, and `head` for a line. `has_session` says whether the request names one, or came on one.
///
/// A gateway may trust the headers of a request whose version header is stateless, because that
/// era checks them against the body. So such a request never reaches a session.
pub(super) fn decide(
    message: Option<&Message>,
    head: Option<&RequestHead>,
    transport: Transport,
    has_session: bool,
) -> RpcResult<Era> {
    let is_sse = transport == Transport::Sse;
    let by_body = !is_sse && message.is_some_and(|it| declares_version(it, has_session));
    let by_header = |head: &&RequestHead| match head.get(Header::Version).map(Version::parse) {
        Some(Some(version)) => version.is_stateless(),
        // HTTP+SSE refuses no unknown version, and this may be a later stateless one.
        Some(None) => is_sse && head.get(Header::McpMethod).is_some(),
        None => false,
    };
    let Some(head) = head.filter(by_header) else {
        return Ok(if by_body { Era::Stateless } else { Era::Handshake });
    };
    if let (Some(message), Some(named)) = (message, head.get(Header::McpMethod)) {
        stateless::expect_header("Mcp-Method", Some(named), message.method())?;
    }
    // A client that has yet to agree on a version may put its first choice in the header.
    let opens = |it: &Message| is_initialize(it) || (is_sse && it.method() == "server/discover");
    if by_body {
        Ok(Era::Stateless)
    } else if message.is_some_and(opens) {
        Ok(Era::Handshake)
    } else if has_session {
        Err(stateless::mismatch(
            "MCP-Protocol-Version names a version without sessions. In a session, send the version that initialize agreed on",
        ))
    } else {
        Ok(Era::Stateless)
    }
}

/// Whether a message names its own version, as only the stateless era does. A session may repeat
/// a handshake version there without leaving its era.
fn declares_version(message: &Message, has_session: bool) -> bool {
    if !message.has(Field::Version) {
        return !has_session && message.method() == "server/discover";
    }
    let version = || Version::parse(message.string(Field::Version)?.as_bytes());
    (!has_session && message.method() != "initialize")
        || version().is_none_or(Version::is_stateless)
}

/// Refuses an unknown version on a handshake-era request to `/mcp`. An absent header is fine: a
/// session knows its version. So is the one that a session's `initialize` was answered with.
pub(super) fn check_version_header(
    message: Option<&Message>,
    head: &RequestHead,
    sessions: Sessions,
    table: &SessionTable,
) -> RpcResult {
    let unknown = head.get(Header::Version).filter(|name| Version::parse(name).is_none());
    let Some(name) = unknown else { return Ok(()) };
    // A client may repeat its offer in the header. Negotiation deals with that.
    let offer = message.filter(|it| is_initialize(it)).and_then(offered_version);
    if offer.is_some_and(|offer| offer.as_bytes() == name) {
        return Ok(());
    }
    let session = named_session(head).filter(|_| sessions != Sessions::Never);
    if session.is_some_and(|id| table.may_have_version(id, name)) {
        return Ok(());
    }
    let may_go_stateless = sessions != Sessions::Always && named_session(head).is_none();
    let usable =
        if may_go_stateless { Version::supported() } else { stateless::versions_of_era(false) };
    Err(stateless::unsupported_version(&String::from_utf8_lossy(name), &usable))
}

/// What a stateless request gets from a server that gives every client a session.
pub(crate) fn sessions_only() -> RpcError {
    let message = "Unsupported protocol version: this server keeps sessions. Send initialize";
    let supported = stateless::versions_of_era(false);
    // Not -32022: a client would take that for a server of the stateless era.
    RpcError::refuse(400, "version", message)
        .with_data(&Object::new().raw("supported", &supported).finish())
}

pub(super) fn is_initialize(message: &Message) -> bool {
    message.kind() == Kind::Request && message.method() == "initialize"
}

/// The id in the session header. An empty one names no session.
pub(super) fn named_session(head: &RequestHead) -> Option<&[u8]> {
    head.get(Header::SessionId).filter(|id| !id.is_empty())
}

pub(super) fn session_header(head: &RequestHead) -> RpcResult<&[u8]> {
    let message = "The Mcp-Session-Id header is missing. Send initialize first";
    named_session(head).ok_or_else(|| RpcError::refuse(400, "no_session", message))
}

/// The session id in the query of an HTTP+SSE client's POST.
pub(super) fn session_parameter(head: &RequestHead) -> RpcResult<&[u8]> {
    let mut pairs = head.path_and_query().1.split(|&byte| byte == b'&');
    let id = pairs.find_map(|pair| pair.strip_prefix(b"sessionId="));
    let message = "The sessionId parameter is missing. GET /sse first";
    id.ok_or_else(|| RpcError::refuse(400, "no_session", message))
}

/// The version of a handshake-era request that has no session to tell it.
pub(super) fn sessionless_version(head: Option<&RequestHead>) -> Version {
    let named = head.and_then(|head| Version::parse(head.get(Header::Version)?));
    named.map_or(Version::V2025_03_26, |version| version.min(Version::V2025_11_25))
}

fn offered_version(initialize: &Message) -> Option<Cow<'_, str>> {
    json::string_member(initialize.present(Field::Params)?, "protocolVersion")
}

/// The peer that an `initialize` describes.
pub(super) fn introduce(initialize: &Message, principal: Principal) -> RpcResult<Peer> {
    let (mut version, mut capabilities, mut info) = (None, "{}", "");
    for (name, value) in json::members(initialize.present(Field::Params).unwrap_or_default()) {
        match &*name {
            "protocolVersion" => version = json::string(value),
            "capabilities" if value != "null" => capabilities = value,
            "clientInfo" if value != "null" => info = value,
            _ => {}
        }
    }
    let invalid = |what| {
        RpcError::invalid_params(&format!("initialize needs {what}")).refusing(400, "bad_request")
    };
    let version = version.ok_or_else(|| invalid("a string in params.protocolVersion"))?;
    if !capabilities.starts_with('{') {
        return Err(invalid("an object in params.capabilities"));
    }
    Ok(Peer::new(Version::negotiate(&version), principal, capabilities, info))
}
