//! `mcploop connect`: a remote server on stdin and stdout.

use std::time::Duration;

use lexopt::Parser;
use log::LevelFilter;
use mcploop_mio::{BridgeConfig, Endpoint, Runner, ServerEntry, ServerSettings, Supervisor};

use crate::flags::{CommandLine, Flag, Options};
use crate::remote::{self, BROWSER_HELP, LOGIN_HELP, NO_LOGIN_HELP, RemoteFlags};
use crate::units::{parse_count, parse_positive_duration, parse_timeout};
use crate::{Failure, launch, limit_flags, login, usage_error};

const USAGE: &str = "\
Usage: mcploop connect [OPTIONS] URL

Puts a remote MCP server on stdin and stdout, for a client that can only start commands.
HTTPS_PROXY and NO_PROXY are honoured.

The server:
";

const TRANSPORT_HELP: &str = "  \
  --transport auto|http|sse   Streamable HTTP or HTTP+SSE, where it should not be detected [auto]
";

const HELP: &str = "
Times, like 250ms, 10s, 30m, 2h or never. A bare number is seconds:
  --start-timeout TIME        for the server's first answer [1m]
  --call-timeout TIME         fail a call that has no result or progress for so long [never]
  --drain-timeout TIME        for calls to finish once stdin has ended [10s]
  --queue-timeout TIME        for a call to get a session at the server [1m]
  --input-timeout TIME        for the client to answer the server's question [12h]

Limits:
  --max-line-bytes SIZE       one message, in either direction [64MiB]
  --max-session-bytes SIZE    the client's requests in flight, and its unread messages [256MiB]
  --max-total-bytes SIZE      all that is buffered [512MiB]
  --pool-size N               sessions at an older server, for calls of 2026-07-28 that overlap [64]
  The other limits of `mcploop serve` are taken too, but for those of its listener.

Logging, to stderr. By default it has only warnings and errors:
  -v, --verbose               log each call too
  --log-format text|json      [text]
";

/// The flags of `serve` that mean something here, besides the limits.
const COMMON: [&str; 6] = ["-v", "--verbose", "-q", "--quiet", "--log-format", "--drain-timeout"];

/// The limits that only bound clients on HTTP.
const LISTENERS_OWN: [&str; 7] = [
    "--connection-idle",
    "--max-body-bytes",
    "--max-connections",
    "--max-sessions",
    "--replay-age",
    "--session-idle",
    "--write-timeout",
];

struct Request {
    options: Options,
    bridge: BridgeConfig,
    settings: ServerSettings,
    remote: RemoteFlags,
}

pub fn run(parser: Parser) -> Result<(), Failure> {
    let mut request = Request::for_one_user();
    let mut line = CommandLine::new(parser, || {
        [USAGE, remote::HELP, TRANSPORT_HELP, LOGIN_HELP, BROWSER_HELP, NO_LOGIN_HELP, HELP]
            .concat()
    });
    let url = line.only_url(&mut |flag| request.take(flag))?;
    let url = url.ok_or_else(|| usage_error("connect needs the server's URL"))?;
    let Request { mut options, bridge, settings, remote: flags } = request;
    options.overridden = line.overridden();
    launch::start_logging(&options);
    let (remote, outgoing) = (flags.remote(&url)?, flags.outgoing()?);
    flags.check(&remote, &outgoing)?;
    launch::warn_of_overridden_flags(&options);

    let entry = ServerEntry::remote(remote.origin().host(), "", remote.server()?);
    let entry = login::attended(entry, &remote, &outgoing);
    let supervisor = Supervisor::with_servers(vec![entry.settings(settings)], bridge);
    let mut runner = Runner::new(supervisor.outgoing(outgoing), options.config)?;
    // Each call in flight has a connection of its own.
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    runner.endpoint().set_limit_flags(limit_flags::flag_of);
    runner.stop_on_signals()?;
    // A client signals when it has stopped waiting, and soon kills what has not gone.
    runner.stop_without_draining();
    if cfg!(unix) {
        runner.reload_on_hangup(Endpoint::shut_down)?;
    }
    runner.attach_stdio()?;
    Ok(runner.run_and_tidy(&mut (), crate::allocator::tidy)?)
}

impl Request {
    /// The usual defaults protect clients from each other, and an operator from clients. Here the
    /// one client is the operator's own.
    fn for_one_user() -> Self {
        let mut options = Options { log_level: LevelFilter::Warn, ..Options::default() };
        let limits = &mut options.config.limits;
        limits.session_idle = Duration::MAX;
        // A person may leave a question open over night.
        limits.input_timeout = Duration::from_secs(12 * 3600);
        limits.calls_per_session = limits.calls;
        limits.subscriptions = limits.calls;
        limits.stream_bytes = 16 << 20;
        limits.session_bytes = 256 << 20;
        limits.total_bytes = 512 << 20;
        let mut bridge = BridgeConfig::default();
        bridge.forward_roots = true;
        bridge.pool_size = 64;
        bridge.queue_timeout = bridge.start_timeout;
        let (settings, remote) = (ServerSettings::default(), RemoteFlags::default());
        Self { options, bridge, settings, remote }
    }

    fn take(&mut self, flag: Flag<'_>) -> Result<(), Failure> {
        let Some(flag) = self.remote.take_with_browser(flag)? else { return Ok(()) };
        match flag.name {
            "--start-timeout" => self.bridge.start_timeout = flag.value(parse_positive_duration)?,
            "--queue-timeout" => self.bridge.queue_timeout = flag.value(parse_positive_duration)?,
            "--pool-size" => self.bridge.pool_size = flag.value(parse_count)?,
            "--call-timeout" => self.settings.call_timeout = flag.value(parse_timeout)?,
            name if COMMON.contains(&name) => self.options.take(flag)?,
            name if LISTENERS_OWN.contains(&name) => return Err(flag.unknown()),
            _ => limit_flags::take(&mut self.options.config.limits, flag)?,
        }
        Ok(())
    }
}
