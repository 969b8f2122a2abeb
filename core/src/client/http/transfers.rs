//! What a link has under way, with the deadlines and the bytes of each.
//!
//! A *transfer* is one message and what comes back for it, or a stream. It may take several HTTP
//! requests, one after the other.

use alloc::collections::BTreeMap;
use core::time::Duration;

use super::holds::Attempts;
use super::mend::Listing;
use crate::mcp::Method;
use crate::util::{Key, Map, Schedule, Table, Time, lend_for_reading, prelude::*};
use crate::wire::http::EventReader;
use crate::wire::{Kind, Message, PayloadReader, json};

const LONGEST_RETRY: Duration = Duration::from_secs(60 * 60);

pub(crate) type TransferId = Key<Transfer>;

#[derive(Debug)]
pub(crate) struct Transfer {
    pub(super) purpose: Purpose,
    pub(super) message: Option<Message>,
    pub(super) method: Method,
    /// The id of its message, if that is a request.
    pub(super) request: Option<u64>,
    /// The link has sent it of its own accord, so its response is for nobody else.
    pub(super) is_own: bool,
    pub(super) stage: Stage,
    /// The number of the session in which it was last sent, or else in which it came.
    pub(super) epoch: u64,
    /// The server has refused it unread before.
    pub(super) is_resent: bool,
    pub(super) listing: Option<Listing>,
    /// The id of the server's latest request in its response, until that has taken the answer.
    question: Option<String>,
    pub(super) body: PayloadReader,
    pub(super) events: EventReader,
    /// It has had an event stream, so it goes on by GET.
    pub(super) has_streamed: bool,
    pub(super) streaming_since: Option<Time>,
    /// Tries in a row that have neither lasted nor been of use. They set its back-off.
    pub(super) vain_rounds: u32,
    /// Tries in a row that have brought no stream.
    pub(super) failures: u32,
    /// It rests because the server could not be had, and not because that has asked for it.
    pub(super) is_put_off: bool,
    pub(super) attempts: Attempts,
    deadline: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Purpose {
    /// The `initialize` that begins a session.
    Opening,
    /// Its `notifications/initialized`.
    Confirmation,
    /// A request that may take any time.
    Call,
    /// Any other message. The server should take it at once.
    Chore,
    Stream,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Queued,
    /// It waits for a bearer token, with this place among those that do.
    Held(u64),
    /// The head of its response is yet to come.
    Sent,
    /// A whole body is being read, after this status.
    Body(u16),
    Events,
    /// Its request is over. It stays so only if its response is to come on the stream of HTTP+SSE.
    Ended,
    /// It goes on at its deadline, or else when the server is next heard from.
    Resting,
}

impl Stage {
    fn is_waiting(self) -> bool {
        matches!(self, Self::Queued | Self::Held(_))
    }

    pub(super) fn is_connected(self) -> bool {
        matches!(self, Self::Sent | Self::Body(_) | Self::Events)
    }
}

impl Transfer {
    pub(super) fn bodiless(purpose: Purpose) -> Self {
        Self {
            purpose,
            message: None,
            method: Method::Other,
            request: None,
            is_own: false,
            stage: Stage::Queued,
            epoch: 0,
            is_resent: false,
            listing: None,
            question: None,
            body: PayloadReader::default(),
            events: EventReader::default(),
            has_streamed: false,
            streaming_since: None,
            vain_rounds: 0,
            failures: 0,
            is_put_off: false,
            attempts: Attempts::default(),
            deadline: None,
        }
    }

    pub(super) fn post(purpose: Purpose, message: Message) -> Self {
        let request =
            if message.kind() == Kind::Request { json::own_id(message.id()) } else { None };
        let method = Method::named(message.method()).unwrap_or(Method::Other);
        Self { request, method, message: Some(message), ..Self::bodiless(purpose) }
    }

    pub(super) fn own(purpose: Purpose, message: Message) -> Self {
        Self { is_own: true, ..Self::post(purpose, message) }
    }

    pub(super) fn deadline(&self) -> Option<Time> {
        self.deadline
    }

    /// How long its server wants to be left alone once the stream ends.
    pub(super) fn retry(&self) -> Duration {
        self.events.retry().unwrap_or_default().min(LONGEST_RETRY)
    }

    pub(super) fn carries_notices(&self) -> bool {
        self.purpose == Purpose::Stream || self.method == Method::Listen
    }

    /// Whether it is certain that the server has not acted on its message.
    pub(super) fn is_unsent(&self) -> bool {
        self.stage.is_waiting() && !self.has_streamed
    }

