//! Every transition of a child.
//!
//! ```text
//! Probing ----------------------+
//! Starting --answer--> Ready ---+-- stop (planned) or lose (not) --> Stopping --> released
//! ```
//!
//! A stopping child belongs to no pool, and nothing that it writes reaches a client. Its stdin is
//! closed, then its group gets SIGTERM, then SIGKILL. It is released once it has exited and its
//! descendants have let go of its stdout, or have had their time to.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use super::alarms::Alarm;
use super::pipes::Pipes;
use super::questions::Hold;
use super::watch::{Upstream, session_subscription};
use super::{Bridge, ChildId, ChildIo, probe};
use crate::endpoint::{CallId, Endpoint, LogRecord, RequestId};
use crate::mcp::Level;
use crate::table::Key;
use crate::util::Time;
use crate::wire::json::Json;
use crate::wire::rpc::RpcError;

#[derive(Debug)]
pub(super) struct Child {
    pub(super) mount: usize,
    pub(super) pool: Option<Key>,
    pub(super) phase: Phase,
    pub(super) process: Process,
    pid: u32,
    /// It is spoken to as 2026-07-28, with no handshake.
    pub(super) is_stateless: bool,
    /// It has been sent `notifications/initialized`.
    pub(super) is_initialized: bool,
    /// Why it is stopping, if that is not by plan.
    fault: Option<String>,
    is_probe: bool,
    pub(super) pipes: Pipes,
    /// The id of the last request to it. Its own requests count for themselves.
    pub(super) last_id: u64,
    pub(super) pending: BTreeMap<u64, Pending>,
    /// How many of `pending` are clients' calls.
    pub(super) calls: usize,
    pub(super) hold: Option<Hold>,
    /// Its requests that a session's client has yet to answer, with the ids that it gave them.
    pub(super) relayed: Vec<(RequestId, Json)>,
    pub(super) upstream: Upstream,
    /// Until then, a log may come from a call that was cancelled.
    pub(super) unsure_until: Time,
    /// The id of the last [`Pending::Receipt`].
    pub(super) receipt: u64,
    pub(super) last_used: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Probing(probe::Step),
    Starting,
    Ready,
    Stopping(Sent),
}

/// The last thing that was tried on a stopping child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sent {
    EndOfInput,
    Terminate,
    Kill,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Process {
    /// It waits for one of `max_children` to exit.
    Unspawned,
    Spawning,
    Running,
    Exited,
}

/// Who waits for the answer to a request.
#[derive(Debug)]
pub(super) enum Pending {
    Call(CallId),
    /// A call whose stateless client has gone to fetch answers.
    Parked,
    Discover,
    Initialize,
    Subscribe(String),
    Listen,
    /// Nobody. The answer shows that the child has read every cancellation before it.
    Receipt,
}

impl Child {
    pub(super) fn is_stopping(&self) -> bool {
        matches!(self.phase, Phase::Stopping(_))
    }

    /// The clients' calls in flight, oldest first.
    pub(super) fn running(&self) -> impl DoubleEndedIterator<Item = CallId> {
        self.pending.values().filter_map(|pending| match pending {
            Pending::Call(call) => Some(*call),
            _ => None,
        })
    }

    pub(super) fn is_unused(&self) -> bool {
        self.phase == Phase::Ready && self.calls == 0 && self.hold.is_none()
    }
}

impl Bridge {
    /// The process of a [`ChildIo::Spawn`] is running. `pid` is for the log.
    pub fn spawned(&mut self, endpoint: &mut Endpoint, now: Time, child: ChildId, pid: u32) {
        endpoint.advance(now);
        let key = child.0;
        let Some(child) = self.children.get_mut(key).filter(|c| c.process == Process::Spawning)
        else {
            return;
        };
        (child.process, child.pid) = (Process::Running, pid);
        let phase = child.phase;
        self.time_phase(endpoint, key, phase);
        self.running += 1;
        endpoint.record_processes(self.running, self.exits);
        self.log(endpoint, key, Level::Debug, "child started", |_| {});
        self.settle(endpoint, key);
    }

    /// The process of a [`ChildIo::Spawn`] could not be started. The handle is stale from now on.
    pub fn spawn_failed(&mut self, endpoint: &mut Endpoint, now: Time, child: ChildId, why: &str) {
        endpoint.advance(now);
        let key = child.0;
        let Some(child) = self.children.get_mut(key).filter(|c| c.process == Process::Spawning)
        else {
            return;
        };
        // Another try, or another dialect, would fail in the same way.
        child.process = Process::Unspawned;
        self.lose(endpoint, key, &format!("could not be started: {why}"));
        self.remove_child(endpoint, key);
    }

