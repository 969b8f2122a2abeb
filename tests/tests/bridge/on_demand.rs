//! `onDemand`: `initialize` and the lists come from what the server has said before.

use std::time::Duration;

use mcploop_core::Share;
use mcploop_tests::fake_child::Era;
use mcploop_tests::request::Request;
use mcploop_tests::rpc::{self, V2024_11, V2025_03, V2025_06, V2025_11, text_of};
use serde_json::{Value, json};

use crate::caller::{Caller, Kind, askable, tool};
use crate::catalog::{catalog, first_read, open, tools};
use crate::rig::{Quirk, Rig, Setup};
use crate::running::{ERAS, Running, serving, triples};

fn on_demand_with(era: Era, share: Share, configure: impl FnOnce(&mut Setup)) -> Rig {
    serving(era, share, |settings, setup| {
        (settings.on_demand, setup.habit) = (true, catalog);
        configure(setup);
    })
}

fn on_demand(era: Era) -> Rig {
    on_demand_with(era, Share::Session, |_| {})
}

fn session(rig: &mut Rig, user: &'static str) -> Caller {
    Caller::with(rig, Kind::Session, user, json!({}))
}

fn initialize_as(name: &str) -> Value {
    let mut initialize = rpc::initialize(V2025_11, json!({}));
    initialize["params"]["clientInfo"]["name"] = name.into();
    initialize
}

#[test]
fn later_clients_connect_and_list_with_no_start_and_no_wait() {
    for (era, kind, share) in triples() {
        let mut rig = on_demand_with(era, share, |setup| setup.start_ms = 3000);
        let first = Caller::new(&mut rig, kind);
        assert_eq!(tools(&mut rig, &first), ["v1"]);
        rig.advance(10_000);
        let started = rig.processes.len();
        for user in ["alice", "bob", "bob"] {
            let caller = Caller::with(&mut rig, kind, user, json!({}));
            for (method, member) in [
                ("tools/list", "tools"),
                ("resources/list", "resources"),
                ("resources/templates/list", "resourceTemplates"),
            ] {
                let reply = caller.call(&mut rig, rpc::request(1, method, json!({})));
                assert!(reply["result"][member].is_array(), "{reply}");
            }
            assert_eq!(tools(&mut rig, &caller), ["v1"]);
            let greeting = if kind == Kind::Stateless { "server/discover" } else { "ping" };
            let reply = caller.call(&mut rig, rpc::request(1, greeting, json!({})));
            assert!(reply["result"].is_object(), "{reply}");
        }
        assert_eq!(rig.processes.len(), started);
        assert!(rig.alive() <= 1);
        rig.check_invariants();
    }
}

#[test]
fn a_first_call_gets_the_child_that_the_sharing_says() {
    for (era, kind, share) in triples() {
        let mut rig = on_demand_with(era, share, |setup| setup.start_ms = 3000);
        let callers =
            ["alice", "alice", "bob"].map(|user| Caller::with(&mut rig, kind, user, json!({})));
        let children = callers.each_ref().map(|caller| caller.child(&mut rig));
        let is_own = share == Share::Session && kind != Kind::Stateless;
        assert_eq!(children[0] == children[1], !is_own);
        assert_eq!(children[0] == children[2], share == Share::Everyone);
        assert_eq!(callers.each_ref().map(|caller| caller.child(&mut rig)), children);
        rig.check_invariants();
    }
}

#[test]
fn a_session_s_child_is_sent_that_session_s_own_initialize() {
    for (era, start_ms) in [(Era::Handshake, 0), (Era::Handshake, 3000), (Era::Dual, 3000)] {
        let mut rig = on_demand_with(era, Share::Session, |setup| setup.start_ms = start_ms);
        let openings = ["first", "second", "third"].map(|name| {
            let mut initialize = initialize_as(name);
            initialize["params"]["capabilities"] = json!({"experimental": {"x": {}}});
            initialize
        });
        let callers = openings.clone().map(|initialize| open(&mut rig, "alice", initialize).0);
        for (caller, initialize) in callers.iter().zip(openings).rev() {
            let child = caller.child(&mut rig);
            let [sent] = &rig.received(child, "initialize")[..] else { panic!("{era:?}") };
            assert_eq!(sent["params"], initialize["params"]);
            assert_eq!(rig.received(child, "notifications/initialized").len(), 1);
        }
    }
}

