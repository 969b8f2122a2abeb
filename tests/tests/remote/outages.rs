//! A server that is down, or turns us away.

use mcploop_core::RemoteTransport;
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use crate::rig::Rig;
use crate::server::Kind;

const REFUSED: &str = "The server cannot be reached: connection refused";

#[test]
fn a_server_that_is_down_at_the_start_serves_the_first_call_after_its_return() {
    for kind in [Kind::Stateless, Kind::Sessions, Kind::Sse] {
        let mut rig = Rig::with(kind, |setup| setup.is_down = true);
        rig.advance(3_600_000);
        let client = rig.call_stateless("echo");
        assert_eq!((&*rig.error(client), &rig.status()["state"]), (REFUSED, &json!("failed")));
        rig.remote.is_down = false;
        let client = rig.call_stateless("echo");
        rig.answer("back");
        assert_eq!((&*rig.text(client), &rig.status()["state"]), ("back", &json!("ready")));
    }
}

#[test]
fn a_client_on_stdio_can_send_initialize_again_after_it_has_failed() {
    let hello = || rpc::initialize(rpc::V2025_11, json!({}));
    for kind in [Kind::Stateless, Kind::Sessions, Kind::Sse] {
        let mut rig = Rig::with(kind, |setup| setup.is_down = true);
        for _ in 0..3 {
            let answers = rig.pipe(&[hello(), rpc::initialized(), rpc::call(1, "echo", json!({}))]);
            assert_eq!(answers.len(), 2, "{answers:?}");
            assert_eq!(answers[0]["error"]["message"], REFUSED);
            assert!(answers[1]["error"].is_object(), "{answers:?}");
            rig.advance(250);
        }
        rig.remote.is_down = false;
        assert!(rig.pipe(&[hello()])[0]["result"].is_object(), "{kind:?}");
        rig.pipe(&[rpc::initialized(), rpc::call(1, "echo", json!({}))]);
        rig.answer("back");
        assert_eq!(rpc::text_of(&rig.pipe(&[])[0]), "back");
    }
}

#[test]
fn calls_fail_at_once_during_an_outage_and_their_sessions_go_on() {
    for kind in [Kind::Stateless, Kind::Sessions, Kind::Sse] {
        let mut rig = Rig::new(kind);
        let session = rig.open();
        rig.remote.is_down = true;
        rig.serve(|remote| remote.restart());
        for _ in 0..20 {
            for client in [rig.call(&session, "echo"), rig.call_stateless("echo")] {
                assert_eq!(rig.error(client), REFUSED, "{kind:?}");
            }
            rig.advance(500);
        }
        assert_eq!(rig.status()["state"], "failed");
        let in_session = Request::post(rpc::call(1, "echo", json!({}))).session(&session);
        let statuses = [in_session, Request::stateless(rpc::call(1, "echo", json!({})))]
            .map(|it| rig.exchange(&it).status);
        assert_eq!(statuses, [200, 503], "{kind:?}");
        rig.remote.is_down = false;
        let client = rig.call(&session, "echo");
        rig.answer("in a session");
        assert_eq!(rig.text(client), "in a session");
        let client = rig.call_stateless("echo");
        rig.answer("stateless");
        assert_eq!((&*rig.text(client), &rig.status()["state"]), ("stateless", &json!("ready")));
    }
}

#[test]
fn a_denial_is_about_the_operators_credentials_and_is_not_passed_on() {
    let mut rig = Rig::new(Kind::Stateless);
    let (client, call) = (rig.call_stateless("echo"), rig.last("tools/call"));
    let error = call.error(-32001, "The token `operator` has expired").to_string();
    rig.serve(|remote| remote.refuse(&call, 401, &error));
    assert!(rig.error(client).starts_with("The server answered HTTP 401"), "{}", rig.error(client));
    assert_eq!((rig.error(client).contains("operator"), rig.logged("operator")), (false, 0));
}

#[test]
fn a_server_that_never_answers_its_probe_has_the_time_of_a_start() {
    let mut rig =
        Rig::with(Kind::Sessions, |setup| setup.held = vec!["server/discover", "initialize"]);
    let client = rig.call_stateless("echo");
    rig.advance(120_000);
    assert!(rig.error(client).contains("start_timeout"), "{}", rig.error(client));
}

