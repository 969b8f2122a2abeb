//! Child processes: the queue to start them, their stdin and stderr, and the ladder that stops them.
//!
//! ```text
//! Queued --> Spawning --> Running --> Exited --> released
//! ```
//!
//! To stop a process, its stdin is closed, then its group gets SIGTERM, then SIGKILL. It is
//! released once it has exited and its descendants have let go of its stdout, or have had their
//! time to. One that is still starting may be installing itself, and a signal would leave that half
//! done. So it gets none until it is up, or its time is. Nothing here knows what the bytes mean.

use alloc::collections::VecDeque;
use core::time::Duration;

use super::input::Input;
use crate::bridge::alarms::Alarms;
use crate::util::{SideTable, Time, earliest, handle, prelude::*};
use crate::wire::Json;

/// The rest of a longer line of stderr is dropped.
const LONGEST_STDERR_LINE: usize = 4096;
/// A process is up once it has written this, which no installer does. No start of it is also its end.
const SIGN_OF_LIFE: &[u8] = b"jsonrpc";

/// How long a start holds up others. One that takes longer may be waiting, and not working.
const LONGEST_TURN: Duration = Duration::from_secs(5);

handle! {
    /// One child process, from [`ChildIo::Spawn`] to [`ChildIo::Release`].
    ChildId(Process)
}

/// What the host should do to a child. A host must handle each, so no variant will be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChildIo {
    /// Start the server of this mount in a process group of its own, with three pipes. Answer
    /// with [`spawned`](crate::Bridge::spawned) or [`spawn_failed`](crate::Bridge::spawn_failed).
    Spawn(ChildId, usize),
    /// Write [`input`](crate::Bridge::input) to its stdin until that is empty, waiting for the pipe
    /// if need be. This is not said again until all that `input` gave has been written.
    Write(ChildId),
    /// Stop reading its stdout. A host that reads on is still safe: the child is shed at the
    /// total budget.
    PauseRead(ChildId),
    /// Read its stdout again.
    ResumeRead(ChildId),
    /// Close its stdin.
    CloseStdin(ChildId),
    /// Send SIGTERM to its process group.
    Terminate(ChildId),
    /// Send SIGKILL to its process group.
    Kill(ChildId),
    /// It has exited. Kill whatever is left of its group, reap it and close its pipes. The handle
    /// is stale already.
    Release(ChildId),
}

#[derive(Debug)]
pub(crate) struct Processes {
    table: SideTable<Process, Process>,
    /// Oldest first.
    spawn_queue: VecDeque<ChildId>,
    io: VecDeque<ChildIo>,
    timers: Alarms<ChildId>,
    /// Paced processes that are starting, oldest first, each with the end of its turn.
    turns: Vec<(ChildId, Time)>,
    most: usize,
    most_turns: usize,
    stop_grace: Duration,
}

#[derive(Debug, Default)]
pub(crate) struct Process {
    /// Which of the host's commands it runs.
    command: usize,
    life: Life,
    /// The last thing that was tried to stop it.
    rung: Option<Rung>,
    /// The length of its timer, which does not start before the process does.
    timeout: Duration,
    /// No client waits for it, so any other is spawned first.
    is_unwanted: bool,
    /// It waits for a turn to start.
    is_paced: bool,
    /// It waits for those of its command that are stopping.
    is_successor: bool,
    /// When its time to start is over. `None` once it is up.
    starting_until: Option<Time>,
    /// How much of [`SIGN_OF_LIFE`] its output ends with.
    sign_seen: usize,
    stdin: Input,
    writing: Writing,
    is_stdin_closed: bool,
    has_stdout_ended: bool,
    is_paused: bool,
    stderr_line: Vec<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Life {
    /// It waits for one of `max_children` to exit, or for its turn.
    #[default]
    Queued,
    Spawning,
    SpawnFailed,
    Running,
    Exited,
}

/// What the host knows of a process's input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Writing {
    /// It has written all that it was given.
    #[default]
    CaughtUp,
    /// A `Write` is queued.
    ToBeTold,
    Behind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Rung {
    EndOfInput,
    Terminate,
    Kill,
}

impl Process {
    fn has_started(&self) -> bool {
        matches!(self.life, Life::Running | Life::Exited)
    }
}

impl Processes {
    pub(crate) fn new(most: usize, most_turns: usize, stop_grace: Duration) -> Self {
        let (table, spawn_queue, io, timers, turns) = Default::default();
        Self { table, spawn_queue, io, timers, turns, most, most_turns, stop_grace }
    }

    pub(crate) fn len(&self) -> usize {
        self.table.len()
    }

