//! The limits on requests: the size of a head, and bodies' size, time and total.

use std::io;

use axum::body::Body;
use http_body_util::channel::{Channel, Sender};
use mcploop_tests::request::Request;
use mcploop_tests::response::Response;
use mcploop_tests::rpc;
use mcploop_tokio::{Bytes, Config, Verdict, authenticator};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::support::{Host, app, seconds, settle, stateless, to_http};

/// A call of `hello`, whose body of unknown length the test has yet to send.
fn upload(host: &Host) -> (Sender<Bytes, io::Error>, JoinHandle<Response>) {
    let (sender, body) = Channel::new(1);
    let head = stateless("hello").without("Content-Length").header("Origin", "http://localhost");
    let (host, request) = (host.clone(), to_http(&head, Body::new(body)));
    (sender, tokio::spawn(async move { host.send(request).await.whole().await }))
}

fn spaces(count: usize) -> Bytes {
    vec![b' '; count].into()
}

#[track_caller]
fn assert_refused(response: Response, status: u16, cause: &str) {
    assert!(response.status == status && response.text().contains(cause), "{response:?}");
    assert_eq!(response.header("access-control-allow-origin"), Some("http://localhost"));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_body_may_fill_the_limit_and_is_refused_as_soon_as_it_passes_it() {
    let mut config = Config::default();
    config.limits.body_bytes = 100_000;
    let (host, message) = (Host::with(config, app()), Bytes::from(stateless("hello").body));
    for excess in [0, 1] {
        let (mut body, response) = upload(&host);
        for piece in [spaces(60_000), message.clone(), spaces(40_000 - message.len() + excess)] {
            body.send_data(piece).await.unwrap();
        }
        if excess == 0 {
            drop(body);
            assert_eq!(rpc::text_of(&response.await.unwrap().reply()), "hello");
        } else {
            assert_refused(response.await.unwrap(), 413, "body_bytes");
        }
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_head_may_fill_the_limit_and_a_longer_one_never_reaches_the_authenticator() {
    let mut config = Config::default();
    config.limits.head_bytes = 1000;
    let host = Host::with(config, app().authenticator(authenticator(|_| async { Verdict::Deny })));
    let status_of = async |target: &str, padding: usize| {
        let request = axum::http::Request::get(target).header("x", "a".repeat(padding));
        let response = host.send(request.body(Body::empty()).unwrap()).await.whole().await;
        (response.status, response.text().contains("head_bytes"))
    };
    // The router has taken `/mcp` off.
    let room = 1000 - "GET /sse HTTP/1.1\r\nx: \r\n\r\n".len();
    assert_eq!(status_of("/mcp/sse", room).await, (401, false));
    assert_eq!(status_of("/mcp/sse", room + 1).await, (431, true));
    assert_eq!(status_of(&format!("/mcp/sse?{}", "a".repeat(1000)), 0).await, (414, true));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn only_a_pause_of_body_timeout_gets_408() {
    let host = Host::new(app());
    let ((mut body, response), began) = (upload(&host), Instant::now());
    for _ in 0..3 {
        sleep(seconds(29)).await;
        body.send_data(spaces(1)).await.unwrap();
    }
    assert_refused(response.await.unwrap(), 408, "body_timeout");
    assert_eq!(began.elapsed(), seconds(3 * 29 + 30));
    let metrics = host.exchange(&Request::new("GET", "/mcp/metrics")).await;
    assert!(metrics.text().contains(r#"mcploop_refusals_total{reason="body_timeout"} 1"#));
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_body_that_fails_gets_400_with_the_cause() {
    let (body, response) = upload(&Host::new(app()));
    body.abort(io::Error::other("a bad chunk"));
    assert_refused(response.await.unwrap(), 400, "a bad chunk");
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn bodies_that_are_arriving_share_total_bytes_and_the_largest_gives_way() {
    let mut config = Config::default();
    config.limits.total_bytes = 1_000_000;
    let host = Host::with(config, app());
    let mut uploads = Vec::new();
    for bytes in [300_000, 600_000, 200_000] {
        let (mut body, response) = upload(&host);
        body.send_data(spaces(bytes)).await.unwrap();
        settle().await;
        uploads.push((body, response));
    }
    assert_refused(uploads.remove(1).1.await.unwrap(), 503, "total_bytes");
    for (mut body, response) in uploads {
        body.send_data(stateless("hello").body.into()).await.unwrap();
        drop(body);
        assert_eq!(rpc::text_of(&response.await.unwrap().reply()), "hello");
    }

    let (mut body, response) = upload(&host);
    body.send_data(spaces(500_000)).await.unwrap();
    settle().await;
    let held =
        async || host.mcp.run(|scope| scope.endpoint().usage().buffered_bytes).await.unwrap();
    assert!(held().await >= 500_000);
    response.abort();
    settle().await;
    assert_eq!(held().await, 0);
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_large_body_is_not_read_before_its_credential_is_accepted() {
    let check = authenticator(async |_| {
        sleep(seconds(5)).await;
        Verdict::Deny
    });
    let (mut body, response) = upload(&Host::new(app().authenticator(check)));
    body.send_data(spaces(1)).await.unwrap();
    // The channel has room for one piece, so the next is taken only if that was read.
    assert!(body.send_data(spaces(1)).await.is_err());
    assert_refused(response.await.unwrap(), 401, "token");
}
