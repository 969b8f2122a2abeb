//! Rights that go by a token's scopes and groups.

use mcploop_core::Authentication;
use mcploop_tests::request::Request;

use crate::rig::Rig;
use crate::team::*;
use crate::verbs::*;

fn ruled(case: Case, members: impl IntoIterator<Item = Member>, rules: &[&str]) -> Rig {
    let mut rig = case.ruled(members, rules);
    rig.server.endpoint_mut().set_authentication(Authentication::Host);
    rig
}

#[test]
fn a_caller_may_use_what_any_of_its_entries_allows_and_none_denies() {
    let rules = [
        "scope:read * readOnly",
        "group:dev git__*",
        "group:temp -*write",
        "group:out -git__*",
        "ann files__write",
        "* files__read",
    ];
    for case in cases() {
        let mut rig = ruled(case, pair(), &rules);
        for (token, expected) in [
            ("bob", &["files__read"][..]),
            ("bob+scope:other+group:read", &["files__read"]),
            ("bob+group:dev", &["git__read", "git__write"]),
            ("bob+scope:read", &["git__read", "files__read"]),
            ("bob+scope:read+group:dev", &["git__read", "git__write", "files__read"]),
            ("bob+group:dev+group:temp", &["git__read"]),
            ("bob+scope:read+group:dev+group:out", &["files__read"]),
            ("bob+group:temp", &[]),
            ("ann+group:dev", &["git__read", "git__write", "files__write"]),
            ("ann+group:dev+group:temp", &["git__read"]),
        ] {
            let caller = case.join_at(&mut rig, MERGED, token);
            assert_eq!(caller.tools(&mut rig), expected, "{token}");
            for name in BOTH {
                let answer = match expected.contains(&name) {
                    true => name.replace("__", " "),
                    false => "-32602".into(),
                };
                assert_eq!(caller.gist(&mut rig, call(name)), answer, "{token}");
            }
        }
    }
}

#[test]
fn only_an_entry_with_all_of_a_server_and_no_read_only_passes_an_unknown_method() {
    let rules = ["scope:read * readOnly", "group:some git__write", "group:dev git__*"];
    for case in cases() {
        let mut rig = ruled(case, [server("git")], &rules);
        for (token, answer) in [
            ("ann+scope:read+group:some", "-32601"),
            ("ann+scope:read+group:dev", "git vendor/odd"),
        ] {
            let caller = case.join_at(&mut rig, "/servers/git", token);
            assert_eq!(caller.gist(&mut rig, bare("vendor/odd")), answer, "{token}");
        }
    }
}

#[test]
fn routes_and_reports_show_a_server_by_the_token_of_the_request() {
    let case = cases().next().unwrap();
    let mut rig = ruled(case, pair(), &["group:dev *", "group:out -git__*"]);
    for (token, is_shown) in
        [("ann+group:dev", true), ("ann", false), ("ann+group:dev+group:out", false)]
    {
        for page in ["/status", "/metrics", "/nowhere"] {
            let response = rig.exchange(&Request::new("GET", page).bearer(token));
            assert_eq!(response.text().contains("git"), is_shown, "{page} {token}");
        }
        let request = Request::stateless(call("read")).target("/servers/git/mcp").bearer(token);
        let connection = rig.send(&request);
        rig.advance(1000);
        assert_eq!(rig.finished(connection).status, if is_shown { 200 } else { 404 }, "{token}");
    }
}

#[test]
fn a_session_goes_by_its_latest_token_and_is_told_when_its_rights_differ() {
    for (case, route, prefix) in routed(sessions()) {
        let mut rig = ruled(case, [server("git")], &["scope:read * readOnly", "scope:write *"]);
        let mut caller = case.join_at(&mut rig, route, "ann+scope:read");
        caller.follow(&mut rig);
        let write = format!("{prefix}write");
        for (token, answer, is_told) in [
            ("ann+scope:read+scope:other", "-32602", false),
            ("ann+scope:write", "git write", true),
            ("ann+scope:read", "-32602", true),
        ] {
            caller.tools(&mut rig);
            caller.user = token;
            let heard =
                caller.hears(&mut rig, |rig| assert_eq!(caller.gist(rig, call(&write)), answer));
            assert_eq!(heard.contains(&"tools".into()), is_told, "{token}");
        }
    }
}

