//! Requests from the system or an operator, as events of the loop.
//!
//! Each system's `Signals` will `watch` for a kind, and say which are `pending`. It learns of them
//! by `handle_ready`, or by a waker.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::io;
use std::num::NonZeroU32;

pub(crate) use self::system::Signals;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    Stop,
    Hangup,
    #[cfg_attr(not(any(unix, feature = "bridge")), allow(dead_code))]
    ChildEnded,
}

/// Has another process do what it gave to [`Runner::reload_on_hangup`](crate::Runner::reload_on_hangup).
/// It does not wait for that.
///
/// On Unix this sends SIGHUP, which ends a program that does not expect it. On Windows it sets the
/// event `Global\mcploop-reload-PID`, and fails with `NotFound` if there is none.
pub fn request_reload(pid: u32) -> io::Result<()> {
    system::request_reload(NonZeroU32::new(pid).ok_or_else(no_such_process)?)
}

fn no_such_process() -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, "no server with that process id is running")
}
