//! Runs a [`Bridge`](mcploop_core::Bridge) over real processes and connections.

mod authenticator;
mod entry;
mod gateway;
mod handle;
mod memory;
mod process;
mod remotes;
mod running;
mod servers;
mod tokens;
mod with_app;

use std::io;
use std::process::Command;
use std::sync::Arc;
use std::task::Waker;

use mcploop_core::{
    Applicant, BridgeConfig, Endpoint, Event, GatewayConfig, Json, ServerSettings, Share, Time,
};

use self::authenticator::Authenticator;
pub use self::entry::ServerEntry;
use self::gateway::{Merging, Plan, invalid};
use self::handle::Reload;
pub use self::handle::SupervisorHandle;
#[cfg(unix)]
pub(crate) use self::process::orphans;
use self::running::Running;
pub use self::with_app::SupervisorWithApp;
use crate::application::{Application, Driven, Host};
use crate::outgoing::Outgoing;

const BRIDGE_STEP: &str = "the bridge";

/// An [`Application`] that serves stdio and remote servers: it starts, feeds and reaps the children
/// of a [`Bridge`](mcploop_core::Bridge), and makes its connections.
///
/// On Unix each child gets a session and process group of its own, so no controlling terminal. It has default
/// signal dispositions, and the descriptor limit that this process had when the runner was made.
/// Exits are noticed through SIGCHLD, so the host must not reap children that it did not start. The
/// host's own are left alone, unless it calls [`Runner::reap_orphans`](crate::Runner::reap_orphans).
/// Dropping the runner kills what is left. So does, on Linux, the end of the thread that runs it.
///
/// On Windows each child gets a job object and a console with no window, in place of its command's
/// creation flags. All in the job ends with the child, and with this process. As ever with `Command`,
/// a name with no extension means an `.exe`, so write `npx.cmd`.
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
    /// Until the start. They came as commands, whose names and settings are in `config`, or whole.
    commands: Vec<Command>,
    entries: Vec<ServerEntry>,
    config: BridgeConfig,
    authenticator: Authenticator,
    handle: SupervisorHandle,
    /// By path, until the start.
    remembered: Vec<(String, Json)>,
    /// Until the start.
    plan: Option<Plan>,
    gateway: Option<Box<dyn Merging>>,
    running: Option<Running>,
}

impl Supervisor {
    /// Takes one command for each of [`Config::mounts`](mcploop_core::Config::mounts), in order.
    /// Their standard streams are replaced by pipes.
    pub fn new(commands: impl IntoIterator<Item = Command>, config: BridgeConfig) -> Self {
        Self {
            commands: commands.into_iter().collect(),
            entries: Vec::new(),
            config,
            authenticator: Authenticator::new(),
            handle: SupervisorHandle::new(),
            remembered: Vec::new(),
            plan: None,
            gateway: None,
            running: None,
        }
    }

    /// Like [`new`](Self::new), for servers of which some may be [remote](ServerEntry::remote).
    ///
    /// [`Runner::new`](crate::Runner::new) fails unless their paths are
    /// [`Config::mounts`](mcploop_core::Config::mounts), in order, and if one fails
    /// [`Outgoing::check`]. Each has its own name and settings, so it also fails if `config` has
    /// `names`, `servers` or `shared`.
    ///
    /// ```no_run
    /// use std::process::Command;
    /// use mcploop_mio::{BridgeConfig, Config, RemoteServer, Runner, ServerEntry, Supervisor};
    ///
    /// let tickets = RemoteServer::new("https://tickets.example.com/mcp")?
    ///     .header("Authorization", &std::env::var("TICKETS")?)?;
    /// let servers = [
    ///     ServerEntry::new("git", "/servers/git", Command::new("mcp-server-git")),
    ///     ServerEntry::remote("tickets", "/servers/tickets", tickets),
    /// ];
    /// let mut config = Config::default();
    /// config.mounts = servers.iter().map(|server| server.path().into()).collect();
    /// let runner = Runner::new(Supervisor::with_servers(servers, BridgeConfig::default()), config)?;
    /// # Ok::<(), mcploop_mio::Error>(())
    /// ```
    pub fn with_servers(
        servers: impl IntoIterator<Item = ServerEntry>,
        config: BridgeConfig,
    ) -> Self {
        Self { entries: servers.into_iter().collect(), ..Self::new([], config) }
    }

