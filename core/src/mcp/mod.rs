//! What the protocol says, for either side of a connection. Nothing here has state.

mod level;
mod method;
#[cfg(any(feature = "app", feature = "bridge"))]
pub(crate) mod mirror;
mod peer;
pub(crate) mod stateless;
mod topic;
mod version;

pub use self::level::Level;
pub(crate) use self::method::{LOG_METHOD, Method, PROGRESS_METHOD};
pub use self::peer::Peer;
pub(crate) use self::peer::{Principal, TASKS_EXTENSION};
pub use self::topic::Topic;
pub use self::version::Version;
