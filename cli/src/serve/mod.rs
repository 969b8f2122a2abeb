//! `mcploop serve`: stdio servers on HTTP.

mod command;
mod memory;
mod rereading;
mod servers;
mod setting_flags;

use std::path::PathBuf;
use std::time::Duration;

use lexopt::Parser;
use mcploop_mio::{BridgeConfig, Supervisor};

use self::memory::Memory;
use self::servers::{ConfigFiles, EveryChild, Server};
use self::setting_flags::SettingFlags;
use crate::flags::{self, Flag, Options};
use crate::state::Folder;
use crate::units::{parse_count, parse_duration, parse_positive_duration, parse_timeout};
use crate::{Failure, launch, usage_error};

const HELP: &str = "\
Usage: mcploop serve [OPTIONS] -- COMMAND [ARGS...]
       mcploop serve [OPTIONS] --config FILE [--check]

Puts a stdio MCP server on HTTP at /mcp and /sse, for clients of every protocol revision.

Servers:
  --config FILE               serve each server of a client's file at /servers/NAME/mcp and
                              /servers/NAME/sse; repeatable. The clients: Claude Desktop,
                              Claude Code, Codex, Cursor, Gemini CLI, opencode, VS Code, Zed.
                              SIGHUP reads it again, and applies what has changed
  --reload-timeout TIME       for a named pipe among those files to be written again [5s]
  --check                     print what would run, and exit
  --env NAME=VALUE            add to the children's environment; repeatable
  --cwd DIR                   the children's working directory
  --forward-roots             let children see clients' roots
  --max-children N            processes, of all servers together [64]
  --max-starting N            children that may be starting at once [4]
  --pool-size N               children that one caller's stateless calls may hold alone [8]
  --start-timeout TIME        for a child to install itself and answer [1m]
  --queue-timeout TIME        for a call to get a child that is busy or restarting [10s]
  --stop-grace TIME           from closing a child's stdin to SIGTERM, and on to SIGKILL [2s]

Settings of every server. An entry's own win, as in \"mcploop\": { \"onDemand\": false }:
  --share WHO                 who uses one child: session, principal or everyone [session]
  --shared                    the same as --share principal
  --stateful                  COMMAND keeps one client's state in memory, as a browser does: its
                              clients get sessions, whose child is never shared or replaced
  --on-demand                 give a session its child at the first request that needs one
  --idle-stop TIME            stop a child that is idle for so long; its sessions go on [never]
  --call-timeout TIME         fail a call that has no result or progress for so long [never]
  --hang-timeout TIME         for a shared child to answer a ping, after a cancellation [30s]
";

/// For a pipe's writer to come and finish. Until then, later reloads of the servers have to wait.
const RELOAD_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
struct Request {
    options: Options,
    bridge: BridgeConfig,
    config_files: Vec<PathBuf>,
    reload_timeout: Option<Duration>,
    only_checks: bool,
    every_child: EveryChild,
    settings: SettingFlags,
}

pub fn run(mut parser: Parser) -> Result<(), Failure> {
    let mut request = Request::default();
    let (program, overridden) = flags::read(&mut parser, HELP, |flag| request.take(flag))?;
    request.options.overridden.extend(overridden);
    let has_entries = !request.config_files.is_empty();
    if request.reload_timeout.is_some() && !has_entries {
        return Err(usage_error("--reload-timeout is for the files of --config"));
    }
    request.every_child.settings = request.settings.finish(&request.options.config, has_entries)?;
    launch::start_logging(&request.options);
    let mut files = None;
    let servers = match (has_entries, program) {
        // Flags after the command's name are the command's own.
        (false, Some(program)) => {
            vec![servers::lone(&program, parser.raw_args()?, &request.every_child)?]
        }
        (false, None) => return Err(usage_error("serve needs -- COMMAND, or --config FILE")),
        (true, None) => {
            files.insert(ConfigFiles::new(request.config_files, request.every_child)).read()?
        }
        (true, Some(_)) => return Err(usage_error("give a command or --config, not both")),
    };
    if request.only_checks {
        launch::warn_of_overridden_flags(&request.options);
        crate::print(&servers.iter().map(Server::describe).collect::<String>());
        return Ok(());
    }
    let state = request.options.state_dir.as_deref().map(Folder::open).transpose()?;
    let memory = state.as_ref().map(|folder| Memory::new(folder, &servers));
    let names: Vec<_> = servers.iter().map(|server| server.name.clone()).collect();
    request.bridge.names = names.clone();
    request.bridge.servers = servers.iter().map(|server| server.settings).collect();
    request.options.config.mounts = servers.iter().map(|server| server.mount.clone()).collect();
    let mut supervisor = Supervisor::new(servers.into_iter().map(|it| it.command), request.bridge);
    if let Some(memory) = &memory {
        for (mount, said) in memory.load()? {
            supervisor = supervisor.remember(mount, said);
        }
    }
    let timeout = request.reload_timeout.unwrap_or(RELOAD_TIMEOUT);
    let versions = memory.as_ref().map(Memory::versions);
    let rereading = files.map(|files| rereading::of(files, timeout, versions, supervisor.handle()));
    let runner = launch::serve(request.options, supervisor, &names, state.as_ref(), rereading)?;
    if let Some(memory) = memory {
        memory.save(runner.remembered());
    }
    Ok(())
}

impl Request {
    fn take(&mut self, flag: Flag<'_>) -> Result<(), Failure> {
        let bridge = &mut self.bridge;
        match flag.name {
            "--config" => self.config_files.push(flag.parser.value()?.into()),
            "--reload-timeout" => self.reload_timeout = Some(flag.value(parse_timeout)?),
            "--check" => self.only_checks = true,
            // The value may be a secret, so the error does not quote it.
            "--env" => match flag.parser.value()?.to_str().and_then(|text| text.split_once('=')) {
                Some(("", _)) | None => return Err(usage_error("--env needs NAME=VALUE")),
                Some((name, value)) => {
                    if self.every_child.env.insert(name.into(), value.into()).is_some() {
                        self.options.overridden.insert(format!("--env {name}"));
                    }
                }
            },
            "--cwd" => self.every_child.cwd = Some(flag.parser.value()?.into()),
            "--forward-roots" => bridge.forward_roots = true,
            "--max-children" => bridge.max_children = flag.value(parse_count)?,
            "--max-starting" => bridge.max_starting = flag.value(parse_count)?,
            "--pool-size" => bridge.pool_size = flag.value(parse_count)?,
            "--start-timeout" => bridge.start_timeout = flag.value(parse_positive_duration)?,
            "--queue-timeout" => bridge.queue_timeout = flag.value(parse_positive_duration)?,
            "--stop-grace" => bridge.stop_grace = flag.value(parse_duration)?,
            _ => {
                if let Some(flag) = self.settings.take(flag)? {
                    self.options.take(flag)?;
                }
            }
        }
        Ok(())
    }
}
