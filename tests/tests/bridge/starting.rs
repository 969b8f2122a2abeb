//! Servers that are slow to start, and starts that fail.

use mcploop_tests::fake_child::{Era, FakeChild};
use mcploop_tests::request::Request;
use mcploop_tests::rpc::{self, META_VERSION, text_of};
use serde_json::{Value, json};

use crate::caller::{Caller, Kind, askable, tool};
use crate::rig::{Habit, Process, Quirk, Rig, Setup};

const START_MS: u64 = 26_000;
const ERAS: [Era; 3] = [Era::Handshake, Era::Stateless, Era::Dual];

fn slow(era: Era, configure: impl FnOnce(&mut Setup)) -> Rig {
    Rig::with(era, |setup| {
        setup.start_ms = START_MS;
        configure(setup);
    })
}

fn initialize(name: &str) -> Request {
    let mut message = rpc::initialize(rpc::V2025_06, json!({"experimental": {"mine": {}}}));
    message["params"]["clientInfo"]["name"] = name.into();
    Request::post(message)
}

fn whoami() -> Request {
    Request::stateless(tool(1, "whoami", ""))
}

fn was_signalled(process: &Process) -> bool {
    process.stops.iter().any(|&(action, _)| action == "term" || action == "kill")
}

fn is_stateless(message: &Value) -> bool {
    !message["params"]["_meta"][META_VERSION].is_null()
}

fn refusal(request: &Value, code: i64) -> Option<Vec<String>> {
    let error = json!({"code": code, "message": "Not in this era"});
    Some(vec![json!({"jsonrpc": "2.0", "id": request["id"], "error": error}).to_string()])
}

/// As the Python SDK does.
const KEEPS_TO_ITS_FIRST_MESSAGE: Habit = |process, message| {
    let is_late = message["method"] == "initialize" && process.lines[0].contains("server/discover");
    if is_late { refusal(message, -32022) } else { None }
};

/// As the TypeScript SDK does, for which `server/discover` decides nothing.
const KEEPS_TO_A_HANDSHAKE: Habit = |process, message| {
    let is_handshake = |line: &String| line.contains("\"initialize\"") && !line.contains("_meta");
    let is_refused = is_stateless(message)
        && (message["method"] == "initialize" || process.lines.iter().any(is_handshake));
    if is_refused { refusal(message, -32601) } else { None }
};

#[test]
fn the_first_client_of_any_kind_waits_for_one_start_and_the_era_is_right() {
    for era in ERAS {
        for kind in [Kind::Session, Kind::Sse, Kind::Stateless] {
            for (is_shared, arrival_ms) in [(false, 0), (true, 0), (false, 9000), (true, 25_900)] {
                let mut rig = slow(era, |setup| setup.bridge.shared = is_shared);
                rig.advance(arrival_ms);
                let child = Caller::with(&mut rig, kind, "alice", askable()).child(&mut rig);
                let case = format!("{era:?} {kind:?} {is_shared} {arrival_ms}");
                assert_eq!((child, rig.processes.len()), (0, 1), "{case}");
                let name = if era == Era::Handshake { "era=handshake" } else { "era=2026-07-28" };
                assert_eq!((rig.logged(name), rig.processes[0].stops.len()), (1, 0), "{case}");
                let is_own = kind != Kind::Stateless && !is_shared;
                assert_eq!(
                    is_stateless(&rig.received(0, "tools/call")[0]),
                    era == Era::Stateless || (era == Era::Dual && !is_own),
                    "{case}"
                );
            }
        }
    }
}

#[test]
fn a_session_s_child_gets_that_session_s_initialize_and_no_other() {
    for arrival_ms in [0, 25_900] {
        let mut rig = slow(Era::Handshake, |_| {});
        rig.advance(arrival_ms);
        let [first, second] = ["first", "second"].map(|name| rig.send(&initialize(name)));
        rig.advance(START_MS - arrival_ms);
        assert_eq!(rig.finished(first).reply()["result"]["protocolVersion"], rpc::V2025_06);
        rig.advance(START_MS);
        assert!(rig.finished(second).reply()["result"].is_object());
        for (process, name) in ["first", "second"].into_iter().enumerate() {
            let [sent] = &rig.received(process, "initialize")[..] else { panic!("{name}") };
            assert_eq!(sent["params"]["clientInfo"]["name"], name);
            assert_eq!(sent["params"]["capabilities"], json!({"experimental": {"mine": {}}}));
        }
    }
}

