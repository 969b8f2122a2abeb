//! `hangTimeout`: a child that says nothing after a cancellation.

use std::time::Duration;

use mcploop_core::Share;
use mcploop_tests::fake_child::Era;
use mcploop_tests::request::Request;
use mcploop_tests::rpc::{self, text_of};
use serde_json::{Value, json};

use crate::caller::{Caller, Kind, askable, logging, tool};
use crate::rig::{Quirk, Rig};
use crate::running::{Running, pairs, serving};

const HUNG: &str = "The server hung: it ignored a ping for 30s (`hangTimeout`, --hang-timeout)";

fn shared(era: Era, kind: Kind) -> (Rig, Caller) {
    let mut rig = serving(era, Share::Principal, |_, _| {});
    let caller = Caller::new(&mut rig, kind);
    (rig, caller)
}

/// Has a child stop reading in the middle of a call, which its client then cancels.
fn hang(rig: &mut Rig, caller: &Caller) -> usize {
    let call = Running::start(rig, caller, 50);
    rig.processes[call.child].is_deaf = true;
    call.cancel(rig, caller);
    call.child
}

fn wake(rig: &mut Rig, child: usize) {
    rig.processes[child].is_deaf = false;
    rig.feed(child);
    rig.run();
}

/// The methods of what a child has read since its first cancellation.
fn read_since_cancellation(rig: &Rig, child: usize) -> Vec<String> {
    let method = |line: &String| {
        let message: Value = serde_json::from_str(line).unwrap();
        message["method"].as_str().unwrap_or_default().replace("notifications/", "")
    };
    rig.processes[child].lines.iter().map(method).skip_while(|it| it != "cancelled").collect()
}

#[track_caller]
fn assert_kept_for(rig: &mut Rig, child: usize, millis: u64) {
    rig.advance(millis);
    assert_eq!((&rig.processes[child].stops[..], rig.logged("child hung")), (&[][..], 0));
}

#[track_caller]
fn assert_replaced_in(rig: &mut Rig, child: usize, millis: u64) {
    assert_kept_for(rig, child, millis - 1);
    rig.advance(1);
    assert_eq!((rig.processes[child].stops.len(), rig.logged("child hung")), (1, 1));
}

#[test]
fn a_hung_shared_child_is_replaced_and_later_calls_are_not_replayed() {
    for (era, kind) in pairs() {
        let (mut rig, caller) = shared(era, kind);
        let child = hang(&mut rig, &caller);
        rig.advance(10_000);
        let later = caller.send(&mut rig, tool(2, "echo", "once"));
        assert_replaced_in(&mut rig, child, 20_000);
        assert_eq!(later.last(&rig)["error"]["message"], HUNG);
        assert_eq!(rig.response(later.0).unwrap().status, 200);
        let next = caller.child(&mut rig);
        assert_eq!((next, rig.received(next, "tools/call").len()), (child + 1, 1));
        rig.check_invariants();
    }
}

#[test]
fn a_timeout_finds_a_hang_as_a_cancellation_does() {
    let mut rig = serving(Era::Handshake, Share::Everyone, |settings, _| {
        settings.call_timeout = Duration::from_secs(5);
        settings.hang_timeout = Duration::from_millis(1500);
    });
    let caller = Caller::new(&mut rig, Kind::Stateless);
    let call = Running::start(&mut rig, &caller, 1);
    rig.processes[call.child].is_deaf = true;
    assert_replaced_in(&mut rig, call.child, 6500);
    assert!(rig.logged("ignored a ping for 1500ms") > 0);
}

#[test]
fn a_child_that_answers_its_ping_is_kept_and_asked_nothing_more() {
    for (era, kind) in pairs() {
        let (mut rig, caller) = shared(era, kind);
        let call = Running::start(&mut rig, &caller, 1);
        call.cancel(&mut rig, &caller);
        assert_kept_for(&mut rig, call.child, 100_000);
        let ping = if era == Era::Handshake { "ping" } else { "server/discover" };
        assert_eq!(read_since_cancellation(&rig, call.child), ["cancelled", ping]);
        assert_eq!(rig.logged("matches no request"), 0);
    }
}

