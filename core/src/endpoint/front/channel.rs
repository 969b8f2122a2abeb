//! Channels: HTTP+SSE and stdio, on which one stream carries all that the server says.

use super::admit::{Provenance, raw_id, single};
use super::{era, path};
use crate::endpoint::state::{Destination, Incoming, Session, StreamKey, Transport, lend};
use crate::endpoint::{Endpoint, ExchangeId, SessionId};
use crate::mcp::{Peer, Version};
use crate::util::{Arc, ForeignKey, prelude::*};
use crate::wire::{Gathered, Headers, Malformed, Payload, RpcError, RpcResult, Sender};

impl Endpoint {
    /// Serves `GET /sse`.
    pub(super) fn open_sse_channel(&mut self, request: &Incoming) -> RpcResult {
        self.drain.check_serving()?;
        let &Incoming { exchange, mount, .. } = request;
        self.check_mounted(mount)?;
        let principal = self.exchanges.principal(exchange);
        let peer = Arc::new(Peer::unknown(Version::V2024_11_05, principal));
        let issue = &mut || self.secrets.issue();
        let session = self.sessions.insert(Transport::Sse, mount, peer, self.now, issue)?;
        self.streams.open_channel(exchange, session, Transport::Sse, lend!(self));
        let folder = match &self.config.public_url {
            Some(url) => {
                [url.as_str(), &path::of_mount(&self.config, self.mounts.base(mount)), "/"].concat()
            }
            // Relative, so that it resolves behind whatever path prefix a proxy adds.
            None if request.head.path().ends_with('/') => "../".into(),
            None => String::new(),
        };
        let id = self.sessions.secret_text(session);
        let event = format!("event: endpoint\ndata: {folder}messages?sessionId={id}\n\n");
        self.exchanges.start_events(exchange, self.now, event.into_bytes());
        Ok(())
    }

    /// Starts a stdio-style channel. Its exchange yields lines, with no head before them.
    pub(crate) fn open_line_channel(&mut self, connection: ForeignKey) -> RpcResult<ExchangeId> {
        let session = self.open_line_session()?;
        let exchange = self.exchanges.open(Some(connection), Headers::new());
        self.streams.open_channel(exchange, session, Transport::Lines, lend!(self));
        self.exchanges.start_lines(exchange);
        Ok(exchange)
    }

    fn open_line_session(&mut self) -> RpcResult<SessionId> {
        self.drain.check_serving()?;
        let peer = Arc::new(Peer::unknown(Version::V2025_11_25, None));
        let issue = &mut || self.secrets.issue_label();
        let mount = self.mounts.merged().unwrap_or(0);
        self.sessions.insert(Transport::Lines, mount, peer, self.now, issue)
    }

    /// Whether a closing session leaves its channel to another. A bridged server that is down may
    /// come back, and a client on stdio has no other way to send a second `initialize`.
    fn is_outlasted(&self, session: &Session) -> bool {
        session.transport == Transport::Lines
            && session.has_failed_to_open()
            && self.mounts.get(session.mount()).is_some()
    }

    /// Gives the channel of a session that has just failed a new one. False if it ends instead.
    #[cfg(feature = "bridge")]
    pub(in crate::endpoint) fn renew_channel(
        &mut self,
        failed: &Session,
        stream: StreamKey,
    ) -> bool {
        if self.is_outlasted(failed)
            && let Ok(session) = self.open_line_session()
        {
            self.streams.pass_channel(stream, session, lend!(self));
            return true;
        }
        false
    }

    /// Takes one line of a stdio-style connection.
    pub(crate) fn receive_line(&mut self, exchange: ExchangeId, line: Gathered) {
        let Some((session, stream)) = self.line_channel(exchange) else { return };
        let limits = &self.config.limits;
        match line.parse(limits.json_depth, limits.batch_messages()) {
            Ok(payload) => match self.locate_line(session, stream, &payload) {
                Ok(from) => self.admit_payload(payload, &from),
                Err(error) => {
                    if let Some(audit) = self.linked.audit {
                        (audit.note_refused)(self, &self.reader_of(stream), &payload);
                    }
                    self.refuse_on(stream, "null", &error);
                }
            },
            Err(Malformed { id, error }) => self.refuse_on(stream, raw_id(&id), &error),
        }
        self.shed();
    }

    fn locate_line(
        &self,
        channel: SessionId,
        stream: StreamKey,
        payload: &Payload,
    ) -> RpcResult<Provenance> {
        let has_session = self.sessions.get(channel).is_some_and(Session::is_announced);
        let era = era::decide(single(payload), None, Transport::Lines, has_session)?;
        let (owner, replies) = (Some(channel), Destination::Channel(stream));
        let mount = self.sessions.get(channel).map_or(0, Session::mount);
        let from = Provenance { owner, head: None, principal: None, mount, era, replies };
        self.check_batch(payload, &from)?;
        Ok(from)
    }

    /// Fails whoever waits on a line that was too long to keep.
    pub(crate) fn skip_line(&mut self, exchange: ExchangeId, Sender { id, has_method }: Sender) {
        let Some((session, stream)) = self.line_channel(exchange) else { return };
        let error = RpcError::past_size(413, "line_bytes", self.config.limits.line_bytes);
        match id {
            Some(id) if !has_method => {
                if let Some(requests) = self.linked.requests {
                    (requests.accept_answer)(self, session, id.as_str(), Err(error));
                }
            }
            id => self.refuse_on(stream, raw_id(&id), &error),
        }
    }

    /// Stdin has ended. Calls that are running may finish, since `echo ... | server` expects that.
    pub(crate) fn end_line_input(&mut self, exchange: ExchangeId) {
        if let Some((session, _)) = self.line_channel(exchange)
            && self.sessions.end_input(session, self.now)
        {
            self.fail_requests(session);
            for call in self.calls.owned_by(session, &self.sessions) {
                self.end_listen(call);
            }
            self.close_if_run_dry(session);
        }
    }

    /// Whether a line channel's input should wait: its output is backed up, or it is between two
    /// sessions.
    pub(crate) fn is_channel_full(&self, exchange: ExchangeId) -> bool {
        if let Some((_, stream)) = self.line_channel(exchange) {
            return self.streams.is_full(stream, &self.sessions);
        }
        let stream = self.exchanges.get(exchange).and_then(|it| self.streams.get(it.stream()?));
        let closing = stream.and_then(|it| self.sessions.get(it.session?));
        closing.is_some_and(|session| self.is_outlasted(session))
    }

    /// The session and stream of a line channel, unless it is closing.
    fn line_channel(&self, exchange: ExchangeId) -> Option<(SessionId, StreamKey)> {
        let stream = self.exchanges.get(exchange)?.stream()?;
        let session = expected!(self.streams.get(stream))?.session?;
        (!self.sessions.get(session)?.is_closing()).then_some((session, stream))
    }
}
