//! Which era a request belongs to, and which session it names.

use alloc::borrow::Cow;

use crate::mcp::{Peer, Principal, Version, stateless};
use crate::wire::{Field, Header, Kind, Message, RequestHead, RpcError, RpcResult, json};

/// Whether a POST to `/mcp` belongs in a session. `single` is `None` for a batch.
pub(super) fn needs_session(single: Option<&Message>, head: &RequestHead) -> RpcResult<bool> {
    if single.is_some_and(|message| is_stateless(message, Some(head))) {
        return Ok(false);
    }
    let initialize = single.filter(|it| it.kind() == Kind::Request && it.method() == "initialize");
    if let Err(error) = stateless::check_version_header(head) {
        // A client may repeat its offer in the header. Negotiation deals with that.
        let offer = initialize.and_then(offered_version);
        if offer.as_deref().map(str::as_bytes) != head.get(Header::Version) {
            return Err(error);
        }
    }
    Ok(initialize.is_none() || named_session(head).is_some())
}

/// The id in the session header. An empty one names no session.
fn named_session(head: &RequestHead) -> Option<&[u8]> {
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

/// Whether a POST belongs to the stateless era, well formed or not.
pub(super) fn is_stateless(message: &Message, head: Option<&RequestHead>) -> bool {
    let get = |header| head.and_then(|head| head.get(header));
    let has_session = get(Header::SessionId).is_some();
    declares_version(message, has_session)
        || (!has_session
            && message.method() != "initialize"
            && get(Header::Version).and_then(Version::parse).is_some_and(Version::is_stateless))
}

/// Whether a message names its own version, as only the stateless era does. A session may repeat
/// a handshake version there without leaving its era.
pub(super) fn declares_version(message: &Message, has_session: bool) -> bool {
    if message.present(Field::Version).is_none() {
        return !has_session && message.method() == "server/discover";
    }
    let version = || Version::parse(message.string(Field::Version)?.as_bytes());
    (!has_session && message.method() != "initialize")
        || version().is_none_or(Version::is_stateless)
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
