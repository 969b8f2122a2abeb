//! Which upstream takes a call, and when one is started or stopped. Nothing here changes anything.

use core::time::Duration;

use super::{Need, Owner, Pool, PoolId, Pools, Role};
use crate::bridge::ids::{ServerId, UpstreamId};
use crate::endpoint::{CallId, SessionId, Target};
use crate::util::Time;
use crate::wire::RpcError;

/// What a decision needs to know of the other parts.
pub(crate) trait Survey {
    fn load(&self, upstream: UpstreamId) -> Load;
    fn is_unanswered(&self, call: CallId) -> bool;
    /// When a session was last used, if it is idle now.
    fn idle_since(&self, session: SessionId) -> Option<Time>;
    /// Whether a session's `initialize` is answered, and it is not closing.
    fn is_open(&self, session: SessionId) -> bool;
    /// Whether calls wait for a server to be probed or scouted.
    fn is_awaited(&self, server: ServerId) -> bool;
    /// Whether an upstream may be stopped while its clients go on, but for the work that it has.
    fn may_rest(&self, upstream: UpstreamId) -> bool;
    fn is_draining(&self) -> bool;
}

/// How busy an upstream is.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    pub(crate) is_ready: bool,
    pub(crate) has_calls: bool,
    /// A client waits for it to confirm a subscription.
    pub(crate) is_confirming: bool,
    /// It may still send something for a call that has ended.
    pub(crate) is_tainted: bool,
    pub(crate) lease: Option<Lease>,
}

/// The state of a call that has an upstream alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Lease {
    Running,
    /// Its client has gone to fetch answers.
    Parked,
    /// It is parked, and the upstream has finished it without the answers.
    Overdue,
}

impl Load {
    fn is_clean(self) -> bool {
        !self.has_calls && !self.is_tainted
    }

    pub(super) fn is_unused(self) -> bool {
        self.is_ready && !self.has_work()
    }

    fn has_work(self) -> bool {
        self.has_calls || self.is_confirming || self.lease.is_some()
    }
}

impl Pools {
    /// The upstream that can take a call now. The oldest is preferred, so a client that makes one
    /// call at a time always finds the state that it left.
    pub(crate) fn pick(&self, id: PoolId, need: Need, survey: &impl Survey) -> Option<UpstreamId> {
        let pool = self.table.get(id)?;
        let mut free =
            loads(pool, survey).filter(|(_, load)| load.is_ready && load.lease.is_none());
        let found = match need {
            Need::Alone if leases(pool, survey) >= self.pool_size => None,
            Need::Alone => free.find(|(_, load)| load.is_clean()),
            // Calls that can share stay together, which leaves the other upstreams free.
            Need::Share => free.min_by_key(|(_, load)| load.is_clean()),
        };
        found.map(|(upstream, _)| upstream)
    }

    /// In a full pool, a call that waits now counts for more than a retry that is overdue.
    pub(crate) fn lease_to_end(&self, id: PoolId, survey: &impl Survey) -> Option<UpstreamId> {
        let pool = self.table.get(id)?;
        if !pool.has_queued(Need::Alone) || leases(pool, survey) < self.pool_size {
            return None;
        }
        let overdue = loads(pool, survey).find(|(_, load)| load.lease == Some(Lease::Overdue));
        overdue.map(|(upstream, _)| upstream)
    }

    /// Whether a pool has no more purpose. A closed session's `initialize` is still answered.
    pub(crate) fn is_over(&self, id: PoolId, survey: &impl Survey) -> bool {
        let Some(pool) = self.table.get(id) else { return false };
        if pool.is_retiring {
            return !self.backoffs.is_set(id) || !loads(pool, survey).any(|it| it.1.has_work());
        }
        match pool.role {
            Role::Private(owner) => {
                return pool.has_owner_left && pending_initialize(owner, survey).is_none();
            }
            Role::Scout | Role::Spare => return pool.is_resting,
            Role::Common => {}
        }
        pool.members.is_empty()
            && pool.watchers.len() == 0
            && !pool.has_any_queued()
            && !self.backoffs.is_set(id)
    }

    pub(crate) fn should_grow(&self, id: PoolId, survey: &impl Survey) -> bool {
        let Some(pool) = self.table.get(id) else { return false };
        if pool.is_retiring || self.backoffs.is_set(id) {
            return false;
        }
        let wants_one = pool.members.is_empty() && !pool.is_resting;
        match pool.role {
            Role::Private(_) if !pool.members.is_empty() => return false,
            Role::Private(owner) => {
                // While `initialize` waits elsewhere, it may yet be answered with no child.
                if let Some(initialize) = pending_initialize(owner, survey) {
                    return pool.queued_calls().any(|call| call == initialize);
                }
                let is_wanted = pool.has_any_queued() || (wants_one && !survey.is_draining());
                return is_wanted && survey.is_open(owner.session);
            }
            Role::Scout | Role::Spare => {
                let is_wanted = !survey.is_draining() || survey.is_awaited(pool.sharing.server);
                return wants_one && is_wanted;
            }
            Role::Common if !pool.has_any_queued() => {
                return wants_one && pool.watchers.len() > 0 && !survey.is_draining();
            }
            Role::Common => {}
        }
        let unleased = self.pool_size - leases(pool, survey);
        let queued = |need| pool.queues[need as usize].len();
        let needed = queued(Need::Share).min(1) + queued(Need::Alone).min(unleased);
        needed > starting(pool, survey) && pool.members.len() <= self.pool_size
    }

