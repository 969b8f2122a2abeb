//! Connections: the host's side of [`Server::poll_io`](mcploop_core::Server::poll_io), and what
//! can go wrong on a network.

use mcploop_core::{ConnectionId, Io, Wire};

use super::history::{ClientNo, Link, LinkNo, Purpose, choose};
use super::script::{Delivery, Fault, Pick};
use super::source::Source;
use super::world::World;
use crate::response::ResponseReader;

/// The host's end of a link.
#[derive(Debug)]
pub(super) struct Socket {
    id: ConnectionId,
    /// `None` for lines.
    reader: Option<ResponseReader>,
    received: Vec<u8>,
    /// How much of `received` the client has made sense of.
    parsed: usize,
    /// How much of the end of the link's unsent bytes the client is holding back.
    held_back: usize,
    is_paused: bool,
    is_writing: bool,
}

impl Socket {
    pub fn received(&self) -> &[u8] {
        &self.received
    }
}

/// How many of `length` bytes to pass in the next read or write.
pub(super) fn next_piece(splits: &mut Option<Source<'_>>, length: usize) -> usize {
    match splits.as_mut().map(|splits| (splits.below(4), splits.below(length))) {
        None | Some((0, _)) => length,
        Some((1, _)) => 1,
        Some((_, cut)) => 1 + cut,
    }
}

impl World {
    pub fn open_link(&mut self, client: ClientNo, wire: Wire) -> LinkNo {
        self.history.links.push(Link { client, is_open: true, ..Link::default() });
        self.sockets.push(Socket {
            id: self.server.open(self.history.now, wire),
            reader: (wire == Wire::Http).then(ResponseReader::default),
            received: Vec::with_capacity(1024),
            parsed: 0,
            held_back: 0,
            is_paused: false,
            is_writing: false,
        });
        self.sockets.len() - 1
    }

    /// A connection for an HTTP request.
    pub fn find_link(&mut self, client: ClientNo, delivery: Delivery) -> LinkNo {
        let is_usable = |&no: &LinkNo| {
            let link = &self.history.links[no];
            let is_idle = link.pending.is_empty() && link.window.is_none();
            (link.client == client && link.is_open && !link.is_half_closed)
                && self.sockets[no].reader.is_some()
                && is_idle != (delivery == Delivery::Pipelined)
        };
        (0..self.sockets.len())
            .rfind(is_usable)
            .unwrap_or_else(|| self.open_link(client, Wire::Http))
    }

    pub fn transmit(&mut self, no: LinkNo, bytes: &[u8], delivery: Delivery) {
        let (link, socket) = (&mut self.history.links[no], &mut self.sockets[no]);
        link.unsent.extend_from_slice(bytes);
        match delivery {
            _ if socket.held_back > 0 || link.is_half_closed => socket.held_back += bytes.len(),
            Delivery::Cut(share) => {
                socket.held_back = bytes.len() - bytes.len() * usize::from(share) / 256
            }
            Delivery::Unread => link.window = Some(0),
            _ => {}
        }
        self.deliver(no);
    }

    pub fn strike(&mut self, pick: Pick, fault: Fault) {
        let links = &self.history.links;
        let is_worth_it = |&no: &LinkNo| match fault {
            Fault::Heal => links[no].window.is_some() || !links[no].unsent.is_empty(),
            _ => !links[no].pending.is_empty(),
        };
        if let Some(link) =
            choose((0..links.len()).filter(|&no| links[no].is_open).filter(is_worth_it), pick)
        {
            self.log(format_args!("link {link}: {fault:?}"));
            self.apply(link, fault);
        }
    }

    pub fn apply(&mut self, no: LinkNo, fault: Fault) {
        let (link, socket) = (&mut self.history.links[no], &mut self.sockets[no]);
        match fault {
            _ if !link.is_open => {}
            Fault::Stall(bytes) => link.window = Some(bytes.into()),
            Fault::Heal => {
                link.window = None;
                if !link.is_half_closed {
                    socket.held_back = 0;
                }
                self.deliver(no);
            }
            Fault::Drop => {
                self.server.close(self.history.now, socket.id);
                self.end_link(no);
            }
            Fault::HalfClose => {
                (link.is_half_closed, socket.held_back) = (true, link.unsent.len());
                self.server.receive_eof(self.history.now, socket.id);
                for exchange in
                    link.pending.iter().map(|&exchange| &self.history.exchanges[exchange])
                {
                    self.history.sessions[exchange.session].is_over |=
                        exchange.purpose == Purpose::Channel;
                }
            }
        }
    }

    /// Does all that the server asks, and writes all that the clients will read.
    /// False if there was nothing to do.
    pub fn do_io(&mut self) -> bool {
        let mut has_worked = false;
        loop {
            while let Some(io) = self.server.poll_io() {
                self.obey(io);
                has_worked = true;
            }
            // Every link is written before any client reacts, so that no split can reorder them.
            let mut has_written = false;
            (0..self.sockets.len()).for_each(|link| has_written |= self.write(link));
            if !has_written {
                return has_worked;
            }
            has_worked = true;
            (0..self.sockets.len()).for_each(|link| self.read(link));
        }
    }

