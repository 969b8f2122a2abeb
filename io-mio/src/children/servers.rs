//! The server behind each mount.

use std::process::Command;

use mcploop_core::{BridgeConfig, ServerSettings, Share};
use rustix::process::{Resource, Rlimit, getrlimit};

use super::entry::ServerEntry;
use super::process;

pub(super) struct Servers {
    /// By mount.
    entries: Vec<ServerEntry>,
    /// This process's limit at the start, which every child gets.
    descriptors: Rlimit,
}

impl Servers {
    pub(super) fn new(commands: Vec<Command>, paths: &[String], config: &BridgeConfig) -> Self {
        let mut servers = Self { entries: Vec::new(), descriptors: getrlimit(Resource::Nofile) };
        let mut unlisted = ServerSettings::default();
        if config.shared {
            unlisted.share = Share::Principal;
        }
        for (mount, (mut command, path)) in commands.into_iter().zip(paths).enumerate() {
            process::prepare(&mut command, servers.descriptors);
            let entry = ServerEntry::new(config.names.get(mount).unwrap_or(path), path, command);
            servers.entries.push(entry.settings(*config.servers.get(mount).unwrap_or(&unlisted)));
        }
        servers
    }

    pub(super) fn command(&mut self, mount: usize) -> &mut Command {
        &mut self.entries[mount].command
    }
}
