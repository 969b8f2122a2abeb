//! Closed sessions, which still answer a repeated DELETE from their own principal and mount.

use alloc::collections::VecDeque;
use core::time::Duration;

use crate::endpoint::secrets::Secret;
use crate::mcp::Principal;
use crate::util::{Map, SLICE, Time};

const AGE: Duration = Duration::from_secs(60);

/// A principal and a mount.
type Owner = (Principal, u32);

#[derive(Debug, Default)]
pub(super) struct Tombstones {
    owners: Map<Secret, Owner>,
    /// Oldest first, each with its deadline.
    order: VecDeque<(Time, Secret)>,
}

impl Tombstones {
    pub(super) fn len(&self) -> usize {
        self.owners.len()
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.order.front().map(|&(deadline, _)| deadline)
    }

    pub(super) fn contains(&self, secret: &Secret, principal: &Principal, mount: u32) -> bool {
        self.owners.get(secret).is_some_and(|owner| (&owner.0, owner.1) == (principal, mount))
    }

    /// Each with its owner and its age, oldest first.
    pub(super) fn iter(&self, now: Time) -> impl Iterator<Item = (Secret, &Owner, Duration)> {
        self.order.iter().filter_map(move |&(deadline, secret)| {
            Some((secret, self.owners.get(&secret)?, AGE.saturating_sub(deadline.since(now))))
        })
    }

    /// `age` is how long ago the session closed.
    pub(super) fn insert(
        &mut self,
        secret: Secret,
        owner: Owner,
        age: Duration,
        now: Time,
        most: usize,
    ) {
        if self.owners.insert(secret, owner).is_none() {
            self.order.push_back((now + AGE.saturating_sub(age), secret));
        }
        if self.len() > most {
            self.forget_oldest();
        }
    }

    pub(super) fn expire(&mut self, now: Time) {
        for _ in 0..SLICE {
            if self.next_deadline().is_none_or(|deadline| deadline > now) {
                break;
            }
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        if let Some((_, secret)) = self.order.pop_front() {
            self.owners.remove(&secret);
        }
    }

    pub(super) fn check_invariants(&self) {
        assert_eq!(self.owners.len(), self.order.len(), "the number of tombstones");
    }
}