#[test]
fn any_reply_to_the_ping_shows_life_and_fails_no_call() {
    let error = json!({"code": -32603, "message": "What?"});
    for (has_id, member, value) in
        [(true, "result", json!({})), (true, "error", error.clone()), (false, "error", error)]
    {
        let (mut rig, caller) = shared(Era::Handshake, Kind::Session);
        rig.setup.quirks.extend([("ping", Quirk::Ignores), ("tools/list", Quirk::Ignores)]);
        let call = Running::start(&mut rig, &caller, 1);
        call.cancel(&mut rig, &caller);
        let later = Running::start(&mut rig, &caller, 2);
        let id = if has_id { rig.received(1, "ping")[0]["id"].clone() } else { Value::Null };
        rig.say(1, json!({"jsonrpc": "2.0", "id": id, member: value}));
        assert_kept_for(&mut rig, 1, 100_000);
        assert_eq!(later.reply(&rig), None);
    }
}

#[test]
fn one_ping_is_open_at_a_time_and_a_cancellation_behind_it_gets_the_next() {
    let (mut rig, caller) = shared(Era::Handshake, Kind::Session);
    rig.setup.quirks.extend([("ping", Quirk::Ignores), ("tools/list", Quirk::Ignores)]);
    for id in 1..=3 {
        Running::start(&mut rig, &caller, id).cancel(&mut rig, &caller);
        rig.advance(2000);
    }
    let pings = rig.received(1, "ping");
    assert_eq!((pings.len(), rig.received(1, "tools/list").len()), (1, 1));
    // It answers, and then hangs on the second call.
    rig.processes[1].is_deaf = true;
    rig.say(1, rpc::result(pings[0]["id"].clone(), json!({})));
    assert_replaced_in(&mut rig, 1, 30_000);
}

#[test]
fn a_child_that_is_busy_with_a_wanted_call_is_never_killed() {
    for (era, kind) in pairs() {
        let (mut rig, caller) = shared(era, kind);
        let long = Running::start(&mut rig, &caller, 1);
        let child = hang(&mut rig, &caller);
        assert_kept_for(&mut rig, child, 600_000);
        rig.say(child, long.result("done"));
        assert_eq!(text_of(&long.reply(&rig).unwrap()), "done");
        assert_kept_for(&mut rig, child, 29_000);
        wake(&mut rig, child);
        assert_kept_for(&mut rig, child, 100_000);
    }
}

#[test]
fn a_busy_child_has_its_time_again_from_its_last_answer() {
    let (mut rig, caller) = shared(Era::Handshake, Kind::Stateless);
    let long = Running::start(&mut rig, &caller, 1);
    let child = hang(&mut rig, &caller);
    assert_kept_for(&mut rig, child, 100_000);
    rig.say(child, long.result("done"));
    assert_replaced_in(&mut rig, child, 30_000);
}

#[test]
fn a_silent_child_is_replaced_when_the_last_earlier_call_is_given_up() {
    for (era, kind) in pairs() {
        let (mut rig, caller) = shared(era, kind);
        let [first, second] = [1, 2].map(|id| Running::start(&mut rig, &caller, id));
        let child = hang(&mut rig, &caller);
        assert_kept_for(&mut rig, child, 100_000);
        first.cancel(&mut rig, &caller);
        assert_kept_for(&mut rig, child, 100_000);
        second.cancel(&mut rig, &caller);
        assert_eq!((rig.processes[child].stops.len(), rig.logged("child hung")), (1, 1));
    }
}

#[test]
fn a_child_that_reports_on_the_cancelled_call_is_not_silent() {
    let (mut rig, caller) = shared(Era::Handshake, Kind::Stateless);
    let call = Running::start(&mut rig, &caller, 1);
    rig.processes[1].is_deaf = true;
    call.cancel(&mut rig, &caller);
    for _ in 0..5 {
        assert_kept_for(&mut rig, 1, 20_000);
        rig.say(1, call.progress(""));
    }
    rig.advance(10_000);
    rig.say(1, "Still here");
    rig.write_stderr(1, b"Still here\n");
    assert_replaced_in(&mut rig, 1, 20_000);
}

