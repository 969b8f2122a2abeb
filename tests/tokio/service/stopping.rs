//! Each way in which the app stops.

use std::cell::Cell;
use std::convert::Infallible;
use std::future::pending;
use std::rc::Rc;
use std::sync::Arc;

use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use mcploop_tokio::{App, Config, Gone, McpService, NoArguments};
use tokio::time::{Instant, sleep, timeout};

use crate::handlers::hanging;
use crate::support::{Host, app, nap_for, seconds, settle, stateless};

/// Counts the sessions whose clean-up, which takes a second, is over.
fn cleaning(app: App) -> (App, Rc<Cell<u32>>) {
    let cleaned = Rc::new(Cell::new(0));
    let count = cleaned.clone();
    let app = app.on_close(move |_, closed| {
        let count = count.clone();
        tokio::task::spawn_local(async move {
            sleep(seconds(1)).await;
            count.set(count.get() + 1);
            drop(closed);
        });
    });
    (app, cleaned)
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_stop_ends_streams_and_waits_for_calls_and_clean_ups() {
    let (app, cleaned) = cleaning(app());
    let (host, began) = (Host::new(app), Instant::now());
    let session = host.session().await;
    let listener = host.start(&Request::listen(&session)).await;
    // Nobody reads this until the loop has ended.
    let call = host.start(&Request::post(nap_for(5)).session(&session)).await;
    let stop = tokio::spawn(host.mcp.stop_on(async {}));

    listener.whole().await;
    for request in [stateless("hello"), Request::new("GET", "/mcp/healthz")] {
        assert_eq!(host.exchange(&request).await.status, 503);
    }
    assert!(!stop.is_finished());
    stop.await.unwrap();
    assert_eq!((began.elapsed(), cleaned.get()), (seconds(6), 1));
    assert_eq!(rpc::text_of(&call.whole().await.reply()), "rested");

    let late = host.exchange(&stateless("hello")).await;
    assert_eq!((late.status, late.header("retry-after")), (503, Some("1")));
    assert_eq!(late.json()["error"]["code"], -32603);
    assert_eq!(host.mcp.run(|_| ()).await, Err(Gone));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_call_that_outlasts_the_stop_is_answered_and_dropped() {
    for (stop, takes) in [(McpService::shut_down as fn(&_), 10), (McpService::shut_down_now, 0)] {
        let (app, running) = hanging();
        let host = Host::new(app);
        let (call, began) = (host.in_background(stateless("hang")).await, Instant::now());
        stop(&host.mcp);
        host.mcp.stopped().await;
        assert_eq!(began.elapsed(), seconds(takes));
        let error = call.await.unwrap().reply()["error"].take();
        assert!(error["message"].as_str().unwrap().contains("cut this call short"), "{error}");
        settle().await;
        assert_eq!(Arc::strong_count(&running), 1);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn serve_gives_up_on_a_server_that_does_not_stop_and_only_after_a_stop() {
    for (stop, millis) in
        [(McpService::shut_down as fn(&_), 12_500), (McpService::shut_down_now, 500)]
    {
        let mcp = Host::new(app()).mcp;
        let mut serve = Box::pin(mcp.serve(pending::<Result<(), Infallible>>()));
        assert!(timeout(seconds(3600), &mut serve).await.is_err());
        let began = Instant::now();
        stop(&mcp);
        assert_eq!((serve.await, began.elapsed().as_millis()), (Ok(()), millis));
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_server_that_fails_stops_the_app_and_keeps_its_error() {
    let (app, cleaned) = cleaning(app());
    let host = Host::new(app);
    host.session().await;
    assert_eq!((host.mcp.serve(async { Err("broken") }).await, cleaned.get()), (Err("broken"), 1));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_handler_can_stop_the_server() {
    let host = Host::new(app().tool("quit", "", |cx, NoArguments| {
        cx.scope().endpoint().shut_down();
        Ok("bye")
    }));
    assert_eq!(host.text(&stateless("quit")).await, "bye");
    timeout(seconds(1), host.mcp.stop_on(pending::<()>())).await.unwrap();
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_app_stops_when_its_last_service_is_dropped_or_its_loop_is() {
    for drops_loop in [false, true] {
        let (app, cleaned) = cleaning(app());
        let (mcp, driver) = McpService::local(Config::default(), app, ()).unwrap();
        let driver = tokio::task::spawn_local(driver);
        let host = Host { router: axum::Router::new().fallback_service(mcp.clone()), mcp };
        host.session().await;
        match drops_loop {
            true => driver.abort(),
            false => drop(host),
        }
        sleep(seconds(2)).await;
        assert!(driver.is_finished() && cleaned.get() == 1);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_session_goes_on_in_the_next_service() {
    let old = Host::new(app());
    old.mcp.run(|scope| scope.endpoint().save_sessions_at_stop()).await.unwrap();
    let session = old.session().await;
    old.mcp.stop_on(async {}).await;
    let saved = old.mcp.take_saved_sessions().unwrap();

    let new = Host::new(app());
    let restored = new.mcp.run(move |scope| {
        let endpoint = scope.endpoint();
        endpoint.restore_sessions(endpoint.now(), &saved)
    });
    assert_eq!(restored.await.unwrap().unwrap().sessions, 1);
    assert_eq!(new.text(&Request::post(nap_for(1)).session(&session)).await, "rested");
}
