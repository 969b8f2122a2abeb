//! Who may use what. One rule covers lists and calls, on both routes and in every era.

use mcploop_core::{Authentication, Reach, Rights};
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::json;

use crate::rig::Rig;
use crate::scripted::LISTS;
use crate::team::*;
use crate::verbs::*;

/// Checks that of [`BOTH`], `user` is shown and can call just these, by every route.
#[track_caller]
fn assert_may_use(case: Case, rig: &mut Rig, user: &'static str, expected: &[&str]) {
    let merged = case.join_at(rig, MERGED, user);
    for (mount, to, route) in [(0, "git", GIT), (1, "files", "/servers/files")] {
        let prefix = format!("{to}__");
        let own: Vec<_> = expected.iter().filter_map(|it| it.strip_prefix(&prefix)).collect();
        let single = (!own.is_empty()).then(|| case.join_at(rig, route, user));
        let before = rig.read_by(mount, "tools/call").len();
        for name in ["read", "write"] {
            let outcome =
                if own.contains(&name) { format!("{to} {name}") } else { "-32602".into() };
            assert_eq!(merged.gist(rig, call(&format!("{prefix}{name}"))), outcome);
            single.iter().for_each(|it| assert_eq!(it.gist(rig, call(name)), outcome));
        }
        single.iter().for_each(|it| assert_eq!(it.tools(rig), own));
        if single.is_none() {
            let request = Request::stateless(call("write")).target(&format!("{route}/mcp"));
            assert!(rig.exchange(&request.bearer(user)).reply()["error"].is_object());
        }
        assert_eq!(rig.read_by(mount, "tools/call").len() - before, 2 * own.len());
    }
    assert_eq!(merged.tools(rig), expected);
}

#[test]
fn each_rule_gives_its_tools_and_no_others() {
    let table: [(&[&str], &[&str]); 16] = [
        (&["alice *"], &BOTH),
        (&["alice git__*"], &BOTH[..2]),
        (&["alice git__write files__read"], &BOTH[1..3]),
        (&["alice *__read"], &[BOTH[0], BOTH[2]]),
        (&["alice g*t*r*e f*s__*d"], &BOTH[1..3]),
        (&["alice * -git__read"], &BOTH[1..]),
        (&["alice git__read git__write -git__*"], &[]),
        (&["alice * -*write"], &[BOTH[0], BOTH[2]]),
        (&["alice * readOnly"], &[BOTH[0], BOTH[2]]),
        (&["alice git__write files__* readOnly"], &[BOTH[2]]),
        (&["alice git git__rea GIT__* git__rea? git__.* read"], &[]),
        (&["alice -git__read"], &[]),
        (&["* git__*", "bob *"], &BOTH[..2]),
        (&["* *", "alice files__*"], &BOTH[2..]),
        (&["bob *", "Alice *", "a* *"], &[]),
        (&[], &[]),
    ];
    for (index, (rules, expected)) in table.into_iter().enumerate() {
        println!("{rules:?}");
        // Each client meets each rule, and the eras of the servers take turns.
        for case in cases().skip(index % 3).step_by(3) {
            assert_may_use(case, &mut case.ruled(pair(), rules), "alice", expected);
        }
    }
}

#[test]
fn principals_side_by_side_each_have_their_own() {
    for case in cases() {
        let shared =
            pair().map(|it| it.edit(|it| it.settings.share = mcploop_core::Share::Everyone));
        let mut rig = case.ruled(shared, &["alice *", "bob * readOnly", "* files__write"]);
        for _ in 0..2 {
            assert_may_use(case, &mut rig, "alice", &BOTH);
            assert_may_use(case, &mut rig, "bob", &[BOTH[0], BOTH[2]]);
            assert_may_use(case, &mut rig, "carol", &BOTH[3..]);
        }
    }
}

#[test]
fn an_entry_s_included_and_excluded_tools_hold_for_everyone() {
    let names = |text: &str| text.split_whitespace().map(String::from).collect();
    for (included, excluded, expected) in [
        (None, "read", &BOTH[1..]),
        (Some("write other"), "", &BOTH[1..]),
        (Some("read write"), "read", &BOTH[1..]),
        (Some(""), "", &BOTH[2..]),
        (None, "* git__read rea READ", &BOTH[..]),
    ] {
        for case in cases().step_by(2) {
            let mut members = pair();
            members[0].entry.include_tools = included.map(names);
            members[0].entry.exclude_tools = names(excluded);
            let mut rig = case.rig(members);
            assert_may_use(case, &mut rig, "alice", expected);
            rig.rule(&["alice * git__read"]);
            assert_may_use(case, &mut rig, "alice", expected);
            // They are about tools alone.
            for (route, prefix) in ROUTES {
                let caller = case.join_at(&mut rig, route, "alice");
                assert_eq!(caller.gist(&mut rig, prompt(&format!("{prefix}plan"))), "git plan");
                assert_eq!(caller.gist(&mut rig, read("git://own")), "git git://own");
            }
        }
    }
}

