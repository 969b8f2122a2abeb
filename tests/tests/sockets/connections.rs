//! What only a kernel can show: edges, partial writes, half-closes and resets.

use std::io::Write;
use std::net::Shutdown;
use std::thread;
use std::time::Duration;

use crate::server::*;

const MIB: usize = 1024 * 1024;

#[test]
fn a_large_request_and_its_response_cross_many_turns() {
    let (server, text) = (TestServer::start(), "x".repeat(8 * MIB));
    let request = Request::stateless(tool("echo", &text));
    let mut client = server.connect();
    for request in [request.clone(), request.chunked(50_000)] {
        assert!(text_of(&client.exchange(&request).reply()) == text);
    }
}

#[test]
fn a_long_pipeline_behind_a_slow_call_is_paused_and_then_served_in_order() {
    let server = TestServer::start();
    let (mut client, reply) = server.hold(&Request::stateless(tool("wait", "")));
    let text = |number: usize| format!("{number:04000}");
    let pipeline =
        (0..500).flat_map(|number| Request::stateless(tool("echo", &text(number))).to_bytes());
    let (bytes, mut socket) = (pipeline.collect::<Vec<_>>(), client.socket().try_clone().unwrap());
    let writer = thread::spawn(move || {
        socket.write_all(&bytes).unwrap();
        socket.shutdown(Shutdown::Write).unwrap();
    });
    server.session();
    reply.send(Ok("first".into()));
    assert_eq!(text_of(&client.response().reply()), "first");
    for number in 0..500 {
        assert_eq!(text_of(&client.response().reply()), text(number));
    }
    client.wait_closed();
    writer.join().unwrap();
}

#[test]
fn a_client_that_sends_everything_before_it_reads_still_sees_its_refusal() {
    let server = TestServer::with(|config| config.limits.body_bytes = MIB);
    let large = Request::post("").body(vec![b' '; 24 * MIB]);
    for (request, status, limit) in [
        (large.clone(), 413, "body_bytes"),
        (large.chunked(65_536), 413, "body_bytes"),
        (Request::post("{}").header("X", &"x".repeat(8 * MIB)), 431, "head_bytes"),
    ] {
        let response = server.ask(&request);
        assert!(response.status == status && response.text().contains(limit), "{response:?}");
    }
}

#[test]
fn a_half_close_still_gets_its_answer_and_a_disconnect_cancels_only_without_a_session() {
    let server = TestServer::start();
    let (mut client, reply) = server.hold(&post(&server.session(), tool("wait", "")));
    client.socket().shutdown(Shutdown::Write).unwrap();
    let (alone, _unanswered) = server.hold(&Request::stateless(tool("wait", "")));
    drop(alone);
    assert!(matches!(server.next_seen(), Seen::Cancelled));
    reply.send(Ok("kept".into()));
    assert_eq!(text_of(&client.response().reply()), "kept");
}

#[test]
fn a_result_from_the_gap_reaches_the_client_that_resumes() {
    let server = TestServer::start();
    let session = server.session();
    let (mut client, reply) = server.hold(&post(&session, tool("wait", "")));
    let resume = Request::resume(&session, &client.event().id.unwrap());
    drop(client);
    reply.send(Ok("in the gap".into()));
    assert_eq!(text_of(&server.ask(&resume).reply()), "in the gap");
}

#[test]
fn the_cores_timers_wake_a_loop_that_nothing_else_does() {
    let server = TestServer::with(|config| {
        config.limits.head_timeout = Duration::from_secs(1);
        config.limits.session_idle = Duration::from_millis(50);
    });
    server.ask(&Request::post(rpc::initialize(V2025_11, json!({}))));
    assert!(
        matches!(server.next_seen(), Seen::Closing(closed) if closed.reason().as_str() == "expired")
    );
    assert_eq!(server.connect().response().status, 408);
}

#[test]
fn a_graceful_stop_delivers_a_large_result_whole() {
    let server = TestServer::start();
    let (mut client, reply) = server.hold(&post(&server.session(), tool("wait", "")));
    server.shut_down();
    reply.send(Ok("x".repeat(12 * MIB)));
    assert!(matches!(server.next_seen(), Seen::Closing(_)));
    // Longer than the server keeps a connection that has nothing left to write.
    thread::sleep(Duration::from_millis(700));
    assert_eq!(text_of(&client.response().reply()).len(), 12 * MIB);
    assert_eq!(server.stop(), [""; 0]);
}
