//! The tasks of a 2026-07-28 server, which cannot tell mcploop's principals apart.

use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::rig::Rig;
use crate::server::Kind;

fn send(rig: &mut Rig, user: &str, message: Value) -> usize {
    let tasks = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    let message = rpc::with_meta(message, rpc::META_CAPABILITIES, tasks);
    rig.send(&Request::stateless(message).bearer(user))
}

/// Has the server make the task `job.1` for alice, and returns the id that she is given.
fn make_task(rig: &mut Rig) -> String {
    let (client, call) =
        (send(rig, "alice", rpc::call(1, "slow", json!({}))), rig.last("tools/call"));
    let task = json!({"resultType": "task", "taskId": "job.1", "status": "working"});
    rig.serve(|remote| remote.respond(&call, &call.result(task)));
    rig.reply(client)["result"]["taskId"].as_str().unwrap().into()
}

#[test]
fn only_its_principal_reaches_a_task() {
    let mut rig = Rig::with(Kind::Stateless, |setup| setup.has_users = true);
    let id = make_task(&mut rig);
    let forged = id.replace("job.1", "job.2");
    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        let request =
            |id: &str| rpc::request(1, method, json!({"taskId": id, "inputResponses": {}}));
        for (user, id) in [("bob", &*id), ("bob", "job.1"), ("alice", &forged)] {
            let client = send(&mut rig, user, request(id));
            assert_eq!(rig.error(client), "Task not found");
        }
        assert_eq!(rig.all(method).len(), 0);
        send(&mut rig, "alice", request(&id));
        assert_eq!(rig.last(method).message["params"]["taskId"], "job.1");
        assert_eq!(rig.last(method).header("mcp-name"), Some("job.1"));
    }
}

#[test]
fn only_its_principal_hears_of_a_task() {
    let mut rig = Rig::with(Kind::Stateless, |setup| setup.has_users = true);
    let id = make_task(&mut rig);
    let listen =
        rpc::request(1, "subscriptions/listen", json!({"notifications": {"taskIds": [id]}}));
    let (alice, stream) =
        (send(&mut rig, "alice", listen.clone()), rig.last("subscriptions/listen"));
    assert_eq!(stream.message["params"]["notifications"]["taskIds"], json!(["job.1"]));
    let bob = send(&mut rig, "bob", listen);

    let meta = json!({"io.modelcontextprotocol/subscriptionId": stream.message["id"]});
    let task = json!({"_meta": meta, "taskId": "job.1", "status": "completed"});
    rig.serve(|remote| remote.say(&stream, &rpc::notification("notifications/tasks", task)));
    let heard = rig.messages(alice);
    assert_eq!(heard[0]["params"]["notifications"]["taskIds"], json!([id]));
    assert_eq!(heard[1]["params"]["taskId"], id);
    assert!(!json!(rig.messages(bob)).to_string().contains("job.1"));
}

#[test]
fn with_no_principals_the_ids_are_the_servers_own() {
    assert_eq!(make_task(&mut Rig::new(Kind::Stateless)), "job.1");
}

/// The id must never change: a task may outlive the release that signed it.
#[test]
fn an_id_that_an_earlier_process_signed_reaches_its_task() {
    let mut rig = Rig::with(Kind::Stateless, |setup| setup.has_users = true);
    rig.set_state_key([7; 32]);
    let id = "job.1.JoiNFqj02dILqCEcRIfxVQ";
    send(&mut rig, "alice", rpc::request(1, "tasks/get", json!({"taskId": id})));
    assert_eq!(rig.last("tasks/get").message["params"]["taskId"], "job.1");
}
