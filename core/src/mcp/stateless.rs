//! What 2026-07-28 demands of each request, and of each result.

use alloc::borrow::Cow;
use alloc::format;
use alloc::string::String;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{Level, Method, Peer, Principal, Version};
use crate::wire::http::{Header, RequestHead};
use crate::wire::json::{self, Json, Object};
use crate::wire::rpc::{Field, Message, RpcError, excerpt, meta_key};

/// Checks a request's `_meta`, and the headers that mirror its body.
pub(crate) fn describe_peer(
    message: &Message,
    method: Method,
    head: Option<&RequestHead>,
    principal: Principal,
) -> Result<(Peer, Option<Level>), RpcError> {
    let declared = message.string(Field::Version).ok_or_else(|| bad_meta(meta_key::VERSION))?;
    if let Some(head) = head {
        expect_header("MCP-Protocol-Version", head.get(Header::Version), &declared)?;
    }
    let version = Version::parse(declared.as_bytes())
        .filter(|version| version.is_stateless())
        .ok_or_else(|| unsupported_version(&declared))?;
    let capabilities = (message.present(Field::Capabilities).filter(|raw| raw.starts_with('{')))
        .ok_or_else(|| bad_meta(meta_key::CAPABILITIES))?;
    let log_level = (message.present(Field::LogLevel))
        .map(|raw| Level::from_json(raw).ok_or_else(|| bad_meta(meta_key::LOG_LEVEL)))
        .transpose()?;
    if let Some(head) = head {
        expect_header("Mcp-Method", head.get(Header::McpMethod), message.method())?;
        let subject = method.subject().filter(|_| method.exists(true));
        if let Some(name) = subject.and_then(|field| message.string(field)) {
            let value = head
                .get(Header::McpName)
                .map(|value| decode_header("Mcp-Name", value))
                .transpose()?;
            expect_header("Mcp-Name", value.as_deref(), &name)?;
        }
    }
    let info = message.present(Field::ClientInfo).unwrap_or_default();
    Ok((Peer::new(version, principal, capabilities, info), log_level))
}

/// An absent header is fine: a session knows its version.
pub(crate) fn check_version_header(head: &RequestHead) -> Result<Option<Version>, RpcError> {
    let parse = |name| {
        Version::parse(name).ok_or_else(|| unsupported_version(&String::from_utf8_lossy(name)))
    };
    head.get(Header::Version).map(parse).transpose()
}

/// Adds what a stateless client requires of a result, where it is missing.
pub(crate) fn complete_result(method: Method, result: Json) -> Json {
    let (mut result_type, mut has_ttl, mut has_scope) = (None, false, false);
    json::for_each_member(result.as_str(), |name, value| match name {
        "resultType" => result_type = Some(value),
        "ttlMs" => has_ttl = true,
        "cacheScope" => has_scope = true,
        _ => {}
    });
    let needs_hints = method.is_cacheable() && matches!(result_type, None | Some("\"complete\""));
    let missing = [
        (result_type.is_none(), r#""resultType":"complete""#),
        (needs_hints && !has_ttl, r#""ttlMs":0"#),
        (needs_hints && !has_scope, r#""cacheScope":"private""#),
    ];
    let Some(members) = result.as_str().strip_suffix('}').filter(|_| missing.iter().any(|m| m.0))
    else {
        return result;
    };
    let mut text = String::with_capacity(result.len() + 64);
    text.push_str(members.trim_ascii_end());
    for (_, member) in missing.into_iter().filter(|(is_missing, _)| *is_missing) {
        text.extend([if text.len() > 1 { "," } else { "" }, member]);
    }
    text.push('}');
    Json::trusted(text)
}

/// The HTTP status that 2026-07-28 gives an error.
pub(crate) fn status_of(error: &RpcError) -> u16 {
    match error.code() {
        RpcError::METHOD_NOT_FOUND => 404,
        RpcError::HEADER_MISMATCH
        | RpcError::MISSING_CAPABILITY
        | RpcError::UNSUPPORTED_VERSION => 400,
        _ => 200,
    }
}

fn unsupported_version(requested: &str) -> RpcError {
    let requested = excerpt(requested);
    let data =
        Object::new().raw("supported", &Version::supported()).text("requested", requested).finish();
    RpcError::new(
        RpcError::UNSUPPORTED_VERSION,
        &format!("Unsupported protocol version: {requested}"),
    )
    .with_data(&data)
    .refusing(400, "version")
}

fn bad_meta(key: &str) -> RpcError {
    RpcError::invalid_params(&format!("params._meta has no valid \"{key}\""))
        .refusing(400, "bad_request")
}

pub(super) fn mismatch(why: &str) -> RpcError {
    RpcError::new(RpcError::HEADER_MISMATCH, &format!("Header mismatch: {why}"))
        .refusing(400, "header_mismatch")
}

pub(super) fn expect_header(
    name: &str,
    value: Option<&[u8]>,
    expected: &str,
) -> Result<(), RpcError> {
    match value {
        Some(value) if value == expected.as_bytes() => Ok(()),
        Some(_) => Err(mismatch(&format!("{name} differs from the body"))),
        None => Err(mismatch(&format!("{name} is missing"))),
    }
}

/// Undoes `=?base64?...?=`, in which clients wrap a value that is not plain ASCII.
pub(super) fn decode_header<'a>(name: &str, value: &'a [u8]) -> Result<Cow<'a, [u8]>, RpcError> {
    match value.strip_prefix(b"=?base64?").and_then(|value| value.strip_suffix(b"?=")) {
        Some(encoded) => STANDARD
            .decode(encoded)
            .map(Cow::Owned)
            .map_err(|_| mismatch(&format!("{name} is not valid Base64"))),
        None if value.is_ascii() => Ok(Cow::Borrowed(value)),
        None => Err(mismatch(&format!("{name} is not ASCII, and must be sent as Base64"))),
    }
}
