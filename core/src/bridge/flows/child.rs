//! What the host reports of a child: its start, its pipes and its exit.

use alloc::format;
use alloc::string::{String, ToString};
use core::time::Duration;

use bytes::Bytes;

use super::Parts;
use super::deliver::{flush, send};
use super::receive::{fail_request, take_message};
use super::supervise::{self, fail_upstream};
use crate::bridge::ids::UpstreamId;
use crate::bridge::stdio::reader::{self, BrokenResponse};
use crate::bridge::stdio::{ChildId, child_of, upstream_of};
use crate::bridge::upstreams::UpstreamAlarm;
use crate::endpoint::Target;
use crate::mcp::Level;
use crate::util::expected;
use crate::wire::json::{self, Json};
use crate::wire::lines::Line;
use crate::wire::rpc::{Message, Payload, RpcError, excerpt};

const STALL_RECHECK: Duration = Duration::from_secs(1);
/// How long after a debug print of a response the response itself may come.
const GARBLED_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) fn spawned(parts: &mut Parts, child: ChildId, pid: u32) {
    if parts.processes.spawned(child, parts.endpoint.now()) {
        parts.accounts.note_start(parts.endpoint, child, pid);
        flush(parts, upstream_of(child));
    }
}

pub(crate) fn spawn_failed(parts: &mut Parts, child: ChildId, why: &str) {
    if parts.processes.spawn_failed(child) {
        fail_upstream(parts, upstream_of(child), &format!("could not be started: {why}"));
        flush(parts, upstream_of(child));
    }
}

pub(crate) fn exited(parts: &mut Parts, child: ChildId, status: &str) {
    if !parts.processes.is_running(child) {
        return;
    }
    fail_after_reading(parts, child, &format!("ended with {status}"));
    parts.accounts.note_exit(parts.endpoint, child, status, |it| parts.servers.has_just_failed(it));
    parts.processes.exited(child, parts.endpoint.now());
    flush(parts, upstream_of(child));
}

pub(crate) fn write_failed(parts: &mut Parts, child: ChildId) {
    fail_after_reading(parts, child, "exited or closed its input");
    written(parts, child, usize::MAX);
}

pub(crate) fn stdout_ended(parts: &mut Parts, child: ChildId) {
    fail_after_reading(parts, child, "exited or closed its output");
    parts.processes.stdout_ended(child);
    flush(parts, upstream_of(child));
}

pub(crate) fn written(parts: &mut Parts, child: ChildId, count: usize) {
    parts.processes.consume_input(child, count);
    flush(parts, upstream_of(child));
}

/// Frees what a child holds, unless it has let go of it since the budget chose it.
pub(crate) fn shed(parts: &mut Parts, child: ChildId) {
    if parts.accounts.charged(child).is_some_and(|bytes| bytes > 0) {
        parts.endpoint.note_refusal(&RpcError::overloaded("total_bytes"));
        fail_upstream(parts, upstream_of(child), "was stopped at the limit `total_bytes`");
        written(parts, child, usize::MAX);
    }
}

pub(crate) fn end_timer(parts: &mut Parts, child: ChildId) {
    if parts.processes.is_stopping(child) {
        parts.processes.escalate(child, parts.endpoint.now());
        flush(parts, upstream_of(child));
    } else {
        supervise::end_timer(parts, upstream_of(child));
    }
}

/// Takes the last of a child's output, which may lack its newlines, and gives the child up.
fn fail_after_reading(parts: &mut Parts, child: ChildId, cause: &str) {
    let id = upstream_of(child);
    read_stderr(parts, child, b"\n");
    if let Some(upstream) = parts.upstreams.get_mut(id) {
        upstream.reader.end();
    }
    unstall(parts, id);
    read_stdout(parts, id, b"\n");
    fail_upstream(parts, id, cause);
}

pub(crate) fn read_stderr(parts: &mut Parts, child: ChildId, mut bytes: &[u8]) {
    while let Some(line) = parts.processes.read_stderr(child, &mut bytes) {
        if let line @ [_, ..] = line.trim_ascii_end() {
            parts.accounts.log_output(
                parts.endpoint,
                child,
                Level::Info,
                "child stderr",
                |record| {
                    record.add("line", String::from_utf8_lossy(line));
                },
            );
        }
    }
}

