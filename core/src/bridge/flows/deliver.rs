//! The two ways out of the bridge: to an upstream, and back to a client.

use super::Parts;
use crate::bridge::ids::{UpstreamId, UpstreamSession};
use crate::bridge::relay::{self, Job};
use crate::bridge::stdio::child_of;
use crate::endpoint::{CallId, Outcome};

/// Has an upstream's session say something, and passes that on.
pub(super) fn send(parts: &mut Parts, id: UpstreamId, say: impl FnOnce(&mut UpstreamSession)) {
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
    let (child, mut buffered_bytes) = (child_of(id), 0);
    if let Some(upstream) = parts.upstreams.get_mut(id) {
        while let Some(message) = upstream.session.poll_message() {
            parts.processes.write_line(child, &message);
        }
        parts.processes.set_paused(child, upstream.reader.is_stalled());
        buffered_bytes = upstream.reader.buffered_bytes() + parts.deferred.buffered_bytes(id);
    }
    let total = parts.processes.buffered_bytes(child).map(|stdin| stdin + buffered_bytes);
    parts.accounts.charge(parts.endpoint, child, total);
    parts.endpoint.set_awaited_retries(parts.deferred.parked_count());
}

/// Answers a call that no upstream is working on.
pub(super) fn answer(parts: &mut Parts, id: CallId, outcome: impl Into<Outcome>) {
    end_job(parts, id);
    relay::respond(parts.endpoint, id, outcome.into());
}

/// Takes a job from the relay, and from the queue that it waits in.
pub(super) fn end_job(parts: &mut Parts, id: CallId) -> Option<Job> {
    let job = parts.relay.remove(id)?;
    parts.servers.dequeue(job.server(), job.arrival);
    if let Some(pool) = job.pool.and_then(|pool| parts.pools.get_mut(pool)) {
        pool.dequeue(job.need, job.arrival);
    }
    Some(job)
}
