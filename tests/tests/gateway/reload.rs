//! Servers that are added, changed and removed under a merged session.

use mcploop_tests::fake_child::text;
use mcploop_tests::rpc;
use serde_json::json;

use crate::caller::tool;
use crate::rig::{Quirk, Rig};
use crate::scripted::tools;
use crate::team::*;
use crate::verbs::*;

#[test]
fn open_clients_are_told_of_each_change_and_see_it_at_once() {
    for case in hearing() {
        let mut rig = case.rig(pair());
        let mut caller = case.join(&mut rig);
        caller.follow(&mut rig);
        assert_eq!(caller.gist(&mut rig, call("git__read")), "git read");
        let mut expect = |act: fn(&mut Rig), names: &[&str], gone: &str| {
            caller.tools(&mut rig);
            assert!(caller.hears(&mut rig, act).contains(&"tools".into()), "{names:?}");
            assert_eq!(caller.gist(&mut rig, call(gone)), "-32602");
            assert_eq!(caller.tools(&mut rig), names);
            for name in names {
                assert!(caller.ask(&mut rig, call(name))["result"].is_object(), "{name}");
            }
        };
        expect(|rig| rig.remove(1), &BOTH[..2], "files__read");
        expect(
            |rig| rig.add(3, server("new").tools(["a"])),
            &["git__read", "git__write", "new__a"],
            "a",
        );
        expect(
            |rig| {
                rig.rescript(0, "tools", tools(["b"]));
                rig.change(|bridge, endpoint| bridge.restart_server(endpoint, 0));
            },
            &["git__b", "new__a"],
            "git__read",
        );
        expect(
            |rig| rig.reconfigure(|it| it.servers[0].prefix = Some("g".into())),
            &["g__b", "new__a"],
            "git__b",
        );
        expect(
            |rig| rig.add(1, server("files").tools(["c"])),
            &["g__b", "new__a", "files__c"],
            "files__read",
        );
        expect(
            |rig| rig.reconfigure(|it| it.servers.reverse()),
            &["files__c", "new__a", "g__b"],
            "c",
        );
    }
}

#[test]
fn a_reload_that_changes_nothing_disturbs_nobody() {
    for case in hearing() {
        let mut rig = case.rig(lively_pair());
        let mut caller = case.join(&mut rig);
        caller.watch(&mut rig, &tagged("a:b", "git"));
        let child = caller.child_of(&mut rig, "git__");
        rig.advance(1000);
        assert_eq!(caller.hears(&mut rig, |rig| rig.reconfigure(|_| {})), NONE);
        assert_eq!(caller.child_of(&mut rig, "git__"), child);
    }
}

#[test]
fn a_running_call_finishes_or_fails_in_time_when_its_server_is_removed() {
    for case in cases() {
        let mut rig = case.rig(lively_pair());
        let caller = case.join(&mut rig);
        let [quick, slow] = [(1, "quick"), (2, "slow")]
            .map(|(id, it)| caller.send(&mut rig, tool(id, "git__hang", it)));
        let (child, read) = rig.hanging("quick");
        rig.remove(0);
        rig.say(child, rpc::result(read["id"].clone(), text(&"done".into())));
        assert_eq!(gist(&reply(&rig, quick, 1)), "done");
        rig.advance(15_000);
        assert!(reply(&rig, slow, 2)["error"].is_object());
        assert_eq!(rig.response(slow.0).unwrap().status, 200);
        assert!(rig.children(0).all(|it| !it.is_alive));
        caller.child_of(&mut rig, "files__");
    }
}

#[test]
fn a_list_does_not_wait_for_a_server_that_is_removed_meanwhile() {
    for case in cases_of([Client::Stateless]) {
        let mut rig = case.rig([server("git").starts_in(8000), server("files")]);
        let ticket = case.join(&mut rig).send(&mut rig, bare("prompts/list"));
        rig.remove(0);
        assert_eq!(reply(&rig, ticket, 7)["result"]["prompts"], json!([{"name": "files__plan"}]));
    }
}

#[test]
fn a_session_outlasts_its_last_server() {
    for case in cases() {
        let mut rig = case.rig([server("git")]);
        let caller = case.join(&mut rig);
        rig.remove(0);
        rig.advance(20_000);
        assert_eq!(caller.tools(&mut rig), NONE);
        assert_eq!(case.join(&mut rig).list(&mut rig, "resources"), NONE);
        rig.add(2, server("files"));
        assert_eq!(caller.gist(&mut rig, call("files__read")), "files read");
    }
}

#[test]
fn a_subscription_is_there_again_when_its_server_is() {
    let absences: [fn(&mut Rig); 5] = [
        |rig| (0..rig.processes.len()).for_each(|child| rig.crash(child)),
        |rig| rig.change(|bridge, endpoint| bridge.restart_server(endpoint, 0)),
        |rig| {
            rig.remove(0);
            rig.advance(15_000);
            rig.add(0, server("git"));
        },
        |rig| {
            rig.remove(0);
            rig.add(0, server("git"));
        },
        |rig| {
            rig.rule(&["alice files__*"]);
            rig.rule(&["alice *"]);
        },
    ];
    for case in hearing() {
        for uri in [tagged("git://own", "git"), "git://own".into()] {
            let mut rig = case.rig(pair());
            let mut caller = case.join(&mut rig);
            caller.watch(&mut rig, &uri);
            for (number, absence) in absences.into_iter().enumerate() {
                absence(&mut rig);
                rig.advance(15_000);
                assert_eq!(
                    caller.updates(&mut rig, |rig| rig.touch(0, "git://own")),
                    [&*uri],
                    "{number}"
                );
            }
        }
    }
}

#[test]
fn a_list_that_waits_is_whole_though_a_prefix_changes_meanwhile() {
    let case = Case { client: Client::Stateless, ..PLAIN };
    let mut rig =
        case.rig([server("git"), server("files").quirk("prompts/list", Quirk::TakesMs(300))]);
    let ticket = case.join(&mut rig).send(&mut rig, bare("prompts/list"));
    rig.reconfigure(|it| it.servers[0].prefix = Some("g".into()));
    rig.advance(9000);
    assert_eq!(
        reply(&rig, ticket, 7)["result"]["prompts"],
        json!([{"name": "g__plan"}, {"name": "files__plan"}])
    );
}

#[test]
fn a_list_that_a_restarted_server_no_longer_has_is_gone() {
    for case in cases() {
        let mut rig = case.rig(pair());
        let caller = case.join(&mut rig);
        assert_eq!(caller.list(&mut rig, "prompts"), ["git__plan", "files__plan"]);
        rig.rescript(0, "capabilities", json!({"tools": {}}));
        rig.rescript(0, "prompts/list", json!({"error": {"code": -32601, "message": "No"}}));
        rig.change(|bridge, endpoint| bridge.restart_server(endpoint, 0));
        rig.advance(15_000);
        assert_eq!(caller.list(&mut rig, "prompts"), ["files__plan"]);
    }
}
