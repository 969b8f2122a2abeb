//! A host for a server, a bridge and perhaps a gateway, with no OS under it.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use mcploop_core::{
    App, Authentication, Bridge, BridgeConfig, ChildId, ChildIo, Config, ConnectionId, Endpoint,
    Event, Gateway, GatewayConfig, Io, Json, Level, Server, Time, Token, Wire,
};
use mcploop_tests::fake_child::{Era, FakeChild};
use mcploop_tests::request::Request;
use mcploop_tests::response::{Response, ResponseReader};
use serde_json::Value;

/// What a child does with a method, in place of the right thing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quirk {
    Ignores,
    Dies,
    /// It reads nothing more.
    Hangs,
    TakesMs(u64),
}

/// The lines that a child writes for a message, or `None` to leave that message to its fake.
pub type Habit = fn(&mut Process, &Value) -> Option<Vec<String>>;

/// What sets one mount's server apart from the others.
#[derive(Clone)]
pub struct Program {
    pub era: Era,
    pub quirks: Vec<(&'static str, Quirk)>,
    pub start_ms: u64,
    /// Only a habit gives it a meaning.
    pub script: Rc<Value>,
}

pub struct Setup {
    pub config: Config,
    pub bridge: BridgeConfig,
    pub quirks: Vec<(&'static str, Quirk)>,
    pub habit: Habit,
    /// How long each process takes before it reads anything.
    pub start_ms: u64,
    /// Mounts whose command cannot be started.
    pub broken: Vec<usize>,
    /// Lets in `alice`, `bob` and `carol`, whose tokens are their names.
    pub has_users: bool,
    pub log_level: Level,
    /// Which release of the server each new process runs. Only a habit gives it a meaning.
    pub release: u32,
    /// What the process before this one has left.
    pub legacy: Option<Legacy>,
    /// By mount. A program's era and start take the place of the rig's.
    pub programs: BTreeMap<usize, Program>,
    pub gateway: Option<GatewayConfig>,
    /// The gateway's local server.
    pub app: Option<App>,
}

/// The saved sessions, and what each mount's server had said.
pub struct Legacy {
    pub sessions: Vec<u8>,
    pub said: Vec<Option<Json>>,
}

pub struct Process {
    id: ChildId,
    pub number: usize,
    pub mount: usize,
    pub release: u32,
    pub fake: FakeChild,
    pub script: Rc<Value>,
    /// Every line of its stdin.
    pub lines: Vec<String>,
    output: VecDeque<(Time, Vec<u8>)>,
    /// When it will begin to read, if it has yet to.
    up_at: Option<Time>,
    /// What was done to stop it, and at which millisecond.
    pub stops: Vec<(&'static str, u64)>,
    pub is_alive: bool,
    pub is_paused: bool,
    /// It does not read its stdin.
    pub is_deaf: bool,
    /// It ends only on SIGKILL.
    pub is_stubborn: bool,
    /// A descendant keeps its stdout open.
    pub has_descendant: bool,
}

struct Connection {
    id: ConnectionId,
    reader: ResponseReader,
    is_stalled: bool,
}

/// When dropped, it shuts down and checks that nothing is left.
pub struct Rig {
    pub server: Server,
    bridge: Bridge,
    gateway: Option<Gateway>,
    pub era: Era,
    pub setup: Setup,
    pub now: Time,
    connections: Vec<Connection>,
    /// In the order of their start. The first is the probe.
    pub processes: Vec<Process>,
    pub log: Vec<String>,
}

impl Rig {
    pub fn new(era: Era) -> Self {
        Self::with(era, |_| {})
    }

    pub fn with(era: Era, configure: impl FnOnce(&mut Setup)) -> Self {
        let (config, bridge) = Default::default();
        let mut setup = Setup {
            config,
            bridge,
            quirks: vec![],
            habit: |_, _| None,
            start_ms: 0,
            broken: vec![],
            has_users: false,
            log_level: Level::Debug,
            release: 1,
            legacy: None,
            programs: BTreeMap::new(),
            gateway: None,
            app: None,
        };
        configure(&mut setup);
        let seed = if setup.legacy.is_some() { 8 } else { 7 };
        let mut server = Server::new(setup.config.clone(), [seed; 32]);
        server.endpoint_mut().set_log_level(Some(setup.log_level));
        if setup.has_users {
            let tokens = ["alice", "bob", "carol"].map(|name| Token::new(name, name));
            server.endpoint_mut().set_authentication(Authentication::Tokens(tokens.into()));
        }
        let mut bridge = Bridge::new(setup.bridge.clone(), server.endpoint_mut());
        let gateway = setup.gateway.clone().map(|it| Gateway::new(it, server.endpoint_mut()));
        if let Some(Legacy { sessions, said }) = &setup.legacy {
            for (mount, said) in said.iter().enumerate() {
                assert!(said.iter().all(|it| bridge.remember(server.endpoint_mut(), mount, it)));
            }
            server.endpoint_mut().restore_sessions(Time::ZERO, sessions).unwrap();
        }
        let (connections, processes, log) = Default::default();
        let mut rig = Self {
            server,
            bridge,
            gateway,
            era,
            setup,
            now: Time::ZERO,
            connections,
            processes,
            log,
        };
        rig.run();
        rig
    }

