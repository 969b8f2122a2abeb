//! What an operator bounds and sees: the byte budget, the metrics and the log.

mod budget;
mod log;
mod metrics;

pub(super) use self::log::Log;
pub use self::log::LogRecord;
pub use self::metrics::Usage;
pub(super) use self::metrics::{Ending, Metrics};