    pub(crate) fn keys(&self) -> Vec<ChildId> {
        self.table.iter().map(|(id, _)| ChildId(id)).collect()
    }

    /// Whether every process is gone, and the host has been told so.
    pub(crate) fn is_finished(&self) -> bool {
        self.len() == 0 && self.io.is_empty()
    }

    pub(crate) fn queued(&self) -> impl Iterator<Item = ChildId> {
        self.spawn_queue.iter().copied()
    }

    pub(crate) fn is_running(&self, id: ChildId) -> bool {
        self.life(id) == Some(Life::Running)
    }

    pub(crate) fn is_stopping(&self, id: ChildId) -> bool {
        self.table.get(id).is_some_and(|process| process.rung.is_some())
    }

    /// The memory that its stdin holds. `None` once the process is gone.
    pub(crate) fn buffered_bytes(&self, id: ChildId) -> Option<usize> {
        Some(self.table.get(id)?.stdin.buffered_bytes())
    }

    pub(crate) fn poll_io(&mut self, now: Time) -> Option<ChildIo> {
        use ChildIo::*;
        while let Some(io) = self.io.pop_front() {
            match io {
                Write(id) => {
                    if let Some(process) = self.table.get_mut(id)
                        && process.writing == Writing::ToBeTold
                    {
                        process.writing = Writing::Behind;
                        return Some(io);
                    }
                }
                PauseRead(id) | ResumeRead(id) | CloseStdin(id) | Terminate(id) | Kill(id)
                    if self.table.get(id).is_none() => {}
                io => return Some(io),
            }
        }
        if self.spawn_queue.is_empty() || self.is_full() {
            return None;
        }
        self.end_turns(now);
        let id = self.spawn_queue.remove(self.next_to_spawn()?)?;
        let process = expected!(self.table.get_mut(id))?;
        process.life = Life::Spawning;
        if process.is_paced {
            self.turns.push((id, now + LONGEST_TURN));
        }
        Some(Spawn(id, process.command))
    }

    // Starting.

    /// Queues a process, whose timer will run for `timeout` from its start.
    pub(crate) fn add(&mut self, id: ChildId, command: usize, timeout: Duration) {
        self.table.insert(id.0, Process { command, timeout, ..Process::default() });
        self.spawn_queue.push_back(id);
    }

    /// Has a queued process wait until few others are starting.
    pub(crate) fn pace(&mut self, id: ChildId) {
        if let Some(process) = expected!(self.table.get_mut(id)) {
            process.is_paced = true;
        }
    }

    /// Has a queued process wait for those of its command that are stopping, which may still hold
    /// a port or a lock.
    pub(crate) fn let_others_stop_first(&mut self, id: ChildId) {
        if let Some(process) = expected!(self.table.get_mut(id)) {
            process.is_successor = true;
        }
    }

    /// Ends the turns that have lasted long enough.
    pub(crate) fn end_turns(&mut self, now: Time) {
        self.turns.retain(|&(_, end)| end > now);
    }

    pub(crate) fn set_wanted(&mut self, id: ChildId, is_wanted: bool) {
        if let Some(process) = expected!(self.table.get_mut(id)) {
            process.is_unwanted = !is_wanted;
        }
    }

    /// Whether a client waits for a process that the cap keeps from being spawned.
    pub(crate) fn is_place_wanted(&self) -> bool {
        self.is_full()
            && self.queued().any(|id| self.table.get(id).is_some_and(|it| !it.is_unwanted))
    }

    /// `false` if the host was not asked to spawn this process.
    pub(crate) fn spawned(&mut self, id: ChildId, now: Time) -> bool {
        let Some(process) = self.spawning(id) else { return false };
        process.life = Life::Running;
        let timeout = process.timeout;
        process.starting_until = Some(now + timeout);
        self.timers.set(id, now, timeout);
        self.update_stdin(id);
        true
    }

    /// `false` if the host was not asked to spawn this process. Unless it is stopping already, it
    /// stays until it is stopped.
    pub(crate) fn spawn_failed(&mut self, id: ChildId) -> bool {
        let Some(process) = self.spawning(id) else { return false };
        process.life = Life::SpawnFailed;
        if process.rung.is_some() {
            self.remove(id);
        }
        true
    }

