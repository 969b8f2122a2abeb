//! One HTTP request and its response, as a client sees them. Connections are not its concern.

use core::time::Duration;

use bytes::Bytes;

use crate::util::prelude::*;

#[derive(Debug)]
pub(crate) struct HttpRequest {
    pub(crate) method: &'static str,
    /// A reference to resolve against the server's URL, which must not lead to another origin.
    pub(crate) endpoint: Option<String>,
    /// Whole lines, each with its CRLF. `Host`, `Content-Length` and the operator's are not here.
    pub(crate) headers: String,
    /// In parts, so that a large one need not be copied.
    pub(crate) body: Vec<Bytes>,
    /// It changes nothing, so it may be sent again if a kept connection turns out to be dead.
    pub(crate) is_repeatable: bool,
    /// How long the response's head may take. A call may take any time.
    pub(crate) head_timeout: Option<Duration>,
}

/// What becomes of a request: `Head`, any `Data` and `End`, unless `Failed` cuts that short.
#[derive(Debug)]
pub(crate) enum HttpEvent {
    Head(HttpHead),
    Data(Bytes),
    End,
    Failed(HttpFailure),
}

/// What MCP needs of a final response's head.
#[derive(Debug)]
pub(crate) struct HttpHead {
    pub(crate) status: u16,
    pub(crate) content: Content,
    /// `Mcp-Session-Id`, if it is fit to be sent back.
    pub(crate) session: Option<String>,
    /// `WWW-Authenticate`, or nothing.
    pub(crate) challenge: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Json,
    Events,
    Other,
}

#[derive(Clone, Debug)]
pub(crate) struct HttpFailure {
    /// A short phrase, such as "connection refused".
    pub(crate) why: String,
    /// False only if it is certain that the server has not acted on the request.
    pub(crate) may_have_run: bool,
}
