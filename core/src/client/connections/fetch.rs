//! One request, from when it is given until its last event is taken.

use super::remote::RemoteServer;
use super::socket::SocketId;
use super::url::{Origin, Url};
use crate::client::http::HttpRequest;
use crate::util::{Arc, Key, Time, prelude::*};
use crate::wire::http::push_header;
use crate::wire::{Output, Slices, json};

const MOST_REDIRECTS: u8 = 5;

pub(crate) type FetchId = Key<Fetch>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// It is in its origin's queue, with this ticket.
    Waiting(u64),
    On(SocketId),
    /// Its last event is queued, or it is about to be placed.
    Loose,
}

pub(crate) struct Fetch {
    server: Arc<RemoteServer>,
    request: HttpRequest,
    /// Where it goes, unless that is the server's own URL.
    url: Option<Url>,
    redirects: u8,
    pub(super) stage: Stage,
    /// When the response's head is due.
    pub(super) deadline: Time,
    pub(super) is_paused: bool,
    /// It was written to a connection that turned out to be dead.
    pub(super) was_repeated: bool,
}

brief_debug!(Fetch, stage);

impl Fetch {
    pub(super) fn new(server: Arc<RemoteServer>, request: HttpRequest) -> Self {
        Self {
            server,
            request,
            url: None,
            redirects: 0,
            stage: Stage::Loose,
            deadline: Time::NEVER,
            is_paused: false,
            was_repeated: false,
        }
    }

    pub(super) fn origin(&self) -> &Origin {
        self.server.origin()
    }

    pub(super) fn may_be_repeated(&self) -> bool {
        self.request.is_repeatable && !self.was_repeated
    }

    /// Aims it at its request's `endpoint`, if there is one.
    pub(super) fn resolve_endpoint(&mut self) -> Result<(), String> {
        let Some(endpoint) = self.request.endpoint.take() else { return Ok(()) };
        let url = (self.url().join(&endpoint))
            .map_err(|why| format!("it names an endpoint whose URL is invalid: {why}"))?;
        if url.origin != *self.origin() {
            return Err(format!("it names an endpoint at another origin, {}", url.origin));
        }
        self.url = Some(url);
        Ok(())
    }

    /// Aims it at where a redirect leads. Another origin is refused: it could be given neither the
    /// credentials nor the session, and a server could use us to reach a private network.
    pub(super) fn redirect(&mut self, status: u16, location: &str) -> Result<(), String> {
        let url = (self.url().join(location))
            .map_err(|why| format!("it redirects to a URL that is invalid: {why}"))?;
        let refusal = |why| Err(format!("it redirects to {}{why}", url.place()));
        if url.origin != *self.origin() {
            return refusal(", which is another origin: use that URL if you trust it");
        }
        if !matches!(status, 307 | 308) && self.request.method != "GET" {
            return refusal(" in a way that only a GET can follow: use that URL");
        }
        if self.redirects == MOST_REDIRECTS {
            return Err(format!("it redirects more than {MOST_REDIRECTS} times"));
        }
        self.redirects += 1;
        self.url = Some(url);
        Ok(())
    }

    /// It will not be sent again, and its response may last for hours.
    pub(super) fn drop_request(&mut self) {
        (self.request.headers, self.request.body, self.url) = Default::default();
    }

    pub(super) fn output(&self) -> Output {
        let HttpRequest { method, headers, body, .. } = &self.request;
        let (target, length) = (&self.url().target, body.iter().map(|it| it.len()).sum::<usize>());
        // A large body is handed to the host as it is, and not copied behind its head.
        let is_large = json::is_large(length);
        let mut output = Output::default();
        let out = output.tail();
        let head_bytes = 64 + target.len() + self.server.header_bytes() + headers.len();
        out.reserve(head_bytes + if is_large { 0 } else { length });
        for part in [method, " ", target, " HTTP/1.1\r\n"] {
            out.extend_from_slice(part.as_bytes());
        }
        self.server.push_headers(out);
        out.extend_from_slice(headers.as_bytes());
        if length > 0 || *method == "POST" {
            push_header(out, "Content-Length", itoa::Buffer::new().format(length));
        }
        out.extend_from_slice(b"\r\n");
        if is_large {
            output.push_large(Slices::of_parts(body.clone()));
        } else {
            for part in body {
                out.extend_from_slice(part);
            }
        }
        output
    }

    fn url(&self) -> &Url {
        self.url.as_ref().unwrap_or(self.server.url())
    }
}
