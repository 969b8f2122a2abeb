//! The tables, each with the counters, byte charges and timers that go with it.
//!
//! A table lends its entries only for reading, so every change is one of its methods. A method that
//! changes a second table is handed that one, and goes through its methods too. Nothing here knows
//! the [`Endpoint`](super::Endpoint), or ends one thing because another has ended: `flows` does.

mod call;
mod exchange;
#[cfg(test)]
mod fixture;
mod ledger;
mod request;
mod session;
mod stream;
mod subscribers;
mod task;

pub(super) use self::call::{Activity, CallEntry, CallTable, Sink};
pub use self::exchange::Part;
pub(super) use self::exchange::{Exchange, ExchangeTable, Incoming, Next, Route, Timer};
pub(super) use self::ledger::{Audit, Holder, Ledger};
pub(super) use self::request::{RequestTable, SentRequest};
pub(super) use self::session::{Session, SessionTable, Transport};
pub(super) use self::stream::{Stream, StreamKey, StreamTable};
pub(crate) use self::subscribers::Subscribers;
pub(super) use self::task::{TaskKey, TaskTable};
