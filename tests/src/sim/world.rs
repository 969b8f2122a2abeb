//! The host's loop, on a virtual clock.

use std::fmt::{self, Write};
use std::time::Duration;

use mcploop_core::{Authentication, Event, Level, Server, Time, Token};

use super::app::tag_of;
use super::check::{self, Checker, Violation};
use super::clients::Client;
use super::fact::Fact;
use super::gateway::plan::PRINCIPALS;
use super::history::History;
use super::net::Socket;
use super::script::{
    Auth, Change, Ending, Fault, Handover, Mishap, Pick, Script, Step, Trouble, Work,
};
use super::source::Source;
use super::visit::Unserved;

/// A moment in 2027, so that responses carry a date.
const START: Time = Time::from_micros(1_800_000_000_000_000);

/// More turns than any finite amount of work needs.
const MOST_TURNS: usize = 10_000;

/// The most times that the host wakes in one [`Step::Idle`].
const MOST_WAKES: usize = 400;

/// Waits, each twice as long as the last, that outlast the longest pause before a reconnection.
const MENDING_ROUNDS: u32 = 18;

/// What serves the calls.
pub(super) trait Backend {
    /// Handles what is waiting. False if nothing was.
    fn turn(&mut self, world: &mut World) -> bool;

    fn work(&mut self, world: &mut World, work: Work);

    /// Answers whatever it has been keeping. False if there was nothing.
    fn heal(&mut self, world: &mut World) -> bool;

    /// Works properly from now on, but for the calls that it has been keeping.
    fn recover(&mut self) {}

    /// Whether events may be waiting although the host has nothing to do.
    fn is_paused(&self) -> bool;

    fn next_deadline(&self) -> Option<Time> {
        None
    }

    fn handle_timeout(&mut self, _world: &mut World) {}

    fn befall(&mut self, _world: &mut World, _pick: Pick, _mishap: Mishap) {}

    fn trouble(&mut self, _world: &mut World, _pick: Pick, _trouble: Trouble) {}

    /// Ends the troubles of every remote server.
    fn mend(&mut self) {}

    /// Has each of them announce a change to each resource.
    fn republish(&mut self, _world: &mut World) {}

    fn reload(&mut self, _world: &mut World, _mount: usize, _change: Change) {}

    fn adopt(&mut self, _world: &mut World, _plan: usize) {}

    /// Begins again, on the new server of a new process.
    fn restart(&mut self, world: &mut World, handover: Handover);

    /// Whether it holds nothing, once the server has stopped.
    fn is_finished(&self) -> bool {
        true
    }

    /// Panics if one of its counters or links is wrong.
    fn check_invariants(&self, _: &World) {}
}

pub(super) struct World {
    pub server: Server,
    pub history: History,
    pub clients: Vec<Client>,
    /// One for each of the history's links.
    pub sockets: Vec<Socket>,
    /// Where reads and writes are split. `None` leaves them whole.
    pub splits: Option<Source<'static>>,
    pub trace: Option<String>,
    pub violation: Option<Violation>,
    pub unserved: Vec<Unserved>,
    checkers: Vec<Box<dyn Checker>>,
    revoked: [bool; PRINCIPALS],
    seed: u8,
}

impl World {
    pub fn new(script: &Script, is_split: bool, is_traced: bool) -> Self {
        let mut world = Self {
            server: Server::new(script.config.clone(), [script.splits; 32]),
            history: History::new(script, START),
            clients: script.clients.iter().map(|_| Client::default()).collect(),
            sockets: Vec::new(),
            splits: is_split.then_some(Source::Seed(script.splits.into())),
            trace: is_traced.then(String::new),
            violation: None,
            unserved: Vec::new(),
            checkers: check::all(script),
            revoked: [false; PRINCIPALS],
            seed: script.splits,
        };
        world.set_up_server();
        world
    }

    /// Puts a server with the same settings and other secrets in place of the present one.
    pub fn replace_server(&mut self) {
        self.replace_server_at(self.server.endpoint().config().mounts.clone());
    }

    /// The same, with these mounts.
    pub fn replace_server_at(&mut self, mounts: Vec<String>) {
        let mut config = self.server.endpoint().config().clone();
        (config.mounts, self.seed) = (mounts, self.seed.wrapping_add(1));
        self.server = Server::new(config, [self.seed; 32]);
        self.set_up_server();
    }

    fn set_up_server(&mut self) {
        self.server.handle_timeout(self.history.now);
        if !self.history.never_sheds() {
            self.server.endpoint_mut().set_log_level(Some(Level::Info));
        }
        if self.history.is_operated {
            self.server.endpoint_mut().save_sessions_at_stop();
        }
        self.install_authentication();
    }

