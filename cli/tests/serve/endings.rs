//! A child or its bridge ends, on any system.

use mcploop_tests::fake_child::Era;
use mcploop_tests::process::exists;

use crate::support::*;

#[test]
fn an_exit_is_noticed_while_a_grandchild_holds_the_pipes() {
    let server = bridge(Era::Handshake, &["--stop-grace", "100ms"]);
    let id = session(&server);
    let grandchild = pid_from(&server, &id, "spawn");
    assert_eq!(
        call(&server, &id, "crash")["error"]["message"],
        "The server ended with exit code 3"
    );
    wait_for_end(grandchild);
}

#[test]
fn a_stop_reaps_every_child_and_a_second_signal_does_not_wait() {
    for (signals, grace) in [(1, "50ms"), (2, "1h")] {
        let mut server = bridge(Era::Handshake, &["--stop-grace", grace, "--drain-timeout", "1h"]);
        let pids =
            ["whoami", "deafen", "spawn"].map(|tool| pid_from(&server, &session(&server), tool));
        for _ in 0..signals {
            server.signal("TERM");
            server.wait_for_log("stopping");
        }
        assert!(server.wait().success());
        // Windows ends them a moment later, and has nothing to reap.
        assert!(cfg!(windows) || !(exists(pids[0]) || exists(pids[1])));
        pids.into_iter().for_each(wait_for_end);
    }
}

#[test]
fn a_child_does_not_outlive_a_killed_bridge() {
    let server = bridge(Era::Handshake, &[]);
    let child = pid_from(&server, &session(&server), "deafen");
    server.signal("KILL");
    wait_for_end(child);
}
