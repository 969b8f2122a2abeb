//! The open connections, and whose turn it is.
//!
//! mio reports edges, so what it said is remembered until a read or write would block. A socket
//! gets a budget in each turn, and goes to the back of the queue if that was not enough. One
//! that is in its TLS handshake waits in a queue of its own, since that costs as much as many calls.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice};

use mcploop_core::{ConnectionId, Io, Server, Time, Wire};
use mio::event::Event;
use mio::{Registry, Token};

use crate::share::Share;
use crate::transport::Transport;

const READ_BYTES: usize = 128 * 1024;
/// Only a socket that is in the middle of one message gets more than one read. Large messages are
/// then mostly handled one after another, while in the cache, and do not all pile up side by side.
const READS_PER_TURN: usize = 8;
/// The write that passes this is not cut short, since the kernel's buffer bounds it.
const WRITE_BUDGET: usize = 512 * 1024;

/// Adds a connection to the server. With a `Wire` in its place, every program would link both codecs.
pub(crate) type Open = fn(&mut Server, Time) -> ConnectionId;
pub(crate) const OPEN_HTTP: Open = |server, now| server.open(now, Wire::Http);
pub(crate) const OPEN_LINES: Open = |server, now| server.open(now, Wire::Lines);

#[derive(Debug)]
struct Socket {
    id: ConnectionId,
    transport: Transport,
    can_read: bool,
    can_write: bool,
    /// The peer has closed its side, so an EOF is waiting behind whatever is left to read.
    has_eof_waiting: bool,
    has_seen_eof: bool,
    /// Both directions are closed.
    is_hung_up: bool,
    is_paused: bool,
    is_queued: bool,
    is_handshaking: bool,
    /// The turn in which `written` was counted.
    turn: u32,
    written: u32,
}

impl Socket {
    fn wants_read(&self) -> bool {
        self.can_read && !self.is_paused && !self.has_seen_eof
    }

