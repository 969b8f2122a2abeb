//! What the host reports of a child: its start, its pipes and its exit.

use core::time::Duration;

use super::receive::{claim_errors, fail_request, take_message};
use super::supervise::{self, fail_upstream};
use super::{Parts, UpstreamId, hangs, homes, probe, subscriptions};
use crate::bridge::Bridge;
use crate::bridge::stdio::reader::{self, BrokenResponse, Garbled};
use crate::bridge::stdio::{ChildId, child_of, upstream_of};
use crate::bridge::upstreams::{PATIENCE, UpstreamAlarm};
use crate::client::Era;
use crate::endpoint::{Endpoint, Target};
use crate::mcp::Level;
use crate::util::{Time, prelude::*};
use crate::wire::{Gathered, Json, Line, Message, Payload, RpcError, Sender, excerpt, json};

impl Bridge {
    /// The process of a [`Spawn`](crate::ChildIo::Spawn) is running. `pid` is for the log.
    pub fn spawned(&mut self, endpoint: &mut Endpoint, now: Time, child: ChildId, pid: u32) {
        endpoint.advance(now);
        let parts = &mut self.parts(endpoint);
        if parts.processes.spawned(child, parts.endpoint.now()) {
            parts.accounts.note_start(parts.endpoint, upstream_of(child), pid);
            if parts.upstreams.get(upstream_of(child)).is_some_and(|it| it.session.is_probe()) {
                let now = parts.endpoint.now();
                parts.upstreams.set_alarm(upstream_of(child), UpstreamAlarm::Probe, now);
            }
            parts.flush(upstream_of(child));
        }
    }

    /// The process of a [`Spawn`](crate::ChildIo::Spawn) could not be started. The handle is stale from now on.
    pub fn spawn_failed(&mut self, endpoint: &mut Endpoint, now: Time, child: ChildId, why: &str) {
        endpoint.advance(now);
        let parts = &mut self.parts(endpoint);
        if parts.processes.spawn_failed(child) {
            fail_upstream(parts, upstream_of(child), &format!("could not be started: {why}"));
            parts.flush(upstream_of(child));
        }
    }

    /// The process has exited, and all that it wrote before has been passed in. Leave it unreaped
    /// until [`Release`](crate::ChildIo::Release), so that no other group can get its number.
    pub fn exited(&mut self, endpoint: &mut Endpoint, now: Time, child: ChildId, status: &str) {
        endpoint.advance(now);
        let parts = &mut self.parts(endpoint);
        if !parts.processes.is_running(child) {
            return;
        }
        fail_after_reading(parts, child, &format!("ended with {status}"));
        let has_just_failed = |server| parts.servers.has_just_failed(server);
        parts.accounts.note_exit(parts.endpoint, upstream_of(child), status, has_just_failed);
        parts.processes.exited(child, parts.endpoint.now());
        parts.flush(upstream_of(child));
    }

    /// The next bytes to write to a child's stdin.
    pub fn input(&self, child: ChildId) -> &[u8] {
        self.processes.input(child)
    }

    /// The first `count` bytes of [`input`](Self::input) were written.
    pub fn written(&mut self, endpoint: &mut Endpoint, child: ChildId, count: usize) {
        let parts = &mut self.parts(endpoint);
        parts.processes.consume_input(child, count);
        parts.flush(upstream_of(child));
    }

    /// A child's stdin cannot be written. Pass in what its stdout has first.
    pub fn write_failed(&mut self, endpoint: &mut Endpoint, now: Time, child: ChildId) {
        endpoint.advance(now);
        let parts = &mut self.parts(endpoint);
        fail_after_reading(parts, child, "exited or closed its input");
        discard_input(parts, child);
    }

    /// Takes bytes that a child wrote to its stdout, split anywhere.
    pub fn receive_stdout(
        &mut self,
        endpoint: &mut Endpoint,
        now: Time,
        child: ChildId,
        bytes: &[u8],
    ) {
        endpoint.advance(now);
        self.processes.note_output(child, bytes, endpoint.now());
        read_stdout(&mut self.parts(endpoint), upstream_of(child), bytes);
    }

    /// A child's stdout has ended, so it can answer nothing more.
    pub fn receive_stdout_eof(&mut self, endpoint: &mut Endpoint, now: Time, child: ChildId) {
        endpoint.advance(now);
        let parts = &mut self.parts(endpoint);
        fail_after_reading(parts, child, "exited or closed its output");
        parts.processes.stdout_ended(child);
        parts.flush(upstream_of(child));
    }

