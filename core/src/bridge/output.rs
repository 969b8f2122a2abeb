//! Who owns what a child sends. A message with no sure owner reaches no client.

use super::child::{Child, Pending, Phase};
use super::pool::Owner;
use super::probe::Era;
use super::watch::is_change_notice;
use super::{Bridge, translate};
use crate::endpoint::{CallId, Endpoint, SendError, Target};
use crate::mcp::{LOG_METHOD, Level, Method, PROGRESS_METHOD};
use crate::table::Key;
use crate::wire::json::{self, Json, own_id};
use crate::wire::rpc::{Field, Kind, Message, RpcError, excerpt};

/// The message has to wait until its client has read more.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stall;

impl Bridge {
    pub(super) fn take_message(
        &mut self,
        endpoint: &mut Endpoint,
        key: Key,
        message: &Message,
    ) -> Result<(), Stall> {
        match message.kind() {
            Kind::Response => self.take_response(endpoint, key, message.id(), message.outcome()),
            Kind::Request => self.take_request(endpoint, key, message)?,
            Kind::Notification => match message.method() {
                "notifications/cancelled" => {
                    self.take_cancellation(endpoint, key, message.json(Field::Params))
                }
                "notifications/subscriptions/acknowledged" => {
                    self.take_acknowledgement(endpoint, key, message)
                }
                method if is_change_notice(method) && !self.keeps_subscriptions(key) => {
                    self.spread(endpoint, key, message)
                }
                _ => self.take_notification(endpoint, key, message)?,
            },
        }
        Ok(())
    }

    pub(super) fn take_response(
        &mut self,
        endpoint: &mut Endpoint,
        key: Key,
        raw_id: &str,
        answer: Result<Json, RpcError>,
    ) {
        let Some(child) = self.children.get_mut(key) else { return };
        let is_probe = matches!(child.phase, Phase::Probing(_));
        // A server that cannot parse the probe may not have found its id.
        let oldest =
            || child.pending.keys().next().copied().filter(|_| is_probe && raw_id == "null");
        let Some(id) = own_id(raw_id).or_else(oldest) else { return };
        let (mount, phase) = (child.mount, child.phase);
        if phase == Phase::Starting
            && let Err(error) = &answer
            && child.pending.contains_key(&id)
            && self.requeue_initialize(endpoint.now(), key)
        {
            // Any other error might be about this client's parameters.
            if matches!(error.code(), RpcError::METHOD_NOT_FOUND | RpcError::UNSUPPORTED_VERSION) {
                self.backends[mount].era = Some(Era::Stateless);
            }
            return self.greet_as_stateless(endpoint, key);
        }
        let Some(pending) = self.children.get_mut(key).and_then(|c| c.pending.remove(&id)) else {
            return;
        };
        match (pending, answer) {
            (pending, answer) if is_probe => {
                self.take_probe_answer(endpoint, key, &pending, answer)
            }
            (Pending::Call(call), answer) => self.finish_call(endpoint, key, call, answer),
            (Pending::Parked, answer) => self.keep_for_retry(endpoint, key, answer),
            (Pending::Discover | Pending::Initialize, Ok(greeting)) => {
                self.take_greeting(endpoint, key, greeting)
            }
            (Pending::Discover | Pending::Initialize, Err(error)) => {
                let cause = ["refused to start: ", excerpt(&error.message())].concat();
                self.lose(endpoint, key, &cause);
            }
            (Pending::Subscribe(uri), answer) => {
                self.take_subscribed(endpoint, key, id, uri, answer)
            }
            (Pending::Listen, answer) => self.take_listen_end(endpoint, key, id, answer.is_ok()),
            (Pending::Receipt, _) => {
                if let Some(child) = self.children.get_mut(key) {
                    child.unsure_until = endpoint.now() + self.config.stop_grace;
                }
            }
        }
    }

    /// A child that died of `initialize` may simply have none. Its session gets another.
    pub(super) fn retry_as_stateless(&mut self, endpoint: &Endpoint, key: Key) -> bool {
        let is_retried = !endpoint.is_draining() && self.requeue_initialize(endpoint.now(), key);
        if let Some(child) = self.children.get(key).filter(|_| is_retried) {
            self.backends[child.mount].era = Some(Era::Stateless);
        }
        is_retried
    }

    fn finish_call(
        &mut self,
        endpoint: &mut Endpoint,
        key: Key,
        id: CallId,
        answer: Result<Json, RpcError>,
    ) {
        let Some(child) = self.children.get_mut(key) else { return };
        child.calls -= 1;
        child.last_used = endpoint.now();
        // A log that trails this result must not pass for that of a call which overlapped it.
        if child.is_stateless
            && may_read_logs(endpoint, id)
            && child.running().any(|other| may_read_logs(endpoint, other))
        {
            child.unsure_until = child.unsure_until.max(endpoint.now() + self.config.stop_grace);
        }
        let (is_stateless, mount, is_held) =
            (child.is_stateless, child.mount, child.hold.is_some());
        let (Some(pool), Some(job)) = (child.pool, self.jobs.get(&id)) else { return };
        let has_initialized = job.call.kind() == Method::Initialize && answer.is_ok();
        if let (Method::ListTools, Ok(list)) = (job.call.kind(), &answer) {
            self.backends[mount].mirrors.learn(list);
        }
        let outcome = match answer {
            Ok(result) if is_stateless => self.outcome_of(&job.call, result, endpoint.now()),
            answer => answer.into(),
        };
        self.answer(endpoint, id, outcome);
        if is_held {
            self.release_hold(endpoint, key);
        }
        if has_initialized {
            let era = &mut self.backends[mount].era;
            *era = era.map(|era| if era == Era::StatelessOrDual { Era::Dual } else { era });
            return self.make_ready(endpoint, key);
        }
        let Some(state) = self.pools.get_mut(pool) else { return };
        state.failures = 0;
        if state.waiting.iter().any(|queue| !queue.is_empty())
            || state.owner.as_ref().is_some_and(|owner| owner.is_closed)
        {
            self.pump(endpoint, pool);
        }
    }

