//! The Prometheus text. A label is from a fixed set or names a server, and is never a peer's text.
//!
//! A family that has labels gets `server` among them. One that has none stays a single total, which
//! an alert can compare with a limit, and has a `server_` twin. So no sum counts anything twice.

use core::fmt::{self, Display, Write};
use core::time::Duration;

use super::{BUCKETS_MS, Ending, Tally};
use crate::endpoint::Bearer;
use crate::endpoint::mounts::{Mount, ServerState};
use crate::endpoint::{CloseReason, Endpoint, Reach};
use crate::util::prelude::*;

/// A family with one sample for each server: its name, its help and its value.
type ByServer = (&'static str, &'static str, fn(&Mount) -> u64);

const BY_SERVER: [ByServer; 7] = [
    ("server_ready", "1 if a server is ready, and 0 if it is starting or has failed.", |it| {
        u64::from(it.report.state == ServerState::Ready)
    }),
    ("server_sessions", "Open sessions.", |it| it.tally.open_sessions()),
    ("server_calls_in_flight", "Calls that have not ended.", |it| it.tally.calls_in_flight as u64),
    ("server_children", "Child processes.", |it| it.report.children as u64),
    ("server_sessions_opened_total", "Sessions opened.", |it| it.tally.sessions_opened),
    ("server_child_exits_total", "Child processes that exited.", |it| it.report.exits),
    ("server_restarts_total", "Children that were lost as they served.", |it| it.report.restarts),
];

impl Endpoint {
    pub(in crate::endpoint) fn render_metrics(&self, who: Bearer) -> String {
        let mut page = Page { text: String::new(), family: "" };
        self.render_totals(&mut page);
        let is_bridge = self.mounts.get(0).is_some();
        let is_shown = |&(at, _): &(u32, &Mount)| {
            !self.mounts.is_merged(at) && self.mounts.reach(at, who) != Reach::Nothing
        };
        let shown: Vec<_> = (0..).zip(self.mounts.iter()).filter(is_shown).map(|it| it.1).collect();
        if is_bridge {
            render_servers(&shown, &mut page);
        }
        // In a bridge with no merged mount, only refusals can belong to no server.
        let has_unnamed = !is_bridge || self.mounts.merged().is_some();
        let unnamed = has_unnamed.then_some((None, &self.metrics.unnamed));
        let named = shown.iter().map(|mount| (Some(&*mount.name), &mount.tally));
        let tallies: Vec<_> = unnamed.into_iter().chain(named).collect();

        page.family("sessions_closed_total", "counter", "Sessions closed, by reason.");
        for &(server, tally) in &tallies {
            for (reason, count) in CloseReason::NAMES.iter().zip(&tally.sessions_closed) {
                page.sample("", &[("reason", reason)], server, count);
            }
        }
        page.family("refusals_total", "counter", "Requests turned away, by limit or other cause.");
        if !has_unnamed {
            page.refusals(None, &self.metrics.unnamed);
        }
        for &(server, tally) in &tallies {
            page.refusals(server, tally);
        }
        page.family("calls_total", "counter", "Calls that ended, by method and outcome.");
        for &(server, tally) in &tallies {
            page.calls(server, tally);
        }
        page.family("call_duration_seconds", "histogram", "From a call's arrival to its end.");
        for &(server, tally) in &tallies {
            page.durations(server, tally);
        }
        page.text
    }

