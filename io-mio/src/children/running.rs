//! Moves bytes and signals between a bridge and its servers. It decides nothing.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;
use std::{fmt, io};

use mcploop_core::{Bridge, BridgeConfig, ChildId, ChildIo, Endpoint, Json, Time};
use mio::event::Event;
use mio::{Registry, Token};
use slab::Slab;

use super::entry::{Link, ServerEntry};
use super::process::{Launcher, Process};
use super::remotes::{Connecting, Remotes};
use super::servers::Servers;
use super::tokens::Asking;
use crate::application::{FIRST_APPLICATION_TOKEN, FIRST_OUTGOING_TOKEN, Host};
use crate::share::Share;

const EXIT_TOKEN: Token = Token(FIRST_APPLICATION_TOKEN);
/// Each process has three from here up.
const FIRST_PIPE_TOKEN: usize = FIRST_APPLICATION_TOKEN + 1;
/// What one pipe may be read of in a turn, so that a flood delays nobody for long.
const READ_BYTES: usize = 64 * 1024;
/// Enough for the largest pipe. A descendant could go on writing for ever.
const READS_AFTER_EXIT: usize = 16;

#[derive(Debug)]
struct Slot {
    id: ChildId,
    process: Process,
    is_writable: bool,
    is_paused: bool,
    is_queued: bool,
    /// Until all that the child wrote has been read, and this can be reported.
    exit: Option<Exit>,
}

#[derive(Debug)]
struct Exit {
    status: String,
    has_stdout_ended: bool,
}

pub(super) struct Running {
    pub(super) bridge: Bridge,
    servers: Servers,
    slots: Slab<Slot>,
    slot_of: BTreeMap<ChildId, usize>,
    launcher: Launcher,
    /// The slots to serve in this turn, and those that have had their share of it.
    ready: VecDeque<usize>,
    deferred: Vec<usize>,
    buffer: Vec<u8>,
    /// There from the first remote server on.
    remotes: Option<Box<dyn Remotes>>,
    /// There from the first server with a source of tokens on.
    asking: Option<Box<dyn Asking>>,
    /// Whether the remote servers go before the children. They alternate, so neither starves.
    is_remotes_turn: bool,
    waker: Waker,
}

impl Running {
    pub(super) fn start(
        host: Host<'_>,
        mut entries: Vec<ServerEntry>,
        config: BridgeConfig,
        outgoing: Option<Arc<dyn Connecting>>,
        waker: Waker,
    ) -> io::Result<Self> {
        let remotes = remotes_for(&entries, outgoing, host.endpoint, &waker);
        let asking = asking_for(&entries, &waker);
        let launcher = Launcher::new(host.registry, EXIT_TOKEN, &waker)?;
        prepare(&mut entries, &launcher);
        Ok(Self {
            bridge: Bridge::new(config, host.endpoint),
            servers: Servers::new(entries),
            slots: Slab::new(),
            slot_of: BTreeMap::new(),
            launcher,
            ready: VecDeque::new(),
            deferred: Vec::new(),
            buffer: vec![0; READ_BYTES],
            remotes,
            asking,
            is_remotes_turn: false,
            waker,
        })
    }

    pub(super) fn handle_ready(&mut self, event: &Event) {
        if event.token().0 >= FIRST_OUTGOING_TOKEN {
            if let Some(remotes) = &mut self.remotes {
                remotes.handle_ready(event);
            }
            return;
        }
        let Some(offset) = event.token().0.checked_sub(FIRST_PIPE_TOKEN) else {
            return self.launcher.handle_ready();
        };
        // A released child's pipe raises events for as long as a forked process holds it open.
        let Some(slot) = self.slots.get_mut(offset / 3) else { return };
        match offset % 3 {
            0 => slot.is_writable = true,
            1 => slot.process.stdout.handle_ready(event),
            _ => slot.process.stderr.handle_ready(event),
        }
        if !std::mem::replace(&mut slot.is_queued, true) {
            self.ready.push_back(offset / 3);
        }
    }

