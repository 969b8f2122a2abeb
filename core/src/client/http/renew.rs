//! A session's beginning, and its replacement once the server has lost it.
//!
//! The new session is sent the old one's `initialize`, log level and subscriptions. A request that
//! was refused for its session has not run, and follows those.

use core::time::Duration;

use super::session::Phase;
use super::streams::{LONGEST_BACKOFF, SHORT_LIFE};
use super::transfers::{Purpose, Stage, Transfer, TransferId};
use super::{Failure, FailureKind, HttpLink, LinkEvent, LinkIo, RemoteTransport};
use crate::util::{Time, backoff, prelude::*};
use crate::wire::{Message, RpcError, json};

/// How long everything waits for `notifications/initialized` to be accepted.
pub(super) const CONFIRMATION_PATIENCE: Duration = Duration::from_secs(5);
/// Wrong credentials, tried often, may get their account locked.
const LONGEST_DENIED_BACKOFF: Duration = Duration::from_secs(300);

impl HttpLink {
    /// `server/discover` need not list the older revisions, and `initialize` is a breach of the
    /// protocol if there are none. So a GET goes in its place, which a server with sessions refuses
    /// with 400 for naming none. From any other, the older era has nothing more to offer.
    pub(super) fn asks_about_sessions(&self, transfer: &Transfer) -> bool {
        self.settings.doubts_sessions && transfer.purpose == Purpose::Opening
    }

    pub(super) fn take_word_on_sessions(&mut self, now: Time, id: TransferId, status: u16) {
        let has_none = matches!(status, 200..300 | 404 | 405);
        self.hang_up(id, if status < 300 { LinkIo::Abort } else { LinkIo::Finish });
        if has_none || self.session.phase == Phase::Closed {
            let error = RpcError::method_not_found("initialize");
            return self.fail(now, id, Failure::of_status(404, Some(error), true));
        }
        self.settings.doubts_sessions = false;
        self.transfers.update(id, |it| it.stage = Stage::Queued);
    }

    /// The server has answered `initialize`.
    pub(super) fn end_opening(&mut self, now: Time, initialize: Message, response: &Message) {
        let is_renewal = self.session.phase == Phase::Renewing;
        let Ok(result) = response.outcome() else {
            self.session.fail_to_open();
            if is_renewal {
                self.give_up_on_session("has lost its session, and refused a new one");
            }
            return;
        };
        let version = json::string_member(result.as_str(), "protocolVersion");
        let version = version.filter(|it| it.len() <= 64).map(String::from);
        if is_renewal && version != self.session.version {
            return self.give_up_on_session("has lost its session, and changed its version");
        }
        if self.transport == RemoteTransport::Auto {
            self.transport = RemoteTransport::StreamableHttp;
        }
        let session = &mut self.session;
        (session.phase, session.version, session.opened_at) = (Phase::Open, version, now);
        (session.initialize, session.stateless_version) = (Some(initialize), None);
        if let Some(initialized) = session.initialized.clone() {
            self.confirm_session(now, initialized);
        }
        self.restore_settings(now);
        if is_renewal {
            self.close_gap(now);
        }
    }

    pub(super) fn restore_settings(&mut self, now: Time) {
        self.session.restore_at = None;
        // They go before any change that has been asked for since.
        for setting in self.session.settings() {
            let id = self.transfers.insert(Transfer::own(Purpose::Chore, setting));
            self.outbox.push_chore(id, true);
            self.outbox.have_calls_await(id, now);
        }
    }

    pub(super) fn confirm_session(&mut self, now: Time, initialized: Message) {
        let id = self.transfers.insert(Transfer::own(Purpose::Confirmation, initialized));
        self.transfers.set_deadline(id, Some(now + CONFIRMATION_PATIENCE));
        self.enqueue(id);
    }

    /// The server has refused a transfer, since it does not know the session that it was sent in.
    pub(super) fn take_unknown_session(&mut self, now: Time, id: TransferId, failure: Failure) {
        let Some(transfer) = expected!(self.transfers.get(id)) else { return };
        let is_news = transfer.epoch == self.session.epoch;
        if transfer.purpose == Purpose::Confirmation && self.settings.recovers {
            // Another would fare no better, and those who wait would wait for ever.
            return self.give_up_on_session("does not know the session that it has just begun");
        } else if transfer.has_streamed {
            self.fail(now, id, Failure::cut("it has lost its session"));
        } else if transfer.request.is_none() || transfer.is_own {
            self.remove(now, id, LinkIo::Abort);
        } else if self.settings.recovers && !transfer.is_resent {
            self.outbox.release(id);
            self.resend(id);
        } else {
            self.fail(now, id, Failure { error: failure.error, ..left_without_session() });
        }
        if is_news {
            self.lose_session(now);
        }
    }

