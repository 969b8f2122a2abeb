//! Health, metrics and the operator's log.

use crate::rig::*;

fn metrics(rig: &mut Rig) -> String {
    rig.ask(&Request::new("GET", "/metrics")).text().into()
}

fn log_lines(rig: &mut Rig) -> Vec<String> {
    let line = |record: LogRecord| {
        let fields = record.fields().map(|(name, value)| format!(" {name}={value}"));
        record.message().to_owned() + &fields.collect::<String>()
    };
    std::iter::from_fn(|| rig.server.endpoint_mut().poll_log()).map(line).collect()
}

#[test]
fn health_needs_no_token_or_host_name_and_tells_the_truth() {
    let mut rig = Rig::new();
    rig.hold(&Request::stateless(slow(1)));
    rig.app(|endpoint| endpoint.set_authentication(Authentication::Host));
    let probe = |rig: &mut Rig| {
        ["GET", "HEAD"].map(|verb| {
            rig.ask(&Request::new(verb, "/healthz").header("Host", "pod.example")).status
        })
    };
    for (is_healthy, status) in [(false, 503), (true, 200)] {
        rig.app(|endpoint| endpoint.set_healthy(is_healthy));
        assert_eq!(probe(&mut rig), [status; 2]);
    }
    rig.app(Endpoint::shut_down);
    assert_eq!(probe(&mut rig), [503; 2]);
}

#[test]
fn metrics_count_what_happened() {
    let mut rig = Rig::new();
    let (session, deleted) = (rig.session(V2025_11), rig.session(V2025_11));
    rig.ask(&Request::delete(&deleted.id));
    let (_, call) = rig.hold(&session.post(slow(1)));
    rig.hold(&session.post(slow(2)));
    rig.ask(&session.post(rpc::cancel(2)));
    rig.wait(seconds(2));
    rig.finish(call, "");
    rig.ask(&session.post("").header("Content-Length", "99999999"));
    rig.app(|endpoint| endpoint.record_turn(millis(70)));
    let page = metrics(&mut rig);
    for sample in [
        "sessions 1",
        "calls_in_flight 0",
        "sessions_opened_total 2",
        "sessions_closed_total{reason=\"deleted\"} 1",
        "calls_total{method=\"tools/call\",outcome=\"ok\"} 1",
        "calls_total{method=\"tools/call\",outcome=\"cancelled\"} 1",
        "refusals_total{reason=\"body_bytes\"} 1",
        "call_duration_seconds_bucket{le=\"1\"} 3",
        "call_duration_seconds_bucket{le=\"2.5\"} 4",
        "call_duration_seconds_sum 2",
        "call_duration_seconds_count 4",
        "longest_turn_seconds 0.07",
    ] {
        assert!(page.contains(&format!("\nmcploop_{sample}\n")), "{sample} in {page}");
    }
}

#[test]
fn no_text_of_a_client_becomes_a_label() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    for message in [rpc::request(1, "invented", json!({})), rpc::call(1, "invented", json!({}))] {
        let (_, call) = rig.hold(&session.post(message));
        rig.finish(call, "");
    }
    rig.ask(&Request::new("invented", "/invented"));
    rig.ask(&Request::sse().header("Origin", "invented"));
    let page = metrics(&mut rig);
    assert!(page.contains("method=\"other\"") && !page.contains("invented"), "{page}");
}

#[test]
fn the_log_has_sessions_and_refusals_then_calls_and_never_a_secret() {
    let mut rig = Rig::new();
    rig.app(|endpoint| {
        endpoint.set_log_level(Some(Level::Info));
        endpoint.set_authentication(Authentication::Tokens(vec![Token::new("ann", "good-secret")]));
    });
    rig.ask(&initialize(V2025_11).bearer("bad-secret"));
    rig.token = Some("good-secret");
    let session = rig.session(V2025_11);
    rig.app(|endpoint| endpoint.set_log_level(Some(Level::Debug)));
    rig.ask(&session.post(echo(1, "argument-secret")));
    rig.ask(&Request::delete(&session.id));
    rig.ask(&Request::sse_post(&format!("messages?sessionId={}", session.id), rpc::ping(1)));
    let label = &session.id[..8];
    let expected = [
        "request refused status=401 reason=unauthorized detail=The bearer token is not valid".into(),
        format!("session opened session={label} transport=streamable-http version={V2025_11} client=test principal=ann"),
        format!("call ended method=tools/call name=echo outcome=ok ms=0 session={label} principal=ann"),
        format!("session closed session={label} reason=deleted principal=ann"),
        "request refused status=404 reason=unknown_session detail=Session not found. Send initialize for a new one principal=ann".into(),
    ];
    assert_eq!(log_lines(&mut rig), expected);
}

#[test]
fn a_log_that_nobody_drains_is_bounded_and_counts_what_it_drops() {
    let mut rig = Rig::new();
    rig.app(|endpoint| endpoint.set_log_level(Some(Level::Info)));
    rig.ask(&Request::sse().header("Origin", &"x".repeat(20 * KIB)));
    for _ in 1..5000 {
        rig.ask(&Request::new("GET", "/"));
    }
    let kept = log_lines(&mut rig);
    assert!(kept.len() < 5000 && kept[0].len() < KIB);
    assert!(
        metrics(&mut rig).contains(&format!("log_lines_dropped_total {}\n", 5000 - kept.len()))
    );
}

#[test]
fn a_refusal_gives_the_value_of_its_limit_and_the_flag_if_the_host_has_one() {
    let mut rig = Rig::with(|config| {
        (config.limits.sessions, config.limits.body_bytes) = (0, 500);
        config.limits.head_timeout = millis(1500);
    });
    let told = |rig: &mut Rig| {
        let slow_head = rig.connect();
        rig.send_bytes(slow_head, "POST /mcp");
        rig.wait(millis(1500));
        let large = Request::post("x".repeat(501));
        [rig.ask(&initialize(V2025_11)), rig.ask(&large), rig.take(slow_head)]
            .map(|response| message_of(&response.reply()).to_owned())
    };
    let plain = [
        "The limit `sessions` (0) was reached",
        "The limit `body_bytes` (500) was exceeded",
        "The limit `head_timeout` (1500ms) was reached",
    ];
    assert_eq!(told(&mut rig), plain);
    rig.app(|endpoint| {
        endpoint.set_limit_flags(|limit| (limit != "head_timeout").then(|| format!("-{limit}")));
        endpoint.set_log_level(Some(Level::Warning));
    });
    let advised = [
        format!("{}. Raise it with -sessions", plain[0]),
        format!("{}. Raise it with -body_bytes", plain[1]),
        plain[2].into(),
    ];
    assert_eq!(told(&mut rig), advised);
    let line = format!("request refused status=503 reason=sessions detail={}", advised[0]);
    assert_eq!(log_lines(&mut rig), [line]);
}

#[test]
fn an_applications_own_limit_and_its_own_words_are_left_alone() {
    let mut rig = Rig::new();
    rig.app(|endpoint| endpoint.set_limit_flags(|limit| (limit == "calls").then(|| "-c".into())));
    let quoting = RpcError::internal("The limit `calls` was reached");
    for error in [RpcError::overloaded("seats"), quoting] {
        let (connection, call) = rig.hold(&Request::stateless(slow(1)));
        rig.app(|endpoint| endpoint.respond(call, Err(error.clone()))).unwrap();
        assert_eq!(message_of(&rig.take(connection).reply()), error.message());
    }
}
