//! A stdio server of either era. It is slow, and answers late or twice, but does not lie.

use std::fmt;
use std::io::Write;

use mcploop_core::{ChildId, Json};
use serde_json::Value;

use super::catalog::Catalog;
use crate::rpc;
use crate::sim::app::{dispatch, is_live};
use crate::sim::fact::{Fact, Setup, Written};
use crate::sim::history::{Addressee, NoteNo, RequestNo, SessionNo, named_in, number};
use crate::sim::script::{Ask, Era, Handling, Program, Start, Work};
use crate::sim::servers::Spawned;
use crate::sim::world::World;

const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
const CAPABILITIES: &str =
    r#""capabilities":{"tools":{"listChanged":true},"resources":{"subscribe":true},"logging":{}}"#;

#[derive(Debug)]
pub(super) struct Child {
    no: usize,
    pub id: ChildId,
    mount: usize,
    era: Era,
    start: Start,
    /// Without an operator it has none, and says as little of itself as it can.
    catalog: Option<Catalog>,
    level: Option<String>,
    has_heard_initialized: bool,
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
    /// It has ignored a probe, so the bridge holds its first answer back for a moment.
    owes_probe: bool,
    last_answered: Option<String>,
    notes: Vec<NoteNo>,
    /// The URIs that were subscribed to, each with the id of its listen if it has one.
    subscriptions: Vec<(Option<String>, Option<String>)>,
}

#[derive(Clone, Debug)]
pub(super) struct Call {
    id: String,
    request: RequestNo,
    pub origin: RequestNo,
    /// Its result, if it asks about the server itself.
    description: Option<Value>,
    token: String,
    is_stateless: bool,
    wants_logs: bool,
    is_cancelled: bool,
    has_asked: bool,
    /// Its requests that are not answered. Each has its note's number as its id.
    questions: Vec<NoteNo>,
}

impl Call {
    fn observe(&self, world: &mut World, note: NoteNo, what: Written) {
        // A stateless client that has gone to fetch answers has no stream.
        if !self.has_asked {
            world.observe(Fact::Wrote { note, request: self.request, what });
        }
    }
}

