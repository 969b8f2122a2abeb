//! The flags that every command has.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fmt::Display;
use std::net::Ipv6Addr;
use std::path::PathBuf;

use lexopt::{Arg, Parser, ValueExt};
use log::LevelFilter;
use mcploop_mio::{Config, LogFormat, Sessions};

use crate::issuer::IssuerFlags;
use crate::units::{parse_duration, parse_positive_duration};
use crate::{Failure, limit_flags, platform, usage_error};

const HELP: &str = "
Units:
  TIME                        like 250ms, 10s, 30m, 2h or never. A bare number is seconds
  SIZE                        like 64KiB or 16MiB. A bare number is bytes

Listening:
  --host HOST                 the address to bind [127.0.0.1 and ::1]
  --port N                    the port; 0 picks a free one [8000]
  --tls-cert FILE             serve HTTPS with this PEM certificate, then its chain; reread at a reload
  --tls-key FILE              its PEM key, with no passphrase; it may be the same file
  --public-url URL            where clients reach it through a proxy, such as https://mcp.example/tools
  --allow-host NAME           accept this Host besides loopback ones, or *; repeatable
  --allow-origin ORIGIN       accept this browser origin besides loopback ones, or *; repeatable
  --stateless                 issue no session ids
  --sessions-only             do not offer 2026-07-28, so that clients fall back to sessions
  --keep-alive TIME           between comments on a quiet stream [15s]
  --poll-after TIME           end a 2025-11-25 stream's connection, for its client to resume

Authentication:
  --token-file FILE           lines of NAME TOKEN; reread at a reload. Or set MCPLOOP_TOKEN
  --allow-anonymous           bind beyond loopback without a token
  --oauth-issuer URL          also accept this identity provider's tokens; needs --public-url
  --oauth-audience VALUE      accept this aud, besides the URL that is called; repeatable
  --oauth-scope NAME          a token without this scope gets 403; repeatable
  --oauth-ask-scope NAME      tell clients to ask for this scope too; repeatable
  --oauth-principal-claim NAME  the principal is oauth: and this claim's value [sub]
  --oauth-groups-claim NAME   the claim for group:NAME in \"principals\"; a.b is a path [groups]
  --oauth-leeway TIME         how far the issuer's clock may be off [30s]
  --oauth-introspection-id ID  ask the issuer about tokens that are no JWTs, as this client
  --oauth-introspection-secret-file FILE  that client's secret
  --oauth-introspection-url URL  where to ask, if the issuer's metadata does not say

Replicas:
  --node-id NAME              prefix the ids that must return to this replica
  --state-key-file FILE       keys for requestState, one on each line; the first signs; reread at a reload

Logging and stopping:
  -v, --verbose               log each call too
  -q, --quiet                 log only warnings and errors
  --log-format text|json      [text]
  --state-dir DIR             keep sessions, and what servers said of themselves, across a restart
  --audit-log FILE            append a JSON line for each call, with no arguments; reopened at a reload
  --drain-timeout TIME        for calls to finish after SIGTERM or Ctrl-C; 5 means 5 seconds [10s]

Limits:
";

/// The flags whose values add up. Of any other, the last counts.
const REPEATABLE: [&str; 10] = [
    "--allow-host",
    "--allow-origin",
    "--ca-file",
    "--config",
    "--env",
    "--header",
    "--header-file",
    "--oauth-ask-scope",
    "--oauth-audience",
    "--oauth-scope",
];

#[derive(Clone, Debug)]
pub struct Options {
    pub host: String,
    pub port: u16,
    pub config: Config,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub token_file: Option<PathBuf>,
    pub issuer: IssuerFlags,
    pub state_key_file: Option<PathBuf>,
    pub state_dir: Option<PathBuf>,
    pub allow_anonymous: bool,
    pub log_level: LevelFilter,
    pub log_format: LogFormat,
    pub audit_log: Option<PathBuf>,
    /// For a reload to say that it leaves them out.
    pub has_ca_files: bool,
    /// The flags that were given more than once, so that only the last counts.
    pub overridden: BTreeSet<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            host: "localhost".into(),
            port: 8000,
            config: Config::default(),
            tls_cert: None,
            tls_key: None,
            token_file: None,
            issuer: IssuerFlags::default(),
            state_key_file: None,
            state_dir: None,
            allow_anonymous: false,
            log_level: LevelFilter::Info,
            log_format: LogFormat::Text,
            audit_log: None,
            has_ca_files: false,
            overridden: BTreeSet::new(),
        }
    }
}

