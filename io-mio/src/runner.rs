//! The loop, as its user sets it up and runs it.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;
use std::{fmt, io};

use mcploop_core::{Config, Endpoint, Scope, Server, Time};
use mio::{Events, Poll, Token};

use crate::application::{Application, FIRST_APPLICATION_TOKEN, HasApp, Host};
use crate::clock::{Clock, wall_time};
use crate::handle::{Handle, LoopControl};
use crate::horizon::Horizon;
use crate::listener::Listener;
use crate::logging;
use crate::pool::Pool;
use crate::signals::{Signal, Signals};
use crate::sockets::{OPEN_LINES, Sockets};
use crate::transport::{Encryption, Transport};

// Tokens below the listeners' are connections.
pub(crate) const FIRST_LISTENER_TOKEN: usize = usize::MAX / 16;
pub(crate) const WAKER_TOKEN: Token = Token(FIRST_APPLICATION_TOKEN - 1);
pub(crate) const SIGNALS_TOKEN: Token = Token(FIRST_APPLICATION_TOKEN - 2);
pub(crate) const STDERR_TOKEN: Token = Token(FIRST_APPLICATION_TOKEN - 3);

type Reload = Box<dyn FnMut(&mut Endpoint)>;

/// Runs an [`Application`] on the calling thread.
///
/// Add listeners, then either give it the thread with [`run`](Self::run), or call
/// [`step`](Self::step) from a loop of your own. It logs through the `log` crate.
///
/// ```no_run
/// use mcploop_mio::{App, Config, Runner};
///
/// let mut config = Config::default();
/// config.allowed_hosts.push("mcp.example".into());
/// let mut runner = Runner::new(App::new("counter", "1.0.0"), config)?;
/// runner.listen("127.0.0.1:8000")?;
/// runner.stop_on_signals()?;
/// runner.run(&mut 0_u64)?;
/// # std::io::Result::Ok(())
/// ```
pub struct Runner<A> {
    pub(crate) application: A,
    pub(crate) server: Server,
    pub(crate) poll: Poll,
    pub(crate) events: Events,
    pub(crate) clock: Clock,
    pub(crate) horizon: Horizon,
    pub(crate) sockets: Sockets,
    pub(crate) listeners: Vec<Listener>,
    /// Set while the process is out of descriptors.
    pub(crate) accept_again_at: Option<Time>,
    pub(crate) pool: Pool,
    pub(crate) control: Arc<LoopControl>,
    pub(crate) waker: Waker,
    pub(crate) signals: Signals,
    pub(crate) reload: Option<Reload>,
    pub(crate) audit: Option<Box<dyn logging::Audit>>,
    /// Only ever set once `reap_orphans` has been called.
    #[cfg_attr(not(all(unix, feature = "bridge")), allow(dead_code))]
    pub(crate) may_have_zombies: bool,
    /// The loop is waiting for stderr to take more.
    pub(crate) is_watching_stderr: bool,
    /// Work is left over, or was handed in between turns.
    pub(crate) is_busy: bool,
    /// A stop gives running calls their time.
    pub(crate) drains: bool,
    /// Once a stop has begun: when to stop waiting for the application.
    pub(crate) give_up_at: Option<Time>,
    pub(crate) is_finished: bool,
}

