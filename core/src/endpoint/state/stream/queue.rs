//! Messages into a stream and out of it, and the backpressure between the two.

use bytes::Bytes;

use super::{Outbox, Role, State, Stream, StreamKey, StreamTable};
use crate::endpoint::state::{Drawn, Env, Part, SessionTable, Timer, Transport};
use crate::endpoint::{Event, EventQueue, Target};
use crate::wire::{EventId, Json, Slices, push_line, sse};

/// Bounds on the broadcasts that are remembered. One that is not is still queued only once.
const MOST_BROADCASTS: usize = 256;
const LONGEST_BROADCAST: usize = 1024;

impl Stream {
    /// Tells whoever was told `Full` to try again.
    pub(super) fn wake_senders(&mut self, events: &mut EventQueue) {
        for target in core::mem::take(&mut self.senders) {
            events.emit(Event::Writable(target));
        }
    }
}

impl StreamTable {
    /// Queues a message, whatever the budget. A stream that has ended or is gone drops it.
    pub(crate) fn push(&mut self, key: StreamKey, message: Json, env: &mut Env) {
        if let Some(outbox) = self.outbox_to_fill(key, env) {
            outbox.push(env.now, message);
            self.recharge(key, env);
            self.forget_broadcasts();
        }
    }

    /// The same for a change notice, which [`Self::has_unsent_notice`] then knows.
    pub(crate) fn push_notice(&mut self, key: StreamKey, message: Json, env: &mut Env) {
        if let Some(outbox) = self.outbox_to_fill(key, env) {
            outbox.push_notice(env.now, message);
            self.recharge(key, env);
        }
    }

    fn outbox_to_fill(&mut self, key: StreamKey, env: &mut Env) -> Option<&mut Outbox> {
        let stream = self.table.get_mut(key)?;
        match (stream.state, stream.exchange) {
            (State::Orphaned | State::Finished, _) => return None,
            (State::Live, Some(exchange)) => env.exchanges.wake(exchange),
            _ => {}
        }
        Some(&mut stream.outbox)
    }

    pub(crate) fn has_unsent_notice(&self, key: StreamKey, message: &Json) -> bool {
        self.get(key).is_some_and(|stream| stream.outbox.has_unsent_notice(message))
    }

    /// Whether every subscriber is known to have this broadcast unsent.
    pub(crate) fn has_unsent_broadcast(&self, name: &Bytes) -> bool {
        self.broadcasts.contains(name)
    }

    pub(crate) fn note_broadcast(&mut self, name: Bytes) {
        if self.broadcasts.len() < MOST_BROADCASTS && name.len() <= LONGEST_BROADCAST {
            self.broadcasts.insert(name);
        }
    }

    pub(super) fn forget_broadcasts(&mut self) {
        if !self.broadcasts.is_empty() {
            self.broadcasts.clear();
        }
    }

    /// The next piece of a response that has begun.
    pub(crate) fn pull(&mut self, key: StreamKey, env: &mut Env) -> Option<Drawn> {
        let stream = expected!(self.table.get_mut(key))?;
        let exchange = expected!(stream.exchange)?;
        let is_lines = stream.role == Role::Channel(Transport::Lines);
        let (mut out, is_released) = env.exchanges.take_preamble(exchange)?;
        let unsent_before = stream.unsent_bytes();
        let mut large = None;
        while large.is_none()
            && out.len() < self.limits.chunk_bytes()
            && let Some(message) = stream.outbox.send()
        {
            let id = (stream.name != 0)
                .then(|| EventId { stream: stream.name, position: stream.outbox.cursor() });
            stream.is_resumable |= id.is_some();
            match (is_lines, message.is_large()) {
                (true, false) => push_line(&mut out, message.as_str().as_bytes()),
                (true, true) => large = Some(Slices::on_one_line(message).followed_by(b"\n")),
                (false, false) => sse::push_event(&mut out, id, message.as_str().as_bytes()),
                (false, true) => {
                    sse::push_event_start(&mut out, id);
                    large = Some(Slices::on_one_line(message).followed_by(sse::EVENT_END));
                }
            }
        }
        let is_over =
            stream.unsent_bytes() == 0 && (stream.state == State::Finished || is_released);
        if out.is_empty() && large.is_none() && !is_over {
            return None;
        }
        if is_over && stream.invites_back {
            match large.take() {
                Some(last) => large = Some(last.followed_by(sse::RESTART)),
                None => out.extend_from_slice(sse::RESTART),
            }
        }
        if is_over && let Some(last) = &mut large {
            last.receipt = Some(key.to_foreign());
        }
        stream.overdraft = stream.overdraft.saturating_sub(unsent_before - stream.unsent_bytes());
        if stream.unsent_bytes() <= self.limits.stream_bytes / 2 {
            stream.overdraft = 0;
            stream.wake_senders(env.events);
        }
        if !is_lines {
            env.exchanges.set_timer(exchange, Timer::KeepAlive, env.now);
        }
        self.trim(key, env);
        self.forget_broadcasts();
        let part = if is_over { Part::End(out.into()) } else { Part::Chunk(out.into()) };
        Some(Drawn { part, large })
    }

