//! What a site does with a request: MCP's HTTP transports, from the server's side.

use serde_json::{Value, json};

use super::socket::{Milestone, header};
use super::streams::{Carries, JSON};
use crate::rpc;
use crate::sim::bridge::Host;
use crate::sim::bridge::child::Child;
use crate::sim::fact::Fact;
use crate::sim::history::number;
use crate::sim::remote::record::{Post, SiteNo, SocketNo};
use crate::sim::script::{Era, Slip, Style};
use crate::sim::servers::ChildNo;
use crate::sim::world::World;

impl Host {
    pub(super) fn take_fetch(&mut self, world: &mut World, no: SocketNo, head: &str, body: &str) {
        let Some(site) = self.remotes.sockets[no].site else {
            world.history.reach("request sent elsewhere");
            return self.remotes.sockets[no].respond(500, "", "");
        };
        let mut words = head.split(' ');
        let (method, target) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        if self.turn_away(world, no, site, target) || self.deny(world, no, site, head) {
            return;
        }
        let message = match method {
            "POST" => serde_json::from_str(body).expect("a site is posted JSON"),
            _ => Value::Null,
        };
        let front = world.history.sites[site].front;
        let era = world.history.server_at(site).program.era;
        let id = match front.style {
            Style::Sse => target.split_once("session=").map(|it| it.1),
            _ => header(head, "mcp-session-id"),
        };
        let session = id.map(|id| self.find_session(world, site, id));
        match (method, session) {
            (_, Some(None)) => {
                world.history.reach("remote session not found");
                self.refuse(no, 404, -32001, "Session not found")
            }
            ("GET", None) if front.style == Style::Sse => {
                let child = self.admit(world, no, Post { site, is_session: true });
                self.open_stream(world, no, child, Carries::Everything);
            }
            // With no GET at all, a server of both eras does not show that it has sessions.
            ("GET", None) if front.has_get && era != Era::Stateless => {
                self.refuse(no, 400, -32000, "No session id")
            }
            ("POST", Some(Some(child))) => self.take_post(world, no, child, message),
            ("POST", None) if front.style != Style::Sse => {
                self.take_sessionless(world, no, site, head, message)
            }
            ("GET", Some(Some(child))) => match header(head, "last-event-id") {
                Some(last) => self.resume(world, no, child, last),
                None if front.has_get => self.open_stream(world, no, child, Carries::News),
                None => self.remotes.sockets[no].respond(405, "Allow: POST, DELETE\r\n", ""),
            },
            ("DELETE", Some(Some(child))) => {
                if front.flaw != Some(Slip::NoDelete) {
                    world.history.reach("remote session deleted");
                    self.dismiss(world, child);
                }
                world.history.spawned[child].is_stopped = true;
                self.remotes.sockets[no].respond(200, "", "");
            }
            _ => self.remotes.sockets[no].respond(405, "", "Method Not Allowed"),
        }
        self.spoil_response(world, no, site);
    }

    /// The bridge has ended a session.
    pub(super) fn dismiss(&mut self, world: &mut World, child: ChildNo) {
        world.observe(Fact::Dismissed { child });
        world.history.spawned[child].is_stopped = true;
        self.end_child(world, child);
    }

    pub(super) fn end_child(&mut self, world: &mut World, child: ChildNo) {
        self.route_output(world, child);
        self.children[child].give_up(world);
        self.children[child].is_running = false;
        self.end_streams_of(child);
    }

    /// Gives a child one message.
    pub(super) fn feed(&mut self, world: &mut World, child: ChildNo, message: &Value) {
        assert!(self.children[child].read(world, message.to_string().as_bytes()));
    }

    fn find_session(&self, world: &World, site: SiteNo, id: &str) -> Option<ChildNo> {
        let child: ChildNo = id.parse().expect("a session id that a site gave");
        let is_here = world.history.spawned[child].post == Some(Post { site, is_session: true });
        assert!(is_here, "site {site} is sent the id of session {child}, which is another's");
        self.children[child].is_running.then_some(child)
    }

