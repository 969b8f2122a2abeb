//! Requests for input, where the two sides are of different eras.

use mcploop_tests::fake_child::{Era, text};
use mcploop_tests::rpc::{self, text_of};
use serde_json::{Value, json};

use crate::caller::{Caller, Kind, askable, retry, tool};
use crate::rig::Rig;

fn stateless(rig: &mut Rig) -> Caller {
    Caller::with(rig, Kind::Stateless, "alice", askable())
}

fn last_call_id(rig: &Rig, child: usize) -> Value {
    rig.received(child, "tools/call").pop().unwrap()["id"].take()
}

#[test]
fn each_retry_reaches_the_child_that_asked_and_counts_once() {
    let mut rig = Rig::new(Era::Handshake);
    let (caller, call) = (stateless(&mut rig), tool(1, "ask", "same"));
    let asked = [0; 3].map(|_| caller.call(&mut rig, call.clone()));
    assert_eq!(rig.alive(), 3);
    for number in [1, 2, 0] {
        let again = retry(call.clone(), &asked[number], json!({"n": number}));
        assert_eq!(
            text_of(&caller.call(&mut rig, again.clone())),
            json!({"n": number}).to_string()
        );
        assert_eq!(rig.received(number + 1, "")[0]["result"]["n"], number);
        assert_eq!(caller.call(&mut rig, again)["error"]["code"], -32602);
    }
    assert_eq!(caller.child(&mut rig), 1);
}

