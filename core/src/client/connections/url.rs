//! The URLs of remote servers: as people type them, and as servers refer to them.

use core::fmt;
use core::net::IpAddr;

use bytestring::ByteString;
use fluent_uri::component::Host;
use fluent_uri::{Uri, UriRef};
use percent_encoding::{percent_decode_str, percent_encode_byte};

use crate::util::prelude::*;

const NOT_HTTP: &str = "it must begin with https:// or http://";
const BAD_HOST: &str = "its host must be an address, or a name in ASCII";
const BAD_PORT: &str = "its port must be 1 to 65535";
const BAD_AUTHORITY: &str = "its host or port is malformed";
const CUT_PASSWORD: &str =
    "its host or port is malformed. In a password, write / as %2F, ? as %3F and # as %23";

/// The scheme, host and port of a remote server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin {
    port: u16,
    is_tls: bool,
    host: ByteString,
}

impl Origin {
    /// Whether the scheme is `https`.
    pub fn is_tls(&self) -> bool {
        self.is_tls
    }

    /// A name in lower case, or an address. An IPv6 address has no brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The port, which may be the scheme's own.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Whether the host is `localhost`, or an address of loopback.
    pub fn is_loopback(&self) -> bool {
        self.host.trim_end_matches('.') == "localhost"
            || self.host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
    }

    /// The value of a `Host` header.
    pub(super) fn authority(&self) -> String {
        let host = self.host();
        let host = if host.contains(':') { format!("[{host}]") } else { host.into() };
        if self.port == default_port(self.is_tls) { host } else { format!("{host}:{}", self.port) }
    }
}

/// As in `https://mcp.example` or `http://[::1]:8000`.
impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.is_tls { "https" } else { "http" };
        write!(formatter, "{scheme}://{}", self.authority())
    }
}

fn default_port(is_tls: bool) -> u16 {
    if is_tls { 443 } else { 80 }
}

/// An `http` or `https` URL, without its user and its fragment.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Url {
    pub(super) origin: Origin,
    /// The path and query, fit for a request line.
    pub(super) target: String,
}

brief_debug!(Url, origin);

impl Url {
    /// Also returns the `user:password` in it, decoded. An error says why, and quotes nothing.
    pub(super) fn parse(text: &str) -> Result<(Self, Option<Vec<u8>>), &'static str> {
        let text = text.trim();
        let scheme = text.split_once("://").map_or("", |(scheme, _)| scheme);
        if !scheme.eq_ignore_ascii_case("http") && !scheme.eq_ignore_ascii_case("https") {
            return Err(NOT_HTTP);
        }
        if text.contains(char::is_control) {
            return Err("it has a line break or another control character");
        }
        Self::resolve("http://base/", text).map_err(|why| match why {
            BAD_AUTHORITY | BAD_PORT if split_authority(text).2.contains('@') => CUT_PASSWORD,
            why => why,
        })
    }

    /// Where a reference leads from here. A user in it is dropped.
    pub(super) fn join(&self, reference: &str) -> Result<Self, &'static str> {
        Ok(Self::resolve(&format!("{}{}", self.origin, self.target), reference.trim())?.0)
    }

    /// For a message: without the query, and not too long.
    pub(super) fn place(&self) -> String {
        let path = self.target.split('?').next().unwrap_or_default();
        let mut place = format!("{}{path}", self.origin);
        place.truncate(300);
        place
    }

    fn resolve(base: &str, reference: &str) -> Result<(Self, Option<Vec<u8>>), &'static str> {
        if !split_authority(reference).1.rsplit('@').next().is_some_and(str::is_ascii) {
            return Err(BAD_HOST);
        }
        let reference = escape(reference);
        let reference = UriRef::parse(reference.as_str()).map_err(|_| BAD_AUTHORITY)?;
        let base = expected!(Uri::parse(base).ok()).ok_or(BAD_AUTHORITY)?;
        let uri = reference.resolve_against(&base).map_err(|_| BAD_AUTHORITY)?;
        let is_tls = uri.scheme().as_str().eq_ignore_ascii_case("https");
        if !is_tls && !uri.scheme().as_str().eq_ignore_ascii_case("http") {
            return Err(NOT_HTTP);
        }
        let authority = uri.authority().ok_or(NOT_HTTP)?;
        let host = match authority.host_parsed() {
            Host::Ipv6(address) => address.to_string(),
            _ if is_name(authority.host()) => authority.host().to_ascii_lowercase(),
            _ => return Err(BAD_HOST),
        };
        let port = match authority.port_to_u16() {
            Ok(None) => default_port(is_tls),
            Ok(Some(port @ 1..)) => port,
            _ => return Err(BAD_PORT),
        };
        let mut target =
            String::from(if uri.path().is_empty() { "/" } else { uri.path().as_str() });
        if let Some(query) = uri.query() {
            target.extend(["?", query.as_str()]);
        }
        let user = authority.userinfo().filter(|user| !user.is_empty()).map(|user| {
            let colon = if user.as_str().contains(':') { None } else { Some(b':') };
            percent_decode_str(user.as_str()).chain(colon).collect()
        });
        Ok((Self { origin: Origin { port, is_tls, host: host.into() }, target }, user))
    }
}

/// An IPv4 address passes too.
fn is_name(host: &str) -> bool {
    (1..=254).contains(&host.len())
        && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

/// What precedes a reference's authority, the authority, and what follows it.
fn split_authority(reference: &str) -> (&str, &str, &str) {
    let is_delimiter = |byte: &u8| b"/?#".contains(byte);
    let end_of_part = |text: &str| text.as_bytes().iter().position(is_delimiter);
    let slashes = end_of_part(reference).unwrap_or(reference.len());
    let (scheme, rest) = reference.split_at(slashes);
    if !rest.starts_with("//") || !(scheme.is_empty() || scheme.ends_with(':')) {
        return ("", "", reference);
    }
    let (start, rest) = reference.split_at(slashes + 2);
    let (authority, rest) = rest.split_at(end_of_part(rest).unwrap_or(rest.len()));
    (start, authority, rest)
}

/// Drops the fragment, and encodes what browsers let through and RFC 3986 does not.
fn escape(reference: &str) -> String {
    let (start, authority, rest) = split_authority(reference);
    let mut escaped = String::from(start);
    let mut host = authority;
    if let Some((user, after)) = authority.rsplit_once('@') {
        push_escaped(&mut escaped, user, b"");
        escaped.push('@');
        host = after;
    }
    escaped.push_str(host);
    push_escaped(&mut escaped, rest.split('#').next().unwrap_or_default(), b"/?@");
    escaped
}

fn push_escaped(out: &mut String, text: &str, delimiters: &[u8]) {
    let mut bytes = text.as_bytes();
    while let Some((&byte, rest)) = bytes.split_first() {
        let is_kept = match (byte, rest) {
            (b'%', [high, low, ..]) => high.is_ascii_hexdigit() && low.is_ascii_hexdigit(),
            _ if byte.is_ascii_alphanumeric() => true,
            _ => b"-._~!$&'()*+,;=:".contains(&byte) || delimiters.contains(&byte),
        };
        if is_kept {
            out.push(byte.into());
        } else {
            out.push_str(percent_encode_byte(byte));
        }
        bytes = rest;
    }
}
