//! Healed means served: once the faults are over, a fresh client of each kind gets its answers.
//!
//! Some settings let nobody in. So a visitor that fails counts only if it does not fail on a server
//! that has been through nothing, and `play` runs one to find out.

use std::time::Duration;

use mcploop_core::Version;

use super::clients::Client;
use super::history::ClientNo;
use super::script::*;
use super::world::{Backend, World};

const VISITORS: [Profile; 5] = [
    Profile::new(Transport::Http, Version::V2025_11_25),
    Profile { is_capable: false, ..Profile::new(Transport::Http, Version::V2026_07_28) },
    Profile::new(Transport::Sse, Version::V2024_11_05),
    Profile::new(Transport::Http, Version::V2026_07_28),
    Profile::new(Transport::Stdio, Version::V2025_11_25),
];

/// The pauses before a visitor's attempts, in seconds. Together they outlast the longest back-off.
const PAUSES: [u64; 3] = [0, 10, 40];

/// The steps of its wait for one response, in milliseconds. They outlast the longest queue.
const WAITS: [u64; 7] = [1, 100, 1000, 2000, 4000, 8000, 16_000];

/// A visitor's place in [`VISITORS`], and what it was told in place of an answer.
pub(super) type Unserved = (usize, String);

impl World {
    /// The script's own clients must have vanished.
    pub fn receive_visitors(&mut self, script: &Script, backend: &mut dyn Backend) {
        self.settle(backend);
        let (limits, usage) = (&script.config.limits, self.server.endpoint().usage());
        // A call is kept for as long as its client may come back with a resume or an answer.
        let mut kept_for = Duration::ZERO;
        if usage.calls > 0 || script.ending == Ending::Desert {
            kept_for = limits.replay_age.max(limits.input_timeout);
        }
        if usage.tasks > 0 {
            kept_for = kept_for.max(limits.task_ttl);
        }
        let Profile { principal, mount, .. } = script.clients[0];
        if self.history.is_stopping || self.is_revoked(principal) || !self.pass(kept_for, backend) {
            return;
        }
        self.splits = None;
        // The first finds everything as it was left, so each kind must be the first in some runs.
        for kind in (0..VISITORS.len()).map(|at| (at + usize::from(script.splits)) % VISITORS.len())
        {
            self.heading(format_args!("visitor {kind} comes"));
            self.history.profiles.push(Profile { principal, mount, ..VISITORS[kind] });
            self.history.gateway.listed.clear();
            let aim = self.history.modest(self.clients.len(), Aim::default());
            self.clients.push(Client { aim, ..Client::default() });
            if !self.visit(self.clients.len() - 1, backend) && !self.is_in_its_own_way() {
                self.unserved.push((kind, self.history.last_error.clone()));
            }
        }
    }

    /// Whether the last visitor was refused a place, and its own `stateful` children can fill them
    /// all. Those never give way, so on any server the order of their starts decides.
    fn is_in_its_own_way(&self) -> bool {
        let history = &self.history;
        let (Some(bridge), Some(session)) =
            (&history.bridge, history.sessions.len().checked_sub(1))
        else {
            return false;
        };
        if !history.has_gateway() || !history.last_error.contains("`max_children`") {
            return false;
        }
        let servers = history.places_of(session).map(|place| &history.servers[place]);
        let own = servers.filter(|it| it.settings.stateful && it.program.front.is_none());
        history.is_session(session) && own.count() >= bridge.max_children
    }

    fn visit(&mut self, client: ClientNo, backend: &mut dyn Backend) -> bool {
        let is_served = self.keep_trying(client, backend);
        // A session is never closed only to make room for another session.
        let is_full =
            ["`sessions`", "`total_bytes`"].map(|it| self.history.last_error.contains(it));
        if is_served || !is_full.contains(&true) {
            return is_served;
        }
        !self.pass(self.history.config.limits.session_idle, backend)
            || self.keep_trying(client, backend)
    }

    fn keep_trying(&mut self, client: ClientNo, backend: &mut dyn Backend) -> bool {
        PAUSES.into_iter().any(|pause| {
            self.pass(Duration::from_secs(pause), backend);
            self.attempt(client, backend)
        })
    }

    /// Connects, lists if a child has lists, makes two calls and leaves. A stateless client wants logs in the second.
    fn attempt(&mut self, client: ClientNo, backend: &mut dyn Backend) -> bool {
        self.history.last_error = "nothing".into();
        let first_link = self.sockets.len();
        let call = Act::Request(Ask::Tool, Handling::Answer, 0);
        let has_lists = self.history.is_operated && self.history.bridge.is_some();
        let list = has_lists.then_some(Act::Request(Ask::List, Handling::Answer, 0));
        let mut acts = [Act::Connect(Handling::Answer)].into_iter().chain(list).chain([call, call]);
        let is_served = acts.all(|act| {
            let first = self.history.requests.len();
            self.act(client, act, Delivery::Plain);
            self.settle(backend);
            for wait in WAITS {
                if self.history.requests[first..].iter().all(|request| request.is_answered) {
                    break;
                }
                self.pass(Duration::from_millis(wait), backend);
            }
            let sent = &self.history.requests[first..];
            (matches!(act, Act::Connect(_)) || !sent.is_empty())
                && sent.iter().all(|it| it.has_result)
        });
        let error = self.history.last_error.clone();
        if self.history.sessions.last().is_some_and(|session| session.id.is_some()) {
            self.act(client, Act::Delete, Delivery::Plain);
            self.settle(backend);
        }
        (first_link..self.sockets.len()).for_each(|link| self.apply(link, Fault::Drop));
        self.settle(backend);
        self.history.last_error = error;
        if is_served {
            self.history.reach("visitor served");
        }
        is_served
    }

    /// Lets time pass. False if it would never end.
    fn pass(&mut self, time: Duration, backend: &mut dyn Backend) -> bool {
        if !time.is_zero() && time != Duration::MAX {
            self.wake_at(self.history.now + time, backend);
            self.settle(backend);
        }
        time != Duration::MAX
    }
}
