//! Servers that are added, changed or removed while the bridge serves.

use core::time::Duration;

use super::schedule::serve_pool;
use super::stop::{close_sessions_if_removed, stop_probes};
use super::{Parts, ServerId, era, lists, retire, tokens};
use crate::bridge::memory::{Memory, Told};
use crate::bridge::pools::PoolId;
use crate::bridge::{Bridge, ServerSettings};
use crate::client::{Era, RemoteServer};
use crate::endpoint::Endpoint;
use crate::mcp::Topic;
use crate::util::prelude::*;
use crate::wire::Json;

impl Bridge {
    /// Serves one more server at `path`, and returns its mount, which [`Spawn`](crate::ChildIo)
    /// will name. A path keeps its mount for good. A server that is there already is restarted.
    pub fn add_server(
        &mut self,
        endpoint: &mut Endpoint,
        name: &str,
        path: &str,
        settings: ServerSettings,
    ) -> usize {
        self.add(endpoint, (name, path), settings, None)
    }

    /// Like [`add_server`](Self::add_server), for one that is reached over HTTP. The host then calls
    /// [`serve_remotes`](Self::serve_remotes).
    pub fn add_remote_server(
        &mut self,
        endpoint: &mut Endpoint,
        name: &str,
        path: &str,
        settings: ServerSettings,
        server: RemoteServer,
    ) -> usize {
        self.add(endpoint, (name, path), settings, Some(server))
    }

    fn add(
        &mut self,
        endpoint: &mut Endpoint,
        (name, path): (&str, &str),
        settings: ServerSettings,
        remote: Option<RemoteServer>,
    ) -> usize {
        let server = ServerId::of_mount(endpoint.add_mount(path));
        let parts = &mut self.parts(endpoint);
        parts.servers.make_known(server);
        parts.servers.set_remote(server, remote);
        tokens::follow_server(parts, server);
        // Sessions that have outlasted its removal go on as at a restart, and so do their calls.
        if parts.servers.is_removed(server) && !parts.servers.settings(server).stateful {
            for session in parts.endpoint.sessions_of_mount(server.mount()) {
                if !parts.endpoint.is_ending_session(server.mount(), session) {
                    parts.pools.release_session(session);
                }
            }
        }
        parts.endpoint.describe_mount(server.mount(), name, settings.stateful);
        restart(parts, server, settings);
        server.mount()
    }

    /// Changes a server's settings. It is restarted only if `share` or `stateful` has changed.
    pub fn set_server_settings(
        &mut self,
        endpoint: &mut Endpoint,
        mount: usize,
        settings: ServerSettings,
    ) {
        let Some(server) = self.servers.served_at(mount) else { return };
        let parts = &mut self.parts(endpoint);
        let (old, new) = (parts.servers.settings(server), settings.in_effect());
        if (old.share, old.stateful) != (new.share, new.stateful) {
            let name = String::from(parts.endpoint.server_name(mount));
            parts.endpoint.describe_mount(mount, &name, new.stateful);
            return restart(parts, server, new);
        }
        let was_untried = parts.servers.is_untried(server);
        let has_new_idle_stop = old.idle_stop != new.idle_stop;
        parts.servers.set_settings(server, new);
        if was_untried {
            era::probe(parts, server);
        }
        if has_new_idle_stop {
            check_idle_now(parts, server);
        }
    }

    /// Replaces a server's children, since its command has changed. Their running calls have
    /// [`Limits::drain_timeout`](crate::Limits) to finish. Its sessions go on, and are told that
    /// the lists have changed. Those of a `stateful` server end with their children.
    pub fn restart_server(&mut self, endpoint: &mut Endpoint, mount: usize) {
        if let Some(server) = self.servers.served_at(mount) {
            let settings = self.servers.settings(server).clone();
            restart(&mut self.parts(endpoint), server, settings);
        }
    }

