//! Who may see a mount, as a gateway has set it. Any other program shows every mount to everyone.

use super::flows::Tagger;
use crate::mcp::Principal;
use crate::util::{Map, prelude::*};

/// How much of a server a principal may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reach {
    /// It is as if the server were not there.
    #[default]
    Nothing,
    /// Some of its tools and prompts.
    Part,
    /// Its resources and other methods too. Single tools and prompts may still be denied.
    All,
}

/// What holds for all mounts, once there is a gateway.
#[derive(Debug)]
pub(super) struct Gatehouse {
    pub(super) merged: Option<u32>,
    /// The mount of the host's own application.
    pub(super) local: Option<u32>,
    /// Whether a mount that the gateway has not exposed is open to everyone, or else to nobody.
    pub(super) shows_others: bool,
    pub(super) tagger: Tagger,
}

/// Who may see one mount.
#[derive(Debug, Default)]
pub(crate) struct Exposure {
    pub(crate) listed: Map<String, Reach>,
    pub(crate) unlisted: Reach,
    /// The mounts that stand in for this one, each for one principal.
    pub(crate) personal: Map<String, u32>,
    /// The mount that this one stands in for.
    pub(crate) base: Option<u32>,
    /// What tells its URIs and task ids from those of other servers.
    pub(crate) tag: String,
    /// The gateway's latest settings do not name it.
    pub(crate) is_withdrawn: bool,
}

impl Exposure {
    pub(super) fn reach(&self, principal: &Principal) -> Reach {
        principal.as_deref().and_then(|name| self.listed.get(name)).map_or(self.unlisted, |&it| it)
    }
}