    fn take_notification(
        &mut self,
        endpoint: &mut Endpoint,
        key: Key,
        message: &Message,
    ) -> Result<(), Stall> {
        let Some(child) = self.children.get(key) else { return Ok(()) };
        let (method, mut params) = (message.method(), message.json(Field::Params));
        let owner = self.owner_of(child);
        let is_notice = is_change_notice(method);
        let target = match method {
            _ if is_notice => owner.map(|owner| owner.session.into()),
            PROGRESS_METHOD => self.progress_target(child, &mut params),
            _ => match owner {
                Some(owner) => Some(target_in_session(endpoint, child, owner)),
                None if method == LOG_METHOD && child.is_stateless => {
                    sole_log_reader(endpoint, child).map(Target::Call)
                }
                None => child.hold.as_ref().and(child.running().next()).map(Target::Call),
            },
        };
        let Some(target) = target else {
            self.log_undelivered(endpoint, key, message, "its owner is unknown");
            return Ok(());
        };
        if child.is_stateless && method != PROGRESS_METHOD {
            params = translate::untagged(params);
        }
        match endpoint.notify(target, method, params.as_ref()) {
            Err(SendError::Full) if self.may_stall(endpoint, key, target) => return Err(Stall),
            Err(SendError::Full) if is_notice => endpoint.deliver(target, method, params.as_ref()),
            Err(SendError::Full) => {
                self.log_undelivered(endpoint, key, message, "its client is not reading")
            }
            _ => {}
        }
        Ok(())
    }

    /// A child waits only for its own session, and only while that is there to read.
    pub(super) fn may_stall(&self, endpoint: &Endpoint, key: Key, target: Target) -> bool {
        self.children.get(key).is_some_and(|child| {
            self.owner_of(child).is_some()
                && !child.pipes.is_flushing
                && endpoint.has_reader(target)
        })
    }

    /// Whether a child itself knows what its one client has subscribed to.
    fn keeps_subscriptions(&self, key: Key) -> bool {
        self.children.get(key).is_some_and(|it| !it.is_stateless && self.owner_of(it).is_some())
    }

    pub(super) fn owner_of(&self, child: &Child) -> Option<&Owner> {
        self.pools.get(child.pool?)?.owner.as_ref()
    }

    /// The call that a progress report is about. `params` gets that client's own token back.
    fn progress_target(&self, child: &Child, params: &mut Option<Json>) -> Option<Target> {
        let token = json::member(params.as_ref()?.as_str(), "progressToken")?;
        let token_of = |call| self.jobs.get(&call)?.call.message().present(Field::ProgressToken);
        if let Some(owner) = self.owner_of(child) {
            let is_named = |&call: &CallId| token_of(call).is_some_and(|t| json::same_id(t, token));
            let call = child.running().find(is_named).map(Target::Call);
            return call.or(owner.has_tasks.then_some(owner.session.into()));
        }
        let &Pending::Call(call) = child.pending.get(&own_id(token)?)? else { return None };
        *params = Some(params.as_ref()?.with(&[("progressToken", Some(token_of(call)?))]));
        Some(call.into())
    }

    fn take_cancellation(&mut self, endpoint: &mut Endpoint, key: Key, params: Option<Json>) {
        let Some(id) = params.and_then(|params| params.get("requestId")) else { return };
        let Some(child) = self.children.get_mut(key) else { return };
        match own_id(id.as_str()).filter(|_| child.is_stateless) {
            Some(id) if matches!(child.pending.get(&id), Some(Pending::Listen)) => {
                child.pending.remove(&id);
                self.take_listen_end(endpoint, key, id, true);
            }
            _ => self.drop_question(endpoint, key, id.as_str()),
        }
    }

    fn log_undelivered(&mut self, endpoint: &mut Endpoint, key: Key, message: &Message, why: &str) {
        let params = message.present(Field::Params).unwrap_or_default();
        // The operator is the only one left to hear of a child's troubles.
        let level = json::member(params, "level").and_then(Level::from_json);
        let level =
            level.filter(|&level| level >= Level::Warning).map_or(Level::Debug, |_| Level::Info);
        self.log_output(endpoint, key, level, "child notification not delivered", |record| {
            record.add("method", excerpt(message.method()));
            record.add("cause", why);
            if message.method() == LOG_METHOD {
                record.add("params", excerpt(params));
            }
        });
    }
}

/// The stream on which a private child reaches its session. They all lead to the same client, so
/// where there is no one call to choose, any that is being read will do.
pub(super) fn target_in_session(endpoint: &Endpoint, child: &Child, owner: &Owner) -> Target {
    let (newest, session) = (child.running().next_back().map(Target::Call), owner.session.into());
    match newest {
        Some(call) if child.calls == 1 || !endpoint.has_reader(session) => call,
        _ => session,
    }
}

/// A stateless child logs only for calls that ask it to. If one did, the log is that one's.
fn sole_log_reader(endpoint: &Endpoint, child: &Child) -> Option<CallId> {
    let mut readers = child.running().filter(|&call| may_read_logs(endpoint, call));
    readers.next().filter(|_| readers.next().is_none() && endpoint.now() >= child.unsure_until)
}

/// A call that has ended, but whose `Cancelled` is still to come, may have asked for logs.
fn may_read_logs(endpoint: &Endpoint, call: CallId) -> bool {
    endpoint.client_log_level(call.into()) != Ok(None)
}
