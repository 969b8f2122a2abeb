//! A fixed set of seeds. `sim FIRST..END` runs more.

use std::collections::BTreeSet;

use mcploop_tests::sim::{self, FIRST_GATEWAY_SEED, FIRST_OPERATED_SEED, FIRST_REMOTE_SEED};

/// Runs the seeds, and requires that between them they reach each of `situations`.
fn sweep(seeds: impl Iterator<Item = u64>, situations: &[&str]) {
    let mut reached = BTreeSet::new();
    for seed in seeds {
        let replay = format!("replay with: cargo run -p mcploop-tests --bin sim -- {seed}");
        reached.extend(sim::assert_sound(&sim::script_of(seed), &replay).situations());
    }
    let missed: Vec<_> = situations.iter().filter(|name| !reached.contains(*name)).collect();
    assert!(missed.is_empty(), "no seed reached {missed:?}");
}

#[test]
fn the_server_keeps_its_promises() {
    let situations = [
        "DELETE repeated",
        "batch answered",
        "change heard",
        "disconnected",
        "event replayed",
        "expired",
        "input required",
        "listen acknowledged",
        "question answered",
        "question withdrawn",
        "resume refused",
        "revoked",
        "shutdown",
        "stale handle used",
        "status 408",
        "status 413",
        "status 429",
        "status 431",
        "status 503",
        "task asked",
        "task completed",
        "trespass refused",
        "visitor served",
        "writable again",
    ];
    sweep((0..4000).step_by(4), &situations);
}

#[test]
fn an_app_keeps_its_promises() {
    let situations = [
        "call cancelled before its handler",
        "change heard",
        "handler continued",
        "handler gave nothing",
        "handler undone",
        "handler waited for room",
        "handler's question answered",
        "input required",
        "question answered",
        "question changed",
        "status 401",
        "task asked",
        "task completed",
        "visitor served",
    ];
    sweep((2..4000).step_by(4), &situations);
}

#[test]
fn the_bridge_keeps_its_promises() {
    let situations = [
        "batch answered",
        "change heard",
        "child killed",
        "child paused",
        "child's question answered",
        "evicted",
        "failed",
        "input required",
        "session to stateless child",
        "stateless client to handshake child",
        "visitor served",
    ];
    sweep((1..2000).step_by(2), &situations);
}

#[test]
fn sessions_go_through_restarts() {
    let situations = [
        "lost session refused",
        "old event id refused",
        "process crashed",
        "restored session served",
        "saved",
    ];
    // On raw events, and then with an `App`.
    sweep((FIRST_OPERATED_SEED..).step_by(4).take(100), &situations);
    sweep((FIRST_OPERATED_SEED + 2..).step_by(4).take(100), &situations);
}

#[test]
fn the_bridge_keeps_its_promises_through_reloads_and_restarts() {
    let situations = [
        "busy child spared",
        "call finished on an old child",
        "call outlasted its old child",
        "call timed out",
        "child gave way",
        "child shared by two principals",
        "child untouched by a reload",
        "hung child replaced",
        "idle child stopped",
        "initialize answered from memory",
        "joined a remembered server",
        "joined a warm server",
        "list answered from memory",
        "log level set again",
        "lost session refused",
        "memory handed over",
        "old event id refused",
        "pages remembered as one list",
        "process crashed",
        "restored session served",
        "session ended by a reload",
        "session moved to another child",
        "session went on with a new command",
        "stateful child called again",
        "subscription made again",
        "told that its child lists otherwise",
    ];
    sweep((FIRST_OPERATED_SEED + 1..).step_by(2).take(500), &situations);
}

#[test]
fn the_gateway_keeps_its_promises() {
    let situations = [
        "bare URI routed",
        "batch answered",
        "child's question answered",
        "hashed name routed",
        "hidden thing refused",
        "input required",
        "list complete",
        "listed beside a server in trouble",
        "merged request waited",
        "page looked at",
        "personal child called",
        "prompt routed",
        "resource routed",
        "session restored",
        "task routed",
        "told of a resource",
        "told of new tools",
        "told that the state is gone",
        "tool routed",
        "visitor served",
    ];
    sweep((FIRST_GATEWAY_SEED..).take(300), &situations);
}

#[test]
fn the_bridge_keeps_its_promises_with_remote_servers() {
    let situations = [
        "a token was slow to come",
        "connection refused",
        "endless event cut off",
        "kept connection found dead",
        "remote answered twice",
        "remote answered with HTML",
        "remote answered with JSON",
        "remote broke the framing",
        "remote call outlasted a long silence",
        "remote cut a response in the middle",
        "remote cut an open response",
        "remote ended a stream early",
        "remote named a foreign endpoint",
        "remote named another session",
        "remote redirected",
        "remote refused a token",
        "remote sent an oversized event",
        "remote sent garbage",
        "remote session deleted",
        "remote session not found",
        "remote session shared by two principals",
        "remote stalled a connect",
        "remote stalled a request",
        "remote stalled a response",
        "remote stream flapped",
        "remote stream lost for good",
        "remote stream paused",
        "remote stream resumed",
        "remote used another stream's id",
        "remote used ids that were never sent",
        "served behind a 502",
        "session at a remote server of both eras",
        "subscription outlasted its remote session",
        "visitor served",
    ];
    // With no client waiting, two have to get a new token, and one to follow a change of era. In the
    // last, idle sessions compete for a place.
    let rare = [21_889, 23_795, 77_331, 87_184].map(|seed| FIRST_REMOTE_SEED + seed);
    // Each of these once failed, most of them at a reload, an outage or an unread stream.
    let mended = [
        94_600, 95_260, 96_508, 103_279, 105_021, 108_295, 111_123, 111_417, 113_400, 116_850,
        120_511, 120_641, 122_117, 126_925, 126_945, 139_092, 146_214, 156_364, 157_132, 162_788,
        165_860, 168_503, 183_816, 193_308, 203_490, 206_233, 208_194, 208_299, 239_345,
    ];
    let rare = rare.into_iter().chain(mended.map(|seed| FIRST_REMOTE_SEED + seed));
    sweep((FIRST_REMOTE_SEED..).take(400).chain(rare), &situations);
}

#[test]
fn a_seed_replays_exactly() {
    for seed in [0, FIRST_OPERATED_SEED, FIRST_GATEWAY_SEED, FIRST_REMOTE_SEED]
        .into_iter()
        .flat_map(|it| it..it + 10)
    {
        let trace = sim::trace(&sim::script_of(seed));
        assert!(trace.contains("the server is stopped"), "{trace}");
        assert_eq!(trace, sim::trace(&sim::script_of(seed)));
    }
}
