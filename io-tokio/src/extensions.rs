//! What a tower layer has put in a request, for handlers and authenticators.

use http::Extensions;
use mcploop_core::{Call, Credential};

/// Reads the [`Extensions`] of the HTTP request. A [`Caller`](crate::Caller) and a
/// [`Context`](crate::Context) deref to a [`Call`], so they have this too.
pub trait RequestExtensions {
    /// The request's `T`, such as a user that a middleware has found, or axum's `ConnectInfo`.
    fn extension<T: Send + Sync + 'static>(&self) -> Option<&T>;
}

impl RequestExtensions for Call {
    fn extension<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.attached::<Extensions>()?.get()
    }
}

impl RequestExtensions for Credential {
    fn extension<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.request().attached::<Extensions>()?.get()
    }
}