impl Options {
    /// Takes `flag` and its value. An unknown flag is an error.
    pub fn take(&mut self, flag: Flag<'_>) -> Result<(), Failure> {
        let config = &mut self.config;
        match flag.name {
            "--host" => self.host = flag.parser.value()?.string()?.trim_matches(['[', ']']).into(),
            "--port" => {
                self.port = flag.value(|text| text.parse().or(Err("expected 0 to 65535")))?
            }
            "--tls-cert" | "--tls-key" => match flag.parser.value()? {
                path if path.is_empty() => {
                    return Err(usage_error(format!("{} needs a file", flag.name)));
                }
                path if flag.name == "--tls-cert" => self.tls_cert = Some(platform::path(path)),
                path => self.tls_key = Some(platform::path(path)),
            },
            "--public-url" => config.public_url = Some(flag.value(str::parse)?),
            "--allow-host" => config.allowed_hosts.extend(flag.list(parse_host)?),
            "--allow-origin" => config.allowed_origins.extend(flag.list(parse_origin)?),
            "--stateless" if config.sessions != Sessions::Always => {
                config.sessions = Sessions::Never
            }
            "--sessions-only" if config.sessions != Sessions::Never => {
                config.sessions = Sessions::Always
            }
            "--stateless" | "--sessions-only" => {
                return Err(usage_error("--stateless and --sessions-only exclude each other"));
            }
            "--keep-alive" => config.keep_alive = flag.value(parse_positive_duration)?,
            "--poll-after" => config.poll_after = Some(flag.value(parse_positive_duration)?),
            "--token-file" => self.token_file = Some(flag.path()?),
            "--allow-anonymous" => self.allow_anonymous = true,
            name if name.starts_with("--oauth-") => self.issuer.take(flag)?,
            "--node-id" => config.node_id = Some(flag.value(str::parse)?),
            "--state-key-file" => self.state_key_file = Some(flag.path()?),
            "-v" | "--verbose" => self.log_level = LevelFilter::Debug,
            "-q" | "--quiet" => self.log_level = LevelFilter::Warn,
            "--log-format" => {
                self.log_format = flag.value(|text| match text {
                    "text" => Ok(LogFormat::Text),
                    "json" => Ok(LogFormat::Json),
                    _ => Err("expected text or json"),
                })?;
            }
            "--state-dir" => match flag.parser.value()? {
                // It is usually a variable that failed to expand.
                path if path.is_empty() => return Err(usage_error("--state-dir needs a folder")),
                path => self.state_dir = Some(platform::path(path)),
            },
            "--audit-log" => match flag.parser.value()? {
                path if path.is_empty() || path == "-" => {
                    return Err(usage_error("--audit-log needs a file, such as /dev/stdout"));
                }
                path => self.audit_log = Some(platform::path(path)),
            },
            "--drain-timeout" => config.limits.drain_timeout = flag.value(parse_duration)?,
            _ => limit_flags::take(&mut config.limits, flag)?,
        }
        Ok(())
    }
}

/// A command's `own_help`, and that of the common flags.
pub fn help_after(own_help: &str) -> String {
    [own_help, HELP, &limit_flags::help()].concat()
}

