//! Event streams: opening the session's own, and going on with any that has been cut.

use core::time::Duration;

use super::holds::Attempts;
use super::session::Phase;
use super::transfers::{Purpose, Stage, Transfer, TransferId};
use super::{Failure, FailureKind, HttpLink, LinkEvent, LinkIo};
use crate::util::{Time, backoff};
use crate::wire::http::EventReader;

pub(super) const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A stream or a session that ends sooner is replaced less eagerly.
pub(super) const SHORT_LIFE: Duration = Duration::from_secs(10);
/// A call's result should not wait long to be fetched, unless its server asks for that.
const LONGEST_POLL_BACKOFF: Duration = Duration::from_secs(2);
/// Tries in a row to resume a call, which take some seconds together.
const MOST_RESUMES: u32 = 6;
/// Clients list again after a gap, and with a broken server that causes the next one.
const BETWEEN_GAPS: Duration = Duration::from_secs(5);

/// Times at which notices may have been missed.
#[derive(Debug, Default)]
pub(super) struct Gaps {
    /// Notices do not flow, and what is missed will not be replayed.
    pub(super) is_open: bool,
    /// One has closed, which the owner is yet to be told.
    is_untold: bool,
    quiet_until: Time,
}

impl Gaps {
    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.is_untold.then_some(self.quiet_until)
    }
}

impl HttpLink {
    /// Follows the handshake.
    pub(super) fn begin_listening(&mut self, now: Time) {
        if self.session.phase == Phase::Open && !self.is_sse() && self.stream.is_none() {
            let id = self.open_stream(now);
            self.outbox.have_calls_await(id, now);
        }
    }

    pub(super) fn open_stream(&mut self, now: Time) -> TransferId {
        let id = self.transfers.insert(Transfer::bodiless(Purpose::Stream));
        if self.is_sse() {
            // Until it has named its endpoint.
            self.transfers.set_deadline(id, Some(now + self.settings.timeout));
        }
        self.stream = Some(id);
        self.enqueue(id);
        id
    }

    pub(super) fn begin_events(&mut self, now: Time, id: TransferId) {
        let carries_notices = self.transfers.update(id, |transfer| {
            (transfer.stage, transfer.has_streamed, transfer.failures) = (Stage::Events, true, 0);
            (transfer.streaming_since, transfer.attempts) = (Some(now), Attempts::default());
            transfer.events.restart();
            transfer.carries_notices()
        });
        if self.stream == Some(id) {
            self.outbox.release(id);
        }
        if carries_notices == Some(true) && self.gaps.is_open {
            self.close_gap(now);
        }
    }

    /// The request that the messages of an open event stream name as their source, if any.
    #[cfg(feature = "bridge")]
    pub(crate) fn source_of_stream(&self, id: TransferId) -> Option<Option<u64>> {
        self.transfers.get(id).filter(|it| it.stage == Stage::Events).map(|it| it.request)
    }

    /// Opens the stream at once, if it rests only because the last try failed.
    pub(super) fn listen_again(&mut self) {
        let is_put_off = |it: &Transfer| it.stage == Stage::Resting && it.is_put_off;
        if let Some(id) = self.stream.filter(|&id| self.transfers.get(id).is_some_and(is_put_off)) {
            self.wake(id);
        }
    }

    pub(super) fn wake(&mut self, id: TransferId) {
        self.transfers.set_deadline(id, None);
        self.transfers.update(id, |it| it.stage = Stage::Queued);
        self.outbox.push_bodiless(id);
    }

    /// Has a stream go on after as long as its server has asked for, and later if it keeps ending.
    pub(super) fn rest(&mut self, now: Time, id: TransferId, is_put_off: bool) {
        self.outbox.release(id);
        let wait = self.transfers.update(id, |transfer| {
            (transfer.stage, transfer.is_put_off) = (Stage::Resting, is_put_off);
            if transfer.streaming_since.take().is_some_and(|start| now.since(start) >= SHORT_LIFE) {
                transfer.vain_rounds = 0;
            }
            transfer.vain_rounds = transfer.vain_rounds.saturating_add(1);
            transfer.events.restart();
            let longest = if transfer.is_polled() { LONGEST_POLL_BACKOFF } else { LONGEST_BACKOFF };
            transfer.retry().max(backoff(transfer.vain_rounds, longest))
        });
        self.transfers.set_deadline(id, wait.map(|wait| now + wait));
    }

    /// A transfer's request has ended before its response. With no `failure`, it ended in good order.
    pub(super) fn take_cut(&mut self, now: Time, id: TransferId, failure: Option<Failure>) {
        let Some(transfer) = expected!(self.transfers.get(id)) else { return };
        let is_stream = transfer.purpose == Purpose::Stream;
        let is_resumable = transfer.events.last_id().is_some()
            && transfer.epoch == self.session.epoch
            && !self.session.is_stateless();
        // The link's own request would lose its deadline, while others wait for it.
        let resumes = is_resumable && !transfer.is_own && transfer.failures < MOST_RESUMES;
        if self.is_sse() || self.session.phase == Phase::Closed || !(is_stream || resumes) {
            let was_resuming = transfer.has_streamed && !is_stream;
            let failure = match failure {
                // It is the GET that has failed. The call was sent long before.
                Some(failure) if was_resuming && failure.kind != FailureKind::Cut => {
                    Failure::cut(&["it ", &failure.cause].concat())
                }
                Some(failure) => failure,
                None => Failure::cut("its stream has ended"),
            };
            return self.fail(now, id, failure);
        }
        self.gaps.is_open |= failure.is_some() && !is_resumable;
        self.transfers.update(id, |it| it.failures += u32::from(failure.is_some()));
        let outage = failure.filter(Failure::is_outage);
        self.rest(now, id, outage.is_some());
        if is_stream && let Some(outage) = outage {
            self.emit(LinkEvent::Failed(None, outage));
        }
    }

    pub(super) fn take_long_event(&mut self, now: Time, id: TransferId) {
        let failure = Failure::too_long(self.settings.message_bytes);
        if self.stream != Some(id) || self.is_sse() {
            return self.fail(now, id, failure);
        }
        self.hang_up(id, LinkIo::Abort);
        self.emit(LinkEvent::Failed(None, failure));
        self.start_stream_over(now, id);
    }

    /// Has the stream go on with what is said from now on.
    pub(super) fn start_stream_over(&mut self, now: Time, id: TransferId) {
        self.transfers.update(id, |it| it.events = EventReader::default());
        self.gaps.is_open = true;
        self.rest(now, id, false);
    }

    /// Notices flow again.
    pub(super) fn close_gap(&mut self, now: Time) {
        (self.gaps.is_open, self.gaps.is_untold) = (false, true);
        self.tell_of_gap(now);
    }

    pub(super) fn tell_of_gap(&mut self, now: Time) {
        if self.gaps.next_deadline().is_some_and(|due| due <= now) {
            (self.gaps.is_untold, self.gaps.quiet_until) = (false, now + BETWEEN_GAPS);
            self.emit(LinkEvent::Gap);
        }
    }
}
