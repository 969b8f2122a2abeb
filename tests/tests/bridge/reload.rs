//! Servers that are added, changed and removed while the bridge runs.

use std::time::Duration;

use mcploop_core::{ServerSettings, Share};
use mcploop_tests::fake_child::Era;
use mcploop_tests::request::Request;
use mcploop_tests::rpc::{self, text_of};
use serde_json::json;

use crate::caller::{Caller, Kind, askable, logging, retry, tool};
use crate::catalog::{catalog, tools};
use crate::rig::{Quirk, Rig};
use crate::running::{ERAS, KINDS, Running, pairs, serving, triples};

fn two_servers(era: Era, share: Share, on_demand: bool) -> Rig {
    serving(era, share, |settings, setup| {
        setup.config.mounts = vec![String::new(), "/other".into()];
        (settings.on_demand, setup.habit) = (on_demand, catalog);
    })
}

fn cases() -> impl Iterator<Item = (Rig, Kind)> {
    [false, true].into_iter().flat_map(|on_demand| {
        println!("on demand: {on_demand}");
        triples().map(move |(era, kind, share)| (two_servers(era, share, on_demand), kind))
    })
}

fn restart(rig: &mut Rig) {
    rig.setup.release += 1;
    rig.change(|bridge, endpoint| bridge.restart_server(endpoint, 0));
}

fn remove(rig: &mut Rig) {
    rig.change(|bridge, endpoint| bridge.remove_server(endpoint, 0));
}

fn add(rig: &mut Rig, path: &str) -> usize {
    let settings = rig.setup.bridge.servers[0].clone();
    rig.change(|bridge, endpoint| bridge.add_server(endpoint, "added", path, settings))
}

fn set(rig: &mut Rig, edit: impl FnOnce(&mut ServerSettings)) {
    edit(&mut rig.setup.bridge.servers[0]);
    let settings = rig.setup.bridge.servers[0].clone();
    rig.change(|bridge, endpoint| bridge.set_server_settings(endpoint, 0, settings));
}

fn alive_of(rig: &Rig, mount: usize) -> usize {
    rig.processes.iter().filter(|it| it.is_alive && it.mount == mount).count()
}

fn drain_ms(rig: &Rig) -> u64 {
    rig.setup.config.limits.drain_timeout.as_millis() as u64
}

#[test]
fn an_added_server_is_served() {
    for (mut rig, kind) in cases() {
        assert_eq!(
            rig.exchange(&Request::post(rpc::ping(1)).target("/new/mcp").bearer("bob")).status,
            404
        );
        assert_eq!(add(&mut rig, "/new"), 2);
        let caller = Caller::at(&mut rig, "/new", kind, "bob", json!({}));
        assert_eq!(tools(&mut rig, &caller), ["v1"]);
        let child = caller.child(&mut rig);
        assert_eq!(rig.processes[child].mount, 2);
    }
}

#[test]
fn clients_of_another_server_notice_nothing() {
    for (mut rig, kind) in cases() {
        let mut other = Caller::at(&mut rig, "/other", kind, "alice", json!({}));
        other.watch(&mut rig, "a");
        let call = Running::start(&mut rig, &other, 1);
        let (read, heard) = (rig.processes[call.child].lines.len(), other.notices(&rig));
        Caller::new(&mut rig, kind).child(&mut rig);
        add(&mut rig, "/new");
        restart(&mut rig);
        set(&mut rig, |it| it.stateful = true);
        remove(&mut rig);
        rig.advance(100_000);
        assert_eq!((rig.processes[call.child].lines.len(), other.notices(&rig)), (read, heard));
        rig.say(call.child, call.result("done"));
        assert_eq!(text_of(&call.reply(&rig).unwrap()), "done");
        assert_eq!((other.child(&mut rig), rig.health()), (call.child, 200));
    }
}

