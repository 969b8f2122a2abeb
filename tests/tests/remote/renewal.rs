//! A server that has lost its session.

use std::time::Duration;

use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use crate::rig::Rig;
use crate::server::Kind;

const EXAMPLE_REFUSAL: &str = r#"{"jsonrpc":"2.0","error":{"code":-32000,"message":"Bad Request: No valid session ID provided"}}"#;

fn ask(rig: &mut Rig, session: &str, method: &str, params: serde_json::Value) {
    let reply =
        rig.exchange(&Request::post(rpc::request(1, method, params)).session(session)).reply();
    assert_eq!(reply["result"], json!({}));
}

#[test]
fn a_new_session_is_set_up_as_the_old_one_was_before_the_refused_call_is_sent_again() {
    for refusal in [(404, ""), (400, EXAMPLE_REFUSAL)] {
        let mut rig = Rig::new(Kind::Sessions);
        let session = rig.open();
        ask(&mut rig, &session, "logging/setLevel", json!({"level": "warning"}));
        ask(&mut rig, &session, "resources/subscribe", json!({"uri": "a:kept"}));
        ask(&mut rig, &session, "resources/subscribe", json!({"uri": "a:dropped"}));
        ask(&mut rig, &session, "resources/unsubscribe", json!({"uri": "a:dropped"}));
        let (listener, hello) = (rig.send(&Request::listen(&session)), rig.last("initialize"));
        rig.remote.sessions.clear();
        (rig.remote.received, rig.remote.unknown_session) = (Vec::new(), refusal);

        let call = rig.call(&session, "echo");
        let mut history = rig.remote.history();
        history[3..6].sort_unstable();
        let setup = ["GET", "logging/setLevel", "resources/subscribe"];
        let handshake = ["tools/call", "initialize", "notifications/initialized"];
        assert_eq!(history, [&handshake[..], &setup, &["tools/call"]].concat());
        assert_eq!(rig.last("initialize").message["params"], hello.message["params"]);
        assert_eq!(rig.last("initialize").session(), None);
        assert_eq!(rig.last("logging/setLevel").message["params"]["level"], "warning");
        assert_eq!(rig.last("resources/subscribe").message["params"]["uri"], "a:kept");
        assert_eq!(rig.last("tools/call").session(), Some("s2"));
        rig.answer("once");
        assert_eq!(rig.text(call), "once");
        assert!(rig.methods(listener).contains(&"notifications/tools/list_changed".into()));
    }
}

#[test]
fn the_first_call_after_an_idle_stop_waits_a_second_for_the_subscriptions() {
    for (kind, is_confirmed) in [(Kind::Sessions, true), (Kind::Sse, true), (Kind::Sessions, false)]
    {
        let mut rig = Rig::with(kind, |setup| setup.settings.idle_stop = Duration::from_secs(60));
        let session = rig.open();
        ask(&mut rig, &session, "resources/subscribe", json!({"uri": "a:b"}));
        rig.advance(120_000);
        (rig.remote.received, rig.remote.held) = (Vec::new(), vec!["resources/subscribe"]);

        let (client, subscription) = (rig.call(&session, "edit"), rig.last("resources/subscribe"));
        rig.advance(999);
        // HTTP+SSE is found by an `initialize` that the server refuses.
        let greetings = if kind == Kind::Sse { 2 } else { 1 };
        assert_eq!(rig.all("initialize").len(), greetings, "{kind:?}");
        assert_eq!(rig.all("tools/call").len(), 0, "{kind:?}");
        if is_confirmed {
            rig.serve(|remote| remote.serve(&subscription));
        } else {
            rig.advance(1);
        }
        rig.answer("edited");
        assert_eq!(rig.text(client), "edited");
    }
}

#[test]
fn a_subscriber_hears_again_after_a_restart_without_making_a_call() {
    for kind in [Kind::Sessions, Kind::Sse] {
        let mut rig = Rig::new(kind);
        let session = rig.open();
        ask(&mut rig, &session, "resources/subscribe", json!({"uri": "a:b"}));
        let listener = rig.send(&Request::listen(&session));
        let running = rig.call(&session, "slow");
        rig.remote.is_down = true;
        rig.serve(|remote| remote.restart());
        assert!(rig.error(running).ends_with("The request may have run"), "{}", rig.error(running));
        rig.advance(600_000);
        rig.remote.is_down = false;
        rig.advance(6000);
        let (stream, subscription) = (rig.last("GET"), rig.last("resources/subscribe"));
        assert_eq!(subscription.session(), rig.remote.sessions.last().map(|it| &*it.0), "{kind:?}");
        let update = rpc::notification("notifications/resources/updated", json!({"uri": "a:b"}));
        rig.serve(|remote| remote.say(&stream, &update));
        assert_eq!((rig.messages(listener).pop(), rig.all("tools/call").len()), (Some(update), 1));
    }
}

