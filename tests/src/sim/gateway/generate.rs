//! Turns choices into a script for a gateway: its plans, and the steps that bear on them.

use std::time::Duration;

use mcploop_core::{BridgeConfig, Config, Rights, Sessions, Version};

use super::goods::TOOLS;
use super::plan::*;
use crate::sim::history::{LEVELS, RESOURCES};
use crate::sim::script::*;
use crate::sim::source::Source;
use crate::sim::{generate, operator};

/// A script for a gateway, its bridge and their children.
pub fn gateway_script(source: &mut Source<'_>) -> Script {
    // Half of the runs have only servers that begin well, where more can be required.
    let are_sound = !source.one_in(2);
    let mut plans = vec![first_plan(source, are_sound)];
    for _ in 0..source.pick(&[1, 2, 3, 0, 5]) {
        plans.push(next_plan(source, &plans[plans.len() - 1], are_sound));
    }
    // A fuzzer's bytes are spent by the steps below, so the scenes are chosen first.
    let clients: Vec<_> = (0..2 + source.below(4)).map(|_| client(source)).collect();
    let scenes: Vec<_> = (0..source.pick(&[4, 8, 12, 16]))
        .map(|_| (source.byte(), scene(source, &clients, plans.len())))
        .collect();

    let mut config = BridgeConfig::default();
    config.max_children = [config.max_children, 2, 4][source.weighted(&[10, 1, 1])];
    config.max_starting = source.pick(&[config.max_children, config.max_children, 4, 1]);
    config.pool_size = source.pick(&[config.pool_size, config.pool_size, 2]);
    let auth = if source.one_in(8) { Auth::Open } else { Auth::Tokens };
    let (is_roomy, length) = (!source.one_in(2), source.pick(&[20, 8, 45, 90]));
    let mut script = generate::script(source, auth, Some(Bridged { config, servers: Vec::new() }));
    if is_roomy {
        script.config = Config::default();
    }
    // Less does not hold what the children are sent at their start.
    script.config.limits.total_bytes = script.config.limits.total_bytes.max(20_000);
    // Less would refuse a request by the length of its path, or of its own number.
    script.config.limits.head_bytes = script.config.limits.head_bytes.max(512);
    // A path that stops keeping sessions takes no notice of their ids, which clients cannot follow.
    if script.config.sessions == Sessions::Never {
        script.config.sessions = Config::default().sessions;
    }
    script.steps.truncate(length);
    // Each scene stays whole, and the plans come in any order.
    let mut groups: Vec<_> = script.steps.iter().map(|&step| vec![step]).collect();
    for (at, scene) in scenes {
        groups.insert(usize::from(at) % (groups.len() + 1), scene);
    }
    let (steps, merging) = (groups.concat(), Some(Merging { plans, flaw: None }));
    // The metrics count the bytes that are buffered, which depends on the splits.
    script.is_compared &= !steps.iter().any(|it| matches!(it, Step::Client(_, Act::Look(_), _)));
    Script { steps, clients, is_operated: true, merging, ..script }
}

fn client(source: &mut Source<'_>) -> Profile {
    let server = source.below(SERVERS.len());
    // Nobody may use another's copy of a server by its path.
    let personal = place(server, Some(source.below(PRINCIPALS) as u8));
    let mount = [MERGED, server as u8, personal as u8][source.weighted(&[12, 5, 1])];
    let principal = source.below(PRINCIPALS) as u8;
    let mut profile = Profile { principal, mount, ..generate::profile(source, 1) };
    if profile.transport == Transport::Http && source.one_in(4) {
        profile.version = Version::V2026_07_28;
    }
    profile
}

fn first_plan(source: &mut Source<'_>, are_sound: bool) -> Plan {
    Plan {
        entries: std::array::from_fn(|_| (!source.one_in(5)).then(|| entry(source, are_sound))),
        principals: principals(source),
        list_timeout: Duration::from_millis(source.pick(&[10_000, 10_000, 1000, 100])),
        max_name_length: source.pick(&[48, 48, 24, 128]),
    }
}

