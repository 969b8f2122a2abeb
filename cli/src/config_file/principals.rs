//! Who may use what, under `mcploop.principals`. Any doubt is an error, since going on without a
//! part of it would give someone more than was meant.

use std::collections::BTreeSet;

use mcploop_mio::Rights;

use super::client::Client;
use super::environment::{self, Environment};
use super::lists::{List, is_entry};
use super::own_settings::{self, KEY, advice_for, is_typo_of};
use super::source::Source;
use super::value::{Value, is_comment};
use super::variables::Variables;
use super::{Config, Headers, Host, Launch, remote};
use crate::issuer;

const PATH: &str = "mcploop.principals";
const KEYS: [&str; 5] = ["allow", "deny", "readOnly", "env", "headers"];

#[derive(Debug)]
pub struct Principal {
    pub rights: Rights,
    /// Servers by name, each with what it gets besides its entry's when it runs for this principal.
    pub credentials: Vec<(String, Credentials)>,
}

#[derive(Debug)]
pub enum Credentials {
    /// For a command.
    Environment(Environment),
    /// For a remote server.
    Headers(Headers),
}

impl Credentials {
    /// The key that they are given under.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Environment(_) => "env",
            Self::Headers(_) => "headers",
        }
    }
}

impl Principal {
    pub fn credentials_for(&self, server: &str) -> Option<&Credentials> {
        self.credentials.iter().find(|(name, _)| name == server).map(|(_, own)| own)
    }
}

/// Whether a file has nothing to say but to mcploop, and so need not list servers.
pub(super) fn is_all_of(root: &Value) -> bool {
    let is_ours = |key: &str| key == KEY || key == PATH || is_comment(key);
    !root.all(PATH).is_empty() && root.members().iter().all(|(key, _)| is_ours(key))
}

/// Reads what [`find`] gave. `config` has its servers, and `listed` names every entry, served or not.
pub(super) fn read(
    source: &Source,
    table: &Value,
    listed: &[&str],
    host: &Host<'_>,
    config: &mut Config,
) -> Result<Vec<Principal>, String> {
    // No client reads this, so `${VAR}` works even in the file of one that has no variables.
    let client = match source.client {
        Client::Codex | Client::Zed => Client::Other,
        client => client,
    };
    Reader { list: List::new(source, client, table), listed, host }.all(table, config)
}

/// The one table of principals among all files, and its file.
pub(super) fn find(sources: &[Source]) -> Result<Option<(&Source, &Value)>, String> {
    let mut found: Option<(&Source, &Value)> = None;
    for source in sources {
        let (path, tables) = (source.path.display(), source.root.all(PATH));
        for value in [&source.root].into_iter().chain(&source.settings) {
            if let Some(place) = misplaced(value, &tables, false) {
                let advice =
                    format!("write {KEY:?}: {{ \"principals\": ... }} at the top of this file");
                return Err(format!(
                    "{path}: rights under {place:?} would not be enforced; {advice}"
                ));
            }
        }
        for table in tables {
            if let Some((first, _)) = found.replace((source, table)) {
                let first = first.path.display();
                let advice = "list all principals in one place";
                return Err(format!("{path}: {PATH:?} is given twice, first in {first}; {advice}"));
            }
        }
    }
    Ok(found)
}

/// The path of what looks like principals, at any depth, and is none of the `proper` tables.
fn misplaced(value: &Value, proper: &[&Value], is_under_our_key: bool) -> Option<String> {
    for (key, member) in value.members() {
        if proper.iter().any(|table| std::ptr::eq(*table, member)) {
            continue;
        }
        let (before, last) = key.rsplit_once('.').unwrap_or(("", key));
        let is_ours = last == "principals" && (is_under_our_key || before.ends_with(KEY));
        let has_rights = |(_, it): &(String, Value)| KEYS.iter().any(|key| it.has(key));
        let is_like_ours =
            is_typo_of(last, "principals") && member.members().iter().any(has_rights);
        if (is_ours || is_like_ours) && !is_entry(member) {
            return Some(key.clone());
        }
        if let Some(rest) = misplaced(member, proper, is_typo_of(last, KEY)) {
            return Some(format!("{key}.{rest}"));
        }
    }
    None
}

struct Reader<'a> {
    /// For its rules of variables.
    list: List<'a>,
    listed: &'a [&'a str],
    host: &'a Host<'a>,
}

