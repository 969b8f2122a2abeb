//! Puts stdio servers and remote ones behind an [`Endpoint`]: a second pure machine.
//!
//! A *server* is one configured command or URL, and an *upstream* is a client session with it, over a
//! link. The parts (`servers`, `upstreams`, `stdio`, `remotes`, `tokens`, `pools` and `relay`) own their state
//! and do not call each other. `flows` carries each input from part to part.

mod accounts;
mod alarms;
mod config;
mod flows;
mod ids;
mod invariants;
mod memory;
mod mirrors;
mod pools;
mod relay;
mod remotes;
mod servers;
mod settings;
mod silence;
mod stdio;
mod tokens;
mod upstreams;

use self::accounts::Accounts;
pub use self::config::BridgeConfig;
use self::flows::{Parts, cancel, child, era, homes, questions, route, schedule, stop, timeouts};
use self::pools::Pools;
use self::relay::{DeferredQuestions, ForwardedQuestions, Relay};
use self::remotes::Remotes;
use self::servers::Servers;
pub use self::settings::{ServerSettings, Share};
use self::stdio::Processes;
pub use self::stdio::{ChildId, ChildIo};
pub use self::tokens::TokenAsk;
use self::tokens::Tokens;
use self::upstreams::Upstreams;
use crate::endpoint::{Endpoint, Event, Limits, Target, Tenant};
use crate::util::{Key, Time, earliest};

/// Serves every mount of an [`Endpoint`] from a stdio server or a remote one, for clients of any era.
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
    /// A copy of the endpoint's.
    limits: Limits,
    servers: Servers,
    pools: Pools,
    upstreams: Upstreams,
    processes: Processes,
    remotes: Remotes,
    tokens: Tokens,
    accounts: Accounts,
    relay: Relay,
    forwarded: ForwardedQuestions,
    deferred: DeferredQuestions,
    has_stopped: bool,
}

impl Bridge {
    /// Makes a bridge with one server for each of the endpoint's mounts.
    pub fn new(config: BridgeConfig, endpoint: &mut Endpoint) -> Self {
        let limits = endpoint.config().limits.clone();
        let max_children = config.max_children.max(1);
        let mounts = 0..endpoint.config().mounts.len();
        for mount in mounts.clone() {
            let name = config.names.get(mount).map_or("server", |name| name);
            endpoint.describe_mount(mount, name, config.settings_of(mount).stateful);
        }
        endpoint.describe_limits(&config.quoted_limits());
        let mut bridge = Self {
            servers: Servers::new(mounts.map(|mount| config.settings_of(mount))),
            pools: Pools::new(config.pool_size.max(1), max_children),
            upstreams: Upstreams::new(limits.long_line_timeout()),
            processes: Processes::new(max_children, config.max_starting.max(1), config.stop_grace),
            remotes: Remotes::default(),
            tokens: Tokens::default(),
            accounts: Accounts::default(),
            relay: Relay::new(config.forward_roots),
            forwarded: ForwardedQuestions::default(),
            deferred: DeferredQuestions::new(
                limits.deferred_questions(),
                limits.parked_calls(),
                limits.retry_timeout(),
            ),
            has_stopped: false,
            config,
            limits,
        };
        let mut remotes = core::mem::take(&mut bridge.config.remotes).into_iter();
        for server in bridge.servers.ids() {
            bridge.servers.set_remote(server, remotes.next().flatten());
            bridge.tokens.set_server(server, bridge.servers.remote(server));
            era::probe(&mut bridge.parts(endpoint), server);
        }
        bridge
    }

    /// The children that are running, stopping or waiting to be spawned.
    pub fn children(&self) -> usize {
        self.processes.len()
    }

    /// Whether the endpoint has stopped, every child has been released, and every remote session
    /// has been ended.
    pub fn is_finished(&self) -> bool {
        self.has_stopped
            && self.processes.is_finished()
            && self.remotes.is_empty()
            && self.pools.is_empty()
            && !self.relay.has_jobs()
    }

    /// When [`handle_timeout`](Self::handle_timeout) is next due. `None` if nothing waits.
    pub fn next_deadline(&self) -> Option<Time> {
        earliest([self.next_own_deadline(), self.remotes.next_deadline()])
    }

    /// The timers of remote servers fire in [`Self::serve_remotes`].
    fn next_own_deadline(&self) -> Option<Time> {
        earliest([
            self.servers.next_deadline(),
            self.pools.next_deadline(),
            self.processes.next_deadline(),
            self.upstreams.next_deadline(),
            self.deferred.next_deadline(),
            self.relay.next_deadline(),
            self.accounts.next_deadline(),
        ])
    }

