//! From a call to its handler.

use super::catalog::ToolDetails;
use super::error::Result;
use super::handler::{Body, Erased, invalid_arguments};
use super::rights::Rights;
use super::{App, Completion, Context, Scope, TaskMode, catch_panic};
use crate::endpoint::{Call, Endpoint};
use crate::mcp::{Method, Topic, Version};
use crate::wire::{Json, Object, RpcError};

enum Route<S> {
    /// Run a handler on this input.
    Handler(Erased<S>, Json),
    Answer(Object),
    /// The endpoint has written the result.
    Result(Json),
    /// It stays open until it is cancelled.
    Listening,
}

impl<S: 'static> App<S> {
    pub(super) fn dispatch(&mut self, endpoint: &mut Endpoint, state: &mut S, call: &mut Call) {
        if self.authenticator.is_some() && call.peer().principal().is_none() && call.is_over_http()
        {
            // It was admitted before the first step could tell the endpoint to ask.
            let refusal = RpcError::refuse(503, "verdict", "The credential cannot be checked yet");
            return self.finish(endpoint, state, call, Err(refusal.into()));
        }
        let mut scope = Scope { state, endpoint, runtime: &mut self.runtime };
        let admitted = catch_panic(|| self.hooks.run_before(&mut scope, call));
        let (admitted, call) = (admitted.unwrap_or_else(panicked), &*call);
        if admitted.is_err() && call.kind() == Method::Initialize {
            // `on_open` does not run, so `on_close` must not.
            self.runtime.refused_sessions.extend(call.session());
        }
        if self.hooks.observe_endings() {
            self.runtime.pending_entry(endpoint, call);
        }
        let outcome = catch_panic(|| {
            admitted?;
            match self.route(endpoint, state, call)? {
                Route::Handler(handler, input) => {
                    let runtime = &mut self.runtime;
                    handler(&mut Context { state, call, endpoint, runtime }, input)
                }
                Route::Answer(members) => {
                    Ok(Some(Body::Open { members, meta: None, cache: self.list_cache }))
                }
                Route::Result(result) => Ok(Some(Body::Raw(result))),
                Route::Listening => Ok(None),
            }
        });
        if let Some(outcome) = outcome.unwrap_or_else(panicked).transpose() {
            self.finish(endpoint, state, call, outcome);
        }
    }

    fn route(&mut self, endpoint: &mut Endpoint, state: &S, call: &Call) -> Result<Route<S>> {
        if call.kind() == Method::Initialize {
            return self.route_initialize(endpoint, call);
        }
        // It came in one read with the `initialize`. No hook would clean up after its handler.
        if call.session().is_some_and(|id| self.runtime.refused_sessions.contains(&id)) {
            return Err(RpcError::overloaded("sessions").into());
        }
        if call.kind() == Method::Listen || (self.runtime.catalog.has_tasks && call.is_stateless())
        {
            endpoint.set_server_meta(call.mount(), &self.stateless_meta);
        }
        let (catalog, size) = (&self.runtime.catalog, self.page_size);
        let rights = &Rights { permits: &self.permits, state, call };
        let has_resources = || catalog.offers(&Topic::Resources);
        let no_name = || RpcError::invalid_params("params needs a string `name` or `uri`");
        let name = || call.name().ok_or_else(no_name);
        let params = || call.params().unwrap_or(Json::empty());
        let arguments = || call.arguments().unwrap_or(Json::empty());
        Ok(match call.kind() {
            Method::CallTool if catalog.offers(&Topic::Tools) => {
                let (tool, arguments) =
                    (catalog.tools.find("tool", &name()?, rights)?, arguments());
                self.check_tool_call(call, &tool.details, &arguments)?;
                let may_be_task =
                    matches!(tool.details.task, Some(TaskMode::Optional | TaskMode::Required));
                if may_be_task && call.peer().supports_tasks() {
                    endpoint.start_task(call.id())?;
                }
                Route::Handler(tool.handler.clone(), arguments)
            }
            Method::GetPrompt if catalog.offers(&Topic::Prompts) => {
                let prompt = catalog.prompts.find("prompt", &name()?, rights)?;
                let arguments = arguments();
                let missing = prompt.details.iter().find(|name| arguments.get(name).is_none());
                if let Some(missing) = missing {
                    return Err(invalid_arguments(call, &format!("missing field `{missing}`")));
                }
                Route::Handler(prompt.handler.clone(), arguments)
            }
            Method::ReadResource if has_resources() => {
                let (handler, variables) = catalog.find_resource(&name()?, rights)?;
                Route::Handler(handler, variables)
            }
            Method::ListTools if catalog.offers(&Topic::Tools) => {
                Route::Answer(catalog.tools.page(rights, "tools", size)?)
            }
            Method::ListPrompts if catalog.offers(&Topic::Prompts) => {
                Route::Answer(catalog.prompts.page(rights, "prompts", size)?)
            }
            Method::ListResources if has_resources() => {
                Route::Answer(catalog.resources.page(rights, "resources", size)?)
            }
            Method::ListTemplates if has_resources() => {
                Route::Answer(catalog.templates.page(rights, "resourceTemplates", size)?)
            }
            Method::Subscribe if has_resources() => {
                catalog.check_subscription(&name()?, rights)?;
                Route::Answer(Object::new())
            }
            Method::Unsubscribe if has_resources() => {
                name()?;
                Route::Answer(Object::new())
            }
            Method::SetLevel => Route::Answer(Object::new()),
            Method::Complete if let Some(handler) = &self.completion => {
                let completion = params().decode::<Completion>().ok();
                if let Some(completion) = &completion {
                    catalog.check_completion(completion, rights)?;
                }
                Route::Handler(handler.clone(), params())
            }
            Method::Discover => {
                let mut members = Object::new();
                self.introduce(call, members.raw("supportedVersions", &Version::supported()));
                Route::Answer(members)
            }
            Method::Listen => {
                let _ = endpoint.accept_listen(call.id(), |topic| match topic {
                    Topic::Resource(uri) if catalog.check_subscription(uri, rights).is_err() => {
                        false
                    }
                    _ => catalog.offers(topic),
                });
                Route::Listening
            }
            kind if kind.is_about_a_task() && catalog.has_tasks => {
                Route::Result(endpoint.task_call_result(call)?)
            }
            _ if let Some(handler) = &self.fallback => Route::Handler(handler.clone(), params()),
            _ => return Err(RpcError::method_not_found(call.method()).into()),
        })
    }

    fn route_initialize(&mut self, endpoint: &Endpoint, call: &Call) -> Result<Route<S>> {
        let sessions = self.runtime.sessions_in_cleanup.len() + endpoint.usage().sessions;
        if sessions > endpoint.config().limits.sessions {
            self.runtime.refused_sessions.extend(call.session());
            return Err(RpcError::overloaded("sessions").into());
        }
        Ok(match &self.on_open {
            Some(handler) if call.session().is_some() => {
                Route::Handler(handler.clone(), Json::empty())
            }
            _ => Route::Answer(Object::new()),
        })
    }

    fn check_tool_call(&self, call: &Call, tool: &ToolDetails, arguments: &Json) -> Result<()> {
        if let Some(head) = call.mirroring_head() {
            for mirror in &tool.mirrors {
                mirror.check(head, arguments)?;
            }
        }
        if tool.task == Some(TaskMode::Required) {
            call.require_tasks()?;
        }
        if let Some(compile) = &self.validator {
            let check = tool.check.get_or_init(|| compile(&tool.schema)).as_ref();
            let unfit = |why| format!("The tool's schema cannot be checked: {why}");
            let check = check.map_err(|why| RpcError::internal(&unfit(why)))?;
            check(arguments).map_err(|why| invalid_arguments(call, &why))?;
        }
        Ok(())
    }
}

pub(super) fn panicked<T>() -> Result<T> {
    Err(RpcError::internal("The handler panicked").into())
}
