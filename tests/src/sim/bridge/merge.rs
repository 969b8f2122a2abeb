//! The host of a gateway: it carries out each plan, as the command does with a config file.

use std::collections::BTreeSet;

use mcploop_core::{
    Bridge, BridgeConfig, CloseReason, Event, Gateway, GatewayConfig, GatewayServer, Json,
};

use super::{Host, operate};
use crate::sim::app::find_tag;
use crate::sim::fact::Fact;
use crate::sim::gateway::plan::*;
use crate::sim::history::{History, RequestNo};
use crate::sim::script::{Change, Era, Handover, Program, Start};
use crate::sim::settings::Settings;
use crate::sim::world::World;

pub(super) struct Merger {
    pub gateway: Gateway,
    setup: Merging,
    /// The place of each mount.
    places: Vec<usize>,
    /// The requests that have come as events.
    seen: BTreeSet<RequestNo>,
}

impl Merger {
    /// Starts a process with the present plan, or the first.
    pub fn start(setup: &Merging, config: &BridgeConfig, world: &mut World) -> (Self, Bridge) {
        let history = &mut world.history;
        if !history.has_gateway() {
            history.gateway.plans.push(setup.plans[0].clone());
            for place in 0..=MERGED.into() {
                let idle = Program::new(Era::Dual, Start::Prompt);
                let entry = entry_at(history.plan(), place);
                let Entry { program, settings, .. } = entry.clone().unwrap_or(Entry::new(idle));
                operate::install(history, place, program, settings);
                history.servers[place].removed_at = entry.is_none().then_some(history.now);
            }
        }
        let plan = history.plan().clone();
        let mut places: Vec<_> =
            (0..MERGED.into()).filter(|&it| entry_at(&plan, it).is_some()).collect();
        let mut config = config.clone();
        config.names = places.iter().map(|&place| name_of(place)).collect();
        config.servers =
            places.iter().map(|&it| given(history.servers[it].settings, setup).into()).collect();
        config.remotes = places.iter().map(|&place| history.address_of(place)).collect();
        world.replace_server_at(places.iter().map(|&place| path_of(place)).collect());

        let endpoint = world.server.endpoint_mut();
        let bridge = Bridge::new(config, endpoint);
        let gateway = Gateway::new(gateway_config(&plan, setup), endpoint);
        places.push(MERGED.into());
        (Self { gateway, setup: setup.clone(), places, seen: BTreeSet::new() }, bridge)
    }

    pub fn place_of(&self, mount: usize) -> usize {
        self.places[mount]
    }

    /// False for what the gateway has made or passed on, which no client could see.
    pub fn is_from_client(&mut self, event: &Event) -> bool {
        let params = match event {
            Event::Call(call) => call.params(),
            Event::Notification(notification) => notification.params(),
            _ => return true,
        };
        find_tag(params).is_some_and(|request| self.seen.insert(request))
    }

    pub fn handle_timeout(&mut self, world: &mut World) {
        let now = world.history.now;
        let late = self.gateway.next_deadline().map(|deadline| (now, now.since(deadline)));
        world.history.gateway.overslept.extend(late);
        self.gateway.handle_timeout(world.server.endpoint_mut(), now);
    }

    pub fn notice_crash(&self, world: &mut World) {
        if self.setup.flaw == Some(Flaw::SharedFate) {
            for &session in world.history.handles.keys() {
                let _ = world.server.endpoint_mut().close_session(session, CloseReason::Failed);
            }
        }
    }

    fn mount_of(&self, place: usize) -> Option<usize> {
        self.places.iter().position(|&other| other == place)
    }
}

impl Host {
    pub(super) fn adopt_plan(&mut self, world: &mut World, number: usize) {
        let Some(merger) = &mut self.merger else { return };
        let (old, plan) = (world.history.plan().clone(), merger.setup.plans[number].clone());
        world.log(format_args!("{plan:?}"));
        world.history.gateway.plans.push(plan.clone());
        for place in 0..MERGED.into() {
            self.update(world, place, entry_at(&old, place), entry_at(&plan, place));
        }
        let Some(merger) = &mut self.merger else { return };
        let is_kept = |server: usize| {
            old.entries[server].is_none() || old.entries[server] == plan.entries[server]
        };
        if merger.setup.flaw != Some(Flaw::QuietReload) || !(0..SERVERS.len()).all(is_kept) {
            let config = gateway_config(&plan, &merger.setup);
            merger.gateway.set_config(world.server.endpoint_mut(), config);
        }
        end_displaced_sessions(&mut world.history, &old);
        self.is_settled = false;
        world.observe(Fact::Adopted);
    }

