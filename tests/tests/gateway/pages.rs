//! Each server's pages are followed to their end, within a bound, and answered as one.

use mcploop_tests::rpc;
use serde_json::json;

use crate::rig::Quirk;
use crate::scripted::{LISTS, tools};
use crate::team::*;
use crate::verbs::*;

#[test]
fn all_pages_are_one_before_and_after_the_client_has_a_child() {
    for case in cases() {
        let own: Vec<_> = (0..50).map(|n| format!("t{n}")).collect();
        let members = pair().map(|it| it.tools(&own).with("pageSize", 1));
        let mut rig = case.rig(members);
        let caller = case.join(&mut rig);
        let all = ["git", "files"]
            .map(|to| own.iter().map(|it| format!("{to}__{it}")).collect::<Vec<_>>())
            .concat();
        for _ in 0..2 {
            assert_eq!(caller.tools(&mut rig), all);
            assert_eq!(caller.list(&mut rig, "resources").len(), 4);
            assert_eq!(caller.gist(&mut rig, call("git__t49")), "git t49");
        }
    }
}

#[test]
fn pages_without_end_cost_a_bounded_number_of_requests_and_keep_what_came() {
    let again = json!({"result": {"tools": tools(["read", "write"]), "nextCursor": "again"}});
    for git in [server("git").with("isEndless", true), server("git").with("tools/list", again)] {
        for case in cases_of([Client::Session, Client::Stateless]) {
            let mut rig = case.rig([git.clone(), server("files")]);
            assert_eq!(case.join(&mut rig).tools(&mut rig), BOTH);
            rig.advance(60_000);
            // A scout's hundred pages, and the gateway's thousand.
            let asked = rig.read_by(0, "tools/list").len();
            assert!(asked <= 1101, "{asked}");
        }
    }
}

#[test]
fn a_cursor_that_is_null_or_of_another_type_ends_the_list() {
    for cursor in [json!(null), json!(5), json!({})] {
        let page = json!({"result": {"tools": tools(["read", "write"]), "nextCursor": cursor}});
        let mut rig = PLAIN.rig([server("git").with("tools/list", page), server("files")]);
        assert_eq!(PLAIN.join(&mut rig).tools(&mut rig), BOTH);
    }
}

#[test]
fn a_list_of_more_bytes_than_the_bound_costs_only_its_own_server() {
    let huge = (0..90).map(|n| json!({"name": format!("t{n}"), "description": "x".repeat(3000)}));
    let git = server("git").with("tools", huge.collect::<Vec<_>>()).with("pageSize", 1);
    let mut rig = PLAIN.rig_with([git, server("files")], |setup| {
        (setup.config.limits.stream_bytes, setup.config.limits.total_bytes) = (4096, 200_000);
    });
    let names = PLAIN.join(&mut rig).tools(&mut rig);
    assert!(names.len() < 90 && names.ends_with(&[BOTH[2].into(), BOTH[3].into()]), "{names:?}");
}

#[test]
fn a_cursor_that_the_gateway_never_gave_is_refused() {
    for (case, route, _) in routed(cases_of([Client::Session, Client::Stateless])) {
        let mut rig = case.ruled(pair().map(|it| it.with("pageSize", 1)), &["alice * -git__write"]);
        let caller = case.join_at(&mut rig, route, "alice");
        for (method, _) in &LISTS[..2] {
            assert_eq!(
                caller.gist(&mut rig, rpc::request(1, method, json!({"cursor": "1"}))),
                "-32602"
            );
        }
    }
}

#[test]
fn lists_that_together_are_more_than_is_kept_are_still_whole_and_routed() {
    for case in cases_of([Client::Session, Client::Stateless]) {
        let members =
            (0..10).map(|n| server(&format!("s{n}")).tools((0..100).map(|n| format!("t{n}"))));
        let mut rig = case.rig_with(members, |setup| setup.config.limits.total_bytes = 400_000);
        let callers = ["alice", "bob"].map(|user| case.join_at(&mut rig, MERGED, user));
        for caller in callers.iter().chain(&callers) {
            assert_eq!(caller.tools(&mut rig).len(), 1000);
            assert_eq!(caller.gist(&mut rig, call("s3__t4")), "s3 t4");
        }
    }
}

