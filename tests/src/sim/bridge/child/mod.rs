//! A stdio server of either era. It is slow, and answers late or twice, but does not lie.

mod calls;
mod catalog;
mod wares;

use std::fmt;
use std::io::Write;

use mcploop_core::{ChildId, Time};
use serde_json::Value;

use self::calls::Call;
use self::catalog::Catalog;
use self::wares::Wares;
use crate::rpc;
use crate::sim::app::is_live;
use crate::sim::fact::{Fact, Setup};
use crate::sim::gateway::plan::at;
use crate::sim::history::{History, NoteNo, RequestNo, SessionNo, named_in, number};
use crate::sim::remote::record::Post;
use crate::sim::script::{Ask, Era, Handling, Lists, Program, Start};
use crate::sim::servers::{Served, Spawned};
use crate::sim::world::World;

const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
const CAPABILITIES: &str =
    r#""capabilities":{"tools":{"listChanged":true},"resources":{"subscribe":true},"logging":{}}"#;

#[derive(Debug)]
pub(super) struct Child {
    no: usize,
    /// `None` behind a site.
    pub id: Option<ChildId>,
    mount: usize,
    era: Era,
    start: Start,
    /// Without an operator it has none, and says as little of itself as it can.
    catalog: Option<Catalog>,
    /// Behind a gateway it has these in place of its catalog's lists.
    wares: Option<Wares>,
    level: Option<String>,
    has_heard_initialized: bool,
    /// It has no way to tell a session of a change.
    pub is_unheard: bool,
    pub is_running: bool,
    pub is_stdout_open: bool,
    pub is_being_written: bool,
    pub is_paused: bool,
    /// It does not read its stdin.
    pub is_deaf: bool,
    /// It outlasts the end of its stdin, and SIGTERM.
    pub is_stubborn: bool,
    /// Its stdout stays open when it exits.
    pub has_descendants: bool,
    pub stdout: Vec<u8>,
    /// It has answered its own session's `initialize`.
    pub is_ready: bool,
    pub has_asked: bool,
    pub calls: Vec<Call>,
    sessions: Vec<SessionNo>,
    pub has_given_up: bool,
    /// The bridge has hung up on its `initialize`, and may be unable to say that its session is over.
    is_disowned: bool,
    /// When it was last sent a subscription or a log level, if it is remote.
    pub set_up_at: Option<Time>,
    /// It has ignored a probe, so the bridge holds its first answer back for a moment.
    owes_probe: bool,
    last_answered: Option<String>,
    notes: Vec<NoteNo>,
    tasks: Vec<String>,
    /// The URIs that were subscribed to, each with the id of its listen if it has one.
    subscriptions: Vec<(Option<String>, Option<String>)>,
}

impl Child {
    /// A child of the command that `mount` has now, which goes in the history.
    pub fn spawn(world: &mut World, id: ChildId, mount: usize, is_healed: bool) -> Self {
        let server = world.history.servers[mount];
        Self { id: Some(id), ..Self::new(world, mount, server, is_healed) }
    }

    /// One behind a site. How it begins is the site's affair.
    pub fn behind(world: &mut World, post: Post, server: Served, is_healed: bool) -> Self {
        let site = &world.history.sites[post.site];
        let (mount, is_unheard) =
            (site.mount, !site.front.has_get && server.program.era != Era::Stateless);
        let child = Self::new(world, mount, server, is_healed);
        let history = &mut world.history;
        let (record, present) = (&mut history.spawned[child.no], &history.servers[mount]);
        record.post = Some(post);
        record.retired_at = (present.generation != server.generation).then_some(present.since);
        Self { start: Start::Prompt, is_deaf: false, is_unheard, ..child }
    }