    /// Whether the head of its response names the session. That of a resumed stream need not.
    pub(super) fn is_opening_post(&self) -> bool {
        self.purpose == Purpose::Opening && !self.has_streamed
    }

    /// Whether its stream is expected to end again and again, and should be picked up soon.
    pub(super) fn is_polled(&self) -> bool {
        self.request.is_some() || (self.failures == 0 && !self.retry().is_zero())
    }

    pub(super) fn is_asking(&self) -> bool {
        self.question.is_some()
    }

    /// The id of the server's request that its message answers, if any.
    pub(super) fn answered(&self) -> Option<&str> {
        self.message.as_ref().filter(|it| it.kind() == Kind::Response).map(Message::id)
    }

    fn sizes(&self) -> Sizes {
        let own = size_of::<Self>() + self.message.as_ref().map_or(0, Message::len);
        let received = self.body.capacity()
            + self.events.buffered_bytes()
            + self.attempts.buffered_bytes()
            + self.question.as_ref().map_or(0, |id| 2 * id.len());
        Sizes { held: own + received, unsent: if self.stage.is_waiting() { own } else { 0 } }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Sizes {
    held: usize,
    /// As much of that as waits to be sent.
    unsent: usize,
}

#[derive(Debug, Default)]
pub(super) struct Transfers {
    table: Table<Transfer>,
    by_request: BTreeMap<u64, TransferId>,
    by_question: Map<String, TransferId>,
    deadlines: Schedule<TransferId>,
    /// The sums of [`Transfer::sizes`].
    sizes: Sizes,
}
lend_for_reading!(Transfers => Table<Transfer>);

impl Transfers {
    pub(super) fn buffered_bytes(&self) -> usize {
        self.sizes.held
    }

    pub(super) fn unsent_bytes(&self) -> usize {
        self.sizes.unsent
    }

    pub(super) fn of_request(&self, request: u64) -> Option<TransferId> {
        self.by_request.get(&request).copied()
    }

    /// The transfer in whose response the server waits for the answer to its request with this id.
    pub(super) fn asker_of(&self, question: &str) -> Option<TransferId> {
        self.by_question.get(question).copied()
    }

    pub(super) fn set_question(&mut self, id: TransferId, question: Option<&str>) {
        let swap =
            |it: &mut Transfer| core::mem::replace(&mut it.question, question.map(Into::into));
        let Some(old) = self.update(id, swap) else { return };
        if let Some(old) = old.filter(|old| self.asker_of(old) == Some(id)) {
            self.by_question.remove(&old);
        }
        if let Some(question) = question {
            self.by_question.insert(question.into(), id);
        }
    }

    pub(super) fn insert(&mut self, transfer: Transfer) -> TransferId {
        self.recount(Sizes::default(), transfer.sizes());
        let (request, id) = (transfer.request, self.table.insert(transfer));
        if let Some(request) = request {
            self.by_request.insert(request, id);
        }
        id
    }

    pub(super) fn update<R>(
        &mut self,
        id: TransferId,
        change: impl FnOnce(&mut Transfer) -> R,
    ) -> Option<R> {
        let transfer = self.table.get_mut(id)?;
        let (before, result, after) = (transfer.sizes(), change(transfer), transfer.sizes());
        self.recount(before, after);
        Some(result)
    }

    pub(super) fn remove(&mut self, id: TransferId) -> Option<Transfer> {
        self.set_deadline(id, None);
        self.set_question(id, None);
        let transfer = self.table.remove(id)?;
        self.recount(transfer.sizes(), Sizes::default());
        if let Some(request) = transfer.request {
            self.by_request.remove(&request);
        }
        Some(transfer)
    }

    fn recount(&mut self, before: Sizes, after: Sizes) {
        self.sizes.held = self.sizes.held + after.held - before.held;
        self.sizes.unsent = self.sizes.unsent + after.unsent - before.unsent;
    }

    pub(super) fn set_deadline(&mut self, id: TransferId, deadline: Option<Time>) {
        let Some(transfer) = self.table.get_mut(id) else { return };
        if let Some(old) = core::mem::replace(&mut transfer.deadline, deadline) {
            self.deadlines.remove(old, id);
        }
        if let Some(deadline) = deadline {
            self.deadlines.insert(deadline, id, ());
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.deadlines.next_deadline()
    }

    pub(super) fn pop_due(&mut self, now: Time) -> Option<TransferId> {
        let (id, ()) = self.deadlines.pop_due(now)?;
        expected!(self.table.get_mut(id))?.deadline = None;
        Some(id)
    }
}
