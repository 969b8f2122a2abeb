//! What a gateway says of the mounts, and what it asks about them.

use super::Tagger;
use crate::endpoint::event::Inner;
use crate::endpoint::exposure::{Exposure, Gatehouse};
use crate::endpoint::mounts::ServerState;
use crate::endpoint::state::Transport;
use crate::endpoint::{Endpoint, Target};
use crate::mcp::{Principal, Topic};
use crate::util::prelude::*;

impl Endpoint {
    /// Hides every mount that is not [exposed](Self::expose) again. Returns the merged mount, which
    /// is at the root. `None` if a server has that path.
    pub(crate) fn begin_exposing(&mut self, tagger: Tagger, shows_others: bool) -> Option<usize> {
        let merged = match &self.mounts.gatehouse {
            Some(before) => before.merged,
            None if self.config.mounts.iter().any(String::is_empty) => None,
            None => Some(self.add_mount("") as u32),
        };
        let local = self.mounts.gatehouse.as_ref().and_then(|before| before.local);
        let grants = self.mounts.gatehouse.take().map(|before| before.grants).unwrap_or_default();
        self.mounts.gatehouse = Some(Gatehouse { merged, local, shows_others, tagger, grants });
        for mount in 0..self.config.mounts.len() {
            // Its last calls still need their tag.
            if let Some(exposure) = &mut self.mounts.entry(mount).exposure {
                let (tag, base) = (core::mem::take(&mut exposure.tag), exposure.base);
                *exposure = Exposure { tag, base, is_withdrawn: true, ..Exposure::default() };
            }
        }
        merged.map(|mount| mount as usize)
    }

    pub(crate) fn has_merged_mount(&self) -> bool {
        self.mounts.merged().is_some()
    }

    pub(crate) fn expose(&mut self, mount: usize, exposure: Exposure) {
        self.mounts.entry(mount).exposure = Some(exposure);
    }

    /// Serves a mount for the host's own application, and returns it.
    pub(crate) fn add_local_mount(&mut self, name: &str, path: &str) -> usize {
        let mount = self.add_mount(path);
        self.describe_mount(mount, name, false);
        self.server_report(mount).state = ServerState::Ready;
        if !self.has_local_mount() {
            self.set_healthy(true);
        }
        if let Some(gatehouse) = expected!(self.mounts.gatehouse.as_mut()) {
            gatehouse.local = Some(mount as u32);
        }
        mount
    }

    /// Such a server cannot fail to start, so the endpoint is of use whatever the others do.
    pub(crate) fn has_local_mount(&self) -> bool {
        self.mounts.gatehouse.as_ref().is_some_and(|gatehouse| gatehouse.local.is_some())
    }

    /// Whether a mount's server is `stateful`. For the merged mount, whether any is.
    pub(crate) fn keeps_sessions(&self, mount: usize) -> bool {
        self.mounts.get(mount as u32).is_some_and(|record| record.keeps_sessions)
    }

    pub(crate) fn set_keeps_sessions(&mut self, mount: usize, keeps_sessions: bool) {
        self.mounts.entry(mount).keeps_sessions = keeps_sessions;
    }

    /// Notes that a server may now list something else, to any of its clients.
    pub(crate) fn note_list_change(&mut self, mount: usize) {
        if let Some(record) = self.mounts.get_mut(mount as u32) {
            record.list_changes = record.list_changes.wrapping_add(1);
        }
    }

    /// It differs after each [`note_list_change`](Self::note_list_change).
    pub(crate) fn list_changes(&self, mount: usize) -> u32 {
        self.mounts.get(mount as u32).map_or(0, |record| record.list_changes)
    }

    /// Sets what `/status` says of a server, and tells a gateway if it has just become ready.
    pub(crate) fn set_server_state(&mut self, mount: usize, state: ServerState) {
        let before = core::mem::replace(&mut self.server_report(mount).state, state);
        if state == ServerState::Ready && before != state && self.mounts.has_gateway() {
            self.report_inner(Inner::Ready(mount));
        }
    }

    /// Each client that would hear of a change to a list, with its mount and its principal. It walks
    /// every session.
    pub(crate) fn list_watchers(&self, topic: &Topic) -> Vec<(Target, usize, Principal)> {
        let mut watchers = Vec::new();
        for (id, session) in self.sessions.iter() {
            if session.is_open() && session.transport != Transport::Branch {
                watchers.push((
                    id.into(),
                    session.mount() as usize,
                    session.peer.principal.clone(),
                ));
            }
        }
        for target in self.subscribers.subscribers(topic) {
            if let Target::Call(id) = target
                && let Some(entry) = self.calls.get(id).filter(|entry| !entry.is_inner())
            {
                watchers.push((target, entry.call.mount(), entry.call.peer().principal.clone()));
            }
        }
        watchers
    }

    /// Says `list_changed` to a client, also to one that has just lost its server.
    pub(crate) fn announce_list_change(&mut self, target: Target, topic: &Topic) {
        if let Ok(Some(stream)) = self.stream_for(target) {
            let message = self.frame_notification(target, topic.method(), None);
            self.deliver(stream, topic.method(), message);
        }
    }

    /// Whether a client's own session or listen has asked to hear of `topic`.
    pub(crate) fn is_subscribed(&self, target: Target, topic: &Topic) -> bool {
        self.subscribers.contains(target, topic)
    }

    /// Beside a gateway, the host's application speaks only for its own mount.
    pub(super) fn keep_local_targets(&self, targets: &mut Vec<Target>) {
        let Some(gatehouse) = &self.mounts.gatehouse else { return };
        targets.retain(|&target| {
            let mount = match target {
                Target::Session(id) => self.sessions.get(id).map(|it| it.mount()),
                Target::Call(id) => self.calls.get(id).map(|it| it.call.received.mount),
            };
            mount == gatehouse.local
        });
    }
}
