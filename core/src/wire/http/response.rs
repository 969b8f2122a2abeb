//! The head of an HTTP response.

use crate::util::prelude::*;

/// What a response's body is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BodyType {
    Nothing,
    Json,
    Events,
    Text,
    Metrics,
}

pub(crate) type Headers = Vec<(&'static str, String)>;

/// The status and headers of an HTTP response, less those that frame its body.
#[derive(Clone, Debug)]
pub struct ResponseHead {
    status: u16,
    content: BodyType,
    extra: Headers,
}

impl ResponseHead {
    pub(crate) fn new(status: u16, content: BodyType, mut extra: Headers) -> Self {
        // The one gate through which any text reaches a header.
        for (_, value) in &mut extra {
            if !value.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
                value.retain(|character| matches!(character, ' '..='~'));
            }
        }
        Self { status, content, extra }
    }

    /// The status code.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// The headers. Every value is printable ASCII.
    pub fn headers(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let fixed: &[(&str, &str)] = match self.content {
            BodyType::Nothing => &[],
            BodyType::Json => &[("Content-Type", "application/json")],
            BodyType::Text => {
                &[("Content-Type", "text/plain; charset=utf-8"), ("Cache-Control", "no-store")]
            }
            BodyType::Metrics => &[("Content-Type", "text/plain; version=0.0.4; charset=utf-8")],
            BodyType::Events => &[
                ("Content-Type", "text/event-stream"),
                ("Cache-Control", "no-cache, no-transform"),
                ("X-Accel-Buffering", "no"),
            ],
        };
        fixed.iter().copied().chain(self.extra.iter().map(|(name, value)| (*name, value.as_str())))
    }

    /// Writes the status line and headers, but not the blank line that ends them.
    pub(crate) fn push_http1(&self, out: &mut Vec<u8>) {
        if (self.status, self.content) == (200, BodyType::Json) && self.extra.is_empty() {
            // The response to nearly every call.
            return out.extend_from_slice(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n");
        }
        out.extend_from_slice(b"HTTP/1.1 ");
        out.extend_from_slice(status_line(self.status).as_bytes());
        for (name, value) in self.headers() {
            push_header(out, name, value);
        }
    }
}

#[inline]
pub(crate) fn push_header(out: &mut Vec<u8>, name: &str, value: &str) {
    out.extend_from_slice(name.as_bytes());
    out.extend_from_slice(b": ");
    out.extend_from_slice(value.as_bytes());
    out.extend_from_slice(b"\r\n");
}

/// Writes `data` as one chunk. An empty chunk would end the body, so none is written.
pub(crate) fn push_chunk(out: &mut Vec<u8>, data: &[u8]) {
    if data.is_empty() {
        return;
    }
    out.reserve(data.len() + 32);
    out.extend(chunk_head(data.len()));
    out.extend_from_slice(data);
    out.extend_from_slice(b"\r\n");
}

/// The line that announces a chunk, which is not empty.
pub(in crate::wire) fn chunk_head(length: usize) -> impl Iterator<Item = u8> {
    let places = (0..=length.ilog2() / 4).rev();
    places.map(move |place| b"0123456789abcdef"[(length >> (place * 4)) & 15]).chain(*b"\r\n")
}

fn status_line(status: u16) -> &'static str {
    match status {
        200 => "200 OK\r\n",
        202 => "202 Accepted\r\n",
        204 => "204 No Content\r\n",
        400 => "400 Bad Request\r\n",
        401 => "401 Unauthorized\r\n",
        403 => "403 Forbidden\r\n",
        404 => "404 Not Found\r\n",
        405 => "405 Method Not Allowed\r\n",
        406 => "406 Not Acceptable\r\n",
        408 => "408 Request Timeout\r\n",
        413 => "413 Content Too Large\r\n",
        414 => "414 URI Too Long\r\n",
        415 => "415 Unsupported Media Type\r\n",
        429 => "429 Too Many Requests\r\n",
        431 => "431 Request Header Fields Too Large\r\n",
        501 => "501 Not Implemented\r\n",
        502 => "502 Bad Gateway\r\n",
        503 => "503 Service Unavailable\r\n",
        _ => "500 Internal Server Error\r\n",
    }
}
