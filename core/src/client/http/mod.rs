//! MCP's HTTP transports, from the client's side: stateless, Streamable HTTP with a session, and
//! HTTP+SSE.
//!
//! A *link* carries the messages of one client session. Its owner passes in whole messages, carries
//! out the HTTP requests that [`HttpLink::poll_io`] returns, reports what becomes of them, and takes
//! the server's messages from [`HttpLink::poll_event`]. Each request ends in one response or one
//! [`LinkEvent::Failed`], and is sent a second time only if the server has said that it did not run.

mod bearer;
mod exchange;
mod failure;
mod holds;
mod mend;
mod outbox;
mod receive;
mod recover;
mod refusals;
mod renew;
mod request;
mod session;
mod streams;
mod token;
mod transfers;

use alloc::collections::VecDeque;
use core::time::Duration;

pub(crate) use self::bearer::Bearer;
pub(crate) use self::exchange::{Content, HttpEvent, HttpFailure, HttpHead, HttpRequest};
pub(crate) use self::failure::{Failure, FailureKind};
use self::holds::Holds;
use self::outbox::Outbox;
pub(crate) use self::request::MirrorsOf;
use self::session::{Phase, Session};
use self::streams::Gaps;
#[cfg(feature = "bridge")]
pub use self::token::{AccessToken, TokenNeed};
pub(crate) use self::transfers::TransferId;
use self::transfers::{Purpose, Stage, Transfer, Transfers};
use crate::mcp::{INITIALIZED_METHOD, Method};
use crate::util::{Time, earliest, prelude::*};
use crate::wire::{Field, Json, Kind, Message, RpcResult, json};

/// How a remote server is spoken to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RemoteTransport {
    /// Streamable HTTP, or else HTTP+SSE.
    #[default]
    Auto,
    /// Streamable HTTP alone, with sessions or without.
    StreamableHttp,
    /// The HTTP+SSE transport of 2024-11-05 alone.
    Sse,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct LinkSettings {
    /// Whether to replace a session that the server has lost, and to mend a call's headers.
    pub(crate) recovers: bool,
    /// The server speaks 2026-07-28, and is sent `initialize` only if it shows that it has sessions.
    pub(crate) doubts_sessions: bool,
    pub(crate) message_bytes: usize,
    pub(crate) json_depth: usize,
    pub(crate) batch_messages: usize,
    /// For whatever a server should do at once. A call may take any time, and a stream be quiet.
    pub(crate) timeout: Duration,
}

#[derive(Debug)]
pub(crate) struct HttpLink {
    settings: LinkSettings,
    transport: RemoteTransport,
    session: Session,
    transfers: Transfers,
    outbox: Outbox,
    /// The GET on which the server says what belongs to no request, or everything in HTTP+SSE.
    stream: Option<TransferId>,
    /// Why the POST of `initialize` failed, while HTTP+SSE is tried instead.
    first_failure: Option<Failure>,
    gaps: Gaps,
    holds: Holds,
    endings: VecDeque<LinkIo>,
    events: VecDeque<LinkEvent>,
    event_bytes: usize,
    /// How many of those say that a session is lost.
    unread_losses: usize,
}

/// What the owner should do over HTTP. A transfer has one request under way at most.
#[derive(Debug)]
pub(crate) enum LinkIo {
    Send(TransferId, HttpRequest),
    /// Hang up, which cancels a stateless call.
    Abort(TransferId),
    /// The rest of the response is of no interest.
    Finish(TransferId),
}

#[derive(Debug)]
pub(crate) enum LinkEvent {
    /// A message of the server, and the id of the request in whose response it came.
    Message(Message, Option<u64>),
    /// The request with this id will get no response. With no id, something else went wrong.
    Failed(Option<u64>, Failure),
    /// An event was not JSON-RPC, or did not belong where it came. This says why.
    Skipped(String),
    /// A page of the server's tools, from which to learn the headers that their calls need.
    Tools(Json),
    /// The server no longer waits for an answer to anything that it has asked.
    SessionLost,
    /// Notices flow again, and some may have been missed.
    Gap,
}

impl HttpLink {
    pub(crate) fn new(transport: RemoteTransport, settings: LinkSettings) -> Self {
        Self {
            settings,
            transport,
            session: Session::default(),
            transfers: Transfers::default(),
            outbox: Outbox::default(),
            stream: None,
            first_failure: None,
            gaps: Gaps::default(),
            holds: Holds::default(),
            endings: VecDeque::new(),
            events: VecDeque::new(),
            event_bytes: 0,
            unread_losses: 0,
        }
    }

