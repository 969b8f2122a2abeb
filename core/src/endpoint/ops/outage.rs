//! A server that fails over and over, and what the log says of it.
//!
//! The first failures are logged in full. After that, the lines that each of them brings are only
//! for `Debug`, and one summary a minute stands for them.

use core::time::Duration;

use super::{LogRecord, Subject};
use crate::endpoint::Endpoint;
use crate::mcp::{Level, Principal};
use crate::util::{Time, prelude::*};

/// So many failures are logged in full, and so many of the refusals that they cause.
const IN_FULL: u64 = 3;
const SUMMARY_INTERVAL: Duration = Duration::from_secs(60);
/// A failure after so long a quiet is news again. It outlasts a probe that hangs, and its back-off.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(5 * 60);

#[derive(Debug)]
pub(in crate::endpoint) struct Outage {
    /// The principal whose children fail, if all were one's. Other principals' lines are not hidden.
    only_for: Principal,
    failures: u64,
    refusals: u64,
    hidden_lines: u64,
    last_seen: Time,
    /// Lines are hidden from the first summary on.
    summarized_at: Option<Time>,
}

impl Outage {
    fn is_current(&self, now: Time) -> bool {
        now.since(self.last_seen) < FORGOTTEN_AFTER
    }

    fn describe(&self, record: &mut LogRecord) {
        record.add("failures", self.failures.to_string());
        record.add("refusals", self.refusals.to_string());
        record.add("hidden_lines", self.hidden_lines.to_string());
    }
}

impl Endpoint {
    /// A child has failed at its start, or soon after. Call this after its last line.
    pub(crate) fn note_early_failure(&mut self, subject: &Subject) {
        self.continue_outage(subject, 1, 0);
    }

    /// This comes before the refusal's line, so the one past `IN_FULL` is the first to be hidden.
    pub(super) fn note_unavailable(&mut self, subject: &Subject) {
        self.continue_outage(subject, 0, 1);
    }

    /// A server has worked for a while.
    pub(crate) fn note_recovery(&mut self, mount: usize) {
        let outage = self.mounts.entry(mount).outage.take();
        let Some(outage) = outage.filter(|outage| outage.summarized_at.is_some()) else { return };
        let subject = Subject { mount: Some(mount as u32), principal: outage.only_for.clone() };
        self.log_about(&subject, Level::Info, "server has recovered", |_, record| {
            outage.describe(record)
        });
    }

    /// A server has a new command, whose failures will be news.
    pub(crate) fn forget_outage(&mut self, mount: usize) {
        self.mounts.entry(mount).outage = None;
    }

    pub(crate) fn has_outage(&self, mount: usize) -> bool {
        self.mounts.get(mount as u32).is_some_and(|mount| mount.outage.is_some())
    }

    pub(super) fn hush(&mut self, subject: &Subject, level: Level) -> Level {
        let would_hide = self.wants_log(level) && !self.wants_log(Level::Debug);
        let mount = subject.mount.and_then(|mount| self.mounts.get_mut(mount));
        let Some(outage) = mount.and_then(|mount| mount.outage.as_mut()) else { return level };
        let is_spared = outage.only_for.is_some()
            && subject.principal.is_some()
            && outage.only_for != subject.principal;
        if is_spared || outage.summarized_at.is_none() || !outage.is_current(self.now) {
            return level;
        }
        outage.hidden_lines += u64::from(would_hide);
        Level::Debug
    }

    fn continue_outage(&mut self, subject: &Subject, failures: u64, refusals: u64) {
        let (Some(index), now) = (subject.mount, self.now) else { return };
        let Some(mount) = self.mounts.get_mut(index) else { return };
        mount.outage.take_if(|outage| !outage.is_current(now));
        let outage = mount.outage.get_or_insert_with(|| Outage {
            only_for: subject.principal.clone(),
            failures: 0,
            refusals: 0,
            hidden_lines: 0,
            last_seen: now,
            summarized_at: None,
        });
        outage.only_for.take_if(|only| subject.principal.as_ref() != Some(only));
        outage.failures += failures;
        outage.refusals += refusals;
        outage.last_seen = now;
        let is_due = match outage.summarized_at {
            Some(then) => now.since(then) >= SUMMARY_INTERVAL,
            None => outage.failures >= IN_FULL || outage.refusals > IN_FULL,
        };
        if !is_due {
            return;
        }
        outage.summarized_at = Some(now);
        let subject = Subject { mount: Some(index), principal: outage.only_for.clone() };
        self.log_about(&subject, Level::Warning, "server keeps failing", |endpoint, record| {
            let Some(mount) = endpoint.mounts.get(index) else { return };
            if let Some(outage) = &mount.outage {
                outage.describe(record);
            }
            if let Some(cause) = &mount.report.last_error {
                record.add("cause", cause);
            }
        });
    }
}
