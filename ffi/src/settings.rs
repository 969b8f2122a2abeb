//! Settings by name, so that a new one changes no type.

use std::time::Duration;

use mcploop_core::{Config, Level, Limits, ProtectedResource, Sessions, Token};

use crate::boundary::{Result, Text, invalid};
use crate::catalog::Offers;
use crate::log::LEVELS;

const SHORTEST_STATE_KEY: usize = 32;
/// Only the library's own connections have these limits.
const CONNECTION_LIMITS: [&str; 6] = [
    "connections",
    "connection_idle_ms",
    "head_bytes",
    "head_timeout_ms",
    "line_bytes",
    "write_timeout_ms",
];

/// One setting of `mcploop_new`. They apply in order.
///
/// | Name | Value |
/// |---|---|
/// | `name`, `version` | What clients see. Both are required. |
/// | `instructions` | How the model should use this server. |
/// | `offer` | Besides tools, one more of `resources`, `prompts`, `completions` and `tasks`. |
/// | `layer` | `bytes` (the default) for `mcploop_open`, or `requests` for `mcploop_request`. |
/// | `allowed_host`, `allowed_origin` | One more exact value besides loopback ones, or `*` for all. |
/// | `token` | `PRINCIPAL:SECRET`. With one or more, HTTP requests need a bearer token. |
/// | `authentication` | `host`, in place of tokens: HTTP requests raise `MCPLOOP_AUTHENTICATE`. |
/// | `oauth_resource` | This server's URL, in the OAuth metadata that it then publishes. |
/// | `oauth_issuer`, `oauth_scope` | One more for that metadata. It needs an issuer. |
/// | `state_key` | One more secret of 32 bytes or more that replicas share. The first signs. |
/// | `operator_log` | The least severe level to raise `MCPLOOP_RECORD` for, such as `info`. |
/// | `path_prefix` | What comes before `/mcp`, `/sse` and `/messages`. |
/// | `public_url` | Where clients reach this server through a proxy. Its host is allowed. |
/// | `sessions_for` | `era` (the default), `none` or `all`. |
/// | `node_id` | This replica's name, which begins its session ids. |
/// | `keep_alive_ms` | How often a quiet stream gets a comment. |
/// | `limits` | `small` or `default`. It replaces every limit, so give it first. |
/// | a limit, such as `body_bytes` or `session_idle_ms` | A decimal number. |
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    /// Which setting.
    pub name: Text,
    /// Its value.
    pub value: Text,
}

#[derive(Default)]
pub(crate) struct Settings {
    pub(crate) name: Option<String>,
    pub(crate) version: Option<String>,
    pub(crate) instructions: Option<String>,
    pub(crate) tokens: Vec<Token>,
    pub(crate) asks_for_verdicts: bool,
    pub(crate) takes_requests: bool,
    pub(crate) offers: Offers,
    pub(crate) state_keys: Vec<String>,
    pub(crate) log_level: Option<Level>,
    pub(crate) config: Config,
    pub(crate) oauth: Oauth,
    /// The names of the limits that were set.
    pub(crate) limits_set: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Oauth {
    resource: Option<String>,
    issuers: Vec<String>,
    scopes: Vec<String>,
}

impl Settings {
    pub(crate) fn set(&mut self, name: &str, value: String) -> Result {
        // The value is left out of the message, since it may be a secret.
        let expected = |what: &str| invalid(format!("the setting {name} must be {what}"));
        let config = &mut self.config;
        match (name, value.as_str()) {
            ("name", _) => self.name = Some(value),
            ("version", _) => self.version = Some(value),
            ("instructions", _) => self.instructions = Some(value),
            ("offer", "resources") => self.offers.resources = true,
            ("offer", "prompts") => self.offers.prompts = true,
            ("offer", "completions") => self.offers.completions = true,
            ("offer", "tasks") => self.offers.tasks = true,
            ("offer", _) => return Err(expected("resources, prompts, completions or tasks")),
            ("layer", "bytes") => self.takes_requests = false,
            ("layer", "requests") => self.takes_requests = true,
            ("layer", _) => return Err(expected("bytes or requests")),
            ("allowed_host", host) if is_host(host) => config.allowed_hosts.push(value),
            ("allowed_host", _) => {
                return Err(expected("a name such as mcp.example, a name with its port, or *"));
            }
            ("allowed_origin", origin) if fits_header(origin) => config.allowed_origins.push(value),
            ("allowed_origin", _) => {
                return Err(expected("an origin such as https://app.example, or *"));
            }
            ("authentication", "host") => self.asks_for_verdicts = true,
            ("authentication", _) => return Err(expected("host")),
            ("oauth_resource" | "oauth_issuer", url) if !is_url(url) => {
                return Err(expected("a URL that starts with https:// or http://"));
            }
            ("oauth_resource", _) => self.oauth.resource = Some(value),
            ("oauth_issuer", _) => self.oauth.issuers.push(value),
            ("oauth_scope", scopes) => {
                self.oauth.scopes.extend(scopes.split_ascii_whitespace().map(String::from))
            }
            ("state_key", key) if key.len() >= SHORTEST_STATE_KEY => self.state_keys.push(value),
            ("state_key", _) => return Err(expected("32 or more unpredictable bytes")),
            ("operator_log", level) => {
                let level = LEVELS.into_iter().find(|known| known.as_str() == level);
                self.log_level =
                    Some(level.ok_or_else(|| expected("a level, such as debug, info or warning"))?);
            }
            ("token", token) => match token.split_once(':') {
                Some((principal, secret)) if !principal.is_empty() && !secret.is_empty() => {
                    self.tokens.push(Token::new(principal, secret));
                }
                _ => return Err(expected("PRINCIPAL:SECRET")),
            },
            ("path_prefix", path) if path.starts_with('/') => {
                config.mounts = vec![path.trim_end_matches('/').into()];
            }
            ("path_prefix", _) => return Err(expected("a path that starts with /")),
            ("public_url", url) => config.public_url = Some(url.parse().map_err(invalid)?),
            ("sessions_for", "era") => config.sessions = Sessions::ByEra,
            ("sessions_for", "none") => config.sessions = Sessions::Never,
            ("sessions_for", "all") => config.sessions = Sessions::Always,
            ("sessions_for", _) => return Err(expected("era, none or all")),
            ("node_id", id) => config.node_id = Some(id.parse().map_err(invalid)?),
            ("limits", "small") => self.replace_limits(Limits::small()),
            ("limits", "default") => self.replace_limits(Limits::default()),
            ("limits", _) => return Err(expected("small or default")),
            (_, number) => {
                if let Some(time) = time(config, name) {
                    let millis = number.parse().map_err(|_| expected("a whole number"))?;
                    *time = Duration::from_millis(millis);
                } else if let Some(amount) = limit_named(name, config.limits.amounts_mut()) {
                    *amount = number.parse().map_err(|_| expected("a whole number"))?;
                } else {
                    return Err(invalid(format!("there is no setting {name:?}")));
                }
                if name != "keep_alive_ms" {
                    self.limits_set.push(name.into());
                }
            }
        }
        Ok(())
    }

