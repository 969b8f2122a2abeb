//! The server behind each mount, in a program that bridges several. Any other has no records, and
//! each of its mounts goes by the [`Config`].

use super::limit_table::Amount;
use super::ops::Tally;
use super::{Config, Sessions};
use crate::util::prelude::*;

named_enum! {
    /// What `/status` says of a server.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) enum ServerState {
        #[default]
        Starting = "starting",
        Ready = "ready",
        Failed = "failed",
    }
}

/// What only the bridge knows of a server.
#[derive(Debug, Default)]
#[cfg_attr(not(feature = "bridge"), allow(dead_code))]
pub(crate) struct ServerReport {
    pub(crate) state: ServerState,
    pub(crate) era: Option<&'static str>,
    pub(crate) last_error: Option<String>,
    pub(crate) children: usize,
    pub(crate) exits: u64,
    /// Children that were lost while they served.
    pub(crate) restarts: u64,
}

#[derive(Debug, Default)]
pub(super) struct Mount {
    pub(super) name: String,
    pub(super) keeps_sessions: bool,
    pub(super) is_retired: bool,
    /// Those that end with the child of a `stateful` server which was restarted, in rising order.
    pub(super) ending_sessions: Vec<super::SessionId>,
    pub(super) report: ServerReport,
    pub(super) tally: Tally,
    #[cfg(feature = "bridge")]
    pub(super) outage: Option<super::ops::Outage>,
}

#[derive(Debug, Default)]
pub(super) struct Mounts {
    /// By the index of the path in [`Config::mounts`].
    #[cfg(feature = "bridge")]
    records: Vec<Mount>,
    /// The bridge's own limits, for refusals to quote.
    #[cfg(feature = "bridge")]
    pub(super) limits: Vec<(&'static str, Amount)>,
}

#[cfg(feature = "bridge")]
impl Mounts {
    pub(super) fn iter(&self) -> core::slice::Iter<'_, Mount> {
        self.records.iter()
    }

    pub(super) fn get_mut(&mut self, mount: u32) -> Option<&mut Mount> {
        self.records.get_mut(mount as usize)
    }

    /// A mount's record, which this makes if there is none.
    pub(super) fn entry(&mut self, mount: usize) -> &mut Mount {
        if self.records.len() <= mount {
            self.records.resize_with(mount + 1, Mount::default);
        }
        &mut self.records[mount]
    }

    pub(super) fn value_of_limit(&self, limit: &str) -> Option<Amount> {
        self.limits.iter().find(|(name, _)| *name == limit).map(|&(_, value)| value)
    }
}

/// These constants let the compiler drop all that follows from a record.
#[cfg(not(feature = "bridge"))]
impl Mounts {
    pub(super) fn iter(&self) -> core::slice::Iter<'_, Mount> {
        [].iter()
    }

    pub(super) fn get_mut(&mut self, _: u32) -> Option<&mut Mount> {
        None
    }

    pub(super) fn value_of_limit(&self, _: &str) -> Option<Amount> {
        None
    }
}

impl Mounts {
    pub(super) fn get(&self, mount: u32) -> Option<&Mount> {
        self.iter().as_slice().get(mount as usize)
    }

    /// Which clients of a mount get a session.
    pub(super) fn sessions(&self, config: &Config, mount: u32) -> Sessions {
        match self.get(mount) {
            Some(mount) if mount.keeps_sessions => Sessions::Always,
            _ => config.sessions,
        }
    }

    /// Whether a mount's sessions are worth serving again after a restart.
    pub(super) fn can_save_sessions(&self, mount: u32) -> bool {
        self.get(mount).is_none_or(|mount| !mount.keeps_sessions && !mount.is_retired)
    }

    /// Whether a session's state is in an old child, whatever its server's settings are now.
    pub(super) fn is_ending(&self, mount: u32, session: super::SessionId) -> bool {
        self.get(mount).is_some_and(|mount| mount.ending_sessions.binary_search(&session).is_ok())
    }

    pub(super) fn is_retired(&self, mount: u32) -> bool {
        self.get(mount).is_some_and(|mount| mount.is_retired)
    }
}
