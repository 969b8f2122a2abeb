//! Scripts with remote servers that once broke a promise, cut down.

use std::time::Duration;

use mcploop_core::{BridgeConfig, ServerSettings};
use mcploop_tests::sim::script::*;

use crate::regressions::{SESSION, act, call, check};

/// One client with a session, and one remote server with the default settings.
pub fn remote(era: Era, style: Style, steps: &[Step]) -> Script {
    let program = Program { front: Some(Front::new(style)), ..Program::new(era, Start::Prompt) };
    let mut config = BridgeConfig::default();
    config.servers.push(ServerSettings::default());
    let bridged = Some(Bridged { config, servers: vec![program] });
    Script { bridged, is_operated: true, is_compared: false, ..Script::new(&[SESSION], steps) }
}

pub fn strike(trouble: Trouble) -> Step {
    Step::Remote(0, trouble)
}

fn reload(era: Era, style: Style, lists: Lists) -> Step {
    let front = Some(Front::new(style));
    let program = Program { front, lists, ..Program::new(era, Start::Prompt) };
    Step::Reload(0, Change::Add(program, Default::default()))
}

fn request(ask: Ask, handling: Handling) -> Step {
    act(Act::Request(ask, handling, 0))
}

fn on_demand(mut script: Script) -> Script {
    script.bridged.iter_mut().for_each(|it| it.config.servers[0].on_demand = true);
    script
}

#[test]
fn a_call_behind_an_unanswered_subscribe_goes_to_the_new_server() {
    for style in [Style::Resumable, Style::Sse] {
        let steps = [
            request(Ask::Subscribe(0), Handling::Hold),
            call(Handling::Hold),
            reload(Era::Handshake, style, Lists::Fixed),
            request(Ask::SetLevel(1), Handling::Answer),
            Step::Wait(Duration::from_secs(70)),
        ];
        let script = on_demand(remote(Era::Handshake, style, &steps));
        check(&script, "session went on with a new command");
    }
}

#[test]
fn a_call_is_answered_while_another_of_its_session_is_unread() {
    let unread = Step::Client(0, Act::Request(Ask::Tool, Handling::Chat(3), 0), Delivery::Unread);
    let steps = [unread, call(Handling::Answer), Step::Serve(Work::NotifyCall(0, 1, 0))];
    let mut script = on_demand(remote(Era::Dual, Style::Streams, &steps));
    script.config.limits.stream_bytes = 1;
    check(&script, "remote stream paused");
}

#[test]
fn the_news_of_a_reload_may_go_to_a_second_get_that_is_never_read() {
    let steps = [
        act(Act::Listen),
        request(Ask::List, Handling::Answer),
        act(Act::Listen),
        Step::Net(0, Fault::Stall(0)),
        reload(Era::Handshake, Style::Json, Lists::Personal),
        Step::Wait(Duration::from_secs(301)),
        call(Handling::Answer),
    ];
    check(&remote(Era::Handshake, Style::Streams, &steps), "session went on with a new command");
}

#[test]
fn an_initialize_that_moves_at_a_reload_leaves_its_progress_behind() {
    let steps = [
        act(Act::Connect(Handling::Chat(1))),
        Step::Net(0, Fault::Stall(0)),
        reload(Era::Handshake, Style::Json, Lists::Fixed),
        Step::Serve(Work::NotifyCall(1, 1, 0)),
    ];
    let mut script = remote(Era::Handshake, Style::Streams, &steps);
    script.bridged.iter_mut().for_each(|it| it.config.stop_grace = Duration::ZERO);
    check(&script, "visitor served");
}
