//! The gateway's settings, worked out for each server and each principal.

use super::listing::{Catalog, Item};
use super::names::Namer;
use super::rights::denies;
use super::{GatewayConfig, GatewayServer, Rights, tags};
use crate::endpoint::{Bearer, Exposure, Reach, Role, Standing};
use crate::mcp::Method;
use crate::util::{Map, Set, prelude::*};

/// The entries of the rights that apply to a caller. It is good until the next reload.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rule {
    /// That for its name, or else that for the unlisted, if it has no role.
    own: Option<usize>,
    roles: Vec<usize>,
}

impl Rule {
    fn entries(&self) -> impl Iterator<Item = usize> {
        self.own.iter().chain(&self.roles).copied()
    }
}

/// What one entry says of one server.
#[derive(Clone, Copy, Debug)]
struct Share {
    standing: Standing,
    may_deny: bool,
    is_read_only: bool,
}

/// What one rule leaves of one server.
#[derive(Clone, Copy, Debug)]
pub(super) struct Access {
    pub(super) reach: Reach,
    pub(super) hides_tools: bool,
    pub(super) hides_prompts: bool,
    /// No entry gives all of the server without `read_only`.
    is_read_only: bool,
}

impl Access {
    pub(super) const NONE: Self =
        Self { reach: Reach::Nothing, hides_tools: true, hides_prompts: true, is_read_only: true };

    /// Whether a method or a notification that MCP does not define may reach the server.
    pub(super) fn allows_unknown(self, method: &str) -> bool {
        // A lenient server might take it for the method that it resembles.
        let is_look_alike = Method::named(&method.trim().to_ascii_lowercase()).is_some();
        self.reach == Reach::All && !self.is_read_only && !is_look_alike
    }

    pub(super) fn hides(self, catalog: Catalog) -> bool {
        match catalog {
            Catalog::TOOLS => self.hides_tools,
            Catalog::PROMPTS => self.hides_prompts,
            // A principal has only its own.
            Catalog::Tasks => self.reach == Reach::Nothing,
            _ => self.reach != Reach::All,
        }
    }
}

#[derive(Debug)]
pub(super) struct Server {
    pub(super) entry: GatewayServer,
    /// The mount of its path. A principal may have another in its place.
    pub(super) mount: usize,
    pub(super) namer: Namer,
    pub(super) tag: String,
    personal: Map<String, usize>,
    by_entry: Vec<Share>,
}

impl Server {
    pub(super) fn access(&self, rule: &Rule) -> Access {
        let (mut standing, mut may_deny, mut is_read_only) = (Standing::Nothing, false, true);
        for share in rule.entries().map(|entry| self.by_entry[entry]) {
            standing = standing.max(share.standing);
            may_deny |= share.may_deny;
            is_read_only &= share.is_read_only || share.standing != Standing::All;
        }
        let hides_prompts = standing != Standing::All || may_deny;
        let hides_tools = hides_prompts || is_read_only || self.entry.hides_tools();
        Access { reach: standing.reach(), hides_tools, hides_prompts, is_read_only }
    }

    /// Each name that an item may have on the merged mount.
    fn names_for(&self, item: &Item) -> [String; 2] {
        [self.namer.plain(&item.own), self.namer.hashed(&item.own)]
    }

    pub(super) fn mount_for(&self, principal: Option<&str>) -> usize {
        principal.and_then(|name| self.personal.get(name)).map_or(self.mount, |&mount| mount)
    }
}

#[derive(Debug, Default)]
pub(super) struct Servers {
    list: Vec<Server>,
    /// The last is for those who are not listed.
    entries: Vec<Rights>,
    by_principal: Map<String, usize>,
    roles: Vec<(Role, usize)>,
    by_mount: Map<usize, usize>,
    by_tag: Map<String, usize>,
}

impl Servers {
    /// `mount_at` finds the mount of a path. A server that has none is left out.
    pub(super) fn new(config: &GatewayConfig, mount_at: &dyn Fn(&str) -> Option<usize>) -> Self {
        let (mut servers, mut unlisted) = (Self::default(), Rights::new("*"));
        if config.principals.is_none() {
            unlisted.allow.push("*".into());
        }
        for rights in config.principals.iter().flatten() {
            if rights.principal == "*" {
                unlisted = rights.clone();
                continue;
            }
            let entry = servers.entries.len();
            servers.by_principal.insert(rights.principal.clone(), entry);
            servers.roles.extend(Role::named(&rights.principal).map(|role| (role, entry)));
            servers.entries.push(rights.clone());
        }
        servers.entries.push(unlisted);
        for entry in &config.servers {
            if let Some(mount) = mount_at(&entry.path) {
                servers.add(entry, mount, config.max_name_length, mount_at);
            }
        }
        servers
    }

