//! A `Supervisor` in a program of its user's.

use std::net::SocketAddr;
use std::sync::mpsc;
use std::thread;

use mcploop_mio::{
    Applicant, Authentication, BridgeConfig, Config, Handle, Runner, ServerEntry, Supervisor,
    Verdict,
};
use mcploop_tests::client::PATIENCE;

use crate::gateway::child;
use crate::server::*;

fn supervisor() -> Supervisor {
    Supervisor::new([child()], BridgeConfig::default())
}

struct Serving(Handle);

impl Drop for Serving {
    fn drop(&mut self) {
        self.0.shut_down_now();
    }
}

fn serve(supervisor: Supervisor, prepare: fn(&mut Runner<Supervisor>)) -> (SocketAddr, Serving) {
    let (started, start) = mpsc::channel();
    thread::spawn(move || {
        let mut config = Config::default();
        (config.limits.calls, config.limits.body_timeout) = (2, 2 * PATIENCE);
        let mut runner = Runner::new(supervisor, config).unwrap();
        prepare(&mut runner);
        started.send((runner.listen("127.0.0.1:0").unwrap(), Serving(runner.handle()))).unwrap();
        runner.run(&mut ()).unwrap();
    });
    start.recv().unwrap()
}

fn initialize() -> Request {
    Request::post(rpc::initialize(V2025_11, json!({})))
}

#[test]
fn the_hosts_verdict_decides_who_reaches_a_child_and_whose_session_it_is() {
    let supervisor = supervisor().authenticator(|applicant| {
        match applicant.credential().token().map(String::from).as_deref() {
            Some("panic") => panic!("a bug in the hook"),
            Some("narrow") => applicant.decide(Verdict::NeedsScope("tools".into())),
            Some(name) => applicant.decide(Verdict::Allow(name.into())),
            None => applicant.decide(Verdict::Deny),
        }
    });
    let (address, _serving) = serve(supervisor, |_| {});
    let ask = |request: Request| Client::start(address, &request).response();
    assert_eq!(ask(initialize()).status, 401);
    assert_eq!(["narrow", "panic"].map(|token| ask(initialize().bearer(token)).status), [403, 503]);
    let opened = ask(initialize().bearer("ann"));
    assert_eq!(opened.reply()["result"]["serverInfo"]["name"], "app_server");
    let delete = Request::delete(opened.header("mcp-session-id").unwrap());
    assert_eq!(["bob", "ann"].map(|token| ask(delete.clone().bearer(token)).status), [404, 200]);
}

#[test]
fn verdicts_may_come_later_from_another_thread_and_the_undecided_are_bounded() {
    let (hand_over, applicants) = mpsc::channel::<Applicant>();
    let supervisor = supervisor().authenticator(move |it| hand_over.send(it).unwrap());
    let (address, _serving) = serve(supervisor, |_| {});
    let apply = || {
        let client = Client::start(address, &Request::new("GET", "/metrics"));
        (client, applicants.recv_timeout(PATIENCE).unwrap())
    };
    let [(mut first, allowed), (mut second, dropped)] = [apply(), apply()];
    assert_eq!(Client::start(address, &initialize()).response().status, 503);
    drop(dropped);
    assert_eq!(second.response().status, 503);
    let (_third, _undecided) = apply();
    allowed.decide(Verdict::Allow("ann".into()));
    assert_eq!(first.response().status, 200);
}

#[test]
fn with_nobody_to_decide_a_request_is_refused_at_once() {
    let (address, _serving) =
        serve(supervisor(), |runner| runner.endpoint().set_authentication(Authentication::Host));
    assert_eq!(Client::start(address, &initialize()).response().status, 503);
}

#[cfg(unix)]
#[test]
fn the_hosts_own_children_are_left_for_it_to_reap() {
    let (address, _serving) = serve(supervisor(), |_| {});
    let mut own = std::process::Command::new("sh").args(["-c", "exit 7"]).spawn().unwrap();
    for _ in 0..3 {
        let mut client = Client::connect(address);
        let session = client.initialize(V2025_11);
        assert_eq!(client.exchange(&Request::delete(&session)).status, 200);
    }
    assert_eq!(own.wait().unwrap().code(), Some(7));
}

#[cfg(unix)]
#[test]
fn a_command_that_asks_for_a_process_group_of_its_own_still_starts() {
    let mut command = child();
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let (address, _serving) = serve(Supervisor::new([command], BridgeConfig::default()), |_| {});
    let opened = Client::start(address, &initialize()).response();
    assert_eq!(opened.reply()["result"]["serverInfo"]["name"], "app_server");
}

#[test]
fn another_thread_hands_over_a_new_list_of_servers() {
    let entry = |path: &str| ServerEntry::new("child", path, child());
    let supervisor = supervisor();
    let handle = supervisor.handle();
    handle.set_servers([entry("/early"), entry("")]).unwrap();
    let (address, _serving) = serve(supervisor, |_| {});
    let ask = |request: Request| Client::start(address, &request).response();
    let statuses = || ["/early/mcp", "/late/mcp"].map(|it| ask(initialize().target(it)).status);
    assert_eq!(statuses(), [200, 404]);
    let opened = ask(initialize());

    let refusal = handle.set_servers([entry("/late"), entry("/late")]).unwrap_err();
    assert_eq!(refusal.to_string(), r#"two servers have the path "/late""#);
    assert_eq!(statuses(), [200, 404]);
    handle.set_servers([entry(""), entry("/late")]).unwrap();
    assert_eq!(statuses(), [404, 200]);
    assert_eq!(ask(Request::delete(opened.header("mcp-session-id").unwrap())).status, 200);
}
