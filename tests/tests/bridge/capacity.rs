//! More clients than children: who waits, who gives way, and who is refused.

use std::time::Duration;

use mcploop_core::Share;
use mcploop_tests::fake_child::Era;
use mcploop_tests::request::Request;
use mcploop_tests::rpc::{self, text_of};
use serde_json::json;

use crate::caller::{Caller, Kind, askable, logging, tool};
use crate::rig::{Quirk, Rig};
use crate::running::serving;

fn capped(max_children: usize) -> Rig {
    Rig::with(Era::Handshake, |setup| setup.bridge.max_children = max_children)
}

fn initialize() -> Request {
    Request::post(rpc::initialize(rpc::V2025_11, json!({})))
}

#[track_caller]
fn assert_refused(rig: &Rig, connection: usize, limit: &str) {
    let refusal = rig.finished(connection);
    assert_eq!((refusal.status, refusal.header("retry-after")), (503, Some("1")));
    assert!(refusal.text().contains(limit), "{}", refusal.text());
}

/// The sessions that `clients` finish in 15 s on eight children. Each makes three calls and ends
/// its session, with 75 ms between requests.
fn sessions_finished(clients: usize) -> usize {
    let mut rig = capped(8);
    rig.setup.start_ms = 100;
    // Each client's latest request, its session, and how many requests that has had.
    let mut clients: Vec<_> = (0..clients).map(|_| (rig.send(&initialize()), None, 1)).collect();
    let mut finished = 0;
    for _ in 0..200 {
        rig.advance(75);
        for (connection, session, sent) in &mut clients {
            if !rig.is_finished(*connection) {
                continue;
            }
            let response = rig.finished(*connection);
            assert_eq!(response.status, 200, "{}", response.text());
            let id: &String =
                session.get_or_insert_with(|| response.header("mcp-session-id").unwrap().into());
            let request = match *sent {
                1..=3 => Request::post(tool(1, "echo", "")).session(id),
                4 => Request::delete(id),
                _ => {
                    (finished, *session, *sent) = (finished + 1, None, 0);
                    initialize()
                }
            };
            (*connection, *sent) = (rig.send(&request), *sent + 1);
        }
    }
    finished
}

#[test]
fn throughput_stays_level_past_the_cap() {
    let at_the_cap = sessions_finished(8);
    assert!(at_the_cap > 200, "{at_the_cap}");
    assert!(sessions_finished(12) >= at_the_cap && sessions_finished(40) >= at_the_cap);
}

#[test]
fn newcomers_wait_in_order_and_then_get_503() {
    let mut rig = capped(1);
    let mut holder = Caller::new(&mut rig, Kind::Session);
    holder.watch(&mut rig, "file:///a");
    let first = rig.send(&initialize());
    rig.advance(1000);
    let later = [initialize(), Request::stateless(tool(1, "echo", ""))].map(|it| rig.send(&it));
    rig.advance(8000);
    assert!(rig.response(first).is_none(), "its status is still open");
    holder.delete(&mut rig);
    let session = rig.finished(first).header("mcp-session-id").unwrap().to_owned();
    rig.send(&Request::listen(&session));
    rig.advance(1999);
    assert!(later.iter().all(|&it| rig.response(it).is_none()));
    rig.advance(1);
    for connection in later {
        assert_refused(&rig, connection, "max_children");
    }
}

#[test]
fn a_newcomer_that_gets_its_place_can_be_resumed_like_any_other() {
    let mut rig = capped(1);
    let holder = Caller::new(&mut rig, Kind::Session);
    rig.setup.quirks.push(("initialize", Quirk::TakesMs(3000)));
    let newcomer = rig.send(&initialize());
    rig.advance(1000);
    holder.delete(&mut rig);
    rig.advance(200);
    assert!(rig.response(newcomer).unwrap().header("mcp-session-id").is_some());
}

#[test]
fn a_session_is_evicted_only_once_it_has_been_idle_for_five_seconds() {
    let mut rig = capped(1);
    let holder = Caller::new(&mut rig, Kind::Session);
    let newcomer = rig.send(&initialize());
    rig.advance(3000);
    holder.child(&mut rig);
    rig.advance(4999);
    assert_eq!(rig.logged("reason=evicted"), 0);
    rig.advance(101);
    assert_eq!((rig.logged("reason=evicted"), rig.finished(newcomer).status), (1, 200));
}

