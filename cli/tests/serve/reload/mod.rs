//! SIGHUP under `--config`, and the folder of files that these tests edit.

mod broken;
mod changes;
mod pipes;
mod restart;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::atomic::{AtomicUsize, Ordering};

use mcploop_tests::client::Client;
use mcploop_tests::process::{ServerProcess, eventually};
use mcploop_tests::request::Request;
use mcploop_tests::response::Response;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::child;
use crate::support::MCPLOOP;

/// An entry that runs the fake child, with the members of `more` too.
fn entry(more: Value) -> Value {
    let words = child::command_line();
    let mut entry = json!({"command": words[0], "args": words[1..]});
    entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    entry
}

fn plain() -> Value {
    entry(json!({}))
}

/// A config file with the servers in this order.
fn list(servers: &[(&str, Value)]) -> String {
    let members: Vec<_> = servers.iter().map(|(name, it)| format!("{name:?}: {it}")).collect();
    format!(r#"{{ "mcpServers": {{ {} }} }}"#, members.join(", "))
}

/// It has the config file, and mcploop runs in it.
struct Folder(PathBuf);

const CONFIG: &str = ".mcp.json";

impl Folder {
    fn with(servers: &[(&str, Value)]) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("reload-{}-{}", process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let folder = Self(Path::new(env!("CARGO_TARGET_TMPDIR")).join(name));
        folder.write(CONFIG, &list(servers));
        folder
    }

    /// Replaces what is there, also if that is a pipe.
    fn write(&self, name: &str, text: &str) {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(self.0.join("new"), text).unwrap();
        fs::rename(self.0.join("new"), path).unwrap();
    }

    fn serve(&self, flags: &[&str]) -> ServerProcess {
        let mut command = Command::new(MCPLOOP);
        command.args(["serve", "--port", "0", "--config", CONFIG]).args(flags);
        command.current_dir(&self.0).env(child::ERA, "Handshake").env_remove("MCPLOOP_TOKEN");
        ServerProcess::start(&mut command)
    }

    /// Writes the config file, and gives the outcome of reloading it.
    fn reload(&self, server: &ServerProcess, servers: &[(&str, Value)]) -> String {
        self.write(CONFIG, &list(servers));
        reload(server)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// The log's line for each reload of the servers, without its time.
fn outcomes(server: &ServerProcess) -> Vec<String> {
    let is_outcome =
        |line: &&str| line.contains("reloaded the servers") || line.contains("the servers stay");
    let log = server.log();
    let lines = log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    lines.filter(is_outcome).map(|line| line.split_once(' ').unwrap().1.into()).collect()
}

fn reload(server: &ServerProcess) -> String {
    let count = outcomes(server).len();
    server.signal("HUP");
    eventually("a reload", || outcomes(server).get(count).cloned())
}

/// The line of a reload that added, removed, restarted and reconfigured these.
fn summary(names: [&str; 4], unchanged: usize) -> String {
    let [added, removed, restarted, reconfigured] =
        names.map(|names| if names.is_empty() { "\"\"" } else { names });
    format!(
        "info reloaded the servers added={added} removed={removed} restarted={restarted} \
        reconfigured={reconfigured} unchanged={unchanged}"
    )
}

fn initialize(name: &str) -> Request {
    let message = rpc::initialize(rpc::V2025_11, json!({"elicitation": {}}));
    Request::post(message).target(&format!("/servers/{name}/mcp"))
}

struct Session<'a> {
    server: &'a ServerProcess,
    path: String,
    id: String,
}

/// A call that runs until its question is answered.
struct Asking<'a> {
    session: &'a Session<'a>,
    client: Client,
    question: Value,
}

impl<'a> Session<'a> {
    #[track_caller]
    fn open(server: &'a ServerProcess, name: &str) -> Self {
        let opened = server.exchange(&initialize(name));
        let id = opened.header("mcp-session-id").unwrap_or_else(|| panic!("{opened:?}")).into();
        let session = Self { server, path: format!("/servers/{name}/mcp"), id };
        session.post(rpc::notification("notifications/initialized", json!({})));
        session
    }

    fn request(&self, message: Value) -> Request {
        Request::post(message).target(&self.path).session(&self.id)
    }

    fn post(&self, message: Value) -> Response {
        self.server.exchange(&self.request(message))
    }

    fn call(&self, tool: &str) -> Response {
        self.post(rpc::call(1, tool, json!({})))
    }

    /// Of its child.
    #[track_caller]
    fn pid(&self) -> u32 {
        rpc::text_of(&self.call("whoami").reply()).parse().unwrap()
    }

    /// What its child says of its own process.
    fn inspect(&self) -> Value {
        serde_json::from_str(rpc::text_of(&self.call("inspect").reply())).unwrap()
    }

    fn ask(&'a self) -> Asking<'a> {
        let request = self.request(rpc::call(2, "ask", json!({})));
        let mut client = Client::start(self.server.address(), &request);
        let question = client.message()["id"].clone();
        Asking { session: self, client, question }
    }
}

impl Asking<'_> {
    #[track_caller]
    fn assert_finishes(mut self) {
        let answer = json!({"action": "accept", "content": {"answer": "in time"}});
        assert_eq!(self.session.post(rpc::result(self.question, answer)).status, 202);
        assert!(rpc::text_of(&self.client.message()).contains("in time"));
    }
}
