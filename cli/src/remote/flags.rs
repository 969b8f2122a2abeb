//! The flags that say how a remote server is reached. No error here quotes a header.

use std::path::PathBuf;

use mcploop_mio::{Outgoing, RemoteTransport};

use super::login_settings::LoginFlags;
use super::{Remote, parse_transport};
use crate::flags::Flag;
use crate::{Failure, config_file, login, text_file, usage_error};

/// Without `--transport`, which is for MCP alone.
pub const HELP: &str = "  \
  -H, --header NAME:VALUE     send this header; repeatable. ${VAR} in it, or in the URL, is filled
                              in from the environment, which keeps a secret out of ps
  --header-file FILE          lines of NAME: VALUE, where --header wins; repeatable
  --ca-file FILE              trust these certificates besides the system's; repeatable
  --allow-http                do not warn of credentials that go to another machine unencrypted
";

#[derive(Clone, Default)]
pub struct RemoteFlags {
    /// Names and values, as they are written.
    headers: Vec<(String, String)>,
    header_files: Vec<PathBuf>,
    transport: RemoteTransport,
    ca_files: Vec<PathBuf>,
    pub allows_http: bool,
    login: LoginFlags,
}

impl RemoteFlags {
    /// Takes `flag` and its value, or gives it back if it is none of these.
    pub fn take<'a>(&mut self, flag: Flag<'a>) -> Result<Option<Flag<'a>>, Failure> {
        match flag.name {
            "--header" => match flag.parser.value()?.to_str().and_then(split_header) {
                Some((name, value)) => self.headers.push((name.into(), value.into())),
                None => return Err(usage_error("--header needs NAME:VALUE")),
            },
            "--header-file" => self.header_files.push(flag.path()?),
            "--transport" => self.transport = flag.value(parse_transport)?,
            "--ca-file" => self.ca_files.push(flag.path()?),
            "--allow-http" => self.allows_http = true,
            _ => return self.login.take(flag),
        }
        Ok(None)
    }

    /// Like [`Self::take`], for a command that may ask a person to log in.
    pub fn take_with_browser<'a>(&mut self, flag: Flag<'a>) -> Result<Option<Flag<'a>>, Failure> {
        self.take(flag)?.map_or(Ok(None), |flag| self.login.take_for_browser(flag))
    }

    pub fn has_files(&self) -> bool {
        !self.header_files.is_empty() || self.login.has_files()
    }

    /// Fills in the variables and reads the files.
    pub fn remote(&self, url: &str) -> Result<Remote, Failure> {
        let url = config_file::fill_in(url, "URL").map_err(usage_error)?;
        self.add_to(Remote::new(&url, self.transport).map_err(usage_error)?)
    }

    /// Where `remote` has a header or a setting already, the flags win.
    pub fn add_to(&self, mut remote: Remote) -> Result<Remote, Failure> {
        for path in &self.header_files {
            text_file::parse(path, |text| add_lines(&mut remote, text))?;
        }
        let mut seen = Vec::new();
        for (name, value) in &self.headers {
            let added = add(&mut remote, name, value, &mut seen);
            added.map_err(|why| usage_error(format!("--header: {why}")))?;
        }
        remote.login = self.login.settings(std::mem::take(&mut remote.login))?;
        if remote.login.is_given() && remote.has_authorization() {
            return Err(usage_error("give an Authorization or the settings of a login, not both"));
        }
        login::check(&remote)?;
        Ok(remote)
    }

    pub fn outgoing(&self) -> Result<Outgoing, String> {
        let mut outgoing = Outgoing::from_env();
        for path in &self.ca_files {
            outgoing = outgoing.ca_file(path).map_err(|why| format!("--ca-file: {why}"))?;
        }
        Ok(outgoing)
    }

    /// Says now what would otherwise fail at the first request, and warns of what is doubtful.
    pub fn check(&self, remote: &Remote, outgoing: &Outgoing) -> Result<(), Failure> {
        outgoing.check(&remote.server()?)?;
        for warning in remote.doubts(self.allows_http) {
            log::warn!("{warning}");
        }
        Ok(())
    }
}

fn split_header(text: &str) -> Option<(&str, &str)> {
    let (name, value) = text.split_once(':')?;
    // Anything else before the colon may be the secret itself, as in `Key=user:password`.
    let is_fit = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    Some((name.trim(), value)).filter(|(name, _)| !name.is_empty() && name.chars().all(is_fit))
}

/// Only whole lines are comments, since a value may have a `#`.
fn add_lines(remote: &mut Remote, text: &str) -> Result<(), String> {
    let mut seen = Vec::new();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let header = split_header(line).ok_or_else(|| "expected NAME: VALUE".to_owned());
        let added = header.and_then(|(name, value)| add(remote, name, value, &mut seen));
        added.map_err(|why| format!("line {number}: {why}"))?;
    }
    if seen.is_empty() { Err("it has no header".into()) } else { Ok(()) }
}

/// A name that was `seen` in the same place is an error: some tools send both, and others the last.
fn add(
    remote: &mut Remote,
    name: &str,
    written: &str,
    seen: &mut Vec<String>,
) -> Result<(), String> {
    if seen.iter().any(|it| it.eq_ignore_ascii_case(name)) {
        return Err(format!("{name} is given twice"));
    }
    seen.push(name.into());
    remote.set_header(name, &config_file::fill_in(written, name)?)
}
