//! A site's streams: which one carries each line of a child's, and what becomes of one that is cut.

use serde_json::{Value, json};

use super::socket::{Milestone, Socket, State};
use crate::sim::bridge::Host;
use crate::sim::fact::Fact;
use crate::sim::history::{Addressee, History, RequestNo, number};
use crate::sim::remote::record::{Post, SocketNo, Traffic};
use crate::sim::script::{Front, Style};
use crate::sim::servers::ChildNo;
use crate::sim::world::World;

pub(super) type StreamNo = usize;

pub(super) const JSON: &str = "Content-Type: application/json\r\n";
const EVENTS: &str = "Content-Type: text/event-stream\r\n";
const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

#[derive(Debug)]
pub(super) struct Stream {
    pub child: ChildNo,
    pub carries: Carries,
    /// Where its next event is written.
    pub socket: Option<SocketNo>,
    pub has_head: bool,
    /// The bridge has been given one of its event ids.
    pub can_resume: bool,
    /// It will send its answer twice.
    pub repeats_answer: bool,
    /// The session that its head will name, in place of its own.
    pub named_session: Option<ChildNo>,
    post: Post,
    front: Front,
    /// Its messages so far, each with the request that it answers.
    events: Vec<(String, Option<RequestNo>)>,
    is_done: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Carries {
    /// What belongs to one request. Its child knows it by `alias`.
    Request { id: Value, alias: Value, method: String, request: Option<RequestNo> },
    /// What belongs to none.
    News,
    /// Both, in HTTP+SSE.
    Everything,
}

impl Stream {
    pub fn request(&self) -> Option<RequestNo> {
        match self.carries {
            Carries::Request { request, .. } => request,
            _ => None,
        }
    }

    pub fn only_listens(&self) -> bool {
        !matches!(&self.carries, Carries::Request { method, .. } if method != "subscriptions/listen")
    }

    pub fn is_opening(&self) -> bool {
        matches!(&self.carries, Carries::Request { method, .. } if method == "initialize")
    }

    fn has_ids(&self) -> bool {
        self.front.style == Style::Resumable && self.post.is_session
    }

    fn session_header(&self) -> String {
        let is_named = self.post.is_session && self.front.style != Style::Sse;
        let session = self.named_session.unwrap_or(self.child);
        if is_named { format!("Mcp-Session-Id: {session}\r\n") } else { String::new() }
    }
}

impl Host {
    pub(super) fn open_stream(
        &mut self,
        world: &mut World,
        socket: SocketNo,
        child: ChildNo,
        carries: Carries,
    ) {
        let post = world.history.spawned[child].post.expect("it is behind a site");
        let (no, front) = (self.remotes.streams.len(), world.history.sites[post.site].front);
        let is_held = front.style == Style::Json && carries != Carries::News;
        self.remotes.streams.push(Stream {
            child,
            carries,
            socket: Some(socket),
            has_head: false,
            can_resume: false,
            repeats_answer: false,
            named_session: None,
            post,
            front,
            events: Vec::new(),
            is_done: false,
        });
        self.remotes.sockets[socket].stream = Some(no);
        self.lie_in_head(world, post.site, no);
        if !is_held {
            self.attach(world, socket, no, 0);
        }
    }

    /// Begins a response that has a stream's events, but for the first `seen`.
    pub(super) fn attach(&mut self, world: &mut World, at: SocketNo, no: StreamNo, seen: usize) {
        if self.remotes.streams[no].socket != Some(at) {
            self.end_response(no);
        }
        let (stream, socket) = (&mut self.remotes.streams[no], &mut self.remotes.sockets[at]);
        let is_first = !std::mem::replace(&mut stream.has_head, true);
        (stream.socket, socket.stream) = (Some(at), Some(no));
        socket.begin_body(&(stream.session_header() + EVENTS));
        if stream.is_opening() {
            socket.mark(Milestone::Session(stream.child));
        }
        if let Some(retry) = stream.front.retry {
            socket.write_body(&format!(": hello\r\nretry: {retry}\r\n\r\n"), None);
        }
        if stream.carries == Carries::Everything {
            let endpoint = self.endpoint_event(world, no);
            self.remotes.sockets[at].write_body(&endpoint, None);
        } else if stream.has_ids() && is_first {
            socket.write_body(&format!("id: {no}-0\ndata:\n\n"), Some(Milestone::EventId(no)));
        }
        (seen..self.remotes.streams[no].events.len()).for_each(|event| self.write_event(no, event));
        if self.remotes.streams[no].is_done {
            self.end_response(no);
        }
    }

