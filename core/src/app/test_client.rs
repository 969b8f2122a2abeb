//! A client for an author's tests: in memory, on a virtual clock.

use alloc::collections::BTreeMap;
use core::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

use super::App;
use crate::endpoint::{Config, Endpoint, ExchangeId, Part};
use crate::mcp::{Method, TASKS_EXTENSION, Version};
use crate::util::{Time, earliest, prelude::*};
use crate::wire::{RequestHead, RpcError, RpcResult, json, meta_key};

/// How much virtual time a call may take before it counts as stuck.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// How often a stateless call may be sent back for more input.
const MOST_ROUNDS: usize = 100;

/// The code with which the official clients report that they gave up.
const TIMED_OUT: i64 = -32001;

type Answerer = Box<dyn FnMut(&str, &Value) -> Value>;

/// Drives an [`App`] with no socket, thread or sleep.
///
/// A call returns when it is answered. Meanwhile timers fire on a virtual clock, blocking handlers
/// run on the test's own thread, and questions go to [`answering`](Self::answering).
///
/// ```
/// # #[cfg(feature = "schemars")] {
/// use mcploop_core::{App, NoArguments, TestClient};
/// use serde_json::json;
///
/// let app = App::new("counter", "1.0.0").tool("next", "Counts up", |cx, NoArguments| {
///     *cx.state += 1;
///     Ok(format!("{}", cx.state))
/// });
/// let mut client = TestClient::new(app, 41);
/// assert_eq!(client.call_tool("next", json!({})).unwrap()["content"][0]["text"], "42");
/// # }
/// ```
pub struct TestClient<S = ()> {
    /// The app's state.
    pub state: S,
    app: App<S>,
    endpoint: Endpoint,
    version: Version,
    capabilities: Value,
    headers: Vec<(String, String)>,
    answerer: Option<Answerer>,
    timeout: Option<Duration>,
    session: Option<String>,
    /// The result of the session's `initialize`.
    introduction: Value,
    requests_sent: u64,
    responses: BTreeMap<u64, Value>,
    notifications: Vec<Value>,
}

