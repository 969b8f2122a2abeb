//! A client whose list of tools is not that of the child that it calls is told `list_changed`.

use std::collections::BTreeMap;

use mcploop_core::{Event, Limits};

use super::{Checker, Verdict, ensure, tools_in};
use crate::sim::app::tag_of;
use crate::sim::fact::Fact;
use crate::sim::history::{Addressee, ExchangeNo, History, Purpose, Request, RequestNo, SessionNo};
use crate::sim::script::Ask;

#[derive(Debug, Default)]
pub(super) struct Lists {
    /// Each session's last `tools/list`.
    held: BTreeMap<SessionNo, Held>,
    /// Calls that reached a child with other tools, and where the news of that must arrive.
    owed: Vec<(RequestNo, Outlet)>,
}

/// An exchange, and the session or listen that it carries changes for.
type Outlet = (ExchangeNo, Addressee);

#[derive(Debug)]
struct Held {
    request: RequestNo,
    /// `None` until the answer.
    tools: Option<Vec<String>>,
    is_whole: bool,
    /// Where the client was listening when it asked.
    outlet: Option<Outlet>,
    /// It has been told of a change since.
    is_told: bool,
}

impl Checker for Lists {
    fn name(&self) -> &'static str {
        "lists"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        match *fact {
            Fact::Event(Event::Call(call)) if call.method() == "tools/list" => {
                let request = tag_of(call.params());
                let session = history.requests[request].session;
                let outlet = outlet_of(session, history);
                let held = Held { request, tools: None, is_whole: false, outlet, is_told: false };
                self.held.insert(session, held);
                self.forgive(session, history);
            }
            Fact::Heard { exchange, message, answers } => {
                let session = history.exchanges[exchange].session;
                if message["method"] == "notifications/tools/list_changed" {
                    self.held.entry(session).and_modify(|held| held.is_told = true);
                    if self.forgive(session, history) {
                        history.reach("told that its child lists otherwise");
                    }
                } else if let Some(held) = self.held.get_mut(&session)
                    && answers == Some(held.request)
                {
                    let tools = tools_in(&message["result"]);
                    held.tools = tools.map(|tools| tools.into_iter().map(String::from).collect());
                    held.is_whole = message["result"].get("nextCursor").is_none();
                }
            }
            Fact::Called { child, request, setup }
                if history.spawned[child].retired_at.is_none() =>
            {
                let session = history.requests[request].session;
                if let Some(held) = self.held.get(&session)
                    && held.differs_from(&setup.tools, history.is_session(session))
                    && let Some(outlet) = outlet_of(session, history)
                    && (held.has_only_had(outlet, history)
                        || held.is_first_since_restart(outlet.0, history))
                {
                    if held.is_told {
                        history.reach("told that its child lists otherwise");
                    } else {
                        self.owed.push((request, outlet));
                    }
                }
            }
            Fact::Quiet { .. } => {
                self.owed.retain(|&(request, outlet)| {
                    let record = &history.requests[request];
                    let child = &history.spawned[record.child.expect("it reached one")];
                    outlet_of(record.session, history) == Some(outlet) && !child.is_stopped
                });
                // A child that has answered the call has answered all that it was asked before. But
                // a remote one's list or notice comes on another connection, which may be in trouble.
                let missed = self.owed.iter().find(|owed| {
                    let record = &history.requests[owed.0];
                    record.has_result && !record.child.is_some_and(|it| history.is_harmed(it))
                });
                if let Some(&(request, _)) = missed {
                    let held = &self.held[&history.requests[request].session];
                    ensure!(
                        history.is_stopping,
                        "the client of request {request} holds {:?}, and was told of no change",
                        held.tools
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Lists {
    /// Whether the session was owed anything.
    fn forgive(&mut self, session: SessionNo, history: &History) -> bool {
        let is_its = |owed: &mut (RequestNo, _)| history.requests[owed.0].session == session;
        self.owed.extract_if(.., is_its).count() > 0
    }
}

impl Held {
    fn differs_from(&self, tools: &[String], is_session: bool) -> bool {
        let Some(held) = &self.tools else { return false };
        // A stateless client has no one child, and the children of its pool may grow apart.
        let counts = |tool: &&String| is_session || !tool.starts_with("made-by-");
        let shown = if self.is_whole { tools.len() } else { held.len() };
        !held.iter().filter(counts).eq(tools.iter().take(shown).filter(counts))
    }

    /// Whether all news since the client asked has gone to this outlet. A later GET takes the news
    /// for as long as it is open, read or not.
    fn has_only_had(&self, outlet: Outlet, history: &History) -> bool {
        let Request { session, carrier, .. } = history.requests[self.request];
        let is_rival = |no: ExchangeNo| {
            history.exchanges[no].session == session
                && *history.stream_purpose(no) == Purpose::Listen
        };
        self.outlet == Some(outlet) && !(carrier..history.exchanges.len()).any(is_rival)
    }

    /// Whether a client that was listening has come back at once to the next process.
    fn is_first_since_restart(&self, outlet: ExchangeNo, history: &History) -> bool {
        let session = &history.sessions[history.exchanges[outlet].session];
        let Some(before) = self.outlet.map(|it| &history.exchanges[it.0]) else { return false };
        let is_since = |&&no: &&ExchangeNo| no > before.origin;
        before.process + 1 == history.process
            && before.has_lasted_its_process
            && session.listeners.iter().filter(is_since).eq([&outlet])
            && history.now.since(history.process_began) < history.config.limits.replay_age
    }
}

/// The one stream on which a client reads what belongs to no call.
fn outlet_of(session: SessionNo, history: &History) -> Option<Outlet> {
    let (limits, roomy) = (&history.config.limits, Limits::default());
    let has_room = (limits.stream_bytes, limits.session_bytes, limits.line_bytes)
        == (roomy.stream_bytes, roomy.session_bytes, roomy.line_bytes);
    let mut listens = history.sessions[session].requests.iter().filter(|&&no| {
        let request = &history.requests[no];
        matches!(request.ask, Ask::Listen(_))
            && request.is_acknowledged
            && !(request.is_answered || request.is_cancelled)
    });
    let to = match history.is_session(session) && history.is_initialized(session) {
        true => Addressee::Session(session),
        false => Addressee::Call(*listens.next_back()?),
    };
    let outlet = history.outlet(to).filter(|_| has_room && history.never_sheds())?;
    history.is_healthy(outlet).then_some((outlet, to))
}
