//! The request-level layer alone, as a host with its own HTTP stack uses it.

use mcploop_tests::sse::SseReader;

use crate::rig::*;

const NOW: Time = Time::ZERO;

fn endpoint() -> Endpoint {
    Endpoint::new(Config::default(), [1; 32])
}

fn open(endpoint: &mut Endpoint, request: &Request) -> ExchangeId {
    let mut head = RequestHead::new(&request.method, &request.target);
    request.headers.iter().for_each(|(name, value)| head.push_header(name, value.as_bytes()));
    endpoint.open(NOW, head)
}

/// Sends a whole request, without waiting to be asked for its body.
fn call(endpoint: &mut Endpoint, request: &Request) -> (ExchangeId, CallId) {
    let exchange = open(endpoint, request);
    endpoint.receive_body(NOW, exchange, request.body.clone().into());
    (exchange, next_call(endpoint))
}

fn next_call(endpoint: &mut Endpoint) -> CallId {
    let mut events = std::iter::from_fn(|| endpoint.poll_event());
    events
        .find_map(|event| if let Event::Call(call) = event { Some(call.id()) } else { None })
        .unwrap()
}

#[track_caller]
fn whole(endpoint: &mut Endpoint, exchange: ExchangeId) -> (ResponseHead, Value) {
    match endpoint.poll_part(exchange) {
        Ok(Some(Part::Whole(head, body))) => (head, serde_json::from_slice(&body).unwrap()),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_body_is_asked_for_and_a_quick_result_comes_whole() {
    let (mut endpoint, request) = (endpoint(), initialize(V2025_11));
    let exchange = open(&mut endpoint, &request);
    assert_eq!(endpoint.poll_ready(), Some(exchange));
    assert!(matches!(endpoint.poll_part(exchange), Ok(Some(Part::WantBody))));
    endpoint.receive_body(NOW, exchange, request.body.into());
    let call = next_call(&mut endpoint);
    assert!(endpoint.poll_ready().is_none() && matches!(endpoint.poll_part(exchange), Ok(None)));

    endpoint.respond(call, Ok(Json::empty())).unwrap();
    assert_eq!(endpoint.poll_ready(), Some(exchange));
    let (head, body) = whole(&mut endpoint, exchange);
    assert_eq!((head.status(), body), (200, rpc::result(0, json!({}))));
    assert_eq!(
        head.headers().map(|(name, _)| name).collect::<Vec<_>>(),
        ["Content-Type", "Mcp-Session-Id"]
    );
    assert!(matches!(endpoint.poll_part(exchange), Err(Gone)));
}

#[test]
fn a_stream_comes_in_parts_and_what_is_not_drawn_is_the_backpressure() {
    let mut endpoint = endpoint();
    let (exchange, call) = call(&mut endpoint, &Request::stateless(slow(1)));
    let note = json!({"data": "x".repeat(KIB)}).into();
    let sent = (0..4096).take_while(|_| endpoint.notify(call, NOTE, Some(&note)).is_ok()).count();
    assert!((512..1024).contains(&sent));
    endpoint.respond(call, text_result("result")).unwrap();

    assert!(
        matches!(endpoint.poll_part(exchange), Ok(Some(Part::Start(head))) if head.status() == 200)
    );
    let mut events = SseReader::default();
    loop {
        match endpoint.poll_part(exchange) {
            Ok(Some(Part::Chunk(bytes))) => events.feed(&bytes),
            Ok(Some(Part::End(bytes))) => break events.feed(&bytes),
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(std::iter::from_fn(|| events.next_event()).count(), sent + 1);
    assert_eq!(endpoint.usage(), Usage::default());
}

#[test]
fn refusals_need_no_help_from_the_codec() {
    let mut config = Config::default();
    config.limits.body_bytes = 16;
    let mut endpoint = Endpoint::new(config, [1; 32]);
    let small = Request::post("{}");
    for (request, status) in [
        (initialize(V2025_11), 413),
        (initialize(V2025_11).without("Content-Length"), 413),
        (small.clone().header("Host", "evil.example"), 403),
        (small.session("a").also("mcp-session-id", "b"), 400),
    ] {
        let exchange = open(&mut endpoint, &request);
        endpoint.receive_body(NOW, exchange, request.body.into());
        assert_eq!(whole(&mut endpoint, exchange).0.status(), status);
    }
    assert!(!endpoint.has_events());
}

#[test]
fn a_body_that_comes_before_the_verdict_waits_for_it() {
    let (mut endpoint, request) = (endpoint(), Request::stateless(slow(1)));
    endpoint.set_authentication(Authentication::Host);
    let exchange = open(&mut endpoint, &request);
    endpoint.receive_body(NOW, exchange, request.body.into());
    assert!(matches!(endpoint.poll_event(), Some(Event::Authenticate(_))));
    assert!(endpoint.poll_event().is_none());
    endpoint.authenticate(exchange, Verdict::Allow("ann".into())).unwrap();
    assert!(matches!(endpoint.poll_event(), Some(Event::Call(_))));
}

#[test]
fn stale_handles_never_reach_the_next_owner_of_their_slot() {
    let (mut endpoint, request) = (endpoint(), Request::stateless(slow(1)));
    let (old_exchange, old_call) = call(&mut endpoint, &request);
    endpoint.disconnect(NOW, old_exchange);
    assert!(matches!(endpoint.poll_event(), Some(Event::Cancelled(call)) if call == old_call));

    let (exchange, call) = call(&mut endpoint, &request);
    endpoint.disconnect(NOW, old_exchange);
    endpoint.receive_body(NOW, exchange, request.body.into());
    assert_eq!(endpoint.respond(old_call, text_result("stale")), Err(Gone));
    assert_eq!(endpoint.notify(old_call, NOTE, None), Err(SendError::Gone));
    assert!(endpoint.poll_event().is_none());
    endpoint.respond(call, text_result("first")).unwrap();
    assert_eq!(endpoint.respond(call, text_result("second")), Err(Gone));
    assert_eq!(text_of(&whole(&mut endpoint, exchange).1), "first");
}
