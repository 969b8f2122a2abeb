//! The servers' part of a reload: reads the config files again, and hands on what they list.

use mcploop_mio::{ServerEntry, SupervisorHandle};

use super::servers::ConfigFiles;
use crate::launch::{self, Rereading};

pub fn of(mut files: ConfigFiles, supervisor: SupervisorHandle) -> Rereading {
    Box::new(move |root| {
        let before = files.served().to_vec();
        let (mut entries, mut added) = (Vec::new(), Vec::new());
        for server in files.read()? {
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
