//! Every valid spelling of a request, split anywhere, gives the same result as the plain one.

use crate::rig::*;

fn spellings(plain: &Request) -> Vec<Vec<u8>> {
    let with = |name, value| plain.clone().header(name, value);
    let at = |target| plain.clone().target(target);
    let body = String::from_utf8(plain.body.clone()).unwrap();
    let tree: Value = serde_json::from_str(&body).unwrap();
    let recased = |case: fn(&str) -> String| {
        let headers = plain.headers.iter().map(|(name, value)| (case(name), format!("\t{value} ")));
        Request { headers: headers.rev().collect(), ..plain.clone() }
    };
    let extended = format!("00{:X};a=\"b\"\r\n{body}\r\n0;z\r\nTrailer: x\r\n\r\n", body.len());
    let bodies = [
        serde_json::to_string_pretty(&tree).unwrap().replace('\n', "\r\n"),
        format!("\u{feff} \t\n{body}\r\n"),
        body.replace('/', "\\/").replace("method", "m\\u0065thod").replace("echo", "\\u0065cho"),
        body.replace("2.0", "2\\u002e0").replace("é😀", "\\u00E9\\ud83d\\ude00"),
        body.replacen('{', r#"{"unknown":{"id":5,"method":[1e999]},"#, 1),
    ];
    let requests = [
        at("/mcp/"),
        at("/mcp?x=/y"),
        at("/%6dcp"),
        at("HTTP://localhost:80/mcp"),
        recased(str::to_uppercase),
        recased(str::to_lowercase),
        with("Content-Type", "Application/JSON ; charset=\"UTF-8\""),
        with("Content-Encoding", "identity"),
        with("Content-Length", &format!("00{}", body.len())),
        with("Accept", "text/event-stream").also("Accept", "application/json"),
        with("Connection", "Upgrade")
            .also("Upgrade", "h2c")
            .also("X-Empty", "")
            .also("X-Text", "é"),
        Request { version: "HTTP/1.0", ..plain.clone().without("Host") },
        plain.clone().chunked(17),
        plain.clone().chunked(1).header("Transfer-Encoding", "Chunked").raw_body(extended),
    ];
    let bare_lf = String::from_utf8(plain.head()).unwrap().replace("\r\n", "\n") + &body;
    let requests = requests.into_iter().chain(bodies.map(|body| plain.clone().body(body)));
    let raw = [bare_lf.into_bytes(), [b"\r\n", &plain.to_bytes()[..]].concat()];
    requests.map(|request| request.to_bytes()).chain(raw).collect()
}

fn assert_all_alike(rig: &mut Rig, plain: &Request) {
    let expected = rig.ask(plain);
    assert_eq!(text_of(&expected.reply()), "é😀");
    for bytes in spellings(plain) {
        let halves = (0..bytes.len()).map(|at| vec![&bytes[..at], &bytes[at..]]);
        for pieces in halves.chain([bytes.chunks(1).collect()]) {
            let connection = rig.connect();
            pieces.iter().for_each(|piece| rig.send_bytes(connection, piece));
            let response = rig.take(connection);
            let spelling = String::from_utf8_lossy(&bytes);
            assert_eq!((response.status, response.text()), (200, expected.text()), "{spelling}");
            rig.disconnect(connection);
        }
    }
}

#[test]
fn in_a_session() {
    let mut rig = Rig::new();
    let plain = rig.session(V2025_11).post(echo(1, "é😀"));
    assert_all_alike(&mut rig, &plain);
}

#[test]
fn without_a_session() {
    assert_all_alike(&mut Rig::new(), &Request::stateless(echo(1, "é😀")));
}

#[test]
fn in_a_pipeline() {
    let mut rig = Rig::new();
    let request = |text| Request::stateless(echo(1, text));
    let requests = [request("a").chunked(100), request("").target("/nowhere"), request("b")];
    let bytes = requests.map(|request| request.to_bytes()).concat();
    for (first, second) in (0..bytes.len()).map(|at| bytes.split_at(at)) {
        let connection = rig.connect();
        rig.send_bytes(connection, first);
        rig.send_bytes(connection, second);
        let [a, refused, b] = [(); 3].map(|()| rig.take(connection));
        assert_eq!((text_of(&a.reply()), refused.status, text_of(&b.reply())), ("a", 404, "b"));
    }
}
