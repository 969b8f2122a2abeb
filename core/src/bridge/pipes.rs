//! A child's bytes: what waits for its stdin, and the lines of its stdout and stderr.

use alloc::collections::{BTreeSet, VecDeque};
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::time::Duration;

use bytes::Bytes;

use super::alarms::Alarm;
use super::child::{Pending, Process};
use super::{Bridge, ChildId, ChildIo};
use crate::endpoint::{Endpoint, LogRecord, Target};
use crate::mcp::Level;
use crate::table::Key;
use crate::util::{ByteQueue, Time};
use crate::wire::json::{Json, Object, own_id};
use crate::wire::lines::{Line, LineReader, push_line};
use crate::wire::rpc::{Message, Payload, RpcError, excerpt, frame};

/// The rest of a longer line of stderr is dropped.
const LONGEST_STDERR_LINE: usize = 4096;
/// How many lines one child may cause in the log each second. The rest are counted as dropped.
const LOG_LINES_PER_SECOND: u32 = 1000;
const PAUSE_RECHECK: Duration = Duration::from_secs(1);
/// How long after a debug print of a response the response itself may come.
const GARBLED_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(super) struct Pipes {
    stdin: ByteQueue,
    is_writing: bool,
    is_stdin_open: bool,
    pub(super) is_stdout_open: bool,
    lines: LineReader,
    /// Messages that wait for a slow client. While there are any, the child is paused.
    stalled: VecDeque<Message>,
    /// What was read behind `stalled`.
    backlog: Vec<u8>,
    is_paused: bool,
    /// Pending requests whose response was seen only behind other text.
    garbled: BTreeSet<u64>,
    /// The child is gone, so there is no point in waiting for a client.
    pub(super) is_flushing: bool,
    stderr: Vec<u8>,
    /// A second, and the lines that were logged in it.
    logged: (u64, u32),
    pub(super) charged: usize,
}

impl Pipes {
    pub(super) fn new() -> Self {
        Self { is_stdin_open: true, is_stdout_open: true, ..Self::default() }
    }

    pub(super) fn unread_input(&self) -> usize {
        self.stdin.len()
    }

    pub(super) fn discard_input(&mut self) {
        self.stdin = ByteQueue::default();
    }

    pub(super) fn discard_output(&mut self) {
        (self.lines, self.stalled, self.backlog) = Default::default();
    }
}

impl Bridge {
    /// The next bytes to write to a child's stdin.
    pub fn input(&self, child: ChildId) -> &[u8] {
        self.children.get(child.0).map_or(&[], |child| child.pipes.stdin.as_slice())
    }

    /// The first `count` bytes of [`input`](Self::input) were written.
    pub fn written(&mut self, endpoint: &mut Endpoint, child: ChildId, count: usize) {
        if let Some(stdin) = self.children.get_mut(child.0).map(|child| &mut child.pipes.stdin) {
            stdin.consume(count.min(stdin.len()));
            self.settle(endpoint, child.0);
        }
    }

    /// A child's stdin cannot be written. Pass in what its stdout has first.
    pub fn write_failed(&mut self, endpoint: &mut Endpoint, now: Time, child: ChildId) {
        endpoint.advance(now);
        self.finish_reading(endpoint, child.0);
        self.lose(endpoint, child.0, "exited or closed its input");
        self.written(endpoint, child, usize::MAX);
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
        self.read(endpoint, child.0, bytes);
    }

    /// A child's stdout has ended, so it can answer nothing more.
    pub fn receive_stdout_eof(&mut self, endpoint: &mut Endpoint, now: Time, child: ChildId) {
        endpoint.advance(now);
        self.finish_reading(endpoint, child.0);
        self.lose(endpoint, child.0, "exited or closed its output");
        let Some(state) = self.children.get_mut(child.0) else { return };
        state.pipes.is_stdout_open = false;
        if state.process == Process::Exited {
            self.remove_child(endpoint, child.0);
        }
    }

