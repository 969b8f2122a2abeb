//! What the app offers reaches clients on both routes.

use mcploop_mio::{Handler, Level, Tool, Topic};
use mcploop_tests::process::eventually;

use super::{Beside, ROUTES, Text, call};
use crate::gateway::{User, supervisor};
use crate::server::*;

/// A stream on which a client hears of changes to the tools, and to the first resource.
fn watch(user: &User) -> (Client, Value) {
    let uri = user.ask("resources/list", json!({}))["result"]["resources"][0]["uri"].take();
    let Some(session) = &user.session else {
        let filter = json!({"toolsListChanged": true, "resourceSubscriptions": [uri]});
        let listen = rpc::request(2, "subscriptions/listen", json!({"notifications": filter}));
        let mut stream = user.send(listen);
        assert_eq!(stream.message()["params"]["notifications"], filter);
        return (stream, uri);
    };
    assert_eq!(user.ask("resources/subscribe", json!({"uri": uri}))["result"], json!({}));
    let mut stream = user.start(Request::listen(session));
    assert_eq!(stream.head().status, 200);
    (stream, uri)
}

#[test]
fn the_app_and_the_child_are_one_server() {
    let beside = Beside::start();
    for user in beside.serving.users("", "ann") {
        assert_eq!(user.tools("echo"), ["local__echo", "child__echo"]);
        assert_eq!(user.text("child__echo"), "hi");
    }
    let said = beside.serving.stateless("", "ann").ask("server/discover", json!({}));
    assert!(said["result"]["instructions"].as_str().unwrap().contains("Count before you ask."));
    let status = beside.serving.send(&Request::new("GET", "/status")).response().json();
    let servers = status["servers"].as_array().unwrap().iter();
    let states: Value = servers.map(|it| json!([it["name"], it["state"]])).collect();
    assert_eq!(states, json!([["child", "ready"], ["local", "ready"]]));
}

#[test]
fn each_form_of_handler_answers_on_each_route() {
    let beside = Beside::start();
    for (user, prefix) in beside.users() {
        assert_eq!(user.call(&format!("{prefix}panic"))["error"]["code"], -32603);
        for tool in ["echo", "work", "tick"] {
            assert_eq!(user.text(&format!("{prefix}{tool}")), "hi", "{tool}");
        }
        let mut waiting = user.send(call(prefix, "wait"));
        let reply = beside.next_reply();
        assert_eq!(beside.serving.stateless("", "ann").text("child__echo"), "hi");
        reply.send(Ok("late".into()));
        assert_eq!(text_of(&waiting.response().reply()), "late");
    }
}

#[test]
fn its_resources_and_prompts_are_served() {
    for (user, prefix) in Beside::start().users() {
        let uri = user.ask("resources/list", json!({}))["result"]["resources"][0]["uri"].take();
        let read = user.ask("resources/read", json!({"uri": uri}))["result"]["contents"][0].take();
        assert_eq!((&read["uri"], &read["text"]), (&uri, &json!("noted")));
        let prompt = json!({"name": format!("{prefix}greet"), "arguments": {"text": "hi"}});
        assert_eq!(
            user.ask("prompts/get", prompt)["result"]["messages"][0]["content"]["text"],
            "hi"
        );
    }
}

#[test]
fn progress_comes_out_and_a_cancellation_goes_in() {
    let beside = Beside::start();
    for (user, prefix) in beside.users() {
        let mut working = user.send(rpc::with_meta(call(prefix, "work"), "progressToken", "t"));
        assert_eq!(working.message()["params"]["progressToken"], "t");
        assert_eq!(text_of(&working.message()), "hi");

        let waiting = user.send(call(prefix, "wait"));
        let _reply = beside.next_reply();
        match user.session {
            Some(_) => assert_eq!(user.send(rpc::cancel(1)).response().status, 202),
            None => drop(waiting),
        }
        assert!(matches!(beside.next_seen(), Seen::Cancelled));
    }
}

