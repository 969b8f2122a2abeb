//! A real [`App`] behind the server, with the script in place of its threads.

mod handlers;

use std::collections::BTreeMap;
use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use mcploop_core::{App, CallId, Event, Handler, Job, SessionId, Target, Time, Topic};

use self::handlers::{Held, State, Voice, origin_of, tool};
pub(super) use self::handlers::{TOOLS, WORKERS};
use super::app::{self, dispatch, exchange_of, is_live, report, tag_of, verdict};
use super::fact::{Deed, Fact, Handle, Return, Verb};
use super::history::{Addressee, RequestNo, choose, resource};
use super::script::{Ask, Handling, Handover, Work};
use super::world::{Backend, World};

pub(super) struct Host {
    app: App<State>,
    state: State,
    /// Does what an app does through the endpoint itself, and takes what the hooks were given.
    direct: app::App,
    calls: BTreeMap<RequestNo, (CallId, Option<SessionId>)>,
    /// On their threads, each with the time by which it will have run.
    jobs: Vec<(Time, Job)>,
    jobs_started: u32,
    applicants_seen: usize,
    clones_at_rest: usize,
    is_paused: bool,
}

impl Host {
    pub fn new(world: &World) -> Self {
        let state = State::default();
        let app = handlers::app(&state.desk, world.history.auth);
        Self {
            clones_at_rest: state.desk.clones(),
            app,
            state,
            direct: app::App::default(),
            calls: BTreeMap::new(),
            jobs: Vec::new(),
            jobs_started: 0,
            applicants_seen: 0,
            is_paused: false,
        }
    }

    /// False if the app has nothing to do.
    fn step(&mut self, world: &mut World) -> bool {
        if let Some(event) = world.server.endpoint_mut().poll_event() {
            self.watch(world, &event);
            self.app.take_event(world.server.endpoint_mut(), &mut self.state, event);
        } else {
            self.report_ends(world, |_, _| true);
            if self.app.step(world.server.endpoint_mut(), &mut self.state).is_none() {
                return self.run_due_job(world);
            }
        }
        while let Some(job) = self.app.poll_job() {
            self.jobs_started += 1;
            let is_slow = self.jobs_started % 2 == 1 && !self.state.has_recovered;
            self.jobs.push((world.history.now + Duration::from_secs(is_slow.into()), job));
        }
        self.collect(world);
        true
    }

    fn run_due_job(&mut self, world: &mut World) -> bool {
        let due = self.jobs.iter().position(|(due, _)| *due <= world.history.now);
        due.map(|at| self.run_job(world, at)).is_some()
    }

    fn run_job(&mut self, world: &mut World, at: usize) {
        self.jobs.remove(at).1.run();
        self.collect(world);
    }

    /// Shows the checkers an event that the app is about to take. What is meant for a hook is shown
    /// only when the hook gets it.
    fn watch(&mut self, world: &mut World, event: &Event) {
        match *event {
            Event::Notification(_) | Event::Answer(..) | Event::Writable(Target::Session(_)) => {
                return;
            }
            Event::SessionClosed(id, reason) => {
                self.report_ends(world, |ask, session| {
                    session == Some(id) && ask != Ask::Initialize
                });
                return self.direct.take(world, Event::SessionClosed(id, reason));
            }
            Event::SessionOpened(id) => return self.direct.take(world, Event::SessionOpened(id)),
            _ => app::log_event(world, event),
        }
        world.observe(Fact::Event(event));
        match event {
            Event::Call(call) => {
                let (id, request) = (call.id(), tag_of(call.params()));
                let record = &mut world.history.requests[request];
                let (ask, session, handling) = (record.ask, record.session, record.handling);
                if self.calls.insert(request, (id, call.session())).is_none() {
                    record.is_being_served =
                        matches!(ask, Ask::Initialize | Ask::Tool | Ask::Listen(_));
                    dispatch(world, request);
                    self.state.desk.papers().plans.entry(origin_of(call)).or_insert(handling);
                    if let (Ask::Initialize, Some(id)) = (ask, call.session()) {
                        self.direct.sessions.push((id, session));
                    }
                }
                if let Ask::Listen(_) = ask {
                    report(world, Handle::Call(id), Verb::Convert, Ok(()));
                }
                if !is_live(world, id) && ask != Ask::Initialize {
                    world.observe(Fact::Deed(Deed::ArrivedCancelled(request)));
                }
            }
            Event::Cancelled(id) => {
                for (request, _) in self.calls.extract_if(.., |_, call| call.0 == *id) {
                    world.history.requests[request].is_being_served = false;
                    // What the app has yet to send goes with the call.
                    for note in &mut world.history.notes {
                        note.may_stray |= note.to == Addressee::Call(request) && !note.is_heard;
                    }
                }
            }
            _ => {}
        }
    }

