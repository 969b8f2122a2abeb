//! Logging in to a remote server: from its settings to the library's [`Login`].

mod browser;
mod commands;

use std::path::PathBuf;
use std::sync::Arc;

use mcploop_mio::{Login, LoginPrompt, Outgoing, ServerEntry};

pub use self::commands::{log_in, log_out};
use crate::platform;
use crate::remote::Remote;

/// Fails for settings that cannot be used.
pub fn check(remote: &Remote) -> Result<(), String> {
    describe(remote).map(drop)
}

/// Gives `entry` stored logins and client credentials. It never asks a person.
pub fn unattended(entry: ServerEntry, remote: &Remote, outgoing: &Outgoing) -> ServerEntry {
    match describe(remote) {
        Ok(login) if remote.may_log_in() => {
            entry.tokens(Arc::new(login.outgoing(outgoing.clone())))
        }
        _ => entry,
    }
}

/// Like [`unattended`], but it opens a browser where that takes one.
pub fn attended(entry: ServerEntry, remote: &Remote, outgoing: &Outgoing) -> ServerEntry {
    let show = |prompt: &LoginPrompt<'_>| {
        log::warn!(url = prompt.url(); "the server needs a login: open this in a browser");
        if prompt.wants_browser() {
            browser::open(prompt.url());
        }
    };
    match describe(remote) {
        Ok(login) if remote.may_log_in() => {
            entry.tokens(Arc::new(login.outgoing(outgoing.clone()).prompt(show)))
        }
        _ => entry,
    }
}

/// Before the process exits.
pub fn finish() {
    Login::finish_refreshes();
}

fn describe(remote: &Remote) -> Result<Login, String> {
    let settings = &remote.login;
    let mut login = Login::new(remote.url()).map_err(|why| why.to_string())?;
    if let Some(folder) = folder() {
        login = login.folder(folder);
    }
    for (name, value) in remote.headers() {
        login = login.header(name, value);
    }
    if let Some(account) = &settings.account {
        login = login.account(account);
    }
    if let Some(id) = &settings.client_id {
        login = login.client(id, settings.client_secret.as_deref());
    }
    if let Some((path, pem)) = &settings.client_key {
        login =
            login.client_key(pem.as_bytes()).map_err(|why| format!("{} {why}", path.display()))?;
    }
    if let Some(issuer) = &settings.issuer {
        login = login.issuer(issuer);
    }
    if settings.uses_client_credentials {
        login = login.client_credentials();
    }
    if let Some(url) = &settings.metadata_url {
        let named = login.client_metadata_url(url);
        login = named.map_err(|why| format!("the URL of the client's metadata: {why}"))?;
    }
    if let Some(scope) = &settings.scope {
        login = login.scope(scope);
    }
    if let Some(uri) = &settings.redirect_uri {
        login = login.redirect_uri(uri).map_err(|why| format!("the callback URL: {why}"))?;
    }
    if let Some(timeout) = settings.timeout {
        login = login.timeout(timeout);
    }
    let remote = remote.clone();
    Ok(login.advice(move |scope| advice(&remote, scope)))
}

/// It does not depend on mcploop's version, so a login outlives an upgrade.
fn folder() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(platform::path);
    if let Some(folder) = variable("MCPLOOP_LOGIN_DIR") {
        // A client starts us with no shell to expand that.
        return match folder.strip_prefix("~") {
            Ok(rest) => Some(std::env::home_dir()?.join(rest)),
            Err(_) => Some(folder),
        };
    }
    let state = variable(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_STATE_HOME" });
    let state = state.filter(|folder| folder.is_absolute());
    let state = state.or_else(|| Some(std::env::home_dir()?.join(".local").join("state")))?;
    Some(state.join("mcploop").join("logins"))
}

/// The command that makes the login which `remote` would use.
fn advice(remote: &Remote, scope: &str) -> String {
    let settings = &remote.login;
    let is_plain = !remote.shown().ends_with("/...");
    let scope = Some(scope).filter(|scope| !scope.is_empty());
    let mut flags = vec![("--account", settings.account.as_deref())];
    let mut words = Vec::new();
    let has_own = settings.client_id.is_some() || settings.metadata_url.is_some();
    let needs_entry = has_own
        || (settings.scope.is_some()
            || settings.redirect_uri.is_some()
            || settings.issuer.is_some())
        || (!is_plain || !remote.headers().is_empty());
    match &remote.listed {
        Some((file, name)) if needs_entry => {
            words.extend(["--config".into(), file.display().to_string(), name.clone()]);
            flags.push(("--scope", scope));
        }
        _ => {
            words.push(if is_plain { remote.shown() } else { "URL".into() });
            flags.extend([
                ("--client-id", settings.client_id.as_deref()),
                ("--client-metadata-url", settings.metadata_url.as_deref()),
                ("--callback-url", settings.redirect_uri.as_deref()),
                ("--scope", scope.or(settings.scope.as_deref())),
            ]);
        }
    }
    for (flag, value) in flags {
        words.extend(value.into_iter().flat_map(|value| [flag.into(), value.into()]));
    }
    let words: Vec<_> = words.iter().map(|word| platform::for_shell(word)).collect();
    format!("run `mcploop login {}`", words.join(" "))
}

#[cfg(test)]
mod tests {
    use mcploop_mio::RemoteTransport;

    use super::*;

    #[test]
    fn the_advice_is_safe_to_paste_and_to_show() {
        let mut remote =
            Remote::new("https://a.example/s3cret/mcp", RemoteTransport::Auto).unwrap();
        let scope = if cfg!(windows) { "..." } else { r"'a $b'\'''" };
        assert_eq!(advice(&remote, "a $b'"), format!("run `mcploop login URL --scope {scope}`"));
        remote.listed = Some(("/etc/mcp.json".into(), "a".into()));
        remote.login.account = Some("ann".into());
        assert_eq!(
            advice(&remote, ""),
            "run `mcploop login --config /etc/mcp.json a --account ann`"
        );
    }
}
