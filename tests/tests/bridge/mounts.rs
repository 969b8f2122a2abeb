//! What the endpoint does by itself for a mount that is stateful, removed or added.

use mcploop_core::{Level, ServerSettings, Sessions};
use mcploop_tests::fake_child::Era;
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::caller::{Caller, Kind, tool};
use crate::rig::Rig;
use crate::seeing::{get, initialize, status, two_servers};

fn names(rig: &mut Rig) -> Vec<Value> {
    status(rig).as_array().unwrap().iter().map(|server| server["name"].clone()).collect()
}

fn remove_git(rig: &mut Rig) {
    rig.change(|bridge, endpoint| bridge.remove_server(endpoint, 0));
}

#[test]
fn a_stateful_server_keeps_sessions_whatever_the_others_do() {
    for (sessions, others_have_one) in [(Sessions::ByEra, true), (Sessions::Never, false)] {
        let mut rig = two_servers(|setup| {
            let mut settings = ServerSettings::default();
            settings.stateful = true;
            (setup.config.sessions, setup.bridge.servers) = (sessions, vec![settings]);
        });
        let stateless = || Request::stateless(tool(1, "echo", "")).bearer("alice");
        assert_eq!(rig.exchange(&stateless()).status, 400);
        assert_eq!(rig.exchange(&stateless().target("/files/mcp")).status, 200);
        let other = rig.exchange(&initialize().target("/files/mcp"));
        assert_eq!(other.header("mcp-session-id").is_some(), others_have_one);

        let id = Caller::new(&mut rig, Kind::Session).id;
        let stream = rig.send(&Request::listen(&id).bearer("alice"));
        assert!(rig.response(stream).unwrap().is_sse());
        assert_eq!(rig.exchange(&Request::delete(&id).bearer("alice")).status, 200);
    }
}

#[test]
fn a_removed_server_takes_nothing_new_and_all_that_its_running_calls_need() {
    let mut rig = two_servers(|_| {});
    let caller = Caller::new(&mut rig, Kind::Session);
    let listener = rig.send(&Request::listen(&caller.id).bearer("alice"));
    let [first, _] = [1, 2].map(|id| caller.send(&mut rig, tool(id, "hang", "")));
    rig.advance(200);
    let event = rig.response(first.0).unwrap().last_event_id().unwrap().to_owned();
    rig.disconnect(first.0);
    remove_git(&mut rig);
    assert!(rig.is_finished(listener));

    for new in [
        initialize(),
        caller.request(tool(3, "echo", "")),
        Request::stateless(tool(3, "echo", "")),
        Request::listen(&caller.id),
        Request::new("GET", "/mcp"),
        Request::sse(),
    ] {
        let refused = rig.exchange(&new.bearer("alice"));
        assert!(refused.status == 404 && refused.text().contains("was removed"), "{refused:?}");
    }
    assert_eq!(rig.exchange(&caller.request(rpc::ping(4))).status, 200);
    let resumed = rig.send(&Request::resume(&caller.id, &event).bearer("alice"));
    assert!(rig.response(resumed).unwrap().is_sse());
    assert_eq!(rig.exchange(&caller.request(rpc::cancel(1))).status, 202);
    assert!(rig.is_finished(resumed));
    assert_eq!(rig.exchange(&Request::delete(&caller.id).bearer("alice")).status, 200);
}

#[test]
fn status_the_404_and_the_gauges_follow_the_servers_and_counters_stay() {
    let mut rig = two_servers(|_| {});
    Caller::new(&mut rig, Kind::Stateless).call(&mut rig, tool(1, "echo", ""));
    remove_git(&mut rig);
    assert_eq!(names(&mut rig), ["files"]);
    assert!(rig.exchange(&get("/")).text().contains("served at /files/mcp. "));
    let page = rig.exchange(&get("/metrics"));
    assert!(page.text().contains(r#"outcome="ok",server="git"} 1"#));
    assert!(!page.text().contains(r#"server_ready{server="git"}"#));

    for (name, path) in [("new", "/new"), ("git", "")] {
        rig.change(|bridge, endpoint| bridge.add_server(endpoint, name, path, Default::default()));
    }
    assert_eq!(names(&mut rig), ["git", "files", "new"]);
    assert!(rig.exchange(&get("/")).text().contains("served at /mcp, /files/mcp, /new/mcp. "));
    assert_eq!(status(&mut rig)[0]["restarts"], json!(0));
}

#[test]
fn the_failures_of_a_new_command_are_logged_in_full() {
    let mut rig = Rig::with(Era::Handshake, |setup| setup.log_level = Level::Info);
    let crash = |rig: &mut Rig| {
        let child = Caller::new(rig, Kind::Session).child(rig);
        rig.write_stderr(child, b"Out of luck\n");
        rig.crash(child);
    };
    (0..5).for_each(|_| crash(&mut rig));
    rig.change(|bridge, endpoint| bridge.restart_server(endpoint, 0));
    (0..5).for_each(|_| crash(&mut rig));
    assert_eq!(rig.logged("Out of luck"), 6);
}
