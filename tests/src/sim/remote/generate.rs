//! Makes remote servers of some of a script's programs, and adds their troubles to its steps.

use std::time::Duration;

use mcploop_core::Limits;

use crate::sim::gateway::generate::gateway_script;
use crate::sim::gateway::plan::SERVERS;
use crate::sim::history::{LEVELS, RESOURCES};
use crate::sim::script::*;
use crate::sim::source::Source;
use crate::sim::{generate, operator};

/// A script for a bridge with remote servers and an operator, or for a gateway above it.
pub fn remote_script(source: &mut Source<'_>, has_gateway: bool) -> Script {
    let mut script = match has_gateway {
        true => gateway_script(source),
        false => operator::add_to(generate::bridge_script(source), source),
    };
    move_servers(&mut script, source);
    // Tight limits excuse much, so most runs have none.
    if !source.one_in(3) {
        script.config.limits = Limits::default();
    }
    if source.one_in(5) {
        script.config.limits.line_bytes = script.config.limits.line_bytes.min(20_000);
    }
    // Below these no remote server could be well, even after the healing.
    let limits = &mut script.config.limits;
    limits.line_bytes = limits.line_bytes.max(2000);
    limits.total_bytes = limits.total_bytes.max(20_000);
    limits.body_timeout = limits.body_timeout.max(Duration::from_millis(100));
    // With servers that do no wrong, as much is required as with children.
    let is_calm = source.one_in(4);
    // Which connection a request takes depends on when others became free, and no order holds
    // between two connections.
    script.is_compared = false;
    script.steps.truncate(source.pick(&[30, 10, 60, 120]));
    for _ in 0..source.pick(&[2, 4, 8]) {
        let (at, mut scene) = (source.below(script.steps.len() + 1), scene(source, &script));
        scene.retain(|step| !(is_calm && matches!(step, Step::Remote(..))));
        script.steps.splice(at..at, scene);
    }
    if source.one_in(3) {
        let life = source.pick(&[2, 30, 300]);
        demand_tokens(&mut script, Tokens { life, is_life_told: source.one_in(2) });
    }
    script
}

fn demand_tokens(script: &mut Script, tokens: Tokens) {
    let first = script.bridged.iter_mut().flat_map(|bridged| &mut bridged.servers);
    let reloaded = script.steps.iter_mut().filter_map(|step| match step {
        Step::Reload(_, Change::Add(program, _) | Change::Restart(program)) => Some(program),
        _ => None,
    });
    let plans = script.merging.iter_mut().flat_map(|merging| &mut merging.plans);
    let planned =
        plans.flat_map(|plan| plan.entries.iter_mut().flatten()).map(|it| &mut it.program);
    for front in first.chain(reloaded).chain(planned).filter_map(|it| it.front.as_mut()) {
        front.tokens = Some(tokens);
    }
}

fn move_servers(script: &mut Script, source: &mut Source<'_>) {
    let has_children = source.one_in(2);
    let mut choose = || (!(has_children && source.one_in(2))).then(|| front(source));
    let programs = script.bridged.iter_mut().flat_map(|bridged| &mut bridged.servers);
    programs.for_each(|program| put_behind(program, choose()));
    for step in &mut script.steps {
        if let Step::Reload(_, Change::Add(program, _) | Change::Restart(program)) = step {
            put_behind(program, choose());
        }
    }
    // An entry that two plans have in common stays so.
    let fronts = SERVERS.map(|_| [choose(), choose()]);
    for plan in script.merging.iter_mut().flat_map(|merging| &mut merging.plans) {
        for (entry, fronts) in plan.entries.iter_mut().zip(fronts) {
            if let Some(entry) = entry {
                put_behind(&mut entry.program, fronts[entry.edition % 2]);
            }
        }
    }
}

fn put_behind(program: &mut Program, front: Option<Front>) {
    let Some(front) = front else { return };
    program.front = Some(front);
    if front.style == Style::Sse {
        program.era = Era::Handshake;
    }
    if matches!(program.start, Start::DiesOfProbe | Start::IgnoresProbe) {
        program.start = Start::Prompt;
    }
    // It could tell nobody of the change, or its one list would show each client the others' calls.
    if program.lists == Lists::Growing && (!front.has_get || program.era != Era::Handshake) {
        program.lists = Lists::ByClient;
    }
}

fn front(source: &mut Source<'_>) -> Front {
    use Style::*;
    let style = source.pick(&[Json, Streams, Resumable, Resumable, Sse]);
    Front {
        has_get: style == Sse || !source.one_in(5),
        asks_on_get: source.one_in(4),
        retry: source.pick(&[None, None, Some(0), Some(500), Some(5000)]),
        keeps_alive: !source.one_in(6),
        is_named: source.one_in(4),
        ..Front::new(style)
    }
}

