//! The steps of a close, from the moment that the id stops working to the removal of the entry.

use alloc::collections::VecDeque;
use core::time::Duration;

use super::{Holdings, Phase, Session, SessionTable, Transport};
use crate::endpoint::state::{Holder, Ledger, Subscribers};
use crate::endpoint::{CloseReason, SessionId};
use crate::util::Time;

impl SessionTable {
    /// Makes the id unusable, and ends the subscriptions. False if it is closing or gone already.
    pub(crate) fn begin_close(
        &mut self,
        id: SessionId,
        subscribers: &mut Subscribers,
        ledger: &mut Ledger,
    ) -> bool {
        let Some(session) = self.table.get_mut(id).filter(|it| !it.is_closing()) else {
            return false;
        };
        session.phase = match session.phase {
            Phase::Unannounced => Phase::ClosingUnannounced,
            Phase::Initializing => Phase::ClosingUnopened,
            _ => Phase::Closing,
        };
        ledger.charge(Holder::Session(id), &mut session.charged, 0);
        self.eof_timers.clear(id);
        self.listening.remove(&id);
        subscribers.remove_all(id.into());
        true
    }

    /// Follows `begin_close`. False if someone may be waiting for the rest of the close.
    pub(crate) fn put_off_close(&mut self, id: SessionId, reason: CloseReason) -> bool {
        let Some(session) = expected!(self.table.get_mut(id)) else { return false };
        let Holdings { calls, streams, .. } = &session.holdings;
        let is_idle = session.phase == Phase::Closing && *calls == 0 && streams.is_empty();
        if !is_idle || session.transport != Transport::Streamable {
            return false;
        }
        session.phase = Phase::PutOff;
        self.put_off.push_back((id, reason));
        true
    }

    /// The close that was put off first. `retire_id` must follow.
    pub(crate) fn pop_put_off(&mut self) -> Option<(SessionId, CloseReason)> {
        let (id, reason) = self.put_off.pop_front()?;
        if self.put_off.is_empty() {
            self.put_off = VecDeque::new();
        }
        expected!(self.table.get_mut(id))?.phase = Phase::Closing;
        Some((id, reason))
    }

    /// Follows `begin_close`: a Streamable HTTP session no longer expires, and leaves a tombstone.
    pub(crate) fn retire_id(&mut self, id: SessionId, now: Time) {
        let Some(session) = expected!(self.table.get(id)) else { return };
        if session.transport == Transport::Streamable {
            let (owner, most) =
                ((session.peer.principal.clone(), session.mount), self.limits.tombstones());
            self.tombstones.insert(session.secret, owner, Duration::ZERO, now, most);
            self.stop_idle_check(id);
        }
    }

    /// Takes out a session that is closing, and has no calls or requests left.
    pub(crate) fn remove(&mut self, id: SessionId) -> Option<Session> {
        let session = expected!(self.table.remove(id))?;
        debug_assert!(session.is_closing() && session.charged == 0);
        debug_assert!(session.holdings.calls == 0 && session.holdings.requests.is_empty());
        self.listening.remove(&id);
        #[cfg(feature = "bridge")]
        self.forget_branch(id);
        Some(session)
    }

    /// How much of a slice it takes to close a session, with all that ends with it.
    pub(crate) fn weight(&self, id: SessionId) -> usize {
        let held =
            self.get(id).map_or(0, |it| it.holdings.calls as usize + it.holdings.streams.len());
        #[cfg(feature = "bridge")]
        let held = held + self.branch_count_of(id);
        1 + held
    }
}
