//! Elicitation, sampling and roots: one handler for every era.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use mcploop_mio::{
    App, Call, Config, Content, Handler, NoArguments, Resource, Result, Runner, Sampling, Tool,
    both,
};
use mcploop_tests::request::Request;
use mcploop_tests::rpc;
use serde_json::{Value, json};

use crate::support::{ERAS, Served, accept, client, rpc_error, text};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Word {
    word: String,
}

/// Asks twice. The second question depends on the first answer.
fn interview(call: &Call) -> Result<String> {
    let Word { word: first } = call.elicit("first", "One?")?.accepted().ok_or("no")?;
    let Word { word: second } =
        call.elicit("second", &format!("After {first}?"))?.accepted().ok_or("no")?;
    Ok(format!("{first}, {second}"))
}

fn app() -> App {
    App::new("a", "1")
        .workers(1, 1)
        .tool("inline", "", |cx, NoArguments| interview(cx))
        .with_tool(
            Tool::new("blocking", ""),
            Handler::blocking(|caller, NoArguments| interview(caller)),
        )
        .with_tool(
            Tool::new("deferred", ""),
            Handler::deferred(|cx, NoArguments, reply| {
                cx.after(Duration::from_secs(1), |cx| reply.send(interview(cx)))
            }),
        )
        .prompt("prompt", "", |cx, NoArguments| interview(cx))
        .with_resource(Resource::new("x:r", "r"), Handler::inline(|cx, NoArguments| interview(cx)))
        .with_tool(Tool::new("quick", ""), Handler::blocking(|_, NoArguments| Ok("quick")))
        .tool("visit", "", |cx, NoArguments| {
            Ok(format!("{:?}", cx.elicit_url("k", "Log in", "https://a.example")?))
        })
        .tool("model", "", |cx, NoArguments| {
            let result =
                Content::raw(json!({"type": "tool_result", "toolUseId": "1", "content": []}));
            let request = Sampling::new("Hi", 9)
                .then("Yes?", result)
                .system("Be kind")
                .member("temperature", json!(0.5));
            let (sampled, roots) = both(cx.sample("model", &request), cx.roots("roots"))?;
            Ok(format!(
                "{} {} {:?} {} {:?}",
                sampled.text(),
                sampled.model,
                sampled.stop_reason,
                roots[0].uri,
                roots[0].name
            ))
        })
}

fn repeat_the_question(_: &str, params: &Value) -> Value {
    accept(json!({"word": params["message"]}))
}

#[test]
fn two_rounds_work_in_each_form_and_for_prompts_and_resources() {
    let expected = "One?, After One??";
    for version in ERAS {
        let mut client = client(app(), version).answering(repeat_the_question);
        for form in ["inline", "deferred", "blocking"] {
            assert_eq!(text(client.call_tool(form, json!({}))), expected);
        }
        let prompt = client.request("prompts/get", json!({"name": "prompt"})).unwrap();
        assert_eq!(prompt["messages"][0]["content"]["text"], expected);
        let resource = client.request("resources/read", json!({"uri": "x:r"})).unwrap();
        assert_eq!(resource["contents"][0]["text"], expected);
    }
}

#[test]
fn the_handler_runs_again_from_its_start_and_each_question_is_put_once() {
    for version in ERAS {
        let app = App::<u8>::new("a", "1").tool("t", "", |cx, NoArguments| {
            *cx.state += 1;
            interview(cx)
        });
        let mut words = ["a", "b"].into_iter();
        let mut client = client(app, version)
            .answering(move |_, _| accept(json!({"word": words.next().unwrap()})));
        assert_eq!((text(client.call_tool("t", json!({}))), client.state), ("a, b".into(), 3));
    }
}

#[test]
fn sampling_and_roots_are_asked_for_as_the_handler_wrote_them() {
    for version in ERAS {
        let asked = Rc::new(RefCell::new(Value::Null));
        let record = asked.clone();
        let mut client = client(app(), version).answering(move |method, params| {
            if method == "roots/list" {
                return json!({"roots": [{"uri": "file:///w", "name": "w"}]});
            }
            *record.borrow_mut() = json!([method, params]);
            let content = json!([{"type": "text", "text": "He"}, {"type": "text", "text": "llo"}]);
            json!({"role": "assistant", "content": content, "model": "m", "stopReason": "endTurn"})
        });
        assert_eq!(
            text(client.call_tool("model", json!({}))),
            r#"Hello m Some("endTurn") file:///w Some("w")"#
        );
        let messages = json!([
            {"role": "user", "content": {"type": "text", "text": "Hi"}},
            {"role": "assistant", "content": {"type": "text", "text": "Yes?"}},
            {"role": "user", "content": {"type": "tool_result", "toolUseId": "1", "content": []}},
        ]);
        let params = json!({"maxTokens": 9, "systemPrompt": "Be kind", "temperature": 0.5, "messages": messages});
        assert_eq!(*asked.borrow(), json!(["sampling/createMessage", params]));
    }
}

