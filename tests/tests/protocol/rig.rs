//! A host with no sockets and no clock, and a small application behind it.
//!
//! The application answers `initialize`, the tools `echo` and `announce`, subscriptions and task
//! calls. Any other call waits until the test answers it. When a rig is dropped it checks that the
//! server lets go of everything, so every test is also a test for leaks.

use std::collections::BTreeMap;
pub use std::time::Duration;

pub use mcploop_core::*;
pub use mcploop_tests::request::Request;
pub use mcploop_tests::response::Response;
use mcploop_tests::response::ResponseReader;
pub use mcploop_tests::rpc::{self, V2024_11, V2025_03, V2025_06, V2025_11, V2026_07, text_of};
pub use serde_json::{Value, json};

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;
pub const NOTE: &str = "notifications/note";

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn echo(id: impl Into<Value>, text: &str) -> Value {
    rpc::call(id, "echo", json!({"text": text}))
}

/// A call that the application leaves to the test.
pub fn slow(id: impl Into<Value>) -> Value {
    rpc::call(id, "slow", json!({}))
}

pub fn listen(id: impl Into<Value>, filter: Value) -> Value {
    rpc::request(id, "subscriptions/listen", json!({"notifications": filter}))
}

pub fn initialize(version: &str) -> Request {
    Request::post(rpc::initialize(version, json!({})))
}

pub fn text_result(text: &str) -> Outcome {
    Outcome::Done(json!({"content": [{"type": "text", "text": text}]}).into())
}

/// What each message says: a note's or log's data, a result's text, or else its method.
pub fn said(messages: Vec<Value>) -> Vec<String> {
    let gist = |message: &Value| {
        let text = message["params"]["data"].as_str().or(message["method"].as_str());
        text.unwrap_or_else(|| text_of(message)).to_owned()
    };
    messages.iter().map(gist).collect()
}

pub fn message_of(response: &Value) -> &str {
    response["error"]["message"].as_str().unwrap_or_else(|| panic!("no error in {response}"))
}

#[track_caller]
pub fn assert_error(response: &Response, status: u16, code: i64) {
    let reply = response.reply();
    assert_eq!((response.status, &reply["error"]["code"]), (status, &json!(code)), "{reply}");
}

#[track_caller]
pub fn assert_limit(response: &Response, status: u16, limit: &str) {
    let reply = response.reply();
    assert_eq!(response.status, status, "{reply}");
    assert!(message_of(&reply).contains(&format!("`{limit}` (")), "no name and value: {reply}");
    assert_eq!(response.header("retry-after").is_some(), matches!(status, 429 | 503));
}

/// A session, as its client and as the application know it.
pub struct Session {
    pub id: String,
    pub handle: SessionId,
}

impl Session {
    pub fn post(&self, message: impl ToString) -> Request {
        Request::post(message).session(&self.id)
    }
}

/// The far end of a connection.
#[derive(Default)]
struct Far {
    http: Option<ResponseReader>,
    lines: Vec<u8>,
    is_stalled: bool,
    is_paused: bool,
    saw_eof: bool,
    is_closed: bool,
}

impl Far {
    fn end(&mut self) {
        self.saw_eof = true;
        self.http.iter_mut().for_each(ResponseReader::feed_eof);
    }
}

