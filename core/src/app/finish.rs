//! From a handler's result to the answer.

use super::error::{Kind, Result};
use super::handler::Body;
use super::{App, CallEnd, Scope, ToolResult};
use crate::endpoint::{Call, Endpoint, Outcome};
use crate::mcp::{Method, TASKS_EXTENSION, Topic, stateless};
use crate::wire::{Json, Object, RpcError, meta_key};

impl<S: 'static> App<S> {
    /// Answers a call. One that was cancelled meanwhile is `Gone`, and that is no one's fault.
    pub(super) fn finish(
        &mut self,
        endpoint: &mut Endpoint,
        state: &mut S,
        call: &Call,
        outcome: Result<Body>,
    ) {
        // Whoever takes a call out of `pending` tells the hooks, so they hear of it once.
        let is_observed =
            self.hooks.observe_endings() && self.runtime.pending.contains_key(&call.id());
        // They were accepted, so they go before the result even if the stream is full.
        for notice in self.runtime.end_call(call.id()) {
            endpoint.notify_regardless(call.id().into(), &notice.method, notice.params.as_ref());
        }
        let was_live = is_observed && endpoint.is_live(call.id().into());
        let outcome = match outcome {
            Ok(body) => Ok(self.send_result(endpoint, call, body)),
            Err(error) => {
                self.send_error(endpoint, call, &error.0);
                Err(error)
            }
        };
        if is_observed {
            let end = match &outcome {
                _ if !was_live => CallEnd::Cancelled,
                Ok(result) => CallEnd::Done(result),
                Err(error) if error.needs_input() => CallEnd::NeedsInput,
                Err(error) => CallEnd::Failed(error),
            };
            let mut scope = Scope { state, endpoint, runtime: &mut self.runtime };
            self.hooks.run_after(&mut scope, call, end);
        }
    }

    /// Returns what was sent.
    fn send_result(&self, endpoint: &mut Endpoint, call: &Call, body: Body) -> Json {
        match body {
            Body::Open { mut members, meta, mut cache } => {
                // A shared cache would hand it to callers who may not see it.
                if !self.permits.is_empty() && call.kind() != Method::Discover {
                    cache = cache.made_private();
                }
                if call.is_stateless() {
                    stateless::complete_own_result(call.kind(), &mut members, cache);
                }
                let result = self.close_result(call, members, meta);
                let _ = endpoint.succeed(call.id(), &result);
                result
            }
            Body::Raw(result) => {
                let _ = endpoint.respond(call.id(), Outcome::Done(result.clone()));
                result
            }
        }
    }

    fn send_error(&self, endpoint: &mut Endpoint, call: &Call, error: &Kind) {
        let outcome = match error {
            Kind::Message(text) if call.kind() == Method::CallTool => {
                let result = ToolResult::from_text(text.clone()).error();
                self.send_result(endpoint, call, result.into_body(call.peer().version()));
                return;
            }
            Kind::Message(text) => Outcome::Failed(RpcError::internal(text)),
            Kind::Rpc(error) => Outcome::Failed(error.clone()),
            Kind::NeedsInput(questions) => {
                let beside = Object::new().raw("_meta", self.stateless_meta.as_str()).finish();
                Outcome::NeedsInput(questions.clone().beside(beside))
            }
        };
        let _ = endpoint.respond(call.id(), outcome);
    }

    /// Adds who the server is, in the place where the era has it.
    fn close_result(&self, call: &Call, mut members: Object, mut meta: Option<Json>) -> Json {
        if call.kind() == Method::Initialize {
            members.text("protocolVersion", call.peer().version().as_str());
            members.raw("serverInfo", self.listing.as_str());
            self.introduce(call, &mut members);
        }
        // Discovery has the title and icons too. Other results stay short.
        if call.is_stateless() && (meta.is_some() || call.kind() == Method::Discover) {
            let server_info = [(meta_key::SERVER_INFO, Some(self.listing.as_str()))];
            meta = Some(meta.unwrap_or(Json::empty()).with(&server_info));
        }
        if let Some(meta) = meta {
            members.raw("_meta", meta.as_str());
        } else if call.is_stateless() {
            members.raw("_meta", self.stateless_meta.as_str());
        }
        members.finish()
    }

    /// What `initialize` and `server/discover` both say.
    pub(super) fn introduce(&self, call: &Call, members: &mut Object) {
        let catalog = &self.runtime.catalog;
        let mut capabilities = Object::new();
        capabilities.raw("logging", "{}");
        if catalog.offers(&Topic::Tools) {
            capabilities.raw("tools", r#"{"listChanged":true}"#);
        }
        if catalog.offers(&Topic::Prompts) {
            capabilities.raw("prompts", r#"{"listChanged":true}"#);
        }
        if catalog.offers(&Topic::Resources) {
            capabilities.raw("resources", r#"{"subscribe":true,"listChanged":true}"#);
        }
        if self.completion.is_some() {
            capabilities.raw("completions", "{}");
        }
        if catalog.offered.tasks.is_some() && call.is_stateless() {
            let extensions = Object::new().raw(TASKS_EXTENSION, "{}").finish();
            capabilities.raw("extensions", extensions.as_str());
        }
        members.raw("capabilities", capabilities.finish().as_str());
        if let Some(instructions) = &self.instructions {
            members.text("instructions", instructions);
        }
    }
}
