//! Every server at one URL, rights on both routes, and each principal's own credentials.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use mcploop_tests::client::Client;
use mcploop_tests::process::{ServerProcess, eventually};
use mcploop_tests::request::Request;
use mcploop_tests::response::Response;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::child;
use crate::folder::{CONFIG, Folder, entry, plain, reload};

const TOKENS: &str = "ann ann-token\nbob bob-token\ncy cy-token\n";

fn folder(servers: Value, principals: Value) -> Folder {
    let folder = Folder::with(&[]);
    folder.write("tokens", TOKENS);
    configure(&folder, servers, principals);
    folder
}

fn configure(folder: &Folder, servers: Value, principals: Value) {
    let mut file = json!({"mcpServers": servers});
    if !principals.is_null() {
        file["mcploop"] = json!({"principals": principals});
    }
    folder.write(CONFIG, &file.to_string());
}

fn serve(folder: &Folder, flags: &[&str]) -> ServerProcess {
    let mut command = folder.command(&[&["--token-file", "tokens"], flags].concat());
    ServerProcess::start(command.env("ANN_KEY", "of-ann").env("BOB_KEY", "of-bob"))
}

/// One principal's client at one path. Without a session it speaks 2026-07-28.
struct Caller<'a> {
    server: &'a ServerProcess,
    name: &'a str,
    path: &'a str,
    session: Option<String>,
}

impl<'a> Caller<'a> {
    fn stateless(server: &'a ServerProcess, name: &'a str, path: &'a str) -> Self {
        Self { server, name, path, session: None }
    }

    #[track_caller]
    fn open(server: &'a ServerProcess, name: &'a str, path: &'a str) -> Self {
        let mut caller = Self::stateless(server, name, path);
        let opened = caller.send(Request::post(rpc::initialize(rpc::V2025_11, json!({}))));
        let id = opened.header("mcp-session-id").unwrap_or_else(|| panic!("{opened:?}"));
        caller.session = Some(id.into());
        assert_eq!(caller.post(rpc::initialized()).status, 202);
        caller
    }

    fn both(server: &'a ServerProcess, name: &'a str, path: &'a str) -> [Self; 2] {
        [Self::open(server, name, path), Self::stateless(server, name, path)]
    }

    fn signed(&self, request: Request) -> Request {
        request.target(self.path).bearer(&format!("{}-token", self.name))
    }

    fn send(&self, request: Request) -> Response {
        self.server.exchange(&self.signed(request))
    }

    fn post(&self, message: Value) -> Response {
        self.send(match &self.session {
            Some(id) => Request::post(message).session(id),
            None => Request::stateless(message),
        })
    }