    fn new(world: &mut World, mount: usize, server: Served, is_healed: bool) -> Self {
        let (Program { era, start, lists, .. }, history) = (server.program, &mut world.history);
        let start = if is_healed { Start::Prompt } else { start };
        let wares = history.gateway.plans.last().map(|plan| {
            let edition = plan.entries[at(mount).0].as_ref().map_or(0, |entry| entry.edition);
            Wares::new(
                mount,
                edition,
                if is_healed && lists != Lists::Paged { Lists::Fixed } else { lists },
            )
        });
        history.spawned.push(Spawned {
            mount,
            server,
            post: None,
            owner: None,
            is_broken: false,
            is_deaf: false,
            has_waited: false,
            retired_at: None,
            may_be_newer: false,
            is_stopped: false,
        });
        Self {
            no: history.spawned.len() - 1,
            id: None,
            mount,
            era,
            start,
            catalog: history.is_operated.then(|| Catalog::new(lists, server.edition)),
            wares,
            level: None,
            has_heard_initialized: false,
            is_unheard: false,
            set_up_at: None,
            is_running: true,
            is_stdout_open: true,
            is_being_written: false,
            is_paused: false,
            is_deaf: start == Start::Slow,
            is_stubborn: false,
            has_descendants: false,
            stdout: Vec::new(),
            is_ready: false,
            has_asked: false,
            calls: Vec::new(),
            sessions: Vec::new(),
            has_given_up: false,
            is_disowned: false,
            owes_probe: false,
            last_answered: None,
            notes: Vec::new(),
            tasks: Vec::new(),
            subscriptions: Vec::new(),
        }
    }

    /// Whether nothing is stuck in its pipes, on the way to a client or from one.
    pub fn is_flowing(&self) -> bool {
        self.has_given_up || (!self.is_deaf && !self.is_paused)
    }

    pub fn has_served(&self, session: SessionNo) -> bool {
        !self.has_given_up && self.sessions.contains(&session)
    }

    /// Whether what it says outside a call can arrive. A session's stream follows its handshake.
    pub fn is_heard(&self, history: &History) -> bool {
        let is_opening =
            history.spawned[self.no].is_remote_session() && !self.has_heard_initialized;
        !(self.is_unheard || is_opening && self.is_running)
    }

    /// It will serve nothing more, and what it has said may not arrive.
    pub fn give_up(&mut self, world: &mut World) {
        self.has_given_up = true;
        // When a remote server loses a parked call, the bridge keeps the error for the retry.
        if self.id.is_some() || world.history.spawned[self.no].is_stopped {
            world.history.askers.retain(|&no| no != self.no);
        }
        self.calls.clear();
        self.subscriptions.clear();
        self.notes.drain(..).for_each(|note| world.history.notes[note].may_stray = true);
    }

    /// It works on, and nobody reads what it says.
    pub fn disown(&mut self, world: &mut World) {
        self.is_disowned = true;
        self.notes.drain(..).for_each(|note| world.history.notes[note].may_stray = true);
    }

    pub fn end_with_host(&mut self, world: &mut World) {
        self.give_up(world);
        self.stdout.clear();
        (self.is_running, self.is_stdout_open, self.is_paused) = (false, false, false);
        world.history.spawned[self.no].is_stopped = true;
    }

    pub fn say(&mut self, line: fmt::Arguments<'_>) {
        if !self.has_given_up {
            let _ = writeln!(self.stdout, "{line}");
        }
    }

    /// Takes whole lines. False if it dies of them.
    pub fn read(&mut self, world: &mut World, lines: &[u8]) -> bool {
        for line in str::from_utf8(lines).expect("a child is sent UTF-8").lines() {
            let message: Value = serde_json::from_str(line).expect("a child is sent JSON");
            if message["method"].as_str().is_some_and(|method| method.contains("subscri")) {
                world.observe(Fact::Subscribed { child: self.no, bytes: line.len() });
            }
            if let (Some(method), Some(_)) = (message["method"].as_str(), &self.wares) {
                world.observe(Fact::Read { child: self.no, method, params: &message["params"] });
            }
            match (message["method"].as_str(), message.get("id")) {
                _ if self.has_given_up => {}
                _ if self.start == Start::Dies => return false,
                (Some("server/discover"), _)
                    if self.era == Era::Handshake && self.start == Start::DiesOfProbe =>
                {
                    return false;
                }
                (Some("initialize"), _)
                    if self.era == Era::Stateless && self.start == Start::DiesOfProbe =>
                {
                    return false;
                }
                (Some(method), Some(id)) => {
                    self.take_request(world, method, id.to_string(), &message["params"])
                }
                (Some("notifications/cancelled"), None) => {
                    self.take_cancellation(&message["params"]["requestId"].to_string())
                }
                (Some("notifications/initialized"), None) => self.has_heard_initialized = true,
                (Some(_), None) => number(&message["params"]["tag"])
                    .into_iter()
                    .for_each(|tag| self.receive(world, tag, false)),
                (None, _) => self.take_answer(world, &message),
            }
        }
        true
    }

