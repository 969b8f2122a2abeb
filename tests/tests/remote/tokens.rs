//! Bearer tokens from the host: when it is asked for one, and what its answer does.

use std::time::Duration;

use mcploop_core::{AccessToken, TokenNeed};
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use crate::rig::{Rig, Setup};
use crate::server::{CHALLENGE, Kind};

pub const KINDS: [Kind; 3] = [Kind::Stateless, Kind::Sessions, Kind::Sse];
pub const MORE_SCOPE: &str = "Bearer error=\"insufficient_scope\", scope=\"write\"";
const HOUR: u64 = 3_600_000;
const NO_LOGIN: &str = "The server needs a token: run login";

/// A bridge that has yet to be given the token `one`.
pub fn asking(kind: Kind, configure: impl FnOnce(&mut Setup)) -> Rig {
    Rig::with(kind, |setup| {
        setup.wants = Some("one");
        configure(setup);
    })
}

/// One that has it, and has a session.
pub fn signed_in(kind: Kind, fresh_for: Option<Duration>) -> (Rig, String) {
    let mut rig = asking(kind, |_| {});
    rig.give(Ok(Some(AccessToken::new("one", fresh_for))));
    let session = rig.open();
    (rig, session)
}

/// Has the server want another token.
pub fn rotate(rig: &mut Rig, token: &str) {
    rig.remote.wants = Some(token.into());
}

pub fn deny_call(rig: &mut Rig, challenge: &str) {
    let call = rig.last("tools/call");
    rig.serve(|remote| remote.deny(&call, 403, challenge));
}

fn recheck(token: Option<&str>) -> TokenNeed {
    TokenNeed::recheck(401, CHALLENGE, token)
}

/// For `seconds`, gives each ask this token at once. Returns the rechecks, with their seconds.
fn keep_giving(rig: &mut Rig, seconds: u64, token: Option<&AccessToken>) -> Vec<u64> {
    let mut rechecks = Vec::new();
    for second in 1..=seconds {
        rig.advance(1000);
        while let Some(ask) = rig.asks.first() {
            if matches!(ask.need(), TokenNeed::Recheck { .. }) {
                rechecks.push(second);
            }
            rig.give(Ok(token.cloned()));
        }
    }
    rechecks
}

/// An hour's worth: never within a minute, and never later than the longest pause between probes.
#[track_caller]
fn assert_paced(rechecks: &[u64]) {
    assert!(rechecks.len() >= 11, "{rechecks:?}");
    assert!(rechecks.windows(2).all(|it| (60..=301).contains(&(it[1] - it[0]))), "{rechecks:?}");
}

#[test]
fn nothing_is_sent_before_the_first_token_and_everything_has_it() {
    for kind in KINDS {
        let mut rig = asking(kind, |_| {});
        let client = rig.call_stateless("echo");
        assert_eq!(rig.remote.history(), [""; 0]);
        rig.give_token("one");
        rig.answer("done");
        assert_eq!(rig.text(client), "done");
        rig.open();
        rig.shut_down();
        rig.advance(20_000);
        assert!(rig.remote.received.iter().all(|it| it.token() == "one"), "{kind:?}");
        assert_eq!(rig.all("DELETE").is_empty(), kind != Kind::Sessions);
        assert_eq!(rig.needs, [TokenNeed::Request]);
    }
}

#[test]
fn with_no_token_the_host_is_asked_again_only_at_a_refusal() {
    for kind in KINDS {
        let mut rig = asking(kind, |setup| setup.wants = Some("operator"));
        rig.give(Ok(None));
        let session = rig.open();
        rig.advance(60_000);
        rotate(&mut rig, "one");
        let client = rig.call(&session, "echo");
        assert_eq!(rig.needs, [TokenNeed::Request, TokenNeed::refused(401, CHALLENGE, None)]);
        rig.give_token("one");
        rig.answer("done");
        assert_eq!(rig.text(client), "done");
    }
}

