//! `serve` uses logins, and makes none.

use mcploop_tests::process::{ServerProcess, eventually};
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::issuer::CLIENT;
use crate::support::{Session, demo, reload, url_of};
use crate::user::{User, assert_error};

fn serve(user: &User, args: &[&str]) -> ServerProcess {
    let mut command = user.command(&["serve", "-v", "--port", "0"]);
    ServerProcess::start(command.args(args).env("MCPLOOP_SECRET", CLIENT.1))
}

fn initialize(server: &ServerProcess, path: &str, token: &str) -> Value {
    let request = Request::post(rpc::initialize(rpc::V2025_11, json!({})));
    server.exchange(&request.target(path).bearer(token)).reply()
}

/// A server that has just failed is not tried again for 250 ms, and its clients are told to retry.
fn open_again<'a>(server: &'a ServerProcess, path: &str, token: &str) -> Session<'a> {
    eventually("the server", || initialize(server, path, token).get("result").cloned());
    Session::open(server, path, token)
}

#[test]
fn a_login_is_picked_up_and_refreshed_while_it_runs() {
    let (user, path) = (User::new(), "/mcp");
    let url = user.issuer.url();
    let server = serve(&user, &[&url]);
    assert_error(&initialize(&server, path, "a"), &format!("run `mcploop login {url}`"));
    assert!(user.pages().is_empty() && user.files().is_empty());
    user.log_in(&[&url]);
    let session = open_again(&server, path, "a");
    assert_eq!(session.call("whoami"), "access2");
    user.issuer.state().access_tokens.clear();
    assert_eq!(session.call("whoami"), "access4");
    let write = session.ask(rpc::call(1, "write", json!({})));
    let quote = if cfg!(windows) { '"' } else { '\'' };
    assert_error(&write, &format!("run `mcploop login {url} --scope {quote}read write{quote}`"));
    assert_eq!(session.call("whoami"), "access4");
    assert!(user.pages().len() == 1 && !server.log().contains("s3cret"), "{}", server.log());
}

#[test]
fn an_entry_has_its_own_client() {
    let user = User::new();
    let (url, secret) = (user.issuer.url(), "${MCPLOOP_SECRET}");
    let machine =
        json!({"grantType": "client_credentials", "clientId": CLIENT.0, "clientSecret": secret});
    let config = json!({"mcpServers": {"a": {"url": url, "oauth": machine}}});
    let server = serve(&user, &["--config", &user.folder.write("a.json", config)]);
    assert_eq!(Session::open(&server, "/mcp", "a").call("a__whoami"), "access1");

    let person = json!({"CLIENT_ID": CLIENT.0, "CLIENT_SECRET": CLIENT.1, "scopes": ["x", "y"]});
    let file =
        user.folder.write("b.json", json!({"mcpServers": {"b": {"url": url, "auth": person}}}));
    let server = serve(&user, &["--config", &file]);
    assert_error(&initialize(&server, "/servers/b/mcp", "a"), "b.json b`");
    user.log_in(&["--config", &file, "b"]);
    assert_eq!([&user.asked(0)["client_id"], &user.asked(0)["scope"]], [CLIENT.0, "x y"]);
    assert_eq!(open_again(&server, "/servers/b/mcp", "a").call("whoami"), "access4");
}

#[test]
fn a_principals_own_copy_never_has_the_common_login() {
    let (user, path) = (User::logged_in(), "/servers/a/mcp");
    let url = user.issuer.url();
    let principals = json!({
        "ann": {"allow": ["*"], "headers": {"a": {}}},
        "bob": {"allow": ["*"]},
        "cy": {"allow": ["*"], "headers": {"a": {"Authorization": null}}},
    });
    let config = json!({"mcpServers": {"a": {"url": url}}, "mcploop": {"principals": principals}});
    let config = user.folder.write("servers.json", config);
    let tokens = user.folder.write("tokens", "ann anns\nbob bobs\ncy cys");
    let server = serve(&user, &["--config", &config, "--token-file", &tokens]);
    assert_eq!(Session::open(&server, path, "bobs").call("whoami"), "access2");
    assert_error(&initialize(&server, path, "cys"), "HTTP 401");
    assert_error(&initialize(&server, path, "anns"), &format!("login {url} --account ann`"));
    user.log_in(&[&url, "--account", "ann"]);
    assert_eq!(open_again(&server, path, "anns").call("whoami"), "access5");
}

#[test]
fn a_merged_list_gets_the_server_and_a_reload_changes_its_account() {
    let (user, other) = (User::new(), demo(&[]));
    let url = user.issuer.url();
    let write = |account: &str| {
        let a = json!({"url": url, "oauth": {"account": account}});
        let servers = json!({"a": a, "b": {"url": url_of(&other, "/mcp")}});
        user.folder.write("servers.json", json!({"mcpServers": servers}))
    };
    let server = serve(&user, &["--config", &write("one")]);
    let session = Session::open(&server, "/mcp", "a");
    let is_listed = || session.tools().contains(&"a__whoami".into());
    assert!(!is_listed());
    user.log_in(&[&url, "--account", "one"]);
    eventually("its tool", || is_listed().then_some(()));
    assert_eq!(session.call("a__whoami"), "access2");
    user.log_in(&[&url, "--account", "two"]);
    write("two");
    reload(&server);
    assert_eq!(session.call("a__whoami"), "access5");
}
