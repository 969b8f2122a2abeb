//! How a handler fails, or pauses to ask.

use core::fmt;

use crate::endpoint::Questions;
use crate::util::prelude::*;
use crate::wire::RpcError;

/// What handlers return.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Why a handler left without a result. `?` makes one from any error or string.
///
/// The client reads its text, and then that of each of its causes: `cannot save: disk full`.
/// A tool's error is a result with `isError`, so that the model can
/// correct itself; any other handler's is JSON-RPC error -32603. An [`RpcError`] is sent as it is.
/// An unanswered question also leaves the handler this way, so pass errors on with `?`.
#[derive(Debug)]
pub struct Error(pub(super) Box<Kind>);

#[derive(Debug)]
pub(super) enum Kind {
    Message(String),
    Rpc(RpcError),
    NeedsInput(Questions),
}

impl Error {
    /// Whether the handler is only pausing, to be run again with the client's answer.
    pub fn needs_input(&self) -> bool {
        matches!(*self.0, Kind::NeedsInput(_))
    }

    /// The JSON-RPC error, if it was made from one.
    pub fn as_rpc(&self) -> Option<&RpcError> {
        if let Kind::Rpc(error) = &*self.0 { Some(error) } else { None }
    }
}

/// An error's text, followed by its causes'. Many errors quote their cause, which is not repeated.
fn with_causes(error: &dyn core::error::Error) -> String {
    /// Ends a chain that leads back to itself.
    const MOST_CAUSES: usize = 32;
    let mut text = error.to_string();
    for cause in core::iter::successors(error.source(), |it| it.source()).take(MOST_CAUSES) {
        let cause = [": ", &cause.to_string()].concat();
        // The second test is for a wrapper that displays as its cause does.
        if !text.contains(&cause) && text != cause[2..] {
            text += &cause;
        }
    }
    text
}

impl<E: Into<Box<dyn core::error::Error + Send + Sync>>> From<E> for Error {
    fn from(error: E) -> Self {
        Self(Box::new(match error.into().downcast::<RpcError>() {
            Ok(error) => Kind::Rpc(*error),
            Err(other) => Kind::Message(with_causes(&*other)),
        }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Kind::Message(message) => formatter.write_str(message),
            Kind::Rpc(error) => error.fmt(formatter),
            Kind::NeedsInput(_) => formatter.write_str("the client must answer a question first"),
        }
    }
}

/// Puts two questions to the client in one round. Nest it for more.
pub fn both<A, B>(first: Result<A>, second: Result<B>) -> Result<(A, B)> {
    match (first, second) {
        (Err(first), Err(second)) => Err(Error(Box::new(match (*first.0, *second.0) {
            (Kind::NeedsInput(first), Kind::NeedsInput(second)) => {
                Kind::NeedsInput(first.and(second))
            }
            (Kind::NeedsInput(_), failure) | (failure, _) => failure,
        }))),
        (first, second) => Ok((first?, second?)),
    }
}

/// A tool or resource template that clients could not use.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidDefinition(pub(super) String);
