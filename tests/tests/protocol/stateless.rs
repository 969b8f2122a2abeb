//! 2026-07-28: what each request must carry, and the status of each error.

use crate::rig::*;

/// A valid request whose `_meta` then has one entry changed.
fn with_meta(key: &str, value: Value) -> Request {
    let message = rpc::with_meta(rpc::stateless(echo(7, "")), key, value);
    Request::stateless(echo(7, "")).body(message.to_string())
}

#[test]
fn a_request_needs_no_session_and_is_given_none() {
    let mut rig = Rig::new();
    let message = rpc::with_meta(echo(1, "hi"), rpc::META_CAPABILITIES, json!({"roots": {}}));
    let response =
        rig.ask(&Request::stateless(message).session("stale").header("Last-Event-ID", "1-1"));
    assert_eq!(response.reply()["result"]["resultType"], "complete");
    assert_eq!(response.header("mcp-session-id"), None);
    assert!(rig.last_call().peer().supports(&["roots"]));
    assert_eq!(rig.usage(), Usage::default());
}

#[test]
fn missing_or_malformed_meta_is_invalid_params() {
    let mut rig = Rig::new();
    for request in [
        Request::stateless(echo(7, "")).body(echo(7, "").to_string()),
        with_meta(rpc::META_VERSION, json!(null)),
        with_meta(rpc::META_VERSION, json!(2026)),
        with_meta(rpc::META_CAPABILITIES, json!(null)),
        with_meta(rpc::META_CAPABILITIES, json!([])),
        with_meta("io.modelcontextprotocol/logLevel", json!("loud")),
    ] {
        let response = rig.ask(&request);
        assert_error(&response, 400, -32602);
        assert_eq!(response.reply()["id"], 7);
    }
    assert!(rig.events.is_empty());
}

#[test]
fn a_header_that_is_missing_or_differs_from_the_body_is_a_mismatch() {
    let mut rig = Rig::new();
    for (method, params) in [
        ("tools/call", json!({"name": "echo"})),
        ("prompts/get", json!({"name": "echo"})),
        ("resources/read", json!({"uri": "echo"})),
    ] {
        let valid = Request::stateless(rpc::request(7, method, params));
        let missing = ["MCP-Protocol-Version", "Mcp-Method", "Mcp-Name"]
            .map(|name| valid.clone().without(name));
        let differing = [
            ("MCP-Protocol-Version", V2025_11),
            ("Mcp-Method", &method.to_uppercase()),
            ("Mcp-Name", "Echo"),
            ("Mcp-Name", "=?base64?!?="),
            ("Mcp-Name", "=?BASE64?ZWNobw==?="),
        ]
        .map(|(name, value)| valid.clone().header(name, value));
        for request in missing.iter().chain(&differing) {
            let response = rig.ask(request);
            assert_error(&response, 400, -32020);
            assert_eq!(response.reply()["id"], 7);
        }
    }
    assert!(rig.events.is_empty());
}

#[test]
fn a_name_that_is_not_ascii_travels_as_base64() {
    let mut rig = Rig::new();
    let request = Request::stateless(rpc::call(1, "Hello, 世界", json!({})));
    assert_error(&rig.ask(&request), 400, -32020);
    rig.hold(&request.header("Mcp-Name", "=?base64?SGVsbG8sIOS4lueVjA==?="));
    assert_eq!(rig.last_call().name().unwrap(), "Hello, 世界");
}

#[test]
fn an_unsupported_version_lists_the_supported_ones() {
    let request = with_meta(rpc::META_VERSION, json!("2099-01-01"));
    let response = Rig::new().ask(&request.header("MCP-Protocol-Version", "2099-01-01"));
    assert_error(&response, 400, -32022);
    let supported = [V2026_07, V2025_11, V2025_06, V2025_03, V2024_11];
    assert_eq!(
        response.reply()["error"]["data"],
        json!({"supported": supported, "requested": "2099-01-01"})
    );
}

