//! The C interface to mcploop. `include/mcploop.h` is generated from these sources, and
//! `examples/server.c` is a complete host.
//!
//! Pointers that may be null arrive as `Option`s of references, so the only unsafe code here turns
//! a pointer and a length into a slice. The header's rules for
//! pointers are the safety conditions of every function.

#![allow(unsafe_code, clippy::missing_safety_doc)]

#[cfg(not(panic = "unwind"))]
compile_error!("mcploop-ffi turns a panic into MCPLOOP_PANIC, which needs panic = \"unwind\"");

// The header follows this order.
mod version;

mod boundary;
mod server;
mod settings;

mod catalog;
mod definition;

mod connection;
mod request;

mod event;

mod call;
mod credential;
mod value;
mod waiting;

mod log;

mod ask;
mod respond;
mod task;

mod restart;

pub use self::ask::*;
pub use self::boundary::{Status, Text, mcploop_last_error};
pub use self::call::*;
pub use self::catalog::*;
pub use self::connection::*;
pub use self::credential::*;
pub use self::event::{Event, EventKind, mcploop_poll};
pub use self::log::*;
pub use self::request::*;
pub use self::respond::*;
pub use self::restart::*;
pub use self::server::*;
pub use self::settings::Setting;
pub use self::task::*;
pub use self::value::*;
pub use self::version::*;
