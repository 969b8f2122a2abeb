//! The gateway's own calls that are open, and the clients' calls that wait for them.

use super::listing::{Catalog, Draft};
use super::unfinished::Unfinished;
use super::views::{Stamp, ViewId};
use crate::endpoint::{Call, CallId};
use crate::util::{Map, Schedule, Time, earliest, prelude::*};

/// An ask is known by its first inner call, also while a later one fetches a further page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct AskId(CallId);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Subject {
    Greeting,
    List(Catalog),
    /// One server's share of this listen of a client's.
    Listen(CallId),
}

/// How long those who want every server's answer wait for this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Patience {
    /// Nothing is known of the server yet.
    Long,
    /// Its last answer will do, or it has kept clients waiting before.
    Short,
    /// They go on without it.
    Over,
}

#[derive(Debug)]
pub(super) struct Ask {
    pub(super) call: Call,
    pub(super) view: ViewId,
    /// The key of its slot.
    pub(super) server: usize,
    pub(super) subject: Subject,
    pub(super) stamp: Stamp,
    pub(super) patience: Patience,
    pub(super) draft: Draft,
    /// When the first of its waiters will have waited long enough, for this ask and earlier ones.
    pub(super) limit: Time,
    /// How many of the draft's first pages are held as unfinished.
    held_pages: usize,
    waiters: Vec<CallId>,
    alarm: Time,
}

/// When a client's call first came.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arrival {
    /// Whatever was asked after that is new enough for it.
    pub(super) serial: u64,
    pub(super) time: Time,
    /// When it stops waiting for servers that it can do without.
    pub(super) limit: Time,
}

#[derive(Debug)]
struct Wait {
    view: ViewId,
    arrival: Arrival,
    asks_left: usize,
    /// When it goes on, while others may still wait for the same asks.
    deadline: Time,
}

#[derive(Debug, Default)]
pub(super) struct Asks {
    open: Map<AskId, Box<Ask>>,
    by_call: Map<CallId, AskId>,
    alarms: Schedule<AskId>,
    waits: Map<CallId, Wait>,
    deadlines: Schedule<CallId>,
    unfinished: Unfinished,
}

impl Asks {
    pub(super) fn open(
        &mut self,
        call: Call,
        at: (ViewId, usize),
        subject: Subject,
        stamp: Stamp,
    ) -> AskId {
        let (id, (view, server)) = (AskId(call.id()), at);
        self.by_call.insert(call.id(), id);
        let ask = Ask {
            call,
            view,
            server,
            subject,
            stamp,
            patience: Patience::Over,
            draft: Draft::default(),
            limit: Time::NEVER,
            held_pages: 0,
            waiters: Vec::new(),
            alarm: Time::NEVER,
        };
        self.open.insert(id, Box::new(ask));
        id
    }

    pub(super) fn get(&self, id: AskId) -> Option<&Ask> {
        self.open.get(&id).map(|ask| &**ask)
    }

    pub(super) fn get_mut(&mut self, id: AskId) -> Option<&mut Ask> {
        self.open.get_mut(&id).map(|ask| &mut **ask)
    }

    pub(super) fn of_call(&self, call: CallId) -> Option<AskId> {
        self.by_call.get(&call).copied()
    }

    /// Makes room for a draft's newest page to wait for the next. False if its server has none left.
    pub(super) fn hold_page(&mut self, id: AskId, most_bytes: usize) -> bool {
        let Some(ask) = expected!(self.open.get_mut(&id)) else { return false };
        let Some(page) = expected!(ask.draft.pages.get_mut(ask.held_pages)) else { return false };
        let Some(held) = self.unfinished.hold(ask.call.mount(), page, most_bytes) else {
            return false;
        };
        *page = held;
        ask.held_pages += 1;
        true
    }

    /// Goes on with the call for a further page.
    pub(super) fn continue_with(&mut self, id: AskId, call: Call) {
        let Some(ask) = expected!(self.open.get_mut(&id)) else { return };
        self.by_call.remove(&ask.call.id());
        self.by_call.insert(call.id(), id);
        ask.call = call;
    }

    pub(super) fn set_alarm(&mut self, id: AskId, patience: Patience, alarm: Time) {
        let Some(ask) = expected!(self.open.get_mut(&id)) else { return };
        self.alarms.remove(ask.alarm, id);
        (ask.patience, ask.alarm) = (patience, alarm);
        self.alarms.insert(alarm, id, ());
    }

