//! Connecting and listing start no child once an on-demand server has told that kind of client, and
//! only a few of its children start at a time.

use std::time::Duration;

use mcploop_core::{ChildIo, Event, Time, Version};

use super::{Checker, Verdict, ensure};
use crate::sim::app::tag_of;
use crate::sim::fact::Fact;
use crate::sim::history::{History, RequestNo};
use crate::sim::script::{Ask, Handover, Lists, Step};
use crate::sim::servers::ChildNo;

/// What is older may be learned again.
const MEMORY_AGE: Duration = Duration::from_secs(3600);
/// How long a child that is starting holds up the next.
const TURN: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Starts {
    /// What the bridge has answered by itself.
    known: Vec<Known>,
    /// Since the loop last slept: the requests taken, and whether anything else has happened.
    taken: Vec<RequestNo>,
    has_other_events: bool,
    answered: Vec<RequestNo>,
    spawned: Vec<ChildNo>,
    /// The children of on-demand servers that have said nothing yet.
    starting: Vec<(ChildNo, Time)>,
}

#[derive(Debug)]
struct Known {
    kind: Kind,
    generation: usize,
    /// It was learned no earlier.
    since: Time,
    is_from_last_process: bool,
}

#[derive(Debug, PartialEq)]
struct Kind {
    mount: usize,
    version: Version,
    is_capable: bool,
    has_session: bool,
}

impl Checker for Starts {
    fn name(&self) -> &'static str {
        "starts"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        match *fact {
            Fact::Event(Event::Call(call)) => self.taken.push(tag_of(call.params())),
            Fact::Event(Event::SessionOpened(_)) => {}
            Fact::Event(_) => self.has_other_events = true,
            Fact::ChildIo { child, io: ChildIo::Spawn(..), .. } => self.spawn(child, history)?,
            Fact::Spoke { child } | Fact::ChildIo { child, io: ChildIo::CloseStdin(_), .. } => {
                self.starting.retain(|&(other, _)| other != child)
            }
            Fact::Heard { answers: Some(request), .. } => self.answered.push(request),
            Fact::NewProcess(handover) => {
                self.starting.clear();
                self.known.retain_mut(|known| {
                    let server = &history.servers[known.kind.mount];
                    (known.generation, known.is_from_last_process) = (known.generation + 1, true);
                    handover == Handover::Everything
                        && server.settings.on_demand
                        && known.generation == server.generation + 1
                });
            }
            Fact::Quiet { .. } => {
                let verdict = self.check_quiet(history);
                for request in std::mem::take(&mut self.answered) {
                    self.learn(request, history);
                }
                (self.taken, self.spawned, self.has_other_events) = Default::default();
                verdict?;
            }
            _ => {}
        }
        Ok(())
    }
}

impl Starts {
    /// A list that no child was asked for shows that the bridge knows its client's kind.
    fn learn(&mut self, request: RequestNo, history: &History) {
        let record = &history.requests[request];
        let (Ask::List, None, Some(taken)) = (record.ask, record.child, record.taken) else {
            return;
        };
        let (kind, generation) = (kind_of(request, history), taken.server.generation);
        let is_known = self.known.iter().any(|it| it.kind == kind && it.generation == generation);
        if record.has_result && !is_known {
            // What came from the last process may be of any age.
            let since = if history.process > 0 { history.began } else { taken.server.since };
            self.known.push(Known { kind, generation, since, is_from_last_process: false });
        }
    }

    fn spawn(&mut self, child: ChildNo, history: &History) -> Verdict {
        self.spawned.push(child);
        let server = &history.spawned[child].server;
        // One that was in line when the setting came is not held to it.
        if !server.settings.on_demand || server.changes > history.process {
            return Ok(());
        }
        self.starting.retain(|&(other, since)| {
            history.now.since(since) < TURN && !history.spawned[other].is_broken
        });
        let most = history.bridge.as_ref().map_or(0, |config| config.max_starting);
        ensure!(self.starting.len() < most, "child {child} starts beside {:?}", self.starting);
        self.starting.push((child, history.now));
        Ok(())
    }

    fn check_quiet(&self, history: &History) -> Verdict {
        let is_only_a_client = matches!(history.latest_steps[..], [Step::Client(..)]);
        let [request] = self.taken[..] else { return Ok(()) };
        let Some(known) = self.warmth(request, history) else { return Ok(()) };
        if !is_only_a_client || self.has_other_events {
            return Ok(());
        }
        ensure!(
            self.spawned.is_empty(),
            "request {request} is of a known kind, and started the children {:?}",
            self.spawned
        );
        let record = &history.requests[request];
        ensure!(
            record.is_answered || !history.is_healthy(history.reply_stream(request)),
            "request {request} is of a known kind, and waits"
        );
        history.reach(match known.is_from_last_process {
            true => "joined a remembered server",
            false => "joined a warm server",
        });
        Ok(())
    }

    fn warmth(&self, request: RequestNo, history: &History) -> Option<&Known> {
        let record = &history.requests[request];
        let (server, kind) = (record.taken?.server, kind_of(request, history));
        let only_joins = |ask| matches!(ask, Ask::Initialize | Ask::List | Ask::Discover);
        // A client that has needed a child is served by one from then on, as is whoever shares it.
        let has_own_child = kind.has_session && !server.is_shared();
        let has_child = history.requests.iter().any(|other| {
            let is_with_it = other.session == record.session
                || (!has_own_child && history.mount_of(other.session) == kind.mount);
            is_with_it
                && (!only_joins(other.ask) || other.child.is_some())
                && other.ask != Ask::Ping
                && !std::ptr::eq(other, record)
        });
        // A real child that lists otherwise casts doubt on what was learned.
        let is_steady = !matches!(server.program.lists, Lists::Personal | Lists::Growing);
        let is_fit = server.settings.on_demand && !server.is_troubled && !history.was_crowded();
        if !(only_joins(record.ask) && is_steady && is_fit) || has_child {
            return None;
        }
        self.known.iter().find(|known| {
            (&known.kind, known.generation) == (&kind, server.generation)
                && history.now.since(known.since) < MEMORY_AGE
        })
    }
}

fn kind_of(request: RequestNo, history: &History) -> Kind {
    let record = &history.requests[request];
    let profile = history.profile_of(record.session);
    Kind {
        mount: history.mount_of(record.session),
        version: profile.version,
        is_capable: profile.is_capable,
        has_session: record.taken.is_some_and(|taken| taken.has_session),
    }
}
