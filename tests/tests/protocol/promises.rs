//! The founding promises. `Rig::ask` fails unless the answer comes with no time passing.

use crate::rig::*;

/// A session whose `initialize` is pending, and whose id the client has from the response head.
fn pending_initialize(rig: &mut Rig) -> (ConnectionId, CallId, String) {
    rig.holds_initialize = true;
    let (post, call) = rig.hold(&initialize(V2025_11));
    rig.holds_initialize = false;
    rig.wait(millis(250));
    (post, call, rig.seen(post).header("mcp-session-id").unwrap().into())
}

fn answer_initialize(rig: &mut Rig, call: CallId) {
    let result = json!({"protocolVersion": V2025_11, "instructions": "late"});
    rig.app(|endpoint| endpoint.respond(call, Ok(result.into()))).unwrap();
}

fn assert_others_are_served(rig: &mut Rig, old: &Session) {
    assert_eq!(rig.ask(&old.post(rpc::ping(1))).reply()["result"], json!({}));
    let new = rig.session(V2025_11);
    assert_eq!(text_of(&rig.ask(&new.post(echo(1, "now"))).reply()), "now");
}

#[test]
fn p1_a_pending_initialize_delays_no_other_session() {
    let mut rig = Rig::new();
    let old = rig.session(V2025_11);
    let (post, call, _) = pending_initialize(&mut rig);
    assert_others_are_served(&mut rig, &old);
    rig.wait(seconds(3));
    answer_initialize(&mut rig, call);
    assert_eq!(rig.take(post).reply()["result"]["instructions"], "late");
}

#[test]
fn p1_a_call_a_get_a_resume_or_a_full_outbox_delays_no_other_session() {
    let mut rig = Rig::new();
    let (old, waiting) = (rig.session(V2025_11), rig.session(V2025_11));
    let (post, call) = rig.hold(&waiting.post(slow(1)));
    assert_others_are_served(&mut rig, &old);

    let get = rig.start(&Request::listen(&waiting.id));
    assert_others_are_served(&mut rig, &old);

    rig.note(call, "first");
    let resume = Request::resume(&waiting.id, rig.seen(post).last_event_id().unwrap());
    rig.disconnect(post);
    let resumed = rig.start(&resume);
    assert_eq!(rig.seen(resumed).status, 200);
    assert_others_are_served(&mut rig, &old);

    rig.stop_reading(get);
    rig.fill(waiting.handle);
    assert_others_are_served(&mut rig, &old);
}

#[test]
fn p2_closing_never_waits_for_a_pending_initialize() {
    for by_client in [true, false] {
        let mut rig = Rig::new();
        let (post, call, id) = pending_initialize(&mut rig);
        if by_client {
            assert_eq!(rig.ask(&Request::delete(&id)).status, 200);
        } else {
            let session = rig.last_call().session().unwrap();
            rig.app(|endpoint| endpoint.close_session(session, CloseReason::Application)).unwrap();
        }
        assert_eq!((rig.closes().len(), rig.usage().sessions), (1, 0));
        answer_initialize(&mut rig, call);
        assert_eq!(rig.take(post).reply()["result"]["instructions"], "late");
        assert_eq!(rig.ask(&Request::post(rpc::ping(1)).session(&id)).status, 404);
    }
}

#[test]
fn p2_an_initialize_that_has_lost_both_its_session_and_its_post_is_cancelled() {
    for is_busy in [false, true] {
        let mut rig = Rig::new();
        let (post, call, id) = pending_initialize(&mut rig);
        rig.is_busy = is_busy;
        rig.ask(&Request::delete(&id));
        rig.disconnect(post);
        rig.is_busy = false;
        rig.settle();
        assert_eq!((rig.cancelled(), rig.usage().calls), (vec![call], 0));
    }
}

#[test]
fn p3_what_was_accepted_before_the_close_is_delivered_before_it() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    rig.events.truncate(1);
    rig.is_busy = true;
    rig.ask(&session.post(rpc::notification("first", json!({}))));
    let quick = rig.start(&session.post(echo(1, "answered")));
    let unfinished = rig.start(&session.post(slow(2)));
    rig.ask(&session.post(rpc::notification("last", json!({}))));
    assert_eq!(rig.ask(&Request::delete(&session.id)).status, 200);
    assert_eq!(rig.ask(&session.post(rpc::notification("too late", json!({})))).status, 404);

    rig.is_busy = false;
    rig.settle();
    let order = rig.pick(|event| {
        Some(match event {
            Event::SessionOpened(_) => "opened".into(),
            Event::Notification(notification) => notification.method().to_owned(),
            Event::Call(call) => call.name()?.into_owned(),
            Event::Cancelled(_) => "cancelled".into(),
            Event::SessionClosed(..) => "closed".into(),
            other => panic!("{other:?}"),
        })
    });
    assert_eq!(order, ["opened", "first", "echo", "slow", "last", "cancelled", "closed"]);
    assert_eq!(text_of(&rig.take(quick).reply()), "answered");
    assert_error(&rig.take(unfinished), 200, -32603);
}

