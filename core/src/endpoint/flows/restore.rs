//! Serving the sessions that the last process [saved](super::save).

use super::HttpFlows;
use crate::endpoint::ops::Subject;
use crate::endpoint::secrets::Secret;
use crate::endpoint::snapshot::{Identity, RestoreError, Snapshot};
use crate::endpoint::state::Returning;
use crate::endpoint::{Auth, Endpoint, Event, SessionId, Sessions};
use crate::mcp::{Level, Topic};
use crate::util::{Arc, Set, Time, prelude::*};
use crate::wire::{Object, frame};

/// The table grows to the highest slot, which no limit bounds: the last process may have had another.
const MOST_EMPTY_SLOTS: usize = 1 << 20;

/// What [`Endpoint::restore_sessions`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Restored {
    /// The sessions that are open again.
    pub sessions: usize,
    /// Those that this endpoint cannot serve. Its log says why, and their clients get 404.
    pub skipped: usize,
}

named_enum! {
    /// Why a saved session is not restored.
    #[derive(Clone, Copy, Debug)]
    enum Obstacle {
        Node = "the node id has changed",
        Mount = "their path is no longer served",
        Stateful = "their server is stateful now",
        Stateless = "no sessions are kept now",
        Principal = "their principal has no token",
        Expired = "they are past `session_idle`",
        Sessions = "they are past `sessions`",
        Subscriptions = "they are past `subscriptions`",
        Bytes = "they are past a limit on bytes",
    }
}

impl Endpoint {
    /// Opens the sessions that [`take_saved_sessions`](Self::take_saved_sessions) gave, under the
    /// same ids. Call it after [`set_authentication`](Self::set_authentication), and before the
    /// first request. Each raises [`Event::SessionOpened`], and no `initialize` follows.
    ///
    /// Delete the stored copy for good before you serve. If it were restored again after a crash,
    /// sessions that have closed since would come back.
    pub fn restore_sessions(&mut self, now: Time, saved: &[u8]) -> Result<Restored, RestoreError> {
        self.advance(now);
        if self.linked.report_gap.is_some() || self.is_draining() {
            return Err(RestoreError::TooLate);
        }
        let state = Snapshot::open(saved)?;
        let mut snapshot = Snapshot::read(state.as_str()).ok_or(RestoreError::Damaged)?;
        self.linked.http = Some(HttpFlows::ALL);
        self.linked.report_gap = Some(Self::report_gap);
        self.secrets.skip_to(snapshot.ids_issued);
        self.streams.skip_names_to(snapshot.last_stream);
        for closed in core::mem::take(&mut snapshot.tombstones) {
            if let Ok((secret, _, mount)) = self.locate(&closed) {
                let owner = (closed.principal, mount);
                self.sessions.restore_tombstone(secret, owner, closed.age, self.now);
            }
        }
        let (returning, skipped) = self.choose(snapshot);
        let Self { sessions, subscribers, ledger, now, .. } = self;
        let opened = sessions.restore(returning, *now, subscribers, ledger);
        self.log(Level::Info, "sessions restored", |_, record| {
            record.add("sessions", opened.len().to_string());
        });
        self.log_skipped(&skipped);
        // After the summaries, which a full queue of the log would lose.
        for &session in &opened {
            self.note_session_opened(session, Level::Debug, "session restored");
            self.events.emit(Event::SessionOpened(session));
        }
        Ok(Restored { sessions: opened.len(), skipped: skipped.len() })
    }

    /// Whether [`restore_sessions`](Self::restore_sessions) opened this session.
    pub fn is_restored(&self, session: SessionId) -> bool {
        self.sessions.is_restored(session)
    }

