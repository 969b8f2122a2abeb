//! What a child does with its clients' calls.

use std::fmt;

use mcploop_core::Json;
use serde_json::Value;

use super::{Child, LOG_LEVEL, is_stateless};
use crate::sim::app::dispatch;
use crate::sim::fact::{Fact, Written};
use crate::sim::history::{Addressee, NoteNo, RequestNo, number};
use crate::sim::script::{Ask, Handling, Work};
use crate::sim::world::World;

#[derive(Clone, Debug)]
pub(in crate::sim::bridge) struct Call {
    id: String,
    request: RequestNo,
    pub origin: RequestNo,
    /// Its result, if it asks about the server itself.
    description: Option<Value>,
    /// More members of any other result.
    members: String,
    token: String,
    is_stateless: bool,
    wants_logs: bool,
    is_cancelled: bool,
    has_asked: bool,
    /// Its requests that are not answered. Each has its note's number as its id.
    questions: Vec<NoteNo>,
}

impl Child {
    fn observe(&self, world: &mut World, call: &Call, note: NoteNo, what: Written) {
        // A stateless client that has gone to fetch answers has no stream.
        if !call.has_asked && !self.is_disowned {
            world.observe(Fact::Wrote { note, request: call.request, what });
        }
    }

    /// The requests that it has yet to answer.
    pub fn held(&self) -> impl Iterator<Item = RequestNo> {
        self.calls.iter().map(|call| call.request)
    }

    pub(super) fn begin_call(
        &mut self,
        world: &mut World,
        request: RequestNo,
        id: String,
        method: &str,
        params: &Value,
    ) {
        let (record, is_stateless) =
            (&mut world.history.requests[request], is_stateless(method, params));
        let (origin, mut handling) = (record.origin, record.handling);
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
            members: self.wares.as_ref().map(|it| it.members(method, params)).unwrap_or_default(),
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
        let is_lost_task =
            params["taskId"].as_str().is_some_and(|id| !self.tasks.iter().any(|it| it == id));
        match handling {
            _ if is_lost_task && self.wares.is_some() => self.fail(at),
            Handling::Answer | Handling::Stream(_) => self.answer(world, at, 0),
            Handling::Fail => self.fail(at),
            Handling::Question(count) => self.ask(world, at, count),
            Handling::Task(_) if self.wares.is_some() && takes_tasks(method, params) => {
                let (id, task) = (self.calls.remove(at).id, format!("task-{origin}"));
                self.respond(
                    &id,
                    format_args!(
                        r#""result":{{"resultType":"task","taskId":"{task}","status":"working"}}"#
                    ),
                );
                self.tasks.push(task);
            }
            Handling::Task(count) => self.log(world, at, count, 0),
            Handling::Hold | Handling::Chat(_) => {}
        }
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

    /// The work goes on, as it does in a server that takes no notice.
    pub(super) fn take_cancellation(&mut self, id: &str) {
        self.subscriptions.retain(|(_, listen)| listen.as_deref() != Some(id));
        self.calls.iter_mut().for_each(|call| call.is_cancelled |= call.id == id);
    }

    pub(super) fn take_answer(&mut self, world: &mut World, message: &Value) {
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

    pub(super) fn answer(&mut self, world: &World, at: usize, padding: u16) {
        let Call { id, request, description, members, .. } = self.calls.remove(at);
        self.is_ready |= world.history.requests[request].ask == Ask::Initialize && !self.owes_probe;
        if let Some(mut result) = description {
            result["_meta"]["tag"] = request.into();
            return self.respond(&id, format_args!(r#""result":{result}"#));
        }
        let padding = "x".repeat(padding.into());
        self.respond(
            &id,
            format_args!(r#""result":{{"tag":{request},"pad":"{padding}"{members}}}"#),
        );
    }

    fn fail(&mut self, at: usize) {
        let Call { id, request, .. } = self.calls.remove(at);
        self.respond(
            &id,
            format_args!(r#""error":{{"code":-1,"message":"failed","data":{{"tag":{request}}}}}"#),
        );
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
            && !call.has_asked
            && !self.is_disowned;
        for _ in 0..count {
            let note = world.history.add_note(Addressee::Call(call.request), !is_sure, 0);
            self.observe(world, &call, note, Written::Progress);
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
                self.observe(world, &call, note, what);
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
            let record = &world.history.spawned[self.no];
            world.history.requests[request].may_be_parked =
                record.post.is_some() && record.owner.is_none();
            // A gateway may refuse a session's retry, which the bridge then waits for.
            let may_stay =
                world.history.has_gateway() && world.history.requests[request].may_be_parked;
            world.history.askers.extend((is_retried || may_stay).then_some(self.no));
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

fn takes_tasks(method: &str, params: &Value) -> bool {
    let extensions = &params["_meta"][crate::rpc::META_CAPABILITIES]["extensions"];
    method == "tools/call" && extensions.get("io.modelcontextprotocol/tasks").is_some()
}
