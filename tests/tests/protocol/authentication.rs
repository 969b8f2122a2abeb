//! Tokens, a host's verdicts, OAuth metadata, and keeping principals apart.

use crate::rig::*;

fn hello() -> Request {
    Request::stateless(echo(1, "hello"))
}

fn set_tokens(rig: &mut Rig, tokens: &[(&str, &str)]) {
    let tokens = tokens.iter().map(|&(name, secret)| Token::new(name, secret)).collect();
    rig.app(|endpoint| endpoint.set_authentication(Authentication::Tokens(tokens)));
}

fn guarded() -> Rig {
    let mut rig = Rig::new();
    set_tokens(&mut rig, &[("ann", "ann-secret"), ("bob", "bob-secret")]);
    rig
}

fn last_credential(rig: &Rig) -> Credential {
    let Some(Event::Authenticate(credential)) = rig.events.last() else { panic!("none asked for") };
    credential.clone()
}

#[test]
fn a_missing_or_wrong_token_gets_401_on_the_head_alone() {
    let mut rig = guarded();
    let headless = hello().header("Content-Length", "1000000").raw_body("");
    let others = [
        Request::sse(),
        Request::listen("x"),
        Request::delete("x"),
        Request::new("GET", "/metrics"),
    ];
    for request in [headless.clone().target("/messages"), headless].into_iter().chain(others) {
        let response = rig.ask(&request);
        let challenge = response.header("www-authenticate");
        assert_eq!((response.status, challenge), (401, Some(r#"Bearer realm="mcp""#)));
        for wrong in [
            "Bearer ann",
            "Bearer ann-secret2",
            "Bearer ANN-SECRET",
            "Bearer ",
            "Basic ann-secret",
            "ann-secret",
        ] {
            let response = rig.ask(&request.clone().header("Authorization", wrong));
            assert_eq!(response.status, 401, "{wrong}");
            assert!(response.header("www-authenticate").unwrap().starts_with("Bearer"));
        }
    }
    assert_eq!(rig.ask(&hello().target("/mcp?access_token=ann-secret")).status, 401);
    assert!(rig.events.is_empty());
}

#[test]
fn a_good_token_names_the_principal() {
    let mut rig = guarded();
    for (value, principal) in [("Bearer ann-secret", "ann"), ("bEARER   bob-secret", "bob")] {
        assert_eq!(rig.ask(&hello().header("Authorization", value)).status, 200);
        assert_eq!(rig.last_call().peer().principal(), Some(principal));
    }
    assert!(!format!("{:?} {:?}", rig.server, rig.events).contains("-secret"));
}

#[test]
fn another_principal_gets_what_an_unknown_id_gets() {
    let mut rig = guarded();
    rig.token = Some("ann-secret");
    let (live, closed) = (rig.session(V2025_11), rig.session(V2025_11));
    rig.ask(&Request::delete(&closed.id));
    let get = rig.start(&Request::listen(&live.id));
    let event = rig.seen(get).last_event_id().unwrap().to_owned();
    let (_, url) = rig.sse_session(V2024_11, json!({}));

    rig.token = Some("bob-secret");
    let requests = |id: &str| {
        let legacy = Request::sse_post(&format!("messages?sessionId={id}"), rpc::ping(1));
        let post = Request::post(rpc::ping(1)).session(id);
        [post, legacy, Request::listen(id), Request::resume(id, &event), Request::delete(id)]
    };
    let unknown = requests("unknown").map(|request| rig.ask(&request));
    assert!(unknown.iter().all(|response| response.status == 404));
    for id in [&live.id, &closed.id, url.split_once('=').unwrap().1] {
        assert_eq!(requests(id).map(|request| rig.ask(&request)), unknown);
    }
    assert!(rig.closes().len() == 1 && !rig.seen(get).complete);
}

#[test]
fn a_reload_keeps_a_principal_whose_token_changed_and_drops_one_who_is_gone() {
    let mut rig = guarded();
    rig.token = Some("ann-secret");
    let kept = rig.session(V2025_11);
    rig.token = Some("bob-secret");
    let lost = rig.session(V2025_11);
    let streams = [Request::listen(&lost.id), Request::stateless(listen(1, json!({})))]
        .map(|r| rig.start(&r));
    let waiting = [Request::stateless(slow(1)), hello().raw_body("")].map(|r| rig.start(&r));
    rig.token = None;

    set_tokens(&mut rig, &[("ann", "new-secret")]);
    assert_eq!(rig.closes(), [CloseReason::Revoked]);
    assert!(streams.into_iter().all(|stream| rig.seen(stream).complete));
    for response in waiting.map(|connection| rig.take(connection)) {
        assert_eq!(response.status, 401);
        assert_eq!(
            response.header("www-authenticate"),
            Some(r#"Bearer realm="mcp", error="invalid_token""#)
        );
    }
    assert_eq!(rig.ask(&kept.post(rpc::ping(1)).bearer("ann-secret")).status, 401);
    assert_eq!(rig.ask(&kept.post(rpc::ping(1)).bearer("new-secret")).status, 200);
}

#[test]
fn turning_tokens_on_drops_anonymous_http_clients_but_not_stdio() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    let requests = [
        Request::listen(&session.id),
        Request::stateless(listen(1, json!({}))),
        hello().raw_body(""),
    ];
    let connections = requests.map(|request| rig.start(&request));
    let stdio = rig.connect_stdio();
    rig.send_line(stdio, rpc::stateless(slow(1)));
    let piped = rig.last_call().id();

    set_tokens(&mut rig, &[("ann", "ann-secret")]);
    assert!(connections.into_iter().all(|connection| rig.seen(connection).complete));
    rig.finish(piped, "served");
    assert_eq!(said(rig.drain(stdio)), ["served"]);
}

#[test]
fn a_host_decides_later_while_others_are_served() {
    let mut rig = Rig::new();
    rig.app(|endpoint| endpoint.set_authentication(Authentication::Host));
    let request = hello().bearer("jwt").header("Expect", "100-continue");
    let [(first, early), (second, late)] =
        [(); 2].map(|()| (rig.start(&request), last_credential(&rig)));
    assert_eq!(early.token(), Some("jwt"));
    let allow = |rig: &mut Rig, credential: &Credential| {
        rig.app(|endpoint| {
            endpoint.authenticate(credential.exchange(), Verdict::Allow("ann".into()))
        })
    };
    allow(&mut rig, &late).unwrap();
    assert_eq!([rig.take(second).status, rig.take(second).status], [100, 200]);
    assert_eq!(rig.last_call().peer().principal(), Some("ann"));
    assert_eq!(allow(&mut rig, &late), Err(Gone));

    assert!(rig.is_silent(first));
    rig.wait(seconds(30));
    assert_eq!(rig.take(first).status, 503);
    assert_eq!(allow(&mut rig, &early), Err(Gone));
}

#[test]
fn challenges_point_to_metadata_that_needs_no_token() {
    let mut resource = ProtectedResource::new("https://mcp.example/mcp", "https://issuer.example");
    resource.scopes = vec!["read".into()];
    let mut rig = Rig::with(|config| config.protected_resource = Some(resource));
    rig.app(|endpoint| endpoint.set_authentication(Authentication::Host));
    let path = "/.well-known/oauth-protected-resource";
    let pointer = format!(r#"resource_metadata="https://mcp.example{path}/mcp""#);
    let forged = Verdict::NeedsScope("a\"\r\nX: y".into());
    for (request, verdict, status, parameters) in [
        (hello(), Verdict::Deny, 401, r#"scope="read""#),
        (hello().bearer("old"), Verdict::Deny, 401, r#"error="invalid_token", scope="read""#),
        (hello().bearer("weak"), forged, 403, r#"error="insufficient_scope", scope="a\"X: y""#),
    ] {
        let connection = rig.start(&request);
        let exchange = last_credential(&rig).exchange();
        rig.app(|endpoint| endpoint.authenticate(exchange, verdict)).unwrap();
        let response = rig.take(connection);
        assert_eq!(response.status, status);
        assert_eq!(
            response.header("www-authenticate").unwrap(),
            format!(r#"Bearer realm="mcp", {parameters}, {pointer}"#)
        );
    }
    for path in [path, &format!("{path}/mcp")] {
        let metadata = rig.ask(&Request::new("GET", path)).json();
        assert_eq!(metadata["resource"], "https://mcp.example/mcp");
        assert_eq!(metadata["authorization_servers"], json!(["https://issuer.example"]));
        assert_eq!(metadata["scopes_supported"], json!(["read"]));
    }
}

#[test]
fn an_expiry_is_never_compared_with_the_hosts_uptime() {
    let date = |seconds: u64| Time::from_micros(seconds * 1_000_000);
    for (wall, status) in [(0, 503), (1_900_000_000, 401)] {
        let mut endpoint = Endpoint::new(Config::default(), [0; 32]);
        endpoint.set_authentication(Authentication::Host);
        endpoint.set_clocks(Time::ZERO, date(wall));
        let exchange = endpoint.open(Time::ZERO, mcploop_core::RequestHead::new("POST", "/mcp"));
        let grant = mcploop_core::Grant::new("ann").expires(date(1_800_000_000));
        endpoint.authenticate(exchange, Verdict::Grant(grant)).unwrap();
        let Ok(Some(mcploop_core::Part::Whole(head, _))) = endpoint.poll_part(exchange) else {
            panic!()
        };
        assert_eq!(head.status(), status);
    }
}
