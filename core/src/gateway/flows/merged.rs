//! A call to the merged mount: the gateway answers it, or has it routed.

use super::gather::need_greeting;
use super::{Parts, Served, Turn, listen, lists, route, subscriptions};
use crate::endpoint::{Call, Reach, sessions_only};
use crate::gateway::greeting;
use crate::gateway::listing::Catalog;
use crate::gateway::servers::Server;
use crate::mcp::{Method, stateless};
use crate::util::prelude::*;
use crate::wire::{Json, RpcError, RpcResult};

/// No limit refuses a client whose capabilities and `clientInfo` are this short.
const COMMON_PEER_BYTES: usize = 4096;

pub(super) fn serve(parts: &mut Parts, turn: &mut Turn, call: &Call) -> Served {
    if let Err(error) = check_room_for_peer(parts, call) {
        return Served::Refused(error);
    }
    match call.kind() {
        Method::Initialize | Method::Discover => greet(parts, turn, call),
        Method::Listen => listen::serve(parts, turn, call),
        Method::SetLevel => {
            for key in parts.state.views.servers_of(turn.view) {
                subscriptions::pass_log_level(parts, turn, key);
            }
            Served::Answered(Json::empty())
        }
        kind => match Catalog::asked_by(kind, call.method()) {
            Some(Catalog::Tasks) if call.session().is_none() => {
                Served::Refused(RpcError::method_not_found(call.method()))
            }
            Some(catalog) => lists::serve(parts, turn, call, catalog),
            None => route::serve(parts, turn, call),
        },
    }
}

/// Each server gets a copy of what a client says of itself.
fn check_room_for_peer(parts: &Parts, call: &Call) -> RpcResult {
    let (length, limit) = (call.peer().len(), parts.endpoint.config().limits.session_bytes);
    if length > COMMON_PEER_BYTES && length.saturating_mul(parts.servers.iter().len()) > limit / 4 {
        return Err(RpcError::past_size(413, "session_bytes", limit));
    }
    Ok(())
}

fn greet(parts: &mut Parts, turn: &mut Turn, call: &Call) -> Served {
    let needs_session = |server: &Server| {
        server.access(&turn.rule).reach != Reach::Nothing
            && parts.endpoint.keeps_sessions(server.mount)
    };
    // A client of both eras then sends `initialize`.
    if call.kind() == Method::Discover && parts.servers.iter().any(needs_session) {
        return Served::Refused(sessions_only());
    }
    let servers = parts.visible(turn);
    for server in &servers {
        need_greeting(parts, turn, server);
        // A session with only some of its servers would look as if it were whole.
        if let Some(slot) = parts.state.views.slot(turn.view, server.mount)
            && let Some(error) = slot.hello.error.as_deref()
            && error.refusal().is_some_and(|refusal| refusal.reason == "sessions")
        {
            return Served::Refused(error.clone());
        }
    }
    if !turn.awaited.is_empty() && !turn.is_out_of_time {
        return Served::Later;
    }
    let mut greetings = Vec::new();
    for server in servers {
        let Some(slot) = parts.state.views.slot_mut(turn.view, server.mount) else { continue };
        let Some(said) = slot.greeting.clone() else { continue };
        if slot.session.is_some() {
            slot.greeting = Some(greeting::brief(&said));
        }
        greetings.push((&*server.entry.name, said));
    }
    let result = greeting::merge(call.peer().version(), &greetings);
    Served::Answered(if call.is_stateless() {
        stateless::complete_result(call.kind(), result)
    } else {
        result
    })
}
