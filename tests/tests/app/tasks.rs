//! The tasks extension.

use std::time::Duration;

use mcploop_mio::{
    App, Config, Handler, NoArguments, Result, RpcError, TaskMode, TestClient, Tool, Verdict, both,
};
use serde_json::{Value, json};

use crate::support::{ERAS, accept, client, column, rpc_error, text, tool_error};

const MINUTE: Duration = Duration::from_secs(60);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Word {
    word: String,
}

/// The state counts the slow calls that ran to their end.
fn app() -> App<u8> {
    let slow = || {
        Handler::<u8, _, _>::deferred(|cx, NoArguments, reply| {
            cx.after(10 * MINUTE, |cx| {
                *cx.state += 1;
                reply.send(Ok("done"));
            });
        })
    };
    let task = |name| Tool::new(name, "").task(TaskMode::Optional);
    App::new("a", "1")
        .with_tool(task("slow"), slow())
        .with_tool(Tool::new("required", "").task(TaskMode::Required), slow())
        .with_tool(
            task("refuse"),
            Handler::blocking(|_, NoArguments| -> Result<()> { Err("No".into()) }),
        )
        .with_tool(
            task("panic"),
            Handler::inline(|_, NoArguments| -> Result<()> { panic!("on purpose") }),
        )
        .with_tool(
            task("pair"),
            Handler::blocking(|caller, NoArguments| {
                let (a, b) =
                    both(caller.elicit::<Word>("a", "A?"), caller.elicit::<Word>("b", "B?"))?;
                Ok([a, b].map(|answer| answer.accepted().unwrap().word).join(" "))
            }),
        )
        .with_tool(
            Tool::new("manual", "").task(TaskMode::Manual),
            Handler::blocking(|caller, NoArguments| {
                let Word { word } = caller.elicit("a", "A?")?.accepted().ok_or("No")?;
                caller.start_task()?;
                Ok(word)
            }),
        )
}

fn tasks_client() -> TestClient<u8> {
    TestClient::new(app(), 0).with_tasks().answering(|_, _| accept(json!({"word": "asked first"})))
}

#[track_caller]
fn start(client: &mut TestClient<u8>, tool: &str) -> Value {
    let created = client.call_tool(tool, json!({})).unwrap();
    assert_eq!(json!([created["resultType"], created["status"]]), json!(["task", "working"]));
    json!({"taskId": created["taskId"]})
}

fn get(client: &mut TestClient<u8>, task: &Value) -> Result<Value, RpcError> {
    client.request("tasks/get", task.clone())
}

#[test]
fn a_task_works_completes_and_is_forgotten_after_its_ttl() {
    let mut client = tasks_client();
    let task = start(&mut client, "slow");
    client.advance(9 * MINUTE);
    let working = get(&mut client, &task).unwrap();
    assert_eq!(
        json!([working["status"], working["ttlMs"], working["result"]]),
        json!(["working", 3_600_000, null])
    );

    client.advance(50 * MINUTE);
    let mut done = get(&mut client, &task).unwrap();
    assert_eq!(done["status"], "completed");
    assert!(done["createdAt"].as_str().unwrap().starts_with("1970-01-01T00:00:00"), "{done}");
    assert!(done["lastUpdatedAt"].as_str().unwrap().starts_with("1970-01-01T00:10:00"), "{done}");
    assert_eq!(text(Ok(done["result"].take())), "done");

    client.advance(2 * MINUTE);
    assert_eq!(
        rpc_error(get(&mut client, &task)),
        (-32602, "Task not found. It may have expired".into())
    );
}

#[test]
fn every_result_about_a_task_names_the_server() {
    let mut client = tasks_client();
    let created = client.call_tool("slow", json!({})).unwrap();
    let task = json!({"taskId": created["taskId"]});
    let (polled, cancelled) = (get(&mut client, &task), client.request("tasks/cancel", task));
    for result in [created, polled.unwrap(), cancelled.unwrap()] {
        let info = &result["_meta"]["io.modelcontextprotocol/serverInfo"];
        assert_eq!(*info, json!({"name": "a", "version": "1"}), "{result}");
    }
}