impl<A: Application> Runner<A> {
    /// Makes a runner with nothing to listen on yet.
    pub fn new(mut application: A, config: Config) -> io::Result<Self> {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed)
            .map_err(|error| io::Error::other(format!("no randomness: {error}")))?;
        let (poll, clock, pool) = (Poll::new()?, Clock::new(), Pool::default());
        let control = LoopControl::new(poll.registry(), WAKER_TOKEN)?;
        let mut server = Server::new(config, seed);
        server.endpoint_mut().set_clocks(clock.now(), wall_time());
        server.endpoint_mut().hold_timers(Time::ZERO);
        logging::follow_log_level(server.endpoint_mut());
        let host = Host { endpoint: server.endpoint_mut(), registry: poll.registry(), pool: &pool };
        let waker = Waker::from(control.clone());
        application.start(host, waker.clone())?;
        Ok(Self {
            application,
            server,
            poll,
            events: Events::with_capacity(1024),
            clock,
            horizon: Horizon::default(),
            sockets: Sockets::new(),
            listeners: Vec::new(),
            accept_again_at: None,
            pool,
            control,
            signals: Signals::new(&waker),
            waker,
            reload: None,
            audit: None,
            may_have_zombies: false,
            is_watching_stderr: false,
            is_busy: true,
            drains: true,
            give_up_at: None,
            is_finished: false,
        })
    }

    /// Serves HTTP on a TCP address, and returns the address that was bound.
    ///
    /// Of several addresses it takes the first that works. If that is a loopback address, and the
    /// other IP version's is among them, as with `localhost`, it serves both where both exist. If
    /// another program has the port there, a warning is logged.
    pub fn listen(&mut self, address: impl ToSocketAddrs) -> io::Result<SocketAddr> {
        self.listen_tcp(&address.to_socket_addrs()?.collect::<Vec<_>>(), None)
    }

    /// Like [`listen`](Self::listen), and serves HTTPS: TLS 1.2 and 1.3. It needs the feature `tls`.
    ///
    /// A connection counts against [`Limits`](crate::Limits) from its first moment, so its handshake
    /// and its first request's head share one `head_timeout`.
    ///
    /// ```no_run
    /// use mcploop_mio::{App, Config, Runner, TlsIdentity};
    ///
    /// let identity = TlsIdentity::from_files("fullchain.pem", "privkey.pem")?;
    /// let mut runner = Runner::new(App::new("hello", "1.0.0"), Config::default())?;
    /// runner.listen_tls("localhost:8443", &identity)?;
    /// runner.run(&mut ())?;
    /// # std::io::Result::Ok(())
    /// ```
    #[cfg(feature = "tls")]
    pub fn listen_tls(
        &mut self,
        address: impl ToSocketAddrs,
        identity: &crate::TlsIdentity,
    ) -> io::Result<SocketAddr> {
        let encryption = crate::tls::encryption(identity.clone());
        self.listen_tcp(&address.to_socket_addrs()?.collect::<Vec<_>>(), Some(encryption))
    }

    /// Serves a Unix socket: HTTP, or lines of JSON as over stdio. The file is removed at a stop or
    /// on drop, and one that a dead server left behind is replaced.
    #[cfg(unix)]
    pub fn listen_unix(
        &mut self,
        path: impl AsRef<std::path::Path>,
        wire: crate::Wire,
    ) -> io::Result<()> {
        let open = if wire == crate::Wire::Lines { OPEN_LINES } else { crate::sockets::OPEN_HTTP };
        self.add_listener(Listener::unix(path.as_ref(), open)?)
    }

    /// Serves one client on stdin and stdout, and stops when that is over. Nothing else may write
    /// to stdout.
    pub fn attach_stdio(&mut self) -> io::Result<()> {
        self.is_busy = true;
        let (now, stdio) = (self.clock.now(), Transport::stdio(self.waker.clone())?);
        self.sockets.add(&mut self.server, self.poll.registry(), now, stdio, OPEN_LINES)
    }

    /// Stops gracefully on SIGINT or SIGTERM, and at once on a second one. On Windows those are
    /// Ctrl-C, Ctrl-Break and the closing of the console.
    pub fn stop_on_signals(&mut self) -> io::Result<()> {
        self.signals.watch(Signal::Stop, self.poll.registry())
    }

    /// Has a stop cancel the running calls at once, and wait only for clean-ups. That suits a
    /// client on stdio, which signals when it has stopped waiting. The end of stdin still gives
    /// calls [`Limits::drain_timeout`](crate::Limits).
    pub fn stop_without_draining(&mut self) {
        self.drains = false;
    }

    /// Calls `reload` on each SIGHUP, to set new tokens, say. On Windows, which has none,
    /// [`request_reload`](crate::request_reload) does the same.
    ///
    /// It runs on the loop. So read a file on another thread, and apply what it says through
    /// [`Handle::run_on_loop`].
    pub fn reload_on_hangup(
        &mut self,
        reload: impl FnMut(&mut Endpoint) + 'static,
    ) -> io::Result<()> {
        self.reload = Some(Box::new(reload));
        self.signals.watch(Signal::Hangup, self.poll.registry())
    }

    /// Reaps every child of this process that ends, but for a `Supervisor`'s own. PID 1 of a
    /// container must, since orphans become its children. It has no effect on systems other than
    /// Unix.
    ///
    /// It is for a program that starts no process itself: `Child::wait` would find its child gone.
    #[cfg(feature = "bridge")]
    pub fn reap_orphans(&mut self) -> io::Result<()> {
        self.may_have_zombies = true;
        self.signals.watch(Signal::ChildEnded, self.poll.registry())
    }

    /// A handle with which another thread can stop this runner, or reach its endpoint.
    pub fn handle(&self) -> Handle {
        Handle(self.control.clone())
    }

    /// The endpoint: to set authentication and keys, read its usage, or publish a change.
    pub fn endpoint(&mut self) -> &mut Endpoint {
        self.is_busy = true;
        self.server.endpoint_mut().set_clocks(self.clock.now(), wall_time());
        self.server.endpoint_mut()
    }

    /// Serves until a stop is complete, which closes the listeners. Handlers on the loop borrow `state`.
    pub fn run(&mut self, state: &mut A::State) -> io::Result<()> {
        self.run_and_tidy(state, || None)
    }

    /// The same, for the command's allocator. `tidy` runs before each turn, and says how soon it must
    /// run again.
    #[doc(hidden)]
    pub fn run_and_tidy(
        &mut self,
        state: &mut A::State,
        tidy: fn() -> Option<Duration>,
    ) -> io::Result<()> {
        loop {
            let wait = tidy().into_iter().chain(self.timeout()).min();
            if !self.turn(state, wait, Duration::MAX)? {
                return Ok(());
            }
        }
    }

    /// Does the work that is ready, and never waits. It starts nothing new once `budget` is spent,
    /// and the rest is kept for the next step. False once a stop is complete.
    pub fn step(&mut self, state: &mut A::State, budget: Duration) -> io::Result<bool> {
        let end = self.clock.now() + budget;
        while self.turn(state, Some(Duration::ZERO), end.since(self.clock.now()))? {
            if !self.has_work() || self.clock.now() >= end {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// How long until a [`step`](Self::step) is due, if nothing arrives. `None` for no limit.
    ///
    /// On Unix the runner is also a descriptor, which is readable when something has arrived. With
    /// the two, another event loop can wait on it.
    pub fn timeout(&self) -> Option<Duration> {
        if self.has_work() {
            return Some(Duration::ZERO);
        }
        let give_up_at = self.give_up_at.filter(|&at| at > self.server.endpoint().now());
        let deadlines = [self.next_timer(), self.accept_again_at, give_up_at];
        deadlines.into_iter().flatten().min().map(|deadline| deadline.since(self.clock.now()))
    }

    pub(crate) fn next_timer(&self) -> Option<Time> {
        [self.server.next_deadline(), self.application.next_deadline()].into_iter().flatten().min()
    }

    pub(crate) fn has_work(&self) -> bool {
        let can_accept = self.accept_again_at.is_none()
            && self.listeners.iter().any(|listener| listener.is_ready);
        self.is_busy || self.sockets.has_work() || can_accept
    }

    fn listen_tcp(
        &mut self,
        addresses: &[SocketAddr],
        encryption: Option<Encryption>,
    ) -> io::Result<SocketAddr> {
        let (first, second, address) = Listener::tcp(addresses)?;
        for mut listener in std::iter::once(first).chain(second) {
            listener.encryption = encryption.clone();
            self.add_listener(listener)?;
        }
        Ok(address)
    }

    fn add_listener(&mut self, mut listener: Listener) -> io::Result<()> {
        let token = Token(FIRST_LISTENER_TOKEN + self.listeners.len());
        listener.register(self.poll.registry(), token)?;
        self.listeners.push(listener);
        Ok(())
    }
}

impl<S: 'static, A: HasApp<State = S>> Runner<A> {
    /// Lets the host change the app's lists or publish a change, between steps.
    pub fn scope<'a>(&'a mut self, state: &'a mut S) -> Scope<'a, S> {
        self.endpoint();
        self.application.app().scope(self.server.endpoint_mut(), state)
    }
}

#[cfg(unix)]
impl<A> std::os::fd::AsFd for Runner<A> {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.poll.registry().as_fd()
    }
}

impl<A> fmt::Debug for Runner<A> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Runner").field("listeners", &self.listeners).finish_non_exhaustive()
    }
}