#[test]
fn a_client_that_begins_with_server_discover_waits_for_one_start() {
    for era in ERAS {
        let mut rig = slow(era, |_| {});
        let asked = rig.send(&Request::stateless(rpc::request(1, "server/discover", json!({}))));
        rig.advance(START_MS);
        assert!(rig.finished(asked).reply()["result"]["supportedVersions"].is_array());
        assert_eq!(text_of(&rig.exchange(&whoami()).reply()), "0", "{era:?}");
    }
}

#[test]
fn a_slow_server_that_ignores_the_probe_is_started_once() {
    for kind in [Kind::Session, Kind::Stateless] {
        let mut rig =
            slow(Era::Handshake, |setup| setup.quirks.push(("server/discover", Quirk::Ignores)));
        assert_eq!(Caller::new(&mut rig, kind).child(&mut rig), 0, "{kind:?}");
        assert_eq!(rig.logged("era=handshake"), 1);
    }
}

#[test]
fn what_a_server_says_around_its_initialize_result_reaches_the_session_in_order() {
    let mut rig = slow(Era::Handshake, |setup| {
        setup.quirks.push(("server/discover", Quirk::Ignores));
        setup.habit = |process, message| {
            let log = rpc::notification("notifications/message", json!({"level": "error"}));
            let result = (message["method"] == "initialize").then(|| process.fake.handle(message));
            Some(vec![log.to_string(), result?[0].to_string()])
        };
    });
    let pending = rig.send(&initialize("a"));
    rig.advance(START_MS + 1000);
    let [log, result] = &rig.finished(pending).messages()[..] else { panic!() };
    assert!(log["method"] == "notifications/message" && result["result"].is_object());
}

#[test]
fn a_slow_server_that_takes_the_probe_badly_gets_all_of_its_time_and_still_serves() {
    let bad = [("server/discover", Quirk::Dies), ("server/discover", Quirk::Hangs)];
    for (quirk, second_start_ms) in bad.into_iter().zip([START_MS, 62_000]) {
        for request in [initialize("a"), whoami()] {
            let mut rig = slow(Era::Handshake, |setup| setup.quirks.push(quirk));
            let pending = rig.send(&request);
            rig.advance(59_999);
            assert!(!was_signalled(&rig.processes[0]));
            rig.advance(second_start_ms + START_MS - 51_999);
            assert!(rig.finished(pending).reply()["result"].is_object(), "{quirk:?}");
            assert_eq!(rig.processes.len(), 2, "{quirk:?}");
        }
    }
}

#[test]
fn a_probed_child_that_fails_its_client_is_replaced() {
    let dies_of_the_probe_later: Habit = |process, message| {
        let is_spoilt = process.lines[0].contains("server/discover");
        if is_spoilt && message["id"].is_number() { refusal(message, -32600) } else { None }
    };
    for request in [initialize("a"), whoami()] {
        for does_crash in [false, true] {
            let mut rig = slow(Era::Handshake, |setup| match does_crash {
                true => setup.quirks.push(("initialize", Quirk::TakesMs(500))),
                false => setup.habit = dies_of_the_probe_later,
            });
            let pending = rig.send(&request);
            rig.advance(START_MS);
            if does_crash {
                rig.crash(0);
            }
            rig.advance(START_MS + 500);
            assert!(rig.finished(pending).reply()["result"].is_object(), "{does_crash}");
            assert_eq!((rig.processes.len(), rig.alive()), (2, 1));
        }
    }
}

#[test]
fn a_probed_child_s_unreadable_answer_to_initialize_fails_its_client_with_the_cause() {
    const BROKEN: [&str; 3] = [
        r#"{"jsonrpc":"2.0","id":ID,"result":{"protocolV"#,
        r#"ready {"jsonrpc":"2.0","id":ID,"result":NaN}"#,
        r#"{"jsonrpc":"2.0","id":ID,"result":"LONG"}"#,
    ];
    for release in 0..3 {
        for request in [initialize("a"), whoami()] {
            let mut rig = Rig::with(Era::Handshake, |setup| {
                (setup.release, setup.config.limits.line_bytes) = (release, 4096);
                setup.quirks.push(("server/discover", Quirk::Ignores));
                setup.habit = |process, message| {
                    let line = BROKEN[process.release as usize].replace("LONG", &"x".repeat(5000));
                    (message["method"] == "initialize")
                        .then(|| vec![line.replace("ID", &message["id"].to_string())])
                };
            });
            let pending = rig.send(&request);
            rig.advance(8000);
            let error = &rig.finished(pending).reply()["error"]["message"];
            assert!(error.as_str().unwrap().contains("is unreadable"), "{release}: {error}");
            assert_eq!(rig.received(0, "initialize").len(), 1, "{release}");
        }
    }
}

