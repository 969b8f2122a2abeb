//! What takes more than one part: each flow asks one part, and tells the next.
//!
//! Flows keep no state. Each file calls only those below it here.
//!
//! | File | Deals with |
//! |---|---|
//! | `reload` | servers that are added, changed or removed |
//! | `timeouts` | a call that has had its time |
//! | `cancel` | a call that has ended without an answer |
//! | `remote` | what comes from a remote server |
//! | `child` | a child's start, pipes and exit |
//! | `receive` | what an upstream says |
//! | `hangs` | an upstream that is silent after a cancellation |
//! | `probe` | the era that a probe finds, and who inherits its child |
//! | `retire` | pools whose children are out of date |
//! | `supervise` | upstreams that become ready or fail |
//! | `scouts` | what a scout learns |
//! | `route` | a call's way to an upstream, or to a queue |
//! | `homes` | finding a client's pool |
//! | `recall` | answers from memory, and when to send a scout |
//! | `era` | starting a probe |
//! | `questions` | an upstream's requests for input |
//! | `answer` | an upstream's answer to a call |
//! | `schedule` | a pool's queues, and its new upstreams |
//! | `spares` | a probe or scout that waits for a client |
//! | `greet` | what a new upstream is told |
//! | `lists` | `list_changed`, for lists that no child has announced |
//! | `dispatch` | a call that has found its upstream |
//! | `stop` | ending an upstream or a pool |
//! | `stateful` | the warning that clients may lose state |
//! | `subscriptions` | what the clients of a pool watch |
//! | `clients` | what a child is told of its clients |
//! | `tokens` | the host's bearer tokens for remote servers |

mod answer;
pub(super) mod cancel;
pub(super) mod child;
mod clients;
mod dispatch;
pub(super) mod era;
mod greet;
mod hangs;
pub(super) mod homes;
mod lists;
mod probe;
pub(super) mod questions;
mod recall;
mod receive;
mod reload;
mod remote;
mod retire;
pub(super) mod route;
pub(super) mod schedule;
mod scouts;
mod spares;
mod stateful;
pub(super) mod stop;
mod subscriptions;
mod supervise;
pub(super) mod timeouts;
mod tokens;

use core::time::Duration;

use super::accounts::{Accounts, LogLine};
use super::ids::{ServerId, UpstreamId, UpstreamSession};
use super::pools::{Lease, Load, PoolId, Pools, Survey};
use super::relay::{self, DeferredQuestions, ForwardedQuestions, Job, Relay};
use super::remotes::Remotes;
use super::stdio::{Attribution, Processes, child_of};
use super::tokens::Tokens;
use super::{BridgeConfig, ServerSettings, Servers, Share, Upstreams};
use crate::client::http::LinkSettings;
use crate::client::{Era, Readiness};
use crate::endpoint::{Call, CallId, Endpoint, Limits, Outcome, ServerState, SessionId};
use crate::mcp::{LOG_METHOD, Level, Method};
use crate::util::Time;
use crate::wire::{Field, Json, Message, RpcError, excerpt};

/// The bridge's parts and its endpoint, borrowed for one input.
pub(super) struct Parts<'a> {
    pub(super) endpoint: &'a mut Endpoint,
    pub(super) config: &'a BridgeConfig,
    pub(super) limits: &'a Limits,
    pub(super) servers: &'a mut Servers,
    pub(super) pools: &'a mut Pools,
    pub(super) upstreams: &'a mut Upstreams,
    pub(super) processes: &'a mut Processes,
    pub(super) remotes: &'a mut Remotes,
    pub(super) tokens: &'a mut Tokens,
    pub(super) accounts: &'a mut Accounts,
    pub(super) relay: &'a mut Relay,
    pub(super) forwarded: &'a mut ForwardedQuestions,
    pub(super) deferred: &'a mut DeferredQuestions,
}