#[test]
fn a_url_can_be_accepted_declined_or_dismissed() {
    for version in ERAS {
        let mut actions = ["accept", "decline", "cancel"].into_iter();
        let mut client = client(app(), version).answering(move |_, params| {
            assert_eq!(json!([params["mode"], params["url"]]), json!(["url", "https://a.example"]));
            assert_eq!(params["elicitationId"].is_string(), !version.is_stateless());
            json!({"action": actions.next()})
        });
        for expected in ["Accepted(())", "Declined", "Cancelled"] {
            assert_eq!(text(client.call_tool("visit", json!({}))), expected);
        }
    }
}

#[test]
fn a_client_that_cannot_answer_or_answers_badly_fails_the_call_at_once() {
    for version in ERAS {
        let error = client(app(), version).call_tool("inline", json!({})).unwrap_err();
        assert_eq!(
            (error.code(), error.data().unwrap().as_str()),
            (-32021, r#"{"requiredCapabilities":{"elicitation":{}}}"#)
        );
        for (answer, why) in [
            (accept(json!({"word": 1})), "`word`: invalid type: integer `1`, expected a string"),
            (json!({"action": "accept"}), "missing field `word`"),
            (json!({"action": "maybe"}), "`action` must be accept, decline or cancel"),
        ] {
            let mut client = client(app(), version).answering(move |_, _| answer.clone());
            let expected = (-32602, format!("The answer to 'first' is not valid: {why}"));
            assert_eq!(rpc_error(client.call_tool("inline", json!({}))), expected);
        }
    }
}

#[test]
fn no_worker_waits_for_a_user() {
    let served = Served::start(app);
    let initialize = Request::post(rpc::initialize(rpc::V2025_11, json!({"elicitation": {}})));
    let session =
        served.connect().exchange(&initialize).header("mcp-session-id").unwrap().to_owned();
    let post = |message: Value| Request::post(message).session(&session);
    let mut asking = served.begin(&post(rpc::call(1, "blocking", json!({}))));
    for word in ["a", "b"] {
        let question = asking.message();
        let quick = served.connect().exchange(&post(rpc::call(2, "quick", json!({}))));
        assert_eq!(rpc::text_of(&quick.reply()), "quick");
        served
            .connect()
            .exchange(&post(rpc::result(question["id"].clone(), accept(json!({"word": word})))));
    }
    assert_eq!(rpc::text_of(&asking.response().reply()), "a, b");
}

/// One round of a stateless call.
fn round(served: &Served, mut params: Value) -> Value {
    params["_meta"][rpc::META_CAPABILITIES] = json!({"elicitation": {}});
    served.connect().exchange(&Request::stateless(rpc::request(1, "tools/call", params))).reply()
}

fn replica(key: u8, input_timeout: Duration) -> Served {
    Served::start_with(move || {
        let mut config = Config::default();
        config.limits.input_timeout = input_timeout;
        let mut runner = Runner::new(app(), config).unwrap();
        runner.endpoint().set_state_keys(&[[key; 32]]);
        runner
    })
}

#[test]
fn request_state_is_good_on_a_replica_with_the_key_and_for_its_own_request_alone() {
    let [one, two, stranger] = [1, 1, 2].map(|key| replica(key, Duration::from_secs(600)));
    let answer = |key: &str, word: &str, earlier: &Value| {
        let responses = json!({key: accept(json!({"word": word}))});
        json!({"name": "inline", "inputResponses": responses, "requestState": earlier["result"]["requestState"]})
    };
    let first = round(&one, json!({"name": "inline"}));
    let mut last = answer("second", "b", &round(&two, answer("first", "a", &first)));
    // An answer that was signed cannot be replaced.
    last["inputResponses"]["first"] = accept(json!({"word": "forged"}));
    assert_eq!(rpc::text_of(&round(&one, last.clone())), "a, b");

    let invalid = json!({"code": -32602, "message": "requestState is not valid for this request"});
    assert_eq!(round(&stranger, last.clone())["error"], invalid);
    let altered = format!("AAAA{}", &last["requestState"].as_str().unwrap()[4..]);
    for (key, value) in [
        ("name", json!("blocking")),
        ("arguments", json!({"a": 1})),
        ("requestState", json!(altered)),
    ] {
        let mut changed = last.clone();
        changed[key] = value;
        assert_eq!(round(&one, changed)["error"], invalid, "{key}");
    }
}

#[test]
fn request_state_expires() {
    let served = replica(1, Duration::ZERO);
    let state = round(&served, json!({"name": "inline"}))["result"]["requestState"].take();
    let error = round(&served, json!({"name": "inline", "requestState": state}))["error"].take();
    assert_eq!(error["message"], "requestState has expired. Send the request again without it");
}
