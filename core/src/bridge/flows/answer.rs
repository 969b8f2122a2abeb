//! An upstream's answer to a call, on its way to the client.

use core::time::Duration;

use super::dispatch::{dispatch, end_lease, end_questions};
use super::schedule::serve_pool;
use super::{Parts, ServerId, UpstreamId};
use crate::bridge::memory::KeptList;
use crate::bridge::pools::Need;
use crate::bridge::relay::{Asker, Consent, RequiredUrls, Stage};
use crate::endpoint::{Call, CallId};
use crate::mcp::translate::{without_bad_mirrors, without_task_only_tools};
use crate::mcp::{Level, Method, Version};
use crate::wire::{Field, Json, RpcError, RpcResult, excerpt};

/// Answers a call that an upstream has answered, and ends the lease that it may have on that.
pub(super) fn pass(parts: &mut Parts, id: UpstreamId, call: CallId, answer: RpcResult<Json>) {
    let Some(upstream) = expected!(parts.upstreams.get(id)) else { return };
    let Some(job) = expected!(parts.relay.job(call)) else { return };
    let (server, from_stateless) = (upstream.server, upstream.session.is_stateless());
    let (is_public, is_own) =
        (upstream.attribution.is_public(), parts.pools.owner_of(id).is_some());
    let may_have_asked = upstream.attribution.leased_to().is_some() || parts.deferred.has_any(id);
    let asker = match job.stage {
        Stage::Sent(_, request) if may_have_asked => Some((id, request)),
        _ => None,
    };
    let interval = answer.as_ref().ok().and_then(|result| poll_interval(&job.call, result));
    let answer = match answer {
        Err(error)
            if !from_stateless
                && !is_own
                && let Some(urls) = RequiredUrls::in_error(&job.call, &error) =>
        {
            let can_ask = job.call.peer().supports(&["elicitation", "url"]);
            let lease = asker.filter(|&asker| end_questions(parts, asker));
            return ask_for_urls(parts, server, call, urls, lease.zip(can_ask.then_some(error)));
        }
        Ok(list) if job.call.kind() == Method::ListTools => {
            let has_tasks = has_tasks(parts, &job.call, from_stateless);
            Ok(take_tools(parts, server, list, (has_tasks, from_stateless), Some(id)))
        }
        Ok(result) if is_public && from_stateless && is_task(&job.call, &result) => {
            Err(RpcError::internal(
                "The server made a task, and `share: everyone` does not offer tasks",
            ))
        }
        answer => answer.map_err(|error| parts.spare_session(call, error)),
    };
    if let Some(interval) = interval {
        parts.pools.expect_poll(id, parts.endpoint.now(), interval);
    }
    let profile = parts.servers.profile(server);
    parts.relay.pass_answer(parts.endpoint, call, answer, profile, from_stateless);
    if let Some(asker) = asker {
        end_questions(parts, asker);
    }
}

/// Answers a call for a list with what a scout was told.
pub(super) fn pass_remembered(
    parts: &mut Parts,
    call: &Call,
    KeptList { mut answer, is_fit, .. }: KeptList,
    from_stateless: bool,
) {
    let server = ServerId::of_mount(call.mount());
    if call.kind() == Method::ListTools {
        let has_tasks = has_tasks(parts, call, from_stateless);
        answer =
            answer.map(|list| take_tools(parts, server, list, (has_tasks, from_stateless), None));
    }
    if is_fit && !call.is_stateless() {
        return parts.answer(call.id(), answer);
    }
    let profile = parts.servers.profile(server);
    parts.relay.pass_answer(parts.endpoint, call.id(), answer, profile, from_stateless);
}

/// Whether a client could poll a task that its upstream made.
fn has_tasks(parts: &Parts, call: &Call, from_stateless: bool) -> bool {
    if from_stateless {
        return call.is_stateless() && !parts.is_for_everyone(call);
    }
    parts.has_own_child(call) && call.peer().version() >= Version::V2025_11_25
}

