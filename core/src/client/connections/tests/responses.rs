//! How responses are read.

use super::*;

/// The events of a response that is followed by a clean close, and whether its connection was kept
/// until then. Neither may depend on where the response is split.
fn read(response: &str) -> (String, bool) {
    let read_pieces = |pieces: &mut dyn Iterator<Item = &[u8]>| {
        let mut host = Host::new();
        let (_, socket) = host.start(post());
        pieces.for_each(|piece| host.receive(socket, piece));
        let is_kept = host.http.role(socket) == Some(Role::Idle);
        host.close(socket, None);
        let events = host.events();
        host.assert_holds_nothing();
        (events, is_kept)
    };
    let bytes = response.as_bytes();
    let whole = read_pieces(&mut [bytes].into_iter());
    assert_eq!(read_pieces(&mut bytes.chunks(1)), whole, "{response:?}");
    for at in 0..bytes.len() {
        let mut halves = [&bytes[..at], &bytes[at..]].into_iter();
        assert_eq!(read_pieces(&mut halves), whole, "{response:?} at {at}");
    }
    whole
}

#[test]
fn every_spelling_of_a_response_reads_the_same() {
    let starts = [
        "HTTP/1.1 200 OK\r\n",
        "\r\nHTTP/1.1  200\n",
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 \nContent-Length: 9\n\nHTTP/1.1 200 \u{e9}\r\n",
    ];
    let headers = [
        "Content-Type: application/json\r\nMcp-Session-Id: s\r\n",
        "content-type:Application/JSON; charset=utf-8 \nMCP-SESSION-ID :\ts, s\nX: a\r\n b\r\n",
    ];
    let ends = [
        ("Content-Length: 5\r\n\r\nhello", true),
        ("Content-Length: 5, 5\nContent-Length: 05\nContent-Encoding: identity\n\nhello", true),
        ("Transfer-Encoding: Chunked\r\n\r\n2;a=b\r\nhe\r\n03\r\nllo\r\n0\r\nX: y\r\n\r\n", true),
        ("Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n5\r\nhello\r\n0\r\n\r\n", false),
        ("Content-Length: 5\r\nConnection: x, Close\r\n\r\nhello", false),
        ("Content-Length: 5\r\n\r\nhelloHTTP/1.1 200 OK\r\n\r\n", false),
        ("\r\nhello", false),
    ];
    for start in starts {
        for headers in headers {
            for (end, is_kept) in ends {
                let response = [start, headers, end].concat();
                assert_eq!(read(&response), ("200 Json s|hello|end".into(), is_kept), "{response}");
            }
        }
    }
}

#[test]
fn the_head_says_whether_there_is_a_body_and_a_next_request() {
    let gzip = "Content-Encoding: gzip\r\nContent-Length: 1\r\n\r\nx";
    for (response, events, is_kept) in [
        ("1.0 200 OK\r\nContent-Length: 1\r\n\r\na", "200 Other|a", false),
        ("1.0 200 OK\r\nContent-Length: 1\r\nConnection: keep-alive\r\n\r\na", "200 Other|a", true),
        ("1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n", "202 Other|", true),
        ("1.1 204 No Content\r\n\r\n", "204 Other|", true),
        ("1.1 304 Not Modified\r\nContent-Length: 7\r\n\r\n", "304 Other|", false),
        ("1.1 307 No Location\r\nContent-Length: 0\r\n\r\n", "307 Other|", true),
        ("1.1 200 OK\r\nContent-Type: text/event-stream;a=b\r\n\r\n:", "200 Events|:", false),
        ("1.1 200 OK\r\nMcp-Session-Id: a\r\n b\r\n\r\n", "200 Other|", false),
        (&format!("1.1 404 Not Found\r\n{gzip}"), "404 Other|", false),
    ] {
        assert_eq!(read(&format!("HTTP/{response}")), (format!("{events}|end"), is_kept));
    }
}