    /// Looks at a process's stdout for the sign that it is up.
    pub(crate) fn note_output(&mut self, id: ChildId, bytes: &[u8], now: Time) {
        let starting = self.table.get_mut(id).filter(|it| it.starting_until.is_some());
        let Some(Process { sign_seen: seen, .. }) = starting else { return };
        for &byte in bytes {
            let goes_on = byte == SIGN_OF_LIFE[*seen];
            *seen = if goes_on { *seen + 1 } else { usize::from(byte == SIGN_OF_LIFE[0]) };
            if *seen == SIGN_OF_LIFE.len() {
                return self.end_start(id, now);
            }
        }
    }

    /// A process is up, or is not to be waited for. If it is stopping, its grace runs from now.
    pub(crate) fn end_start(&mut self, id: ChildId, now: Time) {
        let Some(process) = self.table.get_mut(id) else { return };
        self.turns.retain(|&(other, _)| other != id);
        if process.starting_until.take().is_some() && process.rung == Some(Rung::EndOfInput) {
            self.set_timer(id, now, self.stop_grace);
        }
    }

    // Pipes.

    pub(crate) fn input(&self, id: ChildId) -> &[u8] {
        self.table.get(id).map_or(&[], |process| process.stdin.front())
    }

    pub(crate) fn unread_bytes(&self, id: ChildId) -> usize {
        self.table.get(id).map_or(0, |process| process.stdin.len())
    }

    /// Queues a line, whatever its size. The total budget is the last resort.
    pub(crate) fn write_line(&mut self, id: ChildId, message: Json) {
        let Some(process) = expected!(self.table.get_mut(id)) else { return };
        process.stdin.push(message);
        self.update_stdin(id);
    }

    /// Drops the first `count` bytes of [`Self::input`].
    pub(crate) fn consume_input(&mut self, id: ChildId, count: usize) {
        let Some(process) = self.table.get_mut(id) else { return };
        if count < process.stdin.front().len() {
            process.writing = Writing::Behind;
        } else if process.writing == Writing::Behind {
            // A large message comes in several slices, and a host may take the first for all.
            process.writing = Writing::CaughtUp;
        }
        process.stdin.consume(count);
        self.update_stdin(id);
    }

    pub(crate) fn discard_input(&mut self, id: ChildId) {
        let Some(process) = self.table.get_mut(id) else { return };
        process.stdin = Input::default();
        self.update_stdin(id);
    }

    pub(crate) fn set_paused(&mut self, id: ChildId, is_paused: bool) {
        let Some(process) = self.table.get_mut(id) else { return };
        if process.has_started() && process.is_paused != is_paused {
            process.is_paused = is_paused;
            let io = if is_paused { ChildIo::PauseRead(id) } else { ChildIo::ResumeRead(id) };
            self.io.push_back(io);
        }
    }

    /// Consumes `bytes` of stderr up to the end of a line, and returns that line.
    pub(crate) fn read_stderr(&mut self, id: ChildId, bytes: &mut &[u8]) -> Option<Vec<u8>> {
        let line = &mut self.table.get_mut(id)?.stderr_line;
        let piece = bytes.split_inclusive(|&byte| byte == b'\n').next()?;
        *bytes = &bytes[piece.len()..];
        line.extend_from_slice(&piece[..piece.len().min(LONGEST_STDERR_LINE - line.len())]);
        piece.ends_with(b"\n").then(|| core::mem::take(line))
    }

    pub(crate) fn stdout_ended(&mut self, id: ChildId) {
        let Some(process) = self.table.get_mut(id) else { return };
        process.has_stdout_ended = true;
        if process.life == Life::Exited {
            self.remove(id);
        }
    }

    // Timers and stopping.

    /// Starts a process's one timer over.
    pub(crate) fn set_timer(&mut self, id: ChildId, now: Time, timeout: Duration) {
        let Some(process) = expected!(self.table.get_mut(id)) else { return };
        process.timeout = timeout;
        if process.has_started() {
            self.timers.set(id, now, timeout);
        }
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        let turn = self.turns.first().filter(|_| !self.spawn_queue.is_empty());
        earliest([self.timers.next_deadline(), turn.map(|&(_, end)| end)])
    }

    /// A process whose timer is due. If it is stopping, [`Self::escalate`] is next.
    pub(crate) fn pop_due(&mut self, now: Time) -> Option<ChildId> {
        self.timers.pop_due(now)
    }

    /// Begins to stop a process. What is queued for its stdin is still written.
    pub(crate) fn stop(&mut self, id: ChildId, now: Time) {
        let Some(process) = expected!(self.table.get_mut(id)) else { return };
        debug_assert!(process.rung.is_none(), "a process was stopped twice");
        if matches!(process.life, Life::Queued | Life::SpawnFailed) {
            return self.remove(id);
        }
        process.rung = Some(Rung::EndOfInput);
        let time_to_start = process.starting_until.map_or(Duration::ZERO, |end| end.since(now));
        if time_to_start <= self.stop_grace {
            process.starting_until = None;
        }
        self.set_timer(id, now, self.stop_grace.max(time_to_start));
        self.update_stdin(id);
        self.set_paused(id, false);
    }

