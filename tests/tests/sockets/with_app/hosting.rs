//! How a host sets the app up beside children, drives it, and stops it.

use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use mcploop_mio::{
    App, BridgeConfig, Context, GatewayConfig, GatewayServer, Handler, NoArguments, Runner,
    ServerEntry, Supervisor, SupervisorWithApp, Tool, Topic,
};
use mcploop_tests::client::PATIENCE;
use mcploop_tests::process::{eventually, exists};

use super::{Beside, Test, Text, app, call};
use crate::gateway::{admit, config, refusal, supervisor};
use crate::server::*;

/// Steps a runner on this thread, while a client runs on another.
fn step_through<S: 'static, T: Send + 'static>(
    runner: &mut Runner<SupervisorWithApp<S>>,
    state: &mut S,
    client: impl FnOnce() -> T + Send + 'static,
) -> T {
    let client = std::thread::spawn(client);
    eventually("the client", || {
        runner.step(state, Duration::ZERO).unwrap();
        client.is_finished().then_some(())
    });
    client.join().unwrap()
}

#[test]
fn an_entry_of_its_name_sets_its_path_and_prefix() {
    let mut gateway = GatewayConfig::default();
    gateway.servers.push(GatewayServer::new("local", "/own"));
    gateway.servers[0].prefix = Some(String::new());
    let beside = Beside::with(supervisor().gateway(gateway), |app| app);
    assert_eq!(beside.serving.session("", "ann").tools("echo"), ["echo", "child__echo"]);
    assert_eq!(beside.serving.session("/own", "ann").text("count"), "1");
    assert_eq!(beside.serving.stateless("/servers/local", "ann").status(), 404);
}

#[test]
fn it_is_served_and_healthy_when_no_child_can_start() {
    let beside =
        Beside::with(Supervisor::new([Command::new("false")], BridgeConfig::default()), |app| app);
    let get = |path| beside.serving.send(&Request::new("GET", path)).response();
    eventually("the failure", || {
        (get("/status").json()["servers"][0]["state"] == "failed").then_some(())
    });
    for (user, prefix) in beside.users() {
        assert_eq!(user.tools("echo"), [format!("{prefix}echo")]);
    }
    assert_eq!(get("/healthz").status, 200);
}

#[test]
fn a_graceful_stop_waits_for_its_calls_and_then_for_its_clean_up() {
    let beside = Beside::with(supervisor(), |app| {
        app.on_close(|scope, closed| drop(scope.state.send(Seen::Closing(closed))))
    });
    let user = beside.serving.session("", "ann");
    let child = user.text("child__pid");
    let mut waiting = user.send(call("local__", "wait"));
    let reply = beside.next_reply();
    beside.serving.handle.shut_down();
    assert_eq!(beside.serving.send(&Request::new("GET", "/healthz")).response().status, 503);
    reply.send(Ok("in time".into()));
    assert_eq!(text_of(&waiting.response().reply()), "in time");
    drop(waiting);

    let Seen::Closing(closed) = beside.next_seen() else { panic!("expected a close") };
    assert_eq!(closed.reason().as_str(), "shutdown");
    // The loop reaps its last child, and is then still there to run something.
    eventually("the child to end", || (!exists(child.parse().unwrap())).then_some(()));
    for _ in 0..3 {
        let (tell, told) = mpsc::channel();
        beside.serving.handle.run_on_loop(move |_| tell.send(()).unwrap());
        told.recv_timeout(PATIENCE).unwrap();
    }
    drop(closed);
    eventually("the stop", || beside.serving.has_stopped().then_some(()));
}

#[test]
fn a_host_with_a_loop_of_its_own_lends_its_state_and_changes_the_lists() {
    let app = App::<u32>::new("own", "1").offering(Topic::Tools);
    let mut runner = Runner::new(supervisor().with_app("local", app), config()).unwrap();
    let (address, mut total) = (runner.listen("127.0.0.1:0").unwrap(), 41);
    let add = Handler::inline(|cx: &mut Context<u32>, _: Text| {
        *cx.state += 1;
        Ok(())
    });
    runner.scope(&mut total).add_tool(Tool::new("add", ""), add).unwrap();
    let request = Request::stateless(call("local__", "add"));
    let response =
        step_through(&mut runner, &mut total, move || Client::start(address, &request).response());
    assert_eq!((response.status, total), (200, 42));
}

#[test]
fn the_port_is_closed_when_a_stop_is_complete_although_the_host_keeps_the_runner() {
    let mut runner = Runner::new(App::new("own", "1"), config()).unwrap();
    let address = runner.listen("127.0.0.1:0").unwrap();
    runner.endpoint().shut_down();
    runner.run(&mut ()).unwrap();
    // Another test's child may hold the descriptor between its fork and its exec.
    eventually("the port to be free", || std::net::TcpListener::bind(address).ok());
    assert!(runner.endpoint().is_drained());
}

#[test]
fn a_merged_session_and_what_the_child_said_outlive_the_process() {
    let start = |supervisor: Supervisor| {
        let app = app().on_open(Handler::inline(|cx: &mut Context<Test>, NoArguments| {
            *cx.session_state::<u32>().ok_or("No session")? = 10;
            Ok(())
        }));
        let mut runner = Runner::new(supervisor.with_app("local", app), config()).unwrap();
        runner.endpoint().save_sessions_at_stop();
        (runner.listen("127.0.0.1:0").unwrap(), runner, mpsc::channel().0)
    };
    let list_and_count = |address, session: &str| {
        let ask = |message| {
            Client::start(address, &Request::post(message).session(session)).response().reply()
        };
        let listed = ask(rpc::request(1, "tools/list", json!({}))).to_string();
        assert!(listed.contains("child__echo"), "{listed}");
        assert_eq!(text_of(&ask(call("local__", "count"))), "11");
    };
    let (address, mut first, mut test) = start(supervisor());
    let session = step_through(&mut first, &mut test, move || {
        let session = Client::connect(address).initialize(V2025_11);
        list_and_count(address, &session);
        session
    });
    first.handle().shut_down();
    first.run(&mut test).unwrap();
    let (server, said) = first.remembered().remove(0);
    let path = server.path().to_owned();
    let saved = first.endpoint().take_saved_sessions();

    // This child never answers, so its tools can only come from memory.
    let mut mute = Command::new(env!("CARGO_BIN_EXE_app_server"));
    mute.arg("mute");
    let supervisor = Supervisor::new([mute], BridgeConfig::default());
    let supervisor = supervisor.remember("/servers/gone", said.clone()).remember(path, said);
    let (address, mut second, mut test) = start(supervisor);
    let endpoint = second.endpoint();
    endpoint.restore_sessions(endpoint.now(), &saved.unwrap()).unwrap();
    step_through(&mut second, &mut test, move || list_and_count(address, &session));
}

#[test]
fn a_name_a_path_or_an_authenticator_that_is_taken_is_refused() {
    let taken = r#"two servers have the path "/servers/child""#;
    assert_eq!(refusal(supervisor().with_app("child", app()), config()), taken);
    let guarded = app().authenticator(|_, applicant| admit(applicant));
    assert_eq!(
        refusal(supervisor().authenticator(admit).with_app("local", guarded), config()),
        "both the app and the supervisor have an authenticator: keep one"
    );
    let supervisor = supervisor();
    let handle = supervisor.handle();
    let _beside = Beside::with(supervisor, |app| app);
    let refused = handle.set_servers([ServerEntry::new("local", "/elsewhere", Command::new("sh"))]);
    assert_eq!(refused.unwrap_err().to_string(), r#"two servers have the name "local""#);
}
