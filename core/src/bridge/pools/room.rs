//! The cap on upstreams: who waits for a place, and who gives one up.

use core::time::Duration;

use super::{Lease, Member, PoolId, Pools, Role, Survey};
use crate::bridge::ids::UpstreamId;
use crate::endpoint::Target;
use crate::util::Time;

/// A client that is only between two requests keeps its place. Otherwise clients past the cap would
/// evict each other, and none would finish.
const IDLE_SESSION: Duration = Duration::from_secs(5);
/// The same where no session ends, and only a start is wasted.
const IDLE_SPARE: Duration = Duration::from_secs(1);
/// A session becomes idle with no event, so pools that wait look again this often.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

/// What may be stopped to make room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Eviction {
    Nothing,
    /// What has been idle for long enough.
    Idle,
    /// Also a spare upstream that was used a moment ago, since the call would be refused otherwise.
    LastResort,
}

/// Whether another upstream may start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Room {
    Free,
    /// In place of this one, which is idle. If it is a session's own, that ends with it, unless it
    /// can rest.
    InPlaceOf(UpstreamId),
    Full,
}

impl Pools {
    pub(crate) fn has_free_place(&self) -> bool {
        self.member_count < self.most_members
    }

    /// The walks here are made only at the cap, for the pool that is first in line.
    pub(crate) fn find_room(&self, eviction: Eviction, now: Time, survey: &impl Survey) -> Room {
        if self.has_free_place() {
            return Room::Free;
        }
        if eviction == Eviction::Nothing {
            return Room::Full;
        }
        let unpolled =
            || self.members.iter().filter(|(_, it)| it.takes_place && it.polled_until <= now);
        let spares = unpolled().filter(|&(upstream, _)| self.is_spare(upstream, survey));
        // An upstream that is merely warm goes before any session.
        let coldest = spares.map(|(upstream, member)| (member.last_used, upstream)).min();
        if let Some((used, upstream)) = coldest
            && (now.since(used) >= IDLE_SPARE || eviction == Eviction::LastResort)
        {
            return Room::InPlaceOf(upstream);
        }
        let idle = unpolled()
            .filter_map(|(upstream, _)| Some((self.idle_since(upstream, now, survey)?, upstream)));
        idle.min().map_or(Room::Full, |(_, upstream)| Room::InPlaceOf(upstream))
    }

    /// When an upstream's clients last needed it, if all of them have been idle for long enough.
    fn idle_since(&self, upstream: UpstreamId, now: Time, survey: &impl Survey) -> Option<Time> {
        let (pool, load) = (self.pool_of(upstream)?, survey.load(upstream));
        let if_long_ago = |since: Time| (now.since(since) >= IDLE_SESSION).then_some(since);
        let &Member { last_used, has_served, .. } = self.members.get(upstream)?;
        if self.can_rest(upstream, now, survey) && if_long_ago(last_used).is_some() {
            return Some(last_used);
        }
        match pool.role {
            // It would claim the place straight back, and two such pools would never stop.
            Role::Private(_) if pool.has_any_queued() => return None,
            Role::Private(owner) => return if_long_ago(survey.idle_since(owner.session)?),
            Role::Scout | Role::Spare => return None,
            Role::Common => {}
        }
        // One that was started a moment ago may be for sessions that have long been idle.
        let is_only_watched = !has_served && pool.watchers.len() > 0;
        let since = if is_only_watched { last_used } else { if_long_ago(last_used)? };
        let is_idle = |watcher| match watcher {
            Target::Session(session) => survey.idle_since(session).and_then(if_long_ago).is_some(),
            Target::Call(_) => false,
        };
        let is_over =
            load.is_unused() && !pool.has_any_queued() && pool.watchers.all().all(is_idle);
        (is_over || load.lease == Some(Lease::Overdue)).then_some(since)
    }

    /// Keeps an upstream's place for a client that was told to poll a task after `interval`.
    pub(crate) fn expect_poll(&mut self, upstream: UpstreamId, now: Time, interval: Duration) {
        if let Some(member) = self.members.get_mut(upstream) {
            member.polled_until = member.polled_until.max(now + interval + IDLE_SESSION);
        }
    }

    /// Puts a pool in the line for a place, unless it is there.
    pub(crate) fn join_line(&mut self, id: PoolId) {
        if let Some(pool) = self.table.get_mut(id).filter(|pool| pool.ticket.is_none()) {
            self.tickets += 1;
            pool.ticket = Some(self.tickets);
            self.line.insert(self.tickets, id);
        }
    }

    pub(crate) fn leave_line(&mut self, id: PoolId) {
        if let Some(ticket) = self.table.get_mut(id).and_then(|pool| pool.ticket.take()) {
            self.line.remove(&ticket);
        }
    }

    pub(crate) fn is_in_line(&self, id: PoolId) -> bool {
        self.table.get(id).is_some_and(|pool| pool.ticket.is_some())
    }

    /// The first pool in line behind a ticket, and its own. Tickets start at 1.
    pub(crate) fn next_in_line(&self, behind: u64) -> Option<(u64, PoolId)> {
        self.line.iter_from(&(behind + 1)).next().map(|(&ticket, &id)| (ticket, id))
    }

    /// Whether a place has come free for a pool that waits.
    pub(crate) fn has_room_to_give(&self) -> bool {
        !self.line.is_empty() && self.has_free_place()
    }

    pub(crate) fn look_again(&mut self, now: Time) {
        self.next_look.get_or_insert(now + LOOK_INTERVAL);
    }

    pub(crate) fn is_look_pending(&self) -> bool {
        self.next_look.is_some()
    }

    pub(crate) fn pop_look_due(&mut self, now: Time) -> bool {
        self.next_look.take_if(|due| *due <= now).is_some()
    }
}
