//! What a server has answered the gateway, or has not answered in time.

use super::gather::{self, LONGEST_ASK, call_server, has_catalog};
use super::{Parts, listen, lists, subscriptions};
use crate::endpoint::{Call, CallId, CloseReason, Endpoint, Subject as LogSubject};
use crate::gateway::asks::{Ask, AskId, Patience, Subject};
use crate::gateway::listens::Feed;
use crate::gateway::listing::{Catalog, Listing, Listings};
use crate::gateway::pages::Pages;
use crate::gateway::views::{Inquiry, ViewId};
use crate::gateway::{Gateway, greeting};
use crate::mcp::{Level, List};
use crate::util::{Arc, Set, Time, prelude::*};
use crate::wire::{Json, Object, RpcError, RpcResult, excerpt, json};

/// Each merged client is sent every server's instructions, so one server's must not be too many.
const LONGEST_GREETING: usize = 1 << 20;

impl Gateway {
    /// When [`handle_timeout`](Self::handle_timeout) is next due. `None` if nothing waits.
    pub fn next_deadline(&self) -> Option<Time> {
        self.state.asks.next_deadline()
    }

    /// Advances the clock, and acts on every timer that is due. It is safe to call early.
    pub fn handle_timeout(&mut self, endpoint: &mut Endpoint, now: Time) {
        endpoint.advance(now);
        while let Some(ask) = self.state.asks.pop_due(endpoint.timers_due_by()) {
            take_alarm(&mut self.parts(endpoint), ask);
        }
        while let Some(call) = self.state.asks.pop_impatient(endpoint.timers_due_by()) {
            endpoint.offer_again(call);
        }
    }
}

fn take_alarm(parts: &mut Parts, id: AskId) {
    let Some(ask) = expected!(parts.state.asks.get(id)) else { return };
    let (call, patience, asked_at) = (ask.call.clone(), ask.patience, ask.stamp.time);
    let (due, timeout) = (parts.endpoint.timers_due_by(), parts.state.list_timeout);
    // Many servers that start at once are all slow, and none of them has hung.
    let progress = parts.state.views.get(ask.view).map_or(asked_at, |view| view.last_progress);
    let extended = (progress + timeout).min(asked_at + timeout.saturating_mul(3)).min(ask.limit);
    match patience {
        Patience::Long if extended > due => {
            return parts.state.asks.set_alarm(id, patience, extended);
        }
        Patience::Long
            if asked_at + timeout <= due && parts.state.lateness.note_absence(call.mount()) =>
        {
            let cause = "it has not answered within `list_timeout` (--list-timeout), so clients are \
                         served without it, and are told when it has";
            warn(parts, &call, "server is late", cause);
        }
        Patience::Long | Patience::Short => {}
        Patience::Over => {
            parts.endpoint.cancel_inner(call.id());
            return finish(parts, id, Err(RpcError::internal("The server did not answer")));
        }
    }
    parts.state.asks.set_alarm(id, Patience::Over, due + LONGEST_ASK);
    gather::release(parts, id);
}

/// An inner call has ended.
pub(super) fn take(parts: &mut Parts, call: CallId, outcome: Option<RpcResult<Json>>) {
    let Some(id) = parts.state.asks.of_call(call) else { return };
    let outcome = outcome.unwrap_or_else(|| Err(RpcError::internal("The request was cancelled")));
    if let Ok(page) = &outcome
        && ask_for_next_page(parts, id, page)
    {
        return;
    }
    finish(parts, id, outcome);
}

/// Keeps a page of a list. False if it is no such thing, or the last.
fn ask_for_next_page(parts: &mut Parts, id: AskId, page: &Json) -> bool {
    let Some(ask) = expected!(parts.state.asks.get_mut(id)) else { return false };
    let Subject::List(catalog) = ask.subject else { return false };
    let most_bytes = parts.endpoint.config().limits.merged_list_bytes();
    let is_kept = ask.draft.add(catalog, page, most_bytes / 4);
    let (call, takes_more) = (ask.call.clone(), ask.draft.takes_more());
    let cursor = json::present_member(page.as_str(), "nextCursor").filter(|&it| it != "\"\"");
    if is_kept {
        let Some(cursor) = cursor else { return false };
        let params = Object::new().raw("cursor", cursor).finish();
        let is_repeated =
            call.params().is_some_and(|it| json::member(it.as_str(), "cursor") == Some(cursor));
        let (to, origin, subject) = (call.address(), call.origin(), Subject::List(catalog));
        if takes_more
            && !is_repeated
            && parts.state.asks.hold_page(id, most_bytes)
            && let Ok(next) = call_server(parts, to, &origin, subject, catalog.method(), &params)
        {
            parts.state.asks.continue_with(id, next);
            return true;
        }
    }
    warn_of_cut(parts, &call);
    false
}

fn warn_of_cut(parts: &mut Parts, call: &Call) {
    if parts.state.is_news(format!("{} {}", call.mount(), call.method())) {
        warn(parts, call, "list cut short", "it does not end within the limits");
    }
}

fn finish(parts: &mut Parts, id: AskId, outcome: RpcResult<Json>) {
    gather::release(parts, id);
    let Some(ask) = expected!(parts.state.asks.remove(id)) else { return };
    let (mount, now) = (ask.call.mount(), parts.endpoint.now());
    // A greeting may come from memory, and says little of how the server is.
    if outcome.is_ok() && (ask.subject != Subject::Greeting || ask.patience == Patience::Over) {
        parts.state.lateness.note_answer(mount, ask.subject);
    }
    if ask.patience == Patience::Long
        && let Some(view) = parts.state.views.get_mut(ask.view)
    {
        view.last_progress = now;
    }
    match ask.subject {
        Subject::Greeting => take_greeting(parts, &ask, outcome),
        Subject::List(catalog) => take_list(parts, *ask, catalog, outcome),
        Subject::Listen(id) => listen::set_feed(parts, id, ask.server, Feed::None),
    }
}

