//! Scopes, claims and expiry: from a verdict to a handler, and the 403 for a missing scope.

use std::time::{Duration, SystemTime};

use mcploop_mio::{
    App, Config, Grant, Handler, NoArguments, ProtectedResource, Runner, Time, Tool, Verdict,
};
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use crate::support::*;

fn unix_time(time: SystemTime) -> Time {
    Time::ZERO + time.duration_since(SystemTime::UNIX_EPOCH).unwrap()
}

/// A token is its scopes, joined by `+`.
fn app() -> App {
    App::new("scoped", "1")
        .authenticator(|_, applicant| {
            let (now, hour) = (SystemTime::now(), Duration::from_secs(3600));
            let grant = match applicant.credential().token().unwrap_or_default() {
                "expired" => Grant::new("ann").expires(unix_time(now - hour)),
                token => Grant::new("ann").scopes(token.split('+')).expires(unix_time(now + hour)),
            };
            applicant.decide(Verdict::Grant(grant));
        })
        .before_call(|_, call| match call.name().as_deref() {
            Some("by_hook") => Ok(call.require_scope("write admin")?),
            _ => Ok(()),
        })
        .tool("by_hook", "", |_, NoArguments| Ok("done"))
        .tool("inline", "", |cx, NoArguments| {
            Ok(cx.require_scope("write admin").map(|()| "done")?)
        })
        .with_tool(
            Tool::new("blocking", ""),
            Handler::blocking(|caller, NoArguments| {
                caller.require_scope("write admin")?;
                Ok("done")
            }),
        )
        .tool("late", "", |cx, NoArguments| {
            cx.notify("notifications/own", None)?;
            Ok(cx.require_scope("write")?)
        })
        .tool("rights", "", |cx, NoArguments| {
            let grant = cx.grant().ok_or("none")?;
            let scopes: Vec<_> = grant.scope_names().collect();
            let (claims, expiry) = (grant.claim_set(), grant.expiry().map(Time::as_micros));
            Ok(json!([cx.peer().principal(), scopes, claims, expiry]).to_string())
        })
}

fn served() -> Served {
    Served::start_with(|| {
        let mut config = Config::default();
        let resource = ProtectedResource::new("https://mcp.example/mcp", "https://issuer.example");
        config.protected_resource = Some(resource);
        Runner::new(app(), config).unwrap()
    })
}

#[test]
fn a_missing_scope_is_403_with_a_challenge_that_keeps_the_scopes_held() {
    let served = served();
    let hello = Request::post(rpc::initialize(rpc::V2025_11, json!({}))).bearer("read");
    let session = served.connect().exchange(&hello).header("mcp-session-id").unwrap().to_owned();
    let challenge = "Bearer realm=\"mcp\", error=\"insufficient_scope\", \
        scope=\"read write admin\", \
        resource_metadata=\"https://mcp.example/.well-known/oauth-protected-resource/mcp\"";
    for tool in ["by_hook", "inline"] {
        let call = rpc::call(7, tool, json!({}));
        for request in [Request::post(call.clone()).session(&session), Request::stateless(call)] {
            let refused = served.connect().exchange(&request.clone().bearer("read+write"));
            assert_eq!(
                (refused.status, refused.header("www-authenticate")),
                (403, Some(challenge))
            );
            assert_eq!(refused.json()["id"], 7);
            // The session goes on, with the new token.
            let allowed = served.connect().exchange(&request.bearer("admin+write"));
            assert_eq!(rpc::text_of(&allowed.reply()), "done");
        }
    }
    let blocking = Request::stateless(rpc::call(1, "blocking", json!({}))).bearer("read");
    let refused = served.connect().exchange(&blocking);
    assert_eq!((refused.status, refused.header("www-authenticate")), (403, Some(challenge)));
}

#[test]
fn a_response_that_has_begun_carries_the_error_alone() {
    let request = Request::stateless(rpc::call(1, "late", json!({}))).bearer("read");
    let response = served().connect().exchange(&request);
    assert_eq!((response.status, response.header("www-authenticate")), (200, None));
    assert_eq!(response.reply()["error"]["message"], "The token lacks the scope write");
}

#[test]
fn a_grant_that_has_expired_is_401() {
    let request = Request::stateless(rpc::call(1, "rights", json!({}))).bearer("expired");
    let response = served().connect().exchange(&request);
    assert_eq!(response.status, 401);
    assert!(response.header("www-authenticate").unwrap().contains("invalid_token"));
}

#[test]
fn a_handler_reads_the_grant_until_it_expires() {
    let grant = Grant::new("bob").scopes(["a b", "c"]).claims(json!({"org": 7}));
    for version in ERAS {
        let grant = grant.clone().expires(Time::from_micros(5_000_000));
        let mut client = client(app(), version).grant(grant);
        let rights = text(client.call_tool("rights", json!({})));
        assert_eq!(rights, r#"["bob",["a","b","c"],{"org":7},5000000]"#);
        client.advance(Duration::from_secs(5));
        assert_eq!(rpc_error(client.call_tool("rights", json!({}))).1, "The token has expired");
    }
}

#[test]
fn a_call_with_no_grant_has_no_scope() {
    let app =
        App::<()>::new("open", "1").tool("t", "", |cx, NoArguments| Ok(cx.require_scope("a")?));
    let refusal = client(app, ERAS[0]).call_tool("t", json!({}));
    assert_eq!(rpc_error(refusal).1, "The token lacks the scope a");
}
