//! A server that is slow, hung or dead costs only its own tools.

use std::time::Duration;

use mcploop_tests::rpc;
use serde_json::json;

use crate::caller::tool;
use crate::rig::Quirk;
use crate::scripted::{scripted, tools};
use crate::team::*;
use crate::verbs::*;

#[test]
fn a_slow_start_is_waited_for_once_and_announced_when_it_ends() {
    for case in hearing() {
        let mut rig = case.rig([server("git").starts_in(25_000), server("files")]);
        let mut caller = case.join(&mut rig);
        assert_eq!(caller.tools(&mut rig), BOTH[2..]);
        assert!((10_000..=11_000).contains(&rig.ms()), "{}", rig.ms());
        assert_eq!(case.join_at(&mut rig, MERGED, "bob").tools(&mut rig), BOTH[2..]);
        caller.follow(&mut rig);
        assert!(rig.ms() <= 13_000, "{}", rig.ms());
        assert!(caller.hears(&mut rig, |rig| rig.advance(45_000)).contains(&"tools".into()));
        assert_eq!(caller.tools(&mut rig), BOTH);
        assert_eq!(caller.gist(&mut rig, call("git__read")), "git read");
    }
}

#[test]
fn the_wait_goes_on_while_servers_keep_answering_up_to_three_times_its_length() {
    let case = Case { client: Client::Stateless, era: mcploop_tests::fake_child::Era::Stateless };
    let members = (1..=5).map(|n| server(&format!("s{n}")).era(case.era).starts_in(n * 1600));
    let mut rig = case.rig_with(members, |setup| {
        setup.bridge.max_starting = 8;
        setup.gateway.as_mut().unwrap().list_timeout = Duration::from_secs(2);
    });
    let prompts = case.join(&mut rig).list(&mut rig, "prompts");
    assert_eq!(prompts, ["s1__plan", "s2__plan", "s3__plan"]);
    assert_eq!(rig.ms(), 6000);
}

#[test]
fn a_greeting_leaves_a_long_wait_to_the_first_list() {
    for client in [Client::Session, Client::Stateless] {
        let case = Case { client, era: mcploop_tests::fake_child::Era::Stateless };
        let starts = [("a", 1500), ("b", 3000), ("c", 4500)];
        let members = starts.map(|(name, ms)| server(name).era(case.era).starts_in(ms));
        let mut rig = case.rig_with(members, |setup| {
            setup.gateway.as_mut().unwrap().list_timeout = Duration::from_secs(2);
        });
        assert!(case.greeting(&mut rig, MERGED, "alice")["result"].is_object());
        assert_eq!(rig.ms(), 2500);
        let prompts = case.join(&mut rig).list(&mut rig, "prompts");
        assert_eq!(prompts, ["a__plan", "b__plan", "c__plan"]);
    }
}

#[test]
fn whatever_ails_a_server_the_others_are_listed_in_time_and_called_at_once() {
    let ailing = |method, quirk| server("git").quirk(method, quirk);
    let listing = |response| server("git").with("tools/list", response);
    for (number, git) in [
        server("git"),
        server("git").starts_in(u64::from(u32::MAX)),
        server("git").with("instructions", "x".repeat(1 << 20)),
        ailing("tools/list", Quirk::Ignores),
        ailing("tools/list", Quirk::Hangs),
        ailing("tools/list", Quirk::Dies),
        ailing("initialize", Quirk::Dies).quirk("server/discover", Quirk::Dies),
        listing(json!({"error": {"code": -32603, "message": "No"}})),
        listing(json!({"result": {"tools": 5}})),
        listing(json!({"result": {"tools": [1, null, {}, {"name": 5}, []]}})),
        listing(json!({"result": {"resultType": "input_required", "requestState": "s"}})),
    ]
    .into_iter()
    .enumerate()
    {
        println!("ailment {number}");
        for case in cases_of([Client::Sse, Client::Session, Client::Stateless]) {
            let mut rig = case.rig_with([git.clone(), server("files")], |setup| {
                setup.broken.extend((number == 0).then_some(0));
            });
            let caller = case.join(&mut rig);
            assert_eq!(caller.tools(&mut rig), BOTH[2..]);
            assert!(rig.ms() <= 11_000, "{}", rig.ms());
            for pause in [0, 6000, 60_000] {
                rig.advance(pause);
                assert_eq!(gist(&caller.call(&mut rig, call("files__read"))), "files read");
                let before = rig.ms();
                assert_eq!(caller.tools(&mut rig), BOTH[2..]);
                assert!(rig.ms() - before <= 500, "{} after {pause}", rig.ms() - before);
            }
        }
    }
}

