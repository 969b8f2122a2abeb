//! Whether a server is this very process. People point their client's file at mcploop, and mcploop
//! at that file, and each request would then bring another.

use std::net::{IpAddr, UdpSocket};
use std::path::is_separator;

use mcploop_mio::RemoteTransport;

use super::command::is_one_of;
use crate::flags::Options;
use crate::remote::Remote;

/// The commands that put the URL among their arguments on stdio.
const BRIDGES: [&str; 4] = ["mcploop", "mcp-proxy", "mcp-remote", "supergateway"];

#[derive(Clone)]
pub struct OwnAddress {
    host: String,
    /// 0 until a port that is to be picked is known.
    pub port: u16,
    allowed_hosts: Vec<String>,
    public_url: Option<Remote>,
}

impl OwnAddress {
    pub fn new(options: &Options) -> Self {
        Self {
            host: options.host.clone(),
            port: options.port,
            allowed_hosts: options.config.allowed_hosts.clone(),
            public_url: options.config.public_url.as_ref().and_then(|url| parse(url.as_str())),
        }
    }

    pub fn is_that_of(&self, remote: &Remote) -> bool {
        let origin = remote.origin();
        (origin.port() == self.port && self.is_own_host(origin.host()))
            || self.public_url.as_ref().is_some_and(|ours| is_route_of(remote, ours))
    }

    /// Whether a command only leads back here, as `mcploop connect` with our URL does.
    pub fn is_reached_by(&self, program: &str, args: &[String]) -> bool {
        let is_bridge = |word: &str| {
            let file = word.rsplit(is_separator).next().and_then(|it| it.split(['@', '=']).next());
            file.is_some_and(|file| is_one_of(file, &BRIDGES))
        };
        (is_bridge(program) || args.iter().any(|arg| is_bridge(arg)))
            && args.iter().filter_map(|arg| parse(arg)).any(|remote| self.is_that_of(&remote))
    }

    /// No name is looked up, since that could wait. A name that we do not know gets 403 from us.
    fn is_own_host(&self, host: &str) -> bool {
        let host = host.trim_end_matches('.');
        let is_usual = |host: &str| {
            ["localhost", "127.0.0.1", "::1"].iter().any(|it| host.eq_ignore_ascii_case(it))
        };
        let is_named = |allowed: &String| {
            allowed.split(':').next().is_some_and(|name| name.eq_ignore_ascii_case(host))
        };
        let ip = host.parse::<IpAddr>().ok();
        if ip.is_none() && self.allowed_hosts.iter().any(is_named) {
            return true;
        }
        if self.host.parse::<IpAddr>().is_ok_and(|ip| ip.is_unspecified()) {
            // Only an address of this machine can be bound.
            return is_usual(host) || ip.is_some_and(|ip| UdpSocket::bind((ip, 0)).is_ok());
        }
        // Connecting to the unspecified address reaches loopback.
        let leads_to_loopback = is_usual(host) || ip.is_some_and(|ip| ip.is_unspecified());
        host.eq_ignore_ascii_case(&self.host) || (is_usual(&self.host) && leads_to_loopback)
    }
}

fn parse(url: &str) -> Option<Remote> {
    Remote::new(url, RemoteTransport::Auto).ok()
}

/// The proxy may have other servers at other paths.
fn is_route_of(remote: &Remote, root: &Remote) -> bool {
    let route = remote.path().strip_prefix(root.path().trim_end_matches('/')).unwrap_or("");
    remote.origin() == root.origin()
        && (matches!(route.trim_end_matches('/'), "/mcp" | "/sse")
            || route.starts_with("/servers/"))
}