#[test]
fn calls_that_are_refused_together_share_one_new_session_and_a_running_one_goes_on() {
    let mut rig = Rig::new(Kind::Sessions);
    let session = rig.open();
    rig.remote.held = vec!["tools/call"];
    let clients = ["running", "a", "b"].map(|tool| rig.call(&session, tool));
    let calls = rig.all("tools/call");
    for call in &calls[1..] {
        rig.serve(|remote| remote.refuse(call, 404, ""));
    }
    let resent = rig.all("tools/call").split_off(3);
    for call in resent.iter().chain(&calls[..1]) {
        let text = format!("{} in {}", call.message["params"]["name"], call.session().unwrap());
        rig.serve(|remote| remote.respond(call, &call.text_result(&text.replace('"', ""))));
    }
    assert_eq!(clients.map(|client| rig.text(client)), ["running in s1", "a in s2", "b in s2"]);
}

#[test]
fn a_call_is_sent_again_only_once() {
    let mut rig = Rig::new(Kind::Sessions);
    let session = rig.open();
    rig.remote.held = vec!["tools/call"];
    let client = rig.call(&session, "echo");
    for _ in 0..2 {
        let call = rig.last("tools/call");
        rig.serve(|remote| remote.refuse(&call, 404, ""));
    }
    rig.advance(60_000);
    assert_eq!(
        (&*rig.error(client), rig.all("tools/call").len()),
        ("The server has lost its session", 2)
    );
}

#[test]
fn a_refusal_that_is_about_the_call_keeps_the_session() {
    let mut rig = Rig::new(Kind::Sessions);
    let session = rig.open();
    for (status, code) in [(404, -32601), (400, -32602)] {
        let (client, call) = (rig.call(&session, "end_session"), rig.last("tools/call"));
        let error = call.error(code, "No such session").to_string();
        rig.serve(|remote| remote.refuse(&call, status, &error));
        assert_eq!((&*rig.error(client), rig.all("initialize").len()), ("No such session", 1));
    }
}

#[test]
fn a_stateful_servers_client_loses_its_session_too() {
    let mut rig = Rig::with(Kind::Sessions, |setup| setup.settings.stateful = true);
    let session = rig.open();
    rig.remote.sessions.clear();
    let client = rig.call(&session, "echo");
    assert_eq!(rig.error(client), "The server has lost its session");
    assert_eq!(rig.exchange(&Request::post(rpc::ping(1)).session(&session)).status, 404);
    assert_eq!(rig.all("initialize").len(), 1);
}

#[test]
fn the_answer_to_a_lost_sessions_question_does_not_reach_the_new_one() {
    let mut rig = Rig::new(Kind::Sessions);
    let session = rig.open();
    let (listener, stream) = (rig.send(&Request::listen(&session)), rig.last("GET"));
    let form =
        json!({"message": "Delete all?", "requestedSchema": {"type": "object", "properties": {}}});
    rig.serve(|remote| remote.say(&stream, &rpc::request(0, "elicitation/create", form)));
    let question = rig.messages(listener).pop().unwrap();
    rig.serve(|remote| remote.restart());
    rig.advance(1000);
    assert!(rig.methods(listener).contains(&"notifications/cancelled".into()));
    let answer = rpc::result(question["id"].clone(), json!({"action": "accept"}));
    rig.exchange(&Request::post(answer).session(&session));
    assert_eq!((rig.all("initialize").len(), rig.all("response").len()), (2, 0));
}

#[test]
fn a_server_that_comes_back_in_the_other_era_is_followed() {
    for (before, after) in [(Kind::Sessions, Kind::Stateless), (Kind::Stateless, Kind::Sessions)] {
        let mut rig = Rig::new(before);
        let session = rig.open();
        rig.call_stateless("echo");
        rig.answer("before");
        rig.remote.kind = after;
        rig.serve(|remote| remote.restart());
        // Nothing but a request can find it out.
        let first = [rig.call(&session, "echo"), rig.call_stateless("echo")];
        assert!(first.iter().all(|&client| rig.reply(client)["error"].is_object()));
        rig.advance(1000);
        let client = rig.call(&session, "echo");
        rig.answer("in a session");
        assert_eq!(rig.text(client), "in a session");
        let client = rig.call_stateless("echo");
        rig.answer("stateless");
        assert_eq!(rig.text(client), "stateless");
    }
}

#[test]
fn a_session_that_is_lost_before_its_stream_has_ever_opened_is_replaced() {
    for (body, sessions) in [("Session not found", 2), ("Cannot GET /mcp", 1)] {
        let mut rig = Rig::with(Kind::Sessions, |setup| setup.held = vec!["GET"]);
        let (session, first) = (rig.open(), rig.last("GET"));
        rig.serve(|remote| remote.refuse(&first, 502, ""));
        rig.advance(1000);
        let second = rig.last("GET");
        ask(&mut rig, &session, "resources/subscribe", json!({"uri": "a:b"}));
        rig.serve(|remote| remote.refuse(&second, 404, body));
        rig.advance(1000);
        assert_eq!(rig.all("resources/subscribe").len(), sessions, "{body}");
    }
}

