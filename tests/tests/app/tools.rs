//! Tools: their listing, their arguments and their results.

use mcploop_mio::{
    App, Content, Contents, Handler, Icon, Json, NoArguments, Resource, Result, RpcError,
    Structured, Tool, ToolResult, Version,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::{ERAS, client, rpc_error, text, tool_error};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Order {
    /// Who pays.
    customer: String,
    #[serde(default)]
    items: Vec<Item>,
}

#[derive(Deserialize, JsonSchema)]
struct Item {
    #[schemars(range(max = 10))]
    count: u32,
}

#[derive(Serialize, JsonSchema)]
struct Bill {
    total: u32,
}

fn shop() -> App {
    App::new("shop", "1")
        .tool("order", "Orders", |_, Order { customer, items }| {
            Ok(format!("{customer}: {}", items.iter().map(|item| item.count).sum::<u32>()))
        })
        .tool("bill", "Bills", |_, NoArguments| Ok(Structured(Bill { total: 7 })))
        .tool("counts", "Lists", |_, NoArguments| Ok(Structured(vec![1, 2])))
}

fn listing(app: App, version: Version, name: &str) -> Value {
    let list = client(app, version).request("tools/list", json!({})).unwrap();
    list["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == name).unwrap().clone()
}

#[test]
fn a_derived_schema_has_no_reference_and_no_trace_of_rust() {
    let count = json!({"type": "integer", "minimum": 0, "maximum": 10});
    let item = json!({"type": "object", "properties": {"count": count}, "required": ["count"]});
    let schema = json!({
        "type": "object",
        "properties": {
            "customer": {"type": "string", "description": "Who pays."},
            "items": {"type": "array", "items": item},
        },
        "required": ["customer"],
        "additionalProperties": false,
    });
    for version in ERAS {
        let expected = json!({"name": "order", "description": "Orders", "inputSchema": schema});
        assert_eq!(listing(shop(), version, "order"), expected);
    }
}

#[test]
fn a_listing_has_the_title_icons_hints_and_raw_schemas() {
    let schema = json!({"type": "object", "$defs": {"a": {}}, "x-own": 1});
    let icon = Icon::new("data:,a").mime_type("image/png").sizes(&["48x48"]).theme("dark");
    let tool = Tool::with_schema("t", "\"Quoted\"\n", schema.clone())
        .output_schema(json!({"type": "object"}))
        .title("T")
        .icon(&icon)
        .icon(&Icon::new("data:,b"))
        .read_only(true)
        .destructive(false)
        .idempotent(true)
        .open_world(false)
        .member("_meta", json!({"k": 1}));
    let app = App::new("a", "1").with_tool(tool, Handler::inline(|_, _: Json| Ok(())));
    let expected = json!({
        "name": "t", "title": "T", "description": "\"Quoted\"\n", "_meta": {"k": 1},
        "inputSchema": schema, "outputSchema": {"type": "object"},
        "icons": [{"src": "data:,a", "mimeType": "image/png", "sizes": ["48x48"], "theme": "dark"}, {"src": "data:,b"}],
        "annotations": {"readOnlyHint": true, "destructiveHint": false, "idempotentHint": true, "openWorldHint": false},
    });
    assert_eq!(listing(app, Version::V2025_11_25, "t"), expected);
}

#[test]
fn bad_arguments_give_a_tool_error_that_names_the_field() {
    for version in ERAS {
        let mut client = client(shop(), version);
        for (arguments, why) in [
            (json!({}), "missing field `customer`"),
            (json!(null), "missing field `customer`"),
            (json!({"customer": 5}), "`customer`: invalid type: integer `5`, expected a string"),
            (
                json!({"customer": "a", "items": [{"count": 1.0}, {}]}),
                "`items[1]`: missing field `count`",
            ),
            (
                json!({"customer": "a", "items": [{"count": 1.5}]}),
                "`items[0].count`: invalid type: floating point `1.5`, expected u32",
            ),
            (
                json!({"customer": "a", "tip": 1}),
                "`tip`: unknown field `tip`, expected `customer` or `items`",
            ),
        ] {
            let error = tool_error(client.call_tool("order", arguments));
            assert_eq!(error, format!("Invalid arguments: {why}"));
        }
        let huge = json!({"customer": "a", "items": "x".repeat(100_000)});
        assert!(tool_error(client.call_tool("order", huge)).len() < 300);
    }
}

#[test]
fn arguments_are_never_read_by_position() {
    let outcome = client(shop(), Version::V2025_11_25).call_tool("order", json!(["a", []]));
    assert_eq!(tool_error(outcome), "Invalid arguments: expected an object");
}

#[test]
fn a_whole_number_is_an_integer_however_it_is_written() {
    let order = json!({"customer": "a", "items": [{"count": 2.0}, {"count": 3}]});
    assert_eq!(text(client(shop(), Version::V2025_11_25).call_tool("order", order)), "a: 5");
}

#[test]
fn a_range_is_enforced_by_a_validator_alone() {
    let order = json!({"customer": "a", "items": [{"count": 11}]});
    let validated = shop().validator(|schema| {
        let most = schema
            .decode::<Value>()?
            .pointer("/properties/items/items/properties/count/maximum")
            .cloned();
        let most = most.ok_or("no maximum")?;
        Ok(move |arguments: &Json| {
            let count = arguments.decode::<Value>().unwrap()["items"][0]["count"].as_u64();
            if count > most.as_u64() { Err(format!("count is over {most}")) } else { Ok(()) }
        })
    });
    assert_eq!(
        text(client(shop(), Version::V2025_11_25).call_tool("order", order.clone())),
        "a: 11"
    );
    let mut client = client(validated, Version::V2025_11_25);
    assert_eq!(tool_error(client.call_tool("order", order)), "Invalid arguments: count is over 10");
    assert_eq!(text(client.call_tool("order", json!({"customer": "a"}))), "a: 0");
    let uncompiled = (-32603, "The tool's schema cannot be checked: no maximum".into());
    assert_eq!(rpc_error(client.call_tool("bill", json!({}))), uncompiled);
}

#[test]
fn structured_output_has_a_schema_and_a_text() {
    let total = json!({"type": "integer", "minimum": 0});
    let schema = json!({"type": "object", "properties": {"total": total}, "required": ["total"]});
    for version in ERAS {
        assert_eq!(listing(shop(), version, "bill")["outputSchema"], schema);
        let result = client(shop(), version).call_tool("bill", json!({})).unwrap();
        assert_eq!(result["structuredContent"], json!({"total": 7}));
        assert_eq!(result["content"], json!([{"type": "text", "text": r#"{"total":7}"#}]));
    }
}

#[test]
fn output_that_is_no_object_is_only_text_before_2026() {
    for (version, kind, structured) in
        [(ERAS[0], json!(null), json!(null)), (ERAS[1], json!("array"), json!([1, 2]))]
    {
        assert_eq!(listing(shop(), version, "counts")["outputSchema"]["type"], kind);
        let result = client(shop(), version).call_tool("counts", json!({}));
        assert_eq!(result.as_ref().unwrap()["structuredContent"], structured);
        assert_eq!(text(result), "[1,2]");
    }
}

#[test]
fn each_revision_gets_the_blocks_that_it_knows_and_text_for_the_rest() {
    let app = || {
        App::<()>::new("a", "1").tool("all", "", |_, NoArguments| {
            Ok(ToolResult::new()
                .content(Content::text("hi").annotations(json!({"priority": 1})))
                .content(Content::image(b"png", "image/png"))
                .content(Content::resource("a:b", Contents::from(vec![255]).mime_type("x/y")))
                .content(Content::audio(b"wav", "audio/wav"))
                .content(Content::link(&Resource::new("a:c", "c")))
                .meta(json!({"trace": 1})))
        })
    };
    let audio = json!({"type": "audio", "data": "d2F2", "mimeType": "audio/wav"});
    let link = json!({"type": "resource_link", "uri": "a:c", "name": "c"});
    let no_audio = json!({"type": "text", "text": "[audio/wav, 3 bytes]"});
    let no_link = json!({"type": "text", "text": "a:c"});
    for (version, audio, link) in [
        (Version::V2024_11_05, &no_audio, &no_link),
        (Version::V2025_03_26, &audio, &no_link),
        (Version::V2025_06_18, &audio, &link),
        (Version::V2026_07_28, &audio, &link),
    ] {
        let result = client(app(), version).call_tool("all", json!({})).unwrap();
        let expected = json!([
            {"type": "text", "text": "hi", "annotations": {"priority": 1}},
            {"type": "image", "data": "cG5n", "mimeType": "image/png"},
            {"type": "resource", "resource": {"uri": "a:b", "mimeType": "x/y", "blob": "/w=="}},
            audio,
            link,
        ]);
        assert_eq!((&result["content"], &result["_meta"]["trace"]), (&expected, &json!(1)));
    }
}

#[test]
fn an_error_is_for_the_model_unless_it_is_an_rpc_error() {
    let app = || {
        App::<()>::new("a", "1")
            .tool("parse", "", |_, NoArguments| Ok("x".parse::<u8>()?.to_string()))
            .tool("refuse", "", |_, NoArguments| -> Result<()> {
                Err(RpcError::new(-1, "No").with_data(&json!([1]).into()).into())
            })
    };
    for version in ERAS {
        let mut client = client(app(), version);
        assert_eq!(
            tool_error(client.call_tool("parse", json!({}))),
            "invalid digit found in string"
        );
        let error = client.call_tool("refuse", json!({})).unwrap_err();
        assert_eq!((error.code(), error.data().unwrap().as_str()), (-1, "[1]"));
        assert_eq!(rpc_error(client.call_tool("x", json!({}))), (-32602, "Unknown tool: x".into()));
    }
}

#[test]
#[should_panic = "tool 'n': inputSchema must have \"type\": \"object\""]
fn arguments_must_be_an_object() {
    let _ = shop().tool("n", "", |_, n: u8| Ok(n.to_string()));
}

#[test]
#[should_panic = "tool 'bill' is added twice"]
fn a_name_cannot_be_taken_twice() {
    let _ = shop().tool("bill", "", |_, NoArguments| Ok(()));
}