    pub fn run(&mut self, script: &Script, backend: &mut dyn Backend) {
        self.settle(backend);
        let mut together = 0;
        for (index, &step) in script.steps.iter().enumerate() {
            self.heading(format_args!("step {index}: {step:?}"));
            self.step(step, backend);
            together = if let Step::Together(count) = step { count } else { together.max(1) - 1 };
            if together == 0 {
                self.settle(backend);
            }
            if self.violation.is_some() {
                return;
            }
        }
        backend.work(self, Work::Continue);
        self.settle(backend);
        if script.ending == Ending::Heal {
            self.heal(backend);
        }
        if script.ending != Ending::Stop {
            self.leave(script, backend);
        }
        self.stop(backend);
    }

    /// Shows a fact to every checker.
    pub fn observe(&mut self, fact: Fact<'_>) {
        self.history.coverage.borrow_mut().observe(&fact, &self.history);
        for checker in &mut self.checkers {
            if let Err(problem) = checker.observe(&fact, &self.history) {
                let name = checker.name();
                return self.fail(name, problem);
            }
        }
        if let Fact::Event(event) = fact {
            self.follow_sessions(event);
        }
    }

    fn follow_sessions(&mut self, event: &Event) {
        match event {
            Event::SessionOpened(id) if self.server.endpoint().is_restored(*id) => {
                self.recognize(*id)
            }
            Event::Call(call) if let Some(id) = call.session() => {
                let session = self.history.requests[tag_of(call.params())].session;
                self.history.handles.insert(id, session);
            }
            Event::SessionClosed(id, _) if let Some(&session) = self.history.handles.get(id) => {
                self.history.sessions[session].is_closed = true;
            }
            _ => {}
        }
    }

    /// Only the first violation counts: the rest may follow from it.
    pub fn fail(&mut self, checker: &'static str, problem: String) {
        if self.violation.is_none() {
            self.log(format_args!("VIOLATION ({checker}): {problem}"));
            self.violation = Some(Violation { checker, problem });
        }
    }

    pub fn log(&mut self, line: fmt::Arguments<'_>) {
        if let Some(trace) = self.trace.as_mut().filter(|_| self.violation.is_none()) {
            let _ = writeln!(trace, "    {line}");
        }
    }

    pub fn heading(&mut self, line: fmt::Arguments<'_>) {
        if let Some(trace) = self.trace.as_mut().filter(|_| self.violation.is_none()) {
            let _ = writeln!(trace, "[{:?}] {line}", self.history.now.since(START));
        }
    }

    fn step(&mut self, step: Step, backend: &mut dyn Backend) {
        self.history.latest_steps.push(step);
        match step {
            Step::Client(client, act, delivery) => {
                let client = usize::from(client) % self.clients.len();
                if self.connect_for(client, act) {
                    self.settle(backend);
                    self.history.latest_steps.push(step);
                }
                self.act(client, act, delivery);
            }
            Step::Net(pick, fault) => self.strike(pick, fault),
            Step::Child(pick, mishap) => backend.befall(self, pick, mishap),
            Step::Remote(pick, trouble) => backend.trouble(self, pick, trouble),
            Step::Mend => self.mend(backend),
            Step::Idle(duration) => self.idle(self.history.now + duration, backend),
            Step::Serve(work) => {
                if let Work::Publish(..) = work {
                    self.observe(Fact::Burst);
                }
                backend.work(self, work)
            }
            Step::Wait(duration) => self.wake_at(self.history.now + duration, backend),
            Step::NextDeadline => {
                if let Some(deadline) = self.next_deadline(backend) {
                    self.wake_at(deadline, backend);
                }
            }
            Step::Together(_) => {}
            Step::Revoke(principal) if self.history.auth == Auth::Tokens => {
                (self.revoked[usize::from(principal) % 2], self.history.has_revoked) = (true, true);
                self.install_authentication();
            }
            Step::Revoke(_) => {}
            Step::ShutDown => {
                self.history.is_stopping = true;
                self.server.endpoint_mut().shut_down();
            }
            Step::ShutDownNow => {
                self.history.is_stopping = true;
                self.server.endpoint_mut().shut_down_now();
            }
            Step::Reload(mount, change) => backend.reload(self, mount.into(), change),
            Step::Adopt(plan) => backend.adopt(self, plan.into()),
            Step::Restart(handover) => self.restart(handover, backend),
        }
        self.check_invariants(backend);
    }

    fn idle(&mut self, until: Time, backend: &mut dyn Backend) {
        self.settle(backend);
        for _ in 0..MOST_WAKES {
            let Some(deadline) = self.next_deadline(backend).filter(|&it| it < until) else {
                break;
            };
            self.wake_at(deadline, backend);
            self.heading(format_args!("a deadline"));
            self.settle(backend);
        }
        self.wake_at(until, backend);
    }

    fn mend(&mut self, backend: &mut dyn Backend) {
        backend.work(self, Work::Continue);
        backend.mend();
        for round in 0..MENDING_ROUNDS {
            self.settle(backend);
            self.wake_at(self.history.now + Duration::from_millis(1 << round), backend);
        }
        self.settle(backend);
        self.heading(format_args!("the remote servers announce changes"));
        backend.republish(self);
        self.settle(backend);
    }

