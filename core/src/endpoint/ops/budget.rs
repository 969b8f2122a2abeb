//! The overall byte budget, and who is dropped when it is exceeded.

use alloc::collections::BTreeMap;

use crate::endpoint::state::{Holder, lend};
use crate::endpoint::{CloseReason, Endpoint};
use crate::util::{ForeignKey, Time};
use crate::wire::rpc::RpcError;

/// Replay logs that nobody is reading are dropped before any holder smaller than this.
const SMALLEST_OFFENDER: usize = 64 * 1024;

impl Endpoint {
    /// Counts a connection's buffers against the budget. `charged` is its note of its last charge.
    pub(crate) fn charge_connection(&mut self, key: ForeignKey, charged: &mut usize, bytes: usize) {
        self.ledger.charge_connection(key, charged, bytes);
    }

    /// A connection whose buffers the `Server` must free now.
    pub(crate) fn poll_condemned_connection(&mut self) -> Option<ForeignKey> {
        self.shed();
        self.ledger.pop_condemned_connection()
    }

    /// Panics unless these are exactly the connections and charges that the endpoint knows.
    pub(crate) fn check_connections(&self, charges: &BTreeMap<ForeignKey, usize>) {
        assert_eq!(self.usage().connections, charges.len(), "the number of connections");
        self.ledger.check_connections(charges);
    }

    /// Counts a buffer of the application's own against the budget.
    #[cfg(feature = "bridge")]
    pub(crate) fn charge_application(
        &mut self,
        holder: ForeignKey,
        charged: &mut usize,
        bytes: usize,
    ) {
        self.ledger.charge_application(holder, charged, bytes);
    }

    /// All that [`Self::charge_application`] has been told of.
    #[cfg(feature = "bridge")]
    pub(crate) fn application_bytes(&self) -> usize {
        self.ledger.application_bytes()
    }

    /// A holder whose buffers the application must free now.
    #[cfg(feature = "bridge")]
    pub(crate) fn poll_condemned_application(&mut self) -> Option<ForeignKey> {
        self.shed();
        self.ledger.pop_condemned_application()
    }

    /// Drops the largest holders until the rest fit.
    #[inline]
    pub(in crate::endpoint) fn shed(&mut self) {
        // Dropping a task's call notifies its listeners, which leads back here.
        if self.ledger.exceeds(self.config.limits.total_bytes) && !self.is_shedding {
            self.is_shedding = true;
            while self.ledger.exceeds(self.config.limits.total_bytes) && self.shed_one() {}
            self.is_shedding = false;
        }
    }

    /// False if nothing is left that could be dropped.
    fn shed_one(&mut self) -> bool {
        // Not 503, which would invite the client to repeat a call that may have begun.
        let error = || RpcError::past_limit(500, "total_bytes");
        if self.ledger.largest() < SMALLEST_OFFENDER
            && let Some(stream) = self.streams.pop_due(Time::NEVER)
        {
            self.abort_stream(stream, error);
            return true;
        }
        let Some(holder) = self.ledger.pop_largest() else { return false };
        match holder {
            // These are condemned now, and their owners poll for that.
            Holder::Connection(_) => {}
            #[cfg(feature = "bridge")]
            Holder::Application(_) => {}
            Holder::Exchange(exchange) => {
                self.cut_off(exchange, &RpcError::overloaded("total_bytes"))
            }
            Holder::Call(call) => self.abandon_call(call, Some(error())),
            Holder::Session(session) => self.begin_close(session, CloseReason::Evicted),
            Holder::Task(task) => self.drop_task(task),
            Holder::Stream(stream) => {
                // A reader that keeps up loses only its replay log.
                if !self.streams.forget_sent(stream, lend!(self)) {
                    self.abort_stream(stream, error);
                }
            }
        }
        true
    }
}
