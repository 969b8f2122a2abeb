//! A `Supervisor` with a gateway, and real children.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use mcploop_mio::{
    Applicant, Application, BridgeConfig, Config, GatewayConfig, GatewayServer, Grant, Handle,
    Rights, Runner, ServerEntry, Supervisor, Verdict,
};
use mcploop_tests::client::PATIENCE;

use crate::server::*;

pub fn child() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_app_server"));
    command.arg("stdio");
    command
}

/// One child, for the mount `/servers/child`.
pub fn supervisor() -> Supervisor {
    Supervisor::new([child()], BridgeConfig::default())
}

pub fn config() -> Config {
    let mut config = Config::default();
    (config.mounts, config.limits.drain_timeout) = (vec!["/servers/child".into()], PATIENCE);
    config
}

pub fn entry(name: &str) -> ServerEntry {
    ServerEntry::new(name, format!("/servers/{name}"), child())
}

/// A token is its principal's name, and then any scopes, each after a dot.
pub fn admit(applicant: Applicant) {
    let grant = applicant.credential().token().map(|token| {
        let mut parts = token.split('.');
        Grant::new(parts.next().unwrap()).scopes(parts)
    });
    applicant.decide(grant.map_or(Verdict::Deny, Verdict::Grant));
}

/// Each principal with one pattern.
pub fn allowing(rights: &[(&str, &str)]) -> GatewayConfig {
    let allow = |&(principal, pattern): &(&str, &str)| {
        let mut rights = Rights::new(principal);
        rights.allow.push(pattern.into());
        rights
    };
    let mut config = GatewayConfig::default();
    config.principals = Some(rights.iter().map(allow).collect());
    config
}

/// A runner on a thread of the test.
pub struct Serving {
    pub address: SocketAddr,
    pub handle: Handle,
    thread: Option<JoinHandle<()>>,
}

impl Serving {
    /// An app cannot move between threads, so `make` runs on the runner's.
    pub fn start<A: Application>(make: impl FnOnce() -> (A, A::State) + Send + 'static) -> Self {
        let (started, start) = mpsc::channel();
        let thread = thread::spawn(move || {
            let (application, mut state) = make();
            let mut runner = Runner::new(application, config()).unwrap();
            started.send((runner.listen("127.0.0.1:0").unwrap(), runner.handle())).unwrap();
            runner.run(&mut state).unwrap();
        });
        let (address, handle) = start.recv().unwrap();
        Self { address, handle, thread: Some(thread) }
    }

    pub fn send(&self, request: &Request) -> Client {
        Client::start(self.address, request)
    }

    /// A 2026-07-28 client of a mount.
    pub fn stateless(&self, mount: &str, token: &'static str) -> User<'_> {
        User { serving: self, target: format!("{mount}/mcp"), token, session: None }
    }

    pub fn session(&self, mount: &str, token: &'static str) -> User<'_> {
        let mut user = self.stateless(mount, token);
        let initialize = Request::post(rpc::initialize(V2025_11, json!({"elicitation": {}})));
        let opened = user.start(initialize).response();
        let id = opened.header("mcp-session-id").unwrap_or_else(|| panic!("{opened:?}"));
        user.session = Some(id.into());
        assert_eq!(user.send(rpc::initialized()).response().status, 202);
        user
    }

    /// A client of each era.
    pub fn users(&self, mount: &str, token: &'static str) -> [User<'_>; 2] {
        [self.session(mount, token), self.stateless(mount, token)]
    }

    pub fn has_stopped(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.handle.shut_down_now();
        let outcome = self.thread.take().unwrap().join();
        assert!(outcome.is_ok() || thread::panicking(), "the runner has panicked");
    }
}

pub struct User<'a> {
    serving: &'a Serving,
    target: String,
    token: &'static str,
    pub session: Option<String>,
}

impl User<'_> {
    pub fn start(&self, request: Request) -> Client {
        self.serving.send(&request.target(&self.target).bearer(self.token))
    }

    pub fn send(&self, message: Value) -> Client {
        self.start(match &self.session {
            Some(id) => Request::post(message).session(id),
            None => Request::stateless(message),
        })
    }

    pub fn ask(&self, method: &str, params: Value) -> Value {
        self.send(rpc::request(1, method, params)).response().reply()
    }

    pub fn call(&self, tool: &str) -> Value {
        self.ask("tools/call", json!({"name": tool, "arguments": {"text": "hi"}}))
    }

    #[track_caller]
    pub fn text(&self, tool: &str) -> String {
        text_of(&self.call(tool)).into()
    }

    /// The names of the tools that end in `end`.
    #[track_caller]
    pub fn tools(&self, end: &str) -> Vec<String> {
        let reply = self.ask("tools/list", json!({}));
        let tools = reply["result"]["tools"].as_array().unwrap_or_else(|| panic!("{reply}"));
        let names = tools.iter().map(|tool| tool["name"].as_str().unwrap().to_owned());
        names.filter(|name| name.ends_with(end)).collect()
    }

    pub fn status(&self) -> u16 {
        self.send(rpc::request(1, "tools/list", json!({}))).response().status
    }
}

#[track_caller]
pub fn refusal(application: impl Application, config: Config) -> String {
    Runner::new(application, config).unwrap_err().to_string()
}

