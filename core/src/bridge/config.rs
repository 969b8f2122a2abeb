//! How a bridge shares and supervises its children.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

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
    /// Lets a principal's sessions share one child. Otherwise each session has its own.
    pub shared: bool,
    /// Lets children see clients' roots. A server may swap the directories that its operator
    /// allowed for those.
    pub forward_roots: bool,
    /// Processes, of all servers together. At the cap an idle child or session is evicted, and if
    /// there is none the client gets 503.
    pub max_children: usize,
    /// How many stateless calls of one principal may each hold a handshake-era child at once.
    pub pool_size: usize,
    /// How long a child may take to give its first answer.
    pub start_timeout: Duration,
    /// How long a call waits for a child that is busy or restarting. Past it: 503.
    pub queue_timeout: Duration,
    /// The time from closing a child's stdin to SIGTERM, and from that to SIGKILL.
    pub stop_grace: Duration,
}

impl Default for BridgeConfig {
    fn default() -> Self {
        Self {
            names: Vec::new(),
            shared: false,
            forward_roots: false,
            max_children: 64,
            pool_size: 8,
            // A first `npx` or `uvx` downloads its package.
            start_timeout: Duration::from_secs(60),
            queue_timeout: Duration::from_secs(10),
            stop_grace: Duration::from_secs(2),
        }
    }
}

impl BridgeConfig {
    pub(super) fn name(&self, mount: usize) -> &str {
        self.names.get(mount).map_or("server", String::as_str)
    }
}
