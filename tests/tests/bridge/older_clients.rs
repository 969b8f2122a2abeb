//! What a client is sent by a child that speaks a later revision.

use mcploop_core::Share;
use mcploop_tests::fake_child::Era;
use mcploop_tests::rpc::{self, V2024_11, V2025_03, V2025_06, V2025_11, V2026_07};
use serde_json::{Value, json};

use crate::caller::askable;
use crate::crossing::{
    answer, audio, call, client, cross, fail, input_required, last_read, scripted, scripted_with,
    text,
};
use crate::running::serving;

fn list() -> Value {
    rpc::request(1, "tools/list", json!({}))
}

fn tool_with(output: Value) -> Value {
    json!({"name": "t", "inputSchema": {"type": "object"}, "outputSchema": output})
}

#[test]
fn an_output_schema_is_listed_to_a_session_only_if_it_describes_an_object() {
    let object = tool_with(json!({"type": "object"}));
    let plain = json!({"name": "t", "inputSchema": {"type": "object"}});
    for schema in [json!({"type": "array"}), json!({"anyOf": []}), json!({"type": ["object"]})] {
        let listed = json!({"tools": [tool_with(schema), object], "nextCursor": "n"});
        for version in [V2024_11, V2025_06, V2025_11] {
            let expected = json!({"tools": [plain, object], "nextCursor": "n"});
            assert_eq!(cross(Era::Stateless, version, list(), listed.clone()), expected);
        }
        assert_eq!(
            cross(Era::Stateless, V2026_07, list(), listed.clone())["tools"],
            listed["tools"]
        );
    }
}

#[test]
fn a_boolean_schema_of_a_property_is_spelled_as_an_object() {
    let tool = |any: Value, none: Value| {
        let properties = json!({"any": any, "none": none, "deep": {"items": true}});
        let schema = json!({"type": "object", "properties": properties});
        json!({"tools": [{"name": "t", "inputSchema": schema, "outputSchema": schema}]})
    };
    let listed = cross(Era::Stateless, V2025_11, list(), tool(json!(true), json!(false)));
    assert_eq!(listed, tool(json!({}), json!({"not": {}})));
}

#[test]
fn a_remembered_list_is_fitted_for_each_session() {
    let mut rig = serving(Era::Stateless, Share::Session, |settings, setup| {
        (settings.on_demand, setup.has_users) = (true, false);
        setup.habit = |_, message| {
            let listed = json!({"tools": [tool_with(json!({"type": "array"}))]});
            let reply = rpc::result(message["id"].clone(), listed);
            (message["method"] == "tools/list").then(|| vec![reply.to_string()])
        };
    });
    for _ in 0..2 {
        let ticket = client(&mut rig, V2025_11, json!({})).send(&mut rig, list());
        let plain = json!({"name": "t", "inputSchema": {"type": "object"}});
        assert_eq!(ticket.last(&rig)["result"]["tools"], json!([plain]));
    }
    assert_eq!(rig.received(rig.newest(), "tools/list").len(), 1);
}

#[test]
fn structured_content_that_is_no_object_reaches_a_session_as_text() {
    for (structured, content, expected) in [
        (json!([1, 2]), json!([]), json!([text("[1,2]")])),
        (json!([1, 2]), json!([text("[\n 1,\n 2\n]")]), json!([text("[\n 1,\n 2\n]")])),
        (json!([1, 2]), json!([text("Two")]), json!([text("Two"), text("[1,2]")])),
        (json!("a b"), json!([text("a b")]), json!([text("a b")])),
        (json!(false), json!([]), json!([text("false")])),
        (json!(null), json!([text("Done")]), json!([text("Done")])),
    ] {
        let result = json!({"content": content, "structuredContent": structured});
        let crossed = cross(Era::Stateless, V2025_11, call(), result.clone());
        assert_eq!(crossed, json!({"content": expected}));
        let crossed = cross(Era::Stateless, V2026_07, call(), result);
        assert_eq!((&crossed["content"], &crossed["structuredContent"]), (&content, &structured));
    }
}

