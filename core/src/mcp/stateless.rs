//! What 2026-07-28 demands of each request, and of each result.

use alloc::borrow::Cow;
use core::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{Level, Method, Peer, Principal, Version};
use crate::util::prelude::*;
use crate::wire::http::field;
use crate::wire::{
    Field, Header, Json, Message, Object, RequestHead, RpcError, RpcResult, excerpt, json, meta_key,
};

/// A request's client, and the log level that it asked for.
pub(crate) type Described = (Peer, Option<Level>);

/// Checks a request's `_meta`, and the headers that mirror its body.
pub(crate) fn describe_http_peer(
    message: &Message,
    method: Method,
    head: &RequestHead,
    principal: Principal,
) -> RpcResult<Described> {
    expect_header("MCP-Protocol-Version", head.get(Header::Version), &declared_version(message)?)?;
    let described = describe_peer(message, principal)?;
    expect_header("Mcp-Method", head.get(Header::McpMethod), message.method())?;
    let subject = if method.exists(true) { method.subject() } else { None };
    if let Some(name) = subject.and_then(|field| message.string(field)) {
        let value = head.get(Header::McpName);
        let value = value.map(|value| decode_header("Mcp-Name", value, &name)).transpose()?;
        expect_value("Mcp-Name", value.as_deref(), &name)?;
    }
    Ok(described)
}

fn declared_version(message: &Message) -> RpcResult<Cow<'_, str>> {
    message.string(Field::Version).ok_or_else(|| bad_meta(meta_key::VERSION))
}

/// Checks a request's `_meta`.
pub(crate) fn describe_peer(message: &Message, principal: Principal) -> RpcResult<Described> {
    let declared = declared_version(message)?;
    let version = match Version::parse(declared.as_bytes()) {
        Some(version) if version.is_stateless() => version,
        // This client does not know that such versions begin with `initialize`.
        Some(_) => return Err(unsupported_version(&declared, &versions_of_era(true))),
        None => return Err(unsupported_version(&declared, &Version::supported())),
    };
    let capabilities = (message.present(Field::Capabilities).filter(|raw| raw.starts_with('{')))
        .ok_or_else(|| bad_meta(meta_key::CAPABILITIES))?;
    let log_level = (message.present(Field::LogLevel))
        .map(|raw| Level::from_json(raw).ok_or_else(|| bad_meta(meta_key::LOG_LEVEL)))
        .transpose()?;
    let info = message.present(Field::ClientInfo).unwrap_or_default();
    Ok((Peer::new(version, principal, capabilities, info), log_level))
}

/// How long a 2026-07-28 client may reuse a result. The default is not at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CacheHint {
    ttl: Duration,
    is_public: bool,
}

#[cfg(feature = "app")]
impl CacheHint {
    /// For the caller alone.
    pub fn private(ttl: Duration) -> Self {
        Self { ttl, is_public: false }
    }

    /// For anyone, through a shared cache too.
    pub fn public(ttl: Duration) -> Self {
        Self { ttl, is_public: true }
    }

    pub(crate) fn made_private(self) -> Self {
        Self::private(self.ttl)
    }
}

impl CacheHint {
    fn write_ttl(self, result: &mut Object) {
        let largest_exact_double = (1 << 53) - 1;
        result.integer("ttlMs", self.ttl.as_millis().min(largest_exact_double) as u64);
    }

    fn write_scope(self, result: &mut Object) {
        result.text("cacheScope", if self.is_public { "public" } else { "private" });
    }
}

fn write_result_type(result: &mut Object) {
    result.raw("resultType", "\"complete\"");
}

/// Adds what a stateless client requires to a result that was built here. Such a result has none
/// of it yet, so it is not read.
#[cfg(any(feature = "app", feature = "bridge"))]
pub(crate) fn complete_own_result(method: Method, result: &mut Object, cache: CacheHint) {
    if method.is_cacheable() {
        cache.write_ttl(result);
        cache.write_scope(result);
    }
    write_result_type(result);
}