    /// Reaches remote servers in this way, in place of [`Outgoing::from_env`].
    #[must_use]
    pub fn outgoing(self, outgoing: Outgoing) -> Self {
        self.handle.set_outgoing(Arc::new(outgoing));
        self
    }

    /// Decides on the credential of every HTTP request, before its body is read, as
    /// [`App::authenticator`](crate::App::authenticator) does. It sets
    /// [`Authentication::Host`](crate::Authentication::Host).
    ///
    /// The hook runs on the loop, so for a check that waits, send the applicant to another thread.
    /// While [`Limits::calls`](crate::Limits) applicants are undecided, further requests get 503.
    #[must_use]
    pub fn authenticator(mut self, hook: impl Fn(Applicant) + Send + Sync + 'static) -> Self {
        self.authenticator.set_hook(hook);
        self
    }

    /// Also serves all servers as one, at `/mcp` and `/sse`, and holds each principal to its rights
    /// on every route. See [`Gateway`](mcploop_core::Gateway).
    ///
    /// A server that `config` does not list comes after those that it does, with all of its tools.
    /// It goes by its name in [`BridgeConfig::names`], or else by the last part of its path.
    ///
    /// [`Runner::new`](crate::Runner::new) fails if a server has the empty path, which is the
    /// gateway's, if two have one name, or if `config` names a path that no server has.
    ///
    /// ```no_run
    /// use std::process::Command;
    /// use mcploop_mio::{BridgeConfig, Config, GatewayConfig, Runner, Supervisor};
    ///
    /// let mut config = Config::default();
    /// config.mounts = vec!["/servers/git".into(), "/servers/time".into()];
    /// let commands = ["mcp-server-git", "mcp-server-time"].map(Command::new);
    /// let supervisor = Supervisor::new(commands, BridgeConfig::default());
    /// // Its tools are `git__git_log`, `time__convert_time` and so on.
    /// let mut runner = Runner::new(supervisor.gateway(GatewayConfig::default()), config)?;
    /// # std::io::Result::Ok(())
    /// ```
    #[must_use]
    pub fn gateway(self, config: GatewayConfig) -> Self {
        Self { plan: Some(Plan::new(config)), ..self }
    }

    /// A handle with which to add, change and remove servers while this one runs.
    pub fn handle(&self) -> SupervisorHandle {
        self.handle.clone()
    }

    /// The servers to start with, one for each of `paths`. Afterwards `config` agrees with them.
    fn take_entries(&mut self, paths: &[String]) -> io::Result<Vec<ServerEntry>> {
        if self.config.remotes.iter().any(Option::is_some) {
            return Err(invalid("a supervisor takes a remote server as a `ServerEntry`".into()));
        }
        if self.entries.is_empty() {
            return self.entries_of_commands(paths);
        }
        let (entries, config) = (std::mem::take(&mut self.entries), &mut self.config);
        if !entries.iter().map(ServerEntry::path).eq(paths) {
            return Err(invalid(format!("the servers' paths are not the mounts, {paths:?}")));
        }
        if !config.names.is_empty() || !config.servers.is_empty() || config.shared {
            let message = "each `ServerEntry` has its own name and settings: leave `names`, \
                           `servers` and `shared` out of the `BridgeConfig`";
            return Err(invalid(message.into()));
        }
        config.names = entries.iter().map(|it| it.name.clone()).collect();
        config.servers = entries.iter().map(|it| it.settings.clone()).collect();
        config.remotes = entries.iter().map(ServerEntry::bridged_server).collect();
        Ok(entries)
    }

    fn entries_of_commands(&mut self, paths: &[String]) -> io::Result<Vec<ServerEntry>> {
        let (commands, mounts, config) = (self.commands.len(), paths.len(), &mut self.config);
        if commands != mounts {
            return Err(invalid(format!("{mounts} mounts need as many commands, not {commands}")));
        }
        if let Some(plan) = &self.plan {
            plan.name_the_rest(&mut config.names, paths);
        }
        let mut unlisted = ServerSettings::default();
        if config.shared {
            unlisted.share = Share::Principal;
        }
        let entry = |(mount, (command, path))| {
            ServerEntry::new(config.names.get(mount).unwrap_or(path), path, command)
                .settings(config.servers.get(mount).unwrap_or(&unlisted).clone())
        };
        Ok(self.commands.drain(..).zip(paths).enumerate().map(entry).collect())
    }