#[test]
fn retention_is_bounded_in_number_and_ends_work_that_outlives_it() {
    let mut config = Config::default();
    (config.limits.tasks, config.limits.task_ttl) = (2, MINUTE);
    let mut client = tasks_client().config(config);
    start(&mut client, "slow");
    start(&mut client, "refuse");
    assert_eq!(
        rpc_error(client.call_tool("slow", json!({}))),
        (-32603, "The limit `tasks` (2) was reached".into())
    );
    client.advance(20 * MINUTE);
    start(&mut client, "slow");
    assert_eq!(client.state, 0);
}

#[test]
fn a_tool_error_completes_a_task_and_a_panic_fails_it() {
    let mut client = tasks_client();
    let (refused, panicked) = (start(&mut client, "refuse"), start(&mut client, "panic"));
    let mut refused = get(&mut client, &refused).unwrap();
    assert_eq!(refused["status"], "completed");
    assert_eq!(tool_error(Ok(refused["result"].take())), "No");
    let failed = get(&mut client, &panicked).unwrap();
    assert_eq!(failed["status"], "failed");
    assert_eq!(failed["error"], json!({"code": -32603, "message": "The handler panicked"}));
}

#[test]
fn cancelling_a_task_stops_its_work() {
    let mut client = tasks_client();
    let task = start(&mut client, "slow");
    client.request("tasks/cancel", task.clone()).unwrap();
    client.advance(20 * MINUTE);
    assert_eq!(get(&mut client, &task).unwrap()["status"], "cancelled");
    assert_eq!(client.state, 0);
}

#[test]
fn a_client_without_the_extension_waits_or_is_refused() {
    for version in ERAS {
        let mut client = client(app(), version).answering(|_, _| accept(json!({"word": ""})));
        assert_eq!(text(client.call_tool("slow", json!({}))), "done");
        for tool in ["required", "manual"] {
            assert_eq!(rpc_error(client.call_tool(tool, json!({}))).0, -32021);
        }
    }
}

#[test]
fn a_task_takes_its_answers_one_at_a_time() {
    let mut client = tasks_client();
    let task = start(&mut client, "pair");
    for (key, open) in [("b", vec!["a", "b"]), ("a", vec!["a"])] {
        let waiting = get(&mut client, &task).unwrap();
        assert_eq!(waiting["status"], "input_required");
        assert_eq!(waiting["inputRequests"].as_object().unwrap().keys().collect::<Vec<_>>(), open);
        let responses = json!({key: accept(json!({"word": key.to_uppercase()}))});
        client
            .request("tasks/update", json!({"taskId": task["taskId"], "inputResponses": responses}))
            .unwrap();
    }
    assert_eq!(text(Ok(get(&mut client, &task).unwrap()["result"].take())), "A B");
}

#[test]
fn a_call_can_ask_first_and_then_become_a_task() {
    let mut client = tasks_client();
    let task = start(&mut client, "manual");
    assert_eq!(text(Ok(get(&mut client, &task).unwrap()["result"].take())), "asked first");
}

#[test]
fn a_listener_hears_of_its_own_task_with_the_result() {
    let mut client = tasks_client();
    let (task, _other) = (start(&mut client, "slow"), start(&mut client, "slow"));
    let filter = json!({"notifications": {"taskIds": [task["taskId"], "unknown"]}});
    client.request("subscriptions/listen", filter).unwrap();
    assert_eq!(
        client.notifications()[0]["params"]["notifications"],
        json!({"taskIds": [task["taskId"]]})
    );
    client.advance(11 * MINUTE);
    let mut heard = Value::from(client.notifications());
    assert_eq!(column(&heard, "method"), json!(["notifications/tasks"]));
    assert_eq!(heard[0]["params"]["taskId"], task["taskId"]);
    assert_eq!(text(Ok(heard[0]["params"]["result"].take())), "done");
}

#[test]
fn a_task_is_unknown_to_another_principal() {
    let app = app().authenticator(|_, applicant| {
        let name = applicant.credential().token().unwrap().to_owned();
        applicant.decide(Verdict::Allow(name));
    });
    let mut client = TestClient::new(app, 0).with_tasks().header("Authorization", "Bearer owner");
    let task = start(&mut client, "slow");
    client = client.header("Authorization", "Bearer other");
    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        assert_eq!(rpc_error(client.request(method, task.clone())).0, -32602, "{method}");
    }
    client = client.header("Authorization", "Bearer owner");
    assert_eq!(get(&mut client, &task).unwrap()["status"], "working");
}
