//! The JSON-RPC error object, and the HTTP refusals that are built on it.

use crate::util::prelude::*;
use crate::wire::json::{self, Json, Object};

/// A JSON-RPC error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} ({code})", self.message())]
pub struct RpcError {
    code: i64,
    json: Json,
    refusal: Option<Refusal>,
}

/// Marks a request that was turned away, where an ordinary error is a handler's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Refusal {
    pub(crate) status: u16,
    /// A label for logs and metrics: the name of the limit, if one was hit.
    pub(crate) reason: &'static str,
}

impl RpcError {
    pub(crate) const PARSE: i64 = -32700;
    pub(crate) const INVALID_REQUEST: i64 = -32600;
    pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
    pub(crate) const INVALID_PARAMS: i64 = -32602;
    pub(crate) const INTERNAL: i64 = -32603;
    pub(crate) const RESOURCE_NOT_FOUND: i64 = -32002;
    pub(crate) const HEADER_MISMATCH: i64 = -32020;
    pub(crate) const MISSING_CAPABILITY: i64 = -32021;
    pub(crate) const UNSUPPORTED_VERSION: i64 = -32022;
    #[cfg(feature = "bridge")]
    pub(crate) const URL_REQUIRED: i64 = -32042;

    /// Reasons for a refusal that the logs treat apart.
    pub(crate) const SERVER_DOWN: &str = "child_failed";
    pub(crate) const CALL_TIMEOUT: &str = "call_timeout";

    const LACKS_SCOPE: &str = "The token lacks the scope ";

    /// An error with any code.
    pub fn new(code: i64, message: &str) -> Self {
        let json = Object::new().integer("code", code).text("message", message).finish();
        Self { code, json, refusal: None }
    }

    /// Error -32601.
    pub fn method_not_found(method: &str) -> Self {
        Self::new(Self::METHOD_NOT_FOUND, &format!("Method not found: {}", excerpt(method)))
    }

    /// Error -32602.
    pub fn invalid_params(message: &str) -> Self {
        Self::new(Self::INVALID_PARAMS, message)
    }

    /// Error -32603.
    pub fn internal(message: &str) -> Self {
        Self::new(Self::INTERNAL, message)
    }

    /// Error -32002, which a 2026-07-28 client receives as -32602.
    pub fn resource_not_found(uri: &str) -> Self {
        Self::new(Self::RESOURCE_NOT_FOUND, &format!("Resource not found: {}", excerpt(uri)))
            .with_data(&Object::new().text("uri", uri).finish())
    }

    /// Error -32603, sent as 503 with `Retry-After` if the response has not begun. `limit`
    /// names what ran out, in the message, the log and the metrics.
    pub fn overloaded(limit: &'static str) -> Self {
        Self::past_limit(503, limit)
    }

    /// The token lacks one of `scopes`, which are separated by spaces. It is sent as 403 with the
    /// challenge `insufficient_scope`, on which a client asks its user for more rights.
    ///
    /// Fail with it at once. A response that has begun, with a notification or after 200 ms in a
    /// session, can carry only the JSON-RPC error. The same holds for a batch and for HTTP+SSE.
    pub fn insufficient_scope(scopes: &str) -> Self {
        Self::refuse(403, "scope", &[Self::LACKS_SCOPE, scopes].concat())
    }

    /// Adds the `data` member.
    #[must_use]
    pub fn with_data(self, data: &Json) -> Self {
        Self { json: self.json.with(&[("data", Some(data.as_str()))]), ..self }
    }

    /// The error's code.
    pub fn code(&self) -> i64 {
        self.code
    }

    /// The error's message.
    pub fn message(&self) -> String {
        json::string_member(self.json.as_str(), "message").unwrap_or_default().into()
    }

    /// The `data` member.
    pub fn data(&self) -> Option<Json> {
        self.json.get("data")
    }

    /// An error that a peer sent. It goes on byte for byte, if it is well formed.
    pub(crate) fn from_json(json: Json) -> Self {
        match json.get("code").and_then(|code| json::integer(code.as_str())) {
            Some(code) => Self { code, json, refusal: None },
            None => Self::internal("The peer sent a malformed error").with_data(&json),
        }
    }

    pub(crate) fn with_code(self, code: i64) -> Self {
        let json = self.json.set("code", Some(Json::trusted(itoa::Buffer::new().format(code))));
        Self { code, json, ..self }
    }

    pub(crate) fn with_message(&self, message: &str) -> Self {
        Self { json: self.json.with(&[("message", Some(&json::quote(message)))]), ..*self }
    }

    pub(crate) fn missing_capability(required: &Json) -> Self {
        let message = format!("Missing required client capability: {required}");
        let data = Object::new().raw("requiredCapabilities", required.as_str()).finish();
        Self::new(Self::MISSING_CAPABILITY, &message).with_data(&data)
    }

    /// Turns a request away with an HTTP status.
    pub(crate) fn refuse(status: u16, reason: &'static str, message: &str) -> Self {
        let code =
            if status == 429 || status >= 500 { Self::INTERNAL } else { Self::INVALID_REQUEST };
        Self::new(code, message).refusing(status, reason)
    }

    pub(crate) fn bad_request(message: &str) -> Self {
        Self::refuse(400, "bad_request", message)
    }

    /// The endpoint adds the limit's value and flag, as the error goes out.
    pub(crate) fn past_limit(status: u16, limit: &'static str) -> Self {
        Self::refuse(status, limit, &format!("The limit `{limit}` was reached"))
    }

    pub(crate) fn past_size(status: u16, limit: &'static str, value: usize) -> Self {
        Self::refuse(status, limit, &format!("The limit `{limit}` ({value}) was exceeded"))
    }

    pub(crate) fn refusing(self, status: u16, reason: &'static str) -> Self {
        Self { refusal: Some(Refusal { status, reason }), ..self }
    }

    /// Marks a call that was given up on, for the metrics and the audit log. Its status stays 200.
    #[cfg(feature = "bridge")]
    pub(crate) fn timing_out(self) -> Self {
        self.refusing(200, Self::CALL_TIMEOUT)
    }

    pub(crate) fn refusal(&self) -> Option<Refusal> {
        self.refusal
    }

    /// What [`Self::insufficient_scope`] was given, if that made this error.
    pub(crate) fn needed_scopes(&self) -> Option<String> {
        if self.refusal?.status != 403 {
            return None;
        }
        self.message().strip_prefix(Self::LACKS_SCOPE).map(String::from)
    }

    pub(crate) fn as_json(&self) -> &Json {
        &self.json
    }
}

/// As much of a peer's text as a message or a log line should quote.
pub(crate) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(200)]
}
