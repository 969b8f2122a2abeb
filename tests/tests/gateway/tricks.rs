//! Odd spellings of a request, none of which may reach a hidden tool.

use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::caller::{Caller, askable, retry, tool};
use crate::rig::Rig;
use crate::team::*;
use crate::verbs::*;

/// Each way to hide `write`, on each route, for a client that already has a child.
fn guarded(cases: impl Iterator<Item = Case>) -> impl Iterator<Item = (Rig, Caller, &'static str)> {
    routed(cases).zip([0, 1, 2, 1, 2, 0, 2].into_iter().cycle()).map(
        |((case, route, prefix), way)| {
            let git = server("git")
                .edit(|it| it.entry.exclude_tools.extend((way == 0).then(|| "write".into())));
            let mut rig =
                case.ruled([git], &[["alice *", "alice * -git__write", "alice * readOnly"][way]]);
            let caller = case.join_at(&mut rig, route, "alice");
            assert_eq!(caller.gist(&mut rig, call(&format!("{prefix}read"))), "git read");
            (rig, caller, prefix)
        },
    )
}

/// The request that `caller` makes of `message`, with a part of its text replaced.
fn respelled(caller: &Caller, message: Value, from: &str, to: &str) -> Request {
    let request = caller.request(message);
    let body = String::from_utf8(request.body.clone()).unwrap();
    assert!(body.contains(from), "{body}");
    request.body(body.replacen(from, to, 1))
}

#[track_caller]
fn assert_unreached(rig: &mut Rig, request: &Request) {
    rig.send(request);
    rig.advance(1000);
    let body = String::from_utf8_lossy(&request.body);
    assert!(!rig.has_read(0, "rite") && !rig.has_read(0, "RITE"), "{body}");
}

#[test]
fn no_spelling_of_a_hidden_name_reaches_the_server() {
    for (mut rig, caller, prefix) in guarded(cases()) {
        for own in [
            r"\u0077rite",
            "WRITE",
            "write ",
            " write",
            r"write\u0000",
            r"write\ud800",
            "read/../write",
            "git__write",
        ] {
            let request = respelled(&caller, call("NAME"), "NAME", &format!("{prefix}{own}"));
            assert_unreached(&mut rig, &request.header("Mcp-Name", &format!("{prefix}write")));
        }
        let escaped = respelled(&caller, call(&format!("{prefix}read")), "read", r"\u0072ead");
        rig.send(&escaped);
        assert_eq!(rig.read_by(0, "tools/call").len(), 2, "an allowed name may be escaped");
    }
}

