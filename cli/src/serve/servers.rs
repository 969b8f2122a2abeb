//! The servers to run: the command line's one, or those of config files.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use lexopt::RawArgs;
use mcploop_mio::ServerSettings;

use super::command;
use crate::config_file::{self, Config, Environment};
use crate::server_settings;

/// What the flags say of every child.
#[derive(Debug, Default)]
pub struct EveryChild {
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    pub settings: ServerSettings,
}

/// One server that can be started.
#[derive(Debug)]
pub struct Server {
    pub name: String,
    pub mount: String,
    pub command: Command,
    pub settings: ServerSettings,
    /// Its command line, with no value of a variable in it.
    shown: Vec<String>,
    /// Of variables.
    hidden_names: BTreeSet<String>,
}

pub fn lone(program: &OsStr, args: RawArgs<'_>, flags: &EveryChild) -> Result<Server, String> {
    let mut command = command::inheriting(program, None);
    command.args(args).envs(&flags.env);
    if let Some(cwd) = &flags.cwd {
        command.current_dir(cwd);
    }
    command::check(&command)
        .map_err(|why| format!("cannot start '{}': {why}", program.display()))?;
    let words = [program].into_iter().chain(command.get_args());
    let shown: Vec<_> = words.map(|word| word.display().to_string()).collect();
    let name = command::name(&shown);
    let (mount, settings) = (String::new(), flags.settings);
    Ok(Server { name, mount, command, settings, shown, hidden_names: BTreeSet::new() })
}

/// The files of `--config`, and what they gave the last time that they could be used.
pub struct ConfigFiles {
    paths: Vec<PathBuf>,
    flags: EveryChild,
    served: Vec<String>,
    /// The faults of the files beside them. `None` before the first reading.
    unread: Option<Vec<String>>,
}

impl ConfigFiles {
    pub fn new(paths: Vec<PathBuf>, flags: EveryChild) -> Self {
        Self { paths, flags, served: Vec::new(), unread: None }
    }

    /// The names of the servers.
    pub fn served(&self) -> &[String] {
        &self.served
    }

    /// The servers that can be started. What is wrong with the others is logged.
    pub fn read(&mut self) -> Result<Vec<Server>, String> {
        let here = self.flags.cwd.as_deref().unwrap_or(Path::new("."));
        let here = here.canonicalize().unwrap_or_else(|_| here.into());
        let mut config = config_file::load(&self.paths, &here)?;
        let is_anything_on = !config.servers.is_empty() || !config.warnings.is_empty();
        let mut servers = Vec::new();
        for entry in std::mem::take(&mut config.servers) {
            let server = listed(entry, &self.flags);
            match command::check(&server.command) {
                Ok(()) => servers.push(server),
                Err(why) => {
                    let program = server.shown.first().map_or("", String::as_str);
                    config.skip_broken(&server.name, format!("cannot start '{program}': {why}"));
                }
            }
        }
        self.refuse_new_faults(&config)?;
        for warning in &config.warnings {
            log::warn!("{warning}");
        }
        if servers.is_empty() {
            let files: Vec<_> = self.paths.iter().map(|path| path.display().to_string()).collect();
            let subject = if files.len() == 1 { "it has" } else { "they have" };
            let why = if is_anything_on { "" } else { ": none is listed, or all are disabled" };
            return Err(format!("{}: {subject} no server that can run{why}", files.join(", ")));
        }
        self.served = servers.iter().map(|server| server.name.clone()).collect();
        self.unread = Some(config.unread);
        Ok(servers)
    }

    /// A start goes on without what is broken. Later, a typo must not take a server away, nor
    /// start one that a settings file had turned off.
    fn refuse_new_faults(&self, config: &Config) -> Result<(), String> {
        let Some(known) = &self.unread else { return Ok(()) };
        if let Some(why) = config.unread.iter().find(|why| !known.contains(why)) {
            return Err(why.clone());
        }
        match config.broken.iter().find(|(name, _)| self.served.contains(name)) {
            Some((name, why)) => Err(format!("server {name:?}: {why}")),
            None => Ok(()),
        }
    }
}

fn listed(entry: config_file::Server, flags: &EveryChild) -> Server {
    let mut command = command::inheriting(entry.command.as_ref(), entry.env.inherited.as_deref());
    command.args(entry.args).envs(&flags.env);
    set_variables(&mut command, &entry.env);
    if let Some(cwd) = entry.cwd.or(flags.cwd.clone()).or(entry.project) {
        command.current_dir(cwd);
    }
    Server {
        mount: format!("/servers/{}", entry.name),
        name: entry.name,
        command,
        settings: entry.settings.over(flags.settings),
        shown: entry.as_written,
        hidden_names: entry.env.doubtful_names,
    }
}

fn set_variables(command: &mut Command, environment: &Environment) {
    for (name, value) in &environment.variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    if let Some(more) = &environment.more_path {
        let mut path = command::path(command).unwrap_or_default();
        if !path.is_empty() {
            path.push(":");
        }
        path.push(more);
        command.env("PATH", path);
    }
}

impl Server {
    /// What `--check` prints.
    pub fn describe(&self) -> String {
        let is_special = |c: char| c.is_whitespace() || c.is_control() || "\"'\\".contains(c);
        let quote = |word: &String| {
            let is_plain = !word.is_empty() && !word.contains(is_special);
            if is_plain { word.clone() } else { format!("{word:?}") }
        };
        let words: Vec<_> = self.shown.iter().map(quote).collect();
        let (name, mount) = (quote(&self.name), self.mount.escape_debug());
        let mut text = format!("{name}\n  path     {mount}/mcp\n  command  {}\n", words.join(" "));
        if let Some(cwd) = self.command.get_current_dir() {
            text += &format!("  cwd      {}\n", quote(&cwd.display().to_string()));
        }
        let names: Vec<_> = (self.command.get_envs())
            .filter_map(|(name, value)| value.map(|_| name.display().to_string()))
            .filter(|name| !self.hidden_names.contains(name))
            .map(|name| quote(&name))
            .collect();
        if !names.is_empty() {
            text += &format!("  env      {}\n", names.join(" "));
        }
        let settings = server_settings::describe(&self.settings);
        if !settings.is_empty() {
            text += &format!("  settings {}\n", settings.join(" "));
        }
        text
    }
}
