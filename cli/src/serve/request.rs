//! The flags of `mcploop serve`, and which of them go together.

use std::path::PathBuf;
use std::time::Duration;

use mcploop_mio::{BridgeConfig, GatewayConfig};

use super::servers::EveryChild;
use super::setting_flags::SettingFlags;
use crate::flags::{self, CommandLine, Flag, Options};
use crate::remote::{self, RemoteFlags};
use crate::units::{parse_count, parse_duration, parse_positive_duration, parse_timeout};
use crate::{Failure, usage_error};

const HELP: &str = "\
Usage: mcploop serve [OPTIONS] -- COMMAND [ARGS...]
       mcploop serve [OPTIONS] --config FILE [--check]
       mcploop serve [OPTIONS] URL

Puts a stdio or remote MCP server on HTTP at /mcp and /sse, for clients of every protocol revision.

Servers:
  --config FILE               serve the servers of a client's file as one at /mcp and /sse, and
                              each at /servers/NAME/mcp and /servers/NAME/sse; repeatable.
                              The clients: Claude Desktop, Claude Code, Codex, Cursor,
                              Gemini CLI, opencode, VS Code, Zed.
                              A reload (SIGHUP, or `mcploop reload`) applies what has changed
  --reload-timeout TIME       for a named pipe among those files to be written again [5s]
  --list-timeout TIME         for the next server to answer, before a merged list goes without [10s]
  --max-name-length N         of a merged name, SERVER__NAME, from 24 to 128; longer ones are cut [48]
  --check                     print what would run and who may use it, and exit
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

A remote server. The first three are for a URL, since an entry has its own \"type\" and \"headers\":
  --transport auto|http|sse   Streamable HTTP or HTTP+SSE, where it should not be detected [auto]
";

/// Each with what it is for, where there is no `--config`.
const FOR_FILES: [(&str, &str); 3] = [
    ("--reload-timeout", "the files"),
    ("--list-timeout", "the merged lists"),
    ("--max-name-length", "the merged names"),
];
const FOR_A_URL: [&str; 3] = ["--header", "--header-file", "--transport"];
const REREAD_FOR_A_URL: [&str; 3] = ["--header-file", "--client-key-file", "--client-secret-file"];
const FOR_COMMANDS: [&str; 4] = ["--env", "--cwd", "--max-children", "--hang-timeout"];

#[derive(Default)]
pub struct Request {
    pub options: Options,
    pub bridge: BridgeConfig,
    pub config_files: Vec<PathBuf>,
    pub gateway: GatewayConfig,
    pub reload_timeout: Option<Duration>,
    pub only_checks: bool,
    pub every_child: EveryChild,
    pub settings: SettingFlags,
    pub remote: RemoteFlags,
}

impl Request {
    pub fn take(&mut self, flag: Flag<'_>) -> Result<(), Failure> {
        let bridge = &mut self.bridge;
        match flag.name {
            "--config" => self.config_files.push(flag.path()?),
            "--reload-timeout" => self.reload_timeout = Some(flag.value(parse_timeout)?),
            "--list-timeout" => self.gateway.list_timeout = flag.value(parse_timeout)?,
            "--max-name-length" => self.gateway.max_name_length = flag.value(parse_name_length)?,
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
            "--cwd" => self.every_child.cwd = Some(flag.path()?),
            "--forward-roots" => bridge.forward_roots = true,
            "--max-children" => bridge.max_children = flag.value(parse_count)?,
            "--max-starting" => bridge.max_starting = flag.value(parse_count)?,
            "--pool-size" => bridge.pool_size = flag.value(parse_count)?,
            "--start-timeout" => bridge.start_timeout = flag.value(parse_positive_duration)?,
            "--queue-timeout" => bridge.queue_timeout = flag.value(parse_positive_duration)?,
            "--stop-grace" => bridge.stop_grace = flag.value(parse_duration)?,
            _ => {
                if let Some(flag) = self.settings.take(flag)?
                    && let Some(flag) = self.remote.take(flag)?
                {
                    self.options.take(flag)?;
                }
            }
        }
        Ok(())
    }
}

pub fn help() -> String {
    flags::help_after(&[HELP, remote::HELP, remote::LOGIN_HELP, remote::NO_LOGIN_HELP].concat())
}

/// A flag that would do nothing is an error.
pub fn refuse_idle_flags(
    line: &CommandLine,
    has_entries: bool,
    has_url: bool,
) -> Result<(), Failure> {
    let refuse = |flags, why: &str| match line.any_of(flags) {
        Some(flag) => Err(usage_error(format!("{flag} is for {why}"))),
        None => Ok(()),
    };
    if cfg!(windows) {
        refuse(&["--reload-timeout"], "the named pipes of Unix")?;
    }
    if has_entries {
        refuse(&remote::LOGIN_FLAGS, "a lone URL; an entry has its own \"oauth\"")?;
        return refuse(&FOR_A_URL, "a lone URL; an entry has its own \"type\" and \"headers\"");
    }
    for (flag, what) in &FOR_FILES {
        if !(*flag == "--reload-timeout" && line.any_of(&REREAD_FOR_A_URL).is_some()) {
            refuse(std::slice::from_ref(flag), &format!("{what} of --config"))?;
        }
    }
    if has_url {
        return refuse(&FOR_COMMANDS, "a command, and not a URL");
    }
    refuse(&remote::LOGIN_FLAGS, "a URL, and not a command")?;
    refuse(&FOR_A_URL, "a URL, and not a command")?;
    if line.any_of(&["--oauth-issuer"]).is_none() {
        refuse(&["--ca-file"], "a URL, and not a command")?;
    }
    refuse(&["--allow-http"], "a URL, and not a command")
}

fn parse_name_length(text: &str) -> Result<usize, &'static str> {
    text.parse().ok().filter(|length| (24..=128).contains(length)).ok_or("expected 24 to 128")
}
