//! The author's code around every call.

use core::fmt;

use super::{App, Error, Result, Scope, catch_panic};
use crate::endpoint::Call;
use crate::mcp::Method;
use crate::util::prelude::*;
use crate::wire::{Json, json};

type Before<S> = Box<dyn Fn(&mut Scope<'_, S>, &mut Call) -> Result<()>>;
type After<S> = Box<dyn Fn(&mut Scope<'_, S>, &Call, CallEnd<'_>)>;

/// How a call ended, as [`App::after_call`] sees it. It displays as one word, for a log.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum CallEnd<'a> {
    /// With this result.
    Done(&'a Json),
    /// It was refused, its name or arguments were wrong, or its handler failed or panicked. A
    /// tool's result with `isError` counts.
    Failed(&'a Error),
    /// The client must answer a question. The call then runs again, and so do the hooks.
    NeedsInput,
    /// Its client gave up or left, or the server stopped. The handler may have done its work.
    Cancelled,
}

impl fmt::Display for CallEnd<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Done(_) => "ok",
            Self::Failed(_) => "error",
            Self::NeedsInput => "input_required",
            Self::Cancelled => "cancelled",
        })
    }
}

pub(super) struct Hooks<S> {
    before: Vec<Before<S>>,
    after: Vec<After<S>>,
}

impl<S> Hooks<S> {
    pub(super) fn new() -> Self {
        Self { before: Vec::new(), after: Vec::new() }
    }

    pub(super) fn observe_endings(&self) -> bool {
        !self.after.is_empty()
    }

    pub(super) fn run_before(&self, scope: &mut Scope<'_, S>, call: &mut Call) -> Result<()> {
        self.before.iter().try_for_each(|hook| hook(scope, call))
    }

    pub(super) fn run_after(&self, scope: &mut Scope<'_, S>, call: &Call, end: CallEnd<'_>) {
        if self.after.is_empty() {
            return;
        }
        // The endpoint may have failed the call, as for a question that its client cannot take.
        let failure = scope.endpoint.failure_of(call.id()).map(Error::from);
        let end = failure.as_ref().map_or(end, CallEnd::Failed);
        for hook in &self.after {
            catch_panic(|| hook(scope, call, end));
        }
    }
}

/// # Around every call
///
/// These hooks see each request that reaches the app: lists and `initialize` too, and calls with an
/// unknown name or bad arguments. They do not see what ends before that, and so runs no handler: a
/// session's `ping`, a call that is already cancelled, or one that breaks the protocol or a limit.
///
/// They run on the loop, so they must not wait. An app may have several of each, which run in the
/// order in which they were added.
impl<S: 'static> App<S> {
    /// Runs before a call is looked at. It can [attach](Call::attach) data for the handler and the
    /// later hooks. An error, or a panic, refuses the call as a handler's would.
    #[must_use]
    pub fn before_call(
        mut self,
        hook: impl Fn(&mut Scope<'_, S>, &mut Call) -> Result<()> + 'static,
    ) -> Self {
        self.hooks.before.push(Box::new(hook));
        self
    }

    /// Runs exactly once for each call that [`before_call`](Self::before_call) would see, when it
    /// has ended, however late and in whichever way.
    #[must_use]
    pub fn after_call(
        mut self,
        hook: impl Fn(&mut Scope<'_, S>, &Call, CallEnd<'_>) + 'static,
    ) -> Self {
        self.hooks.after.push(Box::new(move |scope, call, end| {
            match reported_failure(call, end) {
                Some(error) => hook(scope, call, CallEnd::Failed(&error)),
                None => hook(scope, call, end),
            }
        }));
        self
    }
}

/// The error that a tool has put in its result, with the text of the first block.
fn reported_failure(call: &Call, end: CallEnd<'_>) -> Option<Error> {
    let (Method::CallTool, CallEnd::Done(result)) = (call.kind(), end) else { return None };
    if json::member(result.as_str(), "isError")? != "true" {
        return None;
    }
    let blocks = result.get("content").and_then(|content| content.decode::<Vec<Json>>().ok());
    let text = blocks.and_then(|blocks| blocks.first()?.get("text")?.decode::<String>().ok());
    Some(text.unwrap_or_default().into())
}
