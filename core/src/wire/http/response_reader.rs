//! Reads one HTTP/1 response, to a request that is neither HEAD nor CONNECT.

use core::mem::{self, MaybeUninit};
use core::time::Duration;

use super::request::MOST_HEADERS;
use super::{BodyReader, BodyType, field, media};
use crate::util::prelude::*;

/// The first byte of a TLS alert.
const TLS_ALERT: u8 = 0x15;

/// What is wrong with a response, as a short phrase about its server.
type Fault = String;

/// What a client needs of a final response's head.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct ReceivedHead {
    pub(crate) status: u16,
    pub(crate) content: BodyType,
    pub(crate) session: Option<String>,
    pub(crate) location: Option<String>,
    /// Every `WWW-Authenticate`, joined with commas.
    pub(crate) challenge: String,
    /// How long the server keeps the connection afterwards. Zero if it cannot be used again.
    pub(crate) keep_alive: Duration,
}

#[derive(Debug)]
pub(crate) enum ResponseReader {
    /// What has come of a head that is not whole yet.
    Head(Vec<u8>),
    Body(BodyReader),
    UntilClose,
}

impl Default for ResponseReader {
    fn default() -> Self {
        Self::Head(Vec::new())
    }
}

impl ResponseReader {
    pub(crate) fn has_head(&self) -> bool {
        !matches!(self, Self::Head(_))
    }

    pub(crate) fn ends_at_close(&self) -> bool {
        matches!(self, Self::UntilClose)
    }

    pub(crate) fn is_done(&self) -> bool {
        matches!(self, Self::Body(body) if body.is_done())
    }

    /// Consumes `input` up to the end of the final head, and returns that once.
    pub(crate) fn read_head(
        &mut self,
        input: &mut &[u8],
        most_bytes: usize,
    ) -> Result<Option<ReceivedHead>, Fault> {
        while let Self::Head(partial) = self {
            while let (true, [b'\r' | b'\n', rest @ ..]) = (partial.is_empty(), *input) {
                *input = rest;
            }
            if input.is_empty() {
                break;
            }
            let held = partial.len();
            let mut text = &input[..input.len().min(most_bytes - held)];
            if held > 0 {
                partial.extend_from_slice(text);
                text = partial;
            }
            check_start(text)?;
            let Some(end) = end_of_head(text, held) else {
                if text.len() == most_bytes {
                    return Err(format!("its response's head is past head_bytes ({most_bytes})"));
                }
                if held == 0 {
                    partial.extend_from_slice(input);
                }
                *input = &[];
                break;
            };
            let parsed = parse(&text[..end])?;
            *input = &input[end - held..];
            *self = Self::default();
            if let Some((head, reader)) = parsed {
                *self = reader;
                return Ok(Some(head));
            }
        }
        Ok(None)
    }

    /// Consumes `input` up to the end of the body, and adds the data in it to `data`.
    pub(crate) fn read_body(&mut self, input: &mut &[u8], data: &mut Vec<u8>) -> Result<(), Fault> {
        match self {
            Self::Head(_) => {}
            Self::UntilClose => data.extend_from_slice(mem::take(input)),
            Self::Body(body) => {
                while !body.is_done() && !input.is_empty() {
                    let piece = body.read(input).map_err(|_| "its chunked body is malformed")?;
                    data.extend_from_slice(piece);
                }
            }
        }
        Ok(())
    }
}

/// Another protocol may never send a blank line, so it is known by how it starts.
fn check_start(text: &[u8]) -> Result<(), Fault> {
    match text {
        [TLS_ALERT, ..] => Err("it speaks TLS, so its URL must begin with https://".into()),
        _ if text.iter().zip(b"HTTP/1.").all(|(found, expected)| found == expected) => Ok(()),
        _ => Err("its answer is not HTTP/1".into()),
    }
}

/// Where the first blank line ends, given that none ends within `searched`.
fn end_of_head(text: &[u8], searched: usize) -> Option<usize> {
    let mut ends = memchr::memchr_iter(b'\n', &text[searched..]).map(|at| searched + at + 1);
    ends.find(|&end| matches!(text[..end], [.., b'\n', b'\n'] | [.., b'\n', b'\r', b'\n']))
}

