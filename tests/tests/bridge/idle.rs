//! `idleStop`, and `stateful`, which keeps a child from that and from being shared.

use std::time::Duration;

use mcploop_core::{Sessions, Share};
use mcploop_tests::fake_child::Era;
use mcploop_tests::rpc::{self, text_of};
use serde_json::json;

use crate::caller::{Caller, Kind, askable, retry, tool};
use crate::catalog::{catalog, tools};
use crate::rig::{Rig, Setup};
use crate::running::{Running, pairs, serving, triples};

fn idling(era: Era, share: Share) -> Rig {
    serving(era, share, |settings, setup| {
        (settings.idle_stop, setup.habit) = (Duration::from_secs(20), catalog);
    })
}

fn stateful(era: Era, share: Share, configure: impl FnOnce(&mut Setup)) -> Rig {
    serving(era, share, |settings, setup| {
        (settings.stateful, settings.idle_stop) = (true, Duration::from_secs(20));
        configure(setup);
    })
}

#[test]
fn an_idle_child_is_stopped_and_the_next_call_starts_another() {
    for (era, kind, share) in triples() {
        let mut rig = idling(era, share);
        let mut caller = Caller::new(&mut rig, kind);
        if kind == Kind::Session {
            caller.listen(&mut rig);
        }
        for _ in 0..2 {
            let child = caller.child(&mut rig);
            rig.advance(15_000);
            assert_eq!(caller.child(&mut rig), child);
            rig.advance(19_999);
            assert!(rig.processes[child].is_alive);
            rig.advance(1);
            assert_eq!(rig.alive(), 0);
            rig.advance(60_000);
            assert_eq!(rig.alive(), 0);
        }
        assert_eq!((rig.health(), rig.logged("stateful")), (200, 0));
        rig.check_invariants();
    }
}

#[test]
fn a_child_is_not_idle_while_it_works_or_waits_for_an_answer() {
    for (era, kind, share) in triples() {
        let mut rig = idling(era, share);
        let caller = Caller::new(&mut rig, kind);
        let call = Running::start(&mut rig, &caller, 1);
        rig.advance(100_000);
        rig.say(call.child, call.result("done"));
        rig.advance(19_000);
        assert_eq!(caller.child(&mut rig), call.child);
    }
    for kind in [Kind::Session, Kind::Stateless] {
        let mut rig = idling(Era::Handshake, Share::Session);
        let caller = Caller::with(&mut rig, kind, "alice", askable());
        let (call, answer) = (tool(1, "ask", ""), json!({"action": "accept"}));
        let mut ticket = caller.send(&mut rig, call.clone());
        rig.advance(100_000);
        let question = ticket.last(&rig);
        match kind {
            Kind::Stateless => ticket = caller.send(&mut rig, retry(call, &question, answer)),
            _ => drop(caller.send(&mut rig, rpc::result(question["id"].clone(), answer))),
        }
        assert!(text_of(&ticket.last(&rig)).contains("accept"));
    }
}

#[test]
fn a_child_with_an_unfinished_task_is_not_idle() {
    let mut rig = idling(Era::Handshake, Share::Session);
    let caller = Caller::new(&mut rig, Kind::Session);
    let request = rpc::request(1, "tools/call", json!({"name": "hang", "task": {}}));
    let call = Running::of(&mut rig, &caller, request);
    let task = json!({"task": {"taskId": "t", "status": "working", "pollInterval": 60_000}});
    rig.say(call.child, rpc::result(call.read["id"].clone(), task));
    rig.advance(60_000);
    assert!(rig.processes[call.child].is_alive);
}

#[test]
fn subscriptions_outlast_an_idle_time() {
    for (era, kind, share) in triples() {
        let mut rig = idling(era, share);
        let mut caller = Caller::new(&mut rig, kind);
        caller.watch(&mut rig, "a");
        if kind != Kind::Stateless {
            caller.watch(&mut rig, "b");
            caller.ask(&mut rig, rpc::request(1, "resources/unsubscribe", json!({"uri": "b"})));
        }
        rig.advance(100_000);
        assert!(rig.processes.len() <= 3, "it is not stopped and started in a loop");
        for uri in ["a", "b"] {
            caller.ask(&mut rig, tool(1, "touch", uri));
        }
        let updates: Vec<_> = caller.notices(&rig).into_iter().filter(|it| it != "tools").collect();
        assert_eq!(updates, ["a"]);
    }
}

