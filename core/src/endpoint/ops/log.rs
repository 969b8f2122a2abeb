//! What an operator should be told. The core only queues records; the host writes them.

use alloc::collections::VecDeque;

use super::Subject;
use crate::endpoint::Endpoint;
use crate::mcp::Level;
use crate::util::prelude::*;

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
    level: Option<Level>,
    records: VecDeque<LogRecord>,
}

impl Endpoint {
    /// Turns the operator's log on from `level` up, or off. It starts off. `Info` has sessions
    /// and refusals, and `Debug` adds calls.
    pub fn set_log_level(&mut self, level: Option<Level>) {
        self.log.level = level;
    }

    /// The next record of the operator's log.
    pub fn poll_log(&mut self) -> Option<LogRecord> {
        self.log.records.pop_front()
    }

    pub(crate) fn wants_log(&self, level: Level) -> bool {
        self.log.level.is_some_and(|wanted| level >= wanted)
    }

    /// `describe` runs only if the record is wanted.
    #[inline]
    pub(crate) fn log(
        &mut self,
        level: Level,
        message: &'static str,
        describe: impl FnOnce(&Self, &mut LogRecord),
    ) {
        if !self.wants_log(level) {
            return;
        }
        if self.log.records.len() == MOST_RECORDS {
            return self.record_dropped_log_lines(1);
        }
        let mut record = LogRecord { level, message, fields: Vec::new() };
        describe(self, &mut record);
        self.log.records.push_back(record);
    }

    /// Like [`log`](Self::log), and ends the line with its `server` and `principal`.
    #[inline]
    pub(crate) fn log_about(
        &mut self,
        subject: &Subject,
        level: Level,
        message: &'static str,
        describe: impl FnOnce(&Self, &mut LogRecord),
    ) {
        self.log(level, message, |endpoint, record| {
            describe(endpoint, record);
            endpoint.name_subject(subject, record);
        });
    }

    pub(crate) fn name_subject(&self, subject: &Subject, record: &mut LogRecord) {
        if let Some(server) = self.server_of(subject) {
            record.add("server", server);
        }
        // A probe has no caller, and a personal server has the name of the common one.
        let owner = || self.mounts.owner(subject.mount?);
        if let Some(principal) = subject.principal.as_deref().or_else(owner) {
            record.add("principal", principal);
        }
    }

    /// The level of a line that comes with each failure of a server: `Debug` in a crash loop.
    pub(crate) fn level_in_outage(&mut self, subject: &Subject, level: Level) -> Level {
        match self.linked.servers {
            Some(servers) => (servers.hush)(self, subject, level),
            None => level,
        }
    }
}
