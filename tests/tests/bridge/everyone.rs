//! `share: everyone`: one child for all principals, and nothing of one for another.

use mcploop_core::Share;
use mcploop_tests::fake_child::Era;
use mcploop_tests::rpc::{self, META_CAPABILITIES, text_of};
use serde_json::{Value, json};

use crate::caller::{Caller, Kind, askable, logging, retry, tool};
use crate::rig::{Quirk, Rig};
use crate::running::{ERAS, KINDS, Running, pairs, serving};

const TASKS: &str = "io.modelcontextprotocol/tasks";

fn alice_and_bob(era: Era, kind: Kind) -> (Rig, [Caller; 2]) {
    let mut rig = serving(era, Share::Everyone, |_, _| {});
    let callers = ["alice", "bob"].map(|user| Caller::with(&mut rig, kind, user, askable()));
    (rig, callers)
}

#[test]
fn all_clients_have_one_child_even_while_their_calls_overlap() {
    for era in ERAS {
        let mut rig = serving(era, Share::Everyone, |_, setup| setup.bridge.forward_roots = true);
        let mut children = Vec::new();
        for (user, kind) in ["alice", "bob"].into_iter().flat_map(|it| KINDS.map(|kind| (it, kind)))
        {
            for capabilities in [json!({}), askable(), json!({"roots": {}})] {
                let caller = Caller::with(&mut rig, kind, user, capabilities);
                children.push(Running::of(&mut rig, &caller, logging(tool(1, "hang", ""))).child);
            }
        }
        assert_eq!((&children, rig.alive()), (&vec![children[0]; 18], 1));
        for initialize in rig.received(children[0], "initialize") {
            assert_eq!(initialize["params"]["capabilities"], json!({}));
            assert_eq!(initialize["params"]["clientInfo"]["name"], "mcploop");
        }
        assert_eq!(rig.logged("stateful"), 0);
        rig.check_invariants();
    }
}

#[test]
fn results_and_progress_reach_their_owner_although_ids_and_tokens_are_the_same() {
    for (era, kind) in pairs() {
        let (mut rig, callers) = alice_and_bob(era, kind);
        let calls = callers.each_ref().map(|caller| Running::start(&mut rig, caller, 1));
        for (call, name) in calls.iter().zip(["alice", "bob"]).rev() {
            rig.say(call.child, call.progress(name));
            rig.say(call.child, call.result(name));
        }
        for (call, name) in calls.iter().zip(["alice", "bob"]) {
            let [progress, result] = &call.ticket.messages(&rig)[..] else { panic!("{era:?}") };
            let params = json!({"progressToken": "t", "progress": 1, "message": name});
            assert_eq!((&progress["params"], &result["id"]), (&params, &json!(1)));
            assert_eq!(text_of(result), name);
        }
    }
}

#[test]
fn a_client_cancels_only_its_own_call() {
    for (era, kind) in pairs().filter(|&(_, kind)| kind != Kind::Stateless) {
        let (mut rig, [alice, bob]) = alice_and_bob(era, kind);
        let call = Running::start(&mut rig, &alice, 77);
        for id in [json!(77), call.read["id"].clone()] {
            bob.send(&mut rig, rpc::cancel(id));
        }
        assert_eq!(rig.received(call.child, "notifications/cancelled"), [] as [Value; 0]);
    }
}

#[test]
fn what_names_no_call_reaches_nobody_even_if_just_one_is_running() {
    for (era, kind) in pairs() {
        let (mut rig, [alice, mut bob]) = alice_and_bob(era, kind);
        bob.watch(&mut rig, "a");
        if kind != Kind::Stateless {
            bob.call(&mut rig, rpc::request(5, "logging/setLevel", json!({"level": "debug"})));
        }
        let ended = Running::start(&mut rig, &alice, 1);
        rig.say(ended.child, ended.result("done"));
        rig.advance(60_000);
        let heard = rig.messages(bob.listener.unwrap());
        let call = rpc::with_meta(logging(tool(1, "hang", "")), "progressToken", "t");
        let call = Running::of(&mut rig, &bob, call);
        for message in [
            rpc::notification("notifications/message", json!({"level": "error", "data": "hers"})),
            rpc::notification("notifications/vendor", json!({"data": "hers"})),
            rpc::notification("notifications/elicitation/complete", json!({"elicitationId": "e"})),
            rpc::notification("notifications/progress", json!({"progressToken": "t"})),
            rpc::request("q", "elicitation/create", json!({"message": "hers"})),
            rpc::request("s", "sampling/createMessage", json!({"messages": []})),
            ended.progress("hers"),
            ended.result("hers"),
        ] {
            rig.say(call.child, message);
        }
        assert_eq!(call.ticket.messages(&rig), [] as [Value; 0], "{era:?} {kind:?}");
        assert_eq!(rig.messages(bob.listener.unwrap()), heard);
        let refusals = rig.received(call.child, "");
        assert_eq!(refusals.iter().filter(|it| it["error"]["code"] == -32601).count(), 2);
    }
}

#[test]
fn an_error_with_no_id_fails_the_one_call_left_without_its_text() {
    for (era, kind) in pairs() {
        let (mut rig, [alice, bob]) = alice_and_bob(era, kind);
        alice.child(&mut rig);
        let call = Running::start(&mut rig, &bob, 1);
        let error = json!({"code": -32000, "message": "hers", "data": "hers"});
        rig.say(call.child, json!({"jsonrpc": "2.0", "id": null, "error": error}));
        rig.advance(5000);
        let own =
            json!({"code": -32603, "message": "The server sent an error that names no request"});
        assert_eq!(call.reply(&rig).unwrap()["error"], own);
        assert_eq!(rig.logged("hers"), 1);
    }
}

