//! The one warning that names `stateful`.

use mcploop_core::Share;
use mcploop_tests::fake_child::Era;
use mcploop_tests::rpc;
use serde_json::json;

use crate::caller::{Caller, Kind, askable, logging, tool};
use crate::rig::Rig;
use crate::running::{Running, serving};

/// A handshake server, and a stateless client whose calls hold a child alone.
fn pooled() -> (Rig, Caller) {
    let mut rig = Rig::new(Era::Handshake);
    let caller = Caller::with(&mut rig, Kind::Stateless, "alice", askable());
    (rig, caller)
}

#[track_caller]
fn assert_warned(rig: &Rig, cause: &str) {
    let warnings: Vec<_> = rig.log.iter().filter(|line| line.contains("stateful")).collect();
    let [warning] = warnings[..] else { panic!("{warnings:?}") };
    assert!(warning.contains(cause) && warning.contains(r#"{"stateful": true}"#), "{warning}");
}

#[test]
fn calls_that_overlap_draw_one_warning_whatever_follows() {
    let (mut rig, caller) = pooled();
    let child = caller.child(&mut rig);
    assert_eq!((caller.child(&mut rig), rig.logged("stateful")), (child, 0));
    let calls = [1, 2, 3].map(|id| Running::start(&mut rig, &caller, id));
    assert_warned(&rig, "spread over several children");
    calls[0].cancel(&mut rig, &caller);
    rig.crash(calls[1].child);
    assert_warned(&rig, "spread over several children");
}

#[test]
fn a_cancelled_call_that_held_its_child_draws_it() {
    let (mut rig, caller) = pooled();
    Running::start(&mut rig, &caller, 1).cancel(&mut rig, &caller);
    assert_warned(&rig, "a call that was cancelled");
}

#[test]
fn a_question_that_is_never_answered_draws_it() {
    let (mut rig, caller) = pooled();
    caller.call(&mut rig, tool(1, "ask", "Sure?"));
    rig.advance(rig.setup.config.limits.input_timeout.as_millis() as u64);
    assert_warned(&rig, "in vain for an answer");
}

#[test]
fn a_child_that_makes_way_for_a_clean_one_draws_it() {
    let mut rig = serving(Era::Handshake, Share::Session, |_, it| it.bridge.max_children = 1);
    let caller = Caller::new(&mut rig, Kind::Stateless);
    Running::start(&mut rig, &caller, 1).cancel(&mut rig, &caller);
    assert_eq!(rig.logged("stateful"), 0);
    caller.send(&mut rig, logging(tool(2, "echo", "")));
    assert_warned(&rig, "may still work on a cancelled call");
}

#[test]
fn a_crash_draws_it() {
    let (mut rig, caller) = pooled();
    let child = caller.child(&mut rig);
    rig.crash(child);
    assert_warned(&rig, "exit code 1");
}

#[test]
fn a_hang_draws_it() {
    let mut rig = Rig::new(Era::Handshake);
    let caller = Caller::new(&mut rig, Kind::Stateless);
    let call = Running::start(&mut rig, &caller, 1);
    rig.processes[call.child].is_deaf = true;
    call.cancel(&mut rig, &caller);
    rig.advance(30_000);
    assert_warned(&rig, "hung");
}

#[test]
fn an_eviction_draws_it() {
    let mut rig = serving(Era::Handshake, Share::Session, |_, it| it.bridge.max_children = 1);
    for user in ["alice", "bob"] {
        Caller::with(&mut rig, Kind::Stateless, user, json!({})).child(&mut rig);
    }
    assert_warned(&rig, "max_children");
}

#[test]
fn nothing_is_said_where_no_client_loses_state_in_silence() {
    // A 2026 server keeps none, and a session is closed with its child.
    for (era, kind) in [(Era::Stateless, Kind::Stateless), (Era::Handshake, Kind::Session)] {
        let mut rig = Rig::new(era);
        let caller = Caller::with(&mut rig, kind, "alice", askable());
        let calls = [1, 2].map(|id| Running::start(&mut rig, &caller, id));
        rig.crash(calls[0].child);
        assert_eq!(rig.logged("stateful"), 0);
    }
    let (mut rig, caller) = pooled();
    caller.call(&mut rig, rpc::request(1, "tools/list", json!({})));
    rig.crash(rig.newest());
    caller.child(&mut rig);
    rig.server.endpoint_mut().shut_down();
    rig.advance(20_000);
    assert_eq!((rig.alive(), rig.logged("stateful")), (0, 0));
}
