//! The remote servers' part of the history, and what the checkers are shown of them.

use mcploop_core::{RemoteServer, RemoteTransport, ServerSettings, Share};

use super::plan::{Front, Slip, Style};
use crate::sim::history::{History, RequestNo};
use crate::sim::script::Start;
use crate::sim::servers::{ChildNo, Served};

pub(in crate::sim) type SiteNo = usize;
pub(in crate::sim) type SocketNo = usize;

/// The host of an origin that no operator has named.
pub(in crate::sim) const ELSEWHERE: &str = "elsewhere.test";
/// Every credential of the operator's has this in it.
pub(in crate::sim) const SECRET: &str = "s3cret";

/// A remote server, at an origin of its own.
#[derive(Debug)]
pub(in crate::sim) struct Site {
    pub mount: usize,
    pub front: Front,
    /// As it was when a reload gave its mount another URL, or a command.
    pub replaced: Option<Served>,
    /// It has done something in this process that may cost a call, or a session.
    pub is_harmed: bool,
}

/// What a child is to its site.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sim) struct Post {
    pub site: SiteNo,
    /// If not, it serves all of the requests that have none.
    pub is_session: bool,
}

/// What happens between the bridge and a remote server.
#[derive(Clone, Copy, Debug)]
pub(in crate::sim) enum Traffic<'a> {
    /// A connection is tried. `None` is [`ELSEWHERE`].
    Dialed { socket: SocketNo, site: Option<SiteNo> },
    /// A whole request arrives.
    Fetched { site: Option<SiteNo>, head: &'a str, body: &'a str },
    /// The bridge has been given the id of a child's session.
    Admitted { child: ChildNo },
    /// It has been given the answer to a request, or the end of the only stream that could bring it.
    Settled { request: RequestNo },
    /// It is given progress on a request's stream, which a stall or a cut may have held up.
    Progressed { request: RequestNo },
    /// It closes a stream that is still open: that of a call, or else the one of the session.
    Abandoned { child: ChildNo, request: Option<RequestNo> },
    /// It has been given this much of a message that never ends.
    Flooded { socket: SocketNo, bytes: usize },
    /// A connection has ended, at either side.
    Closed { socket: SocketNo },
    /// Long after their last trouble, the remote servers announce a change to this resource.
    Republished(u8),
}

impl History {
    /// The site that a mount has now.
    pub fn site_of(&self, mount: usize) -> Option<SiteNo> {
        self.sites.iter().rposition(|site| site.mount == mount && site.replaced.is_none())
    }

    pub fn server_at(&self, site: SiteNo) -> Served {
        self.sites[site].replaced.unwrap_or(self.servers[self.sites[site].mount])
    }

    /// Whether a child is behind a site that is harmed.
    pub fn is_harmed(&self, child: ChildNo) -> bool {
        self.spawned[child].post.is_some_and(|post| self.sites[post.site].is_harmed)
    }

    /// Whether any site of a mount is.
    pub fn has_harmed_site(&self, mount: usize) -> bool {
        self.sites.iter().any(|site| site.mount == mount && site.is_harmed)
    }

    pub fn has_time_to_delete(&self) -> bool {
        self.bridge.as_ref().is_some_and(|config| !config.stop_grace.is_zero())
    }

    /// Whether a child is behind a site that may never hear that its session has ended.
    pub fn may_be_left(&self, child: ChildNo) -> bool {
        self.is_harmed(child) || self.spawned[child].post.is_some() && !self.has_time_to_delete()
    }

    /// Whether a child's messages come on streams that say which call each belongs to.
    pub fn names_calls(&self, child: ChildNo) -> bool {
        self.spawned[child].post.is_some_and(|it| self.sites[it.site].front.style != Style::Sse)
    }

    /// Gives a mount whose program has just been set a new site, if that calls for one.
    pub fn place_site(&mut self, mount: usize, old: Option<Served>) {
        let program = self.servers[mount].program;
        if let (Some(site), Some(old)) = (self.site_of(mount), old) {
            if old.program == program {
                return;
            }
            self.sites[site].replaced = Some(old);
        }
        let is_harmed = program.start != Start::Prompt;
        let site = program.front.map(|front| Site { mount, front, replaced: None, is_harmed });
        self.sites.extend(site);
    }

    /// What the operator says of a mount's URL. `None` if it has a command.
    pub fn address_of(&self, mount: usize) -> Option<RemoteServer> {
        let site = self.site_of(mount)?;
        let front = self.sites[site].front;
        let transport = match (front.is_named, front.style) {
            (false, _) => RemoteTransport::Auto,
            (true, Style::Sse) => RemoteTransport::Sse,
            (true, _) => RemoteTransport::StreamableHttp,
        };
        let token = match front.flaw {
            Some(Slip::PassedToken) => "Bearer t0".into(),
            _ => format!("Bearer {SECRET}-{site}-a"),
        };
        let scheme = ["https", "http"][site % 2];
        let server =
            RemoteServer::new(&format!("{scheme}://{site}.test/mcp?key={SECRET}-{site}-q"))
                .and_then(|server| server.header("Authorization", &token))
                .and_then(|server| server.header("X-Key", &format!("{SECRET}-{site}-k")));
        let server = server.expect("a valid URL and headers").transport(transport);
        Some(if front.tokens.is_some() { server.with_tokens() } else { server })
    }

    /// The settings that the host gives the bridge for a mount.
    pub fn settings_given(&self, mount: usize) -> ServerSettings {
        let Served { mut settings, program, .. } = self.servers[mount];
        if program.front.is_some_and(|front| front.flaw == Some(Slip::SharedByAll)) {
            settings.share = Share::Everyone;
        }
        settings.into()
    }
}
