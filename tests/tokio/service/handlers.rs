//! Async handlers and authenticators, and the ways to reach a running app.

use std::future::pending;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use axum::Extension;
use http_body_util::BodyExt;
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use mcploop_tokio::{
    App, Caller, Config, Context, Gone, Handler, Json, Level, McpService, NoArguments, Prompt,
    RequestExtensions, Resource, Result, TestClient, Tool, Verdict, authenticator, handler,
    handler_with,
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::{Host, app, call, seconds, settle, stateless, to_http};

/// An app whose tool `hang` never ends, and holds a clone of the result while it runs.
pub fn hanging() -> (App, Arc<()>) {
    let running = Arc::new(());
    let hang = handler_with(Arc::downgrade(&running), |running, caller, NoArguments| async move {
        let _running = running.upgrade();
        // Takes the call's one place for a waiter, which must not keep this from being dropped.
        tokio::spawn(async move { caller.cancelled().await });
        pending::<Result<()>>().await
    });
    (app().with_tool(Tool::new("hang", ""), hang), running)
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn tools_resources_and_prompts_can_be_async_and_share_state() {
    async fn next(count: Arc<AtomicU32>, _: Caller, _: NoArguments) -> Result<String> {
        sleep(seconds(1)).await;
        Ok(count.fetch_add(1, SeqCst).to_string())
    }
    let count = Arc::new(AtomicU32::new(0));
    let host = Host::new(
        app()
            .with_tool(Tool::new("next", ""), handler_with(count.clone(), next))
            .with_resource(Resource::new("test://next", "next"), handler_with(count.clone(), next))
            .with_prompt(Prompt::new("next", ""), handler_with(count, next)),
    );
    let result = async |method, params| {
        let request = Request::stateless(rpc::request(1, method, params));
        host.exchange(&request).await.reply()["result"].take()
    };
    assert_eq!(host.text(&stateless("next")).await, "0");
    let read = result("resources/read", json!({"uri": "test://next"})).await;
    assert_eq!(read["contents"][0]["text"], "1");
    let prompt = result("prompts/get", json!({"name": "next"})).await;
    assert_eq!(prompt["messages"][0]["content"]["text"], "2");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_handler_is_dropped_however_its_call_is_cancelled() {
    let (app, running) = hanging();
    let host = Host::new(app);
    let is_running = async || {
        settle().await;
        Arc::strong_count(&running) > 1
    };

    let before_its_head = host.in_background(stateless("hang")).await;
    assert!(is_running().await);
    before_its_head.abort();
    assert!(!is_running().await);

    let after_its_head = host.start(&stateless("hang")).await;
    assert!(after_its_head.head.is_sse() && is_running().await);
    drop(after_its_head);
    assert!(!is_running().await);

    let session = host.session().await;
    for end in [Request::post(rpc::cancel(1)).session(&session), Request::delete(&session)] {
        let _response = host.start(&Request::post(call("hang")).session(&session)).await;
        assert!(is_running().await);
        host.exchange(&end).await;
        assert!(!is_running().await);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_panic_fails_its_own_call() {
    async fn fail(_: Caller, _: NoArguments) -> Result<()> {
        settle().await;
        panic!("on purpose");
    }
    let host = Host::new(app().with_tool(Tool::new("fail", ""), handler(fail)));
    let error = json!({"code": -32603, "message": "The handler panicked"});
    assert_eq!(host.exchange(&stateless("fail")).await.reply()["error"], error);
    assert_eq!(host.text(&stateless("hello")).await, "hello");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_authenticator_and_handlers_see_the_requests_extensions() {
    #[derive(Clone)]
    struct User(&'static str);
    let check = authenticator(|credential| async move {
        credential.extension::<User>().map_or(Verdict::Deny, |user| Verdict::Allow(user.0.into()))
    });
    let later =
        handler(|caller, NoArguments| async move { Ok(caller.extension::<User>().unwrap().0) });
    let mut host =
        Host::new(app().authenticator(check).with_tool(Tool::new("later", ""), later).tool(
            "now",
            "",
            |cx, NoArguments| Ok(cx.extension::<User>().unwrap().0),
        ));
    // The very first request: there is no moment before the authenticator is in force.
    assert_eq!(host.exchange(&stateless("now")).await.status, 401);
    host.router = host.router.layer(Extension(User("ann")));
    for tool in ["now", "later"] {
        assert_eq!(host.text(&stateless(tool)).await, "ann");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn an_authenticator_that_hangs_or_panics_gives_503_and_frees_its_place() {
    let check = authenticator(|credential| async move {
        match credential.token().unwrap() {
            "hang" => pending().await,
            name => Verdict::Allow(name.into()),
        }
    });
    let mut config = Config::default();
    config.limits.calls = 1;
    let host = Host::with(config, app().authenticator(check));
    assert_eq!(host.exchange(&stateless("hello")).await.status, 503);
    assert_eq!(host.exchange(&stateless("hello").bearer("hang")).await.status, 503);
    settle().await;
    assert_eq!(host.text(&stateless("hello").bearer("ann")).await, "hello");
}

/// Its tool `flood` sends `count` numbered messages of `bytes` each, and counts them.
fn flooding(count: u32, bytes: usize) -> (App, Arc<AtomicU32>) {
    let sent = Arc::new(AtomicU32::new(0));
    let flood = handler_with(sent.clone(), move |sent, caller, NoArguments| async move {
        for number in 0..count {
            let params = Json::from(json!({"number": number, "padding": "x".repeat(bytes)}));
            caller.writable().await;
            caller.notify("notifications/test", Some(&params))?;
            sent.fetch_add(1, SeqCst);
        }
        Ok("done")
    });
    (app().with_tool(Tool::new("flood", ""), flood), sent)
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_slow_reader_holds_back_its_own_tool_alone_and_loses_nothing() {
    let (app, sent) = flooding(60, 32 * 1024);
    let host = Host::new(app);
    let mut slow = host.start(&stateless("flood")).await;
    sleep(seconds(29)).await;
    // `stream_bytes` is 32 of them, and a few more are on their way.
    assert!((32..40).contains(&sent.load(SeqCst)), "{sent:?}");
    assert_eq!(host.text(&stateless("hello")).await, "hello");
    for number in 0..60 {
        assert_eq!(slow.message().await["params"]["number"], number);
    }
    assert_eq!(rpc::text_of(&slow.whole().await.reply()), "done");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_reader_that_stalls_is_cut_off_and_its_call_cancelled() {
    let (app, running) = hanging();
    let host = Host::new(app);
    let mut stalled = host.start(&stateless("hang")).await;
    sleep(seconds(29)).await;
    assert_eq!(Arc::strong_count(&running), 2);
    sleep(seconds(2)).await;
    assert_eq!(Arc::strong_count(&running), 1);
    assert!(stalled.body.frame().await.unwrap().is_err());
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_large_message_may_take_longer_than_the_write_timeout_to_read() {
    let host = Host::new(flooding(1, 900 * 1024).0);
    let (mut slow, mut bytes) = (host.start(&stateless("flood")).await, 0);
    while let Some(frame) = slow.body.frame().await {
        let length = frame.unwrap().into_data().unwrap().len();
        bytes += length;
        sleep(seconds(length as u64 / 10_000)).await;
    }
    assert!(bytes > 900 * 1024);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_sessions_call_outlives_its_response_and_is_resumed() {
    let host = Host::new(app());
    let (session, began) = (host.session().await, Instant::now());
    let nap = Request::post(crate::support::nap_for(5)).session(&session);
    let primer = host.start(&nap).await.event().await.id.unwrap();
    assert_eq!(began.elapsed().as_millis(), 200);
    assert_eq!(host.text(&Request::resume(&session, &primer)).await, "rested");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn other_tasks_can_change_the_running_app() {
    let host = Host::new(app());
    let mut listener = host.start(&Request::listen(&host.session().await)).await;
    assert_eq!(host.mcp.run(|scope| scope.remove_tool("nap")).await, Ok(true));
    assert_eq!(listener.message().await["method"], "notifications/tools/list_changed");
    host.mcp.remote().run(|scope| assert!(scope.remove_tool("hello")));
    assert_eq!(listener.message().await["method"], "notifications/tools/list_changed");
    assert_eq!(host.mcp.run(|_| panic!("on purpose")).await, Err::<(), _>(Gone));
}

#[tokio::test(start_paused = true)]
async fn a_test_client_calls_an_async_handler_on_the_paused_clock() {
    let mut client = TestClient::new(app(), ());
    let result = client.call_tool_async("nap", json!({"seconds": 30}), sleep).await.unwrap();
    assert_eq!(result["content"][0]["text"], "rested");
}

#[tokio::test]
async fn state_stays_on_the_apps_thread_and_tasks_run_on_the_programs_runtime() {
    let thread = || format!("{:?}", std::thread::current().id());
    let build = move || {
        let swap =
            |cx: &mut Context<Rc<str>>, NoArguments| Ok(std::mem::take(cx.state).to_string());
        let task = handler(move |_, NoArguments| async move { Ok(thread()) });
        let job = Handler::blocking(move |caller, NoArguments| {
            caller.log(Level::Info, "working")?;
            Ok(tokio::runtime::Handle::current().block_on(tokio::spawn(async move { thread() }))?)
        });
        let app = app().tool("swap", "", swap).with_tool(Tool::new("task", ""), task);
        (app.with_tool(Tool::new("job", ""), job), Rc::from("first"))
    };
    let mcp = McpService::spawn_with(Config::default(), build).await.unwrap();
    for (tool, expected) in [("swap", "first".into()), ("task", thread()), ("job", thread())] {
        let request = stateless(tool);
        let response = mcp.handle(to_http(&request, request.body.clone().into())).await;
        let body = response.into_body().collect().await.unwrap().to_bytes();
        assert_eq!(rpc::text_of(&serde_json::from_slice(&body).unwrap()), expected);
    }
    assert_eq!(mcp.run(|scope| scope.state.len()).await, Ok(0));
}

#[tokio::test]
#[should_panic(expected = "tool 'hello' is added twice")]
async fn a_panic_while_the_app_is_built_reaches_the_caller() {
    let build = || app().tool("hello", "", |_, NoArguments| Ok(()));
    let _ = McpService::spawn(Config::default(), build).await;
}
