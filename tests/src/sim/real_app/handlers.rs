//! The app: its handlers in all three forms, and its hooks. They write down what they do.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use mcploop_core::{
    App, Applicant, Call, CallId, Caller, ClosedSession, Context, Event, Handler, Json, Level,
    NoArguments, Reply, Result, RpcError, Sampling, Scope, SendError, SessionId, TaskMode, Tool,
    ToolResult, Topic, both,
};

use crate::sim::app::{padded, tag_of};
use crate::sim::fact::{Deed, Meaning, Return};
use crate::sim::history::{NoteNo, RequestNo};
use crate::sim::script::{Auth, Handling};

pub(in crate::sim) const TOOLS: [&str; 4] = ["deferred", "inline", "deferred", "blocking"];
pub(in crate::sim) const WORKERS: usize = 3;

/// What handlers on and off the loop share with the simulator. Whatever the app keeps for a call or
/// a session holds a clone, so their count shows a leak.
#[derive(Clone, Default)]
pub(super) struct Desk(Arc<Mutex<Papers>>);

#[derive(Default)]
pub(super) struct Papers {
    /// By the request that began each call.
    pub plans: BTreeMap<RequestNo, Handling>,
    /// Of the thing that every question is about.
    pub version: u32,
    pub next_note: NoteNo,
    pub deeds: Vec<Deed>,
    wordings: BTreeMap<Meaning, NoteNo>,
}

#[derive(Default)]
pub(super) struct State {
    pub desk: Desk,
    pub held: Vec<Held>,
    /// What the hooks were given.
    pub events: Vec<Event>,
    pub applicants: Vec<Applicant>,
    /// Their clean-up takes a second.
    pub closed: Vec<ClosedSession>,
    pub has_recovered: bool,
    pub audit: Audit,
}

/// Pairs each `before_call` with one `after_call`.
#[derive(Default)]
pub(super) struct Audit {
    open: BTreeSet<CallId>,
    out_of_turn: usize,
}

impl Audit {
    pub fn unpaired(&self) -> usize {
        self.open.len() + self.out_of_turn
    }
}

/// A deferred call that has no answer yet.
pub(super) struct Held {
    pub caller: Caller,
    pub is_waiting: bool,
    pub finish: Box<dyn FnOnce(Result<ToolResult>)>,
}

/// A session's own state.
#[derive(Default)]
struct Visits(u32, Option<Desk>);

/// The two ways in which a handler reaches its client.
pub(super) enum Voice<'a, 'b> {
    Loop(&'a mut Context<'b, State>),
    Away(&'a Caller),
}

macro_rules! either {
    ($voice:expr, $it:ident => $act:expr) => {
        match $voice {
            Voice::Loop($it) => $act,
            Voice::Away($it) => $act,
        }
    };
}

pub(super) fn tool(name: &str) -> Tool<NoArguments> {
    Tool::with_schema(name, "", serde_json::json!({"type": "object"})).task(TaskMode::Manual)
}

pub(super) fn app(desk: &Desk, auth: Auth) -> App<State> {
    let inline = |cx: &mut Context<'_, State>, NoArguments| {
        let desk = visit(cx);
        desk.serve(&mut Voice::Loop(cx)).unwrap_or_else(|| desk.succeed(cx, 0))
    };
    let desk = desk.clone();
    let blocking = move |caller: &Caller, NoArguments| {
        desk.serve(&mut Voice::Away(caller)).unwrap_or_else(|| desk.succeed(caller, 0))
    };
    let mut app = App::new("simulated", "1")
        .workers(WORKERS, 1)
        .offering(Topic::Resources)
        .with_tool(tool("inline"), Handler::inline(inline))
        .with_tool(tool("blocking"), Handler::blocking(blocking))
        .with_tool(tool("deferred"), Handler::deferred(|cx, _, reply| defer(cx, reply, |it| it)))
        .on_open(Handler::deferred(|cx, _, reply| defer(cx, reply, drop)))
        .on_restore(|scope, id| scope.state.desk.clone().count_visit(id, scope.session_state(id)))
        .on_close(clean_up)
        .on_notification(|scope, it| scope.state.events.push(Event::Notification(it)))
        .on_answer(|scope, id, answer| scope.state.events.push(Event::Answer(id, answer)))
        .on_writable(|scope, id| scope.state.events.push(Event::Writable(id.into())));
    // An app with hooks keeps track of more calls, so some runs go without.
    if auth != Auth::Open {
        app = app
            .before_call(|Scope { state: State { audit, .. }, .. }, call| {
                audit.out_of_turn += usize::from(!audit.open.insert(call.id()));
                Ok(())
            })
            .after_call(|Scope { state: State { audit, .. }, .. }, call, _| {
                audit.out_of_turn += usize::from(!audit.open.remove(&call.id()));
            });
    }
    if auth == Auth::Host {
        app.authenticator(|scope, it| scope.state.applicants.push(it))
    } else {
        app
    }
}

