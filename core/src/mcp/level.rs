//! Log levels.

use crate::wire::json;

/// The severity of a log message, from RFC 5424.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    /// Detail for developers.
    Debug,
    /// Normal operation.
    Info,
    /// Normal, but worth seeing.
    Notice,
    /// Something may be wrong.
    Warning,
    /// An operation failed.
    Error,
    /// A component failed.
    Critical,
    /// Someone must act now.
    Alert,
    /// The system is unusable.
    Emergency,
}

impl Level {
    /// The name used on the wire.
    pub fn as_str(self) -> &'static str {
        ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]
            [self as usize]
    }

    /// Reads a raw JSON value.
    pub(crate) fn from_json(raw: &str) -> Option<Self> {
        use Level::*;
        let name = json::string(raw)?;
        [Debug, Info, Notice, Warning, Error, Critical, Alert, Emergency]
            .into_iter()
            .find(|level| level.as_str() == name)
    }
}