    fn replace_limits(&mut self, limits: Limits) {
        self.config.limits = limits;
        self.limits_set.clear();
    }

    /// Completes the config, and refuses a setting that another leaves with no effect.
    pub(crate) fn finish(&mut self) -> Result {
        if self.asks_for_verdicts && !self.tokens.is_empty() {
            return Err(invalid("the setting token has no effect if authentication is host"));
        }
        let unused = self.limits_set.iter().find(|name| CONNECTION_LIMITS.contains(&name.as_str()));
        if self.takes_requests
            && let Some(name) = unused
        {
            return Err(invalid(format!("the setting {name} has no effect if layer is requests")));
        }
        if !self.offers.tasks
            && let Some(name) = self.limits_set.iter().find(|name| name.starts_with("task"))
        {
            return Err(invalid(format!("the setting {name} has no effect unless offer is tasks")));
        }
        if self.offers.completions && !self.offers.prompts && !self.offers.resources {
            return Err(invalid("there is nothing to complete: offer prompts or resources too"));
        }
        if !self.state_keys.is_empty() && self.config.sessions == Sessions::Always {
            return Err(invalid("the setting state_key has no effect if sessions_for is all"));
        }
        let Oauth { resource, issuers, scopes } = std::mem::take(&mut self.oauth);
        match (resource, issuers.first()) {
            (None, None) if scopes.is_empty() => {}
            (Some(_), Some(_)) if !self.asks_for_verdicts && self.tokens.is_empty() => {
                return Err(invalid(
                    "the oauth settings check no token: set authentication to host too",
                ));
            }
            (Some(resource), Some(issuer)) => {
                let mut metadata = ProtectedResource::new(resource, issuer);
                (metadata.authorization_servers, metadata.scopes) = (issuers, scopes);
                self.config.protected_resource = Some(metadata);
            }
            _ => return Err(invalid("OAuth metadata needs both oauth_resource and oauth_issuer")),
        }
        Ok(())
    }
}

/// Whether a request with this `Host` could be served, once it is allowed.
fn is_host(host: &str) -> bool {
    fits_header(host) && !host.contains([' ', '\t', '"', '#', '/', '<', '>', '?', '@', '\\'])
}

/// HTTP strips the white space around a value, and ends it at a line break.
fn fits_header(value: &str) -> bool {
    value == value.trim_ascii() && !value.contains(['\r', '\n'])
}

fn is_url(url: &str) -> bool {
    url.starts_with("https://") || url.starts_with("http://")
}

fn time<'a>(config: &'a mut Config, setting: &str) -> Option<&'a mut Duration> {
    match setting.strip_suffix("_ms")? {
        "keep_alive" => Some(&mut config.keep_alive),
        name => limit_named(name, config.limits.durations_mut()),
    }
}

fn limit_named<T>(
    wanted: &str,
    mut limits: impl Iterator<Item = (&'static str, &'static str, T)>,
) -> Option<T> {
    let (_, _, field) = limits.find(|(name, ..)| *name == wanted)?;
    Some(field)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_public_url_is_checked_as_it_is_set() {
        let mut settings = Settings::default();
        assert!(settings.set("public_url", "a.example".into()).unwrap_err().1.contains("https://"));
        settings.set("public_url", "https://a.example/".into()).unwrap();
        assert_eq!(settings.config.public_url.unwrap().as_str(), "https://a.example");
    }

    #[test]
    fn a_limit_is_set_by_its_name_and_a_time_by_its_unit_too() {
        let (mut settings, mut expected) = (Settings::default(), Limits::default());
        settings.set("streams_per_session", "3".into()).unwrap();
        settings.set("drain_timeout_ms", "4".into()).unwrap();
        (expected.streams_per_session, expected.drain_timeout) = (3, Duration::from_millis(4));
        for name in ["calls_ms", "drain_timeout"] {
            let refusal = settings.set(name, "5".into()).unwrap_err();
            assert_eq!(refusal.1, format!("there is no setting {name:?}"));
        }
        assert_eq!(settings.config.limits, expected);
    }
}
