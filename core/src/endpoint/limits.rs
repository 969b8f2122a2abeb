//! Every bound on what a peer can make the server hold or wait for.

use core::any::Any;
use core::time::Duration;

use super::limit_table::{Amount, derived_limits, limit_table};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

type Named<'a, T> = (&'static str, &'static str, &'a mut T);

// Each row is a field, its default, and a few words for a help text.
limit_table! {
    /// A request's line and headers. Past it: 431.
    head_bytes: usize = 32 * KIB, "a request's line and headers";
    /// A request's body. Past it: 413, as soon as the length is known.
    body_bytes: usize = 16 * MIB, "a request's body";
    /// One line of stdio, in either role. Past it, that message's call fails.
    line_bytes: usize = 64 * MIB, "one message from a child";
    /// How deep JSON may nest. Past it: 400.
    json_depth: usize = 128, "how deep JSON may nest";
    /// The time to send a head. Past it: 408.
    head_timeout: Duration = Duration::from_secs(10), "to send a request's head";
    /// The longest pause within a body. Past it: 408.
    body_timeout: Duration = Duration::from_secs(30), "the longest pause within a body";
    /// How long an HTTP client may leave its output unread. Past it, it is disconnected.
    write_timeout: Duration = Duration::from_secs(30), "a client that does not read";
    /// How long a connection may sit between requests.
    // Longer than the 60 s of common proxies, so that they close first.
    connection_idle: Duration = Duration::from_secs(120), "a connection between requests";
    /// How long a session may have no request, call or open stream. Then it is closed.
    session_idle: Duration = Duration::from_secs(30 * 60), "a session with no call or stream";
    /// How long a client has to answer a question, and how long a `requestState` is valid.
    input_timeout: Duration = Duration::from_secs(10 * 60), "a client's answer to a question";
    /// How long a message stays available to a client that resumes.
    replay_age: Duration = Duration::from_secs(5 * 60), "how long a stream can be resumed";
    /// How long a task is kept, from its creation.
    task_ttl: Duration = Duration::from_secs(60 * 60), "how long a task is kept";
    /// How long running calls may take to finish, at shutdown or at the end of stdin.
    drain_timeout: Duration = Duration::from_secs(10), "for calls to finish at a stop";
    /// Open connections. Past it: 503.
    connections: usize = 16_384, "open connections";
    /// Open sessions. Past it: 503.
    sessions: usize = 100_000, "open sessions";
    /// Calls in flight, of all clients together. Past it: 503.
    calls: usize = 16_384, "calls in flight";
    /// Calls in flight in one session. Past it: 429. A batch with more messages gets 400.
    calls_per_session: usize = 256, "calls in flight in one session";
    /// Subscriptions of one session, or of one `subscriptions/listen`. Past it: 429.
    subscriptions: usize = 1024, "subscriptions of one client";
    /// Spent streams that one session keeps for a resume. Past it, the oldest is dropped.
    streams_per_session: usize = 32, "spent streams kept for a resume";
    /// Tasks, running or finished. Past it: one whose result was fetched is forgotten, or else 503.
    tasks: usize = 10_000, "tasks, running or finished";
    /// A stream's unsent messages, and apart from those its replay log. Past it, senders are
    /// told `Full`. A response is always accepted, whatever its size.
    stream_bytes: usize = MIB, "a stream's outbox, and its replay log";
    /// The requests and streams of one session. Past it: 429, and senders are told `Full`.
    session_bytes: usize = 64 * MIB, "all that one session buffers";
    /// Everything that is buffered. Past it, copies that are kept for a resume go first, and then
    /// whoever holds the most.
    total_bytes: usize = 256 * MIB, "all that is buffered";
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

    /// Each size and count, for a host that reads its settings by name: the field's name, a few
    /// words for a help text, and the field. The name of a size ends in `_bytes`.
    ///
    /// ```
    /// let mut limits = mcploop_core::Limits::default();
    /// let (_, _, value) = limits.amounts_mut().find(|(name, ..)| *name == "calls").unwrap();
    /// *value = 8;
    /// assert_eq!(limits.calls, 8);
    /// ```
    pub fn amounts_mut(&mut self) -> impl Iterator<Item = Named<'_, usize>> {
        self.fields_mut()
    }

    /// Each time, in the form of [`amounts_mut`](Self::amounts_mut).
    pub fn durations_mut(&mut self) -> impl Iterator<Item = Named<'_, Duration>> {
        self.fields_mut()
    }
}

// Bounds that have no setting of their own, and follow one that does.
derived_limits! { limits: Limits;
    /// The messages of one batch, each of which may become a call.
    batch_messages: usize = limits.calls_per_session;
    /// Requests that one client has yet to answer.
    unanswered_requests: usize = limits.calls_per_session;
    /// Streams that a session keeps beyond `streams_per_session`, before it drops one whose result
    /// no client came back for. Each call may have a stream.
    uncollected_streams: usize = limits.calls_per_session;
    /// The sessions that a gateway has on its servers, one for each server of each merged session.
    #[cfg(feature = "bridge")]
    branches: usize = limits.sessions.max(100_000);
    /// The calls that a gateway has made itself, for greetings, lists and listens.
    #[cfg(feature = "bridge")]
    inner_calls: usize = limits.calls.max(100_000);
    /// The servers' lists that a gateway keeps, and as much again for the merged ones and for each
    /// server's unfinished ones. One list may take a quarter of it.
    #[cfg(feature = "bridge")]
    merged_list_bytes: usize = limits.total_bytes / 4;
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
    /// A stream that keeps more than this at its end has a big result.
    big_result_bytes: usize = limits.stream_bytes / 4;
    /// The big results that are kept for a resume although they were written to their last byte.
    big_results_bytes: usize = limits.total_bytes / 64;
    /// How long each of those is kept in any case. The official clients resume after a second.
    big_result_age: Duration = limits.replay_age.min(Duration::from_secs(3));
    /// What may be queued on a stream that is full, by senders that cannot wait.
    overdraft_bytes: usize = limits.stream_bytes;
    /// What an HTTP+SSE stream may hold unsent before requests are refused. One talkative call
    /// keeps the stream of a slow client full, so this is a multiple of `stream_bytes`.
    sse_backlog_bytes: usize = limits.stream_bytes.saturating_mul(4);
    /// A session's peer and subscriptions.
    subscription_bytes: usize = limits.session_bytes;
    /// Records of the audit log that the host has yet to take.
    audit_bytes: usize = limits.total_bytes / 8;
    /// How long the host has to decide on a credential.
    verdict_timeout: Duration = limits.body_timeout;
    /// How long running calls may take to finish at the end of stdin.
    eof_timeout: Duration = limits.drain_timeout;
    /// How long a call may pause in all, between rounds in which it asks nothing.
    put_off_timeout: Duration = limits.input_timeout;
    /// How long a `requestState` is valid.
    request_state_ttl: Duration = limits.input_timeout;
    /// How long a stream with no connection waits for a resume.
    resume_timeout: Duration = limits.replay_age;
    /// How long a session's call runs on, if its client left with no event id to resume from.
    orphan_timeout: Duration = limits.replay_age.min(limits.session_idle);
}
