//! A supervisor's gateway: its config, fitted to the servers that there are.

use std::fmt::Debug;
use std::io;

use mcploop_core::{Bridge, Endpoint, Event, Gateway, GatewayConfig, GatewayServer, Time};

pub(super) const ROOT_TAKEN: &str = "the empty path is the gateway's: give each server a mount";

/// A [`Gateway`]. Only [`Plan::new`] names that type, so a program that asks for none links none.
pub(super) trait Merging: Debug + Send + Sync {
    fn set_config(&mut self, endpoint: &mut Endpoint, config: GatewayConfig);
    fn handle_event(&mut self, _: &mut Endpoint, _: &mut Bridge, event: Event) -> Option<Event>;
    fn handle_timeout(&mut self, endpoint: &mut Endpoint);
    fn next_deadline(&self) -> Option<Time>;
}

impl Merging for Gateway {
    fn set_config(&mut self, endpoint: &mut Endpoint, config: GatewayConfig) {
        Gateway::set_config(self, endpoint, config);
    }

    fn handle_event(
        &mut self,
        endpoint: &mut Endpoint,
        bridge: &mut Bridge,
        event: Event,
    ) -> Option<Event> {
        Gateway::handle_event(self, endpoint, bridge, event)
    }

    fn handle_timeout(&mut self, endpoint: &mut Endpoint) {
        Gateway::handle_timeout(self, endpoint, endpoint.now());
    }

    fn next_deadline(&self) -> Option<Time> {
        Gateway::next_deadline(self)
    }
}

/// Where a bridged server is.
pub(super) struct Place<'a> {
    pub(super) name: &'a str,
    pub(super) path: &'a str,
}

/// A gateway that has been asked for.
#[derive(Debug)]
pub(super) struct Plan {
    config: GatewayConfig,
    start: fn(GatewayConfig, &mut Endpoint) -> Box<dyn Merging>,
}

impl Plan {
    pub(super) fn new(config: GatewayConfig) -> Self {
        Self { config, start: |config, endpoint| Box::new(Gateway::new(config, endpoint)) }
    }

    /// Starts the gateway, or changes it.
    pub(super) fn apply(self, gateway: &mut Option<Box<dyn Merging>>, endpoint: &mut Endpoint) {
        match gateway {
            Some(gateway) => gateway.set_config(endpoint, self.config),
            None => *gateway = Some((self.start)(self.config, endpoint)),
        }
    }

    /// Names the mounts that have no name, so that the log and `/status` agree with the gateway.
    pub(super) fn name_the_rest(&self, names: &mut Vec<String>, paths: &[String]) {
        for path in paths.iter().skip(names.len()) {
            let listed = self.config.servers.iter().find(|it| it.path == *path);
            let last_part = path.rsplit('/').next().unwrap_or_default();
            names.push(listed.map_or(last_part, |it| &it.name).into());
        }
    }

    /// Like [`fit`](Self::fit), for a config that came with these servers. So a path that none of
    /// them has is a mistake, and not that of a server which has been removed since.
    pub(super) fn fit_anew(&self, places: &[Place], app: Option<&str>) -> io::Result<Self> {
        let plan = self.fit(places, app)?;
        for server in plan.config.servers.iter().filter(|it| !it.is_local) {
            if let Some(path) = paths_of(server).find(|&it| places.iter().all(|to| to.path != it)) {
                let name = &server.name;
                return Err(invalid(format!(
                    "no server has the path {path:?}, given for {name:?}"
                )));
            }
        }
        Ok(plan)
    }

    /// Adds the servers that the config leaves out, and the app. So the rights cover them all.
    pub(super) fn fit(&self, places: &[Place], app: Option<&str>) -> io::Result<Self> {
        let mut config = self.config.clone();
        let servers = &mut config.servers;
        if let Some(name) = app {
            match servers.iter_mut().find(|it| it.name == name) {
                Some(listed) => listed.is_local = true,
                None => {
                    let mut local = GatewayServer::new(name, format!("/servers/{name}"));
                    local.is_local = true;
                    servers.push(local);
                }
            }
        }
        for &Place { name, path } in places {
            if !servers.iter().filter(|it| !it.is_local).flat_map(paths_of).any(|it| it == path) {
                servers.push(GatewayServer::new(name, path));
            }
        }
        check(servers, app).map_err(invalid)?;
        Ok(Self { config, start: self.start })
    }
}

fn check(servers: &[GatewayServer], app: Option<&str>) -> Result<(), String> {
    let mut paths = Vec::new();
    for (at, server @ GatewayServer { name, .. }) in servers.iter().enumerate() {
        for path in paths_of(server) {
            if path.is_empty() {
                return Err(ROOT_TAKEN.into());
            }
            if paths.contains(&path) {
                return Err(format!("two servers have the path {path:?}"));
            }
            paths.push(path);
        }
        if name.is_empty() {
            return Err(format!("the server at {:?} has no name", server.path));
        }
        if servers[..at].iter().any(|other| other.name == *name) {
            return Err(format!("two servers have the name {name:?}"));
        }
        if server.is_local && app != Some(name) {
            return Err(format!("{name:?} is local, but `with_app` has given no app that name"));
        }
    }
    Ok(())
}

fn paths_of(server: &GatewayServer) -> impl Iterator<Item = &str> {
    let personal = server.personal_paths.iter().map(|(_, path)| path.as_str());
    std::iter::once(server.path.as_str()).chain(personal)
}

pub(super) fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}
