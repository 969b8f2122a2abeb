//! Requests that wait for a bearer token, for as long as a person takes.

use std::time::Duration;

use mcploop_core::{AccessToken, RemoteTransport};
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use crate::server::{CHALLENGE, Kind};
use crate::tokens::{KINDS, MORE_SCOPE, asking, deny_call, rotate, signed_in};

const LOGIN: u64 = 600_000;

#[test]
fn a_start_has_its_whole_time_after_a_login() {
    for kind in KINDS {
        let mut rig = asking(kind, |_| {});
        rig.give(Ok(None));
        rig.pipe(&[rpc::initialize(rpc::V2025_11, json!({}))]);
        rig.advance(LOGIN);
        assert_eq!(rig.status()["state"], "starting");
        rig.give_token("one");
        assert!(rig.pipe(&[])[0]["result"].is_object(), "{kind:?}");
        assert_eq!((rig.logged("Warning"), rig.logged("Error")), (0, 0));
    }
    let mut rig = asking(Kind::Sse, |setup| {
        (setup.transport, setup.held) = (RemoteTransport::Sse, vec!["initialize"]);
    });
    let client = rig.call_stateless("echo");
    rig.advance(LOGIN);
    rig.give_token("one");
    rig.advance(59_000);
    assert!(!rig.is_finished(client));
    rig.advance(1000);
    assert!(rig.error(client).contains("start_timeout"));
}

#[test]
fn each_step_of_a_handshake_can_wait_for_a_login_and_keeps_its_order() {
    let steps =
        ["initialize", "notifications/initialized", "GET", "logging/setLevel", "tools/call"];
    for step in &steps[..2] {
        let mut rig = asking(Kind::Sessions, |_| {});
        rig.give_token("one");
        rig.remote.held = vec![step];
        let client = rig.call_stateless("echo");
        let request = rig.last(step);
        rig.serve(|remote| remote.deny(&request, 403, MORE_SCOPE));
        rig.remote.held.clear();
        let sent = rig.remote.received.len();
        rig.advance(LOGIN);
        rig.give_token("one");
        rig.answer("done");
        assert_eq!(rig.text(client), "done");
        assert!(steps.ends_with(&rig.remote.history()[sent..]), "{step}");
        assert_eq!(rig.remote.history()[sent], *step);
    }
}

#[test]
fn a_renewal_can_wait_for_a_login() {
    for kind in [Kind::Sessions, Kind::Sse] {
        let (mut rig, session) = signed_in(kind, None);
        rig.remote.held = vec![if kind == Kind::Sse { "GET" } else { "initialize" }];
        rig.serve(|remote| remote.restart());
        let client = rig.call(&session, "echo");
        let request = rig.last(rig.remote.held[0]);
        rig.serve(|remote| remote.deny(&request, 401, CHALLENGE));
        rig.remote.held.clear();
        rig.advance(LOGIN);
        rotate(&mut rig, "two");
        rig.give_token("two");
        rig.answer("done");
        assert_eq!(rig.text(client), "done");
    }
}

#[test]
fn a_call_has_the_rest_of_its_time_after_a_login() {
    for kind in KINDS {
        let mut rig = asking(kind, |setup| setup.settings.call_timeout = Duration::from_secs(30));
        rig.give_token("one");
        let session = rig.open();
        rig.remote.held = vec!["tools/call"];
        let client = rig.call(&session, "write");
        rig.advance(10_000);
        deny_call(&mut rig, MORE_SCOPE);
        rig.advance(LOGIN);
        rig.give_token("one");
        rig.advance(19_000);
        assert!(!rig.is_finished(client), "{kind:?}");
        rig.advance(1000);
        assert!(rig.error(client).contains("callTimeout"));
    }
}

#[test]
fn a_call_in_the_queue_behind_a_login_is_not_refused() {
    let mut rig = asking(Kind::Sse, |setup| setup.bridge.pool_size = 1);
    rig.give_token("one");
    rig.remote.held = vec!["tools/call"];
    let mut call = rpc::call(1, "write", json!({}));
    call["params"]["_meta"] =
        json!({"io.modelcontextprotocol/clientCapabilities": {"elicitation": {}}});
    let clients = [(); 2].map(|()| rig.send(&Request::stateless(call.clone())));
    assert_eq!(rig.all("tools/call").len(), 1);
    deny_call(&mut rig, MORE_SCOPE);
    rig.advance(LOGIN - 1);
    rig.give_token("one");
    rig.advance(9000);
    rig.answer("first");
    rig.answer("second");
    assert_eq!(clients.map(|client| rig.text(client)), ["first", "second"]);
}

#[test]
fn a_subscription_is_not_confirmed_while_it_waits() {
    let (mut rig, session) = signed_in(Kind::Stateless, None);
    rotate(&mut rig, "two");
    let subscribe = rpc::request(1, "resources/subscribe", json!({"uri": "file:///a"}));
    let client = rig.send(&Request::post(subscribe).session(&session));
    rig.advance(LOGIN);
    assert!(!rig.is_finished(client));
    rig.give(Err("run login".into()));
    assert_eq!(rig.error(client), "The server needs a token: run login");
}

