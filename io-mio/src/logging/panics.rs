//! A handler's panic, as a line of the log.
//!
//! The default hook writes straight to stderr. That waits for a full pipe, which on the loop stalls
//! every client, and it does not escape a message that quotes a client's text.

use std::{env, panic, thread};

use super::stderr::Batch;
use crate::pool::WORKER_NAME;

/// Takes the panics of the loop and of its workers. Those of other threads go where they did.
pub(super) fn log_panics() {
    let earlier = panic::take_hook();
    let wants_backtrace = env::var_os("RUST_BACKTRACE").is_some_and(|value| value != "0");
    panic::set_hook(Box::new(move |info| {
        let is_ours = Batch::is_open() || thread::current().name() == Some(WORKER_NAME);
        if wants_backtrace || !is_ours || !log::log_enabled!(log::Level::Error) {
            return earlier(info);
        }
        let at = info.location().map(ToString::to_string).unwrap_or_default();
        log::error!(cause = info.payload_as_str().unwrap_or_default(), at = at.as_str(); "panic");
        // Nothing may catch it, and then the turn's own flush never comes.
        log::logger().flush();
    }));
}
