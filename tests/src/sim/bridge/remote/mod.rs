//! Remote servers: the host's side of [`HttpClient::poll_io`], and the network behind it.
//!
//! A site is an HTTP server in front of ordinary children: one for each session, and one for all the
//! requests that have none.

mod front;
mod socket;
mod streams;
mod tokens;
mod troubles;

use std::time::Duration;

use mcploop_core::{HttpClient, HttpIo, Limits, Origin, SocketId, TokenAsk};

use self::socket::{Milestone, Socket, State};
use self::streams::Stream;
use self::troubles::Faults;
use super::Host;
use crate::sim::fact::Fact;
use crate::sim::net::{Excerpt, next_piece};
use crate::sim::remote::record::{ELSEWHERE, SiteNo, SocketNo, Traffic};
use crate::sim::script::Slip;
use crate::sim::world::World;

pub(super) struct Remotes {
    pub http: HttpClient,
    sockets: Vec<Socket>,
    streams: Vec<Stream>,
    /// By site.
    faults: Vec<Faults>,
    /// The asks for a token that are unanswered.
    asks: Vec<(SiteNo, TokenAsk)>,
}

impl Remotes {
    pub fn new(limits: &Limits) -> Self {
        let http = HttpClient::new(limits);
        Self {
            http,
            sockets: Vec::new(),
            streams: Vec::new(),
            faults: Vec::new(),
            asks: Vec::new(),
        }
    }

    fn find(&self, id: SocketId) -> Option<SocketNo> {
        self.sockets.iter().rposition(|socket| socket.id == id && socket.state != State::Closed)
    }
}

impl Host {
    /// Does what the bridge asks, and what the sites have to do. False if there was nothing.
    pub(super) fn turn_remotes(&mut self, world: &mut World) -> bool {
        if world.history.sites.is_empty() {
            return false;
        }
        self.open_sites(world);
        self.serve_remotes(world);
        let mut has_worked = self.give_tokens(world);
        while let Some(io) = self.remotes.http.poll_io() {
            self.obey_http(world, io);
            has_worked = true;
        }
        for no in 0..self.remotes.sockets.len() {
            let socket = &mut self.remotes.sockets[no];
            socket.is_spare |=
                socket.state == State::Open && !socket.is_being_written && socket.input.is_empty();
            has_worked |= self.accept(world, no) | self.take_input(world, no);
        }
        for child in 0..self.children.len() {
            has_worked |= self.route_output(world, child);
        }
        for no in 0..self.remotes.sockets.len() {
            has_worked |= self.give_output(world, no);
        }
        has_worked
    }

    /// The process has ended, and its connections with it.
    pub(super) fn forget_remotes(&mut self, world: &mut World) {
        for no in 0..self.remotes.sockets.len() {
            self.end_socket(world, no);
        }
        self.remotes.http = HttpClient::new(&world.history.config.limits);
        self.remotes.faults.clear();
        self.remotes.asks.clear();
    }

    fn serve_remotes(&mut self, world: &mut World) {
        self.bridge.serve_remotes(world.server.endpoint_mut(), &mut self.remotes.http);
    }

    fn obey_http(&mut self, world: &mut World, io: HttpIo) {
        let id = match io {
            HttpIo::Connect(id, origin) => return self.dial(world, id, &origin),
            HttpIo::Write(id) | HttpIo::Close(id) => id,
            HttpIo::PauseRead(id) | HttpIo::ResumeRead(id) => id,
        };
        let Some(no) = self.remotes.find(id) else { return };
        let socket = &mut self.remotes.sockets[no];
        match io {
            HttpIo::Write(_) => {
                socket.is_being_written = true;
                if socket.requests > 0 || socket.is_spare {
                    socket.server = socket.site.map(|site| world.history.server_at(site));
                }
            }
            HttpIo::PauseRead(_) | HttpIo::ResumeRead(_) => {
                world.log(format_args!("socket {no}: {io:?}"));
                socket.is_paused = matches!(io, HttpIo::PauseRead(_));
                self.note_pauses(world);
            }
            _ if socket.flaw == Some(Slip::LeakedSocket) => {}
            _ => {
                world.log(format_args!("socket {no}: the bridge closes it"));
                self.abandon(world, no);
                self.end_socket(world, no);
            }
        }
    }

    fn dial(&mut self, world: &mut World, id: SocketId, origin: &Origin) {
        let no = self.remotes.sockets.len();
        world.log(format_args!("socket {no}: to {origin}"));
        let site = origin.host().strip_suffix(".test").and_then(|name| name.parse().ok());
        assert!(site.is_some() || origin.host() == ELSEWHERE, "nobody has named {origin}");
        let mut socket = Socket::new(id, site, &world.history);
        if socket.flaw == Some(Slip::WrongOrigin) {
            socket.site = None;
        }
        for _ in 0..if socket.flaw == Some(Slip::Redial) { 100 } else { 1 } {
            world.observe(Fact::Remote(Traffic::Dialed { socket: no, site: socket.site }));
        }
        self.remotes.sockets.push(socket);
    }

    fn accept(&mut self, world: &mut World, no: SocketNo) -> bool {
        let faults = self.faults_at(no);
        let socket = &mut self.remotes.sockets[no];
        if socket.state != State::Connecting {
            return false;
        }
        if faults.stalls_connects {
            socket.was_slow_to_open = true;
            world.history.reach("remote stalled a connect");
            return false;
        }
        if faults.refuses {
            world.history.reach("connection refused");
            self.break_socket(world, no, Some("connection refused"));
        } else {
            (socket.state, socket.window) = (State::Open, faults.window);
            self.remotes.http.connected(world.history.now, socket.id);
            self.serve_remotes(world);
        }
        true
    }

