//! A change of rights takes effect on open sessions, listens and questions.

use mcploop_core::{Authentication, Token};
use mcploop_tests::rpc;
use serde_json::json;

use crate::caller::{askable, retry};
use crate::rig::Quirk;
use crate::scripted::tools;
use crate::team::*;
use crate::verbs::*;

#[test]
fn an_open_client_loses_and_gains_tools_at_once_and_is_told() {
    for (case, route, prefix) in routed(hearing()) {
        let mut rig = case.rig([server("git")]);
        let mut caller = case.join_at(&mut rig, route, "alice");
        caller.follow(&mut rig);
        let write = format!("{prefix}write");
        assert_eq!(caller.gist(&mut rig, call(&write)), "git write");
        for (rule, excluded, has_write) in [
            ("alice * -git__write", None, false),
            ("alice *", None, true),
            ("alice * readOnly", None, false),
            ("* git__write", None, true),
            ("* *", Some("write"), false),
            ("* *", None, true),
        ] {
            caller.tools(&mut rig);
            let heard = caller.hears(&mut rig, |rig| {
                rig.reconfigure(|config| {
                    config.principals = rights(&[rule]);
                    config.servers[0].exclude_tools =
                        excluded.into_iter().map(String::from).collect();
                });
                assert_eq!(
                    caller.gist(rig, call(&write)),
                    if has_write { "git write" } else { "-32602" }
                );
            });
            assert!(heard.contains(&"tools".into()), "{rule}");
            assert_eq!(caller.tools(&mut rig).contains(&write), has_write, "{rule}");
        }
    }
}

#[test]
fn nothing_more_of_a_server_reaches_one_who_has_lost_it() {
    for (case, route, prefix) in routed(hearing()) {
        for rule in ["alice files__*", "alice git__whoami"] {
            let mut rig = case.rig(lively_pair());
            let mut caller = case.join_at(&mut rig, route, "alice");
            let uri = shown(route, "a:b");
            caller.watch(&mut rig, &uri);
            let child = caller.child_of(&mut rig, prefix);
            assert_eq!(caller.updates(&mut rig, |rig| rig.touch(0, "a:b")), [&*uri]);
            rig.rule(&[rule]);
            assert_eq!(caller.updates(&mut rig, |rig| rig.touch(0, "a:b")), NONE, "{rule}");
            if rule == "alice files__*" {
                let before = rig.messages(caller.listener.unwrap());
                rig.touch(0, "a:b");
                rig.say(
                    child,
                    rpc::notification(
                        "notifications/message",
                        json!({"level": "error", "data": 1}),
                    ),
                );
                assert_eq!(rig.messages(caller.listener.unwrap()), before);
                rig.send(&caller.request(call(&format!("{prefix}whoami"))));
                assert_eq!(rig.read_by(0, "tools/call").len(), 1);
            }
        }
    }
}

#[test]
fn a_session_outlasts_the_loss_of_a_server_and_a_merged_one_gives_up_its_child() {
    for (case, route, prefix) in routed(sessions().filter(|it| it.era == PLAIN.era)) {
        let mut rig = case.rig(lively_pair());
        let mut caller = case.join_at(&mut rig, route, "alice");
        caller.follow(&mut rig);
        let child = caller.child_of(&mut rig, prefix);
        assert_eq!(caller.hears(&mut rig, |rig| rig.rule(&["bob *"])), ["tools"]);
        assert_eq!(caller.tools(&mut rig), NONE);
        assert!(route != MERGED || !rig.processes[child].is_alive);
        assert_eq!(caller.hears(&mut rig, |rig| rig.rule(&["alice git__*"])), ["tools"]);
        assert_eq!(caller.tools(&mut rig).len(), 7);
        caller.child_of(&mut rig, prefix);
    }
}

#[test]
fn a_retry_is_judged_by_the_rights_of_its_own_time() {
    for (case, route, prefix) in routed(cases_of([Client::Stateless])) {
        let mut rig = case.rig(lively_pair());
        let caller = case.join_with(&mut rig, route, "alice", askable());
        let ask = call(&format!("{prefix}ask"));
        let [kept, lost] = ["kept", "lost"]
            .map(|it| retry(ask.clone(), &caller.ask(&mut rig, ask.clone()), json!({it: 1})));
        rig.rule(&["alice * -git__hang"]);
        assert_eq!(caller.gist(&mut rig, kept), r#"{"kept":1}"#);
        rig.rule(&["alice * -git__ask"]);
        assert_eq!(caller.gist(&mut rig, lost), "-32602");
        assert!(!rig.has_read(0, "lost"));
    }
}

#[test]
fn a_request_that_waits_for_a_list_is_judged_by_the_rights_at_its_end() {
    for (case, route, prefix) in routed(cases_of([Client::Stateless])) {
        let mut rig = case.ruled(
            [server("git").quirk("tools/list", Quirk::TakesMs(300))],
            &["alice git__read git__write"],
        );
        let caller = case.join_at(&mut rig, route, "alice");
        let tickets = [call(&format!("{prefix}write")), bare("tools/list")]
            .map(|it| caller.send(&mut rig, it));
        rig.rule(&["alice git__read"]);
        rig.advance(2000);
        assert_eq!(gist(&tickets[0].last(&rig)), "-32602");
        assert_eq!(tickets[1].last(&rig)["result"]["tools"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn a_tool_that_no_longer_says_it_only_reads_is_lost_to_a_reader() {
    for (case, route, prefix) in routed(hearing()) {
        let mut rig = case.ruled([server("git")], &["alice * readOnly"]);
        let mut caller = case.join_at(&mut rig, route, "alice");
        caller.follow(&mut rig);
        let name = format!("{prefix}read");
        assert_eq!(caller.gist(&mut rig, call(&name)), "git read");
        let mut changed = tools(["read"]);
        changed[0]["annotations"] = json!({});
        rig.rescript(0, "tools", changed);
        rig.touch(0, "");
        assert_eq!(caller.gist(&mut rig, call(&name)), "-32602");
    }
}

#[test]
fn a_token_that_is_withdrawn_ends_its_merged_session_and_the_children() {
    for case in sessions() {
        let mut rig = case.rig(lively_pair());
        let child = case.join(&mut rig).child_of(&mut rig, "git__");
        let tokens = Authentication::Tokens(vec![Token::new("bob", "bob")]);
        rig.change(|_, endpoint| endpoint.set_authentication(tokens));
        assert_eq!(rig.server.endpoint().usage().sessions, 0);
        assert!(case.era != PLAIN.era || !rig.processes[child].is_alive);
    }
}
