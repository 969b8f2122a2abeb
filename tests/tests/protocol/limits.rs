//! Limits on sizes, counts and times. Those on buffered bytes are in `budgets`.

use crate::rig::*;

fn hello() -> Request {
    Request::stateless(echo(1, "hello"))
}

#[test]
fn a_head_may_have_32_kib_however_it_arrives() {
    let mut rig = Rig::new();
    let padded = |size: usize| {
        let room = size - hello().header("X", "").head().len();
        hello().header("X", &"x".repeat(room))
    };
    for piece in [1, 1000, MIB] {
        let [fits, too_long] = [32 * KIB, 32 * KIB + 1].map(|size| {
            let connection = rig.connect();
            padded(size)
                .to_bytes()
                .chunks(piece)
                .for_each(|bytes| rig.send_bytes(connection, bytes));
            rig.take(connection)
        });
        assert_eq!(fits.status, 200);
        assert_limit(&too_long, 431, "head_bytes");
    }
}

#[test]
fn a_body_past_16_mib_is_refused_as_soon_as_its_length_is_known() {
    let mut rig = Rig::new();
    let declared = |length: &str| hello().header("Content-Length", length).raw_body("");
    for request in [
        declared("16777217"),
        declared(&"9".repeat(30)),
        declared("16777217").header("Expect", "100-continue"),
        hello().chunked(1).raw_body("1\r\n \r\n1000000\r\n"),
    ] {
        assert_limit(&rig.ask(&request), 413, "body_bytes");
    }
}

#[test]
fn a_refused_client_may_go_on_sending_for_a_while_at_no_cost() {
    let mut rig = Rig::new();
    let connection = rig.start(&hello().header("Content-Length", "999999999"));
    assert_eq!(rig.take(connection).header("connection"), Some("close"));
    for _ in 0..9 {
        rig.send_bytes(connection, vec![b'x'; MIB]);
        rig.wait(seconds(1));
        // Closing on unread input would reset the connection, and could destroy the refusal.
        assert!(!rig.is_closed(connection) && !rig.is_paused(connection));
        assert_eq!(rig.usage().buffered_bytes, 0);
    }
    rig.wait(seconds(1));
    assert!(rig.is_closed(connection));
}

#[test]
fn memory_follows_the_bytes_received_and_not_the_length_declared() {
    let mut rig = Rig::new();
    let sized = hello().header("Content-Length", "16777216").raw_body("");
    for request in [sized, hello().chunked(1).raw_body("1000000\r\n")] {
        let connection = rig.start(&request);
        for received in 1..100 {
            rig.send_bytes(connection, [b' '; KIB]);
            assert!(
                (received * KIB..=(2 * received + 1) * KIB).contains(&rig.usage().buffered_bytes)
            );
        }
        rig.disconnect(connection);
    }
}

/// Going over what has arrived for each piece would take terabytes of reads, and never end.
#[test]
fn the_largest_body_can_arrive_in_tiny_pieces() {
    let mut rig = Rig::new();
    let mut body = hello().body;
    body.resize(16 * MIB, b' ');
    let chunked = hello().body(&body[..2 * MIB]).chunked(16);
    for request in [hello().body(body), chunked] {
        let connection = rig.connect();
        for piece in request.to_bytes().chunks(32) {
            rig.server.receive(rig.now, connection, piece);
        }
        rig.settle();
        assert_eq!(text_of(&rig.take(connection).reply()), "hello");
    }
}

#[test]
fn json_may_nest_128_deep() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    let nested = |depth: usize| {
        let (open, close) = ("[".repeat(depth - 2), "]".repeat(depth - 2));
        session.post(format!(
            r#"{{"jsonrpc":"2.0","id":1,"method":"ping","params":{{"a":{open}{close}}}}}"#
        ))
    };
    assert_eq!(rig.ask(&nested(128)).status, 200);
    assert_eq!(rig.ask(&session.post(echo(1, &"[{\"".repeat(500)))).status, 200);
    for depth in [129, 200_000] {
        assert_limit(&rig.ask(&nested(depth)), 400, "json_depth");
    }
}

#[test]
fn a_head_has_ten_seconds_however_it_trickles() {
    let mut rig = Rig::new();
    let (fresh, reused) = (rig.connect(), rig.start(&hello()));
    rig.take(reused);
    for byte in hello().head().chunks(1).take(10) {
        assert!(rig.is_silent(fresh) && rig.is_silent(reused));
        rig.send_bytes(fresh, byte);
        rig.send_bytes(reused, byte);
        rig.wait(seconds(1));
    }
    for connection in [fresh, reused] {
        assert_limit(&rig.take(connection), 408, "head_timeout");
        assert!(rig.has_ended(connection));
    }
}

