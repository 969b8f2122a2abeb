//! `mcploop status`: a running mcploop's `/status`, as a table.

use std::fmt;
use std::time::Duration;

use lexopt::Parser;
use log::LevelFilter;
use mcploop_mio::LogFormat;
use serde_json::Value;

use crate::flags::{CommandLine, Flag};
use crate::remote::{self, Remote, RemoteFlags};
use crate::units::parse_timeout;
use crate::{Failure, secret_files};

const USAGE: &str = "\
Usage: mcploop status [OPTIONS] [URL]

Shows the servers of the mcploop at URL, which is its root or its /mcp [http://127.0.0.1:8000].
MCPLOOP_TOKEN is sent as the token, unless a header gives one.

It exits with 0 if no server has failed, with 3 if one has, and with 1 if it could not ask.

  --timeout TIME              for the answer, like 250ms or 1m [10s]
";

const DEFAULT_URL: &str = "http://127.0.0.1:8000";

/// Each heading, and its key in `/status`.
const COLUMNS: [(&str, &str); 7] = [
    ("SERVER", "name"),
    ("STATE", "state"),
    ("ERA", "era"),
    ("CHILDREN", "children"),
    ("SESSIONS", "sessions"),
    ("RESTARTS", "restarts"),
    ("LAST ERROR", "lastError"),
];

/// A longer cell sticks out, so that one of them does not widen every row.
const WIDEST_COLUMN: usize = 48;

/// The table was shown, and this many of its servers have failed.
#[derive(Debug)]
pub struct Unhealthy(usize);

pub fn run(parser: Parser) -> Result<(), Failure> {
    let (mut flags, mut timeout) = (RemoteFlags::default(), Duration::from_secs(10));
    let mut line = CommandLine::new(parser, || [USAGE, remote::HELP].concat());
    let url = line.only_url(&mut |flag: Flag<'_>| match flag.name {
        "--timeout" => flag.value(parse_timeout).map(|given| timeout = given),
        "--transport" => Err(flag.unknown()),
        name if remote::LOGIN_FLAGS.contains(&name) => Err(flag.unknown()),
        _ => flags.take(flag)?.map_or(Ok(()), |flag| Err(flag.unknown())),
    })?;
    let _ = mcploop_mio::log_to_stderr(LevelFilter::Warn, LogFormat::Text);
    let given = flags.remote(url.as_deref().unwrap_or(DEFAULT_URL))?;
    let mut page = given.at_path(&format!("{}/status", root_of(given.path())))?;
    if !page.has_authorization()
        && let Some(token) = secret_files::token_from_environment()?
    {
        page.set_header("Authorization", &format!("Bearer {token}"))?;
    }
    let outgoing = flags.outgoing()?;
    flags.check(&page, &outgoing)?;
    let origin = page.origin();
    let answer = outgoing.get(&page.server()?, timeout);
    let (status, body) = answer.map_err(|why| format!("cannot reach {origin}: {why}"))?;
    let answer = (status == 200).then(|| serde_json::from_str(str::from_utf8(&body).ok()?).ok());
    let answer: Value = answer.flatten().unwrap_or_default();
    let Some(servers) = answer["servers"].as_array() else {
        return Err(format!("{origin} {}", refusal(status, &page)).into());
    };
    crate::print(&table(servers));
    match servers.iter().filter(|server| server["state"] == "failed").count() {
        0 => Ok(()),
        failed => Err(Box::new(Unhealthy(failed))),
    }
}

/// What is above any of mcploop's routes, which may be a proxy's prefix.
fn root_of(path: &str) -> &str {
    let path = path.trim_end_matches('/');
    let Some(mount) = ["/mcp", "/sse"].iter().find_map(|route| path.strip_suffix(route)) else {
        return path.strip_suffix("/status").unwrap_or(path);
    };
    mount.rsplit_once("/servers/").map_or(mount, |(root, _)| root)
}

fn refusal(status: u16, page: &Remote) -> String {
    match status {
        401 if page.has_authorization() => "does not accept this token (HTTP 401)".into(),
        401 => "wants a token (HTTP 401): set MCPLOOP_TOKEN, or give --header".into(),
        403 => "refused (HTTP 403): is this name among its --allow-host?".into(),
        400 if !page.origin().is_tls() => "answered HTTP 400: it may need https://".into(),
        200 => "is not mcploop: its /status lists no servers".into(),
        404 if page.path() == "/status" => {
            "has no /status (HTTP 404): `mcploop serve` has one, but `mcploop demo` does not".into()
        }
        404 => "has no /status there (HTTP 404): give the root or /mcp of `mcploop serve`".into(),
        _ => format!("answered HTTP {status}"),
    }
}

fn table(servers: &[Value]) -> String {
    let mut rows = vec![COLUMNS.map(|(heading, _)| heading.to_owned())];
    rows.extend(servers.iter().map(|server| COLUMNS.map(|(_, key)| cell(&server[key]))));
    let mut widths = [0; COLUMNS.len()];
    for row in &rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().clamp(*width, WIDEST_COLUMN);
        }
    }
    let mut text = String::new();
    for [cells @ .., last] in &rows {
        for (cell, width) in cells.iter().zip(widths) {
            text += &format!("{cell:width$}  ");
        }
        text += last;
        text.push('\n');
    }
    text
}

/// Whatever could move the cursor, recolour or reorder the line is written as an escape.
fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => return "-".into(),
        Value::String(text) => text,
        other => &other.to_string(),
    };
    let escaped = text.escape_debug().to_string();
    escaped.replace("\\'", "'").replace("\\\"", "\"")
}

impl fmt::Display for Unhealthy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            1 => write!(formatter, "1 server has failed"),
            count => write!(formatter, "{count} servers have failed"),
        }
    }
}

impl std::error::Error for Unhealthy {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flags::Options;

    #[test]
    fn the_default_is_where_serve_listens() {
        assert_eq!(DEFAULT_URL, format!("http://127.0.0.1:{}", Options::default().port));
    }

    #[test]
    fn any_route_leads_to_the_root() {
        for prefix in ["", "/tools", "/mcp"] {
            for route in ["/mcp", "/mcp/", "/sse", "/status", "/servers/a/b/mcp"] {
                assert_eq!(root_of(&[prefix, route].concat()), prefix, "{route}");
            }
        }
        assert_eq!((root_of("/"), root_of("/tools/")), ("", "/tools"));
    }
}
