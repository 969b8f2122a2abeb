//! From a call to its handler.

use alloc::borrow::Cow;

use super::catalog::{Catalog, ToolDetails};
use super::error::Result;
use super::handler::{Body, Erased, invalid_arguments};
use super::rights::Rights;
use super::{App, Context, Scope, TaskMode, catch_panic};
use crate::endpoint::{Call, Endpoint};
use crate::mcp::{Method, Topic, Version};
use crate::wire::{Json, Object, RpcError, RpcResult};

pub(super) enum Route<S> {
    /// Run a handler on this input.
    Handler(Erased<S>, Json),
    Answer(Object),
    /// The endpoint has written the result.
    Result(Json),
    /// It stays open until it is cancelled.
    Listening,
}

/// Routes the methods of one capability. It is given the size of a page.
pub(super) type Router<S> = fn(&Catalog<S>, &Rights<'_, S>, usize) -> Result<Route<S>>;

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
            self.runtime.refuse_session(call);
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
        let (catalog, size) = (&self.runtime.catalog, self.page_size);
        let offered = &catalog.offered;
        if call.kind() == Method::Listen || (offered.tasks.is_some() && call.is_stateless()) {
            endpoint.set_server_meta(call.mount(), &self.stateless_meta);
        }
        let rights = &Rights { permits: &self.permits, state, call };
        let params = || call.params().unwrap_or(Json::empty());
        Ok(match call.kind() {
            Method::CallTool if offered.tools => {
                let tool = catalog.tools.find("tool", &name_in(call)?, rights)?;
                let arguments = call.arguments().unwrap_or(Json::empty());
                self.check_tool_call(endpoint, call, &tool.details, &arguments)?;
                if let Some(TaskMode::Optional | TaskMode::Required) = tool.details.task
                    && call.peer().supports_tasks()
                    && let Some(tasks) = expected!(offered.tasks)
                {
                    (tasks.start)(endpoint, call.id())?;
                }
                Route::Handler(tool.handler.clone(), arguments)
            }
            Method::ListTools if offered.tools => {
                Route::Answer(catalog.tools.page(rights, "tools", size)?)
            }
            Method::GetPrompt | Method::ListPrompts if let Some(route) = offered.prompts => {
                route(catalog, rights, size)?
            }
            Method::ReadResource
            | Method::ListResources
            | Method::ListTemplates
            | Method::Subscribe
            | Method::Unsubscribe
                if let Some((route, _)) = offered.resources =>
            {
                route(catalog, rights, size)?
            }
            Method::SetLevel => Route::Answer(Object::new()),
            Method::Complete if let Some((handler, check)) = &self.completion => {
                check(catalog, &params(), rights)?;
                Route::Handler(handler.clone(), params())
            }
            Method::Discover => {
                let mut members = Object::new();
                self.introduce(call, members.raw("supportedVersions", &Version::supported()));
                Route::Answer(members)
            }
            Method::Listen => {
                let _ = endpoint.accept_listen(call.id(), |topic| match topic {
                    Topic::Resource(uri) if let Some((_, check)) = offered.resources => {
                        check(catalog, uri, rights).is_ok()
                    }
                    _ => catalog.offers(topic),
                });
                Route::Listening
            }
            kind if kind.is_about_a_task()
                && let Some(tasks) = offered.tasks =>
            {
                Route::Result((tasks.answer)(endpoint, call)?)
            }
            _ if let Some(handler) = &self.fallback => Route::Handler(handler.clone(), params()),
            _ => return Err(RpcError::method_not_found(call.method()).into()),
        })
    }

    fn route_initialize(&mut self, endpoint: &Endpoint, call: &Call) -> Result<Route<S>> {
        let sessions = self.runtime.sessions_in_cleanup.len() + endpoint.usage().sessions;
        if sessions > endpoint.config().limits.sessions {
            self.runtime.refuse_session(call);
            return Err(RpcError::overloaded("sessions").into());
        }
        Ok(match &self.on_open {
            Some(handler) if call.session().is_some() => {
                Route::Handler(handler.clone(), Json::empty())
            }
            _ => Route::Answer(Object::new()),
        })
    }

    fn check_tool_call(
        &self,
        endpoint: &Endpoint,
        call: &Call,
        tool: &ToolDetails,
        arguments: &Json,
    ) -> Result<()> {
        endpoint.check_mirrors(call, &tool.mirrors, arguments)?;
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

impl<S: 'static> Catalog<S> {
    pub(super) fn route_prompts(&self, rights: &Rights<'_, S>, size: usize) -> Result<Route<S>> {
        let call = rights.call;
        if call.kind() == Method::ListPrompts {
            return Ok(Route::Answer(self.prompts.page(rights, "prompts", size)?));
        }
        let prompt = self.prompts.find("prompt", &name_in(call)?, rights)?;
        let arguments = call.arguments().unwrap_or(Json::empty());
        if let Some(missing) = prompt.details.iter().find(|name| arguments.get(name).is_none()) {
            return Err(invalid_arguments(call, &format!("missing field `{missing}`")));
        }
        Ok(Route::Handler(prompt.handler.clone(), arguments))
    }

    pub(super) fn route_resources(&self, rights: &Rights<'_, S>, size: usize) -> Result<Route<S>> {
        let call = rights.call;
        Ok(match call.kind() {
            Method::ReadResource => {
                let (handler, variables) = self.find_resource(&name_in(call)?, rights)?;
                Route::Handler(handler, variables)
            }
            Method::ListResources => {
                Route::Answer(self.resources.page(rights, "resources", size)?)
            }
            Method::ListTemplates => {
                Route::Answer(self.templates.page(rights, "resourceTemplates", size)?)
            }
            subscription => {
                let uri = name_in(call)?;
                if subscription == Method::Subscribe {
                    self.check_subscription(&uri, rights)?;
                }
                Route::Answer(Object::new())
            }
        })
    }
}

fn name_in(call: &Call) -> RpcResult<Cow<'_, str>> {
    call.name().ok_or_else(|| RpcError::invalid_params("params needs a string `name` or `uri`"))
}

pub(super) fn panicked<T>() -> Result<T> {
    Err(RpcError::internal("The handler panicked").into())
}