    /// Release its waiters first.
    pub(super) fn remove(&mut self, id: AskId) -> Option<Box<Ask>> {
        let ask = self.open.remove(&id)?;
        debug_assert!(ask.waiters.is_empty());
        self.by_call.remove(&ask.call.id());
        self.alarms.remove(ask.alarm, id);
        for page in &ask.draft.pages[..ask.held_pages] {
            self.unfinished.release(ask.call.mount(), page);
        }
        Some(ask)
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        earliest([self.alarms.next_deadline(), self.deadlines.next_deadline()])
    }

    pub(super) fn pop_due(&mut self, now: Time) -> Option<AskId> {
        self.alarms.pop_due(now).map(|(id, ())| id)
    }

    // Calls that wait.

    /// Has a call wait until each of `asks` has released it.
    pub(super) fn hold(&mut self, call: CallId, view: ViewId, arrival: Arrival, asks: &[AskId]) {
        self.waits
            .insert(call, Wait { view, arrival, asks_left: asks.len(), deadline: Time::NEVER });
        for id in asks {
            let Some(ask) = expected!(self.open.get_mut(id)) else { continue };
            // Calls that were cancelled do not pile up on a server that hangs.
            if ask.waiters.len() == ask.waiters.capacity() {
                ask.waiters.retain(|waiter| self.waits.contains_key(waiter));
                ask.waiters.reserve(ask.waiters.len());
            }
            ask.waiters.push(call);
            ask.limit = ask.limit.min(arrival.limit);
            let (patience, limit) = (ask.patience, ask.limit);
            if patience != Patience::Over && limit < ask.alarm {
                self.set_alarm(*id, patience, limit);
            }
        }
    }

    /// Ends the wait of a call that is held at `deadline`, unless it has ended before.
    pub(super) fn set_deadline(&mut self, call: CallId, deadline: Time) {
        let Some(wait) = expected!(self.waits.get_mut(&call)) else { return };
        wait.deadline = deadline;
        self.deadlines.insert(deadline, call, ());
    }

    /// A call that has waited until its deadline.
    pub(super) fn pop_impatient(&mut self, now: Time) -> Option<CallId> {
        loop {
            let (call, ()) = self.deadlines.pop_due(now)?;
            // With none left, it is about to arrive anyway.
            if core::mem::take(&mut expected!(self.waits.get_mut(&call))?.asks_left) > 0 {
                return Some(call);
            }
        }
    }

    /// Returns the calls that waited for nothing else.
    pub(super) fn release(&mut self, id: AskId) -> Vec<CallId> {
        let Some(ask) = self.open.get_mut(&id) else { return Vec::new() };
        let mut waiters = core::mem::take(&mut ask.waiters);
        waiters.retain(|call| {
            self.waits.get_mut(call).filter(|wait| wait.asks_left > 0).is_some_and(|wait| {
                wait.asks_left -= 1;
                wait.asks_left == 0
            })
        });
        waiters
    }

    /// Ends a call's wait, and returns its arrival. `None` if it has not waited.
    pub(super) fn end_wait(&mut self, call: CallId) -> Option<Arrival> {
        let wait = self.waits.remove(&call)?;
        self.deadlines.remove(wait.deadline, call);
        Some(wait.arrival)
    }

    /// The view of each call that waits, or is about to arrive again.
    pub(super) fn waiting_views(&self) -> impl Iterator<Item = ViewId> {
        self.waits.values().map(|wait| wait.view)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (AskId, &Ask)> {
        self.open.iter().map(|(&id, ask)| (id, &**ask))
    }

    pub(super) fn check_invariants(&self) {
        assert_eq!(self.by_call.len(), self.open.len(), "the calls of the asks");
        assert_eq!(self.alarms.iter().count(), self.open.len(), "the alarms of the asks");
        let held_pages = self.open.values().map(|ask| ask.held_pages).sum::<usize>();
        assert_eq!(self.unfinished.holds(), held_pages, "the pages of the asks");
        for (call, wait) in self.waits.iter().filter(|(_, wait)| wait.asks_left > 0) {
            let held = self.open.values().flat_map(|ask| &ask.waiters).filter(|it| *it == call);
            assert_eq!(held.count(), wait.asks_left, "the asks that {call:?} waits for");
        }
    }
}
