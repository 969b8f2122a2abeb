//! A merged session's start and end, and what it says of itself.

use mcploop_core::Share;
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use crate::caller::{Caller, Kind, tool};
use crate::scripted::LISTS;
use crate::team::*;
use crate::verbs::*;

#[test]
fn connecting_and_listing_start_no_child_of_the_client_s() {
    for case in cases() {
        for share in [Share::Session, Share::Principal, Share::Everyone] {
            let mut rig = case.rig(pair().map(|it| it.edit(|it| it.settings.share = share)));
            let mut counts = ["alice", "bob", "alice", "carol"].into_iter().map(|user| {
                let mut caller = case.join_at(&mut rig, MERGED, user);
                for (_, member) in LISTS {
                    assert!(caller.list(&mut rig, member).len() >= 2);
                }
                if case.client != Client::Sessionless {
                    caller.follow(&mut rig);
                }
                rig.processes.len()
            });
            let first = counts.next().unwrap();
            assert_eq!(counts.collect::<Vec<_>>(), [first; 3], "{share:?}");
            assert!(!rig.has_read(0, r#""test""#) && !rig.has_read(1, r#""test""#));

            let files = rig.children(1).count();
            assert_eq!(case.join(&mut rig).gist(&mut rig, call("git__read")), "git read");
            assert_eq!(rig.children(1).count(), files);
        }
    }
}

#[test]
fn the_first_list_is_complete_though_its_servers_are_still_starting() {
    for case in cases() {
        let mut rig = case.rig([server("git").starts_in(3000), server("files").starts_in(500)]);
        let caller = case.join(&mut rig);
        assert_eq!(caller.tools(&mut rig), BOTH);
        assert_eq!(caller.list(&mut rig, "prompts"), ["git__plan", "files__plan"]);
    }
}

#[test]
fn a_call_needs_no_list_before_it() {
    for case in cases() {
        let mut rig = case.rig(pair().map(|it| it.starts_in(2000)));
        let caller = case.join(&mut rig);
        assert_eq!(caller.gist(&mut rig, call("files__write")), "files write");
        assert_eq!(caller.gist(&mut rig, prompt("git__plan")), "git plan");
        for unknown in [call("write"), call("git__"), call("git__plan"), prompt("git__read")] {
            assert_eq!(caller.gist(&mut rig, unknown), "-32602");
        }
        assert_eq!(caller.gist(&mut rig, bare("vendor/odd")), "-32601");
    }
}

#[test]
fn the_greeting_has_each_server_s_instructions_under_its_name() {
    for case in cases() {
        let mute =
            server("mute").edit(|it| _ = it.script.as_object_mut().unwrap().remove("instructions"));
        let mut rig =
            case.rig([server("git"), mute, server("files").with("instructions", "\"é\"\n\\")]);
        let greeting = case.greeting(&mut rig, MERGED, "alice")["result"].take();
        let text = greeting["instructions"].as_str().unwrap();
        let places = ["git", "Use GIT well.", "files", "\"é\"\n\\"].map(|it| text.find(it));
        assert!(places[0].is_some() && places.is_sorted() && !text.contains("mute"), "{text}");
        match case.client {
            Client::Stateless => {
                assert!(
                    greeting["supportedVersions"]
                        .as_array()
                        .unwrap()
                        .contains(&rpc::V2026_07.into())
                );
            }
            _ => assert_eq!(greeting["protocolVersion"], case.version()),
        }
    }
}

#[test]
fn the_greeting_has_the_capabilities_of_any_server_and_each_gives_the_lists_it_declares() {
    for case in cases_of([Client::Session, Client::Stateless]) {
        let ui = json!({"io.modelcontextprotocol/ui": {}});
        let git = server("git").with("capabilities", json!({"tools": {}, "logging": {}}));
        let offered = json!({"prompts": {}, "resources": {"subscribe": true}, "completions": {}, "extensions": ui});
        let mut rig = case.rig([git, server("files").with("capabilities", offered)]);
        let merged = case.greeting(&mut rig, MERGED, "alice")["result"]["capabilities"].take();
        // A reload can change any list.
        for list in ["tools", "prompts", "resources"] {
            assert_eq!(merged[list]["listChanged"], true, "{merged}");
        }
        assert_eq!(merged["resources"]["subscribe"], true);
        assert_eq!([&merged["logging"], &merged["completions"]], [&json!({}); 2]);
        assert_eq!(merged["extensions"], ui);
        let caller = case.join(&mut rig);
        assert_eq!(caller.tools(&mut rig), BOTH[..2]);
        assert_eq!(caller.list(&mut rig, "prompts"), ["files__plan"]);
    }
}

#[test]
fn a_2026_client_gets_results_of_its_revision_and_an_older_one_does_not() {
    for case in cases() {
        let mut rig = case.ruled(pair(), &["alice *", "bob git__read"]);
        for (route, user) in [(MERGED, "alice"), (GIT, "bob")] {
            let caller = case.join_at(&mut rig, route, user);
            let result = caller.ask(&mut rig, bare("tools/list"))["result"].take();
            if case.client == Client::Stateless {
                assert_eq!([&result["resultType"], &result["cacheScope"]], ["complete", "private"]);
                assert!(result["ttlMs"].is_u64(), "{result}");
            } else {
                assert_eq!(caller.gist(&mut rig, rpc::ping(1)), "{}");
            }
        }
    }
}

#[test]
fn a_server_s_own_route_stays_as_it_is() {
    for case in cases() {
        let mut rig = case.rig([server("git").with("pageSize", 1), server("files")]);
        case.join(&mut rig).tools(&mut rig);
        assert_eq!(
            case.greeting(&mut rig, GIT, "alice")["result"]["instructions"],
            "Use GIT well."
        );
        let caller = case.join_at(&mut rig, GIT, "alice");
        let page = caller.ask(&mut rig, bare("tools/list"))["result"].take();
        assert_eq!([&page["tools"][0]["name"], &page["nextCursor"]], ["read", "1"]);
        assert_eq!(caller.gist(&mut rig, call("unlisted")), "git unlisted");
        assert_eq!(caller.gist(&mut rig, bare("vendor/odd")), "git vendor/odd");
        assert_eq!(caller.ask(&mut rig, read("a:b"))["result"]["contents"][0]["uri"], "a:b");
    }
}

#[test]
fn a_session_is_known_only_on_its_own_route() {
    let mut rig = PLAIN.rig(pair());
    for (route, other) in [(MERGED, "/servers/git/mcp"), (GIT, "/mcp")] {
        let caller = PLAIN.join_at(&mut rig, route, "alice");
        assert_eq!(rig.exchange(&caller.request(rpc::ping(1)).target(other)).status, 404);
        assert_eq!(rig.exchange(&caller.request(rpc::ping(1)).bearer("bob")).status, 404);
    }
}

#[test]
fn each_session_has_its_own_children_and_they_end_with_it() {
    for (client, is_deleted) in
        [(Client::Session, true), (Client::Session, false), (Client::Sse, false)]
    {
        let case = Case { client, ..PLAIN };
        let mut rig = case.rig(lively_pair().map(|it| it.era(PLAIN.era)));
        let callers = [(); 2].map(|()| case.join(&mut rig));
        let [leaver, stayer] =
            callers.each_ref().map(|it| ["git__", "files__"].map(|to| it.child_of(&mut rig, to)));
        match callers[0].listener {
            Some(stream) => rig.disconnect(stream),
            None if is_deleted => callers[0].delete(&mut rig),
            None => {}
        }
        // Past `session_idle`, with no word to either server.
        for _ in 0..if client == Client::Session && !is_deleted { 4 } else { 0 } {
            rig.advance(10 * 60_000);
            assert_eq!(callers[1].gist(&mut rig, rpc::ping(1)), "{}");
        }
        assert_eq!(leaver.map(|child| rig.processes[child].is_alive), [false; 2]);
        assert_eq!(["git__", "files__"].map(|to| callers[1].child_of(&mut rig, to)), stayer);
    }
}

#[test]
fn a_client_that_leaves_while_it_waits_leaves_nothing_behind() {
    for case in cases_of([Client::Session, Client::Stateless]) {
        let mut rig = case.rig([server("git"), server("files").starts_in(4000)]);
        let request = match case.client {
            Client::Session => Request::post(rpc::initialize(rpc::V2025_11, json!({}))),
            _ => Request::stateless(call("files__write")),
        };
        let connection = rig.send(&request.bearer("alice"));
        rig.disconnect(connection);
        rig.advance(40 * 60_000);
        let usage = rig.server.endpoint().usage();
        assert_eq!((usage.sessions, usage.calls, rig.has_read(1, "tools/call")), (0, 0, false));
    }
}

#[test]
fn a_client_counts_once_against_each_limit_however_many_servers_there_are() {
    let mut rig = PLAIN.rig_with(["a", "b", "c", "d"].map(lively), |setup| {
        let limits = &mut setup.config.limits;
        (limits.sessions, limits.calls, limits.calls_per_session) = (2, 3, 2);
    });
    let callers = [(); 2].map(|()| PLAIN.join(&mut rig));
    let (_, refusal) =
        Caller::open(&mut rig, MERGED, Kind::Session, rpc::V2025_11, "bob", json!({}));
    assert!(refusal.to_string().contains("`sessions` (2)"), "{refusal}");
    assert_eq!(callers[0].list(&mut rig, "prompts").len(), 4);
    for (id, name) in [(1, "a__hang"), (2, "b__hang")] {
        callers[0].send(&mut rig, tool(id, name, name));
        rig.hanging(name);
    }
    assert_eq!(rig.exchange(&callers[0].request(call("c__whoami"))).status, 429);
    callers[1].child_of(&mut rig, "c__");
}

#[test]
fn a_child_is_told_of_its_client_as_on_its_own_route() {
    let mut rig = PLAIN.rig(lively_pair());
    let capabilities = json!({"roots": {}, "sampling": {}, "experimental": {"a": {}}});
    let [merged, single] = ROUTES.map(|(route, prefix)| {
        let caller = PLAIN.join_with(&mut rig, route, "alice", capabilities.clone());
        let child = caller.child_of(&mut rig, prefix);
        rig.received(child, "initialize")[0]["params"].take()
    });
    assert_eq!(merged["capabilities"], json!({"sampling": {}, "experimental": {"a": {}}}));
    assert_eq!(merged, single);
}
