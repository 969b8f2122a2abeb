//! The loop: the one future that owns the endpoint, the app and its state.

use std::io;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::time::Duration;

use mcploop_core::{App, Config, Endpoint, ExchangeId, Time};
use tokio::runtime::Handle;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::{Notify, watch};

use crate::clock::{Clock, wall_time};
use crate::exchange::{Command, News};
use crate::outlets::Outlets;
use crate::stop::{Phase, longest_stop};
use crate::{jobs, logging};

/// The app's share of a turn, for timers and for what other tasks send.
const STEPS_PER_TURN: usize = 256;
const SLOW_HANDLER: Duration = Duration::from_millis(50);

/// How the loop is woken and stopped.
#[derive(Debug, Default)]
pub(crate) struct Control {
    woken: Notify,
    pub(crate) phase: watch::Sender<Phase>,
    /// What the stop has saved. The loop puts it here as it ends.
    pub(crate) saved: Mutex<Option<Vec<u8>>>,
}

impl Control {
    /// A stop is never taken back, or made gentler.
    pub(crate) fn enter(&self, next: Phase) {
        self.phase.send_modify(|phase| *phase = next.max(*phase));
        self.woken.notify_one();
    }
}

impl Wake for Control {
    fn wake(self: Arc<Self>) {
        self.woken.notify_one();
    }
}

pub(crate) struct Driver<S: 'static> {
    endpoint: Endpoint,
    app: App<S>,
    state: S,
    outlets: Outlets,
    clock: Clock,
    control: Arc<Control>,
    /// The program's runtime, on which handlers spawn. The loop may be on another.
    runtime: Handle,
    steps_left: usize,
    /// When a stop that has begun waits no longer for clean-ups.
    give_up_at: Option<Time>,
    /// Dropped last, since that tells the service that the loop has ended.
    inbox: UnboundedReceiver<Command>,
}

