//! How reads and writes are split changes no byte of output.
//!
//! This checker compares two runs of one script: one with whole reads and writes, and one in which
//! they are cut at random places.

use mcploop_core::Limits;

use super::{Verdict, ensure};
use crate::sim::history::History;
use crate::sim::net::Socket;

/// Whether a slow reader may have missed some of what a shared child said. How much depends on what
/// had been written by then.
pub(in crate::sim) fn may_have_thinned_out(history: &History) -> bool {
    history.config.limits.stream_bytes < Limits::default().stream_bytes
        && history.spawned.iter().any(|child| child.server.is_shared())
        && history.notes.iter().any(|note| !note.is_heard)
}

pub(in crate::sim) fn compare(whole: &[Socket], split: &[Socket]) -> Verdict {
    for (link, (whole, split)) in
        whole.iter().map(Socket::received).zip(split.iter().map(Socket::received)).enumerate()
    {
        if whole != split {
            let common = whole.iter().zip(split).take_while(|(a, b)| a == b).count();
            let excerpt = |bytes: &[u8]| {
                bytes[common.saturating_sub(60)..bytes.len().min(common + 120)]
                    .escape_ascii()
                    .to_string()
            };
            return Err(format!(
                "link {link} got `{}` when whole, and `{}` when split",
                excerpt(whole),
                excerpt(split)
            ));
        }
    }
    ensure!(
        whole.len() == split.len(),
        "{} links were opened when whole, and {} when split",
        whole.len(),
        split.len()
    );
    Ok(())
}
