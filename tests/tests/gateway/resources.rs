//! Resources, templates, completion and links reach the right server.

use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::team::*;
use crate::verbs::*;

#[test]
fn each_listed_resource_is_read_from_its_server_also_when_two_use_one_uri() {
    for case in cases() {
        let mut rig = case.rig(pair());
        let caller = case.join(&mut rig);
        let own = [
            ("git", "file:///both"),
            ("git", "git://own"),
            ("files", "file:///both"),
            ("files", "files://own"),
        ];
        assert_eq!(caller.list(&mut rig, "resources"), own.map(|(to, uri)| tagged(uri, to)));
        for (to, uri) in own {
            let contents =
                caller.ask(&mut rig, read(&tagged(uri, to)))["result"]["contents"].take();
            assert_eq!(contents, json!([{"uri": tagged(uri, to), "text": format!("{to} {uri}")}]));
        }
    }
}

#[test]
fn any_uri_of_any_server_comes_back_to_it_as_it_was() {
    let name = "my files#é";
    let suffix = "mcp-server=my%20files%23%C3%A9";
    let uris = [
        ("ui://app/main", "#"),
        ("https://a.example/?q=%20&r", "#"),
        ("file:///a#part", ":~:"),
        ("file:///a#", ":~:"),
        ("file:///a#mcp-server=git", ":~:"),
        ("file:///a#b:~:mcp-server=git", ":~:"),
        ("odd \"é\"\\", "#"),
    ];
    let listed: Value = uris.iter().map(|it| json!({"name": "r", "uri": it.0})).collect();
    let odd = server(name).with("resources", listed).edit(|it| it.entry.path = "/odd".into());
    let mut rig = PLAIN.rig([odd, server("git").with("resources", json!([]))]);
    let caller = PLAIN.join(&mut rig);
    let shown = uris.map(|(uri, mark)| format!("{uri}{mark}{suffix}"));
    assert_eq!(caller.list(&mut rig, "resources"), shown);
    for (shown, (uri, _)) in shown.iter().zip(uris) {
        assert_eq!(caller.gist(&mut rig, read(shown)), format!("{name} {uri}"));
    }
}

#[test]
fn a_template_is_expanded_and_completed_at_its_server() {
    for case in cases() {
        let templates = json!([{"name": "t", "uriTemplate": "db://{table}{?q}"}]);
        let mut rig = case.rig(pair().map(|it| it.with("resourceTemplates", templates.clone())));
        let caller = case.join(&mut rig);
        let listed = caller.list(&mut rig, "resourceTemplates");
        assert_eq!(listed, ["git", "files"].map(|to| tagged("db://{table}{?q}", to)));
        for (template, to) in listed.iter().zip(["git", "files"]) {
            let uri = template.replace("{table}{?q}", "users?q=1");
            assert_eq!(caller.gist(&mut rig, read(&uri)), format!("{to} db://users?q=1"));
            assert_eq!(
                caller.gist(&mut rig, complete(template)),
                format!("{to} db://{{table}}{{?q}}")
            );
            assert_eq!(
                caller.gist(&mut rig, complete(&format!("{to}__plan"))),
                format!("{to} plan")
            );
        }
    }
}

#[test]
fn a_uri_with_no_tag_is_looked_up_in_the_lists_and_templates() {
    for case in cases() {
        let mut rig = case.rig(pair());
        let caller = case.join(&mut rig);
        for uri in ["files://own", "git://own", "files://items/7", "git://items/8"] {
            let to = uri.split_once(':').unwrap().0;
            assert_eq!(caller.gist(&mut rig, read(uri)), format!("{to} {uri}"));
        }
        assert_eq!(
            caller.gist(&mut rig, complete("files://items/{id}")),
            "files files://items/{id}"
        );
        let not_found = if case.client == Client::Stateless { "-32602" } else { "-32002" };
        for uri in
            ["nobody://own", "git://own#mcp-server=nobody", "a:b#mcp-server=", "a:b#mcp-server=%"]
        {
            assert_eq!(caller.gist(&mut rig, read(uri)), not_found, "{uri}");
        }
    }
}

