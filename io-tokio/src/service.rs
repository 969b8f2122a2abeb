//! The tower service, and the ways to start its loop.

use std::convert::Infallible;
use std::fmt::{self, Display};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{io, panic, thread};

use http::{Request, Response};
use http_body::Body;
use mcploop_core::{App, Config, Gone, Limits, Remote, Scope};
use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;

use crate::driver::{Control, Driver};
use crate::exchange::Inbox;
use crate::request;
use crate::response::ResponseBody;

/// An [`App`] as a tower service. `S` is the state that the app's inline handlers borrow.
///
/// It is cheap to clone, and all clones reach the same app. When the last clone and the last
/// response are gone, the app stops.
///
/// | Path, after any prefix that a router took off | Serves |
/// |---|---|
/// | `/` or `/mcp` | Streamable HTTP, in every era |
/// | `/sse`, `/messages` | HTTP+SSE |
/// | `/healthz`, `/metrics` | health, and Prometheus metrics |
/// | `/.well-known/oauth-protected-resource`, and below | [`Config::protected_resource`] |
pub struct McpService<S = ()>(pub(crate) Arc<Shared<S>>);

pub(crate) struct Shared<S> {
    pub(crate) inbox: Inbox,
    pub(crate) control: Arc<Control>,
    pub(crate) limits: Limits,
    remote: Remote<S>,
}

impl McpService {
    /// Starts a thread, and serves there the app that `build` makes. Async handlers run on the
    /// current runtime.
    ///
    /// # Panics
    /// If `build` does, or outside a tokio runtime.
    pub async fn spawn(
        config: Config,
        build: impl FnOnce() -> App + Send + 'static,
    ) -> io::Result<Self> {
        Self::spawn_with(config, || (build(), ())).await
    }
}

impl<S: 'static> McpService<S> {
    /// Like [`spawn`](McpService::spawn), for an app with state. That stays on the app's thread, so
    /// it needs neither `Send` nor a lock.
    pub async fn spawn_with(
        config: Config,
        build: impl FnOnce() -> (App<S>, S) + Send + 'static,
    ) -> io::Result<Self> {
        let (program, (started, service)) = (Handle::current(), oneshot::channel());
        let serve = move || {
            // With timers and workers of its own, the loop can outlive the program's runtime, and
            // a blocking handler that never returns does not keep the program from exiting.
            let own = runtime::Builder::new_current_thread().enable_time().build()?;
            let app = {
                let _entered = program.enter();
                build()
            };
            let served = own.block_on(async {
                let (service, driver) = Self::assemble(config, app, program)?;
                drop(started.send(service));
                driver.run().await;
                io::Result::Ok(())
            });
            own.shutdown_background();
            served
        };
        let thread = thread::Builder::new().name("mcploop".into()).spawn(serve)?;
        match service.await {
            Ok(service) => Ok(service),
            // The thread is ending, so this does not wait for long.
            Err(_) => match thread.join() {
                Ok(served) => Err(served.expect_err("only a failure keeps the service back")),
                Err(payload) => panic::resume_unwind(payload),
            },
        }
    }

    /// Serves `app` with no thread of its own. The future is the loop, which ends when a stop is
    /// complete. It is not `Send`, so await it in `main` or on a `LocalSet`. Dropping it stops the
    /// app at once.
    ///
    /// # Panics
    /// Outside a tokio runtime.
    pub fn local(
        config: Config,
        app: App<S>,
        state: S,
    ) -> io::Result<(Self, impl Future<Output = ()>)> {
        let (service, driver) = Self::assemble(config, (app, state), Handle::current())?;
        Ok((service, driver.run()))
    }

    fn assemble(
        config: Config,
        (app, state): (App<S>, S),
        runtime: Handle,
    ) -> io::Result<(Self, Driver<S>)> {
        let ((inbox, commands), control) = (Inbox::new(), Arc::<Control>::default());
        let (limits, remote) = (config.limits.clone(), app.remote());
        let driver = Driver::new(config, (app, state), commands, control.clone(), runtime)?;
        Ok((Self(Arc::new(Shared { inbox, control, limits, remote })), driver))
    }

    /// Answers one request. It is the tower service's `call`, for a host that has no use for tower.
    pub async fn handle<B: Body<Error: Display>>(
        &self,
        request: Request<B>,
    ) -> Response<ResponseBody> {
        request::answer(&self.0.inbox, &self.0.limits, request).await
    }

    /// Runs `callback` on the loop, and returns its result: to read or change the state, change the
    /// lists, or publish a change. It fails if the app has stopped, or the callback panics.
    pub async fn run<T: Send + 'static>(
        &self,
        callback: impl FnOnce(&mut Scope<'_, S>) -> T + Send + 'static,
    ) -> Result<T, Gone> {
        // Nobody would ever take the callback from the queue.
        if self.0.inbox.is_closed() {
            return Err(Gone);
        }
        let (done, result) = oneshot::channel();
        self.0.remote.run(|scope| drop(done.send(callback(scope))));
        tokio::select! {
            biased;
            result = result => result.map_err(|_| Gone),
            () = self.stopped() => Err(Gone),
        }
    }

    /// A handle that reaches the app without waiting, also from code that is not async.
    pub fn remote(&self) -> Remote<S> {
        self.0.remote.clone()
    }
}

impl<S: 'static, B> tower_service::Service<Request<B>> for McpService<S>
where
    B: Body<Data: Send, Error: Display> + Send + 'static,
{
    type Response = Response<ResponseBody>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let service = self.clone();
        Box::pin(async move { Ok(service.handle(request).await) })
    }
}

impl<S> Clone for McpService<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S> fmt::Debug for McpService<S> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("McpService").finish_non_exhaustive()
    }
}
