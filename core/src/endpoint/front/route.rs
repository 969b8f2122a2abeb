//! The first stage: what a request's path and method ask for, and whether its origin may.

use alloc::borrow::Cow;

use super::origin;
use crate::endpoint::state::Route;
use crate::endpoint::{Config, Sessions};
use crate::mcp::Version;
use crate::util::prelude::*;
use crate::wire::{Header, Headers, RequestHead, RpcError, RpcResult};

pub(super) const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Routed {
    Preflight,
    Health,
    Metadata,
    /// It needs a credential. The number is the mount.
    Protected(Route, u32),
}

/// Adds to `extra` the headers that the response needs, also when that is a refusal.
pub(super) fn route(config: &Config, head: &RequestHead, extra: &mut Headers) -> RpcResult<Routed> {
    head.check_unambiguous()?;
    let found = find_path(config, head);
    // A probe calls by address, and learns nothing that a rebinding attack could use.
    if found != Some(Routed::Health) {
        origin::check_host(config, head)?;
        if let Some(origin) = head.get(Header::Origin) {
            let origin = origin::check_origin(config, origin)?;
            let exposed = "Mcp-Session-Id, WWW-Authenticate, Retry-After";
            extra.push(("Access-Control-Allow-Origin", origin.into()));
            extra.push(("Access-Control-Expose-Headers", exposed.into()));
            extra.push(("Vary", "Origin".into()));
        }
    }
    let routed = found.ok_or_else(|| no_such_path(config))?;
    let method = head.method_bytes();
    if method == b"OPTIONS" && head.header("access-control-request-method").is_some() {
        add_preflight_headers(head, extra);
        return Ok(Routed::Preflight);
    }
    let allowed = allowed_methods(config, routed, head);
    if !allowed.iter().any(|name| name.as_bytes() == method) {
        let allowed = allowed.join(", ");
        let error = RpcError::refuse(405, "method", &format!("Method not allowed. Use {allowed}"));
        extra.push(("Allow", allowed));
        return Err(error);
    }
    Ok(routed)
}

fn find_path(config: &Config, head: &RequestHead) -> Option<Routed> {
    let (path, _) = head.path_and_query();
    let path: Cow<'_, [u8]> = percent_encoding::percent_decode(path).into();
    let path = path.strip_suffix(b"/").unwrap_or(&path);
    let (prefix, last) = path.split_at(path.iter().rposition(|&byte| byte == b'/')?);
    let mounted = match last {
        b"/mcp" => Some(Route::Mcp),
        b"/sse" => Some(Route::Sse),
        b"/messages" => Some(Route::Messages),
        _ => None,
    };
    let mount = config.mounts.iter().position(|mount| mount.as_bytes() == prefix);
    if let (Some(route), Some(mount)) = (mounted, mount) {
        return Some(Routed::Protected(route, mount as u32));
    }
    match (path, path.strip_prefix(METADATA_PATH.as_bytes())) {
        (b"/healthz", _) => Some(Routed::Health),
        (b"/metrics", _) => Some(Routed::Protected(Route::Metrics, 0)),
        (_, Some([] | [b'/', ..])) if config.protected_resource.is_some() => Some(Routed::Metadata),
        _ => None,
    }
}

fn no_such_path(config: &Config) -> RpcError {
    let message = match config.mounts.as_slice() {
        [mount] if mount.is_empty() => "Not found. MCP is served at /mcp, and HTTP+SSE at /sse",
        _ => "Not found. No server is mounted at this path",
    };
    RpcError::refuse(404, "path", message)
}

fn allowed_methods(config: &Config, routed: Routed, head: &RequestHead) -> &'static [&'static str] {
    let is_stateless_client = || {
        head.get(Header::SessionId).is_none()
            && head.get(Header::Version).and_then(Version::parse).is_some_and(Version::is_stateless)
    };
    let Routed::Protected(route, _) = routed else { return &["GET", "HEAD"] };
    match route {
        Route::Mcp if config.sessions == Sessions::Never => &["POST"],
        Route::Mcp if head.method_bytes() != b"POST" && is_stateless_client() => &["POST"],
        Route::Mcp => &["POST", "GET", "DELETE"],
        Route::Sse => &["GET"],
        Route::Messages => &["POST"],
        Route::Metrics => &["GET", "HEAD"],
    }
}

fn add_preflight_headers(head: &RequestHead, headers: &mut Headers) {
    // CORS has no wildcard for a prefix such as `Mcp-Param-`, so what was asked is echoed.
    let mut allowed = String::from(
        "Authorization, Content-Type, Last-Event-ID, Mcp-Method, Mcp-Name, Mcp-Protocol-Version, Mcp-Session-Id",
    );
    let asked = head.header("access-control-request-headers").unwrap_or_default();
    if !asked.is_empty() {
        allowed.extend([", ", asked]);
    }
    headers.push(("Access-Control-Allow-Methods", "POST, GET, DELETE".into()));
    headers.push(("Access-Control-Allow-Headers", allowed));
    headers.push(("Access-Control-Max-Age", "7200".into()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_names_its_route_and_mount_and_a_wrong_method_is_told_the_right_ones() {
        let config = Config { mounts: vec!["".into(), "/a b".into()], ..Config::default() };
        let routed = |method, path| {
            let mut headers = Headers::new();
            let routed = route(&config, &RequestHead::new(method, path), &mut headers);
            (routed.map_err(|error| error.refusal().unwrap().status), headers)
        };
        assert_eq!(routed("POST", "/a%20b/mcp/"), (Ok(Routed::Protected(Route::Mcp, 1)), vec![]));
        assert_eq!(routed("HEAD", "/healthz"), (Ok(Routed::Health), vec![]));
        assert_eq!(routed("GET", METADATA_PATH), (Err(404), vec![]));
        assert_eq!(routed("POST", "/sse"), (Err(405), vec![("Allow", "GET".into())]));
    }
}
