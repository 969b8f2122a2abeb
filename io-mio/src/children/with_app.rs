//! An app as one more server of a supervisor's gateway.

use std::task::Waker;
use std::{fmt, io};

use mcploop_core::{App, Authentication, Endpoint, Event, GatewayConfig, Step, Time};

use super::gateway::{Plan, invalid};
use super::{BRIDGE_STEP, Supervisor};
use crate::application::{Application, Driven, HasApp, Host};

/// An [`Application`] that serves stdio servers and an [`App`] as one. It is made by
/// [`Supervisor::with_app`], and its state is the app's.
pub struct SupervisorWithApp<S = ()> {
    pub(super) supervisor: Supervisor,
    app: App<S>,
    /// Whether the app goes before the children. They alternate, so neither starves.
    is_apps_turn: bool,
}

impl Supervisor {
    /// Runs `app` in this process, as one more server of the [gateway](Self::gateway). Its tools
    /// are `NAME__TOOL` at `/mcp`, and it has its own routes below `/servers/NAME`. If no gateway
    /// was asked for, there is one with the default config. An entry of that name in the config
    /// gives the app another path or prefix, or hides tools.
    ///
    /// The app's [`authenticator`](App::authenticator) decides for all servers. If the supervisor
    /// has one too, [`Runner::new`](crate::Runner::new) fails. The app's other hooks see only its
    /// own sessions and calls.
    ///
    /// ```no_run
    #[doc = include_str!("../../examples/gateway.rs")]
    /// ```
    pub fn with_app<S>(mut self, name: &str, app: App<S>) -> SupervisorWithApp<S> {
        self.handle.set_app(name);
        self.plan.get_or_insert_with(|| Plan::new(GatewayConfig::default()));
        SupervisorWithApp { supervisor: self, app, is_apps_turn: false }
    }
}

/// What one step did. It is public in name only, like [`Driven`].
#[derive(Debug)]
pub enum Work {
    Supervisor(&'static str),
    App(Step),
}

impl fmt::Display for Work {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Supervisor(name) => formatter.write_str(name),
            Self::App(step) => step.fmt(formatter),
        }
    }
}

impl<S: 'static> SupervisorWithApp<S> {
    fn take_event(&mut self, endpoint: &mut Endpoint, state: &mut S, event: Event) -> Work {
        let own = match event {
            Event::Authenticate(_) if self.app.has_authenticator() => Some(event),
            event => self.supervisor.route(endpoint, event),
        };
        match own {
            Some(event) => Work::App(self.app.take_event(endpoint, state, event)),
            None => Work::Supervisor(BRIDGE_STEP),
        }
    }

    /// There must be no event, since either would take it for its own.
    fn step_either(&mut self, mut host: Host<'_>, state: &mut S) -> Option<Work> {
        for _ in 0..2 {
            self.is_apps_turn = !self.is_apps_turn;
            let work = if self.is_apps_turn {
                self.app.step(host.endpoint, state).map(Work::App)
            } else {
                self.supervisor.step(host.lend(), &mut ()).map(Work::Supervisor)
            };
            if work.is_some() {
                return work;
            }
        }
        None
    }
}

impl<S: 'static> Application for SupervisorWithApp<S> {
    type State = S;
}

impl<S: 'static> HasApp for SupervisorWithApp<S> {
    fn app(&mut self) -> &mut App<S> {
        &mut self.app
    }
}

impl<S: 'static> Driven<S> for SupervisorWithApp<S> {
    type Step = Work;

    fn start(&mut self, host: Host<'_>, waker: Waker) -> io::Result<()> {
        if self.app.has_authenticator() {
            if self.supervisor.authenticator.has_hook() {
                let message = "both the app and the supervisor have an authenticator: keep one";
                return Err(invalid(message.into()));
            }
            // The app's first step would come too late for a request to a child.
            host.endpoint.set_authentication(Authentication::Host);
        }
        self.app.set_waker(waker.clone());
        self.supervisor.start(host, waker)
    }

    fn handle_ready(&mut self, event: &mio::event::Event) {
        self.supervisor.handle_ready(event);
    }

    fn step(&mut self, mut host: Host<'_>, state: &mut S) -> Option<Work> {
        let work = match host.endpoint.poll_event() {
            Some(event) => Some(self.take_event(host.endpoint, state, event)),
            None => self.step_either(host.lend(), state),
        };
        host.pool.run_jobs_of(&mut self.app);
        work
    }

    fn end_turn(&mut self, host: Host<'_>) -> bool {
        self.supervisor.end_turn(host)
    }

    fn handle_timeout(&mut self, endpoint: &mut Endpoint, horizon: Time) {
        self.supervisor.handle_timeout(endpoint, horizon);
    }

    fn awaits_process(&self, pid: u32) -> bool {
        self.supervisor.awaits_process(pid)
    }

    fn next_deadline(&self) -> Option<Time> {
        self.supervisor.next_deadline().into_iter().chain(self.app.next_deadline()).min()
    }

    fn is_settled(&mut self, is_overdue: bool) -> bool {
        (is_overdue || self.app.is_settled()) && self.supervisor.is_settled(is_overdue)
    }
}

impl<S> fmt::Debug for SupervisorWithApp<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("SupervisorWithApp");
        fields.field("supervisor", &self.supervisor).finish_non_exhaustive()
    }
}