#[test]
fn a_first_call_does_not_wait_for_another_server() {
    for case in cases_of([Client::Stateless]) {
        let mut rig = case.rig([server("git").starts_in(50_000), server("files")]);
        let caller = case.join(&mut rig);
        let list = caller.send(&mut rig, bare("tools/list"));
        assert_eq!(caller.gist(&mut rig, call("files__read")), "files read");
        assert_eq!(caller.gist(&mut rig, read(&tagged("a:b", "files"))), "files a:b");
        assert_eq!((rig.ms(), list.messages(&rig)), (0, vec![]));
    }
}

#[test]
fn a_child_s_death_fails_its_own_calls_and_the_session_goes_on() {
    for case in cases() {
        let mut rig = case.rig(lively_pair());
        let caller = case.join(&mut rig);
        let other = caller.child_of(&mut rig, "files__");
        let [doomed, spared] = [(1, "git__hang"), (2, "files__hang")]
            .map(|(id, name)| caller.send(&mut rig, tool(id, name, name)));
        let (child, _) = rig.hanging("git__hang");
        rig.crash(child);
        assert_eq!(gist(&reply(&rig, doomed, 1)), "-32603");
        assert_eq!(rig.response(doomed.0).unwrap().status, 200);
        let id = rig.hanging("files__hang").1["id"].take();
        rig.say(other, rpc::result(id, mcploop_tests::fake_child::text(&"late".into())));
        assert_eq!(gist(&reply(&rig, spared, 2)), "late");
        assert_ne!(caller.child_of(&mut rig, "git__"), child);
        assert_eq!(caller.child_of(&mut rig, "files__"), other);
        assert_eq!(rig.read_by(0, "tools/call").len(), 2, "a call is never replayed");
    }
}

#[test]
fn a_server_that_is_down_is_an_error_with_status_200_until_it_is_back() {
    for case in cases() {
        let mut rig = case.rig(lively_pair());
        let caller = case.join(&mut rig);
        caller.child_of(&mut rig, "git__");
        rig.setup.broken.push(0);
        for child in rig.children(0).map(|it| it.number).collect::<Vec<_>>() {
            rig.crash(child);
        }
        for request in [call("git__whoami"), read(&tagged("git://own", "git"))] {
            let ticket = caller.send(&mut rig, request);
            rig.advance(15_000);
            assert!(reply(&rig, ticket, 7)["error"].is_object());
            assert_eq!(rig.response(ticket.0).unwrap().status, 200);
        }
        caller.child_of(&mut rig, "files__");
        rig.setup.broken.clear();
        rig.advance(40_000);
        caller.child_of(&mut rig, "git__");
    }
}

#[test]
fn a_server_that_could_not_start_at_first_joins_open_sessions() {
    for case in hearing() {
        let mut rig = case.rig_with(pair(), |setup| setup.broken.push(0));
        let mut caller = case.join(&mut rig);
        caller.follow(&mut rig);
        assert_eq!(caller.tools(&mut rig), BOTH[2..]);
        rig.setup.broken.clear();
        assert!(caller.hears(&mut rig, |rig| rig.advance(60_000)).contains(&"tools".into()));
        assert_eq!(caller.tools(&mut rig), BOTH);
    }
}

#[test]
fn a_child_that_hangs_keeps_its_last_list_and_its_calls_time_out() {
    for case in cases() {
        let git = lively("git").edit(|it| it.settings.call_timeout = Duration::from_secs(3));
        let mut rig = case.rig([git, lively("files")]);
        let caller = case.join(&mut rig);
        let (all, child) = (caller.tools(&mut rig), caller.child_of(&mut rig, "git__"));
        rig.processes[child].is_deaf = true;
        assert_eq!(caller.tools(&mut rig), all);
        assert!(rig.ms() <= 500, "{}", rig.ms());
        assert_eq!(caller.gist(&mut rig, call("git__whoami")), "-32603");
        assert!(rig.ms() <= 4000, "{}", rig.ms());
    }
}

#[test]
fn more_servers_than_children_are_all_listed_and_called() {
    for case in cases_of([Client::Session, Client::Stateless]) {
        let names = ["a", "b", "c", "d", "e", "f"];
        let mut rig = case.rig_with(names.map(server), |setup| setup.bridge.max_children = 2);
        let caller = case.join(&mut rig);
        assert_eq!(caller.list(&mut rig, "prompts"), names.map(|it| format!("{it}__plan")));
        for name in names {
            assert_eq!(
                caller.gist(&mut rig, call(&format!("{name}__read"))),
                format!("{name} read")
            );
        }
    }
}

