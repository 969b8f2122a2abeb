//! Resources: contents, templates, cache hints and subscriptions.

use std::time::Duration;

use mcploop_mio::{App, CacheHint, Contents, Handler, NoArguments, Resource, Result, Topic};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::{ERAS, client, column, rpc_error};

#[derive(Deserialize)]
struct Row {
    id: u32,
    limit: Option<u8>,
}

#[derive(Deserialize)]
struct File {
    path: String,
}

fn app() -> App {
    App::new("a", "1")
        .resource(
            Resource::new("db://motd", "motd")
                .description("Today's")
                .mime_type("text/plain")
                .cache(CacheHint::public(Duration::from_secs(2))),
            |_, NoArguments| Ok("Hello"),
        )
        .with_resource(
            Resource::new("db://folder", "folder"),
            Handler::blocking(|_, NoArguments| {
                Ok(vec![
                    Contents::from(vec![0, 255]).uri("db://folder/a").mime_type("x/y"),
                    "b".into(),
                ])
            }),
        )
        .resource(Resource::new("db://broken", "broken"), |_, NoArguments| -> Result<String> {
            Err("Disk on fire".into())
        })
        .resource(Resource::template("db://rows/{id}{?limit}", "row"), |_, Row { id, limit }| {
            Ok(format!("row {id}, {limit:?}"))
        })
        .resource(Resource::template("db://{+path}", "file"), |_, File { path }| {
            Ok(format!("file {path}"))
        })
        .tool("touch", "", |cx, NoArguments| {
            cx.publish(&Topic::Resource("db://motd".into()));
            cx.publish(&Topic::Resource("db://folder".into()));
            Ok(())
        })
}

#[test]
fn resources_and_templates_are_listed_apart() {
    for version in ERAS {
        let mut client = client(app(), version);
        let list = client.request("resources/list", json!({})).unwrap()["resources"].take();
        assert_eq!(column(&list, "name"), json!(["broken", "folder", "motd"]));
        let motd = json!({"uri": "db://motd", "name": "motd", "description": "Today's", "mimeType": "text/plain"});
        assert_eq!(list[2], motd);
        assert_eq!(
            client.request("resources/templates/list", json!({})).unwrap()["resourceTemplates"],
            json!([
                {"uriTemplate": "db://rows/{id}{?limit}", "name": "row"},
                {"uriTemplate": "db://{+path}", "name": "file"},
            ])
        );
    }
}

#[test]
fn a_uri_reaches_its_most_specific_handler() {
    for version in ERAS {
        let mut client = client(app(), version);
        let mut read =
            |uri| client.request("resources/read", json!({"uri": uri})).unwrap()["contents"].take();
        assert_eq!(
            read("db://motd"),
            json!([{"uri": "db://motd", "mimeType": "text/plain", "text": "Hello"}])
        );
        assert_eq!(
            read("db://folder"),
            json!([{"uri": "db://folder/a", "mimeType": "x/y", "blob": "AP8="}, {"uri": "db://folder", "text": "b"}])
        );
        for (uri, text) in [
            ("db://rows/7", "row 7, None"),
            ("db://rows/7?limit=3", "row 7, Some(3)"),
            ("db://rows/7/caf%C3%A9", "file rows/7/café"),
            ("db://12", "file 12"),
        ] {
            assert_eq!(read(uri), json!([{"uri": uri, "text": text}]));
        }
    }
}

#[test]
fn a_failed_read_says_why() {
    for (version, not_found) in ERAS.into_iter().zip([-32002, -32602]) {
        let mut client = client(app(), version);
        let mut read = |uri| client.request("resources/read", json!({"uri": uri}));
        let error = read("other:x").unwrap_err();
        assert_eq!(
            (error.code(), error.data().unwrap().as_str()),
            (not_found, r#"{"uri":"other:x"}"#)
        );
        assert_eq!(rpc_error(read("db://broken")), (-32603, "Disk on fire".into()));
        let why = "Invalid arguments: `id`: invalid type: string \"x\", expected u32";
        assert_eq!(rpc_error(read("db://rows/x")), (-32602, why.into()));
    }
}

#[test]
fn cache_hints_are_for_stateless_clients() {
    let hint = |version, uri| {
        let result = client(app(), version).request("resources/read", json!({"uri": uri})).unwrap();
        json!([result["ttlMs"], result["cacheScope"]])
    };
    assert_eq!(hint(ERAS[1], "db://motd"), json!([2000, "public"]));
    assert_eq!(hint(ERAS[1], "db://folder"), json!([0, "private"]));
    assert_eq!(hint(ERAS[0], "db://motd"), json!([null, null]));
}

#[test]
fn a_subscriber_hears_of_its_own_resources_alone() {
    for version in ERAS {
        let mut client = client(app(), version);
        if version.is_stateless() {
            let filter = json!({"notifications": {"resourceSubscriptions": ["db://motd"]}});
            client.request("subscriptions/listen", filter).unwrap();
        } else {
            client.request("resources/subscribe", json!({"uri": "db://motd"})).unwrap();
        }
        client.notifications();
        client.call_tool("touch", json!({})).unwrap();
        let heard = Value::from(client.notifications());
        assert_eq!(column(&heard, "method"), json!(["notifications/resources/updated"]));
        assert_eq!(heard[0]["params"]["uri"], "db://motd");
    }
}

#[test]
fn unsubscribing_ends_the_notices() {
    let mut client = client(app(), ERAS[0]);
    client.request("resources/subscribe", json!({"uri": "db://motd"})).unwrap();
    client.request("resources/unsubscribe", json!({"uri": "db://motd"})).unwrap();
    client.call_tool("touch", json!({})).unwrap();
    assert_eq!(client.notifications(), [] as [Value; 0]);
}

#[test]
#[should_panic = "resource template 'a:{b}{c}': `{c}` cannot be matched"]
fn an_ambiguous_template_is_refused() {
    let _ = app().with_resource(
        Resource::template("a:{b}{c}", "x"),
        Handler::inline(|_, NoArguments| Ok("")),
    );
}