#[test]
fn stateless_clients_do_not_take_turns_at_starting_a_child() {
    let mut rig = Rig::with(Era::Stateless, |setup| {
        (setup.has_users, setup.bridge.max_children) = (true, 1);
    });
    let [alice, bob] =
        ["alice", "bob"].map(|user| Caller::with(&mut rig, Kind::Stateless, user, json!({})));
    let child = alice.child(&mut rig);
    let waiting = bob.send(&mut rig, tool(1, "echo", "in the end"));
    for _ in 0..99 {
        rig.advance(100);
        assert_eq!(alice.child(&mut rig), child);
    }
    rig.advance(100);
    assert_eq!(text_of(&waiting.last(&rig)), "in the end");
}

#[test]
fn a_shared_child_of_idle_sessions_gives_way_and_comes_back() {
    let mut rig = Rig::with(Era::Handshake, |setup| {
        (setup.has_users, setup.bridge.shared, setup.bridge.max_children) = (true, true, 1);
    });
    let mut alice = Caller::with(&mut rig, Kind::Session, "alice", json!({}));
    alice.child(&mut rig);
    let bob = Caller::with(&mut rig, Kind::Session, "bob", json!({}));
    bob.child(&mut rig);
    alice.child(&mut rig);
    alice.watch(&mut rig, "file:///a");
    let refused = bob.send(&mut rig, tool(1, "echo", ""));
    rig.advance(10_000);
    assert_refused(&rig, refused.0, "max_children");
}

#[test]
fn clients_that_leave_during_a_hung_call_lock_nobody_out() {
    // Before 200 ms a call has no event id, and after it has one.
    for reset_after in [0, 300] {
        let mut rig = Rig::with(Era::Handshake, |setup| {
            setup.bridge.max_children = 4;
            setup.config.limits.durations_mut().for_each(|it| *it.2 = Duration::from_secs(1));
            setup.bridge.queue_timeout = Duration::from_secs(1);
        });
        let calls = [0; 4].map(|_| {
            let caller = Caller::new(&mut rig, Kind::Session);
            (caller.child(&mut rig), caller.send(&mut rig, tool(1, "hang", "")))
        });
        rig.advance(reset_after);
        calls.iter().for_each(|(_, call)| rig.disconnect(call.0));
        let cancelled = |rig: &Rig| {
            calls.map(|(child, _)| rig.received(child, "notifications/cancelled").len())
        };
        rig.advance(999);
        assert_eq!(cancelled(&rig), [0; 4], "a disconnect is no cancellation");
        rig.advance(1);
        assert_eq!(cancelled(&rig), [1; 4]);
        rig.advance(1000);
        assert_eq!((rig.logged("reason=expired"), rig.exchange(&initialize()).status), (4, 200));
    }
}

#[test]
fn a_child_that_a_dropped_call_has_tainted_is_replaced_at_the_cap() {
    let mut rig = capped(1);
    let caller = Caller::new(&mut rig, Kind::Stateless);
    let dropped = caller.send(&mut rig, tool(1, "hang", ""));
    rig.disconnect(dropped.0);
    for _ in 0..3 {
        let messages = caller.send(&mut rig, logging(tool(1, "report", "mine"))).messages(&rig);
        assert_eq!(
            (&messages[0]["params"]["data"], text_of(&messages[1])),
            (&json!("mine"), "mine")
        );
    }
}

#[test]
fn a_child_that_has_given_up_on_its_question_gives_way_at_the_cap() {
    let mut rig = capped(1);
    let asked = Caller::with(&mut rig, Kind::Stateless, "alice", askable());
    let child = asked.child(&mut rig);
    asked.call(&mut rig, tool(1, "ask", ""));
    let call = rig.received(child, "tools/call").pop().unwrap()["id"].take();
    rig.say(child, rpc::result(call, json!({"content": []})));
    assert_ne!(asked.child(&mut rig), child);
}

