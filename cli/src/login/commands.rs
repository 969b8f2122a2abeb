//! `mcploop login` and `mcploop logout`.

use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};

use lexopt::Parser;
use log::LevelFilter;
use mcploop_mio::{LogFormat, Login};

use super::browser;
use crate::config_file::{self, Launch};
use crate::flags::{CommandLine, Flag};
use crate::remote::{self, Remote, RemoteFlags};
use crate::{Failure, usage_error};

const LOGIN_USAGE: &str = "\
Usage: mcploop login [OPTIONS] URL
       mcploop login [OPTIONS] --config FILE NAME

Logs in to a remote server, for `mcploop connect` and `mcploop serve` to use. It opens $BROWSER or
the system's. With a browser on another machine, paste the address at which that ends.
Logins are kept in $MCPLOOP_LOGIN_DIR, or else in ~/.local/state/mcploop/logins.

  --no-browser                only print the URL to open
";

const LOGOUT_USAGE: &str = "\
Usage: mcploop logout [OPTIONS] URL
       mcploop logout [OPTIONS] --config FILE NAME

Forgets the login to a remote server, and asks its issuer to revoke it.

";

const CONFIG_HELP: &str =
    "  --config FILE               take the URL and the settings of its entry NAME; repeatable\n";

const LONGEST_PASTE: u64 = 64 << 10;

#[derive(Default)]
struct Request {
    flags: RemoteFlags,
    config_files: Vec<PathBuf>,
}

pub fn log_in(parser: Parser) -> Result<(), Failure> {
    let help = || {
        [LOGIN_USAGE, CONFIG_HELP, remote::HELP, remote::LOGIN_HELP, remote::BROWSER_HELP].concat()
    };
    let (mut request, mut has_browser) = (Request::default(), true);
    let word = CommandLine::new(parser, help).only_url(&mut |flag: Flag<'_>| {
        if flag.name == "--no-browser" {
            has_browser = false;
            return Ok(());
        }
        request.take(flag)
    })?;
    let remote = request.remote("login", word)?;
    if !remote.may_log_in() {
        return Err("no login would be used: it is turned off, or there is an Authorization".into());
    }
    let login = request.login(&remote)?.prompt(move |prompt| {
        let page = prompt.url();
        let paste = "If that browser is on another machine, it ends at a page that does not load. \
                     Paste that page's address here.";
        let _ = writeln!(io::stderr(), "Open this in a browser:\n\n{page}\n\n{paste}");
        if prompt.wants_browser() && has_browser {
            browser::open(page);
        }
    });
    let server = remote.shown();
    let outcome = login.log_in(pasted_lines().as_ref());
    outcome.map_err(|why| format!("cannot log in to {server}: {why}"))?;
    crate::print(&match remote.login.uses_client_credentials {
        true => format!("The client gets tokens for {server}. None is stored.\n"),
        false => format!("Logged in to {server}.\n"),
    });
    Ok(())
}

pub fn log_out(parser: Parser) -> Result<(), Failure> {
    let help = || [LOGOUT_USAGE, CONFIG_HELP, remote::HELP, remote::LOGIN_HELP].concat();
    let mut request = Request::default();
    let word = CommandLine::new(parser, help).only_url(&mut |flag| request.take(flag))?;
    let remote = request.remote("logout", word)?;
    crate::print(&match request.login(&remote)?.log_out()? {
        true => format!("Logged out of {}.\n", remote.shown()),
        false => format!("No login to {} is stored.\n", remote.shown()),
    });
    Ok(())
}

impl Request {
    fn take(&mut self, flag: Flag<'_>) -> Result<(), Failure> {
        match flag.name {
            "--config" => self.config_files.push(flag.path()?),
            "--no-login" => return Err(flag.unknown()),
            _ => {
                if let Some(flag) = self.flags.take_with_browser(flag)? {
                    return Err(flag.unknown());
                }
            }
        }
        Ok(())
    }

    fn remote(&self, command: &str, word: Option<String>) -> Result<Remote, Failure> {
        let needs = || usage_error(format!("{command} needs a URL, or --config FILE and a name"));
        let word = word.ok_or_else(needs)?;
        let _ = mcploop_mio::log_to_stderr(LevelFilter::Warn, LogFormat::Text);
        if self.config_files.is_empty() {
            return self.flags.remote(&word);
        }
        if remote::is_url(&word) {
            return Err(usage_error("with --config, give the name of an entry and not a URL"));
        }
        let here = std::env::current_dir().unwrap_or_else(|_| Path::new(".").into());
        let config = config_file::load(&self.config_files, &here)?;
        let subject = format!("server {word:?}");
        for warning in config.warnings.iter().filter(|warning| warning.starts_with(&subject)) {
            log::warn!("{warning}");
        }
        match config.servers.into_iter().find(|server| server.name == word).map(|it| it.launch) {
            Some(Launch::Remote(remote)) => self.flags.add_to(*remote),
            Some(Launch::Program(_)) => {
                Err(format!("{subject} is a command, and not a URL").into())
            }
            None => Err(format!("there is no {subject} that can be served").into()),
        }
    }

    fn login(&self, remote: &Remote) -> Result<Login, Failure> {
        let outgoing = self.flags.outgoing()?;
        self.flags.check(remote, &outgoing)?;
        Ok(super::describe(remote)?.outgoing(outgoing))
    }
}

/// The end of stdin does not end the login, since the browser may still come back.
fn pasted_lines() -> Option<Receiver<String>> {
    // Reading its terminal would stop a job that is in the background.
    #[cfg(unix)]
    if rustix::termios::tcgetpgrp(io::stdin()).is_ok_and(|it| it != rustix::process::getpgrp()) {
        return None;
    }
    let (sender, lines) = mpsc::sync_channel(0);
    let read = move || {
        let mut line = Vec::new();
        while let Ok(1..) = io::stdin().lock().take(LONGEST_PASTE).read_until(b'\n', &mut line)
            && sender.send(String::from_utf8_lossy(&line).into_owned()).is_ok()
        {
            line.clear();
        }
    };
    std::thread::Builder::new().spawn(read).ok().map(|_| lines)
}