    pub(crate) fn is_full(&self, key: StreamKey, sessions: &SessionTable) -> bool {
        self.get(key).is_some_and(|stream| {
            let unsent = stream.unsent_bytes();
            // Only sending makes a stream writable again, so an empty one must always have room.
            unsent > 0
                && (unsent >= self.limits.stream_bytes
                    || stream.session.is_some_and(|session| sessions.is_over_budget(session)))
        })
    }

    /// Notes that `who` is to be told when a full stream has room, and forgets those that have ended.
    pub(crate) fn stall(&mut self, key: StreamKey, who: Target, is_live: impl Fn(Target) -> bool) {
        let Some(Stream { senders, .. }) = expected!(self.table.get_mut(key)) else { return };
        if !senders.contains(&who) {
            senders.retain(|&other| is_live(other));
            senders.push(who);
        }
    }

    /// Tells `who` to try again, if it was waiting for room here. It no longer sends on this stream.
    pub(crate) fn release_sender(&mut self, key: StreamKey, who: Target, events: &mut EventQueue) {
        let Some(Stream { senders, .. }) = self.table.get_mut(key) else { return };
        if let Some(at) = senders.iter().position(|&other| other == who) {
            events.emit(Event::Writable(senders.remove(at)));
        }
    }

    /// Makes room on a full stream, up to `most_bytes` in all. False if its reader is too far behind.
    pub(crate) fn overdraw(&mut self, key: StreamKey, bytes: usize, most_bytes: usize) -> bool {
        let Some(stream) = expected!(self.table.get_mut(key)) else { return true };
        let has_room = stream.overdraft + bytes <= most_bytes;
        if has_room {
            stream.overdraft += bytes;
        }
        has_room
    }

    /// Notes that a message for this stream was dropped.
    #[cfg(feature = "bridge")]
    pub(crate) fn note_gap(&mut self, key: StreamKey) {
        let Some(stream) = expected!(self.table.get_mut(key)) else { return };
        stream.outbox.note_gap();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::endpoint::Queued;
    use crate::endpoint::state::fixture::Tables;
    use crate::endpoint::state::lend;

    #[test]
    fn a_sender_that_found_the_stream_full_is_woken_once() {
        let mut tables = Tables::new(|limits| limits.stream_bytes = 100);
        let session = tables.open_session();
        let key = tables.open_reply(session).0;
        let (streams, env) = (&mut tables.streams, lend!(tables));
        streams.go_live(key, env);
        assert!(!streams.is_full(key, env.sessions));
        streams.push(key, Json::trusted("1234"), env);
        for _ in 0..2 {
            assert!(streams.is_full(key, env.sessions));
            streams.stall(key, session.into(), |_| true);
        }
        assert_eq!([100, 1].map(|bytes| streams.overdraw(key, bytes, 100)), [true, false]);

        let part = streams.pull(key, env).map(Drawn::joined);
        assert!(
            matches!(part, Some(Part::Chunk(text)) if text == "event: message\ndata: 1234\n\n")
        );
        assert!(
            matches!(env.events.pop(), Some(Queued::Event(Event::Writable(to))) if to == session.into())
        );
        assert!(env.events.is_empty() && !streams.is_full(key, env.sessions));
        tables.check();
    }
}