#[test]
fn p4_overlapping_closes_fire_once_and_every_delete_gets_200() {
    let mut rig = Rig::with(|config| config.limits.session_idle = seconds(5));
    let session = rig.session(V2025_11);
    let get = rig.start(&Request::listen(&session.id));
    rig.is_busy = true;
    for _ in 0..3 {
        assert_eq!(rig.ask(&Request::delete(&session.id)).status, 200);
    }
    rig.disconnect(get);
    rig.wait(seconds(10));
    let again = rig.app(|endpoint| endpoint.close_session(session.handle, CloseReason::Evicted));
    assert_eq!(again, Err(Gone));
    rig.app(Endpoint::shut_down);
    assert_eq!(rig.ask(&Request::delete(&session.id)).status, 200);
    rig.is_busy = false;
    rig.settle();
    assert_eq!(rig.closes(), [CloseReason::Deleted]);
}

#[test]
fn p4_a_tombstone_answers_only_delete_and_only_for_a_minute() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    rig.wait(seconds(30 * 60));
    assert_eq!(rig.closes(), [CloseReason::Expired]);
    assert_eq!(rig.ask(&session.post(rpc::ping(1))).status, 404);
    assert_eq!(rig.ask(&Request::listen(&session.id)).status, 404);
    rig.wait(seconds(59));
    assert_eq!(rig.ask(&Request::delete(&session.id)).status, 200);
    rig.wait(seconds(1));
    assert_eq!(rig.ask(&Request::delete(&session.id)).status, 404);
}

#[test]
fn p4_tombstones_are_bounded_in_number() {
    let mut rig = Rig::with(|config| config.limits.sessions = 2);
    for _ in 0..50 {
        let session = rig.session(V2025_11);
        rig.ask(&Request::delete(&session.id));
        assert_eq!(rig.ask(&Request::delete(&session.id)).status, 200);
    }
    assert_eq!(rig.usage().tombstones, 8);
}

#[test]
fn p5_a_client_receives_only_its_own_notifications() {
    let mut rig = Rig::new();
    let sessions = [rig.session(V2025_11), rig.session(V2025_06)];
    let gets = sessions.each_ref().map(|session| rig.start(&Request::listen(&session.id)));
    let posts = sessions.each_ref().map(|session| rig.hold(&session.post(slow(1))));
    for at in [1, 0] {
        rig.note(sessions[at].handle, &format!("session {at}"));
        rig.note(posts[at].1, &format!("call {at}"));
    }
    for at in [0, 1] {
        assert_eq!(said(rig.drain(gets[at])), [format!("session {at}")]);
        assert_eq!(said(rig.drain(posts[at].0)), [format!("call {at}")]);
    }
}

#[test]
fn p6_after_termination_a_fresh_session_has_another_id_and_works() {
    let mut rig = Rig::new();
    let first = rig.session(V2025_11);
    let (_, stale_call) = rig.hold(&first.post(slow(1)));
    rig.ask(&Request::delete(&first.id));

    let second = rig.session(V2025_11);
    assert_ne!(first.id, second.id);
    let (post, call) = rig.hold(&second.post(slow(1)));
    assert_eq!(rig.ask(&first.post(rpc::ping(1))).status, 404);
    assert_eq!(rig.ask(&Request::delete(&first.id)).status, 200);
    assert_eq!(rig.try_note(first.handle, "stale"), Err(SendError::Gone));
    assert_eq!(rig.app(|endpoint| endpoint.respond(stale_call, text_result("stale"))), Err(Gone));
    rig.finish(call, "fresh");
    assert_eq!(said(rig.take(post).messages()), ["fresh"]);
}

#[test]
fn p7_one_server_serves_every_transport_at_once() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    let (stream, url) = rig.sse_session(V2024_11, json!({}));
    let stdio = rig.connect_stdio();

    let (post, streamable) = rig.hold(&session.post(slow(1)));
    let (_, legacy) = rig.hold(&Request::sse_post(&url, slow(1)));
    let (lone, stateless) = rig.hold(&Request::stateless(slow(1)));
    rig.send_line(stdio, rpc::stateless(slow(1)));
    let piped = rig.last_call().id();
    for (call, text) in [(piped, "d"), (stateless, "c"), (legacy, "b"), (streamable, "a")] {
        rig.finish(call, text);
    }
    let replies =
        [rig.take(post).messages(), rig.drain(stream), rig.take(lone).messages(), rig.drain(stdio)];
    assert_eq!(replies.map(said), [["a"], ["b"], ["c"], ["d"]]);
}
