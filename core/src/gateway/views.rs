//! What each client has been told by each server.
//!
//! A session has a view of its own. Clients without one share a view if they have the same mount,
//! principal, grant, version and capabilities, which is all that a server can tell them apart by.

use super::asks::AskId;
use super::listing::{Catalog, Listing};
use crate::endpoint::{CallId, Grant, SessionId};
use crate::mcp::{Peer, Principal};
use crate::util::{Arc, Key, Map, Set, Table, Time, lend_for_reading, prelude::*};
use crate::wire::{Json, RpcError, json};

/// A team has a few for each person, but anyone can make up more.
const MOST_SHARED: usize = 1024;
const LONGEST_CAPABILITIES: usize = 4096;

pub(super) type ViewId = Key<View>;

/// When a server was asked.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stamp {
    /// Its place among all asks and calls, since many may have the same time. 0 is never.
    pub(super) serial: u64,
    pub(super) time: Time,
    /// The endpoint's count of the server's changes.
    pub(super) changes: u32,
    /// Only a call that was waiting by then may go by it. Else it might never stop asking.
    pub(super) is_doubted: bool,
}

/// One thing that a server is asked for, and how that has gone.
#[derive(Debug, Default)]
pub(super) struct Inquiry {
    /// The one that is open.
    pub(super) ask: Option<AskId>,
    /// That of the last one that has ended.
    pub(super) stamp: Stamp,
    pub(super) error: Option<Box<RpcError>>,
}

#[derive(Debug, Default)]
pub(super) struct Shelf {
    pub(super) inquiry: Inquiry,
    /// It outlasts a later error: a client that was told of a tool should hear why that fails.
    pub(super) listing: Option<Arc<Listing>>,
}

impl Shelf {
    /// Has the next request ask again, also one that is waiting now.
    pub(super) fn clear(&mut self) {
        (self.listing, self.inquiry.stamp, self.inquiry.error) = (None, Stamp::default(), None);
    }
}

/// One server, as one view has it. Its *key* is the mount of the server's own path.
#[derive(Debug, Default)]
pub(super) struct Slot {
    /// The mount that serves this client, which may be a personal one.
    pub(super) mount: usize,
    /// The branch. On a server's own route, the client's session.
    pub(super) session: Option<SessionId>,
    pub(super) hello: Inquiry,
    pub(super) greeting: Option<Json>,
    /// The server has been restarted since its greeting.
    pub(super) is_greeting_old: bool,
    pub(super) shelves: [Shelf; Catalog::COUNT],
    /// The serial of the last call that was routed here. 0 if there was none.
    pub(super) last_call: u64,
    /// It was called while it was `stateful`, which a reload may since have changed.
    pub(super) has_state: bool,
    /// A `stateful` server's child has ended, and its client has yet to be told.
    pub(super) has_lost_state: bool,
    /// The branch is new, and its trunk has subscribed to URIs with no tag.
    pub(super) owes_subscriptions: bool,
}

impl Slot {
    pub(super) fn asks(&self) -> impl Iterator<Item = AskId> {
        self.hello.ask.into_iter().chain(self.shelves.iter().filter_map(|it| it.inquiry.ask))
    }

    pub(super) fn listing(&self, catalog: Catalog) -> Option<&Arc<Listing>> {
        self.shelves[catalog.index()].listing.as_ref()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.hello.error.is_some() || self.shelves.iter().any(|it| it.inquiry.error.is_some())
    }

    pub(super) fn lose_branch(&mut self) {
        self.has_lost_state |= core::mem::take(&mut self.has_state);
        (self.session, self.greeting, self.last_call) = (None, None, 0);
        self.doubt();
    }

    pub(super) fn clear_shelves(&mut self) {
        for shelf in &mut self.shelves {
            shelf.clear();
        }
    }

