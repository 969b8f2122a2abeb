//! Bytes that are consumed from the front, at amortized constant cost.

use crate::util::prelude::*;

/// It frees its memory whenever it is empty.
#[derive(Debug, Default)]
pub(crate) struct ByteQueue {
    bytes: Vec<u8>,
    start: usize,
}

impl ByteQueue {
    pub(crate) fn as_slice(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len() - self.start
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub(crate) fn tail(&mut self) -> &mut Vec<u8> {
        if self.start > self.len() {
            self.bytes.drain(..core::mem::take(&mut self.start));
            self.bytes.shrink_to(2 * self.bytes.len());
        }
        &mut self.bytes
    }

    pub(crate) fn consume(&mut self, count: usize) {
        self.start += count;
        if self.start >= self.bytes.len() {
            *self = Self::default();
        }
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        self.bytes.len()
    }
}
