//! What an operator bounds and sees: the byte budget, the metrics and the log.

mod budget;
mod log;
mod metrics;

use alloc::string::ToString;
use core::time::Duration;

pub(super) use self::log::Log;
pub use self::log::LogRecord;
pub use self::metrics::Usage;
pub(super) use self::metrics::{Ending, Metrics};
use super::Endpoint;
use crate::mcp::Level;
use crate::wire::rpc::RpcError;

impl Endpoint {
    /// The sizes of the endpoint's tables.
    pub fn usage(&self) -> Usage {
        Usage {
            connections: self.metrics.connections,
            exchanges: self.exchanges.len(),
            sessions: self.sessions.len(),
            tombstones: self.sessions.tombstone_count(),
            streams: self.streams.len(),
            calls: self.calls.len(),
            requests: self.requests.len(),
            topics: self.subscribers.len(),
            tasks: self.tasks.len(),
            buffered_bytes: self.ledger.total(),
        }
    }

    /// Sets whether `/healthz` says 200 or 503.
    pub fn set_healthy(&mut self, is_healthy: bool) {
        self.metrics.is_unhealthy = !is_healthy;
    }

    /// Tells `/metrics` how long one turn of the host's loop took.
    pub fn record_turn(&mut self, duration: Duration) {
        self.metrics.longest_turn = self.metrics.longest_turn.max(duration);
    }

    /// Tells `/metrics` of log lines that the host could not write.
    pub fn record_dropped_log_lines(&mut self, lines: u64) {
        self.metrics.dropped_log_lines += lines;
    }

    /// Tells `/metrics` how many processes the application runs, and how many have exited.
    #[cfg(feature = "bridge")]
    pub(crate) fn record_processes(&mut self, running: usize, exits: u64) {
        (self.metrics.processes, self.metrics.process_exits) = (running, exits);
    }

    pub(crate) fn record_connections(&mut self, open: usize) {
        self.metrics.connections = open;
    }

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
        if self.log.is_full() {
            return self.record_dropped_log_lines(1);
        }
        let mut record = LogRecord::new(level, message);
        describe(self, &mut record);
        self.log.records.push_back(record);
    }

    /// Counts and logs `error`, if it turns a request away.
    pub(crate) fn note_refusal(&mut self, error: &RpcError) {
        let Some(refusal) = error.refusal() else { return };
        *self.metrics.refusals.entry(refusal.reason).or_default() += 1;
        let level = if matches!(refusal.status, 429 | 503) { Level::Warning } else { Level::Info };
        self.log(level, "request refused", |_, record| {
            record.add("status", refusal.status.to_string());
            record.add("reason", refusal.reason);
            record.add("detail", error.message());
        });
    }
}
