//! The bridge blames a call's failure on its server only for a reason. So a server that is just busy
//! is never killed, and a reload neither cuts a call short nor fails the next.

use super::{Checker, Verdict, ensure};
use crate::sim::fact::Fact;
use crate::sim::history::{Addressee, History, Note, RequestNo};
use crate::sim::script::Ask;

#[derive(Debug)]
pub(super) struct Failures;

impl Checker for Failures {
    fn name(&self) -> &'static str {
        "failures"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        let Fact::Heard { message, answers: Some(request), .. } = *fact else { return Ok(()) };
        let record = &history.requests[request];
        let text = message["error"]["message"].as_str().unwrap_or_default();
        // Limits and timeouts have checkers of their own, and a late retry is its client's fault.
        let blames_server = ["The server ", "The session "].iter().any(|it| text.starts_with(it))
            && !text.contains("callTimeout")
            && !text.contains("requestState");
        if blames_server && matches!(record.ask, Ask::Tool | Ask::List) && record.taken.is_some() {
            // A start's time also runs while the host stands still.
            let has_stalled = text.contains("`start_timeout`") && history.gateway.has_lagged;
            ensure!(
                has_stalled || has_cause(request, history),
                "request {request} failed for no reason: {text}"
            );
        } else if let Some(child) = record.child.map(|child| &history.spawned[child])
            && child.retired_at.is_some()
            && message.get("result").is_some()
        {
            history.reach("call finished on an old child");
        }
        Ok(())
    }
}

fn has_cause(request: RequestNo, history: &History) -> bool {
    let record = &history.requests[request];
    let session = &history.sessions[record.session];
    if history.is_stopping
        || history.may_break_children()
        || record.is_cancelled
        || session.is_closed && history.is_session(record.session)
        || session.has_sent_delete
        || session.is_over
    {
        return true;
    }
    let drain_timeout = history.config.limits.drain_timeout;
    let has_had_its_time = record.child.is_some_and(|child| {
        history.spawned[child].retired_at.is_some_and(|at| history.now.since(at) >= drain_timeout)
    });
    // A child of 2026-07-28 that has asked a question has no call, and the answer makes a new one.
    let child = record.child.filter(|_| !record.awaits_answers);
    let Some(child) = child.map(|child| &history.spawned[child]) else {
        let is_unlucky = history.server_of(record.session).is_some_and(|it| it.is_troubled);
        // It waits behind an `initialize` that the child sits on, or refuses.
        let opening = &history.requests[session.requests[0]];
        let is_early = opening.ask == Ask::Initialize && !opening.has_result;
        // A remote child may ask when nobody reads its stream any more.
        let is_question = |it: &&Note| it.to == Addressee::Call(request) && it.may_stray;
        let has_asked_too_late =
            has_had_its_time && !history.notes.iter().filter(is_question).any(|it| it.is_heard);
        return is_unlucky || is_early || has_asked_too_late || session.is_ended_by_reload;
    };
    if has_had_its_time {
        history.reach("call outlasted its old child");
    }
    child.is_broken || has_had_its_time || history.has_harmed_site(child.mount)
}
