//! The operator's log: from the core to the `log` crate, and from there to stderr.

mod audit;
mod format;
mod panics;
mod stderr;

use log::kv::Value;
use log::{Level, LevelFilter};
use mcploop_core::{Endpoint, Level as Severity};

pub(crate) use self::audit::Audit;
pub use self::format::LogFormat;
pub use self::stderr::log_to_stderr;
pub(crate) use self::stderr::{Batch, flush};

/// Hands the endpoint's records to the `log` crate.
pub(crate) fn forward(endpoint: &mut Endpoint) {
    while let Some(record) = endpoint.poll_log() {
        let level = match record.level() {
            Severity::Debug => Level::Debug,
            Severity::Info | Severity::Notice => Level::Info,
            Severity::Warning => Level::Warn,
            _ => Level::Error,
        };
        let fields: Vec<_> =
            record.fields().map(|(name, text)| (name, typed(name, text))).collect();
        let (fields, message) = (fields.as_slice(), record.message());
        let mut line = log::Record::builder();
        line.level(level).target("mcploop").key_values(&fields);
        log::logger().log(&line.args(format_args!("{message}")).build());
    }
    follow_log_level(endpoint);
}

/// The core's fields are all text. Those that are numbers should be numbers in a JSON log.
fn typed<'a>(name: &str, text: &'a str) -> Value<'a> {
    if matches!(name, "ms" | "pid" | "failures" | "refusals" | "hidden_lines")
        && let Ok(number) = text.parse::<i64>()
    {
        return number.into();
    }
    text.into()
}

pub(crate) fn follow_log_level(endpoint: &mut Endpoint) {
    endpoint.set_log_level(match log::max_level() {
        LevelFilter::Off => None,
        LevelFilter::Error => Some(Severity::Error),
        LevelFilter::Warn => Some(Severity::Warning),
        LevelFilter::Info => Some(Severity::Info),
        LevelFilter::Debug | LevelFilter::Trace => Some(Severity::Debug),
    });
}
