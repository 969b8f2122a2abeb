//! HTTP/1.1 connections to remote servers: framing, keep-alive, redirects and timeouts.
//!
//! A *fetch* is a request with its response, and a *socket* is a connection. This file is what the
//! host and the user call. `placement` brings the two together, and `response` reads for them.

mod fetch;
mod invariants;
mod placement;
mod pool;
mod remote;
mod response;
mod single;
mod socket;
#[cfg(test)]
mod tests;
mod url;

use alloc::collections::{BTreeSet, VecDeque};
use core::time::Duration;

pub(crate) use self::fetch::FetchId;
use self::fetch::{Fetch, Stage};
use self::pool::Pool;
pub use self::remote::{InvalidRemote, RemoteServer};
pub use self::single::SingleRequest;
pub use self::socket::SocketId;
use self::socket::{Role, Socket};
pub use self::url::Origin;
use super::http::{HttpEvent, HttpRequest};
use crate::util::{Arc, Map, Table, Time};

const LONGEST_CONNECT: Duration = Duration::from_secs(10);

/// What the host should do for an [`HttpClient`]. A host must handle each, so no variant will be
/// added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HttpIo {
    /// Connect, and then say [`HttpClient::connected`] or [`HttpClient::closed`].
    Connect(SocketId, Origin),
    /// Write [`HttpClient::output`] until it is empty, waiting for the socket if need be. This is
    /// not said again until it has been empty.
    Write(SocketId),
    /// Stop reading.
    PauseRead(SocketId),
    /// Read again.
    ResumeRead(SocketId),
    /// Close the connection, or stop setting it up. Its handle is stale already.
    Close(SocketId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Socket(SocketId),
    Head(FetchId),
}

/// The settings of these names, which belong to a higher layer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HttpLimits {
    pub(crate) head_bytes: usize,
    pub(crate) body_bytes: usize,
    pub(crate) head_timeout: Duration,
    pub(crate) body_timeout: Duration,
}

/// The client's side of HTTP/1.1, with no I/O. It keeps connections for reuse, by origin.
///
/// Its host makes the connections, with any proxy and TLS, and carries their bytes. After each
/// input the host lets the client's one user act, and then drains [`poll_io`](Self::poll_io).
#[derive(Debug)]
pub struct HttpClient {
    limits: HttpLimits,
    fetches: Table<Fetch>,
    sockets: Table<Socket, SocketId>,
    pools: Map<Origin, Pool>,
    /// Each request moves two, and here that costs half of what it does in a `Schedule`.
    timers: BTreeSet<(Time, Timer)>,
    io: VecDeque<HttpIo>,
    events: VecDeque<(FetchId, HttpEvent)>,
}

impl HttpClient {
    pub(crate) fn with_limits(limits: HttpLimits) -> Self {
        Self {
            limits,
            fetches: Table::default(),
            sockets: Table::default(),
            pools: Map::default(),
            timers: BTreeSet::new(),
            io: VecDeque::new(),
            events: VecDeque::new(),
        }
    }

    /// The next thing for the host to do.
    pub fn poll_io(&mut self) -> Option<HttpIo> {
        loop {
            match self.io.pop_front()? {
                HttpIo::Write(socket) | HttpIo::PauseRead(socket) | HttpIo::ResumeRead(socket)
                    if !self.sockets.contains(socket) => {}
                io => return Some(io),
            }
        }
    }

    /// Says how far a connection has come, with the phrase that clients see if its time runs out
    /// there, such as "the TLS handshake timed out". A host need not call this.
    pub fn set_timeout_phrase(&mut self, socket: SocketId, phrase: &'static str) {
        if let Some(socket) = self.sockets.get_mut(socket) {
            socket.timeout_phrase = phrase;
        }
    }

    /// A connection is set up: TCP, and any tunnel through a proxy, and any TLS.
    pub fn connected(&mut self, now: Time, socket: SocketId) {
        if self.role(socket) == Some(Role::Connecting) {
            self.release(now, socket, Duration::MAX);
        }
    }

    /// The next bytes to write to a connection.
    pub fn output(&self, socket: SocketId) -> &[u8] {
        self.sockets.get(socket).map_or(&[], |socket| socket.trip.output.front())
    }

    /// The first `count` bytes of [`output`](Self::output) were written.
    pub fn written(&mut self, now: Time, socket: SocketId, count: usize) {
        let Some(Socket { trip, .. }) = self.sockets.get_mut(socket) else { return };
        if count == 0 || trip.output.is_empty() {
            return;
        }
        trip.has_written = true;
        trip.output.consume(count);
        let deadline =
            if trip.output.is_empty() { Time::NEVER } else { now + self.limits.body_timeout };
        self.set_deadline(socket, deadline);
    }

    /// Bytes have come on a connection.
    pub fn receive(&mut self, now: Time, socket: SocketId, bytes: &[u8]) {
        if !bytes.is_empty()
            && let Err(why) = self.read(now, socket, bytes)
        {
            self.io.push_back(HttpIo::Close(socket));
            self.lose(now, socket, &why);
        }
    }

