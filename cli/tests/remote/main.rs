//! Remote servers: `mcploop connect`, `url` entries, `mcploop serve URL` and `mcploop status`.
//! Every server here is the test's own, on loopback.

mod connect;
mod entries;
mod headers;
mod lone;
mod mock;
mod pipe;
mod status;
mod support;
#[cfg(feature = "tls")]
mod trust;
