//! What ends with time: idle sessions, channels whose stdin has ended, and tombstones.

use core::time::Duration;

use super::{Session, SessionTable};
use crate::endpoint::SessionId;
use crate::util::{Time, earliest};

impl SessionTable {
    /// Lets a session expire that has no connection to end with.
    pub(crate) fn watch_idle(&mut self, id: SessionId, now: Time) {
        self.check_idle_at(id, now + self.limits.session_idle);
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        let (idle, eof) = (self.idle_checks.next_deadline(), self.eof_timers.next_deadline());
        earliest([idle, eof, self.tombstones.next_deadline()])
    }

    /// A channel whose calls have had their time since stdin ended.
    pub(crate) fn pop_eof_due(&mut self, now: Time) -> Option<SessionId> {
        self.eof_timers.pop_due(now, &self.table)
    }

    pub(crate) fn expire_tombstones(&mut self, now: Time) {
        let had_any = self.tombstones.len() > 0;
        self.tombstones.expire(now);
        // No session has closed for a minute, so a crowd that was leaving has left.
        if had_any && self.tombstones.len() == 0 {
            self.table.shrink();
        }
    }

    /// A session that may have been idle for too long. [`Self::check_idle`] must follow.
    pub(crate) fn pop_idle_check(&mut self, now: Time) -> Option<SessionId> {
        let (id, ()) = self.idle_checks.pop_due(now)?;
        expected!(self.table.get_mut(id))?.idle_check = Time::NEVER;
        Some(id)
    }

    /// True if it has expired, and the caller must close it. Otherwise its next check is set. A
    /// session's streams may be in use when it is not, so the caller says since when it is idle.
    pub(crate) fn check_idle(&mut self, id: SessionId, since: Option<Time>, now: Time) -> bool {
        let limit = self.limits.session_idle;
        match since {
            Some(_) if self.get(id).is_some_and(Session::is_unused_since_restore) => return true,
            Some(since) if since + limit <= now => return true,
            Some(since) => self.check_idle_at(id, since + limit),
            None => self.check_idle_at(id, now + limit.max(Duration::from_millis(1))),
        }
        false
    }

    pub(super) fn check_idle_at(&mut self, id: SessionId, deadline: Time) {
        let Some(session) = expected!(self.table.get_mut(id)) else { return };
        session.idle_check = deadline;
        if deadline != Time::NEVER {
            self.idle_checks.insert(deadline, id, ());
        }
    }

    pub(super) fn stop_idle_check(&mut self, id: SessionId) {
        let Some(session) = expected!(self.table.get_mut(id)) else { return };
        self.idle_checks.remove(core::mem::replace(&mut session.idle_check, Time::NEVER), id);
    }
}