    /// Puts each line that a child has written on its stream. False if there was none.
    pub(super) fn route_output(&mut self, world: &mut World, child: ChildNo) -> bool {
        if self.children[child].id.is_some() || self.children[child].stdout.is_empty() {
            return false;
        }
        let output = std::mem::take(&mut self.children[child].stdout);
        for line in str::from_utf8(&output).expect("a child writes UTF-8").lines() {
            let message: Value = serde_json::from_str(line).expect("a child writes JSON");
            if let Some(no) = self.stream_for(child, &message, &world.history) {
                self.send(world, no, message);
            }
        }
        true
    }

    fn stream_for(&self, child: ChildNo, message: &Value, history: &History) -> Option<StreamNo> {
        let streams = &self.remotes.streams;
        let find = |is_it: &dyn Fn(&Stream) -> bool| {
            streams.iter().rposition(|it| it.child == child && !it.is_done && is_it(it))
        };
        let by_id = |id: &Value| {
            find(&|it| matches!(&it.carries, Carries::Request { alias, .. } if alias == id))
        };
        let params = &message["params"];
        let note = number(&params["note"]).or(number(&params["requestId"]));
        let is_question = message.get("id").is_some() || params.get("requestId").is_some();
        find(&|it| it.carries == Carries::Everything).or_else(|| match note {
            _ if message.get("method").is_none() => by_id(&message["id"]),
            _ if let Some(id) = params["_meta"].get(SUBSCRIPTION) => by_id(id),
            Some(note) if let Addressee::Call(request) = history.notes[note].to => {
                find(&|it| is_question && it.front.asks_on_get && it.carries == Carries::News)
                    .or_else(|| find(&|it| it.request() == Some(request)))
            }
            _ => find(&|it| it.carries == Carries::News),
        })
    }

    fn send(&mut self, world: &mut World, no: StreamNo, mut message: Value) {
        let stream = &mut self.remotes.streams[no];
        let is_answer = message.get("method").is_none();
        let tag = number(&message["result"]["tag"]).or(number(&message["error"]["data"]["tag"]));
        if let Carries::Request { id, .. } = &stream.carries {
            if is_answer {
                (message["id"], stream.is_done) = (id.clone(), true);
            } else if message["params"]["_meta"].get(SUBSCRIPTION).is_some() {
                message["params"]["_meta"][SUBSCRIPTION] = id.clone();
            }
        }
        stream.events.push((message.to_string(), tag));
        let (Some(at), count) = (stream.socket, stream.events.len()) else { return };
        if !stream.has_head && is_answer && !stream.repeats_answer {
            let socket = &mut self.remotes.sockets[at];
            socket.respond(200, &(stream.session_header() + JSON), &stream.events[0].0);
            let session = stream.is_opening().then_some(Milestone::Session(stream.child));
            let passed = [session, tag.map(Milestone::Answer), Some(Milestone::End)];
            passed.into_iter().flatten().for_each(|milestone| socket.mark(milestone));
            stream.socket = None;
            return world.history.reach("remote answered with JSON");
        }
        if is_answer && std::mem::take(&mut stream.repeats_answer) {
            world.history.reach("remote answered twice");
            let again = json!({"jsonrpc": "2.0", "id": message["id"], "result": {"stale": 0}});
            stream.events.push((again.to_string(), None));
        }
        if !stream.has_head {
            return self.attach(world, at, no, 0);
        }
        (count - 1..stream.events.len()).for_each(|event| self.write_event(no, event));
        if self.remotes.streams[no].is_done {
            self.end_response(no);
        }
    }

    fn write_event(&mut self, no: StreamNo, event: usize) {
        let stream = &self.remotes.streams[no];
        let Some(socket) = stream.socket.map(|at| &mut self.remotes.sockets[at]) else { return };
        let (data, answers) = &stream.events[event];
        let id = if stream.has_ids() { format!("id: {no}-{}\n", event + 1) } else { String::new() };
        let kind = ["event: message\n", ""][event % 2];
        socket.write_body(&format!("{kind}{id}data: {data}\n\n"), answers.map(Milestone::Answer));
    }