    fn render_totals(&self, page: &mut Page) {
        let (usage, metrics) = (self.usage(), &self.metrics);
        let (mut children, mut exits, mut opened) = (0, 0, metrics.unnamed.sessions_opened);
        for mount in self.mounts.iter() {
            children += mount.report.children;
            exits += mount.report.exits;
            opened += mount.tally.sessions_opened;
        }
        for (name, help, value) in [
            ("connections", "Open connections.", usage.connections),
            ("sessions", "Open sessions.", usage.sessions),
            ("streams", "Streams, open or kept for a resume.", usage.streams),
            ("calls_in_flight", "Calls that have not ended.", usage.calls),
            ("tasks", "Tasks, running or finished.", usage.tasks),
            ("buffered_bytes", "Bytes that count against the total budget.", usage.buffered_bytes),
            ("children", "Child processes.", children),
        ] {
            page.family(name, "gauge", help).sample("", &[], None, &value);
        }
        page.family("longest_turn_seconds", "gauge", "The longest turn of the loop.");
        page.sample("", &[], None, &Seconds(metrics.longest_turn));
        let (log_lines, audit_lines) = (metrics.dropped_log_lines, metrics.dropped_audit_lines);
        for (name, help, value) in [
            ("sessions_opened_total", "Sessions opened.", opened),
            ("child_exits_total", "Child processes that exited.", exits),
            ("log_lines_dropped_total", "Log lines lost to a full pipe.", log_lines),
            ("audit_lines_dropped_total", "Lines that the audit log lacks.", audit_lines),
        ] {
            page.family(name, "counter", help).sample("", &[], None, &value);
        }
    }
}

fn render_servers(mounts: &[&Mount], page: &mut Page) {
    for (name, help, value) in BY_SERVER {
        let is_counter = name.ends_with("_total");
        page.family(name, if is_counter { "counter" } else { "gauge" }, help);
        // A retired server keeps its counters, so that no sum goes down.
        for mount in mounts.iter().filter(|mount| is_counter || !mount.is_retired) {
            page.sample("", &[], Some(&mount.name), &value(mount));
        }
    }
}

struct Page {
    text: String,
    family: &'static str,
}

// Writing to a `String` cannot fail.
impl Page {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        self.family = name;
        let _ = writeln!(self.text, "# HELP mcploop_{name} {help}\n# TYPE mcploop_{name} {kind}");
        self
    }

    /// Adds to the last family. `suffix` is the rest of the sample's name.
    fn sample(
        &mut self,
        suffix: &str,
        labels: &[(&str, &str)],
        server: Option<&str>,
        value: &dyn Display,
    ) {
        let _ = write!(self.text, "mcploop_{}{suffix}", self.family);
        let mut before = '{';
        for (name, value) in labels.iter().copied().chain(server.map(|name| ("server", name))) {
            let _ = write!(self.text, "{before}{name}=\"");
            for character in value.chars() {
                match character {
                    '"' | '\\' => self.text.extend(['\\', character]),
                    '\n' => self.text.push_str("\\n"),
                    _ => self.text.push(character),
                }
            }
            self.text.push('"');
            before = ',';
        }
        let _ = writeln!(self.text, "{} {value}", if before == ',' { "}" } else { "" });
    }

    fn refusals(&mut self, server: Option<&str>, tally: &Tally) {
        for (reason, count) in &tally.refusals {
            self.sample("", &[("reason", reason)], server, count);
        }
    }

    fn calls(&mut self, server: Option<&str>, tally: &Tally) {
        for (method, counts) in &tally.calls {
            for (outcome, count) in Ending::NAMES.iter().zip(counts) {
                if *count > 0 {
                    let labels = [("method", method.as_str()), ("outcome", outcome)];
                    self.sample("", &labels, server, count);
                }
            }
        }
    }

    fn durations(&mut self, server: Option<&str>, tally: &Tally) {
        let mut calls = 0;
        for (bucket, count) in tally.durations.iter().enumerate() {
            calls += count;
            let bound = match BUCKETS_MS.get(bucket) {
                Some(&ms) => Seconds(Duration::from_millis(ms)).to_string(),
                None => "+Inf".into(),
            };
            self.sample("_bucket", &[("le", &bound)], server, &calls);
        }
        self.sample("_sum", &[], server, &Seconds(tally.total_duration));
        self.sample("_count", &[], server, &calls);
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