    /// Takes one of the endpoint's events. [`Event::Authenticate`] is the host's, and is ignored.
    pub fn handle_event(&mut self, endpoint: &mut Endpoint, event: Event) {
        let parts = &mut self.parts(endpoint);
        match event {
            Event::Call(call) => route::take_call(parts, call),
            Event::Cancelled(call) => cancel::cancel(parts, call),
            Event::Notification(notification) => route::take_notification(parts, &notification),
            Event::Answer(request, answer) => questions::pass_answer(parts, request, answer),
            Event::Writable(target) => child::take_writable(parts, target),
            Event::SessionClosed(session, _) => route::end_session(parts, session),
            Event::SessionOpened(session) => drop(homes::adopt(parts, session)),
            Event::Authenticate(_) | Event::Inner(_) => {}
        }
    }

    /// Whether an event is about a call or a request of the bridge's own.
    pub(crate) fn awaits(&self, event: &Event) -> bool {
        match event {
            Event::Cancelled(call) => {
                self.relay.job(*call).is_some() || self.deferred.parked_for(*call).is_some()
            }
            Event::Writable(Target::Call(call)) => self.relay.job(*call).is_some(),
            Event::Answer(request, _) => self.forwarded.awaits(*request),
            _ => false,
        }
    }

    /// Advances the clock, and acts on every timer that is due. It is safe to call early.
    pub fn handle_timeout(&mut self, endpoint: &mut Endpoint, now: Time) {
        endpoint.advance(now);
        self.accounts.handle_timeout(endpoint);
        // One at a time, so that the timers of all parts fire in the order of their deadlines.
        while let Some(due) =
            self.next_own_deadline().filter(|&due| due <= endpoint.timers_due_by())
        {
            let parts = &mut self.parts(endpoint);
            if let Some(server) = parts.servers.pop_due(due) {
                era::probe(parts, server);
            } else if let Some(pool) = parts.pools.pop_due(due) {
                schedule::serve_pool(parts, pool);
            } else if parts.pools.pop_look_due(due) {
                schedule::share_out_places(parts);
            } else if let Some(child) = parts.processes.pop_due(due) {
                child::end_timer(parts, child);
            } else if let Some((alarm, upstream)) = parts.upstreams.pop_due(due) {
                child::take_alarm(parts, upstream, alarm);
            } else if let Some((upstream, request)) = parts.deferred.pop_due(due) {
                questions::give_up_on_retry(parts, upstream, request);
            } else if let Some(call) = parts.relay.pop_due(due) {
                route::end_wait(parts, call);
            } else if let Some(call) = parts.relay.pop_silent(due) {
                timeouts::take_alarm(parts, call);
            } else {
                parts.processes.end_turns(due);
            }
        }
    }

    /// The next thing to do to a child. Drain these after the endpoint's events, so that all of
    /// a turn's messages to one child are one write.
    pub fn poll_io(&mut self, endpoint: &mut Endpoint) -> Option<ChildIo> {
        self.follow_endpoint(endpoint);
        if self.pools.has_room_to_give() {
            schedule::share_out_places(&mut self.parts(endpoint));
        }
        self.processes.poll_io(endpoint.now())
    }

    /// Acts on what the endpoint has decided with no event: a stop, or that bytes must be freed.
    fn follow_endpoint(&mut self, endpoint: &mut Endpoint) {
        if !self.has_stopped && endpoint.is_drained() {
            self.has_stopped = true;
            stop::stop_everything(&mut self.parts(endpoint));
        }
        while let Some(holder) = endpoint.poll_condemned(Tenant::Application) {
            child::shed(&mut self.parts(endpoint), Key::from_foreign(holder));
        }
    }

    fn parts<'a>(&'a mut self, endpoint: &'a mut Endpoint) -> Parts<'a> {
        Parts {
            endpoint,
            config: &self.config,
            limits: &self.limits,
            servers: &mut self.servers,
            pools: &mut self.pools,
            upstreams: &mut self.upstreams,
            processes: &mut self.processes,
            remotes: &mut self.remotes,
            tokens: &mut self.tokens,
            accounts: &mut self.accounts,
            relay: &mut self.relay,
            forwarded: &mut self.forwarded,
            deferred: &mut self.deferred,
        }
    }
}
