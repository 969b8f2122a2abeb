//! The servers to run: the command line's one, or those of config files.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use lexopt::RawArgs;
use mcploop_mio::ServerSettings;

use super::command;
use crate::config_file::{self, Environment};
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

pub fn listed(paths: &[PathBuf], flags: &EveryChild) -> Result<Vec<Server>, String> {
    let here = flags.cwd.as_deref().unwrap_or(Path::new("."));
    let here = here.canonicalize().unwrap_or_else(|_| here.into());
    let mut config = config_file::load(paths, &here)?;
    let is_anything_on = !config.servers.is_empty() || !config.warnings.is_empty();
    let mut servers = Vec::new();
    for entry in config.servers {
        let (name, shown) = (entry.name, entry.as_written);
        let mut command =
            command::inheriting(entry.command.as_ref(), entry.env.inherited.as_deref());
        command.args(entry.args).envs(&flags.env);
        set_variables(&mut command, &entry.env);
        if let Some(cwd) = entry.cwd.or(flags.cwd.clone()).or(entry.project) {
            command.current_dir(cwd);
        }
        if let Err(why) = command::check(&command) {
            let program = shown.first().map_or("", String::as_str);
            let why = format!("cannot start '{program}': {why}");
            config.warnings.push(format!("server {name:?} is skipped: {why}"));
            continue;
        }
        let (mount, hidden_names) = (format!("/servers/{name}"), entry.env.doubtful_names);
        let settings = entry.settings.over(flags.settings);
        servers.push(Server { name, mount, command, settings, shown, hidden_names });
    }
    for warning in &config.warnings {
        log::warn!("{warning}");
    }
    if servers.is_empty() {
        let files: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
        let subject = if files.len() == 1 { "it has" } else { "they have" };
        let why = if is_anything_on { "" } else { ": none is listed, or all are disabled" };
        return Err(format!("{}: {subject} no server that can run{why}", files.join(", ")));
    }
    Ok(servers)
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
