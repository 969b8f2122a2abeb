//! The three forms of a handler: what each can see and say, and how each can end.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::mpsc;
use std::time::Duration;

use mcploop_mio::{
    App, Call, Context, Handler, Level, NoArguments, Reply, Result, SendError, Tool,
};
use mcploop_tests::process::eventually;
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::support::{ERAS, Served, client, column, receive, rpc_error, text};

const FORMS: [&str; 3] = ["inline", "deferred", "blocking"];
const MINUTE: Duration = Duration::from_secs(60);

fn describe(call: &Call) -> Result<String> {
    Ok(format!("{} {:?}", call.peer().version(), call.header("x-tenant")))
}

fn reporting() -> App {
    fn report(cx: &mut Context<'_>) -> Result<String> {
        cx.progress(1.0, Some(2.0), Some("half"))?;
        cx.log(Level::Warning, json!({"disk": 9}))?;
        describe(cx)
    }
    App::new("a", "1")
        .tool("inline", "", |cx, NoArguments| report(cx))
        .with_tool(
            Tool::new("deferred", ""),
            Handler::deferred(|cx, NoArguments, reply| {
                cx.after(MINUTE, |cx| reply.send(report(cx)))
            }),
        )
        .with_tool(
            Tool::new("blocking", ""),
            Handler::blocking(|caller, NoArguments| {
                caller.progress(1.0, Some(2.0), Some("half"))?;
                caller.log(Level::Warning, json!({"disk": 9}))?;
                describe(caller)
            }),
        )
}

#[test]
fn each_form_reports_progress_logs_and_reads_the_peer_and_headers() {
    for version in ERAS {
        let mut client = client(reporting(), version).header("X-Tenant", "acme");
        for form in FORMS {
            assert_eq!(
                text(client.call_tool(form, json!({}))),
                format!("{version} Some(\"acme\")")
            );
            let heard = Value::from(client.notifications());
            assert_eq!(
                column(&heard, "method"),
                json!(["notifications/progress", "notifications/message"])
            );
            let progress = &heard[0]["params"];
            assert_eq!(
                json!([progress["progress"], progress["total"], progress["message"]]),
                json!([1, 2, "half"])
            );
            assert_eq!(heard[1]["params"], json!({"level": "warning", "data": {"disk": 9}}));
        }
    }
}

#[test]
fn a_log_below_the_clients_level_is_not_sent() {
    let mut client = client(reporting(), ERAS[0]);
    client.request("logging/setLevel", json!({"level": "error"})).unwrap();
    for form in FORMS {
        text(client.call_tool(form, json!({})));
        assert_eq!(crate::support::heard(&mut client), json!(["notifications/progress"]));
    }
}

#[test]
fn state_needs_neither_send_nor_a_lock() {
    let app = App::<Rc<Cell<u8>>>::new("a", "1").tool("next", "", |cx, NoArguments| {
        cx.state.set(cx.state.get() + 1);
        Ok(())
    });
    let mut client = client(app, ERAS[0]);
    client.call_tool("next", json!({})).unwrap();
    assert_eq!(client.call_tool("next", json!({})).unwrap(), json!({"content": []}));
    assert_eq!(client.state.get(), 2);
}

#[test]
fn a_panic_or_a_dropped_reply_fails_its_own_call_alone() {
    type Failing = Handler<(), NoArguments, ()>;
    let panicked = "The handler panicked";
    for version in ERAS {
        let cases: [(Failing, &str); 5] = [
            (Handler::inline(|_, _| panic!("on purpose")), panicked),
            (Handler::deferred(|_, _, _reply| panic!("on purpose")), panicked),
            (
                Handler::deferred(|cx, _, reply| {
                    cx.after(MINUTE, move |_| panic!("on purpose {reply:?}"))
                }),
                panicked,
            ),
            (Handler::blocking(|_, _| panic!("on purpose")), panicked),
            (Handler::deferred(|_, _, reply| drop(reply)), "The handler ended without an answer"),
        ];
        for (handler, message) in cases {
            // With one worker, a panic that lost it would leave the next call waiting.
            let app = reporting().workers(1, 1).with_tool(Tool::new("fail", ""), handler);
            let mut client = client(app, version);
            assert_eq!(rpc_error(client.call_tool("fail", json!({}))), (-32603, message.into()));
            assert_eq!(text(client.call_tool("blocking", json!({}))), format!("{version} None"));
        }
    }
}

