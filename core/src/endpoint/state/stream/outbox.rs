//! A stream's messages in order: those that were sent, kept for replay, then those that were not.

use alloc::collections::VecDeque;

use bytes::Bytes;

use crate::util::{Set, Time};
use crate::wire::Json;

/// What a queued message costs beyond its own bytes, so that tiny ones are not free.
const OVERHEAD: usize = 96;

/// A *position* is the number of messages that came before a point in the stream.
#[derive(Debug, Default)]
pub(super) struct Outbox {
    messages: VecDeque<(Time, Json)>,
    /// The position of the first message that is kept.
    oldest: u64,
    /// The position of the next message to send.
    cursor: u64,
    /// The furthest that the cursor has been.
    furthest: u64,
    /// The first position that no dropped message follows.
    unbroken_from: u64,
    /// The change notices among the messages that were never sent.
    notices: Set<Bytes>,
    sent_bytes: usize,
    unsent_bytes: usize,
}

impl Outbox {
    pub(super) fn cursor(&self) -> u64 {
        self.cursor
    }

    pub(super) fn bytes(&self) -> usize {
        self.sent_bytes + self.unsent_bytes
    }

    pub(super) fn unsent_bytes(&self) -> usize {
        self.unsent_bytes
    }

    pub(super) fn push(&mut self, now: Time, message: Json) {
        self.unsent_bytes += cost(&message);
        self.messages.push_back((now, message));
    }

    pub(super) fn has_unsent_notice(&self, message: &Json) -> bool {
        self.notices.contains(message.as_str().as_bytes())
    }

    pub(super) fn push_notice(&mut self, now: Time, message: Json) {
        let message = if message.is_edited() { message.detached() } else { message };
        self.notices.insert(message.clone().into_bytes());
        self.push(now, message);
    }

    /// Notes that a message was dropped here, so that no resume can pass over it.
    #[cfg(feature = "bridge")]
    pub(super) fn note_gap(&mut self) {
        self.unbroken_from = self.oldest + self.messages.len() as u64 + 1;
    }

    /// Moves the cursor over the next message, and returns it.
    pub(super) fn send(&mut self) -> Option<Json> {
        let (_, message) = self.messages.get((self.cursor - self.oldest) as usize)?;
        self.unsent_bytes -= cost(message);
        self.sent_bytes += cost(message);
        self.cursor += 1;
        if self.cursor > self.furthest {
            self.furthest = self.cursor;
            // An empty set keeps some memory, and an idle stream must stay small.
            if !self.notices.is_empty()
                && !message.is_edited()
                && self.notices.remove(message.as_str().as_bytes())
                && self.notices.is_empty()
            {
                self.notices.clear();
            }
        }
        Some(message.clone())
    }

    /// Moves the cursor to `position`. Fails if that would leave a gap, or if it was never reached.
    pub(super) fn seek(&mut self, position: u64) -> bool {
        if !(self.oldest.max(self.unbroken_from)..=self.furthest).contains(&position) {
            return false;
        }
        let total = self.bytes();
        self.cursor = position;
        self.sent_bytes = self.cost_before(position);
        self.unsent_bytes = total - self.sent_bytes;
        true
    }

    /// Forgets sent messages that are older than `cutoff` or do not fit in `most_bytes`. The last
    /// one sent may be of any size, since a large result is the likeliest to be cut short.
    pub(super) fn trim(&mut self, most_bytes: usize, cutoff: Time) {
        while self.oldest < self.cursor
            && let Some((queued, _)) = self.messages.front()
        {
            let is_last = self.oldest + 1 == self.cursor;
            if *queued >= cutoff && (self.sent_bytes <= most_bytes || is_last) {
                break;
            }
            self.forget_oldest();
        }
    }

    pub(super) fn forget_sent(&mut self) {
        while self.oldest < self.cursor {
            self.forget_oldest();
        }
    }

    fn forget_oldest(&mut self) {
        if let Some((_, message)) = expected!(self.messages.pop_front()) {
            self.sent_bytes -= cost(&message);
        }
        self.oldest += 1;
        if self.messages.capacity() > 16 && self.messages.capacity() > 4 * self.messages.len() {
            self.messages.shrink_to(2 * self.messages.len());
        }
    }

    fn cost_before(&self, position: u64) -> usize {
        let earlier = self.messages.iter().take((position - self.oldest) as usize);
        earlier.map(|(_, message)| cost(message)).sum()
    }

    pub(super) fn check_invariants(&self) {
        let end = self.oldest + self.messages.len() as u64;
        assert!([self.oldest, self.cursor, self.furthest, end].is_sorted(), "{self:?}");
        assert_eq!(self.sent_bytes, self.cost_before(self.cursor), "an outbox's sent bytes");
        assert_eq!(self.bytes(), self.cost_before(end), "an outbox's bytes");
    }
}

fn cost(message: &Json) -> usize {
    message.held_bytes() + OVERHEAD
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_keeps_its_last_message_and_refuses_a_seek_past_a_gap() {
        let mut outbox = Outbox::default();
        for message in ["a", "bb", "ccc"] {
            outbox.push(Time::ZERO, Json::trusted(message));
        }
        assert_eq!(
            [outbox.send(), outbox.send()],
            [Some(Json::trusted("a")), Some(Json::trusted("bb"))]
        );
        outbox.trim(0, Time::ZERO);
        assert_eq!([0, 3, 1].map(|position| outbox.seek(position)), [false, false, true]);
        assert_eq!(outbox.unsent_bytes(), 5 + 2 * OVERHEAD);
        assert_eq!(outbox.send(), Some(Json::trusted("bb")));
        outbox.check_invariants();
    }
}