#[test]
fn a_client_of_another_version_or_other_capabilities_gets_its_own_lists() {
    let mut rig = on_demand(Era::Handshake);
    let mut starts = Vec::new();
    for user in ["alice", "bob"] {
        for (version, capabilities, listed) in [
            (V2025_11, json!({}), &["v1"][..]),
            (V2025_11, askable(), &["v1", "ask"]),
            (V2025_03, json!({}), &["v1", "old"]),
            (V2025_06, askable(), &["v1", "ask"]),
            (V2024_11, json!({}), &["v1"]),
        ] {
            let (caller, result) = open(&mut rig, user, rpc::initialize(version, capabilities));
            assert_eq!(result["protocolVersion"], version);
            assert_eq!(tools(&mut rig, &caller), listed);
            assert!(rig.alive() <= 1);
        }
        starts.push(rig.processes.len());
    }
    assert_eq!(starts[0], starts[1]);
}

#[test]
fn stateless_clients_with_other_capabilities_get_their_own_lists() {
    for era in ERAS {
        let mut rig = on_demand(era);
        for _ in 0..2 {
            for (capabilities, listed) in [(askable(), &["v1", "ask"][..]), (json!({}), &["v1"])] {
                let caller = Caller::with(&mut rig, Kind::Stateless, "bob", capabilities);
                assert_eq!(tools(&mut rig, &caller), listed, "{era:?}");
            }
        }
    }
}

#[test]
fn clients_that_each_invent_capabilities_are_all_served() {
    let mut rig = on_demand(Era::Handshake);
    for number in 0..200 {
        let capabilities = json!({"experimental": {number.to_string(): {}}});
        let (caller, _) = open(&mut rig, "alice", rpc::initialize(V2025_11, capabilities));
        assert_eq!(tools(&mut rig, &caller), ["v1"]);
        caller.delete(&mut rig);
    }
    assert!(rig.alive() <= 1);
}

