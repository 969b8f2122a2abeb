//! Several servers behind one gateway, and clients of every era.

use std::rc::Rc;

use mcploop_core::{GatewayConfig, GatewayServer, Rights, ServerSettings, Sessions};
use mcploop_tests::fake_child::Era;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::caller::{Caller, Kind};
use crate::rig::{Process, Program, Quirk, Rig, Setup};
use crate::scripted::{LIVELY, script, scripted, tools};

pub const MERGED: &str = "";
pub const GIT: &str = "/servers/git";
/// Each route to `git`, and what comes before its names there.
pub const ROUTES: [(&str, &str); 2] = [(MERGED, "git__"), (GIT, "")];
const ERAS: [Era; 3] = [Era::Handshake, Era::Stateless, Era::Dual];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Client {
    /// 2024-11-05, over HTTP+SSE.
    Sse,
    /// 2025-03-26, with every message in a batch.
    Batch,
    /// 2025-11-25.
    Session,
    /// 2026-07-28.
    Stateless,
    /// 2025-11-25, under `Sessions::Never`.
    Sessionless,
}

/// A client, and the era of the first server. The servers after it take the other eras in turn.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub client: Client,
    pub era: Era,
}

pub const PLAIN: Case = Case { client: Client::Session, era: Era::Handshake };

pub fn cases() -> impl Iterator<Item = Case> {
    use Client::*;
    cases_of([Sse, Batch, Session, Stateless, Sessionless])
}

/// Those whose client can be asked and told things.
pub fn hearing() -> impl Iterator<Item = Case> {
    cases_of([Client::Sse, Client::Batch, Client::Session, Client::Stateless])
}

pub fn sessions() -> impl Iterator<Item = Case> {
    cases_of([Client::Sse, Client::Batch, Client::Session])
}

pub fn cases_of<const N: usize>(clients: [Client; N]) -> impl Iterator<Item = Case> {
    let cases = clients.into_iter().flat_map(|client| ERAS.map(|era| Case { client, era }));
    // Only a test that fails shows this.
    cases.inspect(|case| println!("{case:?}"))
}

/// Each case on each of the [`ROUTES`].
pub fn routed(
    cases: impl Iterator<Item = Case>,
) -> impl Iterator<Item = (Case, &'static str, &'static str)> {
    let all = cases.flat_map(|case| ROUTES.map(|(route, prefix)| (case, route, prefix)));
    all.inspect(|(_, route, _)| println!("at {route}/mcp"))
}

/// One server. A name with `@` is a principal's own copy of the server before the `@`.
#[derive(Clone)]
pub struct Member {
    pub entry: GatewayServer,
    pub settings: ServerSettings,
    pub script: Value,
    era: Option<Era>,
    quirks: Vec<(&'static str, Quirk)>,
    start_ms: u64,
}

pub fn server(name: &str) -> Member {
    let mut settings = ServerSettings::default();
    settings.waits_for_client = name.contains('@');
    let entry = GatewayServer::new(name, format!("/servers/{name}"));
    Member { entry, settings, script: script(name), era: None, quirks: vec![], start_ms: 0 }
}

pub fn lively(name: &str) -> Member {
    server(name).tools(LIVELY)
}

/// `git` and `files`.
pub fn pair() -> [Member; 2] {
    ["git", "files"].map(server)
}

pub fn lively_pair() -> [Member; 2] {
    ["git", "files"].map(lively)
}

impl Member {
    pub fn edit(mut self, edit: impl FnOnce(&mut Self)) -> Self {
        edit(&mut self);
        self
    }

    pub fn with(self, key: &str, value: impl Into<Value>) -> Self {
        self.edit(|it| it.script[key] = value.into())
    }

    pub fn tools(self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.with("tools", tools(names))
    }

    pub fn prefix(self, prefix: &str) -> Self {
        self.edit(|it| it.entry.prefix = Some(prefix.into()))
    }

