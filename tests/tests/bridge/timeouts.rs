//! `callTimeout`: a call with no result or progress for that long.

use std::time::Duration;

use mcploop_core::Share;
use mcploop_tests::fake_child::Era;
use mcploop_tests::rpc::{self, text_of};
use serde_json::json;

use crate::caller::{Caller, Kind, askable, logging, retry, tool};
use crate::rig::{Quirk, Rig};
use crate::running::{Running, pairs, serving, triples};

const TIMED_OUT: &str = "The server sent no result or progress for 5s (`callTimeout`, \
    --call-timeout), so the call was cancelled";

fn timed(era: Era, share: Share) -> Rig {
    serving(era, share, |settings, setup| {
        settings.call_timeout = Duration::from_secs(5);
        setup.config.limits.stream_bytes = 4096;
    })
}

#[track_caller]
fn assert_times_out_in(rig: &mut Rig, call: &Running, millis: u64) {
    rig.advance(millis - 1);
    assert_eq!(call.reply(rig), None);
    rig.advance(1);
    assert_eq!(call.error(rig), TIMED_OUT);
}

fn flood(call: &Running) -> String {
    vec![call.progress("").to_string(); 1000].join("\n")
}

#[test]
fn a_silent_call_fails_and_its_child_is_told() {
    for (era, kind, share) in triples() {
        let mut rig = timed(era, share);
        let caller = Caller::new(&mut rig, kind);
        let call = Running::start(&mut rig, &caller, 1);
        assert_times_out_in(&mut rig, &call, 5000);
        assert_eq!(rig.response(call.ticket.0).unwrap().status, 200, "no reason to repeat it");
        let told = rig.received(call.child, "notifications/cancelled");
        assert_eq!((told.len(), &told[0]["params"]["requestId"]), (1, &call.read["id"]));
        let lines: Vec<_> = rig.log.iter().filter(|it| it.starts_with("call timed out")).collect();
        assert!(matches!(lines[..], [line] if line.contains("name=hang")), "{lines:?}");

        rig.say(call.child, call.result("late"));
        assert_eq!((call.ticket.messages(&rig).len(), rig.logged("matches no request")), (1, 0));
        assert_eq!(caller.child(&mut rig), call.child);
        rig.check_invariants();
    }
}

#[test]
fn by_default_a_call_has_all_the_time_that_it_needs() {
    let mut rig = Rig::new(Era::Handshake);
    let caller = Caller::new(&mut rig, Kind::Session);
    let call = Running::start(&mut rig, &caller, 1);
    rig.advance(86_400_000);
    rig.say(call.child, call.result("done"));
    assert_eq!(text_of(&call.ticket.last(&rig)), "done");
}

#[test]
fn progress_starts_the_time_of_its_own_call_over() {
    for (era, kind) in pairs() {
        let mut rig = timed(era, Share::Session);
        let caller = Caller::new(&mut rig, kind);
        let working = Running::start(&mut rig, &caller, 1);
        let silent = Running::of(&mut rig, &caller, tool(2, "hang", ""));
        rig.advance(4000);
        rig.say(working.child, working.progress(""));
        assert_times_out_in(&mut rig, &silent, 1000);
        for _ in 0..5 {
            rig.advance(3000);
            rig.say(working.child, working.progress(""));
        }
        assert_times_out_in(&mut rig, &working, 5000);
    }
}

#[test]
fn a_log_is_no_progress() {
    let mut rig = timed(Era::Handshake, Share::Session);
    let caller = Caller::new(&mut rig, Kind::Session);
    let call = Running::start(&mut rig, &caller, 1);
    rig.advance(4000);
    rig.say(1, rpc::notification("notifications/message", json!({"level": "info", "data": ""})));
    assert_times_out_in(&mut rig, &call, 1000);
}

#[test]
fn progress_counts_even_if_its_client_cannot_take_it() {
    let mut rig = timed(Era::Handshake, Share::Principal);
    let caller = Caller::new(&mut rig, Kind::Stateless);
    let call = Running::start(&mut rig, &caller, 1);
    rig.stall(call.ticket.0, true);
    let large = call.progress(&"x".repeat(10_000));
    for _ in 0..100 {
        rig.say(call.child, &large);
    }
    rig.advance(4000);
    let dropped = rig.logged("cannot take it");
    rig.say(call.child, &large);
    assert_eq!(rig.logged("cannot take it"), dropped + 1);
    rig.stall(call.ticket.0, false);
    assert_times_out_in(&mut rig, &call, 5000);
}