#[test]
fn a_listen_is_refused_during_an_outage_and_an_open_one_outlasts_it() {
    let mut rig = Rig::new(Kind::Stateless);
    let listen = |uri| {
        let wanted = json!({"toolsListChanged": true, "resourceSubscriptions": [uri]});
        Request::stateless(rpc::request(
            1,
            "subscriptions/listen",
            json!({"notifications": wanted}),
        ))
    };
    let listener = rig.send(&listen("a:open"));
    rig.remote.is_down = true;
    rig.serve(|remote| remote.restart());
    let refused = rig.send(&listen("a:refused"));
    assert_eq!(rig.error(refused), REFUSED);
    rig.advance(600_000);
    rig.remote.is_down = false;
    rig.advance(5000);
    let again = rig.last("subscriptions/listen");
    assert_eq!(
        again.message["params"]["notifications"]["resourceSubscriptions"],
        json!(["a:open"])
    );
    let update = rpc::notification("notifications/resources/updated", json!({"uri": "a:open"}));
    // Either may have changed in the outage.
    let heard = ["subscriptions/acknowledged", "tools/list_changed", "resources/updated"];
    assert_eq!(rig.methods(listener), heard.map(|it| format!("notifications/{it}")));
    rig.serve(|remote| remote.say(&again, &update));
    assert_eq!(rig.methods(listener)[3..], ["notifications/resources/updated"]);
}

#[test]
fn a_server_that_denies_us_is_tried_less_and_less_often() {
    let mut rig = Rig::with(Kind::Stateless, |setup| setup.held = vec!["server/discover"]);
    let mut tries = 0;
    for _ in 0..3600 {
        if let Some(probe) = rig.all("server/discover").get(tries) {
            rig.serve(|remote| remote.refuse(probe, 401, ""));
            tries += 1;
        }
        rig.advance(1000);
    }
    assert!((12..30).contains(&tries), "{tries} in an hour");
}

#[test]
fn calls_have_a_server_that_denies_us_tried_only_four_times_a_second() {
    let mut rig = Rig::with(Kind::Stateless, |setup| setup.held = vec!["server/discover"]);
    let probe = rig.last("server/discover");
    rig.serve(|remote| remote.refuse(&probe, 401, ""));
    for (wait, tries) in [(0, 1), (249, 1), (1, 2)] {
        rig.advance(wait);
        rig.call_stateless("echo");
        assert_eq!(rig.all("server/discover").len(), tries);
    }
}

#[test]
fn an_outage_does_not_lengthen_the_pause_after_a_refusal() {
    for status in [401, 403, 429] {
        let mut rig = Rig::with(Kind::Stateless, |setup| setup.held = vec!["server/discover"]);
        let probe = rig.last("server/discover");
        rig.remote.is_down = true;
        rig.serve(|remote| remote.cut(&probe));
        rig.advance(600_000);
        rig.remote.is_down = false;
        rig.advance(5000);
        let probe = rig.last("server/discover");
        rig.remote.held.clear();
        rig.serve(|remote| remote.refuse(&probe, status, ""));
        assert_eq!(rig.status()["state"], "failed");
        rig.advance(1000);
        assert_eq!(rig.status()["state"], "ready", "{status}");
    }
}

#[test]
fn the_log_does_not_call_a_server_down_that_denies_us() {
    for status in [401, 403] {
        let mut rig = Rig::with(Kind::Stateless, |setup| setup.held = vec!["server/discover"]);
        let probe = rig.last("server/discover");
        rig.serve(|remote| remote.refuse(&probe, status, ""));
        assert_eq!((rig.logged("server cannot be used"), rig.logged("down")), (1, 0));
        assert_eq!(rig.logged(&format!("answered HTTP {status}")), 1);
    }
}

/// Has the server refuse the latest `initialize`, with a JSON-RPC error unless `code` is 0.
fn refuse_initialize(rig: &mut Rig, (status, code): (u16, i64)) {
    let request = rig.last("initialize");
    let body = if code == 0 { String::new() } else { request.error(code, "No seat").to_string() };
    rig.serve(|remote| remote.refuse(&request, status, &body));
}

