//! What an operator's URL and headers become on the wire.

use super::*;

fn request_to(server: RemoteServer, request: HttpRequest) -> String {
    let mut host = Host::of(server);
    host.send(request);
    let socket = host.connect();
    host.write(socket)
}

#[test]
fn a_request_has_our_headers_the_operators_and_its_own() {
    let server =
        RemoteServer::new("http://a:81/mcp").unwrap().header("X-Key", " k\u{e9}y ").unwrap();
    let request = HttpRequest { headers: "Mcp-Method: ping\r\n".into(), ..post() };
    let expected = format!(
        "POST /mcp HTTP/1.1\r\nHost: a:81\r\nUser-Agent: mcploop/{}\r\nAccept-Encoding: identity\r\n\
         X-Key: k\u{e9}y\r\nMcp-Method: ping\r\nContent-Length: 2\r\n\r\n{{}}",
        env!("CARGO_PKG_VERSION")
    );
    assert_eq!(request_to(server.clone(), request), expected);
    assert!(!request_to(server, get()).contains("Content-Length"));
}

#[test]
fn a_small_request_is_one_write_and_a_large_body_is_not_copied() {
    let mut host = Host::new();
    host.send(post());
    let socket = host.connect();
    assert!(host.http.output(socket).ends_with(b"\r\n\r\n{}"));

    let (mut host, body) = (Host::new(), Bytes::from(vec![b'x'; 100_000]));
    host.send(HttpRequest { body: vec![body.clone()], ..post() });
    let socket = host.connect();
    assert!(host.http.output(socket).ends_with(b"Content-Length: 100000\r\n\r\n"));
    host.http.written(host.now, socket, host.http.output(socket).len());
    host.http.written(host.now, socket, 10);
    assert_eq!(host.http.output(socket).as_ptr_range(), body[10..].as_ptr_range());
}

#[test]
fn urls_work_as_people_type_them() {
    for (url, origin, target) in [
        ("HTTPS://MCP.Example/Mcp", "https://mcp.example", "/Mcp"),
        (" http://localhost:8000\n", "http://localhost:8000", "/"),
        ("https://a:443?key=b/c?d", "https://a", "/?key=b/c?d"),
        ("http://a:/mcp/#x#\u{e9}", "http://a", "/mcp/"),
        ("http://a:443#x", "http://a:443", "/"),
        ("http://my_service.:080/x/../mcp", "http://my_service.", "/mcp"),
        ("http://10.0.0.1//mcp?", "http://10.0.0.1", "//mcp?"),
        ("http://[0:0::1]:9/a[0]?b[]=@", "http://[::1]:9", "/a%5B0%5D?b%5B%5D=@"),
        ("http://a/b|{c} \u{e9}?\"^\\`", "http://a", "/b%7C%7Bc%7D%20%C3%A9?%22%5E%5C%60"),
        ("http://a/%2f%/100%?%zz", "http://a", "/%2f%25/100%25?%25zz"),
        ("http://@a/?to=http://b/", "http://a", "/?to=http://b/"),
    ] {
        let server = RemoteServer::new(url).unwrap();
        assert_eq!(server.origin().to_string(), origin);
        let authority = origin.split_once("://").unwrap().1;
        let request = request_to(server, get());
        let start = format!("GET {target} HTTP/1.1\r\nHost: {authority}\r\n");
        assert!(request.starts_with(&start) && !request.contains("Authorization"), "{request}");
    }
    let server = RemoteServer::new("https://[::1]").unwrap();
    let origin = server.origin();
    assert_eq!((origin.is_tls(), origin.host(), origin.port()), (true, "::1", 443));
}

#[test]
fn a_user_in_the_url_is_sent_as_basic_credentials() {
    for (user, encoded) in [
        // The example of RFC 7617.
        ("Aladdin:open%20sesame", "QWxhZGRpbjpvcGVuIHNlc2FtZQ=="),
        ("token", "dG9rZW46"),
        ("a@b:p@[\u{e9}%", "YUBiOnBAW8OpJQ=="),
    ] {
        let server = RemoteServer::new(&format!("https://{user}@mcp.example/")).unwrap();
        assert_eq!(format!("{server:?}"), "RemoteServer(https://mcp.example)");
        let refusal = server.clone().header("authorization", "Bearer x").unwrap_err();
        assert!(refusal.to_string().contains("the URL has a user"));
        let request = request_to(server, get());
        assert!(request.contains(&format!("\r\nAuthorization: Basic {encoded}\r\n")), "{request}");
    }
}