#[test]
fn methods_and_verbs_of_the_session_era_do_not_exist() {
    let mut rig = Rig::new();
    for method in
        ["initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"]
    {
        assert_error(
            &rig.ask(&Request::stateless(rpc::request(1, method, json!({})))),
            404,
            -32601,
        );
    }
    for verb in ["GET", "DELETE"] {
        let request = Request::new(verb, "/mcp").header("MCP-Protocol-Version", V2026_07);
        assert_eq!(rig.ask(&request).status, 405);
    }
    assert!(rig.events.is_empty());
}

#[test]
fn a_late_error_still_decides_the_status_but_never_in_a_session() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    for (error, status, code) in [
        (RpcError::method_not_found("x"), 404, -32601),
        (RpcError::new(-32021, "capability"), 400, -32021),
        (RpcError::resource_not_found("a:b"), 200, -32602),
        (RpcError::internal("x"), 200, -32603),
    ] {
        let (lone, call) = rig.hold(&Request::stateless(slow(1)));
        rig.wait(seconds(14));
        rig.app(|endpoint| endpoint.respond(call, Err(error.clone()))).unwrap();
        assert_error(&rig.take(lone), status, code);
        // A 404 would tell this client that its session is gone.
        let (post, call) = rig.hold(&session.post(slow(1)));
        rig.app(|endpoint| endpoint.respond(call, Err(error.clone()))).unwrap();
        assert_error(&rig.take(post), 200, error.code());
    }
}

#[test]
fn results_get_the_members_that_they_lack_and_keep_those_they_have() {
    let mut rig = Rig::new();
    let own = json!({"resultType": "complete", "ttlMs": 5, "cacheScope": "public"});
    for (method, given, expected) in [
        (
            "server/discover",
            json!({}),
            json!({"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}),
        ),
        ("tools/list", own.clone(), own),
        ("completion/complete", json!({"a": 1}), json!({"a": 1, "resultType": "complete"})),
    ] {
        let (post, call) = rig.hold(&Request::stateless(rpc::request(1, method, json!({}))));
        rig.app(|endpoint| endpoint.respond(call, Ok(given.into()))).unwrap();
        assert_eq!(rig.take(post).reply()["result"], expected);
    }
}

#[test]
fn a_disconnect_cancels_the_call() {
    let mut rig = Rig::new();
    for (is_streaming, is_reset) in [(false, false), (false, true), (true, false), (true, true)] {
        let (post, call) = rig.hold(&Request::stateless(slow(1)));
        if is_streaming {
            rig.note(call, "begun");
            assert_eq!(rig.seen(post).last_event_id(), None);
        }
        // Anyone could have sent this id.
        rig.ask(&Request::stateless(rpc::cancel(1)));
        assert!(!rig.cancelled().contains(&call));
        if is_reset {
            rig.disconnect(post)
        } else {
            rig.half_close(post)
        }
        rig.wait(millis(250));
        assert_eq!(rig.cancelled().last(), Some(&call));
    }
}

#[test]
fn logs_go_only_to_a_request_that_names_a_level() {
    let mut rig = Rig::new();
    for (level, messages) in [(json!(null), 1), (json!("error"), 1), (json!("info"), 2)] {
        let announce = rpc::call(1, "announce", json!({"text": "hi"}));
        let request =
            Request::stateless(rpc::with_meta(announce, "io.modelcontextprotocol/logLevel", level));
        assert_eq!(rig.ask(&request).messages().len(), messages);
    }
}

#[test]
fn a_server_that_always_keeps_sessions_makes_the_client_fall_back() {
    let mut rig = Rig::with(|config| config.sessions = Sessions::Always);
    let discover = Request::stateless(rpc::request(1, "server/discover", json!({})));
    assert_error(&rig.ask(&discover), 400, -32600);
    rig.session(V2025_11);
}