    /// Does what a host does at a reload. The gateway gets the setup's config.
    pub fn change<T>(&mut self, act: impl FnOnce(&mut Bridge, &mut Endpoint) -> T) -> T {
        let outcome = act(&mut self.bridge, self.server.endpoint_mut());
        if let (Some(gateway), Some(config)) = (&mut self.gateway, &self.setup.gateway) {
            gateway.set_config(self.server.endpoint_mut(), config.clone());
        }
        self.run();
        self.check_invariants();
        outcome
    }

    /// Stops gracefully, and returns what a host would keep for the next start.
    pub fn stop(mut self) -> Legacy {
        self.server.endpoint_mut().save_sessions_at_stop();
        self.server.endpoint_mut().shut_down();
        self.run();
        self.advance(20_000);
        let mounts = 0..self.setup.config.mounts.len();
        let said = mounts.map(|mount| self.bridge.remembered(mount)).collect();
        Legacy { sessions: self.server.endpoint_mut().take_saved_sessions().unwrap(), said }
    }

    /// Sends a request on a new connection, and returns that connection's number.
    pub fn send(&mut self, request: &Request) -> usize {
        let id = self.server.open(self.now, Wire::Http);
        self.server.receive(self.now, id, &request.to_bytes());
        self.connections.push(Connection { id, reader: Default::default(), is_stalled: false });
        self.run();
        self.connections.len() - 1
    }

    /// Sends a request that must be answered with no time passing.
    #[track_caller]
    pub fn exchange(&mut self, request: &Request) -> Response {
        let connection = self.send(request);
        self.finished(connection)
    }

    /// As much of a connection's response as has come.
    pub fn response(&self, connection: usize) -> Option<&Response> {
        self.connections[connection].reader.current()
    }

    pub fn is_finished(&self, connection: usize) -> bool {
        self.response(connection).is_some_and(|response| response.complete)
    }

    #[track_caller]
    pub fn finished(&self, connection: usize) -> Response {
        assert!(self.is_finished(connection), "unfinished: {:?}", self.response(connection));
        self.response(connection).unwrap().clone()
    }

    pub fn messages(&self, connection: usize) -> Vec<Value> {
        self.response(connection).map(Response::messages).unwrap_or_default()
    }

    pub fn disconnect(&mut self, connection: usize) {
        self.server.close(self.now, self.connections[connection].id);
        self.run();
    }

    /// Lets go of all that a connection's client has read.
    pub fn forget(&mut self, connection: usize) {
        self.connections[connection].reader = Default::default();
    }

    /// Makes a client stop reading, or read again.
    pub fn stall(&mut self, connection: usize, is_stalled: bool) {
        self.connections[connection].is_stalled = is_stalled;
        self.flush(connection);
        self.run();
    }

    pub fn health(&mut self) -> u16 {
        self.exchange(&Request::new("GET", "/healthz")).status
    }

    /// The number of the process that was started last.
    pub fn newest(&self) -> usize {
        self.processes.len() - 1
    }

    pub fn alive(&self) -> usize {
        self.processes.iter().filter(|process| process.is_alive).count()
    }

    /// The messages with this method that a process has read. A response has the empty method.
    pub fn received(&self, process: usize, method: &str) -> Vec<Value> {
        let all =
            self.processes[process].lines.iter().map(|line| serde_json::from_str(line).unwrap());
        all.filter(|it: &Value| it["method"].as_str().unwrap_or_default() == method).collect()
    }

    /// Makes a process write a line.
    pub fn say(&mut self, process: usize, line: impl ToString) {
        self.write(process, (line.to_string() + "\n").as_bytes());
    }

    pub fn write(&mut self, process: usize, bytes: &[u8]) {
        self.processes[process].output.push_back((self.now, bytes.into()));
        self.run();
    }

