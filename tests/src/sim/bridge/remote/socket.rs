//! One connection to a site: the framing of requests and responses, and how far the bytes have come.

use std::collections::VecDeque;
use std::io::Write;

use mcploop_core::{SocketId, Time};

use super::streams::StreamNo;
use crate::sim::history::{History, RequestNo};
use crate::sim::remote::record::SiteNo;
use crate::sim::script::Slip;
use crate::sim::servers::{ChildNo, Served};

#[derive(Debug)]
pub(super) struct Socket {
    pub id: SocketId,
    /// `None` at an origin that no operator has named.
    pub site: Option<SiteNo>,
    /// Its site's server, as it was when the bridge began the present request.
    pub server: Option<Served>,
    pub flaw: Option<Slip>,
    pub state: State,
    pub is_being_written: bool,
    /// It has stood open with no request, so its next one is not that for which it was opened.
    pub is_spare: bool,
    pub was_slow_to_open: bool,
    pub is_paused: bool,
    /// The far side has closed it, and the near side does not know.
    pub is_lost: bool,
    pub input: Vec<u8>,
    pub requests: usize,
    /// The stream of the response whose end has not been delivered.
    pub stream: Option<StreamNo>,
    /// How much more it carries, if it is stalling.
    pub window: Option<usize>,
    /// How much more it carries before it breaks.
    pub cut_after: Option<usize>,
    pub last_heard: Time,
    keeps_alive: bool,
    is_answering: bool,
    is_garbled: bool,
    output: Vec<u8>,
    delivered: usize,
    /// Each with the count of bytes that must be delivered to pass it.
    milestones: VecDeque<(usize, Milestone)>,
    /// Where a message that never ends began.
    flood_start: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Connecting,
    Open,
    Closed,
}

/// Something that the bridge knows once it has the bytes up to here.
#[derive(Clone, Copy, Debug)]
pub(super) enum Milestone {
    Session(ChildNo),
    EventId(StreamNo),
    Answer(RequestNo),
    End,
}

