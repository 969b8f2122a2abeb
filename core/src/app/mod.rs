//! Tools, resources and prompts: their types, and the routing of calls to their handlers.

mod ask;
mod caller;
mod catalog;
mod content;
mod context;
mod decode;
mod describe;
mod error;
mod finish;
#[cfg(feature = "schemars")]
mod form;
mod handler;
mod hooks;
mod jobs;
mod mailbox;
mod prompt;
mod resource;
mod rights;
mod route;
mod runtime;
mod sampling;
#[cfg(feature = "schemars")]
mod schema;
mod scope;
mod signature;
mod step;
mod template;
mod test_client;
mod tool;
mod uri;

use core::task::Waker;

use serde::de::DeserializeOwned;

pub use self::ask::{Elicited, Root};
pub use self::caller::{Caller, Reply};
use self::catalog::{Catalog, Check};
pub use self::content::Content;
pub use self::context::Context;
pub use self::decode::NoArguments;
pub use self::describe::Icon;
pub use self::error::{Error, InvalidDefinition, Result, both};
pub use self::handler::Handler;
use self::handler::{Body, Erased};
pub use self::hooks::CallEnd;
use self::hooks::Hooks;
pub use self::jobs::Job;
use self::mailbox::RemoteCallbacks;
pub use self::mailbox::{Applicant, ClosedSession, Remote};
pub use self::prompt::{Completion, Prompt, PromptResult};
pub use self::resource::{Contents, Resource, ResourceResult};
pub use self::rights::Item;
use self::rights::{Permit, Rights};
use self::runtime::Runtime;
pub use self::sampling::{Sampled, Sampling};
pub use self::scope::Scope;
pub use self::signature::{BlockingFn, DeferredFn, InlineFn};
pub use self::step::Step;
pub use self::test_client::TestClient;
#[cfg(feature = "schemars")]
pub use self::tool::Structured;
pub use self::tool::{TaskMode, Tool, ToolOutput, ToolResult};
use crate::endpoint::{Notification, RequestId, SessionId};
use crate::mcp::Topic;
pub use crate::mcp::stateless::CacheHint;
use crate::util::{Arc, prelude::*};
use crate::wire::{Json, Object, RpcError, RpcResult, meta_key};