    /// A call that has ended, with no `Cancelled` still to come, was answered by the app.
    fn report_ends(&mut self, world: &mut World, is_due: impl Fn(Ask, Option<SessionId>) -> bool) {
        self.calls.retain(|&request, &mut (id, session)| {
            let has_ended =
                is_due(world.history.requests[request].ask, session) && !is_live(world, id);
            if has_ended {
                report(world, Handle::Call(id), Verb::End, Ok(()));
                world.history.requests[request].is_being_served = false;
            }
            !has_ended
        });
    }

    /// Takes what the handlers and hooks have written down.
    fn collect(&mut self, world: &mut World) {
        for event in self.state.events.drain(..) {
            self.direct.take(world, event);
        }
        for applicant in self.state.applicants.split_off(self.applicants_seen) {
            let exchange = &mut world.history.exchanges[exchange_of(applicant.credential())];
            exchange.awaits_verdict = exchange.has_slow_verdict;
            self.state.applicants.push(applicant);
            if !exchange.has_slow_verdict {
                self.judge(world, self.state.applicants.len() - 1, true);
            }
        }
        self.applicants_seen = self.state.applicants.len();
        let deeds = std::mem::take(&mut self.state.desk.papers().deeds);
        for deed in deeds {
            world.log(format_args!("handler: {deed:?}"));
            world.observe(Fact::Deed(deed));
            self.enter(world, deed);
        }
        self.state.desk.papers().next_note = world.history.notes.len();
    }

    fn enter(&self, world: &mut World, deed: Deed) {
        let tell = |world: &mut World, request, verb| {
            if let Some(&(id, _)) = self.calls.get(&request) {
                report(world, Handle::Call(id), verb, Ok(()));
            }
        };
        match deed {
            Deed::Said(request, size) => {
                let note = world.history.add_note(Addressee::Call(request), false, size);
                world.observe(Fact::Said(note));
            }
            Deed::Worded { request, .. } => {
                world.history.add_note(Addressee::Call(request), true, 0);
            }
            Deed::BecameTask(request) => {
                tell(world, request, Verb::Convert);
                let record = &mut world.history.requests[request];
                (record.is_task, record.is_being_served) = (true, false);
            }
            Deed::Returned(request, Return::Question) => tell(world, request, Verb::Ask),
            Deed::Returned(request, _) => world.history.requests[request].is_being_served = false,
            _ => {}
        }
    }

    fn judge(&mut self, world: &mut World, at: usize, is_allowed: bool) {
        let applicant = self.state.applicants.remove(at);
        self.applicants_seen = self.state.applicants.len();
        world.history.exchanges[exchange_of(applicant.credential())].awaits_verdict = false;
        let verdict = verdict(applicant.credential(), is_allowed);
        applicant.decide(verdict);
    }

    /// What another thread does with the `Reply` that it was given.
    fn work_on(&mut self, world: &mut World, at: usize, work: Work) {
        let (desk, caller) = (&self.state.desk, self.state.held[at].caller.clone());
        let result = match work {
            Work::NotifyCall(_, count, size) => {
                self.state.held[at].is_waiting = true;
                return desk.say(&mut Voice::Away(&caller), count, size);
            }
            Work::StartTask(_) => return desk.start_task(&mut Voice::Away(&caller)),
            Work::Release(_) => {
                let _ = world.server.endpoint_mut().release_connection(caller.id());
                return;
            }
            Work::Answer(_, padding) => desk.succeed(&caller, padding),
            Work::Question(_, count) => {
                desk.papers().plans.insert(origin_of(&caller), Handling::Question(count));
                desk.ask(&caller, count)
            }
            Work::Fail(0) => desk.fail(&caller),
            _ => {
                desk.record(Deed::Returned(tag_of(caller.params()), Return::Nothing));
                return drop(self.state.held.remove(at));
            }
        };
        (self.state.held.remove(at).finish)(result);
    }