fn defer<R: 'static>(cx: &mut Context<'_, State>, reply: Reply<R>, convert: fn(ToolResult) -> R) {
    let (desk, request, caller) = (visit(cx), tag_of(cx.params()), Caller::clone(&reply));
    let (guard, id) = (desk.clone(), cx.id());
    let take = move |state: &mut State| state.held.extract_if(.., |it| it.caller.id() == id).last();
    desk.record(Deed::Guarded(request));
    cx.when_cancelled(move |scope| {
        guard.record(Deed::Undone(request));
        take(scope.state);
    });
    let finish = move |result: Result<ToolResult>| reply.send(result.map(convert));
    let mut voice = if request % 8 < 4 { Voice::Away(&caller) } else { Voice::Loop(cx) };
    if let Some(result) = desk.serve(&mut voice) {
        return finish(result);
    }
    cx.state.held.push(Held { caller, is_waiting: true, finish: Box::new(finish) });
    if request.is_multiple_of(3) {
        cx.after(Duration::from_secs(10), move |cx| {
            desk.record(Deed::Continued(request));
            if let Some(held) = take(cx.state) {
                (held.finish)(desk.succeed(cx, 0));
            }
        });
    }
}

fn visit(cx: &mut Context<'_, State>) -> Desk {
    let desk = cx.state.desk.clone();
    if let Some(session) = cx.session() {
        desk.count_visit(session, cx.session_state());
    }
    desk
}

fn clean_up(scope: &mut Scope<'_, State>, closed: ClosedSession) {
    let (desk, session) = (scope.state.desk.clone(), closed.id());
    desk.count_visit(session, scope.session_state(session));
    desk.record(Deed::CleaningUp(session));
    if !scope.state.has_recovered {
        scope.state.closed.push(closed);
        scope.after(Duration::from_secs(1), move |scope| {
            scope.state.closed.retain(|other| other.id() != session);
        });
    }
}

pub(super) fn origin_of(call: &Call) -> RequestNo {
    let origin = call.arguments().and_then(|arguments| arguments.get("origin")?.decode().ok());
    origin.unwrap_or_else(|| tag_of(call.params()))
}

