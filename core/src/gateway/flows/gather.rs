//! Asks a server for its greeting or a list, unless that is known well enough.

use core::time::Duration;

use super::{Parts, Turn};
use crate::endpoint::{Address, Call, CloseReason, Origin};
use crate::gateway::asks::{AskId, Patience, Subject};
use crate::gateway::listing::Catalog;
use crate::gateway::servers::Server;
use crate::gateway::views::{Inquiry, Shelf, Slot, Stamp, ViewId};
use crate::mcp::translate::OWN_INFO;
use crate::mcp::{Method, Peer, greeting};
use crate::util::prelude::*;
use crate::wire::{Json, Object, RpcError, RpcResult, meta_key};

/// How long an answer is reused if nothing puts it in doubt. Some servers never announce a change.
const FRESH_FOR: Duration = Duration::from_secs(5);
/// Enough for a server that is well.
const SHORT_WAIT: Duration = Duration::from_millis(500);
/// More than the bridge gives a child to start. After it, an ask is cancelled.
pub(super) const LONGEST_ASK: Duration = Duration::from_secs(120);

/// How new a list must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Age {
    /// Any that the server has given since it was restarted.
    Known,
    /// A few seconds old at most, and the server has announced no change since.
    Recent,
    /// As good as asking now.
    Fresh,
}

impl Turn {
    pub(super) fn wait_for(&mut self, parts: &Parts, id: AskId) {
        match parts.state.asks.get(id).map(|ask| ask.patience) {
            Some(Patience::Over) if self.is_merged => self.overdue = Some(id),
            _ => self.awaited.push(id),
        }
    }

    /// For a call that is of no use without the answers.
    pub(super) fn insist(&mut self) -> bool {
        self.awaited.extend(self.overdue.take());
        !self.awaited.is_empty()
    }
}

/// Whether a client can call a server now. If not, its turn waits, or the slot has the error.
pub(super) fn need_greeting(parts: &mut Parts, turn: &mut Turn, server: &Server) -> bool {
    let key = server.mount;
    if !open_slot(parts, turn, server) {
        return false;
    }
    if !turn.is_merged {
        return true;
    }
    let Some(slot) = expected!(parts.state.views.slot(turn.view, key)) else { return false };
    // Its `SessionClosed` may be still to come, or wait for calls on a child that a reload replaced.
    let is_over = |branch| {
        !parts.endpoint.is_session_open(branch)
            || parts.endpoint.is_ending_session(slot.mount, branch)
    };
    if slot.hello.ask.is_none() && slot.session.is_some_and(is_over) {
        lose_branch(parts, turn.view, key);
    }
    let Some(slot) = parts.state.views.slot(turn.view, key) else { return false };
    if let Some(ask) = slot.hello.ask {
        turn.wait_for(parts, ask);
        return false;
    }
    let is_new = slot.hello.stamp.serial > turn.since;
    // A branch is greeted only once.
    if slot.greeting.is_some() && (slot.session.is_some() || !slot.is_greeting_old || is_new) {
        return true;
    }
    let has_failed = slot.hello.error.is_some() && is_recent(parts, turn, slot, &slot.hello);
    if !is_new && !has_failed {
        greet(parts, turn, key);
    }
    false
}

/// Whether a slot's list, or its error, is as new as `age`. If not, the server is asked.
pub(super) fn need_list(
    parts: &mut Parts,
    turn: &mut Turn,
    server: &Server,
    catalog: Catalog,
    age: Age,
) -> bool {
    if let Some(slot) = parts.state.views.slot(turn.view, server.mount) {
        let Shelf { inquiry, listing } = &slot.shelves[catalog.index()];
        // Tasks and a local server's lists may change with no word, and so may any after a call.
        let may_differ = catalog == Catalog::Tasks
            || server.entry.is_local
            || slot.last_call > inquiry.stamp.serial;
        let is_good = match age {
            Age::Known if listing.is_some() && !inquiry.stamp.is_doubted => true,
            Age::Fresh if may_differ => inquiry.stamp.serial > turn.since,
            _ => is_recent(parts, turn, slot, inquiry),
        };
        if is_good {
            return true;
        }
    }
    if need_greeting(parts, turn, server) {
        ask_for_list(parts, turn, server.mount, catalog);
    }
    false
}

