//! `mcploop reload`: SIGHUP, on a system that has none too.

use lexopt::Parser;

use crate::flags::{CommandLine, Flag};
use crate::{Failure, usage_error};

const HELP: &str = "\
Usage: mcploop reload PID

Has the `mcploop serve` or `mcploop demo` with that process id read its files again, and reopen its
audit log. That process's log says what came of it. On Unix this sends SIGHUP.
";

pub fn run(parser: Parser) -> Result<(), Failure> {
    let mut line = CommandLine::new(parser, || HELP.into());
    let mut next_word = || line.next_word(&mut |flag: Flag<'_>| Err(flag.unknown()));
    let pid = next_word()?.and_then(|word| word.to_str()?.parse().ok());
    let (Some(pid), None) = (pid, next_word()?) else {
        return Err(usage_error("reload needs the process id of one running mcploop"));
    };
    Ok(mcploop_mio::request_reload(pid).map_err(|why| format!("cannot reload {pid}: {why}"))?)
}
