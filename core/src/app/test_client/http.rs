//! The test client's messages, as HTTP requests to its endpoint and as parts of the responses.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::TestClient;
use crate::endpoint::{ExchangeId, Part};
use crate::util::prelude::*;
use crate::wire::{RequestHead, json};

impl<S: 'static> TestClient<S> {
    pub(super) fn send(&mut self, http_method: &str, message: Option<Value>) -> ExchangeId {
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
        if let Some(tool) = self.app.runtime.catalog.tools.entries.get(name) {
            let arguments = params["arguments"].clone().into();
            for mirror in &tool.details.mirrors {
                let Some(raw) = mirror.argument(&arguments) else { continue };
                let value = json::string(raw).unwrap_or(raw.into());
                add(&format!("Mcp-Param-{}", mirror.header), &value);
            }
        }
        add("Mcp-Name", name);
    }

    /// Does all that can be done without time passing.
    pub(super) fn settle(&mut self) {
        loop {
            self.read_responses();
            if self.app.step(&mut self.endpoint, &mut self.state).is_none() {
                let Some(job) = self.app.poll_job() else { return };
                // Nothing reads while the job has the thread, so its notices pile up unrefused.
                job.waiting_with(|_| {}).run();
            }
        }
    }

    fn read_responses(&mut self) {
        while let Some(exchange) = self.endpoint.poll_ready() {
            while let Ok(Some(part)) = self.endpoint.poll_part(exchange) {
                self.take_part(part);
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

    pub(super) fn answer(&mut self, question: &Value) -> Value {
        let method = question["method"].as_str().unwrap_or_default();
        self.answerer.as_mut().map_or(json!({}), |answer| answer(method, &question["params"]))
    }
}
