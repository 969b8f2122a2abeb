//! Clients' calls on their way through, and the questions that come back.
//!
//! A call is a *job* until it is answered or cancelled. The relay alone answers the endpoint. It
//! speaks to an upstream through its client session, and does not know how that is reached.

mod deferred;
mod forwarded;
mod input_required;
mod jobs;
mod notices;
mod required_urls;
mod task_ids;
#[cfg(test)]
mod tests;

use core::time::Duration;

pub(super) use self::deferred::{Asker, DeferredQuestions, Retry};
pub(super) use self::forwarded::ForwardedQuestions;
use self::jobs::Jobs;
pub(super) use self::required_urls::{Consent, RequiredUrls};
use self::task_ids::TaskIds;
use super::Share;
use super::alarms::Alarms;
use super::ids::{ServerId, UpstreamId, UpstreamSession};
use super::pools::{Need, PoolId};
use crate::endpoint::{Call, CallId, Endpoint, Outcome};
use crate::mcp::Topic;
use crate::mcp::translate::{Crossing, Return, ServerProfile};
use crate::util::{Set, Time, earliest, prelude::*};
use crate::wire::{Json, RpcResult};

/// In one round.
const MOST_QUESTIONS: usize = 256;

pub(super) type Delivery = Result<(), Undelivered>;

/// Why an upstream's message has not reached a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Undelivered {
    /// It has to wait until its client has read more.
    Stalled,
    Refused(&'static str),
}

#[derive(Debug)]
pub(super) struct Relay {
    jobs: Jobs,
    /// Numbers whatever has to wait, so that it keeps its order.
    arrivals: u64,
    /// How long each may wait for an upstream, or for its subscription to be confirmed.
    waits: Alarms<CallId>,
    /// When each that was sent, and has a time limit, may have reached it.
    silences: Alarms<CallId>,
    /// The mounts whose latest upstream is remote.
    remote_mounts: Set<usize>,
    forwards_roots: bool,
}

/// Only the relay can change one.
#[derive(Debug)]
pub(super) struct Job {
    pub(super) call: Call,
    pub(super) stage: Stage,
    pub(super) arrival: u64,
    pub(super) pool: Option<PoolId>,
    pub(super) need: Need,
    /// Its upstream's stopwatch when it was sent, or last had progress. `None` if it has no limit.
    pub(super) silent_since: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Waiting,
    /// To this upstream, which knows it by this id.
    Sent(UpstreamId, u64),
    /// A subscription that this upstream has yet to confirm.
    Confirming(UpstreamId),
    /// An accepted `subscriptions/listen`.
    Listening,
}

impl Job {
    pub(super) fn server(&self) -> ServerId {
        ServerId::of_mount(self.call.mount())
    }
}

impl Relay {
    pub(super) fn new(forwards_roots: bool) -> Self {
        let (jobs, waits, silences, remote_mounts) = Default::default();
        Self { jobs, arrivals: 0, waits, silences, remote_mounts, forwards_roots }
    }

    /// Says how a server's new upstream is reached.
    pub(super) fn note_upstream(&mut self, server: ServerId, is_remote: bool) {
        if is_remote {
            self.remote_mounts.insert(server.mount());
        } else {
            self.remote_mounts.remove(&server.mount());
        }
    }

    pub(super) fn task_ids<'a>(&self, endpoint: &'a Endpoint, call: &'a Call) -> TaskIds<'a> {
        self.task_ids_at(endpoint, call.mount(), call.peer().principal())
    }

