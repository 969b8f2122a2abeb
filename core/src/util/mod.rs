//! Containers and time. Nothing here knows MCP.

mod byte_queue;
mod time;
mod timers;

pub(crate) use self::byte_queue::ByteQueue;
pub use self::time::Time;
pub(crate) use self::timers::{TimerQueue, earliest};
