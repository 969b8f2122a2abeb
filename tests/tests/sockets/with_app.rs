//! An app beside a real child, at one URL and at its own.

use std::process::Command;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use mcploop_mio::{
    App, BridgeConfig, CloseReason, Context, GatewayConfig, GatewayServer, Handler, Level,
    NoArguments, Remote, Resource, Result, Runner, ServerEntry, Supervisor, SupervisorWithApp,
    TaskMode, Tool, Topic,
};
use mcploop_tests::client::PATIENCE;
use mcploop_tests::process::eventually;

use crate::gateway::{Serving, User, admit, allowing, config, entry, refusal, supervisor};
use crate::server::*;

type Test = Sender<Seen>;

/// The app's two mounts, each with what comes before a tool's name there.
const ROUTES: [(&str, &str); 2] = [("", "local__"), ("/servers/local", "")];

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Text {
    text: String,
}

fn app() -> App<Test> {
    let wait = || {
        Handler::deferred(|cx: &mut Context<Test>, _: Text, reply| {
            cx.when_cancelled(|scope| drop(scope.state.send(Seen::Cancelled)));
            cx.state.send(Seen::Waiting(reply)).unwrap();
        })
    };
    let work = Handler::blocking(|caller, Text { text }| {
        caller.progress(1.0, Some(2.0), None)?;
        Ok(text)
    });
    let tick = Handler::deferred(|cx: &mut Context<Test>, Text { text }, reply| {
        cx.after(Duration::from_millis(5), |_| reply.send(Ok(text)));
    });
    App::new("own", "1")
        .instructions("Count before you ask.")
        .tool("echo", "", |_, Text { text }| Ok(text))
        .tool("count", "", |cx, _: Text| {
            let count = cx.session_state::<u32>().ok_or("No session")?;
            *count += 1;
            Ok(count.to_string())
        })
        .tool("ask", "", |cx, _: Text| {
            Ok(cx.elicit::<Text>("text", "Type")?.accepted().ok_or("Declined")?.text)
        })
        .tool("panic", "", |_, _: Text| -> Result<()> { panic!("on purpose") })
        .with_tool(Tool::new("work", ""), work)
        .with_tool(Tool::new("tick", ""), tick)
        .with_tool(Tool::new("wait", ""), wait())
        .with_tool(Tool::new("task", "").task(TaskMode::Optional), wait())
        .resource(Resource::new("own://note", "note"), |_, NoArguments| Ok("noted"))
        .prompt("greet", "", |_, Text { text }| Ok(text))
}

struct Beside {
    serving: Serving,
    seen: Receiver<Seen>,
    remote: Remote<Test>,
}

impl Beside {
    fn start() -> Self {
        Self::with(supervisor(), |app| app)
    }

    fn with(supervisor: Supervisor, extend: fn(App<Test>) -> App<Test>) -> Self {
        let ((test, seen), (give, given)) = (mpsc::channel(), mpsc::channel());
        let serving = Serving::start(move || {
            let app = extend(app());
            give.send(app.remote()).unwrap();
            (supervisor.with_app("local", app), test)
        });
        Self { serving, seen, remote: given.recv().unwrap() }
    }

    /// A client of each era on each route, with its prefix.
    fn users(&self) -> impl Iterator<Item = (User<'_>, &'static str)> {
        let users = |(mount, prefix)| self.serving.users(mount, "ann").map(|user| (user, prefix));
        let users = ROUTES.into_iter().flat_map(users);
        users.inspect(|(user, prefix)| println!("{prefix:?} in {:?}", user.session))
    }

    #[track_caller]
    fn next_seen(&self) -> Seen {
        self.seen.recv_timeout(PATIENCE).expect("the app saw nothing")
    }

    #[track_caller]
    fn next_note(&self) -> String {
        let Seen::Notified(note) = self.next_seen() else { panic!("expected a note") };
        note
    }

