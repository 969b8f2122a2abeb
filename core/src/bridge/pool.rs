//! Who shares a child, and when children are started and evicted.
//!
//! A *private* pool is one session and its one child. A *common* pool is every other client of
//! one mount, principal and [`Abilities`]. It has one child too, unless calls must hold a
//! handshake-era child alone. Then it grows to `pool_size` held children, and one for the rest.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::time::Duration;

use bytes::Bytes;

use super::Bridge;
use super::alarms::{Alarm, backoff};
use super::child::{Child, Phase};
use super::probe::{Era, unavailable};
use super::translate::{self, Abilities};
use crate::endpoint::{CallId, CloseReason, Endpoint, SessionId, Subscribers};
use crate::mcp::Principal;
use crate::table::Key;
use crate::util::Time;
use crate::wire::json::Json;
use crate::wire::rpc::RpcError;

const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

/// What the clients of a common pool have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Sharing {
    pub(super) mount: usize,
    pub(super) principal: Principal,
    pub(super) abilities: Abilities,
}

#[derive(Debug)]
pub(super) struct Pool {
    pub(super) sharing: Sharing,
    pub(super) owner: Option<Owner>,
    /// Oldest first, and none that is stopping.
    pub(super) children: Vec<Key>,
    /// What waits for a child, by arrival: first what can share one, then what needs one alone.
    pub(super) waiting: [BTreeMap<u64, Waiting>; 2],
    pub(super) watchers: Subscribers,
    /// Children lost since a call was last answered.
    pub(super) failures: u32,
}

/// The session of a private pool.
#[derive(Debug)]
pub(super) struct Owner {
    pub(super) session: SessionId,
    pub(super) initialize: CallId,
    pub(super) is_closed: bool,
    /// It has made a task of 2025-11-25, whose progress outlives its call.
    pub(super) has_tasks: bool,
    /// The bytes of the notifications that it sent before its child was ready.
    pub(super) early_bytes: usize,
}

#[derive(Debug)]
pub(super) enum Waiting {
    Call(CallId),
    Notification(Bytes),
    Initialized,
}

impl Bridge {
    pub(super) fn add_pool(&mut self, sharing: Sharing, owner: Option<Owner>) -> Key {
        self.pools.insert(Pool {
            sharing,
            owner,
            children: Vec::new(),
            waiting: Default::default(),
            watchers: Subscribers::default(),
            failures: 0,
        })
    }

    pub(super) fn common_pool(&mut self, sharing: Sharing) -> Key {
        if let Some(&pool) = self.common_pools.get(&sharing) {
            return pool;
        }
        let pool = self.add_pool(sharing.clone(), None);
        self.common_pools.insert(sharing, pool);
        pool
    }

    /// What the pool's server has said of itself to such clients.
    pub(super) fn greeting(&self, pool: Key) -> Option<&Json> {
        let Sharing { mount, abilities, .. } = &self.pools.get(pool)?.sharing;
        self.backends[*mount].greetings.get(abilities)
    }

    /// The child that can take a call now. The oldest is preferred, so a client that makes one
    /// call at a time always finds the state that it left.
    pub(super) fn free_child(&self, pool: Key, is_alone: bool) -> Option<Key> {
        let pool = self.pools.get(pool)?;
        let mut free = self
            .children_of(pool)
            .filter(|(_, child)| child.phase == Phase::Ready && child.hold.is_none());
        let is_clean = |child: &Child| child.calls == 0 && child.unsure_until == Time::ZERO;
        let found = match is_alone {
            true if self.held_in(pool) >= self.config.pool_size => None,
            true => free.find(|(_, child)| is_clean(child)),
            // Calls that can share stay together, which leaves the other children free.
            false => free.min_by_key(|(_, child)| is_clean(child)),
        };
        found.map(|(key, _)| key)
    }

    /// Gives waiting calls to free children, and starts the children that the rest need.
    pub(super) fn pump(&mut self, endpoint: &mut Endpoint, key: Key) {
        if self.pools.get(key).is_some_and(|pool| !pool.waiting[1].is_empty()) {
            self.reclaim_abandoned(endpoint, key);
        }
        // Those that need a child alone go first, or a stream of others could starve them.
        for is_alone in [true, false] {
            while self.pools.get(key).is_some_and(|p| !p.waiting[usize::from(is_alone)].is_empty())
                && let Some(child) = self.free_child(key, is_alone)
                && let Some(pool) = self.pools.get_mut(key)
                && let Some((_, next)) = pool.waiting[usize::from(is_alone)].pop_first()
            {
                match next {
                    Waiting::Call(call) => {
                        self.alarms.clear(Alarm::Waiting(call));
                        self.start(endpoint, call, child);
                    }
                    Waiting::Notification(message) => self.send(endpoint, child, &message),
                    Waiting::Initialized => self.complete_handshake(endpoint, child),
                }
            }
        }
        self.dissolve_if_over(endpoint, key);
        self.grow(endpoint, key);
    }

