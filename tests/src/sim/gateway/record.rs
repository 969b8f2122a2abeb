//! The gateway's part of the history: which plan was in force when, and the names that clients know.

use std::collections::BTreeMap;
use std::time::Duration;

use mcploop_core::{Limits, Time};
use serde_json::Value;

use super::goods::{LASTING_TOOLS, Mark, PROMPTS, TEMPLATE, TOOLS, Thing, marks_in};
use super::plan::{Aim, MERGED, Plan, SERVERS, Spelling, at};
use crate::sim::history::{ClientNo, History, RequestNo, SessionNo};
use crate::sim::script::{Ask, Use};

/// Counts the plans that have been adopted.
pub(in crate::sim) type Epoch = usize;

#[derive(Debug, Default)]
pub(in crate::sim) struct Record {
    /// One for each epoch. Without a gateway there is none.
    pub plans: Vec<Plan>,
    /// The merged name under which each tool and prompt of each server was last listed.
    pub listed: BTreeMap<(usize, Thing), String>,
    /// Time has passed while the host had work left, so a prompt server may have seemed late.
    pub has_lagged: bool,
    /// Each time that the host woke after the gateway's deadline, and by how much.
    pub overslept: Vec<(Time, Duration)>,
}

/// What a request is meant to reach.
#[derive(Clone, Debug)]
pub(in crate::sim) struct Target {
    pub server: usize,
    pub thing: Thing,
    /// The name or URI that it gives.
    pub name: String,
    /// It is named as the present plan has it, so it must be found.
    pub is_well_named: bool,
    pub is_disguised: bool,
}

impl History {
    pub fn has_gateway(&self) -> bool {
        !self.gateway.plans.is_empty()
    }

    pub fn epoch(&self) -> Epoch {
        self.gateway.plans.len().saturating_sub(1)
    }

    pub fn plan(&self) -> &Plan {
        &self.gateway.plans[self.epoch()]
    }

    /// The plans that may have ruled on something that began in an epoch.
    pub fn plans_since(&self, epoch: Epoch) -> impl Iterator<Item = &Plan> {
        self.gateway.plans[epoch..].iter()
    }

    /// The first epoch whose plan may rule on a request. A retry is judged anew, but where there are
    /// no rights to lose it may finish its call at a server that was removed. One that is still allowed
    /// finishes on the copy where it began, if its principal has been given another since.
    pub fn epoch_of(&self, request: RequestNo) -> Epoch {
        let record = &self.requests[request];
        let is_removed = |plan: &Plan| {
            let target = record.target.as_ref();
            plan.principals.is_none() && target.is_some_and(|it| plan.entries[it.server].is_none())
        };
        let who = self.principal_of(record.session);
        let has_moved = |plan: &Plan| {
            let Some(Target { server, thing, .. }) = record.target else { return false };
            let first = &self.gateway.plans[self.requests[record.origin].epoch];
            let place = plan.place_for(who, server);
            record.origin != request
                && place != first.place_for(who, server)
                && plan.allows(who, place, thing)
        };
        let goes_on = self.plans_since(record.epoch).any(|it| is_removed(it) || has_moved(it));
        if goes_on { self.requests[record.origin].epoch } else { record.epoch }
    }

    pub fn principal_of(&self, session: SessionNo) -> Option<u8> {
        self.identity(self.sessions[session].client).0
    }

    pub fn is_merged(&self, session: SessionNo) -> bool {
        self.has_gateway() && self.mount_of(session) == usize::from(MERGED)
    }

    /// Whether a plan since `epoch` has let a session's principal have a thing, on its route.
    pub fn was_allowed(&self, session: SessionNo, mark: Mark, epoch: Epoch) -> bool {
        let who = self.principal_of(session);
        (self.is_merged(session) || at(self.mount_of(session)).0 == at(mark.place).0)
            && self.plans_since(epoch).any(|plan| plan.allows(who, mark.place, mark.thing))
    }

    /// The places that serve a session now, whatever it may use of them.
    pub fn places_of(&self, session: SessionNo) -> impl Iterator<Item = usize> {
        let (plan, who) = (self.plan(), self.principal_of(session));
        let is_on_route =
            move |&it: &usize| self.is_merged(session) || self.mount_of(session) == it;
        let is_served = move |&server: &usize| {
            plan.entries[server].as_ref().is_some_and(|entry| {
                !entry.settings.stateful
                    || (self.is_session(session) && self.is_initialized(session))
            })
        };
        (0..SERVERS.len())
            .filter(is_on_route)
            .filter(is_served)
            .map(move |it| plan.place_for(who, it))
    }

    /// Whether nothing could keep the server at a place from answering a request at once.
    pub fn is_sure_of(&self, place: usize, request: RequestNo) -> bool {
        let record = &self.requests[request];
        record.epoch == self.epoch()
            && self.exchanges[record.carrier].process == self.process
            && self.is_well(place)
    }