    /// The process has exited, and all that it wrote before has been passed in. Leave it unreaped
    /// until [`ChildIo::Release`], so that its group's number cannot go to another.
    pub fn exited(&mut self, endpoint: &mut Endpoint, now: Time, child: ChildId, status: &str) {
        endpoint.advance(now);
        let key = child.0;
        if self.children.get(key).is_none_or(|child| child.process != Process::Running) {
            return;
        }
        self.finish_reading(endpoint, key);
        self.lose(endpoint, key, &format!("ended with {status}"));
        let Some(child) = self.children.get_mut(key) else { return };
        child.process = Process::Exited;
        let fault = child.fault.take();
        let level = match fault {
            // A probe may die of the probing. One that is the first sign of an outage says why.
            _ if child.is_probe && !self.backends[child.mount].has_just_failed() => Level::Debug,
            Some(_) => Level::Warning,
            None => Level::Info,
        };
        let (phase, has_descendants) = (child.phase, child.pipes.is_stdout_open);
        (self.running, self.exits) = (self.running - 1, self.exits + 1);
        endpoint.record_processes(self.running, self.exits);
        self.log(endpoint, key, level, "child exited", |record| {
            record.add("status", status);
            fault.into_iter().for_each(|cause| record.add("cause", cause));
        });
        match phase {
            Phase::Stopping(Sent::EndOfInput) if has_descendants => self.end_phase(endpoint, key),
            Phase::Stopping(Sent::Terminate) if has_descendants => {}
            _ => self.remove_child(endpoint, key),
        }
    }

    pub(super) fn add_child(&mut self, now: Time, mount: usize, pool: Option<Key>) -> Key {
        let key = self.children.insert(Child {
            mount,
            pool,
            phase: Phase::Starting,
            process: Process::Unspawned,
            pid: 0,
            is_stateless: false,
            is_initialized: false,
            fault: None,
            is_probe: pool.is_none(),
            pipes: Pipes::new(),
            last_id: 0,
            pending: BTreeMap::new(),
            calls: 0,
            hold: None,
            relayed: Vec::new(),
            upstream: Upstream::default(),
            unsure_until: Time::ZERO,
            receipt: 0,
            last_used: now,
        });
        self.unspawned.push_back(key);
        key
    }

    /// A stopping child still counts, so there are never more processes than the cap.
    pub(super) fn next_spawn(&mut self) -> Option<ChildIo> {
        if self.children.len() - self.unspawned.len() >= self.config.max_children {
            return None;
        }
        let key = self.unspawned.pop_front()?;
        let child = self.children.get_mut(key)?;
        child.process = Process::Spawning;
        Some(ChildIo::Spawn(ChildId(key), child.mount))
    }

    pub(super) fn enter_phase(&mut self, endpoint: &mut Endpoint, key: Key, phase: Phase) {
        let Some(child) = self.children.get_mut(key) else { return };
        child.phase = phase;
        if matches!(child.process, Process::Running | Process::Exited) {
            self.time_phase(endpoint, key, phase);
        }
    }

    fn time_phase(&mut self, endpoint: &Endpoint, key: Key, phase: Phase) {
        let length = match phase {
            Phase::Probing(step) => step.timeout(self.config.start_timeout),
            Phase::Starting => self.config.start_timeout,
            Phase::Ready => endpoint.config().limits.session_idle,
            Phase::Stopping(Sent::Kill) => return self.alarms.clear(Alarm::Phase(key)),
            Phase::Stopping(_) => self.config.stop_grace,
        };
        self.alarms.set(Alarm::Phase(key), endpoint.now(), length);
    }

    /// The time for a child's phase is up.
    pub(super) fn end_phase(&mut self, endpoint: &mut Endpoint, key: Key) {
        let Some(child) = self.children.get_mut(key) else { return };
        match child.phase {
            Phase::Probing(probe::Step::Discover) => self.probe_with_handshake(endpoint, key),
            Phase::Probing(_) | Phase::Starting => {
                self.lose(endpoint, key, "did not answer within the limit `start_timeout`")
            }
            Phase::Ready => self.stop_if_idle(endpoint, key),
            Phase::Stopping(Sent::EndOfInput) => {
                child.pipes.discard_input();
                self.settle(endpoint, key);
                self.io.push_back(ChildIo::Terminate(ChildId(key)));
                self.enter_phase(endpoint, key, Phase::Stopping(Sent::Terminate));
            }
            Phase::Stopping(_) => self.kill(endpoint, key),
        }
    }