#[test]
fn a_pool_that_is_full_of_questions_names_its_size_however_long_the_wait() {
    let mut rig = Rig::with(Era::Handshake, |setup| {
        (setup.bridge.pool_size, setup.bridge.queue_timeout) = (2, Duration::from_secs(40));
    });
    let caller = Caller::with(&mut rig, Kind::Stateless, "alice", askable());
    let [.., third] = [0; 3].map(|_| caller.send(&mut rig, tool(1, "ask", "")));
    rig.advance(40_000);
    assert_refused(&rig, third.0, "pool_size");
}

#[test]
fn a_listener_whose_child_has_died_takes_the_place_of_an_idle_session() {
    let mut rig = capped(1);
    let mut listener = Caller::new(&mut rig, Kind::Stateless);
    listener.watch(&mut rig, "file:///a");
    rig.crash(rig.newest());
    Caller::new(&mut rig, Kind::Session);
    rig.advance(5200);
    assert_eq!(rig.received(rig.newest(), "resources/subscribe").len(), 1);
    assert_eq!(rig.logged("reason=evicted"), 1);
}

#[test]
fn a_child_that_was_just_started_for_an_idle_subscriber_gives_way_at_once() {
    for share in [Share::Session, Share::Principal] {
        let mut rig = serving(Era::Handshake, share, |settings, setup| {
            settings.on_demand = true;
            (setup.bridge.max_children, setup.bridge.start_timeout) = (1, Duration::MAX);
        });
        let mut subscriber = Caller::new(&mut rig, Kind::Session);
        subscriber.watch(&mut rig, "file:///a");
        // It leaves while its server takes long to come back.
        rig.setup.start_ms = 10_000;
        rig.change(|bridge, endpoint| bridge.restart_server(endpoint, 0));
        rig.setup.start_ms = 0;
        rig.disconnect(subscriber.listener.unwrap());
        rig.advance(10_500);
        assert_eq!(rig.received(rig.newest(), "resources/subscribe").len(), 1, "{share:?}");

        let began = rig.now;
        Caller::with(&mut rig, Kind::Session, "bob", askable()).child(&mut rig);
        assert!(rig.now.since(began) < Duration::from_secs(2), "{share:?}");
    }
}

#[test]
fn a_child_is_not_evicted_between_two_polls_of_its_task() {
    let mut rig = Rig::with(Era::Stateless, |setup| {
        (setup.has_users, setup.bridge.max_children) = (true, 1);
        setup.habit = |_, message| {
            let result_type = match (message["method"].as_str()?, &message["params"]["name"]) {
                ("tools/call", name) if name == "work" => "task",
                ("tasks/get", _) => "complete",
                _ => return None,
            };
            let task = json!({
                "resultType": result_type, "taskId": "t", "status": "working", "pollIntervalMs": 12_000,
            });
            Some(vec![rpc::result(message["id"].clone(), task).to_string()])
        };
    });
    let tasks = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    let [alice, bob] =
        ["alice", "bob"].map(|user| Caller::with(&mut rig, Kind::Stateless, user, tasks.clone()));
    let child = alice.child(&mut rig);
    alice.call(&mut rig, tool(1, "work", ""));
    for _ in 0..3 {
        let refused = bob.send(&mut rig, tool(1, "echo", ""));
        rig.advance(12_000);
        assert_refused(&rig, refused.0, "max_children");
        alice.call(&mut rig, rpc::request(1, "tasks/get", json!({"taskId": "t"})));
    }
    assert_eq!(rig.received(child, "tasks/get").len(), 3);
    // A task that nobody polls any more locks nobody out.
    rig.advance(17_000);
    assert_eq!(text_of(&bob.call(&mut rig, tool(1, "echo", "served"))), "served");
}

#[test]
fn a_call_that_comes_during_a_start_still_gets_its_503() {
    let mut rig = Rig::with(Era::Handshake, |setup| {
        (setup.bridge.pool_size, setup.bridge.queue_timeout) = (2, Duration::from_secs(40));
    });
    rig.setup.start_ms = 500;
    let caller = Caller::with(&mut rig, Kind::Stateless, "alice", askable());
    let [.., third] = [0; 3].map(|_| caller.send(&mut rig, tool(1, "ask", "")));
    rig.advance(40_000);
    assert_refused(&rig, third.0, "pool_size");
}
