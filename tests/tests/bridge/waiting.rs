//! A server that is not even probed until a request needs it.

use mcploop_core::{ServerSettings, Share};
use mcploop_tests::fake_child::Era;
use serde_json::json;

use crate::caller::{Caller, Kind};
use crate::catalog::{catalog, tools};
use crate::rig::Rig;
use crate::running::{pairs, serving, triples};

fn waiting() -> ServerSettings {
    let mut settings = ServerSettings::default();
    settings.waits_for_client = true;
    settings
}

fn cases() -> impl Iterator<Item = (Rig, Kind)> {
    [false, true].into_iter().flat_map(|on_demand| {
        println!("on demand: {on_demand}");
        triples().map(move |(era, kind, share)| {
            let rig = serving(era, share, |settings, setup| {
                (settings.waits_for_client, settings.on_demand) = (true, on_demand);
                setup.habit = catalog;
            });
            (rig, kind)
        })
    })
}

/// An ordinary server, and two that wait.
fn three_servers(broken: &[usize]) -> Rig {
    Rig::with(Era::Handshake, |setup| {
        setup.config.mounts = vec![String::new(), "/a".into(), "/b".into()];
        setup.bridge.servers = vec![ServerSettings::default(), waiting(), waiting()];
        (setup.broken, setup.has_users) = (broken.into(), true);
    })
}

fn mounts_started(rig: &Rig) -> Vec<usize> {
    rig.processes.iter().map(|it| it.mount).collect()
}

#[test]
fn nothing_runs_until_the_first_request() {
    for (mut rig, kind) in cases() {
        rig.advance(120_000);
        assert_eq!((rig.processes.len(), rig.health()), (0, 200));
        let caller = Caller::new(&mut rig, kind);
        assert_eq!(tools(&mut rig, &caller), ["v1"]);
    }
}

#[test]
fn an_added_one_waits_too() {
    for (mut rig, kind) in cases() {
        let settings = rig.setup.bridge.servers[0].clone();
        rig.change(|bridge, endpoint| bridge.add_server(endpoint, "new", "/new", settings));
        rig.advance(120_000);
        assert_eq!(rig.processes.len(), 0);
        let child = Caller::at(&mut rig, "/new", kind, "bob", json!({})).child(&mut rig);
        assert_eq!(rig.processes[child].mount, 1);
    }
}

#[test]
fn a_restarted_one_waits_again_although_it_has_sessions() {
    for (mut rig, kind) in cases() {
        let caller = Caller::new(&mut rig, kind);
        caller.child(&mut rig);
        let before = rig.processes.len();
        rig.setup.release = 2;
        rig.change(|bridge, endpoint| bridge.restart_server(endpoint, 0));
        rig.advance(60_000);
        assert_eq!((rig.processes.len(), rig.alive()), (before, 0));
        assert_eq!(tools(&mut rig, &caller), ["v2"]);
    }
}

#[test]
fn a_restart_leaves_no_subscriber_without_a_child() {
    for (mut rig, kind) in cases() {
        let mut caller = Caller::new(&mut rig, kind);
        caller.watch(&mut rig, "a");
        let before = rig.processes.len();
        rig.change(|bridge, endpoint| bridge.restart_server(endpoint, 0));
        rig.advance(60_000);
        assert_eq!(rig.processes[before..].iter().filter(|it| it.is_alive).count(), 1);
    }
}

#[test]
fn one_that_is_told_to_wait_no_longer_is_probed() {
    let mut rig = three_servers(&[]);
    let mut settings = waiting();
    settings.on_demand = true;
    rig.change(|bridge, endpoint| bridge.set_server_settings(endpoint, 2, settings.clone()));
    assert_eq!(mounts_started(&rig), [0]);
    settings.waits_for_client = false;
    rig.change(|bridge, endpoint| bridge.set_server_settings(endpoint, 2, settings));
    assert_eq!(mounts_started(&rig), [0, 2]);
}

#[test]
fn a_remembered_one_lists_with_no_process() {
    for (era, kind) in pairs() {
        let start = |legacy| {
            serving(era, Share::Session, |settings, setup| {
                (settings.waits_for_client, settings.on_demand) = (true, true);
                (setup.habit, setup.legacy) = (catalog, legacy);
            })
        };
        let mut rig = start(None);
        let caller = Caller::new(&mut rig, kind);
        tools(&mut rig, &caller);
        // A run in which nobody came loses nothing.
        let mut rig = start(Some(start(Some(rig.stop())).stop()));
        let caller = Caller::new(&mut rig, kind);
        assert_eq!(tools(&mut rig, &caller), ["v1"]);
        assert_eq!(rig.processes.len(), 0);
        caller.child(&mut rig);
    }
}

#[test]
fn health_does_not_rest_on_servers_that_were_never_tried() {
    for (broken, started, health) in [
        (&[1, 2][..], &[0][..], 200),
        (&[0], &[1], 200),
        (&[0, 1], &[2], 200),
        (&[0, 1, 2], &[], 503),
    ] {
        let mut rig = three_servers(broken);
        rig.advance(60_000);
        assert_eq!((&mounts_started(&rig)[..], rig.health()), (started, health), "{broken:?}");
    }
}

#[test]
fn nor_does_it_after_the_only_working_server_is_removed() {
    let mut rig = three_servers(&[0, 2]);
    assert_eq!(rig.health(), 200);
    rig.change(|bridge, endpoint| bridge.remove_server(endpoint, 1));
    assert_eq!(rig.health(), 503);
}
