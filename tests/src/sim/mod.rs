//! A deterministic simulation of a server, its clients and its application or children, on a virtual clock.
//!
//! A [`Source`] of choices becomes a [`Script`]. Running it injects the script's faults, heals
//! them, and requires the server to drain, while the checkers watch. `docs/testing.md` has more.

mod app;
mod bridge;
mod check;
mod clients;
mod coverage;
mod draft;
mod fact;
pub mod gateway;
pub mod generate;
mod hear;
mod history;
mod net;
pub mod operator;
mod post;
mod real_app;
pub mod remote;
mod restart;
pub mod script;
mod servers;
pub mod settings;
mod shrink;
mod source;
mod visit;
mod world;

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use self::check::Violation;
pub use self::coverage::Coverage;
use self::script::{Script, Step};
pub use self::source::Source;
use self::world::World;

/// The seeds from this one on have an [`operator`].
pub const FIRST_OPERATED_SEED: u64 = 1_000_000;

/// The seeds from this one on have a [`gateway`].
pub const FIRST_GATEWAY_SEED: u64 = 2_000_000;

/// The seeds from this one on have [`remote`] servers. Every third has a gateway too.
pub const FIRST_REMOTE_SEED: u64 = 3_000_000;

/// The script of a seed. Below the gateway's, it is for the bridge if it is odd, and else by turns
/// for raw events and an `App`.
pub fn script_of(seed: u64) -> Script {
    if seed >= FIRST_REMOTE_SEED {
        return remote::generate::remote_script(&mut Source::Seed(seed), seed % 3 == 2);
    }
    if seed >= FIRST_GATEWAY_SEED {
        return gateway::generate::gateway_script(&mut Source::Seed(seed));
    }
    let generate = match seed % 4 {
        0 => generate::server_script,
        2 => generate::app_script,
        _ => generate::bridge_script,
    };
    let mut source = Source::Seed(seed);
    let script = generate(&mut source);
    if seed < FIRST_OPERATED_SEED { script } else { operator::add_to(script, &mut source) }
}

/// Runs a script past every checker.
pub fn run(script: &Script) -> Result<Coverage, Violation> {
    let world = play(script, false);
    world.violation.map_or(Ok(world.history.coverage.into_inner()), Err)
}

/// Everything that happens in a run, as text.
pub fn trace(script: &Script) -> String {
    let mut text = String::new();
    let (settings, defaults) =
        (format!("{:#?}", script.config), format!("{:#?}", mcploop_core::Config::default()));
    let changed = settings.lines().filter(|line| !defaults.lines().any(|default| default == *line));
    let _ = writeln!(text, "settings: {}", changed.map(str::trim).collect::<Vec<_>>().join(" "));
    let _ = writeln!(text, "authentication: {:?}", script.auth);
    if script.has_app {
        text.push_str("an App serves the calls\n");
    }
    if let Some(bridged) = &script.bridged {
        let _ = writeln!(text, "{bridged:?}");
    }
    if let Some(merging) = &script.merging {
        let _ = writeln!(text, "{:?}", merging.plans[0]);
    }
    for (client, profile) in script.clients.iter().enumerate() {
        let _ = writeln!(text, "client {client}: {profile:?}");
    }
    text + &play(script, true).trace.unwrap_or_default()
}

/// The fewest of a failing script's steps that still upset the same checker.
pub fn shrink(script: &Script) -> Script {
    let checker = |script: &Script| run(script).err().map(|violation| violation.checker);
    let wanted = checker(script);
    shrink::shrink(script.clone(), |candidate| checker(candidate) == wanted)
}

/// Runs a script, and panics with a short trace if it breaks a promise.
pub fn assert_sound(script: &Script, name: &dyn std::fmt::Display) -> Coverage {
    run(script)
        .unwrap_or_else(|violation| panic!("{}\n{name}\n{violation}", trace(&shrink(script))))
}

fn play(script: &Script, is_traced: bool) -> World {
    let play_once = |script: &Script, is_split| {
        let mut world = World::new(script, is_split, is_traced);
        let played = catch_unwind(AssertUnwindSafe(|| match &script.bridged {
            None if script.has_app => {
                let mut host = real_app::Host::new(&world);
                world.run(script, &mut host)
            }
            None => world.run(script, &mut app::App::default()),
            Some(bridged) => {
                let mut host = bridge::Host::new(bridged, script.merging.as_ref(), &mut world);
                world.run(script, &mut host)
            }
        }));
        if let Err(panic) = played {
            let text = panic
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(panic.downcast_ref::<&str>().copied());
            world.fail("panic", text.unwrap_or_default().into());
        }
        world
    };
    let mut split = play_once(script, true);
    if !split.unserved.is_empty() {
        let mut plain = script.clone();
        plain.steps.retain(|step| matches!(step, Step::Reload(..) | Step::Adopt(_)));
        let plain = play_once(&plain, true);
        if plain.violation.is_some() {
            return plain;
        }
        let unharmed = plain.unserved;
        let mut failures = std::mem::take(&mut split.unserved).into_iter();
        if let Some((kind, error)) =
            failures.find(|it| unharmed.iter().all(|other| other.0 != it.0))
        {
            split.fail("served", format!("after the healing, visitor {kind} was told: {error}"));
        }
    }
    // What is shed depends on what is buffered at the moment, and so rightly on the splits.
    if script.is_compared && split.violation.is_none() && split.history.never_sheds() {
        let whole = play_once(script, false);
        if whole.violation.is_some() {
            return whole;
        }
        if !check::splitting::may_have_thinned_out(&split.history)
            && let Err(problem) = check::splitting::compare(&whole.sockets, &split.sockets)
        {
            split.fail("splitting", problem);
        }
    }
    split
}
