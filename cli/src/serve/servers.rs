//! The servers to run: the command line's one, or those of config files.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use lexopt::RawArgs;
use mcploop_mio::{Outgoing, RemoteServer, ServerEntry, ServerSettings};

use super::command;
use crate::config_file::{self, Environment, Launch};
use crate::remote::Remote;
use crate::{login, platform};

/// What holds for every child. All but `withheld` comes from flags.
#[derive(Clone, Debug, Default)]
pub struct EveryChild {
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
    pub settings: ServerSettings,
    /// Our variables that hold principals' credentials, and so are not inherited.
    pub withheld: Vec<String>,
}

/// One server that can be started or reached.
pub struct Server {
    pub name: String,
    pub mount: String,
    pub link: Link,
    pub settings: ServerSettings,
}

pub enum Link {
    Child(Child),
    /// As it is described, and as the bridge takes it.
    Remote(Box<Remote>, RemoteServer),
}

pub struct Child {
    pub command: Command,
    /// Its command line, with no value of a variable in it.
    pub shown: Vec<String>,
    /// Of variables.
    pub hidden_names: BTreeSet<String>,
}

pub fn lone(program: &OsStr, args: RawArgs<'_>, flags: &EveryChild) -> Result<Server, String> {
    let mut command = command::inheriting(platform::path(program.into()).as_ref(), None);
    command.args(args).envs(&flags.env);
    if let Some(cwd) = &flags.cwd {
        command.current_dir(cwd);
    }
    let words = [program].into_iter().chain(command.get_args());
    let shown: Vec<_> = words.map(|word| word.display().to_string()).collect();
    let name = command::name(&shown);
    let child = Child { command, shown, hidden_names: BTreeSet::new() };
    child.check()?;
    Ok(Server {
        name,
        mount: String::new(),
        link: Link::Child(child),
        settings: flags.settings.clone(),
    })
}

pub fn lone_remote(remote: Remote, settings: ServerSettings) -> Result<Server, String> {
    let name = remote.origin().host().into();
    Ok(Server { name, mount: String::new(), link: Link::remote(remote)?, settings })
}

pub fn listed(entry: &config_file::Server, flags: &EveryChild) -> Result<Server, String> {
    Ok(Server {
        name: entry.name.clone(),
        mount: format!("/servers/{}", entry.name),
        link: match &entry.launch {
            Launch::Program(program) => Link::Child(child(program, flags)),
            Launch::Remote(remote) => Link::remote(Remote::clone(remote))?,
        },
        settings: entry.settings.over(flags.settings.clone()),
    })
}

fn child(entry: &config_file::Program, flags: &EveryChild) -> Child {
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
    Child {
        command,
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
            path.push(platform::LIST_SEPARATOR.to_string());
        }
        path.push(more);
        command.env("PATH", path);
    }
}

impl Server {
    pub fn into_entry(self, outgoing: &Outgoing) -> ServerEntry {
        let entry = match self.link {
            Link::Child(child) => {
                ServerEntry::new(self.name, self.mount, command::located(child.command))
            }
            Link::Remote(remote, server) => login::unattended(
                ServerEntry::remote(self.name, self.mount, server),
                &remote,
                outgoing,
            ),
        };
        entry.settings(self.settings)
    }
}

impl Link {
    pub fn remote(remote: Remote) -> Result<Self, String> {
        remote.server().map(|server| Self::Remote(Box::new(remote), server))
    }
}

impl Child {
    /// Says why it cannot be started.
    pub fn check(&self) -> Result<(), String> {
        let program = self.shown.first().map_or("", String::as_str);
        command::check(&self.command).map_err(|why| format!("cannot start '{program}': {why}"))
    }
}