#[test]
fn the_era_is_the_same_if_the_probe_is_answered_after_initialize() {
    for era in [Era::Dual, Era::Stateless] {
        let mut rig = slow(era, |setup| {
            setup.habit = |process, message| match message["method"].as_str()? {
                "server/discover" if process.lines.len() == 1 => Some(vec![]),
                "initialize" => {
                    let probe = process.fake.handle(&process.lines[0].parse().unwrap());
                    let answers = process.fake.handle(message).into_iter().chain(probe);
                    Some(answers.map(|answer| answer.to_string()).collect())
                }
                _ => None,
            }
        });
        assert_eq!(Caller::new(&mut rig, Kind::Session).child(&mut rig), 0);
        assert_eq!((rig.logged("era=2026-07-28"), rig.logged("era=handshake")), (1, 0));
    }
}

#[test]
fn an_answer_to_the_probe_counts_though_a_session_has_the_child_by_then() {
    let mut rig = slow(Era::Dual, |setup| setup.quirks.push(("server/discover", Quirk::Ignores)));
    let session = Caller::new(&mut rig, Kind::Session);
    rig.setup.quirks.clear();
    let probe = rig.received(0, "server/discover").remove(0);
    rig.say(0, FakeChild::new(Era::Dual, 0).handle(&probe).remove(0));
    assert_eq!(Caller::new(&mut rig, Kind::Stateless).child(&mut rig), 1);
    assert!(is_stateless(&rig.received(1, "tools/call")[0]));
    assert_eq!(session.child(&mut rig), 0);
}

#[test]
fn a_server_that_keeps_to_one_era_in_each_process_serves_both() {
    for habit in [KEEPS_TO_ITS_FIRST_MESSAGE, KEEPS_TO_A_HANDSHAKE] {
        for first in [Kind::Session, Kind::Stateless] {
            let mut rig = slow(Era::Dual, |setup| setup.habit = habit);
            assert_eq!(Caller::new(&mut rig, first).child(&mut rig), 0, "{first:?}");
            for kind in [Kind::Session, Kind::Stateless] {
                let child = Caller::new(&mut rig, kind).child(&mut rig);
                let call = rig.received(child, "tools/call").pop().unwrap();
                assert_eq!(is_stateless(&call), kind == Kind::Stateless, "{first:?} {kind:?}");
            }
        }
    }
}

#[test]
fn a_short_start_is_repeated_to_give_a_session_its_own_era() {
    let mut rig = Rig::with(Era::Dual, |setup| {
        (setup.start_ms, setup.habit) = (2000, KEEPS_TO_ITS_FIRST_MESSAGE);
    });
    let child = Caller::new(&mut rig, Kind::Session).child(&mut rig);
    assert!(!is_stateless(&rig.received(child, "tools/call")[0]));
}

#[test]
fn a_client_that_gives_up_and_comes_back_finds_the_same_start() {
    for request in [initialize("a"), whoami()] {
        let mut rig = slow(Era::Handshake, |_| {});
        let first = rig.send(&request);
        rig.advance(10_000);
        if let Some(id) = rig.response(first).and_then(|it| it.header("mcp-session-id")) {
            let cancel = rpc::notification("notifications/cancelled", json!({"requestId": 0}));
            let requests = [Request::post(cancel).session(id), Request::delete(id)];
            requests.iter().for_each(|request| drop(rig.exchange(request)));
        }
        rig.disconnect(first);
        let second = rig.send(&request);
        rig.advance(START_MS - 10_000);
        assert!(rig.finished(second).reply()["result"].is_object());
        assert!(!was_signalled(&rig.processes[0]));
    }
}