fn next_plan(source: &mut Source<'_>, last: &Plan, are_sound: bool) -> Plan {
    let mut plan = last.clone();
    for _ in 0..1 + source.below(3) {
        let (new, slot) =
            (entry(source, are_sound), &mut plan.entries[source.below(SERVERS.len())]);
        match (source.weighted(&[6, 2, 3, 2, 2, 2, 1]), &mut *slot) {
            (0, _) => plan.principals = principals(source),
            (_, None) => *slot = Some(new),
            (1, _) => *slot = None,
            (2, Some(old)) => (old.program, old.edition) = (new.program, old.edition + 1),
            (3, Some(old)) => old.settings = new.settings,
            (4, Some(old)) => old.is_personal = new.is_personal,
            (5, Some(old)) => {
                (old.include_tools, old.exclude_tools) = (new.include_tools, new.exclude_tools)
            }
            (_, Some(old)) => old.prefix = new.prefix,
        }
    }
    plan
}

fn entry(source: &mut Source<'_>, are_sound: bool) -> Entry {
    let mut program = operator::program(source);
    if are_sound {
        program.start = Start::Prompt;
    } else if source.one_in(4) {
        program.lists = [Lists::Mute, Lists::Refused, Lists::Endless][source.weighted(&[4, 4, 1])];
    }
    let (is_personal, mut settings) = (source.one_in(3), operator::settings(source));
    settings.stateful |= source.one_in(8);
    Entry {
        settings,
        prefix: [None, Some(""), Some("p")][source.weighted(&[8, 1, 2])],
        include_tools: source.one_in(8).then(|| (0..4).map(|_| source.pick(&TOOLS)).collect()),
        exclude_tools: (0..source.pick(&[0, 0, 0, 1, 2])).map(|_| source.pick(&TOOLS)).collect(),
        is_personal: std::array::from_fn(|_| is_personal && source.one_in(2)),
        ..Entry::new(program)
    }
}

fn principals(source: &mut Source<'_>) -> Option<Vec<Rights>> {
    let mut principals = Vec::new();
    for name in ["0", "1", "2", "*"] {
        let mut rights = Rights::new(name);
        rights.allow = (0..source.pick(&[1, 2, 3, 4, 0])).map(|_| pattern(source, 6)).collect();
        rights.deny = (0..source.pick(&[0, 0, 1, 2])).map(|_| pattern(source, 0)).collect();
        rights.read_only = source.one_in(3);
        if !source.one_in(4) {
            principals.push(rights);
        }
    }
    (!source.one_in(6)).then_some(principals)
}

/// `everything` is the weight of `*`.
fn pattern(source: &mut Source<'_>, everything: u8) -> String {
    let (server, tool) = (source.pick(&SERVERS), TOOLS[source.weighted(&[4, 4, 2, 1, 1, 1, 1])]);
    match source.weighted(&[everything, 8, 5, 2, 1, 1, 1]) {
        0 => "*".into(),
        1 => format!("{server}__*"),
        2 => format!("{server}__{tool}"),
        3 => format!("*__{tool}"),
        4 => format!("{server}__{}*", &tool[..1]),
        5 => format!("{}*", &server[..3]),
        _ => format!("*{}*", source.pick(&["read", "it", "th__"])),
    }
}

