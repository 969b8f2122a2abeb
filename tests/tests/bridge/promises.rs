//! The founding promises, through a child whose `initialize` takes 3 s. No virtual time passes
//! within `exchange` or `call`, so whatever they return was not delayed at all.

use mcploop_tests::fake_child::Era;
use mcploop_tests::request::Request;
use mcploop_tests::rpc::{self, text_of};
use serde_json::json;

use crate::caller::{Caller, Kind, tool};
use crate::rig::{Quirk, Rig};

fn slow_rig() -> Rig {
    Rig::with(Era::Handshake, |setup| setup.quirks.push(("initialize", Quirk::TakesMs(3000))))
}

/// The connection of a pending `initialize`, and its session's id.
fn begin_initialize(rig: &mut Rig) -> (usize, String) {
    let pending = rig.send(&Request::post(rpc::initialize(rpc::V2025_11, json!({}))));
    rig.advance(250);
    (pending, rig.response(pending).unwrap().header("mcp-session-id").unwrap().into())
}

#[test]
fn p1_a_session_that_waits_delays_no_other() {
    let mut rig = slow_rig();
    let (old, busy) = (Caller::new(&mut rig, Kind::Session), Caller::new(&mut rig, Kind::Session));
    busy.send(&mut rig, tool(1, "hang", ""));
    let (pending, _) = begin_initialize(&mut rig);
    assert_eq!(old.call(&mut rig, rpc::ping(1))["result"], json!({}));
    assert_eq!(text_of(&old.call(&mut rig, tool(2, "echo", "now"))), "now");
    rig.setup.quirks.clear();
    assert_eq!(rig.exchange(&Request::post(rpc::initialize(rpc::V2025_11, json!({})))).status, 200);
    assert!(!rig.is_finished(pending));
}

#[test]
fn p2_closing_never_waits_and_the_pending_post_gets_its_response() {
    let mut rig = slow_rig();
    let (pending, id) = begin_initialize(&mut rig);
    assert_eq!(rig.exchange(&Request::delete(&id)).status, 200);
    assert_eq!(rig.exchange(&Request::post(rpc::ping(1)).session(&id)).status, 404);
    rig.advance(2750);
    assert_eq!(rig.finished(pending).reply()["result"]["serverInfo"]["name"], "fake");
    assert_eq!(rig.alive(), 0);
}

#[test]
fn p3_what_was_accepted_reaches_the_child_in_order_before_its_stdin_closes() {
    for is_closed_early in [false, true] {
        let mut rig = slow_rig();
        let (_, id) = begin_initialize(&mut rig);
        for message in [
            rpc::notification("a", json!({})),
            tool(1, "hang", ""),
            rpc::notification("b", json!({})),
        ] {
            rig.send(&Request::post(message).session(&id));
        }
        rig.advance(if is_closed_early { 0 } else { 3000 });
        rig.exchange(&Request::delete(&id));
        rig.advance(3000);
        let methods: Vec<_> = (rig.processes[1].lines.iter())
            .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["method"].take())
            .collect();
        let expected: &[_] = match is_closed_early {
            true => &["initialize", "a", "b"],
            false => &[
                "initialize",
                "a",
                "notifications/initialized",
                "tools/call",
                "b",
                "notifications/cancelled",
            ],
        };
        assert_eq!(methods, expected);
        assert_eq!(rig.alive(), 0);
    }
}

#[test]
fn p4_overlapping_closes_stop_the_child_once() {
    let mut rig = slow_rig();
    let caller = Caller::new(&mut rig, Kind::Session);
    rig.processes[1].is_stubborn = true;
    for _ in 0..3 {
        caller.delete(&mut rig);
        rig.advance(1500);
    }
    assert_eq!(
        rig.processes[1].stops,
        [("close", 3000), ("term", 5000), ("kill", 7000), ("release", 7000)]
    );
    assert_eq!(rig.logged("session closed"), 1);
}

#[test]
fn p5_and_p7_clients_of_both_transports_hear_only_their_own() {
    let mut rig = slow_rig();
    let mut callers =
        [Kind::Session, Kind::Sse, Kind::Session].map(|kind| Caller::new(&mut rig, kind));
    callers.iter_mut().for_each(|caller| caller.watch(&mut rig, "file:///a"));
    for (number, caller) in callers.iter().enumerate() {
        let messages =
            caller.send(&mut rig, tool(1, "report", &format!("mine{number}"))).messages(&rig);
        assert_eq!(messages[0]["params"]["data"], format!("mine{number}"));
        caller.call(&mut rig, tool(2, "touch", "file:///a"));
    }
    for (number, caller) in callers.iter().enumerate() {
        assert_eq!(caller.notices(&rig), ["tools", "file:///a"]);
        let heard = json!(rig.messages(caller.listener.unwrap())).to_string();
        assert!(!heard.replace(&format!("mine{number}"), "").contains("mine"));
    }
}

#[test]
fn p6_after_termination_a_new_client_gets_a_new_session_and_child() {
    let mut rig = slow_rig();
    let first = Caller::new(&mut rig, Kind::Session);
    first.delete(&mut rig);
    let second = Caller::new(&mut rig, Kind::Session);
    assert_ne!(first.id, second.id);
    assert_eq!((second.child(&mut rig), rig.alive()), (2, 1));
}
