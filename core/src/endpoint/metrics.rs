//! Counters, and their Prometheus text. Every label comes from a fixed set, never from a peer.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use core::fmt::{self, Display, Write};
use core::time::Duration;

use super::Endpoint;
use super::call::Tally;
use super::event::CloseReason;
use crate::mcp::Method;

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

#[derive(Debug, Default)]
pub(crate) struct Metrics {
    calls: [[u64; Tally::NAMES.len()]; Method::NAMES.len()],
    durations: [u64; BUCKETS_MS.len() + 1],
    total_duration: Duration,
    pub(super) sessions_opened: u64,
    pub(super) sessions_closed: [u64; CloseReason::NAMES.len()],
    pub(super) refusals: BTreeMap<&'static str, u64>,
    pub(super) is_unhealthy: bool,
    pub(crate) connections: usize,
    processes: usize,
    process_exits: u64,
    longest_turn: Duration,
    dropped_log_lines: u64,
}

impl Metrics {
    pub(super) fn count_call(&mut self, method: Method, tally: Tally, duration: Duration) {
        self.calls[method as usize][tally as usize] += 1;
        // A listen lasts as long as its client likes, which says nothing about latency.
        if method != Method::Listen {
            let bucket =
                BUCKETS_MS.iter().take_while(|&&ms| duration > Duration::from_millis(ms)).count();
            self.durations[bucket] += 1;
            self.total_duration = self.total_duration.saturating_add(duration);
        }
    }
}

impl Endpoint {
    /// The sizes of the endpoint's tables.
    pub fn usage(&self) -> Usage {
        Usage {
            connections: self.metrics.connections,
            exchanges: self.exchanges.len(),
            sessions: self.sessions.table.len(),
            tombstones: self.sessions.tombstones(),
            streams: self.streams.len(),
            calls: self.calls.len(),
            requests: self.requests.len(),
            topics: self.subscriptions.len(),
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

    pub(crate) fn metrics_mut(&mut self) -> &mut Metrics {
        &mut self.metrics
    }

    pub(super) fn render_metrics(&self) -> String {
        let (usage, metrics, mut page) = (self.usage(), &self.metrics, Page(String::new()));
        for (name, help, value) in [
            ("connections", "Open connections.", usage.connections),
            ("sessions", "Open sessions.", usage.sessions),
            ("streams", "Streams, open or kept for a resume.", usage.streams),
            ("calls_in_flight", "Calls that have not ended.", usage.calls),
            ("tasks", "Tasks, running or finished.", usage.tasks),
            ("buffered_bytes", "Bytes that count against the total budget.", usage.buffered_bytes),
            ("children", "Child processes.", metrics.processes),
        ] {
            page.family(name, "gauge", help).sample(name, "", &value);
        }
        let name = "longest_turn_seconds";
        page.family(name, "gauge", "The longest turn of the loop.").sample(
            name,
            "",
            &Seconds(metrics.longest_turn),
        );
        for (name, help, value) in [
            ("sessions_opened_total", "Sessions opened.", metrics.sessions_opened),
            ("child_exits_total", "Child processes that exited.", metrics.process_exits),
            (
                "log_lines_dropped_total",
                "Log lines lost to a full pipe.",
                metrics.dropped_log_lines,
            ),
        ] {
            page.family(name, "counter", help).sample(name, "", &value);
        }
        page.family("sessions_closed_total", "counter", "Sessions closed, by reason.");
        for (reason, count) in CloseReason::NAMES.iter().zip(&metrics.sessions_closed) {
            page.sample("sessions_closed_total", &format!("{{reason=\"{reason}\"}}"), count);
        }
        page.family("refusals_total", "counter", "Requests turned away, by limit or other cause.");
        for (reason, count) in &metrics.refusals {
            page.sample(
                "refusals_total",
                &format!("{{reason=\"{}\"}}", reason.replace(['"', '\\', '\n'], "_")),
                count,
            );
        }
        page.family("calls_total", "counter", "Calls that ended, by method and outcome.");
        for (method, counts) in Method::NAMES.iter().zip(&metrics.calls) {
            for (outcome, count) in Tally::NAMES.iter().zip(counts).filter(|&(_, &count)| count > 0)
            {
                page.sample(
                    "calls_total",
                    &format!("{{method=\"{method}\",outcome=\"{outcome}\"}}"),
                    count,
                );
            }
        }
        page.family("call_duration_seconds", "histogram", "From a call's arrival to its end.");
        let mut calls = 0;
        for (bucket, count) in metrics.durations.iter().enumerate() {
            calls += count;
            let label = match BUCKETS_MS.get(bucket) {
                Some(&ms) => format!("{{le=\"{}\"}}", Seconds(Duration::from_millis(ms))),
                None => "{le=\"+Inf\"}".into(),
            };
            page.sample("call_duration_seconds_bucket", &label, &calls);
        }
        page.sample("call_duration_seconds_sum", "", &Seconds(metrics.total_duration));
        page.sample("call_duration_seconds_count", "", &calls);
        page.0
    }
}

struct Page(String);

// Writing to a `String` cannot fail.
impl Page {
    fn family(&mut self, name: &str, kind: &str, help: &str) -> &mut Self {
        let _ = writeln!(self.0, "# HELP mcploop_{name} {help}\n# TYPE mcploop_{name} {kind}");
        self
    }

    fn sample(&mut self, name: &str, labels: &str, value: &dyn Display) {
        let _ = writeln!(self.0, "mcploop_{name}{labels} {value}");
    }
}

/// A duration in decimal, without linking the code that prints floats.
struct Seconds(Duration);

impl Display for Seconds {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}.{:06}", self.0.as_secs(), self.0.subsec_micros());
        formatter.write_str(text.trim_end_matches('0').trim_end_matches('.'))
    }
}
