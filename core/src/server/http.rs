//! HTTP/1.0 and 1.1 on a connection. Pipelined requests are served one after another.

use bytes::Bytes;

use super::Wire;
use super::connection::{Codec, Connection, Hangup, Pass, Wait};
use crate::endpoint::{Drawn, Endpoint, Part};
use crate::util::{Time, prelude::*};
use crate::wire::http::{BodyReader, Parsed, push_chunk, push_header};
use crate::wire::{
    HAS_LARGE, PayloadReader, RequestHead, ResponseHead, RpcError, RpcResult, Slices,
};

/// A refused body up to this size is skipped, which keeps the connection usable.
const LARGEST_SKIPPED_BODY: u64 = 64 * 1024;
/// A body up to this size is taken with its head, if it has come with that.
const SMALL_BODY: u64 = 4096;
/// Enough for most heads, so that a response takes one allocation.
const HEAD_ROOM: usize = 256;
const LAST_CHUNK: &[u8] = b"0\r\n\r\n";

#[derive(Debug, Default)]
pub(super) struct Http {
    reading: Reading,
    has_served: bool,
    // Of the current request.
    is_http_10: bool,
    is_head_method: bool,
    keep_alive: bool,
    expects_continue: bool,
    is_streaming: bool,
}

#[derive(Debug)]
enum Reading {
    /// This much of the input is known to hold no end of a head.
    Head(usize),
    /// The endpoint has yet to say whether it wants the body.
    Undecided(BodyReader),
    /// Boxed, so that a connection that only streams stays small.
    Body(BodyReader, Box<PayloadReader>),
    Skipping(BodyReader),
    /// The framing is lost, or a body was left unread. No request can follow.
    Abandoned,
}

impl Default for Reading {
    fn default() -> Self {
        Self::Head(0)
    }
}

/// The line of the `Date` header, formatted once a second.
#[derive(Debug, Default)]
pub(super) struct DateCache(u64, Option<String>);

impl DateCache {
    fn get(&mut self, now: Time) -> Option<&str> {
        if self.0 != now.seconds() {
            *self = Self(now.seconds(), now.to_http_date().map(|it| format!("Date: {it}\r\n")));
        }
        self.1.as_deref()
    }
}

impl Codec for Http {
    fn wire(&self) -> Wire {
        Wire::Http
    }

    fn buffered(&self) -> usize {
        match &self.reading {
            Reading::Body(_, body) => body.capacity(),
            _ => 0,
        }
    }

    fn is_streaming(&self) -> bool {
        self.is_streaming
    }

    fn drive(&mut self, pass: &mut Pass) {
        while pass.traffic.hangup.is_none() {
            if let Some(exchange) = pass.traffic.exchange
                && pass.traffic.has_room(pass.endpoint)
                && let Some(drawn) =
                    pass.endpoint.draw(exchange).unwrap_or(Some(Part::Abort.into()))
            {
                self.write(drawn, pass);
                continue;
            }
            match self.read(pass) {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => self.fail(pass, &error),
            }
        }
    }

    fn fail(&mut self, pass: &mut Pass, error: &RpcError) {
        let Pass { key, traffic, endpoint, .. } = pass;
        let is_being_read = matches!(self.reading, Reading::Body(..) | Reading::Undecided(_));
        let has_responded = matches!(self.reading, Reading::Skipping(_) | Reading::Abandoned);
        (self.reading, self.keep_alive) = (Reading::Abandoned, false);
        match traffic.exchange {
            Some(exchange) if is_being_read => endpoint.refuse(exchange, "null", error),
            None if has_responded => traffic.hangup = Some(Hangup::AfterLinger),
            None => {
                (self.is_head_method, self.is_http_10) = (false, false);
                traffic.exchange = Some(endpoint.open_refused(*key, error));
            }
            Some(_) => {}
        }
    }

    fn wait(&self, connection: &Connection, endpoint: &Endpoint) -> Option<Wait> {
        let Connection { traffic, input, .. } = connection;
        match (&self.reading, traffic.exchange) {
            (Reading::Body(..) | Reading::Skipping(_), _) => Some(Wait::Body),
            (_, Some(exchange)) => {
                let is_owed = traffic.saw_eof
                    && traffic.output.is_empty()
                    && !endpoint.survives_disconnect(exchange);
                is_owed.then_some(Wait::Response)
            }
            (_, None) if !traffic.output.is_empty() => None,
            (_, None) if !input.is_empty() || !self.has_served => Some(Wait::Head),
            (_, None) => Some(Wait::Request),
        }
    }
}