    pub fn write_stderr(&mut self, process: usize, bytes: &[u8]) {
        self.bridge.receive_stderr(self.server.endpoint_mut(), self.processes[process].id, bytes);
        self.run();
    }

    pub fn crash(&mut self, process: usize) {
        self.exit(process, "exit code 1");
        self.run();
    }

    /// It walks every table, so it is too slow to follow each step of the larger tests.
    pub fn check_invariants(&self) {
        self.server.endpoint().check_invariants();
        self.bridge.check_invariants(self.server.endpoint());
        if let Some(gateway) = &self.gateway {
            gateway.check_invariants(self.server.endpoint());
        }
    }

    pub fn logged(&self, text: &str) -> usize {
        self.log.iter().filter(|line| line.contains(text)).count()
    }

    pub fn advance(&mut self, millis: u64) {
        let end = self.now + Duration::from_millis(millis);
        while self.now < end {
            let outputs = self.processes.iter().filter_map(|it| Some(it.output.front()?.0));
            let gateway = self.gateway.as_ref().and_then(Gateway::next_deadline);
            let timers = [self.server.next_deadline(), self.bridge.next_deadline(), gateway];
            let timers = timers.into_iter().chain(self.processes.iter().map(|it| it.up_at));
            let due = timers.flatten().chain(outputs.filter(|&at| at > self.now));
            self.now = due.min().map_or(end, |due| due.clamp(self.now, end));
            for number in 0..self.processes.len() {
                if self.processes[number].up_at.take_if(|at| *at <= self.now).is_some() {
                    self.processes[number].is_deaf = false;
                    self.feed(number);
                }
            }
            self.server.handle_timeout(self.now);
            self.bridge.handle_timeout(self.server.endpoint_mut(), self.now);
            if let Some(gateway) = &mut self.gateway {
                gateway.handle_timeout(self.server.endpoint_mut(), self.now);
            }
            self.run();
        }
    }

    /// Does all that can be done with no time passing.
    pub fn run(&mut self) {
        loop {
            if let Some(event) = self.server.endpoint_mut().poll_event() {
                self.hand_over(event);
            } else if let Some(io) = self.bridge.poll_io(self.server.endpoint_mut()) {
                self.carry_out(io);
            } else if let Some(io) = self.server.poll_io() {
                if let Io::Write(id) = io {
                    self.flush(self.connections.iter().position(|it| it.id == id).unwrap());
                }
            } else if !self.server.endpoint().has_events() && !self.read_a_child() {
                break;
            }
        }
        assert!(self.alive() <= self.setup.bridge.max_children, "too many processes");
        while let Some(record) = self.server.endpoint_mut().poll_log() {
            let fields = record.fields().map(|(name, value)| format!(" {name}={value}"));
            self.log.push(format!("{}{}", record.message(), fields.collect::<String>()));
        }
    }

    fn hand_over(&mut self, event: Event) {
        let endpoint = self.server.endpoint_mut();
        // Such a token is a principal, and then each `+scope:NAME` and `+group:NAME`.
        if let (Event::Authenticate(credential), None) = (&event, &self.setup.app) {
            let words = credential.token().unwrap().split('+');
            let all = |kind| words.clone().filter_map(move |it| it.strip_prefix(kind));
            let grant = mcploop_core::Grant::new(words.clone().next().unwrap());
            let grant = grant.scopes(all("scope:")).groups(all("group:"));
            let verdict = mcploop_core::Verdict::Grant(grant);
            return endpoint.authenticate(credential.exchange(), verdict).unwrap();
        }
        let Some(gateway) = &mut self.gateway else {
            self.bridge.handle_event(endpoint, event);
            return;
        };
        let left = gateway.handle_event(endpoint, &mut self.bridge, event);
        if let (Some(event), Some(app)) = (left, &mut self.setup.app) {
            app.take_event(endpoint, &mut (), event);
        }
    }

    fn flush(&mut self, connection: usize) {
        let Connection { id, reader, is_stalled } = &mut self.connections[connection];
        while let (bytes @ [_, ..], false) = (self.server.output(*id), *is_stalled) {
            reader.feed(bytes);
            self.server.written(*id, bytes.len());
        }
    }

    fn read_a_child(&mut self) -> bool {
        for process in self.processes.iter_mut().filter(|it| it.is_alive && !it.is_paused) {
            if let Some((_, bytes)) = process.output.pop_front_if(|(at, _)| *at <= self.now) {
                self.bridge.receive_stdout(
                    self.server.endpoint_mut(),
                    self.now,
                    process.id,
                    &bytes,
                );
                return true;
            }
        }
        false
    }