/// The ways out of the bridge: to an upstream, back to a client, and to the log.
impl Parts<'_> {
    fn settings_for(&self, call: &Call) -> &ServerSettings {
        self.servers.settings(ServerId::of_mount(call.mount()))
    }

    /// When an upstream that is not used should be looked at.
    fn idle_limit(&self, server: ServerId) -> Duration {
        self.limits.child_idle().min(self.servers.settings(server).idle_stop)
    }

    /// Brings `/status` and `/healthz` up to date with what is known of a server.
    fn report(&mut self, server: ServerId) {
        let era = self.servers.likely_era(server);
        self.endpoint.server_report(server.mount()).era = era.map(Era::label);
        let state = match era {
            _ if self.servers.is_failing(server) => ServerState::Failed,
            Some(_) => ServerState::Ready,
            None => ServerState::Starting,
        };
        self.endpoint.set_server_state(server.mount(), state);
        self.endpoint.set_healthy(self.servers.is_any_healthy() || self.endpoint.has_local_mount());
    }

    /// Starts the time of a call that an upstream has just been given, if it has a limit.
    fn start_timing(&mut self, id: UpstreamId, call: &Call) {
        let limit = self.settings_for(call).call_timeout;
        // A start has a limit of its own, and `tasks/result` is there to wait for a long time.
        if limit != Duration::MAX
            && call.kind() != Method::Initialize
            && call.method() != "tasks/result"
            && let Some(upstream) = expected!(self.upstreams.get(id))
        {
            let now = self.endpoint.now();
            self.relay.time(call.id(), upstream.stopwatch.read(now), now, limit);
        }
    }

    /// Gives a session a link to its server.
    fn start_upstream(&mut self, server: ServerId, mut session: UpstreamSession) -> UpstreamId {
        session.limit_offer(self.servers.newest_offer(server));
        let (id, settings) =
            (self.accounts.open(server, session.is_probe()), self.servers.settings(server));
        if let Some(remote) = self.servers.remote(server) {
            let link = LinkSettings {
                recovers: !settings.stateful,
                doubts_sessions: !settings.stateful
                    && !session.is_probe()
                    && self.servers.era(server) == Some(Era::StatelessOrDual),
                message_bytes: self.limits.line_bytes,
                json_depth: self.limits.json_depth,
                batch_messages: self.limits.batch_messages(),
                timeout: self.limits.body_timeout,
            };
            self.remotes.open(id, remote.clone(), link);
            self.endpoint.need_state_keys();
        } else {
            self.processes.add(child_of(id), server.mount(), self.config.start_timeout);
            if session.is_probe() || settings.on_demand {
                self.processes.pace(child_of(id));
            }
            if settings.share == Share::Everyone {
                self.processes.let_others_stop_first(child_of(id));
            }
        }
        let is_remote = self.remotes.contains(id);
        self.relay.note_upstream(server, is_remote);
        self.upstreams.insert(id, server, session, Attribution::new(is_remote));
        if is_remote {
            self.set_timer(id, self.config.start_timeout);
        }
        self.flush(id);
        id
    }

    /// Starts over the one timer that says when an upstream has started, listed or idled for too long.
    fn set_timer(&mut self, id: UpstreamId, length: Duration) {
        let now = self.endpoint.now();
        if self.remotes.contains(id) {
            self.upstreams.set_timer(id, now, length);
        } else {
            self.processes.set_timer(child_of(id), now, length);
        }
    }

    fn join_pool(&mut self, pool: PoolId, id: UpstreamId) {
        let is_child = !self.remotes.contains(id);
        self.pools.add_member(pool, id, self.endpoint.now(), is_child);
        let Some(pool) = expected!(self.pools.get(pool)) else { return };
        self.accounts.set_principal(id, pool.sharing().principal.clone());
        // Many may be woken at once, by a restart or a reload.
        let is_woken = pool.owner().is_some_and(|it| self.endpoint.is_session_open(it.session));
        if is_child && (is_woken || !pool.serves_clients()) {
            self.processes.pace(child_of(id));
        }
    }

    /// Has an upstream's session say something, and passes that on.
    fn send(&mut self, id: UpstreamId, say: impl FnOnce(&mut UpstreamSession)) {
        if let Some(upstream) = expected!(self.upstreams.get_mut(id)) {
            say(&mut upstream.session);
            self.flush_if_unsent(id);
        }
    }

    fn flush_if_unsent(&mut self, id: UpstreamId) {
        if self.upstreams.get(id).is_some_and(|upstream| upstream.session.has_unsent()) {
            self.flush(id);
        }
    }

    /// Moves what a session has queued to its link, and brings the host, the budget and the drain up
    /// to date. It follows every change to what an upstream or its link holds.
    fn flush(&mut self, id: UpstreamId) {
        let (child, mut buffered_bytes) = (child_of(id), 0);
        if let Some(upstream) = self.upstreams.get_mut(id) {
            while let Some(message) = upstream.session.poll_message() {
                if upstream.attribution.is_remote() {
                    self.remotes.send(id, self.endpoint.now(), message);
                } else {
                    self.processes.write_line(child, message);
                }
            }
            self.processes.set_paused(child, upstream.reader.is_stalled());
            let asked_bytes = self.forwarded.buffered_bytes(id);
            let waits_for_client = upstream.reader.is_stalled() || asked_bytes > 0;
            let is_stopped = waits_for_client || upstream.token_wait.is_waiting();
            upstream.stopwatch.set_stopped(is_stopped, self.endpoint.now());
            buffered_bytes =
                upstream.reader.buffered_bytes() + self.deferred.buffered_bytes(id) + asked_bytes;
        }
        let in_link =
            self.processes.buffered_bytes(child).or_else(|| self.remotes.buffered_bytes(id));
        self.accounts.charge(self.endpoint, id, in_link.map(|bytes| bytes + buffered_bytes));
        self.endpoint.set_awaited_retries(self.deferred.parked_count());
    }

    /// Answers a call that no upstream is working on.
    fn answer(&mut self, id: CallId, outcome: impl Into<Outcome>) {
        let outcome = match outcome.into() {
            Outcome::Failed(error) => Outcome::Failed(self.spare_session(id, error)),
            outcome => outcome,
        };
        self.end_job(id);
        relay::respond(self.endpoint, id, outcome);
    }

    /// A session outlasts its remote server's outage, but some clients would not outlast a 503.
    fn spare_session(&self, id: CallId, error: RpcError) -> RpcError {
        let is_in_session = |job: &Job| {
            self.servers.is_remote(job.server())
                && job.call.session().is_some()
                && job.call.kind() != Method::Initialize
        };
        if error.refusal().is_some_and(|it| it.reason == RpcError::SERVER_DOWN)
            && self.relay.job(id).is_some_and(is_in_session)
        {
            return error.refusing(200, RpcError::SERVER_DOWN);
        }
        error
    }

    /// Takes a job from the relay, and from the queue that it waits in.
    fn end_job(&mut self, id: CallId) -> Option<Job> {
        let job = self.relay.remove(id)?;
        self.servers.dequeue(job.server(), job.arrival);
        if let Some(pool) = job.pool.and_then(|pool| self.pools.get_mut(pool)) {
            pool.dequeue(job.need, job.arrival);
        }
        Some(job)
    }

    fn log(&mut self, id: UpstreamId, line: LogLine) {
        self.accounts.log(self.endpoint, id, line);
    }

    /// For what an upstream can cause as often as it likes.
    fn log_output(&mut self, id: UpstreamId, line: LogLine) {
        self.accounts.log_output(self.endpoint, id, line);
    }

    fn log_undelivered(&mut self, id: UpstreamId, notice: &Message, why: &str) {
        let params = notice.json(Field::Params).unwrap_or(Json::empty());
        // The operator is the only one left to hear of a child's troubles.
        let is_trouble = Level::in_params(&params) >= Some(Level::Warning);
        let level = if is_trouble { Level::Info } else { Level::Debug };
        let fields = [
            ("method", excerpt(notice.method())),
            ("cause", why),
            ("params", excerpt(params.as_str())),
        ];
        let fields = if notice.method() == LOG_METHOD { &fields[..] } else { &fields[..2] };
        self.log_output(id, (level, "child notification not delivered", fields));
    }
}

