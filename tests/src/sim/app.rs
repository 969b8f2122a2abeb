//! An application that is slow, forgetful and careless with its handles.

use mcploop_core::{
    Call, CallId, CloseReason, Credential, Event, Gone, Json, Outcome, Questions, RequestId,
    RpcError, SendError, SessionId, Target, Topic, Verdict,
};

use super::fact::{Fact, Handle, Verb};
use super::history::{Addressee, ExchangeNo, NoteNo, RequestNo, SessionNo, choose, number};
use super::script::{Ask, Handling, Handover, Work};
use super::world::{Backend, World};

#[derive(Debug, Default)]
pub(super) struct App {
    is_paused: bool,
    calls: Vec<Held>,
    pub sessions: Vec<(SessionId, SessionNo)>,
    requests: Vec<(RequestId, NoteNo)>,
    credentials: Vec<(Credential, ExchangeNo)>,
    stale_calls: Vec<CallId>,
    stale_sessions: Vec<SessionId>,
    stale_requests: Vec<RequestId>,
}

#[derive(Clone, Debug)]
struct Held {
    id: CallId,
    request: RequestNo,
    state: State,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum State {
    Running,
    Asking(Vec<NoteNo>),
    Listening,
}

/// The request that some parameters belong to.
pub(super) fn tag_of(params: Option<Json>) -> RequestNo {
    find_tag(params).expect("every request has a tag")
}

pub(super) fn find_tag(params: Option<Json>) -> Option<RequestNo> {
    let tag =
        params.and_then(|params| params.get("tag").or_else(|| params.get("_meta")?.get("tag")));
    tag?.as_str().parse().ok()
}

fn json(text: &str) -> Json {
    text.parse().expect("the simulator writes valid JSON")
}

pub(super) fn padded(member: &str, value: usize, padding: u16) -> Json {
    json(&format!(r#"{{"{member}":{value},"pad":"{}"}}"#, "x".repeat(padding.into())))
}

impl Backend for App {
    fn turn(&mut self, world: &mut World) -> bool {
        let has_work = !self.is_paused && world.server.endpoint().has_events();
        while has_work && let Some(event) = world.server.endpoint_mut().poll_event() {
            self.take(world, event);
        }
        has_work
    }

    fn work(&mut self, world: &mut World, work: Work) {
        let call = |pick| choose(self.calls.iter(), pick).cloned();
        let session = |pick| choose(self.sessions.iter(), pick).copied();
        match work {
            Work::Answer(pick, padding) if let Some(call) = call(pick) => {
                self.answer(world, &call, padding)
            }
            Work::Fail(pick) if let Some(call) = call(pick) => self.fail(world, &call),
            Work::NotifyCall(pick, count, size) if let Some(call) = call(pick) => {
                notify(world, call.id.into(), Addressee::Call(call.request), count, size);
            }
            Work::NotifySession(pick, count, size) if let Some((id, session)) = session(pick) => {
                notify(world, id.into(), Addressee::Session(session), count, size);
            }
            Work::Question(pick, count) if let Some(call) = call(pick) => {
                self.ask(world, &call, count)
            }
            Work::RequestOnCall(pick) if let Some(call) = call(pick) => {
                self.request(world, call.id.into(), Addressee::Call(call.request));
            }
            Work::RequestOnSession(pick) if let Some((id, session)) = session(pick) => {
                self.request(world, id.into(), Addressee::Session(session));
            }
            Work::CancelRequest(pick) if let Some(at) = choose(0..self.requests.len(), pick) => {
                let id = self.requests[at].0;
                let result = world.server.endpoint_mut().cancel_request(id);
                if report(world, Handle::Request(id), Verb::End, result) {
                    self.stale_requests.push(self.requests.remove(at).0);
                }
            }
            Work::StartTask(pick) if let Some(call) = call(pick) => start_task(world, &call),
            Work::Release(pick) if let Some(call) = call(pick) => {
                let result = world.server.endpoint_mut().release_connection(call.id);
                report(world, Handle::Call(call.id), Verb::Send, result);
            }
            Work::CloseSession(pick) if let Some((id, _)) = session(pick) => close(world, id),
            Work::Publish(resource, count) => (0..count).for_each(|_| publish(world, resource)),
            Work::UseStale(pick) => self.use_stale(world, pick),
            Work::Judge(pick, is_allowed)
                if let Some(at) = choose(0..self.credentials.len(), pick) =>
            {
                let (credential, exchange) = self.credentials.remove(at);
                judge(world, &credential, exchange, is_allowed);
            }
            Work::Pause => self.is_paused = true,
            Work::Continue => self.is_paused = false,
            _ => {}
        }
    }

    fn heal(&mut self, world: &mut World) -> bool {
        let running: Vec<_> =
            self.calls.iter().filter(|call| call.state == State::Running).cloned().collect();
        let has_work = !running.is_empty() || !self.credentials.is_empty();
        running.iter().for_each(|call| self.answer(world, call, 0));
        for (credential, exchange) in self.credentials.drain(..) {
            judge(world, &credential, exchange, true);
        }
        has_work
    }

    fn restart(&mut self, _: &mut World, _: Handover) {
        *self = Self::default();
    }

    fn is_paused(&self) -> bool {
        self.is_paused
    }
}

impl App {
    pub fn take(&mut self, world: &mut World, event: Event) {
        log_event(world, &event);
        world.observe(Fact::Event(&event));
        match event {
            Event::Call(call) => self.take_call(world, &call),
            Event::Notification(notification) => dispatch(world, tag_of(notification.params())),
            Event::Cancelled(id) => self.forget(world, id),
            Event::SessionOpened(id) => {
                self.sessions.extend(world.history.handles.get(&id).map(|&session| (id, session)))
            }
            Event::SessionClosed(id, _) => {
                self.sessions.retain(|&(other, _)| other != id);
                self.stale_sessions.push(id);
            }
            Event::Answer(id, answer) => {
                let Some(at) = self.requests.iter().position(|&(other, _)| other == id) else {
                    return;
                };
                let (_, note) = self.requests.remove(at);
                self.stale_requests.push(id);
                if let Ok(answer) = &answer {
                    world.observe(Fact::Answered { note, answer: Some(answer) });
                }
            }
            Event::Authenticate(credential) => {
                let exchange = exchange_of(&credential);
                if world.history.exchanges[exchange].has_slow_verdict {
                    world.history.exchanges[exchange].awaits_verdict = true;
                    self.credentials.push((credential, exchange));
                } else {
                    judge(world, &credential, exchange, true);
                }
            }
            _ => {}
        }
    }

    fn take_call(&mut self, world: &mut World, call: &Call) {
        let request = tag_of(call.params());
        let held = Held { id: call.id(), request, state: State::Running };
        let (ask, mut handling) =
            (world.history.requests[request].ask, world.history.requests[request].handling);
        let mut asked = Vec::new();
        if let Some(known) = self.calls.iter_mut().find(|known| known.id == held.id) {
            if let State::Asking(notes) = std::mem::replace(&mut known.state, State::Running) {
                asked = notes;
            }
            handling = if handling == Handling::Hold { handling } else { Handling::Answer };
        } else {
            dispatch(world, request);
            world.history.requests[request].is_being_served = true;
            self.calls.push(held.clone());
            if let (Ask::Initialize, Some(session)) = (ask, call.session()) {
                self.sessions.push((session, world.history.requests[request].session));
            }
            if ask == Ask::Tool {
                asked.clone_from(&world.history.requests[request].answers);
            }
        }
        for note in asked {
            world.observe(Fact::Answered { note, answer: call.answer(&format!("q{note}")) });
        }

        if matches!(ask, Ask::GetTask | Ask::UpdateTask | Ask::CancelTask) {
            let result = world.server.endpoint_mut().answer_task_call(call);
            return self.end(world, held.id, result);
        }
        if let Handling::Chat(count) | Handling::Stream(count) = handling {
            notify(world, held.id.into(), Addressee::Call(request), count, 0);
        }
        match handling {
            Handling::Answer | Handling::Stream(_) => self.answer(world, &held, 0),
            Handling::Fail => self.fail(world, &held),
            Handling::Hold | Handling::Chat(_) => {}
            Handling::Question(count) => self.ask(world, &held, count),
            Handling::Task(count)
                if world
                    .history
                    .profile_of(world.history.requests[request].session)
                    .version
                    .is_stateless() =>
            {
                start_task(world, &held);
                if count > 0 {
                    self.ask(world, &held, count);
                }
            }
            Handling::Task(_) => {}
        }
    }

    fn answer(&mut self, world: &mut World, call: &Held, padding: u16) {
        let endpoint = world.server.endpoint_mut();
        if matches!(world.history.requests[call.request].ask, Ask::Listen(_))
            && call.state == State::Running
        {
            let result = endpoint.accept_listen(call.id, |_| true).map(drop);
            report(world, Handle::Call(call.id), Verb::Convert, result);
            return self.set_state(call.id, State::Listening);
        }
        let result = endpoint.respond(call.id, Outcome::Done(padded("tag", call.request, padding)));
        self.end(world, call.id, result);
    }

    fn fail(&mut self, world: &mut World, call: &Held) {
        let error = RpcError::new(-1, "failed").with_data(&padded("tag", call.request, 0));
        let result = world.server.endpoint_mut().respond(call.id, Outcome::Failed(error));
        self.end(world, call.id, result);
    }

    fn ask(&mut self, world: &mut World, call: &Held, count: u8) {
        if call.state != State::Running {
            return;
        }
        let to = Addressee::Call(call.request);
        let notes: Vec<_> = (0..count).map(|_| world.history.add_note(to, true, 0)).collect();
        let questions = notes.iter().fold(Questions::new(), |questions, &note| {
            questions.ask(&format!("q{note}"), "elicitation/create", Some(padded("note", note, 0)))
        });
        let result = world.server.endpoint_mut().respond(call.id, Outcome::NeedsInput(questions));
        report(world, Handle::Call(call.id), Verb::Ask, result);
        self.set_state(call.id, State::Asking(notes));
    }

    fn request(&mut self, world: &mut World, target: Target, to: Addressee) {
        let params = padded("note", world.history.notes.len(), 0);
        match world.server.endpoint_mut().request(target, "elicitation/create", Some(&params)) {
            Ok(id) => {
                report(world, Handle::Request(id), Verb::Create, Ok(()));
                self.requests.push((id, world.history.add_note(to, true, 0)));
            }
            Err(SendError::Full) => world.observe(Fact::Full(target.into(), to)),
            // A call may outlive its session, so `Gone` says nothing about the target.
            Err(error) => world.log(format_args!("app cannot send a request: {error}")),
        }
    }

    fn use_stale(&mut self, world: &mut World, pick: u8) {
        let params = padded("stale", 0, 0);
        if let Some(&id) = choose(self.stale_calls.iter(), pick) {
            let result =
                world.server.endpoint_mut().notify(id, "notifications/test", Some(&params));
            report_send(world, Handle::Call(id), Verb::Send, result);
            let result = world.server.endpoint_mut().respond(id, Outcome::Done(params.clone()));
            report(world, Handle::Call(id), Verb::End, result);
        }
        if let Some(&id) = choose(self.stale_sessions.iter(), pick) {
            let result =
                world.server.endpoint_mut().notify(id, "notifications/test", Some(&params));
            report_send(world, Handle::Session(id), Verb::Send, result);
            close(world, id);
        }
        if let Some(&id) = choose(self.stale_requests.iter(), pick) {
            let result = world.server.endpoint_mut().cancel_request(id);
            report(world, Handle::Request(id), Verb::End, result);
        }
    }

    fn end(&mut self, world: &mut World, id: CallId, result: Result<(), Gone>) {
        if report(world, Handle::Call(id), Verb::End, result) {
            self.forget(world, id);
        }
    }

    fn forget(&mut self, world: &mut World, id: CallId) {
        if let Some(at) = self.calls.iter().position(|call| call.id == id) {
            world.history.requests[self.calls.remove(at).request].is_being_served = false;
            self.stale_calls.push(id);
        }
    }

    fn set_state(&mut self, id: CallId, state: State) {
        if let Some(call) = self.calls.iter_mut().find(|call| call.id == id) {
            call.state = state;
        }
    }
}

pub(super) fn log_event(world: &mut World, event: &Event) {
    match event {
        Event::Call(call) => world.log(format_args!(
            "app takes {:?} of request {}",
            call.id(),
            tag_of(call.params())
        )),
        Event::Notification(notification) => {
            world.log(format_args!("app takes notification {}", tag_of(notification.params())))
        }
        event => world.log(format_args!("app takes {event:?}")),
    }
}

pub(super) fn dispatch(world: &mut World, request: RequestNo) {
    world.observe(Fact::Dispatched(request));
    world.history.requests[request].was_dispatched = true;
}

fn notify(world: &mut World, target: Target, to: Addressee, count: u8, size: u16) {
    for _ in 0..count {
        let params = padded("note", world.history.notes.len(), size);
        let result =
            world.server.endpoint_mut().notify(target, "notifications/test", Some(&params));
        report_send(world, target.into(), Verb::Send, result);
        match result {
            Ok(()) => {
                let note = world.history.add_note(to, false, params.as_str().len());
                world.observe(Fact::Said(note));
            }
            Err(SendError::Full) => return world.observe(Fact::Full(target.into(), to)),
            Err(_) => return,
        }
    }
}

fn start_task(world: &mut World, call: &Held) {
    let result = world.server.endpoint_mut().start_task(call.id);
    if report(world, Handle::Call(call.id), Verb::Convert, result) {
        // The client is owed the task's id now, whatever becomes of the work.
        let request = &mut world.history.requests[call.request];
        (request.is_task, request.is_being_served) = (true, false);
    }
}

fn close(world: &mut World, id: SessionId) {
    let result = world.server.endpoint_mut().close_session(id, CloseReason::Application);
    report(world, Handle::Session(id), Verb::Close, result);
}

fn publish(world: &mut World, resource: u8) {
    let resource = super::history::resource(resource);
    let topic =
        resource.map_or(Topic::Tools, |resource| Topic::Resource(format!("res:{resource}")));
    world.server.endpoint_mut().publish(&topic);
    world.observe(Fact::Published(resource));
}

pub(super) fn exchange_of(credential: &Credential) -> ExchangeNo {
    let tag = credential.request().header("tag").and_then(|tag| number(&tag.parse().ok()?));
    tag.expect("every request with a credential has a tag")
}

pub(super) fn verdict(credential: &Credential, is_allowed: bool) -> Verdict {
    let principal =
        credential.token().and_then(|token| token.strip_prefix('t')).filter(|_| is_allowed);
    principal.map_or(Verdict::Deny, |principal| Verdict::Allow(principal.into()))
}

fn judge(world: &mut World, credential: &Credential, exchange: ExchangeNo, is_allowed: bool) {
    let verdict = verdict(credential, is_allowed);
    world.history.exchanges[exchange].awaits_verdict = false;
    // The request may have timed out, or its client may have left.
    let _ = world.server.endpoint_mut().authenticate(credential.exchange(), verdict);
}

/// True if the command was accepted.
pub(super) fn report(
    world: &mut World,
    handle: Handle,
    verb: Verb,
    result: Result<(), Gone>,
) -> bool {
    report_send(world, handle, verb, result.map_err(SendError::from));
    result.is_ok()
}

fn report_send(world: &mut World, handle: Handle, verb: Verb, result: Result<(), SendError>) {
    world.log(format_args!("app: {verb:?} on {handle:?} gives {result:?}"));
    world.observe(Fact::Command { handle, verb, result });
}

/// Progress that is no number is not sent, so this has no effect.
pub(super) fn is_live(world: &mut World, call: CallId) -> bool {
    world.server.endpoint_mut().progress(call, f64::NAN, None, None).is_ok()
}
