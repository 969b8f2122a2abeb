//! The servers to run: the command line's one, or those of config files.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use lexopt::RawArgs;
use mcploop_mio::ServerSettings;

use super::command;
use crate::config_file::{self, Environment};

/// What holds for every child. All but `withheld` comes from flags.
#[derive(Clone, Debug, Default)]
pub struct EveryChild {
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    pub settings: ServerSettings,
    /// Our variables that hold principals' credentials, and so are not inherited.
    pub withheld: Vec<String>,
}

/// One server that can be started.
#[derive(Debug)]
pub struct Server {
    pub name: String,
    pub mount: String,
    pub command: Command,
    pub settings: ServerSettings,
    /// Its command line, with no value of a variable in it.
    pub shown: Vec<String>,
    /// Of variables.
    pub hidden_names: BTreeSet<String>,
}

pub fn lone(program: &OsStr, args: RawArgs<'_>, flags: &EveryChild) -> Result<Server, String> {
    let mut command = command::inheriting(program, None);
    command.args(args).envs(&flags.env);
    if let Some(cwd) = &flags.cwd {
        command.current_dir(cwd);
    }
    let words = [program].into_iter().chain(command.get_args());
    let shown: Vec<_> = words.map(|word| word.display().to_string()).collect();
    let name = command::name(&shown);
    let (mount, settings) = (String::new(), flags.settings);
    let server = Server { name, mount, command, settings, shown, hidden_names: BTreeSet::new() };
    server.check()?;
    Ok(server)
}

pub fn listed(entry: &config_file::Server, flags: &EveryChild) -> Server {
    let only = entry.env.inherited.as_deref();
    let mut command = command::inheriting(entry.command.as_ref(), only);
    // An entry that names what it inherits has asked for each of those.
    if only.is_none() {
        for name in &flags.withheld {
            command.env_remove(name);
        }
    }
    command.args(&entry.args).envs(&flags.env);
    set_variables(&mut command, &entry.env);
    if let Some(cwd) = entry.cwd.as_ref().or(flags.cwd.as_ref()).or(entry.project.as_ref()) {
        command.current_dir(cwd);
    }
    Server {
        name: entry.name.clone(),
        mount: format!("/servers/{}", entry.name),
        command,
        settings: entry.settings.over(flags.settings),
        shown: entry.as_written.clone(),
        hidden_names: entry.env.doubtful_names.clone(),
    }
}

pub fn set_variables(command: &mut Command, environment: &Environment) {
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
    /// Says why it cannot be started.
    pub fn check(&self) -> Result<(), String> {
        let program = self.shown.first().map_or("", String::as_str);
        command::check(&self.command).map_err(|why| format!("cannot start '{program}': {why}"))
    }
}
