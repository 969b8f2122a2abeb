//! The byte-level layer: connections, and the codecs that turn their bytes into exchanges.

mod connection;
mod http;
mod lines;
pub(crate) mod output;

use alloc::collections::VecDeque;
use core::time::Duration;

use self::connection::{Codec, Connection, Ending, Link, Wait};
use self::http::{DateCache, Http};
use crate::endpoint::{Config, Endpoint};
use crate::table::{Key, Table, handle};
use crate::util::{Time, TimerQueue, earliest};
use crate::wire::lines::push_line;
use crate::wire::rpc::{RpcError, frame};

/// How long a refused client may go on sending before it is cut off.
const LINGER: Duration = Duration::from_secs(10);
/// See [`Wait::Answer`].
const HALF_CLOSE_GRACE: Duration = Duration::from_millis(250);
/// How long connections are kept once the endpoint has stopped. One that has a response to write
/// is kept for as long again, until the drain has run out of time.
const LAST_FLUSH: Duration = Duration::from_millis(500);

handle! {
    /// One connection: a socket, or a pair of pipes.
    ConnectionId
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
    waits: [TimerQueue; Wait::ALL.len()],
    stalled_writes: TimerQueue,
    /// When the last connections are closed, once the endpoint has stopped.
    last_flush: Option<Time>,
    date: DateCache,
}

