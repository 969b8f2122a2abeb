//! A client for an author's tests: in memory, on a virtual clock.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

use super::App;
use crate::endpoint::method::Method;
use crate::endpoint::peer::TASKS_EXTENSION;
use crate::endpoint::{Config, Endpoint, Part, Version};
use crate::time::Time;
use crate::timers::earliest;
use crate::wire::error::RpcError;
use crate::wire::message::meta_key;
use crate::wire::request::RequestHead;

/// How much virtual time a call may take before it counts as stuck.
const PATIENCE: Duration = Duration::from_secs(24 * 60 * 60);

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
    session: Option<String>,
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
            session: None,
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

    /// Sends this HTTP header with every request.
    #[must_use]
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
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

    /// Calls a tool, and returns its result.
    pub fn call_tool(&mut self, name: &str, arguments: Value) -> Result<Value, RpcError> {
        self.request("tools/call", json!({ "name": name, "arguments": arguments }))
    }

    /// Sends any request, and returns its result. `subscriptions/listen` returns at once, and what
    /// it hears is among the [`notifications`](Self::notifications).
    ///
    /// # Panics
    /// If nothing on the virtual clock answers it, as when the handler waits for a real thread.
    pub fn request(&mut self, method: &str, mut params: Value) -> Result<Value, RpcError> {
        if self.session.is_none() && !self.version.is_stateless() {
            self.connect()?;
        }
        loop {
            let result = self.exchange(method, params.clone())?;
            if result["resultType"] != "input_required" {
                return Ok(result);
            }
            let questions = result["inputRequests"].as_object().into_iter().flatten();
            let answers: Map<_, _> =
                questions.map(|(key, question)| (key.clone(), self.answer(question))).collect();
            params["inputResponses"] = answers.into();
            params["requestState"] = result["requestState"].clone();
        }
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

    fn connect(&mut self) -> Result<(), RpcError> {
        let client = json!({ "name": "test", "version": "0" });
        let hello = json!({ "protocolVersion": self.version.as_str(), "capabilities": self.capabilities, "clientInfo": client });
        self.exchange("initialize", hello).inspect_err(|_| self.session = None)?;
        self.send("POST", Some(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" })));
        self.send("GET", None);
        self.exchange("logging/setLevel", json!({ "level": "debug" })).map(drop)
    }

    fn exchange(&mut self, method: &str, mut params: Value) -> Result<Value, RpcError> {
        self.requests_sent += 1;
        let (id, deadline) = (self.requests_sent, self.endpoint.now() + PATIENCE);
        let meta = &mut params["_meta"];
        meta["progressToken"] = id.into();
        if self.version.is_stateless() {
            meta[meta_key::VERSION] = self.version.as_str().into();
            meta[meta_key::CAPABILITIES] = self.capabilities.clone();
            meta[meta_key::LOG_LEVEL] = "debug".into();
        }
        self.send(
            "POST",
            Some(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })),
        );
        loop {
            match self.responses.remove(&id) {
                Some(mut response) if response["error"].is_null() => {
                    return Ok(response["result"].take());
                }
                Some(mut response) => {
                    return Err(RpcError::from_json(response["error"].take().into()));
                }
                None if Method::named(method) == Method::Listen => return Ok(json!({})),
                None => {
                    assert!(self.tick(deadline), "{method} was not answered on the virtual clock")
                }
            }
        }
    }

    fn send(&mut self, http_method: &str, message: Option<Value>) {
        let mut head = RequestHead::new(http_method, "/mcp");
        let mut add = |name: &str, value: &str| head.push_header(name, value.as_bytes());
        add("MCP-Protocol-Version", self.version.as_str());
        self.session.iter().for_each(|session| add("Mcp-Session-Id", session));
        self.headers.iter().for_each(|(name, value)| add(name, value));
        if let Some(message) = &message {
            message["method"].as_str().into_iter().for_each(|method| add("Mcp-Method", method));
            if let Some(name) =
                ["name", "uri", "taskId"].iter().find_map(|key| message["params"][key].as_str())
            {
                add("Mcp-Name", &format!("=?base64?{}?=", STANDARD.encode(name)));
            }
        }
        self.settle();
        let now = self.endpoint.now();
        let exchange = self.endpoint.open(now, head);
        self.endpoint.receive_body(
            now,
            exchange,
            message.map(|m| format!("{m}")).unwrap_or_default().into(),
        );
        self.settle();
    }

    /// Jumps to the next deadline, unless that is after `end`.
    fn tick(&mut self, end: Time) -> bool {
        let next = earliest([self.app.next_deadline(), self.endpoint.next_deadline()])
            .filter(|&next| next <= end);
        next.into_iter().for_each(|next| self.endpoint.handle_timeout(next));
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
                let Some(mut job) = self.app.poll_job() else { return };
                job.run();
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
            Part::Whole(_, body) => alloc::vec![body],
            Part::Chunk(events) | Part::End(events) => events
                .split(|&byte| byte == b'\n')
                .filter_map(|line| line.strip_prefix(b"data: "))
                .collect(),
            Part::WantBody | Part::Start(_) | Part::Abort => Vec::new(),
        };
        for message in
            messages.into_iter().filter_map(|text| serde_json::from_slice::<Value>(text).ok())
        {
            match (message["method"].is_string(), message["id"].as_u64()) {
                (true, None) => self.notifications.push(message),
                (true, Some(id)) => {
                    let answer = self.answer(&message);
                    self.send(
                        "POST",
                        Some(json!({ "jsonrpc": "2.0", "id": id, "result": answer })),
                    );
                }
                // A refusal of the head names no request.
                (false, id) => {
                    drop(self.responses.insert(id.unwrap_or(self.requests_sent), message))
                }
            }
        }
    }

    fn answer(&mut self, question: &Value) -> Value {
        let method = question["method"].as_str().unwrap_or_default();
        self.answerer.as_mut().map_or(json!({}), |answer| answer(method, &question["params"]))
    }
}

impl<S> fmt::Debug for TestClient<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("TestClient").field(&self.version).finish()
    }
}