/// Adds what a stateless client requires to anyone's result, where it is missing.
pub(crate) fn complete_result(method: Method, result: Json) -> Json {
    let [result_type, ttl, scope] = result.pick(["resultType", "ttlMs", "cacheScope"]);
    let needs_hints =
        method.is_cacheable() && result_type.as_ref().is_none_or(|it| it.is_string("complete"));
    let (lacks_ttl, lacks_scope) = (needs_hints && ttl.is_none(), needs_hints && scope.is_none());
    if !result.is_object() || (result_type.is_some() && !lacks_ttl && !lacks_scope) {
        return result;
    }
    result.extended(&|members| {
        if result_type.is_none() {
            write_result_type(members);
        }
        if lacks_ttl {
            CacheHint::default().write_ttl(members);
        }
        if lacks_scope {
            CacheHint::default().write_scope(members);
        }
    })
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

/// The versions of one era, newest first, as a JSON array.
pub(crate) fn versions_of_era(is_stateless: bool) -> String {
    let versions = Version::ALL.iter().rev().filter(|it| it.is_stateless() == is_stateless);
    json::array(versions.map(|version| json::quote(version.as_str())))
}

/// `usable` is a JSON array of the versions with which a retry would be served.
pub(crate) fn unsupported_version(requested: &str, usable: &str) -> RpcError {
    let requested = excerpt(requested);
    let mut data = Object::new();
    data.raw("supported", usable).text("requested", requested);
    let message = format!("Unsupported protocol version: {requested}");
    let error = RpcError::new(RpcError::UNSUPPORTED_VERSION, &message);
    error.with_data(&data.finish()).refusing(400, "version")
}

fn bad_meta(key: &str) -> RpcError {
    RpcError::invalid_params(&format!("params._meta has no valid \"{key}\""))
        .refusing(400, "bad_request")
}

pub(crate) fn mismatch(why: &str) -> RpcError {
    RpcError::new(RpcError::HEADER_MISMATCH, &format!("Header mismatch: {why}"))
        .refusing(400, "header_mismatch")
}

pub(crate) fn expect_header(name: &str, value: Option<&[u8]>, expected: &str) -> RpcResult {
    expect_value(name, value.map(|value| one_copy(value, expected)), expected)
}

/// Undoes a proxy's joining of equal lines, even if what is `expected` has commas of its own.
fn one_copy<'a>(value: &'a [u8], expected: &str) -> &'a [u8] {
    if value == expected.as_bytes() || field::is_copies_of(value, expected.as_bytes()) {
        return &value[..expected.len()];
    }
    field::sole_item(value).unwrap_or(value)
}

pub(super) fn expect_value(name: &str, value: Option<&[u8]>, expected: &str) -> RpcResult {
    match value {
        Some(value) if value == expected.as_bytes() => Ok(()),
        Some(_) => Err(mismatch(&format!("{name} differs from the body"))),
        None => Err(mismatch(&format!("{name} is missing"))),
    }
}

/// Undoes `=?base64?...?=`, in which clients wrap a value that is not plain ASCII.
pub(super) fn decode_header<'a>(
    name: &str,
    value: &'a [u8],
    expected: &str,
) -> RpcResult<Cow<'a, [u8]>> {
    let value = one_copy(value, expected);
    match value.strip_prefix(b"=?base64?").and_then(|value| value.strip_suffix(b"?=")) {
        Some(encoded) if let Ok(decoded) = STANDARD.decode(encoded) => Ok(Cow::Owned(decoded)),
        Some(_) => Err(mismatch(&format!("{name} is not valid Base64"))),
        None if value.is_ascii() => Ok(Cow::Borrowed(value)),
        None => Err(mismatch(&format!("{name} is not ASCII, and must be sent as Base64"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_gains_only_what_it_lacks() {
        let (call, list) = (Method::CallTool, Method::ListTools);
        for (method, result, expected) in [
            (call, "{ }", r#"{"resultType":"complete"}"#),
            (call, "[{}]", "[{}]"),
            (list, "{}", r#"{"resultType":"complete","ttlMs":0,"cacheScope":"private"}"#),
            (
                list,
                r#"{"ttlMs":5 }"#,
                r#"{"ttlMs":5,"resultType":"complete","cacheScope":"private"}"#,
            ),
            (list, r#"{"resultType":"task" }"#, r#"{"resultType":"task" }"#),
        ] {
            assert_eq!(complete_result(method, result.parse().unwrap()).as_str(), expected);
        }
    }
}
