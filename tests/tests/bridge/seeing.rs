//! What an operator sees of each server: `/status`, the metrics, the log and the audit log.

use std::time::Duration;

use mcploop_core::{ServerSettings, Share};
use mcploop_tests::fake_child::Era;
use mcploop_tests::request::Request;
use mcploop_tests::rpc::{self, V2025_11};
use serde_json::{Value, json};

use crate::caller::{Caller, Kind, tool};
use crate::rig::{Rig, Setup};

/// `git` at the root, where callers go, and `files` beside it.
pub fn two_servers(configure: impl FnOnce(&mut Setup)) -> Rig {
    Rig::with(Era::Handshake, |setup| {
        setup.config.mounts = vec!["".into(), "/files".into()];
        setup.bridge.names = vec!["git".into(), "files".into()];
        setup.has_users = true;
        configure(setup);
    })
}

pub fn get(path: &str) -> Request {
    Request::new("GET", path).bearer("bob")
}

pub fn status(rig: &mut Rig) -> Value {
    rig.exchange(&get("/status")).json()["servers"].take()
}

pub fn initialize() -> Request {
    Request::post(rpc::initialize(V2025_11, json!({}))).bearer("alice")
}

#[test]
fn status_follows_each_server_from_its_start() {
    let mut rig = two_servers(|setup| (setup.start_ms, setup.broken) = (500, vec![1]));
    let failed = json!({
        "name": "files", "state": "failed", "era": null, "children": 0, "sessions": 0,
        "restarts": 0, "lastError": "could not be started: no such file",
    });
    let mut git = json!({
        "name": "git", "state": "starting", "era": null, "children": 1, "sessions": 0,
        "restarts": 0, "lastError": null,
    });
    assert_eq!(status(&mut rig), json!([git, failed]));
    for _ in 0..2 {
        Caller::new(&mut rig, Kind::Session);
    }
    (git["state"], git["era"]) = (json!("ready"), json!("handshake"));
    (git["children"], git["sessions"]) = (json!(2), json!(2));
    assert_eq!(status(&mut rig), json!([git, failed]));
}

#[test]
fn a_crash_is_a_restart_and_a_planned_stop_is_not() {
    let mut rig = two_servers(|_| {});
    let [leaver, victim] = [(); 2].map(|()| Caller::new(&mut rig, Kind::Session));
    rig.exchange(&Request::delete(&leaver.id).bearer("alice"));
    let git =
        |rig: &mut Rig| ["state", "restarts", "lastError"].map(|key| status(rig)[0][key].take());
    assert_eq!(git(&mut rig), [json!("ready"), json!(0), json!(null)]);
    let child = victim.child(&mut rig);
    rig.crash(child);
    assert_eq!(git(&mut rig), [json!("ready"), json!(1), json!("ended with exit code 1")]);
    assert_eq!(status(&mut rig)[1]["restarts"], 0);
}

#[test]
fn status_needs_the_token_and_is_not_below_the_public_prefix() {
    let mut rig = two_servers(|setup| {
        setup.config.public_url = Some("https://mcp.example/tools".parse().unwrap());
    });
    for (request, expected) in [
        (get("/status/"), 200),
        (Request::new("GET", "/status"), 401),
        (get("/status").header("Host", "foreign.example"), 403),
        (get("/tools/status"), 404),
        (get("/files/status"), 404),
        (Request::new("DELETE", "/status").bearer("bob"), 405),
    ] {
        assert_eq!(rig.exchange(&request).status, expected, "{request:?}");
    }
    let head = rig.send(&Request::new("HEAD", "/status").bearer("bob"));
    let response = rig.response(head).unwrap();
    assert_eq!((response.status, response.text()), (200, ""));
    assert_eq!(response.header("content-type"), Some("application/json"));
}

#[test]
fn status_does_not_quote_a_server_that_refuses_to_start() {
    let mut rig = two_servers(|_| {});
    rig.setup.habit = |_, message| {
        let error = json!({"code": -32603, "message": "The key sk-secret is wrong"});
        let refusal = json!({"jsonrpc": "2.0", "id": message["id"], "error": error});
        Some(vec![refusal.to_string()])
    };
    Caller::new(&mut rig, Kind::Stateless).send(&mut rig, tool(1, "echo", ""));
    assert_eq!(status(&mut rig)[0]["lastError"], "refused to start. The log has its answer");
    assert!(rig.logged("sk-secret") > 0);
}

