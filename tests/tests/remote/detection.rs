//! Finding a server's era and transport, and beginning and ending a session in each.

use mcploop_core::RemoteTransport;
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use crate::rig::Rig;
use crate::server::Kind;

const KINDS: [Kind; 3] = [Kind::Stateless, Kind::Sessions, Kind::Sse];

#[test]
fn clients_of_both_eras_reach_every_kind_of_server() {
    for kind in KINDS {
        let mut rig = Rig::new(kind);
        let era = if kind == Kind::Stateless { "2026-07-28" } else { "handshake" };
        assert_eq!((&rig.status()["state"], &rig.status()["era"]), (&json!("ready"), &json!(era)));
        let session = rig.open();
        let call = rig.call(&session, "echo");
        rig.answer("in a session");
        assert_eq!(rig.text(call), "in a session");
        let call = rig.call_stateless("echo");
        rig.answer("stateless");
        assert_eq!(rig.text(call), "stateless");
    }
}

#[test]
fn a_session_is_named_in_every_request_and_deleted_at_its_end() {
    let mut rig = Rig::new(Kind::Sessions);
    let session = rig.open();
    rig.call(&session, "echo");
    rig.answer("done");
    rig.exchange(&Request::delete(&session));
    let expected = [
        "server/discover",
        "initialize",
        "notifications/initialized",
        "GET",
        "tools/call",
        "DELETE",
    ];
    assert_eq!(rig.remote.history(), expected);
    for request in &rig.remote.received[2..] {
        let named = (request.session(), request.header("MCP-Protocol-Version"));
        assert_eq!(named, (Some("s1"), Some(rpc::V2025_11)), "{request:?}");
    }
}

#[test]
fn a_call_waits_for_the_handshake_and_a_moment_for_the_stream() {
    let held = vec!["notifications/initialized", "GET"];
    let mut rig = Rig::with(Kind::Sessions, |setup| setup.held = held);
    let session = rig.open();
    rig.call(&session, "echo");
    rig.advance(3000);
    assert_eq!(rig.remote.history().last(), Some(&"notifications/initialized"));
    let initialized = rig.last("notifications/initialized");
    rig.serve(|remote| remote.serve(&initialized));
    assert_eq!(rig.remote.history().last(), Some(&"GET"));
    rig.advance(5000);
    assert_eq!(rig.last("tools/call").ms, 4000);
}

#[test]
fn a_server_that_offers_no_stream_is_asked_once() {
    for status in [405, 404, 400] {
        let mut rig = Rig::with(Kind::Sessions, |setup| setup.held = vec!["GET"]);
        let (session, stream) = (rig.open(), rig.last("GET"));
        rig.serve(|remote| remote.refuse(&stream, status, "No session, or no such route"));
        let call = rig.call(&session, "echo");
        rig.answer("done");
        rig.advance(600_000);
        assert_eq!(
            (&*rig.text(call), rig.all("GET").len(), rig.all("initialize").len()),
            ("done", 1, 1)
        );
    }
}

#[test]
fn a_chosen_transport_is_the_only_one_that_is_tried() {
    let rig = Rig::with(Kind::Sse, |setup| setup.transport = RemoteTransport::Sse);
    assert_eq!(rig.remote.history(), ["GET", "initialize"]);
    let mut rig = Rig::with(Kind::Sse, |setup| setup.transport = RemoteTransport::StreamableHttp);
    assert_eq!(rig.remote.history(), ["server/discover", "initialize"]);
    assert_eq!(rig.status()["lastError"], "answered HTTP 405: there is no MCP server at its URL");
}

#[test]
fn a_url_with_no_server_behind_it_is_reported_as_such() {
    let held = vec!["server/discover", "initialize", "GET"];
    let mut rig = Rig::with(Kind::Sessions, |setup| setup.held = held.clone());
    let refuse_probe = |rig: &mut Rig| {
        for name in &held {
            let request = rig.last(name);
            rig.serve(|remote| remote.refuse(&request, 404, "<h1>Not found</h1>"));
        }
    };
    refuse_probe(&mut rig);
    assert_eq!(rig.status()["state"], "failed");
    let call = rig.call_stateless("echo");
    refuse_probe(&mut rig);
    assert_eq!(rig.error(call), "The server answered HTTP 404: there is no MCP server at its URL");
}

