//! A server that runs with one principal's own credentials.

use mcploop_core::Share;
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use crate::scripted::LISTS;
use crate::team::*;
use crate::verbs::*;

/// The mounts are 0 for `git`, 1 for alice's and 2 for bob's. Each has a tool named after its owner.
fn members(share: Share) -> [Member; 3] {
    [("git", "common"), ("git@alice", "alice"), ("git@bob", "bob")].map(|(name, own)| {
        let member = server(name).tools(["whoami", "read", own]).with("instructions", own);
        member.edit(|it| (it.settings.share, it.settings.on_demand) = (share, true))
    })
}

#[test]
fn each_principal_is_served_by_its_own_on_every_route_and_sees_nothing_of_another_s() {
    for (case, route, prefix) in routed(cases()) {
        let mut rig = case.rig(members(Share::Everyone));
        rig.advance(60_000);
        assert_eq!(rig.children(1).chain(rig.children(2)).count(), 0, "nobody has needed one");
        for (user, own, mount) in [
            ("alice", "alice", 1),
            ("carol", "common", 0),
            ("bob", "bob", 2),
            ("alice", "alice", 1),
        ] {
            let mut seen =
                case.greeting(&mut rig, route, user)["result"]["instructions"].to_string();
            assert!(seen.contains(own) && !seen.contains('@'), "{seen}");
            let caller = case.join_at(&mut rig, route, user);
            assert_eq!(
                caller.tools(&mut rig),
                ["whoami", "read", own].map(|it| format!("{prefix}{it}"))
            );
            let child = caller.child_of(&mut rig, prefix);
            assert_eq!(rig.processes[child].mount, mount);
            seen.extend(LISTS.map(|it| caller.ask(&mut rig, bare(it.0)).to_string()));
            assert!(
                ["alice", "bob", "common"].iter().all(|it| *it == own || !seen.contains(it)),
                "{seen}"
            );
        }
    }
}

#[test]
fn nobody_else_reaches_it_by_its_path_its_tag_or_its_name() {
    for case in cases() {
        let mut rig = case.rig(members(Share::Session));
        let alice = case.join(&mut rig);
        assert_eq!(alice.gist(&mut rig, read(&tagged("a:b", "git"))), "git@alice a:b");
        assert_eq!(alice.list(&mut rig, "resources")[0], tagged("file:///both", "git"));
        for user in ["bob", "carol"] {
            let caller = case.join_at(&mut rig, MERGED, user);
            let uris = [
                tagged("a:b", "git@alice"),
                tagged("a:b", "git%40alice"),
                "git@alice://own".into(),
            ];
            for request in uris
                .map(|it| read(&it))
                .into_iter()
                .chain(["git__alice", "git@alice__read", "git_alice__read"].map(call))
            {
                assert!(!caller.gist(&mut rig, request).starts_with("git@alice "));
            }
            for path in ["/servers/git@alice", "/servers/git%40alice"] {
                let initialize = Request::post(rpc::initialize(rpc::V2025_11, json!({})));
                for (request, leaf) in [
                    (initialize, "mcp"),
                    (Request::stateless(call("read")), "mcp"),
                    (Request::sse(), "sse"),
                ] {
                    assert_eq!(
                        rig.exchange(&request.target(&format!("{path}/{leaf}")).bearer(user))
                            .status,
                        404
                    );
                }
            }
        }
        assert_eq!(
            (rig.read_by(1, "resources/read").len(), rig.has_read(1, "tools/call")),
            (1, false)
        );
    }
}

#[test]
fn its_notices_reach_only_its_principal() {
    for (case, route, _) in routed(hearing()) {
        let mut rig = case.rig(members(Share::Everyone));
        let uri = shown(route, "a:b");
        let callers = ["carol", "alice"].map(|user| {
            let mut caller = case.join_at(&mut rig, route, user);
            caller.watch(&mut rig, &uri);
            caller
        });
        rig.advance(20_000);
        for (mount, caller) in callers.iter().enumerate() {
            assert_eq!(caller.updates(&mut rig, |rig| rig.touch(mount, "a:b")), [&*uri]);
            assert_eq!(caller.hears(&mut rig, |rig| rig.touch(1 - mount, "a:b")), NONE);
        }
    }
}

