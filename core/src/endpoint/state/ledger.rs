//! Who holds how many bytes of the overall budget.

use alloc::collections::BTreeMap;

use super::{StreamKey, TaskKey};
use crate::endpoint::{CallId, ExchangeId, SessionId};
use crate::util::{ForeignKey, Set, prelude::*};

/// Smaller holders are counted but not ranked. Their number is bounded by the other limits.
pub(crate) const SMALLEST_RANKED: usize = 1024;

/// A layer above the endpoint, whose buffers count against its budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tenant {
    Server,
    #[cfg_attr(not(feature = "bridge"), expect(dead_code))]
    Application,
}

/// A tenant, and its own name for one of its holders.
pub(crate) type Foreign = (Tenant, ForeignKey);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Holder {
    Foreign(Tenant, ForeignKey),
    Exchange(ExchangeId),
    Stream(StreamKey),
    Call(CallId),
    Session(SessionId),
    Task(TaskKey),
}

/// Keeps holders ranked by size, so that finding the largest needs no scan.
///
/// Only a tenant can drop a holder of its own. Until then that is *condemned*, and its bytes count
/// as freed.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    total: usize,
    ranked: Set<(usize, Holder)>,
    /// These two are by [`Tenant`].
    tenant_bytes: [usize; 2],
    condemned: [Vec<(ForeignKey, usize)>; 2],
    condemned_bytes: usize,
}

impl Ledger {
    pub(crate) fn total(&self) -> usize {
        self.total
    }

    pub(crate) fn exceeds(&self, budget: usize) -> bool {
        self.total.saturating_sub(self.condemned_bytes) > budget
    }

    /// The bytes of the largest holder, or zero if none is ranked.
    pub(crate) fn largest(&self) -> usize {
        self.ranked.last().map_or(0, |&(bytes, _)| bytes)
    }

    /// Sets what `holder` holds to `bytes`. `charged` is the holder's own note of its last charge.
    #[inline]
    pub(crate) fn charge(&mut self, holder: Holder, charged: &mut usize, bytes: usize) {
        let before = core::mem::replace(charged, bytes);
        self.total = self.total - before + bytes;
        if let Holder::Foreign(tenant, _) = holder {
            self.tenant_bytes[tenant as usize] =
                self.tenant_bytes[tenant as usize] - before + bytes;
        }
        if before.max(bytes) >= SMALLEST_RANKED && before != bytes {
            self.rank(holder, before, bytes);
        }
    }

    /// Takes the largest holder out of the ranking, and condemns it if it is not the endpoint's.
    pub(crate) fn pop_largest(&mut self) -> Option<Holder> {
        let (bytes, holder) = self.ranked.pop_last()?;
        if let Holder::Foreign(tenant, key) = holder {
            self.condemned[tenant as usize].push((key, bytes));
            self.condemned_bytes += bytes;
        }
        Some(holder)
    }

    pub(crate) fn pop_condemned(&mut self, tenant: Tenant) -> Option<ForeignKey> {
        let (key, bytes) = self.condemned[tenant as usize].pop()?;
        self.condemned_bytes -= bytes;
        Some(key)
    }

    fn rank(&mut self, holder: Holder, before: usize, bytes: usize) {
        self.ranked.remove(&(before, holder));
        if bytes >= SMALLEST_RANKED {
            self.ranked.insert((bytes, holder));
        }
    }

    /// Tenants are taken at their word.
    pub(crate) fn check_invariants(&self, audit: &Audit) {
        let total = audit.total + self.tenant_bytes.iter().sum::<usize>();
        assert_eq!(self.total, total, "the ledger's total");
        let own = self.ranked.iter().filter(|(_, holder)| !matches!(holder, Holder::Foreign(..)));
        assert!(own.eq(audit.ranked.iter()), "{:?} should rank {:?}", self.ranked, audit.ranked);
    }

    /// `charges` has the bytes of each of a tenant's holders.
    pub(crate) fn check_tenant(&self, tenant: Tenant, charges: &BTreeMap<ForeignKey, usize>) {
        let total: usize = charges.values().sum();
        assert_eq!(self.tenant_bytes[tenant as usize], total, "the bytes of the {tenant:?}");
        for (&key, &bytes) in charges {
            let is_known = self.ranked.contains(&(bytes, Holder::Foreign(tenant, key)))
                || self.condemned[tenant as usize].iter().any(|&(other, _)| other == key);
            assert!(is_known || bytes < SMALLEST_RANKED, "the {tenant:?}'s {key:?} is not ranked");
        }
        for (bytes, holder) in self.ranked.iter() {
            if let Holder::Foreign(owner, key) = holder {
                assert!(*owner != tenant || charges.get(key) == Some(bytes), "{holder:?}'s rank");
            }
        }
    }
}

/// The charges, as the tables recompute them to check their invariants.
#[derive(Debug, Default)]
pub(crate) struct Audit {
    total: usize,
    ranked: Set<(usize, Holder)>,
    /// The bytes of each session's calls and streams.
    pub(super) buffered: BTreeMap<Option<SessionId>, usize>,
}

impl Audit {
    /// Counts a holder that has `bytes`, and has noted that it was `charged`.
    pub(super) fn count(&mut self, holder: Holder, charged: usize, bytes: usize) {
        assert_eq!(charged, bytes, "the charge of {holder:?}");
        self.total += bytes;
        if bytes >= SMALLEST_RANKED {
            self.ranked.insert((bytes, holder));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::Table;

    #[test]
    fn the_largest_holder_goes_first_and_a_small_one_never() {
        let mut ledger = Ledger::default();
        let holders = [1, 2, 3].map(|n| Holder::Call(CallId::from_bits(n << 32).unwrap()));
        let mut charged = [0; 3];
        for (at, bytes) in [(0, 9000), (1, 2000), (2, 1023), (0, 1024)] {
            ledger.charge(holders[at], &mut charged[at], bytes);
        }
        assert_eq!((ledger.total(), ledger.largest()), (4047, 2000));
        assert_eq!(
            [(); 3].map(|()| ledger.pop_largest()),
            [Some(holders[1]), Some(holders[0]), None]
        );
    }

    #[test]
    fn a_condemned_connection_counts_as_freed_until_it_is_handed_over() {
        let (mut ledger, key) = (Ledger::default(), Table::<_>::default().insert(()).to_foreign());
        let holder = Holder::Foreign(Tenant::Server, key);
        ledger.charge(holder, &mut 0, 5000);
        assert!(ledger.exceeds(4999) && !ledger.exceeds(5000));
        assert_eq!(ledger.pop_largest(), Some(holder));
        assert!(!ledger.exceeds(0));
        assert_eq!(ledger.pop_condemned(Tenant::Application), None);
        assert_eq!(ledger.pop_condemned(Tenant::Server), Some(key));
        assert!(ledger.exceeds(4999));
    }

    #[test]
    #[should_panic(expected = "the ledger's total")]
    fn a_charge_that_outlives_its_holder_is_found() {
        let mut ledger = Ledger::default();
        ledger.charge(Holder::Call(CallId::from_bits(1 << 32).unwrap()), &mut 0, 1);
        ledger.check_invariants(&Audit::default());
    }
}
