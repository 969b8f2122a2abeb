//! The link to a server that runs as a child process, and speaks on its stdin and stdout.

mod attribution;
mod input;
mod processes;
pub(super) mod reader;

pub(super) use self::attribution::{Attribution, may_read_logs, needs_lease, target_in_session};
pub(super) use self::processes::Processes;
pub use self::processes::{ChildId, ChildIo};
pub(super) use self::reader::Reader;
use super::ids::UpstreamId;
use crate::util::Key;

/// An upstream over stdio has the number of its process, which outlives it while it stops.
pub(super) fn upstream_of(child: ChildId) -> UpstreamId {
    Key::from_foreign(child.0.to_foreign())
}

pub(super) fn child_of(upstream: UpstreamId) -> ChildId {
    ChildId(Key::from_foreign(upstream.to_foreign()))
}
