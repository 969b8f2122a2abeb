//! The `mcploop` command.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod allocator;
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
mod allocator {
    /// Other systems keep their own allocator.
    pub fn tidy() -> Option<std::time::Duration> {
        None
    }
}
mod ask_reload;
mod config_file;
mod connect;
mod demo;
mod flags;
#[cfg_attr(not(feature = "tls"), path = "no_https.rs")]
mod https;
mod issuer;
mod launch;
mod limit_flags;
#[cfg_attr(not(feature = "oauth"), path = "no_login.rs")]
mod login;
mod platform;
mod reload;
mod remote;
mod secret_files;
mod serve;
mod server_settings;
mod state;
mod status;
mod text_file;
mod units;

use std::io::Write;
use std::process::ExitCode;

use lexopt::{Arg, Parser};

const USAGE: &str = "\
mcploop: an MCP server on one thread, for clients of every protocol revision

Usage:
  mcploop serve [OPTIONS] -- COMMAND [ARGS...]   put a stdio MCP server on HTTP
  mcploop serve [OPTIONS] --config FILE          do so for each server of a client's config file
  mcploop serve [OPTIONS] URL                    do so for a remote server
  mcploop connect [OPTIONS] URL                  put a remote server on stdin and stdout
  mcploop login [OPTIONS] URL                    log in to a remote server, ahead of time
  mcploop logout [OPTIONS] URL                   forget that login
  mcploop status [OPTIONS] [URL]                 show the servers of a running mcploop
  mcploop reload PID                             have a running mcploop read its files again
  mcploop demo [OPTIONS]                         serve a few tools to try a client against

Run `mcploop COMMAND --help` for its options.
";

/// Why the command ends early, in one line. A [`lexopt::Error`] means a wrong command line.
type Failure = Box<dyn std::error::Error>;

fn usage_error(why: impl Into<lexopt::Error>) -> Failure {
    Box::new(why.into())
}

fn main() -> ExitCode {
    #[cfg(windows)]
    platform::keep_streams_from_children();
    let outcome = run(Parser::from_env());
    login::finish();
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    let (hint, code) = if failure.is::<lexopt::Error>() {
        (" (see --help)", 2)
    } else {
        ("", if failure.is::<status::Unhealthy>() { 3 } else { 1 })
    };
    let message = failure.to_string().replace(char::is_control, " ");
    let _ = writeln!(std::io::stderr(), "mcploop: {message}{hint}");
    ExitCode::from(code)
}

fn run(mut parser: Parser) -> Result<(), Failure> {
    match parser.next()? {
        Some(Arg::Value(command)) if command == "serve" => return serve::run(parser),
        Some(Arg::Value(command)) if command == "connect" => return connect::run(parser),
        Some(Arg::Value(command)) if command == "login" => return login::log_in(parser),
        Some(Arg::Value(command)) if command == "logout" => return login::log_out(parser),
        Some(Arg::Value(command)) if command == "status" => return status::run(parser),
        Some(Arg::Value(command)) if command == "reload" => return ask_reload::run(parser),
        Some(Arg::Value(command)) if command == "demo" => return demo::run(parser),
        Some(Arg::Value(command)) if command == "help" => print(USAGE),
        Some(Arg::Short('h') | Arg::Long("help")) => print(USAGE),
        Some(Arg::Short('V') | Arg::Long("version")) => {
            print(concat!("mcploop ", env!("CARGO_PKG_VERSION"), "\n"))
        }
        Some(Arg::Value(command)) => {
            return Err(usage_error(format!("unknown command '{}'", command.display())));
        }
        Some(other) => return Err(other.unexpected().into()),
        None => {
            return Err(usage_error(
                "a command is needed: serve, connect, login, logout, status, reload or demo",
            ));
        }
    }
    Ok(())
}

/// Unlike `print!`, this does not panic when stdout is a closed pipe.
fn print(text: &str) {
    let _ = std::io::stdout().write_all(text.as_bytes());
}
