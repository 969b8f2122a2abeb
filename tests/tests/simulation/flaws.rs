//! Each of the gateway's checkers can fail: a host that betrays its plans is caught.

use std::time::Duration;

use mcploop_core::{Rights, Version};
use mcploop_tests::sim;
use mcploop_tests::sim::script::*;

use crate::gateway_regressions::{MERGED_SESSION, merged, plan};
use crate::regressions::{act, call};

/// Requires that a script is sound, and that with the flaw `checker` is the first to object.
#[track_caller]
fn assert_caught(mut script: Script, flaw: Flaw, checker: &str) {
    sim::assert_sound(&script, &"with no flaw");
    script.merging.iter_mut().for_each(|merging| merging.flaw = Some(flaw));
    let caught = sim::run(&script).err().map(|violation| violation.checker);
    assert_eq!(caught, Some(checker), "{flaw:?}\n{}", sim::trace(&script));
}

fn list() -> Step {
    act(Act::Request(Ask::List, Handling::Answer, 0))
}

fn with_rights(allow: &str, edit: impl FnOnce(&mut Rights)) -> Plan {
    let mut rights = Rights::new("0");
    rights.allow.push(allow.into());
    edit(&mut rights);
    Plan { principals: Some(vec![rights]), ..plan(|_| {}) }
}

#[test]
fn a_rule_that_is_dropped_shows_in_what_clients_see_and_in_what_children_are_sent() {
    let write = [act(Act::Aim(Aim { item: 1, ..Aim::default() })), call(Handling::Answer)];
    for (flaw, forbidding) in [
        (Flaw::NoRights, with_rights("north__read", |_| {})),
        (Flaw::NoDeny, with_rights("*", |it| it.deny.push("*__write".into()))),
        (Flaw::NoReadOnly, with_rights("*", |it| it.read_only = true)),
        (Flaw::NoToolLists, plan(|it| it.exclude_tools.push("write"))),
        (Flaw::NoToolLists, plan(|it| it.include_tools = Some(vec!["read"]))),
        (Flaw::StaleRights, with_rights("north__r*", |_| {})),
    ] {
        let plans = [plan(|_| {}), forbidding];
        for mount in [MERGED, 0] {
            for (steps, checker) in [(&[list()][..], "sight"), (&write, "reach")] {
                let steps = [&[act(Act::Listen), Step::Adopt(1)], steps].concat();
                let client = Profile { mount, ..MERGED_SESSION };
                assert_caught(merged(client, &plans, &steps), flaw, checker);
            }
        }
    }
}

#[test]
fn a_personal_server_that_is_given_to_another_is_noticed() {
    let plans = [plan(|it| it.is_personal[0] = true)];
    for (version, checker) in [(Version::V2025_11_25, "sight"), (Version::V2026_07_28, "reach")] {
        let client = Profile { principal: 1, version, ..MERGED_SESSION };
        assert_caught(merged(client, &plans, &[call(Handling::Answer)]), Flaw::WrongOwner, checker);
    }
}

#[test]
fn a_name_that_leads_to_another_server_is_noticed() {
    let south = act(Act::Aim(Aim { server: 1, ..Aim::default() }));
    for steps in [&[list()][..], &[south, call(Handling::Answer)]] {
        assert_caught(merged(MERGED_SESSION, &[plan(|_| {})], steps), Flaw::WrongPrefix, "routing");
    }
}

#[test]
fn a_tool_that_is_withheld_for_no_reason_is_missed() {
    for step in [list(), call(Handling::Answer)] {
        assert_caught(merged(MERGED_SESSION, &[plan(|_| {})], &[step]), Flaw::LostTool, "supply");
    }
}

#[test]
fn a_wait_that_is_too_long_is_noticed() {
    let plans = [plan(|it| it.program.start = Start::Slow)];
    let steps = [act(Act::Connect(Handling::Answer)), Step::Wait(Duration::from_secs(31))];
    assert_caught(merged(MERGED_SESSION, &plans, &steps), Flaw::LongWait, "waits");
}

#[test]
fn a_session_that_ends_with_a_child_or_loses_its_state_in_silence_is_noticed() {
    let answered = call(Handling::Answer);
    let mut plans = [plan(|it| it.settings.stateful = true)];
    let steps = [answered, Step::Child(0, Mishap::Crash), answered];
    assert_caught(merged(MERGED_SESSION, &plans, &steps), Flaw::SharedFate, "survival");

    let second = Duration::from_secs(1);
    plans[0].entries[0].iter_mut().for_each(|it| it.settings.idle_stop = second);
    let steps = [answered, Step::Wait(2 * second), answered];
    assert_caught(merged(MERGED_SESSION, &plans, &steps), Flaw::NoState, "survival");
}

#[test]
fn a_reload_that_clients_are_not_told_of_is_noticed() {
    let plans = [with_rights("north__read", |_| {}), plan(|_| {})];
    let steps = [act(Act::Listen), list(), Step::Adopt(1)];
    assert_caught(merged(MERGED_SESSION, &plans, &steps), Flaw::QuietReload, "news");
}
