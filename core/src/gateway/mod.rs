//! Many servers as one, and who may use what: a third pure machine, above the bridge.
//!
//! It stands between the endpoint's events and the applications. A call to the merged mount is
//! answered here or routed to one server's mount, and a call to a server's own mount is checked.
//! The parts (`servers`, `views`, `asks`, `lateness`, `listens`, `listing` and `pages`) own their state, and
//! `flows` carries each input from part to part.

mod asks;
mod config;
mod flows;
mod greeting;
mod lateness;
mod listens;
mod listing;
mod names;
mod pages;
mod rights;
mod servers;
mod tags;
mod unfinished;
mod views;

use core::time::Duration;

use self::asks::{Asks, Subject};
pub use self::config::{GatewayConfig, GatewayServer};
use self::lateness::Lateness;
use self::listens::{Feed, Listens};
use self::listing::Listings;
use self::pages::Pages;
pub use self::rights::Rights;
use self::servers::Servers;
use self::views::{ViewId, Views};
use crate::endpoint::{Endpoint, SessionId};
use crate::util::{Map, Set, prelude::*};

/// So that a server which keeps making up names cannot fill the memory or the log.
const MOST_REPORTED: usize = 1024;

/// Serves all servers of a [`Bridge`](crate::Bridge) as one, at `/mcp` and `/sse`, and enforces
/// [`Rights`] there and on each server's own route.
///
/// Pass it each [`Event`](crate::Event), and call [`handle_timeout`](Self::handle_timeout) at
/// [`next_deadline`](Self::next_deadline). The bridge still does the rest: its children and timers.
///
/// ```
/// use mcploop_core::{Bridge, BridgeConfig, Config, Endpoint, Gateway, GatewayConfig, GatewayServer};
///
/// let mut config = Config::default();
/// config.mounts = vec!["/servers/git".into()];
/// let mut endpoint = Endpoint::new(config, [7; 32]);
/// let mut bridge = Bridge::new(BridgeConfig::default(), &mut endpoint);
///
/// let mut merged = GatewayConfig::default();
/// merged.servers.push(GatewayServer::new("git", "/servers/git"));
/// let mut gateway = Gateway::new(merged, &mut endpoint);
/// assert_eq!(endpoint.config().mounts, ["/servers/git", ""]);
///
/// while let Some(event) = endpoint.poll_event() {
///     gateway.handle_event(&mut endpoint, &mut bridge, event);
/// }
/// ```
pub struct Gateway {
    servers: Servers,
    state: State,
}

// A derive would print every list, and a host that boxes a gateway would link the code for that.
brief_debug!(Gateway, state.merged);

/// All that changes between two reloads.
#[derive(Debug, Default)]
struct State {
    merged: Option<usize>,
    local: Option<usize>,
    /// There are no `principals`.
    is_open: bool,
    list_timeout: Duration,
    views: Views,
    asks: Asks,
    listens: Listens,
    listings: Listings,
    pages: Pages,
    /// The view and the slot of each branch.
    branches: Map<SessionId, (ViewId, usize)>,
    /// The sessions that the host has been told of.
    local_sessions: Set<SessionId>,
    lateness: Lateness,
    /// What the log has been told once.
    reported: Set<String>,
    serial: u64,
}

impl State {
    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Whether the log has yet to be told of something. It is true once until the next reload.
    fn is_news(&mut self, key: String) -> bool {
        self.reported.len() < MOST_REPORTED && self.reported.insert(key)
    }
}

impl Gateway {
    /// Makes a gateway, after the bridge. It adds the merged mount to the endpoint, unless a server
    /// has the empty path. Then it only enforces rights.
    pub fn new(config: GatewayConfig, endpoint: &mut Endpoint) -> Self {
        let servers = Servers::new(&GatewayConfig::default(), &|_| None);
        let mut gateway = Self { servers, state: State::default() };
        gateway.set_config(endpoint, config);
        gateway
    }

    /// Panics if a link between parts is wrong. It walks every table, so it is for tests, and does
    /// nothing without debug assertions.
    #[doc(hidden)]
    pub fn check_invariants(&self, endpoint: &Endpoint) {
        if !cfg!(debug_assertions) {
            return;
        }
        let State { views, asks, listens, .. } = &self.state;
        views.check_invariants();
        asks.check_invariants();
        for mount in self.state.listings.mounts() {
            assert!(self.servers.at_mount(mount).is_some(), "a listing outlives its server");
        }
        for (id, ask) in asks.iter() {
            let is_known = match ask.subject {
                Subject::Listen(listen) => (listens.get(&listen))
                    .and_then(|listen| listen.shares.get(&ask.server))
                    .is_some_and(|share| share.feed == Feed::Asked(id)),
                _ => {
                    views.slot(ask.view, ask.server).is_some_and(|it| it.asks().any(|it| it == id))
                }
            };
            assert!(is_known, "nothing waits for {ask:?}");
        }
        for (_, view) in views.iter() {
            let mut open = view.slots.values().flat_map(|slot| slot.asks());
            assert!(open.all(|id| asks.get(id).is_some()), "a slot's ask has ended");
            assert!(view.listens.iter().all(|id| listens.contains_key(id)), "a view's listens");
            let is_over = view.session.is_some_and(|session| endpoint.peer(session).is_none());
            assert!(!is_over || endpoint.has_events(), "a view outlives its session");
        }
    }
}
