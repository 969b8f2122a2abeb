//! What a server says that it offers: capabilities, pages, and lists that change.

use std::time::Duration;

use mcploop_mio::{
    App, CacheHint, Handler, Json, NoArguments, Prompt, Resource, RpcError, Scope, TaskMode, Tool,
    Topic, Version,
};
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::support::{ERAS, Served, client, column, heard, receive, rpc_error, text};

fn fixed() -> Handler<(), NoArguments, &'static str> {
    Handler::inline(|_, NoArguments| Ok("fixed"))
}

fn add_all(scope: &mut Scope<'_, ()>, name: &str) {
    scope.add_tool(Tool::new(name, ""), fixed()).unwrap();
    scope.add_prompt(Prompt::new(name, ""), fixed());
    scope.add_resource(Resource::new(&format!("x:{name}"), name), fixed()).unwrap();
}

fn empty_lists() -> App {
    App::new("a", "1").offering(Topic::Tools).offering(Topic::Prompts).offering(Topic::Resources)
}

#[test]
fn capabilities_follow_from_what_is_registered() {
    for version in ERAS {
        let capabilities =
            |app| client(app, version).introduction().unwrap()["capabilities"].take();
        assert_eq!(capabilities(App::new("a", "1")), json!({"logging": {}}));
        let full = App::new("a", "1")
            .with_tool(Tool::new("t", "").task(TaskMode::Optional), fixed())
            .with_prompt(Prompt::new("p", ""), fixed())
            .with_resource(Resource::new("x:r", "r"), fixed())
            .completion(Handler::inline(|_, _| Ok(Vec::new())));
        let mut expected = json!({
            "logging": {}, "completions": {},
            "tools": {"listChanged": true}, "prompts": {"listChanged": true},
            "resources": {"listChanged": true, "subscribe": true},
        });
        if version.is_stateless() {
            expected["extensions"] = json!({"io.modelcontextprotocol/tasks": {}});
        }
        assert_eq!(capabilities(full), expected);

        let mut bare = client(App::<()>::new("a", "1"), version);
        for method in ["tools/list", "prompts/list", "resources/list", "completion/complete"] {
            assert_eq!(rpc_error(bare.request(method, json!({}))).0, -32601, "{method}");
        }
    }
}

#[test]
fn the_server_introduces_itself() {
    let places = ["/serverInfo", "/_meta/io.modelcontextprotocol~1serverInfo"];
    for (version, place) in ERAS.into_iter().zip(places) {
        let app = App::<()>::new("a", "1.2").title("A").instructions("Be brief");
        let result = client(app, version).introduction().unwrap();
        assert_eq!(
            result.pointer(place),
            Some(&json!({"name": "a", "version": "1.2", "title": "A"}))
        );
        assert_eq!(result["instructions"], "Be brief");
    }
}

#[test]
fn pages_skip_and_repeat_nothing_while_the_list_changes() {
    for version in ERAS {
        for list in ["tools", "prompts", "resources"] {
            let app = empty_lists().page_size(2);
            let (remote, method) = (app.remote(), format!("{list}/list"));
            remote.run(|scope| {
                ["d", "b", "f", "c", "e"].iter().for_each(|name| add_all(scope, name))
            });
            let mut client = client(app, version);
            let (mut pages, mut cursor) = (Vec::new(), Value::Null);
            for _ in 0..3 {
                let mut page = client.request(&method, json!({"cursor": cursor})).unwrap();
                pages.push(column(&page[list], "name"));
                cursor = page["nextCursor"].take();
                remote.run(|scope| add_all(scope, "a"));
            }
            assert_eq!(json!([pages, cursor]), json!([[["b", "c"], ["d", "e"], ["f"]], null]));
        }
    }
}

#[test]
fn a_cursor_is_good_for_its_own_list_alone() {
    let app = empty_lists().page_size(1);
    app.remote().run(|scope| ["a", "b"].iter().for_each(|name| add_all(scope, name)));
    let mut client = client(app, ERAS[0]);
    let of_tools = client.request("tools/list", json!({})).unwrap()["nextCursor"].take();
    for cursor in [of_tools, json!("!"), json!(1)] {
        let error = rpc_error(client.request("prompts/list", json!({"cursor": cursor})));
        assert_eq!(error, (-32602, "params.cursor is not a cursor of this list".into()));
    }
}

