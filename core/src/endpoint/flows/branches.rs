//! What a gateway builds on: sessions and calls that it opens itself, and calls that it hands on.
//!
//! A merged session is a *trunk*, with a *branch* on each server's mount. To the application behind
//! that mount a branch is a session like any other, but it has no id and no stream: what is sent to
//! it goes to its trunk. An *inner call* is one that no client has sent, and its outcome comes back
//! as an event. A client's own call is *routed*: it keeps its id and its stream, and the
//! application is given it as a call to its own mount.

use crate::endpoint::event::{ForGateway, Inner, Received};
use crate::endpoint::state::{Session, Sink, Transport, lend};
use crate::endpoint::{
    Bearer, Call, CallId, Endpoint, Event, Grant, Notification, Queued, SessionId, Target,
};
use crate::mcp::{Level, Method, Peer};
use crate::util::{Arc, prelude::*};
use crate::wire::{Json, Message, RequestHead, RpcError, RpcResult};

/// The client on whose behalf an inner call is made.
#[derive(Clone, Debug)]
pub(crate) struct Origin {
    pub(crate) peer: Arc<Peer>,
    /// An application may read its caller's grant or headers.
    head: Option<Arc<RequestHead>>,
}

/// Where an inner or a routed call goes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Address {
    pub(crate) mount: usize,
    pub(crate) session: Option<SessionId>,
    /// Its client has called the merged mount.
    pub(crate) is_merged: bool,
}

impl Call {
    pub(crate) fn origin(&self) -> Origin {
        Origin { peer: self.received.peer.clone(), head: self.received.head.clone() }
    }

    pub(crate) fn address(&self) -> Address {
        Address { mount: self.mount(), session: self.session(), is_merged: self.is_merged() }
    }

    /// Whether a gateway has made or routed it, for a client of the merged mount.
    pub(crate) fn is_merged(&self) -> bool {
        self.received.is_merged
    }
}

impl Endpoint {
    pub(crate) fn origin_of(&self, session: SessionId) -> Option<Origin> {
        Some(Origin { peer: self.sessions.get(session)?.peer.clone(), head: None })
    }