type Take<'a> = &'a mut dyn FnMut(Flag<'_>) -> Result<(), Failure>;

/// What follows a command's name.
pub struct CommandLine {
    pub parser: Parser,
    /// What `--help` prints, before it ends the process.
    help: fn() -> String,
    seen: BTreeSet<String>,
    overridden: BTreeSet<String>,
}

impl CommandLine {
    pub fn new(parser: Parser, help: fn() -> String) -> Self {
        Self { parser, help, seen: BTreeSet::new(), overridden: BTreeSet::new() }
    }

    /// Gives each flag to `take`, up to a word that is not a flag.
    pub fn next_word(&mut self, take: Take<'_>) -> Result<Option<OsString>, Failure> {
        while let Some(arg) = self.parser.next()? {
            let name = match arg {
                Arg::Short('h') | Arg::Long("help") => {
                    crate::print(&(self.help)());
                    std::process::exit(0);
                }
                Arg::Short('H') => "--header".into(),
                Arg::Short(letter) => format!("-{letter}"),
                Arg::Long(name) => format!("--{name}"),
                Arg::Value(word) => return Ok(Some(word)),
            };
            take(Flag { name: &name, parser: &mut self.parser })?;
            let setting = match name.as_str() {
                "-v" | "--verbose" | "-q" | "--quiet" => "--verbose or --quiet",
                name => name,
            };
            if !self.seen.insert(setting.to_owned()) && !REPEATABLE.contains(&setting) {
                self.overridden.insert(setting.to_owned());
            }
        }
        Ok(None)
    }

    /// Gives every flag to `take`, for a command that has at most a URL among them.
    pub fn only_url(&mut self, take: Take<'_>) -> Result<Option<String>, Failure> {
        let Some(url) = self.next_word(take)? else { return Ok(None) };
        self.after_url(take)?;
        url.into_string().map(Some).map_err(|_| usage_error("the URL is not UTF-8"))
    }

    /// Gives the remaining flags to `take`.
    pub fn after_url(&mut self, take: Take<'_>) -> Result<(), Failure> {
        match self.next_word(take)? {
            None => Ok(()),
            // It may be the secret half of a header that was split at its space.
            Some(_) => Err(usage_error("expected one URL; a header is one word, NAME:VALUE")),
        }
    }

    /// The first of `flags` that was given.
    pub fn any_of(&self, flags: &[&'static str]) -> Option<&'static str> {
        flags.iter().copied().find(|flag| self.seen.contains(*flag))
    }

    /// The flags that were given more than once, so that only the last counts.
    pub fn overridden(&self) -> BTreeSet<String> {
        self.overridden.clone()
    }
}

/// A flag on the command line. Its value, if it takes one, is still to be read.
pub struct Flag<'a> {
    /// With its dashes.
    pub name: &'a str,
    pub parser: &'a mut Parser,
}

impl Flag<'_> {
    /// Reads the value. An error names the flag, the value and what was expected.
    pub fn value<T, E: Display>(
        self,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T, Failure> {
        let (name, text) = (self.name, self.parser.value()?.string()?);
        parse(&text).map_err(|why| usage_error(format!("invalid value '{text}' for {name}: {why}")))
    }

    pub fn path(self) -> Result<PathBuf, Failure> {
        Ok(platform::path(self.parser.value()?))
    }

    pub fn unknown(self) -> Failure {
        usage_error(format!("unknown option '{}'", self.name))
    }

    /// Reads a value whose items are separated by commas.
    fn list(self, parse: fn(&str) -> Result<String, &'static str>) -> Result<Vec<String>, Failure> {
        self.value(|text| text.split(',').map(str::trim).map(parse).collect())
    }
}

fn parse_host(host: &str) -> Result<String, &'static str> {
    if host.parse::<Ipv6Addr>().is_ok() {
        return Ok(format!("[{host}]"));
    }
    let expected = "expected an ASCII name such as mcp.example, a name with its port, or *";
    (host == "*" || can_be_sent(host)).then(|| host.into()).ok_or(expected)
}

fn parse_origin(origin: &str) -> Result<String, &'static str> {
    let host = origin.split_once("://").map(|(_, host)| host.trim_end_matches('/'));
    let is_valid = matches!(origin, "*" | "null") || host.is_some_and(can_be_sent);
    let expected = "expected an ASCII origin such as https://app.example, or *";
    is_valid.then(|| origin.into()).ok_or(expected)
}

/// A host that no client can send would never match, and leave its user puzzling over a 403.
fn can_be_sent(host: &str) -> bool {
    let port = host.rsplit(']').next().and_then(|rest| rest.split_once(':'));
    !host.is_empty()
        && host.is_ascii()
        && !host.contains(['/', '*', ' ', '@', '?', '#'])
        && port.is_none_or(|(_, port)| port.parse::<u16>().is_ok())
}
