//! What `--check` prints. It has no value of a variable or a header.

use mcploop_mio::GatewayServer;

use super::config_files::Merged;
use super::rights;
use super::servers::{Child, Link, Server};
use super::token_holders::TokenHolders;
use crate::flags::Options;
use crate::remote::Remote;
use crate::{launch, server_settings};

/// `holders` are those who have a token, if tokens are asked for.
pub fn print(
    options: &Options,
    servers: &[Server],
    merged: Option<&Merged>,
    holders: Option<Vec<String>>,
) {
    launch::warn_of_overridden_flags(options);
    let Some(Merged { gateway, principals, withheld }) = merged else {
        return crate::print(&servers.iter().map(describe).collect::<String>());
    };
    let mut text = String::new();
    for (server, merged) in servers.iter().zip(&gateway.servers) {
        text += &(describe(server) + &describe_merging(merged));
        if principals.is_none() {
            text += &line("for", "every caller");
        }
    }
    if let Some(principals) = principals {
        text += &rights::describe(principals, &gateway.servers, holders.as_deref().unwrap_or(&[]));
        TokenHolders::new(options, holders).warn_of_missing(gateway);
    }
    if !withheld.is_empty() {
        text += &format!("variables that no server inherits\n  {}\n", quote_all(withheld));
    }
    crate::print(&text);
}

fn describe(server: &Server) -> String {
    let mut text = quote(&server.name) + "\n";
    text += &line("path", &format!("{}/mcp", server.mount.escape_debug()));
    match &server.link {
        Link::Child(child) => text += &describe_child(child),
        Link::Remote(remote, _) => {
            text += &line("url", &remote.shown());
            text += &line("type", remote.transport_name().unwrap_or(""));
            text += &line("headers", &quote_all(&remote.header_names()));
            text += &line("login", &describe_login(remote));
        }
    }
    text + &line("settings", &server_settings::describe(&server.settings).join(" "))
}

/// Nothing for the usual case, in which a stored login is used if the server asks for one.
fn describe_login(remote: &Remote) -> String {
    let login = &remote.login;
    if login.is_off {
        return "off".into();
    }
    if !login.is_given() || !remote.may_log_in() {
        return String::new();
    }
    match &login.account {
        _ if login.uses_client_credentials => "client credentials".into(),
        Some(account) => format!("stored, of the account {}", quote(account)),
        None => "stored".into(),
    }
}

fn describe_child(Child { command, shown, hidden_names }: &Child) -> String {
    let mut text = line("command", &quote_all(shown));
    if let Some(cwd) = command.get_current_dir() {
        text += &line("cwd", &quote(&cwd.display().to_string()));
    }
    let names: Vec<_> = (command.get_envs())
        .filter_map(|(name, value)| value.map(|_| name.display().to_string()))
        .filter(|name| !hidden_names.contains(name))
        .collect();
    text + &line("env", &quote_all(&names))
}

fn describe_merging(server: &GatewayServer) -> String {
    let prefix = match server.prefix.as_deref() {
        None => String::new(),
        Some("") => "none".into(),
        Some(prefix) => format!("{prefix}__"),
    };
    let tools = match server.include_tools.as_deref() {
        None => String::new(),
        Some([]) => "none".into(),
        Some(tools) => format!("only {}", quote_all(tools)),
    };
    line("prefix", &prefix)
        + &line("tools", &tools)
        + &line("hides", &quote_all(&server.exclude_tools))
}

/// One line of a block, or none if there is nothing to say.
pub fn line(label: &str, text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("  {label:8} {text}\n") }
}

pub fn quote(word: &str) -> String {
    let is_special = |c: char| c.is_whitespace() || c.is_control() || "\"'\\".contains(c);
    if word.is_empty() || word.contains(is_special) { format!("{word:?}") } else { word.into() }
}

pub fn quote_all(words: &[String]) -> String {
    words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
}