#[test]
fn a_server_that_ignores_pings_is_kept_if_it_answers_anything_else() {
    for has_later_call in [false, true] {
        let (mut rig, caller) = shared(Era::Handshake, Kind::Stateless);
        rig.setup.quirks.push(("ping", Quirk::Ignores));
        for _ in 0..3 {
            Running::start(&mut rig, &caller, 1).cancel(&mut rig, &caller);
            if has_later_call {
                assert_eq!(caller.child(&mut rig), 1);
            }
            assert_kept_for(&mut rig, 1, 100_000);
        }
        // The first time, a later call spares it the list. From then on it is known for its ways.
        assert_eq!(rig.received(1, "tools/list").len(), 3 - usize::from(has_later_call));
        let child = hang(&mut rig, &caller);
        assert_replaced_in(&mut rig, child, 30_000);
    }
}

#[test]
fn a_server_that_ignores_pings_may_go_straight_on_to_a_long_call() {
    let (mut rig, caller) = shared(Era::Handshake, Kind::Stateless);
    rig.setup.quirks.push(("ping", Quirk::Ignores));
    Running::start(&mut rig, &caller, 1).cancel(&mut rig, &caller);
    rig.advance(5000);
    // Now it is known for that, and is asked what it does answer ahead of the long call.
    Running::start(&mut rig, &caller, 2).cancel(&mut rig, &caller);
    Running::start(&mut rig, &caller, 3);
    rig.processes[1].is_deaf = true;
    assert_kept_for(&mut rig, 1, 100_000);
}

#[test]
fn a_session_s_own_child_gets_one_warning_and_is_kept() {
    for (era, kind) in pairs().filter(|&(_, kind)| kind != Kind::Stateless) {
        let mut rig = Rig::new(era);
        let caller = Caller::new(&mut rig, kind);
        let child = hang(&mut rig, &caller);
        assert_kept_for(&mut rig, child, 29_999);
        for _ in 0..3 {
            rig.advance(60_000);
            caller.send(&mut rig, tool(2, "hang", ""));
            caller.send(&mut rig, rpc::cancel(2));
        }
        assert_eq!((rig.logged("child hung"), rig.logged("`hangTimeout`")), (1, 1));
        wake(&mut rig, child);
        assert_eq!(caller.child(&mut rig), child);
    }
}

#[test]
fn a_child_that_waits_for_its_client_has_not_hung() {
    let mut rig = Rig::with(Era::Handshake, |setup| setup.config.limits.stream_bytes = 4096);
    let mut caller = Caller::with(&mut rig, Kind::Session, "alice", askable());
    caller.watch(&mut rig, "a");
    let (child, listener) = (hang(&mut rig, &caller), caller.listener.unwrap());

    rig.stall(listener, true);
    let log = rpc::notification("notifications/message", json!({"level": "error", "data": ""}));
    rig.say(child, vec![log.to_string(); 1000].join("\n"));
    assert_kept_for(&mut rig, child, 25_000);
    assert!(rig.processes[child].is_paused);
    rig.stall(listener, false);

    rig.say(child, rpc::request("q", "elicitation/create", json!({"message": "Sure?"})));
    assert_kept_for(&mut rig, child, 100_000);
    let question = rig.messages(listener).pop().unwrap();
    caller.send(&mut rig, rpc::result(question["id"].clone(), json!({"action": "cancel"})));
    assert_kept_for(&mut rig, child, 29_999);
    rig.advance(1);
    assert_eq!(rig.logged("child hung"), 1);
}