#[test]
fn the_log_says_whose_server_cannot_start() {
    let mut rig = PLAIN.rig_with(members(Share::Everyone), |setup| setup.broken.push(1));
    PLAIN.join(&mut rig);
    rig.advance(120_000);
    for title in ["server cannot start", "server keeps failing"] {
        let lines: Vec<_> = rig.log.iter().filter(|line| line.contains(title)).collect();
        let is_named = |line: &&String| line.contains("server=git principal=alice");
        assert!(!lines.is_empty() && lines.iter().all(is_named), "{title}: {lines:?}");
    }
}

#[test]
fn the_common_server_never_stands_in_for_one_that_is_down() {
    for case in cases() {
        let mut rig = case.rig_with(members(Share::Everyone), |setup| setup.broken.push(1));
        assert_eq!(
            case.join_at(&mut rig, MERGED, "carol").gist(&mut rig, call("git__read")),
            "git read"
        );
        let alice = case.join(&mut rig);
        assert_eq!(alice.tools(&mut rig), NONE);
        assert!(alice.ask(&mut rig, call("git__read"))["error"].is_object());
        assert!(case.greeting(&mut rig, GIT, "alice")["error"].is_object());
    }
}

#[test]
fn the_server_s_rights_and_excluded_tools_hold_for_it() {
    for (case, route, prefix) in routed(cases_of([Client::Session, Client::Stateless])) {
        let mut members = members(Share::Session);
        members[0].entry.exclude_tools = vec!["whoami".into()];
        let mut rig = case.ruled(members, &["alice git__* -git__alice"]);
        let caller = case.join_at(&mut rig, route, "alice");
        assert_eq!(caller.tools(&mut rig), [format!("{prefix}read")]);
        for (name, expected) in
            [("read", "git@alice read"), ("alice", "-32602"), ("whoami", "-32602")]
        {
            assert_eq!(caller.gist(&mut rig, call(&format!("{prefix}{name}"))), expected);
        }
    }
}

#[test]
fn a_reload_that_gives_or_takes_credentials_moves_open_clients() {
    for (case, route, prefix) in routed(cases_of([Client::Session, Client::Stateless])) {
        let mut rig = case.rig([server("git")]);
        let mut caller = case.join_at(&mut rig, route, "alice");
        let mut expect = |rig: &mut crate::rig::Rig, said: &str| {
            let request = call(&format!("{prefix}read"));
            // A session of the server's own route may have to start again.
            if route == GIT && rig.exchange(&caller.request(request.clone())).status == 404 {
                caller = case.join_at(rig, route, "alice");
            }
            assert_eq!(caller.gist(rig, request), said);
        };
        expect(&mut rig, "git read");
        rig.add(2, server("git@alice"));
        expect(&mut rig, "git@alice read");
        rig.setup.gateway.as_mut().unwrap().servers[0].personal_paths.clear();
        rig.change(|bridge, endpoint| bridge.remove_server(endpoint, 2));
        expect(&mut rig, "git read");
    }
}

#[test]
fn what_it_said_stays_its_principal_s_after_a_restart() {
    for (case, route, prefix) in routed(cases_of([Client::Session])) {
        let mut rig = case.rig(members(Share::Session));
        let alice = case.join_at(&mut rig, route, "alice");
        alice.tools(&mut rig);
        let legacy = Some(rig.stop());
        let mut rig = case.rig_with(members(Share::Session), |setup| setup.legacy = legacy);
        assert_eq!(
            case.join_at(&mut rig, route, "carol").tools(&mut rig)[2],
            format!("{prefix}common")
        );
        assert_eq!(alice.gist(&mut rig, call(&format!("{prefix}read"))), "git@alice read");
    }
}

#[test]
fn what_a_principal_has_open_at_the_common_server_s_route_ends_when_it_gets_its_own() {
    for case in hearing() {
        let mut rig = case.rig([server("git")]);
        let streams = ["alice", "bob"].map(|user| {
            let mut caller = case.join_at(&mut rig, GIT, user);
            caller.watch(&mut rig, "a:b");
            caller.listener.unwrap()
        });
        rig.add(2, server("git@alice"));
        assert_eq!(streams.map(|it| rig.is_finished(it)), [true, false]);
        assert_eq!(
            rig.server.endpoint().usage().sessions,
            usize::from(case.client != Client::Stateless)
        );
    }
}