#[test]
fn read_only_keeps_just_the_tools_that_say_so() {
    let hints = [json!(true), json!(false), json!("true"), json!(1), json!(null)];
    let mut tools: Vec<_> = hints
        .iter()
        .enumerate()
        .map(|(n, it)| json!({"name": format!("t{n}"), "annotations": {"readOnlyHint": it}}))
        .collect();
    tools.push(
        json!({"name": "t5", "readOnlyHint": true, "annotations": {"destructiveHint": false}}),
    );
    tools.push(json!({"name": "t6", "inputSchema": {"annotations": {"readOnlyHint": true}}}));
    for (case, route, prefix) in routed(cases_of([Client::Session])) {
        let mut rig =
            case.ruled([server("git").with("tools", tools.clone())], &["alice * readOnly"]);
        let caller = case.join_at(&mut rig, route, "alice");
        assert_eq!(caller.tools(&mut rig), [format!("{prefix}t0")]);
        for n in 1..8 {
            assert_eq!(caller.gist(&mut rig, call(&format!("{prefix}t{n}"))), "-32602");
        }
    }
}

#[test]
fn patterns_are_about_the_configured_name_and_the_server_s_own_whatever_is_shown() {
    let members = || {
        [
            server("my.git").prefix("g").tools(["a.b", "c.d"]),
            server("x").prefix("my.git").tools(["e"]),
        ]
    };
    for (rule, expected) in [
        ("alice my.git__*", &["g__a_b", "g__c_d"][..]),
        ("alice * -my.git__a.b", &["g__c_d", "my_git__e"]),
        ("alice g__* my_git__*", &[]),
    ] {
        let mut rig = PLAIN.ruled(members(), &[rule]);
        assert_eq!(PLAIN.join(&mut rig).tools(&mut rig), expected, "{rule}");
    }
}

#[test]
fn resources_need_all_of_a_server_and_unknown_methods_also_need_the_right_to_write() {
    for (rule, has_prompt, has_resources, has_others) in [
        ("alice git__*", true, true, true),
        ("alice g*", true, true, true),
        ("alice * -files__*", true, true, true),
        ("alice git__* readOnly", true, true, false),
        ("alice git__read git__write git__plan", true, false, false),
        ("alice git__r*", false, false, false),
        ("alice git__* -git__plan", false, true, true),
    ] {
        println!("{rule}");
        for (case, route, prefix) in routed(cases().step_by(2)) {
            let mut rig = case.ruled(pair(), &[rule]);
            let caller = case.join_at(&mut rig, route, "alice");
            for (request, is_allowed) in [
                (prompt(&format!("{prefix}plan")), has_prompt),
                (complete(&format!("{prefix}plan")), has_prompt),
                (read(&shown(route, "git://own")), has_resources),
                (read("git://items/1"), has_resources),
                (complete(&shown(route, "git://items/{id}")), has_resources),
                (bare("vendor/odd"), has_others && route == GIT),
            ] {
                let method = request["method"].as_str().unwrap();
                let before = rig.read_by(0, method).len();
                assert_eq!(
                    caller.gist(&mut rig, request.clone()).starts_with("git "),
                    is_allowed,
                    "{request}"
                );
                assert_eq!(rig.read_by(0, method).len() - before, usize::from(is_allowed));
            }
            for ((method, member), is_allowed) in
                LISTS[1..].iter().zip([has_prompt, has_resources, has_resources])
            {
                assert_eq!(
                    caller.ask(&mut rig, bare(method))["result"][member][0].is_object(),
                    is_allowed,
                    "{method}"
                );
            }
            let uri = shown(route, "git://watched");
            caller.send(
                &mut rig,
                match case.client {
                    Client::Stateless => listen(json!({"resourceSubscriptions": [uri]})),
                    _ => about("resources/subscribe", &uri),
                },
            );
            if case.client != Client::Sessionless {
                assert_eq!(rig.has_read(0, "git://watched"), has_resources);
            }
            caller.send(&mut rig, rpc::notification("notifications/vendor/odd", json!({})));
            assert!(has_others || !rig.has_read(0, "vendor/odd"));
        }
    }
}

