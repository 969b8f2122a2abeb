//! The drain, and merged sessions that another process has opened.

use mcploop_tests::fake_child::text;
use mcploop_tests::rpc;
use serde_json::json;

use crate::caller::{askable, retry, tool};
use crate::rig::Rig;
use crate::team::*;
use crate::verbs::*;

fn restart(case: Case, old: Rig, members: impl IntoIterator<Item = Member>, rule: &str) -> Rig {
    let mut legacy = old.stop();
    // A host keeps that by the server's name, and these tests change the order.
    legacy.said.clear();
    case.rig_with(members, |setup| {
        (setup.legacy, setup.gateway.as_mut().unwrap().principals) =
            (Some(legacy), rights(&[rule]));
    })
}

#[test]
fn a_session_goes_on_with_its_level_and_subscriptions() {
    for case in cases_of([Client::Batch, Client::Session]) {
        let mut rig = case.rig(lively_pair());
        let (mut caller, uri) =
            (case.join_with(&mut rig, MERGED, "alice", askable()), tagged("a:b", "git"));
        caller.watch(&mut rig, &uri);
        caller.ask(&mut rig, rpc::request(1, "logging/setLevel", json!({"level": "error"})));
        for _ in 0..2 {
            rig = restart(case, rig, ["files", "new", "git"].map(lively), "* *");
        }
        assert_eq!(rig.server.endpoint().usage().sessions, 1);
        caller.listener = None;
        caller.listen(&mut rig);
        rig.advance(5000);
        assert_eq!(caller.updates(&mut rig, |rig| rig.touch(2, "a:b")), [&*uri]);
        assert_eq!(
            caller.send(&mut rig, tool(1, "new__report", "hi")).messages(&rig).len(),
            1,
            "no log"
        );
        assert_eq!(caller.call(&mut rig, call("files__ask"))["method"], "elicitation/create");
    }
}

#[test]
fn a_restored_session_has_the_rights_of_the_new_process() {
    for (case, route, prefix) in routed(cases_of([Client::Session])) {
        let mut rig = case.rig(pair());
        let mut caller = case.join_at(&mut rig, route, "alice");
        caller.watch(&mut rig, &shown(route, "a:b"));
        let mut rig = restart(case, rig, pair(), "alice git__read");
        caller.listener = None;
        caller.listen(&mut rig);
        assert_eq!(caller.gist(&mut rig, call(&format!("{prefix}write"))), "-32602");
        assert_eq!(caller.gist(&mut rig, call(&format!("{prefix}read"))), "git read");
        rig.touch(0, "a:b");
        assert!(caller.notices(&rig).iter().all(|it| it == "tools"), "{:?}", caller.notices(&rig));
    }
}

#[test]
fn a_restart_does_not_lose_a_stateful_server_s_state_in_silence() {
    let members = || [lively("git").stateful(), lively("files")];
    let mut rig = PLAIN.rig(members());
    let caller = PLAIN.join(&mut rig);
    caller.child_of(&mut rig, "git__");
    // It makes no call in the second process, and is still told in the third.
    for _ in 0..2 {
        rig = restart(PLAIN, rig, members(), "* *");
    }
    assert_eq!(caller.tools(&mut rig).len(), 14);
    caller.child_of(&mut rig, "files__");
    let error = caller.ask(&mut rig, call("git__whoami"))["error"]["message"].to_string();
    assert!(error.contains("is gone") && error.contains("git"), "{error}");
    assert!(rig.read_by(0, "tools/call").is_empty());
    caller.child_of(&mut rig, "git__");
}

#[test]
fn a_restored_session_learns_nothing_of_a_stateful_server_that_it_may_not_use() {
    let members = || [lively("git").stateful(), lively("files")];
    let mut rig = PLAIN.rig(members());
    let caller = PLAIN.join(&mut rig);
    let mut rig = restart(PLAIN, rig, members(), "* files__*");
    caller.child_of(&mut rig, "files__");
    assert_eq!(caller.gist(&mut rig, call("git__whoami")), "-32602");
}

#[test]
fn a_stop_lets_a_call_finish_and_takes_no_new_one() {
    for case in cases() {
        let mut rig = case.rig(lively_pair());
        let caller = case.join(&mut rig);
        let [quick, slow] = [(1, "git__hang"), (2, "files__hang")]
            .map(|(id, it)| caller.send(&mut rig, tool(id, it, it)));
        rig.server.endpoint_mut().shut_down();
        rig.advance(9000);
        let (child, read) = rig.hanging("git__hang");
        rig.say(child, rpc::result(read["id"].clone(), text(&"done".into())));
        assert_eq!(gist(&reply(&rig, quick, 1)), "done");
        rig.send(&caller.request(call("git__whoami")));
        assert_eq!(rig.read_by(0, "tools/call").len(), 1);
        rig.advance(1000);
        assert!(reply(&rig, slow, 2)["error"].is_object());
    }
}

#[test]
fn a_stop_answers_a_call_that_waits_for_its_server_s_list() {
    for case in cases_of([Client::Stateless]) {
        let mut rig =
            case.rig([server("git").quirk("tools/list", crate::rig::Quirk::TakesMs(2000))]);
        let ticket = case.join(&mut rig).send(&mut rig, call("git__read"));
        rig.server.endpoint_mut().shut_down();
        rig.advance(5000);
        assert_eq!(gist(&ticket.last(&rig)), "git read");
    }
}

#[test]
fn a_stop_ends_a_listen_at_once_and_waits_for_the_retry_of_a_held_child() {
    let case = Case { client: Client::Stateless, ..PLAIN };
    let mut rig = case.rig(lively_pair());
    let mut caller = case.join_with(&mut rig, MERGED, "alice", askable());
    caller.watch(&mut rig, &tagged("a:b", "files"));
    let again = retry(call("git__ask"), &caller.ask(&mut rig, call("git__ask")), json!({}));
    rig.server.endpoint_mut().shut_down();
    rig.run();
    assert_eq!(rig.finished(caller.listener.unwrap()).reply()["result"]["resultType"], "complete");
    rig.advance(9000);
    assert_eq!(gist(&caller.call(&mut rig, again)), "{}");
    assert_eq!(rig.alive(), 0);
}

#[test]
fn what_the_servers_have_said_serves_merged_clients_before_they_are_up() {
    for case in cases() {
        let mut rig = case.rig(pair());
        case.join(&mut rig).tools(&mut rig);
        let legacy = Some(rig.stop());
        let members = pair().map(|it| it.starts_in(8000));
        let mut rig = case.rig_with(members, |setup| setup.legacy = legacy);
        assert_eq!(case.join_at(&mut rig, MERGED, "bob").tools(&mut rig), BOTH);
        assert_eq!(rig.ms(), 0);
    }
}
