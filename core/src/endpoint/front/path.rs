//! What a path names.

use alloc::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};

use crate::endpoint::state::Route;
use crate::endpoint::{Config, PublicUrl};
use crate::util::prelude::*;

pub(super) const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

const ESCAPES: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Page {
    Health,
    Metadata,
    /// It needs a credential. The number is the mount.
    Protected(Route, u32),
    /// `messages` in a folder above the mounts, where only the session can say which is meant.
    AnyMessages,
}

impl Page {
    /// The mount whose server it is for.
    pub(super) fn mount(self) -> Option<u32> {
        match self {
            Self::Protected(Route::Mcp | Route::Sse | Route::Messages, mount) => Some(mount),
            _ => None,
        }
    }
}

/// `path` is as it was sent.
pub(super) fn find(config: &Config, path: &[u8]) -> Option<Page> {
    let path = decode(path);
    match (&*path, path.strip_prefix(METADATA_PATH.as_bytes())) {
        (b"/healthz", _) => Some(Page::Health),
        (b"/metrics", _) => Some(Page::Protected(Route::Metrics, 0)),
        (b"/status", _) => Some(Page::Protected(Route::Status, 0)),
        (_, Some([] | [b'/', ..])) if config.protected_resource.is_some() => Some(Page::Metadata),
        // Not every proxy strips its prefix. One that does may be hiding `/metrics` and
        // `/status`, so those are never served below the prefix.
        _ => find_mounted(config, &path).or_else(|| {
            let prefix = decode(config.public_url.as_ref().map(PublicUrl::path)?.as_bytes());
            find_mounted(config, path.strip_prefix(&*prefix)?)
        }),
    }
}

/// Whether `path`, as it was sent, is the `/mcp` or `/sse` of a mount.
pub(super) fn is_server(config: &Config, path: &str) -> bool {
    let page = find_mounted(config, &decode(path.as_bytes()));
    matches!(page, Some(Page::Protected(Route::Mcp | Route::Sse, _)))
}

/// A mount's path, as it is in a URL.
pub(super) fn of_mount(config: &Config, mount: u32) -> String {
    let path = config.mounts.get(mount as usize).map_or("", String::as_str);
    utf8_percent_encode(path, ESCAPES).collect()
}

fn decode(path: &[u8]) -> Cow<'_, [u8]> {
    percent_decode(path.strip_suffix(b"/").unwrap_or(path)).into()
}

fn find_mounted(config: &Config, path: &[u8]) -> Option<Page> {
    let below = |folder: &[u8], route| {
        let mount = config.mounts.iter().position(|mount| mount.as_bytes() == folder)?;
        Some(Page::Protected(route, mount as u32))
    };
    if let Some(folder) = path.strip_suffix(b"/mcp") {
        return below(folder, Route::Mcp);
    }
    if let Some(folder) = path.strip_suffix(b"/sse") {
        return below(folder, Route::Sse);
    }
    // The `endpoint` event says `messages` or `../messages`. Besides resolving that against the
    // stream's URL, clients resolve it against a base URL above it, or append it.
    let before = path.strip_suffix(b"messages")?;
    let folder = before.strip_suffix(b"/../").or(before.strip_suffix(b"/"));
    let is_above = |mount: &String| {
        folder.and_then(|it| mount.as_bytes().strip_prefix(it)?.first()) == Some(&b'/')
    };
    if config.mounts.iter().any(is_above) {
        return Some(Page::AnyMessages);
    }
    let stream = folder.unwrap_or(before);
    (folder.and_then(|folder| below(folder, Route::Messages))).or_else(|| {
        let stream = stream.strip_suffix(b"/").unwrap_or(stream);
        below(stream.strip_suffix(b"/sse")?, Route::Messages)
    })
}
