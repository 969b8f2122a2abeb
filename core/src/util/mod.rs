//! Containers and time. Nothing here knows MCP.

mod byte_queue;
mod schedule;
mod table;
mod time;
mod timers;

pub(crate) use self::byte_queue::ByteQueue;
pub(crate) use self::schedule::Schedule;
pub(crate) use self::table::{ForeignKey, Key, Table, handle};
pub use self::time::Time;
pub(crate) use self::timers::{TimerQueue, earliest};