#[test]
fn a_stop_waits_for_the_retry_of_a_held_child_until_its_timeout() {
    for is_answered in [true, false] {
        let mut rig = Rig::new(Era::Handshake);
        let (caller, call) = (stateless(&mut rig), tool(1, "ask", ""));
        let again = retry(call.clone(), &caller.call(&mut rig, call.clone()), json!({"n": 1}));
        rig.server.endpoint_mut().shut_down();
        rig.advance(9999);
        assert_eq!(rig.alive(), 1);
        let refusal = caller.call(&mut rig, call);
        assert_eq!(refusal["error"]["message"], "The server is shutting down");
        match is_answered {
            true => assert_eq!(text_of(&caller.call(&mut rig, again)), r#"{"n":1}"#),
            false => rig.advance(1),
        }
        assert_eq!(rig.alive(), 0);
    }
}

#[test]
fn another_principal_s_retry_is_refused() {
    for era in [Era::Handshake, Era::Stateless] {
        let mut rig = Rig::with(era, |setup| setup.has_users = true);
        let (alice, call) = (stateless(&mut rig), tool(1, "ask", ""));
        let again = retry(call.clone(), &alice.call(&mut rig, call), json!({}));
        let bob = Caller::with(&mut rig, Kind::Stateless, "bob", askable());
        assert_eq!(bob.call(&mut rig, again.clone())["error"]["code"], -32602);
        assert_eq!(text_of(&alice.call(&mut rig, again)), "{}");
    }
}

#[test]
fn questions_that_come_while_the_client_is_away_make_another_round() {
    let mut rig = Rig::new(Era::Handshake);
    let (caller, call) =
        (stateless(&mut rig), rpc::with_meta(tool(1, "hang", ""), "progressToken", "old"));
    let first = caller.send(&mut rig, call.clone());
    for id in ["a", "b", "c"] {
        rig.say(1, rpc::request(id, "elicitation/create", json!({"message": id})));
    }
    rig.say(1, rpc::cancel("c"));
    let first = first.last(&rig);
    let second = caller.call(&mut rig, retry(call.clone(), &first, json!({"for": "a"})));
    assert_eq!(second["result"]["inputRequests"].as_object().unwrap().len(), 1);
    let call = rpc::with_meta(call, "progressToken", "new");
    let third = caller.send(&mut rig, retry(call, &second, json!({"for": "b"})));
    assert_eq!(rig.received(1, ""), ["a", "b"].map(|id| rpc::result(id, json!({"for": id}))));
    let id = last_call_id(&rig, 1);
    rig.say(
        1,
        rpc::notification("notifications/progress", json!({"progressToken": id, "progress": 1})),
    );
    rig.say(1, rpc::result(id, text(&json!("done"))));
    assert_eq!(third.messages(&rig)[0]["params"]["progressToken"], "new");
    assert_eq!(text_of(&third.last(&rig)), "done");
}

#[test]
fn a_full_pool_queues_then_refuses_and_never_holds_up_other_calls() {
    let mut rig = Rig::with(Era::Handshake, |setup| setup.bridge.pool_size = 2);
    let (caller, call) = (stateless(&mut rig), tool(1, "ask", ""));
    let asked = [0; 2].map(|_| caller.call(&mut rig, call.clone()));
    let queued = [0; 2].map(|_| caller.send(&mut rig, call.clone()));
    assert!(caller.call(&mut rig, rpc::request(1, "tools/list", json!({})))["result"].is_object());
    caller.call(&mut rig, retry(call, &asked[0], json!({})));
    assert_eq!(queued[0].last(&rig)["result"]["resultType"], "input_required");
    rig.advance(10_000);
    let refusal = rig.finished(queued[1].0);
    assert_eq!((refusal.status, refusal.header("retry-after"), rig.alive()), (503, Some("1"), 3));
}

#[test]
fn a_question_that_is_never_answered_frees_its_child() {
    let mut rig = Rig::new(Era::Handshake);
    let (caller, call) = (stateless(&mut rig), tool(1, "ask", ""));
    let asked = caller.call(&mut rig, call.clone());
    rig.advance(600_000);
    assert!(rig.received(1, "")[0]["error"].is_object() && rig.alive() == 0);
    assert_eq!(caller.call(&mut rig, retry(call, &asked, json!({})))["error"]["code"], -32602);
}

#[test]
fn a_child_that_gives_up_waiting_keeps_its_result_until_its_place_is_needed() {
    for is_needed in [false, true] {
        let mut rig = Rig::with(Era::Handshake, |setup| setup.bridge.pool_size = 1);
        let (caller, call) = (stateless(&mut rig), tool(1, "ask", ""));
        let asked = caller.call(&mut rig, call.clone());
        rig.say(1, rpc::result(last_call_id(&rig, 1), text(&json!("gave up"))));
        if is_needed {
            assert_eq!(text_of(&caller.call(&mut rig, tool(2, "whoami", ""))), "1");
        }
        let reply = caller.call(&mut rig, retry(call, &asked, json!({})));
        assert_eq!(reply.to_string().contains("gave up"), !is_needed, "{reply}");
    }
}

#[test]
fn a_retry_for_a_child_that_died_fails_at_once_and_is_not_replayed() {
    let mut rig = Rig::new(Era::Handshake);
    let (caller, call) = (stateless(&mut rig), tool(1, "ask", ""));
    let asked = caller.call(&mut rig, call.clone());
    rig.crash(1);
    assert_eq!(caller.call(&mut rig, retry(call, &asked, json!({})))["error"]["code"], -32602);
    assert_eq!(rig.processes.len(), 2);
}

#[test]
fn a_question_that_the_client_cannot_take_fails_at_once() {
    for era in [Era::Handshake, Era::Stateless] {
        for kind in [Kind::Session, Kind::Stateless] {
            let mut rig = Rig::new(era);
            let caller = Caller::with(&mut rig, kind, "alice", json!({"sampling": {}}));
            let reply = caller.call(&mut rig, tool(1, "ask", "")).to_string();
            assert!(
                reply.contains(if era == Era::Handshake { "-32601" } else { "-32021" }),
                "{reply}"
            );
        }
    }
}

#[test]
fn the_two_directions_have_separate_ids() {
    let mut rig = Rig::new(Era::Handshake);
    let caller = Caller::with(&mut rig, Kind::Session, "alice", askable());
    let ticket = caller.send(&mut rig, tool(1, "ask", ""));
    // Both the client's call and the request to it have id 1. The child has another for both.
    assert_eq!(ticket.last(&rig)["id"], 1);
    caller.send(&mut rig, rpc::result(1, json!({"action": "decline"})));
    assert_eq!(rig.received(1, "")[0]["id"], last_call_id(&rig, 1));
    assert_eq!(text_of(&ticket.last(&rig)), r#"{"action":"decline"}"#);
}

#[test]
fn a_request_that_its_child_cancels_is_withdrawn_from_the_client() {
    let mut rig = Rig::new(Era::Handshake);
    let caller = Caller::with(&mut rig, Kind::Session, "alice", askable());
    let ticket = caller.send(&mut rig, tool(5, "ask", ""));
    let id = ticket.last(&rig)["id"].take();
    rig.say(1, rpc::cancel(last_call_id(&rig, 1)));
    assert_eq!(ticket.last(&rig), rpc::cancel(id.clone()));
    caller.send(&mut rig, rpc::result(id, json!({})));
    assert!(rig.received(1, "").is_empty());
}

#[test]
fn a_url_elicitation_gets_the_id_that_a_session_requires() {
    let mut rig = Rig::new(Era::Stateless);
    let caller =
        Caller::with(&mut rig, Kind::Session, "alice", json!({"elicitation": {"url": {}}}));
    let ticket = caller.send(&mut rig, tool(1, "hang", ""));
    let question = json!({"method": "elicitation/create", "params": {"mode": "url", "url": "https://a.example"}});
    let asking = json!({"resultType": "input_required", "inputRequests": {"u": question}});
    rig.say(1, rpc::result(last_call_id(&rig, 1), asking));
    assert!(ticket.last(&rig)["params"]["elicitationId"].is_string());
}
