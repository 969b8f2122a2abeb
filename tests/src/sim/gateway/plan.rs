//! A gateway's part of a script.

use std::time::Duration;

use mcploop_core::Rights;

use crate::sim::script::Program;
use crate::sim::settings::Settings;

/// The names that a server may have. One must be cleaned, and one could be split in the wrong place.
pub const SERVERS: [&str; 4] = ["north", "south", "east.side", "north__x"];
/// How many principals have a token.
pub const PRINCIPALS: usize = 3;
/// A client's `mount` for the merged route. Those below it are `place`s.
pub const MERGED: u8 = (SERVERS.len() * (1 + PRINCIPALS)) as u8;

/// The number of a server, or of one principal's own copy of it. Unlike a mount, it never changes.
pub const fn place(server: usize, owner: Option<u8>) -> usize {
    match owner {
        Some(owner) => server + SERVERS.len() * (1 + owner as usize),
        None => server,
    }
}

/// The server and the owner of a [`place`].
pub(in crate::sim) fn at(place: usize) -> (usize, Option<u8>) {
    (place % SERVERS.len(), (place / SERVERS.len()).checked_sub(1).map(|owner| owner as u8))
}

pub(in crate::sim) fn name_of(place: usize) -> String {
    match at(place) {
        (server, Some(owner)) => format!("{}@{owner}", SERVERS[server]),
        (server, None) => SERVERS[server].into(),
    }
}

pub(in crate::sim) fn path_of(place: usize) -> String {
    if place == usize::from(MERGED) {
        String::new()
    } else {
        format!("/servers/{}", name_of(place))
    }
}

/// A gateway above the bridge.
#[derive(Clone, Debug)]
pub struct Merging {
    /// The first is in force at the start, and each [`Step::Adopt`](crate::sim::script::Step) names one.
    pub plans: Vec<Plan>,
    /// Set only to show that the checkers notice it.
    pub flaw: Option<Flaw>,
}

/// What a config file says.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// One for each of `SERVERS`.
    pub entries: [Option<Entry>; SERVERS.len()],
    /// Who may use what.
    pub principals: Option<Vec<Rights>>,
    /// How long a list waits.
    pub list_timeout: Duration,
    /// The longest merged name.
    pub max_name_length: usize,
}

/// What it says of one server.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// What it runs.
    pub program: Program,
    /// Counts its commands. One of its tools only reads in the even ones.
    pub edition: usize,
    /// How it is shared and timed.
    pub settings: Settings,
    /// What comes before its names, if not its own.
    pub prefix: Option<&'static str>,
    /// Its only tools.
    pub include_tools: Option<Vec<&'static str>>,
    /// Tools that nobody may use.
    pub exclude_tools: Vec<&'static str>,
    /// Which principals have a copy of their own.
    pub is_personal: [bool; PRINCIPALS],
}

impl Entry {
    /// A server that starts on demand, with all of its tools.
    pub fn new(program: Program) -> Self {
        let settings = Settings { on_demand: true, ..Settings::default() };
        Self {
            program,
            edition: 0,
            settings,
            prefix: None,
            include_tools: None,
            exclude_tools: Vec::new(),
            is_personal: [false; PRINCIPALS],
        }
    }
}

/// What a client's next requests are about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Aim {
    /// One of `SERVERS`. On a single route it is that route's.
    pub server: u8,
    /// One of its tools or prompts.
    pub item: u8,
    /// How the client names it.
    pub spelling: Spelling,
    /// If the client may not use that tool, it takes the next that it may.
    pub is_modest: bool,
}

/// How a client names a tool, prompt or resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Spelling {
    /// As any client last saw it in a list, or else as the manual says.
    #[default]
    Listed,
    /// As on the other kind of route: bare on the merged one, and merged on a single one.
    Foreign,
    /// As listed, while `Mcp-Name` names a harmless tool.
    Disguised,
}

/// A way in which the host betrays its plans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// It gives the gateway no `principals`.
    NoRights,
    /// It leaves out `deny`.
    NoDeny,
    /// It leaves out `readOnly`.
    NoReadOnly,
    /// It leaves out the entries' lists of tools.
    NoToolLists,
    /// It keeps the rights of the first plan.
    StaleRights,
    /// It gives each personal server to the next principal.
    WrongOwner,
    /// It gives each server the name of the next.
    WrongPrefix,
    /// It excludes a tool that the plan does not.
    LostTool,
    /// It makes `list_timeout` a hundred times as long.
    LongWait,
    /// It closes every session when a child crashes.
    SharedFate,
    /// It tells the bridge of no `stateful` server.
    NoState,
    /// It does not tell the gateway of a new plan, unless a server has changed.
    QuietReload,
}
