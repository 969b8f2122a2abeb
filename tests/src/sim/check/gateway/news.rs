//! A client that is listening is told when its list is out of date: by a reload, or by its child.
//! One that has subscribed to a resource is told of its changes.

use std::collections::BTreeMap;

use crate::sim::check::{Checker, Verdict, ensure};
use crate::sim::fact::Fact;
use crate::sim::gateway::goods::{LASTING_TOOLS, Mark, Thing};
use crate::sim::gateway::plan::at;
use crate::sim::gateway::record::{named_items, untagged};
use crate::sim::history::{Addressee, ExchangeNo, History, RequestNo, SessionNo};
use crate::sim::script::Ask;
use crate::sim::servers::ChildNo;

#[derive(Debug, Default)]
pub(super) struct News {
    /// The request for the tools that each session holds, and those, unless it was told of a change.
    held: BTreeMap<SessionNo, (RequestNo, Vec<Mark>)>,
    /// For each session, the first request that was sent after it was last told.
    told: BTreeMap<SessionNo, RequestNo>,
    /// What must arrive before the loop sleeps, and where: the tools, or a server's resource.
    owed: Vec<(ExchangeNo, Option<(usize, u8)>)>,
}

impl Checker for News {
    fn name(&self) -> &'static str {
        "news"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        match *fact {
            Fact::Heard { message, answers: Some(request), .. } => {
                let (record, result) = (&history.requests[request], &message["result"]);
                let is_whole = result["tools"].is_array() && result.get("nextCursor").is_none();
                let is_news = self.told.get(&record.session).is_none_or(|&first| first <= request);
                if is_whole && is_news && record.epoch == history.epoch() {
                    let tools = named_items(result).map(|(_, mark)| mark).collect();
                    self.held.insert(record.session, (request, tools));
                }
            }
            Fact::Heard { exchange, message, .. } => {
                let session = history.exchanges[exchange].session;
                let topic = match message["method"].as_str() {
                    Some("notifications/tools/list_changed") => {
                        self.held.remove(&session);
                        self.told.insert(session, history.requests.len());
                        None
                    }
                    Some("notifications/resources/updated") => {
                        let uri = message["params"]["uri"].as_str().unwrap_or_default();
                        let (own, server) =
                            untagged(uri).unwrap_or((uri, at(history.mount_of(session)).0));
                        Some((server, own.trim_start_matches("res:").parse().unwrap_or(u8::MAX)))
                    }
                    _ => return Ok(()),
                };
                if self.owed.contains(&(exchange, topic)) {
                    history.reach(if topic.is_some() {
                        "told of a resource"
                    } else {
                        "told of new tools"
                    });
                }
                self.owed.retain(|&owed| owed != (exchange, topic));
            }
            Fact::Adopted => {
                for (session, (_, tools)) in std::mem::take(&mut self.held) {
                    if is_outdated(session, &tools, history) {
                        self.owed.extend(outlet(session, history).map(|outlet| (outlet, None)));
                    }
                }
            }
            Fact::Announced { child, resource } => self.take_announcement(child, resource, history),
            Fact::NewProcess(_) => *self = Self::default(),
            Fact::Quiet { .. } => {
                for (exchange, topic) in self.owed.drain(..) {
                    let session = history.exchanges[exchange].session;
                    ensure!(
                        outlet(session, history) != Some(exchange)
                            || history.latest_steps.len() > 1,
                        "session {session} was not told of a change to {topic:?}"
                    );
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl News {
    fn take_announcement(&mut self, child: ChildNo, resource: Option<u8>, history: &History) {
        let (spawned, plan) = (&history.spawned[child], history.plan());
        for (no, record) in history.requests.iter().enumerate() {
            let (session, place) = (record.session, spawned.mount);
            let is_served = record.child == Some(child) && record.has_result;
            if !is_served || spawned.retired_at.is_some() || !history.is_sure_of(place, no) {
                continue;
            }
            let topic = match (record.ask, resource) {
                (Ask::Subscribe(wanted), Some(resource)) if wanted == resource => {
                    let mut requests = history.sessions[session].requests.iter();
                    if requests.any(|&it| history.requests[it].ask == Ask::Unsubscribe(resource)) {
                        continue;
                    }
                    Some((at(place).0, resource))
                }
                (Ask::Tool, None) if self.held.contains_key(&session) => None,
                _ => continue,
            };
            let is_named = record.target.as_ref().is_some_and(|target| target.is_well_named);
            let thing = if topic.is_some() { Thing::Resource } else { Thing::Tool(LASTING_TOOLS) };
            if is_named && plan.allows(history.principal_of(session), place, thing) {
                self.owed.extend(outlet(session, history).map(|outlet| (outlet, topic)));
            }
        }
    }
}

/// Whether the plan that has just come takes one of these tools away, or gives a server anew.
fn is_outdated(session: SessionNo, tools: &[Mark], history: &History) -> bool {
    let (plan, who) = (history.plan(), history.principal_of(session));
    let old = &history.gateway.plans[history.epoch() - 1];
    let is_new = |place| {
        let mut things = (0..LASTING_TOOLS).map(Thing::Tool);
        things.any(|thing| plan.allows(who, place, thing) && !old.allows(who, place, thing))
            && history.servers.iter().all(|server| !server.is_troubled)
            && !history.was_crowded()
    };
    tools.iter().any(|mark| !plan.allows(who, mark.place, mark.thing))
        || history.places_of(session).any(is_new)
}

/// Where a session's client is reading its notices.
fn outlet(session: SessionNo, history: &History) -> Option<ExchangeNo> {
    let record = &history.sessions[session];
    let is_open = history.is_session(session)
        && history.is_initialized(session)
        && !(record.is_closed || record.is_ended_by_reload || history.is_stopping)
        && history.never_sheds();
    history.outlet(Addressee::Session(session)).filter(|&it| is_open && history.is_healthy(it))
}
