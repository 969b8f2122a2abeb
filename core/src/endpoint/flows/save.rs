//! Saving sessions at a stop, for the next process to [restore](super::restore).

use crate::endpoint::snapshot::Snapshot;
use crate::endpoint::state::Transport;
use crate::endpoint::{CloseReason, Endpoint, Queued, SessionId};
use crate::util::prelude::*;

/// See [`Linked`](super::Linked).
#[derive(Debug)]
pub(in crate::endpoint) struct SaveFlows {
    will_save: fn(&Endpoint, SessionId) -> bool,
    pub(super) save: fn(&mut Endpoint),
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
    pub fn take_saved_sessions(&mut self) -> Option<Vec<u8>> {
        self.drain.saved.take()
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

    /// Closes every session.
    fn save(&mut self) {
        let mut kept = Vec::new();
        for id in self.sessions.keys() {
            if self.will_save(id) {
                kept.push(id);
            } else {
                self.begin_close(id, CloseReason::Shutdown);
            }
        }
        self.drain.saved = Some(self.snapshot(&kept).write());
        for id in kept {
            self.streams.invite_back(id, &self.sessions);
            self.sessions.begin_close(id, &mut self.subscribers, &mut self.ledger);
            self.sessions.hand_over(id);
            self.events.push(Queued::Close(id, CloseReason::Saved));
        }
    }

    fn snapshot(&self, kept: &[SessionId]) -> Snapshot<'_> {
        let Self { sessions, streams, subscribers, now, .. } = self;
        let paths = &self.config.mounts;
        let mut snapshot = Snapshot {
            ids_issued: self.secrets.issued(),
            last_stream: streams.last_possible_name(),
            sessions: Vec::new(),
            tombstones: sessions.describe_tombstones(*now, paths),
        };
        for &id in kept {
            let idle_since = streams.idle_since(id, sessions);
            if let Some(session) = sessions.describe(id, idle_since, *now, paths, subscribers) {
                snapshot.sessions.push(session);
            }
        }
        snapshot
    }
}
