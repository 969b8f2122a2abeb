//! What a principal may use is there: a server in trouble costs only its own tools.
//!
//! A gateway that refused everything would keep every other promise.

use serde_json::Value;

use crate::sim::check::{Checker, Verdict, ensure};
use crate::sim::fact::Fact;
use crate::sim::gateway::goods::{LASTING_TOOLS, Mark, PROMPTS, Thing, marks_in};
use crate::sim::gateway::plan::{at, name_of};
use crate::sim::history::{History, RequestNo};
use crate::sim::script::{Ask, Kind};

/// The codes of a name that is unknown, of a method and of a resource.
const UNKNOWN: [i64; 3] = [-32602, -32601, -32002];

#[derive(Debug)]
pub(super) struct Supply;

impl Checker for Supply {
    fn name(&self) -> &'static str {
        "supply"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        let Fact::Heard { message, answers: Some(request), .. } = *fact else { return Ok(()) };
        match message.get("result") {
            Some(result) if result.get("nextCursor").is_none() => {
                check_list(result, request, history)
            }
            Some(_) => Ok(()),
            None => check_refusal(&message["error"], request, history),
        }
    }
}

fn check_list(result: &Value, request: RequestNo, history: &History) -> Verdict {
    let record = &history.requests[request];
    let things: Vec<_> = match record.ask {
        Ask::List => (0..LASTING_TOOLS).map(Thing::Tool).collect(),
        Ask::ListOf(Kind::Prompts) => (0..PROMPTS).map(Thing::Prompt).collect(),
        Ask::ListOf(_) => vec![Thing::Resource],
        _ => return Ok(()),
    };
    let (text, who) = (result.to_string(), history.principal_of(record.session));
    let given: Vec<_> = marks_in(&text).collect();
    for place in history.places_of(record.session).filter(|&it| history.is_sure_of(it, request)) {
        for &thing in things.iter().filter(|&&thing| history.plan().allows(who, place, thing)) {
            ensure!(
                given.contains(&Mark { place, thing }),
                "the list of request {request} lacks {thing:?} of {}",
                name_of(place)
            );
            let mut others = history.places_of(record.session);
            history.reach(match others.any(|other| history.servers[other].is_troubled) {
                true => "listed beside a server in trouble",
                false => "list complete",
            });
        }
    }
    Ok(())
}

fn check_refusal(error: &Value, request: RequestNo, history: &History) -> Verdict {
    let record = &history.requests[request];
    let is_unknown = error["code"].as_i64().is_some_and(|code| UNKNOWN.contains(&code));
    // A retry or a task may have run out, and a subscription is not for every era.
    let is_plain = matches!(record.ask, Ask::Tool | Ask::Use(_)) && record.origin == request;
    let Some(target) = record.target.as_ref().filter(|_| is_unknown && is_plain) else {
        return Ok(());
    };
    let mut places = history.places_of(record.session);
    let Some(place) = places.find(|&place| at(place).0 == target.server) else { return Ok(()) };
    if !history.plan().allows(history.principal_of(record.session), place, target.thing) {
        history.reach("hidden thing refused");
        return Ok(());
    }
    let is_lasting = !matches!(target.thing, Thing::Tool(tool) if tool >= LASTING_TOOLS);
    ensure!(
        !(is_lasting && target.is_well_named && history.is_sure_of(place, request))
            || record.is_trespass,
        "request {request} may use {}, and was told {error}",
        target.name
    );
    Ok(())
}
