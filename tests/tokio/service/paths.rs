//! What a router does to paths, and HTTP/2 to the host.

use axum::Router;
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use mcploop_tokio::{Config, ProtectedResource, Verdict, authenticator};
use serde_json::json;

use crate::support::{Host, app, call, stateless};

#[tokio::test(flavor = "local", start_paused = true)]
async fn it_serves_at_any_prefix_with_or_without_a_slash_and_with_no_prefix() {
    let mut host = Host::new(app());
    host.router = (host.router)
        .nest_service("/api/{tenant}/tools", host.mcp.clone())
        .route_service("/only/mcp", host.mcp.clone());
    for target in ["/mcp", "/mcp/", "/mcp?a=b", "/api/acme/tools", "/api/acme/tools/"] {
        assert_eq!(host.text(&stateless("hello").target(target)).await, "hello", "{target}");
    }
    for target in ["/mcp/other", "/only/mcp"] {
        assert_eq!(host.exchange(&stateless("hello").target(target)).await.status, 404);
    }
    assert_eq!(host.exchange(&Request::new("GET", "/mcp/healthz")).await.text(), "ok\n");
    let metrics = host.exchange(&Request::new("GET", "/mcp/metrics")).await;
    assert!(metrics.text().contains("mcploop_calls_in_flight 0"));

    host.router = Router::new().fallback_service(host.mcp.clone());
    for target in ["/mcp", "/mcp/"] {
        assert_eq!(host.text(&stateless("hello").target(target)).await, "hello");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn the_endpoint_event_resolves_below_the_prefix() {
    let public_url = Some("https://mcp.example/mcp".parse().unwrap());
    for (public_url, target, folder) in [
        (None, "/mcp/sse", ""),
        (None, "/mcp/sse/", "../"),
        (public_url, "/mcp/sse", "https://mcp.example/mcp/"),
    ] {
        let mut config = Config::default();
        config.public_url = public_url;
        let host = Host::with(config, app());
        let mut stream = host.start(&Request::sse().target(target)).await;
        let endpoint = stream.event().await.data.unwrap();
        let messages = format!("/mcp/{}", endpoint.strip_prefix(folder).unwrap());
        assert!(messages.starts_with("/mcp/messages?sessionId="), "{endpoint}");
        for message in [rpc::initialize(rpc::V2024_11, json!({})), call("hello")] {
            let post = Request::post(message).target(&messages);
            assert_eq!(host.exchange(&post).await.status, 202);
        }
        stream.message().await;
        assert_eq!(rpc::text_of(&stream.message().await), "hello");
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_challenge_leads_to_metadata_that_names_the_nested_url() {
    for prefix in ["/mcp", "/api/mcp", "/tools"] {
        let url = format!("https://mcp.example{prefix}");
        let mut config = Config::default();
        config.public_url = Some(url.parse().unwrap());
        config.protected_resource = Some(ProtectedResource::new(&url, "https://id.example"));
        let deny = authenticator(async |_| Verdict::Deny);
        let mut host = Host::with(config, app().authenticator(deny));
        host.router = Router::new()
            .nest_service(prefix, host.mcp.clone())
            .route_service("/.well-known/oauth-protected-resource/{*path}", host.mcp.clone());

        let metadata = format!("/.well-known/oauth-protected-resource{prefix}");
        let sse = Request::sse().target(&format!("{prefix}/sse"));
        for request in [stateless("hello").target(prefix), sse] {
            let refusal = host.exchange(&request).await;
            let pointer = format!(r#"resource_metadata="https://mcp.example{metadata}""#);
            assert!(refusal.header("www-authenticate").unwrap().ends_with(&pointer), "{refusal:?}");
        }
        assert_eq!(host.exchange(&Request::new("GET", &metadata)).await.json()["resource"], url);
    }
}

#[tokio::test(flavor = "local", start_paused = true)]
async fn a_host_in_the_uri_is_checked_and_overrides_the_header() {
    let host = Host::new(app());
    let hello = |target| stateless("hello").target(target);
    for (request, status) in [
        (hello("http://localhost:8000/mcp").without("Host"), 200),
        (hello("http://foreign.example/mcp").without("Host"), 403),
        (hello("http://foreign.example/mcp"), 403),
        (hello("http://localhost/mcp").header("Host", "foreign.example"), 200),
        (hello("/mcp").header("Host", "foreign.example"), 403),
    ] {
        assert_eq!(host.exchange(&request).await.status, status, "{request:?}");
    }
}
