//! The order in which a link's messages leave.
//!
//! Each POST may travel on a connection of its own, and overtake any other. Servers refuse what
//! overtakes the handshake, and drop what they have to say before their stream is open. So those go
//! first. Beyond that no call waits for another message.

use alloc::collections::VecDeque;
use core::time::Duration;

use super::transfers::{Stage, TransferId, Transfers};
use crate::util::{Set, Time, prelude::*};
use crate::wire::{Field, Kind};

/// Each takes a connection, and there may be thousands.
const MOST_CHORES_AT_ONCE: usize = 8;
/// A proxy may hold back the head of a stream until its first event.
const PATIENCE: Duration = Duration::from_secs(1);

/// An id in a queue may be stale.
#[derive(Debug, Default)]
pub(super) struct Outbox {
    /// GETs and DELETEs, which wait for nothing.
    bodiless: VecDeque<TransferId>,
    /// A step of the handshake. Until it is over, only answers to the server follow it.
    first: Option<TransferId>,
    chores: VecDeque<TransferId>,
    chores_sent: Vec<TransferId>,
    calls: VecDeque<TransferId>,
    /// What calls wait for, and until when.
    awaited: Set<TransferId>,
    patient_until: Time,
}

impl Outbox {
    pub(super) fn push_bodiless(&mut self, id: TransferId) {
        self.bodiless.push_back(id);
    }

    pub(super) fn put_first(&mut self, id: TransferId) {
        self.first = Some(id);
    }

    pub(super) fn first(&self) -> Option<TransferId> {
        self.first
    }

    pub(super) fn push_chore(&mut self, id: TransferId, is_urgent: bool) {
        if is_urgent { self.chores.push_front(id) } else { self.chores.push_back(id) }
    }

    pub(super) fn push_call(&mut self, id: TransferId) {
        self.calls.push_back(id);
    }

    pub(super) fn put_call_back(&mut self, id: TransferId) {
        self.calls.push_front(id);
    }

    #[cfg(feature = "bridge")]
    pub(super) fn calls(&self) -> impl Iterator<Item = TransferId> {
        self.calls.iter().copied()
    }

    /// Holds calls back until a transfer is released, for a moment at most.
    pub(super) fn have_calls_await(&mut self, id: TransferId, now: Time) {
        self.awaited.insert(id);
        self.patient_until = now + PATIENCE;
    }

    /// The server has read a message, so another may have its turn.
    pub(super) fn note_taken(&mut self, id: TransferId) {
        self.chores_sent.retain(|&other| other != id);
    }

    /// Nothing need wait for a transfer any more. True if it was the first.
    pub(super) fn release(&mut self, id: TransferId) -> bool {
        self.note_taken(id);
        self.awaited.remove(&id);
        self.first.take_if(|first| *first == id).is_some()
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        (!self.awaited.is_empty()).then_some(self.patient_until)
    }

    pub(super) fn handle_timeout(&mut self, now: Time) {
        if self.patient_until <= now {
            self.awaited = Set::default();
        }
    }

    /// Whether any message waits to be posted.
    pub(super) fn has_waiting(&mut self, transfers: &Transfers) -> bool {
        for queue in [&mut self.bodiless, &mut self.chores, &mut self.calls] {
            while queue.pop_front_if(|id| !is_queued(transfers, *id)).is_some() {}
        }
        self.first.is_some_and(|id| is_queued(transfers, id))
            || !self.chores.is_empty()
            || !self.calls.is_empty()
    }

    /// The next transfer to be sent.
    pub(super) fn pop(&mut self, transfers: &Transfers, may_post: bool) -> Option<TransferId> {
        let has_waiting = self.has_waiting(transfers);
        if !self.bodiless.is_empty() || !has_waiting || !may_post {
            return self.bodiless.pop_front();
        }
        if self.first.is_some_and(|id| is_queued(transfers, id)) {
            return self.first;
        }
        if self.may_send_chore(transfers) {
            self.chores_sent.extend(self.chores.front());
            return self.chores.pop_front();
        }
        if self.first.is_none() && self.awaited.is_empty() { self.calls.pop_front() } else { None }
    }

    fn may_send_chore(&self, transfers: &Transfers) -> bool {
        let message_of = |&id: &TransferId| transfers.get(id)?.message.as_ref();
        let Some(next) = self.chores.front().and_then(message_of) else { return false };
        // `unsubscribe` must not overtake `subscribe`, nor one log level another.
        let is_rival = |id| {
            message_of(id).is_some_and(|sent| {
                sent.kind() == Kind::Request && sent.present(Field::Uri) == next.present(Field::Uri)
            })
        };
        self.chores_sent.len() < MOST_CHORES_AT_ONCE
            && match next.kind() {
                Kind::Response => true,
                Kind::Notification => self.first.is_none(),
                Kind::Request => self.first.is_none() && !self.chores_sent.iter().any(is_rival),
            }
    }
}

fn is_queued(transfers: &Transfers, id: TransferId) -> bool {
    transfers.get(id).is_some_and(|transfer| transfer.stage == Stage::Queued)
}
