//! The head of an HTTP request.

use core::any::Any;
use core::fmt;
use core::mem::MaybeUninit;

use super::chunked::BodyReader;
use super::field;
use crate::util::{Attachments, has_byte, prelude::*};
use crate::wire::{RpcError, RpcResult, Span};

pub(super) const MOST_HEADERS: usize = 256;

named_enum! {
    /// A header that the core reads on most requests, and so finds once.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(crate) enum Header {
        Host = "host",
        Origin = "origin",
        Authorization = "authorization",
        ContentType = "content-type",
        ContentLength = "content-length",
        TransferEncoding = "transfer-encoding",
        SessionId = "mcp-session-id",
        Version = "mcp-protocol-version",
        McpMethod = "mcp-method",
        McpName = "mcp-name",
        LastEventId = "last-event-id",
        // The rest are lists, which may be spread over several lines.
        Accept = "accept",
        Connection = "connection",
        Expect = "expect",
        ContentEncoding = "content-encoding",
    }
}

impl Header {
    /// The one that has this name, in any case. Its length leaves at most three to compare.
    #[inline]
    fn with_name(name: &[u8]) -> Option<Self> {
        use Header::*;
        let alike: &[Self] = match name.len() {
            4 => &[Host],
            6 => &[Accept, Origin, Expect],
            8 => &[McpName],
            10 => &[McpMethod, Connection],
            12 => &[ContentType],
            13 => &[Authorization, LastEventId],
            14 => &[ContentLength, SessionId],
            16 => &[ContentEncoding],
            17 => &[TransferEncoding],
            20 => &[Version],
            _ => &[],
        };
        alike.iter().copied().find(|header| is_name(name, header.as_str().as_bytes()))
    }
}

/// Whether `name` is `known`, which is as long, in lower case, and at least four bytes.
#[inline]
fn is_name(name: &[u8], known: &[u8]) -> bool {
    // Setting bit 5 lowers a letter, and turns no other byte of a token into a letter or `-`.
    let is_same = |(word, known): (&[u8; 4], &[u8; 4])| {
        u32::from_ne_bytes(*word) | 0x2020_2020 == u32::from_ne_bytes(*known)
    };
    name.last_chunk().zip(known.last_chunk()).is_some_and(is_same)
        && name.as_chunks().0.iter().zip(known.as_chunks().0).all(is_same)
}

/// The method, target and headers of an HTTP request.
#[derive(Clone)]
pub struct RequestHead {
    /// A request line, then a line for each header.
    text: Vec<u8>,
    method: Span,
    target: Span,
    known: [Span; Header::ALL.len()],
    /// A bit for each known header that came again with another value.
    repeated: u16,
    attachments: Attachments,
}

/// A head as it came over HTTP/1, with what that says about the connection.
#[derive(Debug)]
pub(crate) struct Parsed {
    pub(crate) head: RequestHead,
    pub(crate) length: usize,
    pub(crate) body: BodyReader,
    pub(crate) is_http_10: bool,
    pub(crate) keep_alive: bool,
    pub(crate) expects_continue: bool,
}

impl RequestHead {
    /// Starts a head. `target` is the path with its query.
    pub fn new(method: &str, target: &str) -> Self {
        let mut head = Self::from_text(Vec::with_capacity(256));
        head.method = head.append(method.as_bytes(), b" ");
        head.target = head.append(target.as_bytes(), b"\n");
        head
    }

    /// Adds a header. Under HTTP/2, pass the request's authority as `Host`.
    pub fn push_header(&mut self, name: &str, value: &[u8]) {
        self.append(name.as_bytes(), b":");
        let value = self.append(value.trim_ascii(), b"\n");
        if let Some(header) = Header::with_name(name.as_bytes()) {
            self.index(header, value);
        }
    }

    /// The method, such as `POST`.
    pub fn method(&self) -> &str {
        str::from_utf8(self.method_bytes()).unwrap_or_default()
    }

    /// The path, without its query and still percent-encoded.
    pub fn path(&self) -> &str {
        str::from_utf8(self.path_and_query().0).unwrap_or_default()
    }

