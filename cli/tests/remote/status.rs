//! `mcploop status`.

use mcploop_tests::process::{ServerProcess, eventually};
use serde_json::json;

use crate::mock::Mock;
use crate::support::{Folder, assert_refused, mcploop, outcome, url_of};

#[test]
fn it_shows_each_server_and_exits_with_3_if_one_has_failed() {
    let (up, down, folder) = (Mock::start(), Mock::start(), Folder::new());
    down.go_down();
    let servers = json!({"down": {"url": down.url() + "?key=s3cret"}, "up": {"url": up.url()}});
    let config = folder.write("servers.json", json!({"mcpServers": servers}));
    let command = &mut mcploop(&["serve", "--port", "0", "--config", &config]);
    let server = ServerProcess::start(command.env("MCPLOOP_TOKEN", "s3cret"));
    let status = |path| mcploop(&["status", &url_of(&server, path)]);
    for path in ["", "/", "/mcp", "/status", "/servers/up/sse"] {
        let (code, table, stderr) = eventually("both probes", || {
            let outcome = outcome(status(path).env("MCPLOOP_TOKEN", "s3cret"));
            (!outcome.1.contains("starting")).then_some(outcome)
        });
        let starts = table.lines().map(|line| line.split_whitespace().take(2).collect::<Vec<_>>());
        let expected = [["SERVER", "STATE"], ["down", "failed"], ["up", "ready"]];
        assert_eq!(starts.collect::<Vec<_>>(), expected, "{stderr}");
        assert_eq!((code, &*stderr), (3, "mcploop: 1 server has failed\n"));
        assert!(!table.contains("s3cret"), "{table}");
    }
    let header = ["--header", "Authorization: Bearer ${KEY}"];
    assert_eq!(outcome(status("").args(header).env("MCPLOOP_TOKEN", "wrong")).0, 3);
    assert_refused(&mut status(""), 1, "wants a token (HTTP 401): set MCPLOOP_TOKEN");
    assert_refused(status("").env("MCPLOOP_TOKEN", "s3cret-2"), 1, "does not accept this token");
}

#[test]
fn a_servers_text_cannot_drive_the_terminal() {
    let mock = Mock::start();
    let odd =
        json!({"name": "a\u{1b}[2J\n", "state": ["\u{9b}"], "lastError": "it's \u{202e}\"x\"\r"});
    let usual = json!({"name": "café", "state": "ready", "era": "handshake", "children": 1,
        "sessions": 20, "restarts": 0, "lastError": null});
    mock.set_page(200, json!({"servers": [odd, usual]}));
    let expected = r#"SERVER        STATE       ERA        CHILDREN  SESSIONS  RESTARTS  LAST ERROR
a\u{1b}[2J\n  ["\u{9b}"]  -          -         -         -         it's \u{202e}"x"\r
café          ready       handshake  1         20        0         -
"#;
    assert_eq!(outcome(&mut mcploop(&["status", &mock.url()])), (0, expected.into(), "".into()));
    assert_eq!(mock.seen()[0].line, "GET /status");
}

#[test]
fn what_is_not_mcploop_is_one_clear_line() {
    let mock = Mock::start();
    let status = || mcploop(&["status", &mock.url()]);
    let deep = "[".repeat(100_000);
    for (code, body, words) in [
        (200, "<html>", "is not mcploop"),
        (200, r#"{"servers": 1}"#, "is not mcploop"),
        (200, &deep, "is not mcploop"),
        (404, "", "has no /status (HTTP 404): `mcploop serve` has one, but `mcploop demo`"),
        (502, r#"{"servers": []}"#, "answered HTTP 502"),
    ] {
        mock.set_page(code, body);
        assert_refused(&mut status(), 1, words);
    }
    let demo = crate::support::demo(&[]);
    let elsewhere = crate::support::url_of(&demo, "/elsewhere");
    assert_refused(&mut mcploop(&["status", &elsewhere]), 1, "has no /status there");
    mock.go_down();
    assert_refused(&mut status(), 1, "cannot reach http://127.0.0.1:");
    assert_refused(status().args(["--transport", "sse"]), 2, "unknown option '--transport'");
}
