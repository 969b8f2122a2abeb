//! Lists for each caller.

use std::time::Duration;

use mcploop_mio::{
    App, CacheHint, Completion, Handler, NoArguments, Resource, TestClient, Topic, Version,
};
use serde_json::{Value, json};

use crate::support::*;

#[derive(serde::Deserialize)]
struct Home {
    user: String,
}

/// The state is whether `bob` has been made an admin. With `has_secrets` off, nothing is hidden
/// from him, since it is not there.
fn office(has_secrets: bool) -> App<bool> {
    let minute = CacheHint::public(Duration::from_secs(60));
    let mut app = App::<bool>::new("office", "1").page_size(1).cache_lists(minute);
    for name in ["a", "b-secret", "c", "d-secret"] {
        if has_secrets || !name.contains("secret") {
            let resource = Resource::new(&format!("doc://{name}"), name).cache(minute);
            let template = Resource::template(&format!("dir://{name}/{{user}}"), name);
            app = (app.tool(name, "", |_, NoArguments| Ok("ran")))
                .prompt(name, "", |_, NoArguments| Ok("said"))
                .resource(resource, |_, NoArguments| Ok("read"))
                .resource(template, |_, Home { user }| Ok(user));
        }
    }
    app.completion(Handler::inline(|_, _: Completion| Ok(vec!["hint".into()])))
        .permit(|is_bob_admin, call, item| {
            !item.name().contains("secret")
                || call.peer().principal() == Some("ann")
                || *is_bob_admin
        })
        .permit(|_, call, item| {
            item.variable("user").is_none_or(|user| call.peer().principal() == Some(&user))
        })
}

fn caller(name: &str, version: Version) -> TestClient<bool> {
    client(office(true), version).principal(name)
}

/// The names on every page of a list.
fn names(client: &mut TestClient<bool>, method: &str, key: &str) -> Vec<Value> {
    let (mut names, mut params) = (Vec::new(), json!({}));
    loop {
        let page = client.request(method, params).unwrap();
        assert_eq!(page[key].as_array().unwrap().len(), 1, "{page}");
        names.push(page[key][0]["name"].clone());
        let Some(cursor) = page.get("nextCursor") else { return names };
        params = json!({"cursor": cursor});
    }
}

const LISTS: [(&str, &str); 4] = [
    ("tools/list", "tools"),
    ("prompts/list", "prompts"),
    ("resources/list", "resources"),
    ("resources/templates/list", "resourceTemplates"),
];

#[test]
fn each_caller_has_its_own_lists_and_a_change_holds_at_once() {
    for version in ERAS {
        let (mut ann, mut bob) = (caller("ann", version), caller("bob", version));
        for (method, key) in LISTS {
            assert_eq!(names(&mut ann, method, key), ["a", "b-secret", "c", "d-secret"]);
            assert_eq!(names(&mut bob, method, key), ["a", "c"]);
        }
        bob.state = true;
        assert_eq!(text(bob.call_tool("b-secret", json!({}))), "ran");
    }
}

#[test]
fn what_is_hidden_is_answered_as_if_it_were_not_there() {
    let typed = json!({"name": "user", "value": ""});
    let prompt = json!({"type": "ref/prompt", "name": "b-secret"});
    let template = json!({"type": "ref/resource", "uri": "dir://b-secret/{user}"});
    let requests = [
        ("tools/call", json!({"name": "b-secret"})),
        ("prompts/get", json!({"name": "b-secret"})),
        ("resources/read", json!({"uri": "doc://b-secret"})),
        ("resources/read", json!({"uri": "doc://b-s%65cret"})),
        ("resources/read", json!({"uri": "dir://b-secret/ann"})),
        ("resources/subscribe", json!({"uri": "doc://b-secret"})),
        ("completion/complete", json!({"ref": prompt, "argument": typed})),
        ("completion/complete", json!({"ref": template, "argument": typed})),
    ];
    for version in ERAS {
        let (mut ann, mut bob) = (caller("ann", version), caller("bob", version));
        let mut elsewhere = client(office(false), version).principal("bob");
        for (method, params) in requests.clone() {
            if method == "resources/subscribe" && version == ERAS[1] {
                continue;
            }
            ann.request(method, params.clone()).unwrap();
            let refusal = bob.request(method, params.clone()).unwrap_err();
            assert_eq!(Err(refusal), elsewhere.request(method, params));
        }
        for (method, _) in LISTS {
            assert_eq!(bob.request(method, json!({})), elsewhere.request(method, json!({})));
        }
    }
}

