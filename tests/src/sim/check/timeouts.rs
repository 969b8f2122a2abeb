//! A call fails once it has had no result or progress for `call_timeout`, and not before.

use std::collections::{BTreeMap, BTreeSet};

use mcploop_core::{Event, Time};

use super::{Checker, Verdict, ensure};
use crate::sim::fact::{Fact, Written};
use crate::sim::history::{Addressee, History, NoteNo, RequestNo};
use crate::sim::remote::record::Traffic;
use crate::sim::servers::ChildNo;

#[derive(Debug, Default)]
pub(super) struct Timeouts {
    progress: Vec<(RequestNo, NoteNo, Time)>,
    /// The calls that children have, each with a time by which the bridge had its last sign of life.
    running: BTreeMap<RequestNo, Option<Time>>,
    /// Remote sessions that have said something for which their client had no room. The bridge holds
    /// that, and need not pause a socket.
    held_up: BTreeSet<ChildNo>,
}

impl Checker for Timeouts {
    fn name(&self) -> &'static str {
        "timeouts"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        match *fact {
            Fact::Called { request, .. } => _ = self.running.insert(request, None),
            Fact::Wrote { note, request, what: Written::Progress } => {
                self.progress.push((request, note, history.now));
                self.running.entry(request).and_modify(|since| *since = None);
            }
            Fact::Remote(Traffic::Progressed { request }) => {
                self.running.entry(request).and_modify(|since| *since = None);
            }
            Fact::Event(Event::Cancelled(call)) => self.running.retain(|&request, _| {
                history.requests[request].taken.is_some_and(|taken| taken.call != *call)
            }),
            Fact::Heard { message, answers: Some(request), .. } => {
                self.running.remove(&request);
                let text = message["error"]["message"].as_str().unwrap_or_default();
                if text.contains("callTimeout") {
                    self.check_timeout(request, history)?;
                }
            }
            Fact::Quiet { .. } => {
                self.held_up.extend(held_up(history));
                for (&request, since) in &mut self.running {
                    let since = *since.get_or_insert(history.now);
                    if history.requests[request].child.is_none_or(|it| !self.held_up.contains(&it))
                    {
                        check_running(request, since, history)?;
                    }
                }
            }
            Fact::NewProcess(_) => *self = Self::default(),
            _ => {}
        }
        Ok(())
    }
}

impl Timeouts {
    fn check_timeout(&self, request: RequestNo, history: &History) -> Verdict {
        history.reach("call timed out");
        let record = &history.requests[request];
        let taken = record.taken.ok_or("a call timed out that the bridge never had")?;
        let heard =
            self.progress.iter().rfind(|it| it.0 == request && history.notes[it.1].is_heard);
        let silence = history.now.since(heard.map_or(taken.at, |it| it.2));
        ensure!(
            silence >= taken.server.settings.call_timeout || has_changed(request, history),
            "request {request} timed out after {silence:?}"
        );
        Ok(())
    }
}

fn held_up(history: &History) -> impl Iterator<Item = ChildNo> {
    history.notes.iter().filter(|note| !note.is_heard).filter_map(|note| {
        let Addressee::Call(request) = note.to else { return None };
        let link = &history.links[history.exchanges[history.reply_stream(request)].link];
        let is_unread = link.is_open && link.window.is_some();
        history.requests[request].child.filter(|&it| {
            is_unread
                && history.spawned[it].owner.is_some()
                && history.spawned[it].is_remote_session()
        })
    })
}

fn check_running(request: RequestNo, since: Time, history: &History) -> Verdict {
    let record = &history.requests[request];
    let child = &history.spawned[record.child.expect("it reached one")];
    let limit = record.taken.expect("the bridge has it").server.settings.call_timeout;
    // The time that a child waits for its client does not count.
    let is_owed = !child.has_waited
        && record.batch.len() == 1
        && !(record.is_cancelled || record.is_answered)
        && history.is_healthy(history.reply_stream(request));
    ensure!(
        !is_owed || history.now.since(since) < limit || has_changed(request, history),
        "request {request} has been silent for {:?}",
        history.now.since(since)
    );
    Ok(())
}

fn has_changed(request: RequestNo, history: &History) -> bool {
    let record = &history.requests[request];
    record.taken.map(|taken| taken.server.changes)
        != history.server_of(record.session).map(|server| server.changes)
}