    /// In HTTP+SSE a session lasts as long as its stream.
    pub(super) fn lose_sse_stream(&mut self, now: Time, failure: Failure) {
        if self.session.phase == Phase::Open {
            return self.lose_session(now);
        }
        self.session.endpoint = None;
        // Unless it is a server of that transport after all, its first word says more.
        let first = self.first_failure.take().inspect(|_| self.transport = RemoteTransport::Auto);
        let is_telling = failure.may_pass() || failure.kind == FailureKind::Denied;
        let failure = first.filter(|_| !is_telling).unwrap_or(failure);
        for id in self.outbox.first().into_iter().chain(self.transfers.keys()) {
            let Some(transfer) = self.transfers.get(id) else { continue };
            // A request of an earlier session was delivered, whatever has become of this one.
            let is_earlier = transfer.epoch != self.session.epoch && !transfer.is_unsent();
            let cut = || Failure::cut("its stream has ended");
            self.fail(now, id, if is_earlier { cut() } else { failure.clone() });
        }
    }

    pub(super) fn lose_session(&mut self, now: Time) {
        if !self.settings.recovers || self.session.initialize.is_none() {
            return self.emit(LinkEvent::Failed(None, Failure::session_lost()));
        }
        let session = &mut self.session;
        let has_lasted = session.phase == Phase::Open && now.since(session.opened_at) >= SHORT_LIFE;
        session.setbacks = if has_lasted { 1 } else { session.setbacks.saturating_add(1) };
        if session.phase == Phase::Open {
            self.emit(LinkEvent::SessionLost);
        }
        let session = &mut self.session;
        session.phase = Phase::Lost(now + backoff(session.setbacks, LONGEST_BACKOFF));
        (session.id, session.endpoint) = (None, None);
        session.epoch += 1;
        for id in self.transfers.keys() {
            let Some(transfer) = self.transfers.get(id) else { continue };
            if transfer.request.is_none() || transfer.is_own {
                self.remove(now, id, LinkIo::Abort);
            } else if transfer.is_unsent() {
                // One that went on waiting would have session after session begun, with no pause.
                if self.session.epoch - transfer.epoch > 1 {
                    self.fail(now, id, left_without_session());
                }
            } else if !transfer.stage.is_connected() || transfer.is_asking() {
                self.fail(now, id, Failure::cut("it has lost its session"));
            } else if self.is_sse() && transfer.deadline().is_none() {
                // Its answer cannot come. Only its POST's status can still say that it did not run.
                self.transfers.set_deadline(id, Some(now + self.settings.timeout));
            }
        }
    }

    pub(super) fn renew(&mut self, now: Time) {
        let Some(initialize) = expected!(self.session.initialize.clone()) else { return };
        self.session.phase = Phase::Renewing;
        let id = self.transfers.insert(Transfer::own(Purpose::Opening, initialize));
        self.transfers.set_deadline(id, Some(now + self.settings.timeout));
        self.enqueue(id);
    }

    /// What waits for the new session fails, and the next request tries again.
    pub(super) fn fail_renewal(&mut self, now: Time, mut failure: Failure) {
        if !failure.may_pass() && failure.kind != FailureKind::Denied {
            return self
                .give_up_on_session(&["has lost its session, and ", &failure.cause].concat());
        }
        if failure.kind == FailureKind::Cut {
            failure = Failure::new(FailureKind::Down, "has not completed its handshake");
        }
        failure.error = None;
        for id in self.transfers.keys() {
            let is_waiting = |it: &Transfer| it.is_unsent() && it.request.is_some() && !it.is_own;
            if self.transfers.get(id).is_some_and(is_waiting) {
                self.fail(now, id, failure.clone());
            }
        }
        self.lose_session(now);
        if failure.kind == FailureKind::Denied {
            let wait = backoff(self.session.setbacks, LONGEST_DENIED_BACKOFF);
            self.session.phase = Phase::Lost(now + wait);
        }
        self.emit(LinkEvent::Failed(None, failure));
    }

    /// The link is of no more use, and sends nothing until its owner closes it.
    fn give_up_on_session(&mut self, cause: &str) {
        self.session.phase = Phase::Failed;
        self.emit(LinkEvent::Failed(None, Failure::new(FailureKind::SessionLost, cause)));
    }
}

/// The failure of one request that has not run, on a link that goes on.
fn left_without_session() -> Failure {
    Failure { kind: FailureKind::Broken, ..Failure::session_lost() }
}
