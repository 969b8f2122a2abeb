//! An `HttpClient`'s sockets, and whose turn it is. It decides nothing about HTTP.
//!
//! mio reports edges, so what it said is remembered until a read or write would block. A socket
//! gets one share of each turn, and waits for the next if that was not enough.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::task::Waker;

use mcploop_core::{HttpClient, HttpIo, Limits, SocketId, Time};
use mio::Registry;
use mio::event::Event;

use super::opening::{Opener, Opening, Progress};
use super::stream::Stream;
use super::{Outgoing, phrase, tls};
use crate::application::FIRST_OUTGOING_TOKEN;
use crate::pool::Pool;

const READ_BYTES: usize = 64 * 1024;
/// The write that passes this is not cut short, since the kernel's buffer bounds it.
const WRITE_BUDGET: usize = 512 * 1024;

struct Socket {
    id: SocketId,
    state: State,
    can_read: bool,
    can_write: bool,
    /// An end may be waiting behind what is left to read, and no further event will say so.
    may_have_ended: bool,
    /// A server may answer early and hang up, so this waits until all has been read.
    write_failure: Option<io::Error>,
    is_paused: bool,
    is_queued: bool,
}

enum State {
    Opening(Box<Opening>),
    Open(Stream),
}

pub(crate) struct Network {
    pub(crate) http: HttpClient,
    opener: Opener,
    /// By `SocketId::index`, which also gives the token.
    slots: Vec<Option<Socket>>,
    /// The sockets to serve in this turn, and those that have had their share of it.
    ready: VecDeque<SocketId>,
    deferred: Vec<SocketId>,
    /// One for all: the core copies what it keeps.
    buffer: Vec<u8>,
}

impl Network {
    /// `waker` is woken when a worker thread has left something for [`step`](Self::step).
    pub(crate) fn new(outgoing: Outgoing, limits: &Limits, waker: Waker) -> Self {
        Self {
            http: HttpClient::new(limits),
            opener: Opener::new(outgoing, waker),
            slots: Vec::new(),
            ready: VecDeque::new(),
            deferred: Vec::new(),
            buffer: vec![0; READ_BYTES],
        }
    }

    /// Only takes notes, so that no event can be for a socket that this turn has replaced.
    pub(crate) fn handle_ready(&mut self, event: &Event) {
        let index = event.token().0 - FIRST_OUTGOING_TOKEN;
        let Some(Some(socket)) = self.slots.get_mut(index) else { return };
        let is_closed = event.is_read_closed() || event.is_error();
        // On Windows each read that would block brings news of room, which must not bring a read.
        if let State::Opening(opening) = &socket.state
            && opening.awaits_answer()
            && !(event.is_readable() || is_closed)
        {
            return;
        }
        socket.may_have_ended |= is_closed;
        socket.can_read |= event.is_readable() || is_closed;
        socket.can_write |= event.is_writable() || event.is_write_closed() || event.is_error();
        self.ready.extend(socket.enqueue());
    }

    /// Gives one socket its share. False if none has work. This alone gives `http` events.
    pub(crate) fn step(&mut self, now: Time, registry: &Registry, pool: &Pool) -> bool {
        self.opener.take_news(|index, found| {
            let Some(socket) = &mut self.slots[index] else { return };
            if let (State::Opening(opening), Some(found)) = (&mut socket.state, found) {
                opening.set_addresses(found);
            }
            self.ready.extend(socket.enqueue());
        });
        let Some(id) = self.ready.pop_front() else { return false };
        let Some(socket) = find(&mut self.slots, id) else { return true };
        socket.is_queued = false;
        if let State::Opening(opening) = &mut socket.state {
            let progress = self.opener.advance(opening, now, registry, pool);
            self.http.set_timeout_phrase(id, opening.timeout_phrase());
            match progress {
                Ok(Progress::Waiting) => return true,
                Ok(Progress::Interrupted) => {
                    self.deferred.extend(socket.enqueue());
                    return true;
                }
                Ok(Progress::Open(stream)) => {
                    socket.state = State::Open(stream);
                    // The handshake may have read ahead.
                    (socket.can_read, socket.can_write) = (true, true);
                    self.http.connected(now, id);
                }
                Err(why) => {
                    self.end(now, registry, id, Some(&why));
                    return true;
                }
            }
        }
        let has_more_to_write = socket.write(&mut self.http, now);
        match socket.read(&mut self.http, now, &mut self.buffer) {
            Ok(true) if has_more_to_write || socket.wants_read() => {
                self.deferred.extend(socket.enqueue());
            }
            Ok(true) => {}
            Ok(false) => self.end(now, registry, id, None),
            Err(error) => {
                let why = tls::explain(&error, false).unwrap_or_else(|| phrase(&error));
                self.end(now, registry, id, Some(&why));
            }
        }
        true
    }

