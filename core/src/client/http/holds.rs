//! Transfers that wait for a bearer token: before they are sent, or after a 401 or 403.
//!
//! One that is held keeps its place in the order of POSTs, and has no deadline.

use bytes::Bytes;

use super::bearer::{Bearer, Denial, MOST_ASKS, Verdict};
use super::renew::CONFIRMATION_PATIENCE;
use super::session::Phase;
use super::transfers::{Purpose, Stage, TransferId};
use super::{Failure, HttpHead, HttpLink, LinkIo};
use crate::util::{Map, Time, prelude::*};

/// Other requests may have the token replaced again and again.
const MOST_DENIALS: u8 = 8;

#[derive(Debug, Default)]
pub(super) struct Holds {
    is_in_use: bool,
    /// By the number in [`Stage::Held`], which rises.
    held: Map<u64, TransferId>,
    next_number: u64,
    /// Those that were denied since the last review.
    unjudged: Vec<TransferId>,
    /// How many of the host's answers it has acted on.
    answers: u64,
    has_stream_ended: bool,
}

/// How a transfer has fared with tokens, since it was last let in.
#[derive(Debug, Default)]
pub(super) struct Attempts {
    /// That of the token with which it was last sent.
    edition: u64,
    denial: Option<Denial>,
    /// It has been told to wait for the ask that is in flight.
    is_waiting: bool,
    denials: u8,
    asks: u8,
}

impl Attempts {
    /// A stream is tried again and again, with pauses.
    pub(super) fn forget_denials(&mut self) {
        self.denials = 0;
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        self.denial.as_ref().map_or(0, |it| it.challenge.len())
    }
}

impl Holds {
    pub(super) fn note_stream_end(&mut self) {
        self.has_stream_ended = true;
    }

    pub(super) fn forget(&mut self, stage: Stage) {
        if let Stage::Held(number) = stage {
            self.held.remove(&number);
        }
    }
}

impl HttpLink {
    /// From now on a denied request is held, and the owner calls [`Self::review_holds`].
    pub(crate) fn use_tokens(&mut self) {
        self.holds.is_in_use = true;
    }

    pub(crate) fn is_holding(&self) -> bool {
        !self.holds.held.is_empty()
    }

    /// Holds a transfer whose turn has come, if there is no token for it yet.
    pub(super) fn hold_unsent(&mut self, now: Time, id: TransferId, bearer: &mut Bearer) -> bool {
        // The end of a session is worth no login.
        let must_wait = self.session.phase != Phase::Closed && bearer.must_wait(now);
        self.transfers.update(id, |it| {
            (it.attempts.edition, it.attempts.is_waiting) = (bearer.edition(), must_wait);
        });
        if must_wait {
            self.hold(id);
        }
        must_wait
    }

    /// Holds a transfer, if this head denies it and another token may help.
    pub(super) fn hold_denied(&mut self, id: TransferId, head: &HttpHead) -> bool {
        if !self.holds.is_in_use
            || !matches!(head.status, 401 | 403)
            || self.session.phase == Phase::Closed
            || self.transfers.get(id).is_none_or(|it| it.attempts.denials >= MOST_DENIALS)
        {
            return false;
        }
        // The body of a denial is shown to nobody.
        self.hang_up(id, LinkIo::Finish);
        self.transfers.update(id, |it| {
            it.attempts.denials += 1;
            it.attempts.denial =
                Some(Denial { status: head.status, challenge: head.challenge.clone() });
        });
        self.hold(id);
        self.holds.unjudged.push(id);
        true
    }

    fn hold(&mut self, id: TransferId) {
        let number = self.holds.next_number;
        self.holds.next_number += 1;
        self.holds.held.insert(number, id);
        self.transfers.update(id, |it| it.stage = Stage::Held(number));
        self.transfers.set_deadline(id, None);
        if let Some(opening) = self.opening_behind(id) {
            self.transfers.set_deadline(opening, None);
        }
    }

    /// In HTTP+SSE, `initialize` waits for the stream.
    fn opening_behind(&self, id: TransferId) -> Option<TransferId> {
        self.outbox.first().filter(|_| self.is_sse() && self.stream == Some(id))
    }

