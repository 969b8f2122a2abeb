//! `onDemand`, with servers that start or list in ways of their own.

use mcploop_core::Share;
use mcploop_tests::fake_child::Era;
use mcploop_tests::rpc::{self, META_VERSION, text_of};
use serde_json::{Value, json};

use crate::caller::{Caller, Kind, askable, tool};
use crate::catalog::{catalog, first_read, open, tools};
use crate::rig::{Habit, Quirk, Rig};
use crate::running::{Running, serving, triples};

/// A rig of this era for each kind of client, way of sharing and speed of start.
fn cases(era: Era, habit: Habit) -> impl Iterator<Item = (Rig, Kind)> {
    triples().filter(move |it| it.0 == era).flat_map(move |(era, kind, share)| {
        [0, 3000].into_iter().map(move |start_ms| {
            println!("{kind:?} {share:?}, starts in {start_ms} ms");
            let rig = serving(era, share, |settings, setup| {
                (settings.on_demand, setup.habit, setup.start_ms) = (true, habit, start_ms);
            });
            (rig, kind)
        })
    })
}

fn refusal(message: &Value, code: i64) -> Option<Vec<String>> {
    let error = json!({"code": code, "message": "No"});
    Some(vec![json!({"jsonrpc": "2.0", "id": message["id"], "error": error}).to_string()])
}

#[track_caller]
fn assert_serves(rig: &mut Rig, kind: Kind) {
    for user in ["alice", "bob"] {
        let caller = Caller::with(rig, kind, user, json!({}));
        assert_eq!(tools(rig, &caller), ["v1"]);
        assert_eq!(text_of(&caller.ask(rig, tool(1, "echo", user))), user);
    }
    let started = rig.processes.len();
    rig.advance(100_000);
    assert_eq!((rig.processes.len(), rig.health()), (started, 200));
    rig.check_invariants();
}

#[test]
fn one_that_dies_of_the_probe_or_ignores_it() {
    for quirk in [Quirk::Dies, Quirk::Ignores] {
        for (era, kind, share) in triples().filter(|it| it.0 == Era::Handshake) {
            let mut rig = serving(era, share, |settings, setup| {
                (settings.on_demand, setup.habit, setup.start_ms) = (true, catalog, 3000);
                setup.quirks.push(("server/discover", quirk));
            });
            assert_serves(&mut rig, kind);
        }
    }
}

#[test]
fn one_that_dies_of_a_list_that_it_has_not_declared() {
    for (mut rig, kind) in cases(Era::Handshake, catalog) {
        rig.setup.quirks.push(("prompts/list", Quirk::Dies));
        assert_serves(&mut rig, kind);
    }
}

#[test]
fn one_that_keeps_to_the_era_of_its_first_message() {
    let habit: Habit = |process, message| {
        let is_stateless = process.lines[0].contains(META_VERSION);
        if is_stateless && message["method"] == "initialize" {
            return refusal(message, -32022);
        }
        catalog(process, message)
    };
    for (mut rig, kind) in cases(Era::Dual, habit) {
        assert_serves(&mut rig, kind);
    }
}

#[test]
fn one_that_takes_only_clients_that_it_knows_by_name() {
    let habit: Habit = |process, message| {
        if message["method"] == "initialize" && message["params"]["clientInfo"]["name"] != "test" {
            return refusal(message, -32602);
        }
        catalog(process, message)
    };
    for (mut rig, kind) in cases(Era::Handshake, habit) {
        if kind != Kind::Stateless && rig.setup.bridge.servers[0].share == Share::Session {
            assert_serves(&mut rig, kind);
        }
    }
}

#[test]
fn one_whose_first_list_fails() {
    let habit: Habit = |process, message| {
        let lists = process.lines.iter().filter(|line| line.contains("tools/list")).count();
        if message["method"] == "tools/list" && process.number == 0 && lists == 1 {
            return refusal(message, -32603);
        }
        catalog(process, message)
    };
    for (mut rig, kind) in cases(Era::Handshake, habit) {
        assert_serves(&mut rig, kind);
    }
}

#[test]
fn one_whose_pages_never_end() {
    let habit: Habit = |_, message| {
        let page = json!({"tools": [], "nextCursor": "again"});
        (message["method"] == "tools/list")
            .then(|| vec![rpc::result(message["id"].clone(), page).to_string()])
    };
    for (mut rig, kind) in cases(Era::Handshake, habit) {
        let caller = Caller::new(&mut rig, kind);
        let reply = caller.ask(&mut rig, rpc::request(1, "tools/list", json!({})));
        assert_eq!(reply["result"]["nextCursor"], "again");
        rig.advance(100_000);
        assert!(rig.processes.iter().map(|it| it.lines.len()).sum::<usize>() < 500);
    }
}

#[test]
fn one_that_adds_its_tools_a_moment_after_its_start() {
    for (mut rig, kind) in cases(Era::Handshake, catalog).filter(|it| it.1 != Kind::Stateless) {
        let mut caller = Caller::new(&mut rig, kind);
        caller.listen(&mut rig);
        assert_eq!(tools(&mut rig, &caller), ["v1"]);
        rig.advance(2000);
        let child = rig.newest();
        rig.processes[child].release = 2;
        rig.say(child, rpc::notification("notifications/tools/list_changed", json!({})));
        assert_eq!(caller.notices(&rig), ["tools"]);
        assert_eq!(tools(&mut rig, &caller), ["v2"]);
    }
}

