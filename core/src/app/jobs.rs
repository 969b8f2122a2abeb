//! Decides which blocking work runs next. The host supplies the threads.

use alloc::collections::VecDeque;

use super::Caller;
use super::caller::WhenFull;
use super::mailbox::{Letter, Mailbox};
use crate::endpoint::{Call, SessionId};
use crate::util::{Arc, Map, prelude::*};

/// Who a job counts against.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Owner {
    Session(SessionId),
    Principal(Arc<str>),
    /// Stateless clients without a credential, which cannot be told apart.
    Anonymous,
    /// Work that belongs to no call.
    App,
}

impl Owner {
    pub(super) fn of(call: &Call) -> Self {
        let principal = call.peer().principal.clone().map(Self::Principal);
        call.session().map(Self::Session).or(principal).unwrap_or(Self::Anonymous)
    }
}

pub(super) type Work = Box<dyn FnOnce(WhenFull) + Send>;

/// Blocking work, for the host to [`run`](Self::run) on another thread. It takes up one of the
/// app's workers until it is dropped. Dropping it unrun fails its call.
#[must_use]
pub struct Job {
    work: Option<Work>,
    owner: Owner,
    when_full: WhenFull,
    mailbox: Arc<Mailbox>,
}

impl Job {
    /// Lets the job's notifications wait for a slow client, where they would be refused as `Full`.
    /// `wait` must block the thread until [`Caller::writable`] completes.
    pub fn waiting_with(mut self, wait: fn(&Caller)) -> Self {
        self.when_full = WhenFull::Wait(wait);
        self
    }

    /// Does the work. With the feature `std`, a panic in it stops here.
    pub fn run(&mut self) {
        if let Some(work) = self.work.take() {
            super::catch_panic(|| work(self.when_full));
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.work = None;
        self.mailbox.post(Letter::JobDone(self.owner.clone()));
    }
}

brief_debug!(Job, owner);

#[derive(Default)]
struct OwnerQueue {
    running: usize,
    /// By ticket, which is the order of arrival.
    waiting: VecDeque<(u64, Work)>,
    is_in_line: bool,
}

#[derive(Default)]
pub(super) struct Jobs {
    pub(super) most: usize,
    pub(super) most_per_client: usize,
    running: usize,
    added: u64,
    queues: Map<Owner, OwnerQueue>,
    /// Owners with work that may start. They take turns.
    next_in_line: VecDeque<Owner>,
}

impl Jobs {
    pub(super) fn new() -> Self {
        Self { most: 16, most_per_client: 4, ..Self::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    /// Returns a ticket for `cancel`.
    pub(super) fn add(&mut self, owner: Owner, work: Work) -> u64 {
        self.added += 1;
        self.queues
            .get_or_insert_with(owner.clone(), OwnerQueue::default)
            .waiting
            .push_back((self.added, work));
        self.update_line(owner);
        self.added
    }

    /// Drops work that has not started.
    pub(super) fn cancel(&mut self, owner: Owner, ticket: u64) {
        // It is dropped last, since that runs the author's code, which may panic.
        let work = self.queues.get_mut(&owner).and_then(|queue| {
            let at = queue.waiting.binary_search_by_key(&ticket, |&(other, _)| other).ok()?;
            queue.waiting.remove(at)
        });
        if work.is_some() {
            self.update_line(owner);
        }
    }

    pub(super) fn next(&mut self, mailbox: &Arc<Mailbox>) -> Option<Job> {
        while self.running < self.most {
            let owner = self.next_in_line.pop_front()?;
            let Some(queue) = expected!(self.queues.get_mut(&owner)) else { continue };
            queue.is_in_line = false;
            let Some((_, work)) = expected!(queue.waiting.pop_front()) else { continue };
            queue.running += 1;
            self.running += 1;
            self.update_line(owner.clone());
            let (work, when_full) = (Some(work), WhenFull::Refuse);
            return Some(Job { work, owner, when_full, mailbox: mailbox.clone() });
        }
        None
    }

    pub(super) fn finish(&mut self, owner: Owner) {
        if let Some(queue) = expected!(self.queues.get_mut(&owner)) {
            queue.running -= 1;
            self.running -= 1;
            self.update_line(owner);
        }
    }

    /// An owner is in line while it has work that may start, and has a queue while it has any.
    fn update_line(&mut self, owner: Owner) {
        let (most, one_share) = (self.most, self.most_per_client);
        let share = match owner {
            // They may be many clients, so they get all but one client's share.
            Owner::Anonymous => most.saturating_sub(one_share).max(one_share),
            _ => one_share,
        };
        let Some(queue) = expected!(self.queues.get_mut(&owner)) else { return };
        if queue.waiting.is_empty() {
            if core::mem::take(&mut queue.is_in_line) {
                self.next_in_line.retain(|other| *other != owner);
            }
            if queue.running == 0 {
                self.queues.remove(&owner);
            }
        } else if queue.running < share && !queue.is_in_line {
            queue.is_in_line = true;
            self.next_in_line.push_back(owner);
        }
    }
}