#[test]
fn lists_carry_their_cache_hint() {
    let app = empty_lists().cache_lists(CacheHint::private(Duration::from_secs(3)));
    let mut client = client(app, Version::V2026_07_28);
    for method in [
        "server/discover",
        "tools/list",
        "prompts/list",
        "resources/list",
        "resources/templates/list",
    ] {
        let result = client.request(method, json!({})).unwrap();
        assert_eq!(json!([result["ttlMs"], result["cacheScope"]]), json!([3000, "private"]));
    }
}

#[test]
fn a_change_is_announced_in_every_revision() {
    use Version::*;
    let notices = json!(
        ["tools", "prompts", "resources"].map(|list| format!("notifications/{list}/list_changed"))
    );
    for version in [V2024_11_05, V2025_03_26, V2025_06_18, V2025_11_25, V2026_07_28] {
        let app = empty_lists();
        let remote = app.remote();
        let mut client = client(app, version);
        client.introduction().unwrap();
        if version.is_stateless() {
            let all = json!({"toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true});
            client.request("subscriptions/listen", json!({"notifications": all})).unwrap();
            assert_eq!(client.notifications()[0]["params"]["notifications"], all);
        }

        remote.run(|scope| add_all(scope, "new"));
        assert_eq!(heard(&mut client), notices);
        assert_eq!(text(client.call_tool("new", json!({}))), "fixed");

        for expected in [&notices, &json!([])] {
            remote.run(|scope| {
                scope.remove_tool("new");
                scope.remove_prompt("new");
                scope.remove_resource("x:new");
            });
            assert_eq!(heard(&mut client), *expected);
        }
        assert_eq!(rpc_error(client.call_tool("new", json!({}))).0, -32602);
        assert_eq!(client.request("tools/list", json!({})).unwrap()["tools"], json!([]));
    }
}

#[test]
fn a_change_from_another_thread_wakes_the_loop_and_reaches_http_sse() {
    let (sender, remotes) = std::sync::mpsc::channel();
    let served = Served::start(move || {
        let app = empty_lists();
        sender.send(app.remote()).unwrap();
        app
    });
    let mut stream = served.begin(&Request::sse());
    let endpoint = stream.event().data.unwrap();
    served
        .connect()
        .exchange(&Request::sse_post(&endpoint, rpc::initialize(rpc::V2024_11, json!({}))));
    assert_eq!(stream.message()["result"]["protocolVersion"], rpc::V2024_11);
    receive(&remotes).run(|scope| add_all(scope, "new"));
    assert_eq!(stream.message()["method"], "notifications/tools/list_changed");
}

#[test]
fn a_tool_can_remove_itself_while_it_runs() {
    let app = App::<()>::new("a", "1")
        .tool("once", "", |cx, NoArguments| Ok(cx.scope().remove_tool("once").to_string()));
    let mut client = client(app, ERAS[0]);
    assert_eq!(text(client.call_tool("once", json!({}))), "true");
    assert_eq!(rpc_error(client.call_tool("once", json!({}))).0, -32602);
}

#[test]
fn the_fallback_takes_custom_methods() {
    for version in ERAS {
        let app = App::<()>::new("a", "1").fallback(Handler::inline(|cx, params: Json| {
            match cx.method() {
                "acme/echo" => Ok(Json::new(&json!({"got": params.get("n")}))?),
                other => Err(RpcError::method_not_found(other).into()),
            }
        }));
        let mut client = client(app, version);
        let result = client.request("acme/echo", json!({"n": 1})).unwrap();
        assert_eq!(result["got"], 1);
        assert_eq!(result["resultType"] == "complete", version.is_stateless());
        assert_eq!(
            rpc_error(client.request("acme/x", json!({}))),
            (-32601, "Method not found: acme/x".into())
        );
    }
}