#[test]
fn a_body_may_be_slow_but_may_not_stall() {
    let mut rig = Rig::new();
    let connection = rig.start(&hello().raw_body(""));
    for _ in 0..5 {
        rig.wait(seconds(29));
        rig.send_bytes(connection, " ");
    }
    assert!(rig.is_silent(connection));
    rig.wait(seconds(30));
    assert_limit(&rig.take(connection), 408, "body_timeout");
}

#[test]
fn an_idle_connection_is_closed_but_one_that_waits_for_a_call_is_not() {
    let mut rig = Rig::new();
    let idle = rig.start(&hello());
    rig.take(idle);
    let (waiting, _) = rig.hold(&Request::stateless(slow(1)).header("Accept", "application/json"));
    rig.wait(seconds(119));
    assert!(!rig.has_ended(idle));
    rig.wait(seconds(1));
    assert!(rig.is_closed(idle) && rig.is_silent(idle));
    rig.wait(seconds(3600));
    assert!(!rig.has_ended(waiting));
}

#[test]
fn connections_past_the_limit_are_told_so_and_take_nobodys_place() {
    let mut rig = Rig::with(|config| config.limits.connections = 2);
    let [first, _, refused] = [(); 3].map(|()| rig.connect());
    assert_limit(&rig.take(refused), 503, "connections");
    for _ in 0..100 {
        rig.connect();
    }
    assert!(rig.usage().connections <= 4);
    rig.disconnect(first);
    assert_eq!(rig.ask(&hello()).status, 200);
}

#[test]
fn sessions_are_limited_over_all_transports() {
    let mut rig = Rig::with(|config| config.limits.sessions = 2);
    let session = rig.session(V2025_11);
    rig.sse_session(V2024_11, json!({}));
    for request in [initialize(V2025_11), Request::sse()] {
        assert_limit(&rig.ask(&request), 503, "sessions");
    }
    assert_eq!(rig.ask(&hello()).status, 200);
    rig.ask(&Request::delete(&session.id));
    rig.session(V2025_11);
}

#[test]
fn calls_are_limited_in_each_session_and_overall() {
    let mut rig =
        Rig::with(|config| (config.limits.calls_per_session, config.limits.calls) = (2, 3));
    let (greedy, other) = (rig.session(V2025_03), rig.session(V2025_11));
    let batch = json!([rpc::ping(1), rpc::ping(2), rpc::ping(3)]);
    assert_limit(&rig.ask(&greedy.post(batch)), 400, "calls_per_session");
    rig.hold(&greedy.post(slow(1)));
    rig.hold(&greedy.post(slow(2)));
    let refusal = rig.ask(&greedy.post(slow(3)));
    assert_limit(&refusal, 429, "calls_per_session");
    assert_eq!(refusal.reply()["id"], 3);
    rig.hold(&other.post(slow(1)));
    assert_limit(&rig.ask(&hello()), 503, "calls");

    assert_eq!(rig.ask(&greedy.post(rpc::ping(4))).status, 200);
    rig.ask(&greedy.post(rpc::cancel(1)));
    rig.hold(&greedy.post(slow(3)));
}

#[test]
fn subscriptions_are_limited_in_both_eras() {
    let mut rig = Rig::with(|config| config.limits.subscriptions = 2);
    let session = rig.session(V2025_11);
    let post = |method, uri| session.post(rpc::request(1, method, json!({"uri": uri})));
    for uri in ["a:1", "a:2", "a:2"] {
        assert_eq!(rig.ask(&post("resources/subscribe", uri)).status, 200);
    }
    assert_limit(&rig.ask(&post("resources/subscribe", "a:3")), 429, "subscriptions");
    rig.ask(&post("resources/unsubscribe", "a:1"));
    assert_eq!(rig.ask(&post("resources/subscribe", "a:3")).status, 200);
    let many = listen(1, json!({"resourceSubscriptions": ["a:1", "a:2", "a:3"]}));
    assert_limit(&rig.ask(&Request::stateless(many)), 429, "subscriptions");
}

#[test]
fn a_session_keeps_few_spent_streams_and_an_unread_result_outlasts_them() {
    let mut rig = Rig::with(|config| config.limits.streams_per_session = 3);
    let session = rig.session(V2025_11);
    let (post, call) = rig.hold(&session.post(slow(1)));
    rig.wait(millis(250));
    let resume = Request::resume(&session.id, rig.seen(post).last_event_id().unwrap());
    rig.disconnect(post);
    rig.finish(call, "unread");
    for _ in 0..50 {
        rig.ask(&session.post(rpc::call(2, "announce", json!({}))));
        rig.start(&Request::listen(&session.id));
    }
    assert!(rig.usage().streams <= 6, "{:?}", rig.usage());
    assert_eq!(said(rig.ask(&resume).messages()), ["unread"]);
}
