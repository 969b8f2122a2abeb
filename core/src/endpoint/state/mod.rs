//! The tables, each with the counters, byte charges and timers that go with it.
//!
//! A table lends its entries only for reading, so every change is one of its methods. Streams,
//! calls and requests report to the other tables through an [`Env`]. Nothing here knows the
//! `Endpoint`, or ends one thing because another has ended: `flows` does.

mod call;
mod exchange;
#[cfg(test)]
mod fixture;
mod ledger;
mod request;
mod request_state;
mod rounds;
mod session;
mod stream;
mod subscribers;
mod task;

pub(super) use self::call::{Activity, CallEntry, CallTable, Conclusion, Sink};
pub(crate) use self::exchange::Drawn;
pub use self::exchange::Part;
pub(super) use self::exchange::{Exchange, ExchangeTable, Incoming, Next, Route, Timer};
#[cfg(feature = "bridge")]
pub(crate) use self::ledger::SMALLEST_RANKED;
pub(super) use self::ledger::{Audit, Holder, Ledger};
pub(crate) use self::ledger::{Foreign, Tenant};
pub(super) use self::request::{RequestTable, SentRequest};
pub(super) use self::request_state::{StateKeys, input_responses};
pub(super) use self::rounds::Rounds;
pub(super) use self::session::{Holdings, Returning, Session, SessionTable, Transport};
pub(super) use self::stream::{Destination, Expendable, Stream, StreamKey, StreamTable};
pub(crate) use self::subscribers::Subscribers;
pub(super) use self::task::{TaskKey, TaskTable};
use super::EventQueue;
use crate::util::Time;

/// What a stream, a call or a request reports to as it changes.
pub(crate) struct Env<'a> {
    pub(super) now: Time,
    pub(super) exchanges: &'a mut ExchangeTable,
    pub(super) sessions: &'a mut SessionTable,
    pub(super) subscribers: &'a mut Subscribers,
    pub(super) ledger: &'a mut Ledger,
    pub(super) events: &'a mut EventQueue,
}

/// Lends these fields of `$owner` as an [`Env`]. A method could not leave its other fields free.
macro_rules! lend {
    ($owner:ident) => {
        &mut $crate::endpoint::state::Env {
            now: $owner.now,
            exchanges: &mut $owner.exchanges,
            sessions: &mut $owner.sessions,
            subscribers: &mut $owner.subscribers,
            ledger: &mut $owner.ledger,
            events: &mut $owner.events,
        }
    };
}
pub(super) use lend;