impl Survey for Parts<'_> {
    fn load(&self, id: UpstreamId) -> Load {
        let Some(upstream) = expected!(self.upstreams.get(id)) else { return Load::default() };
        let lease = match upstream.attribution.leased_to() {
            None => None,
            Some(request) if self.deferred.has_outcome((id, request)) => Some(Lease::Overdue),
            Some(request) if self.deferred.is_parked((id, request)) => Some(Lease::Parked),
            Some(_) => Some(Lease::Running),
        };
        Load {
            is_ready: upstream.session.readiness() == Readiness::Ready,
            has_calls: upstream.session.call_count() > 0
                || (lease.is_none() && self.deferred.has_any(id)),
            is_confirming: upstream.session.awaiting_confirmation().next().is_some(),
            is_tainted: upstream.attribution.is_tainted(),
            lease,
        }
    }

    fn is_unanswered(&self, call: CallId) -> bool {
        self.relay.job(call).is_some()
    }

    fn idle_since(&self, session: SessionId) -> Option<Time> {
        self.endpoint.idle_since(session)
    }

    fn is_open(&self, session: SessionId) -> bool {
        self.endpoint.is_session_open(session)
    }

    fn is_awaited(&self, server: ServerId) -> bool {
        self.servers.queued(server).next().is_some()
    }

    fn may_rest(&self, id: UpstreamId) -> bool {
        let Some((upstream, pool)) = self.upstreams.get(id).zip(self.pools.pool_of(id)) else {
            return false;
        };
        self.can_do_without_child(pool)
            && !pool.is_retiring()
            && !upstream.reader.is_stalled()
            && self.forwarded.buffered_bytes(id) == 0
            && !self.has_connected_subscriber(pool)
    }

    fn is_draining(&self) -> bool {
        self.endpoint.is_draining()
    }
}

/// What a pool's server has said of itself to such clients.
fn greeting_for<'a>(servers: &'a Servers, pools: &Pools, pool: PoolId) -> Option<&'a Json> {
    let sharing = pools.get(pool)?.sharing();
    servers.greeting(sharing.server, sharing.abilities)
}

/// The refusal of a call whose server cannot be had. `cause` completes "The server ...".
fn unavailable(cause: &str) -> RpcError {
    RpcError::refuse(503, RpcError::SERVER_DOWN, &format!("The server {cause}"))
}