    fn kill(&mut self, endpoint: &mut Endpoint, key: Key) {
        match self.children.get(key).map(|child| child.process) {
            Some(Process::Exited) => return self.remove_child(endpoint, key),
            Some(Process::Running) => self.io.push_back(ChildIo::Kill(ChildId(key))),
            _ => {}
        }
        self.enter_phase(endpoint, key, Phase::Stopping(Sent::Kill));
    }

    /// Stops a child that is of no more use. What was queued for its stdin is still written.
    pub(super) fn stop(&mut self, endpoint: &mut Endpoint, key: Key) {
        self.retire(endpoint, key, "was stopped");
    }

    /// Gives up on a child that has failed. `cause` completes "The server ...".
    pub(super) fn lose(&mut self, endpoint: &mut Endpoint, key: Key, cause: &str) {
        let Some(child) = self.children.get_mut(key).filter(|child| !child.is_stopping()) else {
            return;
        };
        let (phase, mount, pool) = (child.phase, child.mount, child.pool);
        let has_run = child.process == Process::Running;
        child.fault = Some(cause.into());
        child.pipes.discard_input();
        if !has_run && !child.is_probe {
            self.log(endpoint, key, Level::Warning, "child not started", |r| r.add("cause", cause));
        }
        let is_retried = has_run && self.retry_as_stateless(endpoint, key);
        self.retire(endpoint, key, cause);
        match (phase, pool) {
            (Phase::Probing(step), _) => {
                self.lose_probe(endpoint, mount, Some(step).filter(|_| has_run), cause)
            }
            (_, Some(pool)) if is_retried => self.pump(endpoint, pool),
            (_, Some(pool)) => {
                if phase == Phase::Starting {
                    self.doubt(endpoint, mount);
                }
                self.recover(endpoint, pool, Some(cause).filter(|_| phase == Phase::Starting));
            }
            (_, None) => {}
        }
    }

    /// The one way into `Stopping`. Calls in flight fail at once, and are never replayed.
    fn retire(&mut self, endpoint: &mut Endpoint, key: Key, cause: &str) {
        let Some(child) = self.children.get_mut(key).filter(|child| !child.is_stopping()) else {
            return;
        };
        let calls: Vec<_> = child.running().chain(child.upstream.waiting_calls()).collect();
        if let Some(pool) = child.pool.take().and_then(|pool| self.pools.get_mut(pool)) {
            pool.children.retain(|&other| other != key);
            for job in child.upstream.waiting_calls().filter_map(|call| self.jobs.get(&call)) {
                match session_subscription(&job.call) {
                    Some((session, topic)) => drop(pool.watchers.remove(session, &topic)),
                    None => pool.watchers.remove_all(job.call.id().into()),
                }
            }
        }
        for (request, _) in core::mem::take(&mut child.relayed) {
            self.relayed.remove(&request);
            let _ = endpoint.cancel_request(request);
        }
        child.pending.clear();
        (child.calls, child.hold, child.upstream) = (0, None, Upstream::default());
        child.pipes.discard_output();
        let process = child.process;
        for call in calls {
            self.answer(endpoint, call, Err(RpcError::internal(&format!("The server {cause}"))));
        }
        for alarm in
            [Alarm::Paused, Alarm::LongLine, Alarm::Garbled, Alarm::Parked, Alarm::Relisten]
        {
            self.alarms.clear(alarm(key));
        }
        self.enter_phase(endpoint, key, Phase::Stopping(Sent::EndOfInput));
        match process {
            Process::Unspawned => self.remove_child(endpoint, key),
            _ => self.settle(endpoint, key),
        }
    }

    /// The one place where a child leaves the table.
    pub(super) fn remove_child(&mut self, endpoint: &mut Endpoint, key: Key) {
        let Some(mut child) = self.children.remove(key) else { return };
        endpoint.charge_application(key.to_foreign(), &mut child.pipes.charged, 0);
        self.alarms.clear(Alarm::Phase(key));
        match child.process {
            Process::Exited => self.io.push_back(ChildIo::Release(ChildId(key))),
            _ => self.unspawned.retain(|&other| other != key),
        }
    }

    /// Tells the operator something about a child.
    pub(super) fn log(
        &self,
        endpoint: &mut Endpoint,
        key: Key,
        level: Level,
        message: &'static str,
        describe: impl FnOnce(&mut LogRecord),
    ) {
        endpoint.log(level, message, |_, record| {
            if let Some(child) = self.children.get(key) {
                record.add("server", self.config.name(child.mount));
                if child.pid != 0 {
                    record.add("pid", child.pid.to_string());
                }
            }
            describe(record);
        });
    }
}
