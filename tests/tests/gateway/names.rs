//! The names of merged tools and prompts.

use std::collections::BTreeMap;

use mcploop_tests::rpc;
use serde_json::json;

use crate::team::*;
use crate::verbs::*;

/// The merged name of each tool, by what a call of that name reaches. Each name is one that a model
/// takes, and no two are equal.
fn table(members: impl IntoIterator<Item = Member>, longest: usize) -> BTreeMap<String, String> {
    let mut rig =
        PLAIN.rig_with(members, |it| it.gateway.as_mut().unwrap().max_name_length = longest);
    let caller = PLAIN.join(&mut rig);
    let mut table = BTreeMap::new();
    for name in caller.tools(&mut rig) {
        assert!(name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it)), "{name}");
        assert!((1..=longest.clamp(24, 128)).contains(&name.len()), "{name}");
        assert_eq!(table.insert(caller.gist(&mut rig, call(&name)), name), None);
    }
    table
}

#[track_caller]
fn assert_hashed(name: &str, stem: &str) {
    let hash = name.strip_prefix(stem).and_then(|rest| rest.strip_prefix('_'));
    assert!(hash.is_some_and(|it| it.len() == 6 && u32::from_str_radix(it, 16).is_ok()), "{name}");
}

#[test]
fn a_name_is_cleaned_and_a_prefix_can_be_set_or_dropped() {
    let members = [
        server("my.git").tools(["a/b c", "Up-1_", "x__y", "q\"\\\n"]),
        server("files").prefix("fs").tools(["read"]),
        server("time").prefix("").tools(["now", "a.b"]),
    ];
    let expected = [
        ("my.git a/b c", "my_git__a_b_c"),
        ("my.git Up-1_", "my_git__Up-1_"),
        ("my.git x__y", "my_git__x__y"),
        ("my.git q\"\\\n", "my_git__q___"),
        ("files read", "fs__read"),
        ("time now", "now"),
        ("time a.b", "a_b"),
    ];
    assert_eq!(table(members, 48), expected.map(|(to, name)| (to.into(), name.into())).into());
}

#[test]
fn a_long_name_is_cut_and_ends_in_a_hash() {
    for (setting, longest) in [(48, 48), (0, 24), (1000, 128)] {
        let fits = "x".repeat(longest - 5);
        let own = [fits.clone(), format!("{fits}1"), format!("{fits}2"), "é".repeat(500)];
        let table = table([server("git").tools(&own)], setting);
        let names = own.map(|it| &table[&format!("git {it}")]);
        assert_eq!(*names[0], format!("git__{fits}"));
        for name in &names[1..3] {
            assert_hashed(name, &names[0][..longest - 7]);
        }
    }
}

fn colliding() -> Vec<Member> {
    vec![
        server("a").tools(["b__c", "b__own", "x.y", "x/y", "读", "写"]),
        server("a__b").tools(["c", "other"]),
        server("one").prefix("").tools(["same"]),
        server("two").prefix("").tools(["same"]),
        server(&"long".repeat(20)).tools(["p", "q"]),
    ]
}

#[test]
fn names_that_collide_each_get_a_hash_and_are_routed_by_the_table() {
    let table = table(colliding(), 48);
    assert_eq!(table.len(), 12, "{table:?}");
    assert_eq!([&table["a b__own"], &table["a__b other"]], ["a__b__own", "a__b__other"]);
    for (pair, stem) in [
        (["a b__c", "a__b c"], "a__b__c"),
        (["a x.y", "a x/y"], "a__x_y"),
        (["one same", "two same"], "same"),
    ] {
        pair.iter().for_each(|it| assert_hashed(&table[*it], stem));
    }
}

#[test]
fn names_do_not_depend_on_the_order_of_servers_or_tools_or_on_the_process() {
    let first = table(colliding(), 48);
    let reversed = |it: Member| it.edit(|it| it.script["tools"].as_array_mut().unwrap().reverse());
    assert_eq!(table(colliding().into_iter().rev().map(reversed), 48), first);
    for case in cases() {
        let legacy = Some(case.rig(colliding()).stop());
        let mut rig = case.rig_with(colliding(), |setup| setup.legacy = legacy);
        let caller = case.join(&mut rig);
        for (reached, name) in &first {
            assert_eq!(caller.gist(&mut rig, call(name)), *reached);
        }
    }
}

