//! Event streams: holding the head, listening, resuming, priming and polling.

use crate::rig::*;

fn event_ids(response: &Response) -> Vec<String> {
    response.events.iter().filter_map(|event| event.id.clone()).collect()
}

#[test]
fn a_quick_result_is_json_and_a_slow_one_becomes_a_stream() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    let quick = rig.ask(&session.post(echo(1, "")));
    assert_eq!(quick.header("content-type"), Some("application/json"));
    let (post, _) = rig.hold(&session.post(slow(2)));
    assert!(rig.is_silent(post));
    rig.wait(millis(250));
    assert!(rig.seen(post).is_sse());
}

#[test]
fn each_message_goes_to_the_newest_open_get_alone() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    rig.note(session.handle, "before any");
    let older = rig.start(&Request::listen(&session.id));
    let newer = rig.start(&Request::listen(&session.id));
    rig.note(session.handle, "both open");
    assert_eq!(said(rig.drain(newer)), ["both open"]);
    rig.disconnect(newer);
    rig.note(session.handle, "one left");
    assert_eq!(said(rig.drain(older)), ["before any", "one left"]);
    rig.ask(&Request::delete(&session.id));
    assert!(rig.seen(older).complete);
}

#[test]
fn a_resume_from_any_event_is_the_exact_suffix_of_that_one_stream() {
    for version in [V2025_03, V2025_06, V2025_11] {
        let mut rig = Rig::new();
        let session = rig.session(version);
        let get = rig.start(&Request::listen(&session.id));
        let (post, call) = rig.hold(&session.post(slow(1)));
        let (sibling, sibling_call) = rig.hold(&session.post(slow(2)));
        for note in ["a", "b"] {
            rig.note(call, note);
            rig.note(sibling_call, "sibling");
            rig.note(session.handle, "get");
        }
        let ids = event_ids(&rig.seen(post));
        rig.disconnect(post);
        rig.note(call, "in the gap");
        rig.finish(call, "result");
        assert_eq!(rig.cancelled(), []);

        let all = ["a", "b", "in the gap", "result"];
        for (back, id) in ids.iter().rev().enumerate() {
            let resumed = rig.ask(&Request::resume(&session.id, id));
            assert_eq!(said(resumed.messages()), all[2 - back..]);
        }
        let others = [event_ids(&rig.seen(get)), event_ids(&rig.seen(sibling))].concat();
        assert!(ids.len() >= 2 && ids.iter().all(|id| !others.contains(id)));
        assert_eq!(said(rig.drain(get)), ["get"; 2]);
        assert_eq!(said(rig.drain(sibling)), ["sibling"; 2]);
    }
}

#[test]
fn a_resume_takes_over_from_a_connection_that_still_looks_alive() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    let old = rig.start(&Request::listen(&session.id));
    let resume = Request::resume(&session.id, rig.seen(old).last_event_id().unwrap());
    rig.note(session.handle, "lost on the way");
    let new = rig.start(&resume);
    rig.note(session.handle, "later");
    assert_eq!(said(rig.take(old).messages()), ["lost on the way"]);
    rig.disconnect(old);
    rig.note(session.handle, "last");
    assert_eq!(said(rig.drain(new)), ["lost on the way", "later", "last"]);
}

#[test]
fn an_event_id_that_is_unknown_or_of_another_session_gets_400() {
    let mut rig = Rig::new();
    let (mine, theirs) = (rig.session(V2025_11), rig.session(V2025_11));
    let [my_get, their_get] = [&mine, &theirs].map(|s| rig.start(&Request::listen(&s.id)));
    rig.note(theirs.handle, "secret");
    let my_id = event_ids(&rig.seen(my_get)).remove(0);
    let invented = [format!("{my_id}9"), "nonsense".into(), "-".into(), "9".repeat(40)];
    for id in event_ids(&rig.seen(their_get)).into_iter().chain(invented) {
        assert_error(&rig.ask(&Request::resume(&mine.id, &id)), 400, -32600);
    }
    rig.note(mine.handle, "untouched");
    assert_eq!(said(rig.drain(my_get)), ["untouched"]);
}

#[test]
fn the_replay_log_is_bounded_in_bytes_and_never_leaves_a_gap() {
    let mut rig = Rig::with(|config| config.limits.stream_bytes = 8 * KIB);
    let session = rig.session(V2025_11);
    let (post, call) = rig.hold(&session.post(slow(1)));
    let mut sent: Vec<_> = (0..50).map(|number| format!("{number:01024}")).collect();
    sent.iter().for_each(|note| rig.note(call, note));
    rig.finish(call, "result");
    sent.push("result".into());
    assert!(rig.usage().buffered_bytes < 10 * KIB);

    let mut statuses = Vec::new();
    for (at, id) in event_ids(&rig.take(post)).iter().enumerate() {
        let resumed = rig.ask(&Request::resume(&session.id, id));
        if resumed.status == 200 {
            assert_eq!(said(resumed.messages()), sent[at..]);
        }
        statuses.push(resumed.status);
    }
    statuses.dedup();
    assert_eq!(statuses, [400, 200]);
}

#[test]
fn the_replay_log_is_bounded_in_age_whether_or_not_its_stream_is_open() {
    for stays_open in [true, false] {
        let mut rig = Rig::new();
        let session = rig.session(V2025_11);
        let get = rig.start(&Request::listen(&session.id));
        let resume = Request::resume(&session.id, rig.seen(get).last_event_id().unwrap());
        rig.note(session.handle, "old");
        if !stays_open {
            rig.disconnect(get);
        }
        rig.wait(seconds(5 * 60 + 16));
        assert_error(&rig.ask(&resume), 400, -32600);
    }
}