#[test]
fn a_stateless_server_that_refuses_a_version_that_it_lists_is_asked_again() {
    let mut rig = Rig::with(Kind::Stateless, |setup| setup.held = vec!["server/discover"]);
    let probe = rig.last("server/discover");
    let mut error = probe.error(-32022, "Unsupported protocol version");
    error["error"]["data"] = json!({"supported": [rpc::V2026_07]});
    rig.remote.held.clear();
    rig.serve(|remote| remote.refuse(&probe, 400, &error.to_string()));
    assert_eq!(rig.remote.history(), ["server/discover"; 2]);
    assert_eq!(rig.status()["era"], "2026-07-28");
}

#[test]
fn an_endpoint_at_another_origin_is_not_posted_to() {
    let mut rig = Rig::with(Kind::Sse, |setup| {
        (setup.transport, setup.held) = (RemoteTransport::Sse, vec!["GET"])
    });
    let stream = rig.last("GET");
    rig.serve(|remote| {
        remote.stream(&stream);
        remote.write(&stream, "event: endpoint\ndata: https://other.example/messages\n\n");
    });
    assert_eq!(
        (rig.status()["state"].clone(), rig.remote.history()),
        (json!("failed"), vec!["GET"])
    );
}

#[test]
fn a_stop_waits_for_the_delete_but_not_for_long() {
    let mut rig = Rig::with(Kind::Sessions, |setup| setup.held = vec!["DELETE"]);
    rig.open();
    rig.shut_down();
    rig.advance(1999);
    assert_eq!((rig.last("DELETE").session(), rig.has_stopped()), (Some("s1"), false));
    rig.advance(1);
    assert!(rig.has_stopped());
}

#[test]
fn a_session_whose_client_left_during_initialize_is_deleted_too() {
    let mut rig = Rig::with(Kind::Sessions, |setup| setup.held = vec!["initialize"]);
    let client = rig.send(&Request::post(rpc::initialize(rpc::V2025_11, json!({}))));
    rig.disconnect(client);
    let initialize = rig.last("initialize");
    rig.serve(|remote| remote.serve(&initialize));
    assert_eq!((rig.last("DELETE").session(), rig.remote.sessions.len()), (Some("s1"), 0));
}

#[test]
fn a_server_of_2026_is_sent_initialize_only_if_it_has_sessions() {
    for (status, has_sessions) in [(405, false), (200, false), (400, true)] {
        let mut rig = Rig::with(Kind::Stateless, |setup| setup.held = vec!["GET"]);
        let client = rig.send(&Request::post(rpc::initialize(rpc::V2025_11, json!({}))));
        let question = rig.last("GET");
        rig.remote.kind = if has_sessions { Kind::Sessions } else { Kind::Stateless };
        rig.serve(|remote| remote.refuse(&question, status, ""));
        assert_eq!(rig.reply(client)["result"]["protocolVersion"], rpc::V2025_11);
        rig.open();
        let questions = rig.all("GET").iter().filter(|it| it.session().is_none()).count();
        assert_eq!((questions, rig.all("initialize").len()), (1, if has_sessions { 2 } else { 0 }));
    }
}

#[test]
fn a_session_that_was_named_but_never_opened_is_deleted_too() {
    for way in ["cut", "refused", "left"] {
        let mut rig = Rig::with(Kind::Sessions, |setup| setup.held = vec!["initialize"]);
        let client = rig.send(&Request::post(rpc::initialize(rpc::V2025_11, json!({}))));
        let initialize = rig.last("initialize");
        let head = "HTTP/1.1 200 OK\r\nMcp-Session-Id: half\r\n\
            Content-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n";
        rig.serve(|remote| remote.raw(&initialize, head));
        match way {
            "cut" => rig.serve(|remote| remote.cut(&initialize)),
            "refused" => rig.serve(|remote| remote.say(&initialize, &initialize.error(-1, "no"))),
            _ => rig.disconnect(client),
        }
        assert_eq!(rig.last("DELETE").session(), Some("half"), "{way}");
    }
}

#[test]
fn no_client_waits_for_another_ones_initialize_while_the_server_is_probed() {
    let mut rig = Rig::with(Kind::Sse, |setup| setup.held = vec!["server/discover"]);
    let probe = rig.last("server/discover");
    for name in ["slow", "quick"] {
        let mut hello = rpc::initialize(rpc::V2025_11, json!({}));
        hello["params"]["clientInfo"]["name"] = name.into();
        rig.send(&Request::post(hello));
    }
    rig.remote.held = vec!["initialize"];
    rig.serve(|remote| remote.serve(&probe));
    assert_eq!(rig.last("initialize").message["params"]["clientInfo"]["name"], "mcploop");
}
