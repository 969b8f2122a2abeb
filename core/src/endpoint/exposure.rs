//! Who may see a mount, as a gateway has set it. Any other program shows every mount to everyone.

use super::flows::Tagger;
use super::{Call, Grant, SessionId};
use crate::mcp::Principal;
use crate::util::{Map, prelude::*};
use crate::wire::RequestHead;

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

/// What one entry of the rights says of a server. Of several that apply, the greatest holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Standing {
    #[default]
    Nothing,
    Part,
    All,
    Denied,
}

impl Standing {
    pub(crate) fn reach(self) -> Reach {
        match self {
            Self::Nothing | Self::Denied => Reach::Nothing,
            Self::Part => Reach::Part,
            Self::All => Reach::All,
        }
    }
}

/// What rights may be given to, besides a principal.
#[derive(Clone, Debug)]
pub(crate) enum Role {
    Scope(String),
    Group(String),
}

impl Role {
    pub(crate) fn named(name: &str) -> Option<Self> {
        match name.split_once(':')? {
            ("scope", scope) => Some(Self::Scope(scope.into())),
            ("group", group) => Some(Self::Group(group.into())),
            _ => None,
        }
    }
}

/// All that a caller's rights go by.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bearer<'a> {
    pub(crate) name: Option<&'a str>,
    pub(crate) grant: Option<&'a Grant>,
}

impl<'a> Bearer<'a> {
    pub(super) fn of(principal: &'a Principal, head: &'a RequestHead) -> Self {
        Self { name: principal.as_deref(), grant: Grant::of(head) }
    }

    pub(crate) fn of_call(call: &'a Call) -> Self {
        Self { name: call.peer().principal(), grant: call.grant() }
    }

    pub(crate) fn has(self, role: &Role) -> bool {
        self.grant.is_some_and(|grant| match role {
            Role::Scope(scope) => grant.has_scope(scope),
            Role::Group(group) => grant.is_in_group(group),
        })
    }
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
    /// That of each session's latest request, for what the session is sent unasked.
    pub(super) grants: Map<SessionId, Grant>,
}

/// Who may see one mount.
#[derive(Debug, Default)]
pub(crate) struct Exposure {
    pub(crate) listed: Map<String, Standing>,
    pub(crate) roles: Vec<(Role, Standing)>,
    /// For whoever is not listed, and has none of the roles.
    pub(crate) unlisted: Standing,
    /// The mounts that stand in for this one, each for one principal.
    pub(crate) personal: Map<String, u32>,
    /// The mount that this one stands in for.
    pub(crate) base: Option<u32>,
    /// The one principal for whom it does.
    pub(crate) owner: Option<String>,
    /// What tells its URIs and task ids from those of other servers.
    pub(crate) tag: String,
    /// The gateway's latest settings do not name it.
    pub(crate) is_withdrawn: bool,
}

impl Exposure {
    pub(super) fn reach(&self, who: Bearer) -> Reach {
        let is_for_others = match &self.owner {
            Some(owner) => who.name != Some(owner),
            None => who.name.is_some_and(|name| self.personal.get(name).is_some()),
        };
        if is_for_others {
            return Reach::Nothing;
        }
        let own = who.name.and_then(|name| self.listed.get(name));
        let by_role = self.roles.iter().filter(|(role, _)| who.has(role)).map(|(_, it)| it);
        own.max(by_role.max()).unwrap_or(&self.unlisted).reach()
    }
}
