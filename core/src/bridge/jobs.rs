//! What a client sends, on its way to a child.
//!
//! A call is a job until it is answered or cancelled. `route` makes it, `place` finds its pool,
//! `start` gives it to a child, and `answer` ends it.

use super::Bridge;
use super::alarms::Alarm;
use super::child::{Child, Pending, Phase};
use super::pool::{Owner, Sharing, Waiting};
use super::probe::Era;
use super::questions::Hold;
use super::translate::{self, Abilities, Crossing};
use crate::endpoint::{Call, CallId, Endpoint, Notification, Outcome};
use crate::mcp::Method;
use crate::table::Key;
use crate::util::Time;
use crate::wire::json::{self, Json};
use crate::wire::rpc::{Field, RpcError, frame};

const INITIALIZED: &str = "notifications/initialized";

#[derive(Debug)]
pub(super) struct Job {
    pub(super) call: Call,
    pub(super) pool: Option<Key>,
    pub(super) stage: Stage,
    arrival: u64,
    /// It needs a handshake-era child to itself, to own whatever that child asks or logs.
    is_alone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Waiting,
    Sent {
        child: Key,
        id: u64,
    },
    /// A subscription that this child has yet to confirm.
    Confirming(Key),
    /// An accepted `subscriptions/listen`.
    Listening,
}

impl Bridge {
    pub(super) fn route(&mut self, endpoint: &mut Endpoint, call: Call) {
        let id = call.id();
        if !endpoint.is_live(id.into()) {
            return;
        }
        if call.kind() == Method::CallTool
            && let Err(error) = self.backends[call.mount()].mirrors.check(&call)
        {
            return self.answer(endpoint, id, Err(error));
        }
        let mut pool = call.session().and_then(|session| self.sessions.get(&session).copied());
        if let Some(session) = call.session().filter(|_| call.kind() == Method::Initialize)
            && !self.config.shared
        {
            let owner = Owner {
                session,
                initialize: id,
                is_closed: false,
                has_tasks: false,
                early_bytes: 0,
            };
            let key = self.add_pool(sharing(&call, Abilities::NONE), Some(owner));
            self.sessions.insert(session, key);
            pool = Some(key);
        }
        let arrival = self.next_arrival();
        self.jobs.insert(id, Job { call, pool, stage: Stage::Waiting, arrival, is_alone: false });
        self.place(endpoint, id);
    }

    pub(super) fn place(&mut self, endpoint: &mut Endpoint, id: CallId) {
        let Some(job) = self.jobs.get(&id) else { return };
        let (call, arrival, pool) = (job.call.clone(), job.arrival, job.pool);
        let backend = &mut self.backends[call.mount()];
        let Some(era) = backend.era else {
            match backend.outage() {
                Some(error) => self.answer(endpoint, id, Err(error)),
                None => {
                    backend.waiting.insert(arrival, id);
                    self.make_room_for_probe(endpoint, call.mount());
                }
            }
            return pool.into_iter().for_each(|pool| self.pump(endpoint, pool));
        };
        if call.memo().is_some_and(|memo| memo.get("child").is_some()) {
            return self.take_retry(endpoint, &call);
        }
        let (key, is_alone) = match pool {
            Some(pool) => (pool, false),
            None if call.session().is_some() && !self.config.shared => {
                return self.answer(
                    endpoint,
                    id,
                    Err(RpcError::internal("The session has failed")),
                );
            }
            None => self.choose_pool(endpoint, &call, era),
        };
        if let Some(job) = self.jobs.get_mut(&id) {
            (job.pool, job.is_alone) = (Some(key), is_alone);
        }
        let Some(pool) = self.pools.get(key) else {
            return self.answer(endpoint, id, Err(RpcError::internal("The server was stopped")));
        };
        let is_first = pool.waiting[usize::from(is_alone)].is_empty();
        if pool.owner.is_none() && self.answer_from_greeting(endpoint, &call, key) {
            return self.pump(endpoint, key);
        }
        match self.free_child(key, is_alone).filter(|_| is_first) {
            Some(child) => self.start(endpoint, id, child),
            None => {
                self.enqueue(endpoint.now(), id);
                self.pump(endpoint, key);
            }
        }
    }

