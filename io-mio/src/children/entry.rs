//! One server, as the host describes it.

use std::process::Command;
use std::sync::Arc;

use mcploop_core::{RemoteServer, ServerSettings};

use super::remotes::Connecting;
use super::tokens::Tokens;
use crate::{Outgoing, TokenSource};

/// One of the servers that a [`Supervisor`](super::Supervisor) is to serve.
#[derive(Debug)]
pub struct ServerEntry {
    pub(super) name: String,
    pub(super) path: String,
    pub(super) link: Link,
    pub(super) settings: ServerSettings,
    pub(super) tokens: Option<Tokens>,
}

#[derive(Debug)]
pub(super) enum Link {
    Command(Command),
    /// With the way to connect, for a supervisor that was given none.
    Remote(RemoteServer, fn() -> Arc<dyn Connecting>),
}

impl ServerEntry {
    /// A stdio server. `name` is for the log, and `path` is as in
    /// [`Config::mounts`](mcploop_core::Config::mounts). The command's standard streams are replaced
    /// by pipes.
    pub fn new(name: impl Into<String>, path: impl Into<String>, command: Command) -> Self {
        Self::linked(name.into(), path.into(), Link::Command(command))
    }

    /// A server at a URL, which is reached as [`Supervisor::outgoing`](super::Supervisor::outgoing)
    /// says. A program that calls neither links no HTTP client, resolver or outgoing TLS.
    pub fn remote(name: impl Into<String>, path: impl Into<String>, server: RemoteServer) -> Self {
        let link = Link::Remote(server, || Arc::new(Outgoing::from_env()));
        Self::linked(name.into(), path.into(), link)
    }

    fn linked(name: String, path: String, link: Link) -> Self {
        Self { name, path, link, settings: ServerSettings::default(), tokens: None }
    }

    /// Gives it these in place of the default settings.
    #[must_use]
    pub fn settings(self, settings: ServerSettings) -> Self {
        Self { settings, ..self }
    }

    /// Has a remote server's requests carry a bearer token from `source`, in place of any other
    /// `Authorization`. A stdio server ignores it.
    ///
    /// A reload that brings another source keeps the sessions, and asks that at the next request.
    #[must_use]
    pub fn tokens(self, source: Arc<dyn TokenSource>) -> Self {
        Self { tokens: Some(Tokens::new(source)), ..self }
    }

    /// What the log calls it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where it is mounted.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The command of a stdio server.
    pub fn command(&self) -> Option<&Command> {
        match &self.link {
            Link::Command(command) => Some(command),
            Link::Remote(..) => None,
        }
    }

    /// Where a remote server is.
    pub fn remote_server(&self) -> Option<&RemoteServer> {
        match &self.link {
            Link::Command(_) => None,
            Link::Remote(server, _) => Some(server),
        }
    }

    /// A remote server as the bridge is to know it.
    pub(super) fn bridged_server(&self) -> Option<RemoteServer> {
        let server = self.remote_server()?.clone();
        Some(if self.tokens.is_some() { server.with_tokens() } else { server })
    }

    /// Whether the two start the same process, as far as a command says, or reach the same remote
    /// server, and share it alike.
    pub(super) fn has_upstreams_of(&self, other: &Self) -> bool {
        let sharing = |it: &Self| (!it.settings.stateful).then_some(it.settings.share);
        let is_linked_alike = match (self.command(), other.command()) {
            (Some(one), Some(other)) => {
                one.get_program() == other.get_program()
                    && one.get_args().eq(other.get_args())
                    && one.get_envs().eq(other.get_envs())
                    && one.get_current_dir() == other.get_current_dir()
            }
            _ => self.bridged_server() == other.bridged_server(),
        };
        is_linked_alike && sharing(self) == sharing(other)
    }
}