impl Socket {
    pub fn new(id: SocketId, site: Option<SiteNo>, history: &History) -> Self {
        let front = site.map(|site| history.sites[site].front);
        Self {
            id,
            site,
            server: site.map(|site| history.server_at(site)),
            flaw: front.and_then(|front| front.flaw),
            state: State::Connecting,
            is_being_written: false,
            is_spare: false,
            was_slow_to_open: false,
            is_paused: false,
            is_lost: false,
            input: Vec::new(),
            requests: 0,
            stream: None,
            window: None,
            cut_after: None,
            last_heard: history.now,
            keeps_alive: front.is_none_or(|front| front.keeps_alive),
            is_answering: false,
            is_garbled: false,
            output: Vec::new(),
            delivered: 0,
            milestones: VecDeque::new(),
            flood_start: None,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.state == State::Open && self.requests > 0 && !self.is_busy() && !self.is_being_written
    }

    /// Whether a response is owed on it, or is on its way.
    pub fn is_busy(&self) -> bool {
        self.state == State::Open && (self.is_answering || !self.output.is_empty())
    }

    pub fn has_output(&self) -> bool {
        !self.output.is_empty()
    }

    /// The head and body of a request, once it is whole. Panics if it is not valid.
    pub fn take_request(&mut self) -> Option<(String, String)> {
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let parsed = httparse::Request::new(&mut headers).parse(&self.input);
        let httparse::Status::Complete(size) = parsed.expect("a site is sent HTTP") else {
            return None;
        };
        let text = str::from_utf8(&self.input).expect("a site is sent UTF-8");
        let (head, body) = text.split_at(size);
        let length = header(head, "content-length").map_or(0, |it| it.parse().expect("a length"));
        if body.len() < length {
            return None;
        }
        assert!(body.len() == length && !self.is_busy(), "a request is pipelined: {text}");
        let request = (head.into(), body.into());
        self.input.clear();
        (self.requests, self.is_answering) = (self.requests + 1, true);
        Some(request)
    }

    /// Writes a whole response. Each line of `headers` has its CRLF.
    pub fn respond(&mut self, status: u16, headers: &str, body: &str) {
        self.write_head(status, &format!("{headers}Content-Length: {}\r\n", body.len()));
        self.write_raw(body.as_bytes());
        self.is_answering = false;
    }

    pub fn begin_body(&mut self, headers: &str) {
        let framing = if self.keeps_alive { "Transfer-Encoding: chunked\r\n" } else { "" };
        self.write_head(200, &format!("{headers}{framing}"));
    }

    /// `milestone` is passed with the last byte of `text`.
    pub fn write_body(&mut self, text: &str, milestone: Option<Milestone>) {
        if self.keeps_alive {
            self.write_raw(format!("{:x}\r\n", text.len()).as_bytes());
        }
        self.write_raw(text.as_bytes());
        milestone.into_iter().for_each(|milestone| self.mark(milestone));
        if self.keeps_alive {
            self.write_raw(b"\r\n");
        }
    }

    pub fn end_body(&mut self) {
        if self.keeps_alive {
            self.write_raw(b"0\r\n\r\n");
        }
        self.is_answering = self.flood_start.is_some();
    }

    /// Writes this much of an event, and nothing after it.
    pub fn begin_flood(&mut self, size: usize) {
        let start = self.delivered + self.output.len();
        self.write_body(&format!("data: {}", "x".repeat(size)), None);
        self.flood_start.get_or_insert(start);
    }

    /// Takes back all that has not been delivered.
    pub fn unsay(&mut self) {
        self.output.clear();
        self.milestones.clear();
    }

    pub fn write_raw(&mut self, bytes: &[u8]) {
        if self.flood_start.is_none() {
            self.output.extend_from_slice(bytes);
        }
    }

    /// Breaks the framing, so that no later answer can be read.
    pub fn garble(&mut self) {
        self.write_raw(b"\xff\0zz\r\n\r\n");
        self.is_garbled = true;
    }

    pub fn mark(&mut self, milestone: Milestone) {
        if self.is_garbled && matches!(milestone, Milestone::Answer(_)) {
            return;
        }
        if self.flood_start.is_none() {
            self.milestones.push_back((self.delivered + self.output.len(), milestone));
        }
    }

    /// All that can be delivered now.
    pub fn take_output(&mut self) -> Vec<u8> {
        let limits = [self.window, self.cut_after].into_iter().flatten();
        let count = limits.fold(self.output.len(), usize::min);
        self.window.iter_mut().chain(&mut self.cut_after).for_each(|left| *left -= count);
        self.delivered += count;
        self.output.drain(..count).collect()
    }

    pub fn take_milestone(&mut self) -> Option<Milestone> {
        let &(at, _) = self.milestones.front()?;
        if at > self.delivered { None } else { self.milestones.pop_front().map(|it| it.1) }
    }

    /// How much has been delivered of a message that never ends.
    pub fn flood(&self) -> Option<usize> {
        self.delivered.checked_sub(self.flood_start?)
    }

    /// `Some` if the far side ends it now, with the error if that is not clean.
    pub fn ending(&self) -> Option<Option<&'static str>> {
        if self.cut_after == Some(0) {
            return Some(self.delivered.is_multiple_of(2).then_some("connection reset"));
        }
        (!self.keeps_alive && self.requests > 0 && !self.is_busy()).then_some(None)
    }

    fn write_head(&mut self, status: u16, headers: &str) {
        let close = if self.keeps_alive { "" } else { "Connection: close\r\n" };
        let _ = write!(self.output, "HTTP/1.1 {status} Status\r\n{headers}{close}\r\n");
    }
}

pub(super) fn header<'a>(head: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = head.lines().filter_map(|line| line.split_once(':'));
    fields.find(|field| field.0.eq_ignore_ascii_case(name)).map(|field| field.1.trim())
}
