//! The pages of lists whose end has yet to come. Each client's list is read by itself, so without a
//! bound for all of them a server that never sends its last page would cost one list per client.

use bytes::Bytes;

use crate::util::Map;
use crate::wire::Json;

/// By mount, so that one server cannot use up the room of another.
#[derive(Debug, Default)]
pub(super) struct Unfinished(Map<usize, Held>);

#[derive(Debug, Default)]
struct Held {
    /// Clients that join together are sent the same pages, which count once.
    pages: Map<Bytes, (Json, usize)>,
    bytes: usize,
}

impl Unfinished {
    /// Returns the copy to keep until [`release`](Self::release). `None` if there is no room.
    pub(super) fn hold(&mut self, mount: usize, page: &Json, most_bytes: usize) -> Option<Json> {
        let held = self.0.get_or_insert_with(mount, Held::default);
        if let Some((same, holders)) = held.pages.get_mut(&page.clone().into_bytes()) {
            *holders += 1;
            return Some(same.clone());
        }
        if held.bytes + page.len() > most_bytes {
            return None;
        }
        let page = page.detached();
        held.bytes += page.len();
        held.pages.insert(page.clone().into_bytes(), (page.clone(), 1));
        Some(page)
    }

    pub(super) fn release(&mut self, mount: usize, page: &Json) {
        let key = page.clone().into_bytes();
        let Some(held) = expected!(self.0.get_mut(&mount)) else { return };
        let Some((_, holders)) = expected!(held.pages.get_mut(&key)) else { return };
        *holders -= 1;
        if *holders == 0 {
            held.pages.remove(&key);
            held.bytes -= page.len();
        }
    }

    /// How many times a page is held, over all pages.
    pub(super) fn holds(&self) -> usize {
        self.0.values().flat_map(|held| held.pages.values()).map(|(_, holders)| holders).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_takes_its_own_server_s_room_once_until_its_last_holder_lets_go() {
        let [one, other] = ["[1]", "[2]"].map(Json::from_static);
        let mut unfinished = Unfinished::default();
        for _ in 0..2 {
            assert_eq!(unfinished.hold(0, &one, 5), Some(one.clone()));
        }
        assert!(unfinished.hold(1, &other, 5).is_some());
        for _ in 0..2 {
            assert_eq!(unfinished.hold(0, &other, 5), None);
            unfinished.release(0, &one);
        }
        assert!(unfinished.hold(0, &other, 5).is_some());
    }
}
