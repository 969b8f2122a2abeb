//! A connection's output. It frees its memory whenever it is empty.

use bytes::{Buf, Bytes};

use crate::util::{ByteQueue, prelude::*};

/// A larger body is handed to the host as it is, and not copied behind its head.
const LARGEST_COPIED_BODY: usize = 16 * 1024;

#[derive(Debug, Default)]
pub(super) struct Output {
    queue: ByteQueue,
    /// Follows `queue`. Nothing is added until it is written.
    large: Option<(Bytes, usize)>,
}

impl Output {
    pub(super) fn front(&self) -> &[u8] {
        match &self.large {
            Some((large, _)) if self.queue.is_empty() => large,
            _ => self.queue.as_slice(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.large.is_none()
    }

    pub(super) fn has_room(&self, most_bytes: usize) -> bool {
        self.large.is_none() && (self.queue.is_empty() || self.queue.len() < most_bytes)
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        self.queue.buffered_bytes() + self.large.as_ref().map_or(0, |&(_, size)| size)
    }

    pub(super) fn tail(&mut self) -> &mut Vec<u8> {
        self.queue.tail()
    }

    /// Makes room for a head and `body` in one allocation.
    pub(super) fn reserve_for(&mut self, body: &[u8]) {
        self.tail().reserve(256 + if body.len() > LARGEST_COPIED_BODY { 0 } else { body.len() });
    }

    /// Adds bytes after which nothing is added before [`Self::has_room`] says so.
    pub(super) fn push_last(&mut self, bytes: Bytes) {
        match bytes.len() {
            // This takes over their buffer, unless it is shared.
            1..=LARGEST_COPIED_BODY if self.queue.is_empty() => *self.tail() = bytes.into(),
            0..=LARGEST_COPIED_BODY => self.tail().extend_from_slice(&bytes),
            size => self.large = Some((bytes, size)),
        }
    }

    /// Drops up to `count` bytes of [`Self::front`].
    pub(super) fn consume(&mut self, count: usize) {
        match &mut self.large {
            Some((large, _)) if self.queue.is_empty() && count < large.len() => {
                large.advance(count)
            }
            Some(_) if self.queue.is_empty() => self.large = None,
            _ => self.queue.consume(count.min(self.queue.len())),
        }
    }
}