    /// Says beforehand what its first request would, in case a notification comes before that.
    #[cfg(feature = "app")]
    pub(crate) fn speak_stateless(&mut self, version: &str) {
        self.session.stateless_version = Some(version.into());
    }

    /// Whether all messages come on one stream, so that none says which request it belongs to.
    pub(crate) fn is_sse(&self) -> bool {
        self.transport == RemoteTransport::Sse
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.session.phase == Phase::Closed && self.transfers.is_empty() && self.endings.is_empty()
    }

    pub(crate) fn buffered_bytes(&self) -> usize {
        self.transfers.buffered_bytes() + self.session.buffered_bytes() + self.event_bytes
    }

    /// The size of the messages that have to wait for their turn.
    pub(crate) fn unsent_bytes(&self) -> usize {
        self.transfers.unsent_bytes()
    }

    /// The ids of the calls among those, oldest first. The server has run none of them.
    #[cfg(feature = "bridge")]
    pub(crate) fn unsent_calls(&self) -> Vec<u64> {
        let queued = self.outbox.calls().filter_map(|id| self.transfers.get(id));
        queued.filter(|it| it.is_unsent() && !it.is_own).filter_map(|it| it.request).collect()
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        let renewal = match self.session.phase {
            Phase::Lost(at) => Some(at),
            Phase::Open => self.session.restore_at,
            _ => None,
        };
        earliest([
            self.transfers.next_deadline(),
            self.outbox.next_deadline(),
            self.gaps.next_deadline(),
            renewal,
        ])
    }

    /// Takes a whole message. A request's id is a number.
    pub(crate) fn send(&mut self, now: Time, frame: Json) -> RpcResult {
        let message = Message::of_frame(frame)?;
        match (message.kind(), message.method()) {
            _ if self.session.phase == Phase::Closed => {}
            (Kind::Request, _) => self.send_request(now, message),
            (Kind::Notification, INITIALIZED_METHOD) if self.session.needs_initialized() => {
                self.session.initialized = Some(message.clone());
                if self.session.phase == Phase::Open {
                    self.confirm_session(now, message);
                }
            }
            (Kind::Notification, "notifications/cancelled") if self.withdraw(now, &message) => {}
            // It is about a session that is gone.
            _ if self.unread_losses > 0 || matches!(self.session.phase, Phase::Lost(_)) => {}
            (kind, _) => {
                let id = self.transfers.insert(Transfer::post(Purpose::Chore, message));
                self.outbox.push_chore(id, kind == Kind::Response);
            }
        }
        Ok(())
    }

    fn send_request(&mut self, now: Time, message: Message) {
        let method = Method::named(message.method()).unwrap_or(Method::Other);
        if self.session.phase == Phase::New {
            self.session.stateless_version = message.string(Field::Version).map(Into::into);
        }
        let purpose = match method {
            Method::Initialize if self.session.phase == Phase::New => Purpose::Opening,
            _ if self.session.is_stateless() => Purpose::Call,
            Method::SetLevel | Method::Subscribe | Method::Unsubscribe => Purpose::Chore,
            _ => Purpose::Call,
        };
        if method == Method::Unsubscribe {
            self.session.note_setting(&message);
        }
        let id = self.transfers.insert(Transfer::post(purpose, message));
        self.transfers.update(id, |it| it.epoch = self.session.epoch);
        self.enqueue(id);
        // What is sent before the handshake is over sets the session up for its first call.
        let is_setup = method == Method::SetLevel || self.outbox.first().is_some();
        if is_setup && purpose == Purpose::Chore {
            self.outbox.have_calls_await(id, now);
        }
    }

    fn enqueue(&mut self, id: TransferId) {
        let Some(transfer) = expected!(self.transfers.get(id)) else { return };
        match transfer.purpose {
            Purpose::Call => self.outbox.push_call(id),
            Purpose::Chore => self.outbox.push_chore(id, false),
            Purpose::Opening | Purpose::Confirmation => self.outbox.put_first(id),
            Purpose::Stream | Purpose::Delete => self.outbox.push_bodiless(id),
        }
    }

