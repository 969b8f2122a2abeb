//! A host for a bridge with one remote server, and its clients.

use std::time::Duration;

use mcploop_core::{
    AccessToken, Authentication, Bridge, BridgeConfig, Config, ConnectionId, HttpClient, HttpIo,
    Io, Level, RemoteServer, RemoteTransport, Server, ServerSettings, SocketId, Time, Token,
    TokenAsk, TokenNeed, Wire,
};
use mcploop_tests::request::Request;
use mcploop_tests::response::{Response, ResponseReader};
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::server::{Kind, Received, Remote};

#[derive(Default)]
pub struct Setup {
    pub config: Config,
    pub bridge: BridgeConfig,
    pub settings: ServerSettings,
    pub transport: RemoteTransport,
    /// Lets in `alice` and `bob`, whose tokens are their names.
    pub has_users: bool,
    pub is_down: bool,
    /// The token that the server wants. The bridge then asks the test for tokens.
    pub wants: Option<&'static str>,
    /// What the test answers itself from the start, besides calls.
    pub held: Vec<&'static str>,
}

struct Connection {
    id: ConnectionId,
    reader: ResponseReader,
    is_stalled: bool,
}

/// When dropped, it shuts down and checks that nothing is left.
pub struct Rig {
    server: Server,
    bridge: Bridge,
    http: HttpClient,
    pub remote: Remote,
    pub now: Time,
    connections: Vec<Connection>,
    /// The one client on stdio, and what it has yet to read.
    stdio: Option<(ConnectionId, Vec<u8>)>,
    pub paused: Vec<SocketId>,
    log: Vec<String>,
    /// Every ask for a token so far, and those that are unanswered.
    pub needs: Vec<TokenNeed>,
    pub asks: Vec<TokenAsk>,
}

impl Rig {
    pub fn new(kind: Kind) -> Self {
        Self::with(kind, |_| {})
    }

    pub fn with(kind: Kind, configure: impl FnOnce(&mut Setup)) -> Self {
        let mut setup = Setup::default();
        configure(&mut setup);
        let remote = RemoteServer::new("https://remote.example/mcp").unwrap();
        let remote = remote.header("Authorization", "Bearer operator").unwrap();
        let remote = if setup.wants.is_some() { remote.with_tokens() } else { remote };
        setup.bridge.remotes = vec![Some(remote.transport(setup.transport))];
        setup.bridge.servers = vec![setup.settings];
        let http = HttpClient::new(&setup.config.limits);
        let mut server = Server::new(setup.config, [7; 32]);
        server.endpoint_mut().set_log_level(Some(Level::Debug));
        if setup.has_users {
            let tokens = ["alice", "bob"].map(|name| Token::new(name, name));
            server.endpoint_mut().set_authentication(Authentication::Tokens(tokens.into()));
        }
        let bridge = Bridge::new(setup.bridge, server.endpoint_mut());
        let mut remote = Remote::new(kind);
        (remote.is_down, remote.held) = (setup.is_down, setup.held);
        remote.wants = setup.wants.map(Into::into);
        let (connections, stdio, paused, log, needs, asks) = Default::default();
        let mut rig = Self {
            server,
            bridge,
            http,
            remote,
            now: Time::ZERO,
            connections,
            stdio,
            paused,
            log,
            needs,
            asks,
        };
        rig.run();
        rig
    }