#[test]
fn a_default_gateway_merges_every_server_under_the_last_part_of_its_path() {
    let serving = Serving::start(|| (supervisor().gateway(GatewayConfig::default()), ()));
    for user in serving.users("", "ann") {
        assert_eq!(user.tools("echo"), ["child__echo"]);
        assert_eq!(user.text("child__echo"), "hi");
    }
    assert_eq!(serving.session("/servers/child", "ann").text("echo"), "hi");
    let status = serving.send(&Request::new("GET", "/status")).response().json();
    assert_eq!(status["servers"][0]["name"], "child");
}

#[test]
fn a_plain_list_of_servers_leaves_the_rights_in_force_and_they_cover_its_new_ones() {
    let mut rights = allowing(&[("ann", "*"), ("bob", "child__echo")]);
    rights.servers.push(GatewayServer::new("child", "/servers/child"));
    rights.servers[0].exclude_tools.push("hog".into());
    let supervisor = supervisor().authenticator(admit).gateway(rights);
    let handle = supervisor.handle();
    let serving = Serving::start(|| (supervisor, ()));
    let [ann, bob] = ["ann", "bob"].map(|name| serving.session("", name));

    handle.set_servers([entry("new")]).unwrap();
    assert_eq!(ann.tools("echo"), ["new__echo"]);
    assert_eq!(ann.text("new__echo"), "hi");
    assert_eq!(bob.tools(""), [""; 0]);
    assert_eq!(serving.stateless("/servers/new", "bob").status(), 404);

    handle.set_servers([entry("new"), entry("child")]).unwrap();
    assert_eq!(ann.tools("hog"), ["new__hog"]);
    assert_eq!(bob.tools(""), ["child__echo"]);
    assert_eq!(bob.text("child__echo"), "hi");
}

#[test]
fn new_rights_reach_open_sessions_and_outlast_a_plain_list_that_overtakes_them() {
    let supervisor = supervisor().authenticator(admit).gateway(allowing(&[("ann", "*")]));
    let handle = supervisor.handle();
    let serving = Serving::start(|| (supervisor, ()));
    let ann = serving.session("", "ann");
    assert_eq!(ann.text("child__echo"), "hi");
    let (done, reloaded) = mpsc::channel();
    // On the loop, so that both come before one step.
    serving.handle.run_on_loop(move |_| {
        handle.set_servers_and_gateway([entry("child")], allowing(&[("ann", "new__*")])).unwrap();
        handle.set_servers([entry("child"), entry("new")]).unwrap();
        done.send(()).unwrap();
    });
    reloaded.recv_timeout(PATIENCE).unwrap();
    assert_eq!(ann.tools("echo"), ["new__echo"]);
    assert_eq!(ann.call("child__echo")["error"]["code"], -32602);
}

#[test]
fn a_list_from_before_the_gateway_was_asked_for_is_under_its_rights() {
    let supervisor = supervisor().authenticator(admit);
    supervisor.handle().set_servers([entry("early")]).unwrap();
    let serving = Serving::start(|| (supervisor.gateway(allowing(&[("ann", "*")])), ()));
    assert_eq!(serving.stateless("/servers/early", "bob").status(), 404);
    assert_eq!(serving.stateless("", "ann").text("early__echo"), "hi");
}

#[test]
fn a_gateway_can_start_while_the_supervisor_runs() {
    let supervisor = supervisor();
    let handle = supervisor.handle();
    let serving = Serving::start(|| (supervisor, ()));
    let earlier = serving.session("/servers/child", "ann");
    assert_eq!(serving.stateless("", "ann").status(), 404);
    handle.set_servers_and_gateway([entry("child")], GatewayConfig::default()).unwrap();
    assert_eq!(serving.session("", "ann").text("child__echo"), "hi");
    assert_eq!(earlier.text("echo"), "hi");
}

#[test]
fn what_cannot_be_merged_is_refused_with_its_cause_and_changes_nothing() {
    let listing = |name: &str, path: &str, is_local| {
        let mut config = GatewayConfig::default();
        config.servers.push(GatewayServer::new(name, path));
        config.servers[0].is_local = is_local;
        config
    };
    let at_root = "the empty path is the gateway's: give each server a mount";
    assert_eq!(refusal(supervisor().gateway(GatewayConfig::default()), Config::default()), at_root);
    let once_at_root = supervisor();
    let handle = once_at_root.handle();
    let _runner = Runner::new(once_at_root, Config::default()).unwrap();
    let refused = handle.set_servers_and_gateway([entry("child")], GatewayConfig::default());
    assert_eq!(refused.unwrap_err().to_string(), at_root);

    let running = supervisor().gateway(GatewayConfig::default());
    let handle = running.handle();
    let serving = Serving::start(|| (running, ()));
    for (gateway, cause) in [
        (listing("git", "/git", false), r#"no server has the path "/git", given for "git""#),
        (listing("child", "/other", false), r#"two servers have the name "child""#),
        (listing("", "/servers/child", false), r#"the server at "/servers/child" has no name"#),
        (
            listing("own", "/own", true),
            r#""own" is local, but `with_app` has given no app that name"#,
        ),
    ] {
        assert_eq!(refusal(supervisor().gateway(gateway.clone()), config()), cause);
        let refused = handle.set_servers_and_gateway([entry("child")], gateway).unwrap_err();
        assert_eq!(refused.to_string(), cause);
    }
    let refused = handle.set_servers([ServerEntry::new("root", "", child())]).unwrap_err();
    assert_eq!(refused.to_string(), at_root);
    handle.set_servers([entry("child"), entry("new")]).unwrap();
    assert_eq!(serving.stateless("", "ann").tools("echo"), ["child__echo", "new__echo"]);
}