    #[track_caller]
    fn next_reply(&self) -> mcploop_mio::Reply<String> {
        let Seen::Waiting(reply) = self.next_seen() else { panic!("expected a call") };
        reply
    }
}

fn call(prefix: &str, tool: &str) -> Value {
    rpc::call(1, &[prefix, tool].concat(), json!({"text": "hi"}))
}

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

/// Steps a runner on this thread, while a client runs on another.
fn step_through<S: 'static, T: Send + 'static>(
    runner: &mut Runner<SupervisorWithApp<S>>,
    state: &mut S,
    client: impl FnOnce() -> T + Send + 'static,
) -> T {
    let client = std::thread::spawn(client);
    eventually("the client", || {
        runner.step(state, Duration::ZERO).unwrap();
        client.is_finished().then_some(())
    });
    client.join().unwrap()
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
fn what_it_publishes_reaches_nobody_who_does_not_see_it() {
    let rights = allowing(&[("ann", "*"), ("bob", "child__*")]);
    let beside = Beside::with(supervisor().authenticator(admit).gateway(rights), |app| app);
    for (mount, token) in [("/servers/child", "ann"), ("", "bob")] {
        let user = beside.serving.session(mount, token);
        user.tools("");
        let session = user.session.as_deref().unwrap();
        let mut stream = user.start(Request::listen(session));
        stream.head();
        let (done, published) = mpsc::channel();
        beside.remote.run(move |scope| {
            scope.publish(&Topic::Tools);
            done.send(()).unwrap();
        });
        published.recv_timeout(PATIENCE).unwrap();
        user.start(Request::delete(session)).response();
        assert_eq!(stream.response().messages(), [Value::Null; 0], "{token} at {mount:?}");
    }
}

#[test]
fn a_session_opens_once_keeps_its_own_state_and_closes_once() {
    let beside = Beside::with(supervisor(), |app| {
        let open = Handler::inline(|cx: &mut Context<Test>, NoArguments| {
            let name = cx.peer().principal().unwrap_or_default().into();
            Ok(cx.state.send(Seen::Notified(name))?)
        });
        app.authenticator(|_, applicant| admit(applicant))
            .on_open(open)
            .on_close(|scope, closed| drop(scope.state.send(Seen::Closing(closed))))
    });
    let of_child = beside.serving.session("/servers/child", "eve");
    of_child.start(Request::delete(of_child.session.as_deref().unwrap())).response();
    for (mount, prefix) in ROUTES {
        let [ann, bob] = ["ann", "bob"].map(|name| beside.serving.session(mount, name));
        let counts = [&ann, &ann, &bob, &ann].map(|user| user.text(&format!("{prefix}count")));
        assert_eq!(counts, ["1", "2", "1", "3"]);
        assert_eq!([beside.next_note(), beside.next_note()], ["ann", "bob"]);
        for user in [ann, bob] {
            user.start(Request::delete(user.session.as_deref().unwrap())).response();
            let Seen::Closing(closed) = beside.next_seen() else { panic!("expected a close") };
            assert_eq!(closed.reason().as_str(), "deleted");
        }
    }
    drop(beside.serving);
    assert!(beside.seen.recv().is_err(), "a hook has run for a session that was not the app's");
}

#[test]
fn its_hooks_see_its_own_calls_by_its_own_names_with_the_clients_headers() {
    let beside = Beside::with(supervisor(), |app| {
        app.before_call(|_, call| match call.name().as_deref() {
            Some("tick") => Err("Not now".into()),
            _ => Ok(()),
        })
        .after_call(|scope, call, end| {
            if let Some(name) = call.name() {
                let by = call.header("authorization").unwrap_or_default();
                scope.state.send(Seen::Notified(format!("{name} {end} {by}"))).unwrap();
            }
        })
    });
    for (user, prefix) in beside.users() {
        beside.serving.stateless("", "bob").text("child__echo");
        assert_eq!(user.text(&format!("{prefix}tick")), "Not now");
        user.text(&format!("{prefix}echo"));
        let notes = [beside.next_note(), beside.next_note()];
        assert_eq!(notes, ["tick error Bearer ann", "echo ok Bearer ann"]);
    }
}

#[test]
fn a_clients_notification_reaches_it() {
    let changed = "notifications/roots/list_changed";
    let beside = Beside::with(supervisor(), |app| {
        app.on_notification(|scope, it| drop(scope.state.send(Seen::Notified(it.method().into()))))
    });
    for (mount, _) in ROUTES {
        beside.serving.session(mount, "ann").send(rpc::notification(changed, json!({}))).response();
        assert_eq!(
            [beside.next_note(), beside.next_note()],
            ["notifications/initialized", changed]
        );
    }
}

#[test]
fn its_authenticator_guards_the_child_too_and_its_permits_see_the_grant() {
    let beside = Beside::with(supervisor(), |app| {
        app.authenticator(|scope, applicant| scope.run_blocking(|| admit(applicant)))
            .permit(|_, call, item| item.name() != "tick" || call.has_scope("clock"))
    });
    for target in ["/mcp", "/servers/local/mcp", "/servers/child/mcp"] {
        let request = Request::stateless(call("", "echo")).target(target);
        assert_eq!(beside.serving.send(&request).response().status, 401, "{target}");
    }
    for (mount, prefix) in ROUTES {
        let tick = format!("{prefix}tick");
        for ann in beside.serving.users(mount, "ann.clock") {
            assert_eq!((ann.tools("tick"), ann.text(&tick)), (vec![tick.clone()], "hi".into()));
        }
        for lesser in beside.serving.users(mount, "ann") {
            assert_eq!(lesser.call(&tick)["error"]["code"], -32602);
            assert_eq!(lesser.tools("tick"), [""; 0]);
        }
        assert_eq!(beside.serving.stateless(mount, "ann.clock").text(&tick), "hi");
    }
}

#[test]
fn a_missing_scope_is_a_challenge() {
    let beside = Beside::with(supervisor().authenticator(admit), |app| {
        app.tool("write", "", |cx, _: Text| Ok(cx.require_scope("write")?))
    });
    for (user, prefix) in beside.users() {
        let refused = user.send(call(prefix, "write")).response();
        assert_eq!(refused.status, 403);
        assert!(refused.header("www-authenticate").unwrap().contains(r#"scope="write""#));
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
fn outside_a_call_it_asks_a_session_and_closes_it() {
    let beside = Beside::with(supervisor(), |app| {
        app.tool("later", "", |cx, _: Text| {
            let session = cx.session().ok_or("No session")?;
            cx.scope().after(Duration::ZERO, move |scope| {
                scope.endpoint().request(session, "ping", None).unwrap();
            });
            Ok(())
        })
        .tool("leave", "", |cx, _: Text| {
            let session = cx.session().ok_or("No session")?;
            cx.scope().after(Duration::ZERO, move |scope| {
                scope.endpoint().close_session(session, CloseReason::Application).unwrap();
                scope.state.send(Seen::Notified("closed".into())).unwrap();
            });
            Ok(())
        })
        .on_answer(|scope, _, answer| {
            scope.state.send(Seen::Notified(answer.unwrap().as_str().into())).unwrap();
        })
    });
    for (mount, prefix) in ROUTES {
        let user = beside.serving.session(mount, "ann");
        let mut stream = user.start(Request::listen(user.session.as_deref().unwrap()));
        stream.head();
        user.call(&format!("{prefix}later"));
        user.send(rpc::result(stream.message()["id"].clone(), json!({"said": 1}))).response();
        assert_eq!(beside.next_note(), r#"{"said":1}"#);

        assert_eq!(user.text(&format!("{prefix}count")), "1");
        user.call(&format!("{prefix}leave"));
        assert_eq!(beside.next_note(), "closed");
        match mount {
            "" => assert_eq!(user.text("local__count"), "1", "only its own part has ended"),
            _ => assert_eq!(user.status(), 404),
        }
    }
}

#[test]
fn a_session_that_it_refuses_still_has_the_child() {
    let beside = Beside::with(supervisor(), |app| {
        app.on_open(Handler::inline(|_, NoArguments| Err("Not today".into())))
    });
    let user = beside.serving.session("", "ann");
    assert_eq!(user.tools("echo"), ["child__echo"]);
    let refused = user.call("local__echo");
    assert!(refused["error"]["message"].as_str().unwrap().contains("Not today"), "{refused}");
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

#[test]
fn rights_cover_it_on_both_routes_also_after_a_reload() {
    let rights = |bob| allowing(&[("ann", "local__echo"), ("bob", bob)]);
    let supervisor = supervisor().authenticator(admit).gateway(rights("child__*"));
    let handle = supervisor.handle();
    let beside = Beside::with(supervisor, |app| app);
    for (ann, prefix) in beside.users() {
        assert_eq!(ann.tools(""), [format!("{prefix}echo")]);
        assert_eq!(ann.text(&format!("{prefix}echo")), "hi");
        assert_eq!(ann.call(&format!("{prefix}tick"))["error"]["code"], -32602);
        assert!(ann.ask("resources/read", json!({"uri": "own://note"}))["error"].is_object());
    }
    let bob = beside.serving.session("", "bob");
    assert_eq!(bob.tools("echo"), ["child__echo"]);
    assert_eq!(beside.serving.stateless("/servers/local", "bob").status(), 404);

    handle.set_servers_and_gateway([entry("new")], rights("*")).unwrap();
    assert_eq!(bob.tools("echo"), ["local__echo", "new__echo"]);
    assert_eq!([bob.text("local__count"), bob.text("new__echo")], ["1", "hi"]);
    handle.set_servers([]).unwrap();
    assert_eq!(
        (bob.tools("echo"), bob.text("local__count")),
        (vec!["local__echo".into()], "2".into())
    );
}

#[test]
fn an_entry_of_its_name_sets_its_path_and_prefix() {
    let mut gateway = GatewayConfig::default();
    gateway.servers.push(GatewayServer::new("local", "/own"));
    gateway.servers[0].prefix = Some(String::new());
    let beside = Beside::with(supervisor().gateway(gateway), |app| app);
    assert_eq!(beside.serving.session("", "ann").tools("echo"), ["echo", "child__echo"]);
    assert_eq!(beside.serving.session("/own", "ann").text("count"), "1");
    assert_eq!(beside.serving.stateless("/servers/local", "ann").status(), 404);
}

#[test]
fn it_is_served_and_healthy_when_no_child_can_start() {
    let beside =
        Beside::with(Supervisor::new([Command::new("false")], BridgeConfig::default()), |app| app);
    let get = |path| beside.serving.send(&Request::new("GET", path)).response();
    eventually("the failure", || {
        (get("/status").json()["servers"][0]["state"] == "failed").then_some(())
    });
    for (user, prefix) in beside.users() {
        assert_eq!(user.tools("echo"), [format!("{prefix}echo")]);
    }
    assert_eq!(get("/healthz").status, 200);
}

#[test]
fn a_graceful_stop_waits_for_its_calls_and_then_for_its_clean_up() {
    let beside = Beside::with(supervisor(), |app| {
        app.on_close(|scope, closed| drop(scope.state.send(Seen::Closing(closed))))
    });
    let user = beside.serving.session("", "ann");
    let child = user.text("child__pid");
    let mut waiting = user.send(call("local__", "wait"));
    let reply = beside.next_reply();
    beside.serving.handle.shut_down();
    assert_eq!(beside.serving.send(&Request::new("GET", "/healthz")).response().status, 503);
    reply.send(Ok("in time".into()));
    assert_eq!(text_of(&waiting.response().reply()), "in time");
    drop(waiting);

    let Seen::Closing(closed) = beside.next_seen() else { panic!("expected a close") };
    assert_eq!(closed.reason().as_str(), "shutdown");
    // The loop reaps its last child, and is then still there to run something.
    let is_there = || Command::new("sh").args(["-c", "kill -0 $0", &child]).output().unwrap();
    eventually("the child to end", || (!is_there().status.success()).then_some(()));
    for _ in 0..3 {
        let (tell, told) = mpsc::channel();
        beside.serving.handle.run_on_loop(move |_| tell.send(()).unwrap());
        told.recv_timeout(PATIENCE).unwrap();
    }
    drop(closed);
    eventually("the stop", || beside.serving.has_stopped().then_some(()));
}

#[test]
fn a_host_with_a_loop_of_its_own_lends_its_state_and_changes_the_lists() {
    let app = App::<u32>::new("own", "1").offering(Topic::Tools);
    let mut runner = Runner::new(supervisor().with_app("local", app), config()).unwrap();
    let (address, mut total) = (runner.listen("127.0.0.1:0").unwrap(), 41);
    let add = Handler::inline(|cx: &mut Context<u32>, _: Text| {
        *cx.state += 1;
        Ok(())
    });
    runner.scope(&mut total).add_tool(Tool::new("add", ""), add).unwrap();
    let request = Request::stateless(call("local__", "add"));
    let response =
        step_through(&mut runner, &mut total, move || Client::start(address, &request).response());
    assert_eq!((response.status, total), (200, 42));
}

#[test]
fn a_merged_session_and_what_the_child_said_outlive_the_process() {
    let start = |supervisor: Supervisor| {
        let app = app().on_open(Handler::inline(|cx: &mut Context<Test>, NoArguments| {
            *cx.session_state::<u32>().ok_or("No session")? = 10;
            Ok(())
        }));
        let mut runner = Runner::new(supervisor.with_app("local", app), config()).unwrap();
        runner.endpoint().save_sessions_at_stop();
        (runner.listen("127.0.0.1:0").unwrap(), runner, mpsc::channel().0)
    };
    let list_and_count = |address, session: &str| {
        let ask = |message| {
            Client::start(address, &Request::post(message).session(session)).response().reply()
        };
        let listed = ask(rpc::request(1, "tools/list", json!({}))).to_string();
        assert!(listed.contains("child__echo"), "{listed}");
        assert_eq!(text_of(&ask(call("local__", "count"))), "11");
    };
    let (address, mut first, mut test) = start(supervisor());
    let session = step_through(&mut first, &mut test, move || {
        let session = Client::connect(address).initialize(V2025_11);
        list_and_count(address, &session);
        session
    });
    first.handle().shut_down();
    first.run(&mut test).unwrap();
    let (said, saved) = (first.remembered().remove(0).2, first.endpoint().take_saved_sessions());

    // This child never answers, so its tools can only come from memory.
    let mut mute = Command::new("sh");
    mute.args(["-c", "while read -r line; do :; done"]);
    let (address, mut second, mut test) =
        start(Supervisor::new([mute], BridgeConfig::default()).remember(0, said));
    let endpoint = second.endpoint();
    endpoint.restore_sessions(endpoint.now(), &saved.unwrap()).unwrap();
    step_through(&mut second, &mut test, move || list_and_count(address, &session));
}

#[test]
fn a_name_a_path_or_an_authenticator_that_is_taken_is_refused() {
    let taken = r#"two servers have the path "/servers/child""#;
    assert_eq!(refusal(supervisor().with_app("child", app()), config()), taken);
    let guarded = app().authenticator(|_, applicant| admit(applicant));
    assert_eq!(
        refusal(supervisor().authenticator(admit).with_app("local", guarded), config()),
        "both the app and the supervisor have an authenticator: keep one"
    );
    let supervisor = supervisor();
    let handle = supervisor.handle();
    let _beside = Beside::with(supervisor, |app| app);
    let refused = handle.set_servers([ServerEntry::new("local", "/elsewhere", Command::new("sh"))]);
    assert_eq!(refused.unwrap_err().to_string(), r#"two servers have the name "local""#);
}
