//! HTTP itself: media types, paths, origins, framing and the life of a connection.

use crate::rig::*;

fn hello() -> Request {
    Request::stateless(echo(1, "hello"))
}

#[test]
fn a_request_is_answered_in_a_type_that_it_accepts() {
    let (json, events) = (Some("application/json"), Some("text/event-stream"));
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    for (accept, quiet, talkative) in [
        (None, json, events),
        (Some("*/*"), json, events),
        (Some("application/json"), json, json),
        (Some("Application/*;q=0.5"), json, json),
        (Some("text/event-stream"), events, events),
        (Some("*/*, application/json; q=0.0"), events, events),
        (Some("text/html, */*;q=0.1, text/event-stream;q=0"), json, json),
    ] {
        for (tool, media) in [("echo", quiet), ("announce", talkative)] {
            let request = session.post(rpc::call(1, tool, json!({"text": "hi"}))).without("Accept");
            let response = rig.ask(&accept.into_iter().fold(request, |r, a| r.header("Accept", a)));
            assert_eq!(response.header("content-type"), media, "{accept:?} {tool}");
            assert_eq!(text_of(&response.reply()), "hi");
        }
    }
    for accept in ["text/html", "*/*;q=0", "application/jsonx"] {
        assert_eq!(rig.ask(&hello().header("Accept", accept)).status, 406);
    }
    for get in [Request::listen(&session.id), Request::sse()] {
        assert_eq!(rig.ask(&get.header("Accept", "application/json")).status, 406);
    }
}

#[test]
fn a_post_of_another_media_type_gets_415() {
    let mut rig = Rig::new();
    for media in [
        "text/plain",
        "application/x-www-form-urlencoded",
        "application/jsonp",
        "text/plain; application/json",
    ] {
        assert_eq!(rig.ask(&hello().header("Content-Type", media)).status, 415, "{media}");
    }
    assert_eq!(rig.ask(&hello().header("Content-Encoding", "gzip")).status, 415);
}

#[test]
fn broken_json_is_a_parse_error() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_03);
    let bodies: [&[u8]; 10] = [
        b"",
        b" ",
        b"{",
        b"[1,",
        b"nul",
        br#"{"jsonrpc":"2.0","id":1,"method":"ping"} x"#,
        br#"{"jsonrpc":"2.0","id":01,"method":"ping"}"#,
        br#"{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":1,}}"#,
        b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\",\"skipped\":\"\xff\"}",
        b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\",\"skipped\":\"\n\"}",
    ];
    for body in bodies {
        assert_error(&rig.ask(&session.post("").body(body)), 400, -32700);
    }
}

