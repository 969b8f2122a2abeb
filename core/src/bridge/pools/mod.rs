//! Who shares an upstream, and who waits for one.
//!
//! A *private* pool is one session and its one upstream. A *common* pool is every other client of
//! one server, principal and [`Abilities`]. It has one upstream too, unless calls must have one
//! alone. Then it grows to `pool_size` of those, and one for the rest. A scout, and a spare child that
//! waits for its first client, each have a pool too, so that they count against the cap.
//!
//! A pool *rests* while it has no upstream and wants none: the next call that needs one starts it.
//! It *retires* when a reload has changed its server: it takes nothing new, and ends with its calls.
//!
//! This file keeps the records. [`decisions`] says what should happen, and does none of it.
//! [`room`] shares out the places under the cap on all upstreams.

mod decisions;
mod room;
#[cfg(test)]
mod tests;

use core::time::Duration;

pub(super) use self::decisions::{Lease, Load, Survey};
pub(super) use self::room::{Eviction, Room};
use super::alarms::Alarms;
use super::ids::{AnyUpstream, ServerId, UpstreamId};
use super::memory::Told;
use crate::endpoint::{CallId, SessionId, Subscribers, Target};
use crate::mcp::{Abilities, Principal, Topic};
use crate::util::{
    Key, Map, SideTable, Table, Time, backoff, earliest, lend_for_reading, prelude::*,
};
use crate::wire::Json;

const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

pub(super) type PoolId = Key<Pool>;

/// What the clients of a pool have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Sharing {
    pub(super) server: ServerId,
    pub(super) principal: Principal,
    pub(super) abilities: Abilities,
}

/// What a call needs of an upstream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    Share,
    Alone,
}

/// What waits for an upstream.
#[derive(Debug)]
pub(super) enum Waiter {
    Call(CallId),
    /// A whole message, to be passed on unread.
    Notification(Json),
    Initialized,
}

/// The session of a private pool.
#[derive(Clone, Copy, Debug)]
pub(super) struct Owner {
    pub(super) session: SessionId,
    /// `None` if the session was open before the pool.
    pub(super) initialize: Option<CallId>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Role {
    #[default]
    Common,
    Private(Owner),
    Scout,
    Spare,
}

#[derive(Debug)]
pub(super) struct Pools {
    table: Table<Pool>,
    common: Map<Sharing, PoolId>,
    by_session: Map<SessionId, PoolId>,
    members: SideTable<AnyUpstream, Member>,
    /// Until when each may start no upstream, or, if it retires, may finish its calls.
    backoffs: Alarms<PoolId>,
    /// The pools that wait for a place, by their tickets.
    line: Map<u64, PoolId>,
    tickets: u64,
    next_look: Option<Time>,
    pool_size: usize,
    /// Those that take a place.
    member_count: usize,
    most_members: usize,
}
lend_for_reading!(Pools => Table<Pool>);

#[derive(Debug, Default)]
pub(super) struct Pool {
    sharing: Sharing,
    role: Role,
    has_owner_left: bool,
    is_resting: bool,
    is_retiring: bool,
    /// What its owner's `initialize` held besides what the endpoint keeps.
    pub(super) extra_params: Option<Json>,
    pub(super) told: Told,
    /// The bytes of the notifications that its owner sent before its upstream was ready.
    early_bytes: usize,
    /// Oldest first.
    members: Vec<UpstreamId>,
    /// One for each [`Need`], by arrival.
    queues: [Map<u64, Waiter>; 2],
    watchers: Subscribers,
    /// Upstreams lost since a call was last answered.
    failures: u32,
    /// Its place in the line.
    ticket: Option<u64>,
}

#[derive(Debug)]
struct Member {
    pool: PoolId,
    /// Its start, until it has served.
    last_used: Time,
    has_served: bool,
    /// Until then a client may be only between two polls of a task.
    polled_until: Time,
    /// A remote session is no process, and so takes none.
    takes_place: bool,
}

impl Pool {
    pub(super) fn sharing(&self) -> &Sharing {
        &self.sharing
    }

    pub(super) fn owner(&self) -> Option<Owner> {
        if let Role::Private(owner) = self.role { Some(owner) } else { None }
    }

    pub(super) fn role(&self) -> Role {
        self.role
    }

    pub(super) fn is_common(&self) -> bool {
        matches!(self.role, Role::Common)
    }

    pub(super) fn serves_clients(&self) -> bool {
        matches!(self.role, Role::Common | Role::Private(_))
    }

    pub(super) fn is_resting(&self) -> bool {
        self.is_resting
    }

    pub(super) fn set_resting(&mut self, is_resting: bool) {
        self.is_resting = is_resting && self.members.is_empty();
    }

    pub(super) fn is_retiring(&self) -> bool {
        self.is_retiring
    }

    /// A scout has done its work, and may be given to another pool.
    pub(super) fn make_spare(&mut self) {
        self.role = Role::Spare;
    }

    pub(super) fn members(&self) -> &[UpstreamId] {
        &self.members
    }

    pub(super) fn watchers(&self) -> &Subscribers {
        &self.watchers
    }