    fn publish(&mut self, world: &mut World, number: u8) {
        let mut scope = self.app.scope(world.server.endpoint_mut(), &mut self.state);
        match resource(number) {
            Some(resource) => scope.publish(&Topic::Resource(format!("res:{resource}"))),
            None if scope.remove_tool("extra") => {}
            None => {
                let added = scope.add_tool(tool("extra"), Handler::inline(|_, _| Ok(())));
                added.expect("the tool is valid");
            }
        }
        world.observe(Fact::Published(resource(number)));
    }
}

impl Backend for Host {
    fn turn(&mut self, world: &mut World) -> bool {
        let mut has_worked = !self.is_paused && world.server.endpoint().has_events();
        while !self.is_paused && self.step(world) {
            has_worked = true;
        }
        for Held { caller, is_waiting, .. } in &mut self.state.held {
            let mut task = Context::from_waker(Waker::noop());
            if *is_waiting && pin!(caller.writable()).poll(&mut task).is_ready() {
                *is_waiting = false;
                world.observe(Fact::Deed(Deed::HasRoom(tag_of(caller.params()), false)));
            }
        }
        let is_busy = !self.app.is_settled() || self.app.next_deadline().is_some();
        let kept = self.state.desk.clones() - self.clones_at_rest + usize::from(is_busy);
        let kept = kept + self.state.audit.unpaired();
        world.observe(Fact::Deed(Deed::Rests { jobs: self.jobs.len(), kept }));
        has_worked
    }

    fn work(&mut self, world: &mut World, work: Work) {
        let (held, jobs) = (self.state.held.len(), self.jobs.len());
        match work {
            Work::Answer(pick, _)
                if let Some(at) =
                    choose(0..held + jobs, pick).and_then(|at| at.checked_sub(held)) =>
            {
                self.run_job(world, at)
            }
            Work::Answer(pick, _)
            | Work::Fail(pick)
            | Work::NotifyCall(pick, ..)
            | Work::Question(pick, _)
            | Work::StartTask(pick)
            | Work::Release(pick)
                if let Some(at) = choose(0..held, pick) =>
            {
                self.work_on(world, at, work)
            }
            Work::Publish(number, count) => {
                self.state.desk.papers().version += 1;
                (0..count).for_each(|_| self.publish(world, number));
            }
            Work::Judge(pick, is_allowed)
                if let Some(at) = choose(0..self.state.applicants.len(), pick) =>
            {
                self.judge(world, at, is_allowed)
            }
            Work::Pause | Work::Continue => self.is_paused = matches!(work, Work::Pause),
            _ => self.direct.work(world, work),
        }
        self.collect(world);
    }

    fn heal(&mut self, world: &mut World) -> bool {
        let State { held, applicants, .. } = &self.state;
        let count = held.len() + applicants.len() + self.jobs.len();
        for _ in 0..count {
            self.work(world, Work::Answer(0, 0));
            self.work(world, Work::Judge(0, true));
        }
        count > 0
    }

    fn recover(&mut self) {
        self.state.closed.clear();
        self.state.applicants.clear();
        (self.state.has_recovered, self.applicants_seen) = (true, 0);
    }

    fn restart(&mut self, world: &mut World, _: Handover) {
        *self = Self::new(world);
        self.state.desk.papers().next_note = world.history.notes.len();
    }

    fn is_paused(&self) -> bool {
        self.is_paused
    }

    fn next_deadline(&self) -> Option<Time> {
        self.jobs.iter().map(|(due, _)| *due).chain(self.app.next_deadline()).min()
    }

    /// Threads run on while the loop is held up.
    fn handle_timeout(&mut self, world: &mut World) {
        while self.run_due_job(world) {}
    }

    fn is_finished(&self) -> bool {
        self.app.is_settled()
    }
}
