//! The server behind each mount, and what a new list of servers changes.

use std::process::Command;

use mcploop_core::{Bridge, BridgeConfig, Endpoint, ServerSettings, Share};
use rustix::process::{Resource, Rlimit, getrlimit};

use super::entry::ServerEntry;
use super::process;

pub(super) struct Servers {
    /// By mount. One that was removed stays, since its last calls may yet need a child.
    entries: Vec<ServerEntry>,
    /// By mount.
    is_served: Vec<bool>,
    /// This process's limit at the start, which every child gets.
    descriptors: Rlimit,
}

impl Servers {
    pub(super) fn new(commands: Vec<Command>, paths: &[String], config: &BridgeConfig) -> Self {
        let (is_served, descriptors) = (vec![true; paths.len()], getrlimit(Resource::Nofile));
        let mut servers = Self { entries: Vec::new(), is_served, descriptors };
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

    /// By mount.
    pub(super) fn entries(&self) -> &[ServerEntry] {
        &self.entries
    }

    pub(super) fn command(&mut self, mount: usize) -> &mut Command {
        &mut self.entries[mount].command
    }

    /// Has the bridge serve `list`, and logs what that changes.
    pub(super) fn replace(
        &mut self,
        list: Vec<ServerEntry>,
        bridge: &mut Bridge,
        endpoint: &mut Endpoint,
    ) {
        let mut summary = Summary::default();
        for (mount, old) in self.entries.iter().enumerate() {
            if self.is_served[mount] && !list.iter().any(|new| new.path == old.path) {
                self.is_served[mount] = false;
                bridge.remove_server(endpoint, mount);
                summary.removed.push(old.name.clone());
            }
        }
        for mut new in list {
            process::prepare(&mut new.command, self.descriptors);
            match self.entries.iter().position(|old| old.path == new.path) {
                Some(mount) if self.is_served[mount] => {
                    self.update(mount, new, bridge, endpoint, &mut summary);
                }
                _ => {
                    summary.added.push(new.name.clone());
                    self.add(new, bridge, endpoint);
                }
            }
        }
        summary.log();
    }

    fn add(&mut self, new: ServerEntry, bridge: &mut Bridge, endpoint: &mut Endpoint) {
        let mount = bridge.add_server(endpoint, &new.name, &new.path, new.settings);
        if mount < self.entries.len() {
            (self.entries[mount], self.is_served[mount]) = (new, true);
        } else {
            self.entries.push(new);
            self.is_served.push(true);
        }
    }

    fn update(
        &mut self,
        mount: usize,
        new: ServerEntry,
        bridge: &mut Bridge,
        endpoint: &mut Endpoint,
        summary: &mut Summary,
    ) {
        let old = &mut self.entries[mount];
        let (is_restarted, is_reconfigured) =
            (!new.has_children_of(old), new.settings != old.settings);
        (old.command, old.settings) = (new.command, new.settings);
        if is_restarted {
            // This restarts it once, even if both its command and its settings ask for that.
            bridge.add_server(endpoint, &old.name, &old.path, old.settings);
            summary.restarted.push(old.name.clone());
        } else if is_reconfigured {
            bridge.set_server_settings(endpoint, mount, old.settings);
            summary.reconfigured.push(old.name.clone());
        } else {
            summary.unchanged += 1;
        }
    }
}

/// What became of the servers, by name.
#[derive(Default)]
struct Summary {
    added: Vec<String>,
    removed: Vec<String>,
    restarted: Vec<String>,
    /// Their settings differ, and their children go on.
    reconfigured: Vec<String>,
    unchanged: u64,
}

impl Summary {
    fn log(&self) {
        let [added, removed, restarted, reconfigured] =
            [&self.added, &self.removed, &self.restarted, &self.reconfigured]
                .map(|it| it.join(","));
        log::info!(
            added = &*added, removed = &*removed, restarted = &*restarted,
            reconfigured = &*reconfigured, unchanged = self.unchanged;
            "reloaded the servers"
        );
    }
}
