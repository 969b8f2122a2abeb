//! Messages into a stream and out of it, and the backpressure between the two.

use bytes::Bytes;

use super::{Role, State, Stream, StreamKey, StreamTable};
use crate::endpoint::state::{Env, Part, SessionTable, Timer, Transport};
use crate::endpoint::{Event, EventQueue, Target};
use crate::wire::{EventId, push_line, sse};

impl Stream {
    /// Tells whoever was told `Full` to try again.
    pub(super) fn wake_senders(&mut self, events: &mut EventQueue) {
        for target in core::mem::take(&mut self.senders) {
            events.emit(Event::Writable(target));
        }
    }
}

impl StreamTable {
    /// Queues a message, whatever the budget. A stream that is finished or gone drops it.
    pub(crate) fn push(&mut self, key: StreamKey, message: Bytes, env: &mut Env) {
        let Some(stream) = self.table.get_mut(key) else { return };
        match (stream.state, stream.exchange) {
            (State::Finished, _) => return,
            (State::Live, Some(exchange)) => env.exchanges.wake(exchange),
            _ => {}
        }
        stream.outbox.push(env.now, message);
        stream.recharge(key, env);
    }

    /// The next piece of a response that has begun.
    pub(crate) fn pull(&mut self, key: StreamKey, env: &mut Env) -> Option<Part> {
        let stream = expected!(self.table.get_mut(key))?;
        let exchange = expected!(stream.exchange)?;
        let is_lines = stream.role == Role::Channel(Transport::Lines);
        let (mut out, is_released) = env.exchanges.take_preamble(exchange)?;
        while out.len() < self.limits.chunk_bytes()
            && let Some(message) = stream.outbox.send()
        {
            if is_lines {
                push_line(&mut out, &message);
            } else {
                let id = (stream.name != 0)
                    .then(|| EventId { stream: stream.name, position: stream.outbox.cursor() });
                stream.is_resumable |= id.is_some();
                sse::push_event(&mut out, id, &message);
            }
        }
        let is_over =
            stream.unsent_bytes() == 0 && (stream.state == State::Finished || is_released);
        if out.is_empty() && !is_over {
            return None;
        }
        if stream.unsent_bytes() <= self.limits.stream_bytes / 2 {
            stream.overdraft = 0;
            stream.wake_senders(env.events);
        }
        if !is_lines {
            env.exchanges.set_timer(exchange, Timer::KeepAlive, env.now);
        }
        self.trim(key, env);
        Some(if is_over { Part::End(out.into()) } else { Part::Chunk(out.into()) })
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

    /// Makes room for a change notice on a full stream. False if its reader is too far behind.
    pub(crate) fn overdraw(&mut self, key: StreamKey, bytes: usize) -> bool {
        let Some(stream) = expected!(self.table.get_mut(key)) else { return true };
        stream.overdraft += bytes;
        stream.overdraft <= self.limits.overdraft_bytes()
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
        streams.push(key, "1234".into(), env);
        for _ in 0..2 {
            assert!(streams.is_full(key, env.sessions));
            streams.stall(key, session.into(), |_| true);
        }
        assert_eq!([100, 1].map(|bytes| streams.overdraw(key, bytes)), [true, false]);

        let part = streams.pull(key, env);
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