    /// Their names, with spaces between.
    #[track_caller]
    fn tools(&self) -> String {
        let reply = self.post(rpc::request(1, "tools/list", json!({}))).reply();
        let tools = reply["result"]["tools"].as_array().unwrap_or_else(|| panic!("{reply}"));
        tools.iter().map(|tool| tool["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }

    fn call(&self, tool: &str) -> Value {
        self.post(rpc::call(1, tool, json!({}))).reply()
    }

    #[track_caller]
    fn pid(&self, tool: &str) -> u32 {
        rpc::text_of(&self.call(tool)).parse().unwrap()
    }

    #[track_caller]
    fn env(&self, tool: &str) -> Value {
        serde_json::from_str::<Value>(rpc::text_of(&self.call(tool))).unwrap()["env"].take()
    }

    #[track_caller]
    fn assert_unknown(&self, tool: &str) {
        let error = json!({"code": -32602, "message": format!("Unknown tool: {tool}")});
        assert_eq!(self.call(tool)["error"], error);
    }
}

fn status_names(server: &ServerProcess, principal: &str) -> Vec<String> {
    let status = Caller::stateless(server, principal, "/status").send(Request::new("GET", "/"));
    let servers = status.json()["servers"].take();
    servers.as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap().into()).collect()
}

#[test]
fn the_banner_offers_the_merged_url_first_and_no_personal_server() {
    let folder = folder(json!({"a": plain()}), json!({"ann": {"allow": ["*"], "env": {"a": {}}}}));
    let mut command = folder.command(&["--token-file", "tokens"]);
    let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let lines = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
    let banner: Vec<_> = lines.take_while(|line| line != "}").collect();
    process.kill().unwrap();
    process.wait().unwrap();
    let root = banner[1].rsplit(' ').next().unwrap().strip_suffix("/mcp").unwrap();
    let expected = r#"Serving every server as one
  Streamable HTTP  ROOT/mcp
  HTTP+SSE         ROOT/sse
Serving "a"
  Streamable HTTP  ROOT/servers/a/mcp
  HTTP+SSE         ROOT/servers/a/sse

Client config:
{
  "mcpServers": {
    "mcploop": { "type": "http", "url": "ROOT/mcp", "headers": { "Authorization": "Bearer YOUR_TOKEN" } }
  }"#;
    assert_eq!(banner.join("\n").replace(root, "ROOT"), expected);
}

#[test]
fn servers_of_both_eras_are_merged_under_their_prefixes_and_filters() {
    let servers = json!({
        "a": entry(json!({"disabledTools": ["crash"]})),
        "b": entry(json!({"env": {child::ERA: "Stateless"}, "includeTools": ["whoami"], "mcploop": {"prefix": "new"}})),
        "c": entry(json!({"includeTools": ["whoami(x)", "crash"], "excludeTools": ["crash"], "mcploop": {"prefix": false}})),
        "d": entry(json!({"includeTools": []})),
    });
    let folder = folder(servers, Value::Null);
    let server = serve(&folder, &[]);
    for caller in Caller::both(&server, "ann", "/mcp") {
        assert_eq!(caller.tools(), "a__whoami a__inspect new__whoami whoami");
        let [a, b, c] = ["a__whoami", "new__whoami", "whoami"].map(|tool| caller.pid(tool));
        assert!(a != b && b != c && c != a);
        for hidden in ["a__crash", "b__whoami", "crash", "d__whoami"] {
            caller.assert_unknown(hidden);
        }
    }
    for caller in Caller::both(&server, "ann", "/servers/a/mcp") {
        assert_eq!(caller.tools(), "whoami inspect");
        caller.assert_unknown("crash");
    }

    let mut stream = Client::start(server.address(), &Request::sse().bearer("ann-token"));
    let endpoint = stream.event().data.unwrap();
    let post =
        |message| server.exchange(&Request::sse_post(&endpoint, message).bearer("ann-token"));
    post(rpc::initialize(rpc::V2024_11, json!({})));
    assert_eq!(stream.message()["result"]["protocolVersion"], rpc::V2024_11);
    post(rpc::initialized());
    post(rpc::call(1, "new__whoami", json!({})));
    rpc::text_of(&stream.message()).parse::<u32>().unwrap();
}

#[test]
fn the_flags_bound_a_name_and_the_wait_for_a_silent_server() {
    let silent = entry(json!({"env": {crate::child::ERA: "Helper"}}));
    let long = entry(json!({"includeTools": ["whoami"]}));
    let folder = folder(json!({"a-server-with-a-long-name": long, "silent": silent}), Value::Null);
    let flags = ["--max-name-length", "24", "--list-timeout", "200ms", "--start-timeout", "never"];
    let server = serve(&folder, &flags);
    let caller = Caller::open(&server, "ann", "/mcp");
    // On a busy machine the other server can be late too.
    let name = eventually("the tool", || Some(caller.tools()).filter(|names| !names.is_empty()));
    assert_eq!(name.len(), 24, "{name}");
    caller.pid(&name);
}

#[test]
fn rights_hold_on_the_merged_and_the_single_routes() {
    let principals = json!({
        "ann": {"allow": ["*"], "deny": ["*__crash"]},
        "bob": {"allow": ["a__*"], "readOnly": true},
    });
    let folder = folder(json!({"a": plain(), "b": plain()}), principals);
    let server = serve(&folder, &[]);
    for (name, path, tools, hidden) in [
        ("ann", "/mcp", "a__whoami a__inspect b__whoami b__inspect", "b__crash"),
        ("ann", "/servers/b/mcp", "whoami inspect", "crash"),
        ("bob", "/mcp", "a__whoami", "a__inspect"),
        ("bob", "/mcp", "a__whoami", "b__whoami"),
        ("bob", "/servers/a/mcp", "whoami", "inspect"),
        ("cy", "/mcp", "", "a__whoami"),
    ] {
        for caller in Caller::both(&server, name, path) {
            caller.assert_unknown(hidden);
            assert_eq!(caller.tools(), tools);
            if let Some(tool) = tools.split_whitespace().next() {
                caller.pid(tool);
            }
        }
    }
    let refused =
        Caller::stateless(&server, "bob", "/servers/b/mcp").post(rpc::call(1, "whoami", json!({})));
    assert_eq!(refused.status, 404);
    assert_eq!(
        ["ann", "bob", "cy"].map(|name| status_names(&server, name).join(" ")),
        ["a b", "a", ""]
    );
}

fn with_credentials() -> Value {
    json!({
        "ann": {"allow": ["*"], "env": {"a": {"KEY": "${ANN_KEY}", "SHARED": null}}},
        "bob": {"allow": ["*"], "env": {"a": {"KEY": "${BOB_KEY}", "DATA": "${PATH}"}}},
        "*": {"allow": ["*"]},
    })
}

#[test]
fn a_principals_credentials_reach_only_its_own_children() {
    let a =
        entry(json!({"env": {"KEY": "of-all", "SHARED": "yes"}, "mcploop": {"share": "everyone"}}));
    let servers = json!({"a": a, "b": plain()});
    let folder = folder(servers.clone(), with_credentials());
    let server = serve(&folder, &[]);
    eventually("both probes", || {
        (server.log().matches("server is ready").count() == 2).then_some(())
    });
    assert!(!server.log().contains("a@"), "{}", server.log());

    let secrets_in =
        |env: &Value| ["of-ann", "of-bob"].map(|it| env.to_string().matches(it).count());
    for (name, key, shared, secrets) in [
        ("ann", "of-ann", Value::Null, [1, 0]),
        ("bob", "of-bob", json!("yes"), [0, 1]),
        ("cy", "of-all", json!("yes"), [0, 0]),
    ] {
        for (path, tool) in [("/mcp", "a__inspect"), ("/servers/a/mcp", "inspect")] {
            for caller in Caller::both(&server, name, path) {
                let env = caller.env(tool);
                assert_eq!(
                    (&env["KEY"], &env["SHARED"], secrets_in(&env)),
                    (&json!(key), &shared, secrets)
                );
                assert!(env["PATH"].is_string());
            }
        }
        assert_eq!(secrets_in(&Caller::open(&server, name, "/mcp").env("b__inspect")), [0, 0]);
    }
    let trespass = Caller::stateless(&server, "bob", "/personal/a//ann/mcp");
    let refused = trespass.post(rpc::call(1, "inspect", json!({})));
    assert!(refused.status == 404 && !refused.text().contains("/personal"), "{refused:?}");
    assert!(!status_names(&server, "bob").contains(&"a@ann".into()));
    assert!(!server.log().contains("of-ann"));

    // The variables are still in mcploop's environment when nothing refers to them.
    configure(&folder, servers, Value::Null);
    assert!(reload(&server).contains("removed=a@ann,a@bob restarted=\"\""));
    server.wait_for_log("every caller may use every server");
    let env = Caller::open(&server, "ann", "/mcp").env("a__inspect");
    assert_eq!((&env["KEY"], secrets_in(&env)), (&json!("of-all"), [0, 0]));
}

#[test]
fn a_server_that_all_its_users_have_their_own_of_is_not_started_without_credentials() {
    let servers = json!({"a": plain(), "b": plain()});
    let mut principals = with_credentials();
    principals["*"] = json!({"allow": ["b__*"]});
    let folder = folder(servers.clone(), principals);
    let server = serve(&folder, &[]);
    assert_eq!(Caller::open(&server, "ann", "/mcp").env("a__inspect")["KEY"], "of-ann");
    let is_common = |line: &str| line.contains("server=a ") && !line.contains("principal=");
    assert!(!server.log().lines().any(is_common), "{}", server.log());

    configure(&folder, servers, with_credentials());
    reload(&server);
    assert_eq!(Caller::open(&server, "cy", "/mcp").env("a__inspect")["KEY"], Value::Null);
    assert!(server.log().lines().any(is_common), "{}", server.log());
}

#[test]
fn a_reload_applies_rights_names_and_credentials_to_open_sessions() {
    let folder = folder(json!({"a": plain()}), json!({"ann": {"allow": ["*"]}}));
    let server = serve(&folder, &[]);
    let [merged, single] =
        ["/mcp", "/servers/a/mcp"].map(|path| Caller::open(&server, "ann", path));
    let listen = merged.signed(Request::listen(merged.session.as_ref().unwrap()));
    let mut stream = Client::start(server.address(), &listen);
    assert_eq!(stream.head().status, 200);
    assert_eq!(merged.tools(), "a__whoami a__inspect a__crash");
    let pids = (merged.pid("a__whoami"), single.pid("whoami"));

    let a = entry(json!({"disabledTools": ["crash"], "mcploop": {"prefix": "x"}}));
    let servers = json!({"a": a, "b": entry(json!({"includeTools": ["inspect"]}))});
    configure(&folder, servers.clone(), json!({"ann": {"allow": ["*"], "deny": ["a__inspect"]}}));
    assert!(reload(&server).contains("added=b removed=\"\" restarted=\"\""));
    assert_eq!(stream.message()["method"], "notifications/tools/list_changed");
    assert_eq!((&*merged.tools(), &*single.tools()), ("x__whoami b__inspect", "whoami"));
    assert_eq!((merged.pid("x__whoami"), single.pid("whoami")), pids);
    for hidden in ["a__whoami", "x__inspect", "x__crash"] {
        merged.assert_unknown(hidden);
    }
    single.assert_unknown("inspect");

    // A mistake leaves the rights as they were.
    configure(&folder, servers.clone(), json!({"ann": {"allow": ["*"], "denny": []}}));
    assert!(reload(&server).contains("reload failed"));
    single.assert_unknown("inspect");

    for key in ["first", "second"] {
        configure(
            &folder,
            servers.clone(),
            json!({"ann": {"allow": ["b__*"], "env": {"b": {"KEY": key}}}}),
        );
        reload(&server);
        assert_eq!(merged.env("b__inspect")["KEY"], key);
        assert_eq!(merged.tools(), "b__inspect");
        // A session outlasts its rights, since they may come back. No other client finds the server.
        single.assert_unknown("whoami");
        let newcomer = Caller::stateless(&server, "ann", single.path);
        assert_eq!(newcomer.post(rpc::call(1, "whoami", json!({}))).status, 404);
    }
    assert!(!server.log().contains("/personal"), "{}", server.log());
}

#[test]
fn a_start_and_a_reload_warn_of_patterns_and_of_principals_without_a_token() {
    let folder = folder(json!({"a": plain()}), json!({"dee": {"allow": ["b__*"]}}));
    let server = serve(&folder, &[]);
    server.wait_for_log(r#""b__*" in "allow" matches no server"#);
    server.wait_for_log(r#"principal "dee": no token"#);

    folder.write("tokens", "eve eve-token");
    configure(
        &folder,
        json!({"a": plain()}),
        json!({"eve": {"allow": ["c__*"]}, "ann": {"allow": []}}),
    );
    reload(&server);
    server.wait_for_log(r#""c__*" in "allow" matches no server"#);
    server.wait_for_log(r#"principal "ann": no token"#);
    assert!(!server.log().contains(r#""eve": no token"#));
}

#[test]
fn a_restart_keeps_each_principals_sessions_and_what_its_own_server_said() {
    let mut principals = with_credentials();
    principals["ann"]["env"]["a"][child::EXTRA_TOOL] = "anns".into();
    let folder =
        folder(json!({"a": entry(json!({"disabledTools": ["crash", "whoami"]}))}), principals);
    let flags = ["--state-dir", "state", "--on-demand"];
    let clients = [
        ("ann", "/mcp", "a__inspect a__anns", "of-ann"),
        ("ann", "/servers/a/mcp", "inspect anns", "of-ann"),
        ("bob", "/mcp", "a__inspect", "of-bob"),
        ("bob", "/servers/a/mcp", "inspect", "of-bob"),
    ];
    let mut server = serve(&folder, &flags);
    let sessions = clients.map(|(name, path, tools, _)| {
        let caller = Caller::open(&server, name, path);
        assert_eq!(caller.tools(), tools);
        caller.session
    });
    Caller::open(&server, "cy", "/mcp").tools();
    server.signal("TERM");
    assert!(server.wait().success());
    for file in ["state/servers.json", "state/sessions.json"] {
        assert!(!folder.read(file).contains("of-ann"));
    }

    let server = serve(&folder, &flags);
    assert_eq!(Caller::open(&server, "cy", "/mcp").tools(), "a__inspect");
    for (name, path, tools, _) in clients {
        assert_eq!(Caller::open(&server, name, path).tools(), tools);
    }
    assert!(!server.log().contains("fake child is up"), "{}", server.log());
    for ((name, path, tools, key), session) in clients.into_iter().zip(sessions) {
        let caller = Caller { server: &server, name, path, session };
        assert_eq!(caller.env(tools.split(' ').next().unwrap())["KEY"], key);
        let other = Caller { name: "cy", ..caller };
        assert_eq!(other.post(rpc::ping(1)).status, 404);
    }
}
