//! A client that leaves one of its streams unread.

use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use crate::rig::Rig;
use crate::server::{Kind, Received, Remote};

const FLOOD: usize = 50;

fn tight(kind: Kind, is_stateful: bool) -> (Rig, String) {
    let mut rig = Rig::with(kind, |setup| {
        setup.config.limits.stream_bytes = 4096;
        setup.settings.stateful = is_stateful;
    });
    let session = rig.open();
    (rig, session)
}

/// Says more than a client's stream holds, and then `last`, all in one read.
fn flood(remote: &mut Remote, stream: &Received, last: &str) {
    let params = json!({"level": "error", "data": "x".repeat(1000)});
    let log = format!("data: {}\n\n", rpc::notification("notifications/message", params));
    remote.write(stream, &(log.repeat(FLOOD) + last));
}

/// A call whose client does not read what the server floods it with.
fn unread_call(rig: &mut Rig, session: &str, last: fn(&Received) -> String) -> (usize, Received) {
    let (client, call) = (rig.call(session, "talk"), rig.last("tools/call"));
    rig.stall(client, true);
    rig.serve(|remote| {
        remote.stream(&call);
        flood(remote, &call, &last(&call));
    });
    (client, call)
}

fn result(call: &Received) -> String {
    format!("data: {}\n\n", call.text_result("last"))
}

#[test]
fn an_unread_call_holds_up_no_other_of_its_session() {
    for kind in [Kind::Sessions, Kind::Stateless] {
        let (mut rig, session) = tight(kind, false);
        let (slow, talker) = unread_call(&mut rig, &session, |_| String::new());
        rig.serve(|remote| {
            flood(remote, &talker, "");
            remote.write(&talker, &result(&talker));
        });
        let client = rig.call(&session, "echo");
        rig.answer("done");
        assert_eq!(rig.text(client), "done");
        let (client, call) = (rig.call(&session, "echo"), rig.last("tools/call"));
        rig.serve(|remote| remote.cut(&call));
        assert!(rig.error(client).contains("may have run"), "{}", rig.error(client));
        assert_eq!(rig.paused, [talker.socket]);
        rig.stall(slow, false);
        assert_eq!((rig.messages(slow).len(), &*rig.text(slow)), (2 * FLOOD + 1, "last"));
    }
}

#[test]
fn an_unread_get_holds_up_no_call() {
    let (mut rig, session) = tight(Kind::Sessions, false);
    let (listener, stream) = (rig.send(&Request::listen(&session)), rig.last("GET"));
    rig.stall(listener, true);
    rig.serve(|remote| (0..2).for_each(|_| flood(remote, &stream, "")));
    let client = rig.call(&session, "echo");
    rig.answer("done");
    assert_eq!((&*rig.text(client), &rig.paused[..]), ("done", &[stream.socket][..]));
    rig.stall(listener, false);
    assert_eq!(rig.messages(listener).len(), 2 * FLOOD);
}

#[test]
fn in_sse_a_result_stays_behind_what_came_before_it() {
    let (mut rig, session) = tight(Kind::Sse, false);
    let (client, call) = (rig.call(&session, "talk"), rig.last("tools/call"));
    let stream = rig.last("GET");
    rig.stall(client, true);
    rig.serve(|remote| flood(remote, &stream, &result(&call)));
    rig.stall(client, false);
    assert_eq!((rig.messages(client).len(), &*rig.text(client)), (FLOOD + 1, "last"));
}

#[test]
fn a_result_that_waits_outlasts_its_remote_session() {
    for is_stateful in [false, true] {
        let (mut rig, session) = tight(Kind::Sessions, is_stateful);
        let (slow, _) = unread_call(&mut rig, &session, result);
        rig.serve(|remote| remote.restart());
        rig.advance(2000);
        rig.stall(slow, false);
        assert_eq!((rig.messages(slow).len(), &*rig.text(slow)), (FLOOD + 1, "last"));
    }
}

#[test]
fn a_question_that_waits_is_not_asked_once_its_remote_session_is_lost() {
    let (mut rig, session) = tight(Kind::Sessions, false);
    let (listener, stream) = (rig.send(&Request::listen(&session)), rig.last("GET"));
    rig.stall(listener, true);
    let question = rpc::request(7, "elicitation/create", json!({"message": "Well?"}));
    rig.serve(|remote| flood(remote, &stream, &format!("data: {question}\n\n")));
    rig.remote.sessions.clear();
    let client = rig.call(&session, "echo");
    rig.answer("done");
    assert_eq!(rig.text(client), "done");
    rig.stall(listener, false);
    let heard = [rig.methods(listener), rig.methods(client)].concat();
    assert_eq!(heard.iter().filter(|it| *it == "notifications/message").count(), FLOOD);
    assert!(!heard.contains(&"elicitation/create".into()), "{heard:?}");
}