#[test]
fn sessions_share_one_ask_and_outlast_the_change_of_token() {
    for kind in KINDS {
        let (mut rig, first) = signed_in(kind, None);
        let second = rig.open();
        let (sessions, initializes) = (rig.remote.sessions.len(), rig.all("initialize").len());
        rotate(&mut rig, "two");
        let clients = [&first, &second, &first].map(|session| rig.call(session, "echo"));
        assert_eq!(rig.all("tools/call").len(), 1, "a token that was rejected is not sent again");
        assert_eq!(rig.needs[1..], [TokenNeed::refused(401, CHALLENGE, Some("one"))]);
        rig.give_token("two");
        for call in rig.all("tools/call").split_off(1) {
            rig.serve(|remote| remote.respond(&call, &call.text_result(call.token())));
        }
        assert_eq!(clients.map(|client| rig.text(client)), ["two"; 3]);
        assert_eq!((rig.all("tools/call").len(), rig.needs.len()), (4, 2));
        assert_eq!(rig.remote.sessions.len(), sessions);
        assert_eq!(rig.all("initialize").len(), initializes);
    }
}

#[test]
fn a_stale_token_is_replaced_by_the_next_request_and_not_before() {
    for kind in KINDS {
        let (mut rig, session) = signed_in(kind, Some(Duration::from_secs(60)));
        rig.advance(600_000);
        assert_eq!(rig.needs.len(), 1);
        rotate(&mut rig, "two");
        for tool in ["a", "b", "c"] {
            rig.call(&session, tool);
        }
        assert_eq!(rig.needs[1..], [TokenNeed::Request]);
        rig.give(Ok(Some(AccessToken::new("two", Some(Duration::ZERO)))));
        let calls = rig.all("tools/call");
        let sent = calls.iter().map(|it| (it.message["params"]["name"].as_str(), it.token()));
        assert!(sent.eq(["a", "b", "c"].map(|tool| (Some(tool), "two"))), "{calls:?}");
        assert_eq!(rig.needs.len(), 2);
    }
}

#[test]
fn a_refusal_of_a_token_that_was_replaced_meanwhile_asks_nothing() {
    let (mut rig, session) = signed_in(Kind::Sessions, None);
    let client = rig.call(&session, "slow");
    let slow = rig.last("tools/call");
    rotate(&mut rig, "two");
    rig.call(&session, "echo");
    rig.give_token("two");
    rig.serve(|remote| remote.deny(&slow, 401, CHALLENGE));
    rig.answer("done");
    assert_eq!((&*rig.text(client), rig.needs.len()), ("done", 2));
}

#[test]
fn other_calls_go_on_while_one_waits_for_more_scope() {
    for kind in KINDS {
        let (mut rig, session) = signed_in(kind, Some(Duration::from_secs(60)));
        rig.remote.held = vec!["tools/call"];
        let writer = rig.call(&session, "write");
        deny_call(&mut rig, MORE_SCOPE);
        rig.remote.held.clear();
        rig.advance(120_000);
        let reader = rig.call(&session, "read");
        rig.answer("read");
        assert_eq!((&*rig.text(reader), rig.is_finished(writer)), ("read", false));
        assert_eq!(rig.needs[1..], [TokenNeed::refused(403, MORE_SCOPE, Some("one"))]);
        rotate(&mut rig, "two");
        rig.give_token("two");
        rig.answer("written");
        assert_eq!(rig.text(writer), "written");
    }
}

#[test]
fn with_no_better_token_a_refusal_stands_and_another_challenge_has_its_own_ask() {
    let (mut rig, session) = signed_in(Kind::Sessions, None);
    let clients = [MORE_SCOPE, MORE_SCOPE, "Bearer scope=\"admin\""].map(|challenge| {
        let client = rig.call(&session, "write");
        deny_call(&mut rig, challenge);
        client
    });
    rig.give(Ok(None));
    for client in &clients[..2] {
        assert_eq!(rig.error(*client), "The server answered HTTP 403: access is forbidden");
    }
    assert_eq!(rig.needs[2..], [TokenNeed::refused(403, "Bearer scope=\"admin\"", Some("one"))]);
    rig.give(Ok(None));
    assert!(rig.error(clients[2]).contains("403"));
    let client = rig.call(&session, "read");
    rig.answer("read");
    assert_eq!((&*rig.text(client), rig.last("tools/call").token()), ("read", "one"));
}

#[test]
fn a_server_that_takes_no_token_gets_three_asks_for_each_request_of_a_client() {
    for kind in KINDS {
        let mut rig = asking(kind, |_| {});
        for round in 1..=2 {
            let client = rig.call_stateless("echo");
            // The first ask of all is older than the first client.
            for number in 0..3 + usize::from(round == 1) {
                rig.give_token(&format!("bad-{round}-{number}"));
            }
            assert!(rig.error(client).contains("answered HTTP 401"), "{kind:?}");
            let rechecks = keep_giving(&mut rig, HOUR / 1000, None);
            assert_paced(&rechecks);
            rig.needs.retain(|need| !matches!(need, TokenNeed::Recheck { .. }));
            assert_eq!(rig.needs.len(), 1 + 3 * round, "{kind:?}");
        }
    }
}

