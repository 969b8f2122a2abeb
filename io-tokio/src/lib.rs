//! An MCP (Model Context Protocol) server as a tower service, for axum and hyper.
//!
//! ```no_run
#![doc = include_str!("../examples/axum.rs")]
//! ```
//!
//! Describe what you offer with an [`App`], whose async handlers come from [`handler()`], and serve
//! it with an [`McpService`]. The app is not `Send`, so one loop owns it, and requests reach that
//! over a channel.
//!
//! This crate only moves requests between tower and `mcploop-core`, all of which it re-exports.

mod clock;
mod driver;
mod exchange;
mod extensions;
mod handlers;
mod jobs;
mod logging;
mod outlets;
mod request;
mod response;
mod service;
mod stop;

pub use mcploop_core::*;

pub use self::extensions::RequestExtensions;
pub use self::handlers::{authenticator, handler, handler_with};
pub use self::response::ResponseBody;
pub use self::service::McpService;
