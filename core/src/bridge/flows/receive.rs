//! What an upstream says, and who hears it.

use super::dispatch::end_lease;
use super::schedule::{enqueue, serve_pool};
use super::{Parts, UpstreamId, UpstreamSession, questions, subscriptions, supervise};
use crate::bridge::relay::{Delivery, Relay, Undelivered, notices};
use crate::bridge::stdio::{may_read_logs, target_in_session};
use crate::bridge::upstreams::{Upstream, UpstreamAlarm};
use crate::client::{ClientEvent, Readiness, Received};
use crate::endpoint::{CallId, SessionId, Target};
use crate::mcp::{LOG_METHOD, Level, Method, PROGRESS_METHOD, Topic};
use crate::wire::{Field, Json, Kind, Message, RpcError, RpcResult, excerpt, json};

/// `false` if the message has to wait until its client has read more.
pub(super) fn take_message(parts: &mut Parts, id: UpstreamId, message: &Message) -> bool {
    let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return true };
    let mut delivery = Ok(());
    match upstream.session.receive(message) {
        Some(Received::Request) => delivery = questions::ask_client(parts, id, message),
        Some(Received::Notification(params)) => delivery = notify(parts, id, message, params),
        Some(Received::Event(event)) => take_event(parts, id, event),
        None => parts.flush_if_unsent(id),
    }
    if let Err(Undelivered::Refused(why)) = delivery {
        match message.kind() {
            Kind::Request => questions::refuse(parts, id, message, why),
            _ => log_undelivered(parts, id, message, why),
        }
    }
    delivery != Err(Undelivered::Stalled)
}

/// Fails the request whose response could not be read. `request` is raw JSON.
pub(super) fn fail_request(parts: &mut Parts, id: UpstreamId, request: &str, error: RpcError) {
    let Some(upstream) = parts.upstreams.get_mut(id) else { return };
    match upstream.session.receive_response(request, Err(error)) {
        Some(event) => take_event(parts, id, event),
        None => parts.flush_if_unsent(id),
    }
}

fn take_event(parts: &mut Parts, id: UpstreamId, event: ClientEvent<CallId>) {
    let now = parts.endpoint.now();
    match event {
        ClientEvent::Answer(call, answer) => take_answer(parts, id, call, answer),
        ClientEvent::Unclaimed(answer) => questions::keep_for_retry(parts, id, answer),
        ClientEvent::Greeting(greeting) => supervise::take_greeting(parts, id, &greeting),
        ClientEvent::Probed(era, greeting) => supervise::finish_probe(parts, id, era, greeting),
        ClientEvent::Failure(cause) => supervise::fail_upstream(parts, id, &cause),
        ClientEvent::Receipt => {
            let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return };
            upstream.attribution.note_receipt(now + parts.config.late_log_window());
        }
        ClientEvent::Subscribed => {
            parts.flush_if_unsent(id);
            subscriptions::confirm_due(parts, id);
        }
        ClientEvent::SubscriptionRefused(topic, error) => {
            subscriptions::take_refusal(parts, id, &topic, &error)
        }
        ClientEvent::ListenEnded { should_listen_again } => {
            if should_listen_again {
                parts.upstreams.set_alarm(id, UpstreamAlarm::ListenAgain, now);
            }
            subscriptions::confirm_due(parts, id);
        }
        ClientEvent::RequestCancelled(request) => {
            parts.deferred.withdraw(id, &request);
            parts.forwarded.withdraw(parts.endpoint, id, &request);
        }
    }
}

