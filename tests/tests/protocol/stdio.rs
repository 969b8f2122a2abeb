//! One message on each line, in both eras.

use crate::rig::*;

#[test]
fn a_session_begins_with_initialize_and_ends_with_the_input() {
    let mut rig = Rig::new();
    let stdio = rig.connect_stdio();
    rig.send_line(stdio, rpc::initialize(V2025_06, json!({})));
    assert_eq!(rig.drain(stdio)[0]["result"]["protocolVersion"], V2025_06);
    rig.send_line(stdio, rpc::initialize(V2025_06, json!({})));
    assert_eq!(rig.drain(stdio)[0]["error"]["code"], -32600);
    rig.wait(seconds(2 * 3600));
    rig.send_line(stdio, rpc::call(1, "announce", json!({"text": "a\nb"})));
    rig.app(|endpoint| endpoint.publish(&Topic::Tools));
    assert_eq!(said(rig.drain(stdio)), ["a\nb", "a\nb", "notifications/tools/list_changed"]);
    rig.half_close(stdio);
    assert_eq!(rig.closes(), [CloseReason::Disconnected]);
    assert!(rig.is_closed(stdio));
}

#[test]
fn a_stateless_client_has_no_session_and_cancels_by_id() {
    let mut rig = Rig::new();
    let stdio = rig.connect_stdio();
    rig.send_line(stdio, rpc::stateless(slow(1)));
    let call = rig.last_call();
    rig.send_line(stdio, rpc::stateless(echo(2, "overtakes")));
    rig.send_line(stdio, rpc::cancel(1));
    rig.app(|endpoint| endpoint.publish(&Topic::Tools));
    let replies = rig.drain(stdio);
    assert_eq!((replies.len(), &replies[0]["result"]["resultType"]), (1, &json!("complete")));
    assert_eq!((call.session(), rig.cancelled()), (None, vec![call.id()]));

    rig.send_line(
        stdio,
        rpc::with_meta(rpc::stateless(echo(3, "")), rpc::META_VERSION, "2099-01-01"),
    );
    assert_eq!(rig.drain(stdio)[0]["error"]["code"], -32022);
    rig.send_line(stdio, rpc::initialize(V2025_11, json!({})));
    assert_eq!(rig.drain(stdio)[0]["result"]["protocolVersion"], V2025_11);
}

#[test]
fn lines_may_be_split_anywhere_and_a_bad_one_spoils_no_other() {
    let mut rig = Rig::new();
    let text = format!("\n{}\r\n \r\nnot json\n{{}}\n{}", echo(1, "é"), echo(2, "no newline"));
    for (first, second) in (0..text.len()).map(|at| text.as_bytes().split_at(at)) {
        let stdio = rig.connect_stdio();
        rig.send_bytes(stdio, first);
        rig.send_bytes(stdio, second);
        rig.half_close(stdio);
        let (errors, results): (Vec<_>, _) =
            rig.drain(stdio).into_iter().partition(|m| m["id"].is_null());
        assert_eq!(
            errors.iter().map(|m| &m["error"]["code"]).collect::<Vec<_>>(),
            [-32700, -32600]
        );
        assert_eq!(said(results), ["é", "no newline"]);
    }
}

#[test]
fn at_the_end_of_input_running_calls_have_the_drain_timeout_to_finish() {
    let mut rig = Rig::new();
    let stdio = rig.connect_stdio();
    rig.send_line(stdio, rpc::stateless(slow(1)));
    let finishes = rig.last_call().id();
    rig.send_line(stdio, rpc::stateless(slow(2)));
    rig.half_close(stdio);
    rig.wait(seconds(9));
    rig.finish(finishes, "in time");
    assert_eq!(said(rig.drain(stdio)), ["in time"]);
    rig.wait(seconds(1));
    assert_eq!(rig.drain(stdio)[0]["error"]["code"], -32603);
    assert!(rig.is_closed(stdio));
}

#[test]
fn a_line_past_the_limit_fails_whoever_waits_for_it() {
    let mut rig = Rig::with(|config| config.limits.line_bytes = KIB);
    let stdio = rig.connect_stdio();
    rig.send_line(stdio, rpc::initialize(V2025_11, json!({})));
    let session = rig.last_call().session().unwrap();
    rig.app(|endpoint| endpoint.request(session, "ping", None)).unwrap();
    let ping = rig.drain(stdio).remove(1);
    let long = "x".repeat(100 * KIB);

    rig.send_bytes(stdio, format!(r#"{{"method":"tools/call","params":{{"id":1,"text":"{long}"#));
    assert!(rig.usage().buffered_bytes < 2 * KIB);
    rig.send_line(stdio, r#""},"jsonrpc":"2.0","id":"last"}"#);
    let reply = rig.drain(stdio).remove(0);
    assert!(reply["id"] == "last" && message_of(&reply).contains("`line_bytes`"), "{reply}");

    rig.send_line(stdio, rpc::result(ping["id"].clone(), json!({"text": long})));
    assert!(
        matches!(rig.events.last(), Some(Event::Answer(_, Err(error))) if error.message().contains("line_bytes"))
    );
    rig.send_line(stdio, echo(2, "fine"));
    assert_eq!(said(rig.drain(stdio)), ["fine"]);
}

#[test]
fn a_reader_that_stalls_pauses_its_own_input_and_is_never_timed_out() {
    let mut rig = Rig::with(|config| config.limits.stream_bytes = 4 * KIB);
    let stdio = rig.connect_stdio();
    rig.stop_reading(stdio);
    let mut sent = 0;
    while !rig.is_paused(stdio) {
        assert!(sent < 5000, "never paused");
        rig.send_line(stdio, rpc::ping(sent));
        sent += 1;
    }
    rig.wait(seconds(3600));
    rig.read_again(stdio);
    assert!(!rig.is_paused(stdio));
    assert_eq!(
        rig.drain(stdio),
        (0..sent).map(|id| rpc::result(id, json!({}))).collect::<Vec<_>>()
    );
}