    /// Whether a pool is waiting for an upstream to start, which has a time limit of its own.
    pub(crate) fn is_starting(&self, id: PoolId, survey: &impl Survey) -> bool {
        self.table.get(id).is_some_and(|pool| starting(pool, survey) > 0)
    }

    /// Whether the upstreams that a pool is starting will do for all of its waiting calls.
    pub(crate) fn is_starting_enough(&self, id: PoolId, survey: &impl Survey) -> bool {
        let Some(pool) = self.table.get(id) else { return false };
        starting(pool, survey) >= pool.queues[Need::Alone as usize].len().max(1)
    }

    /// Whether a pool has calls waiting, and none of its upstreams will be free before a person has
    /// answered, or has clients listening and no upstream at all.
    /// Nobody is evicted only to save a call a short wait.
    pub(crate) fn is_stuck(&self, id: PoolId, survey: &impl Survey) -> bool {
        let is_parked = |load: Load| matches!(load.lease, Some(Lease::Parked | Lease::Overdue));
        let is_connected = |watcher| match watcher {
            Target::Session(session) => survey.idle_since(session).is_none(),
            Target::Call(_) => true,
        };
        let Some(pool) = self.table.get(id) else { return false };
        if pool.has_any_queued() {
            return loads(pool, survey).all(|(_, load)| is_parked(load));
        }
        pool.members.is_empty()
            && match pool.role {
                Role::Common => pool.watchers.all().any(is_connected),
                Role::Private(owner) => is_connected(owner.session.into()),
                Role::Scout | Role::Spare => survey.is_awaited(pool.sharing.server),
            }
    }

    /// An upstream that no call can have alone, in a pool that has such a call waiting and could
    /// not start another for it.
    pub(crate) fn tainted_to_replace(
        &self,
        id: PoolId,
        survey: &impl Survey,
    ) -> Option<UpstreamId> {
        let pool = self.table.get(id).filter(|pool| pool.has_queued(Need::Alone))?;
        if self.backoffs.is_set(id)
            || starting(pool, survey) > 0
            || leases(pool, survey) >= self.pool_size
        {
            return None;
        }
        let tainted = loads(pool, survey).find(|(_, load)| load.is_tainted && load.is_unused());
        tainted.map(|(upstream, _)| upstream)
    }

    /// The limit that keeps a pool's call waiting.
    pub(crate) fn refusal(&self, id: PoolId, need: Need, survey: &impl Survey) -> RpcError {
        let Some(pool) = self.table.get(id) else { return RpcError::overloaded("queue_timeout") };
        let is_full = need == Need::Alone && leases(pool, survey) >= self.pool_size;
        if is_full || pool.members.len() > self.pool_size {
            RpcError::overloaded("pool_size")
        } else if self.is_in_line(id) {
            RpcError::overloaded("max_children")
        } else {
            RpcError::overloaded("queue_timeout")
        }
    }

    /// How long to wait before asking again whether an upstream is idle. `None` if it should be
    /// stopped: no client would notice after `spare_limit`, or they can do without after `rest_limit`.
    pub(crate) fn next_idle_check(
        &self,
        upstream: UpstreamId,
        now: Time,
        (spare_limit, rest_limit): (Duration, Duration),
        survey: &impl Survey,
    ) -> Option<Duration> {
        let unused_for = now.since(expected!(self.members.get(upstream))?.last_used);
        if (unused_for >= spare_limit && self.is_spare(upstream, survey))
            || (unused_for >= rest_limit && self.can_rest(upstream, now, survey))
        {
            return None;
        }
        let wait = |limit: Duration| if unused_for < limit { limit - unused_for } else { limit };
        Some(wait(spare_limit).min(wait(rest_limit)))
    }

    /// Whether no client would notice if this upstream were stopped.
    pub(super) fn is_spare(&self, upstream: UpstreamId, survey: &impl Survey) -> bool {
        let Some(pool) = self.pool_of(upstream) else { return false };
        matches!(pool.role, Role::Spare)
            || (pool.is_common()
                && survey.load(upstream).is_unused()
                && !pool.has_any_queued()
                && (pool.members.len() > 1 || pool.watchers.len() == 0))
    }

    /// Whether this upstream can be stopped now, with its sessions going on.
    pub(crate) fn can_rest(&self, upstream: UpstreamId, now: Time, survey: &impl Survey) -> bool {
        let Some(member) = self.members.get(upstream) else { return false };
        self.table.get(member.pool).is_some_and(|it| it.serves_clients() && !it.has_any_queued())
            && member.polled_until <= now
            && survey.load(upstream).is_unused()
            && survey.may_rest(upstream)
    }
}

fn pending_initialize(owner: Owner, survey: &impl Survey) -> Option<CallId> {
    owner.initialize.filter(|&call| survey.is_unanswered(call))
}

fn loads(pool: &Pool, survey: &impl Survey) -> impl Iterator<Item = (UpstreamId, Load)> {
    pool.members.iter().map(|&upstream| (upstream, survey.load(upstream)))
}

fn leases(pool: &Pool, survey: &impl Survey) -> usize {
    loads(pool, survey).filter(|(_, load)| load.lease.is_some()).count()
}

fn starting(pool: &Pool, survey: &impl Survey) -> usize {
    loads(pool, survey).filter(|(_, load)| !load.is_ready).count()
}
