//! Puts stdio servers behind an [`Endpoint`]: a second pure machine.
//!
//! A *backend* is one configured command. A *pool* is the clients that may share that command's
//! processes, with the *children* that serve them. A *job* is a client's call on its way through.
//!
//! | File | Decides |
//! |---|---|
//! | `probe` | which era a backend speaks, and whether it can start |
//! | `pool` | who shares a child, and when one is started or evicted |
//! | `child`, `pipes` | a process's life, and its bytes |
//! | `jobs`, `mirrors` | what a client sends to a child, and whether its headers agree |
//! | `output` | who owns what a child sends |
//! | `questions`, `watch` | requests for input, and subscriptions, across eras |
//! | `translate` | the JSON that differs between eras |

mod alarms;
mod child;
mod config;
mod jobs;
mod mirrors;
mod output;
mod pipes;
mod pool;
mod probe;
mod questions;
mod translate;
mod watch;

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;

use self::alarms::{Alarm, Alarms};
pub use self::config::BridgeConfig;
use crate::endpoint::{CallId, Endpoint, Event, RequestId, SessionId};
use crate::table::{Key, Table, handle};
use crate::util::Time;

handle! {
    /// One child process, from [`ChildIo::Spawn`] to [`ChildIo::Release`].
    ChildId
}

/// What the host should do to a child. A host must handle each, so no variant will be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChildIo {
    /// Start the server of this mount in a process group of its own, with three pipes. Answer
    /// with [`Bridge::spawned`] or [`Bridge::spawn_failed`].
    Spawn(ChildId, usize),
    /// Write [`Bridge::input`] to its stdin until that is empty, waiting for the pipe if need be.
    /// This is not said again until it has been empty.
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

/// Serves every mount of an [`Endpoint`] from a stdio server, for clients of any era.
///
/// It is the endpoint's application: pass it each [`Event`]. Like [`Server`](crate::Server) it
/// does no I/O. The host drains [`poll_io`](Self::poll_io), reports what its processes do, and
/// calls [`handle_timeout`](Self::handle_timeout) at [`next_deadline`](Self::next_deadline). Any
/// method may leave new events and output in the endpoint, which must be the same one each time.
///
/// ```
/// use mcploop_core::{Bridge, BridgeConfig, ChildIo, Config, Endpoint, Time};
///
/// let mut endpoint = Endpoint::new(Config::default(), [7; 32]);
/// let mut bridge = Bridge::new(BridgeConfig::default(), &mut endpoint);
///
/// // The first thing that a bridge does is to find out which era its server speaks.
/// let Some(ChildIo::Spawn(child, 0)) = bridge.poll_io(&mut endpoint) else { panic!() };
/// bridge.spawned(&mut endpoint, Time::ZERO, child, 4242);
/// assert_eq!(bridge.poll_io(&mut endpoint), Some(ChildIo::Write(child)));
/// assert!(str::from_utf8(bridge.input(child)).unwrap().contains("server/discover"));
/// ```
#[derive(Debug)]
pub struct Bridge {
    config: BridgeConfig,
    backends: Vec<probe::Backend>,
    pools: Table<pool::Pool>,
    common_pools: BTreeMap<pool::Sharing, Key>,
    /// The pool of each session.
    sessions: BTreeMap<SessionId, Key>,
    children: Table<child::Child>,
    /// Children that have no process yet, oldest first.
    unspawned: VecDeque<Key>,
    jobs: BTreeMap<CallId, jobs::Job>,
    /// The child that waits for each request to a session's client.
    relayed: BTreeMap<RequestId, Key>,
    /// Numbers whatever has to wait, so that it keeps its order.
    arrivals: u64,
    alarms: Alarms,
    io: VecDeque<ChildIo>,
    has_stopped: bool,
    running: usize,
    exits: u64,
}