#[test]
fn a_cancellation_reaches_the_reply_and_drops_the_timers() {
    #[derive(Default)]
    struct State {
        reply: Option<Reply<()>>,
        ticks: u8,
    }
    for version in ERAS {
        let wait = Handler::deferred(|cx: &mut Context<State>, NoArguments, reply| {
            cx.state.reply = Some(reply);
            cx.after(MINUTE, |cx| cx.state.ticks += u8::from(!cx.is_cancelled()));
            cx.after(3 * MINUTE, |cx| cx.state.ticks += 10);
        });
        let app = App::new("a", "1").with_tool(Tool::new("wait", ""), wait);
        let mut client = client(app, version).timeout(2 * MINUTE);
        assert_eq!(rpc_error(client.call_tool("wait", json!({}))).0, -32001);
        client.advance(5 * MINUTE);
        let reply = client.state.reply.take().unwrap();
        assert_eq!((client.state.ticks, reply.is_cancelled()), (1, true));
        assert_eq!(reply.progress(1.0, None, None), Err(SendError::Gone));
        reply.send(Ok(()));
        assert_eq!(client.notifications(), [] as [Value; 0]);
    }
}

#[test]
fn a_blocking_handler_sees_a_cancellation_a_close_and_a_stateless_disconnect() {
    let (seen, sightings) = mpsc::channel();
    let served = Served::start(move || {
        let spin = Handler::blocking(move |caller, NoArguments| {
            seen.send("started")?;
            eventually("the cancellation", || caller.is_cancelled().then_some(()));
            Ok(seen.send("cancelled")?)
        });
        App::new("a", "1").with_tool(Tool::new("spin", ""), spin)
    });
    let (call, session) = (rpc::call(1, "spin", json!({})), served.open_session());
    for end in [Request::post(rpc::cancel(1)).session(&session), Request::delete(&session)] {
        let _running = served.begin(&Request::post(&call).session(&session));
        assert_eq!(receive(&sightings), "started");
        served.connect().exchange(&end);
        assert_eq!(receive(&sightings), "cancelled");
    }
    let running = served.begin(&Request::stateless(call));
    assert_eq!(receive(&sightings), "started");
    drop(running);
    assert_eq!(receive(&sightings), "cancelled");
}

#[test]
fn a_reply_is_sent_or_dropped_on_another_thread() {
    let (hand_over, replies) = mpsc::channel();
    let served = Served::start(move || {
        let later = Handler::deferred(move |_, NoArguments, reply| hand_over.send(reply).unwrap());
        App::new("a", "1").with_tool(Tool::new("later", ""), later)
    });
    let call =
        Request::stateless(rpc::with_meta(rpc::call(1, "later", json!({})), "progressToken", "t"));
    let mut client = served.begin(&call);
    let reply = receive(&replies);
    reply.progress(1.0, None, None).unwrap();
    assert_eq!(client.message()["params"], json!({"progressToken": "t", "progress": 1}));
    reply.send(Ok("from afar"));
    assert_eq!(rpc::text_of(&client.response().reply()), "from afar");

    client.send(&call);
    drop(receive(&replies));
    assert_eq!(client.response().reply()["error"]["code"], -32603);
}

#[test]
fn a_test_client_takes_all_of_a_blocking_handlers_notices() {
    let chatty = Handler::blocking(|caller, NoArguments| {
        Ok((0..2000).try_for_each(|n| caller.log(Level::Info, n))?)
    });
    let mut client =
        client(App::<()>::new("a", "1").with_tool(Tool::new("chatty", ""), chatty), ERAS[0]);
    assert_eq!(client.call_tool("chatty", json!({})).unwrap(), json!({"content": []}));
    let numbers = column(&column(&client.notifications().into(), "params"), "data");
    assert_eq!(numbers, (0..2000).collect::<Value>());
}

#[test]
fn a_handler_on_the_loop_is_told_when_its_stream_is_full_and_when_it_has_room() {
    fn pour(cx: &mut Context<'_, u32>, from: u32, reply: Reply<()>) {
        for n in from..100 {
            if cx.log(Level::Info, (n, "x".repeat(200))) == Err(SendError::Full) {
                *cx.state += 1;
                return cx.when_writable(move |cx| pour(cx, n, reply));
            }
        }
        reply.send(Ok(()));
    }
    let mut config = mcploop_mio::Config::default();
    config.limits.stream_bytes = 4096;
    for version in ERAS {
        let handler = Handler::deferred(|cx, NoArguments, reply| pour(cx, 0, reply));
        let app = App::new("a", "1").with_tool(Tool::new("pour", ""), handler);
        let mut client = client(app, version).config(config.clone());
        client.call_tool("pour", json!({})).unwrap();
        let numbers: Value =
            client.notifications().iter().map(|log| log["params"]["data"][0].clone()).collect();
        assert_eq!(numbers, (0..100).collect::<Value>());
        assert!(client.state >= 5, "it was refused {} times", client.state);
    }
}
