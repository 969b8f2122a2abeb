//! A request reaches the server that its name stands for, under that server's own name for it. What
//! comes back is named so that it leads there again.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::request_in;
use crate::sim::check::{Checker, Verdict, ensure};
use crate::sim::fact::Fact;
use crate::sim::gateway::goods::{TOOLS, Thing, marks_in, thing_asked};
use crate::sim::gateway::plan::{at, name_of};
use crate::sim::gateway::record::{named_items, untagged};
use crate::sim::gateway::rules::unhashed;
use crate::sim::history::{History, RequestNo};

#[derive(Debug, Default)]
pub(super) struct Routing {
    /// The server and item of each name with a hash, which stands for nothing else, ever.
    hashed: BTreeMap<String, (usize, usize)>,
}

impl Checker for Routing {
    fn name(&self) -> &'static str {
        "routing"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        match *fact {
            Fact::Read { child, method, params }
                if let Some(request) = request_in(method, params) =>
            {
                self.check_arrival(history.spawned[child].mount, method, params, request, history)
            }
            Fact::Heard { message, answers: Some(request), .. } => {
                self.check_names(&message["result"], request, history)?;
                check_uris(&message["result"], request, history)
            }
            _ => Ok(()),
        }
    }
}

impl Routing {
    fn check_arrival(
        &self,
        place: usize,
        method: &str,
        params: &Value,
        request: RequestNo,
        history: &History,
    ) -> Verdict {
        let (record, server) = (&history.requests[request], at(place).0);
        let Some(target) = &record.target else { return Ok(()) };
        let (sent, is_merged) = (target.name.as_str(), history.is_merged(record.session));
        let holder = params.get("ref").unwrap_or(params);
        let got = holder["name"].as_str().or(holder["uri"].as_str()).unwrap_or_default();
        let is_right = match (target.thing, thing_asked(method, params)) {
            _ if let Some(id) = params["taskId"].as_str() => {
                let maker = history.requests[record.origin].child;
                let is_its_server =
                    maker.is_none_or(|it| at(history.spawned[it].mount).0 == server);
                !is_merged || record.is_trespass || is_its_server && !id.contains('#')
            }
            _ if !is_merged => got == sent,
            (Thing::Resource, _) => untagged(sent).unwrap_or((sent, server)) == (got, server),
            (_, Some(Thing::Tool(item) | Thing::Prompt(item))) => {
                history.plans_since(record.epoch).any(|plan| plan.may_name(server, item, sent))
                    && self.hashed.get(sent).is_none_or(|&it| it == (server, item))
            }
            _ => false,
        };
        ensure!(is_right, "request {request} for {sent} reached {} as {params}", name_of(place));
        if is_merged {
            history.reach(match target.thing {
                _ if params.get("taskId").is_some() => "task routed",
                Thing::Resource if untagged(sent).is_none() => "bare URI routed",
                Thing::Resource => "resource routed",
                Thing::Prompt(_) => "prompt routed",
                _ if unhashed(sent).is_some() => "hashed name routed",
                _ => "tool routed",
            });
        }
        Ok(())
    }

    fn check_names(&mut self, result: &Value, request: RequestNo, history: &History) -> Verdict {
        let (record, mut names) = (&history.requests[request], BTreeSet::new());
        for (name, mark) in named_items(result) {
            let (Thing::Tool(item) | Thing::Prompt(item)) = mark.thing else { continue };
            let server = at(mark.place).0;
            ensure!(names.insert(name), "request {request} was given {name} twice");
            let is_right = match history.is_merged(record.session) {
                true => history.plans_since(record.epoch).any(|it| it.may_name(server, item, name)),
                false => name == TOOLS[item],
            };
            ensure!(is_right, "{} of {} is listed as {name}", TOOLS[item], name_of(mark.place));
            if unhashed(name).is_some() {
                let first = *self.hashed.entry(name.into()).or_insert((server, item));
                ensure!(
                    first == (server, item),
                    "{name} stood for {first:?}, and now for {mark:?}"
                );
            }
        }
        Ok(())
    }
}

fn check_uris(result: &Value, request: RequestNo, history: &History) -> Verdict {
    let record = &history.requests[request];
    let is_merged = history.is_merged(record.session);
    ensure!(!is_merged || result.get("nextCursor").is_none(), "request {request} got a cursor");
    for key in ["resources", "resourceTemplates", "contents", "content"] {
        for item in result[key].as_array().into_iter().flatten() {
            let from = item["description"].as_str().or(result["from"].as_str()).unwrap_or_default();
            let uri = item["uri"].as_str().or(item["uriTemplate"].as_str());
            let (Some(uri), Some(mark)) = (uri, marks_in(from).next()) else { continue };
            let is_right = match is_merged {
                // A client knows a resource by the URI that it asked for.
                _ if key == "contents" => record.target.as_ref().is_some_and(|it| it.name == uri),
                true => untagged(uri).is_some_and(|(_, server)| server == at(mark.place).0),
                false => untagged(uri).is_none(),
            };
            ensure!(is_right, "request {request} was given {uri} by {}", name_of(mark.place));
        }
    }
    Ok(())
}
