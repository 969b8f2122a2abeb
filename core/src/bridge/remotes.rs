//! The links to servers that are reached over HTTP.
//!
//! The flows only leave word here: a message to send, a stop, a timer. All work waits for
//! [`Bridge::serve_remotes`](super::Bridge::serve_remotes), so that a host with no remote server
//! links none of it.

use alloc::collections::{BTreeMap, VecDeque};
use core::time::Duration;

use super::alarms::Alarms;
use super::ids::{AnyUpstream, UpstreamId};
use super::mirrors::Mirrors;
use super::tokens::ServerToken;
use crate::client::http::{HttpEvent, HttpLink, LinkEvent, LinkIo, LinkSettings, TransferId};
use crate::client::{FetchId, HttpClient, RemoteServer};
use crate::util::{Arc, SideTable, Time, earliest, prelude::*};
use crate::wire::Json;

#[derive(Debug, Default)]
pub(super) struct Remotes {
    /// A link outlives its upstream, while it ends its session.
    table: SideTable<AnyUpstream, Box<Remote>>,
    owners: BTreeMap<FetchId, (UpstreamId, TransferId)>,
    /// Those that have work, and since when the first has.
    due: VecDeque<UpstreamId>,
    due_since: Time,
    alarms: Alarms<UpstreamId>,
}

#[derive(Debug)]
struct Remote {
    server: Arc<RemoteServer>,
    /// It goes by its server's token. Otherwise it has none, or that in `server` for good.
    shares_token: bool,
    link: HttpLink,
    fetches: BTreeMap<TransferId, FetchId>,
    /// The streams that are not read, each with the source of its messages.
    paused: Vec<(TransferId, Option<u64>)>,
    /// What the link has yet to be given.
    unsent: VecDeque<Json>,
    unsent_bytes: usize,
    /// The time that it has to end its session, once it is to.
    grace: Option<Duration>,
    should_retry: bool,
    should_give_back: bool,
    is_due: bool,
    /// What its alarm is set to.
    deadline: Option<Time>,
}

