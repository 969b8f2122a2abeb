//! A graceful stop, of the app and of the HTTP server around it.

use std::io;
use std::pin::pin;
use std::time::Duration;

use mcploop_core::Limits;
use tokio::time::{sleep, timeout};

use crate::McpService;

/// How long clean-ups may take beyond the drain timeout, since sessions may only close at its end.
const CLEAN_UP_GRACE: Duration = Duration::from_secs(2);
/// How long the HTTP server has for the last responses, once the time for a stop is up.
const LAST_FLUSH: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    #[default]
    Serving,
    Draining,
    Forced,
}

pub(crate) fn longest_stop(limits: &Limits) -> Duration {
    limits.drain_timeout.saturating_add(CLEAN_UP_GRACE)
}

/// # Stopping
///
/// An HTTP server that stops gracefully waits for every response, and an event stream never ends
/// by itself. So the app stops first: give the server [`stop_on`](Self::stop_on) or
/// [`stop_on_signals`](Self::stop_on_signals) as its signal, and await it through
/// [`serve`](Self::serve).
impl<S: 'static> McpService<S> {
    /// Begins to stop. New calls are refused, listening streams end, running calls have
    /// [`Limits::drain_timeout`] to finish, and each session is closed once.
    pub fn shut_down(&self) {
        self.0.control.enter(Phase::Draining);
    }

    /// Stops without waiting for calls or clean-ups.
    pub fn shut_down_now(&self) {
        self.0.control.enter(Phase::Forced);
    }

    /// Completes when the app has stopped, for whatever cause, and its state is dropped. From then
    /// on every request gets 503.
    pub async fn stopped(&self) {
        self.0.inbox.closed().await;
    }

    /// Once the app has [`stopped`](Self::stopped): the sessions that it saved, if its endpoint was
    /// [told to](mcploop_core::Endpoint::save_sessions_at_stop) through [`run`](Self::run).
    pub fn take_saved_sessions(&self) -> Option<Vec<u8>> {
        self.0.control.saved.lock().ok()?.take()
    }

    /// Waits for `signal`, stops the app, and completes when that is done. It is made for axum's
    /// `with_graceful_shutdown`: the server listens until then, since the client of a running call
    /// may have to answer a question, or resume.
    pub fn stop_on<F: Future>(&self, signal: F) -> impl Future<Output = ()> + use<S, F> {
        let service = self.clone();
        async move {
            tokio::select! {
                _ = signal => service.shut_down(),
                () = service.stopped() => {}
            }
            service.stopped().await;
        }
    }

    /// [`stop_on`](Self::stop_on) SIGINT or SIGTERM, and at once on a second. On Windows, Ctrl-C.
    pub fn stop_on_signals(&self) -> io::Result<impl Future<Output = ()> + Send + use<S>> {
        let (service, mut signals) = (self.clone(), Signals::new()?);
        // A task, so that a second signal also cuts short the server's wait for its connections.
        let control = service.0.control.clone();
        tokio::spawn(async move {
            for phase in [Phase::Draining, Phase::Forced] {
                signals.next().await;
                control.enter(phase);
            }
        });
        Ok(async move { service.stopped().await })
    }

    /// Runs an HTTP server until both it and the app have stopped.
    ///
    /// One client that neither reads nor leaves would hold up the server's graceful stop for ever.
    /// So this returns 2.5 s after [`Limits::drain_timeout`] at the latest, counted from the start
    /// of the stop. Connections that are left end with the runtime.
    pub async fn serve<E>(&self, server: impl IntoFuture<Output = Result<(), E>>) -> Result<(), E> {
        let mut overdue = pin!(self.overdue());
        let served = tokio::select! {
            served = server.into_future() => served,
            () = &mut overdue => {
                log::warn!(target: "mcploop", "the time for a stop is up, with connections left open");
                return Ok(());
            }
        };
        self.shut_down();
        tokio::select! {
            () = self.stopped() => {}
            () = overdue => {}
        }
        served
    }

    /// It keeps its own time, since a handler may be holding the loop.
    async fn overdue(&self) {
        tokio::select! {
            () = self.reached(Phase::Draining) => {}
            () = self.stopped() => {}
        }
        let _ = timeout(longest_stop(&self.0.limits), self.reached(Phase::Forced)).await;
        sleep(LAST_FLUSH).await;
    }

    async fn reached(&self, wanted: Phase) {
        let _ = self.0.control.phase.subscribe().wait_for(|&phase| phase >= wanted).await;
    }
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