    fn dissolve_if_over(&mut self, endpoint: &mut Endpoint, key: Key) {
        let is_over = self.pools.get(key).is_some_and(|pool| match &pool.owner {
            Some(owner) => owner.is_closed && !self.jobs.contains_key(&owner.initialize),
            None => {
                pool.children.is_empty()
                    && pool.watchers.len() == 0
                    && pool.waiting.iter().all(BTreeMap::is_empty)
                    && !self.alarms.is_set(Alarm::Restart(key))
            }
        });
        if is_over {
            self.dissolve(endpoint, key);
        }
    }

    fn grow(&mut self, endpoint: &mut Endpoint, key: Key) {
        while let Some(pool) = self.pools.get(key).filter(|pool| self.needs_child(endpoint, pool))
            && !self.alarms.is_set(Alarm::Restart(key))
        {
            // A session is not evicted only to save a call a short wait.
            let is_stuck = self.children_of(pool).all(|(_, child)| child.is_parked());
            let (mount, is_empty) = (pool.sharing.mount, pool.children.is_empty());
            if !self.make_room(endpoint, is_stuck) {
                if is_empty {
                    self.fail_waiting(endpoint, key, &RpcError::overloaded("max_children"));
                    self.dissolve_if_over(endpoint, key);
                    // What is left has watchers, who have no next call to try again with.
                    self.back_off(endpoint, key);
                }
                return;
            }
            let child = self.add_child(endpoint.now(), mount, Some(key));
            if let Some(pool) = self.pools.get_mut(key) {
                pool.children.push(child);
            }
            self.greet(endpoint, key, child);
        }
    }

    fn needs_child(&self, endpoint: &Endpoint, pool: &Pool) -> bool {
        if self.backends[pool.sharing.mount].era.is_none() {
            return false;
        }
        if let Some(owner) = &pool.owner {
            return pool.children.is_empty() && self.jobs.contains_key(&owner.initialize);
        }
        let [sharing, alone] = pool.waiting.each_ref().map(BTreeMap::len);
        if sharing + alone == 0 {
            return pool.children.is_empty() && pool.watchers.len() > 0 && !endpoint.is_draining();
        }
        let needed = sharing.min(1) + alone.min(self.config.pool_size - self.held_in(pool));
        let starting = self.children_of(pool).filter(|(_, c)| c.phase == Phase::Starting).count();
        needed > starting && pool.children.len() <= self.config.pool_size
    }

    /// Whether another child may start, if need be in place of one that is idle.
    pub(super) fn make_room(&mut self, endpoint: &mut Endpoint, may_evict: bool) -> bool {
        // Both walks are bounded by `max_children`, and are made only to start a process.
        let serving = || self.children.iter().filter_map(|(key, c)| Some((key, c, c.pool?)));
        if serving().count() < self.config.max_children {
            return true;
        }
        // A child that is merely warm goes before any session.
        let idlest = (serving().filter(|_| may_evict))
            .filter_map(|(key, child, pool)| match &self.pools.get(pool)?.owner {
                None => self.is_spare(child).then_some((None, child.last_used, key, pool)),
                Some(owner) => {
                    Some((Some(owner.session), endpoint.idle_since(owner.session)?, key, pool))
                }
            })
            .min_by_key(|&(session, since, ..)| (session.is_some(), since));
        let Some((session, _, child, pool)) = idlest else { return false };
        self.stop(endpoint, child);
        match session {
            Some(session) => drop(endpoint.close_session(session, CloseReason::Evicted)),
            None => self.dissolve_if_over(endpoint, pool),
        }
        true
    }

    /// Whether no client would notice if this child of a common pool were stopped.
    fn is_spare(&self, child: &Child) -> bool {
        let pool = child.pool.and_then(|pool| self.pools.get(pool));
        child.is_unused()
            && child.upstream.waiting_calls().next().is_none()
            && pool.is_some_and(|pool| {
                pool.owner.is_none()
                    && pool.waiting.iter().all(BTreeMap::is_empty)
                    && (pool.children.len() > 1 || pool.watchers.len() == 0)
            })
    }

    pub(super) fn stop_if_idle(&mut self, endpoint: &mut Endpoint, key: Key) {
        let Some(child) = self.children.get(key) else { return };
        let (now, limit) = (endpoint.now(), endpoint.config().limits.session_idle);
        let left = limit.saturating_sub(now.since(child.last_used));
        match child.pool.filter(|_| left.is_zero() && self.is_spare(child)) {
            Some(pool) => {
                self.stop(endpoint, key);
                self.pump(endpoint, pool);
            }
            None => {
                self.alarms.set(Alarm::Phase(key), now, if left.is_zero() { limit } else { left })
            }
        }
    }

    /// Sends a new child its first request.
    fn greet(&mut self, endpoint: &mut Endpoint, pool: Key, key: Key) {
        let Some(pool) = self.pools.get(pool) else { return };
        let initialize = pool.owner.as_ref().map(|owner| owner.initialize);
        match (self.backends[pool.sharing.mount].era, initialize) {
            (Some(Era::Handshake), None) => {
                self.send_initialize(endpoint, key, pool.sharing.abilities)
            }
            (Some(Era::Stateless), _) | (_, None) => self.greet_as_stateless(endpoint, key),
            (_, Some(initialize)) => {
                self.dequeue(initialize);
                self.start(endpoint, initialize, key);
            }
        }
    }