impl Bridge {
    /// Makes a bridge with one server for each of the endpoint's mounts.
    pub fn new(mut config: BridgeConfig, endpoint: &mut Endpoint) -> Self {
        config.max_children = config.max_children.max(1);
        config.pool_size = config.pool_size.max(1);
        let mounts = endpoint.config().mounts.len();
        let mut bridge = Self {
            config,
            backends: (0..mounts).map(|_| probe::Backend::default()).collect(),
            pools: Table::default(),
            common_pools: BTreeMap::new(),
            sessions: BTreeMap::new(),
            children: Table::default(),
            unspawned: VecDeque::new(),
            jobs: BTreeMap::new(),
            relayed: BTreeMap::new(),
            arrivals: 0,
            alarms: Alarms::default(),
            io: VecDeque::new(),
            has_stopped: false,
            running: 0,
            exits: 0,
        };
        (0..mounts).for_each(|mount| bridge.probe(endpoint, mount));
        bridge
    }

    /// The children that are running, stopping or waiting to be spawned.
    pub fn children(&self) -> usize {
        self.children.len()
    }

    /// Whether the endpoint has stopped, and every child has been released.
    pub fn is_finished(&self) -> bool {
        self.has_stopped
            && self.children.is_empty()
            && self.pools.is_empty()
            && self.jobs.is_empty()
            && self.io.is_empty()
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due. `None` if nothing waits.
    pub fn next_deadline(&self) -> Option<Time> {
        self.alarms.next_deadline()
    }

    /// Takes one of the endpoint's events. [`Event::Authenticate`] is the host's, and is ignored.
    pub fn handle_event(&mut self, endpoint: &mut Endpoint, event: Event) {
        match event {
            Event::Call(call) => self.route(endpoint, call),
            Event::Cancelled(call) => self.cancel(endpoint, call),
            Event::Notification(notification) => self.pass_notification(endpoint, &notification),
            Event::Answer(request, answer) => self.pass_answer(endpoint, request, answer),
            Event::Writable(target) => self.resume_for(endpoint, target),
            Event::SessionClosed(session, _) => self.leave(endpoint, session),
            Event::SessionOpened(_) | Event::Authenticate(_) => {}
        }
    }

    /// Advances the clock, and acts on every timer that is due. It is safe to call early.
    pub fn handle_timeout(&mut self, endpoint: &mut Endpoint, now: Time) {
        endpoint.advance(now);
        while let Some(alarm) = self.alarms.pop_due(endpoint.now()) {
            match alarm {
                Alarm::Probe(mount) => self.probe(endpoint, mount),
                Alarm::Restart(pool) => self.pump(endpoint, pool),
                Alarm::Phase(child) => self.end_phase(endpoint, child),
                Alarm::Paused(child) => self.resume(endpoint, child),
                Alarm::LongLine(child) => {
                    self.lose(endpoint, child, "wrote past the limit `line_bytes`")
                }
                Alarm::Garbled(child) => self.fail_garbled(endpoint, child),
                Alarm::Parked(child) => self.give_up_on_retry(endpoint, child),
                Alarm::Relisten(child) => self.listen_upstream(endpoint, child),
                Alarm::Waiting(call) => self.stop_waiting(endpoint, call),
            }
        }
    }

    /// The next thing to do to a child. Drain these after the endpoint's events, so that all of
    /// a turn's messages to one child are one write.
    pub fn poll_io(&mut self, endpoint: &mut Endpoint) -> Option<ChildIo> {
        if endpoint.is_drained() && !core::mem::replace(&mut self.has_stopped, true) {
            self.stop_everything(endpoint);
        }
        while let Some(child) = endpoint.poll_condemned_application() {
            self.shed(endpoint, Key::from_foreign(child));
        }
        while let Some(io) = self.io.pop_front() {
            use ChildIo::*;
            match io {
                Write(id) | PauseRead(id) | ResumeRead(id) | CloseStdin(id) | Terminate(id)
                | Kill(id)
                    if !self.children.contains(id.0) => {}
                io => return Some(io),
            }
        }
        self.next_spawn()
    }

    fn stop_everything(&mut self, endpoint: &mut Endpoint) {
        for pool in self.pools.keys() {
            self.dissolve(endpoint, pool);
        }
        for child in self.children.keys() {
            self.stop(endpoint, child);
        }
        (0..self.backends.len()).for_each(|mount| self.alarms.clear(Alarm::Probe(mount)));
    }

    fn next_arrival(&mut self) -> u64 {
        self.arrivals += 1;
        self.arrivals
    }
}
