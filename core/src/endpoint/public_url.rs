//! The URL at which clients reach an endpoint.

use core::net::Ipv6Addr;

use memchr::memchr;

use crate::util::prelude::*;

/// An `http` or `https` URL with no user, query or fragment, such as `https://mcp.example/tools`.
/// Make one with [`str::parse`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicUrl(String);

impl PublicUrl {
    /// The URL, without a trailing slash or a default port, and with its origin in lower case.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn authority(&self) -> &str {
        split_url(&self.0).0.rsplit('/').next().unwrap_or_default()
    }

    pub(super) fn path(&self) -> &str {
        split_url(&self.0).1
    }
}

impl core::str::FromStr for PublicUrl {
    type Err = InvalidPublicUrl;

    fn from_str(url: &str) -> Result<Self, InvalidPublicUrl> {
        let invalid = |why| Err(InvalidPublicUrl(why));
        let (origin, path) = split_url(url);
        let origin = origin.to_ascii_lowercase();
        let (authority, default_port) = match origin.split_once("://") {
            Some(("https", authority)) => (authority, ":443"),
            Some(("http", authority)) => (authority, ":80"),
            _ => return invalid("it must begin with https:// or http://"),
        };
        if url.contains(['?', '#']) || authority.contains('@') {
            return invalid("it must have no user, query or fragment");
        }
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !authority.ends_with(']') => (host, Some(port)),
            _ => (authority, None),
        };
        if !is_host(host) {
            return invalid("its host must be an address, or a name in ASCII");
        }
        if port.is_some_and(|port| port.starts_with(['0', '+']) || port.parse::<u16>().is_err()) {
            return invalid("its port must be 1 to 65535");
        }
        if !path.split('/').skip(1).all(is_segment) {
            return invalid("its path must be percent-encoded, with no '.', '..' or empty segment");
        }
        // Clients compare an `endpoint` event's origin with their own, some of them as text.
        Ok(Self([origin.strip_suffix(default_port).unwrap_or(&origin), path].concat()))
    }
}

/// The text is no [`PublicUrl`]. Its `Display` says why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a URL such as https://mcp.example/tools: {0}")]
pub struct InvalidPublicUrl(&'static str);

/// A URL's origin, and its path without a trailing slash.
pub(super) fn split_url(url: &str) -> (&str, &str) {
    // This runs for each request with a token, and a search for text is slow to set up.
    let colon = memchr(b':', url.as_bytes()).filter(|&at| url[at..].starts_with("://"));
    let host_at = colon.map_or(0, |at| at + 3);
    let path_at = memchr(b'/', &url.as_bytes()[host_at..]).map_or(url.len(), |at| host_at + at);
    (&url[..path_at], url[path_at..].trim_end_matches('/'))
}

fn is_host(host: &str) -> bool {
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<Ipv6Addr>().is_ok(),
        None => !host.is_empty() && is_made_of(host, b"-._"),
    }
}

fn is_segment(segment: &str) -> bool {
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    !matches!(segment, "" | "." | "..")
        && is_made_of(segment, b"-._~!$&'()*+,;=:@%")
        && segment.split('%').skip(1).all(is_escape)
}

/// Whether `text` has only ASCII letters, digits and these marks.
fn is_made_of(text: &str, marks: &[u8]) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || marks.contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_public_url_is_told_what_is_wrong_with_it() {
        for (url, why) in [
            ("mcp.example", "must begin"),
            ("ws://mcp.example", "must begin"),
            ("https://ann@mcp.example", "no user"),
            ("https://mcp.example?a", "no user"),
            ("https://mcp.example/#a", "no user"),
            ("https://", "its host"),
            ("https://bücher.example", "its host"),
            ("https://::1", "its host"),
            ("https://mcp.example:0", "its port"),
            ("https://mcp.example:65536", "its port"),
            ("https://mcp.example/a b", "its path"),
            ("https://mcp.example/a\n\ndata: b", "its path"),
            ("https://mcp.example/100%", "its path"),
            ("https://mcp.example/a/../b", "its path"),
        ] {
            let error = url.parse::<PublicUrl>().unwrap_err().to_string();
            assert!(error.contains(why), "{url}: {error}");
        }
        for url in ["http://[::1]:8000/a", "http://[::1]", "https://10.0.0.1:80"] {
            assert_eq!(url.parse::<PublicUrl>().unwrap().as_str(), url);
        }
    }
}
