//! Asking the client: real requests in a session, and `input_required` without one.

use crate::rig::*;

fn able() -> Value {
    json!({"elicitation": {}, "roots": {}})
}

fn question(key: &str) -> Questions {
    Questions::new().ask(key, "elicitation/create", Some(json!({"message": key}).into()))
}

fn ask(rig: &mut Rig, call: CallId, questions: Questions) {
    rig.app(|endpoint| endpoint.respond(call, Outcome::NeedsInput(questions))).unwrap();
}

fn answer_to(rig: &Rig, key: &str) -> Option<Value> {
    rig.last_call().answer(key).map(|answer| answer.decode().unwrap())
}

/// A stateless call, with `extra` added to its parameters.
fn attempt(extra: Value) -> Request {
    let call = rpc::call(1, "slow", json!({"a": 1, "b": 2}));
    let mut message = rpc::with_meta(call, rpc::META_CAPABILITIES, able());
    message["params"].as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    Request::stateless(message)
}

/// Sends `request`, has the application ask for `key`, and returns the `requestState`.
fn state_after(rig: &mut Rig, request: &Request, key: &str) -> String {
    let (post, call) = rig.hold(request);
    ask(rig, call, question(key));
    let result = rig.take(post).reply()["result"].clone();
    assert_eq!(result["resultType"], "input_required");
    let asked = json!({key: {"method": "elicitation/create", "params": {"message": key}}});
    assert_eq!(result["inputRequests"], asked);
    result["requestState"].as_str().unwrap().into()
}

fn retry(state: &str) -> Request {
    attempt(json!({"requestState": state, "inputResponses": {"name": {"n": 1}}}))
}

#[track_caller]
fn assert_refused(rig: &mut Rig, request: &Request) {
    let calls = rig.calls().len();
    assert_eq!(rig.ask(request).reply()["error"]["code"], -32602);
    assert_eq!(rig.calls().len(), calls);
}

#[test]
fn a_session_is_sent_requests_and_the_call_comes_again_with_all_answers() {
    let mut rig = Rig::new();
    let (session, other) = (rig.session_with(V2025_11, able()), rig.session_with(V2025_11, able()));
    let (post, call) = rig.hold(&session.post(slow(1)));
    ask(&mut rig, call, question("name").ask("roots", "roots/list", None));
    let requests = rig.drain(post);
    assert_eq!(said(requests.clone()), ["elicitation/create", "roots/list"]);
    let answer = |at: usize, n: u8| rpc::result(requests[at]["id"].clone(), json!({"n": n}));

    let calls = rig.calls().len();
    rig.ask(&other.post(answer(0, 9)));
    rig.ask(&session.post(answer(1, 2)));
    rig.ask(&session.post(answer(1, 9)));
    assert_eq!(rig.calls().len(), calls);
    rig.ask(&session.post(answer(0, 1)));
    assert_eq!(rig.last_call().id(), call);
    assert_eq!(
        [answer_to(&rig, "name"), answer_to(&rig, "roots")],
        [1, 2].map(|n| Some(json!({"n": n})))
    );
    rig.finish(call, "done");
    assert_eq!(said(rig.take(post).messages()), ["done"]);
}

#[test]
fn an_answer_may_spell_its_id_as_a_double_or_a_string() {
    for id in [json!(1.0), json!("1")] {
        let mut rig = Rig::new();
        let session = rig.session_with(V2025_11, able());
        let (post, call) = rig.hold(&session.post(slow(1)));
        ask(&mut rig, call, question("name"));
        assert_eq!(rig.drain(post)[0]["id"], 1);
        rig.ask(&session.post(rpc::result(id, json!({"n": 1}))));
        assert_eq!(answer_to(&rig, "name"), Some(json!({"n": 1})));
    }
}

#[test]
fn http_sse_and_stdio_are_asked_on_their_one_stream() {
    let mut rig = Rig::new();
    let (stream, url) = rig.sse_session(V2025_06, able());
    let (_, call) = rig.hold(&Request::sse_post(&url, slow(1)));
    ask(&mut rig, call, question("name"));
    let id = rig.drain(stream)[0]["id"].clone();
    rig.ask(&Request::sse_post(&url, rpc::result(id, json!({"n": 1}))));
    assert_eq!(answer_to(&rig, "name"), Some(json!({"n": 1})));

    let stdio = rig.connect_stdio();
    rig.send_line(stdio, rpc::initialize(V2025_11, able()));
    rig.send_line(stdio, slow(1));
    let call = rig.last_call().id();
    ask(&mut rig, call, question("name"));
    let id = rig.drain(stdio)[1]["id"].clone();
    rig.send_line(stdio, rpc::result(id, json!({"n": 2})));
    assert_eq!(answer_to(&rig, "name"), Some(json!({"n": 2})));
}