#[test]
fn at_a_restart_calls_finish_on_the_old_child_and_clients_go_on_with_a_new_one() {
    for (mut rig, kind) in cases() {
        let mut caller = Caller::new(&mut rig, kind);
        caller.watch(&mut rig, "a");
        assert_eq!(tools(&mut rig, &caller), ["v1"]);
        let call = Running::start(&mut rig, &caller, 1);
        restart(&mut rig);
        rig.advance(2000);
        rig.say(call.child, call.progress("nearly"));
        rig.say(call.child, call.result("done"));
        assert_eq!(text_of(&call.reply(&rig).unwrap()), "done");
        assert!(call.ticket.messages(&rig).iter().any(|it| it["params"]["message"] == "nearly"));
        rig.advance(2000);
        assert!(rig.processes.iter().all(|it| !it.is_alive || it.mount == 1 || it.release == 2));
        assert!(caller.notices(&rig).contains(&"tools".into()), "its list is out of date");
        assert_eq!(tools(&mut rig, &caller), ["v2"]);
        caller.ask(&mut rig, tool(2, "touch", "a"));
        assert_eq!(caller.notices(&rig).last().unwrap(), "a");
        let newcomer = Caller::with(&mut rig, kind, "bob", json!({}));
        assert_eq!(tools(&mut rig, &newcomer), ["v2"]);
        assert_eq!(rig.logged("stateful"), 0);
    }
}

#[test]
fn a_call_that_comes_while_an_old_child_finishes_is_served_by_a_new_one() {
    for (mut rig, kind) in cases() {
        let caller = Caller::new(&mut rig, kind);
        let call = Running::start(&mut rig, &caller, 1);
        restart(&mut rig);
        let child = caller.child(&mut rig);
        assert_eq!((rig.processes[child].release, call.reply(&rig)), (2, None));
        call.cancel(&mut rig, &caller);
        rig.advance(1000);
        assert!(!rig.processes[call.child].is_alive);
        assert_eq!(caller.child(&mut rig), child);
    }
}