    /// Does all that `http` asks. False if it asked for nothing.
    pub(crate) fn carry_out(&mut self, now: Time, registry: &Registry) -> bool {
        let mut has_worked = false;
        while let Some(io) = self.http.poll_io() {
            has_worked = true;
            match io {
                HttpIo::Connect(id, origin) => {
                    self.add(id, Opening::new(id.index(), origin), registry)
                }
                HttpIo::Write(id) => {
                    if let Some(socket) = find(&mut self.slots, id)
                        && (socket.write(&mut self.http, now) || socket.write_failure.is_some())
                    {
                        self.deferred.extend(socket.enqueue());
                    }
                }
                HttpIo::PauseRead(id) => {
                    if let Some(socket) = find(&mut self.slots, id) {
                        socket.is_paused = true;
                    }
                }
                HttpIo::ResumeRead(id) => {
                    if let Some(socket) = find(&mut self.slots, id) {
                        socket.is_paused = false;
                        self.deferred.extend(socket.enqueue());
                    }
                }
                HttpIo::Close(id) => {
                    if find(&mut self.slots, id).is_some() {
                        self.release(id.index(), registry);
                    }
                }
            }
        }
        has_worked
    }

    /// True if work is left for the next turn.
    pub(crate) fn end_turn(&mut self) -> bool {
        self.ready.extend(self.deferred.drain(..));
        !self.ready.is_empty()
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.http.next_deadline().into_iter().chain(self.opener.next_deadline()).min()
    }

    /// That of a connection that is on its way, if one is.
    pub(super) fn timeout_phrase(&self) -> Option<&'static str> {
        self.slots.iter().flatten().find_map(|socket| match &socket.state {
            State::Opening(opening) => Some(opening.timeout_phrase()),
            State::Open(_) => None,
        })
    }

    pub(crate) fn handle_timeout(&mut self, now: Time) {
        self.http.handle_timeout(now);
        while let Some(index) = self.opener.pop_due(now) {
            self.ready.extend(self.slots[index].as_mut().and_then(Socket::enqueue));
        }
    }

    /// It starts in a step of its own, so that a burst of connections is spread over turns.
    fn add(&mut self, id: SocketId, opening: Opening, registry: &Registry) {
        if self.slots.len() <= id.index() {
            self.slots.resize_with(id.index() + 1, || None);
        }
        // The `Close` of the slot's last owner may be yet to come.
        self.release(id.index(), registry);
        self.slots[id.index()] = Some(Socket {
            id,
            state: State::Opening(Box::new(opening)),
            can_read: false,
            can_write: false,
            may_have_ended: false,
            write_failure: None,
            is_paused: false,
            is_queued: true,
        });
        self.deferred.push(id);
    }

    fn end(&mut self, now: Time, registry: &Registry, id: SocketId, why: Option<&str>) {
        self.release(id.index(), registry);
        self.http.closed(now, id, why);
    }

    fn release(&mut self, index: usize, registry: &Registry) {
        let Some(socket) = self.slots[index].take() else { return };
        match socket.state {
            State::Opening(opening) => self.opener.abandon(*opening, registry),
            State::Open(mut stream) => {
                // Otherwise it could complete a request that counts as not sent.
                if socket.can_write {
                    stream.say_goodbye();
                }
                stream.deregister(registry);
            }
        }
    }
}

impl Socket {
    /// Its id, unless it is in a queue already.
    fn enqueue(&mut self) -> Option<SocketId> {
        (!std::mem::replace(&mut self.is_queued, true)).then_some(self.id)
    }

    fn wants_read(&self) -> bool {
        self.can_read && !self.is_paused
    }

    /// True if it was the budget that stopped it.
    fn write(&mut self, http: &mut HttpClient, now: Time) -> bool {
        let State::Open(stream) = &mut self.state else { return false };
        let mut written = 0;
        while self.can_write
            && self.write_failure.is_none()
            && let bytes @ [_, ..] = http.output(self.id)
        {
            if written >= WRITE_BUDGET {
                return true;
            }
            match stream.write(bytes) {
                Ok(count @ 1..) => {
                    written += count;
                    http.written(now, self.id, count);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.can_write = false,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                failure => {
                    self.write_failure = failure.err().or(Some(ErrorKind::WriteZero.into()));
                    (self.can_write, self.can_read, self.may_have_ended) = (false, true, true);
                }
            }
        }
        false
    }

    /// Reads its share, and hands `http` what came. False at a clean end.
    fn read(&mut self, http: &mut HttpClient, now: Time, buffer: &mut [u8]) -> io::Result<bool> {
        // An end that is right behind a response is read with it. Otherwise the connection would
        // go back to the pool for a turn, and could be given a call that it must fail.
        for _ in 0..if self.may_have_ended { 2 } else { 1 } {
            let (true, State::Open(stream)) = (self.wants_read(), &mut self.state) else { break };
            match stream.read(buffer) {
                Ok((0, _)) => return self.write_failure.take().map_or(Ok(false), Err),
                Ok((count, is_drained)) => {
                    self.can_read = !is_drained || self.may_have_ended;
                    http.receive(now, self.id, &buffer[..count]);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    (self.can_read, self.may_have_ended) = (false, false);
                    return self.write_failure.take().map_or(Ok(true), Err);
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }
}

/// `None` once the socket is closed. Its id may still be in our queues, or in the client's.
fn find(slots: &mut [Option<Socket>], id: SocketId) -> Option<&mut Socket> {
    slots.get_mut(id.index())?.as_mut().filter(|socket| socket.id == id)
}
