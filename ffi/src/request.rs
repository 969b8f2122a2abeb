//! Requests in and responses out, for a host that has HTTP of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::MaybeUninit;

use mcploop_core::{Bytes, Endpoint, ExchangeId, Gone, RequestHead, ResponseHead, Time};

use crate::boundary::{NONE, Result, Status, Text, give, invalid, slice};
use crate::event::{Event, EventKind};
use crate::server::{Server, enter};

/// One HTTP header. A request's value need not be UTF-8.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Header {
    /// In any case.
    pub name: Text,
    /// On one line.
    pub value: Text,
}

/// What a part asks of the host. A host must handle each, so no kind will be added.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PartKind {
    /// Read more of the body, for `mcploop_request_body`. If `MCPLOOP_READY` comes first, stop
    /// waiting for it and take the next part.
    McploopPartWantBody = 1,
    /// Send a complete response. The request's number is stale already.
    McploopPartWhole = 2,
    /// Send the status and headers of a streamed response, and flush them.
    McploopPartStart = 3,
    /// Send more of that response, and flush it.
    McploopPartChunk = 4,
    /// Send the last of it, which may be empty. The request's number is stale already.
    McploopPartEnd = 5,
    /// Break the response off, so that the client sees that it is incomplete. The request's number
    /// is stale already.
    McploopPartAbort = 6,
}

/// The next thing to do for a request. What its kind does not use is 0 or empty.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Part {
    /// What to do.
    pub kind: PartKind,
    /// The HTTP status.
    pub status: u32,
    /// The headers, less those that frame the body, and `Date`.
    pub headers: *const Header,
    /// How many there are.
    pub header_count: usize,
    /// Bytes of the body.
    pub data: *const u8,
    /// How many there are.
    pub len: usize,
}

/// The host's tag, as it travels with a request to its `MCPLOOP_AUTHENTICATE`.
pub(crate) struct RequestTag(pub(crate) u64);

/// The requests whose responses the host has yet to finish.
#[derive(Default)]
pub(crate) struct Requests {
    open: BTreeMap<ExchangeId, Request>,
    body_deadlines: BTreeSet<(Time, ExchangeId)>,
    stop: Stop,
    /// What the latest part points into.
    lent: (Option<ResponseHead>, Vec<Header>, Bytes),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stop {
    #[default]
    NotBegun,
    /// Open requests are waited for until then.
    Until(Time),
    Overdue,
}

struct Request {
    tag: u64,
    /// What has come of the body. `None` once the endpoint has it.
    body: Option<Vec<u8>>,
    wants_body: bool,
    has_last_piece: bool,
    /// Set while the host waits for a piece of the body.
    body_deadline: Option<Time>,
    /// Whether the host has run out of parts, and so must be told of the next.
    is_waiting: bool,
}

impl Requests {
    pub(crate) fn begin_stop(&mut self, endpoint: &Endpoint) {
        if self.stop == Stop::NotBegun {
            self.stop = Stop::Until(endpoint.now() + endpoint.config().limits.drain_timeout);
        }
    }

    pub(crate) fn lets_a_stop_end(&self) -> bool {
        self.open.is_empty() || self.stop == Stop::Overdue
    }

    pub(crate) fn end_loan(&mut self) {
        self.lent = Default::default();
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        let of_stop = match self.stop {
            Stop::Until(deadline) if !self.open.is_empty() => Some(deadline),
            _ => None,
        };
        self.body_deadlines.first().map(|&(deadline, _)| deadline).into_iter().chain(of_stop).min()
    }

    pub(crate) fn handle_timeout(&mut self, endpoint: &mut Endpoint) {
        let now = endpoint.now();
        if matches!(self.stop, Stop::Until(deadline) if deadline <= now) {
            self.stop = Stop::Overdue;
            // This ends those that wait for a body or a verdict. The endpoint ends the calls.
            for &id in self.open.keys() {
                endpoint.time_out_body(id);
            }
        }
        while self.body_deadlines.first().is_some_and(|&(deadline, _)| deadline <= now)
            && let Some((_, id)) = self.body_deadlines.pop_first()
        {
            endpoint.time_out_body(id);
        }
    }