/// A few steps that reach something together which they would seldom reach by chance.
fn scene(source: &mut Source<'_>, clients: &[Profile], plans: usize) -> Vec<Step> {
    let (client, other) = (source.below(clients.len()) as u8, source.below(clients.len()) as u8);
    let is_stateless = clients[usize::from(client)].version.is_stateless();
    let act = |act| Step::Client(client, act, Delivery::Plain);
    let ask = |ask| act(Act::Request(ask, Handling::Answer, 0));
    let call = |handling| act(Act::Request(Ask::Tool, handling, 0));
    let (answered, held, list, listen) =
        (call(Handling::Answer), call(Handling::Hold), ask(Ask::List), act(Act::Listen));
    let aim = Aim {
        server: source.below(SERVERS.len()) as u8,
        item: source.weighted(&[6, 5, 3, 1, 1, 2, 1, 1, 1]) as u8,
        spelling: [Spelling::Listed, Spelling::Foreign, Spelling::Disguised]
            [source.weighted(&[12, 1, 1])],
        is_modest: source.one_in(2),
    };
    let by_other = |act| Step::Client(other, act, Delivery::Plain);
    let other_asks = |ask| by_other(Act::Request(ask, Handling::Answer, 0));
    let uses = [Use::Prompt, Use::Read, Use::CompletePrompt, Use::CompleteTemplate, Use::Unknown];
    let used = ask(Ask::Use(source.pick(&uses)));
    let listed = ask(Ask::ListOf(source.pick(&[Kind::Prompts, Kind::Resources, Kind::Templates])));
    let resource = source.below(RESOURCES) as u8;
    let (subscribe, publish) =
        (ask(Ask::Subscribe(resource)), Step::Serve(Work::Publish(resource, 1)));
    let change = Step::Serve(Work::Publish(RESOURCES as u8, 1));
    let adopt = Step::Adopt(source.below(plans) as u8);
    let wait = Step::Wait(Duration::from_millis(source.pick(&[600, 6000, 11_000, 31_000])));
    let strike = |mishap| Step::Child(0, mishap);
    let restart = Step::Restart(operator::handover(source));
    let upsets = [adopt, strike(Mishap::Crash), wait, strike(Mishap::Sleep), restart];
    let upset = upsets[source.weighted(&[8, 3, 2, 1, 1])];
    let question = call(Handling::Question(1));

    // Only a client without a session has tasks, and only one with a session has state.
    let (tasks, states) = if is_stateless { (12, 0) } else { (0, 4) };
    let weights = [8, 6, 5, 4, 5, 6, 4, 3, 3, 3, 2, 2, 2, 2, 2, states, tasks];
    let mut steps = match source.weighted(&weights) {
        0 => vec![list, answered],
        1 => vec![answered, upset, answered, answered],
        2 => vec![used, listed, used, act(Act::Notify)],
        3 => vec![other_asks(Ask::List), answered, by_other(Act::Aim(aim)), other_asks(Ask::Tool)],
        4 => vec![listen, list, upset, answered, list],
        5 => vec![listen, subscribe, publish, upset, publish, used],
        6 => vec![
            held,
            upset,
            Step::Serve(Work::NotifyCall(0, 1, 0)),
            Step::Serve(Work::Answer(0, 0)),
        ],
        7 => vec![question, upset, act(Act::Answer(0, Reply::Accept))],
        8 => vec![act(Act::Batch(3, Handling::Answer))],
        9 => vec![listen, answered, list, change, list],
        10 => vec![act(Act::Look(source.pick(&["/status", "/metrics", "/nowhere"])))],
        11 => vec![Step::Together(source.below(5) as u8), list, answered, adopt, answered, list],
        12 => vec![answered, strike(Mishap::Sleep), listen, list, wait, strike(Mishap::Wake), list],
        13 => vec![
            act(Act::Connect(Handling::Answer)),
            ask(Ask::Discover),
            listed,
            Step::NextDeadline,
        ],
        14 => {
            let set_level = ask(Ask::SetLevel(source.below(LEVELS.len()) as u8));
            vec![set_level, listen, held, upset, Step::Serve(Work::NotifySession(0, 1, 0))]
        }
        15 => vec![answered, upset, Step::Adopt(source.below(plans) as u8), answered, answered],
        _ => {
            let (get, borrow) = (ask(Ask::GetTask), by_other(Act::Borrow(client, Borrowed::Task)));
            vec![call(Handling::Task(0)), get, borrow, upset, get]
        }
    };
    if source.one_in(4) {
        steps.remove(source.below(steps.len()));
    }
    steps.insert(0, act(Act::Aim(aim)));
    steps
}