pub struct Rig {
    pub server: Server,
    pub now: Time,
    /// Every event so far.
    pub events: Vec<Event>,
    /// Leaves `initialize` to the test.
    pub holds_initialize: bool,
    /// Leaves `subscriptions/listen` to the test.
    pub holds_listen: bool,
    /// Leaves events in the server's queue, as an application that is busy does.
    pub is_busy: bool,
    /// The bearer token for requests that have none.
    pub token: Option<&'static str>,
    far: BTreeMap<ConnectionId, Far>,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(|_| {})
    }

    pub fn with(configure: impl FnOnce(&mut Config)) -> Self {
        Self::seeded(1, configure)
    }

    pub fn seeded(seed: u8, configure: impl FnOnce(&mut Config)) -> Self {
        let mut config = Config::default();
        configure(&mut config);
        Self {
            server: Server::new(config, [seed; 32]),
            now: Time::ZERO,
            events: Vec::new(),
            holds_initialize: false,
            holds_listen: false,
            is_busy: false,
            token: None,
            far: BTreeMap::new(),
        }
    }

    // What clients do.

    pub fn connect(&mut self) -> ConnectionId {
        self.open(Wire::Http, Far { http: Some(ResponseReader::default()), ..Far::default() })
    }

    pub fn connect_stdio(&mut self) -> ConnectionId {
        self.open(Wire::Lines, Far::default())
    }

    pub fn send_bytes(&mut self, connection: ConnectionId, bytes: impl AsRef<[u8]>) {
        self.server.receive(self.now, connection, bytes.as_ref());
        self.settle();
    }

    pub fn send_line(&mut self, connection: ConnectionId, message: impl ToString) {
        self.send_bytes(connection, message.to_string() + "\n");
    }

    pub fn send(&mut self, connection: ConnectionId, request: &Request) {
        if request.method == "HEAD" {
            self.reader(connection).expect_no_body();
        }
        let request = self.token.map_or_else(|| request.clone(), |t| request.clone().bearer(t));
        self.send_bytes(connection, request.to_bytes());
    }

    /// Sends a request on a new connection.
    pub fn start(&mut self, request: &Request) -> ConnectionId {
        let connection = self.connect();
        self.send(connection, request);
        connection
    }

    /// Sends a request that must be answered in full before any time passes.
    #[track_caller]
    pub fn ask(&mut self, request: &Request) -> Response {
        let connection = self.start(request);
        let response = self.take(connection);
        self.disconnect(connection);
        response
    }

    /// Sends a request that must become a call.
    #[track_caller]
    pub fn hold(&mut self, request: &Request) -> (ConnectionId, CallId) {
        let before = self.calls().len();
        let connection = self.start(request);
        let call = self.calls().get(before).map(|call| call.id());
        (connection, call.unwrap_or_else(|| panic!("no call: {:?}", self.seen(connection))))
    }

    pub fn session(&mut self, version: &str) -> Session {
        self.session_with(version, json!({}))
    }

    pub fn session_with(&mut self, version: &str, capabilities: Value) -> Session {
        let response = self.ask(&Request::post(rpc::initialize(version, capabilities)));
        let id = response.header("mcp-session-id").expect("a session id").to_owned();
        let session = Session { id, handle: self.last_call().session().unwrap() };
        assert_eq!(self.ask(&session.post(rpc::initialized())).status, 202);
        session
    }

    /// An initialized HTTP+SSE session: its stream, and where to post.
    pub fn sse_session(&mut self, version: &str, capabilities: Value) -> (ConnectionId, String) {
        let stream = self.start(&Request::sse());
        let url = self.seen(stream).events[0].data.clone().unwrap();
        let request = Request::sse_post(&url, rpc::initialize(version, capabilities));
        assert_eq!(self.ask(&request).status, 202);
        assert_eq!(self.drain(stream)[0]["result"]["protocolVersion"], version);
        (stream, url)
    }

    pub fn half_close(&mut self, connection: ConnectionId) {
        self.server.receive_eof(self.now, connection);
        self.settle();
    }

    pub fn disconnect(&mut self, connection: ConnectionId) {
        self.server.close(self.now, connection);
        self.far.remove(&connection);
        self.settle();
    }

    pub fn stop_reading(&mut self, connection: ConnectionId) {
        self.far(connection).is_stalled = true;
    }

    pub fn read_again(&mut self, connection: ConnectionId) {
        self.far(connection).is_stalled = false;
        self.flush(connection);
        self.settle();
    }

    /// Lets time pass, waking the server only when it asked to be woken.
    pub fn wait(&mut self, duration: Duration) {
        let end = self.now + duration;
        while let Some(deadline) = self.server.next_deadline().filter(|&at| at <= end) {
            self.now = self.now.max(deadline);
            self.server.handle_timeout(self.now);
            self.settle();
        }
        self.now = end;
        self.server.handle_timeout(end);
    }

    // What clients see.

    /// The next response, which must be complete.
    #[track_caller]
    pub fn take(&mut self, connection: ConnectionId) -> Response {
        let reader = self.reader(connection);
        let Some(response) = reader.take() else { panic!("incomplete: {:?}", reader.current()) };
        response
    }

    /// The current response so far.
    #[track_caller]
    pub fn seen(&mut self, connection: ConnectionId) -> Response {
        self.reader(connection).current().expect("a response head").clone()
    }

    pub fn is_silent(&mut self, connection: ConnectionId) -> bool {
        self.reader(connection).current().is_none()
    }

    /// The messages on a stream or on stdio since the last time.
    pub fn drain(&mut self, connection: ConnectionId) -> Vec<Value> {
        let far = self.far(connection);
        match &mut far.http {
            Some(reader) => {
                let events = &mut reader.current_mut().expect("a response head").events;
                events.drain(..).filter_map(|event| event.message()).collect()
            }
            None => {
                let text = String::from_utf8(std::mem::take(&mut far.lines)).unwrap();
                assert!(text.is_empty() || text.ends_with('\n'));
                text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
            }
        }
    }

    /// Whether the server has closed the connection, or at least its sending side.
    pub fn has_ended(&mut self, connection: ConnectionId) -> bool {
        self.far(connection).saw_eof
    }

    pub fn is_closed(&mut self, connection: ConnectionId) -> bool {
        self.far(connection).is_closed
    }

    pub fn is_paused(&mut self, connection: ConnectionId) -> bool {
        self.far(connection).is_paused
    }

    // What the application does and sees.

    pub fn app<T>(&mut self, act: impl FnOnce(&mut Endpoint) -> T) -> T {
        let outcome = act(self.server.endpoint_mut());
        self.settle();
        outcome
    }

    #[track_caller]
    pub fn finish(&mut self, call: CallId, text: &str) {
        self.app(|endpoint| endpoint.respond(call, text_result(text))).unwrap();
    }

    pub fn try_note(&mut self, target: impl Into<Target>, data: &str) -> Result<(), SendError> {
        self.app(|endpoint| endpoint.notify(target, NOTE, Some(&json!({"data": data}).into())))
    }

    #[track_caller]
    pub fn note(&mut self, target: impl Into<Target>, data: &str) {
        self.try_note(target, data).unwrap();
    }

    /// Sends numbered notes of 1 KiB until the target is full, and returns them.
    pub fn fill(&mut self, target: impl Into<Target>) -> Vec<String> {
        let (target, mut notes) = (target.into(), Vec::new());
        for number in 0..4096 {
            let note = format!("{number:01024}");
            match self.try_note(target, &note) {
                Ok(()) => notes.push(note),
                Err(SendError::Full) => return notes,
                Err(error) => panic!("{error}"),
            }
        }
        panic!("no backpressure after 4 MiB");
    }

    pub fn usage(&self) -> Usage {
        self.server.endpoint().usage()
    }

    pub fn calls(&self) -> Vec<&Call> {
        self.pick(|event| if let Event::Call(call) = event { Some(call) } else { None })
    }

    pub fn last_call(&self) -> Call {
        self.calls().pop().expect("a call").clone()
    }

    pub fn cancelled(&self) -> Vec<CallId> {
        self.pick(|event| if let Event::Cancelled(call) = event { Some(*call) } else { None })
    }

    pub fn closes(&self) -> Vec<CloseReason> {
        self.pick(|event| if let Event::SessionClosed(_, why) = event { Some(*why) } else { None })
    }

    pub fn pick<'a, T>(&'a self, pick: impl Fn(&'a Event) -> Option<T>) -> Vec<T> {
        self.events.iter().filter_map(pick).collect()
    }

    /// Runs the loop until nothing is left to do.
    pub fn settle(&mut self) {
        loop {
            while !self.is_busy
                && let Some(event) = self.server.endpoint_mut().poll_event()
            {
                if let Event::Call(call) = &event {
                    self.serve(call);
                }
                if let Event::Authenticate(credential) = &event {
                    self.grant(credential);
                }
                self.events.push(event);
            }
            while let Some(io) = self.server.poll_io() {
                match io {
                    Io::Write(connection) => self.flush(connection),
                    Io::PauseRead(connection) => self.far(connection).is_paused = true,
                    Io::ResumeRead(connection) => self.far(connection).is_paused = false,
                    Io::ShutdownWrite(connection) => self.far(connection).end(),
                    Io::Close(connection) => {
                        self.far(connection).end();
                        self.far(connection).is_closed = true;
                    }
                }
            }
            if self.is_busy || !self.server.endpoint().has_events() {
                return;
            }
        }
    }

    /// A token `NAME@SECOND` is good until then. Any other is left to the test.
    fn grant(&mut self, credential: &Credential) {
        let Some((name, second)) = credential.token().and_then(|it| it.split_once('@')) else {
            return;
        };
        let grant = Grant::new(name).expires(Time::ZERO + seconds(second.parse().unwrap()));
        let _ =
            self.server.endpoint_mut().authenticate(credential.exchange(), Verdict::Grant(grant));
    }

    fn serve(&mut self, call: &Call) {
        let endpoint = self.server.endpoint_mut();
        let text = call.arguments().and_then(|arguments| arguments.get("text"));
        let text: String = text.and_then(|text| text.decode().ok()).unwrap_or_default();
        // A call may have ended while it was queued, so `Gone` is no failure here.
        let _ = match (call.method(), call.name().as_deref()) {
            ("initialize", _) if !self.holds_initialize => {
                let result = json!({"protocolVersion": call.peer().version().as_str()});
                endpoint.respond(call.id(), Ok(result.into()))
            }
            ("tools/call", Some("echo")) => endpoint.respond(call.id(), text_result(&text)),
            ("tools/call", Some("announce")) => {
                let log = json!({"level": "info", "data": text}).into();
                endpoint.notify(call.id(), "notifications/message", Some(&log)).unwrap();
                endpoint.respond(call.id(), text_result(&text))
            }
            ("subscriptions/listen", _) if !self.holds_listen => {
                endpoint.accept_listen(call.id(), |topic| *topic != Topic::Prompts).map(drop)
            }
            ("resources/subscribe" | "resources/unsubscribe" | "logging/setLevel", _) => {
                endpoint.respond(call.id(), Ok(Json::empty()))
            }
            (method, _) if method.starts_with("tasks/") => endpoint.answer_task_call(call),
            _ => Ok(()),
        };
    }

    fn open(&mut self, wire: Wire, far: Far) -> ConnectionId {
        let connection = self.server.open(self.now, wire);
        self.far.insert(connection, far);
        self.settle();
        connection
    }

    fn flush(&mut self, connection: ConnectionId) {
        let far = self.far.get_mut(&connection).unwrap();
        while !far.is_stalled
            && let bytes @ [_, ..] = self.server.output(connection)
        {
            match &mut far.http {
                Some(reader) => reader.feed(bytes),
                None => far.lines.extend_from_slice(bytes),
            }
            self.server.written(connection, bytes.len());
        }
    }

    fn far(&mut self, connection: ConnectionId) -> &mut Far {
        self.far.get_mut(&connection).expect("a connection that the test has not dropped")
    }

    fn reader(&mut self, connection: ConnectionId) -> &mut ResponseReader {
        self.far(connection).http.as_mut().expect("an HTTP connection")
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        self.is_busy = false;
        self.settle();
        while let Some(&connection) = self.far.keys().next() {
            self.disconnect(connection);
        }
        for call in self.calls().iter().map(|call| call.id()).collect::<Vec<_>>() {
            let _ = self.app(|endpoint| endpoint.respond(call, Err(RpcError::internal("over"))));
        }
        self.wait(seconds(24 * 3600));
        assert_eq!(self.usage(), Usage::default(), "the server kept something");
        assert_eq!(self.server.next_deadline(), None, "a timer outlived its owner");
        let opened = self.pick(|event| matches!(event, Event::SessionOpened(_)).then_some(()));
        assert_eq!(self.closes().len(), opened.len(), "each session closes once");
    }
}
