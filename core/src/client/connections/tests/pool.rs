//! Which connection a request gets, and for how long either is waited for.

use super::*;
use crate::client::connections::pool::{MOST_CONNECTING, MOST_SPARE};

#[test]
fn the_connection_that_was_used_last_is_used_next_and_only_for_its_origin() {
    let mut host = Host::new();
    let [older, newer] = host.kept();
    for socket in [newer, older] {
        host.send(post());
        host.write(socket);
    }
    host.receive(older, OK);
    host.server = Arc::new(RemoteServer::new("http://mcp.example:443").unwrap());
    host.send(post());
    assert!(matches!(&host.io()[..], [HttpIo::Connect(_, to)] if to == host.server.origin()));
}

#[test]
fn an_idle_connection_is_closed_before_its_server_would_close_it() {
    for (header, millis) in
        [("X: y", 4000), ("Keep-Alive: max=9, Timeout=3", 2000), ("Keep-Alive: timeout=60", 4000)]
    {
        let mut host = Host::new();
        let (_, socket) = host.start(post());
        host.receive(socket, format!("HTTP/1.1 204 X\r\n{header}\r\n\r\n"));
        host.pass(millis - 1);
        assert_eq!((host.events(), host.io()), ("204 Other||end".into(), vec![]));
        host.pass(1);
        assert_eq!(host.io(), [HttpIo::Close(socket)]);
        host.assert_holds_nothing();
    }
}

#[test]
fn a_connection_past_its_idle_time_is_not_used_even_if_the_timer_is_late() {
    let mut host = Host::new();
    let [socket] = host.kept();
    host.now = host.now + Duration::from_secs(4);
    host.send(post());
    assert!(matches!(host.io()[..], [HttpIo::Close(old), HttpIo::Connect(..)] if old == socket));
}

#[test]
fn spare_connections_are_bounded() {
    let mut host = Host::new();
    let started = [(); MOST_SPARE + 1].map(|()| host.start(post()));
    for (fetch, _) in started {
        host.http.finish(host.now, fetch);
    }
    assert_eq!(host.io(), [HttpIo::Close(started[MOST_SPARE].1)]);
    let (_, last) = host.start(post());
    for (_, socket) in started {
        host.receive(socket, OK);
    }
    host.receive(last, OK);
    assert_eq!(host.io(), [HttpIo::Close(started[0].1)]);
}

#[test]
fn bytes_that_answer_nothing_close_their_connection() {
    let mut host = Host::new();
    let [older, newer] = host.kept();
    host.receive(older, "HTTP/1.1 408 X\r\n\r\n");
    assert_eq!(host.io(), [HttpIo::Close(older)]);
    host.send(post());
    host.receive(newer, "HTTP/1.1 408 X\r\n\r\n");
    assert!(matches!(host.io()[..], [HttpIo::Close(old), HttpIo::Connect(..)] if old == newer));
    assert_eq!(host.events(), "");
}

#[test]
fn a_request_that_meets_a_dead_connection_is_sent_again_only_if_that_is_harmless() {
    for (request, written, is_sent_again) in
        [(post(), 0, true), (post(), 1, false), (get(), 9, true)]
    {
        let mut host = Host::new();
        let [older, newer] = host.kept();
        host.send(request);
        let whole = host.http.output(newer).to_vec();
        host.http.written(host.now, newer, written);
        host.close(newer, Some("connection reset"));
        assert_eq!(host.http.poll_io(), Some(HttpIo::Close(older)));
        if is_sent_again {
            let fresh = host.connect();
            assert_eq!(host.write(fresh).as_bytes(), whole);
            host.close(fresh, Some("connection reset"));
        }
        assert_eq!(host.events(), "|lost: connection reset");
        host.assert_holds_nothing();
    }
}

#[test]
fn a_request_is_repeated_once_and_never_after_a_part_of_its_answer() {
    let mut host = Host::new();
    let [first, second] = host.kept();
    for socket in [second, first] {
        host.send(get());
        host.write(socket);
    }
    host.close(first, None);
    assert_eq!(host.connects().len(), 1);
    host.receive(second, OK);
    host.write(second);
    host.close(second, Some("reset"));
    assert_eq!(host.events(), "200 Other|ok|end|lost: reset");

    let mut host = Host::new();
    let [socket] = host.kept();
    host.send(get());
    host.write(socket);
    host.receive(socket, "H");
    host.close(socket, Some("reset"));
    assert_eq!(host.events(), "|lost: reset");
}

