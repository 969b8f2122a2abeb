//! A client that does its part waits for nothing but its own calls.
//!
//! The clock is virtual, so "no delay" is exact. Whenever the loop would sleep, every request on a
//! healthy connection is answered or in the application's hands, and everything that the
//! application sent to such a connection has arrived, whatever other clients are doing.

use mcploop_core::Event;

use super::{Checker, Verdict, ensure};
use crate::sim::fact::{Fact, Handle, Verb};
use crate::sim::history::{Addressee, ExchangeNo, History, NoteNo, Purpose, RequestNo};
use crate::sim::script::Ask;

#[derive(Debug, Default)]
pub(super) struct Delay {
    /// Notifications on their way, and where each must arrive.
    travelling: Vec<(NoteNo, ExchangeNo)>,
    /// Senders that wait for `Writable`.
    blocked: Vec<(Handle, Addressee)>,
    /// Notifications that got 202, and so must reach the application.
    accepted: Vec<RequestNo>,
}

impl Checker for Delay {
    fn name(&self) -> &'static str {
        "delay"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        match *fact {
            Fact::Said(note) => {
                let to = history.notes[note].to;
                if !matches!(to, Addressee::Call(request) if history.requests[request].is_task) {
                    self.travelling.extend(history.outlet(to).map(|outlet| (note, outlet)));
                }
            }
            Fact::Full(handle, to) => self.blocked.push((handle, to)),
            Fact::Event(Event::Writable(target)) => self.unblock((*target).into()),
            Fact::Event(Event::Cancelled(call)) => self.unblock(Handle::Call(*call)),
            Fact::Event(Event::SessionClosed(session, _)) => {
                self.unblock(Handle::Session(*session))
            }
            Fact::Command { handle, verb: Verb::End, result: Ok(()) } => self.unblock(handle),
            Fact::Head { exchange, status: 202 } if history.bridge.is_none() => {
                let requests =
                    history.sessions[history.exchanges[exchange].session].requests.iter();
                self.accepted.extend(requests.filter(|&&request| {
                    history.requests[request].carrier == exchange
                        && history.requests[request].ask == Ask::Notification
                }));
            }
            Fact::Quiet { is_drained, usage } => {
                let has_calls = usage.calls > 0 || !history.askers.is_empty();
                ensure!(
                    is_drained || !history.is_stopping || has_calls,
                    "the stop waits, though no call is left"
                );
                self.check_senders(history)?;
                let first_in_line = history.links.iter().filter_map(|link| link.pending.first());
                for &exchange in first_in_line.filter(|&&exchange| history.is_healthy(exchange)) {
                    check_exchange(exchange, history)?;
                }
            }
            Fact::NewProcess(_) => *self = Self::default(),
            Fact::End(_) => {
                ensure!(self.blocked.is_empty(), "{:?} never became writable", self.blocked)
            }
            _ => {}
        }
        Ok(())
    }
}

impl Delay {
    fn unblock(&mut self, handle: Handle) {
        self.blocked.retain(|&(other, _)| other != handle);
    }

    fn check_senders(&mut self, history: &History) -> Verdict {
        for request in self.accepted.drain(..) {
            ensure!(
                history.requests[request].was_dispatched,
                "notification {request} was accepted, and then lost"
            );
        }
        self.travelling.retain(|&(note, outlet)| {
            let note = &history.notes[note];
            !note.is_heard && !note.may_stray && !history.exchanges[outlet].is_over
        });
        for &(note, outlet) in &self.travelling {
            ensure!(!history.is_healthy(outlet), "note {note} has not reached exchange {outlet}");
        }
        for &(handle, to) in &self.blocked {
            let is_reading = history.outlet(to).is_some_and(|outlet| history.is_healthy(outlet));
            ensure!(
                !is_reading,
                "{handle:?} waits for room, though its client has read everything"
            );
        }
        Ok(())
    }
}

fn check_exchange(exchange: ExchangeNo, history: &History) -> Verdict {
    let record = &history.exchanges[exchange];
    let is_served = |request: RequestNo| history.requests[request].is_being_served;
    match history.stream_purpose(exchange) {
        Purpose::Call(requests) if record.purpose != Purpose::Resume || record.status.is_some() => {
            ensure!(
                requests.clone().any(is_served),
                "exchange {exchange} waits, and nobody is serving it"
            );
        }
        Purpose::Listen if record.status.is_some() => {}
        Purpose::Channel if record.status.is_some() => {
            let session = &history.sessions[record.session];
            for &no in &session.requests {
                let request = &history.requests[no];
                let is_owed = !(request.is_answered
                    || request.is_cancelled
                    || request.ask == Ask::Notification)
                    && (request.carrier == exchange
                        || history.exchanges[request.carrier].status == Some(202))
                    && !(request.batch.len() > 1 && session.heard_anonymous_error);
                ensure!(
                    !is_owed || request.batch.clone().any(is_served),
                    "request {no} waits, and nobody is serving it"
                );
            }
        }
        _ => return Err(format!("exchange {exchange} has no response")),
    }
    Ok(())
}
