//! Progress, cancellation, logs and questions cross as they do for one server.

use mcploop_core::Share;
use mcploop_tests::fake_child::{Era, text};
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::caller::{askable, logging, retry, tool};
use crate::team::*;
use crate::verbs::*;

const PROGRESS: &str = "notifications/progress";
const LOG: &str = "notifications/message";

fn progress(call: &Value, count: usize) -> Value {
    let token = &call["params"]["_meta"]["progressToken"];
    rpc::notification(PROGRESS, json!({"progressToken": token, "progress": count}))
}

fn watched(id: u64, name: &str) -> Value {
    rpc::with_meta(tool(id, name, name), "progressToken", name)
}

#[test]
fn a_call_s_progress_and_logs_are_those_of_its_server_s_own_route() {
    for case in cases() {
        for share in [Share::Session, Share::Principal, Share::Everyone] {
            let [merged, single] = ROUTES.map(|(route, prefix)| {
                let mut rig =
                    case.rig(lively_pair().map(|it| it.edit(|it| it.settings.share = share)));
                let call = logging(rpc::with_meta(
                    tool(1, &format!("{prefix}report"), "hi"),
                    "progressToken",
                    5,
                ));
                let mut messages =
                    case.join_at(&mut rig, route, "alice").send(&mut rig, call).messages(&rig);
                assert_eq!(gist(&messages.pop().unwrap()), "hi");
                messages
            });
            assert_eq!(
                merged[0]["params"],
                json!({"progressToken": 5, "progress": 1, "message": "hi"})
            );
            assert_eq!(merged, single, "{share:?}");
        }
    }
}

#[test]
fn a_cancellation_reaches_only_the_child_that_has_the_call() {
    for case in hearing() {
        let mut rig = case.rig(lively_pair());
        let caller = case.join(&mut rig);
        let tickets = [(1, "git__hang"), (2, "files__hang")]
            .map(|(id, name)| caller.send(&mut rig, watched(id, name)));
        let [(git, cancelled), (files, running)] =
            ["git__hang", "files__hang"].map(|it| rig.hanging(it));
        match case.client {
            Client::Stateless => rig.disconnect(tickets[0].0),
            _ => _ = caller.send(&mut rig, rpc::cancel(1)),
        }
        let is_cancelled = |child, call: &Value| {
            rig.received(child, "notifications/cancelled")
                .iter()
                .any(|it| it["params"]["requestId"] == call["id"])
        };
        assert!(is_cancelled(git, &cancelled) && !is_cancelled(files, &running));
        for (child, call) in [(git, cancelled), (files, running)] {
            rig.say(child, progress(&call, 1));
            rig.say(child, rpc::result(call["id"].clone(), text(&"late".into())));
        }
        let heard = tickets[1].messages(&rig);
        assert_eq!((heard.len(), &heard[0]["params"]["progressToken"]), (2, &json!("files__hang")));
        assert!(tickets[0].messages(&rig).iter().all(|it| it["id"] != 1));
    }
}

#[test]
fn a_call_that_is_cancelled_while_it_waits_for_its_server_never_runs() {
    for case in sessions() {
        let mut rig = case.rig([server("git").starts_in(15_000), server("files")]);
        let caller = case.join(&mut rig);
        let ticket = caller.send(&mut rig, call("git__write"));
        caller.send(&mut rig, rpc::cancel(7));
        rig.advance(60_000);
        assert!(
            !rig.has_read(0, "tools/call") && ticket.messages(&rig).iter().all(|it| it["id"] != 7)
        );
    }
}

