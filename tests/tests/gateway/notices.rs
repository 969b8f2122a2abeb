//! Subscriptions, listens and changes to the lists.

use mcploop_core::Share;
use mcploop_tests::rpc;
use serde_json::json;

use crate::caller::wait_for;
use crate::scripted::tools;
use crate::team::*;
use crate::verbs::*;

#[test]
fn an_update_reaches_those_who_watch_that_uri_on_that_server() {
    for case in hearing() {
        for share in [Share::Session, Share::Everyone] {
            let mut rig = case.rig(pair().map(|it| it.edit(|it| it.settings.share = share)));
            let watchers = [
                (MERGED, tagged("a:b", "git")),
                (MERGED, tagged("a:b", "files")),
                (GIT, "a:b".into()),
            ];
            let callers = watchers.each_ref().map(|(route, uri)| {
                let mut caller = case.join_at(&mut rig, route, "alice");
                caller.watch(&mut rig, uri);
                caller
            });
            for (mount, hearers) in [(0, [true, false, true]), (1, [false, true, false])] {
                for (index, hears) in hearers.into_iter().enumerate() {
                    let heard = callers[index].updates(&mut rig, |rig| rig.touch(mount, "a:b"));
                    assert_eq!(
                        heard,
                        Vec::from_iter(hears.then_some(&*watchers[index].1)),
                        "{share:?} {mount} {index}"
                    );
                }
            }
        }
    }
}

#[test]
fn an_update_names_the_uri_as_its_subscriber_did() {
    for case in hearing() {
        let mut rig = case.rig(pair());
        let mut caller = case.join(&mut rig);
        caller.watch(&mut rig, "files://own");
        assert_eq!(caller.updates(&mut rig, |rig| rig.touch(1, "files://own")), ["files://own"]);
    }
}

#[test]
fn a_subscription_ends_as_on_its_server_s_own_route() {
    for case in hearing() {
        let [merged, single] = ROUTES.map(|(route, _)| {
            let mut rig = case.rig(pair());
            let (mut caller, uri) = (case.join_at(&mut rig, route, "alice"), shown(route, "a:b"));
            caller.watch(&mut rig, &uri);

            assert_eq!(caller.updates(&mut rig, |rig| rig.touch(0, "a:b")), [&*uri]);
            match case.client {
                Client::Stateless => rig.disconnect(caller.listener.unwrap()),
                _ => assert_eq!(caller.gist(&mut rig, about("resources/unsubscribe", &uri)), "{}"),
            }
            assert_eq!(caller.updates(&mut rig, |rig| rig.touch(0, "a:b")), NONE);
            let mut notices =
                rig.children(0).filter(|it| it.is_alive).flat_map(|it| it.fake.touch("a:b"));
            notices.any(|it| it["params"]["uri"].is_string())
        });
        // The bridge ends a 2026 child's listens in its own time.
        assert!(merged == single && !(merged && case.era == PLAIN.era), "{merged} {single}");
    }
}

#[test]
fn a_subscription_that_its_server_refuses_is_refused() {
    for case in sessions().filter(|it| it.era == PLAIN.era) {
        let mut rig = case.rig(pair());
        let request = about("resources/subscribe", &tagged("missing", "git"));
        assert_eq!(case.join(&mut rig).gist(&mut rig, request), "-32002");
    }
}

#[test]
fn one_listen_covers_several_servers_and_every_notice_has_its_id() {
    for case in cases_of([Client::Stateless]) {
        let mut rig = case.rig_with(["git", "files", "down"].map(server), |it| it.broken.push(2));
        let uris = ["git", "files", "nobody"].map(|to| tagged("a:b", to));
        let ticket =
            case.join(&mut rig).send(&mut rig, listen(json!({"resourceSubscriptions": uris})));
        wait_for(&mut rig, ticket);
        [0, 1].into_iter().for_each(|mount| rig.touch(mount, "a:b"));
        rig.remove(0);
        rig.advance(20_000);
        rig.touch(1, "a:b");
        let meta = json!({"io.modelcontextprotocol/subscriptionId": "L"});
        let granted = json!({"notifications": {"resourceSubscriptions": uris[..2]}, "_meta": meta});
        let updated = |index: usize| {
            rpc::notification(
                "notifications/resources/updated",
                json!({"uri": uris[index], "_meta": meta}),
            )
        };
        let acknowledged = rpc::notification("notifications/subscriptions/acknowledged", granted);
        assert_eq!(ticket.messages(&rig), [acknowledged, updated(0), updated(1), updated(1)]);
    }
}

#[test]
fn a_server_s_change_is_announced_and_the_next_list_and_call_have_it() {
    for case in hearing() {
        let mut rig = case.rig(pair());
        let mut caller = case.join(&mut rig);
        caller.follow(&mut rig);
        assert_eq!(caller.gist(&mut rig, call("git__read")), "git read");
        rig.advance(1000);
        assert_eq!(caller.tools(&mut rig), BOTH);
        rig.rescript(0, "tools", tools(["new"]));
        let heard = caller.hears(&mut rig, |rig| rig.touch(0, ""));
        assert!((1..=2).contains(&heard.len()), "{heard:?}");
        assert_eq!(caller.gist(&mut rig, call("git__new")), "git new");
        assert_eq!(caller.tools(&mut rig), ["git__new", BOTH[2], BOTH[3]]);
    }
}

