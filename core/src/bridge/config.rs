//! How a bridge shares and supervises its children.

use core::time::Duration;

use super::settings::{ServerSettings, Share};
use crate::client::{HttpClient, HttpLimits, RemoteServer};
use crate::endpoint::Limits;
use crate::endpoint::limit_table::{Amount, derived_limits};
use crate::util::prelude::*;

/// A bridge's settings. Start from [`BridgeConfig::default`] and set what differs.
///
/// The endpoint's [`Limits`](crate::Limits) apply too: `line_bytes` to a child's output,
/// `session_bytes` to its unread input, `input_timeout` to a question that holds it, and
/// `session_idle` to a child that nobody uses.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BridgeConfig {
    /// What the log calls the server of each mount.
    pub names: Vec<String>,
    /// The settings of each mount's server. One that is left out has the defaults, and `shared`.
    pub servers: Vec<ServerSettings>,
    /// The mounts whose servers are reached over HTTP, and not started. For those the host calls
    /// [`serve_remotes`](crate::Bridge::serve_remotes).
    pub remotes: Vec<Option<RemoteServer>>,
    /// Gives [`Share::Principal`] to each server that `servers` leaves out.
    pub shared: bool,
    /// Lets children see clients' roots. A server may swap the directories that its operator
    /// allowed for those.
    pub forward_roots: bool,
    /// Processes, of all servers together. At the cap a client waits for a place, or for a child or
    /// session to be idle for long enough to give way.
    pub max_children: usize,
    /// How many probes and children on demand may be starting at once. The others wait, so that a
    /// small machine gets some of them up soon, and not all of them late.
    pub max_starting: usize,
    /// How many stateless calls of one principal may each hold a handshake-era child at once.
    pub pool_size: usize,
    /// How long a child may take to give its first answer. It is not signalled meanwhile, unless
    /// the bridge stops.
    pub start_timeout: Duration,
    /// How long a call waits for a child that is busy or restarting, or for a place for one.
    /// Past it: 503.
    pub queue_timeout: Duration,
    /// The time from closing a child's stdin to SIGTERM, and from that to SIGKILL. A remote server
    /// has as long to end a session.
    pub stop_grace: Duration,
}

impl Default for BridgeConfig {
    fn default() -> Self {
        Self {
            names: Vec::new(),
            servers: Vec::new(),
            remotes: Vec::new(),
            shared: false,
            forward_roots: false,
            max_children: 64,
            max_starting: 4,
            pool_size: 8,
            // A first `npx` or `uvx` downloads its package.
            start_timeout: Duration::from_secs(60),
            queue_timeout: Duration::from_secs(10),
            stop_grace: Duration::from_secs(2),
        }
    }
}

impl BridgeConfig {
    /// The settings that a refusal may name.
    pub(super) fn quoted_limits(&self) -> [(&'static str, Amount); 5] {
        [
            ("max_children", self.max_children.into()),
            ("max_starting", self.max_starting.into()),
            ("pool_size", self.pool_size.into()),
            ("start_timeout", self.start_timeout.into()),
            ("queue_timeout", self.queue_timeout.into()),
        ]
    }

    pub(super) fn settings_of(&self, mount: usize) -> ServerSettings {
        let share = if self.shared { Share::Principal } else { Share::Session };
        let default = ServerSettings { share, ..ServerSettings::default() };
        self.servers.get(mount).cloned().unwrap_or(default)
    }
}

// The bridge's bounds that have no setting of their own. Each follows the setting of a like job.
derived_limits! { limits: Limits;
    /// What a child may leave unread on its stdin before calls to it are refused.
    unread_input_bytes: usize = limits.session_bytes;
    /// The notifications that a session may send before its child is ready.
    early_notification_bytes: usize = limits.head_bytes;
    /// One list that the bridge fetches for itself, with all of its pages.
    remembered_list_bytes: usize = limits.stream_bytes.saturating_mul(4);
    /// The open questions of a call that has leased a child.
    deferred_questions: usize = limits.unanswered_requests();
    /// The calls in one remote session that wait for their clients' answers.
    parked_calls: usize = limits.calls_per_session;
    /// The subscriptions that a child has yet to confirm.
    unconfirmed_subscriptions: usize = limits.calls.max(limits.subscriptions);
    /// How long a child may take to end a line that is past `line_bytes`.
    long_line_timeout: Duration = limits.body_timeout;
    /// How long a child that nobody uses is kept.
    child_idle: Duration = limits.session_idle;
    /// How long a parked child waits for its call's retry.
    retry_timeout: Duration = limits.input_timeout;
}
derived_limits! { config: BridgeConfig;
/// How long a client waits for a child to confirm its subscription.
confirmation_timeout: Duration = config.queue_timeout;
/// How long clients wait for a scout to list, before they ask children of their own.
list_timeout: Duration = config.queue_timeout;
/// A start that is short enough to repeat, so that a session gets the era that it asked for.
short_start: Duration = config.start_timeout / 10;
}

impl HttpClient {
    /// A client with no connection. A response's head may take `head_bytes`. Connecting may take
    /// 10 s, or `head_timeout` if that is less. A server may leave a request unread for
    /// `body_timeout`.
    pub fn new(limits: &Limits) -> Self {
        let Limits { head_bytes, body_bytes, head_timeout, body_timeout, .. } = *limits;
        Self::with_limits(HttpLimits { head_bytes, body_bytes, head_timeout, body_timeout })
    }
}