type Hook<S, T> = Option<Box<dyn Fn(&mut Scope<'_, S>, T)>>;
type CheckCompletion<S> = fn(&Catalog<S>, &Json, &Rights<'_, S>) -> RpcResult;
type Validator = Box<dyn Fn(&Json) -> Result<Check, String>>;

/// What a server offers, and the handlers behind it. One app serves every era and transport.
///
/// `S` is the state that handlers on the loop borrow. The host owns it, and lends it to each
/// [`step`](Self::step). Capabilities follow from what is registered.
pub struct App<S = ()> {
    listing: Json,
    stateless_meta: Json,
    instructions: Option<String>,
    page_size: usize,
    list_cache: CacheHint,
    validator: Option<Validator>,
    completion: Option<(Erased<S>, CheckCompletion<S>)>,
    fallback: Option<Erased<S>>,
    on_open: Option<Erased<S>>,
    on_restore: Hook<S, SessionId>,
    on_close: Hook<S, ClosedSession>,
    on_notification: Hook<S, Notification>,
    on_answer: Hook<S, (RequestId, RpcResult<Json>)>,
    on_writable: Hook<S, SessionId>,
    authenticator: Hook<S, Applicant>,
    hooks: Hooks<S>,
    permits: Vec<Permit<S>>,
    runtime: Runtime<S>,
    remote_callbacks: Arc<RemoteCallbacks<S>>,
    waker: Option<Waker>,
    is_started: bool,
    /// Whether a due timer goes before the next letter. They alternate, so neither starves.
    is_timers_turn: bool,
}

impl<S: 'static> App<S> {
    /// An app with nothing on offer yet. Clients see its name and version.
    pub fn new(name: &str, version: &str) -> Self {
        let listing = Object::new().text("name", name).text("version", version).finish();
        Self {
            stateless_meta: Object::new().raw(meta_key::SERVER_INFO, listing.as_str()).finish(),
            listing,
            instructions: None,
            page_size: 1000,
            list_cache: CacheHint::default(),
            validator: None,
            completion: None,
            fallback: None,
            on_open: None,
            on_restore: None,
            on_close: None,
            on_notification: None,
            on_answer: None,
            on_writable: None,
            authenticator: None,
            hooks: Hooks::new(),
            permits: Vec::new(),
            runtime: Runtime::new(),
            remote_callbacks: Arc::default(),
            waker: None,
            is_started: false,
            is_timers_turn: false,
        }
    }

    describe::listing_methods!();

    /// Tells the model how to use this server.
    #[must_use]
    pub fn instructions(self, instructions: &str) -> Self {
        Self { instructions: Some(instructions.into()), ..self }
    }

    /// Adds a tool with an inline handler. It is short for [`with_tool`](Self::with_tool) of
    /// [`Tool::new`] and [`Handler::inline`].
    #[cfg(feature = "schemars")]
    #[must_use]
    #[track_caller]
    pub fn tool<A: DeserializeOwned + schemars::JsonSchema + 'static, R: ToolOutput + 'static>(
        self,
        name: &str,
        description: &str,
        handler: impl InlineFn<S, A, R>,
    ) -> Self {
        self.with_tool(Tool::new(name, description), Handler::inline(handler))
    }

    /// Adds a tool.
    ///
    /// # Panics
    /// If the name is taken, or its schema describes no object or has an invalid `x-mcp-header`.
    #[must_use]
    #[track_caller]
    pub fn with_tool<A: DeserializeOwned + 'static, R: ToolOutput + 'static>(
        mut self,
        tool: Tool<A>,
        handler: Handler<S, A, R>,
    ) -> Self {
        expect_new(self.runtime.catalog.tools.entries.contains_key(&tool.name), "tool", &tool.name);
        expect_valid(self.runtime.catalog.add_tool(tool, handler));
        self
    }

    /// Adds a resource or a template with an inline handler. It is short for
    /// [`with_resource`](Self::with_resource) of [`Handler::inline`].
    #[must_use]
    #[track_caller]
    pub fn resource<A: DeserializeOwned + 'static, R: Into<ResourceResult> + 'static>(
        self,
        resource: Resource,
        handler: impl InlineFn<S, A, R>,
    ) -> Self {
        self.with_resource(resource, Handler::inline(handler))
    }

    /// Adds a resource or a template. Clients can subscribe to any URI, and hear of it when it is
    /// [published](Scope::publish).
    ///
    /// # Panics
    /// If the URI is taken, or it is a template that cannot be matched.
    #[must_use]
    #[track_caller]
    pub fn with_resource<A: DeserializeOwned + 'static, R: Into<ResourceResult> + 'static>(
        mut self,
        resource: Resource,
        handler: Handler<S, A, R>,
    ) -> Self {
        let (catalog, uri) = (&self.runtime.catalog, &resource.uri);
        let is_taken = catalog.resources.entries.contains_key(uri)
            || catalog.templates.entries.contains_key(uri);
        expect_new(is_taken, "resource", uri);
        expect_valid(self.runtime.catalog.add_resource(resource, handler));
        self
    }

    /// Adds a prompt with an inline handler. It is short for [`with_prompt`](Self::with_prompt) of
    /// [`Prompt::new`] and [`Handler::inline`].
    #[cfg(feature = "schemars")]
    #[must_use]
    #[track_caller]
    pub fn prompt<A, R>(
        self,
        name: &str,
        description: &str,
        handler: impl InlineFn<S, A, R>,
    ) -> Self
    where
        A: DeserializeOwned + schemars::JsonSchema + 'static,
        R: Into<PromptResult> + 'static,
    {
        self.with_prompt(Prompt::new(name, description), Handler::inline(handler))
    }

    /// Adds a prompt.
    ///
    /// # Panics
    /// If the name is taken.
    #[must_use]
    #[track_caller]
    pub fn with_prompt<A: DeserializeOwned + 'static, R: Into<PromptResult> + 'static>(
        mut self,
        prompt: Prompt<A>,
        handler: Handler<S, A, R>,
    ) -> Self {
        let is_taken = self.runtime.catalog.prompts.entries.contains_key(&prompt.name);
        expect_new(is_taken, "prompt", &prompt.name);
        self.runtime.catalog.add_prompt(prompt, handler);
        self
    }

    /// Announces the capability for a list that starts empty and is filled at run time.
    #[must_use]
    pub fn offering(mut self, list: Topic) -> Self {
        self.runtime.catalog.offer(&list);
        self
    }

    /// Suggests values for the arguments of prompts and templates. The first 100 are sent.
    #[must_use]
    pub fn completion(self, handler: Handler<S, Completion, Vec<String>>) -> Self {
        let handler = handler.erase(|values, _| Ok(Completion::result(&values)));
        Self { completion: Some((handler, Catalog::check_completion)), ..self }
    }

    /// Takes every method that nothing else does, with its `params`. To refuse one, return
    /// [`RpcError::method_not_found`](crate::RpcError::method_not_found).
    #[must_use]
    pub fn fallback(self, handler: Handler<S, Json, Json>) -> Self {
        Self { fallback: Some(handler.erase(|result, _| Ok(Body::Raw(result)))), ..self }
    }

    /// Runs when a session opens. `initialize` is answered when it finishes, which may be later,
    /// and an error refuses the session. The session can close in the meantime.
    ///
    /// A stateless client opens no session, so this is no place to check who may call. That is for
    /// the [`authenticator`](Self::authenticator) and [`before_call`](Self::before_call).
    #[must_use]
    pub fn on_open(self, handler: Handler<S, NoArguments, ()>) -> Self {
        Self { on_open: Some(handler.erase(|(), _| Ok(Object::new().into()))), ..self }
    }

    /// Runs in place of [`on_open`](Self::on_open) for a session that was
    /// [restored](crate::Endpoint::restore_sessions), before its first call. Its session state is
    /// empty. To turn it away, [close](crate::Endpoint::close_session) it.
    ///
    /// An app that has `on_open` and not this could not set such a session up. So there it is
    /// closed with a warning, and reaches no hook.
    #[must_use]
    pub fn on_restore(self, hook: impl Fn(&mut Scope<'_, S>, SessionId) + 'static) -> Self {
        Self { on_restore: Some(Box::new(hook)), ..self }
    }

    /// Runs exactly once for each session, when it has closed. To finish the clean-up later, keep
    /// the [`ClosedSession`]. No client waits for it. A session that is refused for lack of room,
    /// or by [`before_call`](Self::before_call), reaches neither hook.
    #[must_use]
    pub fn on_close(self, hook: impl Fn(&mut Scope<'_, S>, ClosedSession) + 'static) -> Self {
        Self { on_close: Some(Box::new(hook)), ..self }
    }

    /// Takes clients' notifications, such as `notifications/roots/list_changed`.
    #[must_use]
    pub fn on_notification(self, hook: impl Fn(&mut Scope<'_, S>, Notification) + 'static) -> Self {
        Self { on_notification: Some(Box::new(hook)), ..self }
    }

    /// Takes the outcome of each request that was sent with
    /// [`Endpoint::request`](crate::Endpoint::request): the client's answer, or an error if it took
    /// too long or its session closed.
    #[must_use]
    pub fn on_answer(
        self,
        hook: impl Fn(&mut Scope<'_, S>, RequestId, Result<Json, RpcError>) + 'static,
    ) -> Self {
        let hook = move |scope: &mut Scope<'_, S>, (id, answer)| hook(scope, id, answer);
        Self { on_answer: Some(Box::new(hook)), ..self }
    }

    /// Runs when a session has room again, after the [endpoint](Scope::endpoint) refused a message
    /// for it as [`SendError::Full`](crate::SendError::Full). A call has
    /// [`Context::when_writable`].
    #[must_use]
    pub fn on_writable(self, hook: impl Fn(&mut Scope<'_, S>, SessionId) + 'static) -> Self {
        Self { on_writable: Some(Box::new(hook)), ..self }
    }

    /// Decides on the credential of every HTTP request, now or later, before its body is read.
    /// This replaces any [`Authentication`](crate::Authentication) that the endpoint had. While
    /// [`Limits::calls`](crate::Limits) applicants are undecided, further requests get 503.
    #[must_use]
    pub fn authenticator(self, hook: impl Fn(&mut Scope<'_, S>, Applicant) + 'static) -> Self {
        Self { authenticator: Some(Box::new(hook)), ..self }
    }

    /// Enforces the whole of each tool's `inputSchema`. `compile` is given a schema once, and
    /// returns the check to run on the arguments of every call. The model reads that check's error.
    #[must_use]
    pub fn validator<C: Fn(&Json) -> Result<(), String> + 'static>(
        self,
        compile: impl Fn(&Json) -> Result<C> + 'static,
    ) -> Self {
        let boxed = move |schema: &Json| match compile(schema) {
            Ok(check) => Ok(Box::new(check) as Check),
            Err(error) => Err(error.to_string()),
        };
        Self { validator: Some(Box::new(boxed)), ..self }
    }

    /// The most entries on one page of a list. The default is 1000.
    #[must_use]
    pub fn page_size(self, entries: usize) -> Self {
        Self { page_size: entries.max(1), ..self }
    }

    /// How long the lists and `server/discover` may be cached.
    #[must_use]
    pub fn cache_lists(self, hint: CacheHint) -> Self {
        Self { list_cache: hint, ..self }
    }

    /// The most blocking handlers that run at once, and the most for one session or principal.
    /// The defaults are 16 and 4. Stateless clients without a credential cannot be told apart, so
    /// together they get all but one such share.
    #[must_use]
    pub fn workers(mut self, total: usize, per_client: usize) -> Self {
        self.runtime.jobs.most = total.max(1);
        self.runtime.jobs.most_per_client = per_client.max(1);
        self
    }

    /// A handle with which other threads reach this app.
    pub fn remote(&self) -> Remote<S> {
        Remote { mailbox: self.runtime.mailbox.clone(), callbacks: self.remote_callbacks.clone() }
    }
}

brief_debug!(App<S>, listing);

#[track_caller]
fn expect_new(is_taken: bool, kind: &str, name: &str) {
    assert!(!is_taken, "{kind} '{name}' is added twice");
}

#[track_caller]
fn expect_valid(added: Result<(), InvalidDefinition>) {
    if let Err(error) = added {
        panic!("{error}");
    }
}

/// Runs the author's code. `None` if it panicked; without `std` a panic cannot be caught.
fn catch_panic<T>(code: impl FnOnce() -> T) -> Option<T> {
    #[cfg(feature = "std")]
    return std::panic::catch_unwind(core::panic::AssertUnwindSafe(code)).ok();
    #[cfg(not(feature = "std"))]
    Some(code())
}
