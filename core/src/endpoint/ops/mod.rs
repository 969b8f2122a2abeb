//! What an operator bounds and sees: the byte budget, the metrics, the logs and `/status`.

mod audit;
mod budget;
mod lifecycle;
mod log;
mod metrics;
#[cfg(feature = "bridge")]
mod outage;
mod refusals;
#[cfg(feature = "bridge")]
mod status;
mod subject;

pub(super) use self::audit::{AuditFlows, AuditQueue};
pub(super) use self::log::Log;
pub use self::log::LogRecord;
pub use self::metrics::Usage;
pub(super) use self::metrics::{Ending, Metrics, Tally};
#[cfg(feature = "bridge")]
pub(super) use self::outage::Outage;
pub(super) use self::refusals::FlagOfLimit;
pub(crate) use self::subject::Subject;
use super::Endpoint;
use crate::mcp::Level;
use crate::util::prelude::*;

/// What bridged servers add to the other flows. See [`Linked`](super::flows::Linked).
#[derive(Debug)]
pub(super) struct ServerFlows {
    pub(super) status: fn(&Endpoint, super::Bearer) -> String,
    /// The level for a line that a crash loop would repeat.
    hush: fn(&mut Endpoint, &Subject, Level) -> Level,
    /// A request was refused because its server is down.
    note_unavailable: fn(&mut Endpoint, &Subject),
}

#[cfg(feature = "bridge")]
impl ServerFlows {
    pub(super) const ALL: &Self = &Self {
        status: Endpoint::render_status,
        hush: Endpoint::hush,
        note_unavailable: Endpoint::note_unavailable,
    };
}
