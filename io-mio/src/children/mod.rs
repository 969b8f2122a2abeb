//! Runs a [`Bridge`](mcploop_core::Bridge) over real processes.

#[cfg(unix)]
mod process;
#[cfg(unix)]
mod running;

use std::io;
use std::process::Command;
use std::task::Waker;

use mcploop_core::{BridgeConfig, Time};

#[cfg(unix)]
use self::running::Running;
use crate::application::{Application, Driven, Host};

/// An [`Application`] that serves stdio servers: it starts, feeds and reaps the children of a
/// [`Bridge`](mcploop_core::Bridge). Unix only: elsewhere [`Runner::new`](crate::Runner::new) fails.
///
/// Each child gets a process group of its own, default signal dispositions, and the descriptor
/// limit that this process had when the runner was made. Exits are noticed through SIGCHLD, so the
/// host must not reap children that it did not start. Dropping the runner kills what is left. So
/// does, on Linux, the end of the thread that runs it.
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
    running: Option<Running>,
}

impl Supervisor {
    /// Takes one command for each of [`Config::mounts`](mcploop_core::Config::mounts), in order.
    /// Their standard streams are replaced by pipes.
    pub fn new(commands: impl IntoIterator<Item = Command>, config: BridgeConfig) -> Self {
        Self { commands: commands.into_iter().collect(), config, running: None }
    }
}

impl Application for Supervisor {
    type State = ();
}

impl Driven<()> for Supervisor {
    type Step = &'static str;

    fn start(&mut self, host: Host<'_>, _: Waker) -> io::Result<()> {
        let (commands, mounts) = (self.commands.len(), host.endpoint.config().mounts.len());
        if commands != mounts {
            let message = format!("{mounts} mounts need as many commands, not {commands}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let commands = std::mem::take(&mut self.commands);
        self.running = Some(Running::start(host, commands, self.config.clone())?);
        Ok(())
    }

    fn handle_ready(&mut self, event: &mio::event::Event) {
        if let Some(running) = &mut self.running {
            running.handle_ready(event);
        }
    }

    fn step(&mut self, host: Host<'_>, (): &mut ()) -> Option<&'static str> {
        self.running.as_mut()?.step(host).then_some("the bridge")
    }

    fn end_turn(&mut self, host: Host<'_>) -> bool {
        self.running.as_mut().is_some_and(|running| running.end_turn(host))
    }

    fn next_deadline(&self) -> Option<Time> {
        self.running.as_ref()?.bridge.next_deadline()
    }

    fn is_settled(&mut self, is_overdue: bool) -> bool {
        let is_over = is_overdue || self.running.as_ref().is_none_or(|it| it.bridge.is_finished());
        if is_over {
            self.running = None;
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
    fn start(_: Host<'_>, _: Vec<Command>, _: BridgeConfig) -> io::Result<Self> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "child processes are served on Unix only"))
    }

    fn handle_ready(&mut self, _: &mio::event::Event) {}

    fn step(&mut self, _: Host<'_>) -> bool {
        false
    }

    fn end_turn(&mut self, _: Host<'_>) -> bool {
        false
    }
}