#[test]
fn a_call_that_no_token_is_good_for_asks_three_times_however_many_others_come() {
    let (mut rig, session) = signed_in(Kind::Stateless, None);
    let client = rig.call(&session, "write");
    for token in ["two", "three", "four"] {
        deny_call(&mut rig, MORE_SCOPE);
        rig.call(&session, "read");
        rig.answer("read");
        rotate(&mut rig, token);
        rig.give_token(token);
    }
    deny_call(&mut rig, MORE_SCOPE);
    assert!(rig.error(client).contains("answered HTTP 403"));
    rig.advance(HOUR);
    assert_eq!(rig.needs.len(), 4);
}

#[test]
fn an_error_is_shown_until_a_later_request_gets_a_token() {
    for (kind, is_first) in KINDS.into_iter().flat_map(|kind| [(kind, true), (kind, false)]) {
        let mut rig = asking(kind, |_| {});
        let client = rig.call_stateless("echo");
        if !is_first {
            rig.give(Ok(None));
        }
        rig.give(Err("run login".into()));
        assert_eq!(rig.error(client), NO_LOGIN);
        assert_eq!(rig.logged("no token for the server"), 1);
        rig.advance(59_000);
        let status = rig.status();
        assert_eq!((&status["state"], rig.asks.len()), (&json!("failed"), 0));
        assert!(status.to_string().contains("needs a token: run login"), "{status}");
        let client = rig.call_stateless("echo");
        rig.give_token("one");
        rig.answer("done");
        assert_eq!((&*rig.text(client), &rig.status()["state"]), ("done", &json!("ready")));
    }
}

#[test]
fn an_error_fails_the_calls_of_a_session_and_not_the_session() {
    for kind in KINDS {
        let (mut rig, session) = signed_in(kind, None);
        rotate(&mut rig, "two");
        let clients = [rig.call(&session, "sent"), rig.call(&session, "unsent")];
        rig.give(Err("run login".into()));
        assert_eq!(clients.map(|client| rig.error(client)), [NO_LOGIN; 2]);
        rig.advance(59_000);
        assert_eq!(rig.needs.len(), 2);
        let client = rig.call(&session, "echo");
        rig.give_token("two");
        rig.answer("done");
        assert_eq!(rig.text(client), "done");
    }
}

#[test]
fn after_an_error_no_person_is_bothered_and_a_token_is_still_found_with_no_client() {
    for kind in KINDS {
        let (mut rig, session) = signed_in(kind, None);
        rotate(&mut rig, "two");
        rig.call(&session, "echo");
        rig.give(Err("run login".into()));
        assert_paced(&keep_giving(&mut rig, HOUR / 1000, None));
        assert!(rig.needs[2..].iter().all(|need| *need == recheck(Some("one"))));
        assert!((10..20).contains(&rig.needs.len()), "{kind:?}: {:?}", rig.needs);
        assert!(rig.status().to_string().contains("needs a token: run login"));
        rig.advance(300_000);
        rig.give_token("two");
        assert_eq!(rig.status()["state"], "ready");
    }
}

#[test]
fn a_host_hears_that_its_token_is_refused_with_no_client_and_no_error() {
    for kind in KINDS {
        for fresh_for in [None, Some(Duration::from_secs(30))] {
            let mut rig = asking(kind, |setup| setup.wants = Some("two"));
            assert_paced(&keep_giving(&mut rig, 3600, Some(&AccessToken::new("one", fresh_for))));
            assert_eq!(rig.status()["state"], "failed");
            assert_eq!(rig.needs.last(), Some(&recheck(Some("one"))));
            keep_giving(&mut rig, 300, Some(&AccessToken::new("two", fresh_for)));
            assert_eq!(rig.status()["state"], "ready", "{kind:?}");
        }
    }
}