    /// A connection could not be set up, or has ended. `why` is a short phrase such as "connection
    /// refused", or `None` for a clean end. The handle is stale at once, and no `Close` follows.
    pub fn closed(&mut self, now: Time, socket: SocketId, why: Option<&str>) {
        let Some(Socket { trip, role, .. }) = self.sockets.get(socket) else {
            return self.io.retain(|io| *io != HttpIo::Close(socket));
        };
        match (why, *role) {
            (None, Role::Serving(fetch)) if trip.reader.ends_at_close() => {
                self.remove_socket(socket);
                self.conclude(fetch, HttpEvent::End);
            }
            (Some(why), _) => self.lose(now, socket, why),
            _ if trip.has_received => self.lose(now, socket, "its response was cut short"),
            _ => self.lose(now, socket, "it closed the connection without an answer"),
        }
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due.
    pub fn next_deadline(&self) -> Option<Time> {
        self.timers.first().map(|&(deadline, _)| deadline)
    }

    /// Gives up whatever has taken too long, and closes connections that have been idle.
    pub fn handle_timeout(&mut self, now: Time) {
        while self.next_deadline().is_some_and(|deadline| deadline <= now)
            && let Some((_, timer)) = self.timers.pop_first()
        {
            match timer {
                Timer::Socket(socket) => self.expire_socket(now, socket),
                Timer::Head(fetch) => self.expire_fetch(fetch),
            }
        }
    }

    /// Whether no request is under way. Connections may still be kept for the next.
    pub fn is_idle(&self) -> bool {
        self.fetches.is_empty()
    }

    /// Starts a request. Whatever becomes of it comes from [`Self::poll_event`].
    pub(crate) fn send(
        &mut self,
        now: Time,
        server: &Arc<RemoteServer>,
        request: HttpRequest,
    ) -> FetchId {
        let (id, head_timeout) = (self.fetches.next_key(), request.head_timeout);
        let mut fetch = Fetch::new(server.clone(), request);
        if let Some(timeout) = head_timeout {
            fetch.deadline = now + timeout;
            self.move_timer(Timer::Head(id), Time::NEVER, fetch.deadline);
        }
        let resolved = fetch.resolve_endpoint();
        self.fetches.insert(fetch);
        match resolved {
            Ok(()) => self.place(now, id),
            Err(why) => self.fail(id, &why, false),
        }
        id
    }

    /// Ends a request with no further event, and closes its connection if it has one.
    pub(crate) fn abort(&mut self, fetch: FetchId) {
        self.take_away(fetch);
        self.clear_head_timer(fetch);
        self.fetches.remove(fetch);
    }

    /// As [`Self::abort`], but the connection is kept if the response ends soon.
    pub(crate) fn finish(&mut self, now: Time, fetch: FetchId) {
        self.leave_to_drain(now, fetch);
        self.abort(fetch);
    }

    /// Stops or resumes the reading of a response's body. Events that are queued still come.
    pub(crate) fn set_paused(&mut self, fetch: FetchId, is_paused: bool) {
        let Some(fetch) = self.fetches.get_mut(fetch) else { return };
        fetch.is_paused = is_paused;
        if let Stage::On(socket) = fetch.stage
            && self.sockets.get(socket).is_some_and(|socket| socket.trip.reader.has_head())
        {
            self.pause_socket(socket, is_paused);
        }
    }

    pub(crate) fn poll_event(&mut self) -> Option<(FetchId, HttpEvent)> {
        loop {
            let (fetch, event) = self.events.pop_front()?;
            if self.fetches.contains(fetch) {
                if matches!(event, HttpEvent::End | HttpEvent::Failed(_)) {
                    self.fetches.remove(fetch);
                }
                return Some((fetch, event));
            }
        }
    }

    fn role(&self, socket: SocketId) -> Option<Role> {
        Some(self.sockets.get(socket)?.role)
    }

    fn pause_socket(&mut self, id: SocketId, is_paused: bool) {
        let Some(socket) = expected!(self.sockets.get_mut(id)) else { return };
        if core::mem::replace(&mut socket.is_paused, is_paused) != is_paused {
            let io = if is_paused { HttpIo::PauseRead(id) } else { HttpIo::ResumeRead(id) };
            self.io.push_back(io);
        }
    }

    fn set_deadline(&mut self, id: SocketId, deadline: Time) {
        let Some(socket) = expected!(self.sockets.get_mut(id)) else { return };
        let earlier = core::mem::replace(&mut socket.deadline, deadline);
        self.move_timer(Timer::Socket(id), earlier, deadline);
    }

    fn clear_head_timer(&mut self, id: FetchId) {
        let Some(fetch) = self.fetches.get_mut(id) else { return };
        let earlier = core::mem::replace(&mut fetch.deadline, Time::NEVER);
        self.move_timer(Timer::Head(id), earlier, Time::NEVER);
    }

    fn move_timer(&mut self, timer: Timer, from: Time, to: Time) {
        if from != Time::NEVER {
            self.timers.remove(&(from, timer));
        }
        if to != Time::NEVER {
            self.timers.insert((to, timer));
        }
    }
}