    fn obey(&mut self, io: Io) {
        let (Io::Write(id)
        | Io::PauseRead(id)
        | Io::ResumeRead(id)
        | Io::ShutdownWrite(id)
        | Io::Close(id)) = io;
        let Some(no) = self.sockets.iter().rposition(|socket| socket.id == id) else {
            return self.fail("host", format!("{io:?} names no connection"));
        };
        let socket = &mut self.sockets[no];
        let is_in_turn = match io {
            // The client may have dropped it in the same turn.
            _ if !self.history.links[no].is_open => matches!(io, Io::Close(_)),
            Io::Write(_) => {
                socket.is_writing = true;
                true
            }
            Io::PauseRead(_) => !std::mem::replace(&mut socket.is_paused, true),
            Io::ResumeRead(_) => {
                let was_paused = std::mem::take(&mut socket.is_paused);
                self.deliver(no);
                was_paused
            }
            Io::ShutdownWrite(_) | Io::Close(_) => {
                self.log(format_args!("link {no} is closed by the server"));
                if let Some(reader) = &mut self.sockets[no].reader {
                    reader.feed_eof();
                }
                self.apply(no, Fault::Drop);
                true
            }
        };
        if !is_in_turn {
            self.fail("host", format!("{io:?} is out of turn on link {no}"));
        }
    }

    /// Gives the server what the client has sent, unless it has asked not to be given any.
    fn deliver(&mut self, no: LinkNo) {
        let (link, socket) = (&mut self.history.links[no], &self.sockets[no]);
        if !link.is_open || socket.is_paused || link.unsent.len() == socket.held_back {
            return;
        }
        let rest = link.unsent.split_off(link.unsent.len() - socket.held_back);
        let (bytes, id) = (std::mem::replace(&mut link.unsent, rest), socket.id);
        self.log(format_args!("link {no} > {}", Excerpt(&bytes)));
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(next_piece(&mut self.splits, rest.len()));
            self.server.receive(self.history.now, id, piece);
        }
    }

    /// False if nothing was written.
    fn write(&mut self, no: LinkNo) -> bool {
        let (link, socket) = (&mut self.history.links[no], &mut self.sockets[no]);
        let start = socket.received.len();
        while socket.is_writing && link.is_open && link.window != Some(0) {
            let output = self.server.output(socket.id);
            if output.is_empty() {
                socket.is_writing = false;
                break;
            }
            let count =
                next_piece(&mut self.splits, output.len().min(link.window.unwrap_or(usize::MAX)));
            socket.received.extend_from_slice(&output[..count]);
            link.window = link.window.map(|window| window - count);
            self.server.written(socket.id, count);
        }
        let fresh = start..socket.received.len();
        if self.trace.is_some() && !fresh.is_empty() {
            let bytes = self.sockets[no].received[fresh.clone()].to_vec();
            self.log(format_args!("link {no} < {}", Excerpt(&bytes)));
        }
        !fresh.is_empty()
    }

    fn read(&mut self, no: LinkNo) {
        let socket = &mut self.sockets[no];
        let fresh = &socket.received[socket.parsed..];
        if fresh.is_empty() {
            return;
        }
        if let Some(reader) = &mut socket.reader {
            reader.feed(fresh);
            socket.parsed = socket.received.len();
            return self.read_responses(no);
        }
        let whole = fresh.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        let lines = String::from_utf8(fresh[..whole].to_vec()).expect("lines are UTF-8");
        socket.parsed += whole;
        lines
            .lines()
            .for_each(|line| self.hear_data(self.history.links[no].pending[0], None, line));
    }

    fn read_responses(&mut self, no: LinkNo) {
        while let Some(reader) = &mut self.sockets[no].reader
            && let Some(response) = reader.current_mut()
        {
            let (status, events) = (response.status, std::mem::take(&mut response.events));
            let session_id = response.header("mcp-session-id").map(String::from);
            let whole = reader.take();
            let Some(&exchange) = self.history.links[no].pending.first().filter(|_| status != 100)
            else {
                // A connection that is past a limit, or that sends nothing, is refused unasked.
                if ![100, 408, 503].contains(&status) {
                    self.fail("host", format!("link {no} got a {status} that answers no request"));
                }
                if whole.is_some() { continue } else { return }
            };
            if self.history.exchanges[exchange].status.is_none() {
                self.hear_head(exchange, status, session_id.as_deref());
            }
            for event in events {
                match (event.name.as_deref(), &event.data) {
                    (Some("endpoint"), Some(url)) => self.hear_endpoint(exchange, url),
                    (_, Some(data)) => self.hear_data(exchange, event.id.as_deref(), data),
                    (_, None) => {}
                }
            }
            let Some(response) = whole else { return };
            if !response.body.is_empty() {
                self.hear_data(exchange, None, response.text());
            }
            self.history.links[no].pending.remove(0);
            self.hear_end(exchange);
        }
    }

    fn end_link(&mut self, no: LinkNo) {
        self.history.links[no].is_open = false;
        for exchange in std::mem::take(&mut self.history.links[no].pending) {
            self.hear_end(exchange);
        }
    }
}

/// Bytes on one line of a trace, without their padding.
pub(super) struct Excerpt<'a>(pub &'a [u8]);

impl std::fmt::Display for Excerpt<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for run in self.0.chunk_by(|a, b| (a, b) == (&b'x', &b'x')) {
            match run {
                [b'\r'] => Ok(()),
                [b'\n'] => formatter.write_str(" | "),
                [byte] => write!(formatter, "{}", char::from(*byte)),
                padding => write!(formatter, "({} x)", padding.len()),
            }?;
        }
        Ok(())
    }
}