#[test]
fn a_server_that_was_down_with_its_issuer_is_soon_in_use_again() {
    for kind in KINDS {
        let mut rig = asking(kind, |_| {});
        rig.remote.is_down = true;
        rig.give(Err("its issuer is down".into()));
        rig.advance(40_000);
        rig.remote.is_down = false;
        // The pause after an error has 20 s left, and the pause between probes doubles.
        assert_eq!(keep_giving(&mut rig, 45, Some(&AccessToken::new("one", None))).len(), 1);
        assert_eq!(rig.needs, [TokenNeed::Request, recheck(None)]);
        assert_eq!(rig.status()["state"], "ready", "{kind:?}");
    }
}

#[test]
fn a_client_that_comes_during_a_recheck_has_its_own_ask() {
    for kind in KINDS {
        let (mut rig, session) = signed_in(kind, None);
        rotate(&mut rig, "two");
        rig.call(&session, "echo");
        rig.give(Err("run login".into()));
        rig.advance(300_000);
        let client = rig.call(&session, "echo");
        rig.give(Ok(None));
        assert_eq!(
            rig.needs[2..],
            [recheck(Some("one")), TokenNeed::refused(401, CHALLENGE, Some("one"))]
        );
        rig.give_token("two");
        rig.answer("done");
        assert_eq!(rig.text(client), "done");
    }
}

#[test]
fn a_token_that_no_header_can_carry_is_an_error() {
    for secret in ["", "secret\r\nX-Admin: yes", "secret two", "secret\0", "secret\u{e9}"] {
        let mut rig = asking(Kind::Stateless, |_| {});
        let client = rig.call_stateless("echo");
        rig.give_token(secret);
        assert!(rig.error(client).ends_with("characters that a header cannot carry"));
        assert_eq!((rig.remote.history(), rig.logged("secret")), (vec![], 0));
    }
}

#[test]
fn no_token_is_shown() {
    let mut rig = asking(Kind::Sessions, |setup| setup.wants = Some("s3cret"));
    rig.give_token("s3cret");
    let session = rig.open();
    let client = rig.call(&session, "echo");
    deny_call(&mut rig, "Bearer error_description=\"s3cret is too weak\"");
    let while_held = rig.debug_output();
    rig.give(Ok(None));
    for shown in [while_held, rig.debug_output(), rig.error(client), rig.status().to_string()] {
        assert!(!shown.contains("s3cret"), "{shown}");
    }
}

#[test]
fn a_stream_that_ends_with_its_token_is_resumed_with_the_next_for_as_long_as_that_works() {
    for fresh_for in [None, Some(Duration::from_secs(50))] {
        let (mut rig, session) = signed_in(Kind::Sessions, fresh_for);
        let listener = rig.send(&Request::new("GET", "/mcp").session(&session));
        for round in 1..=10 {
            rig.advance(60_000);
            let (stream, token) = (rig.last("GET"), format!("token-{round}"));
            let notice = rpc::notification("notifications/tools/list_changed", json!({}));
            rotate(&mut rig, &token);
            rig.serve(|remote| {
                remote.write(&stream, &format!("id: {round}\ndata: {notice}\n\n"));
                remote.write(&stream, "");
            });
            rig.advance(1000);
            rig.give(Ok(Some(AccessToken::new(&token, fresh_for))));
            let next = rig.last("GET");
            assert_eq!((next.token(), next.session()), (&*token, stream.session()));
            assert_eq!(next.header("Last-Event-ID"), Some(&*round.to_string()));
        }
        assert_eq!((rig.methods(listener).len(), rig.needs.len()), (10, 11));
    }
}

#[test]
fn a_listen_or_a_session_of_sse_that_ends_with_its_token_begins_again_with_the_next() {
    for (kind, name) in [(Kind::Stateless, "subscriptions/listen"), (Kind::Sse, "GET")] {
        let (mut rig, session) = signed_in(kind, None);
        let subscribe = rpc::request(1, "resources/subscribe", json!({"uri": "file:///a"}));
        rig.exchange(&Request::post(subscribe).session(&session));
        for round in 1..=10 {
            let (stream, token) = (rig.last(name), format!("token-{round}"));
            rotate(&mut rig, &token);
            rig.serve(|remote| remote.write(&stream, ""));
            rig.advance(60_000);
            rig.give_token(&token);
            let restored = rig.last(if kind == Kind::Sse { "resources/subscribe" } else { name });
            assert_eq!(restored.token(), token);
            assert!(restored.message.to_string().contains("file:///a"));
            rig.advance(60_000);
        }
        assert_eq!(rig.needs.len(), 11);
    }
}

