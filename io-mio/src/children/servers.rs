//! The server behind each mount, and what a new list of servers changes.

use std::process::Command;
use std::sync::Arc;

use mcploop_core::{Bridge, Endpoint};

use super::entry::{Link, ServerEntry};
use super::remotes::Remotes;
use crate::TokenSource;

pub(super) struct Servers {
    /// One that was removed stays until a later reload, since its last calls may yet need a child.
    list: Vec<Mounted>,
}

struct Mounted {
    /// These rise along the list, with gaps for the mounts that a gateway has added.
    mount: usize,
    entry: ServerEntry,
    is_served: bool,
}

impl Servers {
    pub(super) fn new(entries: Vec<ServerEntry>) -> Self {
        let mount = |(mount, entry)| Mounted { mount, entry, is_served: true };
        Self { list: entries.into_iter().enumerate().map(mount).collect() }
    }

    /// Each with its mount.
    pub(super) fn entries(&self) -> impl Iterator<Item = (usize, &ServerEntry)> {
        self.list.iter().map(|it| (it.mount, &it.entry))
    }

    /// `None` if a reload has made the server a remote one.
    pub(super) fn command(&mut self, mount: usize) -> Option<&mut Command> {
        let at = self.place_of(mount).ok()?;
        match &mut self.list[at].entry.link {
            Link::Command(command) => Some(command),
            Link::Remote(..) => None,
        }
    }

    pub(super) fn token_source(&self, mount: usize) -> Option<Arc<dyn TokenSource>> {
        Some(self.list[self.place_of(mount).ok()?].entry.tokens.as_ref()?.source.clone())
    }

    /// Has the bridge serve `list`, and logs what that changes.
    pub(super) fn replace(
        &mut self,
        list: Vec<ServerEntry>,
        remotes: Option<&dyn Remotes>,
        bridge: &mut Bridge,
        endpoint: &mut Endpoint,
    ) {
        let mut summary = Summary::default();
        // A remote one keeps its token, with which its sessions may still have to be ended.
        self.list.retain(|old| old.entry.tokens.is_some() || !bridge.is_gone(old.mount));
        for old in &mut self.list {
            if old.is_served && !list.iter().any(|new| new.path == old.entry.path) {
                old.is_served = false;
                bridge.remove_server(endpoint, old.mount);
                summary.removed.push(old.entry.name.clone());
            }
        }
        for new in list {
            match self.list.iter_mut().find(|old| old.entry.path == new.path) {
                Some(old) if old.is_served => {
                    old.update(new, remotes, bridge, endpoint, &mut summary)
                }
                _ => {
                    summary.added.push(new.name.clone());
                    let mount = start(&new, remotes, bridge, endpoint);
                    // It may have been served before, from another source.
                    bridge.expire_token(mount);
                    self.put(mount, new);
                }
            }
        }
        summary.log();
    }

    fn put(&mut self, mount: usize, entry: ServerEntry) {
        let new = Mounted { mount, entry, is_served: true };
        match self.place_of(mount) {
            Ok(at) => self.list[at] = new,
            Err(at) => self.list.insert(at, new),
        }
    }

    fn place_of(&self, mount: usize) -> Result<usize, usize> {
        self.list.binary_search_by_key(&mount, |it| it.mount)
    }
}

impl Mounted {
    fn update(
        &mut self,
        new: ServerEntry,
        remotes: Option<&dyn Remotes>,
        bridge: &mut Bridge,
        endpoint: &mut Endpoint,
        summary: &mut Summary,
    ) {
        let (mount, old) = (self.mount, &mut self.entry);
        let (is_restarted, is_reconfigured) =
            (!new.has_upstreams_of(old), new.settings != old.settings);
        if let (Some(old), Some(new)) = (&old.tokens, &new.tokens)
            && !Arc::ptr_eq(&old.source, &new.source)
        {
            bridge.expire_token(mount);
        }
        (old.link, old.settings, old.tokens) = (new.link, new.settings, new.tokens);
        if is_restarted {
            // This restarts it once, even if both its command and its settings ask for that.
            start(old, remotes, bridge, endpoint);
            summary.restarted.push(old.name.clone());
        } else if is_reconfigured {
            bridge.set_server_settings(endpoint, mount, old.settings.clone());
            summary.reconfigured.push(old.name.clone());
        } else {
            summary.unchanged += 1;
        }
    }
}

/// Has the bridge start a server, or restart the one at its path. Returns its mount.
fn start(
    entry: &ServerEntry,
    remotes: Option<&dyn Remotes>,
    bridge: &mut Bridge,
    endpoint: &mut Endpoint,
) -> usize {
    match entry.bridged_server().zip(remotes) {
        Some((server, remotes)) => remotes.add(bridge, endpoint, entry, server),
        None => bridge.add_server(endpoint, &entry.name, &entry.path, entry.settings.clone()),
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
