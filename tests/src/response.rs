//! An incremental reader of the HTTP responses on one connection.

use std::collections::VecDeque;

use serde_json::Value;

use crate::sse::{SseEvent, SseReader};

/// A response, as far as it has arrived.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// The header fields in order, with names in lower case.
    pub headers: Vec<(String, String)>,
    /// The body without its transfer coding. Empty for an event stream.
    pub body: Vec<u8>,
    /// The events of an event stream.
    pub events: Vec<SseEvent>,
    /// Whether the body has reached its proper end.
    pub complete: bool,
}

impl Response {
    /// The value of the first header field of this name.
    pub fn header(&self, name: &str) -> Option<&str> {
        let field = self.headers.iter().find(|(field, _)| field.eq_ignore_ascii_case(name));
        field.map(|(_, value)| value.as_str())
    }

    /// Whether the body is an event stream.
    pub fn is_sse(&self) -> bool {
        self.header("content-type").is_some_and(|media| media.starts_with("text/event-stream"))
    }

    /// The body as text.
    pub fn text(&self) -> &str {
        std::str::from_utf8(&self.body).expect("the body is UTF-8")
    }

    /// The body as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_slice(&self.body) {
            Ok(json) => json,
            Err(error) => panic!("{error} in the body {:?} of {self:?}", self.text()),
        }
    }

    /// Every JSON-RPC message so far, whether they came as JSON, as a batch or as events.
    #[track_caller]
    pub fn messages(&self) -> Vec<Value> {
        let values = match self.complete && !self.body.is_empty() {
            true => vec![self.json()],
            false => self.events.iter().filter_map(SseEvent::message).collect(),
        };
        let unbatch = |value| match value {
            Value::Array(batch) => batch,
            message => vec![message],
        };
        values.into_iter().flat_map(unbatch).collect()
    }

    /// The last message, which for a finished call is its response.
    #[track_caller]
    pub fn reply(&self) -> Value {
        let Some(last) = self.messages().pop() else { panic!("no message in {self:?}") };
        last
    }

    /// The id of the last event that has one.
    pub fn last_event_id(&self) -> Option<&str> {
        self.events.iter().rev().find_map(|event| event.id.as_deref())
    }
}

/// What the reader expects next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Expect {
    #[default]
    Head,
    Sized(usize),
    ChunkSize,
    Chunk(usize),
    ChunkEnd {
        last: bool,
    },
    UntilClose,
}

/// Turns the bytes of a connection, split anywhere, into responses. An interim response such as
/// `100 Continue` counts as one.
#[derive(Debug, Default)]
pub struct ResponseReader {
    unread: Vec<u8>,
    expect: Expect,
    sse: SseReader,
    responses: VecDeque<Response>,
    head_request: bool,
}

impl ResponseReader {
    /// Says that the next response answers a `HEAD` request, and so has no body.
    pub fn expect_no_body(&mut self) {
        self.head_request = true;
    }

    /// Reads more of the connection.
    pub fn feed(&mut self, bytes: &[u8]) {
        let mut unread = std::mem::take(&mut self.unread);
        unread.extend_from_slice(bytes);
        let mut at = 0;
        while let Some(used) = self.step(&unread[at..]) {
            at += used;
        }
        unread.drain(..at);
        self.unread = unread;
    }

    /// Reads the end of the connection, which completes a body that has no other framing.
    pub fn feed_eof(&mut self) {
        if self.expect == Expect::UntilClose {
            self.finish();
        }
    }

    /// The oldest response that was not yet taken, once its head is in.
    pub fn current(&self) -> Option<&Response> {
        self.responses.front()
    }

    /// The same, for a caller that drains events as they come.
    pub fn current_mut(&mut self) -> Option<&mut Response> {
        self.responses.front_mut()
    }

    /// Takes the oldest response, if it is complete.
    pub fn take(&mut self) -> Option<Response> {
        self.responses.pop_front_if(|response| response.complete)
    }

    /// Reads one piece from the front of `bytes` and returns its length, or `None` to wait.
    fn step(&mut self, bytes: &[u8]) -> Option<usize> {
        if bytes.is_empty() {
            return None;
        }
        match self.expect {
            Expect::Head => self.read_head(bytes),
            Expect::UntilClose => Some(self.read_body(bytes, usize::MAX)),
            Expect::Sized(left) => {
                let used = self.read_body(bytes, left);
                self.expect = Expect::Sized(left - used);
                if used == left {
                    self.finish();
                }
                Some(used)
            }
            Expect::ChunkSize => match httparse::parse_chunk_size(bytes).expect("a chunk size") {
                httparse::Status::Partial => None,
                httparse::Status::Complete((used, size)) => {
                    self.expect = match size {
                        0 => Expect::ChunkEnd { last: true },
                        _ => Expect::Chunk(size as usize),
                    };
                    Some(used)
                }
            },
            Expect::Chunk(left) => {
                let used = self.read_body(bytes, left);
                self.expect = match left - used {
                    0 => Expect::ChunkEnd { last: false },
                    left => Expect::Chunk(left),
                };
                Some(used)
            }
            Expect::ChunkEnd { last } => {
                assert_eq!(bytes.get(..2)?, b"\r\n", "a chunk ends with CRLF");
                self.expect = Expect::ChunkSize;
                if last {
                    assert!(self.sse.is_between_events(), "the stream ended inside an event");
                    self.finish();
                }
                Some(2)
            }
        }
    }

    fn read_head(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut fields = [httparse::EMPTY_HEADER; 32];
        let mut head = httparse::Response::new(&mut fields);
        let used = match head.parse(bytes) {
            Ok(httparse::Status::Complete(used)) => used,
            Ok(httparse::Status::Partial) => return None,
            Err(error) => panic!("{error} in {:?}", String::from_utf8_lossy(bytes)),
        };
        let field = |field: &httparse::Header| {
            (field.name.to_ascii_lowercase(), String::from_utf8_lossy(field.value).into_owned())
        };
        let (status, headers) = (head.code?, head.headers.iter().map(field).collect());
        let response = Response { status, headers, ..Response::default() };
        let framing = (response.header("content-length"), response.header("transfer-encoding"));
        self.expect = match framing {
            _ if status < 200 || status == 204 => Expect::Sized(0),
            _ if std::mem::take(&mut self.head_request) => Expect::Sized(0),
            (Some(length), None) => Expect::Sized(length.parse().expect("a length")),
            (None, Some("chunked")) => Expect::ChunkSize,
            (None, None) => Expect::UntilClose,
            _ => panic!("ambiguous framing in {response:?}"),
        };
        self.responses.push_back(response);
        if self.expect == Expect::Sized(0) {
            self.finish();
        }
        Some(used)
    }

    fn read_body(&mut self, bytes: &[u8], at_most: usize) -> usize {
        let bytes = &bytes[..bytes.len().min(at_most)];
        let response = self.responses.back_mut().expect("a body follows a head");
        if response.is_sse() {
            self.sse.feed(bytes);
            response.events.extend(std::iter::from_fn(|| self.sse.next_event()));
        } else {
            response.body.extend_from_slice(bytes);
        }
        bytes.len()
    }

    fn finish(&mut self) {
        self.responses.back_mut().expect("an end follows a head").complete = true;
        self.expect = Expect::Head;
    }
}
