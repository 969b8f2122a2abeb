//! Settings by name, so that a new one changes no type.

use std::time::Duration;

use mcploop_core::{Config, Limits, Sessions, Token};

use crate::boundary::{Result, Text, invalid};

/// One setting of `mcploop_new`. They apply in order.
///
/// | Name | Value |
/// |---|---|
/// | `name`, `version` | What clients see. Both are required. |
/// | `instructions` | How the model should use this server. |
/// | `allowed_host`, `allowed_origin` | One more to accept, besides loopback ones. |
/// | `token` | `PRINCIPAL:SECRET`. With one or more, HTTP requests need a bearer token. |
/// | `path_prefix` | What comes before `/mcp`, `/sse` and `/messages`. |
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
    pub(crate) config: Config,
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
            ("allowed_host", _) => config.allowed_hosts.push(value),
            ("allowed_origin", _) => config.allowed_origins.push(value),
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
            ("sessions_for", "era") => config.sessions = Sessions::ByEra,
            ("sessions_for", "none") => config.sessions = Sessions::Never,
            ("sessions_for", "all") => config.sessions = Sessions::Always,
            ("sessions_for", _) => return Err(expected("era, none or all")),
            ("node_id", id) => config.node_id = Some(id.parse().map_err(invalid)?),
            ("limits", "small") => config.limits = Limits::small(),
            ("limits", "default") => config.limits = Limits::default(),
            ("limits", _) => return Err(expected("small or default")),
            (_, number) => {
                if let Some(time) = time(config, name) {
                    let millis = number.parse().map_err(|_| expected("a whole number"))?;
                    *time = Duration::from_millis(millis);
                } else if let Some(amount) = amount(&mut config.limits, name) {
                    *amount = number.parse().map_err(|_| expected("a whole number"))?;
                } else {
                    return Err(invalid(format!("there is no setting {name:?}")));
                }
            }
        }
        Ok(())
    }
}

fn time<'a>(config: &'a mut Config, name: &str) -> Option<&'a mut Duration> {
    Some(match name.strip_suffix("_ms")? {
        "keep_alive" => &mut config.keep_alive,
        "head_timeout" => &mut config.limits.head_timeout,
        "body_timeout" => &mut config.limits.body_timeout,
        "write_timeout" => &mut config.limits.write_timeout,
        "connection_idle" => &mut config.limits.connection_idle,
        "session_idle" => &mut config.limits.session_idle,
        "replay_age" => &mut config.limits.replay_age,
        "drain_timeout" => &mut config.limits.drain_timeout,
        _ => return None,
    })
}

fn amount<'a>(limits: &'a mut Limits, name: &str) -> Option<&'a mut usize> {
    Some(match name {
        "head_bytes" => &mut limits.head_bytes,
        "body_bytes" => &mut limits.body_bytes,
        "line_bytes" => &mut limits.line_bytes,
        "json_depth" => &mut limits.json_depth,
        "connections" => &mut limits.connections,
        "sessions" => &mut limits.sessions,
        "calls" => &mut limits.calls,
        "calls_per_session" => &mut limits.calls_per_session,
        "subscriptions" => &mut limits.subscriptions,
        "streams_per_session" => &mut limits.streams_per_session,
        "stream_bytes" => &mut limits.stream_bytes,
        "session_bytes" => &mut limits.session_bytes,
        "total_bytes" => &mut limits.total_bytes,
        _ => return None,
    })
}
