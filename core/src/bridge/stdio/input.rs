//! What waits to be written to a child's stdin.

use alloc::collections::VecDeque;

use crate::wire::{Json, Output, Slices, push_line};

/// What a waiting message costs beyond its own bytes, so that tiny ones are not free.
const OVERHEAD: usize = 96;

#[derive(Debug, Default)]
pub(super) struct Input {
    output: Output,
    /// The messages behind a large one.
    waiting: VecDeque<Json>,
    waiting_bytes: usize,
}

impl Input {
    pub(super) fn front(&self) -> &[u8] {
        self.output.front()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.output.is_empty()
    }

    /// About how much the child has yet to be given.
    pub(super) fn len(&self) -> usize {
        self.output.len() + self.waiting_bytes
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        self.output.buffered_bytes() + self.waiting_bytes
    }

    pub(super) fn push(&mut self, message: Json) {
        if self.output.has_large() {
            self.waiting_bytes += message.held_bytes() + OVERHEAD;
            self.waiting.push_back(message);
        } else if message.is_large() {
            self.output.push_large(Slices::on_one_line(message).followed_by(b"\n"));
        } else {
            push_line(self.output.tail(), message.as_str().as_bytes());
        }
    }

    /// Drops up to `count` bytes of [`Self::front`].
    pub(super) fn consume(&mut self, count: usize) {
        self.output.consume(count.min(self.front().len()));
        while !self.output.has_large()
            && let Some(message) = self.waiting.pop_front()
        {
            self.waiting_bytes -= message.held_bytes() + OVERHEAD;
            self.push(message);
        }
        if self.waiting.is_empty() {
            self.waiting = VecDeque::new();
        }
    }
}
