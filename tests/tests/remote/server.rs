//! A remote server that sees to the routine, and leaves calls to the test.

use std::collections::VecDeque;

use mcploop_core::{SocketId, Time};
use mcploop_tests::rpc;
use serde_json::{Value, json};

pub const CHALLENGE: &str = "Bearer error=\"invalid_token\"";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Stateless,
    Sessions,
    Sse,
}

#[derive(Clone, Debug)]
pub struct Received {
    pub socket: SocketId,
    pub ms: u64,
    pub method: String,
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub message: Value,
}

impl Received {
    /// Its JSON-RPC method, or else "response" or its HTTP method.
    pub fn name(&self) -> &str {
        let other = if self.message.is_null() { &self.method } else { "response" };
        self.message["method"].as_str().unwrap_or(other)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        Some(&self.headers.iter().find(|it| it.0.eq_ignore_ascii_case(name))?.1)
    }

    pub fn token(&self) -> &str {
        self.header("Authorization").unwrap().strip_prefix("Bearer ").unwrap()
    }

    pub fn session(&self) -> Option<&str> {
        self.header("Mcp-Session-Id").or_else(|| self.target.strip_prefix("/messages?s="))
    }

    pub fn result(&self, result: Value) -> Value {
        rpc::result(self.message["id"].clone(), result)
    }

    pub fn text_result(&self, text: &str) -> Value {
        self.result(json!({"content": [{"type": "text", "text": text}]}))
    }

    pub fn error(&self, code: i64, message: &str) -> Value {
        json!({"jsonrpc": "2.0", "id": self.message["id"], "error": {"code": code, "message": message}})
    }
}

pub struct Remote {
    pub kind: Kind,
    pub is_down: bool,
    /// The names of what the test answers itself.
    pub held: Vec<&'static str>,
    /// The status and the body with which it refuses a session that it does not know.
    pub unknown_session: (u16, &'static str),
    /// The token that it lets in, if that is not the operator's. Any other gets 401.
    pub wants: Option<String>,
    pub received: Vec<Received>,
    pub open: Vec<SocketId>,
    /// Each with its stream, in HTTP+SSE.
    pub sessions: Vec<(String, Option<Received>)>,
    sessions_made: usize,
    /// `None` closes the socket.
    output: VecDeque<(SocketId, Option<Vec<u8>>)>,
}

impl Remote {
    pub fn new(kind: Kind) -> Self {
        let (held, received, open, sessions, output) = Default::default();
        let unknown_session = (404, "");
        Self {
            kind,
            is_down: false,
            held,
            unknown_session,
            wants: None,
            received,
            open,
            sessions,
            sessions_made: 0,
            output,
        }
    }

    pub fn history(&self) -> Vec<&str> {
        self.received.iter().map(Received::name).collect()
    }

    pub fn pop_output(&mut self, paused: &[SocketId]) -> Option<(SocketId, Option<Vec<u8>>)> {
        self.output.remove(self.output.iter().position(|it| !paused.contains(&it.0))?)
    }

    pub fn take(&mut self, socket: SocketId, bytes: &[u8], now: Time) {
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut head = httparse::Request::new(&mut headers);
        let body = &bytes[head.parse(bytes).unwrap().unwrap()..];
        let text = |bytes| str::from_utf8(bytes).unwrap().to_owned();
        let request = Received {
            socket,
            ms: now.as_micros() / 1000,
            method: head.method.unwrap().into(),
            target: head.path.unwrap().into(),
            headers: head.headers.iter().map(|it| (it.name.into(), text(it.value))).collect(),
            message: if body.is_empty() {
                Value::Null
            } else {
                serde_json::from_slice(body).unwrap()
            },
        };
        let credentials = request.headers.iter().filter(|it| it.0 == "Authorization");
        assert_eq!(credentials.count(), 1);
        assert!(self.wants.is_some() || request.token() == "operator");
        self.received.push(request.clone());
        if self.wants.as_ref().is_some_and(|wanted| wanted != request.token()) {
            self.deny(&request, 401, CHALLENGE);
        } else if !self.held.contains(&request.name()) {
            self.serve(&request);
        }
    }