#[test]
fn what_may_have_changed_between_two_listens_is_announced() {
    let (mut rig, session) = signed_in(Kind::Stateless, None);
    let stream = rig.send(&Request::listen(&session));
    let subscribe = rpc::request(1, "resources/subscribe", json!({"uri": "file:///a"}));
    rig.exchange(&Request::post(subscribe).session(&session));
    rig.advance(60_000);
    let listens = rig.all("subscriptions/listen");
    rig.serve(|remote| {
        for listen in &listens {
            let result = json!({"resultType": "complete"});
            remote.say(listen, &rpc::result(listen.message["id"].clone(), result));
        }
    });
    assert_eq!(rig.messages(stream).len(), 0);
    rig.advance(2000);
    let notices = rig.messages(stream);
    assert!(notices.iter().any(|it| it["method"] == "notifications/tools/list_changed"));
    assert_eq!(notices.iter().filter(|it| it["params"]["uri"] == "file:///a").count(), 1);
}

#[test]
fn a_plain_403_does_not_wait_for_another_call_s_scope() {
    let (mut rig, session) = signed_in(Kind::Sessions, None);
    let clients = [MORE_SCOPE, ""].map(|challenge| {
        let client = rig.call(&session, "write");
        deny_call(&mut rig, challenge);
        client
    });
    assert_eq!(rig.error(clients[1]), "The server answered HTTP 403: access is forbidden");
    rig.give(Ok(None));
}

#[test]
fn streams_that_no_token_opens_do_not_go_on_bothering_a_person() {
    for kind in KINDS {
        let (mut rig, session) = signed_in(kind, None);
        rig.send(&Request::new("GET", "/mcp").session(&session));
        rotate(&mut rig, "never");
        rig.serve(|remote| remote.restart());
        for number in 0..120 {
            rig.advance(10_000);
            if !rig.asks.is_empty() {
                rig.give_token(&format!("bad-{number}"));
            }
        }
        let all = rig.needs.len();
        rig.needs.retain(|need| !matches!(need, TokenNeed::Recheck { .. }));
        assert!((2..=4).contains(&rig.needs.len()), "{kind:?}: {:?}", rig.needs);
        assert!(all - rig.needs.len() <= 20, "{kind:?}: {all} asks in 20 minutes");
    }
}

#[test]
fn a_first_stream_that_no_token_opens_is_tried_again() {
    let mut rig = asking(Kind::Sessions, |setup| setup.held = vec!["GET"]);
    rig.give_token("one");
    let session = rig.open();
    let listener = rig.send(&Request::listen(&session));
    let deny = |rig: &mut Rig| {
        let stream = rig.last("GET");
        rig.serve(|remote| remote.deny(&stream, 401, CHALLENGE));
    };
    deny(&mut rig);
    rig.give_token("one");
    deny(&mut rig);
    assert!(rig.asks.is_empty());
    rig.remote.held.clear();
    rig.advance(119_999);
    assert_eq!(rig.all("GET").len(), 2);
    rig.advance(1);
    assert_eq!(rig.all("GET").len(), 3);
    assert!(rig.methods(listener).contains(&"notifications/tools/list_changed".into()));
}

#[test]
fn a_reload_sends_no_token_to_another_url() {
    let (mut rig, session) = signed_in(Kind::Sessions, None);
    let held = rig.call(&session, "write");
    deny_call(&mut rig, MORE_SCOPE);
    rig.reload("https://remote.example/other");
    assert!(rig.error(held).contains("answered HTTP 403"));
    let delete = rig.last("DELETE");
    assert_eq!((&*delete.target, delete.token()), ("/mcp", "one"));
    rig.give_token("late");
    assert!(rig.remote.received.iter().all(|it| it.target == "/mcp"));
    assert_eq!(rig.needs[2..], [TokenNeed::Request]);
    rotate(&mut rig, "two");
    rig.give_token("two");
    let client = rig.call(&session, "echo");
    rig.answer("done");
    assert_eq!(rig.text(client), "done");
    assert!(rig.remote.received.iter().all(|it| (it.target == "/other") == (it.token() == "two")));
}

#[test]
fn a_restart_at_the_same_url_keeps_its_ask() {
    let mut rig = asking(Kind::Sessions, |_| {});
    let client = rig.call_stateless("echo");
    rig.reload("https://remote.example/mcp");
    rig.give_token("one");
    rig.answer("done");
    assert_eq!((&*rig.text(client), rig.needs.len()), ("done", 1));
}
