//! The promises, one in each file.
//!
//! A checker sees what a client or the application could see, and nothing of the server's insides.
//! None relies on another.

mod budget;
mod calls;
mod changes;
mod children;
mod delay;
mod failures;
mod gateway;
mod handlers;
mod hangs;
mod isolation;
mod linear;
mod lists;
mod loss;
mod memory;
mod order;
mod refusals;
mod reloads;
mod remote;
mod restarts;
mod resume;
mod sessions;
mod setup;
mod shedding;
pub(super) mod splitting;
mod starts;
mod stops;
mod timeouts;

use std::fmt;

use super::fact::Fact;
use super::history::History;
use super::script::Script;

/// A broken promise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// Which checker noticed.
    pub checker: &'static str,
    /// What it saw.
    pub problem: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.checker, self.problem)
    }
}

type Verdict = Result<(), String>;

pub(super) trait Checker {
    fn name(&self) -> &'static str;

    fn observe(&mut self, fact: &Fact<'_>, history: &History) -> Verdict;
}

pub(super) fn all(script: &Script) -> Vec<Box<dyn Checker>> {
    let mut all: Vec<Box<dyn Checker>> = vec![
        Box::<calls::Calls>::default(),
        Box::<sessions::Sessions>::default(),
        Box::<isolation::Isolation>::default(),
        Box::new(resume::Resume),
        Box::<order::Order>::default(),
        Box::<changes::Changes>::default(),
        Box::<children::Children>::default(),
        Box::<handlers::Handlers>::default(),
        Box::<delay::Delay>::default(),
        Box::<budget::Budget>::default(),
        Box::new(refusals::Refusals),
        Box::<loss::Loss>::default(),
        Box::<shedding::Shedding>::default(),
        Box::<linear::Linear>::default(),
    ];
    if script.is_operated && script.bridged.is_some() {
        all.splice(0..0, remote::all());
    }
    // The operator's checkers know one server for each session.
    if script.merging.is_some() {
        all.splice(0..0, gateway::all());
        return all;
    }
    if script.is_operated {
        all.push(Box::<restarts::Restarts>::default());
    }
    if script.is_operated && script.bridged.is_some() {
        all.extend([
            Box::new(memory::Memory) as Box<dyn Checker>,
            Box::<setup::Setups>::default(),
            Box::<lists::Lists>::default(),
            Box::<starts::Starts>::default(),
            Box::<stops::Stops>::default(),
            Box::new(failures::Failures),
            Box::<timeouts::Timeouts>::default(),
            Box::<hangs::Hangs>::default(),
            Box::new(reloads::Reloads::default()),
        ]);
    }
    all
}

/// The names in a result of `tools/list`.
fn tools_in(result: &serde_json::Value) -> Option<Vec<&str>> {
    result["tools"].as_array()?.iter().map(|tool| tool["name"].as_str()).collect()
}

macro_rules! ensure {
    ($holds:expr, $($problem:tt)*) => {{
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($problem)*));
        }
    }};
}
use ensure;
