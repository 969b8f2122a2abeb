//! What the loop runs on top of the server.

use std::fmt::Display;
use std::task::Waker;

use mcploop_core::{App, Endpoint, Step, Time};
use mio::Registry;
use mio::event::Event;

use crate::pool::Pool;

/// Something that a [`Runner`](crate::Runner) can run, such as an [`App`]. It cannot be implemented
/// outside this crate.
pub trait Application: Driven<Self::State> {
    /// What the host lends to each turn.
    type State;
}

/// Tokens from here up belong to the application's own descriptors. None has the top bit, which
/// mio's pipes on Windows would lose.
pub(crate) const FIRST_APPLICATION_TOKEN: usize = usize::MAX / 8;
/// Of those, these are its connections to remote servers.
#[cfg(feature = "bridge")]
pub(crate) const FIRST_OUTGOING_TOKEN: usize = usize::MAX / 4;

/// What the loop lends to an application.
#[derive(Debug)]
pub struct Host<'a> {
    pub(crate) endpoint: &'a mut Endpoint,
    #[cfg_attr(not(feature = "bridge"), allow(dead_code))]
    pub(crate) registry: &'a Registry,
    pub(crate) pool: &'a Pool,
}

#[cfg(feature = "bridge")]
impl Host<'_> {
    pub(crate) fn lend(&mut self) -> Host<'_> {
        Host { endpoint: self.endpoint, registry: self.registry, pool: self.pool }
    }
}

/// The loop's side of an [`Application`]. It is public in name only, to seal that trait.
pub trait Driven<S> {
    /// Names a step in the warning about one that held the loop for too long.
    type Step: Display;

    /// Called once, before any connection is accepted.
    fn start(&mut self, host: Host<'_>, waker: Waker) -> std::io::Result<()>;

    /// One of the application's own descriptors is ready. The work belongs in `step`.
    fn handle_ready(&mut self, _event: &Event) {}

    /// Does one bounded piece of work. `None` if there is none. The endpoint's events come first.
    fn step(&mut self, host: Host<'_>, state: &mut S) -> Option<Self::Step>;

    /// Called after a turn's last step, for work that is cheaper in a batch. True if the next turn
    /// should come at once.
    fn end_turn(&mut self, _host: Host<'_>) -> bool {
        false
    }

    /// Called when a timer is due, for an application whose `step` does not fire its own. What had
    /// arrived by `horizon` has been read.
    fn handle_timeout(&mut self, _endpoint: &mut Endpoint, _horizon: Time) {}

    /// Whether a step may run its user's code, so that a slow one is something they can mend.
    fn has_handlers(&self) -> bool {
        true
    }

    /// Whether this process is a child that the application will reap itself.
    fn awaits_process(&self, _pid: u32) -> bool {
        false
    }

    /// When a timer of its own is next due.
    fn next_deadline(&self) -> Option<Time>;

    /// Whether the loop may end, now that the server has stopped. With `is_overdue`, the drain
    /// timeout has passed or a stop at once was asked for, so whatever can be abandoned should be.
    fn is_settled(&mut self, is_overdue: bool) -> bool;
}

/// An [`Application`] that has an [`App`] in it. It is public in name only, like [`Driven`].
pub trait HasApp: Application {
    fn app(&mut self) -> &mut App<Self::State>;
}

impl<S: 'static> HasApp for App<S> {
    fn app(&mut self) -> &mut Self {
        self
    }
}

impl<S: 'static> Application for App<S> {
    type State = S;
}

impl<S: 'static> Driven<S> for App<S> {
    type Step = Step;

    fn start(&mut self, _: Host<'_>, waker: Waker) -> std::io::Result<()> {
        self.set_waker(waker);
        Ok(())
    }

    fn step(&mut self, host: Host<'_>, state: &mut S) -> Option<Step> {
        let step = App::step(self, host.endpoint, state);
        host.pool.run_jobs_of(self);
        step
    }

    fn next_deadline(&self) -> Option<Time> {
        App::next_deadline(self)
    }

    fn is_settled(&mut self, is_overdue: bool) -> bool {
        is_overdue || App::is_settled(self)
    }
}