    fn add(
        &mut self,
        entry: &GatewayServer,
        mount: usize,
        longest_name: usize,
        mount_at: &dyn Fn(&str) -> Option<usize>,
    ) {
        let (at, tag) = (self.list.len(), tags::of_server(&entry.name));
        if self.by_tag.contains_key(&tag) || self.by_mount.contains_key(&mount) {
            return;
        }
        let mut personal = Map::default();
        for (principal, path) in &entry.personal_paths {
            if let Some(own) =
                mount_at(path).filter(|own| *own != mount && !self.by_mount.contains_key(own))
            {
                personal.insert(principal.clone(), own);
                self.by_mount.insert(own, at);
            }
        }
        self.by_mount.insert(mount, at);
        self.by_tag.insert(tag.clone(), at);
        let namer = Namer::new(&entry.name, entry.prefix.as_deref(), longest_name);
        let by_entry = self.entries.iter().map(|rights| share(entry, &namer, rights)).collect();
        self.list.push(Server { entry: entry.clone(), mount, namer, tag, personal, by_entry });
    }

    pub(super) fn iter(&self) -> core::slice::Iter<'_, Server> {
        self.list.iter()
    }

    /// The server of its own mount, or of a personal one.
    pub(super) fn at_mount(&self, mount: usize) -> Option<&Server> {
        self.list.get(*self.by_mount.get(&mount)?)
    }

    pub(super) fn with_tag(&self, tag: &str) -> Option<&Server> {
        self.list.get(*self.by_tag.get(tag)?)
    }

    pub(super) fn rule_of(&self, who: Bearer) -> Rule {
        let held = self.roles.iter().filter(|(role, _)| who.has(role));
        let roles: Vec<_> = held.map(|&(_, entry)| entry).collect();
        let mut own = who.name.and_then(|name| self.by_principal.get(name)).copied();
        if own.is_none() && roles.is_empty() {
            own = Some(self.entries.len() - 1);
        }
        Rule { own, roles }
    }

    pub(super) fn rights(&self, rule: &Rule) -> impl Iterator<Item = &Rights> {
        rule.entries().map(|entry| &self.entries[entry])
    }

    /// The one rule for lists and calls.
    pub(super) fn shows(
        &self,
        server: &Server,
        rule: &Rule,
        catalog: Catalog,
        item: &Item,
    ) -> bool {
        let (entry, is_tool) = (&server.entry, catalog == Catalog::TOOLS);
        if !server.access(rule).hides(catalog) {
            return true;
        }
        if catalog != Catalog::PROMPTS && !(is_tool && entry.lets_through(&item.own)) {
            return false;
        }
        let may_write = is_tool && !item.is_read_only;
        let allows =
            |it: &Rights| !(may_write && it.read_only) && it.allows(&entry.name, &item.own);
        let shown = server.names_for(item);
        self.rights(rule).any(allows)
            && !self.rights(rule).any(|it| it.denies(&entry.name, &item.own, &shown))
    }

    /// The excluded names of a server, and the `deny` patterns that spell it out, which hide none
    /// of `tools`.
    pub(super) fn idle_denials<'a>(&'a self, server: &'a Server, tools: &[Item]) -> Set<&'a str> {
        let (name, mut idle) = (&server.entry.name, Set::default());
        for excluded in &server.entry.exclude_tools {
            if tools.iter().all(|tool| tool.own != *excluded) {
                idle.insert(excluded.as_str());
            }
        }
        let start = [name, "__"].concat();
        for pattern in self.entries.iter().flat_map(|rights| &rights.deny) {
            let is_hidden = |tool: &Item| denies(pattern, name, &tool.own, &server.names_for(tool));
            if pattern.starts_with(&start) && !tools.iter().any(is_hidden) {
                idle.insert(pattern.as_str());
            }
        }
        idle
    }

    /// Who may see each mount of a server.
    pub(super) fn exposures(&self, server: &Server) -> Vec<(usize, Exposure)> {
        let standing = |entry: usize| server.by_entry[entry].standing;
        let new = || Exposure {
            roles: self
                .roles
                .iter()
                .map(|(role, entry)| (role.clone(), standing(*entry)))
                .collect(),
            unlisted: standing(self.entries.len() - 1),
            tag: server.tag.clone(),
            ..Exposure::default()
        };
        let (mut common, mut all) = (new(), Vec::new());
        for (principal, &entry) in self.by_principal.iter() {
            common.listed.insert(principal.clone(), standing(entry));
        }
        for (principal, &mount) in server.personal.iter() {
            let (base, owner) = (Some(server.mount as u32), Some(principal.clone()));
            let mut own = Exposure { base, owner, ..new() };
            if let Some(&entry) = self.by_principal.get(principal) {
                own.listed.insert(principal.clone(), standing(entry));
            }
            all.push((mount, own));
            common.personal.insert(principal.clone(), mount as u32);
        }
        all.push((server.mount, common));
        all
    }
}

fn share(entry: &GatewayServer, namer: &Namer, rights: &Rights) -> Share {
    let may_deny = |pattern: &String| {
        Rights::is_about(pattern, &entry.name) || namer.may_have_made(pattern, true)
    };
    Share {
        standing: rights.standing(&entry.name),
        may_deny: rights.deny.iter().any(may_deny),
        is_read_only: rights.read_only,
    }
}