#[test]
fn a_uri_with_no_tag_that_two_servers_list_is_not_guessed() {
    let mut rig = PLAIN.rig(pair());
    let reply = PLAIN.join(&mut rig).ask(&mut rig, read("file:///both"));
    assert!(reply["error"].is_object(), "{reply}");
}

fn link(uri: &str) -> Value {
    json!({"type": "resource_link", "name": "l", "uri": uri})
}

fn embedded(uri: &str) -> Value {
    json!({"type": "resource", "resource": {"uri": uri, "text": "a:b"}})
}

#[test]
fn a_link_in_a_result_leads_to_the_server_that_gave_it() {
    for case in cases() {
        let mut rig =
            case.rig(lively_pair().map(|it| it.with("prompts", json!([{"name": "give"}]))));
        let caller = case.join(&mut rig);
        for to in ["git", "files"] {
            let (uri, give) = (tagged("a:b", to), format!("{to}__give"));
            let plain = json!({"type": "text", "text": "a:b"});
            // A revision before 2025-06-18 has no links.
            let shown = match case.client {
                Client::Sse | Client::Batch => json!({"type": "text", "text": uri}),
                _ => link(&uri),
            };
            let structured = json!({"uri": "a:b", "content": [link("a:b")]});
            let result = json!({"content": [link("a:b"), embedded("a:b"), plain], "structuredContent": structured});
            let got =
                caller.ask(&mut rig, rpc::call(1, &give, json!({"result": result})))["result"]
                    .take();
            assert_eq!(got["content"], json!([shown, embedded(&uri), plain]));
            assert_eq!(got["structuredContent"], structured);
            assert_eq!(caller.gist(&mut rig, read(&uri)), format!("{to} a:b"));

            let messages =
                |blocks: [Value; 2]| blocks.map(|it| json!({"role": "user", "content": it}));
            let result = json!({"messages": messages([link("a:b"), embedded("a:b")])}).to_string();
            let get = rpc::request(
                1,
                "prompts/get",
                json!({"name": give, "arguments": {"result": result}}),
            );
            assert_eq!(
                caller.ask(&mut rig, get)["result"]["messages"],
                json!(messages([shown, embedded(&uri)]))
            );
        }
    }
}

#[test]
fn a_link_that_comes_back_as_an_argument_is_the_server_s_own_again() {
    let mut rig = PLAIN.rig(pair());
    let (own, foreign) = (tagged("a:b", "git"), tagged("a:b", "files"));
    let arguments =
        |uri: &str| json!({"uri": uri, "other": foreign, "text": format!("see {own} now")});
    PLAIN.join(&mut rig).ask(&mut rig, rpc::call(1, "git__read", arguments(&own)));
    assert_eq!(rig.read_by(0, "tools/call")[0]["params"]["arguments"], arguments("a:b"));
}

#[test]
fn an_app_s_page_keeps_its_scheme_and_is_read_from_its_tool_s_server() {
    for case in cases() {
        let meta = |uri: &str| json!({"ui": {"resourceUri": uri, "visibility": ["app"]}, "ui/resourceUri": uri});
        let tools = json!([{"name": "show", "inputSchema": {"type": "object"}, "_meta": meta("ui://page")}]);
        let mut rig = case.rig(pair().map(|it| it.with("tools", tools.clone())));
        let caller = case.join(&mut rig);
        let listed = caller.ask(&mut rig, bare("tools/list"))["result"]["tools"].take();
        for (index, to) in ["git", "files"].into_iter().enumerate() {
            let uri = tagged("ui://page", to);
            assert_eq!(listed[index]["_meta"], meta(&uri));
            assert_eq!(caller.gist(&mut rig, read(&uri)), format!("{to} ui://page"));
        }
    }
}

