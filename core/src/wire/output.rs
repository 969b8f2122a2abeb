//! What waits to be written to a connection or a pipe.
//!
//! Small messages are copied behind each other. A large one is handed to the host in slices of the
//! buffer that it arrived in. What must change in it is written as the host gets there.

use alloc::collections::VecDeque;
use core::iter::from_fn;

use bytes::{Buf, Bytes};
use bytestring::ByteString;

use super::http::chunk_head;
use super::json::{Each, HAS_LARGE, Json, Pieces};
use super::lines::{has_line_break, push_on_one_line};
use crate::util::{ByteQueue, ForeignKey, prelude::*};

/// How many slices are made ready at once. That is the work of one write, and of one turn.
const READY_SLICES: usize = 8;
/// The most that is searched for line breaks in one go.
const SEARCHED_BYTES: usize = 32 * 1024;

/// A large message with its framing, as the slices that are written one after another.
pub(crate) struct Slices {
    /// None is empty.
    ready: VecDeque<Bytes>,
    /// `None` once all are ready.
    later: Option<Each<Bytes>>,
    held_bytes: usize,
    /// What [`Output::consume`] returns when the last byte has been written.
    pub(crate) receipt: Option<ForeignKey>,
}

brief_debug!(Slices, held_bytes);

impl Slices {
    pub(crate) fn of_json(message: Json) -> Box<Self> {
        let held_bytes = message.held_bytes();
        Self::new(Each::of(Pieces::of(message).map(ByteString::into_bytes)), held_bytes)
    }

    /// The same, for a line or an event.
    pub(crate) fn on_one_line(message: Json) -> Box<Self> {
        let held_bytes = message.held_bytes();
        let parts = Pieces::of(message).flat_map(|mut rest| {
            from_fn(move || {
                let end = rest.floor_char_boundary(SEARCHED_BYTES);
                (end > 0).then(|| rest.split_to(end).into_bytes())
            })
        });
        let fit = |part: Bytes| {
            if !has_line_break(&part) {
                return part;
            }
            let mut line = Vec::new();
            push_on_one_line(&mut line, &part);
            line.into()
        };
        Self::new(Each::of(parts.map(fit)), held_bytes)
    }

    /// For a body that was made ready before, since its length had to be known.
    #[cfg(feature = "bridge")]
    pub(crate) fn of_parts(parts: Vec<Bytes>) -> Box<Self> {
        let held_bytes = parts.iter().map(Bytes::len).sum();
        Self::new(Each::of(parts.into_iter()), held_bytes)
    }

    fn new(all: Each<Bytes>, held_bytes: usize) -> Box<Self> {
        Box::new(Self { ready: VecDeque::new(), later: Some(all), held_bytes, receipt: None })
    }

    /// The same message, in the slices that `frame` makes of these.
    fn framed(self: Box<Self>, frame: impl FnOnce(Box<Self>) -> Each<Bytes>) -> Box<Self> {
        let (held_bytes, receipt) = (self.held_bytes, self.receipt);
        let mut framed = Self::new(frame(self), held_bytes);
        framed.receipt = receipt;
        framed
    }

    pub(crate) fn followed_by(self: Box<Self>, end: &'static [u8]) -> Box<Self> {
        self.framed(|all| Each::of(all.chain([Bytes::from_static(end)])))
    }

    /// Each as a chunk of HTTP/1.1.
    pub(crate) fn in_chunks(self: Box<Self>) -> Box<Self> {
        let chunk =
            |data: Bytes| [chunk_head(data.len()).collect(), data, Bytes::from_static(b"\r\n")];
        self.framed(|all| Each::of(all.flat_map(chunk)))
    }

    /// The length of all, if they are so few that it is known before the first is written.
    pub(crate) fn known_len(&mut self) -> Option<usize> {
        self.make_ready();
        self.later.is_none().then(|| self.ready.iter().map(Bytes::len).sum())
    }