    /// Takes bytes that a child wrote to its stderr. Each line goes to the endpoint's log.
    pub fn receive_stderr(&mut self, endpoint: &mut Endpoint, child: ChildId, bytes: &[u8]) {
        read_stderr(&mut self.parts(endpoint), child, bytes);
    }
}

fn discard_input(parts: &mut Parts, child: ChildId) {
    parts.processes.discard_input(child);
    parts.flush(upstream_of(child));
}

/// Frees what an upstream holds, unless it has let go of it since the budget chose it.
pub(crate) fn shed(parts: &mut Parts, id: UpstreamId) {
    if parts.accounts.charged(id).is_some_and(|bytes| bytes > 0) {
        parts
            .endpoint
            .note_refusal(&parts.accounts.subject(id), &RpcError::overloaded("total_bytes"));
        supervise::shed_upstream(parts, id);
        discard_input(parts, child_of(id));
    }
}

pub(crate) fn end_timer(parts: &mut Parts, child: ChildId) {
    let id = upstream_of(child);
    match parts.upstreams.get(id).map(|upstream| &upstream.session) {
        None => {
            parts.processes.escalate(child, parts.endpoint.now());
            parts.flush(id);
        }
        Some(session) if session.is_probe() && session.has_passed_over_probe() => {
            probe::finish(parts, id, Era::Handshake, None);
            take_early(parts, id);
        }
        Some(_) => supervise::end_timer(parts, id),
    }
}

pub(crate) fn take_alarm(parts: &mut Parts, id: UpstreamId, alarm: UpstreamAlarm) {
    match alarm {
        UpstreamAlarm::Stalled => unstall(parts, id),
        UpstreamAlarm::LongLine => {
            let cause = "wrote past the limit `line_bytes`";
            fail_upstream(parts, id, &parts.endpoint.explain_limit("line_bytes", cause));
        }
        UpstreamAlarm::Garbled => take_garbled(parts, id, PATIENCE),
        UpstreamAlarm::Probe => probe::tick(parts, id),
        UpstreamAlarm::Check => {
            parts.send(id, |session| session.finish_check());
            claim_errors(parts, id);
        }
        UpstreamAlarm::Ping => hangs::take_alarm(parts, id),
        UpstreamAlarm::Timer => supervise::end_timer(parts, id),
        UpstreamAlarm::ListenAgain => subscriptions::listen(parts, id),
    }
    take_early(parts, id);
}

/// Acts on what a probe kept for its heir, if it has just been handed over.
pub(super) fn take_early(parts: &mut Parts, id: UpstreamId) {
    let inherited = parts.upstreams.get_mut(id).filter(|upstream| !upstream.session.is_probe());
    let Some(upstream) = inherited else { return };
    for message in upstream.reader.take_early() {
        take_or_stall(parts, id, message, None);
    }
    parts.flush(id);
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
    take_garbled(parts, id, Duration::ZERO);
    take_early(parts, id);
    parts.processes.end_start(child, parts.endpoint.now());
    fail_upstream(parts, id, cause);
}

fn read_stderr(parts: &mut Parts, child: ChildId, mut bytes: &[u8]) {
    while let Some(line) = parts.processes.read_stderr(child, &mut bytes) {
        if let line @ [_, ..] = line.trim_ascii_end() {
            let line = String::from_utf8_lossy(line);
            parts.log_output(upstream_of(child), (Level::Info, "child stderr", &[("line", &line)]));
        }
    }
}

fn read_stdout(parts: &mut Parts, id: UpstreamId, mut bytes: &[u8]) {
    let (now, most_bytes) = (parts.endpoint.now(), parts.limits.line_bytes);
    while let Some(upstream) = parts.upstreams.get_mut(id)
        && let Some(line) = upstream.reader.next_line(&mut bytes, most_bytes)
    {
        let was_probe = upstream.session.is_probe();
        match line {
            Line::Complete(line) => take_line(parts, id, line),
            Line::Overflow => parts.upstreams.set_alarm(id, UpstreamAlarm::LongLine, now),
            Line::Skipped(Sender { id: request, has_method }) => {
                parts.upstreams.clear_alarm(id, UpstreamAlarm::LongLine);
                let why = RpcError::past_size(502, "line_bytes", most_bytes).message();
                let why = parts.endpoint.explain_limit("line_bytes", &why);
                log_skipped(parts, id, b"", &why);
                match request {
                    Some(request) if has_method => {
                        parts.send(id, |it| it.reply(request.as_str(), Err(unreadable(&why))))
                    }
                    Some(request) => fail_unreadable(parts, id, &request, &why),
                    None => {}
                }
            }
        }
        if was_probe {
            take_early(parts, id);
        }
    }
    parts.flush(id);
}