    /// Passes on one of the endpoint's events. Returns it if it is for neither gateway nor bridge.
    fn route(&mut self, endpoint: &mut Endpoint, event: Event) -> Option<Event> {
        let bridge = &mut self.running.as_mut()?.bridge;
        match (event, &mut self.gateway) {
            (Event::Authenticate(credential), _) => self.authenticator.ask(endpoint, credential),
            (event, Some(gateway)) => return gateway.handle_event(endpoint, bridge, event),
            (event, None) => bridge.handle_event(endpoint, event),
        }
        None
    }

    /// Applies the newest list of servers. False if there was none. The endpoint must have no
    /// events, since those would be of the servers as they were.
    fn reload(&mut self, endpoint: &mut Endpoint) -> bool {
        let Some(Reload { servers, plan }) = self.handle.take_newest() else { return false };
        if let Some(running) = &mut self.running
            && !endpoint.is_draining()
        {
            running.set_servers(endpoint, servers, self.handle.outgoing());
            if let Some(plan) = plan {
                plan.apply(&mut self.gateway, endpoint);
            }
        }
        true
    }
}

impl Application for Supervisor {
    type State = ();
}

impl Driven<()> for Supervisor {
    type Step = &'static str;

    fn start(&mut self, mut host: Host<'_>, waker: Waker) -> io::Result<()> {
        let entries = self.take_entries(&host.endpoint.config().mounts)?;
        let plan = self.handle.start(waker.clone(), self.plan.take(), &entries)?;
        self.authenticator.start(host.endpoint, waker.clone());
        let (config, outgoing) = (self.config.clone(), self.handle.outgoing());
        let mut running = Running::start(host.lend(), entries, config, outgoing, waker)?;
        // First, since the bridge keeps what any server has said only if there are merged clients.
        if let Some(plan) = plan {
            plan.apply(&mut self.gateway, host.endpoint);
        }
        for (path, said) in std::mem::take(&mut self.remembered) {
            let mounts = &host.endpoint.config().mounts;
            let Some(mount) = mounts.iter().position(|it| *it == path) else { continue };
            if !running.bridge.remember(host.endpoint, mount, &said) {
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

    fn step(&mut self, mut host: Host<'_>, (): &mut ()) -> Option<&'static str> {
        if let Some(event) = host.endpoint.poll_event() {
            self.route(host.endpoint, event);
            return Some(BRIDGE_STEP);
        }
        if self.reload(host.endpoint) {
            return Some("a reload");
        }
        let has_worked =
            self.running.as_mut()?.step(host.lend()) || self.authenticator.deliver(host.endpoint);
        has_worked.then_some(BRIDGE_STEP)
    }

    fn has_handlers(&self) -> bool {
        self.authenticator.has_hook()
    }

    fn end_turn(&mut self, host: Host<'_>) -> bool {
        self.running.as_mut().is_some_and(|running| running.end_turn(host))
    }

    fn handle_timeout(&mut self, endpoint: &mut Endpoint, horizon: Time) {
        if let Some(running) = &mut self.running {
            running.handle_timeout(endpoint, horizon);
        }
        if let Some(gateway) = &mut self.gateway {
            gateway.handle_timeout(endpoint);
        }
    }

    fn awaits_process(&self, pid: u32) -> bool {
        self.running.as_ref().is_some_and(|running| running.awaits_process(pid))
    }

    fn next_deadline(&self) -> Option<Time> {
        let gateway = self.gateway.as_ref().and_then(|gateway| gateway.next_deadline());
        self.running.as_ref()?.next_deadline().into_iter().chain(gateway).min()
    }

    fn is_settled(&mut self, is_overdue: bool) -> bool {
        let is_over = is_overdue || self.running.as_ref().is_none_or(|it| it.bridge.is_finished());
        if is_over && let Some(running) = &mut self.running {
            running.kill_what_is_left();
        }
        is_over
    }
}
