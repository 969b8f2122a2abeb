//! Why a request over HTTP has come to nothing.

use super::HttpFailure;
use crate::util::prelude::*;
use crate::wire::{Json, RpcError};

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) kind: FailureKind,
    /// It completes "The server ...", and holds none of the server's own text.
    pub(crate) cause: String,
    /// The JSON-RPC error in the body of a refusal.
    pub(crate) error: Option<RpcError>,
    /// Whether that bears the request's id, as it does from a server that has understood it.
    pub(crate) names_request: bool,
    /// The server may have acted on the request, and may still be at it.
    pub(crate) may_have_run: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FailureKind {
    /// The request was not delivered.
    Unreachable,
    /// It says that it is unavailable, or its proxy does.
    Down,
    /// It wants other credentials.
    Denied,
    /// It wants fewer requests.
    Busy,
    /// It has refused the request with a JSON-RPC error.
    Refused,
    /// It does not know the session, and the link does not replace that.
    SessionLost,
    /// The connection ended before the response.
    Cut,
    /// It does not keep to the protocol.
    Broken,
}

impl Failure {
    pub(super) fn new(kind: FailureKind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), error: None, names_request: false, may_have_run: false }
    }

    pub(super) fn of_connection(failure: &HttpFailure) -> Self {
        if failure.may_have_run {
            return Self::cut(&failure.why);
        }
        Self::new(FailureKind::Unreachable, ["cannot be reached: ", &failure.why].concat())
    }

    pub(super) fn cut(why: &str) -> Self {
        Self {
            may_have_run: true,
            ..Self::new(FailureKind::Cut, ["gave no answer: ", why].concat())
        }
    }

    /// The server has accepted the request, and then not kept to the protocol.
    pub(super) fn broken(cause: impl Into<String>) -> Self {
        Self { may_have_run: true, ..Self::new(FailureKind::Broken, cause) }
    }

    pub(super) fn session_lost() -> Self {
        Self::new(FailureKind::SessionLost, "has lost its session")
    }

    pub(super) fn without_token(why: &str) -> Self {
        Self::new(FailureKind::Denied, ["needs a token: ", why].concat())
    }

    pub(super) fn too_long(limit: usize) -> Self {
        Self::broken(format!("sent a message past the limit `line_bytes` ({limit} bytes)"))
    }

    pub(super) fn of_status(status: u16, error: Option<RpcError>, names_request: bool) -> Self {
        let (kind, advice) = match status {
            401 => (FailureKind::Denied, ": it wants credentials, or other ones, in its headers"),
            403 => (FailureKind::Denied, ": access is forbidden"),
            408 | 429 => (FailureKind::Busy, ": it is busy"),
            502..=504 => (FailureKind::Down, ": it is unavailable"),
            400..=499 if error.is_some() => (FailureKind::Refused, ""),
            404 | 405 => (FailureKind::Broken, ": there is no MCP server at its URL"),
            _ => (FailureKind::Broken, ""),
        };
        let cause = format!("answered HTTP {status}{advice}");
        Self { kind, cause, error, names_request, may_have_run: status >= 500 }
    }

    /// The cause, for the client whose request it was.
    pub(crate) fn explanation(&self) -> String {
        [&*self.cause, if self.may_have_run { ". The request may have run" } else { "" }].concat()
    }

    pub(crate) fn code(&self) -> Option<i64> {
        self.error.as_ref().map(RpcError::code)
    }

    pub(crate) fn is_outage(&self) -> bool {
        matches!(self.kind, FailureKind::Unreachable | FailureKind::Down)
    }

    /// Whether the same request may well succeed later.
    pub(super) fn may_pass(&self) -> bool {
        self.is_outage() || matches!(self.kind, FailureKind::Busy | FailureKind::Cut)
    }

    pub(super) fn len(&self) -> usize {
        self.cause.len() + self.error.as_ref().map(RpcError::as_json).map_or(0, Json::len)
    }
}