#[test]
fn a_collision_is_reported_once_and_its_plain_name_reaches_neither() {
    for case in cases() {
        let mut rig = case.rig(["one", "two"].map(|it| server(it).prefix("").tools(["same"])));
        for user in ["alice", "bob"] {
            let caller = case.join_at(&mut rig, MERGED, user);
            assert_eq!(caller.gist(&mut rig, call("same")), "-32602");
            assert_eq!(caller.tools(&mut rig).len(), 2);
            rig.advance(6000);
        }
        let warnings: Vec<_> =
            rig.log.iter().filter(|it| it.starts_with("name collision")).collect();
        assert!((1..=2).contains(&warnings.len()), "{warnings:?}");
        assert!(
            ["same", "one", "two"].iter().all(|word| warnings.iter().any(|it| it.contains(word)))
        );
    }
}

#[test]
fn a_server_cannot_take_the_hashed_name_of_another_s_tool() {
    let long = || server("git").tools(["x".repeat(60)]);
    let taken = table([long()], 48).pop_first().unwrap().1;
    let table = table([server("thief").prefix("").tools([&taken]), long()], 48);
    assert_eq!(table.len(), 2, "{table:?}");
}

#[test]
fn a_tool_that_a_server_lists_twice_is_listed_once() {
    assert_eq!(
        table([server("git").tools(["a", "b", "a"])], 48).into_values().collect::<Vec<_>>(),
        ["git__a", "git__b"]
    );
}

#[test]
fn prompts_are_named_alike_and_apart_from_tools() {
    for case in cases() {
        let prompts = json!([{"name": "read"}, {"name": "a.b"}, {"name": "a b"}]);
        let mut rig = case.rig([server("git").with("prompts", prompts)]);
        let caller = case.join(&mut rig);
        let names = caller.list(&mut rig, "prompts");
        assert_eq!(
            (&*names[0], caller.tools(&mut rig)),
            ("git__read", vec![BOTH[0].into(), BOTH[1].into()])
        );
        for (name, own) in names.iter().zip(["git read", "git a.b", "git a b"]) {
            assert_eq!(caller.gist(&mut rig, prompt(name)), own);
            assert_eq!(caller.gist(&mut rig, complete(name)), own);
        }
    }
}

#[test]
fn all_but_the_name_passes_unchanged_both_ways() {
    for case in cases_of([Client::Session, Client::Stateless]) {
        let schema = json!({"type": "object", "properties": {"name": {"const": "read"}}});
        let mut tool = json!({"title": "read", "name": "read", "inputSchema": schema, "odd": [{"name": "read"}]});
        let mut rig = case.rig([server("git").with("tools", json!([tool]))]);
        let caller = case.join(&mut rig);
        tool["name"] = "git__read".into();
        assert_eq!(caller.ask(&mut rig, bare("tools/list"))["result"]["tools"], json!([tool]));
        let arguments = json!({"name": "git__read", "n": u64::MAX});
        caller
            .ask(&mut rig, rpc::with_meta(rpc::call(1, "git__read", arguments.clone()), "a/b", 1));
        let params = rig.read_by(0, "tools/call")[0]["params"].take();
        assert_eq!(
            [&params["name"], &params["arguments"], &params["_meta"]["a/b"]],
            [&json!("read"), &arguments, &json!(1)]
        );
    }
}

#[test]
fn mirrored_arguments_are_checked_under_the_merged_name() {
    for case in cases_of([Client::Stateless]) {
        let schema = json!({"type": "object", "properties": {"text": {"type": "string", "x-mcp-header": "Text"}}});
        let mut rig = case.rig([
            server("git").with("tools", json!([{"name": "read", "inputSchema": schema}])),
            server("files"),
        ]);
        let caller = case.join(&mut rig);
        caller.tools(&mut rig);
        let link = tagged("a:b", "git");
        for (name, text, header, expected) in [
            ("git__read", "a", "a", "git read"),
            ("git__read", "a", "b", "-32020"),
            ("files__read", "a", "b", "files read"),
            ("git__read", &link, &link, "git read"),
            ("git__read", &link, "a:b", "-32020"),
        ] {
            let request = caller.request(crate::caller::tool(1, name, text));
            assert_eq!(
                gist(&rig.exchange(&request.header("Mcp-Param-Text", header)).reply()),
                expected
            );
        }
    }
}
