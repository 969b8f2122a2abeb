//! One server, as the host describes it.

use std::process::Command;

use mcploop_core::ServerSettings;

/// One of the servers that a [`Supervisor`](super::Supervisor) is to serve.
#[derive(Debug)]
#[cfg_attr(not(unix), allow(dead_code))]
pub struct ServerEntry {
    pub(super) name: String,
    pub(super) path: String,
    pub(super) command: Command,
    pub(super) settings: ServerSettings,
}

impl ServerEntry {
    /// `name` is for the log, and `path` is as in [`Config::mounts`](mcploop_core::Config::mounts).
    /// The command's standard streams are replaced by pipes.
    pub fn new(name: impl Into<String>, path: impl Into<String>, command: Command) -> Self {
        Self { name: name.into(), path: path.into(), command, settings: ServerSettings::default() }
    }

    /// Gives it these in place of the default settings.
    #[must_use]
    pub fn settings(self, settings: ServerSettings) -> Self {
        Self { settings, ..self }
    }

    /// Whether the two start the same process, as far as a command says, and share it alike.
    #[cfg(unix)]
    pub(super) fn has_children_of(&self, other: &Self) -> bool {
        let sharing = |it: &Self| (!it.settings.stateful).then_some(it.settings.share);
        let is_shared_alike = sharing(self) == sharing(other);
        let (one, other) = (&self.command, &other.command);
        is_shared_alike
            && one.get_program() == other.get_program()
            && one.get_args().eq(other.get_args())
            && one.get_envs().eq(other.get_envs())
            && one.get_current_dir() == other.get_current_dir()
    }
}
