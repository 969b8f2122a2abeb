//! Every session closes exactly once, for a reason, and nothing follows its close.

use std::collections::BTreeMap;
use std::time::Duration;

use mcploop_core::{CallId, CloseReason, Event, SendError, SessionId, Target, Time};

use super::{Checker, Verdict, ensure};
use crate::sim::app::tag_of;
use crate::sim::fact::{Fact, Handle, Verb};
use crate::sim::history::{ExchangeNo, History, Purpose, SessionNo};

/// How long a closed session still answers DELETE with 200.
const TOMBSTONE_AGE: Duration = Duration::from_secs(60);
/// How long a session must be idle before a newcomer may have the place of its child.
const EVICTION_AGE: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Sessions {
    records: BTreeMap<SessionId, Record>,
    /// The calls that have not ended, but for `initialize`, which may outlive its session.
    calls: BTreeMap<CallId, SessionId>,
    /// Sessions that the application, or else a client, was told are closed.
    reported: Vec<SessionId>,
    reported_to_client: Vec<SessionNo>,
}

#[derive(Debug, Default)]
struct Record {
    session: Option<SessionNo>,
    initialize: Option<CallId>,
    last_request: Time,
    was_closed_by_application: bool,
    is_closed: bool,
}

impl Checker for Sessions {
    fn name(&self) -> &'static str {
        "sessions"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        match *fact {
            Fact::Event(event) => self.event(event, history)?,
            Fact::Command { handle: Handle::Call(id), verb: Verb::End, result: Ok(()) } => {
                _ = self.calls.remove(&id)
            }
            Fact::Command { handle: Handle::Session(id), result: Err(SendError::Gone), .. } => {
                self.reported.push(id)
            }
            Fact::Command { handle: Handle::Session(id), verb, .. } => {
                let record = self.open(id)?;
                if verb == Verb::Close {
                    ensure!(!record.was_closed_by_application, "{id:?} could be closed twice");
                    record.was_closed_by_application = true;
                    self.reported.push(id);
                }
            }
            Fact::Head { exchange, status } => self.head(exchange, status, history)?,
            Fact::Quiet { .. } => {
                for id in self.reported.drain(..) {
                    ensure!(self.records[&id].is_closed, "{id:?} is gone, with no SessionClosed");
                }
                for session in self.reported_to_client.drain(..) {
                    let is_open =
                        self.records.values().any(|r| r.session == Some(session) && !r.is_closed);
                    ensure!(
                        !is_open,
                        "the client of session {session} was told that it is closed, but it is open"
                    );
                }
            }
            Fact::NewProcess(_) => *self = Self::default(),
            Fact::Restored(id, session) => self.open(id)?.session = Some(session),
            Fact::End(_) => {
                let open = self.records.iter().find(|(_, record)| !record.is_closed);
                ensure!(open.is_none(), "{open:?} never closed");
            }
            _ => {}
        }
        Ok(())
    }
}

impl Sessions {
    fn open(&mut self, id: SessionId) -> Result<&mut Record, String> {
        let record = self.records.get_mut(&id).filter(|record| !record.is_closed);
        record.ok_or_else(|| format!("{id:?} is in use, but it is closed or was never opened"))
    }

    fn event(&mut self, event: &Event, history: &History) -> Verdict {
        match event {
            Event::SessionOpened(id) => {
                ensure!(
                    self.records.insert(*id, Record::default()).is_none(),
                    "{id:?} opened twice"
                );
            }
            Event::Call(call) if let Some(id) = call.session() => {
                if self.records.get(&id).is_some_and(|record| record.initialize == Some(call.id()))
                {
                    return Ok(());
                }
                let (record, request) = (self.open(id)?, &history.requests[tag_of(call.params())]);
                record.session.get_or_insert(request.session);
                record.last_request = record.last_request.max(request.sent);
                if call.method() == "initialize" {
                    record.initialize = Some(call.id());
                } else {
                    self.calls.insert(call.id(), id);
                }
            }
            Event::Notification(notification) if let Some(id) = notification.session() => {
                _ = self.open(id)?
            }
            Event::Writable(Target::Session(id)) => _ = self.open(*id)?,
            Event::Cancelled(call) => _ = self.calls.remove(call),
            Event::SessionClosed(id, reason) => {
                ensure!(
                    !self.records.get(id).is_some_and(|record| record.is_closed),
                    "{id:?} closed twice"
                );
                let running = self.calls.iter().find(|&(_, session)| session == id);
                // Only the application says when it ends a call, and the bridge does not.
                ensure!(
                    running.is_none() || history.bridge.is_some(),
                    "{running:?} outlives its session"
                );
                let record = self.open(*id)?;
                record.is_closed = true;
                ensure!(
                    is_justified(*reason, record, history),
                    "{id:?} closed as {reason:?} for no reason"
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn head(&mut self, exchange: ExchangeNo, status: u16, history: &History) -> Verdict {
        let exchange = &history.exchanges[exchange];
        let session = &history.sessions[exchange.session];
        if exchange.is_trespass || !exchange.names_session {
            return Ok(());
        }
        let is_delete = exchange.purpose == Purpose::Delete;
        // It takes no new requests, while its last calls finish.
        let is_ending = status == 404 && session.is_ended_by_reload;
        if (status == 404 && !is_ending) || (is_delete && status == 200) {
            self.reported_to_client.push(exchange.session);
        }
        let is_remembered = history.now.since(session.started) < TOMBSTONE_AGE
            && !session.is_lost
            && !is_ending
            && history.sessions.len() <= history.config.limits.sessions;
        ensure!(
            !(is_delete && status == 404 && is_remembered),
            "a DELETE of session {} got 404",
            exchange.session
        );
        Ok(())
    }
}

fn is_justified(reason: CloseReason, record: &Record, history: &History) -> bool {
    match reason {
        // It is one of a gateway's own, or has had no request.
        _ if history.has_gateway() && record.session.is_none() => true,
        CloseReason::Deleted => {
            record.session.is_some_and(|session| history.sessions[session].has_sent_delete)
        }
        CloseReason::Expired => {
            history.now.since(record.last_request) >= history.config.limits.session_idle
        }
        CloseReason::Evicted => {
            let is_idle = history.now.since(record.last_request) >= EVICTION_AGE;
            !history.never_sheds() || (history.bridge.is_some() && is_idle)
        }
        CloseReason::Revoked => history.has_revoked,
        CloseReason::Shutdown => {
            history.is_stopping
                || record.session.is_some_and(|it| history.sessions[it].is_ended_by_reload)
        }
        CloseReason::Saved => history.is_stopping && history.is_operated,
        CloseReason::Application => record.was_closed_by_application,
        _ => true,
    }
}