impl Server {
    /// Makes a server. `seed` must be unpredictable and new at each start.
    pub fn new(config: Config, seed: [u8; 32]) -> Self {
        let limits = &config.limits;
        let lengths = [
            limits.head_timeout,
            limits.body_timeout,
            limits.connection_idle,
            LINGER,
            HALF_CLOSE_GRACE,
        ];
        Self {
            connections: Table::default(),
            refused: 0,
            io: VecDeque::new(),
            waits: lengths.map(TimerQueue::new),
            stalled_writes: TimerQueue::new(limits.write_timeout),
            last_flush: None,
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
        self.connections.get(connection.0).map_or(&[], |connection| connection.link.output.front())
    }

    /// Whether [`Endpoint::shut_down`] has run its course, and every connection is closed.
    pub fn is_finished(&self) -> bool {
        self.endpoint.is_drained() && self.connections.is_empty() && self.io.is_empty()
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due. `None` if nothing waits.
    pub fn next_deadline(&self) -> Option<Time> {
        let last_flush = self.last_flush.filter(|_| !self.connections.is_empty());
        let others =
            [self.stalled_writes.next_deadline(), last_flush, self.endpoint.next_deadline()];
        earliest(self.waits.iter().map(TimerQueue::next_deadline).chain(others))
    }

    /// Adds a connection. One past a limit is told so, and then closed.
    pub fn open(&mut self, now: Time, wire: Wire) -> ConnectionId {
        self.endpoint.advance(now);
        let (key, limit) = (self.connections.next_key(), self.endpoint.config().limits.connections);
        let is_refused = self.connections.len() - self.refused >= limit;
        self.refused += usize::from(is_refused);
        let room = if is_refused { Err(RpcError::overloaded("connections")) } else { Ok(()) };
        let mut link = Link::default();
        let codec = match wire {
            Wire::Http => {
                let mut http = Http::default();
                room.unwrap_or_else(|error| http.fail(key, &mut link, &mut self.endpoint, &error));
                Codec::Http(http)
            }
            Wire::Lines => {
                match room.and_then(|()| self.endpoint.open_line_channel(key)) {
                    Ok(exchange) => link.exchange = Some(exchange),
                    Err(error) => {
                        self.endpoint.note_refusal(&error);
                        push_line(link.output.tail(), &frame::error("null", &error));
                        link.ending = Some(Ending::Linger);
                    }
                }
                Codec::Lines(Default::default())
            }
        };
        if is_refused && self.refused > self.endpoint.config().limits.refused_connections() {
            link.ending = Some(Ending::Now);
        }
        let input = Default::default();
        self.connections.insert(Connection {
            codec,
            link,
            input,
            wait: None,
            is_refused,
            is_paused: false,
            is_writing: false,
            charged: 0,
        });
        self.endpoint.metrics_mut().connections = self.connections.len();
        self.drive(key, &[]);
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
        let Some(Connection { codec, link, .. }) = self.connections.get_mut(connection.0) else {
            return;
        };
        link.saw_eof = true;
        if matches!(codec, Codec::Http(http) if http.is_streaming()) {
            link.ending = Some(Ending::Now);
        }
        self.drive(connection.0, &[]);
    }

    /// The connection is gone: it failed, or the host dropped it.
    pub fn close(&mut self, now: Time, connection: ConnectionId) {
        self.endpoint.advance(now);
        self.remove(connection.0);
    }

    /// The first `count` bytes of [`output`](Self::output) were written.
    pub fn written(&mut self, connection: ConnectionId, count: usize) {
        let Some(Connection { link, .. }) =
            self.connections.get_mut(connection.0).filter(|_| count > 0)
        else {
            return;
        };
        link.output.consume(count);
        self.stalled_writes.clear(connection.0);
        self.drive(connection.0, &[]);
    }

    /// Advances the clock, and acts on every timer that is due. It is safe to call early.
    pub fn handle_timeout(&mut self, now: Time) {
        self.endpoint.handle_timeout(now);
        let now = self.endpoint.now();
        for wait in Wait::ALL {
            while let Some(key) = self.waits[wait as usize].pop_due(now, &self.connections) {
                match wait {
                    Wait::Head => self.refuse(key, &RpcError::past_limit(408, "head_timeout")),
                    Wait::Body => self.refuse(key, &RpcError::past_limit(408, "body_timeout")),
                    Wait::Request | Wait::Close | Wait::Answer => self.hang_up(key),
                }
            }
        }
        while let Some(key) = self.stalled_writes.pop_due(now, &self.connections) {
            self.endpoint.note_refusal(&RpcError::past_limit(408, "write_timeout"));
            self.hang_up(key);
        }
        if self.last_flush.is_some_and(|deadline| deadline <= now) {
            self.last_flush = Some(now + LAST_FLUSH);
            for key in self.connections.keys() {
                let is_writing = self.connections.get(key).is_some_and(|c| c.is_writing);
                if !is_writing || self.endpoint.is_drain_overdue() {
                    self.hang_up(key);
                }
            }
        }
    }

    /// The next thing to do to a connection. Drain these after the application has acted.
    pub fn poll_io(&mut self) -> Option<Io> {
        loop {
            if let Some(key) = self.endpoint.poll_condemned() {
                self.shed(key);
            } else if let Some(io) = self.io.pop_front() {
                let (Io::Write(id)
                | Io::PauseRead(id)
                | Io::ResumeRead(id)
                | Io::ShutdownWrite(id)) = io
                else {
                    return Some(io);
                };
                if self.connections.contains(id.0) {
                    return Some(io);
                }
            } else if let Some(exchange) = self.endpoint.poll_ready() {
                self.endpoint
                    .connection_of(exchange)
                    .into_iter()
                    .for_each(|key| self.drive(key, &[]));
            } else if self.last_flush.is_none() && self.endpoint.is_drained() {
                self.last_flush = Some(self.endpoint.now() + LAST_FLUSH);
                self.connections.keys().into_iter().for_each(|key| self.drive(key, &[]));
            } else {
                return None;
            }
        }
    }

    /// Runs a connection's codec over what it had left over, and then over `fresh`.
    fn drive(&mut self, key: Key, fresh: &[u8]) {
        let Some(Connection { codec, link, input: kept, .. }) = self.connections.get_mut(key)
        else {
            return;
        };
        let was_empty = kept.is_empty();
        if !was_empty {
            kept.tail().extend_from_slice(fresh);
        }
        let mut input = if was_empty { fresh } else { kept.as_slice() };
        match codec {
            Codec::Http(http) => {
                http.drive(key, link, &mut self.endpoint, &mut self.date, &mut input)
            }
            Codec::Lines(reader) => lines::drive(reader, link, &mut self.endpoint, &mut input),
        }
        if link.exchange.is_none() && self.last_flush.is_some() {
            link.ending.get_or_insert(Ending::Flush);
        }
        let left = if link.ending.is_some() { 0 } else { input.len() };
        if !was_empty {
            kept.consume(kept.len() - left);
        } else if left > 0 {
            kept.tail().extend_from_slice(&fresh[fresh.len() - left..]);
        }
        self.settle(key);
    }

    /// Brings the host, the timers and the budget up to date with a connection.
    fn settle(&mut self, key: Key) {
        let Some(connection) = self.connections.get_mut(key) else { return };
        let (id, now, link) = (ConnectionId(key), self.endpoint.now(), &mut connection.link);
        let has_output = !link.output.is_empty();
        let wait = match (link.ending, &connection.codec) {
            (Some(Ending::Now), _) => return self.hang_up(key),
            (Some(_), _) if has_output => None,
            (Some(Ending::Linger), _) if !link.saw_eof => Some(Wait::Close),
            (Some(_), _) => return self.hang_up(key),
            (None, Codec::Http(http)) => {
                http.wait(link, &self.endpoint, !connection.input.is_empty())
            }
            (None, Codec::Lines(_)) => None,
        };
        if core::mem::take(&mut link.made_progress) || wait != connection.wait {
            if wait == Some(Wait::Close) && connection.wait != wait {
                self.io.push_back(Io::ShutdownWrite(id));
            }
            core::mem::replace(&mut connection.wait, wait)
                .inspect(|&old| self.waits[old as usize].clear(key));
            wait.inspect(|&wait| self.waits[wait as usize].set(key, now));
        }
        if has_output && !connection.is_writing {
            self.io.push_back(Io::Write(id));
        }
        connection.is_writing = has_output;
        let (in_codec, is_http) = match &connection.codec {
            Codec::Http(http) => (http.buffered(), true),
            Codec::Lines(reader) => (reader.buffered(), false),
        };
        // The other end of stdio may be suspended for as long as its user likes.
        if has_output && is_http && !self.stalled_writes.is_set(key) {
            self.stalled_writes.set(key, now);
        }
        let should_pause =
            connection.input.len() >= self.endpoint.config().limits.read_ahead_bytes();
        if core::mem::replace(&mut connection.is_paused, should_pause) != should_pause {
            self.io.push_back(if should_pause { Io::PauseRead(id) } else { Io::ResumeRead(id) });
        }
        let held = connection.input.held() + link.output.held() + in_codec;
        self.endpoint.charge_connection(key, &mut connection.charged, held);
    }

    fn refuse(&mut self, key: Key, error: &RpcError) {
        if let Some(Connection { codec: Codec::Http(http), link, .. }) =
            self.connections.get_mut(key)
        {
            http.fail(key, link, &mut self.endpoint, error);
            self.drive(key, &[]);
        }
    }

    /// Frees what a connection holds. One that is only sending can still be told why.
    fn shed(&mut self, key: Key) {
        let error = RpcError::overloaded("total_bytes");
        match self.connections.get(key) {
            // It let go of its bytes since: a body, say, that became a call.
            Some(connection) if connection.charged == 0 => {}
            Some(Connection { codec: Codec::Http(http), link, .. })
                if link.output.is_empty() && (http.buffered() > 0 || link.exchange.is_none()) =>
            {
                self.refuse(key, &error);
            }
            Some(_) => {
                self.endpoint.note_refusal(&error);
                self.hang_up(key);
            }
            None => {}
        }
    }

    fn hang_up(&mut self, key: Key) {
        if self.remove(key) {
            self.io.push_back(Io::Close(ConnectionId(key)));
        }
    }

    fn remove(&mut self, key: Key) -> bool {
        let Some(mut connection) = self.connections.remove(key) else { return false };
        connection.wait.inspect(|&wait| self.waits[wait as usize].clear(key));
        self.stalled_writes.clear(key);
        self.refused -= usize::from(connection.is_refused);
        self.endpoint.charge_connection(key, &mut connection.charged, 0);
        self.endpoint.metrics_mut().connections = self.connections.len();
        connection.link.disconnect(&mut self.endpoint);
        true
    }
}
