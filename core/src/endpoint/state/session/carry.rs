//! What the table gives to the next process, and takes from the last one.

use core::time::Duration;

use super::{Holdings, Phase, Session, SessionTable, Transport, UNUSED_SINCE_RESTORE};
use crate::endpoint::SessionId;
use crate::endpoint::secrets::Secret;
use crate::endpoint::snapshot::{Identity, SavedSession};
use crate::endpoint::state::{Holder, Ledger, Subscribers};
use crate::mcp::{Principal, Topic};
use crate::util::{Arc, Time, prelude::*};

/// A saved session that may be served again, and its place here.
#[derive(Debug)]
pub(crate) struct Returning<'a> {
    pub(crate) saved: SavedSession<'a>,
    pub(in crate::endpoint) secret: Secret,
    pub(crate) slot: u32,
    pub(crate) mount: u32,
}

impl SessionTable {
    /// `idle_since` is `None` for a session that is in use. `paths` are those of the mounts.
    pub(in crate::endpoint) fn describe<'a>(
        &'a self,
        id: SessionId,
        idle_since: Option<Time>,
        now: Time,
        paths: &'a [String],
        subscribers: &'a Subscribers,
    ) -> Option<SavedSession<'a>> {
        let session = expected!(self.get(id))?;
        let age = match idle_since {
            None => Duration::ZERO,
            Some(_) if session.is_unused_since_restore() => match session.idle_check {
                Time::NEVER => Duration::ZERO,
                expiry => self.limits.session_idle.saturating_sub(expiry.since(now)),
            },
            Some(since) => now.since(since),
        };
        let mut subscriptions = Vec::new();
        for topic in subscribers.topics_of(id.into()) {
            if let Topic::Resource(uri) = topic {
                subscriptions.push(uri.into());
            }
        }
        Some(SavedSession {
            identity: Identity {
                id: self.secret_text(id),
                mount: paths.get(session.mount as usize)?.into(),
                principal: session.peer.principal.clone(),
                age,
            },
            peer: alloc::borrow::Cow::Borrowed(&session.peer),
            log_level: session.log_level,
            subscriptions,
            is_listening: self.listening.contains(&id),
            requests_sent: session.holdings.requests_sent,
        })
    }

    pub(in crate::endpoint) fn describe_tombstones<'a>(
        &self,
        now: Time,
        paths: &'a [String],
    ) -> Vec<Identity<'a>> {
        let mut described = Vec::new();
        for (secret, (principal, mount), age) in self.tombstones.iter(now) {
            let Some(path) = paths.get(*mount as usize) else { continue };
            // A tombstone is found without its slot.
            let id = secret.to_text(self.node.as_ref(), 0);
            described.push(Identity { id, mount: path.into(), principal: principal.clone(), age });
        }
        described
    }

    /// Takes the place of `retire_id` for a session that was saved. Its id is still good, so it
    /// leaves no tombstone, and its client is told to come back.
    pub(crate) fn hand_over(&mut self, id: SessionId) {
        self.stop_idle_check(id);
        self.has_handed_over = true;
    }

    /// Whether this session came from the last process.
    pub(crate) fn is_restored(&self, id: SessionId) -> bool {
        self.restored.binary_search(&id).is_ok()
    }

    /// Opens sessions in slots that are free, and given in rising order. The caller has checked
    /// the limits. Returns their handles.
    pub(crate) fn restore(
        &mut self,
        returning: Vec<Returning>,
        now: Time,
        subscribers: &mut Subscribers,
        ledger: &mut Ledger,
    ) -> Vec<SessionId> {
        self.table.fill(&mut returning.iter().map(|it| (it.slot, Session::restored(it))));
        for Returning { saved, slot, .. } in returning {
            let Some(id) = expected!(self.key_at(slot)) else { continue };
            let Some(session) = expected!(self.table.get_mut(id)) else { continue };
            ledger.charge(Holder::Session(id), &mut session.charged, session.peer.len());
            for uri in saved.subscriptions {
                let topic = Topic::Resource(uri.into());
                expected!(self.set_subscription(id, topic, true, subscribers, ledger).ok());
            }
            if saved.is_listening {
                self.listening.insert(id);
            }
            self.check_idle_at(
                id,
                now + self.limits.session_idle.saturating_sub(saved.identity.age),
            );
            self.restored.push(id);
        }
        self.restored.clone()
    }

    pub(in crate::endpoint) fn restore_tombstone(
        &mut self,
        secret: Secret,
        owner: (Principal, u32),
        age: Duration,
        now: Time,
    ) {
        self.tombstones.insert(secret, owner, age, now, self.limits.tombstones());
    }
}

impl SavedSession<'_> {
    /// What it will count against the budget.
    pub(crate) fn bytes(&self) -> usize {
        let uris = self.subscriptions.iter();
        self.peer.len() + uris.map(|uri| Subscribers::cost_of_name(uri)).sum::<usize>()
    }
}

impl Session {
    fn restored(&Returning { ref saved, secret, mount, .. }: &Returning) -> Self {
        let peer = Arc::new(saved.peer.clone().into_owned());
        Self {
            log_level: saved.log_level,
            phase: Phase::Open,
            holdings: Holdings { requests_sent: saved.requests_sent, ..Holdings::default() },
            ..Self::new(Transport::Streamable, mount, peer, secret, UNUSED_SINCE_RESTORE)
        }
    }
}