    /// Tries the next way to stop a process.
    pub(crate) fn escalate(&mut self, id: ChildId, now: Time) {
        let Some(process) = expected!(self.table.get_mut(id)) else { return };
        if process.rung == Some(Rung::EndOfInput) {
            process.rung = Some(Rung::Terminate);
            self.discard_input(id);
            self.io.push_back(ChildIo::Terminate(id));
            self.set_timer(id, now, self.stop_grace);
        } else if process.life == Life::Exited {
            self.remove(id);
        } else {
            process.rung = Some(Rung::Kill);
            self.io.push_back(ChildIo::Kill(id));
        }
    }

    /// A stopping process has exited. While its stdout is open, it has descendants to stop.
    pub(crate) fn exited(&mut self, id: ChildId, now: Time) {
        let Some(process) = expected!(self.table.get_mut(id)) else { return };
        process.life = Life::Exited;
        match process.rung {
            Some(Rung::EndOfInput) if !process.has_stdout_ended => self.escalate(id, now),
            Some(Rung::Terminate) if !process.has_stdout_ended => {}
            _ => self.remove(id),
        }
    }

    pub(crate) fn check_invariants(&self) {
        let queued = self.table.iter().filter(|(_, process)| process.life == Life::Queued);
        assert_eq!(queued.count(), self.spawn_queue.len(), "the length of the spawn queue");
        assert!(self.queued().all(|id| self.life(id) == Some(Life::Queued)), "the spawn queue");
        assert!(self.table.len() - self.spawn_queue.len() <= self.most, "the cap on processes");
    }

    fn life(&self, id: ChildId) -> Option<Life> {
        Some(self.table.get(id)?.life)
    }

    /// A stopping process still counts, so there are never more than the cap.
    fn is_full(&self) -> bool {
        self.table.len() - self.spawn_queue.len() >= self.most
    }

    /// A place in the queue. What a client waits for goes first, and among those the command with
    /// the fewest turns, so that a server that is slow to start does not hold up the others.
    fn next_to_spawn(&self) -> Option<usize> {
        let has_turn = self.turns.len() < self.most_turns;
        let turns_of = |command| {
            let starting = self.turns.iter().filter_map(|&(id, _)| self.table.get(id));
            starting.filter(|other| other.command == command).count()
        };
        // One that outlives SIGKILL may do so for ever.
        let is_one_stopping = |command| {
            let mut own = self.table.iter().filter(|(_, other)| other.command == command);
            own.any(|(_, other)| other.rung.is_some_and(|rung| rung != Rung::Kill))
        };
        let rank = |(at, id)| {
            let process = self.table.get(id).filter(|it| has_turn || !it.is_paced)?;
            if process.is_successor && is_one_stopping(process.command) {
                return None;
            }
            let turns = if process.is_paced { turns_of(process.command) } else { 0 };
            Some((process.is_unwanted, turns, at))
        };
        self.queued().enumerate().filter_map(rank).min().map(|(.., at)| at)
    }

    fn spawning(&mut self, id: ChildId) -> Option<&mut Process> {
        self.table.get_mut(id).filter(|process| process.life == Life::Spawning)
    }

    /// Tells the host to write or to close, if it has not been told.
    fn update_stdin(&mut self, id: ChildId) {
        let Some(process) = self.table.get_mut(id).filter(|it| it.has_started()) else { return };
        let has_input = !process.stdin.is_empty();
        if !has_input {
            process.writing = Writing::CaughtUp;
        } else if process.writing == Writing::CaughtUp {
            process.writing = Writing::ToBeTold;
            self.io.push_back(ChildIo::Write(id));
        }
        if process.rung.is_some() && !has_input && !process.is_stdin_closed {
            process.is_stdin_closed = true;
            self.io.push_back(ChildIo::CloseStdin(id));
        }
    }

    /// The one place where a process leaves the table.
    fn remove(&mut self, id: ChildId) {
        let Some(process) = expected!(self.table.remove(id)) else { return };
        self.timers.clear(id);
        self.turns.retain(|&(other, _)| other != id);
        match process.life {
            Life::Exited => self.io.push_back(ChildIo::Release(id)),
            _ => self.spawn_queue.retain(|&other| other != id),
        }
    }
}

#[cfg(test)]
mod tests;
