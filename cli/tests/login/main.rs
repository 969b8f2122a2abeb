//! Logging in to a remote server. The server and its issuer are the test's own, on loopback, and so
//! is the browser.

#![cfg(feature = "oauth")]

mod commands;
mod copies;
mod flow;
mod issuer;
#[allow(dead_code, reason = "it is shared with the tests of remote servers")]
#[path = "../remote/pipe.rs"]
mod pipe;
mod renewal;
mod serving;
mod store;
#[allow(dead_code, reason = "it is shared with the tests of remote servers")]
#[path = "../remote/support.rs"]
mod support;
mod user;
