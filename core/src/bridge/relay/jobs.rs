//! The jobs by their call, as quick to find as the calls themselves.

use super::Job;
use crate::endpoint::CallId;
use crate::util::{Map, prelude::*};

#[derive(Debug, Default)]
pub(super) struct Jobs {
    /// By the call's slot in the endpoint.
    slots: Vec<Option<Job>>,
    /// Those whose call has ended and lost its slot to another, until their `Cancelled` comes.
    displaced: Map<CallId, Job>,
    len: usize,
}

fn slot_of(id: CallId) -> usize {
    id.0.index() as usize
}

impl Jobs {
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Job> {
        self.slots.iter().flatten().chain(self.displaced.values())
    }

    pub(super) fn get(&self, id: CallId) -> Option<&Job> {
        match self.slots.get(slot_of(id))? {
            Some(job) if job.call.id() == id => Some(job),
            _ => self.displaced.get(&id),
        }
    }

    pub(super) fn get_mut(&mut self, id: CallId) -> Option<&mut Job> {
        match self.slots.get_mut(slot_of(id))? {
            Some(job) if job.call.id() == id => Some(job),
            _ => self.displaced.get_mut(&id),
        }
    }

    /// It replaces any job of the same call.
    pub(super) fn insert(&mut self, job: Job) {
        let id = job.call.id();
        self.remove(id);
        if self.slots.len() <= slot_of(id) {
            self.slots.resize_with(slot_of(id) + 1, || None);
        }
        if let Some(other) = self.slots[slot_of(id)].replace(job) {
            self.displaced.insert(other.call.id(), other);
        }
        self.len += 1;
    }

    pub(super) fn remove(&mut self, id: CallId) -> Option<Job> {
        let in_slot = self.slots.get_mut(slot_of(id))?.take_if(|job| job.call.id() == id);
        let job = in_slot.or_else(|| self.displaced.remove(&id))?;
        self.len -= 1;
        Some(job)
    }
}
