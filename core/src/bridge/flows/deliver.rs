//! The two ways out of the bridge: to an upstream, and back to a client.

use super::Parts;
use crate::bridge::ids::UpstreamId;
use crate::bridge::relay::{Job, Stage};
use crate::bridge::stdio::child_of;
use crate::bridge::upstreams::Session;
use crate::endpoint::{CallId, Outcome};
use crate::util::expected;

/// Has an upstream's session say something, and passes that on.
pub(super) fn send(parts: &mut Parts, id: UpstreamId, say: impl FnOnce(&mut Session)) {
    if let Some(upstream) = expected!(parts.upstreams.get_mut(id)) {
        say(&mut upstream.session);
        flush_if_unsent(parts, id);
    }
}

pub(super) fn flush_if_unsent(parts: &mut Parts, id: UpstreamId) {
    if parts.upstreams.get(id).is_some_and(|upstream| upstream.session.has_unsent()) {
        flush(parts, id);
    }
}

/// Moves what a session has queued to its link, and brings the host, the budget and the drain up
/// to date. It follows every change to what an upstream or its process holds.
pub(super) fn flush(parts: &mut Parts, id: UpstreamId) {
    let (child, mut held_bytes) = (child_of(id), 0);
    if let Some(upstream) = parts.upstreams.get_mut(id) {
        while let Some(message) = upstream.session.poll_message() {
            parts.processes.write_line(child, &message);
        }
        parts.processes.set_paused(child, upstream.reader.is_stalled());
        held_bytes = upstream.reader.held_bytes() + parts.held.held_bytes(id);
    }
    let total = parts.processes.held_bytes(child).map(|stdin| stdin + held_bytes);
    parts.accounts.charge(parts.endpoint, child, total);
    parts.endpoint.set_awaited_retries(parts.held.parked_count());
}

/// Answers a call that no upstream is working on.
pub(super) fn answer(parts: &mut Parts, id: CallId, outcome: impl Into<Outcome>) {
    if let Some(job) = parts.relay.answer(parts.endpoint, id, outcome.into()) {
        leave_queue(parts, &job);
    }
}

/// Takes a job that has ended out of the queue that it was in, if any.
pub(super) fn leave_queue(parts: &mut Parts, job: &Job) {
    if job.stage != Stage::Waiting {
        return;
    }
    parts.servers.dequeue(job.server(), job.arrival);
    if let Some(pool) = job.pool.and_then(|pool| parts.pools.get_mut(pool)) {
        pool.dequeue(job.need, job.arrival);
    }
}
