//! The three forms of a handler, and their reduction to one.

use alloc::rc::Rc;

use serde::de::DeserializeOwned;

use super::decode::decode;
use super::{BlockingFn, CacheHint, Context, DeferredFn, Error, InlineFn, Reply, Result};
use crate::endpoint::Call;
use crate::mcp::Method;
use crate::util::{Arc, prelude::*};
use crate::wire::{Json, Object, RpcError};

/// A result on its way to the client.
#[derive(Debug)]
pub(super) enum Body {
    /// Built here and not yet closed, so that an era's own members can be added without a copy.
    Open {
        members: Object,
        meta: Option<Json>,
        /// Counts only for a method whose results can be cached.
        cache: CacheHint,
    },
    /// The author's own JSON.
    Raw(Json),
}

impl From<Object> for Body {
    fn from(members: Object) -> Self {
        Self::Open { members, meta: None, cache: CacheHint::default() }
    }
}

type Encode<R> = dyn Fn(R, &Call) -> Result<Body> + Send + Sync;
pub(super) type Encoder<R> = Arc<Encode<R>>;

/// Takes the raw input. Returns the result, or `None` if a [`Reply`] will bring it.
pub(super) type Erased<S> = Rc<dyn Fn(&mut Context<'_, S>, Json) -> Result<Option<Body>>>;

type Run<S, A, R> =
    Box<dyn Fn(&mut Context<'_, S>, Undecoded<A>, &Encoder<R>) -> Result<Option<Body>>>;

/// A handler's arguments. Decoding them is the handler's time, so it is done where that runs.
struct Undecoded<A>(Json, fn(Json, bool) -> core::result::Result<A, String>);

impl<A> Undecoded<A> {
    fn decode(self, call: &Call) -> Result<A> {
        let are_strings = matches!(call.kind(), Method::GetPrompt | Method::ReadResource);
        (self.1)(self.0, are_strings).map_err(|why| invalid_arguments(call, &why))
    }
}

/// Code that answers a call: with state `S`, from arguments `A`, with an `R`.
///
/// | Form | Runs | For |
/// |---|---|---|
/// | [`inline`](Self::inline) | on the loop, with `&mut S` | quick work |
/// | [`deferred`](Self::deferred) | on the loop, and answers later | waiting |
/// | [`blocking`](Self::blocking) | on a worker thread | files, databases, CPU |
///
/// A panic in any of them fails that one call. A closure that uses the state must name its type:
/// `Handler::inline(|cx: &mut Context<Counter>, NoArguments| ...)`.
pub struct Handler<S, A, R>(Run<S, A, R>);

impl<S: 'static, A: 'static, R: 'static> Handler<S, A, R> {
    /// Answers at once. Nothing else is served meanwhile, so it must not block.
    pub fn inline(handler: impl InlineFn<S, A, R>) -> Self {
        Self(Box::new(move |cx, arguments, encode| {
            let arguments = arguments.decode(cx)?;
            encode(handler.run_inline(cx, arguments)?, cx).map(Some)
        }))
    }

    /// Answers later, through the [`Reply`]: from [`Context::after`], another thread or another
    /// runtime.
    pub fn deferred(handler: impl DeferredFn<S, A, R>) -> Self {
        Self(Box::new(move |cx, arguments, encode| {
            let arguments = arguments.decode(cx)?;
            let reply = Reply { caller: cx.caller(), encode: Some(encode.clone()) };
            handler(cx, arguments, reply);
            Ok(None)
        }))
    }

    /// Runs on a bounded pool of threads, of which no one client can take all. Its arguments are
    /// decoded there too. To hand it some of the state, use a deferred handler and [`Context::run_blocking`].
    pub fn blocking(handler: impl BlockingFn<A, R>) -> Self
    where
        A: Send,
    {
        let handler = Arc::new(handler);
        Self(Box::new(move |cx, arguments, encode| {
            let reply = Reply { caller: cx.caller(), encode: Some(encode.clone()) };
            let handler = handler.clone();
            cx.run_blocking(reply, move |caller| {
                (*handler).run_blocking(caller, arguments.decode(caller)?)
            });
            Ok(None)
        }))
    }

    pub(super) fn erase(
        self,
        encode: impl Fn(R, &Call) -> Result<Body> + Send + Sync + 'static,
    ) -> Erased<S>
    where
        A: DeserializeOwned,
    {
        // From a `Box`, since `portable-atomic` has an `Arc` that does not coerce.
        let encode = Encoder::from(Box::new(encode) as Box<Encode<R>>);
        Rc::new(move |cx, input| (self.0)(cx, Undecoded(input, decode::<A>), &encode))
    }
}

brief_debug!(Handler<S, A, R>);

/// For a tool this is a result that the model can read and learn from.
pub(super) fn invalid_arguments(call: &Call, why: &str) -> Error {
    let message = format!("Invalid arguments: {why}");
    match call.kind() {
        Method::CallTool => message.into(),
        _ => RpcError::invalid_params(&message).into(),
    }
}