#[test]
fn a_server_that_refuses_every_initialize_has_failed_until_it_takes_one() {
    const IN_THE_LOG: &str = "refused to start. The log has its answer";
    for (refusal, told, last_error) in [
        ((200, -32000), "No seat", IN_THE_LOG),
        ((400, -32000), "No seat", IN_THE_LOG),
        ((400, -32600), "No seat", "refused both initialize and server/discover"),
        ((403, 0), "HTTP 403", "answered HTTP 403: access is forbidden"),
        ((500, 0), "HTTP 500", "answered HTTP 500"),
    ] {
        let mut rig = Rig::new(Kind::Sessions);
        let session = rig.open();
        rig.remote.held = vec!["initialize"];
        let client = rig.send(&Request::post(rpc::initialize(rpc::V2025_11, json!({}))));
        refuse_initialize(&mut rig, refusal);
        assert!(rig.error(client).contains(told), "{}", rig.error(client));
        for _ in 0..2 {
            rig.advance(1000);
            refuse_initialize(&mut rig, refusal);
            let status = rig.status();
            assert_eq!([&status["state"], &status["lastError"]], ["failed", last_error]);
        }
        let client = rig.call(&session, "echo");
        rig.answer("an open session goes on");
        assert_eq!(rig.text(client), "an open session goes on");
        rig.remote.held.clear();
        rig.advance(5000);
        assert_eq!(rig.status()["state"], "ready", "{refusal:?}");
    }
}

#[test]
fn a_server_that_refuses_one_clients_initialize_stays_ready() {
    let mut rig = Rig::new(Kind::Sessions);
    rig.remote.held = vec!["initialize"];
    let client = rig.send(&Request::post(rpc::initialize(rpc::V2025_11, json!({}))));
    refuse_initialize(&mut rig, (200, -32000));
    rig.remote.held.clear();
    rig.advance(1000);
    assert_eq!((&*rig.error(client), &rig.status()["state"]), ("No seat", &json!("ready")));
    assert_eq!((rig.logged("server cannot be used"), rig.remote.sessions.len()), (0, 0));
    assert_eq!(rig.logged("refused to start: No seat"), 1);
}

#[test]
fn a_server_that_refused_initialize_can_come_back_in_the_other_era() {
    for refusal in [(400, -32602), (400, 0)] {
        let mut rig = Rig::with(Kind::Sessions, |setup| {
            setup.transport = RemoteTransport::StreamableHttp;
        });
        rig.remote.held = vec!["initialize"];
        rig.send(&Request::post(rpc::initialize(rpc::V2025_11, json!({}))));
        refuse_initialize(&mut rig, (200, -32000));
        rig.remote.kind = Kind::Stateless;
        rig.advance(1000);
        refuse_initialize(&mut rig, refusal);
        rig.advance(5000);
        let status = rig.status();
        assert_eq!([&status["state"], &status["era"]], ["ready", rpc::V2026_07], "{refusal:?}");
    }
}

#[test]
fn a_listen_that_comes_during_an_outage_fails_and_is_not_accepted_in_part() {
    for kind in [Kind::Sessions, Kind::Sse] {
        let mut rig = Rig::new(kind);
        let call = rig.call_stateless("echo");
        rig.answer("up");
        assert_eq!(rig.text(call), "up");
        rig.remote.is_down = true;
        rig.serve(|remote| remote.restart());
        let wanted = json!({"toolsListChanged": true, "resourceSubscriptions": ["a:b"]});
        let listen = rpc::request(1, "subscriptions/listen", json!({"notifications": wanted}));
        let client = rig.send(&Request::stateless(listen));
        assert_eq!(rig.error(client), REFUSED, "{kind:?}");
    }
}

