//! `McpService` as its users have it: in a router on a paused clock, and on real sockets.

mod bodies;
mod handlers;
mod logging;
mod paths;
mod promises;
mod sockets;
mod stopping;
mod support;