/// `None` for an interim response.
fn parse(text: &[u8]) -> Result<Option<(ReceivedHead, ResponseReader)>, Fault> {
    let mut headers = [const { MaybeUninit::uninit() }; MOST_HEADERS];
    let mut response = httparse::Response::new(&mut []);
    let parsed = httparse::ParserConfig::default()
        .allow_multiple_spaces_in_response_status_delimiters(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .allow_spaces_after_header_name_in_responses(true)
        .parse_response_with_uninit_headers(&mut response, text, &mut headers)
        .map_err(|error| format!("its response is malformed: {error}"))?;
    let status = match response.code {
        Some(101) => return Err("it has switched to another protocol".into()),
        Some(100..200) if parsed.is_complete() => return Ok(None),
        Some(status @ 200..) if parsed.is_complete() => status,
        _ => return Err("its response is malformed: invalid response status".into()),
    };
    let mut head = ReceivedHead {
        status,
        content: BodyType::Nothing,
        session: None,
        location: None,
        challenge: String::new(),
        keep_alive: Duration::MAX,
    };
    let mut framing = Framing { is_http_10: response.version == Some(0), ..Framing::default() };
    for header in response.headers.iter() {
        let mut name = [0; "transfer-encoding".len()];
        let Some(name) = name.get_mut(..header.name.len()) else { continue };
        name.copy_from_slice(header.name.as_bytes());
        name.make_ascii_lowercase();
        head.note(name, header.value.trim_ascii());
        framing.note(name, header.value.trim_ascii());
    }
    let (reader, is_reusable) = framing.reader(status)?;
    if !is_reusable {
        head.keep_alive = Duration::ZERO;
    }
    Ok(Some((head, reader)))
}

impl ReceivedHead {
    fn note(&mut self, name: &[u8], value: &[u8]) {
        let sole_item = || field::sole_item(value).unwrap_or(value);
        match name {
            b"content-type" if media::is_json(sole_item()) => self.content = BodyType::Json,
            b"content-type" if media::is_events(sole_item()) => self.content = BodyType::Events,
            b"content-type" => self.content = BodyType::Text,
            b"mcp-session-id" if !value.is_empty() => {
                self.session = field::as_text(sole_item()).map(String::from);
            }
            b"location" => self.location = field::as_text(value).map(String::from),
            b"www-authenticate" => {
                let comma = if self.challenge.is_empty() { "" } else { ", " };
                let value = String::from_utf8_lossy(value).replace(char::is_control, " ");
                self.challenge.extend([comma, &value]);
            }
            b"keep-alive" => {
                for item in field::items(value) {
                    if let Some((key, seconds)) = item.split_at_checked("timeout=".len())
                        && key.eq_ignore_ascii_case(b"timeout=")
                        && let Some(seconds) = field::number(seconds)
                    {
                        self.keep_alive = self.keep_alive.min(Duration::from_secs(seconds));
                    }
                }
            }
            _ => {}
        }
    }
}

/// What a head says about where its body ends, and what follows (RFC 9112, 6.3 and 9.3).
#[derive(Default)]
struct Framing {
    is_http_10: bool,
    length: Option<u64>,
    has_bad_length: bool,
    is_chunked: bool,
    has_other_coding: bool,
    is_compressed: bool,
    says_close: bool,
    says_keep_alive: bool,
}

impl Framing {
    fn note(&mut self, name: &[u8], value: &[u8]) {
        let is = |item: &[u8], token: &str| item.eq_ignore_ascii_case(token.as_bytes());
        let mut items = field::items(value);
        match name {
            b"content-length" => {
                let length = field::sole_item(value).and_then(field::number);
                self.has_bad_length |= length.is_none() || self.length.or(length) != length;
                self.length = length;
            }
            b"transfer-encoding" => {
                for item in items.filter(|item| !is(item, "identity")) {
                    self.has_other_coding |= self.is_chunked || !is(item, "chunked");
                    self.is_chunked = true;
                }
            }
            b"content-encoding" => self.is_compressed |= items.any(|item| !is(item, "identity")),
            b"connection" => {
                for item in items {
                    self.says_close |= is(item, "close");
                    self.says_keep_alive |= is(item, "keep-alive");
                }
            }
            _ => {}
        }
    }

    /// The reader of the body, and whether the connection can be used after that.
    fn reader(&self, status: u16) -> Result<(ResponseReader, bool), Fault> {
        let of_length = |length| ResponseReader::Body(BodyReader::of_length(length));
        let is_kept = !self.says_close && (!self.is_http_10 || self.says_keep_alive);
        if matches!(status, 204 | 304) {
            // A server that announces a body here may well send it.
            let has_body = self.is_chunked || self.length.is_some_and(|length| length > 0);
            return Ok((of_length(0), is_kept && !has_body));
        }
        if self.has_bad_length {
            return Err("its Content-Length is not one number".into());
        }
        if self.has_other_coding {
            return Err("its Transfer-Encoding is not chunked".into());
        }
        if self.is_compressed && self.length != Some(0) {
            // These statuses say enough without their bodies.
            if status == 202 || status >= 300 {
                return Ok((of_length(0), false));
            }
            return Err("its response has a Content-Encoding that was not asked for".into());
        }
        Ok(match self.length {
            _ if self.is_chunked => {
                let is_ambiguous = self.length.is_some() || self.is_http_10;
                (ResponseReader::Body(BodyReader::chunked()), is_kept && !is_ambiguous)
            }
            Some(length) => (of_length(length), is_kept),
            None => (ResponseReader::UntilClose, false),
        })
    }
}
