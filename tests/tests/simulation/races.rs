//! Every ordering of the things that can race with a session's close.

use std::collections::BTreeSet;
use std::time::Duration;

use mcploop_core::Version;
use mcploop_tests::sim;
use mcploop_tests::sim::script::*;

const IDLE: Duration = Duration::from_secs(1);

const DELETE: Step = Step::Client(0, Act::Delete, Delivery::Plain);
const EXPIRY: Step = Step::Wait(IDLE);
const ANSWER_CALL: Step = Step::Serve(Work::Answer(0, 0));
const ANSWER_INITIALIZE: Step = Step::Serve(Work::Answer(1, 0));
const DISCONNECT: Step = Step::Net(0, Fault::Drop);
const CLOSE: Step = Step::Serve(Work::CloseSession(0));

/// The application may see each step as it comes, or all of them late. And the host may take them
/// all in one turn.
const PACES: [&[Step]; 3] = [&[], &[Step::Serve(Work::Pause)], &[Step::Together(u8::MAX)]];

/// Runs every ordering of `racers` against a session whose `initialize` and one call are pending.
/// Returns the number of runs, and the situations that they reached.
fn race(transport: Transport, racers: &[Step]) -> (usize, BTreeSet<&'static str>) {
    let opening = [
        Step::Client(0, Act::Connect(Handling::Hold), Delivery::Plain),
        // The response's head, with the session's id, is held back this long.
        Step::Wait(Duration::from_millis(250)),
        Step::Client(0, Act::Request(Ask::Tool, Handling::Hold, 0), Delivery::Plain),
    ];
    let (mut runs, mut reached) = (0, BTreeSet::new());
    for ordering in orderings(racers) {
        for pace in PACES {
            let client = Profile::new(transport, Version::V2025_11_25);
            let mut script = Script::new(&[client], &[&opening, pace, &ordering].concat());
            script.config.limits.session_idle = IDLE;
            reached.extend(
                sim::assert_sound(&script, &format_args!("{pace:?} {ordering:?}")).situations(),
            );
            runs += 1;
        }
    }
    (runs, reached)
}

fn orderings(steps: &[Step]) -> Vec<Vec<Step>> {
    let Some((&first, rest)) = steps.split_first() else { return vec![Vec::new()] };
    let insertions = |others: Vec<Step>| {
        (0..=others.len()).map(move |at| [&others[..at], &[first], &others[at..]].concat())
    };
    orderings(rest).into_iter().flat_map(insertions).collect()
}

fn assert_reached(reached: &BTreeSet<&str>, situations: &[&str]) {
    assert!(situations.iter().all(|situation| reached.contains(situation)), "{reached:?}");
}

#[test]
fn two_deletes_expiry_and_a_disconnect_close_once() {
    let (runs, reached) = race(
        Transport::Http,
        &[DELETE, DELETE, ANSWER_INITIALIZE, ANSWER_CALL, EXPIRY, DISCONNECT],
    );
    assert_eq!(runs, 720 * PACES.len());
    assert_reached(&reached, &["deleted", "expired", "DELETE repeated"]);
}

#[test]
fn the_application_a_stop_and_the_client_close_once_on_every_transport() {
    for (transport, by_client) in [
        (Transport::Http, "deleted"),
        (Transport::Sse, "disconnected"),
        (Transport::Stdio, "disconnected"),
    ] {
        let (runs, reached) =
            race(transport, &[DELETE, CLOSE, Step::ShutDownNow, ANSWER_INITIALIZE, DISCONNECT]);
        assert_eq!(runs, 120 * PACES.len());
        assert_reached(&reached, &[by_client, "application", "shutdown"]);
    }
}