    fn task_ids_at<'a>(
        &self,
        endpoint: &'a Endpoint,
        mount: usize,
        principal: Option<&'a str>,
    ) -> TaskIds<'a> {
        let principal = principal.filter(|_| self.remote_mounts.contains(&mount));
        TaskIds { endpoint, owner: principal.map(|it| (mount, it)) }
    }

    pub(super) fn job(&self, id: CallId) -> Option<&Job> {
        self.jobs.get(id)
    }

    pub(super) fn jobs(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter()
    }

    pub(super) fn has_jobs(&self) -> bool {
        !self.jobs.is_empty()
    }

    pub(super) fn next_arrival(&mut self) -> u64 {
        self.arrivals += 1;
        self.arrivals
    }

    pub(super) fn admit(&mut self, call: Call, pool: Option<PoolId>) {
        let arrival = self.next_arrival();
        let job = Job {
            call,
            stage: Stage::Waiting,
            arrival,
            pool,
            need: Need::Share,
            silent_since: None,
        };
        self.jobs.insert(job);
    }

    pub(super) fn assign(&mut self, id: CallId, pool: PoolId, need: Need) {
        if let Some(job) = expected!(self.jobs.get_mut(id)) {
            (job.pool, job.need) = (Some(pool), need);
        }
    }

    /// Takes a job from the pool that it was assigned to, and leaves it with its session's.
    pub(super) fn send_home(&mut self, id: CallId, pool: Option<PoolId>) {
        if let Some(job) = expected!(self.jobs.get_mut(id)) {
            (job.pool, job.need) = (pool, Need::Share);
        }
    }

    /// Has a job wait, for an upstream or for a confirmation, or starts its wait over.
    pub(super) fn wait(&mut self, id: CallId, stage: Stage, now: Time, timeout: Duration) {
        self.set_stage(id, stage);
        self.waits.set(id, now, timeout);
    }

    /// Has [`Self::pop_silent`] name a job that was sent, unless it ends within `wait`.
    pub(super) fn time(&mut self, id: CallId, silent_since: Duration, now: Time, wait: Duration) {
        if let Some(job) = expected!(self.jobs.get_mut(id)) {
            job.silent_since = Some(silent_since);
            self.silences.set(id, now, wait);
        }
    }

    pub(super) fn note_progress(&mut self, id: CallId, stopwatch: Duration) {
        if let Some(Job { silent_since: Some(since), .. }) = self.jobs.get_mut(id) {
            *since = stopwatch;
        }
    }

    /// Sends a call in the upstream's era, and returns its id there. A shared upstream knows a
    /// call's progress by that id, since two clients may have chosen the same token.
    pub(super) fn send(
        &mut self,
        endpoint: &Endpoint,
        call: &Call,
        (upstream, session): (UpstreamId, &mut UpstreamSession),
        audience: Share,
    ) -> u64 {
        let mut digits = itoa::Buffer::new();
        let (to_stateless, is_shared) = (session.is_stateless(), audience != Share::Session);
        let log_level =
            if to_stateless { endpoint.client_log_level(call.id().into()) } else { Ok(None) };
        let crossing = Crossing {
            to_stateless,
            is_private: !is_shared,
            is_public: audience == Share::Everyone,
            progress_token: is_shared.then(|| digits.format(session.next_id())),
            log_level: log_level.unwrap_or(None),
            ..self.crossing(call)
        };
        let mut params = crossing.params();
        if to_stateless {
            let ids = self.task_ids(endpoint, call);
            params = params.map(|it| ids.own_params(call, &it).unwrap_or(it));
        }
        let request = session.call(call.id(), call.method(), params.as_ref());
        self.set_stage(call.id(), Stage::Sent(upstream, request));
        request
    }

    /// The parameters that [`Self::send`] gives a session's own `initialize`.
    pub(super) fn initialize_params(&self, call: &Call) -> Option<Json> {
        self.crossing(call).params()
    }

    /// What [`Self::send`] tells an upstream of a client's capabilities.
    pub(super) fn capabilities(&self, call: &Call, to_stateless: bool, is_public: bool) -> Json {
        Crossing { to_stateless, is_public, ..self.crossing(call) }.capabilities()
    }

    /// How a call crosses to a handshake-era upstream of its own.
    fn crossing<'a>(&self, call: &'a Call) -> Crossing<'a> {
        Crossing {
            request: call.message(),
            method: call.kind(),
            client: call.peer(),
            memo: call.memo(),
            answers: call.answers(),
            to_stateless: false,
            is_private: true,
            is_public: false,
            forwards_roots: self.forwards_roots,
            progress_token: None,
            log_level: None,
        }
    }

    /// Answers a call that an upstream has answered, in the client's revision.
    pub(super) fn pass_answer(
        &mut self,
        endpoint: &mut Endpoint,
        id: CallId,
        mut answer: RpcResult<Json>,
        server: &ServerProfile,
        from_stateless: bool,
    ) {
        let Some(Job { call, .. }) = expected!(self.remove(id)) else { return };
        if let Ok(result) = &answer
            && from_stateless
            && input_required::is_in(result)
        {
            let (now, roots) = (endpoint.now(), self.forwards_roots);
            let questions = input_required::questions(&call, result, server, now, roots);
            return respond(
                endpoint,
                id,
                questions.map_or_else(Outcome::Failed, Outcome::NeedsInput),
            );
        }
        if from_stateless {
            let ids = self.task_ids(endpoint, &call);
            answer = answer.map(|it| ids.outer_result(&call, &it).unwrap_or(it));
        }
        // First, since an older client gets a link as text.
        let answer = answer.map(|result| endpoint.outer_result(id, &result).unwrap_or(result));
        let (method, client) = (call.kind(), call.peer().version());
        match (Return { method, client, server, from_stateless }).answer(answer) {
            // As for `respond`, the call may have just ended.
            Ok(result) => drop(endpoint.succeed_as_is(id, &result)),
            Err(error) => respond(endpoint, id, Outcome::Failed(error)),
        }
    }

    /// Acknowledges a `subscriptions/listen`. It stays a job until it is cancelled.
    pub(super) fn open_listen(&mut self, endpoint: &mut Endpoint, id: CallId, topics: Vec<Topic>) {
        self.set_stage(id, Stage::Listening);
        let Some(job) = expected!(self.job(id)) else { return };
        let ids = self.task_ids(endpoint, &job.call);
        let topics = topics.into_iter().map(|it| ids.outer_topic(it)).collect();
        // If this fails, `Cancelled` follows.
        let _ = endpoint.open_listen(id, Ok(topics));
    }

    pub(super) fn remove(&mut self, id: CallId) -> Option<Job> {
        let job = self.jobs.remove(id)?;
        if let Stage::Waiting | Stage::Confirming(_) = job.stage {
            self.waits.clear(id);
        }
        if job.silent_since.is_some() {
            self.silences.clear(id);
        }
        Some(job)
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        earliest([self.waits.next_deadline(), self.silences.next_deadline()])
    }

    /// A job that has waited for as long as it may.
    pub(super) fn pop_due(&mut self, now: Time) -> Option<CallId> {
        self.waits.pop_due(now)
    }

    pub(super) fn pop_silent(&mut self, now: Time) -> Option<CallId> {
        self.silences.pop_due(now)
    }

    pub(super) fn set_stage(&mut self, id: CallId, stage: Stage) {
        self.waits.clear(id);
        if let Some(job) = expected!(self.jobs.get_mut(id)) {
            job.stage = stage;
        }
    }
}

pub(super) fn respond(endpoint: &mut Endpoint, id: CallId, outcome: Outcome) {
    // If the call has just ended, its `Cancelled` is on the way and will find no job.
    let _ = endpoint.respond(id, outcome);
}
