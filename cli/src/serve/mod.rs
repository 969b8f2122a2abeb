//! `mcploop serve`: stdio servers on HTTP.

mod command;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use lexopt::{Parser, RawArgs};
use mcploop_mio::{BridgeConfig, Supervisor};

use crate::flags::{self, Flag, Options};
use crate::units::{parse_count, parse_duration, parse_positive_duration};
use crate::{Failure, config_file, launch, usage_error};

const HELP: &str = "\
Usage: mcploop serve [OPTIONS] -- COMMAND [ARGS...]
       mcploop serve [OPTIONS] --config FILE [--check]

Puts a stdio MCP server on HTTP at /mcp and /sse, for clients of every protocol revision.

Servers:
  --config FILE               serve each server of a Claude Desktop, Cursor or VS Code file,
                              at /servers/NAME/mcp and /servers/NAME/sse
  --check                     print what would run, and exit
  --env NAME=VALUE            add to the children's environment; repeatable
  --cwd DIR                   the children's working directory
  --shared                    let sessions share one child, in place of one each
  --forward-roots             let children see clients' roots
  --max-children N            processes, of all servers together [64]
  --pool-size N               children that one caller's stateless calls may hold alone [8]
  --start-timeout TIME        for a child's first answer [1m]
  --queue-timeout TIME        for a call to get a child that is busy or restarting [10s]
  --stop-grace TIME           from closing a child's stdin to SIGTERM, and on to SIGKILL [2s]
";

#[derive(Debug, Default)]
struct Request {
    options: Options,
    bridge: BridgeConfig,
    config_file: Option<PathBuf>,
    only_checks: bool,
    env: Vec<(String, String)>,
    cwd: Option<PathBuf>,
}

/// One server that can be started.
#[derive(Debug)]
struct Server {
    name: String,
    mount: String,
    command: Command,
    /// Its command line, with no value of a variable in it.
    shown: Vec<String>,
}

pub fn run(mut parser: Parser) -> Result<(), Failure> {
    let mut request = Request::default();
    let program = flags::read(&mut parser, HELP, |flag| request.take(flag))?;
    launch::start_logging(&request.options);
    let servers = match (&request.config_file, program) {
        // Flags after the command's name are the command's own.
        (None, Some(program)) => vec![request.lone_server(&program, parser.raw_args()?)?],
        (Some(path), None) => request.listed_servers(path)?,
        (None, None) => return Err(usage_error("serve needs -- COMMAND, or --config FILE")),
        (Some(_), Some(_)) => return Err(usage_error("give a command or --config, not both")),
    };
    if request.only_checks {
        crate::print(&servers.iter().map(Server::describe).collect::<String>());
        return Ok(());
    }
    let names: Vec<_> = servers.iter().map(|server| server.name.clone()).collect();
    request.bridge.names = names.clone();
    request.options.config.mounts = servers.iter().map(|server| server.mount.clone()).collect();
    let supervisor = Supervisor::new(servers.into_iter().map(|it| it.command), request.bridge);
    launch::serve(request.options, supervisor, &names)
}

impl Request {
    fn take(&mut self, flag: Flag<'_>) -> Result<(), Failure> {
        let bridge = &mut self.bridge;
        match flag.name {
            "--config" => self.config_file = Some(flag.parser.value()?.into()),
            "--check" => self.only_checks = true,
            // The value may be a secret, so the error does not quote it.
            "--env" => match flag.parser.value()?.to_str().and_then(|text| text.split_once('=')) {
                Some(("", _)) | None => return Err(usage_error("--env needs NAME=VALUE")),
                Some((name, value)) => self.env.push((name.into(), value.into())),
            },
            "--cwd" => self.cwd = Some(flag.parser.value()?.into()),
            "--shared" => bridge.shared = true,
            "--forward-roots" => bridge.forward_roots = true,
            "--max-children" => bridge.max_children = flag.value(parse_count)?,
            "--pool-size" => bridge.pool_size = flag.value(parse_count)?,
            "--start-timeout" => bridge.start_timeout = flag.value(parse_positive_duration)?,
            "--queue-timeout" => bridge.queue_timeout = flag.value(parse_positive_duration)?,
            "--stop-grace" => bridge.stop_grace = flag.value(parse_duration)?,
            _ => self.options.take(flag)?,
        }
        Ok(())
    }

    /// A command with what the flags say of every child.
    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = command::without_our_secrets(program.as_ref());
        command.envs(self.env.iter().cloned());
        if let Some(cwd) = &self.cwd {
            command.current_dir(cwd);
        }
        command
    }

    fn lone_server(&self, program: &OsStr, args: RawArgs<'_>) -> Result<Server, String> {
        let mut command = self.command(program);
        command::check(command.args(args))
            .map_err(|why| format!("cannot start '{}': {why}", program.display()))?;
        let words = [program].into_iter().chain(command.get_args());
        let shown: Vec<_> = words.map(|word| word.display().to_string()).collect();
        Ok(Server { name: command::name(&shown), mount: String::new(), command, shown })
    }

    fn listed_servers(&self, path: &Path) -> Result<Vec<Server>, String> {
        let mut file = config_file::load(path)?;
        let mut servers = Vec::new();
        for entry in file.servers {
            let (name, shown) = (entry.name, entry.as_written);
            let mut command = self.command(entry.command);
            command.args(entry.args).envs(entry.env);
            if let Some(cwd) = entry.cwd {
                command.current_dir(cwd);
            }
            if let Err(why) = command::check(&command) {
                let program = shown.first().map_or("", String::as_str);
                let why = format!("cannot start '{program}': {why}");
                file.warnings.push(format!("server {name:?} is skipped: {why}"));
                continue;
            }
            servers.push(Server { mount: format!("/servers/{name}"), name, command, shown });
        }
        for warning in &file.warnings {
            log::warn!("{warning}");
        }
        if servers.is_empty() {
            return Err(format!("{}: it has no server that can run", path.display()));
        }
        Ok(servers)
    }
}

impl Server {
    /// What `--check` prints.
    fn describe(&self) -> String {
        let is_special = |c: char| c <= ' ' || c.is_control() || "\"'\\".contains(c);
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
            .filter_map(|(name, value)| value.map(|_| quote(&name.display().to_string())))
            .collect();
        if !names.is_empty() {
            text += &format!("  env      {}\n", names.join(" "));
        }
        text
    }
}
