//! The overall byte budget, and who is dropped when it is exceeded.

use alloc::collections::BTreeMap;

use crate::endpoint::flows::Linked;
use crate::endpoint::state::{Expendable, Foreign, Holder, StreamKey, Tenant, lend};
use crate::endpoint::{CloseReason, Endpoint};
use crate::util::{ForeignKey, Time};
use crate::wire::RpcError;

/// Streams that nobody is reading are dropped before any holder smaller than this.
const SMALLEST_OFFENDER: usize = 64 * 1024;

impl Endpoint {
    /// Counts a tenant's buffers against the budget. `charged` is its note of its last charge.
    #[inline]
    pub(crate) fn charge(&mut self, (tenant, key): Foreign, charged: &mut usize, bytes: usize) {
        self.ledger.charge(Holder::Foreign(tenant, key), charged, bytes);
    }

    /// A holder whose buffers the tenant must free now.
    pub(crate) fn poll_condemned(&mut self, tenant: Tenant) -> Option<ForeignKey> {
        self.shed();
        self.ledger.pop_condemned(tenant)
    }

    /// Panics unless these are exactly the charges that the endpoint knows of a tenant.
    pub(crate) fn check_tenant(&self, tenant: Tenant, charges: &BTreeMap<ForeignKey, usize>) {
        self.ledger.check_tenant(tenant, charges);
    }

    /// Drops what can best be spared until the rest fits.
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
        let Linked { http, tasks, .. } = self.linked;
        // First what was delivered already, and then what nobody is reading.
        if http.is_some_and(|http| (http.shed_a_copy)(self))
            || tasks.is_some_and(|tasks| (tasks.shed_a_copy)(self))
            || http.is_some_and(|http| (http.shed_unread)(self))
        {
            return true;
        }
        let Some(holder) = self.ledger.pop_largest() else { return false };
        match holder {
            // It is condemned now, and its tenant polls for that.
            Holder::Foreign(..) => {}
            Holder::Exchange(id) => self.cut_off(id, &RpcError::overloaded("total_bytes")),
            Holder::Call(call) => self.abandon_call(call, Some(out_of_memory())),
            Holder::Session(session) => self.begin_close(session, CloseReason::Evicted),
            Holder::Task(task) => self.drop_task(task),
            Holder::Stream(stream) => self.abort_stream(stream, out_of_memory),
        }
        true
    }

    /// Forgets something that was kept for a resume. False if there is nothing.
    pub(in crate::endpoint) fn shed_replay_copy(&mut self) -> bool {
        if let Some(stream) = self.streams.pop_expendable(Expendable::Spent) {
            self.drop_stream(stream);
            return true;
        }
        for kind in [Expendable::Log, Expendable::InterruptedLog] {
            if let Some(stream) = self.streams.pop_expendable(kind) {
                self.streams.forget_sent(stream, lend!(self));
                return true;
            }
        }
        false
    }

    /// False if there is none that should go.
    pub(in crate::endpoint) fn shed_unread_stream(&mut self) -> bool {
        let Some(stream) = self.pop_unread_stream() else { return false };
        self.abort_stream(stream, out_of_memory);
        true
    }

    /// Clients that are away give way to those that are here, unless one of those holds too much.
    fn pop_unread_stream(&mut self) -> Option<StreamKey> {
        let largest = self.ledger.largest();
        if largest >= SMALLEST_OFFENDER.max(self.config.limits.total_bytes / 8) {
            return None;
        }
        match self.streams.pop_expendable(Expendable::Backlog) {
            None if largest < SMALLEST_OFFENDER => self.streams.pop_due(Time::NEVER),
            backlog => backlog,
        }
    }
}

/// Not 503, which would invite the client to repeat a call that may have begun.
fn out_of_memory() -> RpcError {
    RpcError::past_limit(500, "total_bytes")
}