/// Learns from a list of tools, and returns those that its client can call.
fn take_tools(
    parts: &mut Parts,
    server: ServerId,
    mut list: Json,
    (has_tasks, from_stateless): (bool, bool),
    from: Option<UpstreamId>,
) -> Json {
    parts.servers.mirrors(server).learn(&list);
    if from_stateless && parts.servers.is_remote(server) {
        list = without_bad_mirrors(list, &mut |name, why| {
            if let Some(id) = from {
                let fields = [("tool", excerpt(name)), ("cause", excerpt(why))];
                parts.log_output(id, (Level::Warning, "tool not listed", &fields));
            }
        });
    }
    if has_tasks {
        return list;
    }
    without_task_only_tools(list, &mut |name| {
        if let Some(id) = from {
            let fields = [("tool", excerpt(name)), ("cause", "it runs only as a task")];
            parts.log_output(id, (Level::Debug, "tool not listed", &fields));
        }
    })
}

fn is_task(call: &Call, result: &Json) -> bool {
    call.kind() == Method::CallTool && result.has_string("resultType", "task")
}

/// How long its client will wait before it polls, if `result` is an unfinished task of either era.
fn poll_interval(call: &Call, result: &Json) -> Option<Duration> {
    let may_be_task = call.kind() == Method::GetTask
        || call.message().has(Field::Task)
        || (call.kind() == Method::CallTool && call.peer().supports_tasks());
    if !may_be_task {
        return None;
    }
    let task = result.get("task").unwrap_or_else(|| result.clone());
    if !matches!(task.get("status")?.as_str(), r#""working""# | r#""input_required""#) {
        return None;
    }
    let millis = task.get("pollIntervalMs").or_else(|| task.get("pollInterval"));
    Some(Duration::from_millis(millis.and_then(|it| it.as_str().parse().ok()).unwrap_or(0)))
}

/// What the user does at a URL may be known only to the upstream that named it. So that one is kept
/// for the retry, like any that has `finished` a parked call: until another call needs its place.
fn ask_for_urls(
    parts: &mut Parts,
    server: ServerId,
    call: CallId,
    mut urls: RequiredUrls,
    finished: Option<(Asker, RpcError)>,
) {
    if let Some(((id, request), error)) = finished
        && let Some(upstream) = expected!(parts.upstreams.get_mut(id))
    {
        upstream.attribution.lease(request);
        urls.ticket = Some(parts.deferred.issue_ticket((id, request), parts.endpoint.now()));
        parts.deferred.keep_outcome((id, request), Err(error));
        parts.flush(id);
    }
    let outcome = urls.ask(parts.servers.profile(server));
    parts.answer(call, outcome);
}

/// Takes a call, if it is the retry of one that was asked about URLs. `false` if it is still to be
/// placed, as any call is.
pub(super) fn take_url_retry(parts: &mut Parts, call: &Call) -> bool {
    let Some(mut urls) = RequiredUrls::in_retry(call) else { return false };
    let refusal = match urls.take_answers(call) {
        Consent::Given => None,
        Consent::Refused(error) => Some(error),
        Consent::Incomplete => {
            let outcome = urls.ask(parts.servers.profile(ServerId::of_mount(call.mount())));
            parts.answer(call.id(), outcome);
            return true;
        }
    };
    let kept = urls.ticket.and_then(|ticket| parts.deferred.redeem(&ticket, |_, _| None));
    let kept = kept.and_then(|((id, _), _)| Some((id, expected!(parts.pools.of_member(id))?)));
    if let Some((id, _)) = kept {
        end_lease(parts, id);
    }
    match (refusal, kept) {
        (Some(error), _) => parts.answer(call.id(), Err(error)),
        (None, Some((id, pool))) => {
            parts.relay.assign(call.id(), pool, Need::Alone);
            dispatch(parts, call, Need::Alone, id);
        }
        (None, None) => return false,
    }
    if let Some((_, pool)) = kept {
        serve_pool(parts, pool);
    }
    true
}
