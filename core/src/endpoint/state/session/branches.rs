//! The sessions that a gateway opens on its servers' mounts, for a session of the merged one.

use super::{Session, SessionTable, Transport};
use crate::endpoint::SessionId;
use crate::endpoint::secrets::Secret;
use crate::mcp::Peer;
use crate::util::{Arc, Map, Set, Time, prelude::*};
use crate::wire::{RpcError, RpcResult};

#[derive(Debug, Default)]
pub(super) struct Branches {
    trunks: Map<SessionId, SessionId>,
    by_trunk: Map<SessionId, Set<SessionId>>,
}

impl SessionTable {
    pub(crate) fn branch_count(&self) -> usize {
        self.branches.trunks.len()
    }

    /// Any other session is its own trunk.
    pub(crate) fn trunk_of(&self, id: SessionId) -> SessionId {
        self.branches.trunks.get(&id).copied().unwrap_or(id)
    }

    pub(crate) fn branches_of(&self, trunk: SessionId) -> Vec<SessionId> {
        self.branches.by_trunk.get(&trunk).into_iter().flat_map(Set::iter).copied().collect()
    }

    pub(super) fn branch_count_of(&self, trunk: SessionId) -> usize {
        self.branches.by_trunk.get(&trunk).map_or(0, Set::len)
    }

    pub(crate) fn add_branch(
        &mut self,
        trunk: SessionId,
        mount: u32,
        peer: &Arc<Peer>,
        label: Secret,
    ) -> RpcResult<SessionId> {
        if self.branch_count() >= self.limits.branches() {
            return Err(RpcError::overloaded("sessions"));
        }
        let branch = Session::new(Transport::Branch, mount, peer.clone(), label, Time::ZERO);
        let id = self.table.insert(branch);
        self.branches.trunks.insert(id, trunk);
        self.branches.by_trunk.get_or_insert_with(trunk, Set::default).insert(id);
        Ok(id)
    }

    /// A branch may have to make all of its trunk's subscriptions again.
    pub(crate) fn check_inner_call_room(&self, id: SessionId) -> RpcResult {
        let most = self.limits.calls_per_session.saturating_add(self.limits.subscriptions);
        if self.get(id).is_some_and(|session| session.holdings.calls as usize >= most.max(16)) {
            return Err(RpcError::past_limit(429, "calls_per_session"));
        }
        Ok(())
    }

    pub(super) fn forget_branch(&mut self, id: SessionId) {
        let Some(trunk) = self.branches.trunks.remove(&id) else { return };
        let Some(others) = expected!(self.branches.by_trunk.get_mut(&trunk)) else { return };
        others.remove(&id);
        if others.is_empty() {
            self.branches.by_trunk.remove(&trunk);
        }
    }

    pub(super) fn check_branches(&self) {
        for (id, session) in self.iter() {
            let trunk = self.trunk_of(id);
            assert_eq!(trunk != id, session.transport == Transport::Branch, "the trunk of {id:?}");
            assert!(self.contains(trunk) || session.is_closing(), "{id:?} outlives its trunk");
        }
        let listed: usize = self.branches.by_trunk.values().map(Set::len).sum();
        assert_eq!(listed, self.branch_count(), "the count of branches");
    }
}