#[test]
fn a_log_level_starts_no_child_and_reaches_those_that_run_and_those_to_come() {
    for case in sessions().filter(|it| it.era == Era::Handshake) {
        let mut rig = case.rig(lively_pair().map(|it| it.era(case.era)));
        let mut caller = case.join(&mut rig);
        caller.follow(&mut rig);
        let git = caller.child_of(&mut rig, "git__");
        let set = |level| rpc::request(1, "logging/setLevel", json!({"level": level}));
        for (level, passed) in [("debug", vec!["debug", "error"]), ("warning", vec!["error"])] {
            let started = rig.processes.len();
            assert_eq!(caller.gist(&mut rig, set(level)), "{}");
            assert_eq!(rig.processes.len(), started);
            for child in [git, caller.child_of(&mut rig, "files__")] {
                assert_eq!(
                    rig.received(child, "logging/setLevel").pop().unwrap()["params"]["level"],
                    level
                );
                let before = rig.messages(caller.listener.unwrap()).len();
                for level in ["debug", "error"] {
                    rig.say(child, rpc::notification(LOG, json!({"level": level, "data": 1})));
                }
                let logs =
                    with_method(rig.messages(caller.listener.unwrap()).split_off(before), LOG);
                assert_eq!(
                    logs.iter().map(|it| &it["params"]["level"]).collect::<Vec<_>>(),
                    passed
                );
            }
        }
        assert_eq!(caller.gist(&mut rig, set("loud")), "-32602");
    }
}

#[test]
fn two_servers_ask_at_once_and_each_gets_its_own_answer() {
    for case in hearing() {
        for (name, method) in [("ask", "elicitation/create"), ("sample", "sampling/createMessage")]
        {
            let mut rig = case.rig(lively_pair());
            let caller = case.join_with(&mut rig, MERGED, "alice", askable());
            let asked = [(1, "git"), (2, "files")].map(|(id, to)| {
                let call = tool(id, &format!("{to}__{name}"), to);
                let ticket = caller.send(&mut rig, call.clone());
                (id, to, call, ticket, ticket.last(&rig))
            });
            for (id, to, call, mut ticket, question) in asked.into_iter().rev() {
                let (answer, mut shown) = (json!({"for": to}), &question);
                if case.client == Client::Stateless {
                    ticket = caller.send(&mut rig, retry(call, &question, answer.clone()));
                    shown = question["result"]["inputRequests"]
                        .as_object()
                        .unwrap()
                        .values()
                        .next()
                        .unwrap();
                } else {
                    caller.send(&mut rig, rpc::result(question["id"].clone(), answer.clone()));
                }
                assert_eq!([&shown["method"], &shown["params"]["message"]], [method, to]);
                assert_eq!(gist(&reply(&rig, ticket, id)), answer.to_string());
            }
        }
    }
}

#[test]
fn a_question_that_the_client_cannot_take_fails_as_for_one_server() {
    for case in cases() {
        let [merged, single] = ROUTES.map(|(route, prefix)| {
            let mut rig = case.rig(lively_pair());
            gist(
                &case
                    .join_at(&mut rig, route, "alice")
                    .call(&mut rig, call(&format!("{prefix}ask"))),
            )
        });
        assert!(merged.contains("-32601") || merged == "-32021", "{merged}");
        assert_eq!(merged, single);
    }
}

#[test]
fn what_a_child_says_outside_any_call_reaches_its_session_and_the_answer_returns() {
    let mut rig = PLAIN
        .rig_with(lively_pair().map(|it| it.era(PLAIN.era)), |it| it.bridge.forward_roots = true);
    let capabilities = json!({"roots": {"listChanged": true}, "elicitation": {"url": {}}});
    let mut caller = PLAIN.join_with(&mut rig, MERGED, "alice", capabilities);
    caller.follow(&mut rig);
    let children = ["git__", "files__"].map(|to| caller.child_of(&mut rig, to));
    let last = |rig: &crate::rig::Rig| rig.messages(caller.listener.unwrap()).pop().unwrap();
    let url =
        json!({"mode": "url", "url": "https://a.example", "message": "Go", "elicitationId": "e"});
    for (method, params) in [("roots/list", json!({})), ("elicitation/create", url)] {
        let questions = children.map(|child| {
            rig.say(child, rpc::request(method, method, params.clone()));
            last(&rig)
        });
        for (question, child) in questions.into_iter().zip(children) {
            assert_eq!((&question["method"], &question["params"]), (&method.into(), &params));
            caller.send(&mut rig, rpc::result(question["id"].clone(), json!({"for": child})));
            assert_eq!(
                rig.received(child, "").pop().unwrap(),
                rpc::result(method, json!({"for": child}))
            );
        }
    }
    for method in ["notifications/elicitation/complete", "notifications/vendor/odd"] {
        let notice = rpc::notification(method, json!({"elicitationId": "e"}));
        rig.say(children[1], &notice);
        assert_eq!(last(&rig), notice);
    }
    rig.say(children[0], rpc::request("again", "roots/list", json!({})));
    let id = last(&rig)["id"].take();
    rig.say(children[0], rpc::cancel("again"));
    assert_eq!(last(&rig), rpc::cancel(id));

    let changed = "notifications/roots/list_changed";
    caller.send(&mut rig, rpc::notification(changed, json!({})));
    assert_eq!(children.map(|child| rig.received(child, changed).len()), [1, 1]);
}