#[test]
fn a_new_session_serves_no_call_if_its_handshake_ends_in_a_denial() {
    let mut rig = Rig::new(Kind::Sessions);
    let session = rig.open();
    rig.remote.held = vec!["notifications/initialized"];
    rig.serve(|remote| remote.restart());
    rig.advance(1000);
    let denied = rig.last("notifications/initialized");
    rig.remote.held.clear();
    rig.serve(|remote| remote.refuse(&denied, 401, ""));
    rig.call(&session, "echo");
    let (confirmation, call) = (rig.last("notifications/initialized"), rig.last("tools/call"));
    assert_eq!(call.session(), confirmation.session());
    assert_ne!(call.session(), denied.session());
}

#[test]
fn a_listen_follows_its_server_into_the_other_era_though_no_call_does() {
    let mut rig = Rig::new(Kind::Stateless);
    let wanted = json!({"notifications": {"resourceSubscriptions": ["a:b"]}});
    let listener = rig.send(&Request::stateless(rpc::request(1, "subscriptions/listen", wanted)));
    // The stream stays open, and it is another client that finds out.
    rig.remote.kind = Kind::Sessions;
    let client = rig.call_stateless("echo");
    assert!(rig.reply(client)["error"].is_object());
    rig.advance(1000);
    let subscribe = rig.last("resources/subscribe");
    let mut streams = rig.all("GET").into_iter();
    let stream = streams.find(|it| it.session() == subscribe.session()).unwrap();
    let heard = rig.messages(listener).len();
    let update = rpc::notification("notifications/resources/updated", json!({"uri": "a:b"}));
    rig.serve(|remote| remote.say(&stream, &update));
    assert_eq!(rig.methods(listener)[heard..], ["notifications/resources/updated"]);
}

#[test]
fn a_call_does_not_wait_for_ever_for_a_new_session_whose_stream_was_cut() {
    let mut rig = Rig::new(Kind::Sessions);
    let session = rig.open();
    rig.remote.sessions.clear();
    rig.remote.held = vec!["initialize", "GET"];
    let (client, hello) = (rig.call(&session, "echo"), rig.last("initialize"));
    rig.serve(|remote| {
        remote.stream(&hello);
        remote.write(&hello, "id: a\ndata:\n\n");
        remote.cut(&hello);
    });
    rig.advance(60_000);
    assert_eq!(rig.error(client), "The server has not completed its handshake");
}

#[test]
fn a_subscription_that_fails_on_its_way_to_a_new_session_is_sent_again() {
    for (is_restarting, wait_ms) in [(true, 1000), (false, 11_000)] {
        let mut rig = Rig::new(Kind::Sessions);
        let wanted = json!({"notifications": {"resourceSubscriptions": ["a:b"]}});
        let listener =
            rig.send(&Request::stateless(rpc::request(1, "subscriptions/listen", wanted)));
        // It refuses one renewal, so the bridge itself sets up the next session.
        rig.remote.held = vec!["initialize", "resources/subscribe"];
        rig.serve(|remote| remote.restart());
        rig.advance(1000);
        let renewal = rig.last("initialize");
        rig.remote.held.remove(0);
        rig.serve(|remote| remote.refuse(&renewal, 500, ""));
        rig.advance(1000);
        let lost = rig.last("resources/subscribe");
        assert_eq!(lost.session(), rig.remote.sessions.last().map(|it| &*it.0));
        rig.remote.held.clear();
        match is_restarting {
            true => rig.serve(|remote| remote.restart()),
            false => rig.serve(|remote| remote.refuse(&lost, 503, "")),
        }
        rig.advance(wait_ms);

        let (stream, again) = (rig.last("GET"), rig.last("resources/subscribe"));
        assert!(again.ms > lost.ms && again.session() == stream.session(), "{is_restarting}");
        assert_eq!(again.message["params"]["uri"], "a:b");
        let update = rpc::notification("notifications/resources/updated", json!({"uri": "a:b"}));
        let heard = rig.messages(listener).len();
        rig.serve(|remote| remote.say(&stream, &update));
        assert_eq!(rig.methods(listener)[heard..], ["notifications/resources/updated"]);
    }
}

#[test]
fn a_subscription_that_the_new_session_was_too_busy_for_is_made_later() {
    let mut rig = Rig::new(Kind::Sessions);
    let session = rig.open();
    ask(&mut rig, &session, "resources/subscribe", json!({"uri": "a:b"}));
    rig.remote.sessions.clear();
    (rig.remote.received, rig.remote.held) = (Vec::new(), vec!["resources/subscribe"]);
    rig.call(&session, "echo");
    let first = rig.last("resources/subscribe");
    rig.serve(|remote| remote.refuse(&first, 503, ""));
    rig.remote.held.clear();
    rig.advance(300_000);
    let sent = rig.all("resources/subscribe");
    assert_eq!((sent.len(), sent[1].session()), (2, Some("s2")));
}
