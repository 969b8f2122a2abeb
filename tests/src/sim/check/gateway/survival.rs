//! A server's trouble never ends a merged session. If its state is gone, the client is told.

use std::collections::BTreeMap;

use mcploop_core::{CloseReason, Event};

use crate::sim::check::{Checker, Verdict, ensure};
use crate::sim::fact::Fact;
use crate::sim::gateway::plan::{at, name_of};
use crate::sim::history::{History, RequestNo, SessionNo};
use crate::sim::servers::ChildNo;

#[derive(Debug, Default)]
pub(super) struct Survival {
    /// The child that holds each merged session's state of a `stateful` server, and the call that
    /// last changed it.
    states: BTreeMap<(SessionNo, usize), (ChildNo, RequestNo)>,
}

impl Checker for Survival {
    fn name(&self) -> &'static str {
        "survival"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        match *fact {
            Fact::Event(Event::SessionClosed(id, reason))
                if let Some(&session) = history.handles.get(id)
                    && history.is_merged(session) =>
            {
                let is_servers_doing = match reason {
                    CloseReason::Failed => history.is_initialized(session),
                    CloseReason::Application => true,
                    CloseReason::Evicted => history.never_sheds(),
                    CloseReason::Shutdown => !history.is_stopping,
                    _ => false,
                };
                ensure!(!is_servers_doing, "merged session {session} was closed as {reason:?}");
            }
            Fact::Heard { exchange, message, answers: Some(request) }
                if history.is_merged(history.requests[request].session) =>
            {
                // Clients give up on a URL that answers with these.
                let is_fatal = matches!(history.exchanges[exchange].status, Some(404 | 502 | 503));
                let has_reached_child = history.requests[request].child.is_some();
                let is_own_trouble = history.is_stopping
                    || !history.never_sheds()
                    || history.sessions[history.requests[request].session].is_closed;
                ensure!(
                    !(is_fatal && has_reached_child) || is_own_trouble,
                    "request {request} was told of a server's trouble by its status: {message}"
                );
            }
            Fact::Called { child, request, .. } => self.check_state(child, request, history)?,
            // A new process knows only which servers are `stateful` now.
            Fact::NewProcess(_) if let Some(plan) = history.gateway.plans.last() => {
                self.states.retain(|&(_, server), _| {
                    plan.entries[server].as_ref().is_some_and(|entry| entry.settings.stateful)
                })
            }
            _ => {}
        }
        Ok(())
    }
}

impl Survival {
    fn check_state(&mut self, child: ChildNo, request: RequestNo, history: &History) -> Verdict {
        let (spawned, session) = (&history.spawned[child], history.requests[request].session);
        let key = (session, at(spawned.mount).0);
        // Nothing shows that a remote server with no sessions has restarted.
        if !history.is_merged(session) || spawned.is_sessionless() {
            return Ok(());
        }
        let before = self.states.remove(&key);
        if spawned.server.settings.stateful {
            let server = name_of(spawned.mount);
            ensure!(
                // It may have been waiting since before its server was `stateful`.
                history.is_session(session) || history.requests[request].epoch < history.epoch(),
                "request {request} has no session, and reached {server}"
            );
            self.states.insert(key, (child, request));
        }
        let Some((old, last)) = before.filter(|&(old, _)| old != child) else { return Ok(()) };
        // The error may be on its way, or its client may have gone.
        let may_have_told = |&other: &RequestNo| {
            other != request && other >= last.min(request) && !history.requests[other].has_result
        };
        ensure!(
            history.sessions[session].requests.iter().any(may_have_told),
            "session {session} went from child {old} of a stateful server to {child}, and was not told"
        );
        history.reach("told that the state is gone");
        Ok(())
    }
}