pub(crate) fn read_stdout(parts: &mut Parts, id: UpstreamId, mut bytes: &[u8]) {
    let (now, most_bytes) = (parts.endpoint.now(), parts.endpoint.config().limits.line_bytes);
    while let Some(upstream) = parts.upstreams.get_mut(id)
        && let Some(line) = upstream.reader.next_line(&mut bytes, most_bytes)
    {
        match line {
            Line::Complete(line) => take_line(parts, id, &line),
            Line::Overflow => {
                let timeout = parts.limits.long_line_timeout;
                parts.upstreams.set_alarm(id, UpstreamAlarm::LongLine, now, timeout);
            }
            Line::Skipped { id: request, has_method } => {
                parts.upstreams.clear_alarm(id, UpstreamAlarm::LongLine);
                let why = RpcError::past_size(502, "line_bytes", most_bytes).message();
                log_skipped(parts, id, b"", &why);
                match request {
                    Some(request) if has_method => {
                        send(parts, id, |it| it.reply(request.as_str(), Err(unreadable(&why))))
                    }
                    Some(request) => fail_request(parts, id, request.as_str(), unreadable(&why)),
                    None => {}
                }
            }
        }
    }
    flush(parts, id);
}

fn take_line(parts: &mut Parts, id: UpstreamId, line: &Bytes) {
    let limits = &parts.endpoint.config().limits;
    match reader::parse(line, limits.json_depth, limits.batch_messages()) {
        Ok(Payload::Single(message)) => take_or_stall(parts, id, message),
        Ok(Payload::Batch(elements)) => {
            for element in elements {
                match Message::parse(element.clone()) {
                    Ok(message) => take_or_stall(parts, id, message),
                    Err(bad) => {
                        log_skipped(parts, id, element.as_str().as_bytes(), &bad.error.message())
                    }
                }
            }
        }
        Err(junk) => {
            log_skipped(parts, id, line, &junk.why);
            match junk.response {
                Some(BrokenResponse::Unreadable(request)) => {
                    fail_request(parts, id, request.as_str(), unreadable(&junk.why))
                }
                Some(BrokenResponse::BehindText(request)) => note_garbled(parts, id, &request),
                None => {}
            }
        }
    }
}

/// Acts on a message, or keeps it until its client has room.
fn take_or_stall(parts: &mut Parts, id: UpstreamId, message: Message) {
    let Some(upstream) = parts.upstreams.get(id) else { return };
    if !upstream.reader.is_stalled() && take_message(parts, id, &message).is_ok() {
        return;
    }
    let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return };
    upstream.reader.stall(message);
    parts.upstreams.set_alarm(id, UpstreamAlarm::Stalled, parts.endpoint.now(), STALL_RECHECK);
}

/// Goes on with the upstream whose client has room again.
pub(crate) fn take_writable(parts: &mut Parts, target: Target) {
    let pool = match target {
        Target::Call(call) => parts.relay.job(call).and_then(|job| job.pool),
        Target::Session(session) => parts.pools.of_session(session),
    };
    // Only a private upstream stalls, and it is its pool's only one.
    if let Some(&upstream) = pool.and_then(|pool| parts.pools.get(pool)?.members().first()) {
        unstall(parts, upstream);
    }
}

/// Tries again to deliver what a child's client had no room for.
pub(crate) fn unstall(parts: &mut Parts, id: UpstreamId) {
    let Some(upstream) = parts.upstreams.get_mut(id).filter(|it| it.reader.is_stalled()) else {
        return;
    };
    let (messages, backlog) = upstream.reader.take_stalled();
    parts.upstreams.clear_alarm(id, UpstreamAlarm::Stalled);
    for message in messages {
        take_or_stall(parts, id, message);
    }
    read_stdout(parts, id, &backlog);
}

fn note_garbled(parts: &mut Parts, id: UpstreamId, request: &Json) {
    let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return };
    if let Some(request) = json::own_id(request.as_str())
        && upstream.reader.note_garbled(request, |it| upstream.session.awaits(it))
    {
        parts.upstreams.set_alarm(
            id,
            UpstreamAlarm::Garbled,
            parts.endpoint.now(),
            GARBLED_PATIENCE,
        );
    }
}

/// No real response has followed one that came behind other text.
pub(crate) fn fail_garbled(parts: &mut Parts, id: UpstreamId) {
    let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return };
    // The real one may be in the output that has yet to be read.
    if upstream.reader.is_stalled() {
        let now = parts.endpoint.now();
        return parts.upstreams.set_alarm(id, UpstreamAlarm::Garbled, now, GARBLED_PATIENCE);
    }
    for request in upstream.reader.take_garbled() {
        fail_request(
            parts,
            id,
            &request.to_string(),
            unreadable("Other text precedes it on its line"),
        );
    }
    flush(parts, id);
}

pub(crate) fn fail_long_line(parts: &mut Parts, id: UpstreamId) {
    fail_upstream(parts, id, "wrote past the limit `line_bytes`");
}

fn log_skipped(parts: &mut Parts, id: UpstreamId, line: &[u8], why: &str) {
    let title = "child output skipped";
    parts.accounts.log_output(parts.endpoint, child_of(id), Level::Warning, title, |record| {
        record.add("line", excerpt(&String::from_utf8_lossy(&line[..line.len().min(256)])));
        record.add("cause", why);
    });
}

fn unreadable(why: &str) -> RpcError {
    RpcError::internal(&["The server's message is unreadable. ", why].concat())
}
