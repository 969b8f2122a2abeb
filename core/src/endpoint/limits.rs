//! Every bound on what a peer can make the server hold or wait for.

use core::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// Sizes, counts and times that no peer can exceed. A refusal names the field that caused it.
///
/// `Duration::MAX` turns a timeout off.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// A request's line and headers. Past it: 431.
    pub head_bytes: usize,
    /// A request's body. Past it: 413, as soon as the length is known.
    pub body_bytes: usize,
    /// One line of stdio, in either role. Past it, that message's call fails.
    pub line_bytes: usize,
    /// How deep JSON may nest. Past it: 400.
    pub json_depth: usize,
    /// The time to send a head. Past it: 408.
    pub head_timeout: Duration,
    /// The longest pause within a body. Past it: 408.
    pub body_timeout: Duration,
    /// How long an HTTP client may leave its output unread. Past it, it is disconnected.
    pub write_timeout: Duration,
    /// How long a connection may sit between requests.
    pub connection_idle: Duration,
    /// How long a session may have no request, call or open stream. Then it is closed.
    pub session_idle: Duration,
    /// How long a client has to answer a question, and how long a `requestState` is valid.
    pub input_timeout: Duration,
    /// How long a message stays available to a client that resumes.
    pub replay_age: Duration,
    /// How long a task is kept, from its creation.
    pub task_ttl: Duration,
    /// How long running calls may take to finish, at shutdown or at the end of stdin.
    pub drain_timeout: Duration,
    /// Open connections. Past it: 503.
    pub connections: usize,
    /// Open sessions. Past it: 503.
    pub sessions: usize,
    /// Calls in flight, of all clients together. Past it: 503.
    pub calls: usize,
    /// Calls in flight in one session. Past it: 429. A batch with more messages gets 400.
    pub calls_per_session: usize,
    /// Subscriptions of one session, or of one `subscriptions/listen`. Past it: 429.
    pub subscriptions: usize,
    /// Spent streams that one session keeps for a resume. Past it, the oldest is dropped.
    pub streams_per_session: usize,
    /// Tasks, running or finished. Past it: 503.
    pub tasks: usize,
    /// A stream's unsent messages, and apart from those its replay log. Past it, senders are
    /// told `Full`. A response is always accepted, whatever its size.
    pub stream_bytes: usize,
    /// The requests and streams of one session. Past it: 429, and senders are told `Full`.
    pub session_bytes: usize,
    /// Everything that is buffered. Past it, whoever holds the most is dropped first.
    pub total_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            head_bytes: 32 * KIB,
            body_bytes: 16 * MIB,
            line_bytes: 64 * MIB,
            json_depth: 128,
            head_timeout: Duration::from_secs(10),
            body_timeout: Duration::from_secs(30),
            write_timeout: Duration::from_secs(30),
            // Longer than the 60 s of common proxies, so that they close first.
            connection_idle: Duration::from_secs(120),
            session_idle: Duration::from_secs(30 * 60),
            input_timeout: Duration::from_secs(10 * 60),
            replay_age: Duration::from_secs(5 * 60),
            task_ttl: Duration::from_secs(60 * 60),
            drain_timeout: Duration::from_secs(10),
            connections: 16_384,
            sessions: 100_000,
            calls: 16_384,
            calls_per_session: 256,
            subscriptions: 1024,
            streams_per_session: 32,
            tasks: 10_000,
            stream_bytes: MIB,
            session_bytes: 64 * MIB,
            total_bytes: 256 * MIB,
        }
    }
}

impl Limits {
    /// For a small host: four sessions within a heap of 256 KiB.
    pub fn small() -> Self {
        Self {
            head_bytes: 4 * KIB,
            body_bytes: 8 * KIB,
            line_bytes: 8 * KIB,
            json_depth: 16,
            connections: 12,
            sessions: 4,
            calls: 16,
            calls_per_session: 4,
            subscriptions: 8,
            streams_per_session: 2,
            tasks: 4,
            stream_bytes: 4 * KIB,
            session_bytes: 16 * KIB,
            // Buffers grow by doubling, and for a moment exist twice as they do.
            total_bytes: 64 * KIB,
            ..Self::default()
        }
    }
}

/// Makes a method of `Limits` from each row.
macro_rules! derived_limits {
    ($limits:ident: $($(#[$doc:meta])* $name:ident: $type:ty = $value:expr;)*) => {
        impl Limits {$(
            $(#[$doc])*
            pub(crate) fn $name(&self) -> $type {
                let $limits = self;
                $value
            }
        )*}
    };
}

// Bounds that have no setting of their own, and follow one that does.
derived_limits! { limits:
    /// The messages of one batch, each of which may become a call.
    batch_messages: usize = limits.calls_per_session;
    /// Requests that one client has yet to answer.
    unanswered_requests: usize = limits.calls_per_session;
    /// Streams that a session keeps beyond `streams_per_session`, before it drops one whose result
    /// no client came back for. Each call may have a stream.
    uncollected_streams: usize = limits.calls_per_session;
    /// Closed sessions that still answer a DELETE.
    tombstones: usize = limits.sessions.saturating_mul(4).min(16_384);
    /// Connections past the limit that are kept to read their 503.
    refused_connections: usize = limits.connections.clamp(1, 256);
    /// Input that a connection holds for later, before it stops reading.
    read_ahead_bytes: usize = limits.head_bytes.max(1);
    /// Output that a connection draws from its stream before it writes.
    write_ahead_bytes: usize = limits.stream_bytes.min(64 * KIB);
    /// Small messages are joined into chunks of about this size.
    chunk_bytes: usize = limits.stream_bytes.clamp(1, 16 * KIB);
    /// The sent messages that a stream keeps for a resume.
    replay_bytes: usize = limits.stream_bytes;
    /// Change notices that may be queued on a stream that is full.
    overdraft_bytes: usize = limits.stream_bytes;
    /// What an HTTP+SSE stream may hold unsent before requests are refused. One talkative call
    /// keeps the stream of a slow client full, so this is a multiple of `stream_bytes`.
    sse_backlog_bytes: usize = limits.stream_bytes.saturating_mul(4);
    /// A session's peer and subscriptions.
    subscription_bytes: usize = limits.session_bytes;
    /// How long the host has to decide on a credential.
    verdict_timeout: Duration = limits.body_timeout;
    /// How long running calls may take to finish at the end of stdin.
    eof_timeout: Duration = limits.drain_timeout;
    /// How long a `requestState` is valid.
    request_state_ttl: Duration = limits.input_timeout;
    /// How long a stream with no connection waits for a resume.
    resume_timeout: Duration = limits.replay_age;
}