    /// Has the next request ask again. What was said is kept until then.
    pub(super) fn doubt(&mut self) {
        self.hello.stamp.is_doubted = true;
        for shelf in &mut self.shelves {
            shelf.inquiry.stamp.is_doubted = true;
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct View {
    pub(super) mount: usize,
    pub(super) session: Option<SessionId>,
    pub(super) principal: Principal,
    /// That of a shared one's latest call.
    pub(super) grant: Option<Grant>,
    /// By the mount of each server's own path.
    pub(super) slots: Map<usize, Box<Slot>>,
    /// Its clients' `subscriptions/listen`.
    pub(super) listens: Set<CallId>,
    /// When a server that it was waiting for last answered.
    pub(super) last_progress: Time,
    /// What finds a shared one.
    key: String,
    last_use: u64,
}

impl View {
    fn is_busy(&self) -> bool {
        !self.listens.is_empty() || self.slots.values().any(|slot| slot.asks().next().is_some())
    }
}

#[derive(Debug, Default)]
pub(super) struct Views {
    table: Table<View>,
    by_session: Map<SessionId, ViewId>,
    by_key: Map<String, ViewId>,
    /// Where a key is put together, which saves each call an allocation.
    key: String,
}
lend_for_reading!(Views => Table<View>);

impl Views {
    pub(super) fn get_mut(&mut self, id: ViewId) -> Option<&mut View> {
        self.table.get_mut(id)
    }

    pub(super) fn slot(&self, id: ViewId, server: usize) -> Option<&Slot> {
        self.table.get(id)?.slots.get(&server).map(|slot| &**slot)
    }

    pub(super) fn slot_mut(&mut self, id: ViewId, server: usize) -> Option<&mut Slot> {
        self.table.get_mut(id)?.slots.get_mut(&server).map(|slot| &mut **slot)
    }

    pub(super) fn of_session(&self, session: SessionId) -> Option<ViewId> {
        self.by_session.get(&session).copied()
    }

    pub(super) fn find_or_open(&mut self, mount: usize, session: SessionId, peer: &Peer) -> ViewId {
        *self.by_session.get_or_insert_with(session, || {
            let (session, principal) = (Some(session), peer.principal.clone());
            self.table.insert(View { mount, session, principal, ..View::default() })
        })
    }

    /// The view of a client that has no session. `None` if it is new, and all others are in use.
    pub(super) fn find_or_share(
        &mut self,
        mount: usize,
        peer: &Peer,
        grant: Option<&Grant>,
        serial: u64,
    ) -> Option<ViewId> {
        self.write_key(mount, peer, grant);
        let id = match self.by_key.get(&self.key) {
            Some(&id) => id,
            None => {
                if self.by_key.len() >= MOST_SHARED {
                    self.remove(self.least_used()?);
                }
                let (key, principal) = (self.key.clone(), peer.principal.clone());
                let id = self.table.insert(View { mount, principal, key, ..View::default() });
                self.by_key.insert(self.key.clone(), id);
                id
            }
        };
        self.table.get_mut(id)?.last_use = serial;
        Some(id)
    }

    fn write_key(&mut self, mount: usize, peer: &Peer, grant: Option<&Grant>) {
        let (mut digits, abilities) = (itoa::Buffer::new(), || peer.abilities().to_capabilities());
        let short = (peer.raw_capabilities().len() > LONGEST_CAPABILITIES).then(abilities);
        let capabilities = short.as_ref().map_or(peer.raw_capabilities(), Json::as_str);
        self.key.clear();
        self.key.extend([digits.format(mount), " ", peer.version().as_str(), capabilities]);
        if let Some(grant) = grant {
            self.key.push_str(grant.claim_set().map_or("", Json::as_str));
            for scope in grant.scope_names() {
                json::push_string(&mut self.key, scope);
            }
            for group in grant.group_names() {
                self.key.push(',');
                json::push_string(&mut self.key, group);
            }
        }
        // No JSON has this character, so no client can pass for another principal.
        if let Some(principal) = peer.principal() {
            self.key.extend(["\0", principal]);
        }
    }

    fn least_used(&self) -> Option<ViewId> {
        let (mut oldest, mut last_use) = (None, u64::MAX);
        for (id, view) in self.by_key.values().filter_map(|&id| Some((id, self.table.get(id)?))) {
            if view.last_use < last_use && !view.is_busy() {
                (oldest, last_use) = (Some(id), view.last_use);
            }
        }
        oldest
    }

    pub(super) fn remove(&mut self, id: ViewId) -> Option<View> {
        let view = self.table.remove(id)?;
        match view.session {
            Some(session) => self.by_session.remove(&session),
            None => self.by_key.remove(&view.key),
        };
        Some(view)
    }

    /// Lets go of every listing but those of some views.
    pub(super) fn forget_listings(&mut self, kept: &Set<ViewId>) {
        for id in self.table.keys().into_iter().filter(|id| !kept.contains(id)) {
            for server in self.servers_of(id) {
                if let Some(slot) = self.slot_mut(id, server) {
                    slot.clear_shelves();
                }
            }
        }
    }

    /// The keys of a view's slots.
    pub(super) fn servers_of(&self, id: ViewId) -> Vec<usize> {
        self.table.get(id).into_iter().flat_map(|view| view.slots.keys()).copied().collect()
    }

    pub(super) fn check_invariants(&self) {
        assert_eq!(
            self.by_session.len() + self.by_key.len(),
            self.table.len(),
            "the count of views"
        );
    }
}
