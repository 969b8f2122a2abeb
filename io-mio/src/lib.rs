//! An MCP (Model Context Protocol) server on one thread, with no async runtime.
//!
//! ```no_run
#![doc = include_str!("../examples/hello.rs")]
//! ```
//!
//! That serves clients of every protocol revision, at `/mcp` and `/sse`. Describe what you offer
//! with an [`App`], and test it with a [`TestClient`]. For other settings, several listeners or a
//! loop of your own, use a [`Runner`].
//!
//! This crate only moves bytes between the OS and `mcploop-core`, all of which it re-exports.

mod application;
#[cfg(feature = "bridge")]
mod children;
mod clock;
mod handle;
mod horizon;
mod listener;
mod logging;
mod mailbox;
#[cfg(feature = "oauth")]
mod oauth;
#[cfg(feature = "bridge")]
mod outgoing;
mod pool;
mod runner;
mod share;
mod signals;
mod sockets;
mod stdio;
#[cfg(feature = "tls")]
mod throttle;
#[cfg(feature = "tls")]
mod tls;
mod transport;
mod turn;
#[cfg(windows)]
mod windows;

use std::io;
use std::net::ToSocketAddrs;

pub use mcploop_core::*;

pub use self::application::Application;
#[cfg(feature = "bridge")]
pub use self::children::{ServerEntry, Supervisor, SupervisorHandle, SupervisorWithApp};
pub use self::handle::Handle;
pub use self::logging::{LogFormat, log_to_stderr};
#[cfg(feature = "oauth")]
pub use self::oauth::{
    accept::{Issuer, IssuerConfig},
    login::{Login, LoginPrompt},
};
#[cfg(feature = "bridge")]
pub use self::outgoing::{Outgoing, TokenSource};
pub use self::runner::Runner;
pub use self::signals::request_reload;
#[cfg(feature = "tls")]
pub use self::tls::TlsIdentity;

/// Serves `app` over HTTP until Ctrl-C or SIGTERM, and then stops gracefully.
///
/// Only loopback values of `Host` are accepted. To serve others, give a [`Runner`] a [`Config`].
/// Unless the program has set a logger, the log goes to stderr.
pub fn serve_http(app: App, address: impl ToSocketAddrs) -> io::Result<()> {
    serve_http_with(app, address, &mut ())
}

/// Like [`serve_http`], for an app whose handlers borrow `state`.
pub fn serve_http_with<S: 'static>(
    app: App<S>,
    address: impl ToSocketAddrs,
    state: &mut S,
) -> io::Result<()> {
    serve(app, state, |runner| {
        let url = format!("http://{}/mcp", runner.listen(address)?);
        log::info!(url = url.as_str(); "listening");
        Ok(())
    })
}

/// Serves `app` over stdin and stdout until stdin ends, or until Ctrl-C or SIGTERM.
///
/// Unless the program has set a logger, the log goes to stderr.
pub fn serve_stdio(app: App) -> io::Result<()> {
    serve_stdio_with(app, &mut ())
}

/// Like [`serve_stdio`], for an app whose handlers borrow `state`.
pub fn serve_stdio_with<S: 'static>(app: App<S>, state: &mut S) -> io::Result<()> {
    serve(app, state, Runner::attach_stdio)
}

fn serve<S: 'static>(
    app: App<S>,
    state: &mut S,
    open: impl FnOnce(&mut Runner<App<S>>) -> io::Result<()>,
) -> io::Result<()> {
    // This fails only where there is a logger already.
    let _ = log_to_stderr(log::LevelFilter::Info, LogFormat::Text);
    let mut runner = Runner::new(app, Config::default())?;
    runner.stop_on_signals()?;
    open(&mut runner)?;
    runner.run(state)
}