/// Has a call that is meant for a server try it, though it was down a moment ago.
pub(super) fn doubt_outage(parts: &mut Parts, turn: &Turn, server: &Server) {
    let Some(slot) = parts.state.views.slot_mut(turn.view, server.mount) else { return };
    let of_lists = slot.shelves.iter_mut().map(|shelf| &mut shelf.inquiry);
    for inquiry in of_lists.chain([&mut slot.hello]) {
        let refusal = inquiry.error.as_ref().and_then(|error| error.refusal());
        if refusal.is_some_and(|it| it.reason == RpcError::SERVER_DOWN)
            && inquiry.stamp.serial <= turn.since
        {
            inquiry.stamp.is_doubted = true;
        }
    }
}

fn ask_for_list(parts: &mut Parts, turn: &mut Turn, key: usize, catalog: Catalog) {
    let Some(slot) = expected!(parts.state.views.slot_mut(turn.view, key)) else { return };
    let shelf = &slot.shelves[catalog.index()];
    if let Some(ask) = shelf.inquiry.ask {
        return turn.wait_for(parts, ask);
    }
    if !has_catalog(slot, catalog) {
        // It may have had one before a restart.
        slot.shelves[catalog.index()].clear();
    } else {
        let (subject, is_known) = (Subject::List(catalog), shelf.listing.is_some());
        let asked = ask(parts, turn, key, subject, catalog.method(), &Json::empty(), is_known);
        note_asked(parts, turn, key, asked, &|slot| &mut slot.shelves[catalog.index()].inquiry);
    }
}

/// A server may die of being asked for a list that it has not declared.
pub(super) fn has_catalog(slot: &Slot, catalog: Catalog) -> bool {
    let Some(said) = &slot.greeting else { return true };
    match catalog {
        Catalog::Of(list) => slot.is_greeting_old || greeting::declares(said, &[list.capability()]),
        Catalog::Tasks => {
            slot.last_call > 0
                && (slot.is_greeting_old || greeting::declares(said, &["tasks", "list"]))
        }
    }
}

fn is_recent(parts: &Parts, turn: &Turn, slot: &Slot, inquiry: &Inquiry) -> bool {
    let Stamp { serial, time, changes, is_doubted } = inquiry.stamp;
    serial > turn.since
        || (serial > 0
            && !is_doubted
            && changes == parts.endpoint.list_changes(slot.mount)
            && parts.endpoint.now().since(time) < FRESH_FOR)
}

/// False if the client may not use the server.
pub(super) fn open_slot(parts: &mut Parts, turn: &Turn, server: &Server) -> bool {
    let Some(mount) = parts.mount_for(turn.view, &turn.rule, server) else { return false };
    let Some(view) = parts.state.views.get_mut(turn.view) else { return false };
    let session = if turn.is_merged { None } else { view.session };
    view.slots
        .get_or_insert_with(server.mount, || Box::new(Slot { mount, session, ..Slot::default() }));
    true
}

fn greet(parts: &mut Parts, turn: &mut Turn, key: usize) {
    let asked = open_branch(parts, turn.view, key).and_then(|()| {
        let peer = &turn.origin.peer;
        let (method, params) = if peer.version().is_stateless() {
            (Method::Discover, Json::empty())
        } else {
            (Method::Initialize, introduction(peer))
        };
        ask(parts, turn, key, Subject::Greeting, method.as_str(), &params, false)
    });
    if asked.is_err() {
        close_branch(parts, turn.view, key);
    }
    note_asked(parts, turn, key, asked, &|slot| &mut slot.hello);
}

fn open_branch(parts: &mut Parts, view: ViewId, key: usize) -> RpcResult {
    let trunk = parts.state.views.get(view).and_then(|view| view.session);
    if let (Some(trunk), Some(slot)) = (trunk, parts.state.views.slot_mut(view, key)) {
        slot.session = Some(parts.endpoint.open_branch(trunk, slot.mount)?);
    }
    Ok(())
}

