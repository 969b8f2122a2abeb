//! Sessions that another process has opened.

use mcploop_core::{Json, Share};
use mcploop_tests::fake_child::Era;
use mcploop_tests::rpc::{self, text_of};
use serde_json::json;

use crate::caller::{Caller, Kind, askable, tool};
use crate::catalog::{catalog, open, tools};
use crate::rig::{Quirk, Rig, Setup};
use crate::running::{serving, triples};

fn cases() -> impl Iterator<Item = Rig> {
    [false, true].into_iter().flat_map(|on_demand| {
        println!("on demand: {on_demand}");
        triples().filter(|it| it.1 == Kind::Session).map(move |(era, _, share)| {
            serving(era, share, |it, setup| (it.on_demand, setup.habit) = (on_demand, catalog))
        })
    })
}

/// The next process, which has the same settings unless `configure` changes them.
fn restart(old: Rig, configure: impl FnOnce(&mut Setup)) -> Rig {
    let (era, bridge) = (old.era, old.setup.bridge.clone());
    let legacy = Some(old.stop());
    Rig::with(era, |setup| {
        (setup.bridge, setup.legacy, setup.habit, setup.has_users) =
            (bridge, legacy, catalog, true);
        configure(setup);
    })
}

/// An upgrade, after which the host has nothing for the bridge to remember.
fn upgrade(setup: &mut Setup) {
    setup.release = 2;
    setup.legacy.as_mut().unwrap().said.clear();
}

#[test]
fn sessions_go_on_and_get_their_children_at_their_first_call() {
    for mut rig in cases() {
        let share = rig.setup.bridge.servers[0].share;
        let users = ["alice", "alice", "bob"];
        let callers = users.map(|user| Caller::with(&mut rig, Kind::Session, user, json!({})));
        callers[0].child(&mut rig);
        for _ in 0..2 {
            rig = restart(rig, |setup| setup.start_ms = 15_000);
        }
        assert!(rig.processes.len() <= 1);
        assert_eq!(callers[2].call(&mut rig, rpc::ping(1))["result"], json!({}));
        let children = callers.each_ref().map(|caller| caller.child(&mut rig));
        assert_eq!(children[0] == children[1], share != Share::Session);
        assert_eq!(children[0] == children[2], share == Share::Everyone);
        assert_eq!(tools(&mut rig, &callers[1]), ["v1"]);
        rig.check_invariants();
    }
}

#[test]
fn a_restored_session_s_child_is_sent_what_its_first_child_was() {
    let mut rig = serving(Era::Handshake, Share::Session, |_, _| {});
    let mut initialize = rpc::initialize(rpc::V2025_06, askable());
    initialize["params"]["capabilities"]["roots"] = json!({});
    let (caller, _) = open(&mut rig, "bob", initialize);
    caller.ask(&mut rig, rpc::request(1, "logging/setLevel", json!({"level": "error"})));
    let sent = |rig: &mut Rig| {
        let child = caller.child(rig);
        ["initialize", "logging/setLevel"].map(|it| rig.received(child, it)[0]["params"].take())
    };
    let before = sent(&mut rig);
    let mut rig = restart(rig, |_| {});
    assert_eq!(sent(&mut rig), before);
    let ticket = caller.send(&mut rig, tool(2, "ask", "Sure?"));
    assert_eq!(ticket.last(&rig)["method"], "elicitation/create");
    caller.delete(&mut rig);
}

#[test]
fn a_subscriber_hears_of_updates_without_making_a_call() {
    for mut rig in cases() {
        let mut caller = Caller::new(&mut rig, Kind::Session);
        caller.watch(&mut rig, "a");
        let mut rig = restart(rig, |_| {});
        caller.listener = None;
        caller.listen(&mut rig);
        rig.advance(5000);
        let heard = caller.notices(&rig).len();
        for child in 0..rig.processes.len() {
            for notice in rig.processes[child].fake.touch("a") {
                rig.say(child, notice);
            }
        }
        assert_eq!(caller.notices(&rig)[heard..], ["tools", "a"]);
    }
}

#[test]
fn a_session_is_told_that_an_upgrade_has_changed_its_lists() {
    for is_remembered in [false, true] {
        for mut rig in cases() {
            let mut caller = Caller::new(&mut rig, Kind::Session);
            assert_eq!(tools(&mut rig, &caller), ["v1"]);
            // `npx` may fetch a new release for the same command.
            let mut rig =
                restart(rig, if is_remembered { |it: &mut Setup| it.release = 2 } else { upgrade });
            caller.listen(&mut rig);
            caller.ask(&mut rig, tool(1, "echo", ""));
            rig.advance(1000);
            assert!(caller.notices(&rig).contains(&"tools".into()), "remembered: {is_remembered}");
            assert_eq!(tools(&mut rig, &caller), ["v2"]);
        }
    }
}

