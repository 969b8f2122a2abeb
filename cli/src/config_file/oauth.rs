//! How an entry says to log in, in the spellings of all the clients.

use std::path::{Path, PathBuf};

use super::remote::fill_in;
use super::value::{Value, is_comment};
use super::variables::Variables;
use crate::remote::{LoginSettings, Remote, callback_at, parse_word};

/// `auth` is Cursor's, and `scopes` is Codex's.
const KEYS: [&str; 3] = ["auth", "oauth", "scopes"];

struct Reader<'a, 'b> {
    settings: LoginSettings,
    /// Where a relative path starts.
    folder: &'a Path,
    variables: &'a mut Variables<'b>,
    warnings: &'a mut Vec<String>,
}

/// `remote` has its headers by now.
pub(super) fn add_login(
    remote: &mut Remote,
    entry: &Value,
    folder: &Path,
    variables: &mut Variables<'_>,
    warnings: &mut Vec<String>,
) -> Result<(), String> {
    let mut reader = Reader { settings: remote.login.clone(), folder, variables, warnings };
    let outcome = reader.take_all(entry);
    let Reader { settings, warnings, .. } = reader;
    remote.login = settings;
    if !remote.may_log_in() {
        if outcome.is_err() || remote.login.is_given() {
            let why =
                if remote.login.is_off { "it is turned off" } else { "it has an Authorization" };
            warnings.push(format!("its settings for logging in are ignored, since {why}"));
        }
        return Ok(());
    }
    let outcome = outcome.and_then(|()| Ok(remote.login.check()?));
    match outcome.and_then(|()| crate::login::check(remote)) {
        Err(why) if is_for_mcploop(entry) => return Err(why),
        // What was written for another client may do without a login here.
        Err(why) => {
            warnings.push(format!("\"oauth\" cannot be used, so it does not log in: {why}"));
            remote.login.is_off = true;
        }
        Ok(()) => {}
    }
    Ok(())
}

fn is_for_mcploop(entry: &Value) -> bool {
    let tables = KEYS.iter().filter_map(|key| entry.get(key));
    let mut names = tables.flat_map(Value::members).map(|(name, _)| plain(name));
    names.any(|name| matches!(name.as_str(), "clientkeyfile" | "clientsecretfile" | "granttype"))
}

/// The clients have `clientId`, `client_id` and `CLIENT_ID`.
fn plain(name: &str) -> String {
    name.to_ascii_lowercase().replace(['_', '-'], "")
}

impl Reader<'_, '_> {
    fn take_all(&mut self, entry: &Value) -> Result<(), String> {
        for key in KEYS {
            match entry.get(key) {
                None => {}
                Some(scopes) if key == "scopes" => self.take(key, key, scopes)?,
                Some(table) if table.text_at("enabled") == Some("false") => {
                    self.settings.is_off = true;
                }
                Some(Value::Table(members)) => {
                    for (name, value) in members {
                        self.take(&format!("{key}.{name}"), name, value)?;
                    }
                }
                Some(other) => match other.text() {
                    Some("false" | "none") => self.settings.is_off = true,
                    Some("" | "true" | "oauth") => {}
                    _ => self.warnings.push(format!("{key:?} is not enforced: expected an object")),
                },
            }
        }
        Ok(())
    }

    fn take(&mut self, place: &str, name: &str, value: &Value) -> Result<(), String> {
        if is_comment(name) || matches!(value, Value::Null) || value.text() == Some("") {
            return Ok(());
        }
        let wrong = |why: &str| format!("{place:?}: {why}");
        match plain(name).as_str() {
            "enabled" => {}
            "account" => self.settings.account = Some(self.text(place, value)?),
            "clientid" => self.settings.client_id = Some(self.text(place, value)?),
            "clientsecret" => self.settings.client_secret = Some(self.text(place, value)?),
            "clientsecretfile" => {
                let path = self.path(place, value)?;
                self.settings.read_secret(&path)?;
            }
            "clientkeyfile" => {
                let path = self.path(place, value)?;
                self.settings.read_key(&path)?;
            }
            "clientmetadataurl" => self.settings.metadata_url = Some(self.text(place, value)?),
            "issuer" => self.settings.issuer = Some(self.text(place, value)?),
            "granttype" => match value.word(place)? {
                "authorization_code" => self.settings.uses_client_credentials = false,
                "client_credentials" => self.settings.uses_client_credentials = true,
                _ => return Err(wrong("expected authorization_code or client_credentials")),
            },
            "scope" | "scopes" => {
                let items = if let Value::List(items) = value {
                    &items[..]
                } else {
                    std::slice::from_ref(value)
                };
                let scopes: Result<Vec<_>, _> =
                    items.iter().map(|it| self.text(place, it)).collect();
                self.settings.scope = Some(scopes?.join(" ")).filter(|scope| !scope.is_empty());
            }
            "redirecturi" | "callbackurl" => {
                self.settings.redirect_uri = Some(self.text(place, value)?);
            }
            // The URI that Claude Code would have had registered. A whole one wins.
            "callbackport" => {
                let uri = callback_at("localhost", &self.text(place, value)?).map_err(wrong)?;
                self.settings.redirect_uri.get_or_insert(uri);
            }
            other => {
                let consequence = match other.ends_with("url") {
                    true => "the server's metadata says where to log in",
                    false => "mcploop ignores it",
                };
                self.warnings.push(format!("{place:?} is not enforced: {consequence}"));
            }
        }
        Ok(())
    }

    fn path(&mut self, place: &str, value: &Value) -> Result<PathBuf, String> {
        let text = self.text(place, value)?;
        Ok(self.folder.join(self.variables.in_path(&text)))
    }

    fn text(&mut self, place: &str, value: &Value) -> Result<String, String> {
        let text = fill_in(value.word(place)?, place, self.variables, self.warnings)?;
        parse_word(&text).map_err(|why| match self.variables.first_missing() {
            Some(missing) => missing.into(),
            None => format!("{place:?}: {why}"),
        })
    }
}
