//! No child is sent what its sender may not use, and a personal child hears from its owner alone.

use serde_json::Value;

use super::request_in;
use crate::sim::check::{Checker, Verdict, ensure};
use crate::sim::fact::Fact;
use crate::sim::gateway::goods::{Mark, Thing, thing_asked};
use crate::sim::gateway::plan::{at, name_of};
use crate::sim::history::{History, SessionNo, named_in};

#[derive(Debug)]
pub(super) struct Reach;

impl Checker for Reach {
    fn name(&self) -> &'static str {
        "reach"
    }

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict {
        let Fact::Read { child, method, params } = *fact else { return Ok(()) };
        let place = history.spawned[child].mount;
        let server = name_of(place);
        if let Some(session) = client_named_in(params) {
            let (mark, epoch) =
                (Mark { place, thing: Thing::Server }, history.sessions[session].epoch);
            ensure!(
                history.was_allowed(session, mark, epoch),
                "{server} was sent {method} for session {session}, which may use nothing of it"
            );
        }
        let Some(request) = request_in(method, params) else { return Ok(()) };
        let record = &history.requests[request];
        // A name that no server has can be sent only by one who may use every name.
        let thing = thing_asked(method, params).unwrap_or(Thing::Server);
        ensure!(
            history.was_allowed(record.session, Mark { place, thing }, history.epoch_of(request)),
            "{server} was sent request {request} of principal {:?}, who may not use its {thing:?}",
            history.principal_of(record.session)
        );
        if at(place).1.is_some() {
            history.reach("personal child called");
        }
        Ok(())
    }
}

fn client_named_in(params: &Value) -> Option<SessionNo> {
    let info =
        params.get("clientInfo").or(params["_meta"].get("io.modelcontextprotocol/clientInfo"));
    named_in(info?["name"].as_str()?)
}
