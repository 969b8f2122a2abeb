//! A `Supervisor` with remote servers.

use std::collections::BTreeSet;

use mcploop_mio::{
    BridgeConfig, Outgoing, RemoteServer, Runner, ServerEntry, Supervisor, SupervisorHandle,
};
use mcploop_tests::certificates::Authority;

use super::mocks::{CHATTER_LINES, Proxy, Remote, loopback, refusing};
use super::trusting;
use crate::gateway::{Serving, User, config, entry};
use crate::server::*;

pub const MOUNT: &str = "/servers/child";

fn remote_entry(name: &str, url: &str) -> ServerEntry {
    ServerEntry::remote(name, format!("/servers/{name}"), RemoteServer::new(url).unwrap())
}

pub fn plain_entry(name: &str, remote: &Remote) -> ServerEntry {
    remote_entry(name, &remote.url("http://127.0.0.1", "/mcp"))
}

pub fn serve(first: ServerEntry, outgoing: Outgoing) -> (Serving, SupervisorHandle) {
    let supervisor = Supervisor::with_servers([first], BridgeConfig::default()).outgoing(outgoing);
    let handle = supervisor.handle();
    (Serving::start(|| (supervisor, ())), handle)
}

#[test]
fn calls_one_after_another_share_a_connection() {
    let authority = Authority::new();
    let remote = Remote::secure(authority.issue(&["remote.test"]).server_config());
    let proxy = Proxy::to(&remote);
    let outgoing = trusting(&authority.pem()).proxy(&proxy.listening.address.to_string(), "");
    let (serving, _) = serve(remote_entry("child", "https://remote.test/mcp"), outgoing);
    let user = serving.session(MOUNT, "token");
    let mut connections = BTreeSet::new();
    for _ in 0..50 {
        assert_eq!(user.text("echo"), "hi");
        connections.insert(remote.hear("tools/call").connection);
    }
    // The session's opening has up to three requests under way, whose connections come free later.
    assert!(connections.len() <= 3 && proxy.heads().len() <= 4, "{connections:?}");
}

