//! The overall byte budget, and who is dropped when it is exceeded.

use alloc::collections::BTreeSet;
use alloc::vec::Vec;

use super::Endpoint;
use super::event::CloseReason;
use crate::table::Key;
use crate::util::{ForeignKey, Time};
use crate::wire::rpc::RpcError;

/// Smaller holders are counted but not ranked. Their number is bounded by the other limits.
const SMALLEST_RANKED: usize = 1024;

/// Replay logs that nobody is reading are dropped before any holder smaller than this.
const SMALLEST_OFFENDER: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Holder {
    Connection(Key),
    Exchange(Key),
    Stream(Key),
    Call(Key),
    Session(Key),
    Task(Key),
    /// Something of the application's own.
    #[cfg(feature = "bridge")]
    Application(ForeignKey),
}

/// Keeps holders ranked by size, so that finding the worst needs no scan.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    total: usize,
    ranked: BTreeSet<(usize, Holder)>,
    /// Connections that the `Server` has yet to drop, and the bytes that this will free.
    condemned: Vec<Key>,
    condemned_bytes: usize,
    /// Holders that the application has yet to drop, each with the bytes that this will free.
    condemned_holders: Vec<(ForeignKey, usize)>,
    application_bytes: usize,
    is_shedding: bool,
}

impl Ledger {
    pub(super) fn total(&self) -> usize {
        self.total
    }

    /// Sets what `holder` holds to `bytes`. `charged` is the holder's own note of its last charge.
    #[inline]
    pub(super) fn charge(&mut self, holder: Holder, charged: &mut usize, bytes: usize) {
        let before = core::mem::replace(charged, bytes);
        self.total = self.total - before + bytes;
        if before.max(bytes) >= SMALLEST_RANKED && before != bytes {
            self.rank(holder, before, bytes);
        }
    }

    fn rank(&mut self, holder: Holder, before: usize, bytes: usize) {
        self.ranked.remove(&(before, holder));
        if bytes >= SMALLEST_RANKED {
            self.ranked.insert((bytes, holder));
        }
    }
}

impl Endpoint {
    pub(crate) fn charge_connection(&mut self, connection: Key, charged: &mut usize, bytes: usize) {
        self.ledger.charge(Holder::Connection(connection), charged, bytes);
    }

    /// A connection whose buffers the `Server` must free now.
    pub(crate) fn poll_condemned(&mut self) -> Option<Key> {
        self.shed();
        let connection = self.ledger.condemned.pop();
        if self.ledger.condemned.is_empty() {
            self.ledger.condemned_bytes = 0;
        }
        connection
    }

    /// Counts a buffer of the application's own against the budget.
    #[cfg(feature = "bridge")]
    pub(crate) fn charge_application(
        &mut self,
        holder: ForeignKey,
        charged: &mut usize,
        bytes: usize,
    ) {
        self.ledger.application_bytes = self.ledger.application_bytes - *charged + bytes;
        self.ledger.charge(Holder::Application(holder), charged, bytes);
    }

    /// All that [`Self::charge_application`] has been told of.
    #[cfg(feature = "bridge")]
    pub(crate) fn application_bytes(&self) -> usize {
        self.ledger.application_bytes
    }

    /// A holder whose buffers the application must free now.
    #[cfg(feature = "bridge")]
    pub(crate) fn poll_condemned_application(&mut self) -> Option<ForeignKey> {
        self.shed();
        self.ledger.condemned_holders.pop().map(|(holder, _)| holder)
    }

    pub(super) fn check_total_bytes(&mut self) -> Result<(), RpcError> {
        self.shed();
        if self.is_over_budget() { Err(RpcError::overloaded("total_bytes")) } else { Ok(()) }
    }

    /// Drops the largest holders until the rest fit.
    #[inline]
    pub(super) fn shed(&mut self) {
        if self.is_over_budget() && !core::mem::replace(&mut self.ledger.is_shedding, true) {
            while self.is_over_budget() && self.shed_one() {}
            self.ledger.is_shedding = false;
        }
    }

    fn is_over_budget(&self) -> bool {
        let holders: usize = self.ledger.condemned_holders.iter().map(|&(_, bytes)| bytes).sum();
        self.ledger.total.saturating_sub(self.ledger.condemned_bytes + holders)
            > self.config.limits.total_bytes
    }

    fn shed_one(&mut self) -> bool {
        // Not 503, which would invite the client to repeat a call that may have begun.
        let error = || RpcError::past_limit(500, "total_bytes");
        if self.ledger.ranked.last().is_none_or(|&(bytes, _)| bytes < SMALLEST_OFFENDER)
            && let Some(stream) = self.timers.replay.pop_due(Time::NEVER, &self.streams)
        {
            self.abort_stream(stream, error);
            return true;
        }
        let Some((bytes, holder)) = self.ledger.ranked.pop_last() else { return false };
        match holder {
            Holder::Connection(connection) => {
                self.ledger.condemned.push(connection);
                self.ledger.condemned_bytes += bytes;
            }
            #[cfg(feature = "bridge")]
            Holder::Application(holder) => self.ledger.condemned_holders.push((holder, bytes)),
            Holder::Exchange(exchange) => {
                self.cut_off(exchange, &RpcError::overloaded("total_bytes"))
            }
            Holder::Call(call) => self.abandon_call(call, Some(error())),
            Holder::Session(session) => self.unlink_session(session, CloseReason::Evicted),
            Holder::Task(task) => self.drop_task(task),
            // A reader that keeps up loses only its replay log.
            Holder::Stream(key) => match self.streams.get_mut(key) {
                Some(stream) if stream.outbox.bytes() > stream.outbox.unsent_bytes() => {
                    stream.outbox.forget_sent();
                    self.recharge_stream(key);
                }
                _ => self.abort_stream(key, error),
            },
        }
        true
    }
}