#[test]
fn a_server_that_closes_each_new_connection_is_not_tried_for_ever() {
    let mut host = Host::new();
    host.send(get());
    let socket = host.connect();
    host.close(socket, Some("reset"));
    assert_eq!(host.events(), "|unsent: reset");
    host.assert_holds_nothing();
}

#[test]
fn waiting_requests_take_whichever_connection_comes_free_in_their_order() {
    let mut host = Host::new();
    let (_, busy) = host.start(post());
    let numbered =
        |number: usize| HttpRequest { body: vec![format!("#{number}").into()], ..post() };
    let fetches: Vec<_> = (0..100).map(|number| host.send(numbered(number))).collect();
    let connecting = host.connects();
    assert_eq!(connecting.len(), MOST_CONNECTING);
    host.http.abort(fetches[1]);
    host.receive(busy, OK);
    assert!(host.write(busy).ends_with("#0"));
    host.http.connected(host.now, connecting[5]);
    assert!(host.http.output(connecting[5]).ends_with(b"#2"));
    assert!(matches!(host.io()[..], [HttpIo::Write(_), HttpIo::Connect(..)]));
}

#[test]
fn all_that_wait_fail_within_one_round_of_connecting() {
    let mut host = Host::new();
    for _ in 0..100 {
        host.send(post());
    }
    let connecting = host.connects();
    host.close(connecting[0], Some("refused"));
    assert_eq!(host.events(), "|unsent: refused".repeat(100 - (MOST_CONNECTING - 1)));
    host.pass(9999);
    assert_eq!(host.io(), []);
    host.pass(1);
    assert_eq!(host.events(), "|unsent: connecting timed out".repeat(MOST_CONNECTING - 1));
    let closes = host.io();
    assert_eq!(closes.len(), MOST_CONNECTING - 1);
    assert!(connecting[1..].iter().all(|&socket| closes.contains(&HttpIo::Close(socket))));
    host.assert_holds_nothing();
}

#[test]
fn connecting_takes_no_longer_than_head_timeout() {
    let mut host = Host::new();
    host.http.limits.head_timeout = Duration::from_secs(1);
    host.send(post());
    host.pass(1000);
    assert_eq!(host.events(), "|unsent: connecting timed out");
}

#[test]
fn a_later_request_is_not_failed_by_the_connection_of_an_earlier_one() {
    let mut host = Host::new();
    host.send(post());
    host.pass(9000);
    host.send(get());
    let [first, second] = host.connects()[..] else { panic!() };
    host.pass(1000);
    assert_eq!(host.events(), "|unsent: connecting timed out");
    assert_eq!(host.io(), [HttpIo::Close(first)]);
    host.http.connected(host.now, second);
    assert!(host.write(second).starts_with("GET"));
}

#[test]
fn a_server_may_read_slowly_but_may_not_stop() {
    let mut host = Host::new();
    let [socket] = host.kept();
    host.send(get());
    for _ in 0..3 {
        host.pass(29_999);
        host.http.written(host.now, socket, 1);
    }
    assert_eq!(host.events(), "");
    host.pass(30_000);
    assert_eq!(host.events(), "|lost: it has stopped reading the request (body_timeout)");
    assert_eq!(host.io(), [HttpIo::Close(socket)]);
    host.assert_holds_nothing();
}

#[test]
fn only_a_head_that_was_given_a_timeout_has_one() {
    let hasty = || HttpRequest { head_timeout: Some(Duration::from_secs(2)), ..post() };
    let mut host = Host::new();
    host.start(post());
    let (_, socket) = host.start(hasty());
    host.receive(socket, STREAM);
    assert_eq!((host.events(), host.http.next_deadline()), ("200 Other|".into(), None));

    let (_, socket) = host.start(hasty());
    host.receive(socket, "HTTP/1.1 102 Processing\r\n\r\n");
    host.pass(1000);
    host.send(hasty());
    host.connects();
    host.pass(1000);
    assert_eq!(host.events(), "|lost: it did not answer in time");
    assert_eq!(host.io(), [HttpIo::Close(socket)]);
    host.pass(1000);
    assert_eq!(host.events(), "|unsent: connecting timed out");
}

