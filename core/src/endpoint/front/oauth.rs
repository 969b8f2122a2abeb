//! What tells a client how to get a token: the challenge (RFC 6750), and the metadata that it
//! points to (RFC 9728).

use alloc::borrow::Cow;

use bytes::Bytes;

use super::path::{self, METADATA_PATH};
use crate::endpoint::public_url::split_url;
use crate::endpoint::state::{Incoming, Route};
use crate::endpoint::{Call, Config};
use crate::util::prelude::*;
use crate::wire::{Object, json};

pub(super) const INSUFFICIENT_SCOPE: &str = "insufficient_scope";

/// Where a request went.
#[derive(Clone, Copy)]
pub(super) struct Called<'a> {
    path: &'a str,
    route: Route,
    mount: u32,
}

impl<'a> Called<'a> {
    pub(super) fn by(request: &'a Incoming) -> Self {
        Self { path: request.head.path(), route: request.route, mount: request.mount }
    }
}

/// The challenge for a call that is answered on its own POST.
pub(super) fn scope_challenge(config: &Config, call: &Call, scopes: &str) -> String {
    let (head, mount) = (call.received.head.as_deref(), call.received.mount);
    let called = head.map(|head| Called { path: head.path(), route: Route::Mcp, mount });
    challenge(config, called, Some(INSUFFICIENT_SCOPE), Some(scopes))
}

/// The value of `WWW-Authenticate`.
pub(super) fn challenge(
    config: &Config,
    request: Option<Called>,
    error: Option<&str>,
    scope: Option<&str>,
) -> String {
    let resource = config.protected_resource.as_ref();
    let default_scope =
        resource.map(|resource| resource.scopes.join(" ")).filter(|scope| !scope.is_empty());
    let metadata = resource.map(|it| url_of(config, &it.resource, request, METADATA_PATH));
    let mut challenge = String::from(r#"Bearer realm="mcp""#);
    for (name, value) in [
        ("error", error),
        ("scope", scope.or(default_scope.as_deref())),
        ("resource_metadata", metadata.as_deref()),
    ] {
        if let Some(value) = value {
            let value = value.replace('\\', "\\\\").replace('"', "\\\"");
            challenge += &format!(", {name}=\"{value}\"");
        }
    }
    challenge
}

/// The document at `path`, unless that is about no resource of ours. A client discards one that
/// names another resource than it asked about.
pub(super) fn metadata(config: &Config, path: &str) -> Option<Bytes> {
    let resource = expected!(config.protected_resource.as_ref())?;
    let (origin, own_path) = split_url(&resource.resource);
    let asked = path.strip_prefix(METADATA_PATH)?;
    let prefix = prefix(config, own_path);
    let is_server = |path| path::is_server(config, path);
    let named = if ["", own_path].contains(&asked.trim_end_matches('/')) {
        resource.resource.clone()
    } else if asked.strip_prefix(prefix).is_some_and(is_server) {
        [origin, asked].concat()
    } else if is_server(asked) {
        // A proxy has stripped its prefix from this path too.
        if prefix == own_path {
            resource.resource.clone()
        } else {
            [origin, prefix, asked].concat()
        }
    } else {
        return None;
    };
    let mut metadata = Object::new();
    metadata.text("resource", &named);
    let list = |items: &[String]| json::array(items.iter().map(|item| json::quote(item)));
    metadata.raw("authorization_servers", &list(&resource.authorization_servers));
    metadata.raw("bearer_methods_supported", r#"["header"]"#);
    if !resource.scopes.is_empty() {
        metadata.raw("scopes_supported", &list(&resource.scopes));
    }
    Some(metadata.finish().into_bytes())
}

/// The resource that the metadata of a request's route names.
pub(super) fn resource_of(config: &Config, request: Called) -> Option<Box<str>> {
    let resource = &config.protected_resource.as_ref()?.resource;
    Some(url_of(config, resource, Some(request), "").into())
}

/// The URL of the resource that was called, with `inserted` between its host and its path.
fn url_of(config: &Config, resource: &str, request: Option<Called>, inserted: &str) -> String {
    let (origin, own_path) = split_url(resource);
    let prefix = prefix(config, own_path);
    // A resource above the routes stands for them all, so that one token serves for them all.
    let called = request.filter(|_| prefix != own_path).and_then(|it| server_path(config, it));
    match called {
        Some(path) => [origin, inserted, prefix, &path].concat(),
        None => [origin, inserted, own_path].concat(),
    }
}

/// The path by which the client knows the server that it called, without a proxy's prefix.
fn server_path<'a>(config: &Config, request: Called<'a>) -> Option<Cow<'a, str>> {
    let last = match request.route {
        Route::Mcp => "/mcp",
        Route::Sse | Route::Messages => "/sse",
        Route::Metrics | Route::Status | Route::Unknown => return None,
    };
    // The client compares it with its own spelling.
    if path::is_server(config, request.path) {
        return Some(request.path.into());
    }
    Some((path::of_mount(config, request.mount) + last).into())
}

/// What a proxy puts before the mounts: what `own_path`, that of the configured resource, has
/// before its mount and route.
fn prefix<'a>(config: &'a Config, own_path: &'a str) -> &'a str {
    if let Some(url) = &config.public_url {
        return url.path();
    }
    let mut splits = (0..own_path.len()).filter_map(|at| own_path.split_at_checked(at));
    let before_mount = splits.find(|(_, rest)| path::is_server(config, rest)).map(|it| it.0);
    (before_mount.or(own_path.strip_suffix("/mcp"))).unwrap_or(own_path)
}