impl Child {
    /// A child of the command that `mount` has now, which goes in the history.
    pub fn spawn(world: &mut World, id: ChildId, mount: usize, is_healed: bool) -> Self {
        let (server, history) = (world.history.servers[mount], &mut world.history);
        let Program { era, start, lists } = server.program;
        let start = if is_healed { Start::Prompt } else { start };
        history.spawned.push(Spawned {
            mount,
            server,
            owner: None,
            is_broken: false,
            is_deaf: false,
            has_waited: false,
            retired_at: None,
            is_stopped: false,
        });
        Self {
            no: history.spawned.len() - 1,
            id,
            mount,
            era,
            start,
            catalog: history.is_operated.then(|| Catalog::new(lists, server.edition)),
            level: None,
            has_heard_initialized: false,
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
            owes_probe: false,
            last_answered: None,
            notes: Vec::new(),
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

    /// It will serve nothing more, and what it has said may not arrive.
    pub fn give_up(&mut self, world: &mut World) {
        self.has_given_up = true;
        world.history.askers.retain(|&no| no != self.no);
        self.calls.clear();
        self.subscriptions.clear();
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

    pub fn work_on(&mut self, world: &mut World, at: usize, work: Work) {
        match work {
            Work::Answer(_, padding) => self.answer(world, at, padding),
            Work::Fail(_) => self.fail(at),
            Work::NotifyCall(_, count, size) => self.report_progress(world, at, count, size),
            Work::NotifySession(_, count, size) => self.log(world, at, count, size),
            Work::Question(_, count) => self.ask(world, at, count.max(1)),
            Work::RequestOnCall(_) => self.ask(world, at, 1),
            _ => {
                if let Some(note) = self.calls[at].questions.pop() {
                    self.say(format_args!(r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{{"requestId":{note}}}}}"#));
                }
            }
        }
    }

    pub fn answer_again(&mut self) {
        let id = self.last_answered.clone().unwrap_or("999".into());
        self.respond(&id, format_args!(r#""result":{{"stale":0}}"#));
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

    /// False if it had nothing to do.
    pub fn heal(&mut self, world: &mut World) -> bool {
        let has_work = std::mem::take(&mut self.is_deaf) || !self.calls.is_empty();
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
        let is_stateless =
            params["_meta"].get(rpc::META_VERSION).is_some() && method != "initialize";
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
        let uri = params["uri"].as_str().map(String::from);
        self.subscriptions.retain(|(watched, _)| uri.is_none() || *watched != uri);
        match method {
            "initialize" => self.take_opening(world, params),
            "resources/subscribe" => self.subscriptions.push((uri, None)),
            "logging/setLevel" => self.level = params["level"].as_str().map(String::from),
            _ => {}
        }
        let tag = number(&params["tag"]).or(number(&params["_meta"]["tag"]));
        if method == "initialize" && self.catalog.is_some() && !is_awaited(world, tag) {
            return self.answer_opening(world, &id, tag);
        }
        let Some(request) = tag else { return self.serve_bridge(method, &id, params) };

        self.receive(world, request, is_stateless);
        if method == "tools/call" {
            self.take_tool_call(world, request, is_stateless, params);
        }
        let record = &mut world.history.requests[request];
        let (origin, mut handling) = (record.origin, record.handling);
        if record.ask == Ask::Initialize {
            world.history.spawned[self.no].owner = Some(record.session);
        }
        if std::mem::take(&mut record.awaits_answers) {
            handling = Handling::Answer;
        } else {
            dispatch(world, request);
        }
        if let Some(state) = params.get("requestState") {
            assert_eq!(
                *state,
                format!("state {origin}"),
                "a child gets back the state that it gave"
            );
        }
        for (key, answer) in params["inputResponses"].as_object().into_iter().flatten() {
            let note = key[1..].parse().expect("a key that a child gave");
            world.observe(Fact::Answered { note, answer: Some(&Json::from(answer.clone())) });
        }
        self.calls.push(Call {
            id,
            request,
            origin,
            description: self.catalog.as_ref().and_then(|it| it.describe(method, params)?.ok()),
            token: params["_meta"]["progressToken"].to_string(),
            is_stateless,
            wants_logs: !is_stateless || params["_meta"].get(LOG_LEVEL).is_some(),
            is_cancelled: false,
            has_asked: params.get("requestState").is_some(),
            questions: Vec::new(),
        });
        let at = self.calls.len() - 1;
        if let Handling::Chat(count) | Handling::Stream(count) = handling {
            self.report_progress(world, at, count, 0);
        }
        match handling {
            Handling::Answer | Handling::Stream(_) => self.answer(world, at, 0),
            Handling::Fail => self.fail(at),
            Handling::Question(count) => self.ask(world, at, count),
            Handling::Task(count) => self.log(world, at, count, 0),
            Handling::Hold | Handling::Chat(_) => {}
        }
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
            self.publish(None);
        }
    }

    /// Answers a request of the bridge's own.
    fn serve_bridge(&mut self, method: &str, id: &str, params: &Value) {
        match self.catalog.as_ref().and_then(|catalog| catalog.describe(method, params)) {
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

    /// The work goes on, as it does in a server that takes no notice.
    fn take_cancellation(&mut self, id: &str) {
        self.subscriptions.retain(|(_, listen)| listen.as_deref() != Some(id));
        self.calls.iter_mut().for_each(|call| call.is_cancelled |= call.id == id);
    }

    fn take_answer(&mut self, world: &mut World, message: &Value) {
        let note = number(&message["id"]).expect("junk is never answered");
        if let Some(answer) = message.get("result") {
            world.observe(Fact::Answered { note, answer: Some(&Json::from(answer.clone())) });
        }
        let Some(at) = self.calls.iter().position(|call| call.questions.contains(&note)) else {
            return;
        };
        self.calls[at].questions.retain(|&other| other != note);
        if self.calls[at].questions.is_empty() {
            self.answer(world, at, 0);
        }
    }

    fn answer(&mut self, world: &World, at: usize, padding: u16) {
        let Call { id, request, description, .. } = self.calls.remove(at);
        self.is_ready |= world.history.requests[request].ask == Ask::Initialize && !self.owes_probe;
        if let Some(mut result) = description {
            result["_meta"]["tag"] = request.into();
            return self.respond(&id, format_args!(r#""result":{result}"#));
        }
        let padding = "x".repeat(padding.into());
        self.respond(&id, format_args!(r#""result":{{"tag":{request},"pad":"{padding}"}}"#));
    }

    fn fail(&mut self, at: usize) {
        let Call { id, request, .. } = self.calls.remove(at);
        self.respond(
            &id,
            format_args!(r#""error":{{"code":-1,"message":"failed","data":{{"tag":{request}}}}}"#),
        );
    }

    fn respond(&mut self, id: &str, outcome: fmt::Arguments<'_>) {
        self.say(format_args!(r#"{{"jsonrpc":"2.0","id":{id},{outcome}}}"#));
        self.last_answered = Some(id.into());
    }

    fn report_progress(&mut self, world: &mut World, at: usize, count: u8, size: u16) {
        let (call, history) = (self.calls[at].clone(), &world.history);
        let (limits, roomy) = (&history.config.limits, mcploop_core::Limits::default());
        // Only a session's own child is made to wait for a slow reader.
        let has_room = limits.stream_bytes == roomy.stream_bytes
            && limits.session_bytes == roomy.session_bytes;
        let is_sure = (has_room || self.is_ready)
            && limits.line_bytes == roomy.line_bytes
            && history.never_sheds()
            && !call.has_asked;
        for _ in 0..count {
            let note = world.history.add_note(Addressee::Call(call.request), !is_sure, 0);
            call.observe(world, note, Written::Progress);
            self.notify("progress", note, format_args!(r#""progressToken":{}"#, call.token), size);
        }
    }

    fn log(&mut self, world: &mut World, at: usize, count: u8, size: u16) {
        let call = self.calls[at].clone();
        // A stateless server logs only for a call that asks it to, and that it knows to be running.
        if call.wants_logs && !(call.is_stateless && call.is_cancelled) {
            let what =
                if call.is_stateless { Written::StatelessLog } else { Written::HandshakeLog };
            for _ in 0..count {
                let note = world.history.add_note(Addressee::Call(call.request), true, 0);
                call.observe(world, note, what);
                self.notify("message", note, format_args!(r#""level":"error""#), size);
            }
        }
    }

    fn notify(&mut self, method: &str, note: NoteNo, members: fmt::Arguments<'_>, size: u16) {
        let padding = "x".repeat(size.into());
        self.notes.push(note);
        self.say(format_args!(
            r#"{{"jsonrpc":"2.0","method":"notifications/{method}","params":{{{members},"note":{note},"pad":"{padding}"}}}}"#
        ));
    }

    fn ask(&mut self, world: &mut World, at: usize, count: u8) {
        let Call { request, origin, is_stateless, .. } = self.calls[at];
        if world.history.requests[request].ask != Ask::Tool {
            return;
        }
        (self.has_asked, self.calls[at].has_asked) = (true, true);
        world.history.spawned[self.no].has_waited = true;
        let notes: Vec<_> =
            (0..count).map(|_| world.history.add_note(Addressee::Call(request), true, 0)).collect();
        let question =
            |note| format!(r#""method":"elicitation/create","params":{{"note":{note}}}"#);
        let session = world.history.requests[request].session;
        let is_retried = world.history.profile_of(session).version.is_stateless();
        if !is_stateless {
            world.history.askers.extend(is_retried.then_some(self.no));
            notes.iter().for_each(|&note| {
                self.say(format_args!(r#"{{"jsonrpc":"2.0","id":{note},{}}}"#, question(note)))
            });
            return self.calls[at].questions.extend(notes);
        }
        // The bridge asks a session itself, and then sends the same request again.
        world.history.requests[request].awaits_answers = !is_retried;
        let questions: Vec<_> =
            notes.iter().map(|&note| format!(r#""q{note}":{{{}}}"#, question(note))).collect();
        let (id, questions) = (self.calls.remove(at).id, questions.join(","));
        self.respond(
            &id,
            format_args!(r#""result":{{"resultType":"input_required","requestState":"state {origin}","inputRequests":{{{questions}}}}}"#),
        );
    }
}

/// Whether the client that sent this `initialize` has yet to be answered.
fn is_awaited(world: &mut World, tag: Option<RequestNo>) -> bool {
    let taken = tag.and_then(|tag| world.history.requests[tag].taken);
    taken.is_some_and(|taken| is_live(world, taken.call))
}
