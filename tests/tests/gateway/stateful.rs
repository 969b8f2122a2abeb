//! A server that keeps one client's state, among others that do not.

use mcploop_tests::request::Request;
use mcploop_tests::rpc;

use crate::rig::Rig;
use crate::team::*;
use crate::verbs::*;

fn members() -> [Member; 2] {
    [lively("git").stateful(), lively("files")]
}

#[test]
fn its_client_is_told_once_at_its_next_call_there_that_the_state_is_gone() {
    for case in sessions().chain(cases_of([Client::Sessionless])) {
        for is_reload in [false, true] {
            let mut rig = case.rig(members());
            let [caller, idle] = [(); 2].map(|()| case.join(&mut rig));
            let (all, child) = (caller.tools(&mut rig), caller.child_of(&mut rig, "git__"));
            match is_reload {
                true => rig.change(|bridge, endpoint| bridge.restart_server(endpoint, 0)),
                false => rig.crash(child),
            }
            rig.advance(15_000);
            assert_eq!(caller.tools(&mut rig), all);
            caller.child_of(&mut rig, "files__");
            let calls = rig.read_by(0, "tools/call").len();
            let ticket = caller.send(&mut rig, call("git__whoami"));
            let error = reply(&rig, ticket, 7)["error"]["message"].to_string();
            assert!(error.contains("is gone") && error.contains("git"), "{error}");
            assert_eq!(rig.response(ticket.0).unwrap().status, 200);
            assert_eq!(rig.read_by(0, "tools/call").len(), calls);
            assert_ne!(caller.child_of(&mut rig, "git__"), child);
            // It had no state to lose.
            idle.child_of(&mut rig, "git__");
        }
    }
}

#[test]
fn its_child_starts_at_the_first_call_and_is_never_shared_or_replaced() {
    for case in sessions().chain(cases_of([Client::Sessionless])) {
        let mut rig = case.rig(members());
        let callers = [(); 2].map(|()| case.join(&mut rig));
        assert!(callers.iter().all(|it| !it.id.is_empty() && it.tools(&mut rig).len() == 14));
        assert!(!rig.has_read(0, r#""test""#));
        let children = callers.each_ref().map(|it| it.child_of(&mut rig, "git__"));
        assert_ne!(children[0], children[1]);
        for _ in 0..4 {
            rig.advance(10 * 60_000);
            callers[0].child_of(&mut rig, "files__");
        }
        rig.rule(&["alice * -git__hang"]);
        rig.remove(1);
        assert_eq!(callers[0].child_of(&mut rig, "git__"), children[0]);
    }
}

#[test]
fn a_client_of_both_eras_falls_back_to_a_session_if_it_may_use_such_a_server() {
    let case = Case { client: Client::Stateless, ..PLAIN };
    let mut rig = case.ruled(members(), &["alice *", "bob files__*"]);
    let discover = |user| Request::stateless(bare("server/discover")).bearer(user);
    let refusal = rig.exchange(&discover("alice"));
    let alone = rig.exchange(&discover("alice").target("/servers/git/mcp"));
    assert_eq!((refusal.status, &refusal.body), (400, &alone.body));
    assert!(!refusal.reply()["error"]["data"]["supported"].to_string().contains(rpc::V2026_07));
    assert!(rig.exchange(&discover("bob")).reply()["result"].is_object());
    rig.remove(0);
    assert!(rig.exchange(&discover("alice")).reply()["result"].is_object());
}

#[test]
fn a_client_that_cannot_use_a_session_gets_the_other_servers() {
    for case in cases_of([Client::Stateless]) {
        let mut rig = case.rig([server("git").stateful(), server("files")]);
        PLAIN.join(&mut rig).tools(&mut rig);
        let caller = case.join(&mut rig);
        assert_eq!(caller.tools(&mut rig), BOTH[2..]);
        assert_eq!(caller.gist(&mut rig, call("files__read")), "files read");
        for request in [call("git__read"), prompt("git__plan"), read(&tagged("git://own", "git"))] {
            assert!(caller.ask(&mut rig, request)["error"].is_object());
        }
        assert!(
            ["tools/call", "prompts/get", "resources/read"].iter().all(|it| !rig.has_read(0, it))
        );
    }
}

#[test]
fn under_never_sessions_are_given_only_while_there_is_such_a_server() {
    let case = Case { client: Client::Sessionless, ..PLAIN };
    let mut rig = case.rig(members());
    assert!(!case.join(&mut rig).id.is_empty());
    rig.remove(0);
    assert!(case.join(&mut rig).id.is_empty());
}

#[test]
fn its_client_is_told_also_if_the_server_was_away_meanwhile_or_its_child_was_evicted() {
    let losses: [fn(&mut Rig); 3] = [
        |rig| {
            rig.rule(&["alice files__*"]);
            rig.rule(&["alice files__whoami"]);
            rig.rule(&["alice *"]);
        },
        |rig| {
            rig.remove(0);
            rig.advance(15_000);
            rig.add(0, lively("git").stateful());
        },
        |rig| {
            rig.advance(15_000);
            let others = [(); 2].map(|()| PLAIN.join_at(rig, MERGED, "bob"));
            others.iter().for_each(|it| _ = it.child_of(rig, "git__"));
            others.iter().for_each(|it| it.delete(rig));
        },
    ];
    for (number, lose) in losses.into_iter().enumerate() {
        let mut rig = PLAIN.rig_with(members(), |setup| setup.bridge.max_children = 2);
        let caller = PLAIN.join(&mut rig);
        let child = caller.child_of(&mut rig, "git__");
        lose(&mut rig);
        assert!(!rig.processes[child].is_alive, "{number}");
        let reply = caller.ask(&mut rig, call("git__whoami"));
        assert!(reply.to_string().contains("is gone"), "{number}: {reply}");
        caller.child_of(&mut rig, "git__");
    }
}

#[test]
fn a_server_that_becomes_stateful_gives_each_open_session_a_child_of_its_own() {
    let shared = lively("git").edit(|it| it.settings.share = mcploop_core::Share::Everyone);
    let mut rig = PLAIN.rig([shared]);
    let callers = [(); 2].map(|()| PLAIN.join(&mut rig));
    let children = |rig: &mut Rig| callers.each_ref().map(|it| it.child_of(rig, "git__"));
    let [one, other] = children(&mut rig);
    assert_eq!(one, other);
    let settings = lively("git").stateful().settings;
    rig.change(|bridge, endpoint| bridge.set_server_settings(endpoint, 0, settings));
    let [one, other] = children(&mut rig);
    assert_ne!(one, other);
}

#[test]
fn a_request_that_no_model_reads_does_not_use_up_the_word_that_the_state_is_gone() {
    let mut rig = PLAIN.rig(members());
    let caller = PLAIN.join(&mut rig);
    let child = caller.child_of(&mut rig, "git__");
    rig.crash(child);
    rig.advance(15_000);
    let uri = tagged("a:b", "git");
    for request in [complete("git__plan"), about("resources/subscribe", &uri)] {
        caller.ask(&mut rig, request);
    }
    let error = caller.ask(&mut rig, call("git__whoami"))["error"]["message"].to_string();
    assert!(error.contains("is gone"), "{error}");
    assert_ne!(caller.child_of(&mut rig, "git__"), child);
}
