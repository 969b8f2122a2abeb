//! A large message crosses the bridge as a small one does, and is not copied on its way.
//!
//! It is a program of its own because it counts what is allocated.

#![allow(dead_code, reason = "the bridge's tests use the rest of their helpers")]

#[path = "bridge/caller.rs"]
mod caller;
#[path = "bridge/crossing.rs"]
mod crossing;
#[path = "bridge/rig.rs"]
mod rig;
#[path = "bridge/tally.rs"]
mod tally;

use mcploop_core::{Config, ConnectionId, Event, Json, Server, Sessions, Time, Wire};
use mcploop_tests::fake_child::Era;
use mcploop_tests::request::Request;
use mcploop_tests::response::{Response, ResponseReader};
use mcploop_tests::rpc::{self, V2024_11, V2025_03, V2025_11, V2026_07};
use serde_json::{Value, json};

use crate::caller::{Caller, askable};
use crate::crossing::{answer, audio, call, client, last_read, scripted, text};
use crate::rig::Rig;
use crate::tally::tally;

const BYTES: usize = 600_000;
const WAYS: [(Era, &str); 6] = [
    (Era::Handshake, V2025_11),
    (Era::Handshake, V2025_03),
    (Era::Handshake, V2026_07),
    (Era::Stateless, V2024_11),
    (Era::Stateless, V2025_11),
    (Era::Stateless, V2026_07),
];

fn string(bytes: usize) -> String {
    "é\"\n\u{2028}😀 plain text".repeat(bytes / 24)
}

fn list(bytes: usize, element: &Value) -> Vec<Value> {
    vec![element.clone(); bytes / (element.to_string().len() + 1)]
}

fn wide(bytes: usize) -> Value {
    (0..bytes / 12).map(|number| (format!("b{number:06}"), 0)).collect()
}

fn link() -> Value {
    json!({"type": "resource_link", "name": "a", "uri": "x:a"})
}

/// What a client gets for a child's `result`, and the most that the bridge held beside the line.
fn cross((era, version): (Era, &str), is_stream: bool, result: &Value) -> (Value, usize) {
    let mut rig = scripted(era);
    rig.server.endpoint_mut().set_audit(true);
    let caller = client(&mut rig, version, json!({}));
    let accept = if is_stream { "text/event-stream" } else { "application/json" };
    let connection = rig.send(&caller.request(call()).header("Accept", accept));
    let line = rpc::result(last_read(&rig)["id"].take(), result.clone()).to_string() + "\n";
    rig.stall(connection, true);
    let (child, (start, end)) = (rig.newest(), line.as_bytes().split_at(line.len() - 3));
    for piece in start.chunks(10_001) {
        rig.write(child, piece);
    }
    // The rig's allocator moves a buffer that is made to fit, where the system's does not.
    let allocated = tally(|| rig.write(child, end)).total.saturating_sub(line.len());
    rig.check_invariants();
    rig.server.endpoint_mut().set_audit(false);
    rig.stall(connection, false);
    (rig.finished(connection).reply()["result"].take(), allocated)
}

/// A client must get `result`, with what an empty one gains, and with the changes of `expected`.
fn assert_crosses(way: (Era, &str), result: &Value, expected: impl Fn(&mut Value)) {
    let mut whole = cross(way, false, &json!({})).0;
    whole.as_object_mut().unwrap().extend(result.as_object().unwrap().clone());
    expected(&mut whole);
    for is_stream in [false, true] {
        let (got, allocated) = cross(way, is_stream, result);
        assert!(got == whole, "{way:?} {is_stream}: {:.300}", got.to_string());
        assert!(allocated < BYTES, "{way:?} {is_stream}: {allocated}");
    }
}

#[test]
fn a_result_of_any_shape_arrives_whole() {
    let structured =
        json!({"content": [text("a")], "structuredContent": {"a": list(BYTES, &json!(0))}});
    for result in [json!({"content": [text(&string(BYTES))]}), structured, wide(BYTES)] {
        for way in WAYS {
            assert_crosses(way, &result, |_| {});
        }
    }
}

