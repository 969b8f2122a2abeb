//! The founding promises.

use std::thread;

use mcploop_mio::Reply;

use crate::server::*;

fn pending_initialize(server: &TestServer) -> (Client, Reply<()>) {
    let client = server.send(&Request::post(rpc::initialize(V2025_11, json!({"late": {}}))));
    let Seen::Opening(reply) = server.next_seen() else { panic!("expected an initialize") };
    (client, reply)
}

fn assert_works(server: &TestServer, session: &str) {
    assert_eq!(server.ask(&post(session, rpc::ping(1))).reply()["result"], json!({}));
    assert_eq!(text_of(&server.ask(&post(session, tool("echo", "works"))).reply()), "works");
}

#[test]
fn p1_a_pending_initialize_delays_no_other_session() {
    let server = TestServer::start();
    let old = server.session();
    let (mut pending, reply) = pending_initialize(&server);
    assert_works(&server, &old);
    assert_works(&server, &server.session());
    reply.send(Ok(()));
    assert_works(&server, pending.response().header("mcp-session-id").unwrap());
}

#[test]
fn p1_a_call_a_get_a_resume_or_a_full_outbox_delays_no_other_session() {
    let server = TestServer::start();
    let (old, waiting) = (server.session(), server.session());
    let (mut call, reply) = server.hold(&post(&waiting, tool("wait", "")));
    let mut resumed = server.send(&Request::resume(&waiting, &call.event().id.unwrap()));
    let mut unread = server.send(&Request::listen(&waiting));
    assert_eq!((resumed.head().status, unread.head().status), (200, 200));
    // More than the kernel takes, so that the outbox stays full.
    for _ in 0..16 {
        let flooded = server.ask(&post(&waiting, tool("flood", "")));
        assert_eq!(text_of(&flooded.reply()), "Some(Err(Full))");
    }
    assert_works(&server, &old);
    assert_works(&server, &server.session());
    reply.send(Ok("late".into()));
    assert_eq!(text_of(&resumed.response().reply()), "late");
}

#[test]
fn p2_closing_never_waits_for_a_pending_initialize() {
    let server = TestServer::start();
    let (mut pending, reply) = pending_initialize(&server);
    let session = pending.head().header("mcp-session-id").unwrap().to_owned();
    assert_eq!(server.ask(&Request::delete(&session)).status, 200);
    assert!(matches!(server.next_seen(), Seen::Closing(_)));
    reply.send(Ok(()));
    assert_eq!(pending.response().reply()["result"]["protocolVersion"], V2025_11);
    assert_eq!(server.ask(&post(&session, rpc::ping(1))).status, 404);
}

#[test]
fn p3_what_was_accepted_before_the_close_is_delivered_before_it() {
    let server = TestServer::start();
    let session = server.session();
    let mut client = server.connect();
    for number in 0..100 {
        client.send(&post(&session, rpc::notification(&number.to_string(), json!({}))));
    }
    client.send(&Request::delete(&session));
    for number in 0..100 {
        assert!(
            matches!(server.next_seen(), Seen::Notified(method) if method == number.to_string())
        );
    }
    let statuses: Vec<_> = (0..=100).map(|_| client.response().status).collect();
    assert_eq!(statuses, [&[202; 100][..], &[200]].concat());
    drop(client);
    assert_eq!(server.stop(), ["deleted"]);
}

#[test]
fn p4_overlapping_deletes_all_get_200_while_the_one_clean_up_goes_on() {
    let server = TestServer::start();
    let session = server.session();
    let mut get = server.send(&Request::listen(&session));
    get.head();
    let delete = Request::delete(&session);
    let deletes: Vec<_> = (0..16).map(|_| server.send(&delete)).collect();
    let Seen::Closing(clean_up) = server.next_seen() else { panic!("expected a close") };
    for mut client in deletes {
        assert_eq!(client.response().status, 200);
    }
    assert!(get.response().messages().is_empty());
    assert_eq!(server.ask(&post(&session, rpc::ping(1))).status, 404);

    // A stop waits for the clean-up, and does not begin a second.
    server.shut_down();
    drop(clean_up);
    assert_eq!(server.stop(), [""; 0]);
}

#[test]
fn p5_a_client_receives_only_its_own_notifications() {
    let server = TestServer::start();
    let announce = |address, name: usize| {
        let mut client = Client::connect(address);
        let session = client.initialize(V2025_11);
        let mut get = Client::start(address, &Request::listen(&session));
        get.head();
        for round in 0..25 {
            let text = format!("{name} {round}");
            let messages = client.exchange(&post(&session, tool("announce", &text))).messages();
            assert_eq!((messages.len(), &messages[0]["params"]["data"]), (2, &json!(text)));
        }
        client.exchange(&Request::delete(&session));
        assert!(get.response().messages().is_empty());
    };
    let address = server.address;
    let clients = [0, 1, 2, 3].map(|name| thread::spawn(move || announce(address, name)));
    clients.into_iter().for_each(|client| client.join().unwrap());
}

#[test]
fn p6_after_termination_a_fresh_connection_has_another_id_and_works() {
    let server = TestServer::start();
    let first = server.session();
    assert_eq!(server.ask(&Request::delete(&first)).status, 200);
    let second = server.session();
    assert_ne!(first, second);
    assert_works(&server, &second);
    assert_eq!(server.ask(&post(&first, rpc::ping(1))).status, 404);
    assert_ne!(TestServer::start().session(), first, "a restart repeats no id");
}

#[test]
fn p7_one_server_serves_every_http_transport_at_once() {
    let server = TestServer::start();
    let mut stream = server.send(&Request::sse());
    let url = stream.event().data.unwrap();
    server.ask(&Request::sse_post(&url, rpc::initialize(V2024_11, json!({}))));
    assert_eq!(stream.message()["result"]["protocolVersion"], V2024_11);

    let (mut posted, legacy) = server.hold(&Request::sse_post(&url, tool("wait", "")));
    let (mut in_session, streamable) = server.hold(&post(&server.session(), tool("wait", "")));
    let (mut alone, stateless) = server.hold(&Request::stateless(tool("wait", "")));
    for (reply, text) in [(stateless, "c"), (streamable, "b"), (legacy, "a")] {
        reply.send(Ok(text.into()));
    }
    assert_eq!(posted.response().status, 202);
    let replies = [stream.message(), in_session.response().reply(), alone.response().reply()];
    assert_eq!(replies.each_ref().map(text_of), ["a", "b", "c"]);
}