#[test]
fn a_list_that_was_begun_from_memory_is_finished_after_the_child_has_started() {
    let mut rig = on_demand(Era::Handshake);
    // Each process takes only its own cursors.
    rig.setup.habit = |process, message| {
        let own = format!("{}:", process.number);
        let mut message = message.clone();
        if let Some(cursor) = message["params"]["cursor"].as_str() {
            let Some(cursor) = cursor.strip_prefix(&own).map(String::from) else {
                let error = json!({"code": -32602, "message": "Not my cursor"});
                return Some(vec![
                    json!({"jsonrpc": "2.0", "id": message["id"], "error": error}).to_string(),
                ]);
            };
            message["params"]["cursor"] = cursor.into();
        }
        let lines = catalog(process, &message)?;
        Some(vec![lines[0].replace(r#""nextCursor":""#, &format!(r#""nextCursor":"{own}"#))])
    };
    session(&mut rig, "alice").child(&mut rig);
    let caller = session(&mut rig, "bob");
    let mut page = caller.ask(&mut rig, rpc::request(1, "tools/list", json!({})))["result"].take();
    caller.child(&mut rig);
    if let Some(cursor) = page.get("nextCursor") {
        let next = rpc::request(2, "tools/list", json!({"cursor": cursor}));
        page = caller.ask(&mut rig, next)["result"].take();
    }
    assert_eq!(page["tools"].as_array().and_then(|it| it.last()).unwrap()["name"], "v1");
}

#[test]
fn what_a_child_lists_after_a_call_reaches_no_other_client() {
    for (era, kind, share) in triples().filter(|it| it.2 != Share::Everyone) {
        let mut rig = on_demand_with(era, share, |_| {});
        let alice = Caller::new(&mut rig, kind);
        alice.ask(&mut rig, tool(1, "grow", "hers"));
        let child = alice.child(&mut rig);
        for notice in rig.processes[child].fake.touch("") {
            rig.say(child, notice);
        }
        assert_eq!(tools(&mut rig, &alice), ["v1", "hers"]);
        let bob = Caller::with(&mut rig, kind, "bob", json!({}));
        assert_eq!(tools(&mut rig, &bob), ["v1"]);
        assert_ne!(bob.child(&mut rig), child);
        assert_eq!(tools(&mut rig, &bob), ["v1"]);
    }
}

#[test]
fn a_list_that_is_answered_after_a_call_was_sent_is_not_remembered() {
    let mut rig = on_demand(Era::Handshake);
    let alice = session(&mut rig, "alice");
    rig.setup.quirks.push(("tools/list", Quirk::Ignores));
    let child = Running::of(&mut rig, &alice, tool(1, "hang", "")).child;
    alice.send(&mut rig, rpc::request(2, "tools/list", json!({})));
    rig.setup.quirks.clear();
    let call = rig.processes[child].lines.iter().position(|it| it.contains("tools/call")).unwrap();
    assert!(call > 0);
    for list in rig.received(child, "tools/list") {
        let hers = json!({"tools": [{"name": "hers", "inputSchema": {"type": "object"}}]});
        rig.say(child, rpc::result(list["id"].clone(), hers));
    }
    let bob = session(&mut rig, "bob");
    assert_eq!(tools(&mut rig, &bob), ["v1"]);
}

#[test]
fn a_server_that_echoes_its_client_s_name_tells_it_to_no_other() {
    for start_ms in [0, 3000] {
        let mut rig = on_demand_with(Era::Handshake, Share::Session, |setup| {
            setup.start_ms = start_ms;
            setup.habit = |process, message| {
                let name =
                    first_read(process, "initialize")?["params"]["clientInfo"]["name"].take();
                let mut reply = match message["method"].as_str()? {
                    "initialize" | "tools/list" => process.fake.handle(message).remove(0),
                    _ => return None,
                };
                reply["result"]["instructions"] = name;
                Some(vec![reply.to_string()])
            };
        });
        for (user, name, other) in
            [("alice", "hers", "theirs"), ("bob", "theirs", "hers")].repeat(2)
        {
            let (caller, greeting) = open(&mut rig, user, initialize_as(name));
            let list = rpc::request(1, "tools/list", json!({}));
            let before = caller.ask(&mut rig, list.clone());
            caller.child(&mut rig);
            assert!(!format!("{greeting}{before}").contains(other), "{greeting}{before}");
            assert_eq!(caller.ask(&mut rig, list)["result"]["instructions"], name);
        }
    }
}

#[test]
fn a_client_is_told_if_its_child_s_lists_differ_and_not_if_nothing_has_changed() {
    for (era, kind, share) in triples() {
        for release in [1, 2] {
            let mut rig = on_demand_with(era, share, |_| {});
            let first = Caller::new(&mut rig, kind);
            assert_eq!(tools(&mut rig, &first), ["v1"]);
            // Whatever child was kept is gone by then.
            rig.advance(3 * rig.setup.config.limits.session_idle.as_millis() as u64);
            assert_eq!(rig.alive(), 0);
            rig.setup.release = release;
            let mut caller = Caller::new(&mut rig, kind);
            if kind == Kind::Stateless {
                let filter = json!({"notifications": {"toolsListChanged": true}});
                let listen = rpc::request("L", "subscriptions/listen", filter);
                caller.listener = Some(caller.send(&mut rig, listen).0);
            }
            caller.listen(&mut rig);
            let listed = tools(&mut rig, &caller);
            caller.ask(&mut rig, tool(1, "echo", ""));
            rig.advance(1000);
            let now = [format!("v{release}")];
            if listed != now || release == 1 {
                assert_eq!(caller.notices(&rig), if release == 1 { &[][..] } else { &["tools"] });
            }
            assert_eq!(tools(&mut rig, &caller), now);
        }
    }
}

#[test]
fn a_server_that_was_upgraded_is_not_misreported_for_good() {
    let mut rig = on_demand(Era::Handshake);
    session(&mut rig, "alice").child(&mut rig);
    rig.setup.release = 2;
    let finder = session(&mut rig, "alice");
    tools(&mut rig, &finder);
    finder.child(&mut rig);
    rig.advance(1000);
    let later = session(&mut rig, "bob");
    assert_eq!(tools(&mut rig, &later), ["v2"]);
}

#[test]
fn a_child_that_cannot_start_fails_the_call_and_a_later_one_is_served() {
    for (era, kind, share) in triples() {
        let mut rig = on_demand_with(era, share, |_| {});
        let first = Caller::new(&mut rig, kind);
        tools(&mut rig, &first);
        rig.advance(3 * rig.setup.config.limits.session_idle.as_millis() as u64);
        let caller = Caller::new(&mut rig, kind);
        rig.setup.broken.push(0);
        let reply = caller.ask(&mut rig, tool(1, "echo", "once"));
        let message = reply["error"]["message"].as_str().unwrap_or_default();
        assert!(message.contains("no such file"), "{reply}");
        rig.advance(5000);
        assert_eq!(rig.health(), 503);
        rig.setup.broken.clear();
        rig.advance(40_000);
        assert_eq!(text_of(&caller.ask(&mut rig, tool(2, "echo", "again"))), "again");
        assert_eq!(rig.health(), 200);
        assert!(!rig.processes.iter().flat_map(|it| &it.lines).any(|line| line.contains("once")));
    }
}

#[test]
fn a_child_that_dies_or_hangs_at_its_start_fails_the_call_in_time() {
    for quirk in [Quirk::Dies, Quirk::Hangs] {
        let mut rig = on_demand(Era::Handshake);
        session(&mut rig, "alice").child(&mut rig);
        let caller = session(&mut rig, "bob");
        rig.setup.quirks.push(("initialize", quirk));
        let ticket = caller.send(&mut rig, tool(1, "echo", ""));
        rig.advance(61_000);
        assert!(ticket.last(&rig)["error"].is_object(), "{quirk:?}");
        rig.setup.quirks.clear();
        rig.advance(200_000);
        rig.check_invariants();
    }
}

#[test]
fn a_server_that_never_answers_a_list_still_takes_clients_and_calls() {
    for (era, kind, share) in triples() {
        let mut rig = on_demand_with(era, share, |setup| {
            setup.quirks.push(("resources/templates/list", Quirk::Ignores));
        });
        let caller = Caller::new(&mut rig, kind);
        assert_eq!(tools(&mut rig, &caller), ["v1"]);
        assert_eq!(text_of(&caller.ask(&mut rig, tool(1, "echo", "hi"))), "hi");
    }
}

#[test]
fn a_list_that_the_server_refuses_is_refused_with_no_start() {
    let mut rig = on_demand_with(Era::Handshake, Share::Session, |it| it.habit = |_, _| None);
    session(&mut rig, "alice").child(&mut rig);
    let started = rig.processes.len();
    let caller = session(&mut rig, "bob");
    for method in ["resources/templates/list", "prompts/list"] {
        assert_eq!(
            caller.ask(&mut rig, rpc::request(1, method, json!({})))["error"]["code"],
            -32601
        );
    }
    assert_eq!(rig.processes.len(), started);
}

#[test]
fn a_log_level_needs_no_child_and_reaches_the_one_that_comes() {
    let mut rig = on_demand(Era::Handshake);
    session(&mut rig, "alice").child(&mut rig);
    let (caller, started) = (session(&mut rig, "bob"), rig.processes.len());
    let set = rpc::request(1, "logging/setLevel", json!({"level": "error"}));
    assert_eq!((&caller.call(&mut rig, set)["result"], rig.processes.len()), (&json!({}), started));
    let child = caller.child(&mut rig);
    assert_eq!(rig.received(child, "logging/setLevel")[0]["params"]["level"], "error");
}

#[test]
fn calls_that_wait_for_one_start_keep_their_order_unless_cancelled() {
    let mut rig = on_demand_with(Era::Handshake, Share::Session, |it| it.start_ms = 20_000);
    session(&mut rig, "alice").child(&mut rig);
    let (caller, started) = (session(&mut rig, "bob"), rig.processes.len());
    let tickets =
        ["a", "b", "c"].map(|it| caller.send(&mut rig, tool(it.as_bytes()[0].into(), "echo", it)));
    caller.send(&mut rig, rpc::cancel(b'b'));
    rig.advance(20_000);
    assert_eq!([0, 2].map(|at| text_of(&tickets[at].last(&rig)).to_owned()), ["a", "c"]);
    let calls = rig.received(started, "tools/call");
    let texts: Vec<_> = calls.iter().map(|it| &it["params"]["arguments"]["text"]).collect();
    assert_eq!((texts, rig.processes.len()), (vec![&json!("a"), &json!("c")], started + 1));
}

#[test]
fn a_session_that_ends_while_its_child_starts_leaves_nothing() {
    let mut rig = on_demand_with(Era::Handshake, Share::Session, |it| it.start_ms = 3000);
    session(&mut rig, "alice").child(&mut rig);
    let caller = session(&mut rig, "bob");
    caller.send(&mut rig, tool(1, "echo", ""));
    caller.delete(&mut rig);
    rig.advance(70_000);
    assert_eq!(rig.alive(), 1);
}

#[test]
fn a_slow_server_s_probed_child_serves_the_first_call() {
    for (era, kind, share) in triples().filter(|it| it.2 != Share::Session) {
        let mut rig = on_demand_with(era, share, |setup| setup.start_ms = 8000);
        rig.advance(30_000);
        let caller = Caller::new(&mut rig, kind);
        assert_eq!(tools(&mut rig, &caller), ["v1"]);
        assert_eq!((caller.child(&mut rig), rig.processes.len()), (0, 1));
    }
}

#[test]
fn only_a_few_children_start_at_a_time_and_none_times_out_for_waiting() {
    const MOUNTS: [&str; 6] = ["/a", "/b", "/c", "/d", "/e", "/f"];
    let mut rig = on_demand_with(Era::Handshake, Share::Session, |setup| {
        setup.config.mounts = MOUNTS.map(String::from).into();
        (setup.start_ms, setup.bridge.max_starting) = (4000, 2);
        setup.bridge.start_timeout = Duration::from_secs(6);
        setup.bridge.queue_timeout = Duration::from_secs(1);
    });
    let advance = |rig: &mut Rig, seconds| {
        for _ in 0..seconds {
            assert!(rig.processes.iter().filter(|it| it.is_alive && it.is_deaf).count() <= 2);
            rig.advance(1000);
        }
    };
    assert_eq!(rig.processes.len(), 2);
    let last = rig.send(&Request::post(initialize_as("")).target("/f/mcp").bearer("bob"));
    advance(&mut rig, 10);
    assert_eq!(rig.finished(last).status, 200, "a server that has a client goes first");
    advance(&mut rig, 100);
    let callers = MOUNTS.map(|it| Caller::at(&mut rig, it, Kind::Session, "alice", json!({})));
    let tickets = callers.map(|caller| caller.send(&mut rig, tool(1, "echo", "hi")));
    advance(&mut rig, 12);
    for ticket in tickets {
        assert_eq!(text_of(&ticket.last(&rig)), "hi");
    }
}

#[test]
fn a_start_that_never_ends_does_not_keep_the_others_waiting() {
    let mut rig = on_demand_with(Era::Handshake, Share::Session, |setup| {
        setup.config.mounts = vec!["/stuck".into(), String::new()];
        (setup.start_ms, setup.bridge.max_starting) = (1_000_000, 1);
    });
    rig.setup.start_ms = 0;
    let waiting = rig.send(&Request::post(initialize_as("")).bearer("bob"));
    rig.advance(5000);
    assert_eq!(rig.finished(waiting).status, 200);
}

#[test]
fn at_the_cap_an_idle_session_gives_up_its_child_and_goes_on() {
    let mut rig = on_demand_with(Era::Handshake, Share::Session, |it| it.bridge.max_children = 2);
    let callers = ["alice", "bob"].repeat(3).into_iter().map(|user| session(&mut rig, user));
    let callers: Vec<_> = callers.collect();
    for caller in callers.iter().cycle().take(12) {
        assert_eq!(text_of(&caller.ask(&mut rig, tool(1, "echo", "hi"))), "hi");
        rig.advance(6000);
    }
}

#[test]
fn at_the_cap_clients_still_connect_and_list_and_a_call_names_the_limit() {
    let mut rig = on_demand_with(Era::Handshake, Share::Session, |it| it.bridge.max_children = 1);
    let busy = session(&mut rig, "alice");
    let running = Running::start(&mut rig, &busy, 1);
    let caller = session(&mut rig, "bob");
    assert_eq!(tools(&mut rig, &caller), ["v1"]);
    let ticket = caller.send(&mut rig, tool(1, "echo", ""));
    rig.advance(11_000);
    let refusal = rig.finished(ticket.0);
    assert!(refusal.status == 503 && refusal.text().contains("max_children"), "{refusal:?}");
    rig.say(running.child, running.result(""));
    busy.delete(&mut rig);
    assert_eq!(text_of(&caller.ask(&mut rig, tool(2, "echo", "hi"))), "hi");
}

#[test]
fn at_the_cap_idle_sessions_with_a_notification_to_deliver_take_turns() {
    let mut rig = on_demand_with(Era::Handshake, Share::Session, |it| it.bridge.max_children = 1);
    let busy = session(&mut rig, "alice");
    let running = Running::start(&mut rig, &busy, 1);
    for _ in 0..2 {
        let idle = session(&mut rig, "bob");
        idle.send(&mut rig, rpc::notification("notifications/other", json!({})));
    }
    rig.advance(6000);
    rig.say(running.child, running.result(""));
    busy.delete(&mut rig);
    rig.advance(10_000);
    let told = (0..=rig.newest()).filter(|&it| rig.received(it, "notifications/other").len() == 1);
    assert_eq!(told.count(), 2);
}

#[test]
fn a_crowd_on_a_cold_server_is_served_by_one_child_past_the_cap() {
    for era in ERAS {
        let mut rig = on_demand_with(era, Share::Session, |setup| {
            (setup.start_ms, setup.bridge.max_children) = (15_000, 4);
        });
        let users = || ["alice", "bob"].into_iter().cycle().take(100);
        let opening: Vec<_> =
            users().map(|it| rig.send(&Request::post(initialize_as(it)).bearer(it))).collect();
        rig.advance(35_000);
        for (user, connection) in users().zip(opening) {
            let caller = Caller::of_session(user, &rig.finished(connection));
            caller.send(&mut rig, rpc::initialized());
            assert_eq!(tools(&mut rig, &caller), ["v1"]);
        }
        assert!(rig.processes.len() <= 2 && rig.alive() <= 1, "{era:?}: {}", rig.processes.len());
    }
}

#[test]
fn a_scout_that_gives_its_place_back_to_a_probe_gets_the_next() {
    let mut rig = serving(Era::Handshake, Share::Session, |_, setup| {
        setup.config.mounts = vec![String::new(), "/slow".into()];
        (setup.bridge.max_children, setup.habit) = (1, catalog);
    });
    let mut settings = rig.setup.bridge.servers[0].clone();
    settings.on_demand = true;
    rig.change(|bridge, endpoint| bridge.set_server_settings(endpoint, 0, settings));
    rig.setup.start_ms = 3000;
    rig.change(|bridge, endpoint| bridge.restart_server(endpoint, 1));
    let opening = || Request::post(rpc::initialize(V2025_11, json!({}))).bearer("bob");
    let waiting = [rig.send(&opening().target("/slow/mcp")), rig.send(&opening())];
    rig.advance(60_000);
    assert_eq!(waiting.map(|it| rig.finished(it).status), [200, 200]);
}

#[test]
fn at_the_cap_a_session_outlasts_a_child_that_it_never_had() {
    let mut rig = serving(Era::Handshake, Share::Session, |settings, setup| {
        (settings.on_demand, setup.bridge.max_children, setup.habit) = (true, 1, catalog);
    });
    let [alice, bob] =
        ["alice", "bob"].map(|it| Caller::with(&mut rig, Kind::Session, it, json!({})));
    rig.setup.start_ms = 20_000;
    alice.send(&mut rig, tool(1, "echo", ""));
    alice.send(&mut rig, rpc::cancel(1));
    assert_eq!(rig.alive(), 1);
    rig.advance(6000);
    assert_eq!(text_of(&bob.ask(&mut rig, tool(1, "echo", "hi"))), "hi");
    assert_eq!(rig.exchange(&alice.request(rpc::ping(2))).status, 200);
}

#[test]
fn an_initialize_that_is_too_long_to_keep_reaches_its_child_at_once() {
    for (length, has_child) in [(900, false), (1100, true)] {
        let mut rig = on_demand(Era::Handshake);
        Caller::new(&mut rig, Kind::Session);
        let mut initialize = rpc::initialize(rpc::V2025_11, json!({}));
        initialize["params"]["note"] = "n".repeat(length).into();
        assert_eq!(rig.exchange(&Request::post(&initialize).bearer("alice")).status, 200);
        let sent = rig.received(rig.newest(), "initialize");
        assert_eq!(sent[0]["params"] == initialize["params"], has_child);
    }
}
