//! The environment that an entry gives its server.

use std::collections::{BTreeMap, BTreeSet};

use super::client::Client;
use super::env_file;
use super::expand::expand;
use super::lists::List;
use super::value::Value;
use super::variables::{Field, Variables};
use crate::platform::is_same_variable;

/// All that Codex hands on to a server, besides the entry's `env_vars`.
#[cfg(not(windows))]
const CODEX_HANDS_ON: [&str; 11] = [
    "HOME",
    "LANG",
    "LC_ALL",
    "LOGNAME",
    "PATH",
    "SHELL",
    "TERM",
    "TMPDIR",
    "TZ",
    "USER",
    "__CF_USER_TEXT_ENCODING",
];
#[cfg(windows)]
const CODEX_HANDS_ON: [&str; 23] = [
    "APPDATA",
    "COMSPEC",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "PATH",
    "PATHEXT",
    "POWERSHELL",
    "PROGRAMDATA",
    "PROGRAMFILES",
    "PROGRAMFILES(X86)",
    "PROGRAMW6432",
    "PWSH",
    "SHELL",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "TMP",
    "TMPDIR",
    "USERDOMAIN",
    "USERNAME",
    "USERPROFILE",
    "WINDIR",
];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Environment {
    /// If this is given, the server inherits no other variables.
    pub inherited: Option<Vec<String>>,
    /// `None` takes a variable away.
    pub variables: BTreeMap<String, Option<String>>,
    /// Folders to put at the end of `PATH`.
    pub more_path: Option<String>,
    /// Names that must not be shown: a line of base64 in an env file reads as `NAME=`.
    pub doubtful_names: BTreeSet<String>,
}

/// `env` overrides `envFile`.
pub(super) fn read(
    entry: &Value,
    list: &List<'_>,
    variables: &mut Variables<'_>,
    warnings: &mut Vec<String>,
) -> Result<Environment, String> {
    let mut environment = Environment::default();
    if list.client == Client::Codex {
        let listed = entry.get("env_vars").map_or(&[][..], Value::items).iter();
        let names = listed.filter_map(|it| it.text().or(it.text_at("name")));
        environment.inherited = Some(names.chain(CODEX_HANDS_ON).map(String::from).collect());
    }
    if list.client == Client::ClaudeCode {
        let folder = list.project.folder.display().to_string();
        environment.variables.insert("CLAUDE_PROJECT_DIR".into(), Some(folder));
    }
    if let Some(path) = entry.word_at("envFile")?.filter(|path| !path.is_empty()) {
        let path = list.project.folder.join(expand(path, Field::Path, variables)?);
        let read = env_file::read(&path, warnings).map_err(|why| format!("\"envFile\": {why}"));
        for (name, value) in read? {
            if value.trim_matches('=').is_empty() {
                environment.doubtful_names.insert(name.clone());
            }
            environment.variables.insert(name, Some(value));
        }
    }
    let mut all = BTreeMap::new();
    for key in ["env", "environment"] {
        if let Some(table) = entry.get(key) {
            all.extend(written(key, table)?);
        }
    }
    environment.add(all, variables, warnings)?;
    Ok(environment)
}

impl Environment {
    /// Expands what [`written`] gave.
    pub(super) fn add(
        &mut self,
        written: BTreeMap<&str, Option<&str>>,
        variables: &mut Variables<'_>,
        warnings: &mut Vec<String>,
    ) -> Result<(), String> {
        for (name, value) in written {
            let Some(written) = value else {
                self.variables.insert(name.into(), None);
                continue;
            };
            let place = format!("env.{name}");
            let field = Field::Secret(&place);
            let value = expand(written, field, variables)?;
            if variables.passes_over(written, field)
                || (value == written && looks_like_variable(written, variables.client()))
            {
                warnings.push(variables.misspelled(&format!("{place:?}")));
            }
            if is_same_variable(name, "PATH") && variables.client() == Client::VsCode {
                self.more_path = Some(value);
            } else {
                self.variables.insert(name.into(), Some(value));
            }
        }
        Ok(())
    }
}

/// The variables of the table under `key`, not yet expanded.
pub(super) fn written<'a>(
    key: &str,
    table: &'a Value,
) -> Result<BTreeMap<&'a str, Option<&'a str>>, String> {
    if !table.is_table() {
        return Err(format!("{key:?} is not an object"));
    }
    let mut variables = BTreeMap::new();
    for (name, value) in table.members() {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(format!("a name in {key:?} is empty or has a '='"));
        }
        let value = match value {
            Value::Null => None,
            value => Some(value.word(&format!("{key}.{name}"))?),
        };
        variables.insert(name.as_str(), value);
    }
    Ok(variables)
}

/// The variables that `text` may refer to, in any client's spelling and in defaults too. Those
/// that any program needs, such as `HOME`, are nobody's credentials and are left out.
pub fn referred_to(text: &str) -> impl Iterator<Item = &str> {
    let names = text.split(['$', '{']).skip(1).filter_map(|rest| {
        let rest = rest.strip_prefix("env:").unwrap_or(rest);
        rest.split(|c: char| !c.is_alphanumeric() && c != '_').next()
    });
    names.filter(|name| {
        let is_basic = CODEX_HANDS_ON.iter().any(|it| is_same_variable(name, it));
        !(name.is_empty() || name.starts_with("XDG_") || is_basic)
    })
}

/// Whether all of `text` is a variable in the spelling of some other client.
pub(super) fn looks_like_variable(text: &str, client: Client) -> bool {
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_uppercase())
            && name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
    };
    let is_braced = |opening| {
        text.strip_prefix(opening).and_then(|rest| rest.strip_suffix('}')).is_some_and(is_name)
    };
    text.strip_prefix('$').is_some_and(is_name)
        || is_braced("{env:")
        || (!client.has_dollar_variables() && (is_braced("${") || is_braced("${env:")))
}
