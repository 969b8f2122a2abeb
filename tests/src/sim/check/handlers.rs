//! What an `App` promises to the handlers and hooks that are written for it.

use std::collections::{BTreeMap, BTreeSet};

use mcploop_core::{CallId, Event, SessionId};
use serde_json::Value;

use super::{Checker, Verdict, ensure};
use crate::sim::app::tag_of;
use crate::sim::fact::{Deed, Fact, Handle, Meaning, Return, Verb};
use crate::sim::history::{Addressee, History, NoteNo, RequestNo};
use crate::sim::real_app::WORKERS;
use crate::sim::script::Ask;

#[derive(Debug, Default)]
pub(super) struct Handlers {
    requests: BTreeMap<CallId, RequestNo>,
    calls: BTreeMap<RequestNo, Record>,
    /// Senders that were told `Full`, and whether each is on the loop.
    waiting: BTreeSet<(RequestNo, bool)>,
    meanings: BTreeMap<NoteNo, Meaning>,
    /// For each session that a hook has seen and `on_close` has not, how often its state was used.
    visits: BTreeMap<SessionId, u32>,
    /// Sessions that are closed, until `on_close` has run.
    closed: BTreeSet<SessionId>,
    jobs: usize,
    kept: usize,
}

/// The latest round of a call.
#[derive(Debug, Default)]
struct Record {
    awaits_handler: bool,
    is_blocking: bool,
    is_cancelled: bool,
    has_guard: bool,
    returned: Option<Return>,
}

impl Checker for Handlers {
    fn name(&self) -> &'static str {
        "handlers"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        match *fact {
            _ if !history.has_app => {}
            Fact::Event(Event::Call(call)) => {
                let request = tag_of(call.params());
                let awaits_handler = history.requests[request].ask == Ask::Tool
                    || (call.method() == "initialize" && call.session().is_some());
                let is_blocking = call.name().as_deref() == Some("blocking");
                self.requests.insert(call.id(), request);
                self.calls
                    .insert(request, Record { awaits_handler, is_blocking, ..Record::default() });
            }
            Fact::Event(Event::Cancelled(id)) => self.end(self.requests[id]).is_cancelled = true,
            Fact::Command { handle: Handle::Call(id), verb: Verb::End, .. } => {
                self.end(self.requests[&id]);
            }
            Fact::Event(Event::SessionClosed(id, _)) => _ = self.closed.insert(*id),
            Fact::Deed(deed) => self.deed(deed)?,
            Fact::Heard { exchange, message, answers } => {
                self.hear(history.exchanges[exchange].session, message, answers, history)?
            }
            Fact::Quiet { .. } => self.check_quiet(history)?,
            Fact::NewProcess(_) => *self = Self::default(),
            Fact::End(_) => ensure!(self.kept == 0, "the app still keeps {} things", self.kept),
            _ => {}
        }
        Ok(())
    }
}

impl Handlers {
    fn call(&mut self, request: RequestNo) -> &mut Record {
        self.calls.get_mut(&request).expect("a handler has a call")
    }

    fn end(&mut self, request: RequestNo) -> &mut Record {
        self.waiting.retain(|&(other, _)| other != request);
        self.call(request).awaits_handler = false;
        self.call(request)
    }

    fn deed(&mut self, deed: Deed) -> Verdict {
        match deed {
            Deed::ArrivedCancelled(request) => self.end(request).is_cancelled = true,
            Deed::Started(request) | Deed::Continued(request)
                if self.call(request).is_cancelled =>
            {
                return Err(format!("a handler runs for request {request}, which is cancelled"));
            }
            Deed::Started(request) => {
                let was_due = std::mem::take(&mut self.call(request).awaits_handler);
                ensure!(was_due, "the handler of request {request} ran twice in one round");
            }
            Deed::Returned(request, what) => self.end(request).returned = Some(what),
            Deed::Guarded(request) => self.call(request).has_guard = true,
            Deed::Undone(request) => {
                let call = self.call(request);
                let was_due = std::mem::take(&mut call.has_guard) && call.is_cancelled;
                ensure!(
                    was_due,
                    "when_cancelled ran for request {request} without cause, or twice"
                );
            }
            Deed::Waits(request, is_on_loop) => _ = self.waiting.insert((request, is_on_loop)),
            Deed::HasRoom(request, is_on_loop) => _ = self.waiting.remove(&(request, is_on_loop)),
            Deed::Worded { note, meaning, .. } => _ = self.meanings.insert(note, meaning),
            Deed::Asked { meaning, on_record, is_taken } => {
                let shown = on_record.map(|note| self.meanings.get(&note));
                ensure!(shown != Some(None), "{meaning:?} has an answer that nobody asked for");
                ensure!(
                    is_taken == (shown == Some(Some(&meaning))),
                    "{meaning:?} {} the answer to {shown:?}",
                    if is_taken { "took" } else { "did not take" }
                );
            }
            Deed::Visited(session, count) => {
                let before = self.visits.insert(session, count).unwrap_or(0);
                ensure!(
                    count == before + 1,
                    "the state of {session:?} went from {before} to {count}"
                );
            }
            Deed::CleaningUp(session) => {
                ensure!(
                    self.closed.remove(&session),
                    "on_close ran for {session:?} early, or twice"
                );
                let visits = self.visits.remove(&session);
                ensure!(visits > Some(1), "on_close ran for {session:?}, and on_open had not");
            }
            Deed::Rests { jobs, kept } => {
                ensure!(jobs <= WORKERS, "{jobs} jobs run at once");
                (self.jobs, self.kept) = (jobs, kept);
            }
            Deed::Continued(_) | Deed::Said(..) | Deed::BecameTask(_) => {}
        }
        Ok(())
    }

    fn hear(
        &self,
        session: usize,
        message: &Value,
        answers: Option<RequestNo>,
        history: &History,
    ) -> Verdict {
        // Progress and logs name their request.
        let text = message["params"]["message"].as_str().or(message["params"]["data"].as_str());
        if let Some(request) = text.and_then(|text| text.parse::<RequestNo>().ok()) {
            let record = &history.requests[request];
            ensure!(record.session == session && !record.is_answered, "{message} has gone astray");
        }
        let error = message["error"]["message"].as_str();
        if let Some(request) = answers.filter(|_| error.is_some_and(|it| it.contains("handler "))) {
            let returned = self.calls.get(&request).and_then(|call| call.returned);
            ensure!(
                returned == Some(Return::Nothing) || message.to_string().contains("asking_about"),
                "request {request} got {message}, though its handler gave {returned:?}"
            );
        }
        Ok(())
    }

    fn check_quiet(&self, history: &History) -> Verdict {
        for (request, call) in &self.calls {
            ensure!(
                !call.awaits_handler || (call.is_blocking && self.jobs > 0),
                "request {request} waits for its handler"
            );
            ensure!(
                !(call.is_cancelled && call.has_guard && call.returned.is_none()),
                "when_cancelled has not run for request {request}"
            );
        }
        for &(request, _) in &self.waiting {
            let outlet = history.outlet(Addressee::Call(request));
            // What is said to a task is dropped, so there is always room for it.
            let has_room = history.requests[request].is_task
                || outlet.is_some_and(|outlet| history.is_healthy(outlet));
            ensure!(!has_room, "the handler of request {request} waits for room that is there");
        }
        let unhooked = self.closed.iter().find(|session| self.visits.contains_key(session));
        ensure!(unhooked.is_none(), "on_close has not run for {unhooked:?}");
        Ok(())
    }
}
