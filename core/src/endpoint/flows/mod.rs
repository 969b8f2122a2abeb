//! What spans several tables. Each file adds its methods to [`Endpoint`](super::Endpoint).
//!
//! The end of a call, a stream or a session can end the other two, so these files call each other.
//! A key that was good before such a call may be stale after it.

#[cfg(feature = "bridge")]
mod branches;
mod call;
mod close;
mod drain;
#[cfg(feature = "bridge")]
mod expose;
mod grants;
mod http;
mod input;
mod linked;
#[cfg(feature = "bridge")]
mod mounts;
mod passage;
#[cfg(feature = "bridge")]
mod recall;
#[cfg(feature = "bridge")]
mod relay;
mod replay;
mod reply;
mod requests;
mod restore;
mod save;
mod send;
mod slices;
mod subscriptions;
mod tasks;

#[cfg(feature = "bridge")]
pub(crate) use self::branches::{Address, Origin};
pub(super) use self::drain::Drain;
pub(super) use self::http::HttpFlows;
pub(super) use self::linked::Linked;
pub(super) use self::passage::Tagger;
#[cfg(feature = "bridge")]
pub(crate) use self::relay::{Patience, Unsent};
pub(super) use self::reply::Reply;
use self::requests::RequestFlows;
pub use self::restore::Restored;
use self::save::SaveFlows;
use self::tasks::TaskFlows;
