//! Which servers a gateway merges, and under which names.

use core::time::Duration;

use super::Rights;
use crate::util::prelude::*;

/// A gateway's settings. Start from [`GatewayConfig::default`] and set what differs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GatewayConfig {
    /// The servers, in the order of the merged lists.
    pub servers: Vec<GatewayServer>,
    /// Who may use what. With `None`, everyone may use all that the servers' entries let through.
    pub principals: Option<Vec<Rights>>,
    /// A merged list waits for its servers until none has answered for this long, and for three
    /// times this at most. What comes later is announced as a change. A greeting waits a
    /// quarter more than this at most.
    pub list_timeout: Duration,
    /// The longest merged name of a tool or prompt, from 24 to 128.
    pub max_name_length: usize,
}

impl Default for GatewayConfig {
    fn default() -> Self {
        Self {
            servers: Vec::new(),
            principals: None,
            list_timeout: Duration::from_secs(10),
            // Models take 64 characters and Cursor 60, and clients put their own prefix within that.
            max_name_length: 48,
        }
    }
}

/// One server of a gateway.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GatewayServer {
    /// What [`Rights`] call it.
    pub name: String,
    /// Its mount, as in [`Config::mounts`](crate::Config::mounts).
    pub path: String,
    /// What comes before `__` in its merged names, if not its name. An empty one drops the `__` too.
    pub prefix: Option<String>,
    /// The only tools that anyone may use, by the server's own names for them.
    pub include_tools: Option<Vec<String>>,
    /// Tools that nobody may use, whatever `include_tools` says.
    pub exclude_tools: Vec<String>,
    /// Principals, each with the mount of a server that stands in for this one for that principal
    /// alone: the same command with that person's credentials, say.
    pub personal_paths: Vec<(String, String)>,
    /// The host serves it, and not the bridge, so the gateway adds its mount. At most one is.
    pub is_local: bool,
}

impl GatewayServer {
    /// A bridged server with all of its tools.
    pub fn new(name: impl Into<String>, path: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            path: path.into(),
            prefix: None,
            include_tools: None,
            exclude_tools: Vec::new(),
            personal_paths: Vec::new(),
            is_local: false,
        }
    }

    pub(super) fn lets_through(&self, tool: &str) -> bool {
        let is_in = |tools: &Vec<String>| tools.iter().any(|other| other == tool);
        self.include_tools.as_ref().is_none_or(is_in) && !is_in(&self.exclude_tools)
    }

    pub(super) fn hides_tools(&self) -> bool {
        self.include_tools.is_some() || !self.exclude_tools.is_empty()
    }
}
