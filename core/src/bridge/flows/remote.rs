//! What comes from a remote server: its messages, and the failures of requests to it.

use super::child::{take_early, take_or_stall, unstall};
use super::dispatch::is_backed_up;
use super::receive::fail_request;
use super::schedule::serve_pool;
use super::stop::stop_upstream_because;
use super::supervise::{cause_of, fail_upstream, fail_without_retry};
use super::{Parts, ServerId, UpstreamId, lists, retire, subscriptions, unavailable};
use crate::bridge::Bridge;
use crate::bridge::memory::Told;
use crate::bridge::upstreams::UpstreamAlarm;
use crate::client::http::{Failure, FailureKind, LinkEvent};
use crate::client::{Awaited, HttpClient, may_be_stateless};
use crate::endpoint::{CallId, Endpoint};
use crate::mcp::Level;
use crate::wire::{Kind, RpcError, excerpt, json};

impl Bridge {
    /// Takes what `http` has received from remote servers, and hands it the requests to them.
    ///
    /// Call it after the endpoint's events, after [`handle_timeout`](Self::handle_timeout) and after
    /// any input to `http`, and then drain [`HttpClient::poll_io`]. It must be the same client each
    /// time, and have no other user. A host with no remote server need not call this.
    pub fn serve_remotes(&mut self, endpoint: &mut Endpoint, http: &mut HttpClient) {
        self.follow_endpoint(endpoint);
        let (now, timers_due_by) = (endpoint.now(), endpoint.timers_due_by());
        let parts = &mut self.parts(endpoint);
        loop {
            while let Some(event) = http.poll_event() {
                let is_stalled = |id, source| parts.upstreams.is_stalled_in(id, source);
                parts.remotes.receive((http, now), event, is_stalled);
            }
            let Some(id) = parts.remotes.pop_due(timers_due_by) else { return };
            let Some(server) = expected!(parts.accounts.server_of(id)) else { return };
            parts.remotes.catch_up(id, now, timers_due_by, parts.tokens.of(server));
            while let Some(event) = parts.remotes.poll_event(id) {
                take_event(parts, id, event);
            }
            let shared = (&*parts.servers.mirrors(server), parts.tokens.of(server));
            let is_stalled = |source| parts.upstreams.is_stalled_in(id, source);
            let unsent = parts.remotes.carry_out((http, now), id, shared, is_stalled);
            parts.tokens.collect_ask(server);
            parts.upstreams.set_waiting_for_token(id, now, parts.remotes.is_holding(id));
            parts.flush(id);
            if let Some(unsent) = unsent {
                retire::move_unsent_calls(parts, id, unsent);
            }
        }
    }
}

fn take_event(parts: &mut Parts, id: UpstreamId, event: LinkEvent) {
    let Some(upstream) = parts.upstreams.get(id) else { return };
    let (server, was_probe) = (upstream.server, upstream.session.is_probe());
    match event {
        LinkEvent::Message(message, _)
            if message.kind() == Kind::Request && is_backed_up(parts, id) =>
        {
            let cause =
                "sent requests faster than it took the answers, past the limit `session_bytes`";
            fail_without_retry(parts, id, &parts.endpoint.explain_limit("session_bytes", cause));
        }
        LinkEvent::Message(message, source) => {
            let is_stalled = upstream.reader.is_stalled();
            if !upstream.session.is_ready() {
                if parts.remotes.is_sse(id) {
                    parts.servers.note_vague(server);
                }
                if message.kind() == Kind::Response
                    && let Err(error) = message.outcome()
                    && take_start_refusal(parts, id, json::own_id(message.id()), &error)
                {
                    return;
                }
            }
            // In HTTP+SSE a response must not overtake what came before it, which names no request.
            let is_shared_stream = is_stalled && parts.remotes.is_sse(id);
            take_or_stall(parts, id, message, if is_shared_stream { None } else { source });
        }
        LinkEvent::Failed(request, failure) => take_failure(parts, id, request, failure),
        LinkEvent::Skipped(why) => {
            parts.log_output(
                id,
                (Level::Warning, "server's event skipped", &[("cause", excerpt(&why))]),
            );
        }
        LinkEvent::Tools(page) => parts.servers.mirrors(server).learn(&page),
        LinkEvent::SessionLost => {
            parts
                .log_output(id, (Level::Info, "remote session is lost, and will be replaced", &[]));
            parts.forwarded.withdraw_all(parts.endpoint, id);
            parts.deferred.withdraw(id, None);
            if let Some(upstream) = expected!(parts.upstreams.get_mut(id)) {
                upstream.reader.drop_stalled_requests();
            }
            unstall(parts, id);
        }
        LinkEvent::Gap => {
            subscriptions::restore_if_lacking(parts, id);
            if let Some(pool) = parts.pools.of_member(id) {
                lists::announce_all(parts, pool);
                subscriptions::announce_resources(parts, pool);
            }
        }
    }
    if was_probe {
        take_early(parts, id);
    }
}

