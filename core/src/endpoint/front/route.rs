//! The first stage: what a request's path and method ask for, and whether its origin may.

use super::era::{self, Era};
use super::origin;
use super::path::Page;
use crate::endpoint::mounts::Mounts;
use crate::endpoint::state::{Route, Transport};
use crate::endpoint::{Config, Sessions};
use crate::util::prelude::*;
use crate::wire::{Header, Headers, RequestHead, RpcError, RpcResult};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Routed {
    Preflight,
    Nowhere,
    To(Page),
}

/// `found` is what the path names. Adds to `extra` the headers that the response needs, also when
/// that is a refusal.
pub(super) fn route(
    config: &Config,
    mounts: &Mounts,
    found: Option<Page>,
    head: &RequestHead,
    extra: &mut Headers,
) -> RpcResult<Routed> {
    head.check_unambiguous()?;
    let origin = head.get(Header::Origin).map(|origin| origin::check_origin(config, origin));
    if let Some(Ok(origin)) = origin {
        let exposed = "Mcp-Session-Id, WWW-Authenticate, Retry-After";
        extra.push(("Access-Control-Allow-Origin", origin.into()));
        extra.push(("Access-Control-Expose-Headers", exposed.into()));
        extra.push(("Vary", "Origin".into()));
    }
    // A probe calls by address, and learns nothing that a rebinding attack could use.
    if found != Some(Page::Health) {
        origin::check_host(config, head)?;
        origin.transpose()?;
    }
    let Some(page) = found else { return Ok(Routed::Nowhere) };
    let method = head.method_bytes();
    if method == b"OPTIONS" && head.header("access-control-request-method").is_some() {
        add_preflight_headers(head, extra);
        return Ok(Routed::Preflight);
    }
    let allowed = allowed_methods(config, mounts, page, head)?;
    if !allowed.iter().any(|name| name.as_bytes() == method) {
        let allowed = allowed.join(", ");
        let error = RpcError::refuse(405, "method", &format!("Method not allowed. Use {allowed}"));
        extra.push(("Allow", allowed));
        return Err(error);
    }
    Ok(Routed::To(page))
}

fn allowed_methods(
    config: &Config,
    mounts: &Mounts,
    page: Page,
    head: &RequestHead,
) -> RpcResult<&'static [&'static str]> {
    Ok(match page {
        Page::Health
        | Page::Metadata
        | Page::Protected(Route::Metrics | Route::Status | Route::Unknown, _) => &["GET", "HEAD"],
        Page::Protected(Route::Sse, _) => &["GET"],
        Page::Protected(Route::Messages, _) | Page::AnyMessages => &["POST"],
        // The era of a POST depends on its body, and every era has that method.
        Page::Protected(Route::Mcp, mount)
            if mounts.sessions(config, mount) == Sessions::Never
                || head.method_bytes() == b"POST" =>
        {
            &["POST"]
        }
        Page::Protected(Route::Mcp, _) => {
            let has_session = era::named_session(head).is_some();
            match era::decide(None, Some(head), Transport::Streamable, has_session)? {
                Era::Stateless => &["POST"],
                Era::Handshake => &["POST", "GET", "DELETE"],
            }
        }
    })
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
    use crate::endpoint::front::path;

    #[test]
    fn a_path_names_its_route_and_mount_and_a_wrong_method_is_told_the_right_ones() {
        let config = Config { mounts: vec!["".into(), "/a b".into()], ..Config::default() };
        let routed = |method, path: &str| {
            let (head, found) =
                (RequestHead::new(method, path), path::find(&config, path.as_bytes()));
            let mut headers = Headers::new();
            let routed = route(&config, &Mounts::default(), found, &head, &mut headers);
            (routed.map_err(|error| error.refusal().unwrap().status), headers)
        };
        let mcp = Routed::To(Page::Protected(Route::Mcp, 1));
        assert_eq!(routed("POST", "/a%20b/mcp/"), (Ok(mcp), vec![]));
        assert_eq!(routed("HEAD", "/healthz"), (Ok(Routed::To(Page::Health)), vec![]));
        assert_eq!(routed("GET", path::METADATA_PATH), (Ok(Routed::Nowhere), vec![]));
        assert_eq!(routed("POST", "/sse"), (Err(405), vec![("Allow", "GET".into())]));
    }
}
