//! A session against a server that is played by hand.

use serde_json::{Value, json};

use super::*;
use crate::mcp::{Abilities, INITIALIZED_METHOD};
use crate::util::prelude::*;

type Session = ClientSession<&'static str>;

/// What the session has to send.
fn sent(session: &mut Session) -> Vec<Value> {
    let messages = core::iter::from_fn(|| session.poll_message());
    messages.map(|message| message.decode().unwrap()).collect()
}

fn methods(session: &mut Session) -> Vec<String> {
    sent(session).iter().map(|message| message["method"].as_str().unwrap().to_string()).collect()
}

fn hear(session: &mut Session, mut message: Value) -> Option<Received<&'static str>> {
    message["jsonrpc"] = json!("2.0");
    session.receive(&Message::parse(message.into()).unwrap())
}

fn event(session: &mut Session, message: Value) -> Option<ClientEvent<&'static str>> {
    hear(session, message).map(|received| match received {
        Received::Event(event) => event,
        other => panic!("{other:?} is no event"),
    })
}

fn refusal(id: Value, code: i64) -> Value {
    json!({"id": id, "error": {"code": code, "message": "no"}})
}

fn ready(greet: impl FnOnce(&mut Session)) -> Session {
    let mut session = Session::new();
    greet(&mut session);
    let greeted = event(&mut session, json!({"id": 1, "result": {}}));
    assert!(matches!(greeted, Some(ClientEvent::Greeting(_))));
    assert_eq!(session.readiness(), Readiness::Ready);
    session
}

fn on_listen(method: &str, listen: u64) -> Value {
    let meta = json!({"io.modelcontextprotocol/subscriptionId": listen});
    let params = json!({"_meta": meta, "notifications": {"toolsListChanged": true}});
    json!({"method": format!("notifications/{method}"), "params": params})
}

#[test]
fn only_the_handshake_era_says_initialized() {
    let mut old = ready(|session| session.greet_with_handshake(Abilities::NONE));
    old.call("a", "tools/list", None);
    assert_eq!(methods(&mut old), ["initialize", INITIALIZED_METHOD, "tools/list"]);
    let mut new = ready(Session::greet_as_stateless);
    new.call("a", "tools/list", None);
    assert_eq!(methods(&mut new), ["server/discover", "tools/list"]);
}

#[test]
fn a_call_that_overtakes_initialized_is_sent_behind_it() {
    let mut session = Session::new();
    session.call("initialize", "initialize", Some(&Json::empty()));
    event(&mut session, json!({"id": 1, "result": {}}));
    session.call("a", "tools/list", None);
    session.finish_handshake();
    assert_eq!(methods(&mut session), ["initialize", INITIALIZED_METHOD, "tools/list"]);
}

#[test]
fn a_response_reaches_its_call_once_and_never_a_cancelled_one() {
    let mut session = ready(Session::greet_as_stateless);
    let [a, b] = ["a", "b"].map(|call| session.call(call, "tools/call", None));
    session.cancel(a);
    assert_eq!(sent(&mut session).last().unwrap()["params"], json!({"requestId": a}));
    assert!(event(&mut session, json!({"id": a, "result": {}})).is_none());
    let answer = event(&mut session, json!({"id": b, "result": {}}));
    assert!(matches!(answer, Some(ClientEvent::Answer("b", Ok(_)))));
    assert!(matches!(hear(&mut session, json!({"id": b, "result": {}})), Some(Received::Stray)));
    assert_eq!(session.call_count(), 0);
}

#[test]
fn a_suspended_call_goes_to_whoever_takes_it_over() {
    let mut session = ready(Session::greet_as_stateless);
    let [a, b] = ["a", "b"].map(|call| session.call(call, "tools/call", None));
    session.set_awaited(a, Awaited::Suspended);
    session.set_awaited(b, Awaited::Suspended);
    assert_eq!(session.call_count(), 0);
    session.set_awaited(a, Awaited::Call("retry"));
    let answer = event(&mut session, json!({"id": a, "result": {}}));
    assert!(matches!(answer, Some(ClientEvent::Answer("retry", _))));
    let answer = event(&mut session, json!({"id": b, "result": {}}));
    assert!(matches!(answer, Some(ClientEvent::Unclaimed(_, Ok(_)))));
    assert_eq!(session.call_count(), 0);
}