    /// Reads once, and hands the server what came. An error is the end of the connection.
    fn read(&mut self, server: &mut Server, now: Time, buffer: &mut [u8]) -> io::Result<()> {
        match self.transport.read(buffer) {
            Ok(0) => {
                self.has_seen_eof = true;
                server.receive_eof(now, self.id);
            }
            Ok(count) => {
                let is_drained = self.transport.is_drained(count < buffer.len());
                self.can_read = !is_drained || self.has_eof_waiting;
                server.receive(now, self.id, &buffer[..count]);
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => self.can_read = false,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

#[derive(Debug, Default)]
pub(crate) struct Sockets {
    /// By `ConnectionId::index`, which is also the token.
    slots: Vec<Option<Socket>>,
    queue: VecDeque<ConnectionId>,
    handshakes: VecDeque<ConnectionId>,
    /// One for all: the core copies what it keeps.
    buffer: Vec<u8>,
    turn: u32,
    stdio: Option<ConnectionId>,
    has_stdio_closed: bool,
}

impl Sockets {
    pub(crate) fn new() -> Self {
        Self { buffer: vec![0; READ_BYTES], ..Self::default() }
    }

    pub(crate) fn has_work(&self) -> bool {
        !self.queue.is_empty() || self.has_handshakes()
    }

    pub(crate) fn has_handshakes(&self) -> bool {
        !self.handshakes.is_empty()
    }

    pub(crate) fn has_stdio_closed(&self) -> bool {
        self.has_stdio_closed
    }

    /// Renews the budgets, and returns how many sockets have work in this turn.
    pub(crate) fn begin_turn(&mut self) -> usize {
        self.turn = self.turn.wrapping_add(1);
        self.queue.len()
    }

    pub(crate) fn add(
        &mut self,
        server: &mut Server,
        registry: &Registry,
        now: Time,
        mut transport: Transport,
        open: Open,
    ) -> io::Result<()> {
        // A `Close` that is still queued may be for the slot that this connection is about to get.
        self.carry_out(server, registry);
        let id = open(server, now);
        transport.register(registry, Token(id.index())).inspect_err(|_| server.close(now, id))?;
        if self.slots.len() <= id.index() {
            self.slots.resize_with(id.index() + 1, || None);
        }
        // A file on stdin raises no event.
        let can_read = transport.is_stdio();
        self.slots[id.index()] = Some(Socket {
            id,
            is_handshaking: matches!(transport, Transport::Tls(_)),
            transport,
            can_read,
            can_write: true,
            has_eof_waiting: false,
            has_seen_eof: false,
            is_hung_up: false,
            is_paused: false,
            is_queued: false,
            turn: self.turn,
            written: 0,
        });
        if can_read {
            self.stdio = Some(id);
            self.enqueue(id);
        }
        Ok(())
    }

    pub(crate) fn handle_ready(&mut self, event: &Event) {
        let Some(Some(socket)) = self.slots.get_mut(event.token().0) else { return };
        let is_closed = event.is_read_closed() || event.is_error();
        // On Windows each read that would block brings news of room, which must not bring a read.
        if let (Transport::Tls(stream), true) = (&socket.transport, socket.is_handshaking)
            && !(event.is_readable() || is_closed || stream.wants_write())
        {
            return;
        }
        socket.has_eof_waiting |= is_closed;
        socket.can_read |= event.is_readable() || is_closed;
        socket.can_write |= event.is_writable() || event.is_write_closed() || event.is_error();
        socket.is_hung_up |= if socket.transport.is_stdio() {
            // Stdin and stdout share a token and close apart, so the event does not say which did.
            (event.is_error() || event.is_write_closed()) && socket.transport.has_lost_stdout()
        } else {
            event.is_error() || (event.is_read_closed() && event.is_write_closed())
        };
        let id = socket.id;
        self.enqueue(id);
    }

    /// Stands in for an event, where stdin and stdout raise none.
    pub(crate) fn check_stdio(&mut self) {
        if let Some(id) = self.stdio
            && let Some(socket) = find(&mut self.slots, id)
            && socket.transport.take_news()
        {
            (socket.can_read, socket.can_write) = (true, true);
            self.enqueue(id);
        }
    }

    /// Gives the socket at the front of the queue its write and its read.
    pub(crate) fn serve_next(&mut self, server: &mut Server, registry: &Registry, now: Time) {
        debug_assert!(!self.queue.is_empty(), "a turn serves only as many as `begin_turn` counted");
        let Some(id) = self.queue.pop_front() else { return };
        let Some(socket) = find(&mut self.slots, id) else { return };
        socket.is_queued = false;
        self.write(server, registry, id);
        let Some(socket) = find(&mut self.slots, id) else { return };
        // TLS has records of its own to send. Should that fail, so will the next read or write.
        if let Transport::Tls(stream) = &mut socket.transport
            && socket.can_write
            && stream.flush().is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
        {
            socket.can_write = false;
        }
        if !socket.wants_read() {
            if socket.is_hung_up {
                self.close(server, registry, id);
            }
            return;
        }
        let mut share = Share::default();
        for _ in 0..READS_PER_TURN {
            let Some(socket) = find(&mut self.slots, id) else { return };
            if socket.wants_read() && socket.read(server, now, &mut self.buffer).is_err() {
                return self.close(server, registry, id);
            }
            let has_more = socket.wants_read();
            if !has_more
                || server.endpoint().has_events()
                || !server.output(id).is_empty()
                || share.is_spent()
            {
                break;
            }
            // The server may be asking for a pause.
            self.carry_out(server, registry);
        }
        if find(&mut self.slots, id).is_some_and(|socket| socket.wants_read() || socket.is_hung_up)
        {
            self.enqueue(id);
        }
    }

    /// Takes the handshake at the front of its queue one step further.
    pub(crate) fn serve_next_handshake(
        &mut self,
        server: &mut Server,
        registry: &Registry,
        now: Time,
    ) {
        // A connection that has been refused is not worth a handshake.
        self.carry_out(server, registry);
        let Some(id) = self.handshakes.pop_front() else { return };
        let Some(socket) = find(&mut self.slots, id) else { return };
        let Transport::Tls(stream) = &mut socket.transport else { return };
        socket.is_queued = false;
        match stream.handshake(now, &mut self.buffer) {
            // Its first request may have come with the handshake's end.
            Ok(()) => (socket.is_handshaking, socket.can_read) = (false, true),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(_) => return self.close(server, registry, id),
        }
        self.enqueue(id);
    }

    /// Does all that the server asks.
    pub(crate) fn carry_out(&mut self, server: &mut Server, registry: &Registry) {
        while let Some(io) = server.poll_io() {
            match io {
                Io::Write(id) => self.write(server, registry, id),
                Io::PauseRead(id) => {
                    if let Some(socket) = find(&mut self.slots, id) {
                        socket.is_paused = true;
                    }
                }
                Io::ResumeRead(id) => {
                    if let Some(socket) = find(&mut self.slots, id) {
                        socket.is_paused = false;
                        self.enqueue(id);
                    }
                }
                Io::ShutdownWrite(id) => {
                    if let Some(socket) = find(&mut self.slots, id)
                        && socket.transport.shutdown_write().is_err()
                    {
                        self.close(server, registry, id);
                    }
                }
                Io::Close(id) => self.close(server, registry, id),
            }
        }
    }

    fn write(&mut self, server: &mut Server, registry: &Registry, id: ConnectionId) {
        let Some(socket) = find(&mut self.slots, id) else { return };
        // With no request yet, this is a refusal: for the limit on connections, or the head timeout.
        if socket.is_handshaking {
            return self.close(server, registry, id);
        }
        if socket.turn != self.turn {
            socket.turn = self.turn;
            socket.written = 0;
        }
        let (mut share, mut has_written) = (Share::default(), false);
        while socket.can_write
            && let front @ [_, ..] = server.output(id)
        {
            if socket.written as usize >= WRITE_BUDGET || (has_written && share.is_spent()) {
                return self.enqueue(id);
            }
            has_written = true;
            let outcome = match server.more_output(id) {
                None => socket.transport.write(front),
                Some(more) => {
                    let slices = std::iter::once(front).chain(more).map(IoSlice::new);
                    socket.transport.write_vectored(&slices.collect::<Vec<_>>())
                }
            };
            match outcome {
                Ok(count @ 1..) => {
                    socket.written += count.min(WRITE_BUDGET) as u32;
                    server.written(id, count);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => socket.can_write = false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if socket.transport.is_stdio() && !is_hang_up(&error) => {
                    log::error!(error = error.to_string().as_str(); "cannot write to stdout");
                    return self.close(server, registry, id);
                }
                Ok(0) | Err(_) => return self.close(server, registry, id),
            }
        }
    }

    fn enqueue(&mut self, id: ConnectionId) {
        if let Some(socket) = find(&mut self.slots, id)
            && !socket.is_queued
        {
            socket.is_queued = true;
            let queue = if socket.is_handshaking { &mut self.handshakes } else { &mut self.queue };
            queue.push_back(id);
        }
    }

    fn close(&mut self, server: &mut Server, registry: &Registry, id: ConnectionId) {
        server.close(server.endpoint().now(), id);
        let Some(slot) = self.slots.get_mut(id.index()) else { return };
        if let Some(socket) = slot.take_if(|socket| socket.id == id) {
            self.has_stdio_closed |= socket.transport.is_stdio();
            socket.transport.close(registry);
        }
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset)
}

/// `None` once the connection is closed. Its id may still be in our queue, or in the server's.
fn find(slots: &mut [Option<Socket>], id: ConnectionId) -> Option<&mut Socket> {
    slots.get_mut(id.index())?.as_mut().filter(|socket| socket.id == id)
}
