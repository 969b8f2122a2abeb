//! Prompts, and completion.

use mcploop_mio::{App, Completion, Handler, NoArguments, Prompt, PromptResult};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::support::{ERAS, client, rpc_error};

#[derive(Deserialize, JsonSchema)]
struct Review {
    /// The code to look at.
    source: String,
    depth: u8,
    brief: Option<bool>,
}

fn app() -> App {
    App::new("a", "1")
        .prompt("review", "Reviews code", |_, Review { source, depth, brief }| {
            Ok(PromptResult::new()
                .description("A review")
                .user(source)
                .assistant(format!("{depth} {brief:?}")))
        })
        .with_prompt(
            Prompt::named("by_hand", "Listed by hand").title("By hand").argument("topic", "", true),
            Handler::blocking(|_, NoArguments| Ok("Go")),
        )
        .completion(Handler::inline(|_, typed: Completion| {
            Ok(match typed.prompt() {
                Some(_) => (0..150).map(|n| format!("{}{n}", typed.value())).collect(),
                None => vec![format!(
                    "{:?} {} {:?}",
                    typed.template(),
                    typed.argument(),
                    typed.earlier("a")
                )],
            })
        }))
}

#[test]
fn arguments_are_listed_as_declared_with_the_required_ones_first() {
    let expected = json!([
        {"name": "by_hand", "title": "By hand", "description": "Listed by hand", "arguments": [{"name": "topic", "required": true}]},
        {"name": "review", "description": "Reviews code", "arguments": [
            {"name": "source", "required": true, "description": "The code to look at."},
            {"name": "depth", "required": true},
            {"name": "brief", "required": false},
        ]},
    ]);
    for version in ERAS {
        assert_eq!(
            client(app(), version).request("prompts/list", json!({})).unwrap()["prompts"],
            expected
        );
    }
}

#[test]
fn strings_fill_numbers_and_booleans_and_stay_strings_elsewhere() {
    for version in ERAS {
        let arguments = json!({"source": "42", "depth": "3", "brief": "true"});
        let params = json!({"name": "review", "arguments": arguments});
        let result = client(app(), version).request("prompts/get", params).unwrap();
        assert_eq!(result["description"], "A review");
        let expected = json!([
            {"role": "user", "content": {"type": "text", "text": "42"}},
            {"role": "assistant", "content": {"type": "text", "text": "3 Some(true)"}},
        ]);
        assert_eq!(result["messages"], expected);
    }
}

#[test]
fn a_bad_name_or_argument_is_invalid_params() {
    for version in ERAS {
        let mut client = client(app(), version);
        for (name, arguments, why) in [
            ("nope", json!({}), "Unknown prompt: nope"),
            ("by_hand", json!({}), "Invalid arguments: missing field `topic`"),
            (
                "review",
                json!({"source": "", "depth": "300"}),
                "Invalid arguments: `depth`: invalid value: integer `300`, expected u8",
            ),
        ] {
            let outcome =
                client.request("prompts/get", json!({"name": name, "arguments": arguments}));
            assert_eq!(rpc_error(outcome), (-32602, why.into()));
        }
    }
}

#[test]
fn completion_sends_a_hundred_values_and_counts_the_rest() {
    for version in ERAS {
        let mut client = client(app(), version);
        let mut complete = |reference| {
            let argument = json!({"name": "b", "value": "v"});
            let params = json!({"ref": reference, "argument": argument, "context": {"arguments": {"a": "1"}}});
            client
                .request("completion/complete", params)
                .map(|mut result| result["completion"].take())
        };
        let values: Vec<_> = (0..100).map(|n| format!("v{n}")).collect();
        assert_eq!(
            complete(json!({"type": "ref/prompt", "name": "review"})).unwrap(),
            json!({"values": values, "total": 150, "hasMore": true})
        );
        assert_eq!(
            complete(json!({"type": "ref/resource", "uri": "x:{a}/{b}"})).unwrap(),
            json!({"values": [r#"Some("x:{a}/{b}") b Some("1")"#], "total": 1, "hasMore": false})
        );
        let unknown = complete(json!({"type": "ref/prompt", "name": "nope"}));
        assert_eq!(rpc_error(unknown), (-32602, "Unknown prompt: nope".into()));
    }
}
