//! `url` entries at work. How each client spells them is in `config/remote.rs`.

use std::fs;

use mcploop_tests::process::ServerProcess;
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::mock::Mock;
use crate::support::{Folder, MCPLOOP, Session, demo, mcploop, reload, url_of};

const ANN: &str = "anns-token";
const BOB: &str = "bobs-token";

fn serve(folder: &Folder, config: Value, flags: &[&str]) -> ServerProcess {
    let tokens = folder.write("tokens", format!("ann {ANN}\nbob {BOB}"));
    let config = folder.write("servers.json", config);
    let args = ["serve", "--port", "0", "--token-file", &tokens, "--config", &config];
    ServerProcess::start(mcploop(&args).args(flags).env("ANNS_KEY", "for-ann"))
}

fn with_key(mock: &Mock, key: &str) -> Value {
    json!({"url": mock.url(), "headers": {"Authorization": format!("Bearer {key}")}})
}

#[test]
fn they_are_merged_under_the_same_rights() {
    let (mock, demo, folder) = (Mock::start(), demo(&[]), Folder::new());
    let servers = json!({
        "a": {"url": mock.url(), "disabledTools": ["hang"]},
        "new": {"type": "http", "url": url_of(&demo, "/mcp"), "enabled_tools": ["echo"]},
        "old": {"type": "sse", "url": url_of(&demo, "/sse"), "enabled_tools": ["echo"]},
    });
    let principals = json!({"ann": {"allow": ["*"]}, "bob": {"allow": ["old__*"]}});
    let config = json!({"mcpServers": servers, "mcploop": {"principals": principals}});
    let server = serve(&folder, config, &[]);
    let [ann, bob] = [ANN, BOB].map(|token| Session::open(&server, "/mcp", token));
    assert_eq!(ann.tools(), ["a__whoami", "new__echo", "old__echo"]);
    assert_eq!([ann.call("new__echo"), bob.call("old__echo")], ["hi", "hi"]);
    assert_eq!(bob.tools(), ["old__echo"]);
    assert!(bob.ask(rpc::call(1, "a__whoami", json!({})))["error"].is_object());
    assert!(mock.seen().iter().all(|it| it.body["method"] != "tools/call"));
}

#[test]
fn the_first_merged_call_after_an_outage_is_served() {
    for (prefix, tool) in [(json!("a"), "a__whoami"), (json!(false), "whoami")] {
        let (mock, folder) = (Mock::start(), Folder::new());
        mock.go_down();
        let entry = json!({"url": mock.url(), "mcploop": {"prefix": prefix}});
        let server = serve(&folder, json!({"mcpServers": {"a": entry}}), &[]);
        let session = Session::open(&server, "/mcp", ANN);
        assert!(session.ask(rpc::call(1, tool, json!({})))["error"].is_object());
        mock.come_back();
        assert!(session.call(tool).ends_with(" nobody"));
    }
}

#[test]
fn a_clients_token_is_never_passed_on() {
    let (mock, folder) = (Mock::start(), Folder::new());
    let servers = json!({"bare": {"url": mock.url()}, "keyed": with_key(&mock, "${KEY}")});
    let server = serve(&folder, json!({"mcpServers": servers}), &["-v"]);
    let merged = Session::open(&server, "/mcp", ANN);
    assert!(merged.call("bare__whoami").ends_with(" nobody"));
    assert!(merged.call("keyed__whoami").ends_with(" Bearer s3cret"));
    assert!(Session::open(&server, "/servers/bare/mcp", BOB).call("whoami").ends_with(" nobody"));
    let stateless = Request::stateless(rpc::call(1, "bare__whoami", json!({}))).bearer(BOB);
    assert!(rpc::text_of(&server.exchange(&stateless).reply()).ends_with(" nobody"));
    let all = format!("{:?}", mock.seen());
    assert!(!all.contains(ANN) && !all.contains(BOB), "{all}");
    assert!(!server.log().contains("s3cret"));
}

#[test]
fn principals_share_a_remote_session_only_if_share_says_so() {
    for (share, among_anns, with_bob) in
        [("session", false, false), ("principal", true, false), ("everyone", true, true)]
    {
        let (mock, folder) = (Mock::start(), Folder::new());
        let entry = json!({"url": mock.url(), "mcploop": {"share": share, "prefix": false}});
        let server = serve(&folder, json!({"mcpServers": {"a": entry}}), &[]);
        for path in ["/mcp", "/servers/a/mcp"] {
            let [one, two, bob] =
                [ANN, ANN, BOB].map(|token| Session::open(&server, path, token).call("whoami"));
            assert_eq!((one == two, one == bob), (among_anns, with_bob), "{share} {path}");
            let [ann, bob] = [ANN, BOB].map(|token| {
                let request = Request::stateless(rpc::call(1, "whoami", json!({}))).bearer(token);
                rpc::text_of(&server.exchange(&request.target(path)).reply()).to_owned()
            });
            assert_eq!([ann == bob, one == bob], [with_bob; 2], "{share} {path}");
        }
    }
}

