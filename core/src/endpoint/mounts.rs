//! The server behind each mount, in a program that bridges several. Any other has no records, and
//! each of its mounts goes by the [`Config`].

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
#[allow(dead_code)]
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
#[allow(dead_code)]
pub(super) struct Mount {
    pub(super) name: String,
    pub(super) keeps_sessions: bool,
    pub(super) is_retired: bool,
    pub(super) report: ServerReport,
}

/// By the index of the path in [`Config::mounts`].
#[derive(Debug, Default)]
pub(super) struct Mounts(Vec<Mount>);

impl Mounts {
    pub(super) fn get(&self, mount: u32) -> Option<&Mount> {
        // A constant lets a build with no bridge drop all that follows from a record.
        if cfg!(feature = "bridge") { self.0.get(mount as usize) } else { None }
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

    pub(super) fn is_retired(&self, mount: u32) -> bool {
        self.get(mount).is_some_and(|mount| mount.is_retired)
    }

    /// A mount's record, which this makes if there is none.
    #[cfg(feature = "bridge")]
    pub(super) fn entry(&mut self, mount: usize) -> &mut Mount {
        if self.0.len() <= mount {
            self.0.resize_with(mount + 1, Mount::default);
        }
        &mut self.0[mount]
    }
}