#[test]
fn metrics_name_the_server_and_count_nothing_twice() {
    let mut rig = two_servers(|setup| setup.bridge.names[1] = "a \"b\"\\\n".into());
    let caller = Caller::new(&mut rig, Kind::Session);
    caller.call(&mut rig, tool(1, "echo", ""));
    caller.send(&mut rig, tool(2, "hang", ""));
    rig.exchange(&initialize().target("/files/mcp"));
    rig.exchange(&initialize().bearer("stranger"));
    rig.exchange(&get("/nowhere"));
    rig.check_invariants();
    let page = rig.exchange(&get("/metrics"));
    let samples = |name: &str| -> Vec<String> {
        let rest = page
            .text()
            .lines()
            .filter_map(|line| line.strip_prefix("mcploop_")?.strip_prefix(name));
        rest.filter(|rest| rest.starts_with([' ', '{'])).map(String::from).collect()
    };
    let other = r#"server="a \"b\"\\\n""#;
    let each =
        |git: u32, rest: u32| [format!(r#"{{server="git"}} {git}"#), format!("{{{other}}} {rest}")];
    for (name, git, rest) in [
        ("sessions", 1, 1),
        ("children", 1, 1),
        ("calls_in_flight", 1, 0),
        ("sessions_opened_total", 1, 1),
        ("child_exits_total", 1, 1),
    ] {
        assert_eq!(samples(name), [format!(" {}", git + rest)], "{name}");
        assert_eq!(samples(&format!("server_{name}")), each(git, rest), "{name}");
    }
    assert_eq!(samples("server_ready"), each(1, 1));
    assert_eq!(samples("call_duration_seconds_count"), each(2, 1));
    let calls = [
        r#"{method="tools/call",outcome="ok",server="git"} 1"#.into(),
        r#"{method="initialize",outcome="ok",server="git"} 1"#.into(),
        format!(r#"{{method="initialize",outcome="ok",{other}}} 1"#),
    ];
    assert_eq!(samples("calls_total"), calls);
    let refusals = [r#"{reason="path"} 1"#, r#"{reason="unauthorized",server="git"} 1"#];
    assert_eq!(samples("refusals_total"), refusals);
}

#[test]
fn servers_that_were_given_no_names_still_differ() {
    let mut rig = two_servers(|setup| setup.bridge.names.clear());
    let servers = status(&mut rig);
    assert_eq!([&servers[0]["name"], &servers[1]["name"]], ["server", "server-1"]);
}

#[test]
fn every_line_that_a_client_causes_names_its_server_and_principal() {
    for kind in [Kind::Sse, Kind::Session, Kind::Stateless] {
        let mut rig = two_servers(|setup| setup.config.limits.calls = 1);
        rig.log.clear();
        let caller = Caller::new(&mut rig, kind);
        let child = caller.child(&mut rig);
        rig.write_stderr(child, b"hello\n");
        for id in [1, 2] {
            caller.send(&mut rig, tool(id, "hang", ""));
        }
        rig.crash(child);
        for title in
            ["child started", "child stderr", "request refused", "call ended", "child exited"]
        {
            assert!(rig.logged(title) > 0, "{kind:?} {title}");
        }
        for line in &rig.log {
            assert!(line.contains(" server=git principal=alice"), "{kind:?}: {line}");
        }
    }
}

#[test]
fn a_refusal_at_a_limit_of_the_bridge_gives_its_value_and_flag() {
    let with_flags = |configure: fn(&mut Setup)| {
        let mut rig = Rig::with(Era::Handshake, configure);
        rig.server.endpoint_mut().set_limit_flags(|limit| Some(format!("--{limit}")));
        rig
    };
    let expect = |rig: &mut Rig, request: &Request, limit: &str, value: &str| {
        let connection = rig.send(request);
        rig.advance(30_000);
        let reply = rig.finished(connection).reply();
        let message = reply["error"]["message"].as_str().unwrap();
        assert!(message.contains(&format!("limit `{limit}` ({value})")), "{message}");
        assert!(message.ends_with(&format!(". Raise it with --{limit}")), "{message}");
        assert_eq!(rig.logged(&format!("detail={message} server=server")), 1);
    };
    let rig = &mut with_flags(|setup| setup.bridge.max_children = 1);
    Caller::new(rig, Kind::Session).send(rig, tool(1, "hang", ""));
    expect(rig, &initialize(), "max_children", "1");

    let rig = &mut with_flags(|setup| setup.bridge.pool_size = 1);
    let caller = Caller::with(rig, Kind::Stateless, "alice", crate::caller::askable());
    caller.send(rig, tool(1, "hang", ""));
    expect(rig, &caller.request(tool(2, "echo", "")), "pool_size", "1");

    let rig = &mut with_flags(|setup| {
        (setup.start_ms, setup.bridge.start_timeout) = (60_000, Duration::from_secs(2));
    });
    expect(rig, &initialize(), "start_timeout", "2s");
}

#[test]
fn the_audit_log_names_the_server_and_tells_a_timeout_from_a_tools_error_in_every_era() {
    for era in [Era::Handshake, Era::Stateless] {
        for kind in [Kind::Sse, Kind::Session, Kind::Stateless] {
            let mut rig = Rig::with(era, |setup| {
                let mut settings = ServerSettings::default();
                (settings.share, settings.call_timeout) = (Share::Everyone, Duration::from_secs(3));
                (setup.bridge.names, setup.bridge.servers) = (vec!["git".into()], vec![settings]);
                setup.has_users = true;
                setup.habit = |_, message| {
                    let failure = json!({"content": [], "isError": true});
                    let reply = rpc::result(message["id"].clone(), failure).to_string();
                    (message["params"]["name"] == "fail").then(|| vec![reply])
                };
            });
            let caller = Caller::new(&mut rig, kind);
            rig.server.endpoint_mut().set_audit(true);
            for (id, name) in [(1, "echo"), (2, "fail"), (3, "hang")] {
                caller.send(&mut rig, tool(id, name, "secret"));
            }
            rig.advance(3000);
            let lines = std::iter::from_fn(|| rig.server.endpoint_mut().poll_audit());
            let gists = lines.map(|line| {
                assert!(!line.as_str().contains("secret"), "{line}");
                let keys = ["principal", "server", "name", "outcome", "ms"];
                keys.map(|key| line.get(key).unwrap().as_str().replace('"', "")).join(" ")
            });
            let expected = [
                "alice git echo ok 0",
                "alice git fail tool_error 0",
                "alice git hang timeout 3000",
            ];
            assert_eq!(gists.collect::<Vec<_>>(), expected, "{era:?} {kind:?}");
        }
    }
}