    pub(super) fn has_queued(&self, need: Need) -> bool {
        !self.queues[need as usize].is_empty()
    }

    /// Whether anything waits for one of its calls to end.
    pub(super) fn is_awaited(&self) -> bool {
        self.has_any_queued() || self.has_owner_left || self.is_retiring
    }

    pub(super) fn queued_calls(&self) -> impl Iterator<Item = CallId> {
        self.queues.iter().flat_map(Map::values).filter_map(|queued| match queued {
            Waiter::Call(call) => Some(*call),
            _ => None,
        })
    }

    pub(super) fn enqueue(&mut self, need: Need, arrival: u64, queued: Waiter) {
        self.queues[need as usize].insert(arrival, queued);
    }

    pub(super) fn dequeue(&mut self, need: Need, arrival: u64) {
        self.queues[need as usize].remove(&arrival);
    }

    pub(super) fn pop_queued(&mut self, need: Need) -> Option<Waiter> {
        self.queues[need as usize].pop_first().map(|(_, queued)| queued)
    }

    /// Empties the queues, and returns the calls that were in them.
    pub(super) fn take_queued_calls(&mut self) -> Vec<CallId> {
        let calls = self.queued_calls().collect();
        self.queues = Default::default();
        calls
    }

    /// Counts a notification that has to wait for the upstream. `false` if it may not.
    pub(super) fn admit_early(&mut self, bytes: usize, most_bytes: usize) -> bool {
        self.early_bytes = self.early_bytes.saturating_add(bytes);
        self.owner().is_some() && self.early_bytes <= most_bytes
    }

    /// Returns those of `topics` that nobody watched before.
    pub(super) fn watch(&mut self, watcher: Target, mut topics: Vec<Topic>) -> Vec<Topic> {
        topics.retain(|topic| {
            let is_new = !self.watchers.is_watched(topic);
            self.watchers.insert(watcher, topic.clone());
            is_new
        });
        topics
    }

    /// Returns those of `topics` that have lost their last watcher.
    pub(super) fn unwatch(&mut self, watcher: Target, mut topics: Vec<Topic>) -> Vec<Topic> {
        topics.retain(|it| self.watchers.remove(watcher, it) && !self.watchers.is_watched(it));
        topics
    }

    pub(super) fn take_watchers(&mut self) -> Subscribers {
        core::mem::take(&mut self.watchers)
    }

    pub(super) fn note_answer(&mut self) {
        (self.failures, self.early_bytes) = (0, 0);
    }

    pub(super) fn has_any_queued(&self) -> bool {
        self.has_queued(Need::Share) || self.has_queued(Need::Alone)
    }
}

impl Pools {
    pub(super) fn new(pool_size: usize, most_members: usize) -> Self {
        let (table, common, by_session, members, backoffs) = Default::default();
        let (line, tickets, next_look, member_count) = Default::default();
        Self {
            table,
            common,
            by_session,
            members,
            backoffs,
            line,
            tickets,
            next_look,
            pool_size,
            member_count,
            most_members,
        }
    }

    pub(super) fn get_mut(&mut self, id: PoolId) -> Option<&mut Pool> {
        self.table.get_mut(id)
    }

    pub(super) fn open_private(&mut self, sharing: Sharing, owner: Owner) -> PoolId {
        let role = Role::Private(owner);
        let id = self.table.insert(Pool { sharing, role, is_resting: true, ..Pool::default() });
        self.add_session(id, owner.session);
        id
    }

    /// `rests` is for a new one: whether clients that only watch the lists leave it at rest.
    pub(super) fn find_or_open_common(&mut self, sharing: Sharing, rests: bool) -> PoolId {
        if let Some(&id) = self.common.get(&sharing) {
            return id;
        }
        let pool = Pool { sharing: sharing.clone(), is_resting: rests, ..Pool::default() };
        let id = self.table.insert(pool);
        self.common.insert(sharing, id);
        id
    }

    pub(super) fn open_scout(&mut self, server: ServerId) -> PoolId {
        let sharing = Sharing { server, ..Sharing::default() };
        self.table.insert(Pool { sharing, role: Role::Scout, ..Pool::default() })
    }

    /// It walks every pool, so it is for what happens seldom to a server.
    pub(super) fn of_server(&self, server: ServerId) -> Vec<PoolId> {
        let pools = self.table.iter().filter(|(_, pool)| pool.sharing.server == server);
        pools.map(|(id, _)| id).collect()
    }

    /// Keeps new clients and upstreams from a pool, and gives its calls `timeout` to end.
    /// `false` if that has happened before.
    pub(super) fn retire(&mut self, id: PoolId, now: Time, timeout: Duration) -> bool {
        let Some(pool) = self.table.get_mut(id).filter(|it| !it.is_retiring) else { return false };
        pool.is_retiring = true;
        if pool.is_common() {
            self.common.remove(&pool.sharing);
        }
        self.backoffs.set(id, now, timeout);
        true
    }