#[test]
fn the_other_lists_changes_cross_too() {
    for case in sessions().filter(|it| it.era == PLAIN.era) {
        let mut rig = case.rig(lively_pair());
        let mut caller = case.join(&mut rig);
        caller.follow(&mut rig);
        let child = caller.child_of(&mut rig, "git__");
        for (list, entry, shown) in [
            ("prompts", json!({"name": "new"}), "git__new".into()),
            ("resources", json!({"name": "new", "uri": "a:b"}), tagged("a:b", "git")),
        ] {
            caller.list(&mut rig, list);
            rig.rescript(0, list, json!([entry]));
            let method = format!("notifications/{list}/list_changed");
            rig.say(child, rpc::notification(&method, json!({})));
            assert_eq!(with_method(rig.messages(caller.listener.unwrap()), &method).len(), 1);
            assert_eq!(caller.list(&mut rig, list)[0], shown);
        }
    }
}

#[test]
fn a_change_that_is_not_announced_is_seen_after_a_call_or_after_five_seconds() {
    for case in cases() {
        let mut rig = case.rig([server("git")]);
        let caller = case.join(&mut rig);
        caller.ask(&mut rig, call("git__read"));
        caller.tools(&mut rig);
        rig.rescript(0, "tools", tools(["read", "a"]));
        caller.ask(&mut rig, call("git__read"));
        assert_eq!(caller.tools(&mut rig), ["git__read", "git__a"]);
        rig.rescript(0, "tools", tools(["b"]));
        rig.advance(5001);
        assert_eq!(caller.gist(&mut rig, call("git__b")), "git b");
        assert_eq!(caller.tools(&mut rig), ["git__b"]);
    }
}

#[test]
fn what_one_session_s_child_lists_is_not_shown_to_another() {
    let mut rig = PLAIN.rig([lively("git")]);
    let [one, mut other] = [(); 2].map(|()| PLAIN.join(&mut rig));
    other.follow(&mut rig);
    let (usual, child) = (other.tools(&mut rig), one.child_of(&mut rig, "git__"));
    rig.processes[child].script = server("git").tools(["private"]).script.into();
    let changed = rpc::notification("notifications/tools/list_changed", json!({}));
    assert_eq!(other.hears(&mut rig, |rig| rig.say(child, changed)), NONE);
    assert_eq!(one.tools(&mut rig), ["git__private"]);
    assert_eq!(other.tools(&mut rig), usual);
    assert_eq!(other.gist(&mut rig, call("git__private")), "-32602");
    assert_eq!(PLAIN.join_at(&mut rig, MERGED, "bob").tools(&mut rig), usual);
}

#[test]
fn one_resource_can_be_watched_under_both_its_uris() {
    for case in sessions() {
        let mut rig = case.rig(pair());
        let (mut caller, uris) =
            (case.join(&mut rig), [tagged("git://own", "git"), "git://own".into()]);
        for (ended, kept) in [(0, 1), (1, 0)] {
            uris.iter().for_each(|uri| caller.watch(&mut rig, uri));
            assert_eq!(caller.gist(&mut rig, about("resources/unsubscribe", &uris[ended])), "{}");
            assert_eq!(caller.updates(&mut rig, |rig| rig.touch(0, "git://own")), [&*uris[kept]]);
        }
    }
}

#[test]
fn an_update_is_tagged_though_another_server_s_uri_is_watched_with_no_tag() {
    for case in hearing() {
        let mut rig = case.rig(pair());
        let (mut caller, uris) =
            (case.join(&mut rig), ["git://own".into(), tagged("git://own", "files")]);
        if case.client == Client::Stateless {
            caller.listener =
                Some(caller.send(&mut rig, listen(json!({"resourceSubscriptions": uris}))).0);
        } else {
            uris.iter().for_each(|uri| caller.watch(&mut rig, uri));
        }
        for (mount, uri) in uris.iter().enumerate() {
            assert_eq!(caller.updates(&mut rig, |rig| rig.touch(mount, "git://own")), [&**uri]);
        }
    }
}

#[test]
fn a_subscription_with_no_tag_ends_though_its_resource_is_no_longer_listed() {
    for case in sessions() {
        let mut rig = case.rig(pair());
        let mut caller = case.join(&mut rig);
        caller.watch(&mut rig, "git://own");
        rig.rescript(0, "resources", json!([]));
        rig.advance(6000);
        assert_eq!(caller.gist(&mut rig, about("resources/unsubscribe", "git://own")), "{}");
        assert_eq!(caller.updates(&mut rig, |rig| rig.touch(0, "git://own")), NONE);
    }
}