#[test]
fn a_server_s_own_error_passes_as_it_is() {
    for case in cases() {
        let error = json!({"code": 12, "message": "No", "data": {"why": [1]}});
        let mut rig = case.rig([server("git").with("tools/call", json!({"error": error}))]);
        assert_eq!(case.join(&mut rig).ask(&mut rig, call("git__read"))["error"], error);
    }
}

#[test]
fn a_list_that_has_failed_once_is_announced_when_it_can_be_had() {
    for case in hearing() {
        let refusal = json!({"error": {"code": -32603, "message": "Not yet"}});
        let mut rig = case.rig([server("git").with("tools/list", refusal), server("files")]);
        let mut caller = case.join(&mut rig);
        caller.follow(&mut rig);
        assert_eq!(caller.tools(&mut rig), BOTH[2..]);
        rig.rescript(0, "tools/list", json!({"result": {"tools": tools(["read", "write"])}}));
        rig.advance(6000);
        let heard = caller.hears(&mut rig, |rig| {
            assert_eq!(caller.gist(rig, call("git__read")), "git read");
        });
        assert!(heard.contains(&"tools".into()));
        assert_eq!(caller.tools(&mut rig), BOTH);
    }
}

#[test]
fn a_name_that_nobody_has_is_refused_without_waiting_long_for_a_hung_server() {
    for case in cases_of([Client::Session, Client::Stateless]) {
        let hung = server("git").prefix("").quirk("tools/list", Quirk::Ignores);
        let mut rig = case.rig([hung, server("files")]);
        let caller = case.join(&mut rig);
        caller.tools(&mut rig);
        let before = rig.ms();
        assert_eq!(caller.gist(&mut rig, call("files__read")), "files read");
        assert_eq!(caller.gist(&mut rig, call("files__nothing")), "-32602");
        assert!(rig.ms() - before <= 1000, "{}", rig.ms() - before);
    }
}

#[test]
fn an_idle_child_is_stopped_and_its_client_notices_nothing() {
    for case in cases() {
        let git = lively("git").edit(|it| it.settings.idle_stop = Duration::from_secs(20));
        let mut rig = case.rig([git]);
        let caller = case.join(&mut rig);
        let child = caller.child_of(&mut rig, "git__");
        rig.advance(30_000);
        assert_eq!((caller.tools(&mut rig).len(), rig.alive()), (7, 0));
        assert_ne!(caller.child_of(&mut rig, "git__"), child);
    }
}

#[test]
fn a_server_that_lists_slowly_still_serves_a_reader() {
    for (case, route, prefix) in routed(cases()) {
        let slow = server("git").quirk("tools/list", Quirk::TakesMs(6000));
        let mut rig = case.ruled([slow], &["alice * readOnly"]);
        let caller = case.join_at(&mut rig, route, "alice");
        for _ in 0..3 {
            assert_eq!(caller.gist(&mut rig, call(&format!("{prefix}read"))), "git read");
            rig.advance(6000);
        }
    }
}

#[test]
fn a_server_that_announces_a_change_with_each_list_cannot_keep_a_client_waiting() {
    for case in hearing() {
        let mut rig = case.ruled(pair(), &["alice * readOnly"]);
        let mut caller = case.join(&mut rig);
        caller.follow(&mut rig);
        caller.ask(&mut rig, call("git__read"));
        rig.setup.habit = |process, message| {
            let mut lines = scripted(process, message)?;
            if message["method"] == "tools/list" && process.lines.len() < 1000 {
                lines.splice(..0, process.fake.touch("").iter().map(ToString::to_string));
            }
            Some(lines)
        };
        assert_eq!(caller.tools(&mut rig), [BOTH[0], BOTH[2]]);
        assert_eq!(caller.gist(&mut rig, call("git__read")), "git read");
        let asked = rig.read_by(0, "tools/list").len();
        assert!(asked < 20, "{asked}");
    }
}

#[test]
fn a_list_that_fails_at_once_does_not_cost_the_next_client_that_server_s_tools() {
    for case in cases_of([Client::Session, Client::Stateless]) {
        let refusal = json!({"error": {"code": -32603, "message": "No"}});
        let mut rig = case.rig([server("git").with("prompts/list", refusal).starts_in(2000)]);
        assert_eq!(case.join(&mut rig).list(&mut rig, "prompts"), NONE);
        rig.advance(600_000);
        let other_kind = case.join_with(&mut rig, MERGED, "bob", crate::caller::askable());
        assert_eq!(other_kind.tools(&mut rig), BOTH[..2]);
        assert_eq!(other_kind.list(&mut rig, "prompts"), NONE);
        assert_eq!(rig.logged("list failed"), 1);
    }
}
