//! Handlers and authenticators that are async. Each call is a tokio task of its own.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::Poll;

use mcploop_core::{Applicant, Caller, Credential, Handler, Result, RpcError, Scope, Verdict};

/// An async handler, for a tool, a resource, a prompt or anything else that takes a [`Handler`].
///
/// When the call is cancelled, its future is dropped. A panic fails that one call.
///
/// ```
/// use mcploop_tokio::{App, Caller, NoArguments, Result, Tool, handler};
///
/// async fn version(caller: Caller, _: NoArguments) -> Result<String> {
///     Ok(caller.peer().version().as_str().into())
/// }
///
/// let ping = handler(|_caller, NoArguments| async move { Ok("pong") });
/// let app: App = App::new("example", "1.0.0")
///     .with_tool(Tool::new("version", "Names the protocol's revision"), handler(version))
///     .with_tool(Tool::new("ping", "Answers"), ping);
/// ```
pub fn handler<S: 'static, A: 'static, R: 'static, F>(
    function: impl Fn(Caller, A) -> F + 'static,
) -> Handler<S, A, R>
where
    F: Future<Output = Result<R>> + Send + 'static,
{
    Handler::deferred(move |cx, arguments, reply| {
        let work = function(Caller::clone(&reply), arguments);
        let task = tokio::spawn(async move { reply.send(catch_panic(work).await) });
        // Not `Caller::cancelled`, which has room for one waiter. That is left to the handler.
        cx.when_cancelled(move |_| task.abort());
    })
}

/// Like [`handler()`], and each call gets a clone of `shared`: a pool, a client or an `Arc`.
pub fn handler_with<T: Clone + 'static, S: 'static, A: 'static, R: 'static, F>(
    shared: T,
    function: impl Fn(T, Caller, A) -> F + 'static,
) -> Handler<S, A, R>
where
    F: Future<Output = Result<R>> + Send + 'static,
{
    handler(move |caller, arguments| function(shared.clone(), caller, arguments))
}

/// An async check, for [`App::authenticator`](crate::App::authenticator).
///
/// One that panics gives 503. So does one that takes longer than
/// [`Limits::body_timeout`](crate::Limits), and its future is dropped.
///
/// ```
/// use mcploop_tokio::{App, Verdict, authenticator};
///
/// # async fn user_of(_: Option<&str>) -> Option<String> { None }
/// let check = authenticator(|credential| async move {
///     user_of(credential.token()).await.map_or(Verdict::Deny, Verdict::Allow)
/// });
/// let app: App = App::new("example", "1.0.0").authenticator(check);
/// ```
pub fn authenticator<S: 'static, F>(
    check: impl Fn(Credential) -> F + 'static,
) -> impl Fn(&mut Scope<'_, S>, Applicant) + 'static
where
    F: Future<Output = Verdict> + Send + 'static,
{
    move |scope, applicant| {
        let patience = scope.endpoint().config().limits.body_timeout;
        let verdict = tokio::time::timeout(patience, check(applicant.credential().clone()));
        tokio::spawn(
            async move { applicant.decide(verdict.await.unwrap_or(Verdict::Unavailable)) },
        );
    }
}

async fn catch_panic<R>(work: impl Future<Output = Result<R>>) -> Result<R> {
    let mut work = pin!(work);
    poll_fn(|task| {
        catch_unwind(AssertUnwindSafe(|| work.as_mut().poll(task)))
            .unwrap_or_else(|_| Poll::Ready(Err(RpcError::internal("The handler panicked").into())))
    })
    .await
}