    /// A broken invariant panics, and a run reports a panic as its violation.
    fn check_invariants(&self, backend: &dyn Backend) {
        self.server.check_invariants();
        backend.check_invariants(self);
    }

    pub fn is_revoked(&self, principal: u8) -> bool {
        self.revoked[usize::from(principal)]
    }

    fn install_authentication(&mut self) {
        let valid = (0..PRINCIPALS).filter(|&principal| !self.revoked[principal]);
        let tokens =
            valid.map(|principal| Token::new(&format!("{principal}"), format!("t{principal}")));
        self.server.endpoint_mut().set_authentication(match self.history.auth {
            Auth::Open => Authentication::None,
            Auth::Tokens => Authentication::Tokens(tokens.collect()),
            Auth::Host => Authentication::Host,
        });
    }

    fn next_deadline(&self, backend: &dyn Backend) -> Option<Time> {
        self.server.next_deadline().into_iter().chain(backend.next_deadline()).min()
    }

    pub fn wake_at(&mut self, time: Time, backend: &mut dyn Backend) {
        let is_busy =
            |step: &Step| !matches!(step, Step::Wait(_) | Step::Idle(_) | Step::NextDeadline);
        self.history.gateway.has_lagged |= self.history.latest_steps.iter().any(is_busy);
        self.history.now = self.history.now.max(time);
        self.server.handle_timeout(self.history.now);
        backend.handle_timeout(self);
    }

    /// Runs the loop until it would sleep.
    pub fn settle(&mut self, backend: &mut dyn Backend) {
        let mut turns = 0;
        loop {
            self.do_io();
            let has_worked = backend.turn(self);
            self.check_invariants(backend);
            if !has_worked {
                break;
            }
            turns += 1;
            if turns == MOST_TURNS {
                return self.fail("host", "the loop never sleeps".into());
            }
        }
        while let Some(record) = self.server.endpoint_mut().poll_log() {
            if record.fields().any(|field| field == ("reason", "total_bytes")) {
                self.history.has_shed = true;
                self.observe(Fact::Shed);
            }
        }
        let usage = self.server.endpoint().usage();
        self.observe(Fact::Turn(usage));
        if !backend.is_paused() {
            self.observe(Fact::Quiet { is_drained: self.server.endpoint().is_drained(), usage });
            self.history.latest_steps.clear();
        }
    }

    fn heal(&mut self, backend: &mut dyn Backend) {
        self.heading(format_args!("every fault is healed"));
        (0..self.sockets.len()).for_each(|link| self.apply(link, Fault::Heal));
        if self.history.has_shed {
            self.resume_everything();
        }
        for _ in 0..MOST_TURNS {
            self.settle(backend);
            let has_worked = backend.heal(self);
            // Time may have passed, and no answer must go on a connection that is just timing out.
            self.settle(backend);
            if !(has_worked | self.answer_everything()) || self.violation.is_some() {
                return;
            }
        }
        self.fail("host", "the calls never come to an end".into());
    }

    /// With its clients gone, the server must serve new ones, and then come to hold nothing by its
    /// timers alone.
    fn leave(&mut self, script: &Script, backend: &mut dyn Backend) {
        self.heading(format_args!("the clients vanish"));
        (0..self.sockets.len()).for_each(|link| self.apply(link, Fault::Drop));
        backend.recover();
        self.receive_visitors(script, backend);
        let (limits, is_healed) = (&script.config.limits, script.ending == Ending::Heal);
        let is_endless = [limits.session_idle, limits.input_timeout, limits.task_ttl]
            .contains(&Duration::MAX)
            || (!is_healed && limits.replay_age == Duration::MAX);
        if !is_endless {
            self.run_out_timers(backend, is_healed);
            self.observe(Fact::End(self.server.endpoint().usage()));
        }
    }

    pub fn stop(&mut self, backend: &mut dyn Backend) {
        self.heading(format_args!("the server is stopped"));
        self.step(Step::ShutDown, backend);
        self.run_out_timers(backend, false);
        if !self.server.is_finished() || !backend.is_finished() {
            self.fail("host", "the server never finishes its stop".into());
        }

        self.observe(Fact::End(self.server.endpoint().usage()));
    }

    fn run_out_timers(&mut self, backend: &mut dyn Backend, is_healed: bool) {
        self.settle(backend);
        // The host wakes later each time, or a short keep-alive would make this loop long.
        for round in 0..40 {
            let Some(deadline) = self.next_deadline(backend) else { return };
            let earliest = self.history.now + Duration::from_millis(1 << round);
            self.wake_at(deadline.max(earliest), backend);
            self.heading(format_args!("a deadline"));
            self.settle(backend);
            // A call that waited for a child may have reached one only now.
            while is_healed && backend.heal(self) {
                self.settle(backend);
            }
        }
        self.fail("host", "the timers never run out".into());
    }
}