impl<S: 'static> Driver<S> {
    pub(crate) fn new(
        config: Config,
        (mut app, state): (App<S>, S),
        inbox: UnboundedReceiver<Command>,
        control: Arc<Control>,
        runtime: Handle,
    ) -> io::Result<Self> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed)?;
        logging::warn_of_ignored(&config.limits);
        app.set_waker(Waker::from(control.clone()));
        Ok(Self {
            endpoint: Endpoint::new(config, seed),
            app,
            state,
            outlets: Outlets::default(),
            clock: Clock::new(),
            control,
            runtime,
            steps_left: 0,
            give_up_at: None,
            inbox,
        })
    }

    /// Serves until a stop is complete. One begins by itself when no request can come any more.
    pub(crate) async fn run(mut self) {
        let mut timer = pin!(tokio::time::sleep(Duration::ZERO));
        let (mut command, mut is_open) = (None, true);
        loop {
            self.turn(command.take());
            if self.is_finished() {
                return;
            }
            // What is due already is the next slice of a long job. A timer would cost it 1 ms.
            let deadline = self.next_deadline();
            if self.steps_left == 0 || deadline.is_some_and(|time| time <= self.clock.now()) {
                tokio::task::yield_now().await;
                continue;
            }
            // A timer that is early only costs a turn, which is less than to move it each time.
            let due = deadline.and_then(|time| self.clock.instant_of(time));
            if let Some(due) = due
                && (timer.is_elapsed() || due < timer.deadline())
            {
                timer.as_mut().reset(due);
            }
            tokio::select! {
                biased;
                received = self.inbox.recv(), if is_open => {
                    command = received;
                    if command.is_none() {
                        is_open = false;
                        self.control.enter(Phase::Draining);
                    }
                }
                () = self.control.woken.notified() => {}
                () = &mut timer, if due.is_some() => {}
            }
        }
    }

    /// Takes what had arrived when the turn began, and only then fires the timers that were due by
    /// then. So after a pause no timeout hits a client that was in time.
    fn turn(&mut self, first: Option<Command>) {
        let began = self.clock.now();
        self.endpoint.set_clocks(began, wall_time());
        logging::follow_level(&mut self.endpoint);
        self.steps_left = STEPS_PER_TURN;
        // Before any request, since the app's first step is what turns its authenticator on.
        self.dispatch();
        let waiting = self.inbox.len();
        if let Some(command) = first {
            self.obey(command);
        }
        for _ in 0..waiting {
            let Ok(command) = self.inbox.try_recv() else { break };
            self.obey(command);
        }

        self.endpoint.hold_timers(began);
        self.endpoint.handle_timeout(self.clock.now());
        self.outlets.disconnect_stalled(&mut self.endpoint, began);
        self.dispatch();
        self.follow_stop_request();
        logging::forward(&mut self.endpoint);
        self.endpoint.record_turn(self.clock.now().since(began));
    }

    fn obey(&mut self, command: Command) {
        let now = self.clock.now();
        match command {
            Command::Open(opening) => {
                let id = self.endpoint.open(now, opening.head);
                opening.id.get_or_init(|| id);
                self.outlets.add(id, opening.parts);
            }
            Command::Tell(id, news) => {
                let id = *id.get().expect("an exchange's first command opens it");
                self.take_news(now, id, news);
            }
        }
        self.dispatch();
    }

    fn take_news(&mut self, now: Time, id: ExchangeId, news: News) {
        let endpoint = &mut self.endpoint;
        match news {
            News::BodyGrows(bytes, counted) => {
                endpoint.charge_body(id, bytes);
                self.outlets.deliver_ready(endpoint);
                let _ = counted.send(());
            }
            News::Body(body) => endpoint.receive_body(now, id, body),
            News::BodyTimedOut => endpoint.time_out_body(id),
            News::BodyBroke(message) => endpoint.refuse_body(id, &message),
            News::Room => self.outlets.note_room(endpoint, id),
            News::Left => self.outlets.disconnect(endpoint, id),
        }
    }

    /// Runs the app and hands out its output, until both rest or the app's share is spent.
    fn dispatch(&mut self) {
        loop {
            // The app goes first: a result that is ready goes out whole, and not as a stream.
            while self.step() {}
            self.outlets.deliver_ready(&mut self.endpoint);
            if !self.endpoint.has_events() {
                return;
            }
        }
    }

    /// False if the app had nothing to do, or may do no more in this turn.
    fn step(&mut self) -> bool {
        // Events come from requests, and a turn takes only so many of those.
        let is_event = self.endpoint.has_events();
        if !is_event && self.steps_left == 0 {
            return false;
        }
        let before = self.clock.now();
        let entered = self.runtime.enter();
        let step = self.app.step(&mut self.endpoint, &mut self.state);
        drop(entered);
        while let Some(job) = self.app.poll_job() {
            jobs::start(job, self.runtime.clone());
        }
        let Some(step) = step else { return false };
        if !is_event {
            self.steps_left -= 1;
        }
        let held = self.clock.now().since(before);
        if held > SLOW_HANDLER {
            let (handler, ms) = (step.to_string(), held.as_millis());
            log::warn!(target: "mcploop", "a handler held the loop; make it async or blocking handler={handler:?} ms={ms}");
        }
        true
    }

    /// A stop may come from the service, or from a handler.
    fn follow_stop_request(&mut self) {
        let (phase, now) = (*self.control.phase.borrow(), self.endpoint.now());
        if self.give_up_at.is_none() && (phase != Phase::Serving || self.endpoint.is_draining()) {
            log::info!(target: "mcploop", "stopping calls={}", self.endpoint.usage().calls);
            self.give_up_at = Some(now + longest_stop(&self.endpoint.config().limits));
            self.control.enter(Phase::Draining);
            self.endpoint.shut_down();
            self.dispatch();
        }
        if phase == Phase::Forced {
            self.give_up_at = Some(now);
        }
    }

    fn is_finished(&self) -> bool {
        self.give_up_at.is_some_and(|at| {
            at <= self.endpoint.now() || (self.endpoint.is_drained() && self.app.is_settled())
        })
    }

    fn next_deadline(&self) -> Option<Time> {
        let own = [self.outlets.next_deadline(), self.give_up_at];
        let others = [self.endpoint.next_deadline(), self.app.next_deadline()];
        own.into_iter().chain(others).flatten().min()
    }
}

/// However the loop ends, each call is answered, its task is dropped, and each session is closed.
impl<S: 'static> Drop for Driver<S> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        // A future that is dropped may be on no runtime, and a clean-up may start a job.
        let runtime = Handle::try_current().unwrap_or_else(|_| self.runtime.clone());
        let _entered = runtime.enter();
        // No turn is left for a later slice of the stop.
        self.endpoint.hold_timers(Time::from_micros(u64::MAX));
        self.endpoint.shut_down_now();
        if let Ok(mut saved) = self.control.saved.lock() {
            *saved = self.endpoint.take_saved_sessions();
        }
        self.dispatch();
        self.outlets.flush(&mut self.endpoint);
        logging::forward(&mut self.endpoint);
    }
}