#[test]
fn a_faulty_response_fails_and_says_why() {
    let with = |rest: &str| format!("HTTP/1.1 200 OK\r\n{rest}");
    for (response, why) in [
        (String::new(), "|lost: it closed the connection without an answer"),
        ("SSH-2.0-x".into(), "|lost: its answer is not HTTP/1"),
        ("\x15\x03\x01".into(), "must begin with https://"),
        ("HTTP/1.1 20 OK\r\n\r\n".into(), "malformed"),
        ("HTTP/1.1 099 OK\r\n\r\n".into(), "malformed"),
        ("HTTP/1.1 101 Switching\r\n\r\n".into(), "another protocol"),
        (with("no colon\r\n\r\n"), "malformed"),
        (with("Content-Len"), "|lost: its response was cut short"),
        (with("Content-Length: 3\r\n\r\nab"), "200 Other|ab|lost: its response was cut short"),
        (format!("{STREAM}1\r\na\r\n0\r\n"), "200 Other|a|lost: its response was cut short"),
        (format!("{STREAM}1\r\nab"), "200 Other|a|lost: its chunked body is malformed"),
        (with("Content-Length: 1\r\nContent-Length: 2\r\n\r\nab"), "Content-Length"),
        (with("Content-Length: 1, 2\r\n\r\nab"), "Content-Length"),
        (with("Content-Length: -1\r\nContent-Length: 1\r\n\r\na"), "Content-Length"),
        (with("Transfer-Encoding: gzip, chunked\r\n\r\n"), "Transfer-Encoding"),
        (with("Transfer-Encoding: chunked, chunked\r\n\r\n"), "Transfer-Encoding"),
        (with("Content-Encoding: br\r\n\r\n"), "Content-Encoding"),
    ] {
        let (events, is_kept) = read(&response);
        assert!(events.contains("|lost") && events.contains(why), "{response:?}: {events}");
        assert!(!is_kept);
    }
}

#[test]
fn a_head_may_take_head_bytes_and_no_more() {
    let head_of = |length: usize| format!("HTTP/1.1 204 {}\r\n\r\n", "x".repeat(length - 17));
    assert_eq!(read(&head_of(256)).0, "204 Other||end");
    assert_eq!(read(&head_of(257)).0, "|lost: its response's head is past head_bytes (256)");
}

#[test]
fn a_body_that_ends_at_the_close_is_not_whole_after_a_reset() {
    let mut host = Host::new();
    let (_, socket) = host.start(post());
    host.receive(socket, "HTTP/1.0 200 OK\r\n\r\na");
    host.close(socket, Some("connection reset"));
    assert_eq!(host.events(), "200 Other|a|lost: connection reset");
}

#[test]
fn a_response_may_come_before_the_end_of_its_request() {
    for (status, writes_on) in [(413, false), (200, true)] {
        let mut host = Host::new();
        host.send(post());
        let socket = host.connect();
        host.http.written(host.now, socket, 5);
        host.receive(socket, format!("HTTP/1.1 {status} X\r\nContent-Length: 1\r\n\r\n"));
        assert_eq!(!host.http.output(socket).is_empty(), writes_on);
        host.receive(socket, "a");
        assert_eq!(host.events(), format!("{status} Other|a|end"));
        assert_eq!(host.io(), [HttpIo::Close(socket)]);
        host.assert_holds_nothing();
    }
}

#[test]
fn a_pause_holds_from_the_head_to_the_end() {
    let mut host = Host::new();
    let (fetch, socket) = host.start(post());
    host.http.set_paused(fetch, true);
    assert_eq!(host.io(), []);
    host.receive(socket, STREAM);
    host.http.set_paused(fetch, true);
    host.http.set_paused(fetch, false);
    host.http.set_paused(fetch, true);
    host.receive(socket, "0\r\n\r\n");
    host.http.set_paused(fetch, true);
    let pair = [HttpIo::PauseRead(socket), HttpIo::ResumeRead(socket)];
    assert_eq!(host.io(), [pair.clone(), pair].concat());
}

#[test]
fn one_get_returns_its_status_and_a_body_of_up_to_body_bytes() {
    for (body, expected) in [
        ("12345678", Ok((503, b"12345678".to_vec()))),
        ("123456789", Err("its response is past body_bytes (8)".into())),
    ] {
        let mut host = Host::new();
        let mut get = SingleRequest::get(&mut host.http, host.now, (*host.server).clone());
        let socket = host.connect();
        assert!(host.write(socket).starts_with("GET /a/mcp?key=secret HTTP/1.1\r\n"));
        host.receive(socket, "HTTP/1.1 503 X\r\n\r\n");
        assert_eq!(get.poll(&mut host.http), None);
        host.receive(socket, body);
        host.close(socket, None);
        assert_eq!(get.poll(&mut host.http), Some(expected));
        host.assert_holds_nothing();
    }
}