#[test]
fn an_aborted_request_has_no_further_event() {
    let mut host = Host::new();
    let (fetch, socket) = host.start(post());
    host.receive(socket, STREAM);
    host.http.abort(fetch);
    assert_eq!(host.io(), [HttpIo::Close(socket)]);
    host.http.abort(fetch);
    host.http.finish(host.now, fetch);
    host.http.set_paused(fetch, true);
    host.http.connected(host.now, socket);
    host.http.written(host.now, socket, 1);
    host.receive(socket, OK);
    host.close(socket, None);
    host.assert_holds_nothing();
}

#[test]
fn a_finished_request_leaves_its_connection_if_the_rest_is_short_and_soon() {
    let long = format!("10001\r\n{}\r\n", "x".repeat(0x10001));
    for (rest, millis, is_kept) in [("1\r\na\r\n", 999, true), ("", 1000, false), (&long, 0, false)]
    {
        let mut host = Host::new();
        let (fetch, socket) = host.start(post());
        host.receive(socket, STREAM);
        host.http.finish(host.now, fetch);
        host.pass(millis);
        host.receive(socket, format!("{rest}0\r\n\r\n"));
        assert_eq!(host.events(), "");
        if is_kept {
            host.send(post());
            host.write(socket);
        } else {
            assert_eq!(host.io(), [HttpIo::Close(socket)]);
        }
    }
}

#[test]
fn calls_in_any_order_keep_the_invariants_and_end_each_request_once() {
    let answers = [OK, STREAM, "0\r\n\r\n", "HTTP/1.1 307 X\r\nLocation: /b\r\n\r\n", "HT", "?"];
    for seed in 1..=300u64 {
        let mut state = seed;
        let mut below = |count: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as usize % count.max(1)
        };
        let (mut host, mut open, mut sockets) = (Host::new(), Vec::new(), Vec::new());
        for _ in 0..150 {
            let fetch = open.get(below(open.len())).copied();
            let socket = sockets.iter().rev().nth(below(4)).copied();
            match (below(16), fetch, socket) {
                (0..3, ..) => {
                    let head_timeout = [None, Some(Duration::from_secs(3))][below(2)];
                    let request = if below(2) == 0 { get() } else { post() };
                    open.push(host.send(HttpRequest { head_timeout, ..request }));
                }
                (3..5, _, Some(socket)) => host.http.connected(host.now, socket),
                (5..8, _, Some(socket)) => host.http.written(host.now, socket, [1, 999][below(2)]),
                (8..11, _, Some(socket)) => host.receive(socket, answers[below(answers.len())]),
                (11, _, Some(socket)) => host.close(socket, [None, Some("reset")][below(2)]),
                (12, Some(fetch), _) => host.http.set_paused(fetch, below(2) == 0),
                (13, Some(fetch), _) => {
                    open.retain(|&other| other != fetch);
                    match below(2) {
                        0 => host.http.abort(fetch),
                        _ => host.http.finish(host.now, fetch),
                    }
                }
                _ => host.pass([1, 900, 5000][below(3)]),
            }
            for io in host.io() {
                if let HttpIo::Connect(socket, _) = io {
                    sockets.push(socket);
                }
            }
            while let Some((fetch, event)) = host.http.poll_event() {
                assert!(open.contains(&fetch), "seed {seed}: {event:?} after the end");
                if matches!(event, HttpEvent::End | HttpEvent::Failed(_)) {
                    open.retain(|&other| other != fetch);
                }
            }
        }
        assert_eq!(host.http.fetches.len(), open.len(), "seed {seed}");
        open.into_iter().for_each(|fetch| host.http.abort(fetch));
        host.pass(10_000);
        host.io();
        host.assert_holds_nothing();
    }
}