    /// Stops waiting for the request that a cancellation names. True if nothing more need be said.
    fn withdraw(&mut self, now: Time, cancellation: &Message) -> bool {
        let params = cancellation.present(Field::Params).unwrap_or_default();
        let request = json::member(params, "requestId").and_then(json::own_id);
        let id = request.and_then(|request| self.transfers.of_request(request));
        let Some(transfer) = id.and_then(|id| self.remove(now, id, LinkIo::Abort)) else {
            return self.session.is_stateless();
        };
        if transfer.purpose == Purpose::Opening {
            self.session.fail_to_open();
        }
        self.session.is_stateless() || transfer.is_unsent() || transfer.epoch != self.session.epoch
    }

    /// Gives up all that is under way, and ends the session if there is one, within `grace`.
    pub(crate) fn close(&mut self, now: Time, grace: Duration) {
        self.session.phase = Phase::Closed;
        (self.events, self.event_bytes) = Default::default();
        for id in self.transfers.keys() {
            let Some(transfer) = self.transfers.get(id) else { continue };
            // Its head will name a session, which must be ended too.
            if transfer.is_opening_post() && transfer.stage == Stage::Sent {
                self.transfers.set_deadline(id, Some(now + grace));
            } else {
                self.remove(now, id, LinkIo::Abort);
            }
        }
        (self.outbox, self.gaps) = Default::default();
        self.session.forget_settings();
        self.session.id = self.session.id.take().or(self.session.unopened_id.take());
        self.delete_session(now + grace);
    }

    fn delete_session(&mut self, deadline: Time) {
        if self.session.id.is_some() {
            let id = self.transfers.insert(Transfer::bodiless(Purpose::Delete));
            self.transfers.set_deadline(id, Some(deadline));
            self.enqueue(id);
        }
    }

    /// The next thing to do over HTTP. Take the events first, since they may teach the mirrors.
    pub(crate) fn poll_io(
        &mut self,
        now: Time,
        mirrors: MirrorsOf,
        mut bearer: Option<&mut Bearer>,
    ) -> Option<LinkIo> {
        if let Some(ending) = self.endings.pop_front() {
            return Some(ending);
        }
        match self.session.phase {
            Phase::Lost(_) if self.outbox.has_waiting(&self.transfers) => self.renew(now),
            Phase::Failed => return None,
            _ => {}
        }
        let may_post = !self.is_sse() || self.session.endpoint.is_some();
        if !may_post && self.stream.is_none() && self.outbox.has_waiting(&self.transfers) {
            self.open_stream(now);
        }
        let mut id = self.outbox.pop(&self.transfers, may_post)?;
        while bearer.as_mut().is_some_and(|bearer| self.hold_unsent(now, id, bearer)) {
            id = self.outbox.pop(&self.transfers, may_post)?;
        }
        let request = self.request_for(expected!(self.transfers.get(id))?, mirrors);
        let epoch = self.session.epoch;
        self.transfers.update(id, |it| (it.stage, it.epoch) = (Stage::Sent, epoch));
        Some(LinkIo::Send(id, request))
    }

    pub(crate) fn poll_event(&mut self) -> Option<LinkEvent> {
        let event = self.events.pop_front()?;
        self.event_bytes -= event.len();
        self.unread_losses -= usize::from(matches!(event, LinkEvent::SessionLost));
        Some(event)
    }

    fn emit(&mut self, event: LinkEvent) {
        if self.session.phase != Phase::Closed {
            self.event_bytes += event.len();
            self.unread_losses += usize::from(matches!(event, LinkEvent::SessionLost));
            self.events.push_back(event);
        }
    }

    /// The one place where a transfer leaves the link. `ending` is for its request, if one is open.
    fn remove(
        &mut self,
        now: Time,
        id: TransferId,
        ending: fn(TransferId) -> LinkIo,
    ) -> Option<Transfer> {
        self.hang_up(id, ending);
        let transfer = self.transfers.remove(id)?;
        self.holds.forget(transfer.stage);
        self.stream.take_if(|stream| *stream == id);
        if self.outbox.release(id) && transfer.purpose == Purpose::Confirmation {
            self.begin_listening(now);
        }
        Some(transfer)
    }

    fn hang_up(&mut self, id: TransferId, ending: fn(TransferId) -> LinkIo) {
        if self.transfers.get(id).is_some_and(|it| it.stage.is_connected()) {
            self.endings.push_back(ending(id));
            self.transfers
                .update(id, |it| (it.stage, it.body) = (Stage::Ended, Default::default()));
        }
    }
}

impl LinkEvent {
    fn len(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Message(message, _) => message.len(),
                Self::Tools(page) => page.len(),
                Self::Failed(_, failure) => failure.len(),
                Self::Skipped(_) | Self::SessionLost | Self::Gap => 0,
            }
    }
}
