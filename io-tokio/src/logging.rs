//! The operator's log, from the core to the `log` crate.

use std::fmt::Write;

use log::{Level, LevelFilter};
use mcploop_core::{Endpoint, Level as Severity, Limits};

/// Has the endpoint queue only the records that the logger wants.
pub(crate) fn follow_level(endpoint: &mut Endpoint) {
    let wanted = [Severity::Debug, Severity::Info, Severity::Warning, Severity::Error];
    let most: LevelFilter = log::max_level();
    endpoint.set_log_level(wanted.into_iter().find(|&severity| level_of(severity) <= most));
}

/// The fields go in the text, since `tracing` and most other loggers would drop `log`'s key-values.
pub(crate) fn forward(endpoint: &mut Endpoint) {
    while let Some(record) = endpoint.poll_log() {
        let mut line = String::from(record.message());
        for (name, value) in record.fields() {
            // `Debug` escapes a peer's text.
            let _ = write!(line, " {name}={value:?}");
        }
        log::log!(target: "mcploop", level_of(record.level()), "{line}");
    }
}

/// A service never sees a connection, so it cannot honour these.
pub(crate) fn warn_of_ignored(limits: &Limits) {
    let usual = Limits::default();
    for (name, is_set) in [
        ("connections", limits.connections != usual.connections),
        ("connection_idle", limits.connection_idle != usual.connection_idle),
        ("head_timeout", limits.head_timeout != usual.head_timeout),
    ] {
        if is_set {
            log::warn!(target: "mcploop", "the limit `{name}` has no effect: set it in the HTTP server");
        }
    }
}

fn level_of(severity: Severity) -> Level {
    match severity {
        Severity::Debug => Level::Debug,
        Severity::Info | Severity::Notice => Level::Info,
        Severity::Warning => Level::Warn,
        _ => Level::Error,
    }
}
