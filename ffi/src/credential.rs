//! The host's verdict on a credential, and the scopes that a call needs.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;

use mcploop_core::{Applicant, ExchangeId, Gone, Grant, Scope, Time, Verdict};

use crate::boundary::{NONE, Result, Status, TAKEN, Text, give, invalid, parse_optional_object};
use crate::event::{Event, EventKind};
use crate::request::RequestTag;
use crate::server::{Server, State, enter};

/// A credential's bearer token. The request may have none.
pub const MCPLOOP_FIELD_TOKEN: u32 = 15;
/// The HTTP method of a credential's request.
pub const MCPLOOP_FIELD_HTTP_METHOD: u32 = 16;
/// The path of a credential's request, without its query and still percent-encoded.
pub const MCPLOOP_FIELD_PATH: u32 = 17;

/// The requests that wait for a verdict. The app bounds their number.
#[derive(Default)]
pub(crate) struct Credentials(BTreeMap<ExchangeId, Applicant>);

impl Credentials {
    fn get(&self, credential: u64) -> Result<&Applicant> {
        Ok(ExchangeId::from_bits(credential).and_then(|id| self.0.get(&id)).ok_or(Gone)?)
    }

    fn decide(&mut self, credential: u64, verdict: Verdict) -> Result {
        let applicant = ExchangeId::from_bits(credential).and_then(|id| self.0.remove(&id));
        applicant.ok_or(Gone)?.decide(verdict);
        Ok(())
    }
}

/// Keeps a request for the host's verdict, and tells the host of it.
pub(crate) fn hold(scope: &mut Scope<'_, State>, applicant: Applicant) {
    let credential = applicant.credential();
    let tag = credential.request().attached().map_or(0, |&RequestTag(tag)| tag);
    let id = credential.exchange();
    scope.state.credentials.0.insert(id, applicant);
    scope.state.events.push_back(Event::new(EventKind::McploopAuthenticate, id.to_bits(), tag));
}

/// `MCPLOOP_FIELD_TOKEN`, `MCPLOOP_FIELD_HTTP_METHOD` or `MCPLOOP_FIELD_PATH` of a credential, lent
/// until the verdict.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_credential_field(
    server: Option<&mut Server>,
    credential: u64,
    field: u32,
    value: Option<&mut MaybeUninit<Text>>,
) -> Status {
    enter(server, |server| {
        let credential = server.state.credentials.get(credential)?.credential();
        let text = match field {
            MCPLOOP_FIELD_TOKEN => credential.token(),
            MCPLOOP_FIELD_HTTP_METHOD => Some(credential.request().method()),
            MCPLOOP_FIELD_PATH => Some(credential.request().path()),
            _ => return Err(invalid(format!("there is no field {field} in a credential"))),
        };
        give(value, || text.map(Text::lend).ok_or(NONE))
    })
}

/// Like `mcploop_call_header`, for a credential's request. It is lent until the verdict.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_credential_header(
    server: Option<&mut Server>,
    credential: u64,
    name: Text,
    value: Option<&mut MaybeUninit<Text>>,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let name = unsafe { name.read("the name") }?;
        let request = server.state.credentials.get(credential)?.credential().request();
        give(value, || request.header(&name).map(Text::lend).ok_or(NONE))
    })
}

/// Serves a credential's request as `principal`, to whom its sessions then belong.
///
/// The rest is for the request's calls to read, and may be empty or 0. `scopes` are separated by
/// spaces. `claims` is a JSON object. `expiry_us` counts from the Unix epoch, and if it has passed
/// by the wall clock of `mcploop_set_clocks`, the request gets 401.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_allow(
    server: Option<&mut Server>,
    credential: u64,
    principal: Text,
    scopes: Text,
    claims: Text,
    expiry_us: u64,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointers are valid for their lengths.
        let (principal, scopes, claims) = unsafe {
            (
                principal.read("the principal")?,
                scopes.read("the scopes")?,
                claims.read("the claims")?,
            )
        };
        if principal.is_empty() {
            return Err(invalid("the principal is empty"));
        }
        let mut grant = Grant::new(principal).scopes([scopes]);
        if let Some(claims) = parse_optional_object(&claims, "the claims")? {
            grant = grant.claims(claims);
        }
        if expiry_us != 0 {
            grant = grant.expires(Time::from_micros(expiry_us));
        }
        server.state.credentials.decide(credential, Verdict::Grant(grant))
    })
}

/// Refuses a credential's request, with the challenge that OAuth has for `http_status`.
///
/// That is 401 if the credential is missing, wrong or expired, 403 if it lacks `scopes`, and 503 if
/// it cannot be checked now. Only 403 has `scopes`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_deny(
    server: Option<&mut Server>,
    credential: u64,
    http_status: u32,
    scopes: Text,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let scopes = unsafe { scopes.read("the scopes") }?;
        let verdict = match (http_status, scopes.trim_ascii().is_empty()) {
            (401, true) => Verdict::Deny,
            (403, false) => Verdict::NeedsScope(scopes),
            (503, true) => Verdict::Unavailable,
            _ => return Err(invalid("a denial is 403 with scopes, or 401 or 503 with none")),
        };
        server.state.credentials.decide(credential, verdict)
    })
}

/// `MCPLOOP_OK` if a call's credential has all of `scopes`, which are separated by spaces.
/// Otherwise this fails the call with 403 and `insufficient_scope`, and returns `MCPLOOP_TAKEN`.
///
/// Only `MCPLOOP_OK` permits the call. After `MCPLOOP_INVALID`, as when the setting
/// `authentication` is not `host`, nothing was checked, and the host must fail the call itself.
///
/// Call it first: a response that has begun can carry only a JSON-RPC error, as can HTTP+SSE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_require_scope(
    server: Option<&mut Server>,
    call: u64,
    scopes: Text,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let scopes = unsafe { scopes.read("the scopes") }?;
        if scopes.trim_ascii().is_empty() {
            return Err(invalid("no scope is named, so every call would pass"));
        }
        if !server.asks_for_verdicts {
            return Err(invalid("no call has a scope unless the setting authentication is host"));
        }
        let Err(refusal) = server.state.calls.get(call)?.call.require_scope(&scopes) else {
            return Ok(());
        };
        server.state.calls.take(call)?.reply.fail(refusal.into());
        Err(TAKEN)
    })
}