    // Clients.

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
        assert!(self.is_finished(connection), "unfinished: {:?}", self.messages(connection));
        self.connections[connection].reader.current().unwrap().clone()
    }

    /// Writes lines as a client on stdio, all at once, and returns those that it has been sent.
    pub fn pipe(&mut self, messages: &[Value]) -> Vec<Value> {
        let open = || (self.server.open(self.now, Wire::Lines), Vec::new());
        let id = self.stdio.get_or_insert_with(open).0;
        for message in messages {
            self.server.receive(self.now, id, format!("{message}\n").as_bytes());
        }
        self.run();
        let output = std::mem::take(&mut self.stdio.as_mut().unwrap().1);
        serde_json::Deserializer::from_slice(&output).into_iter().map(Result::unwrap).collect()
    }

    /// Opens a session that can be asked for input.
    #[track_caller]
    pub fn open(&mut self) -> String {
        self.open_with(|request| request)
    }

    #[track_caller]
    pub fn open_with(&mut self, adapt: impl Fn(Request) -> Request) -> String {
        let hello = rpc::initialize(rpc::V2025_11, json!({"elicitation": {}}));
        let response = self.exchange(&adapt(Request::post(hello)));
        assert!(response.reply()["result"].is_object(), "{response:?}");
        let session = response.header("mcp-session-id").unwrap().to_owned();
        self.exchange(&adapt(Request::post(rpc::initialized()).session(&session)));
        session
    }

    pub fn call(&mut self, session: &str, tool: &str) -> usize {
        let id = self.connections.len() as u64;
        self.send(&Request::post(rpc::call(id, tool, json!({}))).session(session))
    }

    pub fn call_stateless(&mut self, tool: &str) -> usize {
        self.send(&Request::stateless(rpc::call(1, tool, json!({}))))
    }

    pub fn is_finished(&self, connection: usize) -> bool {
        self.connections[connection].reader.current().is_some_and(|response| response.complete)
    }

    pub fn messages(&self, connection: usize) -> Vec<Value> {
        self.connections[connection].reader.current().map(Response::messages).unwrap_or_default()
    }

    pub fn methods(&self, connection: usize) -> Vec<String> {
        let messages = self.messages(connection);
        messages.iter().filter_map(|it| Some(it["method"].as_str()?.to_owned())).collect()
    }

    #[track_caller]
    pub fn reply(&self, connection: usize) -> Value {
        assert!(self.is_finished(connection), "unfinished: {:?}", self.messages(connection));
        self.messages(connection).pop().unwrap()
    }

    #[track_caller]
    pub fn text(&self, connection: usize) -> String {
        rpc::text_of(&self.reply(connection)).to_owned()
    }

    #[track_caller]
    pub fn error(&self, connection: usize) -> String {
        let reply = self.reply(connection);
        reply["error"]["message"].as_str().unwrap_or_else(|| panic!("no error in {reply}")).into()
    }

    pub fn disconnect(&mut self, connection: usize) {
        self.server.close(self.now, self.connections[connection].id);
        self.run();
    }

    /// Makes a client stop reading, or read again.
    pub fn stall(&mut self, connection: usize, is_stalled: bool) {
        self.connections[connection].is_stalled = is_stalled;
        self.flush(connection);
        self.run();
    }

    pub fn status(&mut self) -> Value {
        self.exchange(&Request::new("GET", "/status")).json()["servers"][0].take()
    }

    // The remote server.

    /// Has the server do something, and the bridge act on it.
    pub fn serve<T>(&mut self, act: impl FnOnce(&mut Remote) -> T) -> T {
        let outcome = act(&mut self.remote);
        self.run();
        outcome
    }

    /// The latest request with this JSON-RPC method or, if it has no body, this HTTP method.
    #[track_caller]
    pub fn last(&self, method: &str) -> Received {
        self.all(method)
            .pop()
            .unwrap_or_else(|| panic!("no {method} in {:?}", self.remote.history()))
    }

    pub fn all(&self, method: &str) -> Vec<Received> {
        self.remote.received.iter().filter(|it| it.name() == method).cloned().collect()
    }

    /// Answers the latest call with this text.
    #[track_caller]
    pub fn answer(&mut self, text: &str) {
        let call = self.last("tools/call");
        self.serve(|remote| remote.respond(&call, &call.text_result(text)));
    }

    // The host.

    /// Answers the oldest ask for a token.
    #[track_caller]
    pub fn give(&mut self, answer: Result<Option<AccessToken>, String>) {
        assert!(!self.asks.is_empty(), "nothing is asked, after {:?}", self.needs);
        self.bridge.give_token(self.server.endpoint_mut(), self.asks.remove(0), answer);
        self.run();
    }

    #[track_caller]
    pub fn give_token(&mut self, secret: &str) {
        self.give(Ok(Some(AccessToken::new(secret, None))));
    }

    /// Has the mount served from this URL, with tokens.
    pub fn reload(&mut self, url: &str) {
        let remote = RemoteServer::new(url).unwrap().header("Authorization", "Bearer operator");
        let (endpoint, remote) = (self.server.endpoint_mut(), remote.unwrap().with_tokens());
        self.bridge.add_remote_server(endpoint, "server", "", ServerSettings::default(), remote);
        self.run();
    }

    pub fn set_state_key(&mut self, key: [u8; 32]) {
        self.server.endpoint_mut().set_state_keys(&[key]);
    }

    /// All that the bridge shows of itself.
    pub fn debug_output(&self) -> String {
        format!("{:?} {:?} {:?} {:?}", self.bridge, self.http, self.asks, self.log)
    }

    pub fn logged(&self, text: &str) -> usize {
        self.log.iter().filter(|line| line.contains(text)).count()
    }

    pub fn buffered_bytes(&self) -> usize {
        self.server.endpoint().usage().buffered_bytes
    }

    pub fn advance(&mut self, millis: u64) {
        let end = self.now + Duration::from_millis(millis);
        while self.now < end {
            let timers = [
                self.server.next_deadline(),
                self.bridge.next_deadline(),
                self.http.next_deadline(),
            ];
            self.now =
                timers.into_iter().flatten().min().map_or(end, |due| due.clamp(self.now, end));
            self.server.handle_timeout(self.now);
            self.bridge.handle_timeout(self.server.endpoint_mut(), self.now);
            self.http.handle_timeout(self.now);
            self.run();
        }
    }

    /// Begins a graceful stop.
    pub fn shut_down(&mut self) {
        self.server.endpoint_mut().shut_down();
        self.run();
    }

    pub fn has_stopped(&self) -> bool {
        self.server.is_finished() && self.bridge.is_finished()
    }

    /// Does all that can be done with no time passing.
    fn run(&mut self) {
        loop {
            while let Some(event) = self.server.endpoint_mut().poll_event() {
                self.bridge.handle_event(self.server.endpoint_mut(), event);
            }
            assert_eq!(self.bridge.poll_io(self.server.endpoint_mut()), None, "it has no child");
            self.bridge.serve_remotes(self.server.endpoint_mut(), &mut self.http);
            while let Some(ask) = self.bridge.poll_token_ask() {
                self.needs.push(ask.need().clone());
                self.asks.push(ask);
            }
            if let Some(io) = self.http.poll_io() {
                self.carry_out(io);
            } else if let Some(io) = self.server.poll_io() {
                if let Some((id, output)) = self.stdio.as_mut().filter(|it| io == Io::Write(it.0)) {
                    while let bytes @ [_, ..] = self.server.output(*id) {
                        output.extend_from_slice(bytes);
                        self.server.written(*id, bytes.len());
                    }
                } else if let Io::Write(id) = io {
                    self.flush(self.connections.iter().position(|it| it.id == id).unwrap());
                }
            } else if let Some((socket, bytes)) = self.remote.pop_output(&self.paused) {
                match bytes {
                    Some(bytes) => self.http.receive(self.now, socket, &bytes),
                    None => self.http.closed(self.now, socket, Some("connection reset")),
                }
            } else if !self.server.endpoint().has_events() {
                break;
            }
        }
        while let Some(record) = self.server.endpoint_mut().poll_log() {
            self.log.push(format!("{record:?}"));
        }
        self.bridge.check_invariants(self.server.endpoint());
    }

    fn carry_out(&mut self, io: HttpIo) {
        match io {
            HttpIo::Connect(socket, _) if self.remote.is_down => {
                self.http.closed(self.now, socket, Some("connection refused"))
            }
            HttpIo::Connect(socket, _) => {
                self.remote.open.push(socket);
                self.http.connected(self.now, socket);
            }
            HttpIo::Write(socket) => {
                let mut request = Vec::new();
                while let bytes @ [_, ..] = self.http.output(socket) {
                    request.extend_from_slice(bytes);
                    self.http.written(self.now, socket, bytes.len());
                }
                self.remote.take(socket, &request, self.now);
            }
            HttpIo::PauseRead(socket) => self.paused.push(socket),
            HttpIo::ResumeRead(socket) => self.paused.retain(|&other| other != socket),
            HttpIo::Close(socket) => self.remote.open.retain(|&other| other != socket),
        }
    }

    fn flush(&mut self, connection: usize) {
        let Connection { id, reader, is_stalled } = &mut self.connections[connection];
        while let (bytes @ [_, ..], false) = (self.server.output(*id), *is_stalled) {
            reader.feed(bytes);
            self.server.written(*id, bytes.len());
        }
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let skipped = self.log.len().saturating_sub(30);
            return eprintln!("{}\n{:?}", self.log[skipped..].join("\n"), self.remote.history());
        }
        self.shut_down();
        self.advance(20_000);
        assert!(self.has_stopped(), "{:#?}", self.bridge);
        assert_eq!((self.bridge.next_deadline(), self.buffered_bytes()), (None, 0));
        assert_eq!(self.remote.open, [], "sockets are left open");
    }
}