#[test]
fn an_older_client_gets_each_block_of_a_long_list_as_it_can_read_it() {
    let large_link = json!({"type": "resource_link", "uri": "x:b", "_meta": wide(BYTES)});
    let mut blocks = list(BYTES / 2, &link());
    blocks.extend([audio(), large_link, text("last")]);
    let mut expected = vec![text("x:a"); blocks.len() - 3];
    expected.push(text("[audio/wav, 4 bytes]"));
    expected.extend([json!({"type": "text", "text": "x:b", "_meta": wide(BYTES)}), text("last")]);
    for is_stream in [false, true] {
        let got = cross((Era::Handshake, V2024_11), is_stream, &json!({"content": blocks})).0;
        assert!(got == json!({"content": expected}));
    }
}

#[test]
fn a_large_value_that_a_client_cannot_read_comes_as_text() {
    let value = json!([string(BYTES), 1]);
    let result = json!({"content": [text("see below")], "structuredContent": value});
    assert_crosses((Era::Stateless, V2025_11), &result, |it| {
        it["content"] = json!([text("see below"), text(&value.to_string())]);
        it.as_object_mut().unwrap().remove("structuredContent");
    });
}

#[test]
fn a_request_of_any_shape_reaches_the_child_on_one_line_and_before_the_next() {
    for arguments in
        [json!({"a": string(BYTES)}), json!({"a": list(BYTES, &json!([]))}), wide(BYTES)]
    {
        for (era, version) in WAYS {
            let mut rig = scripted(era);
            let caller = client(&mut rig, version, json!({}));
            caller.send(&mut rig, call());
            let (child, mut expected) = (rig.newest(), last_read(&rig)["params"].take());
            expected["arguments"] = arguments.clone();

            rig.processes[child].is_deaf = true;
            let request = caller.request(rpc::call(2, "work", arguments.clone()));
            let body = serde_json::from_slice::<Value>(&request.to_bytes()[request.head().len()..]);
            let request = request.body(format!("\r\n{:#}", body.unwrap()));
            let length = request.to_bytes().len();
            // The rig's copy of the request, and the bridge's one.
            let held = tally(|| _ = rig.send(&request)).peak.unsigned_abs();
            assert!(held < 2 * length + BYTES / 2, "{era:?} {version}: {held} for {length}");
            caller.send(&mut rig, rpc::call(3, "next", json!({})));
            rig.check_invariants();

            rig.processes[child].is_deaf = false;
            rig.feed(child);
            let calls = rig.received(child, "tools/call");
            assert!(calls[1]["params"] == expected, "{era:?} {version}");
            assert_eq!((calls.len(), &calls[2]["params"]["name"]), (3, &json!("next")));
            assert!(!rig.processes[child].lines.concat().contains(['\r', '\u{2028}']));
        }
    }
}