#[test]
fn a_client_from_before_structured_content_gets_text_where_there_is_none() {
    for era in [Era::Handshake, Era::Stateless] {
        for (version, content, expected) in [
            (V2025_03, json!([]), json!([text(r#"{"n":1}"#)])),
            (V2025_03, json!([text("One")]), json!([text("One")])),
            (V2025_06, json!([]), json!([])),
        ] {
            let result = json!({"content": content, "structuredContent": {"n": 1}});
            let expected = json!({"content": expected, "structuredContent": {"n": 1}});
            assert_eq!(cross(era, version, call(), result), expected);
        }
    }
}

#[test]
fn a_block_that_a_revision_lacks_becomes_text() {
    let for_user = json!({"audience": ["user"]});
    let link =
        json!({"type": "resource_link", "uri": "file:///a", "name": "a", "annotations": for_user});
    let uri = json!({"type": "text", "text": "file:///a", "annotations": for_user});
    let unknown = json!({"type": "vendor/video"});
    let prompt = |blocks: [&Value; 3]| json!({"messages": blocks.map(|block| json!({"role": "user", "content": block}))});
    for era in [Era::Handshake, Era::Stateless] {
        for (version, expected) in [
            (V2024_11, [&text("[audio/wav, 4 bytes]"), &uri, &unknown]),
            (V2025_03, [&audio(), &uri, &unknown]),
            (V2025_06, [&audio(), &link, &unknown]),
        ] {
            let blocks = [&audio(), &link, &unknown];
            let crossed = cross(era, version, call(), json!({"content": blocks}));
            assert_eq!(crossed, json!({"content": expected}));
            let get = rpc::request(1, "prompts/get", json!({"name": "p"}));
            assert_eq!(cross(era, version, get, prompt(blocks)), prompt(expected));
        }
    }
}

#[test]
fn what_is_not_converted_keeps_its_bytes() {
    const ODD: &str = r#""big":18446744073709551617,"\u00e9":[ 1.0e400 ]"#;
    let mut rig = scripted(Era::Stateless);
    let ticket = client(&mut rig, V2024_11, json!({})).send(&mut rig, call());
    let (id, kept) = (last_read(&rig)["id"].take(), format!(r#"{{ "type":"text",{ODD} }}"#));
    let link = r#"{"t\u0079pe":"resource\u005flink","uri":"a:b"}"#;
    let result = format!(r#"{{{ODD},"content":[{kept},{link}]}}"#);
    rig.say(rig.newest(), format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#));
    let expected = format!(r#"{{{ODD},"content":[{kept},{{"type":"text","text":"a:b"}}]}}"#);
    assert!(rig.finished(ticket.0).text().contains(&expected), "{}", rig.finished(ticket.0).text());
}

#[test]
fn a_session_s_own_child_keeps_its_tasks_and_loses_only_what_is_invalid() {
    for era in [Era::Handshake, Era::Dual] {
        let mut rig = scripted_with(era, |_| {});
        let caller = client(&mut rig, V2025_11, json!({}));
        let mut as_task = call();
        as_task["params"]["task"] = json!({"ttl": 5});
        let mut tool = tool_with(json!({"type": "array"}));
        tool["execution"] = json!({"taskSupport": "required"});
        let mut listed = tool.clone();
        listed.as_object_mut().unwrap().remove("outputSchema");
        let valid = json!({"content": [audio()], "structuredContent": {"a": [1]}});
        for (request, result, expected) in [
            (as_task, valid.clone(), valid),
            (
                call(),
                json!({"content": [], "structuredContent": [1]}),
                json!({"content": [text("[1]")]}),
            ),
            (list(), json!({"tools": [tool]}), json!({"tools": [listed]})),
        ] {
            let ticket = caller.send(&mut rig, request.clone());
            assert_eq!(last_read(&rig)["params"], request["params"]);
            answer(&mut rig, result);
            assert_eq!(ticket.last(&rig)["result"], expected);
        }
    }
}

#[test]
fn an_own_child_that_agrees_on_an_older_revision_and_goes_beyond_it_is_converted() {
    let mut rig = scripted_with(Era::Handshake, |_| {});
    let ticket = client(&mut rig, V2024_11, json!({})).send(&mut rig, call());
    answer(&mut rig, json!({"content": [audio()]}));
    assert_eq!(ticket.last(&rig)["result"], json!({"content": [text("[audio/wav, 4 bytes]")]}));

    let sizes = json!({"type": "array", "items": {"type": "string", "enum": ["S"]}});
    let params = form(json!({"sizes": sizes}), json!([]));
    let accept = |content| json!({"action": "accept", "content": content});
    for (version, field, value) in
        [(V2025_06, "sizes#1", json!(true)), (V2025_11, "sizes", json!(["S"]))]
    {
        let caller = client(&mut rig, version, askable());
        let ticket = caller.send(&mut rig, call());
        // The first is withdrawn, and the second answered.
        rig.say(rig.newest(), rpc::request("a", "elicitation/create", params.clone()));
        rig.say(rig.newest(), rpc::cancel("a"));
        rig.say(rig.newest(), rpc::request("b", "elicitation/create", params.clone()));
        let mut question = ticket.last(&rig);
        assert!(question["params"]["requestedSchema"]["properties"][field].is_object());
        caller.send(&mut rig, rpc::result(question["id"].take(), accept(json!({field: value}))));
        assert_eq!(last_read(&rig), rpc::result("b", accept(json!({"sizes": ["S"]}))));
    }
}

#[test]
fn a_missing_resource_has_the_code_of_its_client() {
    let missing = json!({"code": -32602, "message": "No", "data": {"uri": "a:b"}});
    let invalid = json!({"code": -32602, "message": "No"});
    let read = rpc::request(1, "resources/read", json!({"uri": "a:b"}));
    for (version, request, error, code) in [
        (V2025_11, read.clone(), &missing, -32002),
        (V2025_11, read.clone(), &invalid, -32602),
        (V2025_11, call(), &missing, -32602),
        (V2026_07, read, &missing, -32602),
    ] {
        let mut rig = scripted(Era::Stateless);
        let ticket = client(&mut rig, version, json!({})).send(&mut rig, request);
        fail(&mut rig, error.clone());
        let mut expected = error.clone();
        expected["code"] = code.into();
        assert_eq!(ticket.last(&rig)["error"], expected);
    }
}

/// The question that a session is sent, and what the child gets for the session's answer.
fn ask(version: &str, method: &str, params: Value, reply: Value) -> (Value, Value) {
    let mut rig = scripted(Era::Stateless);
    let mut capabilities = askable();
    if version == V2025_11 {
        capabilities["sampling"]["tools"] = json!({});
    }
    let caller = client(&mut rig, version, capabilities);
    let ticket = caller.send(&mut rig, call());
    answer(&mut rig, input_required(method, params));
    let mut question = ticket.last(&rig);
    if question["method"] != method {
        return (question, Value::Null);
    }
    caller.send(&mut rig, rpc::result(question["id"].take(), reply));
    (question["params"].take(), last_read(&rig)["params"]["inputResponses"]["q"].take())
}

fn form(properties: Value, required: Value) -> Value {
    let schema = json!({"type": "object", "properties": properties, "required": required});
    json!({"message": "Choose", "requestedSchema": schema})
}

#[test]
fn titled_choices_have_their_older_spelling() {
    let choices = json!([{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]);
    let new = form(json!({"c": {"type": "string", "oneOf": choices}}), json!(["c"]));
    let old = json!({"type": "string", "enum": ["r", "g"], "enumNames": ["Red", "Green"]});
    let reply = json!({"action": "accept", "content": {"c": "g"}});
    for (version, expected) in
        [(V2025_06, form(json!({"c": old}), json!(["c"]))), (V2025_11, new.clone())]
    {
        let asked = ask(version, "elicitation/create", new.clone(), reply.clone());
        assert_eq!(asked, (expected, reply.clone()));
    }
}

#[test]
fn a_multiple_choice_becomes_a_box_for_each_option_and_its_answer_a_list() {
    let titled =
        json!({"anyOf": [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]});
    let fields = json!({
        "colors": {"type": "array", "title": "Colors", "items": titled, "default": ["g"]},
        "name": {"type": "string"},
        "sizes": {"type": "array", "items": {"type": "string", "enum": ["S"]}, "minItems": 1},
    });
    let new = form(fields, json!(["colors", "name"]));
    let boxes = json!({
        "colors#1": {"type": "boolean", "title": "Colors: Red", "default": false},
        "colors#2": {"type": "boolean", "title": "Colors: Green", "default": true},
        "name": {"type": "string"},
        "sizes#1": {
            "type": "boolean", "title": "sizes: S", "default": false,
            "description": "Choose at least 1.",
        },
    });
    let accept = |content| json!({"action": "accept", "content": content});
    for (reply, expected) in [
        (
            accept(json!({"colors#1": true, "colors#2": false, "name": "x", "sizes#1": true})),
            accept(json!({"colors": ["r"], "name": "x", "sizes": ["S"]})),
        ),
        (
            accept(json!({"name": "x", "sizes#1": false})),
            accept(json!({"colors": [], "name": "x"})),
        ),
        (json!({"action": "decline"}), json!({"action": "decline"})),
    ] {
        let asked = ask(V2025_06, "elicitation/create", new.clone(), reply);
        assert_eq!(asked, (form(boxes.clone(), json!(["name"])), expected));
    }
    assert_eq!(ask(V2025_11, "elicitation/create", new.clone(), json!({})).0, new);
}

#[test]
fn a_form_that_cannot_be_spelled_for_its_client_fails_the_call_and_names_the_field() {
    let list_of = |items| json!({"type": "array", "items": items});
    let many: Vec<_> = (0..257).map(|number| number.to_string()).collect();
    for fields in [
        json!({"tags": list_of(json!({"type": "string"}))}),
        json!({"tags": list_of(json!({"enum": many}))}),
        json!({"tags": list_of(json!({"enum": ["a"]})), "tags#1": {"type": "string"}}),
    ] {
        let (reply, _) = ask(V2025_06, "elicitation/create", form(fields, json!([])), json!({}));
        let message = reply["error"]["message"].as_str().unwrap_or_default();
        assert!(message.contains("`tags`") && message.contains(V2025_06), "{reply}");
    }
}

#[test]
fn a_sampling_message_has_one_block_of_a_type_that_its_client_knows() {
    let message = |content| json!({"role": "user", "content": content});
    let request = |messages| json!({"maxTokens": 9, "messages": messages});
    let used = json!({"type": "tool_use", "id": "1", "name": "t", "input": {}});
    let new = request(json!([message(json!([text("Hear"), audio()])), message(used.clone())]));
    let old =
        |sound| request(Value::from([text("Hear"), sound, text(&used.to_string())].map(message)));
    for (version, expected) in [
        (V2024_11, old(text("[audio/wav, 4 bytes]"))),
        (V2025_06, old(audio())),
        (V2025_11, new.clone()),
    ] {
        assert_eq!(ask(version, "sampling/createMessage", new.clone(), json!({})).0, expected);
    }
}

#[test]
fn the_tools_of_a_sampling_request_are_valid_for_a_session() {
    let request = |tool: Value, result: Value| json!({"maxTokens": 9, "tools": [tool], "messages": [{"role": "user", "content": [result]}]});
    let new = request(
        tool_with(json!({"type": "array"})),
        json!({"type": "tool_result", "toolUseId": "1", "content": [], "structuredContent": [1]}),
    );
    let old = request(
        json!({"name": "t", "inputSchema": {"type": "object"}}),
        json!({"type": "tool_result", "toolUseId": "1", "content": [text("[1]")]}),
    );
    assert_eq!(ask(V2025_11, "sampling/createMessage", new, json!({})).0, old);
}

#[test]
fn a_tool_choice_needs_a_client_that_samples_with_tools() {
    let request = json!({"maxTokens": 9, "messages": [], "toolChoice": {"mode": "none"}});
    let (reply, _) = ask(V2025_06, "sampling/createMessage", request, json!({}));
    assert_eq!(reply["error"]["data"]["requiredCapabilities"], json!({"sampling": {"tools": {}}}));
}
