//! The closures that make a handler. Each trait stands for one `Fn` bound, and is there so that a
//! closure that returns something else, as an async one does, is told which form to use.

use super::{Caller, Context, Reply, Result};

/// Holds only if a closure that should return `Self` does.
#[diagnostic::on_unimplemented(
    message = "this handler must return `{Self}`, but it returns `{Actual}`",
    label = "a handler of this form cannot be async, or return anything else",
    note = "to await in a handler, pass the closure to `mcploop_tokio::handler`, and that to `with_tool`, `with_resource` or `with_prompt`",
    note = "without tokio, use `Handler::blocking`, or `Handler::deferred` and move its `Reply` into a task"
)]
pub trait Expected<Actual> {
    fn from_actual(actual: Actual) -> Self;
}

impl<T> Expected<T> for T {
    fn from_actual(actual: T) -> T {
        actual
    }
}

/// Any `Fn(&mut Context<S>, A) -> Result<R>`.
pub trait InlineFn<S, A, R>: Fn(&mut Context<'_, S>, A) -> Self::Actual + 'static {
    #[doc(hidden)]
    type Actual;

    #[doc(hidden)]
    fn run_inline(&self, cx: &mut Context<'_, S>, arguments: A) -> Result<R>;
}

impl<F, S, A, R, Actual> InlineFn<S, A, R> for F
where
    F: Fn(&mut Context<'_, S>, A) -> Actual + 'static,
    Result<R>: Expected<Actual>,
{
    type Actual = Actual;

    fn run_inline(&self, cx: &mut Context<'_, S>, arguments: A) -> Result<R> {
        Expected::from_actual(self(cx, arguments))
    }
}

/// Any `Fn(&mut Context<S>, A, Reply<R>)`.
pub trait DeferredFn<S, A, R>:
    Fn(&mut Context<'_, S>, A, Reply<R>) -> Self::Actual + 'static
{
    #[doc(hidden)]
    type Actual;
}

impl<F, S, A, R, Actual> DeferredFn<S, A, R> for F
where
    F: Fn(&mut Context<'_, S>, A, Reply<R>) -> Actual + 'static,
    (): Expected<Actual>,
{
    type Actual = Actual;
}

/// Any `Fn(&Caller, A) -> Result<R>` that threads can share.
pub trait BlockingFn<A, R>: Fn(&Caller, A) -> Self::Actual + Send + Sync + 'static {
    #[doc(hidden)]
    type Actual;

    #[doc(hidden)]
    fn run_blocking(&self, caller: &Caller, arguments: A) -> Result<R>;
}

impl<F, A, R, Actual> BlockingFn<A, R> for F
where
    F: Fn(&Caller, A) -> Actual + Send + Sync + 'static,
    Result<R>: Expected<Actual>,
{
    type Actual = Actual;

    fn run_blocking(&self, caller: &Caller, arguments: A) -> Result<R> {
        Expected::from_actual(self(caller, arguments))
    }
}
