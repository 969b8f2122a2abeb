//! Saving sessions at a stop, for the next process to [restore](super::restore).

use crate::endpoint::snapshot;
use crate::endpoint::state::Transport;
use crate::endpoint::{CloseReason, Endpoint, Queued, SessionId};
use crate::util::prelude::*;
use crate::wire::json;

/// See [`Linked`](super::Linked).
#[derive(Debug)]
pub(in crate::endpoint) struct SaveFlows {
    will_save: fn(&Endpoint, SessionId) -> bool,
    pub(super) save: fn(&mut Endpoint, SessionId) -> bool,
}

impl Endpoint {
    /// Makes a stop save the open Streamable HTTP sessions. Each ends here with
    /// [`CloseReason::Saved`], and goes on where [`take_saved_sessions`](Self::take_saved_sessions)
    /// is passed to [`restore_sessions`](Self::restore_sessions).
    ///
    /// Sessions over HTTP+SSE or stdio end with their connection, and those of a bridged server
    /// that is `stateful` with its process. They are not saved.
    pub fn save_sessions_at_stop(&mut self) {
        self.linked.save = Some(&SaveFlows { will_save: Self::will_save, save: Self::save });
    }

    /// What the stop has saved, once. It is `None` until the last call has ended, and there by the
    /// time that [`is_drained`](Self::is_drained).
    ///
    /// It is JSON, which later releases can read too. It holds the sessions' ids, so keep it private.
    /// Putting it together takes time in proportion to them, so ask once nobody is served any more.
    pub fn take_saved_sessions(&mut self) -> Option<Vec<u8>> {
        // A host may end its loop with `shut_down_now`, and leave no turn for the slices.
        while self.step_work().is_some() {}
        let sessions = self.drain.saved.take()? + "]";
        let closed = self.sessions.describe_tombstones(self.now, &self.config.mounts);
        let (ids_issued, last_stream) = (self.secrets.issued(), self.streams.last_possible_name());
        Some(snapshot::write(ids_issued, last_stream, &sessions, &closed))
    }

    /// Whether a stop has begun that will save this session, if that stays open.
    pub(crate) fn is_about_to_save(&self, id: SessionId) -> bool {
        self.is_draining() && self.linked.save.is_some_and(|it| (it.will_save)(self, id))
    }

    fn will_save(&self, id: SessionId) -> bool {
        self.sessions.get(id).is_some_and(|session| {
            session.transport == Transport::Streamable
                && session.is_open()
                && self.mounts.can_save_sessions(session.mount())
                && !self.mounts.is_ending(session.mount(), id)
        })
    }

    /// Saves a session and closes it. False if it is not one to save.
    fn save(&mut self, id: SessionId) -> bool {
        if !self.will_save(id) {
            return false;
        }
        let Self { sessions, streams, subscribers, config, drain, now, .. } = self;
        // The host may have asked for saving when it was too late.
        let Some(saved) = &mut drain.saved else { return false };
        let idle_since = streams.idle_since(id, sessions);
        if let Some(session) = sessions.describe(id, idle_since, *now, &config.mounts, subscribers)
        {
            json::push_element(saved, session.write().as_str());
        }
        streams.invite_back(id, sessions);
        sessions.begin_close(id, subscribers, &mut self.ledger);
        sessions.hand_over(id);
        self.events.push(Queued::Close(id, CloseReason::Saved));
        true
    }
}
