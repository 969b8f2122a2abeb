//! The command, its files, and a session at it.

use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs};

use mcploop_tests::process::{ServerProcess, eventually};
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::{Value, json};

pub const MCPLOOP: &str = env!("CARGO_BIN_EXE_mcploop");

/// It has no proxy and no token, and `KEY` is a secret.
pub fn mcploop(args: &[&str]) -> Command {
    let mut command = Command::new(MCPLOOP);
    command.args(args).env_clear().env("KEY", "s3cret").env("PATH", env::var_os("PATH").unwrap());
    // Windows has no sockets without it.
    command.envs(env::var_os("SystemRoot").map(|root| ("SystemRoot", root)));
    // With no `HOME`, the user's own would be looked up.
    command.env("MCPLOOP_LOGIN_DIR", concat!(env!("CARGO_TARGET_TMPDIR"), "/no-logins"));
    command
}

pub fn demo(flags: &[&str]) -> ServerProcess {
    ServerProcess::start(mcploop(&["demo", "--port", "0"]).args(flags))
}

pub fn url_of(server: &ServerProcess, path: &str) -> String {
    format!("http://{}{path}", server.address())
}

/// Its exit code, stdout and stderr.
pub fn outcome(command: &mut Command) -> (i32, String, String) {
    let output = command.stdin(Stdio::null()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

/// It ends with `code` and one line, which has `words` and no secret.
#[track_caller]
pub fn assert_refused(command: &mut Command, code: i32, words: &str) {
    let (status, stdout, stderr) = outcome(command);
    assert_eq!((status, &*stdout, stderr.lines().count()), (code, "", 1), "{command:?}: {stderr}");
    assert!(stderr.contains(words) && !stderr.contains("s3cret"), "{command:?}: {stderr}");
}

/// Sends SIGHUP, and gives the log's line for that reload.
pub fn reload(server: &ServerProcess) -> String {
    let start = server.log().len();
    server.signal("HUP");
    eventually("a reload", || {
        let log = server.log();
        let mut lines = log[start..].split_inclusive('\n').filter(|line| line.ends_with('\n'));
        lines
            .find(|it| it.contains("reloaded the servers") || it.contains("stay"))
            .map(String::from)
    })
}

pub struct Folder(PathBuf);

impl Folder {
    pub fn new() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("remote-{}-{}", process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        Self(std::path::absolute(Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)).unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.join(name).to_str().unwrap().into()
    }

    /// Gives the file's path.
    pub fn write(&self, name: &str, text: impl ToString) -> String {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.to_string()).unwrap();
        self.path(name)
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

pub struct Session<'a> {
    server: &'a ServerProcess,
    /// All but its body.
    template: Request,
}

impl<'a> Session<'a> {
    /// A server that asks for no token takes any.
    #[track_caller]
    pub fn open(server: &'a ServerProcess, path: &str, token: &str) -> Self {
        let template = Request::post(rpc::initialize(rpc::V2025_11, json!({})));
        let template = template.target(path).bearer(token).header("Cookie", token);
        let opened = server.exchange(&template);
        let id = opened.header("mcp-session-id").unwrap_or_else(|| panic!("{opened:?}"));
        let template = template.session(id);
        server.exchange(&template.clone().body(rpc::initialized().to_string()));
        Self { server, template }
    }

    #[track_caller]
    pub fn ask(&self, message: Value) -> Value {
        self.server.exchange(&self.template.clone().body(message.to_string())).reply()
    }

    #[track_caller]
    pub fn call(&self, tool: &str) -> String {
        rpc::text_of(&self.ask(rpc::call(1, tool, json!({"text": "hi"})))).into()
    }

    pub fn tools(&self) -> Vec<String> {
        let list = self.ask(rpc::request(1, "tools/list", json!({})));
        let tools = list["result"]["tools"].as_array().unwrap_or_else(|| panic!("{list}"));
        tools.iter().map(|tool| tool["name"].as_str().unwrap().into()).collect()
    }
}
