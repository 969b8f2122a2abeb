//! The questions of a stateless upstream, which come as a result. The endpoint then asks the
//! client in its own era.

use super::MOST_QUESTIONS;
use crate::endpoint::{Call, Questions};
use crate::mcp::ROOTS_METHOD;
use crate::mcp::translate::{ServerProfile, SessionQuestion};
use crate::util::{Time, prelude::*};
use crate::wire::{Json, RpcError, RpcResult, json};

/// The questions in such a result. Its state goes into the memo, which binds it to the principal.
pub(super) fn questions(
    call: &Call,
    result: &Json,
    server: &ServerProfile,
    now: Time,
    forwards_roots: bool,
) -> RpcResult<Questions> {
    let requests = json::present_member(result.as_str(), "inputRequests");
    let state = json::present_member(result.as_str(), "requestState");
    // In both cases the server would be sent just the same request again, and again. The endpoint
    // refuses the first for a stateless client.
    if !call.is_stateless() {
        call.require_retriable_method()?;
    }
    if requests.is_none() && state.is_none() {
        let message =
            "The server's `input_required` has neither `inputRequests` nor `requestState`";
        return Err(RpcError::internal(message));
    }
    let requests = requests.unwrap_or_default();
    if json::members(requests).nth(MOST_QUESTIONS).is_some() {
        return Err(RpcError::internal("The server asked more than 256 questions at once"));
    }
    let (mut questions, mut forms) = (Questions::new(), Vec::new());
    for (number, (key, request)) in (1..).zip(json::members(requests)) {
        let method = json::string_member(request, "method").unwrap_or_default();
        if method == ROOTS_METHOD && !forwards_roots {
            return Err(RpcError::internal("The server asked for roots, which are not forwarded"));
        }
        // A copy, since each large part of a message would be charged for all of it.
        let mut params = json::present_member(request, "params").map(Json::trusted);
        if let Some(original) = params.take_if(|_| !call.is_stateless()) {
            let id = format!("{}-{}-{number}", now.as_micros(), call.id().to_bits());
            let question = SessionQuestion::new(&method, original, call.peer(), &id)?;
            forms.extend(question.replaced_form.map(|form| (key.to_string(), form)));
            params = Some(question.params);
        }
        questions = questions.ask(&key, &method, params);
    }
    let forms = (!forms.is_empty()).then(|| json::object(&forms));
    let memo = Json::empty().with(&[("state", state), ("forms", forms.as_ref().map(Json::as_str))]);
    let rest =
        result.with(&[("resultType", None), ("inputRequests", None), ("requestState", None)]);
    Ok(questions.memo(memo).beside(server.name_in(&rest)))
}

pub(super) fn is_in(result: &Json) -> bool {
    result.has_string("resultType", "input_required")
}
