//! Many servers as one, and who may use what.

mod config;
mod rights;

pub use self::config::{GatewayConfig, GatewayServer};
pub use self::rights::Rights;
