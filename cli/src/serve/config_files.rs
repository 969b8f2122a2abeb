//! From the files of `--config` to the servers and their gateway, at the start and at each reload.

use std::path::{Path, PathBuf};

use mcploop_mio::{GatewayConfig, GatewayServer, Outgoing};

use super::own_address::OwnAddress;
use super::servers::{self, EveryChild, Link, Server};
use super::{command, personal, rights};
use crate::config_file::{self, Config, Launch, Principal};

/// What the files say besides the servers to run.
pub struct Merged {
    pub gateway: GatewayConfig,
    pub principals: Option<Vec<Principal>>,
    /// Our variables that hold principals' credentials.
    pub withheld: Vec<String>,
}

/// What decides whether a remote server can be served.
pub struct Network {
    pub outgoing: Outgoing,
    pub own_address: OwnAddress,
    pub allows_http: bool,
}

/// The files, and what they gave the last time that they could be used.
pub struct ConfigFiles {
    paths: Vec<PathBuf>,
    flags: EveryChild,
    pub network: Network,
    /// With only what the flags say.
    gateway: GatewayConfig,
    served: Vec<String>,
    had_principals: bool,
    /// The faults of the files beside them. `None` before the first reading.
    unread: Option<Vec<String>>,
}

impl ConfigFiles {
    pub fn new(
        paths: Vec<PathBuf>,
        flags: EveryChild,
        network: Network,
        gateway: GatewayConfig,
    ) -> Self {
        Self {
            paths,
            flags,
            network,
            gateway,
            served: Vec::new(),
            had_principals: false,
            unread: None,
        }
    }

    /// The names of the servers, without the personal ones.
    pub fn served(&self) -> &[String] {
        &self.served
    }

    /// The servers that can be started: the gateway's, in its order, and then the personal ones.
    /// What is wrong with the others is logged.
    pub fn read(&mut self) -> Result<(Vec<Server>, Merged), String> {
        let here = self.flags.cwd.as_deref().unwrap_or(Path::new("."));
        let here = dunce::canonicalize(here).unwrap_or_else(|_| here.into());
        let mut config = config_file::load(&self.paths, &here)?;
        let is_anything_on = !config.servers.is_empty() || !config.warnings.is_empty();
        // A credential stays in our environment when its principal leaves the file.
        let mut flags = self.flags.clone();
        for name in std::mem::take(&mut config.personal_variables) {
            if command::is_inherited(&name) && !flags.withheld.contains(&name) {
                flags.withheld.push(name);
            }
        }
        let (servers, gateway) = self.assemble(&mut config, &flags)?;
        self.refuse_new_faults(&config)?;
        if self.had_principals && config.principals.is_none() {
            config
                .warnings
                .push("\"principals\" is gone, so every caller may use every server".into());
        }
        for warning in config.warnings.iter().chain(&rights::doubtful_patterns(&gateway)) {
            log::warn!("{warning}");
        }
        if servers.is_empty() {
            let files: Vec<_> = self.paths.iter().map(|path| path.display().to_string()).collect();
            let subject = if files.len() == 1 { "it has" } else { "they have" };
            let why = if is_anything_on { "" } else { ": none is listed, or all are disabled" };
            return Err(format!("{}: {subject} no server that can run{why}", files.join(", ")));
        }
        self.served = gateway.servers.iter().map(|server| server.name.clone()).collect();
        self.had_principals = config.principals.is_some();
        self.unread = Some(config.unread);
        self.flags = flags;
        let (principals, withheld) = (config.principals, self.flags.withheld.clone());
        Ok((servers, Merged { gateway, principals, withheld }))
    }

    fn assemble(
        &self,
        config: &mut Config,
        flags: &EveryChild,
    ) -> Result<(Vec<Server>, GatewayConfig), String> {
        let (mut servers, mut personal, mut gateway) =
            (Vec::new(), Vec::new(), self.gateway.clone());
        for entry in std::mem::take(&mut config.servers) {
            if self.leads_back(&entry.launch) {
                let why = "its URL is this very mcploop, which would call itself without end";
                config.skip(&entry.name, why);
                continue;
            }
            let mut server = match servers::listed(&entry, flags).and_then(|it| self.checked(it)) {
                Ok(server) => server,
                Err(why) => {
                    config.skip_broken(&entry.name, why);
                    continue;
                }
            };
            let mut merged = GatewayServer::new(&server.name, &server.mount);
            for principal in config.principals.iter().flatten() {
                if let Some(own) = personal::server(&entry, principal, flags, &mut config.warnings)?
                {
                    merged
                        .personal_paths
                        .push((principal.rights.principal.clone(), own.mount.clone()));
                    personal.push(own);
                }
            }
            server.settings.waits_for_client =
                personal::is_replaced_for_all(&merged, config.principals.as_deref().unwrap_or(&[]));
            merged.prefix = entry.prefix;
            (merged.include_tools, merged.exclude_tools) =
                (entry.tools.include, entry.tools.exclude);
            gateway.servers.push(merged);
            servers.push(server);
        }
        servers.extend(personal);
        personal::check_names(&servers)?;
        for Server { name, link, .. } in &servers {
            if let Link::Remote(remote, _) = link {
                let doubts = remote.doubts(self.network.allows_http);
                config.warnings.extend(doubts.iter().map(|why| format!("server {name:?}: {why}")));
            }
        }
        let rights = |principal: &Principal| principal.rights.clone();
        gateway.principals = config.principals.as_ref().map(|all| all.iter().map(rights).collect());
        Ok((servers, gateway))
    }

    fn leads_back(&self, launch: &Launch) -> bool {
        let own = &self.network.own_address;
        match launch {
            Launch::Program(program) => own.is_reached_by(&program.command, &program.args),
            Launch::Remote(remote) => own.is_that_of(remote),
        }
    }

    fn checked(&self, server: Server) -> Result<Server, String> {
        match &server.link {
            Link::Child(child) => child.check()?,
            Link::Remote(_, it) => {
                self.network.outgoing.check(it).map_err(|why| why.to_string())?
            }
        }
        Ok(server)
    }

    /// A start goes on without what is broken. Later, a typo must not take a server away, nor
    /// start one that a settings file had turned off.
    fn refuse_new_faults(&self, config: &Config) -> Result<(), String> {
        let Some(known) = &self.unread else { return Ok(()) };
        if let Some(why) = config.unread.iter().find(|why| !known.contains(why)) {
            return Err(why.clone());
        }
        match config.broken.iter().find(|(name, _)| self.served.contains(name)) {
            Some((name, why)) => Err(format!("server {name:?}: {why}")),
            None => Ok(()),
        }
    }
}