#[test]
fn only_the_last_receipt_counts() {
    let mut session = ready(Session::greet_as_stateless);
    session.ask_for_receipt();
    session.ask_for_receipt();
    assert!(event(&mut session, json!({"id": 2, "result": {}})).is_none());
    assert!(matches!(event(&mut session, refusal(json!(3), -32601)), Some(ClientEvent::Receipt)));
}

#[test]
fn the_server_has_ids_of_its_own_and_its_ping_is_answered() {
    let mut session = ready(Session::greet_as_stateless);
    let id = session.call("a", "tools/call", None);
    sent(&mut session);
    assert!(hear(&mut session, json!({"id": id, "method": "ping"})).is_none());
    assert_eq!(sent(&mut session), [json!({"jsonrpc": "2.0", "id": id, "result": {}})]);
    let request = hear(&mut session, json!({"id": id, "method": "roots/list"}));
    assert!(matches!(request, Some(Received::Request)));
    assert_eq!(session.call_with_id(id), Some("a"));
}

#[test]
fn a_listen_is_replaced_without_a_gap_or_a_repeat() {
    let mut session = ready(Session::greet_as_stateless);
    let reports_tools = |session: &Session, id| {
        let mut notice = on_listen("tools/list_changed", id);
        notice["jsonrpc"] = "2.0".into();
        session.reports(&Topic::Tools, &Message::parse(notice.into()).unwrap())
    };
    session.listen([&Topic::Tools, &Topic::Prompts]);
    session.await_confirmation("a");
    assert_eq!(session.pop_confirmed(), None);
    event(&mut session, on_listen("subscriptions/acknowledged", 2));
    assert_eq!(session.pop_confirmed(), Some("a"));
    assert!(session.has_agreed_to(&Topic::Tools) && !session.has_agreed_to(&Topic::Prompts));

    session.stop_listening(&[Topic::Prompts]);
    assert_eq!(
        sent(&mut session).pop().unwrap()["params"]["notifications"],
        json!({"toolsListChanged": true})
    );
    assert_eq!([2, 3].map(|id| reports_tools(&session, id)), [true, false]);
    event(&mut session, on_listen("subscriptions/acknowledged", 3));
    assert_eq!(sent(&mut session)[0]["params"], json!({"requestId": 2}));
    assert_eq!([2, 3].map(|id| reports_tools(&session, id)), [false, true]);
    let notice = hear(&mut session, on_listen("tools/list_changed", 3));
    assert!(matches!(notice, Some(Received::Notification(Some(it))) if it.get("_meta").is_none()));
}

#[test]
fn a_server_that_never_confirms_is_waited_for_within_a_bound() {
    let mut session = ready(|session| session.greet_with_handshake(Abilities::NONE));
    for uri in ["a", "b", "c"] {
        session.subscribe(uri, 2);
    }
    assert_eq!([2, 3, 4].map(|id| session.awaited(id).is_some()), [false, true, true]);
}

#[test]
fn a_probe_takes_the_first_telling_answer() {
    let listing = |versions: Value| json!({"id": 1, "result": {"supportedVersions": versions}});
    for (answer, expected) in [
        (listing(json!(["2026-07-28"])), Era::StatelessOrDual),
        (listing(json!(["2026-07-28", "2025-11-25"])), Era::Dual),
        (refusal(json!(1), -32601), Era::Handshake),
        (refusal(Value::Null, -32700), Era::Handshake),
    ] {
        let mut session = Session::probe(ProbeStep::Discover);
        let found = event(&mut session, answer);
        assert!(matches!(found, Some(ClientEvent::Probed(era, _)) if era == expected), "{found:?}");
    }
}

#[test]
fn the_last_probe_tries_both_eras_before_it_gives_up() {
    let mut session = Session::probe(ProbeStep::Initialize);
    session.greet_with_handshake(Abilities::NONE);
    assert!(matches!(hear(&mut session, refusal(json!(1), -32601)), Some(Received::Early(None))));
    assert_eq!(methods(&mut session), ["initialize", "server/discover"]);
    let failure = event(&mut session, refusal(json!(2), -32601));
    assert!(matches!(failure, Some(ClientEvent::Failure(cause)) if cause.contains("refused both")));
}