impl Desk {
    pub fn papers(&self) -> MutexGuard<'_, Papers> {
        self.0.lock().expect("no handler panics while it writes")
    }

    pub fn clones(&self) -> usize {
        Arc::strong_count(&self.0)
    }

    pub fn record(&self, deed: Deed) {
        self.papers().deeds.push(deed);
    }

    fn count_visit(&self, session: SessionId, visits: Option<&mut Visits>) {
        if let Some(visits) = visits {
            *visits = Visits(visits.0 + 1, visits.1.take().or_else(|| Some(self.clone())));
            self.record(Deed::Visited(session, visits.0));
        }
    }

    /// One run of a handler. `None` if the call is to be kept for later.
    fn serve(&self, voice: &mut Voice<'_, '_>) -> Option<Result<ToolResult>> {
        let call = &either!(&*voice, it => Call::clone(it));
        self.record(Deed::Started(tag_of(call.params())));
        let handling = self.papers().plans[&origin_of(call)];
        match handling {
            Handling::Chat(count) | Handling::Stream(count) => self.say(voice, count, 0),
            Handling::Task(_) => self.start_task(voice),
            _ => {}
        }
        match handling {
            Handling::Hold | Handling::Chat(_) | Handling::Task(0) => None,
            Handling::Answer | Handling::Stream(_) => Some(self.succeed(call, 0)),
            Handling::Question(count) | Handling::Task(count) => Some(self.ask(call, count)),
            Handling::Fail if origin_of(call) % 8 < 4 => Some(self.fail(call)),
            Handling::Fail => {
                self.record(Deed::Returned(tag_of(call.params()), Return::Nothing));
                // This skips the panic hook, which would print, and under the fuzzer abort.
                resume_unwind(Box::new("a handler panics"))
            }
        }
    }

    pub fn succeed(&self, call: &Call, padding: u16) -> Result<ToolResult> {
        let request = tag_of(call.params());
        self.record(Deed::Returned(request, Return::Outcome));
        Ok(ToolResult::raw(padded("tag", request, padding)))
    }

    pub fn fail(&self, call: &Call) -> Result<ToolResult> {
        let request = tag_of(call.params());
        self.record(Deed::Returned(request, Return::Outcome));
        Err(RpcError::new(-1, "failed").with_data(&padded("tag", request, 0)).into())
    }

    pub fn start_task(&self, voice: &mut Voice<'_, '_>) {
        let request = either!(&*voice, it => tag_of(it.params()));
        if either!(&*voice, it => it.peer().supports_tasks()) {
            self.record(Deed::BecameTask(request));
            let _ = either!(voice, it => it.start_task());
        }
    }

    /// Sends notifications until one is refused, and then progress and a log.
    pub fn say(&self, voice: &mut Voice<'_, '_>, count: u8, size: u16) {
        let request = either!(&*voice, it => tag_of(it.params()));
        for _ in 0..count {
            let params = padded("note", self.papers().next_note, size);
            match either!(&mut *voice, it => it.notify("notifications/test", Some(&params))) {
                Ok(()) => self.papers().next_note += 1,
                Err(SendError::Full) => return self.wait_for_room(voice, request),
                Err(_) => return,
            }
            self.record(Deed::Said(request, params.as_str().len()));
        }
        let text = request.to_string();
        let _ = either!(&mut *voice, it => it.progress(1.0, None, Some(&text)));
        let _ = either!(voice, it => it.log(Level::Error, &text));
    }

    fn wait_for_room(&self, voice: &mut Voice<'_, '_>, request: RequestNo) {
        self.record(Deed::Waits(request, matches!(voice, Voice::Loop(_))));
        if let Voice::Loop(cx) = voice {
            let desk = self.clone();
            cx.when_writable(move |_| {
                desk.record(Deed::Continued(request));
                desk.record(Deed::HasRoom(request, true));
            });
        }
    }

    /// Asks up to two questions, together or one after the other, and succeeds once it has all
    /// the answers.
    pub fn ask(&self, call: &Call, count: u8) -> Result<ToolResult> {
        let ask = |slot| if slot < count { self.ask_one(call, slot) } else { Ok(()) };
        let answered = match origin_of(call) % 3 {
            0 => both(ask(0), ask(1)).map(drop),
            _ => ask(0).and_then(|()| ask(1)),
        };
        let Err(error) = answered else { return self.succeed(call, 0) };
        let what = if error.needs_input() { Return::Question } else { Return::Outcome };
        self.record(Deed::Returned(tag_of(call.params()), what));
        Err(error)
    }

    /// The first question is worded anew when its meaning changes, and the second in every run.
    fn ask_one(&self, call: &Call, slot: u8) -> Result<()> {
        let (request, mut papers) = (tag_of(call.params()), self.papers());
        let meaning = Meaning { origin: origin_of(call), slot, version: papers.version };
        if slot > 0 || !papers.wordings.contains_key(&meaning) {
            let note = papers.next_note;
            papers.wordings.insert(meaning, note);
            papers.deeds.push(Deed::Worded { request, note, meaning });
            papers.next_note += 1;
        }
        let note = serde_json::json!(papers.wordings[&meaning]);
        drop(papers);
        let asker =
            if slot > 0 { call.asking_about(&format!("{meaning:?}")) } else { call.clone() };
        let key = format!("q{slot}");
        let answer = asker.sample(&key, &Sampling::new("Go on?", 1).member("note", note));
        let note_in = |answer: &Json| answer.get("content")?.get("note")?.decode().ok();
        let on_record = call.answer(&key).and_then(note_in);
        self.record(Deed::Asked { meaning, on_record, is_taken: answer.is_ok() });
        answer.map(drop)
    }
}
