//! What streams can give up when memory is short, in the order in which they give it up.

use core::time::Duration;

use super::{Stream, StreamKey, StreamTable};
use crate::endpoint::SessionId;
use crate::endpoint::state::Env;
use crate::util::{Time, TimerQueue};

/// Dropping a stream with less than this unsent would free too little to be worth it.
const SMALLEST_BACKLOG: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Expendable {
    /// A stream that was sent to its end.
    Spent,
    /// The replay log of a stream that is being read.
    Log,
    /// The replay log of a stream that was interrupted. It is the likeliest to be asked for.
    InterruptedLog,
    /// Messages for a client that is away. These alone are no copies.
    Backlog,
}

/// The streams of each [`Expendable`] kind, oldest first. The timers never fire.
pub(super) fn queues() -> [TimerQueue<Stream>; 4] {
    core::array::from_fn(|_| TimerQueue::new(Duration::ZERO))
}

impl Stream {
    fn expendable(&self) -> Option<Expendable> {
        let (unsent, has_reader) = (self.unsent_bytes(), self.exchange.is_some());
        if self.name == 0 {
            None
        } else if self.is_spent() {
            Some(Expendable::Spent)
        } else if self.outbox.bytes() > unsent {
            Some(if has_reader { Expendable::Log } else { Expendable::InterruptedLog })
        } else {
            (!has_reader && unsent >= SMALLEST_BACKLOG).then_some(Expendable::Backlog)
        }
    }
}

impl StreamTable {
    /// The stream that has been of this kind for longest. The caller must drop that part of it.
    pub(crate) fn pop_expendable(&mut self, kind: Expendable) -> Option<StreamKey> {
        let key = self.expendable[kind as usize].pop_due(Time::ZERO, &self.table)?;
        self.table.get_mut(key)?.queued_as = None;
        Some(key)
    }

    /// Empties the replay log.
    pub(crate) fn forget_sent(&mut self, key: StreamKey, env: &mut Env) {
        let Some(stream) = expected!(self.table.get_mut(key)) else { return };
        stream.outbox.forget_sent();
        self.recharge(key, env);
    }

    /// Empties a session's replay logs, oldest first, until it is within its budget.
    pub(crate) fn forget_sent_in(&mut self, session: SessionId, env: &mut Env) {
        let mut next = 0;
        while env.sessions.is_over_budget(session)
            && let Some(&key) =
                env.sessions.get(session).and_then(|it| it.holdings.streams.get(next))
        {
            self.forget_sent(key, env);
            next += 1;
        }
    }

    /// It follows every change to a stream's messages, state or reader.
    pub(super) fn requeue(&mut self, key: StreamKey) {
        let Some(stream) = expected!(self.table.get_mut(key)) else { return };
        let kind = stream.expendable();
        let before = core::mem::replace(&mut stream.queued_as, kind);
        if before == kind {
            return;
        }
        if let Some(before) = before {
            self.expendable[before as usize].clear(key);
        }
        if let Some(kind) = kind {
            self.expendable[kind as usize].set(key, Time::ZERO);
        }
    }

    pub(super) fn check_expendable(&self) {
        for (key, stream) in self.iter() {
            assert_eq!(stream.queued_as, stream.expendable(), "what {key:?} can give up");
            assert!(stream.queued_as.is_none_or(|kind| self.expendable[kind as usize].is_set(key)));
        }
        for (at, queue) in self.expendable.iter().enumerate() {
            queue.check_invariants(&self.table, |it| {
                it.queued_as.is_some_and(|kind| kind as usize == at)
            });
        }
    }
}
