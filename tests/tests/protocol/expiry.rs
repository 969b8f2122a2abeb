//! Tokens that expire, and a list of tokens beside the host's verdicts.

use crate::rig::*;

fn rig() -> Rig {
    let mut rig = Rig::new();
    rig.app(|endpoint| endpoint.set_authentication(Authentication::Host));
    rig.token = Some("ann@100");
    rig
}

#[test]
fn a_get_ends_with_its_token_and_is_resumed_with_the_next() {
    let mut rig = rig();
    let session = rig.session(V2025_11);
    let stream = rig.start(&Request::listen(&session.id));
    rig.wait(seconds(99));
    rig.note(session.handle, "in time");
    // Whoever has the stream may not be whoever has the new token.
    rig.token = Some("ann@200");
    assert_eq!(rig.ask(&session.post(echo(1, "a"))).status, 200);
    rig.wait(seconds(1));
    rig.note(session.handle, "later");
    let ended = rig.take(stream);
    assert_eq!(said(ended.messages()), ["in time"]);

    let resume = Request::resume(&session.id, ended.last_event_id().unwrap());
    let stream = rig.start(&resume);
    assert_eq!(said(rig.drain(stream)), ["later"]);
    rig.token = Some("ann@100");
    assert_eq!(rig.ask(&resume).status, 401);
    assert_eq!(rig.closes(), []);
}

#[test]
fn a_token_that_has_expired_is_due_for_a_host_that_holds_its_timers() {
    let mut rig = rig();
    let session = rig.session(V2025_11);
    let stream = rig.start(&Request::listen(&session.id));
    rig.wait(seconds(99));
    let (held, now) = (rig.now + seconds(2), rig.now + seconds(3));
    rig.server.endpoint_mut().set_clocks(now, now);
    rig.server.endpoint_mut().hold_timers(held);
    assert!(rig.server.next_deadline().unwrap() <= held);
    rig.wait(seconds(3));
    assert_eq!(rig.take(stream).status, 200);
    rig.server.endpoint_mut().hold_timers(now + Duration::MAX);
}

#[test]
fn a_get_that_cannot_be_resumed_ends_too_and_the_next_misses_nothing() {
    let mut rig = rig();
    let session = rig.session(V2025_06);
    let stream = rig.start(&Request::listen(&session.id));
    rig.wait(seconds(100));
    assert_eq!(rig.take(stream).status, 200);
    rig.note(session.handle, "between");
    rig.token = Some("ann@200");
    let stream = rig.start(&Request::listen(&session.id));
    assert_eq!(said(rig.drain(stream)), ["between"]);
}

#[test]
fn a_reader_that_has_stalled_gets_nothing_that_came_after_its_token() {
    let mut rig = rig();
    let session = rig.session(V2025_11);
    let stream = rig.start(&Request::listen(&session.id));
    rig.wait(seconds(99));
    rig.stop_reading(stream);
    rig.note(session.handle, "in time");
    rig.wait(seconds(1));
    rig.note(session.handle, "later");
    rig.read_again(stream);
    assert!(!said(rig.take(stream).messages()).contains(&"later".into()));
}

#[test]
fn a_listen_ends_cleanly_with_its_token() {
    let mut rig = rig();
    let (stream, call) =
        rig.hold(&Request::stateless(listen(1, json!({"toolsListChanged": true}))));
    rig.wait(seconds(99));
    assert_eq!(rig.cancelled(), []);
    rig.wait(seconds(1));
    assert_eq!(rig.take(stream).reply()["result"]["resultType"], "complete");
    assert_eq!(rig.cancelled(), [call]);
}

#[test]
fn a_listen_that_is_accepted_after_its_token_has_expired_ends_at_once() {
    let mut rig = rig();
    rig.holds_listen = true;
    let (stream, call) =
        rig.hold(&Request::stateless(listen(1, json!({"toolsListChanged": true}))));
    rig.wait(seconds(200));
    rig.app(|endpoint| endpoint.accept_listen(call, |_| true)).unwrap();
    assert_eq!(rig.take(stream).reply()["result"]["resultType"], "complete");
}

#[test]
fn an_http_sse_session_lasts_as_long_as_its_latest_token() {
    let mut rig = rig();
    let (stream, url) = rig.sse_session(V2024_11, json!({}));
    for token in ["ann@200", "ann@150", "bob@900"] {
        rig.token = Some(token);
        rig.ask(&Request::sse_post(&url, rpc::ping(1)));
    }
    rig.wait(seconds(199));
    assert_eq!(rig.closes(), []);
    rig.wait(seconds(1));
    assert_eq!((rig.take(stream).status, rig.closes()), (200, vec![CloseReason::Revoked]));
}

