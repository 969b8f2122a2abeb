//! A call that its upstream has been silent about for `call_timeout`.

use super::cancel::cancel;
use super::{Parts, UpstreamId};
use crate::bridge::relay::{self, Stage};
use crate::endpoint::limit_table::Amount;
use crate::endpoint::{Call, CallId, Outcome};
use crate::mcp::Level;
use crate::util::prelude::*;
use crate::wire::{Field, RpcError, excerpt};

/// A call may have had its time. Progress and pauses do not move its alarm, so they count here.
pub(crate) fn take_alarm(parts: &mut Parts, id: CallId) {
    let Some(job) = expected!(parts.relay.job(id)) else { return };
    let (Stage::Sent(upstream, _), Some(since)) = (job.stage, job.silent_since) else { return };
    let Some(stopwatch) = expected!(parts.upstreams.get(upstream)).map(|it| &it.stopwatch) else {
        return;
    };
    let (call, now) = (job.call.clone(), parts.endpoint.now());
    let limit = parts.settings_for(&call).call_timeout;
    if let Some(left) = stopwatch.time_left(since, limit, now) {
        return parts.relay.time(id, since, now, left);
    }
    let limit = Amount::Time(limit);
    let cause = format!("sent no result or progress for {limit} (`callTimeout`, --call-timeout)");
    log(parts, upstream, &call, &cause);
    // Not a refusal, which would tell the client that it may safely send the call again.
    let error = RpcError::internal(&format!("The server {cause}, so the call was cancelled"));
    relay::respond(parts.endpoint, id, Outcome::Failed(error.timing_out()));
    cancel(parts, id);
}

fn log(parts: &mut Parts, id: UpstreamId, call: &Call, cause: &str) {
    let mut fields = Vec::from([("method", excerpt(call.method()))]);
    // A URI may hold a secret.
    let name = if call.kind().subject() == Some(Field::Name) { call.name() } else { None };
    fields.extend(name.as_deref().map(|name| ("name", excerpt(name))));
    // The lines of any other child name its principal already.
    if parts.is_for_everyone(call) {
        fields.extend(call.peer().principal.as_deref().map(|name| ("principal", name)));
    }
    fields.push(("cause", cause));
    parts.log_output(id, (Level::Warning, "call timed out", &fields));
}
