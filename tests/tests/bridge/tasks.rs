//! Tasks, which are another protocol in each era that has them.

use mcploop_tests::fake_child::Era;
use mcploop_tests::rpc::{self, META_CAPABILITIES, V2025_06, V2025_11, V2026_07};
use serde_json::json;

use crate::crossing::{answer, call, client, cross, last_read, scripted, scripted_with};
use crate::rig::Quirk;

const EXTENSION: &str = "io.modelcontextprotocol/tasks";
const META_SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

#[test]
fn a_2026_child_hears_of_tasks_only_from_a_client_that_can_poll_them() {
    let declared = json!({"tasks": {"list": {}}, "extensions": {EXTENSION: {}, "a/b": {}}});
    for (version, told) in
        [(V2025_11, json!({"extensions": {"a/b": {}}})), (V2026_07, declared.clone())]
    {
        for is_shared in [false, true] {
            let mut rig = scripted_with(Era::Stateless, |setup| setup.bridge.shared = is_shared);
            client(&mut rig, version, declared.clone()).send(&mut rig, call());
            assert_eq!(last_read(&rig)["params"]["_meta"][META_CAPABILITIES], told);
        }
    }
}

#[test]
fn a_call_asks_for_no_task_where_tasks_were_not_offered() {
    for (era, version) in
        [(Era::Handshake, V2025_11), (Era::Handshake, V2026_07), (Era::Stateless, V2025_11)]
    {
        let mut rig = scripted(era);
        let caller = client(&mut rig, version, json!({}));
        let params = json!({"name": "work", "arguments": {"task": 1}, "task": {"ttl": 5}});
        for (method, task) in [("tools/call", None), ("vendor/odd", Some(&params["task"]))] {
            caller.send(&mut rig, rpc::request(1, method, params.clone()));
            let sent = last_read(&rig)["params"].take();
            assert_eq!((sent.get("task"), &sent["arguments"]), (task, &params["arguments"]));
        }
    }
}

#[test]
fn a_task_that_a_child_makes_unasked_fails_the_call_of_a_session() {
    let task = json!({"resultType": "task", "taskId": "t", "status": "working"});
    assert_eq!(cross(Era::Stateless, V2026_07, call(), task.clone()), task);
    let mut rig = scripted(Era::Stateless);
    let ticket = client(&mut rig, V2025_11, json!({})).send(&mut rig, call());
    answer(&mut rig, task);
    let reply = ticket.last(&rig);
    assert!(reply["error"]["message"].as_str().is_some_and(|it| it.contains("task")), "{reply}");
}

#[test]
fn a_tool_that_runs_only_as_a_task_is_not_listed_where_tasks_do_not_cross() {
    let [required, optional] = ["required", "optional"]
        .map(|support| json!({"name": support, "execution": {"taskSupport": support}}));
    for (version, is_shared) in [(V2025_11, true), (V2026_07, true), (V2025_06, false)] {
        let mut rig = scripted_with(Era::Handshake, |setup| setup.bridge.shared = is_shared);
        let list = rpc::request(1, "tools/list", json!({}));
        let ticket = client(&mut rig, version, json!({})).send(&mut rig, list);
        answer(&mut rig, json!({"tools": [required, optional]}));
        assert_eq!(ticket.last(&rig)["result"]["tools"], json!([optional]));
        assert_eq!(rig.logged("tool=required"), 1);
    }
}

#[test]
fn the_status_of_a_client_s_task_reaches_only_its_own_handshake_child() {
    const STATUS: &str = "notifications/tasks/status";
    for (era, is_shared, count) in
        [(Era::Handshake, false, 1), (Era::Handshake, true, 0), (Era::Stateless, false, 0)]
    {
        let mut rig = scripted_with(era, |setup| setup.bridge.shared = is_shared);
        let caller = client(&mut rig, V2025_11, json!({}));
        caller.send(&mut rig, call());
        caller.send(&mut rig, rpc::notification(STATUS, json!({"taskId": "t"})));
        assert_eq!(rig.received(rig.newest(), STATUS).len(), count);
    }
}

#[test]
fn the_id_of_a_2026_child_s_task_leads_to_its_replica() {
    let mut rig = scripted_with(Era::Stateless, |setup| {
        setup.config.node_id = Some("a".parse().unwrap());
        setup.quirks.push(("tasks/get", Quirk::Ignores));
        setup.habit = |process, message| {
            let mut said = (message["method"] == "server/discover")
                .then(|| process.fake.handle(message).remove(0))?;
            said["result"]["capabilities"]["extensions"] = json!({EXTENSION: {}});
            Some(vec![said.to_string()])
        };
    });
    let caller = client(&mut rig, V2026_07, json!({"extensions": {EXTENSION: {}}}));
    for (kind, id) in [("task", "a.t.1"), ("complete", "t.1")] {
        let ticket = caller.send(&mut rig, call());
        answer(&mut rig, json!({"resultType": kind, "taskId": "t.1", "status": "working"}));
        assert_eq!(ticket.last(&rig)["result"]["taskId"], id);
    }
    for id in ["a.t.1", "b.t.1"] {
        let ticket = caller.send(&mut rig, rpc::request(2, "tasks/get", json!({"taskId": id})));
        assert_eq!(last_read(&rig)["params"]["taskId"], "t.1");
        answer(&mut rig, json!({"resultType": "complete", "taskId": "t.1", "status": "working"}));
        assert_eq!(ticket.last(&rig)["result"]["taskId"], "a.t.1");
    }

    let filter = json!({"notifications": {"taskIds": ["a.t.1", "b.t.2"]}});
    let listen = caller.send(&mut rig, rpc::request(3, "subscriptions/listen", filter));
    let asked = last_read(&rig);
    assert_eq!(asked["params"]["notifications"]["taskIds"], json!(["t.1"]));
    assert_eq!(listen.last(&rig)["params"]["notifications"]["taskIds"], json!(["a.t.1"]));
    let state =
        json!({"taskId": "t.1", "status": "completed", "_meta": {META_SUBSCRIPTION: asked["id"]}});
    rig.say(rig.newest(), rpc::notification("notifications/tasks", state));
    assert_eq!(listen.last(&rig)["params"]["taskId"], "a.t.1");
}