/// Runs `test` with a session at a plain server, and then at one with TLS.
fn with_and_without_tls(test: impl Fn(&Remote, &User<'_>)) {
    let authority = Authority::new();
    let secure = Remote::secure(authority.issue(&["localhost"]).server_config());
    for (remote, start) in [(Remote::plain(), "http://localhost"), (secure, "https://localhost")] {
        let first = remote_entry("child", &remote.url(start, "/mcp"));
        let (serving, _) = serve(first, trusting(&authority.pem()));
        test(&remote, &serving.session(MOUNT, "token"));
    }
}

#[test]
fn a_message_larger_than_any_buffer_passes_both_ways() {
    let text: String = (0..300_000).map(|number| format!("{number} ")).collect();
    with_and_without_tls(|_, user| {
        assert!(text_of(&user.send(tool("echo", &text)).response().reply()) == text);
    });
}

#[test]
fn a_kept_connection_that_the_server_has_closed_is_given_no_call() {
    with_and_without_tls(|remote, user| {
        for _ in 0..20 {
            assert_eq!(user.text("hang_up"), "hi");
            remote.hear("hang_up");
        }
    });
}

#[test]
fn a_server_that_hangs_up_on_half_a_request_fails_that_call_alone() {
    let call = tool("echo", &"x".repeat(8_000_000));
    with_and_without_tls(|_, user| {
        let reply = user.send(call.clone()).response().reply();
        assert!(reply["error"]["message"].as_str().unwrap().contains("413"), "{reply}");
        assert_eq!(user.text("echo"), "hi");
    });
}

#[test]
fn a_client_that_reads_late_loses_nothing() {
    let remote = Remote::plain();
    let (serving, _) = serve(plain_entry("child", &remote), Outgoing::direct());
    let mut client = serving.session(MOUNT, "token").send(tool("chatter", "done"));
    client.head();
    // Meanwhile its stream fills, and the server's connection is paused.
    std::thread::sleep(std::time::Duration::from_secs(2));
    for line in 0..CHATTER_LINES {
        assert_eq!(client.message()["params"]["logger"], line.to_string());
    }
    assert_eq!(text_of(&client.message()), "done");
}

#[test]
fn calls_at_once_each_get_their_own_answer_from_a_server_of_ours() {
    let server = TestServer::start();
    let first = remote_entry("child", &format!("http://{}/mcp", server.address));
    let (serving, _) = serve(first, Outgoing::direct());
    let user = serving.stateless(MOUNT, "token");
    let mut held = Vec::new();
    for _ in 0..40 {
        let client = user.send(rpc::call(1, "wait", json!({})));
        let Seen::Waiting(reply) = server.next_seen() else { panic!("expected a call") };
        held.push((client, reply));
    }
    for (at, (mut client, reply)) in held.into_iter().enumerate().rev() {
        reply.send(Ok(at.to_string()));
        assert_eq!(text_of(&client.response().reply()), at.to_string());
    }
}

#[test]
fn a_server_that_stalls_or_floods_delays_nobody() {
    let (remote, mute) = (Remote::plain(), loopback());
    let (serving, handle) = serve(entry("child"), trusting(&Authority::new().pem()));
    let in_handshake = remote_entry("mute", &format!("https://{}", mute.local_addr().unwrap()));
    handle.set_servers([entry("child"), plain_entry("far", &remote), in_handshake]).unwrap();
    let _accepted = mute.accept().unwrap();
    let users = [(); 3].map(|()| serving.session("/servers/far", "token"));
    let _waiting = [users[0].send(tool("stall", "")), users[1].send(tool("flood", ""))];
    remote.hear("tools/call");
    remote.hear("tools/call");
    assert_eq!(users[2].text("echo"), "hi");
    assert_eq!(users[0].ask("tools/list", json!({}))["result"]["tools"], json!([]));
    assert_eq!(serving.session(MOUNT, "token").text("echo"), "hi");
}

#[test]
fn a_server_that_is_down_fails_calls_with_the_cause() {
    let (closed, _held) = refusing();
    let (serving, _) =
        serve(remote_entry("child", &format!("http://{closed}")), Outgoing::direct());
    let refused = serving.stateless(MOUNT, "token").send(tool("echo", "hi")).response();
    assert!(refused.reply().to_string().contains("connection refused"), "{refused:?}");
}

#[test]
fn a_reload_adds_changes_and_removes_a_remote_server() {
    let (first, second) = (Remote::plain(), Remote::plain());
    let (serving, handle) = serve(entry("child"), Outgoing::direct());
    handle.set_servers([entry("child"), plain_entry("far", &first)]).unwrap();
    let user = serving.session("/servers/far", "token");
    assert_eq!(user.text("echo"), "hi");
    first.hear("tools/call");

    handle.set_servers([plain_entry("far", &first), entry("child")]).unwrap();
    assert_eq!(user.text("echo"), "hi");
    let has_begun_anew = first.heard_so_far().iter().any(|it| it.message["method"] == "initialize");
    assert!(!has_begun_anew);

    let server = RemoteServer::new(&second.url("http://localhost", "/mcp")).unwrap();
    let changed = ServerEntry::remote("far", "/servers/far", server.header("X-Key", "2").unwrap());
    handle.set_servers([changed]).unwrap();
    assert_eq!(user.text("echo"), "hi");
    assert!(second.hear("tools/call").head.to_lowercase().contains("x-key: 2\r\n"));
    first.hear("DELETE");

    // The two kinds change places.
    handle.set_servers([entry("far"), plain_entry("child", &first)]).unwrap();
    assert!(user.tools("echo").contains(&"echo".into()));
    assert_eq!(serving.session(MOUNT, "token").text("only_the_mock_has_this"), "hi");
    first.heard_so_far();

    handle.set_servers([entry("far")]).unwrap();
    first.hear("DELETE");
    assert_eq!(serving.stateless(MOUNT, "token").send(tool("echo", "")).response().status, 404);
}

#[test]
fn a_stop_ends_the_remote_sessions_before_the_loop() {
    let remote = Remote::plain();
    let supervisor =
        Supervisor::with_servers([plain_entry("child", &remote)], BridgeConfig::default());
    let mut runner = Runner::new(supervisor.outgoing(Outgoing::direct()), config()).unwrap();
    let (address, handle) = (runner.listen("127.0.0.1:0").unwrap(), runner.handle());
    let client = std::thread::spawn(move || {
        let initialize = Request::post(rpc::initialize(V2025_11, json!({})));
        let opened = Client::start(address, &initialize.target("/servers/child/mcp")).response();
        handle.shut_down();
        opened.reply()
    });
    runner.run(&mut ()).unwrap();
    assert_eq!(client.join().unwrap()["result"]["serverInfo"]["name"], "mock");
    let heard = remote.heard_so_far();
    let opened = heard.iter().filter(|it| it.message["method"] == "initialize");
    let ended = heard.iter().filter(|it| it.head.starts_with("DELETE") && it.head.contains(": s1"));
    assert_eq!(ended.count(), opened.count(), "{heard:#?}");
}

#[test]
fn what_can_never_work_is_refused_at_the_start_and_at_a_reload() {
    let outgoing = || Outgoing::direct().proxy("socks5://127.0.0.1", "");
    let far = || remote_entry("child", "https://remote.test");
    let refusal = |supervisor| Runner::new(supervisor, config()).unwrap_err().to_string();
    let with = |entry| Supervisor::with_servers([entry], BridgeConfig::default());
    let expected = "\"child\" cannot be reached: the proxy's URL names a SOCKS proxy";
    assert!(refusal(with(far()).outgoing(outgoing())).starts_with(expected));
    let (serving, handle) = serve(entry("child"), outgoing());
    assert!(handle.set_servers([far()]).unwrap_err().to_string().starts_with(expected));
    assert_eq!(serving.session(MOUNT, "token").text("echo"), "hi");

    assert!(refusal(with(entry("other"))).starts_with("the servers' paths are not the mounts"));
    let mut bridge = BridgeConfig::default();
    bridge.shared = true;
    assert!(refusal(Supervisor::with_servers([entry("child")], bridge)).contains("`shared`"));
    let mut bridge = BridgeConfig::default();
    bridge.remotes = vec![far().remote_server().cloned()];
    assert!(refusal(Supervisor::new([], bridge)).contains("as a `ServerEntry`"));
}
