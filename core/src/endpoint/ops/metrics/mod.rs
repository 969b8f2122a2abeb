//! Counters. `page` writes them as Prometheus text.

mod page;

use core::time::Duration;

use crate::endpoint::{CloseReason, Endpoint};
use crate::mcp::Method;
use crate::util::prelude::*;

const BUCKETS_MS: [u64; 12] =
    [1, 5, 10, 25, 100, 250, 1000, 2500, 10_000, 30_000, 120_000, 600_000];

/// How much an endpoint holds right now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Connections, where a [`Server`](crate::Server) is the host.
    pub connections: usize,
    /// HTTP requests whose response has not ended.
    pub exchanges: usize,
    /// Sessions, and stdio or HTTP+SSE channels that have yet to become one.
    pub sessions: usize,
    /// Closed sessions that still answer a DELETE.
    pub tombstones: usize,
    /// Streams, open or kept for a resume.
    pub streams: usize,
    /// Calls in flight.
    pub calls: usize,
    /// Requests that clients have yet to answer.
    pub requests: usize,
    /// Topics with a subscriber.
    pub topics: usize,
    /// Tasks, running or finished.
    pub tasks: usize,
    /// What counts against [`Limits::total_bytes`](crate::Limits).
    pub buffered_bytes: usize,
}

named_enum! {
    /// How a call ended.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) enum Ending {
        Ok = "ok",
        Error = "error",
        Cancelled = "cancelled",
        InputRequired = "input_required",
    }
}

#[derive(Debug, Default)]
pub(crate) struct Metrics {
    /// Whatever belongs to no one server.
    unnamed: Tally,
    pub(crate) is_unhealthy: bool,
    connections: usize,
    longest_turn: Duration,
    dropped_log_lines: u64,
    dropped_audit_lines: u64,
}

/// What is counted for each server.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub(in crate::endpoint) calls_in_flight: usize,
    /// Only the methods that have been called, in their order. A removed server keeps these for good.
    calls: Vec<(Method, [u64; Ending::NAMES.len()])>,
    durations: [u64; BUCKETS_MS.len() + 1],
    total_duration: Duration,
    /// Merged sessions that are open here. Each counts as opened and closed once, for no server.
    branches: u32,
    sessions_opened: u64,
    sessions_closed: [u64; CloseReason::NAMES.len()],
    /// By reason, of which there are a few dozen at most.
    refusals: Vec<(&'static str, u64)>,
}

impl Tally {
    pub(crate) fn count_call(&mut self, method: Method, ending: Ending, duration: Duration) {
        let found = self.calls.binary_search_by_key(&(method as u8), |&(other, _)| other as u8);
        let at = found.unwrap_or_else(|at| {
            self.calls.reserve_exact(1);
            self.calls.insert(at, (method, Default::default()));
            at
        });
        self.calls[at].1[ending as usize] += 1;
        // A listen lasts as long as its client likes, which says nothing about latency.
        if method != Method::Listen {
            let bucket =
                BUCKETS_MS.iter().take_while(|&&ms| duration > Duration::from_millis(ms)).count();
            self.durations[bucket] += 1;
            self.total_duration = self.total_duration.saturating_add(duration);
        }
    }

    pub(crate) fn count_session_opened(&mut self, is_branch: bool) {
        if is_branch {
            return self.branches += 1;
        }
        self.sessions_opened += 1;
    }

    pub(crate) fn count_session_closed(&mut self, is_branch: bool, reason: CloseReason) {
        if is_branch {
            return self.branches = self.branches.saturating_sub(1);
        }
        self.sessions_closed[reason as usize] += 1;
    }

    pub(super) fn count_refusal(&mut self, reason: &'static str) {
        match self.refusals.binary_search_by_key(&reason, |&(other, _)| other) {
            Ok(at) => self.refusals[at].1 += 1,
            Err(at) => self.refusals.insert(at, (reason, 1)),
        }
    }

    pub(in crate::endpoint) fn open_sessions(&self) -> u64 {
        self.sessions_opened.saturating_sub(self.sessions_closed.iter().sum())
            + u64::from(self.branches)
    }
}

impl Endpoint {
    /// The sizes of the endpoint's tables.
    pub fn usage(&self) -> Usage {
        Usage {
            connections: self.metrics.connections,
            exchanges: self.exchanges.len(),
            sessions: self.sessions.client_count(),
            tombstones: self.sessions.tombstone_count(),
            streams: self.streams.len(),
            calls: self.calls.client_count(),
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

    /// Tells `/metrics` of records of the audit log that the host could not write.
    pub fn record_dropped_audit_lines(&mut self, lines: u64) {
        self.metrics.dropped_audit_lines += lines;
    }

    pub(crate) fn record_connections(&mut self, open: usize) {
        self.metrics.connections = open;
    }

    pub(in crate::endpoint) fn tally(&mut self, mount: Option<u32>) -> &mut Tally {
        let mount = mount.filter(|&mount| !self.mounts.is_merged(mount));
        match mount.and_then(|mount| self.mounts.get_mut(mount)) {
            Some(mount) => &mut mount.tally,
            None => &mut self.metrics.unnamed,
        }
    }

    /// Panics unless each server's calls and sessions are those in the tables.
    pub(in crate::endpoint) fn check_tallies(&self) {
        for (index, mount) in self.mounts.iter().enumerate() {
            if self.mounts.is_merged(index as u32) {
                continue;
            }
            let calls = self.calls.iter().filter(|(_, it)| !it.is_inner());
            let calls = calls.filter(|(_, it)| it.served().mount() == index).count();
            let sessions = self.sessions.iter();
            let open = sessions.filter(|(_, it)| it.is_announced() && it.mount() as usize == index);
            let counted = (mount.tally.calls_in_flight, mount.tally.open_sessions());
            assert_eq!(counted, (calls, open.count() as u64), "the tally of {}", mount.name);
        }
    }
}