#[test]
fn a_call_does_not_wait_for_ever_on_a_post_whose_stream_is_gone() {
    let mut rig = Rig::new(Kind::Sse);
    let session = rig.open();
    rig.remote.held = vec!["tools/call"];
    let (client, stream) = (rig.call(&session, "echo"), rig.last("GET"));
    rig.serve(|remote| remote.cut(&stream));
    rig.advance(mcploop_core::Limits::default().body_timeout.as_millis() as u64);
    assert!(rig.error(client).ends_with("The request may have run"));
}

#[test]
fn a_listen_that_comes_just_after_an_outage_gets_what_others_had_before_it() {
    let mut rig = Rig::new(Kind::Stateless);
    let wanted = json!({"resourceSubscriptions": ["a:b"]});
    let listen = rpc::request(1, "subscriptions/listen", json!({"notifications": wanted}));
    rig.send(&Request::stateless(listen.clone()));
    rig.remote.is_down = true;
    rig.serve(|remote| remote.restart());
    rig.advance(40_000);
    rig.remote.is_down = false;
    let client = rig.send(&Request::stateless(listen));
    assert_eq!(rig.messages(client)[0]["params"]["notifications"], wanted);
}

#[test]
fn a_stream_that_was_denied_is_tried_again_with_no_call() {
    let mut rig = Rig::new(Kind::Sessions);
    rig.open();
    let stream = rig.last("GET");
    rig.remote.held = vec!["GET"];
    rig.serve(|remote| remote.cut(&stream));
    rig.advance(1000);
    let denied = rig.last("GET");
    rig.serve(|remote| remote.refuse(&denied, 403, ""));
    rig.advance(119_999);
    assert_eq!(rig.all("GET").len(), 2);
    rig.advance(1);
    assert_eq!(rig.all("GET").len(), 3);
}

#[test]
fn a_first_stream_is_tried_again_after_401_and_is_not_on_offer_after_403() {
    for (status, tries) in [(401, 2), (403, 1)] {
        let mut rig = Rig::with(Kind::Sessions, |setup| setup.held = vec!["GET"]);
        let (session, denied) = (rig.open(), rig.last("GET"));
        rig.serve(|remote| remote.refuse(&denied, status, ""));
        rig.call(&session, "echo");
        rig.answer("done");
        assert_eq!(rig.all("GET").len(), tries, "{status}");
    }
}

#[test]
fn a_log_level_that_has_not_reached_a_new_upstream_goes_before_the_next_call() {
    let mut rig = Rig::with(Kind::Sessions, |setup| setup.held = vec!["logging/setLevel"]);
    rig.call_stateless("first");
    let lost = rig.last("logging/setLevel");
    rig.remote.held.clear();
    rig.serve(|remote| remote.refuse(&lost, 429, ""));
    rig.answer("done");
    rig.remote.received.clear();
    for _ in 0..2 {
        rig.call_stateless("later");
        rig.answer("done");
    }
    assert_eq!(rig.remote.history(), ["logging/setLevel", "tools/call", "tools/call"]);
}

#[test]
fn a_stream_outlasts_a_proxys_page() {
    let mut rig = Rig::new(Kind::Sessions);
    rig.open();
    let stream = rig.last("GET");
    rig.remote.held = vec!["GET"];
    rig.serve(|remote| remote.cut(&stream));
    rig.advance(1000);
    let second = rig.last("GET");
    rig.serve(|remote| remote.refuse(&second, 200, "<html>Back soon</html>"));
    rig.advance(30_000);
    assert_eq!(rig.all("GET").len(), 3);
}

#[test]
fn a_subscription_that_is_repeated_during_an_outage_still_holds() {
    let mut rig = Rig::new(Kind::Stateless);
    let session = rig.open();
    let subscribe = rpc::request(1, "resources/subscribe", json!({"uri": "a:b"}));
    let subscribe = Request::post(subscribe).session(&session);
    rig.exchange(&subscribe);
    rig.remote.is_down = true;
    rig.serve(|remote| remote.restart());
    assert_eq!(rig.exchange(&subscribe).reply()["result"], json!({}));
    (rig.remote.is_down, rig.remote.received) = (false, Vec::new());
    rig.advance(30_000);
    assert!(
        rig.all("subscriptions/listen").iter().any(|it| it.message.to_string().contains("a:b"))
    );
}