#[test]
fn json_that_is_not_json_rpc_or_reads_two_ways_is_an_invalid_request() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    let members = [
        r#""id":1"#,
        r#""id":1,"method":7"#,
        r#""id":1,"method":null"#,
        r#""id":1,"method":"ping","params":"x""#,
        r#""result":{}"#,
        r#""id":1,"result":{},"error":{"code":1,"message":""}"#,
        r#""id":1,"id":2,"method":"ping""#,
        r#""id":1,"method":"ping","m\u0065thod":"tools/call""#,
        r#""id":1,"method":"tools/call","params":{"name":"echo","name":"slow"}"#,
        r#""id":1,"method":"resources/read","params":{"uri":"a:","uri":"b:"}"#,
    ];
    let whole = [
        "1",
        "null",
        "\"x\"",
        "{}",
        r#"["2.0",1,"ping"]"#,
        r#"{"jsonrpc":"1.0","id":1,"method":"ping"}"#,
    ];
    let bodies = members.map(|members| format!(r#"{{"jsonrpc":"2.0",{members}}}"#));
    for body in bodies.iter().map(String::as_str).chain(whole) {
        assert_error(&rig.ask(&session.post(body)), 400, -32600);
    }
}

#[test]
fn other_paths_get_404_and_other_methods_405_with_allow() {
    let mut rig = Rig::new();
    for path in ["/", "/mcpx", "/mcp/x", "/x/mcp", "/.well-known/oauth-protected-resource"] {
        assert_eq!(rig.ask(&hello().target(path)).status, 404, "{path}");
    }
    for (method, path, allow) in [
        ("PUT", "/mcp", "POST, GET, DELETE"),
        ("HEAD", "/mcp", "POST, GET, DELETE"),
        ("OPTIONS", "/mcp/", "POST, GET, DELETE"),
        ("post", "/mcp", "POST, GET, DELETE"),
        ("POST", "/sse", "GET"),
        ("GET", "/messages", "POST"),
        ("DELETE", "/healthz", "GET, HEAD"),
    ] {
        let response = rig.ask(&Request::new(method, path));
        assert_eq!((response.status, response.header("allow")), (405, Some(allow)));
    }
}

#[test]
fn a_foreign_origin_or_host_gets_403_that_names_the_setting() {
    let mut rig = Rig::with(|config| {
        config.allowed_hosts = vec!["mcp.example".into()];
        config.allowed_origins = vec!["https://app.example".into()];
    });
    let loopback = ["localhost", "LOCALHOST:1", "127.0.0.1:8000", "127.9.9.9", "[::1]", "[::1]:80"];
    let foreign = [
        "evil.example",
        "localhost.evil.example",
        "127.0.0.1.evil.example",
        "localhost@evil.example",
        "[::2]",
    ];
    for name in loopback {
        assert_eq!(
            rig.ask(&hello().header("Host", name).header("Origin", &format!("http://{name}")))
                .status,
            200
        );
    }
    let allowed = hello().header("Host", "MCP.example:443").header("Origin", "https://app.example");
    assert_eq!(rig.ask(&allowed).status, 200);

    let near_misses = [
        "null",
        "http://app.example",
        "https://app.example:8443",
        "https://app.example.evil.example",
    ];
    let origins = foreign
        .map(|name| format!("http://{name}"))
        .into_iter()
        .chain(near_misses.map(String::from));
    let cases = origins.map(|origin| ("Origin", origin, "--allow-origin"));
    for (header, value, setting) in
        cases.chain(foreign.map(|name| ("Host", name.into(), "--allow-host")))
    {
        for request in [hello(), Request::sse(), Request::new("GET", "/metrics")] {
            let response = rig.ask(&request.header(header, &value));
            assert_eq!(
                (response.status, response.header("access-control-allow-origin")),
                (403, None)
            );
            assert!(response.text().contains(setting), "{value}");
        }
    }
    assert_eq!(rig.ask(&hello().target("http://evil.example/mcp")).status, 403);
}

#[test]
fn a_preflight_is_answered_before_authentication() {
    let mut rig = Rig::with(|config| config.allowed_origins = vec!["https://app.example".into()]);
    rig.app(|endpoint| {
        endpoint.set_authentication(Authentication::Tokens(vec![Token::new("a", "t")]))
    });
    let preflight = Request::new("OPTIONS", "/mcp")
        .header("Origin", "https://app.example")
        .header("Access-Control-Request-Method", "DELETE")
        .header("Access-Control-Request-Headers", "mcp-param-region");
    let response = rig.ask(&preflight);
    assert_eq!(response.status, 204);
    assert!(response.header("access-control-allow-methods").unwrap().contains("DELETE"));
    let allowed = response.header("access-control-allow-headers").unwrap().to_lowercase();
    for name in [
        "mcp-session-id",
        "mcp-protocol-version",
        "mcp-param-region",
        "last-event-id",
        "authorization",
    ] {
        assert!(allowed.contains(name), "{name}");
    }
    assert_eq!(rig.ask(&preflight.header("Origin", "https://evil.example")).status, 403);

    for (token, status) in [("t", 200), ("wrong", 401)] {
        let response =
            rig.ask(&initialize(V2025_11).header("Origin", "https://app.example").bearer(token));
        assert_eq!(response.status, status);
        assert_eq!(response.header("access-control-allow-origin"), Some("https://app.example"));
        assert!(
            response.header("access-control-expose-headers").unwrap().contains("Mcp-Session-Id")
        );
    }
}

#[test]
fn framing_that_two_parsers_could_read_differently_ends_the_connection() {
    let chunked = |body: &str| hello().chunked(1).raw_body(body);
    let requests = [
        hello().header("Transfer-Encoding", "chunked"),
        hello().also("Content-Length", "1"),
        hello().header("Content-Length", "+5"),
        hello().header("Content-Length", ""),
        hello().also("Host", "127.0.0.1"),
        hello().without("Host"),
        hello().header("Bad Name", "x"),
        hello().header("Folded", "a\r\n b"),
        hello().chunked(9).also("Transfer-Encoding", "chunked"),
        Request { version: "HTTP/1.0", ..hello().chunked(9) },
        Request { version: "HTTP/2.0", ..hello() },
        chunked("\r\n\r\n"),
        chunked("2;a\nb\r\n{}\r\n0\r\n\r\n"),
        chunked("2\n{}\n0\n\n"),
        chunked("2\r\n{}x\r\n0\r\n\r\n"),
        chunked("0x2\r\n{}\r\n0\r\n\r\n"),
        chunked("10000000000000002\r\n{}\r\n0\r\n\r\n"),
    ];
    let mut rig = Rig::new();
    for request in requests {
        let connection = rig.connect();
        rig.send_bytes(connection, [request.to_bytes(), hello().to_bytes()].concat());
        assert_eq!(rig.take(connection).status, 400, "{request:?}");
        assert!(rig.is_silent(connection) && rig.has_ended(connection), "{request:?}");
    }
    assert_eq!(
        rig.ask(&hello().chunked(9).header("Transfer-Encoding", "gzip, chunked")).status,
        501
    );
    assert!(rig.events.is_empty());
}

#[test]
fn pipelined_requests_are_answered_in_order() {
    let mut rig = Rig::new();
    let requests = [Request::stateless(slow(1)), hello().target("/nowhere"), hello().chunked(5)];
    let connection = rig.connect();
    rig.send_bytes(connection, requests.map(|request| request.to_bytes()).concat());
    assert!(rig.is_silent(connection));
    rig.finish(rig.last_call().id(), "slow");
    assert_eq!(text_of(&rig.take(connection).reply()), "slow");
    assert_eq!(rig.take(connection).status, 404);
    assert_eq!(text_of(&rig.take(connection).reply()), "hello");
}

#[test]
fn keep_alive_follows_the_version_and_the_connection_header() {
    let mut rig = Rig::new();
    for (version, option, stays_open) in [
        ("HTTP/1.1", "", true),
        ("HTTP/1.1", "TE, Close", false),
        ("HTTP/1.0", "", false),
        ("HTTP/1.0", "Keep-Alive", true),
    ] {
        let connection = rig.start(&Request { version, ..hello().header("Connection", option) });
        assert_eq!(rig.take(connection).status, 200);
        assert_eq!(rig.has_ended(connection), !stays_open, "{version} {option}");
    }
    let streamed = Request::stateless(slow(1)).header("Connection", "keep-alive");
    let (connection, call) = rig.hold(&Request { version: "HTTP/1.0", ..streamed });
    rig.note(call, "note");
    rig.finish(call, "result");
    let response = rig.take(connection);
    assert_eq!(response.header("transfer-encoding"), None);
    assert_eq!(said(response.messages()), ["note", "result"]);
}

#[test]
fn expect_continue_is_answered_only_if_the_body_is_wanted() {
    let mut rig = Rig::new();
    let request = hello().header("Expect", "100-Continue");
    let connection = rig.connect();
    rig.send_bytes(connection, request.head());
    assert_eq!(rig.take(connection).status, 100);
    rig.send_bytes(connection, &request.body);
    assert_eq!(rig.take(connection).status, 200);
    rig.send_bytes(connection, request.header("Content-Type", "text/plain").head());
    assert_eq!(rig.take(connection).status, 415);
    assert!(rig.has_ended(connection));
}

#[test]
fn a_client_that_half_closes_still_gets_its_answer() {
    let mut rig = Rig::new();
    let session = rig.session(V2025_11);
    for (request, delay) in [(Request::stateless(slow(1)), 100), (session.post(slow(1)), 5000)] {
        let (connection, call) = rig.hold(&request);
        rig.half_close(connection);
        rig.wait(millis(delay));
        rig.finish(call, "result");
        assert_eq!(text_of(&rig.take(connection).reply()), "result");
        assert!(rig.is_closed(connection));
    }
}

#[test]
fn a_request_that_is_cut_short_is_never_served() {
    let mut rig = Rig::new();
    for bytes in [hello().to_bytes(), hello().chunked(64).to_bytes()] {
        for length in 1..bytes.len() {
            let connection = rig.connect();
            rig.send_bytes(connection, &bytes[..length]);
            rig.half_close(connection);
            assert_eq!(rig.take(connection).status, 400);
        }
    }
    assert!(rig.events.is_empty());
}
