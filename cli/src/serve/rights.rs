//! What an operator is told of who may use what: the table of `--check`, and the warnings.

use mcploop_mio::{GatewayConfig, GatewayServer, Reach, Rights};

use super::check::{line, quote, quote_all};
use crate::config_file::{Credentials, Principal};
use crate::issuer;

/// A block for each principal, and last for those that are not listed, which names those of
/// `holders` that it is for.
pub fn describe(principals: &[Principal], servers: &[GatewayServer], holders: &[String]) -> String {
    let (mut text, mut others) = (String::new(), line("may use", "nothing"));
    for principal in principals {
        match principal.rights.principal.as_str() {
            "*" => others = describe_one(principal, servers),
            name => {
                text += &format!("principal {}\n{}", quote(name), describe_one(principal, servers))
            }
        }
    }
    let mut unlisted = Vec::new();
    for name in holders {
        if !unlisted.contains(name) && principals.iter().all(|it| it.rights.principal != *name) {
            unlisted.push(name.clone());
        }
    }
    text + "any other principal\n" + &line("who", &quote_all(&unlisted)) + &others
}

fn describe_one(principal: &Principal, servers: &[GatewayServer]) -> String {
    let rights = &principal.rights;
    let mut text = String::new();
    for (key, patterns) in [("allow", &rights.allow), ("deny", &rights.deny)] {
        text += &line(key, &quote_all(patterns));
    }
    let mut uses = String::new();
    for GatewayServer { name, .. } in servers {
        let is_some_denied = rights.deny.iter().any(|pattern| Rights::is_about(pattern, name));
        let mut what = String::from(match rights.reach(name) {
            Reach::All if is_some_denied => "all but what is denied",
            Reach::All => "all",
            Reach::Part => "part, with no resources",
            _ => continue,
        });
        if rights.read_only {
            what += "; read-only";
        }
        if let Some(own) = principal.credentials_for(name) {
            what += &describe_credentials(own);
        }
        uses += &line("may use", &format!("{}: {what}", quote(name)));
    }
    if uses.is_empty() {
        // A token gets what any of its entries allows.
        let is_one_of_several = issuer::is_issuers(&rights.principal);
        let what = if is_one_of_several { "only what other entries allow" } else { "nothing" };
        uses = line("may use", what);
    }
    text + &uses
}

fn describe_credentials(own: &Credentials) -> String {
    let name_if_set = |name: &String, value: &Option<String>| value.as_ref().map(|_| name.clone());
    let (what, names): (_, Vec<_>) = match own {
        Credentials::Environment(own) => {
            let names = own.variables.iter().filter_map(|(name, value)| name_if_set(name, value));
            ("children", names.collect())
        }
        Credentials::Headers(own) => {
            ("sessions", own.iter().filter_map(|(name, value)| name_if_set(name, value)).collect())
        }
    };
    let with = if names.is_empty() { "" } else { ", with " };
    format!("; own {what}{with}{}", quote_all(&names))
}

/// A warning for each pattern that does not do what it seems to.
pub fn doubtful_patterns(gateway: &GatewayConfig) -> Vec<String> {
    let mut warnings = Vec::new();
    for rights in gateway.principals.iter().flatten() {
        for (key, patterns) in [("allow", &rights.allow), ("deny", &rights.deny)] {
            for pattern in patterns {
                if let Some(doubt) = doubt(pattern, &gateway.servers) {
                    let principal = &rights.principal;
                    warnings
                        .push(format!("principal {principal:?}: {pattern:?} in {key:?} {doubt}"));
                }
            }
        }
    }
    warnings
}

fn doubt(pattern: &str, servers: &[GatewayServer]) -> Option<String> {
    if servers.iter().any(|server| Rights::is_about(pattern, &server.name)) {
        let (_, name) = pattern.split_once("__")?;
        let is_foreign = name.contains(['?', '[', '{', '|', ',']) || name.starts_with(".*");
        return (is_foreign || name.trim() != name)
            .then(|| "is taken letter for letter, since only * is special in a pattern".into());
    }
    for GatewayServer { name, prefix, .. } in servers {
        // As it is in the names that clients see.
        let unfit = |c: char| !c.is_ascii_alphanumeric() && c != '-';
        let prefix = prefix.as_ref().unwrap_or(name).replace(unfit, "_");
        let rest = match pattern.strip_prefix(&prefix) {
            _ if pattern == name => return Some(format!("matches no server; write \"{name}__*\"")),
            Some(rest) if !prefix.is_empty() && matches!(rest, "" | "*") => "__*",
            Some(rest) if !prefix.is_empty() && rest.starts_with("__") && rest != "__" => rest,
            _ => continue,
        };
        let why = "a pattern takes a server's name in the file, and not its prefix";
        return Some(format!("matches no server: {why}; write {:?}", [name, rest].concat()));
    }
    let why = "a pattern is SERVER__NAME, with the name of an entry that is served";
    Some(format!("matches no server: {why}"))
}