    /// Acts on new denials, and on the host's answer if one has come. With no `bearer`, no token
    /// will come any more.
    pub(crate) fn review_holds(&mut self, now: Time, mut bearer: Option<&mut Bearer>) {
        let mut due = core::mem::take(&mut self.holds.unjudged);
        let mut is_wait_over = true;
        if let Some(bearer) = &mut bearer {
            if core::mem::take(&mut self.holds.has_stream_ended) {
                bearer.note_stream_end();
            }
            is_wait_over = self.holds.answers != bearer.answers();
            self.holds.answers = bearer.answers();
        }
        if is_wait_over {
            due = self.holds.held.values().copied().collect();
        }
        let mut freed = Vec::new();
        for id in due {
            match self.verdict_on(now, id, bearer.as_deref_mut()) {
                None => {}
                Some(Verdict::Send) => freed.push(id),
                Some(verdict @ (Verdict::Ask | Verdict::Wait)) => {
                    self.transfers.update(id, |it| {
                        it.attempts.is_waiting = true;
                        it.attempts.asks += u8::from(matches!(verdict, Verdict::Ask));
                    });
                }
                Some(Verdict::KeepDenial) => self.keep_denial(now, id),
                Some(Verdict::Fail(why)) => self.fail_for_token(now, id, &why),
            }
        }
        // Each goes to the front of its queue.
        for id in freed.into_iter().rev() {
            self.send_again(now, id);
        }
    }

    /// `None` if it is no longer held, since another's failure has taken it along.
    fn verdict_on(
        &self,
        now: Time,
        id: TransferId,
        bearer: Option<&mut Bearer>,
    ) -> Option<Verdict> {
        let transfer = self.transfers.get(id).filter(|it| matches!(it.stage, Stage::Held(_)))?;
        let Attempts { edition, denial, is_waiting, asks, .. } = &transfer.attempts;
        let Some(bearer) = bearer else {
            return Some(if denial.is_some() { Verdict::KeepDenial } else { Verdict::Send });
        };
        if *is_waiting && let Some(verdict) = bearer.answer_for(denial.as_ref()) {
            return Some(verdict);
        }
        // No client waits for the stream of notices.
        let is_background = transfer.purpose == Purpose::Stream && !self.is_sse();
        let may_ask = *asks < if is_background { 1 } else { MOST_ASKS };
        Some(bearer.judge(now, expected!(denial.as_ref())?, *edition, may_ask))
    }

    /// Ends a transfer's hold, and returns the status with which it was denied.
    fn let_go(&mut self, id: TransferId, next: Stage) -> Option<u16> {
        self.outbox.note_taken(id);
        let (stage, denial) = self.transfers.update(id, |it| {
            it.attempts.is_waiting = false;
            (core::mem::replace(&mut it.stage, next), it.attempts.denial.take())
        })?;
        self.holds.forget(stage);
        Some(denial?.status)
    }

    fn send_again(&mut self, now: Time, id: TransferId) {
        let Some(transfer) = self.transfers.get(id) else { return };
        let (purpose, has_streamed) = (transfer.purpose, transfer.has_streamed);
        self.let_go(id, Stage::Queued);
        match purpose {
            _ if has_streamed => self.outbox.push_bodiless(id),
            Purpose::Call => self.outbox.put_call_back(id),
            Purpose::Chore => self.outbox.push_chore(id, true),
            _ => self.enqueue(id),
        }
        for id in [id].into_iter().chain(self.opening_behind(id)) {
            self.restart_deadline(now, id);
        }
    }

    /// Only the steps of a handshake have one before their response.
    fn restart_deadline(&mut self, now: Time, id: TransferId) {
        let Some(transfer) = expected!(self.transfers.get(id)) else { return };
        let time = match transfer.purpose {
            Purpose::Confirmation => CONFIRMATION_PATIENCE,
            Purpose::Opening if transfer.is_own => self.settings.timeout,
            Purpose::Stream if self.is_sse() => self.settings.timeout,
            _ => return,
        };
        self.transfers.set_deadline(id, Some(now + time));
    }

    fn keep_denial(&mut self, now: Time, id: TransferId) {
        let Some(status) = expected!(self.let_go(id, Stage::Ended)) else { return };
        if self.transfers.get(id).is_some_and(|it| self.asks_about_sessions(it)) {
            return self.take_word_on_sessions(now, id, status);
        }
        self.take_refusal(now, id, status, &Bytes::new());
    }

    fn fail_for_token(&mut self, now: Time, id: TransferId, why: &str) {
        let failure = Failure::without_token(why);
        if self.stream == Some(id) && !self.is_sse() {
            self.let_go(id, Stage::Ended);
            return self.put_off_denied_stream(now, id, failure);
        }
        // Only a call that was being resumed has run, which `fail` knows.
        let may_have_run = self.transfers.get(id).is_some_and(|it| it.request.is_some());
        self.fail(now, id, Failure { may_have_run, ..failure });
    }
}
