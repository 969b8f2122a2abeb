//! Scripts for the gateway that once broke a promise, cut down.

use std::time::Duration;

use mcploop_core::{BridgeConfig, Rights, Version};
use mcploop_tests::sim::script::*;

use crate::regressions::{SESSION, act, call, check};

pub const MERGED_SESSION: Profile = Profile { mount: MERGED, ..SESSION };

/// One server, `north`, and no `principals`.
pub fn plan(edit: impl FnOnce(&mut Entry)) -> Plan {
    let mut entry = Entry::new(Program::new(Era::Handshake, Start::Prompt));
    edit(&mut entry);
    let list_timeout = Duration::from_secs(10);
    Plan {
        entries: [Some(entry), None, None, None],
        principals: None,
        list_timeout,
        max_name_length: 48,
    }
}

pub fn merged(client: Profile, plans: &[Plan], steps: &[Step]) -> Script {
    Script {
        auth: Auth::Tokens,
        bridged: Some(Bridged { config: BridgeConfig::default(), servers: Vec::new() }),
        merging: Some(Merging { plans: plans.to_vec(), flaw: None }),
        is_operated: true,
        ..Script::new(&[client], steps)
    }
}

#[test]
fn a_client_is_told_that_its_state_is_gone_when_a_server_is_taken_away_and_given_back() {
    let first = plan(|it| it.settings.stateful = true);
    let forbidden = Plan { principals: Some(Vec::new()), ..first.clone() };
    let removed = Plan { entries: Default::default(), ..first.clone() };
    let answered = call(Handling::Answer);
    let steps = [answered, Step::Adopt(1), Step::Adopt(0), answered, answered];
    for second in [forbidden, removed] {
        let script = merged(MERGED_SESSION, &[first.clone(), second], &steps);
        check(&script, "told that the state is gone");
    }
}

#[test]
fn so_is_one_whose_server_is_stateful_no_more() {
    let plans = [plan(|it| it.settings.stateful = true), plan(|_| {})];
    let answered = call(Handling::Answer);
    let script = merged(MERGED_SESSION, &plans, &[answered, Step::Adopt(1), answered, answered]);
    check(&script, "told that the state is gone");
}

#[test]
fn a_new_command_is_listed_while_a_call_still_runs_on_the_stateful_child_of_the_old_one() {
    let plans =
        [0, 1].map(|edition| plan(|it| (it.settings.stateful, it.edition) = (true, edition)));
    let list = act(Act::Request(Ask::ListOf(Kind::Templates), Handling::Answer, 0));
    let steps = [call(Handling::Hold), Step::Adopt(1), list];
    check(&merged(MERGED_SESSION, &plans, &steps), "list complete");
}

#[test]
fn a_reader_is_not_let_through_to_a_new_command_by_the_list_of_the_old_one() {
    let mut reader = Rights::new("*");
    (reader.allow, reader.read_only) = (vec!["*".into()], true);
    let plans = [(0, Start::Prompt), (1, Start::Slow)].map(|(edition, start)| Plan {
        principals: Some(vec![reader.clone()]),
        ..plan(|it| (it.edition, it.program) = (edition, Program::new(Era::Stateless, start)))
    });
    // Only the first edition calls this tool read-only.
    let aim = act(Act::Aim(Aim { item: 2, ..Aim::default() }));
    let list = act(Act::Request(Ask::List, Handling::Answer, 0));
    let steps = [aim, list, Step::Adopt(1), call(Handling::Answer)];
    let client = Profile { version: Version::V2026_07_28, ..MERGED_SESSION };
    check(&merged(client, &plans, &steps), "hidden thing refused");
}

#[test]
fn the_waits_for_a_greeting_and_for_the_list_after_it_have_one_bound() {
    let mut slow = plan(|it| it.program.start = Start::Slow);
    let entry = slow.entries[0].clone();
    slow.entries.fill(entry);
    slow.entries[0].iter_mut().for_each(|it| it.program.lists = Lists::Mute);
    // Each server that comes up lets the others have `list_timeout` anew. The mute one is last.
    let mut steps = vec![act(Act::Request(Ask::List, Handling::Answer, 0))];
    for _ in 0..4 {
        steps.extend([Step::Wait(Duration::from_secs(1)); 7]);
        steps.push(Step::Child(0, Mishap::Wake));
    }
    steps.extend([Step::Wait(Duration::from_secs(1)); 10]);
    let client = Profile { version: Version::V2026_07_28, ..MERGED_SESSION };
    check(&merged(client, &[slow], &steps), "merged request waited");
}

#[test]
fn a_client_is_told_to_list_again_when_a_stateful_server_gets_a_new_command() {
    let mut reader = Rights::new("*");
    (reader.allow, reader.read_only) = (vec!["*".into()], true);
    let plans = [0, 1].map(|edition| Plan {
        principals: Some(vec![reader.clone()]),
        ..plan(|it| (it.settings.stateful, it.edition) = (true, edition))
    });
    let list = act(Act::Request(Ask::List, Handling::Answer, 0));
    for mishap in [Mishap::Stderr, Mishap::Crash] {
        let (called, struck) = (call(Handling::Answer), Step::Child(0, mishap));
        let steps = [act(Act::Listen), called, list, struck, Step::Adopt(1)];
        check(&merged(MERGED_SESSION, &plans, &steps), "told of new tools");
    }
}