#[test]
fn a_question_reaches_the_user() {
    let answer = json!({"action": "accept", "content": {"text": "typed"}});
    for (user, prefix) in Beside::start().users() {
        let reply = if user.session.is_some() {
            let mut asking = user.send(call(prefix, "ask"));
            let question = asking.message();
            assert_eq!(question["params"]["message"], "Type");
            user.send(rpc::result(question["id"].clone(), answer.clone())).response();
            asking.message()
        } else {
            let able = json!({"elicitation": {}});
            let mut call = rpc::with_meta(call(prefix, "ask"), rpc::META_CAPABILITIES, able);
            let asked = user.send(call.clone()).response().reply()["result"].take();
            assert_eq!(asked["inputRequests"]["text"]["params"]["message"], "Type");
            call["params"]["requestState"] = asked["requestState"].clone();
            call["params"]["inputResponses"] = json!({"text": answer});
            user.send(call).response().reply()
        };
        assert_eq!(text_of(&reply), "typed");
    }
}

#[test]
fn a_task_is_polled_to_its_result_or_cancelled() {
    let beside = Beside::start();
    for (mount, prefix) in ROUTES {
        let user = beside.serving.stateless(mount, "ann");
        let ask = |message| {
            let able = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
            user.send(rpc::with_meta(message, rpc::META_CAPABILITIES, able)).response().reply()
        };
        let start = || json!({"taskId": ask(call(prefix, "task"))["result"]["taskId"]});
        let poll = |task: &Value| ask(rpc::request(2, "tasks/get", task.clone()))["result"].take();

        let task = start();
        assert_eq!(
            (&poll(&task)["status"], &poll(&task)["taskId"]),
            (&json!("working"), &task["taskId"])
        );
        beside.next_reply().send(Ok("done".into()));
        let done =
            eventually("the task", || Some(poll(&task)).filter(|it| it["status"] != "working"));
        assert_eq!(text_of(&done), "done");

        let (task, _reply) = (start(), beside.next_reply());
        ask(rpc::request(3, "tasks/cancel", task));
        assert!(matches!(beside.next_seen(), Seen::Cancelled));
    }
}

#[test]
fn another_thread_changes_the_lists_and_publishes() {
    let beside = Beside::start();
    for (user, prefix) in beside.users() {
        assert_eq!(user.tools("added"), [""; 0]);
        let (mut stream, uri) = watch(&user);
        beside.remote.run(|scope| {
            let handler = Handler::inline(|_, Text { text }| Ok(text));
            scope.add_tool(Tool::new("added", ""), handler).unwrap();
        });
        assert_eq!(stream.message()["method"], "notifications/tools/list_changed");
        assert_eq!(user.tools("added"), [format!("{prefix}added")]);
        assert_eq!(user.text(&format!("{prefix}added")), "hi");

        beside.remote.run(|scope| scope.publish(&Topic::Resource("own://note".into())));
        assert_eq!(stream.message()["params"]["uri"], uri);
        beside.remote.run(|scope| assert!(scope.remove_tool("added")));
        assert_eq!(stream.message()["method"], "notifications/tools/list_changed");
    }
}

#[test]
fn it_logs_at_the_clients_level_and_completes() {
    let beside = Beside::with(supervisor(), |app| {
        app.completion(Handler::inline(|_, _| Ok(vec!["hint".into()]))).tool(
            "log",
            "",
            |cx, _: Text| {
                cx.log(Level::Info, "low")?;
                Ok(cx.log(Level::Error, "high")?)
            },
        )
    });
    for (user, prefix) in beside.users() {
        let mut logging = call(prefix, "log");
        match user.session {
            Some(_) => drop(user.ask("logging/setLevel", json!({"level": "error"}))),
            None => logging = rpc::with_meta(logging, "io.modelcontextprotocol/logLevel", "error"),
        }
        assert_eq!(user.send(logging).message()["params"]["data"], "high");
        let prompt = json!({"type": "ref/prompt", "name": format!("{prefix}greet")});
        let typed = json!({"ref": prompt, "argument": {"name": "text", "value": "h"}});
        let completed = user.ask("completion/complete", typed);
        assert_eq!(completed["result"]["completion"]["values"], json!(["hint"]));
    }
}

#[test]
fn clients_of_http_sse_are_served_too() {
    let beside = Beside::start();
    for (mount, prefix) in ROUTES {
        let mut stream = beside.serving.send(&Request::sse().target(&format!("{mount}/sse")));
        let target = format!("{mount}/{}", stream.event().data.unwrap());
        let post =
            |message| beside.serving.send(&Request::post(message).target(&target)).response();
        post(rpc::initialize(V2024_11, json!({})));
        assert_eq!(stream.message()["result"]["protocolVersion"], V2024_11);
        post(call(prefix, "work"));
        assert_eq!(text_of(&stream.message()), "hi");
    }
}