fn take_failure(parts: &mut Parts, id: UpstreamId, request: Option<u64>, failure: Failure) {
    use FailureKind::*;
    let Some(upstream) = expected!(parts.upstreams.get(id)) else { return };
    let (server, session) = (upstream.server, &upstream.session);
    let was_probe = session.is_probe();
    let (is_ready, is_stateless) = (session.is_ready(), session.is_stateless());
    match failure.kind {
        _ if is_ready => {}
        // So may a server that has changed its era refuse, which only `server/discover` finds out.
        Broken if !failure.may_have_run => parts.servers.set_handshake_in_doubt(server, false),
        Denied | Broken if !session.is_probe() => {
            parts.servers.set_handshake_in_doubt(server, true)
        }
        _ => {}
    }
    let is_other_era = match failure.kind {
        Refused if session.is_probe() => false,
        Refused | Broken if !is_ready => true,
        Refused | Broken if is_stateless => {
            !failure.names_request || failure.code() == Some(RpcError::UNSUPPORTED_VERSION)
        }
        _ => false,
    };
    if is_other_era || matches!(failure.kind, Unreachable | Down | Denied | SessionLost) {
        probe_soon(parts, id, server);
    }
    if failure.kind == Denied || failure.kind == Busy {
        parts.servers.note_rebuff(server);
    }
    // The clients that wait for it fail too, and the probes that follow are for nobody.
    if failure.kind == Denied
        && was_probe
        && let Some(token) = parts.tokens.of(server)
    {
        token.bearer.stop_asking();
    }
    match (failure.kind, request) {
        (SessionLost, _) => fail_after_delivering(parts, id, &failure.cause),
        (_, None) => {
            // The probe reports an outage, once for all sessions.
            let level = if failure.is_outage() { Level::Debug } else { Level::Warning };
            parts.log_output(id, (level, "remote request failed", &[("cause", &failure.cause)]));
        }
        // It may take another first request better.
        (Broken | Cut, _) if !is_ready => fail_upstream(parts, id, &failure.cause),
        (Unreachable | Down | Denied | Busy, _) if !is_ready => {
            fail_without_retry(parts, id, &failure.cause)
        }
        (Refused, _)
            if !is_ready
                && let Some(error) = &failure.error
                && take_start_refusal(parts, id, request, error) => {}
        (kind, Some(request)) => {
            if kind != Refused {
                parts.endpoint.server_report(server.mount()).last_error =
                    Some(failure.cause.clone());
                if let Some(upstream) = parts.upstreams.get_mut(id) {
                    upstream.lacks_level |= upstream.level_request == Some(request);
                }
            }
            match parts.upstreams.get(id).and_then(|it| it.session.awaited(request)) {
                Some(Awaited::Listen | Awaited::Subscribe(_)) if kind != Refused => {
                    fail_listen(parts, (id, server), request, failure)
                }
                Some(&Awaited::Call(call))
                    if failure.may_have_run && !is_stateless && may_ask(parts, call) =>
                {
                    abandon_call(parts, id, request, failure)
                }
                _ => fail_request(parts, id, request, error_of(failure)),
            }
        }
    }
}