    /// An exchange may have a part. Returns the event, if the host waits for one.
    pub(crate) fn note_ready(&mut self, id: ExchangeId) -> Option<Event> {
        let request = self.open.get_mut(&id)?;
        let was_waiting = std::mem::take(&mut request.is_waiting);
        was_waiting.then(|| Event::new(EventKind::McploopReady, id.to_bits(), request.tag))
    }

    fn find(&mut self, request: u64) -> Result<(ExchangeId, &mut Request)> {
        let id = ExchangeId::from_bits(request).ok_or(Gone)?;
        Ok((id, self.open.get_mut(&id).ok_or(Gone)?))
    }

    fn stop_body_timer(&mut self, id: ExchangeId) {
        if let Some(deadline) = self.open.get_mut(&id).and_then(|it| it.body_deadline.take()) {
            self.body_deadlines.remove(&(deadline, id));
        }
    }

    fn remove(&mut self, id: ExchangeId) {
        self.stop_body_timer(id);
        self.open.remove(&id);
    }

    fn receive(
        &mut self,
        endpoint: &mut Endpoint,
        request: u64,
        data: &[u8],
        is_last: bool,
    ) -> Result {
        let (id, request) = self.find(request)?;
        if request.has_last_piece {
            return Err(invalid("the body has had its last piece"));
        }
        request.has_last_piece = is_last;
        // It was too long, and a refusal waits for the host.
        let Some(mut body) = request.body.take() else { return Ok(()) };
        // One byte too many is enough for the endpoint to refuse it.
        let most = endpoint.config().limits.body_bytes.saturating_add(1);
        body.extend_from_slice(&data[..data.len().min(most - body.len())]);
        if is_last || body.len() == most {
            endpoint.receive_body(endpoint.now(), id, body.into());
        } else {
            endpoint.charge_body(id, body.capacity());
            request.body = Some(body);
        }
        self.stop_body_timer(id);
        Ok(())
    }

    fn next_part(&mut self, endpoint: &mut Endpoint, request: u64) -> Result<Part> {
        use mcploop_core::Part as Next;
        let (id, request) = self.find(request)?;
        let next = endpoint.poll_part(id).unwrap_or(Some(Next::Abort));
        request.wants_body |= matches!(next, Some(Next::WantBody));
        request.is_waiting = matches!(next, None | Some(Next::WantBody));
        let (kind, head, data) = match next {
            None | Some(Next::WantBody) if request.wants_body && request.body.is_some() => {
                let timeout = endpoint.config().limits.body_timeout;
                let deadline = *request.body_deadline.get_or_insert(endpoint.now() + timeout);
                self.body_deadlines.insert((deadline, id));
                (PartKind::McploopPartWantBody, None, Bytes::new())
            }
            None | Some(Next::WantBody) => return Err(NONE),
            Some(Next::Whole(head, body)) => (PartKind::McploopPartWhole, Some(head), body),
            Some(Next::Start(head)) => (PartKind::McploopPartStart, Some(head), Bytes::new()),
            Some(Next::Chunk(data)) => (PartKind::McploopPartChunk, None, data),
            Some(Next::End(data)) => (PartKind::McploopPartEnd, None, data),
            Some(Next::Abort) => (PartKind::McploopPartAbort, None, Bytes::new()),
        };
        if let PartKind::McploopPartWhole | PartKind::McploopPartEnd | PartKind::McploopPartAbort =
            kind
        {
            self.remove(id);
        }
        Ok(self.lend(kind, head, data))
    }

