//! Log levels.

use crate::wire::{Json, json};

named_enum! {
    /// The severity of a log message, from RFC 5424.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
    pub enum Level {
        /// Detail for developers.
        Debug = "debug",
        /// Normal operation.
        Info = "info",
        /// Normal, but worth seeing.
        Notice = "notice",
        /// Something may be wrong.
        Warning = "warning",
        /// An operation failed.
        Error = "error",
        /// A component failed.
        Critical = "critical",
        /// Someone must act now.
        Alert = "alert",
        /// The system is unusable.
        Emergency = "emergency",
    }
}

impl Level {
    /// The level in the parameters of a log message or of `logging/setLevel`.
    pub(crate) fn in_params(params: &Json) -> Option<Self> {
        Self::from_json(params.get("level")?.as_str())
    }

    /// Reads a raw JSON value.
    pub(super) fn from_json(raw: &str) -> Option<Self> {
        Self::named(&json::string(raw)?)
    }
}
