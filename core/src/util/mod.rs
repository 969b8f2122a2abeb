//! Containers and time. Nothing here knows MCP.

#[macro_use]
mod macros;

mod attachments;
mod byte_queue;
mod map;
mod schedule;
mod search;
#[cfg(feature = "bridge")]
mod side_table;
mod sync;
mod table;
mod time;
mod timers;
mod tree;

pub(crate) use self::attachments::Attachments;
pub(crate) use self::byte_queue::ByteQueue;
pub(crate) use self::map::{Map, Set};
pub(crate) use self::schedule::Schedule;
pub(crate) use self::search::has_byte;
#[cfg(feature = "bridge")]
pub(crate) use self::side_table::SideTable;
pub(crate) use self::sync::*;
pub(crate) use self::table::{ForeignKey, HandleKind, Key, Table, handle, lend_for_reading};
pub use self::time::Time;
#[cfg(any(feature = "app", feature = "bridge"))]
pub(crate) use self::timers::backoff;
pub(crate) use self::timers::{SLICE, TimerQueue, earliest};

/// What `std` would have put in scope everywhere.
pub(crate) mod prelude {
    pub(crate) use alloc::boxed::Box;
    pub(crate) use alloc::string::{String, ToString};
    pub(crate) use alloc::vec::Vec;
}
