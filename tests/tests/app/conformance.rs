//! The values behind the conformance scenarios whose own checks accept any reply of the right shape.

#[path = "../../../io-mio/examples/conformance/fixtures.rs"]
mod fixtures;

use serde_json::{Value, json};

use crate::support::{ERAS, accept, client, column, text};

fn answer(method: &str, params: &Value) -> Value {
    match method {
        "roots/list" => json!({"roots": [{"uri": "file:///a"}, {"uri": "file:///b"}]}),
        "sampling/createMessage" => {
            let text =
                format!("re: {}", params["messages"][0]["content"]["text"].as_str().unwrap());
            json!({"role": "assistant", "model": "m", "content": {"type": "text", "text": text}})
        }
        _ => {
            accept(json!({"name": "N", "color": "red", "ok": true, "username": "u", "email": "e"}))
        }
    }
}

#[test]
fn the_tools_return_what_their_scenarios_describe() {
    let profile = r#"{"name":"N","age":30,"score":95.5,"status":"active","verified":true}"#;
    let completed = |content| format!("Elicitation completed: action=accept, content={content}");
    for version in ERAS {
        let mut client = client(fixtures::app(), version).answering(answer);
        for (tool, expected) in [
            ("simple_text", "This is a simple text response for testing."),
            ("sampling", "LLM response: re: P"),
            ("elicitation", &completed(r#"{"username":"u","email":"e"}"#)),
            ("elicitation_sep1034_defaults", &completed(profile)),
            ("input_required_result_elicitation", "Hello, N!"),
            ("input_required_result_list_roots", "the roots [file:///a, file:///b]"),
            ("input_required_result_request_state", "state-ok, and the answer was true"),
            ("input_required_result_multi_round", "N likes red"),
            (
                "input_required_result_multiple_inputs",
                "re: Generate a greeting N, in the roots [file:///a, file:///b]",
            ),
        ] {
            let arguments = json!({"prompt": "P", "message": "M"});
            assert_eq!(text(client.call_tool(&format!("test_{tool}"), arguments)), expected);
        }
    }
}

#[test]
fn the_notices_come_in_order() {
    let logs =
        json!(["Tool execution started", "Tool processing data", "Tool execution completed"]);
    for version in ERAS {
        let mut client = client(fixtures::app(), version);
        for (tool, key, expected) in
            [("logging", "data", &logs), ("progress", "progress", &json!([0, 50, 100]))]
        {
            assert_eq!(
                text(client.call_tool(&format!("test_tool_with_{tool}"), json!({}))),
                "All three steps are done"
            );
            assert_eq!(column(&column(&client.notifications().into(), "params"), key), *expected);
        }
    }
}
