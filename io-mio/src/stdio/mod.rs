//! The standard streams, used without blocking.
//!
//! Each system has a `Reader` and a `Writer`. After one would have blocked, an event under the token
//! that it was registered with says when to try again, or else its waker and `take_news` do. A write
//! that would have blocked must be repeated with the same first bytes.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub(crate) use self::system::{Reader, Writer};