    pub fn stateful(self) -> Self {
        self.edit(|it| it.settings.stateful = true)
    }

    pub fn era(self, era: Era) -> Self {
        Self { era: Some(era), ..self }
    }

    pub fn quirk(self, method: &'static str, quirk: Quirk) -> Self {
        self.edit(|it| it.quirks.push((method, quirk)))
    }

    pub fn starts_in(self, start_ms: u64) -> Self {
        Self { start_ms, ..self }
    }

    fn enlist(self, setup: &mut Setup, mount: usize, era: Era) {
        let Self { entry, script, quirks, start_ms, .. } = self;
        let (era, script) = (self.era.unwrap_or(era), Rc::new(script));
        setup.programs.insert(mount, Program { era, quirks, start_ms, script });
        let servers = &mut setup.gateway.as_mut().unwrap().servers;
        let Some((name, principal)) = entry.name.split_once('@') else {
            return servers.push(entry);
        };
        let original = servers.iter_mut().find(|it| it.name == name).unwrap();
        original.personal_paths.push((principal.into(), entry.path));
    }
}

impl Case {
    pub fn rig(self, members: impl IntoIterator<Item = Member>) -> Rig {
        self.rig_with(members, |_| {})
    }

    pub fn ruled(self, members: impl IntoIterator<Item = Member>, rules: &[&str]) -> Rig {
        self.rig_with(members, |setup| setup.gateway.as_mut().unwrap().principals = rights(rules))
    }

    pub fn rig_with(
        self,
        members: impl IntoIterator<Item = Member>,
        configure: impl FnOnce(&mut Setup),
    ) -> Rig {
        Rig::with(self.era, |setup| {
            (setup.has_users, setup.habit) = (true, scripted);
            (setup.config.mounts, setup.gateway) = (vec![], Some(GatewayConfig::default()));
            if self.client == Client::Sessionless {
                setup.config.sessions = Sessions::Never;
            }
            let eras = ERAS.into_iter().cycle().skip_while(|&era| era != self.era);
            for (mount, (member, era)) in members.into_iter().zip(eras).enumerate() {
                setup.config.mounts.push(member.entry.path.clone());
                setup.bridge.names.push(member.entry.name.clone());
                setup.bridge.servers.push(member.settings.clone());
                member.enlist(setup, mount, era);
            }
            configure(setup);
        })
    }

    /// As `alice`, on the merged route.
    pub fn join(self, rig: &mut Rig) -> Caller {
        self.join_at(rig, MERGED, "alice")
    }

    pub fn join_at(self, rig: &mut Rig, route: &'static str, user: &'static str) -> Caller {
        self.join_with(rig, route, user, json!({}))
    }

    #[track_caller]
    pub fn join_with(
        self,
        rig: &mut Rig,
        route: &'static str,
        user: &'static str,
        capabilities: Value,
    ) -> Caller {
        let (caller, greeting) = self.open(rig, route, user, capabilities);
        assert!(greeting["error"].is_null(), "{greeting}");
        caller
    }

    /// The response to `initialize`, or to `server/discover`.
    pub fn greeting(self, rig: &mut Rig, route: &'static str, user: &'static str) -> Value {
        match self.open(rig, route, user, json!({})) {
            (caller, Value::Null) => caller.ask(rig, rpc::request(0, "server/discover", json!({}))),
            (_, greeting) => greeting,
        }
    }

    pub fn version(self) -> &'static str {
        match self.client {
            Client::Sse => rpc::V2024_11,
            Client::Batch => rpc::V2025_03,
            Client::Session | Client::Sessionless => rpc::V2025_11,
            Client::Stateless => rpc::V2026_07,
        }
    }

    fn open(
        self,
        rig: &mut Rig,
        route: &'static str,
        user: &'static str,
        capabilities: Value,
    ) -> (Caller, Value) {
        let kind = match self.client {
            Client::Sse => Kind::Sse,
            Client::Stateless => Kind::Stateless,
            _ => Kind::Session,
        };
        let mut opened = Caller::open(rig, route, kind, self.version(), user, capabilities);
        opened.0.is_batching = self.client == Client::Batch;
        opened
    }
}