impl<S: 'static> TestClient<S> {
    /// A 2025-11-25 client that wants progress and all logs. It connects at its first request.
    pub fn new(app: App<S>, state: S) -> Self {
        Self {
            state,
            app,
            endpoint: Endpoint::new(Config::default(), [0; 32]),
            version: Version::V2025_11_25,
            capabilities: json!({}),
            headers: Vec::new(),
            answerer: None,
            timeout: None,
            session: None,
            introduction: Value::Null,
            requests_sent: 0,
            responses: BTreeMap::new(),
            notifications: Vec::new(),
        }
    }

    /// Speaks another revision.
    #[must_use]
    pub fn version(self, version: Version) -> Self {
        Self { version, ..self }
    }

    /// Gives the server other settings, such as limits. Call it before the first request.
    #[must_use]
    pub fn config(self, config: Config) -> Self {
        Self { endpoint: Endpoint::new(config, [0; 32]), ..self }
    }

    /// Sends this HTTP header with every request, in place of any other of its name.
    #[must_use]
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Cancels any request that takes longer than this on the virtual clock. It then returns error
    /// -32001.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Declares elicitation, sampling and roots. `answer` gets the method and the parameters of
    /// each question, and returns the result.
    #[must_use]
    pub fn answering(mut self, answer: impl FnMut(&str, &Value) -> Value + 'static) -> Self {
        self.capabilities["elicitation"] = json!({ "form": {}, "url": {} });
        self.capabilities["sampling"] = json!({ "tools": {} });
        self.capabilities["roots"] = json!({});
        Self { answerer: Some(Box::new(answer)), ..self }
    }

    /// Declares the tasks extension, which needs 2026-07-28.
    #[must_use]
    pub fn with_tasks(mut self) -> Self {
        self.capabilities["extensions"] = json!({ TASKS_EXTENSION: {} });
        self.version(Version::V2026_07_28)
    }

    /// What the server says of itself: the result of `initialize`, or of `server/discover`.
    pub fn introduction(&mut self) -> Result<Value, RpcError> {
        if self.version.is_stateless() {
            return self.request("server/discover", json!({}));
        }
        self.connect()?;
        Ok(self.introduction.clone())
    }

    /// Calls a tool, and returns its result.
    pub fn call_tool(&mut self, name: &str, arguments: Value) -> Result<Value, RpcError> {
        self.request("tools/call", json!({ "name": name, "arguments": arguments }))
    }

    /// Sends any request, and returns its result. `subscriptions/listen` returns at once, and what
    /// it hears is among the [`notifications`](Self::notifications).
    ///
    /// # Panics
    /// If nothing on the virtual clock answers it, as when the handler waits for a real thread, and
    /// there is no [`timeout`](Self::timeout).
    pub fn request(&mut self, method: &str, mut params: Value) -> Result<Value, RpcError> {
        self.connect()?;
        for _ in 0..=MOST_ROUNDS {
            let result = self.round_trip(method, params.clone())?;
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            let questions = result["inputRequests"].as_object().into_iter().flatten();
            let answers: Map<_, _> =
                questions.map(|(key, question)| (key.clone(), self.answer(question))).collect();
            params["inputResponses"] = answers.into();
            params["requestState"] = result["requestState"].clone();
        }
        Err(RpcError::internal(&format!("The call asked for input more than {MOST_ROUNDS} times")))
    }

    /// Sends a notification. It fails only if the session cannot be opened.
    pub fn notify(&mut self, method: &str, params: Value) -> Result<(), RpcError> {
        self.connect()?;
        self.send("POST", Some(json!({ "jsonrpc": "2.0", "method": method, "params": params })));
        Ok(())
    }

    /// Takes the notifications that have arrived, each with its `method` and `params`.
    pub fn notifications(&mut self) -> Vec<Value> {
        self.settle();
        core::mem::take(&mut self.notifications)
    }

    /// Lets virtual time pass.
    pub fn advance(&mut self, duration: Duration) {
        let end = self.endpoint.now() + duration;
        while self.tick(end) {}
        self.endpoint.handle_timeout(end);
        self.settle();
    }

    /// Ends the session. The next request opens another.
    pub fn close(&mut self) {
        self.send("DELETE", None);
        self.session = None;
    }

    fn connect(&mut self) -> RpcResult {
        if self.session.is_some() || self.version.is_stateless() {
            return Ok(());
        }
        let client = json!({ "name": "test", "version": "0" });
        let hello = json!({ "protocolVersion": self.version.as_str(), "capabilities": self.capabilities, "clientInfo": client });
        self.introduction =
            self.round_trip("initialize", hello).inspect_err(|_| self.session = None)?;
        self.send("POST", Some(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })));
        self.send("GET", None);
        self.round_trip("logging/setLevel", json!({ "level": "debug" })).map(drop)
    }

    fn round_trip(&mut self, method: &str, mut params: Value) -> RpcResult<Value> {
        self.requests_sent += 1;
        let id = self.requests_sent;
        let deadline = self.endpoint.now() + self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        let meta = &mut params["_meta"];
        meta["progressToken"] = id.into();
        if self.version.is_stateless() {
            meta[meta_key::VERSION] = self.version.as_str().into();
            meta[meta_key::CAPABILITIES] = self.capabilities.clone();
            meta[meta_key::LOG_LEVEL] = "debug".into();
        }
        let request = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
        let exchange = self.send("POST", Some(request));
        loop {
            if let Some(mut response) = self.responses.remove(&id) {
                return match response["error"].take() {
                    Value::Null => Ok(response["result"].take()),
                    error => Err(RpcError::from_json(error.into())),
                };
            }
            if method == Method::Listen.as_str() {
                return Ok(json!({}));
            }
            if !self.tick(deadline) {
                break;
            }
        }
        assert!(self.timeout.is_some(), "{method} was not answered on the virtual clock");
        self.endpoint.handle_timeout(deadline);
        if self.session.is_some() {
            self.notify("notifications/cancelled", json!({ "requestId": id }))?;
        }
        self.endpoint.disconnect(deadline, exchange);
        self.settle();
        Err(RpcError::new(TIMED_OUT, "Request timed out"))
    }

    fn send(&mut self, http_method: &str, message: Option<Value>) -> ExchangeId {
        let mut head = RequestHead::new(http_method, "/mcp");
        for (name, value) in &self.headers {
            head.push_header(name, value.as_bytes());
        }
        let mut add = |name: &str, value: &str| {
            if !self.headers.iter().any(|(own, _)| own.eq_ignore_ascii_case(name)) {
                head.push_header(name, value.as_bytes());
            }
        };
        add("MCP-Protocol-Version", self.version.as_str());
        if let Some(session) = &self.session {
            add("Mcp-Session-Id", session);
        }
        let fields = message.as_ref().unwrap_or(&Value::Null);
        if let Some(method) = fields["method"].as_str() {
            add("Mcp-Method", method);
        }
        self.mirror(&fields["params"], |name, value| {
            add(name, &format!("=?base64?{}?=", STANDARD.encode(value)));
        });
        self.settle();
        let now = self.endpoint.now();
        let exchange = self.endpoint.open(now, head);
        let body = message.map(|message| format!("{message}")).unwrap_or_default();
        self.endpoint.receive_body(now, exchange, body.into());
        self.settle();
        exchange
    }

    /// Adds the headers that repeat a request's name and its tool's `x-mcp-header` arguments.
    fn mirror(&self, params: &Value, mut add: impl FnMut(&str, &str)) {
        let name = ["name", "uri", "taskId"].iter().find_map(|key| params[key].as_str());
        let Some(name) = name else { return };
        if let Some(tool) = self.app.runtime.catalog.tools.0.get(name) {
            let arguments = params["arguments"].clone().into();
            for mirror in &tool.details.mirrors {
                let Some(raw) = mirror.argument(&arguments) else { continue };
                let value = json::string(raw).unwrap_or(raw.into());
                add(&format!("Mcp-Param-{}", mirror.header), &value);
            }
        }
        add("Mcp-Name", name);
    }

    /// Jumps to the next deadline, unless that is after `end`.
    fn tick(&mut self, end: Time) -> bool {
        let next = earliest([self.app.next_deadline(), self.endpoint.next_deadline()])
            .filter(|&next| next <= end);
        if let Some(next) = next {
            self.endpoint.handle_timeout(next);
        }
        self.settle();
        next.is_some()
    }

    fn settle(&mut self) {
        loop {
            if let Some(exchange) = self.endpoint.poll_ready() {
                while let Ok(Some(part)) = self.endpoint.poll_part(exchange) {
                    self.take_part(part);
                }
            } else if self.app.step(&mut self.endpoint, &mut self.state).is_none() {
                let Some(job) = self.app.poll_job() else { return };
                // Nothing reads while the job has the thread, so its notices pile up unrefused.
                job.waiting_with(|_| {}).run();
            }
        }
    }

    fn take_part(&mut self, part: Part) {
        if let Part::Whole(head, _) | Part::Start(head) = &part
            && let Some((_, id)) = head.headers().find(|(name, _)| *name == "Mcp-Session-Id")
        {
            self.session = Some(id.into());
        }
        let messages: Vec<&[u8]> = match &part {
            Part::Whole(_, body) => vec![body],
            Part::Chunk(events) | Part::End(events) => events
                .split(|&byte| byte == b'\n')
                .filter_map(|line| line.strip_prefix(b"data: "))
                .collect(),
            Part::WantBody | Part::Start(_) | Part::Abort => Vec::new(),
        };
        for text in messages {
            let Ok(message) = serde_json::from_slice::<Value>(text) else { continue };
            let id = message["id"].as_u64();
            if !message["method"].is_string() {
                // A refusal of the head names no request.
                self.responses.insert(id.unwrap_or(self.requests_sent), message);
            } else if let Some(id) = id {
                let answer = self.answer(&message);
                self.send("POST", Some(json!({ "jsonrpc": "2.0", "id": id, "result": answer })));
            } else {
                self.notifications.push(message);
            }
        }
    }

    fn answer(&mut self, question: &Value) -> Value {
        let method = question["method"].as_str().unwrap_or_default();
        self.answerer.as_mut().map_or(json!({}), |answer| answer(method, &question["params"]))
    }
}

brief_debug!(TestClient<S>, version);