#[test]
fn no_second_key_that_a_lenient_parser_would_read_reaches_the_server() {
    for (mut rig, caller, prefix) in guarded(cases()) {
        let (allowed, name) = (call(&format!("{prefix}read")), format!(r#""name":"{prefix}read""#));
        for key in ["name", r"n\u0061me", "Name", "NAME", r"\u004eame"] {
            for both in [format!(r#"{name},"{key}":"write""#), format!(r#""{key}":"write",{name}"#)]
            {
                assert_unreached(&mut rig, &respelled(&caller, allowed.clone(), &name, &both));
            }
        }
        for key in ["params", "Params", "paramſ"] {
            let second = format!(r#""{key}":{{"name":"write"}},"jsonrpc""#);
            assert_unreached(
                &mut rig,
                &respelled(&caller, allowed.clone(), r#""jsonrpc""#, &second),
            );
        }
        let hidden = call(&format!("{prefix}write"));
        for (from, to) in [
            (r#""name""#, r#""Name""#),
            (r#""name""#, r#""n\u0061me""#),
            ("tools/call", r"tools\/call"),
            ("tools/call", "Tools/Call"),
            (r#""method":"tools/call""#, r#""method":"ping","Method":"tools/call""#),
            (r#""method":"tools/call""#, r#""method":"ping","method":"tools/call""#),
        ] {
            assert_unreached(&mut rig, &respelled(&caller, hidden.clone(), from, to));
        }
        if caller.kind != crate::caller::Kind::Stateless {
            for params in [json!(["write", {}]), json!({"name": ["write"]}), json!("write")] {
                assert_unreached(&mut rig, &caller.request(rpc::request(1, "tools/call", params)));
            }
        }
    }
}

#[test]
fn a_call_that_is_sent_as_a_notification_does_not_run() {
    for (mut rig, caller, prefix) in guarded(cases()) {
        for name in ["write".into(), format!("{prefix}write")] {
            assert_unreached(
                &mut rig,
                &caller.request(rpc::notification("tools/call", json!({"name": name}))),
            );
        }
    }
}

#[test]
fn the_body_decides_and_never_a_header() {
    for (mut rig, caller, prefix) in guarded(cases()) {
        let [allowed, hidden] = ["read", "write"].map(|it| format!("{prefix}{it}"));
        for (method, name) in
            [("tools/call", &allowed), ("tools/list", &hidden), ("ping", &allowed)]
        {
            let request =
                caller.request(call(&hidden)).header("Mcp-Method", method).header("Mcp-Name", name);
            assert_unreached(&mut rig, &request);
        }
        rig.send(&caller.request(call(&allowed)).header("Mcp-Name", &hidden));
        let served = usize::from(caller.kind != crate::caller::Kind::Stateless);
        assert_eq!(rig.read_by(0, "tools/call").len(), 1 + served);
    }
}

#[test]
fn each_message_of_a_batch_is_judged_by_itself() {
    for (mut rig, mut caller, prefix) in guarded(cases_of([Client::Batch])) {
        caller.is_batching = false;
        let [allowed, hidden] = ["read", "write"].map(|it| format!("{prefix}{it}"));
        let unanswered = rpc::notification("tools/call", json!({"name": hidden}));
        let batch = json!([
            tool(1, &allowed, ""),
            tool(2, &hidden, ""),
            unanswered,
            bare("tools/list"),
            tool(3, &allowed, "")
        ]);
        let ticket = caller.send(&mut rig, batch);
        assert_eq!(
            [1, 2, 3].map(|id| gist(&reply(&rig, ticket, id))),
            ["git read", "-32602", "git read"]
        );
        assert_eq!(reply(&rig, ticket, 7)["result"]["tools"].as_array().unwrap().len(), 1);
        assert!(!rig.has_read(0, "write"));
    }
}

#[test]
fn a_completion_cannot_name_one_prompt_and_mean_another() {
    for (case, route, prefix) in routed(cases_of([Client::Session])) {
        let git = server("git").with("prompts", json!([{"name": "plan"}, {"name": "write"}]));
        let mut rig = case.ruled([git], &["alice git__plan"]);
        let caller = case.join_at(&mut rig, route, "alice");
        let (allowed, kind) = (complete(&format!("{prefix}plan")), r#""type":"ref/prompt""#);
        assert_eq!(caller.gist(&mut rig, allowed.clone()), "git plan");
        for (from, to) in [
            (kind, r#""type":"ref/prompt","name":"write""#),
            (kind, r#""type":"ref/prompt","Name":"write""#),
            (kind, r#""type":"ref/resource","uri":"git://write""#),
            (kind, r#""type":"ref/prompt","type":"ref/resource","uri":"git://write""#),
            (kind, r#""type":"ref/prompt","Type":"ref/resource","uri":"git://write""#),
            (r#""ref/prompt"}"#, r#""ref/prompt"},"ref":{"type":"ref/prompt","name":"write"}"#),
            (r#""ref/prompt"}"#, r#""ref/prompt"},"Ref":{"type":"ref/prompt","name":"write"}"#),
        ] {
            assert_unreached(&mut rig, &respelled(&caller, allowed.clone(), from, to));
        }
    }
}

#[test]
fn a_retry_is_good_only_for_the_call_and_the_principal_that_were_asked() {
    for case in cases_of([Client::Stateless]) {
        let mut rig = case.rig(lively_pair());
        let [alice, bob] =
            ["alice", "bob"].map(|it| case.join_with(&mut rig, MERGED, it, askable()));
        let asked = alice.ask(&mut rig, call("git__ask"));
        let again = |name| retry(call(name), &asked, json!({}));
        for (caller, name) in [(&bob, "git__ask"), (&alice, "files__ask"), (&alice, "git__sample")]
        {
            assert_eq!(caller.gist(&mut rig, again(name)), "-32602", "{name}");
        }
        let elsewhere = case.join_with(&mut rig, "/servers/files", "alice", askable());
        assert_eq!(elsewhere.gist(&mut rig, again("ask")), "-32602");
        assert_eq!(alice.gist(&mut rig, again("git__ask")), "{}");
    }
}

#[test]
fn a_key_with_a_tag_does_not_become_a_second_name() {
    for (mut rig, caller, prefix) in guarded(cases()) {
        let (allowed, name) = (call(&format!("{prefix}read")), format!(r#""name":"{prefix}read""#));
        for key in ["Name", "name", "_meta"] {
            let both = format!(r#"{name},"{}" :"write""#, tagged(key, "git"));
            rig.send(&respelled(&caller, allowed.clone(), &name, &both));
            let params = rig.read_by(0, "tools/call").pop().unwrap()["params"].take();
            assert_ne!(params[key], "write");
            assert_eq!(params[tagged(key, "git")], "write");
        }
    }
}