#[test]
fn a_large_response_that_is_broken_fails_its_call_at_once() {
    for (value, cause) in [(&b"NaN"[..], "expected a value"), (b"\"\xff\"", "not UTF-8")] {
        let mut rig = scripted(Era::Handshake);
        let ticket = client(&mut rig, V2025_11, json!({})).send(&mut rig, call());
        let start = format!(r#"{{"result":{{"a":{},"b":"#, json!(string(BYTES)));
        let end = format!("}},\"jsonrpc\":\"2.0\",\"id\":{}}}\r\n", last_read(&rig)["id"]);
        rig.write(rig.newest(), &[start.as_bytes(), value, end.as_bytes()].concat());
        let reply = ticket.last(&rig);
        assert!(reply["error"]["message"].as_str().unwrap().contains(cause), "{reply}");
    }
}

#[test]
fn many_large_questions_in_one_result_are_each_charged_for_their_own_size() {
    let mut rig = scripted(Era::Stateless);
    let ticket = client(&mut rig, V2025_11, askable()).send(&mut rig, call());
    let message = json!({"role": "user", "content": text(&"x".repeat(20_000))});
    let question = json!({"method": "sampling/createMessage", "params": {"messages": [message]}});
    let questions: Value = (0..30).map(|key| (key.to_string(), question.clone())).collect();
    answer(&mut rig, json!({"resultType": "input_required", "inputRequests": questions}));
    assert_eq!(ticket.messages(&rig).len(), 30);
    let buffered = rig.server.endpoint().usage().buffered_bytes;
    assert!(buffered < 3 * 30 * 20_000, "{buffered}");
}

#[test]
fn a_batch_is_taken_apart_as_it_arrives_and_its_replies_are_not_joined() {
    let mut config = Config::default();
    config.sessions = Sessions::Never;
    let mut server = Server::new(config, [1; 32]);
    let id = server.open(Time::ZERO, Wire::Http);
    let arguments = [json!({"a": string(BYTES)}), json!({}), json!({"a": list(BYTES, &json!(0))})];
    let calls = (0..).zip(&arguments).map(|(id, it)| rpc::call(id, "work", it.clone()));
    let batch: Value =
        calls.chain([json!([string(BYTES)]), rpc::call(3, "last", json!({}))]).collect();
    let request = Request::post(batch).header("Accept", "application/json").to_bytes();
    let (start, end) = request.split_at(request.len() - 3);
    for piece in start.chunks(10_001) {
        server.receive(Time::ZERO, id, piece);
        server.check_invariants();
    }
    // This allocator moves a buffer that is made to fit, where the system's does not.
    let allocated = tally(|| server.receive(Time::ZERO, id, end)).total;
    assert!(allocated < request.len() + BYTES / 4, "{allocated}");

    let endpoint = server.endpoint_mut();
    let allocated = tally(|| {
        while let Some(Event::Call(call)) = endpoint.poll_event() {
            endpoint.respond(call.id(), Ok(call.arguments().unwrap())).unwrap();
        }
    });
    assert!(allocated.total < BYTES / 4, "{}", allocated.total);
    let replies = written(&mut server, id, usize::MAX).json();
    assert_eq!(
        (replies[0]["id"].clone(), &replies[0]["error"]["code"]),
        (Value::Null, &json!(-32600))
    );
    for (at, expected) in arguments.iter().chain([&json!({})]).enumerate() {
        assert!(replies[at + 1] == rpc::result(at, expected.clone()), "{at}");
    }
}

#[test]
fn a_batch_is_held_to_its_limit_also_past_what_is_read_ahead() {
    for (limit, count, is_served) in [(4, 2000, false), (1999, 2000, false), (2000, 2000, true)] {
        let mut config = Config::default();
        (config.sessions, config.limits.calls_per_session) = (Sessions::Never, limit);
        let mut server = Server::new(config, [1; 32]);
        let id = server.open(Time::ZERO, Wire::Http);
        let request = Request::post((0..count).map(rpc::ping).collect::<Value>());
        for piece in request.header("Accept", "application/json").to_bytes().chunks(10_001) {
            server.receive(Time::ZERO, id, piece);
        }
        let response = written(&mut server, id, usize::MAX);
        if is_served {
            assert_eq!(response.messages().len() as u64, count);
        } else {
            assert!(response.text().contains("`calls_per_session`"), "{}", response.text());
        }
    }
}

#[test]
fn a_large_result_is_replayed_whole_to_a_client_that_lost_it_midway() {
    let mut rig = scripted(Era::Handshake);
    let caller = client(&mut rig, V2025_11, json!({}));
    let connection = rig.send(&caller.request(call()));
    rig.advance(300);
    let last_seen = rig.response(connection).unwrap().last_event_id().unwrap().to_owned();
    let result = json!({"content": [text(&string(BYTES))]});
    rig.stall(connection, true);
    rig.say(rig.newest(), rpc::result(last_read(&rig)["id"].take(), result.clone()));
    rig.disconnect(connection);
    assert!(rig.exchange(&Request::resume(&caller.id, &last_seen)).reply()["result"] == result);
}

/// Makes a call that becomes a stream, and returns the request that resumes it from its start.
fn stream_result(rig: &mut Rig, caller: &Caller, bytes: usize, is_stalled: bool) -> Request {
    let connection = rig.send(&caller.request(call()));
    rig.advance(300);
    let last_seen = rig.response(connection).unwrap().last_event_id().unwrap().to_owned();
    rig.stall(connection, is_stalled);
    let result = json!({"content": [text(&"x".repeat(bytes))]});
    rig.say(rig.newest(), rpc::result(last_read(rig)["id"].take(), result));
    Request::resume(&caller.id, &last_seen)
}

#[test]
fn of_big_results_that_were_written_whole_only_the_newest_stay_for_a_resume() {
    let mut rig = scripted(Era::Handshake);
    let caller = client(&mut rig, V2025_11, json!({}));
    let smaller = stream_result(&mut rig, &caller, 200_000, false);
    let unwritten = stream_result(&mut rig, &caller, 1_500_000, true);
    let big = [(); 5].map(|()| stream_result(&mut rig, &caller, 1_500_000, false));
    let held = |rig: &Rig| rig.server.endpoint().usage().buffered_bytes / 1_500_000;

    // The first was written 1.2 s ago. The one that is still being written counts twice.
    rig.advance(1_700);
    assert_eq!(held(&rig), 7);
    // A client that comes back starts the wait again.
    assert_eq!(rig.exchange(&big[0]).status, 200);
    rig.advance(20_000);
    assert_eq!(held(&rig), 4);
    let resumes = big.iter().chain([&smaller, &unwritten]);
    let statuses: Vec<_> = resumes.map(|resume| rig.exchange(resume).status).collect();
    assert_eq!(statuses, [200, 400, 400, 400, 200, 200, 200]);
}

/// The response of a server whose application sends each call's parameters back. Its host writes
/// `most` bytes at a time, of as many slices as it is given.
fn echoed(request: &[u8], most: usize) -> Response {
    let mut server = Server::new(Config::default(), [1; 32]);
    let id = server.open(Time::ZERO, Wire::Http);
    server.receive(Time::ZERO, id, request);
    let Some(Event::Call(call)) = server.endpoint_mut().poll_event() else { panic!("no call") };
    server
        .endpoint_mut()
        .respond(call.id(), Ok(call.arguments().unwrap_or(Json::empty())))
        .unwrap();
    written(&mut server, id, most)
}

fn written(server: &mut Server, id: ConnectionId, most: usize) -> Response {
    let mut reader = ResponseReader::default();
    while server.poll_io().is_some() {}
    while let front @ [_, ..] = server.output(id) {
        let slices = [front].into_iter().chain(server.more_output(id).into_iter().flatten());
        let written: Vec<u8> = slices.flatten().copied().take(most).collect();
        reader.feed(&written);
        server.written(id, written.len());
        server.check_invariants();
    }
    if server.endpoint().usage().connections == 0 {
        reader.feed_eof();
    }
    reader.take().expect("a whole response")
}

#[test]
fn a_response_has_its_length_unless_it_is_written_as_it_goes() {
    for (arguments, has_length) in [(json!({"a": string(BYTES)}), true), (wide(BYTES), false)] {
        let request = Request::stateless(rpc::call(1, "echo", arguments.clone())).to_bytes();
        let old = String::from_utf8(request.clone()).unwrap().replacen("HTTP/1.1", "HTTP/1.0", 1);
        let mut expected = arguments;
        expected["resultType"] = "complete".into();
        for (request, most) in
            [(&*request, 7_001), (&request, usize::MAX), (old.as_bytes(), 50_000)]
        {
            let response = echoed(request, most);
            assert_eq!(response.header("content-length").is_some(), has_length);
            assert!(response.reply()["result"] == expected);
        }
    }
}