#[test]
fn time_stands_still_while_a_child_is_paused_for_its_client() {
    let mut rig = timed(Era::Handshake, Share::Session);
    let caller = Caller::new(&mut rig, Kind::Session);
    let talkative = Running::start(&mut rig, &caller, 1);
    let silent = Running::of(&mut rig, &caller, tool(2, "hang", ""));
    rig.advance(2000);
    rig.stall(talkative.ticket.0, true);
    rig.say(1, flood(&talkative));
    rig.advance(20_500);
    assert!(rig.processes[1].is_paused);
    rig.stall(talkative.ticket.0, false);
    assert_times_out_in(&mut rig, &silent, 3000);
    assert_times_out_in(&mut rig, &talkative, 2000);
}

#[test]
fn time_stands_still_while_a_session_s_child_waits_for_a_person() {
    for is_withdrawn in [false, true] {
        let mut rig = timed(Era::Handshake, Share::Session);
        let caller = Caller::with(&mut rig, Kind::Session, "alice", askable());
        let call = Running::start(&mut rig, &caller, 1);
        rig.advance(1000);
        rig.say(1, rpc::request("q", "elicitation/create", json!({"message": "Sure?"})));
        rig.advance(60_000);
        let question = call.ticket.last(&rig);
        if is_withdrawn {
            rig.say(1, rpc::cancel("q"));
        } else {
            caller.send(&mut rig, rpc::result(question["id"].clone(), json!({"action": "accept"})));
        }
        assert_times_out_in(&mut rig, &call, 4000);
    }
}

#[test]
fn a_person_may_take_long_in_every_era() {
    for (era, kind) in pairs() {
        let mut rig = timed(era, Share::Session);
        let caller = Caller::with(&mut rig, kind, "alice", askable());
        let (call, answer) = (tool(1, "ask", "Sure?"), json!({"action": "accept"}));
        let mut ticket = caller.send(&mut rig, call.clone());
        rig.advance(60_000);
        let question = ticket.last(&rig);
        if kind == Kind::Stateless {
            ticket = caller.send(&mut rig, retry(call, &question, answer.clone()));
        } else {
            caller.send(&mut rig, rpc::result(question["id"].clone(), answer.clone()));
        }
        assert_eq!(text_of(&ticket.last(&rig)), answer.to_string());
    }
}

#[test]
fn a_retry_is_timed_and_the_child_that_it_held_is_replaced() {
    let mut rig = timed(Era::Handshake, Share::Session);
    let caller = Caller::with(&mut rig, Kind::Stateless, "alice", askable());
    let call = Running::of(&mut rig, &caller, tool(1, "hang", ""));
    rig.say(call.child, rpc::request("q", "elicitation/create", json!({"message": "Sure?"})));
    rig.advance(60_000);
    let again = retry(tool(1, "hang", ""), &call.ticket.last(&rig), json!({"action": "accept"}));
    let ticket = caller.send(&mut rig, again);
    rig.advance(4999);
    assert!(!rig.is_finished(ticket.0));
    rig.advance(1);
    assert_eq!(ticket.last(&rig)["error"]["message"], TIMED_OUT);
    assert_eq!(rig.received(call.child, "notifications/cancelled").len(), 1);
    assert_ne!(caller.child(&mut rig), call.child);
}

#[test]
fn a_child_that_may_still_work_on_such_a_call_is_held_by_no_other() {
    let mut rig = timed(Era::Handshake, Share::Session);
    let caller = Caller::new(&mut rig, Kind::Stateless);
    let call = Running::start(&mut rig, &caller, 1);
    assert_times_out_in(&mut rig, &call, 5000);
    let holder = Running::of(&mut rig, &caller, logging(tool(2, "hang", "")));
    assert_ne!(holder.child, call.child);
}

#[test]
fn a_start_and_a_listen_have_no_such_limit() {
    for (era, kind) in pairs() {
        let mut rig = timed(era, Share::Session);
        rig.setup.start_ms = 20_000;
        let mut caller = Caller::new(&mut rig, kind);
        let child = caller.child(&mut rig);
        caller.watch(&mut rig, "a");
        rig.advance(60_000);
        caller.call(&mut rig, tool(1, "touch", "a"));
        assert_eq!(caller.notices(&rig), ["tools", "a"]);
        assert_eq!((caller.child(&mut rig), rig.logged("timed out")), (child, 0));
    }
}

#[test]
fn the_wait_for_a_task_s_result_has_no_such_limit() {
    let mut rig = timed(Era::Handshake, Share::Session);
    rig.setup.quirks.push(("tasks/result", Quirk::Ignores));
    let caller = Caller::new(&mut rig, Kind::Session);
    let wait = rpc::request(1, "tasks/result", json!({"taskId": "t"}));
    let call = Running::of(&mut rig, &caller, wait);
    rig.advance(60_000);
    assert_eq!(call.reply(&rig), None);
}
