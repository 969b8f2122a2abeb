//! The servers' part of a reload: reads the config files again, and hands on what they list.

use std::time::Duration;

use mcploop_mio::{ServerEntry, SupervisorHandle};

use super::memory::Versions;
use super::servers::ConfigFiles;
use crate::launch::{self, Rereading};
use crate::text_file;

pub fn of(
    mut files: ConfigFiles,
    pipe_timeout: Duration,
    versions: Option<Versions>,
    supervisor: SupervisorHandle,
) -> Rereading {
    Box::new(move |root| {
        text_file::give_up_on_pipes_after(pipe_timeout);
        let before = files.served().to_vec();
        let servers = files.read()?;
        if let Some(versions) = &versions {
            versions.update(&servers);
        }
        let (mut entries, mut added) = (Vec::new(), Vec::new());
        for server in servers {
            if !before.contains(&server.name) {
                added.push((server.name.clone(), launch::url_of(root, &server.mount) + "/mcp"));
            }
            let entry = ServerEntry::new(server.name, server.mount, server.command);
            entries.push(entry.settings(server.settings));
        }
        let supervisor = supervisor.clone();
        Ok(Box::new(move |_| {
            let outcome = supervisor.set_servers(entries);
            debug_assert!(outcome.is_ok(), "a name, and so a path, is served once");
            for (server, url) in added {
                log::info!(server = server.as_str(), url = url.as_str(); "serving");
            }
        }))
    })
}
