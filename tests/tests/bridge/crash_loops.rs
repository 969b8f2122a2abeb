//! A server that fails over and over does not flood the log.

use mcploop_core::Level;
use mcploop_tests::fake_child::Era;
use mcploop_tests::request::Request;
use mcploop_tests::rpc::{self, V2025_11};
use serde_json::json;

use crate::caller::{Caller, Kind, tool};
use crate::rig::{Quirk, Rig, Setup};

fn rig(configure: impl FnOnce(&mut Setup)) -> Rig {
    Rig::with(Era::Handshake, |setup| {
        (setup.log_level, setup.has_users) = (Level::Info, true);
        configure(setup);
    })
}

fn initialize(rig: &mut Rig) {
    rig.send(&Request::post(rpc::initialize(V2025_11, json!({}))).bearer("alice"));
}

/// Alice's session gets a child, which complains and dies. She notices only at her next call.
fn crash_a_session(rig: &mut Rig) {
    let caller = Caller::new(rig, Kind::Session);
    let child = caller.child(rig);
    rig.write_stderr(child, b"Traceback\nOut of luck\n");
    rig.crash(child);
    caller.send(rig, tool(1, "echo", ""));
}

/// Tries twice a second. The start must be logged in full, and each later minute in one line.
#[track_caller]
fn assert_calm(rig: &mut Rig, mut attempt: impl FnMut(&mut Rig)) {
    let mut try_for = |rig: &mut Rig, seconds: u32| {
        for _ in 0..2 * seconds {
            attempt(rig);
            rig.advance(500);
        }
    };
    try_for(rig, 30);
    assert!(rig.logged("cause=") > 1 && rig.log.len() < 30, "{} lines", rig.log.len());
    assert_eq!(rig.logged("server keeps failing"), 1);
    rig.log.clear();
    try_for(rig, 120);
    assert_eq!((rig.logged("server keeps failing"), rig.log.len()), (2, 2));
}

#[track_caller]
fn assert_recovers(rig: &mut Rig) {
    rig.advance(41_000);
    let child = Caller::new(rig, Kind::Session).child(rig);
    rig.advance(10_000);
    assert_eq!(rig.logged("server has recovered"), 1);
    rig.log.clear();
    rig.write_stderr(child, b"well again\n");
    Caller::new(rig, Kind::Session);
    assert_eq!([rig.logged("well again"), rig.logged("session opened")], [1, 1]);
}

#[test]
fn a_command_that_cannot_be_spawned() {
    let rig = &mut rig(|setup| setup.broken = vec![0]);
    assert_calm(rig, initialize);
    rig.setup.broken.clear();
    assert_recovers(rig);
}

#[test]
fn a_server_that_dies_at_its_start() {
    let quirks = vec![("server/discover", Quirk::Dies), ("initialize", Quirk::Dies)];
    let rig = &mut rig(|setup| setup.quirks = quirks);
    assert_calm(rig, initialize);
    rig.setup.quirks.clear();
    assert_recovers(rig);
}

#[test]
fn a_server_that_passes_its_probe_and_dies_of_each_session() {
    let rig = &mut rig(|setup| setup.quirks = vec![("initialize", Quirk::Dies)]);
    assert_calm(rig, initialize);
    rig.setup.quirks.clear();
    assert_recovers(rig);
}

#[test]
fn a_shared_child_that_dies_of_each_call() {
    let rig = &mut rig(|setup| setup.quirks = vec![("tools/call", Quirk::Dies)]);
    let caller = Caller::new(rig, Kind::Stateless);
    assert_calm(rig, |rig| {
        caller.send(rig, tool(1, "echo", ""));
    });
    rig.advance(20_000);
    rig.setup.quirks.clear();
    assert_recovers(rig);
}

#[test]
fn a_sessions_child_that_dies_soon_after_its_start() {
    let rig = &mut rig(|_| {});
    assert_calm(rig, crash_a_session);
    assert_recovers(rig);
}

#[test]
fn the_summary_counts_what_it_stands_for_and_verbose_hides_nothing() {
    // Each failure has six lines, and the first summary comes before the last two of the third.
    for (level, complaints, hidden) in [(Level::Info, 3, 2 + 7 * 6), (Level::Debug, 10, 0)] {
        let rig = &mut rig(|setup| setup.log_level = level);
        (0..10).for_each(|_| crash_a_session(rig));
        assert_eq!(rig.logged("Out of luck"), complaints);
        let cause = "cause=ended with exit code 1 server=server principal=alice";
        assert_eq!(rig.logged(&format!("failures=3 refusals=0 hidden_lines=0 {cause}")), 1);
        Caller::with(rig, Kind::Session, "bob", json!({}));
        rig.advance(10_000);
        assert_eq!(
            rig.logged(&format!("recovered failures=10 refusals=0 hidden_lines={hidden} ")),
            1
        );
    }
}

#[test]
fn one_principals_crash_loop_hides_nothing_of_another_or_of_a_child_that_has_worked() {
    let rig = &mut rig(|_| {});
    let veteran = Caller::new(rig, Kind::Session).child(rig);
    rig.advance(10_000);
    (0..5).for_each(|_| crash_a_session(rig));
    rig.log.clear();
    let bobs = Caller::with(rig, Kind::Session, "bob", json!({})).child(rig);
    for child in [veteran, bobs] {
        rig.write_stderr(child, b"still here\n");
    }
    rig.crash(veteran);
    assert_eq!(
        ["session opened", "still here", "child exited"].map(|it| rig.logged(it)),
        [1, 2, 1]
    );
}

#[test]
fn failures_that_are_far_apart_are_all_logged() {
    let rig = &mut rig(|_| {});
    for _ in 0..5 {
        crash_a_session(rig);
        rig.advance(300_000);
    }
    assert_eq!([rig.logged("Out of luck"), rig.logged("server keeps failing")], [5, 0]);
}

#[test]
fn the_one_warning_that_names_stateful_is_not_hushed() {
    let rig = &mut rig(|_| {});
    (0..5).for_each(|_| crash_a_session(rig));
    let child = Caller::new(rig, Kind::Stateless).child(rig);
    rig.crash(child);
    assert_eq!([rig.logged("server keeps failing"), rig.logged("--stateful")], [1, 1]);
}

/// As one with a wrong API key does. Its probe goes well.
#[test]
fn a_server_that_refuses_each_session() {
    let rig = &mut rig(|setup| {
        setup.habit = |_, message| {
            let error = json!({"code": -32603, "message": "wrong key"});
            let reply = json!({"jsonrpc": "2.0", "id": message["id"], "error": error});
            (message["method"] == "initialize").then(|| vec![reply.to_string()])
        }
    });
    initialize(rig);
    rig.advance(500);
    assert_eq!(rig.logged("cause=refused to start: wrong key"), 1);
    assert_calm(rig, initialize);
    assert_eq!(rig.logged("cause=refused to start: wrong key"), 2);
}