#[test]
fn a_question_that_the_client_cannot_answer_fails_at_once() {
    let mut rig = Rig::new();
    let (unable, able) = (rig.session(V2025_11), rig.session_with(V2025_11, able()));
    let by_url =
        Questions::new().ask("k", "elicitation/create", Some(json!({"mode": "url"}).into()));
    for (request, questions, status, code) in [
        (Request::stateless(slow(1)), question("k"), 400, -32021),
        (attempt(json!({})), by_url, 400, -32021),
        (unable.post(slow(1)), question("k"), 200, -32021),
        (able.post(slow(1)).header("Accept", "application/json"), question("k"), 200, -32603),
    ] {
        let (post, call) = rig.hold(&request);
        ask(&mut rig, call, questions);
        assert_error(&rig.take(post), status, code);
    }
    let mut rig = Rig::with(|config| config.sessions = Sessions::Never);
    let (post, call) = rig.hold(&Request::post(slow(1)));
    ask(&mut rig, call, question("k"));
    assert!(rig.take(post).reply()["error"].is_object());
}

#[test]
fn a_question_ends_with_an_error_a_timeout_a_cancellation_or_its_session() {
    for ending in ["error", "timeout", "cancel", "delete"] {
        let mut rig = Rig::new();
        let session = rig.session_with(V2025_11, able());
        let (post, call) = rig.hold(&session.post(slow(1)));
        ask(&mut rig, call, question("name"));
        let id = rig.drain(post)[0]["id"].clone();
        let error = json!({"jsonrpc": "2.0", "id": id, "error": {"code": -1, "message": "no"}});
        match ending {
            "error" => drop(rig.ask(&session.post(error))),
            "timeout" => rig.wait(seconds(600)),
            "cancel" => drop(rig.ask(&session.post(rpc::cancel(1)))),
            _ => drop(rig.ask(&Request::delete(&session.id))),
        }
        let messages = rig.take(post).messages();
        assert_eq!(messages.contains(&rpc::cancel(id)), ending != "error", "{ending}");
        assert_eq!(messages.last().unwrap()["error"].is_object(), ending != "cancel", "{ending}");
        assert_eq!((rig.cancelled(), rig.usage().requests), (vec![call], 0));
    }
}