impl Reader<'_> {
    fn all(&self, table: &Value, config: &mut Config) -> Result<Vec<Principal>, String> {
        let mut principals = Vec::new();
        for (name, settings) in members(table, PATH, "principals by name")? {
            // A principal's name may well begin as a comment does.
            if is_comment(name) && settings.text().is_some() {
                continue;
            }
            let principal = self.one(name, settings, config);
            principals.push(principal.map_err(|why| format!("principal {name:?}: {why}"))?);
        }
        // An issuer's token may get its `allow` from a scope or a group.
        let has_roles =
            principals.iter().any(|it| it.rights.is_for_role() && !it.rights.allow.is_empty());
        for (name, _) in table.members().iter().filter(|(_, it)| it.is_table() && !it.has("allow"))
        {
            if !(has_roles && issuer::is_issuers(name)) {
                let why = "it has no \"allow\", so it may use nothing; [\"*\"] allows all";
                config.warnings.push(format!("principal {name:?}: {why}"));
            }
        }
        if principals.is_empty() {
            config.warnings.push(format!("{PATH:?} is empty, so nobody may use anything"));
        }
        Ok(principals)
    }

    fn one(&self, name: &str, settings: &Value, config: &mut Config) -> Result<Principal, String> {
        let (mut rights, mut credentials) = (Rights::new(name), Vec::new());
        for (key, value) in members(settings, name, "allow, deny, readOnly, env and headers")? {
            match key.as_str() {
                "allow" => rights.allow = value.words(key)?,
                "deny" => rights.deny = value.words(key)?,
                "readOnly" => {
                    let switch = own_settings::parse_switch(value.text().unwrap_or(""));
                    rights.read_only =
                        switch.map_err(|why| format!("{key:?} has a wrong value: {why}"))?;
                }
                "env" | "headers" => credentials.extend(self.by_server(name, key, value, config)?),
                _ if is_comment(key) => {}
                _ => return Err(format!("{key:?} is no setting; {}", advice_for(key, &KEYS))),
            }
        }
        if issuer::is_issuers(name) {
            check_for_issuer(&rights)?;
        }
        Ok(Principal { rights, credentials })
    }

    /// Reads the table under `key`, which is `env` or `headers`.
    fn by_server(
        &self,
        principal: &str,
        key: &str,
        servers: &Value,
        config: &mut Config,
    ) -> Result<Vec<(String, Credentials)>, String> {
        if principal == "*" || Rights::new(principal).is_for_role() {
            let advice = "list each by name, or put what they share in the server's own";
            return Err(format!(
                "{key:?} is for one principal's own credentials; {advice} {key:?}"
            ));
        }
        let mut found = Vec::new();
        for (server, table) in members(servers, key, "servers by name")? {
            if !self.listed.contains(&server.as_str()) {
                if is_comment(server) && table.text().is_some() {
                    continue;
                }
                return Err(self.no_such_server(server, key, table));
            }
            let of = if key == "env" { "variables" } else { "headers" };
            // Also for a server that is off, since the others would inherit them all the same.
            for (_, value) in members(table, &format!("{key}.{server}"), of)? {
                let names = environment::referred_to(value.text().unwrap_or(""));
                config.personal_variables.extend(names.map(String::from));
            }
            if let Some(served) = config.servers.iter().find(|served| served.name == *server) {
                let mut warnings = Vec::new();
                let credentials = self.credentials(key, table, &served.launch, &mut warnings);
                let place = |why: String| format!("server {server:?}: {why}");
                found.push((server.clone(), credentials.map_err(place)?));
                for warning in warnings {
                    config.warnings.push(format!("principal {principal:?}: {}", place(warning)));
                }
            }
        }
        Ok(found)
    }

    /// A variable that is not set is an error in any client's file: without that credential, the
    /// server may well fall back on one that is not this person's. So is a key that cannot reach it.
    fn credentials(
        &self,
        key: &str,
        table: &Value,
        launch: &Launch,
        warnings: &mut Vec<String>,
    ) -> Result<Credentials, String> {
        let mut variables = Variables::new(&self.list, self.host);
        let credentials = match (key, launch) {
            ("env", Launch::Program(_)) => {
                let mut environment = Environment::default();
                environment.add(environment::written(key, table)?, &mut variables, warnings)?;
                Credentials::Environment(environment)
            }
            ("env", Launch::Remote(_)) => {
                return Err("\"env\" does not reach a remote server; give it \"headers\"".into());
            }
            (_, Launch::Remote(_)) => {
                Credentials::Headers(remote::headers(key, table, &mut variables, warnings)?)
            }
            (_, Launch::Program(_)) => {
                return Err("\"headers\" do not reach a command; give it \"env\"".into());
            }
        };
        variables.first_missing().map_or(Ok(credentials), |why| Err(why.into()))
    }

    fn no_such_server(&self, name: &str, key: &str, value: &Value) -> String {
        let advice = match self.listed.iter().find(|server| is_typo_of(name, server)) {
            _ if !value.is_table() => {
                format!(r#"write {key:?}: {{ "SERVER": {{ "NAME": "value" }} }}"#)
            }
            Some(meant) => format!("did you mean {meant:?}?"),
            None if self.listed.is_empty() => "there are no servers".into(),
            None => format!("the servers are {}", self.listed.join(", ")),
        };
        format!("{name:?} under {key:?} is no server's name; {advice}")
    }
}

/// An entry that matches no token would deny nothing.
fn check_for_issuer(rights: &Rights) -> Result<(), String> {
    let (kind, value) = rights.principal.split_once(':').unwrap_or_default();
    if value.is_empty() || value.trim() != value {
        return Err(format!("expected a name right after {kind}:, with no space around it"));
    }
    if kind == "scope" && value.contains(char::is_whitespace) {
        return Err("a scope is one word; give each an entry of its own".into());
    }
    if rights.read_only && rights.allow.is_empty() {
        return Err("\"readOnly\" limits only this entry's \"allow\", and there is none".into());
    }
    Ok(())
}

/// Those of the table at `place`. A client would take the last of two with one name.
fn members<'a>(table: &'a Value, place: &str, of: &str) -> Result<&'a [(String, Value)], String> {
    if !table.is_table() {
        return Err(format!("{place:?} must be an object of {of}"));
    }
    let mut seen = BTreeSet::new();
    for (key, value) in table.members() {
        let is_remark = is_comment(key) && value.text().is_some();
        if !is_remark && !seen.insert(key.clone()) {
            return Err(format!("{key:?} is given twice under {place:?}"));
        }
    }
    Ok(table.members())
}
