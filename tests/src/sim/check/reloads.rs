//! A reload takes effect at once for new requests, lets the old children go in time, and touches
//! nothing that it has not changed.

use std::collections::BTreeSet;
use std::time::Duration;

use mcploop_core::{ChildIo, Event};

use super::{Checker, Verdict, ensure};
use crate::sim::fact::Fact;
use crate::sim::history::{History, RequestNo};
use crate::sim::remote::record::Traffic;
use crate::sim::script::{Ask, Change, Step};
use crate::sim::servers::ChildNo;

#[derive(Debug, Default)]
pub(super) struct Reloads {
    /// The remote sessions whose ids the bridge was given. It can delete no other.
    admitted: BTreeSet<ChildNo>,
}

impl Checker for Reloads {
    fn name(&self) -> &'static str {
        "reloads"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        let reloaded = match history.latest_steps[..] {
            [Step::Reload(mount, change)] => Some((usize::from(mount), change)),
            _ => None,
        };
        match *fact {
            Fact::ChildIo { io: ChildIo::Spawn(_, mount), .. } => {
                let is_served = history.servers[mount].removed_at.is_none();
                ensure!(is_served, "a child is started for mount {mount}, which was removed");
            }
            Fact::ChildIo { child, io: ChildIo::CloseStdin(_), .. } | Fact::Dismissed { child }
                if let Some((mount, change)) = reloaded =>
            {
                check_stop(child, mount, change, history)?
            }
            Fact::Event(Event::SessionClosed(id, reason))
                if let (Some((mount, _)), Some(&session)) = (reloaded, history.handles.get(id)) =>
            {
                // One that was waiting may now have had its turn to start, and failed by itself.
                ensure!(
                    history.mount_of(session) == mount
                        || !history.is_initialized(session)
                        || history.was_crowded()
                        || history.is_stopping,
                    "a reload of mount {mount} closed session {session} as {reason:?}"
                );
                history.reach("session ended by a reload");
            }
            Fact::Reached { child, request, .. } => check_new_request(child, request, history)?,
            Fact::Remote(Traffic::Admitted { child }) => _ = self.admitted.insert(child),
            Fact::Quiet { .. } => check_quiet(reloaded.map(|it| it.0), &self.admitted, history)?,
            _ => {}
        }
        Ok(())
    }
}

/// A child is stopped, and nothing has happened but this reload.
fn check_stop(child: ChildNo, mount: usize, change: Change, history: &History) -> Verdict {
    let record = &history.spawned[child];
    let may_be_idle = record.mount == mount
        && matches!(change, Change::Set(new) if new.idle_stop != Duration::MAX);
    // A new probe is stopped once it has answered.
    let is_new = record.mount == mount && record.server.changes == history.servers[mount].changes;
    ensure!(
        record.retired_at.is_some()
            || may_be_idle
            || is_new
            || !has_served(child, history)
            || history.was_crowded()
            || history.is_stopping,
        "a reload of mount {mount} stopped child {child}, whose server is the same"
    );
    Ok(())
}

fn has_served(child: ChildNo, history: &History) -> bool {
    history.requests.iter().any(|request| request.child == Some(child) && request.ask == Ask::Tool)
}

fn check_new_request(child: ChildNo, request: RequestNo, history: &History) -> Verdict {
    let (record, spawned) = (&history.requests[request], &history.spawned[child]);
    // The later rounds of a call belong with its first.
    let Some(taken) = record.taken.filter(|_| record.origin == request) else { return Ok(()) };
    ensure!(
        spawned.server.generation >= taken.server.generation
            || spawned.may_be_newer
            // With no session, one URL is one server, whatever the settings were.
            || spawned.post.is_some_and(|it| !it.is_session && history.sites[it.site].replaced.is_none()),
        "request {request} came after a reload, and reached the old child {child}"
    );
    let mut earlier = history.sessions[record.session].requests.iter();
    let began_before = earlier
        .next()
        .and_then(|&first| history.requests[first].taken)
        .is_some_and(|first| first.has_session && first.server.edition < spawned.server.edition);
    if began_before {
        history.reach("session went on with a new command");
    }
    Ok(())
}

fn check_quiet(
    reloaded: Option<usize>,
    admitted: &BTreeSet<ChildNo>,
    history: &History,
) -> Verdict {
    let is_late = |since| history.now.since(since) > history.config.limits.drain_timeout;
    for (child, record) in history.spawned.iter().enumerate().filter(|it| !it.1.is_stopped) {
        ensure!(
            record.is_broken
                || record.is_deaf
                || record.is_sessionless()
                || history.may_be_left(child)
                || (history.names_calls(child) && !admitted.contains(&child))
                || !record.retired_at.is_some_and(is_late),
            "child {child} outlasts its reload"
        );
        if reloaded.is_some_and(|mount| mount != record.mount) && has_served(child, history) {
            history.reach("child untouched by a reload");
        }
    }
    for &session in history.handles.values().filter(|&&it| !history.sessions[it].is_closed) {
        let removed_at = history.server_of(session).and_then(|server| server.removed_at);
        ensure!(!removed_at.is_some_and(is_late), "session {session} outlasts its server");
    }
    Ok(())
}