    /// Ends the response that a stream is on, in good order.
    pub(super) fn end_response(&mut self, no: StreamNo) {
        let stream = &mut self.remotes.streams[no];
        let Some(socket) = stream.socket.take().map(|at| &mut self.remotes.sockets[at]) else {
            return;
        };
        if !std::mem::replace(&mut stream.has_head, true) {
            socket.begin_body(EVENTS);
        }
        socket.end_body();
        if let Some(request) = stream.request().filter(|_| !stream.is_done && !stream.has_ids()) {
            socket.mark(Milestone::Answer(request));
        }
        socket.mark(Milestone::End);
    }

    pub(super) fn end_streams_of(&mut self, child: ChildNo) {
        for no in 0..self.remotes.streams.len() {
            if self.remotes.streams[no].child == child {
                self.end_response(no);
                self.remotes.streams[no].is_done = true;
            }
        }
    }

    pub(super) fn is_in_call(&self, socket: SocketNo) -> bool {
        let stream = self.remotes.sockets[socket].stream.map(|no| &self.remotes.streams[no]);
        stream.is_some_and(|it| it.request().is_some() && !it.is_opening())
    }

    /// The requests that a stream has yet to answer.
    pub(super) fn owed_by(&self, no: StreamNo) -> Vec<RequestNo> {
        let stream = &self.remotes.streams[no];
        match stream.carries {
            Carries::Everything => self.children[stream.child].held().collect(),
            _ => stream.request().into_iter().collect(),
        }
    }

    /// The near side gives a connection up.
    pub(super) fn abandon(&mut self, world: &mut World, at: SocketNo) {
        let Some(no) = self.remotes.sockets[at].stream else { return };
        let Stream { child, is_done: false, .. } = self.remotes.streams[no] else { return };
        for request in self.owed_by(no) {
            world.observe(Fact::Remote(Traffic::Abandoned { child, request: Some(request) }));
        }
        match self.remotes.streams[no].carries {
            Carries::News => {
                world.observe(Fact::Remote(Traffic::Abandoned { child, request: None }))
            }
            Carries::Everything => self.dismiss(world, child),
            _ if self.remotes.streams[no].is_opening() => self.children[child].disown(world),
            Carries::Request { .. } => {}
        }
    }

    /// The network or the far side does.
    pub(super) fn lose_stream(&mut self, world: &mut World, at: SocketNo) {
        let stream = self.remotes.sockets[at].stream;
        if let Some(no) = stream.filter(|&no| !self.remotes.streams[no].can_resume) {
            // A POST of HTTP+SSE that is still open may yet say that its call was refused unread.
            let is_stalled =
                |it: &Socket| it.state == State::Open && it.stream.is_none() && it.has_output();
            if matches!(self.remotes.streams[no].carries, Carries::Everything)
                && self.remotes.sockets.iter().any(is_stalled)
            {
                return;
            }
            for request in self.owed_by(no) {
                world.history.reach("remote stream lost for good");
                world.observe(Fact::Remote(Traffic::Settled { request }));
            }
        }
    }

    /// A connection has ended, whoever has ended it.
    pub(super) fn detach(&mut self, world: &mut World, at: SocketNo) {
        let Some(no) = self.remotes.sockets[at].stream.take() else { return };
        let stream = &mut self.remotes.streams[no];
        if stream.socket == Some(at) {
            stream.socket = None;
            self.follow_end(world, no);
        }
    }

    /// What the server makes of a stream's early end.
    pub(super) fn follow_end(&mut self, world: &mut World, no: StreamNo) {
        let Stream { child, post, ref carries, .. } = self.remotes.streams[no];
        match carries {
            Carries::Everything => {
                world.history.spawned[child].is_broken |= self.children[child].is_running;
                self.end_child(world, child);
            }
            Carries::Request { alias, .. } if !post.is_session => {
                let cancel =
                    json!({"method": "notifications/cancelled", "params": {"requestId": alias}});
                self.feed(world, child, &cancel);
            }
            _ => {}
        }
    }
}
