//! What `/status`, the metrics, a 404 and the audit log say, and to whom.

use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use crate::rig::Rig;
use crate::team::*;
use crate::verbs::*;

fn get(rig: &mut Rig, path: &str, user: &str) -> String {
    rig.exchange(&Request::new("GET", path).bearer(user)).text().into()
}

fn sum(page: &str, metric: &str) -> u32 {
    let samples = page.lines().filter(|it| it.starts_with(&format!("mcploop_{metric}{{")));
    samples.map(|it| it.rsplit_once(' ').unwrap().1.parse::<u32>().unwrap()).sum()
}

#[test]
fn a_principal_is_shown_only_its_servers() {
    let mut rig =
        PLAIN.ruled(["git", "files", "files@alice"].map(server), &["alice *", "bob files__read"]);
    let alice = PLAIN.join(&mut rig);
    BOTH.iter().for_each(|name| _ = alice.ask(&mut rig, call(name)));
    for (user, names) in [("alice", &["git", "files"][..]), ("bob", &["files"]), ("carol", &[])] {
        let status = rig.exchange(&Request::new("GET", "/status").bearer(user)).json();
        let shown =
            status["servers"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
        assert_eq!(
            shown.map(|it| it.trim_end_matches("@alice")).collect::<Vec<_>>(),
            names,
            "{user}"
        );
        for path in ["/status", "/metrics", "/nowhere"] {
            let page = get(&mut rig, path, user);
            for name in ["git", "files"] {
                assert_eq!(page.contains(name), names.contains(&name), "{user} {path}: {page}");
            }
            assert!(user == "alice" || !page.contains("alice"), "{user} {path}: {page}");
        }
    }
    assert!(get(&mut rig, "/nowhere", "bob").contains("served at /mcp, /servers/files/mcp. "));
    rig.rule(&["bob git__*"]);
    let status = get(&mut rig, "/status", "bob");
    assert!(status.contains("git") && !status.contains("files"), "{status}");
}

#[test]
fn a_hidden_server_s_routes_answer_as_those_of_no_server() {
    let [hidden, absent] = [&pair()[..], &pair()[1..]].map(|members| {
        let mut rig = PLAIN.ruled(members.to_vec(), &["alice files__*"]);
        let (mcp, sse) = ("/servers/git/mcp", "/servers/git/sse");
        [
            Request::post(rpc::initialize(rpc::V2025_11, json!({}))).target(mcp),
            Request::stateless(call("read")).target(mcp),
            Request::post("{").target(mcp),
            Request::listen("x").target(mcp),
            Request::delete("x").target(mcp),
            Request::sse().target(sse),
            Request::post(rpc::ping(1)).target("/servers/git/messages?sessionId=x"),
        ]
        .map(|request| rig.exchange(&request.bearer("alice")))
    });
    for (hidden, absent) in hidden.iter().zip(absent) {
        assert_eq!(
            (hidden.status, hidden.text(), &hidden.headers),
            (404, absent.text(), &absent.headers)
        );
    }
}

#[test]
fn each_request_has_one_audit_line_with_its_real_server_and_name() {
    for case in cases() {
        let mut rig = case.ruled(pair(), &["alice * -git__write"]);
        let [merged, single] = [MERGED, GIT].map(|route| case.join_at(&mut rig, route, "alice"));
        rig.server.endpoint_mut().set_audit(true);
        for request in [call("files__write"), prompt("git__plan"), read(&tagged("a://b", "files"))]
        {
            merged.ask(&mut rig, request);
        }
        single.ask(&mut rig, call("read"));
        single.ask(&mut rig, call("write"));
        merged.ask(&mut rig, call("git__write"));
        merged.tools(&mut rig);
        let lines = std::iter::from_fn(|| rig.server.endpoint_mut().poll_audit());
        let keys = ["principal", "server", "method", "name", "outcome"];
        let gists: Vec<_> = lines
            .map(|line| keys.map(|key| line.get(key).unwrap().as_str().replace('"', "")).join(" "))
            .collect();
        let served = [
            "alice files tools/call write ok",
            "alice git prompts/get plan ok",
            "alice files resources/read a://b ok",
            "alice git tools/call read ok",
        ];
        assert_eq!((&gists[..4], gists.len()), (&served.map(String::from)[..], 7), "{gists:?}");
        assert!(
            gists[4..6].iter().all(|it| it.contains("write") && !it.ends_with(" ok")),
            "{gists:?}"
        );
        assert!(gists[6].ends_with("tools/list null ok"), "{gists:?}");
    }
}

#[test]
fn the_metrics_count_a_merged_session_and_each_of_its_calls_once() {
    let mut rig = PLAIN.rig(lively_pair());
    let caller = PLAIN.join(&mut rig);
    caller.tools(&mut rig);
    for prefix in ["git__", "git__", "files__"] {
        caller.child_of(&mut rig, prefix);
    }
    caller.send(&mut rig, call("files__hang"));
    let page = get(&mut rig, "/metrics", "alice");
    for sample in [
        "sessions 1",
        "sessions_opened_total 1",
        "calls_in_flight 1",
        r#"server_sessions{server="git"} 1"#,
        r#"server_calls_in_flight{server="git"} 0"#,
        r#"server_calls_in_flight{server="files"} 1"#,
        r#"calls_total{method="tools/call",outcome="ok",server="git"} 2"#,
        r#"calls_total{method="tools/call",outcome="ok",server="files"} 1"#,
    ] {
        assert!(page.contains(&format!("\nmcploop_{sample}\n")), "{sample} in {page}");
    }
    assert_eq!(sum(&page, "calls_total"), 5, "{page}");
    assert_eq!(rig.logged("transport=streamable-http"), 1);
    caller.delete(&mut rig);
    let page = get(&mut rig, "/metrics", "alice");
    assert_eq!([sum(&page, "sessions_closed_total"), sum(&page, "server_sessions")], [1, 0]);
}

#[test]
fn health_follows_the_bridged_servers() {
    for (broken, status) in [(vec![0], 200), (vec![0, 1], 503)] {
        assert_eq!(PLAIN.rig_with(pair(), |setup| setup.broken = broken).health(), status);
    }
}
