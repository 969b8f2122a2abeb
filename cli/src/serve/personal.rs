//! A server once more for each principal that has credentials of its own for it.

use std::collections::BTreeSet;

use mcploop_mio::{GatewayServer, Reach};

use super::servers::{self, EveryChild, Link, Server};
use crate::config_file::{self, Credentials, Environment, Launch, Principal};
use crate::issuer;

/// The one that stands in for `entry`, if `principal` has one. It is an error if that cannot run,
/// since the principal would then get the server that has others' credentials.
pub fn server(
    entry: &config_file::Server,
    principal: &Principal,
    flags: &EveryChild,
    warnings: &mut Vec<String>,
) -> Result<Option<Server>, String> {
    let (name, owner) = (&entry.name, &principal.rights.principal);
    let Some(own) = principal.credentials_for(name) else { return Ok(None) };
    let place = |why: &str| format!("principal {owner:?}: server {name:?}: {why}");
    // A token's scopes or groups may give what its own entry does not.
    if principal.rights.reach(name) == Reach::Nothing && !issuer::is_issuers(owner) {
        let why = "is not used, since it may use nothing of that server";
        warnings.push(place(&format!("its {:?} {why}", own.key())));
        return Ok(None);
    }
    let mut server = servers::listed(entry, flags)?;
    match (own, &mut server.link) {
        (Credentials::Environment(own), Link::Child(child)) => {
            if let Some(variable) = filled_in_for_all(entry, own) {
                let why =
                    "is already filled in among the server's \"args\", with a value that all share";
                warnings.push(place(&format!("{variable} {why}")));
            }
            servers::set_variables(&mut child.command, own);
            child.check().map_err(|why| place(&why))?;
        }
        (Credentials::Headers(own), Link::Remote(remote, server)) => {
            config_file::apply_headers(remote, own).map_err(|why| place(&why))?;
            // A stored login is one person's, so this principal has its own. Whoever takes the entry's
            // Authorization away means to have none of its credentials.
            remote.login.account = Some(owner.clone());
            remote.login.is_off |=
                own.iter().any(|(name, _)| name.eq_ignore_ascii_case("Authorization"));
            *server = remote.server().map_err(|why| place(&why))?;
        }
        _ => return Err(place(&format!("its {:?} cannot reach that server", own.key()))),
    }
    server.name = format!("{name}@{owner}");
    // No entry's name has an empty segment, so no other pair gives this path.
    server.mount = format!("/personal/{name}//{owner}");
    server.settings.waits_for_client = true;
    Ok(Some(server))
}

/// Whether all who may use a server have their own. The common one then serves nobody, and may
/// well lack the credentials to start.
pub fn is_replaced_for_all(server: &GatewayServer, principals: &[Principal]) -> bool {
    let mut users = principals.iter().filter(|it| it.rights.reach(&server.name) != Reach::Nothing);
    !server.personal_paths.is_empty() && users.all(|it| it.credentials_for(&server.name).is_some())
}

/// One of a principal's variables that the command line has been given our own value of.
fn filled_in_for_all<'a>(entry: &'a config_file::Server, own: &Environment) -> Option<&'a str> {
    let Launch::Program(entry) = &entry.launch else { return None };
    let changed = entry.as_written[1..].iter().zip(&entry.args).filter(|(old, new)| old != new);
    let mut names = changed.flat_map(|(written, _)| config_file::referred_to(written));
    names.find(|name| own.variables.contains_key(*name))
}

/// The metrics and the state folder tell servers apart by name.
pub fn check_names(servers: &[Server]) -> Result<(), String> {
    let mut names = BTreeSet::new();
    match servers.iter().find(|server| !names.insert(server.name.clone())) {
        None => Ok(()),
        Some(Server { name, .. }) => {
            let why = "one that runs with a principal's credentials is called SERVER@PRINCIPAL";
            Err(format!("two servers would be called {name:?}, since {why}; rename an entry"))
        }
    }
}