    fn take_input(&mut self, world: &mut World, no: SocketNo) -> bool {
        let is_deaf = self.faults_at(no).stalls_reads;
        let Remotes { http, sockets, .. } = &mut self.remotes;
        let socket = &mut sockets[no];
        if socket.state != State::Open || !socket.is_being_written {
            return false;
        }
        if is_deaf {
            world.history.reach("remote stalled a request");
            return false;
        }
        while let output @ [_, ..] = http.output(socket.id) {
            let count = next_piece(&mut world.splits, output.len());
            socket.input.extend_from_slice(&output[..count]);
            http.written(world.history.now, socket.id, count);
        }
        socket.is_being_written = false;
        if socket.is_lost {
            world.history.reach("kept connection found dead");
            self.break_socket(world, no, Some("connection reset"));
        } else if let Some((head, body)) = socket.take_request() {
            world.log(format_args!("socket {no} < {}", Excerpt(head.as_bytes())));
            world.log(format_args!("socket {no} < {}", Excerpt(body.as_bytes())));
            let site = socket.site;
            world.observe(Fact::Remote(Traffic::Fetched { site, head: &head, body: &body }));
            self.take_fetch(world, no, &head, &body);
        }
        self.serve_remotes(world);
        true
    }

    fn give_output(&mut self, world: &mut World, no: SocketNo) -> bool {
        let socket = &mut self.remotes.sockets[no];
        if socket.state != State::Open || socket.is_paused {
            return false;
        }
        if socket.flaw == Some(Slip::IdleTimeout)
            && socket.stream.is_some()
            && world.history.now.since(socket.last_heard) > Duration::from_secs(60)
        {
            self.abandon(world, no);
            self.break_socket(world, no, Some("timed out"));
            return true;
        }
        let output = socket.take_output();
        if socket.has_output() && socket.window == Some(0) {
            world.history.reach("remote stalled a response");
        } else if socket.has_output() && !output.is_empty() {
            world.history.reach("remote cut a response in the middle");
        }
        let (mut id, flaw, flood) = (socket.id, socket.flaw, socket.flood());
        if !output.is_empty() {
            socket.last_heard = world.history.now;
            world.log(format_args!("socket {no} > {}", Excerpt(&output)));
        }
        if let Some(stream) = self.remotes.sockets[no].stream
            && String::from_utf8_lossy(&output).contains("progress")
        {
            for request in self.owed_by(stream) {
                world.observe(Fact::Remote(Traffic::Progressed { request }));
            }
        }
        if flaw == Some(Slip::CrossedWires) && !output.starts_with(b"HTTP/") && self.is_in_call(no)
        {
            let other = (0..self.remotes.sockets.len()).find(|&it| it != no && self.is_in_call(it));
            id = other.map_or(id, |other| self.remotes.sockets[other].id);
        }
        let is_hoarded = flood.is_some() && flaw == Some(Slip::Hoard);
        let mut rest = if is_hoarded { &[] } else { &output[..] };
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(next_piece(&mut world.splits, rest.len()));
            self.remotes.http.receive(world.history.now, id, piece);
            self.serve_remotes(world);
        }
        if let Some(bytes) = flood.filter(|_| !output.is_empty()) {
            world.observe(Fact::Remote(Traffic::Flooded { socket: no, bytes }));
        }
        while let Some(milestone) = self.remotes.sockets[no].take_milestone() {
            match milestone {
                Milestone::EventId(stream) => self.remotes.streams[stream].can_resume = true,
                Milestone::Session(child) => {
                    world.observe(Fact::Remote(Traffic::Admitted { child }))
                }
                Milestone::Answer(request) => {
                    world.observe(Fact::Remote(Traffic::Settled { request }))
                }
                Milestone::End => self.remotes.sockets[no].stream = None,
            }
        }
        let ending = self.remotes.sockets[no].ending();
        if let Some(why) = ending {
            self.break_socket(world, no, why);
        }
        !output.is_empty() || ending.is_some()
    }

    /// Ends a connection from the far side, and tells the bridge.
    fn break_socket(&mut self, world: &mut World, no: SocketNo, why: Option<&str>) {
        world.log(format_args!("socket {no}: ends with {why:?}"));
        let Socket { id, flaw, .. } = self.remotes.sockets[no];
        self.lose_stream(world, no);
        self.end_socket(world, no);
        if flaw != Some(Slip::SilentCut) {
            self.remotes.http.closed(world.history.now, id, why);
            self.serve_remotes(world);
        }
    }

    fn end_socket(&mut self, world: &mut World, no: SocketNo) {
        if std::mem::replace(&mut self.remotes.sockets[no].state, State::Closed) != State::Closed {
            self.detach(world, no);
            self.note_pauses(world);
            world.observe(Fact::Remote(Traffic::Closed { socket: no }));
        }
    }

    /// A child counts as paused while any of its streams is.
    fn note_pauses(&mut self, world: &mut World) {
        let Remotes { sockets, streams, .. } = &self.remotes;
        self.children.iter_mut().filter(|it| it.id.is_none()).for_each(|it| it.is_paused = false);
        for socket in sockets.iter().filter(|it| it.is_paused && it.state == State::Open) {
            if let Some(child) = socket.stream.map(|stream| streams[stream].child) {
                self.children[child].is_paused = true;
                world.history.spawned[child].has_waited = true;
                world.history.reach("remote stream paused");
            }
        }
    }
}
