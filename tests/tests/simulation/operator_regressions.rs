//! Scripts with reloads and restarts that once broke a promise, cut down.

use mcploop_core::{ServerSettings, Share};
use mcploop_tests::sim::script::*;

use crate::regressions::{SESSION, act, bridged, call, check};

fn operated(era: Era, steps: &[Step], edit: impl FnOnce(&mut ServerSettings)) -> Script {
    let mut settings = ServerSettings::default();
    edit(&mut settings);
    let mut script =
        Script { is_operated: true, ..bridged(Script::new(&[SESSION; 2], steps), era) };
    script.bridged.iter_mut().for_each(|bridged| bridged.config.servers = vec![settings.clone()]);
    script
}

fn list(client: u8) -> Step {
    Step::Client(client, Act::Request(Ask::List, Handling::Answer, 0), Delivery::Plain)
}

#[test]
fn a_notification_does_not_start_a_server_that_was_removed() {
    let steps = [call(Handling::Hold), Step::Reload(0, Change::Remove), act(Act::Notify)];
    check(&operated(Era::Handshake, &steps, |_| {}), "call finished on an old child");
}

#[test]
fn a_session_whose_state_is_in_an_old_child_is_not_saved_though_its_server_is_stateful_no_more() {
    let steps = [
        call(Handling::Hold),
        Step::Reload(0, Change::Set(Default::default())),
        Step::Restart(Handover::Everything),
        call(Handling::Answer),
    ];
    check(&operated(Era::Handshake, &steps, |it| it.stateful = true), "lost session refused");
}

#[test]
fn such_a_session_gets_no_new_child_when_its_path_is_removed_and_added_again() {
    let (program, settings) = (Program::new(Era::Handshake, Start::Prompt), Default::default());
    let steps = [
        call(Handling::Hold),
        Step::Reload(0, Change::Set(settings)),
        Step::Reload(0, Change::Remove),
        Step::Reload(0, Change::Add(program, settings)),
        call(Handling::Answer),
    ];
    let script = operated(Era::Handshake, &steps, |it| it.stateful = true);
    check(&script, "call finished on an old child");
}

#[test]
fn a_child_that_waits_for_a_place_is_not_started_once_its_server_is_removed() {
    let steps = [
        act(Act::Connect(Handling::Answer)),
        Step::Child(0, Mishap::IgnoreSignals),
        act(Act::Delete),
        Step::Client(1, Act::Connect(Handling::Answer), Delivery::Plain),
        Step::Reload(0, Change::Remove),
        Step::Child(0, Mishap::Crash),
    ];
    let mut script = operated(Era::Handshake, &steps, |_| {});
    script.bridged.iter_mut().for_each(|bridged| bridged.config.max_children = 1);
    check(&script, "deleted");
}

#[test]
fn a_restored_session_hears_of_an_upgrade_though_another_client_has_listed_since() {
    for share in [Share::Session, Share::Principal] {
        let steps = [
            act(Act::Listen),
            list(0),
            Step::Restart(Handover::Upgrade),
            act(Act::Listen),
            list(1),
            call(Handling::Answer),
        ];
        let script =
            operated(Era::Handshake, &steps, |it| (it.share, it.on_demand) = (share, true));
        check(&script, "told that its child lists otherwise");
    }
}

#[test]
fn a_list_does_not_wait_for_a_slow_scout_once_its_session_has_a_child() {
    let steps = [
        act(Act::Connect(Handling::Answer)),
        Step::Restart(Handover::Sessions),
        Step::Child(0, Mishap::Sleep),
        list(0),
        call(Handling::Answer),
    ];
    check(&operated(Era::Handshake, &steps, |it| it.on_demand = true), "restored session served");
}

#[test]
fn a_remembered_server_that_has_no_handshake_is_joined_without_a_start_after_its_probe() {
    let steps = [
        list(0),
        Step::Restart(Handover::Everything),
        call(Handling::Answer),
        Step::Client(1, Act::Connect(Handling::Answer), Delivery::Plain),
    ];
    check(
        &operated(Era::Stateless, &steps, |it| it.on_demand = true),
        "joined a remembered server",
    );
}

#[test]
fn a_subscription_that_an_old_child_grants_is_made_with_the_new_one_too() {
    let steps = [
        act(Act::Listen),
        act(Act::Request(Ask::Subscribe(0), Handling::Hold, 0)),
        Step::Reload(0, Change::Restart(Program::new(Era::Handshake, Start::Prompt))),
        call(Handling::Answer),
        Step::Serve(Work::Answer(0, 0)),
        Step::Serve(Work::Publish(0, 1)),
    ];
    check(&operated(Era::Handshake, &steps, |_| {}), "change heard");
}