    /// Takes bytes that a child wrote to its stderr. Each line goes to the endpoint's log.
    pub fn receive_stderr(&mut self, endpoint: &mut Endpoint, child: ChildId, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            let Some(line) = self.children.get_mut(child.0).map(|c| &mut c.pipes.stderr) else {
                return;
            };
            line.extend_from_slice(&piece[..piece.len().min(LONGEST_STDERR_LINE - line.len())]);
            if piece.ends_with(b"\n") {
                self.log_stderr(endpoint, child.0);
            }
        }
    }

    fn log_stderr(&mut self, endpoint: &mut Endpoint, key: Key) {
        let Some(child) = self.children.get_mut(key) else { return };
        let line = core::mem::take(&mut child.pipes.stderr);
        if let line @ [_, ..] = line.trim_ascii_end() {
            self.log_output(endpoint, key, Level::Info, "child stderr", |record| {
                record.add("line", String::from_utf8_lossy(line));
            });
        }
    }

    /// Queues a request, and returns its id. With no `pending`, its answer is dropped.
    pub(super) fn request(
        &mut self,
        endpoint: &mut Endpoint,
        key: Key,
        method: &str,
        params: Option<&Json>,
        pending: Option<Pending>,
    ) -> u64 {
        let Some(child) = self.children.get_mut(key) else { return 0 };
        child.last_id += 1;
        let id = child.last_id;
        if let Some(pending) = pending {
            child.pending.insert(id, pending);
        }
        self.send(endpoint, key, &frame::request(itoa::Buffer::new().format(id), method, params));
        id
    }

    pub(super) fn send_cancellation(&mut self, endpoint: &mut Endpoint, key: Key, id: u64) {
        let params = Object::new().integer("requestId", id).finish();
        self.send(endpoint, key, &frame::notification("notifications/cancelled", Some(&params)));
    }

    /// Answers a child's request. `id` is raw JSON.
    pub(super) fn reply(
        &mut self,
        endpoint: &mut Endpoint,
        key: Key,
        id: &str,
        answer: Result<Json, RpcError>,
    ) {
        let message = match answer {
            Ok(result) => frame::result(id, result.as_str()),
            Err(error) => frame::error(id, &error),
        };
        self.send(endpoint, key, &message);
    }

    /// Queues a message, whatever its size. The total budget is the last resort.
    pub(super) fn send(&mut self, endpoint: &mut Endpoint, key: Key, message: &[u8]) {
        if let Some(child) = self.children.get_mut(key).filter(|child| !child.is_stopping()) {
            push_line(child.pipes.stdin.tail(), message);
            self.settle(endpoint, key);
        }
    }

    /// Brings the host, the budget and the drain up to date with a child.
    pub(super) fn settle(&mut self, endpoint: &mut Endpoint, key: Key) {
        let Some(child) = self.children.get_mut(key) else { return };
        let (id, is_stopping) = (ChildId(key), child.is_stopping());
        let pipes = &mut child.pipes;
        if matches!(child.process, Process::Running | Process::Exited) {
            let has_input = !pipes.stdin.is_empty();
            if has_input && !pipes.is_writing {
                self.io.push_back(ChildIo::Write(id));
            }
            pipes.is_writing = has_input;
            if is_stopping && !has_input && core::mem::take(&mut pipes.is_stdin_open) {
                self.io.push_back(ChildIo::CloseStdin(id));
            }
            let should_pause = !pipes.stalled.is_empty();
            if core::mem::replace(&mut pipes.is_paused, should_pause) != should_pause {
                let io = if should_pause { ChildIo::PauseRead } else { ChildIo::ResumeRead };
                self.io.push_back(io(id));
            }
        }
        let held = pipes.stdin.held()
            + pipes.lines.buffered()
            + pipes.backlog.len()
            + pipes.stalled.iter().map(Message::len).sum::<usize>()
            + child.hold.as_ref().map_or(0, |hold| hold.size());
        endpoint.charge_application(key.to_foreign(), &mut pipes.charged, held);
        endpoint.set_awaited_retries(self.children.iter().filter(|(_, c)| c.is_parked()).count());
    }

    /// Frees what a child holds, unless it has let go of it since it was condemned.
    pub(super) fn shed(&mut self, endpoint: &mut Endpoint, key: Key) {
        if self.children.get(key).is_some_and(|child| child.pipes.charged > 0) {
            endpoint.note_refusal(&RpcError::overloaded("total_bytes"));
            self.lose(endpoint, key, "was stopped at the limit `total_bytes`");
            self.written(endpoint, ChildId(key), usize::MAX);
        }
    }

    /// Goes on with the child whose client has room again.
    pub(super) fn resume_for(&mut self, endpoint: &mut Endpoint, target: Target) {
        let pool = match target {
            Target::Call(call) => self.jobs.get(&call).and_then(|job| job.pool),
            Target::Session(session) => self.sessions.get(&session).copied(),
        };
        if let Some(&child) = pool.and_then(|pool| self.pools.get(pool)?.children.first()) {
            self.resume(endpoint, child);
        }
    }

    pub(super) fn resume(&mut self, endpoint: &mut Endpoint, key: Key) {
        let Some(child) = self.children.get_mut(key).filter(|c| !c.pipes.stalled.is_empty()) else {
            return;
        };
        let stalled = core::mem::take(&mut child.pipes.stalled);
        let backlog = core::mem::take(&mut child.pipes.backlog);
        self.alarms.clear(Alarm::Paused(key));
        for message in stalled {
            self.offer(endpoint, key, message);
        }
        self.read(endpoint, key, &backlog);
    }

    /// Takes the last of a child's output, which may lack a newline.
    pub(super) fn finish_reading(&mut self, endpoint: &mut Endpoint, key: Key) {
        self.log_stderr(endpoint, key);
        let Some(child) = self.children.get_mut(key) else { return };
        child.pipes.is_flushing = true;
        self.resume(endpoint, key);
        self.read(endpoint, key, b"\n");
    }

    fn read(&mut self, endpoint: &mut Endpoint, key: Key, mut bytes: &[u8]) {
        let limit = endpoint.config().limits.line_bytes;
        while let Some(child) = self.children.get_mut(key).filter(|child| !child.is_stopping()) {
            if !child.pipes.stalled.is_empty() {
                child.pipes.backlog.extend_from_slice(bytes);
                break;
            }
            match child.pipes.lines.next(&mut bytes, limit) {
                Some(Line::Complete(line)) => self.take_line(endpoint, key, line),
                Some(Line::Overflow) => {
                    let patience = endpoint.config().limits.body_timeout;
                    self.alarms.set(Alarm::LongLine(key), endpoint.now(), patience);
                }
                Some(Line::Skipped { id, has_method }) => {
                    self.alarms.clear(Alarm::LongLine(key));
                    let why = RpcError::past_size(502, "line_bytes", limit).message();
                    self.skip(endpoint, key, b"", &why);
                    self.fail_unreadable(endpoint, key, id, has_method, &why);
                }
                None => break,
            }
        }
        self.settle(endpoint, key);
    }

    fn take_line(&mut self, endpoint: &mut Endpoint, key: Key, line: Bytes) {
        // Plain text may come by the megabyte, and describing a parse error takes long.
        let Some(start) = memchr::memchr(b'{', &line) else {
            return self.skip(endpoint, key, &line, "It is not JSON-RPC");
        };
        let limits = &endpoint.config().limits;
        let why = match Payload::parse(line.clone(), limits.json_depth, limits.calls_per_session) {
            Ok(Payload::Single(message)) => return self.offer(endpoint, key, message),
            Ok(Payload::Batch(elements)) => {
                for element in elements {
                    match Message::parse(element.clone()) {
                        Ok(message) => self.offer(endpoint, key, message),
                        Err(bad) => self.skip(
                            endpoint,
                            key,
                            element.as_str().as_bytes(),
                            &bad.error.message(),
                        ),
                    }
                }
                return;
            }
            Err(malformed) => malformed.error.message(),
        };
        self.skip(endpoint, key, &line, &why);
        // Junk is never answered. But a client must not wait for a response that came out broken.
        if memchr::memmem::find(&line, b"\"jsonrpc\"").is_some() {
            let (mut skimmer, mut rest) = (LineReader::default(), &line[start..]);
            while skimmer.next(&mut rest, 0).is_some() {}
            if let Some(Line::Skipped { id: Some(id), has_method: false }) = skimmer.finish() {
                match line[..start].trim_ascii().is_empty() {
                    true => self.fail_unreadable(endpoint, key, Some(id), false, &why),
                    false => self.note_garbled(endpoint.now(), key, &id),
                }
            }
        }
    }

    /// A response behind other text is either a debug print, which the real one follows, or the
    /// real one after a print that lacked its newline. Only waiting tells them apart.
    fn note_garbled(&mut self, now: Time, key: Key, id: &Json) {
        let Some(child) = self.children.get_mut(key) else { return };
        child.pipes.garbled.retain(|id| child.pending.contains_key(id));
        if let Some(id) = own_id(id.as_str()).filter(|id| child.pending.contains_key(id)) {
            child.pipes.garbled.insert(id);
            self.alarms.set(Alarm::Garbled(key), now, GARBLED_PATIENCE);
        }
    }

    pub(super) fn fail_garbled(&mut self, endpoint: &mut Endpoint, key: Key) {
        let Some(pipes) = self.children.get_mut(key).map(|child| &mut child.pipes) else { return };
        // The real response may be among what a paused child has yet to be read of.
        if pipes.is_paused {
            return self.alarms.set(Alarm::Garbled(key), endpoint.now(), GARBLED_PATIENCE);
        }
        for id in core::mem::take(&mut pipes.garbled) {
            let id = Some(Json::trusted(id.to_string()));
            self.fail_unreadable(endpoint, key, id, false, "Other text precedes it on its line");
        }
    }

    /// Logs something that a child can cause as often as it likes.
    pub(super) fn log_output(
        &mut self,
        endpoint: &mut Endpoint,
        key: Key,
        level: Level,
        message: &'static str,
        describe: impl FnOnce(&mut LogRecord),
    ) {
        let Some(child) = self.children.get_mut(key).filter(|_| endpoint.wants_log(level)) else {
            return;
        };
        let ((second, lines), now) = (child.pipes.logged, endpoint.now().seconds());
        let lines = if second == now { lines } else { 0 };
        if lines == LOG_LINES_PER_SECOND {
            return endpoint.record_dropped_log_lines(1);
        }
        child.pipes.logged = (now, lines + 1);
        self.log(endpoint, key, level, message, describe);
    }

    fn skip(&mut self, endpoint: &mut Endpoint, key: Key, line: &[u8], why: &str) {
        self.log_output(endpoint, key, Level::Warning, "child output skipped", |record| {
            record.add("line", excerpt(&String::from_utf8_lossy(&line[..line.len().min(256)])));
            record.add("cause", why);
        });
    }

    fn fail_unreadable(
        &mut self,
        endpoint: &mut Endpoint,
        key: Key,
        id: Option<Json>,
        is_request: bool,
        why: &str,
    ) {
        let error = RpcError::internal(&["The server's message is unreadable. ", why].concat());
        match id {
            Some(id) if is_request => self.reply(endpoint, key, id.as_str(), Err(error)),
            Some(id) => self.take_response(endpoint, key, id.as_str(), Err(error)),
            None => {}
        }
    }

    /// Acts on a message, or keeps it until its client has room.
    fn offer(&mut self, endpoint: &mut Endpoint, key: Key, message: Message) {
        let Some(child) = self.children.get(key).filter(|child| !child.is_stopping()) else {
            return;
        };
        if (!child.pipes.stalled.is_empty() || self.take_message(endpoint, key, &message).is_err())
            && let Some(child) = self.children.get_mut(key)
        {
            child.pipes.stalled.push_back(message);
            self.alarms.set(Alarm::Paused(key), endpoint.now(), PAUSE_RECHECK);
        }
    }
}