    fn take_sessionless(
        &mut self,
        world: &mut World,
        no: SocketNo,
        site: SiteNo,
        head: &str,
        message: Value,
    ) {
        let (era, method) = (world.history.server_at(site).program.era, message["method"].as_str());
        let child = match (era, method) {
            (Era::Stateless, Some("initialize")) => {
                let data = json!({"supported": [rpc::V2026_07]});
                let error = json!({"code": -32022, "message": "Unsupported", "data": data});
                let body = json!({"jsonrpc": "2.0", "id": message["id"], "error": error});
                return self.remotes.sockets[no].respond(400, JSON, &body.to_string());
            }
            (_, Some("initialize")) => {
                if era == Era::Dual {
                    world.history.reach("session at a remote server of both eras");
                }
                self.admit(world, no, Post { site, is_session: true })
            }
            (Era::Handshake, _) => return self.refuse(no, 400, -32000, "No session id"),
            // Its ids are those of many clients. Only the end of a request's stream cancels it.
            (_, None | Some("notifications/cancelled")) => {
                return self.remotes.sockets[no].respond(202, "", "");
            }
            _ => {
                if let Some(version) = message["params"]["_meta"][rpc::META_VERSION].as_str() {
                    let mirrored =
                        ["mcp-protocol-version", "mcp-method"].map(|it| header(head, it));
                    assert_eq!(mirrored, [Some(version), method], "headers mirror the body");
                }
                self.sessionless_child(world, no, site)
            }
        };
        self.take_post(world, no, child, message);
    }

    /// A reload makes another, so that the checkers can tell what came after it.
    fn sessionless_child(&mut self, world: &mut World, no: SocketNo, site: SiteNo) -> ChildNo {
        let post = Post { site, is_session: false };
        let generation = self.remotes.sockets[no].server.map(|server| server.generation);
        let found = (0..self.children.len()).rfind(|&child| {
            let record = &world.history.spawned[child];
            self.children[child].is_running
                && (record.post, Some(record.server.generation)) == (Some(post), generation)
        });
        found.unwrap_or_else(|| self.admit(world, no, post))
    }

    fn admit(&mut self, world: &mut World, no: SocketNo, post: Post) -> ChildNo {
        let server = self.remotes.sockets[no].server.expect("it is at a site");
        self.children.push(Child::behind(world, post, server, self.healed_for.is_some()));
        let socket = &self.remotes.sockets[no];
        world.history.spawned[self.children.len() - 1].may_be_newer = socket.was_slow_to_open
            && socket.requests == 1
            && world.history.sites[post.site].replaced.is_none();
        world.log(format_args!("child {} is {post:?}", self.children.len() - 1));
        // Its lists may be news.
        world.observe(Fact::Burst);
        self.children.len() - 1
    }

    fn take_post(&mut self, world: &mut World, no: SocketNo, child: ChildNo, mut message: Value) {
        let post = world.history.spawned[child].post.expect("it is behind a site");
        let (front, method) = (world.history.sites[post.site].front, message["method"].clone());
        let params = &message["params"];
        let mut request = number(&params["tag"]).or(number(&params["_meta"]["tag"]));
        if ["resources/subscribe", "resources/unsubscribe", "logging/setLevel"]
            .contains(&method.as_str().unwrap_or_default())
        {
            self.children[child].set_up_at = Some(world.history.now);
            // A new session is sent a copy of what the old one was, which is no client's request.
            if request.take_if(|it| world.history.requests[*it].child.is_some()).is_some() {
                let params = message["params"].as_object_mut().expect("it has a tag");
                params.retain(|key, _| key == "uri" || key == "level");
            }
        } else if method == "server/discover" {
            // It begins a new upstream, whose lists may be news.
            world.observe(Fact::Burst);
        }
        if front.style == Style::Sse || method.is_null() || message.get("id").is_none() {
            self.remotes.sockets[no].respond(202, "", "");
        } else {
            let id = message["id"].clone();
            if !post.is_session {
                message["id"] = self.remotes.streams.len().into();
            }
            let method = method.as_str().unwrap_or_default().into();
            let carries = Carries::Request { id, alias: message["id"].clone(), method, request };
            self.open_stream(world, no, child, carries);
        }
        let has_restarted = self.remotes.faults[post.site].has_restarted;
        match front.flaw {
            Some(Slip::Repeat) if method == "tools/call" => self.feed(world, child, &message),
            Some(Slip::LostSubscriptions) if has_restarted && method == "resources/subscribe" => {
                message["method"] = "ping".into()
            }
            _ => {}
        }
        self.feed(world, child, &message);
    }

    fn resume(&mut self, world: &mut World, no: SocketNo, child: ChildNo, last: &str) {
        let place =
            last.split_once('-').and_then(|(a, b)| Some((a.parse().ok()?, b.parse().ok()?)));
        let (stream, seen): (usize, usize) = place.expect("an event id that a site gave");
        let owner = self.remotes.streams[stream].child;
        assert_eq!(owner, child, "a session resumes a stream of another");
        world.history.reach("remote stream resumed");
        self.attach(world, no, stream, seen);
    }

    fn refuse(&mut self, no: SocketNo, status: u16, code: i32, text: &str) {
        let body = json!({"jsonrpc": "2.0", "id": null, "error": {"code": code, "message": text}});
        let socket = &mut self.remotes.sockets[no];
        socket.respond(status, JSON, &body.to_string());
        socket.mark(Milestone::End);
    }
}
