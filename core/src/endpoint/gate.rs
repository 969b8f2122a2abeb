//! Everything that is decided on a request's head, before its body is read.

use alloc::borrow::Cow;
use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;

use bytes::Bytes;

use super::config::Sessions;
use super::exchange::{Incoming, Part};
use super::{Endpoint, origin};
use crate::mcp::{Version, stateless};
use crate::table::Key;
use crate::wire::http::media::{self, Accept};
use crate::wire::http::{Content, Header, RequestHead};
use crate::wire::rpc::RpcError;

pub(super) const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    Mcp,
    Sse,
    Messages,
    Health,
    Metrics,
    Metadata,
}

impl Endpoint {
    pub(super) fn inspect(&mut self, key: Key, head: RequestHead) -> Result<(), RpcError> {
        head.check_unambiguous()?;
        let found = self.route(&head);
        // A probe calls by address, and learns nothing that a rebinding attack could use.
        if !matches!(found, Some((Route::Health, _))) {
            origin::check_host(&self.config, &head)?;
            if let Some(origin) = origin::check_origin(&self.config, &head)? {
                self.add_header(key, "Access-Control-Allow-Origin", origin);
                self.add_header(
                    key,
                    "Access-Control-Expose-Headers",
                    "Mcp-Session-Id, WWW-Authenticate, Retry-After",
                );
                self.add_header(key, "Vary", "Origin");
            }
        }
        let (route, mount) = found.ok_or_else(|| self.no_such_path())?;
        let allowed = self.methods_of(route, &head);
        let method = head.method_bytes();
        if method == b"OPTIONS" && head.header("access-control-request-method").is_some() {
            self.answer_preflight(key, &head);
            return Ok(());
        }
        if !allowed.iter().any(|name| name.as_bytes() == method) {
            let allowed = allowed.join(", ");
            let error =
                RpcError::refuse(405, "method", &format!("Method not allowed. Use {allowed}"));
            self.add_header(key, "Allow", allowed);
            return Err(error);
        }
        match route {
            Route::Health => self.answer_health(key),
            Route::Metadata => self.answer_metadata(key),
            _ => {
                let head = Arc::new(head);
                self.check_credential(
                    key,
                    Incoming { head, route, mount, awaits_verdict: false, body: None, charged: 0 },
                )?;
            }
        }
        Ok(())
    }

    /// Serves a request whose credential is good.
    pub(super) fn proceed(&mut self, key: Key, mut incoming: Incoming) -> Result<(), RpcError> {
        let head = &incoming.head;
        match (incoming.route, head.method_bytes()) {
            (_, b"POST") => {
                self.check_body_headers(head)?;
                if let Some(body) = incoming.body.take() {
                    self.admit_post(key, incoming, body);
                } else {
                    self.park(key, incoming, Some(Part::WantBody));
                    self.wake(key);
                }
            }
            (Route::Metrics, _) => {
                let text = self.render_metrics();
                self.answer(key, 200, Content::Metrics, text.into());
            }
            (Route::Sse, _) => {
                require_event_stream(head)?;
                self.open_sse_session(key, &incoming)?;
            }
            (_, b"DELETE") => {
                stateless::check_version_header(head)?;
                self.delete_session(key, session_header(head)?, incoming.mount)?;
            }
            _ => {
                stateless::check_version_header(head)?;
                let session =
                    self.find_session(key, session_header(head)?, Route::Mcp, incoming.mount)?;
                require_event_stream(head)?;
                match head.get(Header::LastEventId).filter(|id| !id.is_empty()) {
                    Some(last_event) => self.resume(key, session, last_event)?,
                    None => self.listen_on_get(key, session)?,
                }
            }
        }
        Ok(())
    }

    fn route(&self, head: &RequestHead) -> Option<(Route, u32)> {
        let (path, _) = head.path_and_query();
        let path: Cow<'_, [u8]> = percent_encoding::percent_decode(path).into();
        let path = path.strip_suffix(b"/").unwrap_or(&path);
        let (prefix, last) = path.split_at(path.iter().rposition(|&byte| byte == b'/')?);
        let mounted = match last {
            b"/mcp" => Some(Route::Mcp),
            b"/sse" => Some(Route::Sse),
            b"/messages" => Some(Route::Messages),
            _ => None,
        };
        let mount = self.config.mounts.iter().position(|mount| mount.as_bytes() == prefix);
        if let (Some(route), Some(mount)) = (mounted, mount) {
            return Some((route, mount as u32));
        }
        match path {
            b"/healthz" => Some((Route::Health, 0)),
            b"/metrics" => Some((Route::Metrics, 0)),
            _ => (path.strip_prefix(METADATA_PATH.as_bytes()))
                .filter(|rest| {
                    matches!(rest, [] | [b'/', ..]) && self.config.protected_resource.is_some()
                })
                .map(|_| (Route::Metadata, 0)),
        }
    }