#[test]
fn the_next_child_has_the_session_s_handshake_and_log_level() {
    for (era, kind) in pairs().filter(|it| it.1 != Kind::Stateless) {
        let mut rig = idling(era, Share::Session);
        let caller = Caller::with(&mut rig, kind, "alice", askable());
        caller.ask(&mut rig, rpc::request(1, "logging/setLevel", json!({"level": "error"})));
        let first = caller.child(&mut rig);
        rig.advance(30_000);
        let second = caller.child(&mut rig);
        assert_ne!(first, second);
        // Only the first child of a 2026 server is sent an `initialize` to refuse.
        let methods = ["initialize", "logging/setLevel", "tools/call"];
        for method in &methods[usize::from(era == Era::Stateless)..] {
            let params = |child| rig.received(child, method).pop().map(|it| it["params"].clone());
            assert_eq!(params(first), params(second), "{method}");
        }
        assert_eq!(tools(&mut rig, &caller), ["v1", "ask"]);
    }
}

#[test]
fn a_session_is_told_if_its_next_child_lacks_the_tools_that_it_knows() {
    let mut rig = idling(Era::Handshake, Share::Session);
    let mut caller = Caller::new(&mut rig, Kind::Session);
    caller.listen(&mut rig);
    caller.ask(&mut rig, tool(1, "grow", "more"));
    assert_eq!(tools(&mut rig, &caller), ["v1", "more"]);
    rig.advance(30_000);
    caller.child(&mut rig);
    assert_eq!(caller.notices(&rig), ["tools"]);
    assert_eq!(tools(&mut rig, &caller), ["v1"]);
}

#[test]
fn a_stateful_server_gives_each_session_a_child_and_keeps_it() {
    for (era, kind, share) in triples().filter(|it| it.1 != Kind::Stateless) {
        let mut rig = stateful(era, share, |_| {});
        let callers = [(); 2].map(|()| Caller::new(&mut rig, kind));
        let children = callers.each_ref().map(|caller| caller.child(&mut rig));
        assert_ne!(children[0], children[1]);
        rig.advance(100_000);
        assert_eq!(callers.each_ref().map(|caller| caller.child(&mut rig)), children);
    }
}

#[test]
fn a_stateful_server_s_clients_get_sessions_whatever_its_neighbours_get() {
    for sessions in [Sessions::ByEra, Sessions::Never] {
        let mut rig = Rig::with(Era::Handshake, |setup| {
            setup.config.sessions = sessions;
            setup.config.mounts = vec!["/browser".into(), "/git".into()];
            setup.bridge.servers = vec![Default::default(); 2];
            setup.bridge.servers[0].stateful = true;
        });
        let [browser, git] = ["/browser", "/git"]
            .map(|mount| Caller::at(&mut rig, mount, Kind::Stateless, "alice", json!({})));
        assert_eq!(text_of(&git.call(&mut rig, tool(1, "echo", "hi"))), "hi");
        // What a client of both eras does next must be to fall back.
        let mut reference = Rig::with(Era::Handshake, |it| it.config.sessions = Sessions::Always);
        for request in [rpc::request(1, "server/discover", json!({})), tool(1, "echo", "")] {
            let expected =
                reference.exchange(&mcploop_tests::request::Request::stateless(request.clone()));
            let refusal = rig.exchange(&browser.request(request));
            assert_eq!((refusal.status, refusal.reply()), (expected.status, expected.reply()));
        }
        let session = Caller::at(&mut rig, "/browser", Kind::Session, "alice", json!({}));
        assert_eq!(session.child(&mut rig), session.child(&mut rig));
    }
}

#[test]
fn a_stateful_session_ends_with_its_child_and_never_gets_another() {
    for (on_demand, is_crash) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut rig = serving(Era::Handshake, Share::Session, |settings, setup| {
            (settings.stateful, settings.on_demand, setup.bridge.max_children) =
                (true, on_demand, 1);
        });
        let caller = Caller::new(&mut rig, Kind::Session);
        let child = caller.child(&mut rig);
        rig.advance(6000);
        if is_crash {
            rig.crash(child);
        } else {
            Caller::with(&mut rig, Kind::Session, "bob", json!({})).child(&mut rig);
        }
        assert_eq!(rig.exchange(&caller.request(tool(1, "echo", ""))).status, 404);
    }
}