    /// Does one piece of work, if there is any. A child or socket gets one share of each turn.
    pub(super) fn step(&mut self, mut host: Host<'_>) -> bool {
        self.is_remotes_turn = !self.is_remotes_turn;
        match self.is_remotes_turn {
            true => self.step_remotes(host.lend()) || self.step_children(host),
            false => self.step_children(host.lend()) || self.step_remotes(host),
        }
    }

    fn step_remotes(&mut self, host: Host<'_>) -> bool {
        self.remotes.as_mut().is_some_and(|remotes| remotes.step(&mut self.bridge, host))
    }

    fn step_children(&mut self, host: Host<'_>) -> bool {
        if self.launcher.take_exits() {
            let slots = self.slots.iter_mut();
            let exited = slots.filter_map(|(index, slot)| Some((index, slot.process.poll_exit()?)));
            for (index, status) in exited.collect::<Vec<_>>() {
                self.report_exit(index, Exit { status, has_stdout_ended: false }, host.endpoint);
            }
        } else if let Some(index) = self.ready.pop_front() {
            self.serve(index, host);
        } else {
            return false;
        }
        true
    }

    pub(super) fn set_servers(
        &mut self,
        endpoint: &mut Endpoint,
        mut list: Vec<ServerEntry>,
        outgoing: Option<Arc<dyn Connecting>>,
    ) {
        if self.remotes.is_none() {
            self.remotes = remotes_for(&list, outgoing, endpoint, &self.waker);
        }
        if self.asking.is_none() {
            self.asking = asking_for(&list, &self.waker);
        }
        prepare(&mut list, &self.launcher);
        self.servers.replace(list, self.remotes.as_deref(), &mut self.bridge, endpoint);
    }

