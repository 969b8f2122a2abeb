//! What an operator should be told. The core only queues records; the host writes them.

use alloc::collections::VecDeque;
use alloc::string::String;
use alloc::vec::Vec;

use crate::mcp::Level;

/// Bounds the queue of a host that turned the log on and does not drain it.
const MOST_RECORDS: usize = 4096;

/// One line for the operator's log. No token, key or whole session id is ever in one.
#[derive(Clone, Debug)]
pub struct LogRecord {
    level: Level,
    message: &'static str,
    fields: Vec<(&'static str, String)>,
}

impl LogRecord {
    pub(super) fn new(level: Level, message: &'static str) -> Self {
        Self { level, message, fields: Vec::new() }
    }

    /// How much it matters.
    pub fn level(&self) -> Level {
        self.level
    }

    /// What happened, such as `session closed`.
    pub fn message(&self) -> &'static str {
        self.message
    }

    /// The details. A value may be a peer's text, so escape it when you write it.
    pub fn fields(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.fields.iter().map(|(name, value)| (*name, value.as_str()))
    }

    pub(crate) fn add(&mut self, name: &'static str, value: impl Into<String>) {
        self.fields.push((name, value.into()));
    }
}

#[derive(Debug, Default)]
pub(in crate::endpoint) struct Log {
    pub(super) level: Option<Level>,
    pub(super) records: VecDeque<LogRecord>,
}

impl Log {
    pub(super) fn is_full(&self) -> bool {
        self.records.len() == MOST_RECORDS
    }
}