    /// Whether nothing has ever held that server up.
    pub fn is_well(&self, place: usize) -> bool {
        let may_wait_to_start = self.servers.iter().any(|server| server.is_troubled)
            && self.bridge.as_ref().is_some_and(|it| it.max_starting < it.max_children);
        let is_host_busy =
            may_wait_to_start || self.gateway.has_lagged || self.is_stopping || self.is_setting_up;
        !(self.servers[place].is_troubled || is_host_busy)
            && self.config.limits.session_bytes == Limits::default().session_bytes
            && !(self.was_crowded() || self.may_break_children())
            && self.spawned.iter().all(|child| child.mount != place || !child.has_waited)
    }

    /// What a client sends to reach its aim. `None` without a gateway, or if `ask` needs no aim.
    pub fn target(&self, client: ClientNo, ask: Ask, aim: Aim) -> Option<Target> {
        let (plan, route) = (self.gateway.plans.last()?, self.identity(client).1);
        let server = if route == MERGED { aim.server.into() } else { at(route.into()).0 };
        let item = usize::from(aim.item) % TOOLS.len();
        let is_foreign = aim.spelling == Spelling::Foreign;
        let is_merged = (route == MERGED) != is_foreign;
        let uri = |uri: &str| match is_merged {
            true => format!("{uri}#mcp-server={}", SERVERS[server]),
            false => uri.into(),
        };
        let (thing, name) = match ask {
            Ask::Tool => (Thing::Tool(item), String::new()),
            Ask::Use(Use::Prompt | Use::CompletePrompt) => {
                (Thing::Prompt(item % PROMPTS), String::new())
            }
            Ask::Use(Use::Read) => (Thing::Resource, uri(["res:0", "doc://7"][item % 2])),
            Ask::Use(Use::CompleteTemplate) => (Thing::Resource, uri(TEMPLATE)),
            Ask::Subscribe(resource) | Ask::Unsubscribe(resource) | Ask::Listen(resource) => {
                (Thing::Resource, uri(&format!("res:{resource}")))
            }
            _ => return None,
        };
        let known = &self.gateway;
        let (name, is_known) = match thing {
            Thing::Tool(item) | Thing::Prompt(item) if !is_merged => (TOOLS[item].into(), true),
            Thing::Tool(item) | Thing::Prompt(item) => {
                let plain = plan.plain_name(server, item);
                let name = known.listed.get(&(server, thing)).unwrap_or(&plain).clone();
                // Another principal's list has other collisions.
                (name.clone(), name == plain && plan.has_plain_name(server, thing))
            }
            _ => (name, true),
        };
        let is_disguised = aim.spelling == Spelling::Disguised;
        Some(Target { server, thing, name, is_well_named: is_known && !is_foreign, is_disguised })
    }

    /// The first aim from this one on that is at a tool which the client may use.
    pub fn modest(&self, client: ClientNo, aim: Aim) -> Aim {
        let Some(plan) = self.gateway.plans.last() else { return aim };
        let who = self.identity(client).0;
        let from =
            |first: u8, count: usize| (0..count as u8).map(move |it| (first + it) % count as u8);
        let aims = from(aim.server, SERVERS.len()).flat_map(|server| {
            from(aim.item, LASTING_TOOLS).map(move |item| Aim { server, item, ..aim })
        });
        let allowed = aims.filter_map(|aim| {
            let Target { server, thing, .. } = self.target(client, Ask::Tool, aim)?;
            let is_stateful = plan.entries[server].as_ref()?.settings.stateful;
            let is_allowed = plan.allows(who, plan.place_for(who, server), thing)
                && !(is_stateful && self.profiles[client].version.is_stateless());
            is_allowed.then(|| (aim, plan.has_plain_name(server, thing)))
        });
        // Any other name must be learnt from a list first.
        allowed.min_by_key(|&(_, is_plain)| !is_plain).map_or(aim, |(aim, _)| aim)
    }

    /// Every client learns what one has been shown, as it would from a colleague.
    pub fn learn_names(&mut self, session: SessionNo, result: &Value) {
        if self.is_merged(session) {
            for (name, mark) in named_items(result) {
                self.gateway.listed.insert((at(mark.place).0, mark.thing), name.into());
            }
        }
    }
}

/// The tools or prompts of a list.
pub(in crate::sim) fn named_items(result: &Value) -> impl Iterator<Item = (&str, Mark)> {
    let items = ["tools", "prompts"].into_iter().filter_map(|key| result[key].as_array()).flatten();
    items.filter_map(|item| {
        Some((item["name"].as_str()?, marks_in(item["description"].as_str()?).next()?))
    })
}

/// A merged URI as its server has it, and that server.
pub(in crate::sim) fn untagged(uri: &str) -> Option<(&str, usize)> {
    let (own, tag) = uri.split_once("#mcp-server=")?;
    Some((own, SERVERS.iter().position(|&name| name == tag)?))
}
