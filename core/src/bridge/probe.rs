//! Which era a backend speaks, and whether it can start at all.
//!
//! A throwaway child is sent `server/discover`, so one that takes this badly harms no client.
//! Silence may only be a slow start. So `initialize` follows on the same pipe, and the first
//! telling answer decides. If the child dies or hangs, a fresh one gets `initialize` alone.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use core::time::Duration;

use super::Bridge;
use super::alarms::{Alarm, backoff};
use super::child::{Pending, Phase};
use super::mirrors::Mirrors;
use super::translate::{self, Abilities};
use crate::endpoint::{CallId, Endpoint};
use crate::mcp::{Level, Version};
use crate::table::Key;
use crate::wire::json::Json;
use crate::wire::rpc::RpcError;

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Era {
    Handshake,
    Stateless,
    Dual,
    /// It answered `server/discover`, which need not list the versions that `initialize` offers.
    /// The first session finds out.
    StatelessOrDual,
}

/// What a probing child has been sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Discover,
    DiscoverAndInitialize,
    Initialize,
}

impl Step {
    pub(super) fn timeout(self, start_timeout: Duration) -> Duration {
        match self {
            Self::Discover => start_timeout.min(Duration::from_secs(1)),
            Self::DiscoverAndInitialize => start_timeout / 4,
            Self::Initialize => start_timeout,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Backend {
    pub(super) era: Option<Era>,
    /// What it said of itself: the result of `server/discover`, or that of `initialize` for each
    /// kind of client.
    pub(super) greetings: BTreeMap<Abilities, Json>,
    /// Calls that came before the era was known, by arrival.
    pub(super) waiting: BTreeMap<u64, CallId>,
    pub(super) mirrors: Mirrors,
    is_probing: bool,
    failures: u32,
    /// Why the last probe failed.
    fault: Option<String>,
}

impl Backend {
    pub(super) fn has_just_failed(&self) -> bool {
        self.failures == 1 && !self.is_probing
    }

    /// The error for a call that has no probe to wait for.
    pub(super) fn outage(&self) -> Option<RpcError> {
        self.fault.as_deref().filter(|_| !self.is_probing).map(unavailable)
    }
}

pub(super) fn unavailable(cause: &str) -> RpcError {
    RpcError::refuse(503, "child_failed", &format!("The server {cause}"))
}

impl Bridge {
    pub(super) fn probe(&mut self, endpoint: &mut Endpoint, mount: usize) {
        if !endpoint.is_draining() {
            self.start_probe(endpoint, mount, Step::Discover);
        }
    }

    /// A child failed to start. A client may be to blame, so only a probe can tell.
    pub(super) fn doubt(&mut self, endpoint: &mut Endpoint, mount: usize) {
        if !self.backends[mount].is_probing && !self.alarms.is_set(Alarm::Probe(mount)) {
            self.alarms.set(Alarm::Probe(mount), endpoint.now(), backoff(1, LONGEST_BACKOFF));
        }
    }

    /// A child of this backend has started and answered.
    pub(super) fn trust(&mut self, endpoint: &mut Endpoint, mount: usize) {
        let backend = &mut self.backends[mount];
        backend.failures = 0;
        if backend.fault.take().is_some() {
            endpoint.set_healthy(true);
        }
        self.alarms.clear(Alarm::Probe(mount));
    }

    pub(super) fn probe_with_handshake(&mut self, endpoint: &mut Endpoint, key: Key) {
        self.enter_phase(endpoint, key, Phase::Probing(Step::DiscoverAndInitialize));
        self.send_initialize(endpoint, key, Abilities::NONE);
    }

    pub(super) fn send_discover(&mut self, endpoint: &mut Endpoint, key: Key) {
        let params = translate::own_params(None);
        self.request(endpoint, key, "server/discover", Some(&params), Some(Pending::Discover));
    }

    pub(super) fn send_initialize(&mut self, endpoint: &mut Endpoint, key: Key, of: Abilities) {
        let params = of.initialize_params();
        self.request(endpoint, key, "initialize", Some(&params), Some(Pending::Initialize));
    }

    pub(super) fn take_probe_answer(
        &mut self,
        endpoint: &mut Endpoint,
        key: Key,
        asked: &Pending,
        answer: Result<Json, RpcError>,
    ) {
        let Some(child) = self.children.get(key) else { return };
        let (mount, is_last_try) = (child.mount, child.phase == Phase::Probing(Step::Initialize));
        let speaks = |result: &Json, is_stateless: bool| {
            translate::lists_version(result, |version| version.is_stateless() == is_stateless)
        };
        let (era, greeting) = match (asked, answer) {
            (Pending::Discover, Ok(result)) if speaks(&result, true) => {
                let era = if speaks(&result, false) { Era::Dual } else { Era::StatelessOrDual };
                (era, Some(result))
            }
            (Pending::Discover, Err(error)) if has_no_common_version(&error) => {
                return self.lose(endpoint, key, "speaks no protocol version that mcploop knows");
            }
            (Pending::Discover, _) if is_last_try => {
                return self.lose(endpoint, key, "refused both initialize and server/discover");
            }
            (Pending::Discover, _) => (Era::Handshake, None),
            (_, Ok(result)) => (Era::Handshake, Some(result)),
            // A stateless server, which was slow to start the first time.
            (_, Err(_)) if is_last_try => return self.send_discover(endpoint, key),
            (_, Err(_)) => return,
        };
        self.log(endpoint, key, Level::Info, "server is ready", |record| {
            record.add("era", if era == Era::Handshake { "handshake" } else { "2026-07-28" });
        });
        self.stop(endpoint, key);
        let backend = &mut self.backends[mount];
        let has_changed =
            backend.era.is_some_and(|old| (old == Era::Handshake) != (era == Era::Handshake));
        // A second probe must not forget what a session found out.
        if era != Era::StatelessOrDual || backend.era != Some(Era::Stateless) {
            backend.era = Some(era);
        }
        if has_changed {
            backend.greetings.clear();
        }
        backend.greetings.extend(greeting.map(|it| (Abilities::NONE, it.detached())));
        backend.is_probing = false;
        // The command was upgraded or downgraded, and what still runs speaks the other era.
        for key in self.children.keys().into_iter().filter(|_| has_changed) {
            if self
                .children
                .get(key)
                .is_some_and(|it| it.mount == mount && self.owner_of(it).is_none())
            {
                self.lose(endpoint, key, "was replaced");
            }
        }
        self.trust(endpoint, mount);
        self.release_waiting(endpoint, mount);
    }

    /// `step` is `None` if the process never ran.
    pub(super) fn lose_probe(
        &mut self,
        endpoint: &mut Endpoint,
        mount: usize,
        step: Option<Step>,
        cause: &str,
    ) {
        if step.is_some_and(|step| step != Step::Initialize) && !endpoint.is_draining() {
            return self.start_probe(endpoint, mount, Step::Initialize);
        }
        let backend = &mut self.backends[mount];
        backend.is_probing = false;
        backend.failures = backend.failures.saturating_add(1);
        let is_news = backend.fault.replace(cause.into()).is_none();
        if !endpoint.is_draining() {
            let wait = backoff(backend.failures + 2, LONGEST_BACKOFF);
            self.alarms.set(Alarm::Probe(mount), endpoint.now(), wait);
            let level = if is_news { Level::Error } else { Level::Debug };
            endpoint.log(level, "server cannot start", |_, record| {
                record.add("server", self.config.name(mount));
                record.add("cause", cause);
            });
        }
        endpoint.set_healthy(self.backends.iter().any(|backend| backend.fault.is_none()));
        self.release_waiting(endpoint, mount);
    }

    fn start_probe(&mut self, endpoint: &mut Endpoint, mount: usize, step: Step) {
        self.backends[mount].is_probing = true;
        let key = self.add_child(endpoint.now(), mount, None);
        self.enter_phase(endpoint, key, Phase::Probing(step));
        match step {
            Step::Initialize => self.send_initialize(endpoint, key, Abilities::NONE),
            _ => self.send_discover(endpoint, key),
        }
        self.make_room_for_probe(endpoint, mount);
    }

    /// At `max_children` a probe waits for a free place, but the calls behind it must not.
    pub(super) fn make_room_for_probe(&mut self, endpoint: &mut Endpoint, mount: usize) {
        let mut unspawned = self.unspawned.iter().filter_map(|&key| self.children.get(key));
        if !self.backends[mount].waiting.is_empty()
            && unspawned.any(|child| child.mount == mount && child.pool.is_none())
            && !self.make_room(endpoint, true)
        {
            for call in core::mem::take(&mut self.backends[mount].waiting).into_values() {
                let pool = self.jobs.get(&call).and_then(|job| job.pool);
                self.answer(endpoint, call, Err(RpcError::overloaded("max_children")));
                pool.into_iter().for_each(|pool| self.pump(endpoint, pool));
            }
        }
    }

    fn release_waiting(&mut self, endpoint: &mut Endpoint, mount: usize) {
        for call in core::mem::take(&mut self.backends[mount].waiting).into_values() {
            self.place(endpoint, call);
        }
    }
}

/// The error of a server that is newer than every version known here.
fn has_no_common_version(error: &RpcError) -> bool {
    let supported = error.data().and_then(|data| data.get("supported"));
    let names = supported.and_then(|names| names.decode::<alloc::vec::Vec<String>>().ok());
    error.code() == RpcError::UNSUPPORTED_VERSION
        && names.is_some_and(|names| names.iter().all(|n| Version::parse(n.as_bytes()).is_none()))
}