#[test]
fn a_paused_child_is_not_blamed_for_an_answer_that_the_bridge_has_not_read() {
    let mut rig = serving(Era::Handshake, Share::Session, |settings, setup| {
        settings.hang_timeout = Duration::from_secs(2);
        setup.config.limits.stream_bytes = 4096;
    });
    let mut caller = Caller::new(&mut rig, Kind::Session);
    caller.watch(&mut rig, "a");
    hang(&mut rig, &caller);
    rig.stall(caller.listener.unwrap(), true);
    let log = rpc::notification("notifications/message", json!({"level": "error", "data": ""}));
    rig.say(1, vec![log.to_string(); 1000].join("\n"));
    wake(&mut rig, 1);
    assert_kept_for(&mut rig, 1, 20_000);
    assert!(rig.processes[1].is_paused);
    rig.stall(caller.listener.unwrap(), false);
    assert_kept_for(&mut rig, 1, 20_000);
}

#[test]
fn a_hung_child_that_ignores_eof_and_term_is_killed_and_its_place_reused() {
    let mut rig = serving(Era::Handshake, Share::Everyone, |_, it| it.bridge.max_children = 1);
    let mut caller = Caller::new(&mut rig, Kind::Session);
    caller.watch(&mut rig, "a");
    let child = hang(&mut rig, &caller);
    rig.processes[child].is_stubborn = true;
    rig.advance(30_000);
    assert_eq!(caller.child(&mut rig), child + 1);
    let stops = [("close", 30_000), ("term", 32_000), ("kill", 34_000), ("release", 34_000)];
    assert_eq!(rig.processes[child].stops, stops);
    caller.call(&mut rig, tool(1, "touch", "a"));
    assert_eq!(caller.notices(&rig), ["tools", "a"]);
}

#[test]
fn health_fails_only_if_a_hung_child_cannot_be_replaced() {
    for (is_broken, health) in [(false, 200), (true, 503)] {
        let (mut rig, caller) = shared(Era::Handshake, Kind::Session);
        let child = hang(&mut rig, &caller);
        rig.setup.broken.extend(is_broken.then_some(0));
        assert_replaced_in(&mut rig, child, 30_000);
        rig.advance(1000);
        assert_eq!(rig.health(), health);
    }
}

#[test]
fn a_request_for_a_receipt_is_the_ping() {
    let (mut rig, caller) = shared(Era::Stateless, Kind::Stateless);
    let call = Running::of(&mut rig, &caller, logging(tool(1, "hang", "")));
    rig.setup.quirks.push(("server/discover", Quirk::Hangs));
    call.cancel(&mut rig, &caller);
    rig.setup.quirks.clear();
    assert_replaced_in(&mut rig, call.child, 30_000);
    assert_eq!(read_since_cancellation(&rig, call.child), ["cancelled", "server/discover"]);
}

#[test]
fn with_no_hang_timeout_there_is_no_ping() {
    let mut rig =
        serving(Era::Handshake, Share::Principal, |it, _| it.hang_timeout = Duration::MAX);
    let caller = Caller::new(&mut rig, Kind::Stateless);
    let child = hang(&mut rig, &caller);
    assert_kept_for(&mut rig, child, 100_000);
    wake(&mut rig, child);
    assert_eq!(read_since_cancellation(&rig, child), ["cancelled"]);
}

#[test]
fn a_hang_shows_in_the_status_at_once() {
    for (share, restarts) in [(Share::Session, 0), (Share::Principal, 1)] {
        let mut rig = serving(Era::Handshake, share, |_, _| {});
        let caller = Caller::new(&mut rig, Kind::Session);
        let child = hang(&mut rig, &caller);
        rig.processes[child].is_stubborn = true;
        rig.advance(30_000);
        let status = rig.exchange(&Request::new("GET", "/status").bearer("bob")).json();
        let server = &status["servers"][0];
        assert_eq!(server["restarts"], restarts);
        assert_eq!(server["lastError"].as_str(), HUNG.strip_prefix("The server "));
    }
}

#[test]
fn a_child_that_was_started_on_demand_is_watched_like_any_other() {
    for (era, kind) in pairs() {
        let mut rig = serving(era, Share::Everyone, |settings, _| settings.on_demand = true);
        let caller = Caller::new(&mut rig, kind);
        let child = hang(&mut rig, &caller);
        assert_replaced_in(&mut rig, child, 30_000);
        assert_ne!(caller.child(&mut rig), child);
    }
}
