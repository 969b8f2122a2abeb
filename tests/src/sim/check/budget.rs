//! Buffers stay within their budgets and tables within their limits, and all end empty.

use mcploop_core::Usage;

use super::{Checker, Verdict, ensure};
use crate::sim::fact::Fact;
use crate::sim::history::{History, number};

/// A holder of less than this is counted, but never shed.
const SMALL_HOLDER: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Budget {
    /// For each note, how many had been heard when it was said.
    said_at: Vec<usize>,
    /// The stream and size of each note that was heard.
    heard: Vec<(usize, usize)>,
    largest: usize,
}

impl Checker for Budget {
    fn name(&self) -> &'static str {
        "budget"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        let limits = &history.config.limits;
        match *fact {
            Fact::Turn(usage) => {
                let holders = usage.connections
                    + usage.exchanges
                    + usage.streams
                    + usage.calls
                    + usage.sessions
                    + usage.tasks
                    + history.children;
                for (name, used, limit) in [
                    ("bytes", usage.buffered_bytes, limits.total_bytes + holders * SMALL_HOLDER),
                    // Some are kept for long enough to read their refusal.
                    ("connections", usage.connections, 2 * limits.connections.max(1)),
                    ("sessions", usage.sessions, limits.sessions),
                    ("calls", usage.calls, limits.calls),
                    ("tasks", usage.tasks, limits.tasks),
                    ("requests", usage.requests, usage.sessions * limits.calls_per_session),
                    ("tombstones", usage.tombstones, 4 * limits.sessions),
                ] {
                    ensure!(used <= limit, "{used} {name} are held, and the bound is {limit}");
                }
            }
            Fact::Said(note) => {
                self.said_at.resize(note + 1, self.heard.len());
                self.largest = self.largest.max(history.notes[note].size);
            }
            // This does not trust the server's own count. Whatever is heard between the sending of a
            // note and its arrival was buffered at the time: in the outbox, the replay log or the
            // connection, each of which may overshoot by a message.
            Fact::Heard { exchange, message, .. } if history.bridge.is_none() => {
                let Some(note) =
                    number(&message["params"]["note"]).filter(|&note| note < self.said_at.len())
                else {
                    return Ok(());
                };
                let stream = history.exchanges[exchange].origin;
                let since =
                    self.heard[self.said_at[note]..].iter().filter(|&&(other, _)| other == stream);
                let ahead: usize = since.map(|&(_, size)| size).sum();
                let copies = 4 * (1 + history.exchanges[stream].resumes.len());
                let bound = copies * (limits.stream_bytes + self.largest);
                ensure!(
                    ahead <= bound || history.notes[note].may_stray,
                    "note {note} was accepted behind {ahead} bytes"
                );
                self.heard.push((stream, history.notes[note].size));
            }
            Fact::End(usage) => ensure!(usage == Usage::default(), "{usage:?} is left at the end"),
            _ => {}
        }
        Ok(())
    }
}