#[test]
fn an_unsubscribe_does_not_overtake_a_subscribe_that_waits() {
    let (mut rig, session) = signed_in(Kind::Sessions, None);
    let names = ["resources/subscribe", "resources/unsubscribe"];
    let request = |at: usize| {
        Request::post(rpc::request(at as u64, names[at], json!({"uri": "a:b"}))).session(&session)
    };
    rig.remote.held = vec![names[0]];
    rig.send(&request(0));
    let subscribe = rig.last(names[0]);
    rig.serve(|remote| remote.deny(&subscribe, 403, MORE_SCOPE));
    rig.remote.held.clear();
    rig.send(&request(1));
    rig.give_token("one");
    assert!(rig.remote.history().ends_with(&[names[0], names[0], names[1]]));
}

#[test]
fn an_answer_to_a_question_and_a_resume_wait_for_a_token() {
    let (mut rig, session) = signed_in(Kind::Sessions, Some(Duration::from_secs(60)));
    let client = rig.call(&session, "ask");
    let call = rig.last("tools/call");
    let form = json!({"message": "?", "requestedSchema": {"type": "object", "properties": {}}});
    rig.serve(|remote| {
        remote.stream(&call);
        let question = rpc::request(7, "elicitation/create", form);
        remote.write(&call, &format!("id: 1\ndata: {question}\n\n"));
    });
    rig.advance(120_000);
    rotate(&mut rig, "two");
    let answer = rpc::result(rig.messages(client)[0]["id"].clone(), json!({"action": "decline"}));
    rig.exchange(&Request::post(answer).session(&session));
    rig.give(Ok(Some(AccessToken::new("two", None))));
    assert_eq!(rig.all("response").iter().map(|it| it.token()).collect::<Vec<_>>(), ["two"]);

    rotate(&mut rig, "three");
    rig.serve(|remote| remote.write(&call, ""));
    rig.advance(LOGIN);
    rig.give_token("three");
    let resume = rig.last("GET");
    assert_eq!((resume.token(), resume.header("Last-Event-ID")), ("three", Some("1")));
    rig.serve(|remote| remote.say(&resume, &call.text_result("done")));
    assert_eq!((&*rig.text(client), rig.all("tools/call").len()), ("done", 1));
}

#[test]
fn a_call_that_cannot_be_resumed_for_want_of_a_token_may_have_run() {
    let (mut rig, session) = signed_in(Kind::Sessions, None);
    let client = rig.call(&session, "slow");
    let call = rig.last("tools/call");
    rotate(&mut rig, "two");
    rig.serve(|remote| {
        remote.stream(&call);
        remote.write(&call, "id: 1\ndata:\n\n");
        remote.write(&call, "");
    });
    rig.advance(1000);
    rig.give(Err("run login".into()));
    assert_eq!(rig.error(client), "The server needs a token: run login. The request may have run");
}

#[test]
fn a_call_that_is_cancelled_while_it_waits_is_dropped() {
    for kind in KINDS {
        let (mut rig, session) = signed_in(kind, None);
        rotate(&mut rig, "two");
        let large = json!({"text": "x".repeat(100_000)});
        for id in [1, 2] {
            rig.send(&Request::post(rpc::call(id, "echo", large.clone())).session(&session));
        }
        assert!(rig.buffered_bytes() > 200_000);
        for id in [1, 2] {
            let cancel = rpc::notification("notifications/cancelled", json!({"requestId": id}));
            rig.exchange(&Request::post(cancel).session(&session));
        }
        assert!(rig.buffered_bytes() < 50_000);
        let sent = rig.remote.received.len();
        rig.give_token("two");
        assert_eq!(rig.remote.history()[sent..], [""; 0], "{kind:?}");
    }
}

#[test]
fn what_waits_counts_towards_the_limit_of_unsent_bytes() {
    let mut rig = asking(Kind::Sessions, |setup| setup.config.limits.session_bytes = 300_000);
    rig.give_token("one");
    let session = rig.open();
    rotate(&mut rig, "two");
    rig.call(&session, "echo");
    let notice = rpc::notification("notifications/other", json!({"text": "x".repeat(50_000)}));
    for _ in 0..100 {
        rig.send(&Request::post(notice.clone()).session(&session));
    }
    assert!((250_000..400_000).contains(&rig.buffered_bytes()), "{}", rig.buffered_bytes());
}

#[test]
fn a_stop_waits_for_no_login_and_asks_for_no_token() {
    let (mut rig, session) = signed_in(Kind::Sessions, Some(Duration::from_secs(60)));
    let client = rig.call(&session, "write");
    deny_call(&mut rig, MORE_SCOPE);
    rig.shut_down();
    rig.advance(20_000);
    assert!(rig.has_stopped() && rig.is_finished(client));
    rig.give_token("late");
    assert_eq!(rig.last("DELETE").token(), "one");

    let (mut rig, _) = signed_in(Kind::Sessions, Some(Duration::from_secs(60)));
    rig.advance(120_000);
    rotate(&mut rig, "two");
    rig.shut_down();
    rig.advance(20_000);
    assert!(rig.has_stopped());
    assert_eq!((rig.last("DELETE").token(), rig.needs.len()), ("one", 1));
}