#[test]
fn a_hidden_name_gets_the_bytes_of_an_unknown_one() {
    for (case, route, prefix) in routed(cases()) {
        let bare_git = server("git").tools(["read"]).with("prompts", json!([]));
        let [hidden, unknown] = [server("git"), bare_git].map(|git| {
            let mut rig = case.ruled([git], &["alice * -git__write -git__plan"]);
            let caller = case.join_at(&mut rig, route, "alice");
            let [tool, plan] = ["write", "plan"].map(|it| format!("{prefix}{it}"));
            [call(&tool), prompt(&plan), complete(&plan), bare("tools/list")].map(|request| {
                let ticket = caller.send(&mut rig, request);
                (rig.response(ticket.0).cloned(), ticket.last(&rig))
            })
        });
        assert_eq!(
            hidden[0].1["error"],
            json!({"code": -32602, "message": format!("Unknown tool: {prefix}write")})
        );
        assert_eq!(hidden, unknown);
    }
}

#[test]
fn a_hidden_server_leaves_no_trace_on_the_merged_route() {
    for case in cases() {
        let secret = server("secret").prefix("git").starts_in(8000).edit(|it| {
            // Under `Never` it would give everyone a session.
            it.settings.stateful = case.client != Client::Sessionless;
            it.script["capabilities"]["experimental"] = json!({"secret": {}});
        });
        let [hidden, absent] = [vec![server("git"), secret], vec![server("git")]].map(|members| {
            let mut rig = case.ruled(members, &["alice git__*"]);
            let mut seen = vec![case.greeting(&mut rig, MERGED, "alice")];
            let caller = case.join(&mut rig);
            let uri = tagged("secret://own", "secret");
            let requests = [
                read(&uri),
                read("secret://own"),
                read("file:///both"),
                complete(&uri),
                call("git__read"),
            ];
            seen.extend(
                LISTS
                    .map(|it| bare(it.0))
                    .into_iter()
                    .chain(requests)
                    .map(|it| caller.ask(&mut rig, it)),
            );
            (seen, rig.ms())
        });
        assert_eq!(hidden, absent);
    }
}

#[test]
fn a_client_with_no_principal_has_the_rights_of_everyone_else() {
    for (rules, expected) in [(&["* git__*", "alice *"][..], &BOTH[..2]), (&["alice *"], &[])] {
        let mut rig = PLAIN.ruled(pair(), rules);
        rig.server.endpoint_mut().set_authentication(Authentication::None);
        assert_may_use(PLAIN, &mut rig, "alice", expected);
    }
}

#[test]
fn reach_says_how_much_of_a_server_a_principal_may_use() {
    for (rule, reach) in [
        ("a *", Reach::All),
        ("a git__*", Reach::All),
        ("a gi*", Reach::All),
        ("a *__*", Reach::All),
        ("a git__** -files__* -git", Reach::All),
        ("a git__x*", Reach::Part),
        ("a *read", Reach::Part),
        ("a * -*__x", Reach::All),
        ("a * -g*", Reach::Nothing),
        ("a git gitlab__* git_x*", Reach::Nothing),
        ("a", Reach::Nothing),
    ] {
        assert_eq!(rights(&[rule]).unwrap()[0].reach("git"), reach, "{rule}");
    }
    for (pattern, is_about) in [
        ("*", true),
        ("git__x", true),
        ("*x", true),
        ("g*__x", true),
        ("git", false),
        ("gti__*", false),
        ("", false),
    ] {
        assert_eq!(Rights::is_about(pattern, "git"), is_about, "{pattern}");
    }
}

#[test]
fn a_name_that_hides_no_tool_is_reported_once() {
    let git = server("git").edit(|it| it.entry.exclude_tools = vec!["raed".into(), "read".into()]);
    let rules = ["alice * -git__wirte -git__wr* -*delete*", "bob * -git__wirte"];
    let mut rig = PLAIN.ruled([git, server("files")], &rules);
    for user in ["alice", "bob"] {
        PLAIN.join_at(&mut rig, MERGED, user).tools(&mut rig);
    }
    let warnings: Vec<_> = rig.log.iter().filter(|it| it.starts_with("nothing to hide")).collect();
    assert_eq!(warnings.len(), 2, "{warnings:?}");
    assert!(warnings[0].contains("matches git__wirte.") && warnings[1].contains("matches raed."));
}