/// A few steps that reach something together which they would seldom reach by chance.
fn scene(source: &mut Source<'_>, script: &Script) -> Vec<Step> {
    let mut client = || source.below(script.clients.len()) as u8;
    let (client, other) = (client(), client());
    let act = |act| Step::Client(client, act, Delivery::Plain);
    let ask = |ask| act(Act::Request(ask, Handling::Answer, 0));
    let call = |handling| act(Act::Request(Ask::Tool, handling, 0));
    let (answered, held) = (call(Handling::Answer), call(Handling::Chat(1)));
    let other_holds =
        Step::Client(other, Act::Request(Ask::Tool, Handling::Hold, 0), Delivery::Plain);
    let (answer, progress) =
        (Step::Serve(Work::Answer(0, 0)), Step::Serve(Work::NotifyCall(0, 2, 0)));
    let (listen, subscribe) =
        (act(Act::Listen), ask(Ask::Subscribe(source.below(RESOURCES) as u8)));
    let set_level = ask(Ask::SetLevel(source.below(LEVELS.len()) as u8));
    let site = source.pick(&[0, 0, 0, 1, 2]);
    let strike = |trouble| Step::Remote(site, trouble);
    let (upset, again) = (strike(trouble(source)), strike(trouble(source)));
    let cut = strike(source.pick(&[Trouble::Cut(0), Trouble::EndStream(0), Trouble::Cut(1)]));
    let loss = strike(source.pick(&[Trouble::Forget, Trouble::Restart, Trouble::GoDown]));
    let (recover, lie) = (strike(Trouble::Recover), strike(lie(source)));
    let idle = Step::Idle(Duration::from_secs(source.pick(&[2, 6, 40])));
    let long = Step::Wait(Duration::from_secs(source.pick(&[70, 400, 1500])));
    let question = call(Handling::Question(1));

    let mut steps = match source.weighted(&[6, 8, 6, 6, 6, 4, 3, 3, 3, 2, 3]) {
        0 => vec![upset],
        1 => vec![answered, upset, call(Handling::Stream(2)), idle, recover, answered],
        2 => vec![answered, held, upset, progress, idle, answer, recover],
        3 => vec![answered, held, cut, progress, idle, answer],
        4 => vec![set_level, subscribe, listen, source.pick(&[loss, loss, upset]), Step::Mend],
        5 => vec![other_holds, answered, held, held, lie, answer, answer],
        6 => vec![answered, loss, Step::Together(2), answered, held, answered],
        7 => vec![listen, subscribe, loss, again, idle, answered, Step::Mend],
        8 => vec![answered, question, upset, act(Act::Answer(0, Reply::Accept)), idle],
        9 => vec![listen, subscribe, strike(Trouble::Flap), idle, recover],
        _ => vec![listen, answered, held, long, answer],
    };
    if source.one_in(4) {
        steps.remove(source.below(steps.len()));
    }
    steps
}

fn trouble(source: &mut Source<'_>) -> Trouble {
    use Trouble::*;
    let (pick, bytes) = (source.below(3) as u8, source.below(400) as u16);
    let status = Refusal::Status(source.pick(&[401, 403, 429, 500, 503, 200]));
    let refusal = source.pick(&[status, status, Refusal::Moved, Refusal::Loop, Refusal::Elsewhere]);
    let troubles = [
        (Recover, 2),
        (StallConnects, 2),
        (StallReads, 2),
        (StallWrites(source.pick(&[0, bytes])), 3),
        (Refuse, 2),
        (Cut(pick), 4),
        (CutNext(source.pick(&[0, bytes, bytes])), 6),
        (EndStream(pick), 2),
        (CloseKept, 1),
        (LoseKept, 3),
        (Forget, 3),
        (Restart, 3),
        (GoDown, 2),
        (TurnAway(refusal, source.pick(&[1, 1, 2, 30])), 9),
        (BadGateway, 2),
        (Flap, 1),
        (lie(source), 9),
    ];
    troubles[source.weighted(&troubles.map(|it| it.1))].0
}

fn lie(source: &mut Source<'_>) -> Trouble {
    use Lie::*;
    let lie = source.pick(&[
        WrongId,
        ForeignId,
        Twice,
        ForeignSession,
        ForeignEndpoint,
        Garbage,
        BrokenFraming,
        Oversized,
        Endless,
    ]);
    Trouble::Lie(lie, source.below(3) as u8)
}
