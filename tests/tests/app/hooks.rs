//! The hooks around every call.

use std::time::Duration;

use mcploop_mio::{
    App, CallEnd, Context, Handler, NoArguments, Reply, RpcError, TaskMode, TestClient, Tool,
    ToolResult,
};
use serde_json::json;

use crate::support::*;

type Audit = Vec<String>;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Count {
    count: u8,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Consent {}

struct Ticket(usize);

fn slow() -> Handler<Audit, NoArguments, String> {
    Handler::deferred(|cx: &mut Context<Audit>, NoArguments, reply: Reply<String>| {
        cx.after(Duration::from_secs(10), |_| {
            let ticket = reply.attached::<Ticket>().unwrap().0;
            reply.send(Ok(format!("ticket {ticket}")));
        });
    })
}

/// Notes each call that has a name, before and after.
fn audited() -> App<Audit> {
    App::<Audit>::new("audited", "1")
        .before_call(|scope, call| {
            let Some(name) = call.name().map(String::from) else { return Ok(()) };
            call.attach(Ticket(scope.state.len()));
            scope.state.push(format!("> {name}"));
            match &*name {
                "forbidden" => Err("Not for you".into()),
                "trap" => panic!("a hook's own fault"),
                _ => Ok(()),
            }
        })
        .after_call(|scope, call, end| {
            let Some(Ticket(ticket)) = call.attached() else { return };
            let detail = match end {
                CallEnd::Done(result) => result.get("content").map(|it| it.to_string()),
                CallEnd::Failed(error) => Some(error.to_string()),
                _ => None,
            };
            scope.state.push(format!("< {ticket} {end} {}", detail.unwrap_or_default()));
        })
        .tool("count", "", |_, Count { count }| Ok(count.to_string()))
        .tool("forbidden", "", |cx, NoArguments| {
            cx.state.push("it ran".into());
            Ok(())
        })
        .tool("panic", "", |_, NoArguments| -> mcploop_mio::Result<()> { panic!("on purpose") })
        .tool("sorry", "", |_, NoArguments| Ok(ToolResult::new().content("No ink").error()))
        .tool("ask", "", |cx, NoArguments| cx.elicit::<Consent>("sure", "Sure?").map(drop))
        .with_tool(Tool::new("slow", ""), slow())
        .with_tool(Tool::new("task", "").task(TaskMode::Required), slow())
        .with_tool(Tool::new("lost", ""), Handler::deferred(|_, NoArguments, _: Reply<()>| {}))
        .with_tool(
            Tool::new("worker", ""),
            Handler::blocking(|caller, NoArguments| {
                Ok(format!("ticket {}", caller.attached::<Ticket>().unwrap().0))
            }),
        )
}

fn done(text: &str) -> String {
    format!(r#"ok [{{"type":"text","text":"{text}"}}]"#)
}

#[test]
fn every_way_in_which_a_call_ends_is_seen_once_with_what_was_attached() {
    let endings = [
        ("count", json!({"count": 3}), done("3")),
        ("slow", json!({}), done("ticket 0")),
        ("worker", json!({}), done("ticket 0")),
        ("count", json!({}), "error Invalid arguments: missing field `count`".into()),
        ("nothing", json!({}), "error Unknown tool: nothing (-32602)".into()),
        ("forbidden", json!({}), "error Not for you".into()),
        ("sorry", json!({}), "error No ink".into()),
        ("panic", json!({}), "error The handler panicked (-32603)".into()),
        ("trap", json!({}), "error The handler panicked (-32603)".into()),
        ("lost", json!({}), "error The handler ended without an answer (-32603)".into()),
    ];
    for version in ERAS {
        for (name, arguments, ending) in endings.clone() {
            let mut client = client(audited(), version);
            let _ = client.call_tool(name, arguments);
            client.close();
            client.advance(Duration::from_secs(60));
            assert_eq!(client.state, [format!("> {name}"), format!("< 0 {ending}")]);
        }
    }
}

#[test]
fn a_refusal_reaches_the_client_as_a_handlers_error_would() {
    for version in ERAS {
        let mut client = client(audited(), version);
        assert_eq!(tool_error(client.call_tool("forbidden", json!({}))), "Not for you");
        let prompt = client.request("prompts/get", json!({"name": "forbidden"}));
        assert_eq!(rpc_error(prompt), (-32603, "Not for you".into()));
    }
}

#[test]
fn a_cancelled_call_is_seen_once() {
    for version in ERAS {
        let mut client = client(audited(), version).timeout(Duration::from_secs(1));
        assert_eq!(rpc_error(client.call_tool("slow", json!({}))).0, -32001);
        client.advance(Duration::from_secs(60));
        assert_eq!(client.state, ["> slow", "< 0 cancelled "]);
    }
}

#[test]
fn each_round_of_a_question_passes_the_hooks() {
    for version in ERAS {
        let mut client = client(audited(), version).answering(|_, _| accept(json!({})));
        client.call_tool("ask", json!({})).unwrap();
        assert_eq!(client.state, ["> ask", "< 0 input_required ", "> ask", "< 2 ok []"]);
    }
}

#[test]
fn a_task_ends_when_its_handler_does_and_its_polls_are_calls_too() {
    let mut client = TestClient::new(audited(), Audit::new()).with_tasks();
    let id = client.call_tool("task", json!({})).unwrap()["taskId"].clone();
    client.request("tasks/get", json!({"taskId": id})).unwrap();
    client.advance(Duration::from_secs(10));
    let (poll, end) = (format!("> {}", id.as_str().unwrap()), format!("< 0 {}", done("ticket 0")));
    assert_eq!(client.state, ["> task", &poll, "< 1 ok ", &end]);
}

#[test]
fn hooks_run_in_order_until_one_refuses_and_a_panic_in_one_spares_the_next() {
    let note = |text: &'static str| {
        move |scope: &mut mcploop_mio::Scope<Audit>, _: &mut mcploop_mio::Call| {
            scope.state.push(text.into());
            if text == "second" { Err(RpcError::new(1, "No").into()) } else { Ok(()) }
        }
    };
    let app = App::<Audit>::new("stacked", "1")
        .before_call(note("first"))
        .before_call(note("second"))
        .before_call(note("third"))
        .after_call(|_, _, _| panic!("on purpose"))
        .after_call(|scope, call, end| {
            let CallEnd::Failed(error) = end else { return };
            scope.state.push(format!("{} {}", call.method(), error.as_rpc().unwrap().code()));
        });
    let mut client = client(app, ERAS[1]);
    assert_eq!(rpc_error(client.request("own/method", json!({}))), (1, "No".into()));
    assert_eq!(client.state, ["first", "second", "own/method 1"]);
}

#[test]
fn a_session_that_a_hook_refuses_is_neither_opened_nor_cleaned_up() {
    let app = App::<Audit>::new("closed", "1")
        .before_call(|_, _| Err("Closed today".into()))
        .on_open(Handler::inline(|cx: &mut Context<Audit>, NoArguments| {
            cx.state.push("open".into());
            Ok(())
        }))
        .on_close(|scope, _| scope.state.push("close".into()));
    let mut client = client(app, ERAS[0]);
    assert_eq!(rpc_error(client.introduction()), (-32603, "Closed today".into()));
    assert_eq!(client.state, Audit::new());
}

#[test]
fn a_call_that_the_endpoint_fails_is_seen_with_the_error_that_its_client_got() {
    let listen = ("subscriptions/listen", json!({"notifications": 7}));
    let [ask, task] = ["ask", "task"].map(|name| ("tools/call", json!({"name": name})));
    for ((method, params), code) in [(ask, -32021), (task, -32603), (listen, -32602)] {
        let app = audited().after_call(|scope, _, end| {
            let CallEnd::Failed(error) = end else { return scope.state.push(end.to_string()) };
            scope.state.push(error.as_rpc().unwrap().code().to_string());
        });
        let mut config = mcploop_mio::Config::default();
        config.limits.tasks = 0;
        let mut client = TestClient::new(app, Audit::new()).config(config).with_tasks();
        assert_eq!(rpc_error(client.request(method, params)).0, code);
        client.state.retain(|line| !line.starts_with(['<', '>']));
        assert_eq!(client.state, [code.to_string()]);
    }
}