#[test]
fn a_bad_url_is_told_what_is_wrong_and_is_not_quoted() {
    for (url, why) in [
        ("", "must begin"),
        ("localhost:8000/secret", "must begin"),
        ("wss://secret", "must begin"),
        ("https:/secret", "must begin"),
        ("https://", "its host"),
        ("https:///secret", "its host"),
        ("https://secret@", "its host"),
        ("https://b\u{fc}cher.example/secret", "a name in ASCII"),
        ("https://a%2Eb/secret", "its host"),
        ("https://a b/secret", "its host"),
        ("https://${secret}/", "its host"),
        ("https://::1/secret", "its host"),
        ("https://[::1/secret", "its host"),
        ("https://[fe80::1%eth0]/secret", "its host"),
        ("https://a:0/secret", "its port"),
        ("https://a:65536/secret", "its port"),
        ("https://a:secret/", "port"),
        ("https://ann:secret/x@a/", "%2F"),
        ("https://ann:secret#x@a/", "%23"),
        ("https://a/secret\r\nX: y", "line break"),
    ] {
        let error = RemoteServer::new(url).unwrap_err();
        assert!(error.to_string().contains(why), "{url}: {error}");
        assert!(!format!("{error:?}").contains("secret"), "{error:?}");
    }
}

#[test]
fn a_header_cannot_break_the_request_or_the_protocol() {
    let server = || RemoteServer::new("http://a").unwrap();
    for (name, value, why) in [
        ("", "secret", "name"),
        ("Bearer secret", "", "name"),
        ("X-Key:", "secret", "name"),
        ("X-Key", "secret\r\nX: y", "X-Key has a line break"),
        ("X-Key", "secret\n", "X-Key has a line break"),
        ("X-Key", "secret\0", "control character"),
        ("content-LENGTH", "secret", "belongs to the protocol"),
        ("Transfer-Encoding", "chunked", "belongs to the protocol"),
        ("Mcp-Session-Id", "secret", "belongs to the protocol"),
        ("Mcp-Param-Region", "secret", "belongs to the protocol"),
        ("Accept", "text/html", "belongs to the protocol"),
        ("MCP-Protocol-Version", "secret", "belongs to the protocol"),
        ("Host", " ", "empty"),
    ] {
        let error = server().header(name, value).unwrap_err().to_string();
        assert!(error.contains(why) && !error.contains("secret"), "{name}: {error}");
    }
    let same = server().header("Content-Type", "application/json").unwrap();
    assert_eq!(same.header("Accept", "text/event-stream, application/json").unwrap(), server());
    for (name, value) in [
        ("Accept", "text/event-stream"),
        ("Accept", "application/json"),
        ("MCP-Protocol-Version", "2025-06-18"),
    ] {
        assert_eq!(server().header(name, value).unwrap(), server(), "{value}");
    }
}

#[test]
fn a_header_replaces_an_earlier_one() {
    let mut server = RemoteServer::new("http://a").unwrap();
    for (name, value) in [("host", "b"), ("USER-AGENT", "c"), ("X-Key", "d"), ("x-key", "")] {
        server = server.header(name, value).unwrap();
    }
    let expected = "Host: b\r\nUser-Agent: c\r\nAccept-Encoding: identity\r\nX-Key: \r\n\r\n";
    assert_eq!(request_to(server, get()), format!("GET / HTTP/1.1\r\n{expected}"));
}

#[test]
fn debug_shows_no_secret_of_a_request_under_way() {
    let server = RemoteServer::new("http://secret@a/secret?secret").unwrap();
    let mut host = Host::of(server.header("X-Key", "secret").unwrap());
    host.send(HttpRequest {
        endpoint: Some("/m?secret".into()),
        body: vec!["secret".into()],
        ..post()
    });
    host.connect();
    let shown = format!("{:?}", host.http);
    let as_numbers = format!("{:?}", b"secret");
    assert!(!shown.contains("secret") && !shown.contains(as_numbers.trim_matches(['[', ']'])));
}
