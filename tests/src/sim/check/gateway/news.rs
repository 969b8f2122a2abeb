//! A client that is listening is told when its list is out of date: by a reload, or by its child.
//! One that has subscribed to a resource is told of its changes.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::sim::check::{Checker, Verdict, ensure};
use crate::sim::fact::Fact;
use crate::sim::gateway::goods::{LASTING_TOOLS, Mark, Thing};
use crate::sim::gateway::plan::at;
use crate::sim::gateway::record::{named_items, untagged};
use crate::sim::history::{Addressee, ExchangeNo, History, Request, RequestNo, SessionNo};
use crate::sim::script::Ask;
use crate::sim::servers::ChildNo;

#[derive(Debug, Default)]
pub(super) struct News {
    /// The request for the tools that each session holds, and those, unless it was told of a change.
    held: BTreeMap<SessionNo, (RequestNo, Vec<Mark>)>,
    /// For each session, the first request that was sent after it was last told.
    told: BTreeMap<SessionNo, RequestNo>,
    /// The listens whose acknowledgement has their resource.
    granted: Vec<RequestNo>,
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
                    Some("notifications/subscriptions/acknowledged") => {
                        self.granted.extend(granted_by(&message["params"], exchange, history));
                        return Ok(());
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
                    if is_outdated(session, &tools, history) && !keeps_old_child(session, history) {
                        self.owed.extend(outlet(session, history).map(|outlet| (outlet, None)));
                    }
                }
            }
            Fact::Announced { child, resource } if history.spawned[child].retired_at.is_none() => {
                match resource {
                    Some(resource) => {
                        self.owe_resource(history.spawned[child].mount, resource, history)
                    }
                    None => self.owe_tools(child, history),
                }
            }
            Fact::NewProcess(_) => *self = Self::default(),
            Fact::Quiet { .. } => {
                for (exchange, topic) in self.owed.drain(..) {
                    let session = history.exchanges[exchange].session;
                    ensure!(
                        !history.is_healthy(exchange) || history.latest_steps.len() > 1,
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
    /// A child that a session has called has other tools now.
    fn owe_tools(&mut self, child: ChildNo, history: &History) {
        let place = history.spawned[child].mount;
        // At `idle_stop` a child ends. A server with no sessions only loses its listener.
        let may_rest = |call: &Request| {
            history.spawned[child].is_sessionless()
                && history.now.since(call.sent) >= history.servers[place].settings.idle_stop
        };
        for (no, record) in history.requests.iter().enumerate() {
            let (session, who) = (record.session, history.principal_of(record.session));
            if (record.ask, record.child, record.has_result) == (Ask::Tool, Some(child), true)
                && self.held.contains_key(&session)
                && !may_rest(record)
                && history.is_sure_of(place, no)
                && history.plan().allows(who, place, Thing::Tool(LASTING_TOOLS))
            {
                self.owed.extend(outlet(session, history).map(|outlet| (outlet, None)));
            }
        }
    }

    /// A subscription outlasts reloads and restarts, as long as it is allowed.
    fn owe_resource(&mut self, place: usize, resource: u8, history: &History) {
        for (no, record) in history.requests.iter().enumerate() {
            let (session, who) = (record.session, history.principal_of(record.session));
            let is_undone =
                |&it: &RequestNo| history.requests[it].ask == Ask::Unsubscribe(resource);
            let outlet = match record.ask {
                Ask::Subscribe(wanted) if wanted == resource && record.has_result => {
                    let is_kept = !history.sessions[session].requests.iter().any(is_undone);
                    outlet(session, history).filter(|_| is_kept)
                }
                Ask::Listen(wanted) if wanted == resource && self.granted.contains(&no) => {
                    let is_kept = !(record.is_answered || record.is_cancelled);
                    history.outlet(Addressee::Call(no)).filter(|_| is_kept)
                }
                _ => None,
            };
            let is_about_it = (record.target.as_ref())
                .is_some_and(|target| target.is_well_named && target.server == at(place).0);
            // The state of a `stateful` server includes its subscriptions.
            let has_lasted = history.plans_since(record.epoch).all(|plan| {
                let entry = plan.entries[at(place).0].as_ref();
                plan.allows(who, place, Thing::Resource)
                    && (record.epoch == history.epoch()
                        || entry.is_some_and(|it| !it.settings.stateful))
            });
            if is_about_it && has_lasted && history.is_well(place) {
                self.owed.extend(outlet.map(|outlet| (outlet, Some((at(place).0, resource)))));
            }
        }
    }
}

pub fn granted_by(params: &Value, exchange: ExchangeNo, history: &History) -> Option<RequestNo> {
    let id = params["_meta"]["io.modelcontextprotocol/subscriptionId"].to_string();
    let uris = params["notifications"]["resourceSubscriptions"].as_array()?;
    history.sessions[history.exchanges[exchange].session].requests.iter().copied().find(|&no| {
        let record = &history.requests[no];
        (history.reply_stream(no), &record.id) == (exchange, &id)
            && record.target.as_ref().is_some_and(|it| uris.iter().any(|uri| *uri == it.name))
    })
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
    let is_taken =
        |it: &Mark| old.allows(who, it.place, it.thing) && !plan.allows(who, it.place, it.thing);
    tools.iter().any(is_taken) || history.places_of(session).any(is_new)
}

/// A session keeps the old child of a `stateful` server while a call runs, and is told when it goes.
pub(super) fn keeps_old_child(session: SessionNo, history: &History) -> bool {
    let running = history.sessions[session].requests.iter().map(|&no| &history.requests[no]);
    running.filter(|record| !record.is_answered).filter_map(|record| record.child).any(|child| {
        let child = &history.spawned[child];
        child.server.settings.stateful && child.retired_at.is_some() && !child.is_stopped
    })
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
