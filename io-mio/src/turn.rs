//! One turn of the loop: wait, then give every ready source its share, and then fire the timers.

use std::io::{self, ErrorKind};
use std::time::Duration;

use mcploop_core::Time;

use crate::application::{Application, FIRST_APPLICATION_TOKEN, Host};
use crate::clock::wall_time;
use crate::handle::Stop;
use crate::logging::{self, Batch};
use crate::runner::{FIRST_LISTENER_TOKEN, Runner, SIGNALS_TOKEN, STDERR_TOKEN, WAKER_TOKEN};
use crate::signals::Signal;

const ACCEPTS_PER_TURN: usize = 64;
/// The application's share of a turn, for timers and for what other threads send.
const STEPS_PER_TURN: usize = 256;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const SLOW_HANDLER: Duration = Duration::from_millis(50);
/// How long clean-ups may take beyond the drain timeout, since sessions may only close at its end.
const CLEAN_UP_GRACE: Duration = Duration::from_secs(2);

/// What is left of a turn.
struct Allowance {
    now: Time,
    end: Time,
    steps: usize,
}

impl<A: Application> Runner<A> {
    /// False once a stop is complete.
    pub(crate) fn turn(
        &mut self,
        state: &mut A::State,
        wait: Option<Duration>,
        budget: Duration,
    ) -> io::Result<bool> {
        if self.is_finished {
            return Ok(false);
        }
        let polled_at = self.horizon.covered_by(self.clock.now());
        // A process that was stopped comes back this way, with nothing reported.
        let is_interrupted = match self.poll.poll(&mut self.events, wait) {
            Ok(()) => false,
            Err(error) if error.kind() == ErrorKind::Interrupted => true,
            Err(error) => return Err(error),
        };
        let started = self.clock.now();
        self.control.begin_turn();
        let batch = Batch::begin();
        // A full batch may have left events behind, which raise no new edge for an outer loop.
        self.is_busy = self.events.iter().count() == self.events.capacity();
        self.server.endpoint_mut().set_clocks(started, wall_time());
        self.note_events();
        self.follow_signals();
        self.follow_stop_request();
        for task in self.control.tasks.take() {
            task(self.server.endpoint_mut());
        }

        let mut allowance =
            Allowance { now: started, end: started + budget, steps: STEPS_PER_TURN };
        let ready = self.sockets.begin_turn();
        self.dispatch(state, &mut allowance);
        let has_accepted = self.accept(allowance.now);
        self.serve_sockets(ready, state, &mut allowance);
        self.flush();
        if self.sockets.has_handshakes() {
            self.serve_handshakes(started, &mut allowance);
        }

        // What a new connection has sent is reported only by the next poll.
        let has_backlog = is_interrupted || has_accepted || self.has_work();
        let horizon = self.horizon.advance(polled_at, has_backlog);
        self.fire_timers(horizon, state, &mut allowance);
        #[cfg(all(unix, feature = "bridge"))]
        if self.may_have_zombies {
            let is_awaited = |pid| self.application.awaits_process(pid);
            self.may_have_zombies = !crate::children::orphans::reap(is_awaited);
        }
        self.follow_stop_request();
        self.is_finished = self.give_up_at.is_some_and(|at| {
            self.server.is_finished() && self.application.is_settled(at <= allowance.now)
        });

        let endpoint = self.server.endpoint_mut();
        logging::forward(endpoint);
        if let Some(audit) = &mut self.audit {
            audit.end_turn(endpoint);
        }
        if self.is_finished {
            // A client in the backlog would wait for all that the host does next, such as a save.
            self.listeners.clear();
            // This waits for its last lines.
            self.audit = None;
        }
        let dropped = batch.end(self.poll.registry(), &self.waker, &mut self.is_watching_stderr);
        if self.is_finished {
            logging::flush();
        }
        endpoint.record_dropped_log_lines(dropped);
        endpoint.record_turn(self.clock.now().since(started));
        self.is_busy |= self.control.end_turn() || endpoint.has_events();
        Ok(!self.is_finished)
    }

    fn serve_sockets(&mut self, count: usize, state: &mut A::State, allowance: &mut Allowance) {
        for _ in 0..count {
            // The time ran out with events left. Reading more would only queue more.
            if self.server.endpoint().has_events() {
                break;
            }
            self.sockets.serve_next(&mut self.server, self.poll.registry(), allowance.now);
            // Reading counts against the budget, and is not the next handler's doing.
            allowance.now = self.clock.now();
            self.dispatch(state, allowance);
            if allowance.now >= allowance.end {
                break;
            }
        }
    }

    /// Handshakes get one step, and more until they have had as long as all else in this turn. So a
    /// flood of them takes about half of a busy loop, and holds up a quiet one by a single step.
    fn serve_handshakes(&mut self, turn_started: Time, allowance: &mut Allowance) {
        let now = self.clock.now();
        let end = allowance.end.min(now + now.since(turn_started));
        loop {
            self.sockets.serve_next_handshake(
                &mut self.server,
                self.poll.registry(),
                allowance.now,
            );
            allowance.now = self.clock.now();
            if allowance.now >= end || !self.sockets.has_handshakes() {
                return;
            }
        }
    }

    /// Does the application's batched work, and writes what comes of it.
    fn flush(&mut self) {
        let registry = self.poll.registry();
        let host = Host { endpoint: self.server.endpoint_mut(), registry, pool: &self.pool };
        self.is_busy |= self.application.end_turn(host);
        self.sockets.carry_out(&mut self.server, registry);
    }