/// A rig whose probe is over, and whose child 1 has begun a slow start for an HTTP+SSE client.
fn with_a_starting_child(configure: impl FnOnce(&mut Setup)) -> (Rig, usize, String) {
    let mut rig = Rig::with(Era::Handshake, configure);
    rig.setup.start_ms = START_MS;
    let stream = rig.send(&Request::sse());
    let url = rig.response(stream).unwrap().events[0].data.clone().unwrap();
    rig.send(&Request::sse_post(&url, rpc::initialize(rpc::V2025_11, json!({}))));
    (rig, stream, url)
}

#[test]
fn a_child_whose_client_has_left_may_finish_its_start() {
    let (mut rig, stream, _) = with_a_starting_child(|_| {});
    rig.processes[1].is_stubborn = true;
    rig.disconnect(stream);
    rig.advance(60_000);
    assert_eq!(
        rig.processes[1].stops,
        [("close", 26_000), ("term", 28_000), ("kill", 30_000), ("release", 30_000)]
    );
}

#[test]
fn a_child_that_is_shed_while_it_starts_is_not_signalled_within_its_time() {
    let (mut rig, stream, _) =
        with_a_starting_child(|setup| setup.config.limits.total_bytes = 100_000);
    rig.write(1, &[b'.'; 200_000]);
    assert!(json!(rig.messages(stream)).to_string().contains("total_bytes"));
    rig.advance(60_000);
    assert_eq!(rig.processes[1].stops, [("close", 0), ("term", 60_000), ("release", 60_000)]);
}

#[test]
fn a_stop_does_not_wait_for_a_start_that_nobody_needs() {
    let (mut rig, stream, _) = with_a_starting_child(|_| {});
    rig.write(1, b"Installing\n");
    rig.disconnect(stream);
    rig.server.endpoint_mut().shut_down_now();
    rig.run();
    rig.advance(2000);
    assert_eq!(rig.alive(), 0);
}

fn three_servers(max_children: usize, quirks: &[(&'static str, Quirk)]) -> Rig {
    slow(Era::Handshake, |setup| {
        setup.config.mounts = ["/a", "/b", "/c"].map(String::from).into();
        setup.bridge.max_children = max_children;
        setup.quirks = quirks.into();
    })
}

#[test]
fn a_server_that_has_a_client_is_started_before_those_that_have_none() {
    for quirks in [&[][..], &[("server/discover", Quirk::Ignores)]] {
        let mut rig = three_servers(1, quirks);
        let pending = rig.send(&whoami().target("/c/mcp"));
        rig.advance(2 * START_MS + 2000);
        assert_eq!(text_of(&rig.finished(pending).reply()), "1", "{quirks:?}");
        assert!(!rig.processes.iter().any(was_signalled));
    }
}

#[test]
fn clients_of_more_slow_servers_than_there_are_places_are_all_answered() {
    let mut rig = three_servers(2, &[]);
    let pending = ["/a/mcp", "/b/mcp", "/c/mcp"].map(|path| rig.send(&whoami().target(path)));
    rig.advance(2 * START_MS + 10_000);
    let children = pending.map(|it| text_of(&rig.finished(it).reply()).to_string());
    assert_eq!(children, ["0", "1", "2"]);
    assert!(!rig.processes.iter().any(was_signalled));
}

#[test]
fn a_spawn_that_fails_is_a_503_for_every_kind_of_client() {
    let asking = rpc::with_meta(tool(1, "echo", ""), rpc::META_CAPABILITIES, askable());
    for era in ERAS {
        for is_shared in [false, true] {
            for request in [whoami(), Request::stateless(asking.clone()), initialize("a")] {
                let mut rig = Rig::with(era, |setup| setup.bridge.shared = is_shared);
                rig.setup.broken.push(0);
                let mut refusal = rig.exchange(&request);
                // What the server said earlier answers this one, so the next needs the child.
                if let (true, Some(id)) = (is_shared, refusal.header("mcp-session-id")) {
                    let call = rig.send(&Request::post(tool(1, "echo", "")).session(id));
                    rig.advance(199);
                    refusal = rig.finished(call);
                }
                let case = format!("{era:?} {is_shared}: {}", refusal.text());
                let found = (refusal.status, refusal.header("retry-after"));
                assert_eq!(found, (503, Some("1")), "{case}");
                assert!(case.contains("no such file"), "{case}");
                rig.setup.broken.clear();
                rig.advance(1000);
                assert!(rig.exchange(&request).reply()["result"].is_object(), "{case}");
            }
        }
    }
}