#[test]
fn a_slow_reader_pauses_only_the_child_that_floods_it_and_loses_nothing() {
    for is_of_call in [true, false] {
        let mut rig =
            PLAIN.rig_with(lively_pair(), |setup| setup.config.limits.stream_bytes = 4096);
        let mut caller = PLAIN.join(&mut rig);
        caller.follow(&mut rig);
        let child = caller.child_of(&mut rig, "git__");
        let (stream, method, flood): (_, _, String) = if is_of_call {
            let ticket = caller.send(&mut rig, watched(1, "git__hang"));
            let call = rig.hanging("git__hang").1;
            (ticket.0, PROGRESS, (0..500).map(|n| format!("{}\n", progress(&call, n))).collect())
        } else {
            let log = |n| rpc::notification(LOG, json!({"level": "error", "progress": n}));
            (caller.listener.unwrap(), LOG, (0..500).map(|n| format!("{}\n", log(n))).collect())
        };
        rig.stall(stream, true);
        rig.write(child, flood.as_bytes());
        assert!(rig.processes[child].is_paused);
        caller.child_of(&mut rig, "files__");
        rig.stall(stream, false);
        let heard = with_method(rig.messages(stream), method);
        assert!(heard.iter().map(|it| it["params"]["progress"].as_u64().unwrap()).eq(0..500));
        assert!(!rig.processes[child].is_paused);
    }
}

#[test]
fn a_call_is_resumed_on_the_merged_route() {
    let mut rig = PLAIN.rig(lively_pair());
    let caller = PLAIN.join(&mut rig);
    let ticket = caller.send(&mut rig, watched(1, "git__hang"));
    let (child, call) = rig.hanging("git__hang");
    rig.say(child, progress(&call, 1));
    let event = rig.response(ticket.0).unwrap().last_event_id().unwrap().to_owned();
    rig.disconnect(ticket.0);
    rig.say(child, progress(&call, 2));
    rig.say(child, rpc::result(call["id"].clone(), text(&"done".into())));
    let rest = rig.exchange(&Request::resume(&caller.id, &event).bearer("alice")).messages();
    assert_eq!(
        (rest.len(), &rest[0]["params"]["progress"], gist(&rest[1])),
        (2, &json!(2), "done".into())
    );
}

#[test]
fn a_client_cannot_cancel_the_list_that_its_other_calls_wait_for() {
    let slow = server("git").quirk("tools/list", crate::rig::Quirk::TakesMs(300));
    let mut rig = PLAIN.ruled([slow], &["alice git__read"]);
    let caller = PLAIN.join_at(&mut rig, GIT, "alice");
    let [_, kept] = [0, 1].map(|id| caller.send(&mut rig, tool(id, "read", "")));
    caller.send(&mut rig, rpc::notification("notifications/cancelled", json!({"requestId": 0})));
    rig.advance(1000);
    assert_eq!(gist(&reply(&rig, kept, 1)), "git read");
}

#[test]
fn a_server_that_asks_without_end_leaves_room_for_another_s_question() {
    let mut rig = PLAIN.rig(lively_pair().map(|it| it.era(PLAIN.era)));
    let mut caller = PLAIN.join_with(&mut rig, MERGED, "alice", askable());
    caller.follow(&mut rig);
    let child = caller.child_of(&mut rig, "git__");
    let form = json!({"message": "?", "requestedSchema": {"type": "object", "properties": {}}});
    for id in 0..300 {
        rig.say(child, rpc::request(id, "elicitation/create", form.clone()));
    }
    assert_eq!(caller.call(&mut rig, call("files__ask"))["method"], "elicitation/create");
}
