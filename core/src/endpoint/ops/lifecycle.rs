//! Counting and logging sessions and calls, as they begin and end.

use super::{Ending, Subject};
use crate::endpoint::state::{CallEntry, Conclusion, Session, Transport};
use crate::endpoint::{CloseReason, Endpoint, SessionId};
use crate::mcp::Level;
use crate::util::prelude::*;
use crate::wire::{Field, excerpt, json};

impl Endpoint {
    /// The application is about to be told of a session. `title` says how it came to be.
    pub(in crate::endpoint) fn note_session_opened(
        &mut self,
        id: SessionId,
        level: Level,
        title: &'static str,
    ) {
        let Some(subject) = expected!(self.sessions.get(id)).map(Subject::of_session) else {
            return;
        };
        let is_branch = self.sessions.trunk_of(id) != id;
        self.tally(subject.mount).count_session_opened(is_branch);
        let level = self.level_in_outage(&subject, level);
        self.log_about(&subject, level, title, |endpoint, record| {
            let Some(session) = endpoint.sessions.get(id) else { return };
            record.add("session", session.label());
            record.add("transport", session.transport.as_str());
            record.add("version", session.peer.version.as_str());
            if let Some(name) = session.peer.info().and_then(|info| info.get("name")) {
                record.add("client", excerpt(&json::string(name.as_str()).unwrap_or_default()));
            }
        });
    }

    pub(in crate::endpoint) fn note_session_closed(
        &mut self,
        session: &Session,
        reason: CloseReason,
    ) {
        let subject = Subject::of_session(session);
        let is_branch = session.transport == Transport::Branch;
        self.tally(subject.mount).count_session_closed(is_branch, reason);
        let level = match reason {
            _ if is_branch => Level::Debug,
            CloseReason::Failed => self.level_in_outage(&subject, Level::Info),
            _ => Level::Info,
        };
        self.log_about(&subject, level, "session closed", |_, record| {
            record.add("session", session.label());
            record.add("reason", reason.as_str());
        });
    }

    pub(in crate::endpoint) fn note_call_ended(
        &mut self,
        entry: &CallEntry,
        outcome: &Conclusion,
        ending: Ending,
    ) {
        let (call, duration) = (entry.served(), self.now.since(entry.started));
        let tally = self.tally(Some(call.received.mount));
        tally.calls_in_flight = tally.calls_in_flight.saturating_sub(1);
        tally.count_call(call.kind(), ending, duration);
        if let Some(audit) = self.linked.audit {
            (audit.note_call)(self, call, outcome, duration);
        }
        if !self.wants_log(Level::Debug) {
            return;
        }
        self.log_about(&Subject::of_call(call), Level::Debug, "call ended", |endpoint, record| {
            record.add("method", excerpt(call.method()));
            // A task's id is a secret, and a URI may hold one.
            if call.kind().subject() == Some(Field::Name)
                && let Some(name) = call.name()
            {
                record.add("name", excerpt(&name));
            }
            record.add("outcome", ending.as_str());
            record.add("ms", duration.as_millis().to_string());
            if let Some(session) = entry.call.session().and_then(|id| endpoint.sessions.get(id)) {
                record.add("session", session.label());
            }
        });
    }
}