impl Http {
    /// Takes one step through the input. False if none can be taken now.
    fn read(&mut self, pass: &mut Pass) -> RpcResult<bool> {
        let Pass { key, traffic, endpoint, input, .. } = pass;
        match &mut self.reading {
            Reading::Head(0) if input.is_empty() && !traffic.saw_eof => return Ok(false),
            Reading::Head(scanned) if traffic.exchange.is_none() && traffic.has_room(endpoint) => {
                let limit = endpoint.config().limits.head_bytes;
                let parsed = match read_head(input, scanned, limit)? {
                    Some(parsed) => parsed,
                    None if !traffic.saw_eof => return Ok(false),
                    None if input.is_empty() => {
                        traffic.hangup = Some(Hangup::AfterFlush);
                        return Ok(false);
                    }
                    None => return Err(RpcError::bad_request("The request ended within its head")),
                };
                let Parsed { head, body, is_http_10, keep_alive, expects_continue, .. } = parsed;
                let most = SMALL_BODY.min(endpoint.config().limits.body_bytes as u64);
                let whole_body = match body.remaining() {
                    Some(length @ 1..)
                        if length <= most && !expects_continue && !endpoint.may_ask_host() =>
                    {
                        input.split_off(..length as usize).map(Bytes::copy_from_slice)
                    }
                    _ => None,
                };
                *self = Self {
                    reading: if whole_body.is_some() {
                        Reading::Head(0)
                    } else {
                        Reading::Undecided(body)
                    },
                    has_served: true,
                    is_http_10,
                    is_head_method: head.method_bytes() == b"HEAD",
                    keep_alive,
                    expects_continue,
                    is_streaming: false,
                };
                traffic.exchange = Some(endpoint.open_on(Some(*key), head, whole_body));
            }
            Reading::Body(reader, body) => {
                let before = input.len();
                while !reader.is_done() && !input.is_empty() {
                    let data = reader.read(input)?;
                    let announced = (body.len() + data.len()) as u64;
                    let limits = &endpoint.config().limits;
                    limits.check_body_bytes(announced.saturating_add(reader.announced()))?;
                    let to_follow = reader.remaining().and_then(|it| usize::try_from(it).ok());
                    body.push(data, to_follow.unwrap_or(usize::MAX));
                }
                traffic.made_progress |= input.len() < before;
                if !reader.is_done() {
                    if traffic.saw_eof {
                        return Err(RpcError::bad_request("The request ended within its body"));
                    }
                    return Ok(false);
                }
                let body = core::mem::take(&mut **body).finish();
                self.reading = Reading::Head(0);
                if let Some(exchange) = traffic.exchange {
                    endpoint.take_body(exchange, body);
                }
            }
            Reading::Skipping(reader) => {
                traffic.made_progress |= !reader.read(input)?.is_empty();
                if !reader.is_done() && !traffic.saw_eof {
                    return Ok(false);
                }
                self.reading = Reading::Head(0);
            }
            Reading::Head(_) | Reading::Undecided(_) | Reading::Abandoned => return Ok(false),
        }
        traffic.made_progress = true;
        Ok(true)
    }

    fn write(&mut self, Drawn { part, large }: Drawn, pass: &mut Pass) {
        let (output, large) = (&mut pass.traffic.output, if HAS_LARGE { large } else { None });
        match part {
            Part::WantBody => {
                let Reading::Undecided(reader) = self.reading else { return };
                if self.expects_continue && !reader.is_done() {
                    output.tail().extend_from_slice(b"HTTP/1.1 100 Continue\r\n\r\n");
                }
                self.reading = Reading::Body(reader, Box::default());
                return;
            }
            Part::Start(head) => {
                // HTTP/1.0 has no chunks, so the end of the connection ends the body.
                self.keep_alive &= !self.is_http_10;
                self.is_streaming = true;
                output.tail().reserve(HEAD_ROOM);
                let out = self.write_head(&head, pass);
                if !self.is_http_10 {
                    push_header(out, "Transfer-Encoding", "chunked");
                }
                return out.extend_from_slice(b"\r\n");
            }
            Part::Chunk(data) if self.is_http_10 => return output.push(data, large),
            Part::Chunk(data) => {
                push_chunk(output.tail(), &data);
                if let Some(large) = large {
                    output.push_large(large.in_chunks());
                }
                return;
            }
            Part::End(data) if self.is_http_10 => output.push(data, large),
            Part::End(data) => {
                push_chunk(output.tail(), &data);
                match large {
                    Some(large) => output.push_large(large.in_chunks().followed_by(LAST_CHUNK)),
                    None => output.tail().extend_from_slice(LAST_CHUNK),
                }
            }
            Part::Whole(head, _) if let Some(large) = large => self.write_large(&head, large, pass),
            Part::Whole(head, body) => {
                output.tail().reserve(HEAD_ROOM + body.len());
                let out = self.write_head(&head, pass);
                if head.status() == 204 {
                    out.extend_from_slice(b"\r\n");
                } else {
                    out.extend_from_slice(b"Content-Length: ");
                    out.extend_from_slice(itoa::Buffer::new().format(body.len()).as_bytes());
                    out.extend_from_slice(b"\r\n\r\n");
                }
                if !self.is_head_method {
                    out.extend_from_slice(&body);
                }
            }
            // What is queued still goes out. The missing last chunk shows that more was to come.
            Part::Abort => self.keep_alive = false,
        }
        let Pass { traffic, endpoint, input, .. } = pass;
        (traffic.exchange, traffic.made_progress, self.is_streaming) = (None, true, false);
        // A response that began before the stop has promised to keep the connection, and cannot.
        if !self.keep_alive || endpoint.is_drain_over() {
            let is_quiet = input.is_empty() && matches!(self.reading, Reading::Head(_));
            let hangup = if is_quiet { Hangup::AfterFlush } else { Hangup::AfterLinger };
            traffic.hangup.get_or_insert(hangup);
        }
    }