    /// The sessions that can be served, and those that cannot.
    fn choose<'a>(
        &self,
        snapshot: Snapshot<'a>,
    ) -> (Vec<Returning<'a>>, Vec<(Identity<'a>, Obstacle)>) {
        let limits = &self.config.limits;
        let slots = snapshot.sessions.len().saturating_add(MOST_EMPTY_SLOTS);
        let mut free_bytes = limits.total_bytes.saturating_sub(self.ledger.total());
        let token_holders = self.auth.listed();
        let (mut chosen, mut skipped) = (Vec::<Returning>::new(), Vec::new());
        for saved in snapshot.sessions {
            let checked = self.locate(&saved.identity).and_then(|(secret, slot, mount)| {
                self.check_welcome(&saved.identity, mount, &token_holders)?;
                let has_slot = (slot as usize) < slots
                    && self.sessions.key_at(slot).is_none()
                    && chosen.last().is_none_or(|last| last.slot < slot);
                if !has_slot || self.sessions.len() + chosen.len() >= limits.sessions {
                    Err(Obstacle::Sessions)
                } else if saved.subscriptions.len() > limits.subscriptions {
                    Err(Obstacle::Subscriptions)
                } else if saved.bytes() > free_bytes.min(limits.subscription_bytes()) {
                    Err(Obstacle::Bytes)
                } else {
                    Ok((secret, slot, mount))
                }
            });
            match checked {
                Ok((secret, slot, mount)) => {
                    free_bytes -= saved.bytes();
                    chosen.push(Returning { saved, secret, slot, mount });
                }
                Err(obstacle) => skipped.push((saved.identity, obstacle)),
            }
        }
        (chosen, skipped)
    }

    /// A warning for each cause, and then a line for each session.
    fn log_skipped(&mut self, skipped: &[(Identity, Obstacle)]) {
        for (index, &cause) in Obstacle::NAMES.iter().enumerate() {
            if let count @ 1.. = skipped.iter().filter(|it| it.1 as usize == index).count() {
                self.log(Level::Warning, "saved sessions not restored", |_, record| {
                    record.add("sessions", count.to_string());
                    record.add("cause", cause);
                });
            }
        }
        for (saved, obstacle) in skipped {
            let subject =
                Subject { mount: self.find_mount(saved), principal: saved.principal.clone() };
            self.log_about(&subject, Level::Info, "session not restored", |_, record| {
                record.add("path", [&saved.mount, "/mcp"].concat());
                record.add("cause", obstacle.as_str());
            });
        }
    }

    /// A saved session's secret, slot and mount.
    fn locate(&self, saved: &Identity) -> Result<(Secret, u32, u32), Obstacle> {
        let parsed = Secret::parse(saved.id.as_bytes(), self.config.node_id.as_ref());
        let (secret, slot) = parsed.ok_or(Obstacle::Node)?;
        Ok((secret, slot, self.find_mount(saved).ok_or(Obstacle::Mount)?))
    }

    fn find_mount(&self, saved: &Identity) -> Option<u32> {
        Some(self.config.mounts.iter().position(|path| *path == saved.mount)? as u32)
    }

    fn check_welcome(
        &self,
        saved: &Identity,
        mount: u32,
        token_holders: &Set<Arc<str>>,
    ) -> Result<(), Obstacle> {
        let may_call = match (&self.auth, &saved.principal) {
            (Auth::Open, None) => true,
            // Unlike a bridge, an app may yet ask for verdicts, at its first step.
            (Auth::Open, Some(_)) => self.linked.servers.is_none(),
            (_, None) => false,
            (Auth::Host | Auth::TokensOrHost(_), Some(_)) => true,
            (Auth::Tokens(_), Some(name)) => token_holders.contains(name),
        };
        if self.mounts.is_retired(mount) {
            Err(Obstacle::Mount)
        } else if !self.mounts.can_save_sessions(mount) {
            Err(Obstacle::Stateful)
        } else if self.config.sessions == Sessions::Never {
            Err(Obstacle::Stateless)
        } else if !may_call {
            Err(Obstacle::Principal)
        } else if saved.age >= self.config.limits.session_idle {
            Err(Obstacle::Expired)
        } else {
            Ok(())
        }
    }

    /// Tells a client that listens again that its resources may have changed. Nobody watched them
    /// between the two processes.
    fn report_gap(&mut self, session: SessionId) {
        let Some(stream) = self.streams.listener(session, &self.sessions) else { return };
        let mut notices = Vec::new();
        for topic in self.subscribers.topics_of(session.into()) {
            if let Topic::Resource(uri) = topic {
                let params = Object::new().text("uri", uri).finish();
                notices.push((topic.method(), frame::notification(topic.method(), Some(&params))));
            }
        }
        for (method, notice) in notices {
            self.deliver(stream, method, notice);
        }
    }
}
