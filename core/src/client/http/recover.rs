//! What a link does when time has passed, or a transfer has failed.

use super::session::Phase;
use super::streams::LONGEST_BACKOFF;
use super::transfers::{Purpose, Stage, TransferId};
use super::{Failure, FailureKind, HttpLink, LinkEvent, LinkIo};
use crate::util::Time;

impl HttpLink {
    /// Acts on the timers that are due by `due_by`, which is no later than `now`.
    pub(crate) fn handle_timeout(&mut self, now: Time, due_by: Time) {
        self.outbox.handle_timeout(due_by);
        self.tell_of_gap(due_by);
        while let Some(id) = self.transfers.pop_due(due_by) {
            let Some(transfer) = expected!(self.transfers.get(id)) else { continue };
            match (transfer.stage, transfer.purpose) {
                (Stage::Resting, _) => self.wake(id),
                (Stage::Body(status @ 300..), _) => {
                    self.hang_up(id, LinkIo::Abort);
                    self.end_body(now, id, status);
                }
                (_, Purpose::Confirmation) if self.outbox.release(id) => self.begin_listening(now),
                _ => self.fail(now, id, Failure::cut("it stalled past the limit `body_timeout`")),
            }
        }
        if matches!(self.session.phase, Phase::Lost(at) if at <= due_by) {
            self.renew(now);
        }
        if self.session.phase == Phase::Open
            && self.session.restore_at.is_some_and(|at| at <= due_by)
        {
            self.restore_settings(now);
        }
    }

    /// The server is known to be up again, so nothing need wait out its back-off.
    #[cfg(feature = "bridge")]
    pub(crate) fn retry_now(&mut self, now: Time) {
        self.listen_again();
        if let Phase::Lost(_) = self.session.phase {
            self.renew(now);
        }
    }

    pub(super) fn resend(&mut self, id: TransferId) {
        self.transfers.update(id, |it| (it.stage, it.is_resent) = (Stage::Queued, true));
        self.enqueue(id);
    }

    /// Ends a transfer that has come to nothing, and tells whoever waits for it.
    pub(super) fn fail(&mut self, now: Time, id: TransferId, failure: Failure) {
        let Some(transfer) = self.remove(now, id, LinkIo::Abort) else { return };
        match transfer.purpose {
            _ if self.session.phase == Phase::Closed => {}
            Purpose::Stream if self.is_sse() => {
                self.lose_sse_stream(now, failure);
                if let Phase::Lost(renewal) = &mut self.session.phase {
                    *renewal = (*renewal).max(now + transfer.retry());
                }
            }
            Purpose::Opening if transfer.is_own => self.fail_renewal(now, failure),
            // The server may be waiting for it still.
            Purpose::Confirmation
                if (failure.may_pass() || failure.kind == FailureKind::Denied)
                    && self.settings.recovers =>
            {
                self.fail_renewal(now, failure)
            }
            purpose => {
                if purpose == Purpose::Opening {
                    self.session.fail_to_open();
                }
                if purpose == Purpose::Chore
                    && transfer.is_own
                    && failure.kind != FailureKind::Refused
                {
                    self.session.restore_at = Some(now + LONGEST_BACKOFF);
                }
                self.gaps.is_open |= transfer.carries_notices() && failure.may_pass();
                // The server would wait for this answer for ever, and so would the call.
                if let Some(asker) = transfer.answered().and_then(|it| self.transfers.asker_of(it))
                {
                    let why = ["the answer to its question was lost, since it ", &failure.cause];
                    self.fail(now, asker, Failure::cut(&why.concat()));
                }
                let request = transfer.request.filter(|_| !transfer.is_own);
                let may_have_run = failure.may_have_run && !transfer.is_unsent();
                self.emit(LinkEvent::Failed(request, Failure { may_have_run, ..failure }));
            }
        }
    }
}