#[test]
fn a_call_that_outlasts_the_drain_fails_and_is_not_replayed() {
    for act in [restart, remove] {
        for (mut rig, kind) in cases() {
            let caller = Caller::new(&mut rig, kind);
            let call = Running::start(&mut rig, &caller, 1);
            act(&mut rig);
            rig.advance(drain_ms(&rig) - 1);
            assert_eq!(call.reply(&rig), None);
            rig.advance(1);
            assert!(call.error(&rig).starts_with("The server"));
            rig.advance(5000);
            let lines = rig.processes.iter().flat_map(|it| &it.lines);
            assert_eq!(lines.filter(|line| line.contains(r#""hang""#)).count(), 1);
            assert!(!rig.processes[call.child].is_alive);
        }
    }
}

#[test]
fn an_old_child_s_death_does_not_end_the_session_that_has_moved_on() {
    for (mut rig, kind) in cases() {
        let caller = Caller::new(&mut rig, kind);
        let call = Running::start(&mut rig, &caller, 1);
        restart(&mut rig);
        let child = caller.child(&mut rig);
        rig.crash(call.child);
        assert!(call.error(&rig).contains("exit code 1"));
        assert_eq!(caller.child(&mut rig), child);
    }
}

#[test]
fn a_question_that_is_open_at_a_reload_can_still_be_answered() {
    for act in [restart, remove] {
        for (era, kind) in pairs().filter(|it| it.0 == Era::Handshake) {
            let mut rig = two_servers(era, Share::Session, false);
            let caller = Caller::with(&mut rig, kind, "alice", askable());
            let (call, answer) = (tool(1, "ask", ""), json!({"action": "accept"}));
            let mut ticket = caller.send(&mut rig, call.clone());
            let question = ticket.last(&rig);
            act(&mut rig);
            rig.advance(1000);
            match kind {
                Kind::Stateless => ticket = caller.send(&mut rig, retry(call, &question, answer)),
                _ => drop(caller.send(&mut rig, rpc::result(question["id"].clone(), answer))),
            }
            let reply = ticket.messages(&rig).into_iter().rfind(|it| it["method"].is_null());
            assert!(text_of(&reply.unwrap()).contains("accept"));
        }
    }
}

#[test]
fn sessions_go_on_if_the_new_command_speaks_another_era() {
    for new_era in ERAS {
        for (mut rig, kind) in cases().filter(|(rig, _)| rig.era != new_era) {
            let mut caller = Caller::new(&mut rig, kind);
            caller.watch(&mut rig, "a");
            rig.era = new_era;
            restart(&mut rig);
            caller.ask(&mut rig, tool(1, "touch", "a"));
            assert_eq!(caller.notices(&rig).last().unwrap(), "a");
            assert_eq!(tools(&mut rig, &caller), ["v2"]);
        }
    }
}

#[test]
fn sessions_outlast_a_new_command_that_does_not_start() {
    for (mut rig, kind) in cases() {
        let caller = Caller::new(&mut rig, kind);
        caller.child(&mut rig);
        rig.setup.broken.push(0);
        restart(&mut rig);
        let reply = caller.ask(&mut rig, tool(1, "echo", ""));
        assert!(reply["error"]["message"].as_str().unwrap().contains("no such file"), "{reply}");
        rig.advance(60_000);
        rig.setup.broken.clear();
        restart(&mut rig);
        assert_eq!(tools(&mut rig, &caller), ["v3"]);
    }
}

#[test]
fn a_client_that_is_waiting_for_a_start_is_served_by_the_new_command() {
    for (mut rig, kind) in cases().filter(|it| it.1 != Kind::Sse) {
        rig.setup.start_ms = 3000;
        restart(&mut rig);
        let request = match kind {
            Kind::Session => Request::post(rpc::initialize(rpc::V2025_11, json!({}))),
            _ => Request::stateless(tool(1, "echo", "")),
        };
        let waiting = rig.send(&request.bearer("bob"));
        for _ in 0..3 {
            rig.advance(2000);
            restart(&mut rig);
        }
        rig.advance(30_000);
        assert!(rig.finished(waiting).reply()["result"].is_object(), "{:?}", rig.finished(waiting));
        assert!(rig.processes.iter().all(|it| !it.is_alive || it.mount == 1 || it.release == 5));
    }
}

#[test]
fn a_restart_of_a_stateful_server_ends_its_sessions_once_their_calls_are_done() {
    let mut rig = serving(Era::Handshake, Share::Session, |it, _| it.stateful = true);
    let [idle, busy] = [(); 2].map(|()| Caller::new(&mut rig, Kind::Session));
    let call = Running::start(&mut rig, &busy, 1);
    restart(&mut rig);
    rig.advance(1000);
    rig.say(call.child, call.result("done"));
    assert_eq!(text_of(&call.reply(&rig).unwrap()), "done");
    for caller in [idle, busy] {
        assert_eq!(rig.exchange(&caller.request(tool(2, "echo", ""))).status, 404);
    }
    let child = Caller::new(&mut rig, Kind::Session).child(&mut rig);
    assert_eq!(rig.processes[child].release, 2);
}

#[test]
fn a_removed_server_finishes_its_calls_and_then_leaves_nothing() {
    for (mut rig, kind) in cases() {
        let [mut idle, busy] =
            ["bob", "alice"].map(|it| Caller::with(&mut rig, kind, it, json!({})));
        idle.watch(&mut rig, "a");
        let call = Running::start(&mut rig, &busy, 1);
        remove(&mut rig);
        let newcomer = Request::post(rpc::initialize(rpc::V2025_11, json!({}))).bearer("bob");
        assert_eq!(rig.exchange(&newcomer).status, 404);
        let status = rig.exchange(&idle.request(tool(2, "echo", ""))).status;
        // HTTP+SSE has its replies on its stream, for as long as that lasts.
        if (kind, status) == (Kind::Sse, 202) {
            let reply = rig.messages(idle.listener.unwrap()).pop().unwrap();
            assert!(reply["error"]["message"].as_str().unwrap().contains("removed"), "{reply}");
        } else {
            assert_eq!(status, 404);
        }
        rig.advance(2000);
        rig.say(call.child, call.result("done"));
        assert_eq!(text_of(&call.reply(&rig).unwrap()), "done");
        rig.advance(1000);
        assert!(rig.is_finished(idle.listener.unwrap()));
        let started = rig.processes.len();
        rig.advance(100_000);
        assert_eq!((alive_of(&rig, 0), rig.server.endpoint().usage().sessions), (0, 0));
        assert_eq!(rig.processes.len(), started);
    }
}

#[test]
fn a_path_that_is_served_again_has_its_old_mount_and_nothing_of_its_old_server() {
    for is_draining in [false, true] {
        for (mut rig, kind) in cases() {
            let old = Caller::new(&mut rig, kind);
            tools(&mut rig, &old);
            let call = is_draining.then(|| Running::start(&mut rig, &old, 1));
            remove(&mut rig);
            rig.setup.release = 2;
            assert_eq!(add(&mut rig, ""), 0);
            let caller = Caller::new(&mut rig, kind);
            assert_eq!(tools(&mut rig, &caller), ["v2"]);
            let child = caller.child(&mut rig);
            if let Some(call) = call {
                rig.say(call.child, call.result("done"));
                assert_eq!(text_of(&call.reply(&rig).unwrap()), "done");
                assert_eq!(tools(&mut rig, &old), ["v2"]);
            }
            rig.advance(2 * drain_ms(&rig));
            assert_eq!(caller.child(&mut rig), child);
        }
    }
}

#[test]
fn health_follows_the_servers_that_are_served_now() {
    let mut rig = serving(Era::Handshake, Share::Session, |_, setup| setup.broken.push(0));
    assert_eq!(rig.health(), 503);
    let working = add(&mut rig, "/new");
    assert_eq!(rig.health(), 200);
    rig.change(|bridge, endpoint| bridge.remove_server(endpoint, working));
    assert_eq!(rig.health(), 503);
    remove(&mut rig);
    let failures = rig.logged("cannot start");
    rig.advance(100_000);
    assert_eq!(rig.logged("cannot start"), failures);
}

#[test]
fn new_time_limits_hold_for_the_children_that_are_running() {
    for (mut rig, kind) in cases() {
        let caller = Caller::new(&mut rig, kind);
        let child = caller.child(&mut rig);
        set(&mut rig, |settings| {
            settings.on_demand = !settings.on_demand;
            settings.call_timeout = Duration::from_secs(5);
            settings.idle_stop = Duration::from_secs(20);
        });
        let call = Running::start(&mut rig, &caller, 1);
        rig.advance(5000);
        assert!(call.child == child && call.error(&rig).contains("callTimeout"));
        rig.advance(21_000);
        assert_eq!(alive_of(&rig, 0), 0);
        assert_eq!(text_of(&caller.ask(&mut rig, tool(2, "echo", "hi"))), "hi");
    }
}

#[test]
fn open_sessions_follow_a_change_of_sharing() {
    for new in [Share::Session, Share::Principal, Share::Everyone] {
        for (mut rig, kind) in cases() {
            let mut callers =
                ["alice", "alice", "bob"].map(|user| Caller::with(&mut rig, kind, user, json!({})));
            for caller in &mut callers {
                caller.watch(&mut rig, "a");
            }
            set(&mut rig, |it| it.share = new);
            let children = callers.each_ref().map(|caller| caller.child(&mut rig));
            let is_own = new == Share::Session && kind != Kind::Stateless;
            assert_eq!(children[0] == children[1], !is_own, "{new:?}");
            assert_eq!(children[0] == children[2], new == Share::Everyone, "{new:?}");
            callers[2].ask(&mut rig, tool(1, "touch", "a"));
            let has_heard = callers.each_ref().map(|it| it.notices(&rig).contains(&"a".into()));
            assert_eq!(
                has_heard,
                [new == Share::Everyone, new == Share::Everyone, true],
                "{new:?}"
            );
        }
    }
}

#[test]
fn a_child_that_served_everyone_stays_discreet_while_it_finishes() {
    for kind in KINDS {
        let mut rig = two_servers(Era::Stateless, Share::Everyone, false);
        let [alice, bob] = ["alice", "bob"].map(|it| Caller::with(&mut rig, kind, it, json!({})));
        alice.child(&mut rig);
        let call = Running::of(&mut rig, &bob, logging(tool(1, "hang", "")));
        set(&mut rig, |it| it.share = Share::Session);
        let log = json!({"level": "error", "data": "hers"});
        rig.say(call.child, rpc::notification("notifications/message", log));
        assert!(!json!(call.ticket.messages(&rig)).to_string().contains("hers"));
    }
}

#[test]
fn a_restart_at_the_cap_serves_the_next_call() {
    for (era, kind, share) in triples() {
        let mut rig = serving(era, share, |_, setup| setup.bridge.max_children = 1);
        let caller = Caller::new(&mut rig, kind);
        let call = Running::start(&mut rig, &caller, 1);
        restart(&mut rig);
        let next = caller.send(&mut rig, tool(2, "echo", "next"));
        rig.advance(3000);
        rig.say(call.child, call.result("done"));
        rig.advance(3000);
        let reply = next.messages(&rig).into_iter().find(|it| it["id"] == 2);
        assert_eq!(text_of(&reply.unwrap()), "next");
    }
}

#[test]
fn a_child_that_is_starting_at_a_reload_says_nothing_of_the_server_after_it() {
    for is_removed in [true, false] {
        let mut rig = serving(Era::Handshake, Share::Session, |_, setup| {
            setup.habit = |process, message| {
                let mut reply =
                    (message["method"] == "initialize").then(|| process.fake.handle(message))?;
                reply[0]["result"]["instructions"] = format!("v{}", process.release).into();
                Some(vec![reply[0].to_string()])
            };
        });
        let caller = Caller::with(&mut rig, Kind::Stateless, "alice", askable());
        Running::start(&mut rig, &caller, 1);
        rig.setup.start_ms = 3000;
        caller.send(&mut rig, tool(2, "echo", ""));
        let starting = rig.newest();
        rig.setup.start_ms = 0;
        if is_removed {
            remove(&mut rig);
            rig.crash(starting);
            rig.advance(60_000);
            assert_eq!(rig.newest(), starting);
        } else {
            restart(&mut rig);
            rig.advance(60_000);
            let reply = caller.ask(&mut rig, rpc::request(3, "server/discover", json!({})));
            assert_eq!(reply["result"]["instructions"], "v2");
        }
    }
}

#[test]
fn a_listen_that_is_unconfirmed_at_a_removal_ends() {
    let mut rig = serving(Era::Handshake, Share::Session, |_, setup| {
        setup.quirks.push(("resources/subscribe", Quirk::TakesMs(1000)));
    });
    let filter = json!({"notifications": {"resourceSubscriptions": ["a"]}});
    let caller = Caller::new(&mut rig, Kind::Stateless);
    let ticket = caller.send(&mut rig, rpc::request("L", "subscriptions/listen", filter));
    remove(&mut rig);
    rig.advance(60_000);
    assert!(rig.is_finished(ticket.0));
}

#[test]
fn a_subscriber_whose_child_fails_to_start_gets_another() {
    let mut rig = serving(Era::Handshake, Share::Session, |_, _| {});
    let mut caller = Caller::new(&mut rig, Kind::Session);
    caller.watch(&mut rig, "a");
    rig.setup.quirks.push(("initialize", Quirk::Dies));
    restart(&mut rig);
    rig.advance(3000);
    rig.setup.quirks.clear();
    rig.advance(60_000);
    assert!(rig.processes.len() < 20, "it backs off");
    let (child, heard) = (rig.newest(), caller.notices(&rig).len());
    for notice in rig.processes[child].fake.touch("a") {
        rig.say(child, notice);
    }
    assert_eq!(caller.notices(&rig)[heard..], ["tools", "a"]);
}

#[test]
fn a_server_that_turns_out_to_have_changed_its_era_finishes_its_calls() {
    let mut rig = serving(Era::Handshake, Share::Principal, |_, _| {});
    let alice = Caller::new(&mut rig, Kind::Session);
    let running = Running::start(&mut rig, &alice, 1);
    // It is upgraded on disk, which shows when a child for bob refuses its handshake.
    rig.era = Era::Stateless;
    Caller::with(&mut rig, Kind::Stateless, "bob", json!({})).send(&mut rig, tool(1, "echo", ""));
    rig.advance(1000);
    assert_eq!(rig.logged("era=2026-07-28"), 1);
    assert_ne!(alice.child(&mut rig), running.child);
    rig.say(running.child, running.result("done"));
    assert_eq!(text_of(&running.ticket.last(&rig)), "done");
    assert!(!rig.processes[running.child].is_alive);
}

#[test]
fn a_subscription_may_be_granted_after_its_server_was_restarted_and_then_removed() {
    let mut rig = serving(Era::Handshake, Share::Session, |_, setup| {
        setup.quirks.push(("resources/subscribe", Quirk::TakesMs(100)));
    });
    let caller = Caller::new(&mut rig, Kind::Session);
    let ticket = caller.send(&mut rig, rpc::request(1, "resources/subscribe", json!({"uri": "a"})));
    rig.change(|bridge, endpoint| bridge.restart_server(endpoint, 0));
    rig.change(|bridge, endpoint| bridge.remove_server(endpoint, 0));
    rig.advance(100);
    assert_eq!((&ticket.last(&rig)["result"], rig.alive()), (&json!({}), 0));
}