/// A rule is a principal and then its words: `readOnly`, `-PATTERN` to deny, or a pattern to allow.
pub fn rights(rules: &[&str]) -> Option<Vec<Rights>> {
    let parse = |rule: &&str| {
        let mut words = rule.split(' ');
        let mut rights = Rights::new(words.next().unwrap());
        for word in words {
            match word.strip_prefix('-') {
                Some(pattern) => rights.deny.push(pattern.into()),
                None if word == "readOnly" => rights.read_only = true,
                None => rights.allow.push(word.into()),
            }
        }
        rights
    };
    Some(rules.iter().map(parse).collect())
}

/// What an operator does, and what the servers see.
impl Rig {
    pub fn reconfigure(&mut self, edit: impl FnOnce(&mut GatewayConfig)) {
        edit(self.setup.gateway.as_mut().unwrap());
        self.change(|_, _| {});
    }

    pub fn rule(&mut self, rules: &[&str]) {
        self.reconfigure(|config| config.principals = rights(rules));
    }

    /// `mount` is the one that it will get.
    pub fn add(&mut self, mount: usize, member: Member) {
        let (entry, settings) = (member.entry.clone(), member.settings.clone());
        member.enlist(&mut self.setup, mount, self.era);
        let (name, path) = (&entry.name, &entry.path);
        assert_eq!(
            self.change(|it, endpoint| it.add_server(endpoint, name, path, settings)),
            mount
        );
    }

    pub fn remove(&mut self, mount: usize) {
        let path = &self.setup.config.mounts[mount];
        self.setup.gateway.as_mut().unwrap().servers.retain(|it| it.path != *path);
        self.change(|bridge, endpoint| bridge.remove_server(endpoint, mount));
    }

    pub fn program(&mut self, mount: usize) -> &mut Program {
        self.setup.programs.get_mut(&mount).unwrap()
    }

    /// Changes what a server offers, also in the children that run. They do not announce it.
    pub fn rescript(&mut self, mount: usize, key: &str, value: Value) {
        Rc::make_mut(&mut self.program(mount).script)[key] = value;
        let script = self.program(mount).script.clone();
        for process in self.processes.iter_mut().filter(|it| it.mount == mount) {
            process.script = script.clone();
        }
    }

    /// Has each child of a server say that its tools and the resource at `uri` have changed.
    pub fn touch(&mut self, mount: usize, uri: &str) {
        let alive = self.children(mount).filter(|it| it.is_alive);
        let notices: Vec<_> = alive.map(|it| (it.number, it.fake.touch(uri))).collect();
        for (child, notices) in notices {
            notices.into_iter().for_each(|notice| self.say(child, notice));
        }
    }

    pub fn children(&self, mount: usize) -> impl Iterator<Item = &Process> {
        self.processes.iter().filter(move |it| it.mount == mount)
    }

    /// The messages with this method that any child of a server has read.
    pub fn read_by(&self, mount: usize, method: &str) -> Vec<Value> {
        self.children(mount).flat_map(|it| self.received(it.number, method)).collect()
    }

    pub fn has_read(&self, mount: usize, text: &str) -> bool {
        self.children(mount).flat_map(|it| &it.lines).any(|line| line.contains(text))
    }

    /// The child that has read the call of `hang` with this text, and that call.
    #[track_caller]
    pub fn hanging(&self, text: &str) -> (usize, Value) {
        let calls =
            |child| self.received(child, "tools/call").into_iter().map(move |it| (child, it));
        let mut all = (0..self.processes.len()).flat_map(calls);
        all.find(|(_, call)| call["params"]["arguments"]["text"] == text).expect("the call")
    }

    pub fn ms(&self) -> u64 {
        self.now.as_micros() / 1000
    }
}