#[test]
fn a_response_beside_other_text_is_never_taken_for_a_result() {
    for (era, kind) in pairs() {
        let (mut rig, [_, bob]) = alice_and_bob(era, kind);
        let [followed, alone] = [1, 2].map(|id| Running::start(&mut rig, &bob, id));
        for call in [&followed, &alone] {
            rig.say(call.child, format!("alice sent {}", call.result("hers")));
        }
        rig.say(followed.child, followed.result("his"));
        rig.advance(1000);
        assert_eq!(text_of(&followed.reply(&rig).unwrap()), "his");
        let unreadable = "The server's message is unreadable. Other text shares its line";
        assert_eq!(alone.error(&rig), unreadable);
    }
}

#[test]
fn a_resource_update_reaches_only_its_subscribers() {
    for (era, kind) in pairs() {
        let (mut rig, [mut alice, mut bob]) = alice_and_bob(era, kind);
        alice.watch(&mut rig, "hers");
        bob.watch(&mut rig, "his");
        alice.call(&mut rig, tool(1, "touch", "hers"));
        assert_eq!(alice.notices(&rig), ["tools", "hers"]);
        assert_eq!(bob.notices(&rig), ["tools"]);
    }
}

#[test]
fn a_2026_child_s_question_is_answered_only_by_the_principal_that_was_asked() {
    let (mut rig, [alice, bob]) = alice_and_bob(Era::Stateless, Kind::Stateless);
    let (call, answer) = (tool(1, "ask", "Sure?"), json!({"action": "accept"}));
    let again = retry(call.clone(), &alice.call(&mut rig, call.clone()), answer.clone());
    let child = rig.newest();
    // The state that the child itself issued is its name.
    let mut guessed = again.clone();
    guessed["params"]["requestState"] = child.to_string().into();
    for attempt in [again.clone(), guessed.clone()] {
        assert_eq!(bob.call(&mut rig, attempt)["error"]["code"], -32602);
    }
    assert_eq!(rig.received(child, "tools/call").len(), 1);
    let session = Caller::with(&mut rig, Kind::Session, "bob", askable());
    let read = Running::of(&mut rig, &session, guessed).read;
    assert_eq!(read["params"].get("requestState"), None);
    assert_eq!(text_of(&alice.call(&mut rig, again)), answer.to_string());
}

/// A 2026 server with tasks, and a client that could use them.
fn with_tasks(share: Share, on_demand: bool) -> (Rig, Caller) {
    let mut rig = serving(Era::Stateless, share, |settings, setup| {
        settings.on_demand = on_demand;
        setup.habit = |process, message| {
            let mut said = (message["method"] == "server/discover")
                .then(|| process.fake.handle(message).remove(0))?;
            said["result"]["capabilities"]["extensions"] = json!({TASKS: {}, "a/b": {}});
            Some(vec![said.to_string()])
        };
    });
    let caller = Caller::with(&mut rig, Kind::Stateless, "bob", json!({"extensions": {TASKS: {}}}));
    (rig, caller)
}

#[test]
fn tasks_are_not_offered_since_the_child_cannot_tell_whose_they_are() {
    for (share, on_demand) in
        [(Share::Principal, false), (Share::Everyone, false), (Share::Everyone, true)]
    {
        let ((mut rig, bob), is_offered) =
            (with_tasks(share, on_demand), share == Share::Principal);
        let discovery = bob.call(&mut rig, rpc::request(1, "server/discover", json!({})));
        let extensions = &discovery["result"]["capabilities"]["extensions"];
        assert_eq!((extensions.get(TASKS).is_some(), &extensions["a/b"]), (is_offered, &json!({})));

        let call = Running::start(&mut rig, &bob, 2);
        let declared = &call.read["params"]["_meta"][META_CAPABILITIES]["extensions"];
        assert_eq!(declared.get(TASKS).is_some(), is_offered);
        let task = json!({"resultType": "task", "taskId": "t", "status": "working"});
        rig.say(call.child, rpc::result(call.read["id"].clone(), task));
        assert_eq!(call.reply(&rig).unwrap().get("result").is_some(), is_offered);

        for method in ["tasks/get", "tasks/cancel", "tasks/update", "tasks/list"] {
            bob.call(&mut rig, rpc::request(3, method, json!({"taskId": "t"})));
            assert_eq!(rig.received(call.child, method).len(), usize::from(is_offered), "{method}");
        }
        let filter = json!({"notifications": {"taskIds": ["t"], "toolsListChanged": true}});
        let agreed = bob.call(&mut rig, rpc::request(4, "subscriptions/listen", filter));
        assert_eq!(agreed["params"]["notifications"].get("taskIds").is_some(), is_offered);
    }
}

#[test]
fn a_result_is_public_only_if_the_server_says_so() {
    for era in ERAS {
        let (mut rig, [alice, _]) = alice_and_bob(era, Kind::Stateless);
        rig.setup.quirks.push(("resources/read", Quirk::Ignores));
        let public = json!({"contents": [], "ttlMs": 9, "cacheScope": "public"});
        for (result, scope) in [(json!({"contents": []}), "private"), (public, "public")] {
            let read = rpc::request(1, "resources/read", json!({"uri": "a"}));
            let call = Running::of(&mut rig, &alice, read);
            rig.say(call.child, rpc::result(call.read["id"].clone(), result));
            assert_eq!(call.reply(&rig).unwrap()["result"]["cacheScope"], scope);
        }
    }
}