    /// Whom an inner call is for. If no request has caused it, it goes by its session's latest.
    pub(crate) fn bearer_of<'a>(
        &'a self,
        origin: &'a Origin,
        session: Option<SessionId>,
    ) -> Bearer<'a> {
        let grant = match &origin.head {
            Some(head) => Grant::of(head),
            None => session.and_then(|session| self.mounts.grant(session)),
        };
        Bearer { name: origin.peer.principal(), grant }
    }

    /// Opens a branch, which an inner `initialize` must follow.
    pub(crate) fn open_branch(&mut self, trunk: SessionId, mount: usize) -> RpcResult<SessionId> {
        let ended = || RpcError::internal("The session has ended");
        let peer = self.origin_of(trunk).filter(|_| !self.is_drain_over()).ok_or_else(ended)?.peer;
        let id =
            self.sessions.add_branch(trunk, mount as u32, &peer, self.secrets.issue_label())?;
        self.sessions.begin_initialize(id, peer, &mut self.ledger).map_err(|_| ended())?;
        self.note_session_opened(id, Level::Debug, "session opened");
        self.events.emit(Event::SessionOpened(id));
        Ok(id)
    }

    /// The merged session that a branch is of. Any other session is its own.
    pub(crate) fn trunk_of(&self, session: SessionId) -> SessionId {
        self.sessions.trunk_of(session)
    }

    /// Whether a target is a branch or an inner call.
    pub(crate) fn is_inner(&self, target: impl Into<Target>) -> bool {
        match target.into() {
            Target::Call(id) => self.calls.get(id).is_some_and(|it| it.is_inner()),
            Target::Session(id) => {
                self.sessions.get(id).is_some_and(|it| it.transport == Transport::Branch)
            }
        }
    }

    /// Makes an inner call. [`Inner::Ended`] follows, once. `listener` is the client's own
    /// `subscriptions/listen`, if that is to be sent what this call is.
    pub(crate) fn begin_inner(
        &mut self,
        (origin, to): (&Origin, Address),
        method: &str,
        params: &Json,
        listener: Option<CallId>,
    ) -> RpcResult<Call> {
        let is_usable = |session: &Session| !session.is_closing();
        if self.is_drain_over()
            || to.session.is_some_and(|it| !self.sessions.get(it).is_some_and(is_usable))
        {
            return Err(RpcError::internal("The session has ended"));
        }
        if self.calls.inner_count() >= self.config.limits.inner_calls() {
            return Err(RpcError::overloaded("calls"));
        }
        if let Some(session) = to.session {
            self.sessions.check_inner_call_room(session)?;
        }
        let message = Message::request(method, params)?;
        let kind = Method::named(method).unwrap_or(Method::Other);
        let call = Call::new(self.calls.next_key(), self.received(origin, to, kind, message, None));
        self.calls.insert(call.clone(), to.session, Sink::Inner(listener), lend!(self));
        self.events.emit(Event::Call(call.clone()));
        Ok(call)
    }

    /// Ends an inner call, if it has not ended.
    pub(crate) fn cancel_inner(&mut self, call: CallId) {
        self.abandon_call(call, None);
    }

    /// Returns a client's call as the application at `to` is to see it. `None` if it has ended.
    pub(crate) fn route_call(
        &mut self,
        call: &Call,
        to: Address,
        message: Message,
    ) -> Option<Call> {
        let level = call.received.log_level;
        let received = Arc::new(self.received(&call.origin(), to, call.kind(), message, level));
        let routed = Call { received, ..call.clone() };
        let counted_at = self.calls.get(call.id)?.served().received.mount;
        self.tally(Some(counted_at)).calls_in_flight -= 1;
        self.tally(Some(routed.received.mount)).calls_in_flight += 1;
        self.calls.route(routed.clone(), lend!(self));
        Some(routed)
    }

    /// Has a call that the application has left waiting arrive again, unless it ends first.
    pub(crate) fn offer_again(&mut self, call: CallId) {
        self.events.push(Queued::Again(call));
    }

    /// Has a branch send a notification.
    pub(crate) fn notify_from(&mut self, branch: SessionId, method: &str, params: Option<&Json>) {
        if let Ok(message) = Message::notification(method, params) {
            let notification = Notification { message: Box::new(message), session: Some(branch) };
            self.events.emit(Event::Notification(notification));
        }
    }

    /// Tells the branches of a session that it has opened its stream.
    pub(super) fn wake_branches(&mut self, trunk: SessionId) {
        for branch in self.sessions.branches_of(trunk) {
            self.events.emit(Event::Writable(branch.into()));
        }
    }

    /// The calls of a branch's trunk that were routed to it.
    pub(super) fn calls_routed_to(&self, branch: SessionId) -> Vec<CallId> {
        let trunk = self.sessions.trunk_of(branch);
        if trunk == branch || !self.sessions.contains(trunk) {
            return Vec::new();
        }
        let mut calls = self.calls.owned_by(trunk, &self.sessions);
        calls.retain(|&id| {
            self.calls.get(id).is_some_and(|it| it.served().session() == Some(branch))
        });
        calls
    }

    pub(crate) fn report_inner(&mut self, news: Inner) {
        self.events.emit(Event::Inner(ForGateway(Box::new(news))));
    }

    fn received(
        &self,
        origin: &Origin,
        to: Address,
        method: Method,
        message: Message,
        log_level: Option<Level>,
    ) -> Received {
        // A server may have agreed to an older version than the client's.
        let session = to.session.and_then(|id| self.sessions.get(id));
        Received {
            message,
            method,
            peer: session.map_or(&origin.peer, |it| &it.peer).clone(),
            head: origin.head.clone(),
            session: to.session,
            mount: to.mount as u32,
            log_level,
            is_merged: to.is_merged,
        }
    }
}
