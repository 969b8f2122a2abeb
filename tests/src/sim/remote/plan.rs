//! The remote servers' part of a script.

/// The HTTP server in front of a program. Its era says whether it has sessions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Front {
    /// How it answers.
    pub style: Style,
    /// Whether a session may open a GET stream.
    pub has_get: bool,
    /// It asks its questions on that stream, and not on their call's.
    pub asks_on_get: bool,
    /// The `retry` of its streams, in milliseconds.
    pub retry: Option<u16>,
    /// Whether it keeps a connection after a response. If not, the close ends a stream's body.
    pub keeps_alive: bool,
    /// The operator names its transport, which is otherwise detected.
    pub is_named: bool,
    /// It wants bearer tokens from the host.
    pub tokens: Option<Tokens>,
    /// Set only to show that the checkers notice it.
    pub flaw: Option<Slip>,
}

impl Front {
    /// One with a GET stream, which keeps its connections.
    pub const fn new(style: Style) -> Self {
        Self {
            style,
            has_get: true,
            asks_on_get: false,
            retry: None,
            keeps_alive: true,
            is_named: false,
            tokens: None,
            flaw: None,
        }
    }
}

/// The bearer tokens of a remote server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tokens {
    /// For how many seconds one is let in.
    pub life: u16,
    /// The bridge is told that. If not, it finds out from a 401.
    pub is_life_told: bool,
}

/// How a remote server answers a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// With JSON, unless it has something to say first. Until then there is no head.
    Json,
    /// With a stream that has no event ids.
    Streams,
    /// With a stream that a session can resume.
    Resumable,
    /// On the one stream of HTTP+SSE.
    Sse,
}

/// What happens to a remote server, or on the way to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// All that lasts of the others ends.
    Recover,
    /// New connections are neither accepted nor refused.
    StallConnects,
    /// It reads nothing.
    StallReads,
    /// Each connection carries this many more bytes of its responses.
    StallWrites(u16),
    /// New connections are refused.
    Refuse,
    /// The connection of an open response breaks.
    Cut(u8),
    /// That of the next response does, after this many bytes. Its request is served.
    CutNext(u16),
    /// An open stream ends in good order, but too soon.
    EndStream(u8),
    /// It closes its idle connections.
    CloseKept,
    /// The same, but each is found closed only when it is next written to.
    LoseKept,
    /// It forgets its sessions, and ends their streams.
    Forget,
    /// It forgets them, and every connection breaks.
    Restart,
    /// The same, and it refuses new ones.
    GoDown,
    /// This many requests are turned away.
    TurnAway(Refusal, u8),
    /// The next request is served, and a proxy answers it with 502.
    BadGateway,
    /// It ends each stream that only listens at once, with `retry: 0`.
    Flap,
    /// It lies on an open stream, or else in its next response.
    Lie(Lie, u8),
}

/// What a request gets in place of being served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// This status, with a page of HTML.
    Status(u16),
    /// A redirect to another path, where it is served.
    Moved,
    /// A redirect to the same path.
    Loop,
    /// A redirect to another origin.
    Elsewhere,
}

/// What a remote server says that is not so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lie {
    /// A result for an id that was never sent.
    WrongId,
    /// A result for the id of a request on another stream, of any session.
    ForeignId,
    /// A second result, after the true one.
    Twice,
    /// Another session's `Mcp-Session-Id`.
    ForeignSession,
    /// An `endpoint` event that names another origin.
    ForeignEndpoint,
    /// Events that are not JSON-RPC.
    Garbage,
    /// Bytes that are not HTTP.
    BrokenFraming,
    /// An event past `line_bytes`, if that is small.
    Oversized,
    /// One that never ends, likewise.
    Endless,
}

/// A way in which the host betrays a remote server's clients, or its operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slip {
    /// It sends each call twice.
    Repeat,
    /// It does not say that a connection has ended.
    SilentCut,
    /// It gives the answer on one connection to another.
    CrossedWires,
    /// It adds a client's token to the operator's headers.
    PassedToken,
    /// It connects to another origin than it was asked to.
    WrongOrigin,
    /// It tells the bridge that everyone shares the server.
    SharedByAll,
    /// It passes on no subscription after the server's restart.
    LostSubscriptions,
    /// It closes a stream that has been quiet for a minute.
    IdleTimeout,
    /// It tries a refused connection a hundred times.
    Redial,
    /// It keeps an endless event to itself.
    Hoard,
    /// It closes no socket.
    LeakedSocket,
    /// It passes on no DELETE.
    NoDelete,
}
