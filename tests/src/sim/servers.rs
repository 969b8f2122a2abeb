//! The bridge's part of the history: what the operator has set, and what has become of each child.

use mcploop_core::{Limits, Share, Time};

use super::gateway::plan::at;
use super::history::{History, RequestNo, SessionNo};
use super::remote::record::Post;
use super::script::{Ask, Program};
use super::settings::Settings;

pub(super) type ChildNo = usize;

/// The server of one mount, as it is now or as it was at some moment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Served {
    pub program: Program,
    pub settings: Settings,
    /// Counts its commands. Its children have this in their lists.
    pub edition: usize,
    /// Counts the reloads and restarts that called for new children.
    pub generation: usize,
    /// Counts all of them.
    pub changes: usize,
    pub removed_at: Option<Time>,
    /// When its generation began.
    pub since: Time,
    /// One of its children has misbehaved in this process, or may.
    pub is_troubled: bool,
    /// Its sessions may have been without a child at some time.
    pub may_have_rested: bool,
}

impl Served {
    pub fn share(&self) -> Share {
        if self.settings.stateful { Share::Session } else { self.settings.share }
    }

    pub fn is_shared(&self) -> bool {
        self.share() != Share::Session
    }
}

#[derive(Debug)]
pub(super) struct Spawned {
    pub mount: usize,
    /// As it was at the spawn.
    pub server: Served,
    /// Set if it is behind a site, and no process of the bridge's.
    pub post: Option<Post>,
    /// The session whose own `initialize` it was sent.
    pub owner: Option<SessionNo>,
    /// It has ended, closed a pipe or refused its client, and the bridge did not ask it to.
    pub is_broken: bool,
    /// It does not read its stdin, which is then not closed until its time is up.
    pub is_deaf: bool,
    /// It has had to wait for a client, to read or to answer.
    pub has_waited: bool,
    /// When a reload called for another.
    pub retired_at: Option<Time>,
    /// It began on a connection that had long been in the making. That may have been opened for a
    /// request from before a reload, and have carried one from after it.
    pub may_be_newer: bool,
    /// The bridge has closed its stdin, or has itself ended.
    pub is_stopped: bool,
}

impl Spawned {
    pub fn is_remote_session(&self) -> bool {
        self.post.is_some_and(|post| post.is_session)
    }

    /// Whether it stands for a remote server that cannot tell its clients apart.
    pub fn is_sessionless(&self) -> bool {
        self.post.is_some_and(|post| !post.is_session)
    }
}

/// The moment at which the bridge took a request.
#[derive(Clone, Copy, Debug)]
pub(super) struct Taken {
    pub call: mcploop_core::CallId,
    pub at: Time,
    pub mount: usize,
    pub has_session: bool,
    pub server: Served,
}

impl History {
    pub fn mount_of(&self, session: SessionNo) -> usize {
        self.identity(self.sessions[session].client).1.into()
    }

    /// Whether a session is on the route of this mount's server, or of the one that it stands in for.
    pub fn may_use(&self, session: SessionNo, mount: usize) -> bool {
        let own = self.mount_of(session);
        let stands_in = self.has_gateway() && at(mount) == (own, self.principal_of(session));
        own == mount || stands_in
    }

    /// `None` without a bridge, or before a reload has added one.
    pub fn server_of(&self, session: SessionNo) -> Option<&Served> {
        self.servers.get(self.mount_of(session))
    }

    /// A request's server as it was when it gave the request a child, or else when it took it.
    pub fn server_for(&self, request: RequestNo) -> Option<&Served> {
        let record = &self.requests[request];
        (record.child.map(|child| &self.spawned[child].server))
            .or(record.taken.as_ref().map(|taken| &taken.server))
            .or(self.server_of(record.session))
    }

    /// Whether the server keeps a session for this visit.
    pub fn is_session(&self, session: SessionNo) -> bool {
        let record = &self.sessions[session];
        !self.profile_of(session).version.is_stateless()
            && (record.id.is_some() || record.channel.is_some())
    }

    /// Whether its client has had a result for `initialize`.
    pub fn is_initialized(&self, session: SessionNo) -> bool {
        let mut requests = self.sessions[session].requests.iter().map(|&no| &self.requests[no]);
        requests.any(|request| request.ask == Ask::Initialize && request.has_result)
    }

    /// Whether a limit may make the bridge give up on a child that has done nothing wrong.
    pub fn may_break_children(&self) -> bool {
        !self.never_sheds() || self.config.limits.line_bytes != Limits::default().line_bytes
    }

    /// Whether the bridge may have had to choose between children, or to shed one.
    pub fn was_crowded(&self) -> bool {
        self.bridge.as_ref().is_some_and(|config| self.most_children >= config.max_children)
            || !self.never_sheds()
    }
}
