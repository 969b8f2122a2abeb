//! Containers and time. Nothing here knows MCP.

/// Passes on an `Option` that our own invariants make `Some`, and asserts that in debug builds.
/// A release build goes on as it would with a stale handle, so a bug of ours fails one call only.
macro_rules! expected {
    ($option:expr) => {{
        let option = $option;
        debug_assert!(option.is_some(), "expected {}", stringify!($option));
        option
    }};
}

mod byte_queue;
#[macro_use]
mod names;
mod schedule;
#[cfg(feature = "bridge")]
mod side_table;
mod table;
mod time;
mod timers;

pub(crate) use self::byte_queue::ByteQueue;
pub(crate) use self::schedule::Schedule;
#[cfg(feature = "bridge")]
pub(crate) use self::side_table::SideTable;
pub(crate) use self::table::{ForeignKey, Key, Table, handle, lend_for_reading};
pub use self::time::Time;
pub(crate) use self::timers::{TimerQueue, earliest};

/// What `std` would have put in scope everywhere.
pub(crate) mod prelude {
    pub(crate) use alloc::boxed::Box;
    pub(crate) use alloc::string::{String, ToString};
    pub(crate) use alloc::vec::Vec;
}
