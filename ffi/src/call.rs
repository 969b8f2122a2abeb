//! What the host can read of a call.

use std::mem::MaybeUninit;

use mcploop_core::{Grant, Json, SessionId, Time};

use crate::boundary::{NONE, Result, Status, Text, give, invalid};
use crate::server::{Server, enter};
use crate::waiting::{AnyReply, Waiting};

/// The JSON-RPC method, such as `tools/call` or one that was given to `mcploop_add_method`.
pub const MCPLOOP_FIELD_METHOD: u32 = 1;
/// The tool's name. Any other call has none.
pub const MCPLOOP_FIELD_TOOL: u32 = 2;
/// All the arguments, as the JSON object that was sent. Those of a template are its variables, and
/// those of a completion are what the user has given the others.
pub const MCPLOOP_FIELD_ARGUMENTS: u32 = 3;
/// Whose credential the client showed. Without authentication there is none.
pub const MCPLOOP_FIELD_PRINCIPAL: u32 = 4;
/// The protocol revision in use, such as `2026-07-28`.
pub const MCPLOOP_FIELD_REVISION: u32 = 5;
/// What is called or completed: the name of a tool or prompt, a resource's URI, or a template.
pub const MCPLOOP_FIELD_NAME: u32 = 6;
/// The request's `_meta`, as JSON.
pub const MCPLOOP_FIELD_META: u32 = 7;
/// The client's name and version by its own word, as JSON.
pub const MCPLOOP_FIELD_CLIENT: u32 = 8;
/// The capabilities that the client declared, as JSON.
pub const MCPLOOP_FIELD_CAPABILITIES: u32 = 9;
/// The scopes that `mcploop_allow` was given, separated by spaces.
pub const MCPLOOP_FIELD_SCOPES: u32 = 10;
/// The claims that `mcploop_allow` was given.
pub const MCPLOOP_FIELD_CLAIMS: u32 = 11;
/// The name of the argument that a completion is for.
pub const MCPLOOP_FIELD_COMPLETING: u32 = 12;
/// What the user has typed of that argument so far.
pub const MCPLOOP_FIELD_TYPED: u32 = 13;
/// The whole of the request's `params`, as JSON.
pub const MCPLOOP_FIELD_PARAMS: u32 = 14;

impl Waiting {
    fn field(&mut self, field: u32) -> Result<Option<Text>> {
        let Self { call, arguments, reply, loans, .. } = self;
        let completion = match reply {
            AnyReply::Completion(_, completion) => Some(&**completion),
            _ => None,
        };
        let mut lend_json = |json: Json| loans.lend(json.as_str());
        Ok(match field {
            MCPLOOP_FIELD_METHOD => Some(Text::lend(call.method())),
            MCPLOOP_FIELD_TOOL if call.method() != "tools/call" => None,
            MCPLOOP_FIELD_TOOL | MCPLOOP_FIELD_NAME => match completion {
                Some(completion) => completion.prompt().or(completion.template()).map(Text::lend),
                None => call.name().map(|name| loans.lend(name)),
            },
            MCPLOOP_FIELD_ARGUMENTS => Some(Text::lend(arguments.as_str())),
            MCPLOOP_FIELD_PRINCIPAL => call.peer().principal().map(Text::lend),
            MCPLOOP_FIELD_REVISION => Some(Text::lend(call.peer().version().as_str())),
            MCPLOOP_FIELD_PARAMS => call.params().map(lend_json),
            MCPLOOP_FIELD_META => call.meta().map(lend_json),
            MCPLOOP_FIELD_CLIENT => call.peer().info().map(lend_json),
            MCPLOOP_FIELD_CAPABILITIES => Some(lend_json(call.peer().capabilities())),
            MCPLOOP_FIELD_SCOPES => {
                call.grant().map(|grant| loans.lend(Vec::from_iter(grant.scope_names()).join(" ")))
            }
            MCPLOOP_FIELD_CLAIMS => {
                call.grant().and_then(Grant::claim_set).map(|claims| Text::lend(claims.as_str()))
            }
            MCPLOOP_FIELD_COMPLETING => completion.map(|it| Text::lend(it.argument())),
            MCPLOOP_FIELD_TYPED => completion.map(|it| Text::lend(it.value())),
            _ => return Err(invalid(format!("there is no field {field} in a call"))),
        })
    }
}

/// One `MCPLOOP_FIELD_*` of a call, or `MCPLOOP_NONE` if the call lacks it. The text is lent until
/// the call is answered or taken over, or `mcploop_poll` reports that it was cancelled.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_call_field(
    server: Option<&mut Server>,
    call: u64,
    field: u32,
    value: Option<&mut MaybeUninit<Text>>,
) -> Status {
    enter(server, |server| give(value, || server.state.calls.get(call)?.field(field)?.ok_or(NONE)))
}

/// The first value of an HTTP header of a call's request, lent like a field. `name` may be in any
/// case. `MCPLOOP_NONE` if it is absent or not UTF-8, and always on `MCPLOOP_WIRE_LINES`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_call_header(
    server: Option<&mut Server>,
    call: u64,
    name: Text,
    value: Option<&mut MaybeUninit<Text>>,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let name = unsafe { name.read("the name") }?;
        give(value, || server.state.calls.get(call)?.call.header(&name).map(Text::lend).ok_or(NONE))
    })
}

/// A call's session, or `MCPLOOP_NONE` for a stateless client.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_call_session(
    server: Option<&mut Server>,
    call: u64,
    session: Option<&mut MaybeUninit<u64>>,
) -> Status {
    enter(server, |server| {
        let call = &server.state.calls.get(call)?.call;
        give(session, || call.session().map(SessionId::to_bits).ok_or(NONE))
    })
}

/// The expiry that `mcploop_allow` was given for a call's credential, or `MCPLOOP_NONE`.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_call_expiry(
    server: Option<&mut Server>,
    call: u64,
    expiry_us: Option<&mut MaybeUninit<u64>>,
) -> Status {
    enter(server, |server| {
        let grant = server.state.calls.get(call)?.call.grant();
        give(expiry_us, || grant.and_then(Grant::expiry).map(Time::as_micros).ok_or(NONE))
    })
}
