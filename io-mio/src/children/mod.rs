//! Runs a [`Bridge`](mcploop_core::Bridge) over real processes.

#[cfg_attr(not(unix), allow(dead_code))]
mod authenticator;
mod entry;
mod handle;
mod memory;
#[cfg(unix)]
pub(crate) mod orphans;
#[cfg(unix)]
mod process;
#[cfg(unix)]
mod running;
#[cfg(unix)]
mod servers;

use std::io;
use std::process::Command;
use std::task::Waker;

use mcploop_core::{Applicant, Authentication, BridgeConfig, Endpoint, Json, Time};

use self::authenticator::{Authenticator, Hook};
pub use self::entry::ServerEntry;
pub use self::handle::SupervisorHandle;
#[cfg(unix)]
use self::running::Running;
use crate::application::{Application, Driven, Host};

/// An [`Application`] that serves stdio servers: it starts, feeds and reaps the children of a
/// [`Bridge`](mcploop_core::Bridge). Unix only: elsewhere [`Runner::new`](crate::Runner::new) fails.
///
/// Each child gets a session and process group of its own, so no controlling terminal. It has default
/// signal dispositions, and the descriptor limit that this process had when the runner was made.
/// Exits are noticed through SIGCHLD, so the host must not reap children that it did not start. The
/// host's own are left alone, unless it calls [`Runner::reap_orphans`](crate::Runner::reap_orphans).
/// Dropping the runner kills what is left. So does, on Linux, the end of the thread that runs it.
///
/// ```no_run
/// use std::process::Command;
/// use mcploop_mio::{BridgeConfig, Config, Runner, Supervisor};
///
/// let supervisor = Supervisor::new([Command::new("my-mcp-server")], BridgeConfig::default());
/// let mut runner = Runner::new(supervisor, Config::default())?;
/// runner.listen("127.0.0.1:8000")?;
/// runner.stop_on_signals()?;
/// runner.run(&mut ())?;
/// # std::io::Result::Ok(())
/// ```
#[derive(Debug)]
pub struct Supervisor {
    commands: Vec<Command>,
    config: BridgeConfig,
    authenticator: Option<Hook>,
    handle: SupervisorHandle,
    /// By mount, until the start.
    remembered: Vec<(usize, Json)>,
    running: Option<Running>,
}

impl Supervisor {
    /// Takes one command for each of [`Config::mounts`](mcploop_core::Config::mounts), in order.
    /// Their standard streams are replaced by pipes.
    pub fn new(commands: impl IntoIterator<Item = Command>, config: BridgeConfig) -> Self {
        Self {
            commands: commands.into_iter().collect(),
            config,
            authenticator: None,
            handle: SupervisorHandle::new(),
            remembered: Vec::new(),
            running: None,
        }
    }

    /// Decides on the credential of every HTTP request, before its body is read, as
    /// [`App::authenticator`](crate::App::authenticator) does. It sets [`Authentication::Host`].
    ///
    /// The hook runs on the loop, so for a check that waits, send the applicant to another thread.
    /// While [`Limits::calls`](crate::Limits) applicants are undecided, further requests get 503.
    #[must_use]
    pub fn authenticator(self, hook: impl Fn(Applicant) + Send + Sync + 'static) -> Self {
        Self { authenticator: Some(Hook(Box::new(hook))), ..self }
    }

    /// A handle with which to add, change and remove servers while this one runs.
    pub fn handle(&self) -> SupervisorHandle {
        self.handle.clone()
    }
}

impl Application for Supervisor {
    type State = ();
}

impl Driven<()> for Supervisor {
    type Step = &'static str;

    fn start(&mut self, host: Host<'_>, waker: Waker) -> io::Result<()> {
        let (commands, mounts) = (self.commands.len(), host.endpoint.config().mounts.len());
        if commands != mounts {
            let message = format!("{mounts} mounts need as many commands, not {commands}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let commands = std::mem::take(&mut self.commands);
        if self.authenticator.is_some() {
            host.endpoint.set_authentication(Authentication::Host);
        }
        self.handle.set_waker(waker.clone());
        let authenticator = Authenticator::new(self.authenticator.take(), waker);
        let Host { endpoint, registry, pool } = host;
        let host = Host { endpoint, registry, pool };
        let mut running = Running::start(host, commands, self.config.clone(), authenticator)?;
        for (mount, said) in std::mem::take(&mut self.remembered) {
            if !running.bridge.remember(endpoint, mount, &said) {
                let server = self.config.names.get(mount).map_or("", String::as_str);
                log::warn!(server; "what the server said before cannot be read; it is asked again");
            }
        }
        self.running = Some(running);
        Ok(())
    }

    fn handle_ready(&mut self, event: &mio::event::Event) {
        if let Some(running) = &mut self.running {
            running.handle_ready(event);
        }
    }

    fn step(&mut self, host: Host<'_>, (): &mut ()) -> Option<&'static str> {
        let running = self.running.as_mut()?;
        // The events that are waiting are of the servers as they were.
        if !host.endpoint.has_events()
            && let Some(servers) = self.handle.take_newest()
        {
            running.set_servers(host.endpoint, servers);
            return Some("a reload");
        }
        running.step(host).then_some("the bridge")
    }

    fn end_turn(&mut self, host: Host<'_>) -> bool {
        self.running.as_mut().is_some_and(|running| running.end_turn(host))
    }

    fn handle_timeout(&mut self, endpoint: &mut Endpoint) {
        if let Some(running) = &mut self.running {
            running.bridge.handle_timeout(endpoint, endpoint.now());
        }
    }

    #[cfg(unix)]
    fn awaits_process(&self, pid: u32) -> bool {
        self.running.as_ref().is_some_and(|running| running.awaits_process(pid))
    }

    fn next_deadline(&self) -> Option<Time> {
        self.running.as_ref()?.bridge.next_deadline()
    }

    fn is_settled(&mut self, is_overdue: bool) -> bool {
        let is_over = is_overdue || self.running.as_ref().is_none_or(|it| it.bridge.is_finished());
        if is_over && let Some(running) = &mut self.running {
            running.kill_what_is_left();
        }
        is_over
    }
}

/// Child processes need process groups, and pipes that can be polled.
#[cfg(not(unix))]
#[derive(Debug)]
struct Running {
    bridge: mcploop_core::Bridge,
}

#[cfg(not(unix))]
impl Running {
    fn start(_: Host<'_>, _: Vec<Command>, _: BridgeConfig, _: Authenticator) -> io::Result<Self> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "child processes are served on Unix only"))
    }

    fn handle_ready(&mut self, _: &mio::event::Event) {}

    fn set_servers(&mut self, _: &mut Endpoint, _: Vec<ServerEntry>) {}

    fn remembered(&self) -> Vec<(&str, &Command, Json)> {
        Vec::new()
    }

    fn kill_what_is_left(&mut self) {}

    fn step(&mut self, _: Host<'_>) -> bool {
        false
    }

    fn end_turn(&mut self, _: Host<'_>) -> bool {
        false
    }
}
