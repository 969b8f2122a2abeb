//! The servers' part of a reload: reads the config or header files again, and hands on the servers and rights.

use std::time::Duration;

use mcploop_mio::{Outgoing, ServerSettings, SupervisorHandle};

use super::config_files::{ConfigFiles, Merged};
use super::memory::Fingerprints;
use super::servers;
use super::token_holders::TokenHolders;
use crate::launch::{self, Rereading};
use crate::remote::RemoteFlags;
use crate::text_file;

pub fn of(
    mut files: ConfigFiles,
    pipe_timeout: Duration,
    fingerprints: Option<Fingerprints>,
    mut holders: TokenHolders,
    supervisor: SupervisorHandle,
) -> Rereading {
    Box::new(move |root, port| {
        files.network.own_address.port = port;
        text_file::give_up_on_pipes_after(pipe_timeout);
        let before = files.served().to_vec();
        let (servers, Merged { gateway, .. }) = files.read()?;
        if gateway.principals.is_some() {
            holders.read_again();
            holders.warn_of_missing(&gateway);
        }
        if let Some(fingerprints) = &fingerprints {
            fingerprints.update(&servers);
        }
        let (mut entries, mut added) = (Vec::new(), Vec::new());
        for server in servers {
            if files.served().contains(&server.name) && !before.contains(&server.name) {
                added.push((server.name.clone(), launch::url_of(root, &server.mount) + "/mcp"));
            }
            entries.push(server.into_entry(&files.network.outgoing));
        }
        let supervisor = supervisor.clone();
        Ok(Box::new(move |_| {
            let outcome = supervisor.set_servers_and_gateway(entries, gateway);
            debug_assert!(outcome.is_ok(), "a name, and so a path, is served once");
            for (server, url) in added {
                log::info!(server = server.as_str(), url = url.as_str(); "serving");
            }
        }))
    })
}

/// For `serve URL`, whose header files may have a new token.
pub fn of_url(
    url: String,
    (flags, outgoing): (RemoteFlags, Outgoing),
    settings: ServerSettings,
    pipe_timeout: Duration,
    fingerprints: Option<Fingerprints>,
    supervisor: SupervisorHandle,
) -> Rereading {
    Box::new(move |_, _| {
        text_file::give_up_on_pipes_after(pipe_timeout);
        let remote = flags.remote(&url).map_err(|why| why.to_string())?;
        let server = servers::lone_remote(remote, settings.clone())?;
        if let Some(fingerprints) = &fingerprints {
            fingerprints.update(std::slice::from_ref(&server));
        }
        let (entries, supervisor) = (vec![server.into_entry(&outgoing)], supervisor.clone());
        Ok(Box::new(move |_| {
            let outcome = supervisor.set_servers(entries);
            debug_assert!(outcome.is_ok(), "it is the URL that was checked at the start");
        }))
    })
}
