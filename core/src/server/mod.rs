//! The byte-level layer: connections, and the codecs that turn their bytes into exchanges.

mod connection;
mod drive;
mod http;
mod lines;

use alloc::collections::{BTreeMap, VecDeque};
use core::time::Duration;

use self::connection::{Codec, Connection, Hangup, Traffic, Wait};
use self::http::{DateCache, Http};
use crate::endpoint::{Config, Endpoint, Limits, Subject, Tenant};
use crate::util::{Key, SLICE, Table, Time, TimerQueue, earliest, handle, prelude::*};
use crate::wire::{LineReader, RpcError, frame, push_line};

/// How long a refused client may go on sending before it is cut off.
const LINGER: Duration = Duration::from_secs(10);
/// See [`Wait::Response`].
const HALF_CLOSE_GRACE: Duration = Duration::from_millis(250);
/// How long connections are kept once the endpoint has stopped. One that has a response to write
/// is kept for as long again, until the drain has run out of time.
const LAST_FLUSH: Duration = Duration::from_millis(500);

handle! {
    /// One connection: a socket, or a pair of pipes.
    ConnectionId(Connection)
}

impl ConnectionId {
    /// A small number that no other open connection has, by which a host can index its sockets.
    /// It is used again after the connection closes, so drain [`Server::poll_io`] before an `open`.
    pub fn index(self) -> usize {
        self.0.index() as usize
    }
}

/// What is spoken on a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wire {
    /// HTTP/1.0 and 1.1.
    Http,
    /// One JSON-RPC message on each line, as over stdio.
    Lines,
}

/// What the host should do to a connection. A host must handle each, so no variant will be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Io {
    /// Write [`Server::output`] until it is empty, waiting for the socket if need be. This is not
    /// said again until it has been empty.
    Write(ConnectionId),
    /// Stop reading. A host that reads on is still safe: the peer is shed at the total budget.
    PauseRead(ConnectionId),
    /// Read again.
    ResumeRead(ConnectionId),
    /// Close the sending side and go on reading. A host that cannot may ignore this.
    ShutdownWrite(ConnectionId),
    /// Close the connection. Its handle is stale already.
    Close(ConnectionId),
}

/// An MCP server from bytes to bytes, for a host that has only sockets, pipes or a UART.
///
/// It is an [`Endpoint`] with the HTTP/1 and stdio codecs in front. The [crate docs](crate) show
/// the loop.
#[derive(Debug)]
pub struct Server {
    endpoint: Endpoint,
    connections: Table<Connection>,
    /// How many of them were past the limit. They take no place from the others.
    refused: usize,
    io: VecDeque<Io>,
    /// One queue for each [`Wait`].
    waits: [TimerQueue<Connection>; Wait::ALL.len()],
    stalled_writes: TimerQueue<Connection>,
    /// When the last connections are closed, once the endpoint has stopped.
    last_flush: Option<Time>,
    sweep: Option<Sweep>,
    date: DateCache,
}

/// A walk over the connections at a stop, to close those that are done. It goes a slice at a time.
#[derive(Clone, Copy, Debug)]
struct Sweep {
    began: Time,
    slot: u32,
    /// [`LAST_FLUSH`] has passed, so no request is waited for.
    is_late: bool,
}

impl Server {
    /// Makes a server. `seed` must be unpredictable and new at each start.
    pub fn new(config: Config, seed: [u8; 32]) -> Self {
        let Limits { head_timeout, body_timeout, connection_idle, .. } = config.limits;
        let lengths = [head_timeout, body_timeout, connection_idle, LINGER, HALF_CLOSE_GRACE];
        Self {
            connections: Table::default(),
            refused: 0,
            io: VecDeque::new(),
            waits: lengths.map(TimerQueue::new),
            stalled_writes: TimerQueue::new(config.limits.write_timeout),
            last_flush: None,
            sweep: None,
            date: DateCache::default(),
            endpoint: Endpoint::new(config, seed),
        }
    }

    /// The endpoint behind the codecs.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// The application's side of the endpoint: events, answers and notifications. Leave its
    /// exchanges to the server, and call [`poll_io`](Self::poll_io) afterwards.
    pub fn endpoint_mut(&mut self) -> &mut Endpoint {
        &mut self.endpoint
    }

