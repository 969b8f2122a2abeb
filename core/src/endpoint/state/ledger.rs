//! Who holds how many bytes of the overall budget.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;

use super::{StreamKey, TaskKey};
use crate::endpoint::{CallId, ExchangeId, SessionId};
use crate::util::ForeignKey;

/// Smaller holders are counted but not ranked. Their number is bounded by the other limits.
const SMALLEST_RANKED: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Holder {
    Connection(ForeignKey),
    Exchange(ExchangeId),
    Stream(StreamKey),
    Call(CallId),
    Session(SessionId),
    Task(TaskKey),
    /// Something of the application's own.
    #[cfg(feature = "bridge")]
    Application(ForeignKey),
}

/// Keeps holders ranked by size, so that finding the largest needs no scan.
///
/// Only its owner can drop a connection or a holder of the application's. Until then it is
/// *condemned*, and its bytes count as freed.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    total: usize,
    connection_bytes: usize,
    application_bytes: usize,
    ranked: BTreeSet<(usize, Holder)>,
    condemned_connections: Vec<ForeignKey>,
    condemned_connection_bytes: usize,
    condemned_application: Vec<(ForeignKey, usize)>,
}

impl Ledger {
    pub(crate) fn total(&self) -> usize {
        self.total
    }

    #[cfg(feature = "bridge")]
    pub(crate) fn application_bytes(&self) -> usize {
        self.application_bytes
    }

    pub(crate) fn exceeds(&self, budget: usize) -> bool {
        let application: usize = self.condemned_application.iter().map(|&(_, bytes)| bytes).sum();
        self.total.saturating_sub(self.condemned_connection_bytes + application) > budget
    }

    /// The bytes of the largest holder, or zero if none is ranked.
    pub(crate) fn largest(&self) -> usize {
        self.ranked.last().map_or(0, |&(bytes, _)| bytes)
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

    pub(crate) fn charge_connection(&mut self, key: ForeignKey, charged: &mut usize, bytes: usize) {
        self.connection_bytes = self.connection_bytes - *charged + bytes;
        self.charge(Holder::Connection(key), charged, bytes);
    }

    #[cfg(feature = "bridge")]
    pub(crate) fn charge_application(
        &mut self,
        key: ForeignKey,
        charged: &mut usize,
        bytes: usize,
    ) {
        self.application_bytes = self.application_bytes - *charged + bytes;
        self.charge(Holder::Application(key), charged, bytes);
    }

    /// Takes the largest holder out of the ranking, and condemns it if it is not the endpoint's.
    pub(crate) fn pop_largest(&mut self) -> Option<Holder> {
        let (bytes, holder) = self.ranked.pop_last()?;
        match holder {
            Holder::Connection(key) => {
                self.condemned_connections.push(key);
                self.condemned_connection_bytes += bytes;
            }
            #[cfg(feature = "bridge")]
            Holder::Application(key) => self.condemned_application.push((key, bytes)),
            _ => {}
        }
        Some(holder)
    }

    pub(crate) fn pop_condemned_connection(&mut self) -> Option<ForeignKey> {
        let connection = self.condemned_connections.pop();
        if self.condemned_connections.is_empty() {
            self.condemned_connection_bytes = 0;
        }
        connection
    }

    #[cfg(feature = "bridge")]
    pub(crate) fn pop_condemned_application(&mut self) -> Option<ForeignKey> {
        self.condemned_application.pop().map(|(key, _)| key)
    }

    fn rank(&mut self, holder: Holder, before: usize, bytes: usize) {
        self.ranked.remove(&(before, holder));
        if bytes >= SMALLEST_RANKED {
            self.ranked.insert((bytes, holder));
        }
    }

    /// Connections and the application are taken at their word.
    pub(crate) fn check_invariants(&self, audit: &Audit) {
        let total = audit.total + self.connection_bytes + self.application_bytes;
        assert_eq!(self.total, total, "the ledger's total");
        let own = self.ranked.iter().filter(|(_, holder)| match holder {
            Holder::Connection(_) => false,
            #[cfg(feature = "bridge")]
            Holder::Application(_) => false,
            _ => true,
        });
        assert!(own.eq(&audit.ranked), "{:?} should rank {:?}", self.ranked, audit.ranked);
    }

    /// `charges` has the bytes of every connection.
    pub(crate) fn check_connections(&self, charges: &BTreeMap<ForeignKey, usize>) {
        assert_eq!(
            self.connection_bytes,
            charges.values().sum::<usize>(),
            "the bytes of connections"
        );
        for (&key, &bytes) in charges {
            let is_known = self.ranked.contains(&(bytes, Holder::Connection(key)))
                || self.condemned_connections.contains(&key);
            assert!(is_known || bytes < SMALLEST_RANKED, "connection {key:?} is not ranked");
        }
        for (bytes, holder) in &self.ranked {
            if let Holder::Connection(key) = holder {
                assert_eq!(charges.get(key), Some(bytes), "the rank of {holder:?}");
            }
        }
    }
}

/// The charges, as the tables recompute them to check their invariants.
#[derive(Debug, Default)]
pub(crate) struct Audit {
    total: usize,
    ranked: BTreeSet<(usize, Holder)>,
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
        let (mut ledger, key) = (Ledger::default(), Table::default().insert(()).to_foreign());
        ledger.charge_connection(key, &mut 0, 5000);
        assert!(ledger.exceeds(4999) && !ledger.exceeds(5000));
        assert_eq!(ledger.pop_largest(), Some(Holder::Connection(key)));
        assert!(!ledger.exceeds(0));
        assert_eq!(ledger.pop_condemned_connection(), Some(key));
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
