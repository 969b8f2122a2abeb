//! The relay between an endpoint and a client session, with no pool, link or process.

use serde_json::{Value, json};

use super::*;
use crate::bridge::ids::upstream;
use crate::endpoint::{Config, Event, ExchangeId, Part, Patience};
use crate::util::prelude::*;
use crate::wire::{Message, RequestHead};

/// An endpoint with one stateless `tools/list` that carries the progress token `"mine"`.
fn endpoint_with_call() -> (Endpoint, ExchangeId, Call) {
    let mut endpoint = Endpoint::new(Config::default(), [7; 32]);
    let mut head = RequestHead::new("POST", "/mcp");
    head.push_header("MCP-Protocol-Version", b"2026-07-28");
    head.push_header("Mcp-Method", b"tools/list");
    let exchange = endpoint.open(Time::ZERO, head);
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
        "progressToken": "mine",
    });
    let body =
        json!({"jsonrpc": "2.0", "id": "x", "method": "tools/list", "params": {"_meta": meta}});
    endpoint.receive_body(Time::ZERO, exchange, body.to_string().into());
    let Some(Event::Call(call)) = endpoint.poll_event() else { panic!("no call") };
    (endpoint, exchange, call)
}

fn response(endpoint: &mut Endpoint, exchange: ExchangeId) -> Value {
    let Ok(Some(Part::Whole(_, body))) = endpoint.poll_part(exchange) else {
        panic!("no response")
    };
    serde_json::from_slice(&body).unwrap()
}

fn question(id: &str, method: &str) -> Message {
    Message::parse(json!({"jsonrpc": "2.0", "id": id, "method": method}).into()).unwrap()
}

#[test]
fn a_call_crosses_under_the_upstreams_id_and_comes_back_under_its_own() {
    let (mut endpoint, exchange, call) = endpoint_with_call();
    let (mut relay, mut session) = (Relay::new(false), UpstreamSession::new());
    relay.admit(call.clone(), None);
    relay.wait(call.id(), Stage::Waiting, Time::ZERO, Duration::from_secs(1));
    let request = relay.send(&endpoint, &call, (upstream(0), &mut session), Share::Principal);
    let sent: Value = session.poll_message().unwrap().decode().unwrap();
    assert_eq!(sent["id"], request);
    assert_eq!(sent["params"], json!({"_meta": {"progressToken": request}}));
    assert_eq!(relay.progress_token(call.id()), Some("\"mine\""));
    assert_eq!(relay.next_deadline(), None, "a call that was sent waits no more");

    let list = json!({"tools": []}).into();
    relay.pass_answer(&mut endpoint, call.id(), Ok(list), &ServerProfile::default(), false);
    let response = response(&mut endpoint, exchange);
    assert_eq!((&response["id"], &response["result"]["tools"]), (&json!("x"), &json!([])));
    assert!(relay.job(call.id()).is_none());
}

#[test]
fn roots_are_not_asked_for_unless_they_are_forwarded() {
    let (_, _, call) = endpoint_with_call();
    let result =
        json!({"resultType": "input_required", "inputRequests": {"r": {"method": "roots/list"}}});
    let (result, server) = (result.into(), ServerProfile::default());
    let ask = |forwards| input_required::questions(&call, &result, &server, Time::ZERO, forwards);
    assert!(ask(true).is_ok());
    assert!(ask(false).is_err_and(|error| error.message().contains("roots")));
}

#[test]
fn a_ticket_counts_once_and_brings_back_only_what_was_answered() {
    let (mut deferred, id) = (DeferredQuestions::new(2, 1, Duration::from_secs(1)), upstream(3));
    for name in ["a", "b"] {
        deferred.add((id, 7), &question(name, "roots/list"), None).unwrap();
    }
    assert!(deferred.add((id, 7), &question("c", "roots/list"), None).is_err(), "one too many");
    deferred.park((id, 7), Time::ZERO);
    assert_eq!(deferred.parked_count(), 1);

    let ticket = |round| Json::from(json!({"child": id.to_bits(), "round": round}));
    let answer_to = |key: &str, _: &str| (key == "2").then(Json::empty);
    assert!(deferred.redeem(&ticket("0.7.2"), answer_to).is_none());
    let Some((_, Retry::Answers(answers))) = deferred.redeem(&ticket("0.7.3"), answer_to) else {
        panic!("the ticket was refused")
    };
    assert_eq!(answers, [(Json::from(json!("b")), Json::empty())]);
    assert!(deferred.redeem(&ticket("0.7.3"), answer_to).is_none());
    assert_eq!((deferred.parked_count(), deferred.next_deadline()), (0, None));
    assert_eq!(deferred.remove((id, 7)), [Json::from(json!("a"))]);
    assert_eq!(deferred.buffered_bytes(id), 0);
}

#[test]
fn a_sessions_answer_goes_back_under_the_id_of_the_upstream_that_asked() {
    let mut endpoint = Endpoint::new(Config::default(), [7; 32]);
    let exchange = endpoint.open(Time::ZERO, RequestHead::new("POST", "/mcp"));
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {"roots": {}}});
    let body = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
    endpoint.receive_body(Time::ZERO, exchange, body.to_string().into());
    let Some(Event::SessionOpened(session)) = endpoint.poll_event() else { panic!("no session") };

    let mut forwarded = ForwardedQuestions::default();
    let mut ask = |number, id, method| {
        forwarded.ask(
            &mut endpoint,
            upstream(number),
            (session, session.into()),
            &question(id, method),
            Patience::CannotWait,
        )
    };
    assert!(matches!(ask(0, "a", "sampling/createMessage"), Err(Undelivered::Refused(_))));
    assert_eq!([0, 1].map(|number| ask(number, "a", "roots/list")), [Ok(()); 2]);
    forwarded.withdraw(&mut endpoint, upstream(0), &json!("a").into());
    assert_eq!(endpoint.usage().requests, 1);

    endpoint.handle_timeout(Time::ZERO + endpoint.config().limits.input_timeout);
    let answered = core::iter::from_fn(|| endpoint.poll_event()).find_map(|event| match event {
        Event::Answer(request, _) => Some(request),
        _ => None,
    });
    assert_eq!(
        forwarded.take_asker(answered.unwrap(), &mut Ok(Json::empty())),
        Some((upstream(1), json!("a").into()))
    );
    assert_eq!(forwarded.take_asker(answered.unwrap(), &mut Ok(Json::empty())), None);
    forwarded.check_invariants();
}
