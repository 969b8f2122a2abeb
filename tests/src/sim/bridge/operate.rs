//! What the operator does to the bridge: reloads, and a new bridge in a new process.

use std::time::Duration;

use mcploop_core::{Bridge, BridgeConfig};

use super::Host;
use crate::sim::fact::Fact;
use crate::sim::history::History;
use crate::sim::script::{Change, Handover, Lists, Program, Start};
use crate::sim::servers::Served;
use crate::sim::settings::Settings;
use crate::sim::world::World;

impl Host {
    pub(super) fn change(&mut self, world: &mut World, mount: usize, change: Change) {
        let old = world.history.servers.get(mount).filter(|it| it.removed_at.is_none());
        let change = match (change, old) {
            // A restart keeps a URL, and cannot give one.
            (Change::Restart(_), Some(old)) if old.program.front.is_some() => {
                Change::Restart(old.program)
            }
            (Change::Restart(new), Some(old)) if new.front.is_some() => {
                Change::Add(new, old.settings)
            }
            _ => change,
        };
        self.note_change(world, mount, change);
        let endpoint = world.server.endpoint_mut();
        match change {
            Change::Add(_, settings) => {
                let path = endpoint.config().mounts.get(mount).cloned().unwrap_or("/other".into());
                let given = self.add_server(world, mount, ("added", &path), settings);
                assert_eq!(given, mount, "a path keeps its mount");
            }
            Change::Remove => self.bridge.remove_server(endpoint, mount),
            Change::Restart(_) => self.bridge.restart_server(endpoint, mount),
            Change::Set(settings) => {
                self.bridge.set_server_settings(endpoint, mount, settings.into())
            }
        }
    }

    /// Adds what the history has at `place`, with this name and path. Returns its mount.
    pub(super) fn add_server(
        &mut self,
        world: &mut World,
        place: usize,
        (name, path): (&str, &str),
        settings: Settings,
    ) -> usize {
        let endpoint = world.server.endpoint_mut();
        match world.history.address_of(place) {
            Some(remote) => {
                self.bridge.add_remote_server(endpoint, name, path, settings.into(), remote)
            }
            None => self.bridge.add_server(endpoint, name, path, settings.into()),
        }
    }

    /// Puts in the history what the bridge is told.
    pub(super) fn note_change(&mut self, world: &mut World, mount: usize, change: Change) {
        let history = &mut world.history;
        let old = history.servers.get(mount).copied().filter(|it| it.removed_at.is_none());
        match (change, old) {
            (Change::Add(program, settings), _) => install(history, mount, program, settings),
            (_, None) => return,
            (Change::Restart(program), Some(old)) => install(history, mount, program, old.settings),
            (Change::Remove, Some(_)) => {
                begin_generation(history, mount);
                history.servers[mount].removed_at = Some(history.now);
            }
            (Change::Set(settings), Some(old)) => {
                let new = Served { settings, ..old };
                history.servers[mount] = new;
                if (old.share(), old.settings.stateful) != (new.share(), settings.stateful) {
                    begin_generation(history, mount);
                }
            }
        }
        let server = &mut history.servers[mount];
        (server.changes, server.may_have_rested) = (server.changes + 1, true);
        self.is_settled = false;
        let has_lost_state =
            old.is_some_and(|old| old.settings.stateful && old.generation != server.generation);
        if has_lost_state || server.removed_at.is_some() {
            for session in 0..history.sessions.len() {
                history.sessions[session].is_ended_by_reload |= history.may_use(session, mount);
            }
        }
        // Clients are told that the lists have changed.
        world.observe(Fact::Burst);
    }

    pub(super) fn begin_again(&mut self, world: &mut World, handover: Handover) {
        for no in 0..self.children.len() {
            self.children[no].end_with_host(world);
        }
        self.forget_remotes(world);
        match self.merger {
            Some(_) => self.merge_again(world, handover),
            None => self.bridge_again(world, handover),
        }
        for mount in 0..world.history.servers.len() {
            begin_generation(&mut world.history, mount);
            let server = &mut world.history.servers[mount];
            server.edition += usize::from(handover == Handover::Upgrade);
            (server.changes, server.may_have_rested) = (server.changes + 1, true);
            server.is_troubled = is_troublesome(server.program);
        }
        self.had_trouble = false;
        (self.is_paused, self.is_settled, self.failing_spawns) = (false, false, 0);
        world.observe(Fact::Burst);
    }

    fn bridge_again(&mut self, world: &mut World, handover: Handover) {
        self.config.servers = world.history.servers.iter().map(|it| it.settings.into()).collect();
        let new = new_bridge(self.config.clone(), world);
        let old = std::mem::replace(&mut self.bridge, new);
        for mount in 0..world.history.servers.len() {
            if world.history.servers[mount].removed_at.is_some() {
                self.bridge.remove_server(world.server.endpoint_mut(), mount);
            } else if let (Handover::Everything, Some(said)) = (handover, old.remembered(mount)) {
                world.observe(Fact::Remembered(&said));
                let is_read = self.bridge.remember(world.server.endpoint_mut(), mount, &said);
                assert!(is_read, "what was remembered cannot be read: {said}");
            }
        }
    }
}

/// A bridge for the history's servers.
pub(super) fn new_bridge(mut config: BridgeConfig, world: &mut World) -> Bridge {
    let history = &world.history;
    config.remotes = (0..history.servers.len()).map(|mount| history.address_of(mount)).collect();
    for (mount, settings) in config.servers.iter_mut().enumerate() {
        *settings = history.settings_given(mount);
    }
    Bridge::new(config, world.server.endpoint_mut())
}

fn is_troublesome(program: Program) -> bool {
    program.start != Start::Prompt
        || matches!(program.lists, Lists::Mute | Lists::Refused | Lists::Endless)
}

/// Records a new command for a mount, or for the next one.
pub(super) fn install(history: &mut History, mount: usize, program: Program, settings: Settings) {
    let is_troubled = is_troublesome(program);
    let Some(old) = history.servers.get_mut(mount) else {
        history.servers.push(Served {
            program,
            settings,
            edition: 0,
            generation: 0,
            changes: 0,
            removed_at: None,
            since: history.now,
            is_troubled,
            may_have_rested: settings.on_demand || settings.idle_stop != Duration::MAX,
        });
        return history.place_site(mount, None);
    };
    let (edition, is_troubled) = (old.edition + 1, is_troubled || old.is_troubled);
    let before = *old;
    *old = Served { program, settings, edition, is_troubled, removed_at: None, ..before };
    history.place_site(mount, Some(before));
    begin_generation(history, mount);
}

fn begin_generation(history: &mut History, mount: usize) {
    let server = &mut history.servers[mount];
    (server.generation, server.since) = (server.generation + 1, history.now);
    for child in history.spawned.iter_mut().filter(|child| child.mount == mount) {
        child.retired_at.get_or_insert(history.now);
    }
}