/// Gives an upstream up, but not what it has said and its client has had no room for.
fn fail_after_delivering(parts: &mut Parts, id: UpstreamId, cause: &str) {
    if let Some(upstream) = expected!(parts.upstreams.get_mut(id)) {
        upstream.reader.end();
    }
    unstall(parts, id);
    fail_without_retry(parts, id, cause);
}

/// A first request has got an error. Its client may be to blame, or the server may have come back in
/// another era, so only a probe can tell. True if it was that probe, which has now failed.
fn take_start_refusal(
    parts: &mut Parts,
    id: UpstreamId,
    request: Option<u64>,
    error: &RpcError,
) -> bool {
    let Some(upstream) = expected!(parts.upstreams.get(id)) else { return false };
    let (server, is_probe) = (upstream.server, upstream.session.is_probe());
    let is_initialize =
        upstream.session.pending_handshake().is_some_and(|(own, _)| Some(own) == request);
    if !is_probe {
        parts.servers.set_handshake_in_doubt(server, true);
        probe_soon(parts, id, server);
    }
    let is_confirmed = is_probe
        && is_initialize
        && parts.servers.is_handshake_in_doubt(server)
        && !may_be_stateless(error);
    if is_confirmed {
        parts.servers.note_rebuff(server);
        fail_without_retry(parts, id, &cause_of(error));
    }
    is_confirmed
}

/// A listen or a subscription has not been refused, but cut off or never delivered.
fn fail_listen(
    parts: &mut Parts,
    (id, server): (UpstreamId, ServerId),
    request: u64,
    failure: Failure,
) {
    let is_undelivered = failure.kind == FailureKind::Unreachable;
    let error = error_of(failure);
    subscriptions::fail_unconfirmed(parts, id, &error);
    fail_request(parts, id, request, error);
    let Some(upstream) = parts.upstreams.get_mut(id) else { return };
    upstream.lacks_subscriptions = !upstream.session.is_stateless();
    // The server may be back before a probe has missed it.
    if is_undelivered && !parts.servers.is_failing(server) {
        parts.upstreams.set_alarm(id, UpstreamAlarm::ListenAgain, parts.endpoint.now());
    } else {
        parts.upstreams.note_refused_listen(id, parts.endpoint.now());
    }
}

fn may_ask(parts: &Parts, call: CallId) -> bool {
    parts.relay.job(call).is_some_and(|job| job.call.kind().may_need_input())
}

/// Fails a call that may still run in its session. As after a cancellation, what the server goes on
/// to say for it must not pass for a later call's.
fn abandon_call(parts: &mut Parts, id: UpstreamId, request: u64, failure: Failure) {
    let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return };
    upstream.attribution.note_cancellation();
    if upstream.attribution.leased_to() != Some(request) {
        return fail_request(parts, id, request, error_of(failure));
    }
    let Some(pool) = expected!(parts.pools.of_member(id)) else { return };
    stop_upstream_because(parts, id, &failure.explanation());
    // It may have restarted, which only that session would have found out.
    if let Some(pool) = parts.pools.get_mut(pool) {
        pool.told = Told::unknown();
    }
    serve_pool(parts, pool);
}

/// What a server that has been replaced does says nothing of its successor.
fn probe_soon(parts: &mut Parts, id: UpstreamId, server: ServerId) {
    if parts.pools.pool_of(id).is_some_and(|pool| !pool.is_retiring()) {
        parts.servers.probe_soon(server, parts.endpoint.now());
    }
}

/// What a client is told. A denial is about the operator's credentials, which it may quote.
fn error_of(failure: Failure) -> RpcError {
    match failure.error {
        Some(error) if failure.kind == FailureKind::Refused => error,
        Some(error) if failure.names_request && failure.kind != FailureKind::Denied => error,
        _ if failure.kind == FailureKind::Unreachable => unavailable(&failure.cause),
        _ => RpcError::internal(&["The server ", &failure.explanation()].concat()),
    }
}
