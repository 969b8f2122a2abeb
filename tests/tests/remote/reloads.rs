//! A reload that finds a call on its way to a remote server.

use std::time::Duration;

use mcploop_core::Share;
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use crate::rig::Rig;
use crate::server::Kind;
use crate::tokens::asking;

/// A session with a call that runs, and one that waits for the log level to be confirmed.
fn with_two_calls(is_stateful: bool) -> (Rig, [usize; 2]) {
    let mut rig = asking(Kind::Sessions, |setup| {
        setup.config.limits.drain_timeout = Duration::from_secs(2);
        setup.settings.stateful = is_stateful;
    });
    rig.give_token("one");
    let session = rig.open();
    let running = rig.call(&session, "running");
    rig.remote.held = vec!["logging/setLevel"];
    let level = rpc::request("level", "logging/setLevel", json!({"level": "error"}));
    rig.send(&Request::post(level).session(&session));
    let waiting = rig.call(&session, "waiting");
    assert_eq!(rig.all("tools/call").len(), 1);
    rig.remote.held.clear();
    (rig, [running, waiting])
}

#[test]
fn a_call_that_has_not_left_goes_to_the_new_server_and_only_there() {
    let (mut rig, [running, waiting]) = with_two_calls(false);
    rig.reload("https://remote.example/other");
    rig.give_token("one");
    rig.advance(3000);
    assert_eq!(rig.error(running), "The server was stopped by a reload");
    let targets: Vec<_> = rig.all("tools/call").into_iter().map(|it| it.target).collect();
    assert_eq!(targets, ["/mcp", "/other"]);
    assert_eq!(rig.all("notifications/cancelled").len(), 0);
    rig.answer("done");
    assert_eq!(rig.text(waiting), "done");
}

#[test]
fn such_a_call_stays_with_the_state_of_its_session() {
    let (mut rig, [_, waiting]) = with_two_calls(true);
    rig.reload("https://remote.example/other");
    rig.advance(1000);
    assert_eq!(rig.last("tools/call").target, "/mcp");
    rig.answer("done");
    assert_eq!(rig.text(waiting), "done");
}

#[test]
fn a_call_that_waits_for_its_clients_answer_ends_with_a_shared_session() {
    let mut rig = asking(Kind::Sessions, |setup| setup.settings.share = Share::Principal);
    rig.give_token("one");
    let session = rig.open();
    let (client, call) = (rig.call(&session, "ask"), rig.last("tools/call"));
    let params =
        json!({"message": "Well?", "requestedSchema": {"type": "object", "properties": {}}});
    rig.serve(|remote| {
        remote.stream(&call);
        remote.say(&call, &rpc::request(1, "elicitation/create", params));
    });
    assert_eq!(rig.methods(client), ["elicitation/create"]);
    rig.reload("https://remote.example/mcp");
    rig.advance(30_000);
    assert_eq!(rig.error(client), "The server was stopped by a reload");
}