    /// The first value of a header, whose name may be in any case. `None` if it is not UTF-8.
    pub fn header(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.values(name).next()?).ok()
    }

    /// Lets a value of the host's own travel with the request, such as the client's address. A
    /// handler reads it with [`Call::attached`](crate::Call::attached).
    pub fn attach<T: Any + Send + Sync>(&mut self, value: T) {
        self.attachments.add(Box::new(value));
    }

    /// The `T` that was [attached](Self::attach) last.
    pub fn attached<T: Any>(&self) -> Option<&T> {
        self.attachments.get()
    }

    /// Reads a head from the start of `input`. `None` while it is incomplete.
    pub(crate) fn parse(input: &[u8]) -> RpcResult<Option<Parsed>> {
        let mut headers = [const { MaybeUninit::uninit() }; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut []);
        let length = match request.parse_with_uninit_headers(input, &mut headers) {
            Ok(httparse::Status::Complete(length)) => length,
            Ok(httparse::Status::Partial) => return Ok(None),
            Err(httparse::Error::TooManyHeaders) => {
                let message = format!("A request may have {MOST_HEADERS} headers");
                return Err(RpcError::refuse(431, "head_bytes", &message));
            }
            Err(error) => {
                return Err(RpcError::bad_request(&format!("Malformed HTTP/1 request: {error}")));
            }
        };
        let mut head = Self::from_text(input[..length].to_vec());
        let span =
            |part: &[u8]| if part.is_empty() { Span::new(1..1) } else { Span::of(part, input) };
        head.method = span(request.method.unwrap_or_default().as_bytes());
        head.target = span(request.path.unwrap_or_default().as_bytes());
        let mut hosts = 0;
        for header in request.headers.iter() {
            let Some(known) = Header::with_name(header.name.as_bytes()) else { continue };
            hosts += usize::from(known == Header::Host);
            head.index(known, span(header.value));
        }
        let is_http_10 = request.version == Some(0);
        // Even equal ones are refused (RFC 9112, 3.2).
        if hosts > 1 || (hosts == 0 && !is_http_10) {
            return Err(RpcError::bad_request("A request must have exactly one Host header"));
        }
        head.adopt_absolute_target();
        let has_option = |option: &str| head.has_token(Header::Connection, option);
        let keep_alive = !has_option("close") && (!is_http_10 || has_option("keep-alive"));
        let expects_continue = !is_http_10 && head.has_token(Header::Expect, "100-continue");
        let body = head.body_reader(is_http_10)?;
        Ok(Some(Parsed { head, length, body, is_http_10, keep_alive, expects_continue }))
    }

    pub(crate) fn len(&self) -> usize {
        self.text.len()
    }

    #[inline]
    pub(crate) fn method_bytes(&self) -> &[u8] {
        self.bytes(self.method).unwrap_or_default()
    }

    pub(crate) fn path_and_query(&self) -> (&[u8], &[u8]) {
        let target = self.bytes(self.target).unwrap_or_default();
        match target.iter().position(|&byte| byte == b'?') {
            Some(at) => (&target[..at], &target[at + 1..]),
            None => (target, &[]),
        }
    }

    #[inline]
    pub(crate) fn get(&self, header: Header) -> Option<&[u8]> {
        self.bytes(self.known[header as usize])
    }

    /// Every line of a header that is a list.
    pub(crate) fn all(&self, header: Header) -> impl Iterator<Item = &[u8]> {
        let is_repeated = self.repeated & (1 << header as u16) != 0;
        let lines = is_repeated.then(|| self.values(header.as_str()));
        let only_line = if is_repeated { None } else { self.get(header) };
        only_line.into_iter().chain(lines.into_iter().flatten())
    }

    /// Every item of a header that is a list.
    pub(crate) fn items(&self, header: Header) -> impl Iterator<Item = &[u8]> {
        self.all(header).flat_map(field::items)
    }

    pub(crate) fn values<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.text.split(|&byte| byte == b'\n').skip(1).filter_map(move |line| {
            let (found, rest) = line.split_at_checked(name.len())?;
            let value = rest.strip_prefix(b":")?;
            found.eq_ignore_ascii_case(name.as_bytes()).then_some(value.trim_ascii())
        })
    }

    /// Refuses a head that two readers could take differently.
    pub(crate) fn check_unambiguous(&self) -> RpcResult {
        let first_repeated = self.repeated.trailing_zeros() as usize;
        let single_valued = &Header::NAMES[..Header::Accept as usize];
        let Some(name) = single_valued.get(first_repeated) else { return Ok(()) };
        Err(RpcError::bad_request(&format!("The header {name} has two values")))
    }

    fn from_text(text: Vec<u8>) -> Self {
        let absent = Span::default();
        let (known, attachments) = Default::default();
        Self { text, method: absent, target: absent, known, repeated: 0, attachments }
    }

    #[inline]
    fn bytes(&self, span: Span) -> Option<&[u8]> {
        self.text.get(span.range()?)
    }

    fn append(&mut self, part: &[u8], separator: &[u8]) -> Span {
        let start = self.text.len();
        self.text.extend(part.iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }));
        let span = Span::new(start..self.text.len());
        self.text.extend_from_slice(separator);
        span
    }

    fn index(&mut self, header: Header, value: Span) {
        let value = self.unjoin(header, value);
        match self.get(header) {
            None => self.known[header as usize] = value,
            Some(first)
                if Some(first) == self.bytes(value) && header != Header::TransferEncoding => {}
            Some(_) => self.repeated |= 1 << header as u16,
        }
    }

    /// Reads a value that a proxy has joined as the lines that it was.
    fn unjoin(&mut self, header: Header, value: Span) -> Span {
        use Header::*;
        let bytes = self.bytes(value).unwrap_or_default();
        let may_have_commas = match header {
            Accept | Connection | Expect | ContentEncoding | TransferEncoding => true,
            // Only the body can tell whether the commas are the value's own.
            McpMethod | McpName => true,
            _ => false,
        };
        if may_have_commas || !has_byte(bytes, b',') {
            return value;
        }
        match (header, field::sole_item(bytes)) {
            (Authorization | ContentType, None) => {}
            (Host, _) | (_, None) => self.repeated |= 1 << header as u16,
            (_, Some(item)) => return Span::of(item, &self.text),
        }
        value
    }

    fn has_token(&self, header: Header, token: &str) -> bool {
        self.get(header).is_some()
            && self.items(header).any(|item| item.eq_ignore_ascii_case(token.as_bytes()))
    }

    /// In `POST http://host/path`, the target's authority overrides `Host` (RFC 9112, 3.2.2).
    fn adopt_absolute_target(&mut self) {
        let Some(range) = expected!(self.target.range()) else { return };
        let target = &self.text[range.clone()];
        if target.starts_with(b"/") {
            return;
        }
        let Some(scheme) = memchr::memmem::find(target, b"://") else { return };
        let start = range.start + scheme + 3;
        let end = memchr::memchr2(b'/', b'?', &self.text[start..range.end])
            .map_or(range.end, |at| start + at);
        self.known[Header::Host as usize] = Span::new(start..end);
        self.target = Span::new(end..range.end);
    }

    fn body_reader(&self, is_http_10: bool) -> RpcResult<BodyReader> {
        self.check_unambiguous()?;
        let malformed = RpcError::bad_request;
        let is_chunked = |coding: &[u8]| coding.eq_ignore_ascii_case(b"chunked");
        match (self.get(Header::TransferEncoding), self.get(Header::ContentLength)) {
            (None, None) => Ok(BodyReader::of_length(0)),
            (None, _) if let Some(length) = self.content_length() => {
                Ok(BodyReader::of_length(length))
            }
            (None, _) => Err(malformed("Content-Length is not a number")),
            (_, Some(_)) => Err(malformed("Send Content-Length or Transfer-Encoding, not both")),
            _ if is_http_10 => Err(malformed("HTTP/1.0 has no Transfer-Encoding")),
            (Some(codings), _) if is_chunked(codings) => Ok(BodyReader::chunked()),
            (Some(codings), _) => {
                // Unless chunked comes last, and only there, the body has no end (RFC 9112, 6.3).
                let mut from_chunked = field::items(codings).skip_while(|it| !is_chunked(it));
                let has_end = from_chunked.next().is_some() && from_chunked.next().is_none();
                let message = "The only Transfer-Encoding supported is chunked";
                Err(RpcError::refuse(if has_end { 501 } else { 400 }, "bad_request", message))
            }
        }
    }

    /// Saturates, so that an absurd length is too large and not malformed.
    pub(crate) fn content_length(&self) -> Option<u64> {
        field::number(self.get(Header::ContentLength)?)
    }
}

/// Shows no header and no query, since those carry credentials.
impl fmt::Debug for RequestHead {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "RequestHead({} {:?})", self.method(), self.path())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_known_header_is_found_in_any_case_and_no_other_is() {
        for &header in Header::ALL {
            let name = header.as_str().to_ascii_uppercase().into_bytes();
            assert_eq!(Header::with_name(&name), Some(header));
            for at in 0..name.len() {
                let other = [&name[..at], b"9", &name[at + 1..]].concat();
                assert_eq!(Header::with_name(&other), None);
            }
        }
    }
}