#[test]
fn a_stateless_client_carries_earlier_answers_and_cannot_rewrite_them() {
    let mut rig = Rig::new();
    let first = state_after(&mut rig, &attempt(json!({})), "name");
    let second = state_after(&mut rig, &retry(&first), "age");
    assert_eq!(rig.usage().calls, 0);
    let answers = json!({"age": {"n": 2}, "name": {"n": 9}, "unasked": {}});
    let last = attempt(json!({"requestState": second, "inputResponses": answers}));
    let respelled = String::from_utf8(last.body.clone())
        .unwrap()
        .replace(r#""a":1,"b":2"#, r#""b": 2, "a": 1"#);
    rig.hold(&last.body(respelled));
    let known = ["name", "age", "unasked"].map(|key| answer_to(&rig, key));
    assert_eq!(known, [Some(json!({"n": 1})), Some(json!({"n": 2})), None]);
}

#[test]
fn a_request_state_that_was_tampered_with_is_refused() {
    let mut rig = Rig::new();
    let state = state_after(&mut rig, &attempt(json!({})), "name");
    for at in 0..state.len() {
        let other = if &state[at..=at] == "A" { "B" } else { "A" };
        assert_refused(&mut rig, &retry(&[&state[..at], other, &state[at + 1..]].concat()));
        assert_refused(&mut rig, &retry(&state[..at]));
    }
    assert_refused(&mut rig, &attempt(json!({"requestState": 5})));
    assert_refused(
        &mut rig,
        &attempt(json!({"requestState": state, "inputResponses": {"name": 1}})),
    );
}

#[test]
fn a_request_state_is_bound_to_its_request_its_principal_and_its_time() {
    let mut rig = Rig::with(|config| config.mounts.push("/other".into()));
    let tokens = vec![Token::new("ann", "a"), Token::new("bob", "b")];
    rig.app(|endpoint| endpoint.set_authentication(Authentication::Tokens(tokens)));
    rig.token = Some("a");
    let state = state_after(&mut rig, &attempt(json!({})), "name");
    let mut prompt: Value = serde_json::from_slice(&retry(&state).body).unwrap();
    prompt["method"] = json!("prompts/get");
    for elsewhere in [
        attempt(json!({"requestState": state, "name": "other"})),
        attempt(json!({"requestState": state, "arguments": {"a": 1, "b": 3}})),
        Request::stateless(prompt),
        retry(&state).target("/other/mcp"),
    ] {
        assert_refused(&mut rig, &elsewhere);
    }
    rig.token = Some("b");
    assert_refused(&mut rig, &retry(&state));
    rig.token = Some("a");
    rig.wait(seconds(599));
    rig.hold(&retry(&state));
    rig.wait(seconds(1));
    assert_refused(&mut rig, &retry(&state));
}

#[test]
fn a_replica_with_the_same_seed_accepts_a_state_before_it_has_asked_anything() {
    let (mut here, mut there) = (Rig::seeded(1, |_| {}), Rig::seeded(1, |_| {}));
    let state = state_after(&mut here, &attempt(json!({})), "name");
    there.hold(&retry(&state));
    assert!(answer_to(&there, "name").is_some());
}

#[test]
fn replicas_that_share_keys_accept_each_others_state_through_a_rotation() {
    let (old, new) = ([1; 32], [2; 32]);
    let (mut here, mut there) = (Rig::seeded(1, |_| {}), Rig::seeded(2, |_| {}));
    let unshared = state_after(&mut here, &attempt(json!({})), "name");
    assert_refused(&mut there, &retry(&unshared));

    here.app(|endpoint| endpoint.set_state_keys(&[old]));
    there.app(|endpoint| endpoint.set_state_keys(&[new, old]));
    let by_old = state_after(&mut here, &attempt(json!({})), "name");
    let by_new = state_after(&mut there, &retry(&by_old), "age");
    here.app(|endpoint| endpoint.set_state_keys(&[new]));
    here.hold(&retry(&by_new));
    assert_refused(&mut here, &retry(&by_old));
}

#[test]
fn a_request_state_follows_its_servers_name_and_not_its_place_in_the_list() {
    let start = |mounts: [&str; 2]| {
        let mut rig = Rig::with(|config| config.mounts = mounts.map(String::from).into());
        rig.app(|endpoint| endpoint.set_state_keys(&[[7; 32]]));
        rig
    };
    let state = state_after(&mut start(["/a", "/b"]), &attempt(json!({})).target("/a/mcp"), "name");
    let mut swapped = start(["/b", "/a"]);
    assert_refused(&mut swapped, &retry(&state).target("/b/mcp"));
    swapped.hold(&retry(&state).target("/a/mcp"));
    assert_eq!(answer_to(&swapped, "name"), Some(json!({"n": 1})));
}

/// The samples must never change: they stand for the states that clients hold during an upgrade.
#[test]
fn a_request_state_that_an_earlier_process_sealed_is_read_whole() {
    let mut rig = Rig::new();
    rig.token = Some("ann");
    let tokens = vec![Token::new("ann", "ann")];
    rig.app(|endpoint| endpoint.set_authentication(Authentication::Tokens(tokens)));
    rig.app(|endpoint| endpoint.set_state_keys(&[[7; 32]]));
    let mut samples = include_str!("request-state-v1.txt").lines().map(|state| {
        attempt(json!({"requestState": state, "inputResponses": {"age": {"n": 2}, "unasked": {}}}))
    });
    let (with_answers, with_memo) = (samples.next().unwrap(), samples.next().unwrap());
    let mut open = |request| {
        rig.hold(request);
        let call = rig.last_call();
        let [name, age] = ["name", "age"].map(|key| {
            let shown = json!({"message": key}).into();
            call.answer_to(key, "elicitation/create", Some(&shown))
        });
        let parts = [name, age, call.answer("unasked"), call.memo()];
        json!(parts.map(|part| part.map(|it| it.decode::<Value>().unwrap())))
    };
    assert_eq!(open(&with_answers), json!([{"n": 1}, {"n": 2}, null, null]));
    assert_eq!(open(&with_memo), json!([null, {"n": 2}, null, {"step": 2}]));

    rig.wait(seconds(599));
    rig.hold(&with_answers);
    rig.wait(seconds(1));
    assert_refused(&mut rig, &with_answers);
}

/// With the principal and the key that the samples were sealed for.
fn rig_for_samples() -> Rig {
    let mut rig = Rig::with(|config| config.mounts = ["/a", "/b"].map(String::from).into());
    rig.token = Some("ann");
    let tokens = ["ann", "bob"].map(|name| Token::new(name, name)).into();
    rig.app(|endpoint| endpoint.set_authentication(Authentication::Tokens(tokens)));
    rig.app(|endpoint| endpoint.set_state_keys(&[[7; 32]]));
    rig
}

#[test]
fn a_request_state_of_the_first_release_is_good_at_the_place_that_it_was_sealed_for() {
    let (mut rig, state) = (rig_for_samples(), include_str!("request-state-by-index.txt").trim());
    rig.hold(&retry(state).target("/b/mcp"));
    assert_eq!(answer_to(&rig, "name"), Some(json!({"n": 1})));
    assert_eq!(rig.last_call().memo().unwrap().as_str(), r#"{"step":2}"#);
    assert_refused(&mut rig, &retry(state).target("/a/mcp"));
    rig.token = Some("bob");
    assert_refused(&mut rig, &retry(state).target("/b/mcp"));
}

#[test]
fn a_request_state_of_a_later_version_is_refused_as_such() {
    let (mut rig, state) = (rig_for_samples(), include_str!("request-state-v2.txt").trim());
    // Its signature is good at the one, as if signing had not changed, and not at the other.
    for path in ["/b/mcp", "/a/mcp"] {
        let error = rig.ask(&retry(state).target(path)).reply()["error"].clone();
        assert_eq!(error["code"], -32602);
        assert!(error["message"].as_str().unwrap().contains("from a newer version"), "{error}");
    }
}