    fn lend(&mut self, kind: PartKind, head: Option<ResponseHead>, data: Bytes) -> Part {
        self.lent = (head, Vec::new(), data);
        let (head, headers, data) = &mut self.lent;
        for (name, value) in head.iter().flat_map(ResponseHead::headers) {
            headers.push(Header { name: Text::lend(name), value: Text::lend(value) });
        }
        Part {
            kind,
            status: head.as_ref().map_or(0, |head| head.status().into()),
            headers: headers.as_ptr(),
            header_count: headers.len(),
            data: data.as_ptr(),
            len: data.len(),
        }
    }
}

impl Server {
    fn request_layer(&mut self) -> Result<(&mut Requests, &mut Endpoint)> {
        let requests = self.requests.as_mut();
        let requests =
            requests.ok_or_else(|| invalid("this needs the setting layer to be requests"))?;
        Ok((requests, self.core.endpoint_mut()))
    }
}

/// # Safety
/// Each text is valid for its length.
unsafe fn read_head(method: Text, target: Text, headers: &[Header]) -> Result<RequestHead> {
    // SAFETY: the caller's condition.
    let (method, target) = unsafe { (method.bytes("the method")?, target.bytes("the target")?) };
    if method.is_empty() || !target.starts_with(b"/") {
        return Err(invalid("a request needs a method, and a target that starts with /"));
    }
    let mut head =
        RequestHead::new(&String::from_utf8_lossy(method), &String::from_utf8_lossy(target));
    // A head keeps a header on each line, so a line break would forge one.
    let mut has_break = method.contains(&b'\n') || target.contains(&b'\n');
    for Header { name, value } in headers {
        // SAFETY: the caller's condition.
        let (name, value) =
            unsafe { (name.bytes("a header's name")?, value.bytes("a header's value")?) };
        if name.contains(&b':') {
            return Err(invalid("a header's name has a colon: pass :authority as Host"));
        }
        has_break |= name.contains(&b'\n') || value.contains(&b'\n');
        head.push_header(&String::from_utf8_lossy(name), value);
    }
    if has_break { Err(invalid("the head has a line break")) } else { Ok(head) }
}

/// Begins a request, on a server whose setting `layer` is `requests`. Then take its parts.
///
/// `target` is the path with its query, still percent-encoded. Under HTTP/2, pass the authority as
/// `Host`. `tag` comes back with each of its events.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_request(
    server: Option<&mut Server>,
    method: Text,
    target: Text,
    headers: *const Header,
    header_count: usize,
    tag: u64,
    request: Option<&mut MaybeUninit<u64>>,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointers are valid for their lengths.
        let mut head =
            unsafe { read_head(method, target, slice(headers, header_count, "the headers")?) }?;
        if server.asks_for_verdicts {
            head.attach(RequestTag(tag));
        }
        let (requests, endpoint) = server.request_layer()?;
        give(request, || {
            let id = endpoint.open(endpoint.now(), head);
            let body = Some(Vec::new());
            let request = Request {
                tag,
                body,
                wants_body: false,
                has_last_piece: false,
                body_deadline: None,
                is_waiting: true,
            };
            requests.open.insert(id, request);
            Ok(id.to_bits())
        })
    })
}

/// Takes a piece of a request's body, after `MCPLOOP_PART_WANT_BODY`. A host that has the whole of
/// it need not wait for that. Then go on taking parts.
///
/// The library enforces `body_bytes`, `body_timeout_ms` and `total_bytes` on it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mcploop_request_body(
    server: Option<&mut Server>,
    request: u64,
    data: *const u8,
    len: usize,
    is_last: bool,
) -> Status {
    enter(server, |server| {
        // SAFETY: the host's pointer is valid for its length.
        let data = unsafe { slice(data, len, "the data") }?;
        let (requests, endpoint) = server.request_layer()?;
        requests.receive(endpoint, request, data, is_last)
    })
}

/// The next part of a request. After `MCPLOOP_NONE`, `MCPLOOP_READY` says when to ask again.
///
/// Take a part only when there is room to write it: that is the backpressure. What it points to is
/// lent until the next `mcploop_next_part` or `mcploop_poll` on this server.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_next_part(
    server: Option<&mut Server>,
    request: u64,
    part: Option<&mut MaybeUninit<Part>>,
) -> Status {
    enter(server, |server| {
        let (requests, endpoint) = server.request_layer()?;
        give(part, || requests.next_part(endpoint, request))
    })
}

/// The client went away before the last part, or the host gave up on it. No further `MCPLOOP_READY`
/// is about the request.
#[unsafe(no_mangle)]
pub extern "C" fn mcploop_disconnect(server: Option<&mut Server>, request: u64) -> Status {
    enter(server, |server| {
        let (requests, endpoint) = server.request_layer()?;
        let (id, _) = requests.find(request)?;
        requests.remove(id);
        endpoint.disconnect(endpoint.now(), id);
        Ok(())
    })
}
