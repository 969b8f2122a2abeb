//! A `subscriptions/listen` of the merged mount, which an inner one at each server feeds.

use super::gather::{self, abandon};
use super::{Parts, Served, Turn, find};
use crate::endpoint::{Call, CallId, Reach};
use crate::gateway::asks::{AskId, Subject};
use crate::gateway::listens::{Feed, Listen, Share};
use crate::mcp::Topic;
use crate::util::{Map, Set, prelude::*};
use crate::wire::Object;

pub(super) fn serve(parts: &mut Parts, turn: &mut Turn, call: &Call) -> Served {
    let id = call.id();
    if !parts.state.listens.contains_key(&id) {
        let listen = match share_out(parts, turn, call) {
            Ok(listen) => listen,
            Err(served) => return served,
        };
        parts.state.listens.insert(id, Box::new(listen));
        if let Some(view) = expected!(parts.state.views.get_mut(turn.view)) {
            view.listens.insert(id);
        }
        feed(parts, turn, id);
        if !turn.awaited.is_empty() {
            return Served::Later;
        }
    }
    let Some(listen) = expected!(parts.state.listens.get(&id)) else { return Served::Kept };
    let mut agreed = listen.lists.clone();
    for share in listen.shares.values().filter(|share| matches!(share.feed, Feed::Open(_))) {
        agreed.extend(share.topics.iter().map(|(_, asked)| asked.clone()));
    }
    // If this fails, `Cancelled` follows.
    let _ = parts.endpoint.open_listen(id, Ok(agreed));
    Served::Kept
}

/// Finds the server of each topic. One that has none is left out, as any server would leave it.
fn share_out(parts: &mut Parts, turn: &mut Turn, call: &Call) -> Result<Listen, Served> {
    let (mut lists, mut shares) = (Vec::new(), Map::<_, Share>::default());
    for topic in parts.endpoint.requested_topics(call).map_err(Served::Refused)?.iter() {
        let found = match topic {
            Topic::Resource(uri) => match find::resource(parts, turn, uri) {
                Err(Served::Later) => return Err(Served::Later),
                found => found.ok().map(|(server, own)| (server, Topic::Resource(own))),
            },
            Topic::Task(id) => {
                find::tagged(parts, turn, id).map(|(it, own)| (it, Topic::Task(own)))
            }
            list => {
                lists.push(list.clone());
                None
            }
        };
        if let Some((server, own)) = found {
            shares
                .get_or_insert_with(server.mount, Share::default)
                .topics
                .push((own, topic.clone()));
        }
    }
    Ok(Listen { call: call.clone(), view: turn.view, lists, shares })
}

/// Listens at each server that has something to tell a listen, and is not listened to yet.
pub(super) fn feed(parts: &mut Parts, turn: &mut Turn, id: CallId) {
    for server in parts.visible(turn) {
        let Some(listen) = expected!(parts.state.listens.get_mut(&id)) else { return };
        let share = listen.shares.get_or_insert_with(server.mount, Share::default);
        let has_all = server.access(&turn.rule).reach == Reach::All;
        let own = share.topics.iter().map(|(own, _)| own);
        let own = own.filter(|topic| has_all || matches!(topic, Topic::Task(_)));
        let filter = Topic::filter(listen.lists.iter().chain(own));
        let is_only_lists = share.topics.is_empty();
        if share.feed != Feed::None
            || filter.as_str() == "{}"
            || !gather::open_slot(parts, turn, server)
        {
            continue;
        }
        let params = Object::new().raw("notifications", filter.as_str()).finish();
        let (subject, method) = (Subject::Listen(id), "subscriptions/listen");
        if let Ok(ask) =
            gather::ask(parts, turn, server.mount, subject, method, &params, is_only_lists)
        {
            set_feed(parts, id, server.mount, Feed::Asked(ask));
            turn.wait_for(parts, ask);
        }
    }
}

/// A server has accepted its share of a listen, for these topics.
pub(super) fn take_acceptance(parts: &mut Parts, id: AskId, accepted: Vec<Topic>) {
    gather::release(parts, id);
    let Some(ask) = expected!(parts.state.asks.remove(id)) else { return };
    let Subject::Listen(listen) = ask.subject else { return };
    parts.state.lateness.note_answer(ask.call.mount(), ask.subject);
    let share = parts.state.listens.get_mut(&listen).and_then(|it| it.shares.get_mut(&ask.server));
    let (Some(share), mut agreed) = (expected!(share), Set::default()) else { return };
    agreed.extend(accepted);
    share.topics.retain(|(own, _)| agreed.contains(own));
    share.feed = Feed::Open(ask.call.id());
}

pub(super) fn set_feed(parts: &mut Parts, listen: CallId, server: usize, feed: Feed) {
    if let Some(share) =
        parts.state.listens.get_mut(&listen).and_then(|it| it.shares.get_mut(&server))
    {
        share.feed = feed;
    }
}

/// Ends the inner listens of a client's: those that `is_unwanted` picks, and those that have ended.
pub(super) fn cut_feeds(parts: &mut Parts, id: CallId, is_unwanted: &dyn Fn(usize) -> bool) {
    let shares = parts.state.listens.get(&id).into_iter().flat_map(|listen| listen.shares.iter());
    for (server, feed) in shares.map(|(&server, it)| (server, it.feed)).collect::<Vec<_>>() {
        match feed {
            Feed::Asked(ask) if is_unwanted(server) => abandon(parts, ask),
            Feed::Open(call) if is_unwanted(server) || !parts.endpoint.is_live(call.into()) => {
                parts.endpoint.cancel_inner(call)
            }
            _ => continue,
        }
        set_feed(parts, id, server, Feed::None);
    }
}

/// A call has ended, which may be a listen.
pub(super) fn end(parts: &mut Parts, id: CallId) {
    cut_feeds(parts, id, &|_| true);
    if let Some(listen) = parts.state.listens.remove(&id)
        && let Some(view) = expected!(parts.state.views.get_mut(listen.view))
    {
        view.listens.remove(&id);
    }
}
