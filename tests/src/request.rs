//! A builder of HTTP requests.

use serde_json::Value;

use crate::rpc;

/// An HTTP request. The constructors give what a well-behaved client sends.
#[derive(Clone, Debug)]
pub struct Request {
    /// The method.
    pub method: String,
    /// The path and query.
    pub target: String,
    /// `HTTP/1.1`, unless changed.
    pub version: &'static str,
    /// The header fields, in order.
    pub headers: Vec<(String, String)>,
    /// The bytes that follow the head.
    pub body: Vec<u8>,
}

impl Request {
    /// A request with only a `Host`.
    pub fn new(method: &str, target: &str) -> Self {
        let headers = vec![("Host".into(), "localhost".into())];
        Self {
            method: method.into(),
            target: target.into(),
            version: "HTTP/1.1",
            headers,
            body: vec![],
        }
    }

    /// A POST of JSON to `/mcp`.
    pub fn post(message: impl ToString) -> Self {
        Self::new("POST", "/mcp")
            .header("Accept", "application/json, text/event-stream")
            .header("Content-Type", "application/json")
            .body(message.to_string())
    }

    /// A POST in the manner of 2026-07-28: with `_meta`, and the headers that mirror the body.
    pub fn stateless(message: Value) -> Self {
        let message = rpc::stateless(message);
        let params = &message["params"];
        let request = Self::post(&message)
            .header("MCP-Protocol-Version", rpc::V2026_07)
            .header("Mcp-Method", message["method"].as_str().unwrap_or_default());
        match ["name", "uri", "taskId"].iter().find_map(|key| params[key].as_str()) {
            Some(name) => request.header("Mcp-Name", name),
            None => request,
        }
    }

    /// The GET that opens a session's listening stream.
    pub fn listen(session: &str) -> Self {
        Self::new("GET", "/mcp").header("Accept", "text/event-stream").session(session)
    }

    /// The GET that resumes a stream after an event.
    pub fn resume(session: &str, last_event_id: &str) -> Self {
        Self::listen(session).header("Last-Event-ID", last_event_id)
    }

    /// The DELETE that ends a session.
    pub fn delete(session: &str) -> Self {
        Self::new("DELETE", "/mcp").session(session)
    }

    /// The GET that opens an HTTP+SSE session.
    pub fn sse() -> Self {
        Self::new("GET", "/sse").header("Accept", "text/event-stream")
    }

    /// A POST to the URL that the `endpoint` event of `/sse` named.
    pub fn sse_post(endpoint: &str, message: impl ToString) -> Self {
        Self::post(message).target(&format!("/{}", endpoint.trim_start_matches(['.', '/'])))
    }

    /// Sets the path and query.
    pub fn target(self, target: &str) -> Self {
        Self { target: target.into(), ..self }
    }

    /// Sets `Mcp-Session-Id`.
    pub fn session(self, id: &str) -> Self {
        self.header("Mcp-Session-Id", id)
    }

    /// Sets a bearer token.
    pub fn bearer(self, token: &str) -> Self {
        self.header("Authorization", &format!("Bearer {token}"))
    }

    /// Sets a header field, in place of any of that name.
    pub fn header(self, name: &str, value: &str) -> Self {
        self.without(name).also(name, value)
    }

    /// Adds a header field, beside any of that name.
    pub fn also(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// Removes a header field.
    pub fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(field, _)| !field.eq_ignore_ascii_case(name));
        self
    }

    /// Sets the body and its `Content-Length`.
    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        Self { body: vec![], ..self }
            .header("Content-Length", &body.len().to_string())
            .raw_body(body)
    }

    /// Sets the bytes that follow the head, and leaves the header fields alone.
    pub fn raw_body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Sends the body in chunks of at most `size` bytes.
    pub fn chunked(self, size: usize) -> Self {
        let mut body = Vec::new();
        for chunk in self.body.chunks(size).chain([&[][..]]) {
            body.extend_from_slice(format!("{:x}\r\n", chunk.len()).as_bytes());
            body.extend_from_slice(chunk);
            body.extend_from_slice(b"\r\n");
        }
        self.without("Content-Length").header("Transfer-Encoding", "chunked").raw_body(body)
    }

    /// The bytes of the head, with its blank line.
    pub fn head(&self) -> Vec<u8> {
        let mut head = format!("{} {} {}\r\n", self.method, self.target, self.version);
        for (name, value) in &self.headers {
            head.extend([name, ": ", value, "\r\n"]);
        }
        (head + "\r\n").into_bytes()
    }

    /// The bytes of the whole request.
    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.head()[..], &self.body].concat()
    }
}
