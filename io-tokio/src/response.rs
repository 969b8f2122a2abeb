//! A response, from the loop to tower.

use std::io;
use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};
use http_body::{Body, Frame, SizeHint};
use mcploop_core::{Bytes, Part, ResponseHead};

use crate::exchange::{Exchange, News, Parts};

const STOPPED: &str =
    r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32603,"message":"The server has stopped"}}"#;

/// The body of an [`McpService`](crate::McpService)'s response.
///
/// A stream is drawn from the loop only as this is polled, which is the backpressure. Dropping it
/// says that the client has gone.
#[derive(Debug)]
pub struct ResponseBody(State);

#[derive(Debug)]
enum State {
    /// All that is left, which is nothing at the end.
    Whole(Bytes),
    Stream {
        exchange: Exchange,
        parts: Parts,
        has_asked: bool,
    },
    Broken,
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if let State::Stream { exchange, parts, has_asked } = &mut self.0 {
            if !mem::replace(has_asked, true) {
                exchange.tell(News::Room);
            }
            let part = ready!(parts.poll_next(task));
            *has_asked = false;
            self.0 = match part {
                Some(Part::Chunk(bytes)) => return Poll::Ready(Some(Ok(Frame::data(bytes)))),
                Some(Part::End(bytes)) => State::Whole(bytes),
                _ => State::Broken,
            };
        }
        Poll::Ready(match mem::replace(&mut self.0, State::Whole(Bytes::new())) {
            State::Whole(bytes) if bytes.is_empty() => None,
            State::Whole(bytes) => Some(Ok(Frame::data(bytes))),
            _ => Some(Err(io::Error::other("the response was broken off"))),
        })
    }

    fn is_end_stream(&self) -> bool {
        matches!(&self.0, State::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            State::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            _ => SizeHint::default(),
        }
    }
}

pub(crate) fn begin(first: Part, exchange: Exchange, parts: Parts) -> Response<ResponseBody> {
    let response = match first {
        Part::Whole(head, bytes) => {
            exchange.finish();
            convert(&head, State::Whole(bytes))
        }
        Part::Start(head) => convert(&head, State::Stream { exchange, parts, has_asked: false }),
        _ => None,
    };
    // A service cannot drop the connection, but a body that fails does.
    response.unwrap_or_else(|| bare(StatusCode::INTERNAL_SERVER_ERROR, State::Broken))
}

/// For a request that finds no loop.
pub(crate) fn stopped() -> Response<ResponseBody> {
    let mut response = json(StatusCode::SERVICE_UNAVAILABLE, STOPPED.into());
    response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    response
}

/// For a request that must not reach the loop, which would keep its head.
pub(crate) fn head_too_long(status: StatusCode, limit: usize) -> Response<ResponseBody> {
    let message = format!("The limit `head_bytes` ({limit}) was exceeded");
    let error = format!(r#"{{"code":-32600,"message":"{message}"}}"#);
    json(status, format!(r#"{{"jsonrpc":"2.0","id":null,"error":{error}}}"#).into())
}

fn json(status: StatusCode, body: Bytes) -> Response<ResponseBody> {
    let mut response = bare(status, State::Whole(body));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn convert(head: &ResponseHead, body: State) -> Option<Response<ResponseBody>> {
    let mut response = Response::builder().status(head.status());
    for (name, value) in head.headers() {
        response = response.header(name, value);
    }
    response.body(ResponseBody(body)).ok()
}

fn bare(status: StatusCode, body: State) -> Response<ResponseBody> {
    let mut response = Response::new(ResponseBody(body));
    *response.status_mut() = status;
    response
}
