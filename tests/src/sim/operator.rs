//! Adds an operator to a script: settings for each server, reloads and restarts, and the requests
//! that those bear on.

use std::time::Duration;

use mcploop_core::{Sessions, Share};

use super::history::{LEVELS, RESOURCES};
use super::script::*;
use super::settings::Settings;
use super::source::Source;

/// The same script, with an operator's steps among its own.
pub fn add_to(mut script: Script, source: &mut Source<'_>) -> Script {
    script.is_operated = true;
    if let Some(Bridged { config, servers }) = &mut script.bridged {
        config.servers = servers.iter().map(|_| settings(source).into()).collect();
        config.max_starting = source.pick(&[config.max_starting, 1, 2]);
        servers.iter_mut().for_each(|server| server.lists = lists(source));
        // Less does not hold what a child is sent at its start on demand, so luck would decide who
        // is served.
        script.config.limits.total_bytes = script.config.limits.total_bytes.max(3000);
        // There may be no server for it until a reload.
        if let [_, .., last] = &mut script.clients[..] {
            last.mount = source.pick(&[last.mount, last.mount, 1]);
        }
    }
    // What one client leaves in a server's memory is found only by another of its kind.
    if source.one_in(2) {
        script.clients.push(Profile { principal: source.below(2) as u8, ..script.clients[0] });
    }
    // Hours and stops in the other steps end most sessions before the operator gets to them.
    script.steps.truncate(source.pick(&[45, 20, 8, 90]));
    for _ in 0..source.pick(&[2, 4, 8, 12]) {
        let (at, scene) = (source.below(script.steps.len() + 1), scene(source, &script));
        script.steps.splice(at..at, scene);
    }
    for at in (0..script.steps.len()).rev() {
        if matches!(script.steps[at], Step::ShutDown | Step::ShutDownNow) {
            let after = script.steps.len().min(at + 1 + source.below(6));
            script.steps.insert(after, Step::Restart(handover(source)));
        }
    }
    if script.config.sessions == Sessions::Never {
        stay_stateful(&mut script);
    }
    script
}

/// A path that stops keeping sessions takes no notice of their ids, which the clients cannot follow.
fn stay_stateful(script: &mut Script) {
    let Some(bridged) = &script.bridged else { return };
    let mut is_stateful = bridged.config.servers.iter().any(|settings| settings.stateful);
    for step in &mut script.steps {
        if let Step::Reload(_, Change::Add(_, settings) | Change::Set(settings)) = step {
            is_stateful |= settings.stateful;
            settings.stateful = is_stateful;
        }
    }
}

/// A few steps that reach something together which they would seldom reach by chance.
fn scene(source: &mut Source<'_>, script: &Script) -> Vec<Step> {
    let client = source.below(script.clients.len()) as u8;
    let act = |act| Step::Client(client, act, Delivery::Plain);
    let ask = |ask| act(Act::Request(ask, Handling::Answer, 0));
    let call = |handling| act(Act::Request(Ask::Tool, handling, 0));
    let (answered, held) = (call(Handling::Answer), call(Handling::Hold));
    let (listen, list, resource) =
        (act(Act::Listen), ask(Ask::List), source.below(RESOURCES) as u8);
    let (subscribe, publish) =
        (ask(Ask::Subscribe(resource)), Step::Serve(Work::Publish(resource, 1)));
    let wait = Step::Wait(Duration::from_secs(source.pick(&[2, 6, 31, 70])));
    let restart = Step::Restart(handover(source));
    let mount = script.clients[usize::from(client)].mount;
    let (reload, reload_again) = (reload(source, mount), reload(source, mount));
    let set_level = ask(Ask::SetLevel(source.below(LEVELS.len()) as u8));
    let upset = source.pick(&[reload, wait, restart]);
    let (sleep, cancel) = (Step::Child(0, Mishap::Sleep), act(Act::Cancel(0)));
    let other = source.below(script.clients.len()) as u8;
    let other_lists =
        Step::Client(other, Act::Request(Ask::List, Handling::Answer, 0), Delivery::Plain);

    let weights = [4, 3, 3, 2, 10, 3, 8, 8, 5, 6, 5, 3, 2, 2];
    let scenes = if script.bridged.is_some() { weights.len() } else { 4 };
    let mut steps = match source.weighted(&weights[..scenes]) {
        0 => vec![restart],
        1 => vec![listen, subscribe, publish, restart, listen, publish, act(Act::Resume(1, 0))],
        2 => vec![answered, restart, act(Act::Delete), Step::Restart(handover(source)), answered],
        3 => {
            let question = call(Handling::Question(1));
            vec![question, restart, question, act(Act::Answer(1, Reply::Accept))]
        }
        4 => vec![reload],
        5 => vec![Step::Together(source.below(4) as u8), reload, reload_again, answered],
        6 => vec![act(Act::Connect(Handling::Answer)), ask(Ask::Discover), listen, list],
        7 => vec![listen, list, upset, listen, other_lists, answered, list],
        8 => vec![set_level, subscribe, listen, upset, answered, publish],
        9 => vec![listen, answered, list, upset, other_lists, answered],
        10 => vec![held, reload, answered, wait, Step::Serve(Work::Answer(0, 0))],
        11 => vec![held, sleep, cancel, wait, answered],
        12 => vec![held, held, sleep, cancel, wait, Step::Child(0, Mishap::Wake)],
        _ => vec![held, wait, Step::Serve(Work::NotifyCall(0, 1, 0)), Step::NextDeadline],
    };
    if source.one_in(3) {
        steps.remove(source.below(steps.len()));
    }
    steps
}

/// Mostly of the server at `mount`.
fn reload(source: &mut Source<'_>, mount: u8) -> Step {
    let change = match source.weighted(&[5, 4, 3, 2]) {
        0 => Change::Restart(program(source)),
        1 => Change::Set(settings(source)),
        2 => Change::Add(program(source), settings(source)),
        _ => Change::Remove,
    };
    Step::Reload(if source.one_in(4) { 1 - mount } else { mount }, change)
}

pub(super) fn handover(source: &mut Source<'_>) -> Handover {
    use Handover::*;
    [Everything, Sessions, Upgrade, Crash][source.weighted(&[4, 1, 2, 1])]
}

pub(super) fn program(source: &mut Source<'_>) -> Program {
    use Start::*;
    let era = source.pick(&[Era::Handshake, Era::Handshake, Era::Stateless, Era::Dual]);
    let start = [Prompt, Slow, DiesOfProbe, IgnoresProbe, Dies][source.weighted(&[14, 2, 1, 1, 1])];
    Program { era, start, lists: lists(source), front: None }
}

fn lists(source: &mut Source<'_>) -> Lists {
    source.pick(&[Lists::Fixed, Lists::ByClient, Lists::Paged, Lists::Personal, Lists::Growing])
}

pub(super) fn settings(source: &mut Source<'_>) -> Settings {
    let (never, seconds) = (Duration::MAX, Duration::from_secs);
    let usual = Settings::default();
    Settings {
        share: source.pick(&[Share::Session, Share::Session, Share::Principal, Share::Everyone]),
        stateful: source.one_in(6),
        on_demand: !source.one_in(3),
        idle_stop: source.pick(&[never, never, never, seconds(1), seconds(30)]),
        call_timeout: source.pick(&[never, never, never, seconds(1), seconds(20)]),
        hang_timeout: source.pick(&[usual.hang_timeout, seconds(1), seconds(5), never]),
        ..usual
    }
}
