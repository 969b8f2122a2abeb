//! What has kept clients waiting in vain, so that the next ones do not wait for it again.

use super::asks::Subject;
use super::listing::Catalog;
use crate::util::Map;

/// Any other bit stands for one list, which has failed. That says nothing of the server's others.
const WHOLE_SERVER: usize = 1 << Catalog::COUNT;

/// The bits of each mount.
#[derive(Debug, Default)]
pub(super) struct Lateness(Map<usize, usize>);

impl Lateness {
    pub(super) fn is_late(&self, mount: usize, subject: Subject) -> bool {
        self.0.get(&mount).is_some_and(|bits| bits & bits_of(subject) != 0)
    }

    /// A server has not answered in time, or not greeted. False if that is no news.
    pub(super) fn note_absence(&mut self, mount: usize) -> bool {
        self.add(mount, WHOLE_SERVER)
    }

    /// False if it is no news.
    pub(super) fn note_failed_list(&mut self, mount: usize, catalog: Catalog) -> bool {
        self.add(mount, 1 << catalog.index())
    }

    pub(super) fn note_answer(&mut self, mount: usize, subject: Subject) {
        if let Some(bits) = self.0.get_mut(&mount) {
            *bits &= !bits_of(subject);
        }
    }

    pub(super) fn forget(&mut self, mount: usize) {
        self.0.remove(&mount);
    }

    fn add(&mut self, mount: usize, bit: usize) -> bool {
        let bits = self.0.get_or_insert_with(mount, || 0);
        let is_new = *bits & (bit | WHOLE_SERVER) == 0;
        *bits |= bit;
        is_new
    }
}

fn bits_of(subject: Subject) -> usize {
    match subject {
        Subject::List(catalog) => WHOLE_SERVER | 1 << catalog.index(),
        _ => WHOLE_SERVER,
    }
}