fn introduction(peer: &Peer) -> Json {
    Object::new()
        .text("protocolVersion", peer.version().as_str())
        .raw("capabilities", peer.raw_capabilities())
        .raw("clientInfo", peer.info().as_ref().map_or(OWN_INFO, Json::as_str))
        .finish()
}

fn note_asked(
    parts: &mut Parts,
    turn: &mut Turn,
    key: usize,
    asked: RpcResult<AskId>,
    inquiry_in: &dyn Fn(&mut Slot) -> &mut Inquiry,
) {
    let Some(slot) = expected!(parts.state.views.slot_mut(turn.view, key)) else { return };
    match asked {
        Ok(id) => {
            inquiry_in(slot).ask = Some(id);
            turn.wait_for(parts, id);
        }
        Err(error) => inquiry_in(slot).error = Some(Box::new(error)),
    }
}

/// Makes an inner call that a client's calls may wait for. `has_fallback` says that they can do without.
pub(super) fn ask(
    parts: &mut Parts,
    turn: &Turn,
    key: usize,
    subject: Subject,
    method: &str,
    params: &Json,
    has_fallback: bool,
) -> RpcResult<AskId> {
    let gone = || RpcError::internal("The server was removed");
    let to = expected!(parts.address(turn.view, key)).ok_or_else(gone)?;
    let call = call_server(parts, to, &turn.origin, subject, method, params)?;
    let (now, mount) = (parts.endpoint.now(), call.mount());
    let changes = parts.endpoint.list_changes(mount);
    let stamp = Stamp { serial: parts.state.next_serial(), time: now, changes, is_doubted: false };
    let (patience, wait) = if !turn.is_merged {
        // A server's own route has no other servers to go on with.
        (Patience::Over, LONGEST_ASK)
    } else if has_fallback || parts.state.lateness.is_late(mount, subject) {
        (Patience::Short, SHORT_WAIT.min(parts.state.list_timeout))
    } else {
        (Patience::Long, parts.state.list_timeout)
    };
    let id = parts.state.asks.open(call, (turn.view, key), subject, stamp);
    parts.state.asks.set_alarm(id, patience, now + wait);
    Ok(id)
}

/// Sends a server a request, in the era of the client that it is for.
pub(super) fn call_server(
    parts: &mut Parts,
    to: Address,
    origin: &Origin,
    subject: Subject,
    method: &str,
    params: &Json,
) -> RpcResult<Call> {
    let (peer, mut params) = (&origin.peer, params.clone());
    if peer.version().is_stateless() {
        let mut meta = Object::new();
        meta.text(meta_key::VERSION, peer.version().as_str());
        meta.raw(meta_key::CAPABILITIES, peer.raw_capabilities());
        // The answer is for all clients of its kind.
        meta.raw(meta_key::CLIENT_INFO, OWN_INFO);
        params = params.with(&[("_meta", Some(meta.finish().as_str()))]);
    }
    let listener = if let Subject::Listen(listen) = subject { Some(listen) } else { None };
    parts.endpoint.begin_inner((origin, to), method, &params, listener)
}

/// A slot's branch has ended, or is about to. The next request opens another.
pub(super) fn lose_branch(parts: &mut Parts, view: ViewId, key: usize) {
    if let Some(slot) = parts.state.views.slot_mut(view, key) {
        slot.lose_branch();
    }
}

pub(super) fn close_branch(parts: &mut Parts, view: ViewId, key: usize) {
    let branch = parts.address(view, key).filter(|to| to.is_merged).and_then(|to| to.session);
    if let Some(branch) = branch {
        let _ = parts.endpoint.close_session(branch, CloseReason::Application);
        lose_branch(parts, view, key);
    }
}

/// Has the calls that waited for an ask, and for nothing else, arrive again.
pub(super) fn release(parts: &mut Parts, id: AskId) {
    for call in parts.state.asks.release(id) {
        parts.endpoint.offer_again(call);
    }
}

/// Ends an ask whose answer is of no more use.
pub(super) fn abandon(parts: &mut Parts, id: AskId) {
    release(parts, id);
    if let Some(ask) = parts.state.asks.remove(id) {
        parts.endpoint.cancel_inner(ask.call.id());
    }
}