#[test]
fn a_templates_variables_are_judged_as_the_handler_gets_them() {
    let mut bob = caller("bob", ERAS[0]);
    let mut read = |uri| bob.request("resources/read", json!({"uri": uri}));
    assert_eq!(read("dir://a/b%6Fb").unwrap()["contents"][0]["text"], "bob");
    for uri in ["dir://a/ann", "dir://a/%61nn", "dir://a/bob%2F..%2Fann"] {
        assert_eq!(rpc_error(read(uri)).0, -32002);
    }
}

#[test]
fn a_lesser_match_does_not_stand_in_for_a_hidden_resource() {
    let app = App::<()>::new("files", "1")
        .resource(Resource::new("file://keys", "keys"), |_, NoArguments| Ok("secret"))
        .resource(Resource::template("file://{user}", "any"), |_, Home { user }| Ok(user))
        .permit(|(), _, item| item.list() == Topic::Resources && item.name() != "file://keys");
    let mut client = client(app, ERAS[0]);
    assert!(client.request("resources/read", json!({"uri": "file://other"})).is_ok());
    assert_eq!(
        rpc_error(client.request("resources/read", json!({"uri": "file://keys"}))).0,
        -32002
    );
}

#[test]
fn a_listen_is_acknowledged_only_for_what_its_caller_may_read() {
    let mut bob = caller("bob", ERAS[1]);
    let uris = ["dir://a/ann", "dir://a/bob", "doc://a", "doc://b-secret"];
    let filter = json!({"notifications": {"resourceSubscriptions": uris}});
    bob.request("subscriptions/listen", filter).unwrap();
    let granted = bob.notifications()[0]["params"]["notifications"].clone();
    assert_eq!(granted, json!({"resourceSubscriptions": ["dir://a/bob", "doc://a"]}));
}

#[test]
fn nothing_that_depends_on_the_caller_may_enter_a_shared_cache() {
    let mut ann = caller("ann", ERAS[1]);
    let mut hint = |method, params| {
        let result = ann.request(method, params).unwrap();
        json!([result["ttlMs"], result["cacheScope"]])
    };
    for (method, _) in LISTS {
        assert_eq!(hint(method, json!({})), json!([60_000, "private"]));
    }
    assert_eq!(hint("resources/read", json!({"uri": "doc://a"})), json!([60_000, "private"]));
    assert_eq!(hint("server/discover", json!({})), json!([60_000, "public"]));
}

#[test]
fn an_escaped_delimiter_does_not_lead_around_a_hidden_resource() {
    let echo = |_: &mut mcploop_mio::Context<'_>, Home { user }| Ok(user);
    let app = App::<()>::new("files", "1")
        .resource(Resource::new("file:///hr/pay", "pay"), |_, NoArguments| Ok("secret"))
        .resource(Resource::template("file:///admin/{user}", "admin"), echo)
        .resource(Resource::template("file:///{+user}", "any"), echo)
        .permit(|(), _, item| item.name() == "file:///{+user}");
    let mut client = client(app, ERAS[0]);
    let mut read = |uri| client.request("resources/read", json!({"uri": uri}));
    assert_eq!(read("file:///hr%2Fmenu").unwrap()["contents"][0]["text"], "hr/menu");
    for uri in ["file:///hr%2Fpay", "file:///h%72%2fpay", "file:///admin%2Fkeys"] {
        assert_eq!(rpc_error(read(uri)).0, -32002, "{uri}");
    }
}

#[test]
fn a_completion_is_judged_by_the_variables_that_are_filled_in() {
    let mut bob = caller("bob", ERAS[0]);
    let mut complete = |user| {
        let params = json!({
            "ref": {"type": "ref/resource", "uri": "dir://a/{user}"},
            "argument": {"name": "id", "value": ""},
            "context": {"arguments": {"user": user}},
        });
        bob.request("completion/complete", params)
    };
    assert_eq!(complete("bob").unwrap()["completion"]["values"], json!(["hint"]));
    assert_eq!(rpc_error(complete("ann")).1, "Unknown resource template: dir://a/{user}");
}