#[test]
fn a_principals_own_headers_are_sent_for_nobody_else() {
    let (mock, folder) = (Mock::start(), Folder::new());
    let mut entry = with_key(&mock, "common");
    entry["headers"]["X-Team"] = "all".into();
    entry["mcploop"] = json!({"share": "everyone"});
    let own = json!({"a": {"authorization": "Bearer ${ANNS_KEY}", "X-Team": null}});
    let principals = json!({"ann": {"allow": ["*"], "headers": own}, "bob": {"allow": ["*"]}});
    let config = json!({"mcpServers": {"a": entry}, "mcploop": {"principals": principals}});
    let server = serve(&folder, config, &[]);
    for (path, tool) in [("/mcp", "a__whoami"), ("/servers/a/mcp", "whoami")] {
        let [ann, bob] = [ANN, BOB].map(|token| Session::open(&server, path, token).call(tool));
        assert!(ann.ends_with(" Bearer for-ann") && bob.ends_with(" Bearer common"), "{ann} {bob}");
        assert_ne!(ann.split(' ').next(), bob.split(' ').next());
    }
    for seen in mock.seen() {
        let is_anns = seen.header("authorization") == Some("Bearer for-ann");
        assert_eq!(seen.header("x-team").is_none(), is_anns, "{seen:?}");
    }
}

#[test]
fn a_reload_applies_new_headers_to_open_sessions_and_leaves_the_rest() {
    let (mock, folder) = (Mock::start(), Folder::new());
    let config =
        |key| json!({"mcpServers": {"a": with_key(&mock, key), "b": with_key(&mock, "b")}});
    let server = serve(&folder, config("one"), &[]);
    let session = Session::open(&server, "/mcp", ANN);
    let (a, b) = (session.call("a__whoami"), session.call("b__whoami"));
    assert!(a.ends_with(" Bearer one"));
    folder.write("servers.json", config("two"));
    let line = reload(&server);
    assert!(line.contains("restarted=a ") && line.contains("unchanged=1"), "{line}");
    assert!(session.call("a__whoami").ends_with(" Bearer two"));
    assert_eq!(session.call("b__whoami"), b);

    folder.write("servers.json", config("s3cret\nX: y"));
    let line = reload(&server);
    assert!(line.contains("reload failed") && !line.contains("s3cret"), "{line}");
    assert!(session.call("a__whoami").ends_with(" Bearer two"));
}

#[test]
fn an_entry_that_leads_back_here_is_skipped() {
    let (mock, folder) = (Mock::start(), Folder::new());
    let server = serve(&folder, json!({"mcpServers": {"a": {"url": mock.url()}}}), &[]);
    let url = format!("http://localhost:{}/mcp", server.address().port());
    let piped = json!({"command": MCPLOOP, "args": ["connect", url]});
    let servers = json!({"a": {"url": mock.url()}, "mcploop": {"url": url}, "piped": piped});
    folder.write("servers.json", json!({"mcpServers": servers}));
    assert!(reload(&server).contains("added=\"\""));
    assert_eq!(server.log().matches("is skipped: its URL is this very mcploop").count(), 2);
    assert_eq!(Session::open(&server, "/mcp", ANN).tools(), ["a__whoami", "a__hang"]);
}

#[test]
fn what_it_said_is_kept_across_a_restart_and_its_secrets_are_not() {
    let (mock, folder) = (Mock::start(), Folder::new());
    let state = folder.path("state");
    let list_with = |key: &str| {
        let (before, mut entry) = (mock.seen().len(), with_key(&mock, key));
        entry["url"] = (mock.url() + "?key=s3cret").into();
        let config = json!({"mcpServers": {"a": entry}});
        let mut server = serve(&folder, config, &["--state-dir", &state, "--on-demand"]);
        assert_eq!(Session::open(&server, "/mcp", ANN).tools(), ["a__whoami", "a__hang"]);
        server.signal("TERM");
        assert!(server.wait().success());
        mock.seen()[before..].iter().any(|it| it.body["method"] == "tools/list")
    };
    assert_eq!(["s3cret", "s3cret", "s3cret-2"].map(list_with), [true, false, true]);
    for file in fs::read_dir(&state).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("s3cret"));
    }
}