#[test]
fn what_a_server_has_said_serves_new_clients_before_it_is_up() {
    for mut rig in cases().filter(|rig| rig.setup.bridge.servers[0].on_demand) {
        let first = Caller::new(&mut rig, Kind::Session);
        tools(&mut rig, &first);
        first.ask(&mut rig, tool(1, "grow", "hers"));
        tools(&mut rig, &first);
        let mut rig = restart(rig, |setup| setup.start_ms = 50_000);
        let caller = Caller::with(&mut rig, Kind::Session, "bob", json!({}));
        assert_eq!(tools(&mut rig, &caller), ["v1"]);
        assert!(rig.processes.iter().all(|it| it.is_deaf), "nobody has waited");
    }
}

#[test]
fn sessions_go_on_if_the_server_or_its_sharing_has_changed_meanwhile() {
    for (era, _, share) in triples().filter(|it| it.1 == Kind::Session) {
        for mut rig in cases() {
            let caller = Caller::new(&mut rig, Kind::Session);
            tools(&mut rig, &caller);
            let (bridge, legacy) = (rig.setup.bridge.clone(), Some(rig.stop()));
            let mut rig = Rig::with(era, |setup| {
                (setup.bridge, setup.legacy, setup.has_users) = (bridge, legacy, true);
                setup.bridge.servers[0].share = share;
                upgrade(setup);
            });
            assert_eq!(text_of(&caller.ask(&mut rig, tool(1, "echo", "hi"))), "hi");
        }
    }
}

#[test]
fn a_session_outlasts_a_server_that_cannot_start_at_first() {
    for mut rig in cases() {
        let caller = Caller::new(&mut rig, Kind::Session);
        let mut rig = restart(rig, |setup| setup.broken.push(0));
        assert!(caller.ask(&mut rig, tool(1, "echo", ""))["error"].is_object());
        rig.setup.broken.clear();
        rig.advance(40_000);
        assert_eq!(text_of(&caller.ask(&mut rig, tool(2, "echo", "hi"))), "hi");
    }
}

#[test]
fn a_stateful_server_s_sessions_do_not_come_back() {
    for was_stateful in [false, true] {
        let mut rig = serving(Era::Handshake, Share::Session, |it, _| it.stateful = was_stateful);
        let caller = Caller::new(&mut rig, Kind::Session);
        let mut rig = restart(rig, |setup| setup.bridge.servers[0].stateful = !was_stateful);
        assert_eq!(rig.exchange(&caller.request(rpc::ping(1))).status, 404);
    }
}

#[test]
fn more_sessions_than_children_are_restored() {
    let mut rig = serving(Era::Handshake, Share::Session, |_, _| {});
    let callers: Vec<_> = (0..20).map(|_| Caller::new(&mut rig, Kind::Session)).collect();
    let mut rig = restart(rig, |setup| setup.bridge.max_children = 2);
    for caller in callers {
        assert_eq!(text_of(&caller.ask(&mut rig, tool(1, "echo", "hi"))), "hi");
        rig.advance(6000);
    }
}

#[test]
fn what_cannot_be_read_is_not_remembered() {
    let mut rig = serving(Era::Handshake, Share::Session, |it, _| it.on_demand = true);
    for said in [json!(null), json!([]), json!({}), json!({"version": 999}), json!("text")] {
        assert!(!rig.change(|bridge, endpoint| bridge.remember(endpoint, 0, &Json::from(said))));
    }
    Caller::new(&mut rig, Kind::Session).child(&mut rig);
}

#[test]
fn a_child_that_died_of_initialize_is_not_held_against_its_server_after_a_restart() {
    let mut rig = serving(Era::Dual, Share::Session, |it, _| it.on_demand = true);
    // The probed child is gone by then.
    rig.advance(3 * rig.setup.config.limits.session_idle.as_millis() as u64);
    rig.setup.quirks.push(("initialize", Quirk::Dies));
    let caller = Caller::new(&mut rig, Kind::Session);
    let mut rig = restart(rig, |_| {});
    let child = caller.child(&mut rig);
    assert_eq!(rig.received(child, "initialize").len(), 1);
}