    /// Fires the timers that are due by `horizon`. Any that are due since get another turn at once.
    fn fire_timers(&mut self, horizon: Time, state: &mut A::State, allowance: &mut Allowance) {
        self.server.endpoint_mut().hold_timers(horizon);
        if self.next_timer().is_none_or(|due| due > horizon) {
            return;
        }
        self.server.handle_timeout(allowance.now);
        self.application.handle_timeout(self.server.endpoint_mut(), horizon);
        if allowance.now <= allowance.end {
            self.dispatch(state, allowance);
        }
        self.flush();
        // glibc merges the small blocks that were freed when a larger one is next asked for. After
        // 100,000 sessions that would take over 10 ms, so it is made to keep up with the slices.
        if cfg!(all(target_os = "linux", target_env = "gnu")) {
            drop(std::hint::black_box(Vec::<u8>::with_capacity(2048)));
        }
    }

    /// Only takes notes, so that no event can be for a connection that this turn has replaced.
    fn note_events(&mut self) {
        for event in &self.events {
            match event.token() {
                WAKER_TOKEN | STDERR_TOKEN => {}
                SIGNALS_TOKEN => self.signals.handle_ready(),
                token if token.0 >= FIRST_APPLICATION_TOKEN => self.application.handle_ready(event),
                token if token.0 >= FIRST_LISTENER_TOKEN => {
                    self.listeners[token.0 - FIRST_LISTENER_TOKEN].is_ready = true
                }
                _ => self.sockets.handle_ready(event),
            }
        }
        self.sockets.check_stdio();
    }

    fn follow_signals(&mut self) {
        for signal in self.signals.pending() {
            match (signal, self.control.requested_stop()) {
                (Signal::Hangup, _) => {
                    if let Some(audit) = &mut self.audit {
                        audit.reopen();
                    }
                    if let Some(reload) = &mut self.reload {
                        reload(self.server.endpoint_mut());
                    }
                }
                (Signal::ChildEnded, _) => self.may_have_zombies = true,
                (Signal::Stop, None) => self.control.request_stop(Stop::Gracefully),
                (Signal::Stop, Some(_)) => self.control.request_stop(Stop::Now),
            }
        }
    }

    /// A stop may come from a handle, a signal, the end of stdio, or a handler.
    fn follow_stop_request(&mut self) {
        let (requested, endpoint) = (self.control.requested_stop(), self.server.endpoint_mut());
        let now = endpoint.now();
        if self.give_up_at.is_none()
            && (requested.is_some() || self.sockets.has_stdio_closed() || endpoint.is_draining())
        {
            log::info!(calls = endpoint.usage().calls; "stopping");
            if self.drains {
                self.give_up_at =
                    Some(now + endpoint.config().limits.drain_timeout + CLEAN_UP_GRACE);
                endpoint.shut_down();
            } else {
                self.give_up_at = Some(now + CLEAN_UP_GRACE);
                endpoint.shut_down_now();
            }
            self.is_busy = true;
        }
        if requested == Some(Stop::Now) && self.give_up_at > Some(now) {
            self.give_up_at = Some(now);
            endpoint.shut_down_now();
            self.is_busy = true;
        }
    }

    /// Runs the application and writes its output, until both rest or the allowance is spent.
    fn dispatch(&mut self, state: &mut A::State, allowance: &mut Allowance) {
        let registry = self.poll.registry();
        loop {
            // Events come from input, which has a budget of its own.
            let is_event = self.server.endpoint().has_events();
            let host = Host { endpoint: self.server.endpoint_mut(), registry, pool: &self.pool };
            let may_step = is_event || allowance.steps > 0;
            let step = if may_step { self.application.step(host, state) } else { None };
            let Some(step) = step else {
                self.sockets.carry_out(&mut self.server, registry);
                if self.server.endpoint().has_events() {
                    allowance.now = self.clock.now();
                    continue;
                }
                self.is_busy |= allowance.steps == 0;
                return;
            };
            if !is_event {
                allowance.steps -= 1;
            }
            let before = std::mem::replace(&mut allowance.now, self.clock.now());
            let held = allowance.now.since(before);
            if held > SLOW_HANDLER {
                let (handler, ms) = (step.to_string(), held.as_millis() as u64);
                if self.application.has_handlers() {
                    log::warn!(handler = handler.as_str(), ms; "a handler held the loop; make it blocking or deferred");
                } else {
                    log::info!(step = handler.as_str(), ms; "a step held the loop");
                }
            }
            if allowance.now >= allowance.end {
                self.is_busy = true;
                return self.sockets.carry_out(&mut self.server, registry);
            }
        }
    }

    /// True if there is a new connection.
    fn accept(&mut self, now: Time) -> bool {
        if self.accept_again_at.is_some_and(|at| at > now) {
            return false;
        }
        let mut has_accepted = false;
        let registry = self.poll.registry();
        let was_paused = self.accept_again_at.take().is_some();
        for listener in self.listeners.iter_mut().filter(|listener| listener.is_ready) {
            for _ in 0..ACCEPTS_PER_TURN {
                let added = listener.accept().and_then(|transport| {
                    self.sockets.add(&mut self.server, registry, now, transport, listener.open)
                });
                has_accepted |= added.is_ok();
                let Err(error) = added else { continue };
                match error.kind() {
                    ErrorKind::ConnectionAborted
                    | ErrorKind::ConnectionReset
                    | ErrorKind::Interrupted => continue,
                    ErrorKind::WouldBlock => listener.is_ready = false,
                    // Out of descriptors or memory. Clients wait in the backlog meanwhile.
                    _ => {
                        if !was_paused {
                            log::warn!(error = error.to_string().as_str(); "cannot accept connections for now");
                        }
                        self.accept_again_at = Some(now + ACCEPT_PAUSE);
                    }
                }
                break;
            }
        }
        has_accepted
    }
}
