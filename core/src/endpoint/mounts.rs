//! The server behind each mount, in a program that bridges several. Any other has no records, and
//! each of its mounts goes by the [`Config`].

use super::exposure::{Exposure, Gatehouse};
use super::flows::Tagger;
use super::limit_table::Amount;
use super::ops::Tally;
use super::{Bearer, Config, Grant, Reach, SessionId, Sessions};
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
    pub(super) ending_sessions: Vec<SessionId>,
    pub(super) report: ServerReport,
    pub(super) tally: Tally,
    pub(super) exposure: Option<Exposure>,
    #[cfg(feature = "bridge")]
    pub(super) list_changes: u32,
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
    #[cfg(feature = "bridge")]
    pub(super) gatehouse: Option<Gatehouse>,
}

#[cfg(feature = "bridge")]
impl Mounts {
    pub(super) fn iter(&self) -> core::slice::Iter<'_, Mount> {
        self.records.iter()
    }

    pub(super) fn get_mut(&mut self, mount: u32) -> Option<&mut Mount> {
        self.records.get_mut(mount as usize)
    }

    fn gatehouse(&self) -> Option<&Gatehouse> {
        self.gatehouse.as_ref()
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

    fn gatehouse(&self) -> Option<&Gatehouse> {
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
        match (self.get(mount).is_some_and(|it| it.keeps_sessions), config.sessions) {
            (false, sessions) | (_, sessions @ Sessions::Always) => sessions,
            // A client that can have no session may still use the other servers.
            _ if self.is_merged(mount) => Sessions::ByEra,
            _ => Sessions::Always,
        }
    }

    /// Whether a mount's sessions are worth serving again after a restart. A merged one outlives
    /// the children of its `stateful` servers.
    pub(super) fn can_save_sessions(&self, mount: u32) -> bool {
        self.is_merged(mount)
            || self.get(mount).is_none_or(|mount| !mount.keeps_sessions && !mount.is_retired)
    }

    /// Whether a session's state is in an old child, whatever its server's settings are now.
    pub(super) fn is_ending(&self, mount: u32, session: SessionId) -> bool {
        self.get(mount).is_some_and(|mount| mount.ending_sessions.binary_search(&session).is_ok())
    }

    pub(super) fn is_retired(&self, mount: u32) -> bool {
        self.get(mount).is_some_and(|mount| mount.is_retired)
    }
}

/// What a gateway has set.
impl Mounts {
    pub(super) fn has_gateway(&self) -> bool {
        self.gatehouse().is_some()
    }

    pub(super) fn has_rights(&self) -> bool {
        self.gatehouse().is_some_and(|it| !it.shows_others)
    }

    pub(super) fn merged(&self) -> Option<u32> {
        self.gatehouse()?.merged
    }

    pub(super) fn is_merged(&self, mount: u32) -> bool {
        self.merged() == Some(mount)
    }

    pub(super) fn tagger(&self) -> Option<Tagger> {
        Some(self.gatehouse()?.tagger)
    }

    pub(super) fn tag(&self, mount: u32) -> &str {
        self.exposure(mount).map_or("", |exposure| &exposure.tag)
    }

    pub(super) fn reach(&self, mount: u32, who: Bearer) -> Reach {
        let is_open =
            self.gatehouse().is_none_or(|it| it.shows_others) && self.base(mount) == mount;
        match self.exposure(mount).filter(|exposure| !exposure.is_withdrawn) {
            Some(exposure) => exposure.reach(who),
            None if is_open || self.is_merged(mount) => Reach::All,
            None => Reach::Nothing,
        }
    }

    /// The mount that serves a principal who calls `mount`.
    pub(super) fn for_principal(&self, mount: u32, principal: Option<&str>) -> u32 {
        let own = || self.exposure(mount)?.personal.get(principal?).copied();
        own().unwrap_or(mount)
    }

    /// The mount that `mount` stands in for, or else itself.
    pub(super) fn base(&self, mount: u32) -> u32 {
        self.exposure(mount).and_then(|exposure| exposure.base).unwrap_or(mount)
    }

    /// The one principal that a mount is for, if it stands in for another.
    pub(super) fn owner(&self, mount: u32) -> Option<&str> {
        self.exposure(mount)?.owner.as_deref()
    }

    /// That of a client's latest request in a session.
    pub(super) fn grant(&self, session: SessionId) -> Option<&Grant> {
        self.gatehouse()?.grants.get(&session)
    }

    /// Whether a principal may know of the server at a mount, by that mount's path.
    pub(super) fn is_shown(&self, mount: u32, who: Bearer) -> bool {
        !self.is_retired(mount)
            && self.base(mount) == mount
            && self.reach(self.for_principal(mount, who.name), who) != Reach::Nothing
    }

    fn exposure(&self, mount: u32) -> Option<&Exposure> {
        self.get(mount)?.exposure.as_ref()
    }
}
