//! A request, from tower to the loop.

use std::fmt::Display;
use std::future::poll_fn;
use std::pin::pin;

use bytes::{Buf, BufMut};
use http::header::{EXPECT, HOST};
use http::{Method, Request, Response, StatusCode, request};
use http_body::Body;
use mcploop_core::{Limits, Part, RequestHead};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::exchange::{Exchange, Inbox, News};
use crate::response::{self, ResponseBody};

/// A body up to this size is read without asking the loop, which halves the trips to it. Like the
/// HTTP stack's own buffer, it is not counted until it is whole.
const SMALL_BODY: usize = 16 * 1024;

pub(crate) async fn answer<B: Body<Error: Display>>(
    inbox: &Inbox,
    limits: &Limits,
    request: Request<B>,
) -> Response<ResponseBody> {
    let (head, body) = request.into_parts();
    if let Err(status) = check_size(&head, limits.head_bytes) {
        let code = status.as_str();
        log::info!(target: "mcploop", "request refused status={code:?} reason=\"head_bytes\"");
        return response::head_too_long(status, limits.head_bytes);
    }
    // Reading would send `100 Continue`, which is for the endpoint to grant.
    let may_read_early = head.method == Method::POST
        && !head.headers.contains_key(EXPECT)
        && body.size_hint().upper().is_some_and(|bytes| bytes <= SMALL_BODY as u64);
    let Some((exchange, mut parts)) = inbox.open(convert_head(head)).await else {
        return response::stopped();
    };
    let mut first = if may_read_early { Some(Part::WantBody) } else { parts.next().await };
    if matches!(first, Some(Part::WantBody)) {
        first = tokio::select! {
            biased;
            refusal = parts.response() => refusal,
            news = read_body(body, limits, &exchange) => {
                exchange.tell(news);
                parts.response().await
            }
        };
    }
    match first {
        Some(first) => response::begin(first, exchange, parts),
        None => response::stopped(),
    }
}

/// Measures a head as HTTP/1.1 would write it, and picks the status as the core's own codec does.
fn check_size(head: &request::Parts, limit: usize) -> Result<(), StatusCode> {
    let authority = head.uri.authority().map_or(0, |it| it.as_str().len());
    let target = head.uri.path_and_query().map_or(0, |it| it.as_str().len());
    let line = head.method.as_str().len() + authority + target + "  HTTP/1.1\r\n".len();
    let fields =
        head.headers.iter().map(|(name, it)| name.as_str().len() + it.len() + ": \r\n".len());
    if line + fields.sum::<usize>() + "\r\n".len() <= limit {
        Ok(())
    } else if line > limit / 2 {
        Err(StatusCode::URI_TOO_LONG)
    } else {
        Err(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE)
    }
}

fn convert_head(request: request::Parts) -> RequestHead {
    let request::Parts { method, uri, headers, extensions, .. } = request;
    // A router takes off the prefix at which it has nested the service, and that leaves `/`.
    let path = if matches!(uri.path(), "" | "/") { "/mcp" } else { uri.path() };
    let mut head = match uri.query() {
        Some(query) => RequestHead::new(method.as_str(), &[path, "?", query].concat()),
        None => RequestHead::new(method.as_str(), path),
    };
    // HTTP/2 has the host here, and so has an absolute target, which overrides the header.
    if let Some(authority) = uri.authority() {
        head.push_header("host", authority.as_str().as_bytes());
    }
    for (name, value) in &headers {
        if name != HOST || uri.authority().is_none() {
            head.push_header(name.as_str(), value.as_bytes());
        }
    }
    if !extensions.is_empty() {
        head.attach(extensions);
    }
    head
}

/// Stops once the body is too long. The endpoint then refuses it.
async fn read_body<B: Body<Error: Display>>(body: B, limits: &Limits, exchange: &Exchange) -> News {
    let too_long = limits.body_bytes.saturating_add(1);
    let announced = body.size_hint().upper().and_then(|bytes| usize::try_from(bytes).ok());
    let longest = announced.map_or(too_long, |bytes| bytes.min(too_long));
    let (mut body, mut bytes) = (pin!(body), Vec::new());
    while bytes.len() < too_long && !body.is_end_stream() {
        let next = poll_fn(|task| body.as_mut().poll_frame(task).map_err(|why| why.to_string()));
        let frame = match timeout(limits.body_timeout, next).await {
            Ok(Some(Ok(frame))) => frame,
            Ok(Some(Err(why))) => {
                return News::BodyBroke(format!("The body cannot be read: {why}"));
            }
            Ok(None) => break,
            Err(_) => return News::BodyTimedOut,
        };
        let Ok(data) = frame.into_data() else { continue };
        let data = data.take(too_long - bytes.len());
        let needed = bytes.len() + data.remaining();
        if needed > bytes.capacity() {
            // Memory follows the bytes received: an announced length only caps the growth.
            let capacity = bytes.capacity().saturating_mul(2).min(longest).max(needed);
            if capacity > SMALL_BODY {
                let (counted, wait) = oneshot::channel();
                exchange.tell(News::BodyGrows(capacity, counted));
                let _ = wait.await;
            }
            bytes.reserve_exact(capacity - bytes.len());
        }
        bytes.put(data);
    }
    bytes.shrink_to_fit();
    News::Body(bytes.into())
}
