//! An MCP (Model Context Protocol) server as a pure state machine.
//!
//! This crate has no I/O, clock, OS randomness, lock, thread or unsafe code, and builds without
//! `std`. A *host* feeds it bytes and the time, and writes what it returns. To simply run a
//! server, use `mcploop-mio`, which is such a host.
//!
//! There are two layers. [`Endpoint`] takes parsed HTTP requests, for a host with an HTTP stack of
//! its own. [`Server`] puts the HTTP/1 and stdio codecs in front of one. On either, the
//! application takes [`Event`]s and answers them, now or later.
//!
//! # The loop
//!
//! ```
//! use mcploop_core::{Config, Event, Io, Json, Server, Time, Wire};
//!
//! let seed = [7; 32]; // In earnest: 32 bytes from the OS.
//! let mut server = Server::new(Config::default(), seed);
//! let now = Time::ZERO;
//!
//! // 1. Tell the server what happened: connections, bytes, and the time of `next_deadline`.
//! let connection = server.open(now, Wire::Lines);
//! server.receive(now, connection, b"{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"hello\"}\n");
//! server.handle_timeout(now);
//!
//! let mut sent = Vec::new();
//! loop {
//!     // 2. Let the application act.
//!     while let Some(event) = server.endpoint_mut().poll_event() {
//!         if let Event::Call(call) = event {
//!             let _ = server.endpoint_mut().respond(call.id(), Ok(Json::empty()));
//!         }
//!     }
//!     // 3. Do what the server asks.
//!     while let Some(io) = server.poll_io() {
//!         if let Io::Write(connection) = io {
//!             while let bytes @ [_, ..] = server.output(connection) {
//!                 sent.extend_from_slice(bytes);
//!                 server.written(connection, bytes.len());
//!             }
//!         }
//!     }
//!     // 4. Writing can let a pipelined request in. Sleep only when nothing is left.
//!     if !server.endpoint().has_events() {
//!         break;
//!     }
//! }
//! assert_eq!(sent, b"{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{}}\n");
//! ```

#![no_std]
#![forbid(unsafe_code)]

#[macro_use]
extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

#[macro_use]
mod util;

#[cfg(feature = "app")]
mod app;
#[cfg(feature = "bridge")]
mod bridge;
#[cfg(any(feature = "app", feature = "bridge"))]
mod client;
mod endpoint;
#[cfg(feature = "bridge")]
mod gateway;
mod mcp;
mod server;
mod wire;

pub use bytes::Bytes;

#[cfg(feature = "schemars")]
pub use self::app::Structured;
#[cfg(feature = "app")]
pub use self::app::{
    App, Applicant, BlockingFn, CacheHint, CallEnd, Caller, ClosedSession, Completion, Content,
    Contents, Context, DeferredFn, Elicited, Error, Handler, Icon, InlineFn, InvalidDefinition,
    Item, Job, NoArguments, Prompt, PromptResult, Remote, Reply, Resource, ResourceResult, Result,
    Root, Sampled, Sampling, Scope, Step, TaskMode, TestClient, Tool, ToolOutput, ToolResult, both,
};
#[cfg(feature = "bridge")]
pub use self::bridge::{Bridge, BridgeConfig, ChildId, ChildIo, ServerSettings, Share, TokenAsk};
#[cfg(feature = "bridge")]
pub use self::client::{
    AccessToken, HttpClient, HttpIo, InvalidRemote, Origin, RemoteServer, RemoteTransport,
    SocketId, TokenNeed,
};
// For the driver's own requests.
#[cfg(feature = "bridge")]
#[doc(hidden)]
pub use self::client::SingleRequest;
#[cfg(feature = "bridge")]
pub use self::endpoint::Reach;
pub use self::endpoint::{
    Authentication, Call, CallId, CloseReason, Config, Credential, Endpoint, Event, ExchangeId,
    Gone, Grant, InvalidNodeId, InvalidPublicUrl, Limits, LogRecord, NodeId, Notification, Outcome,
    Part, ProtectedResource, PublicUrl, Questions, RequestId, RestoreError, Restored, SendError,
    SessionId, Sessions, Target, Token, Usage, Verdict,
};
#[cfg(feature = "bridge")]
pub use self::gateway::{Gateway, GatewayConfig, GatewayServer, Rights};
pub use self::mcp::{Level, Peer, Topic, Version};
pub use self::server::{ConnectionId, Io, Server, Wire};
pub use self::util::Time;
pub use self::wire::{Json, RequestHead, ResponseHead, RpcError};