    pub fn answer_again(&mut self) {
        let id = self.last_answered.clone().unwrap_or("999".into());
        self.respond(&id, format_args!(r#""result":{{"stale":0}}"#));
    }

    /// Changes something, and tells those who have subscribed.
    pub fn announce(&mut self, world: &mut World, resource: Option<u8>) {
        if let Some(wares) = self.wares.as_mut().filter(|_| !self.has_given_up) {
            if resource.is_none() {
                wares.change();
            }
            if self.is_flowing() && self.is_heard(&world.history) {
                world.observe(Fact::Announced { child: self.no, resource });
            }
        }
        self.publish(resource);
    }

    pub fn publish(&mut self, resource: Option<u8>) {
        let uri = resource.map(|resource| format!("res:{resource}"));
        for (_, listen) in self.subscriptions.clone().iter().filter(|(watched, _)| *watched == uri)
        {
            let method = if uri.is_some() { "resources/updated" } else { "tools/list_changed" };
            let mut params = serde_json::json!({ "uri": uri });
            if let Some(id) = listen {
                params["_meta"]["io.modelcontextprotocol/subscriptionId"] =
                    id.parse().expect("an id");
            }
            self.say(format_args!(
                r#"{{"jsonrpc":"2.0","method":"notifications/{method}","params":{params}}}"#
            ));
        }
    }

    /// Reads and lists again. False if it had been doing so.
    pub fn recover(&mut self) -> bool {
        let ignored = self.wares.as_mut().map(Wares::recover).unwrap_or_default();
        ignored.iter().for_each(|(id, method)| self.serve_bridge(method, id, &Value::Null));
        std::mem::take(&mut self.is_deaf) || !ignored.is_empty()
    }

    /// False if it had nothing to do.
    pub fn heal(&mut self, world: &mut World) -> bool {
        let has_work = self.recover() || !self.calls.is_empty();
        while !self.calls.is_empty() {
            self.answer(world, 0, 0);
        }
        has_work
    }

    fn receive(&mut self, world: &mut World, request: RequestNo, is_stateless: bool) {
        world.observe(Fact::Reached { child: self.no, mount: self.mount, request, is_stateless });
        self.sessions.push(world.history.requests[request].session);
        world.history.requests[request].child = Some(self.no);
    }

    fn take_request(&mut self, world: &mut World, method: &str, id: String, params: &Value) {
        let is_stateless = is_stateless(method, params);
        if method != "initialize" && std::mem::take(&mut self.owes_probe) {
            self.is_ready = world.history.spawned[self.no].owner.is_some();
        }
        if self.era == if is_stateless { Era::Handshake } else { Era::Stateless } {
            if self.start != Start::IgnoresProbe || self.era == Era::Stateless {
                self.respond(&id, format_args!(r#""error":{{"code":-32601,"message":"unknown"}}"#));
            } else {
                self.owes_probe = true;
            }
            return;
        }
        let uri = params["uri"].as_str().filter(|_| method != "resources/read").map(String::from);
        self.subscriptions.retain(|(watched, _)| uri.is_none() || *watched != uri);
        match method {
            "initialize" => self.take_opening(world, params),
            "resources/subscribe" => self.subscriptions.push((uri, None)),
            "logging/setLevel" => self.level = params["level"].as_str().map(String::from),
            _ => {}
        }
        let tag = number(&params["tag"]).or(number(&params["_meta"]["tag"]));
        // A gateway asks these for itself, whoever has made it do so.
        let is_about_itself =
            matches!(method, "initialize" | "server/discover") || method.ends_with("/list");
        if self.wares.is_some() && is_about_itself {
            self.is_ready |= method == "initialize"
                && world.history.spawned[self.no].owner.is_some()
                && !self.owes_probe;
            return self.serve_bridge(method, &id, params);
        }
        if method == "initialize" && self.catalog.is_some() && !is_awaited(world, tag) {
            return self.answer_opening(world, &id, tag);
        }
        let Some(request) = tag else { return self.serve_bridge(method, &id, params) };

        self.receive(world, request, is_stateless);
        if method == "tools/call" {
            self.take_tool_call(world, request, is_stateless, params);
        }
        let record = &world.history.requests[request];
        if record.ask == Ask::Initialize {
            world.history.spawned[self.no].owner = Some(record.session);
        }
        self.begin_call(world, request, id, method, params);
    }

    fn take_opening(&mut self, world: &mut World, params: &Value) {
        self.subscriptions.push((None, None));
        if let Some(catalog) = &mut self.catalog {
            catalog.take_opening(params);
            world.observe(Fact::Greeted { child: self.no, params });
            world.history.spawned[self.no].owner =
                params["clientInfo"]["name"].as_str().and_then(named_in);
        }
    }

    /// Answers an `initialize` that no client waits for. It refuses what it would have refused then.
    fn answer_opening(&mut self, world: &mut World, id: &str, tag: Option<RequestNo>) {
        let history = &mut world.history;
        if tag.is_some_and(|tag| history.requests[tag].handling == Handling::Fail) {
            history.spawned[self.no].is_broken = true;
            history.servers[self.mount].is_troubled = true;
            return self.respond(id, format_args!(r#""error":{{"code":-1,"message":"failed"}}"#));
        }
        self.is_ready = history.spawned[self.no].owner.is_some() && !self.owes_probe;
        self.serve_bridge("initialize", id, &Value::Null);
    }

    fn take_tool_call(
        &mut self,
        world: &mut World,
        request: RequestNo,
        is_stateless: bool,
        params: &Value,
    ) {
        let Some(catalog) = &mut self.catalog else { return };
        let setup = Setup {
            is_stateless,
            has_heard_initialized: self.has_heard_initialized,
            level: match is_stateless {
                true => params["_meta"][LOG_LEVEL].as_str().map(String::from),
                false => self.level.clone(),
            },
            watched: self.subscriptions.iter().filter_map(|(uri, _)| uri.clone()).collect(),
            tools: catalog.tools(params),
        };
        world.observe(Fact::Called { child: self.no, request, setup: &setup });
        if catalog.take_call(request) {
            world.observe(Fact::Burst);
            self.announce(world, None);
        }
    }

    /// Answers a request of the bridge's own.
    fn serve_bridge(&mut self, method: &str, id: &str, params: &Value) {
        let mut described = self.catalog.as_ref().and_then(|it| it.describe(method, params));
        if self.wares.as_mut().is_some_and(|wares| wares.ignores(id, method)) {
            return;
        }
        match (&self.wares, &mut described) {
            (Some(wares), _) if let Some(page) = wares.list(method, params) => {
                described = Some(page)
            }
            (Some(wares), Some(Ok(greeting))) => wares.add_to_greeting(greeting),
            _ => {}
        }
        match described {
            Some(Ok(result)) => return self.respond(id, format_args!(r#""result":{result}"#)),
            Some(Err(error)) => return self.respond(id, format_args!(r#""error":{error}"#)),
            None => {}
        }
        match method {
            "server/discover" => self.respond(
                id,
                format_args!(r#""result":{{"supportedVersions":["2026-07-28"],{CAPABILITIES}}}"#),
            ),
            "initialize" => self.respond(
                id,
                format_args!(r#""result":{{"protocolVersion":"2025-11-25",{CAPABILITIES}}}"#),
            ),
            "subscriptions/listen" => {
                let filter = &params["notifications"];
                let uris = filter["resourceSubscriptions"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|uri| uri.as_str().map(String::from));
                let tools = (filter["toolsListChanged"] == true).then_some(None);
                self.subscriptions.extend(uris.chain(tools).map(|uri| (uri, Some(id.into()))));
                // A careless server does not say what it has agreed to.
                let key = if id.ends_with(['2', '5']) { "unrelated" } else { "notifications" };
                self.say(format_args!(
                    r#"{{"jsonrpc":"2.0","method":"notifications/subscriptions/acknowledged","params":{{"{key}":{filter},"_meta":{{"io.modelcontextprotocol/subscriptionId":{id}}}}}}}"#
                ));
            }
            _ => self.respond(id, format_args!(r#""result":{{}}"#)),
        }
    }

    fn respond(&mut self, id: &str, outcome: fmt::Arguments<'_>) {
        self.say(format_args!(r#"{{"jsonrpc":"2.0","id":{id},{outcome}}}"#));
        self.last_answered = Some(id.into());
    }
}

/// Whether the client that sent this `initialize` has yet to be answered.
fn is_awaited(world: &mut World, tag: Option<RequestNo>) -> bool {
    let taken = tag.and_then(|tag| world.history.requests[tag].taken);
    taken.is_some_and(|taken| is_live(world, taken.call))
}

fn is_stateless(method: &str, params: &Value) -> bool {
    params["_meta"].get(rpc::META_VERSION).is_some() && method != "initialize"
}