    /// Stops serving a server. New requests get 404, and running calls have
    /// [`Limits::drain_timeout`](crate::Limits) to finish. Then its sessions are closed.
    pub fn remove_server(&mut self, endpoint: &mut Endpoint, mount: usize) {
        let Some(server) = self.servers.served_at(mount) else { return };
        let parts = &mut self.parts(endpoint);
        parts.endpoint.retire_mount(mount);
        stop_probes(parts, server);
        let retired = retire::begin(parts, server, |_| true);
        for call in retired.waiting {
            parts.answer(call, Err(Endpoint::server_removed()));
        }
        for pool in retired.pools {
            serve_pool(parts, pool);
        }
        parts.servers.remove(server);
        parts.report(server);
        close_sessions_if_removed(parts, server);
        era::probe_last_hope(parts);
    }

    /// Whether a server was removed, and its last calls have ended. Nothing is started for it again.
    #[doc(hidden)]
    pub fn is_gone(&self, mount: usize) -> bool {
        self.servers.served_at(mount).is_none()
            && self.pools.of_server(ServerId::of_mount(mount)).is_empty()
    }

    /// What a server has said to clients on demand, for [`remember`](Self::remember) at the next
    /// start. It has a version, and nothing of any client but versions and capabilities.
    pub fn remembered(&self, mount: usize) -> Option<Json> {
        let server = self.servers.served_at(mount)?;
        self.servers.memory(server).save(self.servers.lasting_era(server)?)
    }

    /// Takes what [`remembered`](Self::remembered) gave for the same command, before the first
    /// [`poll_io`](Self::poll_io). An `on_demand` server is then not started until a request needs
    /// it. `false` if `said` cannot be read.
    pub fn remember(&mut self, endpoint: &mut Endpoint, mount: usize, said: &Json) -> bool {
        let Some((era, memory)) = Memory::load(said) else { return false };
        let Some(server) = self.servers.served_at(mount) else { return true };
        let parts = &mut self.parts(endpoint);
        let is_untouched =
            parts.servers.era(server).is_none() && parts.servers.queued(server).next().is_none();
        let settings = parts.servers.settings(server).clone();
        if !is_untouched || !(settings.on_demand || parts.endpoint.has_merged_mount()) {
            return true;
        }
        stop_probes(parts, server);
        parts.servers.remember(server, era, memory);
        // Any other server is probed as at every start, and only merged clients need not wait for that.
        if settings.on_demand || settings.waits_for_client {
            parts.report(server);
        } else {
            era::probe(parts, server);
        }
        true
    }
}

fn restart(parts: &mut Parts, server: ServerId, settings: ServerSettings) {
    let was_stateful = parts.servers.settings(server).stateful;
    let (old_era, topics) = (parts.servers.likely_era(server), parts.servers.list_topics(server));
    stop_probes(parts, server);
    parts.servers.start_over(server, settings);
    parts.endpoint.forget_outage(server.mount());
    // A gateway must not judge calls to the new command by the old one's lists.
    parts.endpoint.note_list_change(server.mount());
    parts.report(server);
    let retired = retire::begin(parts, server, |_| true);
    era::probe(parts, server);
    retire::move_clients(parts, &retired, old_era.unwrap_or(Era::Handshake), was_stateful);
    for pool in parts.pools.of_server(server) {
        announce_restart(parts, pool, &topics);
        // A listen that was moved is a request that needs the server.
        if parts.pools.get(pool).is_some_and(|it| !it.is_retiring() && !it.is_resting()) {
            era::probe_if_put_off(parts, server);
        }
    }
    retire::finish(parts, retired);
    era::probe_last_hope(parts);
}

fn announce_restart(parts: &mut Parts, id: PoolId, topics: &[Topic]) {
    let Some(pool) = parts.pools.get_mut(id).filter(|pool| !pool.is_retiring()) else { return };
    // Otherwise the first child says which lists there are, and they are announced then.
    if !topics.is_empty() {
        pool.told = Told::default();
    }
    for topic in topics {
        lists::announce(parts, id, topic);
    }
}

fn check_idle_now(parts: &mut Parts, server: ServerId) {
    let serving = parts.upstreams.iter().filter(|&(id, upstream)| {
        let serves_clients = parts.pools.pool_of(id).is_some_and(|pool| pool.serves_clients());
        upstream.server == server && upstream.session.is_ready() && serves_clients
    });
    for id in serving.map(|(id, _)| id).collect::<Vec<_>>() {
        parts.set_timer(id, Duration::ZERO);
    }
}