    /// The common pool for a call, and whether the call needs a child alone.
    fn choose_pool(&mut self, endpoint: &Endpoint, call: &Call, era: Era) -> (Key, bool) {
        let is_translated = era == Era::Handshake && call.is_stateless();
        let abilities = match is_translated {
            true => Abilities::of(call.peer(), self.config.forward_roots),
            false => Abilities::NONE,
        };
        // Shared sessions live in this pool, and must not be pushed to a second child.
        let wants_logs = || {
            !self.config.shared
                && endpoint.client_log_level(call.id().into()).is_ok_and(|l| l.is_some())
        };
        let is_alone = is_translated
            && call.kind().may_need_input()
            && (abilities != Abilities::NONE || wants_logs());
        (self.common_pool(sharing(call, abilities)), is_alone)
    }

    fn enqueue(&mut self, now: Time, id: CallId) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.stage = Stage::Waiting;
        if let Some(pool) = job.pool.and_then(|pool| self.pools.get_mut(pool)) {
            pool.waiting[usize::from(job.is_alone)].insert(job.arrival, Waiting::Call(id));
            self.alarms.set(Alarm::Waiting(id), now, self.config.queue_timeout);
        }
    }

    pub(super) fn dequeue(&mut self, id: CallId) {
        let Some(job) = self.jobs.get(&id) else { return };
        self.alarms.clear(Alarm::Waiting(id));
        self.backends[job.call.mount()].waiting.remove(&job.arrival);
        if let Some(pool) = job.pool.and_then(|pool| self.pools.get_mut(pool)) {
            pool.waiting[usize::from(job.is_alone)].remove(&job.arrival);
        }
    }

    /// A call has waited for `queue_timeout`. A child that is starting has a limit of its own.
    pub(super) fn stop_waiting(&mut self, endpoint: &mut Endpoint, id: CallId) {
        let Some(&Job { pool: Some(key), stage, .. }) = self.jobs.get(&id) else { return };
        let Some(pool) = self.pools.get(key) else { return };
        if stage != Stage::Waiting {
            return self.confirm(endpoint, id);
        }
        if self.children_of(pool).any(|(_, child)| child.phase == Phase::Starting) {
            return self.alarms.set(Alarm::Waiting(id), endpoint.now(), self.config.queue_timeout);
        }
        self.answer(endpoint, id, Err(RpcError::overloaded("queue_timeout")));
        self.pump(endpoint, key);
    }

    /// Answers `initialize` or `server/discover` with what the server said to the bridge.
    fn answer_from_greeting(&mut self, endpoint: &mut Endpoint, call: &Call, pool: Key) -> bool {
        let result = match call.kind() {
            Method::Discover => self.greeting(pool).map(translate::discover_result),
            Method::Initialize => (self.greeting(pool))
                .map(|greeting| translate::initialize_result(greeting, call.peer().version())),
            _ => None,
        };
        let Some(result) = result else { return false };
        if let Some(session) = call.session().filter(|&session| endpoint.peer(session).is_some()) {
            self.sessions.insert(session, pool);
            self.watch_lists(endpoint, pool, session);
        }
        self.answer(endpoint, call.id(), Ok(result));
        true
    }

    pub(super) fn start(&mut self, endpoint: &mut Endpoint, id: CallId, key: Key) {
        let (Some(job), Some(child)) = (self.jobs.get(&id), self.children.get_mut(key)) else {
            return;
        };
        let (call, is_alone) = (job.call.clone(), job.is_alone);
        let Some((pool_key, pool)) = child.pool.and_then(|p| Some((p, self.pools.get_mut(p)?)))
        else {
            return;
        };
        child.last_used = endpoint.now();
        let (is_private, to_stateless) = (pool.owner.is_some(), child.is_stateless);
        if let Some(owner) = &mut pool.owner
            && let Some(params) = call.message().present(Field::Params)
            && call.message().present(Field::ProgressToken).is_some()
        {
            owner.has_tasks |= json::member(params, "task").is_some();
        }
        if child.pipes.unread_input() >= endpoint.config().limits.session_bytes {
            return self.answer(endpoint, id, Err(RpcError::overloaded("session_bytes")));
        }
        let mut digits = itoa::Buffer::new();
        let progress_token = (!is_private).then_some(digits.format(child.last_id + 1));
        // Only a session's own handshake-era child keeps that session's state for it.
        if (to_stateless || !is_private) && self.answer_for_child(endpoint, &call, pool_key, key) {
            return;
        }
        let forwards_roots = self.config.forward_roots;
        let params = if call.kind() == Method::Initialize {
            Some(translate::initialize_params(&call, forwards_roots))
        } else {
            self.complete_handshake(endpoint, key);
            let log_level =
                to_stateless.then(|| endpoint.client_log_level(id.into()).ok()?).flatten();
            let crossing = Crossing { to_stateless, forwards_roots, progress_token, log_level };
            translate::call_params(&call, crossing)
        };
        let sent =
            self.request(endpoint, key, call.method(), params.as_ref(), Some(Pending::Call(id)));
        if let (Some(job), Some(child)) = (self.jobs.get_mut(&id), self.children.get_mut(key)) {
            job.stage = Stage::Sent { child: key, id: sent };
            child.calls += 1;
            if is_alone {
                child.hold = Some(Hold::new(sent));
            }
        }
    }

    /// Serves what the child's era lacks, and what would change a child that others use too.
    fn answer_for_child(
        &mut self,
        endpoint: &mut Endpoint,
        call: &Call,
        pool: Key,
        key: Key,
    ) -> bool {
        let id = call.id();
        let is_native =
            call.is_stateless() && self.children.get(key).is_some_and(|c| c.is_stateless);
        match call.kind() {
            Method::Initialize | Method::Discover => {
                if !self.answer_from_greeting(endpoint, call, pool) {
                    self.answer(endpoint, id, Err(RpcError::internal("The server was replaced")));
                }
            }
            Method::SetLevel => self.answer(endpoint, id, Ok(Json::empty())),
            Method::Listen | Method::Subscribe | Method::Unsubscribe => {
                self.subscribe(endpoint, call, pool, key)
            }
            _ if !is_native && call.method().starts_with("tasks/") => {
                self.answer(endpoint, id, Err(RpcError::method_not_found(call.method())))
            }
            _ => return false,
        }
        true
    }

    /// Ends a job that no child is working on any more.
    pub(super) fn answer(
        &mut self,
        endpoint: &mut Endpoint,
        id: CallId,
        outcome: impl Into<Outcome>,
    ) {
        self.forget(id);
        // If the call has just ended, its `Cancelled` is on the way and will find nothing.
        let _ = endpoint.respond(id, outcome);
    }

    fn forget(&mut self, id: CallId) -> Option<Job> {
        if !matches!(self.jobs.get(&id)?.stage, Stage::Sent { .. }) {
            self.dequeue(id);
        }
        self.jobs.remove(&id)
    }

    pub(super) fn cancel(&mut self, endpoint: &mut Endpoint, id: CallId) {
        let Some(Job { call, pool: Some(pool), stage, .. }) = self.forget(id) else { return };
        match stage {
            Stage::Waiting => {}
            Stage::Sent { child, id } => self.withdraw(endpoint, child, id, &call),
            Stage::Confirming(child) => self.abandon_subscription(endpoint, &call, pool, child),
            Stage::Listening => self.unwatch_all(endpoint, pool, id.into()),
        }
        self.pump(endpoint, pool);
    }

    /// Tells a child to drop a call, and guards others from what it may still send for that call.
    fn withdraw(&mut self, endpoint: &mut Endpoint, key: Key, id: u64, call: &Call) {
        let Some(child) = self.children.get_mut(key) else { return };
        child.pending.remove(&id);
        child.calls -= 1;
        if child.is_stateless || call.kind().may_need_input() {
            child.unsure_until = Time::NEVER;
        }
        // A cancelled call is never answered, so nothing would say when a held child is clean.
        let is_spoiled = child.hold.is_some() || call.kind() == Method::Initialize;
        if call.kind() != Method::Initialize {
            self.send_cancellation(endpoint, key, id);
        }
        self.ask_for_receipt(endpoint, key);
        if is_spoiled { self.stop(endpoint, key) } else { self.resume(endpoint, key) }
    }

    /// A stateless child falls silent about a call once it has read the cancellation, and a busy
    /// one may take any time to. The answer to a request that follows shows that it has.
    fn ask_for_receipt(&mut self, endpoint: &mut Endpoint, key: Key) {
        let is_shared = self.children.get(key).is_some_and(|child| self.owner_of(child).is_none());
        if let Some(child) = self.children.get_mut(key).filter(|c| is_shared && c.is_stateless) {
            child.pending.remove(&child.receipt);
            child.receipt = child.last_id + 1;
            let params = translate::own_params(None);
            self.request(endpoint, key, "server/discover", Some(&params), Some(Pending::Receipt));
        }
    }

    /// Sends `notifications/initialized` once, and before any call. A client's may be overtaken.
    pub(super) fn complete_handshake(&mut self, endpoint: &mut Endpoint, key: Key) {
        if let Some(child) = self.children.get_mut(key).filter(|child| !child.is_stateless)
            && !core::mem::replace(&mut child.is_initialized, true)
        {
            self.send(endpoint, key, &frame::notification(INITIALIZED, None));
        }
    }

    /// Takes back a session's `initialize` from a child that may have no handshake, so that the
    /// bridge can answer it. `false` if the child is known to have one.
    pub(super) fn requeue_initialize(&mut self, now: Time, key: Key) -> bool {
        let Some(child) = self.children.get_mut(key) else { return false };
        let is_trial = child.phase == Phase::Starting
            && matches!(
                self.backends[child.mount].era,
                Some(Era::StatelessOrDual | Era::Stateless)
            );
        let Some(initialize) = child.running().next().filter(|_| is_trial) else { return false };
        child.pending.clear();
        child.calls = 0;
        self.enqueue(now, initialize);
        true
    }

    /// Passes on a session's notification. One without a session names no mount or principal.
    pub(super) fn pass_notification(&mut self, endpoint: &mut Endpoint, notice: &Notification) {
        let Some(&key) = notice.session().and_then(|session| self.sessions.get(&session)) else {
            return;
        };
        let (arrival, limits) = (self.next_arrival(), &endpoint.config().limits);
        let child = self.free_child(key, false).and_then(|child| self.children.get(child));
        let is_backed_up = |child: &Child| child.pipes.unread_input() >= limits.session_bytes;
        let (is_ready, is_full) = (child.is_some(), child.is_some_and(is_backed_up));
        let is_stateless = child.is_some_and(|child| child.is_stateless);
        let Some(pool) = self.pools.get_mut(key).filter(|_| !is_full) else { return };
        let keeps_state = pool.owner.is_some() && !is_stateless;
        let message = frame::notification(notice.method(), notice.params().as_ref());
        if !is_ready {
            let Some(owner) = &mut pool.owner else { return };
            owner.early_bytes = owner.early_bytes.saturating_add(message.len());
            if owner.early_bytes > limits.head_bytes {
                return;
            }
        }
        let waiting = match notice.method() {
            INITIALIZED => Waiting::Initialized,
            "notifications/roots/list_changed" if !self.config.forward_roots => return,
            "notifications/roots/list_changed" | "notifications/progress" if !keeps_state => return,
            _ => Waiting::Notification(message),
        };
        pool.waiting[0].insert(arrival, waiting);
        self.pump(endpoint, key);
    }
}

fn sharing(call: &Call, abilities: Abilities) -> Sharing {
    Sharing { mount: call.mount(), principal: call.peer().principal.clone(), abilities }
}
