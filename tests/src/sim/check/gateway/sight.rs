//! No client is sent anything of what its principal may not use: not even a server's name.
//!
//! What was on its way at a reload may be of either plan. What is asked for after it is of the new.

use std::collections::BTreeMap;

use serde_json::Value;

use super::news::keeps_old_child;
use crate::sim::check::{Checker, Verdict, ensure};
use crate::sim::fact::Fact;
use crate::sim::gateway::goods::{Mark, Thing, marks_in};
use crate::sim::gateway::plan::{MERGED, PRINCIPALS, SERVERS, at, name_of, place};
use crate::sim::gateway::record::{Epoch, untagged};
use crate::sim::history::{Addressee, ExchangeNo, History, Purpose, RequestNo, SessionNo, number};

#[derive(Debug, Default)]
pub(super) struct Sight {
    /// When each stream that was being read last had nothing on its way.
    drained: BTreeMap<ExchangeNo, Epoch>,
}

impl Checker for Sight {
    fn name(&self) -> &'static str {
        "sight"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        match *fact {
            Fact::Heard { exchange, message, answers } => {
                self.check_message(exchange, message, answers, history)?
            }
            Fact::Page { exchange, text } => {
                check_names(exchange, text, "", history.exchanges[exchange].epoch, history)?;
                history.reach("page looked at");
            }
            Fact::Quiet { .. } => {
                let streams = history.links.iter().filter_map(|link| link.pending.first());
                for &exchange in streams.filter(|&&exchange| history.is_healthy(exchange)) {
                    self.drained.insert(exchange, history.epoch());
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Sight {
    fn check_message(
        &self,
        exchange: ExchangeNo,
        message: &Value,
        answers: Option<RequestNo>,
        history: &History,
    ) -> Verdict {
        let session = history.exchanges[exchange].session;
        let note = number(&message["params"]["note"]).and_then(|note| history.notes.get(note));
        let about = match note.map(|note| note.to) {
            Some(Addressee::Call(request)) => Some(request),
            _ => answers,
        };
        let epoch = match about {
            Some(request) => history.epoch_of(request),
            None => *self.drained.get(&exchange).unwrap_or(&history.sessions[session].epoch),
        };
        let (text, who) = (message.to_string(), history.principal_of(session));
        for mark in marks_in(&text) {
            ensure!(
                history.was_allowed(session, mark, epoch)
                    || is_last_word(session, mark, epoch, history),
                "principal {who:?} was shown {:?} of {} on exchange {exchange}",
                mark.thing,
                name_of(mark.place)
            );
        }
        if message["method"] == "notifications/resources/updated" {
            let uri = message["params"]["uri"].as_str().unwrap_or_default();
            let may_hear = |place| {
                untagged(uri).is_none_or(|(_, server)| server == at(place).0)
                    && history.was_allowed(session, Mark { place, thing: Thing::Resource }, epoch)
            };
            // A server that was removed may go on while its calls finish.
            let is_open = history.plans_since(epoch).any(|plan| plan.principals.is_none());
            ensure!(
                is_open || (0..MERGED.into()).any(may_hear),
                "principal {who:?} was told that {uri} has changed"
            );
        }
        // An error may say again what its request said.
        let target = about.and_then(|request| history.requests[request].target.as_ref());
        check_names(exchange, &text, target.map_or("", |it| &it.name), epoch, history)
    }
}

/// A server that gives no list is shown with its last one, in which a tool may have been read-only.
fn is_last_word(session: SessionNo, mark: Mark, epoch: Epoch, history: &History) -> bool {
    let (server, who) = (at(mark.place).0, history.principal_of(session));
    let may_be_late = history.servers.iter().any(|server| server.is_troubled)
        || history.gateway.has_lagged
        || keeps_old_child(session, history)
        || history.was_crowded()
        || history.is_stopping;
    let editions =
        history.plans_since(0).filter_map(|it| Some(it.entries[server].as_ref()?.edition));
    may_be_late
        && editions.into_iter().any(|edition| {
            history.plans_since(epoch).cloned().any(|mut plan| {
                plan.entries[server].iter_mut().for_each(|entry| entry.edition = edition);
                plan.allows(who, mark.place, mark.thing)
            })
        })
}

/// A text may name only the servers that its reader may know of, or has itself named in `said`.
fn check_names(
    exchange: ExchangeNo,
    text: &str,
    said: &str,
    epoch: Epoch,
    history: &History,
) -> Verdict {
    let (who, route) = history.identity(history.exchanges[exchange].client);
    let is_page = matches!(history.exchanges[exchange].purpose, Purpose::Look(_));
    let text = if said.is_empty() { text.into() } else { text.replace(said, "") };
    let line_with = |word: &str| text.lines().find(|line| line.contains(word)).unwrap_or_default();
    for (server, name) in SERVERS.iter().enumerate() {
        let is_known = |server: usize| {
            let mut plans = history.plans_since(epoch);
            plans.any(|plan| {
                plan.principals.is_none()
                    || plan.allows(who, plan.place_for(who, server), Thing::Server)
            })
        };
        // One name begins with another, and a merged name may look like a server's.
        let alike = (0..SERVERS.len()).filter(|&other| SERVERS[other][..4] == name[..4]);
        let is_own_route = route != MERGED && alike.clone().any(|it| it == at(route.into()).0);
        ensure!(
            !text.contains(name) || alike.into_iter().any(is_known) || (is_own_route && !is_page),
            "principal {who:?} was told of {name} on exchange {exchange}: {}",
            line_with(name)
        );
        for owner in (0..PRINCIPALS as u8).filter(|&owner| Some(owner) != who) {
            let copy = name_of(place(server, Some(owner)));
            ensure!(
                !text.contains(&copy),
                "principal {who:?} was told of {copy}: {}",
                line_with(&copy)
            );
        }
    }
    Ok(())
}