fn take_answer(parts: &mut Parts, id: UpstreamId, call: CallId, answer: RpcResult<Json>) {
    let now = parts.endpoint.now();
    let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return };
    let (server, is_stateless) = (upstream.server, upstream.session.is_stateless());
    if let Err(error) = &answer
        && upstream.session.readiness() == Readiness::Starting
        && parts.servers.may_lack_handshake(server)
    {
        // This was a session's `initialize`, which the bridge can answer for a stateless server.
        // Only these errors say that it is one: any other might be about this client's parameters.
        if matches!(error.code(), RpcError::METHOD_NOT_FOUND | RpcError::UNSUPPORTED_VERSION) {
            parts.servers.note_no_handshake(server);
        }
        enqueue(parts, call);
        return parts.send(id, UpstreamSession::greet_as_stateless);
    }
    let reads_logs = |call| may_read_logs(parts.endpoint, call);
    if is_stateless && reads_logs(call) && upstream.session.calls().any(reads_logs) {
        upstream.attribution.note_overlap(now + parts.config.late_log_window());
    }
    let was_leased = upstream.attribution.leased_to().is_some();
    let Some(pool) = expected!(parts.pools.touch(id, now)) else { return };
    let Some(method) = expected!(parts.relay.job(call)).map(|job| job.call.kind()) else { return };
    let has_initialized = method == Method::Initialize && answer.is_ok();
    if let (Method::ListTools, Ok(list)) = (method, &answer) {
        parts.servers.mirrors(server).learn(list);
    }
    parts.relay.pass_answer(parts.endpoint, call, answer, is_stateless);
    if was_leased {
        end_lease(parts, id);
    }
    if has_initialized {
        parts.servers.note_handshake(server);
        return supervise::put_in_service(parts, id);
    }
    let Some(state) = expected!(parts.pools.get_mut(pool)) else { return };
    state.note_answer();
    if state.is_awaited() {
        serve_pool(parts, pool);
    }
}

fn notify(parts: &mut Parts, id: UpstreamId, notice: &Message, params: Option<Json>) -> Delivery {
    let Some(upstream) = expected!(parts.upstreams.get(id)) else { return Ok(()) };
    let Upstream { session, attribution, reader, .. } = upstream;
    let (method, owner, mut params) = (notice.method(), parts.pools.owner_of(id), params);
    let is_change = Topic::is_change_notice(method);
    let target = match owner {
        // Only a session's own handshake-era upstream knows what that session has subscribed to.
        Some(owner) if is_change && !session.is_stateless() => Some(owner.into()),
        _ if is_change => {
            let Some(pool) = parts.pools.pool_of(id) else { return Ok(()) };
            for target in parts.relay.audience(pool.watchers(), notice) {
                parts.endpoint.deliver(target, method, params.as_ref());
            }
            return Ok(());
        }
        _ if method == PROGRESS_METHOD => {
            progress_target(parts.relay, upstream, owner, &mut params)
        }
        Some(owner) => Some(target_in_session(parts.endpoint, session, owner)),
        None => attribution.owner_of(parts.endpoint, session, method).map(Target::Call),
    };
    let target = target.ok_or(Undelivered::Refused("its owner is unknown"))?;
    // An upstream waits only for its own session.
    let may_stall = owner.is_some() && !reader.has_ended();
    notices::notify(parts.endpoint, target, method, params.as_ref(), may_stall)
}

/// Whom a progress report is for. `params` gets that client's own token back.
fn progress_target(
    relay: &Relay,
    upstream: &Upstream,
    owner: Option<SessionId>,
    params: &mut Option<Json>,
) -> Option<Target> {
    let params = params.as_mut()?;
    let token = json::member(params.as_str(), "progressToken")?;
    if let Some(session) = owner {
        return match relay.call_with_token(&upstream.session, token) {
            Some(call) => Some(call.into()),
            None => upstream.attribution.has_tasks().then_some(session.into()),
        };
    }
    let call = upstream.session.call_with_id(json::own_id(token)?)?;
    *params = params.with(&[("progressToken", Some(relay.progress_token(call)?))]);
    Some(call.into())
}

fn log_undelivered(parts: &mut Parts, id: UpstreamId, message: &Message, why: &str) {
    let params = message.present(Field::Params).unwrap_or_default();
    // The operator is the only one left to hear of a child's troubles.
    let is_trouble = Level::in_params(params) >= Some(Level::Warning);
    let level = if is_trouble { Level::Info } else { Level::Debug };
    let fields =
        [("method", excerpt(message.method())), ("cause", why), ("params", excerpt(params))];
    let fields = if message.method() == LOG_METHOD { &fields[..] } else { &fields[..2] };
    parts.log_output(id, (level, "child notification not delivered", fields));
}