    /// A message that changes as it is written has no length to give, and goes as a stream would.
    fn write_large(&mut self, head: &ResponseHead, mut body: Box<Slices>, pass: &mut Pass) {
        let length = body.known_len();
        self.keep_alive &= length.is_some() || !self.is_http_10;
        let out = self.write_head(head, pass);
        if let Some(length) = length {
            push_header(out, "Content-Length", itoa::Buffer::new().format(length));
        } else if !self.is_http_10 {
            push_header(out, "Transfer-Encoding", "chunked");
            body = body.in_chunks().followed_by(LAST_CHUNK);
        }
        out.extend_from_slice(b"\r\n");
        if !self.is_head_method {
            pass.traffic.output.push_large(body);
        }
    }

    /// Writes all of a head but its framing header and its blank line.
    fn write_head<'a>(&mut self, head: &ResponseHead, pass: &'a mut Pass) -> &'a mut Vec<u8> {
        let Pass { traffic, endpoint, date, .. } = pass;
        if let Reading::Undecided(reader) | Reading::Body(reader, _) = self.reading {
            self.reading = match reader.remaining() {
                Some(0) => Reading::Head(0),
                // Who expects 100 and gets a refusal may or may not send the body.
                Some(..=LARGEST_SKIPPED_BODY) if !self.expects_continue => {
                    Reading::Skipping(reader)
                }
                _ => Reading::Abandoned,
            };
        }
        self.keep_alive &= !matches!(self.reading, Reading::Abandoned) && !endpoint.is_draining();
        let out = traffic.output.tail();
        head.push_http1(out);
        if let Some(date) = date.get(endpoint.wall_time()) {
            out.extend_from_slice(date.as_bytes());
        }
        match (self.keep_alive, self.is_http_10) {
            (true, false) => {}
            (true, true) => push_header(out, "Connection", "keep-alive"),
            (false, _) => push_header(out, "Connection", "close"),
        }
        out
    }
}

/// Parses a head once its end has arrived, so that one sent in tiny pieces costs linear time.
fn read_head(input: &mut &[u8], scanned: &mut usize, limit: usize) -> RpcResult<Option<Parsed>> {
    while let [b'\r' | b'\n', rest @ ..] = input {
        *input = rest;
    }
    let window = &input[..input.len().min(limit)];
    let is_full = window.len() == limit;
    let fresh = &window[scanned.saturating_sub(2).min(window.len())..];
    let has_end = || {
        memchr::memchr_iter(b'\n', fresh)
            .any(|at| matches!(fresh[at + 1..], [b'\n', ..] | [b'\r', b'\n', ..]))
    };
    // Early tries catch what is not HTTP at all, and the whole heads that are the common case.
    if !window.is_empty()
        && (*scanned < 16 || is_full || has_end())
        && let Some(parsed) = RequestHead::parse(window)?
    {
        *input = &input[parsed.length..];
        return Ok(Some(parsed));
    }
    *scanned = window.len();
    if !is_full {
        return Ok(None);
    }
    // The target is to blame if it takes more of the room than the headers do.
    let status = if window[..limit / 2].contains(&b'\n') { 431 } else { 414 };
    Err(RpcError::past_size(status, "head_bytes", limit))
}
