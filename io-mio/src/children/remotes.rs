//! A supervisor's remote servers. It reaches them only through these two traits, so a program that
//! names no [`Outgoing`] links none of what is behind them.

use std::fmt::Debug;
use std::io;
use std::task::Waker;

use mcploop_core::{Bridge, Endpoint, Limits, RemoteServer, Time};
use mio::event::Event;

use super::entry::ServerEntry;
use crate::application::Host;
use crate::outgoing::{Network, Outgoing};

/// An [`Outgoing`].
pub(super) trait Connecting: Debug + Send + Sync {
    fn check(&self, server: &RemoteServer) -> io::Result<()>;
    fn start(&self, limits: &Limits, waker: Waker) -> Box<dyn Remotes>;
}

impl Connecting for Outgoing {
    fn check(&self, server: &RemoteServer) -> io::Result<()> {
        Outgoing::check(self, server)
    }

    fn start(&self, limits: &Limits, waker: Waker) -> Box<dyn Remotes> {
        Box::new(Network::new(self.clone(), limits, waker))
    }
}

/// A [`Network`] that works for a bridge.
pub(super) trait Remotes: Send + Sync {
    /// Returns the mount.
    fn add(&self, _: &mut Bridge, _: &mut Endpoint, _: &ServerEntry, _: RemoteServer) -> usize;
    fn handle_ready(&mut self, event: &Event);
    /// Does one piece of work, if there is any.
    fn step(&mut self, bridge: &mut Bridge, host: Host<'_>) -> bool;
    /// Sends what the bridge has for its servers. True if work is left for the next turn.
    fn end_turn(&mut self, bridge: &mut Bridge, host: Host<'_>) -> bool;
    fn handle_timeout(&mut self, now: Time);
    fn next_deadline(&self) -> Option<Time>;
}

impl Remotes for Network {
    fn add(
        &self,
        bridge: &mut Bridge,
        endpoint: &mut Endpoint,
        entry: &ServerEntry,
        server: RemoteServer,
    ) -> usize {
        bridge.add_remote_server(endpoint, &entry.name, &entry.path, entry.settings.clone(), server)
    }

    fn handle_ready(&mut self, event: &Event) {
        Network::handle_ready(self, event);
    }

    fn step(&mut self, bridge: &mut Bridge, host: Host<'_>) -> bool {
        let has_worked = Network::step(self, host.endpoint.now(), host.registry, host.pool);
        if has_worked {
            bridge.serve_remotes(host.endpoint, &mut self.http);
        }
        has_worked
    }

    fn end_turn(&mut self, bridge: &mut Bridge, host: Host<'_>) -> bool {
        bridge.serve_remotes(host.endpoint, &mut self.http);
        while self.carry_out(host.endpoint.now(), host.registry) {
            bridge.serve_remotes(host.endpoint, &mut self.http);
        }
        Network::end_turn(self)
    }

    fn handle_timeout(&mut self, now: Time) {
        Network::handle_timeout(self, now);
    }

    fn next_deadline(&self) -> Option<Time> {
        Network::next_deadline(self)
    }
}
