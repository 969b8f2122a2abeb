//! A folder with a config file, which a test edits and has mcploop read again.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::atomic::{AtomicUsize, Ordering};

use mcploop_tests::process::{ServerProcess, eventually};
use serde_json::{Value, json};

use crate::child;
use crate::support::MCPLOOP;

/// An entry that runs the fake child, with the members of `more` too.
pub fn entry(more: Value) -> Value {
    let words = child::command_line();
    let mut entry = json!({"command": words[0], "args": words[1..]});
    entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    entry
}

pub fn plain() -> Value {
    entry(json!({}))
}

/// A config file with the servers in this order.
pub fn list(servers: &[(&str, Value)]) -> String {
    let members: Vec<_> = servers.iter().map(|(name, it)| format!("{name:?}: {it}")).collect();
    format!(r#"{{ "mcpServers": {{ {} }} }}"#, members.join(", "))
}

/// It has the config file, and mcploop runs in it.
pub struct Folder(pub PathBuf);

pub const CONFIG: &str = ".mcp.json";

impl Folder {
    pub fn with(servers: &[(&str, Value)]) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("reload-{}-{}", process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let folder = Self(Path::new(env!("CARGO_TARGET_TMPDIR")).join(name));
        folder.write(CONFIG, &list(servers));
        folder
    }

    /// Replaces what is there, also if that is a pipe.
    pub fn write(&self, name: &str, text: &str) {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(self.0.join("new"), text).unwrap();
        fs::rename(self.0.join("new"), path).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.join(name)).unwrap()
    }

    pub fn command(&self, flags: &[&str]) -> Command {
        let mut command = Command::new(MCPLOOP);
        command.args(["serve", "--port", "0", "--config", CONFIG]).args(flags);
        command.current_dir(&self.0).env(child::ERA, "Handshake").env_remove("MCPLOOP_TOKEN");
        command
    }

    pub fn serve(&self, flags: &[&str]) -> ServerProcess {
        ServerProcess::start(&mut self.command(flags))
    }

    /// Writes the config file, and gives the outcome of reloading it.
    pub fn reload(&self, server: &ServerProcess, servers: &[(&str, Value)]) -> String {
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
pub fn outcomes(server: &ServerProcess) -> Vec<String> {
    let is_outcome =
        |line: &&str| line.contains("reloaded the servers") || line.contains("the servers stay");
    let log = server.log();
    let lines = log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    lines.filter(is_outcome).map(|line| line.split_once(' ').unwrap().1.into()).collect()
}

pub fn reload(server: &ServerProcess) -> String {
    let count = outcomes(server).len();
    server.signal("HUP");
    eventually("a reload", || outcomes(server).get(count).cloned())
}