    /// Does the routine thing.
    pub fn serve(&mut self, request: &Received) {
        let is_known = self.sessions.iter().any(|it| Some(&*it.0) == request.session());
        match (self.kind, request.name()) {
            (Kind::Stateless, "GET") => self.refuse(request, 405, ""),
            (Kind::Stateless, _)
                if request.header("MCP-Protocol-Version") != Some(rpc::V2026_07) =>
            {
                let mut error = request.error(-32022, "Unsupported protocol version");
                error["error"]["data"] = json!({"supported": [rpc::V2026_07]});
                self.refuse(request, 400, &error.to_string());
            }
            (Kind::Stateless, _) => self.serve_message(request),
            (Kind::Sessions, "initialize") => {
                let session = format!("Mcp-Session-Id: {}\r\n", self.new_session(None));
                self.whole(request, 200, &session, &greeting(request).to_string());
            }
            (Kind::Sessions, _) if request.session().is_none() => {
                let error =
                    json!({"code": -32000, "message": "Bad Request: Server not initialized"});
                self.refuse(
                    request,
                    400,
                    &json!({"jsonrpc": "2.0", "id": null, "error": error}).to_string(),
                );
            }
            (Kind::Sse, "GET") => {
                let session = self.new_session(Some(request.clone()));
                self.stream(request);
                self.write(request, &format!("event: endpoint\ndata: /messages?s={session}\n\n"));
            }
            (Kind::Sse, _) if request.session().is_none() => self.refuse(request, 405, "Not here"),
            _ if !is_known => self.refuse(request, self.unknown_session.0, self.unknown_session.1),
            (_, "GET") => self.stream(request),
            (_, "DELETE") => {
                self.sessions.retain(|it| Some(&*it.0) != request.session());
                self.refuse(request, 200, "");
            }
            _ => self.serve_message(request),
        }
    }

    fn serve_message(&mut self, request: &Received) {
        let is_request = !request.message["id"].is_null() && request.name() != "response";
        if self.kind == Kind::Sse || !is_request {
            self.refuse(request, 202, "");
        }
        match request.name() {
            "initialize" | "server/discover" => self.respond(request, &greeting(request)),
            "subscriptions/listen" => {
                let meta = json!({"io.modelcontextprotocol/subscriptionId": request.message["id"]});
                let agreed = &request.message["params"]["notifications"];
                let params = json!({"_meta": meta, "notifications": agreed});
                self.stream(request);
                self.say(
                    request,
                    &rpc::notification("notifications/subscriptions/acknowledged", params),
                );
            }
            "tools/call" | "tools/list" => {}
            _ if is_request => self.respond(request, &request.result(json!({}))),
            _ => {}
        }
    }

    fn new_session(&mut self, stream: Option<Received>) -> String {
        self.sessions_made += 1;
        self.sessions.push((format!("s{}", self.sessions_made), stream));
        format!("s{}", self.sessions_made)
    }

    /// Sends a response as its transport does when there is nothing else to say.
    pub fn respond(&mut self, request: &Received, response: &Value) {
        match self.sessions.iter().find(|it| Some(&*it.0) == request.session()) {
            Some((_, Some(stream))) => self.say(&stream.clone(), response),
            _ => self.whole(request, 200, "", &response.to_string()),
        }
    }

    pub fn refuse(&mut self, request: &Received, status: u16, body: &str) {
        self.whole(request, status, "", body);
    }

    pub fn deny(&mut self, request: &Received, status: u16, challenge: &str) {
        self.whole(request, status, &format!("WWW-Authenticate: {challenge}\r\n"), "No");
    }

    fn whole(&mut self, request: &Received, status: u16, headers: &str, body: &str) {
        let kind = if body.starts_with('{') { "application/json" } else { "text/html" };
        let length = body.len();
        let headers = format!("{headers}Content-Type: {kind}\r\nContent-Length: {length}");
        self.raw(request, &format!("HTTP/1.1 {status} \r\n{headers}\r\n\r\n{body}"));
    }

    /// Begins an event stream.
    pub fn stream(&mut self, request: &Received) {
        let headers = "Content-Type: text/event-stream\r\nTransfer-Encoding: chunked";
        self.raw(request, &format!("HTTP/1.1 200 OK\r\n{headers}\r\n\r\n"));
    }

    pub fn say(&mut self, stream: &Received, message: &Value) {
        self.write(stream, &format!("data: {message}\n\n"));
    }

    /// Writes a chunk. The empty one ends the stream.
    pub fn write(&mut self, stream: &Received, text: &str) {
        self.raw(stream, &format!("{:x}\r\n{text}\r\n", text.len()));
    }

    pub fn raw(&mut self, request: &Received, text: &str) {
        self.output.push_back((request.socket, Some(text.into())));
    }

    pub fn cut(&mut self, request: &Received) {
        self.open.retain(|&other| other != request.socket);
        self.output.push_back((request.socket, None));
    }

    /// Drops every connection, and forgets every session.
    pub fn restart(&mut self) {
        self.sessions.clear();
        self.output.extend(self.open.drain(..).map(|socket| (socket, None)));
    }
}

fn greeting(request: &Received) -> Value {
    let resources = json!({"subscribe": true});
    let capabilities =
        json!({"tools": {"listChanged": true}, "resources": resources, "logging": {}});
    request.result(if request.name() == "initialize" {
        let (version, info) = (
            &request.message["params"]["protocolVersion"],
            json!({"name": "remote", "version": "1"}),
        );
        json!({"protocolVersion": version, "capabilities": capabilities, "serverInfo": info})
    } else {
        let mut capabilities = capabilities;
        capabilities["extensions"] = json!({"io.modelcontextprotocol/tasks": {}});
        json!({"supportedVersions": [rpc::V2026_07], "capabilities": capabilities})
    })
}
