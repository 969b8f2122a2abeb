//! The file of saved sessions. It exists only from a stop to the next start.

use std::io;

use mcploop_mio::{Endpoint, RestoreError};

use super::Folder;

const FILE: &str = "sessions.json";

/// Takes over the last process's sessions. Call it when nothing else can fail, since it uses up the
/// file: if that were left, a crash would bring back sessions that have closed meanwhile.
pub fn restore(folder: &Folder, endpoint: &mut Endpoint) -> Result<(), String> {
    endpoint.save_sessions_at_stop();
    use_up(folder, endpoint).map_err(|error| format!("{}: {error}", folder.show(FILE)))
}

fn use_up(folder: &Folder, endpoint: &mut Endpoint) -> io::Result<()> {
    let Some(saved) = folder.read(FILE)? else { return Ok(()) };
    match endpoint.restore_sessions(endpoint.now(), &saved) {
        Ok(_) => folder.remove(FILE),
        Err(error) => {
            let kind = if error == RestoreError::NewerFormat { "newer" } else { "damaged" };
            folder.set_aside(FILE, kind, &error.to_string())
        }
    }
}

/// Call it once the loop has ended, in whichever way.
pub fn save(folder: &Folder, endpoint: &mut Endpoint) {
    endpoint.shut_down_now();
    let Some(saved) = endpoint.take_saved_sessions() else { return };
    let file = &*folder.show(FILE);
    match folder.write(FILE, &saved) {
        Ok(()) => log::info!(file; "sessions saved"),
        Err(error) => {
            log::error!(file, error = &*error.to_string(); "the sessions could not be saved");
        }
    }
}
