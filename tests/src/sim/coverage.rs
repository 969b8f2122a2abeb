//! Which situations a run reached. A simulator that reaches nothing passes everything.

use std::collections::BTreeSet;

use mcploop_core::{ChildIo, Event, SendError};

use super::fact::{Deed, Fact, Return};
use super::history::{History, Purpose};
use super::script::Handover;

/// The names of the situations that were reached.
#[derive(Clone, Debug, Default)]
pub struct Coverage(BTreeSet<&'static str>);

impl Coverage {
    /// In alphabetical order.
    pub fn situations(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().copied()
    }

    pub(super) fn add(&mut self, situation: &'static str) {
        self.0.insert(situation);
    }

    pub(super) fn observe(&mut self, fact: &Fact<'_>, history: &History) {
        self.add(match *fact {
            Fact::Head { exchange, status } => {
                let exchange = &history.exchanges[exchange];
                match (&exchange.purpose, status) {
                    (_, 400 | 404) if exchange.is_trespass => "trespass refused",
                    (Purpose::Resume, 200) => "resume accepted",
                    (Purpose::Resume, 204) => "resume of a cancelled call",
                    (Purpose::Resume, 400) => "resume refused",
                    (Purpose::Delete, 200) if history.sessions[exchange.session].is_deleted => {
                        "DELETE repeated"
                    }
                    (_, 401) => "status 401",
                    (_, 408) => "status 408",
                    (_, 413) => "status 413",
                    (_, 429) => "status 429",
                    (_, 431) => "status 431",
                    (_, 503) => "status 503",
                    _ => return,
                }
            }
            Fact::Replayable { exchange, .. }
                if history.exchanges[exchange].purpose == Purpose::Resume =>
            {
                "event replayed"
            }
            Fact::Heard { message, answers: Some(request), .. } => {
                match (message["result"]["status"].as_str(), message.get("result")) {
                    (Some("completed"), _) => "task completed",
                    (Some("input_required"), _) => "task asked",
                    (_, Some(result)) if result.get("requestState").is_some() => "input required",
                    (_, Some(_)) if history.requests[request].batch.len() > 1 => "batch answered",
                    (_, Some(result)) if result.get("tag").is_some() => "call answered",
                    _ => return,
                }
            }
            Fact::Heard { message, .. } => match message["method"].as_str() {
                Some("notifications/resources/updated") => "change heard",
                Some("notifications/subscriptions/acknowledged") => "listen acknowledged",
                Some("notifications/cancelled") => "question withdrawn",
                _ => return,
            },
            Fact::Event(Event::SessionClosed(_, reason)) => reason.as_str(),
            Fact::Event(Event::Writable(_)) => "writable again",
            Fact::Command { result: Err(SendError::Gone), .. } => "stale handle used",
            Fact::ChildIo { io: ChildIo::PauseRead(_), .. } => "child paused",
            Fact::ChildIo { io: ChildIo::Kill(_), .. } => "child killed",
            Fact::Reached { is_stateless, request, .. } => match (
                history.profile_of(history.requests[request].session).version.is_stateless(),
                is_stateless,
            ) {
                (true, false) => "stateless client to handshake child",
                (false, true) => "session to stateless child",
                _ => return,
            },
            Fact::Deed(deed) => match deed {
                Deed::ArrivedCancelled(_) => "call cancelled before its handler",
                Deed::Asked { is_taken: true, .. } => "handler's question answered",
                Deed::Asked { on_record: Some(_), .. } => "question changed",
                Deed::Continued(_) => "handler continued",
                Deed::Returned(_, Return::Nothing) => "handler gave nothing",
                Deed::Undone(_) => "handler undone",
                Deed::Waits(..) => "handler waited for room",
                _ => return,
            },
            Fact::NewProcess(Handover::Crash) => "process crashed",
            Fact::Restored(..) => "session restored",
            Fact::Remembered(_) => "memory handed over",
            Fact::Answered { .. } if history.bridge.is_some() => "child's question answered",
            Fact::Answered { .. } => "question answered",
            _ => return,
        });
    }
}