    pub(super) fn greet_as_stateless(&mut self, endpoint: &mut Endpoint, key: Key) {
        if let Some(child) = self.children.get_mut(key) {
            child.is_stateless = true;
            self.send_discover(endpoint, key);
        }
    }

    /// A child has answered the bridge's own first request.
    pub(super) fn take_greeting(&mut self, endpoint: &mut Endpoint, key: Key, greeting: Json) {
        let Some(child) = self.children.get(key) else { return };
        let Some(pool) = child.pool.and_then(|pool| self.pools.get(pool)) else { return };
        let (mount, abilities) = (child.mount, pool.sharing.abilities);
        if !child.is_stateless {
            self.complete_handshake(endpoint, key);
            // Each call has a level of its own, which the endpoint applies.
            let has_readers = !self.config.shared || abilities != Abilities::NONE;
            if has_readers && translate::declares(&greeting, &["logging"]) {
                let params = Json::from_static(r#"{"level":"debug"}"#);
                self.request(endpoint, key, "logging/setLevel", Some(&params), None);
            }
        }
        self.backends[mount].greetings.insert(abilities, greeting.detached());
        self.make_ready(endpoint, key);
    }

    pub(super) fn make_ready(&mut self, endpoint: &mut Endpoint, key: Key) {
        let Some(&Child { mount, pool: Some(pool), .. }) = self.children.get(key) else { return };
        self.trust(endpoint, mount);
        self.enter_phase(endpoint, key, Phase::Ready);
        self.restore_subscriptions(endpoint, key);
        self.pump(endpoint, pool);
    }

    /// A pool has lost a child. `start_failure` is the cause, if that child never answered.
    pub(super) fn recover(
        &mut self,
        endpoint: &mut Endpoint,
        key: Key,
        start_failure: Option<&str>,
    ) {
        let Some(pool) = self.pools.get(key) else { return };
        let session = pool.owner.as_ref().map(|owner| owner.session);
        if pool.children.is_empty() && (session.is_some() || start_failure.is_some()) {
            self.fail_waiting(endpoint, key, &unavailable(start_failure.unwrap_or("has ended")));
        }
        match session {
            // Its state went with its child, so the client has to know, and start again.
            Some(session) => drop(endpoint.close_session(session, CloseReason::Failed)),
            None => self.back_off(endpoint, key),
        }
        self.pump(endpoint, key);
    }

    /// Keeps a common pool from starting a child for a while.
    fn back_off(&mut self, endpoint: &Endpoint, key: Key) {
        if let Some(pool) = self.pools.get_mut(key).filter(|pool| pool.owner.is_none()) {
            pool.failures = pool.failures.saturating_add(1);
            let wait = backoff(pool.failures, LONGEST_BACKOFF);
            self.alarms.set(Alarm::Restart(key), endpoint.now(), wait);
        }
    }

    fn fail_waiting(&mut self, endpoint: &mut Endpoint, key: Key, error: &RpcError) {
        let waiting = self.pools.get_mut(key).map(|pool| core::mem::take(&mut pool.waiting));
        for waiting in waiting.into_iter().flatten().flat_map(BTreeMap::into_values) {
            if let Waiting::Call(call) = waiting {
                self.answer(endpoint, call, Err(error.clone()));
            }
        }
    }

    /// A session has closed. A private child first answers a pending `initialize`.
    pub(super) fn leave(&mut self, endpoint: &mut Endpoint, session: SessionId) {
        let Some(key) = self.sessions.remove(&session) else { return };
        match self.pools.get_mut(key).and_then(|pool| pool.owner.as_mut()) {
            Some(owner) => owner.is_closed = true,
            None => self.unwatch_all(endpoint, key, session.into()),
        }
        self.pump(endpoint, key);
    }

    /// The one place where a pool leaves the table.
    pub(super) fn dissolve(&mut self, endpoint: &mut Endpoint, key: Key) {
        self.fail_waiting(endpoint, key, &unavailable("was stopped"));
        let Some(pool) = self.pools.remove(key) else { return };
        self.alarms.clear(Alarm::Restart(key));
        if pool.owner.is_none() {
            self.common_pools.remove(&pool.sharing);
        }
        for child in pool.children {
            self.stop(endpoint, child);
        }
    }

    pub(super) fn children_of<'a>(
        &'a self,
        pool: &'a Pool,
    ) -> impl Iterator<Item = (Key, &'a Child)> {
        pool.children.iter().filter_map(|&key| Some((key, self.children.get(key)?)))
    }

    pub(super) fn held_in(&self, pool: &Pool) -> usize {
        self.children_of(pool).filter(|(_, child)| child.hold.is_some()).count()
    }
}