    /// What comes of it is passed on at the end of the turn.
    pub(super) fn handle_timeout(&mut self, endpoint: &mut Endpoint, horizon: Time) {
        self.bridge.handle_timeout(endpoint, endpoint.now());
        if let Some(remotes) = &mut self.remotes {
            remotes.handle_timeout(horizon);
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        let remotes = self.remotes.as_ref().and_then(|remotes| remotes.next_deadline());
        self.bridge.next_deadline().into_iter().chain(remotes).min()
    }

    pub(super) fn remembered(&self) -> Vec<(&ServerEntry, Json)> {
        let mut remembered = Vec::new();
        for (mount, entry) in self.servers.entries() {
            if let Some(said) = self.bridge.remembered(mount) {
                remembered.push((entry, said));
            }
        }
        remembered
    }

    /// The last thing that the loop does.
    pub(super) fn kill_what_is_left(&mut self) {
        self.slots.clear();
        self.remotes = None;
    }

    pub(super) fn awaits_process(&self, pid: u32) -> bool {
        self.slots.iter().any(|(_, slot)| slot.process.id() == pid)
    }

    /// Does what the bridge asks. True if work is left for the next turn.
    pub(super) fn end_turn(&mut self, mut host: Host<'_>) -> bool {
        // A stop waits for the last call, which may end among the remote servers. It is begun
        // among the children, and then has something for the remote servers in turn.
        if host.endpoint.is_draining() {
            self.end_turn_of_remotes(host.lend());
        }
        self.end_turn_of_children(host.lend()) | self.end_turn_of_remotes(host)
    }

    fn end_turn_of_remotes(&mut self, mut host: Host<'_>) -> bool {
        let Self { remotes: Some(remotes), asking, bridge, servers, .. } = self else {
            return false;
        };
        let has_work = remotes.end_turn(bridge, host.lend());
        let source_of = |mount| servers.token_source(mount);
        // The next turn sends what has waited for a token.
        asking.as_mut().is_some_and(|asking| asking.serve(bridge, host, &source_of)) || has_work
    }

    fn end_turn_of_children(&mut self, host: Host<'_>) -> bool {
        let Host { endpoint, registry, .. } = host;
        self.ready.extend(self.deferred.drain(..));
        while let Some(io) = self.bridge.poll_io(endpoint) {
            use ChildIo::*;
            let id = match io {
                Spawn(id, mount) => {
                    // It takes a millisecond or so, and others get a turn before the next.
                    self.spawn(id, mount, endpoint, registry);
                    return true;
                }
                Write(id) | PauseRead(id) | ResumeRead(id) | CloseStdin(id) => id,
                Terminate(id) | Kill(id) | Release(id) => id,
            };
            let Some(&index) = self.slot_of.get(&id) else { continue };
            let slot = &mut self.slots[index];
            match io {
                Spawn(..) => {}
                // It has had its share of this turn, and goes on in the next.
                Write(_) if slot.is_writable && slot.is_queued => {}
                Write(_) => self.write(index, endpoint, registry),
                PauseRead(_) => slot.is_paused = true,
                ResumeRead(_) => {
                    slot.is_paused = false;
                    if !std::mem::replace(&mut slot.is_queued, true) {
                        self.ready.push_back(index);
                    }
                }
                CloseStdin(_) => slot.process.close_stdin(),
                Terminate(_) => slot.process.terminate(),
                Kill(_) => slot.process.kill(),
                Release(_) => {
                    self.slot_of.remove(&id);
                    self.ready.retain(|&other| other != index);
                    self.deferred.retain(|&other| other != index);
                    self.slots.remove(index);
                }
            }
        }
        !self.ready.is_empty() || !self.deferred.is_empty() || self.launcher.has_exits()
    }

    fn spawn(&mut self, id: ChildId, mount: usize, endpoint: &mut Endpoint, registry: &Registry) {
        let (index, now) = (self.slots.vacant_key(), endpoint.now());
        let Some(command) = self.servers.command(mount) else {
            return self.bridge.spawn_failed(endpoint, now, id, "it has become a remote server");
        };
        let tokens = [0, 1, 2].map(|pipe| Token(FIRST_PIPE_TOKEN + 3 * index + pipe));
        match Process::spawn(&self.launcher, command, registry, tokens) {
            Ok(process) => {
                self.bridge.spawned(endpoint, now, id, process.id());
                let slot = Slot {
                    id,
                    process,
                    is_writable: false,
                    is_paused: false,
                    is_queued: false,
                    exit: None,
                };
                self.slot_of.insert(id, self.slots.insert(slot));
            }
            Err(error) => self.bridge.spawn_failed(endpoint, now, id, &error.to_string()),
        }
    }

    /// Gives each of a child's outputs one read, and its input a share of the turn.
    fn serve(&mut self, index: usize, host: Host<'_>) {
        debug_assert!(self.slots.contains(index), "a released slot is taken off the queues");
        let Some(slot) = self.slots.get_mut(index) else { return };
        if let Some(exit) = slot.exit.take() {
            slot.is_queued = false;
            return self.report_exit(index, exit, host.endpoint);
        }
        let (id, now, Process { stdout, stderr, .. }) =
            (slot.id, host.endpoint.now(), &mut slot.process);
        if stderr.is_ready
            && let Some(bytes) = stderr.read_share(&mut self.buffer)
        {
            self.bridge.receive_stderr(host.endpoint, id, bytes);
        }
        if stdout.is_ready && !slot.is_paused {
            match stdout.read_share(&mut self.buffer) {
                Some([]) => self.bridge.receive_stdout_eof(host.endpoint, now, id),
                Some(bytes) => self.bridge.receive_stdout(host.endpoint, now, id, bytes),
                None => {}
            }
        }
        slot.is_queued = stderr.is_ready || (stdout.is_ready && !slot.is_paused);
        if slot.is_queued {
            self.deferred.push(index);
        }
        if std::mem::take(&mut slot.is_writable) {
            self.write(index, host.endpoint, host.registry);
        }
    }

    /// Writes until the pipe is full, all is written, or the child has had its share of the turn.
    fn write(&mut self, index: usize, endpoint: &mut Endpoint, registry: &Registry) {
        let (Slot { id, process, is_writable, .. }, mut share) =
            (&mut self.slots[index], Share::default());
        let id = *id;
        while let bytes @ [_, ..] = self.bridge.input(id) {
            let offered = bytes.len();
            let Ok(count) = process.write(bytes, registry) else {
                return self.report_failed_write(index, endpoint);
            };
            self.bridge.written(endpoint, id, count);
            if count < offered || self.bridge.input(id).is_empty() {
                return;
            }
            if share.is_spent() {
                *is_writable = true;
                return self.defer(index);
            }
        }
    }

    fn report_failed_write(&mut self, index: usize, endpoint: &mut Endpoint) {
        let (id, has_ended) = (self.slots[index].id, self.drain(index, endpoint));
        self.defer(index);
        self.bridge.write_failed(endpoint, endpoint.now(), id);
        if has_ended {
            self.bridge.receive_stdout_eof(endpoint, endpoint.now(), id);
        }
    }

    fn report_exit(&mut self, index: usize, mut exit: Exit, endpoint: &mut Endpoint) {
        exit.has_stdout_ended |= self.drain(index, endpoint);
        let slot = &mut self.slots[index];
        if !slot.process.is_read_out() {
            slot.exit = Some(exit);
            return;
        }
        self.bridge.exited(endpoint, endpoint.now(), slot.id, &exit.status);
        if exit.has_stdout_ended {
            self.bridge.receive_stdout_eof(endpoint, endpoint.now(), slot.id);
        }
        self.defer(index);
    }

    /// A drain may have left something to read, of which no event will tell.
    fn defer(&mut self, index: usize) {
        if !std::mem::replace(&mut self.slots[index].is_queued, true) {
            self.deferred.push(index);
        }
    }

    /// Passes on all that a child has written so far. True if its stdout has ended.
    fn drain(&mut self, index: usize, endpoint: &mut Endpoint) -> bool {
        let Slot { id, process, .. } = &mut self.slots[index];
        for _ in 0..READS_AFTER_EXIT {
            let Some(bytes) = process.stderr.read(&mut self.buffer) else { break };
            self.bridge.receive_stderr(endpoint, *id, bytes);
        }
        for _ in 0..READS_AFTER_EXIT {
            match process.stdout.read(&mut self.buffer) {
                Some([]) => return true,
                Some(bytes) => self.bridge.receive_stdout(endpoint, endpoint.now(), *id, bytes),
                None => break,
            }
        }
        false
    }
}

fn prepare(entries: &mut [ServerEntry], launcher: &Launcher) {
    for entry in entries {
        if let Link::Command(command) = &mut entry.link {
            launcher.prepare(command);
        }
    }
}

/// `None` if all of `entries` are commands.
fn remotes_for(
    entries: &[ServerEntry],
    outgoing: Option<Arc<dyn Connecting>>,
    endpoint: &Endpoint,
    waker: &Waker,
) -> Option<Box<dyn Remotes>> {
    if entries.iter().all(|entry| entry.remote_server().is_none()) {
        return None;
    }
    debug_assert!(outgoing.is_some(), "the handle has one once it has checked a remote server");
    Some(outgoing?.start(&endpoint.config().limits, waker.clone()))
}

fn asking_for(entries: &[ServerEntry], waker: &Waker) -> Option<Box<dyn Asking>> {
    let tokens = entries.iter().find_map(|entry| entry.tokens.as_ref())?;
    Some((tokens.start)(waker.clone()))
}

impl fmt::Debug for Running {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Running").field("slots", &self.slots).finish_non_exhaustive()
    }
}
