//! Nothing is lost in silence: a client that gets a child's result has had all that came before it.
//!
//! A client that gets an error, or whose resume is refused, has been told. Each other exception is
//! a rule of `docs/children.md`.

use std::collections::BTreeMap;

use mcploop_core::{Limits, Share};

use super::{Checker, Verdict, ensure};
use crate::sim::fact::{Fact, Written};
use crate::sim::history::{Addressee, History, NoteNo, RequestNo};
use crate::sim::remote::record::Traffic;
use crate::sim::script::Ask;

#[derive(Debug, Default)]
pub(super) struct Loss {
    owed: Vec<(RequestNo, NoteNo, Written)>,
    /// For each request with a result, the first request that was sent after that came.
    successors: BTreeMap<RequestNo, RequestNo>,
}

impl Checker for Loss {
    fn name(&self) -> &'static str {
        "loss"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        match *fact {
            Fact::Wrote { note, request, what } if is_owed(request, what, history) => {
                self.owed.push((request, note, what));
            }
            // What a child said before it had to be started again goes to the bridge's log.
            Fact::Reached { request, .. }
            | Fact::Remote(Traffic::Abandoned { request: Some(request), .. })
                if history.requests[request].ask == Ask::Initialize =>
            {
                self.owed.retain(|owed| owed.0 != request);
            }
            Fact::Heard { message, answers: Some(request), .. }
                if history.bridge.is_some() && message.get("result").is_some() =>
            {
                self.successors.insert(request, history.requests.len());
                for &(_, note, what) in self.owed.iter().filter(|owed| owed.0 == request) {
                    // A log does not name its call.
                    let has_owner = what == Written::Progress || self.was_alone(request, history);
                    ensure!(
                        history.notes[note].is_heard || !has_owner,
                        "request {request} got its result without note {note} ({what:?})"
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Loss {
    /// Whether every other call that could have reached its child had its result before.
    fn was_alone(&self, request: RequestNo, history: &History) -> bool {
        let session = history.requests[request].session;
        let identity = |session: usize| history.identity(history.sessions[session].client);
        // A server's children are the same at the merged route and at its own.
        let may_share = |other: usize| {
            let is_either_merged = history.is_merged(session) || history.is_merged(other);
            identity(other) == identity(session)
                || (is_either_merged && identity(other).0 == identity(session).0)
        };
        history.requests.iter().enumerate().all(|(no, other)| {
            let is_apart = other.session != session
                && (has_own_child(request, history)
                    || has_own_child(no, history)
                    || !may_share(other.session));
            no == request
                || is_apart
                || matches!(other.ask, Ask::Notification | Ask::Ping | Ask::Listen(_))
                || self.successors.get(&no).is_some_and(|&next| next <= request)
        })
    }
}

fn has_own_child(request: RequestNo, history: &History) -> bool {
    let no = history.requests[request].session;
    let session = &history.sessions[no];
    let is_its_opening = |&other: &RequestNo| {
        let record = &history.requests[other];
        record.ask == Ask::Initialize && other <= request && (record.has_result || other == request)
    };
    history.server_for(request).is_some_and(|server| !server.is_shared())
        && !history.profile_of(no).version.is_stateless()
        && (session.id.is_some() || session.channel.is_some())
        && session.requests.iter().any(is_its_opening)
}

fn is_owed(request: RequestNo, what: Written, history: &History) -> bool {
    let (limits, roomy) = (&history.config.limits, Limits::default());
    let (record, to) = (&history.requests[request], Addressee::Call(request));
    let is_own = has_own_child(request, history);
    let share = history.server_for(request).map_or(Share::Session, |server| server.share());
    let is_shared = share != Share::Session;
    // A handshake child logs to its own session, or to a call that wants logs and so holds it alone.
    let gets_logs = is_own || (record.wants_logs && !is_shared);
    // A shared child never waits for a slow reader. One that is away is owed an exact resume.
    let carrier = &history.exchanges[record.carrier];
    let is_away = !carrier.marks.is_empty()
        && carrier.is_over
        && carrier.resumes.iter().all(|&resume| history.exchanges[resume].is_over);
    let has_room =
        (limits.stream_bytes, limits.session_bytes) == (roomy.stream_bytes, roomy.session_bytes);
    history.takes_events(to)
        && limits.line_bytes == roomy.line_bytes
        && (what != Written::HandshakeLog || gets_logs)
        && (what == Written::Progress || share != Share::Everyone)
        && (is_own || has_room || is_away)
}