    /// `start`, and all of them behind it.
    pub(crate) fn join(self: Box<Self>, start: &[u8]) -> Bytes {
        let mut text = Vec::with_capacity(start.len() + self.held_bytes + 256);
        text.extend_from_slice(start);
        for slice in self {
            text.extend_from_slice(&slice);
        }
        text.into_boxed_slice().into()
    }

    fn make_ready(&mut self) {
        while self.ready.len() < READY_SLICES
            && let Some(later) = &mut self.later
        {
            match later.next() {
                Some(slice) => self.ready.push_back(slice),
                None => self.later = None,
            }
        }
    }
}

impl Iterator for Slices {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        self.ready.pop_front().or_else(|| self.later.as_mut()?.next())
    }
}

/// It frees its memory whenever it is empty.
#[derive(Debug, Default)]
pub(crate) struct Output {
    queue: ByteQueue,
    /// Follows `queue`. Nothing is added until it is written.
    large: Option<Box<Slices>>,
}

impl Output {
    pub(crate) fn front(&self) -> &[u8] {
        match self.large() {
            Some(large) if self.queue.is_empty() => large.ready.front().map_or(&[], |it| it),
            _ => self.queue.as_slice(),
        }
    }

    /// What is ready behind [`Self::front`], if there is a large message.
    pub(crate) fn behind_front(&self) -> Option<impl Iterator<Item = &[u8]>> {
        let in_front = usize::from(self.queue.is_empty());
        Some(self.large()?.ready.iter().skip(in_front).map(|slice| &slice[..]))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.queue.is_empty() && !self.has_large()
    }

    /// While it has, nothing can be added.
    pub(crate) fn has_large(&self) -> bool {
        self.large().is_some()
    }

    pub(crate) fn has_room(&self, most_bytes: usize) -> bool {
        !self.has_large() && (self.queue.is_empty() || self.queue.len() < most_bytes)
    }

    /// About how much is left to write.
    #[cfg(feature = "bridge")]
    pub(crate) fn len(&self) -> usize {
        self.queue.len() + self.large().map_or(0, |large| large.held_bytes)
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        self.queue.buffered_bytes() + self.large().map_or(0, |large| large.held_bytes)
    }

    pub(crate) fn tail(&mut self) -> &mut Vec<u8> {
        debug_assert!(!self.has_large(), "it would overtake a large message");
        self.queue.tail()
    }

    /// Adds `bytes`, and `large` behind them.
    pub(crate) fn push(&mut self, bytes: Bytes, large: Option<Box<Slices>>) {
        if self.queue.is_empty() {
            // This takes over their buffer, unless it is shared.
            *self.tail() = bytes.into();
        } else {
            self.tail().extend_from_slice(&bytes);
        }
        if HAS_LARGE && let Some(large) = large {
            self.push_large(large);
        }
    }

    pub(crate) fn push_large(&mut self, mut large: Box<Slices>) {
        debug_assert!(!self.has_large(), "it would replace a large message");
        large.make_ready();
        self.large = Some(large);
    }

    /// Drops up to `count` bytes of [`Self::front`] and of what is behind it. If that ends a large
    /// message, it returns its receipt.
    pub(crate) fn consume(&mut self, mut count: usize) -> Option<ForeignKey> {
        let small = count.min(self.queue.len());
        self.queue.consume(small);
        count -= small;
        if !HAS_LARGE {
            return None;
        }
        let large = self.large.as_mut()?;
        while let Some(slice) = large.ready.pop_front_if(|slice| slice.len() <= count) {
            count -= slice.len();
        }
        if let Some(slice) = large.ready.front_mut() {
            slice.advance(count);
        }
        large.make_ready();
        self.large.take_if(|large| large.ready.is_empty())?.receipt
    }

    fn large(&self) -> Option<&Slices> {
        if HAS_LARGE { self.large.as_deref() } else { None }
    }
}
