//! Which `Origin` and `Host` may call. This is the defence against DNS rebinding.

use core::net::{Ipv4Addr, Ipv6Addr};

use crate::endpoint::Config;
use crate::util::prelude::*;
use crate::wire::{Header, RequestHead, RpcError, RpcResult, excerpt};

pub(super) fn check_host(config: &Config, head: &RequestHead) -> RpcResult {
    let Some(host) = head.get(Header::Host) else { return Ok(()) };
    let name = without_port(host);
    let is_listed = |allowed: &String| {
        allowed == "*"
            || [host, name].iter().any(|form| form.eq_ignore_ascii_case(allowed.as_bytes()))
    };
    if is_loopback(name) || config.allowed_hosts.iter().any(is_listed) {
        return Ok(());
    }
    Err(forbidden("host", host, "--allow-host, or Config::allowed_hosts"))
}

/// Returns the origin, for the CORS headers.
pub(super) fn check_origin<'a>(config: &Config, origin: &'a [u8]) -> RpcResult<&'a str> {
    let is_allowed = |origin: &&str| {
        origin.split_once("://").is_some_and(|(_, host)| is_loopback(without_port(host.as_bytes())))
            || (config.allowed_origins.iter()).any(|allowed| {
                allowed == "*" || allowed.trim_end_matches('/').eq_ignore_ascii_case(origin)
            })
    };
    let refuse = || forbidden("origin", origin, "--allow-origin, or Config::allowed_origins");
    str::from_utf8(origin).ok().filter(is_allowed).ok_or_else(refuse)
}

fn forbidden(what: &'static str, value: &[u8], setting: &str) -> RpcError {
    let value = String::from_utf8_lossy(value);
    let message =
        format!("The {what} '{}' is not allowed. Allow it with {setting}", excerpt(&value));
    RpcError::refuse(403, what, &message)
}

fn without_port(host: &[u8]) -> &[u8] {
    let digits = host.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    host[..host.len() - digits].strip_suffix(b":").unwrap_or(host)
}

fn is_loopback(name: &[u8]) -> bool {
    let without_dot = name.strip_suffix(b".").unwrap_or(name);
    if name == b"127.0.0.1" || without_dot.eq_ignore_ascii_case(b"localhost") {
        return true;
    }
    let Ok(name) = str::from_utf8(name) else { return false };
    match name.strip_prefix('[').and_then(|name| name.strip_suffix(']')) {
        Some(name) => name.parse::<Ipv6Addr>().is_ok_and(|ip| ip.to_canonical().is_loopback()),
        None => name.parse::<Ipv4Addr>().is_ok_and(|ip| ip.is_loopback()),
    }
}
