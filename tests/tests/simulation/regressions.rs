//! Scripts that once broke a promise, cut down. Seeds change with the generator; these do not.

use std::time::Duration;

use mcploop_core::{BridgeConfig, Config, Server, Time, Version, Wire};
use mcploop_tests::request::Request;
use mcploop_tests::sim;
use mcploop_tests::sim::script::*;

pub const SESSION: Profile = Profile::new(Transport::Http, Version::V2025_11_25);

pub fn act(act: Act) -> Step {
    Step::Client(0, act, Delivery::Plain)
}

pub fn call(handling: Handling) -> Step {
    act(Act::Request(Ask::Tool, handling, 0))
}

pub fn bridged(script: Script, era: Era) -> Script {
    let bridged = Bridged {
        config: BridgeConfig::default(),
        servers: vec![Program::new(era, Start::Prompt)],
    };
    Script { bridged: Some(bridged), ..script }
}

/// `situation` shows that the script still gets as far as it was written to.
#[track_caller]
pub fn check(script: &Script, situation: &str) {
    let coverage = sim::assert_sound(script, &"a regression");
    assert!(coverage.situations().any(|reached| reached == situation), "{}", sim::trace(script));
}

#[test]
fn a_stop_ends_with_its_last_call_though_that_is_answered_between_events() {
    let steps = [call(Handling::Hold), Step::ShutDown, Step::Serve(Work::Answer(0, 0))];
    check(&Script::new(&[SESSION], &steps), "shutdown");
}

#[test]
fn a_call_does_not_come_again_after_the_application_has_ended_it() {
    let steps = [
        call(Handling::Question(1)),
        Step::Serve(Work::Pause),
        act(Act::Answer(0, Reply::Accept)),
        Step::Serve(Work::Fail(0)),
    ];
    check(&Script::new(&[SESSION], &steps), "expired");
}

#[test]
fn a_new_get_wakes_a_sender_that_waits_on_the_old_one() {
    let steps = [
        act(Act::Listen),
        Step::Net(0, Fault::Drop),
        Step::Serve(Work::NotifySession(0, 3, 600)),
        act(Act::Listen),
    ];
    let mut script = Script::new(&[SESSION], &steps);
    script.config.limits.stream_bytes = 512;
    check(&script, "writable again");
}

#[test]
fn a_channel_whose_batch_is_shed_is_not_left_waiting() {
    for transport in [Transport::Sse, Transport::Stdio] {
        let steps = [act(Act::Batch(2, Handling::Hold)), Step::Serve(Work::Answer(0, 4000))];
        let mut script = Script::new(&[Profile::new(transport, Version::V2025_03_26)], &steps);
        script.config.limits.total_bytes = 3000;
        check(&script, "disconnected");
    }
}

#[test]
fn what_a_stream_sends_before_it_is_broken_off_does_not_depend_on_the_writes() {
    for (transport, splits) in
        [Transport::Http, Transport::Stdio].into_iter().flat_map(|t| (0..8).map(move |s| (t, s)))
    {
        let steps = [
            Step::Client(0, Act::Listen, Delivery::Unread),
            Step::Serve(Work::Publish(0, 4)),
            Step::Serve(Work::Publish(0, 24)),
        ];
        let mut script = Script::new(&[Profile::new(transport, Version::V2026_07_28)], &steps);
        (script.config.limits.stream_bytes, script.splits) = (512, splits);
        check(&script, "change heard");
    }
}

#[test]
fn a_child_waits_for_a_slow_reader_of_a_batch_on_a_channel() {
    let steps = [act(Act::Batch(1, Handling::Stream(3)))];
    let mut script = Script::new(&[Profile::new(Transport::Stdio, Version::V2025_03_26)], &steps);
    script.config.limits.stream_bytes = 1;
    check(&bridged(script, Era::Handshake), "child paused");
}

#[test]
fn a_chunk_size_counts_against_the_limit_only_once_its_line_is_whole() {
    let request = Request::post("{}").chunked(2).raw_body("fffffffffx\r\n").to_bytes();
    for piece in [1, request.len()] {
        let mut server = Server::new(Config::default(), [0; 32]);
        let connection = server.open(Time::ZERO, Wire::Http);
        request.chunks(piece).for_each(|bytes| server.receive(Time::ZERO, connection, bytes));
        assert!(server.output(connection).starts_with(b"HTTP/1.1 400 "), "in pieces of {piece}");
    }
}

#[test]
fn a_call_does_not_wait_for_ever_behind_a_probe_that_has_no_room() {
    for (handling, situation) in [(Handling::Answer, "evicted"), (Handling::Hold, "status 503")] {
        let steps = [
            // Both probes of the second server die. While it backs off, a session takes the one place.
            Step::Child(0, Mishap::Crash),
            Step::Child(0, Mishap::Crash),
            call(handling),
            Step::Wait(Duration::from_secs(1)),
            Step::Client(1, Act::Connect(Handling::Answer), Delivery::Plain),
            Step::Wait(Duration::from_secs(10)),
        ];
        let mut script = Script::new(&[SESSION, Profile { mount: 1, ..SESSION }], &steps);
        script.config.mounts.push("/other".into());
        let mut config = BridgeConfig::default();
        config.max_children = 1;
        let servers =
            [Start::Prompt, Start::Slow].map(|start| Program::new(Era::Handshake, start)).into();
        check(&Script { bridged: Some(Bridged { config, servers }), ..script }, situation);
    }
}

#[test]
fn the_log_of_a_child_that_has_yet_to_read_a_cancellation_reaches_nobody_else() {
    let steps = [
        call(Handling::Hold),
        Step::Child(0, Mishap::Sleep),
        act(Act::Cancel(0)),
        Step::Wait(Duration::from_secs(5)),
        Step::Client(1, Act::Request(Ask::Tool, Handling::Hold, 0), Delivery::Plain),
        Step::Serve(Work::NotifySession(0, 1, 0)),
    ];
    let mut script = bridged(Script::new(&[SESSION, SESSION], &steps), Era::Stateless);
    script.bridged.iter_mut().for_each(|bridged| bridged.config.shared = true);
    check(&script, "session to stateless child");
}

#[test]
fn the_stream_of_an_initialize_that_ends_with_its_session_goes_too() {
    let steps =
        [act(Act::Connect(Handling::Question(1))), Step::Net(0, Fault::Drop), act(Act::Delete)];
    let mut script = Script::new(&[SESSION], &steps);
    script.config.limits.replay_age = Duration::MAX;
    check(&script, "deleted");
}

#[test]
fn a_request_behind_the_last_response_of_a_stop_is_not_read_however_that_is_written() {
    // Once a send has been refused, drawing the response raises an event after the last one.
    for more_notes in [0, 9] {
        let steps = [
            act(Act::Connect(Handling::Answer)),
            Step::Client(0, Act::Request(Ask::Tool, Handling::Chat(3), 0), Delivery::Unread),
            Step::Serve(Work::NotifyCall(0, more_notes, 0)),
            Step::ShutDownNow,
            Step::Client(0, Act::Notify, Delivery::Pipelined),
        ];
        let mut script = Script::new(&[SESSION], &steps);
        script.config.limits.stream_bytes = 512;
        for splits in 0..=u8::MAX {
            check(&Script { splits, ..script.clone() }, "shutdown");
        }
    }
}
