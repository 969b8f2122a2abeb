//! A remote server as its operator describes it.

use core::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::url::{Origin, Url};
use crate::client::http::RemoteTransport;
use crate::mcp::Version;
use crate::util::prelude::*;
use crate::wire::http::{Accept, field, media, push_header};

const USER_AGENT: &str = concat!("mcploop/", env!("CARGO_PKG_VERSION"));

/// The headers that frame a request, or that MCP's transports set. So do all of `Mcp-Param-*`.
const OWN_HEADERS: &[&str] = &[
    "accept",
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "keep-alive",
    "last-event-id",
    "mcp-method",
    "mcp-name",
    "mcp-protocol-version",
    "mcp-session-id",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Where an MCP server is on the network, and the headers that each request to it carries.
///
/// ```
/// use mcploop_core::RemoteServer;
///
/// let server = RemoteServer::new("https://mcp.example/mcp")?.header("X-Api-Key", "secret")?;
/// assert_eq!(format!("{server:?}"), "RemoteServer(https://mcp.example)");
/// # Ok::<(), mcploop_core::InvalidRemote>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct RemoteServer {
    url: Url,
    has_user: bool,
    /// `Host` comes first.
    headers: Vec<(String, String)>,
    transport: RemoteTransport,
    takes_tokens: bool,
}

impl RemoteServer {
    /// The server at an `http` or `https` URL. A user and password in it are sent as
    /// `Authorization: Basic`, and a fragment is not sent.
    pub fn new(url: &str) -> Result<Self, InvalidRemote> {
        let (url, user) =
            Url::parse(url).map_err(|why| InvalidRemote(format!("the URL is invalid: {why}")))?;
        let mut headers = vec![
            ("Host".into(), url.origin.authority()),
            ("User-Agent".into(), USER_AGENT.into()),
            ("Accept-Encoding".into(), "identity".into()),
        ];
        if let Some(user) = &user {
            headers.push(("Authorization".into(), format!("Basic {}", STANDARD.encode(user))));
        }
        Ok(Self {
            url,
            has_user: user.is_some(),
            headers,
            transport: RemoteTransport::default(),
            takes_tokens: false,
        })
    }

    /// Sets a header, in place of any earlier one of that name. That may be `Host` or `User-Agent`.
    /// One that frames the request or belongs to MCP is refused, unless it says what may be sent anyway,
    /// such as `Accept: text/event-stream`. That changes nothing.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, InvalidRemote> {
        let is_token =
            |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        if name.is_empty() || !name.bytes().all(is_token) {
            // It is not shown, since a line that was split in the wrong place has its value there.
            let why = "a header's name must be letters, digits and marks such as - and _";
            return Err(InvalidRemote(why.into()));
        }
        let invalid = |why| Err(InvalidRemote(format!("the header {name} {why}")));
        let Some(value) = field::as_text(value.as_bytes()).map(str::trim_ascii) else {
            return invalid("has a line break or another control character in its value");
        };
        match name.to_ascii_lowercase().as_str() {
            known if is_sent_anyway(known, value) => return Ok(self),
            known if OWN_HEADERS.contains(&known) || known.starts_with("mcp-param-") => {
                return invalid("belongs to the protocol, and cannot be set");
            }
            "authorization" if self.has_user => {
                return invalid("cannot be set, since the URL has a user: remove one of them");
            }
            "host" if value.is_empty() => return invalid("cannot be empty"),
            _ => {}
        }
        self.set_header(name, value);
        Ok(self)
    }

    fn set_header(&mut self, name: &str, value: &str) {
        match self.headers.iter_mut().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
            Some((_, earlier)) => *earlier = value.into(),
            None => self.headers.push((name.into(), value.into())),
        }
    }

    /// Has a bridge [ask its host](crate::Bridge::poll_token_ask) for this server's bearer tokens.
    /// While there is one, it takes the place of any other `Authorization`.
    #[must_use]
    pub fn with_tokens(self) -> Self {
        Self { takes_tokens: true, ..self }
    }

    pub(crate) fn takes_tokens(&self) -> bool {
        self.takes_tokens
    }

    /// `secret` must be fit for a header.
    pub(crate) fn with_bearer(&self, secret: &str) -> Self {
        let mut server = self.clone();
        server.set_header("Authorization", &["Bearer ", secret].concat());
        server
    }

    /// Speaks only this transport. By default it is detected.
    #[must_use]
    pub fn transport(mut self, transport: RemoteTransport) -> Self {
        self.transport = transport;
        self
    }

    /// The scheme, host and port. No request for this server goes anywhere else.
    pub fn origin(&self) -> &Origin {
        &self.url.origin
    }

    pub(crate) fn chosen_transport(&self) -> RemoteTransport {
        self.transport
    }

    pub(super) fn url(&self) -> &Url {
        &self.url
    }

    /// How many bytes [`Self::push_headers`] writes.
    pub(super) fn header_bytes(&self) -> usize {
        self.headers.iter().map(|(name, value)| name.len() + value.len() + 4).sum()
    }

    pub(super) fn push_headers(&self, out: &mut Vec<u8>) {
        for (name, value) in &self.headers {
            push_header(out, name, value);
        }
    }
}

/// Config files that were written for other clients often spell these out. Each request has its
/// own types and version, and those are sent in their place.
fn is_sent_anyway(name: &str, value: &str) -> bool {
    match name {
        "accept" => Accept::parse([value.as_bytes()].into_iter()) != Accept::default(),
        "accept-encoding" => value.eq_ignore_ascii_case("identity"),
        "connection" => value.eq_ignore_ascii_case("keep-alive"),
        "content-type" => media::is_json(value.as_bytes()),
        "mcp-protocol-version" => Version::parse(value.as_bytes()).is_some(),
        _ => false,
    }
}

/// Shows no path, query or header, since those carry credentials.
impl fmt::Debug for RemoteServer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "RemoteServer({})", self.origin())
    }
}

/// A URL or header of a [`RemoteServer`] cannot be used. Its `Display` says why, and has no part of
/// the URL or of a header's value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidRemote(String);