fn take_greeting(parts: &mut Parts, ask: &Ask, mut outcome: RpcResult<Json>) {
    if outcome.as_ref().is_ok_and(|greeting| greeting.len() > LONGEST_GREETING) {
        let cause = "Its instructions and capabilities are longer than 1 MiB";
        if parts.state.is_news(ask.call.mount().to_string()) {
            warn(parts, &ask.call, "server left out", cause);
        }
        outcome = Err(RpcError::internal(cause));
    }
    let Some(slot) = expected!(parts.state.views.slot_mut(ask.view, ask.server)) else { return };
    slot.hello = ended(ask, &outcome);
    let Ok(said) = outcome else {
        // Each new client would otherwise sit through its next failure too.
        parts.state.lateness.note_absence(slot.mount);
        slot.greeting = None;
        if let Some(branch) = slot.session.take() {
            let _ = parts.endpoint.close_session(branch, CloseReason::Failed);
        }
        return;
    };
    let is_trunk_open = |branch| parts.endpoint.is_session_open(parts.endpoint.trunk_of(branch));
    let kept = if slot.session.is_some_and(is_trunk_open) { greeting::brief(&said) } else { said };
    (slot.greeting, slot.is_greeting_old) = (Some(kept), false);
    // Clients have been served without it.
    if ask.patience == Patience::Over {
        let mut missed = Vec::from([List::Tools, List::Prompts, List::Resources]);
        missed.retain(|&list| has_catalog(slot, Catalog::Of(list)));
        for list in missed {
            lists::announce(parts, ask.view, &list.topic());
        }
    }
    if let Some(server) = parts.servers.at_mount(ask.server) {
        let turn = &mut parts.turn(ask.view, ask.call.origin());
        subscriptions::catch_up(parts, turn, server);
    }
}

fn take_list(parts: &mut Parts, ask: Ask, catalog: Catalog, mut outcome: RpcResult<Json>) {
    let (view, key, mount) = (ask.view, ask.server, ask.call.mount());
    let turn = parts.turn(view, ask.call.origin());
    match &outcome {
        Err(error) if error.code() == RpcError::METHOD_NOT_FOUND && turn.is_merged => {
            outcome = Ok(Json::empty())
        }
        Err(_) if parts.endpoint.is_draining() => {}
        Err(error) if turn.is_merged && parts.state.lateness.note_failed_list(mount, catalog) => {
            warn(parts, &ask.call, "list failed", excerpt(&error.message()));
        }
        _ => {}
    }
    let inquiry = ended(&ask, &outcome);
    let namer = if turn.is_merged { parts.servers.at_mount(key).map(|it| &it.namer) } else { None };
    let listing =
        outcome.is_ok().then(|| parts.state.listings.share(mount, catalog, namer, ask.draft));
    if listing.as_ref().is_some_and(|listing| listing.is_full()) {
        warn_of_cut(parts, &ask.call);
    }
    if let (Catalog::TOOLS, Some(tools)) = (catalog, &listing) {
        warn_of_idle_denials(parts, key, &ask.call, tools);
    }
    let Some(slot) = expected!(parts.state.views.slot_mut(view, key)) else { return };
    let shelf = &mut slot.shelves[catalog.index()];
    let has_changed = listing.as_ref().is_some_and(|new| match &shelf.listing {
        Some(old) => !Arc::ptr_eq(old, new),
        None => !new.items().is_empty(),
    });
    // Clients have been served without it.
    let is_missed = ask.patience == Patience::Over || shelf.inquiry.error.is_some();
    shelf.inquiry = inquiry;
    shelf.listing = listing.or(shelf.listing.take());
    if has_changed
        && is_missed
        && turn.is_merged
        && let Catalog::Of(list) = catalog
    {
        lists::announce(parts, view, &list.topic());
    }
    subscriptions::pay_untagged(parts, &turn, key);
    forget_if_overfull(parts, view, mount);
}

/// A misspelled name hides nothing, and only the server's list can show that.
fn warn_of_idle_denials(parts: &mut Parts, key: usize, call: &Call, tools: &Listing) {
    let Some(server) = parts.servers.at_mount(key) else { return };
    if tools.items().is_empty() || !parts.state.is_news(format!("{key} denials")) {
        return;
    }
    for name in parts.servers.idle_denials(server, tools.items()).iter() {
        let cause = format!(
            "no tool matches {name}. Check its spelling, unless it is for a prompt or for a tool \
             that only some clients get"
        );
        warn(parts, call, "nothing to hide", &cause);
    }
}

/// `view` has just been given a listing of the server at `mount`.
fn forget_if_overfull(parts: &mut Parts, view: ViewId, mount: usize) {
    if parts.state.listings.is_overfull(mount, parts.endpoint.config().limits.merged_list_bytes()) {
        // A call that waits for one server counts on what the others have said.
        let mut kept = Set::default();
        kept.extend(parts.state.asks.waiting_views().chain([view]));
        parts.state.views.forget_listings(&kept);
        (parts.state.listings, parts.state.pages) = (Listings::default(), Pages::default());
    }
}

fn ended(ask: &Ask, outcome: &RpcResult<Json>) -> Inquiry {
    Inquiry { ask: None, stamp: ask.stamp, error: outcome.as_ref().err().cloned().map(Box::new) }
}

fn warn(parts: &mut Parts, call: &Call, title: &'static str, cause: &str) {
    parts.endpoint.log_about(&LogSubject::of_call(call), Level::Warning, title, |_, record| {
        record.add("method", call.method());
        record.add("cause", cause);
    });
}
