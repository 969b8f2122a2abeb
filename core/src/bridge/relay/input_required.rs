//! The questions of a stateless upstream, which come as a result. The endpoint then asks the
//! client in its own era.

use crate::endpoint::{Call, Outcome, Questions};
use crate::mcp::{ELICIT_METHOD, ROOTS_METHOD, translate};
use crate::util::Time;
use crate::wire::{Json, RpcError, json};

const MOST_QUESTIONS: usize = 256;

/// What a stateless upstream's result means. Its state goes into the memo, which binds it to the
/// principal.
pub(super) fn outcome_of(call: &Call, result: Json, now: Time, forwards_roots: bool) -> Outcome {
    if !needs_input(&result) {
        return Outcome::Done(result);
    }
    let state = json::member(result.as_str(), "requestState");
    let mut questions = Questions::new().memo(Json::empty().with(&[("state", state)]));
    let requests = json::member(result.as_str(), "inputRequests").unwrap_or_default();
    let refuse = |message| Outcome::Failed(RpcError::internal(message));
    if json::members(requests).nth(MOST_QUESTIONS).is_some() {
        return refuse("The server asked more than 256 questions at once");
    }
    for (number, (key, request)) in (1..).zip(json::members(requests)) {
        let method = json::string_member(request, "method").unwrap_or_default();
        if method == ROOTS_METHOD && !forwards_roots {
            return refuse("The server asked for roots, which are not forwarded");
        }
        let mut params = json::member(request, "params").map(|params| result.slice(params));
        if !call.is_stateless() && method == ELICIT_METHOD {
            let id = format!("\"{}-{}-{number}\"", now.as_micros(), call.id().to_bits());
            params = params.map(|params| translate::with_elicitation_id(params, &id));
        }
        questions = questions.ask(&key, &method, params);
    }
    Outcome::NeedsInput(questions)
}

fn needs_input(result: &Json) -> bool {
    // The search is many times quicker than the parse that it spares most results.
    memchr::memmem::find(result.as_str().as_bytes(), b"input_required").is_some()
        && json::string_member(result.as_str(), "resultType")
            .is_some_and(|it| it == "input_required")
}