fn take_line(parts: &mut Parts, id: UpstreamId, line: Gathered) {
    match reader::parse(line, parts.limits.json_depth, parts.limits.batch_messages()) {
        Ok(Payload::Single(message)) => take_or_stall(parts, id, message, None),
        Ok(Payload::Batch(elements)) => {
            for element in elements {
                match element.message {
                    Ok(message) => take_or_stall(parts, id, message, None),
                    Err(bad) => log_skipped(parts, id, &element.text, &bad.error.message()),
                }
            }
        }
        Err(junk) => {
            log_skipped(parts, id, &junk.line, &junk.why);
            match junk.response {
                Some(BrokenResponse::Unreadable(request)) => {
                    fail_unreadable(parts, id, &request, &junk.why)
                }
                Some(BrokenResponse::BesideText(response)) => note_garbled(parts, id, response),
                None => {}
            }
        }
    }
}

/// Acts on a message, or keeps it until its client has room.
pub(super) fn take_or_stall(
    parts: &mut Parts,
    id: UpstreamId,
    message: Message,
    source: Option<u64>,
) {
    let Some(upstream) = parts.upstreams.get(id) else { return };
    if !upstream.reader.is_stalled_in(source) && take_message(parts, id, &message, source) {
        return;
    }
    let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return };
    upstream.reader.stall((message, source));
    parts.upstreams.set_alarm(id, UpstreamAlarm::Stalled, parts.endpoint.now());
}

/// Goes on with the upstream whose client has room again, or has opened its stream.
pub(crate) fn take_writable(parts: &mut Parts, target: Target) {
    if let Target::Session(session) = target {
        homes::wake_for_subscriber(parts, session);
    }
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
    let stalled = parts.upstreams.get_mut(id).filter(|upstream| upstream.reader.is_stalled());
    let Some(upstream) = stalled else { return };
    let (messages, backlog) = upstream.reader.take_stalled();
    parts.upstreams.clear_alarm(id, UpstreamAlarm::Stalled);
    for (message, source) in messages {
        take_or_stall(parts, id, message, source);
    }
    parts.remotes.make_due(id, parts.endpoint.now());
    read_stdout(parts, id, &backlog);
}

fn fail_unreadable(parts: &mut Parts, id: UpstreamId, request: &Json, why: &str) {
    if let Some(request) = json::own_id(request.as_str()) {
        fail_request(parts, id, request, unreadable(why));
    }
}

fn note_garbled(parts: &mut Parts, id: UpstreamId, response: Garbled) {
    let Some(upstream) = expected!(parts.upstreams.get_mut(id)) else { return };
    let (session, now) = (&mut upstream.session, parts.endpoint.now());
    let request = match &response {
        Ok(message) => session.id_meant_by(message.id(), message.outcome().is_err()),
        Err(request) => json::own_id(request.as_str()),
    };
    if let Some(request) = request
        && !session.take_echo(request)
        && session.awaited(request).is_some()
        && upstream.reader.note_garbled(request, response, now)
    {
        parts.upstreams.set_alarm(id, UpstreamAlarm::Garbled, now);
    }
}

/// Takes each response that came beside other text `age` ago, unless a clean one has followed.
fn take_garbled(parts: &mut Parts, id: UpstreamId, age: Duration) {
    let now = parts.endpoint.now();
    while let Some(upstream) = parts.upstreams.get_mut(id)
        && let Some(seen) = upstream.reader.oldest_garbled()
    {
        // The clean one may be in the output that has yet to be read.
        let waits_from = if upstream.reader.is_stalled() { now } else { seen };
        if now.since(waits_from) < age {
            parts.upstreams.set_alarm(id, UpstreamAlarm::Garbled, waits_from);
            break;
        }
        match upstream.reader.pop_garbled().filter(|it| upstream.session.awaited(it.0).is_some()) {
            // It may be one principal's text in a debug print, with the id of another's call.
            Some((request, _)) if upstream.attribution.is_public() => {
                fail_request(parts, id, request, unreadable("Other text shares its line"))
            }
            Some((_, Ok(response))) => take_or_stall(parts, id, *response, None),
            Some((request, Err(_))) => {
                fail_request(parts, id, request, unreadable("Other text precedes it on its line"))
            }
            None => {}
        }
    }
    parts.flush(id);
}

fn log_skipped(parts: &mut Parts, id: UpstreamId, line: &[u8], why: &str) {
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    let start = String::from_utf8_lossy(&line[..line.len().min(256)]);
    let fields = [("line", excerpt(&start)), ("cause", why)];
    parts.log_output(id, (Level::Warning, "child output skipped", &fields));
}

fn unreadable(why: &str) -> RpcError {
    RpcError::internal(&["The server's message is unreadable. ", why].concat())
}