    /// The next bytes to write to a connection. More may follow once they are written.
    pub fn output(&self, connection: ConnectionId) -> &[u8] {
        let Some(connection) = self.connections.get(connection.0) else { return &[] };
        connection.traffic.output.front()
    }

    /// The slices that are ready behind [`output`](Self::output), for a host that has vectored
    /// writes. There are any only in a large message, which is not copied.
    pub fn more_output(&self, connection: ConnectionId) -> Option<impl Iterator<Item = &[u8]>> {
        self.connections.get(connection.0)?.traffic.output.behind_front()
    }

    /// Whether [`Endpoint::shut_down`] has run its course, and every connection is closed.
    pub fn is_finished(&self) -> bool {
        self.endpoint.is_drained() && self.connections.is_empty() && self.io.is_empty()
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due. `None` if nothing waits.
    pub fn next_deadline(&self) -> Option<Time> {
        let sweep = if self.connections.is_empty() { None } else { self.next_sweep() };
        let others = [self.stalled_writes.next_deadline(), sweep, self.endpoint.next_deadline()];
        earliest(self.waits.iter().map(TimerQueue::next_deadline).chain(others))
    }

    /// Adds a connection. One past a limit is told so, and then closed.
    // Inlined, so that a program names only the codecs that it uses, and links no other.
    #[inline(always)]
    pub fn open(&mut self, now: Time, wire: Wire) -> ConnectionId {
        match wire {
            Wire::Http => self.open_with(now, Box::new(Http::default())),
            Wire::Lines => self.open_with(now, Box::new(LineReader::default())),
        }
    }

    fn open_with(&mut self, now: Time, codec: Box<dyn Codec>) -> ConnectionId {
        self.endpoint.advance(now);
        let (key, limit) = (self.connections.next_key(), self.endpoint.config().limits.connections);
        let is_refused = self.connections.len() - self.refused >= limit;
        self.refused += usize::from(is_refused);
        let room = if is_refused { Err(RpcError::overloaded("connections")) } else { Ok(()) };
        let (wire, mut traffic) = (codec.wire(), Traffic::default());
        if wire == Wire::Lines {
            let open = |()| self.endpoint.open_line_channel(key.to_foreign());
            match room.clone().and_then(open) {
                Ok(exchange) => traffic.exchange = Some(exchange),
                Err(error) => {
                    let error = self.endpoint.note_refusal(&Subject::default(), &error);
                    push_line(
                        traffic.output.tail(),
                        frame::error("null", &error).as_str().as_bytes(),
                    );
                    traffic.hangup = Some(Hangup::AfterLinger);
                }
            }
        }
        if is_refused && self.refused > self.endpoint.config().limits.refused_connections() {
            traffic.hangup = Some(Hangup::Now);
        }
        self.connections.insert(Connection::new(codec, traffic, is_refused));
        self.endpoint.record_connections(self.connections.len());
        match (wire, room) {
            (Wire::Http, Err(error)) => self.refuse(key, &error),
            _ => self.drive(key, &[]),
        }
        ConnectionId(key)
    }

    /// Takes bytes that were read, split anywhere.
    pub fn receive(&mut self, now: Time, connection: ConnectionId, bytes: &[u8]) {
        self.endpoint.advance(now);
        self.drive(connection.0, bytes);
    }

    /// The peer will send no more. It may still be reading.
    pub fn receive_eof(&mut self, now: Time, connection: ConnectionId) {
        self.endpoint.advance(now);
        let Some(open) = self.connections.get_mut(connection.0) else { return };
        open.traffic.saw_eof = true;
        if open.codec.is_streaming() {
            open.traffic.hangup = Some(Hangup::Now);
        }
        self.drive(connection.0, &[]);
    }

    /// The connection is gone: it failed, or the host dropped it.
    pub fn close(&mut self, now: Time, connection: ConnectionId) {
        self.endpoint.advance(now);
        self.remove(connection.0);
    }

    /// The first `count` bytes of [`output`](Self::output), and then of
    /// [`more_output`](Self::more_output), were written.
    pub fn written(&mut self, connection: ConnectionId, count: usize) {
        if count > 0
            && let Some(Connection { traffic, .. }) = self.connections.get_mut(connection.0)
        {
            if let Some(receipt) = traffic.output.consume(count) {
                self.endpoint.note_written(receipt);
            }
            self.stalled_writes.clear(connection.0);
            self.drive(connection.0, &[]);
        }
    }

    /// Advances the clock, and acts on the timers that are due. It is safe to call early. Pass in
    /// what has arrived first, or a timeout may hit a client that was in time.
    ///
    /// Of very many it takes only a slice, and [`next_deadline`](Self::next_deadline) stays due.
    pub fn handle_timeout(&mut self, now: Time) {
        self.endpoint.handle_timeout(now);
        let due = self.endpoint.timers_due_by();
        for wait in Wait::ALL {
            for _ in 0..SLICE {
                let timers = &mut self.waits[wait as usize];
                let Some(key) = timers.pop_due(due, &self.connections) else { break };
                match wait {
                    Wait::Head => self.refuse(key, &RpcError::past_limit(408, "head_timeout")),
                    Wait::Body => self.refuse(key, &RpcError::past_limit(408, "body_timeout")),
                    Wait::Request | Wait::Close | Wait::Response => self.hang_up(key),
                }
            }
        }
        for _ in 0..SLICE {
            let Some(key) = self.stalled_writes.pop_due(due, &self.connections) else { break };
            self.note_refusal(key, &RpcError::past_limit(408, "write_timeout"));
            self.hang_up(key);
        }
        if self.next_sweep().is_some_and(|deadline| deadline <= due) {
            self.sweep();
        }
    }

    fn next_sweep(&self) -> Option<Time> {
        self.sweep.map(|sweep| sweep.began).or(self.last_flush)
    }

    /// Begins a sweep, or goes on with one.
    fn sweep(&mut self) {
        let now = self.endpoint.now();
        let mut sweep = self.sweep.take().unwrap_or_else(|| {
            let is_late = self.last_flush.replace(now + LAST_FLUSH).is_some();
            Sweep { began: now, slot: 0, is_late }
        });
        for _ in 0..SLICE {
            let Some(key) = self.connections.next_from(&mut sweep.slot) else { return };
            let is_writing = self.connections.get(key).is_some_and(|it| it.is_writing);
            if !sweep.is_late {
                self.drive(key, &[]);
            } else if !is_writing || self.endpoint.is_drain_overdue() {
                self.hang_up(key);
            }
        }
        self.sweep = Some(sweep);
    }

    /// The next thing to do to a connection. Drain these after the application has acted.
    pub fn poll_io(&mut self) -> Option<Io> {
        loop {
            if let Some(key) = self.endpoint.poll_condemned(Tenant::Server) {
                self.shed(Key::from_foreign(key));
            } else if let Some(io) = self.io.pop_front() {
                use Io::*;
                match io {
                    Write(id) | PauseRead(id) | ResumeRead(id) | ShutdownWrite(id)
                        if !self.connections.contains(id.0) => {}
                    _ => return Some(io),
                }
            } else if let Some(exchange) = self.endpoint.poll_ready() {
                if let Some(key) = self.endpoint.connection_of(exchange) {
                    self.drive(Key::from_foreign(key), &[]);
                }
            } else if self.last_flush.is_none() && self.endpoint.is_drained() {
                self.sweep();
            } else {
                return None;
            }
        }
    }

    /// [`Endpoint::check_invariants`], and the same for the connections.
    #[doc(hidden)]
    pub fn check_invariants(&self) {
        if !cfg!(debug_assertions) {
            return;
        }
        self.endpoint.check_invariants();
        let (mut charges, mut refused) = (BTreeMap::new(), 0);
        for (key, connection) in self.connections.iter() {
            assert_eq!(connection.charged, connection.bytes(), "the charge of connection {key:?}");
            charges.insert(key.to_foreign(), connection.charged);
            refused += usize::from(connection.is_refused);
            if let Some(exchange) = connection.traffic.exchange {
                let owner = self.endpoint.connection_of(exchange);
                assert_eq!(owner, Some(key.to_foreign()), "the connection of {exchange:?}");
            }
        }
        assert_eq!(self.refused, refused, "the number of refused connections");
        assert_eq!(self.endpoint.usage().connections, charges.len(), "the number of connections");
        self.endpoint.check_tenant(Tenant::Server, &charges);
        for (wait, timers) in Wait::ALL.into_iter().zip(&self.waits) {
            timers.check_invariants(&self.connections, |connection| connection.wait == Some(wait));
        }
        self.stalled_writes.check_invariants(&self.connections, |connection| connection.is_writing);
    }
}
