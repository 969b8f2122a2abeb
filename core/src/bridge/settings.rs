//! What an operator says of one server.

use core::time::Duration;

/// One server's settings. Start from [`ServerSettings::default`] and set what differs.
/// [`Duration::MAX`] means never.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServerSettings {
    /// Who uses one child.
    pub share: Share,
    /// It keeps one client's state in memory. Its clients get sessions, and their child is never
    /// shared, pooled or replaced, whatever `share` and `idle_stop` say.
    pub stateful: bool,
    /// `initialize` and the lists are answered from what the server has said before, and a client
    /// gets a child at the first request that needs one.
    pub on_demand: bool,
    /// It is not even probed until a request needs it, as suits one that few clients use. The
    /// exception is when every other server has failed, since `/healthz` then depends on it.
    pub waits_for_client: bool,
    /// How long a child may be idle. Then it is stopped, and its sessions' next call starts another.
    pub idle_stop: Duration,
    /// How long a call may go with no result or progress. Then it is cancelled, and fails.
    pub call_timeout: Duration,
    /// How long a shared child may ignore the ping that follows a cancellation. Then it is replaced.
    pub hang_timeout: Duration,
}

/// Who uses one child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Share {
    /// One session. A principal's clients that have no session share a pool.
    Session,
    /// The clients of one principal.
    Principal,
    /// All clients. What the child says reaches nobody unless its owner is known.
    Everyone,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            share: Share::Session,
            stateful: false,
            on_demand: false,
            waits_for_client: false,
            idle_stop: Duration::MAX,
            call_timeout: Duration::MAX,
            hang_timeout: Duration::from_secs(30),
        }
    }
}

impl ServerSettings {
    /// With what `stateful` overrides set as it takes effect.
    pub(super) fn in_effect(self) -> Self {
        if !self.stateful {
            return self;
        }
        Self { share: Share::Session, idle_stop: Duration::MAX, ..self }
    }

    /// Whether its sessions can do without a child while they are idle.
    pub(super) fn may_rest(&self) -> bool {
        self.on_demand || self.idle_stop != Duration::MAX
    }

    pub(super) fn is_shared(&self) -> bool {
        self.share != Share::Session
    }
}