#[test]
fn a_list_that_waits_is_whole_though_another_client_s_lists_fill_the_memory_meanwhile() {
    let case = Case { client: Client::Stateless, ..PLAIN };
    let members = (0..10).map(|n| server(&format!("s{n}")).tools((0..40).map(|n| format!("t{n}"))));
    let slow = server("slow").quirk("tools/list", Quirk::TakesMs(300));
    let mut rig =
        case.rig_with(members.chain([slow]), |setup| setup.config.limits.total_bytes = 400_000);
    let tickets = ["alice", "bob"].map(|user| {
        let caller = case.join_with(&mut rig, MERGED, user, json!({"experimental": {user: {}}}));
        caller.send(&mut rig, bare("tools/list"))
    });
    rig.advance(2000);
    for ticket in tickets {
        assert_eq!(reply(&rig, ticket, 7)["result"]["tools"].as_array().unwrap().len(), 402);
    }
}

#[test]
fn the_bound_holds_for_one_page_too_and_for_many_tiny_items() {
    let huge = (0..90).map(|n| json!({"name": format!("t{n}"), "description": "x".repeat(3000)}));
    let tiny = (0..60_000).map(|n| json!({"name": n.to_string()}));
    for (all, total_bytes, most) in
        [(huge.collect::<Vec<_>>(), 1_600_000, 100_000 / 3000), (tiny.collect(), 1 << 28, 50_000)]
    {
        let members = [server("git").with("tools", all), server("files")];
        let mut rig =
            PLAIN.rig_with(members, |setup| setup.config.limits.total_bytes = total_bytes);
        let names = PLAIN.join(&mut rig).tools(&mut rig);
        assert!((most - 1..=most).contains(&(names.len() - 2)), "{}", names.len());
        assert_eq!(names[names.len() - 2..], BOTH[2..]);
        assert_eq!(rig.logged("list cut short"), 1);
    }
}

#[test]
fn lists_that_are_read_at_once_share_a_bound_in_which_equal_pages_count_once() {
    // Six lists of 90 kB, where one may have 100 kB and all of them 400 kB.
    let large = (0..10).map(|n| json!({"name": format!("t{n}"), "description": "x".repeat(9000)}));
    let git = server("git").with("tools", large.collect::<Vec<_>>()).with("pageSize", 1);
    for do_pages_differ in [false, true] {
        let members = [git.clone().with("signsResults", do_pages_differ), server("files")];
        let members =
            members.map(|it| it.era(PLAIN.era).quirk("tools/list", Quirk::TakesMs(10)).stateful());
        let mut rig = PLAIN.rig_with(members, |setup| setup.config.limits.total_bytes = 1_600_000);
        let callers = [(); 6].map(|()| PLAIN.join(&mut rig));
        for caller in &callers {
            assert_eq!(caller.gist(&mut rig, call("git__t0")), "git t0");
        }
        assert_eq!(rig.logged("list cut short"), 0);
        let tickets = callers.each_ref().map(|it| it.send(&mut rig, bare("tools/list")));
        rig.advance(400);
        let lists = tickets.map(|ticket| reply(&rig, ticket, 7)["result"]["tools"].clone());
        let lists = lists.each_ref().map(|list| list.as_array().unwrap());
        assert!(lists.iter().all(|list| list.last().unwrap()["name"] == "files__write"));
        assert_eq!(lists.iter().any(|list| list.len() < 12), do_pages_differ);
        assert_eq!(rig.logged("list cut short"), usize::from(do_pages_differ));
        // The room is free again.
        rig.advance(6000);
        assert!(callers.iter().all(|caller| caller.tools(&mut rig).len() == 12));
    }
}