#[test]
fn only_2025_11_25_gets_the_priming_event() {
    let mut rig = Rig::with(|config| config.retry = millis(750));
    for version in [V2024_11, V2025_03, V2025_06, V2025_11] {
        let session = rig.session(version);
        let streams = [rig.start(&Request::listen(&session.id)), rig.start(&session.post(slow(1)))];
        rig.wait(millis(250));
        for events in streams.map(|stream| rig.seen(stream).events) {
            let shape: Vec<_> =
                events.iter().map(|e| (e.id.is_some(), e.retry, e.data.as_deref())).collect();
            let expected = (version == V2025_11).then_some((true, Some(750), Some("")));
            assert_eq!(shape, Vec::from_iter(expected));
        }
    }
}

#[test]
fn polling_ends_each_connection_and_loses_nothing() {
    let mut rig = Rig::with(|config| config.poll_after = Some(seconds(5)));
    let (session, older) = (rig.session(V2025_11), rig.session(V2025_06));
    let (unpolled, _) = rig.hold(&older.post(slow(1)));
    let (mut connection, call) = rig.hold(&session.post(slow(1)));
    let mut heard = Vec::new();
    for note in [Some("a"), None, Some("b")] {
        rig.wait(seconds(6));
        let part = rig.take(connection);
        heard.extend(part.messages());
        note.into_iter().for_each(|note| rig.note(call, note));
        connection = rig.start(&Request::resume(&session.id, part.last_event_id().unwrap()));
    }
    rig.finish(call, "result");
    heard.extend(rig.take(connection).messages());
    assert_eq!(said(heard), ["a", "b", "result"]);
    assert!(!rig.seen(unpolled).complete);
}

#[test]
fn every_connection_that_the_application_releases_says_where_to_resume() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    let (mut connection, call) = rig.hold(&session.post(slow(1)));
    for _ in 0..3 {
        rig.app(|endpoint| endpoint.release_connection(call)).unwrap();
        let part = rig.take(connection);
        assert_eq!(part.events.len(), 1);
        connection = rig.start(&Request::resume(&session.id, part.last_event_id().unwrap()));
    }
    rig.finish(call, "result");
    assert_eq!(said(rig.take(connection).messages()), ["result"]);
}

#[test]
fn a_resume_of_a_cancelled_call_is_told_to_stop() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    let (post, _) = rig.hold(&session.post(slow(1)));
    rig.wait(millis(250));
    rig.ask(&session.post(rpc::cancel(1)));
    let resume = Request::resume(&session.id, rig.take(post).last_event_id().unwrap());
    assert_eq!(rig.ask(&resume).status, 204);
}

#[test]
fn progress_and_logs_go_on_the_stream_of_their_call() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    let get = rig.start(&Request::listen(&session.id));
    let (asked, call) = rig.hold(&session.post(rpc::with_meta(slow(1), "progressToken", 0)));
    let (unasked, other) = rig.hold(&session.post(slow(2)));
    for call in [call, other] {
        rig.app(|endpoint| endpoint.progress(call, 1.0, Some(2.5), Some("half"))).unwrap();
    }
    let expected = json!({"progressToken": 0, "progress": 1, "total": 2.5, "message": "half"});
    assert_eq!(rig.drain(asked), [rpc::notification("notifications/progress", expected)]);
    assert!(rig.is_silent(unasked));
    let announced = rig.ask(&session.post(rpc::call(3, "announce", json!({"text": "hi"}))));
    assert_eq!(said(announced.messages()), ["hi", "hi"]);
    assert!(rig.drain(get).is_empty());
}

#[test]
fn a_quiet_stream_has_its_head_at_once_and_a_comment_every_15_seconds() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_06);
    let requests =
        [Request::listen(&session.id), Request::sse(), Request::stateless(listen(1, json!({})))];
    for stream in requests.map(|request| rig.start(&request)) {
        let head = rig.seen(stream);
        assert_eq!(head.header("cache-control"), Some("no-cache, no-transform"));
        assert_eq!(head.header("x-accel-buffering"), Some("no"));
        rig.drain(stream);
        rig.wait(seconds(150));
        assert_eq!(rig.seen(stream).events.iter().filter(|event| event.comment).count(), 10);
    }
}

#[test]
fn a_result_is_written_together_with_the_end_of_its_stream() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    let (post, call) = rig.hold(&session.post(slow(1)));
    rig.note(call, "streaming");
    rig.stop_reading(post);
    rig.finish(call, "result");
    assert!(rig.server.output(post).ends_with(b"}}\n\n\r\n0\r\n\r\n"));
    rig.read_again(post);
    rig.take(post);
    rig.send(post, &session.post(echo(2, "again")));
    assert_eq!(text_of(&rig.take(post).reply()), "again");
}

#[test]
fn any_text_stays_inside_its_one_event() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    let breaks = "\n\n\r\r\n\u{b}\u{c}\u{1c}\u{85}\u{2028}\u{2029}\0";
    let text = format!("{breaks}data: x{breaks}id: 9…¨©\\\u{2028}");
    let response =
        rig.ask(&session.post(rpc::call(text.as_str(), "announce", json!({"text": text}))));
    assert_eq!(said(response.messages()), [text.as_str(); 2]);
    assert_eq!(response.reply()["id"], text);

    let (post, call) = rig.hold(&session.post(slow(1)));
    let pretty: Json = "{\r\n\r\n\"data\":\n\n\"spread\"\r}".parse().unwrap();
    rig.app(|endpoint| endpoint.notify(call, NOTE, Some(&pretty))).unwrap();
    assert_eq!(said(rig.drain(post)), ["spread"]);
}
