//! The loop's ends of the open exchanges: each is sent a part when it has room for one.

use std::collections::{BTreeSet, HashMap};

use mcploop_core::{Bytes, Endpoint, ExchangeId, Part, Time};
use tokio::sync::mpsc::UnboundedSender;

/// A large message goes out in pieces, so that a slow reader can be told from one that has stalled.
const LARGEST_CHUNK: usize = 64 * 1024;

#[derive(Debug)]
struct Outlet {
    parts: UnboundedSender<Part>,
    /// What is left of a large chunk.
    rest: Bytes,
    /// When it is given up on. `None` while it has room.
    stalls_at: Option<Time>,
}

impl Outlet {
    fn next_part(&mut self, endpoint: &mut Endpoint, id: ExchangeId) -> Option<Part> {
        if self.rest.is_empty() {
            match endpoint.poll_part(id).unwrap_or(Some(Part::Abort))? {
                Part::Chunk(bytes) => self.rest = bytes,
                other => return Some(other),
            }
        }
        let chunk = if self.rest.len() > LARGEST_CHUNK {
            self.rest.split_to(LARGEST_CHUNK)
        } else {
            std::mem::take(&mut self.rest)
        };
        Some(Part::Chunk(chunk))
    }

    /// If the request is gone, word of that is on its way.
    fn send(&self, part: Part) {
        let _ = self.parts.send(part);
    }
}

#[derive(Debug, Default)]
pub(crate) struct Outlets {
    open: HashMap<ExchangeId, Outlet>,
    /// Those that have no room, by `stalls_at`.
    full: BTreeSet<(Time, ExchangeId)>,
}

impl Outlets {
    /// It starts with room for the response's head.
    pub(crate) fn add(&mut self, id: ExchangeId, parts: UnboundedSender<Part>) {
        self.open.insert(id, Outlet { parts, rest: Bytes::new(), stalls_at: None });
    }

    pub(crate) fn disconnect(&mut self, endpoint: &mut Endpoint, id: ExchangeId) {
        self.clear_stall(id);
        self.open.remove(&id);
        endpoint.disconnect(endpoint.now(), id);
    }

    pub(crate) fn note_room(&mut self, endpoint: &mut Endpoint, id: ExchangeId) {
        self.clear_stall(id);
        self.deliver(endpoint, id);
    }

    pub(crate) fn deliver_ready(&mut self, endpoint: &mut Endpoint) {
        while let Some(id) = endpoint.poll_ready() {
            self.deliver(endpoint, id);
        }
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.full.first().map(|&(deadline, _)| deadline)
    }

    /// Only the HTTP stack can close their sockets, but their calls and streams are set free.
    pub(crate) fn disconnect_stalled(&mut self, endpoint: &mut Endpoint, due_by: Time) {
        while let Some(&(deadline, id)) = self.full.first()
            && deadline <= due_by
        {
            log::info!(target: "mcploop", "response broken off: the limit `write_timeout` was reached");
            self.disconnect(endpoint, id);
        }
    }

    /// Hands over all that is left, room or not, so that it can be written after the loop has ended.
    pub(crate) fn flush(&mut self, endpoint: &mut Endpoint) {
        self.full.clear();
        for (id, mut outlet) in self.open.drain() {
            while let Some(part) = outlet.next_part(endpoint, id) {
                let is_last = is_last(&part);
                outlet.send(part);
                if is_last {
                    break;
                }
            }
        }
    }

    fn deliver(&mut self, endpoint: &mut Endpoint, id: ExchangeId) {
        while let Some(outlet) = self.open.get_mut(&id)
            && outlet.stalls_at.is_none()
            && let Some(part) = outlet.next_part(endpoint, id)
        {
            if matches!(part, Part::Start(_) | Part::Chunk(_)) {
                let deadline = endpoint.now() + endpoint.config().limits.write_timeout;
                outlet.stalls_at = Some(deadline);
                self.full.insert((deadline, id));
            }
            let is_last = is_last(&part);
            outlet.send(part);
            if is_last {
                self.open.remove(&id);
            }
        }
    }

    fn clear_stall(&mut self, id: ExchangeId) {
        if let Some(deadline) = self.open.get_mut(&id).and_then(|outlet| outlet.stalls_at.take()) {
            self.full.remove(&(deadline, id));
        }
    }
}

fn is_last(part: &Part) -> bool {
    matches!(part, Part::Whole(..) | Part::End(_) | Part::Abort)
}