#[test]
fn updates_reach_a_role_for_as_long_as_it_has_the_server() {
    for (case, route, prefix) in routed(hearing()) {
        let mut rig = ruled(case, lively_pair(), &["group:dev *", "* files__*"]);
        let mut caller = case.join_at(&mut rig, route, "ann+group:dev");
        let uri = shown(route, "a:b");
        caller.watch(&mut rig, &uri);
        caller.child_of(&mut rig, prefix);
        assert_eq!(caller.updates(&mut rig, |rig| rig.touch(0, "a:b")), [&*uri]);
        rig.rule(&["group:new files__*", "group:dev git__*"]);
        assert_eq!(caller.updates(&mut rig, |rig| rig.touch(0, "a:b")), [&*uri]);
        let heard = caller.hears(&mut rig, |rig| rig.rule(&["group:dev files__*", "* *"]));
        assert_eq!(heard.first().map(String::as_str), Some("tools"));
        assert_eq!(caller.updates(&mut rig, |rig| rig.touch(0, "a:b")), NONE);
    }
}

#[test]
fn a_session_whose_new_token_lacks_the_group_hears_no_more() {
    for (case, route, prefix) in routed(sessions()) {
        let mut rig = ruled(case, lively_pair(), &["group:dev *", "* files__*"]);
        let mut caller = case.join_at(&mut rig, route, "ann+group:dev");
        let uri = shown(route, "a:b");
        caller.watch(&mut rig, &uri);
        caller.child_of(&mut rig, prefix);
        assert_eq!(caller.updates(&mut rig, |rig| rig.touch(0, "a:b")), [&*uri]);
        caller.user = "ann";
        caller.ask(&mut rig, bare("ping"));
        assert_eq!(caller.updates(&mut rig, |rig| rig.touch(0, "a:b")), NONE);
    }
}

#[test]
fn a_personal_server_is_its_owner_s_alone_whoever_else_has_the_group() {
    for (case, route, prefix) in routed(cases()) {
        let mut rig = ruled(case, ["git", "git@ann"].map(server), &["group:dev *"]);
        for (token, answer) in [("ann+group:dev", "git@ann read"), ("bob+group:dev", "git read")] {
            let caller = case.join_at(&mut rig, route, token);
            assert_eq!(caller.gist(&mut rig, call(&format!("{prefix}read"))), answer);
        }
        for token in ["bob+group:dev", "ann"] {
            let request = Request::stateless(call("read")).target("/servers/git@ann/mcp");
            assert_eq!(rig.exchange(&request.bearer(token)).status, 404, "{token}");
        }
    }
}

#[test]
fn a_subscription_comes_back_with_its_role_s_rights() {
    for case in sessions() {
        let mut rig = ruled(case, lively_pair(), &["group:dev *"]);
        let mut caller = case.join_at(&mut rig, MERGED, "ann+group:dev");
        let uri = tagged("a:b", "git");
        caller.watch(&mut rig, &uri);
        for rule in ["group:dev files__*", "group:dev *"] {
            rig.rule(&[rule]);
            rig.advance(1000);
        }
        assert_eq!(caller.updates(&mut rig, |rig| rig.touch(0, "a:b")), [&*uri]);
    }
}

#[test]
fn a_late_request_with_the_last_token_costs_no_call_and_no_child() {
    for case in sessions() {
        let mut rig = ruled(case, lively_pair(), &["scope:git git__*", "* files__*"]);
        let mut caller = case.join_at(&mut rig, MERGED, "ann+scope:git");
        let child = caller.child_of(&mut rig, "git__");
        let running = caller.send(&mut rig, crate::caller::tool(1, "git__hang", "long"));
        caller.user = "ann";
        caller.ask(&mut rig, bare("ping"));
        caller.user = "ann+scope:git";
        assert_eq!(caller.child_of(&mut rig, "git__"), child);
        assert!(running.messages(&rig).iter().all(|it| it["id"] != 1));
    }
}

#[test]
fn http_sse_to_a_personal_server_stays_at_the_url_that_its_token_is_for() {
    let members = ["git", "git@ann"].map(server);
    let mut rig = cases().next().unwrap().rig_with(members, |setup| {
        setup.config.public_url = Some("https://a.example".parse().unwrap());
    });
    rig.server.endpoint_mut().set_authentication(Authentication::Host);
    let stream = rig.send(&Request::sse().target("/servers/git/sse").bearer("ann"));
    let url = rig.response(stream).unwrap().events[0].data.clone().unwrap();
    let path = url.strip_prefix("https://a.example").unwrap();
    assert!(path.starts_with("/servers/git/messages?"), "{url}");
    for path in [path, path.strip_prefix("/servers/git").unwrap()] {
        assert_eq!(
            rig.exchange(&Request::post(bare("ping")).target(path).bearer("ann")).status,
            202
        );
    }
}