#[test]
fn one_that_says_its_list_has_changed_whenever_it_is_asked_for_it() {
    let habit: Habit = |process, message| {
        let mut lines = catalog(process, message)?;
        lines.push(rpc::notification("notifications/tools/list_changed", json!({})).to_string());
        assert!(process.lines.len() < 500, "it is asked without end");
        Some(lines)
    };
    for (mut rig, kind) in cases(Era::Handshake, habit) {
        assert_serves(&mut rig, kind);
    }
}

#[test]
fn one_that_asks_its_client_for_roots_before_it_lists() {
    let habit: Habit = |process, message| {
        if message["method"] == "notifications/initialized" {
            process.fake.handle(message);
            return Some(vec![rpc::request("r", "roots/list", json!({})).to_string()]);
        }
        catalog(process, message)
    };
    for (mut rig, kind) in cases(Era::Handshake, habit) {
        assert_serves(&mut rig, kind);
        for child in 0..rig.processes.len() {
            let has_asked = first_read(&rig.processes[child], "notifications/initialized");
            assert_eq!(rig.received(child, "").len(), usize::from(has_asked.is_some()));
        }
    }
}

#[test]
fn one_that_must_be_the_only_copy_never_runs_twice() {
    for (era, kind, _) in triples().filter(|it| it.2 == Share::Everyone) {
        let mut rig = serving(era, Share::Everyone, |settings, setup| {
            (settings.on_demand, setup.habit, setup.start_ms) = (true, catalog, 3000);
            setup.bridge.max_children = 1;
        });
        assert_serves(&mut rig, kind);
    }
}

#[test]
fn one_that_is_shared_and_slow_to_list_is_not_started_again_for_a_call() {
    for (era, kind, share) in triples().filter(|it| it.2 != Share::Session) {
        let mut rig = serving(era, share, |settings, setup| {
            (settings.on_demand, setup.habit) = (true, catalog);
            setup.quirks.push(("tools/list", Quirk::TakesMs(500)));
        });
        let caller = Caller::new(&mut rig, kind);
        caller.send(&mut rig, rpc::request(1, "tools/list", json!({})));
        let call = caller.send(&mut rig, tool(2, "echo", "hi"));
        rig.advance(2000);
        let reply = call.messages(&rig).into_iter().find(|it| it["id"] == 2).unwrap();
        assert_eq!((text_of(&reply), rig.processes.len()), ("hi", 1));
    }
}

#[test]
fn one_that_refuses_a_client_s_capabilities_is_the_same_to_other_clients() {
    for on_demand in [false, true] {
        let mut rig = serving(Era::Dual, Share::Session, |settings, setup| {
            settings.on_demand = on_demand;
            setup.habit = |process, message| match message["params"]["capabilities"].get("odd") {
                Some(_) => refusal(message, -32602),
                None => catalog(process, message),
            };
        });
        open(&mut rig, "alice", rpc::initialize(rpc::V2025_11, json!({"odd": 1})));
        let child = Caller::with(&mut rig, Kind::Session, "bob", json!({})).child(&mut rig);
        assert_eq!(rig.received(child, "initialize").len(), 1, "on demand: {on_demand}");
    }
}

#[test]
fn one_that_adds_its_tools_late_has_them_for_each_kind_of_client() {
    let mut rig = serving(Era::Handshake, Share::Session, |settings, setup| {
        (settings.on_demand, setup.habit) = (true, catalog);
    });
    let kinds = [json!({}), askable(), json!({"sampling": {}})];
    let callers = kinds.map(|it| Caller::with(&mut rig, Kind::Session, "alice", it));
    for _ in 0..10 {
        rig.advance(2000);
        for child in 0..rig.processes.len() {
            if std::mem::replace(&mut rig.processes[child].release, 2) == 1 {
                rig.say(child, rpc::notification("notifications/tools/list_changed", json!({})));
            }
        }
    }
    assert_eq!(callers.map(|it| tools(&mut rig, &it).remove(0)), ["v2"; 3]);
}

#[test]
fn one_that_takes_a_port_is_not_started_beside_a_child_that_is_stopping() {
    let mut rig = serving(Era::Handshake, Share::Everyone, |_, setup| setup.start_ms = 300);
    let caller = Caller::new(&mut rig, Kind::Stateless);
    for _ in 0..2 {
        let ticket = caller.send(&mut rig, tool(1, "echo", "hi"));
        for _ in 0..200 {
            // What listens on a port does not end with its input.
            rig.processes.iter_mut().for_each(|process| process.is_stubborn = true);
            rig.advance(50);
            assert!(rig.alive() <= 1);
        }
        assert_eq!(text_of(&ticket.last(&rig)), "hi");
        rig.change(|bridge, endpoint| bridge.restart_server(endpoint, 0));
    }
}

#[test]
fn one_that_takes_a_port_has_new_calls_wait_for_the_old_ones_at_a_reload() {
    let mut rig = serving(Era::Handshake, Share::Everyone, |_, _| {});
    let caller = Caller::new(&mut rig, Kind::Stateless);
    let running = Running::start(&mut rig, &caller, 1);
    rig.setup.quirks = vec![("initialize", Quirk::Dies), ("server/discover", Quirk::Dies)];
    rig.change(|bridge, endpoint| bridge.restart_server(endpoint, 0));
    let ticket = caller.send(&mut rig, tool(2, "echo", "hi"));
    rig.advance(5000);
    assert_eq!((ticket.messages(&rig).len(), rig.health()), (0, 200));
    rig.say(running.child, running.result(""));
    rig.setup.quirks.clear();
    rig.advance(1000);
    assert_eq!(text_of(&ticket.last(&rig)), "hi");
}
