//! Serving the sessions that the last process [saved](super::save).

use super::HttpFlows;
use crate::endpoint::secrets::Secret;
use crate::endpoint::snapshot::{Identity, RestoreError, Snapshot};
use crate::endpoint::state::Returning;
use crate::endpoint::{Auth, Endpoint, Event, SessionId, Sessions};
use crate::mcp::{Level, Topic};
use crate::util::{Set, Time, prelude::*};
use crate::wire::{Object, frame};

/// The table grows to the highest slot. This bounds it where the limit on sessions does not.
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
        Room = "they are past a limit",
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
        for (cause, count) in Obstacle::NAMES.iter().zip(skipped).filter(|&(_, count)| count > 0) {
            self.log(Level::Warning, "saved sessions not restored", |_, record| {
                record.add("sessions", count.to_string());
                record.add("cause", *cause);
            });
        }
        // After the summaries, which a full queue of the log would lose.
        for &session in &opened {
            self.note_session_opened(session, Level::Debug, "session restored");
            self.events.emit(Event::SessionOpened(session));
        }
        Ok(Restored { sessions: opened.len(), skipped: skipped.iter().sum() })
    }

    /// Whether [`restore_sessions`](Self::restore_sessions) opened this session.
    pub fn is_restored(&self, session: SessionId) -> bool {
        self.sessions.is_restored(session)
    }

    /// The sessions that can be served, and how many met each obstacle.
    fn choose<'a>(
        &self,
        snapshot: Snapshot<'a>,
    ) -> (Vec<Returning<'a>>, [usize; Obstacle::NAMES.len()]) {
        let limits = &self.config.limits;
        let slots = limits.sessions.min(snapshot.sessions.len().saturating_add(MOST_EMPTY_SLOTS));
        let mut free_bytes = limits.total_bytes.saturating_sub(self.ledger.total());
        let mut token_holders = Set::default();
        if let Auth::Tokens(_, tokens) = &self.auth {
            for (principal, _) in tokens {
                token_holders.insert(&**principal);
            }
        }
        let (mut chosen, mut skipped) = (Vec::<Returning>::new(), [0; Obstacle::NAMES.len()]);
        for saved in snapshot.sessions {
            let checked = self.locate(&saved.identity).and_then(|(secret, slot, mount)| {
                self.check_welcome(&saved.identity, mount, &token_holders)?;
                let it = Returning { saved, secret, slot, mount };
                let has_room = (slot as usize) < slots
                    && self.sessions.key_at(slot).is_none()
                    && chosen.last().is_none_or(|last| last.slot < slot)
                    && it.saved.subscriptions.len() <= limits.subscriptions
                    && it.bytes() <= free_bytes.min(limits.subscription_bytes());
                if has_room { Ok(it) } else { Err(Obstacle::Room) }
            });
            match checked {
                Ok(returning) => {
                    free_bytes -= returning.bytes();
                    chosen.push(returning);
                }
                Err(obstacle) => skipped[obstacle as usize] += 1,
            }
        }
        (chosen, skipped)
    }

    /// A saved session's secret, slot and mount.
    fn locate(&self, saved: &Identity) -> Result<(Secret, u32, u32), Obstacle> {
        let parsed = Secret::parse(saved.id.as_bytes(), self.config.node_id.as_ref());
        let (secret, slot) = parsed.ok_or(Obstacle::Node)?;
        let mount = self.config.mounts.iter().position(|path| *path == saved.mount);
        Ok((secret, slot, mount.ok_or(Obstacle::Mount)? as u32))
    }

    fn check_welcome(
        &self,
        saved: &Identity,
        mount: u32,
        token_holders: &Set<&str>,
    ) -> Result<(), Obstacle> {
        let may_call = match (&self.auth, saved.principal.as_deref()) {
            // An app asks for verdicts only from its first step on, so this proves nothing yet.
            (Auth::Open, _) => true,
            (_, None) => false,
            (Auth::Host, Some(_)) => true,
            (Auth::Tokens(..), Some(name)) => token_holders.contains(&name),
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