    fn update(&mut self, world: &mut World, place: usize, old: Option<Entry>, new: Option<Entry>) {
        let Some(merger) = &mut self.merger else { return };
        let (endpoint, mount) = (world.server.endpoint_mut(), merger.mount_of(place));
        let change = match (old, new, mount) {
            (Some(_), None, Some(mount)) => {
                self.bridge.remove_server(endpoint, mount);
                Change::Remove
            }
            (Some(old), Some(new), Some(mount))
                if (old.program, old.edition) == (new.program, new.edition) =>
            {
                if old.settings == new.settings {
                    return;
                }
                self.bridge.set_server_settings(
                    endpoint,
                    mount,
                    given(new.settings, &merger.setup).into(),
                );
                Change::Set(new.settings)
            }
            (_, Some(new), _) => {
                let settings = given(new.settings, &merger.setup);
                let expected = mount.unwrap_or(merger.places.len());
                merger.places.extend(mount.is_none().then_some(place));
                self.note_change(world, place, Change::Add(new.program, new.settings));
                let added =
                    self.add_server(world, place, (&name_of(place), &path_of(place)), settings);
                return assert_eq!(added, expected, "a path keeps its mount");
            }
            _ => return,
        };
        self.note_change(world, place, change);
    }

    /// Starts a gateway and its bridge in a new process. Gives what the old bridge had been told.
    pub(super) fn merge_again(&mut self, world: &mut World, handover: Handover) {
        let Some(old) = self.merger.take() else { return };
        let (merger, bridge) = Merger::start(&old.setup, &self.config, world);
        let old_bridge = std::mem::replace(&mut self.bridge, bridge);
        let said = |place| -> Option<Json> { old_bridge.remembered(old.mount_of(place)?) };
        for (mount, &place) in merger.places.iter().enumerate() {
            if let (Handover::Everything, Some(said)) = (handover, said(place)) {
                let is_read = self.bridge.remember(world.server.endpoint_mut(), mount, &said);
                assert!(is_read, "what was remembered cannot be read: {said}");
            }
        }
        self.merger = Some(merger);
    }
}

/// A session on a single route cannot follow its principal to another copy of the server.
fn end_displaced_sessions(history: &mut History, old: &Plan) {
    for session in 0..history.sessions.len() {
        let (who, (server, _)) = (history.principal_of(session), at(history.mount_of(session)));
        let has_moved = old.place_for(who, server) != history.plan().place_for(who, server);
        history.sessions[session].is_ended_by_reload |= has_moved && !history.is_merged(session);
    }
}

fn entry_at(plan: &Plan, place: usize) -> Option<Entry> {
    let (server, owner) = at(place);
    let mut entry = plan.entries[server].clone()?;
    entry.settings.waits_for_client = owner.is_some();
    owner
        .is_none_or(|owner| entry.is_personal.get(usize::from(owner)) == Some(&true))
        .then_some(entry)
}

fn given(mut settings: Settings, setup: &Merging) -> Settings {
    settings.stateful &= setup.flaw != Some(Flaw::NoState);
    settings
}

fn gateway_config(plan: &Plan, setup: &Merging) -> GatewayConfig {
    let mut config = GatewayConfig::default();
    (config.list_timeout, config.max_name_length) = (plan.list_timeout, plan.max_name_length);
    config.principals = plan.principals.clone();
    let texts = |names: &Vec<&str>| names.iter().map(|&name| name.into()).collect();
    for (no, entry) in plan.entries.iter().enumerate() {
        let Some(entry) = entry else { continue };
        let mut server = GatewayServer::new(SERVERS[no], path_of(no));
        server.prefix = entry.prefix.map(String::from);
        server.include_tools = entry.include_tools.as_ref().map(texts);
        server.exclude_tools = texts(&entry.exclude_tools);
        let owners = (0..PRINCIPALS as u8).filter(|&owner| entry.is_personal[usize::from(owner)]);
        server.personal_paths =
            owners.map(|owner| (owner.to_string(), path_of(place(no, Some(owner))))).collect();
        config.servers.push(server);
    }
    if let Some(flaw) = setup.flaw {
        spoil(&mut config, flaw, &setup.plans[0]);
    }
    config
}

fn spoil(config: &mut GatewayConfig, flaw: Flaw, first: &Plan) {
    for rights in config.principals.iter_mut().flatten() {
        match flaw {
            Flaw::NoDeny => rights.deny.clear(),
            Flaw::NoReadOnly => rights.read_only = false,
            _ => {}
        }
    }
    for server in &mut config.servers {
        match flaw {
            Flaw::NoToolLists => (server.include_tools, server.exclude_tools) = (None, Vec::new()),
            Flaw::LostTool => server.exclude_tools.push("read".into()),
            Flaw::WrongOwner => {
                for (owner, _) in &mut server.personal_paths {
                    *owner = if owner == "0" {
                        "1"
                    } else if owner == "1" {
                        "2"
                    } else {
                        "0"
                    }
                    .into();
                }
            }
            Flaw::WrongPrefix if server.prefix.is_none() => {
                let no = SERVERS.iter().position(|&name| name == server.name).unwrap_or(0);
                server.prefix = Some(SERVERS[(no + 1) % SERVERS.len()].into());
            }
            _ => {}
        }
    }
    match flaw {
        Flaw::NoRights => config.principals = None,
        Flaw::StaleRights => config.principals = first.principals.clone(),
        Flaw::LongWait => config.list_timeout *= 100,
        _ => {}
    }
}
