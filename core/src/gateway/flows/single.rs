//! A call to one server's own route, from a client that may not use all of that server.

use super::find::{self, Reference};
use super::{Parts, Served, Turn, lists};
use crate::endpoint::{Address, Call, Reach};
use crate::gateway::listing::Catalog;
use crate::gateway::servers::Access;
use crate::mcp::{Method, Topic};
use crate::wire::{Field, Json, RpcError};

pub(super) fn serve(parts: &mut Parts, turn: &mut Turn, call: &Call, access: Access) -> Served {
    match Catalog::asked_by(call.kind(), call.method()) {
        Some(catalog) if access.hides(catalog) => lists::serve(parts, turn, call, catalog),
        Some(_) => Served::Passed(call.clone()),
        None if call.kind() == Method::Listen && access.reach != Reach::All => {
            listen(parts, call, access).unwrap_or_else(Served::Refused)
        }
        None => {
            check(parts, turn, call, access).err().unwrap_or_else(|| Served::Passed(call.clone()))
        }
    }
}

fn check(parts: &mut Parts, turn: &mut Turn, call: &Call, access: Access) -> Result<(), Served> {
    let params = &call.params().unwrap_or(Json::empty());
    let (has_any, has_all) = (access.reach != Reach::Nothing, access.reach == Reach::All);
    let name = call.name().unwrap_or_default();
    let mut look_up = |catalog, name: &str| {
        if access.hides(catalog) {
            find::named(parts, turn, catalog, name)?;
        }
        Ok(())
    };
    let missing = |uri: &str| Err(Served::Refused(RpcError::resource_not_found(uri)));
    match call.kind() {
        Method::CallTool => {
            find::check_only_one(params, "name")?;
            look_up(Catalog::TOOLS, &name)?;
            let serial = parts.state.next_serial();
            if let Some(server) = parts.servers.at_mount(call.mount())
                && let Some(slot) = parts.state.views.slot_mut(turn.view, server.mount)
            {
                slot.last_call = serial;
            }
            Ok(())
        }
        Method::GetPrompt => {
            find::check_only_one(params, "name").and_then(|()| look_up(Catalog::PROMPTS, &name))
        }
        Method::Complete if access.hides_prompts => match Reference::read(params)? {
            Reference::Prompt(name) => look_up(Catalog::PROMPTS, &name),
            Reference::Resource(uri) if !has_all => missing(&uri),
            Reference::Resource(_) => Ok(()),
        },
        Method::ReadResource | Method::Subscribe if !has_all => missing(&name),
        Method::Unsubscribe if !has_all => Err(Served::Answered(Json::empty())),
        Method::SetLevel if !has_any => Err(Served::Answered(Json::empty())),
        // A principal has only the tasks of its own calls.
        Method::Other if has_any && call.method() == "tasks/result" => Ok(()),
        kind if !has_any || (kind == Method::Other && !access.allows_unknown(call.method())) => {
            Err(Served::Refused(RpcError::method_not_found(call.method())))
        }
        _ => Ok(()),
    }
}

/// Passes on a listen without its resources.
fn listen(parts: &mut Parts, call: &Call, access: Access) -> Result<Served, RpcError> {
    if access.reach == Reach::Nothing {
        return Err(RpcError::method_not_found(call.method()));
    }
    let topics = parts.endpoint.requested_topics(call)?;
    let filter = Topic::filter(topics.iter().filter(|topic| !matches!(topic, Topic::Resource(_))));
    let params =
        call.params().unwrap_or(Json::empty()).with(&[("notifications", Some(filter.as_str()))]);
    let message = call.message().with(Field::Params, params.as_str())?;
    let to = Address { mount: call.mount(), session: None, is_merged: false };
    Ok(parts.endpoint.route_call(call, to, message).map_or(Served::Kept, Served::Passed))
}