    fn carry_out(&mut self, io: ChildIo) {
        let number = |id| self.processes.iter().position(|it| it.id == id).unwrap();
        let (number, action) = match io {
            ChildIo::Spawn(id, mount) => return self.spawn(id, mount),
            ChildIo::Write(id) => return self.feed(number(id)),
            ChildIo::PauseRead(id) | ChildIo::ResumeRead(id) => {
                let number = number(id);
                return self.processes[number].is_paused = io == ChildIo::PauseRead(id);
            }
            ChildIo::CloseStdin(id) => (number(id), "close"),
            ChildIo::Terminate(id) => (number(id), "term"),
            ChildIo::Kill(id) => (number(id), "kill"),
            ChildIo::Release(id) => (number(id), "release"),
        };
        let process = &mut self.processes[number];
        process.stops.push((action, self.now.as_micros() / 1000));
        assert!(action != "release" || !process.is_alive, "released while it runs");
        if action == "kill" || !(process.is_stubborn || (process.is_deaf && action == "close")) {
            self.exit(number, action);
        }
    }

    fn spawn(&mut self, id: ChildId, mount: usize) {
        let endpoint = self.server.endpoint_mut();
        if self.setup.broken.contains(&mount) {
            return self.bridge.spawn_failed(endpoint, self.now, id, "no such file");
        }
        let program = self.setup.programs.get(&mount);
        let start = Duration::from_millis(program.map_or(self.setup.start_ms, |it| it.start_ms));
        let number = self.processes.len();
        self.bridge.spawned(endpoint, self.now, id, 100 + number as u32);
        self.processes.push(Process {
            id,
            number,
            mount,
            release: self.setup.release,
            fake: FakeChild::new(program.map_or(self.era, |it| it.era), number),
            script: program.map(|it| it.script.clone()).unwrap_or_default(),
            lines: vec![],
            output: VecDeque::new(),
            up_at: (!start.is_zero()).then_some(self.now + start),
            stops: vec![],
            is_alive: true,
            is_paused: false,
            is_deaf: !start.is_zero(),
            is_stubborn: false,
            has_descendant: false,
        });
    }

    /// Lets a process read all that waits for it.
    pub fn feed(&mut self, number: usize) {
        let process = &mut self.processes[number];
        if process.is_deaf || !process.is_alive {
            return;
        }
        let mut input = Vec::new();
        while let bytes @ [_, ..] = self.bridge.input(process.id) {
            input.extend_from_slice(bytes);
            self.bridge.written(self.server.endpoint_mut(), process.id, bytes.len());
        }
        for line in str::from_utf8(&input).unwrap().lines() {
            let process = &mut self.processes[number];
            process.lines.push(line.into());
            let Ok(message) = serde_json::from_str::<Value>(line) else { continue };
            let own = self.setup.programs.get(&process.mount).into_iter().flat_map(|it| &it.quirks);
            let quirk = own.chain(&self.setup.quirks).find(|it| message["method"] == it.0);
            let delay = match quirk.map(|&(_, quirk)| quirk) {
                Some(Quirk::Ignores) => continue,
                Some(Quirk::Dies) => return self.exit(number, "exit code 1"),
                Some(Quirk::Hangs) => return process.is_deaf = true,
                Some(Quirk::TakesMs(millis)) => Duration::from_millis(millis),
                None => Duration::ZERO,
            };
            let replies = (self.setup.habit)(process, &message).unwrap_or_else(|| {
                process.fake.handle(&message).iter().map(Value::to_string).collect()
            });
            for reply in replies {
                process.output.push_back((self.now + delay, format!("{reply}\n").into()));
            }
        }
    }

    fn exit(&mut self, number: usize, status: &str) {
        let (process, endpoint) = (&mut self.processes[number], self.server.endpoint_mut());
        if std::mem::take(&mut process.is_alive) {
            self.bridge.exited(endpoint, self.now, process.id, status);
            if !process.has_descendant {
                self.bridge.receive_stdout_eof(endpoint, self.now, process.id);
            }
        }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let skipped = self.log.len().saturating_sub(40);
            return eprintln!("{}", self.log[skipped..].join("\n"));
        }
        self.check_invariants();
        self.server.endpoint_mut().shut_down();
        self.run();
        self.advance(20_000);
        assert!(self.server.is_finished() && self.bridge.is_finished(), "{:#?}", self.bridge);
        assert_eq!(
            (self.bridge.next_deadline(), self.server.endpoint().usage().buffered_bytes),
            (None, 0)
        );
        for process in &self.processes {
            assert_eq!(process.stops.last().map(|&(action, _)| action), Some("release"));
        }
    }
}