#[test]
fn a_request_that_names_nothing_is_refused() {
    let mut rig = PLAIN.rig(pair());
    let caller = PLAIN.join(&mut rig);
    for method in [
        "tools/call",
        "prompts/get",
        "resources/read",
        "resources/subscribe",
        "completion/complete",
    ] {
        for params in [
            json!({}),
            json!({"name": 5, "uri": [], "ref": 1}),
            json!({"ref": {"type": "ref/odd", "name": "git__plan"}}),
        ] {
            assert_eq!(
                caller.gist(&mut rig, rpc::request(1, method, params)),
                "-32602",
                "{method}"
            );
        }
    }
}

#[test]
fn a_link_loses_its_tag_however_its_client_escapes_it() {
    let mut rig = PLAIN.rig(pair());
    let caller = PLAIN.join(&mut rig);
    for (spelled, own) in
        [(r"a:b?c\u0026d", "a:b?c&d"), (r"a:\/\/b", "a://b"), (r"a:\u00e9", "a:é")]
    {
        let request =
            caller.request(rpc::call(1, "git__read", json!({"uri": tagged("URI", "git")})));
        let body = String::from_utf8(request.body.clone()).unwrap().replace("URI", spelled);
        rig.send(&request.body(body));
        assert_eq!(rig.read_by(0, "tools/call").pop().unwrap()["params"]["arguments"]["uri"], own);
    }
}

#[test]
fn reading_by_a_uri_with_no_tag_does_not_fetch_the_lists_each_time() {
    for case in cases_of([Client::Session, Client::Stateless]) {
        let mut rig = case.rig(pair());
        let caller = case.join(&mut rig);
        for n in 0..20 {
            let uri = format!("git://items/{n}");
            assert_eq!(caller.gist(&mut rig, read(&uri)), format!("git {uri}"));
        }
        // By a scout, and once more when the client's child has started.
        let asked = rig.read_by(0, "resources/list").len();
        assert!(asked <= 3, "{asked}");
        rig.rescript(0, "resources", json!([{"name": "new", "uri": "a:new"}]));
        assert_eq!(caller.gist(&mut rig, read("a:new")), "git a:new");
    }
}

#[test]
fn a_server_cannot_pass_off_a_link_as_another_s_by_escaping_its_key() {
    let mut rig = PLAIN.rig(pair());
    rig.setup.habit = |process, message| {
        let lines = crate::scripted::scripted(process, message)?;
        Some(lines.iter().map(|line| line.replace(r#""uri":"a:"#, r#""ur\u0069":"a:"#)).collect())
    };
    let link = json!({"type": "resource_link", "name": "b", "uri": tagged("a:b", "files")});
    let request = rpc::call(1, "git__give", json!({"result": {"content": [link]}}));
    rig.rescript(0, "tools", crate::scripted::tools(["give"]));
    let caller = PLAIN.join(&mut rig);
    let reply = caller.ask(&mut rig, request);
    let uri = reply["result"]["content"][0]["uri"].as_str().unwrap();
    assert_eq!(caller.gist(&mut rig, read(uri)), format!("git {}", tagged("a:b", "files")));
}

#[test]
fn links_are_tagged_in_a_large_result_and_untagged_in_a_large_call() {
    for case in cases() {
        let mut rig = case.rig(lively_pair());
        let caller = case.join(&mut rig);
        let content = |uri: &str, link: Value| {
            let mut file = embedded(uri);
            file["resource"]["text"] = "a:b ".repeat(10_000).into();
            json!([vec![link; 2000], vec![file]].concat())
        };
        let uri = tagged("a:b", "git");
        let shown = match case.client {
            Client::Sse | Client::Batch => json!({"type": "text", "text": uri}),
            _ => link(&uri),
        };
        // A tag that stayed on the way in would be there twice on the way out.
        for sent in ["a:b", &uri] {
            let result = json!({"content": content(sent, link(sent))});
            let reply = caller.ask(&mut rig, rpc::call(1, "git__give", json!({"result": result})));
            assert!(reply["result"]["content"] == content(&uri, shown.clone()));
        }
    }
}