impl Remotes {
    pub(super) fn contains(&self, id: UpstreamId) -> bool {
        self.table.get(id).is_some()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.table.len() == 0
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = UpstreamId> {
        self.table.iter().map(|(id, _)| id)
    }

    pub(super) fn is_sse(&self, id: UpstreamId) -> bool {
        self.table.get(id).is_some_and(|it| it.link.is_sse())
    }

    /// Whether any of a link's requests waits for a token.
    pub(super) fn is_holding(&self, id: UpstreamId) -> bool {
        self.table.get(id).is_some_and(|it| it.link.is_holding())
    }

    /// `None` once the link is gone.
    pub(super) fn buffered_bytes(&self, id: UpstreamId) -> Option<usize> {
        self.table.get(id).map(|it| it.link.buffered_bytes() + it.unsent_bytes)
    }

    pub(super) fn unsent_bytes(&self, id: UpstreamId) -> usize {
        self.table.get(id).map_or(0, |it| it.link.unsent_bytes() + it.unsent_bytes)
    }

    pub(super) fn open(&mut self, id: UpstreamId, server: Arc<RemoteServer>, with: LinkSettings) {
        let mut link = HttpLink::new(server.chosen_transport(), with);
        if server.takes_tokens() {
            link.use_tokens();
        }
        let remote = Remote {
            link,
            shares_token: server.takes_tokens(),
            server,
            fetches: BTreeMap::new(),
            paused: Vec::new(),
            unsent: VecDeque::new(),
            unsent_bytes: 0,
            grace: None,
            should_retry: false,
            should_give_back: false,
            is_due: false,
            deadline: None,
        };
        self.table.insert(id, Box::new(remote));
    }

    pub(super) fn send(&mut self, id: UpstreamId, now: Time, message: Json) {
        if let Some(remote) = self.wake(id, now) {
            remote.unsent_bytes += message.len();
            remote.unsent.push_back(message);
        }
    }

    pub(super) fn stop(&mut self, id: UpstreamId, now: Time, grace: Duration) {
        if let Some(remote) = self.wake(id, now) {
            (remote.unsent, remote.unsent_bytes, remote.grace) = (VecDeque::new(), 0, Some(grace));
        }
    }

    /// Its server is up again.
    pub(super) fn retry(&mut self, id: UpstreamId, now: Time) {
        if let Some(remote) = self.wake(id, now) {
            remote.should_retry = true;
        }
    }

    /// Its clients have moved, so [`Self::carry_out`] is to name the calls that cannot leave at once.
    pub(super) fn ask_for_unsent_calls(&mut self, id: UpstreamId, now: Time) {
        if let Some(remote) = self.wake(id, now) {
            remote.should_give_back = true;
        }
    }

    /// Its server has been replaced, so it goes on as `authorized` says, and gets no other token.
    pub(super) fn keep_token(&mut self, id: UpstreamId, now: Time, authorized: &Arc<RemoteServer>) {
        if let Some(remote) = self.wake(id, now).filter(|it| it.shares_token) {
            (remote.server, remote.shares_token) = (authorized.clone(), false);
        }
    }

    /// Has [`Self::pop_due`] name a link.
    pub(super) fn make_due(&mut self, id: UpstreamId, now: Time) {
        self.wake(id, now);
    }

    fn wake(&mut self, id: UpstreamId, now: Time) -> Option<&mut Remote> {
        let remote = self.table.get_mut(id)?;
        if self.due.is_empty() {
            self.due_since = now;
        }
        if !core::mem::replace(&mut remote.is_due, true) {
            self.due.push_back(id);
        }
        Some(remote)
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        earliest([self.alarms.next_deadline(), (!self.due.is_empty()).then_some(self.due_since)])
    }

    // The work.

    /// A link that has work, or whose timer is due.
    pub(super) fn pop_due(&mut self, timers_due_by: Time) -> Option<UpstreamId> {
        if let Some(id) = self.due.pop_front() {
            return Some(id);
        }
        let id = self.alarms.pop_due(timers_due_by)?;
        let remote = expected!(self.table.get_mut(id))?;
        // Word that is left for it in this turn must not queue it, since the turn may be its last.
        (remote.deadline, remote.is_due) = (None, true);
        Some(id)
    }

    /// Gives a link what has become of one of its requests. No more is read of an event stream
    /// while what it has brought `is_stalled`. The link's other responses go on.
    pub(super) fn receive(
        &mut self,
        (http, now): (&mut HttpClient, Time),
        (fetch, event): (FetchId, HttpEvent),
        is_stalled: impl FnOnce(UpstreamId, Option<u64>) -> bool,
    ) {
        let Some(&(id, transfer)) = self.owners.get(&fetch) else { return };
        let is_last = matches!(event, HttpEvent::End | HttpEvent::Failed(_));
        if is_last {
            self.owners.remove(&fetch);
        }
        let Some(remote) = expected!(self.wake(id, now)) else { return };
        if is_last {
            remote.fetches.remove(&transfer);
        }
        if matches!(event, HttpEvent::Data(_))
            && let Some(source) = remote.link.source_of_stream(transfer)
            && is_stalled(id, source)
        {
            http.set_paused(fetch, true);
            remote.paused.push((transfer, source));
        }
        remote.link.receive(now, transfer, event);
    }

    /// Passes on to a link the word that was left for it, and the time.
    pub(super) fn catch_up(
        &mut self,
        id: UpstreamId,
        now: Time,
        timers_due_by: Time,
        token: Option<&mut ServerToken>,
    ) {
        let Some(Remote { link, unsent, unsent_bytes, grace, should_retry, shares_token, .. }) =
            self.table.get_mut(id).map(|it| &mut **it)
        else {
            return;
        };
        *unsent_bytes = 0;
        while let Some(message) = unsent.pop_front() {
            expected!(link.send(now, message).ok());
        }
        if let Some(grace) = grace.take() {
            link.close(now, grace);
        }
        if core::mem::take(should_retry) {
            link.retry_now(now);
        }
        link.review_holds(now, token.filter(|_| *shares_token).map(|it| &mut it.bearer));
        link.handle_timeout(now, timers_due_by);
    }

    pub(super) fn poll_event(&mut self, id: UpstreamId) -> Option<LinkEvent> {
        self.table.get_mut(id)?.link.poll_event()
    }

    /// Makes a link's requests, and drops the link once it has ended. Returns the ids of the calls
    /// that still wait, if those were asked for.
    pub(super) fn carry_out(
        &mut self,
        (http, now): (&mut HttpClient, Time),
        id: UpstreamId,
        (mirrors, token): (&Mirrors, Option<&mut ServerToken>),
        is_stalled: impl Fn(Option<u64>) -> bool,
    ) -> Option<Vec<u64>> {
        let remote = self.table.get_mut(id)?;
        // Its events have left new word.
        if !remote.unsent.is_empty() || remote.grace.is_some() || remote.should_retry {
            self.due.push_back(id);
            return None;
        }
        remote.is_due = false;
        for (transfer, _) in remote.paused.extract_if(.., |it| !is_stalled(it.1)) {
            if let Some(&fetch) = remote.fetches.get(&transfer) {
                http.set_paused(fetch, false);
            }
        }
        let (server, mut bearer) = match token {
            Some(token) if remote.shares_token => (&token.authorized, Some(&mut token.bearer)),
            _ => (&remote.server, None),
        };
        while let Some(io) =
            remote.link.poll_io(now, &|tool| mirrors.of(tool), bearer.as_deref_mut())
        {
            let (LinkIo::Send(transfer, _) | LinkIo::Abort(transfer) | LinkIo::Finish(transfer)) =
                io;
            let old = remote.fetches.remove(&transfer);
            old.and_then(|fetch| self.owners.remove(&fetch));
            match (io, old) {
                (LinkIo::Send(_, request), _) => {
                    debug_assert!(old.is_none(), "a transfer has two requests");
                    let fetch = http.send(now, server, request);
                    remote.fetches.insert(transfer, fetch);
                    self.owners.insert(fetch, (id, transfer));
                }
                (LinkIo::Abort(_), Some(fetch)) => http.abort(fetch),
                (LinkIo::Finish(_), Some(fetch)) => http.finish(now, fetch),
                (_, None) => {}
            }
        }
        let deadline = remote.link.next_deadline();
        if core::mem::replace(&mut remote.deadline, deadline) != deadline {
            match deadline {
                Some(deadline) => self.alarms.set(id, now, deadline.since(now)),
                None => self.alarms.clear(id),
            }
        }
        if remote.link.is_finished() {
            debug_assert!(remote.fetches.is_empty() && deadline.is_none());
            self.table.remove(id);
            return None;
        }
        core::mem::take(&mut remote.should_give_back).then(|| remote.link.unsent_calls())
    }
}