    /// The one place where a pool leaves the table. Returns the upstreams that it had.
    pub(super) fn remove(&mut self, id: PoolId) -> Vec<UpstreamId> {
        self.leave_line(id);
        let Some(pool) = self.table.remove(id) else { return Vec::new() };
        self.backoffs.clear(id);
        if pool.is_common() && !pool.is_retiring {
            self.common.remove(&pool.sharing);
        }
        for &upstream in &pool.members {
            self.forget_member(upstream);
        }
        pool.members
    }

    // Sessions.

    pub(super) fn add_session(&mut self, id: PoolId, session: SessionId) {
        self.by_session.insert(session, id);
    }

    pub(super) fn of_session(&self, session: SessionId) -> Option<PoolId> {
        self.by_session.get(&session).copied()
    }

    /// Returns the pool that the session was in.
    pub(super) fn remove_session(&mut self, session: SessionId) -> Option<PoolId> {
        let id = self.by_session.remove(&session)?;
        let pool = self.table.get_mut(id)?;
        pool.has_owner_left = pool.owner().is_some();
        Some(id)
    }

    /// Takes a session that goes on out of a pool that retires.
    pub(super) fn release_session(&mut self, session: SessionId) {
        self.by_session.remove(&session);
    }

    // Members.

    pub(super) fn add_member(
        &mut self,
        id: PoolId,
        upstream: UpstreamId,
        now: Time,
        takes_place: bool,
    ) {
        let Some(pool) = expected!(self.table.get_mut(id)) else { return };
        pool.members.push(upstream);
        pool.is_resting = false;
        self.member_count += usize::from(takes_place);
        let member =
            Member { pool: id, last_used: now, has_served: false, polled_until: now, takes_place };
        self.members.insert(upstream, member);
    }

    fn forget_member(&mut self, upstream: UpstreamId) -> Option<Member> {
        let member = self.members.remove(upstream)?;
        self.member_count -= usize::from(member.takes_place);
        Some(member)
    }

    /// Returns the pool that the upstream was in.
    pub(super) fn remove_member(&mut self, upstream: UpstreamId) -> Option<&mut Pool> {
        let member = self.forget_member(upstream)?;
        let pool = expected!(self.table.get_mut(member.pool))?;
        pool.members.retain(|&other| other != upstream);
        // Only a common pool replaces an upstream of its own accord.
        pool.is_resting = !pool.is_common();
        Some(pool)
    }

    /// `None` for a probe, which is in no pool.
    pub(super) fn of_member(&self, upstream: UpstreamId) -> Option<PoolId> {
        Some(self.members.get(upstream)?.pool)
    }

    /// The pool that [`Self::of_member`] names.
    pub(super) fn pool_of(&self, upstream: UpstreamId) -> Option<&Pool> {
        self.get(self.of_member(upstream)?)
    }

    /// The session that has this upstream to itself.
    pub(super) fn owner_of(&self, upstream: UpstreamId) -> Option<SessionId> {
        Some(self.pool_of(upstream)?.owner()?.session)
    }

    /// Notes that an upstream is in use, and returns its pool.
    pub(super) fn touch(&mut self, upstream: UpstreamId, now: Time) -> Option<PoolId> {
        let member = self.members.get_mut(upstream)?;
        (member.last_used, member.has_served) = (now, true);
        Some(member.pool)
    }

    // Back-off.

    /// Has a pool that has lost an upstream start another, but not for a while.
    pub(super) fn back_off(&mut self, id: PoolId, now: Time) {
        if let Some(pool) = self.table.get_mut(id).filter(|it| !it.is_retiring) {
            pool.is_resting = false;
            pool.failures = pool.failures.saturating_add(1);
            self.backoffs.set(id, now, backoff(pool.failures, LONGEST_BACKOFF));
        }
    }

    pub(super) fn end_backoff(&mut self, id: PoolId) {
        if self.table.get(id).is_some_and(|pool| !pool.is_retiring) {
            self.backoffs.clear(id);
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        earliest([self.backoffs.next_deadline(), self.next_look])
    }

    /// A pool whose back-off is over.
    pub(super) fn pop_due(&mut self, now: Time) -> Option<PoolId> {
        self.backoffs.pop_due(now)
    }

    pub(super) fn check_invariants(&self) {
        let mut members = 0;
        for (id, pool) in self.table.iter() {
            members += pool.members.len();
            assert!(pool.members.iter().all(|&it| self.of_member(it) == Some(id)), "its members");
            let is_listed = self.common.get(&pool.sharing) == Some(&id);
            assert_eq!(
                is_listed,
                pool.is_common() && !pool.is_retiring,
                "the list of common pools"
            );
            assert!(pool.members.is_empty() || !pool.is_resting, "a pool at rest");
        }
        assert_eq!(members, self.members.len(), "the count of members");
        let placed = self.members.iter().filter(|(_, member)| member.takes_place);
        assert_eq!(placed.count(), self.member_count, "the count of places");
        let tickets = self.table.iter().filter_map(|(id, pool)| Some((pool.ticket?, id)));
        let mut tickets: Vec<_> = tickets.collect();
        tickets.sort_unstable();
        let line = self.line.iter().map(|(&ticket, &id)| (ticket, id));
        assert!(line.eq(tickets), "the line for a place");
    }
}