    fn no_such_path(&self) -> RpcError {
        let message = match self.config.mounts.as_slice() {
            [mount] if mount.is_empty() => "Not found. MCP is served at /mcp, and HTTP+SSE at /sse",
            _ => "Not found. No server is mounted at this path",
        };
        RpcError::refuse(404, "path", message)
    }

    fn methods_of(&self, route: Route, head: &RequestHead) -> &'static [&'static str] {
        let is_stateless_client = || {
            head.get(Header::SessionId).is_none()
                && head
                    .get(Header::Version)
                    .and_then(Version::parse)
                    .is_some_and(Version::is_stateless)
        };
        match route {
            Route::Mcp if self.config.sessions == Sessions::Never => &["POST"],
            Route::Mcp if head.method_bytes() != b"POST" && is_stateless_client() => &["POST"],
            Route::Mcp => &["POST", "GET", "DELETE"],
            Route::Sse => &["GET"],
            Route::Messages => &["POST"],
            Route::Health | Route::Metrics | Route::Metadata => &["GET", "HEAD"],
        }
    }

    fn answer_preflight(&mut self, key: Key, head: &RequestHead) {
        // CORS has no wildcard for a prefix such as `Mcp-Param-`, so what was asked is echoed.
        let mut headers = String::from(
            "Authorization, Content-Type, Last-Event-ID, Mcp-Method, Mcp-Name, Mcp-Protocol-Version, Mcp-Session-Id",
        );
        if let Some(asked) =
            head.header("access-control-request-headers").filter(|asked| !asked.is_empty())
        {
            headers.extend([", ", asked]);
        }
        self.add_header(key, "Access-Control-Allow-Methods", "POST, GET, DELETE");
        self.add_header(key, "Access-Control-Allow-Headers", headers);
        self.add_header(key, "Access-Control-Max-Age", "7200");
        self.answer_empty(key, 204);
    }

    fn answer_health(&mut self, key: Key) {
        let (status, text) = match (self.is_draining(), self.metrics.is_unhealthy) {
            (true, _) => (503, "draining\n"),
            (false, true) => (503, "unavailable\n"),
            (false, false) => (200, "ok\n"),
        };
        self.answer(key, status, Content::Text, Bytes::from_static(text.as_bytes()));
    }

    fn check_body_headers(&self, head: &RequestHead) -> Result<(), RpcError> {
        if head.get(Header::ContentType).is_some_and(|value| !media::is_json(value)) {
            return Err(RpcError::refuse(
                415,
                "media_type",
                "Content-Type must be application/json",
            ));
        }
        if head
            .get(Header::ContentEncoding)
            .is_some_and(|value| !value.eq_ignore_ascii_case(b"identity"))
        {
            return Err(RpcError::refuse(
                415,
                "media_type",
                "The body must not have a Content-Encoding",
            ));
        }
        self.check_body_size(head.content_length().unwrap_or(0))
    }

    pub(crate) fn check_body_size(&self, bytes: u64) -> Result<(), RpcError> {
        let limit = self.config.limits.body_bytes;
        if bytes > limit as u64 {
            Err(RpcError::past_size(413, "body_bytes", limit))
        } else {
            Ok(())
        }
    }
}

/// The id in the session header. An empty one names no session.
pub(super) fn named_session(head: &RequestHead) -> Option<&[u8]> {
    head.get(Header::SessionId).filter(|id| !id.is_empty())
}

pub(super) fn session_header(head: &RequestHead) -> Result<&[u8], RpcError> {
    named_session(head).ok_or_else(|| {
        RpcError::refuse(
            400,
            "no_session",
            "The Mcp-Session-Id header is missing. Send initialize first",
        )
    })
}

fn require_event_stream(head: &RequestHead) -> Result<(), RpcError> {
    match Accept::parse(head.all(Header::Accept)).events {
        true => Ok(()),
        false => Err(RpcError::refuse(406, "media_type", "Accept must allow text/event-stream")),
    }
}
