//! The copies of big results that were written to their last byte.
//!
//! Such a result has very likely arrived, and after a burst their copies would be most of the
//! process. But only its client knows for sure, so they are all kept for a moment, and the newest
//! for as long as any stream. A result whose connection broke first is never listed here.

use alloc::collections::VecDeque;

use super::{StreamKey, StreamTable};
use crate::endpoint::Limits;
use crate::util::Time;
use crate::wire::HAS_LARGE;

#[derive(Debug)]
struct Delivery {
    stream: StreamKey,
    bytes: usize,
    is_safe_until: Time,
}

/// Oldest first. A stream that has been dropped stays listed until it is the oldest.
#[derive(Debug, Default)]
pub(super) struct Delivered {
    list: VecDeque<Delivery>,
    bytes: usize,
}

impl Delivered {
    fn add(&mut self, stream: StreamKey, bytes: usize, now: Time, limits: &Limits) {
        self.remove(stream);
        self.bytes += bytes;
        let is_safe_until = now + limits.big_result_age();
        self.list.push_back(Delivery { stream, bytes, is_safe_until });
    }

    fn oldest(&self) -> Option<StreamKey> {
        self.list.front().map(|it| it.stream)
    }

    pub(super) fn remove(&mut self, stream: StreamKey) {
        if let Some(at) = self.list.iter().position(|it| it.stream == stream) {
            self.bytes -= self.list.remove(at).map_or(0, |it| it.bytes);
        }
    }

    pub(super) fn next_deadline(&self, limits: &Limits) -> Option<Time> {
        let oldest = self.list.front()?;
        (self.bytes > limits.big_results_bytes()).then_some(oldest.is_safe_until)
    }

    fn pop_due(&mut self, now: Time, limits: &Limits) -> Option<StreamKey> {
        if self.next_deadline(limits)? > now {
            return None;
        }
        let oldest = self.oldest()?;
        self.remove(oldest);
        Some(oldest)
    }
}

impl StreamTable {
    /// Notes that the large message with which a stream ends has been written to its last byte.
    pub(crate) fn note_written(&mut self, key: StreamKey, now: Time) {
        let Some(stream) = self.get(key).filter(|stream| stream.is_spent()) else { return };
        let bytes = stream.outbox.bytes();
        if bytes <= self.limits.big_result_bytes() {
            return;
        }
        while let Some(oldest) = self.delivered.oldest()
            && !self.contains(oldest)
        {
            self.delivered.remove(oldest);
        }
        self.delivered.add(key, bytes, now, &self.limits);
    }

    /// A stream whose big result was written, and whose copy has to make room for newer ones.
    pub(crate) fn pop_delivered(&mut self, now: Time) -> Option<StreamKey> {
        if HAS_LARGE { self.delivered.pop_due(now, &self.limits) } else { None }
    }
}