#[test]
fn a_call_that_can_be_resumed_needs_a_new_token_for_its_result() {
    let mut rig = rig();
    let session = rig.session(V2025_11);
    let (post, call) = rig.hold(&session.post(slow(1)));
    rig.wait(seconds(100));
    let ended = rig.take(post);
    rig.finish(call, "done");
    rig.token = Some("ann@200");
    let resumed = rig.ask(&Request::resume(&session.id, ended.last_event_id().unwrap()));
    assert_eq!(said(resumed.messages()), ["done"]);
}

#[test]
fn any_other_call_that_came_in_time_gets_its_result() {
    let mut rig = rig();
    let session = rig.session(V2025_06);
    let held = [session.post(slow(1)), Request::stateless(slow(1))].map(|it| rig.hold(&it));
    rig.wait(seconds(200));
    for (post, call) in held {
        rig.finish(call, "done");
        assert_eq!(said(rig.take(post).messages()), ["done"]);
    }
}

#[test]
fn a_stream_goes_by_the_wall_clock_and_leaves_no_timer_behind() {
    let mut rig = rig();
    let session = rig.session(V2025_11);
    let [left, stayed] = [(); 2].map(|()| rig.start(&Request::listen(&session.id)));
    rig.disconnect(left);
    rig.server.endpoint().check_invariants();
    // As after the machine has slept.
    rig.app(|endpoint| endpoint.set_clocks(Time::ZERO, Time::ZERO + seconds(500)));
    rig.wait(Duration::ZERO);
    assert_eq!(rig.take(stayed).status, 200);
}

#[test]
fn a_new_list_beside_the_host_revokes_only_those_who_were_in_the_last() {
    let mut rig = Rig::new();
    let set = |rig: &mut Rig, names: &[&str]| {
        let tokens = names.iter().map(|name| Token::new(name, *name)).collect();
        rig.app(|endpoint| endpoint.set_authentication(Authentication::TokensOrHost(tokens)));
    };
    set(&mut rig, &["bob", "cy"]);
    let sessions = ["ann@100", "bob", "cy"].map(|token| {
        rig.token = Some(token);
        (token, rig.session(V2025_11))
    });
    let asked = rig.pick(|it| if let Event::Authenticate(it) = it { it.token() } else { None });
    assert_eq!(asked, ["ann@100"; 2]);
    set(&mut rig, &["cy"]);
    assert_eq!(rig.closes(), [CloseReason::Revoked]);
    for (token, session) in [&sessions[0], &sessions[2]] {
        rig.token = Some(token);
        assert_eq!(rig.ask(&session.post(echo(1, "a"))).status, 200);
    }
}

#[test]
fn in_any_order_of_events_no_get_is_open_past_its_token() {
    const TOKENS: [(&str, u64); 3] = [("ann@20", 20), ("ann@45", 45), ("ann@70", 70)];
    for seed in 0..200_u64 {
        let mut state = seed;
        let mut below = |bound: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as usize % bound
        };
        let mut rig = rig();
        let session = rig.session([V2025_03, V2025_06, V2025_11][below(3)]);
        let (mut gets, mut others) = (Vec::new(), Vec::new());
        for id in 0..40 {
            let (token, expiry) = TOKENS[below(3)];
            rig.token = Some(token);
            match below(10) {
                0 | 1 => gets.push((rig.start(&Request::listen(&session.id)), expiry)),
                2 => others.push(rig.start(&session.post(slow(id)))),
                3 => others.push(rig.start(&Request::stateless(listen(id, json!({}))))),
                4 => gets.push((rig.start(&Request::sse()), expiry)),
                5 if !gets.is_empty() => rig.disconnect(gets.swap_remove(below(gets.len())).0),
                6 if !others.is_empty() => rig.stop_reading(others[below(others.len())]),
                7 if id > 30 => others.push(rig.start(&Request::delete(&session.id))),
                8 => drop(rig.try_note(session.handle, "note")),
                _ => rig.wait(seconds(below(12) as u64)),
            }
            rig.server.endpoint().check_invariants();
            let now = rig.now;
            for (get, _) in gets.extract_if(.., |(_, expiry)| Time::ZERO + seconds(*expiry) <= now)
            {
                // It panics unless the response is whole.
                rig.take(get);
            }
        }
    }
}
