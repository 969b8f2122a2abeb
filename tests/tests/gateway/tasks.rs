//! Tasks of both eras, on servers that give them the same id.

use mcploop_tests::fake_child::Era;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::caller::Caller;
use crate::rig::Rig;
use crate::scripted::{RELATED_TASK, TASKS};
use crate::team::*;
use crate::verbs::*;

const MODERN: Case = Case { client: Client::Stateless, era: Era::Stateless };

fn serving(case: Case, rules: &[&str]) -> Rig {
    let with_tasks = |it: &mut Member| match case.era {
        Era::Handshake => {
            it.script["capabilities"]["tasks"] =
                json!({"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}});
        }
        _ => it.script["capabilities"]["extensions"] = json!({TASKS: {}}),
    };
    case.ruled(pair().map(|it| it.era(case.era).edit(with_tasks)), rules)
}

fn join(case: Case, rig: &mut Rig, route: &'static str) -> Caller {
    case.join_with(rig, route, "alice", json!({"elicitation": {}, "extensions": {TASKS: {}}}))
}

/// The id of the task that a call makes.
#[track_caller]
fn start(rig: &mut Rig, caller: &Caller, name: &str) -> String {
    let mut request = call(name);
    if rig.era == Era::Handshake {
        request["params"]["task"] = json!({});
    }
    let reply = caller.ask(rig, request);
    let task = reply["result"].get("task").unwrap_or(&reply["result"]);
    task["taskId"].as_str().unwrap_or_else(|| panic!("{reply}")).into()
}

fn of_task(method: &str, id: &str) -> Value {
    rpc::request(7, method, json!({"taskId": id}))
}

#[test]
fn a_task_is_polled_and_cancelled_at_the_server_that_made_it() {
    for (case, place, third) in [
        (PLAIN, "/tasks/requests/tools/call", "tasks/result"),
        (MODERN, "/extensions/io.modelcontextprotocol~1tasks", "tasks/update"),
    ] {
        let mut rig = serving(case, &["alice *"]);
        let greeting = case.greeting(&mut rig, MERGED, "alice");
        assert_eq!(greeting["result"]["capabilities"].pointer(place), Some(&json!({})));
        let caller = join(case, &mut rig, MERGED);
        for to in ["git", "files"] {
            let id = start(&mut rig, &caller, &format!("{to}__write"));
            assert_eq!(id, tagged("t1", to));
            for method in ["tasks/get", third, "tasks/cancel"] {
                let reply = caller.ask(&mut rig, of_task(method, &id));
                assert_eq!(gist(&reply), format!("{to} t1"));
                assert_eq!(
                    reply["result"]["_meta"].get(RELATED_TASK).unwrap_or(&reply["result"])["taskId"],
                    id
                );
            }
        }
        for unknown in ["t1", &tagged("t1", "nobody")] {
            assert_eq!(caller.gist(&mut rig, of_task("tasks/get", unknown)), "-32602");
        }
    }
}

#[test]
fn a_2026_client_needs_the_extension_for_tasks_and_has_no_tasks_result() {
    let mut rig = serving(MODERN, &["alice *"]);
    let caller = MODERN.join_with(&mut rig, MERGED, "alice", json!({}));
    for (method, code) in
        [("get", -32021), ("update", -32021), ("cancel", -32021), ("result", -32601)]
    {
        let reply = caller.ask(&mut rig, of_task(&format!("tasks/{method}"), "t1"));
        assert_eq!(reply["error"]["code"], code, "{method}");
    }
}

#[test]
fn the_list_of_tasks_has_those_of_every_server() {
    let mut rig = serving(PLAIN, &["alice *"]);
    let caller = join(PLAIN, &mut rig, MERGED);
    let ids = ["git__write", "files__write"].map(|name| start(&mut rig, &caller, name));
    let listed = caller.ask(&mut rig, bare("tasks/list"))["result"]["tasks"].take();
    assert_eq!(
        listed
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["taskId"].as_str().unwrap())
            .collect::<Vec<_>>(),
        ids
    );
}

#[test]
fn a_task_s_status_and_questions_name_it_as_its_client_knows_it() {
    let mut rig = serving(PLAIN, &["alice *"]);
    let mut caller = join(PLAIN, &mut rig, MERGED);
    caller.follow(&mut rig);
    let id = start(&mut rig, &caller, "git__write");
    let child = rig.hanging("").0;
    let status = |id: &str| {
        rpc::notification(
            "notifications/tasks/status",
            json!({"taskId": id, "status": "input_required"}),
        )
    };
    rig.say(child, status("t1"));
    assert_eq!(rig.messages(caller.listener.unwrap()).pop().unwrap(), status(&id));
    let question = rpc::request("q", "elicitation/create", json!({"message": "Sure?"}));
    rig.say(child, rpc::with_meta(question, RELATED_TASK, json!({"taskId": "t1"})));
    let asked = rig.messages(caller.listener.unwrap()).pop().unwrap();
    assert_eq!(asked["params"]["_meta"][RELATED_TASK]["taskId"], id);
    let answer = |id: &str| json!({"action": "accept", "_meta": {RELATED_TASK: {"taskId": id}}});
    caller.send(&mut rig, rpc::result(asked["id"].clone(), answer(&id)));
    assert_eq!(rig.received(child, "").pop().unwrap()["result"], answer("t1"));
}

#[test]
fn a_link_in_a_task_s_result_leads_to_its_server() {
    let linking =
        |uri: &str| json!({"content": [{"type": "resource_link", "name": "l", "uri": uri}]});
    let done = json!({"resultType": "complete", "taskId": "t1", "status": "completed", "result": linking("a:b")});
    for (case, method, result, place) in [
        (PLAIN, "tasks/result", linking("a:b"), "/result"),
        (MODERN, "tasks/get", done, "/result/result"),
    ] {
        let mut rig = serving(case, &["alice *"]);
        rig.rescript(0, method, json!({"result": result}));
        let caller = join(case, &mut rig, MERGED);
        let id = start(&mut rig, &caller, "git__write");
        let reply = caller.ask(&mut rig, of_task(method, &id));
        assert_eq!(
            reply.pointer(place).unwrap()["content"],
            linking(&tagged("a:b", "git"))["content"]
        );
    }
}

#[test]
fn a_2026_listen_hears_of_its_task_as_for_one_server() {
    let [merged, single] = ROUTES.map(|(route, prefix)| {
        let mut rig = serving(MODERN, &["alice *"]);
        let caller = join(MODERN, &mut rig, route);
        let id = start(&mut rig, &caller, &format!("{prefix}write"));
        let ticket = caller.send(&mut rig, listen(json!({"taskIds": [id]})));
        let child = rig.hanging("").0;
        for mut sent in rig
            .received(child, "subscriptions/listen")
            .into_iter()
            .filter(|it| it["params"]["notifications"]["taskIds"] == json!(["t1"]))
        {
            let status = rpc::notification(
                "notifications/tasks",
                json!({"taskId": "t1", "status": "cancelled"}),
            );
            rig.say(
                child,
                rpc::with_meta(status, "io.modelcontextprotocol/subscriptionId", sent["id"].take()),
            );
        }
        json!(ticket.messages(&rig)).to_string().replace(&format!("\"{id}\""), "ID")
    });
    assert!(merged.contains("acknowledged"), "{merged}");
    assert_eq!(merged, single);
}

#[test]
fn whoever_may_call_a_tool_may_follow_its_task_until_the_server_is_taken_away() {
    for (case, route, prefix) in routed([PLAIN, MODERN].into_iter()) {
        let mut rig = serving(case, &["alice git__read readOnly"]);
        let caller = join(case, &mut rig, route);
        let id = start(&mut rig, &caller, &format!("{prefix}read"));
        for method in ["tasks/get", "tasks/cancel"] {
            assert_eq!(caller.gist(&mut rig, of_task(method, &id)), "git t1");
        }
        if route == MERGED {
            assert_eq!(
                caller.gist(&mut rig, of_task("tasks/get", &tagged("t1", "files"))),
                "-32602"
            );
        }
        rig.rule(&["alice files__read"]);
        assert!(caller.ask(&mut rig, of_task("tasks/get", &id))["error"].is_object());
        assert_eq!([0, 1].map(|mount| rig.read_by(mount, "tasks/get").len()), [1, 0]);
    }
}
