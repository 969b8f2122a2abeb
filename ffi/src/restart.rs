//! Sessions that outlive the process.

use std::mem::MaybeUninit;

use crate::boundary::{NONE, Status, Text, give, invalid};
use crate::server::{Server, enter};

/// Makes a stop save the open Streamable HTTP sessions, for `mcploop_saved_sessions`.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_save_sessions_at_stop(server: Option<&mut Server>) -> Status {
    enter(server, |server| {
        server.endpoint().save_sessions_at_stop();
        Ok(())
    })
}

/// What the stop has saved, lent until the server is freed. It is there by `MCPLOOP_FINISHED`, and
/// until then this may return `MCPLOOP_NONE`. It holds the sessions' ids, so keep it private.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_saved_sessions(
    server: Option<&mut Server>,
    saved: Option<&mut MaybeUninit<Text>>,
) -> Status {
    enter(server, |server| {
        if server.saved.is_none() {
            server.saved = server.endpoint().take_saved_sessions();
        }
        let text = server.saved.as_deref().and_then(|bytes| str::from_utf8(bytes).ok());
        give(saved, || text.map(Text::lend).ok_or(NONE))
    })
}

/// Serves the sessions of `mcploop_saved_sessions` again, under the same ids, and says how many.
/// Call it once, before the first request. What is damaged or of a later release is
/// `MCPLOOP_INVALID`.
///
/// Delete the stored copy for good before you serve. If it were restored again after a crash,
/// sessions that have closed since would come back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_restore_sessions(
    server: Option<&mut Server>,
    saved: Text,
    count: Option<&mut MaybeUninit<usize>>,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's text is valid for its length.
        let (saved, now) = (unsafe { saved.bytes("the saved sessions") }?, server.now());
        give(count, || {
            Ok(server.endpoint().restore_sessions(now, saved).map_err(invalid)?.sessions)
        })
    })
}
